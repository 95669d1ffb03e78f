"""Gaps from opening to healing, through the real pipeline and ClickHouse, on a virtual clock."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from sqa_tail.pipeline.pipeline import Listener, Pipeline
from sqa_tail.pipeline.writer import Writer
from sqa_tail.store.gaps import GapFilter
from sqa_tail.store.provenance import Provenance
from sqa_tail.store.query import Selection
from sqa_tail.store.retrying import RetryingStore
from sqa_tail.store.settings import ResultsSettings
from sqa_tail.tracking.ledger import Ledger
from sqa_tail.tracking.relooks import BANDS, DAY, Relooks
from sqa_tail.tracking.tracker import NO_KEY, NO_LOOKUP, Tracker
from tests.kit.engine import Scripted, contract_of
from tests.sqa_tail.pipeline.site import SCOPE, Site
from verifiers.clients.settings import ComponentSettings
from verifiers.engine.gate import Gate
from verifiers.engine.relook import Relooker
from verifiers.engine.verifier import Verifier
from verifiers.model.memory import Account

KEY = ("k" * 32,)


def orders(claim="expect: order != null", match="event.id", more=""):
    return contract_of(f"""
within: 2s
{more}
observe: {{order: {{from: db, collection: orders, match: {{_id: {match}}}, one: true}}}}
claims: [{{id: C1, text: t, {claim}}}]
""")


class Shop(Site):
    asked = 0

    def _answer(self, lookup, args, now):
        self.asked += 1
        return super()._answer(lookup, args, now)

    @asynccontextmanager
    async def tail(self, contract, keys=(), **options):
        """Leaving the block is a kill."""
        store = self._store()
        writer = Writer(RetryingStore(store, attended=False, timeout=None))
        ledger = Ledger(writer, SCOPE.environment, self.clock)
        await ledger.open_keys.load()
        gates = {"db": Gate("db", Scripted(self._answer), ComponentSettings(), self.clock)}
        relooker = Relooker(contract, gates, self.clock, Account())
        relooks = Relooks(ledger, contract, relooker, keys, Account(), self.clock, **options)
        async with Verifier(contract, gates, self.clock).running() as verifier:
            tracker = Tracker(ledger, SCOPE, keys)
            pipeline = Pipeline(
                verifier, writer, Provenance(SCOPE), Listener(), max_pending=100, gaps=tracker
            )

            async def verify(*ids, **fields):
                await pipeline.put(self.deliveries(contract, *ids, **fields))
                await pipeline.emptied()

            async def after(seconds):
                self.skip(seconds)
                await relooks.catch_up()

            running = asyncio.gather(pipeline.run(), writer.run())
            try:
                yield SimpleNamespace(verify=verify, after=after)
            finally:
                running.cancel()
                with suppress(asyncio.CancelledError):
                    await running
                await store.close()

    async def gaps(self):
        found = await self.store.gaps.page(GapFilter(SCOPE.environment, state="all"))
        return sorted((gap.key, gap.healed_by or gap.unwatched or "open") for gap in found)

    async def told(self):
        table = self.store.database.table("sqa_gap_changes")
        order = "ORDER BY written_at, changed_at, id LIMIT 1 BY id"
        sql = f"SELECT event_key, change FROM {table} {order}"
        return (await self.store.database.query(sql)).rows

    async def everything(self):
        tables = map(self.store.database.table, ("sqa_gaps", "sqa_gap_changes"))
        rows = [
            r for t in tables for r in (await self.store.database.query(f"SELECT * FROM {t}")).rows
        ]
        states = await self.store.database.query(
            f"SELECT hex(base64Decode(state)) FROM {self.store.database.table('sqa_gaps')}"
        )
        return str(rows) + str([bytes.fromhex(state) for (state,) in states.rows])


@pytest.fixture
def shop(clickhouse, clickhouse_database):
    return Shop(ResultsSettings(url=clickhouse.dsn, database=clickhouse_database))


def scenario(test):
    def run(shop):
        shop.run(test(shop))

    return run


@scenario
async def test_a_repaired_key_heals_its_run_stays_a_fail_and_it_can_break_again(shop):
    async with shop.tail(orders()) as tail:
        shop.orders["ok"] = {}
        await tail.verify("a", "b", "ok")
        await tail.verify("b")
        shop.orders["a"] = {}
        await tail.after(10)
        assert await shop.gaps() == [("a", "look"), ("b", "open")]
        assert (await shop.runs())["a"].outcome == "fail"
        held = await shop.store.gaps.held(Selection.of(SCOPE))
        assert held == {("shop/checkout", "C1"): (4, 1, 2)}
        del shop.orders["a"]
        await tail.verify("a")
    assert await shop.gaps() == [("a", "look"), ("a", "open"), ("b", "open")]
    assert [c for key, c in await shop.told() if key == "a"] == ["opened", "healed", "opened"]
    assert [c for key, c in await shop.told() if key == "b"] == ["opened"]
    assert await shop.store.gaps.held(Selection.of(SCOPE)) == {("shop/checkout", "C1"): (5, 1, 2)}
    (b,) = await shop.store.gaps.page(GapFilter("test", keys=["b"]))
    assert (b.failures, b.expected) == (2, "order != null")


@scenario
async def test_a_later_event_heals_a_gap_after_a_restart_and_an_earlier_one_does_not(shop):
    contract = orders("expect: order.n == event.n")
    shop.orders["a"] = {"n": 1}
    async with shop.tail(contract) as tail:
        await tail.verify("a", n=2)
    async with shop.tail(contract) as tail:
        await tail.verify("a", n=1, at=shop.clock() - 600)
        assert await shop.gaps() == [("a", "open")]
        shop.orders["a"] = {"n": 3}
        await tail.verify("a", n=3)
    assert await shop.gaps() == [("a", "event")]


@scenario
async def test_looks_grow_rare_survive_a_restart_write_nothing_and_end_after_a_week(shop):
    async with shop.tail(orders()) as tail:
        await tail.verify("a")
        await tail.after(0)
        inserts, looks = len(shop.inserts), []
        for wait in (5, 10, 2, 3 * 3600, 60, DAY):
            shop.asked = 0
            await tail.after(wait)
            looks.append(shop.asked)
    async with shop.tail(orders()) as tail:
        for wait in (60, 6 * DAY, 0.5 * DAY, 5 * DAY):
            shop.asked = 0
            await tail.after(wait)
            looks.append(shop.asked)
    assert looks == [0, 1, 0, 1, 0, 1, 0, 1, 0, 0]
    assert len(shop.inserts) == inserts and await shop.gaps() == [("a", "open")]
    steps = [step for band in BANDS for step in band.steps]
    assert steps == sorted(set(steps)) and steps[-1] == 7 * DAY


@scenario
async def test_a_late_effect_an_excuse_and_a_retracted_claim_close_a_gap(shop):
    claim = "expect: order.paid, landed: order.at, unless: order.cancelled"
    unpaid = {"paid": False, "cancelled": False, "at": shop.clock() + 100}
    shop.orders = {key: dict(unpaid) for key in ("mended", "cancelled", "broken")}
    shop.orders["late"] = unpaid | {"paid": True}
    async with shop.tail(orders(claim)) as tail:
        await tail.verify(*shop.orders)
        shop.orders["mended"]["paid"] = shop.orders["cancelled"]["cancelled"] = True
        await tail.after(10)
    closed = [("cancelled", "look"), ("late", "late"), ("mended", "look")]
    assert await shop.gaps() == [("broken", "open"), *closed]
    assert [c for key, c in await shop.told() if key == "late"] == ["opened", "healed"]
    retracted = f"{claim}, status: Retracted}}, {{id: C2, text: t, expect: order != null"
    async with shop.tail(orders(retracted)) as tail:
        await tail.after(10)
    assert await shop.gaps() == [("broken", "contract"), *closed]


@scenario
async def test_an_outage_heals_nothing_and_the_look_is_made_when_it_is_over(shop):
    async with shop.tail(orders("expect: order == null")) as tail:
        shop.orders["a"] = {}
        await tail.verify("a")
        shop.sut_down, shop.orders = True, {}
        looking = asyncio.create_task(tail.after(DAY))
        await asyncio.sleep(0.5)
        assert await shop.gaps() == [("a", "open")]
        shop.sut_down = False
        await looking
    assert await shop.gaps() == [("a", "look")]


@scenario
async def test_redacted_values_stay_unreadable_and_a_look_without_them_is_never_made(shop):
    contract = orders("expect: order == null", "event.email", "redact: [event.email]")
    shop.orders = {"ann@example.com": {}, "bob@example.com": {}}
    async with shop.tail(contract) as tail:
        await tail.verify("no key", email="ann@example.com")
    async with shop.tail(contract, KEY) as tail:
        await tail.verify("keyed", email="bob@example.com")
    async with shop.tail(orders(more="redact: [event.email]")) as tail:
        await tail.verify("unread", email="cy@example.com")
    assert "example.com" not in await shop.everything()
    # A look with the mask for an address would find nothing, which is what the claim expects.
    async with shop.tail(contract) as tail:
        await tail.after(10)
    assert await shop.gaps() == [("keyed", "open"), ("no key", NO_KEY), ("unread", "open")]
    shop.orders = {"unread": {}}
    for version, keys in ((contract, KEY), (orders(more="redact: [event.email]"), ())):
        async with shop.tail(version, keys) as tail:
            await tail.after(10)
    assert await shop.gaps() == [("keyed", "look"), ("no key", NO_KEY), ("unread", "look")]


@scenario
async def test_each_claim_of_a_run_says_for_itself_why_it_is_not_looked_at_again(shop):
    contract = contract_of("""
within: 2s
redact: [event.email]
observe: {order: {from: db, collection: orders, match: {_id: event.id}, one: true}}
claims:
  - {id: C1, text: t, expect: order != null}
  - {id: C2, text: t, expect: order.email == event.email}
  - {id: C3, text: t, expect: event.id == 'b'}
""")
    async with shop.tail(contract) as tail:
        await tail.verify("a", email="ann@example.com")
    assert sorted(await shop.gaps()) == [("a", "open"), ("a", NO_LOOKUP), ("a", NO_KEY)]


@scenario
async def test_a_kill_at_any_insert_loses_no_gap_and_no_change(shop):
    for count in range(5):
        key, at = f"k{count}", shop.clock()

        async def story(tail, key=key, at=at):
            await tail.verify(key, at=at)
            shop.orders[key] = {}
            await tail.after(10)

        shop.killed_at_insert = len(shop.inserts) + count
        async with shop.tail(orders()) as tail:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(story(tail), 20)
        shop.killed_at_insert = None
        async with shop.tail(orders()) as tail:
            await story(tail)
        assert [c for of, c in await shop.told() if of == key] == ["opened", "healed"]
    assert await shop.gaps() == [(f"k{count}", "look") for count in range(5)]


@scenario
async def test_only_a_promise_opens_a_gap_and_its_message_has_the_event(shop):
    others = "{id: M, text: t, strength: MAY, expect: order != null}"
    others += ", {id: H, text: t, status: Hypothesized, expect: order != null"
    async with shop.tail(orders(f"expect: order != null}}, {others}")) as tail:
        await tail.verify("é'\\", note="<b>")
    assert await shop.gaps() == [("é'\\", "open")]
    table = shop.store.database.table("sqa_gap_changes")
    ((data,),) = (await shop.store.database.query(f"SELECT data FROM {table}")).rows
    assert json.loads(data)["event"]["note"] == "<b>"
    async with shop.tail(orders()) as tail:
        shop.orders["é'\\"] = {}
        await tail.verify("é'\\")
    assert await shop.gaps() == [("é'\\", "event")]


@scenario
async def test_a_run_that_is_to_end_looks_only_at_the_gaps_from_before_it(shop):
    async with shop.tail(orders()) as tail:
        await tail.verify("old")
    shop.skip(1)
    async with shop.tail(orders(), failed_before=shop.clock()) as tail:
        shop.skip(1)
        await tail.verify("new")
        shop.orders |= {"old": {}, "new": {}}
        await tail.after(30)
    assert await shop.gaps() == [("new", "open"), ("old", "look")]
