"""Prints gaps: for people, as JSON, or as a key list. Only a terminal's table is cut short."""

import sys

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from sqa_tail.reports.gaps.find import GapReport
from sqa_tail.reports.gaps.listing import OUR_COLUMN, GapListing, ListedGap, list_line, marked
from sqa_tail.reports.gaps.sentences import findings, headline
from sqa_tail.reports.terminal import console, json_text, plain, print_line
from sqa_tail.reports.text import clipped, to_the_second
from verifiers.model.escaping import tsv_cell

_SHOWN = 10
_LONGEST_CELL = 300


async def print_keys(found: GapReport) -> None:
    if not found.attribution.failing_keys:
        print_line(headline(found.attribution), stderr=True)
    sys.stdout.write(f"{OUR_COLUMN}\n")
    async for key in found.listing.keys():
        sys.stdout.write(list_line(key))


async def print_as_json(found: GapReport) -> None:
    about = {
        "results": found.chosen.label,
        "sweep_id": found.chosen.sweep.sweep_id if found.chosen.sweep else None,
        "attribution": found.attribution,
        "sweep_command": found.command,
    }
    sys.stdout.write(json_text(about).removesuffix("\n}") + ',\n  "gaps": [')
    separator = ""
    async for gap in found.listing.all():
        sys.stdout.write(f"{separator}\n    {json_text(gap, None)}")
        separator = ","
    sys.stdout.write("\n  ]\n}\n")


async def print_for_people(found: GapReport) -> None:
    out, sweep = console(), found.chosen.sweep
    _summary(out, found)
    if count := await found.listing.count():
        out.print()
        if sys.stdout.isatty():
            _newest(out, await found.listing.newest(_SHOWN), count)
        else:
            await _tsv(found.listing)
    if count or not (sweep or found.attribution.judged_runs):
        purpose = "list every failing key, sampled or not" if count else "verify the window now"
        out.print(f"\nTo {'verify these keys again' if sweep else purpose}:")
        print_line(f"  {found.command}", "bold")


def _summary(out: Console, found: GapReport) -> None:
    attribution, sweep = found.attribution, found.chosen.sweep
    print_line(f"Gaps in {found.chosen.label}", "dim")
    doubtful = attribution.unjudged_runs or attribution.extra_failing_runs
    colour = "green" if attribution.judged_runs and not doubtful else "yellow"
    style = f"bold {'red' if attribution.failing_keys else colour}"
    print_line(headline(attribution), style)
    rows = findings(attribution, swept=sweep is not None)
    if sweep and sweep.status != "complete":
        rows.append(("Sweep", f"It is {sweep.status}, so there may be more."))
    for label, sentence in rows:
        out.print(plain(f"  {label:<11}", "bold") + plain(sentence), soft_wrap=True)


def _newest(out: Console, gaps: list[ListedGap], count: int) -> None:
    headings = ("Key and time", "Claim", "Expected, then observed")
    table = Table(*(Column(h, overflow="fold") for h in headings), box=None, header_style="dim")
    for gap in gaps:
        key, expected, observed = (
            clipped(text, _LONGEST_CELL) for text in (gap.event_key, gap.expected, gap.observed)
        )
        table.add_row(
            Text("\n").join([plain(key, "bold"), plain(to_the_second(gap.event_time), "dim")]),
            plain(marked(gap.claim, gap.extra, gap.shadow)),
            Text("\n").join([plain(expected), plain(observed, "red")]),
        )
    out.print(table)
    if count > len(gaps):
        more = "Pipe the output, or add --json or --keys, for all."
        out.print(f"\nThese are the newest {len(gaps)} of {count:,} gaps. {more}", soft_wrap=True)


async def _tsv(listing: GapListing) -> None:
    sys.stdout.write("event_time\tevent_key\tclaim\texpected\tobserved\n")
    async for cells in listing.brief():
        sys.stdout.write("\t".join(map(tsv_cell, cells)) + "\n")
