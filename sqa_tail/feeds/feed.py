"""Turns a raw record into a sampled event, a rejection, or a counted pass-over."""

from collections.abc import Sequence

import msgspec

from sqa_tail.feeds.settings import FeedSettings
from sqa_tail.sampling import Sampler
from verifiers.events import Event, EventReader, PassedOver, Reason, Rejection
from verifiers.values import normalise


class Record(msgspec.Struct, frozen=True, gc=False):
    value: bytes | None
    position: str
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    time_ns: int | None = None


class Feed:
    def __init__(self, settings: FeedSettings, reader: EventReader, sampler: Sampler) -> None:
        self._reader = reader
        self._sampler = sampler

    def wanted(self, value: bytes | None, key: bytes | None = None) -> bool:
        """False only for a record that is certainly not sampled."""
        return True

    async def read(self, record: Record) -> Event | Rejection | PassedOver | None:
        """None if not sampled. Raises UnavailableError while the registry is down."""
        if not record.value:
            return PassedOver.TOMBSTONE
        try:
            data = normalise(msgspec.json.decode(record.value))
        except (ValueError, RecursionError) as error:
            return self._reader.reject(
                Reason.UNDECODABLE, str(error), record.position, record.value
            )
        item = self._reader.read(data, position=record.position)
        return self._sampler.pick(item) if isinstance(item, Event) else item

    async def close(self) -> None:
        """Release the registry's connections."""
