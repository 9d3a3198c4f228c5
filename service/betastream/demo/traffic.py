"""Simulated campaigns."""

import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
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


ADS = [
    SimulatedAd("busy-banner", "spring-sale", 0.021, 150),
    SimulatedAd("garden-chairs", "spring-sale", 0.017, 20),
    SimulatedAd("picnic-set", "spring-sale", 0.026, 8),
    SimulatedAd("rain-boots", "spring-sale", 0.012, 0.05),
    SimulatedAd("new-arrival", "spring-sale", 0.03, 6, history_hours=0),
    SimulatedAd("brand-name", "search", 0.28, 3),
    SimulatedAd("free-delivery", "search", 0.09, 5),
    SimulatedAd("opening-hours", "search", 0.14, 0.01),
    SimulatedAd("skyscraper", "display", 0.0004, 60),
    SimulatedAd("leaderboard", "display", 0.0002, 40),
    SimulatedAd("footer-tile", "display", 0.0003, 0.2),
]
LUCKY = {"ad_id": "lucky-2-of-5", "campaign": "spring-sale", "impressions": 5, "clicks": 2}


def history(random: np.random.Generator, now_ms: int) -> Iterator[dict[str, Any]]:
    """Totals for the past, so that there is something to see at once."""
    yield LUCKY | {"ts": now_ms}
    for ad in ADS:
        for minutes_ago in range(ad.history_hours * 60, 0, -10):
            impressions = int(random.poisson(ad.impressions_per_second * 600))
            yield {
                "ad_id": ad.ad_id,
                "campaign": ad.campaign,
                "ts": now_ms - (minutes_ago - 5) * 60_000,
                "impressions": impressions,
                "clicks": int(random.binomial(impressions, ad.ctr)),
            }


def live(random: np.random.Generator, now_ms: int) -> Iterator[dict[str, Any]]:
    """One tick's impressions and clicks."""
    for ad in ADS:
        for _ in range(random.poisson(ad.impressions_per_second * _TICK_SECONDS)):
            event = {"ad_id": ad.ad_id, "campaign": ad.campaign, "ts": now_ms}
            yield event | {"type": "impression"}
            if random.random() < ad.ctr:
                yield event | {"type": "click"}


def simulate(producer: Producer, topic: str, stop: threading.Event) -> None:
    random = np.random.default_rng(7)
    events = history(random, int(time.time() * 1000))
    while True:
        for event in events:
            producer.produce(topic, json.dumps(event).encode(), event["ad_id"])
        producer.flush(_TICK_SECONDS * 25)
        if stop.wait(_TICK_SECONDS - time.time() % _TICK_SECONDS):
            return
        events = live(random, int(time.time() * 1000))
