"""A *period*: some rows of the user's table or of another one, with their variables and response.

The user may give it as a table, a mask, a list of labels, a slice of labels, a date or a condition.
"""

import datetime
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.design.condition import rows_where
from plsformula.design.dataset import Dataset
from plsformula.design.formula.parser import columns_of
from plsformula.design.table.detection_limits import fill_new_table
from plsformula.design.table.per_row import subset_rows
from plsformula.design.table.source import SourceTable, to_pandas
from plsformula.design.time.history import History
from plsformula.design.time.sampling import find_sampling
from plsformula.errors import OptionError
from plsformula.numerics.types import Floats, Ints

#: A month, a day or a time of day, in the order that no country reads otherwise.
_DATE = r"\d{4}-\d\d(?:-\d\d(?:[ T]\d\d?:\d\d(?::\d\d)?)?)?"
#: One such date, or the first and the last of a stretch. The last may be just a time of day.
_DATES = re.compile(rf"\s*({_DATE})\s*(?:(?:\.\.|to)\s*({_DATE}|\d\d?:\d\d))?\s*")


@dataclass(frozen=True, eq=False)
class Period:
    """Some rows of a table.

    Attributes
    ----------
    dataset : Dataset
        The data that the model was fitted to.
    table : SourceTable
        The table that the rows are in, which may be the dataset's own.
    rows : int array
        Their positions in it, in ascending order.
    name : str
        How the user gave them, if that was in words, and otherwise "".
    """

    dataset: Dataset
    table: SourceTable
    rows: Ints
    name: str = ""

    @classmethod
    def of(cls, dataset: Dataset, given: Any, argument: str) -> "Period":
        """Read the rows that the user has `given` as some `argument`."""
        given = to_pandas(given)
        if isinstance(given, datetime.date | pd.Period):
            given = str(given)[: len("2024-01-31 14:30:00")].removesuffix(" 00:00:00")
        if isinstance(given, pd.Series) and given.dtype.kind != "b" and _is_a_row(dataset, given):
            given = given.to_frame().T.infer_objects()
        if isinstance(given, pd.DataFrame | dict):
            period = cls._of_table(dataset, SourceTable(given))
        elif isinstance(given, str) and not _is_label(dataset, given):
            period = cls._in_words(dataset, given)
        else:
            period = cls(dataset, dataset.source, _rows_by_label(dataset, given, argument))
        if not len(period.rows):
            raise OptionError(f"{argument} selects no row{_hint_on_dates(dataset, period.name)}")
        return period

    @classmethod
    def _of_table(cls, dataset: Dataset, table: SourceTable) -> "Period":
        """Take a table for rows of the dataset's own if it is a part of that, label for label."""
        filled_columns = map(str, dataset.below_limit_counts)
        table = fill_new_table(table, filled_columns, dataset.detection_limits)
        own = dataset.source_frame
        frame = table.frame
        shared = [name for name in frame.columns if name in own.columns]
        if own.index.is_unique and frame.index.is_unique and shared and own.columns.is_unique:
            rows = own.index.get_indexer(frame.index)
            if (rows >= 0).all() and own.iloc[rows][shared].equals(frame[shared]):
                return cls(dataset, dataset.source, np.sort(rows))
        return cls(dataset, table, np.arange(len(frame)))

    @classmethod
    def _in_words(cls, dataset: Dataset, text: str) -> "Period":
        """Read a date, a stretch of dates, or a condition on the columns."""
        dates = _DATES.fullmatch(text)
        if dates is None:
            if not re.search(r"[<>=!(]|\bin\b", text) and re.search(r"\d\D+\d", text):
                raise OptionError(f"Write the date {text!r} like 2024-01-31, or 2024-01-31 14:30.")
            is_met, _, _ = rows_where(text, dataset.source_frame)
            return cls(dataset, dataset.source, np.flatnonzero(is_met), f"where {text.strip()}")

        first, last = dates[1], dates[2] or dates[1]
        end = last if "-" in last else f"{first[:10]} {last}"
        times = local_times(dataset.source, dataset.history)
        if times is None:
            raise OptionError(
                f"{text!r} is a date, but the table has no column of dates. Give a condition, such "
                'as "batch == 17", or the rows\' labels.'
            )
        try:
            is_met = (times >= pd.Period(first).start_time) & (times <= pd.Period(end).end_time)
        except ValueError:
            raise OptionError(f"{text!r} is no date. Write it like 2024-01-31.") from None
        name = f"from {first} to {last}"
        if first == last:
            name = f"in {first}" if first.count("-") == 1 else f"on {first}"
        return cls(dataset, dataset.source, np.flatnonzero(is_met), name)

    @property
    def is_own(self) -> bool:
        """Whether the rows are in the table that the model was built from."""
        return self.table is self.dataset.source

    @cached_property
    def history(self) -> History:
        """The order in time of all the rows of its `table`."""
        if self.is_own:
            return self.dataset.history
        if self.dataset.derived.lags:
            return self.dataset.derived.history(self.table)
        return History.of(self.table, None, None, self.table.names)

    @cached_property
    def y(self) -> Floats:
        """The modelled response (q, rows), with NaN where it was not measured."""
        return self.dataset.response.row_values(self._measured, self.table, self.rows)

    @cached_property
    def mean_y(self) -> Floats:
        """The mean (q,) of `y`. It is not to be used if the response was measured in no row."""
        return self.dataset.response.mean_values(self._measured, self.table, self.rows)

    @cached_property
    def _measured(self) -> Floats:
        """The formula's left side (q, rows), with NaN where it was not measured."""
        dataset = self.dataset
        design = dataset.response.design
        y = np.full((len(dataset.response.names), len(self.rows)), np.nan)
        inputs = columns_of(design.term_variables)
        names = list(dict.fromkeys(map(dataset.derived.raw_column, inputs)))
        if not all(map(self.table.find_name, names)):
            return y

        sampling = dataset.sampling
        if not self.is_own or dataset.n_outside_subset:
            history = self.history
            sampling = find_sampling(self.table, names, history, history.has_dates)
        is_sample = np.ones(len(self.rows), dtype=bool)
        if sampling is not None:
            is_sample = ~sampling.is_between[self.rows]
        derived = dataset.derived.restricted_to(inputs)
        table = SourceTable(self.table.frame)
        table.undefined_rows = {}  # So the logarithm of 0 is a missing value, and no error.
        table = derived.add_to_new_rows(table, self.history if derived.lags else None)
        y[:, is_sample] = design.matrix(table, self.rows[is_sample])
        return y


def local_times(table: SourceTable, history: History) -> pd.DatetimeIndex | None:
    """Return every row's date and time as the table shows it, or None if it has no dates."""
    clock = history.clock or history.rejected_clock
    if clock is None or not clock.is_dated or clock.is_cyclic:
        return None
    for name, column, _ in table.text_columns:
        if (name,) == clock.columns:
            local = table.read_times(column).local
            if local.dtype.kind == "M":
                return pd.DatetimeIndex(local).tz_localize(None)
    return pd.to_datetime(clock.times, unit="s")


def _is_a_row(dataset: Dataset, values: pd.Series) -> bool:
    return bool(len(values)) and bool(values.index.isin(dataset.source_frame.columns).all())


def _is_label(dataset: Dataset, text: str) -> bool:
    index = dataset.source_index
    return index.dtype.kind == "O" and text in index


def _rows_by_label(dataset: Dataset, given: Any, argument: str) -> Ints:
    """Return the positions of the rows that a mask, labels or a slice of labels selects."""
    index = dataset.source_index
    if isinstance(given, slice):
        return np.sort(pd.Series(np.arange(len(index)), index).loc[given].to_numpy())
    if not pd.api.types.is_list_like(given):
        given = [given]
    try:
        is_mask = pd.api.types.infer_dtype(list(given)) == "boolean"
        if is_mask and len(given) == len(dataset.rows) < len(index):  # It is of the rows used.
            return dataset.rows[subset_rows(given, dataset.index, dataset.has_own_index)]
        return subset_rows(given, index, dataset.has_own_index)
    except OptionError as error:
        raise OptionError(str(error).replace("subset", argument)) from None


def _hint_on_dates(dataset: Dataset, name: str) -> str:
    """End the message that no row was selected, with the table's dates if it has any."""
    times = local_times(dataset.source, dataset.history)
    asked = f" {name}" if name else ""
    if times is None:
        return f"{asked}. Check it."
    return f"{asked}. The table runs from {times.min():%Y-%m-%d} to {times.max():%Y-%m-%d}."
