"""Timed writes. `at` is when the plan has each one land."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

Fields = Mapping[str, object]

DOMAINS = "domains"
HISTORY = "domain_status_history"
OUTBOX = "outbox_entries"
SNAPSHOTS = "snapshots"
COLLECTIONS = (DOMAINS, HISTORY, OUTBOX, SNAPSHOTS)


@dataclass(frozen=True, slots=True)
class Document:
    """Replaces the document with this id, or removes it when `fields` is None."""

    at: int
    collection: str
    id: str
    fields: Fields | None


@dataclass(frozen=True, slots=True)
class Object:
    """Stores an object, or removes it when `body` is None."""

    at: int
    key: str
    body: bytes | None


@dataclass(frozen=True, slots=True)
class LogLine:
    at: int
    line: str


@dataclass(frozen=True, slots=True)
class MirrorRow:
    at: int
    fields: Fields


@dataclass(frozen=True, slots=True)
class Event:
    at: int
    key: str
    fields: Fields


@dataclass(frozen=True, slots=True)
class Then:
    """Called once every earlier write has been acknowledged."""

    at: int
    call: Callable[[], object]


Write = Document | Object | LogLine | MirrorRow | Event | Then
