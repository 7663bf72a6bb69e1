"""Lags, which count either rows or time, and the rows from which they take their values.

A lag in rows goes back so many places along a `History`, whatever the time between them. A lag by
the clock takes the row that was current so long before (see `readings`), and has no value if that
moment falls in a hole of the log. Neither reaches from one series into another.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from plsformula.design.time.durations import duration_in_formula
from plsformula.design.time.history import History
from plsformula.design.time.readings import JITTER, current_readings, lifetime
from plsformula.numerics.types import Bools, Ints


@dataclass(frozen=True)
class Lag:
    """The value that a column had some rows or some time earlier.

    Attributes
    ----------
    source : str
        The column.
    length : int
        The number of rows or, if `by_clock`, of seconds.
    by_clock : bool
    lifetime : float
        For a lag by the clock, the seconds for which a row of the log stays current. It is learnt
        from the training table, since a few new rows could not show it.
    holds : bool
        For a lag by the clock, whether the column is blank in most rows, as an analyser's is, or
        a set point that is logged when it changes. A blank then stands for the last reading.
    """

    source: str
    length: int
    by_clock: bool = False
    lifetime: float = field(default=np.inf, compare=False)
    holds: bool = field(default=False, compare=False)

    @property
    def argument(self) -> int | str:
        """The length as a formula gives it: 3, or "30min"."""
        return duration_in_formula(self.length) if self.by_clock else self.length


def lifetime_of_rows(history: History) -> float:
    """Return the seconds for which a row of the log stays current."""
    in_one_series = np.diff(history.series[history.order]) == 0
    return lifetime(np.diff(history.seconds_in_order)[in_one_series])


def earlier_rows(
    history: History, lags: Sequence[Lag], has_reading: Bools | None, rows: Ints
) -> Ints:
    """Return the row (lags, rows) from which each of one column's lags comes, or -1 for none.

    If the column holds its readings, `has_reading` (n,) marks the table's rows that have one.
    """
    lengths = np.array([lag.length for lag in lags])
    if not lags[0].by_clock:
        return history.earlier_rows(lengths, rows)

    seconds = history.seconds_in_order
    own_positions = history.position_in_order[rows]
    wanted = seconds[own_positions] - lengths[:, None]
    # A short lag must not be rounded up to the present.
    jitter = min(JITTER * history.usual_step, lengths[lengths > 0].min(initial=2**40) / 2)
    found = current_readings(seconds, wanted, lags[0].lifetime, jitter)
    found[lengths == 0] = own_positions  # Other rows may share a row's time.
    if has_reading is not None:
        readings = np.where(has_reading[history.order], np.arange(len(seconds)), -1)
        found = np.append(np.maximum.accumulate(readings), -1)[found]
    earlier = np.append(history.order, -1)[found]
    return np.where(history.series[earlier] == history.series[rows], earlier, -1)


def rows_with_history(history: History, lags: Sequence[Lag]) -> Bools:
    """Tell which rows (n,) come late enough in their series to have all the `lags`."""
    has_history = history.n_earlier >= longest_in_rows(lags)
    if any(lag.by_clock for lag in lags):
        seconds = history.seconds_in_order
        positions = history.position_in_order
        since_start = seconds[positions] - seconds[positions - history.n_earlier]
        has_history &= since_start >= longest_in_seconds(lags) - JITTER * history.usual_step
    return has_history


def rows_spanned(history: History, lags: Sequence[Lag], rows: Ints) -> int:
    """Return the most rows that any of the `lags` goes back from any of the `rows`."""
    span = longest_in_rows(lags)
    if longest_in_seconds(lags):
        reach = max(lag.length + lag.lifetime for lag in lags if lag.by_clock)
        seconds = history.seconds_in_order
        positions = history.position_in_order[rows]
        first_positions = np.searchsorted(seconds, seconds[positions] - reach, side="right")
        n_back = np.minimum(positions - first_positions, history.n_earlier[rows])
        span = max(span, int(n_back.max()))
    return span


def longest_in_rows(lags: Sequence[Lag]) -> int:
    """Return the longest of the lags that count rows, or 0 if none does."""
    return max((lag.length for lag in lags if not lag.by_clock), default=0)


def longest_in_seconds(lags: Sequence[Lag]) -> int:
    """Return the longest of the lags that follow the clock, or 0 if none does."""
    return max((lag.length for lag in lags if lag.by_clock), default=0)
