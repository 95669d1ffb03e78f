"""Goes through two values side by side, and reads each part as its own side declares it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from verifiers.model import declared, spellings
from verifiers.model.declared import BSON, DOCUMENT, JSON, SPARSE, Types, family, inside, tick
from verifiers.model.jsontext import parse_json
from verifiers.model.sameness.kinds import compare_kinds
from verifiers.model.sameness.losses import (
    DEFAULTED,
    FLATTENED,
    TOASTED,
    could_be_toasted,
    is_flattened,
    loss,
)
from verifiers.model.sameness.mysql_losses import SIX_DIGITS, is_abridged, is_written_in_full
from verifiers.model.sameness.numbers import compare_numbers
from verifiers.model.sameness.sides import DIFFERENT, NUMBER, OTHER, SAME, Likeness, Side, kind_of
from verifiers.model.sameness.texts import compare_texts
from verifiers.model.sameness.times import compare_instants
from verifiers.model.values import MAX_DEPTH, Value, encode

Steps = tuple[str | int, ...]


class Difference(NamedTuple):
    path: Steps
    announced: Value
    stored: Value
    likeness: Likeness


class _Absent:
    """What stands opposite a field or an item that only one side has."""


ABSENT = _Absent()

_SCALARS = frozenset({int, float, bool, type(None), Timestamp})
_FLAT = _SCALARS | {str}
_JSON_OPENINGS = ("{", "[", '"')
# What text stands for on a side that declares one of these, and the type that it then has.
_READ_AS = {
    declared.DATE: (spellings.instant, None),
    declared.DECIMAL: (spellings.number, None),
    declared.FLOAT32: (spellings.number, None),
    declared.FLOAT64: (spellings.number, None),
    declared.HSTORE: (spellings.hstore, DOCUMENT),
    declared.INTERVAL: (spellings.interval, None),
    declared.MONEY: (spellings.money, declared.DECIMAL),
    declared.TIMESTAMP: (spellings.instant, None),
}


def plainly_same(x: Value, y: Value, within: Types, step: str | int) -> bool:
    """A quick yes for most fields and items. `within` are the types of what holds `x`."""
    kind = type(x)
    if kind is not type(y) or (kind is not str and kind not in _SCALARS) or x != y:
        return False
    # JSON text is not the same as a JSON string that holds that text.
    types = inside(within, step) if kind is str else None
    return type(types) is not str or not types.startswith(JSON)


def plainly_copied(row: Mapping[str, Value], copy: Mapping[str, Value], types: Types) -> bool:
    """Whether every field of a flat row is `plainly_same` in its copy. Many times quicker."""
    ours, theirs = list(row.values()), list(map(copy.get, row))
    kinds = list(map(type, ours))
    if kinds != list(map(type, theirs)) or not _FLAT.issuperset(kinds) or ours != theirs:
        return False
    for declared_as in types.values() if type(types) is dict else [inside(types, "")]:
        if type(declared_as) is str and declared_as.startswith(JSON):
            return False
    return True


def differences(announced: Side, stored: Side, path: Steps = ()) -> Iterator[Difference]:
    """Every place, however deep, at which the two are not plainly the same."""
    a, b = announced, stored
    if a.name.startswith((declared.UNSENT, declared.ABRIDGED)):
        mark, typed, name = a.name.partition(" ")
        if mark == declared.UNSENT and a.value is None and could_be_toasted(b):
            yield Difference(path, None, b.value, Likeness(None, TOASTED))
            return
        if mark == declared.ABRIDGED and is_abridged(a.value, b.value):
            yield Difference(path, a.value, b.value, Likeness(None, SIX_DIGITS))
            return
        a = a.holding(a.value, name if typed else None)
    a, default = _without_default(a)
    if default and b.value is None and a.value is not None and encode(a.value).decode() == default:
        yield Difference(path, a.value, None, Likeness(None, DEFAULTED))
        return
    if type(a.value) is str and a.value == b.value and JSON not in (a.types, b.types):
        return
    a, b, advice = read_declared(a), read_declared(b), ""
    if len(path) < MAX_DEPTH:  # text inside text could go on for ever
        a, b, advice = _parsed(a, b)
    if type(a.value) is dict and type(b.value) is dict:
        pairs = _fields(a, b)
    elif type(a.value) is list and type(b.value) is list and len(a.value) == len(b.value):
        if is_flattened(a, b):
            yield Difference(path, announced.value, stored.value, Likeness(None, FLATTENED))
            return
        pairs = list(zip(range(len(a.value)), a.value, b.value, strict=True))
    else:
        if (likeness := _likeness(a, b, path)) is not SAME or advice:
            if likeness.same is False and (why := loss(a, b)):
                likeness = Likeness(None, why)
            likeness = Likeness(likeness.same, advice or likeness.advice)
            yield Difference(path, announced.value, stored.value, likeness)
        return
    if advice:
        yield Difference(path, announced.value, stored.value, Likeness(True, advice))
    for step, x, y in pairs:
        if not plainly_same(x, y, a.types, step):
            sides = a.holding(x, inside(a.types, step)), Side(y, inside(b.types, step))
            yield from differences(*sides, (*path, step))


def _without_default(side: Side) -> tuple[Side, str]:
    name, _, default = side.name.partition(declared.DEFAULT)
    return side.holding(side.value, name) if default else side, default


def _fields(a: Side, b: Side) -> list[tuple[str | int, Value, Value]]:
    x, y = a.value, b.value
    if a.types in (None, declared.GEOMETRY) and y.keys() == {"wkb", "srid"} <= x.keys():
        x = {name: x[name] for name in y}  # the rest of Debezium's record only repeats these
    if b.types == SPARSE:
        x = {name: item for name, item in x.items() if name in y or not _is_hollow(item)}
    null = None if b.types == BSON and a.types != DOCUMENT else ABSENT
    return [(name, x.get(name, null), y.get(name, null)) for name in x | y]


def _is_hollow(value: Value) -> bool:
    return value is None or (type(value) is dict and all(map(_is_hollow, value.values())))


def read_declared(side: Side) -> Side:
    """A value as the number, time or structure that its own side declares it to be."""
    name = family(side.name)
    if type(side.value) is str and name in _READ_AS:
        read, types = _READ_AS[name]
        if (value := read(side.value)) is not None:
            return side.holding(value, types or side.types)
    elif name == "time":
        unit = tick(side.name) if side.captured else None
        if text := spellings.clock_text(side.value, unit):
            return side.holding(text, side.types)
    return side


def _json(side: Side) -> Side | None:
    if type(side.value) is str:
        with suppress(ValueError):
            return side.holding(parse_json(side.value.encode()), DOCUMENT)
    return None


def _parsed(a: Side, b: Side) -> tuple[Side, Side, str]:
    """With JSON text as its structure, where either side says that it is JSON."""
    if JSON in (a.types, b.types):
        x, y = (_json(side) if side.types != DOCUMENT else None for side in (a, b))
        if x and a.types == JSON and type(x.value) is str and x.value == b.value:
            y = None  # a document store holds a JSON string without its quotes
        return x or a, y or b, ""
    is_parsed = type(b.value) in (dict, list) or b.types == DOCUMENT
    if (is_parsed or (a.captured and b.types == BSON)) and a.types != DOCUMENT and (x := _json(a)):
        alike = a.types is None and kind_of(x.value) == kind_of(b.value) and x.value == b.value
        if (is_parsed and type(x.value) in (dict, list)) or (alike and (is_parsed or not x.value)):
            return x, b, "read the text with json({a})"
    y = _json(b) if type(a.value) in (dict, list) and not _both_documents(a, b) else None
    if y and type(y.value) is type(a.value):
        return a, y, "read the text with json({b})"
    return a, b, ""


def _both_documents(a: Side, b: Side) -> bool:
    return a.types == DOCUMENT and b.types in (DOCUMENT, BSON)


def _likeness(a: Side, b: Side, path: Steps) -> Likeness:
    x, y = a.value, b.value
    if x is ABSENT or y is ABSENT:
        return DIFFERENT
    if x is None or y is None:
        cannot_be_null = type(b.types) is list or b.types == SPARSE
        return SAME if x is y or (x is None and cannot_be_null and y in ([], {})) else DIFFERENT
    if a.captured and a.types == DOCUMENT and is_written_in_full(x, y):
        return SAME
    kinds = kind_of(x), kind_of(y)
    if kinds[0] != kinds[1]:
        return DIFFERENT if _both_documents(a, b) or OTHER in kinds else compare_kinds(a, b)
    if kinds[0] == NUMBER:
        return compare_numbers(a, b)
    if isinstance(x, Timestamp):
        return compare_instants(a, b)
    if x == y:
        return SAME
    if type(x) is not str:
        return DIFFERENT
    parsed = a.types is None and x.lstrip().startswith(_JSON_OPENINGS) and _json(a)
    if parsed and (parsed.value == y or not any(differences(parsed, _json(b) or b, path))):
        return Likeness(None, "compare json({a}) with json({b})")
    return compare_texts(a, b)
