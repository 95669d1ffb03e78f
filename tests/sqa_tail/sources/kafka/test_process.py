"""The real tail, as a process."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.servers.process import free_port, wait_until
from tests.sqa_tail.sources.kafka.kit import CONTRACT, committed, names, order


@contextmanager
def tail(directory, *flags):
    command = [sys.executable, "-m", "sqa_tail", "tail", *flags]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def configure(directory, contract, source, results):
    (directory / "contract.yaml").write_text(contract)
    settings = {
        "environment": "test",
        "contract": "contract.yaml",
        "source": {"kind": "kafka", "start": "earliest", "commit_interval": "100ms", **source},
        "sample": {"rate": 1},
        "results": results,
        "http": {"listen": f"127.0.0.1:{free_port()}"},
    }
    (directory / "sqa.yaml").write_text(json.dumps(settings))


def test_a_killed_tail_leaves_one_run_for_each_event(
    kafka, kafka_topic, clickhouse, clickhouse_database, tmp_path
):
    def stored():
        with clickhouse.client() as client:
            if not client.command(f"EXISTS {clickhouse_database}.sqa_runs"):
                return []
            query = f"SELECT event_key FROM {clickhouse_database}.sqa_runs"
            return sorted((key for (key,) in client.query(query).result_rows), key=int)

    source = {"brokers": kafka.bootstrap, "topic": kafka_topic, "group": kafka_topic}
    source["session_timeout"] = "6s"
    results = {"url": clickhouse.url, "database": clickhouse_database}
    # Offset 10 is recent, so it waits for its time; the others are judged at once.
    now = time.time()
    kafka.produce(kafka_topic, [order(n, now - (0 if n == 10 else 7200)) for n in range(13)])
    configure(tmp_path, CONTRACT + "    after: 30m\n", source, results)
    with tail(tmp_path):
        wait_until(lambda: len(stored()) == 12, "twelve runs")
        wait_until(lambda: committed(kafka, kafka_topic) == {0: 10}, "a commit")
    assert committed(kafka, kafka_topic) == {0: 10}

    configure(tmp_path, CONTRACT, source, results)
    with tail(tmp_path, "--until-idle") as process:
        _, logs = process.communicate(timeout=180)
    assert process.returncode == 0, logs
    assert stored() == names(range(13))
    assert committed(kafka, kafka_topic) == {0: 13}
