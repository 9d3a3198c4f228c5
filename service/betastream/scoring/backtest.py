"""Predicts past days from the days before them, to see how well such predictions hold."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from betastream.counts.record import AdCounts
from betastream.scoring.daily import current_of, last_whole_day, until
from betastream.scoring.fitting import fit_book
from betastream.scoring.priorbook import PriorBook
from betastream.settings import Settings
from betastream.stats.arrays import Bools, Floats
from betastream.stats.beta import Beta
from betastream.stats.calibration import Outcomes, outcomes

# Each band of expected clicks, with its lower end.
BANDS = {"under 1": 0, "1 to 10": 1, "10 to 100": 10, "100 or more": 100}
_DAYS_CHECKED = 7
# A long file's priors and drift are learned anew only once in this many days, after as many daily fits at its start.
_REFIT_DAYS = 7


class Predictions(NamedTuple):
    """What was predicted for some ads' days, and what came. Each Beta is the rate of a beta-binomial."""

    clicks: Floats
    impressions: Floats
    current: Beta
    steady: Beta


class Accuracy(TypedDict):
    """The shares of predictions whose clicks fell inside the 50% and the 95% interval, and the mean log probability."""

    inside_50: float
    inside_95: float
    log_score: float


class BandResult(TypedDict):
    """How the `predictions` held whose `expected_clicks` are in one band, or "all" of them."""

    expected_clicks: str
    predictions: int
    current: Accuracy
    steady: Accuracy


def replay_file(
    counts: AdCounts, settings: Settings, days: int, advance: Callable[[], None] = lambda: None
) -> tuple[Predictions, PriorBook | None]:
    """Predicts every run of `days` in the counts, with priors and a drift that are learned only from before it.

    The counts must have all their days. `advance` is called for each day. Also returns the last book that was learned.
    """
    parts, book, fitted_on = [], None, 0
    with_counts = np.unique(counts.days.number).tolist()
    for position, day in enumerate(with_counts[1:]):
        if day + days - 1 > with_counts[-1]:
            break
        if book is None or position < _REFIT_DAYS or day - fitted_on >= _REFIT_DAYS:
            past = until(counts, day - 1)
            book = fit_book(past[past.impressions > 0], settings, day)
            fitted_on = day
        parts.append(_predict(counts, book.with_stated(settings, counts), day, days))
        advance()
    return _joined(parts), book


def check_store(sample: AdCounts, book: PriorBook, today: int) -> list[BandResult]:
    """Predicts each of the latest whole days of some of a store's ads, with the priors and the drift in force."""
    last_day = last_whole_day(sample, today)
    parts = [_predict(sample, book, last_day - age, days=1) for age in range(_DAYS_CHECKED)]
    return band_results(_joined(parts))


def band_results(predictions: Predictions) -> list[BandResult]:
    """All predictions together, and then each band that has some. The bands go by what the current CTR expected."""
    current = outcomes(predictions.current, predictions.clicks, predictions.impressions)
    steady = outcomes(predictions.steady, predictions.clicks, predictions.impressions)
    band = np.digitize(current.expected_clicks, list(BANDS.values())) - 1
    members = {"all": band >= 0} | {name: band == number for number, name in enumerate(BANDS)}
    return [
        {
            "expected_clicks": name,
            "predictions": int(chosen.sum()),
            "current": _accuracy(current, chosen),
            "steady": _accuracy(steady, chosen),
        }
        for name, chosen in members.items()
        if chosen.any()
    ]


def _predict(counts: AdCounts, book: PriorBook, day: int, days: int) -> Predictions:
    """For the ads that were shown both before `day` and in the `days` from it on."""
    ahead = counts.days[(counts.days.number >= day) & (counts.days.number < day + days)]
    clicks, impressions = ahead.totals(len(counts))
    past = until(counts, day - 1)
    rows = np.flatnonzero((impressions > 0) & (past.impressions > 0))
    past = past[rows]
    prior = book.of_ads(past).prior
    current = current_of(past, prior, book.drift, today=day - 1).rate_for(impressions[rows], days)
    return Predictions(clicks[rows], impressions[rows], current, prior.update(past.clicks, past.impressions))


def _joined(parts: list[Predictions]) -> Predictions:
    def end_to_end(arrays: Iterable[Floats]) -> Floats:
        return np.concatenate([np.zeros(0), *arrays])

    def rates(betas: list[Beta]) -> Beta:
        return Beta(end_to_end(each.alpha for each in betas), end_to_end(each.beta for each in betas))

    return Predictions(
        clicks=end_to_end(part.clicks for part in parts),
        impressions=end_to_end(part.impressions for part in parts),
        current=rates([part.current for part in parts]),
        steady=rates([part.steady for part in parts]),
    )


def _accuracy(found: Outcomes, chosen: Bools) -> Accuracy:
    return {
        "inside_50": float(found.inside(0.5)[chosen].mean()),
        "inside_95": float(found.inside(0.95)[chosen].mean()),
        "log_score": float(found.log_probability[chosen].mean()),
    }
