"""Memory as backlog and work add up, and the time that `--help` takes."""

import statistics

from benchmarks.clients import PROGRAM
from benchmarks.process import run
from benchmarks.report import goal, table
from benchmarks.rows.lookups import lookups_tail
from benchmarks.rows.sampling import BACKLOG, kafka_tail


def memory(world):
    many = world.scaled(BACKLOG)
    peaks = [
        (f"A Kafka backlog of {count:,}, 1% sampled", kafka_tail(world, count).peak)
        for count in (many // 10, many)
    ]
    trial = lookups_tail(world, count := world.scaled(1_000_000))
    if len(trial.verdicts) != count:
        raise SystemExit(f"{len(trial.verdicts):,} of {count:,} events were verified")
    so_far = trial.usages[0].peaks
    peaks += [
        (f"{count:,} verifications, {share}% of the way", so_far[(len(so_far) - 1) * share // 100])
        for share in (10, 25, 50, 75, 100)
    ]
    rows = [(label, peak, goal("250 MB", peak < 250)) for label, peak in peaks]
    table("Memory", ("Work", "Peak MB", "Goal"), rows)


def help_text(world):
    usages = [run([PROGRAM, "--help"], world.directory, every=0.002) for _ in range(7)]
    wall = statistics.median(usage.wall for usage in usages)
    cpu = statistics.median(usage.cpu for usage in usages)
    row = (f"{wall:.2f}", f"{cpu:.2f}", goal("0.5 s", wall < 0.5))
    table("sqa-tail --help, median of 7", ("Wall s", "CPU s", "Goal"), [row])
