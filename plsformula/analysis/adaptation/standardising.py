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

from plsformula.analysis.adaptation.adapted import (
    Adapted,
    mean_square_error,
    with_domain_of,
    with_errors,
)
from plsformula.analysis.adaptation.pairing import Measured, pair_rows
from plsformula.analysis.adaptation.replicates import sample_codes
from plsformula.analysis.unusual_rows import RowFlags
from plsformula.design.formula.channel_names import channel_numbers
from plsformula.design.predictor import NewRows, Predictor
from plsformula.design.table import cells
from plsformula.design.table.source import SourceTable
from plsformula.design.transfer import Transfer, read_spectra, with_spectra
from plsformula.design.uncertainty import CrossValidatedError, PredictionUncertainty
from plsformula.errors import DataError, OptionError, errors_prefixed_with
from plsformula.numerics.arrays.grouping import group_means, renumbered
from plsformula.numerics.arrays.preprocessing import interpolate_missing
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.solvers.direct_standardisation import Standardisation, standardisations
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.outliers.extreme_deviates import extreme_deviates

#: With fewer standards than this, leaving one out says nothing of the error.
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


@dataclass(frozen=True, eq=False)
class _Standards:
    """The second instrument's `table`, whose rows a model can read with any spectra in them."""

    predictor: Predictor
    table: SourceTable
    channels: list[str]

    def read(self, spectra: Floats) -> NewRows:
        """Read the rows with other `spectra`. Any other columns are the same throughout."""
        table = with_spectra(self.table, self.channels, spectra)
        return self.predictor.read(table.frame, strict=False)

    def predict(self, spectra: Floats) -> Predictions:
        """Predict the rows with other `spectra`."""
        return self.predictor.predict(self.read(spectra))

    def take(self, rows: Bools) -> "_Standards":
        """Keep some of the rows."""
        return replace(self, table=SourceTable(self.table.frame[rows]))


def standardise(
    predictor: Predictor, uncertainty: PredictionUncertainty, data: Any, master: Any
) -> Standardised:
    """Fit the standardisation from the second instrument's `data` to the first's, `master`."""
    channels = spectrum_of(predictor)
    table = predictor.source_table(data)
    samples = sample_codes(predictor, table)
    _check_count(samples)
    second = _complete_spectra(table, channels)
    master_table = predictor.source_table(master)
    with errors_prefixed_with("master"):
        on_first = Measured(master_table, _complete_spectra(master_table, channels))
    pairing = pair_rows(Measured(table, second), on_first, channels)
    first = pairing.first_spectra

    standards = _Standards(predictor, table, channels)
    _check_all_are_predicted(standards.predict(first), table)
    _check_not_swapped(standards, uncertainty, second, first)
    is_outlier = _outliers(standards, uncertainty, second, first)
    standards = standards.take(~is_outlier)
    second = second[:, ~is_outlier]
    first = first[:, ~is_outlier]
    samples = renumbered(samples[~is_outlier])
    _check_count(samples)

    standardisation, held_out = _average_of_trials(standards, second, first, samples)
    on_master = standards.predict(first)
    rows = standards.read(held_out)
    after = predictor.predict(rows)
    _check_all_are_predicted(after, standards.table)

    n = int(samples.max()) + 1
    all_rows = np.ones(len(samples), dtype=bool)
    uncertainty = with_domain_of(uncertainty, predictor, rows, all_rows, recentre=False)
    if not predictor.response.family.has_classes:
        added_losses = ((after.fitted - on_master.fitted) ** 2).mean(axis=1)
        errors = [
            _sum_of_errors(cv_error, added_loss, added_df=n - 1)
            for cv_error, added_loss in zip(uncertainty.cv_errors, added_losses, strict=True)
        ]
        uncertainty = with_errors(uncertainty, errors)
    return Standardised(
        predictor=replace(predictor, transfer=Transfer(channels, standardisation)),
        uncertainty=uncertainty,
        n_standards=n,
        index=table.frame.index,
        is_outlier=is_outlier,
        paired_by=pairing.key,
        on_master=on_master,
        before=standards.predict(second),
        after=after,
    )


def _average_of_trials(
    standards: _Standards, second: Floats, first: Floats, samples: Ints
) -> tuple[Standardisation, Floats]:
    """Return the trials' weighted mean, and the spectra that it gives with each sample left out."""
    trials = list(standardisations(second, first, samples))
    scores = np.array([standards.predict(trial.held_out).scores for trial in trials])
    # Several responses count equally. A trial that cannot predict some standard gets no weight.
    y_sd = standards.predictor.linear.y_sd
    differences = (scores - standards.predict(first).scores) / np.where(y_sd > 0, y_sd, 1)[:, None]
    by_sample = group_means((differences**2).sum(axis=1), samples)  # (trials, samples)
    squares = np.nan_to_num(by_sample, nan=np.inf)

    # Each sample's held-out spectra also have weights that were learnt without it.
    weights = np.array([_weights(np.delete(squares, i, axis=1)) for i in range(squares.shape[1])])
    held_out = np.einsum("nt,tjn->jn", weights[samples], [trial.held_out for trial in trials])
    parts = [trial.standardisation for trial in trials]
    return Standardisation.weighted_mean(parts, _weights(squares)), held_out


def _outliers(
    standards: _Standards, uncertainty: PredictionUncertainty, second: Floats, first: Floats
) -> Bools:
    """Mark the rows whose predictions differ between the instruments far more than the others'."""
    predictor = standards.predictor
    differences = standards.predict(second).scores - standards.predict(first).scores
    if not predictor.response.family.is_least_squares:
        least_sds = predictor.linear.y_sd  # No error is known on the scale of their scores.
    else:
        least_sds = np.sqrt([error.loss for error in uncertainty.cv_errors])
    is_predicted = ~np.isnan(differences).any(axis=0)
    is_outlier = np.zeros(second.shape[1], dtype=bool)
    for values, least_sd in zip(differences[:, is_predicted], least_sds, strict=True):
        is_outlier[is_predicted] |= extreme_deviates(values, least_sd)
    return is_outlier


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


def _check_count(samples: Ints) -> None:
    n_samples = len(np.unique(samples))
    if n_samples < _MIN_STANDARDS:
        raise DataError(
            f"Standardising needs at least {_MIN_STANDARDS} samples, and there are {n_samples}. "
            "About ten that span the range are best."
        )


def _check_not_swapped(
    standards: _Standards, uncertainty: PredictionUncertainty, second: Floats, first: Floats
) -> None:
    """Refuse the tables if the model knows the second instrument's spectra, and not the first's."""

    def are_mostly_unusual(spectra: Floats) -> bool:
        flags = RowFlags.by_uncertainty(standards.predictor, standards.read(spectra), uncertainty)
        return bool(flags.is_unusual.mean() > 0.5)

    if are_mostly_unusual(first) and not are_mostly_unusual(second):
        raise DataError(
            "The spectra in master are unlike the training rows, and the others are like them. "
            "master is the instrument that the model was made on, so swap the two tables. If the "
            "model has been corrected for the second instrument, adapt the original."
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
