"""Reading a column of time stamps, as people and data loggers write them, as times.

`read_stamps` takes these steps:

1. A column that already has a date or duration type is used as it is.
2. Numbers such as 20240131, or counts of days or seconds, are converted (``numeric_dates``).
3. Text is rewritten in spellings that pandas reads, and parsed (``stamp_text``).
4. For dates such as 01/02/24, one order of day, month and year is chosen for the whole column
   (``date_order``).

The rest of the package imports what it needs of those three modules from here.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plsformula.design.table.date_order import (
    MONTH_AND_TWO_DIGITS,
    THREE_NUMBER_DATE,
    DateOrder,
    OrderEvidence,
    choose_order,
    read_in_each_order,
    read_month_and_two_digits,
)
from plsformula.design.table.numeric_dates import as_dates
from plsformula.design.table.stamp_text import (
    N_SAMPLED_STAMPS,
    as_text,
    parse_stamps,
    respell,
    split_utc_offsets,
)
from plsformula.numerics.types import Floats, Ints

#: A time of day, perhaps after the day of the month: "06:00", "6:00 PM" or "31-06:00".
_CYCLIC_STAMP = re.compile(r"(\d\d?-)?\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?")


@dataclass(frozen=True, eq=False)
class Times:
    """A column of n cells, read as times.

    Attributes
    ----------
    local : Series
        The local times by row position, with NaT for a cell that is blank or unreadable. Formulas
        and conditions see these.
    utc_offsets : (n,) array or float
        The seconds by which each local time is ahead of UTC, if the text says so, or else 0.
    order : DateOrder or None
        The order in which dates such as 01/02/24 were read, or None if the column has none.
    evidence : OrderEvidence
        What shows that this order is right.
    """

    local: pd.Series
    utc_offsets: Floats | float = 0.0
    order: DateOrder | None = None
    evidence: OrderEvidence = "spelling"

    def in_rows(self, rows: Ints) -> "Times":
        """Return the times at some positions."""
        offsets = np.broadcast_to(self.utc_offsets, len(self.local))[rows]
        local = self.local.iloc[rows].reset_index(drop=True)
        return replace(self, local=local, utc_offsets=offsets)

    @property
    def seconds(self) -> Floats:
        """The seconds since the start of 1970 in UTC or, for durations, their length in seconds.

        Unlike local times, these keep increasing when summer time ends, if the offsets are known.
        """
        times = self.local
        if isinstance(times.dtype, pd.PeriodDtype):
            times = times.dt.to_timestamp()
        if times.dtype.kind == "M":
            times = pd.to_datetime(times, utc=True) - pd.Timestamp("1970", tz="UTC").as_unit("s")
        seconds = times.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
        return np.asarray(seconds - self.utc_offsets)


def read_stamps(column: pd.Series, usual_order: DateOrder | None = None) -> Times:
    """Read a column as times. A cell that cannot be read becomes NaT, and is not an error.

    Parameters
    ----------
    column : Series
        Text, numbers, or values of a date or duration type.
    usual_order : DateOrder, optional
        The order to assume for dates such as 03/04/2024, provided that the column's dates allow it.
        By default it is inferred from the column.
    """
    column = column.reset_index(drop=True)
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return Times(column)
    if column.dtype.kind in "fiu":
        # The caller knows that these are times. The name "date" waives the test for even steps.
        dates = as_dates("date", column.to_numpy(np.float64, na_value=np.nan))
        if dates is not None:
            return Times(pd.Series(dates))
    return _read_text(as_text(column), usual_order)


def _read_text(text: pd.Series, usual_order: DateOrder | None) -> Times:
    """Read a column of trimmed text as times."""
    text, utc_offsets = split_utc_offsets(respell(text))
    if text.str.fullmatch(MONTH_AND_TWO_DIGITS).all():
        return Times(read_month_and_two_digits(text))
    if text.str.match(r"\d{4}").all():  # The year comes first, so there is no order to choose.
        return Times(parse_stamps(text), utc_offsets)

    date_parts = text.str.extract(THREE_NUMBER_DATE).dropna()
    other_stamps = parse_stamps(text.drop(date_parts.index))
    if date_parts.empty:
        return Times(other_stamps, utc_offsets)
    readings = read_in_each_order(date_parts)
    order, evidence = choose_order(readings, usual_order)
    local = pd.concat([readings[order], other_stamps]).sort_index()
    return Times(local=local, utc_offsets=utc_offsets, order=order, evidence=evidence)


def is_cyclic(column: pd.Series) -> bool:
    """Tell whether stamps lack the day or the month, and so start again each day or month."""
    if column.dtype.kind != "O":
        return False
    stamps = as_text(column.dropna().iloc[:N_SAMPLED_STAMPS])
    return all(_CYCLIC_STAMP.fullmatch(stamp) for stamp in stamps.dropna())
