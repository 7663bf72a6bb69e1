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

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from plsformula.methods.univariate.adjusted import AdjustedData
from plsformula.methods.univariate.design_effect import design_effects
from plsformula.methods.univariate.layouts import (
    cluster_layout,
    paired_groups_of,
    two_class_intervals,
    with_welch_tests,
)
from plsformula.methods.univariate.tail_checks import check_heavy_tailed_terms
from plsformula.numerics.families.classes import is_categorical
from plsformula.numerics.types import Bools, Floats
from plsformula.structure.result import Structure

#: A heavy-tailed term's p-value gets a second test if it is below this.
_MAX_CHECKED_P = 0.05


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
    paired_groups = paired_groups_of(x, y, structure, used)
    data = AdjustedData.of(x, y, covariates[:, used], paired_groups)
    no_intervals = np.full((3, n_terms), np.nan)
    is_logistic = np.zeros(n_terms, dtype=bool)
    if data.df_hypothesis == 0:  # The response, or the only term, does not vary.
        untested = np.full(n_terms, np.nan)
        return AssociationTests(untested, untested, no_intervals, no_intervals, is_logistic)

    design_effect = np.ones(n_terms)
    if paired_groups is None:
        design_effect = design_effects(data, structure, used)
    p, df_error = _pillai_test(data, effective_n=used.sum() / design_effect - data.df_groups)
    is_testable = data.term_varies & (df_error > 0)

    is_welch = np.zeros(n_terms, dtype=bool)
    if paired_groups is None:
        if welch:
            p, is_welch = with_welch_tests(data, p, design_effect)
        is_significant = is_testable & (p < _MAX_CHECKED_P)
        p, is_logistic = check_heavy_tailed_terms(data, p, is_significant, design_effect)

    clustered = cluster_layout(data, structure, used)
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
        intervals = two_class_intervals(data, is_welch, design_effect, clustered)
    difference, ratio = np.where(is_testable, intervals, np.nan)
    return AssociationTests(
        correlation=np.where(is_testable, correlation, np.nan),
        p=np.where(is_testable, p, np.nan),
        difference=difference,
        ratio=ratio,
        is_logistic=is_logistic,
    )


def _pillai_test(data: AdjustedData, effective_n: Floats) -> tuple[Floats, Floats]:
    """Return each term's p-value, and the error degrees of freedom df2 of its F statistic."""
    trace = data.pillai_trace
    s = data.n_correlations
    df_error = s * (effective_n - len(data.covariate_basis) - 1 - data.x_rank - data.y_rank + s)
    with np.errstate(divide="ignore", invalid="ignore"):  # An exact fit has V = s.
        f = trace / (s - trace) * df_error / data.df_hypothesis
        return fdtrc(data.df_hypothesis, df_error, f), df_error
