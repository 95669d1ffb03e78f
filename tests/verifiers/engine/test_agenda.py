"""A slow or hanging lookup delays only the claims that read it."""

import asyncio
import gc
import weakref

import pytest
from msgspec.structs import replace

from tests.kit.engine import Scripted, clock, contract_of, event_of, verify, virtually
from verifiers.clients.settings import ComponentSettings
from verifiers.engine.gate import Gate
from verifiers.engine.verifier import Verifier
from verifiers.model.memory import MIB, Account, Memory

OBSERVE = """
within: 5s
observe:
  row: {from: db, table: t, match: {id: event.id}, one: true}
  other: {from: slow, table: u, match: {id: event.id}, one: true}
claims:
"""
BROKEN = "- {id: broken, text: t, expect: row.paid}\n"
BOTH = contract_of(OBSERVE + BROKEN + "- {id: slow, text: t, expect: row != other}")


def stream(contract, drivers, seconds, each_tenth=5, on_wait=None, memory=None):
    """Gives (claim, outcome, seconds after its event) for what is decided in that time."""
    decided, first = [], event_of(contract, {})

    def note(event, watch):
        decided.append((watch.claim.id, watch.outcome, watch.decided_at - watch.event_time))

    async def main():
        gates = {n: Gate(n, driver, ComponentSettings(), clock) for n, driver in drivers.items()}
        verifier = Verifier(contract, gates, clock, note, memory=memory, waits_long=True)
        waits = on_wait and (lambda case: on_wait(verifier, case))
        async with verifier.running():
            for tenth in range(10 * seconds):
                for n in range(each_tenth):
                    data = {"id": f"{tenth}-{n}"}
                    event = replace(first, time_ns=round(clock() * 1e9), data=data)
                    verifier.submit("t", event, lambda run: None, waits)
                await asyncio.sleep(0.1)
        for gate in gates.values():
            await gate.close()

    virtually(main())
    return decided


def unpaid():
    return Scripted(lambda *_: {"paid": False}, takes=0.01)


@pytest.mark.parametrize(
    "beside",
    [
        "expect: other != null",
        "expect: row != other",
        "expect: row.paid, unless: other != null",
        "expect: row != null, holds_until: 15m",
    ],
)
@pytest.mark.parametrize("takes", [2, 1000])  # slow, hanging
def test_a_gap_is_on_time_whatever_waits_beside_it(beside, takes):
    contract = contract_of(f"{OBSERVE}{BROKEN}- {{id: beside, text: t, {beside}}}")
    slow = Scripted(lambda *_: {}, batch=1, takes=takes)
    decided = stream(contract, {"db": unpaid(), "slow": slow}, 25, each_tenth=2)
    gaps = [after for name, outcome, after in decided if (name, outcome) == ("broken", "fail")]
    assert len(gaps) >= 2 * 10 * 17 and max(gaps) < 7.5


def test_a_case_behind_a_slow_lookup_hands_over_its_gap_and_is_let_go():
    told = []

    def on_wait(verifier, case):
        parked = verifier.put_away(case)
        told.append((clock() - case.began, parked, case.idle))
        if case.idle:
            case.cancel()

    slow = Scripted(lambda *_: {}, batch=1, takes=2)
    stream(BOTH, {"db": unpaid(), "slow": slow}, 30, on_wait=on_wait)
    gaps = [after for after, parked, _ in told if parked.run.gaps]
    idle = [(after, parked) for after, parked, idle in told if idle]
    assert len(gaps) > 1000 and max(gaps) < 9 and len(idle) > 800
    assert all(parked.due > parked.run.verified_at + 5 for _, parked in idle)


def test_what_piles_up_behind_a_slow_store_is_asked_in_large_batches():
    slow = Scripted(lambda *_: {}, takes=4)
    decided = stream(BOTH, {"db": unpaid(), "slow": slow}, 30)
    assert max(after for name, _, after in decided if name == "slow") < 13
    assert len(slow.fetches) <= 4 * 30 / 4 + 4


def test_claims_share_their_lookups_through_a_backlog():
    db, slow = Scripted(lambda *_: {"paid": True}, takes=0.01), Scripted(lambda *_: {}, takes=0.3)
    event = event_of(BOTH, {})
    runs = verify(BOTH, [event] * 5000, {"db": db, "slow": slow})
    assert {run.outcome for run in runs} == {"pass"}
    assert (len(db.fetches), len(slow.fetches)) == (10, 10)


def test_slow_claims_keep_sharing_their_slow_lookup():
    contract = contract_of(
        OBSERVE.replace("claims:", "  next: {from: db, table: v, match: {id: other.id}}\nclaims:")
        + "- {id: A, text: t, expect: other != null}\n- {id: B, text: t, expect: size(next) == 1}\n"
        + "- {id: C, text: t, expect: size(row) == 1}"
    )
    db, slow = Scripted(lambda *_: [{}], takes=0.2), Scripted(lambda *_: {"id": 1}, takes=3)
    runs = verify(contract, [event_of(contract, {})] * 6000, {"db": db, "slow": slow})
    assert {run.outcome for run in runs} == {"pass"} and len(slow.fetches) == 12
    assert max(run.claims[2].at for run in runs) - runs[0].tree.started_at < 3


def test_answers_too_large_for_one_wave_are_all_judged_and_given_back():
    memory = Account(Memory(16 * MIB))
    db = Scripted(lambda *_: {"paid": True, "body": "x" * 300_000}, takes=0.001)
    slow = Scripted(lambda *_: {}, takes=0.001)
    runs = []

    async def main():
        gates = {"db": db, "slow": slow}
        gates = {n: Gate(n, driver, ComponentSettings(), clock) for n, driver in gates.items()}
        async with Verifier(BOTH, gates, clock, memory=memory).running() as verifier:
            runs.extend(await asyncio.gather(*(verifier.verify("t", event) for _ in range(100))))
            await asyncio.sleep(1)

    event = event_of(BOTH, {})
    virtually(main())
    assert {(run.outcome, claim.looks) for run in runs for claim in run.claims} == {("pass", 1)}
    assert memory.used == 0


def test_a_case_that_is_let_go_is_freed_long_before_it_is_due():
    contract = contract_of(OBSERVE + "- {id: A, text: t, expect: row == null, after: 30d}")

    async def main():
        async with Verifier(contract, {}, clock, waits_long=True).running() as verifier:
            case = verifier.submit("t", event_of(contract, {}), print)
            await asyncio.sleep(1)
            holder = case.recorded = Holder()
            case.cancel()
            gone = weakref.ref(holder)
            del case, holder
            await asyncio.sleep(0)
            gc.collect()
            assert gone() is None

    virtually(main())


class Holder:
    pass


def test_a_case_is_not_put_away_only_for_the_look_that_confirms_a_late_first_one():
    idle, late = [], Scripted(lambda *_: {"paid": False}, takes=2)
    contract = contract_of(OBSERVE.replace("5s", "1m") + BROKEN)

    async def main():
        gates = {"db": Gate("db", late, ComponentSettings(), clock), "slow": None}
        ended = asyncio.get_running_loop().create_future()
        async with Verifier(contract, gates, clock).running() as verifier:
            old = replace(event_of(contract, {}), time_ns=round((clock() - 3600) * 1e9))
            verifier.submit("t", old, ended.set_result, lambda case: idle.append(case.idle))
            return await ended

    assert virtually(main()).outcome == "fail"
    assert not any(idle)
