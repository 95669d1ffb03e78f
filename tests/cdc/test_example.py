"""examples/cdc on the real Debezium, against a copier that shares no code with the product."""

import json
import time
from functools import partial

import pytest

from tests.cdc import faults
from tests.cdc.copier import Copier
from tests.cdc.shop import EXAMPLE, TABLES, Shop, gaps_by_key, outcomes, superseded
from tests.cdc.sinks import ClickHouseSink, MongoSink

OLD_ROWS = """
    ALTER TABLE orders ALTER note SET STORAGE EXTERNAL;
    INSERT INTO orders SELECT n, 'new', 123456789012345678.01 + n, '{"gift": true, "n": 1.50}',
        repeat('long ', 600), '2023-05-01 10:00:00.123456Z' FROM generate_series(1, 20) n;
    INSERT INTO stock SELECT shop, n, 0, 4.99
        FROM unnest('{a,a/1}'::text[]) shop, generate_series(1, 10) n"""
HOT = (
    "UPDATE orders SET total = total + 1 WHERE id = 1",
    "UPDATE stock SET quantity = quantity + 1 WHERE shop = 'a' AND sku = 1",
)
CLAIMS = {"in-clickhouse": "row", "in-mongodb": "doc"}


@pytest.fixture
def shop(
    tmp_path,
    postgres,
    postgres_schema,
    new_connector,
    kafka,
    clickhouse,
    clickhouse_database,
    mongodb,
    mongodb_database,
):
    connect = partial(postgres.connect, options=f"-c search_path={postgres_schema}")
    with connect() as source:
        source.execute((EXAMPLE / "source.sql").read_text() + OLD_ROWS)
    connector = new_connector(postgres_schema, partitions=2)
    topics = [connector.topic(table) for table in TABLES]
    env = {
        "KAFKA_BROKERS": kafka.bootstrap,
        "TOPIC_PREFIX": topics[0].rpartition(".")[0],
        "CLICKHOUSE_URL": f"{clickhouse.url}/{clickhouse_database}",
        "RESULTS_DATABASE": clickhouse_database,
        "MONGODB_URL": f"{mongodb.url}/{mongodb_database}",
    }
    with (
        clickhouse.client() as writer,
        clickhouse.client(database=clickhouse_database) as results,
        mongodb.client() as documents,
    ):
        sinks = [
            ClickHouseSink(writer, clickhouse_database),
            MongoSink(documents[mongodb_database]),
        ]
        with Copier(kafka.bootstrap, topics, sinks) as copier:
            shop = Shop(tmp_path / "cdc", connect, connector, copier, results, env)
            shop.copied()
            yield shop


def everyday_changes(shop, number):
    shop.sql(
        f"INSERT INTO orders (id, status, total) VALUES ({100 + number}, 'new', 19.99);"
        f"UPDATE orders SET status = 'paid' WHERE id = {100 + number}",
        f"UPDATE orders SET status = 'shipped' WHERE id = {2 + number}",
        f"DELETE FROM orders WHERE id = {10 + number}",
        f"UPDATE orders SET id = {200 + number} WHERE id = {15 + number}",
        f"DELETE FROM stock WHERE shop = 'a/1' AND sku = {1 + number}",
        f"INSERT INTO stock VALUES ('a/1', {1 + number}, 5, 0.01)",
        f"DELETE FROM stock WHERE shop = 'a' AND sku = {5 + number}",
    )


def test_a_healthy_copier_is_neither_blamed_nor_excused(shop, size):
    shop.configure(within=30, max_pending=size(10, at_scale=200))
    with shop.busy(*HOT):
        everyday_changes(shop, 0)
        time.sleep(size(3, at_scale=300))  # the backlog
        backlog, began = sum(map(shop.changes, TABLES)), time.monotonic()
        with shop.tail("orders"), shop.tail("stock"):
            shop.until("the backlog", backlog)
            drained = time.monotonic() - began
            shop.copier.delay = 1
            everyday_changes(shop, 1)
            time.sleep(size(2, at_scale=60))
    with shop.tail("orders"), shop.tail("stock"):
        shop.connector.snapshot_again()
        runs = [run for table in TABLES for run in shop.all_runs(table)]
    print(f"{backlog=} {drained=:.0f}s {outcomes(runs)} {superseded(runs)=}")
    assert outcomes(runs) == {"pass": len(runs)}, {r["verdict"] for r in runs}
    assert sum(run["op"] == "r" for run in runs) == 40 + 38
    assert sum(run["op"] == "d" for run in runs) == 8
    assert superseded(runs) > len(runs) / 4


def test_a_faulty_copier_is_caught_with_the_column_named(shop, size):
    within = size(3, at_scale=30)
    shop.configure(within=within, max_pending=8000)
    shop.copier.faults = [
        faults.freeze(id=1),
        faults.lose_digit("total", id=2),
        faults.drop(id=3, status="paid"),
        faults.keep_deleted(id=4),
        faults.lose_digit("total", id=5),
    ]
    with shop.tail("orders"):
        shop.all_runs("orders")
        with shop.busy("UPDATE orders SET total = total + 1 WHERE id IN (1, 2, 6)"):
            shop.sql(
                "UPDATE orders SET status = 'paid' WHERE id IN (3, 5, 7)",
                "DELETE FROM orders WHERE id IN (4, 8)",
            )
            shop.until("a gap in each spoiled row", 5, "uniqExact(event_key)", "outcome = 'fail'")
        runs = shop.all_runs("orders")
    gaps = gaps_by_key(runs)
    print(outcomes(runs), {key: len(found) for key, found in gaps.items()})
    assert gaps.keys() == {(key, claim) for key in "12345" for claim in CLAIMS}
    assert outcomes(runs).keys() == {"pass", "fail"}
    assert outcomes(runs)["fail"] == len(shop.copier.spoiled)
    for claim, copy in CLAIMS.items():
        assert sum(len(gaps[key, claim]) for key in "12345") == len(shop.copier.spoiled)
        assert all(f"{copy}.total = " in gap for key in "125" for gap in gaps[key, claim])
        assert gaps["3", claim] == [f'{copy}.status = "new", not "paid"']
        assert gaps["4", claim] == [f"{copy} outlives the delete"]

    replayed = json.loads(shop.run("orders", "replay", "--json").stdout)
    assert replayed["unchanged"] == replayed["runs"] == len(runs), replayed
    shop.run("orders", "sweep", "--since", "1h", code=1)
    swept = shop.runs("orders", "sweep")
    assert {key for key, _ in gaps_by_key(swept)} == set("12345")
    # The snapshots of 2 and 5 were copied well, but those rows have since been spoiled.
    assert outcomes(swept) == {
        "fail": (failed := outcomes(runs)["fail"] + 2),
        "pass": len(runs) - failed,
    }
