"""How far a walk has come, kept in the result store so that a resume counts each row once."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec import Struct

from sqa_tail.pipeline.duplicates import trace_ids
from sqa_tail.reports.scorecard.model import Agreed
from sqa_tail.sources.base import Delivery
from sweep.session.session import Sweep
from sweep.whole.walk import WalkStep
from verifiers.model.events import Event, Rejection
from verifiers.model.yamlfile import ConfigError


class _Suspect(Struct, frozen=True, array_like=True):
    address: str
    trace_id: str = ""  # a rejection has none
    time_ns: int = 0


class _Saved(Struct, kw_only=True):
    """A stored format. Every row up to `after` is counted, is stored, or is one of `suspects`."""

    order: str
    after: str | None = None
    ended: bool = False
    agreed: Agreed = Agreed()
    passed_over: int = 0
    differing: int = 0
    rejected: dict[str, int] = {}
    suspects: list[_Suspect] = []


class WalkCheckpoint:
    """Save it before handing suspects on, so that it knows of every run that may be stored."""

    def __init__(self, sweep: Sweep, order: str) -> None:
        self.after: str | None = None
        self.ended = False
        self.left: set[str] = set()  # the addresses of an earlier attempt's unverified suspects
        self._sweep, self._order = sweep, order
        self._name = f"sweep {sweep.id}"
        self._pending: dict[int, _Suspect] = {}  # by the id of the item
        self._rejected: Counter[str] = Counter()  # those that are stored

    async def load(self) -> None:
        sweep, progress = self._sweep, self._sweep.progress
        text = await sweep.results.retry(partial(sweep.store.cursors.load, self._name))
        if text is None:
            return
        saved = msgspec.json.decode(text, type=_Saved)
        if saved.order != self._order:
            raise ConfigError(
                f"cannot resume sweep {sweep.id}: it read {saved.order}, "
                f"and would now read {self._order}; start a new sweep"
            )
        times = {each.trace_id: each.time_ns for each in saved.suspects if each.trace_id}
        known = await sweep.results.retry(partial(sweep.store.known, sweep.scope, times))
        self.left = {each.address for each in saved.suspects if each.trace_id not in known}
        self.after, self.ended, self._rejected = saved.after, saved.ended, Counter(saved.rejected)
        progress.agreed, progress.passed_over = saved.agreed, saved.passed_over
        progress.differed = saved.differing
        progress.rejections.update(saved.rejected)

    def advance(self, step: WalkStep) -> None:
        progress = self._sweep.progress
        self.after = step.after or self.after
        self.left -= step.again
        claims = Counter(progress.agreed.claims)
        for held, rows in step.agreed.items():
            claims.update(dict.fromkeys(held, rows))
        progress.agreed = Agreed(progress.agreed.rows + step.agreed.total(), dict(claims))
        progress.passed_over += step.passed_over
        for address, item in step.suspects:
            self._pending[id(item)] = (
                _Suspect(address, trace_ids(self._sweep.scope, item)[-1], int(item.identity[0]))
                if isinstance(item, Event)
                else _Suspect(address)
            )

    def stored(self, deliveries: Sequence[Delivery]) -> None:
        for item in (delivery.item for delivery in deliveries):
            del self._pending[id(item)]
            if isinstance(item, Rejection):
                self._rejected[str(item.reason)] += 1

    async def save(self) -> None:
        """Raises ComponentError."""
        progress = self._sweep.progress
        saved = _Saved(
            order=self._order,
            after=self.after,
            ended=self.ended,
            agreed=progress.agreed,
            passed_over=progress.passed_over,
            differing=progress.differed,
            rejected=self._rejected,
            suspects=[*self._pending.values(), *map(_Suspect, self.left)],
        )
        await self._sweep.store.cursors.save(self._name, msgspec.json.encode(saved).decode())
