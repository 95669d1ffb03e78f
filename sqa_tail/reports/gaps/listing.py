"""The gaps themselves, a page at a time, and the key list that `sweep --keys` reads."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import Any

from msgspec import Struct, json

from sqa_tail.store.query import RunReader, Selection
from sqa_tail.store.rows import GAP_COLUMNS, Row, read_gaps
from verifiers.model.escaping import tsv_cell
from verifiers.model.results import Evidence
from verifiers.model.times import format_time
from verifiers.model.values import Value, decode

KEYS_PER_PAGE = 50_000
OUR_COLUMN = "event_key"
OUR_CSV = (OUR_COLUMN, "contract", "claim", "state")  # how the console's heading begins
_BRIEF_COLUMNS = (
    "toUnixTimestamp64Nano(event_time) AS time_ns, trace_id, event_key, extra, shadow, gaps"
)
_PLACE = "(toUnixTimestamp64Nano(event_time), trace_id)"


class ListedGap(Struct, frozen=True, kw_only=True):
    event_key: str
    event_time: str
    trace_id: str
    claim: str
    expected: str
    observed: str
    revision: str
    dimensions: dict[str, str]
    extra: bool
    shadow: bool
    evidence: tuple[Evidence, ...]

    @property
    def marks(self) -> list[str]:
        return _marks(self.extra, self.shadow)


class _BriefGap(Struct, gc=False):
    claim: str
    expected: str
    observed: str


_read_brief = json.Decoder(list[_BriefGap]).decode


def _marks(extra: bool, shadow: bool) -> list[str]:
    return ["extra"] * extra + ["shadow"] * shadow


def marked(claim: str, extra: bool, shadow: bool) -> str:
    marks = _marks(extra, shadow)
    return f"{claim} ({', '.join(marks)})" if marks else claim


def _gaps_of(row: Row, claim: str | None) -> Iterator[ListedGap]:
    for gap in read_gaps(row["gaps"]):
        if claim in (None, gap.claim):
            yield ListedGap(
                event_key=row["event_key"],
                event_time=format_time(row["time_ns"]),
                trace_id=row["trace_id"],
                claim=gap.claim,
                expected=gap.expected,
                observed=gap.observed,
                revision=row["sut_revision"],
                dimensions=row["dimensions"],
                extra=row["extra"],
                shadow=gap.claim in row["shadow"],
                evidence=gap.evidence,
            )


class GapListing:
    """The gaps of one claim, or of all. Extra runs and shadow claims are included."""

    def __init__(self, store: RunReader, selection: Selection, claim: str | None = None) -> None:
        self._store, self._claim = store, claim
        self._selection = replace(selection, with_gaps=True, falsified=claim)

    async def count(self) -> int:
        each = "count()" if self._claim else "sum(length(falsified))"
        (row,) = await self._store.aggregate(self._selection, f"SELECT {each} AS n FROM $runs")
        return int(row["n"])

    async def all(self) -> AsyncIterator[ListedGap]:
        """Oldest first."""
        async for row in self._store.gap_rows(self._selection):
            for gap in _gaps_of(row, self._claim):
                yield gap

    async def brief(self) -> AsyncIterator[tuple[str, ...]]:
        """Each one's time, key, claim, expected and observed, for less than `all` costs."""
        async for row in self._store.gap_rows(self._selection, _BRIEF_COLUMNS):
            for gap in _read_brief(row["gaps"]):
                if self._claim in (None, gap.claim):
                    claim = marked(gap.claim, row["extra"], gap.claim in row["shadow"])
                    time = format_time(row["time_ns"])
                    yield time, row["event_key"], claim, gap.expected, gap.observed

    async def newest(self, limit: int) -> list[ListedGap]:
        sql = f"SELECT {_PLACE} AS place FROM $runs ORDER BY place DESC LIMIT {limit:d}"
        places = [row["place"] for row in await self._store.aggregate(self._selection, sql)]
        rows = await self._read(places, GAP_COLUMNS)
        return [gap for row in rows for gap in _gaps_of(row, self._claim)][:limit]

    async def newest_of_each(self, limit: int) -> list[tuple[ListedGap, Value]]:
        """With their events. The claims share the room, so a flood from one hides no other."""
        claims = await self._store.aggregate(
            self._selection,
            f"SELECT claim, count() AS n, arraySlice(arrayReverseSort(groupArray({_PLACE})),"
            f" 1, {limit:d}) AS places FROM $runs ARRAY JOIN falsified AS claim"
            f" GROUP BY claim ORDER BY n, claim LIMIT {limit:d}",
        )
        wanted: dict[tuple[str, str], tuple[int, str]] = {}
        for done, row in enumerate(claims):
            room = (limit - len(wanted)) // (len(claims) - done)
            wanted |= {(place[1], row["claim"]): place for place in row["places"][:room]}
        return [
            (gap, decode(row["event"]))
            for row in await self._read([*wanted.values()], f"{GAP_COLUMNS}, event")
            for gap in sorted(_gaps_of(row, None), key=attrgetter("claim"))
            if (gap.trace_id, gap.claim) in wanted
        ]

    async def _read(self, places: list[tuple[int, str]], columns: str) -> list[dict[str, Any]]:
        """Newest first. Their times spare the store from reading the other runs."""
        if not places:
            return []
        times = ", ".join(f"fromUnixTimestamp64Nano(toInt64({ns:d}), 'UTC')" for ns, _ in places)
        return await self._store.aggregate(
            self._selection,
            f"SELECT {columns} FROM $runs WHERE event_time IN ({times})"
            " AND trace_id IN {ids:Array(String)} ORDER BY time_ns DESC, trace_id DESC",
            {"ids": [trace_id for _, trace_id in places]},
        )

    async def keys(self) -> AsyncIterator[str]:
        """Each once."""
        sql = (
            "SELECT DISTINCT event_key FROM $runs WHERE event_key > {after:String}"
            f" ORDER BY event_key LIMIT {KEYS_PER_PAGE}"
        )
        after = ""
        while page := await self._store.aggregate(self._selection, sql, {"after": after}):
            for row in page:
                yield (after := row["event_key"])


def list_line(key: str) -> str:
    """Reads back as exactly this key, below the header that says that it is escaped."""
    # A line that repeats the header is passed over.
    return "\\x65vent_key\n" if key == OUR_COLUMN else f"{tsv_cell(key)}\n"
