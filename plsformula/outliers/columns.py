"""Summarise and transform single columns, in order to flag new rows unlike the training rows.

The region that the training rows cover is called the model's applicability domain (see
`applicability`). It needs each column's quantiles and z-scores, a transform for skewed columns, and
the number of equal readings that shows a sensor to be stuck.

Every function takes an array `x` of shape (k, n), with one variable in each of its rows, which may
have missing values. The thresholds here are our own rules of thumb.

A skewed column is transformed to asinh(x / knee), which is linear below the knee and logarithmic
above it. Unlike a logarithm it is defined at 0 and below, where a new value may fall. (Burbidge,
Magee and Robb, 1988, "Alternative transformations to handle extreme values of the dependent
variable", Journal of the American Statistical Association 83.)
"""

import numpy as np

from plsformula.numerics.arrays.rounding import grid_steps, round_to_grid
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: A column is skewed to the right if q90 - median is over this many times median - q10.
_SKEW_RATIO = 1.5
#: The knee is the median divided by this, so that most values lie in the logarithmic part.
_MEDIAN_OVER_KNEE = 10
#: Transformed values are clipped to this size on the way back, so that sinh cannot overflow.
_MAX_SINH_ARGUMENT = 200
#: A column with fewer distinct values is a set point. An operator chooses it, and no sensor
#: measures it, so it may stay constant for any length of time.
_MIN_DISTINCT_READINGS = 10
#: A column is also a set point if one value makes up more than this share of it.
_MAX_SHARE_OF_ONE_READING = 0.25
#: A run is a stretch of equal successive values. This quantile of their lengths is taken as that of
#: the longest ordinary run.
_LONG_RUN_QUANTILE = 0.995


def quantiles(x: Floats, probabilities: list[float]) -> Floats:
    """Return each column's quantiles, (probabilities, k), as the nearest observed values.

    A column with no observed value gets 0.
    """
    n_observed = (~np.isnan(x)).sum(axis=1, keepdims=True)
    last_position = np.maximum(n_observed - 1, 0)
    positions = (last_position * probabilities).round().astype(np.int64)
    # Sorting puts the missing values last, beyond every position.
    return np.nan_to_num(np.take_along_axis(np.sort(x, axis=1), positions, axis=1).T)


def min_and_max(x: Floats) -> Floats:
    """Return each column's lowest and highest observed value, (2, k)."""
    return quantiles(x, [0, 1])


def standardise(x: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the z-scores (k, n), the means (k,) and the standard deviations (k,).

    The z-scores of a constant column are 0.
    """
    n_observed = np.maximum((~np.isnan(x)).sum(axis=1), 1)
    mean = np.nansum(x, axis=1) / n_observed
    deviations = x - mean[:, None]
    sd = np.sqrt(np.nansum(deviations**2, axis=1) / np.maximum(n_observed - 1, 1))
    return deviations * reciprocal(sd)[:, None], mean, sd


def asinh_knees(x: Floats) -> Floats:
    """Return a knee for each column that is non-negative and skewed to the right, and else 0."""
    minimum, lower_decile, median, upper_decile = quantiles(x, [0, 0.1, 0.5, 0.9])
    has_long_right_tail = upper_decile - median > _SKEW_RATIO * (median - lower_decile)
    is_skewed = (minimum >= 0) & has_long_right_tail
    typical_value = np.where(median > 0, median, upper_decile)
    knees = np.where(is_skewed, typical_value / _MEDIAN_OVER_KNEE, 0.0)
    # The knee is rounded, since a saved model must not reveal a training value, such as the median.
    return round_to_grid(knees, grid_steps(np.zeros_like(knees), knees), np.rint)


def asinh_transform(x: Floats, knee: Floats) -> Floats:
    """Return asinh(x / knee) for the columns whose knee is above 0, and the others unchanged."""
    is_skewed = knee > 0
    transformed = x.astype(np.float64)
    transformed[is_skewed] = np.arcsinh(x[is_skewed] * reciprocal(knee[is_skewed, None]))
    return transformed


def inverse_asinh_transform(transformed: Floats, knee: Floats) -> Floats:
    """Take values from the scale of `asinh_transform` back to the columns' own units."""
    clipped = transformed.clip(-_MAX_SINH_ARGUMENT, _MAX_SINH_ARGUMENT)
    return np.where(knee[:, None] > 0, np.sinh(clipped) * knee[:, None], transformed)


def is_continuous(x: Floats) -> Bools:
    """Tell which columns take over two values, none of which fills more than half of the rows.

    The others, such as the indicator of a rare level, are far from normal. A Mahalanobis distance
    would flag every row that has the rare value.
    """
    minimum, median, maximum = quantiles(x, [0, 0.5, 1])[:, :, None]
    has_three_values = ((x > minimum) & (x < maximum)).any(axis=1)
    n_observed = (~np.isnan(x)).sum(axis=1)
    is_mostly_one_value = (x == median).sum(axis=1) > n_observed / 2
    return np.asarray(has_three_values & ~is_mostly_one_value)


def stuck_run_lengths(x: Floats) -> Ints:
    """Return for each column how many equal readings in a row show that its sensor is stuck.

    That is twice the longest ordinary run in `x`, plus 3, and so 5 for a column that never repeats.
    A set point is never stuck, and gets 0.
    """
    stuck_lengths = np.zeros(len(x), dtype=np.int64)
    for column, values in enumerate(x):
        if _is_set_point(values):
            continue
        # The NaN at each end makes the first run start, and the last one stop.
        run_starts = np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan) != 0)
        run_lengths = np.sort(np.diff(run_starts))
        longest_ordinary = run_lengths[int(_LONG_RUN_QUANTILE * len(run_lengths))]
        stuck_lengths[column] = 2 * longest_ordinary + 3
    return stuck_lengths


def _is_set_point(values: Floats) -> bool:
    """Tell whether a column has too few distinct values to be the readings of a sensor."""
    _, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(counts) < _MIN_DISTINCT_READINGS:
        return True
    return bool(counts.max() > _MAX_SHARE_OF_ONE_READING * counts.sum())
