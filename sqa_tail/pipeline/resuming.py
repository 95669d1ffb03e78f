"""Takes up one contract's parked work as it comes due, a bounded amount from each queue."""

from base64 import b64decode
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Protocol

import structlog

from sqa_tail.pipeline import wakes
from sqa_tail.pipeline.changes import Changes, decided, has_row
from sqa_tail.pipeline.encryption import CannotResumeError, Cipher
from sqa_tail.pipeline.storing import Storing
from sqa_tail.pipeline.versions import Versions
from sqa_tail.pipeline.work import InHand, Saved, Work
from sqa_tail.store.due import SHARDS, Entry, Queue
from sqa_tail.store.parked import ParkedRun, unparked_line
from sqa_tail.store.retrying import RetryingStore
from sqa_tail.store.rows import clock_ns, provenance_values
from verifiers.clients.errors import ComponentError
from verifiers.contract.compiled import Contract
from verifiers.contract.spec import Status
from verifiers.engine.parked import UnreadableError
from verifiers.engine.record import concluded
from verifiers.engine.verifier import Case
from verifiers.model.bugs import our_bug
from verifiers.model.events import Event
from verifiers.model.outcomes import Outcome
from verifiers.model.results import Run
from verifiers.model.times import Clock

MOST_IN_HAND = 4000  # from each queue of promises that are due
_BEHIND = 4  # the other queues get this much less
_LOST_AFTER_MS = 86_400_000
_LOG_EVERY = 60.0
_BYTES_IN_MEMORY = 3  # for each byte of a state

log = structlog.get_logger()


class Cases(Protocol):
    """The pipeline, as this sees it."""

    def waits(self, work: Work, case: Case) -> None: ...

    def ended(self, work: Work, run: Run) -> None: ...


class Resuming:
    def __init__(
        self,
        contract: Contract,
        results: RetryingStore,
        hand: InHand,
        storing: Storing,
        versions: Versions,
        cases: Cases,
        cipher: Cipher,
        clock: Clock,
    ) -> None:
        self.scope = storing.lane.scope
        self.shards: Sequence[int] = range(SHARDS)  # that are this replica's
        self.stopped = False
        self._results, self._hand, self._storing = results, hand, storing
        self._versions, self._cases, self._cipher, self._clock = versions, cases, cipher, clock
        self._retracted = {c.id for c in contract.spec.claims if c.status is Status.RETRACTED}
        self._after: dict[Queue, tuple[int, str, int]] = {}  # where each may have more that is due
        self._passed: list[tuple[Work, Entry]] = []  # entries of runs that were in hand
        self._logged: dict[str, float] = {}

    def wake(self, queue: Queue, at_ms: int) -> None:
        """The queue may have work that is due, from this time on."""
        self._rewind(queue, (at_ms, "", 0))
        self._hand.moved.set()

    async def run(self) -> None:
        while True:
            await self._hand.until(self._ready)
            for queue in self._ready():
                await self._take_page(queue)

    async def resume(self, work: Work, parked: ParkedRun, *extra: Entry) -> None:
        """Goes on with it, by its event if it has one. Raises CannotResumeError."""
        (run, provenance, _), state = parked.stored, parked.state
        event = work.item if isinstance(work.item, Event) else None
        saved = Saved(provenance_values(provenance), state.revision, parked=event is None)
        saved.verified_at = run.verified_at
        saved.entries = list({entry[:4]: entry for entry in (*parked.entries, *extra)}.values())
        saved.decided = decided(run) if has_row(run) else 0
        saved.ended_ns = None if run.pending else clock_ns(run.verified_at) - parked.head_start
        case = None
        try:
            secrets = None if event else self._cipher.decrypt(work.trace_id, state.secret)
            work.verifier = await self._versions.verifier(provenance.contract_digest)
            if work.gone:
                return
            ended, waits = partial(self._cases.ended, work), partial(self._cases.waits, work)
            case = work.verifier.resume(
                b64decode(state.case), secrets, ended, waits, retracted=self._retracted, event=event
            )
        except ComponentError:
            raise
        except Exception as error:  # one damaged state must not stop the contract
            # Retracting its claims is the way to be rid of work that cannot go on.
            unknown = [claim for claim in run.claims if claim.outcome is Outcome.UNKNOWN]
            if work.gone or {claim.id for claim in run.pending or unknown} - self._retracted:
                expected = isinstance(error, CannotResumeError | UnreadableError)
                raise CannotResumeError(str(error) if expected else our_bug(error)) from None
        work.saved, self._hand.saved[work.trace_id] = saved, work
        if case:
            work.case, saved.progress = case, wakes.progress(case)
            self._hand.verifying.add(work)
        else:
            self._cases.ended(work, concluded(run, self._clock(), without=self._retracted))

    def _rewind(self, queue: Queue, after: tuple[int, str, int]) -> None:
        self._after[queue] = min(after, self._after.get(queue, after))

    def _room(self, queue: Queue) -> tuple[int, int]:
        """Runs and bytes; none until half is free, so that pages are not small."""
        share = 1 if queue in (Queue.SHORT, Queue.LONG) else _BEHIND
        most, most_bytes = MOST_IN_HAND // share, self._hand.memory.memory.limit // 10 // share
        runs, size = self._hand.taken[queue], self._hand.taken_bytes[queue]
        full = runs > most // 2 or size > most_bytes // 2
        return (0, 0) if full else (most - runs, most_bytes - size)

    def _ready(self) -> list[Queue]:
        if any(work.gone for work, _ in self._passed):
            for _, entry in (each for each in self._passed if each[0].gone):
                self._rewind(entry.queue, (entry.at_ms, "", 0))
            self._passed = [each for each in self._passed if not each[0].gone]
        return [queue for queue in self._after if self._room(queue)[0] and not self.stopped]

    async def _take_page(self, queue: Queue) -> None:
        (most, most_bytes), now_ms = self._room(queue), int(self._clock() * 1000)
        read = self._results.store.due.page
        page = await self._results.retry(
            partial(read, self.scope, queue, self._after.pop(queue), now_ms, self.shards, most)
        )
        sizes = list(accumulate(entry.size * _BYTES_IN_MEMORY for entry in page))
        taken = page[: max(1, sum(size <= most_bytes for size in sizes))]
        if not taken:
            return
        if len(taken) < len(page) or len(page) == most:
            self._rewind(queue, taken[-1][1:4])
        events, reserved = self._hand.memory.events, sizes[len(taken) - 1]
        await events.take(reserved)
        try:
            changes = await self._take([entry for entry in taken if not self._in_hand(entry)])
        finally:
            events.release(reserved)
        await self._storing.write(changes, at_once=True)

    def _in_hand(self, entry: Entry) -> bool:
        if (work := self._hand.saved.get(entry.trace_id)) is None:
            return False
        # The work cancels its own entries as it goes on, but it may be leaving this one behind.
        assert work.saved
        stays = not work.writing or (work.run and not work.retry)
        if entry.revision >= work.saved.revision and not (stays and entry in work.saved.entries):
            self._passed.append((work, entry))
        return True

    async def _take(self, entries: Sequence[Entry]) -> Changes:
        store, changes, stuck = self._results.store, Changes(), Counter[str]()
        times, asked_at = {entry.trace_id: entry.time_ns for entry in entries}, self._clock()
        # In this order, since a run's final row is written before its state is ended.
        states = await self._results.retry(partial(store.parked.load, self.scope, times))
        known = await self._results.retry(partial(store.known, self.scope, times))
        # A state that has unknown claims to try again is written just before that row.
        ended = {name for name, found in known.items() if found.ended}
        if again := {n: times[n] for n in ended & states.keys() if states[n].stored.run.pending}:
            states |= await self._results.retry(partial(store.parked.load, self.scope, again))
        now_ms = int(self._clock() * 1000)
        for entry in entries:
            parked, found = states.get(entry.trace_id), known.get(entry.trace_id)
            if self.stopped or self._in_hand(entry):
                continue
            if found and found.ended and (parked is None or parked.stored.run.pending):
                if parked:
                    changes.unparked.append(
                        unparked_line(self.scope, entry.trace_id, entry.time_ns)
                    )
            elif parked is None or parked.state.revision < entry.revision:
                self._put_off(entry, now_ms, changes)
            elif parked.state.revision > entry.revision:
                changes.repair(parked)
            elif not (cause := await self._take_up(entry, parked, asked_at)):
                continue
            else:
                stuck[cause] += 1
                if entry.queue is Queue.STUCK:
                    continue
                changes.entries.append(entry._replace(queue=Queue.STUCK, at_ms=now_ms))
            changes.spent.append(entry)
        self._report(stuck)
        return changes

    def _put_off(self, entry: Entry, now_ms: int, changes: Changes) -> None:
        """Its state has not reached this replica of the store yet, or was deleted."""
        if (late := now_ms - entry.due_ms) < _LOST_AFTER_MS:
            changes.entries.append(entry._replace(at_ms=now_ms + min(max(late, 1000), 300_000)))
        else:
            log.error("parked work is gone from sqa_parked", trace_id=entry.trace_id)

    async def _take_up(self, entry: Entry, parked: ParkedRun, asked_at: float) -> str | None:
        """Or says why not."""
        hand, name, size = self._hand, entry.trace_id, entry.size * _BYTES_IN_MEMORY
        work = Work(name, name, entry.time_ns, None, [], size, entry.queue, checked=True)
        work.checked_at = asked_at
        try:
            await self.resume(work, parked, entry)
        except CannotResumeError as error:
            return str(error)
        hand.taken[entry.queue] += 1
        hand.taken_bytes[entry.queue] += size
        hand.memory.events.charge(size)
        return None

    def _report(self, stuck: Counter[str]) -> None:
        now = self._clock()
        for cause, count in stuck.items():
            if now >= self._logged.get(cause, 0.0) + _LOG_EVERY:
                self._logged[cause] = now
                log.error("parked work cannot go on, and is kept", runs=count, cause=cause)
