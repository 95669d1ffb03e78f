"""Takes start-up out of a measurement, holds it against its goal, and prints Markdown."""

from dataclasses import dataclass

from benchmarks.clients import Trial


@dataclass(frozen=True)
class Measured:
    """One command, run on a few events and on many. The difference is the work alone."""

    label: str
    short: Trial
    full: Trial

    @property
    def cpu(self):
        return self.full.cpu - self.short.cpu

    @property
    def per_cpu_second(self):
        return self._per(self.cpu)

    @property
    def per_second(self):
        return self._per(self.full.wall - self.short.wall)

    def _per(self, seconds):
        # At a small scale, the work can vanish in the noise of start-up.
        return (self.full.events - self.short.events) / seconds if seconds > 0 else float("nan")


def measure(label, attempt, few, many):
    return Measured(label, attempt(few), attempt(many))


def require_agreement(label, theirs, ours):
    """A slow baseline is given only the first of our orders."""
    expected = set(ours.verdicts.items())
    if theirs.events < ours.events:
        expected = {verdict for verdict in expected if verdict[0] < f"order-{theirs.events:012}"}
    differing = expected ^ set(theirs.verdicts.items())
    if differing or not expected:
        raise SystemExit(f"{label} and sqa-tail reach other verdicts: {sorted(differing)[:6]}")


def goal(text, met):
    return f"{text}: {'met' if met else 'MISSED'}"


def table(title, header, rows):
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        cells = (f"{cell:,.0f}" if isinstance(cell, int | float) else cell for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def compare(title, ours, baselines):
    """`baselines` pairs each with its goal, or with None."""
    rows = [[*_cells(ours), "", ""]]
    for theirs, wanted in baselines:
        require_agreement(theirs.label, theirs.full, ours.full)
        ratio = ours.per_cpu_second / theirs.per_cpu_second
        verdict = goal(f"{wanted}x", ratio >= wanted) if wanted else ""
        rows.append([*_cells(theirs), f"{ratio:.2f}x", verdict])
    header = ("Client", "Events", "A second", "CPU s", "A CPU-second", "Peak MB", "Ours", "Goal")
    table(title, header, rows)
    verdicts = ours.full.verdicts
    print(f"\n{len(verdicts):,} runs, {sum(map(bool, verdicts.values())):,} with gaps.", flush=True)


def _cells(each):
    full = each.full
    cpu = f"{each.cpu:.1f}"
    return [each.label, full.events, each.per_second, cpu, each.per_cpu_second, full.peak]
