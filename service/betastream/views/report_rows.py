"""The rows of a report, worked out as columns."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from betastream.scoring.period_counts import PeriodSums
from betastream.scoring.scores import Flag, Scores
from betastream.scoring.suggestions import Advice
from betastream.stats.arrays import Bools, Floats, Ints, Objects, objects
from betastream.stats.beta import Beta
from betastream.stats.current import capped
from betastream.stats.lift import change_between
from betastream.views.report_view import ReportRow

_DECIMALS = 9
# The CTR of a part of a day differs from the whole day's by about this variance of its logarithm.
_PART_OF_DAY_VARIANCE = 0.04


class PeriodLength(NamedTuple):
    """What decides how much a period's CTR varies by nature."""

    days: int
    """Those with impressions, in the period that has fewer."""
    cut_days: int
    """The days of both periods of which only some hours are counted."""


class ReportUnits(NamedTuple):
    """What the rows are about: ads, campaigns or segments. Every array has an entry for each."""

    names: Objects
    campaigns: Objects
    prior: Beta
    now: PeriodSums
    before: PeriodSums
    flags: dict[Flag, Bools]
    advice: Advice | None = None


def report_rows(
    units: ReportUnits, rows: Ints, scores: Scores, length: PeriodLength, daily: tuple[Floats, Floats] | None = None
) -> list[ReportRow]:
    """For the units in `rows`. `daily` has their clicks and impressions by day."""
    now, before = (PeriodSums._make(each[rows] for each in sums) for sums in (units.now, units.before))
    level, was_shown = scores.settings.level, now.impressions > 0
    # The prior counts for at most one click, as in the history, so that the period speaks for itself.
    prior = capped(units.prior[rows], 1)
    posterior = prior.update(now.clicks, now.impressions)
    estimates = [_optional(each, was_shown) for each in (posterior.mean, *posterior.interval(level))]

    drift = scores.book.drift
    noise = drift.values if drift.is_off else drift.for_changes
    variance = 2 * noise.daily_noise / length.days + _PART_OF_DAY_VARIANCE * length.cut_days / length.days**2
    change = change_between(now.clicks, now.impressions, (before.clicks, before.impressions), noise.clumping, variance)
    lower, upper = change.interval(special.ndtri((1 + level) / 2) ** 2)
    changes = [_optional(each - 1, change.information > 0) for each in (change.ratio, lower, upper)]

    daily_means: Iterable[Any] = repeat(None)
    if daily:
        daily_means = _optional(Beta(prior.alpha[:, None], prior.beta[:, None]).update(*daily).mean, daily[1] > 0)
    columns = [
        [name or None for name in units.names[rows]],
        [name or None for name in units.campaigns[rows]],
        *(map(int, each.tolist()) for each in (now.impressions, now.clicks, now.retracted_clicks)),
        _ctr(now),
        *estimates,
        now.is_partial.tolist(),
        *(map(int, each.tolist()) for each in (before.impressions, before.clicks)),
        _ctr(before),
        before.is_partial.tolist(),
        *changes,
        ((lower > 1) | (upper < 1)).tolist(),
        _flags(units.flags, rows),
        *(_advice(units.advice, rows, units.campaigns) if units.advice else [repeat(None)] * 3),
        daily_means,
    ]
    return list(map(ReportRow, *columns))


def _optional(values: Floats, is_known: Bools) -> Any:
    """As a list, with None for a value that is unknown or infinite."""
    listed = values.round(_DECIMALS).astype(object)
    listed[~(is_known & np.isfinite(values))] = None
    return listed.tolist()


def _ctr(sums: PeriodSums) -> Any:
    return _optional(sums.clicks / np.maximum(sums.impressions, 1), sums.impressions > 0)


def _flags(flags: dict[Flag, Bools], rows: Ints) -> Any:
    """Few sets of flags occur, so each is listed once."""
    table = np.column_stack([raised[rows] for raised in flags.values()])
    _, examples, position = np.unique(table @ 2 ** np.arange(len(flags)), return_index=True, return_inverse=True)
    return objects([tuple(compress(flags, table[row])) for row in examples])[position].tolist()


def _advice(advice: Advice, rows: Ints, campaigns: Objects) -> list[Any]:
    """The columns of suggestions, reasons and impressions needed."""
    number = np.argmax([rule.applies[rows] for rule in advice.rules], axis=0)
    suggestions = objects([rule.suggestion for rule in advice.rules])[number]
    templates = objects([rule.reason for rule in advice.rules])[number]
    needed = advice.impressions_needed[rows]
    lift = np.nan_to_num(np.abs(advice.ratio[rows] - 1), posinf=0).round(2)
    without_campaign = "the other ads without a campaign" if campaigns.any() else "the other ads"
    peers = ("the campaign's other ads" if name else without_campaign for name in campaigns[rows])
    reasons = map(_reason, templates, peers, lift.tolist(), needed.tolist())
    needed_to_wait = [int(each) or None for each in (needed * (suggestions == "wait")).tolist()]
    return [suggestions.tolist(), reasons, needed_to_wait]


@lru_cache(maxsize=50_000)
def _reason(template: str, peers: str, lift: float, needed: float) -> str:
    return template.format(peers=peers, lift=f"{lift:,.0%}", needed=f"{needed:,.0f}")
