"""The length of the embargo between the training and the test blocks of a time series.

The rows next to a test block are correlated with it, so training on them makes the held-out error
too small. They are therefore left out, as in hv-block cross-validation (Racine, 2000, Journal of
Econometrics 99). Two lengths are computed here, and the embargo is the greater: how long the
response stays autocorrelated, and how far the formula's lags extend. The thresholds are our own.

Lengths are in *units*, which are groups or, where there are no groups, rows.
"""

import numpy as np

from plsformula.numerics.arrays.autocorrelation import autocovariance_sums
from plsformula.numerics.arrays.folds import DEFAULT_N_FOLDS
from plsformula.numerics.arrays.grouping import group_means
from plsformula.numerics.types import Floats, Ints
from plsformula.structure.candidates import Timeline
from plsformula.structure.scaling import standardise
from plsformula.structure.series import Ordering

#: At this autocorrelation or less, one row explains at most 1% of the variance of another.
_NEGLIGIBLE_AUTOCORRELATION = 0.1
#: Autocorrelation lengthens the embargo to at most this share of a test block. With that embargo,
#: the held-out errors of random walks match the errors on the rows that come next.
_MAX_SHARE_OF_BLOCK = 0.5


def autocorrelation_span(y: Floats, positions: Ints, ordering: Ordering) -> int:
    """Return the number of units over which the response stays autocorrelated, up to a limit.

    Parameters
    ----------
    y : (q, n) array
        The responses.
    positions : (n,) int array
        For each row, the position of its unit in the ordering.
    ordering : Ordering
        The units in time order, and the series of each.
    """
    longest = int(_MAX_SHARE_OF_BLOCK * len(ordering.rows) / DEFAULT_N_FOLDS)
    series_by_series = np.argsort(ordering.series, kind="stable")
    unit_means = group_means(y, positions)[:, series_by_series]
    n_lags = _count_autocorrelated_lags(unit_means, longest)
    # Where series are interleaved, one step in time passes over a unit of each.
    return min(n_lags * ordering.n_interleaved, longest)


def _count_autocorrelated_lags(series: Floats, max_lag: int) -> int:
    """Count the lags before the autocorrelation first becomes negligible, up to `max_lag`.

    Of several `series` (q, n), the one with the largest count decides.
    """
    z = standardise(series)
    n = z.shape[1]
    autocorrelations = autocovariance_sums(z)[:, 1 : max_lag + 1] / n
    is_correlated = autocorrelations > _NEGLIGIBLE_AUTOCORRELATION
    is_correlated_so_far = np.logical_and.accumulate(is_correlated, axis=1)
    return int(is_correlated_so_far.sum(axis=1).max(initial=0))


def lag_span(timeline: Timeline, ordering: Ordering) -> int:
    """Return how many units apart two rows can be in an ordering, and still be linked by a lag."""
    if timeline.lag_positions is None:
        return 0
    n_series = 1 if timeline.series is None else len(np.unique(timeline.series))
    if n_series >= len(ordering.rows):
        return 0  # Each unit is a series of its own, so lags stay within the units.

    # Lags count all the table's rows. If the units lie several rows apart, as when most rows have
    # no response, a lag spans correspondingly fewer units.
    positions = np.sort(timeline.lag_positions[ordering.rows])
    earliest_in_reach = np.searchsorted(positions, positions - timeline.longest_lag)
    most_units = int((np.arange(len(positions)) - earliest_in_reach).max())
    return max(most_units, 1) * ordering.n_interleaved
