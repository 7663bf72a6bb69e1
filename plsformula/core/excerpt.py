"""A robustly scaled part of a table, on which to judge how its rows are related."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from plsformula.core.arrays import Bools, Floats, Ints, reciprocal
from plsformula.core.classes import is_categorical

MOST_COLUMNS = 512
#: Values are clipped this many interquartile ranges from the median, so that typos decide nothing.
_REACH = 3.0
#: Two levels of a setting are at least this share of its range apart, and this share is empty.
_LEVEL_GAP, _EMPTY_RANGE = 0.1, 0.25
#: At most this share of a setting's variance lies within its levels.
_JITTER = 0.03
_MANY_COARSE, _FEWEST_CHANNELS = 20, 10
_QUARTERS = np.linspace(0, 1, 5)[:, None]


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Columns `z` (k, n) with mean 0 and variance 1, and 0 in their `gaps`.

    A column that keeps to a few levels is a setting, as in a designed experiment. `levels` (k, n)
    numbers those from 0, and is 0 throughout for a column that is measured. A column
    is `heaped` if a quarter of its values are the same, as zeros often are. `mean` and `sd`
    (k, 1) give the columns' own units, and `log_gain` (1, n) is what a view divided each row by.
    """

    z: Floats
    gaps: Bools
    levels: Ints
    heaped: Bools
    mean: Floats
    sd: Floats
    log_gain: Floats | None = None

    @cached_property
    def is_setting(self) -> Bools:
        """Which columns keep to a few levels."""
        return np.asarray(self.levels.any(axis=1))

    @cached_property
    def telling(self) -> Bools:
        """Which columns tell one sample from another. Coarse ones do so only in numbers."""
        coarse = self.is_setting | self.heaped
        return np.asarray(~coarse | (coarse.sum() >= _MANY_COARSE))

    @cached_property
    def views(self) -> list["Excerpt"]:
        """These rows, and if they are spectra, also without each one's own baseline and gain.

        That is the standard normal variate, after removing a parabola.
        """
        alike = np.vecdot(self.z[1:], self.z[:-1]) / self.z.shape[1]
        keep = 1 + np.flatnonzero((np.minimum(alike[1:], alike[:-1]) > 0.1) & self.telling[1:-1])
        if len(keep) < _FEWEST_CHANNELS:
            return [self]
        z, gaps, baseline = self.z[keep], self.gaps[keep], np.linalg.qr(np.vander(keep, 3))[0]
        if ((baseline.T @ z) ** 2).sum() < 0.5 * alike[keep].mean() * z.size:
            return [self]  # Most of what neighbouring columns share is no baseline.
        for i in np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)):
            z[:, i] = np.interp(keep, keep[~gaps[:, i]], z[~gaps[:, i], i])
        shapes = z * self.sd[keep] + self.mean[keep]
        shapes -= baseline @ (baseline.T @ shapes)
        gain = shapes.std(axis=0, keepdims=True) + 1e-12 * self.sd[keep].min()
        shapes /= gain
        shapes -= shapes.mean(axis=1, keepdims=True)
        z = np.zeros_like(self.z)
        z[keep] = shapes / (shapes.std(axis=1, keepdims=True) + 1e-6)
        return [self, replace(self, z=z, log_gain=np.log(gain))]


def spread_over(count: int, most: int) -> Ints:
    """Return at most `most` of `count` positions, evenly spaced."""
    if count <= most:
        return np.arange(count)
    return np.linspace(0, count - 1, most).round().astype(np.int64)


def excerpt(x: Floats, rows: Ints) -> Excerpt:
    """Take some rows of up to `MOST_COLUMNS` columns, and keep the columns that vary."""
    if len(x) <= MOST_COLUMNS:
        values = x.take(rows, axis=1)
    else:
        values = x[spread_over(len(x), MOST_COLUMNS)[:, None], rows]
    ordered, gaps = np.sort(values, axis=1), np.isnan(values)
    last = len(rows) - 1 - gaps.sum(axis=1) if gaps.any() else np.full(len(values), len(rows) - 1)
    places = (_QUARTERS * np.maximum(last, 0)).round().astype(np.int64)
    quartiles = ordered[np.arange(len(values)), places][..., None]
    low, lower, median, upper, high = quartiles
    heaped = (quartiles[1:] == quartiles[:-1]).any(axis=(0, 2))
    reach = np.where(upper > lower, _REACH * (upper - lower), np.inf)
    low, high = np.maximum(low, median - reach), np.minimum(high, median + reach)
    for j in np.flatnonzero((low > quartiles[0]) | (high < quartiles[-1])).tolist():
        values[j], ordered[j] = (part[j].clip(low[j], high[j]) for part in (values, ordered))
    span = high - low
    if not (varies := (span > 1e-13 * np.abs(median))[:, 0]).all():
        parts = values, ordered, gaps, heaped, median, span
        values, ordered, gaps, heaped, median, span = (part[varies] for part in parts)
    values -= median
    values *= 1 / span
    values[gaps] = 0.0
    levels = np.zeros(values.shape, dtype=np.int64)
    for j, starts in _level_starts(ordered, span):
        level = np.searchsorted((starts - median[j]) * (1 / span[j]), values[j], side="right")
        jitter = within(values[j][None], level).var() / values[j].var()
        levels[j] = level * (jitter <= _JITTER and 2 * (level.max() + 1) <= len(rows))
    mean = values.mean(axis=1, keepdims=True)
    values -= mean
    sd = np.sqrt(np.vecdot(values, values) / len(rows))[:, None]
    values *= 1 / sd
    return Excerpt(values, gaps, levels, heaped, median + mean * span, sd * span)


def _level_starts(ordered: Floats, span: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield each sorted column whose range is largely empty, with the values after its jumps."""
    steps = ordered[:, 1:] - ordered[:, :-1]
    column, place = np.divmod(np.flatnonzero(steps > _LEVEL_GAP * span), steps.shape[1] or 1)
    empty = np.bincount(column, steps[column, place], len(steps))
    for j in np.flatnonzero(empty > _EMPTY_RANGE * span[:, 0]).tolist():
        yield j, ordered[j, place[column == j] + 1]


def group_means(values: Floats, codes: Ints) -> Floats:
    """Average the rows of each group, (k, groups)."""
    sums = np.array([np.bincount(codes, row) for row in values]).reshape(-1, codes.max() + 1)
    return sums * reciprocal(np.bincount(codes).astype(np.float64))


def are_paired(y: Floats, groups: Ints) -> bool:
    """Tell whether every group has about the same mix of classes, as with before and after.

    Then only differences within groups can tell of the response.
    """
    count, n = np.count_nonzero(np.bincount(groups)), y.shape[1]
    if not 5 <= count <= 0.6 * n or not is_categorical(y):
        return False
    between = 1 - (within(y, groups) ** 2).sum() / (n * y.var(axis=1).sum())
    return bool(between * (n - 1) < chdtri(count - 1, 0.999))


def within(values: Floats, codes: Ints) -> Floats:
    """Subtract from each row its group's mean."""
    return values - group_means(values, codes)[:, codes]


def row_codes(values: Floats | Ints, codes: Ints | None = None) -> Ints:
    """Give rows one code if they share all `values` (k, n), and also their `codes` if given."""
    codes = np.zeros(values.shape[1], dtype=np.int64) if codes is None else codes
    for column in values:
        if codes.max() == len(codes) - 1:
            break
        first = np.empty(codes.max() + 1)
        first[codes] = column
        if not np.array_equal(first[codes], column, equal_nan=True):
            own = np.unique(column, return_inverse=True)[1]
            both = codes * len(codes) + own
            codes = np.unique(both, return_inverse=True)[1] if codes.any() else own
    return codes
