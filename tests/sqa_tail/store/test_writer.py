import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from sqa_tail.pipeline import writer as module
from sqa_tail.pipeline.rejections import RejectionSample
from sqa_tail.pipeline.writer import Lane, Writer
from sqa_tail.store.inserts import RUNS
from sqa_tail.store.query import Selection
from sqa_tail.store.retrying import RetryingStore
from sqa_tail.store.rows import provenance_values, run_line
from tests.kit.runs import PROVENANCE, SCOPE, rich_run, run
from tests.kit.waiting import until
from verifiers.model.events import Reason, Rejection

ALL = Selection.of(SCOPE)


def lines(*runs):
    return [run_line(provenance_values(PROVENANCE), each) for each in runs]


def padded(count, size, prefix=""):
    return lines(*(run(f"{prefix}{n}", event={"pad": "x" * size}) for n in range(count)))


@asynccontextmanager
async def writing(store, linger=0.01):
    results = RetryingStore(store, attended=False, timeout=None)
    await results.migrate()
    writer = Writer(results, linger)
    async with asyncio.timeout(120), asyncio.TaskGroup() as tasks:
        running = tasks.create_task(writer.run())
        yield writer
        running.cancel()


async def test_a_refused_row_is_set_aside_and_the_rest_are_stored(store, sql):
    sql.command(
        "ALTER TABLE sqa_runs ADD CONSTRAINT c CHECK event_key != '3' AND observations = '[]'"
    )
    told, rich = [], rich_run()
    async with writing(store) as writer:
        batch = lines(*(run(str(n), observations=()) for n in range(6)), rich)
        assert await writer.write(Lane(SCOPE, set_aside=told.extend), RUNS, batch) == {3}
    stored = {each.run.key: each async for each in store.runs(ALL)}
    assert stored.keys() == {*"01245", rich.key}
    bare = stored[rich.key]
    assert (bare.run.outcome, len(bare.run.gaps)) == (rich.outcome, len(rich.gaps))
    assert "observations" in bare.cut
    assert set(await store.rejections(SCOPE)) == set(told)
    assert [r.position for r in told] == [run("3").trace_id, rich.trace_id]


@pytest.mark.parametrize("how", [lambda: web.Response(status=413), lambda: "drop"])
async def test_an_insert_refused_for_its_size_is_halved_and_the_size_is_remembered(
    open_store, gateway, how, monkeypatch
):
    monkeypatch.setattr(module, "_TRIES_UNANSWERED", 2)
    store, told = open_store(url=gateway.url), []
    gateway.refuse = lambda body: how() if len(body) > 200_000 else None
    async with writing(store) as writer:
        lane = Lane(SCOPE, set_aside=told.extend)
        await writer.write(lane, RUNS, padded(60, 10_000, "a"))
        gateway.inserts.clear()
        await writer.write(lane, RUNS, padded(60, 10_000, "b"))
        assert len(gateway.inserts) < 8 and not any(i.refused for i in gateway.inserts)
        assert not told
        assert await writer.write(lane, RUNS, padded(1, 300_000, "huge")) == set()
    assert await store.count(ALL) == 121
    assert ["without its bulk" in rejection.detail for rejection in told] == [True]


@pytest.mark.parametrize(
    ("breaks", "mends"),
    [
        ("ALTER TABLE sqa_runs ADD CONSTRAINT c CHECK 0", "ALTER TABLE sqa_runs DROP CONSTRAINT c"),
        ("RENAME TABLE sqa_runs TO away", "RENAME TABLE away TO sqa_runs"),
    ],
)
@pytest.mark.parametrize("count", [1, 40])
async def test_a_store_that_refuses_every_row_is_waited_for(store, sql, breaks, mends, count):
    told = []
    async with writing(store) as writer:
        sql.command(breaks)
        stored = writer.write(Lane(SCOPE, set_aside=told.extend), RUNS, padded(count, 1))
        await until(lambda: writer.results.problem)
        assert not stored.done()
        sql.command(mends)
        assert await stored == set()
    assert not told
    assert await store.count(ALL) == count


async def test_one_refused_row_in_a_quiet_stream_is_given_up_but_not_a_second(
    store, sql, monkeypatch
):
    monkeypatch.setattr(module, "_TRIES_ALONE", 1)
    sql.command("ALTER TABLE sqa_runs ADD CONSTRAINT c CHECK event_key = 'good'")
    async with writing(store) as writer:
        assert await writer.write(Lane(SCOPE), RUNS, lines(run("a"))) == {0}
        second = writer.write(Lane(SCOPE), RUNS, lines(run("b")))
        await until(lambda: writer.results.problem)
        assert not second.done()
        assert await writer.write(Lane(SCOPE), RUNS, lines(run("good"))) == set()
        assert await second == {0}


@pytest.mark.parametrize("code", [1001, 252])
async def test_trouble_that_only_a_real_insert_meets_costs_no_row(open_store, gateway, code):
    store, told = open_store(url=gateway.url), []
    async with writing(store) as writer:
        trouble = f"Code: {code}. DB::Exception: not now"
        gateway.refuse = lambda b: web.Response(status=500, text=trouble) if b"[" in b else None
        stored = writer.write(Lane(SCOPE, set_aside=told.extend), RUNS, padded(3, 1))
        await until(lambda: writer.results.problem)
        gateway.refuse = lambda body: None
        assert await stored == set()
    assert not told
    assert await store.count(ALL) == 3


async def test_contracts_share_inserts_and_a_flood_takes_only_its_share(
    open_store, gateway, monkeypatch
):
    monkeypatch.setattr(module, "MAX_INSERT_BYTES", 100_000)
    async with writing(open_store(url=gateway.url)) as writer:
        gateway.inserts.clear()
        flood = writer.write(Lane(SCOPE), RUNS, padded(200, 2000, "flood"))
        others = [writer.write(Lane(SCOPE), RUNS, padded(1, 1, f"quiet{n}-")) for n in range(20)]
        await asyncio.gather(flood, *others)
    assert gateway.inserts[0].body.count(b'"quiet') == 20
    assert len(gateway.inserts) <= 6
    assert max(len(insert.body) for insert in gateway.inserts) < 101_000


async def test_a_capped_sample_of_each_reason_for_rejection_is_kept(store):
    def rejections(reason, numbers):
        return [Rejection(reason, "no", f"{reason}{n}", "{}") for n in numbers]

    now = 0
    async with writing(store) as writer:
        sample = RejectionSample(writer, Lane(SCOPE), lambda: now)
        await sample.keep(rejections(Reason.NO_KEY, range(5000)))
        assert sample.keep(rejections(Reason.NO_KEY, range(5000, 6000))).done()
        now = 30
        later = rejections(Reason.NO_KEY, range(6000, 7000)) + rejections(Reason.NO_TIME, [0])
        await sample.keep(later)
    assert len(await store.rejections(SCOPE, 1000)) == 100 + 3 + 1


async def test_a_few_rows_do_not_travel_with_another_lanes_flood(open_store, gateway):
    async with writing(open_store(url=gateway.url)) as writer:
        gateway.inserts.clear()
        flood = writer.write(Lane(SCOPE), RUNS, padded(1000, 10, "flood"))
        await writer.write(Lane(SCOPE), RUNS, padded(2, 10, "quiet"))
        assert not flood.done()
        assert await flood == set()
    assert len(gateway.inserts) == 2
