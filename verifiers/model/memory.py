"""The process's budget in bytes, and each contract's share of it.

Work passes through three pools, in this order: events, answers, runs. It waits for a pool only
while it holds nothing of that pool or a later one, and the last drains by writing alone. So events
cannot take the room that their own answers need, and nothing deadlocks.
"""

import asyncio
import re
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

from google.protobuf.timestamp_pb2 import Timestamp
from pydantic import BeforeValidator, WithJsonSchema

T = TypeVar("T")

KIB, MIB, GIB = 2**10, 2**20, 2**30
DEFAULT_LIMIT = 256 * MIB
SETTING = "tail.max_memory"

_UNITS = {"": 1, "b": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": KIB, "mi": MIB, "gi": GIB}
_TEXTS, _OTHER_BYTES = (str, bytes), 100
_BORROW = 4  # a share may grow to this many times what is still free: alone, 80% of its pool


def parse_bytes(value: object) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmg]i?)b?|b)?", str(value).strip().lower())
    if not found:
        raise ValueError("write a size such as 256MiB or 1GiB")
    return int(float(found[1]) * _UNITS[found[2] or ""])


def format_bytes(size: float) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.1f}".removesuffix(".0") + name
    return f"{size:.0f}B"


def _limit(value: object) -> int:
    if (size := parse_bytes(value)) < 16 * MIB:
        raise ValueError(f"{format_bytes(size)} is too little: write 16MiB or more")
    return size


Bytes = Annotated[int, BeforeValidator(_limit), WithJsonSchema({"type": ["string", "integer"]})]


def cost(value: Any) -> int:
    """About how many bytes a plain value takes. It walks the value, so keep the result."""
    kind = type(value)
    if kind is dict:
        total, items = 120 + 60 * len(value), value.values()  # names are often shared
    elif kind is list or kind is tuple:
        total, items = 64 + 8 * len(value), value
    else:
        return value.__sizeof__() if isinstance(value, _TEXTS) else _OTHER_BYTES
    for item in items:
        kind = type(item)
        if kind is str:
            total += item.__sizeof__()
        elif kind is int or kind is float:
            total += 32
        elif kind is Timestamp:
            total += _OTHER_BYTES
        elif item is not None and kind is not bool:
            total += cost(item)
    return total


def json_cost(text: bytes | bytearray) -> int:
    """About what `cost` will be once the text is decoded."""
    nested = 100 * text.count(b"{") + 60 * text.count(b"[")
    return len(text) + 40 * text.count(b",") + 50 * text.count(b'":') + nested


class _Pool:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self.shares = 0
        self.waiting: set[Share] = set()
        self.lock = threading.Lock()

    def wake(self) -> None:
        for share in sorted(self.waiting, key=lambda share: share.used):
            share.admit()


class Share:
    """What one contract holds of one pool. Use it from the event loop only.

    The less is free, the less a share may hold (dynamic thresholds, as in a switch's buffer). So
    one contract can use what the others leave idle, and busy ones tend to equal parts.
    """

    def __init__(self, pool: _Pool) -> None:
        self.used = 0
        self._pool = pool
        pool.shares += 1
        self._waiters: deque[tuple[int, asyncio.Future[None]]] = deque()

    @property
    def waiting(self) -> bool:
        """Whether work is held back for want of room."""
        return bool(self._waiters)

    def fits(self, size: int = 0) -> bool:
        pool, wanted = self._pool, self.used + size
        free = pool.limit - pool.used
        if wanted <= (free - size) * _BORROW or (size <= free and pool.shares == 1):
            return True
        # Whatever the others have overdrawn, a little is always there. Anything fits on its own.
        return wanted * 4 * pool.shares <= pool.limit or (not self.used and free > 0)

    def try_take(self, size: int) -> bool:
        if self._waiters or not self.fits(size):
            return False
        self.charge(size)
        return True

    async def take(self, size: int = 0) -> None:
        """Waits for room, in turn. A cancelled call has taken nothing."""
        if self.try_take(size):
            return
        waiter = size, asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._pool.waiting.add(self)
        try:
            await waiter[1]
        except asyncio.CancelledError:
            if not waiter[1].cancelled():
                self.release(size)
            elif waiter in self._waiters:
                self._waiters.remove(waiter)
                self.admit()
            raise

    def charge(self, size: int) -> None:
        """For what is in memory already. It may overdraw, which makes later takers wait."""
        with self._pool.lock:  # a hold may grow in a driver's thread
            self.used += size
            self._pool.used += size

    def release(self, size: int) -> None:
        self.charge(-size)
        if self._pool.waiting:
            self._pool.wake()

    def close(self) -> None:
        pool, self._pool = self._pool, _Pool(self._pool.limit)  # for whatever is released late
        with pool.lock:
            pool.used -= self.used
        self._pool.used = self.used
        pool.shares -= 1
        pool.waiting.discard(self)
        pool.wake()

    def admit(self) -> None:
        while self._waiters:
            size, future = self._waiters[0]
            if not future.cancelled():
                if not self.fits(size):
                    return
                self.charge(size)
                future.set_result(None)
            self._waiters.popleft()
        self._pool.waiting.discard(self)


class Memory:
    """One for the process."""

    def __init__(self, limit: int = DEFAULT_LIMIT) -> None:
        self.limit = limit
        # The last eighth is for what is sized beforehand: an insert, and the sources' pages.
        self.pools = _Pool(limit * 3 // 8), _Pool(limit // 4), _Pool(limit // 4)

    @property
    def used(self) -> int:
        return sum(pool.used for pool in self.pools)

    def account(self) -> "Account":
        return Account(self)


class Account:
    """One contract's memory. Close it once its work has ended."""

    def __init__(self, memory: Memory | None = None) -> None:
        self.memory = memory = memory or Memory()
        # `events` are held until stored or parked, with what their decided claims keep. `answers`
        # are held until judged, and `runs` until written.
        self.events, self.answers, self.runs = self._shares = tuple(map(Share, memory.pools))
        self.answer_bytes = memory.limit // 4  # the most that one event's answers may cost

    @property
    def used(self) -> int:
        return sum(share.used for share in self._shares)

    @property
    def page_bytes(self) -> int:
        """How many raw bytes its source should read at once. Ask each time, as contracts come."""
        return max(self.memory.limit // 64 // max(self.memory.pools[0].shares, 1), 64 * KIB)

    @property
    def write_bytes(self) -> int:
        """How much of its work should be on its way to the result store at once."""
        share = self.events.used / max(self.memory.pools[0].used, 1)
        return max(int(self.memory.limit // 10 * share), MIB)

    def close(self) -> None:
        """Gives back whatever is still charged."""
        for share in self._shares:
            share.close()


class Hold:
    """Room for the answers of one look. It grows where it can, and never waits."""

    def __init__(self, account: Account, reserved: int = 0, *, alone: bool = True) -> None:
        self.account = account
        self.alone = alone  # it is one event's, so a smaller look would not help
        self.limit = account.answer_bytes if alone else account.answer_bytes // 4
        self.reserved = reserved
        self.used = self.peak = 0
        self.wanted = 0  # the most that it was refused; 0 if it never was

    def add(self, size: int) -> bool:
        """Whether there was room. If not, nothing is added."""
        wanted = self.used + size
        if (more := wanted - self.reserved) > 0:
            answers = self.account.answers
            only_one = answers.used == self.reserved and self.alone
            if wanted > self.limit or not (answers.fits(more) or (only_one and answers.fits())):
                self.wanted = max(self.wanted, wanted)
                return False
            answers.charge(more)
            self.reserved = wanted
        self.used, self.peak = wanted, max(self.peak, wanted)
        return True


class LookSize:
    """Learns how many events' answers fit in one look. Keep one for each kind of look."""

    def __init__(self, account: Account, most: int) -> None:
        self._account = account
        self._most = most
        self._aim = account.answer_bytes // 8
        self._per_event = 0

    @property
    def events(self) -> int:
        return max(1, min(self._most, self._aim // max(self._per_event, 1)))

    async def look(
        self, events: Sequence[T], look: Callable[[Sequence[T], Hold], Awaitable[Sequence[T]]]
    ) -> None:
        """Calls `look` for as many at a time as fit. It gives back those that found no room.

        They are looked at again in ever smaller parts, so one that is too large ends up alone.
        """
        work = [(events, len(events))]
        while work:
            events, most = work.pop()
            part = events[: min(most, self.events)]
            if rest := events[len(part) :]:
                work.append((rest, most))
            async with self.hold(len(part)) as hold:
                if again := await look(part, hold):
                    work.append((again, max(1, len(part) // 4)))

    @asynccontextmanager
    async def hold(self, events: int) -> AsyncIterator[Hold]:
        """Waits for room for that many events' answers. Never nest it: pass the hold on."""
        account = self._account
        await account.runs.take()
        expected = min(events * self._per_event, account.answer_bytes if events == 1 else self._aim)
        await account.answers.take(expected)
        hold = Hold(account, expected, alone=events == 1)
        try:
            yield hold
        finally:
            account.answers.release(hold.reserved)
            if hold.wanted:  # it stopped part of the way, so the true size is unknown
                seen = max(hold.wanted * 4 // events, 2 * self._per_event)
                self._per_event = min(seen, account.answer_bytes)
            elif hold.peak:
                self._per_event = max(hold.peak // events, self._per_event // 4)
