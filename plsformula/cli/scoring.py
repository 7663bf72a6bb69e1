"""A file's rows, as they were typed, with their predictions."""

from pathlib import Path

import pandas as pd

from plsformula.core.progress import waiting
from plsformula.design.predictor import Predictor
from plsformula.errors import naming
from plsformula.files.layout import Table
from plsformula.models.prediction import Predicts
from plsformula.report import unusual
from plsformula.report.escape import to_csv


def default_path(file: Path) -> Path:
    """Return where a file's predictions go unless the user says."""
    return file.with_name(f"{file.stem}-predictions.csv")


@waiting("Predicting")
def score(model: Predicts, predictor: Predictor, table: Table, path: Path) -> tuple[str, str]:
    """Return the CSV, with the file's own semicolons and decimal commas, and a count of flags."""
    with naming(path):
        frame = model.get_prediction(table.values).summary_frame()
    response, count = predictor.response, unusual.tally(frame)
    if not predictor.support.any():
        count = "The model selected no variable, so it predicts the same for every row."
    if len(response.variables) > 1:
        frame.columns = [_heading(part, name) if part else name for name, part in frame.columns]
    elif name := response.transformed_name():
        frame.columns = [
            *(_heading(part, name) for part in frame.columns[:-2]),
            "unusual",
            "reason",
        ]
    own = [
        pd.Series(
            cells.to_numpy(), frame.index, object, f"{name} (input)" if name in frame else name
        )
        for name, cells in table.typed().items()
    ]
    separator = ";" if table.separator == ";" or table.decimal == "," else ","
    whole = pd.concat([*own, frame], axis=1)
    return to_csv(whole, index=False, sep=separator, decimal=table.decimal), count


def _heading(part: str, response: object) -> str:
    """Name the response in a column's heading, unless it names one already."""
    return part if part.endswith("]") else f"{part}[{response}]"
