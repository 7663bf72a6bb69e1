"""The families' deviance and its first two derivatives, in the compiled form that `newton` needs.

`plsformula.numerics.families` states each model. All have their canonical link, so with respect to
the linear predictor eta, half the deviance has the gradient mean - y, and its Hessian is the
covariance of the coded response y.
"""

import math
from typing import NamedTuple

import numpy as np

from plsformula.numerics.kernels.compiler import helper, stage, vectorised
from plsformula.numerics.kernels.vectors import clear
from plsformula.numerics.types import Floats, Ints

#: The codes of the families.
NORMAL, BINOMIAL, MULTINOMIAL, POISSON, CONDITIONAL = range(5)
#: The linear predictor of counts is kept within this of 0, so that a mean is never 0 or infinite.
MAX_LOG_MEAN = 100.0
#: A running product is kept below this, far from overflow.
_LARGEST_PRODUCT = 1e200


class Likelihood(NamedTuple):
    """A response and its distribution.

    Attributes
    ----------
    family : int
        One of the codes above.
    y : (q, n) array
    weights : (n,) array
        How many times each row counts. Matched sets take no weights.
    case_rows : (n,) int array
        For the conditional likelihood, the row of the case in each row's set. The rows of a set
        without one have their own number. For other families it is empty.
    case : int
        For the conditional likelihood, the value of `y` that no set has twice.
    """

    family: int
    y: Floats
    weights: Floats
    case_rows: Ints = np.zeros(0, dtype=np.int64)
    case: int = 1


class Moments(NamedTuple):
    """What `evaluate` finds at one linear predictor. Each array has the shape (q, n)."""

    #: The expected response or, in matched sets, each row's probability of being the case.
    mean: Floats
    #: The variance function, and y less its expectation. Both are multiplied by the weights.
    variance: Floats
    residuals: Floats
    scratch: Floats


@helper
def evaluate(likelihood: Likelihood, eta: Floats, out: Moments) -> float:
    """Write the moments at the linear predictor `eta` (q, n), and return the deviance."""
    if likelihood.family == BINOMIAL:
        return _evaluate_binomial(likelihood.y[0], likelihood.weights, eta[0], out)
    if likelihood.family == MULTINOMIAL:
        return _evaluate_multinomial(likelihood, eta, out)
    if likelihood.family == CONDITIONAL:
        return _evaluate_conditional(likelihood, eta[0], out)
    deviance = 0.0
    for i, weight in enumerate(likelihood.weights):
        y = likelihood.y[0, i]
        mean, variance, unit_deviance = _numeric_row(likelihood.family, y, eta[0, i])
        out.mean[0, i] = mean
        out.variance[0, i] = weight * variance
        out.residuals[0, i] = weight * (y - mean)
        deviance += weight * unit_deviance
    return deviance


@stage
def _numeric_row(family: int, y: float, eta: float) -> tuple[float, float, float]:
    """Return the mean, variance and unit deviance of a count or of a normal response."""
    if family == POISSON:
        mean = math.exp(min(max(eta, -MAX_LOG_MEAN), MAX_LOG_MEAN))
        log_ratio = math.log(y / mean) if y > 0 else 0.0
        return mean, mean, 2 * (y * log_ratio - y + mean)
    return eta, 1.0, (y - eta) ** 2


@vectorised
def _evaluate_binomial(y: Floats, weights: Floats, eta: Floats, out: Moments) -> float:
    means, variances, residuals = out.mean[0], out.variance[0], out.residuals[0]
    totals = out.scratch[0]
    # Only numbers up to 0 are exponentiated, so nothing overflows.
    for i in range(len(y)):
        totals[i] = math.exp(-abs(eta[i]))
    wrong_way = 0.0
    for i in range(len(y)):
        odds = totals[i]
        totals[i] = 1 + odds
        likelier = 1 / totals[i]
        means[i] = likelier * (1.0 if eta[i] > 0 else odds)
        variances[i] = weights[i] * odds * likelier * likelier
        residuals[i] = weights[i] * (y[i] - means[i])
        log_odds_of_other_class = (1 - 2 * y[i]) * eta[i]
        wrong_way += weights[i] * (log_odds_of_other_class + abs(log_odds_of_other_class)) / 2
    return 2 * (wrong_way + _sum_of_logs(totals, weights))


@helper
def _sum_of_logs(values: Floats, weights: Floats) -> float:
    """Return the weighted sum of the logarithms of some values, which are 1 or a little more.

    A logarithm costs more than all else in a row, so one is taken of the product of many values.
    """
    total = 0.0
    product = 1.0
    for i, value in enumerate(values):
        if weights[i] != 1:
            total += weights[i] * math.log(value)
            continue
        product *= value
        if product > _LARGEST_PRODUCT:
            total += math.log(product)
            product = 1.0
    return total + math.log(product)


@stage
def _evaluate_multinomial(likelihood: Likelihood, eta: Floats, out: Moments) -> float:
    deviance = 0.0
    for i, weight in enumerate(likelihood.weights):
        largest = -math.inf
        for c in range(len(eta)):
            largest = max(largest, eta[c, i])
        total = 0.0
        for c in range(len(eta)):
            out.mean[c, i] = math.exp(eta[c, i] - largest)
            total += out.mean[c, i]
        out.scratch[0, i] = total
        for c in range(len(eta)):
            p = out.mean[c, i] / total
            out.mean[c, i] = p
            out.variance[c, i] = weight * p * (1 - p)
            out.residuals[c, i] = weight * (likelihood.y[c, i] - p)
            deviance += 2 * weight * likelihood.y[c, i] * (largest - eta[c, i])
    return deviance + 2 * _sum_of_logs(out.scratch[0], likelihood.weights)


@stage
def _evaluate_conditional(likelihood: Likelihood, eta: Floats, out: Moments) -> float:
    # Everything is taken relative to the set's case. That keeps its digits where p is nearly 1.
    sign = 2 * likelihood.case - 1
    p = out.mean[0]
    odds_of_controls = out.scratch[0]
    clear(odds_of_controls)
    for i, case in enumerate(likelihood.case_rows):
        p[i] = math.exp(min(sign * (eta[i] - eta[case]), MAX_LOG_MEAN))
        if i != case:
            odds_of_controls[case] += p[i]

    deviance = 0.0
    for i, case in enumerate(likelihood.case_rows):
        total = 1 + odds_of_controls[case]
        p[i] /= total
        if i == case:
            out.residuals[0, i] = sign * odds_of_controls[case] / total
            deviance += 2 * math.log1p(odds_of_controls[case])
        else:
            out.residuals[0, i] = -sign * p[i]
    return deviance


@stage
def covariance_times(
    likelihood: Likelihood, moments: Moments, c: int, d: int, x: Floats, start: int, out: Floats
) -> None:
    """Multiply a column by the covariance of rows `c` and `d` of the coded response.

    `x` holds the column's values from the observation `start` on, and so then does `out`. Matched
    sets need the whole column.
    """
    if likelihood.family == CONDITIONAL:
        p = moments.mean[0]
        expected = moments.scratch[0]  # Each set's expected difference from its case.
        clear(expected)
        for i, case in enumerate(likelihood.case_rows):
            expected[case] += p[i] * (x[i] - x[case])
        for i, case in enumerate(likelihood.case_rows):
            out[i] = p[i] * (x[i] - x[case] - expected[case])
    elif c == d:
        variance = moments.variance[c, start:]
        for i in range(len(x)):
            out[i] = variance[i] * x[i]
    else:
        weights = likelihood.weights[start:]
        p_c = moments.mean[c, start:]
        p_d = moments.mean[d, start:]
        for i in range(len(x)):
            out[i] = -weights[i] * p_c[i] * p_d[i] * x[i]
