"""The table that has been read from a file, which each stage of reading passes to the next.

Besides the parsed columns it keeps each row's line in the file, for messages, and the notes that
tell the user what was skipped or reinterpreted. It can also read any column again as it was
written.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from plsformula.design.table.source import DURATIONS, LAB_COLUMNS

#: A function that takes positions of columns, and returns those columns before any parsing.
RawReader = Callable[[list[int]], pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Table:
    """A table with one row per observation, and a record of how it was read.

    Attributes
    ----------
    names : list of str
        The column names.
    columns : list of arrays
        The numbers, times or text in each column. They are kept apart, and joined in `frame` only
        at the end, because taking columns out of a wide DataFrame is slow.
    index : Index
        The line of the file that each row came from, or its column if samples are in columns.
    read_raw : function
        Returns the columns at some positions as they are written in the file, so that 01 is
        "01" and not 1. It takes another pass over the file, so is called only when needed.
    notes : list of str
        Sentences that tell the user what was skipped or reinterpreted.
    separator : str or None
        The separator between cells, if the file is text.
    decimal : str
        The decimal mark.
    sheet : str or None
        The sheet's name, if the file is a workbook.
    has_types : bool
        Whether the file format stores each column's type, as Parquet does.
    durations : list of str
        The names of the columns that were durations, and have been converted to minutes.
    lab_columns : list of str
        If two files were joined, the names of the columns that came from the laboratory's.
    stream_raw : function or None
        If each row is one of a text file, it yields the names and then each row's cells, as
        `read_raw` has them. That spares holding every cell as text at once.
    """

    names: list[str]
    columns: list[Any]
    index: pd.Index
    read_raw: RawReader
    notes: list[str]
    separator: str | None = None
    decimal: str = "."
    sheet: str | None = None
    has_types: bool = False
    durations: Sequence[str] = ()
    lab_columns: Sequence[str] = ()
    stream_raw: Callable[[], Iterator[list[str]]] | None = None

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The table as a DataFrame."""
        # Names may repeat, so the columns are keyed by position and named afterwards.
        frame = pd.DataFrame(dict(enumerate(self.columns)), copy=False)
        frame = frame.set_axis(self.index).set_axis(self.names, axis=1)
        if self.durations:
            frame.attrs[DURATIONS] = list(self.durations)
        if self.lab_columns:
            frame.attrs[LAB_COLUMNS] = list(self.lab_columns)
        return frame

    def column(self, position: int) -> pd.Series:
        """Return one column as a Series, with its name and the table's index."""
        return pd.Series(self.columns[position], name=self.names[position]).set_axis(self.index)

    def with_columns(self, replacements: Mapping[int, Any], notes: list[str]) -> "Table":
        """Return a copy with the columns at the given positions replaced, and `notes` appended."""
        columns = [replacements.get(j, column) for j, column in enumerate(self.columns)]
        return replace(self, columns=columns, notes=self.notes + notes)
