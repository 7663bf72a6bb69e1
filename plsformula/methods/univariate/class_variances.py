"""Tests and intervals for the differences between classes, each with a variance of its own.

Student's test pools the classes' variances. If a small class varies more than a large one, it finds
differences where there are none. Welch's test (1947, Biometrika 34, 28-35) and his analysis of
variance (1951, the same journal, 38, 330-336) do not. Johansen (1980, the same journal, 67, 85-92)
extends them to any linear model, and so to covariates.

Let the q rows of B be an orthonormal basis of the classes' indicators, after their regression on a
constant and any covariates. A variable x has the contrasts B x. With s_k^2 the variance of its
residuals in class k, on f_k degrees of freedom, and B_k that class's columns of B,

    V_k = s_k^2 B_k B_k'        V = sum_k V_k        T = (B x)' inv(V) (B x)
    A   = sum_k (trace(inv(V) V_k)^2 + trace((inv(V) V_k)^2)) / (2 f_k).

Then T / (q + 2 A - 6 A / (q + 2)) has about an F distribution on q and q (q + 2) / (3 A) degrees of
freedom. With one variance for all the rows, and q = 1, that is Student's test.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import fdtrc, stdtrit

from plsformula.methods.univariate.cluster_variances import ClusterVariances
from plsformula.numerics.arrays.grouping import group_means
from plsformula.numerics.types import RANK_TOLERANCE, Bools, Floats, Ints, reciprocal


@dataclass(frozen=True, eq=False)
class ClassVariances:
    """The layout of n rows in K classes. The variables are given to its methods.

    Each of those has already been regressed on the constant and any covariates.

    Attributes
    ----------
    basis : (q, n) array
        B in the module's docstring.
    classes : (n,) int array
        The rows that share a variance.
    df : (K,) array
        The degrees of freedom of each variance.
    """

    basis: Floats
    classes: Ints
    df: Floats

    @classmethod
    def separate(cls, basis: Floats, classes: Ints, covariate_basis: Floats) -> "ClassVariances":
        """Give each class a variance. Its degrees of freedom are its rows less their leverages."""
        leverages = 1 / len(classes) + (basis**2).sum(axis=0) + (covariate_basis**2).sum(axis=0)
        df = np.bincount(classes, weights=1 - leverages).astype(np.float64)
        return cls(basis, classes, df)

    @classmethod
    def pooled(cls, basis: Floats, df: float) -> "ClassVariances":
        """Give all the rows one variance."""
        return cls(basis, np.zeros(basis.shape[1], dtype=np.int64), np.array([df]))

    def can_test(self, values: Floats) -> Bools:
        """Tell for which `values` (k, n) there is a V with an inverse."""
        variances = self._variances(values)
        is_constant = variances <= RANK_TOLERANCE**2 * values.var(axis=1, keepdims=True)
        return np.asarray((is_constant.sum(axis=1) <= 1) & (self.df > 0.5).all())

    def p_values(self, values: Floats, design_effect: Floats) -> Floats:
        """Test each of the `values` (k, n), whose rows count as fewer by its `design_effect`."""
        q = len(self.basis)
        variances = self._variances(values)
        precision = np.linalg.inv(np.tensordot(variances, self._products, axes=1))
        contrasts = values @ self.basis.T
        statistic = np.einsum("ki,kij,kj->k", contrasts, precision, contrasts) / design_effect

        a = np.zeros(len(values))
        for variance, product, df in zip(variances.T, self._products, self.df, strict=True):
            share = precision @ product * variance[:, None, None]
            traces = np.einsum("kii->k", share) ** 2 + np.einsum("kij,kji->k", share, share)
            a += traces / (2 * df / design_effect)
        f = statistic / (q + 2 * a - 6 * a / (q + 2))
        return np.asarray(fdtrc(q, q * (q + 2) / (3 * a), f))

    def contrast_variances(self, values: Floats) -> Floats:
        """Return the variance (k,) of B x for each of the `values`, where q is 1."""
        return np.asarray(self._variances(values) @ self._products[:, 0, 0])

    def squared_critical_values(self, values: Floats, design_effect: Floats) -> Floats:
        """Return how many `contrast_variances` a squared contrast needs for the 5% level."""
        parts = self._variances(values) * self._products[:, 0, 0]
        # Satterthwaite's degrees of freedom.
        df = parts.sum(axis=1) ** 2 * reciprocal(parts**2 @ reciprocal(self.df)) / design_effect
        return np.asarray(stdtrit(np.maximum(df, 1), 0.975) ** 2 * design_effect)

    def _variances(self, values: Floats) -> Floats:
        """Return the variance (k, K) of each variable's residuals in each class."""
        residuals = values - values @ self.basis.T @ self.basis
        mean_squares = group_means(residuals**2, self.classes)
        return np.asarray(mean_squares * np.bincount(self.classes) * reciprocal(self.df))

    @cached_property
    def _products(self) -> Floats:
        """B_k B_k' for each class, (K, q, q)."""
        by_class = [self.basis[:, self.classes == k] for k in range(len(self.df))]
        return np.array([part @ part.T for part in by_class])


#: Either way to find the variance of a contrast.
Layout = ClassVariances | ClusterVariances


def fieller_limits(
    layout: Layout, in_first: Floats, in_second: Floats, squared_critical: Floats
) -> Floats:
    """Return the ratio (3, k) of two classes' means, the second's over the first's, and its limits.

    The ratio is the r for which u = in_second + r in_first has a contrast of 0, where each of those
    is a variable with 0 in the other class's rows. The limits are where that contrast is just
    significant (Fieller, 1954, Journal of the Royal Statistical Society B 16, 175-185). So they
    exclude 1 exactly when the classes differ. If the first mean may be 0 there is no upper limit.
    """
    first = -(in_first @ layout.basis[0])
    second = in_second @ layout.basis[0]
    first_variance = layout.contrast_variances(in_first)
    second_variance = layout.contrast_variances(in_second)
    covariance = (
        layout.contrast_variances(in_first + in_second) - first_variance - second_variance
    ) / 2

    # The limits are the roots of a r^2 - 2 b r + c.
    a = first**2 - squared_critical * first_variance
    b = first * second + squared_critical * covariance
    c = second**2 - squared_critical * second_variance
    with np.errstate(divide="ignore", invalid="ignore"):
        larger = b + np.sqrt(np.maximum(b**2 - a * c, 0))
        lower = np.where(c > 0, c / larger, 0.0)
        upper = np.where(a > 0, larger / a, np.inf)
        return np.where((first > 0) & (second > 0), [second / first, lower, upper], np.nan)
