"""Rows whose numbers are other rows' sum, mean or spread."""

import warnings

import numpy as np

from plsformula.core.arrays import Bools, Floats, Ints

#: A match is no accident if a row of data would come as close this seldom.
_CHANCE = 1e-3
#: A column with so few values may be a design's factor, whose mean a real row can have.
_LEVELS = 5
_TRIED = 20


def closing(table: Floats, odd: Bools) -> int:
    """Count the last rows of a table (rows, columns) that sum up all the rows before them.

    `odd` tells for the last few whether they are labelled unlike the rest. Those need only match in
    most cells, and may also be extremes or counts.
    """
    for count in range(min(len(odd), len(table) - 3), 0, -1):
        data, rows, own = table[:-count], table[-count:], odd[-count:]
        if _best_match(data, rows[0])[0] < (0.5 if own[0] else 1):
            continue
        shares, sure = zip(*(_best_match(data, row) for row in rows), strict=True)
        if (np.array(shares) >= np.where(own, 0.5, 1)).all() and (any(sure) or own.all()):
            return count
    return 0


def subtotals(table: Floats) -> Ints:
    """Return the rows that are the sum or the mean of the rows since the last such one."""
    found, start = [], 0
    known, tolerance = ~np.isnan(table), _tolerance(table)
    while start < len(table) - 2:
        sums = np.nan_to_num(table[start:-1]).cumsum(axis=0)[1:]
        means = sums / np.maximum(known[start:-1].cumsum(axis=0)[1:], 1)
        later = slice(start + 2, None)
        close = np.abs(table[later] - np.array([sums, means])) <= tolerance[later]
        for row in (
            start + 2 + np.flatnonzero((close | ~known[later]).all(axis=2).any(axis=0))[:_TRIED]
        ):
            if _chance(np.delete(table, row, axis=0), table[row]) < _CHANCE / len(table):
                found.append(row)
                start = row + 1
                break
        else:
            break
    return np.array(found, dtype=np.int64)


def _best_match(data: Floats, row: Floats) -> tuple[float, bool]:
    """Return the share of a row's numbers that one statistic explains, and whether surely."""
    known = ~np.isnan(row)
    if not known.any():
        return 0.0, False
    data, row = data[:, known], row[known]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        n, mean, sd = (~np.isnan(data)).sum(axis=0), np.nanmean(data, 0), np.nanstd(data, 0, ddof=1)
        plain = [n * mean, mean, sd, sd * np.sqrt(1 - 1 / n), sd**2, sd / np.sqrt(n)]
        plain += [sd / mean, 100 * sd / mean]
        low, middle, high = np.nanquantile(data, [0, 0.5, 1], axis=0)
        hits = np.abs(np.array([*plain, low, middle, high, high - low, n]) - row) <= _tolerance(row)
    hits[0] |= hits[1]  # A row of totals may have the means of what cannot be added.
    best = int(hits.sum(axis=1).argmax())
    sure = best < len(plain) and _chance(data[:, hits[best]], row[hits[best]]) < _CHANCE
    return float(hits[best].mean()), bool(sure)


def _tolerance(values: Floats) -> Floats:
    """Return a little more than what rounding to each value's last decimal can change."""
    unit = np.full(values.shape, 1e-8)
    for decimals in range(7, -1, -1):
        unit[np.abs(values.round(decimals) - values) <= 1e-12 * np.abs(values)] = 10.0**-decimals
    return np.asarray(0.7 * unit + 1e-12 * np.abs(values))


def _chance(data: Floats, row: Floats) -> float:
    """Return how often a row of data would hit these numbers as closely."""
    chance = 1.0
    for column, value, tolerance in zip(data.T, row, _tolerance(row), strict=True):
        column = column[~np.isnan(column)]
        if np.isnan(value) or len(np.unique(column[:1000])) <= _LEVELS:
            continue
        low, middle, high = np.quantile(column, [0.25, 0.5, 0.75])
        width = (high - low) / 2  # A Cauchy density, since real columns have long tails.
        density = width / np.pi / (width**2 + (value - middle) ** 2) if width else np.inf
        chance *= min(max(2 * tolerance * density, np.mean(np.abs(column - value) <= tolerance)), 1)
    return chance
