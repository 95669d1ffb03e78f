import json
from hashlib import sha256

import aiohttp
import pytest
from aiokafka import AIOKafkaConsumer

from sqa_tail.simulator import (
    ClickHouseMirror,
    KafkaEvents,
    LokiLogs,
    MongoDocuments,
    Profile,
    S3Objects,
    Simulator,
    StoreError,
    Stores,
)
from sqa_tail.simulator.clock import iso, to_datetime, to_ms
from sqa_tail.simulator.plan import CANONICAL_DOMAINS

BUSY = Profile(deadline=1, reactivation_rate=0.2, deletion_rate=0.2)


async def simulate(**sinks):
    async with Simulator(Stores(**sinks, patience=30), BUSY) as simulator:
        await simulator.backfill(100)
        await simulator.live(500, 100)
    return simulator.truth


def bucket_of(minio, bucket, secret=None):
    keys = {"access_key": minio.access_key, "secret_key": secret or minio.secret_key}
    return S3Objects(minio.url, bucket, **keys)


async def test_mongodb_ends_with_each_domains_last_state(mongodb, mongodb_database):
    truth = await simulate(documents=MongoDocuments(mongodb.url, mongodb_database))
    with mongodb.client() as client:
        database = client[mongodb_database]
        stored = {str(row["_id"]): row.get("activationId") for row in database.domains.find()}
        deleted = database.domain_status_history.distinct("domainId", {"to": "deleted"})
        assert database.outbox_entries.distinct("state") == ["drained"]
        assert "activationId_1" in database.snapshots.index_information()
    last = {entry.domain_id: entry.activation_id for entry in truth.announced}
    assert deleted
    assert stored == dict.fromkeys(CANONICAL_DOMAINS) | {
        domain: activation for domain, activation in last.items() if domain not in deleted
    }


async def test_s3_holds_the_recorded_snapshots_and_no_others(
    minio, minio_bucket, mongodb, mongodb_database
):
    documents = MongoDocuments(mongodb.url, mongodb_database)
    await simulate(documents=documents, objects=bucket_of(minio, minio_bucket))
    with mongodb.client() as client:
        recorded = {row["key"]: row["sha256"] for row in client[mongodb_database].snapshots.find()}
    s3 = minio.client()
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket=minio_bucket)["Contents"]]
    assert recorded == {
        key: sha256(s3.get_object(Bucket=minio_bucket, Key=key)["Body"].read()).hexdigest()
        for key in keys
        if key.endswith("page.html")
    }


async def test_a_wrong_s3_secret_is_named_but_not_shown(minio, minio_bucket):
    with pytest.raises(StoreError, match="403 SignatureDoesNotMatch") as refusal:
        await simulate(objects=bucket_of(minio, minio_bucket, secret="mistyped"))
    assert "mistyped" not in str(refusal.value)


async def test_kafka_and_the_mirror_carry_the_same_events(
    kafka, kafka_topic, clickhouse, clickhouse_database
):
    with clickhouse.client() as client:
        mirror = ClickHouseMirror(client, clickhouse_database)
        await simulate(mirror=mirror, events=KafkaEvents(kafka.bootstrap, kafka_topic))
        rows = client.query(
            "SELECT * EXCEPT insertedAt REPLACE toUnixTimestamp64Milli(activatedAt) AS activatedAt"
            f" FROM {clickhouse_database}.domains_analytics ORDER BY activationId"
        ).named_results()
    async with AIOKafkaConsumer(
        kafka_topic, bootstrap_servers=kafka.bootstrap, auto_offset_reset="earliest"
    ) as consumer:
        events = [json.loads((await consumer.getone()).value) for _ in range(200)]
    assert sorted(events, key=lambda event: event["activationId"]) == [
        row | {"activatedAt": iso(to_datetime(row["activatedAt"]))} for row in rows
    ]


async def test_loki_gets_both_markers_under_the_tenant(loki, loki_tenant):
    entry = (await simulate(logs=LokiLogs(loki.url, loki_tenant))).announced[0]
    query = {
        "query": f'{{app="snappy"}} |= "{entry.activation_id}"',
        "start": f"{to_ms(entry.time) - 1000}000000",
        "end": f"{to_ms(entry.time) + 1000}000000",
        "direction": "forward",
    }
    async with aiohttp.ClientSession(loki.url, headers={"X-Scope-OrgID": loki_tenant}) as http:
        answer = await (await http.get("/loki/api/v1/query_range", params=query)).json()
    markers = [json.loads(line)["event"] for _, line in answer["data"]["result"][0]["values"]]
    assert markers == ["workflow.start", "workflow.end"]
