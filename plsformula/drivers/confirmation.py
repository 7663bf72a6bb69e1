"""Upper limits on the probabilities of credible sets, for a response that is not continuous.

The posterior takes classes, counts and a response that is mostly 0 for numbers with normal errors,
and cannot weigh their rows by the residuals. That misleads in two cases. Where few responses differ
from the rest, one row that is extreme in a predictor passes for a trend. And with two classes, a
straight line credits the curvature of a real effect to a merely correlated column.

So each credible set is tested again, given the others. With two values the test is the likelihood
ratio of logistic regression, and otherwise the Chernoff statistic of
`plsformula.methods.heavy_tails`. If it is clearly weaker than least squares, the set's posterior
log odds are capped at

    z^2 / 2 - log(p / (1 + k)) - 1.5,

where z is the normal deviate of the test's p-value, p the number of candidate terms, and k the
number of other sets. This approximation is our own. The least probable sets are then dropped until
the expected false discovery rate is within its limit again.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtri_exp

from plsformula.drivers.credible_sets import least_probability
from plsformula.drivers.curves import Curve
from plsformula.drivers.features import Bend
from plsformula.drivers.findings import Finding
from plsformula.drivers.posterior import Posterior
from plsformula.methods import heavy_tails
from plsformula.numerics.arrays.adjustment import orthonormal_basis
from plsformula.numerics.families.categorical import BINOMIAL
from plsformula.numerics.solvers import glm
from plsformula.numerics.solvers.glm_stepwise import log_p_values
from plsformula.numerics.types import Floats

#: With less deviance left than this, and than half, the other drivers nearly separate the classes,
#: and the likelihood has nothing more to tell.
_TELLING = 50.0
#: What a coefficient costs in log odds, beside the search. With it, ceilings match the posterior.
_COST = 1.5
#: A set is tested by the best of this many of its likeliest terms.
_ALTERNATIVES = 3


class Confirmation(ABC):
    """Ceilings on the probability that terms matter, from the rows that a `posterior` kept."""

    def __init__(self, posterior: Posterior) -> None:
        table = posterior.table
        rows = slice(None) if posterior.kept.all() else posterior.kept
        self._terms = table.terms
        self._x = table.x[:, rows]
        bends = [each for each in posterior.features if isinstance(each, Bend)]
        bent_columns = {bend.column for bend in bends if posterior.probability(bend) > 0.5}
        if bent_columns:
            self._x = self._x.copy()
        for column in bent_columns:  # These are tested by their curves, since a line may show none.
            term = int(self._terms.term_of_column[column])
            self._x[column] = Curve(posterior, [term]).contribution
        self._y = table.y[rows]
        self._covariates = None if table.covariates is None else table.covariates[:, rows]
        if table.precisions is not None:
            self._weigh_rows(np.sqrt(table.precisions[rows]))

    def _weigh_rows(self, weights: Floats) -> None:
        """Turn a weighted regression into an ordinary one. Its intercept becomes a covariate."""
        always_in = np.ones((1, len(weights)))
        if self._covariates is not None:
            always_in = np.vstack([always_in, self._covariates])
        self._covariates = always_in * weights
        self._x = self._x * weights
        self._y = self._y * weights

    @staticmethod
    def of(posterior: Posterior) -> "Confirmation":
        """Choose the test that suits the response."""
        return (_ByLikelihood if posterior.table.has_two_values else _ByShuffling)(posterior)

    def confirmed(self, findings: list[Finding], fdr: float) -> list[Finding]:
        """Lower the overrated probabilities, and drop the weakest findings until the rest hold."""
        while findings:
            capped = []
            for finding in findings:
                ceiling = self.ceiling(finding.terms, findings)
                capped.append(replace(finding, probability=min(finding.probability, ceiling)))
            chances = np.array([finding.probability for finding in capped])
            if chances.min() >= least_probability(fdr) and np.mean(1 - chances) <= fdr + 1e-12:
                return capped
            findings = [finding for i, finding in enumerate(findings) if i != chances.argmin()]
        return []

    def ceiling(self, terms: list[int], findings: list[Finding]) -> float:
        """Return the most that the probability of some terms can be, given the other findings."""
        others = frozenset(other.terms[0] for other in findings if other.terms != terms)
        return self._ceiling(terms[:_ALTERNATIVES], others)

    @abstractmethod
    def _ceiling(self, terms: list[int], others: frozenset[int]) -> float:
        """Return the ceiling for the best of some `terms`, given the `others`."""

    def _columns(self, terms: frozenset[int]) -> Floats:
        """Return those of the covariates and of some terms."""
        columns = self._x[np.isin(self._terms.term_of_column, [*terms])]
        return columns if self._covariates is None else np.vstack([self._covariates, columns])

    def _log_odds(self, ratio: float, df: float, before: int) -> float:
        """Weigh a term's likelihood ratio against the search for it, after so many `before` it."""
        log_p = log_p_values(np.array(max(ratio, 0.0)), np.array(max(df, 1)))
        z = float(ndtri_exp(log_p - math.log(2)))
        return z**2 / 2 - math.log(len(self._terms) / (1 + before)) - _COST


class _ByShuffling(Confirmation):
    """For a number, by how often shuffled residuals would fit a long-tailed term as well."""

    def _ceiling(self, terms: list[int], others: frozenset[int]) -> float:
        given = self._columns(others)
        log_odds = []
        for term in terms:
            columns = self._x[self._terms.term_of_column == term]
            ratio = heavy_tails.robust_chi_squared(columns, self._y, given)
            if ratio is None:
                return 1.0
            log_odds.append(self._log_odds(ratio, len(columns), len(others)))
        return float(expit(max(log_odds)))


class _ByLikelihood(Confirmation):
    """For two values, by logistic regression."""

    def __init__(self, posterior: Posterior) -> None:
        super().__init__(posterior)
        self._y = (self._y > self._y.min()) * 1.0
        self._fits: dict[frozenset[int], tuple[float, float, int]] = {}

    def _ceiling(self, terms: list[int], others: frozenset[int]) -> float:
        if self._separate(others):
            others = self._supported(others)
        if self._separate(others):
            return 1.0
        deviance, log_squares, rank = self._fit(others)
        fits = np.array([self._fit(others | {term}) for term in terms])
        ratio, by_line, df = (np.array([deviance, log_squares, rank]) - fits)[fits[:, 0].argmin()]
        if ratio >= heavy_tails.OVERSTATED_BELOW * by_line or not df:
            return 1.0
        return float(expit(self._log_odds(ratio, -df, len(others))))

    def _separate(self, terms: frozenset[int]) -> bool:
        return self._fit(terms)[0] < min(_TELLING, self._fit(frozenset())[0] / 2)

    def _supported(self, terms: frozenset[int]) -> frozenset[int]:
        """Keep the strongest terms, as far as they repay the search for them.

        Enough idle columns separate any classes: each needs a far value in just one rare row.
        """
        order = sorted(terms, key=lambda term: self._fit(frozenset([term]))[0])
        fits = [self._fit(frozenset())]
        for k in range(1, len(order) + 1):
            if fits[-1][0] < glm.PERFECT_FIT:  # No further term can gain anything.
                break
            fits.append(self._fit(frozenset(order[:k])))
        steps = enumerate(np.diff(fits, axis=0))
        odds = np.cumsum([0, *(self._log_odds(-change, df, k) for k, (change, _, df) in steps)])
        return frozenset(order[: odds.argmax()])

    def _fit(self, terms: frozenset[int]) -> tuple[float, float, int]:
        """Return the deviance, n times the log of the line's sum of squares, and the rank."""
        if terms not in self._fits:
            y = self._y
            basis = orthonormal_basis(self._columns(terms))
            x = np.vstack([np.full(len(y), len(y) ** -0.5), basis])
            squares = max(float(((y - x @ y @ x) ** 2).sum()), 1e-12)
            self._fits[terms] = (
                glm.maximise(BINOMIAL, x, y).deviance,
                len(y) * math.log(squares),
                len(x),
            )
        return self._fits[terms]
