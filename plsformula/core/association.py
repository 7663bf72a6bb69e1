"""Tests of one term at a time, allowing for covariates and for rows that depend on each other."""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft
from scipy.special import fdtrc

from plsformula.core.adjustment import basis_of
from plsformula.core.arrays import RANK_TOLERANCE, Bools, Floats, reciprocal
from plsformula.core.rows import Rows

#: Autocorrelations count up to this share of a series' length (Pyper and Peterman, 1998).
_LONGEST_LAG = 0.2


class Tests(NamedTuple):
    """For each term: its partial `correlation` with the response, and the `p`-value.

    `slope` is the term's on the response. Where either has several columns, the correlation is the
    root of the mean squared canonical one, and the slope is NaN.
    """

    correlation: Floats
    p: Floats
    slope: Floats


def tests_of(x: Floats, y: Floats, covariates: Floats, rows: Rows, used: Bools) -> Tests:
    """Test terms (k, width, n) in the rows `used`. Either `width` is 1, or k is.

    The statistic is Pillai's trace, whose F-test is exact if either side has one column.
    """
    held = basis_of(covariates[:, used])
    left_x, left_y = _left(x[..., used].reshape(-1, used.sum()), held), _left(y[:, used], held)
    length, across = np.linalg.norm(left_x, axis=1), basis_of(left_y)
    single = x.shape[1] == 1
    own = left_x * reciprocal(length)[:, None] if single else basis_of(left_x)
    a, b = 1 if single else len(own), len(across)
    if not a * b:
        return Tests(*np.full((3, len(x)), np.nan))
    overlaps, s = own @ across.T, min(a, b)
    trace = (overlaps**2).reshape(len(x), -1).sum(axis=1).clip(max=s)
    inflation = _inflation(own, across, rows, used).reshape(len(x), -1).mean(axis=1)
    freedom = s * (used.sum() / inflation - len(held) - 1 - a - b + s)
    with np.errstate(divide="ignore", invalid="ignore"):
        p = fdtrc(a * b, freedom, trace / (s - trace) * freedom / (a * b))
    slope = np.full(len(x), np.nan)
    if single and len(y) == 1:
        slope = left_x @ left_y[0] / (left_y[0] @ left_y[0])
    correlation = np.sqrt(trace / s) * np.where(slope < 0, -1, 1)
    testable = (length.reshape(len(x), -1).max(axis=1) > 0) & (freedom > 0)
    return Tests(*np.where(testable, [correlation, p, slope], np.nan))


def _left(values: Floats, held: Floats) -> Floats:
    """Return what a constant and some orthonormal columns leave: exactly 0 if that is nothing."""
    shifted = values - values[:, :1]
    centred = shifted - shifted.mean(axis=1, keepdims=True)
    left = centred - centred @ held.T @ held
    left[np.linalg.norm(left, axis=1) <= RANK_TOLERANCE * np.linalg.norm(centred, axis=1)] = 0.0
    return np.asarray(left)


def _inflation(x: Floats, y: Floats, rows: Rows, used: Bools) -> Floats:
    """Return how many times the variance of each unit-length column's correlation is inflated.

    That is 1 plus the sum, over pairs of rows, of the product of the two sides' correlations
    (Bartlett, 1935), over the number of rows.
    """
    n = x.shape[1]
    if rows.serial:
        order = np.argsort(rows.places[used], kind="stable")
        lags = np.arange(1, int(_LONGEST_LAG * n) + 1)
        own, other = (irfft(np.abs(rfft(z[:, order], 2 * n)) ** 2)[:, lags] for z in (x, y))
        return np.maximum(1 + 2 * own @ (other.mean(axis=0) * n / (n - lags)), 1)
    groups = None if rows.groups is None else rows.groups[used]
    if groups is None or not (pairs := (np.bincount(groups) ** 2).sum() - n):
        return np.ones(len(x))
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    own, other = (
        ((np.add.reduceat(z[:, order], starts, axis=1) ** 2).sum(axis=1) - 1) * n / pairs
        for z in (x, y)
    )
    return np.maximum(1 + own.clip(0, 1) * other.mean().clip(0, 1) * pairs / n, 1)
