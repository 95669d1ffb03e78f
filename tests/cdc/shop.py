"""examples/cdc for real: its tables in PostgreSQL, Debezium, the copier, and a tail for each."""

import json
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from tests.kit import ROOT
from tests.kit.program import daemon, sqa_tail
from tests.kit.waiting import wait_for

EXAMPLE = ROOT / "examples" / "cdc"
TABLES = ("orders", "stock")


class Shop:
    def __init__(self, folder, connect, connector, copier, results, env):
        self.folder, self.connector, self.copier = folder, connector, copier
        self._connect, self._results, self._env = connect, results, env
        shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns(".sqa", "runs"))

    def configure(self, within, max_pending):
        """Only the deadline and the bound on pending work differ from the example."""
        for table in TABLES:
            text = (EXAMPLE / f"{table}.yaml").read_text()
            (self.folder / f"{table}.yaml").write_text(text.replace("30s", f"{within}s"))
        more = {"tail": {"max_pending": max_pending}, "http": {"listen": "127.0.0.1:0"}}
        lines = "".join(f"{name}: {json.dumps(value)}\n" for name, value in more.items())
        (self.folder / "sqa.yaml").write_text((EXAMPLE / "sqa.yaml").read_text() + lines)

    def sql(self, *statements):
        with self._connect() as connection:
            for statement in statements:
                connection.execute(statement)

    def copied(self):
        self.connector.catch_up()
        self.copier.catch_up()

    @contextmanager
    def busy(self, *statements, longest=600):
        """Runs the statements ten times a second."""
        done = Event()

        def write():
            began = time.monotonic()
            with self._connect() as connection:
                for tick in range(1, 10 * longest):
                    for statement in statements:
                        connection.execute(statement)
                    if done.wait(began + tick / 10 - time.monotonic()):
                        return

        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(write)
            try:
                yield
            finally:
                done.set()
            writing.result()

    def run(self, table, *args, code=0):
        return sqa_tail(*args, cwd=self.folder, env=self._env | {"TABLE": table}, code=code)

    @contextmanager
    def tail(self, table):
        with daemon(self.folder, env=self._env | {"TABLE": table}) as running:
            wait_for(lambda: running.get("/readyz")[0] == 200, "the tail to be ready", 120)
            yield running
            assert running.terminate() == 0  # a killed one would hold up the next in its group

    def runs(self, table, mode="tail"):
        query = (
            "SELECT trace_id, event_key, outcome, verdict, excused, gaps,"
            " tree LIKE '%held for the later change%' AS superseded,"
            " JSONExtractString(meta, 'op') AS op FROM sqa_runs FINAL"
            f" WHERE scenario = '{table}-copy' AND mode = '{mode}'"
        )
        return list(self._results.query(query).named_results())

    def until(self, what, wanted, counted="uniqExact(trace_id)", where="1"):
        """Waits for a count of the tail's runs. Asking often would starve the tails."""
        query = f"SELECT {counted} FROM sqa_runs WHERE mode = 'tail' AND {where}"
        wait_for(lambda: self._results.command(query) >= wanted or time.sleep(0.5), what, 180)

    def changes(self, table):
        return sum(record.value is not None for record in self.connector.records(table))

    def all_runs(self, table):
        """Waits until every change so far has its run, and not just the early row of a gap."""
        count, ended = self.changes(table), f"scenario = '{table}-copy' AND empty(pending)"
        self.until(f"{count} runs of {table}", count, where=ended)
        runs = self.runs(table)
        assert len(runs) == count
        return runs


def outcomes(runs):
    return Counter("excused" if run["excused"] else run["outcome"] for run in runs)


def superseded(runs):
    return sum(run["superseded"] for run in runs)


def gaps_by_key(runs):
    """What was observed, for each key and claim that has a gap."""
    found = {}
    for run in runs:
        for gap in json.loads(run["gaps"]):
            found.setdefault((run["event_key"], gap["claim"]), []).append(gap["observed"])
    return found
