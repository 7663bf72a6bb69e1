"""The Lasso for a generalised linear model, such as binomial or multinomial logistic regression.

For one penalty lambda after another, it minimises

    deviance / 2 + lambda * (a * sum |b| + (1 - a) * sum b^2 / (2 sqrt(n)))

where a is 1 for the Lasso, and less for the elastic net. The root of n makes a the alpha of R's
glmnet. It works by the proximal Newton method (Lee, Sun and Saunders, 2014, SIAM Journal on
Optimization 24). Each step replaces the deviance by its quadratic approximation, and solves that
problem exactly (see `feature_sign`).
"""

from typing import NamedTuple

import numpy as np

from plsformula.numerics.families.base import Family
from plsformula.numerics.solvers import glm
from plsformula.numerics.solvers.feature_sign import feature_sign_search, worst_violations
from plsformula.numerics.types import Floats, Ints
from plsformula.progress import raise_if_cancelled

#: The tolerance of a final fit. Newton's method stops after a step that was predicted to gain less
#: log-likelihood than the tolerance, and the error that is then left is about its square.
EXACT = 1e-12
#: The tolerance that is enough for cross-validation, and for the way down to the final penalty.
ROUGH = 1e-3
#: A fit that explains this share of the null deviance is saturated. R's glmnet stops there too.
_SATURATED = 0.999
#: Covariates that separate the classes get a normal prior with this standard deviation, per
#: standard deviation of the covariate. It is a weakly informative prior, in the sense of Gelman
#: and others (2008), although theirs is a Cauchy distribution.
_PRIOR_SD = 2.5
#: The most Newton steps for one penalty.
_MAX_STEPS = 200
#: The most times that one step is halved.
_MAX_HALVINGS = 40
#: A step must achieve this share of its predicted gain (Armijo's condition).
_SUFFICIENT_GAIN = 0.01


class _WorkingSet(NamedTuple):
    """The `k` coefficients that one Newton step may move.

    Attributes
    ----------
    mask : (q, unpenalised + p) bool array
        Which of all the coefficients they are.
    x : (k, n) array
        The column that each multiplies.
    response_of : (k,) int array
        The row of the linear predictor that each belongs to.
    l1, l2 : (k,) arrays
        The weight of each one's absolute value, and of half its square, in the objective.
    """

    mask: np.ndarray
    x: Floats
    response_of: Ints
    l1: Floats
    l2: Floats


class GLMLasso:
    """A Lasso fit that moves from one penalty to the next. It starts with nothing selected.

    Parameters
    ----------
    family : Family
    x : (p, n) array
        Centred columns of unit length.
    y : (q, n) array
        The coded response.
    covariates : (r, n) array
        Orthonormal columns that, like the constant, are not penalised.
    l1_ratio : float
        The a of the module's docstring.

    Attributes
    ----------
    largest : float
        The smallest penalty that selects nothing.
    """

    def __init__(
        self, family: Family, x: Floats, y: Floats, covariates: Floats, l1_ratio: float = 1.0
    ) -> None:
        q, n = y.shape
        self._l1_ratio = l1_ratio
        self._family = family
        self._x = x
        self._y = y
        self._unpenalised_x = np.vstack([np.full(n, n**-0.5), covariates])

        self._ridge = np.zeros(len(self._unpenalised_x))
        if len(covariates) and self._covariates_separate():
            self._ridge[1:] = 1 / (n * _PRIOR_SD**2)

        self._all_coef = np.zeros((q, len(self._unpenalised_x) + len(x)))
        self._all_coef[:, 0] = family.link(y.mean(axis=1)) * n**0.5
        self._eta = self.unpenalised @ self._unpenalised_x
        self._null_deviance = self.deviance
        if family.has_counts:
            # Large counts can leave a tiny share of their deviance, and still far more than noise.
            self._null_deviance = min(self._null_deviance, n)

        # The log-likelihood's gradient in `coef`. A coefficient enters when it passes the penalty.
        self._score = np.zeros((q, len(x)))
        self.solve(np.inf, EXACT)
        self.largest = float(np.abs(self._score).max(initial=0)) / l1_ratio

    @property
    def unpenalised(self) -> Floats:
        """The coefficients (q, 1 + r) of a constant column of unit length, and the covariates."""
        return self._all_coef[:, : len(self._unpenalised_x)]

    @property
    def coef(self) -> Floats:
        """The penalised coefficients (q, p)."""
        return self._all_coef[:, len(self._unpenalised_x) :]

    @property
    def eta(self) -> Floats:
        """A copy of the linear predictor (q, n)."""
        return self._eta.copy()

    @property
    def deviance(self) -> float:
        """The deviance of the present fit."""
        return self._family.deviance(self._y, self._eta)

    @property
    def saturated(self) -> bool:
        """Whether the fit is nearly perfect, so that smaller penalties would only scale it up."""
        return self.deviance <= (1 - _SATURATED) * self._null_deviance

    def solve(self, penalty: float, tolerance: float) -> None:
        """Move to the solution for a `penalty`, which should be near the last one."""
        for _ in range(_MAX_STEPS):
            raise_if_cancelled()
            predicted_gain = self._newton_step(penalty)
            self._score = (self._y - self._family.mean(self._eta)) @ self._x.T
            if predicted_gain < tolerance and not len(self._entering(penalty)):
                return
        raise ArithmeticError("The Lasso did not converge. Please report this, with the data.")

    def _covariates_separate(self) -> bool:
        """Tell whether the covariates alone separate any column of the response."""
        family = self._family.marginal()
        return any(glm.maximise(family, self._unpenalised_x, row).separated for row in self._y)

    def _entering(self, penalty: float) -> Ints:
        """Return the zero coefficients that most violate optimality, by place in `coef.flat`."""
        return worst_violations(self.coef, self._score, self._l1_ratio * penalty)

    def _working_set(self, penalty: float) -> _WorkingSet:
        """Gather the coefficients that are unpenalised, nonzero or about to enter."""
        n_unpenalised = len(self._unpenalised_x)
        mask = self._all_coef != 0
        mask[:, :n_unpenalised] = True
        mask[:, n_unpenalised:].flat[self._entering(penalty)] = True

        response_of, column = np.nonzero(mask)
        is_penalised = column >= n_unpenalised
        x = np.empty((len(column), self._y.shape[1]))
        x[~is_penalised] = self._unpenalised_x[column[~is_penalised]]
        x[is_penalised] = self._x[column[is_penalised] - n_unpenalised]
        l2 = np.zeros(len(column))
        l2[~is_penalised] = self._ridge[column[~is_penalised]]
        if is_penalised.any():  # The null fit has none, and an infinite penalty.
            l2[is_penalised] = (1 - self._l1_ratio) * penalty / x.shape[1] ** 0.5
        l1 = np.where(is_penalised, self._l1_ratio * penalty, 0)
        return _WorkingSet(mask, x, response_of, l1=l1, l2=l2)

    def _newton_step(self, penalty: float) -> float:
        """Take one proximal Newton step, and return the gain that was predicted for it."""
        mask, x, response_of, l1, l2 = self._working_set(penalty)
        start = self._all_coef[mask]
        mean = self._family.mean(self._eta)

        gradient = (x @ (mean - self._y).T)[np.arange(len(x)), response_of] + l2 * start
        hessian = self._family.information(x, response_of, mean)
        # A tiny ridge keeps it positive definite. That changes the steps, but not where they end.
        hessian.flat[:: len(x) + 1] += l2 + 1e-11 * hessian.diagonal().max() + 1e-30

        step = feature_sign_search(hessian, gradient, start, l1) - start
        step_by_response = step * (response_of == np.arange(len(mean))[:, None])
        eta_step = step_by_response @ x
        predicted_gain = float(l1 @ (np.abs(start) - np.abs(start + step)) - gradient @ step)

        def objective(length: float) -> float:
            coef = start + length * step
            deviance = self._family.deviance(self._y, self._eta + length * eta_step)
            return deviance / 2 + float(l1 @ np.abs(coef) + l2 @ coef**2 / 2)

        before = objective(0)
        rounding_error = 1e-15 * before
        for halvings in range(_MAX_HALVINGS):
            length = 0.5**halvings
            required = before * (1 + 1e-13) - _SUFFICIENT_GAIN * length * predicted_gain
            if objective(length) <= required:
                self._all_coef[mask] = start + length * step
                self._eta += length * eta_step
                return predicted_gain - rounding_error
        return 0.0  # No step helps, so this is the minimum as far as rounding allows.
