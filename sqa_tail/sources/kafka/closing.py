"""Closes aiokafka's clients in a bounded time, whatever the brokers do. Raises nothing."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

_STEP_TIMEOUT = 1.0


async def close_consumer(consumer: AIOKafkaConsumer) -> None:
    await _briefly(consumer.stop())


async def close_producer(producer: AIOKafkaProducer) -> None:
    """Drops what is unsent. `stop` would go on trying, and could write it after newer messages."""
    producer._closed = True
    await _briefly(producer._sender.close())
    await _briefly(producer.client.close())


async def _briefly(step: Coroutine[Any, Any, None]) -> None:
    # Not `wait_for`: aiokafka can swallow a cancellation, or raise one of its own.
    task = asyncio.create_task(step)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())  # or asyncio logs it
    await asyncio.wait([task], timeout=_STEP_TIMEOUT)
    task.cancel()
