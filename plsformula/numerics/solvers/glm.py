"""Maximum likelihood for a generalised linear model, and Firth's remedy for separation.

The likelihood is maximised by Newton's method, which for a canonical link is iteratively
reweighted least squares (McCullagh and Nelder, 1989, section 2.5):

    b <- b + inv(X' W X) X' (y - mu)

A step that would raise the deviance is halved. The `Family` supplies mu, W and the deviance.

Where the columns separate the classes, the likelihood has no maximum (Albert and Anderson, 1984,
Biometrika 71). Firth's (1993, Biometrika 80) penalised likelihood still has one.
"""

from dataclasses import dataclass

import numpy as np

from plsformula.numerics.families.base import Family
from plsformula.numerics.types import Floats
from plsformula.progress import raise_if_cancelled

#: The most Newton steps. Even under separation the deviance settles in a few dozen.
_MAX_STEPS = 200
#: Firth's iteration converges only linearly, so it gets more.
_MAX_FIRTH_STEPS = 1000
#: The most times that one step is halved.
_MAX_HALVINGS = 30
#: Newton's method stops once a step would lower the deviance by less than this.
_CONVERGED = 1e-10
#: A linear predictor that still moves this much, when the deviance no longer does, is diverging.
_DIVERGING = 0.1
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
    """

    coef: Floats
    eta: Floats
    deviance: float
    separated: bool


def information(family: Family, x: Floats, eta: Floats) -> Floats:
    """Return Fisher's information X'WX for the coefficients of the columns `x` (k, n)."""
    weighted = family.weighted_columns(x, eta)
    matrix = weighted @ weighted.T
    # Under separation the weights vanish. A tiny ridge keeps the matrix invertible.
    diagonal = slice(None, None, len(x) + 1)
    matrix.flat[diagonal] *= 1 + 1e-13
    matrix.flat[diagonal] += 1e-18
    return np.asarray(matrix)


def maximise(family: Family, x: Floats, y: Floats, start: Floats | None = None) -> GLMFit:
    """Maximise the likelihood.

    Parameters
    ----------
    family : Family
    x : (k, n) array
        Linearly independent columns, with the constant if the family has an intercept.
    y : (n,) array
    start : (k,) array, optional
        Coefficients to start from. They are used if they fit better than zeros.
    """
    coef = np.zeros(len(x))
    if start is not None and family.deviance(y, start @ x) < family.deviance(y, coef @ x):
        coef = start
    eta = coef @ x
    deviance = family.deviance(y, eta)

    for _ in range(_MAX_STEPS):
        raise_if_cancelled()
        gradient = x @ (y - family.mean(eta))
        step = np.linalg.solve(information(family, x, eta), gradient)
        eta_step = step @ x
        if step @ gradient < _CONVERGED:
            break
        for _ in range(_MAX_HALVINGS):
            new_deviance = family.deviance(y, eta + eta_step)
            if new_deviance <= deviance:
                break
            step = step / 2
            eta_step = eta_step / 2
        else:
            break  # No step helps, so the deviance is as low as rounding allows.
        coef = coef + step
        eta = eta + eta_step
        deviance = new_deviance

    separated = bool(np.abs(eta_step).max() > _DIVERGING or deviance < PERFECT_FIT)
    if not separated:
        # The last step no longer changes the deviance, but it doubles the coefficients' digits.
        coef = coef + step
        eta = eta + eta_step
    return GLMFit(coef, eta, deviance, separated)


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
