"""Embedded stores: files that a reader may follow while they grow."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from sqa_tail.simulator.clock import iso, to_datetime
from sqa_tail.simulator.sinks import LOG_LABELS, Sink, to_json
from sqa_tail.simulator.writes import COLLECTIONS, Document, Event, LogLine, Object

_EXTENDED_JSON = json.JSONEncoder(separators=(",", ":"), default=lambda t: {"$date": iso(t)})


class FileDocuments(Sink[Document]):
    """`<collection>.jsonl` as mongoexport writes it. A later line replaces an earlier one."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    async def open(self) -> None:
        for collection in COLLECTIONS:
            _create(self._directory / f"{collection}.jsonl")

    async def write(self, writes: Sequence[Document]) -> None:
        for collection in COLLECTIONS:
            lines = (self._line(write) for write in writes if write.collection == collection)
            _append(self._directory / f"{collection}.jsonl", lines)

    @staticmethod
    def _line(write: Document) -> str:
        fields = {"$deleted": True} if write.fields is None else write.fields
        return _EXTENDED_JSON.encode({"_id": {"$oid": write.id}, **fields})


class FileObjects(Sink[Object]):
    """A file per key."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    async def open(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)

    async def write(self, writes: Sequence[Object]) -> None:
        await asyncio.to_thread(self._write, writes)

    def _write(self, writes: Sequence[Object]) -> None:
        for write in writes:
            path = self._directory / write.key
            if write.body is None:
                path.unlink(missing_ok=True)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f".{path.name}.partial")
            partial.write_bytes(write.body)
            partial.replace(path)


class FileLogs(Sink[LogLine]):
    def __init__(self, directory: Path) -> None:
        self._path = directory / "snappy.jsonl"

    async def open(self) -> None:
        _create(self._path)

    async def write(self, writes: Sequence[LogLine]) -> None:
        lines = ({"time": to_datetime(w.at), "labels": LOG_LABELS, "line": w.line} for w in writes)
        _append(self._path, map(to_json, lines))


class FileEvents(Sink[Event]):
    def __init__(self, path: Path) -> None:
        self._path = path

    async def open(self) -> None:
        _create(self._path)

    async def write(self, writes: Sequence[Event]) -> None:
        _append(self._path, (to_json(write.fields) for write in writes))


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def _append(path: Path, lines: Iterable[str]) -> None:
    if text := "".join(f"{line}\n" for line in lines):
        with path.open("ab") as file:
            file.write(text.encode())
