"""From a grid of cells to a table, with notes on all that was skipped or reinterpreted."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.cells import level_name
from plsformula.design.stamps import as_dates
from plsformula.errors import (
    DataError,
    OptionError,
)
from plsformula.files import header
from plsformula.files.columns import Column, sentinels
from plsformula.files.grid import Grid, filled
from plsformula.files.non_data import Body
from plsformula.files.values import MISSING, Marks, fold, is_number, meaning

_SURVEYED_COLUMNS = 50


@dataclass(frozen=True, eq=False)
class Table:
    """A file's table as `values`, and `notes` on all that was skipped or reinterpreted.

    `typed` reads the same cells as they were typed. The rest is the file's dialect.
    """

    values: pd.DataFrame
    typed: Callable[[], pd.DataFrame]
    notes: list[str]
    separator: str | None = None
    decimal: str = "."
    sheet: str | None = None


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
    #: Whether to keep rows that look like statistics or limits, as rows to predict may.
    every_row: bool = False

    def table_of(self, grid: Grid, key: Collection[str], needed: Collection[str] | None) -> Table:
        """Return the table under the names in `key`. Only the `needed` columns must be clear."""
        unsure = self.transpose is None and not self.no_header
        if self.transpose or (unsure and header.lies_sideways(grid, key)):
            return self._sideways(grid, key)
        top = header.without_names(grid) if self.no_header else header.find(grid, key)
        if top.first > grid.head[-1][0]:
            raise DataError("There are no rows of data below the header.")
        wanted = set(map(fold, needed or ()))
        places = [j for j, name in enumerate(top.names) if needed is None or fold(name) in wanted]
        lines, columns, decimal = self._columns(grid, top.first, len(top.names), places)
        if unsure and header.place_of(grid.head, key) is None and _heads_a_row(columns[0], key):
            return self._sideways(grid, key)
        names = top.names + [""] * (len(columns) - len(top.names))
        body = Body(names, columns, lines, self.every_row)
        least = max(j for j, name in enumerate(top.names) if name or not j) + 1
        ragged = ~(columns[least - 1].has_number | columns[least - 1].has_other)
        for column in columns[len(top.names) :]:
            ragged |= column.has_number | column.has_other
        grid.check_widths(lines[ragged & body.kept].tolist(), least, len(top.names))
        notes = _skips(dict.fromkeys(top.titles, "above the table") | body.skipped) + body.doubts()
        notes += [f"Names that repeat were joined with line {top.joined}."] * bool(top.joined)
        index = pd.Index(lines[body.kept], name="line")
        values, kept = self._values(grid, names, columns, body.kept, index, notes)

        def typed() -> pd.DataFrame:
            cells = grid.body(top.first, len(names), None).loc[index].iloc[:, kept]
            return _trimmed(cells).set_axis([names[j] for j in kept], axis=1)

        return Table(values, typed, notes, grid.separator, decimal, grid.sheet)

    def _sideways(self, grid: Grid, key: Collection[str]) -> Table:
        """Read a table whose samples are in columns, with the names down one of the first."""
        start = header.first_full(grid)
        head, width = grid.head[start:], len(grid.head[start][1])
        first = min(cells.index(filled(cells)[0]) for _, cells in head)
        left = max(header.column_of(head, key), first)
        # The first rows with labels are read singly, so that the columns below parse as numbers.
        labelled = [
            not all(map(is_number, filled(cells[left + 1 :][:20]))) for _, cells in head[:-1]
        ]
        upper = head[: max(np.flatnonzero(labelled), default=-1) + 1]
        lines, across, decimal = self._columns(grid, head[len(upper)][0], width, range(width))
        count = len(across) - left - 1
        found = {
            line: (
                cells[left],
                self._column(pd.Series((cells[left + 1 :] + [""] * count)[:count]), decimal),
            )
            for line, cells in upper
        } | dict(_turned(lines, across[left], across[left + 1 :]))
        grid.check_widths(
            [n for n, (_, own) in found.items() if own.cell(count - 1) is None], width, width
        )
        names = [
            " ".join(level_name("" if name is None else name).split()) for name, _ in found.values()
        ]
        columns, places = [own for _, own in found.values()], left + 2 + np.arange(count)
        body = Body(names, columns, places, self.every_row)
        notes = _skips(dict.fromkeys((line for line, _ in grid.head[:start]), "above the table"))
        notes += [note.replace(" line", " column", 1) for note in _skips(body.skipped)]
        notes += [f"Skipped what stands left of column {left + 1}, which has the names."] * (
            left > first
        )
        if not self.transpose:
            notes.insert(0, "The names head the rows, so the samples were taken to be in columns.")
        index = pd.Index(places[body.kept], name="column")
        values, kept = self._values(grid, names, columns, body.kept, index, notes)

        def typed() -> pd.DataFrame:
            cells = grid.body(head[0][0], width, None).loc[np.array([*found])[kept], index - 1]
            return _trimmed(cells.T.set_axis(index)).set_axis([names[j] for j in kept], axis=1)

        return Table(values, typed, notes, grid.separator, decimal, grid.sheet)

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
        index: pd.Index,
        notes: list[str],
    ) -> tuple[pd.DataFrame, list[int]]:
        """Return the table and the places of its columns, and add to the `notes`."""
        if not len(index):
            raise DataError("There are no rows of data below the header.")
        at = np.flatnonzero(kept)
        rows = slice(at[0], at[-1] + 1) if at[-1] - at[0] < len(at) else at
        found: dict[int, Any] = {}
        codes: dict[float, list[str]] = {}
        missing = self._missing_numbers()
        for j, (name, column) in enumerate(zip(names, columns, strict=True)):
            values = column.values(rows, missing)
            if not name and not _is_a_column(grid, j, values, first=not found, notes=notes):
                continue
            if values.dtype.kind in "fiu":
                for code in sentinels(values):
                    codes.setdefault(code, []).append(f"{name} ({(values == code).sum():,})")
                    values = np.where(values == code, np.nan, values)
                if grid.sheet and np.isnan(values).all():
                    notes.append(
                        f"{name} is empty. If it holds formulas, they were never calculated: open "
                        "the workbook and save it."
                    )
                if (dates := as_dates(name, values)) is not None:
                    notes.append(f"Read {name} as dates, such as {dates.dropna()[0]:%Y-%m-%d}.")
                    values = dates
            elif values.dtype.kind == "m":
                notes.append(f"Read {name}, a duration, in minutes.")
                values = np.asarray(values / pd.Timedelta(minutes=1))
            elif _may_mean_na(grid, j, values):
                notes.append(f"Read NA as missing in {name}. If it is a label there, respell it.")
            found[j] = values
        notes += [
            f"Read {code:.12g} as missing, since it is far from the other values, in "
            f"{words.listing(where)}. --na {code:.12g} does so in every column."
            for code, where in codes.items()
        ]
        frame = pd.DataFrame(found, copy=False).set_axis(index)
        return frame.set_axis([names[j] or "Unnamed: 0" for j in found], axis=1), list(found)

    def _missing_numbers(self) -> list[float]:
        read = (meaning(text, self.decimal or ".") for text in self.na)
        return [value for value in read if isinstance(value, float)]

    def _check_dropped(self, last: int) -> None:
        if max(self.drop_lines, default=0) > last:
            raise OptionError(
                f"--drop-lines names {max(self.drop_lines)}, but the last line is {last}."
            )


def _may_mean_na(grid: Grid, place: int, values: Any) -> bool:
    """Tell whether NA stands among other labels of two capitals, as it may for North America."""
    labels = (str(label) for label in values[:200] if pd.notna(label))
    seen = any(cells[place : place + 1] == ["NA"] for _, cells in grid.head)
    return seen and all(len(label) == 2 and label.isupper() for label in labels)


def _turned(
    lines: np.ndarray, names: Column, samples: list[Column]
) -> Iterator[tuple[int, tuple[Any, Column]]]:
    """Yield each line that has values, with its name and those values as a column."""
    numbers = np.array([sample.numbers for sample in samples], dtype=float).T.copy()
    worded = np.any([sample.has_other for sample in samples], axis=0)
    for row in np.flatnonzero(worded | ~np.isnan(numbers).all(axis=1)).tolist():
        others = (
            [s.others[row] if s.has_other[row] else None for s in samples] if worded[row] else None
        )
        yield (
            int(lines[row]),
            (names.cell(row), Column(numbers[row], others and np.array(others, object))),
        )


def _heads_a_row(column: Column, key: Collection[str]) -> bool:
    if column.others is None or not key:
        return False
    return not set(map(fold, key)).isdisjoint(map(fold, column.others[column.has_other]))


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
