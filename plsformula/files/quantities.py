"""Numbers in a file that stand for something else: no reading, a date or a duration."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.source import DURATIONS
from plsformula.design.stamps import as_dates
from plsformula.files.codes import find_codes
from plsformula.files.table import Table, with_columns


def interpret_numbers(table: Table) -> Table:
    """Make loggers' codes missing, dates of numbers that are dates, and minutes of durations."""
    frame, notes = table.values, list(table.notes)
    names = list(map(str, frame.columns))
    changed: dict[int, Any] = {}
    numbers, durations = {}, []
    for j, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "fiu":
            numbers[j] = column.to_numpy(np.float64, na_value=np.nan)
        elif column.dtype.kind == "m":
            changed[j] = (column / pd.Timedelta(minutes=1)).to_numpy(np.float64, na_value=np.nan)
            durations.append(names[j])
            notes.append(f"Read {names[j]}, a duration, in minutes.")

    counts = defaultdict(list)
    for j, codes in find_codes(numbers).items():
        for code in codes:
            counts[code].append(f"{names[j]} ({(numbers[j] == code).sum():,})")
        changed[j] = numbers[j] = np.where(np.isin(numbers[j], codes), np.nan, numbers[j])
    for j, values in numbers.items():
        if (dates := as_dates(names[j], values)) is not None:
            changed[j] = dates
            notes.append(f"Read {names[j]} as dates, such as {dates.dropna()[0]:%Y-%m-%d}.")
    notes += [
        f"Read {code:.12g} as missing, since it is far from the other values, in "
        f"{words.listing(where)}. --na {code:.12g} does so in every column."
        for code, where in counts.items()
    ]

    frame = with_columns(frame, changed)
    if durations:
        frame.attrs[DURATIONS] = durations
    return replace(table, values=frame, notes=notes)
