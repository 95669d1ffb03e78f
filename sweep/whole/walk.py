"""Reads a table in the order of its key, and sorts its rows into those that agree and suspects."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from sqa_tail.sources.base import SourceError
from sqa_tail.sources.tables.reading import TRANSIENT, pages, read_row
from sqa_tail.sources.tables.table import Address, RowQuery, SourceRow, SourceTable
from sweep.whole.rows import Held, RowComparison
from verifiers.clients.errors import ComponentError
from verifiers.clients.retry import retry
from verifiers.contract.compiled import Contract
from verifiers.engine.reader import EventReader
from verifiers.model.events import Event, PassedOver, Reason, Rejection
from verifiers.model.origin import Origin

if TYPE_CHECKING:  # psycopg is an optional extra
    from sweep.whole.checksums import Checksums, Range

T = TypeVar("T")

_FIRST_RANGE = 200  # rows, while it is not known how long they take
_RANGE_SECONDS = 1.0
_ADDRESSES = 500  # in one query


@dataclass
class WalkStep:
    """What became of some rows. Addresses are text."""

    after: str | None = None  # every row up to this one has now been in a step
    again: set[str] = field(default_factory=set)  # rows that were read a second time
    rows: int = 0
    agreed: Counter[Held] = field(default_factory=Counter)
    passed_over: int = 0
    suspects: list[tuple[str, Event | Rejection]] = field(default_factory=list)


class Walk:
    """Raises SourceError for the table, and ComponentError for a copy."""

    def __init__(
        self,
        table: SourceTable[Any],
        contract: Contract,
        comparison: RowComparison | None,  # without one, every row is a suspect
        checksums: "Checksums | None",
        broken: frozenset[str] = frozenset(),  # keys with an open gap, which only a run can heal
    ) -> None:
        self._table, self._contract, self._broken = table, contract, broken
        self._comparison, self._checksums = comparison, checksums
        event = contract.spec.event.model_copy(update={"time": None})
        untimed = replace(contract, spec=contract.spec.model_copy(update={"event": event}))
        self._untimed = EventReader(untimed, table.context.clock)
        self._range = min(_FIRST_RANGE, table.settings.page_size)

    async def again(self, addresses: Collection[str]) -> AsyncGenerator[WalkStep, None]:
        """Those of these rows that are still there."""
        async with aclosing(self._at([*map(self._table.address_from, addresses)])) as found:
            async for page in found:
                step = await self._sorted(page)
                step.again = {self._table.address_text(row.address) for row in page}
                yield step
        yield WalkStep(again=set(addresses))

    def onward(self, after: str | None) -> AsyncGenerator[WalkStep, None]:
        address = None if after is None else self._table.address_from(after)
        if self._checksums:
            return self._by_checksums(self._checksums, address)
        return self._by_rows(address)

    async def _by_rows(self, after: Address | None) -> AsyncGenerator[WalkStep, None]:
        query = RowQuery(after=None if after is None else SourceRow(0, after, 0, 0, 0, {}))
        async with aclosing(_read_ahead(self._pages(query))) as found:
            async for page in found:
                step = await self._sorted(page)
                step.after = self._table.address_text(page[-1].address)
                yield step

    async def _by_checksums(
        self, checksums: "Checksums", after: Address | None
    ) -> AsyncGenerator[WalkStep, None]:
        claims = tuple(claim.id for claim in self._contract.claims)

        def with_equal(step: WalkStep, rows: int, last: Address) -> WalkStep:
            step.agreed[claims] += rows
            step.rows += rows
            step.after = self._table.address_text(last)
            return step

        async def compared() -> "AsyncGenerator[tuple[Range, dict[Address, int]], None]":
            async with aclosing(_read_ahead(self._ranges(checksums, after))) as ranges:
                async for part in ranges:
                    yield part, await self._retrying(partial(checksums.differing, part))

        async with aclosing(_read_ahead(compared())) as ranges:
            async for part, places in ranges:
                equal_before = {key: at - n for n, (key, at) in enumerate(places.items(), 1)}
                counted = 0
                async with aclosing(self._at(list(places))) as found:
                    async for page in found:
                        last = page[-1].address
                        # A key that was respelt since, as 1.0 is to 1.00, has no place.
                        step, equal = await self._sorted(page), equal_before.get(last, counted)
                        yield with_equal(step, equal - counted, last)
                        counted = equal
                yield with_equal(WalkStep(), part.rows - len(places) - counted, part.last)

    async def _ranges(
        self, checksums: "Checksums", after: Address | None
    ) -> "AsyncGenerator[Range, None]":
        async def read() -> "Range | None":
            began, rows = time.monotonic(), self._range
            self._range = max(1, rows // 4)  # for the next try, if this one fails
            part = await checksums.read(after, rows, self._broken)
            fitting = int(rows * min(4, _RANGE_SECONDS / max(time.monotonic() - began, 1e-3)))
            self._range = max(1, min(fitting, self._table.settings.page_size))
            return part

        with naming(self._table):
            while part := await self._retrying(read):
                after = part.last
                yield part
                if not part.full:  # a table that keeps growing never gives an empty one
                    return

    async def _at(self, addresses: Sequence[Address]) -> AsyncGenerator[list[SourceRow], None]:
        for start in range(0, len(addresses), _ADDRESSES):
            query = RowQuery(addresses=addresses[start : start + _ADDRESSES])
            async with aclosing(self._pages(query)) as found:
                async for page in found:
                    yield page

    async def _pages(self, query: RowQuery) -> AsyncGenerator[list[SourceRow], None]:
        with naming(self._table):
            async with aclosing(pages(self._table, query, self._retrying)) as found:
                async for page in found:
                    yield page

    async def _retrying(self, request: Callable[[], Awaitable[T]]) -> T:
        wait = min(2 * self._table.settings.poll_interval, 1.0)
        return await retry(request, on=TRANSIENT, attempts=6, first_wait=wait, longest_wait=16.0)

    async def _sorted(self, page: Sequence[SourceRow]) -> WalkStep:
        step, items = WalkStep(rows=len(page)), [self._read(row) for row in page]
        broken = self._broken
        events = [item for item in items if isinstance(item, Event)]
        found = iter(await self._comparison.compare(events) if self._comparison else ())
        for row, item in zip(page, items, strict=True):
            if isinstance(item, PassedOver):
                step.passed_over += 1
            elif isinstance(item, Event) and (held := next(found, ())) and item.key not in broken:
                step.agreed[held] += 1
            else:
                step.suspects.append((self._table.address_text(row.address), self._timed(item)))
        return step

    def _read(self, row: SourceRow) -> Event | Rejection | PassedOver:
        item = read_row(self._table, row)
        if isinstance(item, Rejection) and item.reason in (Reason.NO_TIME, Reason.ABSURD_TIME):
            return read_row(self._table, structs.replace(row, cursor=0), reader=self._untimed)
        return item

    def _timed(self, item: Event | Rejection) -> Event | Rejection:
        """A row may have changed a moment ago, whatever its time says, so its copy gets time."""
        if isinstance(item, Rejection) or not self._contract.supersedes:
            return item
        origin = item.origin or Origin(item.time_ns)
        seen = origin.seen or self._table.context.clock()
        return structs.replace(item, origin=structs.replace(origin, seen=seen))


@contextmanager
def naming(table: SourceTable[Any]) -> Iterator[None]:
    try:
        yield
    except ComponentError as error:
        raise SourceError(f"cannot read {table.settings.name}: {error}") from None


async def _read_ahead(parts: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """So that the source, the copy and this process work at the same time."""
    async with aclosing(parts):
        reading = asyncio.ensure_future(anext(parts, None))
        try:
            while (part := await reading) is not None:
                reading = asyncio.ensure_future(anext(parts, None))
                yield part
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)
