"""Which row of a table came before which, for lags to count back along."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.core.arrays import Bools, Floats, Ints
from plsformula.core.drift import lag_one, memory
from plsformula.core.rows import Rows
from plsformula.design import cells
from plsformula.design.clocks import clocks_and_labels
from plsformula.design.series import EVEN, Clock, find_series
from plsformula.design.source import SourceTable
from plsformula.errors import DataError

#: If a clock goes back in more than this share of its steps, the table is not in time order.
_BACKWARD = 0.2
#: So many readings, with at most this share of steps between them, show a value carried forward.
_FEWEST_READINGS, _FRESH = 10, 0.55
#: Rows needed per row of lag, so that a fold can be held out with a margin on both sides.
_ROWS_PER_LAG = 4


@dataclass(frozen=True, eq=False)
class History:
    """The rows in `order`, series by series, and a code for each row's `series`.

    `label` is a column that was found to name the series, and `resorted` tells whether the `clock`
    overruled the table's order.
    """

    order: Ints
    series: Ints
    clock: Clock | None
    label: str | None
    resorted: bool

    @classmethod
    def of(cls, table: SourceTable, series: Ints | None) -> "History":
        """Order the rows, within the `series` given or any that are found."""
        n, (dates, labels) = len(table.frame), clocks_and_labels(table)
        clock, label = Clock.find(table, dates), None
        if series is None:
            label, series = find_series(table, labels, clock) or (None, np.zeros(n, dtype=np.int64))
        order, resorted = np.argsort(series, kind="stable"), False
        if clock is not None:
            steps = np.diff(clock.times[order])[np.diff(series[order]) == 0]
            if resorted := bool((steps < 0).sum() > _BACKWARD * np.count_nonzero(steps)):
                ties = np.arange(n) * (-1 if (steps <= 0).all() else 1)
                order = np.lexsort([ties, clock.times, series])
        return cls(order, series, clock, label, resorted)

    @property
    def even_step(self) -> float | None:
        """The seconds from one row to the next, if that is the same for most."""
        if self.clock is None or not self.clock.dated:
            return None
        usual, uneven, count = self._steps(self.clock)
        return usual if usual and len(uneven) < count / 4 else None

    def stale(self, table: SourceTable, response: str) -> Bools:
        """Tell which rows only carry a reading of the response forward, as historians do.

        A rounded value that moves slowly repeats too, but then changes by its smallest step.
        """
        found = np.zeros(len(self.order), dtype=bool)
        column = table.column(table.require(response, "holds the response"))
        if column.dtype.kind in "fiu":
            values, (before,) = cells.numbers(column), self.earlier(np.array([1]))
            steps = np.where(before < 0, np.nan, np.abs(values - values[before]))
            jumps = steps[steps > 0]
            rare = _FEWEST_READINGS <= len(jumps) <= _FRESH * (steps >= 0).sum()
            if rare and np.median(jumps) > 1.5 * jumps.min():
                found = steps == 0
        return found

    @cached_property
    def _places(self) -> Ints:
        return np.argsort(self.order)

    @cached_property
    def depth(self) -> Ints:
        """How many rows of its series come before each row."""
        codes = self.series[self.order]
        return (np.arange(len(codes)) - np.searchsorted(codes, codes))[self._places]

    def earlier(self, lags: Ints) -> Ints:
        """Return (lags, n) the row that is so many before each row, or -1 if there is none."""
        places = self._places - lags[:, None]
        return np.where(self.depth >= lags[:, None], self.order[np.maximum(places, 0)], -1)

    def structure(self, rows: Ints, y: Floats, strata: Ints | None, reach: int) -> Rows:
        """Return some rows as a time series, in which rows within `reach` share their cells."""
        apart = np.argsort(self._places[rows])
        order, count = apart, len(np.unique(self.series[rows]))
        if count > 1:
            times = rows if self.clock is None else self.clock.times[rows]
            order = apart[np.argsort(times[apart], kind="stable")]
        # Where most rows have no response, the lags reach past fewer of those that have.
        spacing = np.diff(self._places[rows][apart])
        margin = count * math.ceil(reach / max(spacing.min(initial=reach), 1))
        if len(rows) < _ROWS_PER_LAG * margin:
            raise DataError(
                f"Lags of up to {reach} rows need {_ROWS_PER_LAG * margin:,} complete rows "
                f"to be cross-validated, and there are {len(rows):,}. Use shorter lags."
            )
        centred = y[:, apart] - y.mean(axis=1, keepdims=True)
        forgotten = min(memory(centred, len(rows) // 10) * count, len(rows) // 10)
        return Rows(
            len(rows),
            strata=strata,
            serial=True,
            drift=float(lag_one(centred).max()),
            gap=max(forgotten, margin),
            time=np.argsort(order),
            clock=self.clock.name if self.clock else None,
            streams=self.series[rows][order],
            reach=margin,
        )

    def remarks(self, index: pd.Index) -> list[str]:
        """Say what a reader of lags must know about the order and the steps."""
        said = [f"Lags stay within each {self.label}, as each is a series."] if self.label else []
        if (clock := self.clock) is None:
            return said
        said += [f"Lags follow {clock.name}, and not the table's order."] * self.resorted
        usual, uneven, count = self._steps(clock)
        if len(uneven):
            said.append(
                f"Lags count rows, but {clock.name} has uneven steps: {len(uneven):,} of {count:,} "
                f"differ from the usual {clock.duration(usual)}, first at "
                f"{words.row_names(index, uneven[:1])}. Give each absent time an empty row or, if "
                "the table holds several series, give groups."
            )
        return said

    def _steps(self, clock: Clock) -> tuple[float, Ints, int]:
        """Return the usual step, the rows that follow another, and the number of steps."""
        within = np.flatnonzero(np.diff(self.series[self.order]) == 0)
        after = self.order[within + 1]
        steps = clock.between(self.order[within], after)
        usual = np.quantile(steps[steps > 0], 0.5, method="lower") if (steps > 0).any() else 0.0
        return float(usual), after[np.abs(steps - usual) > EVEN * usual], len(steps)
