"""What the PostgreSQL and MySQL sources share: the fields that a contract names, as columns."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from sqa_tail.sources.base import SourceError
from sqa_tail.sources.tables.sql import SqlTable, TimeColumn, TimeField
from sqa_tail.sources.tables.table import By, Layout, S, tested_by_where
from verifiers.clients.errors import WrongQuestionError
from verifiers.components.base import Remark
from verifiers.components.matching import nest
from verifiers.model.outcomes import Outcome
from verifiers.model.values import TooDeepError, Value

Path = tuple[str, ...]


class _Column(Protocol):
    @property
    def family(self) -> str: ...


class _Described(Protocol):
    @property
    def columns(self) -> Mapping[str, _Column]: ...

    def path(self, name: str) -> Path: ...


D = TypeVar("D", bound=_Described)


class Found(NamedTuple):
    times: Mapping[By, TimeColumn]
    telling: list[Path]  # what tells one event from another


class RelationalTable(SqlTable[S], Generic[S, D]):
    _table: D

    @abstractmethod
    def _time_column(self, path: Path) -> TimeColumn | None: ...

    @abstractmethod
    def _unfit_for_key(self, column: str) -> str | None:
        """Its type, if a key cannot be of it."""

    def _find_fields(self, readable: Collection[str]) -> Found:
        spec = self.spec
        self._keys = [self._key_path(name) for name in spec.key]
        self._time = self._path(spec.time, "event.time") if spec.time else None
        times, self._cursor = self.find_times(self._time_field)
        identity = [self._path(name, "event.identity") for name in spec.identity]
        tested = [(name,) for name in tested_by_where(spec, readable)]
        self._whole: list[Path] = [(name,) for name in readable]
        self._brief = [self._path(name, "sample.always") for name in self.sampling_fields()]
        telling = (*self._keys, self._time, *identity, *tested, self._cursor)
        return Found(times, [path for path in telling if path])

    async def _layout(self, primary: object, integers: Collection[str]) -> Layout:
        """Once `sql` is set. `integers` are the families that may hold an epoch."""
        cursor, columns = self._cursor, self._table.columns
        family = columns[cursor[0]].family if cursor else None
        if cursor and family in integers:
            await self.require_epochs(cursor[0])
        name = ".".join(cursor) if cursor else None
        timed = (self.spec.time or name) if "time" in self.sql.times else None
        return Layout(name, timed, (columns, primary), dated=family == "date")

    def _fields(
        self, values: Sequence[Any], read: Callable[[Path, Any], Value], *, brief: bool
    ) -> tuple[dict[str, Value], str | None]:
        """The event, and the column that was too deep to read, if one was."""
        paths, too_deep = self._brief if brief else self._whole, None
        fields: list[Value] = []
        for path, value in zip(paths, values, strict=True):
            try:
                fields.append(read(path, value))
            except TooDeepError:
                fields.append(None)
                too_deep = path[0]
        return nest(paths, fields), too_deep

    def _path(self, name: str, setting: str) -> Path:
        try:
            return self._table.path(name)
        except WrongQuestionError as error:
            raise SourceError(f"{setting}: {error}") from None

    def _key_path(self, name: str) -> Path:
        path = self._path(name, "event.key")
        if kind := self._unfit_for_key(path[0]):
            raise SourceError(f"event.key `{name}` is {kind}; a key is text or a whole number")
        return path

    def _time_field(self, name: str, setting: str) -> TimeField:
        path = self._path(name, setting)
        return TimeField(path, self._table.columns[path[0]].family, self._time_column(path))


def zone_remarks(column: str, server_zone: str) -> list[Remark]:
    """For a column that has no zone, and is read as UTC."""
    if server_zone.removeprefix("Etc/") in ("UTC", "GMT", "+00:00"):
        return []
    text = (
        f"`{column}` has no time zone and is read as UTC, but the server's zone is "
        f"{server_zone}; if it holds local times, set event.timezone"
    )
    return [Remark(Outcome.WARN, text)]
