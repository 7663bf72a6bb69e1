"""Training rows on the solvers' scale, test rows on the same scale, and the way back.

Every solver takes columns that are centred and of unit length, from which any covariates have been
regressed out (see `adjustment`). A coefficient b of such a column is b / length in original units.

The rows themselves are not always kept. Least squares depends on them only through their
cross-products, so a tall table is replaced by a square root of those (see `blocks`). The arrays
here then have `m` columns, about as many as there are variables, which stand in for the `n` rows.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from plsformula.numerics.arrays.adjustment import Adjustment
from plsformula.numerics.arrays.blocks import Block
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.families.base import Family
from plsformula.numerics.kernels.columns import scale_to_unit_length
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: A column whose standard deviation is below this share of its size varies by rounding alone.
CONSTANT = 1e-14
#: A response that comes back from centring this close to a whole number was that number.
_WHOLE = 1e-8


@dataclass(frozen=True, eq=False)
class ScaledData:
    """A training set as the solvers take it.

    Attributes
    ----------
    n : int
        The number of rows.
    x : (p, m) array
        The centred columns, each of length 1, or all 0 if it is constant.
    y : (q, m) array
        The centred responses, in their own units.
    mean, length : (p + q,) arrays
        The mean of each column and then each response, and its length before scaling.
    covariates : (r, m) array
        Orthonormal columns that span the centred covariates. Without any, r is 0.
    adjustment : Adjustment or None
        The regression on the covariates, of which `x` and `y` are the residuals.
    offset : (m,) array or None
        Any offset, centred. It is not regressed out, since its coefficient is fixed.
    memo : dict
        Results that several methods can share, such as the clusters of near-copies.
    """

    n: int
    x: Floats
    y: Floats
    mean: Floats
    length: Floats
    covariates: Floats
    adjustment: Adjustment | None
    offset: Floats | None = None
    memo: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def from_block(cls, block: Block, data: Matrices) -> "ScaledData":
        """Scale a block of the data's rows. To save memory, its root is overwritten."""
        p = len(data.x)
        n_variables = p + len(data.y)
        root = block.root
        variables, covariates = np.split(root, [n_variables])
        mean, covariate_mean = np.split(block.mean + data.origin, [n_variables])
        least_length = CONSTANT * math.sqrt(block.n) * (np.abs(block.mean) + np.abs(data.origin))
        length = np.empty(len(root))

        offset = None
        if data.has_offset:
            offset = covariates[-1].copy()
            covariates[-1] = 0.0  # As a constant, it takes no part in the regression below.
        adjustment = None
        if data.covariates is not None:
            # This pass scales nothing. It sets constant variables to 0 before the regression.
            scale_to_unit_length(root, least_length, 0, length)
            adjustment = Adjustment.regress_out(variables, covariates, covariate_mean, block.n)
            covariates = adjustment.to_basis @ covariates
        scale_to_unit_length(root, least_length, p, length)
        return cls(
            n=block.n,
            x=variables[:p],
            y=variables[p:],
            mean=mean,
            length=length[:n_variables],
            covariates=covariates,
            adjustment=adjustment,
            offset=offset,
        )

    def own_family(self, family: Family) -> Family:
        """Return the `family`, with these rows' offset if they have one."""
        return family if self.offset is None else family.with_offset(self.offset)

    @property
    def effective_n(self) -> int:
        """The number of rows, less the degrees of freedom that the covariates take."""
        return max(self.n - len(self.covariates), 1)

    @cached_property
    def varies(self) -> Bools:
        """Which columns are not constant."""
        return self.length[: len(self.x)] > 0

    @cached_property
    def sd(self) -> Floats:
        """Each column's and response's standard deviation, with n - 1 degrees of freedom."""
        return self.length / math.sqrt(max(self.n - 1, 1))

    @property
    def y_mean(self) -> Floats:
        """The responses' means, (q,)."""
        return self.mean[len(self.x) :]

    @cached_property
    def y_on_covariates(self) -> Floats:
        """The responses' coefficients (q, r) on the orthonormal `covariates`."""
        if self.adjustment is None:
            return np.zeros((len(self.y), 0))
        return self.adjustment.basis_coef[len(self.x) :]

    @property
    def observed(self) -> Floats:
        """The response (q, n) as it was before centring, if the rows were kept."""
        y = self.y + self.y_on_covariates @ self.covariates + self.y_mean[:, None]
        # Classes and counts must come back exactly.
        whole = np.rint(y)
        return np.where(np.abs(y - whole) < _WHOLE, whole, y)

    def linear(self, columns: Ints, coef: Floats) -> LinearModel:
        """Return in original units the least-squares model that has some coefficients.

        Parameters
        ----------
        columns : (k,) int array
        coef : (q, k) array
            The coefficients of those columns of `x`.
        """
        p = len(self.x)
        original_coef = np.zeros((len(self.y), p))
        original_coef[:, columns] = coef * reciprocal(self.length[columns])

        sd = self.sd
        covariate_coef = None
        if self.adjustment is not None:
            sd = self.adjustment.total_sd
            # The covariates get what they explain of y, less what they explain through x.
            x_slopes, y_slopes = np.split(self.adjustment.slopes, [p])
            covariate_coef = y_slopes - original_coef @ x_slopes
        return LinearModel(
            coef=original_coef,
            x_mean=self.mean[:p],
            y_mean=self.y_mean,
            x_sd=sd[:p],
            y_sd=sd[p:],
            adjustment=self.adjustment,
            covariate_coef=covariate_coef,
        )

    def linear_predictor(self, columns: Ints, coef: Floats, unpenalised: Floats) -> LinearModel:
        """Return in original units a model on the scale of a link, such as that of the log odds.

        Parameters
        ----------
        columns, coef
            As for `linear`.
        unpenalised : (q, 1 + r) array
            The coefficients of a constant column of unit length, and of the `covariates`.
        """
        model = self.linear(columns, coef)
        covariate_coef = None
        if self.adjustment is not None:
            x_slopes = self.adjustment.slopes[: len(self.x)]
            covariate_coef = unpenalised[:, 1:] @ self.adjustment.to_basis - model.coef @ x_slopes
            if self.offset is not None:
                covariate_coef[:, -1] = 1.0
        return replace(
            model,
            y_mean=unpenalised[:, 0] / math.sqrt(self.n),
            y_sd=np.ones(len(coef)),
            covariate_coef=covariate_coef,
        )


@dataclass(frozen=True, eq=False)
class Fold:
    """A training set, and its test rows on the training set's scale.

    The test rows are centred on their own mean, and may be reduced to a root like the training
    rows. Each variable has one more entry, the last: sqrt(n) (test mean - training mean). With it,
    the sum of squares of any linear combination is that about the training mean.

    Attributes
    ----------
    train : ScaledData
    n : int
        The number of test rows.
    x, y, covariates : (p, m + 1), (q, m + 1) and (r, m + 1) arrays
    offset : (m + 1,) array or float
        It is 0 if there is none.
    """

    train: ScaledData
    n: int
    x: Floats
    y: Floats
    covariates: Floats
    offset: Floats | float

    @classmethod
    def from_blocks(cls, train: Block, test: Block, data: Matrices) -> Self:
        """Scale a training block, whose root is overwritten, and a test block."""
        p = len(data.x)
        mean_shift = math.sqrt(test.n) * (test.mean - train.mean)
        scaled = ScaledData.from_block(train, data)

        root = np.concatenate([test.root, mean_shift[:, None]], axis=1)
        variables, covariates = np.split(root, [p + len(data.y)])
        offset = covariates[-1] if data.has_offset else 0.0
        if scaled.adjustment is not None:
            variables -= scaled.adjustment.slopes @ covariates
            covariates = scaled.adjustment.to_basis @ covariates
        variables[:p] *= reciprocal(scaled.length[:p])[:, None]
        return cls(
            scaled, test.n, x=variables[:p], y=variables[p:], covariates=covariates, offset=offset
        )

    def score(self, columns: Ints, coef: Floats) -> Floats:
        """Test several least-squares models at once.

        Parameters
        ----------
        columns : (k,) int array
        coef : (models, q, k) array
            The coefficients of those columns of the training set's `x`.

        Returns
        -------
        (2, models, q) array
            The sum of the test residuals, and the sum of their squares.
        """
        n_models, q, k = coef.shape
        x = self.x if k == len(self.x) else self.x[columns]  # Indexing would copy all of x.
        residuals = self.y - (coef.reshape(n_models * q, k) @ x).reshape(n_models, q, -1)
        sums = math.sqrt(self.n) * residuals[:, :, -1]
        sums_of_squares = np.einsum("gqm,gqm->gq", residuals, residuals)
        return np.array([sums, sums_of_squares])


@dataclass(frozen=True, eq=False)
class RowwiseFold(Fold):
    """A fold whose test rows are all kept, as the family's loss is not a sum of squares.

    Attributes
    ----------
    calibration_rows : int array
        For classes, the positions of the test rows on which probabilities are calibrated.
    """

    calibration_rows: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    def score(self, columns: Ints, coef: Floats) -> Floats:
        """Return what `Fold.score` does, and then the centred scores of the `calibration_rows`.

        The first axis has the two sums, the candidates' part of each row's score, and then, if
        there are covariates, their part of each row's score.
        """
        with_mean_shift = np.append(self.calibration_rows, -1)
        x = self._about_training_mean(self.x[np.ix_(columns, with_mean_shift)])
        by_candidates = (coef @ x).transpose(2, 0, 1)
        parts = [super().score(columns, coef), by_candidates]
        if self.train.adjustment is not None:
            covariates = self._about_training_mean(self.covariates)[:, self.calibration_rows]
            by_covariates = self.train.y_on_covariates @ covariates
            parts.append(np.broadcast_to(by_covariates.T[:, None], by_candidates.shape))
        return np.concatenate(parts)

    def eta(self, columns: Ints, coef: Floats, unpenalised: Floats) -> Floats:
        """Return the test rows' linear predictor (models, q, n) under several models.

        The arguments are as for `ScaledData.linear_predictor`, with a first axis for the models.
        """
        intercept = unpenalised[..., :1] / math.sqrt(self.train.n)
        combination = coef @ self.x[columns] + unpenalised[..., 1:] @ self.covariates + self.offset
        return intercept + self._about_training_mean(combination)

    def _about_training_mean(self, values: Floats) -> Floats:
        """Add the last entry's shift of the mean back to each test row."""
        return values[..., :-1] + values[..., -1:] / math.sqrt(self.n)
