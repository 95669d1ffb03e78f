"""Writes messages to a Kafka topic, keyed so that a gap's changes stay in order."""

import asyncio

from aiokafka import AIOKafkaProducer, errors

from sqa_tail.notify.messages import CONTENT_TYPE, Message
from sqa_tail.notify.settings import ReceiverSettings
from sqa_tail.sources.kafka.closing import close_producer
from sqa_tail.sources.kafka.diagnosis import connection_options, explain
from verifiers.clients.errors import UnavailableError

_HEADERS = [("content-type", CONTENT_TYPE.encode())]


class TopicReceiver:
    def __init__(self, settings: ReceiverSettings) -> None:
        self._kafka, self._timeout = settings.kafka(), settings.timeout
        self._producer: AIOKafkaProducer | None = None

    async def send(self, unsent: list[Message]) -> None:
        """Empties the list once the brokers have them all, or raises ComponentError."""
        topic = self._kafka.topic
        try:
            async with asyncio.timeout(2 * self._timeout):
                await self._write(self._producer or await self._connect(), unsent)
        except Exception as error:
            await self.close()
            own: dict[type[Exception], str] = {
                errors.UnknownTopicOrPartitionError: f"Kafka has no topic `{topic}`",
                errors.TopicAuthorizationFailedError: f"Kafka does not let us write to `{topic}`",
            }
            cause = own.get(type(error)) or str(explain(error, self._kafka)).replace("source.", "")
            raise UnavailableError(cause) from None
        unsent.clear()

    async def close(self) -> None:
        if producer := self._producer:
            self._producer = None
            await close_producer(producer)

    async def _write(self, producer: AIOKafkaProducer, messages: list[Message]) -> None:
        topic, sent = self._kafka.topic, []
        try:
            for one in messages:
                key = one.about.encode()
                sent.append(await producer.send(topic, one.body, key, headers=_HEADERS))
            await asyncio.gather(*sent)
        finally:
            for answer in sent:
                answer.cancel()  # or asyncio logs a traceback for each that fails unread

    async def _connect(self) -> AIOKafkaProducer:
        self._producer = producer = AIOKafkaProducer(
            bootstrap_servers=list(self._kafka.brokers),
            acks="all",
            linger_ms=5,
            request_timeout_ms=round(self._timeout * 1000),
            **connection_options(self._kafka),
        )
        await producer.start()
        return producer
