"""The correction of a model's bias and slope, from a few rows whose response is known.

The new prediction is a + b * (the old one) (Bouveresse, Hartmann, Massart, Last and Prebble, 1996,
Analytical Chemistry 68, 982-990). The slope b stays 1 unless it is clearly off, since a few rows
estimate it poorly.

The regression of observed on predicted has a slope below 1 for a perfect model, too, if the
standards were picked to have much the same reference value. Whatever way they were picked, the true
slope lies between that one and the inverse of the slope of predicted on observed (Frisch, 1934,
Statistical Confluence Analysis). So a slope below 1 counts only if the second regression shows it.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from plsformula.analysis.adaptation.adapted import (
    Adapted,
    mean_square_error,
    with_domain_of,
    with_errors,
)
from plsformula.analysis.bias_and_slope import BiasAndSlope
from plsformula.analysis.evaluation import Evaluation
from plsformula.design.predictor import Predictor
from plsformula.design.uncertainty import CrossValidatedError, PredictionUncertainty
from plsformula.errors import OptionError
from plsformula.numerics.types import Floats

#: The level of the test by which a slope is clearly off.
_SIGNIFICANCE = 0.05
#: The standards are left out in at most this many blocks of successive rows.
_MAX_FOLDS = 20


class Line(NamedTuple):
    """The correction of one response."""

    intercept: float
    slope: float

    @classmethod
    def fit(cls, observed: Floats, predicted: Floats) -> "Line":
        """Fit the bias and, if it is clearly off, the slope."""
        forward = BiasAndSlope.of(observed, predicted)
        reverse = BiasAndSlope.of(predicted, observed)
        is_too_flat = forward.slope > 1 and forward.slope_p < _SIGNIFICANCE
        is_too_steep = reverse.slope > 1 and reverse.slope_p < _SIGNIFICANCE
        slope = forward.slope if is_too_flat or is_too_steep else 1.0
        return cls(intercept=float(observed.mean() - slope * predicted.mean()), slope=slope)


@dataclass(frozen=True, eq=False)
class Corrected(Adapted):
    """A model with a new bias and slope.

    Attributes
    ----------
    lines : list of Line
        Each response's correction.
    before : Evaluation
        The old model's predictions of the standards.
    """

    lines: list[Line]
    before: Evaluation


def correct(predictor: Predictor, uncertainty: PredictionUncertainty, data: Any) -> Corrected:
    """Correct each response by the rows of `data` that have a reference value and a prediction."""
    if predictor.response.family.has_classes:
        raise OptionError(
            "Classes have no bias or slope to correct. Give master, the same samples on the first "
            "instrument, to standardise the spectra."
        )
    before = Evaluation.of(predictor, data)
    lines = []
    errors = []
    for variable, cv_error in enumerate(uncertainty.cv_errors):
        (observed,), predictions = before.of_variable(variable)
        line = Line.fit(observed, predictions.fitted[0])
        lines.append(line)
        errors.append(_error_after(line, cv_error, observed, predictions.fitted[0]))

    intercepts, slopes = np.transpose(lines)
    linear = predictor.linear.rescaled(slopes, intercepts + slopes * predictor.linear.y_mean)
    uncertainty = with_domain_of(uncertainty, predictor, before.rows, recentre=True)
    return Corrected(
        predictor=replace(predictor, linear=linear),
        uncertainty=with_errors(_with_corrected_scores(uncertainty, lines, before), errors),
        n_standards=int(before.is_tested.any(axis=0).sum()),
        lines=lines,
        before=before,
    )


def _error_after(
    line: Line, cv_error: CrossValidatedError, observed: Floats, predicted: Floats
) -> CrossValidatedError:
    """Estimate the corrected model's error by cross-validating the correction.

    A few standards can show that the error has grown, but hardly that it has fallen, above all if
    the model was trained on them. So it is at least the old error with that of the estimated bias.
    """
    n = len(observed)
    least_loss = cv_error.loss * line.slope**2 * (1 + 1 / n)
    held_out_loss = 0.0
    if n > 1:
        for fold in np.array_split(np.arange(n), min(n, _MAX_FOLDS)):
            refit = Line.fit(np.delete(observed, fold), np.delete(predicted, fold))
            residuals = observed[fold] - refit.intercept - refit.slope * predicted[fold]
            held_out_loss += float(residuals @ residuals) / n
    if held_out_loss > least_loss:
        return mean_square_error(held_out_loss, df=n - 1)
    return mean_square_error(least_loss, df=cv_error.df)


def _with_corrected_scores(
    uncertainty: PredictionUncertainty, lines: list[Line], before: Evaluation
) -> PredictionUncertainty:
    """Widen the range of ordinary predictions to the corrected ones of the standards."""
    score_ranges = uncertainty.score_ranges.copy()
    for variable, line in enumerate(lines):
        _, predictions = before.of_variable(variable)
        corrected = line.intercept + line.slope * predictions.fitted[0]
        low, high, floor, ceiling = score_ranges[variable]
        # The training range is moved, with its margins, only as far as it must be to hold them.
        down = min(corrected.min() - low, 0.0) if corrected.min() < floor else 0.0
        up = max(corrected.max() - high, 0.0) if corrected.max() > ceiling else 0.0
        score_ranges[variable] += [down, up, down, up]
    return replace(uncertainty, score_ranges=score_ranges)
