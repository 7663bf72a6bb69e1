"""From a grid of cells to a table, with notes on all that was skipped or reinterpreted."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.errors import (
    DataError,
    OptionError,
)
from plsformula.files import header
from plsformula.files.columns import Column
from plsformula.files.grid import Grid, filled
from plsformula.files.long_table import tag_column
from plsformula.files.non_data import Body
from plsformula.files.sections import (
    AnotherTable,
    check_no_earlier_header,
    check_one_table,
    rows_near_text,
)
from plsformula.files.table import Table
from plsformula.files.values import MISSING, Marks, fold, is_number, meaning

_SURVEYED_COLUMNS = 50


@dataclass(frozen=True)
class Layout:
    """The options that settle what a file leaves open. See `plsformula.read`."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    na: Sequence[str] = ()
    no_header: bool = False
    transpose: bool | None = None
    sheet: str | None = None
    drop_lines: Collection[int] = ()
    keep_all: bool = False
    #: Whether to keep rows that look like statistics or limits, as rows to predict may.
    every_row: bool = False

    def table_of(self, grid: Grid, key: Collection[str], needed: Collection[str] | None) -> Table:
        """Return the table under the names in `key`. Only the `needed` columns must be clear."""
        notes: list[str] = []
        while True:
            try:
                table = self._only_table(grid, key, needed)
                table.notes.extend(notes)
                return table
            except AnotherTable as other:
                grid.end_before(other.line)
                notes = [f"Read only the first table. Another starts on line {other.line}."]

    def _only_table(
        self, grid: Grid, key: Collection[str], needed: Collection[str] | None
    ) -> Table:
        """Find which way round the table lies, and read it."""
        if (place := header.place_of(grid.head, key)) is not None:
            check_no_earlier_header(grid.head[: place + 1])
            check_one_table(grid.head[place][1], grid.head[place + 1 :])
        if self.transpose:
            return self._by_columns(grid, key)
        if self.no_header:
            return self._by_rows(grid, header.without_names(grid), needed)
        if place is None:
            # Names that head rows may be further down than the header was looked for.
            row_names = key if self.transpose is None else ()
            return self._by_rows(grid, header.find(grid, None), needed, row_names)
        if header.may_be_a_tag(grid, key, place):
            table = self._by_rows(grid, header.of_long_table(grid), None)
            if tag_column(table, key) is not None:
                return table
        if self.transpose is None and header.lies_sideways(grid, key, place):
            return self._by_columns(grid, key)
        return self._by_rows(grid, header.find(grid, place), needed)

    def _by_rows(
        self,
        grid: Grid,
        top: header.Header,
        needed: Collection[str] | None,
        row_names: Collection[str] = (),
    ) -> Table:
        """Read a table whose samples are in rows, unless one of `row_names` heads a row."""
        if top.first > grid.head[-1][0]:
            raise DataError("There are no rows of data below the header.")
        wanted = set(map(fold, needed or ()))
        places = [j for j, name in enumerate(top.names) if fold(name) in wanted]
        everything = range(len(top.names))
        lines, columns, decimal = self._columns(
            grid, top.first, len(top.names), places or everything
        )
        if _heads_one_row(columns[0], row_names):
            return self._by_columns(grid, row_names)
        check_one_table(top.names, rows_near_text(lines, columns))
        names = top.names + [""] * (len(columns) - len(top.names))
        body = Body(names, columns, lines, self.every_row or self.keep_all)
        least = max(j for j, name in enumerate(top.names) if name or not j) + 1
        ragged = ~(columns[least - 1].has_number | columns[least - 1].has_other)
        for column in columns[len(top.names) :]:
            ragged |= column.has_number | column.has_other
        grid.check_widths(lines[ragged & body.kept].tolist(), least, len(top.names))
        notes = _skips(dict.fromkeys(top.titles, "above the table") | body.skipped) + body.doubts()
        notes += [f"Names that repeat were joined with line {top.joined}."] * bool(top.joined)
        index = pd.Index(lines[body.kept], name="line")
        values = self._values(grid, names, columns, body.kept, notes)
        kept = list(values)

        def typed(places: list[int]) -> pd.DataFrame:
            in_file = [kept[j] for j in places]
            cells = _trimmed(grid.typed(in_file).loc[index])
            return cells.set_axis([names[j] for j in in_file], axis=1)

        return _table(grid, names, values, index, typed, notes, decimal)

    def _by_columns(self, grid: Grid, key: Collection[str]) -> Table:
        """Read a table whose samples are in columns, with any names down one of the first."""
        start = header.first_full(grid)
        head, width = grid.head[start:], len(grid.head[start][1])
        first = min(cells.index(filled(cells)[0]) for _, cells in head)
        left = first if self.no_header else max(header.column_of(head, key), first) + 1
        # The first rows with labels are read singly, so that the columns below parse as numbers.
        labelled = [not all(map(is_number, filled(cells[left:][:20]))) for _, cells in head[:-1]]
        upper = head[: max(np.flatnonzero(labelled), default=-1) + 1]
        lines, across, decimal = self._columns(grid, head[len(upper)][0], width, range(width))
        check_one_table(head[0][1], rows_near_text(lines, across))
        count = len(across) - left
        upper_cells = {
            line: (cells + [""] * len(across))[: len(across)]
            for line, cells in upper
            if filled(cells[left:])
        }
        variables = {
            line: self._column(pd.Series(cells[left:]), decimal)
            for line, cells in upper_cells.items()
        } | dict(_turned(lines, across[left:]))
        short = [line for line, variable in variables.items() if variable.cell(count - 1) is None]
        grid.check_widths(short, width, width)

        def typed_lines(places: list[int]) -> pd.DataFrame:
            above = pd.DataFrame.from_dict(upper_cells, "index", object, range(len(across)))
            return _trimmed(pd.concat([above[places], grid.typed(places)]).loc[[*variables]])

        if self.no_header:
            names = [f"x{j + 1}" for j in range(len(variables))]
        else:
            names = header.as_names(typed_lines([left - 1]).iloc[:, 0])
        columns, places = list(variables.values()), left + 1 + np.arange(count)
        body = Body(names, columns, places, self.every_row or self.keep_all)
        notes = _skips(dict.fromkeys((line for line, _ in grid.head[:start]), "above the table"))
        notes += [note.replace(" line", " column", 1) for note in _skips(body.skipped)]
        if left > first + 1:
            notes.append(f"Skipped what stands left of column {left}, which has the names.")
        if not self.transpose:
            notes.insert(0, "The names head the rows, so the samples were taken to be in columns.")
        index = pd.Index(places[body.kept], name="column")
        values = self._values(grid, names, columns, body.kept, notes)
        kept = list(values)

        def typed(places: list[int]) -> pd.DataFrame:
            in_file = [kept[j] for j in places]
            cells = typed_lines((index - 1).tolist()).iloc[in_file].T
            return cells.set_axis(index).set_axis([names[j] for j in in_file], axis=1)

        return _table(grid, names, values, index, typed, notes, decimal)

    def _column(self, cells: pd.Series, decimal: str) -> Column:
        return Column.of(cells, decimal, {*MISSING, *(text.strip().casefold() for text in self.na)})

    def _columns(
        self, grid: Grid, first: int, width: int, needed: Iterable[int]
    ) -> tuple[np.ndarray, list[Column], str]:
        """Parse the body. Return its lines, its columns and their decimal mark."""
        marks, early, needed = Marks(), dict(r for r in grid.head if r[0] >= first), list(needed)
        if self.decimal is None:
            marks.survey(
                pd.Series(
                    {line: cells[j] for line, cells in early.items() if len(cells) > j},
                    dtype=object,
                )
                for j in needed[:_SURVEYED_COLUMNS]
            )
        frame = grid.body(first, width, self.decimal or marks.cautious(grid.separator))
        if not grid.is_cut:
            self._check_dropped(frame.index[-1])
        cells = [column for _, column in frame.items()]
        if self.decimal is None:
            texts = [cells[j] for j in needed if j < len(cells) and cells[j].dtype.kind == "O"]
            marks.survey(texts[: _SURVEYED_COLUMNS if marks.proof else None])
        decimal = self.decimal or marks.settle(grid.separator)
        return frame.index.to_numpy(), [self._column(own, decimal) for own in cells], decimal

    def _values(
        self,
        grid: Grid,
        names: list[str],
        columns: list[Column],
        kept: np.ndarray,
        notes: list[str],
    ) -> dict[int, Any]:
        """Return the `kept` rows of each column, by its place, and add to the `notes`."""
        if not kept.any():
            raise DataError("There are no rows of data below the header.")
        at = np.flatnonzero(kept)
        rows = slice(at[0], at[-1] + 1) if at[-1] - at[0] < len(at) else at
        found: dict[int, Any] = {}
        missing = self._missing_numbers()
        for j, (name, column) in enumerate(zip(names, columns, strict=True)):
            values = column.values(rows, missing)
            if not name and not _is_a_column(grid, j, values, first=not found, notes=notes):
                continue
            if grid.sheet and values.dtype.kind == "f" and np.isnan(values).all():
                notes.append(
                    f"{name} is empty. If it holds formulas, they were never calculated: open "
                    "the workbook and save it."
                )
            found[j] = values
        return found

    def _missing_numbers(self) -> list[float]:
        read = (meaning(text, self.decimal or ".") for text in self.na)
        return [value for value in read if isinstance(value, float)]

    def _check_dropped(self, last: int) -> None:
        if max(self.drop_lines, default=0) > last:
            raise OptionError(
                f"--drop-lines names {max(self.drop_lines)}, but the last line is {last}."
            )


def _table(
    grid: Grid,
    names: list[str],
    values: dict[int, Any],
    index: pd.Index,
    typed: Callable[[list[int]], pd.DataFrame],
    notes: list[str],
    decimal: str,
) -> Table:
    named = [names[j] or "Unnamed: 0" for j in values]
    dialect = grid.separator, decimal, grid.sheet
    return Table(named, list(values.values()), index, typed, notes, *dialect)


def _turned(lines: np.ndarray, samples: list[Column]) -> Iterator[tuple[int, Column]]:
    """Yield each line that has values, with those values as a column."""
    numbers = np.array([sample.numbers for sample in samples], dtype=float).T.copy()
    worded = np.any([sample.has_other for sample in samples], axis=0)
    for row in np.flatnonzero(worded | ~np.isnan(numbers).all(axis=1)).tolist():
        others = None
        if worded[row]:
            others = np.array(
                [s.others[row] if s.has_other[row] else None for s in samples], object
            )
        yield int(lines[row]), Column(numbers[row], others)


def _heads_one_row(column: Column, names: Collection[str]) -> bool:
    """Tell whether a column holds one of some names, once. A long table's tags repeat."""
    if column.others is None or not names:
        return False
    counts = Counter(map(fold, column.others[column.has_other]))
    return any(counts[fold(name)] == 1 for name in names)


def _is_a_column(grid: Grid, place: int, values: Any, first: bool, notes: list[str]) -> bool:
    """Judge a column with no name: row labels if it is the first, and jottings if mostly empty."""
    count = pd.notna(values).sum()
    if not count or (first and 2 * count > len(values)):
        return bool(count)
    if 2 * count > len(values) or (values.dtype.kind != "O" and not grid.sheet):
        raise DataError(f"column {place + 1} has values but no name. Name it.")
    notes.append(f"Skipped column {place + 1}: it has no name, and {words.count(count, 'cell')}.")
    return False


def lines_in_words(numbers: list[int]) -> str:
    """Name some ascending lines."""
    return words.row_names(pd.RangeIndex(numbers[-1] + 1, name="line"), np.array(numbers))


def _skips(skipped: Mapping[int, str]) -> list[str]:
    reasons = {
        why: sorted(n for n in skipped if skipped[n] == why) for why in set(skipped.values())
    }
    return [
        f"Skipped {lines_in_words(reasons[why])}: {why}."
        for why in sorted(reasons, key=reasons.__getitem__)
    ]


def _trimmed(cells: pd.DataFrame) -> pd.DataFrame:
    def trim(cell: Any) -> Any:
        whole = isinstance(cell, float) and cell.is_integer()
        return cell.strip() if isinstance(cell, str) else int(cell) if whole else cell

    return pd.DataFrame(
        np.frompyfunc(trim, 1, 1)(cells.to_numpy(object)), cells.index, dtype=object
    )
