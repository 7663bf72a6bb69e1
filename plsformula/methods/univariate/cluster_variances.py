"""Cluster-robust tests of many variables against one design, such as the classes of a crossover.

If an effect differs from one subject to the next, more rows of each subject do not make its mean
any surer. So the groups are the units, as in `numerics.solvers.cluster_robust`. Since the design is
the same for all the variables, its weights and degrees of freedom are worked out once.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, stdtrit

from plsformula.numerics.solvers.cluster_robust import ClusterRobust, Clusters
from plsformula.numerics.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class ClusterVariances:
    """The counterpart of `ClassVariances` for rows in groups, with the same methods.

    Attributes
    ----------
    basis, weights : (q, n) arrays
        An orthonormal basis of the design's adjusted columns, and its bias-reduced form.
    clusters : Clusters
    df : float
        The degrees of freedom of the covariance, which are NaN if there can be no test.
    """

    basis: Floats
    weights: Floats
    clusters: Clusters
    df: float

    @classmethod
    def of(cls, basis: Floats, covariate_basis: Floats, groups: Ints) -> "ClusterVariances":
        """Prepare the tests of a `basis` that is orthogonal to the constant and the covariates."""
        n = len(groups)
        design = np.vstack([basis, np.ones(n), covariate_basis])
        clusters = Clusters(groups)
        robust = ClusterRobust(design, residuals=np.zeros(n), clusters=clusters)
        contrasts = np.eye(len(design))[: len(basis)]
        return cls(basis, robust.weights(contrasts), clusters, robust.joint_df(contrasts))

    def p_values(self, values: Floats) -> Floats:
        """Test each of the adjusted `values` (k, n)."""
        q = len(self.basis)
        contrasts = values @ self.basis.T
        precision = np.linalg.pinv(self._covariances(values))
        statistic = np.einsum("ki,kij,kj->k", contrasts, precision, contrasts)
        df_resid = self.df - q + 1
        return np.asarray(fdtrc(q, df_resid, statistic * df_resid / self.df / q))

    def contrast_variances(self, values: Floats) -> Floats:
        """Return the variance (k,) of each variable's contrast, where q is 1."""
        return self._covariances(values)[:, 0, 0]

    def squared_critical_values(self, values: Floats, design_effect: Floats) -> Floats:
        """Return how many `contrast_variances` a squared contrast needs for the 5% level."""
        return np.full(len(values), stdtrit(self.df, 0.975) ** 2)

    def _covariances(self, values: Floats) -> Floats:
        residuals = values - values @ self.basis.T @ self.basis
        scores = np.array([self.clusters.sums(residuals * each) for each in self.weights])
        return np.asarray(np.einsum("ikg,jkg->kij", scores, scores))
