"""What tells the rows of a table apart in time: its finest clock, and the names of its series."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plsformula.core.arrays import Floats, Ints
from plsformula.core.excerpt import excerpt, row_codes, spread_over
from plsformula.core.order import MOST_LABELS
from plsformula.design.source import SourceTable

DAY = 86_400.0
#: A step may differ from the usual one by this share, as months do.
EVEN = 0.25
_TIME_NAME = re.compile(r"(?i)^t$|time|date|stamp|epoch")
_MOST_SERIES, _FEWEST_ROWS, _JUDGED_ROWS, _JUDGED_COLUMNS = 100, 30, 5000, 50
#: Labels name series if, within them, the columns take steps of at most this share of the table's.
_SMOOTHER = 0.7


@dataclass(frozen=True, eq=False)
class Clock:
    """A column's `name` and its `times`, which are in seconds if it is `dated`."""

    name: str
    times: Floats
    dated: bool = True

    @classmethod
    def find(cls, table: SourceTable, dates: dict[str, pd.Series]) -> "Clock | None":
        """Take the finest of some dates, or else numbers that are named as time and run one way."""
        seconds = {name: _seconds(times) for name, times in dates.items()}
        of_day = [times % DAY for times in seconds.values() if np.ptp(times) < DAY]
        for name, times in seconds.items():
            if of_day and np.ptp(times) >= DAY and not np.ptp(times % DAY):
                return cls(name, times + of_day[0])  # A date and a time of day make one.
        if seconds:
            name = max(seconds, key=lambda name: len(np.unique(seconds[name])))
            return cls(name, seconds[name])
        for j in np.flatnonzero(table.numeric):
            if _TIME_NAME.search(name := table.names[j].strip()):
                times = table.frame.iloc[:, j].to_numpy(float, na_value=np.nan)
                steps = np.diff(times)
                if ((steps >= 0).all() or (steps <= 0).all()) and steps.any():
                    return cls(name, times.copy(), dated=False)
        return None

    def between(self, before: Ints, after: Ints) -> Floats:
        """Return the times from some rows to others. Times of day start again at midnight."""
        steps = self.times[after] - self.times[before]
        return steps % DAY if self.dated and np.ptp(self.times) < DAY else steps

    def duration(self, length: float) -> str:
        """Write a length of time."""
        if not self.dated:
            return f"{length:.4g}"
        sizes = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}
        unit = next((unit for unit, size in sizes.items() if length >= size), "second")
        count = f"{length / sizes[unit]:.3g}"
        return f"{count} {unit}{'' if count == '1' else 's'}"


def find_series(
    table: SourceTable, labels: dict[str, Ints], clock: Clock | None
) -> tuple[str, Ints] | None:
    """Find the labels, or whole numbers, that name several series in one table.

    They do if they part rows with the same time, or if the columns are far smoother within them.
    """
    n, labels = len(table.frame), labels | _numbered(table, clock)
    names = sorted((name for name in labels if labels[name].any()), key=lambda k: labels[k].max())
    if clock is not None and len(np.unique(clock.times)) < 0.75 * n:
        for name in names:
            if row_codes(clock.times[None], labels[name]).max() >= 0.98 * (n - 1):
                return name, labels[name]
    places = np.flatnonzero(table.numeric)
    places = places[[table.names[j].strip() not in labels for j in places]]
    if n < _FEWEST_ROWS or not names or not len(places):
        return None
    rows = np.arange(min(n, _JUDGED_ROWS))
    slabs = table.slabs(places[spread_over(len(places), _JUDGED_COLUMNS)], rows)
    z = excerpt(np.vstack([slab for _, slab in slabs]), rows).z

    def roughness(codes: Ints) -> float:
        order = np.argsort(codes, kind="stable")
        steps = np.diff(z[:, order])[:, np.diff(codes[order]) == 0]
        return float(np.abs(steps).mean()) if steps.size else np.inf

    found = {name: roughness(labels[name][rows]) for name in names}
    best = min(names, key=found.__getitem__)
    return (best, labels[best]) if found[best] < _SMOOTHER * roughness(0 * rows) else None


def _numbered(table: SourceTable, clock: Clock | None) -> dict[str, Ints]:
    """Code the columns and index levels that hold a few whole numbers, each many times."""
    index, found = table.frame.index, {}
    columns = [table.frame.iloc[:, j] for j in np.flatnonzero(table.numeric)[: 20 * MOST_LABELS]]
    columns += [index.get_level_values(name) for name in index.names if name is not None]
    for column in (column for column in columns if column.dtype.kind in "fiu"):
        codes, values = pd.factorize(column)
        few = codes.min(initial=0) == 0 and len(values) <= min(_MOST_SERIES, len(codes) // 4)
        if few and not (values % 1).to_numpy().any():
            found[str(column.name).strip()] = codes
    found.pop(clock.name if clock else "", None)
    return found


def _seconds(times: pd.Series) -> Floats:
    if isinstance(times.dtype, pd.PeriodDtype):
        times = times.dt.to_timestamp()
    times = times.bfill()
    if times.dtype.kind == "M":
        times = pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")
    return np.asarray(times.dt.total_seconds(), dtype=np.float64)
