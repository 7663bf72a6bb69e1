"""Conditional logistic regression, for matched sets that have one case each.

Each set has an intercept of its own. Given that the set has one case, that cancels, and row i is
the case with the probability

    p_i = exp(eta_i) / (the sum of exp(eta_j) over its set)

(Breslow and Day, 1980, Statistical Methods in Cancer Research, volume 1, chapter 7). A set without
a case, or without a control, says nothing. If it is the other class that has the single row in each
set, the same holds with the signs of eta reversed.

Unlike the other families, this one belongs to particular rows, and takes only plain vectors (n,).
"""

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.special import expit

from plsformula.numerics.families.categorical import Binomial
from plsformula.numerics.kernels.likelihood import CONDITIONAL, Likelihood
from plsformula.numerics.types import Floats, Ints


class Conditional(Binomial):
    """The conditional likelihood of two classes.

    Parameters
    ----------
    y : (n,) array
        The classes, as 0 and 1.
    sets : (n,) int array
        Each row's set, numbered from 0.
    single_class : int
        The class of which no set has two rows.
    """

    name = "conditional"
    code = CONDITIONAL
    has_intercept = False

    def __init__(self, y: Floats, sets: Ints, single_class: int) -> None:
        self.sets = sets
        self._single_class = single_class
        self._sign = 2 * single_class - 1
        self._has_case = np.bincount(sets, y == single_class)[sets]
        n = len(sets)
        cases = np.flatnonzero(y == single_class)
        case_of_set = np.zeros(sets.max() + 1, dtype=np.int64)
        case_of_set[sets[cases]] = cases
        self._case_rows = np.where(self._has_case, case_of_set[sets], np.arange(n))
        self._membership = csr_array((np.ones(n), (sets, np.arange(n))))

    def mean(self, eta: Floats) -> Floats:
        """Return each row's probability of the class coded 1, given its set's mix of classes."""
        p = self._probabilities(eta)
        return p if self._single_class == 1 else 1 - p

    def unit_deviances(self, y: Floats, eta: Floats) -> Floats:
        """Return -2 log p for each case, and 0 for the other rows."""
        return np.asarray(-2 * (y == self._single_class) * self._log_probabilities(eta))

    def likelihood(self, y: Floats) -> Likelihood:
        """Return the response (1, n) and its sets, as the compiled solvers take them."""
        likelihood = super().likelihood(y)
        return likelihood._replace(case_rows=self._case_rows, case=int(self._single_class))

    def prediction_intercept(self, y: Floats, eta: Floats) -> float:
        """Return the intercept at which the rows' log odds predict the right number of cases.

        Those log odds are taken from within-set differences, and `eta` is from the deviations.
        """
        sizes = self._set_totals(np.ones(len(y)))
        log_odds = eta * sizes / np.maximum(sizes - 1, 1)
        bound = np.abs(log_odds).max() + np.log(len(y))
        return float(brentq(lambda a: (expit(a + log_odds) - y).sum(), -bound, bound))

    def weighted_columns(self, x: Floats, eta: Floats) -> Floats:
        """Return the columns' deviations from their expected value in the case, times sqrt(p)."""
        p = self._probabilities(eta)
        return np.asarray((x - self._set_totals(x * p)) * np.sqrt(p))

    def bias_correction(self, eta: Floats, leverage: Floats) -> Floats:
        """Return what Firth's method adds to each residual (Heinze and Puhr, 2010, Stat. Med.)."""
        expected = self._probabilities(eta) * self._set_totals(leverage)
        return self._sign * (leverage - expected) / 2

    def _probabilities(self, eta: Floats) -> Floats:
        """Return p, which is 0 in a set that has no case."""
        return np.asarray(self._has_case * np.exp(self._log_probabilities(eta)))

    def _log_probabilities(self, eta: Floats) -> Floats:
        signed = self._sign * eta
        # Only numbers up to 0 are exponentiated, so nothing overflows.
        largest = np.full(self._membership.shape[0], -np.inf)
        np.maximum.at(largest, self.sets, signed)
        signed = signed - largest[self.sets]
        return np.asarray(signed - np.log(self._set_totals(np.exp(signed))))

    def _set_totals(self, values: Floats) -> Floats:
        """Replace each of the `values`, (n,) or (k, n), by the total of its set."""
        return np.asarray((self._membership @ values.T)[self.sets].T)
