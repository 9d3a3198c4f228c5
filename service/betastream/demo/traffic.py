"""Simulated campaigns, for the commands `demo` and `simulate`.

`start` is when the simulation began, in epoch seconds. `at` is seconds since then, and is negative in the history.
"""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
from confluent_kafka import Producer

_TICK_SECONDS = 0.2
# After a pause, as when a laptop sleeps, no more than this much traffic is made up for.
_LONGEST_TICK_SECONDS = 5
_HISTORY_DAYS = 21
# Each device's share of the traffic, and what it and each placement do to a CTR.
_DEVICE_SHARES = {"mobile": 0.6, "desktop": 0.4}
_EFFECTS = {"mobile": 1.15, "desktop": 0.78, "top": 1.25, "feed": 0.9, "side": 0.5, "results": 1}
_BROKEN_PLACEMENT, _BROKEN_AT = "side", -25 * 60


@dataclass(frozen=True)
class SimulatedAd:
    """An ad whose true CTR and traffic are known. It has been running for `history_hours` when the demo starts."""

    ad_id: str
    campaign: str
    ctr: float
    impressions_per_second: float
    placements: dict[str, float]
    """Their shares of its traffic."""
    history_hours: int = _HISTORY_DAYS * 24
    trend: Callable[[float], float] = lambda seconds: 1
    """Multiplies the CTR. Seconds count from the start of the demo."""


def _fading(at: float) -> float:
    """The CTR falls to 40% over the two weeks before the start."""
    return float(np.interp(at, [-14 * 86_400, 0], [1, 0.4]))


def _broken(at: float) -> float:
    """Clicks stop ten minutes before the start."""
    return 1.0 if at < -600 else 0.0


_EVERYWHERE = {"top": 0.45, "feed": 0.3, "side": 0.25}
_UPPER, _LOWER, _RESULTS = {"top": 0.5, "feed": 0.5}, {"feed": 0.7, "side": 0.3}, {"results": 1.0}
ADS = [
    SimulatedAd("busy-banner", "spring-sale", 0.021, 150, _EVERYWHERE),
    SimulatedAd("garden-chairs", "spring-sale", 0.019, 20, _EVERYWHERE),
    SimulatedAd("picnic-set", "spring-sale", 0.03, 8, _LOWER),
    SimulatedAd("rain-boots", "spring-sale", 0.009, 0.1, _UPPER, history_hours=24),
    SimulatedAd("new-arrival", "spring-sale", 0.03, 6, _UPPER, history_hours=0),
    SimulatedAd("tired-teaser", "spring-sale", 0.024, 30, _UPPER, trend=_fading),
    SimulatedAd("broken-link", "spring-sale", 0.03, 60, _UPPER, trend=_broken),
    SimulatedAd("brand-name", "search", 0.28, 3, _RESULTS),
    SimulatedAd("free-delivery", "search", 0.09, 5, _RESULTS),
    SimulatedAd("opening-hours", "search", 0.14, 0.01, _RESULTS, history_hours=24),
    SimulatedAd("skyscraper", "display", 0.0008, 60, {"side": 1.0}),
    SimulatedAd("leaderboard", "display", 0.0002, 40, {"top": 1.0}),
    SimulatedAd("footer-tile", "display", 0.0003, 0.2, _LOWER, history_hours=24),
]
LUCKY = {"ad_id": "lucky-2-of-5", "campaign": "spring-sale", "impressions": 5, "clicks": 2}
SETTINGS = {
    "mapping": {"segments": {"placement": "placement", "device": "device"}},
    "campaigns": {"spring-sale": {"target": 0.015}},
    "measures": {
        "conversions": {"kind": "count", "event": "conversion", "field": "conversions", "per": "click"},
        "dwell": {"kind": "duration", "event": "click", "field": "dwell_seconds", "threshold": 30},
        "cost": {"kind": "value", "event": "impression", "field": "cost_cents"},
    },
}


def _totals(
    random: np.random.Generator, ad: SimulatedAd, start: float, at: float, seconds: float
) -> Iterator[dict[str, Any]]:
    """For each placement and device, an event dated `at` with the totals of `seconds` of the ad's traffic."""
    time_of_day = 2 * math.pi * (start + at) / 86_400
    traffic = ad.impressions_per_second * seconds * (1 - 0.3 * math.cos(time_of_day - 0.5))
    ctr = ad.ctr * ad.trend(at) * (1 - 0.15 * math.cos(time_of_day - 1.5))
    for (placement, of_placement), (device, of_device) in product(ad.placements.items(), _DEVICE_SHARES.items()):
        is_broken = placement == _BROKEN_PLACEMENT and at >= _BROKEN_AT
        impressions = int(random.poisson(traffic * of_placement * of_device))
        clicks = 0 if is_broken else int(random.binomial(impressions, ctr * _EFFECTS[placement] * _EFFECTS[device]))
        if impressions:
            yield {
                "ad_id": ad.ad_id,
                "campaign": ad.campaign,
                "placement": placement,
                "device": device,
                "ts": int((start + at) * 1000),
                "impressions": impressions,
                "clicks": clicks,
                "conversions": int(random.poisson(clicks * ad.ctr**0.5)),
            }


def history(random: np.random.Generator, start: float) -> Iterator[dict[str, Any]]:
    """Totals for the past, so that there is something to see at once. The steps get finer towards the start."""
    yield LUCKY | {"ts": int(start * 1000)}
    first_hour = start // 3600 * 3600 - _HISTORY_DAYS * 86_400 - start
    hourly_steps = np.arange(first_hour, -4 * 3600, 3600)
    finer_steps = np.arange(hourly_steps[-1] + 3600, -1800, 300)
    for begin, end in pairwise([*hourly_steps, *finer_steps, *range(-1800, 1, 30)]):
        for ad in ADS:
            if begin >= -3600 * ad.history_hours:
                yield from _totals(random, ad, start, at=(begin + end) / 2, seconds=end - begin)


def live(random: np.random.Generator, start: float, at: float, seconds: float) -> Iterator[dict[str, Any]]:
    """Single impressions and clicks for the `seconds` up to `at`."""
    for ad in ADS:
        for event in _totals(random, ad, start, at, seconds):
            yield from _one_by_one(random, ad, event)


def _one_by_one(random: np.random.Generator, ad: SimulatedAd, event: dict[str, Any]) -> Iterator[dict[str, Any]]:
    impressions = event.pop("impressions")
    clicks = event.pop("clicks")
    conversions = event.pop("conversions")
    for cost in random.normal(1, 0.2, impressions) * ad.ctr * 20:
        yield event | {"type": "impression", "cost_cents": round(cost, 6)}
    for dwell in random.exponential(20 + 100 * ad.ctr, clicks):
        yield event | {"type": "click", "dwell_seconds": round(dwell, 1)}
    yield from [event | {"type": "conversion"}] * conversions


def simulate(producer: Producer, topic: str, stop: threading.Event) -> None:
    """Writes three weeks of history to the topic, and then live events. Blocks until `stop` is set."""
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
