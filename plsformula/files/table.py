"""A file's table, as each stage of reading hands it to the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False)
class Table:
    """A file's table, and what is known of the file.

    Attributes
    ----------
    values : DataFrame
        The cells as numbers, times or text. Its index tells where each row is in the file.
    typed : function
        Reads the columns at some places as they were typed. That takes another pass over the file.
    notes : list of str
        All that was skipped or reinterpreted.
    separator, decimal, sheet
        The file's dialect.
    has_types : bool
        Whether the file itself says what each column holds, as Parquet does.
    """

    values: pd.DataFrame
    typed: Callable[[list[int]], pd.DataFrame]
    notes: list[str]
    separator: str | None = None
    decimal: str = "."
    sheet: str | None = None
    has_types: bool = False


def with_columns(frame: pd.DataFrame, columns: Mapping[int, Any]) -> pd.DataFrame:
    """Return a table with the columns at some places replaced."""
    frame = frame.copy(deep=False)
    for place, values in columns.items():
        frame.isetitem(place, pd.Series(values).set_axis(frame.index))
    return frame
