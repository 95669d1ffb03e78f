"""Catches an `==` that is false only because the event spells its value in another type.

CEL says that 19.99 == "B88=" is simply false, which would page for a healthy system.
"""

from collections.abc import Iterator, Mapping

from google.protobuf.timestamp_pb2 import Timestamp

from verifiers.expressions.absence import Broken
from verifiers.expressions.syntax import EACH, Path, Syntax, format_path
from verifiers.values import Value, as_text

_KINDS = {str: "text", int: "a number", float: "a number", Timestamp: "a timestamp"}
_ADVICE = {
    "a number": "convert one side with int() or double(); "
    "a Debezium decimal needs its schema, or decimal.handling.mode=double",
    "a timestamp": "convert one side with timestamp()",
}


def mismatch(syntax: Syntax, values: Mapping[str, Value], ours: frozenset[str]) -> Broken | None:
    for path, opposite in syntax.equalities:
        if path[0] not in ours or (opposite and opposite[0] in ours):
            continue
        announced = next(_values_at(values, path), None)
        stored = list(_values_at(values, opposite)) if opposite else [0]
        kind, kinds = _KINDS.get(type(announced)), {_KINDS.get(type(value)) for value in stored}
        if kind is None or len(kinds) != 1 or (other := kinds.pop()) in (kind, None):
            continue
        # Text in the store where the event has a number is the SUT's doing, unless it reads alike.
        if other != "text" or as_text(announced) in stored:
            subject = format_path(opposite) if opposite else "the sum"
            advice = _ADVICE.get(str(other)) or _ADVICE[kind]
            return Broken(
                f"type error: {format_path(path)} is {kind} but {subject} is {other}; {advice}"
            )
    return None


def _values_at(value: Value, path: Path) -> Iterator[Value]:
    if not path:
        yield value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if path[0] in (EACH, index):
                yield from _values_at(item, path[1:])
    elif isinstance(value, Mapping) and path[0] in value:
        yield from _values_at(value[path[0]], path[1:])
