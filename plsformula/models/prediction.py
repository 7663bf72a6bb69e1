"""Using a fitted model on new rows: predictions, their intervals, and tests against known values.

Results, comparisons and saved models all inherit these methods from `PredictionMixin`, so a model
that was loaded from a file behaves exactly as the result that was saved. The intervals come from
cross-validated errors (`outliers.variance_function`), and the flags for unusual rows from the
applicability domain (`outliers.applicability`).
"""

import warnings
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.drift import ErrorSeries
from plsformula.analysis.evaluation import Evaluation
from plsformula.design.matrix.response import Response
from plsformula.design.predictor import NewRows, Predictor
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.errors import (
    OptionError,
    PredictionWarning,
    check_choice,
    check_count,
    check_number,
)
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Floats
from plsformula.report.parts import class_plots
from plsformula.report.prediction import drift, evaluation, unusual
from plsformula.report.prediction.equation import equation
from plsformula.report.render.axes import Axes
from plsformula.report.render.summary import Summary

#: The largest `alpha`. At 1 a prediction interval would have no width.
_MAX_ALPHA = 0.999


class Prediction:
    """Predictions for the given rows, from which `summary_frame` gives intervals and flags.

    Attributes
    ----------
    predicted_mean : Series or DataFrame
        The predicted response. For two classes it is the probability of the second, and for more
        it is the probability of each.
    """

    def __init__(
        self, predictor: Predictor, uncertainty: PredictionUncertainty, rows: NewRows
    ) -> None:
        self._predictor = predictor
        self._uncertainty = uncertainty
        self._rows = rows
        self._predictions = predictor.predict(rows)
        self._reasons = unusual.reasons(predictor, uncertainty, rows)
        self.predicted_mean = predictor.response.label_scores(self._predictions.mean, rows.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return prediction intervals, and flag the rows for which they cannot be trusted.

        Parameters
        ----------
        alpha : float
            The share of observations that should fall outside their intervals.

        Returns
        -------
        DataFrame
            `mean`, `obs_ci_lower` and `obs_ci_upper`; with several responses, under each name.
            If the response is a logarithm or square root of y, `median[y]`, `obs_ci_lower[y]` and
            `obs_ci_upper[y]` are in the units of y. Classes have in their place `class`, and each
            one's `probability[name]`. `unusual` is true for a row that is unlike the training
            rows, and `reason` says why.
        """
        check_number("alpha", alpha, 0, _MAX_ALPHA, above=True)
        reasons = np.array(self._reasons, dtype=object)
        flags = {"unusual": reasons != "", "reason": reasons}
        if self._predictor.response.family.has_classes:
            return self._class_frame(flags)
        return self._interval_frame(alpha, flags)

    def _class_frame(self, flags: dict[str, Any]) -> pd.DataFrame:
        """Return each row's predicted class and the classes' probabilities, then the `flags`."""
        response = self._predictor.response
        index = self._rows.index
        classes = response.decode(self._predictions.coded, index).array
        probabilities = dict(
            zip(response.probability_names, self._predictions.probabilities, strict=True)
        )
        return pd.DataFrame({"class": classes, **probabilities, **flags}, index=index)

    def _interval_frame(self, alpha: float, flags: dict[str, Any]) -> pd.DataFrame:
        """Return each response's predictions and their intervals, then the `flags`."""
        response = self._predictor.response
        means = self._predictions.fitted  # (responses, rows)
        half_widths = self._uncertainty.half_widths(
            means, self._rows.added_variance(response.family, means), alpha
        )
        frames = [
            pd.DataFrame(_interval_columns(response, c, mean, half_width), index=self._rows.index)
            for c, (mean, half_width) in enumerate(zip(means, half_widths, strict=True))
        ]
        frame = response.join_by_column(frames, **flags)
        if response.has_several_columns:
            return frame
        # A heading such as log(y) shows that the numbers are not in the table's units.
        return frame.rename_axis(columns=response.transformed_name())


def _interval_columns(
    response: Response, c: int, mean: Floats, half_width: Floats
) -> dict[str, Floats]:
    """Return the predictions and limits of response `c`, also back-transformed if they can be."""
    lower = np.maximum(mean - half_width, response.family.least_value)
    upper = mean + half_width
    columns = {"mean": mean, "obs_ci_lower": lower, "obs_ci_upper": upper}
    back_transform = response.back_transform(c)
    if back_transform is not None:
        name, inverse = back_transform
        # A monotone function preserves quantiles but not means. So the centre of a symmetric
        # interval becomes a median. An extreme row may overflow to infinity, which is allowed.
        with np.errstate(over="ignore"):
            columns[f"median[{name}]"] = inverse(mean)
            columns[f"obs_ci_lower[{name}]"] = inverse(lower)
            columns[f"obs_ci_upper[{name}]"] = inverse(upper)
    return columns


def decode_predictions(predictor: Predictor, rows: NewRows, which: str) -> pd.Series:
    """Predict some rows, in the form that `which` asks of `PredictionMixin.predict`."""
    check_choice("which", which, ("response", "probability", "score"))
    response = predictor.response
    predictions = predictor.predict(rows)
    if which == "probability":
        return response.probabilities(predictions, rows.index)
    if which == "score":
        return response.label_scores(predictions.scores, rows.index)
    return response.decode(predictions.coded, rows.index)


class PredictionMixin:
    """The methods for using a fitted model. A subclass provides the model, and reads the rows."""

    @cached_property
    def _predictor(self) -> Predictor:
        """The fitted formula and its coefficients."""
        raise NotImplementedError

    @cached_property
    def _uncertainty(self) -> PredictionUncertainty:
        """The model's cross-validated errors and its applicability domain."""
        raise NotImplementedError

    def _read_rows(self, data: Any, strict: bool) -> NewRows:
        """Return the model's columns in the table `data` or, for None, in the training rows.

        Where a transform has no value, as in log(0), `strict` raises an error in place of a NaN.
        """
        raise NotImplementedError

    def predict(self, data: Any = None, *, which: str = "response") -> pd.Series:
        """Predict the response. `get_prediction` also says which predictions not to trust.

        Parameters
        ----------
        data : DataFrame, optional
            New rows, which need only the selected terms' columns. The default is the rows used.
            A missing value in a selected column gives NaN, unless the model imputes and the row
            has other values to impute it from.
        which : {"response", "probability", "score"}
            For classes, "response" gives the class whose probability most exceeds its share of the
            training rows, and "probability" a DataFrame of the classes' probabilities. "score"
            gives the linear predictor, which is the sum of `params` times the columns.

        Returns
        -------
        Series
            One value for each row of `data`, in its order and with its index. If the response is
            computed, as ``log(y)`` is, so are the predictions, and the Series has that name.
        """
        return decode_predictions(self._predictor, self._read_rows(data, strict=True), which)

    def get_prediction(self, data: Any = None) -> Prediction:
        """Predict, with intervals from held-out errors, and flag rows unlike the training rows.

        Parameters
        ----------
        data : DataFrame, optional
            As for `predict`. A row for which a transform has no value, as in log(0), is flagged
            and gets NaN.

        Returns
        -------
        Prediction
            Its ``summary_frame(alpha=0.05)`` has the intervals and the flags.
        """
        rows = self._read_rows(data, strict=False)
        return Prediction(self._predictor, self._uncertainty, rows)

    def evaluate(self, data: Any) -> pd.Series:
        """Test the model on rows whose response is known.

        Parameters
        ----------
        data : DataFrame
            As for `predict`, with the response. Rows without one, or without a prediction, are
            not counted.

        Returns
        -------
        Series
            `n`, `rmse`, `bias` (predicted less observed), `sep` (the errors' standard deviation),
            the `slope` of observed on predicted, `q2` about the test rows' own mean, `rpd` (their
            standard deviation over `sep`) and the `coverage` of the 95% intervals. `bias_p` and
            `slope_p` are the p-values of t-tests against a bias of 0 and a slope of 1. For classes:
            `n`, `accuracy`, `balanced_accuracy` and `auc`, and for two of them `sensitivity`,
            `specificity`, `auc_lower` and `auc_upper`.

        Warns
        -----
        PredictionWarning
            If the errors are clearly worse than on held-out rows, or a row got no prediction.
        """
        test_set = Evaluation.of(self._predictor, data)
        concerns = evaluation.concerns(test_set, self._uncertainty)
        if concerns:
            warnings.warn(" ".join(concerns), PredictionWarning, stacklevel=2)
        return test_set.metrics(self._uncertainty)

    def confusion(self, data: Any = None) -> pd.DataFrame:
        """Return the confusion matrix, with observed classes down and predicted classes across.

        Parameters
        ----------
        data : DataFrame, optional
            Test rows, as for `evaluate`. The default is the training rows, with their
            `held_out` predictions.

        Returns
        -------
        DataFrame
        """
        observed, predicted = self._observed_and_predicted(data)
        return self._predictor.response.confusion(observed, predicted)

    def plot_roc(self, ax: Axes | None = None, data: Any = None) -> Axes:
        """Plot the ROC curve of each class against the rest. `data` is as for `confusion`."""
        response = self._predictor.response
        observed, predicted = self._observed_and_predicted(data)
        return class_plots.plot_roc(response, observed, predicted, ax)

    def _observed_and_predicted(self, data: Any) -> tuple[Floats, Predictions]:
        """Return the coded response (q, rows) of the given test rows, and their predictions.

        A subclass that has training rows gives their held-out predictions if `data` is None.
        """
        if data is None:
            raise OptionError("A saved model holds no training rows. Give the rows to test.")
        return Evaluation.of(self._predictor, data).of_variable(0)

    def test_summary(self, data: Any) -> Summary:
        """Return the metrics of `evaluate` as a summary, for printing or as HTML or LaTeX."""
        test_set = Evaluation.of(self._predictor, data)
        return evaluation.summarise(test_set, self._uncertainty)

    def plot_errors(
        self, data: Any = None, *, ax: Axes | None = None, response: Hashable = None
    ) -> Axes:
        """Plot the errors in time order, and mark where they began to drift, if they did.

        Parameters
        ----------
        data : DataFrame, optional
            Test rows, as for `evaluate`. Without dates they are taken in their own order. The
            default is the training rows, with their `held_out` errors.
        ax : Axes, optional
        response : name, optional
            Which of several responses or classes to plot. The default is the first.

        Returns
        -------
        Axes
        """
        described = self._predictor.response
        column = described.position(response)
        if data is None:
            series = self._held_out_errors(column)
        else:
            test_set = Evaluation.of(self._predictor, data)
            series = ErrorSeries.of_test(test_set, column, self._uncertainty)
        return drift.plot_errors(series, described.names[column], ax)

    def _held_out_errors(self, column: int) -> ErrorSeries:
        """Return the training rows' held-out errors, which only a subclass can have."""
        raise OptionError("A saved model holds no training rows. Give the rows to test.")

    def equation(self, sheet: Iterable[Hashable] | None = None, *, digits: int = 15) -> str:
        """Return the model as one line of text in original units, or a line per response.

        For two classes, the line compares their log odds with a threshold. For more, each class
        has a line, and the one with the largest value is predicted.

        Parameters
        ----------
        sheet : list of names, optional
            A spreadsheet's columns, from column A, such as ``data.columns``. With it the line is
            a formula for row 2 of that sheet.
        digits : int
            The coefficients' significant digits. Collinear columns need many.

        Returns
        -------
        str
            Such as ``y = 52.6 + 1.47 * x1 - 3.1 * (line == 'north')``.
        """
        check_count("digits", digits, 1)
        return equation(self._predictor, sheet, digits)
