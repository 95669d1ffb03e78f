"""On real Kafka with two replicas, contracts come, change and go under traffic."""

import asyncio
import itertools
import threading
from contextlib import contextmanager

from aiokafka import AIOKafkaProducer

from tests.kit.program import daemon
from tests.kit.waiting import wait_for
from tests.sqa_tail.daemon.folder import contract, logged, readiness


@contextmanager
def traffic(folder, kafka, topic):
    """Yields the right outcome for each key so far. Lost orders keep work in hand."""
    truth, done = {}, threading.Event()

    async def produce():
        async with AIOKafkaProducer(bootstrap_servers=kafka.bootstrap) as producer:
            for number in itertools.takewhile(lambda _: not done.is_set(), range(20_000)):
                key, outcome = (f"k{number}", "pass") if number % 5 else (f"lost{number}", "fail")
                await producer.send_and_wait(topic, folder.event(key).encode(), key.encode())
                truth[key] = outcome
                await asyncio.sleep(0.05)

    producing = threading.Thread(target=lambda: asyncio.run(produce()))
    producing.start()
    try:
        yield truth
    finally:
        done.set()
        producing.join()


def test_a_contract_is_added_edited_broken_and_removed(folder, kafka, new_topic):
    topic = new_topic(partitions=4)
    source = {"kind": "kafka", "brokers": kafka.bootstrap, "start": "earliest"}
    folder.settings(environment=topic, sources={"bus": source})

    def text(name):
        return contract(name, f"topic: {topic}", within="2s")

    def on_both(condition):
        wait_for(lambda: all(map(condition, tails)))

    def verifies(name, claim):
        on_both(lambda tail: tail.metric("sqa_claims_total", scenario=name, claim=claim))

    for name in ("steady", "edited", "broken", "removed"):
        folder.write(name, text(name))
    folder.write("misspelt", contract("misspelt", f"topic: {topic}-typo"))
    with daemon(folder.path) as first, daemon(folder.path) as second:
        tails = first, second
        with traffic(folder, kafka, topic) as truth:
            wait_for(
                lambda: all(tail.metric("sqa_runs_total", scenario="steady") for tail in tails)
            )
            folder.write("added", text("added"))
            verifies("added", "C1")
            folder.write("edited", text("edited") + "  - {id: C2, text: t, expect: event.at > 0}\n")
            verifies("edited", "C2")
            folder.write("broken", text("broken").replace("claims", "claim"))
            on_both(lambda tail: tail.metric("sqa_contract_file_broken", line=5))
            (folder.path / "contracts" / "removed.yaml").unlink()
            on_both(lambda tail: not tail.metric("sqa_heartbeats_total", scenario="removed"))
            before = set(truth)
            wait_for(lambda: len(truth) > len(before) + 10)
        for name in ("steady", "added", "edited", "broken"):
            wait_for(lambda name=name: len(folder.outcomes(name)) == len(truth))
            assert folder.outcomes(name) == truth
        assert folder.outcomes("removed").items() <= {key: truth[key] for key in before}.items()
        for tail in tails:
            ready = readiness(tail)
            assert (ready["status"], list(ready["contracts"])) == (200, ["shop/misspelt"])
            changed = logged(tail, "contract changed")
            assert [entry["contract"] for entry in changed] == ["shop/edited"]
            assert tail.terminate() == 0
