"""The Lasso for least squares at given penalties, by whichever of two solvers is the faster.

Least angle regression visits every knot of the path, and each costs more as the model grows. So
from `LARS_SIZE` active columns on, a fit goes from one penalty straight to the next, by the elastic
net's solver with no ridge. Both give the exact solution. If the model's columns prove too nearly
collinear for the second, least angle regression goes on from where it stopped.
"""

import math

import numpy as np

from plsformula.numerics.arrays.scaling import Fold, ScaledData
from plsformula.numerics.solvers.elastic_net import ElasticNet
from plsformula.numerics.solvers.lars import LassoPath, LassoTracer
from plsformula.numerics.types import Floats, Ints

#: The number of active columns up to which least angle regression is the faster.
LARS_SIZE = 100
#: On the way to a single penalty, each one that is solved is at least this share of the last.
_STRIDE = 0.8


def solve_at(train: ScaledData, penalty: float) -> tuple[LassoPath, Ints, Floats]:
    """Return the path as far as its knots were visited, and the solution's columns and `coef`."""
    tracer = LassoTracer(len(train.x), train.y[0], train.effective_n)
    path = tracer.follow(train.x, penalty, LARS_SIZE)
    if path.lambdas[-1] > penalty > 0:
        net = _net_at_end_of(path, train)
        n_strides = math.ceil(math.log(penalty / path.lambdas[-1], _STRIDE))
        # Solving the last penalty twice is a step of iterative refinement.
        for step in [*np.geomspace(path.lambdas[-1], penalty, n_strides + 1)[1:], penalty]:
            net.solve(train.x, step)
            if not net.is_well_conditioned:
                break
        else:
            return path, *net.nonzero()
    if path.lambdas[-1] > penalty:
        path = tracer.follow(train.x, penalty)
    return path, path.columns, path.at_lambda(np.array([penalty]))[0]


def _net_at_end_of(path: LassoPath, train: ScaledData) -> ElasticNet:
    net = ElasticNet(train.x, train.y[0], l1_ratio=1.0)
    is_active = path.coefs[-1] != 0
    net.start_from(train.x, path.columns[is_active], path.coefs[-1, is_active], path.lambdas[-1])
    return net


class FoldPath:
    """A fold's Lasso path, which can stop and go on later. The fold is passed to each call.

    Parameters
    ----------
    fold : Fold
    penalties : array
        Falling penalties, on the scale of the fold's training rows.
    is_long : bool
        Whether the path may go far enough beyond `LARS_SIZE` to gain by changing the solver.
    """

    def __init__(self, fold: Fold, penalties: Floats, is_long: bool) -> None:
        train = fold.train
        self._penalties = penalties
        self._tracer = LassoTracer(len(train.x), train.y[0], train.effective_n)
        self._may_skip_knots = is_long
        self._net: ElasticNet | None = None
        # The errors so far, in runs of penalties, and the number of columns in the last model.
        self._scores: list[Floats] = []
        self._size = 0

    def scores(self, fold: Fold, max_size: int | None) -> Floats:
        """Return `Fold.score` at the penalties that are reached with at most `max_size` columns."""
        if not self._may_skip_knots or (max_size is not None and max_size <= LARS_SIZE):
            return self._score_path(fold, self._follow_knots(fold, max_size))
        if self._net is None:
            self._net = self._take_over(fold)

        n_reached = sum(scores.shape[1] for scores in self._scores)
        while n_reached < len(self._penalties) and (max_size is None or self._size <= max_size):
            self._net.solve(fold.train.x, self._penalties[n_reached])
            if not self._net.is_well_conditioned:
                self._may_skip_knots = False
                self._net = None
                return self.scores(fold, max_size)
            columns, coef = self._net.nonzero()
            self._scores.append(fold.score(columns, coef[None, None]))
            self._size = len(columns)
            n_reached += 1
        is_past_size = max_size is not None and self._size > max_size
        return np.concatenate(self._scores, axis=1)[:, : n_reached - is_past_size]

    def _follow_knots(self, fold: Fold, max_size: int | None) -> LassoPath:
        path = self._tracer.follow(fold.train.x, self._penalties[-1], max_size)
        if path.lambdas[-1] > self._penalties[0]:  # Whatever the size, a curve needs a first point.
            path = self._tracer.follow(fold.train.x, self._penalties[0])
        return path

    def _score_path(self, fold: Fold, path: LassoPath) -> Floats:
        reached = self._penalties[self._penalties >= path.lambdas[-1]]
        return fold.score(path.columns, path.at_lambda(reached)[:, None])

    def _take_over(self, fold: Fold) -> ElasticNet:
        """Score the path up to `LARS_SIZE`, and return the other solver at its last knot."""
        path = self._follow_knots(fold, LARS_SIZE)
        self._scores = [self._score_path(fold, path)]
        return _net_at_end_of(path, fold.train)
