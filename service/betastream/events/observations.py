"""What each event tells a measure."""

import numpy as np

from betastream.events.reasons import Reason
from betastream.settings import Measure, limits
from betastream.stats.arrays import Bools, Floats, Ints


def observations(
    measure: Measure, value: Floats, exposure: Floats, fed: Bools, totals: Bools, has_ad: Bools
) -> tuple[Floats, Ints]:
    """Each event's (stated exposure, n, value), all 0 if it tells nothing, and its Reason if it is unusable."""
    if measure.kind == "count":
        # A conversion that states no quantity is one conversion; a click that states none had none.
        if not measure.field or measure.event.lower() not in ("impression", "click"):
            value = np.where(fed & np.isnan(value), 1, value)
        fed = fed | totals
    given = fed & ~np.isnan(value)
    unusable = ~(np.abs(value) <= limits.MEASURE_SIZE) | ~has_ad
    if measure.exposure:
        given &= (value != 0) | (exposure != 0)
        unusable |= ~((exposure >= 1 / limits.MEASURE_SIZE) & (exposure <= limits.MEASURE_SIZE))
    negative = (value < 0) & (measure.kind != "value")
    why = np.select([given & unusable, given & negative], [Reason.bad_measure, Reason.negative_measure], 0)
    rows, used = np.zeros((len(value), 3)), np.flatnonzero(given & (why == 0))
    if measure.exposure:
        rows[used] = np.column_stack([exposure[used], np.ones(len(used)), value[used] / exposure[used]])
    else:
        # A total of 200 is 200 single events, and not one burst that would look like overdispersion.
        rows[used, 1], rows[used, 2] = np.where(totals[used], value[used], 1), np.where(totals[used], 1, value[used])
    return rows, why
