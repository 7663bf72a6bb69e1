"""A fitted model that is linear in its coefficients, in the table's original units.

    score = y_mean + coef (x - x_mean) + covariate_coef (z - z_mean) + expansion(x)

The *score* is the linear predictor. x are the *candidates*, which are the predictors open to
selection, and z the *covariates*, which are always adjusted for. The last term is the contribution
of any basis functions that the method added, such as products of columns (see `basis_expansion`).

Centring first keeps the digits that an intercept would lose for columns with large means. Arrays
hold the table transposed, with a row for each variable and a column for each observation.
"""

from dataclasses import dataclass, replace

import numpy as np

from plsformula.numerics.arrays.adjustment import Adjustment
from plsformula.numerics.arrays.basis_expansion import BasisExpansion, SpectralFunction
from plsformula.numerics.arrays.preprocessing_slopes import are_differentiable
from plsformula.numerics.kernels.columns import add_linear_predictor
from plsformula.numerics.types import Floats, Ints, reciprocal


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The coefficients of `q` responses on `p` candidate columns.

    Attributes
    ----------
    coef : (q, p) array
        They are 0 for a column that is not in the model.
    x_mean, x_sd : (p,) arrays
        The columns' means and standard deviations in the training rows.
    y_mean, y_sd : (q,) arrays
        Those of the responses. On the scale of a link, such as that of the log odds, `y_mean` is
        the score at the columns' means, and `y_sd` is 1.
    adjustment : Adjustment or None
        The regression of each candidate and response on the `c` covariates, if there are any.
    covariate_coef : (q, c) array or None
    expansion : BasisExpansion or None
        Any derived columns, with their coefficients.
    """

    coef: Floats
    x_mean: Floats
    y_mean: Floats
    x_sd: Floats
    y_sd: Floats
    adjustment: Adjustment | None = None
    covariate_coef: Floats | None = None
    expansion: BasisExpansion | None = None

    @property
    def intercept(self) -> Floats:
        """The score (q,) where all columns, covariates and derived columns are 0."""
        model = self.with_covariate_columns()
        intercept = model.y_mean - model.coef @ model.x_mean
        if self.expansion is not None:
            intercept -= self.expansion.coef @ self.expansion.mean
        return intercept

    @property
    def std_coef(self) -> Floats:
        """The coefficients of standardised responses on standardised columns, (q, p)."""
        return self.coef * self.x_sd * reciprocal(self.y_sd)[:, None]

    def with_covariate_columns(self) -> "LinearModel":
        """Return the same model with any covariates as its last columns."""
        if self.adjustment is None or self.covariate_coef is None:
            return self
        return replace(
            self,
            coef=np.hstack([self.coef, self.covariate_coef]),
            x_mean=np.append(self.x_mean, self.adjustment.mean),
            x_sd=np.append(self.x_sd, self.adjustment.sd),
            adjustment=None,
            covariate_coef=None,
        )

    def residualised(self) -> "LinearModel":
        """Return the model of the responses on the columns, after regressing out any covariates.

        The coefficients are the same, and the standard deviations are those of the residuals.
        """
        if self.adjustment is None:
            return self
        x_sd, y_sd = np.split(self.adjustment.residual_sd, [len(self.x_sd)])
        return replace(self, x_sd=x_sd, y_sd=y_sd, adjustment=None, covariate_coef=None)

    def predict(
        self, x: Floats, rows: Ints, columns: Ints | None = None, covariates: Floats | None = None
    ) -> Floats:
        """Return the scores (q, rows) of the given rows.

        Parameters
        ----------
        x : (p, n) array
            The candidate columns, without missing values.
        rows : int array
            The rows of `x` to predict.
        columns : int array, optional
            If `x` holds only the columns that the model uses, their numbers in ascending order.
        covariates : (c, rows) array, optional
            The covariates in those rows.
        """
        given = slice(None) if columns is None else columns
        scores = combine(x, rows, self.x_mean[given], self.coef[:, given]) + self.y_mean[:, None]
        if self.adjustment is not None and self.covariate_coef is not None:
            assert covariates is not None
            scores += self.covariate_coef @ (covariates - self.adjustment.mean[:, None])
        if self.expansion is not None:
            numbers = np.arange(len(self.x_mean))[given]
            scores += self.expansion.contribution(
                lambda wanted: x[np.ix_(np.searchsorted(numbers, wanted), rows)]
            )
        return scores

    def slopes_at(self, x: Floats) -> Floats:
        """Return the slopes (q, p, m) of the scores in each column, at the rows `x` (p, m).

        Without derived columns the slopes are the same in every row, and m is 1.
        """
        slopes = self.coef[:, :, None]
        if self.expansion is None:
            return slopes
        slopes = slopes.repeat(x.shape[1], axis=2)
        others = []
        for function, coef, mean in self.expansion.by_function():
            if isinstance(function, SpectralFunction) and are_differentiable(function.steps):
                with np.errstate(all="ignore"):  # A flat spectrum has no SNV, and adds 0.
                    exact = function.slopes(lambda wanted: x[list(wanted)], coef)
                slopes[:, function.inputs] += np.where(np.isfinite(exact), exact, 0.0)
            else:
                others.append(BasisExpansion([function], coef, mean))
        rest = BasisExpansion.joined(others)
        return slopes if rest is None else slopes + self._central_differences(rest, x)

    def _central_differences(self, expansion: BasisExpansion, x: Floats) -> Floats:
        """Return an expansion's slopes (q, p, m), over half a standard deviation to each side.

        The step is that long because a derived column may have a kink.
        """
        slopes = np.zeros((len(self.coef), *x.shape))
        shifted = x.copy()
        for j in expansion.inputs:
            ends = []
            for shift in (-0.5, 0.5):
                shifted[j] = x[j] + shift * self.x_sd[j]
                ends.append(expansion.contribution(lambda wanted: shifted[list(wanted)]))
            shifted[j] = x[j]
            # A difference that leaves a function's domain, as below 0 for a logarithm, adds 0.
            slopes[:, j] = np.nan_to_num(ends[1] - ends[0]) / (self.x_sd[j] or 1.0)
        return slopes

    def tangent(self) -> "LinearModel":
        """Return the model without derived columns that has its slopes at the columns' means."""
        return replace(self, coef=self.slopes_at(self.x_mean[:, None])[:, :, 0], expansion=None)

    def rescaled(self, factors: Floats, y_mean: Floats) -> "LinearModel":
        """Multiply the centred scores by the matrix `factors` (q, q), and give them a new mean."""
        expansion = self.expansion
        if expansion is not None:
            expansion = replace(expansion, coef=factors @ expansion.coef)
        covariate_coef = self.covariate_coef
        if covariate_coef is not None:
            covariate_coef = factors @ covariate_coef
        return replace(
            self,
            coef=factors @ self.coef,
            y_mean=y_mean,
            covariate_coef=covariate_coef,
            expansion=expansion,
        )


def combine(x: Floats, rows: Ints, centre: Floats, coef: Floats) -> Floats:
    """Return ``coef @ (x[:, rows] - centre[:, None])``, without making a copy of `x`."""
    scores = np.zeros((len(coef), len(rows)))
    add_linear_predictor(x, rows, np.ascontiguousarray(centre), np.ascontiguousarray(coef), scores)
    return scores
