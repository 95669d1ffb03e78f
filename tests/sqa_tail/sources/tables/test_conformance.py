"""What every kind of table does alike, on the real servers."""

import asyncio
import json
import random
import time
from itertools import count
from uuid import UUID

import pytest

from sqa_tail.sources.base import SourceError, Window
from sqa_tail.sources.file.settings import FileSettings
from sqa_tail.sources.file.source import FileSource
from sqa_tail.sources.shared import Shared
from sqa_tail.sources.tables import cursor
from tests.kit.tables import Follower, TableCursors
from verifiers.model.memory import Memory
from verifiers.model.times import NS

NOON = 1_714_996_800
TIMELESS = {"time": None}


def fetches(follower):
    """The pages that the source gets from now on."""
    table, pages = follower.source.table, []
    read = table.rows

    async def recording(*args):
        pages.append(await read(*args))
        return pages[-1]

    table.rows = recording
    return pages


def later_than(event, changes):
    history = changes.history
    own = history.anchor(changes.place(event), event)
    found = history.between(own.stream, own.id, 2**62, 9, newest=False)
    return [(c.event.data["n"], c.event.meta["op"]) for c in found if history.is_later(c, own)]


async def test_the_same_events_are_picked_as_from_a_file(store, tmp_path):
    r = random.Random(1)
    rows = [
        {
            "id": "".join(r.choices("ab09 '\"\\/$%é🙂", k=9)),
            "n": r.randint(-(2**63), 2**63 - 1),
            "uuid": str(UUID(int=r.getrandbits(128))),
            "at": NOON + r.randrange(3600),
            "note": r.choice(["gold", "tin", "tin", "tin"]),
        }
        for _ in range(80)
    ]
    store.insert(*rows)
    (path := tmp_path / "orders.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for key, sample in [
        *((key, {}) for key in ("id", "n", "uuid", ["id", "uuid", "n"])),
        ("id", {"rotate": "7m", "always": {"note": "gold"}}),
    ]:
        store.cursors.texts.clear()
        table = store.follower({"key": key}, {"rate": 0.3} | sample, start="2024-05-06T00:00:00Z")
        pages = fetches(table)
        file = Follower(FileSource(FileSettings(path=path), table.context), None, TableCursors())
        picked = [
            sorted([(e.key, e.identity, e.extra) for e in (await each.drain()).events])
            for each in (table, file)
        ]
        assert picked[0] == picked[1] and 0 < len(picked[0]) < 60, key
        assert sum("price" in row.data for page in pages for row in page) == len(picked[0])
        some = frozenset(table.keys[:5])
        found = await store.follower({"key": key}).scanned(keys=some | {"x' OR 1=1 --", "1/2/3"})
        assert {event.key for event in found} == some


async def test_a_row_in_the_overlap_is_read_once_and_a_later_one_is_counted(store, monkeypatch):
    monkeypatch.setattr(cursor, "AUDIT_EVERY", 0)
    now = time.time()
    store.insert(*({"id": f"k{n:02}", "at": now} for n in range(25)))
    tail = store.follower(start="30m", overlap="5m", page_size=10).start()
    await tail.polled()
    store.insert({"id": "a", "at": now}, {"id": "late", "at": now - 20})
    store.update("k00", note="another column")
    await tail.polled()
    assert tail.keys == ["a", *(f"k{n:02}" for n in range(25)), "late"]
    assert tail.counts["seen"] == 27

    store.cursors.texts.clear()
    tail = store.follower(start="30m", overlap="100ms").start()
    await tail.polled()
    store.insert({"id": "lost", "at": now - 600})
    await tail.until(lambda: tail.counts["late"] == 1)
    assert "lost" not in tail.keys


async def test_a_restart_begins_at_the_oldest_pending_row(store):
    store.insert(*({"id": key, "at": NOON + n * 1.5} for n, key in enumerate("abc")))
    first = store.follower()
    first.withheld = {"b"}
    await first.drain()
    assert store.cursors.position == (NOON + 1.5) * NS
    assert (await store.follower().drain()).keys == ["b", "c"]
    assert (await store.follower().drain()).keys == []


async def test_with_no_time_a_changed_row_is_another_event_and_an_unchanged_one_is_not(store):
    began = time.time()
    store.insert(*({"id": key, "changed": began - 9, "price": "1.25"} for key in "abc"))
    tail = store.follower(TIMELESS, cursor="changed", start="1m").start()
    await tail.until(lambda: len(tail.keys) == 3)
    store.update("a", changed=began - 5)
    store.update("b", price="1.50")
    await tail.polled()
    assert tail.keys == ["a", "a", "b", "b", "c"]
    assert len({(event.key, event.identity) for event in tail.events}) == 5
    assert all(event.origin.start >= began - 0.001 for event in tail.events)
    await tail.end()
    restarted = await store.follower(TIMELESS, cursor="changed").drain()
    assert len(restarted.events) == 3
    assert {(e.key, e.identity) for e in restarted.events} < {
        (e.key, e.identity) for e in tail.events
    }
    swept = await store.follower(TIMELESS, cursor="changed").scanned(round(began - 7) * NS)
    assert [event.key for event in swept] == ["a"]


async def test_with_no_time_and_no_cursor_a_sweep_reads_every_row_and_the_tail_refuses(store):
    store.insert(*({"id": key} for key in "abcde"))
    tail = store.follower(TIMELESS, page_size=2)
    events = await tail.scanned(NOON * NS, (NOON + 1) * NS)
    assert sorted((e.key, e.time_ns) for e in events) == [(k, (NOON + 1) * NS - 1) for k in "abcde"]
    assert len(await tail.source.recent(3)) == 3
    with pytest.raises(SourceError, match=r"set source\.cursor"):
        await tail.drain()


async def test_a_scan_reads_its_window_and_says_what_no_window_holds(store):
    times = {"a": -0.001, "b": 0, "c": 1800, "d": 3600}
    store.insert(*({"id": key, "at": NOON + at} for key, at in times.items()), {"id": "never"})
    tail, hour = store.follower(sample={"rate": 1e-9}, page_size=1), (NOON * NS, (NOON + 3600) * NS)
    assert [event.key for event in await tail.scanned(*hour)] == ["b", "c"]
    assert await tail.scanned(*hour, frozenset()) == []
    (unread,) = await tail.source.unread(Window(*hour))
    assert (unread.reason, unread.count, "such as never" in unread.detail) == ("left_out", 1, True)
    assert await tail.source.unread(Window(*hour, frozenset("b"))) == []
    assert [event.key for event in await tail.source.recent(2)] == ["d", "c"]
    assert store.cursors.texts == {}


@pytest.mark.parametrize(("event", "column"), [({}, None), (TIMELESS, "at"), (TIMELESS, None)])
async def test_the_later_change_is_the_row_read_again(store, event, column):
    store.insert(*({"id": key, "at": NOON, "n": 1} for key in ("rewritten", "removed", "still")))
    tail = store.follower(event, cursor=column)
    events, changes = await tail.scanned(), tail.source.changes(tail.context.reader, None)
    store.update("rewritten", n=2)
    store.delete("removed")
    assert await changes.catch_up(events, thorough=True) is None
    found = {event.key: later_than(event, changes) for event in events}
    assert found == {"rewritten": [(2, None)], "removed": [(1, "d")], "still": []}
    if tail.source.table.overwrites:
        assert {e.key for e in events if changes.has_lost(e)} == {"rewritten", "removed"}
        store.update("rewritten", n=3)
        (newest,) = await tail.scanned(keys=frozenset(["rewritten"]))
        await changes.catch_up([newest], thorough=True)
        assert (later_than(newest, changes), changes.has_lost(newest)) == ([], False)
        (first,) = (each for each in events if each.key == "rewritten")
        assert later_than(first, changes) == [(2, None), (3, None)]
    await changes.close()


async def test_pages_are_bounded_in_bytes(store):
    small = ({"id": f"s{n}", "at": NOON} for n in range(300))
    store.insert(
        *small, *({"id": f"l{n}", "at": NOON + 1, "note": "x" * 200_000} for n in range(9))
    )
    tail = store.follower(context={"memory": Memory(32 * 2**20).account()})
    pages, budget = fetches(tail), tail.context.memory.page_bytes
    assert len(await tail.scanned()) == len((await tail.drain()).events) == 309
    sizes = [sum(len(row.data.get("note", "")) for row in page) for page in pages]
    assert budget - 200_000 <= max(sizes) <= budget + 200_000 < 9 * 200_000


async def test_a_few_late_rows_in_a_crowded_overlap_are_read_in_proportion(store, size):
    total, late, seconds = size((2000, 2, 2), at_scale=(1_000_000, 120, 300))
    if store.settings["kind"] in ("mongodb", "mysql") and total > 100_000:  # they sum more slowly
        total, late, seconds = 100_000, 12, 30
    now = int(time.time())
    for start in range(0, total, 50_000):
        numbers = range(start, min(total, start + 50_000))
        store.insert(*({"id": f"k{n}", "at": now - 1 - n % seconds} for n in numbers))
    # A store that cannot sample sums up every row, whatever the rate.
    sample = {"rate": 1 if store.source.table_kind.samples else 0.01}
    settings = {"start": "10m", "overlap": "9m59s", "poll_interval": size(0.05, at_scale=2)}
    tail = store.follower(sample=sample, **settings).start()
    await tail.until(lambda: tail.counts["seen"] == total)
    await tail.polled()
    pages, before = fetches(tail), len(tail.deliveries)
    keys = (key for n in count() if tail.context.sampler.by_hash(key := f"late{n}", 0))
    # One in each of the newest seconds, which a slow run does not see leave the overlap.
    store.insert(*({"id": next(keys), "at": now - 1 - n} for n in range(late)))
    await tail.until(lambda: sum(d.item.key[0] == "l" for d in tail.deliveries[before:]) == late)
    await tail.polled()
    print(f"read again: {sum(map(len, pages))}")
    assert sum(map(len, pages)) < total / 20


async def test_contracts_on_one_server_share_its_connection_and_rate_cap(store):
    store.insert({"id": "a", "at": NOON})
    context = {"shared": Shared()}
    one, other = (store.follower(context=context, max_rate=20).source.table for _ in "12")
    assert one.server is other.server
    began = time.monotonic()
    await asyncio.gather(*(table.describe() for table in (one, other) for _ in range(4)))
    assert time.monotonic() - began >= 7 / 20 - 0.1
    assert await one.server.horizon(600) is await other.server.horizon(600)
    await one.close()
    await other.describe()


async def test_preflight_warns_of_a_cursor_with_no_index(store):
    store.insert({"id": "a", "at": NOON, "changed": NOON})
    assert await store.follower().source.remarks() == []
    (remark,) = await store.follower(cursor="changed").source.remarks()
    assert (remark.outcome, "`changed` has no index" in remark.text) == ("warn", True)


async def test_each_mistake_is_named_before_a_cursor_is_saved(store):
    store.insert({"id": "a", "at": NOON, "changed": NOON, "n": 7})
    name = "collection" if "collection" in store.settings else "table"
    mistakes = [
        ({name: store.settings[name].replace("orders", "ordrs")}, "ordrs"),
        ({"cursor": "chnged"}, "did you mean `changed`"),
        ({"cursor": "n"}, "the cursor `n` holds"),
    ]
    if not store.follower().source.table.samples:
        mistakes.append(({"cursor": "note"}, "the cursor `note`"))
    for mistake, message in mistakes:
        with pytest.raises(SourceError, match=message):
            await store.follower(**mistake).drain()
    assert store.cursors.texts == {}
