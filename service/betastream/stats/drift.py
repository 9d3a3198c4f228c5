"""How much CTRs move, as three plain numbers that the settings can hold without loading SciPy."""

from typing import Any, NamedTuple

_MOST = 1000


class Drift(NamedTuple):
    """The names in brackets are those of docs/drift.md."""

    drift: float
    """The variance that an ad's logit CTR gains each day (q)."""
    daily_noise: float
    """The variance of one day's logit CTR around that level (r)."""
    clumping: float
    """Clicks vary 1 + this many times as much as binomial ones (c)."""


STEADY = Drift(0.0, 0.0, 0.0)
# This serves until a store has days of its own to learn from.
USUAL_DRIFT = Drift(0.01, 0.01, 0.3)


def parse_drift(stated: Any) -> Drift | None:
    """Read the setting `drift`; None means that it is learned. Raises ValueError with a message for the user.

    >>> parse_drift("none"), parse_drift({"drift": "0.02", "daily_noise": 0, "clumping": 1})
    (Drift(drift=0.0, daily_noise=0.0, clumping=0.0), Drift(drift=0.02, daily_noise=0.0, clumping=1.0))
    """
    name = str(stated).strip().lower()
    if stated is None or name == "learned":
        return None
    if name == "none":
        return STEADY
    if isinstance(stated, str):
        stated = stated.split(",")
    try:
        if isinstance(stated, dict):
            stated = Drift(**stated)
        drift = Drift(*map(float, stated))
    except (TypeError, ValueError):
        raise ValueError("it must be learned, none, or the three numbers drift, daily_noise and clumping") from None
    if not all(0 <= value <= _MOST for value in drift):
        raise ValueError(f"drift, daily_noise and clumping must lie between 0 and {_MOST}")
    return drift
