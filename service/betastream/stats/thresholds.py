"""When flags are raised. Apart from flags.py, so that a worker can read its settings without loading SciPy."""

from dataclasses import dataclass

from betastream.stats.priors import Prior


@dataclass(frozen=True)
class Thresholds:
    min_expected_clicks: float = 16
    min_rate: float = 1e-4
    max_shift: float = 0.1
    strength_factor: float = 3
    max_prior_weight: float = 0.5
    conflict_probability: float = 1e-3
    rival_priors: tuple[Prior, ...] = ()
