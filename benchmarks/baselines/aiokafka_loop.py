"""Decodes each record's key field alone, and hashes it."""

import uvloop
from aiokafka import AIOKafkaConsumer

from benchmarks.baselines.sample import JOB, THRESHOLD, decode_key, judge_json, murmur


async def main():
    left = JOB["count"]
    async with AIOKafkaConsumer(
        JOB["topic"],
        bootstrap_servers=JOB["brokers"],
        group_id=JOB["name"],
        auto_offset_reset="earliest",
    ) as consumer:
        while left > 0:
            for records in (await consumer.getmany(timeout_ms=500)).values():
                left -= len(records)
                for record in records:
                    if murmur(decode_key(record.value).order_id, 0, False) < THRESHOLD:
                        judge_json(record.value)


uvloop.run(main())
