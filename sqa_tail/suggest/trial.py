"""Puts a draft to the real verifier, and mends what healthy traffic would falsify."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from copy import copy
from functools import partial

from sqa_tail.config import wiring
from sqa_tail.config.settings import SharedSettings
from sqa_tail.sources.shared import Shared
from sqa_tail.suggest.draft import Draft, DraftClause, Finding, Support, claim_body
from sqa_tail.suggest.landing import LONGEST_DEADLINE
from sqa_tail.suggest.proposals import NOT_A_DELETE
from sqa_tail.suggest.traffic import settings_for
from verifiers.engine.schedule import Watch
from verifiers.engine.verifier import Verifier
from verifiers.model.events import Event
from verifiers.model.outcomes import Outcome
from verifiers.model.times import NS
from verifiers.model.values import Value

_WAIT, _WAIT_AGAIN = 12, 1  # seconds, for the newest events' effects
_LONGEST_TRIAL = 120.0
_FEWEST_WAITING = 3

_Tried = Sequence[tuple[Finding, DraftClause]]


class DraftTrial:
    def __init__(self, settings: SharedSettings, shared: Shared, draft: Draft) -> None:
        self._settings, self._shared, self._draft = settings, shared, draft

    async def run(self) -> None:
        """Sets each clause's `support`."""
        draft, tried = self._draft, list(self._draft.clauses())
        supports = await self._judge(tried, range(len(draft.traffic.events)), _WAIT)
        for (finding, clause), support in zip(tried, supports, strict=True):
            clause.support = support
            finding.delays += support.delays
            self._allow_for_waiting(finding, support)
        await self._mend(self._without_doubted_fields)
        await self._mend(self._without_deletes)
        for unless, history in draft.excuses.items():
            await self._mend(partial(_excused, unless, history))
        if not (draft.supersede or draft.traffic.is_state) and self._keys_repeat():
            draft.supersede = True
            draft.supersede = await self._mend(lambda _, clause: True)

    def _keys_repeat(self) -> bool:
        events = self._draft.traffic.events
        return len({event.key for event in events}) < len(events)

    def _allow_for_waiting(self, finding: Finding, support: Support) -> None:
        """If just the newest events are all missing, the store is loaded later, or in batches."""
        order = sorted(support.judged, reverse=True)
        count = next((n for n, at in enumerate(order) if at not in support.falsified), 0)
        ages = [
            wiring.clock() - self._draft.traffic.events[at].made_ns / NS for at in order[:count]
        ]
        if count >= _FEWEST_WAITING and ages[-1] < LONGEST_DEADLINE:
            support.judged.difference_update(order[:count])
            support.falsified.difference_update(order[:count])
            finding.delays = ages + [delay for delay in finding.delays if delay > ages[-1]]

    async def _mend(self, change: Callable[[Finding, DraftClause], bool]) -> bool:
        """Keeps a change to a clause if it explains half of its exceptions. Says if any did."""
        wrong = [
            (f, clause, copy(clause)) for f, clause in self._draft.clauses() if clause.support.wrong
        ]
        changed = [(f, clause, other) for f, clause, other in wrong if change(f, other)]
        if not changed:
            return False
        places = {at for _, clause, _ in changed for at in clause.support.wrong}
        supports = await self._judge([(f, other) for f, _, other in changed], places, _WAIT_AGAIN)
        mended = False
        for (_, clause, other), now in zip(changed, supports, strict=True):
            before = clause.support
            if 2 * len(now.wrong & before.wrong) <= len(before.wrong):
                rest = Support(before.judged - places, excused=before.excused - places)
                other.support, mended = rest | now, True
                vars(clause).update(vars(other))
        return mended

    def _without_doubted_fields(self, _: Finding, clause: DraftClause) -> bool:
        if not (clause.copy and clause.doubted):
            return False
        clause.copy = clause.copy | {"ignore": [*clause.copy.get("ignore", ()), *clause.doubted]}
        note = f"Look into {', '.join(clause.doubted)}: often different in the copy, so left out."
        clause.notes = [*clause.notes, note]
        return True

    def _without_deletes(self, _: Finding, clause: DraftClause) -> bool:
        events, support = self._draft.traffic.events, clause.support
        deletes = {at for at in support.judged if events[at].meta.get("op") == "d"}
        if len(deletes) < _FEWEST_WAITING or len(deletes & support.wrong) < 0.9 * len(deletes):
            return False
        clause.when = (NOT_A_DELETE, *clause.when)
        clause.notes = [
            *clause.notes,
            "Look into deletes: the copy keeps such rows, so they are left out.",
        ]
        return True

    async def _judge(self, tried: _Tried, places: Collection[int], within: int) -> list[Support]:
        """An event that gets no verdict in time counts for nothing."""
        traffic, supports = self._draft.traffic, [Support() for _ in tried]
        contract: dict[str, Value] = {
            "sut": "any",
            "scenario": "any",
            "event": dict(self._draft.event_section()),
        }
        claims = [
            {"id": f"C{number}", "text": "Any.", **claim_body(finding, [clause])}
            for number, (finding, clause) in enumerate(tried)
        ]
        observe = {f.name: {"from": f.link.store.name, **f.lookup} for f in self._read_by(tried)}
        contract |= {"within": f"{within}s", "observe": observe, "claims": claims}
        settings = settings_for(self._settings, contract, traffic.name)
        place_of = {id(traffic.events[at]): at for at in places}

        def decided(event: Event, watch: Watch) -> None:
            _count(supports[int(watch.claim.id[1:])], place_of[id(event)], event, watch)

        async with AsyncExitStack() as stack:
            source = wiring.build_source(settings, shared=self._shared)
            stack.push_async_callback(wiring.close, source)
            keys = frozenset(traffic.events[at].key for at in places)
            changes = await stack.enter_async_context(wiring.open_changes(settings, source, keys))
            gates = await stack.enter_async_context(
                wiring.open_gates(settings, shared=self._shared)
            )
            verifier = Verifier(settings.contract, gates, wiring.clock, decided, changes)
            await stack.enter_async_context(verifier.running())
            runs = (verifier.verify("", traffic.events[at]) for at in sorted(places))
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*runs), _LONGEST_TRIAL)
        return supports

    def _read_by(self, tried: _Tried) -> Iterator[Finding]:
        for finding, clause in tried:
            yield finding
            if clause.unless:
                yield self._draft.excuses[clause.unless]


def _excused(unless: str, history: Finding, finding: Finding, clause: DraftClause) -> bool:
    if clause.unless or clause.copy:
        return False
    clause.unless = unless
    return True


def _count(support: Support, at: int, event: Event, watch: Watch) -> None:
    if watch.outcome in (Outcome.UNKNOWN, Outcome.SKIP):
        return
    support.judged.add(at)
    if watch.outcome is Outcome.ERROR:
        support.errors.add(at)
    elif watch.excused:
        support.excused.add(at)
    elif watch.falsified:
        support.falsified.add(at)
    elif watch.looks > 1 and (delay := watch.decided_at - event.made_ns / NS) <= _WAIT:
        support.delays.append(delay)
