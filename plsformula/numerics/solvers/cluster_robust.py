"""Cluster-robust standard errors and tests that hold their level with few clusters.

The rows of one cluster, such as a subject or a long block of time, may be correlated in any way.
The usual sandwich estimate is then too small unless the clusters are many and alike. So we use its
bias-reduced form, CR2 (Bell and McCaffrey, 2002, Survey Methodology 28, 169-181), with the
approximate Hotelling test of Tipton and Pustejovsky (2015, Journal of Educational and Behavioral
Statistics 40, 604-634). For one coefficient that is a t-test on Satterthwaite's degrees of freedom,
and for pairs it is the paired t-test. R's clubSandwich calls them CR2 and HTZ.

Let the design be X = Q R, with orthonormal Q, and let a subscript g mean the rows of cluster g. An
estimate is c'Q'y for some c, and with e the residuals its variance is taken to be

    sum over g of (a_g' e_g)^2,        a_g = (I - Q_g Q_g')^(-1/2) Q_g c.

That is unbiased if the errors are in fact independent. Blocks of a short time series are also
correlated with each other. So there the variance is multiplied by what makes it unbiased for
AR(1) errors with the residuals' autocorrelation. That correction is our own.

A generalised linear model passes its design and its residuals as they are in the last step of
iteratively reweighted least squares.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array
from scipy.special import fdtrc

from plsformula.numerics.arrays.grouping import renumbered
from plsformula.numerics.types import Floats, Ints, reciprocal

#: A direction in which a cluster's leverage is within this of 1 has no residual, and is left out.
_FULL_LEVERAGE = 1e-10
#: An estimate has no standard error if the residuals can show less than this share of its variance,
#: as when it rests on one cluster alone.
_MIN_VISIBLE_SHARE = 0.5
#: The most that the errors' autocorrelation is taken to be.
_MAX_AUTOCORRELATION = 0.98
#: Fewer clusters than this cannot show their own variance, and callers do without these tests.
MIN_CLUSTERS = 5


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row's cluster, `codes` (n,), and in a time series a `time_key` (n,) that sorts them."""

    codes: Ints
    time_key: Ints | None = None

    def take(self, rows: Ints) -> "Clusters":
        """Keep some of the rows."""
        time_key = None if self.time_key is None else self.time_key[rows]
        return Clusters(renumbered(self.codes[rows]), time_key)

    def sums(self, values: Floats) -> Floats:
        """Return the sums (k, clusters) of `values` (k, n) in each cluster."""
        return np.asarray((self._membership @ values.T).T)

    @cached_property
    def _membership(self) -> csr_array:
        """A sparse matrix (clusters, n), with a 1 for each row in its cluster."""
        n = len(self.codes)
        return csr_array((np.ones(n), (self.codes, np.arange(n))))


class WaldTest(NamedTuple):
    """An F statistic on `df` and `df_resid` degrees of freedom. It is NaN if there is no test."""

    f: float
    df: int
    df_resid: float

    @property
    def p(self) -> float:
        """The p-value."""
        return float(fdtrc(self.df, self.df_resid, self.f))


class ClusterRobust:
    """The uncertainty of a least-squares fit, from its design `x` (k, n) and `residuals` (n,).

    The methods take *contrasts* (d, k), each a linear combination of the k coefficients.

    Where classes are separated, the residuals vanish in the very rows that decide a coefficient,
    and would make it look certain. `is_separated` adds the variance that the model itself implies.
    """

    def __init__(
        self, x: Floats, residuals: Floats, clusters: Clusters, is_separated: bool = False
    ) -> None:
        self._is_separated = is_separated
        basis, self._r = np.linalg.qr(x.T)
        self._q = basis.T
        self._residuals = residuals
        self._clusters = clusters

    def test(self, contrasts: Floats, coef: Floats) -> WaldTest:
        """Test that the `contrasts` of the coefficients `coef` (k,) are all 0."""
        d = len(contrasts)
        # The test is the same for any basis of the contrasts, so an orthonormal one is taken.
        directions, triangle = np.linalg.qr(self._in_basis(contrasts).T)
        estimates = solve_triangular(triangle, contrasts @ coef, trans="T")
        df_resid = self._wishart_df(directions.T) - d + 1
        if not df_resid > 0:
            return WaldTest(np.nan, d, np.nan)
        statistic = estimates @ np.linalg.pinv(self._covariance(directions.T)) @ estimates
        return WaldTest(float(statistic * df_resid / (df_resid + d - 1) / d), d, df_resid)

    def covariance(self, contrasts: Floats) -> Floats:
        """Return the covariance (d, d) of the contrasts."""
        return self._covariance(self._in_basis(contrasts))

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        """Return those (d,) of each contrast's t-test, or NaN if it has none."""
        return np.array([self.joint_df(contrast[None]) for contrast in contrasts])

    def joint_df(self, contrasts: Floats) -> float:
        """Return the degrees of freedom of the contrasts' covariance, or NaN if it is unknown."""
        directions, _ = np.linalg.qr(self._in_basis(contrasts).T)
        return self._wishart_df(directions.T)

    def weights(self, contrasts: Floats) -> Floats:
        """Return each contrast's adjusted weights (d, n): the a of the module's docstring."""
        return self._in_basis(contrasts) @ self._adjusted_q

    def coefficients_of(self, columns: Floats) -> Floats:
        """Return the coefficients (m, k) of other `columns` (m, n), regressed on the design."""
        return np.asarray(solve_triangular(self._r, self._q @ columns.T).T)

    def _in_basis(self, contrasts: Floats) -> Floats:
        """Return each contrast as the c (d, k) of the module's docstring."""
        return np.asarray(solve_triangular(self._r, contrasts.T, trans="T").T)

    def _covariance(self, directions: Floats) -> Floats:
        weights = directions @ self._adjusted_q
        scores = self._clusters.sums(weights * self._residuals)
        if self._clusters.time_key is not None:
            inflation = list(map(self._serial_inflation, directions, weights))
            scores *= np.sqrt(inflation)[:, None]
        return np.asarray(scores @ scores.T + self._is_separated * directions @ directions.T)

    @cached_property
    def _adjusted_q(self) -> Floats:
        """Each cluster's (I - Q_g Q_g')^(-1/2) Q_g, laid out as (k, n)."""
        codes = self._clusters.codes
        by_cluster = np.argsort(codes, kind="stable")
        size_of_row = np.bincount(codes)[codes[by_cluster]]
        adjusted = np.empty_like(self._q)
        for size in np.unique(size_of_row):  # Clusters of one size are decomposed together.
            rows = by_cluster[size_of_row == size].reshape(-1, size)
            u, singular, vt = np.linalg.svd(self._q.T[rows], full_matrices=False)
            left = 1 - singular**2
            scales = singular * reciprocal(np.sqrt(np.where(left > _FULL_LEVERAGE, left, 0.0)))
            adjusted.T[rows] = (u * scales[:, None, :]) @ vt
        return adjusted

    def _wishart_df(self, directions: Floats) -> float:
        """Return the degrees of freedom of the covariance of d orthonormal `directions`.

        They are those of the Wishart distribution with the same total variance, for independent
        normal errors. With p_sg the residual projection of a_g for direction s, entry (s, t) has
        the variance

            sum over g and h of (p_sg'p_th)(p_tg'p_sh) + (p_sg'p_sh)(p_tg'p_th).

        Here p_sg'p_th is `own` if g is h, less the product of `fitted` for (s, g) and (t, h).
        """
        d = len(directions)
        weights = directions @ self._adjusted_q
        own = np.array([self._clusters.sums(weights * each) for each in weights])  # (d, d, G)
        fitted = np.array([self._clusters.sums(self._q * each) for each in weights])  # (d, k, G)
        overlap = np.einsum("skg,tkg->stg", fitted, fitted)
        visible_shares = np.linalg.eigvalsh((own - overlap).sum(axis=2))
        if visible_shares.min() < _MIN_VISIBLE_SHARE:
            return np.nan

        own_totals = np.einsum("ssg->g", own)
        variance = (own**2).sum() - 2 * (own * overlap).sum()
        variance += own_totals @ (own_totals - 2 * np.einsum("ssg->g", overlap))
        for each in fitted:
            products = each @ fitted.mT  # (d, k, k)
            variance += (products * (products + products.mT)).sum()
        return float(d * (d + 1) * visible_shares.mean() ** 2 / variance)

    def _serial_inflation(self, direction: Floats, weights: Floats) -> float:
        """Return an estimate's variance under AR(1) errors, over the mean of its estimated one."""
        codes = self._clusters.codes
        by_cluster = weights * (codes == np.arange(codes.max() + 1)[:, None])
        projected = by_cluster - by_cluster @ self._q.T @ self._q
        expected = self._serial_variances(projected).sum()
        true = self._serial_variances(direction[None] @ self._q).sum()
        return max(float(true / expected), 1.0) if expected > 0 else 1.0

    def _serial_variances(self, weights: Floats) -> Floats:
        """Return the variances (m,) of sums, with `weights` (m, n), of standard AR(1) errors."""
        from scipy.signal import lfilter  # It is slow to import.

        in_order = weights[:, self._time_order]
        up_to_each_row = lfilter([1], [1, -self._autocorrelation], in_order)
        return np.asarray((in_order * (2 * up_to_each_row - in_order)).sum(axis=1))

    @cached_property
    def _time_order(self) -> Ints:
        assert self._clusters.time_key is not None
        return np.argsort(self._clusters.time_key, kind="stable")

    @cached_property
    def _autocorrelation(self) -> float:
        """The errors' lag-1 autocorrelation: the residuals', with its bias of order 1 / n removed.

        That is (1 + 3 r) / n for a mean (Kendall, 1954, Biometrika 41, 403-404), and we add
        (1 + r) / n for each further coefficient, as for regressors that are as smooth.
        """
        k, n = self._q.shape
        errors = self._residuals[self._time_order]
        if not errors.any():
            return 0.0
        r = 1 - (np.diff(errors) ** 2).sum() / (2 * errors @ errors)
        return float(np.clip(r + (2 * r + k * (1 + r)) / n, 0, _MAX_AUTOCORRELATION))
