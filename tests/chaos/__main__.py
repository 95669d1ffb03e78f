"""`make chaos`: the long fault trial, for each source. Exits 1 if a guarantee was broken."""

import argparse
import logging
import shutil
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from tests.chaos.script import SOURCES, long_form, short_form
from tests.chaos.trial import run_trial
from tests.servers.install import Unavailable


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--source", choices=SOURCES, help="only this one")
    parser.add_argument("--seed", type=int, default=1, help="of the events and the faults' order")
    parser.add_argument("--events", type=int)
    parser.add_argument("--rate", type=float, help="the sample rate, up to 1")
    parser.add_argument("--short", action="store_true", help="the form that `make test` runs")
    parser.add_argument(
        "--checkpoint-first", action="store_true", help="plant a bug, to see the trial fail"
    )
    flags = parser.parse_args()
    logging.disable()  # the simulator and its clients would remark on each planned outage
    changes = {name: value for name in ("events", "rate") if (value := getattr(flags, name))}
    if flags.checkpoint_first:
        changes |= {"checkpoint_first": True, "quiet": 5}
    form = short_form if flags.short else long_form
    sources = [flags.source] if flags.source else SOURCES
    held = [play(replace(form(source, flags.seed), **changes)) for source in sources]
    return 0 if all(held) else 1


def play(script):
    folder = Path(tempfile.mkdtemp(prefix=f"sqa-chaos-{script.source}-"))
    say = partial(print, file=sys.stderr)
    say(f"{script.source}: logs and data are in {folder}, and stay there if the trial fails")
    try:
        report = run_trial(folder, script, say)
    except Unavailable as error:
        sys.exit(f"a server cannot be installed: {error}")
    print(report, flush=True)
    if not report.problems:
        shutil.rmtree(folder)
    return not report.problems


if __name__ == "__main__":
    sys.exit(main())
