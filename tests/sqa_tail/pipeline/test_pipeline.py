"""The order of write and acknowledgement, on a virtual clock."""

import asyncio

from sqa_tail.sources.base import Delivery
from tests.kit.engine import event_of, virtually
from tests.kit.pipeline import CONTRACT, World, running
from verifiers.model.events import Reason, Rejection


def delivery(offset, key, partition=0, ok=True):
    return Delivery(event_of(CONTRACT, {"id": key, "ok": ok}), partition, offset)


def test_nothing_is_acknowledged_until_it_is_written_and_the_source_waits_meanwhile():
    async def main():
        async with running(max_pending=2) as (pipeline, world):
            world.writable = False
            await pipeline.put(
                [delivery(0, "a"), Delivery(Rejection(Reason.NO_KEY, "", "", ""), 0, 1)]
            )
            waiting = asyncio.create_task(pipeline.put([delivery(2, "b")]))
            await asyncio.sleep(600)
            assert (world.acknowledged, waiting.done()) == ([], False)
            world.writable = True
            await asyncio.sleep(30)
            assert (sorted(world.acknowledged), pipeline.pending) == ([0, 1, 2], 0)

    virtually(main())


def test_an_event_that_is_pending_or_stored_is_not_verified_again():
    async def main():
        async with running() as (pipeline, world):
            await pipeline.put([delivery(0, "a", ok=False)])
            await asyncio.sleep(10)
            await pipeline.put([delivery(1, "a", ok=False)])
            await asyncio.sleep(10)
            assert world.acknowledged == []
            await asyncio.sleep(30)
            await pipeline.put([delivery(2, "a", ok=False)])
            await asyncio.sleep(1)
            assert (world.acknowledged, len(world.written)) == ([0, 1, 2], 1)

    virtually(main())


def test_an_abandoned_lane_is_dropped_and_can_be_delivered_anew():
    async def main():
        async with running() as (pipeline, world):
            await pipeline.put(
                [
                    delivery(n, key, partition, False)
                    for n, (key, partition) in enumerate(["a1", "b1", "b2"])
                ]
            )
            await asyncio.sleep(10)
            pipeline.abandon("1")
            assert pipeline.pending == 1
            await pipeline.put([delivery(9, "a", "1", ok=False)])
            await asyncio.sleep(60)
            assert sorted(world.acknowledged) == [2, 9]
            assert sorted(run.key for run in world.written) == ["a", "b"]

    virtually(main())


def test_large_runs_are_written_a_few_at_a_time():
    class Counting(World):
        def stored(self, runs):
            batches.append(len(runs))

    async def main():
        async with running(world=Counting()) as (pipeline, world):
            events = ({"id": n, "ok": True, "body": "x" * 10**6} for n in range(40))
            await pipeline.put([Delivery(event_of(CONTRACT, e), 0, e["id"]) for e in events])
            await pipeline.emptied()
        return world.acknowledged

    batches = []
    assert sorted(virtually(main())) == list(range(40))
    assert max(batches) <= 14
