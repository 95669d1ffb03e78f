"""Waits on a condition. The limits only end a hang, so they allow for a busy machine."""

import asyncio
import time

stretch = 1  # what every limit is multiplied by; `--at-scale` raises it


def wait_for(condition, what="the condition", timeout=120):
    """Polls until `condition` returns something true, and returns that."""
    timeout *= stretch
    give_up = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"waited {timeout:g}s for {what}")
        time.sleep(0.05)
    return result


async def until(condition, timeout=120, every=0.01):
    """Like `wait_for`, while the event loop runs."""
    async with asyncio.timeout(timeout * stretch):
        while not (result := condition()):
            await asyncio.sleep(every)
    return result
