"""Campaigns with known true CTRs, for measuring coverage and error."""

from dataclasses import dataclass, replace

import numpy as np

from betastream.stats.beta import Beta
from betastream.stats.learning import learn_priors
from betastream.stats.priors import JEFFREYS


def learned_priors(clicks, impressions, campaign):
    """The prior of each ad: its campaign's, or Jeffreys's for an outlier."""
    learned = learn_priors(clicks, impressions, campaign)
    shared = learned.campaigns[campaign]
    alpha = np.where(learned.outliers, JEFFREYS.alpha, shared.alpha)
    return Beta(alpha, np.where(learned.outliers, JEFFREYS.beta, shared.beta))


@dataclass(frozen=True)
class Scenario:
    ads: int
    median_impressions: int
    mean: float
    strength: float
    shape: str = "beta"
    fold: float = 1
    """The ratio of the highest campaign mean to the lowest."""
    bot: bool = False


ROWS = [
    Scenario(3, 300, 0.01, 300),
    Scenario(10, 300, 0.01, 300),
    Scenario(34, 300, 0.01, 1000),
    Scenario(200, 300, 0.01, 300),
    Scenario(50, 20_000, 0.0002, 80_000),
    Scenario(20, 50, 0.3, 20),
]
MISFITS = [
    replace(base, **change)
    for base in (Scenario(10, 1000, 0.01, 300), Scenario(50, 1000, 0.01, 300))
    for change in ({"shape": "log-normal"}, {"shape": "two-humped"}, {"fold": 100})
]


@dataclass(frozen=True)
class Result:
    coverage: float
    error_ratio: float
    """Squared error over that of the true prior."""
    error: float


def simulate(scenario, campaigns, together, seed=1):
    """With `together` the campaigns share a store; otherwise each is a store by itself."""
    random, size = np.random.default_rng(seed), (campaigns, scenario.ads)
    scale = scenario.fold ** random.uniform(-0.5, 0.5, (campaigns, 1))
    mean, strength = scenario.mean * scale, scenario.strength / scale
    true_prior = Beta(mean * strength, (1 - mean) * strength)
    ctr = {
        "beta": lambda: random.beta(true_prior.alpha, true_prior.beta, size),
        "log-normal": lambda: np.minimum(mean * random.lognormal(-0.32, 0.8, size), 1),
        "two-humped": lambda: mean * np.where(random.random(size) < 0.3, 2.4, 0.4) * random.lognormal(0, 0.15, size),
    }[scenario.shape]()
    impressions = np.ceil(random.lognormal(np.log(scenario.median_impressions), 1, size))
    clicks = random.binomial(impressions.astype(int), ctr).astype(float)
    if scenario.bot:
        clicks[:, 0] += random.binomial((impressions - clicks)[:, 0].astype(int), 0.5)

    if together:
        campaign = np.repeat(np.arange(campaigns), scenario.ads)
        priors = [learned_priors(clicks.ravel(), impressions.ravel(), campaign)]
    else:
        priors = [learned_priors(k, n, np.zeros(scenario.ads, int)) for k, n in zip(clicks, impressions, strict=True)]
    prior = Beta(np.reshape([each.alpha for each in priors], size), np.reshape([each.beta for each in priors], size))
    posterior = prior.update(clicks, impressions)
    lower, upper = posterior.interval()
    # The first ad is the one that bots may click, so it is never judged.
    error, best = (
        ((each.mean - ctr)[:, 1:] ** 2).mean() for each in (posterior, true_prior.update(clicks, impressions))
    )
    return Result(((lower <= ctr) & (ctr <= upper))[:, 1:].mean(), error / best, error)


def bot_harm(scenario, campaigns, together):
    """The other ads' squared error with one botted ad among them, over that without."""
    return (
        simulate(replace(scenario, bot=True), campaigns, together).error / simulate(scenario, campaigns, together).error
    )
