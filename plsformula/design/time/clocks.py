"""Finding the columns that tell when each row was measured, and the order that they give.

A *clock* is a time for every row, read from one or more columns. It may come from:

- a column of dates or times, or such an index;
- dates that were saved as numbers, such as 20240131;
- separate columns for the year, month, day and so on;
- a column of dates together with another for the time of day;
- failing all those, numbers that have a name such as "time" and run one way down the table.

The rules are our own heuristics, and none of them uses the response.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula.design.table import cells
from plsformula.design.table.cells import Kind
from plsformula.design.table.numeric_dates import MIN_DATE_NUMBER, TIME_NAME, as_dates
from plsformula.design.table.per_row import per_row
from plsformula.design.table.source import SourceTable, to_pandas
from plsformula.design.table.stamps import Times, is_cyclic, read_stamps
from plsformula.errors import DataError
from plsformula.numerics.types import Floats, Ints
from plsformula.structure.sorting import NEARLY_ALL, are_monotone

#: The seconds in an hour.
_HOUR = 3600.0
#: The seconds in a day.
DAY = 86_400.0
#: The units in which a duration is written, from the largest down, with their lengths in seconds.
_UNITS = {"day": DAY, "hour": _HOUR, "minute": 60, "second": 1}
#: Text that looks like a time stamp: it has a time of day, or a year and two more groups of digits.
_STAMP_LIKE = re.compile(r"\d[:h]\d\d|(?<!\d)(19|20)\d\d\D{1,4}\d\d?\D{1,4}\d\d?(?!\d)")
#: This many leading cells must all look like time stamps for a column to be suspected of times.
_N_CELLS_INSPECTED = 100
#: The parts of a date, from the largest down, each with the value to use if no column gives it.
_DATE_PART_DEFAULTS = {"year": 2000, "month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0}
#: Abbreviated names for the parts of a date.
_DATE_PART_ABBREVIATIONS = {
    "yr": "year",
    "mon": "month",
    "hr": "hour",
    "min": "minute",
    "sec": "second",
}


@dataclass(frozen=True, eq=False)
class Clock:
    """A time for each of a table's n rows.

    Attributes
    ----------
    columns : tuple of str
        The columns that the times were read from.
    times : (n,) array
        The times. A row that had none has that of the row above it.
    is_dated : bool
        Whether the times are in seconds, having been read from dates, times of day or durations.
        If not, they are plain numbers in an unknown unit.
    is_cyclic : bool
        Whether the times start again periodically, as times of day without a date do.
    """

    columns: tuple[str, ...]
    times: Floats
    is_dated: bool = True
    is_cyclic: bool = False

    @property
    def name(self) -> str:
        """The clock's name in messages, such as "year, month and day"."""
        *leading, last = self.columns
        return f"{', '.join(leading)} and {last}" if leading else last

    def order(self) -> Ints:
        """Return the positions of the rows, from the oldest to the newest."""
        steps = np.diff(self.times)
        rows = np.arange(len(self.times))
        is_newest_first = np.sign(steps).sum() < 0
        if is_newest_first:
            # Reversing before the stable sort also puts rows with equal times in the right order.
            rows = rows[::-1]
            steps = -steps

        # Sorting would shuffle rows that are in order, if the times start again each day or go back
        # by less than an hour, as local time does when summer time ends.
        starts_again = self.is_cyclic and mostly_one_way(self.times)
        goes_back_under_an_hour = steps.min(initial=0) > -_HOUR
        if starts_again or (self.is_dated and goes_back_under_an_hour and np.ptp(self.times) > DAY):
            return rows
        return rows[np.argsort(self.times[rows], kind="stable")]

    def elapsed(self, before: Ints, after: Ints) -> Floats:
        """Return the time that elapsed from each row in `before` to its partner in `after`."""
        elapsed = self.times[after] - self.times[before]
        if self.is_cyclic:  # A time of day that goes back has passed midnight.
            return np.where(elapsed < 0, elapsed % DAY, elapsed)
        return elapsed

    def format_duration(self, length: float) -> str:
        """Write a length of this clock's time for a message, such as "1.5 hours"."""
        if not self.is_dated:
            return f"{length:.4g}"
        unit = next((unit for unit, seconds in _UNITS.items() if length >= seconds), "second")
        count = f"{length / _UNITS[unit]:.3g}"
        return f"1 {unit}" if count == "1" else f"{count} {unit}s"


def mostly_one_way(times: Floats) -> bool:
    """Tell whether at least two thirds of the non-zero steps go in the same direction.

    Two thirds is what the start times of three daily shifts give: up, up, down.
    """
    directions = np.sign(np.diff(times))
    # With two thirds one way and a third the other, the sum of the signs is a third of their count.
    return bool(abs(directions.sum()) >= np.count_nonzero(directions) / 3)


def declared_clock(table: SourceTable, time: Any) -> Clock:
    """Read the clock that the user gave as ``time``: a column's name, or a value for each row."""
    if pd.api.types.is_list_like(to_pandas(time)):
        column = per_row(time, table.frame.index, table.has_own_index, "time")
        read_times = read_stamps
    else:
        column = table.column_or_level(time, "time names")
        read_times = table.read_times
    name = "the times given" if column.name is None else str(column.name).strip()

    is_missing = cells.is_missing(column)
    if is_missing.all() and len(column):
        raise DataError(f"time names {name!r}, which is empty. Give a column of dates or numbers.")
    if cells.classify(column) in (Kind.NUMBERS, Kind.EMPTY):
        return Clock((name,), _fill_missing(cells.numbers(column)), is_dated=False)

    seconds = read_times(column).seconds
    is_unreadable = np.isnan(seconds) & ~is_missing
    if is_unreadable.any():
        row = int(is_unreadable.argmax())
        raise DataError(
            f"time names {name!r}, but {column.iloc[row]!r} in {cells.row_name(column.index, row)} "
            "cannot be read as a date or a number. Write it like 2024-01-31 14:30."
        )
    return Clock((name,), _fill_missing(seconds), is_cyclic=is_cyclic(column))


def find_clocks(table: SourceTable) -> list[Clock]:
    """Find the clocks in a table and its index, whether or not the formula uses their columns.

    The best comes first: one that is not cyclic, and then the one with the most distinct times.
    """
    clocks = _clocks_from_stamps(table) + _clocks_from_numeric_dates(table)
    date_parts = _date_part_columns(table)
    clocks += _clocks_from_date_parts(date_parts)

    time_of_day = _find_time_of_day(clocks, date_parts)
    if time_of_day is not None:
        clocks = [_with_time_of_day(clock, time_of_day) for clock in clocks]

    clocks = _without_durations(clocks, table)
    if not clocks:
        return _clocks_from_plain_numbers(table)
    return sorted(clocks, key=lambda clock: (clock.is_cyclic, -len(np.unique(clock.times))))


def _clocks_from_stamps(table: SourceTable) -> list[Clock]:
    """Make a clock of each column of dates or times that is nearly all readable, and varies."""
    clocks = []
    for name, column, kind in table.text_columns:
        if kind is not Kind.DATES:
            continue
        seconds = table.read_times(column).seconds
        n_cells = column.count()
        is_readable = n_cells > 0 and np.isfinite(seconds).sum() >= NEARLY_ALL * n_cells
        if is_readable and np.nanmax(seconds) > np.nanmin(seconds):
            clocks.append(Clock((name,), _fill_missing(seconds), is_cyclic=is_cyclic(column)))
    return clocks


def _clocks_from_numeric_dates(table: SourceTable) -> list[Clock]:
    """Make a clock of each column that is named as a time and holds dates saved as numbers."""
    clocks = []
    for position in table.positions_matching(TIME_NAME):
        # The leading rows rule out most columns, which then need not be read in full.
        if (table.leading_values[position] < MIN_DATE_NUMBER).any():
            continue
        column = table.frame.iloc[:, position]
        with suppress(DataError):  # A column with text among its numbers is not a clock.
            if table.is_numeric[position] or cells.classify_from_sample(column) is Kind.NUMBERS:
                name = table.names[position].strip()
                dates = as_dates(name, cells.numbers(column))
                if dates is not None and dates.nunique() > 1:
                    seconds = Times(pd.Series(dates)).seconds
                    clocks.append(Clock((name,), _fill_missing(seconds)))
    return clocks


def _date_part_columns(table: SourceTable) -> dict[str, pd.Series]:
    """Find the numeric columns named "year", "month", "day" and so on, keyed by that part."""
    any_part_name = "|".join([*_DATE_PART_DEFAULTS, *_DATE_PART_ABBREVIATIONS])
    columns = {}
    for position in table.positions_matching(re.compile(rf"\0({any_part_name})(?=\0)")):
        if table.is_numeric[position]:
            name = table.names[position].strip().lower()
            part = _DATE_PART_ABBREVIATIONS.get(name, name)
            columns[part] = table.frame.iloc[:, position]
    return columns


def _clocks_from_date_parts(columns: dict[str, pd.Series]) -> list[Clock]:
    """Return the one clock that columns for the parts of a date give, or an empty list."""
    parts = _consecutive_parts(columns)
    if not parts:
        return []
    values = {part: _fill_missing(cells.numbers(columns[part])) for part in parts}
    if "year" in values:
        has_two_digits = values["year"] < 100
        values["year"][has_two_digits] += 2000
    with suppress(ValueError, OverflowError):  # Despite their names, the columns are not a date.
        dates = pd.to_datetime(pd.DataFrame(_DATE_PART_DEFAULTS | values))
        seconds = Times(dates).seconds
        if np.ptp(seconds) > 0:
            names = tuple(str(columns[part].name).strip() for part in parts)
            return [Clock(names, seconds, is_cyclic="year" not in parts)]
    return []


def _consecutive_parts(columns: dict[str, pd.Series]) -> list[str]:
    """Return the first run of two or more consecutive parts, such as month and day, or else []."""
    run: list[str] = []
    for part in _DATE_PART_DEFAULTS:
        if part in columns:
            run.append(part)
        elif len(run) >= 2:
            break
        else:
            run = []
    return run if len(run) >= 2 else []


def _find_time_of_day(clocks: list[Clock], date_parts: dict[str, pd.Series]) -> Clock | None:
    """Return the first clock that spans less than a day or, failing that, a column of hours."""
    for clock in clocks:
        if np.ptp(clock.times) < DAY:
            return clock
    if "hour" not in date_parts:
        return None
    column = date_parts["hour"]
    hours = _fill_missing(cells.numbers(column))
    return Clock((str(column.name).strip(),), _HOUR * hours)


def _with_time_of_day(clock: Clock, time_of_day: Clock) -> Clock:
    """Add the time of day to a clock that counts whole days. Return any other clock as it is."""
    if np.ptp(clock.times) < DAY or np.ptp(clock.times % DAY) != 0:
        return clock
    return replace(
        clock,
        columns=clock.columns + time_of_day.columns,
        times=clock.times + time_of_day.times % DAY,
    )


def _without_durations(clocks: list[Clock], table: SourceTable) -> list[Clock]:
    """Remove the clocks that are more likely to be measured durations, such as reaction times.

    A cell such as "2:10" may be either. It is taken as a time only if the column mostly runs one
    way down the table.
    """
    duration_columns = {name for name, column, _ in table.text_columns if column.dtype.kind == "m"}
    kept = []
    for clock in clocks:
        may_be_durations = clock.is_cyclic or clock.name in duration_columns
        if mostly_one_way(clock.times) or not may_be_durations:
            kept.append(clock)
    return kept


def _clocks_from_plain_numbers(table: SourceTable) -> list[Clock]:
    """Return a clock for the first numeric column that is named as a time and runs one way.

    The list is empty if there is no such column.
    """
    positions = np.array(table.positions_matching(TIME_NAME), dtype=np.int64)
    positions = positions[table.is_numeric[positions]]
    for part, block in table.numeric_blocks(positions, np.arange(len(table.frame))):
        times = _fill_missing(block.T).T
        steps = np.diff(times)
        never_falls = (steps >= 0).all(axis=1)
        never_rises = (steps <= 0).all(axis=1)
        is_monotonic = steps.any(axis=1) & (never_falls | never_rises)
        # runs_one_way allows a few steps in the wrong direction, but needs more steps to judge by.
        qualifying = np.flatnonzero(is_monotonic | are_monotone(times))
        if len(qualifying):
            first = qualifying[0]
            name = table.names[positions[part][first]].strip()
            return [Clock((name,), times[first].copy(), is_dated=False)]
    return []


def _fill_missing(times: Floats) -> Floats:
    """Give a row that has no time that of the row above it, or at the top that of the row below.

    `times` has the shape (n,), or (n, k) for k columns. The result is a new array.
    """
    filled = pd.DataFrame(times).ffill().bfill()
    return np.array(filled, dtype=np.float64).reshape(times.shape)


def check_no_unreadable_stamps(table: SourceTable) -> None:
    """Refuse a table in which no clock was found, if one of its columns looks like time stamps.

    Lags would then follow the table's order, which may have the newest row first. They would
    silently look into the future.
    """
    for name, column, kind in table.text_columns:
        if kind not in (Kind.DATES, Kind.IDENTIFIERS) or column.nunique() < 2:
            continue
        text = column.dropna().astype("string")
        holds_durations = column.dtype.kind == "m"
        if holds_durations or not _looks_like_stamps(name, text, kind):
            continue
        unreadable = text[read_stamps(text).local.isna().to_numpy()]
        if len(unreadable):
            problem = f"{unreadable.iloc[0]!r} cannot be read as one"
        else:
            problem = f"stamps such as {text.iloc[0]!r} do not tell which row is the older"
        raise DataError(
            f"Lags must follow the clock, and column {name!r} looks like times, but {problem}. "
            "Write them like 2024-01-31 14:30. If the oldest row is first, you may instead remove "
            "the column, or fit with time=True (--time order)."
        )


def _looks_like_stamps(name: str, text: pd.Series, kind: Kind) -> bool:
    """Tell whether a column of text seems meant as time stamps, by its name or by its cells."""
    if kind is Kind.DATES or TIME_NAME.search(name.lower()):
        return True
    return all(_STAMP_LIKE.search(cell) for cell in text.iloc[:_N_CELLS_INSPECTED])
