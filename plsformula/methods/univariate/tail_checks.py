"""A second test of the heavy-tailed terms that a first test found significant.

A few extreme values can give a small p-value by chance. The second test, which can only raise the
p-value, is logistic regression for classes and that of `heavy_tails` for a quantity.
"""

import numpy as np
from scipy.special import chdtrc, chdtri

from plsformula.methods import heavy_tails
from plsformula.methods.univariate.adjusted import AdjustedData
from plsformula.numerics.families.categorical import BINOMIAL, MULTINOMIAL
from plsformula.numerics.families.classes import is_categorical
from plsformula.numerics.solvers.glm import maximise
from plsformula.numerics.solvers.glm_lasso import GLMLasso
from plsformula.numerics.types import Bools, Floats

#: A term whose mean squared canonical correlation with the classes reaches this may nearly separate
#: them, and is not checked by logistic regression.
_MAX_CHECKED_RSQUARED = 0.4


def check_heavy_tailed_terms(
    data: AdjustedData, p: Floats, is_significant: Bools, design_effect: Floats
) -> tuple[Floats, Bools]:
    """Test again the significant terms that are heavy-tailed, and keep the larger p-value.

    Return all the terms' p-values, and a mask of those that are from logistic regression.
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


def _robust_chi_squared(data: AdjustedData, term: int) -> float | None:
    """Return a term's statistic from `heavy_tails`, or None if the F-test stands."""
    if len(data.y) > 1:  # That test takes only one response.
        return None
    return heavy_tails.robust_chi_squared(data.columns_of(term, data.x), data.y[0], data.covariates)


def _logistic_chi_squared(data: AdjustedData, term: int, claimed: float) -> float | None:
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
