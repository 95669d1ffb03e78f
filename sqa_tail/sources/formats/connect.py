"""Kafka Connect's JSON, which may wrap each record in `schema` and `payload`."""

from collections import deque
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import msgspec

from sqa_tail.sources.formats.logical import Convert, from_connect_schema
from sqa_tail.sources.formats.schema_types import connect_types
from verifiers.model.declared import Types
from verifiers.model.jsontext import NotJsonError, parse_json
from verifiers.model.values import Value, encode, normalise

SOME_DEFAULT = object()  # the column has one, but its value is not known
_OBJECT = b'{"'
_TEXT = ("string", None)
_ARRAYS_WITH_PLACEHOLDERS = (("int32", None), ("string", "io.debezium.data.Uuid"))


class Column(NamedTuple):
    """What a schema says of a column, beside its type."""

    nullable: bool
    default: Value = None
    may_be_unsent: bool = True  # its type can be large, and has no placeholder


Columns = Mapping[str, Column]


class Decoded(NamedTuple):
    value: Value
    types: Types = None
    columns: Columns | None = None  # of the row that it is or, as an envelope, holds
    wrapped: bool = False


class _Wrapper(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    payload: msgspec.Raw
    schema: msgspec.Raw = msgspec.Raw(b"null")


class _Schema(NamedTuple):
    opening: bytes  # of each record that Connect writes with it
    convert: Convert | None
    types: Types
    columns: Columns | None


_recent: deque[_Schema] = deque(maxlen=16)
_decode_wrapper: Callable[[bytes], _Wrapper] = msgspec.json.Decoder(_Wrapper).decode


def is_wrapper(value: Value) -> bool:
    if type(value) is not dict or len(value) != 2 or "payload" not in value:
        return False
    return type(schema := value.get("schema")) is dict and "type" in schema


def parse_connect(raw: bytes) -> Decoded:
    """Raises NotJsonError or TooDeepError."""
    schema, payload = _split_as_before(raw) or _split(raw)
    if schema is None:
        return Decoded(payload)
    value = schema.convert(payload) if schema.convert else payload
    return Decoded(value, schema.types, schema.columns, True)


def _split(raw: bytes) -> tuple[_Schema | None, Value]:
    try:
        wrapper = _decode_wrapper(raw)
    except msgspec.ValidationError:
        return None, parse_json(raw)
    except ValueError:  # not strictly JSON, which `parse_json` may accept
        value = parse_json(raw)
        if type(value) is not dict or value.keys() - {"schema"} != {"payload"}:
            return None, value
        return _schema(encode(value.get("schema"))), value["payload"]
    payload, schema = parse_json(bytes(wrapper.payload)), _schema(bytes(wrapper.schema))
    if raw.startswith(schema.opening) and schema not in _recent:
        _recent.appendleft(schema)
    return schema, payload


def with_known_schema(raw: bytes) -> tuple[_Schema, bytes] | None:
    """The schema and the payload's text, if the record begins as a recent one did.

    A schema is most of a record, and comparing it costs far less than parsing or skipping it.
    """
    for schema in tuple(_recent):
        if raw.startswith(schema.opening) and raw.endswith(b"}"):
            return schema, raw[len(schema.opening) - len(_OBJECT) : -1]
    return None


def _split_as_before(raw: bytes) -> tuple[_Schema, Value] | None:
    try:
        return (known := with_known_schema(raw)) and (known[0], parse_json(known[1]))
    except NotJsonError:
        return None


@lru_cache(maxsize=64)
def _schema(text: bytes) -> _Schema:
    opening = b'{"schema":%b,"payload":%b' % (text, _OBJECT)
    return _Schema(opening, from_connect_schema(text), connect_types(text), _columns(text))


def _columns(text: bytes) -> Columns | None:
    try:
        fields = {field["field"]: field for field in msgspec.json.decode(text)["fields"]}
        if "op" in fields and "after" in fields:
            fields = {field["field"]: field for field in fields["after"]["fields"]}
        return {
            name: Column(
                field.get("optional") is not False,
                (from_connect_schema(encode(field)) or normalise)(normalise(field.get("default"))),
                _may_be_unsent(field),
            )
            for name, field in fields.items()
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _may_be_unsent(field: Mapping[str, Value]) -> bool:
    if items := field.get("items"):
        return (items["type"], items.get("name")) not in _ARRAYS_WITH_PLACEHOLDERS
    # Under `binary.handling.mode=base64`, bytes are plain text.
    return field["type"] in ("bytes", "struct") or (field["type"], field.get("name")) == _TEXT
