"""Tunes the interpreter and the allocator for a busy loop with many short-lived objects."""

import asyncio
import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from verifiers.model.memory import Memory

# Pending events make no cycles, yet searching them every 700 objects takes a fifth of the CPU.
_NEW_OBJECTS = 400_000
_COLLECT_EVERY = 30.0
_WHOLE_EVERY = 20  # collections, while idle
# A request in a thread waits this long for a busy event loop, at each of its dozens of steps.
_SWITCH_EVERY = 0.001
# Left alone, glibc keeps freed buffers of up to 32 MiB in a heap for each thread, which doubled the
# resident size under large events. These are M_MMAP_THRESHOLD, M_TRIM_THRESHOLD and M_ARENA_MAX.
_MALLOC_OPTIONS = {-3: 2 << 20, -1: 8 << 20, -8: 2}


@contextmanager
def tuned_gc() -> Iterator[None]:
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
    before, interval = gc.get_threshold(), sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_EVERY)
    gc.freeze()  # modules and the contract live to the end
    gc.set_threshold(_NEW_OBJECTS, *before[1:])
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*before)
        gc.unfreeze()


async def collect_periodically(memory: Memory) -> None:
    """A few objects in a cycle can hold megabytes, and would never reach the threshold.

    Searching the old objects too is a fifth of an idle tail's work. They hold events only if some
    were in hand at the last collection.
    """
    had_work = False
    for number in count(1):
        await asyncio.sleep(_COLLECT_EVERY)
        gc.collect(2 if had_work or memory.used or number % _WHOLE_EVERY == 0 else 1)
        had_work = memory.used > 0
