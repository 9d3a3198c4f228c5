"""Prometheus's text format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

Series = tuple[Sequence[str], float]
"""Its label values, and its value."""


@dataclass
class _Collected(Collector):
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def render(families: Iterable[Metric]) -> bytes:
    """The text of a scrape, or of a part of one."""
    return generate_latest(_Collected(families))


def family(name: str, text: str, labels: list[str], series: Iterable[Series]) -> Metric:
    """A counter if the name ends in _total, and else a gauge."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(name, text, labels=labels)
    for label_values, value in series:
        metric.add_metric(label_values, value)
    return metric


def single(name: str, text: str, value: float) -> Metric:
    """A metric without labels."""
    return family(name, text, [], [([], value)])


def by_label(name: str, text: str, label: str, values: dict[str, int] | dict[str, bool]) -> Metric:
    """A metric with one label."""
    return family(name, text, [label], [([label_value], value) for label_value, value in values.items()])
