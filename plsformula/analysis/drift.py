"""A model's errors in time order, and the time at which they began to drift.

Errors that stay centred on 0 are the null hypothesis. The alternatives are a level that *steps* at
some row, as when a sensor is replaced, and one that *ramps* from some row on, as when it fouls. The
best of those by least squares is tested by its likelihood ratio, as in the change-point test of
Hinkley (1970, Biometrika 57). If the level does not change, the same test is made of the errors'
size.

A plant's errors wander even when nothing is wrong. So the variance in the test is the long-run
variance of the residuals, and a change counts only if it is also large beside the model's
cross-validated error. The limits are our own, and `benchmarks/drift.py` measures them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plsformula.analysis.advice.periods import local_times
from plsformula.analysis.evaluation import Evaluation
from plsformula.analysis.run import AnyRun
from plsformula.design.time.history import History
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.numerics.arrays.autocorrelation import variance_inflation
from plsformula.numerics.arrays.grouping import group_means
from plsformula.numerics.types import Floats, Ints
from plsformula.outliers.variance_function import VarianceFunction

#: The fewest errors in which a drift is sought, and the fewest on either side of its start.
_MIN_ROWS = 20
_MIN_ROWS_BESIDE = 5
#: The least t statistic of a change. The best of all the starts passes it by chance in about 1
#: series of 200.
_MIN_T = 4.0
#: A bias counts if it exceeds this many times the cross-validated RMSE,
_MIN_BIAS = 1.0
#: and a scatter if it exceeds this many times both that RMSE and the earlier scatter.
_MIN_GROWTH = 1.75
#: Errors are capped at this many times their median distance from a running median, so that one
#: wrong result cannot pass for a step.
_CAP = 6.0


@dataclass(frozen=True)
class Drift:
    """A change in a model's errors.

    Attributes
    ----------
    kind : str
        "step" or "ramp" for a change in their level, "scatter" for one in their size, or "offset"
        if they are biased throughout.
    start : int
        The position in the series of the first error that shows it.
    before, after : float
        The mean error before that, and at the end. For a "scatter" they are root mean squares.
    was_biased : bool
        Whether the errors were already biased before it.
    """

    kind: str
    start: int
    before: float
    after: float
    was_biased: bool = False


@dataclass(frozen=True, eq=False)
class ErrorSeries:
    """The errors of one column of the response in m rows, in time order.

    Attributes
    ----------
    errors : (m,) array
        Predicted less observed. For a class, the prediction is its probability. A count's error is
        scaled to a row with the usual expected count.
    labels : Index
        The rows' labels.
    times : DatetimeIndex or None
        Their dates, if the table has any.
    expected_rmse : float
        The cross-validated error, or NaN for a class.
    is_in_time_order : bool
        False if the table has no clock and was sorted by the response.
    """

    errors: Floats
    labels: pd.Index
    times: pd.DatetimeIndex | None
    expected_rmse: float
    is_in_time_order: bool

    @classmethod
    def of_test(
        cls, evaluation: Evaluation, column: int, uncertainty: PredictionUncertainty
    ) -> "ErrorSeries":
        """Return the errors of a test set, in the order of its clock or else of its rows."""
        table = evaluation.rows.table
        assert table is not None
        history = evaluation.rows.history or History.of(table, None, None, table.names)
        errors = evaluation.predictions.mean[column] - evaluation.y[column]
        errors = errors / evaluation.relative_sizes(uncertainty)
        rows = np.flatnonzero(np.isfinite(errors))
        rows = rows[np.argsort(history.time_rank[rows])]
        times = local_times(table, history)
        steps = np.diff(evaluation.y[column, rows])
        has_classes = evaluation.predictor.response.family.has_classes
        is_sorted = (steps >= 0).all() or (steps <= 0).all()
        return cls(
            errors=errors[rows],
            labels=table.frame.index[rows],
            times=None if times is None else times[rows],
            expected_rmse=np.nan if has_classes else uncertainty.cv_errors[column].loss ** 0.5,
            is_in_time_order=history.clock is not None or not is_sorted,
        )

    @classmethod
    def of_held_out(cls, run: AnyRun, column: int) -> "ErrorSeries":
        """Return the training rows' held-out errors, but for those of a shutdown or a fault."""
        dataset = run.dataset
        held_out = run.judged
        errors = held_out.predictions.mean[column] - held_out.observed[column]
        if dataset.response.family.has_counts:
            predicted = held_out.predictions.mean[column]
            sizes = VarianceFunction.learn(predicted, errors, len(errors)).relative_size(predicted)
            errors = errors / sizes
        used, codes = np.unique(held_out.rows, return_inverse=True)
        errors = group_means(errors[None], codes)[0]  # Repeated folds predict a row several times.
        rows = dataset.rows[used]
        order = np.argsort(dataset.history.time_rank[rows])
        times = local_times(dataset.source, dataset.history)
        return cls(
            errors=errors[order],
            labels=dataset.source_index[rows[order]],
            times=None if times is None else times[rows[order]],
            expected_rmse=np.nan if dataset.response.levels else float(np.sqrt(np.mean(errors**2))),
            is_in_time_order=times is not None or dataset.structure.is_time_series,
        )

    def drift(self) -> Drift | None:
        """Return the change in the errors, or None if none is both clear and large."""
        if len(self.errors) < _MIN_ROWS or not (self.is_in_time_order and self.expected_rmse > 0):
            return None
        errors = _capped(self.errors)
        least_bias = _MIN_BIAS * self.expected_rmse
        level = _best_change(errors, may_ramp=True)
        if level is not None and abs(level.after - level.before) > least_bias < abs(level.after):
            was_biased = abs(level.before) > least_bias
            return Drift(level.kind, level.start, level.before, level.after, was_biased)

        if size := _best_change(np.abs(errors - np.median(errors)), may_ramp=False):
            before, after = (np.sqrt(np.mean(part**2)) for part in np.split(errors, [size.start]))
            if after > _MIN_GROWTH * max(before, self.expected_rmse):
                return Drift("scatter", size.start, float(before), float(after))

        bias = float(self.errors.mean())
        if abs(errors.mean()) > max(least_bias, _MIN_T * _long_run_sd(errors) / len(errors) ** 0.5):
            return Drift("offset", 0, bias, bias, was_biased=True)
        return None


def running_median(errors: Floats, window: int) -> Floats:
    """Return the median of the `window` errors around each."""
    return np.asarray(pd.Series(errors).rolling(window, 1, center=True).median())


def _capped(errors: Floats) -> Floats:
    """Pull in the isolated errors that are far from their neighbours."""
    level = running_median(errors, 2 * _MIN_ROWS_BESIDE - 1)
    distances = np.abs(errors - level)
    # The scatter may change, so it is judged near each error as well as over all of them.
    typical = np.maximum(running_median(distances, 5 * _MIN_ROWS_BESIDE), np.median(distances))
    return np.asarray(np.clip(errors, level - _CAP * typical, level + _CAP * typical))


def _best_change(values: Floats, may_ramp: bool) -> Drift | None:
    """Fit a step, and perhaps a ramp, from every row. Return the best if it is significant."""
    n = len(values)
    centred = values - values.mean()
    starts: Ints = np.arange(_MIN_ROWS_BESIDE, n - _MIN_ROWS_BESIDE + 1)
    m = (n - starts).astype(float)
    # Sums from the end give each step's product with the values, and sums of those each ramp's.
    step_products = centred[::-1].cumsum()
    ramp_products = step_products.cumsum()
    gains = {"step": step_products[n - 1 - starts] ** 2 / (m - m**2 / n)}
    if may_ramp:
        ramp_squares = m * (m + 1) * (2 * m + 1) / 6 - (m * (m + 1) / 2) ** 2 / n
        gains["ramp"] = ramp_products[n - 1 - starts] ** 2 / ramp_squares
    kind = max(gains, key=lambda name: gains[name].max())
    start = int(starts[gains[kind].argmax()])

    since = np.maximum(np.arange(n) - start + 1.0, 0)
    shape = since if kind == "ramp" else np.sign(since)
    shape -= shape.mean()
    fit = values.mean() + shape * (shape @ centred) / (shape @ shape)
    if gains[kind].max() <= (_MIN_T * _long_run_sd(values - fit)) ** 2:
        return None
    return Drift(kind, start, float(fit[0]), float(fit[-1]))


def _long_run_sd(residuals: Floats) -> float:
    """Return the deviation that independent residuals would need, for their sums to vary as much.

    Fitting a change takes up the slowest swings, which Bartlett's window then misses. So the larger
    is taken of its estimate and that of a first-order autoregression.
    """
    n = len(residuals)
    centred = residuals - residuals.mean()
    correlation = centred[1:] @ centred[:-1] / (centred @ centred or 1.0)
    # The sample autocorrelation is too low by about this much (Marriott and Pope, 1954).
    correlation = min(correlation + 2 * (1 + 3 * correlation) / n, 1 - 1 / n)
    by_window = variance_inflation(centred[None], round(2 * n**0.5))[0]
    return float(centred.std() * max(by_window, (1 + correlation) / (1 - correlation)) ** 0.5)
