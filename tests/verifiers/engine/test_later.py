"""Claims that may hold for a later change, on the virtual clock."""

import asyncio
import math

import pytest
from msgspec.structs import replace

from sqa_tail import Lagging
from tests.kit.engine import T0, Scripted, clock, contract_of, elapsed, virtually
from verifiers.clients.errors import UnavailableError
from verifiers.clients.settings import ComponentSettings
from verifiers.engine.gate import Gate
from verifiers.engine.later.changes import ChangeReader
from verifiers.engine.later.history import Place
from verifiers.engine.later.reader import LaterReader
from verifiers.engine.later.rule import LaterRule
from verifiers.engine.verifier import Verifier
from verifiers.model.events import NO_META
from verifiers.model.origin import Origin
from verifiers.model.times import NS
from verifiers.model.values import encode

HEAD = "sut: shop\nscenario: copy\nevent: {key: id, time: at%s}\nwithin: 30s\n"


def contract(claim="copy: {in: row, ignore: at}", match="id: event.id", event="", more=""):
    return contract_of(
        f"""
        observe:
          row: {{from: db, collection: orders, match: {{{match}}}, one: true}}
        claims:
          - {{id: C, text: It MUST be copied., {claim}}}
        {more}
        """,
        HEAD % event,
    )


def superseding(claim, event="", **options):
    return contract(claim, event=", supersede: true" + event, **options)


COPY = contract()


def change(total, at=0.0, *, arrives=None, op="u", unchanged=(), **fields):
    data = {"id": "k", "at": T0 + at} | ({} if op == "d" else {"total": total}) | fields
    meta = {**NO_META, "op": op, "unchanged": list(unchanged)}
    return at if arrives is None else arrives, data, meta


def row(total, **fields):
    return {"id": "k", "total": total} | fields


class Log(ChangeReader):
    """One partition, whose changes can be read once they have arrived."""

    def __init__(self, contract, changes, down=(0, 0)):
        reader = LaterReader(contract, lambda: math.inf)
        super().__init__(reader, read_in_order=True)
        self.arrivals = [arrives for arrives, *_ in changes]
        self.events = [reader.read(d, meta, f"log:{n}") for n, (_, d, meta) in enumerate(changes)]
        self.down, self.read_to = down, 0

    def place(self, event):
        return Place(0, int(event.position[4:]))

    async def read(self, events, *, thorough):
        if self.down[0] <= elapsed() < self.down[1]:
            raise UnavailableError("no broker answers")
        while self.read_to < len(self.events) and self.arrivals[self.read_to] <= elapsed():
            self.history.add([(Place(0, self.read_to), self.events[self.read_to])])
            self.read_to += 1


def verify(contract, changes, stored, *, which=(0,), start=0.0, at_once=10_000, origin=None, **log):
    """`stored` is the row, or gives it from the time and the lookup's arguments."""
    source = Log(contract, changes, **log)
    driver = Scripted(lambda _, args, now: stored(now, *args) if callable(stored) else stored)
    room = asyncio.Semaphore(at_once)

    async def one(verifier, number):
        await asyncio.sleep(max(0, source.arrivals[number] - elapsed()))
        async with room:
            event = source.events[number]
            return await verifier.verify(str(number), replace(event, origin=origin or event.origin))

    async def main():
        await asyncio.sleep(start)
        gates = {"db": Gate("db", driver, ComponentSettings(), clock)}
        async with Verifier(contract, gates, clock, changes=source).running() as verifier:
            runs = await asyncio.gather(*(one(verifier, number) for number in which))
        await source.close()
        return runs

    return virtually(main())


def claim_of(*args, **options):
    return verify(*args, **options)[0].claims[0]


def test_a_claim_passes_on_its_first_look_if_it_holds_for_a_later_change():
    claim = claim_of(COPY, [change(1), change(2), change(3)], row(2))
    assert (claim.outcome, claim.looks, claim.excused) == ("pass", 1, False)
    assert claim.reason == "held for the later change at log:1"
    assert claim.later.decided and claim.later.changes[0].event["total"] == 2


@pytest.mark.parametrize(("paused_at", "outcome"), [(1, "unknown"), (11, "pass")])
def test_a_replica_from_before_a_later_delete_does_not_show_it(paused_at, outcome):
    changes = [change(1), change(None, 10, op="d")]
    claim = claim_of(COPY, changes, lambda now, _: Lagging(None, now - paused_at), start=20)
    assert claim.outcome == outcome


@pytest.mark.parametrize(("lag", "outcome"), [(1000, "unknown"), (1, "fail")])
def test_what_a_later_change_looks_up_for_itself_must_be_current_too(lag, outcome):
    def stored(now, total):
        return Lagging(None, lag if total == 2 else 0)

    by_total = contract(match="total: event.total")
    assert claim_of(by_total, [change(1), change(2)], stored).outcome == outcome


def test_a_copy_of_an_earlier_change_is_stale():
    runs = verify(COPY, [change(1), change(2), change(3)], row(1), which=range(3))
    assert [run.outcome for run in runs] == ["pass", "fail", "fail"]
    assert runs[1].gaps[0].observed == (
        "row.total = 1, not 2; it holds for no later change, up to log:2"
    )
    assert runs[2].gaps[0].observed == "row.total = 1, not 3"
    assert runs[1].verified_at >= T0 + 30


def test_the_order_is_the_logs_and_not_the_clocks():
    changes = [change(1, at=5, arrives=0), change(2, at=-60, arrives=0)]
    assert [r.outcome for r in verify(COPY, changes, row(2), which=(0, 1))] == ["pass", "pass"]
    assert [r.outcome for r in verify(COPY, changes, row(1), which=(0, 1))] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("log", "own"),
    [
        ([(1, -2), (2, -1), (1, -2)], 1),
        ([(1, 0), (2, -1), (1, 0)], 1),  # whatever its clock says
        ([(2, -1), (1, -2), (2, -1)], 0),  # its first delivery is out of sight
        ([(1, -2), (2, -1), (1, -2), (2, -1)], 3),
    ],
)
def test_a_redelivered_earlier_change_is_not_later(log, own):
    changes = [change(total, at, arrives=0) for total, at in log]
    assert claim_of(COPY, changes, row(1), which=[own]).outcome == "fail"


def test_a_row_that_returns_to_an_earlier_value_has_changed_again():
    changes = [change(1, -2), change(2, -1), change(1, 0)]
    assert claim_of(COPY, changes, row(1), which=[1]).outcome == "pass"


def test_another_table_on_the_topic_has_keys_of_its_own():
    changes = [change(1), change(2), change(None, op="d")]
    for (*_, meta), source in zip(changes, ({"table": "a"}, {"table": "b"}, None), strict=True):
        meta["source"] = source
    assert claim_of(COPY, changes, row(2)).outcome == "fail"
    assert claim_of(COPY, changes, None).outcome == "pass"


def test_keys_that_are_written_alike_do_not_stand_for_each_other():
    head = HEAD.replace("key: id", "key: [id, part]") % ""
    both = contract_of(
        """
        observe: {row: {from: db, collection: orders, match: {id: event.id}, one: true}}
        claims: [{id: C, text: It MUST., copy: {in: row, fields: total}}]
        """,
        head,
    )
    changes = [change(1, id="a/b", part="c"), change(2, id="a", part="b/c")]
    assert claim_of(both, changes, row(2)).outcome == "fail"


@pytest.mark.parametrize("terms", [COPY, superseding("expect: row.total == event.total")])
def test_a_later_delete_holds_only_if_the_copy_is_gone(terms):
    changes = [change(1), change(None, op="d")]
    assert claim_of(terms, changes, None).outcome == "pass"
    assert claim_of(terms, changes, row(7)).outcome == "fail"


def test_a_copy_that_is_always_ahead_of_the_source_passes_on_an_earlier_look():
    changes = [change(n, at=n / 10, arrives=n / 10 + 3) for n in range(600)]
    claim = claim_of(COPY, changes, lambda now, _: row(int(now * 10)))
    assert claim.outcome == "pass" and claim.at < T0 + 15 and not claim.late


def test_a_later_change_that_left_a_field_out_does_not_hide_a_wrong_value_of_it():
    changes = [change(1, body="right"), change(2, unchanged=["body"])]
    runs = verify(COPY, changes, row(2, body="wrong"), which=(0, 1))
    assert [run.outcome for run in runs] == ["fail", "pass"]
    assert runs[0].gaps[0].observed.startswith('row.body = "wrong", not "right" as at log:1, the')
    assert claim_of(COPY, changes, row(2, body="right")).outcome == "pass"


@pytest.mark.parametrize(
    "terms", [COPY, superseding("expect: 'row.total == event.total && row.body == event.body'")]
)
def test_a_left_out_field_has_the_value_of_the_last_change_that_carried_it(terms):
    changes = [change(1, body="a"), change(2, body="b")]
    changes += [change(n, unchanged=["body"]) for n in (3, 4)]
    assert claim_of(terms, changes, row(4, body="b")).outcome == "pass"
    assert claim_of(terms, changes, row(4, body="a")).outcome == "fail"


def test_a_later_change_whose_lookup_differs_gets_its_own_answer():
    by_shelf = superseding("expect: row.total == event.total", match="shelf: event.shelf")
    changes = [change(1, shelf="a"), change(2, shelf="b")]
    moved = verify(by_shelf, changes, lambda _, shelf: {"b": row(2)}.get(shelf))[0]
    assert moved.outcome == "pass" and moved.observations[0].query == {"shelf": "b"}
    left_behind = verify(by_shelf, changes, lambda _, shelf: {"a": row(2)}.get(shelf))[0]
    assert left_behind.outcome == "fail" and left_behind.observations[0].query == {"shelf": "a"}


def test_a_later_delete_is_looked_up_where_the_row_last_was():
    by_shelf = contract(match="shelf: event.shelf")
    changes = [change(1, shelf="a"), change(2, shelf="b"), change(None, op="d")]
    assert claim_of(by_shelf, changes, None).outcome == "pass"
    kept = claim_of(by_shelf, changes, lambda _, shelf: {"b": row(7, shelf="b")}.get(shelf))
    assert kept.outcome == "fail"


def test_when_picks_the_events_and_is_no_way_to_pass():
    paid = superseding("when: 'event.total == 1', expect: row.total == event.total")
    assert claim_of(paid, [change(1), change(2)], row(2)).outcome == "pass"
    assert claim_of(paid, [change(1), change(2)], row(0)).outcome == "fail"


def test_a_later_change_that_cannot_be_judged_is_an_error_unless_it_is_of_another_kind():
    claim = "expect: row.total == event.total"
    changes = [change(1, kind="order"), change("text", kind="note")]
    doubt = claim_of(superseding(claim), changes, row(0))
    assert doubt.outcome == "error" and doubt.reason.startswith("for the later change at log:1")
    orders = superseding(claim, event=", where: event.kind == 'order'")
    assert claim_of(orders, changes, row(0)).outcome == "fail"


def test_unless_excuses_only_what_holds_for_no_change():
    excusable = contract("copy: {in: row, ignore: at}, unless: 'true'")
    assert not claim_of(excusable, [change(1), change(2)], row(2)).excused
    assert claim_of(excusable, [change(1), change(2)], row(0)).excused


def test_landed_is_measured_from_the_change_that_it_held_for():
    timed = contract("copy: {in: row, ignore: at}, landed: row.synced")
    changes = [change(1), change(2, at=100)]
    claim = claim_of(timed, changes, row(2, synced=T0 + 102), start=200)
    assert (claim.outcome, claim.landed_after) == ("pass", 2)
    assert claim_of(timed, changes, row(2, synced=T0 + 150), start=200).outcome == "fail"
    assert claim_of(timed, [change(None, op="d")], None).outcome == "pass"


def test_holds_until_and_after_take_the_changes_up_to_their_own_look():
    changes = [change(1), change(2, at=1), change(3, at=50)]
    for timing in ("holds_until: 60s", "after: 60s"):
        terms = contract(f"copy: {{in: row, ignore: at}}, {timing}")
        moving = claim_of(terms, changes, lambda now, _: row(0 if now < 1 else 2 + (now > 50)))
        assert moving.outcome == "pass" and moving.at >= T0 + 60
        assert moving.later.changes[0].position == "log:2"
        lost = claim_of(terms, changes, lambda now, _: row(2 if 1 < now < 40 else 0))
        assert lost.outcome == "fail"


def test_a_claim_is_held_while_the_source_cannot_be_read_and_is_then_unknown():
    changes = [change(1), change(2)]
    assert claim_of(COPY, changes, row(2), down=(0, 45)).outcome == "pass"
    assert claim_of(COPY, changes, row(0), down=(0, 45)).at >= T0 + 45
    claim = claim_of(COPY, changes, row(0), down=(20, math.inf))
    assert claim.outcome == "unknown" and claim.at >= T0 + 80
    assert claim.reason == "later changes cannot be read: no broker answers"
    assert claim_of(COPY, changes, row(1), down=(0, math.inf)).outcome == "pass"


def test_changes_that_overfill_their_file_leave_the_claim_unknown(monkeypatch):
    monkeypatch.setattr("verifiers.engine.later.history.MAX_BYTES", 64 * 1024)
    claim = claim_of(COPY, [change(n, note="x" * 4000) for n in range(50)], row(-1))
    assert claim.outcome == "unknown"
    assert claim.reason.endswith("their temporary file: database or disk is full")


def test_redacted_fields_of_later_changes_are_not_stored():
    private = contract(more="redact: [event.card]")
    changes = [change(n, card=f"secret-{n}", note=f"paid by secret-{n}") for n in range(3)]
    for stored in (row(1, card="secret-1", note="paid by secret-1"), row(2, card="secret-x")):
        (run,) = verify(private, changes, stored)
        assert run.claims[0].later.changes and b"secret" not in encode(run)


def hot(count):
    return [change(n, at=n / 10, tick=n) for n in range(count)]


@pytest.mark.parametrize(
    ("stored", "outcome"),
    [
        (lambda n: row(n, tick=n), "pass"),
        (lambda n: row(-1, tick=n), "fail"),
        (lambda n: row(-1, tick=-1), "fail"),
    ],
    ids=["healthy", "wrong", "frozen"],
)
def test_a_hot_row_is_verified_while_writes_go_on(stored, outcome):
    lagging = lambda now, _: stored(int(now * 10) - 20)  # noqa: E731
    runs = verify(COPY, hot(450), lagging, which=range(0, 50, 10))
    assert {run.outcome for run in runs} == {outcome}
    assert all("row.total" in gap.observed for run in runs for gap in run.gaps)


@pytest.mark.parametrize("copier", ["current", "catching up", "wrong"])
def test_the_work_on_a_backlog_grows_with_its_length_and_no_faster(copier, monkeypatch):
    judge, judged = LaterRule.judge, []
    monkeypatch.setattr(LaterRule, "judge", lambda *args: judged.append(1) or judge(*args))
    start = 10_000

    def work(count):
        def stored(now, _):
            moving = min(count - 1, count // 2 + int((now - start) * 500))
            at = {"current": count - 1, "catching up": moving, "wrong": int(now)}[copier]
            return row(-1 if copier == "wrong" else at, tick=at)

        judged.clear()
        runs = verify(COPY, hot(count), stored, which=range(count), start=start, at_once=100)
        assert {run.outcome for run in runs} == {"fail" if copier == "wrong" else "pass"}
        return len(judged)

    assert work(1200) < 6 * work(300)


def plain(at, **fields):
    return at, {"id": "k", "at": T0 + at} | fields, NO_META


@pytest.mark.parametrize(
    ("later", "stored", "outcome"),
    [
        ([{"kind": "view"}], row(9, note="x"), "fail"),
        ([{"note": "y"}], row(9, note="y"), "fail"),
        ([{"total": 2}, {"note": "y"}], row(2, note="y"), "pass"),
        ([{"total": 2}], row(2, note=None), "pass"),
        ([{"total": 2}], row(2, note=""), "pass"),
        ([{"kind": "view", "by": "a"}, {"total": 2}], row(2, note="x", by="b"), "pass"),
    ],
)
def test_a_later_plain_event_does_not_hide_a_wrong_value_of_a_field_that_it_lacks(
    later, stored, outcome
):
    terms = contract("copy: {in: row, ignore: [at, kind]}", event=", where: '!has(event.kind)'")
    events = [plain(0, total=1, note="x"), *(plain(n + 1, **e) for n, e in enumerate(later))]
    assert claim_of(terms, events, stored).outcome == outcome


@pytest.mark.parametrize(("kind", "outcome"), [("view", "fail"), ("order", "error")])
def test_an_event_of_another_kind_need_not_have_what_is_looked_up(kind, outcome):
    where = ", where: event.kind == 'order'"
    terms = superseding("expect: row.total == event.total", where, match="sku: event.sku")
    events = [plain(0, kind="order", sku="a", total=1), plain(1, kind=kind)]
    assert claim_of(terms, events, row(9)).outcome == outcome


@pytest.mark.parametrize(("synced", "outcome"), [(123, "pass"), (170, "fail")])
def test_a_later_change_is_timed_by_the_same_slow_clock_as_the_event(synced, outcome):
    timed = contract("copy: {in: row, ignore: at}, landed: row.synced")
    changes = [change(1, arrives=120), change(2, at=1, arrives=121)]
    slow = Origin(round(T0 * NS), seen=T0 + 120, unseen=T0 + 119)
    claim = claim_of(timed, changes, row(2, synced=T0 + synced), start=125, origin=slow)
    assert claim.outcome == outcome


def test_a_redacted_value_that_a_fingerprint_happens_to_spell_does_not_spoil_it():
    private = contract(more="redact: [event.card]")
    (run,) = verify(private, [change(1, card="0000")], None)
    fingerprint = run.meta["fingerprint"]
    (run,) = verify(private, [change(1, card=fingerprint[:4])], None)
    assert run.meta["fingerprint"] == fingerprint


def test_a_search_whose_history_is_dropped_under_it_begins_again(monkeypatch):
    read = Log.read

    async def read_then_drop(log, events, *, thorough):
        def drop():
            log.history.forget(0, before=math.inf)
            log.read_to, log.rereads = 0, 1

        await read(log, events, thorough=thorough)
        if thorough and not log.rereads:
            asyncio.get_running_loop().call_soon(drop)

    monkeypatch.setattr(Log, "read", read_then_drop)
    changes = [change(total, total / 1000) for total in range(2000)]
    assert claim_of(COPY, changes, row(1000), start=100).outcome == "pass"


def test_a_few_mismatches_that_wait_for_the_source_keep_no_other_event_waiting(monkeypatch):
    async def slowly(self, events, *, thorough, read=Log.read):
        await asyncio.sleep(8)
        await read(self, events, thorough=thorough)

    monkeypatch.setattr("verifiers.engine.agenda.WAVE_SIZE", 20)
    monkeypatch.setattr(Log, "read", slowly)
    changes = [change(0 if n % 20 else 1, id=f"k{n}") for n in range(200)]
    runs = verify(COPY, changes, lambda _, key: {"id": key, "total": 0}, which=range(200))
    assert [run.outcome for run in runs] == ["pass" if n % 20 else "fail" for n in range(200)]
    assert max(run.verified_at for run in runs if run.outcome == "pass") < T0 + 2


def test_a_row_that_has_moved_since_its_key_was_refuted_is_searched_in_full():
    changes = [change(0), change(1), *(change(n, arrives=107) for n in range(2, 1000))]
    totals = iter([-1, -1])
    runs = verify(
        COPY, changes, lambda *_: row(next(totals, 500)), which=(0, 1), start=100, at_once=1
    )
    assert [run.outcome for run in runs] == ["fail", "pass"]
    assert runs[1].claims[0].reason == "held for the later change at log:500"
