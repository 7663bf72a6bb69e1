"""The elastic net for least squares (Zou and Hastie, 2005, Journal of the Royal Stat. Soc. B 67).

For a penalty lambda and a share a of it that is the Lasso's, it minimises

    RSS / 2 + l1 * sum |b| + l2 * sum b^2 / 2,      l1 = a lambda,    l2 = (1 - a) lambda / |y|.

Dividing by the length of y frees the fit from the response's units, as in R's glmnet.
Each step solves that problem exactly for the columns that are in the model or about to enter (see
`feature_sign`), and the steps end when no other column would enter.
"""

from functools import cached_property

import numpy as np

from plsformula.numerics.solvers.feature_sign import feature_sign_search, worst_violations
from plsformula.numerics.types import Floats, Ints
from plsformula.progress import raise_if_cancelled

#: The most steps for one penalty.
_MAX_STEPS = 200
#: The least weight of the ridge, which keeps the equations solvable with more columns than rows.
_LEAST_RIDGE = 1e-12


class ElasticNet:
    """A fit that moves from one penalty to the next. It starts with nothing selected.

    Parameters
    ----------
    x : (p, m) array
        Centred columns of unit length.
    y : (m,) array
        The centred response.
    l1_ratio : float
        The a of the module's docstring, above 0 and below 1.

    Attributes
    ----------
    largest : float
        The smallest penalty that selects nothing.
    """

    def __init__(self, x: Floats, y: Floats, l1_ratio: float) -> None:
        self._x = x
        self._length = float(np.linalg.norm(y)) or 1.0
        self._l1_ratio = l1_ratio
        # The work is done on a response of length 1, for which the tolerances are meant.
        self._y = y / self._length
        self._coef = np.zeros(len(x))
        self._score = x @ self._y
        self.largest = self._length * float(np.abs(self._score).max(initial=0)) / l1_ratio

    @property
    def coef(self) -> Floats:
        """The coefficients (1, p)."""
        return self._length * self._coef[None]

    def solve(self, penalty: float) -> None:
        """Move to the solution for a `penalty`, which should be near the last one."""
        l1 = self._l1_ratio * penalty / self._length
        l2 = max((1 - self._l1_ratio) * penalty / self._length, _LEAST_RIDGE)
        entering = worst_violations(self._coef, self._score, l1)
        for _ in range(_MAX_STEPS):
            raise_if_cancelled()
            columns = np.union1d(np.flatnonzero(self._coef), entering)
            self._solve_among(columns, l1, l2)
            entering = np.setdiff1d(worst_violations(self._coef, self._score, l1), columns)
            if not len(entering):
                return
        raise ArithmeticError(
            "The elastic net did not converge. Please report this, with the data."
        )

    def _solve_among(self, columns: Ints, l1: float, l2: float) -> None:
        """Find the minimum at which all other coefficients are 0."""
        x = self._x[columns]
        is_tall = len(self._x) <= len(self._y)
        hessian = self._gram[np.ix_(columns, columns)] if is_tall else x @ x.T
        hessian.flat[:: len(columns) + 1] += l2
        start = self._coef[columns]
        gradient = l2 * start - self._score[columns]
        coef = feature_sign_search(hessian, gradient, start, np.full(len(columns), l1))
        self._coef[columns] = coef
        self._score = self._x @ (self._y - coef @ x)

    @cached_property
    def _gram(self) -> Floats:
        """All the columns' inner products, which a tall table computes only once."""
        return np.asarray(self._x @ self._x.T)
