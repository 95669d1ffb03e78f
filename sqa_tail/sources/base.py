"""What a source provides, and what the tail provides to it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Coroutine, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Protocol

from msgspec import Struct
from pydantic import PlainValidator, WithJsonSchema

from sqa_tail.sources.arrival import Delays
from sqa_tail.sources.shared import Shared
from sqa_tail.sources.unread import Unread
from sqa_tail.store.cursors import Cursors
from verifiers.components.base import Remark
from verifiers.engine.later.changes import ChangeReader
from verifiers.engine.reader import EventReader
from verifiers.model.events import Event, PassedOver, Rejection
from verifiers.model.identity import RunScope
from verifiers.model.memory import Account
from verifiers.model.times import NS, Clock, parse_duration, parse_time

if TYPE_CHECKING:
    from sqa_tail.sources.budget.governor import Governor
    from sqa_tail.sources.sampling import Sampler


class SourceError(Exception):
    """The source cannot be read, and retrying will not help. The message names the cause."""


class UnreadError(SourceError):
    """A read ended early, and it is known what was missed."""

    def __init__(self, unread: Unread) -> None:
        super().__init__(unread.detail)
        self.unread = unread


@dataclass(frozen=True)
class Start:
    """Where a first start begins. Later starts resume from the checkpoint."""

    kind: Literal["earliest", "latest", "ago", "at"]
    ns: int = 0

    def time_ns(self, now_ns: int) -> int:
        return {"earliest": 0, "latest": now_ns, "ago": now_ns - self.ns, "at": self.ns}[self.kind]


def _start(value: Any) -> Start:
    if isinstance(value, Start):
        return value
    text = str(value)
    if text.lower() in ("earliest", "latest"):
        return Start("earliest" if text.lower() == "earliest" else "latest")
    try:
        if text[4:5] == "-":
            return Start("at", parse_time(text))
        return Start("ago", round(parse_duration(text) * NS))
    except ValueError:
        raise ValueError(
            "write earliest, latest, a duration such as 15m, or a time such as 2026-01-31T09:00:00Z"
        ) from None


StartField = Annotated[Start, PlainValidator(_start), WithJsonSchema({"type": "string"})]


class Delivery(Struct, frozen=True, gc=False):
    """A sampled event or a rejection, which the checkpoint must not pass until it is stored."""

    item: Any  # an Event or a Rejection; from a sweep, any of the pipeline's items
    partition: Hashable = None  # what a rebalance can take away from this process
    offset: Any = None  # the source's own; the tail only hands it back


class Intake(Protocol):
    """The tail, as a source sees it."""

    async def put(self, deliveries: Sequence[Delivery]) -> None:
        """Hand over work. Waits while pending work is at its bound, which can be for hours.

        A cancelled call may have taken some. Hand over at most a thousand, and about
        `memory.page_bytes` of raw records, at a time: the bound may be overshot by one call.
        """

    def abandon(self, partition: Hashable) -> None:
        """Drop the partition's pending work. None of it is reported as stored afterwards."""


class SourceMetrics(Protocol):
    """Where a source counts. The tail itself counts what is delivered to it."""

    def seen(self, count: int) -> None:
        """Records read or, in ClickHouse, counted; sampled or not."""

    def passed_over(self, reason: PassedOver, count: int = 1) -> None: ...

    def lost(self, reason: Literal["expired", "late", "truncated"], count: int) -> None:
        """Records gone from the log unread, later than the overlap, or cut from it once read."""

    def checkpointed(self, succeeded: bool) -> None: ...


@dataclass(frozen=True)
class SourceStatus:
    problem: str | None = None  # why it cannot read right now; makes the tail unready
    wedged: bool = False  # only a restart will help; makes the tail unhealthy
    lag_seconds: float = 0.0  # how far reading is behind the source's head; 0 when idle
    lag_records: int | None = None


@dataclass(frozen=True)
class SourceContext:
    scope: RunScope  # names the consumer group or the cursor
    reader: EventReader
    sampler: "Sampler"
    clock: Clock
    delays: Delays = field(default_factory=Delays)
    shared: Shared = field(default_factory=Shared)  # the same for every source of a process
    memory: Account = field(default_factory=Account)  # read at most its `page_bytes` at once
    governor: "Governor | None" = None  # under `sample.budget`; only `follow` asks it


class Window(NamedTuple):
    """A finite read, by event time: `since_ns` is inclusive and `until_ns` exclusive."""

    since_ns: int
    until_ns: int
    keys: frozenset[str] | None = None

    def holds(self, item: Event | Rejection, record_ns: int | None = None) -> bool:
        """A rejection has no key, and no time but its record's. With none, any window holds it."""
        key, time_ns = (item.key, item.time_ns) if isinstance(item, Event) else (None, record_ns)
        in_time = time_ns is None or self.since_ns <= time_ns < self.until_ns
        return in_time and (self.keys is None or key in self.keys)


class Source(ABC):
    """Built from its settings and a SourceContext. The constructor does not connect."""

    @abstractmethod
    async def follow(
        self,
        intake: Intake,
        metrics: SourceMetrics,
        cursors: Cursors,
        stop: asyncio.Event,
        *,
        until_idle: bool,
    ) -> None:
        """Deliver from the checkpoint on, checkpointing as deliveries are stored.

        Rides out outages by itself, and says so in `status`. Returns promptly once `stop` is set,
        even from inside `intake.put`, or with `until_idle` once all that the source held has been
        delivered. `stored` and checkpoints go on until `close`. Raises SourceError.
        """

    @abstractmethod
    def stored(self, deliveries: Sequence[Delivery]) -> None:
        """These are in the result store, so the checkpoint may pass them. Any order."""

    @abstractmethod
    def status(self) -> SourceStatus:
        """Cheap, and safe to call at any time."""

    @abstractmethod
    def scan(self, window: Window) -> AsyncGenerator[Sequence[Event | Rejection], None]:
        """Every event in the window, unsampled, in batches, in constant memory.

        Joins no group and moves no checkpoint. Raises SourceError rather than end early.
        """

    @abstractmethod
    async def unread(self, window: Window) -> list[Unread]:
        """What a `scan` of the window has not given, asked after it. Raises SourceError.

        A window with no beginning is all that the source still holds, so none of it has expired.
        """

    @abstractmethod
    def changes(self, reader: EventReader, keys: frozenset[str] | None) -> ChangeReader:
        """Finds the later changes of this source's events: of those keys, or of any."""

    @abstractmethod
    async def recent(self, count: int) -> list[Event | Rejection]:
        """Up to `count` of the newest records, for preflight. Raises SourceError."""

    async def remarks(self) -> list[Remark]:
        """What preflight should warn of, asked after `recent`. Raises SourceError."""
        return []

    @abstractmethod
    async def close(self) -> None:
        """Write a last checkpoint if following, and let go. Bounded in time; never raises."""


async def unless_stopped(work: Coroutine[Any, Any, None], stop: asyncio.Event) -> bool:
    """Cancels the work once `stop` is set. Returns whether `stop` is still unset."""
    working, stopping = tasks = asyncio.create_task(work), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        stopping.cancel()
        await asyncio.wait(tasks)
    if not working.cancelled():
        working.result()
    return not stop.is_set()


async def wait_for_event(event: asyncio.Event, timeout: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()
