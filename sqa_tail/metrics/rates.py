"""Counts the scorecard's rates. Most events look alike to them, so answers are remembered."""

from collections.abc import Sequence
from itertools import takewhile

from sqa_tail.metrics.catalogue import RATE_COUNT, RATE_OF
from sqa_tail.metrics.series import Series, Table
from verifiers.contract.model import Contract
from verifiers.events import NO_META
from verifiers.results import Run
from verifiers.values import Value, timestamp

_MOST_REMEMBERED = 4096
_LONGEST_REMEMBERED = 512


class Rates:
    def __init__(self, table: Table, contract: Contract) -> None:
        self._rates = [
            (rate, table.series(RATE_OF, name), table.series(RATE_COUNT, name))
            for name, rate in contract.rates.items()
        ]
        expressions = [e for rate in contract.rates.values() for e in (rate.count, rate.of)]
        self._paths = {
            tuple(takewhile(lambda step: isinstance(step, str), read.path))
            for expression in expressions
            for read in expression.syntax.reads
        }
        self._timed = ("event_time",) in self._paths
        self._answers: dict[str, list[Series]] = {}

    def count(self, runs: Sequence[Run]) -> None:
        if not self._rates:
            return
        for run in runs:
            if not run.extra:
                for series in self._raised_by(run):
                    series.value += 1

    def _raised_by(self, run: Run) -> list[Series]:
        variables = _variables(run, self._timed)
        inputs = repr([_read(variables, path) for path in self._paths])
        if (raised := self._answers.get(inputs)) is None:
            raised = []
            for rate, of, count in self._rates:
                if rate.of.holds(variables) is True:
                    raised += [of, count] if rate.count.holds(variables) is True else [of]
            if len(self._answers) >= _MOST_REMEMBERED:
                self._answers.clear()
            if len(inputs) <= _LONGEST_REMEMBERED:
                self._answers[inputs] = raised
        return raised


def _variables(run: Run, timed: bool) -> dict[str, Value]:
    variables = {
        "event": run.event,
        "meta": run.meta or NO_META,
        "run": {"transport_error": run.transport_error},
    }
    return variables | {"event_time": timestamp(run.time_ns)} if timed else variables


def _read(value: Value, path: Sequence[object]) -> object:
    """Tells an absent field from a null one, and says where the path gave out."""
    for depth, step in enumerate(path):
        if type(value) is not dict:
            return (depth, value)
        if step not in value:
            return (depth,)
        value = value[step]
    return value
