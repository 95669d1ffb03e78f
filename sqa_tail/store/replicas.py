"""Which live replicas run a contract, by their heartbeats, and which of them owns a name.

Replicas learn of a change one by one, so for a few seconds a name may have two owners or none.
"""

import asyncio
import itertools
import socket
import uuid
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress

import mmh3

from sqa_tail.store.database import Database, row_line
from verifiers.clients.errors import ComponentError
from verifiers.clients.outage import OutageDetector

BEAT_EVERY = 2.0
DEAD_AFTER = 6.0
_LEAVE_TIMEOUT = 1.0
_COLUMNS = ("replica", "host", "environment", "contracts", "beat")


class Replicas:
    """A contract is named `sut/scenario`. Until it knows of others, a process owns everything."""

    def __init__(self, database: Database) -> None:
        self.id = uuid.uuid4().hex
        self._database = database
        self._others: dict[str, list[str]] = {}  # by contract
        self._beats = itertools.count()
        self._outage = OutageDetector("no heartbeat; dividing work among the replicas last seen")

    def owns(self, contract: str, name: str) -> bool:
        """By rendezvous hashing: a replica that comes or goes moves only its own share."""
        if not (others := self._others.get(contract)):
            return True
        text = f"{contract}\0{name}".encode(errors="backslashreplace")
        return self.id == max((self.id, *others), key=lambda r: mmh3.hash128(r.encode() + text))

    def of(self, contract: str) -> list[str]:
        """The ids of those that run it, this one included, in order."""
        return sorted((self.id, *self._others.get(contract, ())))

    def run_elsewhere(self) -> Collection[str]:
        """The contracts that another live replica runs."""
        return self._others.keys()

    @asynccontextmanager
    async def joined(
        self, environment: str, contracts: Callable[[], Collection[str]]
    ) -> AsyncIterator[None]:
        """Takes a share of the work of `contracts()`, which is asked at every beat."""
        if self._database.embedded:  # no other process can open it
            yield
            return
        first = asyncio.Event()

        async def keep_beating() -> None:
            while True:
                pause = asyncio.get_running_loop().time() + BEAT_EVERY
                await self.beat(environment, contracts())
                first.set()
                await asyncio.sleep(pause - asyncio.get_running_loop().time())

        beating = asyncio.create_task(keep_beating())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT_EVERY):
                    await first.wait()
            yield
        finally:
            beating.cancel()
            with suppress(ComponentError, TimeoutError):
                await asyncio.wait_for(self._announce(environment, ()), _LEAVE_TIMEOUT)

    async def beat(self, environment: str, contracts: Collection[str]) -> None:
        try:
            await self._announce(environment, contracts)
            alive = await self._database.query(
                f"SELECT replica, contracts FROM {self._database.table('sqa_replicas')} FINAL"
                " WHERE environment = {environment:String} AND replica != {id:String}"
                f" AND beat_at > now64(3) - toIntervalMillisecond({DEAD_AFTER * 1000:.0f})",
                {"environment": environment, "id": self.id},
            )
        except ComponentError as error:
            self._outage.failed(error)
            return
        self._outage.recovered()
        self._others = {}
        for replica, theirs in alive.rows:
            for contract in theirs:
                self._others.setdefault(contract, []).append(replica)

    async def _announce(self, environment: str, contracts: Collection[str]) -> None:
        row = (self.id, socket.gethostname(), environment, list(contracts), next(self._beats))
        await self._database.add_lines("sqa_replicas", _COLUMNS, [row_line(row)], quorum=False)
