"""Writes the rows of every contract in a process, in few large inserts, and says when they are in.

An insert that is refused is halved. A row that is refused alone is set aside, but only while its
table takes other rows: a store that takes none is in an outage, which is waited out.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import structlog
from msgspec import Struct

from sqa_tail.store.inserts import REJECTIONS, InsertTable, rejection_line
from sqa_tail.store.retrying import RetryingStore
from verifiers.clients.clickhouse.errors import code_of, is_busy
from verifiers.clients.errors import ComponentError, UnavailableError
from verifiers.model.events import Reason, Rejection
from verifiers.model.identity import RunScope

LINGER = 0.5  # ClickHouse wants few, large inserts
MAX_INSERT_BYTES = 8 << 20
_SMALL = 32 << 10  # no connection is dropped for an insert of this size
_FEW_ROWS = 50
_GROW_AFTER = 60.0  # seconds until twice the size that works is tried
_MOST_REFUSED = 8  # of one lane's rows in one batch; the rest wait, so that other lanes do not
# In how many batches a row is refused before that is believed: when the store did not say that
# the row is at fault, and when there is no other row to tell by. Ten take half a minute.
_TRIES_UNANSWERED, _TRIES_ALONE = 3, 10
_EXCERPT = 4096

log = structlog.get_logger()


@dataclass(eq=False)
class Lane:
    """One contract's rows. Each lane that waits has an equal share of every insert."""

    scope: RunScope
    wrote: Callable[[bool], None] = lambda succeeded: None  # at each insert with rows of its own
    set_aside: Callable[[Sequence[Rejection]], None] = lambda rejections: None


@dataclass(slots=True, eq=False)
class _Write:
    lane: Lane
    left: int
    done: asyncio.Future[set[int]]
    lost: set[int] = field(default_factory=set)


class _Row(Struct, eq=False, gc=False):
    line: bytes
    write: _Write
    number: int
    refusals: int = 0
    settled: bool = False


class Writer:
    def __init__(self, results: RetryingStore, linger: float = LINGER) -> None:
        self.results = results
        self.linger = linger
        self._tables: dict[InsertTable, _TableWriter] = {}
        self._new = asyncio.Queue[_TableWriter]()

    async def run(self) -> None:
        """Until it is cancelled, or the result store is given up on."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task((await self._new.get()).run())

    def write(
        self, lane: Lane, table: InsertTable, lines: Sequence[bytes], *, at_once: bool = False
    ) -> asyncio.Future[set[int]]:
        """Done when every line is stored or set aside. Gives the indexes of those that the table
        holds in no form. Writes are in no order: await one before making one that must follow it.
        """
        write = _Write(lane, len(lines), asyncio.get_running_loop().create_future())
        if not lines:
            write.done.set_result(set())
            return write.done
        if table not in self._tables:
            self._tables[table] = _TableWriter(self, table)
            self._new.put_nowait(self._tables[table])
        self._tables[table].add([_Row(line, write, n) for n, line in enumerate(lines)], at_once)
        return write.done


class _TableWriter:
    def __init__(self, writer: Writer, table: InsertTable) -> None:
        self._writer, self._table = writer, table
        self._lanes: dict[Lane, deque[_Row]] = {}
        self._waiting = 0  # bytes
        self._some, self._due = asyncio.Event(), asyncio.Event()
        self._limit, self._limited_at = MAX_INSERT_BYTES, 0.0
        self._lowest_limit = MAX_INSERT_BYTES
        self._few_went = False
        self._accepted = 0  # inserts
        self._accepted_at_last_loss = -1

    def add(self, rows: Sequence[_Row], at_once: bool) -> None:
        self._lanes.setdefault(rows[0].write.lane, deque()).extend(rows)
        self._waiting += _size(rows)
        self._some.set()
        if at_once or self._waiting >= self._limit:
            self._due.set()

    async def run(self) -> None:
        while True:
            await self._some.wait()
            timer = asyncio.get_running_loop().call_later(self._writer.linger, self._due.set)
            await self._due.wait()
            timer.cancel()
            await self._writer.results.retry(self._write_batch)
            if not self._lanes:
                self._some.clear()

    def _take(self) -> list[_Row]:
        if self._limit < MAX_INSERT_BYTES and time.monotonic() > self._limited_at + _GROW_AFTER:
            self._set_limit(2 * self._limit)
        batch: list[_Row] = []
        room, waiting = self._limit, sorted(self._lanes.items(), key=lambda item: len(item[1]))
        # Beside a flood, lanes with a few rows get every other insert to themselves: it is quick.
        few = [item for item in waiting if len(item[1]) <= _FEW_ROWS]
        self._few_went = bool(few) and not self._few_went and len(waiting[-1][1]) > 10 * _FEW_ROWS
        waiting = few if self._few_went else waiting
        # The shortest first, so that what it leaves of its share goes to the longer ones.
        for served, (lane, rows) in enumerate(waiting):
            rest = room - room // (len(waiting) - served)
            while rows:  # at least one, or a large row would never have its turn
                batch.append(rows.popleft())
                room -= len(batch[-1].line) + 1
                if rows and room - len(rows[0].line) <= rest:
                    break
            if not rows:
                del self._lanes[lane]
        self._waiting -= self._limit - room
        if not self._lanes:
            self._due.clear()
        return batch

    async def _write_batch(self) -> None:
        """Raises in an outage. What is not settled waits for the next batch."""
        batch, accepted = self._take(), self._accepted
        refused: dict[_Row, ComponentError] = {}
        try:
            await self._halve(batch, refused, Counter())
            for row, error in refused.items():
                row.refusals += 1
                unanswered = isinstance(error, UnavailableError)
                alone = len(batch) == 1 and not unanswered and self._may_lose_alone(row)
                if not unanswered or row.refusals >= _TRIES_UNANSWERED:
                    await self._set_aside(row, may_lose=alone or self._accepted > accepted)
            if refused and not any(row.settled for row in batch):
                raise next(iter(refused.values()))
        finally:
            unsettled = [row for row in batch if not row.settled]
            for row in reversed(unsettled):
                rows = self._lanes.setdefault(row.write.lane, deque())
                (rows.append if row in refused else rows.appendleft)(row)
            self._waiting += _size(unsettled)

    def _may_lose_alone(self, row: _Row) -> bool:
        """One row is given up with no other to tell by, and no more until the table takes one."""
        if self._lanes or self._accepted == self._accepted_at_last_loss:
            return False
        return self._writer.results.attended or row.refusals >= _TRIES_ALONE

    async def _halve(
        self, rows: list[_Row], refused: dict[_Row, ComponentError], counts: Counter[Lane]
    ) -> None:
        if counts:
            rows = [row for row in rows if counts[row.write.lane] < _MOST_REFUSED]
        size, before, error = _size(rows), len(refused), None
        if len(rows) == 1 or 0 < size <= self._limit:
            if not (error := await self._insert(rows, [row.line for row in rows])):
                for row in rows:
                    _settle(row)
                return
            if len(rows) == 1:
                refused[rows[0]] = error
                counts[rows[0].write.lane] += 1
                return
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]) if rows else ():
            await self._halve(half, refused, counts)
        if error and len(refused) == before and size // 2 < self._limit:  # no row was at fault
            self._set_limit(max(size // 2, _SMALL))
            if self._limit < self._lowest_limit * 0.75:
                self._lowest_limit = self._limit
                fields = {"table": self._table.name, "bytes": self._limit, "cause": str(error)}
                log.warning("large inserts are refused; writing smaller ones", **fields)

    def _set_limit(self, size: int) -> None:
        self._limit, self._limited_at = min(size, MAX_INSERT_BYTES), time.monotonic()

    async def _insert(self, rows: Sequence[_Row], lines: Sequence[bytes]) -> ComponentError | None:
        """Returns the error if these lines may be its cause, and raises it if not."""
        insert, stored = self._writer.results.store.insert, False
        try:
            for last_try in (False, True):
                try:
                    await insert(self._table, lines)
                except ComponentError as error:
                    unanswered = isinstance(error, UnavailableError)
                    silent = unanswered and code_of(error) is None
                    if is_busy(error) or (silent and sum(map(len, lines)) <= _SMALL):
                        raise
                    await insert(self._table, [])  # raises if even no rows are refused
                    if last_try or not unanswered:
                        return error
                else:
                    self._accepted += 1
                    stored = True
                    break
            return None
        finally:
            for lane in {row.write.lane for row in rows}:
                lane.wrote(stored)

    async def _set_aside(self, row: _Row, *, may_lose: bool) -> None:
        table, lane = self._table, row.write.lane
        # Once more, since the store may have refused every row until a moment ago.
        if not (error := await self._insert([row], [row.line])):
            _settle(row)
            return
        kept = table.stand_in and not await self._insert([row], [table.stand_in(row.line)])
        if not kept:
            if not may_lose:
                return
            self._accepted_at_last_loss = self._accepted
            row.write.lost.add(row.number)
        fate = "is stored without its bulk" if kept else "is not stored"
        detail = f"a row of {table.name} was refused, and {fate}: {error}"
        excerpt = row.line[:_EXCERPT].decode(errors="ignore")
        rejection = Rejection(Reason.UNSTORABLE, detail, table.name_of(row.line), excerpt)
        contract = f"{lane.scope.sut}/{lane.scope.scenario}"
        log.error("row set aside", contract=contract, row=rejection.position, cause=detail)
        lane.set_aside([rejection])
        record = [] if table is REJECTIONS else [rejection_line(lane.scope, rejection)]
        row.settled = True  # for this table; its writer is told once the record of it is stored
        recorded = self._writer.write(lane, REJECTIONS, record, at_once=True)
        recorded.add_done_callback(lambda _: _settle(row))


def _settle(row: _Row) -> None:
    row.settled, write = True, row.write
    write.left -= 1
    if not write.left and not write.done.cancelled():
        write.done.set_result(write.lost)


def _size(rows: Sequence[_Row]) -> int:
    return sum([len(row.line) for row in rows]) + len(rows)
