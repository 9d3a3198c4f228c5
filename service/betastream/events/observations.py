"""What each event tells a measure."""

import numpy as np

from betastream.events.reasons import Reason
from betastream.settings import Measure, limits
from betastream.stats.arrays import Bools, Floats, Ints

# The columns of an observation.
_EXPOSURE, _NUMBER, _VALUE = range(3)


def observations(
    measure: Measure, value: Floats, exposure: Floats, fed: Bools, totals: Bools, has_ad: Bools
) -> tuple[Floats, Ints]:
    """Turns the values that events state for a measure into observations of it.

    `fed` marks the single events of the type that the measure follows, and `totals` marks the rows of totals. `value`
    and `exposure` are NaN where an event states none.

    Returns a row of (stated exposure, number of observations, value) for each event, which is all 0 if the event tells
    nothing. Also returns the Reason that the event's value is unusable, or 0.
    """
    if measure.kind == "count":
        # A conversion that states no quantity is one conversion; a click that states none had none.
        if not measure.field or measure.event.lower() not in ("impression", "click"):
            value = np.where(fed & np.isnan(value), 1, value)
        fed = fed | totals
    given = fed & ~np.isnan(value)
    value_in_range = np.abs(value) <= limits.MEASURE_SIZE
    unusable = ~value_in_range | ~has_ad
    if measure.exposure:
        # A count of 0 over an exposure of 0 tells nothing, but it is no fault either.
        given &= (value != 0) | (exposure != 0)
        exposure_in_range = (exposure >= 1 / limits.MEASURE_SIZE) & (exposure <= limits.MEASURE_SIZE)
        unusable |= ~exposure_in_range
    negative = (value < 0) & (measure.kind != "value")
    why = np.select([given & unusable, given & negative], [Reason.bad_measure, Reason.negative_measure], 0)

    rows = np.zeros((len(value), 3))
    used = np.flatnonzero(given & (why == 0))
    if measure.exposure:
        rows[used, _EXPOSURE] = exposure[used]
        rows[used, _NUMBER] = 1
        rows[used, _VALUE] = value[used] / exposure[used]
    else:
        # A total of 200 is 200 single events, and not one burst that would look like overdispersion.
        rows[used, _NUMBER] = np.where(totals[used], value[used], 1)
        rows[used, _VALUE] = np.where(totals[used], 1, value[used])
    return rows, why
