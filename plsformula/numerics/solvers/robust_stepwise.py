"""Stepwise selection by cluster-robust tests, for groups, a time series or overdispersed counts.

The search is that of `glm_stepwise`, and so are the fits. But a term enters or leaves by the test
of `cluster_robust` in the larger of the two models, so that a stated level keeps its meaning. The
candidates are first ranked by a cluster-robust score test, and only the leaders are fitted.
"""

import math
from functools import lru_cache

import numpy as np

from plsformula.errors import OptionError
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.families.base import Family
from plsformula.numerics.kernels.stepwise import StepwiseRules
from plsformula.numerics.solvers.cluster_robust import ClusterRobust, Clusters, WaldTest
from plsformula.numerics.solvers.glm_stepwise import GLMStepwiseSearch, Submodel
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: A search is stopped with an error once both this many terms have entered,
_MAX_ENTERED = 50
#: and this many for each row. Chance then lets in ever more, and each step is slower than the last.
_MAX_ENTERED_PER_ROW = 0.2


def robust_fit(
    family: Family, x: Floats, y: Floats, eta: Floats, clusters: Clusters, is_separated: bool
) -> ClusterRobust:
    """Return the uncertainty of a fit to `x` (k, n), with the linear predictor `eta`."""
    root_weights = np.sqrt(family.working_weights(eta))
    residuals = (y - family.mean(eta)) * reciprocal(root_weights)
    return ClusterRobust(x * root_weights, residuals, clusters, is_separated)


class RobustStepwiseSearch(GLMStepwiseSearch):
    """Searches on one training set with these `clusters`. See `GLMStepwiseSearch` for the rest."""

    def __init__(
        self,
        family: Family,
        x: Floats,
        y: Floats,
        covariates: Floats,
        terms: Terms,
        forced: Bools,
        clusters: Clusters,
    ) -> None:
        super().__init__(family, x, y, covariates, terms, forced)
        self._clusters = clusters
        # Every term that might leave is tested in the same model, which is decomposed only once.
        self._robust_fit = lru_cache(maxsize=1)(self._make_robust_fit)

    def test(self, active: frozenset[int], term: int) -> WaldTest:
        """Test one of the `active` terms in the model of them all."""
        return self._test(self._fit(active, None), self._fit(active - {term}, None))

    def _test(self, larger: Submodel, smaller: Submodel) -> WaldTest:
        """Test the directions that the `larger` model has beyond those of the `smaller`."""
        df = len(larger.x) - len(smaller.x)
        if df == 0:
            return WaldTest(math.nan, 0, math.nan)
        # A column's place may have been taken by an alias, so the models are compared as spaces.
        root_weights = np.sqrt(self._family.working_weights(larger.coef @ larger.x))
        smaller_in_larger = self._robust_fit(larger).coefficients_of(smaller.x * root_weights)
        contrasts = np.linalg.svd(smaller_in_larger)[2][-df:]
        return self._robust_fit(larger).test(contrasts, larger.coef)

    def _make_robust_fit(self, model: Submodel) -> ClusterRobust:
        is_separated = model.fit.separated and not self._family.is_least_squares
        eta = model.coef @ model.x
        return robust_fit(self._family, model.x, self._y, eta, self._clusters, is_separated)

    def _next_model(self, model: Submodel, rules: StepwiseRules) -> Submodel | None:
        next_model = super()._next_model(model, rules)
        is_growing = next_model is not None and len(next_model.active) > len(model.active)
        n_entered = len(model.active) - self._forced.sum()
        if is_growing and n_entered >= max(_MAX_ENTERED, _MAX_ENTERED_PER_ROW * len(self._y)):
            raise OptionError(
                f"At alpha={rules.alpha_enter:g}, {n_entered:,} terms have entered on "
                f"{len(self._y):,} rows, which is too many for robust tests. "
                "Give a smaller alpha, or leave it out to have it tuned."
            )
        return next_model

    @property
    def _rates_by_deviance(self) -> bool:
        return False

    def _dispersion_of_quick_tests(self, model: Submodel) -> float:
        return 1.0  # Robust variances already include it.

    def _rating(self, before: Submodel, after: Submodel, penalty: float) -> float:
        smaller, larger = sorted((before, after), key=lambda model: len(model.active))
        test = self._test(larger, smaller)
        if test.df == 0:
            return math.inf  # A term that adds no column is the weakest of all.
        if math.isnan(test.p):
            return 0.0  # One that cannot be tested counts as having a p-value of 1.
        return math.log(test.p) if test.p > 0 else -math.inf

    def _score_tests(self, model: Submodel, terms: Ints) -> Floats:
        """Return each term's sum of squared scores, each over its cluster-robust variance."""
        eta = model.coef @ model.x
        weights = self._family.working_weights(eta)
        slopes = np.linalg.solve((model.x * weights) @ model.x.T, (model.x * weights) @ self._x.T)
        residuals = self._y - self._family.mean(eta)
        scores = self._clusters.sums((self._x - slopes.T @ model.x) * residuals)
        variances = scores.var(axis=1) * scores.shape[1]
        by_column = scores.sum(axis=1) ** 2 * reciprocal(variances) * self._is_usable
        return self._terms.sum(by_column)[terms]

    def _wald_tests(self, model: Submodel, terms: Ints) -> Floats:
        """Return each term's sum of squared coefficients, each over its cluster-robust variance."""
        variances = self._robust_fit(model).covariance(np.eye(len(model.x))).diagonal()
        by_column = np.zeros(len(self._x))
        by_column[model.columns] = (model.coef**2 * reciprocal(variances))[model.n_always_in :]
        return self._terms.sum(by_column)[terms]
