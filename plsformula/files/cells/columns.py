"""One column of a text file or a sheet, split into its numbers and its other cells.

A numeric column often has some text in it, such as a unit or a remark::

    cells         degC   80.1   (empty)   79.4
    numbers       NaN    80.1   NaN       79.4
    non_numbers   degC   None   None      None

The two are kept apart until the rows that are not observations have been removed. Only then is
the column's type decided, by `Column.to_array`.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.files.cells.values import (
    EXACT_INTEGER_LIMIT,
    PLACEHOLDERS,
    is_number,
    is_reading,
    parse_cell,
)
from plsformula.numerics.types import Bools, Ints, evenly_spaced

#: The number of evenly spaced cells that are sampled to see what a column holds.
_SAMPLE_SIZE = 200
#: With more cells than this, examining them one at a time in Python is slow, and is avoided.
_MANY_CELLS = 2000


@dataclass(frozen=True, eq=False)
class Column:
    """The parsed cells of a column with n rows.

    Attributes
    ----------
    numbers : (n,) array
        The cells that are numbers, with NaN elsewhere.
    non_numbers : (n,) array or None
        The text, booleans and dates, with missing values elsewhere. It is None if the column
        arrived already numeric.
    """

    numbers: np.ndarray
    non_numbers: Any = None

    @classmethod
    def parse(cls, cells: pd.Series, decimal: str, missing_texts: Collection[str]) -> "Column":
        """Split the cells that pandas or calamine has read into numbers and non-numbers."""
        if cells.dtype.kind in "fiu":
            return cls(numbers=cells.to_numpy())
        sample = set(map(str, cells.iloc[evenly_spaced(len(cells), _SAMPLE_SIZE)].dropna()))
        has_many_distinct = len(cells) > _MANY_CELLS and len(sample) > _SAMPLE_SIZE / 2

        # Fast path: a column of plain text is kept as it is, without a copy.
        if isinstance(cells.dtype, pd.StringDtype):
            texts = sample if has_many_distinct else cells.dropna().unique()
            if all(_is_plain_text(text, decimal, missing_texts) for text in texts):
                return cls(numbers=np.broadcast_to(np.nan, len(cells)), non_numbers=cells.array)

        values = cells.to_numpy(object, na_value=None)
        numbers = np.full(len(cells), np.nan)
        # Fast path: ordinary numbers are converted in bulk. `pd.to_numeric` only finds them,
        # because its own conversion may lose the last digits.
        if has_many_distinct and decimal == "." and any(map(is_number, sample)):
            is_ordinary = pd.notna(pd.to_numeric(values, errors="coerce"))
            numbers[is_ordinary] = values[is_ordinary].astype(float)

        remaining = np.flatnonzero(np.isnan(numbers))
        non_numbers = np.full(len(values), None)
        numbers[remaining], non_numbers[remaining] = _parse_distinct_cells(
            values[remaining], decimal, missing_texts
        )
        return cls(numbers=numbers, non_numbers=non_numbers)

    @cached_property
    def has_number(self) -> Bools:
        """Which rows hold a number."""
        return ~np.isnan(self.numbers)

    @cached_property
    def has_non_number(self) -> Bools:
        """Which rows hold something that is neither a number nor missing."""
        if self.non_numbers is None:
            return np.zeros(len(self.numbers), bool)
        return pd.notna(self.non_numbers)

    @property
    def has_value(self) -> Bools:
        """Which rows are not missing."""
        return self.has_number | self.has_non_number

    @cached_property
    def is_numeric(self) -> bool:
        """Whether there are at least as many numbers as other cells, but for - and <LOD."""
        if not self.has_number.any():
            return False
        if not self.has_non_number.any():
            return True
        sample = self.non_numbers[self.has_non_number][:_MANY_CELLS]
        share_of_text = np.mean(
            [not (_is_placeholder(cell) or is_reading(cell)) for cell in sample]
        )
        return bool(self.has_number.sum() >= share_of_text * self.has_non_number.sum())

    def cell(self, row: int) -> Any:
        """Return one cell, or None if it is missing."""
        if self.has_number[row]:
            return float(self.numbers[row])
        if self.has_non_number[row]:
            return self.non_numbers[row]
        return None

    def to_array(self, rows: Ints | slice, missing_numbers: Collection[float]) -> Any:
        """Return the given rows as one array: of numbers, dates, durations, booleans or objects.

        The `missing_numbers` become NaN. A mixture of numbers and text is returned as objects, and
        is judged later, if the formula uses it.
        """
        is_plain_text = isinstance(self.non_numbers, pd.api.extensions.ExtensionArray)
        if is_plain_text:
            return self.non_numbers[rows]
        numbers = self.numbers[rows]
        if missing_numbers:
            numbers = np.where(np.isin(numbers, list(missing_numbers)), np.nan, numbers)
        if self.non_numbers is None or not self.has_non_number[rows].any():
            return _as_integers_if_whole(numbers)

        cells = self.non_numbers[rows]
        has_number = ~np.isnan(numbers)
        if has_number.any():
            texts = cells[self.has_non_number[rows]]
            if all(map(_is_placeholder, texts)):
                return numbers
            if all(_is_placeholder(text) or is_reading(text) for text in texts):
                has_number = ~np.array([is_reading(cell) for cell in cells])
            cells = np.where(has_number, numbers, cells)
        return _with_inferred_type(cells)


def row_cells(columns: Collection[Column], row: int) -> list[Any]:
    """Return the cells of one row across the given columns, with "" for a missing one."""
    cells = (column.cell(row) for column in columns)
    return ["" if cell is None else cell for cell in cells]


def _is_plain_text(text: str, decimal: str, missing_texts: Collection[str]) -> bool:
    """Tell whether parsing leaves a text unchanged, with either decimal mark."""
    return parse_cell(text, decimal, missing_texts) == text and not is_number(text)


def _is_placeholder(cell: Any) -> bool:
    return str(cell).casefold() in PLACEHOLDERS


def _parse_distinct_cells(
    cells: np.ndarray, decimal: str, missing_texts: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers and the non-numbers among the cells, parsing each distinct one once."""
    codes, distinct = pd.factorize(cells)
    # pandas gives a missing cell the code -1, which selects the None that is appended here.
    parsed = [parse_cell(cell, decimal, missing_texts) for cell in distinct]
    lookup = np.array([*parsed, None], object)
    is_float = np.array([isinstance(value, float) for value in lookup])
    numbers = np.where(is_float, lookup, np.nan).astype(float)[codes]
    non_numbers = lookup[np.where(is_float[codes], -1, codes)]
    return numbers, non_numbers


def _with_inferred_type(cells: np.ndarray) -> Any:
    """Convert an array of objects that are all dates, all durations or all booleans."""
    kind = pd.api.types.infer_dtype(cells)
    if kind in ("date", "datetime"):
        return pd.to_datetime(cells, errors="coerce")
    if kind == "timedelta":
        return pd.to_timedelta(cells)
    if kind == "boolean":
        return pd.array(cells, "boolean")
    return cells


def _as_integers_if_whole(numbers: np.ndarray) -> np.ndarray:
    """Convert floats that are all whole to integers, as pandas does if no line is empty."""
    # The first few values rule out most columns without a pass over all of them.
    starts_whole = all(float(number).is_integer() for number in numbers[:3])
    if not starts_whole or numbers.dtype.kind != "f":
        return numbers
    if np.abs(numbers).max(initial=0) < EXACT_INTEGER_LIMIT and (numbers == np.rint(numbers)).all():
        return numbers.astype(np.int64)
    return numbers
