"""Maximum likelihood for a generalised linear model, and Firth's remedy for separation.

The likelihood is maximised by Newton's method, which for a canonical link is iteratively
reweighted least squares (McCullagh and Nelder, 1989, section 2.5):

    b <- b + inv(X' W X) X' (y - mu)

The steps are taken by `kernels.newton`.

Where the columns separate the classes, the likelihood has no maximum (Albert and Anderson, 1984,
Biometrika 71). Firth's (1993, Biometrika 80) penalised likelihood still has one.
"""

from dataclasses import dataclass

import numpy as np

from plsformula.numerics.families.base import Family
from plsformula.numerics.kernels import newton
from plsformula.numerics.types import Floats
from plsformula.progress import MULTIPLICATIONS_PER_CALL, raise_if_cancelled

#: The most Newton steps. Even under separation the deviance settles in a few dozen.
_MAX_STEPS = 200
#: Firth's iteration converges only linearly, so it gets more.
_MAX_FIRTH_STEPS = 1000
#: The most times that one of its steps is halved.
_MAX_HALVINGS = 30
#: Newton's method stops after a step that was to lower the deviance by less than this.
_CONVERGED = 1e-10
#: The share by which the information's diagonal is raised, since under separation it is singular.
_DAMPING = 1e-13
#: A linear predictor that still moves this much, when the deviance no longer does, is diverging.
_DIVERGING = 0.1
#: Newton's method soon returns from a linear predictor that is within this of 0.
_MODERATE = 20.0
#: A last step that would have moved one this far came from weights that had all but vanished.
_STALLED = 1e6
#: A deviance below this is a perfect fit.
PERFECT_FIT = 1e-6


@dataclass(frozen=True, eq=False)
class GLMFit:
    """The result of maximising a likelihood.

    Attributes
    ----------
    coef : (k,) array
    eta : (n,) array
        The linear predictor.
    deviance : float
    separated : bool
        Whether the maximum lies at infinity. Then only the deviance has reached its limit.
    start : (k,) array
        Where to start the fit of a similar model: `coef` or, under separation, a point on the way.
    """

    coef: Floats
    eta: Floats
    deviance: float
    separated: bool
    start: Floats


def information(family: Family, x: Floats, eta: Floats) -> Floats:
    """Return Fisher's information X'WX for the coefficients of the columns `x` (k, n)."""
    weighted = family.weighted_columns(x, eta)
    matrix = weighted @ weighted.T
    # Under separation the weights vanish. A tiny ridge keeps the matrix invertible.
    diagonal = slice(None, None, len(x) + 1)
    matrix.flat[diagonal] *= 1 + _DAMPING
    matrix.flat[diagonal] += 1e-18
    return np.asarray(matrix)


def maximise(
    family: Family, x: Floats, y: Floats, start: Floats | None = None, to_beat: float = np.inf
) -> GLMFit:
    """Maximise the likelihood.

    Parameters
    ----------
    family : Family
    x : (k, n) array
        Linearly independent columns, with the constant if the family has an intercept.
    y : (n,) array
    start : (k,) array, optional
        Coefficients to start from, in place of zeros, unless they are wild.
    to_beat : float
        A fit that is not going to get its deviance below this is of no use, and is left unfinished.
    """
    k, n = x.shape
    likelihood = family.likelihood(y[None])
    coefs = newton.unpenalised(np.ascontiguousarray(x, np.float64))
    if start is not None and _is_worth_starting_from(start @ x, family, y):
        coefs.value[:] = start
    eta = (coefs.value @ x + family.offset)[None]
    work = newton.empty_workspace(k, 1, n)
    work.rough[:] = coefs.value

    # Compiled code cannot be interrupted, so on a large table it takes a few steps at a time.
    steps_per_call = min(1 + MULTIPLICATIONS_PER_CALL // (n * (k + 10) ** 2), _MAX_STEPS)
    settings = newton.Settings(_DAMPING, _CONVERGED, steps_per_call, float(to_beat))
    for _ in range(_MAX_STEPS // steps_per_call):
        raise_if_cancelled()
        deviance, has_stopped = newton.iterate(likelihood, coefs, eta, work, settings)
        if has_stopped:
            break

    last_move = np.abs(work.eta_step).max()
    if start is not None and last_move > _STALLED:
        # The start was so far out in some rows that their weights vanished, and no step helped.
        return maximise(family, x, y, to_beat=to_beat)
    separated = bool(last_move > _DIVERGING or deviance < PERFECT_FIT)
    next_start = work.rough if separated else coefs.value
    return GLMFit(coefs.value, eta[0] - family.offset, deviance, separated, next_start)


def _is_worth_starting_from(eta: Floats, family: Family, y: Floats) -> bool:
    """Tell whether a linear predictor is moderate, or else fits better than zeros.

    Leaving out one of two near-copies, whose coefficients are huge and opposite, gives neither.
    """
    if np.abs(eta).max() < _MODERATE:
        return True
    return family.deviance(y, eta) < family.deviance(y, np.zeros(len(y)))


def firth(family: Family, x: Floats, y: Floats) -> Floats:
    """Return Firth's estimate: the coefficients that minimise deviance - log det(information).

    That is the posterior mode under Jeffreys' prior. It is finite even under separation.
    """

    def penalised_deviance(coef: Floats) -> float:
        eta = coef @ x
        log_determinant = np.linalg.slogdet(information(family, x, eta))[1]
        return family.deviance(y, eta) - float(log_determinant)

    coef = np.zeros(len(x))
    objective = penalised_deviance(coef)
    for _ in range(_MAX_FIRTH_STEPS):
        eta = coef @ x
        mean = family.mean(eta)
        covariance = np.linalg.inv(information(family, x, eta))
        weighted = family.weighted_columns(x, eta)
        leverage = (covariance @ weighted * weighted).sum(axis=0)
        gradient = x @ (y - mean + family.bias_correction(eta, leverage))
        step = covariance @ gradient
        # Linear convergence leaves a larger error than Newton's, so the tolerance is tighter.
        if step @ gradient < _CONVERGED**1.5:
            break
        for _ in range(_MAX_HALVINGS):
            new_objective = penalised_deviance(coef + step)
            if new_objective < objective - step @ gradient / 2:
                break
            step /= 2
        else:
            break
        coef = coef + step
        objective = new_objective
    return coef
