import asyncio

import pymongo.lock
import pytest
from pymongo.errors import NotPrimaryError, OperationFailure

from verifiers.clients.errors import UnavailableError, WrongQuestionError
from verifiers.clients.mongodb.connection import MongoDB, classified_errors
from verifiers.clients.settings import ComponentSettings


@pytest.mark.parametrize(
    ("code", "labels", "kind"),
    [
        *((code, [], UnavailableError) for code in (402, 407, 433, 449)),
        (99999, ["SystemOverloadedError"], UnavailableError),
        (2, [], WrongQuestionError),
    ],
)
async def test_a_server_that_sheds_load_is_asked_again(code, labels, kind):
    with pytest.raises(kind), classified_errors():
        raise OperationFailure("no", code, {"errmsg": "no", "errorLabels": labels})


async def test_a_failover_is_told_without_the_servers_whole_reply():
    with pytest.raises(UnavailableError, match=r"^not primary$"), classified_errors():
        raise NotPrimaryError("not primary", {"topologyVersion": b"\x00"})


@pytest.mark.parametrize("turns", [0, 1])
async def test_a_wait_that_is_cancelled_as_it_runs_out_leaves_the_clients_lock_free(turns):
    lock = asyncio.Lock()
    condition = pymongo.lock._async_create_condition(lock)

    async def wait():
        async with condition:
            await pymongo.lock._async_cond_wait(condition, 0.01)

    waiting = asyncio.create_task(wait())
    await asyncio.sleep(0)
    async with lock:  # so that the wait, once it has run out, is still taking the lock back
        await asyncio.sleep(0.05)
        waiting.cancel()
        for _ in range(turns):
            await asyncio.sleep(0)
    await asyncio.gather(waiting, return_exceptions=True)
    await asyncio.sleep(0.01)
    assert not lock.locked() and waiting.cancelled()


async def test_a_request_ends_its_task_at_whatever_moment_that_is_cancelled(mongodb):
    connection = MongoDB(ComponentSettings(url=f"mongodb://{mongodb.address}/shop"))

    async def poll(times):
        for _ in range(times):
            with classified_errors():
                await connection.ping()

    for turns in range(1, 26):
        await poll(1)
        polling = asyncio.create_task(poll(30))
        for _ in range(turns):
            await asyncio.sleep(0)
        polling.cancel()
        await asyncio.wait([polling])
        assert polling.cancelled(), turns
    await connection.close()
