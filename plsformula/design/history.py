"""Which row of a table came before which, for lags to count back along."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.core.arrays import Floats, Ints
from plsformula.core.drift import lag_one, memory
from plsformula.core.excerpt import row_codes
from plsformula.core.rows import Rows
from plsformula.design.clocks import clocks_and_labels
from plsformula.design.source import SourceTable
from plsformula.errors import DataError

_DAY = 86_400.0
#: If a clock goes back in more than this share of its steps, the table is not in time order.
_BACKWARD = 0.2
#: A step may differ from the usual one by this share, as months do.
_EVEN = 0.25
#: Rows needed per row of lag, so that a fold can be held out with a margin on both sides.
_ROWS_PER_LAG = 4


@dataclass(frozen=True, eq=False)
class History:
    """The rows in `order`, series by series, and a code for each row's `series`.

    `seconds` are the times that the column `clock` gives. `label` is a column that was found to
    name the series, and `resorted` tells whether the clock overruled the table's order.
    """

    order: Ints
    series: Ints
    clock: str | None = None
    seconds: Floats | None = None
    label: str | None = None
    resorted: bool = False

    @classmethod
    def of(cls, table: SourceTable, series: Ints | None, search: bool = False) -> "History":
        """Order the rows. If times repeat and no `series` are given, `search` for their labels."""
        n, label = len(table.frame), None
        clocks, labels = clocks_and_labels(table)
        clock, seconds = _one_clock(clocks)
        if search and series is None and seconds is not None and len(np.unique(seconds)) < 0.75 * n:
            named = [name for name in labels if table.find(name)]
            for name in sorted(named, key=lambda name: labels[name].max(), reverse=True):
                if row_codes(seconds[None], labels[name]).max() >= 0.98 * (n - 1):
                    series, label = labels[name], name
        series = np.zeros(n, dtype=np.int64) if series is None else series
        order, resorted = np.argsort(series, kind="stable"), False
        if seconds is not None:
            steps = np.diff(seconds[order])[np.diff(series[order]) == 0]
            if resorted := bool((steps < 0).sum() > _BACKWARD * np.count_nonzero(steps)):
                ties = np.arange(n) * (-1 if (steps <= 0).all() else 1)
                order = np.lexsort([ties, seconds, series])
        return cls(order, series, clock, seconds, label, resorted)

    @property
    def depth(self) -> Ints:
        """How many rows of its series come before each row."""
        codes = self.series[self.order]
        return (np.arange(len(codes)) - np.searchsorted(codes, codes))[np.argsort(self.order)]

    def earlier(self, lags: Ints) -> Ints:
        """Return (lags, n) the row that is so many before each row, or -1 if there is none."""
        places = np.argsort(self.order) - lags[:, None]
        return np.where(self.depth >= lags[:, None], self.order[np.maximum(places, 0)], -1)

    def structure(self, rows: Ints, y: Floats, strata: Ints | None, reach: int) -> Rows:
        """Return some rows as a time series, in which rows within `reach` share their cells."""
        apart = np.argsort(np.argsort(self.order)[rows])
        order, count = apart, len(np.unique(self.series[rows]))
        if count > 1 and self.seconds is not None:
            order = apart[np.argsort(self.seconds[rows][apart], kind="stable")]
        if len(rows) < _ROWS_PER_LAG * reach * count:
            raise DataError(
                f"Lags of up to {reach} rows need {_ROWS_PER_LAG * reach * count:,} complete rows "
                f"to be cross-validated, and there are {len(rows):,}. Use shorter lags."
            )
        centred = y[:, apart] - y.mean(axis=1, keepdims=True)
        forgotten = min(memory(centred, len(rows) // 10) * count, len(rows) // 10)
        return Rows(
            len(rows),
            strata=strata,
            serial=True,
            drift=float(lag_one(centred).max()),
            gap=max(forgotten, reach * count),
            time=np.argsort(order),
            clock=self.clock if self.resorted or count > 1 else None,
            streams=self.series[rows][order],
            reach=reach * count,
        )

    def remarks(self, index: pd.Index) -> list[str]:
        """Say what a reader of lags must know about the order and the steps."""
        said = [f"Lags stay within each {self.label}, as the times repeat."] * bool(self.label)
        said += [f"Lags follow {self.clock}, and not the table's order."] * self.resorted
        within = np.flatnonzero(np.diff(self.series[self.order]) == 0)
        if self.seconds is None or not len(within):
            return said
        steps = np.diff(self.seconds[self.order])[within]
        if np.ptp(self.seconds) < _DAY:  # Times of day start again at midnight.
            steps %= _DAY
        usual = np.quantile(steps[steps > 0], 0.5, method="lower") if (steps > 0).any() else 0.0
        uneven = self.order[within[np.abs(steps - usual) > _EVEN * usual] + 1]
        if len(uneven):
            said.append(
                f"Lags count rows, but {self.clock} has uneven steps: {len(uneven):,} of "
                f"{len(steps):,} differ from the usual {_duration(usual)}, first at "
                f"{words.row_names(index, uneven[:1])}. Give each absent time an empty row."
            )
        return said


def _one_clock(clocks: dict[str, pd.Series]) -> tuple[str | None, Floats | None]:
    """Return the finest clock in seconds. A date and a time of day make one."""
    seconds = {name: _seconds(times) for name, times in clocks.items()}
    if not seconds:
        return None, None
    of_day = [times % _DAY for times in seconds.values() if np.ptp(times) < _DAY]
    for name, times in seconds.items():
        if of_day and np.ptp(times) >= _DAY and not np.ptp(times % _DAY):
            return name, times + of_day[0]
    name = max(seconds, key=lambda name: len(np.unique(seconds[name])))
    return name, seconds[name]


def _seconds(times: pd.Series) -> Floats:
    if isinstance(times.dtype, pd.PeriodDtype):
        times = times.dt.to_timestamp()
    times = times.bfill()
    if times.dtype.kind == "M":
        times = pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")
    return np.asarray(times.dt.total_seconds(), dtype=np.float64)


def _duration(seconds: float) -> str:
    sizes = {"day": _DAY, "hour": 3600, "minute": 60, "second": 1}
    unit = next((unit for unit, size in sizes.items() if seconds >= size), "second")
    count = f"{seconds / sizes[unit]:.3g}"
    return f"{count} {unit}{'' if count == '1' else 's'}"
