"""One index at work: keeps its indexer going, stores what it reads, and knows what is covered."""

import asyncio
import contextvars
import math
import time
import uuid
from collections import Counter
from collections.abc import Collection
from contextlib import aclosing, closing, suppress

from msgspec.structs import replace

from sqa_tail.index.definition import Definition
from sqa_tail.index.host import BEHIND, Host
from sqa_tail.index.indexer import SPANS_KEPT, Indexer
from sqa_tail.index.inspection import of_a_component
from sqa_tail.index.spans import Coverage, OffsetSpan
from sqa_tail.index.storage import IndexEntry, LocalIndex, StoredIndex, witness
from sqa_tail.pipeline.writer import Lane
from sqa_tail.sources.base import wait_for_event
from sqa_tail.sources.kafka.diagnosis import KafkaReadError, explain
from sqa_tail.sources.kafka.topic import REQUEST_TIMEOUT, Topic
from verifiers.clients.errors import ComponentError, UnavailableError
from verifiers.clients.outage import OutageDetector
from verifiers.model.secrets import scrub

_ROUND = 1.0
_PATIENCE = 30.0  # of a look, with an index that does not get on
_DAY = 86_400.0
_STORE_TIMEOUT = 5.0  # after which a command does without the tail's index
_LOST = "the result store has lost the index, which is being built again"


class TopicIndex:
    """Works from its making until it is closed. Contracts that need the same one share it."""

    def __init__(self, definition: Definition, host: Host, lane: Lane | None) -> None:
        """With a `lane`, it is kept in the result store."""
        self.definition = definition
        self.contracts: Counter[str] = Counter()  # its users, whose replicas divide the partitions
        self.refused = False  # whether its problem will last until someone changes something
        self._host, self._lane, self._clock = host, lane, host.clock
        database = host.database if definition.can_be_stored else None
        self._stored = StoredIndex(database, definition.id) if database else None
        self._local = None if lane else LocalIndex()
        # A claim that ends unknown is tried for a day, and an open gap for a week.
        self._keep = definition.before + min(definition.horizon, 90 * _DAY)
        self._keep += 8 * _DAY if lane else _DAY
        self._id = uuid.uuid4().hex
        self._spans: dict[int, OffsetSpan] = {}
        self._in_store: list[OffsetSpan] = []  # as last loaded
        self._held_up: str | None = None
        self.coverage = self._cover()
        self._wanted = math.inf  # how far back it has been asked to reach
        self._began = self._clock()
        self._advanced = time.monotonic()
        self._asked, self._changed = asyncio.Event(), asyncio.Event()
        self._outage = OutageDetector(
            "a topic cannot be indexed", "the topic is indexed again", topic=definition.kafka.topic
        )
        self._task = asyncio.create_task(self._run(), context=contextvars.Context())

    @property
    def problem(self) -> str | None:
        writer = self._host.writer if self._lane else None
        if writer and writer.results.problem:
            return f"the result store: {writer.results.problem}"
        return self._outage.cause or self._held_up

    @property
    def lag(self) -> float:
        return max(0.0, self._clock() - (self.coverage.complete or self._began))

    def reaches(self, since: float) -> bool:
        """Whether all has been read, from that time on, that Kafka still has."""
        return bool(self.coverage.complete) and self.coverage.reach <= since

    async def prepare(self, since: float) -> None:
        """Waits until it reaches back that far and is about current, or stops getting on."""
        asked_at = self._clock()
        while not (self.reaches(since) and self.coverage.complete > asked_at - BEHIND):
            # Rounded, or events in falling order would each cost a read of their own.
            if (wanted := since - since % max(self.definition.before / 4, 1)) < self._wanted:
                self._wanted = wanted
                self._asked.set()
            if self._is_stuck():
                return
            await wait_for_event(self._changed, _ROUND)

    async def entries(self, keys: Collection[int], most: int) -> list[IndexEntry]:
        """Read `coverage` first: every entry that it speaks for is then found."""
        found = await self._local.entries(keys, most) if self._local else []
        if self._stored and self._in_store and keys:
            span = max(self._in_store, key=lambda span: span.expires)
            found += await self._stored.entries({*keys, span.id}, most)
            if witness(span) not in found:
                self._loaded([])
                raise UnavailableError(_LOST)
        return found

    async def close(self) -> None:
        self._task.cancel()
        try:
            await asyncio.wait([self._task])
        finally:
            if self._local:
                self._local.close()

    async def _run(self) -> None:
        host, kafka = self._host, self.definition.kafka
        topic = Topic.acquire(kafka, host)
        try:
            await self._first_load()
            while True:
                try:
                    await self._index(topic)
                except Exception as error:
                    failure = error if isinstance(error, ComponentError) else explain(error, kafka)
                    self.refused = isinstance(failure, KafkaReadError) and failure.permanent
                    self._outage.failed(scrub(of_a_component(failure), kafka.secrets()))
                    self._announce()
                await asyncio.sleep(_ROUND)
        finally:
            await host.shared.release(topic)

    async def _first_load(self) -> None:
        while self._lane and self.problem:  # the store is not migrated yet
            await asyncio.sleep(0.1)
        if self._stored and not self._lane:
            with suppress(ComponentError, TimeoutError):
                async with asyncio.timeout(_STORE_TIMEOUT):
                    spans = await self._stored.spans()
                self._loaded([s for s in spans if s.threshold >= self.definition.threshold])
        self._advanced = time.monotonic()

    async def _index(self, topic: Topic) -> None:
        if self._lane and self._stored:
            self._loaded(await self._stored.spans())
        with closing(self._host.memory.account()) as memory:
            read = await topic.opened()
            indexer = Indexer(self.definition, self._keep, self._id, read, memory, self._clock)
            async with aclosing(indexer):
                while True:
                    began = time.monotonic()
                    topic.check()
                    hurry = await self._round(indexer)
                    self._held_up = indexer.held_up(topic.ends)
                    if not hurry:
                        await wait_for_event(self._asked, began + _ROUND - time.monotonic())

    async def _round(self, indexer: Indexer) -> bool:
        """Returns whether more is waiting to be read."""
        self._asked.clear()
        resume = self._host.writer is not None
        async with asyncio.timeout(3 * REQUEST_TIMEOUT):
            await indexer.follow(self.coverage, self._owns, resume)
            await indexer.fill(self.coverage, self._wanted)
        new = [span for span in indexer.spans if not span.revision]
        await self._add(indexer, await indexer.read(0.1), new)
        spans = [replace(span) for span in await indexer.advance()]
        moved = any(s.id in self._spans and self._spans[s.id].end < s.end for s in spans)
        hurry = bool(new) or (moved and indexer.is_behind)
        await self._save(spans, hurry)
        if self.reaches(self._wanted):
            self._wanted = math.inf
        self.refused = False
        self._outage.recovered()
        return hurry

    async def _add(
        self, indexer: Indexer, entries: list[IndexEntry], new: list[OffsetSpan]
    ) -> None:
        now, writer = self._clock(), self._host.writer
        expires = now + self._keep * (1 + 1 / SPANS_KEPT) + 3600
        if self._local:
            self._local.add(entries, expires, now)
        elif self._lane and self._stored and writer:
            rows, at_once = [*map(witness, new), *entries], bool(new) or indexer.is_behind
            for entry in await self._stored.add(writer, self._lane, rows, expires, now=at_once):
                indexer.refused(entry)

    async def _save(self, spans: list[OffsetSpan], hurry: bool) -> None:
        if not (self._lane and self._stored and self._host.writer):
            self._take(spans)
            return
        await self._stored.save(self._host.writer, self._lane, spans, now=hurry)
        self._loaded(await self._stored.spans())  # other replicas and contracts add theirs
        if any(span.id not in self._spans for span in spans):
            raise UnavailableError(_LOST)

    def _loaded(self, spans: list[OffsetSpan]) -> None:
        for gone in {span.id for span in self._in_store} - {span.id for span in spans}:
            self._spans.pop(gone, None)
        self._in_store = spans
        self._take(spans)

    def _is_stuck(self) -> bool:
        failing = self.problem not in (None, self._held_up)  # other partitions may be getting on
        return failing or time.monotonic() > self._advanced + _PATIENCE

    def _take(self, spans: list[OffsetSpan]) -> None:
        now, was = self._clock(), self.coverage
        for span in spans:
            known = self._spans.get(span.id)
            if known is None or known.revision < span.revision:
                self._spans[span.id] = span
                # A partition that only keeps up does not help one that is stuck.
                catching_up = span.complete < now - BEHIND
                if catching_up and span.end > (known.end if known else span.start):
                    self._advanced = time.monotonic()
        self._spans = {name: span for name, span in self._spans.items() if span.expires > now}
        self.coverage = self._cover()
        if self.coverage.complete > was.complete and self.reaches(self._wanted):
            self._advanced = time.monotonic()
        self._announce()

    def _cover(self) -> Coverage:
        topic, threshold = self.definition.kafka.topic, self.definition.threshold
        return Coverage(topic, self._spans.values(), threshold, self._clock())

    def _owns(self, partition: int) -> bool:
        if not (self._lane and self._host.writer and self.contracts):
            return True
        replicas = self._host.writer.results.store.replicas
        return replicas.owns(min(self.contracts), f"{self.definition.id}/{partition}")

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
