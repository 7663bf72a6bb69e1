"""A table together with the time of each of its rows, read from the columns that hold them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plsformula.design.table import cells
from plsformula.design.table.date_order import DateOrder
from plsformula.design.table.source import SourceTable
from plsformula.design.time.clocks import DAY, Clock, declared_clock, find_clocks
from plsformula.errors import DataError
from plsformula.numerics.types import Floats

#: A zone at the end of a stamp, as in "14:30Z", "14:30 UTC" or "14:30+01:00".
_ZONE = r":\d\d.*(?:Z|UTC|GMT|[+-]\d[\d:]*)\s*$"


@dataclass(frozen=True, eq=False)
class Timed:
    """A table of n rows with their times.

    Attributes
    ----------
    role : str
        How messages refer to it: "lab" or "tags".
    frame : DataFrame
    time_columns : list
        The labels of the columns that hold the times. It is empty if the index does.
    times : (n,) array
        Seconds since 1970 if `is_dated`, and otherwise plain numbers. A row without one has NaN.
    is_dated : bool
    utc_offsets : (n,) array or None
        The seconds by which local time is ahead of the `times`, or None if no zone is known.
    date_order : DateOrder or None
        How dates such as 01/02/24 were read, if the table has such.
    other_times : sequence
        A laboratory's other columns of times, such as when a result was reported.
    """

    role: str
    frame: pd.DataFrame
    time_columns: list[Hashable]
    times: Floats
    is_dated: bool
    utc_offsets: Floats | None = None
    date_order: DateOrder | None = None
    other_times: Sequence[Hashable] = ()

    @classmethod
    def of(
        cls, role: str, data: object, column: Hashable, usual_order: DateOrder | None = None
    ) -> "Timed":
        """Read the times from the named `column` or, with None, from the table's own clock.

        Dates such as 01/02/24 are read in the `usual_order`, unless they show another.
        """
        table = SourceTable(data)
        if table.frame.empty:
            raise DataError(f"The {role} table has no rows.")
        table.times_by_column = {
            each.name: table.read_times(each, usual_order)
            for _, each, kind in table.text_columns
            if kind is cells.Kind.DATES and each.name is not None
        }
        clock = _clock_of(role, table, column)
        rivals = []
        if role == "lab":
            if column is None:  # A sample is taken before it is received or reported.
                clocks = [clock, *_rival_clocks(table, clock)]
                clock = min(clocks, key=lambda each: each.times.mean())
            rivals = _rival_clocks(table, clock)
        names = [name for name in map(table.find_name, clock.columns) if name is not None]
        # A clock gives a row without a time that of the row above, which would misplace a result.
        # Only the last column counts, since a date is often written in the day's first row alone.
        times = clock.times.copy()
        if names:
            times[cells.is_missing(table.column(names[-1]))] = np.nan
        timed = cls(role, table.frame, list(map(table.label_of, names)), times, clock.is_dated)
        timed = replace(timed, other_times=[table.label_of(each.name) for each in rivals])
        if not clock.is_dated or len(clock.columns) > 1 + bool(names):
            return timed

        written = table.column(names[0]) if names else _index_stamps(table, clock)
        stamps = table.read_times(written)
        if len(names) == 1 and not table.is_numeric[table.positions[names[0]]]:
            _check_all_are_readable(role, table.column(names[0]), stamps.seconds)
        local_seconds = replace(stamps, local=_without_zone(stamps.local), utc_offsets=0.0).seconds
        has_zone = isinstance(stamps.local.dtype, pd.DatetimeTZDtype) or _has_zone_in_text(written)
        offsets = np.nan_to_num(local_seconds - stamps.seconds) if has_zone else None
        return replace(timed, utc_offsets=offsets, date_order=stamps.order)

    def in_local_time(self) -> "Timed":
        """Return the table with its times as the plant's clocks showed them."""
        if self.utc_offsets is None:
            return self
        return replace(self, times=self.times + self.utc_offsets, utc_offsets=None)

    @property
    def span(self) -> str:
        """The first and the last time, for a message."""
        ends = np.array([np.nanmin(self.times), np.nanmax(self.times)])
        if not self.is_dated:
            return f"{ends[0]:.6g} to {ends[1]:.6g}"
        return " to ".join(pd.to_datetime(ends, unit="s").strftime("%Y-%m-%d %H:%M"))


def _clock_of(role: str, table: SourceTable, column: Hashable) -> Clock:
    """Return the table's clock, which must be a full one: times of day alone start again."""
    if column is not None:
        table.column_or_level(column, f"should hold the times of the {role} table")
        clock = declared_clock(table, column)
    elif clocks := find_clocks(table):
        clock = clocks[0]
    else:
        dated = [name for name, _, kind in table.text_columns if kind is cells.Kind.DATES]
        if len(dated) != 1:
            raise DataError(
                f"The {role} table has no column of times. Name it with on= (--time), or write the "
                "times like 2024-01-31 14:30."
            )
        clock = declared_clock(table, dated[0])
    if clock.is_cyclic:
        raise DataError(
            f"In the {role} table, {clock.name} has no full dates. Write its times like "
            "2024-01-31 14:30, or add a column with the date."
        )
    return clock


def _rival_clocks(table: SourceTable, clock: Clock) -> list[Clock]:
    """Return the other columns that give the hour as well, and could be the samples' times."""
    return [
        other
        for other in find_clocks(table)
        if other.is_dated
        and not other.is_cyclic
        and set(other.columns).isdisjoint(clock.columns)
        and table.find_name(other.name) is not None
        and (other.times % DAY).any()
    ]


def _index_stamps(table: SourceTable, clock: Clock) -> pd.Series:
    """Return the level of the index that a clock was read from."""
    return next(column for name, column, _ in table.text_columns if name == clock.columns[0])


def _has_zone_in_text(stamps: pd.Series) -> bool:
    return bool(stamps.dropna().iloc[:1].astype(str).str.contains(_ZONE).any())


def _without_zone(times: pd.Series) -> pd.Series:
    return times.dt.tz_localize(None) if isinstance(times.dtype, pd.DatetimeTZDtype) else times


def _check_all_are_readable(role: str, column: pd.Series, seconds: Floats) -> None:
    is_unreadable = np.isnan(seconds) & ~cells.is_missing(column)
    if is_unreadable.any():
        row = int(is_unreadable.argmax())
        raise DataError(
            f"In the {role} table, {column.name} is {column.iloc[row]!r} in "
            f"{cells.row_name(column.index, row)}, which cannot be read as a time. Write it like "
            "2024-01-31 14:30."
        )
