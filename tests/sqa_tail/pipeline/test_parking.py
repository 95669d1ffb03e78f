"""Work that waits is stored, and restarts, edits and outages change none of its verdicts."""

import itertools
from asyncio import Event, sleep

import pytest
from structlog.testing import capture_logs

from sqa_tail.reports.gaps.attribution import attribute
from sqa_tail.reports.gaps.queries import GapQueries
from sqa_tail.reports.gaps.sentences import findings
from sqa_tail.reports.scorecard.counting import count_runs
from sqa_tail.store.query import Selection
from sqa_tail.store.settings import ResultsSettings
from tests.kit.engine import contract_of
from tests.sqa_tail.pipeline.site import SCOPE, Site

DAY = 86_400
KEY, NEW_KEY = "a" * 32, "b" * 32
PAID, SHIPPED = {"status": "paid", "invoices": 1}, {"status": "shipped", "invoices": 1}


def shop(
    until="20s", *, within=2, invoices=1, status="Committed", source="db", match="id", more=""
):
    return contract_of(f"""
        within: {within}s
        observe:
          order: {{from: {source}, collection: orders, match: {{_id: event.{match}}}, one: true}}
        claims:
          - {{id: paid, text: t, expect: order.status == 'paid'}}
          - id: invoiced
            text: t
            expect: order.invoices == {invoices}
            holds_until: {until}
            status: {status}
        {more}
        """)


def secretive(until="20s"):
    return shop(until, match="email", more="redact: [event.email]")


@pytest.fixture
def site(clickhouse, clickhouse_database):
    return Site(ResultsSettings(url=clickhouse.dsn, database=clickhouse_database))


def scenario(test):
    def run(site):
        site.run(test(site))

    run.__name__ = test.__name__
    return run


async def park(site, contract, *ids, seconds=2, keys=(), **fields):
    deliveries = site.deliveries(contract, *ids, **fields)
    async with site.replica(contract, keys=keys) as tail:
        await tail.put(deliveries)
        await sleep(seconds)
    return deliveries


@scenario
async def test_a_restart_judges_no_decided_claim_again_and_erases_no_failure(site):
    site.orders = {"good": PAID, "late": SHIPPED, "twice": PAID}
    deliveries = await park(site, shop(), *site.orders, seconds=6)
    assert site.acknowledged == set(site.orders)
    site.orders = {"good": SHIPPED, "late": PAID, "twice": SHIPPED | {"invoices": 2}}
    async with site.replica(shop()) as tail:
        await tail.put(deliveries)
        await tail.idle()
    assert await site.outcomes() == {
        "good": {"paid": "pass", "invoiced": "pass"},
        "late": {"paid": "fail", "invoiced": "pass"},
        "twice": {"paid": "pass", "invoiced": "fail"},
    }
    assert (len(site.announced), len(site.ended), site.repeats) == (6, 3, 3)
    assert await site.left() == (0, 0)


@scenario
async def test_a_gap_shows_at_once_and_rates_count_the_claims_of_runs_that_wait(site):
    contract, ids = shop("30d"), [f"o{n}" for n in range(40)]
    site.orders = dict.fromkeys(ids, PAID) | {"o39": SHIPPED}
    async with site.replica(contract, max_pending=10) as tail:
        for id in ids:
            await tail.put(site.deliveries(contract, id))
        await sleep(6)
        assert tail.pending == tail.active == 0
    (run,) = (await site.runs()).values()
    assert (run.key, run.outcome, [c.id for c in run.pending]) == ("o39", "fail", ["invoiced"])

    selection = Selection.of(SCOPE, waiting=True)
    found = await attribute(GapQueries(site.store, selection, ()), None)
    assert (found.failing_runs, found.judged_runs, found.unjudged_runs) == (1, 40, 0)
    assert ("Waiting", "Not yet due in 40 runs: invoiced.") in findings(found, swept=False)
    card = (await count_runs(site.store, contract, selection)).card()
    paid, invoiced = card.claims
    assert (paid.held.count, paid.held.of, invoiced.held.of, invoiced.waiting) == (39, 40, 0, 40)
    assert (card.runs, card.waiting, card.coverage.rate) == (0, {"unknown": 39, "fail": 1}, 1)

    site.skip(30 * DAY)
    async with site.replica(contract) as tail:
        await tail.idle()
    card = (await count_runs(site.store, contract, selection)).card()
    assert (card.runs, card.waiting, [c.held.count for c in card.claims]) == (40, {}, [39, 40])


@scenario
async def test_a_kill_between_any_two_writes_loses_nothing_and_undoes_nothing(site):
    contract = shop("1d")

    async def live(key, delivery, seconds):
        async with site.replica(contract) as tail:
            await tail.put([] if key in site.acknowledged else [delivery])
            await sleep(seconds)

    for writes in itertools.count(1):
        key, site.inserts, site.killed_at_insert = f"o{writes}", [], writes
        site.orders[key] = SHIPPED
        (delivery,) = site.deliveries(contract, key)
        await live(key, delivery, 5)
        if len(site.inserts) < writes:
            site.skip(DAY)
            await live(key, delivery, 2)
        was_killed, site.killed_at_insert = len(site.inserts) == writes, None
        if (await site.outcomes(waiting=True)).get(key, {}).get("paid"):
            site.orders[key] = PAID
        await live(key, delivery, 5 if key not in site.acknowledged else 0)
        assert "paid" in (await site.outcomes())[key], site.inserts
        site.skip(DAY)
        await live(key, delivery, 3)
        assert (await site.outcomes())[key] == {"paid": "fail", "invoiced": "pass"}, site.inserts
        assert await site.left() == (0, 0), site.inserts
        if not was_killed:
            break
    assert writes > 6


@scenario
async def test_work_from_a_slow_clock_is_taken_up_and_twice_does_no_harm(site):
    site.orders = {"a": PAID}
    contract = shop("100s")
    async with site.replica(contract, ahead=200), site.replica(contract, ahead=200):
        await sleep(3)  # both have polled past the time at which it will be due
        await park(site, contract, "a")
        await sleep(3)
    assert await site.outcomes() == {"a": {"paid": "pass", "invoiced": "pass"}}
    assert (await site.store.count(Selection()), await site.left()) == (1, (0, 0))


@scenario
async def test_replicas_divide_the_work_and_one_takes_over_from_the_other(site):
    contract, ids = shop("1d"), [f"o{n}" for n in range(60)]
    site.orders = dict.fromkeys(ids, PAID)
    await park(site, contract, *ids)
    site.skip(DAY)
    async with site.replica(contract) as tail:
        tail.store.replicas._others = {"shop/checkout": ["another"]}
        await sleep(3)
        assert 5 < len(site.ended) < 55
        tail.store.replicas._others = {}
        await sleep(3)
    assert sorted(site.ended) == sorted(ids)


@scenario
async def test_a_replica_that_wakes_after_a_takeover_gives_way_to_what_was_decided(site):
    contract, site.orders = shop("1d", within=1), {"moves on": PAID, "repaired": SHIPPED}
    deliveries = site.deliveries(contract, *site.orders)
    async with site.replica(contract) as sleeper:
        sleeper.frozen.add(True)
        await sleeper.put(deliveries)
        await sleep(1)
        async with site.replica(contract) as other:
            await other.put(deliveries)
            await sleep(10)
        site.orders = {"moves on": SHIPPED | {"invoices": 2}, "repaired": PAID | {"invoices": 2}}
        sleeper.frozen.clear()
        await sleep(10)
        assert sleeper.pending == 0
    assert await site.outcomes() == {"repaired": {"paid": "fail"}}
    site.skip(DAY)
    site.orders = dict.fromkeys(site.orders, SHIPPED)
    async with site.replica(contract) as tail:
        await tail.idle()
    assert await site.outcomes() == {
        "moves on": {"paid": "pass", "invoiced": "pass"},
        "repaired": {"paid": "fail", "invoiced": "pass"},
    }


@scenario
async def test_a_state_that_was_read_just_before_its_run_ended_unknown_is_not_ended(site):
    site.orders, site.sut_down = {"a": PAID}, True
    async with site.replica(shop()) as tail:
        await tail.put(site.deliveries(shop(), "a"))
        await tail.drain(20)
    async with site.replica(shop()) as slow:
        load = slow.store.parked.load

        async def overtaken(*question):
            slow.store.parked.load, found = load, await load(*question)
            assert [bool(one.stored.run.pending) for one in found.values()] == [True]
            async with site.replica(shop()):
                await sleep(9)
            return found

        slow.store.parked.load = overtaken
        await sleep(12)
        assert await site.outcomes() == {"a": {"paid": "unknown", "invoiced": "unknown"}}
        site.sut_down = False
        await sleep(40)
    assert await site.outcomes() == {"a": {"paid": "pass", "invoiced": "pass"}}


@scenario
async def test_a_drain_parks_even_what_is_nearly_due(site):
    site.orders = {"a": SHIPPED}
    async with site.replica(shop()) as tail:
        await tail.put(site.deliveries(shop(), "a"))
        await tail.drain(20)
        assert (site.acknowledged, site.announced) == ({"a"}, [])
    async with site.replica(shop()) as tail:
        await tail.idle()
    assert await site.outcomes() == {"a": {"paid": "fail", "invoiced": "pass"}}


@scenario
async def test_work_ends_under_the_contract_that_began_it_unless_its_claim_is_retracted(site):
    site.orders = {"a": PAID, "b": PAID}
    for key, edited in (("a", shop("1d", invoices=2)), ("b", shop("1d", status="Retracted"))):
        await park(site, shop("1d"), key)
        site.skip(DAY)
        async with site.replica(edited) as tail:
            await tail.idle()
    assert await site.outcomes() == {
        "a": {"paid": "pass", "invoiced": "pass"},
        "b": {"paid": "pass"},
    }
    stored = await site.store.latest(Selection(), 2)
    assert {each.provenance.contract_digest for each in stored} == {shop("1d").digest}


@scenario
async def test_work_whose_component_is_gone_is_kept_and_reported_until_it_is_retracted(site):
    site.orders = {"a": PAID}
    await park(site, shop("1d"), "a")
    site.skip(DAY)
    with capture_logs() as logs:
        async with site.replica(shop("1d", source="new"), components=["new"]) as tail:
            await tail.idle()
            await sleep(16)
    assert "`db` is not under `components`" in next(e["cause"] for e in logs if "runs" in e)
    assert tail.parked.backlogs["shop/checkout"][:2] == (1, 1)
    assert tail.parked.unattended().keys() == {"shop/checkout"}  # as nothing runs it any more
    assert not await site.runs()
    async with site.replica(shop(source="new", status="Retracted"), components=["new"]):
        await sleep(3)
    assert (await site.outcomes(), await site.left()) == ({"a": {"paid": "pass"}}, (0, 0))


@scenario
async def test_a_wrong_key_loses_nothing_and_a_rotated_one_decrypts(site):
    contract, site.orders = secretive("1d"), {"ada@example.com": PAID}
    await park(site, contract, "a", keys=[KEY], email="ada@example.com")
    site.skip(DAY)
    for keys in ([], [NEW_KEY]):
        async with site.replica(contract, keys=keys):
            await sleep(2)
        assert (await site.runs(), await site.left()) == ({}, (1, 1))
    async with site.replica(contract, keys=[NEW_KEY, KEY]):
        await sleep(3)
    assert await site.outcomes() == {"a": {"paid": "pass", "invoiced": "pass"}}


@scenario
async def test_without_a_key_work_holds_the_checkpoint_and_its_decided_claims_are_stored(site):
    site.orders = {"ada@example.com": PAID}
    deliveries = await park(site, secretive(), "a", seconds=5, email="ada@example.com")
    assert not site.acknowledged
    site.orders = {"ada@example.com": SHIPPED}
    async with site.replica(secretive()) as tail:
        await tail.put(deliveries)
        await tail.idle()
    assert await site.outcomes() == {"a": {"paid": "pass", "invoiced": "pass"}}
    assert (len(site.announced), site.acknowledged, await site.left()) == (2, {"a"}, (0, 0))


@scenario
async def test_of_two_replicas_states_the_one_that_has_decided_more_stays(site):
    contract, site.orders = shop("1d", within=40), {"a": SHIPPED}
    deliveries = site.deliveries(contract, "a")
    async with site.replica(contract, ahead=35) as sleeper:
        insert, awake = sleeper.store.insert, Event()

        async def once_awake(table, lines):
            await awake.wait()
            await insert(table, lines)

        sleeper.store.insert = once_awake
        await sleeper.put(deliveries)
        await sleep(7)
        assert site.announced == [("a", "paid", "fail")]
        async with site.replica(contract) as other:
            await other.put(deliveries)
            await other.emptied()
        awake.set()
        await sleeper.emptied()
    site.orders = {"a": PAID}
    for _ in range(2):
        site.skip(DAY)
        async with site.replica(contract) as tail:
            await tail.idle()
    assert await site.outcomes() == {"a": {"paid": "fail", "invoiced": "pass"}}


@scenario
async def test_claims_left_unknown_by_an_outage_are_decided_later_in_the_same_row(site):
    contract = contract_of("""
        within: 6s  # so that it is parked again between its false look and the one that confirms it
        observe: {order: {from: db, collection: orders, match: {_id: event.id}, one: true}}
        claims:
          - {id: paid, text: t, expect: order.status == 'paid'}
          - {id: named, text: t, expect: event.id == 'a'}
        """)
    site.orders, site.sut_down = {"a": SHIPPED, "b": PAID}, True
    async with site.replica(contract) as tail:
        await tail.put(site.deliveries(contract, "a", "b"))
        await sleep(25)
        assert {run["paid"] for run in (await site.outcomes()).values()} == {"unknown"}
        site.sut_down = False
        await sleep(30)
    assert await site.outcomes() == {
        "a": {"paid": "fail", "named": "pass"},
        "b": {"paid": "pass", "named": "fail"},  # though its first row was conclusive too
    }
    assert (sorted(site.ended), await site.left()) == (["a", "b"], (0, 0))


@scenario
async def test_verifying_goes_on_while_the_store_is_down_but_not_of_what_may_be_a_repeat(site):
    site.orders = {"old": PAID, "new": PAID, "broken": SHIPPED}
    old = await park(site, shop("1d"), "old")
    site.skip(60)
    site.announced, site.store_down, site.orders["old"] = [], True, SHIPPED
    async with site.replica(shop("8s")) as tail:
        await tail.put(old + site.deliveries(shop(), "new", "broken"))
        await sleep(10)
        assert sorted(site.announced) == [
            ("broken", "invoiced", "pass"),
            ("broken", "paid", "fail"),
            ("new", "invoiced", "pass"),
            ("new", "paid", "pass"),
        ]
        assert tail.pending == 3
        site.store_down = False
        await tail.emptied()
    assert await site.outcomes(waiting=True) == {
        "old": {"paid": "pass"},
        "new": {"paid": "pass", "invoiced": "pass"},
        "broken": {"paid": "fail", "invoiced": "pass"},
    }
    assert (len(site.announced), sorted(site.ended)) == (4, ["broken", "new"])


@scenario
async def test_a_damaged_state_is_kept_and_holds_up_no_other(site):
    site.orders = {"a": PAID, "b": PAID}
    await park(site, shop("1d"), "a", "b")
    parked = site.store.database.table("sqa_parked")
    await site.store.database.command(
        f"INSERT INTO {parked} SELECT * REPLACE ('?' AS state) FROM {parked} WHERE event_key = 'a'"
    )
    await site.store.database.command(f"OPTIMIZE TABLE {parked} FINAL")
    site.skip(DAY)
    async with site.replica(shop("1d")) as tail:
        await tail.idle()
    assert (site.ended, await site.left()) == (["b"], (1, 1))


@scenario
async def test_a_backlog_that_is_past_its_repeats_is_verified_through_a_store_outage(site):
    site.orders = {"a": PAID, "b": PAID}
    first, second = site.deliveries(shop(), "a", "b")
    site.skip(600)
    async with site.replica(shop()) as tail:
        await tail.put([first])
        await tail.emptied()
        site.store_down = True
        await tail.put([second])
        await sleep(3)
        assert (len(site.announced), site.acknowledged) == (4, {"a"})
