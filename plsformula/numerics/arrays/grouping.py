"""Operations on grouped rows: group means, group codes, and a test for a paired design.

A grouping of n rows is an integer array `codes` (n,), in which the rows of one group share a code
from 0 up. Values have shape (k, n), with one variable in each array row. The search for groups,
replicates and time order (the package `structure`) is built on these operations.
"""

import numpy as np
from scipy.special import chdtri

from plsformula.numerics.families.classes import is_categorical
from plsformula.numerics.types import Floats, Ints, reciprocal

#: The fewest groups that can count as a paired design.
_PAIRED_MIN_GROUPS = 5
#: The least share of a paired design's rows that are not alone in their group.
_PAIRED_MIN_SHARE = 0.5
#: A design is paired if random allocation would give groups that are less balanced in their
#: classes with at least this probability.
_PAIRED_CONFIDENCE = 0.999


def group_means(values: Floats, codes: Ints) -> Floats:
    """Return each variable's mean in each group, (k, groups). An empty group has mean 0."""
    n_groups = codes.max() + 1
    sums = np.array([np.bincount(codes, weights=variable) for variable in values])
    sums = sums.reshape(-1, n_groups)  # This keeps two dimensions if there are no variables.
    group_sizes = np.bincount(codes).astype(np.float64)
    return sums * reciprocal(group_sizes)


def within_group_deviations(values: Floats, codes: Ints) -> Floats:
    """Return the deviations (k, n) from the group means: the "within" transformation."""
    return values - group_means(values, codes)[:, codes]


def renumbered(codes: Ints | Floats) -> Ints:
    """Return codes 0, 1, 2... for the distinct values of `codes`, in ascending order of value."""
    return np.unique(codes, return_inverse=True)[1]


def first_rows(codes: Ints) -> Ints:
    """Return the position of each group's first row, (groups,), in ascending order."""
    return np.sort(np.unique(codes, return_index=True)[1])


def first_in_group(codes: Ints) -> Ints:
    """Return for every row the position of its group's first row, (n,)."""
    _, first_row, groups = np.unique(codes, return_index=True, return_inverse=True)
    return first_row[groups]


def in_order_of_appearance(codes: Ints) -> Ints:
    """Return codes 0, 1, 2... for the groups, in the order in which they first appear."""
    _, first_row, groups = np.unique(codes, return_index=True, return_inverse=True)
    rank_of_group = np.argsort(np.argsort(first_row))
    return rank_of_group[groups]


def run_codes(values: Floats | Ints) -> Ints:
    """Return a code for each run of consecutive equal values: 7, 7, 3, 7 gives 0, 0, 1, 2."""
    starts_new_run = values[1:] != values[:-1]
    return np.append(0, np.cumsum(starts_new_run))


def identical_row_codes(values: Floats | Ints, codes: Ints | None = None) -> Ints:
    """Return codes under which two rows share a group if they are equal in every variable.

    Parameters
    ----------
    values : (k, n) array
        The variables. NaN counts as equal to NaN.
    codes : (n,) int array, optional
        A grouping to subdivide, with codes below n. Rows in different groups stay apart.
    """
    n = values.shape[1]
    if codes is None:
        codes = np.zeros(n, dtype=np.int64)

    for variable in values:
        if codes.max() == n - 1:  # Every row is already a group of its own.
            break
        is_one_group = not codes.any()
        # A continuous measurement usually has no ties, which one sort is enough to show.
        if is_one_group and np.diff(np.sort(variable)).min() > 0:
            return np.arange(n)
        if _is_constant_within_groups(variable, codes):
            continue

        value_codes = renumbered(variable)
        if is_one_group:
            codes = value_codes
        else:
            pair_codes = codes * n + value_codes  # Distinct pairs give distinct numbers.
            codes = renumbered(pair_codes)
    return codes


def _is_constant_within_groups(variable: Floats | Ints, codes: Ints) -> bool:
    """Tell, without sorting, whether `variable` (n,) has a single value in each group."""
    one_value_per_group = np.empty(codes.max() + 1)
    one_value_per_group[codes] = variable
    return np.array_equal(one_value_per_group[codes], variable, equal_nan=True)


def component_codes(count: int, starts: Ints, ends: Ints) -> Ints:
    """Return a code for the connected component of each node of an undirected graph.

    The graph has `count` nodes, and edge i joins node ``starts[i]`` to node ``ends[i]``.
    """
    # These modules are slow to import, and seldom needed.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    adjacency = coo_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    _, components = connected_components(adjacency, directed=False)
    return np.asarray(components, dtype=np.int64)


def merge_groupings(first: Ints, second: Ints) -> Ints:
    """Return the finest grouping that splits no group of `first` and no group of `second`.

    The new codes keep the order of those in `first`.
    """
    # The nodes are the groups of both groupings, and each row is an edge between its two groups.
    n_first = int(first.max()) + 1
    n_second = int(second.max()) + 1
    components = component_codes(n_first + n_second, starts=first, ends=n_first + second)
    return renumbered(components[first])


def is_paired_design(y: Floats, groups: Ints) -> bool:
    """Tell whether every group has about the same mix of classes, as in a before-and-after study.

    In such a design, only differences within groups carry information about the response.

    Let R2 be the share of the variance of the class indicators that lies between the g groups.
    With two classes allocated at random, (n - 1) R2 is about chi-squared on g - 1 degrees of
    freedom: it is Pearson's statistic for the table of groups by classes, times (n - 1) / n. The
    design counts as paired if the statistic is in the *lower* 0.1% tail, so that the groups are
    far more balanced than chance would make them. This use of the test, its extension to more
    classes and its limits are our own heuristic.

    Parameters
    ----------
    y : (q, n) array
        The response. Unless it has two values or is a set of class indicators, the answer is False.
    groups : (n,) int array
        Each row's group code.
    """
    # A row whose partner dropped out says nothing about how the groups were made up.
    has_partner = np.bincount(groups)[groups] > 1
    if has_partner.mean() < _PAIRED_MIN_SHARE:
        return False
    y, groups = y[:, has_partner], groups[has_partner]
    n = y.shape[1]
    n_groups = np.count_nonzero(np.bincount(groups))
    if n_groups < _PAIRED_MIN_GROUPS or not is_categorical(y):
        return False

    within_sum_of_squares = (within_group_deviations(y, groups) ** 2).sum()
    total_sum_of_squares = n * y.var(axis=1).sum()
    r_squared = 1 - within_sum_of_squares / total_sum_of_squares
    # chdtri gives the value that a chi-squared variable exceeds with the given probability.
    critical_value = chdtri(n_groups - 1, _PAIRED_CONFIDENCE)
    return bool(r_squared * (n - 1) < critical_value)
