"""Rows in time order, where a row's neighbours give its answer away."""

import math

import numpy as np
from scipy.fft import dct, idct, irfft, rfft

from plsformula.core.arrays import Bools, Floats, Ints, reciprocal
from plsformula.core.classes import is_categorical
from plsformula.core.excerpt import Excerpt, excerpt, row_codes, spread_over, within
from plsformula.core.pls import pls_path

FEWEST_ROWS = 13
#: A tall table is judged on this many rows, in stretches of this many.
JUDGED_ROWS, _STRETCH = 2000, 20
#: A variable was sorted, wholly or in parts, if this share of its steps go one way.
_ONE_WAY = 0.85
_COMPONENTS = 5
#: An autocorrelation below this no longer gives a row away.
_FORGOTTEN = 0.1


def find_drift(x: Floats, y: Floats, rows: Ints, whole: Excerpt | None) -> float | None:
    """Return the response's lag-1 autocorrelation if `rows`, in that order, are a time series.

    They are if the response and the columns both drift, or if what the columns leave of the
    response does. Order that sorting by the response, a column or a setting explains is no drift.
    `whole` is the excerpt of all the rows, if there is one.
    """
    if len(rows) > JUDGED_ROWS:
        starts = spread_over(len(rows) - _STRETCH + 1, JUDGED_ROWS // _STRETCH)
        rows = rows[(starts[:, None] + np.arange(_STRETCH)).ravel()]
    columns = whole if whole and np.array_equal(rows, np.arange(x.shape[1])) else excerpt(x, rows)
    responses = excerpt(y, rows)
    if not len(columns.z) or not len(responses.z):
        return None
    y_sorted, error = _one_way(responses.z).any(), 1 / math.sqrt(len(rows))
    is_key = _one_way(columns.z) | columns.is_setting
    left = _remove(_sort_keys(columns, is_key), responses.z)
    own = float(lag_one(responses.z if y_sorted else left).max())
    drifts, classes = own >= max(0.1, 1.645 * error), is_categorical(y[:, rows])
    if drifts or classes:  # A rare class's chance can drift far, and hardly show it.
        explained = np.vstack(
            [_sort_keys(columns, is_key), _curves(responses.z) if y_sorted else responses.z]
        )
        rest = _remove(explained, columns.z[~is_key])
        if _drift_together(rest, 0.15 if drifts and not y_sorted else 0.5):
            return own if drifts else float(lag_one(rest).mean())
    if y_sorted or classes or _in_standard_order(columns):
        return None
    unexplained = float(lag_one(_residuals(columns, is_key, left)).max())
    return max(own, unexplained) if unexplained >= max(0.25, 3.5 * error) else None


def memory(series: Floats, most: int) -> int:
    """Return how many steps it takes the series (q, n) to forget a value, but at most `most`."""
    z = excerpt(series, np.arange(series.shape[1])).z
    covariances = irfft(np.abs(rfft(z, 2 * z.shape[1])) ** 2)[:, 1 : most + 1] / z.shape[1]
    return int(np.cumprod(covariances > _FORGOTTEN, axis=1).sum(axis=1).max(initial=0))


def surrogate(series: Floats, rng: np.random.Generator) -> Floats:
    """Return series (q, n) that drift as much as these, but along other paths.

    The cosine components of a random walk are independent, as are those of white noise and nearly
    those of any stationary series. So giving them random signs makes an equally likely series.
    """
    signs = np.append(1.0, rng.choice([-1.0, 1.0], series.shape[1] - 1))
    return np.asarray(idct(signs * dct(series, norm="ortho"), norm="ortho"))


def surrogate_order(classes: Floats, rng: np.random.Generator) -> Ints:
    """Reorder a series of classes by the ranks of a surrogate, smoothed to change as seldom."""
    path, order = surrogate(classes[None], rng)[0], np.empty(len(classes), dtype=np.int64)
    components, frequencies = dct(path), np.arange(len(path)) / len(path)
    for width in (0, *np.geomspace(0.5, len(path), 30)):
        smooth = idct(components * np.exp(-((width * frequencies) ** 2)))
        order[np.argsort(smooth, kind="stable")] = np.argsort(classes, kind="stable")
        if np.count_nonzero(np.diff(classes[order])) <= np.count_nonzero(np.diff(classes)):
            break
    return order


def _one_way(z: Floats) -> Bools:
    up, down = (z[:, 1:] > z[:, :-1]).sum(axis=1), (z[:, 1:] < z[:, :-1]).sum(axis=1)
    return np.asarray(np.maximum(up, down) >= _ONE_WAY * (up + down))


def _in_standard_order(columns: Excerpt) -> bool:
    """Tell whether unreplicated runs are sorted. An omitted interaction then looks like drift."""
    settings = columns.is_setting
    unreplicated = row_codes(columns.levels[settings]).max() >= columns.z.shape[1] / 2
    return bool(unreplicated and lag_one(columns.z[settings]).max() > 0.5)


def _curves(z: Floats) -> Floats:
    return np.vstack([z, z**2, z**3])


def _sort_keys(columns: Excerpt, is_key: Bools) -> Floats:
    """Return the columns that the table may have been sorted by, the slowest first."""
    if not len(keys := columns.z[is_key]):
        return keys
    slowness = lag_one(keys)
    slowest = np.argsort(-slowness, kind="stable")[: (slowness > 0.25).sum()]
    return np.vstack([_curves(keys[slowest[:1]]), keys[slowest[1 : max(keys.shape[1] // 8, 3)]]])


def _remove(basis: Floats, z: Floats) -> Floats:
    """Return the residuals of centred rows `z` on the rows of `basis`."""
    if not len(basis):
        return z
    basis = basis - basis.mean(axis=1, keepdims=True)
    return np.asarray(z - z @ np.linalg.pinv(basis, rcond=1e-8) @ basis)


def lag_one(z: Floats) -> Floats:
    """Return each row's lag-1 autocorrelation, or 0 if only rounding error is left of it."""
    squares = np.vecdot(z, z)
    return np.asarray(np.vecdot(z[:, 1:], z[:, :-1]) * reciprocal(squares * (squares > 1e-12)))


def _drift_together(z: Floats, least: float) -> bool:
    """Tell whether the columns' pooled autocorrelation reaches `least`, and 3 standard errors."""
    total = (z**2).sum()
    if total < 1e-12:
        return False
    error = np.linalg.norm(z @ z.T) / total / math.sqrt(z.shape[1])
    return bool((z[:, 1:] * z[:, :-1]).sum() / total >= max(least, 3 * error))


def _residuals(columns: Excerpt, is_key: Bools, y: Floats) -> Floats:
    """Return what a few PLS components leave of `y`, within the cells of repeated settings."""
    n, cells = y.shape[1], row_codes(columns.levels[columns.is_setting])
    z = _remove(_sort_keys(columns, is_key), columns.z)
    if 0 < cells.max() < n / 2:
        z, y = within(z, cells), within(y, cells)
    used, ones = np.arange(len(z)), np.ones(len(z))
    path = pls_path(z / math.sqrt(n), y, used, ones, np.ones(len(y)), min(_COMPONENTS, n // 10))
    return y - path.effects.T @ path.scores
