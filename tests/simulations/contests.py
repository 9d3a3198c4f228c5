"""Tests between ads, looked at every hour, on a day and a traffic split that both swing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betastream.counts.record import Cells
from betastream.scoring.contest import ContestRules, contest_of
from betastream.stats.drift import USUAL_DRIFT
from betastream.stats.rhythm import Rhythm, learn_rhythm
from tests.simulations.records import DAY, HOUR, START, SimulatedRecords

CTR = 0.01


class Trial(NamedTuple):
    """`shares` has a row for each ad, with its share of traffic in each slot, and `effects` has the slots' effects."""

    lifts: tuple = (1, 1)
    daily_clicks: float = 100
    shares: tuple | None = None
    effects: tuple = (1,)
    own_noise: float = 0
    """The standard deviation of each ad's own log CTR from day to day."""
    daypart: float = 0
    """How much more the first ad runs in the hours of high CTR."""


TRIALS = {
    "A/A, 2 ads": Trial(),
    "A/A, 10 ads": Trial((1,) * 10),
    "A/A, 10,000 clicks a day": Trial(daily_clicks=10_000),
    "A/A, 10,000 clicks a day, one ad mostly at the best hours": Trial(daily_clicks=10_000, daypart=0.6),
    "A/A, 1,000 clicks a day, each ad's days vary by 10%": Trial(daily_clicks=1000, own_noise=0.1),
    "20% lift": Trial((1.2, 1)),
    "20% lift among 10 ads": Trial((1.2,) + (1,) * 9),
    "25% lift, 90% in the footer": Trial((1.25, 1), shares=((0.1, 0.9), (0.9, 0.1)), effects=(1.6, 0.4)),
}


def first_winner(trial, seed, days=28, every_hours=1):
    """The row of the first ad that is named the winner and the days until then, or None and infinity."""
    random, ads, slots = np.random.default_rng(seed), len(trial.lifts), len(trial.effects)
    shares = np.array(trial.shares or np.ones((ads, 1)))
    records, cycle = SimulatedRecords(ads * slots), Rhythm().ctr
    for hour in range(24 * days):
        if hour % 24 == 0:
            split = np.exp(random.normal(0, 0.5, ads))
            days_ctr = CTR * np.exp(random.normal(0, 0.2) + random.normal(0, trial.own_noise, ads)) * trial.lifts
            cycle = _learned_cycle(records) if hour else cycle
        swing = np.sin(2 * np.pi * hour / 24)
        traffic = split / split.mean() * trial.daily_clicks / CTR / 24
        traffic[0] *= 1 + trial.daypart * swing
        impressions = random.poisson(traffic[:, None] * shares)
        clicks = random.binomial(impressions, days_ctr[:, None] * trial.effects * (1 + 0.3 * swing))
        records.add(clicks.ravel(), impressions.ravel(), minutes=60)
        if (hour + 1) % every_hours == 0:
            rules = ContestRules(0.95, 35, USUAL_DRIFT, cycle)
            contest = contest_of(_counts(records, ads, slots), rules, records.now_ms)
            if contest and not contest.is_unbeaten.any():
                return contest.leader, (records.now_ms - START) / DAY
    return None, np.inf


def _learned_cycle(records):
    hours = records.store_hours()
    return learn_rhythm(hours.clicks, hours.impressions, records.now_ms // HOUR - 1).ctr


def _counts(records, ads, slots):
    every, starts = np.arange(ads * slots), np.arange(ads) * slots
    counts = records.counts(every, list(map(str, range(ads))), np.zeros(ads, int), [""], starts)
    if slots == 1:
        return counts
    cells = records.counts(every, list(map(str, every)), every % slots, [f'["slot={each}"]' for each in range(slots)])
    return replace(counts, cells=Cells(every // slots, cells))
