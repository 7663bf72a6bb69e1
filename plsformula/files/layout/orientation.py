"""Tell from the cells around the response's name which way a table runs.

The name may head a column or a row. It may also be a *tag*: an entry in the column of a long table
that says which variable each row measures. `grid_to_table` shows an example of each case.

The rules are our own heuristics, and rest on two observations: names are unique while classes
repeat, and an axis such as wavelength is in order while measurements are not. Where the cells fit
both orientations, the user is asked.

In this module, `key_row` is the position in `grid.head` of the row that has a key name, such as
the response's. The cells to the right of that name are *beside* it, and those under it *below*.
"""

from collections.abc import Collection
from typing import Any

from plsformula.design.formula.channel_names import SPECTRUM_CHANNEL_THRESHOLD
from plsformula.errors import DataError
from plsformula.files.cells.grid import Grid, Row, non_empty
from plsformula.files.cells.values import (
    is_mostly_numbers,
    is_number,
    is_reading,
    normalise,
    normalised_set,
)
from plsformula.files.layout.axes import is_axis, is_even_axis
from plsformula.files.layout.header import as_names, find_key_column, first_full_row

#: In a transposed table, this many columns of annotations may stand left of the variables' names.
_MAX_ANNOTATION_COLUMNS = 2
#: With fewer values than this beside the key name, they are not taken for a row of samples.
_MIN_SAMPLES = 3
#: The fewest sorted numbers below the key name that suggest an axis such as m/z.
_MIN_AXIS_LENGTH = 5


def may_be_long(grid: Grid, key_names: Collection[str], key_row: int) -> bool:
    """Tell whether the key name may be a tag in a row of a long table, and not part of a header.

    The row must look like data, and repeat something as the rows of a long table do: a cell of a
    neighbouring row, such as the time, or a tag.
    """
    cells = grid.head[key_row].cells
    n_numbers = sum(map(is_number, cells))
    is_header_of_spectra = n_numbers > SPECTRUM_CHANNEL_THRESHOLD and is_axis(cells)
    if is_header_of_spectra:
        return False
    key_column = find_key_column([grid.head[key_row]], key_names)
    if n_numbers == 0:
        # A row of text is data only if its reading is a status, such as "Bad". Then the header is
        # above it, and there are tags below the key name, not numbers.
        below = _cells_in_column(grid.head[key_row + 1 :], key_column)
        if any(map(is_number, below)) or key_row <= first_full_row(grid):
            return False
    tags = [cell for cell in _cells_in_column(grid.head, key_column) if not is_reading(cell)]
    return _shares_a_cell_with_neighbour(grid.head, key_row) or not _are_unique(tags)


def has_samples_in_columns(grid: Grid, key_names: Collection[str], key_row: int) -> bool:
    """Tell whether the key name heads a row of values, so that the table is transposed."""
    cells = grid.head[key_row].cells
    key_column = find_key_column([grid.head[key_row]], key_names)
    if _has_more_keys_down_than_across(grid, key_names, key_row, key_column):
        return True
    beside = non_empty(cells[key_column + 1 :])
    if not beside or len(non_empty(cells[:key_column])) > _MAX_ANNOTATION_COLUMNS:
        return False
    below = non_empty(_cells_in_column(grid.head[key_row + 1 :], key_column))
    n_texts = sum(not is_reading(cell) for cell in beside)
    if n_texts > len(beside) / 2:
        return _heads_row_of_classes(grid, key_row, key_column, beside, below)
    return _heads_row_of_measurements(grid.head[key_row], key_column, beside, below)


def _has_more_keys_down_than_across(
    grid: Grid, key_names: Collection[str], key_row: int, key_column: int
) -> bool:
    """Tell whether several key names head rows of numbers, and more than are in the key row."""
    keys = normalised_set(key_names)
    row_headings = set()
    for _, cells in grid.head:
        values = non_empty(cells[key_column + 1 :])
        if values and is_mostly_numbers(values):
            row_headings.add(normalise(cells[key_column]))
    n_down = len(keys & row_headings)
    n_across = len(keys & normalised_set(grid.head[key_row].cells))
    return n_down > max(n_across, 1)


def _heads_row_of_classes(
    grid: Grid, key_row: int, key_column: int, beside: list[Any], below: list[Any]
) -> bool:
    """Tell whether the text beside the key name is the samples' classes, and not column names."""
    if not _are_unique(below):  # They cannot be the names of variables.
        return False
    texts = [cell for cell in beside if not is_reading(cell)]
    is_under_full_row = key_row > first_full_row(grid)
    texts_repeat = len(set(texts)) <= len(texts) / 2
    if texts_repeat:
        has_names_below = not all(map(is_number, below)) or is_axis(below)
        return has_names_below or (is_under_full_row and len(beside) >= _MIN_SAMPLES)

    # Text that seldom repeats is usually a header. With a row of unique names above and an axis
    # below, though, it could as well be the classes of a few samples.
    if is_under_full_row:
        above = as_names(grid.head[key_row - 1].cells[key_column:])
        has_sample_names = all(above) and _are_unique(above)
        if has_sample_names and len(below) >= _MIN_AXIS_LENGTH and is_axis(below):
            raise _ambiguity_error(
                grid.head[key_row], key_column, "labels beside it and sorted numbers below it"
            )
    return False


def _heads_row_of_measurements(
    row: Row, key_column: int, beside: list[Any], below: list[Any]
) -> bool:
    """Tell whether the numbers beside the key name are its values, and not an axis of names."""
    # The tests run from the strongest evidence to the weakest.
    if len(beside) < _MIN_SAMPLES or is_even_axis(beside):
        return False
    has_names_below = _are_unique(below) and sum(map(is_number, below)) <= len(below) / 2
    if has_names_below or is_even_axis(below):
        return True
    if is_axis(beside):
        return False
    if is_axis(below):
        return True
    if not all(map(is_number, below)):
        return False
    raise _ambiguity_error(row, key_column, "numbers both beside it and below it")


def _ambiguity_error(row: Row, key_column: int, surroundings: str) -> DataError:
    return DataError(
        f"{row.cells[key_column]!r} on line {row.line} has {surroundings}, so the samples could be "
        "in the columns or in the rows. Give --transpose or --no-transpose."
    )


def _shares_a_cell_with_neighbour(rows: list[Row], position: int) -> bool:
    """Tell whether a non-empty cell of a row equals the cell just above it or just below it."""
    for neighbour in (position - 1, position + 1):
        if 0 <= neighbour < len(rows):
            pairs = zip(rows[position].cells, rows[neighbour].cells, strict=False)
            if any(cell != "" and cell == other for cell, other in pairs):
                return True
    return False


def _cells_in_column(rows: list[Row], column: int) -> list[Any]:
    """Return the cells of one column, from those rows that are long enough to have it."""
    return [row.cells[column] for row in rows if len(row.cells) > column]


def _are_unique(cells: list[Any]) -> bool:
    return len(set(cells)) == len(cells)
