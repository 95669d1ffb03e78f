"""A tail beside millions of parked claims: its memory, its polls, and whether it is on time."""

import itertools
import json
import re
import statistics
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime

from benchmarks.daemon import Folder
from benchmarks.report import goal, table
from tests.kit.waiting import wait_for
from tests.servers.base import unique_name

CONTRACT = """\
sut: shop
scenario: checkout
event: {key: id, time: at}
observe:
  account: {from: mongodb, collection: accounts, match: {_id: event.account}, one: true}
  login: {from: mongodb, collection: accounts, match: {_id: event.login}, one: true}
claims:
  - {id: opened, text: It MUST have a login., expect: login != null, within: 5s}
  - {id: kept, text: It MUST be kept., expect: account != null, holds_until: 30d,
     when: event.kind == 'lasting'}
  - {id: settled, text: It MUST settle., expect: account != null, after: 15s,
     when: event.kind == 'settling'}
"""
SIZES = (500_000, 5_000_000)
RATE = 200
_REAL = 1000  # parked by the tail itself; the rest are copies of these
_SETTLES_AFTER = 15
_DAY_MS = 86_400_000
_PATIENCE = 300


class Shop:
    def __init__(self, world):
        self.world, self.topic = world, world.kafka.create_topic(unique_name(), 4)
        name = unique_name()
        world.documents[name].accounts.insert_many({"_id": n} for n in range(100))
        world.cleanup.callback(world.documents.drop_database, name)
        self.folder = Folder(world, {"mongodb": {"url": f"{world.mongodb.url}/{name}"}}, 1)
        self.folder.write("accounts", self.topic, CONTRACT)
        world.cleanup.callback(world.sql.command, f"DROP DATABASE IF EXISTS {self.folder.name}")
        self.broken = False
        self._numbers = itertools.count()
        self._sql = world.clickhouse.client(send_receive_timeout=900)
        self._announced = 0

    def announce(self, count, kind="lasting"):
        at = datetime.now(UTC).isoformat()
        events = (
            {"id": f"{kind}-{n}", "at": at, "kind": kind, "account": n % 100}
            | {"login": -1 if self.broken else n % 100}
            for n in itertools.islice(self._numbers, count)
        )
        self.world.kafka.produce(self.topic, [json.dumps(event).encode() for event in events])
        self._announced += count

    @contextmanager
    def traffic(self):
        stop = threading.Event()

        def flow():
            began = time.monotonic()
            for tick in range(1, 4 * _PATIENCE):
                self.announce(RATE // 4)
                if stop.wait(began + tick / 4 - time.monotonic()):
                    return

        (thread := threading.Thread(target=flow)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def count(self, table, where):
        return self._sql.command(f"SELECT count() FROM {self.folder.name}.{table} WHERE {where}")

    def park(self):
        with self.folder.running() as tail:
            wait_for(tail.reads_all, timeout=_PATIENCE)
            self.announce(_REAL)
            wait_for(lambda: self.count("sqa_due FINAL", "NOT done") == _REAL, timeout=_PATIENCE)
            tail.stop()
        for name in ("parked", "due"):
            rows = f"SELECT * FROM {self.folder.name}.sqa_{name} FINAL WHERE NOT done"
            self._sql.command(f"CREATE TABLE {self.folder.name}.{name} ENGINE = Memory AS {rows}")

    def multiply(self, total):
        """The copies' events lie in the last 29 days, so none is due within a day."""
        back = f"toInt64(number * {29 * _DAY_MS // (max(SIZES) // _REAL)})"
        trace_id = "lower(hex(sipHash128(trace_id, number))) AS trace_id"
        moved = {
            "parked": f"event_time - toIntervalMillisecond({back}) AS event_time,"
            f" verified_at - toIntervalMillisecond({back}) AS verified_at,"
            " concat(event_key, '-', toString(number)) AS event_key,"
            f" mapApply((queue, at) -> (queue, at - {back}), wakes) AS wakes",
            "due": f"at_ms - {back} AS at_ms, due_ms - {back} AS due_ms,"
            f" time_ns - {back} * 1000000 AS time_ns",
        }
        for name, columns in moved.items():
            self._sql.command(
                f"INSERT INTO {self.folder.name}.sqa_{name} SELECT * EXCEPT number"
                f" REPLACE ({trace_id}, {columns})"
                f" FROM numbers(1, {total // _REAL - 1})"
                f" AS copies CROSS JOIN {self.folder.name}.{name} AS real"
            )
        # Real ones come over weeks. Merging them all at once would be counted as reading.
        quiet, merges = 0, "SELECT count() FROM system.merges"
        while quiet < 10:
            quiet = 0 if self._sql.command(merges) else quiet + 1
            time.sleep(0.5)

    def rows_read_a_second(self):
        """While nothing is due. The median leaves out a stray merge."""
        totals = []
        for _ in range(12):
            totals.append(self.world.clickhouse_events()["SelectedRows"])
            time.sleep(1)
        return statistics.median(b - a for a, b in itertools.pairwise(totals))

    def seconds_until_stored(self, began, count, where):
        since = f"event_time >= toDateTime({int(began)})"
        while self.count("sqa_runs FINAL", f"{since} AND {where}") < count:
            if time.time() > began + _PATIENCE:
                raise SystemExit(f"no run with {where} in {_PATIENCE} s")
            time.sleep(0.2)
        return time.time() - began

    def measure(self):
        with self.folder.running() as tail:
            wait_for(tail.reads_all, timeout=_PATIENCE)
            wait_for(lambda: not self.count("sqa_due FINAL", "queue = 'short' AND NOT done"))
            counted = r"(?m)^sqa_parked_claims\{.*\} [1-9]"  # which reads them all, once in a while
            wait_for(lambda: re.search(counted, tail.get("/metrics")) or time.sleep(1), timeout=120)
            read = self.rows_read_a_second()
            with self.traffic():
                began, before = time.time(), self._announced
                self.announce(RATE, "settling")
                due = self.seconds_until_stored(began, RATE, "claims['settled'] = 'pass'")
                self.broken = True
                gap = self.seconds_until_stored(time.time(), 1, "has(falsified, 'opened')")
                rate = (self._announced - before - RATE) / (time.time() - began)
            peak = tail.peak()
            tail.stop()
        return peak, read, due - _SETTLES_AFTER, gap, rate


def parked(world):
    found = []
    for size in SIZES:
        shop = Shop(world)  # a new one, or it would also look at the last one's open gaps
        shop.park()
        shop.multiply(world.scaled(size))
        found.append((shop.count("sqa_parked", "NOT done"), *shop.measure()))
    counts, peaks, reads, dues, gaps, rates = zip(*found, strict=True)
    level = peaks[1] < min(300, 1.05 * peaks[0])
    rows = [
        ("Events a second", *rates, ""),
        ("Peak MB", *peaks, goal("under 300, and within 5%", level)),
        ("Rows read a second, with nothing due", *reads, goal("2x", reads[1] <= 2 * reads[0])),
        _timed(f"From due until {RATE} claims are stored", dues),
        _timed("From a broken 5-second claim's event to its gap", gaps),
    ]
    header = ("Claims parked", *(f"{count:,}" for count in counts), "Goal")
    table("Beside parked work", header, rows)


def _timed(label, times):
    return label, *(f"{seconds:.1f} s" for seconds in times), goal("10 s", max(times) <= 10)
