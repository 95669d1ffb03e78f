"""Writes one contract's runs and parked work, in an order that a kill at any point leaves sound.

Gaps go first, then states, then rows of sqa_runs, then entries of new states and ends of old ones.
Only then are old entries cancelled and deliveries acknowledged. So whatever a kill cuts short is
delivered or taken up again, and `Changes.repair` completes it.
"""

import asyncio
from base64 import b64encode
from bisect import bisect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from sqa_tail.pipeline import wakes
from sqa_tail.pipeline.admission import Admission, Found
from sqa_tail.pipeline.batches import Batches
from sqa_tail.pipeline.changes import Changes, decided, has_row, least_revision
from sqa_tail.pipeline.duplicates import renamed
from sqa_tail.pipeline.encryption import Cipher
from sqa_tail.pipeline.work import Falsified, GapTracker, InHand, Job, Listener, Saved, Work
from sqa_tail.pipeline.writer import Lane, Writer
from sqa_tail.store.due import DUE, entry_line
from sqa_tail.store.inserts import RUNS
from sqa_tail.store.parked import (
    CONTRACTS,
    PARKED,
    UNPARKED,
    State,
    contract_line,
    unparked_line,
)
from sqa_tail.store.provenance import Provenance
from sqa_tail.store.rows import clock_ns, provenance_values, run_line
from sqa_tail.store.truncate import MAX_ROW_BYTES, cut_down
from verifiers.contract.compiled import Contract
from verifiers.engine.parked import Parked
from verifiers.engine.verifier import Case, Verifier
from verifiers.model.results import Run
from verifiers.model.times import Clock

LINGER = 0.1
_WORTH_AN_INSERT = 500  # runs, which need not wait for more
_ASK_AGAIN_AFTER = 1.0  # by when another replica may have written of the same work
_BYTES_IN_MEMORY = 4  # for each byte of a row


@dataclass
class _Batch(Changes):
    ended: dict[int, Run] = field(default_factory=dict)  # by their place in `runs`
    updated: list[Run] = field(default_factory=list)
    so_far: list[Run] = field(default_factory=list)  # of work that has, or gets, a state
    failed: list[Falsified] = field(default_factory=list)
    done: list[Work] = field(default_factory=list)  # with no state to write
    saving: list[Work] = field(default_factory=list)  # one for each of `states`
    last: set[Work] = field(default_factory=set)  # of those, the ones that this write lets go


class Storing:
    def __init__(
        self,
        writer: Writer,
        provenance: Provenance,
        hand: InHand,
        admission: Admission,
        listener: Listener,
        cipher: Cipher,
        clock: Clock,
    ) -> None:
        self.lane = Lane(provenance.scope, listener.wrote, listener.rejected)
        self.writing = 0  # pieces of work
        self.draining = False  # then every case is parked, however near its next look
        self.latest_ns = 0  # of the events that it has parked
        self.gaps: GapTracker | None = None
        self.give_way: Callable[[dict[Work, Found]], Awaitable[None]] | None = None
        self._writer = writer
        self._provenance = provenance_values(provenance)
        self._hand = hand
        self._admission = admission
        self._listener = listener
        self._cipher = cipher
        self._clock = clock
        self._queue = Batches[Work](LINGER)
        self._urgent = False
        self._being_written, self._written = 0, asyncio.Event()  # bytes, as they are held
        self._contracts: dict[Contract, asyncio.Future[set[int]]] = {}

    def add(self, work: Work, *, at_once: bool = False) -> None:
        """Writes its run if it has one, and else its case as it stands by then."""
        work.changed = True
        if work.checked and not work.writing:
            work.writing = True
            self.writing += 1
            self._urgent |= at_once
            self._queue.add(work, at_once=at_once)

    def row_of(self, run: Run) -> bytes:
        """For a run that this contract began."""
        return run_line(self._provenance, run)

    def can_park(self, contract: Contract) -> bool:
        return bool(self._cipher) or not contract.keeps_secrets

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                batch = await self._queue.take()
                urgent, self._urgent = self._urgent, False
                urgent = urgent or len(batch) > _WORTH_AN_INSERT
                while batch:
                    count, size = await self._room_for(batch)
                    part, batch = batch[:count], batch[count:]
                    if shared := [w for w in part if w.trace_id != w.own_id and not w.saved]:
                        await self._admission.keep_ids_apart(shared)
                    tasks.create_task(self._store_part(part, size, urgent or bool(batch)))

    async def _room_for(self, works: Sequence[Work]) -> tuple[int, int]:
        """How many may be written now, and their size. Their rows take several times as much."""
        most = self._hand.memory.write_bytes
        while self._being_written > most // 2:
            self._written.clear()
            await self._written.wait()
        sizes = list(accumulate(work.size + work.run_size for work in works))
        count = max(1, bisect(sizes, most - self._being_written))
        self._being_written += sizes[count - 1]
        return count, sizes[count - 1]

    async def _store_part(self, works: Sequence[Work], size: int, at_once: bool) -> None:
        try:
            await self._store(await self._still_ours(works), at_once)
        finally:
            self._being_written -= size
            self._written.set()

    async def write(self, changes: Changes, *, at_once: bool = False) -> set[int]:
        """Gives the indexes of the states that the store refused."""
        write, lane, scope = self._writer.write, self.lane, self.lane.scope
        lost = await write(lane, PARKED, changes.states, at_once=at_once)
        at_once = at_once or bool(changes.states)  # one wait for company is enough
        changes.refused = await write(lane, RUNS, changes.runs, at_once=at_once)
        if changes.entries or changes.unparked or changes.spent:
            entries = [entry_line(scope, entry) for entry in changes.entries]
            lost_entries, _ = await asyncio.gather(
                write(lane, DUE, entries, at_once=True),
                write(lane, UNPARKED, changes.unparked, at_once=True),
            )
            if lost or lost_entries:  # old entries are then all that some run has
                return set(range(len(changes.states))) if lost_entries else lost
            spent = [entry_line(scope, entry, done=True) for entry in changes.spent]
            await write(lane, DUE, spent, at_once=True)
        return lost

    async def _still_ours(self, works: Sequence[Work]) -> Sequence[Work]:
        """A claim that another replica has decided since must not be decided again."""
        now = self._clock()
        old = [work for work in works if work.checked_at < now - _ASK_AGAIN_AFTER]
        if not (old and self.give_way):
            return works
        overtaken = await self._admission.overtaken(old)
        for work in old:
            work.checked_at = now
        if overtaken:
            for work in overtaken:
                work.writing = False
            await self.give_way(overtaken)
            self._hand.finish([work for work in overtaken if work.gone])
            self.writing -= len(overtaken)
        return [work for work in works if work not in overtaken]

    async def _store(self, works: Sequence[Work], at_once: bool) -> None:
        batch, memory = _Batch(), self._hand.memory
        for work in works:
            work.changed = False
            if work.run and not work.saved and not work.retry:  # nearly every one
                run = _named(work.run, work)
                batch.ended[len(batch.runs)] = run
                batch.runs.append((run is work.run and work.line) or self.row_of(run))
                batch.done.append(work)
                if run.gaps:
                    _note_falsified(batch, work, run)
            elif work.run or work.case:
                self._change(batch, work)
        size = _BYTES_IN_MEMORY * sum(map(len, batch.runs + batch.states))
        memory.runs.charge(size)
        try:
            if self.gaps:  # once its run is stored, an event is not judged again
                runs = [*batch.ended.values(), *batch.so_far]
                at_once |= await self.gaps.judged(runs, batch.failed, at_once)
            for contract in {work.verifier.contract for work in batch.saving if work.verifier}:
                await self._keep(contract)
            lost = await self.write(batch, at_once=at_once)
        finally:
            memory.runs.release(size)
        self.writing -= len(works)
        for work in works:
            work.writing = False
        self._hand.finish(batch.done + self._saved(batch, lost))
        if ended := [run for index, run in batch.ended.items() if index not in batch.refused]:
            self._listener.stored(ended)
        if batch.updated:
            self._listener.updated(batch.updated)

    async def _keep(self, contract: Contract) -> None:
        if contract not in self._contracts:
            line = contract_line(contract)
            self._contracts[contract] = self._writer.write(self.lane, CONTRACTS, [line])
        await asyncio.shield(self._contracts[contract])

    def _saved(self, batch: _Batch, lost: set[int]) -> list[Work]:
        """Those that may leave. A case runs on while it is written, as through an outage."""
        leaving = []
        for index, work in enumerate(batch.saving):
            assert work.saved
            if index in lost:
                work.saved.unparkable = True
            if work.changed:
                self.add(work)
            elif work in batch.last and (work.run or self._may_leave(work, work.saved)):
                leaving.append(work)
        return leaving

    def _may_leave(self, work: Work, saved: Saved) -> bool:
        if work.case is None or saved.unparkable or wakes.progress(work.case) != saved.progress:
            return False
        return work.case.idle or self.draining

    def _change(self, batch: _Batch, work: Work) -> None:
        if not work.saved:
            work.saved = Saved(self._provenance)
            if not work.gone:
                self._hand.saved[work.trace_id] = work
        saved, away, run = work.saved, work.retry, work.run
        if work.case and work.verifier:
            away = work.case, put_away(work.verifier, work.case)
            run, saved.progress = away[1].run, wakes.progress(work.case)
            saved.unparkable |= not self.can_park(work.verifier.contract)
        assert run is not None
        line = self._row(batch, saved, run := _named(run, work))
        batch.so_far.append(run)
        if run.gaps:
            _note_falsified(batch, work, run)
        batch.spent += saved.entries
        if not away:
            if saved.revision:
                batch.unparked.append(unparked_line(self.lane.scope, run.trace_id, run.time_ns))
            batch.done.append(work)
            return
        if work.run or self._may_leave(work, saved):
            saved.parked, self.latest_ns = True, max(self.latest_ns, work.time_ns)
            batch.last.add(work)
        state, saved.verified_at = self._state(work.trace_id, saved, *away), run.verified_at
        batch.states.append(state.line(line))
        saved.entries = state.entries(run.trace_id, run.time_ns, len(batch.states[-1]))
        batch.entries += saved.entries
        batch.saving.append(work)

    def _row(self, batch: _Batch, saved: Saved, run: Run) -> bytes:
        """It goes to sqa_runs only if it has something new to say there."""
        head_start, at_ns = 0, clock_ns(run.verified_at)
        if saved.ended_ns is not None:
            head_start = max(at_ns - saved.ended_ns, 0) + saved.revision
        line = run_line(saved.provenance, run, head_start)
        ends = not run.pending and saved.ended_ns is None
        if ends:
            saved.ended_ns, batch.ended[len(batch.runs)] = at_ns, run
        elif has_row(run) and decided(run) > saved.decided:
            batch.updated.append(run)
        else:
            return line
        saved.decided = decided(run)
        batch.runs.append(line)
        return line

    def _state(self, trace_id: str, saved: Saved, case: Case, parked: Parked) -> State:
        now = self._clock()
        due = now if parked.due is None else parked.due
        if saved.parked:
            times = wakes.wakes(case, due, now)
        else:
            times = wakes.held_wake(case, due, now, withheld=saved.unparkable)
        saved.revision = max(saved.revision + 1, least_revision(parked.run))
        secret = self._cipher.encrypt(trace_id, parked.secrets)
        return State(saved.revision, times, b64encode(parked.state).decode(), secret)


def put_away(verifier: Verifier, case: Case) -> Parked:
    parked = verifier.put_away(case)
    if len(parked.state) > MAX_ROW_BYTES:
        return verifier.put_away(case, lambda run: cut_down(run)[0])
    return parked


def _note_falsified(batch: _Batch, work: Work, run: Run) -> None:
    failed = (work.case.event, work.case.taken_up) if work.case else work.failed
    if failed and work.verifier:
        event, taken_up = failed
        falsified = (claim for claim in run.claims if claim.falsified)
        if new := [c for c in falsified if c.at >= taken_up and c.at > work.tracked_to]:
            work.tracked_to = max(claim.at for claim in new)
            batch.failed.append(Falsified(run, new, event, work.verifier.contract))


def _named(run: Run, work: Work) -> Run:
    """An event may have been given its own id since it began. A job names its own run."""
    if run.trace_id == work.trace_id or isinstance(work.item, Job):
        return run
    return renamed(run, work.trace_id)
