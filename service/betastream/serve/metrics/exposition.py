"""Prometheus's text format."""

from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


@dataclass
class _Collected(Collector):
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def render(families: Iterable[Metric]) -> bytes:
    return generate_latest(_Collected(families))


def family(name: str, text: str, labels: list[str], samples: Iterable[tuple[list[str], float]]) -> Metric:
    """A counter if the name ends in _total, else a gauge."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"betastream_{name}", text, labels=labels)
    for values, value in samples:
        metric.add_metric(values, value)
    return metric


def single(name: str, text: str, value: float) -> Metric:
    return family(name, text, [], [([], value)])
