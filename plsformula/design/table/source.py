"""Read-only access to the user's DataFrame, by column name.

`SourceTable` is the one route by which formulas, lags and the search for groups read the data.
A table may have hundreds of thousands of columns, and taking them from pandas one at a time is
slow, so numeric columns are read in blocks. As everywhere in the package, k columns of n rows are
held as an array of shape (k, n).

The tests of the form ``dtype.kind in "fiub"`` use NumPy's letters for types: float, integer,
unsigned integer and boolean. "M" is a date and time, "m" a duration and "O" any Python object.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.design.table import cells
from plsformula.design.table.date_order import DateOrder
from plsformula.design.table.label_names import is_label_or_machine_name
from plsformula.design.table.stamps import Times, read_stamps
from plsformula.errors import DataError, suggest_closest
from plsformula.numerics.types import Bools, Floats, Ints

#: The key in a DataFrame's ``attrs`` under which `plsformula.read` keeps its notes on the file.
READING_NOTES = "reading_notes"
#: The key in a DataFrame's ``attrs`` that lists the columns of durations that were read as minutes.
DURATIONS = "durations"
#: The key in a DataFrame's ``attrs`` that lists the columns that `join_by_time` took from the lab.
LAB_COLUMNS = "lab_columns"
#: By a library's name, what converts its tables to pandas. `plsformula.r` adds that for rpy2.
CONVERTERS: dict[str, Callable[[Any], Any]] = {}

#: Numeric columns are converted in blocks of about this many cells (8 MB), to bound the memory.
_BLOCK_CELLS = 1 << 20
#: A large table gets larger blocks, so that there are about this many: each costs a call to pandas.
_MAX_BLOCKS = 8
#: This many leading rows are used to screen all columns at once, for integers or for sorted values.
_N_LEADING_ROWS = 50
#: At most this many non-numeric columns are tried as dates and labels, and as many again if their
#: names suggest labels.
_MAX_TEXT_COLUMNS = 40
#: A name such as "850,50 nm". The groups are the integer part, the decimals and any unit.
_DECIMAL_NAME = re.compile(r"(\d+)[.,](\d+)( ?[^\d\s.,].*)?")


def normalised_name(name: str) -> str:
    """Trim a column's name, and standardise a number in it: "850,50 nm" becomes "850.5 nm".

    Programs differ in how they write a wavelength, and "1000.0" must still match "1000".
    """
    name = name.strip()
    if not name[:1].isdigit():  # This is quicker than the pattern, and settles most names.
        return name
    match = _DECIMAL_NAME.fullmatch(name)
    if match is None:
        return name
    integer_part, decimals, unit = match.groups(default="")
    return f"{integer_part}.{decimals}".rstrip("0").rstrip(".") + unit


def to_pandas(values: Any) -> Any:
    """Convert a frame or series from a library such as Polars. Return anything else as it is."""
    if values is None or isinstance(values, pd.DataFrame | pd.Series | np.ndarray | list | dict):
        return values
    library, _, _ = type(values).__module__.partition(".")
    if library in CONVERTERS:
        return CONVERTERS[library](values)
    import narwhals  # It is imported late, so that pandas users do not wait for it.

    wrapped = narwhals.from_native(values, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, narwhals.DataFrame):
        columns = {column.name: _to_pandas_series(column) for column in wrapped.iter_columns()}
        return pd.DataFrame(columns)
    if isinstance(wrapped, narwhals.Series):
        return _to_pandas_series(wrapped)
    return values


def _to_pandas_series(column: Any) -> pd.Series:
    """Convert a narwhals series by way of NumPy, since its own conversion needs pyarrow."""
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        values = column.to_numpy()
    else:
        values = column.to_list()
    time_zone = getattr(column.dtype, "time_zone", None)
    if time_zone:  # NumPy has no time zones, and gave the times in UTC.
        values = pd.to_datetime(values, utc=True).tz_convert(time_zone)
    levels = getattr(column.dtype, "categories", None)
    if levels:
        values = pd.Categorical(values, levels)
    return pd.Series(values, name=column.name or None)


def as_frame(values: Any, prefix: str, argument: str) -> pd.DataFrame:
    """Return an array or a Series as a DataFrame, and name any columns that have no name.

    With the `prefix` "x" they are named x1, x2, ..., and likewise with "y", except that a single
    response is just y. `argument` is the name of the user's argument, for error messages.
    """
    if isinstance(values, pd.DataFrame):
        return values
    if isinstance(values, pd.Series) and values.name is not None:
        return values.to_frame()
    if np.ndim(values) not in (1, 2):
        raise DataError(f"{argument} must have one or two dimensions, not {np.ndim(values)}.")
    frame = pd.DataFrame(values, copy=False)
    n_columns = frame.shape[1]
    if prefix == "y" and n_columns == 1:
        return frame.set_axis(["y"], axis=1)
    return frame.set_axis([f"{prefix}{j + 1}" for j in range(n_columns)], axis=1)


class SourceTable:
    """The user's table, which is read by column name and never changed.

    Attributes
    ----------
    frame : DataFrame
        The data.
    labels : list
        The columns' labels as the user has them, which is how results show them.
    names : list of str
        Those labels as text, which is how formulas refer to them: the integer 900 is "900".
    positions : dict
        The position of each column, by name.
    has_own_index : bool
        Whether the index of the rows came from the user, so that a Series can be aligned with it.
    undefined_rows : dict or None
        What to do about a row in which a transform has no value, such as the log of zero. With
        None it is an error. With a dict, the value becomes missing, and the reason is recorded
        here under the row's position.
    times_by_column : dict
        The columns that have already been read as times, by label.
    """

    def __init__(self, data: object) -> None:
        self.has_own_index = isinstance(data, pd.DataFrame)
        data = pd.DataFrame(data) if isinstance(data, dict) else to_pandas(data)
        if not isinstance(data, pd.DataFrame):
            raise DataError(
                "data must be a DataFrame of pandas, Polars, Arrow or R, not "
                f"{type(data).__name__}."
            )
        self.frame: pd.DataFrame = data
        self.labels: list[Hashable] = data.columns.tolist()
        self.names = list(map(str, self.labels))
        self.positions = dict(zip(self.names, range(len(self.names)), strict=True))
        self.undefined_rows: dict[int, str] | None = None
        self.times_by_column: dict[Hashable, Times] = {}

    def find_name(self, name: str) -> str | None:
        """Return the table's own spelling of a column's name, or None if it has no such column.

        The name may differ from it in surrounding spaces, and in how a number is written.
        """
        if name in self.positions:
            return name
        return self._name_by_plain_name.get(normalised_name(name))

    @cached_property
    def _name_by_plain_name(self) -> dict[str, str]:
        """Each column's name under its `normalised_name`, unless several columns share that."""
        plain_names = {name: normalised_name(name) for name in self.positions}
        counts = Counter(plain_names.values())
        return {plain: name for name, plain in plain_names.items() if counts[plain] == 1}

    def require_name(self, name: object, purpose: str) -> str:
        """Return the table's own spelling of a column's name, or raise an error if it has none.

        `purpose` completes the message "The data has no column 'x', which ...".
        """
        exact_name = self.find_name(str(name))
        if exact_name is None:
            raise DataError(
                f"The data has no column {name!r}, which {purpose}."
                f"{suggest_closest(name, self.labels)}"
            )
        return exact_name

    def label_of(self, name: str) -> Hashable:
        """Return the label by which results show the column with this name."""
        return self.labels[self.positions[name]]

    def matrix_columns(self, name: str) -> list[str]:
        """List the columns named ``name.something``, which is how R flattens a matrix column."""
        return [other for other in self.names if other.startswith(f"{name}.")]

    def positions_of(self, names: Sequence[str]) -> Ints:
        """Return the positions of the columns. A name that several columns share is an error."""
        has_duplicate_names = len(self.positions) < len(self.names)
        if has_duplicate_names:
            counts = Counter(self.names)
            for name in names:
                if counts[name] > 1:
                    raise DataError(
                        f"{counts[name]} columns are named {name!r}: duplicate names are "
                        "ambiguous. Rename or drop all but one."
                    )
        return np.fromiter(map(self.positions.__getitem__, names), np.int64, len(names))

    def positions_matching(self, pattern: re.Pattern[str]) -> list[int]:
        r"""Return the positions of the columns whose names, in lower case, contain a pattern.

        All the names are searched as one string, which is far quicker than one search for each.
        A null character separates them, so the pattern for the whole name "t" is ``\0t(?=\0)``.
        """
        joined_names = self._joined_names
        positions = []
        position = -1
        counted_up_to = 0
        for match in pattern.finditer(joined_names):
            position += joined_names.count("\0", counted_up_to, match.end())
            counted_up_to = match.end()
            positions.append(position)
        return list(dict.fromkeys(positions))  # One name may match more than once.

    @cached_property
    def _joined_names(self) -> str:
        """All the names, trimmed and in lower case, each between two null characters."""
        return "\0".join(["", *map(str.strip, self.names), ""]).lower()

    def column(self, name: str) -> pd.Series:
        """Return the column with exactly this name."""
        return self.frame.iloc[:, int(self.positions_of([name])[0])]

    def column_or_level(self, name: object, purpose: str) -> pd.Series:
        """Return the column with this name or, failing that, the level of the index.

        If there is neither, the error gives the `purpose`, as in `require_name`.
        """
        if name in self.frame.index.names and not self.find_name(str(name)):
            return self.frame.index.get_level_values(name).to_series(index=self.frame.index)
        return self.column(self.require_name(name, purpose))

    def read_times(self, column: pd.Series, usual_order: DateOrder | None = None) -> Times:
        """Read one of the table's columns as times.

        The result is cached, so formulas, lags and folds all share one reading. `usual_order` is
        the order of day and month in the training rows, which new rows follow if their dates allow.
        """
        if column.name is None:  # It cannot be cached, as several index levels may lack a name.
            return read_stamps(column)
        if column.name not in self.times_by_column:
            self.times_by_column[column.name] = read_stamps(column)
        times = self.times_by_column[column.name]
        is_in_doubt = times.evidence != "spelling" or times.order not in (None, usual_order)
        if usual_order and is_in_doubt:
            return read_stamps(column, usual_order)
        return times

    @cached_property
    def dtype_kinds(self) -> list[str]:
        """NumPy's letter for the type of each column, such as "f" for floats."""
        return [dtype.kind for dtype in self.frame.dtypes.tolist()]

    @cached_property
    def is_numeric(self) -> Bools:
        """Which columns have a real or boolean dtype, and so need not be read cell by cell."""
        return np.array([kind in "fiub" for kind in self.dtype_kinds], dtype=bool)

    @cached_property
    def text_columns(self) -> list[tuple[str, pd.Series, cells.Kind]]:
        """The non-numeric columns and index levels, as (name, cells, type of data).

        These are searched for dates and labels. If there are very many, only some are listed.
        """
        columns = [self.frame.iloc[:, j] for j in self._text_positions()]
        index = self.frame.index
        if index.dtype.kind not in "fiub":
            columns += [index.get_level_values(k).to_series() for k in range(index.nlevels)]
        classified = []
        for column in columns:
            name = "the index" if column.name is None else str(column.name).strip()
            with suppress(DataError, TypeError):  # Cells that hold lists are not dates or labels.
                classified.append((name, column, cells.classify_from_sample(column)))
        return classified

    def _text_positions(self) -> list[np.intp]:
        """Choose the non-numeric columns to be listed, with those of a date type first."""
        dates_first = sorted(
            np.flatnonzero(~self.is_numeric), key=lambda j: self.dtype_kinds[j] != "M"
        )
        beyond_limit = dates_first[_MAX_TEXT_COLUMNS:]
        named_as_labels = [j for j in beyond_limit if is_label_or_machine_name(self.names[j])]
        return dates_first[:_MAX_TEXT_COLUMNS] + named_as_labels[:_MAX_TEXT_COLUMNS]

    @cached_property
    def leading_values(self) -> Floats:
        """The leading rows of every column, as (columns, rows), with NaN if it is not numeric."""
        if self._values_if_small is not None:
            return self._values_if_small[:, :_N_LEADING_ROWS]
        leading_rows = self.frame.iloc[:_N_LEADING_ROWS]
        if self.is_numeric.all():
            return as_columns(leading_rows)
        n_rows, n_columns = leading_rows.shape
        values = np.full((n_columns, n_rows), np.nan)
        values[self.is_numeric] = as_columns(leading_rows.iloc[:, self.is_numeric])
        return values

    @cached_property
    def whole_number_columns(self) -> Ints:
        """The positions of the numeric columns whose leading rows hold only whole numbers."""
        # The first row alone rules out nearly every column of a wide table of measurements.
        first_row = self.leading_values[:, :1]
        starts_with_fraction = (first_row > np.floor(first_row)).any(axis=1)
        positions = np.flatnonzero(~starts_with_fraction)

        values = self.leading_values[positions]
        is_whole = values == np.rint(values)
        is_whole_or_missing = is_whole | np.isnan(values)
        return positions[is_whole.any(axis=1) & is_whole_or_missing.all(axis=1)]

    def with_columns(
        self, frames: list[pd.DataFrame], labels: Mapping[str, Hashable]
    ) -> "SourceTable":
        """Return a new table that has further columns, which replace any of the same name.

        Parameters
        ----------
        frames : list of DataFrame
            The new columns, with the default index 0, 1, ...
        labels : mapping
            The label by which results show a new column, where that is not its name.
        """
        if not frames:
            return self
        new_names = {name for frame in frames for name in frame.columns.tolist()}
        kept = [j for j, name in enumerate(self.names) if name not in new_names]
        old_columns = self.frame if len(kept) == len(self.names) else self.frame.iloc[:, kept]
        # The index is set aside, because concat cannot align on one that repeats a label.
        combined = pd.concat([old_columns.reset_index(drop=True), *frames], axis=1)

        table = SourceTable(combined.set_axis(self.frame.index))
        table.has_own_index = self.has_own_index
        table.undefined_rows = self.undefined_rows
        table.times_by_column = self.times_by_column
        old_labels = [self.labels[j] for j in kept]
        new_labels = [labels.get(name, name) for name in table.names[len(kept) :]]
        table.labels = old_labels + new_labels
        return table

    def with_values(self, values: Mapping[int, Floats]) -> "SourceTable":
        """Return a table in which the columns at some positions have these new `values`."""
        if not values:
            return self
        frame = self.frame
        # The columns are known by their positions meanwhile, as their labels may repeat.
        numbered = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
        joined = pd.concat([numbered.drop(columns=list(values)), pd.DataFrame(values)], axis=1)
        joined = joined.sort_index(axis=1).set_axis(frame.columns, axis=1).set_axis(frame.index)
        joined.attrs = frame.attrs
        table = SourceTable(joined)
        table.has_own_index = self.has_own_index
        return table

    def with_rows(self, rows: Ints) -> "SourceTable":
        """Return a new table of the rows at some positions, which are in increasing order."""
        table = SourceTable(self.frame.iloc[rows])
        table.has_own_index = self.has_own_index
        table.labels = self.labels
        # The whole column may show the order of day and month, where these rows would not.
        table.times_by_column = {
            name: times.in_rows(rows) for name, times in self.times_by_column.items()
        }
        return table

    def numbers(self, names: list[str], rows: Ints) -> Floats:
        """Return k columns at n row positions, as (k, n), with NaN for missing values."""
        values = np.empty((len(names), len(rows)))
        self.copy_numbers(names, rows, np.arange(len(names)), values)
        return values

    def complete_numbers(self, names: list[str]) -> Floats | None:
        """Return k whole columns (k, n), if all are plain numbers with none missing or too large.

        It may be a view of the user's data, and so must not be changed.
        """
        if not names or not all(map(self.positions.__contains__, names)):
            return None
        positions = self.positions_of(names)
        if not self.is_numeric[positions].all():
            return None
        values = np.ascontiguousarray(self._read_block(positions))
        return None if cells.may_be_missing_or_too_large(values).any() else values

    def copy_numbers(self, names: list[str], rows: Ints, targets: Ints, out: Floats) -> None:
        """Write k columns straight into a larger array. Text and infinite values are errors.

        Parameters
        ----------
        names : list of str
            The k columns.
        rows : (n,) int array
            The positions of the rows, in increasing order.
        targets : (k,) int array
            Where each column goes: column ``names[i]`` is written to ``out[targets[i]]``.
        out : (p, n) array
            The array to be filled.
        """
        if not all(map(self.positions.__contains__, names)):
            names = [self.require_name(name, "the model needs") for name in names]
        positions = self.positions_of(names)
        is_numeric = self.is_numeric[positions]

        for position, target in zip(positions[~is_numeric], targets[~is_numeric], strict=True):
            column = self.frame.iloc[rows, position]
            out[target] = cells.numbers(column)
            cells.check_finite(out[target], column.name, column.index)

        positions = positions[is_numeric]
        targets = targets[is_numeric]
        for part, block in self.numeric_blocks(positions, rows):
            out[targets[part]] = block
            for i in np.flatnonzero(cells.may_be_missing_or_too_large(block)):
                label = self.labels[positions[part][i]]
                cells.check_finite(block[i], label, self.frame.index[rows])

    def numeric_blocks(self, positions: Ints, rows: Ints) -> Iterator[tuple[slice, Floats]]:
        """Read numeric columns a block at a time, so that the whole table is never copied at once.

        Parameters
        ----------
        positions : int array
            The positions of the columns, which must have numeric dtypes.
        rows : (n,) int array
            The positions of the rows, in increasing order.

        Yields
        ------
        part : slice
            The part of `positions` that the block covers.
        block : (k, n) array
            The values of those k columns. It may be a view of the user's data.
        """
        n_table_rows = len(self.frame)
        width = max(_BLOCK_CELLS // max(n_table_rows, 1), len(positions) // _MAX_BLOCKS, 1)
        for start in range(0, len(positions), width):
            block_positions = positions[start : start + width]
            block = self._read_block(block_positions)
            if len(rows) != n_table_rows:
                block = block[:, rows]
            yield slice(start, start + len(block_positions)), block

    def _read_block(self, positions: Ints) -> Floats:
        """Return every row of k numeric columns, as (k, rows)."""
        selector: slice | Ints = positions
        if (np.diff(positions) == 1).all():
            selector = slice(positions[0], positions[-1] + 1)  # A slice avoids a copy.
        if self._values_if_small is not None:
            return self._values_if_small[selector]
        return as_columns(self.frame.iloc[:, selector])

    @cached_property
    def _values_if_small(self) -> Floats | None:
        """The whole table as (columns, rows) if it is small and all numeric, or else None.

        For such a table, pandas' overhead on each call would outweigh the work.
        """
        if self.frame.size > _BLOCK_CELLS or not self.is_numeric.all():
            return None
        return as_columns(self.frame)


def as_columns(frame: pd.DataFrame) -> Floats:
    """Return a numeric DataFrame of n rows and k columns as floats of shape (k, n)."""
    return np.asarray(frame.astype(np.float64).to_numpy().T)
