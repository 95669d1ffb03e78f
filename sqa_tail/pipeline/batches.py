"""A queue that is taken from in batches."""

import asyncio
from typing import Generic, TypeVar

T = TypeVar("T")
BATCH = 2000


class Batches(Generic[T]):
    def __init__(self, linger: float) -> None:
        self._linger = linger
        self._items: list[T] = []
        self._some = asyncio.Event()
        self._due = asyncio.Event()

    def add(self, item: T, *, at_once: bool = False) -> None:
        if not self._items:
            self._some.set()
        self._items.append(item)
        if at_once or len(self._items) == BATCH:
            self._due.set()

    async def take(self) -> list[T]:
        await self._some.wait()
        if len(self._items) < BATCH and not self._due.is_set():
            timer = asyncio.get_running_loop().call_later(self._linger, self._due.set)
            await self._due.wait()
            timer.cancel()
        batch, self._items = self._items[:BATCH], self._items[BATCH:]
        self._due.clear()
        if not self._items:
            self._some.clear()
        return batch
