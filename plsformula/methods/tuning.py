"""Cross-validated errors along a tuning value, and the rules that choose from them.

For least squares the loss is the root mean squared error of the test rows (Stone, 1974, Journal of
the Royal Statistical Society B 36):

    RMSECV = sqrt(PRESS / n)        Q2 = 1 - PRESS / SST

where PRESS sums the squared test residuals over all the folds. For any other family it is the mean
of the family's own loss: the log loss of classes, or the deviance of counts.

The rule "min" takes the lowest loss. The rule "onesigma" takes the simplest candidate that is
within one standard error of it (Breiman, Friedman, Olshen and Stone, 1984, Classification and
Regression Trees), with the candidate's own standard error, as R's pls does.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.scaling import ScaledData
from plsformula.numerics.families.base import Family
from plsformula.numerics.families.classes import class_codes
from plsformula.numerics.link import IDENTITY, Link
from plsformula.numerics.solvers.platt_scaling import calibrate
from plsformula.numerics.types import Floats, Ints, reciprocal

#: The rules that choose a candidate.
RULES = ("min", "onesigma")
#: Losses that differ by less than this share of the response's standard deviation tie.
_TIE = 1e-11


@dataclass(frozen=True, eq=False)
class TuningCurve:
    """The cross-validated errors of the given candidate models, the simplest first.

    Attributes
    ----------
    name : str
        The name of the tuning value, such as "ncomp".
    values : (candidates,) array
        Each candidate's tuning value.
    scores : (folds, 2, candidates, q) array
        Each fold's sum of test residuals, and their sum of squares.
    counts : (folds,) int array
        Each fold's number of test rows.
    n : int
        The number of rows in the sample.
    sst : (q,) array
        The test rows' sum of squares about the sample's mean.
    weights : (q,) array
        What each response's residuals are multiplied by when responses are pooled.
    """

    name: str
    values: Floats | Ints
    scores: Floats
    counts: Ints
    n: int
    sst: Floats
    weights: Floats

    @property
    def criterion(self) -> tuple[str, str]:
        """The names, among the `metrics`, of the `loss` and of its standard error."""
        return "rmse", "se"

    @staticmethod
    def pool(
        sample: Sample,
        name: str,
        values: Floats | Ints,
        scores: Sequence[Floats],
        standardise: bool = False,
    ) -> "TuningCurve":
        """Return the curve of the given least-squares models, from each fold's `Fold.score`.

        With `standardise`, several responses are pooled in units of their standard deviations.
        If the response holds classes, the models are calibrated, and judged by their log loss.
        """
        sums = [fold_scores[:2] for fold_scores in scores]
        curve = _squared_error_curve(sample, name, values, sums, standardise)
        if sample.matrices.family.has_classes:
            return _calibrated(curve, sample, [fold_scores[2:] for fold_scores in scores])
        return curve

    @cached_property
    def press(self) -> Floats:
        """The sum of squared test residuals, (candidates, q)."""
        return np.asarray(self.scores[:, 1].sum(axis=0))

    @cached_property
    def rmse(self) -> Floats:
        """The root mean squared error, pooled over rows and responses."""
        return np.sqrt((self.press * self.weights**2).mean(axis=1) / self.counts.sum())

    @property
    def se(self) -> Floats:
        """The test residuals' standard deviation over the root of their number, as in R's pls."""
        n_tested = int(self.counts.sum())
        residual_sums = self.scores[:, 0].sum(axis=0)
        centred_squares = np.maximum(self.press - residual_sums**2 / n_tested, 0)
        variance = (centred_squares * self.weights**2).mean(axis=1) / max(n_tested - 1, 1)
        # Testing a row twice, as repeated folds do, gives no new information.
        return np.asarray(np.sqrt(variance / min(n_tested, self.n)))

    @property
    def q2(self) -> Floats:
        """1 - PRESS / SST."""
        squared_weights = self.weights**2
        return np.asarray(1 - self.press @ squared_weights * reciprocal(self.sst @ squared_weights))

    @property
    def loss(self) -> Floats:
        """What tuning minimises: the RMSE."""
        return self.rmse

    @property
    def loss_se(self) -> Floats:
        """The standard error of the `loss`."""
        return self.se

    @property
    def loss_explained(self) -> Floats:
        """Each candidate's 1 - loss / (the null model's loss): Q2."""
        return self.q2

    def metrics(self) -> dict[str, Floats]:
        """Return by name what is reported of each candidate."""
        return {"rmse": self.rmse, "se": self.se, "q2": self.q2}

    def link(self, chosen: int, train: ScaledData, columns: Ints, coef: Floats) -> Link:
        """Return the identity, as scores judged by their squared error need no calibration."""
        return IDENTITY

    def take(self, positions: Ints, name: str, values: Floats | Ints) -> "TuningCurve":
        """Keep the candidates at the `positions`, with a new `name` and tuning `values`."""
        return replace(self, name=name, values=values, scores=self.scores[:, :, positions])

    def followed_by(self, other: Self) -> Self:
        """Return the curve of these candidates, and then of some others on the same folds."""
        values = np.hstack([self.values, other.values], dtype=np.float64)
        scores = np.concatenate([self.scores, other.scores], axis=2)
        return replace(self, values=values, scores=scores)

    def choose(self, rule: str) -> int:
        """Return the position of the simplest candidate that one of the `RULES` accepts."""
        response_sd = np.sqrt((self.sst * self.weights**2).mean() / self.counts.sum())
        is_accepted = self.loss <= self.loss.min() + _TIE * response_sd
        if rule == "onesigma":
            is_accepted |= self.loss - self.loss_se < self.loss.min()
        return int(np.argmax(is_accepted))


@dataclass(frozen=True, eq=False)
class LikelihoodCurve(TuningCurve):
    """A curve whose candidates are judged by the family's own loss in the test rows.

    Attributes
    ----------
    family : Family
    mean_loss, mean_loss_se : (candidates,) arrays
    null_loss : float
        The loss of a model that has only an intercept.
    calibration : (candidates, parameters, q) array
        For PLS-DA, what turns scores into log odds: an intercept, q slopes for the candidates' part
        of the scores, and q for any covariates' part. Other models have no parameters.
    """

    family: Family
    mean_loss: Floats
    mean_loss_se: Floats
    null_loss: float
    calibration: Floats

    @property
    def criterion(self) -> tuple[str, str]:
        """The names, among the `metrics`, of the `loss` and of its standard error."""
        return self.family.criterion

    @property
    def loss(self) -> Floats:
        """What tuning minimises: the mean log loss or deviance."""
        return self.mean_loss

    @property
    def loss_se(self) -> Floats:
        """The standard error of the `loss`."""
        return self.mean_loss_se

    @property
    def loss_explained(self) -> Floats:
        """Each candidate's 1 - loss / (the null model's loss): McFadden's R2."""
        return 1 - self.mean_loss / (self.null_loss or 1.0)

    def metrics(self) -> dict[str, Floats]:
        """Return the squared errors' metrics, and the family's own."""
        name, se_name = self.criterion
        return super().metrics() | {name: self.mean_loss, se_name: self.mean_loss_se}

    def link(self, chosen: int, train: ScaledData, columns: Ints, coef: Floats) -> Link:
        """Apply the `chosen` candidate's calibration to its coefficients on the whole sample."""
        q = len(coef)
        intercept, slopes, covariate_slopes = np.split(self.calibration[chosen].T, [1, 1 + q], 1)
        covariate_coef = train.y_on_covariates
        if covariate_slopes.size:
            covariate_coef = covariate_slopes @ covariate_coef
        if not (slopes @ coef).any() and not covariate_coef.any():
            # A model that ignores every column should give exactly the classes' shares.
            intercept = self.family.link(train.y_mean)[:, None]
        unpenalised = np.hstack([intercept * np.sqrt(train.n), covariate_coef])
        return Link(
            family=self.family,
            calibrated=train.linear_predictor(columns, slopes @ coef, unpenalised),
            shares=self.family.decision_shares(train.y_mean, train.n),
        )

    def take(self, positions: Ints, name: str, values: Floats | Ints) -> "LikelihoodCurve":
        """Keep the candidates at the `positions`, with a new `name` and tuning `values`."""
        return replace(
            self,
            name=name,
            values=values,
            scores=self.scores[:, :, positions],
            mean_loss=self.mean_loss[positions],
            mean_loss_se=self.mean_loss_se[positions],
            calibration=self.calibration[positions],
        )

    def followed_by(self, other: Self) -> Self:
        """Return the curve of these candidates, and then of some others on the same folds."""
        return replace(
            super().followed_by(other),
            mean_loss=np.append(self.mean_loss, other.mean_loss),
            mean_loss_se=np.append(self.mean_loss_se, other.mean_loss_se),
            calibration=np.concatenate([self.calibration, other.calibration]),
        )


def cross_validate_path(
    sample: Sample,
    name: str,
    values: Floats,
    path_in: Callable[[Any, int], Iterator[Floats]],
    can_stop: Callable[[TuningCurve], bool],
) -> TuningCurve:
    """Cross-validate tuning values in order, with all the folds advancing together.

    Parameters
    ----------
    sample : Sample
    name, values
        The tuning value's name, and the values to try.
    path_in : callable
        Given a fold and its number, it yields the results of a few values at a time. For least
        squares those are from `Fold.score`, and otherwise from `RowwiseFold.eta`. The curve ends
        where any fold's results do.
    can_stop : callable
        Given the curve up to some value, it tells whether the later ones can be skipped.
    """
    pool = TuningCurve.pool if sample.matrices.family.is_least_squares else _likelihood_curve
    model_axis = 1 if sample.matrices.family.is_least_squares else 0
    curve = None
    n_tried = 0
    paths = sample.map_folds(path_in, range(len(sample.splits)))
    for by_fold in zip(*paths, strict=False):
        count = min(results.shape[model_axis] for results in by_fold)
        in_common = [results.take(range(count), model_axis) for results in by_fold]
        batch = pool(sample, name, values[n_tried : n_tried + count], in_common)
        curve = batch if curve is None else curve.followed_by(batch)
        for length in range(n_tried + 1, n_tried + count + 1):
            so_far = curve.take(np.arange(length), name, values[:length])
            if can_stop(so_far):
                return so_far
        n_tried += count
    assert curve is not None
    return curve


def penalty_scale(rows: int, all_rows: int) -> float:
    """Return what turns a Lasso penalty on `all_rows` into one that shrinks as much on `rows`.

    A unit-length column's product with the response grows as the root of the number of rows.
    """
    return math.sqrt(rows / all_rows)


def response_weights(y: Floats, standardise: bool) -> Floats:
    """Return 1 for each response, or 1 / sd if there are several to put on one scale."""
    if standardise and len(y) > 1:
        return reciprocal(y.std(axis=1, ddof=1))
    return np.ones(len(y))


def _squared_error_curve(
    sample: Sample,
    name: str,
    values: Floats | Ints,
    sums: Sequence[Floats],
    standardise: bool = False,
) -> TuningCurve:
    """Return the curve that has each fold's `sums` (2, candidates, q) of residuals and squares."""
    splits = sample.splits
    y = sample.matrices.y[:, sample.rows]
    # Only splits that list their own training sets can test a row twice, or not at all.
    tested = y if splits.trains is None else sample.matrices.y[:, np.concatenate(splits.tests)]
    return TuningCurve(
        name=name,
        values=values,
        scores=np.array(sums),
        counts=np.array([len(test) for test in splits.tests]),
        n=len(sample.rows),
        sst=((tested - y.mean(axis=1, keepdims=True)) ** 2).sum(axis=1),
        weights=response_weights(y, standardise),
    )


def _likelihood_curve(
    sample: Sample, name: str, values: Floats, eta_by_fold: Sequence[Floats]
) -> LikelihoodCurve:
    """Return a curve, from the linear predictors (candidates, q, test rows) of each fold."""
    family = sample.matrices.family
    tests = sample.splits.tests
    y = sample.matrices.y[:, np.concatenate(tests)]
    eta = np.concatenate(eta_by_fold, axis=2)
    residuals = y - family.mean(eta)
    fold_starts = np.cumsum([0, *map(len, tests[:-1])])
    sums = np.add.reduceat([residuals, residuals**2], fold_starts, axis=3)
    return _with_loss(
        _squared_error_curve(sample, name, values, list(np.moveaxis(sums, 3, 0))),
        sample,
        losses=family.tuning_losses(y, eta),
        weights=np.ones(y.shape[1]),
        calibration=np.zeros((len(values), 0, len(y))),
    )


def _calibrated(
    curve: TuningCurve, sample: Sample, row_scores: Sequence[Floats]
) -> LikelihoodCurve:
    """Calibrate each candidate on each fold's held-out scores, from `RowwiseFold.score`."""
    rows = []
    scores = []
    for test, chosen, fold_scores in zip(
        sample.splits.tests, sample.calibration_rows, row_scores, strict=True
    ):
        rows.append(test[chosen.positions])
        # From (parts * rows, candidates, q) to (candidates, parts, q, rows).
        by_part = fold_scores.reshape(-1, len(chosen.positions), *fold_scores.shape[1:])
        scores.append(by_part.transpose(2, 0, 3, 1))
    codes = class_codes(sample.matrices.y[:, np.concatenate(rows)])
    weights = np.concatenate([chosen.weights for chosen in sample.calibration_rows])
    calibration, losses = calibrate(np.concatenate(scores, axis=3), codes, weights)
    calibrated = _with_loss(curve, sample, losses, weights, calibration)

    # The slopes were fitted to the very rows that judge them, so each is charged 2 / n. That is
    # twice Akaike's charge, as every pair of rows meets twice in cross-validation. Being free to
    # choose among q classes counts as log q more slopes.
    q = calibration.shape[2]
    n_slopes = calibration[:, 1 : 1 + q].any(axis=1).sum(axis=1)
    n_charged = n_slopes + np.where(n_slopes > 0, np.log(q), 0)
    return replace(calibrated, mean_loss=calibrated.mean_loss + 2 * n_charged / len(weights))


def _with_loss(
    curve: TuningCurve, sample: Sample, losses: Floats, weights: Floats, calibration: Floats
) -> LikelihoodCurve:
    """Add to a curve the weighted mean of its test rows' `losses` (candidates, rows)."""
    family = sample.matrices.family
    total_weight = weights.sum()
    mean = losses @ weights / total_weight
    variance = (losses - mean[:, None]) ** 2 @ weights / max(total_weight - 1, 1)
    return LikelihoodCurve(
        **{field.name: getattr(curve, field.name) for field in fields(TuningCurve)},
        family=family,
        mean_loss=mean,
        mean_loss_se=np.sqrt(variance / min(total_weight, curve.n)),
        null_loss=sample.matrices.null_loss(sample.rows),
        calibration=calibration,
    )
