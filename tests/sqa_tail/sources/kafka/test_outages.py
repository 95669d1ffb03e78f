"""On a broker of their own, which creates any topic that it is asked about."""

import asyncio
import gc
import os
import time
from functools import partial

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from sqa_tail.notify.messages import Message
from sqa_tail.notify.settings import ReceiverSettings
from sqa_tail.notify.topic import TopicReceiver
from sqa_tail.sources.base import SourceError, Window
from sqa_tail.sources.kafka import client, follower, member
from sqa_tail.sources.kafka.fetch import Page
from sqa_tail.sources.kafka.settings import KafkaSettings
from tests.kit.kafka import (
    Tail,
    administer,
    ask,
    committed,
    drain,
    names,
    order,
    orders,
    publish,
    secured,
    source_for,
)
from tests.kit.waiting import until
from tests.servers.kafka import Kafka
from tests.servers.process import free_port
from verifiers.clients.errors import UnavailableError
from verifiers.clients.retry import retry
from verifiers.model.times import NS

HOUR = 3600


@pytest.fixture(scope="module")
def kafka(module_server):
    properties = {"auto.create.topics.enable": "true", "log.cleaner.backoff.ms": "100"}
    properties["group.max.session.timeout.ms"] = "60000"
    properties |= {"log.retention.check.interval.ms": "500", "log.initial.task.delay.ms": "0"}
    return module_server(Kafka, properties=properties)


async def limit_commits(kafka, size):
    config = {"max.message.bytes": str(size), "cleanup.policy": "compact"}
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.bootstrap)
    await admin.start()
    await admin.alter_configs(
        [ConfigResource(ConfigResourceType.TOPIC, "__consumer_offsets", config)]
    )
    await admin.close()


async def test_a_misspelt_topic_is_named_and_not_created(kafka):
    kafka.create_topic("orders")
    with pytest.raises(SourceError, match=r"no topic `ordres`; did you mean `orders`"):
        await drain(kafka, "ordres")
    with pytest.raises(SourceError, match="no topic `ordres`"):
        await source_for(kafka, "ordres").recent(1)
    async with AIOKafkaConsumer(bootstrap_servers=kafka.bootstrap) as consumer:
        assert "ordres" not in await consumer.topics()


async def test_a_refused_session_timeout_is_named(kafka, kafka_topic):
    with pytest.raises(SourceError, match=r"refused `source\.session_timeout`"):
        await drain(kafka, kafka_topic, session_timeout="20m")


async def test_a_compacted_topic_is_committed_to_its_end(kafka, new_topic):
    topic = new_topic(cleanup_policy="compact", segment_ms="1", min_cleanable_dirty_ratio="0")
    async with AIOKafkaProducer(bootstrap_servers=kafka.bootstrap) as producer:
        for number, key in enumerate("aaaaaabcccz"):
            await producer.send_and_wait(topic, order(number), key.encode())
            await asyncio.sleep(0.01)
    while len(await source_for(kafka, topic).recent(20)) > 4:
        await asyncio.sleep(0.2)
    assert (await drain(kafka, topic)).keys == ["5", "6", "9", "10"]
    assert committed(kafka, topic) == {0: 11}


async def test_failed_commits_are_counted_and_lose_nothing(kafka, kafka_topic):
    kafka.produce(kafka_topic, orders(range(100)))
    try:
        async with Tail(source_for(kafka, kafka_topic), storing=False) as tail:
            await tail.until(lambda: len(tail.keys) == 100)
            await limit_commits(kafka, 1)
            for delivery in tail.deliveries:  # the limit takes a moment to apply
                tail.source.stored([delivery])
                await asyncio.sleep(0 if tail.counts["failed commits"] else 0.2)
            await tail.until(lambda: tail.counts["failed commits"])
    finally:
        await limit_commits(kafka, 1 << 20)
    checkpoint = committed(kafka, kafka_topic)[0]
    assert checkpoint < 100
    assert (await drain(kafka, kafka_topic)).keys == names(range(checkpoint, 100))


async def test_a_record_that_cannot_be_read_makes_it_unhealthy(kafka, kafka_topic, monkeypatch):
    def unreadable(*_):
        raise ValueError("cannot decompress")

    monkeypatch.setattr(Page, "read", unreadable)
    monkeypatch.setattr(follower, "RETRY", 0.05)
    kafka.produce(kafka_topic, orders("a"))
    async with Tail(source_for(kafka, kafka_topic)) as tail:
        await tail.until(lambda: tail.source.status().wedged)
        assert "cannot decompress" in tail.source.status().problem
        monkeypatch.undo()
        await tail.until(lambda: tail.keys == ["a"] and not tail.source.status().wedged)


async def test_fetches_that_get_no_answer_are_a_problem(kafka, kafka_topic, monkeypatch):
    async def unanswered(*_):
        raise TimeoutError

    monkeypatch.setattr(member, "FETCH_TIMEOUT", 0.5)
    kafka.produce(kafka_topic, orders("a"))
    with monkeypatch.context() as patch:
        patch.setattr(client.KafkaClient, "fetch", unanswered)
        async with Tail(source_for(kafka, kafka_topic)) as tail:
            await tail.until(lambda: "not answer fetches" in (tail.source.status().problem or ""))
            patch.undo()
            await tail.until(lambda: tail.keys == ["a"])
            await tail.ready()


async def test_a_registry_that_is_down_is_a_problem_and_skips_nothing(kafka, kafka_topic):
    kafka.produce(kafka_topic, [b"\0\0\0\0\7\2a", order("next")])
    source = source_for(kafka, kafka_topic, registry=f"http://127.0.0.1:{free_port()}")
    async with Tail(source) as tail:
        await tail.until(lambda: "registry" in (source.status().problem or ""))
        assert not source.status().wedged
    assert (tail.deliveries, committed(kafka, kafka_topic)) == ([], {0: 0})


async def test_a_broker_restart_is_ridden_out(kafka, new_topic):
    topic, other = new_topic(), new_topic()
    kafka.produce(topic, orders("a"))
    async with Tail(source_for(kafka, topic), storing=False) as tail:
        await tail.until(lambda: tail.keys == ["a"])
        await asyncio.to_thread(kafka.stop)
        tail.storing = True
        tail.source.stored(tail.deliveries)
        async with Tail(source_for(kafka, other)) as newcomer:
            for status in (tail.source.status, newcomer.source.status):
                await tail.until(lambda s=status: "cannot reach Kafka" in (s().problem or ""))
                assert not status().wedged
            await asyncio.to_thread(kafka.start)
            await asyncio.to_thread(kafka.produce, topic, orders("b"))
            await tail.until(lambda: "b" in tail.keys)
            await tail.ready()
            await newcomer.ready()
    assert committed(kafka, topic) == {0: 2}


async def test_a_log_that_was_truncated_and_has_grown_again_is_noticed(kafka, kafka_topic):
    segment = kafka.directory / "data" / f"{kafka_topic}-0" / f"{0:020}.log"
    kafka.produce(kafka_topic, orders("ab"))
    kept = segment.stat().st_size
    kafka.produce(kafka_topic, orders("cde"))
    stopped = {"group": f"{kafka_topic}-stopped"}
    await drain(kafka, kafka_topic, **stopped)
    async with Tail(source_for(kafka, kafka_topic)) as tail:
        await tail.until(lambda: len(tail.keys) == 5)
        await asyncio.to_thread(kafka.stop)
        # As a power cut does: the end of the log never reached the disk.
        os.truncate(segment, kept)
        for name in (".kafka_cleanshutdown", "recovery-point-offset-checkpoint"):
            (kafka.directory / "data" / name).unlink()
        await asyncio.to_thread(kafka.start)
        kafka.produce(kafka_topic, orders("vwxyz"))
        await tail.until(lambda: "z" in tail.keys)
        assert ("".join(tail.keys), tail.counts["truncated"]) == ("abcdevwxyz", 3)
    again = await drain(kafka, kafka_topic, **stopped)
    assert ("".join(again.keys), again.counts["truncated"]) == ("vwxyz", 3)


async def test_a_sweep_is_complete_where_retention_has_only_removed_older_records(kafka, new_topic):
    aged, purged = (new_topic(retention_ms=str(HOUR * 1000)) for _ in range(2))
    now = time.time()
    await publish(kafka, aged, [(order("old"), now - 2 * HOUR)])
    kafka.produce(purged, orders("ab"))
    doomed = {TopicPartition(purged, 0): RecordsToDelete(before_offset=2)}
    await administer(kafka, lambda admin: admin.delete_records(doomed))
    while not await ask(kafka, aged, "beginning_offsets"):
        await asyncio.sleep(0.2)

    async def unread(topic, seconds):
        window = Window(round((now - seconds) * NS), 2**62)
        return [(p.reason, p.count) for p in await source_for(kafka, topic).unread(window)]

    assert await unread(aged, 600) == []
    assert await unread(aged, 3 * HOUR) == [("expired", 1)]
    assert await unread(purged, 600) == [("expired", 2)]


async def test_closing_does_not_wait_for_a_frozen_broker(kafka, kafka_topic):
    kafka.produce(kafka_topic, orders("a"))
    tasks = asyncio.all_tasks()
    try:
        async with Tail(source_for(kafka, kafka_topic), storing=False) as tail:
            await tail.until(lambda: tail.keys == ["a"])
            kafka.freeze()
            tail.source.stored(tail.deliveries)
        await tail.until(lambda: asyncio.all_tasks() <= tasks)
    finally:
        kafka.thaw()
    assert tail.counts["failed commits"]


def unread_errors(caplog):
    """asyncio logs them, with a traceback, once their futures are collected."""
    gc.collect()
    return [record.getMessage() for record in caplog.records if record.name == "asyncio"]


async def test_a_connection_that_is_slow_to_close_leaves_no_traceback(kafka, kafka_topic, caplog):
    connected = client.KafkaClient(KafkaSettings(topic=kafka_topic, **secured(kafka, "SSL")))
    tasks = asyncio.all_tasks()
    await connected.start()
    kafka.freeze()  # TLS waits for the other side to close
    try:
        await connected.close()
        await until(lambda: asyncio.all_tasks() <= tasks, 20)
    finally:
        kafka.thaw()
    assert unread_errors(caplog) == []


@pytest.mark.parametrize(("protocol", "count"), [("PLAINTEXT", 1), ("SSL", 100)])
async def test_a_topic_of_notify_outlasts_a_frozen_broker(
    kafka, kafka_topic, protocol, count, caplog
):
    settings = secured(kafka, protocol)
    url = f"kafka://{settings.pop('brokers')}/{kafka_topic}"
    receiver = TopicReceiver(ReceiverSettings(url=url, timeout=2, **settings))
    tasks = asyncio.all_tasks()

    async def deliver(unsent):
        await retry(partial(receiver.send, unsent), on=UnavailableError)

    await deliver([Message("", "gap", b"before")])
    bodies = [b"%1000d" % number for number in range(count)]
    unsent = [Message("", "gap", body) for body in bodies]
    kafka.freeze()
    try:
        with pytest.raises(UnavailableError):
            await receiver.send(unsent)
        await until(lambda: asyncio.all_tasks() <= tasks, 20)
    finally:
        kafka.thaw()
    await deliver(unsent)
    await receiver.close()
    written = await asyncio.to_thread(kafka.records, kafka_topic)
    assert {record.value for record in written} == {b"before", *bodies}
    assert unread_errors(caplog) == []
