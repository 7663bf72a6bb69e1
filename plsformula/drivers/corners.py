"""The search for two conditions that together explain the bad days.

A response may fail only when, say, it is both hot and humid. No bend or product fits that, so the
bad days would be set aside as faults. But they lie in one *corner* of the plane of two columns. So
the far responses are boxed in along every column, and the tightest bounds are tried in pairs, as in
bump hunting (Friedman and Fisher, 1999, Statistics and Computing 9).
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from plsformula.drivers.features import Corner
from plsformula.drivers.shape_prior import CORNER_COST
from plsformula.drivers.table import TrainingTable, blocks_of
from plsformula.numerics.types import Bools, Floats

#: Some corner would hold any few rows by chance. So the ways of choosing as many rows as there are
#: far responses must outnumber the possible corners by this log ratio, which is about 50 to 1.
_LOG_MARGIN = 4.0
#: This many of the tightest bounds are tried in pairs.
_N_BOUNDS = 5
#: At least this share of the rows in a corner must be far responses.
_MIN_PURITY = 0.6
#: Of the rows that meet either condition alone, under this share may be.
_MAX_PURITY_ALONE = 0.5


class _Bound(NamedTuple):
    column: int
    knot: float
    is_above: bool


def corners_of_faults(table: TrainingTable, sizes: Floats) -> list[Corner]:
    """Return the corners that hold the high faults, and those that hold the low ones.

    `sizes` (n,) has the residual of each fault, and 0 for the other rows.
    """
    corners = []
    for excess in (sizes, -sizes):
        if (excess > 0).any():
            # A row that is barely a fault may be just noise, from anywhere in the table.
            corners += _corners_around(table, excess > np.median(excess[excess > 0]) / 2)
    return corners


def _corners_around(table: TrainingTable, is_far: Bools) -> list[Corner]:
    """Return the corners that hold all the rows `is_far` (n,), and few others."""
    p, n = table.x.shape
    n_far = int(is_far.sum())
    log_sets = math.lgamma(n + 1) - math.lgamma(n_far + 1) - math.lgamma(n - n_far + 1)
    if log_sets < 2 * math.log(2 * p * n) + _LOG_MARGIN:
        return []

    lowest = table.x[:, is_far].min(axis=1, keepdims=True)
    highest = table.x[:, is_far].max(axis=1, keepdims=True)
    n_inside = np.empty((p, 2))
    for block in blocks_of(table.x):
        n_inside[block, 0] = np.count_nonzero(table.x[block] <= highest[block], axis=1)
        n_inside[block, 1] = np.count_nonzero(table.x[block] >= lowest[block], axis=1)

    bounds = []
    for position in np.argsort(n_inside, axis=None, kind="stable")[:_N_BOUNDS].tolist():
        column, is_above = divmod(position, 2)
        count = int(n_inside[column, is_above])
        if n_far >= _MAX_PURITY_ALONE * count:
            return []  # One condition is enough, and the dictionary has its step.
        if count < n:
            n_below = n - count if is_above else count
            knot = float(table.ascending(column)[n_below - 1 : n_below + 1].mean())
            bounds.append(_Bound(column, knot, bool(is_above)))

    corners = []
    term_of = table.terms.term_of_column
    for one, other in combinations(sorted(bounds), 2):
        knots = (one.knot, other.knot)
        are_above = (one.is_above, other.is_above)
        corner = Corner(one.column, other.column, knots, are_above, cost=CORNER_COST)
        is_pure = n_far >= _MIN_PURITY * corner.values(table).sum()
        if is_pure and term_of[one.column] != term_of[other.column]:
            corners.append(corner)
    return corners
