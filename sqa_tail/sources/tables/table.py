"""What a kind of store provides, so that one of its tables can be a source."""

import asyncio
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct, field

from sqa_tail.sources.base import SourceContext, SourceError
from sqa_tail.sources.sampling import Sampler
from sqa_tail.sources.tables.cursor import Buckets, Span
from sqa_tail.sources.tables.server import Server
from sqa_tail.sources.tables.settings import TableSettings
from verifiers.components.base import Remark
from verifiers.components.lag import Lag
from verifiers.components.matching import outermost
from verifiers.contract.spec import EventSpec
from verifiers.model.events import EARLIEST_NS, NO_META
from verifiers.model.outcomes import Outcome
from verifiers.model.times import NS
from verifiers.model.values import Value

S = TypeVar("S", bound=Server)
By = Literal["cursor", "time"]
Address = tuple[Any, ...]  # tells a row from all others, such as its primary key

# An epoch number's unit, told by its size as `parse_time` does: from, below, nanoseconds each.
EPOCHS = ((0, 10**11, NS), (10**11, 10**14, 10**6), (10**14, 10**17, 1000), (10**17, 2**63, 1))
_ONLY_ZERO = Span(0, 1)
_REPLICA_WAIT = 10.0  # beyond the time for which an idle replica cannot tell that it is current


class Layout(NamedTuple):
    """The names of the fields that the store can select a span of time by, if it has them."""

    cursor: str | None
    time: str | None  # the contract's `event.time`, or else the cursor
    columns: object = None  # unequal once the table has been altered
    dated: bool = False  # the cursor holds only a date


class SourceRow(Struct, frozen=True, gc=False):
    position: int  # in the order that was asked for
    address: Address
    cursor: int  # 0 if it has none
    fingerprint: int  # equal for two rows only if they are one event; below 2**64
    size: int  # bytes, roughly
    data: dict[str, Value]
    too_deep: str | None = None  # a column that is null in `data` for that reason
    meta: Mapping[str, Value] = field(default_factory=lambda: NO_META)


class WalkOrder(NamedTuple):
    """How a whole table is read."""

    key: tuple[str, ...]  # the columns that it is in the order of
    rows: int | None  # roughly
    remarks: Sequence[Remark] = ()


class Groups(NamedTuple):
    """Numbers a row `max(position // width, lowest) * cells + fingerprint % cells`."""

    width: int
    lowest: int = 0
    cells: int = 1


@dataclass(frozen=True)
class RowQuery:
    """Rows in the order of their positions, then of their addresses."""

    by: By | None = None  # what a position is. With none all are 0, and the order is by address
    span: Span = _ONLY_ZERO  # of positions
    keys: Collection[str] | None = None  # rows of other keys may come too
    addresses: Sequence[Address] | None = None
    among: tuple[Groups, Collection[int]] | None = None
    # Rows whose time is not in the first span, unless they have a cursor within it and outside
    # the second.
    unplaced: tuple[Span, Span] | None = None
    # A store that `samples` gives the sampled rows. Another gives all rows, with only the fields
    # that `sampling_fields` names.
    sampled: bool = False
    after: SourceRow | None = None
    through: Address | None = None  # the last that may come; only in SQL, and with no `by`
    descending: bool = False  # never with `after`


class SourceTable(ABC, Generic[S]):
    """Call `describe` first. Calls raise ComponentError. The constructor does not connect."""

    samples = False  # the server can compute the sampling hash
    overwrites = True  # an update leaves no trace of the row as it was

    def __init__(self, kind: type[S], settings: TableSettings, context: SourceContext) -> None:
        self.settings, self.context, self.spec = settings, context, context.reader.spec
        self.sampler = context.sampler  # of queries that are `sampled`
        self.row_bytes = 0  # in the latest page of whole rows
        # Of all reads since `forget_lag`: the stalest, and the time that it is complete to.
        self.lag: Lag | None = None
        self.complete_to = math.inf
        self._kind = kind
        self._server: S | None = None

    @abstractmethod
    async def describe(self) -> Layout:
        """Raises SourceError if the table does not fit the contract, the settings or the sample."""

    @abstractmethod
    async def sums(self, query: RowQuery, groups: Groups) -> Buckets:
        """Counts the rows by group. Only if `query.sampled` are checksums needed."""

    @abstractmethod
    async def rows(self, query: RowQuery, limit: int, max_bytes: int) -> list[SourceRow]:
        """The first `limit`, or fewer up to the one with which their sizes reach `max_bytes`."""

    @abstractmethod
    async def remarks(self) -> list[Remark]:
        """For preflight."""

    @abstractmethod
    async def order_by_key(self) -> WalkOrder:
        """Until the next `describe`, addresses are unique and no update of other fields moves them.

        Raises SourceError if the table has no such key.
        """

    def address_text(self, address: Address) -> str:
        return json.dumps(address)

    def address_from(self, text: str) -> Address:
        return tuple(json.loads(text))

    async def kept_since(self) -> int | None:
        """Rows before this may have been deleted by a TTL. None if none is known to."""
        return None

    @property
    def server(self) -> S:
        if self._server is None:
            own, clock = self.settings, self.context.clock
            key = (self._kind, own.url, own.tls, own.timeout, own.max_rate, own.concurrency)
            self._server = self.context.shared.acquire(key, lambda: self._kind(own, clock))
        return self._server

    async def close(self) -> None:
        server, self._server = self._server, None
        if server:
            await self.context.shared.release(server)

    def narrow(self, sampler: Sampler) -> None:
        """To the same sample at another rate."""
        self.sampler = sampler

    def sampling_fields(self) -> list[str]:
        reader, sampler = self.context.reader, self.context.sampler
        timed = [reader.time_path] if reader.time_path and sampler.period_ns else []
        names = (".".join(path) for path in (*reader.key_paths, *timed, *sampler.always))
        return outermost(names)

    def past_times(self) -> Span:
        """A field that holds times has a value in this span, whatever its clock or zone."""
        return Span(EARLIEST_NS, round(self.context.clock() + 86_400) * NS)

    def note_lag(self, asked_at: float, lag: Lag | None) -> None:
        """After each read of a server that may be a replica."""
        waits = getattr(self.settings, "replica_lag", None) == "wait"
        if lag and waits and asked_at - lag.seconds < self.complete_to:
            self.lag, self.complete_to = lag, asked_at - lag.seconds

    def forget_lag(self) -> None:
        self.lag, self.complete_to = None, math.inf

    async def read_current(self, read: Callable[[], Awaitable[object]], moment: float) -> None:
        """Repeats `read` for a while, until its answers are complete to that moment."""
        began, pause = self.context.clock(), 0.05
        while True:
            self.forget_lag()
            await read()
            if self.lag is None or self.complete_to >= moment:
                return
            if self.context.clock() - began > self.lag.margin + _REPLICA_WAIT:
                return
            await asyncio.sleep(pause := min(2 * pause, 2.0))


def tested_by_where(spec: EventSpec, names: Iterable[str]) -> list[str]:
    """The columns that `where` may read."""
    words = set(re.findall(r"\w+", spec.where or ""))
    return [name for name in names if set(re.findall(r"\w+", name)) <= words]


def key_parts(keys: Iterable[str], count: int) -> list[set[str]]:
    """For each field of a key, the texts that it may have. A part may itself hold a slash."""
    parts: list[set[str]] = [set() for _ in range(count)]
    for key in keys:
        pieces = key.split("/")
        spare = len(pieces) - count
        for at, texts in enumerate(parts if spare >= 0 else ()):
            for first in range(at, at + spare + 1) if at else [0]:
                ends = range(first + 1, at + spare + 2) if at < count - 1 else [len(pieces)]
                texts.update("/".join(pieces[first:end]) for end in ends)
    return parts


def not_a_time(cursor: str, what: str) -> SourceError:
    return SourceError(
        f"the cursor `{cursor}` {what}; set source.cursor to a field with the time of each "
        "row's arrival or last change"
    )


def no_unique_key(table: str, remedy: str) -> SourceError:
    return SourceError(f"{table} has no unique key to read all its rows by: {remedy}")


def unindexed(cursor: str, table: str, remedy: str) -> Remark:
    text = f"the cursor `{cursor}` has no index, so every poll reads all of {table}: {remedy}"
    return Remark(Outcome.WARN, text)
