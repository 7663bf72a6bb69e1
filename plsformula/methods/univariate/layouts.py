"""Which variances a comparison of classes gets, and the intervals that go with them.

The classes may be the response's, or a factor's levels. They may differ within groups, and are then
*paired*. Independent classes each get a variance of their own, and groups with several rows of a
class get a cluster-robust one.
"""

from dataclasses import replace

import numpy as np

from plsformula.methods.univariate.adjusted import AdjustedData
from plsformula.methods.univariate.class_variances import ClassVariances, Layout, fieller_limits
from plsformula.methods.univariate.cluster_variances import ClusterVariances
from plsformula.numerics.arrays.grouping import (
    identical_row_codes,
    renumbered,
    within_group_deviations,
)
from plsformula.numerics.families.classes import is_categorical
from plsformula.numerics.solvers.cluster_robust import MIN_CLUSTERS
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.structure.result import Structure


def classes_and_values(x: Floats, y: Floats) -> tuple[Ints, Floats] | None:
    """Return the rows' classes (n,) and the quantities (terms, n) that are compared between them.

    The classes are those of the response `y` (q, n), or else the levels of a single term `x`
    (1, width, n). If neither has classes, or the other has several columns, the result is None.
    """
    if is_categorical(y):
        return (renumbered(identical_row_codes(y)), x[:, 0]) if x.shape[1] == 1 else None
    if len(x) == 1 and is_categorical(x[0]):
        return renumbered(identical_row_codes(x[0])), y
    return None


def varies_within_groups(values: Floats, groups: Ints) -> bool:
    """Tell whether there are enough groups, and most of the variance of `values` is within them."""
    within = within_group_deviations(values, groups).var(axis=1).sum()
    return bool(groups.max() + 1 >= MIN_CLUSTERS and within > values.var(axis=1).sum() / 2)


def paired_groups_of(x: Floats, y: Floats, structure: Structure, used: Bools) -> Ints | None:
    """Return the groups of the rows `used`, if they pair the classes or a single term's levels."""
    if structure.groups is None:
        return None
    groups = renumbered(structure.groups[used])
    sides = [y, x[0]] if len(x) == 1 else [y]
    is_paired = any(is_categorical(side) and varies_within_groups(side, groups) for side in sides)
    return groups if is_paired else None


def with_welch_tests(data: AdjustedData, p: Floats, design_effect: Floats) -> tuple[Floats, Bools]:
    """Put Welch's p-value in place of the F-test's where there is one, and mark those terms."""
    comparison = classes_and_values(data.x.reshape(data.n_terms, -1, data.x.shape[1]), data.y)
    if comparison is None:
        return p, np.zeros(data.n_terms, dtype=bool)
    classes, values = comparison
    response_has_classes = is_categorical(data.y)
    basis = data.y_basis if response_has_classes else data.x_basis
    residuals = data.x_residuals if response_has_classes else data.y_residuals
    layout = ClassVariances.separate(basis, classes, data.covariate_basis)
    # The variance of a yes or no follows from its mean, and a small class of all noes has none.
    is_two_valued = np.array([is_categorical(variable[None]) for variable in values])
    is_welch = layout.can_test(residuals) & ~is_two_valued
    p = p.copy()
    p[is_welch] = layout.p_values(residuals[is_welch], design_effect[is_welch])
    return p, is_welch


def cluster_layout(
    data: AdjustedData, structure: Structure, used: Bools
) -> ClusterVariances | None:
    """Return the cluster-robust tests, if the terms' effects could differ between the groups."""
    if structure.groups is None or structure.is_time_series:
        return None
    groups = renumbered(structure.groups[used])
    has_classes = is_categorical(data.y)
    has_several_columns = len(data.x) > data.n_terms
    is_factor = data.n_terms == 1 and is_categorical(data.x)
    if has_classes or is_factor:
        # Classes that belong to whole groups have no effect within one.
        could_differ = data.paired_groups is not None
    else:
        could_differ = not structure.groups_are_replicates
    if not could_differ or groups.max() + 1 < MIN_CLUSTERS or (has_classes and has_several_columns):
        return None

    # One side is regressed on the other, the design. That is the side that has classes or several
    # columns, or else the response.
    is_term_the_design = not has_classes and (is_factor or has_several_columns)
    basis = data.x_basis if is_term_the_design else data.y_basis
    if np.bincount(groups).max() <= len(basis) + 1:
        return None  # With one row for each class, the paired test has the groups as its units.
    layout = ClusterVariances.of(basis, data.covariate_basis, groups)
    return layout if layout.df > len(basis) - 1 else None


def two_class_intervals(
    data: AdjustedData, is_welch: Bools, design_effect: Floats, clustered: ClusterVariances | None
) -> Floats:
    """Return the differences and the ratios of two classes' means, with limits, (2, 3, terms)."""
    is_second = data.y[0] > data.y.min()
    length = np.linalg.norm(data.y_residuals)
    basis = data.y_residuals / length  # Unlike `y_basis`, this points to the second class.
    df_pooled = len(is_second) - 2 - len(data.covariate_basis) - data.df_groups
    pooled: Layout = ClassVariances.pooled(basis, df_pooled)
    if clustered is not None:
        pooled = replace(clustered, basis=basis)
    separate = ClassVariances.separate(basis, is_second.astype(np.int64), data.covariate_basis)

    intervals = np.empty((2, 3, data.n_terms))
    for layout, terms in ((separate, is_welch), (pooled, ~is_welch)):
        if not terms.any():
            continue
        residuals = data.x_residuals[terms]
        squared_critical = layout.squared_critical_values(residuals, design_effect[terms])
        contrasts = residuals @ basis[0]
        margins = np.sqrt(squared_critical * layout.contrast_variances(residuals))
        intervals[0][:, terms] = (
            np.array([contrasts, contrasts - margins, contrasts + margins]) / length
        )
        in_first = data.residuals_of(data.x[terms] * ~is_second)
        intervals[1][:, terms] = fieller_limits(
            layout, in_first, residuals - in_first, squared_critical
        )
    return intervals
