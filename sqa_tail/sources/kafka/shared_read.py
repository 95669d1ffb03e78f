"""Reads a topic once for all its subscribers, each of which has its own position.

Subscribers that stand at the same offset get the same fetch. Those at the end of the log wait in
a long poll. The others take turns on a second connection, most of which go to the hindmost, so
that it meets the rest and they go on as one.
"""

import asyncio
import random
import time
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from aiokafka.errors import OffsetOutOfRangeError

from sqa_tail.sources.base import wait_for_event
from sqa_tail.sources.formats.feed import Record
from sqa_tail.sources.kafka.client import KafkaClient
from sqa_tail.sources.kafka.diagnosis import FAILURES
from sqa_tail.sources.kafka.fetch import Page
from sqa_tail.sources.kafka.subscriber import (
    FetchedBatch,
    OutOfRange,
    Subscriber,
    Subscription,
    size_of,
)

_LONG_POLL = 1.0
_LINGER = 0.05  # between long polls, or a busy topic would cost a fetch for each record
_REST = 0.25  # after a fetch that failed, or gave nothing though the log goes on
_PATIENCE = 0.02  # for a subscriber that is only busy, before the others go on without it
_NEAR = 10_000  # offsets from the end, within which the foremost subscriber needs no turn
_HINDMOST_TURNS = 0.75
# The client copies an answer several times. Up to this size, the allocator reuses the memory.
_MOST_BYTES = 3 << 19


class Stretch(NamedTuple):
    """Records of one partition, and the subscriptions that stand just before them."""

    partition: int
    position: int  # after them
    epoch: int | None
    records: list[Any]
    subscriptions: list[Subscription]


class _Lane(NamedTuple):
    node: int
    live: bool


class SharedRead:
    """One task calls `poll`, and gives each stretch to `deliver` before it polls again."""

    def __init__(self, client: KafkaClient) -> None:
        self.client = client
        self.ends: dict[int, int] = {}  # of each log, as last heard
        self.disturbances = 0  # fetches that failed
        self._subscriptions: dict[int, dict[Subscription, Subscriber]] = defaultdict(dict)
        self._pages: deque[Page] = deque()
        self._fetches: dict[_Lane, tuple[Mapping[int, int], asyncio.Task[None]]] = {}
        self._polled_at: dict[int, float] = {}
        self._changed = asyncio.Event()

    def subscribe(self, subscriber: Subscriber, subscription: Subscription) -> None:
        """Also goes on after an error."""
        subscription.error = None
        self._subscriptions[subscription.partition][subscription] = subscriber
        self._changed.set()

    def pause(self, subscription: Subscription) -> None:
        self._subscriptions[subscription.partition].pop(subscription, None)
        self._changed.set()

    def unsubscribe(self, subscriber: Subscriber, subscription: Subscription) -> None:
        """Also drops what is queued for it."""
        self.pause(subscription)
        if subscription.in_flight:
            subscriber.queue = deque(e for e in subscriber.queue if e[0] is not subscription)
            subscriber.queued_bytes = sum(batch.size for _, batch in subscriber.queue)
            subscription.position = subscription.delivered
            subscription.in_flight.clear()

    def done(self, subscriber: Subscriber, subscription: Subscription) -> None:
        """The first batch of its queue, which was that subscription's, is dealt with."""
        if subscriber.queue and subscriber.queue[0][0] is subscription:
            if not subscriber.ready:
                self._changed.set()
            subscriber.queued_bytes -= subscriber.queue.popleft()[1].size
            subscription.in_flight.popleft()

    def measured(self, ends: Mapping[int, int]) -> None:
        if not ends.items() <= self.ends.items():
            self.ends.update(ends)
            self._changed.set()

    async def poll(self) -> Stretch:
        await asyncio.sleep(0)
        while True:
            self._changed.clear()
            if stretch := await self._read_a_page():
                return stretch
            self._start_fetches()
            await self._changed.wait()

    def deliver(self, stretch: Stretch) -> None:
        """Each family of filters looks at each record once."""
        known, now = self._subscriptions[stretch.partition], time.monotonic()
        served = [(s, known[s]) for s in stretch.subscriptions if s in known and not s.error]
        for subscription, subscriber in served:
            subscriber.aim(subscription, stretch.records)
        served.sort(key=lambda pair: -pair[1].filter.sampler.threshold)
        records, where = stretch.records, f"{self.client.topic}/{stretch.partition}@"
        time_ms = (records[-1].timestamp or -1) if records else -1
        sampled: dict[Hashable, tuple[int, Sequence[Any], FetchedBatch]] = {}
        made: dict[int, Record] = {}  # by offset, so that subscribers share them
        for subscription, subscriber in served:
            family, sampler, sift = subscriber.filter
            threshold, sifted, batch = sampled.get(family, (None, records, None))
            if batch is None or threshold != sampler.threshold:
                sifted = sift(sifted)
                made |= {r.offset: _record(r, where) for r in sifted if r.offset not in made}
                kept = [(r.offset, made[r.offset]) for r in sifted]
                size = sum([size_of(record) for _, record in kept])
                batch = FetchedBatch(
                    stretch.position, kept, size, len(records), time_ms, sampler.rate
                )
                sampled[family] = sampler.threshold, sifted, batch
            subscription.epoch, subscription.served_at = stretch.epoch, now
            subscription.accepted, subscription.empty, subscription.asked_at = True, None, None
            subscriber.receive(subscription, batch)
        records.clear()  # whoever carried the stretch may keep it until the next

    async def run(self) -> None:
        while True:
            self.deliver(await self.poll())

    async def close(self) -> None:
        tasks = [task for _, task in self._fetches.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _read_a_page(self) -> Stretch | None:
        for page in list(self._pages):
            ready, busy = self._readers(page)
            if ready and busy:
                give_up = time.monotonic() + _PATIENCE
                while busy and (left := give_up - time.monotonic()) > 0:
                    self._changed.clear()
                    await wait_for_event(self._changed, left)
                    ready, busy = self._readers(page)
                self._changed.set()  # it may have been set for another page
            if not ready:
                # A page that nobody has room for is kept. They fetch no other meanwhile.
                if not busy and page in self._pages:
                    self._pages.remove(page)
                continue
            start, until, *_ = sorted({page.end, *(s.position for s in ready)})
            first = [s for s in ready if s.position == start]
            try:
                if (cut := await self._truncated(page, first)) is not None:
                    self._fail(cut, OutOfRange(page.partition))
                    return None
                records = page.read(start, until)
            except Exception as error:
                self._fail(first, error)
                return None
            return Stretch(page.partition, page.position, page.epoch, records, first)
        return None

    def _readers(self, page: Page) -> tuple[list[Subscription], list[Subscription]]:
        """Those that stand within the page: with room, and without."""
        known = self._subscriptions[page.partition]
        inside = [s for s in known if page.position <= s.position < page.end and not s.error]
        return [s for s in inside if known[s].ready], [s for s in inside if not known[s].ready]

    async def _truncated(self, page: Page, first: list[Subscription]) -> list[Subscription] | None:
        """A new leader may lack what the old one gave us, and have other records there by now."""
        for epoch in {s.epoch for s in first} - {page.epoch, None}:
            try:
                cut = await self.client.cut_before(page.partition, first[0].position, epoch)
            except FAILURES:
                self._rest(first)
                return []
            if cut is not None:
                return [s for s in first if s.epoch == epoch]
        return None

    def _start_fetches(self) -> None:
        now = time.monotonic()
        plans: dict[_Lane, dict[int, int]] = defaultdict(dict)
        served: dict[_Lane, set[Subscriber]] = defaultdict(set)
        for partition, known in self._subscriptions.items():
            ready = [s for s in known if not s.error and s.rests_until <= now and known[s].ready]
            if not ready:
                continue
            if (node := self.client.fetch_from(partition)) is None:
                self.client.network.force_metadata_update()
                self._rest(ready)
                continue
            for lane, start in self._starts(node, partition, ready):
                plans[lane][partition] = start
                for subscription in (s for s in ready if s.position == start):
                    subscription.asked_at = subscription.asked_at or now
                    subscription.served_at = now
                    served[lane].add(known[subscription])
        for lane, starts in plans.items():
            size = min(_MOST_BYTES, sum(s.memory.page_bytes for s in served[lane]))
            self._fetches[lane] = starts, asyncio.create_task(self._fetch(lane, starts, size))

    def _starts(
        self, node: int, partition: int, ready: list[Subscription]
    ) -> Iterable[tuple[_Lane, int]]:
        """Where the broker's idle connections should fetch this partition from."""
        live, backlog, end = _Lane(node, True), _Lane(node, False), self.ends.get(partition, 0)
        if live in self._fetches:
            polled = self._fetches[live][0].get(partition)
        else:
            near = [s.position for s in ready if end - _NEAR <= s.position <= end]
            if (polled := max(near, default=None)) is not None:
                yield live, polled
        behind = [s for s in ready if s.position not in (polled, end)]
        if behind and backlog not in self._fetches:
            if random.random() < _HINDMOST_TURNS:
                yield backlog, min(s.position for s in behind)
            else:
                yield backlog, min(behind, key=lambda s: s.served_at).position

    async def _fetch(self, lane: _Lane, starts: Mapping[int, int], size: int) -> None:
        node, answers = lane.node, dict[int, Page | Exception]()
        try:
            if lane.live and starts.items() <= self.ends.items():
                await asyncio.sleep(self._polled_at.get(node, 0) + _LINGER - time.monotonic())
                self._polled_at[node] = time.monotonic()
            answers = await self.client.fetch(node, starts, size, _LONG_POLL if lane.live else 0)
        except Exception as error:
            answers = dict.fromkeys(starts, error)
        finally:
            del self._fetches[lane]
            self._changed.set()
        # A partition may be left empty only because others have filled the answer.
        filled = any(isinstance(a, Page) and a.end > a.position for a in answers.values())
        for partition, start in starts.items():
            asked = [s for s in self._subscriptions[partition] if s.position == start]
            answer = answers.get(partition, TimeoutError())
            if isinstance(answer, Page):
                self._answered(asked, answer, filled)
                continue
            self.disturbances += 1
            if isinstance(answer, OffsetOutOfRangeError):
                self._fail(asked, OutOfRange(partition))
            elif isinstance(answer, FAILURES):
                self._rest(asked)
            else:
                self._fail(asked, answer)

    def _answered(self, asked: list[Subscription], page: Page, filled: bool) -> None:
        self.ends[page.partition], now = page.log_end, time.monotonic()
        if page.end > page.position:
            self._pages.append(page)
        stuck = not filled and page.position != page.log_end
        for subscription in asked:
            subscription.accepted, subscription.asked_at = True, None
            if stuck and page.position < page.log_end:
                subscription.empty = (subscription.empty or (now,))[0], now
        if stuck:
            self._rest(asked)

    def _rest(self, subscriptions: Iterable[Subscription]) -> None:
        for subscription in subscriptions:
            subscription.rests_until = time.monotonic() + _REST * 0.9
        asyncio.get_running_loop().call_later(_REST, self._changed.set)

    def _fail(self, subscriptions: Iterable[Subscription], error: Exception) -> None:
        for subscription in subscriptions:
            subscription.asked_at = None
            if subscriber := self._subscriptions[subscription.partition].get(subscription):
                subscriber.failed(subscription, error)
        self._pages.clear()  # they may be of a log that is gone
        self._changed.set()


def _record(record: Any, where: str) -> Record:
    time_ms = record.timestamp
    return Record(
        record.value,
        f"{where}{record.offset}",
        record.key,
        record.headers,
        time_ms * 1_000_000 if time_ms is not None and time_ms >= 0 else None,
    )
