"""Makes each write when its time comes."""

import asyncio
import heapq
import itertools
from collections.abc import Iterable

from sqa_tail.simulator.clock import now_ms
from sqa_tail.simulator.sinks import StoreError
from sqa_tail.simulator.stores import Stores
from sqa_tail.simulator.writes import Then, Write

_TICK_SECONDS = 0.1
_LARGEST_BATCH = 20_000


class Timeline:
    """One writer that works in time order, so a slow store delays writes but never reorders them.

    It starts when it is made, and so needs a running event loop.
    """

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._waiting: list[tuple[int, int, str | None, Write]] = []
        self._sequence = itertools.count()
        self._closing = False
        self.writer = asyncio.create_task(self._write_when_due())

    def __len__(self) -> int:
        return len(self._waiting)

    def schedule(self, writes: Iterable[Write], owner: str | None = None) -> None:
        for write in writes:
            heapq.heappush(self._waiting, (write.at, next(self._sequence), owner, write))

    def cancel(self, owner: str) -> None:
        self._waiting = [entry for entry in self._waiting if entry[2] != owner]
        heapq.heapify(self._waiting)

    async def reach(self, at: int) -> None:
        """Returns once every write due by `at` is acknowledged."""
        reached: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.schedule([Then(at, lambda: reached.set_result(None))])
        await asyncio.wait([reached, self.writer], return_when=asyncio.FIRST_COMPLETED)
        if not reached.done():
            self.writer.result()
            raise StoreError("the simulator is closed")

    async def close(self) -> None:
        """Makes the remaining writes at once. They keep their planned times."""
        self._closing = True
        await self.writer

    async def _write_when_due(self) -> None:
        while self._waiting or not self._closing:
            batch = self._take_due()
            await self._stores.write(batch)
            if len(batch) < _LARGEST_BATCH and not self._closing:
                await asyncio.sleep(_TICK_SECONDS)

    def _take_due(self) -> list[Write]:
        batch: list[Write] = []
        until = float("inf") if self._closing else now_ms()
        while self._waiting and self._waiting[0][0] <= until and len(batch) < _LARGEST_BATCH:
            batch.append(heapq.heappop(self._waiting)[3])
        return batch
