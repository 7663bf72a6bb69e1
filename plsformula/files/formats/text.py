"""Delimited text files, such as CSV, tab-separated and space-separated files.

For speed, pandas parses the bulk of the file. Only the first rows, and lines that look malformed,
are split in Python (see `delimited`). Much of the code here keeps track of the line that each row
came from, which pandas does not, so that messages can point to it.
"""

import io
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from plsformula.errors import DataError, OptionError
from plsformula.files.cells.grid import HEAD_ROWS, Row, non_empty, padded
from plsformula.files.cells.values import MISSING_TEXTS
from plsformula.files.formats.delimited import csv_reader, guess_separator, split_rows
from plsformula.numerics.types import Ints

#: The words that the user may give for a separator.
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
#: The head of a very wide table ends after this many cells, as splitting them in Python is slow.
_MAX_HEAD_CELLS = 200_000
#: However wide the table is, its head is not cut short until it has more rows than this.
_MIN_HEAD_ROWS = 10
#: The number of characters that are read at a time when scanning a whole file.
_BLOCK_SIZE = 1 << 20
#: The number of characters of each line that are used to guess the separator.
_SAMPLED_CHARACTERS = 2000
#: The texts that pandas is to read as missing. It is case-sensitive, so each case is listed.
_PANDAS_NA_VALUES = {*MISSING_TEXTS, *map(str.upper, MISSING_TEXTS), "NaN"}
#: Before 3.1, pandas by default reads only a number's first 17 digits, counting leading zeros.
_PANDAS_READS_EXACTLY = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
#: The advice for a file that cannot be decoded as text.
_EXPORT_ADVICE = "If it is another program's own file, export a table from there as CSV."


class TextGrid:
    """A delimited text file, as a `grid.Grid` and a `grid.StreamingGrid`.

    Parameters
    ----------
    path : Path
    separator : str or None
        A character or a key of `SEPARATORS`. If it is None, it is guessed.
    encoding : str
    dropped_lines : collection of int
        Lines to treat as empty. They are not removed, so that the others keep their numbers.
    """

    sheet: str | None = None
    is_truncated = False

    def __init__(
        self, path: Path, separator: str | None, encoding: str, dropped_lines: Collection[int]
    ) -> None:
        self._path = path
        self._encoding = encoding
        self._dropped_lines = dropped_lines
        self._last_line: int | None = None  # Set by `truncate`.
        self._body_lines = np.zeros(0, dtype=np.int64)  # Set by `read_body`, as is the width.
        self._body_width = 0

        with self._open() as file:
            first_lines = islice(self._blank_dropped_lines(file), HEAD_ROWS)
            sample = [line[:_SAMPLED_CHARACTERS] for line in first_lines]
            line_endings = np.atleast_1d(file.newlines or "").tolist()
        self._has_lone_carriage_returns = "\r" in line_endings
        if any("\0" in line for line in sample):
            raise DataError(
                "The file is not plain text. If it is UTF-16, give --encoding utf-16-le. "
                f"{_EXPORT_ADVICE}"
            )
        self._separator = SEPARATORS.get(separator or "", separator) or guess_separator(sample)
        if len(self._separator) != 1:
            raise OptionError(f"--sep must be one character, or one of {', '.join(SEPARATORS)}.")
        # The public attribute has the optional type that `Grid` declares.
        self.separator: str | None = self._separator
        self.head = self._read_head()

    def read_body(self, first_line: int, width: int, decimal: str) -> pd.DataFrame:
        """Parse the cells from `first_line` on into at least `width` columns, indexed by line."""
        head_widths = [len(row.cells) for row in self.head if row.line >= first_line]
        width = max(width, *head_widths, 1)
        options = {"decimal": decimal, "na_values": _PANDAS_NA_VALUES, "keep_default_na": False}
        if not _PANDAS_READS_EXACTLY:
            options["float_precision"] = "round_trip"
        try:
            frame = self._read_csv(first_line, width, options)
        except pd.errors.ParserError:
            # Either a later line is wider, or a quote is unclosed, which `split_rows` reports.
            with self._lines() as lines:
                width = max(len(row.cells) for row in split_rows(lines, self._separator))
            frame = self._read_csv(first_line, width, options)
        self._body_lines = self._line_numbers(frame, first_line)
        self._body_width = width
        return frame.set_axis(self._body_lines)

    def read_raw(self, positions: list[int]) -> pd.DataFrame:
        """Return the columns of the body that was last read, as they are written in the file."""
        options = {"dtype": object, "na_filter": False, "usecols": positions}
        frame = self._read_csv(int(self._body_lines[0]), self._body_width, options)
        return frame[positions].set_axis(self._body_lines)

    def stream_raw(self, lines: Ints, positions: list[int]) -> Iterator[list[str]]:
        """Yield the trimmed cells at some positions, in the rows on the given ascending lines."""
        is_every_column = positions == list(range(self._body_width))
        for _, cells in self._rows_on(lines.tolist()):
            if len(cells) != self._body_width:
                cells = padded(cells, self._body_width)
            yield cells if is_every_column else [cells[j] for j in positions]

    def _rows_on(self, lines: list[int]) -> Iterator[Row]:
        """Yield the rows that start on the given ascending lines."""
        with self._lines() as unread:
            next_line = 1
            for line in lines:
                if line < next_line:  # It was part of the last row, which had a multi-line cell.
                    continue
                text = next(islice(unread, line - next_line, None))
                next_line = line + 1
                # Most lines have nothing to unquote or to trim, and then need no parser.
                if '"' not in text and self._separator != " ":
                    cells = text.removesuffix("\n").split(self._separator)
                    has_spaces = " " in text or not "".join(cells).isprintable()
                    yield Row(line, [cell.strip() for cell in cells] if has_spaces else cells)
                    continue
                reader = csv_reader(chain([text], unread), self._separator)
                yield Row(line, [cell.strip() for cell in next(reader)])
                next_line += reader.line_num - 1

    def truncate(self, line: int) -> None:
        """Ignore a line and all that follow it from now on."""
        self._last_line = line - 1
        self.is_truncated = True
        self.head = [row for row in self.head if row.line < line]

    def check_widths(self, lines: list[int], min_cells: int, max_cells: int) -> None:
        """Raise an error if one of `lines` has too few cells, or values beyond `max_cells`.

        pandas pads a short line with missing values, so a lost separator would otherwise shift
        values into the wrong columns unnoticed. The `lines` must be in ascending order.
        """
        if not lines or self._is_certainly_rectangular(max_cells):
            return
        for line, cells in self._rows_on(lines):
            if len(cells) < min_cells or non_empty(cells[max_cells:]):
                raise DataError(
                    f"Line {line} has {len(cells)} cells, and the header has {min_cells}. Look "
                    "there for a missing or stray separator or quotation mark, name the "
                    f"separator with --sep, or leave it out with --drop-lines {line}."
                )

    def _is_certainly_rectangular(self, max_cells: int) -> bool:
        """Tell from one quick count of separators whether all the body's lines are equally wide.

        False means only that the count cannot show it.
        """
        first_line = self._body_lines[0]
        if self._separator == " " or self._dropped_lines or self.is_truncated:
            return False
        if self._body_width > max_cells:
            return False
        with self._lines() as lines:
            above_body = "".join(islice(lines, first_line - 1))
        n_separators = 0
        has_quotes = False
        with self._open() as file:
            while block := file.read(_BLOCK_SIZE):
                n_separators += block.count(self._separator)
                has_quotes |= '"' in block
        n_in_body = n_separators - above_body.count(self._separator)
        return not has_quotes and n_in_body == len(self._body_lines) * (self._body_width - 1)

    def _read_head(self) -> list[Row]:
        head = []
        with self._lines() as lines:
            for row in islice(split_rows(lines, self._separator), HEAD_ROWS):
                head.append(row)
                if len(head) * len(row.cells) > _MAX_HEAD_CELLS and len(head) > _MIN_HEAD_ROWS:
                    break
        return head

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        """Open the file, and turn any error of encoding into advice."""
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
                    f"{_EXPORT_ADVICE}"
                ) from None

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        """Open the file as an iterator over its lines, allowing for dropping and truncation."""
        with self._open() as file:
            yield islice(self._blank_dropped_lines(file), self._last_line)

    def _blank_dropped_lines(self, file: TextIO) -> Iterator[str]:
        """Return the file's lines with the dropped ones empty, and without a byte-order mark."""
        lines = chain([file.readline().removeprefix("\ufeff")], file)
        # For speed, the lines after the last dropped one are passed on without a test.
        up_to_last_dropped = islice(lines, max(self._dropped_lines, default=0))
        blanked = (
            "\n" if line in self._dropped_lines else text
            for line, text in enumerate(up_to_last_dropped, start=1)
        )
        return chain(blanked, lines)

    def _read_csv(self, first_line: int, width: int, options: dict[str, Any]) -> pd.DataFrame:
        """Call `pandas.read_csv`, with more `options`, on the lines from `first_line` on."""
        with self._lines() as lines, warnings.catch_warnings():
            # Text among numbers is expected here, and `columns.Column` deals with it.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            # This consumes the lines above the body, so that `lines` then starts at `first_line`.
            n_unbalanced_quotes = sum(line.count('"') % 2 for line in islice(lines, first_line - 1))
            # Giving pandas the path is quickest, but fails in these cases.
            needs_stream = (
                n_unbalanced_quotes > 0  # It would miscount the lines to skip.
                or self._dropped_lines
                or self.is_truncated
                or self._has_lone_carriage_returns  # It would lose an empty first cell.
                or "usecols" in options  # It could not select columns that the first rows lack.
            )
            source: Any
            if needs_stream:
                dummy_header = self._separator.join(map(str, range(width))) + "\n"
                source = _LineStream(chain([dummy_header], lines))
                options = options | {"header": 0}
            else:
                source = self._path
                options = options | {
                    "skiprows": first_line - 1,
                    "header": None,
                    "encoding": self._encoding,
                }
            return pd.read_csv(
                source,
                sep=r"\s+" if self._separator == " " else self._separator,
                compression=None,
                names=range(width),
                skip_blank_lines=False,
                skipinitialspace=True,
                **options,
            )

    def _line_numbers(self, frame: pd.DataFrame, first_line: int) -> Ints:
        """Return the line on which each row starts, allowing for cells that span lines."""
        lines = first_line + np.arange(len(frame))
        for j, dtype in enumerate(frame.dtypes):
            if dtype.kind == "O":
                lines[1:] += self._count_line_breaks(frame[j])[:-1].cumsum()
        return lines

    def _count_line_breaks(self, column: pd.Series) -> Ints:
        """Count the line breaks in each cell. Raise an error if an unclosed quote caused them."""
        cells = column if isinstance(column.dtype, pd.StringDtype) else column.astype("string")
        if not cells.str.contains("\n", regex=False).any():
            return np.zeros(len(cells), dtype=np.int64)
        with self._lines() as lines:
            for _ in split_rows(lines, self._separator):  # Run only for the error it may raise.
                pass
        return np.asarray(cells.str.count("\n").fillna(0), dtype=np.int64)


class _LineStream(io.TextIOBase):
    """An iterator over lines, wrapped as a file that pandas can read."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines

    def read(self, size: int | None = -1) -> str:
        """Return the next batch of whole lines. pandas accepts any length, so `size` is ignored."""
        return "".join(islice(self._lines, HEAD_ROWS))
