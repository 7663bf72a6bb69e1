"""The text of a table that was read from a file, with further columns after its own.

The table's cells come back as they were typed. As text they take several times the memory of the
numbers, so the rows are read again and written out a few at a time.
"""

from collections.abc import Callable, Iterator
from itertools import compress

import numpy as np
import pandas as pd

from plsformula.files.cells.table import Table
from plsformula.report.render.escape import spreadsheet

#: About how many cells are turned into text at a time.
_CHUNK_CELLS = 1 << 17
#: For `str.translate`: it deletes the characters with which a plain number is written.
_WITHOUT_NUMERALS = str.maketrans("", "", "0123456789.,+-eE")


def input_heading(name: str, added: pd.DataFrame) -> str:
    """Return the heading of one of the table's columns, marked if an `added` one has its name."""
    return f"{name} (input)" if name in added else name


def extended_text(table: Table, added: pd.DataFrame, separator: str) -> Iterator[str]:
    """Yield in parts the CSV of a `table` and the `added` columns. No cell in it is a formula."""
    typed_rows = table.stream_raw() if table.stream_raw else _stored_rows(table)
    headings = [input_heading(name, added) for name in next(typed_rows)] + list(map(str, added))
    yield _csv_line(list(map(spreadsheet, headings)), separator)

    is_numeric = [dtype.kind in "fiu" for dtype in table.frame.dtypes]
    text_columns = np.flatnonzero(np.logical_not(is_numeric)).tolist()
    lacks_a_number = np.zeros(len(table.index), dtype=bool)
    for column in compress(table.columns, is_numeric):
        lacks_a_number |= pd.isna(column)

    for rows in _chunks(table):
        added_rows = _as_text_rows(added.iloc[rows], table.decimal, spreadsheet)
        lines = []
        for added_cells, has_gap in zip(added_rows, lacks_a_number[rows].tolist(), strict=True):
            cells = next(typed_rows)
            # A plain number is no formula, and testing each one would take most of the time.
            numbers = "".join(compress(cells, is_numeric))
            are_plain = not has_gap and not numbers.translate(_WITHOUT_NUMERALS)
            for j in text_columns if are_plain else range(len(cells)):
                cells[j] = spreadsheet(cells[j])
            lines.append(_csv_line(cells + added_cells, separator))
        yield "".join(lines)


def _chunks(table: Table) -> Iterator[slice]:
    n_rows = 1 + _CHUNK_CELLS // len(table.names)
    return (slice(start, start + n_rows) for start in range(0, len(table.index), n_rows))


def _stored_rows(table: Table) -> Iterator[list[str]]:
    """Do what `Table.stream_raw` does, for a table that lacks it."""
    raw = table.read_raw(list(range(len(table.names))))
    yield list(map(str, raw.columns))
    for rows in _chunks(table):
        yield from _as_text_rows(raw.iloc[rows], ".", str)


def _as_text_rows(
    frame: pd.DataFrame, decimal: str, edit_text: Callable[[str], str]
) -> Iterator[list[str]]:
    """Return each row's cells as text. Those that are not numbers are passed to `edit_text`."""
    columns = []
    for _, column in frame.items():
        if column.dtype.kind == "f":
            texts = [repr(cell).replace(".", decimal) for cell in column.tolist()]
        else:
            texts = [edit_text(str(cell)) for cell in column.tolist()]
        for row in np.flatnonzero(column.isna()).tolist():
            texts[row] = ""
        columns.append(texts)
    return map(list, zip(*columns, strict=True))


def _csv_line(cells: list[str], separator: str) -> str:
    """Join cells into a line, with quotation marks round any that need them (RFC 4180)."""
    line = separator.join(cells)
    if line.count(separator) >= len(cells) or '"' in line or "\n" in line or "\r" in line:
        special = {separator, '"', "\n", "\r"}
        line = separator.join(
            cell if special.isdisjoint(cell) else '"' + cell.replace('"', '""') + '"'
            for cell in cells
        )
    return line + "\n"
