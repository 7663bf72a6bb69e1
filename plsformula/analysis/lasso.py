"""Compute the whole path of a fitted Lasso, and the step at which each column enters.

`methods.lasso` fits the model, and `models.lasso` is what users call. On centred columns of unit
length, the Lasso (Tibshirani, 1996, Journal of the Royal Statistical Society B 58) minimises

    RSS / 2 + lambda * sum_j |b_j|.

Its coefficients are piecewise linear in the penalty lambda, with a *knot* wherever a column enters
or leaves (Efron, Hastie, Johnstone and Tibshirani, 2004, Annals of Statistics 32, 407-499). To save
time, a fit follows that path at most as far as its own penalty. The rest is computed here, if a
plot or a table asks for it.

For other families and for the elastic net the path is not piecewise linear, so its "knots" are a
grid of penalties. Nor is it followed to a penalty of 0, where the coefficients may be infinite.
"""

from functools import cached_property

import numpy as np

from plsformula.analysis.run import Run
from plsformula.methods.lasso import LassoFit, LassoProcedure
from plsformula.numerics.solvers.lars import LassoPath, lasso_path
from plsformula.numerics.types import Floats, reciprocal
from plsformula.progress import progress_clock


class LassoRun(Run[LassoProcedure, LassoFit]):
    """A Lasso or elastic net fitted to a data set, and the path that it lies on."""

    @property
    def is_on_grid(self) -> bool:
        """Whether the path is known at a grid of penalties, and not at exact knots."""
        return self.procedure.uses_grid(self.dataset.matrices.family)

    @cached_property
    @progress_clock("Following the Lasso's path")
    def whole_path(self) -> LassoPath:
        """The path down to a penalty of 0 or, on a grid, to the smallest that was tried."""
        if self.is_on_grid:
            return self._path_on_grid()
        if self.fit.path.is_complete:
            return self.fit.path
        # The sample has the fit's folds, so its cross-products are summed as they were for the fit.
        # Otherwise rounding could make the two paths differ.
        train = self.sample().whole()
        return lasso_path(train.x, train.y[0], train.effective_n)

    @cached_property
    def _path_to_fit(self) -> LassoPath:
        """The path down to the fit's penalty, whose last knots a large fit did not visit."""
        if self.is_on_grid or self.fit.path.lambdas[-1] <= self.fit.lambda_:
            return self.fit.path
        train = self.sample().whole()
        return lasso_path(train.x, train.y[0], train.effective_n, self.fit.lambda_)

    def _path_on_grid(self) -> LassoPath:
        curve = self.fit.curve
        if curve is None or curve.values[-1] == self.fit.lambda_:
            return self.fit.path
        _, path = self.procedure.fit_on_grid_at(self.sample(), float(curve.values[-1]), exact=True)
        return path

    @property
    def fraction(self) -> float:
        """The L1 norm of the scaled coefficients, as a share of that at the end of the path."""
        if self.fit.fraction is not None:
            return self.fit.fraction
        path = self.whole_path
        # The penalties fall along the path, and np.interp needs them to rise.
        return float(np.interp(-self.fit.lambda_, -path.lambdas, path.fractions))

    def coefs_at_knots(self) -> Floats:
        """Return the coefficients at each knot of the whole path, in original units.

        The shape is (knots, p, q), for p candidate columns and q columns of the response.
        """
        path = self.whole_path
        linear = self.fit.linear.residualised()
        q, p = linear.coef.shape
        n_knots = len(path.coefs)
        # The path numbers the q coefficients of column j from j * q.
        scaled_coefs = np.zeros((n_knots, p * q))
        scaled_coefs[:, path.columns] = path.coefs
        column_lengths = linear.x_sd * np.sqrt(self.dataset.matrices.n - 1)
        return scaled_coefs.reshape(n_knots, p, q) * reciprocal(column_lengths)[:, None]

    def column_statistics(self) -> dict[str, Floats]:
        """Return the step, from 1, at which each column first entered the path.

        It is NaN for a column that had not entered by the fit's penalty.
        """
        q = len(self.fit.linear.coef)
        column_of_step = self._path_to_fit.events.column // q
        columns, first_steps = np.unique(column_of_step, return_index=True)
        entered = np.full(len(self.dataset.columns), np.nan)
        entered[columns] = first_steps + 1
        return {"entered": entered}
