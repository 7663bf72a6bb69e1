"""The slopes of a model in the raw channels of a spectrum, given those in the preprocessed ones.

A finite difference would preprocess every spectrum twice for each channel. The chain rule, applied
from the last step back to the first, costs about as much as preprocessing once (reverse-mode
differentiation; Griewank and Walther, 2008, Evaluating Derivatives, 2nd edition, SIAM).

It is written for the steps that a calibration chooses among.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from plsformula.numerics.arrays.preprocessing import Step
from plsformula.numerics.types import Floats


def are_differentiable(steps: Sequence[Step]) -> bool:
    """Tell whether `slopes_in_raw` can take all the steps."""
    return all(step.function in ("snv", "savgol") for step in steps)


def slopes_in_raw(steps: Sequence[Step], raw: Floats, slopes: Floats) -> Floats:
    """Return the slopes (q, channels, n) of q scores in the `raw` spectra (channels, n).

    `slopes` (q, channels, n or 1) are those in the spectra after the `steps`.
    """
    if not steps:
        return slopes
    first, *later = steps
    after_first = first.apply(raw)
    slopes = slopes_in_raw(later, after_first, slopes)
    if first.function == "savgol":
        transposed = _filter_matrix(first, len(raw)).T
        return np.array([transposed @ of_score for of_score in slopes])

    # SNV gives z = (x - mean) / sd, whose Jacobian is (I - 11' / k - zz' / (k - 1)) / sd.
    along_z = (slopes * after_first).sum(axis=1, keepdims=True) / (len(raw) - 1)
    projected = slopes - slopes.mean(axis=1, keepdims=True) - along_z * after_first
    return np.asarray(projected / raw.std(axis=0, ddof=1))


def _filter_matrix(savgol: Step, n_channels: int) -> sparse.csr_array:
    """Return the banded matrix (channels, channels) by which a filter multiplies a spectrum."""
    window = savgol.options[0]
    # Row i has the weights that give channel i of one window. Only the ends use any but the middle.
    weights = savgol.apply(np.eye(window))
    channels = np.arange(n_channels)
    starts = np.clip(channels - window // 2, 0, n_channels - window)
    rows = channels.repeat(window)
    columns = (starts[:, None] + np.arange(window)).ravel()
    return sparse.csr_array((weights[channels - starts].ravel(), (rows, columns)))
