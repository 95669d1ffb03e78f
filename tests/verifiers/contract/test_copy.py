from decimal import Decimal

import pytest

from tests.kit.engine import T0, Scripted, contract_of, event_of, verify_one
from verifiers.model.events import NO_META
from verifiers.model.values import encode, normalise
from verifiers.model.yamlfile import ConfigError

TABLE = "{from: db, table: orders, match: {id: event.id}, one: true}"
COLLECTION = TABLE.replace("table", "collection")
ROW = {"id": "k1", "at": T0, "total": 19.99, "note": None}


def contract(options="", lookup=TABLE, more=""):
    claim = f"{{id: copied, text: t, copy: {{in: row, {options}}}}}"
    return contract_of(f"within: 5s\nobserve: {{row: {lookup}}}\nclaims: [{claim}]\n{more}")


def run(row, data=ROW, *, types=None, meta=None, **written):
    class Typed(Scripted):
        def types(self, lookup):
            return types

    loaded = contract(**written)
    event = event_of(loaded, data, NO_META | (meta or {}))
    return verify_one(loaded, event, {"db": Typed(lambda *_: row)})


def test_a_faithful_copy_passes_whatever_else_its_table_holds():
    assert run(ROW | {"version": 7}).outcome == "pass"


def test_the_gap_and_the_verdict_name_each_field_with_both_values():
    data = ROW | {"total": normalise(Decimal("1234567890123456.78")), "tags": {"a": [1, 2]}}
    row = ROW | {"total": normalise(Decimal("1234567890123456.70")), "tags": {"a": [1, 3]}}
    found = run(row, data, types={"total": "decimal"})
    observed = "row.total = 1234567890123456.70, not 1234567890123456.78; row.tags.a[1] = 3, not 2"
    assert (found.outcome, found.gaps[0].observed) == ("fail", observed)
    assert observed in found.verdict


def test_long_values_are_shown_from_where_they_part():
    found = run(ROW | {"note": "x" * 500 + "old"}, ROW | {"note": "x" * 500 + "new"})
    assert 'xold", not …' in found.verdict and found.verdict.endswith('xnew"')


def test_a_missing_copy_fails():
    assert run(None).verdict.endswith("observed row is absent")


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ("ignore: [total]", ROW | {"total": 0}),
        ("fields: [id, note]", {"id": "k1", "note": None}),
        ("rename: {total: money.sum}", ROW | {"total": 0, "money": {"sum": 19.99}}),
    ],
)
def test_options_choose_what_is_compared(options, row):
    assert run(row, options=options).outcome == "pass"
    assert run(row).outcome != "pass"


def test_a_nested_field_can_be_ignored():
    data, row = (ROW | {"note": {"seen": n, "text": "a"}} for n in (1, 2))
    assert run(row, data, options="ignore: note.seen").outcome == "pass"


def test_a_column_that_the_table_lacks_is_an_error_and_a_missing_field_is_null():
    row = {name: value for name, value in ROW.items() if name != "note"}
    assert "has no column `note`" in run(row).verdict
    assert run(row, lookup=COLLECTION, types="bson").outcome == "pass"
    assert run(row, ROW | {"note": "a"}, lookup=COLLECTION, types="bson").outcome == "fail"


def test_a_field_that_the_change_did_not_carry_is_left_out():
    options, meta = "fields: [total, body]", {"unchanged": ["body"]}
    assert run(ROW | {"body": "long"}, options=options, meta=meta).outcome == "pass"
    assert run(ROW | {"body": "long"}, options=options).outcome == "fail"


@pytest.mark.parametrize(
    ("announced", "declared", "stored", "column", "outcome"),
    [
        ("19.90", None, 19.9, "decimal", "pass"),
        ("19.91", None, 19.9, "decimal", "fail"),
        (19.9, "decimal", "19.90", "", "pass"),
        ("19.9", "", "19.90", "", "fail"),
        ('{"a": 1}', "", '{"a":1}', "", "fail"),
        ('{"a": 1}', "json", '{"a":1}', "", "pass"),
        ('"a"', "json", '"a"', "document", "fail"),
        (1, "", 1, "", "pass"),
        ("B88=", None, 19.99, "decimal", "error"),
        (None, "", [], [""], "pass"),
    ],
)
def test_sameness_follows_the_declared_types(announced, declared, stored, column, outcome):
    meta = {"types": None if declared is None else {"total": declared}}
    found = run(
        ROW | {"total": stored}, ROW | {"total": announced}, types={"total": column}, meta=meta
    )
    assert found.outcome == outcome, found.verdict


@pytest.mark.parametrize(
    ("op", "row", "verdict"),
    [
        ("d", None, "pass"),
        ("d", ROW | {"gone": 1, "total": 0}, "pass"),
        ("d", ROW | {"gone": 0}, "row outlives the delete"),
        ("u", ROW | {"gone": 1}, "row is marked deleted"),
    ],
)
def test_a_delete_holds_when_the_copy_is_absent_or_marked(op, row, verdict):
    assert verdict in run(row, options="deleted: row.gone == 1", meta={"op": op}).verdict


def test_a_delete_that_could_not_be_looked_up_does_not_pass():
    lookup = TABLE.replace("event.id", "event.note")
    assert run(None, lookup=lookup, meta={"op": "d"}).outcome == "error"


def test_a_redacted_field_is_hidden_on_both_sides():
    found = run(
        ROW | {"note": "old@example.com"},
        ROW | {"note": "new@example.com"},
        more="redact: event.note",
    )
    assert "row.note" in found.verdict
    assert b"example.com" not in encode(found)


def test_an_http_answer_s_body_is_the_copy():
    lookup = "{from: db, path: event.id}"
    assert run({"status": 200, "json": ROW}, lookup=lookup).outcome == "pass"
    assert (
        "row.json.total = 1"
        in run({"status": 200, "json": ROW | {"total": 1}}, lookup=lookup).verdict
    )
    assert run({"status": 404, "json": None}, lookup=lookup, meta={"op": "d"}).outcome == "pass"


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"lookup": TABLE.replace(", one: true", "")}, "`one: true`"),
        ({"lookup": TABLE.replace("one:", "fields: [id], one:")}, "under `fields` too"),
        ({"options": "deleted: rwo.gone"}, "did you mean `row`"),
        ({"options": "ignroe: [a]"}, "did you mean `ignore`"),
    ],
)
def test_a_copy_that_cannot_work_is_refused(written, message):
    with pytest.raises(ConfigError, match=message):
        contract(**written)
