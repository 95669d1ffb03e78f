"""Later changes through the commands: the tail, sweeps, explain, replay and contract test."""

import json
import time

import pytest

from sqa_tail.sources.base import SourceContext
from sqa_tail.sources.clickhouse.settings import ClickHouseSourceSettings
from sqa_tail.sources.clickhouse.source import ClickHouseSource
from sqa_tail.sources.sampling import EVERYTHING, Sampler, SampleSettings
from tests.kit import waiting
from tests.kit.feeds import later_than
from tests.kit.program import daemon, sqa_tail
from tests.kit.settings import stored_runs, write_settings
from tests.kit.waiting import wait_for
from verifiers.contract.load import compile_contract
from verifiers.engine.later.reader import LaterReader
from verifiers.model.identity import RunScope
from verifiers.model.times import NS, format_time
from verifiers.model.yamlfile import parse_document

START = int(time.time()) // 3600 * 3600 - 7200
CONTRACT = """
sut: shop
scenario: copy
event: {key: id, %s}
within: 0.2s
redact: [event.card]
observe:
  doc: {from: mongodb, collection: orders, match: {id: event.id}, one: true}
claims:
  - {id: C, text: It MUST be copied., %s}
"""
COPY = "copy: {in: doc, ignore: card}"


def line(key, total, at=0, op="u", **fields):
    row = {"id": key, "total": total, "card": f"secret-{total}"} | fields
    change = {"before": {"id": key}, "after": None} if op == "d" else {"after": row}
    return json.dumps(change | {"op": op, "source": {"ts_ms": (START + at) * 1000}}) + "\n"


class Folder:
    def __init__(self, path, results):
        self.path, self.results, self.log = path, results, path / "changes.jsonl"
        (path / "copy").mkdir()
        self.contract()
        self.settings()

    def contract(self, event="", claim=COPY, name="contract.yaml"):
        (self.path / name).write_text(CONTRACT % (event, claim))

    def settings(self, **sections):
        source = {"kind": "file", "path": self.log.name, "format": "debezium", "start": "earliest"}
        self.file = write_settings(
            self.path,
            contract="contract.yaml",
            results=self.results,
            components={"mongodb": {"url": f"file://{self.path}/copy", "outage_grace": "1s"}},
            **{"source": source} | sections,
        )

    def copy(self, **totals):
        documents = [json.dumps({"id": key, "total": total}) for key, total in totals.items()]
        (self.path / "copy" / "new").write_text("\n".join(documents))
        (self.path / "copy" / "new").rename(self.path / "copy" / "orders.jsonl")

    def run(self, *args, code=0):
        return sqa_tail(*args, cwd=self.path, code=code, timeout=120 * waiting.stretch).stdout

    def runs(self, mode="tail"):
        return sorted(stored_runs(self.file, modes=(mode,)), key=lambda r: (r.key, r.time_ns))

    def outcomes(self, mode="tail"):
        return [(run.key, run.outcome.value) for run in self.runs(mode)]


@pytest.fixture
def folder(tmp_path, clickhouse, clickhouse_database):
    return Folder(tmp_path, {"url": clickhouse.url, "database": clickhouse_database})


def test_a_backlog_longer_than_max_pending_drains_without_blame(folder, size):
    count = size(1200, at_scale=100_000)
    folder.log.write_text("".join(line("hot", n, at=n // 100) for n in range(count)))
    folder.copy(hot=count - 1)
    folder.settings(tail={"max_pending": 5})
    folder.run("tail", "--until-idle")
    assert folder.outcomes() == [("hot", "pass")] * count


def test_a_change_that_is_not_verified_still_counts_as_later(folder):
    sample = {"rate": 0.5, "rotate": "1h"}
    sampled = Sampler(SampleSettings(**sample)).by_hash
    rotated, passed_over, deleted = [k for k in map(str, range(40)) if sampled(k, START * NS)][:3]
    folder.contract("ops: [c, u], where: event.total < 10")
    folder.settings(sample=sample)
    first = [line(key, 1) for key in (rotated, passed_over, deleted)]
    later = [line(rotated, 2, at=3600), line(passed_over, 20, at=1), line(deleted, 0, 1, "d")]
    folder.log.write_text("".join(first + later).rstrip())
    folder.copy(**{rotated: 2, passed_over: 20})
    folder.run("tail", "--until-idle")
    assert folder.outcomes() == sorted((key, "pass") for key in (rotated, passed_over, deleted))


def test_a_rotated_file_keeps_its_order(folder):
    folder.contract(claim=f"{COPY}, after: 2s")
    folder.copy(a=2, b=1)
    folder.log.write_text(line("other", 0, op="d") * 3)
    folder.run("migrate")
    with daemon(folder.path):
        wait_for(folder.outcomes, "the first run")
        now = int(time.time()) - START
        with folder.log.open("a") as old:
            old.write(line("a", 1, now) + line("b", 1, now))
        folder.log.rename(folder.path / "changes.jsonl.1")
        folder.log.write_text(line("a", 2, now + 1) + line("b", 2, now + 1))
        wait_for(lambda: len(folder.outcomes()) == 5, "the runs")
    assert folder.outcomes()[:4] == [("a", "pass"), ("a", "pass"), ("b", "pass"), ("b", "fail")]


def test_a_sweep_finds_later_changes_past_its_window(folder):
    folder.log.write_text(line("a", 1) + line("b", 1) + line("a", 2, 600) + line("b", 2, 600))
    (folder.path / "keys.txt").write_text("a\nb\n")
    window = ("--since", format_time(START * NS), "--until", format_time((START + 60) * NS))

    def swept(*flags, code):
        summary = json.loads(folder.run("sweep", *window, *flags, "--json", code=code))
        runs = stored_runs(folder.file, sweep_id=summary["sweep_id"])
        return {run.key: run.outcome for run in runs}

    folder.copy(a=2, b=0)
    assert swept(code=1) == swept("--keys", "keys.txt", code=1) == {"a": "pass", "b": "fail"}
    folder.copy(a=2, b=2)
    assert swept("--outcome", "fail", code=0) == {"b": "pass"}


def test_explain_and_replay_agree_with_the_tail(folder):
    exact = 0.1234567890123456
    lines = [line("a", 1), line("a", exact, 1), *(line("b", n, n) for n in range(1, 8))]
    folder.log.write_text("".join(lines))
    folder.copy(a=exact, b=0)
    folder.run("tail", "--until-idle")
    passed, _, failed, *_ = runs = folder.runs()
    assert "secret" not in repr(runs)

    for flags in ((), ("--live",)):
        shown = folder.run("explain", passed.trace_id, *flags)
        assert "held for the later change at changes.jsonl:2" in shown and "secret" not in shown
        assert "true   doc copies the event" in shown
    shown = folder.run("explain", failed.trace_id)
    assert "nor did it hold for the later change at changes.jsonl:9" in shown
    assert "nor for those in between" in shown

    def replayed(*args):
        folder.contract(*args, name="new.yaml")
        flags = ("--since", "1d", "--contract", "new.yaml", "--json")
        return json.loads(folder.run("replay", *flags))["claims"]["C"]

    assert replayed("", COPY) == {"unchanged": 9, "changed": {}, "not_replayable": {}}
    looser = replayed("", "copy: {in: doc, fields: total}")
    assert (looser["unchanged"], looser["changed"]) == (6, {})
    assert looser["not_replayable"]["it holds for no stored change, but not all were stored"]
    without_later_changes = replayed("", "expect: doc.total == event.total")
    assert without_later_changes["changed"].keys() == {"pass -> fail"}


def test_a_tables_later_change_is_its_row_read_again(folder, clickhouse, clickhouse_database):
    table = f"{clickhouse_database}.orders"
    source = {"kind": "clickhouse", "url": clickhouse.url, "table": table, "start": "1d"}
    folder.contract("time: at, supersede: true", "expect: doc.total == event.total")
    folder.settings(source=source)
    rows = [(key, total, START + total) for key in "ab" for total in (1, 2, 3)]
    with clickhouse.client() as client:
        client.command(f"CREATE TABLE {table} (id String, total Int32, at DateTime) ORDER BY at")
        client.insert(table, rows)
    folder.copy(a=3, b=2)
    folder.run("tail", "--until-idle")
    expected = [("a", "pass")] * 3 + [("b", "pass"), ("b", "pass"), ("b", "fail")]
    assert folder.outcomes() == expected

    with clickhouse.client() as client:
        client.command(f"TRUNCATE {table}")
    shown = folder.run("explain", folder.runs()[0].trace_id, "--live")
    assert "unknown: C: changes that followed this one have left the source" in shown


async def test_a_row_that_is_rewritten_or_removed_has_changed(clickhouse, clickhouse_database):
    table = f"{clickhouse_database}.orders"
    reader = LaterReader(
        compile_contract(parse_document(CONTRACT % ("time: at", COPY), "")), time.time
    )
    context = SourceContext(RunScope("test", "shop", "copy"), reader, EVERYTHING, time.time)
    source = ClickHouseSource(ClickHouseSourceSettings(url=clickhouse.url, table=table), context)
    changes = source.changes(reader, None)
    with clickhouse.client() as client:
        client.command(f"CREATE TABLE {table} (id String, total Int32, at DateTime) ORDER BY at")
        client.insert(table, [(key, 1, START) for key in ("rewritten", "removed", "still")])
        events = await source.recent(3)
        client.command(f"TRUNCATE {table}")
        client.insert(table, [("rewritten", 2, START), ("still", 1, START)])
    assert await changes.catch_up(events, thorough=True) is None
    found = {
        e.key: [(c.data["total"], c.meta["op"]) for c in later_than(e, changes)] for e in events
    }
    assert found == {"rewritten": [(2, None)], "removed": [(1, "d")], "still": []}
    await changes.close()
    await source.close()


def test_an_examples_later_change_needs_an_answer_for_what_it_asks(folder):
    text = CONTRACT % ("time: at", "copy: {in: doc, fields: total}")
    (folder.path / "contract.yaml").write_text(text.replace("{id: event.id}", "{bin: event.bin}"))

    def tried(later, code):
        (folder.path / "contract.test.yaml").write_text(f"""
            event: {{id: k, at: 2026-03-02T09:00:00Z, bin: a, total: 1}}
            examples:
              - {{name: n, observed: {{doc: {{total: 2}}}}, later: [{later}], expect: {{C: pass}}}}
            """)
        done = sqa_tail("contract", "test", "contract.yaml", cwd=folder.path, code=code)
        return done.stdout + done.stderr

    tried("{event: {total: 2}}", 0)
    tried("{event: {total: 2, bin: b}, observed: {doc: null}}", 1)
    assert "add `observed`" in tried("{event: {total: 2, bin: b}}", 2)
    assert "the same key" in tried("{event: {id: other}}", 2)


def test_a_listed_keys_latest_event_is_its_latest_change_whatever_its_rows_time(folder):
    folder.contract("time: made", "copy: {in: doc, fields: total}")
    folder.log.write_text(line("a", 1, 10, "r", made=START) + line("a", 2, 20, made=START))
    (folder.path / "keys.txt").write_text("a\n")
    folder.copy(a=1)
    folder.run("sweep", "--keys", "keys.txt", code=1)


def test_reports_keep_every_digit_and_stay_json(folder):
    announced = {"near": "1234567890123456.78", "far": "1E+400"}
    lines = (line(key, 7).replace(": 7,", f": {total},") for key, total in announced.items())
    folder.log.write_text("".join(lines))
    folder.copy(near=1, far=1)
    folder.run("tail", "--until-idle")
    for key, total in announced.items():
        shown = json.loads(folder.run("explain", key, "--json"), parse_float=str)
        assert shown["event"]["total"] == total
    folder.run("report", "--since", "1d", "--out", "report.html")
    assert "1234567890123456.8" not in (folder.path / "report.html").read_text()


def test_runs_whose_whole_meta_is_redacted_can_be_read_and_verified_again(folder):
    (folder.path / "contract.yaml").write_text((CONTRACT % ("", COPY)).replace("[e", "[meta, e"))
    folder.log.write_text(line("a", 1).replace('"op"', '"before": {"old": "private"}, "op"'))
    folder.copy(a=2)
    folder.run("tail", "--until-idle")
    assert "private" not in repr(folder.runs())
    assert "doc.total = 2, not 1" in folder.run("explain", "a")
    assert json.loads(folder.run("replay", "--since", "1d", "--json"))["unchanged"] == 1
    folder.copy(a=1)
    folder.run("sweep", "--outcome", "fail")
    assert folder.outcomes("sweep") == [("a", "pass")]


def test_a_change_whose_time_is_redacted_is_not_replayable(folder):
    text = CONTRACT % ("time: made", "copy: {in: doc, fields: total}")
    (folder.path / "contract.yaml").write_text(text.replace("[e", "[meta.time, e"))
    folder.log.write_text(line("a", 1, made=START))
    folder.copy(a=1)
    folder.run("tail", "--until-idle")
    assert "`meta.time` is redacted" in folder.run("replay", "--since", "1d")
