"""Tuning and fitting the elastic net for least squares, on the grid of `lasso_grid`."""

from collections.abc import Iterator

import numpy as np

from plsformula.methods import lasso_grid
from plsformula.methods.sample import Sample
from plsformula.methods.tuning import TuningCurve, penalty_scale
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.scaling import Fold
from plsformula.numerics.solvers.elastic_net import ElasticNet
from plsformula.numerics.solvers.lars import LassoPath
from plsformula.numerics.types import Floats

#: The decades of the grid. Its ridge part holds back nearly collinear columns until far down.
_DECADES = 9


def cross_validate(sample: Sample, given: float | None, l1_ratio: float) -> TuningCurve:
    """Cross-validate the penalty that is `given` or, without one, the grid as far as is useful."""
    train = sample.whole()
    whole_grid = _grid_of(ElasticNet(train.x, train.y[0], l1_ratio))
    penalties = lasso_grid.penalties_to_try(sample, whole_grid, given)
    size = 0

    def scores_in(fold: Fold) -> Iterator[Floats]:
        nonlocal size
        net = ElasticNet(fold.train.x, fold.train.y[0], l1_ratio)
        grid = _grid_of(net)
        previous = np.inf
        for penalty in penalties * penalty_scale(fold.train.n, sample.matrices.n):
            for step in lasso_grid.steps_down(grid, previous, penalty):
                net.solve(step)
            previous = penalty
            columns = np.flatnonzero(net.coef[0])
            size = len(columns)
            yield fold.score(columns, net.coef[None, :, columns])

    # The folds advance together, so that the search can stop as soon as the error has turned.
    scores_by_penalty = []
    for scores in zip(*sample.map_folds(scores_in), strict=True):
        scores_by_penalty.append(scores)
        by_fold = list(np.concatenate(scores_by_penalty, axis=2))
        curve = TuningCurve.pool(sample, "lambda_", penalties[: len(scores_by_penalty)], by_fold)
        if lasso_grid.is_finished(curve, sample, size):
            break
    return curve


def fit_at(sample: Sample, lambda_: float, l1_ratio: float) -> tuple[LinearModel, LassoPath]:
    """Fit on the whole sample at the penalty `lambda_`, and return the fits on the way too."""
    train = sample.whole()
    net = ElasticNet(train.x, train.y[0], l1_ratio)

    def coef_at(penalty: float) -> Floats:
        net.solve(penalty)
        return net.coef

    final_penalty = lambda_ * penalty_scale(train.n, sample.matrices.n)
    path = lasso_grid.follow_grid(_grid_of(net), final_penalty, coef_at)
    return train.linear(np.arange(len(train.x)), net.coef), path


def _grid_of(net: ElasticNet) -> Floats:
    return lasso_grid.grid_below(net.largest, _DECADES)
