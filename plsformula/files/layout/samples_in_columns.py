"""Read a transposed table, with a column for each sample and a line for each variable.

This layout is common for spectra and in metabolomics::

    sample   S1        S2        S3
    class    control   treated   treated
    m101     0.31      0.52      0.48
    m102     1.20      1.07      1.11

The result is turned round, so that it has a row for each sample as any other table does.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from plsformula.errors import DataError
from plsformula.files.cells.columns import Column
from plsformula.files.cells.grid import Grid, Row, non_empty, padded
from plsformula.files.cells.options import ReadingOptions
from plsformula.files.cells.table import Table
from plsformula.files.cells.values import is_reading
from plsformula.files.layout import header
from plsformula.files.layout.body import (
    ABOVE_THE_TABLE,
    collect_variables,
    make_table,
    notes_on_skipped,
    parse_body,
    parse_column,
    trim_cells,
)
from plsformula.files.layout.non_data import RowFilter
from plsformula.files.layout.sections import check_one_table, possible_header_rows
from plsformula.numerics.types import Ints

#: The number of samples that are examined to see whether a line holds text.
_EXAMINED_SAMPLES = 20


def read_samples_in_columns(
    grid: Grid, options: ReadingOptions, key_names: Collection[str]
) -> Table:
    """Read a transposed table. The column with one of `key_names` names the variables."""
    n_titles = header.first_full_row(grid)
    head = grid.head[n_titles:]
    width = len(head[0].cells)
    # Columns are counted from 0: any empty margin, the names, and then the samples.
    first_used = min(row.cells.index(non_empty(row.cells)[0]) for row in head)
    if options.no_header:
        first_sample = first_used
    else:
        first_sample = max(header.find_key_column(head, key_names), first_used) + 1

    # The top lines, which hold text such as ids and classes, are parsed one at a time. Without
    # them each sample's column is numeric, which pandas parses much faster.
    n_top = _count_top_rows(head, first_sample)
    body = parse_body(grid, options, head[n_top].line, width, needed=range(width))
    check_one_table(head[0].cells, possible_header_rows(body.lines, body.columns))
    n_columns = len(body.columns)
    if first_sample >= n_columns:
        raise DataError(
            "With samples in columns, the file has the variables' names but no sample beside them. "
            "If its samples are in rows, do not transpose it."
        )
    top_rows = {
        line: padded(cells, n_columns)
        for line, cells in head[:n_top]
        if non_empty(cells[first_sample:])
    }
    variable_by_line = {
        line: parse_column(pd.Series(cells[first_sample:]), options, body.decimal)
        for line, cells in top_rows.items()
    }
    variable_by_line.update(_transpose(body.lines, body.columns[first_sample:]))
    lines = list(variable_by_line)
    columns = list(variable_by_line.values())
    n_samples = n_columns - first_sample
    _check_line_widths(grid, variable_by_line, n_samples, width)

    def read_raw_columns(positions: list[int]) -> pd.DataFrame:
        return _read_raw_columns(grid, top_rows, n_columns, positions).loc[lines]

    if options.no_header:
        names = header.numbered_names(len(columns))
    else:
        names = header.as_names(trim_cells(read_raw_columns([first_sample - 1])).iloc[:, 0])
    # Samples are identified to the user by their column in the file, counted from 1.
    column_numbers = first_sample + 1 + np.arange(n_samples)
    samples = RowFilter(names, columns, column_numbers, options.skips_summary_rows)
    notes = _notes_on_layout(
        options, grid.head[:n_titles], samples.skipped, first_used, first_sample
    )
    variables, column_notes = collect_variables(grid, options, names, columns, samples.is_data)
    index = pd.Index(column_numbers[samples.is_data], name="column")
    kept_positions = list(variables)

    def read_raw(positions: list[int]) -> pd.DataFrame:
        wanted = [kept_positions[j] for j in positions]
        cells = trim_cells(read_raw_columns((index - 1).tolist())).iloc[wanted].T
        return cells.set_axis(index).set_axis([names[j] for j in wanted], axis=1)

    return make_table(grid, names, variables, index, read_raw, notes + column_notes, body.decimal)


def _count_top_rows(head: list[Row], first_sample: int) -> int:
    """Count the rows down to the last that has text for a sample, leaving one for the body."""
    n_top = 0
    for position, row in enumerate(head[:-1]):
        cells = non_empty(row.cells[first_sample : first_sample + _EXAMINED_SAMPLES])
        if not all(map(is_reading, cells)):
            n_top = position + 1
    return n_top


def _transpose(lines: Ints, samples: list[Column]) -> Iterator[tuple[int, Column]]:
    """Yield each line that is not empty, with its cells across the samples as one column."""
    # The shape is (lines, samples). The copy makes each line's numbers contiguous in memory.
    numbers = np.array([sample.numbers for sample in samples], dtype=float).T.copy()
    has_non_number = np.any([sample.has_non_number for sample in samples], axis=0)
    has_number = ~np.isnan(numbers).all(axis=1)
    for row in np.flatnonzero(has_non_number | has_number).tolist():
        non_numbers = None
        if has_non_number[row]:
            cells = [s.non_numbers[row] if s.has_non_number[row] else None for s in samples]
            non_numbers = np.array(cells, object)
        yield int(lines[row]), Column(numbers=numbers[row], non_numbers=non_numbers)


def _check_line_widths(
    grid: Grid, variable_by_line: dict[int, Column], n_samples: int, width: int
) -> None:
    """Raise an error if a line that has no value for the last sample has the wrong width."""
    suspect_lines = [
        line for line, variable in variable_by_line.items() if variable.cell(n_samples - 1) is None
    ]
    grid.check_widths(suspect_lines, min_cells=width, max_cells=width)


def _read_raw_columns(
    grid: Grid, top_rows: dict[int, list[Any]], n_columns: int, positions: list[int]
) -> pd.DataFrame:
    """Return the columns of the file unparsed and indexed by line: the top rows, then the body."""
    top = pd.DataFrame.from_dict(top_rows, orient="index", dtype=object, columns=range(n_columns))
    return pd.concat([top[positions], grid.read_raw(positions)])


def _notes_on_layout(
    options: ReadingOptions,
    titles: list[Row],
    skipped_samples: dict[int, str],
    first_used: int,
    first_sample: int,
) -> list[str]:
    """Tell the user that the table was transposed, and which lines and columns were skipped."""
    notes = []
    if not options.transpose:
        notes.append("The names head the rows, so the samples were taken to be in columns.")
    notes += notes_on_skipped({row.line: ABOVE_THE_TABLE for row in titles})
    notes += [note.replace(" line", " column", 1) for note in notes_on_skipped(skipped_samples)]
    if first_sample > first_used + 1:
        notes.append(f"Skipped what stands left of column {first_sample}, which has the names.")
    return notes
