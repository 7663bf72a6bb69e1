"""Tests of one term at a time against the response, as `Model.univariate` reports them.

The term and the response are first regressed on a constant and any covariates, of rank c. Let their
residuals span a and b dimensions, and let s = min(a, b). The statistic is Pillai's trace V, the sum
of their squared canonical correlations (Pillai, 1955). Its F approximation is

    F = (V / df1) / ((s - V) / df2),    df1 = a b,    df2 = s (n - c - 1 - a - b + s).

This is exact for normal errors if s = 1. It is then the F-test of regression, which includes
Student's t-test for two classes and the analysis of variance for more.

Four things can make that test wrong, and each has a remedy:

- Classes may differ in their variance. Where classes are compared in a quantity, whichever of the
  two is the response, Welch's test takes its place (see `class_variances`).
- Rows in groups or in a time series are not independent. So n is replaced by the effective sample
  size n / D, where the design effect D is the factor by which dependence inflates the variance of a
  correlation. With rho the correlation between two rows (after Bartlett, 1935),

      D = 1 + (1 / n) * sum over ordered pairs of different rows of rho_x rho_y.

  Using it in Pillai's test, averaged over the columns, is our own extension.
- In a paired design the classes, or a factor's levels, differ mostly within the groups. The groups'
  means are then removed, as in a paired t-test, and D is 1. If a group has more rows than classes,
  the effect may differ between groups, and so the test is cluster-robust (see `cluster_variances`).
  Two quantities that vary within groups must pass that test too.
- A few extreme values of a heavy-tailed column can give a small p-value by chance. Such a p-value
  is checked by a second test, which can only raise it. The rules for this are our own.

References
----------
Bartlett, M. S. (1935). Some aspects of the time-correlation problem in regard to tests of
significance. Journal of the Royal Statistical Society 98.

Pillai, K. C. S. (1955). Some new test criteria in multivariate analysis. Annals of Mathematical
Statistics 26.

Pyper, B. J. and Peterman, R. M. (1998). Comparison of methods to account for autocorrelation in
correlation analyses of fish data. Canadian Journal of Fisheries and Aquatic Sciences 55, 2127-2140.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc

from plsformula.methods import heavy_tails
from plsformula.methods.class_variances import ClassVariances, Layout, fieller_limits
from plsformula.methods.cluster_variances import ClusterVariances
from plsformula.numerics.arrays.adjustment import orthonormal_basis
from plsformula.numerics.arrays.autocorrelation import autocovariance_sums
from plsformula.numerics.arrays.grouping import (
    identical_row_codes,
    renumbered,
    within_group_deviations,
)
from plsformula.numerics.families.categorical import BINOMIAL, MULTINOMIAL
from plsformula.numerics.families.classes import is_categorical
from plsformula.numerics.solvers.cluster_robust import MIN_CLUSTERS
from plsformula.numerics.solvers.glm import maximise
from plsformula.numerics.solvers.glm_lasso import GLMLasso
from plsformula.numerics.types import RANK_TOLERANCE, Bools, Floats, Ints, reciprocal
from plsformula.structure.result import Structure

#: Autocorrelations count up to this share of a series' length (Pyper and Peterman, 1998).
_MAX_LAG_SHARE = 0.2
#: A heavy-tailed term's p-value gets a second test if it is below this.
_MAX_CHECKED_P = 0.05
#: A term whose mean squared canonical correlation with the classes reaches this may nearly separate
#: them, and is not checked by logistic regression.
_MAX_CHECKED_RSQUARED = 0.4


class AssociationTests(NamedTuple):
    """The results for the given terms. The numbers are NaN for a term that cannot be tested.

    Attributes
    ----------
    correlation : (terms,) array
        The partial correlation with the response. If the term or the response has several columns,
        it is the root of the mean squared canonical correlation, and has no sign.
    p : (terms,) array
        The p-value.
    difference, ratio : (3, terms) arrays
        If the response is two classes and the term has one column: the difference between the
        classes' means and their ratio, each with the limits of its 95% interval.
    is_logistic : (terms,) bool array
        Whether logistic regression showed the F-test to overstate the evidence.
    """

    correlation: Floats
    p: Floats
    difference: Floats
    ratio: Floats
    is_logistic: Bools


def association_tests(
    x: Floats, y: Floats, covariates: Floats, structure: Structure, used: Bools, welch: bool
) -> AssociationTests:
    """Test each of the given terms against the response.

    Parameters
    ----------
    x : (terms, width, n) array
        The terms' columns: either any number of terms of one column, or one term of several.
    y : (q, n) array
        The response.
    covariates : (r, n) array
        The columns to adjust for. There may be none.
    structure : Structure
        The rows' groups and time order.
    used : (n,) bool array
        The rows to use, in which no value may be missing.
    welch : bool
        Whether classes may differ in their variance.
    """
    n_terms = len(x)
    x = x[..., used]
    y = y[:, used]
    paired_groups = _paired_groups(x, y, structure, used)
    data = _AdjustedData.of(x, y, covariates[:, used], paired_groups)
    no_intervals = np.full((3, n_terms), np.nan)
    is_logistic = np.zeros(n_terms, dtype=bool)
    if data.df_hypothesis == 0:  # The response, or the only term, does not vary.
        untested = np.full(n_terms, np.nan)
        return AssociationTests(untested, untested, no_intervals, no_intervals, is_logistic)

    design_effect = np.ones(n_terms)
    if paired_groups is None:
        design_effect = _design_effect(data, structure, used)
    p, df_error = _pillai_test(data, effective_n=used.sum() / design_effect - data.df_groups)
    is_testable = data.term_varies & (df_error > 0)

    is_welch = np.zeros(n_terms, dtype=bool)
    if paired_groups is None:
        if welch:
            p, is_welch = _with_welch_tests(data, p, design_effect)
        is_significant = is_testable & (p < _MAX_CHECKED_P)
        p, is_logistic = _check_heavy_tailed_terms(data, p, is_significant, design_effect)

    clustered = _cluster_layout(data, structure, used)
    if clustered is not None:
        is_response_the_design = clustered.basis is data.y_basis
        robust_p = clustered.p_values(
            data.x_residuals if is_response_the_design else data.y_residuals
        )
        p = robust_p if paired_groups is not None else np.maximum(p, robust_p)

    has_signs = len(data.x) == n_terms and len(y) == 1
    signs = np.where(data.x_residuals @ data.y_residuals[0] < 0, -1, 1) if has_signs else 1
    correlation = np.sqrt(data.pillai_trace / data.n_correlations) * signs
    intervals = np.array([no_intervals, no_intervals])
    if has_signs and is_categorical(y):
        intervals = _two_class_intervals(data, is_welch, design_effect, clustered)
    difference, ratio = np.where(is_testable, intervals, np.nan)
    return AssociationTests(
        correlation=np.where(is_testable, correlation, np.nan),
        p=np.where(is_testable, p, np.nan),
        difference=difference,
        ratio=ratio,
        is_logistic=is_logistic,
    )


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


@dataclass(frozen=True, eq=False)
class _AdjustedData:
    """Some terms and the response, before and after their regression on the covariates.

    Attributes
    ----------
    n_terms : int
    x, y, covariates : (terms * width, n), (q, n) and (r, n) arrays
        The variables before the regression.
    paired_groups : (n,) int array or None
        In a paired design, the groups. Their means are taken out before the regression.
    x_residuals, y_residuals : (terms * width, n) and (q, n) arrays
        The residuals of `x` and `y`.
    x_basis, y_basis, covariate_basis : (terms * a, n), (b, n) and (c, n) arrays
        Orthonormal bases of each term's residuals, the response's, and the centred covariates.
    term_varies : (terms,) bool array
        Whether a term has any residual that is not 0.
    """

    n_terms: int
    x: Floats
    y: Floats
    covariates: Floats
    paired_groups: Ints | None
    x_residuals: Floats
    y_residuals: Floats
    x_basis: Floats
    y_basis: Floats
    covariate_basis: Floats
    term_varies: Bools

    @classmethod
    def of(
        cls, x: Floats, y: Floats, covariates: Floats, paired_groups: Ints | None
    ) -> "_AdjustedData":
        """Regress the terms `x` (terms, width, n) and `y` on the covariates."""
        n_terms = len(x)
        x = x.reshape(-1, x.shape[2])  # From here on, the terms' columns are in one stack.
        covariate_basis = orthonormal_basis(_within(covariates, paired_groups))
        x_residuals = _residuals(_within(x, paired_groups), covariate_basis)
        y_residuals = _residuals(_within(y, paired_groups), covariate_basis)
        lengths = np.linalg.norm(x_residuals, axis=1)
        if len(x) == n_terms:
            # A single column's basis is itself at unit length, so all terms are done at once.
            x_basis = x_residuals * reciprocal(lengths)[:, None]
        else:
            x_basis = orthonormal_basis(x_residuals)
        return cls(
            n_terms=n_terms,
            x=x,
            y=y,
            covariates=covariates,
            paired_groups=paired_groups,
            x_residuals=x_residuals,
            y_residuals=y_residuals,
            x_basis=x_basis,
            y_basis=orthonormal_basis(y_residuals),
            covariate_basis=covariate_basis,
            term_varies=lengths.reshape(n_terms, -1).max(axis=1) > 0,
        )

    @property
    def x_rank(self) -> int:
        """The number of dimensions of each term, a."""
        return len(self.x_basis) // self.n_terms

    @property
    def y_rank(self) -> int:
        """The number of dimensions of the response, b."""
        return len(self.y_basis)

    @property
    def n_correlations(self) -> int:
        """The number of canonical correlations, s."""
        return min(self.x_rank, self.y_rank)

    @property
    def df_hypothesis(self) -> int:
        """The degrees of freedom of the hypothesis, df1."""
        return self.x_rank * self.y_rank

    @cached_property
    def pillai_trace(self) -> Floats:
        """Each term's sum of squared canonical correlations with the response, V."""
        # The canonical correlations are the singular values of a term's block of this matrix, so
        # the sum of their squares is that of its elements. Rounding could take it above s.
        cosines = self.x_basis @ self.y_basis.T
        return np.asarray(self.by_term(cosines**2).sum(axis=1).clip(max=self.n_correlations))

    @property
    def term_is_heavy_tailed(self) -> Bools:
        """Whether any column of each term's basis has a high kurtosis."""
        n = self.x_basis.shape[1]
        kurtosis = n * (self.x_basis**4).sum(axis=1)  # The columns are centred, and of length 1.
        return np.asarray(self.by_term(kurtosis).max(axis=1) > heavy_tails.HEAVY_KURTOSIS)

    def by_term(self, values: Floats) -> Floats:
        """Reshape values whose first axis runs over `x_basis`, so that each term has one row."""
        return values.reshape(self.n_terms, -1)

    def columns_of(self, term: int, columns: Floats) -> Floats:
        """Return one term's part of `columns`, which is `x` or `x_basis`."""
        width = len(columns) // self.n_terms
        return columns[term * width : (term + 1) * width]

    @property
    def df_groups(self) -> int:
        """The degrees of freedom that the pairs' means take: one for each but the first."""
        return 0 if self.paired_groups is None else int(self.paired_groups.max())

    def residuals_of(self, values: Floats) -> Floats:
        """Adjust other variables (k, n) as the terms were."""
        return _residuals(_within(values, self.paired_groups), self.covariate_basis)


def _paired_groups(x: Floats, y: Floats, structure: Structure, used: Bools) -> Ints | None:
    """Return the groups of the rows `used`, if they pair the classes or a single term's levels."""
    if structure.groups is None:
        return None
    groups = renumbered(structure.groups[used])
    sides = [y, x[0]] if len(x) == 1 else [y]
    is_paired = any(is_categorical(side) and varies_within_groups(side, groups) for side in sides)
    return groups if is_paired else None


def varies_within_groups(values: Floats, groups: Ints) -> bool:
    """Tell whether there are enough groups, and most of the variance of `values` is within them."""
    within = within_group_deviations(values, groups).var(axis=1).sum()
    return bool(groups.max() + 1 >= MIN_CLUSTERS and within > values.var(axis=1).sum() / 2)


def _cluster_layout(
    data: _AdjustedData, structure: Structure, used: Bools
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

    # The design is the side that has the classes or several columns, or else the response.
    is_term_the_design = not has_classes and (is_factor or has_several_columns)
    basis = data.x_basis if is_term_the_design else data.y_basis
    if np.bincount(groups).max() <= len(basis) + 1:
        return None  # With one row for each class, the residuals are those differences already.
    layout = ClusterVariances.of(basis, data.covariate_basis, groups)
    return layout if layout.df > len(basis) - 1 else None


def _within(values: Floats, groups: Ints | None) -> Floats:
    return values if groups is None else within_group_deviations(values, groups)


def _with_welch_tests(
    data: _AdjustedData, p: Floats, design_effect: Floats
) -> tuple[Floats, Bools]:
    """Put Welch's p-value in place of the F-test's where there is one, and mark those terms."""
    comparison = classes_and_values(data.x.reshape(data.n_terms, -1, data.x.shape[1]), data.y)
    if comparison is None:
        return p, np.zeros(data.n_terms, dtype=bool)
    classes, values = comparison
    layout = ClassVariances.separate(
        basis=data.y_basis if is_categorical(data.y) else data.x_basis,
        classes=classes,
        covariate_basis=data.covariate_basis,
    )
    residuals = data.residuals_of(values)
    # The variance of a yes or no follows from its mean, and a small class of all noes has none.
    is_two_valued = np.array([is_categorical(variable[None]) for variable in values])
    is_welch = layout.can_test(residuals) & ~is_two_valued
    p = p.copy()
    p[is_welch] = layout.p_values(residuals[is_welch], design_effect[is_welch])
    return p, is_welch


def _two_class_intervals(
    data: _AdjustedData, is_welch: Bools, design_effect: Floats, clustered: ClusterVariances | None
) -> Floats:
    """Return `AssociationTests.difference` and `ratio`, (2, 3, terms), to match their tests."""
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


def _residuals(values: Floats, basis: Floats) -> Floats:
    """Return the residuals of `values` (k, n) on a constant and an orthonormal `basis` (c, n).

    A variable that these explain to within rounding gets residuals of exactly 0.
    """
    # Subtracting the first value makes a constant exactly 0, which centring alone might not.
    shifted = values - values[:, :1]
    centred = shifted - shifted.mean(axis=1, keepdims=True)
    residuals = centred - centred @ basis.T @ basis
    negligible_length = RANK_TOLERANCE * np.linalg.norm(centred, axis=1)
    residuals[np.linalg.norm(residuals, axis=1) <= negligible_length] = 0.0
    return np.asarray(residuals)


def _pillai_test(data: _AdjustedData, effective_n: Floats) -> tuple[Floats, Floats]:
    """Return each term's p-value, and the error degrees of freedom df2 of its F statistic."""
    trace = data.pillai_trace
    s = data.n_correlations
    df_error = s * (effective_n - len(data.covariate_basis) - 1 - data.x_rank - data.y_rank + s)
    with np.errstate(divide="ignore", invalid="ignore"):  # An exact fit has V = s.
        f = trace / (s - trace) * df_error / data.df_hypothesis
        return fdtrc(data.df_hypothesis, df_error, f), df_error


def _design_effect(data: _AdjustedData, structure: Structure, used: Bools) -> Floats:
    """Return each term's design effect D, which is never taken to be below 1."""
    if structure.is_time_series:
        time_order = np.argsort(structure.unit_sort_key[used], kind="stable")
        by_column = _serial_design_effect(data.x_basis, data.y_basis, time_order)
    elif structure.groups is not None:
        by_column = _grouped_design_effect(data.x_basis, data.y_basis, structure.groups[used])
    else:
        return np.ones(data.n_terms)
    return np.asarray(data.by_term(by_column).mean(axis=1))


def _serial_design_effect(x: Floats, y: Floats, time_order: Ints) -> Floats:
    """Return D for each column of x in a time series. x and y are centred, and of unit length.

    With r(k) the sample autocorrelation at lag k, the estimate, after Pyper and Peterman (1998), is

        D = 1 + 2 * sum over k from 1 to n / 5 of r_x(k) r_y(k) n / (n - k).
    """
    n = x.shape[1]
    lags = np.arange(1, int(_MAX_LAG_SHARE * n) + 1)
    x_autocorrelations = autocovariance_sums(x[:, time_order])[:, lags]
    y_autocorrelations = autocovariance_sums(y[:, time_order])[:, lags].mean(axis=0)
    return np.maximum(1 + 2 * x_autocorrelations @ (y_autocorrelations * n / (n - lags)), 1)


def _grouped_design_effect(x: Floats, y: Floats, groups: Ints) -> Floats:
    """Return D for each column of x, for rows in groups. x and y are centred, and of unit length.

    Here rho is the intraclass correlation. For groups of m rows, D = 1 + (m - 1) rho_x rho_y.
    """
    n = x.shape[1]
    n_pairs = (np.bincount(groups) ** 2).sum() - n  # Ordered pairs of rows in the same group.
    if n_pairs == 0:
        return np.ones(len(x))
    by_group = np.argsort(groups, kind="stable")
    group_starts = np.flatnonzero(np.diff(groups[by_group], prepend=-1))

    def intraclass_correlations(columns: Floats) -> Floats:
        group_sums = np.add.reduceat(columns[:, by_group], group_starts, axis=1)
        # The squared sums hold the product of every pair, and the rows' own squares, which total 1.
        pair_products = (group_sums**2).sum(axis=1) - 1
        return np.asarray(pair_products * n / n_pairs)

    rho_x = intraclass_correlations(x).clip(0, 1)
    rho_y = intraclass_correlations(y).mean().clip(0, 1)
    return np.asarray(1 + rho_x * rho_y * n_pairs / n)


def _check_heavy_tailed_terms(
    data: _AdjustedData, p: Floats, is_significant: Bools, design_effect: Floats
) -> tuple[Floats, Bools]:
    """Test again the significant terms that are heavy-tailed, and keep the larger p-value.

    Return all the terms' p-values, and the mask `AssociationTests.is_logistic`.
    """
    has_classes = is_categorical(data.y)
    checked_p = p.copy()
    is_logistic = np.zeros(data.n_terms, dtype=bool)
    for term in np.flatnonzero(is_significant & data.term_is_heavy_tailed).tolist():
        if has_classes:
            claimed = chdtri(data.df_hypothesis, p[term]) * design_effect[term]
            chi_squared = _logistic_chi_squared(data, term, claimed)
        else:
            chi_squared = _robust_chi_squared(data, term)
        if chi_squared is not None:
            second_p = chdtrc(data.df_hypothesis, chi_squared / design_effect[term])
            checked_p[term] = max(p[term], second_p)
            is_logistic[term] = has_classes
    return checked_p, is_logistic


def _robust_chi_squared(data: _AdjustedData, term: int) -> float | None:
    """Return a term's statistic from `heavy_tails`, or None if the F-test stands."""
    if len(data.y) > 1:  # That test takes only one response.
        return None
    return heavy_tails.robust_chi_squared(data.columns_of(term, data.x), data.y[0], data.covariates)


def _logistic_chi_squared(data: _AdjustedData, term: int, claimed: float) -> float | None:
    """Return a term's likelihood ratio in logistic regression, or None if the first test stands.

    It stands unless that is clearly below the chi-squared statistic that its p-value `claimed`.
    """
    if data.pillai_trace[term] / data.n_correlations >= _MAX_CHECKED_RSQUARED:
        return None
    with_term = np.vstack([data.covariate_basis, data.columns_of(term, data.x_basis)])
    null_deviance = _logistic_deviance(data.y, data.covariate_basis)
    likelihood_ratio = null_deviance - _logistic_deviance(data.y, with_term)
    if likelihood_ratio < heavy_tails.OVERSTATED_BELOW * claimed:
        return max(likelihood_ratio, 0)
    return None


def _logistic_deviance(y: Floats, basis: Floats) -> float:
    """Return the deviance of the logistic regression of the classes y on orthonormal columns."""
    if len(y) == 1:
        with_intercept = np.vstack([np.ones(y.shape), basis])
        is_second_class = y[0] > y.min()
        return maximise(BINOMIAL, with_intercept, is_second_class.astype(float)).deviance
    # For more classes the Lasso's solver does the fit, with the basis as unpenalised covariates.
    no_penalised_columns = basis[:0]
    return GLMLasso(MULTINOMIAL, no_penalised_columns, y, basis).deviance
