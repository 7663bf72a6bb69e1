"""A text file. pandas parses its body, and only its first lines and odd ones are looked at."""

import csv
import io
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from plsformula.errors import DataError, OptionError
from plsformula.files.grid import HEAD_ROWS, Row, filled
from plsformula.files.values import MISSING, is_number

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
#: The head of a very wide table ends after so many cells.
_HEAD_CELLS = 200_000
_BLOCK = 1 << 20
_SAMPLED_CHARACTERS, _MOST_LINES_IN_A_CELL = 2000, 20
_MISSING = {spell(text) for text in MISSING for spell in (str.lower, str.upper)} | {"NaN"}
#: Before 3.1, pandas' default reads only a number's first 17 digits, and counts leading zeros.
_READS_EXACTLY = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_PRECISION = {} if _READS_EXACTLY else {"float_precision": "round_trip"}
_NOT_TEXT = "If it is another program's own file, export a table from there as CSV."


class TextGrid:
    """A text file, as a `Grid`. The lines in `dropped` count as empty."""

    sheet: str | None = None
    is_cut = False

    def __init__(
        self, path: Path, separator: str | None, encoding: str, dropped: Collection[int]
    ) -> None:
        self._path, self._encoding, self._dropped = path, encoding, dropped
        self._last_line: int | None = None
        with self._open() as file:
            top = islice(self._without_dropped(file), HEAD_ROWS)
            first = [line[:_SAMPLED_CHARACTERS] for line in top]
            self._ends_in_cr = "\r" in np.atleast_1d(file.newlines or "").tolist()
        if any("\0" in line for line in first):
            raise DataError(
                "The file is not plain text. If it is UTF-16, give --encoding utf-16-le. "
                f"{_NOT_TEXT}"
            )
        self._sep = SEPARATORS.get(separator or "", separator) or _guess_separator(first)
        if len(self._sep) != 1:
            raise OptionError(f"--sep must be one character, or one of {', '.join(SEPARATORS)}.")
        self.separator: str | None = self._sep
        self.head: list[Row] = []
        self._body_lines, self._body_width = np.zeros(0, dtype=np.int64), 0
        with self._lines() as lines:
            for row in islice(_rows(lines, self._sep), HEAD_ROWS):
                self.head.append(row)
                if len(self.head) * len(row[1]) > _HEAD_CELLS and len(self.head) > 10:
                    break

    def body(self, first: int, width: int, decimal: str) -> pd.DataFrame:
        """Return the cells by line."""
        width = max(width, *(len(cells) for line, cells in self.head if line >= first), 1)
        options = {"decimal": decimal, "na_values": _MISSING, "keep_default_na": False}
        try:
            frame = self._parse(first, width, options | _PRECISION)
        except pd.errors.ParserError:  # A line is longer than the others, or a quote is open.
            with self._lines() as lines:
                width = max(len(cells) for _, cells in _rows(lines, self._sep))
            frame = self._parse(first, width, options | _PRECISION)
        numbers = first + np.arange(len(frame))
        for j in (j for j, dtype in enumerate(frame.dtypes) if dtype.kind == "O"):
            numbers[1:] += self._breaks(frame[j])[:-1].cumsum()
        self._body_lines, self._body_width = numbers, width
        return frame.set_axis(numbers)

    def typed(self, places: list[int]) -> pd.DataFrame:
        """Return some columns of the last `body` as they were typed."""
        options = {"dtype": object, "na_filter": False, "usecols": places}
        frame = self._parse(int(self._body_lines[0]), self._body_width, options)
        return frame[places].set_axis(self._body_lines)

    def end_before(self, line: int) -> None:
        """Forget a line and all that follow it."""
        self._last_line, self.is_cut = line - 1, True
        self.head = [row for row in self.head if row[0] < line]

    def check_widths(self, lines: list[int], least: int, most: int) -> None:
        """Refuse any of some lines that has too few cells, or values in too many."""
        if not lines or self._all_alike(most):
            return
        with self._lines() as every:
            at = 1
            for number in lines:
                if number < at:
                    continue
                line, at = next(islice(every, number - at, None)), number + 1
                if (
                    '"' not in line
                    and self._sep != " "
                    and least <= line.count(self._sep) + 1 <= most
                ):
                    continue
                reader = _reader(chain([line], every), self._sep)
                cells = [cell.strip() for cell in next(reader)]
                at += reader.line_num - 1
                if len(cells) < least or filled(cells[most:]):
                    raise DataError(
                        f"Line {number} has {len(cells)} cells, and the header has {least}. Look "
                        "there for a missing or stray separator or quotation mark, name the "
                        f"separator with --sep, or leave it out with --drop-lines {number}."
                    )

    def _all_alike(self, most: int) -> bool:
        """Tell quickly whether all the lines that were parsed have as many cells as the header."""
        first, width, rows = self._body_lines[0], self._body_width, len(self._body_lines)
        if self._sep == " " or self._dropped or self.is_cut or width > most:
            return False
        separators = quotes = 0
        with self._lines() as lines:
            skipped = "".join(islice(lines, first - 1))
        with self._open() as file:
            while text := file.read(_BLOCK):
                separators, quotes = separators + text.count(self._sep), quotes + ('"' in text)
        return not quotes and separators - skipped.count(self._sep) == rows * (width - 1)

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            file = self._path.open(encoding=self._encoding)
        except LookupError:
            raise OptionError(
                f"--encoding {self._encoding} is unknown. Try cp1252 or utf-16."
            ) from None
        with file:
            try:
                yield file
            except UnicodeError as error:
                raise DataError(
                    f"The file is not {self._encoding.upper()} text ({error}). Give its encoding "
                    "with --encoding, such as cp1252 or utf-16, or save it as UTF-8. "
                    f"{_NOT_TEXT}"
                ) from None

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        with self._open() as file:
            yield islice(self._without_dropped(file), self._last_line)

    def _without_dropped(self, file: TextIO) -> Iterator[str]:
        lines = chain([file.readline().removeprefix("\ufeff")], file)
        early = enumerate(islice(lines, max(self._dropped, default=0)), 1)
        return chain(("\n" if number in self._dropped else line for number, line in early), lines)

    def _parse(self, first: int, width: int, options: dict[str, Any]) -> pd.DataFrame:
        """Give pandas the file itself, which is quickest, unless it could miscount the lines."""
        with self._lines() as lines, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Text among numbers is judged.
            has_open_quote = sum(line.count('"') % 2 for line in islice(lines, first - 1))
            # After a line that ends in a lone CR, pandas loses an empty first cell.
            is_plain = not (has_open_quote or self._dropped or self.is_cut or self._ends_in_cr)
            source: Any = self._path
            if is_plain and "usecols" not in options:
                options = options | {"skiprows": first - 1, "header": None}
                options["encoding"] = self._encoding
            else:
                # A header of its own lets pandas take columns that the first rows lack.
                header = self._sep.join(map(str, range(width))) + "\n"
                source, options = _Stream(chain([header], lines)), options | {"header": 0}
            return pd.read_csv(
                source,
                sep=r"\s+" if self._sep == " " else self._sep,
                compression=None,
                names=range(width),
                skip_blank_lines=False,
                skipinitialspace=True,
                **options,
            )

    def _breaks(self, column: pd.Series) -> np.ndarray:
        """Count the line breaks within each cell, and refuse those that an open quote swallowed."""
        cells = column if isinstance(column.dtype, pd.StringDtype) else column.astype("string")
        if not cells.str.contains("\n", regex=False).any():
            return np.zeros(len(cells), dtype=np.int64)
        with self._lines() as lines:
            for _ in _rows(lines, self._sep):
                pass
        return np.asarray(cells.str.count("\n").fillna(0), dtype=np.int64)


class _Stream(io.TextIOBase):
    """Some lines, as a file that pandas can read."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines

    def read(self, size: int | None = -1) -> str:
        """Return the next few lines, whatever their size."""
        return "".join(islice(self._lines, HEAD_ROWS))


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Split lines into cells, and refuse a quotation mark that takes in the rows below it."""
    end = "\ue000"  # Only an open quote keeps this last line from being a row of its own.
    reader, start = _reader(chain(lines, [end]), separator), 1
    try:
        for cells in reader:
            if cells == [end]:
                return
            if reader.line_num > start and (
                cells[-1].endswith(end)
                or reader.line_num - start > _MOST_LINES_IN_A_CELL
                or any(_holds_a_row(cell, separator, len(cells)) for cell in cells)
            ):
                raise csv.Error
            if any(trimmed := [cell.strip() for cell in cells]):
                yield start, trimmed
            start = reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"A quotation mark on line {start} is not closed there, so it would take in the lines "
            f"below. Correct that line, or leave it out with --drop-lines {start}."
        ) from None


def _holds_a_row(cell: str, separator: str, width: int) -> bool:
    """Tell whether a cell runs over lines, and has as many separators as a row, and numbers."""
    parts = cell.replace("\n", separator).split(separator)
    return "\n" in cell and len(parts) > width and 3 * sum(map(is_number, parts)) >= len(parts)


def _guess_separator(lines: list[str]) -> str:
    """Take the separator that yields the most numbers. Spaces count only if no other does."""

    def merit(separator: str) -> tuple[int, bool, float]:
        rows: list[list[str]] = [
            next(_reader([line], separator), []) for line in lines if line.strip()
        ]
        split = [cells for cells in rows if len(cells) > 1]
        if 2 * len(split) <= len(rows):
            return 0, False, 0.0
        numbers = sum(is_number(cell.strip()) for cells in split for cell in cells[:50])
        # In "a;1,5" either gives one number, and only the comma can be part of a cell.
        return numbers, separator != ",", numbers / sum(map(len, split))

    merits = {separator: merit(separator) for separator in "\t;,|"}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][0] else " " if merit(" ")[0] else ","
