"""Tests of whether predictions agree with reference values in their mean and in their slope.

These are the t-tests of ISO 12099 (2017), the standard for validating near-infrared calibrations.
The *bias* is the mean of predicted less observed, and should be 0. The *slope* is that of the
observed values on the predicted ones, and should be 1.

Successive errors of a soft sensor, or of replicates, are alike, and say less than their number
suggests. If von Neumann's test shows that, the rows count as only n (1 - r) / (1 + r), where r is
the errors' lag-1 autocorrelation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from plsformula.numerics.types import Floats, reciprocal
from plsformula.structure.correlation import serial_correlation

#: The level of the test for serial correlation.
_SERIAL_SIGNIFICANCE = 0.01
#: An estimate that is below this share of the size of its data is rounding error.
_ROUNDING = 1e-10


@dataclass(frozen=True)
class BiasAndSlope:
    """The bias and the slope, and their two-sided p-values. Each is NaN if it is undefined."""

    bias: float
    bias_p: float
    slope: float
    slope_p: float

    @classmethod
    def of(
        cls,
        observed: Floats,
        predicted: Floats,
        effective_n: float | None = None,
        are_counts: bool = False,
    ) -> "BiasAndSlope":
        """Test the values (n,) of some rows, which are in the order in which they were measured.

        `effective_n` is how many independent rows they are worth. By default their errors show it.
        The errors of counts grow with their mean, so their slope gets the robust error HC3.
        """
        n = len(observed)
        errors = predicted - observed
        bias = float(errors.mean())
        centred = predicted - predicted.mean()
        residuals = observed - observed.mean()
        slope = slope_p = bias_p = np.nan
        if np.ptp(predicted):
            slope = float(centred @ residuals / (centred @ centred))
            residuals = residuals - slope * centred

        if effective_n is None:
            effective_n = n * _independent_share(residuals)
        if n > 1:
            se = errors.std(ddof=1) / np.sqrt(effective_n)
            is_rounding = abs(bias) <= _ROUNDING * np.abs(observed).max()
            bias_p = 1.0 if is_rounding else _p_value(bias, se, effective_n - 1)
        if n > 2 and np.ptp(predicted):
            weights = centred / (centred @ centred)
            variances = np.full(n, residuals @ residuals / (n - 2))
            if are_counts:
                variances = (residuals * reciprocal(1 - 1 / n - weights * centred)) ** 2
            se = np.sqrt(weights**2 @ variances * n / effective_n)
            is_rounding = abs(slope - 1) <= _ROUNDING
            slope_p = 1.0 if is_rounding else _p_value(slope - 1, se, effective_n - 2)
        return cls(bias, bias_p, slope, slope_p)


def _independent_share(residuals: Floats) -> float:
    """Return the effective number of rows as a share of their number."""
    if len(residuals) < 3 or not residuals.any():
        return 1.0
    serial = serial_correlation(residuals[None] / residuals.std())
    if serial.p_value >= _SERIAL_SIGNIFICANCE:
        return 1.0
    return max((1 - serial.value) / (1 + serial.value), 1 / len(residuals))


def _p_value(difference: float, se: float, df: float) -> float:
    """Return the two-sided p-value of a t-test. With no scatter, any difference is certain."""
    if se == 0:
        return 0.0
    return float(2 * stdtr(max(df, 1), -abs(difference) / se))
