"""What an ad server samples from."""

from typing_extensions import TypedDict

from betastream.counts.record import AdCounts
from betastream.scoring.mix import in_segment
from betastream.scoring.scores import Flag, Scores


class FeedPrior(TypedDict):
    """The Beta(`alpha`, `beta`) to sample from for an ad that has no events yet."""

    alpha: float
    beta: float


class Feed(TypedDict):
    """Current CTRs as columns of equal length, and the `prior` of a new ad in the campaign that was asked for."""

    ad_id: list[str]
    alpha: list[float]
    beta: list[float]
    flags: list[list[Flag]]
    prior: FeedPrior


def feed(scores: Scores, campaign: str | None, segments: list[str]) -> Feed:
    """With `segments`, the CTRs are those to expect there."""
    level, mix = scores.current.level, scores.book.patterns.mix
    newcomer = AdCounts.of([""], [campaign or ""], 0, 0)
    prior = scores.book.with_stated(scores.settings, newcomer).of_ads(newcomer).prior
    if segments:
        level = in_segment(scores.at_usual_mix.level, scores.counts, mix, segments)
        prior = in_segment(prior, newcomer, mix, segments)
    return {
        "ad_id": scores.counts.ids.tolist(),
        "alpha": level.alpha.tolist(),
        "beta": level.beta.tolist(),
        "flags": list(map(scores.flags_of, range(len(scores)))),
        "prior": {"alpha": prior.alpha.item(), "beta": prior.beta.item()},
    }
