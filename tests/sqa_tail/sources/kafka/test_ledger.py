from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from sqa_tail.sources.kafka.ledger import Ledger

GAPS = st.integers(0, 3)


class Partition(RuleBasedStateMachine):
    """A log with gaps, read by owners that crash, and settled in any order."""

    def __init__(self):
        super().__init__()
        self.sampled = []
        self.end = self.committed = 0
        self.stored = set()
        self.ledger = Ledger(0, 0)
        self.unsettled = set()
        self.handed_out = []

    @rule(records=st.lists(st.tuples(GAPS, st.booleans()), max_size=6), markers=GAPS)
    def publish(self, records, markers):
        for gap, sampled in records:
            self.end += gap + 1
            if sampled:
                self.sampled.append(self.end - 1)
        self.end += markers

    @rule(span=st.integers(0, 12))
    def read(self, span):
        start = self.ledger.position
        position = min(self.end, start + span)
        kept = [offset for offset in self.sampled if start <= offset < position]
        self.ledger.read(kept, position)
        self.unsettled.update(kept)
        self.handed_out += [(self.ledger, offset) for offset in kept]

    @precondition(lambda self: self.handed_out)
    @rule(pick=st.integers(0, 1000))
    def store_perhaps_twice_or_after_a_crash(self, pick):
        ledger, offset = self.handed_out[pick % len(self.handed_out)]
        ledger.settle(offset)
        self.stored.add(offset)
        if ledger is self.ledger:
            self.unsettled.discard(offset)

    @rule()
    def commit(self):
        assert self.ledger.safe >= self.committed
        self.committed = self.ledger.safe

    @rule()
    def crash(self):
        self.ledger, self.unsettled = Ledger(0, self.committed), set()

    @invariant()
    def nothing_unstored_is_passed(self):
        assert {offset for offset in self.sampled if offset < self.ledger.safe} <= self.stored

    @invariant()
    def only_unstored_work_holds_the_checkpoint(self):
        assert self.ledger.safe == min(self.unsettled, default=self.ledger.position)


TestPartition = Partition.TestCase


def test_gaps_between_offsets_do_not_hold_the_checkpoint():
    ledger = Ledger(0, 5)
    ledger.read([5, 6, 9], 10)
    for offset, safe in [(6, 5), (5, 9), (9, 10)]:
        ledger.settle(offset)
        assert ledger.safe == safe
