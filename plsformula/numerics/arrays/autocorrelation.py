"""Autocovariances of time series, by the fast Fourier transform.

For a centred series z of length n, the sum of lagged products at lag k is

    S(k) = sum over t of z[t] * z[t + k].

The sample autocovariance is S(k) / n, and the autocorrelation is S(k) / S(0). S is the inverse
Fourier transform of the squared modulus of the transform of z (the Wiener-Khinchin relation),
which gives every lag at once in O(n log n) operations.

References
----------
Shumway, R. H. and Stoffer, D. S. (2017). Time Series Analysis and Its Applications, 4th edition,
chapter 4. Springer.
"""

import numpy as np
from scipy.fft import irfft, rfft

from plsformula.numerics.types import Floats, reciprocal


def variance_inflation(series: Floats, length: int) -> Floats:
    """Return how far autocorrelation inflates the variance of a mean of successive values.

    For a mean of m = `length` values that is 1 + 2 sum_k (1 - k / m) r(k). The autocorrelations r
    of the `series` (q, n) are trusted only up to a fifth of n, so m is capped there, as in
    Bartlett's window (Newey and West, 1987, Econometrica 55). The result (q,) is at least 1.
    """
    n = series.shape[1]
    window = max(min(length, n // 5), 1)
    sums = autocovariance_sums(series - series.mean(axis=1, keepdims=True))[:, :window]
    weighted = sums @ (1 - np.arange(window) / window)
    inflation = 2 * weighted * reciprocal(sums[:, 0]) - 1
    # Centring the series on its own mean takes about this share from every autocovariance sum.
    return np.maximum(inflation / (1 - window / n), 1.0)


def autocovariance_sums(series: Floats) -> Floats:
    """Return the sums of lagged products S(k) of each series, at every lag.

    Parameters
    ----------
    series : (q, n) array
        q centred series of length n.

    Returns
    -------
    (q, 2n) array
        Lag k is at index k. So is a negative lag, which counts back from the end.
    """
    # The transform treats a series as circular. Padding it with n zeros keeps its end from being
    # multiplied by its start.
    padded_length = 2 * series.shape[1]
    power_spectrum = np.abs(rfft(series, padded_length)) ** 2
    return np.asarray(irfft(power_spectrum))
