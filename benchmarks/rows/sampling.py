"""A 1% sample, and a claim that reads only the event."""

import sys
from functools import partial

from benchmarks import clients
from benchmarks.report import compare, measure

CONTRACT = clients.CONTRACTS / "event.yaml"
BACKLOG = 2_000_000


def kafka_tail(world, count):
    source = clients.kafka_source(world, world.orders.topic(count))
    return clients.tail(world, count, CONTRACT, source, 0.01)


def kafka(world):
    def baseline(label, module, count, python=sys.executable):
        def attempt(count):
            job = {"brokers": world.kafka.bootstrap, "topic": world.orders.topic(count)}
            return clients.loop(world, count, module, job, python)

        return measure(label, attempt, few, count)

    many = world.scaled(BACKLOG)
    some, few = many // 10, 10_000
    ours = measure("sqa-tail", partial(kafka_tail, world), few, many)
    baselines = [
        (baseline("Bare aiokafka loop", "aiokafka_loop", many), 0.7),
        (baseline("Bare librdkafka loop", "librdkafka_loop", many, world.peers_python), None),
        (baseline("Quix Streams", "quix_app", some, world.peers_python), 3),
        (baseline("Stock Faust", "faust_app", few + some // 4), 20),
    ]
    compare("Kafka, 1% sampled", ours, baselines)


def clickhouse_tail(world, count, start="earliest"):
    table = world.orders.table(count)
    source = {"kind": "clickhouse", "url": world.clickhouse.dsn, "table": table, "start": start}
    return clients.tail(world, count, CONTRACT, source, 0.01)


def clickhouse(world):
    def query(pushed_down, count):
        job = {"clickhouse": world.clickhouse.dsn, "table": world.orders.table(count)}
        return clients.loop(world, count, "clickhouse_query", job | {"pushed_down": pushed_down})

    sizes = 20_000, world.scaled(10_000_000)
    ours = measure("sqa-tail", partial(clickhouse_tail, world), *sizes)
    baselines = [
        (measure("Every row, hashed in Python", partial(query, False), *sizes), 5),
        (measure("Bare pushed-down query", partial(query, True), *sizes), None),
    ]
    compare("ClickHouse source, 1% sampled", ours, baselines)
