"""The sentences that say how a model was adapted. They are saved with it, and open its summary."""

import numpy as np
from scipy.special import chdtri

from plsformula import words
from plsformula.analysis.adaptation.adapted import Adapted
from plsformula.analysis.adaptation.correction import Corrected
from plsformula.analysis.adaptation.standardising import Standardised
from plsformula.numerics.families.classes import class_codes
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Floats

#: The confidence of the upper limit that is given for an error.
_CONFIDENCE = 0.95


def about_correction(corrected: Corrected) -> list[str]:
    """Give each response's correction, and name any rows that had no part in it."""
    sentences = []
    for variable, line in enumerate(corrected.lines):
        name = corrected.predictor.response.variables[variable]
        references = corrected.references[variable]
        samples = _samples(references.n_samples, len(references.observed), "reference sample")
        shift = words.number(abs(line.intercept), 3)
        if line.slope == 1:
            direction = "lowered" if line.intercept < 0 else "raised"
            change = f"was {direction} by {shift}. Nothing showed its slope to be clearly off"
        else:
            sign = "-" if line.intercept < 0 else "+"
            change = f"became {words.number(line.slope, 3)} x the old prediction {sign} {shift}"
        sentences.append(f"From {samples}, {name} {change}.")
        sentences.append(
            _about_error(corrected, variable, references.observed, references.n_samples)
        )

    if corrected.is_unpredicted.any():
        rows = words.row_names(corrected.index, np.flatnonzero(corrected.is_unpredicted))
        sentences.append(f"Not used, for want of a prediction: {rows}.")
    return sentences + about_outliers(corrected)


def about_standardisation(standardised: Standardised) -> list[str]:
    """Say how far the instruments' predictions of the standards differed, before and after."""
    on_master = standardised.on_master
    n_rows = on_master.scores.shape[1]
    samples = _samples(standardised.n_standards, n_rows, "sample")
    pairing = f"by {standardised.paired_by}" if standardised.paired_by else "in their order"
    sentences = [
        f"It is for a second instrument, whose spectra it standardises. That was learnt from "
        f"{samples} measured on both, paired {pairing}."
    ]
    response = standardised.predictor.response
    if response.family.has_classes:

        def n_agreeing(predictions: Predictions) -> int:
            return int(np.sum(class_codes(predictions.coded) == class_codes(on_master.coded)))

        sentences.append(
            f"When each is left out in turn, {n_agreeing(standardised.after)} of the {n_rows} rows "
            f"get the same class on both instruments, and {n_agreeing(standardised.before)} did "
            "before. The error above is that on the first instrument."
        )
        return sentences + about_outliers(standardised)

    for variable, name in enumerate(response.variables):
        before, after = (
            np.sqrt(np.mean((predictions.fitted[variable] - on_master.fitted[variable]) ** 2))
            for predictions in (standardised.before, standardised.after)
        )
        sentence = (
            f"When each is left out in turn, the two instruments' predictions of {name} differ by "
            f"{words.number(after, 3)}"
        )
        if not np.isnan(before):
            sentence += f", against {words.number(before, 3)} without standardising"
        sentences.append(f"{sentence}, so it gains nothing." if after > before else f"{sentence}.")
        values = on_master.fitted[variable]
        sentences.append(_about_error(standardised, variable, values, standardised.n_standards))
    return sentences + about_outliers(standardised)


def about_outliers(adapted: Adapted) -> list[str]:
    """Name the standards that were left out as faulty, if there are any."""
    if not adapted.is_outlier.any():
        return []
    rows = words.row_names(adapted.index, np.flatnonzero(adapted.is_outlier))
    return [
        f"Not used, as the error is far beyond those of the other standards: {rows}. Check for a "
        "faulty measurement."
    ]


def _samples(n_samples: int, n_rows: int, noun: str) -> str:
    """Write "10 samples", with the number of rows if some are replicates."""
    samples = words.count(n_samples, noun)
    return samples if n_rows == n_samples else f"{samples} in {n_rows:,} rows"


def _about_error(adapted: Adapted, variable: int, values: Floats, n_samples: int) -> str:
    """Say what the new error estimate assumes, given the response's `values` in the standards."""
    if n_samples == 1:
        return "One sample cannot show the scatter, which is assumed to be as it was."
    error = adapted.uncertainty.cv_errors[variable]
    upper_limit = np.sqrt(error.loss * error.df / chdtri(error.df, _CONFIDENCE))
    low, high = (words.number(value, 3) for value in (values.min(), values.max()))
    return (
        f"The RMSE of {words.number(np.sqrt(error.loss), 3)} is for samples like those, from {low} "
        f"to {high}, and may be up to {words.number(upper_limit, 2)}."
    )
