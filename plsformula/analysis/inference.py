"""Standard errors, tests and intervals of a regression's coefficients, and its likelihood.

For independent rows they are those of R's lm and glm. For groups, a time series or counts they
are cluster-robust (see `numerics.solvers.cluster_robust`). Both are for a model that was fixed in
advance. They make no allowance for a selection, and so overstate the evidence for selected terms.

For accuracy the work is done on standardised columns Z. If g are their coefficients, those in the
columns' own units are T g, where T divides by each deviation and takes each mean to the intercept.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import stdtr, stdtrit

from plsformula.numerics.families.base import Family
from plsformula.numerics.solvers.cluster_robust import Clusters
from plsformula.numerics.solvers.robust_stepwise import robust_fit
from plsformula.numerics.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Inference:
    """A fitted regression with k coefficients, of which the first is any intercept.

    Attributes
    ----------
    family : Family
    x : array
        The other columns, each of n rows, in their own units.
    y, eta, offset : (n,) arrays
        The response, the fitted linear predictor, and the part of that which was not fitted.
    coef : (k,) array
    clusters : Clusters or None
        None if the rows are taken to be independent.
    is_separated : bool
        Whether the likelihood has no maximum, so that the coefficients are Firth's.
    sets : (n,) int array or None
        The matched sets, if the likelihood is conditional on those.
    """

    family: Family
    x: Floats
    y: Floats
    eta: Floats
    offset: Floats
    coef: Floats
    clusters: Clusters | None
    is_separated: bool
    sets: Ints | None = None

    @cached_property
    def design(self) -> Floats:
        """Z, (k, n): any constant, and the standardised columns."""
        z = (self.x - self.x.mean(axis=1, keepdims=True)) / self.x.std(axis=1, keepdims=True)
        return np.vstack([np.ones(len(self.y)), z]) if self.family.has_intercept else z

    @cached_property
    def to_original(self) -> Floats:
        """T, (k, k)."""
        sds = np.append(1, self.x.std(axis=1))
        to_original = np.diag(1 / sds)
        to_original[0, 1:] = -self.x.mean(axis=1) / sds[1:]
        return to_original if self.family.has_intercept else to_original[1:, 1:]

    @property
    def covariance(self) -> Floats:
        """The coefficients' covariance (k, k). It is NaN for one that has no standard error."""
        return self._covariance_and_df[0]

    @property
    def df(self) -> Floats:
        """The degrees of freedom (k,) of each t-test. They are infinite for a z-test."""
        return self._covariance_and_df[1]

    @property
    def se(self) -> Floats:
        """The standard errors (k,)."""
        return np.asarray(np.sqrt(self.covariance.diagonal()))

    @property
    def t(self) -> Floats:
        """Wald's statistics (k,)."""
        with np.errstate(divide="ignore", invalid="ignore"):  # An exact fit has errors of 0.
            return self.coef / self.se

    @property
    def p(self) -> Floats:
        """Their two-sided p-values (k,)."""
        return np.asarray(2 * stdtr(self.df, -np.abs(self.t)))

    def limits(self, alpha: float) -> Floats:
        """Return the lower and upper limits (2, k) of the intervals that miss a share `alpha`."""
        margins = stdtrit(self.df, 1 - alpha / 2) * self.se
        return np.array([self.coef - margins, self.coef + margins])

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood, as if the rows were independent."""
        return self.family.log_likelihood(self.y, self.eta)

    @property
    def dispersion(self) -> float:
        """Pearson's estimate of how many times the variance of counts exceeds their mean."""
        return self.family.dispersion(self.y, self.eta, len(self.coef))

    @property
    def aic(self) -> float:
        """Akaike's criterion. As in statsmodels, a residual variance is not counted."""
        return 2 * len(self.coef) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """Schwarz's criterion, counted likewise."""
        return math.log(len(self.y)) * len(self.coef) - 2 * self.log_likelihood

    @cached_property
    def _covariance_and_df(self) -> tuple[Floats, Floats]:
        k, n = self.design.shape
        if k == 0:
            return np.zeros((0, 0)), np.zeros(0)
        if self.clusters is not None:
            robust = robust_fit(
                self.family, self.design, self.y, self.eta, self.clusters, self.is_separated
            )
            df = robust.degrees_of_freedom(self.to_original)
            has_se = ~np.isnan(df)
            return np.where(
                np.outer(has_se, has_se), robust.covariance(self.to_original), np.nan
            ), df

        weighted = self.family.weighted_columns(self.design, self.eta)
        root = solve_triangular(np.linalg.qr(weighted.T, mode="r"), self.to_original.T, trans="T")
        if not self.family.is_least_squares:
            return root.T @ root, np.full(k, np.inf)
        variance = self.family.deviance(self.y, self.eta) / (n - k) if n > k else np.nan
        return variance * root.T @ root, np.full(k, float(n - k))
