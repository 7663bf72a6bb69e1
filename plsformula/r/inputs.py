"""The matrices that R is given for one fit, and the rounding error to expect of R on them.

R's reference functions take complete numeric matrices, with a row for each observation. So missing
values are imputed first, and any covariates are regressed out of the predictors and the response.
For least squares that leaves the other coefficients as they are (Frisch and Waugh, 1933,
Econometrica 1).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from plsformula.numerics.arrays.folds import Splits
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.types import RANK_TOLERANCE, Bools, Floats, Ints
from plsformula.r import session
from plsformula.r.agreement import TOLERANCE

#: The relative rounding error of one floating-point operation.
_EPSILON = float(np.finfo(np.float64).eps)
#: Our own allowance for rounding errors that add up, as a multiple of the first-order bound.
_SAFETY_FACTOR = 100
#: A column whose range is at most this share of its largest absolute value is constant.
_CONSTANT_RANGE = 1e-13
#: A singular value of unit-length columns that is at most this marks an exact dependence.
_ZERO_SINGULAR_VALUE = 1e-11


@dataclass(frozen=True, eq=False)
class Inputs:
    """The training rows that R fits, and the new rows that it predicts.

    Attributes
    ----------
    train : (n,) int array
        The positions of the training rows in the whole data.
    x, new_x : (n, p) and (n_new, p) arrays
        The predictors, imputed as learnt from the training rows, less what the covariates explain.
    y : (n, q) array
        The responses, less what the covariates explain.
    covariates, new_covariates : (n, k) and (n_new, k) arrays
        The linearly independent covariates, centred at their training means. k may be 0.
    covariate_part : (n_new, q) array
        What the covariates add to the least-squares predictions of the new rows.
    offset, new_offset : (n,) and (n_new,) arrays
        The formula's offset, or 0. It is not among the `covariates`.
    """

    train: Ints
    x: Floats
    new_x: Floats
    y: Floats
    covariates: Floats
    new_covariates: Floats
    covariate_part: Floats
    offset: Floats
    new_offset: Floats

    @classmethod
    def of(cls, data: Matrices, train: Ints, new: Ints) -> "Inputs":
        """Prepare the rows of the data at the positions `train` and `new`."""
        n = len(train)
        rows = np.concatenate([train, new])
        x = data.imputed(train, rows).T
        y = data.y[:, rows].T
        fitted = data.free_covariates
        if fitted is None:
            covariates = np.zeros((len(rows), 0))
            covariate_part = 0 * y
        else:
            covariates = fitted[:, rows].T - fitted[:, train].mean(axis=1)
            x, covariate_part, covariates = _regress_on_covariates(x, y, covariates, n)
        return cls(
            train=train,
            x=x[:n],
            new_x=x[n:],
            y=(y - covariate_part)[:n],
            covariates=covariates[:n],
            new_covariates=covariates[n:],
            covariate_part=covariate_part[n:],
            offset=data.offset[train],
            new_offset=data.offset[new],
        )

    @classmethod
    def of_folds(cls, data: Matrices, splits: Splits) -> Iterator["Inputs"]:
        """Prepare each fold in turn, with its test rows as the new rows."""
        for fold, test in enumerate(splits.tests):
            yield cls.of(data, splits.train(fold), test)

    @property
    def varies(self) -> Bools:
        """Which columns are not constant. R is not given the others, as it would return NaN."""
        return np.asarray(np.ptp(self.x, axis=0) > _CONSTANT_RANGE * np.abs(self.x).max(axis=0))

    def tolerance(self, columns: Ints | None = None, power: int = 1) -> float:
        """Return the relative difference to allow in a fit on the given columns, by default all.

        Rounding error grows as the condition number of X. Give `power` 2 for a calculation that
        goes through X'X, whose condition number is the square of that.
        """
        return max(TOLERANCE, _SAFETY_FACTOR * _EPSILON * self.condition_number(columns) ** power)

    def condition_number(self, columns: Ints | None = None) -> float:
        """Return the condition number of the given columns, once centred and of unit length.

        The default is all the columns that vary. Exact dependences among them are ignored.
        """
        x = self.x[:, self.varies if columns is None else columns]
        x = x[:, np.ptp(x, axis=0) > 0]
        if not x.size:
            return 1.0
        centred = x - x.mean(axis=0)
        singular_values = np.linalg.svd(centred / np.linalg.norm(centred, axis=0), compute_uv=False)
        nonzero = singular_values[singular_values > _ZERO_SINGULAR_VALUE]
        return float(singular_values[0] / nonzero[-1])


def _regress_on_covariates(
    x: Floats, y: Floats, covariates: Floats, n: int
) -> tuple[Floats, Floats, Floats]:
    """Regress `x` and `y` on the given centred covariates by R's lm, fitted to the first `n` rows.

    Return, for all the rows, the residuals of `x`, the part of `y` that the covariates explain, and
    the covariates that lm used.
    """
    covariates = covariates[:, np.ptp(covariates[:n], axis=0) > 0]
    # Of dependent columns lm drops the last. Reversed, it drops a factor's first level.
    covariates = covariates[:, ::-1]
    answers = session.call("covariate_parts", covariates[:n], np.hstack([x, y])[:n], covariates)
    explained_x, explained_y = np.hsplit(answers["parts"], [x.shape[1]])
    residual_x = x - explained_x
    # A column that the covariates determine leaves only rounding error, which is set to 0.
    is_determined = residual_x[:n].std(axis=0) <= RANK_TOLERANCE * x[:n].std(axis=0)
    return residual_x * ~is_determined, explained_y, covariates[:, answers["used"] > 0]
