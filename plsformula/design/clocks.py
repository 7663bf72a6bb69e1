"""The dates and the labels in a table, which tell when and where its rows were measured."""

import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from plsformula.core.arrays import Ints
from plsformula.core.excerpt import spread_over
from plsformula.core.order import MOST_LABELS
from plsformula.design import cells
from plsformula.design.cells import Kind
from plsformula.design.source import SourceTable
from plsformula.errors import DataError

_JUDGED_CELLS = 100
_DAY_FIRST = r"(1[3-9]|[23]\d)[-/]|\d\d?\."
_EITHER_FIRST = r"(0?\d|1[012])[-/](0?\d|1[012])[-/].*"


def clocks_and_labels(table: SourceTable) -> tuple[dict[str, pd.Series], dict[str, Ints]]:
    """Read the dates and the categories in a table and its index, in the formula or not."""
    index, clocks = table.frame.index, {}
    labels: dict[str, Ints] = {}
    places = sorted(np.flatnonzero(~table.numeric), key=lambda j: table.kinds[j] != "M")
    columns = [table.frame.iloc[:, j] for j in places[: 2 * MOST_LABELS]]
    if index.dtype.kind not in "fiub":
        columns += [index.get_level_values(k).to_series() for k in range(index.nlevels)]
    for column in columns:
        name = "the index" if column.name is None else str(column.name).strip()
        with suppress(DataError, TypeError):  # Cells that hold lists are neither.
            kind = quick_kind(column)
            if kind is Kind.DATES and (times := _times(column)).nunique() > 1:
                clocks[name] = times
            elif kind is Kind.CATEGORIES and len(labels) < MOST_LABELS:
                labels[name] = pd.factorize(column, use_na_sentinel=False)[0]
    return clocks, labels


def quick_kind(column: pd.Series) -> Kind:
    """Tell what a column holds, from some of its cells."""
    return cells.classify(column.iloc[spread_over(len(column), _JUDGED_CELLS)])


def as_times(column: pd.Series) -> pd.Series:
    """Read a column of dates, so that it can be compared with one."""
    times = _times(column).set_axis(column.index).mask(cells.is_missing(column))
    return times.dt.tz_localize(None) if times.dtype.kind == "M" else times


def ranks(times: pd.Series) -> Ints:
    """Rank dates, with -1 for any that are missing at the start."""
    return np.asarray(pd.factorize(times, sort=True)[0], dtype=np.int64)


def _times(column: pd.Series) -> pd.Series:
    """Read dates. One that is missing or unreadable counts as the one above it."""
    if column.dtype.kind not in "mM" and not isinstance(column.dtype, pd.PeriodDtype):
        text = column.astype("string").str.strip().reset_index(drop=True)
        day_first = bool(text.str.match(_DAY_FIRST).any())
        column = _read(text, day_first)
        if not day_first and text.str.fullmatch(_EITHER_FIRST).all():
            column = min(column, _read(text, True), key=_unevenness)
    return column.ffill()


def _read(text: pd.Series, day_first: bool) -> pd.Series:
    read = partial(pd.to_datetime, errors="coerce", utc=True, dayfirst=day_first)
    with warnings.catch_warnings(action="ignore"):
        dates = read(text)  # In the first cell's format, which is quick.
        return pd.concat([dates.dropna(), read(text[dates.isna()], format="mixed")]).sort_index()


def _unevenness(dates: pd.Series) -> float:
    """Return the longest step between some dates over the usual one."""
    steps = dates.dropna().drop_duplicates().sort_values().diff().dt.total_seconds()
    return float(steps.max() / steps.median()) if len(steps) > 1 else 0.0
