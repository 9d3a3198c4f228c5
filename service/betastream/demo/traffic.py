"""Simulated campaigns."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from confluent_kafka import Producer

_TICK_SECONDS = 0.2


@dataclass(frozen=True)
class SimulatedAd:
    ad_id: str
    campaign: str
    ctr: float
    impressions_per_second: float
    history_hours: int = 24
    trend: Callable[[float], float] = lambda seconds: 1
    """Multiplies the CTR. Seconds count from the start of the demo."""


ADS = [
    SimulatedAd("busy-banner", "spring-sale", 0.021, 150),
    SimulatedAd("garden-chairs", "spring-sale", 0.017, 20),
    SimulatedAd("picnic-set", "spring-sale", 0.026, 8),
    SimulatedAd("rain-boots", "spring-sale", 0.009, 0.1),
    SimulatedAd("new-arrival", "spring-sale", 0.03, 6, history_hours=0),
    SimulatedAd(
        "tired-teaser", "spring-sale", 0.024, 30, trend=lambda at: float(np.interp(at, [-10_800, 0], [1, 0.4]))
    ),
    SimulatedAd("broken-link", "spring-sale", 0.03, 150, trend=lambda at: float(at < -120)),
    SimulatedAd("brand-name", "search", 0.28, 3),
    SimulatedAd("free-delivery", "search", 0.09, 5),
    SimulatedAd("opening-hours", "search", 0.14, 0.01),
    SimulatedAd("skyscraper", "display", 0.0004, 60),
    SimulatedAd("leaderboard", "display", 0.0002, 40),
    SimulatedAd("footer-tile", "display", 0.0003, 0.2),
]
LUCKY = {"ad_id": "lucky-2-of-5", "campaign": "spring-sale", "impressions": 5, "clicks": 2}
SETTINGS = {
    "campaigns": {"spring-sale": {"target": 0.015}},
    "measures": {
        "conversions": {"kind": "count", "event": "conversion", "field": "conversions", "per": "click"},
        "dwell": {"kind": "duration", "event": "click", "field": "dwell_seconds", "threshold": 30},
        "cost": {"kind": "value", "event": "impression", "field": "cost_cents"},
    },
}


def _totals(random: np.random.Generator, ad: SimulatedAd, start: float, at: float, seconds: float) -> dict[str, Any]:
    impressions = int(random.poisson(ad.impressions_per_second * seconds))
    clicks = int(random.binomial(impressions, ad.ctr * ad.trend(at)))
    when = {"ad_id": ad.ad_id, "campaign": ad.campaign, "ts": int((start + at) * 1000)}
    return when | {
        "impressions": impressions,
        "clicks": clicks,
        "conversions": int(random.poisson(clicks * ad.ctr**0.5)),
    }


def history(random: np.random.Generator, start: float) -> Iterator[dict[str, Any]]:
    """Totals for the past, so that there is something to see at once. The last half hour is in finer steps."""
    yield LUCKY | {"ts": int(start * 1000)}
    for ad in ADS:
        for begin, end in pairwise([*range(-86_400, -1800, 600), *range(-1800, 1, 10)]):
            if begin >= -3600 * ad.history_hours:
                yield _totals(random, ad, start, (begin + end) / 2, end - begin)


def live(random: np.random.Generator, start: float, at: float, seconds: float) -> Iterator[dict[str, Any]]:
    """Single impressions and clicks for the `seconds` up to `at`."""
    for ad in ADS:
        event = _totals(random, ad, start, at, seconds)
        impressions, clicks, conversions = (event.pop(name) for name in ("impressions", "clicks", "conversions"))
        for cost in random.normal(1, 0.2, impressions) * ad.ctr * 20:
            yield event | {"type": "impression", "cost_cents": round(cost, 6)}
        for dwell in random.exponential(20 + 100 * ad.ctr, clicks):
            yield event | {"type": "click", "dwell_seconds": round(dwell, 1)}
        yield from [event | {"type": "conversion"}] * conversions


def simulate(producer: Producer, topic: str, stop: threading.Event) -> None:
    random, start, at = np.random.default_rng(7), time.time(), 0.0
    events = history(random, start)
    while True:
        for event in events:
            producer.produce(topic, json.dumps(event).encode(), event["ad_id"])
        while producer.flush(1) and not stop.is_set():
            pass
        if stop.wait(_TICK_SECONDS):
            return
        before, at = at, time.time() - start
        events = live(random, start, at, min(at - before, 5))
