"""Priors as people state them."""

from typing import Any, NamedTuple

# A stated prior's alpha and beta must lie in this range.
MIN_SHAPE = 1e-3
MAX_SHAPE = 1e12


class Prior(NamedTuple):
    """The parameters of one Beta prior, as plain numbers that the settings can hold without loading SciPy."""

    alpha: float
    beta: float


UNIFORM = Prior(1.0, 1.0)
JEFFREYS = Prior(0.5, 0.5)
_NAMED_PRIORS = {"uniform": UNIFORM, "jeffreys": JEFFREYS}


def parse_prior(stated: Any) -> Prior:
    """Read a prior that is given as a name, as alpha and beta, or as a mean with a strength.

    Raises ValueError, with a message for the user, if it is none of these or is out of range.

    >>> parse_prior("1,99"), parse_prior({"mean": 0.25, "strength": 8})
    (Prior(alpha=1.0, beta=99.0), Prior(alpha=2.0, beta=6.0))
    """
    if isinstance(stated, str):
        name = stated.strip().lower()
        stated = _NAMED_PRIORS[name] if name in _NAMED_PRIORS else stated.split(",")
    try:
        if isinstance(stated, dict) and stated.keys() == {"mean", "strength"}:
            mean = float(stated["mean"])
            strength = float(stated["strength"])
            stated = (mean * strength, (1 - mean) * strength)
        elif isinstance(stated, dict) and stated.keys() == {"alpha", "beta"}:
            stated = (stated["alpha"], stated["beta"])
        alpha, beta = map(float, stated)
    except (TypeError, ValueError):
        raise ValueError("a prior is uniform, jeffreys, A,B, or a mean with a strength") from None
    if not (MIN_SHAPE <= alpha <= MAX_SHAPE and MIN_SHAPE <= beta <= MAX_SHAPE):
        raise ValueError(f"a prior's alpha and beta must lie between {MIN_SHAPE:g} and {MAX_SHAPE:g}")
    return Prior(alpha, beta)
