"""Finding the reading that was current at a given time, in a log that may have holes.

A reading holds until the next one, but not across a *hole*: a step between readings that is far
longer than the log's own steps. Its *lifetime* is Tukey's outer fence on those steps,

    upper quartile + 3 * interquartile range.

So in a regular log a reading lasts exactly one step, and in a log that records only changes it
lasts as long as such readings commonly do.
"""

import numpy as np

from plsformula.numerics.types import Floats, Ints

#: Tukey's outer fence is this many interquartile ranges above the upper quartile.
_FENCE = 3.0
#: A logger's stamps may be off by this share of its step, so that 10:00:01 counts as 10:00:00.
JITTER = 0.05


def lifetime(steps: Floats) -> float:
    """Return how long a reading holds, given the `steps` in time between successive readings."""
    steps = steps[steps > 0]
    if not len(steps):
        return np.inf
    lower, upper = np.quantile(steps, [0.25, 0.75], method="lower")
    return float(upper + _FENCE * (upper - lower))


def current_readings(times: Floats, wanted: Floats, max_age: float, jitter: float = 0.0) -> Ints:
    """Return the position of the last reading at or before each wanted time, or -1 for none.

    Parameters
    ----------
    times : (n,) array
        The times of the readings, in ascending order.
    wanted : array
        Times, of any shape.
    max_age : float
        A reading that is at least this old does not count.
    jitter : float
        A reading that is no more than this late counts as on time.
    """
    if not len(times):
        return np.full(wanted.shape, -1)
    positions = np.searchsorted(times, wanted + jitter, side="right") - 1
    is_current = wanted + jitter - times[positions] < max_age
    return np.where(is_current, positions, -1)
