"""The interface that text files and workbook sheets share: a grid of cells on numbered lines.

A grid is the file before its layout is known, so it may include titles, units and totals. Lines
are numbered from 1, as an editor or a spreadsheet shows them, and columns from 0.

The *head* is the first rows that are not empty, in which the header is looked for. The *body* is
everything below the header, and is parsed in bulk.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

import pandas as pd

from plsformula.errors import DataError
from plsformula.numerics.types import Ints

#: The size limit for a file. A year of 200 tags by the minute takes about half of it.
MAX_BYTES = 2_000_000_000
#: The limit for a workbook once it is unzipped, whose cells take far more memory to read.
MAX_WORKBOOK_BYTES = 500_000_000
#: The maximum number of rows in a grid's head.
HEAD_ROWS = 200


class Row(NamedTuple):
    """A line number, and the cells on that line with spaces trimmed. An empty cell is ""."""

    line: int
    cells: list[Any]


class Grid(Protocol):
    """The cells of a text file or of one sheet."""

    #: The first rows that are not empty.
    head: list[Row]
    #: The sheet's name, or None for a text file.
    sheet: str | None
    #: The separator between cells, or None for a sheet.
    separator: str | None
    #: Whether `truncate` has been called.
    is_truncated: bool

    def read_body(self, first_line: int, width: int, decimal: str) -> pd.DataFrame:
        """Parse the cells from `first_line` on into at least `width` columns, indexed by line."""

    def read_raw(self, positions: list[int]) -> pd.DataFrame:
        """Return the columns of the body that was last read, as they are written in the file."""

    def truncate(self, line: int) -> None:
        """Ignore a line and all that follow it from now on."""

    def check_widths(self, lines: list[int], min_cells: int, max_cells: int) -> None:
        """Raise an error if one of `lines` has too few cells, or values beyond `max_cells`."""


@runtime_checkable
class StreamingGrid(Protocol):
    """A grid that does not hold its cells, and can read them again a row at a time."""

    def stream_raw(self, lines: Ints, positions: list[int]) -> Iterator[list[str]]:
        """Yield the trimmed cells at some positions, in the rows on the given ascending lines."""


def check_size(n_bytes: int, limit: int) -> None:
    """Raise an error if a file is over a size `limit`."""
    if n_bytes > limit:
        raise DataError(
            f"The file holds {n_bytes / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f} MB. "
            "Read it with pandas and use the library."
        )


def non_empty(cells: list[Any]) -> list[Any]:
    """Return the cells that are not empty."""
    return [cell for cell in cells if cell != ""]


def padded(cells: list[Any], width: int) -> list[Any]:
    """Return exactly `width` cells, by adding empty ones or cutting off the last."""
    return (cells + [""] * width)[:width]
