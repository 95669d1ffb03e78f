"""A stand-in for the tail, around a real Kafka source."""

import asyncio
import json
import time
from collections import Counter

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from sqa_tail.sources.arrival import Delays
from sqa_tail.sources.base import SourceContext
from sqa_tail.sources.kafka.settings import KafkaSettings
from sqa_tail.sources.kafka.source import KafkaSource
from sqa_tail.sources.sampling import Sampler, SampleSettings
from sqa_tail.sources.shared import Shared
from tests.kit.cursors import MemoryCursors
from tests.kit.waiting import until
from verifiers.contract.load import compile_contract
from verifiers.engine.reader import EventReader
from verifiers.model.events import Event
from verifiers.model.identity import RunScope
from verifiers.model.memory import Account
from verifiers.model.yamlfile import parse_document

CONTRACT = """
format: 1
sut: shop
scenario: checkout
version: 1.0.0
event: {key: id, time: at}
within: 1s
claims:
  - id: C1
    text: An order MUST have an id.
    strength: MUST
    falsifier: An order with no id.
    expect: event.id != ''
"""
NOON = 1_767_268_800  # 2026-01-01


def order(key, at=NOON, **more):
    return json.dumps({"id": str(key), "at": at, **more}).encode()


def orders(keys):
    return [order(key) for key in keys]


def names(keys):
    return [str(key) for key in keys]


def source_for(kafka, topic, rate=1, shared=None, memory=None, key="id", **settings):
    defaults = {"brokers": kafka.bootstrap, "topic": topic, "group": topic, "start": "earliest"}
    defaults |= {"commit_interval": 0.1, "session_timeout": 6}
    contract = CONTRACT.replace("key: id", f"key: {key}")
    reader = EventReader(compile_contract(parse_document(contract, "contract")), time.time)
    sampler = Sampler(SampleSettings(rate=rate))
    scope, parts = RunScope("test", "shop", "checkout"), (shared or Shared(), memory or Account())
    context = SourceContext(scope, reader, sampler, time.time, Delays(), *parts)
    return KafkaSource(KafkaSettings(**defaults | settings), context)


def secured(kafka, protocol, mechanism="PLAIN", password=None):
    settings = {"brokers": kafka.listener(protocol)}
    if "SSL" in protocol:
        files = kafka.certificates
        settings["tls"] = {"ca": files.ca, "cert": files.client_cert, "key": files.client_key}
    if "SASL" in protocol:
        login = {"username": kafka.username, "password": password or kafka.password}
        settings["sasl"] = {"mechanism": mechanism, **login}
    return settings


def committed(kafka, topic):
    return {partition: offset for (_, partition), offset in kafka.committed(topic).items()}


async def administer(kafka, action):
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.bootstrap)
    await admin.start()
    try:
        return await action(admin)
    finally:
        await admin.close()


async def publish(kafka, topic, stamped, keyed=False):
    """`stamped` holds pairs of a value and the record's timestamp in seconds."""
    async with AIOKafkaProducer(bootstrap_servers=kafka.bootstrap) as producer:
        for value, seconds in stamped:
            await producer.send_and_wait(
                topic, value, value if keyed else None, timestamp_ms=int(seconds * 1000)
            )


async def ask(kafka, topic, question):
    """Partition 0's `beginning_offsets` or `end_offsets`."""
    partition = TopicPartition(topic, 0)
    options = {"bootstrap_servers": kafka.bootstrap, "isolation_level": "read_committed"}
    async with AIOKafkaConsumer(**options) as consumer:
        return (await getattr(consumer, question)([partition]))[partition]


class Tail:
    """An intake and a tally. Stores at once, unless `storing` is off."""

    def __init__(self, source, storing=True, until_idle=False, full=False, cursors=None):
        self.source = source
        self.storing = storing
        self.room = asyncio.Event()
        self.waiting = False
        self.deliveries = []
        self.largest_put = 0
        self.abandoned = []
        self.counts = Counter()
        self.stop = asyncio.Event()
        if not full:
            self.room.set()
        self.task = asyncio.create_task(
            source.follow(self, self, cursors or MemoryCursors(), self.stop, until_idle=until_idle)
        )

    @property
    def keys(self):
        return [d.item.key for d in self.deliveries if isinstance(d.item, Event)]

    async def until(self, condition):
        await until(lambda: (self.task.done() and self.task.result()) or condition(), every=0.05)

    async def ready(self):
        await self.until(lambda: self.source.status().problem is None)

    async def put(self, deliveries):
        assert 0 < len(deliveries) <= 1000
        self.largest_put = max(self.largest_put, len(deliveries))
        self.waiting = True
        await self.room.wait()
        self.waiting = False
        self.deliveries += deliveries
        if self.storing:
            self.source.stored(deliveries)

    def abandon(self, partition):
        self.abandoned.append(partition)

    def seen(self, count):
        self.counts["seen"] += count

    def passed_over(self, reason, count=1):
        self.counts[str(reason)] += count

    lost = passed_over

    def checkpointed(self, succeeded):
        self.counts["commits" if succeeded else "failed commits"] += 1

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self.stop.set()
        try:
            await self.task
        finally:
            await self.source.close()


async def drain(kafka, topic, storing=True, cursors=None, **settings):
    source = source_for(kafka, topic, **settings)
    async with Tail(source, storing, until_idle=True, cursors=cursors) as tail:
        await asyncio.wait_for(tail.task, 120)
    return tail
