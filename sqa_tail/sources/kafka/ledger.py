"""Which offset of a partition is safe to commit."""

from collections import OrderedDict
from collections.abc import Iterable


class Ledger:
    """One partition, from one placing until it is revoked. It is the tail's lane, too.

    A partition that comes back gets a new ledger, so late news of the old one changes nothing.
    Offsets have gaps (compaction, transaction markers), so nothing here assumes a next one.
    """

    def __init__(self, partition: int, position: int) -> None:
        self.partition = partition
        self.position = position  # everything before it has been read
        self.open = True
        self._pending: OrderedDict[int, None] = OrderedDict()

    def read(self, kept: Iterable[int], position: int) -> None:
        """Reading has reached `position`. The `kept` offsets, ascending, are not yet settled."""
        self._pending.update(dict.fromkeys(kept))
        self.position = position

    def settle(self, offset: int) -> None:
        """Its run is stored, or it needs none."""
        self._pending.pop(offset, None)

    @property
    def safe(self) -> int:
        return next(iter(self._pending), self.position)

    def __repr__(self) -> str:
        return f"<partition {self.partition} at {self.position}>"
