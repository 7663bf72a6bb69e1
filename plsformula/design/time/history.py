"""The order of a table's rows in time, which lags and cross-validation folds both follow.

A table may hold several time series, such as those of parallel machines. Its rows may be in any
order, and some may appear twice where two exports overlap. `History` settles all three, so that
"the row k steps earlier" has one meaning. It does not single out the response, so new rows are
ordered by the same code as the training rows.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.table.labels import find_labels
from plsformula.design.table.source import SourceTable, as_columns
from plsformula.design.time.clocks import Clock, declared_clock, find_clocks
from plsformula.numerics.arrays.grouping import first_in_group, identical_row_codes
from plsformula.numerics.types import Floats, Ints, evenly_spaced
from plsformula.structure.candidates import Label
from plsformula.structure.interleaving import find_series_label, table_order_is_smoother
from plsformula.structure.observations import MAX_TESTED_COLUMNS, MAX_TESTED_ROWS

#: A step in time is even if it is within this share of the usual step. Calendar months are.
_STEP_TOLERANCE = 0.25
#: A clock is regular if less than this share of its steps are uneven.
_MAX_UNEVEN_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class History:
    """The order in time of all n rows of a table, and the series to which each belongs.

    Rows are identified by their positions in the table.

    Attributes
    ----------
    time_rank : (n,) int array
        Each row's rank in time, over all the series.
    series : (n,) int array
        A code for each row's series.
    original_rows : (n,) int array
        For a duplicate row, the first row with the same time and values. For any other, itself.
    series_label : str or None
        The column that was detected to separate the series, if any.
    clock : Clock or None
        The clock that gave the order. With None, the order is the table's own.
    rejected_clock : Clock or None
        A clock that was found but rejected, because the measurements change smoothly in the
        table's order and not in the clock's.
    time_is_declared : bool or None
        True if the user gave ``time``, False if the user gave ``time=False``, and otherwise None.
    other_clocks : sequence of Clock
        The clocks that were found besides the best one.
    labels : sequence of Label
        All the columns that may label groups of rows or series.
    """

    time_rank: Ints
    series: Ints
    original_rows: Ints
    series_label: str | None
    clock: Clock | None
    rejected_clock: Clock | None
    time_is_declared: bool | None
    other_clocks: Sequence[Clock]
    labels: Sequence[Label]

    @classmethod
    def of(
        cls, table: SourceTable, time: Any, series: Ints | None, quantities: Collection[str]
    ) -> "History":
        """Order a table's rows in time.

        Parameters
        ----------
        table : SourceTable
            The whole table.
        time : str, list-like, bool or None
            The user's ``time``: a column's name or its values, True or False for the table's own
            order, or None to have a clock looked for.
        series : (n,) int array or None
            A code for each row's series, or None to have the series looked for.
        quantities : collection of str
            The columns that the model uses, which are less likely to be labels.
        """
        n = len(table.frame)
        clocks = _candidate_clocks(table, time)
        clock = clocks[0] if clocks else None
        order = clock.order() if clock else np.arange(n)

        # Repeated times suggest several series, so even a column of the model may be their label.
        times_repeat = clock is not None and len(np.unique(clock.times)) < n
        labels = find_labels(table, () if times_repeat else quantities)
        measurements = _Measurements.of(table, labels, clock)

        series_label = None
        if series is None:
            series_label, series = _detect_series(order, clock, labels, measurements)

        rejected_clock = None
        if time is None and clock and table_order_is_smoother(order, series, measurements.read):
            rejected_clock = clock
            clock = None
            order = np.arange(n)

        ranks = np.empty(n, dtype=np.int64)
        ranks[order] = np.arange(n)
        original_rows = np.arange(n)
        if clock is not None and times_repeat:
            original_rows = _original_rows(
                identical_row_codes(clock.times[None], series), measurements
            )

        return cls(
            time_rank=ranks,
            series=series,
            original_rows=original_rows,
            series_label=series_label,
            clock=clock,
            rejected_clock=rejected_clock,
            time_is_declared=None if time is None else time is not False,
            other_clocks=clocks[1:],
            labels=labels,
        )

    @cached_property
    def order(self) -> Ints:
        """The rows without duplicates, sorted by series and then by time."""
        order = np.lexsort([self.time_rank, self.series])
        return order[self.original_rows[order] == order]

    @cached_property
    def position_in_order(self) -> Ints:
        """Each row's position in `order`. A duplicate has the position of its original."""
        positions = np.empty(len(self.series), dtype=np.int64)
        positions[self.order] = np.arange(len(self.order))
        return positions[self.original_rows]

    @cached_property
    def n_earlier(self) -> Ints:
        """For each row, the number of earlier rows in its series, which is its longest lag."""
        sorted_series = self.series[self.order]
        series_starts = np.searchsorted(sorted_series, sorted_series)
        n_earlier_in_order = np.arange(len(sorted_series)) - series_starts
        return n_earlier_in_order[self.position_in_order]

    def earlier_rows(self, lags: Ints, rows: Ints) -> Ints:
        """Return the row (lags, rows) that lies each lag before each row, or -1 if none does."""
        positions = self.position_in_order[rows] - lags[:, None]
        has_earlier_row = self.n_earlier[rows] >= lags[:, None]
        return np.where(has_earlier_row, self.order[np.maximum(positions, 0)], -1)

    @property
    def has_dates(self) -> bool:
        """Whether the rows follow a clock of dates or times of day, whose unit is known."""
        return self.clock is not None and self.clock.is_dated

    @cached_property
    def usual_step(self) -> float:
        """The usual time from one row to the next. Ask only if there is a `clock`."""
        assert self.clock is not None
        return self._spacing(self.clock).usual_step

    @cached_property
    def seconds_in_order(self) -> Floats:
        """The seconds since the first row, for the rows in `order`. Ask only if it `has_dates`.

        They never fall: each series starts a step after the one before it ends, and a step is all
        that passes where local time goes back at the end of summer.
        """
        assert self.clock is not None
        steps = self.clock.elapsed(self.order[:-1], self.order[1:])
        steps[(steps < 0) | (np.diff(self.series[self.order]) != 0)] = self.usual_step or 1.0
        return np.append(0.0, steps.cumsum())

    def measurements(self, table: SourceTable) -> Callable[[Ints], Floats]:
        """Return a function that reads some rows of the numeric columns that are no labels."""
        return _Measurements.of(table, self.labels, self.clock).read

    @property
    def regular_step(self) -> float | None:
        """The usual seconds from one row to the next, or None if they are unknown or irregular."""
        if self.clock is None or not self.clock.is_dated:
            return None
        spacing = self._spacing(self.clock)
        is_regular = len(spacing.uneven_rows) < _MAX_UNEVEN_SHARE * spacing.n_steps
        if is_regular and spacing.usual_step != 0:
            return spacing.usual_step
        return None

    def lag_notes(self, index: pd.Index, count_rows: bool) -> list[str]:
        """Return the notes for a summary on which order the lags follow, and on uneven steps.

        `index` is the whole table's index, by which a row is named. Uneven steps matter only if
        some lags `count_rows`.
        """
        notes = []
        if self.series_label:
            notes.append(f"Lags stay within each {self.series_label}, as each is a series.")
        if self.rejected_clock is not None:
            notes.append(
                "Lags follow the table's order, as the values drift in that and not in the order "
                f"of {self.rejected_clock.name}. To follow that column, give it as time."
            )
        clock = self.clock
        if clock is None:
            return notes

        before, after = self._successive_rows()
        if (after < before).any():
            notes.append(f"Lags follow {clock.name}, and not the table's order.")
        spacing = self._spacing(clock)
        if count_rows and len(spacing.uneven_rows):
            notes.append(
                f"Lags count rows, but {clock.name} has uneven steps: "
                f"{len(spacing.uneven_rows):,} of {spacing.n_steps:,} differ from the usual "
                f"{clock.format_duration(spacing.usual_step)}, first at "
                f"{words.row_names(index, spacing.uneven_rows[:1])}. Give the lags as times, "
                'such as "30min", or, if the table holds several series, give groups.'
            )
        return notes

    def _successive_rows(self) -> tuple[Ints, Ints]:
        """Return the earlier and the later row of each pair that are successive in one series."""
        pair_starts = np.flatnonzero(np.diff(self.series[self.order]) == 0)
        return self.order[pair_starts], self.order[pair_starts + 1]

    def _spacing(self, clock: Clock) -> "_Spacing":
        """Summarise the steps in time between the successive rows of each series."""
        before, after = self._successive_rows()
        steps = clock.elapsed(before, after)
        usual_step = 0.0
        if (steps > 0).any():
            # The lower median is a step that really occurs, and never the mean of two.
            usual_step = float(np.quantile(steps[steps > 0], 0.5, method="lower"))
        is_uneven = np.abs(steps - usual_step) > _STEP_TOLERANCE * usual_step
        return _Spacing(usual_step=usual_step, uneven_rows=after[is_uneven], n_steps=len(steps))


@dataclass(frozen=True, eq=False)
class _Spacing:
    """How evenly the rows are spaced in time.

    Attributes
    ----------
    usual_step : float
        The median of the positive steps, or 0 if there are none.
    uneven_rows : int array
        The rows that come after a step which is clearly longer or shorter than that.
    n_steps : int
        The number of steps.
    """

    usual_step: float
    uneven_rows: Ints
    n_steps: int


@dataclass(frozen=True, eq=False)
class _Measurements:
    """The numeric columns of a table, apart from the `excluded` labels and parts of its clock.

    They are the evidence on whether rows are duplicates, and on the order in which they are smooth.
    """

    table: SourceTable
    excluded: set[str]

    @classmethod
    def of(
        cls, table: SourceTable, labels: Sequence[Label], clock: Clock | None
    ) -> "_Measurements":
        excluded = {label.name for label in labels}
        if clock is not None:
            excluded.update(clock.columns)
        return cls(table, excluded)

    def read(self, rows: Ints) -> Floats:
        """Return the rows of k of the columns, as (k, rows), with infinite values as missing."""
        positions = np.flatnonzero(self.table.is_numeric)
        # A sample of the columns is evidence enough, and bounds the time that a wide table takes.
        positions = positions[evenly_spaced(len(positions), MAX_TESTED_COLUMNS)]
        is_measurement = [self.table.names[j].strip() not in self.excluded for j in positions]
        values = as_columns(self.table.frame.iloc[rows, positions[is_measurement]])
        return np.where(np.isinf(values), np.nan, values)


def _candidate_clocks(table: SourceTable, time: Any) -> list[Clock]:
    """Return the clocks that the user's ``time`` allows, with the best first."""
    if time is None:
        return find_clocks(table)
    if isinstance(time, bool):
        return []
    return [declared_clock(table, time)]


def _detect_series(
    order: Ints, clock: Clock | None, labels: Sequence[Label], measurements: _Measurements
) -> tuple[str | None, Ints]:
    """Return the name of the column that separates several series, and each row's series code.

    If the table is one series, the name is None and every code is 0.
    """
    times = None
    if clock is not None:
        times = clock.times
        labels = [label for label in labels if label.name not in clock.columns]
    series_label = find_series_label(order, times, labels, measurements.read)
    if series_label is None:
        return None, np.zeros(len(order), dtype=np.int64)
    # A missing label has the code -1, so those rows become series 0.
    return series_label.name, series_label.codes + 1


def _original_rows(time_codes: Ints, measurements: _Measurements) -> Ints:
    """Return for each row the first row that it duplicates, or else the row itself.

    `time_codes` (n,) are equal for rows with the same time in the same series. Such rows count as
    duplicates only if all of them also agree in their measurements. Otherwise the clock is merely
    coarse, and rows that happen to agree are successive readings.
    """
    all_rows = np.arange(len(time_codes))
    first_rows = first_in_group(time_codes)
    repeats = np.flatnonzero(first_rows != all_rows)
    repeats = repeats[evenly_spaced(len(repeats), MAX_TESTED_ROWS)]

    repeat_values = measurements.read(repeats)
    first_values = measurements.read(first_rows[repeats])
    if repeat_values.size and np.array_equal(repeat_values, first_values, equal_nan=True):
        return first_rows
    return all_rows
