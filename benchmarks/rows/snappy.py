"""Every activation verified against snappy's seven claims, in four stores."""

from functools import cache, partial

import uvloop

from benchmarks import clients
from benchmarks.report import Client, compare, goal
from sqa_tail import simulator as sim
from tests.servers.base import unique_name

FEW, MANY = 50, 2400


def snappy(world):
    many, some = FEW + world.scaled(MANY), FEW + world.scaled(MANY // 2)
    topic = cache(lambda count: uvloop.run(backfill(world, count)))

    def script(boto3, count):
        job = {"topic": topic(many), "mongodb": f"{world.mongodb.url}/snappy", "boto3": boto3}
        job |= {"s3": world.minio.url, "loki": world.loki.url}
        return clients.script(world, count, "snappy_script", job)

    ours = Client("sqa-tail", lambda count: snappy_tail(world, count, topic(count)), FEW, many)
    compare(
        world,
        "snappy's C1 to C7, 100% sampled",
        ours,
        Client("Async script on boto3", partial(script, True), FEW, some, goal=8),
        Client("Async script on our S3 signer", partial(script, False), FEW, some, once=True),
    )
    print(f"{clients.bytes_per_run(world, ours.last)} bytes stored per run.")
    print(f"{goal('Under 250 MB', ours.peak < 250)}.")


def snappy_tail(world, count, topic):
    components = {
        "mongodb": {"url": f"{world.mongodb.url}/snappy"},
        "clickhouse": {"url": world.clickhouse.dsn},
        "s3": {"url": "s3://snappy", "endpoint": world.minio.url},
        "loki": {"url": world.loki.url, "tenant": "snappy"},
    }
    source, key = clients.kafka_source(world, topic), "JSONExtractString(event, 'activationId')"
    return clients.tail(world, count, "snappy", source, 1, components, key=key)


async def backfill(world, count):
    """Fills the stores, and gives the topic that announces it."""
    topic, minio = unique_name(), world.minio
    stores = sim.Stores(
        documents=sim.MongoDocuments(world.mongodb.url, "snappy"),
        objects=sim.S3Objects(minio.url, access_key=minio.access_key, secret_key=minio.secret_key),
        logs=sim.LokiLogs(world.loki.url, "snappy"),
        mirror=sim.ClickHouseMirror(world.sql),
        events=sim.KafkaEvents(world.kafka.bootstrap, topic, partitions=4),
    )
    profile = sim.Profile(seed=count, faults=[sim.FaultRule(0.02)])
    async with sim.Simulator(stores, profile) as simulator:
        # Sparse in time, because Loki's stand-in scans every line of a query's window.
        await simulator.backfill(count, rate=2)
    return topic
