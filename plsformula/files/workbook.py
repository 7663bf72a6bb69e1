"""A workbook's sheets, by python-calamine."""

import zipfile
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from plsformula.errors import DataError, OptionError, suggest
from plsformula.files.grid import HEAD_ROWS, Row, check_size

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
#: The most cells of a sheet, counting the empty ones among them.
MAX_SHEET_CELLS = 20_000_000


class SheetGrid:
    """A sheet, as a `Grid`. The lines in `dropped` count as empty."""

    separator: str | None = None

    def __init__(self, sheet: Any, merged: bool, dropped: Collection[int]) -> None:
        self.sheet: str | None = sheet.name
        if (sheet.total_height + 1) * (sheet.total_width + 1) > MAX_SHEET_CELLS:
            raise DataError(
                f"The sheet {sheet.name!r} reaches row {sheet.total_height + 1:,} and column "
                f"{sheet.total_width + 1:,}, and the limit is {MAX_SHEET_CELLS:,} cells. Delete "
                "any stray cell far from the table, or save it as CSV."
            )
        self._rows = rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
        for (top, left), (bottom, _) in (merged and sheet.merged_cell_ranges) or ():
            for below in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
                below[left] = rows[top][left]  # A label merged down holds for all its rows.
        for number in set(dropped) & set(range(1, len(rows) + 1)):
            rows[number - 1] = [None] * len(rows[0])
        trimmed = ((n, [_trim(cell) for cell in cells]) for n, cells in enumerate(rows, 1))
        self.head: list[Row] = list(islice((r for r in trimmed if set(r[1]) != {""}), HEAD_ROWS))

    def body(self, first: int, width: int, decimal: str | None) -> pd.DataFrame:
        """Return the cells by line."""
        lines = range(first, len(self._rows) + 1)
        return pd.DataFrame(self._rows[first - 1 :], lines, dtype=None if decimal else object)

    def check_widths(self, lines: list[int], least: int, most: int) -> None:
        """Pass, as a sheet's cells cannot slip."""


def read_sheets(path: Path, wanted: str | None, dropped: Collection[int]) -> list[SheetGrid]:
    """Return the sheet that is wanted, or else all that are visible."""
    import python_calamine as calamine

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
    merged = path.suffix.lower() != ".ods"
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
            names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
            if wanted is not None:
                names = [choose_by_name(wanted, names, [sheet.name for sheet in sheets])]
            return [
                SheetGrid(book.get_sheet_by_name(name, load_merged_cells=merged), merged, dropped)
                for name in names
            ]
    except calamine.CalamineError as error:
        raise DataError(
            f"This is not a readable {path.suffix.lower()} workbook ({error}). Save it again "
            "without a password or, if it is text, rename it to end in .csv."
        ) from None


def choose_by_name(wanted: str, visible: list[str], every: list[str]) -> str:
    """Find a sheet by its name, or by its number among the visible ones."""
    known = {str(i): name for i, name in enumerate(visible, 1)}
    known |= {name.strip().casefold(): name for name in every}
    if wanted.strip().casefold() not in known:
        raise OptionError(f"There is no sheet {wanted!r} among {visible}.{suggest(wanted, every)}")
    return known[wanted.strip().casefold()]


def _trim(cell: Any) -> Any:
    return "" if cell is None else cell.strip().strip("\ufeff") if isinstance(cell, str) else cell
