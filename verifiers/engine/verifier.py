"""Follows events until every claim is decided. The tail, sweeps and driven runs all use this."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager

from verifiers.contract.compiled import Claim, Contract
from verifiers.contract.spec import HOUR
from verifiers.engine.agenda import PATIENCE, Agenda, Wave
from verifiers.engine.case import Case
from verifiers.engine.controls import FindControls
from verifiers.engine.gate import Gate
from verifiers.engine.judge import Judgement, applies, time_allowed
from verifiers.engine.kept import Recorded
from verifiers.engine.later.changes import ChangeReader
from verifiers.engine.later.supersede import HISTORY_SPAN
from verifiers.engine.look import EventLook, Look
from verifiers.engine.parked import Parked, pack, unpack
from verifiers.engine.record import Recorder
from verifiers.engine.rounds import Entry, Rounds
from verifiers.engine.schedule import CONFIRM_AFTER, Watch
from verifiers.model.bugs import our_bug
from verifiers.model.events import Event
from verifiers.model.memory import Account, Hold, cost
from verifiers.model.origin import ORIGIN, Origin
from verifiers.model.outcomes import Outcome, Truth
from verifiers.model.results import Run
from verifiers.model.times import Clock

__all__ = ["Case", "Verifier"]

STAY = 6.0  # in hand, before a case counts as idle: enough for a false look and its confirmation
_SOON = 1.5  # a look that is this near is waited for
# How long a decided claim waits for the others, before `on_wait` hears of it.
_TELL_FALSIFIED, _TELL_DECIDED = 0.5, 3.0
_LONGEST_BACKOFF = 300.0
_NEARLY_DUE = 60.0
_LARGE_ANSWER = 4096
_NO_SECRETS = Judgement(Truth.UNKNOWN, "the redacted values that it waited with cannot be read")

# Told of each claim as it is decided, without waiting for the rest of its run.
ClaimListener = Callable[[Event, Watch], None]
OnDone = Callable[[Run], None]
OnWait = Callable[[Case], None]


class Verifier:
    """Callers bound how many cases it has."""

    def __init__(
        self,
        contract: Contract,
        gates: Mapping[str, Gate | None],  # by component; None where the URL is empty
        clock: Clock,
        on_claim: ClaimListener | None = None,
        changes: ChangeReader | None = None,  # without it, an event has no later changes
        *,
        memory: Account | None = None,
        controls: FindControls | None = None,  # without it, a late look is taken as it is
        waits_long: bool = False,  # else a run leaves deadlines of over an hour `pending`
    ) -> None:
        self.contract = contract
        self._clock = clock
        self._on_claim = on_claim
        self._memory = memory or Account()
        self._waits_long = waits_long
        self._recorder = Recorder(contract)
        self._agenda = Agenda(contract.claims, clock, self._memory)
        self._rounds = Rounds(contract, gates, clock, changes, self._taken, controls)
        self._later = self._rounds.later

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Verifier"]:
        """Work goes on inside this block. What is pending at its end is dropped, undecided."""
        try:
            async with asyncio.TaskGroup() as tasks:
                loop = tasks.create_task(self._run())
                yield self
                loop.cancel()
        except BaseExceptionGroup as group:
            # Callers handle their own exceptions by type, so hand them back unwrapped.
            raise _first(group) from None

    def submit(
        self, trace_id: str, event: Event, on_done: OnDone, on_wait: OnWait | None = None
    ) -> Case:
        """Never waits. `on_done` is called later, once, unless the case is cancelled first.

        `on_wait` is called when the case becomes `idle`, and when it has decided claims that
        should be stored while the others wait. It may put the case away and cancel it.
        """
        now, variables = self._clock(), event.variables()
        case = Case(trace_id, event, variables, [], now, now, on_done, on_wait, self._cancel)
        origin = variables[ORIGIN] = event.origin or Origin(event.time_ns)
        for claim in self.contract.claims:
            if claim.when is None and claim.due is None:
                case.watches.append(Watch(claim, origin, claim.deadline))
                continue
            try:
                applicable = applies(claim, variables)
            except Exception as error:
                applicable = Judgement(Truth.ERROR, our_bug(error))
            if applicable is not False:
                watch = Watch(claim, origin, time_allowed(claim, variables))
                case.watches.append(watch)
                if applicable is not True:
                    watch.decide(Outcome.ERROR, applicable, now)
                    self._announce(case, watch)
        if self._later:
            self._later.hold(event)
        self._agenda.begin(case)
        return case

    async def verify(self, trace_id: str, event: Event) -> Run:
        done: asyncio.Future[Run] = asyncio.get_running_loop().create_future()
        case = self.submit(
            trace_id, event, lambda run: None if done.done() else done.set_result(run)
        )
        try:
            return await done
        finally:
            case.cancel()

    def run_so_far(self, case: Case) -> Run:
        return self._record(case).run

    def put_away(self, case: Case, trim: Callable[[Run], Run] | None = None) -> Parked:
        """The case as it stands, less any look under way. `trim` cuts down a very large run.

        To let it go, cancel it before the next await: or a claim could be announced twice.
        """
        recorded, now = self._record(case), self._clock()
        dues = [watch.due for watch in case.resting]
        for watch in case.watches:
            # Back at once, it would only stand in line again.
            waited = now - max(watch.due, case.began) if self._agenda.is_behind(case, watch) else 0
            dues.append(max(watch.due, now + min(waited, _LONGEST_BACKOFF)))
        due = min(dues, default=None) if case.ended or case.watches else now
        back_in = due - now if due and due - case.began <= HISTORY_SPAN else None
        looks = self._later.put_away(case.event, case.watches, back_in) if self._later else {}
        return pack(self.contract, case, recorded, looks, due, trim)

    def resume(
        self,
        state: bytes,
        secrets: bytes | None,
        on_done: OnDone,
        on_wait: OnWait | None = None,
        *,
        retracted: Collection[str] = (),
        event: Event | None = None,
    ) -> Case:
        """As `submit`, for a case that this contract began. Raises UnreadableError.

        `retracted` claims that still wait are left out. The `event`, delivered again, stands in
        for `secrets` that were not stored.
        """
        now, found = self._clock(), unpack(self.contract, state, secrets, event)
        event, run = found.event, found.recorded.run
        began, variables = run.tree.started_at, event.variables()
        case = Case(run.trace_id, event, variables, [], began, now, on_done, on_wait, self._cancel)
        case.recorded, case.ended_before = found.recorded, found.ended
        for watch in found.watches:
            if watch.claim.id in retracted or (watch.rests and not found.whole):
                continue
            if watch.rests and watch.due > now + STAY:
                case.resting = (*case.resting, watch)
                continue
            watch.resume(run.verified_at, now)
            case.watches.append(watch)
            if not found.whole:
                watch.decide(Outcome.UNKNOWN, _NO_SECRETS, now)
                self._announce(case, watch)
        if self._later:
            self._later.resume(case.watches, found.looks)
            if now - began <= HISTORY_SPAN:
                self._later.hold(event)
        self._agenda.begin(case)
        return case

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._start(await self._agenda.next(), tasks)
                await asyncio.sleep(0)

    def _start(self, wave: Wave, tasks: asyncio.TaskGroup) -> None:
        for case in wave.others:
            self._review(case, wave.began)
        if wave.due:
            tasks.create_task(self._wave(wave, tasks))

    async def _wave(self, wave: Wave, background: asyncio.TaskGroup) -> None:
        whole = [claim for claim, due in wave.due.items() if len(due) == len(wave.cases)]
        common = {name for claim in whole for name in claim.needs}
        subjects = {c: EventLook(c.event.time_ns, c.variables, common) for c in wave.cases}
        for claim, due in wave.due.items():
            for case, _ in () if common.issuperset(claim.needs) else due:
                subjects[case].needs = subjects[case].needs.union(claim.needs)

        async def settle(claim: Claim, look: Look, began: float) -> None:
            entries = [(case, watch, subjects[case]) for case, watch in wave.due[claim]]
            requests = 0 if self._rounds.is_batched(claim) else len(entries)
            ended = False

            def end(requests: int = requests) -> None:
                nonlocal ended
                if not ended:
                    ended = True
                    self._agenda.ended(claim, wave.began, requests)

            if no_room := await self._rounds.settle(claim, entries, look, began, end):
                again = [(case, watch, _afresh(case, claim)) for case, watch, _ in no_room]
                background.create_task(self._in_parts(claim, again, end))
            else:
                end()

        async with wave.size.hold(len(subjects)) as hold:
            async with asyncio.TaskGroup() as tasks:
                began = self._clock()
                look = self._rounds.look(list(subjects.values()), tasks, hold)
                claims = {tasks.create_task(settle(claim, look, began)) for claim in wave.due}
                # A case need not wait for its slowest claim to tell of the others.
                left = wave.cases
                while claims := (await asyncio.wait(claims, timeout=PATIENCE / 2))[1]:
                    for case in (left := [case for case in left if case.on_done]):
                        if not case.looking or case.tell_at < case.wake_at:
                            self._review(case, self._clock())
            self._shrink(wave.cases, hold)

    async def _in_parts(
        self, claim: Claim, entries: Sequence[Entry], end: Callable[[int], None]
    ) -> None:
        async def look(part: Sequence[Entry], hold: Hold) -> Sequence[Entry]:
            part = [(case, watch, _afresh(case, claim)) for case, watch, _ in part]
            async with asyncio.TaskGroup() as tasks:
                began = self._clock()
                look = self._rounds.look([subject for *_, subject in part], tasks, hold)
                no_room = await self._rounds.settle(claim, part, look, began)
            self._shrink([case for case, *_ in part], hold)
            return [(case, watch, _afresh(case, claim)) for case, watch, _ in no_room]

        await self._agenda.size([claim]).look(entries, look)
        end(0)

    def _shrink(self, cases: Sequence[Case], hold: Hold) -> None:
        """Large answers must not outlive their hold, whole and uncharged."""
        if hold.used > _LARGE_ANSWER * len(cases):
            for case in cases:
                if case.on_done is None:  # a list of entries may keep it for long
                    for watch in case.watches:
                        watch.saw = watch.unless_saw = None
                elif any(watch.saw for watch in case.watches):
                    self._record(case)

    def _taken(self, case: Case, watch: Watch, now: float) -> None:
        watch.busy = case.idle = False
        case.looking -= 1
        if watch.outcome is not None:
            self._announce(case, watch)
        elif case.looking:
            self._agenda.add(case, watch.due)
        if not case.looking:
            self._review(case, now)

    def _announce(self, case: Case, watch: Watch) -> None:
        if watch.retried and watch.outcome is Outcome.UNKNOWN:
            return
        case.news = True
        if watch.falsified:
            case.tell_at = min(case.tell_at, watch.decided_at + _TELL_FALSIFIED)
        elif case.tell_at == math.inf:
            case.tell_at = watch.decided_at + _TELL_DECIDED
        if self._on_claim:
            self._on_claim(case.event, watch)

    def _review(self, case: Case, now: float) -> None:
        """Ends the case, or sees to it that it is woken when there is more to do."""
        if case.on_done is None:
            return None
        for watch in case.watches:
            if watch.outcome is None:
                break
        else:
            return self._end(case, now)
        waiting = [watch for watch in case.watches if watch.outcome is None]
        if not (self._waits_long or any(_is_near(w, now) for w in waiting)):
            return self._end(case, now)
        wake_at = min((watch.due for watch in waiting if not watch.busy), default=math.inf)
        if case.on_wait:
            leave_at = case.taken_up + STAY
            behind = not case.looking and any(watch.busy for watch in waiting)
            # A first look that came late would else be parked only to be confirmed.
            soon = CONFIRM_AFTER if now < leave_at and not behind else _SOON
            idle = not case.looking and wake_at > max(leave_at, now + soon)
            if idle and behind and now < leave_at:
                idle, wake_at = False, leave_at
            if (idle and not case.idle) or now >= case.tell_at:
                case.idle, case.tell_at = idle, math.inf
                case.on_wait(case)
            wake_at = min(wake_at, case.tell_at)
        if case.on_done is not None:
            self._agenda.add(case, wake_at)
        return None

    def _end(self, case: Case, now: float) -> None:
        on_done = case.on_done
        assert on_done is not None
        done = self._recorder.record(
            case.trace_id, case.event, case.watches, case.began, now, case.recorded
        )
        self._close(case)
        case.ended = True
        if case.ticket:
            self._agenda.drop(case)
        on_done(done.run)

    def _cancel(self, case: Case) -> None:
        self._close(case)
        self._agenda.drop(case)

    def _close(self, case: Case) -> None:
        case.on_done = case.on_wait = None
        if case.charged:
            self._memory.events.release(case.charged)
        if self._later:
            self._later.release(case.event, case.watches)

    def _record(self, case: Case) -> Recorded:
        """Turns the decided claims into results, which frees what they saw."""
        case.recorded = recorded = self._recorder.record(
            case.trace_id, case.event, case.watches, case.began, self._clock(), case.recorded
        )
        case.resting = (*case.resting, *(watch for watch in case.watches if watch.rests))
        for watch in case.watches:
            if watch.outcome is not None:
                watch.saw = watch.unless_saw = watch.later = None
        case.watches = [watch for watch in case.watches if watch.outcome is None]
        if case.on_done is not None:
            kept = cost([(seen.value, seen.query) for seen in recorded.run.observations])
            self._memory.events.charge(kept - case.charged)
            case.charged = kept
        return recorded


def _afresh(case: Case, claim: Claim) -> EventLook:
    return EventLook(case.event.time_ns, case.variables, set(claim.needs))


def _is_near(watch: Watch, now: float) -> bool:
    """Whether it is worth waiting for, to a caller that cannot wait for days."""
    if watch.busy or watch.allowed <= HOUR or watch.due <= now:
        return True
    return watch.deadline <= now + _NEARLY_DUE


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
