"""Ads watched minute by minute, with the product's own decay and flags."""

from dataclasses import dataclass

import numpy as np

from betastream.counts.record import HALF_LIVES_MS
from betastream.stats.change import change
from betastream.store.byte_formats import PartitionState
from betastream.store.status import Status

DAY = 1440
TROUBLES = ("none", "daily cycle", "surge", "clicks unread")


@dataclass
class Watch:
    """`rate` is in impressions a second. Each trouble but the cycle strikes once a day, for an hour or two."""

    ads: int
    rate: float
    trouble: str = "none"
    halves_at: float = np.inf

    def flags(self, minutes):
        """For each minute, which ads show a drop and which a spike."""
        random, decay = np.random.default_rng(1), 0.5 ** (60_000 / HALF_LIVES_MS)
        recent, lifetime = np.zeros((2, self.ads, 3)), np.zeros((2, self.ads))
        waiting, waiting_recent, last_at_end = np.zeros(self.ads), np.zeros((self.ads, 3)), 0
        for minute in range(minutes):
            hour = minute % DAY / 60
            cycle = 1 + 0.1 * np.sin(2 * np.pi * minute / DAY) * (self.trouble == "daily cycle")
            surge = 10 if self.trouble == "surge" and 12 <= hour < 14 else 1
            shown = random.poisson(self.rate * 60 * surge, self.ads)
            clicks = random.binomial(shown, 0.02 * cycle / (2 if minute >= self.halves_at else 1))
            if self.trouble == "surge":
                clicks, waiting = waiting, clicks
            recent = recent * decay + np.stack([clicks, shown])[:, :, None] * decay**0.5
            lifetime = lifetime + np.stack([clicks, shown])
            seen_recent, seen = recent[0], lifetime[0]
            if self.trouble == "clicks unread" and 12 <= hour < 13:
                waiting, waiting_recent = waiting + clicks, waiting_recent * decay + clicks[:, None] * decay**0.5
                seen_recent, seen = np.maximum(seen_recent - waiting_recent, 0), seen - waiting
            else:
                last_at_end = minute
                if self.trouble == "clicks unread":
                    waiting, waiting_recent = 0 * waiting, 0 * waiting_recent
            status = Status(minute * 60_000, partitions={"clicks:0": PartitionState(0, 0, 0, last_at_end * 60_000, 0)})
            found = change(seen_recent, recent[1], seen, lifetime[1])
            yield found.drop & status.caught_up, found.spike & status.caught_up


def false_alarms(ads, rate, trouble, days):
    """The share of steady ads that ever raise a change flag."""
    ever = np.zeros(ads, dtype=bool)
    for drop, spike in Watch(ads, rate, trouble).flags(days * DAY):
        ever |= drop | spike
    return ever.mean()


def minutes_to_notice(ads, rate):
    """The median, for a 2% CTR that halves after a day."""
    drops = np.array([drop for drop, _ in Watch(ads, rate, halves_at=DAY).flags(DAY + 480)])[DAY:]
    return np.median(np.where(drops.any(0), drops.argmax(0) + 1, np.inf))
