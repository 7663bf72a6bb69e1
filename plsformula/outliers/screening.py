"""Screening for gross errors, such as a logger's 9999 or a plant's shutdown, before any fit.

Each column is sorted, and searched for a gap: an empty stretch that cuts its largest or smallest
values off from the rest. For the largest values,

    gap ratio = width of the gap / (last value below the gap - first decile).

A ratio above 1 marks an outlier, and one above 6 a value that cannot be a reading. A long tail has
no wide gap, so a skewed column is left alone, which it would not be by a limit on z-scores.

The statistic resembles Dixon's (1950, "Analysis of extreme values", Annals of Mathematical
Statistics 21). The rule and its thresholds are our own heuristics, with no significance level.
"""

import math

import numpy as np
from numpy.typing import NDArray

from plsformula.numerics.arrays.adjustment import residualise
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: At most this share of a column can be outliers. With more, it is not clear which side is right.
MAX_OUTLIER_SHARE = 0.45
#: A gap ratio above this makes the values beyond the gap outliers.
_OUTLIER_RATIO = 1.0
#: A gap ratio above this makes them gross errors, which cannot be readings.
_GROSS_ERROR_RATIO = 6.0
#: For a reading of exactly 0, a gap of this many times the range is enough.
_DROPOUT_RATIO = 0.5
#: An outlying response is about 0, as in a shutdown, below this share of the ordinary median.
_SHUTDOWN_SHARE = 0.1
#: A column's outliers may be a second operating level if they are over this share of the rows,
_SECOND_LEVEL_SHARE = 0.05
#: and more than this many rows.
_SECOND_LEVEL_ROWS = 4
#: They are one if the response shifts with them by more than this many standard errors.
_SECOND_LEVEL_SHIFT = 4.0
#: With outliers in this many columns and in the response, a row is from another state of the plant.
_COLUMNS_OF_ANOTHER_STATE = 3
#: Such a response is outlying at this many times the upper quartile of distances from the median.
_FAR_RESPONSE = 4.0
#: A table with fewer rows is not screened, as wide gaps are common in small samples.
_MIN_ROWS = 10
#: The number of columns that the quick search in `outlying_cells` sorts.
_QUICK_SEARCH_COLUMNS = 20
#: Columns are handled in blocks of about this many cells, to bound the memory.
_BLOCK_CELLS = 1 << 20


def plainly_faulty_rows(x: Floats, y: Floats) -> Bools:
    """Mark the rows (n,) of a shutdown, and those with a gross error in the predictors `x` (p, n).

    A column's distant values are no errors if they are a second operating level, with which some
    column of the coded response `y` (q, n) shifts. A small class that lies apart is such a level.
    """
    ratios = gap_ratios(x)
    shutdowns = _shutdowns(y[0], gap_ratios(y[:1])[0] > 0)
    for response in y:
        ratios[_has_second_level(ratios > 0, response, shutdowns)] = 0
    return np.asarray((ratios > _GROSS_ERROR_RATIO).any(axis=0) | shutdowns)


def other_states(x: Floats, y: Floats, covariates: Floats | None) -> tuple[Bools, Bools]:
    """Find the rows in which the plant was in another state altogether, such as a shutdown.

    Those have an outlying response and, at the same time, outliers in several columns, or in one
    if the response sticks at one value or falls to about 0. Also return the other rows in which
    the response does so.
    """
    y_outliers = _unexplained_ratios(y[None], covariates)[0] > 0
    is_stopped = _shutdowns(y, y_outliers)
    # Other bad days may fill the gap between such rows and the rest.
    residuals = residualise(y[None], covariates)[0]
    distances = np.abs(residuals - np.median(residuals))
    y_outliers |= distances > (_FAR_RESPONSE * np.quantile(distances, 0.75) or np.inf)
    if not y_outliers.any():
        return y_outliers, y_outliers
    n_outlying_columns = np.count_nonzero(_unexplained_ratios(x, covariates), axis=0)
    needed = np.where(is_stopped, 1, _COLUMNS_OF_ANOTHER_STATE)
    is_other_state = y_outliers & (n_outlying_columns >= needed)
    return is_other_state, is_stopped & ~is_other_state


def gross_errors(x: Floats, covariates: Floats | None) -> dict[int, Bools]:
    """Return, for each column of `x` (p, n) that has gross errors, a mask (n,) of them.

    A sensor that drops out reads exactly 0, so for that value a much narrower gap is enough.
    """
    is_error = _unexplained_ratios(x, covariates, _GROSS_ERROR_RATIO) > _GROSS_ERROR_RATIO
    with_zeros = np.flatnonzero((x == 0).any(axis=1))
    if len(with_zeros):
        values = x[with_zeros]
        is_outlying = _unexplained_ratios(values, covariates, _DROPOUT_RATIO) > 0
        is_error[with_zeros] |= is_outlying & (values == 0)
    columns = np.flatnonzero(is_error.any(axis=1)).tolist()
    return {column: is_error[column].copy() for column in columns}


def _unexplained_ratios(
    x: Floats, covariates: Floats | None, least_ratio: float = _OUTLIER_RATIO
) -> NDArray[np.float32]:
    """Return `gap_ratios`, but 0 for a cell whose residual from the `covariates` is no outlier."""
    ratios = gap_ratios(x, least_ratio)
    if covariates is not None and ratios.any():
        ratios[gap_ratios(residualise(x, covariates)) == 0] = 0
    return ratios


def _shutdowns(y: Floats, y_outliers: Bools) -> Bools:
    """Return all the y-outliers if they share one value, and otherwise those that are about 0."""
    if y_outliers.any() and np.ptp(y[y_outliers]) == 0:
        return y_outliers.copy()
    is_about_zero = np.abs(y) < _SHUTDOWN_SHARE * abs(np.median(y[~y_outliers]))
    return np.asarray(y_outliers & is_about_zero)


def _has_second_level(is_outlier: Bools, y: Floats, shutdowns: Bools) -> Bools:
    """Tell which columns have many outliers (p, n), with which the response shifts.

    A faulty sensor would leave the response where it was. A real change of level moves it.
    """
    min_outliers: float = _SECOND_LEVEL_ROWS
    # With two classes no share is asked for, as a few rows can be most of one class.
    if len(np.unique(y)) > 2:
        min_outliers = max(_SECOND_LEVEL_SHARE * len(y), _SECOND_LEVEL_ROWS)
    has_second_level = np.zeros(len(is_outlier), dtype=bool)
    for column in np.flatnonzero(is_outlier.sum(axis=1) > min_outliers):
        has_second_level[column] = _response_shifts(y[~shutdowns], is_outlier[column, ~shutdowns])
    return has_second_level


def _response_shifts(y: Floats, is_outlier: Bools) -> bool:
    """Tell whether the mean response clearly differs between the outliers and the other rows."""
    y_of_outliers = y[is_outlier]
    y_of_others = y[~is_outlier]
    if min(len(y_of_outliers), len(y_of_others)) <= _SECOND_LEVEL_ROWS:
        return False
    standard_error = y.std() * math.sqrt(1 / len(y_of_outliers) + 1 / len(y_of_others))
    shift = abs(y_of_outliers.mean() - y_of_others.mean())
    return bool(shift > _SECOND_LEVEL_SHIFT * standard_error)


def outlying_cells(x: Floats) -> Bools:
    """Find gross errors in `x` (p, n) quickly, and without a response.

    Sorting every column is slow, so only those with the widest range in standard deviations are
    searched. A column with enough such cells to be a second operating level is passed over.
    """
    range_in_sd = np.zeros(len(x))
    for block in _column_blocks(x):
        above_minimum = x[block] - np.fmin.reduce(x[block], axis=1, keepdims=True)
        above_minimum = np.nan_to_num(above_minimum)
        range_in_sd[block] = above_minimum.max(axis=1) * reciprocal(above_minimum.std(axis=1))
    searched = np.argsort(-range_in_sd, kind="stable")[:_QUICK_SEARCH_COLUMNS]
    is_gross_error = np.zeros(x.shape, dtype=bool)
    is_gross_error[searched] = gap_ratios(x[searched]) > _GROSS_ERROR_RATIO
    max_errors = max(_SECOND_LEVEL_SHARE * x.shape[1], _SECOND_LEVEL_ROWS)
    return is_gross_error & (is_gross_error.sum(axis=1, keepdims=True) <= max_errors)


def gap_ratios(x: Floats, least_ratio: float = _OUTLIER_RATIO) -> NDArray[np.float32]:
    """Return for each cell of `x` (p, n) the ratio of the widest gap that cuts it off.

    A cell that is not an outlier gets 0, and so may the cells of a column in which no ratio can
    reach `least_ratio`. The result is in single precision, to save memory.
    """
    ratios = np.zeros(x.shape, dtype=np.float32)
    if x.shape[1] < _MIN_ROWS:
        return ratios
    for block in _column_blocks(x):
        ascending = np.sort(x[block], axis=1)  # Missing values come last.
        n_observed = np.isfinite(ascending).sum(axis=1, keepdims=True)
        ranks = (np.array([0.1, 0.5, 0.9]) * (n_observed - 1) + [1, 0, 0]).astype(np.int64)
        low, middle, high = np.take_along_axis(ascending, ranks.clip(0), axis=1).T
        # A gap lies beyond the median, so it is measured against at least this much of the column.
        widest_gap = np.fmax.reduce(np.diff(ascending, axis=1), axis=1)
        searched = block[widest_gap > least_ratio * np.minimum(middle - low, high - middle)]
        for sign in (1, -1) if len(searched) else ():
            ratios[searched] = np.maximum(ratios[searched], _upper_gap_ratios(sign * x[searched]))
    return ratios


def _column_blocks(x: Floats) -> list[Ints]:
    """Split the positions of the columns into blocks of about `_BLOCK_CELLS` cells."""
    return np.array_split(np.arange(len(x)), 1 + x.size // _BLOCK_CELLS)


def _upper_gap_ratios(x: Floats) -> Floats:
    """Return the gap ratios (p, n) of the cells that are cut off at the top of their column."""
    descending = -np.sort(-x, axis=1)  # Missing values come last.
    n_observed = np.isfinite(x).sum(axis=1, keepdims=True)
    max_outliers = int(MAX_OUTLIER_SHARE * x.shape[1])
    largest = descending[:, : max_outliers + 1]

    # The range is taken from the first decile, as the low end may hold faults too.
    first_decile = np.take_along_axis(descending, n_observed * 9 // 10, axis=1)
    fourth_decile = np.take_along_axis(descending, n_observed * 6 // 10, axis=1)
    # A setting, or a column that is mostly one number, has no spread to measure a gap against.
    has_spread = fourth_decile > first_decile
    cuts_off_few_enough = np.arange(1, max_outliers + 1) <= MAX_OUTLIER_SHARE * n_observed
    range_below = np.where(cuts_off_few_enough & has_spread, largest[:, 1:] - first_decile, np.inf)

    # Entry i is for the gap just below the value of rank i, where the largest has rank 0.
    ratio_by_rank = -np.diff(largest) / range_below
    ratio_by_rank = np.where(ratio_by_rank > _OUTLIER_RATIO, ratio_by_rank, 0)
    # A value is cut off by every gap below it, and takes the largest of their ratios.
    ratio_by_rank = np.maximum.accumulate(ratio_by_rank[:, ::-1], axis=1)[:, ::-1]

    ratios = np.zeros(x.shape)
    for column in np.flatnonzero(ratio_by_rank[:, 0]):
        n_outliers = np.count_nonzero(ratio_by_rank[column])
        outliers = np.flatnonzero(x[column] > largest[column, n_outliers])
        ranks = np.searchsorted(-largest[column], -x[column, outliers])
        ratios[column, outliers] = ratio_by_rank[column, ranks]
    return ratios
