"""Whether a claim that an event falsified holds now, `landed` aside. This makes no run.

A packed event is a stored format, as a parked case is.
"""

import asyncio
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial

from msgspec import Struct

from verifiers.contract.compiled import Claim, Contract
from verifiers.contract.expressions.copy import Copy
from verifiers.engine.currency import Saw
from verifiers.engine.gate import Gate
from verifiers.engine.judge import Judgement, applies, excuse, judge
from verifiers.engine.later.changes import ChangeReader
from verifiers.engine.later.supersede import OpenLook, Superseder
from verifiers.engine.look import NO_ROOM, EventLook, Look
from verifiers.engine.parked import from_bytes, hidden_in, restored, to_bytes
from verifiers.engine.schedule import Watch
from verifiers.model.bugs import log_bug
from verifiers.model.events import Event
from verifiers.model.memory import Account, Hold, LookSize
from verifiers.model.outcomes import Truth
from verifiers.model.results import Run
from verifiers.model.times import Clock
from verifiers.model.values import Value

_AT_ONCE = 500
_Fields = dict[str, tuple[bool, Value]]  # as in a parked case


class Seen(StrEnum):
    HOLDS = "holds"  # or `unless` excuses it
    MOOT = "moot"  # today's `when` leaves the event out
    BROKEN = "broken"
    UNKNOWN = "unknown"


class Failed(Struct, omit_defaults=True):
    event: Event
    hidden: tuple[tuple[str, ...], ...] = ()  # where it is still redacted


def pack(claims: Iterable[Claim], event: Event, run: Run) -> tuple[bytes, dict[str, bytes]]:
    """The event as the run shows it. Then its redacted values in clear, by claim that reads any."""
    fields: _Fields = {}
    hidden: list[tuple[str, ...]] = []
    for root, real, shown in (("event", event.data, run.event), ("meta", event.meta, run.meta)):
        if real is not shown and real != shown:
            whole, values = fields[root] = hidden_in(real, shown)
            hidden += [(root,)] if whole else [(root, name) for name in values]
    data, meta = (part if isinstance(part, Mapping) else {} for part in (run.event, run.meta))
    stored = Event(
        run.key, event.time_ns, event.identity[:1], data, meta, event.position, origin=event.origin
    )
    readers = [claim.id for claim in claims if _reads(claim, event, hidden)] if hidden else []
    secrets = dict.fromkeys(readers, to_bytes(Secrets(fields))) if readers else {}
    return to_bytes(Failed(stored, tuple(hidden))), secrets


class Secrets(Struct):
    fields: _Fields


def unpack(state: bytes, secrets: bytes | None) -> Failed:
    """Raises UnreadableError."""
    failed = from_bytes(state, Failed)
    if secrets is None:
        return failed
    fields, event = from_bytes(secrets, Secrets).fields, failed.event
    data = restored(event.data, *fields.get("event", (False, {})))
    meta = restored(event.meta, *fields.get("meta", (False, {})))
    return Failed(
        Event(
            event.key,
            event.time_ns,
            event.identity,
            data,
            meta,
            event.position,
            False,
            event.origin,
        )
    )


def _reads(claim: Claim, event: Event, hidden: Collection[tuple[str, ...]]) -> bool:
    observers = [claim.observers[name] for name in (*claim.needs, *claim.unless_needs)]
    asked = (part for observer in observers for part in (*observer.arguments, observer.each))
    for part in filter(None, (*claim.judged_by, claim.when, claim.due, claim.unless, *asked)):
        for read in part.reads_for(event.data) if isinstance(part, Copy) else part.syntax.reads:
            named = read.path[:2] if type(read.path[1:2] and read.path[1]) is str else read.path[:1]
            if any(named[: len(place)] == place[: len(named)] for place in hidden):
                return True
    return False


class Relooker:
    """Its lookups take only the turns that no fresh event wants."""

    def __init__(
        self,
        contract: Contract,
        gates: Mapping[str, Gate | None],
        clock: Clock,
        memory: Account,
        changes: Callable[[frozenset[str]], ChangeReader] | None = None,  # for these keys alone
    ) -> None:
        self.claims = {claim.id: replace(claim, landed=None) for claim in contract.claims}
        self._contract = replace(contract, claims=tuple(self.claims.values()))
        self._gates, self._clock, self._changes = gates, clock, changes
        self._sizes = {name: LookSize(memory, _AT_ONCE) for name in self.claims}

    def in_outage(self, claim_id: str) -> bool:
        claim = self.claims[claim_id]
        lookups = (claim.observers[name].lookup for name in (*claim.needs, *claim.unless_needs))
        return any((gate := self._gates[one.component]) and not gate.up for one in lookups)

    async def look(self, claim_id: str, failed: Sequence[tuple[Failed, float]]) -> list[Seen]:
        """Each comes with the time of its failure: an answer from before that heals nothing."""
        claim, seen = self.claims[claim_id], [Seen.UNKNOWN] * len(failed)
        wanted = []
        for index, (one, _) in enumerate(failed):
            if not (one.hidden and _reads(claim, one.event, one.hidden)):
                if (applicable := _safely(applies, claim, one.event.variables())) is True:
                    wanted.append(index)
                elif applicable is False:
                    seen[index] = Seen.MOOT

        async def look(part: Sequence[int], hold: Hold) -> list[int]:
            events = [failed[index][0].event for index in part]
            looks, no_room = await self._judged(claim, events, hold), []
            for index, (judgement, saw) in zip(part, looks, strict=True):
                stale = any(one.lags and one.as_of < failed[index][1] for one in saw.values())
                if judgement.component == NO_ROOM:
                    no_room.append(index)
                elif judgement.says is Truth.TRUE and not stale:
                    seen[index] = Seen.HOLDS
                elif judgement.says is Truth.FALSE:
                    seen[index] = Seen.BROKEN
            return no_room

        if wanted:
            await self._sizes[claim_id].look(wanted, look)
        return seen

    async def _judged(
        self, claim: Claim, events: Sequence[Event], hold: Hold
    ) -> list[tuple[Judgement, Saw]]:
        began = self._clock()
        answers = await self._ask(claim.needs, events, hold)
        found = [
            (_safely(judge, claim, event.variables(), saw), saw)
            for event, saw in zip(events, answers, strict=True)
        ]

        def false() -> list[int]:
            return [index for index, (said, _) in enumerate(found) if said.says is Truth.FALSE]

        if claim.supersedes and self._changes and (left := false()):
            looks = [OpenLook(events[i], _last(claim, events[i]), *found[i], began) for i in left]
            changes = self._changes(frozenset(look.event.key for look in looks))
            try:
                later = Superseder(self._contract, changes, partial(self._ask_for, hold))
                await later.revise(claim, looks)
            finally:
                await changes.close()
            for index, look in zip(left, looks, strict=True):
                if look.judgement.says is Truth.TRUE:
                    found[index] = look.judgement, look.saw
        if claim.unless and (left := false()):
            answers = await self._ask(claim.unless_needs, [events[i] for i in left], hold)
            for index, saw in zip(left, answers, strict=True):
                found[index] = _safely(excuse, claim, events[index].variables(), saw), saw
        return found

    async def _ask_for(self, hold: Hold, claim: Claim, events: Sequence[Event]) -> list[Saw]:
        return await self._ask(claim.needs, events, hold)

    async def _ask(self, needs: Sequence[str], events: Sequence[Event], hold: Hold) -> list[Saw]:
        subjects = [EventLook(event.time_ns, event.variables(), set(needs)) for event in events]
        async with asyncio.TaskGroup() as tasks:
            Look(self._contract, self._gates, subjects, self._clock, tasks, hold, background=True)
        return [subject.saw for subject in subjects]


def _last(claim: Claim, event: Event) -> Watch:
    watch = Watch.of(claim, event)
    watch.first_false = -math.inf
    return watch


def _safely(decide: Callable[..., Judgement | bool], *arguments: object) -> Value:
    try:
        return decide(*arguments)
    except Exception as error:
        log_bug(error)
        return Judgement(Truth.ERROR)
