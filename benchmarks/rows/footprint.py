"""Memory as backlog and work add up, and the time that `--help` takes."""

import json
import statistics

from benchmarks.clients import PROGRAM
from benchmarks.process import run
from benchmarks.report import goal, table
from benchmarks.rows.lookups import CONTRACT, lookups_tail, source_and_components
from benchmarks.rows.sampling import BACKLOG, kafka_tail
from tests.servers.base import unique_name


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


def sweep(world):
    sizes = world.scaled(50_000), world.scaled(500_000)
    usages = [_sweep(world, count) for count in sizes]
    rows = [
        (count, f"{usage.wall:.0f}", f"{usage.cpu:.0f}", usage.peaks[-1])
        for count, usage in zip(sizes, usages, strict=True)
    ]
    table("A sweep of the `lookups` work", ("Events", "Wall s", "CPU s", "Peak MB"), rows)


def _sweep(world, count):
    name, (source, components) = unique_name(), source_and_components(world, count)
    (folder := world.directory / name).mkdir()
    settings = {
        "environment": name,
        "contract": str(CONTRACT),
        "source": source,
        "components": components,
        "results": {"url": world.clickhouse.dsn, "database": name},
    }
    (folder / "sqa.yaml").write_text(json.dumps(settings))
    usage = run([PROGRAM, "sweep", "--since", "3d", "--out", "out", "--json"], folder, code=1)
    summary, fails = json.loads(usage.output), (folder / "out" / "fails.tsv").read_text()
    found = summary["status"], summary["scorecard"]["runs"], len(fails.splitlines()[1:])
    if found != ("complete", count, count // 50):
        raise SystemExit(f"one in fifty of {count:,} events fails, but: {summary['verdict']}")
    return usage


def help_text(world):
    usages = [run([PROGRAM, "--help"], world.directory, every=0.002) for _ in range(7)]
    wall = statistics.median(usage.wall for usage in usages)
    cpu = statistics.median(usage.cpu for usage in usages)
    row = (f"{wall:.2f}", f"{cpu:.2f}", goal("0.5 s", wall < 0.5))
    table("sqa-tail --help, median of 7", ("Wall s", "CPU s", "Goal"), [row])
