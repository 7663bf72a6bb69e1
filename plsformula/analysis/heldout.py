"""Errors on rows that had no part in scaling, imputation, selection or tuning."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import stdtrit

from plsformula.core.arrays import Bools, Floats, Ints
from plsformula.core.blocks import Data
from plsformula.core.folds import Plan, Splits
from plsformula.core.parallel import run_jobs
from plsformula.core.scaling import Linear
from plsformula.methods.base import Procedure, refit
from plsformula.methods.sample import Sample


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions (q, tests) of `rows`, each from a run that did not see it.

    `positive` is the predicted class, which has a meaning if the response is 0 or 1.
    """

    y: Floats
    rows: Ints
    predicted: Floats
    positive: Bools

    @property
    def resid(self) -> Floats:
        """The held-out residuals, (q, tests)."""
        return self.y[:, self.rows] - self.predicted

    def errors(self, weights: Floats) -> tuple[float, float, float]:
        """Return the RMSE, its standard error by the delta method, and Q2."""
        squares = ((self.resid * weights[:, None]) ** 2).mean(axis=0)
        about_mean = (self.y[:, self.rows] - self.y.mean(axis=1, keepdims=True)) * weights[:, None]
        rmse, count = math.sqrt(squares.mean()), len(np.unique(self.rows))
        se = squares.std() / (2 * rmse * math.sqrt(max(count - 1, 1))) if rmse else 0.0
        return rmse, float(se), float(1 - squares.mean() / (about_mean**2).mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean, over the two classes, of the share predicted rightly."""
        truth = self.y[0, self.rows] > 0.5
        right = self.positive == truth
        return float(np.mean([right[truth == side].mean() for side in np.unique(truth)]))

    def half_width(self, alpha: float) -> Floats:
        """Return the half-width (q,) of a prediction interval that misses a share `alpha`.

        It is the conformal quantile of the absolute residuals. With too few rows to have one,
        it is Student's t times the RMSE.
        """
        sizes, count = np.abs(self.resid), len(np.unique(self.rows))
        rank = math.ceil((count + 1) * (1 - alpha) - 1e-9)
        if rank <= count:
            return np.asarray(np.quantile(sizes, rank / count, axis=1, method="inverted_cdf"))
        normal = stdtrit(count, 1 - alpha / 2) * np.sqrt((sizes**2).mean(axis=1))
        return np.asarray(np.maximum(normal, sizes.max(axis=1)))


def hold_out(
    procedures: Mapping[str, Procedure], sample: Sample, outer: Plan, n_jobs: int | None = None
) -> dict[str, HeldOut]:
    """Run each whole procedure on every outer training set, and predict the rest."""
    splits = outer.split(sample.rows)
    job = partial(_run_fold, procedures, sample.data, sample.plan, splits)
    folds = run_jobs(job, range(len(splits)), n_jobs, "Held-out errors")
    rows = np.concatenate(splits.tests)
    return {
        name: HeldOut(
            sample.data.y,
            rows,
            np.concatenate([fold[name][0] for fold in folds], axis=1),
            np.concatenate([fold[name][0][0] > fold[name][1] for fold in folds]),
        )
        for name in procedures
    }


def class_boundary(linear: Linear, data: Data, rows: Ints) -> float:
    """Return the score midway between the two classes' mean scores, so that both count equally."""
    truth = data.y[0, rows] > 0.5
    if not linear.coef.any() or truth.all() or not truth.any():
        return 0.5
    scores = linear.predict(data.x, rows)[0]
    return float(scores[truth].mean() + scores[~truth].mean()) / 2


def _run_fold(
    procedures: Mapping[str, Procedure], data: Data, plan: Plan | None, splits: Splits, k: int
) -> dict[str, tuple[Floats, float]]:
    train = Sample(data, plan, splits.train(k))
    two_class = np.isin(data.y[0], (0, 1)).all()
    results = {}
    for name, procedure in procedures.items():
        linear = refit(procedure, train).linear
        boundary = class_boundary(linear, data, train.rows) if two_class else 0.5
        results[name] = linear.predict(data.x, splits.tests[k]), boundary
    return results
