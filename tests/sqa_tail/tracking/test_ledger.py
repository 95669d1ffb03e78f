import asyncio
import time

from sqa_tail.pipeline.writer import Writer
from sqa_tail.store.retrying import RetryingStore
from sqa_tail.store.settings import ResultsSettings
from sqa_tail.store.store import ResultStore
from sqa_tail.tracking.ledger import Ledger
from sqa_tail.tracking.sightings import Sighting


def failures(contract, count):
    now = int(time.time()) * 10**9
    return [Sighting(contract, str(n), "C1", now, now, trace_id=str(n)) for n in range(count)]


async def test_contracts_with_few_gaps_share_a_write_and_do_not_wait_for_a_flood(
    clickhouse, clickhouse_database
):
    store = ResultStore(ResultsSettings(url=clickhouse.dsn, database=clickhouse_database))
    await store.migrate()
    writer = Writer(RetryingStore(store, attended=False, timeout=None))
    ledger, asked, release = Ledger(writer, "test", time.time), [], asyncio.Event()
    latest = ledger.rows.latest

    async def slow_for_the_flood(contracts, keys):
        asked.append(sorted(contracts))
        if "shop/loud" in contracts:
            await release.wait()
        return await latest(contracts, keys)

    ledger.rows.latest = slow_for_the_flood
    async with asyncio.timeout(120), asyncio.TaskGroup() as tasks:
        writing = tasks.create_task(writer.run())
        flood = tasks.create_task(ledger.record(failures("shop/loud", 1000)))
        await asyncio.gather(*(ledger.record(failures(f"shop/{name}", 2)) for name in "ab"))
        release.set()
        await flood
        writing.cancel()
    assert asked == [["shop/loud"], ["shop/a", "shop/b"]]
    counts = f"SELECT scenario, count() FROM {store.database.table('sqa_gaps')} GROUP BY scenario"
    assert dict((await store.database.query(counts)).rows) == {"a": 2, "b": 2, "loud": 1000}
    await store.close()
