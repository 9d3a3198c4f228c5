"""When flags are raised. This is not in flags.py, so that a worker can read its settings without loading SciPy."""

from dataclasses import dataclass

from betastream.stats.priors import Prior


@dataclass(frozen=True)
class Thresholds:
    """The settings under `flags` that the statistics need, with their defaults."""

    min_expected_clicks: float = 16
    """An ad with fewer expected clicks has `low_evidence`. Sixteen pin a rate to about ±50%."""
    min_rate: float = 1e-4
    """The lowest reference rate, which is the CTR at which clicks are expected."""
    max_shift: float = 0.1
    """An ad is `prior_sensitive` if another prior moves its mean by more than this share of the reference rate."""
    strength_factor: float = 3
    """The weaker and the stronger alternative prior differ from the ad's own in strength by this factor."""
    max_prior_weight: float = 0.5
    """A prior with a larger share in the posterior outweighs the data."""
    conflict_probability: float = 1e-3
    """An ad has a `prior_conflict` if the two-sided prior predictive p-value of its counts is below this."""
    rival_priors: tuple[Prior, ...] = ()
    """Further priors under which an ad's estimate should hold."""
