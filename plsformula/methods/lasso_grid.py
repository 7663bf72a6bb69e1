"""Tuning and fitting the Lasso, or the elastic net, of a generalised linear model.

It minimises deviance / 2 plus a penalty (see ``numerics/solvers/glm_lasso.py``). This path is not
piecewise linear, so it is computed on a grid of falling penalties, each fit starting from the last,
as in Friedman, Hastie and Tibshirani (2010, Journal of Statistical Software 33). `elastic_net` uses
the same grid for least squares.
"""

from collections.abc import Callable, Iterator

import numpy as np

from plsformula.errors import OptionError
from plsformula.methods.sample import Sample
from plsformula.methods.stopping import can_stop
from plsformula.methods.tuning import (
    LikelihoodCurve,
    TuningCurve,
    cross_validate_likelihood,
    penalty_scale,
)
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.scaling import RowwiseFold, ScaledData
from plsformula.numerics.kernels.lars import LassoEvents
from plsformula.numerics.solvers.glm_lasso import EXACT, ROUGH, GLMLasso
from plsformula.numerics.solvers.lars import LassoPath
from plsformula.numerics.types import Floats

#: The grid has this many penalties a decade.
_PER_DECADE = 20
#: It runs down so many decades from the smallest penalty that selects nothing.
_DECADES = 5
#: The grid ends where a whole decade has changed the loss by less than this share. The fit is then
#: as good as unpenalised.
_LEVELLED_OFF = 1e-3
#: A linear predictor that moves this far between the smallest penalty and none is diverging.
_DIVERGED = 10.0


def cross_validate(sample: Sample, given: float | None, l1_ratio: float) -> LikelihoodCurve:
    """Cross-validate the penalty that is `given` or, without one, the grid as far as is useful."""
    largest = _null_fit(sample, sample.whole(), l1_ratio).largest
    penalties = penalties_to_try(sample, grid_below(largest), given)
    size = 0

    def path_in(fold: RowwiseFold, _: int) -> Iterator[Floats]:
        nonlocal size
        lasso = _null_fit(sample, fold.train, l1_ratio)
        grid = grid_below(lasso.largest)
        previous = np.inf
        for penalty in penalties * penalty_scale(fold.train.n, sample.matrices.n):
            for step in steps_down(grid, previous, penalty):
                lasso.solve(step, ROUGH)
            previous = penalty
            columns = np.flatnonzero(lasso.coef.any(axis=0))
            size = len(columns)
            yield fold.eta(columns, lasso.coef[:, columns], lasso.unpenalised)
            if lasso.saturated:
                return

    return cross_validate_likelihood(
        sample, "lambda_", penalties, path_in, lambda curve: is_finished(curve, sample, size)
    )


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

    def coef_at(penalty: float) -> Floats:
        if penalty:
            lasso.solve(penalty, EXACT if exact or penalty == final_penalty else ROUGH)
        else:
            _solve_unpenalised(lasso)
        return lasso.coef

    path = follow_grid(grid_below(lasso.largest), final_penalty, coef_at)
    return train.linear_predictor(np.arange(len(train.x)), lasso.coef, lasso.unpenalised), path


def _null_fit(sample: Sample, train: ScaledData, l1_ratio: float) -> GLMLasso:
    """Return the start of a training set's path, where nothing is selected."""
    family = train.own_family(sample.matrices.family)
    return GLMLasso(family, train.x, train.observed, train.covariates, l1_ratio)


def grid_below(largest: float, decades: int = _DECADES) -> Floats:
    """Return falling penalties, from the `largest`, which is the smallest that selects nothing."""
    return largest * np.logspace(0, -decades, decades * _PER_DECADE + 1)


def follow_grid(grid: Floats, final: float, coef_at: Callable[[float], Floats]) -> LassoPath:
    """Return the path down a `grid` to a `final` penalty, given each one's coefficients (q, p)."""
    penalties = [grid[0]]
    nonzero_coefs: list[dict[int, float]] = [{}]
    for penalty in steps_down(grid, np.inf, final):
        coef = coef_at(penalty).T.ravel()
        penalties.append(penalty)
        nonzero_coefs.append({j: coef[j] for j in np.flatnonzero(coef).tolist()})
    return _as_path(np.array(penalties), nonzero_coefs)


def penalties_to_try(sample: Sample, grid: Floats, given: float | None) -> Floats:
    """Return the `given` penalty, or else the sample's `grid` on the scale of all the rows."""
    if given is not None:
        return np.array([float(given)])
    # If no column is correlated with the response, every penalty gives the null model.
    if grid[0] <= 1e-10 * np.linalg.norm(sample.whole().y):
        return np.ones(1)
    return grid / penalty_scale(len(sample.rows), sample.matrices.n)


def is_finished(curve: TuningCurve, sample: Sample, size: int) -> bool:
    """Tell whether the smaller penalties can be skipped, after a model of `size` columns."""
    return _has_levelled_off(curve.loss) or can_stop(curve, sample, size)


def steps_down(grid: Floats, previous: float, penalty: float) -> list[float]:
    """List the penalties to solve in turn, to get from the `previous` one to this `penalty`.

    Newton's method needs a start near its solution, so a long way is filled with the grid's points.
    """
    if penalty >= grid[0] * (1 - 1e-9):  # It still selects nothing.
        return []
    is_well_between = (grid < 0.9 * min(previous, grid[0])) & (0.9 * grid > penalty)
    return [*grid[is_well_between], penalty]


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


def _as_path(penalties: Floats, nonzero_coefs: list[dict[int, float]]) -> LassoPath:
    """Lay out the fits on a grid as a path, with an event where a coefficient enters or leaves."""
    numbers = sorted(set().union(*nonzero_coefs))
    coefs = np.array([[fit.get(j, 0.0) for j in numbers] for fit in nonzero_coefs])
    columns = np.array(numbers, dtype=np.int64)

    actions = np.diff((coefs != 0).astype(np.int64), axis=0)
    knot, position = np.nonzero(actions)
    # Of the coefficients that enter between two penalties, the larger probably entered first.
    order = np.lexsort((-np.abs(coefs[knot + 1, position]), knot))
    events = LassoEvents(knot[order], columns[position[order]], actions[knot, position][order])
    return LassoPath(columns, coefs, penalties, events)
