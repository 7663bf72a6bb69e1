"""Outliers in a small normal sample, by the generalised extreme studentised deviate (ESD) test.

The value farthest from the mean is taken out, again and again. The outliers are all those up to
the last one that Grubbs' test finds significant, so that two of them cannot mask each other
(Rosner, 1983, "Percentage points for a generalized ESD many-outlier procedure", Technometrics 25,
165-172). Grubbs' test is here a t-test of the value against the others, with Bonferroni's level.
"""

import math

import numpy as np
from scipy.special import stdtrit

from plsformula.numerics.types import Bools, Floats

#: The chance that a sample without outliers is said to have one.
_SIGNIFICANCE = 0.001
#: At most this share of the values can be outliers.
_MAX_SHARE = 0.25


def extreme_deviates(values: Floats, least_sd: float) -> Bools:
    """Mark the outliers among the `values` (n,), whose deviation is at least `least_sd`."""
    remaining = np.arange(len(values))
    is_outlier = np.zeros(len(values), dtype=bool)
    for _ in range(int(_MAX_SHARE * len(values))):
        n = len(remaining)
        farthest = np.abs(values[remaining] - values[remaining].mean()).argmax()
        suspect = values[remaining[farthest]]
        remaining = np.delete(remaining, farthest)

        others = values[remaining]
        se = max(others.std(ddof=1), least_sd) * math.sqrt(1 + 1 / len(others))
        critical_t = stdtrit(n - 2, 1 - _SIGNIFICANCE / (2 * n))
        if abs(suspect - others.mean()) > critical_t * se:
            is_outlier = ~np.isin(np.arange(len(values)), remaining)
    return is_outlier
