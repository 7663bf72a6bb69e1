"""Checking a user's result against R's refit of it: the checks that all methods share.

A method's counterpart is the R function that fits the same model, such as lars for the Lasso. Each
method subclasses `Counterpart` to call that function, and passes R's coefficients and predictions
to the ``check_...`` methods here. `compare_counterparts` gathers the outcomes into an `Agreement`.

There are n rows, p candidate columns and q response columns. R has a row for each observation, so
its arrays are the transposes of those in `Matrices`.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from plsformula.analysis.run import AnyRun
from plsformula.errors import OptionError
from plsformula.numerics.arrays.folds import Splits
from plsformula.numerics.types import Floats
from plsformula.progress import collect_with_progress
from plsformula.r import session
from plsformula.r.agreement import Agreement, Check, NotChecked, difference
from plsformula.r.inputs import Inputs
from plsformula.r.performance import check_performance
from plsformula.report.methods import single
from plsformula.report.parts.description import ERROR_NAMES

#: One result for each quantity: compared with R, or skipped with a reason.
Outcomes = Iterator[Check | NotChecked]
#: A function that fits in R on the training rows, and returns the new rows' linear predictor.
#: Any offset is left out of that.
PredictInR = Callable[[Inputs], Floats]

#: A check that needs a tolerance above this, for R's rounding error, is reported as not checked.
_MAX_TOLERANCE = 1e-3
#: CV errors that differ by less than this share of the largest one tie.
_TIE = 1e-11

RunT = TypeVar("RunT", bound=AnyRun, covariant=True)


class Counterpart(Generic[RunT]):
    """A run's counterpart in R. This base class stands for a method that R does not have.

    Attributes
    ----------
    run : Run
        Our fit, with its data and its cross-validation.
    data : Matrices
        The run's predictors, responses and covariates.
    """

    def __init__(self, run: RunT) -> None:
        self.run = run
        self.data = run.dataset.matrices

    def export(self) -> Any:
        """Return R's own fitted object."""
        title = self.run.title
        raise OptionError(f"{title} has no counterpart in R. PLS, Lasso and Stepwise have.")

    def check(self, inputs: Inputs, held_out: bool) -> Outcomes:
        """Check the fit to all the rows and, if `held_out`, the nested cross-validation too.

        In `inputs`, all the rows are both the training rows and the new rows.
        """
        yield NotChecked("the model, which has no counterpart in R.")

    # The fit to all the rows.

    def check_model(
        self, inputs: Inputs, coef: Floats, linear_predictor: Floats, tolerance: float
    ) -> Outcomes:
        """Check our model against R's coefficients (q, p) and its linear predictor (n, q)."""
        linear = self.run.fit.linear
        # Per standard deviation, so that the columns' units do not decide which errors count.
        coef_difference = difference(linear.coef * linear.x_sd, coef * linear.x_sd)
        yield Check("coefficients", coef_difference, tolerance, coef)
        yield from self.check_derived_coefficients(inputs, coef, linear_predictor, tolerance)
        yield from self.check_fitted(inputs, linear_predictor, tolerance)

    def check_derived_coefficients(
        self, inputs: Inputs, coef: Floats, linear_predictor: Floats, tolerance: float
    ) -> Outcomes:
        """Check the standardised coefficients and the intercept, as worked out from R's fit."""
        fit = self.run.fit
        if fit.link.by_likelihood:
            # The coefficients stay on the scale of the link, and R fitted the covariates itself.
            y_sd = np.ones(1)
            min_scale = 1.0
        else:
            y_sd = self.data.y.std(axis=1, ddof=1)
            min_scale = 0.0
            # R fitted the residuals from the covariates, so their part is added back.
            linear_predictor = linear_predictor + inputs.covariate_part
        standardised = coef * self.data.complete.x.std(axis=1, ddof=1) / y_sd[:, None]
        yield Check.of(
            "standardized coefficients", fit.linear.std_coef, standardised, tolerance, min_scale
        )
        # Several responses have no printed intercept.
        if not self.run.dataset.response.has_several_columns:
            yield self._check_intercept(coef[0], linear_predictor[:, 0], y_sd[0], tolerance)

    def _check_intercept(
        self, coef: Floats, linear_predictor: Floats, y_sd: float, tolerance: float
    ) -> Check:
        """Check the intercept and any covariates' coefficients, for a single response.

        R's are recovered by regression, since its linear predictor (n,) less the part from its
        `coef` (p,) is exactly a constant plus a combination of the covariates.
        """
        x = self.data.complete.x
        whole_model = self.run.fit.linear.with_covariate_columns()
        ours = np.append(whole_model.intercept, whole_model.coef[0, len(x) :])

        remainder = linear_predictor - coef @ x
        regressors = np.ones((1, self.data.n))
        quantity = "intercept"
        if self.data.free_covariates is not None:
            regressors = np.vstack([regressors, self.data.free_covariates])
            quantity = "intercept and covariates"
        ours = ours[: len(regressors)]  # The coefficient of an offset is not fitted.
        magnitudes = np.abs(regressors).max(axis=1)
        # A covariate that the others determine has the coefficient 0 in our model.
        in_model = np.append(True, ours[1:] != 0)
        scaled_regressors = regressors[in_model] / magnitudes[in_model, None]
        r_values = np.zeros(len(regressors))
        r_values[in_model] = (
            np.linalg.lstsq(scaled_regressors.T, remainder)[0] / magnitudes[in_model]
        )

        # The intercept is a difference of terms of this size, and inherits their rounding error.
        min_scale = float(np.abs(coef) @ np.abs(x).max(axis=1) + y_sd)
        relative_difference = difference(ours * magnitudes, r_values * magnitudes, min_scale)
        return Check(quantity, relative_difference, tolerance, r_values)

    def check_fitted(self, inputs: Inputs, linear_predictor: Floats, tolerance: float) -> Outcomes:
        """Check the fitted values and R-squared against R's linear predictor (n, q)."""
        fitted = self._on_response_scale(inputs, linear_predictor)
        yield Check.of("fitted values", self.run.fitted.T, fitted, tolerance)
        y = self.data.y.T
        weights = self.run.response_weights**2
        rsquared = 1 - ((y - fitted) ** 2).mean(axis=0) @ weights / (y.var(axis=0) @ weights)
        yield Check.of("R-squared", self.run.rsquared, rsquared, tolerance, min_scale=1.0)

    def _on_response_scale(self, inputs: Inputs, linear_predictor: Floats) -> Floats:
        """Turn R's linear predictor (..., new rows, q) into predictions of the coded response."""
        if not self.run.fit.link.by_likelihood:
            return linear_predictor + inputs.covariate_part
        # `family.mean` expects the shape (q, rows).
        eta = linear_predictor.swapaxes(-1, -2) + inputs.new_offset
        return self.data.family.mean(eta).swapaxes(-1, -2)

    # The cross-validation that tunes the fit.

    def cv_residuals(self, predict: PredictInR, splits: Splits) -> Floats:
        """Refit in R in each fold, and return the residuals, with a row for each test row."""
        predicted = [
            self._on_response_scale(fold, predict(fold))
            for fold in Inputs.of_folds(self.data, splits)
        ]
        return self.data.y[:, np.concatenate(splits.tests)].T - np.vstack(predicted)

    def check_curve(self, residuals: Floats, tolerance: float, rule: str) -> Outcomes:
        """Check the CV errors, and the tuning value that the `rule` chooses from them.

        `residuals` are R's, with the shape (test rows, q, tuning values). With several responses
        they must already be multiplied by the curve's weights.
        """
        fit = self.run.fit
        assert fit.curve is not None
        rmse = np.sqrt((residuals**2).mean(axis=(0, 1)))
        yield Check.of("CV error", fit.curve.rmse, rmse, tolerance)
        yield self.check_q2(fit.curve.q2, rmse**2, tolerance)
        if self.data.family.has_classes:
            yield NotChecked(
                "the calibration of probabilities, and the tuning value that it chooses."
            )
        elif self.run.procedure.tunes and tolerance <= _MAX_TOLERANCE:
            r_choice = self._choose_tuning_value(residuals, rmse, rule)
            yield Check(f"chosen {fit.curve.name}", difference(fit.chosen, r_choice, min_scale=1))

    def _choose_tuning_value(self, residuals: Floats, rmse: Floats, rule: str) -> int:
        """Apply the rule "min" or "onesigma" to R's errors, independently of `methods.tuning`."""
        margin = np.zeros_like(rmse)
        if rule == "onesigma":
            variance = residuals.var(axis=0, ddof=1).mean(axis=0)
            margin = np.sqrt(variance / min(len(residuals), self.data.n))
        is_acceptable = rmse - margin <= rmse.min() + _TIE * rmse.max()
        return int(is_acceptable.argmax())  # The models are in order, the simplest first.

    def check_q2(self, ours: Floats, mean_squared_errors: Floats, tolerance: float) -> Check:
        """Check the CV Q2 against R's mean squared errors, which have the curve's weights."""
        curve = self.run.fit.curve
        assert curve is not None
        y = self.data.y
        test_rows = np.concatenate(self.run.inner_folds.splits.tests)
        about_mean = (y[:, test_rows] - y.mean(axis=1, keepdims=True)).T * curve.weights
        r_values = 1 - mean_squared_errors / (about_mean**2).mean()
        return Check.of("CV Q2", ours, r_values, tolerance, min_scale=1.0)

    def check_likelihood_curve(
        self, predict: PredictInR, tolerance: float, first_position: int = 0
    ) -> Outcomes:
        """Check the CV log loss or deviance, and Q2, of a fit by likelihood.

        `predict` returns the linear predictor (tuning values, test rows, q) for consecutive tuning
        values, of which the first is at `first_position` on the curve.
        """
        curve = self.run.fit.curve
        assert curve is not None
        splits = self.run.inner_folds.splits
        by_fold = [
            predict(fold).swapaxes(1, 2) + fold.new_offset
            for fold in Inputs.of_folds(self.data, splits)
        ]
        # glmnet may stop short of the last penalty, and at a different one in each fold.
        n_values = min(map(len, by_fold))
        positions = slice(first_position, first_position + n_values)
        etas = np.concatenate([fold[:n_values] for fold in by_fold], axis=2)

        family = self.data.family
        y = self.data.y[:, np.concatenate(splits.tests)]
        losses = np.array([family.tuning_losses(y, eta).mean() for eta in etas])
        name = f"CV {ERROR_NAMES[family.criterion[0]]}"
        yield Check.of(name, curve.loss[positions], losses, tolerance)
        residuals = (y - np.array([family.mean(eta) for eta in etas])) * curve.weights[:, None]
        yield self.check_q2(curve.q2[positions], (residuals**2).mean(axis=(1, 2)), tolerance)
        if n_values < len(curve.loss):
            yield NotChecked(f"the CV errors of {len(curve.loss) - n_values} other tuning values.")

    # The outer loop of nested cross-validation.

    def check_held_out(self, predict: PredictInR, tolerance: float) -> Outcomes:
        """Check the held-out residuals, and the metrics that sum them up.

        `predict` refits on an outer training set, at the tuning values that we chose on that set.
        """
        residuals = self.cv_residuals(predict, self.run.outer_folds.splits)
        yield Check.of("held-out residuals", self.run.held_out.residuals.T, residuals, tolerance)
        yield NotChecked("the tuning inside the outer folds, where R was given the values chosen.")
        yield from check_performance(self.run)


def compare_counterparts(counterparts: Sequence[Counterpart[AnyRun]], held_out: bool) -> Agreement:
    """Check one run against R, or each of the runs in a comparison of methods on the same data."""
    versions = session.versions()
    data = counterparts[0].data
    all_rows = np.arange(data.n)
    inputs = Inputs.of(data, train=all_rows, new=all_rows)
    is_comparison = len(counterparts) > 1

    outcomes: list[tuple[str, Check | NotChecked]] = []
    for counterpart in collect_with_progress(counterparts, len(counterparts), "Refitting in R"):
        prefix = f"{counterpart.run.title}: " if is_comparison else ""
        outcomes += [(prefix, outcome) for outcome in counterpart.check(inputs, held_out)]
    # The VIFs are checked only if something else was, or a method that R lacks would seem to pass.
    if any(isinstance(outcome, Check) for _, outcome in outcomes):
        outcomes += [("", outcome) for outcome in _check_vifs(counterparts[0].run, inputs)]
    if is_comparison:
        outcomes.append(("", NotChecked("the drivers, which have no counterpart in R.")))
    return _tabulate(outcomes, versions)


def _tabulate(
    outcomes: list[tuple[str, Check | NotChecked]], versions: dict[str, str]
) -> Agreement:
    """Sort outcomes, each with the prefix that names its method, into checked and not checked."""
    checks = []
    not_checked = []
    for prefix, outcome in outcomes:
        if isinstance(outcome, NotChecked):
            not_checked.append(prefix + outcome.what_and_why)
        elif outcome.tolerance > _MAX_TOLERANCE:
            not_checked.append(f"{prefix}{outcome.quantity}, as R's rounding error swamps it here.")
        else:
            checks.append(replace(outcome, quantity=prefix + outcome.quantity))
    return Agreement(checks, not_checked, versions)


def _check_vifs(run: AnyRun, inputs: Inputs) -> Outcomes:
    """Check the variance inflation factors, if the summary prints them."""
    if run.dataset.reports_bands:  # Summaries of spectra and lags print no VIFs.
        return
    ours = single.variance_inflation_factors(run.dataset)
    if ours is None:
        return
    columns = np.flatnonzero(ours.notna())
    if np.isinf(ours).any():
        yield NotChecked("the VIFs, as some columns determine others.")
    elif len(columns):
        r_values = session.call("inflation_factors", inputs.x[:, columns])
        yield Check.of("VIF", ours.iloc[columns], r_values, inputs.tolerance(columns, power=2))
