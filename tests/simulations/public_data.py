"""The default prior on other people's data. ../shared/data/SOURCES.md gives the credits."""

import csv

import numpy as np
from scipy import stats

from betastream.counts.record import AdCounts
from betastream.scoring.fitting import fit_book
from betastream.scoring.scores import Moment, Scores
from betastream.settings import Settings
from betastream.stats.beta import Beta


def columns(path, *names, delimiter=","):
    with path.open() as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    return [np.array([row[name] for row in rows]) for name in names]


def by_default(clicks, impressions, campaigns=None):
    ids = [str(number) for number in range(len(clicks))]
    counts = AdCounts.of(ids, [""] * len(ids) if campaigns is None else campaigns.tolist(), impressions, clicks)
    return Scores(counts, fit_book(counts, Settings(), today=0), Settings(), Moment(0))


def efron_morris_error(data):
    table = columns(data / "efron-morris-75-data.tsv", "Hits", "At-Bats", "RemainingAverage", delimiter="\t")
    hits, at_bats, later = (column.astype(float) for column in table)
    return ((by_default(hits, at_bats).posterior.mean - later) ** 2).sum()


def lahman_prior(data):
    hits, at_bats = (column.astype(float) for column in columns(data / "lahman-career-ebbr.csv", "H", "AB"))
    return by_default(hits[at_bats >= 500], at_bats[at_bats >= 500]).prior[0]


def _plug_in(clicks, impressions, tests):
    """Each test's maximum-likelihood prior, from a grid."""
    _, test = np.unique(tests, return_inverse=True)
    pooled = (np.bincount(test, clicks) + 0.01) / np.bincount(test, impressions)
    grid = [
        Beta(pooled * factor * size, (1 - pooled * factor) * size)
        for size in np.geomspace(10, 1e7, 19)
        for factor in (0.8, 0.9, 1, 1.1, 1.25)
    ]
    fit = [
        np.bincount(test, stats.betabinom.logpmf(clicks, impressions, each.alpha[test], each.beta[test]))
        for each in grid
    ]
    best = np.argmax(fit, axis=0), np.arange(len(pooled))
    return Beta(np.array([each.alpha for each in grid])[best], np.array([each.beta for each in grid])[best])[test]


def upworthy_held_out(data):
    """Trained on a tenth of each headline's impressions: the mean log-likelihood of the rest, and the coverage."""
    tests, shown, clicked = columns(data / "upworthy-exploratory.csv", "test_id", "impressions", "clicks")
    shown, clicked = shown.astype(int), clicked.astype(int)
    impressions = shown // 10
    clicks = np.random.default_rng(1).hypergeometric(clicked, shown - clicked, impressions)
    priors = {
        "default": by_default(clicks, impressions, tests).prior,
        "uniform": Beta(1, 1),
        "jeffreys": Beta(0.5, 0.5),
        "plug-in": _plug_in(clicks, impressions, tests),
    }
    rest = {
        name: stats.betabinom(shown - impressions, *vars(prior.update(clicks, impressions)).values())
        for name, prior in priors.items()
    }
    later = clicked - clicks
    covered = (rest["default"].cdf(later) >= 0.025) & (rest["default"].cdf(later - 1) < 0.975)
    return {name: each.logpmf(later).mean() for name, each in rest.items()}, covered.mean()
