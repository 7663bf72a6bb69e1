"""Make the file of predictions for ``plsformula predict`` and ``plsformula fit --predict``.

It has the input's columns, as they are written in the input, followed by each row's prediction,
its prediction interval, and a flag if the row is unlike the training data.
"""

import re
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from plsformula.cli import outputs
from plsformula.cli.extended_text import extended_text, input_heading
from plsformula.design.predictor import Predictor
from plsformula.errors import errors_prefixed_with
from plsformula.files.cells.table import Table
from plsformula.files.cells.values import parse_cell
from plsformula.models.prediction import PredictionMixin
from plsformula.progress import progress_clock
from plsformula.report.prediction import unusual
from plsformula.report.render.files import Content

#: Digits that a spreadsheet would alter as a number: with a leading zero, or over 15 of them.
_IDENTIFIER = re.compile(r"0\d+|\d{16,}")


def default_predictions_path(input_path: Path) -> Path:
    """Return the default path for a file's predictions: new.xlsx gives new-predictions.csv."""
    return input_path.with_name(f"{input_path.stem}-predictions.csv")


@progress_clock("Predicting")
def predict_table(
    model: PredictionMixin, predictor: Predictor, table: Table, input_path: Path, output_path: Path
) -> tuple[Content, str]:
    """Predict the rows of a `table` that was read from `input_path`.

    Returns
    -------
    content : bytes or function
        The file of predictions, in the format that `output_path` ends in. A text file keeps the
        input's semicolons and decimal commas.
    remark : str
        A message for the user, which counts the rows that are unlike the training data.
    """
    with errors_prefixed_with(input_path):
        predictions = model.get_prediction(table.frame).summary_frame()
    remark = unusual.count_unusual_rows(predictions)
    if not predictor.support.any():
        remark = "The model selected no variable, so it predicts the same for every row."
    predictions.columns = _prediction_headings(predictions.columns, predictor)
    if outputs.is_workbook(output_path):
        combined = pd.concat([*_sheet_columns(table, predictions), predictions], axis=1)
        return outputs.encode_table(combined, output_path), remark
    has_semicolons = table.separator == ";" or table.decimal == ","
    separator = outputs.separator_for(output_path, ";" if has_semicolons else ",")
    make_text = partial(extended_text, table, predictions, separator)
    return partial(outputs.write_text, make_text), remark


def _prediction_headings(columns: pd.Index, predictor: Predictor) -> Any:
    """Add the response's name to the headings, if there are several or it is transformed."""
    response = predictor.response
    if len(response.variables) > 1:
        # Each heading is a pair (response, quantity), or (name, "") for a flag on the whole row.
        return [_with_response(quantity, name) if quantity else name for name, quantity in columns]
    transformed_name = response.transformed_name()
    if transformed_name:
        quantities = [_with_response(quantity, transformed_name) for quantity in columns[:-2]]
        return [*quantities, "unusual", "reason"]
    return columns


def _with_response(heading: str, response_name: object) -> str:
    """Append the response's name in square brackets, unless the heading has one already."""
    if heading.endswith("]"):
        return heading
    return f"{heading}[{response_name}]"


def _sheet_columns(table: Table, predictions: pd.DataFrame) -> list[pd.Series]:
    """Return the input's columns as they were written, but with numbers as numbers."""
    raw_table = table.read_raw(list(range(len(table.names))))
    columns = []
    for (name, cells), (_, parsed) in zip(raw_table.items(), table.frame.items(), strict=True):
        if parsed.dtype.kind in "fiub":  # Numbers or booleans.
            cells = _as_sheet_values(cells, table.decimal)
        heading = input_heading(name, predictions)
        columns.append(
            pd.Series(cells.to_numpy(object), index=predictions.index, dtype=object, name=heading)
        )
    return columns


def _as_sheet_values(cells: pd.Series, decimal: str) -> pd.Series:
    """Convert text to numbers for a sheet, except for identifiers such as 007."""

    def convert(cell: Any) -> Any:
        if isinstance(cell, str) and _IDENTIFIER.fullmatch(cell):
            return cell
        return parse_cell(cell, decimal, missing_texts=())

    return cells.map(convert)
