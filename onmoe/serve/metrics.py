"""The service in Prometheus' terms."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import accumulate, islice
from typing import Any

from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.exposition import generate_latest

from onmoe.model.summary import Summary
from onmoe.report.text import printable
from onmoe.runtime.requests import KINDS
from onmoe.serve.service import Service

_BUCKETS = [digit * 10.0**power for power in range(-4, 0) for digit in (1, 2.5, 5)] + [1.0]
_MOST_FEATURES = 20


class Latency:
    """One route's histogram, without the locks that make the library's own slow."""

    def __init__(self) -> None:
        self.counts, self.seconds = [0] * (len(_BUCKETS) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_BUCKETS, seconds)] += 1
        self.seconds += seconds


class Metrics:
    def __init__(self, service: Service) -> None:
        self._service, self._registry = service, CollectorRegistry()
        self._summary: Summary | None = None
        #: By route, in the order of `KINDS`.
        self.latencies = {kind.__name__.lower(): Latency() for kind in KINDS}
        self.refusals = Counter(
            "onmoe_refusals", "Requests that were refused.", ["status"], registry=self._registry
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)  # type: ignore[arg-type]

    async def text(self) -> bytes:
        self._summary = await self._service.summary.get()
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        service, summary = self._service, self._summary
        model, scores = service.job.model, service.job.scores
        times = HistogramMetricFamily("onmoe_request_seconds", "Time to answer.", labels=["route"])
        for route, latency in self.latencies.items():
            bounds = [f"{bound:g}" for bound in _BUCKETS] + ["+Inf"]
            buckets = list(zip(bounds, accumulate(latency.counts), strict=True))
            times.add_metric([route], buckets, latency.seconds)  # type: ignore[arg-type]
        yield times
        items = dict(zip(zip(self.latencies), service.requests.counts, strict=True))
        yield _counter("items", "Rows and labels, each one of a list too.", items, "route")
        yield _counter("learned", "Rows whose label the model has had.", model.n_rows)
        yield _counter("expired", "Events that waited past the time-out.", model.n_expired)
        yield _counter("unmatched", "Labels that no event waited for.", service.requests.unmatched)
        yield _gauge("pending", "Events that wait for their label.", model.n_pending)
        yield _counter("checkpoints", "Checkpoints that were made.", service.n_checkpoints)
        yield _gauge("saved_timestamp_seconds", "When the file last held all.", service.saved_at)
        losses = scores.recent_losses()
        yield _gauge("loss", "Over about the last 1,000 labels.", losses, "learner", "measure")
        if (novel := scores.recent("novel")) is not None:
            yield _gauge(
                "novel_ratio", "Recent rows with novelty above 0.99; 0.01 is usual.", novel
            )
        if summary:
            shares, gaps = _by_feature(summary.importances), _by_feature(summary.drift)
            yield _gauge("importance", "A column's share of the effect.", shares, "feature")
            yield _gauge("drift", "How far a column has moved, from 0 to 1.", gaps, "feature")
            changes = {(e.kind,): e.row for e in summary.events if "changed" in e.kind}
            yield _gauge("last_change_row", "Rows learned before the last change.", changes, "kind")


def _by_feature(sizes: Mapping[Any, float]) -> dict[tuple, float]:
    return {(printable(name, 100),): size for name, size in islice(sizes.items(), _MOST_FEATURES)}


def _family(kind: Any, name: str, help: str, values: Any, labels: tuple[str, ...]) -> Metric:
    """`values` is one number or, with `labels`, a number for each tuple of their values."""
    family: Any = kind(f"onmoe_{name}", help, labels=labels)
    for key, value in values.items() if labels else [((), values)]:
        family.add_metric(key, value)
    return family  # type: ignore[no-any-return]


def _counter(name: str, help: str, values: Any, *labels: str) -> Metric:
    return _family(CounterMetricFamily, name, help, values, labels)


def _gauge(name: str, help: str, values: Any, *labels: str) -> Metric:
    return _family(GaugeMetricFamily, name, help, values, labels)
