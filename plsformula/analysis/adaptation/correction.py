"""The correction of a model's bias and slope, from a few rows whose response is known.

The new prediction is a + b * (the old one) (Bouveresse, Hartmann, Massart, Last and Prebble, 1996,
Analytical Chemistry 68, 982-990). A wrong slope does far more harm than a right one does good, so b
stays 1 unless the standards span the model's range and show it to be clearly off.

The regression of observed on predicted has a slope below 1 for a perfect model, too, if the
standards were picked to have much the same reference value. Whatever way they were picked, the true
slope lies between that one and the inverse of the slope of predicted on observed (Frisch, 1934,
Statistical Confluence Analysis). So a slope below 1 counts only if the second regression shows it.

Successive rows of a plant say less than their number suggests. With r the product of the lag-1
autocorrelations of the errors and of the predictions, n of them count as n (1 - r) / (1 + r) for
the slope (Bartlett, 1935, Journal of the Royal Statistical Society 98). For the bias, r is the
errors' own.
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
from plsformula.analysis.adaptation.replicates import sample_codes
from plsformula.analysis.bias_and_slope import BiasAndSlope
from plsformula.analysis.evaluation import Evaluation
from plsformula.design.predictor import Predictor
from plsformula.design.uncertainty import CrossValidatedError, PredictionUncertainty
from plsformula.errors import DataError, OptionError
from plsformula.numerics.arrays.grouping import group_means, in_order_of_appearance
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.outliers.extreme_deviates import extreme_deviates
from plsformula.structure.correlation import serial_correlation

#: The level of the test by which a slope is clearly off.
_SIGNIFICANCE = 0.05
#: A slope needs predictions whose standard deviation is this share of the training response's.
#: From a narrower range it would be extrapolated. The share is our own choice.
_MIN_SPREAD = 0.5
#: The standards are left out in at most this many blocks of successive samples.
_MAX_FOLDS = 20


class Line(NamedTuple):
    """The correction of one response."""

    intercept: float
    slope: float


@dataclass(frozen=True, eq=False)
class References:
    """One response's reference values in m rows, and the old model's predictions of them.

    Attributes
    ----------
    observed, predicted : (m,) arrays
    samples : (m,) int array
        Each row's sample, numbered from 0 in their order.
    training_sd : float
        The response's standard deviation in the training rows.
    """

    observed: Floats
    predicted: Floats
    samples: Ints
    training_sd: float

    @property
    def n_samples(self) -> int:
        """The number of samples."""
        return int(self.samples.max()) + 1

    def take(self, rows: Bools) -> "References":
        """Keep some of the rows."""
        samples = in_order_of_appearance(self.samples[rows])
        return References(self.observed[rows], self.predicted[rows], samples, self.training_sd)

    def line(self) -> Line:
        """Fit the bias and, if it is clearly off, the slope, to the samples' means."""
        observed, predicted = self._by_sample()
        slope = 1.0
        if predicted.std() >= _MIN_SPREAD * self.training_sd:
            r = self._autocorrelation(predicted - observed) * self._autocorrelation(predicted)
            forward = BiasAndSlope.of(observed, predicted, self._effective_n(r))
            reverse = BiasAndSlope.of(predicted, observed, self._effective_n(r))
            is_too_flat = forward.slope > 1 and forward.slope_p < _SIGNIFICANCE
            is_too_steep = reverse.slope > 1 and reverse.slope_p < _SIGNIFICANCE
            if is_too_flat or is_too_steep:
                slope = forward.slope
        return Line(intercept=float(observed.mean() - slope * predicted.mean()), slope=slope)

    def error_after(self, cv_error: CrossValidatedError) -> CrossValidatedError:
        """Estimate the corrected model's error by cross-validating the correction.

        A few standards can show that the error has grown, but hardly that it has fallen, above all
        if the model was trained on them. So it is at least the old error with that of the new bias.
        """
        observed, predicted = self._by_sample()
        residuals = observed - self.line().slope * predicted
        effective_n = self._effective_n(self._autocorrelation(residuals))
        least_loss = cv_error.loss * (1 + 1 / effective_n)

        n = self.n_samples
        squares = np.zeros(len(self.samples))
        for fold in np.array_split(np.arange(n), min(n, _MAX_FOLDS)) if n > 1 else ():
            is_held_out = np.isin(self.samples, fold)
            refit = self.take(~is_held_out).line()
            corrected = refit.intercept + refit.slope * self.predicted[is_held_out]
            squares[is_held_out] = (self.observed[is_held_out] - corrected) ** 2
        if squares.mean() > least_loss:
            return mean_square_error(float(squares.mean()), df=n - 1)
        return mean_square_error(least_loss, df=cv_error.df)

    def _by_sample(self) -> Floats:
        """Return each sample's mean reference value and mean prediction, (2, samples)."""
        return group_means(np.array([self.observed, self.predicted]), self.samples)

    def _autocorrelation(self, values: Floats) -> float:
        """Return the lag-1 autocorrelation of a value for each sample, but not less than 0."""
        steps = np.diff(self.observed)
        is_sorted = (steps >= 0).all() or (steps <= 0).all()
        if is_sorted:  # Standards are often listed by their value, and that order is no time.
            return 0.0
        return max(serial_correlation((values - values.mean())[None]).value, 0.0)

    def _effective_n(self, r: float) -> float:
        """Return how many independent samples they are worth, at an autocorrelation of `r`."""
        return max(self.n_samples * (1 - r) / (1 + r), 1.0)


@dataclass(frozen=True, eq=False)
class Corrected(Adapted):
    """A model with a new bias and slope.

    Attributes
    ----------
    references, lines : lists
        For each response: the `References` that were used, and its correction.
    is_unpredicted : (rows,) bool array
        The rows that have a reference value but no prediction.
    """

    references: list[References]
    lines: list[Line]
    is_unpredicted: Bools


def correct(predictor: Predictor, uncertainty: PredictionUncertainty, data: Any) -> Corrected:
    """Correct each response by the rows of `data` that have a reference value and a prediction."""
    table = predictor.source_table(data)
    _check_has_references(
        predictor, [n for n in predictor.response_inputs if not table.find_name(n)]
    )
    before = Evaluation.of(predictor, data)
    samples = sample_codes(predictor, table)

    is_outlier = np.zeros(before.is_tested.shape, dtype=bool)
    references = []
    for variable, is_tested in enumerate(before.is_tested):
        observed = before.y[variable]
        predicted = before.predictions.fitted[variable]
        old_rmse = np.sqrt(uncertainty.cv_errors[variable].loss)
        errors = (predicted - observed)[is_tested]
        is_outlier[variable, is_tested] = extreme_deviates(errors, least_sd=old_rmse)
        of_all_rows = References(observed, predicted, samples, predictor.linear.y_sd[variable])
        references.append(of_all_rows.take(is_tested & ~is_outlier[variable]))

    lines = [each.line() for each in references]
    intercepts, slopes = np.transpose(lines)
    linear = predictor.linear.rescaled(
        np.diag(slopes), intercepts + slopes * predictor.linear.y_mean
    )
    errors_after = list(map(References.error_after, references, uncertainty.cv_errors))
    is_faulty = np.asarray(is_outlier.any(axis=0))
    has_reference = ~np.isnan(before.y).all(axis=0)
    uncertainty = with_domain_of(uncertainty, predictor, before.rows, ~is_faulty, recentre=True)
    return Corrected(
        predictor=replace(predictor, linear=linear),
        uncertainty=with_errors(_with_scores_of(uncertainty, lines, references), errors_after),
        n_standards=max(each.n_samples for each in references),
        index=before.rows.index,
        is_outlier=is_faulty,
        references=references,
        lines=lines,
        is_unpredicted=np.asarray(has_reference & ~before.is_tested.any(axis=0)),
    )


def _check_has_references(predictor: Predictor, absent_columns: list[str]) -> None:
    """Refuse classes, and a table that lacks some column of the response."""
    remedy = "master, the same samples on the first instrument, to standardise the spectra"
    if not predictor.response.family.is_least_squares:
        raise OptionError(f"Counts and classes have no bias or slope to correct. Give {remedy}.")
    if absent_columns:
        raise DataError(
            f"The data has no column {absent_columns[0]!r}. Give those reference values, or "
            f"{remedy}."
        )


def _with_scores_of(
    uncertainty: PredictionUncertainty, lines: list[Line], references: list[References]
) -> PredictionUncertainty:
    """Widen the range of ordinary predictions to the corrected ones of the standards."""
    score_ranges = uncertainty.score_ranges.copy()
    for variable, line in enumerate(lines):
        corrected = line.intercept + line.slope * references[variable].predicted
        low, high, floor, ceiling = score_ranges[variable]
        # The training range is moved, with its margins, only as far as it must be to hold them.
        down = min(corrected.min() - low, 0.0) if corrected.min() < floor else 0.0
        up = max(corrected.max() - high, 0.0) if corrected.max() > ceiling else 0.0
        score_ranges[variable] += [down, up, down, up]
    return replace(uncertainty, score_ranges=score_ranges)
