"""examples/saga on real Kafka, through the real commands."""

import asyncio
import json
import signal
import time

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from tests.kit.kafka import administer, publish
from tests.kit.program import daemon, sqa_tail
from tests.kit.waiting import until

MINUTE, HOUR = 60, 3600


def paid(order):
    return json.dumps({"type": "order.paid", "order_id": order}).encode()


def shipped(order, kind="shipment.created"):
    return json.dumps({"type": kind, "order": {"id": order}}).encode()


@pytest.fixture
def saga(example, kafka, new_topic, clickhouse, clickhouse_database):
    """The folder, the two topics, and each order's claims so far."""
    env = {"KAFKA_BROKERS": kafka.bootstrap, "RESULTS_URL": clickhouse.dsn}
    folder = example("saga", env | {"RESULTS_DATABASE": clickhouse_database})
    orders, shipments = new_topic(), new_topic()
    contract = folder / "contract.yaml"
    text = contract.read_text().replace("topic: orders", f"topic: {orders}")
    contract.write_text(text.replace("topic: shipments", f"topic: {shipments}"))
    settings = folder / "sqa.yaml"
    text = settings.read_text().replace("source:\n", f"source:\n  group: {orders}\n")
    settings.write_text(text + 'http: {listen: "127.0.0.1:0"}\npreflight: {timeout: 2m}\n')

    with clickhouse.client(database=clickhouse_database) as client:

        def claims(mode="tail"):
            if not client.command("EXISTS sqa_runs"):
                return {}
            found = client.query(
                f"SELECT event_key, claims FROM sqa_runs FINAL WHERE mode='{mode}'"
            )
            # A run's early row, written for its first gap, lacks the claim that still waits.
            return {
                int(key): (c.get("shipped", "pending"), c.get("shipped-once", "pending"))
                for key, c in found.result_rows
            }

        yield folder, orders, shipments, claims


def decided(claims):
    return sum({"unknown", "pending"}.isdisjoint(outcomes) for outcomes in claims.values())


async def test_missing_late_and_double_shipments_are_caught_and_expired_ones_are_not(saga, kafka):
    folder, orders, shipments, claims = saga
    long_ago, then = time.time() - 9 * HOUR, time.time() - 2 * HOUR
    await publish(kafka, orders, [(paid(9), long_ago), *((paid(n), then) for n in range(1, 5))])
    records = [
        (shipped(9), long_ago + MINUTE),
        (shipped(8), long_ago + 2 * HOUR),
        (shipped(1), then + MINUTE),
        (shipped(2, "shipment.quoted"), then + MINUTE),
        (shipped(4), then + MINUTE),
        (shipped(4), then + 2 * MINUTE),
        (shipped(3), then + 11 * MINUTE),
    ]
    await publish(kafka, shipments, records)
    doomed = {TopicPartition(shipments, 0): RecordsToDelete(before_offset=1)}
    await administer(kafka, lambda admin: admin.delete_records(doomed))
    expected = {1: ("pass", "pass"), 2: ("fail", "pass"), 3: ("fail", "pass"), 4: ("pass", "fail")}
    expected[9] = ("unknown", "unknown")

    def run(*args, code=0):
        return sqa_tail(*args, cwd=folder, code=code).stdout

    run("contract", "test", "contract.yaml")
    assert f"read 6 recent records of {shipments}" in run("preflight", "--json")
    run("sweep", "--since", "1d", code=1)
    assert claims("sweep") == expected
    run("tail", "--until-idle")
    assert claims() == expected
    assert f"records of {shipments}" in run("explain", "2")
    assert "Kafka had removed records" in " ".join(run("explain", "9").split())
    assert run("explain", "1", "--live").startswith("1  pass")
    replayed = json.loads(run("replay", "--since", "1d", "--json"))
    assert (replayed["runs"], replayed["changed"]) == (5, 0)
    assert "2 topic records" in run("forget", "4")


async def test_a_stalled_index_and_a_kill_give_no_false_verdict(saga, kafka):
    folder, orders, shipments, claims = saga
    settings = folder / "sqa.yaml"
    text = settings.read_text().replace("  kafka:\n", "  kafka:\n    outage_grace: 1s\n")
    settings.write_text(text)
    contract = folder / "contract.yaml"
    contract.write_text(contract.read_text().replace("10m", "1s").replace("1h", "1s"))
    options = {"bootstrap_servers": kafka.bootstrap, "transactional_id": shipments}
    async with AIOKafkaProducer(**options, transaction_timeout_ms=600_000) as producer:
        with daemon(folder) as tail:
            now = time.time()
            await publish(kafka, shipments, [(shipped(1), now)])
            await publish(kafka, orders, [(paid(1), now)])
            await until(lambda: claims() == {1: ("pass", "pass")}, every=0.3)
            await producer.begin_transaction()
            await producer.send_and_wait(shipments, shipped(0))
            now = time.time()
            for order in (2, 4, 4):
                await producer.send_and_wait(shipments, shipped(order), None, 0, int(now * 1000))
            await publish(kafka, orders, [(paid(order), now) for order in (2, 3, 4)])
            await until(lambda: "a transaction is open" in tail.get("/readyz")[1], every=0.3)
            assert tail.metric("sqa_index_lag_seconds", lookup="shipments") > 10
            await until(lambda: len(claims()) == 4, every=0.3)
            assert {claims()[order] for order in (2, 3, 4)} == {("unknown", "unknown")}
        await producer.commit_transaction()
    expected = {1: ("pass", "pass"), 2: ("pass", "pass"), 3: ("fail", "pass"), 4: ("pass", "fail")}
    with daemon(folder):
        await until(lambda: decided(claims()) == len(expected), timeout=300, every=0.3)
    assert claims() == expected


@pytest.mark.repeat
async def test_two_replicas_through_an_edit_and_a_kill_find_exactly_what_is_missing(saga, kafka):
    folder, orders, shipments, claims = saga
    more = {orders: NewPartitions(4), shipments: NewPartitions(6)}
    await administer(kafka, lambda admin: admin.create_partitions(more))
    contract = folder / "contract.yaml"
    contract.write_text(contract.read_text().replace("10m", "2s").replace("1h", "2s"))
    sent = []

    async def traffic(done):
        async with AIOKafkaProducer(bootstrap_servers=kafka.bootstrap) as producer:
            while not done():
                assert len(sent) < 2000
                sent.append(order := len(sent))
                if order % 10:
                    await producer.send_and_wait(shipments, shipped(order))
                await producer.send_and_wait(orders, paid(order))
                await asyncio.sleep(0.1)

    def reloaded(tail):
        return any(entry["event"] == "contract changed" for entry in tail.entries())

    with daemon(folder) as first:
        with daemon(folder) as second:
            await traffic(lambda: all(tail.metric("sqa_runs_total") for tail in (first, second)))
            contract.write_text(contract.read_text().replace("twice.", "again."))
            for tail in (first, second):
                tail.process.send_signal(signal.SIGHUP)
            await traffic(lambda: reloaded(first) and reloaded(second))
            enough = len(sent) + 50
            await traffic(lambda: len(sent) > enough)
        await traffic(lambda: len(sent) > enough + 50)
        expected = {order: ("pass" if order % 10 else "fail", "pass") for order in sent}
        await until(lambda: decided(claims()) == len(expected), timeout=300, every=1)
    assert claims() == expected
