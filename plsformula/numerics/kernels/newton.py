"""Newton's method for a generalised linear model, with any penalties on its coefficients.

It minimises

    deviance / 2 + l1'|b| + l2'b^2 / 2

by the proximal Newton method (Lee, Sun and Saunders, 2014, SIAM Journal on Optimization 24). Each
step replaces the deviance by its quadratic approximation, and solves that problem exactly (see
`feature_sign`). Without penalties that is iteratively reweighted least squares (McCullagh and
Nelder, 1989, section 2.5). A step that gains too little is halved.

Maximum likelihood, the Lasso and the calibration of probabilities all take their steps here.
"""

from typing import NamedTuple

import numpy as np

from plsformula.numerics.kernels import feature_sign
from plsformula.numerics.kernels.compiler import ZERO, helper, kernel, stage
from plsformula.numerics.kernels.feature_sign import ActiveSet, Quadratic, empty_active_set
from plsformula.numerics.kernels.likelihood import (
    CONDITIONAL,
    Likelihood,
    Moments,
    covariance_times,
    evaluate,
)
from plsformula.numerics.kernels.vectors import add_scaled, assign_scaled, clear, dot, dot_four
from plsformula.numerics.types import Bools, Floats, Ints

#: The most times that one step is halved.
_MAX_HALVINGS = 40
#: A step must achieve this share of its predicted gain (Armijo's condition).
_SUFFICIENT_GAIN = 0.01
#: A step that moves no log odds by more than this hardly changes the Hessian, and so is sure to
#: gain (Bach, 2010, Electronic Journal of Statistics 4). Rounding may hide that it does.
_SAFE_MOVE = 0.1
#: A step that moves no log odds by as much as this shows that a minimum exists nearby: the
#: means that it aims at are feasible in the dual problem. Without that, a fit that gains slowly may
#: still go on to separate the classes.
_BOUNDING_MOVE = 1.0
#: The deviance then falls by less than this many times the step's predicted gain, in all.
_MARGIN = 2.0
#: A step gains much if it is to raise the log-likelihood by this.
_MUCH_GAIN = 0.01
#: Added to the Hessian's diagonal, for the case that all the weights have vanished.
_LEAST_INFORMATION = 1e-18
#: The Hessian is summed over so many rows at a time, which stay in the processor's cache.
_CHUNK_ROWS = 1024


class Coefficients(NamedTuple):
    """The k coefficients that a step may move. Each array may have room for more.

    Attributes
    ----------
    x : (k, n) array
        The column that each multiplies.
    response : (k,) int array
        The row of the linear predictor that each belongs to, in ascending order.
    value : (k,) array
    l1, l2 : (k,) arrays
        The weight of each one's absolute value, and of half its square, in the objective.
    is_nonnegative : (k,) bool array
    """

    x: Floats
    response: Ints
    value: Floats
    l1: Floats
    l2: Floats
    is_nonnegative: Bools


class Settings(NamedTuple):
    """How `converge` steps, and when it stops."""

    #: The share by which the Hessian's diagonal is raised. See `step`.
    damping: float
    #: It stops after a step that was to gain less than this, which leaves about its square.
    tolerance: float
    max_steps: int
    #: It gives up on a fit whose deviance is not going to get below this.
    to_beat: float = np.inf


class Workspace(NamedTuple):
    """The moments at the present fit, the last step's direction, and scratch space."""

    moments: Moments
    #: (q, n): how far the last step would have moved the linear predictor, had it not been halved.
    eta_step: Floats
    #: The coefficients after the last step that gained much. If they diverge, it is before that.
    rough: Floats
    trial_eta: Floats
    hessian: Floats
    gradient: Floats
    slope: Floats
    proposal: Floats
    active: ActiveSet


def unpenalised(x: Floats) -> Coefficients:
    """Return a coefficient of 0 for each of the columns `x` (k, n), all in the first response."""
    value, l1, l2 = np.zeros((3, len(x)))
    response = np.zeros(len(x), dtype=np.int64)
    return Coefficients(x, response, value, l1, l2, np.zeros(len(x), dtype=bool))


def empty_workspace(room: int, q: int, n: int) -> Workspace:
    """Allocate a workspace for up to `room` coefficients."""
    *moments, eta_step, trial_eta = np.zeros((6, q, n))
    rough, gradient, slope, proposal = np.zeros((4, room))
    hessian = np.zeros((room, room))
    active = empty_active_set(room)
    return Workspace(
        Moments(*moments), eta_step, rough, trial_eta, hessian, gradient, slope, proposal, active
    )


@kernel
def iterate(
    likelihood: Likelihood,
    coefs: Coefficients,
    eta: Floats,
    work: Workspace,
    settings: Settings,
) -> tuple[float, bool]:
    """Do what `converge` does, for a caller in Python."""
    return converge(likelihood, coefs, eta, work, settings)


@helper
def converge(
    likelihood: Likelihood,
    coefs: Coefficients,
    eta: Floats,
    work: Workspace,
    settings: Settings,
) -> tuple[float, bool]:
    """Take steps until the `settings` say to stop. The other arguments are those of `step`.

    It returns the deviance, and whether it stopped before the last step allowed.
    """
    k = len(coefs.value)
    deviance = evaluate(likelihood, eta, work.moments)
    for _ in range(settings.max_steps):
        deviance, predicted_gain = step(likelihood, coefs, k, eta, deviance, work, settings.damping)
        if predicted_gain > _MUCH_GAIN:
            assign_scaled(1.0, coefs.value, work.rough)
        if predicted_gain < settings.tolerance:
            return deviance, True
        is_far_behind = deviance - _MARGIN * predicted_gain > settings.to_beat
        if is_far_behind and _largest_move(likelihood, work.eta_step) < _BOUNDING_MOVE:
            return deviance, True
    return deviance, False


@helper
def step(
    likelihood: Likelihood,
    coefs: Coefficients,
    k: int,
    eta: Floats,
    deviance: float,
    work: Workspace,
    damping: float,
) -> tuple[float, float]:
    """Take one step, and return the new deviance and the gain that was predicted.

    Parameters
    ----------
    likelihood : Likelihood
    coefs, k
        The coefficients, which are updated, and their number.
    eta : (q, n) array
        Their linear predictor, with any offset. It is updated.
    deviance, work
        What `evaluate` gave at `eta`. The moments are updated.
    damping : float
        The Hessian's diagonal is raised by this share, which keeps it positive definite. That
        changes the steps, but not where they end.
    """
    x, response, value, l1, l2, is_nonnegative = coefs
    moments, eta_step, _, trial_eta, hessian, gradient, slope, proposal, active = work
    _information(likelihood, moments, x, response, k, trial_eta[0], hessian)
    for a in range(k):
        # In matched sets whose weights have vanished, rounding can leave the diagonal negative.
        hessian[a, a] = abs(hessian[a, a]) * (1 + damping) + l2[a] + _LEAST_INFORMATION
        gradient[a] = l2[a] * value[a] - dot(x[a], moments.residuals[response[a]])
        slope[a] = gradient[a]
        proposal[a] = value[a]
    feature_sign.search(Quadratic(hessian, slope, proposal, l1, is_nonnegative), k, active, ZERO)

    predicted_gain = 0.0
    for c in range(len(eta)):
        clear(eta_step[c])
    for a in range(k):
        change = proposal[a] - value[a]
        add_scaled(change, x[a], eta_step[response[a]])
        predicted_gain += l1[a] * (abs(value[a]) - abs(proposal[a])) - gradient[a] * change
    is_safe = _largest_move(likelihood, eta_step) < _SAFE_MOVE

    before = deviance / 2 + _penalty(coefs, k, value)
    length = 1.0
    for _ in range(_MAX_HALVINGS):
        for c in range(len(eta)):
            assign_scaled(1.0, eta[c], trial_eta[c])
            add_scaled(length, eta_step[c], trial_eta[c])
        new_deviance = evaluate(likelihood, trial_eta, moments)
        after = new_deviance / 2 + _penalty(coefs, k, proposal)
        if is_safe or after <= before - _SUFFICIENT_GAIN * length * predicted_gain:
            assign_scaled(1.0, proposal[:k], value)
            for c in range(len(eta)):
                assign_scaled(1.0, trial_eta[c], eta[c])
            rounding_error = 1e-15 * before
            return new_deviance, predicted_gain - rounding_error
        length /= 2
        for a in range(k):
            proposal[a] = (proposal[a] + value[a]) / 2
    # No step helps, so this is the minimum as far as rounding allows.
    return evaluate(likelihood, eta, moments), 0.0


@helper
def _largest_move(likelihood: Likelihood, eta_step: Floats) -> float:
    """Return a bound on the change in any log odds or log mean."""
    largest = 0.0
    for c in range(len(eta_step)):
        for move in eta_step[c]:
            largest = max(largest, abs(move))
    # Among several classes, or in a matched set, log odds are differences of linear predictors.
    return 2 * largest if len(eta_step) > 1 or likelihood.family == CONDITIONAL else largest


@helper
def _penalty(coefs: Coefficients, k: int, value: Floats) -> float:
    total = 0.0
    for a in range(k):
        total += coefs.l1[a] * abs(value[a]) + coefs.l2[a] * value[a] ** 2 / 2
    return total


@stage
def _information(
    likelihood: Likelihood,
    moments: Moments,
    x: Floats,
    response: Ints,
    k: int,
    scratch: Floats,
    out: Floats,
) -> None:
    """Write Fisher's information X'WX for the first `k` columns of `x` to `out`."""
    n = x.shape[1]
    for a in range(k):
        clear(out[a, : a + 1])
    chunk_rows = n if likelihood.family == CONDITIONAL else _CHUNK_ROWS
    for start in range(0, n, chunk_rows):
        weighted = scratch[: min(chunk_rows, n - start)]
        for a in range(k):
            column = x[a, start : start + chunk_rows]
            b = ZERO
            while b <= a:
                if b == 0 or response[b] != response[b - 1]:
                    c, d = response[a], response[b]
                    covariance_times(likelihood, moments, c, d, column, start, weighted)
                if b + 3 <= a and response[b + 3] == response[b]:
                    products = dot_four(x, (b, b + 1, b + 2, b + 3), start, weighted)
                    for i in range(4):
                        out[a, b + i] += products[i]
                    b += 4
                else:
                    out[a, b] += dot(weighted, x[b, start:])
                    b += 1
    for a in range(k):
        for b in range(a):
            out[b, a] = out[a, b]


@kernel
def fit_each(
    likelihood: Likelihood,
    designs: Floats,
    coefs: Coefficients,
    eta: Floats,
    work: Workspace,
    settings: Settings,
    values: Floats,
    means: Floats,
) -> None:
    """Fit one model after another, each starting from the coefficients of the one before.

    `designs` (models, k, n) has each model's columns, which take the place of those in `coefs`.
    Each model's coefficients are written to `values` (models, k), and its expected response to
    `means` (models, q, n).
    """
    _, response, value, l1, l2, is_nonnegative = coefs
    for model in range(len(designs)):
        x = designs[model]
        for c in range(len(eta)):
            clear(eta[c])
        for a in range(len(x)):
            add_scaled(value[a], x[a], eta[response[a]])
        own = Coefficients(x, response, value, l1, l2, is_nonnegative)
        converge(likelihood, own, eta, work, settings)
        assign_scaled(1.0, value, values[model])
        for c in range(len(eta)):
            assign_scaled(1.0, work.moments.mean[c], means[model, c])
