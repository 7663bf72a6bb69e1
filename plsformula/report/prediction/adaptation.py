"""The sentences that say how a model was adapted. They are saved with it, and open its summary."""

import numpy as np

from plsformula import words
from plsformula.analysis.adaptation.correction import Corrected
from plsformula.analysis.adaptation.standardising import Standardised
from plsformula.numerics.families.classes import class_codes
from plsformula.numerics.families.predictions import Predictions


def about_correction(corrected: Corrected) -> list[str]:
    """Give each response's correction, and name any rows that had no part in it."""
    before = corrected.before
    sentences = []
    for variable, line in enumerate(corrected.lines):
        name = corrected.predictor.response.variables[variable]
        samples = words.count(int(before.is_tested[variable].sum()), "reference sample")
        shift = words.number(abs(line.intercept), 3)
        if line.slope == 1:
            direction = "lowered" if line.intercept < 0 else "raised"
            change = f"was {direction} by {shift}. Its slope was not clearly off, and is unchanged"
        else:
            sign = "-" if line.intercept < 0 else "+"
            change = f"became {words.number(line.slope, 3)} x the old prediction {sign} {shift}"
        sentences.append(f"From {samples}, {name} {change}.")

    has_reference = ~np.isnan(before.y).all(axis=0)
    unused = np.flatnonzero(has_reference & ~before.is_tested.any(axis=0))
    if len(unused):
        rows = words.row_names(before.rows.index, unused)
        sentences.append(f"Not used, for want of a prediction: {rows}.")
    return sentences


def about_standardisation(standardised: Standardised) -> list[str]:
    """Say how far the instruments' predictions of the standards differed, before and after."""
    n = standardised.n_standards
    pairing = f"by {standardised.paired_by}" if standardised.paired_by else "in their order"
    sentences = [
        f"It is for a second instrument, whose spectra it standardises. That was learnt from "
        f"{words.count(n, 'sample')} measured on both, paired {pairing}."
    ]
    response = standardised.predictor.response
    on_master = standardised.on_master
    if response.family.has_classes:

        def n_agreeing(predictions: Predictions) -> int:
            return int(np.sum(class_codes(predictions.coded) == class_codes(on_master.coded)))

        return [
            *sentences,
            f"Left out in turn, {n_agreeing(standardised.after)} of them get the same class on "
            f"both, where {n_agreeing(standardised.before)} did before. The error above is that "
            "on the first instrument.",
        ]

    for variable, name in enumerate(response.variables):
        before, after = (
            np.sqrt(np.mean((predictions.fitted[variable] - on_master.fitted[variable]) ** 2))
            for predictions in (standardised.before, standardised.after)
        )
        sentence = (
            f"Left out in turn, their {name} differs between the two by {words.number(after, 3)}"
        )
        if not np.isnan(before):
            sentence += f", where it differed by {words.number(before, 3)}"
        sentences.append(f"{sentence}.")
    return sentences
