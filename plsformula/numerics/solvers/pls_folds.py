"""The residuals of PLS in every fold at once, for one response, without copying any fold's rows.

Cross-validation needs only predictions, and they need only the scores. Let Z hold all the rows,
centred and scaled as one fold's training rows say, and let f be the residuals, with 0 in the rows
that it does not train on. The next component's scores are

    t = Z Z'f, less its projection on the earlier scores,

where lengths and projections count only the training rows. That is NIPALS (see `kernels.pls`), and
the other rows of t are the scores of the test rows. The folds' Z differ only by each column's mean
and scale, so one pass over the table gives Z Z'f for them all.

Unlike `solvers.pls`, this does nothing to save digits. Where it would lose too many, it gives up.
"""

import numpy as np

from plsformula.numerics.kernels.pls_folds import FOLDS_PER_PASS, add_scores, training_squares
from plsformula.numerics.types import Bools, Floats, reciprocal
from plsformula.progress import raise_if_cancelled

#: It gives up on a difference that is under this share of what it was computed from.
_LEAST_SHARE = 1e-4
#: Once a fold's residuals are under this share of the response, more components change nothing.
_EXACT_FIT = 1e-12


def residuals_in_folds(
    x: Floats, y: Floats, sd: Floats, sd_exponent: float, is_training: Bools, ncomp: int
) -> Floats | None:
    """Return every row's residual (ncomp + 1, folds, n) under each fold's models, or else None.

    Parameters
    ----------
    x : (p, n) array
        Centred columns of unit length, or of zeros.
    y : (n,) array
    sd : (p,) array
        The columns' standard deviations in their own units.
    sd_exponent : float
        Scaling takes a column's standard deviation in the training rows from s to s^this.
    is_training : (folds, n) bool array
    ncomp : int
        The models have from 0 to this many components.
    """
    n_folds = len(is_training)
    # The last pass is filled up with repeats of the first folds.
    repeated = np.arange(n_folds + -n_folds % FOLDS_PER_PASS) % n_folds
    trains = is_training[repeated].astype(np.float64)
    factors = _squared_scales(x, sd, sd_exponent, trains)
    if factors is None:
        return None

    def centred(values: Floats) -> Floats:
        return np.asarray(values - (np.vecdot(values, trains) / trains.sum(axis=1))[:, None])

    def lengths(values: Floats) -> Floats:
        return np.asarray(np.linalg.norm(values * trains, axis=1))

    residuals = np.empty((ncomp + 1, *trains.shape))
    residuals[0] = centred(y)
    scores = np.zeros((len(trains), ncomp, len(y)))
    exact_fit = _EXACT_FIT * lengths(residuals[0])
    for a in range(ncomp):
        raise_if_cancelled()
        f = residuals[a] * trains
        t = np.zeros(f.shape)
        for start in range(0, len(f), FOLDS_PER_PASS):
            folds = slice(start, start + FOLDS_PER_PASS)
            add_scores(x, factors[folds], f[folds], t[folds])

        # Z'f is itself a difference, and so t is judged beside its size for an average column.
        scale = np.maximum(lengths(t), lengths(f) * factors.mean(axis=1))
        t = centred(t)
        for _ in range(2):  # The second pass takes out what rounding left in the first.
            t -= ((scores[:, :a] @ (t * trains)[:, :, None]).mT @ scores[:, :a])[:, 0]
        is_live = lengths(f) > exact_fit
        if (is_live & (lengths(t) <= _LEAST_SHARE * scale)).any():
            return None
        scores[:, a] = t * (is_live * reciprocal(lengths(t)))[:, None]
        residuals[a + 1] = residuals[a] - np.vecdot(scores[:, a], f)[:, None] * scores[:, a]
    return residuals[:, :n_folds]


def _squared_scales(x: Floats, sd: Floats, sd_exponent: float, trains: Floats) -> Floats | None:
    """Return the squares (folds, p) of what turns `x` into each fold's Z, up to a constant.

    It is None if nearly all of some column's variation is outside a fold's training rows.
    """
    squares = np.empty((len(trains), len(x)))
    training_squares(x, trains, squares)
    varies = sd > 0
    if not varies.any() or (squares[:, varies] < _LEAST_SHARE).any():
        return None
    relative_variances = (sd / sd.max()) ** 2 * squares
    return np.asarray(relative_variances**sd_exponent * reciprocal(squares))
