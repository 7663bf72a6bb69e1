"""Tuning and fitting the elastic net for least squares, on the grid of `lasso_grid`."""

from collections.abc import Iterator

import numpy as np

from plsformula.methods import lasso_grid
from plsformula.methods.sample import Sample
from plsformula.methods.tuning import TuningCurve, cross_validate_path, penalty_scale
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.scaling import Fold
from plsformula.numerics.solvers.elastic_net import ElasticNet
from plsformula.numerics.solvers.lars import LassoPath
from plsformula.numerics.types import Floats

#: The decades of the grid. Its ridge part holds back nearly collinear columns until far down.
_DECADES = 9


def cross_validate(sample: Sample, given: float | None, l1_ratio: float) -> TuningCurve:
    """Cross-validate the penalty that is `given` or, without one, the grid as far as is useful."""
    if given is None:
        train = sample.whole()
        whole_grid = _grid_of(ElasticNet(train.x, train.y[0], l1_ratio))
        penalties = lasso_grid.penalties_to_try(sample, whole_grid)
    else:
        penalties = np.array([float(given)])
    size = 0

    def path_in(fold: Fold, _: int) -> Iterator[Floats]:
        nonlocal size
        x = fold.train.x
        net = ElasticNet(x, fold.train.y[0], l1_ratio)
        in_fold = penalties * penalty_scale(fold.train.n, sample.matrices.n)
        for step in lasso_grid.steps_down_to(in_fold[0], _grid_of(net))[:-1]:
            net.solve(x, step)
        for penalty in in_fold:
            net.solve(x, penalty)
            columns, coef = net.nonzero()
            size = len(columns)
            yield fold.score(columns, coef[None, None])

    def can_stop_after(curve: TuningCurve) -> bool:
        return lasso_grid.is_finished(curve, sample, size)

    return cross_validate_path(sample, "lambda_", penalties, path_in, can_stop_after)


def fit_at(sample: Sample, lambda_: float, l1_ratio: float) -> tuple[LinearModel, LassoPath]:
    """Fit on the whole sample at the penalty `lambda_`, and return the fits on the way too."""
    train = sample.whole()
    net = ElasticNet(train.x, train.y[0], l1_ratio)
    final_penalty = lambda_ * penalty_scale(train.n, sample.matrices.n)
    steps = lasso_grid.steps_down_to(final_penalty, _grid_of(net))
    nonzeros = []
    for penalty in steps:
        net.solve(train.x, penalty)
        nonzeros.append(net.nonzero())
    columns, coef = net.nonzero()
    return train.linear(columns, coef[None]), lasso_grid.as_path(net.largest, steps, nonzeros)


def _grid_of(net: ElasticNet) -> Floats:
    return lasso_grid.grid_below(net.largest, _DECADES)
