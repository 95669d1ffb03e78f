"""The `copy` claim: every field of the event has the same value in one observation."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from verifiers.contract.expressions.absence import Broken, Missing
from verifiers.contract.expressions.operators import Trace
from verifiers.contract.expressions.program import (
    OBSERVATIONS,
    Expression,
    types_of,
)
from verifiers.contract.expressions.syntax import Path, Read, Syntax, Use, format_path
from verifiers.contract.expressions.trend import Trend
from verifiers.contract.lookups import HttpLookup, Lookup, ObjectLookup, QueryLookup, TableLookup
from verifiers.contract.spec import CopySpec
from verifiers.model.declared import inside
from verifiers.model.sameness.sides import Side
from verifiers.model.sameness.walk import (
    ABSENT,
    Difference,
    differences,
    plainly_copied,
    plainly_same,
)
from verifiers.model.values import Value, dig, show

_FIELDS_NAMED = 50
_SHOWN = 120
_WITH_COLUMNS = (TableLookup, QueryLookup)


class Copy(Expression):
    """Stands where an `expect` would, so that whatever judges, explains or replays one takes it."""

    def __init__(self, spec: CopySpec, lookup: Lookup, deleted: Expression | None) -> None:
        self.spec, self._lookup, self._deleted = spec, lookup, deleted
        body = {HttpLookup: ("json",), ObjectLookup: ("content",)}.get(type(lookup), ())
        self._root = (spec.within, *body)
        self._ignored = [tuple(path.split(".")) for path in spec.ignore]
        self._takes_all = not (spec.fields or spec.rename)
        self.source = spec.sentence
        places = [at for name in spec.fields for at in (("event", name), self.place_of(name))]
        reads = [Read(place, Use.EQUAL) for place in places or [("event",), self._root]]
        reads += deleted.syntax.reads if deleted else ()
        self.syntax = Syntax(tuple(dict.fromkeys(reads)), None, None, frozenset(), False, ())
        self.variables = frozenset(str(read.path[0]) for read in self.syntax.reads)

    def place_of(self, field: str) -> tuple[str, ...]:
        """Where the event's field stands in the observation."""
        renamed = self.spec.rename.get(field)
        return (*self._root, *(renamed.split(".") if renamed else [field]))

    def reads_for(self, event: Mapping[str, Value]) -> list[Read]:
        """What it reads for this event, which is less than `syntax` says if fields are ignored."""
        if self.spec.fields or not self.spec.ignore:
            return list(self.syntax.reads)
        fields = [name for name in event if (name,) not in self._ignored]
        places = [at for name in fields for at in (("event", name), self.place_of(name))]
        deleted = self._deleted.syntax.reads if self._deleted else ()
        return [*(Read(place, Use.EQUAL) for place in places), *deleted]

    def holds(self, values: Mapping[str, Value]) -> bool | Missing | Broken:
        name, is_delete = self.spec.within, dig(values["meta"], ("op",)) == "d"
        if self._lookup.is_absent(values[name]):
            seen = values.get(OBSERVATIONS, {}).get(name)
            if is_delete and seen and seen.query is None:
                return Broken(f"`{name}` was not looked up: the delete lacks what it is matched by")
            return is_delete or Missing(f"{name} is absent")
        deleted = self._deleted.holds(values) if self._deleted else False
        if isinstance(deleted, Broken):
            return Broken(f"`deleted`: {deleted.reason}")
        if is_delete or deleted is True:
            state = "outlives the delete" if is_delete else "is marked deleted"
            return (is_delete and deleted is True) or Missing(f"{name} {state}")
        row, doubt = dig(values, self._root), None
        if type(row) is not dict:
            return Missing(f"{format_path(self._root)} is not an object")
        if self._takes_all and _is_whole_copy(values, row):
            return True
        if lacking := self._lacking(values, row):
            advice = "add it, or name it under `ignore` or `rename`"
            return Broken(f"`{name}` has no column `{lacking}`; {advice}")
        for found in self._differences(values):
            if found.likeness.same is False:
                return False
            doubt = doubt or found
        if doubt is None:
            return True
        a, b = format_path(("event", *doubt.path)), format_path(self._stored_at(doubt.path))
        advice = doubt.likeness.advice.format(a=a, b=b)
        return Broken(
            f"{a} cannot be compared with {b}: {advice}; `ignore` leaves it out of the copy"
        )

    def compared(self, values: Mapping[str, Value]) -> Trace:
        if type(dig(values, self._root)) is not dict or dig(values["meta"], ("op",)) == "d":
            return []
        wrong = (d.path for d in self._differences(values) if d.likeness.same is False)
        return [place for path in wrong for place in (("event", *path), self._stored_at(path))]

    def trend(self, is_open: Callable[[Read], bool]) -> Trend:
        return Trend.EITHER if any(map(is_open, self.syntax.reads)) else Trend.FIXED

    def describe(self, values: Mapping[str, Value], shown: Mapping[str, Value]) -> str:
        """Each field that differs, with both values."""
        if self.holds(values) is not False:
            return ""
        wrong = [found for found in self._differences(values) if found.likeness.same is False]
        lines = []
        for found in wrong[:_FIELDS_NAMED]:
            path, pair = found.path, (found.announced, found.stored)
            places = ("event", str(path[0])), self.place_of(str(path[0]))
            if any(dig(shown, place) != dig(values, place) for place in places):
                # Part of this field is redacted, so only what may be stored of it is shown.
                path, pair = path[:1], (dig(shown, places[0]), dig(shown, places[1]))
            a, b = _side_by_side(*pair)
            lines.append(f"{format_path(self._stored_at(path))} = {b}, not {a}")
        more = f"; and {len(wrong) - len(lines)} more" if len(wrong) > len(lines) else ""
        return "; ".join(dict.fromkeys(lines)) + more

    def _stored_at(self, path: Path) -> Path:
        return (*self.place_of(str(path[0])), *path[1:])

    def _fields(self, values: Mapping[str, Value]) -> Iterable[str]:
        names: Iterable[str] = self.spec.fields or values["event"]
        unchanged = dig(values["meta"], ("unchanged",)) or ()
        if not (unchanged or self._ignored):
            return names
        return [name for name in names if name not in unchanged and (name,) not in self._ignored]

    def _lacking(self, values: Mapping[str, Value], row: Value) -> str | None:
        if isinstance(self._lookup, _WITH_COLUMNS):
            renamed = self.spec.rename
            for name in self._fields(values):
                column = self.place_of(name)[1] if name in renamed else name
                if column not in row:
                    return column
        return None

    def _differences(self, values: Mapping[str, Value]) -> Iterator[Difference]:
        """Those that count: a value that is the same once converted is the same."""
        event, event_types = values["event"], types_of("event", values)
        row, row_types = dig(values, self._root), types_of(self.spec.within, values)
        renamed, meta = self.spec.rename, values["meta"]
        captured, defaulted = meta.get("op") is not None, bool(meta.get("defaulted"))
        for name in self._fields(values):
            value = event.get(name)
            if name not in renamed and plainly_same(value, row.get(name), event_types, name):
                continue
            stored, types = row, row_types
            for step in self.place_of(name)[len(self._root) :]:
                stored, types = dig(stored, (step,)), inside(types, step)
            if not stored and name in meta.get("omitted", ()):
                continue  # the later event that lacks it may have emptied it
            announced = Side(value, inside(event_types, name), captured, defaulted)
            for found in differences(announced, Side(stored, types), (name,)):
                if not found.likeness.same and not self._is_ignored(found.path):
                    yield found

    def _is_ignored(self, path: Path) -> bool:
        fields = tuple(step for step in path if type(step) is str)
        return any(fields[: len(ignored)] == ignored for ignored in self._ignored)


def _is_whole_copy(values: Mapping[str, Value], row: Mapping[str, Value]) -> bool:
    event = values["event"]
    return event.keys() <= row.keys() and plainly_copied(event, row, types_of("event", values))


def _side_by_side(a: Value, b: Value) -> tuple[str, str]:
    """Long values are shown from just before where they part."""
    x, y = ("(missing)" if value is ABSENT else show(value, 10**9) for value in (a, b))
    shared = next(
        (at for at, (p, q) in enumerate(zip(x, y, strict=False)) if p != q), min(len(x), len(y))
    )
    start = max(0, shared - _SHOWN // 4) if max(len(x), len(y)) > _SHOWN else 0
    x, y = (
        "…" * bool(start) + t[start : start + _SHOWN] + "…" * bool(t[start + _SHOWN :])
        for t in (x, y)
    )
    return x, y
