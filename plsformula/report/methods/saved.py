"""The summary of a model that was loaded from a file, and so has none of its training rows.

Its sentences give each response's held-out error ("On held-out rows, y had an RMSE of 1.2") and the
columns that new rows must have. Its tables say how and when the model was made, and list the
coefficients, each beside the range that its column had in the training rows.
"""

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.predictor import Predictor
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.report.methods import tables
from plsformula.report.parts.derived import mark_derived
from plsformula.report.parts.wording import wording_of
from plsformula.report.render.summary import Facts, Summary, TextTable
from plsformula.saving.schema import About


def summarise(
    about: About, predictor: Predictor, uncertainty: PredictionUncertainty, max_rows: int | None
) -> Summary:
    """Assemble the summary of a saved model, from the three parts of its file.

    A table of coefficients is cut short at `max_rows`, unless that is None.
    """
    title = f"Saved Model of {words.listing(predictor.response.variables)}"
    summary_tables: list[TextTable] = [_facts(about, predictor)]
    expansion = predictor.linear.expansion
    # A few of the thousands of coefficients of preprocessed channels would say nothing.
    if expansion is None or not expansion.preprocesses_spectra:
        summary_tables.append(_coefficient_table(predictor, uncertainty, max_rows))
        summary_tables += tables.derived_columns_table(predictor, max_rows)
    sentences = [*_sentences(predictor, uncertainty), *about.notes]
    return Summary(title, sentences, summary_tables, [])


def _sentences(predictor: Predictor, uncertainty: PredictionUncertainty) -> list[str]:
    """Give each response's held-out error, and list the columns that the model needs."""
    response = predictor.response
    wording = wording_of(response)
    sentences = [
        f"On held-out rows, {name} had {wording.loss_in_words(cv_error.loss)}."
        for name, cv_error in zip(response.variables, uncertainty.cv_errors, strict=True)
    ]
    if len(response.levels) == 2:
        sentences.append(f"Its positive class is {response.levels[1]}.")
    if predictor.set_column is not None:
        sentences.append(f"It compares each row with the others of its {predictor.set_column}.")
    needed_columns = predictor.inputs(predictor.support)
    if needed_columns:
        sentences.append(f"It needs {words.listing(needed_columns)}.")
    else:
        sentences.append("It selected no variable, so it predicts the same for every row.")
    return sentences


def _facts(about: About, predictor: Predictor) -> Facts:
    """Tabulate the method, what it does with missing values, and when and from what it was made."""
    left = [
        ("Formula", about.formula or "none"),
        ("Method", about.title),
        ("Model", about.tuned),
        ("Gaps", "filled" if predictor.imputer else "no prediction"),
    ]
    right = [
        ("No. Observations", f"{about.rows:,}"),
        ("Held-out folds", about.folds),
        ("Saved", about.saved),
        ("By", f"plsformula {about.plsformula}"),
    ]
    if about.source:
        right.append(("Data", about.source))
    return Facts(left, right)


def _coefficient_table(
    predictor: Predictor, uncertainty: PredictionUncertainty, max_rows: int | None
) -> TextTable:
    """Tabulate the coefficients in original units, and each column's range in the training rows.

    The intercept comes first, and then the columns with the largest standardised coefficients.
    """
    model_columns = predictor.columns
    sizes = np.abs(predictor.linear.std_coef[:, model_columns]).max(axis=0)
    # `shown` counts among the model's columns, and `shown_columns` among all those of the design.
    shown = tables.rows_to_show(np.argsort(-sizes, kind="stable"), max_rows)
    shown_columns = model_columns[shown]

    # Row 0 of `params` is the intercept.
    params = pd.DataFrame(predictor.params).iloc[np.append(0, 1 + shown_columns)]
    params.index = ["Intercept", *pd.Index(predictor.design.full_column_names)[shown_columns]]
    headings = tables.coefficient_headings(predictor.response)
    frame = params.map(words.number).set_axis(headings, axis=1)

    for row, column in enumerate(shown_columns, start=1):
        for position, cell in enumerate(frame.iloc[row].tolist()):
            frame.iloc[row, position] = mark_derived(cell, predictor.linear, [column])

    domain = uncertainty.domain
    for heading, limits in (("Trained from", domain.low), ("to", domain.high)):
        cells = ["", *map(words.number, limits[shown])]
        # A response or a class may itself be called "to".
        frame.insert(frame.shape[1], heading, cells, allow_duplicates=True)
    return TextTable(frame, footer=words.omitted_note(len(model_columns) - len(shown), "column"))
