"""Rows that ClickHouse reads for the same question, of a table and of one ten times its size."""

import hashlib

import uvloop

from benchmarks.orders import MOST
from benchmarks.report import table
from benchmarks.rows.sampling import CONTRACT, clickhouse_tail
from sqa_tail.daemon.metrics.failing_keys import recall
from sqa_tail.daemon.metrics.recording import Metrics
from sqa_tail.store.query import Selection
from sqa_tail.store.settings import ResultsSettings
from sqa_tail.store.store import ResultStore
from tests.servers.base import unique_name
from verifiers.contract.load import load_contract
from verifiers.model.identity import RunScope
from verifiers.model.times import NS, format_time

_SCOPE = RunScope("bench", "shop", "checkout")
# Ten runs a second, counting back from the end. One in a hundred failed.
_RUNS = """INSERT INTO {database}.sqa_runs
    (environment, sut, scenario, mode, trace_id, event_key, event_time, verified_at, outcome,
     falsified, event, meta)
SELECT 'bench', 'shop', 'checkout', 'tail', lower(hex(MD5(toString(number)))), toString(number),
    fromUnixTimestamp64Nano(toInt64({end} - number * 100000000), 'UTC'), now64(9),
    if(number % 100, 'pass', 'fail'), if(number % 100, [], ['C1']), 'null', 'null'
FROM numbers({count})"""


def reads(world):
    sizes = world.scaled(MOST) // 10, world.scaled(MOST)
    polls = [_poll(world, size) for size in sizes]
    rows = [(f"A tail's start, and its poll of 6,000 new rows, of {sizes[0]:,}", *polls)]
    sizes = [size // 5 for size in sizes]
    small, large = (uvloop.run(_ask_the_store(world, size)) for size in sizes)
    rows += [(f"{label}, of {sizes[0]:,} runs", small[label], large[label]) for label in small]
    table("Rows read", ("Question", "Rows read", "At ten times the table"), rows)


def _rows_read(world):
    return world.clickhouse_events()["SelectedRows"]


def _poll(world, size):
    world.orders.table(size)
    before = _rows_read(world)
    clickhouse_tail(world, size, start=format_time((world.orders.end - 60) * NS))
    return _rows_read(world) - before


async def _ask_the_store(world, count):
    end, database = world.orders.end * NS, unique_name()
    store = ResultStore(ResultsSettings(url=world.clickhouse.dsn, database=database))
    await store.migrate()
    world.sql.command(f"SYSTEM STOP MERGES {database}.sqa_runs")  # their reads would be counted
    world.sql.command(_RUNS.format(database=database, end=end, count=count))
    latest = {hashlib.md5(b"%d" % n).hexdigest(): end - n * NS // 10 for n in range(2000)}
    window = Selection.of(_SCOPE, since_ns=end - 600 * NS, until_ns=end)
    failing_keys = Metrics(_SCOPE, load_contract(CONTRACT), ()).failing_keys

    async def already_stored():
        assert len(await store.known(_SCOPE, latest)) == len(latest)

    async def scorecard():
        assert len([row async for row in store.rows(window)]) == 6000

    found, now = {}, end / NS
    for label, ask in {
        "Which of 2,000 events are stored": already_stored,
        "A scorecard's window of 6,000": scorecard,
        "The last hour's failing keys": lambda: recall(store, [failing_keys], now - 3600, now),
    }.items():
        before = _rows_read(world)
        await ask()
        found[label] = _rows_read(world) - before
    await store.close()
    return found
