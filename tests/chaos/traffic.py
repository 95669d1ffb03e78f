"""The simulator, with its announcements held back until a fault is ready for them.

Left alone it would fall silent whenever a store is down, and the outage would meet no events.
"""

import asyncio
import threading

import mmh3

from sqa_tail.simulator import FaultRule, Profile, Simulator, Stores
from sqa_tail.simulator.sinks import Sink
from sqa_tail.simulator.sinks.clickhouse import ClickHouseMirror
from sqa_tail.simulator.sinks.kafka import KafkaEvents
from sqa_tail.simulator.sinks.loki import LokiLogs
from sqa_tail.simulator.sinks.mongodb import MongoDocuments
from sqa_tail.simulator.sinks.s3 import S3Objects

NAME = "snappy"  # of the topic, the databases, the bucket and the tenant
PLANTED = 0.1
_PER_SECOND = 5000
_AT_ONCE = 1000


class _Held(Sink):
    def __init__(self, sink):
        self.sink, self.writes = sink, []

    async def open(self):
        await self.sink.open()

    async def write(self, writes):
        self.writes += writes

    async def close(self):
        await self.sink.close()


class Traffic:
    """Has a thread of its own, so that deletions and late effects go on landing during a fault."""

    def __init__(self, script, servers):
        self._script, self._servers = script, servers
        self._announcer = "events" if script.source == "kafka" else "mirror"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._call(self._open())
        return self

    def __exit__(self, *error):
        try:
            self._call(self._simulator.__aexit__(*error))
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    @property
    def count(self):
        return len(self._simulator.truth.announced)

    @property
    def sampled(self):
        """The truth about each event that must get a run."""
        kafka = self._script.source == "kafka"
        return [
            e for e in self._simulator.truth.announced if e.has_effects and (kafka or e.mirrored)
        ]

    def prepare(self, count):
        """Writes the effects of more activations. Every store must be up."""
        self._call(self._simulator.live(_PER_SECOND, count, only=self._in_sample))

    def announce(self, share=1.0):
        """Lets that share of the prepared events into the source."""
        held = self._held.writes
        count = round(len(held) * share)
        writes, held[:count] = held[:count], []
        stores = Stores(**{self._announcer: self._held.sink})
        for start in range(0, count, _AT_ONCE):
            self._call(stores.write(writes[start : start + _AT_ONCE]))

    def _in_sample(self, key):
        # Written out again, so that a fault in the product's sampler would show.
        return mmh3.hash(key, 0, signed=False) < int(self._script.rate * 2**32)

    async def _open(self):
        servers, s3 = self._servers, self._servers["s3"]
        sinks = {
            "documents": MongoDocuments(servers["mongodb"].url, NAME),
            "objects": S3Objects(s3.url, NAME, access_key=s3.access_key, secret_key=s3.secret_key),
            "logs": LokiLogs(servers["loki"].url, NAME),
            "mirror": ClickHouseMirror(servers["clickhouse"].client(), NAME),
        }
        if "kafka" in servers:
            sinks["events"] = KafkaEvents(servers["kafka"].bootstrap, NAME, partitions=4)
        self._held = sinks[self._announcer] = _Held(sinks[self._announcer])
        script = self._script
        profile = Profile(seed=script.seed, deadline=script.deadline, faults=[FaultRule(PLANTED)])
        self._simulator = await Simulator(Stores(**sinks), profile).__aenter__()

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
