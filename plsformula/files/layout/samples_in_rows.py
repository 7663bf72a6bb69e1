"""Read the usual layout, with a row for each sample and a column for each variable.

Titles above the header, and units or totals below it, are skipped with a note::

    Trial of 3 March              <- a title
    sample   temp   purity        <- the header
             degC   %             <- units
    S1       80     91
    S2       82     93
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from plsformula.errors import DataError
from plsformula.files.cells.columns import Column
from plsformula.files.cells.grid import Grid, StreamingGrid
from plsformula.files.cells.options import ReadingOptions
from plsformula.files.cells.table import Table
from plsformula.files.cells.values import normalise, normalised_set
from plsformula.files.layout.body import (
    ABOVE_THE_TABLE,
    NO_DATA_MESSAGE,
    Body,
    collect_variables,
    make_table,
    notes_on_skipped,
    parse_body,
    trim_cells,
)
from plsformula.files.layout.header import Header
from plsformula.files.layout.non_data import RowFilter
from plsformula.files.layout.sections import check_one_table, possible_header_rows
from plsformula.numerics.types import Bools


class SamplesAreInColumns(Exception):
    """Signals that the first column holds the names of variables, so the table is transposed."""


def read_samples_in_rows(
    grid: Grid,
    options: ReadingOptions,
    header: Header,
    needed_names: Collection[str] = (),
    possible_row_names: Collection[str] = (),
) -> Table:
    """Read the table below a header.

    Parameters
    ----------
    grid : Grid
    options : ReadingOptions
    header : Header
    needed_names : collection of str
        The columns from which the decimal mark is inferred. If none is present, all are used.
    possible_row_names : collection of str
        Names of variables. If the first column holds one, `SamplesAreInColumns` is raised.
    """
    if header.first_body_line > grid.head[-1].line:
        raise DataError(NO_DATA_MESSAGE)
    needed = _positions_or_all(header.names, needed_names)
    body = parse_body(grid, options, header.first_body_line, len(header.names), needed)
    if _holds_a_name_once(body.columns[0], possible_row_names):
        raise SamplesAreInColumns
    check_one_table(header.names, possible_header_rows(body.lines, body.columns))

    n_beyond_header = len(body.columns) - len(header.names)
    names = header.names + [""] * n_beyond_header
    rows = RowFilter(names, body.columns, body.lines, options.skips_summary_rows)
    _check_line_widths(grid, header, body, rows.is_data)

    skipped_titles = dict.fromkeys(header.title_lines, ABOVE_THE_TABLE)
    notes = notes_on_skipped(skipped_titles | rows.skipped) + rows.notes_on_doubtful_rows()
    if header.joined_line:
        notes.append(f"Names that repeat were joined with line {header.joined_line}.")
    variables, column_notes = collect_variables(grid, options, names, body.columns, rows.is_data)
    index = pd.Index(body.lines[rows.is_data], name="line")
    kept_positions = list(variables)

    def read_raw(positions: list[int]) -> pd.DataFrame:
        in_grid = [kept_positions[j] for j in positions]
        cells = trim_cells(grid.read_raw(in_grid).loc[index])
        return cells.set_axis([names[j] for j in in_grid], axis=1)

    table = make_table(grid, names, variables, index, read_raw, notes + column_notes, body.decimal)
    if not isinstance(grid, StreamingGrid):
        return table

    def stream_raw() -> Iterator[list[str]]:
        yield [names[j] for j in kept_positions]
        yield from grid.stream_raw(index.to_numpy(), kept_positions)

    return replace(table, stream_raw=stream_raw)


def _positions_or_all(names: list[str], wanted_names: Collection[str]) -> Sequence[int]:
    """Return the positions of the wanted names, or all positions if none is present."""
    wanted = normalised_set(wanted_names)
    positions = [j for j, name in enumerate(names) if normalise(name) in wanted]
    return positions or range(len(names))


def _holds_a_name_once(column: Column, names: Collection[str]) -> bool:
    """Tell whether a column holds one of the names exactly once. In a long table, it repeats."""
    if column.non_numbers is None or not names:
        return False
    counts = Counter(map(normalise, column.non_numbers[column.has_non_number]))
    return any(counts[normalise(name)] == 1 for name in names)


def _check_line_widths(grid: Grid, header: Header, body: Body, is_data: Bools) -> None:
    """Raise an error if a row of data has fewer or more cells than the header.

    Only the rows that could be wrong are read again: those that are empty in the last named
    column, and those with values beyond the header.
    """
    last_named = max((j for j, name in enumerate(header.names) if name), default=0)
    is_suspect = ~body.columns[last_named].has_value
    for column in body.columns[len(header.names) :]:
        is_suspect |= column.has_value
    suspect_lines = body.lines[is_suspect & is_data].tolist()
    grid.check_widths(suspect_lines, min_cells=last_named + 1, max_cells=len(header.names))
