"""The weights with which a calibration averages its candidates.

Stacked regression (Breiman, 1996, Machine Learning 24, 49-64) takes the weights w >= 0, adding up
to 1, whose mean of the candidates' held-out residuals e_k is smallest. With few rows and many
candidates that overfits. So we give w a normal prior about w0, which is plain PLS alone, and
minimise

    |sum_k w_k e_k|^2 / s^2 + |w - w0|^2 / tau^2,

where s^2 is the best candidate's mean squared error. The first term grows with the number of rows.
So a large table follows its own evidence, and a small one leaves plain PLS only for a clear gain.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from plsformula.numerics.types import Floats, Ints

#: tau, the prior standard deviation of a weight. It was chosen on the nine public calibrations of
#: `benchmarks.spectra`, and on samples of 30 to 60 of their rows.
_PRIOR_SD = 0.2
#: A candidate with less weight than this is left out. It would only lengthen the model.
_MIN_WEIGHT = 0.01

#: A function from the candidates' residuals (candidates, q, rows) to their weights.
Weigher = Callable[[Floats], Floats]


def stacking_weights(residuals: Floats) -> Floats:
    """Return the weights (candidates,), given the held-out `residuals` (candidates, q, rows)."""
    n_candidates, _, n_rows = residuals.shape
    errors = residuals.reshape(n_candidates, -1).T
    # The columns that code one row's class are one observation, so their squares are summed.
    best_mean_square = (errors**2).sum(axis=0).min() / n_rows
    if best_mean_square == 0:
        return best_candidate(residuals)

    # Since the weights add up to 1, w - w0 is also a weighted mean: that of the columns of I - w0.
    departures = np.eye(n_candidates)
    departures[0] -= 1
    terms = np.vstack([errors / np.sqrt(best_mean_square), departures / _PRIOR_SD])
    weights = _nearest_to_origin(terms / np.sqrt(n_rows))
    weights[weights < _MIN_WEIGHT] = 0.0
    return np.asarray(weights / weights.sum())


def best_candidate(residuals: Floats) -> Floats:
    """Return weights that give everything to the candidate with the smallest residuals."""
    best = (residuals**2).sum(axis=(1, 2)).argmin()
    return np.eye(len(residuals))[best]


def held_out_residuals(weigh: Weigher, residuals: Floats, fold_of_row: Ints) -> Floats:
    """Return the weighted residuals (q, rows), with each fold's weights learnt from the others."""
    combined = np.empty(residuals.shape[1:])
    for fold in np.unique(fold_of_row):
        is_tested = fold_of_row == fold
        # With a single test set there are no others.
        others = residuals if is_tested.all() else residuals[:, :, ~is_tested]
        combined[:, is_tested] = np.tensordot(weigh(others), residuals[:, :, is_tested], axes=1)
    return combined


def _nearest_to_origin(points: Floats) -> Floats:
    """Return the weights w >= 0, adding up to 1, that minimise |points @ w|.

    Minimising |points @ u|^2 + (sum(u) - 1)^2 over u >= 0 gives a multiple of them (Lawson and
    Hanson, 1974, Solving Least Squares Problems, chapter 23).
    """
    n_points = points.shape[1]
    system = np.vstack([np.linalg.qr(points, mode="r"), np.ones(n_points)])
    target = np.append(np.zeros(len(system) - 1), 1.0)
    multiples, _ = nnls(system, target, maxiter=100 * n_points)
    return np.asarray(multiples / multiples.sum())
