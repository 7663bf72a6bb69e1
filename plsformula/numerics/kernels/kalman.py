"""The Kalman filter that whitens a regression's errors, and its transpose.

`plsformula.drivers.error_model` states the model. Each observation's error is the sum of two
autoregressive states and white noise of variance 1,

    e_t = a_t + b_t + v_t,    a_t = A_t a_(t-1) + noise,    b_t = B_t b_(t-1) + noise.

The *innovation* is the part of e_t that the earlier errors do not predict. The innovations, each
divided by its standard deviation, are independent with variance 1. They are linear in the errors,
so the same filter applied to the response and to every column gives generalised least squares
(Harvey, 1989, "Forecasting, Structural Time Series Models and the Kalman Filter", section 3.4).
"""

import math

from plsformula.numerics.kernels.compiler import kernel
from plsformula.numerics.types import Bools, Floats

#: The columns of the array of gains: A_t, B_t, the Kalman gains of the two states, and 1 over the
#: innovation's standard deviation.
N_GAINS = 5


@kernel
def compute_gains(
    first_variance: float, second_variance: float, present: Bools, gains: Floats
) -> float:
    """Fill in the last three columns of `gains` (n, 5), given the first two.

    The states have these stationary variances. An observation that is not `present` is skipped.
    Return the logarithm of the determinant of the errors' covariance.
    """
    first = first_variance
    second = second_variance
    between = 0.0
    log_determinant = 0.0
    for t in range(len(gains)):
        # Predict the covariance of the two states.
        first_kept = gains[t, 0]
        second_kept = gains[t, 1]
        first = first_kept**2 * first + (1 - first_kept**2) * first_variance
        second = second_kept**2 * second + (1 - second_kept**2) * second_variance
        between *= first_kept * second_kept
        if not present[t]:
            gains[t, 2] = gains[t, 3] = gains[t, 4] = 0.0
            continue

        # Update it with the observation.
        with_first = first + between
        with_second = second + between
        variance = with_first + with_second + 1
        gains[t, 2] = with_first / variance
        gains[t, 3] = with_second / variance
        gains[t, 4] = 1 / math.sqrt(variance)
        first -= gains[t, 2] * with_first
        second -= gains[t, 3] * with_second
        between -= gains[t, 2] * with_second
        log_determinant += math.log(variance)
    return log_determinant


@kernel
def innovate(gains: Floats, z: Floats, out: Floats) -> None:
    """Write the standardised innovations of the variables `z` (k, n) to `out`, which may be `z`."""
    for i in range(len(z)):
        first = 0.0
        second = 0.0
        for t in range(len(gains)):
            first *= gains[t, 0]
            second *= gains[t, 1]
            innovation = z[i, t] - first - second
            first += gains[t, 2] * innovation
            second += gains[t, 3] * innovation
            out[i, t] = gains[t, 4] * innovation


@kernel
def innovate_transposed(gains: Floats, z: Floats, out: Floats) -> None:
    """Apply the transpose of the matrix that `innovate` applies, by running backwards in time."""
    for i in range(len(z)):
        first = 0.0
        second = 0.0
        for t in range(len(gains) - 1, -1, -1):
            value = gains[t, 4] * z[i, t] + gains[t, 2] * first + gains[t, 3] * second
            first = gains[t, 0] * (first - value)
            second = gains[t, 1] * (second - value)
            out[i, t] = value


@kernel
def smooth_exponentially(kept: float, z: Floats, out: Floats) -> None:
    """Write s_t = kept s_(t-1) + (1 - kept) z_t, from s = 0, for the variables `z` (k, n)."""
    for i in range(len(z)):
        level = 0.0
        for t in range(z.shape[1]):
            level = kept * level + (1 - kept) * z[i, t]
            out[i, t] = level
