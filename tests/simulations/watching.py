"""Ads that are each judged by themselves, with the product's own flags."""

from dataclasses import dataclass

import numpy as np

from betastream.scoring.ad_changes import AdChanges
from betastream.scoring.daily import until
from betastream.scoring.fitting import fit_book, with_patterns
from betastream.scoring.parts import learn_patterns
from betastream.scoring.periods import periods_until
from betastream.scoring.scores import Moment, Scores
from betastream.settings import Settings
from betastream.stats.drift import STEADY
from tests.simulations.records import SimulatedRecords

DAY = 1440
TROUBLES = ("none", "daily cycle", "own cycle", "surge")
SWINGS = {"mild cycle": 0.1, "daily cycle": 0.3, "own cycle": 0.3}


@dataclass
class SteadyAds:
    """They have a CTR of 2% and `rate` impressions a second, and their clicks come a minute late.

    With `own cycle`, the ads peak at all hours of the day. A surge is tenfold, for two hours a day.
    """

    ads: int
    rate: float
    trouble: str = "none"
    halves_at: float = np.inf

    def flags(self, first_minute, last_minute, every):
        """The flags, every so many minutes. The store's hours are those of as many ads that never halve."""
        random, records, of_store = np.random.default_rng(1), SimulatedRecords(self.ads), SimulatedRecords(1)
        rows, due = np.arange(self.ads), np.zeros(self.ads)
        peak = random.random(self.ads) * (self.trouble == "own cycle")
        for minute in range(last_minute):
            cycle = 1 + SWINGS.get(self.trouble, 0) * np.sin(2 * np.pi * (minute / DAY + peak))
            surge = 10 if self.trouble == "surge" and 12 <= minute % DAY / 60 < 14 else 1
            shown = random.poisson(self.rate * 60 * surge, self.ads)
            records.add(due, shown, minutes=1)
            of_store.add([due.sum() * (2 if minute > self.halves_at else 1)], [shown.sum()], minutes=1)
            due = random.binomial(shown, 0.02 * cycle / (2 if minute >= self.halves_at else 1))
            if minute >= first_minute and (minute + 1 - first_minute) % every == 0:
                counts = records.counts(rows, rows.astype(str), 0 * rows, [""])
                yield _judge(counts, of_store).flags(counts)


def _judge(counts, of_store):
    periods = periods_until(counts.calendar, of_store.now_ms - 1)
    patterns, _ = learn_patterns(counts, of_store.store_hours(), periods, STEADY)
    return AdChanges(periods, patterns)


def changes_after_a_stop(ads, at_minute, minutes_later):
    """Of ads with about 100 clicks a minute, whose clicks all stop while those of the store go on."""
    random, rows = np.random.default_rng(1), np.arange(ads)
    records, of_store = SimulatedRecords(ads), SimulatedRecords(1)
    for minute in range(int(at_minute) + minutes_later):
        shown = random.poisson(5000, ads)
        clicks = random.binomial(shown, 0.02)
        records.add(random.binomial(clicks, np.clip(at_minute - minute, 0, 1)), shown, minutes=1)
        of_store.add([clicks.sum()], [shown.sum()], minutes=1)
    counts = records.counts(rows, rows.astype(str), 0 * rows, [""])
    return _judge(counts, of_store).changes(counts)


def false_alarms(ads, rate, trouble, first_day, days, every):
    """The share of steady ads that ever raise a change flag."""
    ever = np.zeros(ads, dtype=bool)
    for flags in SteadyAds(ads, rate, trouble).flags(first_day * DAY, (first_day + days) * DAY, every):
        ever |= flags.drop | flags.spike
    return ever.mean()


def minutes_to_notice(ads, rate, every):
    """The median, for a CTR that halves after a day."""
    drops = np.array([each.drop for each in SteadyAds(ads, rate, halves_at=DAY).flags(DAY, DAY + 60 * every, every)])
    return np.median(np.where(drops.any(0), (drops.argmax(0) + 1) * every, np.inf))


def scored_on(counts, day, book=None):
    """As `analyze` would score a file that ends with that day, or with the priors and the drift of `book`."""
    counts = until(counts, day)
    moment = Moment(counts.calendar.start_of_day_ms(day))
    book = with_patterns(book or fit_book(counts, Settings(), day), counts, moment.now_ms)
    return Scores(counts, book, Settings(), moment)


def new_flags_on_busy_days(counts, least_clicks):
    """Replays a file. Returns the busy ad-days, and the shares of them on which a drop or a spike begins or stands.

    An ad is busy on a day if it is shown, and had `least_clicks` a day in the week before.
    """
    first, last = counts.days.number.min(), counts.days.number.max()
    clicks, shown = counts.days.tables(last - first + 1, np.full(len(counts), last))
    busy = begun = standing = 0
    before, book = np.zeros((2, len(counts)), bool), None
    for day in range(6, last - first + 1):
        # The drift is learned afresh once a week.
        scores = scored_on(counts, int(first + day), book if day % 7 < 6 else None)
        flags, book = scores.flags, scores.book
        now = np.array([flags["ctr_drop"], flags["ctr_spike"]])
        is_busy = (day > 6) & (shown[day] > 0) & (clicks[max(day - 7, 0) : day].mean(axis=0) >= least_clicks)
        busy += is_busy.sum()
        begun += ((now & ~before).any(axis=0) & is_busy).sum()
        standing += (now.any(axis=0) & is_busy).sum()
        before = now
    return busy, begun / busy, standing / busy
