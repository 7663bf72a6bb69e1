"""Tuning and fitting the Lasso, or the elastic net, of a generalised linear model.

It minimises deviance / 2 plus a penalty (see ``numerics/solvers/glm_lasso.py``). This path is not
piecewise linear, so it is computed on a grid of falling penalties, each fit starting from the last,
as in Friedman, Hastie and Tibshirani (2010, Journal of Statistical Software 33). `elastic_net` uses
the same grid for least squares.
"""

from collections.abc import Iterator

import numpy as np

from plsformula.errors import OptionError
from plsformula.methods.sample import Sample
from plsformula.methods.stopping import can_stop
from plsformula.methods.tuning import TuningCurve, cross_validate_path, penalty_scale
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.scaling import RowwiseFold, ScaledData
from plsformula.numerics.kernels.lars import LassoEvents
from plsformula.numerics.solvers.glm_lasso import EXACT, ROUGH, GLMLasso
from plsformula.numerics.solvers.lars import LassoPath
from plsformula.numerics.types import Floats, Ints

#: The grid has this many penalties a decade.
_PER_DECADE = 20
#: It runs down so many decades from the smallest penalty that selects nothing.
_DECADES = 5
#: The grid ends where a whole decade has changed the loss by less than this share. The fit is then
#: as good as unpenalised.
_LEVELLED_OFF = 1e-3
#: The folds take turns after so many penalties as have this many cells between them. That saves
#: calls on a small table, and on a large one wastes no fit beyond the point where the search stops.
_CELLS_PER_BATCH = 300_000
#: A linear predictor that moves this far between the smallest penalty and none is diverging.
_DIVERGED = 10.0


def cross_validate(sample: Sample, given: float | None, l1_ratio: float) -> TuningCurve:
    """Cross-validate the penalty that is `given` or, without one, the grid as far as is useful."""
    if given is None:
        largest = _null_fit(sample, sample.whole(), l1_ratio).largest
        penalties = penalties_to_try(sample, grid_below(largest))
    else:
        penalties = np.array([float(given)])
    cells = len(sample.rows) * len(sample.matrices.x) * len(sample.matrices.y)
    batch_size = min(1 + _CELLS_PER_BATCH // cells, _PER_DECADE)
    sizes = np.zeros(len(penalties), dtype=np.int64)  # Of the last fold's models.

    def path_in(fold: RowwiseFold, _: int) -> Iterator[Floats]:
        lasso = _null_fit(sample, fold.train, l1_ratio)
        in_fold = penalties * penalty_scale(fold.train.n, sample.matrices.n)
        lasso.follow(steps_down_to(in_fold[0], grid_below(lasso.largest))[:-1], ROUGH)
        for start in range(0, len(in_fold), batch_size):
            fits = lasso.follow(in_fold[start : start + batch_size], ROUGH, to_saturation=True)
            is_used = np.asarray(fits.coef.any(axis=1))
            sizes[start : start + len(is_used)] = is_used.sum(axis=1)
            columns = np.flatnonzero(is_used.any(axis=0))
            yield fold.eta(columns, fits.coef[:, :, columns], fits.unpenalised)
            if lasso.saturated:
                return

    def can_stop_after(curve: TuningCurve) -> bool:
        return is_finished(curve, sample, sizes[len(curve.values) - 1])

    return cross_validate_path(sample, "lambda_", penalties, path_in, can_stop_after)


def fit_at(
    sample: Sample, lambda_: float, l1_ratio: float = 1.0, exact: bool = False
) -> tuple[LinearModel, LassoPath]:
    """Fit on the whole sample at the penalty `lambda_`.

    Returns
    -------
    model : LinearModel
        The linear predictor.
    path : LassoPath
        The fits on the way down to it, which have a rough tolerance unless `exact`. With q
        columns in the response, the coefficients of column j are numbered from j * q.
    """
    train = sample.whole()
    lasso = _null_fit(sample, train, l1_ratio)
    final_penalty = lambda_ * penalty_scale(train.n, sample.matrices.n)
    grid = grid_below(lasso.largest)
    steps = steps_down_to(final_penalty, grid)

    coefs = list(lasso.follow(steps[:-1], EXACT if exact else ROUGH).coef)
    if len(steps):
        if final_penalty:
            lasso.solve(final_penalty, EXACT)
        else:
            _solve_unpenalised(lasso)
        coefs.append(lasso.coef)
    by_number = [coef.T.ravel() for coef in coefs]
    nonzeros = [(np.flatnonzero(coef), coef[coef != 0]) for coef in by_number]
    path = as_path(grid[0], steps, nonzeros)
    return train.linear_predictor(np.arange(len(train.x)), lasso.coef, lasso.unpenalised), path


def _null_fit(sample: Sample, train: ScaledData, l1_ratio: float) -> GLMLasso:
    """Return the start of a training set's path, where nothing is selected."""
    family = train.own_family(sample.matrices.family)
    return GLMLasso(family, train.x, train.observed, train.covariates, l1_ratio)


def grid_below(largest: float, decades: int = _DECADES) -> Floats:
    """Return falling penalties, from the `largest`, which is the smallest that selects nothing."""
    return largest * np.logspace(0, -decades, decades * _PER_DECADE + 1)


def penalties_to_try(sample: Sample, grid: Floats) -> Floats:
    """Return the sample's `grid` on the scale of all the rows."""
    # If no column is correlated with the response, every penalty gives the null model.
    if grid[0] <= 1e-10 * np.linalg.norm(sample.whole().y):
        return np.ones(1)
    return grid / penalty_scale(len(sample.rows), sample.matrices.n)


def is_finished(curve: TuningCurve, sample: Sample, size: int) -> bool:
    """Tell whether the smaller penalties can be skipped, after a model of `size` columns."""
    return _has_levelled_off(curve.loss) or can_stop(curve, sample, size)


def steps_down_to(penalty: float, grid: Floats) -> Floats:
    """Return the penalties to solve in turn, to get from the top of a `grid` to this `penalty`.

    Each fit needs a start near its solution, so a long way is filled with the grid's points.
    """
    if penalty >= grid[0] * (1 - 1e-9):  # It still selects nothing.
        return np.zeros(0)
    return np.append(grid[1:][0.9 * grid[1:] > penalty], penalty)


def _solve_unpenalised(lasso: GLMLasso) -> None:
    """Take the last step, to a penalty of 0, unless the likelihood has no maximum."""
    if not lasso.saturated:
        before = lasso.eta
        lasso.solve(0.0, EXACT)
        if np.abs(lasso.eta - before).max() <= _DIVERGED:
            return
    raise OptionError(
        "The columns separate the classes, or the zero counts, so without a penalty the "
        "coefficients are infinite. Give lambda_ above 0."
    )


def _has_levelled_off(loss: Floats) -> bool:
    return len(loss) > _PER_DECADE and bool(np.ptp(loss[-_PER_DECADE:]) < _LEVELLED_OFF * loss[-1])


def as_path(largest: float, steps: Floats, nonzeros: list[tuple[Ints, Floats]]) -> LassoPath:
    """Lay out the fits on a grid as a path, with an event where a coefficient enters or leaves.

    The path starts from the null fit at the `largest` penalty. `nonzeros` has the numbers and the
    values of the coefficients at each of the `steps` after that.
    """
    columns = np.unique(np.concatenate([np.zeros(0, np.int64), *(own for own, _ in nonzeros)]))
    coefs = np.zeros((1 + len(steps), len(columns)))
    for row, (numbers, values) in zip(coefs[1:], nonzeros, strict=True):
        row[np.searchsorted(columns, numbers)] = values

    actions = np.diff((coefs != 0).astype(np.int64), axis=0)
    knot, position = np.nonzero(actions)
    # Of the coefficients that enter between two penalties, the larger probably entered first.
    order = np.lexsort((-np.abs(coefs[knot + 1, position]), knot))
    events = LassoEvents(knot[order], columns[position[order]], actions[knot, position][order])
    return LassoPath(columns, coefs, np.append(largest, steps), events)
