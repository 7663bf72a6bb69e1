"""From a shift in the drivers' fit to the response that is to be expected, with its uncertainty.

For a number, the expected response is its mean plus the shift (see `surface`). The shift compares
the table's rows with themselves, so its uncertainty is the posterior's alone. The level also
depends on all that the levers do not explain, so the standard error of that mean is added.

For a class, the drivers' model is a linear probability model, whose fit can pass 0 or 1. Its slopes
are still proportional to those of the log odds (Brillinger, 1983, "A generalized linear model with
'Gaussian' regressor variables"). So the probability is a logistic regression on the fit, averaged
over the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, stdtrit

from plsformula.analysis.advice.variables import Variables
from plsformula.numerics.families.categorical import BINOMIAL
from plsformula.numerics.solvers import glm
from plsformula.numerics.types import Floats, evenly_spaced

#: A probability is averaged over at most this many rows.
_MAX_ROWS = 500
#: A target probability is looked up among this many shifts, which span this many either way.
_N_SHIFTS = 2001
_MAX_SHIFT = 3.0


@dataclass(frozen=True, eq=False)
class Outcome:
    """The expected value of a numeric response.

    Attributes
    ----------
    variables : Variables
    part : (kept rows,) array
        The centred part of the fit that is due to the levers, which their settings would replace.
    correction : (kept rows,) array or float
        What has been added to the model's fit, and to that part, for a clear discrepancy.
    """

    variables: Variables
    part: Floats
    correction: Floats | float = 0.0

    def corrected(self, correction: Floats) -> "Outcome":
        """Return the outcome of the model with a `correction` (kept rows,) to the levers' part."""
        return replace(self, part=self.part + correction, correction=correction)

    @cached_property
    def y(self) -> Floats:
        """The response (kept rows,) that is asked about."""
        posterior = self.variables.posterior
        y = posterior.table.y[posterior.kept]
        return y if self.variables.sign > 0 else 1 - y

    @property
    def usual(self) -> float:
        """The mean response as the plant has run."""
        return float(self.y.mean())

    @cached_property
    def fit(self) -> Floats:
        """The model's centred fit (kept rows,) to that response."""
        posterior = self.variables.posterior
        fitted = self.variables.sign * posterior.fitted[posterior.kept] + self.correction
        return np.asarray(fitted - fitted.mean())

    def expected(self, shifts: Floats) -> Floats:
        """Return the expected response after each of some shifts."""
        return self.usual + shifts

    def shift_for(self, target: float) -> float:
        """Return the shift after which the expected response is the `target`."""
        return target - self.usual

    def draws(self, shifts: Floats) -> tuple[Floats, Floats]:
        """Return draws of the expected response, and of its change, given draws of the shift."""
        (error,) = self.variables.standard_error_of_mean((self.y - self.part)[None], len(self.y))
        return self.usual + shifts + error * self._deviates(len(shifts))[0], shifts

    def _deviates(self, count: int) -> Floats:
        """Return two shuffles (2, count) of evenly spaced quantiles of Student's t."""
        layout = self.variables.posterior.table.layout
        # Bartlett's window over a fifth of a series has about 7 degrees of freedom.
        df = 7 if layout.serial else max(layout.n_units - 2, 3)
        quantiles = stdtrit(df, (np.arange(count) + 0.5) / count)
        return np.asarray(np.random.default_rng(0).permuted([quantiles, quantiles], axis=1))


class TwoValuedOutcome(Outcome):
    """The expected value of a response with two values, which for a class is its probability."""

    def expected(self, shifts: Floats) -> Floats:
        """Return the expected response after each of some shifts."""
        coef, _ = self._logistic_fit
        return self._mean_response(np.tile(coef, (len(shifts), 1)), self._rest, shifts)

    def shift_for(self, target: float) -> float:
        """Return the shift after which the expected response is nearest to the `target`."""
        shifts = np.ptp(self.y) * np.linspace(-_MAX_SHIFT, _MAX_SHIFT, _N_SHIFTS)
        return float(np.interp(target, self.expected(shifts), shifts))

    def draws(self, shifts: Floats) -> tuple[Floats, Floats]:
        """Return draws of the expected response, and of its change, given draws of the shift."""
        coef, covariance = self._logistic_fit
        coefs = coef + (np.linalg.cholesky(covariance) @ self._deviates(len(shifts))).T
        after = self._mean_response(coefs, self._rest, shifts)
        before = self._mean_response(coefs, _thinned(self.fit), np.zeros(len(shifts)))
        return after, after - before

    @cached_property
    def _rest(self) -> Floats:
        return _thinned(self.fit - self.part)

    @cached_property
    def _logistic_fit(self) -> tuple[Floats, Floats]:
        """The coefficients by Firth's method, which allows separation, and their covariance."""
        x = np.array([np.ones(len(self.y)), self.fit])
        coef = glm.firth(BINOMIAL, x, 1.0 * (self.y > self.y.min()))
        return coef, np.asarray(np.linalg.inv(glm.information(BINOMIAL, x, coef @ x)), np.float64)

    def _mean_response(self, coefs: Floats, fits: Floats, shifts: Floats) -> Floats:
        """Return the mean over some rows' `fits`, for each shift and its pair of `coefs`."""
        log_odds = coefs[:, :1] + coefs[:, 1:] * (fits + shifts[:, None])
        return np.asarray(self.y.min() + np.ptp(self.y) * expit(log_odds).mean(axis=1))


def outcome_of(variables: Variables, part: Floats) -> Outcome:
    """Return the kind of outcome that suits the response."""
    if variables.posterior.table.has_two_values and part.any():
        return TwoValuedOutcome(variables, part)
    return Outcome(variables, part)


def _thinned(values: Floats) -> Floats:
    return np.sort(values)[evenly_spaced(len(values), _MAX_ROWS)]
