"""A MySQL or MariaDB table or view as a source. The login needs only SELECT."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from sqa_tail.sources.base import SourceContext, SourceError
from sqa_tail.sources.mysql.columns import (
    NO_KEYS,
    address_literal,
    address_part,
    among,
    fingerprint,
    in_utc,
    time_column,
)
from sqa_tail.sources.mysql.server import MySqlServer
from sqa_tail.sources.tables.relational import RelationalTable, zone_remarks
from sqa_tail.sources.tables.settings import TableSettings
from sqa_tail.sources.tables.source import TableSource
from sqa_tail.sources.tables.sql import SqlLayout, TimeColumn, greater
from sqa_tail.sources.tables.table import (
    Address,
    Layout,
    RowQuery,
    SourceRow,
    WalkOrder,
    key_parts,
    no_unique_key,
    unindexed,
)
from verifiers.clients.mysql.columns import MySqlColumn
from verifiers.clients.mysql.connection import Session
from verifiers.components.base import Remark
from verifiers.components.mysql.table import (
    MySqlTable,
    Path,
    column_sql,
    quote_identifier,
    quote_table,
    quote_text,
    read_table,
)
from verifiers.model.events import NO_META, with_types
from verifiers.model.values import Value

T = TypeVar("T")

_ROW_COUNT = """SELECT table_rows FROM information_schema.tables
WHERE table_schema = {} AND table_name = {} AND table_rows > 0"""
_ZONE = """SELECT IF(@@global.time_zone = 'SYSTEM', @@system_time_zone, @@global.time_zone)
  AS zone"""


class MySqlSourceTable(RelationalTable[MySqlServer, MySqlTable]):
    def __init__(self, settings: TableSettings, context: SourceContext) -> None:
        super().__init__(MySqlServer, settings, context)
        self._name = quote_table(settings.name)

    async def describe(self) -> Layout:
        table = self._table = await self._run(partial(read_table, name=self.settings.name))
        columns = table.columns
        times, telling = self._find_fields(columns)
        event = fingerprint(table, telling)
        content = event if self._time else fingerprint(table, self._whole)
        self._primary = table.primary if columns.keys() >= set(table.primary) else ()
        address = [address_part(name, columns[name]) for name in self._primary]
        address = address or [(sql, MySqlColumn("integer")) for sql in (event, content)]
        self._address = [column for _, column in address]
        self._meta = with_types(NO_META, table.types(()))
        self.sql = SqlLayout(
            table=f"{self._name} AS t",
            times=times,
            fingerprint=content,
            address=[sql for sql, _ in address],
            whole=[*map(table.selected, self._whole)],
            brief=[*map(table.selected, self._brief)],
        )
        layout = await self._layout(table.primary, ["integer"])
        if any(self._is_local(path) for path in (self._time, self._cursor) if path):
            await self._require_zone()
        return layout

    async def order_by_key(self) -> WalkOrder:
        if not self._primary:
            remedy = "it needs a primary key that this user may read. For a view, sweep its table"
            raise no_unique_key(self.settings.name, remedy)
        database, _, name = self.settings.name.rpartition(".")
        sql = _ROW_COUNT.format(
            quote_text(database) if database else "DATABASE()", quote_text(name)
        )
        counts = await self.select(sql, RowQuery())
        return WalkOrder(self._primary, counts[0][0] if counts else None)

    async def select(self, sql: str, query: RowQuery, *, events: bool = False) -> Sequence[Any]:
        rows = await self._run(lambda session: session.query(sql).rows)
        return rows if events else [[*map(int, row)] for row in rows]

    def row(self, values: Sequence[Any], *, brief: bool) -> SourceRow:
        position, cursor, checksum, size = map(int, values[:4])
        end = 4 + len(self._address)
        data, too_deep = self._fields(values[end:], self._read, brief=brief)
        address = tuple(raw.hex() for raw in values[4:end])
        return SourceRow(position, address, cursor, checksum, size, data, too_deep, self._meta)

    def of_keys(self, keys: Collection[str]) -> str:
        parts = zip(self._keys, key_parts(keys, len(self._keys)), strict=True)
        return " AND ".join(among(self._table, path, own) for path, own in parts)

    def size(self, columns: Sequence[str]) -> str:
        return " + ".join(f"COALESCE(LENGTH({column}), 0)" for column in columns)

    def literals(self, address: Address) -> list[str]:
        return [*map(address_literal, self._address, address)]

    def at_addresses(self, addresses: Sequence[Address]) -> str:
        # With no primary key, by the part of the address that an update leaves alone.
        width = len(self._primary) or 1
        listed = ", ".join(f"({', '.join(self.literals(each)[:width])})" for each in addresses)
        return f"({', '.join(self.sql.address[:width])}) IN ({listed})"

    def past(self, address: Address) -> str:
        """Spelt out, since no index serves `(a, b) > (1, 2)`."""
        return greater(self.sql.address, self.literals(address))

    async def remarks(self) -> list[Remark]:
        if not self._cursor:
            return []
        name, table, remarks = self._cursor[0], self._table, []
        if not table.is_view and name not in table.indexed:
            remedy = f"ALTER TABLE {self._name} ADD INDEX ({quote_identifier(name)})"
            remarks.append(unindexed(name, self.settings.name, remedy))
        if table.columns[name].family == "datetime" and self.spec.timezone == "UTC":
            (server,) = await self._run(lambda session: session.records(_ZONE))
            remarks += zone_remarks(name, server["zone"])
        return remarks

    async def _run(self, work: Callable[[Session], T]) -> T:
        async with self.server.turn():
            asked_at = self.context.clock()
            result, lag = await self.server.replica.run(work)
        self.note_lag(asked_at, lag)
        return result

    async def _require_zone(self) -> None:
        sql = f"SELECT {in_utc('NOW()', self.spec.timezone)} IS NULL"
        if await self.select(sql, RowQuery()) == [[1]]:
            raise SourceError(
                f"the server does not know the zone {self.spec.timezone}; "
                "load its time zone tables with mysql_tzinfo_to_sql"
            )

    def _time_column(self, path: Path) -> TimeColumn | None:
        return time_column(column_sql(path), self._table.columns[path[0]], self.spec.timezone)

    def _unfit_for_key(self, column: str) -> str | None:
        return family if (family := self._table.columns[column].family) in NO_KEYS else None

    def _is_local(self, path: Path) -> bool:
        return self._table.columns[path[0]].family == "datetime" and self.spec.timezone != "UTC"

    def _read(self, path: Path, raw: bytes | None) -> Value:
        column = self._table.columns[path[0]]
        dated_key = column.family == "date" and path in self._keys
        as_text = dated_key or (path == (self.spec.time,) and self._is_local(path))
        return (replace(column, family="text") if as_text else column).read(raw)


class MySqlSource(TableSource):
    table_kind = MySqlSourceTable
