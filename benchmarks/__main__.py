"""python -m benchmarks [--quick] [--rounds N] [ROW ...]: tables on stdout, progress on stderr."""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from benchmarks.rows import (
    bounds,
    contracts,
    copies,
    databases,
    footprint,
    gaps,
    lookups,
    parked,
    reads,
    reports,
    sampling,
    snappy,
    whole,
)
from benchmarks.world import World
from tests.servers.install import Unavailable

COMPARISONS = {
    "kafka": sampling.kafka,
    "clickhouse": sampling.clickhouse,
    "lookups": lookups.lookups,
    "snappy": snappy.snappy,
    "copy": copies.copy,
    "failing": lookups.failing,
}
ROWS = COMPARISONS | {
    "gaps": gaps.gaps,
    "workers": lookups.workers,
    "contracts": contracts.contracts,
    "topic": contracts.one_topic,
    "neighbours": contracts.neighbours,
    "reads": reads.reads,
    "reports": reports.reports,
    "whole": whole.whole,
    "databases": databases.databases,
    "help": footprint.help_text,
    "memory": footprint.memory,
    "sweep": footprint.sweep,
    "bounds": bounds.bounds,
    "parked": parked.parked,
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description="See docs/performance.md.")
    choices = f"{', '.join(ROWS)}; `ratios` for the first {len(COMPARISONS)}; default: all"
    parser.add_argument("rows", nargs="*", metavar="ROW", help=choices)
    parser.add_argument(
        "--rounds", type=int, default=3, metavar="N", help="of `ratios`; default: 3"
    )
    parser.add_argument("--quick", action="store_true", help="a tenth of the events: rough figures")
    options = parser.parse_args()
    names = [n for name in options.rows for n in (COMPARISONS if name == "ratios" else [name])]
    if options.rounds < 1:
        parser.error("--rounds is at least 1")
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(ROWS)}")
    if sys.platform != "linux":
        parser.error("memory is read from /proc, so this needs Linux")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, processor = len(os.sched_getaffinity(0)), model[1] if model else platform.machine()
    print(f"{cores} cores of {processor}, Python {platform.python_version()}")
    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sqa-bench-")))
        directory.chmod(0o755)  # PostgreSQL runs as another user
        world = World(directory, cleanup, 0.1 if options.quick else 1, options.rounds)
        failed = [name for name in dict.fromkeys(names or ROWS) if not run_row(name, world)]
    if failed:
        sys.exit(f"these rows gave no figures: {', '.join(failed)}")


def run_row(name, world):
    """Whether it ran to its end. A missed goal is a figure like any other."""
    began, problem = time.monotonic(), None
    try:
        ROWS[name](world)
    except Unavailable as error:
        problem = f"it needs a server that cannot be installed: {error}"
    except SystemExit as error:
        problem = str(error)
    except Exception:
        problem = traceback.format_exc()
    if problem is not None:
        print(f"\n## `{name}` FAILED\n\n{problem}", flush=True)
    elif name in COMPARISONS and world.rounds > 1:
        print(f"\n`{name}`: medians of {world.rounds} rounds.", flush=True)
    else:
        print(f"\n`{name}`: a single run.", flush=True)
    took, load = time.monotonic() - began, os.getloadavg()[0]
    print(f"({name} took {took:.0f} s, at a load of {load:.1f})", file=sys.stderr)
    return problem is None


if __name__ == "__main__":
    main()
