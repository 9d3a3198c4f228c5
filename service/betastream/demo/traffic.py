"""Simulated campaigns, for the commands `demo` and `simulate`.

`start` is when the simulation began, in epoch seconds. `at` is seconds since then, and is negative in the history.
"""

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
# After a pause, as when a laptop sleeps, no more than this much traffic is made up for.
_LONGEST_TICK_SECONDS = 5


@dataclass(frozen=True)
class SimulatedAd:
    """An ad whose true CTR and traffic are known. It has been running for `history_hours` when the demo starts."""

    ad_id: str
    campaign: str
    ctr: float
    impressions_per_second: float
    history_hours: int = 10 * 24
    trend: Callable[[float], float] = lambda seconds: 1
    """Multiplies the CTR. Seconds count from the start of the demo."""


def _fading(at: float) -> float:
    """The CTR falls to 40% over the three hours before the start."""
    return float(np.interp(at, [-3 * 3600, 0], [1, 0.4]))


def _broken(at: float) -> float:
    """Clicks stop two minutes before the start."""
    return 1.0 if at < -120 else 0.0


ADS = [
    SimulatedAd("busy-banner", "spring-sale", ctr=0.021, impressions_per_second=150),
    SimulatedAd("garden-chairs", "spring-sale", ctr=0.017, impressions_per_second=20),
    SimulatedAd("picnic-set", "spring-sale", ctr=0.026, impressions_per_second=8),
    SimulatedAd("rain-boots", "spring-sale", ctr=0.009, impressions_per_second=0.1, history_hours=24),
    SimulatedAd("new-arrival", "spring-sale", ctr=0.03, impressions_per_second=6, history_hours=0),
    SimulatedAd("tired-teaser", "spring-sale", ctr=0.024, impressions_per_second=30, trend=_fading),
    SimulatedAd("broken-link", "spring-sale", ctr=0.03, impressions_per_second=150, trend=_broken),
    SimulatedAd("brand-name", "search", ctr=0.28, impressions_per_second=3),
    SimulatedAd("free-delivery", "search", ctr=0.09, impressions_per_second=5),
    SimulatedAd("opening-hours", "search", ctr=0.14, impressions_per_second=0.01, history_hours=24),
    SimulatedAd("skyscraper", "display", ctr=0.0004, impressions_per_second=60),
    SimulatedAd("leaderboard", "display", ctr=0.0002, impressions_per_second=40),
    SimulatedAd("footer-tile", "display", ctr=0.0003, impressions_per_second=0.2, history_hours=24),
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
    """One event, dated `at`, with the totals of `seconds` of the ad's traffic."""
    impressions = int(random.poisson(ad.impressions_per_second * seconds))
    clicks = int(random.binomial(impressions, ad.ctr * ad.trend(at)))
    conversions_per_click = ad.ctr**0.5
    conversions = int(random.poisson(clicks * conversions_per_click))
    return {
        "ad_id": ad.ad_id,
        "campaign": ad.campaign,
        "ts": int((start + at) * 1000),
        "impressions": impressions,
        "clicks": clicks,
        "conversions": conversions,
    }


def history(random: np.random.Generator, start: float) -> Iterator[dict[str, Any]]:
    """Totals for the past, so that there is something to see at once. The steps get finer towards the start."""
    yield LUCKY | {"ts": int(start * 1000)}
    hourly_steps = range(-10 * 86_400, -86_400, 3600)
    coarse_steps = range(-86_400, -1800, 600)
    fine_steps = range(-1800, 1, 10)
    for ad in ADS:
        for begin, end in pairwise([*hourly_steps, *coarse_steps, *fine_steps]):
            if begin >= -3600 * ad.history_hours:
                yield _totals(random, ad, start, at=(begin + end) / 2, seconds=end - begin)


def live(random: np.random.Generator, start: float, at: float, seconds: float) -> Iterator[dict[str, Any]]:
    """Single impressions and clicks for the `seconds` up to `at`."""
    for ad in ADS:
        event = _totals(random, ad, start, at, seconds)
        impressions = event.pop("impressions")
        clicks = event.pop("clicks")
        conversions = event.pop("conversions")
        for cost in random.normal(1, 0.2, impressions) * ad.ctr * 20:
            yield event | {"type": "impression", "cost_cents": round(cost, 6)}
        for dwell in random.exponential(20 + 100 * ad.ctr, clicks):
            yield event | {"type": "click", "dwell_seconds": round(dwell, 1)}
        yield from [event | {"type": "conversion"}] * conversions


def simulate(producer: Producer, topic: str, stop: threading.Event) -> None:
    """Writes ten days of history to the topic, and then live events. Blocks until `stop` is set."""
    random = np.random.default_rng(7)
    start = time.time()
    at = 0.0
    events = history(random, start)
    while True:
        for event in events:
            producer.produce(topic, value=json.dumps(event).encode(), key=event["ad_id"])
        # flush returns how many messages still wait. A second at a time, it leaves room to notice `stop`.
        while producer.flush(1) and not stop.is_set():
            pass
        if stop.wait(_TICK_SECONDS):
            return
        before = at
        at = time.time() - start
        events = live(random, start, at, seconds=min(at - before, _LONGEST_TICK_SECONDS))
