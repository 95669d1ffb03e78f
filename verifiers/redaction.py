"""Takes a contract's `redact` paths out of whatever is about to be stored."""

import json
from collections.abc import Iterable, Mapping, Sequence

from verifiers.expressions.syntax import Path
from verifiers.values import Value

REDACTED = "[redacted]"
# Shorter text turns up by chance in too many other values to be chased there.
_SHORTEST_CHASED = 4


class Redaction:
    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = [tuple(path.split(".")) for path in paths]
        # A change event's earlier state has the same fields as the event.
        self.paths += [("meta", "before", *path[1:]) for path in self.paths if path[0] == "event"]

    def __bool__(self) -> bool:
        return bool(self.paths)

    def mask(self, root: str, value: Value, hidden: set[str]) -> Value:
        """`value` without its redacted fields. The text taken out is added to `hidden`."""
        for path in self.paths:
            if path[0] == root:
                value = _mask(value, path[1:], hidden)
        return value

    def touches(self, read: Path) -> bool:
        """Whether reading this path whole could see something redacted."""
        fields = [step for step in read if isinstance(step, str) and step != "found"]
        for path in self.paths:
            named = [part for part in path if not part.isdecimal() and part != "found"]
            if all(a == b for a, b in zip(fields, named, strict=False)):
                return True
        return False


def _mask(value: Value, path: Sequence[str], hidden: set[str]) -> Value:
    if not path:
        _collect(value, hidden)
        return None if value is None else REDACTED
    if isinstance(value, list):
        if not path[0].isdecimal():
            return [_mask(item, path, hidden) for item in value]
        index = int(path[0])
        return [_mask(x, path[1:], hidden) if n == index else x for n, x in enumerate(value)]
    if isinstance(value, dict):
        if path[0] in value:
            return value | {path[0]: _mask(value[path[0]], path[1:], hidden)}
        if value.keys() == {"item", "found"}:
            return value | {"found": _mask(value["found"], path, hidden)}
    return value


def _collect(value: Value, hidden: set[str]) -> None:
    if isinstance(value, str) and len(value) >= _SHORTEST_CHASED and value != REDACTED:
        # Log lines hold it escaped.
        hidden.update((value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]))
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _collect(item, hidden)


def chase(value: Value, hidden: Iterable[str]) -> Value:
    """Hide copies of redacted text that stand under other names, as in a log line."""
    if isinstance(value, str):
        for text in sorted(hidden, key=len, reverse=True):
            value = value.replace(text, REDACTED)
        return value
    if isinstance(value, list):
        return [chase(item, hidden) for item in value]
    if isinstance(value, Mapping):
        return {name: chase(item, hidden) for name, item in value.items()}
    return value
