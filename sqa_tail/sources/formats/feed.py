"""Turns a raw record into a sampled event, a rejection, or a counted pass-over."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from sqa_tail.sources.formats.changes import ChangeDecoder
from sqa_tail.sources.formats.connect import Decoded, is_wrapper, parse_connect
from sqa_tail.sources.formats.envelopes import (
    CONNECTOR,
    DEBEZIUM,
    ENVELOPES,
    document,
    format_of,
    is_enveloped,
    is_flattened,
    unflatten,
    unwrap,
)
from sqa_tail.sources.formats.errors import UnusableError
from sqa_tail.sources.formats.framing import Framed, by_header, by_prefix
from sqa_tail.sources.formats.prefilter import Prefilter, R
from sqa_tail.sources.formats.settings import FeedSettings
from sqa_tail.sources.sampling import Sampler
from verifiers.engine.reader import EventReader
from verifiers.model.declared import Types
from verifiers.model.events import NO_META, Event, PassedOver, Reason, Rejection, with_types
from verifiers.model.jsontext import NotJsonError, parse_json
from verifiers.model.values import MAX_DEPTH, TooDeepError, Value, timestamp

if TYPE_CHECKING:
    from sqa_tail.sources.formats.registry import SchemaRegistry

_Item = Event | Rejection | PassedOver


class Record(msgspec.Struct, frozen=True, gc=False):
    value: bytes | None
    position: str
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    time_ns: int | None = None


class Feed:
    def __init__(self, settings: FeedSettings, reader: EventReader, sampler: Sampler) -> None:
        self._reader = reader
        self._changes = ChangeDecoder(settings, reader)
        self._sampler = sampler
        self._everything = self._wants_all = sampler.rate >= 1
        self._limit = settings.max_event_bytes
        self._envelope = ENVELOPES.get(settings.format)
        # A contract may reach into Connect's wrapper by itself.
        paths = (*reader.key_paths, reader.time_path or ("",))
        self._unwraps = not any(path[0] in ("payload", "schema") for path in paths)
        # A flattened feed's delete may be no more than a tombstone, and other feeds send one after
        # each delete. None until a record has shown which this is.
        self._tombstones_delete: bool | None = None
        self._prefilter = Prefilter(self._envelope, reader, sampler)
        self._message = settings.message_type()
        self._ids_in_headers = False
        self._registry: SchemaRegistry | None = None
        if settings.registry:
            from sqa_tail.sources.formats import registry

            topic = getattr(settings, "topic", "")
            self._registry = registry.SchemaRegistry(settings.registry, topic)

    def narrow(self, sampler: Sampler) -> None:
        """From now on, `wanted` is for the same sample at another rate. `read` is as it was."""
        self._wants_all = sampler.rate >= 1
        self._prefilter.narrow(sampler)

    def wanted(self, value: bytes | None, key: bytes | None = None) -> bool:
        """False only for a record that is certainly not sampled. Never raises."""
        if self._wants_all or not value or len(value) > self._limit or not self._prefilter.applies:
            return True
        try:
            if value[0] and self._message is None:
                return self._prefilter.sampled(value)
            return self._ids_in_headers or self._binary_wanted(value)
        except Exception:  # `read` will say what is wrong with it
            return True

    def sift(self, records: Sequence[R]) -> Sequence[R]:
        """Those that are `wanted`, at a fraction of the cost of asking for each."""
        if self._wants_all or not self._prefilter.applies:
            return records
        if self._message or self._registry:
            return [record for record in records if self.wanted(record.value)]
        return self._prefilter.sift(records, self._limit, lambda record: self.wanted(record.value))

    def key_of(self, value: bytes | None) -> str | None:
        """The key that its event will have, if that is cheap to tell. Never raises.

        Such a record may be read later, by another feed: what came before it does not matter.
        """
        if not value or len(value) > self._limit or self._message or not self._prefilter.applies:
            return None
        try:
            key = self._prefilter.key(value)
        except Exception:
            return None
        if key and self._envelope:
            self._tombstones_delete = False  # as reading it would show
        return key

    def _binary_wanted(self, value: bytes) -> bool:
        framed = by_prefix(value)
        if self._message:
            state = self._message.read_record(value).value
        elif framed is None:
            return True
        elif framed.body.startswith(b"{") or self._registry is None:
            return self._prefilter.sampled(framed.body)
        else:
            state = self._registry.schemas[framed.schema_id].read(framed.body).value
        if self._envelope is None:
            return self._prefilter.picks(state)
        change = unwrap(self._envelope, Decoded(state))
        return not self._prefilter.can_decide(change.op) or self._prefilter.picks(change.state)

    async def read(self, record: Record) -> _Item | None:
        """None if not sampled. Raises UnavailableError while the registry is down."""
        raw = record.value
        try:
            item = await self._tombstone(record) if raw is None else await self._read(raw, record)
        except UnusableError as error:
            return self._reader.reject(error.reason, error.detail, record.position, raw or b"")
        except NotJsonError as error:
            return self._reader.reject(Reason.UNDECODABLE, str(error), record.position, raw or b"")
        except (TooDeepError, RecursionError):
            detail = f"nested more than {MAX_DEPTH} levels deep"
            return self._reader.reject(Reason.TOO_DEEP, detail, record.position, raw or b"")
        return item if self._everything or type(item) is not Event else self._sampler.pick(item)

    async def close(self) -> None:
        if self._registry:
            await self._registry.close()

    async def _read(self, raw: bytes, record: Record) -> _Item:
        if len(raw) > self._limit:
            detail = f"larger than {self._limit:,} bytes, which is `source.max_event_bytes`"
            raise UnusableError(Reason.TOO_LARGE, detail)
        framed = record.headers and by_header(raw, record.headers, "value")
        self._ids_in_headers |= bool(framed)
        framed = framed or by_prefix(raw)
        key = None if record.key is None else (await self._key(record, bool(framed))).value
        if self._message:
            decoded = self._message.read_record(raw)
        elif framed:
            decoded = await self._unframe(framed)
        elif self._envelope or self._is_connects(value := parse_json(raw)):
            decoded = parse_connect(raw)
        else:
            return self._event(value, None, record, key)
        if self._envelope or (self._unwraps and decoded.wrapped) or type(decoded.value) is str:
            return self._from_connect(decoded, record, key)
        return self._event(decoded.value, decoded.types, record, key)

    def _is_connects(self, value: Value) -> bool:
        if type(value) is str:
            return value.lstrip().startswith("{")
        return self._unwraps and is_wrapper(value)

    def _from_connect(self, decoded: Decoded, record: Record, key: Value) -> _Item:
        """A change in its envelope, a flattened one, or what the outbox router has passed on."""
        value, envelope, meta = document(decoded.value), self._envelope, _meta(record, key)
        headers, is_text = meta["headers"], type(decoded.value) is str
        if value is None:
            # Connect's JSON writes a flattened delete as a null row, which no envelope is.
            routed, marked = "id" in headers, CONNECTOR in headers or decoded.columns
            if (
                routed
                or not marked
                or envelope not in (None, DEBEZIUM)
                or "d" not in self._changes.ops
            ):
                return PassedOver.TOMBSTONE
            change = unflatten(None, decoded.types, headers)
            return self._changes.read(change, None, meta, record.position)
        if type(value) is dict and envelope in (None, DEBEZIUM) and not is_enveloped(value):
            if is_text or ("id" in headers and (decoded.wrapped or CONNECTOR in headers)):
                self._tombstones_delete = False
                return self._event(value, None if is_text else decoded.types, record, _bare(key))
            if is_flattened(value, headers) or (envelope and decoded.columns):
                self._tombstones_delete = "__deleted" not in value
                change = unflatten(value, decoded.types, headers)
                return self._changes.read(change, decoded.columns, meta, record.position)
        if envelope is None:
            return self._event(value, decoded.types, record, key)
        change = unwrap(envelope, Decoded(value, decoded.types))
        self._tombstones_delete = False
        return self._changes.read(change, decoded.columns, meta, record.position)

    async def _tombstone(self, record: Record) -> _Item:
        deletes = self._tombstones_delete
        if deletes is None and self._envelope is DEBEZIUM:
            # For a copy, one run too many is better than a delete that nobody verified.
            deletes = self._reader.copies or any(name == "__op" for name, _ in record.headers)
        if not deletes or record.key is None or "d" not in self._changes.ops:
            return PassedOver.TOMBSTONE
        key = await self._key(record, self._registry is not None)
        meta = _meta(record, key.value)
        change = unflatten(None, key.types, meta["headers"])
        return self._changes.read(change, None, meta, record.position)

    async def _unframe(self, framed: Framed, part: str = "value") -> Decoded:
        schema_id, body, indexes = framed
        if body.lstrip().startswith(b"{"):  # JSON describes itself; Avro may begin so by chance
            with suppress(NotJsonError):
                return parse_connect(body) if self._envelope else Decoded(parse_json(body))
        if self._registry is None:
            detail = f"written with schema id {schema_id}; set `source.registry` to read it"
            raise UnusableError(Reason.NO_SCHEMA, detail)
        return (await self._registry.schema(schema_id, part)).read(body, indexes)

    async def _key(self, record: Record, value_is_framed: bool) -> Decoded:
        raw = record.key or b""
        if (value_is_framed or raw.startswith(b"{")) and len(raw) <= self._limit:
            with suppress(UnusableError, NotJsonError, TooDeepError, RecursionError):
                # Alone, a leading zero proves nothing: a binary number has one too.
                if value_is_framed and (
                    framed := by_header(raw, record.headers, "key") or by_prefix(raw)
                ):
                    return await self._unframe(framed, "key")
                if raw.startswith(b"{"):
                    return parse_connect(raw)
        return Decoded(_text(raw))

    def _event(self, value: Value, types: Types, record: Record, key: Value) -> _Item:
        bare = key is None and record.time_ns is None and not record.headers
        meta = NO_META if bare else _meta(record, key)
        item = self._reader.read(value, with_types(meta, types), record.position)
        if type(item) is Rejection and (name := format_of(value)):
            return replace(item, detail=f"{item.detail}; try `source.format: {name}`")
        return item


def _meta(record: Record, key: Value) -> dict[str, Value]:
    return {
        "op": None,
        "before": None,
        "time": None if record.time_ns is None else timestamp(record.time_ns),
        "headers": {name: None if raw is None else _text(raw) for name, raw in record.headers},
        "key": key,
    }


def _bare(key: Value) -> Value:
    """Without schemas, Connect writes a key that is text in JSON's quotes."""
    if type(key) is str and key.startswith('"'):
        with suppress(NotJsonError):
            return parse_json(key.encode())
    return key


def _text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return base64.b64encode(raw).decode()
