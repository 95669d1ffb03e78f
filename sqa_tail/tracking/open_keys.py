"""Which keys may have an open gap, in one MiB, so that a passing event seldom asks the store."""

import asyncio
from array import array
from collections.abc import Iterable
from typing import NamedTuple

from sqa_tail.store.gap_rows import KEY_BITS, GapRows, key_bit
from verifiers.clients.errors import ComponentError
from verifiers.clients.outage import OutageDetector
from verifiers.model.times import Clock

POLL_EVERY = 2.0
_INSERT_SHOWS_WITHIN = 5  # seconds; one that takes longer is found by the next load
_LOAD_EVERY = 900.0  # which also drops the keys that have healed


class _Failures(NamedTuple):
    contract: str
    first: float
    last: float
    bits: list[int]


class OpenKeys:
    """It is never wrong to ask. Until it is loaded, every key may have a gap."""

    def __init__(self, rows: GapRows, clock: Clock) -> None:
        self.last_failed: dict[str, float] = {}  # of the contracts that may have an open gap
        self.first_failed: dict[str, float] = {}
        self.loaded = False
        self._rows, self._clock = rows, clock
        self._words = array("Q")  # empty while no gap is open
        self._meanwhile: list[_Failures] | None = None  # added during a load
        self._since = 0
        self._load_at = 0.0
        self._outage = OutageDetector("open gaps cannot be read", "open gaps can be read")

    def any_of(self, contract: str) -> bool:
        return not self.loaded or contract in self.last_failed

    def may_have(self, contract: str, key: str) -> bool:
        if not self.loaded or not self._words:
            return not self.loaded
        bit = key_bit(contract, key)
        return bool(self._words[bit >> 6] >> (bit & 63) & 1)

    def add(self, contract: str, keys: Iterable[str], first: float, last: float) -> None:
        """They failed between these times."""
        failures = _Failures(contract, first, last, [key_bit(contract, key) for key in keys])
        self._add(*failures)
        if self._meanwhile is not None:
            self._meanwhile.append(failures)

    async def run(self) -> None:
        """Learns what other replicas and sweeps find."""
        while True:
            try:
                await (self.load() if self._clock() >= self._load_at else self._poll())
            except ComponentError as error:
                self._outage.failed(error)
            else:
                self._outage.recovered()
            await asyncio.sleep(POLL_EVERY)

    async def load(self) -> None:
        began, self._meanwhile = self._clock(), []
        try:
            words, failed, server_time = await self._rows.open_bits()
        finally:
            ours, self._meanwhile = self._meanwhile, None
        self.first_failed = {contract: first / 1000 for contract, (first, _) in failed.items()}
        self.last_failed = {contract: last / 1000 for contract, (_, last) in failed.items()}
        self._words = table = array("Q", bytes(KEY_BITS // 8 * bool(failed)))
        for number, word in words if failed else ():
            table[number] = word
        for failures in ours:
            self._add(*failures)
        self._since, self._load_at = server_time - _INSERT_SHOWS_WITHIN, began + _LOAD_EVERY
        self.loaded = True

    async def _poll(self) -> None:
        news, server_time = await self._rows.newly_failed(self._since)
        self._since = server_time - _INSERT_SHOWS_WITHIN
        for contract, (first, last), bits in news:
            self._add(contract, first / 1000, last / 1000, bits)

    def _add(self, contract: str, first: float, last: float, bits: list[int]) -> None:
        self.last_failed[contract] = max(last, self.last_failed.get(contract, 0.0))
        self.first_failed[contract] = min(first, self.first_failed.get(contract, first))
        if not self._words:
            self._words = array("Q", bytes(KEY_BITS // 8))
        for bit in bits:
            self._words[bit >> 6] |= 1 << (bit & 63)
