"""What the scripts share: a consumer, concurrent workers, and verdicts inserted in batches.

They look once, keep no evidence and count no metrics, all of which is in their favour.
"""

import asyncio
import json
import sys

import clickhouse_connect
import msgspec
from aiokafka import AIOKafkaConsumer
from pymongo import AsyncMongoClient

JOB = json.loads(sys.argv[1])
WORKERS = 32
BATCH = 2000


async def connect():
    mongodb = AsyncMongoClient(JOB["mongodb"]).get_default_database()
    clickhouse = await clickhouse_connect.get_async_client(
        dsn=JOB["clickhouse"], autogenerate_session_id=False
    )
    return mongodb, clickhouse


async def verify_topic(clickhouse, verify):
    """`verify` gives an event's key and the claims that it falsifies."""

    async def work(records, verdicts):
        for record in records:
            verdicts.append(await verify(msgspec.json.decode(record.value)))

    left = JOB["count"]
    async with AIOKafkaConsumer(
        JOB["topic"],
        bootstrap_servers=JOB["brokers"],
        group_id=JOB["name"],
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    ) as consumer:
        while left > 0:
            fetched = await consumer.getmany(timeout_ms=500, max_records=BATCH)
            records, verdicts = (record for part in fetched.values() for record in part), []
            await asyncio.gather(*(work(records, verdicts) for _ in range(WORKERS)))
            if verdicts:
                await clickhouse.insert(JOB["name"], verdicts, ("key", "falsified"))
                await consumer.commit()
                left -= len(verdicts)
    await clickhouse.close()
