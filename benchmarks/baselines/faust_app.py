"""A stock Faust agent, given raw bytes so that it too decodes the key alone."""

import asyncio
import os
import sys

import faust
import uvloop

from benchmarks.baselines.sample import JOB, is_sampled, judge_json


async def main():
    app = faust.App(
        JOB["name"],
        broker=f"kafka://{JOB['brokers']}",
        key_serializer="raw",
        value_serializer="raw",
        broker_max_poll_records=10_000,
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
        table_standby_replicas=0,
    )
    done = asyncio.Event()

    @app.agent(app.topic(JOB["topic"]))
    async def verify(stream):
        left = JOB["count"]
        async for value in stream:
            if is_sampled(value):
                judge_json(value)
            if not (left := left - 1):
                done.set()

    app.finalize()
    await app.start()
    await done.wait()
    sys.stdout.flush()
    os._exit(0)  # a clean stop takes seconds, and is not what is measured


uvloop.run(main())
