"""How a table's columns make events, and the sample as a condition on them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from sqa_tail.sources.base import SourceError
from sqa_tail.sources.clickhouse.fields import EventField, find
from sqa_tail.sources.sampling import HASHES, Sampler
from sqa_tail.sources.tables.settings import TableSettings
from sqa_tail.sources.tables.table import tested_by_where
from verifiers.clients.clickhouse.connection import quote_identifier
from verifiers.clients.clickhouse.types import column_types, nested_types
from verifiers.contract.spec import EventSpec
from verifiers.model.events import NO_META, with_types
from verifiers.model.values import Value, dig
from verifiers.model.yamlfile import suggest

_SLACK_NS = 1_000_000  # the server may round a time that is not in a time or integer column
_ORDERED = ("Int", "UInt", "String", "UUID")


class TableLayout:
    """Raises SourceError if the table lacks a field that the contract or the settings name."""

    def __init__(
        self, columns: Mapping[str, str], spec: EventSpec, settings: TableSettings
    ) -> None:
        self.columns = columns
        types = nested_types(
            (name.split("."), column_types(kind)) for name, kind in columns.items()
        )
        self.meta = with_types(NO_META, types)
        self.zone = spec.timezone
        self._table = settings.name
        self._has_where = spec.where is not None
        self._keys = [self._key_field(path) for path in spec.key]
        time = self._time_field(spec.time, "event.time") if spec.time else None
        cursor = self._time_field(settings.cursor, "source.cursor") if settings.cursor else None
        self.time, self.cursor = time or cursor, cursor or time
        self._respelt = [field for field in self._keys if field.spelt_by_server]
        self._dotted = [name for name in columns if "." in name]
        parts = [field.key_text() for field in self._keys]
        self.key = parts[0] if len(parts) == 1 else "concat(" + ", '/', ".join(parts) + ")"
        self._keyless = " OR ".join(f"empty({part})" for part in parts)
        self.selected = [*map(quote_identifier, columns), *(f.key_text() for f in self._respelt)]
        self.fingerprint = self._fingerprint(spec)

    def sampled(self, sampler: Sampler) -> str:
        """True for every row that `sampler` picks, and for rows that will be rejected."""
        if sampler.threshold >= HASHES:
            return "1"
        hashed = f"murmurHash3_32({self.key})"
        tests = [f"{hashed} < {sampler.threshold}"]
        if sampler.period_ns and self.time:
            ns = self.time.ns(self.zone)
            instants = (
                [ns] if self.time.exact_time else [f"{ns} - {_SLACK_NS}", f"{ns} + {_SLACK_NS}"]
            )
            tests = [
                f"toUInt32({hashed} - intDiv({instant}, {sampler.period_ns}) * {sampler.stride})"
                f" < {sampler.threshold}"
                for instant in instants
            ]
        for path, wanted in sampler.always.items():
            tests.append(self._field(".".join(path), "sample.always").among(wanted))
        # With `where`, rows that have no key may be most of the table, so they are sampled too.
        some = f" AND toUInt32({self.fingerprint}) < {sampler.threshold}" if self._has_where else ""
        return f"({' OR '.join(tests)} OR ({self._keyless}){some})"

    def key_order(self) -> list[tuple[str, str]]:
        """SQL for each part of the key, and its type: the bare column, if that is never null."""
        return [
            (field.sql, field.family)
            if field.family.startswith(_ORDERED) and "Nullable" not in field.type
            else (field.key_text(), "String")
            for field in self._keys
        ]

    def event(self, values: Sequence[Value]) -> dict[str, Value]:
        """From the values of `selected`."""
        data = dict(zip(self.columns, values, strict=False))
        for name in self._dotted:
            _nest(data, name)
        if not self._respelt:
            return data
        for field, text in zip(self._respelt, values[len(self.columns) :], strict=True):
            parent, last = dig(data, field.path[:-1]), field.path[-1]
            with suppress(IndexError, TypeError):
                parent[int(last) if type(parent) is list else last] = text or None
        return data

    def _fingerprint(self, spec: EventSpec) -> str:
        """With no `event.time`, any change makes another event. Else other columns may change."""
        tested = tested_by_where(spec, self.columns) if spec.time else self.columns
        others = [
            *(self._field(path, "event.identity").sql for path in spec.identity),
            *map(quote_identifier, tested),
        ]
        keys = [field.key_text() for field in self._keys]
        parts = [*keys, *(field.ns(self.zone) for field in (self.time, self.cursor) if field)]
        if others:
            parts.append(f"toString(tuple({', '.join(others)}))")
        return f"sipHash64({', '.join(dict.fromkeys(parts))})"

    def _field(self, path: str, setting: str) -> EventField:
        if field := find(path.split("."), self.columns):
            return field
        first = path.split(".")[0]
        if first in self.columns:
            raise SourceError(
                f"{setting} is `{path}`, which leads nowhere in the column `{first}` "
                f"({self.columns[first]}) of {self._table}; an ALIAS column can extract it"
            )
        raise SourceError(
            f"{self._table} has no column `{path}`, which {setting} names"
            + suggest(path, self.columns)
        )

    def _key_field(self, path: str) -> EventField:
        field = self._field(path, "event.key")
        if not field.scalar or field.family == "Bool":
            raise SourceError(
                f"event.key `{path}` is {field.type}; a key is text or a whole number"
            )
        return field

    def _time_field(self, path: str, setting: str) -> EventField:
        field = self._field(path, setting)
        if not field.holds_time:
            raise SourceError(f"{setting} `{path}` is {field.type}, which cannot hold a time")
        return field


def _nest(data: dict[str, Value], name: str) -> None:
    """A column named `a.b` is read as `event.a.b`."""
    *parents, last = name.split(".")
    level = data
    for parent in parents:
        level = level.setdefault(parent, {})
        if type(level) is not dict:
            return
    level[last] = data.pop(name)
