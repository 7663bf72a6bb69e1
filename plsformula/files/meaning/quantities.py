"""Convert the numbers in a file that are not plain measurements.

- Durations become minutes, so that they can be predictors.
- Missing-value codes, such as -9999, become NaN (see `missing_codes`).
- Dates that were saved as numbers, such as 20240131 or a count of days, become dates.

Each conversion adds a note for the user.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.table.detection_limits import CensoredColumn
from plsformula.design.table.numeric_dates import as_dates
from plsformula.files.cells.table import Table
from plsformula.files.cells.values import normalise, normalised_set
from plsformula.files.meaning.missing_codes import find_codes
from plsformula.numerics.types import Floats

#: New values for some of a table's columns, by position, and notes that tell the user of them.
_Conversion = tuple[dict[int, Any], list[str]]


def interpret_numbers(table: Table, label_names: Collection[str], keep_all: bool) -> Table:
    """Return the table with its durations, missing-value codes and numeric dates converted.

    Codes are not looked for in the columns in `label_names`, nor in any column with `keep_all`.
    """
    numeric_columns = {
        j: _as_floats(column)
        for j, column in enumerate(table.columns)
        if column.dtype.kind in "fiu"
    }
    censored = {
        j: found
        for j, column in enumerate(table.columns)
        if column.dtype == object
        and (found := CensoredColumn.read(pd.Series(column, dtype=object)))
    }
    labels = normalised_set(label_names)
    measured = numeric_columns | {j: column.measured for j, column in censored.items()}
    searched_for_codes = {
        j: numbers
        for j, numbers in measured.items()
        if not keep_all and normalise(table.names[j]) not in labels
    }
    minutes, duration_notes = _convert_durations(table)
    without_codes, code_notes = _remove_codes(searched_for_codes, table.names)
    with_limits = {
        j: np.where(censored[j].is_below, table.columns[j], without_codes.pop(j))
        for j in censored.keys() & without_codes.keys()
    }
    # Codes are removed first, because one of them would hide that a column holds dates.
    dates, date_notes = _convert_dates(numeric_columns | without_codes, table.names)
    converted = table.with_columns(
        minutes | without_codes | with_limits | dates, duration_notes + date_notes + code_notes
    )
    return replace(converted, durations=[table.names[j] for j in minutes])


def _convert_durations(table: Table) -> _Conversion:
    """Convert each column of durations to minutes."""
    minutes = {}
    notes = []
    for j, column in enumerate(table.columns):
        if column.dtype.kind == "m":
            minutes[j] = _as_floats(column / pd.Timedelta(minutes=1))
            notes.append(f"Read {table.names[j]}, a duration, in minutes.")
    return minutes, notes


def _remove_codes(columns: dict[int, Floats], names: list[str]) -> _Conversion:
    """Replace missing-value codes by NaN, with one note for each code."""
    without_codes = {}
    occurrences = defaultdict(list)
    for j, codes in find_codes(columns).items():
        numbers = columns[j]
        for code in codes:
            occurrences[code].append(f"{names[j]} ({(numbers == code).sum():,})")
        without_codes[j] = np.where(np.isin(numbers, codes), np.nan, numbers)
    notes = [
        f"Read {code:.12g} as missing, since it is far from the other values, in "
        f"{words.listing(column_counts)}. --na {code:.12g} does so in every column, and --keep-all "
        "in none."
        for code, column_counts in occurrences.items()
    ]
    return without_codes, notes


def _convert_dates(columns: dict[int, Floats], names: list[str]) -> _Conversion:
    """Convert each column of numbers that stand for dates."""
    converted = {}
    notes = []
    for j, numbers in columns.items():
        dates = as_dates(names[j], numbers)
        if dates is not None:
            converted[j] = dates
            notes.append(f"Read {names[j]} as dates, such as {dates.dropna()[0]:%Y-%m-%d}.")
    return converted, notes


def _as_floats(column: Any) -> Floats:
    """Return a NumPy or pandas array as floats, with NaN for missing values."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64, copy=False)
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
