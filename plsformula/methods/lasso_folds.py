"""One fold's part in tuning the Lasso for least squares: its test errors at falling penalties.

Least angle regression visits every knot of the path, and each costs more as the model grows. So
from `LARS_SIZE` active columns on, the fold goes from one penalty straight to the next, by the
elastic net's solver with no ridge. Both give the exact solution. If the model's columns prove too
nearly collinear for the second, least angle regression goes on from where it stopped.
"""

import numpy as np

from plsformula.numerics.arrays.scaling import Fold
from plsformula.numerics.solvers.elastic_net import ElasticNet
from plsformula.numerics.solvers.lars import LassoPath, LassoTracer
from plsformula.numerics.types import Floats

#: The number of active columns up to which least angle regression is the faster.
LARS_SIZE = 100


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
        net = ElasticNet(fold.train.x, fold.train.y[0], l1_ratio=1.0)
        is_active = path.coefs[-1] != 0
        columns = path.columns[is_active]
        net.start_from(fold.train.x, columns, path.coefs[-1, is_active], path.lambdas[-1])
        return net
