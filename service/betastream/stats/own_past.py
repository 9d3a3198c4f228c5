"""What a unit's own past says of a seeming shift: how noisy the unit is, and whether it has often been there."""

import numpy as np

from betastream.stats.arrays import Bools, Floats, Ints, floats
from betastream.stats.timeline import FIRST_DAYS, HOUR_DAYS
from betastream.stats.windows import DROP, SPIKE, Direction, Windows, ratio_of

# A period tells a unit's own noise if this many counts were expected in it, and that takes this many such periods.
_TELLING_COUNT, _TELLING_PERIODS = 5, 4
_MEDIAN_OF_SQUARED_NORMAL = 0.455
# Only what exceeds this multiple of the variance by chance is a unit's own noise.
_NOISE_MARGIN = 1.7
_WEEK_DAYS = 7
# A period with few counts would be too far off by chance, so it leans towards the baseline with this many more.
_LEANING_COUNT = 2
# A week that is this many times off from the two before it was an episode, and not the usual.
_EPISODE_RATIO = 2


def own_noise(windows: Windows, before: Ints) -> Floats:
    """The variance that each unit's earlier hours and days have shown, for each window.

    It is taken from the median of the periods `before` a window, so earlier incidents do not raise it.
    """
    timeline, periods = windows.timeline, slice(windows.timeline.periods)
    scale = windows.scale[periods]
    observed = windows.series.observed[:, periods] * scale
    expected = windows.series.exposure[:, periods] * windows.rate[:, periods] * scale
    squared_error = np.log((observed + 0.5) / (expected + 0.5)) ** 2
    excess = squared_error / _MEDIAN_OF_SQUARED_NORMAL - _NOISE_MARGIN / (expected + 0.5)
    is_telling = (expected > _TELLING_COUNT) & (np.arange(timeline.periods) < before[:, None])
    of_hours = _median(excess, is_telling & timeline.is_hour, _TELLING_PERIODS)
    of_days = _median(excess, is_telling & ~timeline.is_hour, _TELLING_PERIODS)
    return floats(np.maximum(of_days[:, None], of_hours[:, None] * (timeline.starts > -1)))


def differs_from_usual_days(windows: Windows, direction: Direction) -> Bools:
    """Whether the rate has also left the median of the seven days before. The end of a spike is no drop."""
    timeline = windows.timeline
    days_before = timeline.starts[:, None] - np.arange(3 * _WEEK_DAYS + 1) + HOUR_DAYS / 60
    edges = np.searchsorted(timeline.period_starts, days_before, "right").clip(1) - 1
    observed, exposure = (np.diff((table @ timeline.until_now)[:, edges]) for table in windows.series[:2])
    expected = exposure * windows.rate[:, :, None]
    ratios = -direction.sign * (observed + _LEANING_COUNT) / (expected + _LEANING_COUNT)
    is_telling = np.maximum(observed, expected) > _LEANING_COUNT
    week, earlier = (
        np.abs(_median(ratios[..., days], is_telling[..., days], least=1))
        for days in (slice(_WEEK_DAYS), slice(_WEEK_DAYS, None))
    )
    was_episode = (earlier > 0) & direction.passes(earlier, week * _EPISODE_RATIO**direction.sign)
    usual = np.where(was_episode, earlier, week)
    differs = np.where(usual > 0, direction.passes(windows.ratio, direction.begins * usual), True)
    return np.where(is_telling.sum(axis=2) < 2, differs & _differs_from_usual_hours(windows, direction), differs)


def _differs_from_usual_hours(windows: Windows, direction: Direction) -> Bools:
    """The same with hours, for a unit that is too young for days. Its first hour may hold earlier totals."""
    timeline, periods = windows.timeline, slice(windows.timeline.periods)
    observed, expected = windows.series.observed[:, None, periods], windows.series.exposure[:, None, periods]
    expected = expected * windows.rate[:, :, None]
    is_before = timeline.is_hour & (timeline.period_ends <= timeline.starts[:, None] + HOUR_DAYS / 60)
    ratios = -direction.sign * (observed + _LEANING_COUNT) / (expected + _LEANING_COUNT)
    usual = np.abs(_median(ratios, is_before & (expected > _LEANING_COUNT), least=2))
    # A rate of clicks can be judged without that, but a pace cannot.
    return np.where(usual > 0, direction.passes(windows.ratio, direction.begins * usual), windows.noise.trails)


def differs_from_own_cycle(windows: Windows, direction: Direction) -> Bools:
    """Whether the shift goes beyond what the same time of day, and the same day a week ago, surely saw."""
    timeline, (observed, exposure, _) = windows.timeline, windows.series
    earlier: list[tuple[Floats, Floats]] = [
        (observed @ hours, exposure @ hours * windows.rate) for hours in timeline.day_before
    ]
    weekday = [timeline.period_at(-_WEEK_DAYS)]
    is_this_weekend = timeline.starts > -FIRST_DAYS
    earlier.append((observed[:, weekday], exposure[:, weekday] * windows.rate[:, weekday] * is_this_weekend))

    differs = np.ones(windows.rate.shape, bool)
    for counts in earlier:
        seen, expected = (each / (1 + windows.noise.of_ads.clumping) for each in counts)
        bound = ratio_of(seen - direction.sign * (2 * np.sqrt(seen) + 3), expected)
        limit = bound - (1 - DROP.begins) if direction is DROP else bound * SPIKE.begins
        had_shifted = direction.passes(bound, direction.ends) & (expected > _TELLING_COUNT)
        differs &= direction.passes(windows.ratio, limit) | ~had_shifted
    return differs | (windows.ratio < windows.noise.deepest_cycle)


def _median(values: Floats, counts: Bools, least: int) -> Floats:
    """The lower median of the values that count, along the last axis. It is 0 with fewer than `least` of them."""
    size = counts.sum(axis=-1, keepdims=True)
    ordered = np.sort(np.where(counts, values, np.inf), axis=-1)
    return floats(np.where(size >= least, np.take_along_axis(ordered, (size - 1) // 2, axis=-1), 0)[..., 0])
