"""The simulator's own account of what it announced and spoiled. No verifier may read it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import msgspec

from sqa_tail.simulator.clock import to_datetime
from sqa_tail.simulator.crawl import BODY_UNDELIVERED, OTHER_COHORT, Crawl, Status
from sqa_tail.simulator.faults import Fault
from sqa_tail.simulator.plan import Activation

_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Announced:
    """One announced activation. `claims` is exactly what its fault falsifies."""

    domain_id: str
    activation_id: str
    time: datetime
    name: str
    revision: str
    crawl: Crawl
    fault: Fault | None
    claims: frozenset[str]
    superseded: bool
    has_effects: bool
    format: int = _FORMAT

    @classmethod
    def of(cls, activation: Activation, *, has_effects: bool = True) -> Self:
        return cls(
            domain_id=activation.domain.id,
            activation_id=activation.id,
            time=to_datetime(activation.at),
            name=activation.domain.name,
            revision=activation.revision,
            crawl=activation.crawl,
            fault=activation.fault,
            claims=activation.fault.claims if activation.fault else _NO_CLAIMS,
            superseded=activation.superseded,
            has_effects=has_effects,
        )

    @property
    def mirrored(self) -> bool:
        """Whether a tail whose source is the mirror gets this event."""
        return self.fault is not Fault.MIRROR_MISSING


_NO_CLAIMS: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Tally:
    """What a scorecard must find. `rates` maps a name to (count, out of)."""

    rates: dict[str, tuple[int, int]]
    terminal: Counter[str]
    cohort: Counter[str]
    levers: Counter[str]

    @classmethod
    def of(cls, crawls: Iterable[Crawl], transport_errors: int = 0) -> Self:
        found = list(crawls)
        asked = len(found)
        gave_up = Counter(crawl.reason for crawl in found if crawl.status is Status.UNRESOLVED)
        cohort = Counter(crawl.cohort for crawl in found)
        return cls(
            rates={
                "ear": (asked - gave_up.total(), asked),
                "silent-unresolved": (gave_up[None], asked),
                "probe-body-undelivered": (gave_up[BODY_UNDELIVERED], asked),
                "transport-error": (transport_errors, asked + transport_errors),
                "cohort-other": (cohort[OTHER_COHORT], asked),
            },
            terminal=Counter(crawl.status.value for crawl in found),
            cohort=cohort,
            levers=Counter(lever for crawl in found for lever in crawl.levers),
        )


class Truth:
    """Every announced activation, in memory."""

    def __init__(self, announced: Iterable[Announced] = ()) -> None:
        self.announced = list(announced)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Reads a `TruthFile`, which may still be growing."""
        complete_lines = path.read_bytes().rpartition(b"\n")[0]
        announced = msgspec.json.Decoder(Announced).decode_lines(complete_lines)
        if any(entry.format != _FORMAT for entry in announced):
            raise ValueError(f"{path} is not a truth file of format {_FORMAT}")
        return cls(announced)

    def add(self, entry: Announced) -> None:
        self.announced.append(entry)

    @property
    def planted(self) -> list[Announced]:
        return [entry for entry in self.announced if entry.fault]

    @property
    def gaps(self) -> set[tuple[str, str]]:
        """Every (activation id, claim id) that a verifier must report."""
        return {(entry.activation_id, claim) for entry in self.planted for claim in entry.claims}

    @property
    def tally(self) -> Tally:
        return Tally.of(entry.crawl for entry in self.announced)


class TruthFile:
    """Appends a JSON line per activation and keeps none, so an endless run stays small."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab", buffering=0)

    def add(self, entry: Announced) -> None:
        self._file.write(msgspec.json.encode(entry, order="deterministic") + b"\n")

    def close(self) -> None:
        self._file.close()
