"""Decodes the records that the shared read has sampled for one contract, and hands them over."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from sqa_tail.sources.arrival import Arrivals
from sqa_tail.sources.base import Delivery, Intake, SourceContext, SourceMetrics
from sqa_tail.sources.formats.feed import Feed, Record
from sqa_tail.sources.kafka.partition import PartitionState
from sqa_tail.sources.kafka.settings import KafkaSettings
from sqa_tail.sources.kafka.shared_read import SharedRead
from sqa_tail.sources.kafka.subscriber import (
    FetchedBatch,
    Filter,
    Subscriber,
    Subscription,
)
from verifiers.clients.errors import UnavailableError
from verifiers.clients.outage import OutageDetector
from verifiers.clients.retry import retry
from verifiers.model.events import Event, PassedOver, Rejection
from verifiers.model.secrets import scrub


class Inbox(Subscriber):
    def __init__(
        self,
        settings: KafkaSettings,
        context: SourceContext,
        intake: Intake,
        metrics: SourceMetrics,
        arrivals: Arrivals,
    ) -> None:
        self.feed = Feed(settings, context.reader, context.sampler)
        wanted = Filter.of(settings, context.reader, context.sampler, self.feed)
        super().__init__(wanted, context.memory)
        self.registry = OutageDetector("the source is waiting", "the source is reading again")
        self.stopped = False
        self._secrets = settings.secrets()
        self._clock = context.clock
        self._governor = context.governor
        self._intake = intake
        self._metrics = metrics
        self._arrivals = arrivals
        self._queued = asyncio.Event()
        self._delivering: asyncio.Task[None] | None = None

    @property
    def ready(self) -> bool:
        return not self.stopped and super().ready

    def aim(self, subscription: Subscription, records: Sequence[Any]) -> None:
        if self._governor and records:
            seconds = ((records[-1].timestamp or 0) - (records[0].timestamp or 0)) / 1000
            pace = len(records) / seconds if seconds > 0 else None
            sampler = self.filter.sampler.at(self._governor.ceiling(subscription.partition, pace))
            self.feed.narrow(sampler)
            self.filter = self.filter._replace(sampler=sampler)

    def receive(self, subscription: Subscription, batch: FetchedBatch) -> None:
        """Wakes nobody for a stretch with no sampled record."""
        state, now = cast(PartitionState, subscription), self._clock()
        if batch.kept:
            self._enqueue(state, batch)
            self._queued.set()
        state.read([offset for offset, _ in batch.kept], batch.position)
        state.time = min(now, batch.time_ms / 1000) if batch.time_ms > 0 else now
        self._metrics.seen(batch.seen)

    def interrupt(self) -> None:
        """Hand over no more of the batch in hand. Its partition must have been unsubscribed."""
        if self._delivering:
            self._delivering.cancel()

    async def run(self, read: SharedRead) -> None:
        """Until it is cancelled. Raises whatever the intake does."""
        while True:
            await self._queued.wait()
            self._queued.clear()
            task = self._delivering = asyncio.create_task(self._deliver_all(read))
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                task.cancel()
                await asyncio.wait([task])
                raise
            finally:
                self._delivering = None
            if not task.cancelled():
                task.result()
            del task  # a cancelled one holds its batch

    async def _deliver_all(self, read: SharedRead) -> None:
        while self.queue:
            state, batch = cast(tuple[PartitionState, FetchedBatch], self.queue[0])
            for records in self.slices(batch):
                deliveries = []
                for offset, record in records:
                    try:
                        item = await self.feed.read(record)
                    except UnavailableError:
                        item = await self._read_again(record)
                    if self._governor and isinstance(item, Event):
                        item = await self._governor.pick(item, state.partition, batch.rate)
                    if isinstance(item, Event):
                        item = self._arrivals.seen(item, state.absent_at(offset))
                    if isinstance(item, Event | Rejection):
                        deliveries.append(Delivery(item, state, offset))
                        continue
                    if item is not None:
                        self._metrics.passed_over(item)
                    state.ack(offset)
                if deliveries:
                    await self._intake.put(deliveries)
                await asyncio.sleep(0)  # other contracts get their turn
            read.done(self, state)

    async def _read_again(self, record: Record) -> Event | Rejection | PassedOver | None:
        try:
            read = partial(self.feed.read, record)
            item = await retry(read, longest_wait=1.0, failed=self._registry_failed)
            self.registry.recovered()
            return item
        finally:
            self.registry.reset()

    def _registry_failed(self, error: Exception) -> None:
        self.registry.failed(scrub(str(error), self._secrets))
