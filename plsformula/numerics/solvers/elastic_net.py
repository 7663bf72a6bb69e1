"""The elastic net for least squares (Zou and Hastie, 2005, Journal of the Royal Stat. Soc. B 67).

For a penalty lambda and a share a of it that is the Lasso's, it minimises

    RSS / 2 + l1 * sum |b| + l2 * sum b^2 / 2,      l1 = a lambda,    l2 = (1 - a) lambda / |y|.

Dividing by the length of y frees the fit from the response's units, as in R's glmnet.

The problem is solved exactly (see `kernels.feature_sign`) within a *working set* of columns, whose
inner products are kept. A column joins that set when the sequential strong rule (Tibshirani and
others, 2012, Journal of the Royal Statistical Society B 74) expects it to enter, or when its
product with the residuals shows that it should have.

With a = 1 this is the Lasso. It then goes from one penalty to the next without visiting the knots
between them, which for a model of hundreds of columns is many times faster than `lars`. But it
squares the condition number, which `lars` does not.
"""

import numpy as np

from plsformula.numerics.kernels.feature_sign import (
    ActiveSet,
    Quadratic,
    empty_active_set,
    minimise,
)
from plsformula.numerics.types import Floats, Ints
from plsformula.progress import raise_if_cancelled

#: The most times that the working set is solved for one penalty.
_MAX_ROUNDS = 200
#: So many columns may join it at a time, or a quarter of those that are active if that is more.
_MIN_JOINING = 20
#: The least weight of the ridge, which keeps the equations solvable with more columns than rows.
_LEAST_RIDGE = 1e-12
#: The fit keeps about ten digits if the columns before each active one leave this share of it.
_WELL_CONDITIONED = 1e-5


class ElasticNet:
    """A fit that moves from one penalty to the next. It starts with nothing selected.

    The columns are passed to each call and are not kept, because they may be as large as the data,
    and cross-validation has a fit for every fold.

    Parameters
    ----------
    x : (p, m) array
        Centred columns of unit length.
    y : (m,) array
        The centred response.
    l1_ratio : float
        The a of the module's docstring, above 0.

    Attributes
    ----------
    largest : float
        The smallest penalty that selects nothing.
    """

    def __init__(self, x: Floats, y: Floats, l1_ratio: float) -> None:
        self._length = float(np.linalg.norm(y)) or 1.0
        self._l1_ratio = l1_ratio
        # The work is done on a response of length 1, for which the tolerances are meant.
        self._y = y / self._length
        self._scores = x @ self._y
        self._l1 = float(np.abs(self._scores).max(initial=0))
        self.largest = self._length * self._l1 / l1_ratio

        # The working set. Its arrays have room for more columns than it has.
        self._columns = np.zeros(0, dtype=np.int64)
        self._x = np.zeros((0, len(y)))
        self._gram = np.zeros((0, 0))
        self._coef = np.zeros(0)
        self._active = empty_active_set(0)
        self._n_active = 0

    def nonzero(self) -> tuple[Ints, Floats]:
        """Return the columns in the model in ascending order, and their coefficients."""
        positions = np.flatnonzero(self._coef)
        positions = positions[np.argsort(self._columns[positions])]
        return self._columns[positions], self._length * self._coef[positions]

    @property
    def is_well_conditioned(self) -> bool:
        """Whether no column in the model is so near the others' span that digits were lost."""
        pivots = self._active.root.diagonal()[: self._n_active] ** 2
        return bool((pivots > _WELL_CONDITIONED).all())

    def start_from(self, x: Floats, columns: Ints, coef: Floats, penalty: float) -> None:
        """Move a new fit to the solution for a `penalty`, which is known: these nonzero `coef`."""
        self._join(x, columns)
        self._coef[: len(columns)] = coef / self._length
        self._l1 = self._l1_ratio * penalty / self._length
        self._update_scores(x)

    def solve(self, x: Floats, penalty: float) -> None:
        """Move to the solution for a `penalty`, which should be near the last one."""
        l1 = self._l1_ratio * penalty / self._length
        l2 = (1 - self._l1_ratio) * penalty / self._length
        if l2:
            self._n_active = 0  # The ridge has changed, so the factor must be made afresh.
        joining = self._highest_scores(above=2 * l1 - self._l1)
        self._l1 = l1
        for _ in range(_MAX_ROUNDS):
            raise_if_cancelled()
            self._join(x, joining)
            self._solve_working_set(l1, l2)
            self._update_scores(x)
            # The margins keep rounding error from letting in the copy of an active column.
            joining = self._highest_scores(above=l1 * (1 + 1e-9) + 1e-14)
            if not len(joining):
                return
        raise ArithmeticError("The Lasso did not converge. Please report this, with the data.")

    def _highest_scores(self, above: float) -> Ints:
        """Return the next columns to join the working set, of those whose score is `above` this."""
        sizes = np.abs(self._scores)
        sizes[self._columns] = 0.0
        candidates = np.flatnonzero(sizes > max(above, 0.0))
        limit = max(_MIN_JOINING, np.count_nonzero(self._coef) // 4)
        # Copies differ by rounding alone, and the first of them should go first.
        return candidates[np.argsort(-sizes[candidates].round(13), kind="stable")[:limit]]

    def _join(self, x: Floats, columns: Ints) -> None:
        """Add some columns to the working set."""
        start = len(self._columns)
        stop = start + len(columns)
        if stop > len(self._x):
            self._make_room(min(4 * stop, len(x)))  # Room costs little until it is written to.
        self._columns = np.append(self._columns, columns)
        self._x[start:stop] = x[columns]
        products = self._x[start:stop] @ self._x[:stop].T
        self._gram[start:stop, :stop] = products
        self._gram[:stop, start:stop] = products.T

    def _make_room(self, room: int) -> None:
        self._x = _copied_into(np.empty((room, len(self._y))), self._x)
        self._gram = _copied_into(np.empty((room, room)), self._gram)
        self._coef = _copied_into(np.zeros(room), self._coef)
        self._active = ActiveSet._make(map(_copied_into, empty_active_set(room), self._active))

    def _solve_working_set(self, l1: float, l2: float) -> None:
        """Find the minimum at which all other coefficients are 0."""
        size = len(self._columns)
        diagonal = np.arange(size)
        self._gram[diagonal, diagonal] = 1 + max(l2, _LEAST_RIDGE)
        problem = Quadratic(
            hessian=self._gram,
            slope=l2 * self._coef[:size] - self._scores[self._columns],
            coef=self._coef,
            l1=np.full(size, l1),
            is_nonnegative=np.zeros(size, dtype=bool),
        )
        self._n_active = minimise(problem, size, self._active, self._n_active)

    def _update_scores(self, x: Floats) -> None:
        """Compute each column's product with the residuals."""
        size = len(self._columns)
        self._scores = x @ (self._y - self._coef[:size] @ self._x[:size])


def _copied_into(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """Copy an array to the start of a larger one, and return that."""
    larger[tuple(map(slice, smaller.shape))] = smaller
    return larger
