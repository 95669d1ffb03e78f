"""What a pipeline takes, what it has in hand, and whom it tells."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from msgspec import Struct

from sqa_tail.sources.base import Delivery
from sqa_tail.store.due import Entry, Queue
from verifiers.contract.compiled import Contract
from verifiers.engine.parked import Parked
from verifiers.engine.verifier import Case, Verifier
from verifiers.model.events import Event, Rejection
from verifiers.model.memory import Account
from verifiers.model.results import ClaimResult, Run


@dataclass(frozen=True)
class Job:
    """Makes its own run, as a driven trial does. It is never cancelled, since it must clean up."""

    trace_id: str
    time_ns: int
    make: Callable[[], Awaitable[Run | None]]  # never raises; None leaves it pending


# An event is verified, a job is run, and a run or a rejection is stored as it is.
Item = Event | Job | Run | Rejection


class Falsified(NamedTuple):
    run: Run
    claims: Sequence[ClaimResult]  # those that are news
    event: Event  # not redacted
    contract: Contract


class GapTracker(Protocol):
    async def judged(self, runs: Sequence[Run], failed: Sequence[Falsified], hurry: bool) -> bool:
        """Awaited before these runs, whole or so far, are stored. Says whether it had to wait."""


class Listener:
    """Is told what the pipeline does."""

    def received(self, count: int) -> None: ...

    def duplicates(self, count: int) -> None:
        """Of those received: in hand, parked or stored already."""

    def differing(self, events: Sequence[Event]) -> None:
        """Duplicates whose content is not that of the event which was verified."""

    def rejected(self, rejections: Sequence[Rejection]) -> None:
        """Input, or a row that the result store refused."""

    def wrote(self, succeeded: bool) -> None: ...

    def stored(self, runs: Sequence[Run]) -> None:
        """Runs that have ended, each once."""

    def updated(self, runs: Sequence[Run]) -> None:
        """Runs with a gap that still wait, and ended ones whose unknown claim is now decided."""


@dataclass(slots=True)
class Saved:
    """What the store holds of work in hand."""

    provenance: tuple[object, ...]  # of the contract that began it
    revision: int = 0
    verified_at: float = 0.0  # of the run in that revision, which tells it from another replica's
    entries: list[Entry] = field(default_factory=list)  # to cancel once there are newer ones
    parked: bool = False  # the store answers for it, with no need of its event
    progress: tuple[int, int] | None = None  # of its case, when it was last written
    decided: int = 0  # how much its row in sqa_runs has decided
    ended_ns: int | None = None  # when its first final row was made
    unparkable: bool = False  # it has to stay in memory


class Work(Struct, eq=False):
    """One run to be, and every delivery that waits for it."""

    own_id: str  # see `trace_ids`
    trace_id: str  # its first, until that turns out to be another event's
    time_ns: int
    item: Event | Job | Run | None  # None if it was taken up from the store
    deliveries: list[Delivery]
    size: int  # charged to the memory budget
    queue: Queue | None = None  # that it was taken up from
    checked: bool = False  # the store has said what it has of it; nothing is written before
    checked_at: float = 0.0  # when it was last asked
    verifier: Verifier | None = None
    case: Case | None = None
    run: Run | None = None
    line: bytes = b""  # its row, if it ended with nothing else to write
    retry: tuple[Case, Parked] | None = None  # if an outage left some of the run's claims unknown
    failed: tuple[Event, float] | None = None  # if `run` has a gap: its case's event and `taken_up`
    tracked_to: float = 0.0  # when the last falsified claim that the tracker knows was decided
    saved: Saved | None = None
    writing: bool = False
    changed: bool = False  # it wants a write that has not begun
    gone: bool = False
    run_size: int = 0  # charged too, for what its run holds beside the event


class InHand:
    """The work of one pipeline, from when it is put or taken up until it is stored or parked."""

    def __init__(self, memory: Account, acknowledge: Callable[[Sequence[Delivery]], None]) -> None:
        self.memory = memory
        self.pending = 0  # deliveries not yet acknowledged
        self.delivered: dict[str, Work] = {}  # by own id
        self.holders: dict[str, str] = {}  # the own id of the work that has taken a first id
        self.saved: dict[str, Work] = {}  # by trace id: what has a state in the store
        self.verifying: set[Work] = set()
        self.taken: Counter[Queue] = Counter()
        self.taken_bytes: Counter[Queue] = Counter()
        self.moved = asyncio.Event()
        self._acknowledge = acknowledge

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self.moved.clear()
            await self.moved.wait()

    def cancel(self, work: Work) -> None:
        if work.case:
            work.case.cancel()
            work.case = None
            self.verifying.discard(work)

    def let_go(self, work: Work) -> None:
        if self.holders.get(work.trace_id) == work.own_id:
            del self.holders[work.trace_id]

    def drop(self, work: Work) -> None:
        """Forgets it without a word to the source."""
        work.gone = True
        self.memory.runs.release(work.run_size)
        work.run_size = 0
        self.cancel(work)
        if work.queue:
            self.taken[work.queue] -= 1
            self.taken_bytes[work.queue] -= work.size
        else:
            del self.delivered[work.own_id]
        if work.saved and self.saved.get(work.trace_id) is work:
            del self.saved[work.trace_id]

    def finish(self, batch: Iterable[Work]) -> None:
        """The store has them now."""
        deliveries, size = [], 0
        for work in batch:
            if not work.gone:  # else its ids may belong to newer work by now
                self.drop(work)
                deliveries += work.deliveries
                size += work.size
            if self.holders and work.own_id not in self.delivered:
                self.let_go(work)
        self.release(deliveries, size)

    def release(self, deliveries: Sequence[Delivery], size: int) -> None:
        self.memory.events.release(size)
        if deliveries:
            self.pending -= len(deliveries)
            self._acknowledge(deliveries)
        self.moved.set()
