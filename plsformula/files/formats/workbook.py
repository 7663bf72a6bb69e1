"""Excel and OpenDocument workbooks, whose sheets are read with the library python-calamine."""

import datetime
import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from plsformula.design.time.clocks import mostly_one_way
from plsformula.errors import DataError, OptionError, suggest_closest
from plsformula.files.cells.grid import HEAD_ROWS, MAX_WORKBOOK_BYTES, Row, check_size

#: The file name endings of workbooks.
SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
#: The size limit for a sheet. It counts empty cells, because they too are held in memory.
MAX_SHEET_CELLS = 20_000_000
#: An ISO 8601 duration, such as PT26H30M00S, which is how an .ods file stores a time.
_ISO_DURATION = re.compile(r"-?PT\d+H\d+M[\d.]+S")


class SheetGrid:
    """One sheet of a workbook, as a `grid.Grid`. A line is a row of the sheet.

    Parameters
    ----------
    sheet : python_calamine.CalamineSheet
    is_ods : bool
        Whether the workbook is in OpenDocument format.
    dropped_lines : collection of int
        Rows to treat as empty. They are not removed, so that the others keep their numbers.
    """

    separator: str | None = None
    is_truncated = False

    def __init__(self, sheet: Any, is_ods: bool, dropped_lines: Collection[int]) -> None:
        self.sheet: str | None = sheet.name
        _check_sheet_size(sheet)
        rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
        if is_ods:
            _convert_durations(rows)
        else:
            _fill_merged_cells_down(rows, sheet.merged_cell_ranges or ())
        for line in dropped_lines:
            if 1 <= line <= len(rows):
                rows[line - 1] = [None] * len(rows[0])
        self._rows = rows
        self._first_body_line = 1  # Set by `read_body`.
        self.head = _head_of(rows)

    def read_body(self, first_line: int, width: int, decimal: str) -> pd.DataFrame:
        """Return the cells from `first_line` on, indexed by line. They need no parsing."""
        self._first_body_line = first_line
        lines = range(first_line, len(self._rows) + 1)
        return pd.DataFrame(self._rows[first_line - 1 :], index=lines)

    def read_raw(self, positions: list[int]) -> pd.DataFrame:
        """Return the columns of the body that was last read, as they are stored in the sheet."""
        cells = [[row[j] for j in positions] for row in self._rows[self._first_body_line - 1 :]]
        lines = range(self._first_body_line, len(self._rows) + 1)
        return pd.DataFrame(cells, index=lines, columns=positions, dtype=object)

    def truncate(self, line: int) -> None:
        """Ignore a line and all that follow it from now on."""
        self._rows = self._rows[: line - 1]
        self.is_truncated = True
        self.head = [row for row in self.head if row.line < line]

    def check_widths(self, lines: list[int], min_cells: int, max_cells: int) -> None:
        """Do nothing, because a sheet has no separators that could be missing or stray."""


def read_sheets(path: Path, wanted: str | None, dropped_lines: Collection[int]) -> list[SheetGrid]:
    """Return the `wanted` sheet, given by name or number, or all visible sheets if it is None."""
    import python_calamine as calamine  # Imported here, since only workbooks need it.

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), MAX_WORKBOOK_BYTES)
    is_ods = path.suffix.lower() == ".ods"
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
            names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
            if wanted is not None:
                all_names = [sheet.name for sheet in sheets]
                names = [find_sheet_name(wanted, visible_names=names, all_names=all_names)]
            grids = []
            for name in names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
                grids.append(SheetGrid(sheet, is_ods, dropped_lines))
            return grids
    except calamine.CalamineError as error:
        raise DataError(
            f"This is not a readable {path.suffix.lower()} workbook ({error}). Save it again "
            "without a password or, if it is text, rename it to end in .csv."
        ) from None


def find_sheet_name(wanted: str, visible_names: list[str], all_names: list[str]) -> str:
    """Return the sheet meant by a name in any letter case, or by a number among visible sheets."""
    lookup = {str(number): name for number, name in enumerate(visible_names, start=1)}
    # Names are added last, so that a sheet called "2" is preferred to the second sheet.
    lookup |= {name.strip().casefold(): name for name in all_names}
    key = wanted.strip().casefold()
    if key not in lookup:
        raise OptionError(
            f"There is no sheet {wanted!r} among {visible_names}."
            f"{suggest_closest(wanted, all_names)}"
        )
    return lookup[key]


def _check_sheet_size(sheet: Any) -> None:
    n_rows = sheet.total_height + 1
    n_columns = sheet.total_width + 1
    if n_rows * n_columns > MAX_SHEET_CELLS:
        raise DataError(
            f"The sheet {sheet.name!r} reaches row {n_rows:,} and column {n_columns:,}, and the "
            f"limit is {MAX_SHEET_CELLS:,} cells. Delete any stray cell far from the table, or "
            "save it as CSV."
        )


def _head_of(rows: list[list[Any]]) -> list[Row]:
    """Return the first rows that are not empty, with their cells trimmed."""
    head = []
    for line, cells in enumerate(rows, start=1):
        trimmed = [_trim(cell) for cell in cells]
        if set(trimmed) != {""}:
            head.append(Row(line, trimmed))
        if len(head) == HEAD_ROWS:
            break
    return head


def _trim(cell: Any) -> Any:
    """Return "" for an empty cell, and text without outer spaces or a byte-order mark."""
    if cell is None:
        return ""
    if isinstance(cell, str):
        return cell.strip().strip("\ufeff")
    return cell


def _fill_merged_cells_down(rows: list[list[Any]], merged_ranges: Any) -> None:
    """Copy, in place, a label that is merged over several rows into each of those rows."""
    for (top, column), (bottom, _) in merged_ranges:
        for row in rows[top + 1 : bottom + 1]:
            # A slice, unlike an index, tolerates a range that lies beyond the last column.
            row[column : column + 1] = rows[top][column : column + 1]


def _convert_durations(rows: list[list[Any]]) -> None:
    """Convert, in place, the times of an .ods sheet that are durations and not times of day.

    The format stores both alike. A column is taken to hold durations if a value is a day or more,
    or if the values do not mostly run in one direction down the sheet.
    """
    if not rows:
        return
    for j in range(len(rows[0])):
        times = {i: row[j] for i, row in enumerate(rows) if _is_ods_time(row[j])}
        durations = pd.to_timedelta([str(time) for time in times.values()])
        are_under_a_day = all(isinstance(time, datetime.time) for time in times.values())
        if are_under_a_day and mostly_one_way(durations.total_seconds()):
            continue
        for i, duration in zip(times, durations, strict=True):
            rows[i][j] = duration


def _is_ods_time(cell: Any) -> bool:
    """Tell whether a cell is a time. calamine leaves one of a day or more as ISO text."""
    if isinstance(cell, str):
        return bool(_ISO_DURATION.fullmatch(cell))
    return isinstance(cell, datetime.time)
