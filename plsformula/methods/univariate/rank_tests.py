"""Tests of one term at a time by ranks, which no outlier and no monotone transform can change.

The classical tests are SciPy's, with R's choice between exact and approximate p-values: Wilcoxon's
rank-sum test for two classes, his signed-rank test for pairs, and the Kruskal-Wallis test for more
classes. Any other design gets the F-test of `association` on the ranks (Conover and Iman, 1981, The
American Statistician 35, 124-129). For two quantities that is the usual test of Spearman's rho.
"""

from collections.abc import Callable

import numpy as np

from plsformula.methods.univariate.association import association_tests
from plsformula.methods.univariate.layouts import classes_and_values, varies_within_groups
from plsformula.numerics.arrays.grouping import renumbered
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.structure.result import Structure

#: As in R's wilcox.test, a p-value is exact if each sample is smaller than this and has no ties.
_EXACT_BELOW = 50


def rank_p_values(
    x: Floats, y: Floats, covariates: Floats, structure: Structure, used: Bools
) -> Floats:
    """Return each term's p-value. The parameters are those of `association_tests`."""
    from scipy import stats  # It is slow to import.

    comparison = classes_and_values(x[..., used], y[:, used])
    if comparison is not None and not len(covariates) and not structure.is_time_series:
        classes, values = comparison
        if structure.groups is None:
            return _between_independent_classes(values, classes)
        differences = _paired_differences(values, classes, renumbered(structure.groups[used]))
        if differences is not None:
            return _signed_rank(differences)

    def ranks(values: Floats) -> Floats:
        ranked = np.zeros(values.shape)
        ranked[..., used] = stats.rankdata(values[..., used], axis=-1)
        # An indicator stays as it is, so that it is still known for one.
        is_indicator = np.isin(values[..., used], (0, 1)).all(axis=-1, keepdims=True)
        return np.where(is_indicator, values, ranked)

    return association_tests(ranks(x), ranks(y), covariates, structure, used, welch=False).p


def _between_independent_classes(values: Floats, classes: Ints) -> Floats:
    from scipy import stats

    by_class = [values[:, classes == k] for k in range(classes.max() + 1)]
    if len(by_class) > 2:
        with np.errstate(invalid="ignore"):  # A constant has no test.
            return np.asarray(stats.kruskal(*by_class, axis=1).pvalue)

    def test(rows: Bools, method: str) -> Floats:
        first, second = by_class
        return np.asarray(
            stats.mannwhitneyu(first[rows], second[rows], axis=1, method=method).pvalue
        )

    is_small = np.bincount(classes).max() < _EXACT_BELOW
    return _exact_or_approximate(test, is_exact=is_small & ~_has_ties(values))


def _paired_differences(values: Floats, classes: Ints, groups: Ints) -> Floats | None:
    """Return the differences (terms, pairs) if the groups are pairs, perhaps with some singles."""
    if classes.max() != 1 or not varies_within_groups(classes[None].astype(float), groups):
        return None
    rows_by_class = [np.flatnonzero(classes == k) for k in (0, 1)]
    if any(np.bincount(groups[rows]).max() > 1 for rows in rows_by_class):
        return None
    first, second = rows_by_class
    _, in_first, in_second = np.intersect1d(groups[first], groups[second], return_indices=True)
    return values[:, second[in_second]] - values[:, first[in_first]]


def _signed_rank(differences: Floats) -> Floats:
    from scipy import stats

    def test(rows: Bools, method: str) -> Floats:
        with np.errstate(invalid="ignore"):  # Differences that are all 0 have no test.
            result = stats.wilcoxon(differences[rows], axis=1, correction=True, method=method)
        return np.asarray(result.pvalue)

    has_zeros_or_ties = (differences == 0).any(axis=1) | _has_ties(np.abs(differences))
    return _exact_or_approximate(test, (differences.shape[1] < _EXACT_BELOW) & ~has_zeros_or_ties)


def _exact_or_approximate(test: Callable[[Bools, str], Floats], is_exact: Bools) -> Floats:
    """Call the `test` on the terms that get an exact p-value, and on the others."""
    p = np.empty(len(is_exact))
    for rows, method in ((is_exact, "exact"), (~is_exact, "asymptotic")):
        if rows.any():
            p[rows] = test(rows, method)
    return p


def _has_ties(values: Floats) -> Bools:
    return np.asarray((np.diff(np.sort(values, axis=1), axis=1) == 0).any(axis=1))
