"""Turns sightings into rows of sqa_gaps and sqa_gap_changes, for all contracts at once.

A gap is stored before it is announced, and announced as healed before it is stored so. Whichever
half a kill leaves, the event is verified again or the gap looked at again, which completes it.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import count
from operator import attrgetter

from sqa_tail.pipeline.writer import Lane, Writer
from sqa_tail.store.gap_rows import CHANGES, GAPS, GapRow, GapRows
from sqa_tail.store.gaps import TrackedGap
from sqa_tail.store.inserts import InsertTable
from sqa_tail.tracking import changes
from sqa_tail.tracking.open_keys import OpenKeys
from sqa_tail.tracking.sightings import Sighting, after
from verifiers.model.identity import RunScope
from verifiers.model.times import NS, Clock

LINGER = 0.3  # so that many contracts that fail make few requests
_MANY = 200


class Ledger:
    """One for a process. The writer must run."""

    def __init__(
        self,
        writer: Writer,
        environment: str,
        clock: Clock,
        on_healed: Callable[[TrackedGap], object] = lambda gap: None,
    ) -> None:
        self.results = writer.results
        self.environment = environment
        self.rows = GapRows(self.results.store.database, environment)
        self.open_keys = OpenKeys(self.rows, clock)
        self.healed = 0
        self._on_healed = on_healed
        self._writer = writer
        # By contract, and by the number of the call that brought them.
        self._waiting = defaultdict[str, dict[int, Sequence[Sighting]]](dict)
        self._calls = count()
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._shared_turn = asyncio.Lock()
        self._in_shared_write: Collection[str] = ()

    async def record(self, sightings: Sequence[Sighting], *, at_once: bool = False) -> None:
        """For one contract. Whoever has the turn writes for all who wait with few sightings.

        A contract with many writes by itself, so that the others do not wait for it.
        """
        if not sightings:
            return
        contract, call = sightings[0].contract, next(self._calls)
        waiting = self._waiting[contract]
        waiting[call] = sightings
        self._mark(sightings)
        async with self._turns[contract]:
            while call in waiting:
                if self._has_many(contract) and contract not in self._in_shared_write:
                    await self._write_for([contract])
                    continue
                async with self._shared_turn:
                    if call in waiting:
                        await asyncio.sleep(0 if at_once else min(LINGER, self._writer.linger))
                        await self._write_shared()

    def _has_many(self, contract: str) -> bool:
        return sum(map(len, self._waiting[contract].values())) > _MANY

    async def _write_shared(self) -> None:
        few = [name for name, calls in self._waiting.items() if calls and not self._has_many(name)]
        self._in_shared_write = few
        try:
            await self._write_for(few)
        finally:
            self._in_shared_write = ()

    async def _write_for(self, contracts: Sequence[str]) -> None:
        calls = [(name, call) for name in contracts for call in self._waiting[name]]
        if batch := [seen for name, call in calls for seen in self._waiting[name][call]]:
            await self._write(batch)
            self._mark(batch)  # a load may have come between
        for name, call in calls:
            del self._waiting[name][call]

    def _mark(self, sightings: Sequence[Sighting]) -> None:
        failed = defaultdict[str, list[Sighting]](list)
        for seen in sightings:
            if not seen.held:
                failed[seen.contract].append(seen)
        for contract, some in failed.items():
            times = [seen.at_ns / NS for seen in some]
            self.open_keys.add(contract, {seen.key for seen in some}, min(times), max(times))

    async def _write(self, batch: Sequence[Sighting]) -> None:
        contracts, keys = {seen.contract for seen in batch}, {seen.key for seen in batch}
        last = await self.results.retry(partial(self.rows.latest, contracts, keys))
        rows: dict[tuple[str, str, str, int], GapRow] = {}
        told: defaultdict[tuple[str, str, str, int], list[bytes]] = defaultdict(list)
        for seen in sorted(batch, key=attrgetter("at_ns", "event_ns")):
            if row := after(last.get(seen[:3]), seen):
                last[seen[:3]] = rows[row.gap[:4]] = row
                if seen.held:
                    told[row.gap[:4]].append(changes.healed(self.environment, row.gap))
                elif seen.trace_id == row.gap.first_trace_id:
                    told[row.gap[:4]].append(changes.opened(self.environment, row.gap, seen.event))
        first, states, then = (defaultdict[str, list[bytes]](list) for _ in range(3))
        for name, row in rows.items():
            states[row.gap.contract].append(row.line(self.environment))
            (first if row.gap.healed_by else then)[row.gap.contract] += told[name]
        for table, lines in ((CHANGES, first), (GAPS, states), (CHANGES, then)):
            await self._insert(table, lines)
        for gap in (row.gap for row in rows.values() if row.gap.healed_by):
            self.healed += 1
            self._on_healed(gap)

    async def _insert(self, table: InsertTable, lines: Mapping[str, Sequence[bytes]]) -> None:
        writes = []
        for contract, some in lines.items():
            sut, scenario = contract.split("/")
            lane = Lane(RunScope(self.environment, sut, scenario))
            writes.append(self._writer.write(lane, table, some, at_once=True))
        await asyncio.gather(*writes)
