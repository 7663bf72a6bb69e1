"""Test-set evaluation: a fitted model's predictions of new rows whose response is known.

The family computes the metrics, such as RMSE, bias and the coverage of prediction intervals. This
module picks the rows that can be tested, and checks the test error against the one that
cross-validation estimated (see `plsformula.design.uncertainty`).

A *variable* is one thing that is predicted. Several numeric responses are several variables, while
a response of classes is one variable, however many columns code it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.bias_and_slope import BiasAndSlope
from plsformula.design.predictor import NewRows, Predictor
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.errors import DataError
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Bools, Floats

#: The coverage that is reported is that of 95% prediction intervals.
_ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's predictions of m test rows, beside the observed response.

    Attributes
    ----------
    predictor : Predictor
        The model.
    rows : NewRows
        The model's columns in the test rows.
    y : (q, m) array
        The coded response, with NaN where it is missing.
    predictions : Predictions
        The predictions (q, m), with NaN where a row could not be predicted.
    """

    predictor: Predictor
    rows: NewRows
    y: Floats
    predictions: Predictions

    @classmethod
    def of(cls, predictor: Predictor, data: Any) -> "Evaluation":
        """Predict the table `data`. It is an error if some variable has no row to be tested on."""
        rows = predictor.read(data, strict=False)
        evaluation = cls(
            predictor=predictor,
            rows=rows,
            y=predictor.observed(rows),
            predictions=predictor.predict(rows),
        )
        for name, is_tested in zip(predictor.response.variables, evaluation.is_tested, strict=True):
            if not is_tested.any():
                raise DataError(
                    f"No row has both a value of {name!r} and a prediction, so there is nothing "
                    "to test. get_prediction gives the reason why a row has no prediction."
                )
        return evaluation

    @cached_property
    def is_tested(self) -> Bools:
        """A mask (variables, m) of the rows that have both an observed value and a prediction."""
        is_missing = np.isnan(self.y) | np.isnan(self.predictions.scores)
        return np.array(
            [
                ~is_missing[columns].any(axis=0)
                for columns in self.predictor.response.variable_slices
            ]
        )

    def of_variable(self, variable: int) -> tuple[Floats, Predictions]:
        """Return one variable's coded values and its predictions, in the rows that test it."""
        columns = self.predictor.response.variable_slices[variable]
        is_tested = self.is_tested[variable]
        return self.y[columns][:, is_tested], self.predictions.take(is_tested, columns)

    def losses(self, variable: int, uncertainty: PredictionUncertainty) -> Floats:
        """Return one variable's loss, such as its squared error, in each row that tests it.

        The errors are divided by their `relative_sizes`, to compare with the cross-validated one.
        """
        sizes = self.relative_sizes(uncertainty)[self.is_tested[variable]]
        observed, predictions = self.of_variable(variable)
        family = self.predictor.response.family
        return np.asarray(family.prediction_losses(observed, predictions)[0] / sizes**2)

    def relative_sizes(self, uncertainty: PredictionUncertainty) -> Floats:
        """Return how many times the usual error is to be expected in each row (m,).

        A count's error grows with its exposure, which is no fault of the model.
        """
        if not self.predictor.response.family.has_counts:
            return np.ones(self.y.shape[1])
        return uncertainty.variance_functions[0].relative_size(self.predictions.fitted[0])

    def metrics(self, uncertainty: PredictionUncertainty) -> Any:
        """Return the test metrics: a Series, or a table with a column for each variable."""
        response = self.predictor.response
        fitted = self.predictions.fitted
        added_variance = self.rows.added_variance(response.family, fitted)
        half_widths = uncertainty.half_widths(fitted, added_variance, _ALPHA)
        by_variable = []
        for variable, is_tested in enumerate(self.is_tested):
            observed, predictions = self.of_variable(variable)
            tested_half_widths = half_widths[variable, is_tested]
            metrics = response.family.test_metrics(observed, predictions, tested_half_widths)
            if not response.family.has_classes:
                tests = BiasAndSlope.of(
                    observed[0], predictions.fitted[0], are_counts=response.family.has_counts
                )
                metrics |= {"bias_p": tests.bias_p, "slope_p": tests.slope_p}
            by_variable.append(metrics)
        frame = pd.DataFrame(by_variable, response.variables, dtype=float).T
        return frame if len(by_variable) > 1 else frame.iloc[:, 0]

    def worse_than_expected(self, uncertainty: PredictionUncertainty) -> list[int]:
        """List the variables whose test error is clearly above their cross-validated error."""
        family = self.predictor.response.family
        worse = []
        for variable, cv_error in enumerate(uncertainty.cv_errors):
            response_sd = float(self.predictor.linear.y_sd[variable])
            negligible_loss = family.negligible_loss(response_sd, cv_error.n_rows)
            if cv_error.is_exceeded_by(self.losses(variable, uncertainty), negligible_loss):
                worse.append(variable)
        return worse
