"""What a text file and a sheet have in common."""

from typing import Any, Protocol

import pandas as pd

from plsformula.errors import DataError

#: The most bytes of a file, or of a workbook once it is unpacked.
MAX_BYTES = 500_000_000
#: So many rows are looked at to find the header.
HEAD_ROWS = 200

#: A line number, and the cells on that line with spaces trimmed. An empty cell is "".
Row = tuple[int, list[Any]]


class Grid(Protocol):
    """Cells by line and place. A sheet has a name, and text has a separator."""

    #: The first rows that are not empty.
    head: list[Row]
    sheet: str | None
    separator: str | None
    #: Whether `end_before` has been called.
    is_cut: bool

    def body(self, first: int, width: int, decimal: str) -> pd.DataFrame:
        """Return the cells by line, from the line `first` on, in at least `width` columns."""

    def typed(self, places: list[int]) -> pd.DataFrame:
        """Return some columns of the last `body` as they were typed."""

    def end_before(self, line: int) -> None:
        """Forget a line and all that follow it."""

    def check_widths(self, lines: list[int], least: int, most: int) -> None:
        """Refuse any of some lines that has too few cells, or values in too many."""


def check_size(size: int) -> None:
    """Refuse too many bytes."""
    if size > MAX_BYTES:
        raise DataError(
            f"The file holds {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES / 1e6:,.0f} MB. "
            "Read it with pandas and use the library."
        )


def filled(cells: list[Any]) -> list[Any]:
    """Return the cells that are not empty."""
    return [cell for cell in cells if cell != ""]
