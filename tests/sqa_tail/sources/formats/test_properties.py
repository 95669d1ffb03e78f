"""Seeded records, well formed and damaged, against every format and way of sampling."""

import json
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqa_tail.sources.formats.feed import Record
from tests.kit.feeds import (
    AT,
    AT_MS,
    debezium,
    decimal,
    feed_of,
    framed,
    mongo_change,
    raw,
    read,
    reader_of,
    with_schema,
)
from verifiers.model.events import Event, PassedOver, Rejection
from verifiers.model.values import encode, normalise

FORMATS = ("json", "debezium", "mongo-change")
KEYS = ("id", "a.id", "[id, a.id]", "list.0.id", "ref.$id", "'é\"'")
SAMPLES = ({}, {"rotate": 7}, {"always": {"a.tier": ["gold", "", "19.99"], "at": AT}})
WRAPPERS = ("$oid", "$date", "$numberLong", "$numberDecimal", "$binary", "$timestamp", "$uuid")
MICROS = {"name": "io.debezium.time.MicroTimestamp"}


def options(format):
    return {"format": format} | ({} if format == "json" else {"ops": ["c", "u", "d"]})


def key(rng):
    n = rng.randrange(10**6)
    usual = [n, -n, float(n), n * 10**20, f"k{n}", f'é"\\{n}😀', f"{n:08}"[-4:]]
    usual += [{"$oid": f"{n:024X}"}, {"$numberLong": str(n)}, {"$numberDecimal": f"{n}.0"}]
    return rng.choice(usual) if rng.random() < 0.9 else oddity(rng)


def oddity(rng):
    odd = [None, True, "", 1.5, float("nan"), float("inf"), [], {}, "\ud83d", 10**30, "1e999999"]
    value = rng.choice([*odd, {"t": 10**30}, {"base64": 1, "subType": []}, "B88="])
    return {rng.choice(WRAPPERS): value} if rng.random() < 0.3 else value


def row(rng):
    ms = AT_MS - rng.randrange(60_000)
    fields = {
        "id": key(rng),
        "a": {"id": key(rng), "tier": rng.choice(["gold", "B88=", *["tin"] * 5, oddity(rng)])},
        "list": [{"id": key(rng)}],
        "ref": {"$ref": "orders", "$id": key(rng)},
        'é"': key(rng),
        "at": rng.choice([AT, ms, ms * 1000, {"$date": ms}]),
    }
    return fields | ({rng.choice(list(fields)): oddity(rng)} if rng.random() < 0.1 else {})


def record(rng, format):
    value = row(rng)
    if format != "json":
        before, after = (json.dumps(r) if rng.random() < 0.3 else r for r in (row(rng), value))
        if format == "debezium":
            value = debezium(rng.choice("ccuudrt"), after, before)
        else:
            op = rng.choice(["insert", "update", "replace", "delete", "drop"])
            value = mongo_change(op, after, fullDocumentBeforeChange=before)
        if rng.random() < 0.1:
            value[rng.choice([*value, "payload"])] = oddity(rng)
        if rng.random() < 0.5:
            nested = {"fields": [{"field": "tier", **decimal(2)}]}
            columns = {"id": decimal(0), "at": MICROS, "a": nested}
            value = with_schema(value, **dict(rng.sample(sorted(columns.items()), 2)))
            value |= rng.choice([{}] * 8 + [{"schema": oddity(rng)}, {"other": 1}])
    written = bytearray(raw(value) if rng.random() < 0.8 else framed(1, raw(value)))
    if rng.random() < 0.15:
        written[rng.randrange(len(written))] = rng.randrange(256)
    return bytes(written)


@pytest.mark.parametrize("sample", SAMPLES, ids=["hash", "rotate", "always"])
@pytest.mark.parametrize("format", FORMATS)
def test_no_event_is_unwanted_and_most_unsampled_records_are(format, sample):
    rng, seen = random.Random(f"{format}{sample}"), Counter()
    for path in KEYS:
        reader = reader_of(f"{{key: {path}, time: at}}")
        feed = feed_of(reader, {"rate": 0.3} | sample, **options(format))
        for _ in range(250):
            value = record(rng, format)
            item, wanted = read(feed, value), feed.wanted(value)
            assert wanted or not isinstance(item, Event), value
            assert not isinstance(item, Event) or feed.key_of(value) in (None, item.key), value
            assert bool(feed.sift([Record(value, "")])) == wanted, value
            assert_storable(item)
            seen[type(item), wanted] += 1
    assert seen[Event, True] > 100 and seen[Rejection, True] > 100
    assert seen[type(None), False] > seen[type(None), True]


def test_sifting_keeps_what_is_unusable_and_picks_odd_keys_as_reading_does():
    feed = feed_of(sample={"rate": 0.3}, max_event_bytes=200)
    unusable = [None, b"", b"{", b"[]", b'{"id": ""}', b'{"id": true}', b'{"id": 1.5}']
    unusable += [raw({"id": n, "more": "x" * 200}) for n in range(20)]
    records = [Record(value, "") for value in unusable]
    assert feed.sift(records) == records
    keys = [key for n in range(40) for key in (n, -n, float(n), f"é{n}", {"$numberLong": str(n)})]
    records = [Record(raw({"id": key, "at": "2026-01-31T09:00:00Z"}), "") for key in keys]
    picked = [record for record in records if read(feed, record.value)]
    assert feed.sift(records) == picked and 30 < len(picked) < 90


@pytest.mark.parametrize(
    "key", ["a", 7, -(2**63), 2**64, 7.0, {"$numberLong": "7"}, {"$oid": "ab" * 12}]
)
def test_a_change_s_key_is_told_as_reading_it_would(key):
    feed = feed_of(format="debezium")
    value = raw(debezium("c", {"id": key, "at": AT}))
    assert feed.key_of(value) == read(feed, value).key


def assert_storable(item):
    assert item is None or isinstance(item, Event | Rejection | PassedOver)
    assert encode(item)
    if isinstance(item, Event):
        assert (item.data, item.meta) == (normalise(item.data), normalise(item.meta))


FEEDS = [feed_of(**options(format)) for format in FORMATS]
PIECES = [
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b",",
    b'"op"',
    b'"c"',
    b'"after"',
    b'"payload"',
    b"\0\0\0\0\1",
]
ANY_BYTES = st.lists(st.sampled_from(PIECES) | st.binary(max_size=6)).map(b"".join)


@settings(max_examples=200)
@given(ANY_BYTES, ANY_BYTES)
def test_any_bytes_give_an_event_a_rejection_or_a_pass_over(value, key):
    for feed in FEEDS:
        item = read(feed, value, key=key, headers=[("h", key)])
        assert item is not None and feed.wanted(value, key)
        assert_storable(item)
