"""Skips what is stored, verifies the rest, stores or parks it, and only then tells the source."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from sqa_tail.pipeline import wakes
from sqa_tail.pipeline.admission import Admission, Found
from sqa_tail.pipeline.batches import Batches
from sqa_tail.pipeline.changes import Changes
from sqa_tail.pipeline.duplicates import has_other_content, trace_ids
from sqa_tail.pipeline.encryption import CannotResumeError, Cipher
from sqa_tail.pipeline.polling import Parking
from sqa_tail.pipeline.rejections import RejectionSample
from sqa_tail.pipeline.resuming import Resuming
from sqa_tail.pipeline.storing import Storing, put_away
from sqa_tail.pipeline.unchecked import Unchecked
from sqa_tail.pipeline.versions import Versions
from sqa_tail.pipeline.work import GapTracker, InHand, Item, Job, Listener, Work
from sqa_tail.pipeline.writer import Writer
from sqa_tail.sources.base import Delivery
from sqa_tail.store.due import Queue
from sqa_tail.store.known import StoredEvent
from sqa_tail.store.provenance import Provenance
from verifiers.engine.verifier import Case, Verifier
from verifiers.model.events import NO_META, Event, Rejection
from verifiers.model.memory import Account, cost
from verifiers.model.outcomes import PASS
from verifiers.model.results import Run
from verifiers.model.times import NS

__all__ = ["Item", "Job", "Listener", "Parking", "Pipeline"]

LINGER = 0.1
_FIRST_LOOK = 0.5  # nearly every run has ended by then, which costs less than parking it
_SMALL_ROW, _OBJECT_BYTES = 4096, 180
_WORK_BYTES, _CLAIM_BYTES, _GAP_BYTES = 1000, 300, 2000


class Pipeline:
    def __init__(
        self,
        verifier: Verifier,
        writer: Writer,
        provenance: Provenance,
        listener: Listener,
        *,
        max_pending: int,
        concurrency: float = math.inf,
        acknowledge: Callable[[Sequence[Delivery]], None] = lambda _: None,
        memory: Account | None = None,
        parking: Parking | None = None,
        gaps: GapTracker | None = None,
    ) -> None:
        self.held_by: str | None = None  # the key under `tail` that keeps the source waiting
        self._verifier, self._results, self._scope = verifier, writer.results, provenance.scope
        self._listener, self._parking = listener, parking
        self._max_pending, self._concurrency = max_pending, concurrency
        self._clock = clock = parking.work.clock if parking else time.time
        self._hand = hand = InHand(memory or Account(), acknowledge)
        self._admission = Admission(self._results, self._scope, hand, listener)
        cipher = Cipher(parking.secret_keys if parking else ())
        self._storing = Storing(writer, provenance, hand, self._admission, listener, cipher, clock)
        self._storing.gaps = gaps
        self._sample = RejectionSample(writer, self._storing.lane)
        self._rejected: dict[int, Delivery] = {}
        self._jobs: set[asyncio.Task[None]] = set()
        self._to_admit = Batches[Work](LINGER)
        self._halted = False
        self._has_shadow = any(claim.shadow for claim in verifier.contract.claims)
        if parking:
            self._storing.give_way = self._take_in_stored
            self._versions = Versions(verifier, self._results, parking.open_verifier)
            self._resuming = Resuming(
                verifier.contract, self._results, hand, self._storing, self._versions, self,
                cipher, clock,
            )  # fmt: skip
        self._unchecked = Unchecked(hand, self._results, self._start, clock)

    @property
    def pending(self) -> int:
        """Deliveries not yet acknowledged."""
        return self._hand.pending

    @property
    def active(self) -> int:
        """Events being verified, and jobs running."""
        return len(self._hand.verifying) + len(self._jobs)

    async def run(self) -> None:
        """Until it is cancelled, or the result store is given up on. The writer must run too."""
        stages = [self._admit, self._storing.run]
        with ExitStack() as stack:
            if self._parking:
                stages += [self._resuming.run, self._versions.run]
                stack.enter_context(self._parking.work.serving(self._resuming))
            async with asyncio.TaskGroup() as tasks:
                for stage in stages:
                    tasks.create_task(stage())

    async def put(self, deliveries: Sequence[Delivery]) -> None:
        hand, sizes = self._hand, self._sizes(deliveries)
        try:
            self.held_by = "max_pending"
            await hand.until(lambda: hand.pending < self._max_pending)
            self.held_by = "max_memory"
            await hand.memory.events.take(sum(sizes))
        finally:
            self.held_by = None
        hand.pending += len(deliveries)
        rejected, duplicates, differing = [], 0, []
        for delivery, size in zip(deliveries, sizes, strict=True):
            item: Item = delivery.item
            if isinstance(item, Event):
                (trace_id, own_id), time_ns = trace_ids(self._scope, item), int(item.identity[0])
            elif isinstance(item, Rejection):
                rejected.append(delivery)
                continue
            else:
                trace_id, own_id, time_ns = item.trace_id, item.trace_id, item.time_ns
            if work := hand.delivered.get(own_id):
                work.deliveries.append(delivery)
                work.size += size
                duplicates += 1
                if isinstance(item, Event) and isinstance(first := work.item, Event):
                    in_hand = StoredEvent(first.data, first.meta, first.position)
                    if has_other_content(item, in_hand):
                        differing.append(item)
                continue
            if own_id != trace_id:
                hand.holders.setdefault(trace_id, own_id)
            work = hand.delivered[own_id] = Work(own_id, trace_id, time_ns, item, [delivery], size)
            self._to_admit.add(work)
        self._listener.received(len(deliveries) - len(rejected))
        self._listener.duplicates(duplicates)
        if differing:
            self._listener.differing(differing)
        if rejected:
            self._reject(rejected)

    def abandon(self, partition: Hashable) -> None:
        hand, size = self._hand, 0
        for work in list(hand.delivered.values()):
            kept = [delivery for delivery in work.deliveries if delivery.partition != partition]
            hand.pending -= len(work.deliveries) - len(kept)
            work.deliveries = kept
            if not kept:
                hand.drop(work)
                size += work.size
                if not (work.run and work.checked):  # one that is made will still be written
                    hand.let_go(work)
                    work.item = None  # its queue may not move until the store is back
        for number, delivery in list(self._rejected.items()):
            if delivery.partition == partition:
                del self._rejected[number]
                hand.pending -= 1
        self._unchecked.forget(partition)
        hand.release((), size)

    async def emptied(self) -> None:
        await self._hand.until(lambda: not self._hand.pending)

    async def idle(self) -> None:
        """Waits for all in hand, and for parked work that is due or has a short deadline."""
        await self.emptied()
        now = self._clock()
        last_ns = max(round(now * NS), self._storing.latest_ns)
        ask = partial(self._results.store.due.any_soon, self._scope, int(now * 1000), last_ns)
        while await self._results.retry(ask):
            await asyncio.sleep(0.5)

    async def drain(self, timeout: float) -> None:
        """Stores or parks what is in hand. What is left stays behind the checkpoint."""
        hand, give_up = self._hand, self._clock() + timeout
        self._resuming.stopped = self._storing.draining = True

        def could_finish(work: Work) -> bool:
            if work.writing or not (work.case and work.saved and work.saved.unparkable):
                return True
            return any(watch.due <= give_up for watch in wakes.undecided(work.case))

        while self._clock() < give_up:
            settled = self._clock() - _FIRST_LOOK
            for work in hand.verifying:
                if work.case and not work.writing and work.case.taken_up < settled:
                    self.waits(work, work.case)
            in_hand = (*hand.delivered.values(), *hand.saved.values())
            if not self._rejected and not any(map(could_finish, in_hand)):
                return
            await asyncio.sleep(0.05)

    async def halt(self) -> None:
        """Start nothing more, drop undecided events, and wait for the jobs under way."""
        self._halted = True
        for work in list(self._hand.verifying):
            self._hand.cancel(work)
        if self._jobs:
            await asyncio.wait(self._jobs)

    async def flushed(self) -> None:
        """Waits until every rejection, and every run that has been made, is stored."""
        await self._hand.until(lambda: not self._rejected and not self._storing.writing)

    def waits(self, work: Work, case: Case) -> None:
        saved = work.saved
        if not (saved and saved.unparkable and saved.progress == wakes.progress(case)):
            self._storing.add(work, at_once=self._storing.draining)

    def ended(self, work: Work, run: Run, at_once: bool = False) -> None:
        if (case := work.case) and (verifier := work.verifier):
            self._hand.verifying.discard(work)
            if run.gaps:
                work.failed = case.event, case.taken_up
            doubts = run.outcome is not PASS or work.saved or self._has_shadow
            if doubts and self._parking and case.due and self._storing.can_park(verifier.contract):
                work.retry = case, put_away(verifier, case)
        work.run, work.case = run, None
        # Now, while the run is still in the processor's cache.
        work.line = b"" if work.saved or work.retry else self._storing.row_of(run)
        if not work.gone:
            size = _run_size(run, work.line) + (len(work.retry[1].state) if work.retry else 0)
            work.run_size += size
            self._hand.memory.runs.charge(size)
        self._storing.add(work, at_once=at_once)
        self._hand.moved.set()

    def _sizes(self, deliveries: Sequence[Delivery]) -> list[int]:
        base = _WORK_BYTES + _CLAIM_BYTES * len(self._verifier.contract.claims)
        return [
            base + cost(item.data) + (0 if item.meta is NO_META else cost(item.meta))
            if isinstance(item := delivery.item, Event)
            else _size(item)
            for delivery in deliveries
        ]

    def _reject(self, deliveries: Sequence[Delivery]) -> None:
        def kept(_: object) -> None:
            ours = [each for each in deliveries if self._rejected.pop(id(each), None)]
            self._hand.release(ours, sum(map(_size, items)))

        items = [delivery.item for delivery in deliveries]
        self._rejected |= {id(delivery): delivery for delivery in deliveries}
        self._listener.rejected(items)
        self._sample.keep(items).add_done_callback(kept)

    async def _admit(self) -> None:
        while True:
            batch = [work for work in await self._to_admit.take() if not work.gone]
            if self._parking:
                await self._unchecked.meanwhile(self._parking.work.started.wait())
            asking, asked_at = self._admission.stored_already(batch), self._clock()
            stored = await (self._unchecked.meanwhile(asking) if self._parking else asking)
            self._unchecked.learn(batch, stored)
            if stored:
                await self._take_in_stored(stored)
            for work in batch:
                if self.active >= self._concurrency:
                    await self._hand.until(lambda: self.active < self._concurrency)
                if work.gone or work.checked or self._halted:
                    continue
                work.checked, work.checked_at = True, asked_at
                if work.changed:
                    self._storing.add(work)
                elif not work.case:
                    self._start(work)

    async def _take_in_stored(self, stored: dict[Work, Found]) -> None:
        """What the store has stands, whatever was made of the work in the meantime."""
        changes, duplicates = Changes(), []
        for work in stored:
            self._hand.cancel(work)
            work.run, work.retry, work.changed, work.checked = None, None, False, True
            work.checked_at = self._clock()
        for work, (ended, parked) in stored.items():
            if work.gone:
                continue
            if parked and not ended and Queue.HELD in parked.state.wakes:
                with suppress(CannotResumeError):  # which is reported when its entry comes due
                    await self._resuming.resume(work, parked)
                    continue
            if parked:
                changes.repair(parked)
            duplicates.append(work)
        self._listener.duplicates(len(duplicates))
        await self._unchecked.meanwhile(self._storing.write(changes, at_once=True))
        self._hand.finish(duplicates)

    def _start(self, work: Work) -> None:
        if isinstance(item := work.item, Event):
            waits = partial(self.waits, work) if self._parking else None
            work.verifier = self._verifier
            work.case = self._verifier.submit(work.trace_id, item, partial(self.ended, work), waits)
            self._hand.verifying.add(work)
        elif isinstance(item, Job):
            task = asyncio.create_task(self._run_job(work, item))
            self._jobs.add(task)
            task.add_done_callback(self._job_done)
        elif item:
            self.ended(work, item)

    async def _run_job(self, work: Work, job: Job) -> None:
        if run := await job.make():
            # It has touched the SUT, so a kill should not make it run again.
            self.ended(work, run, at_once=True)

    def _job_done(self, task: asyncio.Task[None]) -> None:
        self._jobs.discard(task)
        self._hand.moved.set()


def _run_size(run: Run, line: bytes) -> int:
    size = len(line) + _GAP_BYTES * len(run.gaps)
    if 0 < len(line) < _SMALL_ROW:  # not worth walking
        return size + _OBJECT_BYTES * line.count(b"{")
    for seen in run.observations:
        size += cost(seen.value) + (cost(seen.query) if type(seen.query) is list else 0)
    return size


def _size(item: Item) -> int:
    return _WORK_BYTES + (len(item.payload) if isinstance(item, Rejection) else 0)
