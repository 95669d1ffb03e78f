"""A PostgreSQL table or view as a source. The login needs only SELECT."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sqa_tail.sources.base import SourceContext
from sqa_tail.sources.postgres.columns import INTEGERS, JSON, NO_KEYS, among, time_column
from sqa_tail.sources.postgres.server import PostgresServer
from sqa_tail.sources.tables.relational import Path, RelationalTable, zone_remarks
from sqa_tail.sources.tables.settings import TableSettings
from sqa_tail.sources.tables.source import TableSource
from sqa_tail.sources.tables.sql import SqlLayout, TimeColumn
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
from verifiers.clients.errors import WrongQuestionError
from verifiers.clients.postgres.connection import Row
from verifiers.components.base import Remark
from verifiers.components.postgres.row_security import row_security_remarks
from verifiers.components.postgres.table import (
    PostgresColumn,
    PostgresTable,
    column_sql,
    quote_identifier,
    quote_table,
    quote_text,
    read_table,
)
from verifiers.model.events import NO_META, with_types
from verifiers.model.jsontext import parse_json
from verifiers.model.values import Value, normalise

# Whether it stores rows, whether their `xmin` may be read, its primary key, and the server's zone.
_RELATION = """SELECT relkind IN ('r', 'p', 'm'), has_table_privilege(oid, 'SELECT'),
  ARRAY(SELECT attname::text FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS k (number, place)
    JOIN pg_attribute ON attrelid = c.oid AND attnum = number
    WHERE conrelid = c.oid AND contype = 'p' AND NOT (c.relhassubclass AND c.relkind = 'r')
    ORDER BY place),
  (SELECT reset_val FROM pg_settings WHERE name = 'TimeZone')
FROM pg_class AS c WHERE oid = $1::text::regclass"""
# The columns of each unique index, the primary key first. A child table's rows are in none.
_UNIQUE = """SELECT array_agg(attname::text ORDER BY place)
FROM pg_index JOIN pg_class AS c ON c.oid = indrelid
CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS k (number, place)
JOIN pg_attribute ON attrelid = c.oid AND attnum = number AND place <= indnkeyatts
WHERE c.oid = $1::text::regclass AND indisunique AND indisvalid AND indpred IS NULL
  AND indexprs IS NULL AND NOT (c.relhassubclass AND c.relkind = 'r')
GROUP BY indexrelid, indisprimary HAVING bool_and(attnotnull)
ORDER BY indisprimary DESC, indexrelid"""
_ROW_COUNT = "SELECT reltuples::int8 FROM pg_class WHERE oid = $1::text::regclass"


class PostgresSourceTable(RelationalTable[PostgresServer, PostgresTable]):
    def __init__(self, settings: TableSettings, context: SourceContext) -> None:
        super().__init__(PostgresServer, settings, context)
        self._name = quote_table(settings.name)

    async def describe(self) -> Layout:
        async with self.server.turn():
            table = await read_table(self.server.connection, self.settings.name)
        ((stores, versioned, primary, zone),) = await self._query(_RELATION, self._name)
        if not (readable := [name for name, column in table.columns.items() if column.readable]):
            raise WrongQuestionError("permission denied; the user needs SELECT on it")
        self._table, self._stores, self._zone = table, stores, zone
        times, telling = self._find_fields(readable)
        fingerprint = event = _hash([*map(column_sql, telling)])
        # The order of an extension's type is out of reach unless it is on the search path.
        usable = all(name in readable and not table.columns[name].operators_in for name in primary)
        self._primary = [(name,) for name in primary if usable]
        if self._time is None:
            # A row's version is much cheaper than its content, which may be stored apart.
            version = ["stored.xmin"] if stores and versioned and self._primary else []
            content = self._primary if version else [(name,) for name in readable]
            fingerprint = _hash([*map(column_sql, [*telling, *content]), *version])
        self._meta = with_types(NO_META, table.types(readable))
        self._json = {name for name in readable if table.columns[name].family in JSON}
        self.sql = SqlLayout(
            table=f"{self._name} AS stored",
            times=times,
            fingerprint=fingerprint,
            address=[*map(column_sql, self._primary)] or [event, fingerprint],
            whole=[*map(self._selected, self._whole)],
            brief=[*map(self._selected, self._brief)],
        )
        return await self._layout(primary, INTEGERS)

    @property
    def columns(self) -> dict[str, PostgresColumn]:
        return {name: column for name, column in self._table.columns.items() if column.readable}

    async def order_by_key(self) -> WalkOrder:
        usable = {n for n, c in self.columns.items() if not (c.operators_in or c.array)}
        keys = (names for (names,) in await self._query(_UNIQUE, self._name))
        if not (key := next(filter(usable.issuperset, keys), None)):
            remedy = (
                "it needs a primary key, or a unique index on NOT NULL columns, of built-in types "
                "that this user may read. For a view, sweep the table beneath it"
            )
            raise no_unique_key(self.settings.name, remedy)
        self._primary = [(name,) for name in key]
        self.sql = replace(self.sql, address=[*map(column_sql, self._primary)])
        ((rows,),) = await self._query(_ROW_COUNT, self._name)
        async with self.server.turn():
            remarks = await row_security_remarks(self.server.connection, self.settings.name)
        return WalkOrder(tuple(key), rows if rows > 0 else None, remarks)

    async def select(self, sql: str, query: RowQuery, *, events: bool = False) -> list[Row]:
        return await self._query(sql)

    def row(self, values: Sequence[Any], *, brief: bool) -> SourceRow:
        position, cursor, fingerprint, size, *rest = values
        width = len(self.sql.address)
        data, too_deep = self._fields(rest[width:], self._read, brief=brief)
        address = tuple(rest[:width])
        return SourceRow(position, address, cursor, fingerprint, size, data, too_deep, self._meta)

    def of_keys(self, keys: Collection[str]) -> str:
        parts = zip(self._keys, key_parts(keys, len(self._keys)), strict=True)
        return " AND ".join(among(path, self._table.columns[path[0]], own) for path, own in parts)

    def size(self, columns: Sequence[str]) -> str:
        # Not pg_column_size, which is the size once compressed.
        return f"octet_length(concat({', '.join(columns[:100])}))" + (
            f" + {self.size(columns[100:])}" if columns[100:] else ""
        )

    def kept(self, address: str) -> str:
        return f"{address}::text"

    def literals(self, address: Address) -> list[str]:
        types = [self._table.columns[name].type for (name,) in self._primary] or ["int8"] * 2
        return [f"{quote_text(part)}::{kind}" for part, kind in zip(address, types, strict=True)]

    def at_addresses(self, addresses: Sequence[Address]) -> str:
        # With no primary key, by the part of the address that an update leaves alone.
        width = len(self._primary) or 1
        listed = ", ".join(f"({', '.join(self.literals(each)[:width])})" for each in addresses)
        return f"({', '.join(self.sql.address[:width])}) IN (VALUES {listed})"

    def quotient(self, number: str, divisor: int) -> str:
        return f"({number} / {divisor})"

    async def remarks(self) -> list[Remark]:
        async with self.server.turn():
            remarks = await row_security_remarks(self.server.connection, self.settings.name)
        if not self._cursor:
            return remarks
        (name,), column = self._cursor, self._table.columns[self._cursor[0]]
        if self._stores and not column.indexed:
            remedy = f"CREATE INDEX CONCURRENTLY ON {self._name} ({quote_identifier(name)})"
            remarks.append(unindexed(name, self.settings.name, remedy))
        if column.family == "timestamp" and self.spec.timezone == "UTC":
            remarks += zone_remarks(name, self._zone)
        return remarks

    async def _query(self, sql: str, *parameters: object) -> list[Row]:
        async with self.server.turn():
            asked_at = self.context.clock()
            rows, lag = await self.server.standby.query(sql, *parameters)
        self.note_lag(asked_at, lag)
        return rows

    def _time_column(self, path: Path) -> TimeColumn | None:
        return time_column(column_sql(path), self._table.columns[path[0]], self.spec.timezone)

    def _unfit_for_key(self, column: str) -> str | None:
        family, array = self._table.columns[column].family, self._table.columns[column].array
        return family + "[]" * array if array or family in NO_KEYS else None

    def _read(self, path: Path, value: Any) -> Value:
        return _parsed(value) if path[0] in self._json else normalise(value)

    def _selected(self, path: Path) -> str:
        column = self._table.columns[path[0]]
        if column.family in JSON:  # parsed here, so that one too deep spoils only its row
            return f"{column_sql(path)}::text{'[]' * column.array}"
        dated_key = column.family == "date" and path in self._keys
        local = column.family == "timestamp" and self.spec.timezone != "UTC"
        if dated_key or (local and path == (self.spec.time,)):
            return f"{column_sql(path)}::text"
        return self._table.selected(path)


class PostgresSource(TableSource):
    table_kind = PostgresSourceTable


def _hash(values: Sequence[str]) -> str:
    row = ", ".join(dict.fromkeys(values))
    return f"(hashtextextended(ROW({row})::text, 0) & {2**63 - 1})"


def _parsed(text: Any) -> Value:
    if type(text) is list:
        return [_parsed(item) for item in text]
    return None if text is None else parse_json(text.encode())
