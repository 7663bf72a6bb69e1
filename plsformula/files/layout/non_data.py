"""Find the rows below a header that are not observations.

Five kinds are recognised, in this order::

    sample   temp   purity
    sample   temp   purity        1. the header again, where files were joined
             degC   %             2. units
    Pump changed                  3. a remark
    S1       80     91
    S2       82     93
    Mean     81     92            4. summary statistics (see `summary_rows`)
    USL      95     99            5. specification limits

Each kind is recognised by its values, and not by a word such as "Mean", so the language does not
matter. An unusual label (see `row_labels`) only counts as supporting evidence. All the rules and
thresholds are our own heuristics, so each skipped row is reported to the user with its reason.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.table.detection_limits import is_below_limit
from plsformula.errors import DataError
from plsformula.files.cells.columns import Column, row_cells
from plsformula.files.cells.grid import non_empty
from plsformula.files.cells.values import PLACEHOLDERS, normalise
from plsformula.files.layout import summary_rows
from plsformula.files.layout.row_labels import RowLabels, label_pattern
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced

#: The number of rows at each end of a table that may be units, limits or closing statistics.
_MAX_END_ROWS = 12
#: Searches that visit every row are limited to this many rows, to bound their time.
_MAX_SEARCHED_ROWS = 50_000
#: The number of text cells in each numeric column that are checked for a repeated header.
_MAX_HEADER_SUSPECTS = 1000
#: The number of evenly spaced numeric columns that are compared for the rows at a table's ends.
_COLUMNS_FOR_ENDS = 30
#: The number that are compared for closing statistics if there are over `_MAX_SEARCHED_ROWS` rows.
_COLUMNS_FOR_LARGE_TABLE = 3
#: The number that are compared for subtotals, a search that visits every row.
_COLUMNS_FOR_SUBTOTALS = 8
#: Text that occurs more often than this in a column is a status, such as "Bad", and not a unit.
_MAX_UNIT_REPEATS = 3
#: The fewest observations against which a row can be judged to be a specification limit.
_MIN_ROWS_FOR_LIMITS = 5
#: The fewest numbers that a row needs to count as a lower or an upper limit.
_MIN_NUMBERS_IN_LIMIT = 3


class RowFilter:
    """Decides which rows of a table are observations.

    Parameters
    ----------
    names : sequence of str
        The column names.
    columns : sequence of Column
        The parsed columns, with n rows each.
    lines : (n,) int array
        Each row's line in the file. For a transposed table, it is the sample's column instead.
    skip_summaries : bool
        Whether to skip summary statistics and specification limits.

    Attributes
    ----------
    is_data : (n,) bool array
        Which rows are observations.
    skipped : dict
        For each line that was skipped, other than an empty one, the reason.
    """

    def __init__(
        self, names: Sequence[str], columns: Sequence[Column], lines: Ints, skip_summaries: bool
    ) -> None:
        self._names = names
        self._columns = columns
        self._lines = lines
        self._skip_summaries = skip_summaries
        # A numeric column with some text in it is in both of these lists.
        self._numeric_columns = [
            column
            for name, column in zip(names, columns, strict=True)
            if name and column.is_numeric
        ]
        self._columns_with_text = [column for column in columns if column.non_numbers is not None]
        self._has_numbers = np.zeros(len(lines), dtype=bool)
        for column in self._numeric_columns:
            self._has_numbers |= column.has_number
        self._labels = RowLabels(columns, self._has_numbers)

        # At first, every row that is not empty counts as an observation.
        self.is_data: Bools = self._has_numbers.copy()
        for column in self._columns_with_text:
            self.is_data |= column.has_value
        self.skipped: dict[int, str] = {}
        if self._numeric_columns:
            self._skip_repeated_headers()
            self._skip_units()
            self._skip_remarks()
            if skip_summaries:
                self._skip_summary_statistics()
                self._skip_limits()

    def notes_on_doubtful_rows(self) -> list[str]:
        """Point out any rows at either end that were kept although their labels are unusual."""
        rows = self._unusually_labelled_end_rows()
        if len(rows) == 0 or not self._skip_summaries or self._labels.is_blank_usual():
            return []
        lines = self._lines[rows].tolist()
        noun = "lines" if len(lines) > 1 else "line"
        labels = words.listing(repr(self._labels.unusual_label(row)) for row in rows)
        return [
            f"Kept {noun} {words.listing(lines)}, labelled {labels}, unlike the rest. "
            f"If that is not data, give --drop-lines {','.join(map(str, lines))}."
        ]

    def _skip(self, rows: Ints | list[int], reason: str) -> None:
        self.is_data[rows] = False
        self.skipped |= dict.fromkeys(self._lines[rows].tolist(), reason)

    def _skip_repeated_headers(self) -> None:
        """Skip copies of the header. Raise an error at one whose columns are in another order."""
        header = list(map(normalise, self._names))
        sorted_names = sorted(normalise(name) for name in self._names if name)
        known_names = set(sorted_names)
        for row in self._possible_header_copies():
            # Most candidates are ruled out here, without reading every column of a wide table.
            has_other_text = any(
                column.has_non_number[row] and normalise(column.cell(row)) not in known_names
                for column in self._columns_with_text
            )
            if has_other_text:
                continue
            cells = list(map(normalise, row_cells(self._columns, row)))
            if cells == header:
                self._skip([row], "the header again")
            elif sorted(non_empty(cells)) == sorted_names:
                raise DataError(
                    f"Line {self._lines[row]} is the header again, but in another order. Put the "
                    "columns below it in the first order."
                )

    def _possible_header_copies(self) -> list[int]:
        """Return the rows that have text in a numeric column, or a column's own name in it."""
        rows: set[int] = set()
        for name, column in zip(self._names, self._columns, strict=True):
            if column.non_numbers is None:
                continue
            if column.is_numeric:
                rows.update(np.flatnonzero(column.has_non_number)[:_MAX_HEADER_SUSPECTS].tolist())
            rows.update(np.flatnonzero(column.non_numbers == name).tolist())
        return sorted(rows)

    def _skip_units(self) -> None:
        """Skip rows from the top for as long as they look like units."""
        for row in np.flatnonzero(self.is_data)[:_MAX_END_ROWS]:
            if not self._is_row_of_units(row):
                break
            self._skip([row], "text in the columns of numbers, so taken to be units")

    def _is_row_of_units(self, row: int) -> bool:
        """Tell whether a row has mostly text in the numeric columns, which seldom recurs."""
        with_text = [column for column in self._numeric_columns if _is_text(column.cell(row))]
        # A 1 does not count as a measurement, as it is the unit of a dimensionless quantity.
        n_measurements = sum(
            column.has_number[row] and column.numbers[row] != 1 for column in self._numeric_columns
        )
        if len(with_text) <= n_measurements or self._labels.is_labelled_like_data(row):
            return False
        repeats = ((column.non_numbers == column.cell(row)).sum() for column in with_text)
        return any(count <= _MAX_UNIT_REPEATS for count in repeats)

    def _skip_remarks(self) -> None:
        """Skip rows that have text but no numbers, unless they are labelled like observations."""
        for row in np.flatnonzero(self.is_data & ~self._has_numbers)[:_MAX_SEARCHED_ROWS]:
            cells = (column.cell(row) for column in self._columns_with_text)
            texts = [cell for cell in cells if _is_text(cell)]
            # The same text in several columns, such as "Bad", is an observation that failed.
            is_status = len(texts) > 1 and len(set(texts)) == 1
            if texts and not is_status and not self._labels.is_labelled_like_data(row):
                self._check_not_new_header(row)
                self._skip([row], "no numbers, so taken to be a remark")

    def _check_not_new_header(self, row: int) -> None:
        """Raise an error if a row amid the data gives all the numeric columns new names."""
        names = self._cells_in_numeric_columns(row)
        if len(names) < 2 or not all(map(_is_text, names)) or len(set(names)) < len(names):
            return
        is_amid_data = self._has_numbers[:row].any() and self._has_numbers[row:].any()
        if not is_amid_data:
            return
        # Where files were joined, the row of units comes again, and that is harmless.
        skipped_at_top = np.flatnonzero(~self.is_data[: min(row, _MAX_END_ROWS)]).tolist()
        if any(names == self._cells_in_numeric_columns(earlier) for earlier in skipped_at_top):
            return
        line = self._lines[row]
        raise DataError(
            f"Line {line} has names, such as {names[0]!r}, where the columns have numbers, so "
            f"another table seems to start there. Leave that out with --drop-lines "
            f"{line}-{self._lines[-1]} or, if it is only a remark, give --drop-lines {line}."
        )

    def _skip_summary_statistics(self) -> None:
        """Skip summaries of blocks, then subtotals, then the statistics that close the table."""
        reason = "the numbers are other rows' sum, mean or the like"
        if self.is_data.sum() <= _MAX_SEARCHED_ROWS:
            if self._labels.first_column.non_numbers is not None:
                self._skip(self._block_summaries(), reason)
            self._skip(self._subtotals(), reason)
        self._skip(self._closing_summaries(), reason)

    def _block_summaries(self) -> Ints:
        """Return the rows with a minority pattern of label that summarise an adjacent block."""
        rows = self._remaining_numeric_rows()
        labels = self._labels.first_column
        patterns = pd.Series([label_pattern(labels.cell(row)) for row in rows.tolist()])
        is_unusual = (patterns != patterns.mode()[0]).to_numpy()
        numbers = self._numbers(rows, _COLUMNS_FOR_SUBTOTALS)
        return rows[summary_rows.find_block_summaries(numbers, is_unusual)]

    def _subtotals(self) -> Ints:
        """Return the rows that are the sum or the mean of the rows just above, however labelled."""
        rows = self._remaining_numeric_rows()
        return rows[summary_rows.find_subtotals(self._numbers(rows, _COLUMNS_FOR_SUBTOTALS))]

    def _closing_summaries(self) -> Ints:
        """Return the last rows, if they summarise all those above them."""
        rows = self._remaining_numeric_rows()
        is_unusual = np.array(
            [self._labels.unusual_label(row) is not None for row in rows[-_MAX_END_ROWS:]]
        )
        if len(rows) <= _MAX_SEARCHED_ROWS:
            n_columns = _COLUMNS_FOR_ENDS
        elif is_unusual.any():
            n_columns = _COLUMNS_FOR_LARGE_TABLE
        else:
            return np.zeros(0, dtype=np.int64)
        count = summary_rows.count_closing_summaries(self._numbers(rows, n_columns), is_unusual)
        return rows[len(rows) - count :]

    def _skip_limits(self) -> None:
        """Skip unusually labelled rows at either end that look like specification limits."""
        end_rows = self._unusually_labelled_end_rows()
        if len(end_rows) == 0:
            return
        other_rows = np.setdiff1d(np.flatnonzero(self.is_data), end_rows)
        if len(other_rows) < _MIN_ROWS_FOR_LIMITS:
            return
        candidates = self._numbers(end_rows, _COLUMNS_FOR_ENDS)
        data = self._numbers(other_rows, _COLUMNS_FOR_ENDS)
        self._skip(
            end_rows[_are_far_outside_range(candidates, data)],
            "labelled unlike the rest, with numbers far beyond theirs",
        )
        # The all-low and all-high runs of a factorial design also lie on either side of the rest.
        if _lie_on_both_sides(candidates, data) and not _are_runs_of_a_design(candidates, data):
            self._skip(
                end_rows[self.is_data[end_rows]],
                "labelled unlike the rest, and limits on either side of them",
            )

    def _unusually_labelled_end_rows(self) -> Ints:
        """Return the unbroken runs of rows with unusual labels at the top and at the bottom."""
        rows = np.flatnonzero(self.is_data)
        max_run = min(_MAX_END_ROWS, len(rows) // 3)
        end_rows = []
        for from_the_end in (rows[:max_run], rows[::-1][:max_run]):
            for row in from_the_end:
                if not self._labels.unusual_label(row):  # A blank label ends the run too.
                    break
                end_rows.append(row)
        return np.array(sorted(end_rows), dtype=np.int64)

    def _remaining_numeric_rows(self) -> Ints:
        """Return the rows that have numbers, and have not been skipped so far."""
        return np.flatnonzero(self.is_data & self._has_numbers)

    def _cells_in_numeric_columns(self, row: int) -> list[Any]:
        return [column.cell(row) for column in self._numeric_columns]

    def _numbers(self, rows: Ints, max_columns: int) -> Floats:
        """Return the numbers (rows, columns) in at most `max_columns` evenly spaced columns."""
        positions = evenly_spaced(len(self._numeric_columns), max_columns)
        columns = [self._numeric_columns[j].numbers[rows] for j in positions]
        return np.column_stack(columns).astype(float)


def _is_text(cell: Any) -> bool:
    """Tell whether a cell is text, other than a placeholder such as "-" or one such as "<LOD"."""
    if cell is None or isinstance(cell, float) or is_below_limit(cell):
        return False
    return normalise(cell) not in PLACEHOLDERS


def _are_far_outside_range(candidates: Floats, data: Floats) -> Bools:
    """Tell which `candidates` (k, p) have most numbers over one range beyond the `data` (n, p)."""
    low = np.fmin.reduce(data)
    high = np.fmax.reduce(data)
    is_far = (candidates < 2 * low - high) | (candidates > 2 * high - low)
    n_numbers = (~np.isnan(candidates)).sum(axis=1)
    return is_far.sum(axis=1) > n_numbers / 2


def _lie_on_both_sides(candidates: Floats, data: Floats) -> bool:
    """Tell whether the `candidates` (k, p) include a lower and an upper limit for `data` (n, p).

    A lower limit is at or below the lower quartile in every column where it has a number, and an
    upper limit is at or above the upper quartile.
    """
    lower_quartile, upper_quartile = np.nanquantile(data, [0.25, 0.75], axis=0)
    is_missing = np.isnan(candidates)
    has_enough = (~is_missing).sum(axis=1) >= _MIN_NUMBERS_IN_LIMIT
    is_lower_limit = ((candidates <= lower_quartile) | is_missing).all(axis=1) & has_enough
    is_upper_limit = ((candidates >= upper_quartile) | is_missing).all(axis=1) & has_enough
    return bool(is_lower_limit.any() and is_upper_limit.any())


def _are_runs_of_a_design(candidates: Floats, data: Floats) -> bool:
    """Tell whether, in a column with few levels, all `candidates` have a level of the `data`."""
    for candidate_values, data_values in zip(candidates.T, data.T, strict=True):
        levels = np.unique(data_values)
        is_factor = 1 < len(levels) <= min(summary_rows.MAX_FACTOR_LEVELS, len(data_values) / 2)
        if is_factor and np.isin(candidate_values, levels).all():
            return True
    return False
