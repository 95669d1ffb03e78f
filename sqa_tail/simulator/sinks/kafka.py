"""Events on a Kafka topic, as JSON keyed by domain id."""

import asyncio
from collections.abc import Sequence

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from sqa_tail.simulator.sinks import Sink, to_json
from sqa_tail.simulator.writes import Event


class KafkaEvents(Sink[Event]):
    """`partitions` applies only if the topic has to be created."""

    def __init__(
        self, brokers: str, topic: str = "snappy.activations", *, partitions: int = 4
    ) -> None:
        self._brokers = brokers
        self._topic = topic
        self._partitions = partitions
        self._producer: AIOKafkaProducer | None = None

    async def open(self) -> None:
        admin = AIOKafkaAdminClient(bootstrap_servers=self._brokers)
        try:
            await admin.start()
            if self._topic not in await admin.list_topics():
                await admin.create_topics([NewTopic(self._topic, self._partitions, 1)])
        finally:
            await admin.close()
        self._producer = AIOKafkaProducer(
            bootstrap_servers=self._brokers, acks="all", linger_ms=5, max_batch_size=256 * 1024
        )
        await self._producer.start()

    async def write(self, writes: Sequence[Event]) -> None:
        assert self._producer, "open() comes first"
        sent = [
            await self._producer.send(self._topic, to_json(w.fields).encode(), w.key.encode())
            for w in writes
        ]
        await asyncio.gather(*sent)

    async def close(self) -> None:
        if self._producer:
            await self._producer.stop()
