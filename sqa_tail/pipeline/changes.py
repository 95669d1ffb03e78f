"""The rows of one write, and how far a run has to have got for each of them."""

from dataclasses import dataclass, field

from sqa_tail.store.due import Entry
from sqa_tail.store.parked import ParkedRun
from sqa_tail.store.rows import provenance_values, run_line
from verifiers.model.outcomes import Outcome
from verifiers.model.results import Run

_LOOKS_A_STEP, _MOST_STEPS = 256, 1000  # a revision has 20 bits


@dataclass
class Changes:
    """Written together, in the order of these fields."""

    states: list[bytes] = field(default_factory=list)
    runs: list[bytes] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    unparked: list[bytes] = field(default_factory=list)
    spent: list[Entry] = field(default_factory=list)
    refused: set[int] = field(default_factory=set)  # afterwards: of `runs`, those not stored

    def repair(self, parked: ParkedRun) -> None:
        """What follows a state, in case its writer was killed."""
        run, provenance, _ = parked.stored
        if has_row(run):
            shared = provenance_values(provenance)
            self.runs.append(run_line(shared, run, parked.head_start, parked.stored.cut))
        self.entries += parked.entries


def has_row(run: Run) -> bool:
    return bool(run.gaps) or not run.pending


def decided(run: Run) -> int:
    """Grows whenever the run's row has more to say."""
    return sum(1 + (c.outcome is not Outcome.UNKNOWN) for c in run.claims) + (not run.pending)


def least_revision(run: Run) -> int:
    """Two replicas may each write a state of one run. The store keeps the higher revision, which
    has to be the one that has ended, or else decided more, whatever their clocks say.
    """
    progress = decided(run) + 2 * len(run.gaps)
    return _LOOKS_A_STEP * (min(progress, _MOST_STEPS) + _MOST_STEPS * (not run.pending))
