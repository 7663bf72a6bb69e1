"""Matched sets: pairs, or a case with its controls, whose rows are compared only with each other.

Every column is replaced by its *within-set difference*: the row's value, less the mean of the other
rows of its set. That removes whatever the rows of a set share, and it uses no response. For sets of
m rows it is m / (m - 1) times the deviation from the set's mean, so PLS-DA on it is multilevel
PLS-DA (Westerhuis, van Velzen, Hoefsloot and Smilde, 2010, Metabolomics 6, 119-128).

The other rows' mean is taken, and not the whole set's, for the sake of conditional logistic
regression. Its coefficients times these differences are a row's log odds, but for a constant:
exactly in a pair, and to first order in a larger set.

`sets` (n,) has a code from 0 for each row's set, and values are (k, n).
"""

import numpy as np

from plsformula.numerics.arrays.grouping import group_means, is_paired_design
from plsformula.numerics.types import Floats, Ints

#: Balanced groups that are larger than this on average are more likely batches than matched sets.
_MAX_MEAN_SET_SIZE = 6


def are_matched_sets(y: Floats, groups: Ints) -> bool:
    """Tell whether groups were made to hold a fixed mix of the classes `y` (q, n), and are small.

    A group with a single case may have any number of controls.
    """
    if not is_paired_design(y, groups):
        return False
    sizes = np.bincount(groups)
    is_small = sizes[sizes > 1].mean() <= _MAX_MEAN_SET_SIZE
    return bool(is_small or single_class(y, groups) is not None)


def single_class(y: Floats, sets: Ints) -> int | None:
    """Return the class, 1 or 0, that has at most one row in every set, or None if neither has."""
    if len(y) > 1:
        return None
    for code in (1, 0):
        if np.bincount(sets, y[0] == code).max() <= 1:
            return code
    return None


def within_set_differences(values: Floats, sets: Ints) -> Floats:
    """Return each value less the mean of the others in its set.

    Missing values are passed over, and a value that has only those beside it becomes missing too.
    A row that is a set by itself gets 0.
    """
    sizes = np.bincount(sets)
    by_set = np.argsort(sets, kind="stable")
    starts = sizes.cumsum() - sizes

    def of_own_set(operation: np.ufunc, array: np.ndarray) -> Floats:
        return np.asarray(operation.reduceat(array[:, by_set], starts, axis=1).take(sets, axis=1))

    # Subtracting one of the set's own values leaves exactly 0 where they are all the same.
    shifted = values - of_own_set(np.fmax, values)
    n_others = of_own_set(np.add, 1.0 - np.isnan(values)) - 1
    sum_of_others = of_own_set(np.add, np.nan_to_num(shifted)) - shifted
    differences = shifted - sum_of_others / np.where(n_others > 0, n_others, np.nan)
    differences[:, sizes[sets] == 1] = 0.0
    return np.ascontiguousarray(differences)


def filled_from_sets(values: Floats, sets: Ints) -> Floats:
    """Give each missing value the mean of its set, if there is one, so that it differs by 0."""
    is_known = ~np.isnan(values)
    shares_known = group_means(is_known.astype(float), sets)
    means = group_means(np.nan_to_num(values), sets) / np.where(shares_known, shares_known, np.nan)
    return np.where(is_known, values, means[:, sets])


def deviation_shares(sets: Ints) -> Floats:
    """Return what turns each row's within-set difference into its deviation from the set's mean."""
    return 1 - 1 / np.bincount(sets)[sets]
