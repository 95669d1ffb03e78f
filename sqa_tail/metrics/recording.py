"""Feeds the catalogue's metrics. Every series exists at 0 first, so that a first burst is seen."""

from collections import Counter as Tally
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import prometheus_client as prometheus

from sqa_tail.metrics import catalogue
from sqa_tail.metrics.catalogue import CATALOGUE, SCOPE_LABELS, Metric
from sqa_tail.sources.base import SourceStatus
from verifiers.components.gate import Gate
from verifiers.contract.model import Contract
from verifiers.events import Event, PassedOver, Reason
from verifiers.identity import RunScope
from verifiers.outcomes import Outcome
from verifiers.results import Run
from verifiers.schedule import Watch

_KINDS: dict[str, Any] = {
    "counter": prometheus.Counter,
    "gauge": prometheus.Gauge,
    "histogram": prometheus.Histogram,
}


class Metrics:
    def __init__(self, scope: RunScope, contract: Contract, components: Iterable[str]) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self._scope = (scope.environment, scope.sut, scope.scenario)
        self._families = {metric.name: self._family(metric) for metric in CATALOGUE}
        self._series: dict[tuple[str, ...], Any] = {}
        self._start_at_zero([claim.id for claim in contract.claims], list(components))

    def _family(self, metric: Metric) -> Any:
        buckets = {"buckets": metric.buckets} if metric.buckets else {}
        labels = (*SCOPE_LABELS, *metric.labels)
        kind = _KINDS[metric.kind]
        return kind(metric.name, metric.help, labels, registry=self.registry, **buckets)

    def series(self, metric: Metric, *labels: str) -> Any:
        key = (metric.name, *labels)
        if (found := self._series.get(key)) is None:
            found = self._series[key] = self._families[metric.name].labels(*self._scope, *labels)
        return found

    def _start_at_zero(self, claims: Sequence[str], components: Sequence[str]) -> None:
        c = catalogue
        answers = (Outcome.PASS, Outcome.UNKNOWN, Outcome.ERROR)
        known: list[tuple[Metric, Iterable[Sequence[str]]]] = [
            (c.PASSED_OVER, zip(PassedOver)),
            (c.REJECTED, zip(Reason)),
            (c.LOST, zip(("expired", "late"))),
            (c.RUNS, zip(Outcome)),
            (c.CLAIMS, [(claim, outcome) for claim in claims for outcome in Outcome]),
            *((metric, zip(claims)) for metric in (c.EXCUSED, c.GAPS, c.LANDING)),
            (c.LOOKUPS, [(name, outcome) for name in components for outcome in answers]),
            *((metric, zip(("ok", "failed"))) for metric in (c.WRITES, c.CHECKPOINTS)),
            *((metric, [()]) for metric in CATALOGUE if not metric.labels),
        ]
        for metric, rows in known:
            for labels in rows:
                self.series(metric, *labels)

    def seen(self, count: int) -> None:
        self.series(catalogue.SEEN).inc(count)

    def passed_over(self, reason: PassedOver, count: int = 1) -> None:
        self.series(catalogue.PASSED_OVER, reason).inc(count)

    def lost(self, reason: Literal["expired", "late"], count: int) -> None:
        self.series(catalogue.LOST, reason).inc(count)

    def checkpointed(self, succeeded: bool) -> None:
        self.series(catalogue.CHECKPOINTS, "ok" if succeeded else "failed").inc()

    def sampled(self, count: int) -> None:
        self.series(catalogue.SAMPLED).inc(count)

    def duplicates(self, count: int) -> None:
        self.series(catalogue.DUPLICATE).inc(count)

    def rejected(self, reason: Reason) -> None:
        self.series(catalogue.REJECTED, reason).inc()

    def request(self, component: str, outcome: Outcome, seconds: float) -> None:
        self.series(catalogue.LOOKUPS, component, outcome).inc()
        self.series(catalogue.LOOKUP_TIME, component).observe(seconds)

    def claim_decided(self, event: Event, watch: Watch) -> None:
        if event.extra:
            return  # picked by hand, so it would skew every ratio
        assert watch.outcome is not None
        claim = watch.claim.id
        if watch.excused:
            self.series(catalogue.EXCUSED, claim).inc()
        else:
            self.series(catalogue.CLAIMS, claim, watch.outcome).inc()
        if watch.falsified:
            self.series(catalogue.GAPS, claim).inc()
        if watch.landed_after is not None:
            self.series(catalogue.LANDING, claim).observe(watch.landed_after)

    def wrote(self, succeeded: bool) -> None:
        self.series(catalogue.WRITES, "ok" if succeeded else "failed").inc()

    def runs_stored(self, runs: Sequence[Run]) -> None:
        for outcome, count in Tally(run.outcome for run in runs).items():
            self.series(catalogue.RUNS, outcome).inc(count)

    def state(
        self, source: SourceStatus, gates: Mapping[str, Gate | None], pending: int, store_up: bool
    ) -> None:
        self.series(catalogue.SOURCE_UP).set(source.problem is None)
        self.series(catalogue.LAG).set(source.lag_seconds)
        self.series(catalogue.LAG_RECORDS).set(source.lag_records or 0)
        self.series(catalogue.PENDING).set(pending)
        self.series(catalogue.STORE_UP).set(store_up)
        for name, gate in gates.items():
            if gate:
                self.series(catalogue.COMPONENT_UP, name).set(gate.up)
