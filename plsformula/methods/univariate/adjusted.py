"""Some terms and the response, after their regression on a constant and any covariates.

In a paired design the groups' means are taken out first. Every test in this package works on this.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plsformula.methods import heavy_tails
from plsformula.numerics.arrays.adjustment import orthonormal_basis
from plsformula.numerics.arrays.grouping import (
    within_group_deviations,
)
from plsformula.numerics.types import RANK_TOLERANCE, Bools, Floats, Ints, reciprocal


@dataclass(frozen=True, eq=False)
class AdjustedData:
    """Some terms and the response, before and after their regression on the covariates.

    Attributes
    ----------
    n_terms : int
    x, y, covariates : (terms * width, n), (q, n) and (r, n) arrays
        The variables before the regression.
    paired_groups : (n,) int array or None
        In a paired design, the groups. Their means are taken out before the regression.
    x_residuals, y_residuals : (terms * width, n) and (q, n) arrays
        The residuals of `x` and `y`.
    x_basis, y_basis, covariate_basis : (terms * a, n), (b, n) and (c, n) arrays
        Orthonormal bases of each term's residuals, the response's, and the centred covariates.
    term_varies : (terms,) bool array
        Whether a term has any residual that is not 0.
    """

    n_terms: int
    x: Floats
    y: Floats
    covariates: Floats
    paired_groups: Ints | None
    x_residuals: Floats
    y_residuals: Floats
    x_basis: Floats
    y_basis: Floats
    covariate_basis: Floats
    term_varies: Bools

    @classmethod
    def of(
        cls, x: Floats, y: Floats, covariates: Floats, paired_groups: Ints | None
    ) -> "AdjustedData":
        """Regress the terms `x` (terms, width, n) and `y` on the covariates."""
        n_terms = len(x)
        x = x.reshape(-1, x.shape[2])  # From here on, the terms' columns are in one stack.
        covariate_basis = orthonormal_basis(_within(covariates, paired_groups))
        x_residuals = _residuals(_within(x, paired_groups), covariate_basis)
        y_residuals = _residuals(_within(y, paired_groups), covariate_basis)
        lengths = np.linalg.norm(x_residuals, axis=1)
        if len(x) == n_terms:
            # A single column's basis is itself at unit length, so all terms are done at once.
            x_basis = x_residuals * reciprocal(lengths)[:, None]
        else:
            x_basis = orthonormal_basis(x_residuals)
        return cls(
            n_terms=n_terms,
            x=x,
            y=y,
            covariates=covariates,
            paired_groups=paired_groups,
            x_residuals=x_residuals,
            y_residuals=y_residuals,
            x_basis=x_basis,
            y_basis=orthonormal_basis(y_residuals),
            covariate_basis=covariate_basis,
            term_varies=lengths.reshape(n_terms, -1).max(axis=1) > 0,
        )

    @property
    def x_rank(self) -> int:
        """The number of dimensions of each term, a."""
        return len(self.x_basis) // self.n_terms

    @property
    def y_rank(self) -> int:
        """The number of dimensions of the response, b."""
        return len(self.y_basis)

    @property
    def n_correlations(self) -> int:
        """The number of canonical correlations, s."""
        return min(self.x_rank, self.y_rank)

    @property
    def df_hypothesis(self) -> int:
        """The degrees of freedom of the hypothesis, df1."""
        return self.x_rank * self.y_rank

    @cached_property
    def pillai_trace(self) -> Floats:
        """Each term's sum of squared canonical correlations with the response, V."""
        # The canonical correlations are the singular values of a term's block of this matrix, so
        # the sum of their squares is that of its elements. Rounding could take it above s.
        cosines = self.x_basis @ self.y_basis.T
        return np.asarray(self.by_term(cosines**2).sum(axis=1).clip(max=self.n_correlations))

    @property
    def term_is_heavy_tailed(self) -> Bools:
        """Whether any column of each term's basis has a high kurtosis."""
        n = self.x_basis.shape[1]
        kurtosis = n * (self.x_basis**4).sum(axis=1)  # The columns are centred, and of length 1.
        return np.asarray(self.by_term(kurtosis).max(axis=1) > heavy_tails.HEAVY_KURTOSIS)

    def by_term(self, values: Floats) -> Floats:
        """Reshape values whose first axis runs over `x_basis`, so that each term has one row."""
        return values.reshape(self.n_terms, -1)

    def columns_of(self, term: int, columns: Floats) -> Floats:
        """Return one term's part of `columns`, which is `x` or `x_basis`."""
        width = len(columns) // self.n_terms
        return columns[term * width : (term + 1) * width]

    @property
    def df_groups(self) -> int:
        """The degrees of freedom that the pairs' means take: one for each but the first."""
        return 0 if self.paired_groups is None else int(self.paired_groups.max())

    def residuals_of(self, values: Floats) -> Floats:
        """Adjust other variables (k, n) as the terms were."""
        return _residuals(_within(values, self.paired_groups), self.covariate_basis)


def _within(values: Floats, groups: Ints | None) -> Floats:
    return values if groups is None else within_group_deviations(values, groups)


def _residuals(values: Floats, basis: Floats) -> Floats:
    """Return the residuals of `values` (k, n) on a constant and an orthonormal `basis` (c, n).

    A variable that these explain to within rounding gets residuals of exactly 0.
    """
    # Subtracting the first value makes a constant exactly 0, which centring alone might not.
    shifted = values - values[:, :1]
    centred = shifted - shifted.mean(axis=1, keepdims=True)
    residuals = centred - centred @ basis.T @ basis
    negligible_length = RANK_TOLERANCE * np.linalg.norm(centred, axis=1)
    residuals[np.linalg.norm(residuals, axis=1) <= negligible_length] = 0.0
    return np.asarray(residuals)
