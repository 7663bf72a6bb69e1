"""Dead times: how late a driver acts, and whether a table without lags would gain by them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, rfft
from scipy.special import ndtri

from plsformula.core.arrays import Floats, Ints, reciprocal
from plsformula.core.blocks import Matrices
from plsformula.core.excerpt import excerpt, spread_over
from plsformula.core.folds import DEFAULT_COUNT, Counted
from plsformula.core.spikeslab import CoefficientDraws
from plsformula.core.terms import Terms
from plsformula.methods.pls import PLSProcedure
from plsformula.methods.sample import Sample
from plsformula.methods.stepwise import StepwiseProcedure

#: The share of draws whose strongest lag may lie on each side of the stated range.
_OUTSIDE = 0.01
_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS, _MOST_TRIED = 60, 3000, 200, 5
_LONGEST, _FILTER = 120, 3
#: Lags are tried if a cross-correlation is this unlikely by chance, and help if Q2 gains this much.
_CHANCE, _CLEAR_GAIN = 0.01, 0.15


@dataclass(frozen=True)
class Delay:
    """A column's lags that act, as `terms` with the likeliest first, and their range in rows."""

    terms: list[int]
    low: int
    high: int


def dead_time(draws: CoefficientDraws, terms: Terms, own: Ints) -> Delay:
    """Find the range of one column's lags, which are the terms `own`.

    It takes in the strongest lag of nearly every draw, and any other lag that most draws need. On a
    grid with steps, it reaches to just short of the next lag on each side.
    """
    columns = np.flatnonzero(np.isin(terms.owner, own))
    coef, _, large = draws.dense(columns)
    sizes, lags = np.abs(coef) * (large if large.any() else 1), terms.lags[terms.owner[columns]]
    sizes = sizes[sizes.any(axis=1)]
    strongest = lags[sizes.argmax(axis=1)]
    ends = np.quantile(strongest, [_OUTSIDE, 1 - _OUTSIDE], method="closest_observation")
    ends = np.append(ends, lags[(sizes > 0).mean(axis=0) > 0.5])
    low, high, grid = int(ends.min()), int(ends.max()), np.unique(lags)
    inside = own[(terms.lags[own] >= low) & (terms.lags[own] <= high)]
    votes = np.bincount(strongest, minlength=high + 1)[terms.lags[inside]]
    slack = int(np.diff(grid)[0]) - 1 if len(grid) > 2 and not np.diff(grid, 2).any() else 0
    return Delay(
        inside[np.argsort(-votes, kind="stable")].tolist(), max(low - slack, 0), high + slack
    )


@dataclass(frozen=True)
class Hint:
    """Lags of some `columns`, up to `most` rows, cross-validate to this `q2`."""

    columns: list[int]
    most: int
    q2: float


def try_lags(data: Matrices, order: Ints, present: float) -> Hint | None:
    """See whether lags of the rows in this `order` would clearly raise Q2 above the `present` one.

    A cross-correlation with the drift filtered out must first show a delay.
    """
    if len(order) < _FEWEST_ROWS or present + _CLEAR_GAIN >= 1:
        return None
    plain = np.flatnonzero((data.terms.sizes == 1)[data.terms.owner])
    columns, order = plain[spread_over(len(plain), _MOST_COLUMNS)], order[-_MOST_ROWS:]
    x, y = data.complete.x[np.ix_(columns, order)], data.y[:1, order]
    longest = min(len(order) // 8, _LONGEST)
    if not len(x):
        return None
    scores = np.abs(_cross_correlations(x, y[0], longest)[:, 1:])
    peaks, limit = scores.max(axis=1), -ndtri(_CHANCE / 2 / scores.size)
    found = np.argsort(-peaks, kind="stable")[: min((peaks > limit).sum(), _MOST_TRIED)]
    if not len(found):
        return None
    latest = 1 + int(scores[found].argmax(axis=1).max())
    most = min(10 * math.ceil(0.15 * latest), len(order) // 6)
    lagged = [x[found, most - k : x.shape[1] - k] for k in range(1, most + 1)]
    before, after = (
        _q2(np.vstack([x[:, most:], *more]), y[:, most:], most) for more in ([], lagged)
    )
    clear = after >= max(before, present, 0) + _CLEAR_GAIN
    return Hint(columns[found].tolist(), most, after) if clear else None


def _cross_correlations(x: Floats, y: Floats, longest: int) -> Floats:
    """Return (columns, lags from 0) in standard errors, between what is new in each series."""
    news = np.array([_innovations(series) for series in (*x, y)])
    n = news.shape[1]
    spectra = rfft(news, 2 * n)
    return np.asarray(irfft(spectra[:-1].conj() * spectra[-1])[:, : longest + 1] / math.sqrt(n))


def _innovations(series: Floats) -> Floats:
    """Return what an autoregression leaves, with variance 1 and no spike left to decide."""
    windows = np.lib.stride_tricks.sliding_window_view(series - series.mean(), _FILTER + 1)
    left = windows[:, -1] - windows[:, :-1] @ np.linalg.lstsq(windows[:, :-1], windows[:, -1])[0]
    z = excerpt(left[None] * reciprocal(series.std(keepdims=True)), np.arange(len(left))).z
    return z[0] if len(z) else 0 * left


def _q2(x: Floats, y: Floats, gap: int) -> float:
    """Return the better Q2 of PLS and a strict stepwise search, in blocks with a gap."""
    data = Matrices(x, np.ascontiguousarray(y), Terms.plain(len(x)))
    sample = Sample(data, Counted(DEFAULT_COUNT, None, gap=gap))
    fits = (p.fit(sample) for p in (PLSProcedure(max_ncomp=10), StepwiseProcedure(0.05 / len(x))))
    return max(float(fit.curve.q2[fit.chosen]) for fit in fits if fit.curve)
