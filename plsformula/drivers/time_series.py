"""Estimate a series' cycles and autoregression, for `rivals` and `error_model`.

- Cycles are found at the peaks of the periodogram, and removed with a linear trend by harmonic
  regression: least squares on a sine and a cosine of each period.
- An autoregression is fitted by conditional least squares, with its order chosen by BIC. Filtering
  by it leaves uncorrelated errors.
- `sandwich_inflation` measures how far unequal error variances bias the usual standard errors.

For the first two, see Shumway and Stoffer, "Time Series Analysis and Its Applications", chapters 3
and 4. The threshold for a peak is our own. A series has one value for each equally spaced time.
Where `present` is False its value is missing, and is held as 0.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct

from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: The highest order of autoregression that is tried.
_MAX_ORDER = 8
#: An autoregression needs this many time points per lag, though order 1 is always tried.
_POINTS_PER_ORDER = 12

#: The most cycles that are taken out of a series.
_MAX_CYCLES = 8
#: Each cycle needs this many time points.
_POINTS_PER_CYCLE = 40
#: A cycle must repeat at least this often in the series. A slower one is left to count as drift.
_MIN_REPEATS = 3
#: The periodogram is computed on a grid this many times finer than the Fourier frequencies.
_OVERSAMPLING = 16
#: The background spectrum is a running median of this many Fourier frequencies.
_BACKGROUND_WINDOW = 31
#: With a lag-1 autocorrelation above this, a series is treated as a random walk.
_RANDOM_WALK = 0.95


def _deterministic_terms(times: Ints, periods: Sequence[float]) -> Floats:
    """Return regressors (2 + 2 periods, n): a constant, a linear trend, sines and cosines."""
    angles = 2 * np.pi * times / np.reshape(periods, (-1, 1))
    return np.vstack([np.ones(len(times)), times / times[-1], np.sin(angles), np.cos(angles)])


def find_cycles(series: Floats, present: Bools) -> list[float]:
    """Find steady cycles, such as a daily one, by harmonic regression on one period at a time.

    A short autoregression cannot remove such a cycle, and any predictor that shared it would seem
    to explain it. Return the periods.
    """
    n = len(series)
    max_cycles = min(_MAX_CYCLES, n // _POINTS_PER_CYCLE)
    periods: list[float] = []
    while True:
        regressors = _deterministic_terms(np.arange(n), periods) * present
        coef = np.linalg.lstsq(regressors.T, series)[0]
        residuals = (series - coef @ regressors) * present
        period = _significant_period(residuals) if len(periods) < max_cycles else None
        if period is None:
            return periods
        periods.append(period)


def _significant_period(series: Floats) -> float | None:
    """Return the period of the periodogram's most prominent peak, unless chance could give it.

    Without a cycle, the periodogram over the background spectrum is about standard exponential.
    So it passes our threshold, 2 log n, with probability 1 / n^2 at each frequency.
    """
    from scipy.ndimage import median_filter  # Imported here to keep the package quick to import.

    n = len(series)
    if series[1:] @ series[:-1] > _RANDOM_WALK * series @ series:
        series = np.diff(series)  # The differences have a flatter spectrum, with the same peaks.
    power = np.abs(np.fft.rfft(series, _OVERSAMPLING * n)) ** 2
    local_median = median_filter(power[::_OVERSAMPLING], _BACKGROUND_WINDOW, mode="mirror")
    local_median = local_median.repeat(_OVERSAMPLING)[: len(power)]
    # An exponential variable's median is log(2) times its mean.
    prominence = power * reciprocal(local_median) * math.log(2)

    lowest = _MIN_REPEATS * _OVERSAMPLING
    peak = lowest + int(prominence[lowest:].argmax())
    if prominence[peak] < 2 * math.log(n):
        return None
    # The background is a step function, so the peak is located on the periodogram itself.
    nearby = np.arange(peak - _OVERSAMPLING, min(peak + _OVERSAMPLING, len(power) - 1))
    return float(_OVERSAMPLING * n / nearby[power[nearby].argmax()])


def fit_autoregression(series: Floats, present: Bools) -> Floats:
    """Fit an autoregression by conditional least squares, choosing its order by BIC.

    Return the coefficients of lags 1, 2 and so on. There are none if white noise is best.
    """
    max_order = min(max(len(series) // _POINTS_PER_ORDER, 1), _MAX_ORDER)
    # Column t holds a time and the times before it. Every order uses the same complete columns.
    windows = sliding_window_view(series, max_order + 1)[:, ::-1].T
    windows = windows[:, sliding_window_view(present, max_order + 1).all(axis=1)]
    n = windows.shape[1]
    products = windows @ windows.T
    best_coef: Floats = np.zeros(0)
    best_gain = 0.0
    for order in range(1, max_order + 1):
        if n < 2 * order + 4 or products[0, 0] == 0:
            break
        lags = slice(1, order + 1)
        coef = np.asarray(np.linalg.lstsq(products[lags, lags], products[0, lags])[0])
        unexplained = 1 - coef @ products[0, lags] / products[0, 0]
        bic_gain = -n * math.log(max(unexplained, 1e-12)) - order * math.log(n)
        if bic_gain > best_gain:
            best_gain = bic_gain
            best_coef = coef
    return best_coef


def sandwich_inflation(x: Floats, residuals: Floats) -> float:
    """Return the factor by which least squares understates a typical coefficient's variance.

    It understates it if the columns `x` (k, n) and the residuals are large at the same times
    (heteroscedasticity), or at the same frequencies (autocorrelation). For each, we take the ratio
    of the sandwich variance (White, 1980, Econometrica) to the usual one, averaged over the
    columns: first as they are, then after a cosine transform. Multiplying the two ratios, and
    ignoring one that is not two standard errors above 1, is our own heuristic.
    """
    x = x * reciprocal(np.linalg.norm(x, axis=1))[:, None]
    inflation = 1.0
    for columns, errors in ((x, residuals), (dct(x), dct(residuals))):
        weights = (columns**2).sum(axis=0)
        weights /= weights.sum() or 1.0
        ratio = weights @ errors**2 / (np.mean(errors**2) or 1.0)
        standard_error = math.sqrt(2 * weights @ weights)
        if ratio > 1 + 2 * standard_error:
            inflation *= ratio
    return inflation
