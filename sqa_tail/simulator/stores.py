"""Sends writes to the stores in an order that a verifier can never catch half done."""

import asyncio
import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

from clickhouse_connect.driver import Client

from sqa_tail.simulator.sinks import Sink, StoreError
from sqa_tail.simulator.sinks.clickhouse import ClickHouseMirror
from sqa_tail.simulator.sinks.files import FileDocuments, FileEvents, FileLogs, FileObjects
from sqa_tail.simulator.writes import (
    HISTORY,
    Document,
    Event,
    LogLine,
    MirrorRow,
    Object,
    Then,
    Write,
)

_log = logging.getLogger(__name__)
_W = TypeVar("_W")


@dataclass(kw_only=True)
class Stores:
    """Any mix of real and embedded sinks. Writes for a sink that is None are dropped.

    A write that fails is tried again for `patience` seconds, and nothing is announced meanwhile.
    """

    documents: Sink[Document] | None = None
    objects: Sink[Object] | None = None
    logs: Sink[LogLine] | None = None
    mirror: Sink[MirrorRow] | None = None
    events: Sink[Event] | None = None
    patience: float = 300.0
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock, init=False, repr=False)

    @classmethod
    def embedded(cls, directory: Path, clickhouse: Client | None = None) -> Self:
        """Writes `mongodb/`, `s3/`, `loki/` and `events.jsonl` under `directory`."""
        return cls(
            documents=FileDocuments(directory / "mongodb"),
            objects=FileObjects(directory / "s3"),
            logs=FileLogs(directory / "loki"),
            mirror=ClickHouseMirror(clickhouse) if clickhouse else None,
            events=FileEvents(directory / "events.jsonl"),
        )

    async def open(self) -> None:
        for sink in (self.documents, self.objects, self.logs, self.mirror, self.events):
            try:
                if sink:
                    await sink.open()
            except Exception as error:
                await self.close()
                raise StoreError(f"cannot prepare {type(sink).__name__}: {error}") from error

    async def close(self) -> None:
        for sink in (self.documents, self.objects, self.logs, self.mirror, self.events):
            if sink:
                await sink.close()

    async def write(self, writes: Iterable[Write]) -> None:
        """The history goes before the changes that it excuses, and announcements go last."""
        batch = sorted(writes, key=lambda write: write.at)
        documents = {(w.collection, w.id): w for w in _of(Document, batch)}.values()
        objects = {w.key: w for w in _of(Object, batch)}.values()
        async with self._turn:
            await self._send(self.documents, [w for w in documents if w.collection == HISTORY])
            await self._send(self.objects, list(objects))
            await self._send(self.documents, [w for w in documents if w.collection != HISTORY])
            await self._send(self.logs, _of(LogLine, batch))
            await self._send(self.mirror, _of(MirrorRow, batch))
            await self._send(self.events, _of(Event, batch))
        for then in _of(Then, batch):
            then.call()

    async def _send(self, sink: Sink[_W] | None, writes: Sequence[_W]) -> None:
        give_up_at = time.monotonic() + self.patience
        while sink and writes:
            try:
                return await sink.write(writes)
            except Exception as error:
                problem = f"cannot write to {type(sink).__name__}: {str(error) or repr(error)}"
                if time.monotonic() >= give_up_at:
                    raise StoreError(problem) from error
                _log.warning("%s; trying again", problem)
                await asyncio.sleep(1)
        return None


def _of(kind: type[_W], writes: Iterable[Write]) -> list[_W]:
    return [write for write in writes if isinstance(write, kind)]
