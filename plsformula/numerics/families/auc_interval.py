"""A 95% confidence interval for the area under the ROC curve (AUC).

It is the score interval of Newcombe (2006, Statistics in Medicine 25, 559-573, method 5): all the
areas A from which the observed one is at most t standard errors. With m positive and n negative
rows, and N = (m + n) / 2 - 1, the variance at A is taken to be

    V(A) = A (1 - A) (1 + N (1 - A) / (2 - A) + N A / (1 + A)) / (m n).

Unlike the usual interval, it does not shrink to a point when the classes are separated.

That variance is for independent rows and evenly spread classes. So we multiply it by k, the ratio
of an empirical variance to V at the observed area, if that is above 1. The empirical variance is
that of DeLong, DeLong and Clarke-Pearson (1988, Biometrics 44, 837-845), summed within clusters as
by Obuchowski (1997, Biometrics 53, 567-578). With G clusters, t has G - 1 degrees of freedom.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from plsformula.numerics.types import Bools, Floats, Ints

#: The search for each limit starts this far from the observed area, which may itself be a root.
_START = 1e-12


def auc_interval(scores: Floats, is_positive: Bools, clusters: Ints) -> tuple[float, float]:
    """Return the lower and the upper limit, or NaN without both classes and two `clusters`."""
    m = int(is_positive.sum())
    n = len(scores) - m
    n_clusters = int(clusters.max()) + 1
    if m == 0 or n == 0 or n_clusters < 2:
        return math.nan, math.nan

    def variance(area: float) -> float:
        shape = (1 - area) / (2 - area) + area / (1 + area)
        return area * (1 - area) * (1 + ((m + n) / 2 - 1) * shape) / (m * n)

    # A row's placement is the share of its pairs with the other class that are in the right order.
    placements = np.empty(len(scores))
    placements[is_positive] = _share_below(scores[is_positive], scores[~is_positive])
    placements[~is_positive] = 1 - _share_below(scores[~is_positive], scores[is_positive])
    auc = float(placements[is_positive].mean())
    totals = np.bincount(clusters, weights=(placements - auc) / np.where(is_positive, m, n))
    empirical_variance = totals @ totals * n_clusters / (n_clusters - 1)
    inflation = max(empirical_variance / variance(auc), 1.0) if 0 < auc < 1 else 1.0
    critical_t = stdtrit(n_clusters - 1, 0.975)

    def excess(area: float) -> float:
        return float((area - auc) ** 2 - critical_t**2 * inflation * variance(area))

    lower = brentq(excess, 0, auc - _START) if auc > 0 else 0.0
    upper = brentq(excess, auc + _START, 1) if auc < 1 else 1.0
    return lower, upper


def _share_below(values: Floats, others: Floats) -> Floats:
    """Return for each of the `values` the share of the `others` below it. A tie counts half."""
    ascending = np.sort(others)
    n_below = np.searchsorted(ascending, values, side="left")
    n_not_above = np.searchsorted(ascending, values, side="right")
    return (n_below + n_not_above) / (2 * len(others))
