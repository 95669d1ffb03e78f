"""Decodes only the fields that sampling reads. At a low rate, this is all that most records get."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Protocol, TypedDict, TypeVar

import mmh3
import msgspec

from sqa_tail.sources.formats.connect import with_known_schema
from sqa_tail.sources.formats.envelopes import Envelope
from sqa_tail.sources.formats.logical import from_connect_schema
from sqa_tail.sources.sampling import Sampler
from verifiers.engine.reader import EventReader
from verifiers.model.events import OPERATIONS, names_meta
from verifiers.model.extended_json import from_extended
from verifiers.model.identity import key_part
from verifiers.model.times import parse_time
from verifiers.model.values import Value, dig, normalise

Path = tuple[str, ...]


class Carrier(Protocol):
    @property
    def value(self) -> bytes | None: ...


R = TypeVar("R", bound=Carrier)
_UsualKey = Annotated[str, msgspec.Meta(min_length=1)] | int
_SMALL = 2**63


def _typed_dict(fields: dict[str, Any]) -> Any:
    build: Any = TypedDict
    return build("Fields", fields, total=False)


def _projection(paths: Iterable[Path]) -> Any:
    """The type that keeps these paths and skips the rest. Lists and `$` wrappers stay whole."""
    children: dict[str, list[Path]] = {}
    for path in paths:
        if not path or path[0].isdecimal() or not path[0].isprintable():
            return Any
        if path[0].startswith("$") or '"' in path[0] or "\\" in path[0]:
            return Any
        children.setdefault(path[0], []).append(path[1:])
    kept = {name: _projection(rests) for name, rests in children.items()}
    return _typed_dict({name: kind if kind is Any else kind | None for name, kind in kept.items()})


class Prefilter:
    """`sampled` is False only if the record's event is not sampled. Bad input may raise."""

    def __init__(self, envelope: Envelope | None, reader: EventReader, sampler: Sampler) -> None:
        self._reader = reader
        self._sampler = sampler
        self._threshold = sampler.threshold
        self._key_alone = not sampler.period_ns and not sampler.always
        paths = [*reader.key_paths, *sampler.always]
        if sampler.period_ns:
            paths.append(reader.time_path or ("meta", "time"))
        self.applies = not any(map(names_meta, paths))  # `meta` takes the whole record to make
        state = _projection(paths)
        self._decode_state = msgspec.json.Decoder(state).decode
        self._decode_key: Callable[[Any], Any] | None = None
        if self._key_alone and not envelope and state is not Any and list(map(len, paths)) == [1]:
            names = {"key": paths[0][0]}
            keyed = msgspec.defstruct("Keyed", [("key", _UsualKey)], rename=names, gc=False)
            self._decode_key = msgspec.json.Decoder(keyed).decode
        self.sampled: Callable[[bytes], bool] = self._event
        self._envelope = envelope
        if envelope:
            change = {
                envelope.op: str,
                envelope.after: state if state is Any else state | str | None,
            }
            wrapped = {"schema": msgspec.Raw, "payload": _typed_dict(change)}
            self._decode_change = msgspec.json.Decoder(_typed_dict(change | wrapped)).decode
            self.sampled = self._change

    def narrow(self, sampler: Sampler) -> None:
        """To the same sample at another rate."""
        self._sampler, self._threshold = sampler, sampler.threshold

    def sift(self, records: Iterable[R], limit: int, wanted: Callable[[R], bool]) -> list[R]:
        """Those that are `wanted`, which is asked only where one plain key does not tell."""
        if (decode := self._decode_key) is None:
            return list(filter(wanted, records))
        kept, murmur, threshold = [], mmh3.hash, self._threshold
        for record in records:
            try:
                key = decode(value := record.value).key
            except Exception:
                if wanted(record):
                    kept.append(record)
            else:
                place = murmur(key if type(key) is str else str(key), 0, False)
                if place < threshold or len(value or b"") > limit:
                    kept.append(record)
        return kept

    def _event(self, raw: bytes) -> bool:
        return self._decide(self._decode_state(raw))

    def _change(self, raw: bytes) -> bool:
        op, state = self._changed(raw)
        return not self.can_decide(op) or self._decide(state)

    def key(self, raw: bytes) -> str | None:
        """Of the record's event, or None if it takes more to tell. Bad input may raise."""
        op, state = self._changed(raw) if self._envelope else (None, self._decode_state(raw))
        return None if op == "d" else self._reader.key(_plain(state))

    def _changed(self, raw: bytes) -> tuple[str, Value]:
        """The operation, and the projection of the state after it."""
        assert self._envelope
        envelope, convert = self._envelope, None
        if known := with_known_schema(raw):
            convert, change = known[0].convert, self._decode_change(known[1])
        elif envelope.op not in (change := self._decode_change(raw)):
            schema, change = change.get("schema"), change["payload"]
            convert = schema and from_connect_schema(bytes(schema))
        if convert:
            change = convert(_plain(change))
        state = change.get(envelope.after)
        state = self._decode_state(state) if type(state) is str else state
        return OPERATIONS[change[envelope.op]], state

    def can_decide(self, op: str | None) -> bool:
        """A delete's state is elsewhere, and so is its time and a snapshot's."""
        return op != "d" and not (op == "r" and self._sampler.period_ns)

    def _decide(self, fields: Value) -> bool:
        if not self._key_alone:
            return self.picks(_plain(fields))
        # Sampler.by_hash and EventReader.key for the usual keys, without their calls.
        key = None
        for path in self._reader.key_paths:
            part = fields
            for name in path:
                part = part[name] if type(part) is dict else dig(part, (name,))
            if type(part) is int:
                part = str(part)
            elif type(part) is not str or not part:
                part = key_part(from_extended(part))
                if part is None:
                    return True
            key = part if key is None else f"{key}/{part}"
        return key is None or mmh3.hash(key, 0, False) < self._threshold

    def picks(self, state: Value) -> bool:
        """The same question about plain values."""
        reader, sampler = self._reader, self._sampler
        if (key := reader.key(state)) is None:
            return True
        time_ns = 0
        if sampler.period_ns and reader.time_path:
            time_ns = parse_time(dig(state, reader.time_path), reader.zone)
        return sampler.by_hash(key, time_ns) or sampler.by_field(state)


def _plain(fields: Value) -> Value:
    return fields if _is_plain(fields) else from_extended(normalise(fields))


def _is_plain(value: Value) -> bool:
    """Of the usual keys: text and small whole numbers, in objects that are not Extended JSON."""
    if type(value) is not dict:
        return type(value) is str or (type(value) is int and -_SMALL < value < _SMALL)
    for name, item in value.items():
        if name[:1] == "$" or not (type(item) is str or _is_plain(item)):
            return False
    return True
