"""Nested cross-validation, with cluster-robust standard errors.

The cross-validated error that tuned a model is too low an estimate of its error on new rows, since
the tuning chose the smallest of several noisy metrics. Nested cross-validation avoids that bias
(Varma and Simon, 2006). For each *outer* fold the whole procedure is repeated on the other rows:
imputation, scaling, selection, and tuning by *inner* folds. The fold is then predicted.

With m such held-out predictions yhat_i of the responses y_i, and ybar the mean of all the rows,

    e_i  = (y_i - yhat_i)^2
    RMSE = sqrt(mean(e))
    Q2   = 1 - sum(e) / sum((y_i - ybar)^2)

For several responses, each square is a weighted mean over them. Unless the user's folds skip or
repeat rows, m is the number of rows n.

Rows of one group, or of one stretch of a time series, have correlated errors. So the standard error
of a mean is the cluster-robust one (Cameron and Miller, 2015). With G clusters,

    T_g         = the sum over cluster g of (e_i - mean(e))
    se(mean(e)) = sqrt(G / (G - 1) * sum(T_g^2)) / m
    se(RMSE)    = se(mean(e)) / (2 RMSE), by the delta method.

If every row is its own cluster, this is the usual sd(e) / sqrt(m). It treats the fitted models as
fixed, and so ignores the correlation that comes from the folds' overlapping training sets (Bengio
and Grandvalet, 2004).

References
----------
Bengio, Y. and Grandvalet, Y. (2004). No unbiased estimator of the variance of K-fold
cross-validation. Journal of Machine Learning Research 5, 1089-1105.

Cameron, A. C. and Miller, D. L. (2015). A practitioner's guide to cluster-robust inference. Journal
of Human Resources 50, 317-372.

Varma, S. and Simon, R. (2006). Bias in error estimation when using cross-validation for model
selection. BMC Bioinformatics 7, 91.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from plsformula.design.matrix.response import Response
from plsformula.design.uncertainty import CrossValidatedError
from plsformula.methods.base import Procedure, fit_only
from plsformula.methods.baseline import Baseline
from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.folds import Splits, Splitter
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.families.base import squared_errors
from plsformula.numerics.families.classes import rare_classes
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Floats, Ints
from plsformula.outliers.variance_function import VarianceFunction
from plsformula.parallel import run_jobs
from plsformula.structure.result import Structure
from plsformula.structure.spurious import comovement_p_value

#: The name of the model that has no candidate terms: only an intercept and any covariates.
BASELINE_NAME = "mean"
#: The level of the one-sided t-test of whether a model predicts better than another.
_SIGNIFICANCE = 0.05
#: The level of the second test, which a time series must pass too. It is stricter, because the
#: series that pass the first test by chance are those that also tend to pass the second.
_COMOVEMENT_SIGNIFICANCE = 0.01
#: A gain over another model of no more than this is rounding error.
_NEGLIGIBLE_GAIN = 1e-9
#: An RMSE must be this many times another to count as clearly worse. With many rows, a difference
#: that matters to nobody is significant.
_MATERIAL_RMSE_RATIO = 1.1


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One procedure's m held-out predictions, and the estimates of error that follow from them.

    Attributes
    ----------
    response : Response
        The response's names and family.
    y : (q, n) array
        The coded response in all the rows.
    structure : Structure
        The groups and time order of the rows, which give the clusters for standard errors.
    rows : (m,) int array
        The row that each prediction is of, listed fold by fold.
    predictions : Predictions
        The predictions (q, m), each by a model that was fitted without its row.
    baseline_fitted : (q, m) array
        The baseline's predictions: the fold's training mean or, if there are covariates, the
        prediction from those alone.
    folds : (m,) int array
        The outer fold of each prediction, numbered from 1.
    covariates_only : Predictions or None
        If there are covariates, the baseline's predictions in full.
    """

    response: Response
    y: Floats
    structure: Structure
    rows: Ints
    predictions: Predictions
    baseline_fitted: Floats
    folds: Ints
    covariates_only: Predictions | None = None

    @property
    def predicted(self) -> Floats:
        """The predictions (q, m), on the scale of the coded response."""
        return self.predictions.fitted

    @cached_property
    def observed(self) -> Floats:
        """The coded response (q, m) that was to be predicted."""
        return self.y[:, self.rows]

    @cached_property
    def residuals(self) -> Floats:
        """The held-out residuals (q, m): observed minus predicted."""
        return self.observed - self.predicted

    def errors(self, weights: Floats) -> dict[str, float]:
        """Return "rmse", its standard error "se", "q2", and any metrics that the family adds.

        Each response's residuals are multiplied by its entry in `weights` (q,) before pooling.
        """
        squares = squared_errors(self.observed, self.predicted, weights)
        squares_about_mean = squared_errors(self.observed, self._overall_mean, weights)
        rmse = math.sqrt(squares.mean())
        # A square root has half the relative error of its argument.
        se = rmse * self._relative_standard_error(squares) / 2
        q2 = float(1 - squares.mean() / squares_about_mean.mean())
        metrics = {"rmse": rmse, "se": se, "q2": q2}

        family = self.response.family
        still_needed = [name for name in family.headline_metrics if name not in metrics]
        if still_needed:
            # Held-out predictions have no intervals, so there are no half-widths to pass.
            no_half_widths = np.full(len(self.rows), np.nan)
            test_metrics = family.test_metrics(self.observed, self.predictions, no_half_widths)
            for name in still_needed:
                metrics[name] = test_metrics[name]
        for name, values in family.metrics_by_row(self.observed, self.predictions).items():
            metrics[name] = values.mean()
            metrics[f"{name}_se"] = self._standard_error(values - values.mean())
        return metrics | family.further_metrics(self.observed, self.predictions, self._clusters)

    def without(self, rows: Ints) -> "HeldOut":
        """Return the results for all but some `rows`, unless those are most of the predictions."""
        is_kept = ~np.isin(self.rows, rows)
        if is_kept.all() or is_kept.mean() < 0.5:
            return self
        # The rows that are left out must not move the overall mean, by which Q2 is measured.
        y = self.y.copy()
        y[:, rows] = np.delete(self.y, rows, axis=1).mean(axis=1, keepdims=True)
        return replace(
            self,
            y=y,
            rows=self.rows[is_kept],
            predictions=self.predictions.take(is_kept),
            baseline_fitted=self.baseline_fitted[:, is_kept],
            folds=self.folds[is_kept],
            covariates_only=self.covariates_only and self.covariates_only.take(is_kept),
        )

    def of_covariates_only(self) -> "HeldOut":
        """Return the results, on the same folds, of the model that has only the covariates."""
        assert self.covariates_only is not None
        return replace(self, predictions=self.covariates_only)

    def beats_baseline(self, weights: Floats) -> bool:
        """Test whether the predictions are significantly better than the baseline's.

        This is a one-sided t-test of the family's measure of gain, with a cluster-robust standard
        error and G - 1 degrees of freedom. A time series must also pass a test against spurious
        regression. `weights` (q,) pool the responses, as in `errors`.
        """
        # The training means are negatively correlated with the held-out rows, which makes them
        # too easy to beat. So the overall mean is offered as a baseline too.
        gain, influence = self.response.family.gain_over_baseline(
            self.observed,
            self.predictions,
            (self.baseline_fitted, self._overall_mean),
            weights,
            has_covariates=self.covariates_only is not None,
        )
        return self._is_significant(gain, influence) and self._passes_comovement_test()

    def is_clearly_worse_than(self, other: "HeldOut", weights: Floats) -> bool:
        """Test whether the errors are both significantly and materially larger than the `other`'s.

        The first is a paired one-sided t-test of the squared errors, with a cluster-robust standard
        error and G - 1 degrees of freedom. The second asks for an RMSE that is at least 10% higher.
        Both must be of the same folds. `weights` (q,) pool the responses, as in `errors`.
        """
        squares = squared_errors(self.observed, self.predicted, weights)
        other_squares = squared_errors(other.observed, other.predicted, weights)
        if squares.mean() < _MATERIAL_RMSE_RATIO**2 * other_squares.mean():
            return False
        # As shares of the response's variance, the differences do not depend on its units.
        variance = squared_errors(self.observed, self._overall_mean, weights).mean()
        excess = (squares - other_squares) / variance
        return self._is_significant(excess.mean(), excess - excess.mean())

    def _is_significant(self, gain: float, deviations: Floats) -> bool:
        """Test whether a mean `gain` is above 0, given each row's `deviations` (m,) from it."""
        n_clusters = self._clusters.max() + 1
        critical_t = stdtrit(max(n_clusters - 1, 1), 1 - _SIGNIFICANCE)
        return bool(gain > _NEGLIGIBLE_GAIN + critical_t * self._standard_error(deviations))

    def _passes_comovement_test(self) -> bool:
        """Test whether the predictions follow a time series within folds, and not only its trend.

        The test is described in `plsformula.structure.spurious`. Other data pass without it.
        """
        if not self.structure.is_time_series:
            return True
        # A class that is confined to one period is constant within blocks, so the test is blind.
        if len(self.structure.classes_confounded_with_time):
            return True

        observed = self.observed - self.baseline_fitted
        predicted = self.predicted - self.baseline_fitted
        blocks = [(observed[:, block], predicted[:, block]) for block in self._time_blocks()]
        return comovement_p_value(blocks) < _COMOVEMENT_SIGNIFICANCE

    def _time_blocks(self) -> list[Ints]:
        """Return the positions of each fold's predictions, in time order."""
        time_rank = np.argsort(self.structure.rows_in_time_order)[self.rows]
        by_fold_then_time = np.lexsort([time_rank, self.folds])
        fold_starts = np.flatnonzero(np.diff(self.folds[by_fold_then_time])) + 1
        blocks = np.split(by_fold_then_time, fold_starts)
        # Nothing varies within a single row, so folds as small as leave-one-out's are joined.
        if len(blocks) > len(self.rows) / 2:
            return [np.argsort(time_rank)]
        return blocks

    @cached_property
    def rare_classes(self) -> Ints:
        """The classes with too few rows for every fold to test, if two others have enough."""
        if self.structure.strata is None:
            return np.zeros(0, dtype=np.int64)
        return rare_classes(self.structure.strata)

    def cv_errors(self) -> list[CrossValidatedError]:
        """Return each response variable's mean loss, with which a test set can be compared."""
        n_rows = _count_distinct(self.rows)
        cv_errors = []
        for losses in self.response.family.prediction_losses(self.observed, self.predictions):
            mean_loss = float(losses.mean())
            se = mean_loss * self._relative_standard_error(losses)
            cv_errors.append(CrossValidatedError(loss=mean_loss, se=se, n_rows=n_rows))
        return cv_errors

    def frame(self, index: pd.Index) -> pd.DataFrame:
        """Return a table of the observed and predicted values and their folds, in the data's order.

        `index` (n,) has the labels of all the rows.
        """
        response = self.response
        row_labels = index[self.rows]
        observed = pd.DataFrame(response.decode(self.observed, row_labels))
        predicted = pd.DataFrame(response.decode(self.predictions.coded, row_labels))
        by_variable = [
            pd.DataFrame({"observed": observed.iloc[:, j], "predicted": predicted.iloc[:, j]})
            for j in range(observed.shape[1])
        ]
        probabilities = dict(
            zip(response.probability_names, self.predictions.probabilities, strict=True)
        )
        frame = response.join_by_variable(by_variable, fold=self.folds, **probabilities)
        return frame.iloc[np.argsort(self.rows, kind="stable")]

    @cached_property
    def variance_functions(self) -> list[VarianceFunction]:
        """For each response, the size of the held-out errors as a function of the prediction."""
        n_units = _count_distinct(self.structure.units[self.rows])
        return [
            VarianceFunction.learn(predicted, residuals, n_units)
            for predicted, residuals in zip(self.predicted, self.residuals, strict=True)
        ]

    def residuals_and_limits(self, alpha: float) -> Floats:
        """Return (2, n): each row's residual, and the size beyond which it is an outlier.

        Of several responses, a row reports the one whose residual is largest relative to its limit.
        A row that was never held out has NaN. `alpha` is the probability of any false outlier in
        the table, which Bonferroni's correction shares among the responses.
        """
        q, n = self.y.shape
        family = self.response.family
        limits = family.outlier_limits(self.observed, self.predicted, alpha)
        if limits is None:
            by_response = zip(self.variance_functions, self.predicted, strict=True)
            limits = np.array([each.outlier_limit(fit, alpha / q) for each, fit in by_response])
        limits = np.maximum(limits, family.negligible_residual(self.y))

        worst_response = (np.abs(self.residuals) / limits).argmax(axis=0)
        positions = np.arange(len(self.rows))
        by_row = np.full((2, n), np.nan)
        by_row[0, self.rows] = self.residuals[worst_response, positions]
        by_row[1, self.rows] = limits[worst_response, positions]
        return by_row

    @property
    def _overall_mean(self) -> Floats:
        """The mean (q, 1) of the coded response over all the rows."""
        return np.asarray(self.y.mean(axis=1, keepdims=True))

    @cached_property
    def _clusters(self) -> Ints:
        """Each prediction's cluster (m,), numbered from 0 to G - 1."""
        _, codes = np.unique(self.structure.error_clusters[self.rows], return_inverse=True)
        return codes

    def _standard_error(self, deviations: Floats) -> float:
        """Return the cluster-robust standard error of a mean, given `deviations` (m,) from it."""
        cluster_totals = np.bincount(self._clusters, weights=deviations)
        n_clusters = len(cluster_totals)
        variance_of_sum = cluster_totals @ cluster_totals * n_clusters / max(n_clusters - 1, 1)
        return math.sqrt(variance_of_sum) / len(deviations)

    def _relative_standard_error(self, losses: Floats) -> float:
        """Return the standard error of the mean of `losses` (m,), divided by that mean."""
        mean_loss = losses.mean()
        if mean_loss == 0:
            return 0.0
        return self._standard_error(losses / mean_loss - 1)


def nested_cross_validate(
    procedures: Mapping[str, Procedure],
    response: Response,
    sample: Sample,
    splits: Splits,
    structure: Structure,
    n_jobs: int | None = None,
) -> dict[str, HeldOut]:
    """Run nested cross-validation for several procedures on the same folds.

    Parameters
    ----------
    procedures : mapping of str to Procedure
        The procedures, by name.
    response : Response
        The response's names and family.
    sample : Sample
        The data, and the scheme for the inner folds by which the procedures are tuned.
    splits : Splits
        The outer folds.
    structure : Structure
        The groups and time order of the rows.
    n_jobs : int, optional
        How many outer folds may be run at once.

    Returns
    -------
    dict of str to HeldOut
        Each procedure's held-out predictions.
    """
    data = sample.matrices
    has_covariates = data.covariates is not None
    # Without covariates the baseline is a plain mean, which needs no fit.
    to_fit = {BASELINE_NAME: Baseline(), **procedures} if has_covariates else procedures

    n_folds = len(splits)
    predict_fold = partial(_predict_fold, to_fit, data, sample.splitter, structure, splits)
    by_fold = run_jobs(predict_fold, range(n_folds), n_jobs, "Held-out errors", data.x.size)
    predictions = {
        name: Predictions.concatenate([fold[name] for fold in by_fold]) for name in to_fit
    }

    rows = np.concatenate(splits.tests)
    fold_of_prediction = np.arange(n_folds).repeat([len(test) for test in splits.tests])
    if has_covariates:
        covariates_only = predictions[BASELINE_NAME]
        baseline_fitted = covariates_only.fitted
    else:
        covariates_only = None
        training_means = [data.y[:, splits.train(k)].mean(axis=1) for k in range(n_folds)]
        baseline_fitted = np.column_stack(training_means)[:, fold_of_prediction]

    return {
        name: HeldOut(
            response=response,
            y=data.y,
            structure=structure,
            rows=rows,
            predictions=predictions[name],
            baseline_fitted=baseline_fitted,
            folds=fold_of_prediction + 1,
            covariates_only=covariates_only,
        )
        for name in procedures
    }


def _predict_fold(
    procedures: Mapping[str, Procedure],
    data: Matrices,
    inner_splitter: Splitter | None,
    structure: Structure,
    outer_splits: Splits,
    k: int,
) -> dict[str, Predictions]:
    """Tune and fit each procedure on outer fold `k`'s training rows, and predict its test rows."""
    # The procedures share one sample, so that its rows are imputed and scaled only once.
    training = Sample(data, inner_splitter, outer_splits.train(k), structure)
    test_scores_of = training.predicting(outer_splits.tests[k])
    predictions = {}
    for name, procedure in procedures.items():
        fit = fit_only(procedure, training)
        predictions[name] = fit.link.predict(fit.linear, test_scores_of)
    return predictions


def _count_distinct(codes: Ints) -> int:
    """Count the distinct values among non-negative integers, without the cost of sorting."""
    return int(np.count_nonzero(np.bincount(codes)))
