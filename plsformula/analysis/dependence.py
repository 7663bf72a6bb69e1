"""Rows that are not independent, on which shuffled folds would flatter a model."""

import math

import numpy as np

from plsformula.core.arrays import Floats, Ints
from plsformula.core.blocks import Data
from plsformula.methods.pls import PLSProcedure
from plsformula.methods.sample import Sample

#: Autocorrelation is clear from this size, and from this many standard errors.
MIN_AUTOCORRELATION = 0.25
MIN_Z = 3.5


def serial_correlation(sample: Sample, pls: PLSProcedure) -> float | None:
    """Return the lag-1 autocorrelation of the tuned PLS residuals, if it is clear.

    A table sorted by its response has such residuals without being a time series.
    """
    y = sample.data.y
    steps = np.diff(y, axis=1)
    if y.shape[1] < MIN_Z**2 or ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).any():
        return None
    resid = y - pls.fit(sample).linear.predict(sample.data.x, sample.rows)
    largest = max(map(_lag_one, resid, y))
    clear = largest >= max(MIN_AUTOCORRELATION, MIN_Z / math.sqrt(y.shape[1]))
    return largest if clear else None


def _lag_one(resid: Floats, y: Floats) -> float:
    squares = resid @ resid
    return float(resid[1:] @ resid[:-1] / squares) if squares > 1e-16 * len(y) * y.var() else 0.0


def copied_rows(data: Data) -> Ints | None:
    """Give each row and its exact copies one code, or return None if no row is a copy.

    Where the same predictors also come with different responses, as in a replicated experiment,
    identical rows are coincidences and not copies.
    """
    ordered = np.sort(data.y[0])
    if (ordered[1:] != ordered[:-1]).all():
        return None
    settings = _row_codes(data.x, np.zeros(data.n, dtype=np.int64))
    codes = _row_codes(data.y, settings)
    copies, replicates = data.n - codes.max() - 1, codes.max() - settings.max()
    return codes if copies > 4 * replicates else None


def _row_codes(values: Floats, codes: Ints) -> Ints:
    """Refine `codes` until rows share one only if they also share all `values`."""
    for column in values:
        if codes.max() == len(codes) - 1:
            break
        first = np.empty(codes.max() + 1)
        first[codes] = column
        if not np.array_equal(first[codes], column, equal_nan=True):
            codes = np.unique(
                codes * len(codes) + np.unique(column, return_inverse=True)[1], return_inverse=True
            )[1]
    return codes
