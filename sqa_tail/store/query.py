"""Reads stored runs, each exactly once."""

from collections.abc import AsyncGenerator, Collection, Mapping
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

from clickhouse_connect.driver.external import ExternalData

from sqa_tail.store.database import Database
from sqa_tail.store.keys import among
from sqa_tail.store.known import by_id
from sqa_tail.store.rows import (
    ALL_COLUMNS,
    GAP_COLUMNS,
    LIGHT_COLUMNS,
    READABLE,
    SCOPE,
    Row,
    RunRow,
    StoredRun,
    read_provenance,
    read_row,
    read_run,
)
from verifiers.model.identity import RunScope
from verifiers.model.outcomes import Outcome
from verifiers.model.results import Mode

RUNS_PER_PAGE = 1000
ROWS_PER_PAGE = 5000
_LAST_NS = 2**63 - 1


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which runs. None leaves a field open; an empty collection matches nothing."""

    environment: str | None = None
    sut: str | None = None
    scenario: str | None = None
    modes: Collection[Mode] | None = None
    sweep_id: str | None = None
    since_ns: int | None = None  # by event time, inclusive
    until_ns: int | None = None  # exclusive
    keys: Collection[str] | None = None
    trace_id: str | None = None
    outcomes: Collection[Outcome] | None = None
    falsified: str | None = None  # runs in which this claim was falsified
    with_gaps: bool = False  # runs in which any claim was
    waiting: bool = False  # also parked runs that have no row yet, as they stand; not for `runs`

    @classmethod
    def of(cls, scope: RunScope, **more: Any) -> "Selection":
        return cls(
            environment=scope.environment,
            sut=scope.sut,
            scenario=scope.scenario,
            modes=(scope.mode,),
            sweep_id=scope.sweep_id,
            **more,
        )


class _Filter(NamedTuple):
    sql: str
    parameters: dict[str, object]
    external: ExternalData | None


def _instant(parameter: str) -> str:
    return f"fromUnixTimestamp64Nano({{{parameter}:Int64}}, 'UTC')"


def _filter(selection: Selection) -> _Filter:
    tests = ["1"]
    bound: dict[str, object] = {}

    def require(test: str, name: str, value: object) -> None:
        if value is not None:
            tests.append(test)
            bound[name] = value

    for name in ("environment", "sut", "scenario", "sweep_id", "trace_id"):
        require(f"{name} = {{of_{name}:String}}", f"of_{name}", getattr(selection, name))
    for name, wanted in (("mode", selection.modes), ("outcome", selection.outcomes)):
        values = None if wanted is None else [str(value) for value in wanted]
        require(f"{name} IN {{of_{name}:Array(String)}}", f"of_{name}", values)
    for name, sign, ns in (
        ("of_since", ">=", selection.since_ns),
        ("of_until", "<", selection.until_ns),
    ):
        ns = None if ns is None else min(max(ns, 0), _LAST_NS)
        require(f"event_time {sign} {_instant(name)}", name, ns)
    require("has(falsified, {of_claim:String})", "of_claim", selection.falsified)
    if selection.with_gaps:
        tests.append("notEmpty(falsified)")
    external = None
    if selection.keys is not None:
        test, keys, external = among(selection.keys)
        tests.append(test)
        bound |= keys
    return _Filter(" AND ".join(tests), bound, external)


class RunReader:
    """The queries of ResultStore."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._can_park = False

    async def runs(self, selection: Selection) -> AsyncGenerator[StoredRun, None]:
        """Scope by scope, and by event time within each. Holds one page at a time."""
        async for page in self._pages("sqa_runs", selection, ALL_COLUMNS, RUNS_PER_PAGE):
            for row in page:
                yield read_run(row)

    async def rows(self, selection: Selection) -> AsyncGenerator[RunRow, None]:
        """Like `runs`, without reading observations, trees and gaps. Parked runs come last."""
        async for page in self._pages("sqa_runs", selection, LIGHT_COLUMNS, ROWS_PER_PAGE):
            for row in page:
                yield read_row(row)
        if not await self._reads_parked(selection):
            return
        with_row = f"SELECT trace_id FROM {self._database.table('sqa_runs')} WHERE $these"
        async for page in self._pages("sqa_parked", selection, LIGHT_COLUMNS, ROWS_PER_PAGE):
            times = {row["trace_id"]: row["time_ns"] for row in page}
            found = await by_id(self._database, with_row, read_provenance(page[0]).scope, times)
            given = {row["trace_id"] for row in found}
            for row in page:
                if row["trace_id"] not in given:
                    yield read_row(row)

    async def gap_rows(
        self, selection: Selection, columns: str = GAP_COLUMNS
    ) -> AsyncGenerator[Row, None]:
        """Of the same runs as `runs`. The columns must include `time_ns` and `trace_id`."""
        async for page in self._pages("sqa_runs", selection, columns, ROWS_PER_PAGE):
            for row in page:
                yield row

    async def latest(self, selection: Selection, limit: int = 1) -> list[StoredRun]:
        """The newest by event time, newest first."""
        where = _filter(selection)
        order = "ORDER BY event_time DESC, verified_at DESC"
        # The wide columns are read only for the rows that are kept.
        found: dict[str, Row] = {}
        for table in ["sqa_parked"] * await self._reads_parked(selection) + ["sqa_runs"]:
            chosen = self._from(table, where)
            rows = await self._database.select(
                f"SELECT {await self._columns(ALL_COLUMNS)} {chosen} AND (event_time, trace_id) IN"
                f" (SELECT event_time, trace_id {chosen} {order} LIMIT {limit:d})",
                where.parameters,
                where.external,
            )
            # A parked run that has a row may have been looked at since.
            ahead = {name for name, row in found.items() if row["pending"]}
            found |= {
                r["trace_id"]: r for r in rows if not (r["pending"] and r["trace_id"] in ahead)
            }
        newest = sorted(found.values(), key=itemgetter("time_ns", "verified_ns"), reverse=True)
        return [read_run(row) for row in newest[:limit]]

    async def count(self, selection: Selection) -> int:
        return int((await self.aggregate(selection, "SELECT count() AS n FROM $runs"))[0]["n"])

    async def aggregate(
        self, selection: Selection, sql: str, parameters: Mapping[str, object] | None = None
    ) -> list[dict[str, Any]]:
        """Runs `sql`, in which `$runs` is the selected runs and `{name:Type}` binds a parameter."""
        where = _filter(selection)
        columns = await self._columns(", ".join(READABLE))
        runs = f"SELECT {columns} {self._from('sqa_runs', where)}"
        if await self._reads_parked(selection):
            table, same = self._database.table, _filter(replace(selection, outcomes=None)).sql
            # The inner test keeps the set as small as the parked work.
            runs += (
                f" UNION ALL SELECT {columns} {self._from('sqa_parked', where)}"
                f" AND sipHash64(trace_id) NOT IN (SELECT sipHash64(trace_id) AS id"
                f" FROM {table('sqa_runs')} WHERE {same} AND id IN"
                f" (SELECT sipHash64(trace_id) FROM {table('sqa_parked')} WHERE {same}))"
            )
        bound = {**(parameters or {}), **where.parameters}
        return await self._database.select(sql.replace("$runs", f"({runs})"), bound, where.external)

    def _from(self, table: str, where: _Filter) -> str:
        waits = " AND NOT done" * (table == "sqa_parked")
        return f"FROM {self._database.table(table)} FINAL WHERE {where.sql}{waits}"

    async def _has_parked_work(self) -> bool:
        """Reading migrates nothing, so the store may be an earlier version's."""
        if not self._can_park:
            found = await self._database.query(
                "SELECT 1 FROM system.tables WHERE database = {db:String} AND name = 'sqa_parked'",
                {"db": self._database.name},
            )
            self._can_park = bool(found.rows)
        return self._can_park

    async def _reads_parked(self, selection: Selection) -> bool:
        has_row = selection.with_gaps or selection.falsified is not None
        return selection.waiting and not has_row and await self._has_parked_work()

    async def _columns(self, columns: str) -> str:
        if await self._has_parked_work():
            return columns
        return columns.replace("pending", "emptyArrayString() AS pending")

    async def _pages(
        self, table: str, selection: Selection, columns: str, size: int
    ) -> AsyncGenerator[list[dict[str, Any]], None]:
        # Within one scope a page follows the table's order, so the server sorts nothing.
        columns = await self._columns(columns)
        for scope in await self._scopes(table, selection):
            one = {name: scope[name] for name in SCOPE if name != "mode"}
            where = _filter(replace(selection, modes=(scope["mode"],), **one))
            after: dict[str, object] = {"after_ns": -1, "after_id": ""}
            while True:
                found = await self._database.query(
                    f"SELECT {columns} {self._from(table, where)}"
                    f" AND event_time >= {_instant('after_ns')}"
                    f" AND (event_time > {_instant('after_ns')} OR trace_id > {{after_id:String}})"
                    f" ORDER BY {', '.join(SCOPE)}, event_time, trace_id LIMIT {size:d}",
                    where.parameters | after,
                    {"max_block_size": size},  # or each page reads 65,000 rows ahead in every part
                    where.external,
                )
                if page := found.records():
                    yield page
                if len(page) < size:
                    break
                after = {"after_ns": page[-1]["time_ns"], "after_id": page[-1]["trace_id"]}

    async def _scopes(self, table: str, selection: Selection) -> list[Row]:
        where, names = _filter(selection), ", ".join(SCOPE)
        return list(
            await self._database.select(
                f"SELECT DISTINCT {names} FROM {self._database.table(table)}"
                f" WHERE {where.sql} ORDER BY {names}",
                where.parameters,
                where.external,
            )
        )
