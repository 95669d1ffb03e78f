"""The analytics mirror, on a ClickHouse server or embedded."""

import asyncio
import re
from collections.abc import Sequence

from clickhouse_connect.driver import Client

from sqa_tail.simulator.sinks import Sink, to_json
from sqa_tail.simulator.writes import MirrorRow

# Rows sort by time, which a poller needs. Activation ids and arrival times rise with it, so their
# minmax indexes prune as well as the sort key does.
_TABLE = """
CREATE TABLE IF NOT EXISTS {table} (
    domainId String,
    activationId String,
    activatedAt DateTime64(3, 'UTC'),
    domain String,
    status LowCardinality(String),
    reason LowCardinality(Nullable(String)),
    mergedInto Nullable(String),
    httpStatus UInt16,
    cdn LowCardinality(String),
    cohort LowCardinality(String),
    levers Array(LowCardinality(String)),
    robotsFetched Bool,
    revision LowCardinality(String),
    insertedAt DateTime64(3, 'UTC') DEFAULT now64(3),
    INDEX by_activation activationId TYPE minmax GRANULARITY 1,
    INDEX by_arrival insertedAt TYPE minmax GRANULARITY 1
)
ENGINE = MergeTree
PARTITION BY toYYYYMM(activatedAt)
ORDER BY (activatedAt, activationId)
"""


class ClickHouseMirror(Sink[MirrorRow]):
    """`<database>.domains_analytics`. The client stays the caller's, and is used from a thread."""

    def __init__(self, client: Client, database: str = "snappy") -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", database):
            raise ValueError(f"a database name takes letters, digits and _, unlike {database!r}")
        self._client = client
        self._database = database
        self._table = f"{database}.domains_analytics"

    async def open(self) -> None:
        database = f"CREATE DATABASE IF NOT EXISTS {self._database}"
        for statement in (database, _TABLE.format(table=self._table)):
            await asyncio.to_thread(self._client.command, statement)

    async def write(self, writes: Sequence[MirrorRow]) -> None:
        await asyncio.to_thread(
            self._client.raw_insert,
            self._table,
            insert_block="\n".join(to_json(write.fields) for write in writes).encode(),
            settings={"async_insert": 0, "date_time_input_format": "best_effort"},
            fmt="JSONEachRow",
        )
