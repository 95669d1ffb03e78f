"""One reader of a topic: which records it wants, where it stands, and what waits for it."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqa_tail.sources.formats.feed import Feed, Record
from sqa_tail.sources.formats.settings import FeedSettings
from sqa_tail.sources.sampling import EVERYTHING, Sampler
from verifiers.engine.reader import EventReader
from verifiers.model.memory import Account

_DECODING = set(FeedSettings.model_fields) - {"ops", "replica_identity"}
_MOST_QUEUED = 1 << 20
_QUIET = 5.0
_DECODED_AT_ONCE = 1000
_RECORD_BYTES = 300  # of memory, beside its key and value


class OutOfRange(Exception):
    """The partition's log does not hold our position, or no longer what we read before it."""

    def __init__(self, partition: int) -> None:
        self.partition = partition


class Filter(NamedTuple):
    """Within a family, a lower threshold samples some of the records that a higher one does."""

    family: Hashable
    sampler: Sampler
    sift: Callable[[Sequence[Any]], Sequence[Any]]  # Kafka's records, to those that it may want

    @classmethod
    def of(
        cls, settings: FeedSettings, reader: EventReader, sampler: Sampler, feed: Feed
    ) -> "Filter":
        decoding = settings.model_dump_json(include=_DECODING)
        family: Hashable = decoding, reader.key_paths, frozenset(sampler.always.items())
        if sampler.period_ns:  # slices of different widths move at different speeds
            family = family, sampler.period_ns, sampler.stride, reader.time_path, reader.zone
        return cls(family, sampler, feed.sift)


EVERY_RECORD = Filter(None, EVERYTHING, lambda records: records)


@dataclass(slots=True)
class FetchedBatch:
    """A stretch of one partition that ends just before `position`. Subscribers share it."""

    position: int
    kept: list[tuple[int, Record]]  # with their offsets
    size: int  # of those, in bytes
    seen: int
    time_ms: int  # of the last record seen, or -1
    rate: float = 1.0  # at which it was sampled


def size_of(record: Record) -> int:
    size = _RECORD_BYTES + len(record.value or b"") + len(record.key or b"")
    for _, value in record.headers:
        size += len(value or b"")
    return size


class Subscription:
    """A position in one partition. Offsets have gaps, so nothing here assumes a next one."""

    def __init__(self, partition: int, position: int, epoch: int | None = None) -> None:
        self.partition = partition
        self.position = position  # everything before it has been read
        self.epoch = epoch  # the leader's, of the last record read
        self.newest_ms = -1  # of the stretches read
        self.in_flight: deque[int] = deque()  # where each queued batch begins
        self.error: Exception | None = None  # nothing is read while it is set
        self.accepted = False  # whether the broker has answered a fetch of it
        self.empty: tuple[float, float] | None = None  # first and last empty answer, short of end
        self.asked_at: float | None = None  # of the oldest fetch that has had no answer
        self.served_at = self.rests_until = 0.0

    @property
    def delivered(self) -> int:
        return self.in_flight[0] if self.in_flight else self.position

    def reached(self, end: int, compacted: bool | None) -> bool:
        """Whether its subscriber has dealt with everything before `end`."""
        if self.delivered == end or (self.delivered > end and self.accepted):
            return True
        # Compaction can remove a log's last records. Then fetches come back empty, short of it.
        # On any other topic that is a broker that has stalled.
        quiet = self.empty is not None and self.empty[1] - self.empty[0] > _QUIET
        return quiet and not self.in_flight and compacted is not False


class Subscriber:
    """Is passed by while a page of bytes waits in its queue, and catches up afterwards."""

    def __init__(self, wanted: Filter, memory: Account) -> None:
        self.filter = wanted
        self.memory = memory
        self.queue: deque[tuple[Subscription, FetchedBatch]] = deque()
        self.queued_bytes = 0
        self.changed = asyncio.Event()  # a subscription has moved, or has an error

    @property
    def ready(self) -> bool:
        return not self.queue or self.queued_bytes < min(_MOST_QUEUED, self.memory.page_bytes)

    def aim(self, subscription: Subscription, records: Sequence[Any]) -> None:
        """May move its filter's rate, just before these records are sampled for it."""

    def receive(self, subscription: Subscription, batch: FetchedBatch) -> None:
        if batch.kept:
            self._enqueue(subscription, batch)
        subscription.position = batch.position
        subscription.newest_ms = max(subscription.newest_ms, batch.time_ms)
        self.changed.set()

    def failed(self, subscription: Subscription, error: Exception) -> None:
        subscription.error = error
        self.changed.set()

    def slices(self, batch: FetchedBatch) -> Iterator[list[tuple[int, Record]]]:
        """Decoded, a record can take ten times its size."""
        first = size = 0
        most = self.memory.page_bytes // 4
        if batch.size > most or len(batch.kept) > _DECODED_AT_ONCE:
            for index, (_, record) in enumerate(batch.kept):
                if size >= most or index - first == _DECODED_AT_ONCE:
                    yield batch.kept[first:index]
                    first, size = index, 0
                size += size_of(record)
        yield batch.kept[first:]

    def _enqueue(self, subscription: Subscription, batch: FetchedBatch) -> None:
        subscription.in_flight.append(subscription.position)
        self.queue.append((subscription, batch))
        self.queued_bytes += batch.size
