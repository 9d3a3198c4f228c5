"""Priors as people state them."""

from typing import Any, NamedTuple

MIN_SHAPE, MAX_SHAPE = 1e-3, 1e12


class Prior(NamedTuple):
    alpha: float
    beta: float


UNIFORM = Prior(1.0, 1.0)
JEFFREYS = Prior(0.5, 0.5)


def parse_prior(stated: Any) -> Prior:
    """Read a name, a pair, or a mean with a strength. Raises ValueError.

    >>> parse_prior("1,99"), parse_prior({"mean": 0.25, "strength": 8})
    (Prior(alpha=1.0, beta=99.0), Prior(alpha=2.0, beta=6.0))
    """
    if isinstance(stated, str):
        named = {"uniform": UNIFORM, "jeffreys": JEFFREYS}
        stated = named.get(stated.strip().lower()) or stated.split(",")
    try:
        if isinstance(stated, dict) and stated.keys() == {"mean", "strength"}:
            mean, strength = float(stated["mean"]), float(stated["strength"])
            stated = (mean * strength, (1 - mean) * strength)
        elif isinstance(stated, dict) and stated.keys() == {"alpha", "beta"}:
            stated = (stated["alpha"], stated["beta"])
        alpha, beta = map(float, stated)
    except (TypeError, ValueError):
        raise ValueError("a prior is uniform, jeffreys, A,B, or a mean with a strength") from None
    if not (MIN_SHAPE <= alpha <= MAX_SHAPE and MIN_SHAPE <= beta <= MAX_SHAPE):
        raise ValueError(f"a prior's alpha and beta must lie between {MIN_SHAPE:g} and {MAX_SHAPE:g}")
    return Prior(alpha, beta)
