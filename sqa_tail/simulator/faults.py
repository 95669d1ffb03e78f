"""The faults that can be planted, the claims each one falsifies, and where each can occur."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from random import Random

from sqa_tail.simulator.crawl import CDNS, Crawl, Status


class Fault(StrEnum):
    DOMAIN_MISSING = "domain-missing"
    DOMAIN_WRONG_NAME = "domain-wrong-name"
    DOMAIN_WRONG_STATE = "domain-wrong-state"
    DOMAIN_UNKNOWN_CDN = "domain-unknown-cdn"
    DOMAIN_LATE = "domain-late"
    HISTORY_MISSING = "history-missing"
    HISTORY_WRONG_STATE = "history-wrong-state"
    HISTORY_NO_REASON = "history-no-reason"
    HISTORY_DANGLING_TARGET = "history-dangling-target"
    HISTORY_LATE = "history-late"
    MIRROR_MISSING = "mirror-missing"
    MIRROR_WRONG = "mirror-wrong"
    OUTBOX_MISSING = "outbox-missing"
    OUTBOX_STUCK = "outbox-stuck"
    OUTBOX_LATE = "outbox-late"
    SNAPSHOT_MISSING = "snapshot-missing"
    SNAPSHOT_OBJECT_MISSING = "snapshot-object-missing"
    SNAPSHOT_TRUNCATED = "snapshot-truncated"
    SNAPSHOT_CORRUPT = "snapshot-corrupt"
    SNAPSHOT_LATE = "snapshot-late"
    ROBOTS_MISSING = "robots-missing"
    ROBOTS_CORRUPT = "robots-corrupt"
    ROBOTS_WRONG_CONTENT = "robots-wrong-content"
    LOG_START_MISSING = "log-start-missing"
    LOG_END_MISSING = "log-end-missing"
    LOG_LATE = "log-late"

    @property
    def effect(self) -> str:
        """The side effect that it spoils."""
        return self.partition("-")[0]

    @property
    def claims(self) -> frozenset[str]:
        """Exactly the claims that it falsifies."""
        if self is Fault.DOMAIN_WRONG_NAME:  # C3 does not compare names.
            return frozenset({"C1"})
        return _CLAIMS[self.effect]

    def can_strike(self, crawl: Crawl, *, first: bool) -> bool:
        if self in (Fault.HISTORY_MISSING, Fault.HISTORY_LATE):
            # A re-activation's history row is what excuses the activation before it.
            return first
        if self is Fault.HISTORY_NO_REASON:
            return crawl.status is Status.BLOCKED
        if self is Fault.HISTORY_DANGLING_TARGET:
            return crawl.status is Status.MERGED
        if self.effect == "snapshot":
            return crawl.status is Status.ACTIVE
        return self.effect != "robots" or crawl.robots_fetched


_CLAIMS = {
    "domain": frozenset({"C1", "C3"}),  # The mirror cannot agree with a spoilt document.
    "history": frozenset({"C2"}),
    "mirror": frozenset({"C3"}),
    "outbox": frozenset({"C4"}),
    "snapshot": frozenset({"C5"}),
    "robots": frozenset({"C6"}),
    "log": frozenset({"C7"}),
}


@dataclass(frozen=True)
class FaultRule:
    """Spoils `rate` of the activations that it is aimed at, each with one of `faults`."""

    rate: float
    faults: Sequence[str] = tuple(Fault)
    cdn: str | None = None
    revision: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.rate <= 1:
            raise ValueError(f"a fault rate must be from 0 to 1, not {self.rate}")
        if unknown := [name for name in self.faults if name not in tuple(Fault)]:
            raise ValueError(f"no fault is named {unknown[0]!r}; choose from {', '.join(Fault)}")
        if self.cdn is not None and self.cdn not in CDNS:
            raise ValueError(f"no cdn is named {self.cdn!r}; choose from {', '.join(CDNS)}")

    def aims_at(self, crawl: Crawl, revision: str) -> bool:
        return self.cdn in (None, crawl.cdn) and self.revision in (None, revision)


def draw_fault(
    rules: Iterable[FaultRule], random: Random, crawl: Crawl, revision: str, *, first: bool
) -> Fault | None:
    """The first rule that strikes decides."""
    for rule in rules:
        if not rule.aims_at(crawl, revision) or random.random() >= rule.rate:
            continue
        possible = [f for f in map(Fault, rule.faults) if f.can_strike(crawl, first=first)]
        if possible:
            # The effect is drawn first, so that a claim with many faults gets no larger share.
            effect = random.choice(sorted({fault.effect for fault in possible}))
            return random.choice([fault for fault in possible if fault.effect == effect])
    return None
