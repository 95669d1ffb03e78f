"""The connections to one topic's brokers.

aiokafka's private names are here, in `group.py` and in `closing.py`.
"""

import asyncio
import random
import secrets
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.protocol.admin import DescribeConfigsRequest
from aiokafka.protocol.fetch import FetchRequest

from sqa_tail.sources.kafka.closing import close_consumer
from sqa_tail.sources.kafka.diagnosis import (
    FAILURES,
    KafkaReadError,
    connection_options,
    find_topic,
    metadata_request,
)
from sqa_tail.sources.kafka.fetch import Page
from sqa_tail.sources.kafka.protocol import EpochEndRequest, ProducersRequest
from sqa_tail.sources.kafka.rack import Rack
from sqa_tail.sources.kafka.settings import KafkaSettings

ANSWER_TIMEOUT = 20.0  # after which a connection is replaced
_PARTITION_BYTES = 1 << 20
_READ_COMMITTED = 1
_TOPIC = 2  # Kafka's number for this kind of resource
_CONFIGS = ["cleanup.policy", "retention.ms", "retention.bytes"]
_TOO_OLD = (errors.IncompatibleBrokerVersion, NotImplementedError)


class KafkaClient:
    """Holds no position, so any number of readers can use it."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.topic = settings.topic
        self.name = f"sqa-tail-{secrets.token_hex(4)}"
        self.config: dict[str, str] = {}  # the topic's; empty if Kafka will not say
        self._settings = settings
        self._rack = Rack(settings.client_rack)
        self._kafka = AIOKafkaConsumer(
            bootstrap_servers=list(settings.brokers),
            enable_auto_commit=False,
            isolation_level="read_committed",
            request_timeout_ms=round(ANSWER_TIMEOUT * 1000),
            retry_backoff_ms=250,
            metadata_max_age_ms=30_000,
            **connection_options(settings),
        )
        self.network = self._kafka._client
        self.network._metadata_update = self._update_metadata

    async def start(self) -> None:
        await find_topic(self._settings)
        await self._kafka.start()
        await self.refresh()
        request = DescribeConfigsRequest([(_TOPIC, self.topic, _CONFIGS)])
        with suppress(*FAILURES):
            answer = await self._send(self.network.get_random_node(), request)
            self.config = {e[0]: e[1] for *_, entries in answer.resources for e in entries}

    @property
    def compacted(self) -> bool | None:
        policy = self.config.get("cleanup.policy")
        return None if policy is None else "compact" in policy

    async def _update_metadata(self, cluster: Any, topics: object) -> bool:
        nodes = [broker.nodeId for broker in cluster.brokers()]
        for node in random.sample(nodes, len(nodes)):
            with suppress(*FAILURES):
                cluster.update_metadata(await self._send(node, metadata_request(self.topic)))
                return True
        # Every broker may have a new address, or our certificate may have been renewed.
        with suppress(KafkaReadError):
            self.network._ssl_context = connection_options(self._settings)["ssl_context"]
            cluster.update_metadata((await find_topic(self._settings))[1])
        await asyncio.sleep(0.25)  # each failure asks for another update at once
        return False

    async def refresh(self) -> None:
        """Raises if no broker answers, or the topic is gone."""
        if not await self.network.force_metadata_update():
            raise errors.KafkaConnectionError("no broker answers")
        if not self.partitions():
            raise KafkaReadError(f"Kafka has no topic `{self.topic}`")

    def partitions(self) -> set[int]:
        """Empty if the topic is gone."""
        return set(self._kafka.partitions_for_topic(self.topic) or ())

    def leader(self, partition: int) -> int | None:
        leader = self.network.cluster.leader_for_partition(self._tp(partition))
        return None if leader == -1 else leader

    def fetch_from(self, partition: int) -> int | None:
        """The leader, or the follower in our rack that it has named."""
        leader = self.leader(partition)
        return leader if leader is None else self._rack.follower(partition, leader)

    async def beginnings(self, partitions: Collection[int]) -> dict[int, int]:
        found = await self._kafka.beginning_offsets([self._tp(p) for p in partitions])
        return {tp.partition: offset for tp, offset in found.items()}

    async def ends(self, partitions: Collection[int]) -> dict[int, int]:
        """Where each log ends, or where its oldest open transaction begins."""
        found = await self._kafka.end_offsets([self._tp(p) for p in partitions])
        ends = {tp.partition: offset for tp, offset in found.items()}
        self._rack.ends |= ends
        return ends

    async def offsets_at(self, partitions: Collection[int], time_ns: int) -> dict[int, int]:
        """The first record stamped then or later, else the end."""
        ends = await self.ends(partitions)  # first, so that nothing can arrive between the two
        time_ms = max(0, time_ns // 1_000_000)
        found = await self._kafka.offsets_for_times({self._tp(p): time_ms for p in partitions})
        return ends | {tp.partition: at.offset for tp, at in found.items() if at}

    async def cut_before(self, partition: int, position: int, epoch: int | None) -> int | None:
        """Where the log was truncated, if it has lost records that were read under that epoch."""
        if epoch is None:
            return None
        request = EpochEndRequest(self.topic, partition, epoch)
        try:
            answer = await self._send(self.leader(partition), request)
        except _TOO_OLD:
            return None
        code, _, _, end = answer.topics[0][1][0]
        if code:
            raise errors.for_code(code)(self.topic)
        return end if 0 <= end < position else None

    async def last_written_ms(self, partition: int) -> int:
        """By the producers that the broker remembers: idempotent ones, for about a day."""
        request = ProducersRequest(self.topic, partition)
        try:
            answer = await self._send(self.leader(partition), request)
        except _TOO_OLD:
            return -1
        _, code, _, producers, _ = answer.topics[0][1][0]
        if code:
            raise errors.for_code(code)(self.topic)
        return max((producer[3] for producer in producers), default=-1)

    async def fetch(
        self, node: int, starts: Mapping[int, int], size: int, wait: float
    ) -> dict[int, Page | Exception]:
        """About `size` bytes, and a record batch at least. With none, it waits `wait` seconds."""
        wanted = [(p, offset, min(size, _PARTITION_BYTES)) for p, offset in starts.items()]
        random.shuffle(wanted)  # the first may fill the answer
        topics, rack = [(self.topic, wanted)], self._rack
        request = FetchRequest(round(wait * 1000), 1, size, _READ_COMMITTED, topics, rack.name())
        followed = {p for p in starts if rack.is_follower(p, node)}
        try:
            # A broker answers a connection's requests in turn, so fetches get their own.
            answer = await self._send(node, request, group=("fetch", wait > 0))
        except FAILURES:
            if followed:
                rack.give_up()
            raise
        found: dict[int, Page | Exception] = {}
        for partition, code, _, log_end, *rest in (e for _, part in answer.topics for e in part):
            if partition in followed and (log_end := rack.end(partition, log_end, code)) is None:
                found[partition] = errors.ReplicaNotAvailableError(self.topic)
            elif code:
                found[partition] = errors.for_code(code)(self.topic)
                self.network.force_metadata_update()
            else:
                names_follower = answer.API_VERSION >= 11
                if names_follower and rest[-2] >= 0:
                    rack.prefer(partition, rest[-2])
                aborted = rest[-3 if names_follower else -2] or ()
                start, raw = starts[partition], rest[-1] or b""
                found[partition] = Page(partition, start, log_end, raw, aborted)
        return found

    async def close(self) -> None:
        await close_consumer(self._kafka)

    async def _send(self, node: int | None, request: Any, **connection: Any) -> Any:
        if self._settings.sasl and self._settings.sasl.uses_tokens:
            # A broker closes a connection whose token has expired. The next has a new one.
            with suppress(errors.KafkaConnectionError, KeyError):
                return await self.network.send(node, request, **connection)
        try:
            return await self.network.send(node, request, **connection)
        except KeyError:
            raise errors.KafkaConnectionError("the connection was dropped") from None

    def _tp(self, partition: int) -> Any:
        return TopicPartition(self.topic, partition)
