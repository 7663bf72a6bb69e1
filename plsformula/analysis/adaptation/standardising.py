"""Moving a model to a second instrument, from standards that were measured on both.

`numerics.solvers.direct_standardisation` fits the standardisation with several windows and
penalties. Each is judged by what matters: how far the model's prediction for a left-out standard is
from its prediction on the first instrument. Ten standards cannot tell the best one, so they are
averaged in proportion to their likelihoods, mse^(-n / 2) (Buckland, Burnham and Augustin, 1997,
Biometrics 53, 603-618).

Those differences are the error that the transfer adds. It is taken to be independent of the model's
own, so the two mean squares are summed. That counts the first instrument's noise twice, and so errs
on the high side.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from plsformula import words
from plsformula.analysis.adaptation.adapted import (
    Adapted,
    mean_square_error,
    with_domain_of,
    with_errors,
)
from plsformula.analysis.adaptation.pairing import pair_rows
from plsformula.design.formula.channel_names import channel_numbers
from plsformula.design.predictor import Predictor
from plsformula.design.table import cells
from plsformula.design.table.source import SourceTable
from plsformula.design.transfer import Transfer, read_spectra, with_spectra
from plsformula.design.uncertainty import CrossValidatedError, PredictionUncertainty
from plsformula.errors import DataError, OptionError, errors_prefixed_with
from plsformula.numerics.arrays.preprocessing import interpolate_missing
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.solvers.direct_standardisation import Standardisation, standardisations
from plsformula.numerics.types import Floats

#: With fewer standards than this, leaving one out leaves no slope to estimate.
_MIN_STANDARDS = 3
#: A standardisation with less weight than this is left out, so that it does not widen the window.
_MIN_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class Standardised(Adapted):
    """A model that standardises its spectra.

    Attributes
    ----------
    paired_by : str or None
        The column by which the two tables' rows were paired, or None if it was by their order.
    on_master, before, after : Predictions
        The standards' predictions: on the first instrument, on the second as it is, and on the
        second after a standardisation that was fitted to the other standards.
    """

    paired_by: str | None
    on_master: Predictions
    before: Predictions
    after: Predictions


def standardise(
    predictor: Predictor, uncertainty: PredictionUncertainty, data: Any, master: Any
) -> Standardised:
    """Fit the standardisation from the second instrument's `data` to the first's, `master`."""
    channels = spectrum_of(predictor)
    second = predictor.source_table(data)
    first = predictor.source_table(master)
    _check_counts(len(second.frame), len(first.frame))
    second_spectra = _complete_spectra(second, channels)
    with errors_prefixed_with("master"):
        first_spectra = _complete_spectra(first, channels)
    order, paired_by = pair_rows(second, first, channels, second_spectra, first_spectra)
    first_spectra = first_spectra[:, order]

    def predict(spectra: Floats) -> Predictions:
        """Predict the standards with other spectra. Any other columns are the same throughout."""
        table = with_spectra(second, channels, spectra)
        return predictor.predict(predictor.read(table.frame, strict=False))

    on_master = predict(first_spectra)
    _check_all_are_predicted(on_master, second)
    trials = list(standardisations(second_spectra, first_spectra))
    differences = np.array([predict(trial.held_out).scores - on_master.scores for trial in trials])
    # Several responses count equally. A trial that cannot predict some standard gets no weight.
    standardised = (
        differences / np.where(predictor.linear.y_sd > 0, predictor.linear.y_sd, 1)[:, None]
    )
    squares = np.nan_to_num((standardised**2).sum(axis=1), nan=np.inf)  # (trials, standards)

    # Each standard's held-out spectrum also has weights that were learnt without it.
    n = squares.shape[1]
    held_out_weights = np.array([_weights(np.delete(squares, i, axis=1)) for i in range(n)])
    held_out = np.einsum("nt,tjn->jn", held_out_weights, [trial.held_out for trial in trials])
    rows = predictor.read(with_spectra(second, channels, held_out).frame, strict=False)
    after = predictor.predict(rows)
    _check_all_are_predicted(after, second)

    uncertainty = with_domain_of(uncertainty, predictor, rows, recentre=False)
    if not predictor.response.family.has_classes:
        added_losses = ((after.fitted - on_master.fitted) ** 2).mean(axis=1)
        errors = map(
            _sum_of_errors, uncertainty.cv_errors, added_losses, [n - 1] * len(added_losses)
        )
        uncertainty = with_errors(uncertainty, list(errors))
    parts = [trial.standardisation for trial in trials]
    transfer = Transfer(channels, Standardisation.weighted_mean(parts, _weights(squares)))
    return Standardised(
        predictor=replace(predictor, transfer=transfer),
        uncertainty=uncertainty,
        n_standards=n,
        paired_by=paired_by,
        on_master=on_master,
        before=predict(second_spectra),
        after=after,
    )


def spectrum_of(predictor: Predictor) -> list[str]:
    """Return the names of the raw channels that a model was offered, in their numbers' order."""
    if predictor.transfer is not None:
        raise OptionError(
            "This model already standardises another instrument's spectra. Adapt the original "
            "model, or leave out master to correct this one's bias."
        )
    names = predictor.inputs(np.ones(len(predictor.support), dtype=bool))
    _, numbers = channel_numbers(names)
    if len(numbers) < 2 or predictor.derived.lags:
        raise OptionError(
            "master is for a model of a spectrum, without lags, whose columns' names differ only "
            "by a number. Leave it out, to correct the bias and slope from reference values."
        )
    return [names[j] for j in sorted(numbers, key=numbers.__getitem__)]


def _check_counts(n_second: int, n_first: int) -> None:
    if n_first != n_second:
        raise DataError(
            f"The new instrument has {words.count(n_second, 'row')}, and master has {n_first:,}. "
            "Give the same samples in both."
        )
    if n_second < _MIN_STANDARDS:
        raise DataError(
            f"Standardising needs at least {_MIN_STANDARDS} samples, and there are {n_second}. "
            "About ten that span the range are best."
        )


def _complete_spectra(table: SourceTable, channels: list[str]) -> Floats:
    """Return the standards' spectra, with any missing values interpolated."""
    spectra = read_spectra(table, channels)
    is_missing = np.isnan(spectra)
    is_mostly_missing = is_missing.mean(axis=0) > 0.5
    if is_mostly_missing.any():
        row = cells.row_name(table.frame.index, int(is_mostly_missing.argmax()))
        raise DataError(f"Over half of the spectrum is missing in {row}. Leave that sample out.")
    return interpolate_missing(spectra, is_missing)


def _check_all_are_predicted(predictions: Predictions, table: SourceTable) -> None:
    is_unpredicted = np.isnan(predictions.scores).any(axis=0)
    if is_unpredicted.any():
        row = cells.row_name(table.frame.index, int(is_unpredicted.argmax()))
        raise DataError(
            f"The model has no prediction for the standard in {row}. get_prediction gives the "
            "reason. Correct that sample, or leave it out of both tables."
        )


def _weights(squares: Floats) -> Floats:
    """Return the trials' weights, from their squared differences (trials, standards)."""
    # The least positive number stands in for 0, whose logarithm has no value.
    totals = np.clip(squares.sum(axis=1), np.finfo(float).tiny, np.finfo(float).max)
    weights = softmax(-squares.shape[1] / 2 * np.log(totals))
    weights[weights < _MIN_WEIGHT] = 0.0
    return np.asarray(weights / weights.sum())


def _sum_of_errors(
    cv_error: CrossValidatedError, added_loss: float, added_df: int
) -> CrossValidatedError:
    """Add two mean squares, with Satterthwaite's degrees of freedom for their sum."""
    loss = cv_error.loss + float(added_loss)
    if added_loss == 0:
        return cv_error
    df = loss**2 / (cv_error.loss**2 / cv_error.df + added_loss**2 / added_df)
    return mean_square_error(loss, df)
