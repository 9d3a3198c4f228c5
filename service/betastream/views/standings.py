"""Several ads set against each other."""

import math

import numpy as np
from typing_extensions import TypedDict

from betastream.scoring.contest import ContestRules, contest_of
from betastream.scoring.scores import Flag, Scores
from betastream.stats.comparison import probability_greater, rank
from betastream.stats.current import widened
from betastream.views.current_view import CurrentView, usual_mix_views
from betastream.views.ordering import ranked_rows

MAX_COMPARED = 500


class LiftView(TypedDict):
    """How much higher the CTR of `ad_id` was than that of `over`, where and when both ran. 0.2 is 20% higher.

    The interval from `lower` to `upper` holds however often you look. A figure is null where it has no bound.
    """

    ad_id: str
    over: str
    estimate: float | None
    lower: float | None
    upper: float | None


PeriodView = TypedDict("PeriodView", {"from": str, "to": str})


class Standing(TypedDict):
    """One ad among those compared, which are listed by `lower`, highest first.

    `mean`, `lower` and `upper` are those of its current CTR. `p_best` is the probability that it will have the highest
    CTR of them tomorrow. `p_beats_first` is the probability that its CTR will be above that of the first ad listed,
    and is null for that ad. `expected_loss` is the CTR given up, on average, by choosing this ad in place of the best.

    Where ads have segments, the order and these three figures rest on `at_usual_mix`, so that no ad wins by its slot.

    `lift` sets the ad against the leader. It is null for the leader, and for an ad that never ran beside that.
    """

    ad_id: str
    impressions: int
    clicks: int
    mean: float
    lower: float
    upper: float
    at_usual_mix: CurrentView | None
    flags: list[Flag]
    p_best: float
    p_beats_first: float | None
    expected_loss: float
    lift: LiftView | None


class Comparison(TypedDict):
    """`winner` is null until it is safe to say, however often you ask. `lift` sets the leader against the runner-up.

    `undecided` lists the ads that the leader has not surely beaten.
    `period` is the time in which the ads ran side by side, and is null if their counts have no times. `days_needed`
    estimates the days until there is a winner. It is null if the ads no longer gain evidence or have no times,
    if that would take over ten years, or if the leader is not named because its CTR has fallen.
    """

    ads: list[Standing]
    winner: str | None
    undecided: list[str]
    lift: LiftView | None
    period: PeriodView | None
    days_needed: int | None


def comparison(scores: Scores, first_day: int | None = None) -> Comparison:
    """Compare the ads in `scores`, of which there must be at least one. The winner is sought from `first_day` on."""
    scores = scores[ranked_rows(scores, len(scores))]
    ads, counts, settings = _standings(scores), scores.counts, scores.settings
    cycle = scores.book.patterns.rhythm.ctr
    rules = ContestRules(settings.level, settings.history.days, scores.book.drift.values, cycle)
    contest = contest_of(counts, rules, scores.moment.now_ms, first_day)
    if contest is None:
        return {"ads": ads, "winner": None, "undecided": [], "lift": None, "period": None, "days_needed": None}

    leader, second = ads[contest.leader], contest.runner_up
    with np.errstate(divide="ignore"):
        behind = np.column_stack([1 / contest.ratio, 1 / contest.upper, 1 / contest.lower])
    for row in np.flatnonzero(contest.is_compared).tolist():
        ads[row]["lift"] = _lift_view(ads[row], leader, *behind[row])
    lift = _lift_view(leader, ads[second], contest.ratio[second], contest.lower[second], contest.upper[second])

    period: PeriodView | None = None
    if contest.period_ms:
        start, end = (counts.calendar.local(time_ms).isoformat() for time_ms in contest.period_ms)
        period = {"from": start, "to": end}
    has_fallen = bool({"ctr_drop", "fatigue"} & set(leader["flags"])) and leader["p_best"] < max(
        ad["p_best"] for ad in ads
    )
    undecided = counts.ids[contest.is_unbeaten].tolist()
    winner = leader["ad_id"] if not (undecided or has_fallen) else None
    days_needed = None if has_fallen else contest.days_needed
    return {
        "ads": ads,
        "winner": winner,
        "undecided": undecided,
        "lift": lift,
        "period": period,
        "days_needed": days_needed,
    }


def _lift_view(ad: Standing, other: Standing, *ratios: float) -> LiftView:
    estimate, lower, upper = (float(ratio) - 1 if math.isfinite(ratio) else None for ratio in ratios)
    return {"ad_id": ad["ad_id"], "over": other["ad_id"], "estimate": estimate, "lower": lower, "upper": upper}


def _standings(scores: Scores) -> list[Standing]:
    at_usual_mix = usual_mix_views(scores)
    current, counts = scores.current, scores.counts
    lower, upper = scores.current_interval
    # Counts without days say nothing of tomorrow, so those ads are compared as they are.
    has_days = np.isin(np.arange(len(counts)), counts.days.ad)
    tomorrow = widened(scores.at_usual_mix.level, scores.at_usual_mix.variance_ahead() * has_days)
    ranking = rank(tomorrow)
    first_ad_repeated = tomorrow[np.zeros(len(scores), dtype=np.intp)]
    p_beats_first = probability_greater(tomorrow, first_ad_repeated)
    return [
        {
            "ad_id": ad_id,
            "impressions": int(counts.impressions[row]),
            "clicks": int(counts.clicks[row]),
            "mean": current.level.mean.item(row),
            "lower": lower.item(row),
            "upper": upper.item(row),
            "at_usual_mix": at_usual_mix[row],
            "flags": scores.flags_of(row),
            "p_best": ranking.p_best.item(row),
            "p_beats_first": None if row == 0 else p_beats_first.item(row),
            "expected_loss": ranking.expected_loss.item(row),
            "lift": None,
        }
        for row, ad_id in enumerate(counts.ids)
    ]
