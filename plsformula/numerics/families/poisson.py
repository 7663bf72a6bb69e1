"""The Poisson family with the log link, for counts.

The model is log E(y) = offset + x'b, where the offset is the logarithm of a known exposure, such as
hours or units made. So exp(b) is a ratio of rates (McCullagh and Nelder, 1989, Generalized Linear
Models, chapter 6).

Real counts vary more than the Poisson distribution allows. The estimates stay consistent whatever
their variance is (Gourieroux, Monfort and Trognon, 1984, Econometrica 52, 701-720), so only the
tests have to allow for that overdispersion.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, kl_div, xlogy

from plsformula.numerics.families.base import Family
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.kernels import likelihood
from plsformula.numerics.types import Floats

#: The range in which the logarithm of the excess variance k is sought.
_LOG_EXCESS_BOUNDS = (-14, 5)


class Poisson(Family):
    """Counts, whose variance may exceed their mean."""

    name = "poisson"
    code = likelihood.POISSON
    ratio_name = "rate_ratio"
    has_counts = True
    least_value = 0.0

    def link(self, mean: Floats) -> Floats:
        """Return the logarithm of the mean."""
        return np.log(np.maximum(mean, np.exp(-likelihood.MAX_LOG_MEAN)))

    def mean(self, eta: Floats) -> Floats:
        """Return the expected count."""
        return np.exp(np.clip(eta, -likelihood.MAX_LOG_MEAN, likelihood.MAX_LOG_MEAN))

    def variance(self, mean: Floats) -> Floats:
        """Return the mean itself."""
        return mean

    def variance_derivative(self, mean: Floats) -> Floats:
        """Return 1."""
        return np.ones_like(mean)

    def unit_deviances(self, y: Floats, eta: Floats) -> Floats:
        """Return 2 (y log(y / mean) - y + mean)."""
        return np.asarray(2 * kl_div(y, self.mean(eta)))

    def log_likelihood(self, y: Floats, eta: Floats) -> float:
        """Return the Poisson log-likelihood, which makes no allowance for overdispersion."""
        mean = self.mean(eta)
        return float((xlogy(y, mean) - mean - gammaln(y + 1)).sum())

    def with_offset(self, offset: Floats) -> Family:
        """Return the family of the rows that have this `offset` (n,)."""
        return _PoissonWithOffset(offset)

    def outlier_limits(self, y: Floats, predicted: Floats, alpha: float) -> Floats:
        """Return the distances to the `count_limits`."""
        lower, upper = count_limits(predicted[0], excess_variance(y[0], predicted[0]), alpha)
        limits = np.where(y > predicted, upper, lower)
        # Half a count more keeps a count that equals its limit from passing it by rounding.
        return np.asarray(np.abs(limits - predicted) + 0.5)

    def gain_over_baseline(
        self,
        y: Floats,
        predictions: Predictions,
        baselines: Sequence[Floats],
        weights: Floats,
        has_covariates: bool,
    ) -> tuple[float, Floats]:
        """Compare by deviance, since a few large counts would decide a squared error."""
        by_baseline = (self.tuning_losses(y, self.link(guess)) for guess in baselines)
        gains = min(by_baseline, key=np.sum) - self.tuning_losses(y, self.link(predictions.fitted))
        return float(gains.mean()), gains - gains.mean()


class _PoissonWithOffset(Poisson):
    """The counts of particular rows. It adds their offset, which a solver then need not know of."""

    def __init__(self, offset: Floats) -> None:
        self._offset = offset

    @property
    def offset(self) -> Floats:
        """Each row's offset."""
        return self._offset

    def link(self, mean: Floats) -> Floats:
        """Return the constant linear predictor at which the rows have this overall `mean`."""
        return super().link(mean / np.exp(self._offset).mean())

    def mean(self, eta: Floats) -> Floats:
        """Return each row's expected count."""
        return super().mean(eta + self._offset)


POISSON = Poisson()


def excess_variance(y: Floats, mean: Floats) -> float:
    """Return the k with which counts `y` (n,) have the variance m + k m^2 about their `mean` m.

    It maximises the likelihood of the negative binomial distribution.
    """

    def minus_log_likelihood(log_k: float) -> float:
        size = np.exp(-log_k)
        ways = gammaln(y + size) - gammaln(size)
        return -float((ways - size * np.log1p(mean / size) - y * np.log(size + mean)).sum())

    return float(np.exp(minimize_scalar(minus_log_likelihood, bounds=_LOG_EXCESS_BOUNDS).x))


def count_limits(mean: Floats, excess: float, alpha: float) -> tuple[Floats, Floats]:
    """Return the lowest and highest counts (n,) that a negative binomial distribution allows.

    By Bonferroni's rule, `alpha` is the probability that any of the n counts is beyond its limits.
    """
    from scipy.stats import nbinom  # It is slow to import.

    counts = nbinom(1 / excess, 1 / (1 + excess * mean))
    tail = alpha / (2 * len(mean))
    return counts.ppf(tail), counts.isf(tail)
