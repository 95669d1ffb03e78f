"""Follows a table source in place of the tail."""

import asyncio
import json
import time
from collections import Counter

from sqa_tail.sources.base import SourceContext, Window
from sqa_tail.sources.budget.governor import Governor
from sqa_tail.sources.sampling import Sampler, SampleSettings
from tests.kit.cursors import MemoryCursors
from tests.kit.waiting import until
from verifiers.contract.load import compile_contract
from verifiers.engine.reader import EventReader
from verifiers.model.events import Event
from verifiers.model.identity import RunScope
from verifiers.model.times import parse_time
from verifiers.model.yamlfile import parse_document

CONTRACT = """
format: 1
sut: shop
scenario: checkout
version: 1.0.0
event: {event}
within: 1s
observe:
  order: {{from: mongodb, collection: orders, match: {{_id: event.id}}, one: true}}
claims:
  - {{id: C1, text: An order MUST be stored., falsifier: No order., expect: order != null}}
"""


class TableCursors(MemoryCursors):
    @property
    def position(self):
        return parse_time(json.loads(self.texts["prod/shop/checkout"])["position"])


class Follower:
    """Stands where the tail does: intake and tally. It stores all but the `withheld` keys."""

    def __init__(self, source, context, cursors):
        self.source, self.context, self.cursors = source, context, cursors
        self.deliveries, self.counts, self.withheld = [], Counter(), set()
        self.stop, self.full, self.task = asyncio.Event(), False, None

    @property
    def events(self):
        return [d.item for d in self.deliveries if isinstance(d.item, Event)]

    @property
    def keys(self):
        return sorted(event.key for event in self.events)

    async def put(self, deliveries):
        assert len(deliveries) <= 1000
        if self.full:
            self.counts["blocked"] += 1
            await asyncio.Event().wait()
        self.deliveries += deliveries
        self.source.stored(
            [d for d in deliveries if getattr(d.item, "key", 0) not in self.withheld]
        )

    def seen(self, count):
        self.counts.update(seen=count, polls=1)

    def passed_over(self, reason, count=1):
        self.counts[reason] += count

    def lost(self, reason, count):
        self.counts[reason] += count

    def checkpointed(self, succeeded):
        self.counts["saved" if succeeded else "unsaved"] += 1

    def start(self, until_idle=False):
        follow = self.source.follow(self, self, self.cursors, self.stop, until_idle=until_idle)
        self.task = asyncio.create_task(follow)
        return self

    async def until(self, condition):
        await until(lambda: condition() or self.task.done())
        assert condition(), self.task.result()

    async def polled(self):
        """Waits for a poll that began after now to end."""
        polls = self.counts["polls"]
        await self.until(lambda: self.counts["polls"] >= polls + 3)

    async def scanned(self, since=0, until=2**62, keys=None):
        return [
            item async for batch in self.source.scan(Window(since, until, keys)) for item in batch
        ]

    async def drain(self):
        await self.start(until_idle=True).task
        await self.source.close()
        return self

    async def end(self):
        self.stop.set()
        if self.task and not self.task.done():
            await self.task
        await self.source.close()


def source_context(event=None, sample=None, **more):
    """`event` overrides `{key: id, time: at}`; None removes a key."""
    spec = {k: v for k, v in ({"key": "id", "time": "at"} | (event or {})).items() if v}
    contract = compile_contract(parse_document(CONTRACT.format(event=json.dumps(spec)), ""))
    settings = SampleSettings(**sample or {"rate": 1})
    if settings.budget:
        more["governor"] = Governor(settings.budget, Sampler(settings), time.time)
    return SourceContext(
        RunScope("prod", "shop", "checkout"),
        EventReader(contract, time.time),
        Sampler(settings),
        time.time,
        **more,
    )
