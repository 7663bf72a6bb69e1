"""Minimising a function over the region that some points fill, and not over the gaps between them.

A *local hull* is the convex hull of a point and its nearest neighbours. The region is the union of
those (Getz and Wilmers, 2004, "A local nearest-neighbor convex-hull construction of home ranges and
utilization distributions", Ecography 27). Unlike an ellipsoid or one convex hull, it leaves out the
space between separate clusters, and it keeps any exact relation, such as a mixture's total.

A point of a local hull is P w, for the neighbours P and weights w >= 0 that sum to 1. The weights
are found by sequential quadratic programming, from each of a few of the best points. A *discrete*
coordinate is never averaged: neighbours must agree in all of those.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plsformula.numerics.arrays.grouping import identical_row_codes
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: A function's values (m,) at m points (d, m).
Objective = Callable[[Floats], Floats]

#: A local hull has twice the root of the number of points, but at least this many,
_MIN_NEIGHBOURS = 20
#: and at least this many for each coordinate.
_NEIGHBOURS_PER_COORDINATE = 10
#: The number of local hulls that are searched.
_N_STARTS = 6
#: A point is tried as a start if it is within this many standard deviations of the limits.
_REACH = 0.25
#: Gradients are differences over this many standard deviations.
_GRADIENT_STEP = 1e-4
#: A limit may be exceeded by this many standard deviations, which is the optimiser's precision.
_LIMIT_TOLERANCE = 1e-6
#: A point within this many standard deviations of a limit is put on it.
_SNAP = 1e-4
#: The optimiser's most iterations, and the gain at which it stops.
_MAX_ITERATIONS = 60
_LEAST_GAIN = 1e-10


@dataclass(frozen=True, eq=False)
class Region:
    """The local hulls of n distinct `points` (d, n), cut down to the limits `low` and `high` (d,).

    `is_discrete` (d,) marks the discrete coordinates.
    """

    points: Floats
    is_discrete: Bools
    low: Floats
    high: Floats

    @cached_property
    def scale(self) -> Floats:
        """Each coordinate's standard deviation, or 0 if it is discrete."""
        return np.asarray(self.points.std(axis=1) * ~self.is_discrete)

    @cached_property
    def is_within_limits(self) -> Bools:
        """Which of the `points` (n,) lie within the limits."""
        return np.asarray(self._excess(self.points) == 0)

    def minimise(self, objective: Objective) -> Floats | None:
        """Return the best point (d,), or None if no local hull reaches within the limits."""
        found = []
        for neighbours in self._promising_hulls(objective):
            corners = self.points[:, neighbours]
            found += [corners[:, 0], self._minimise_in_hull(objective, corners)]
        candidates = np.transpose(found)
        candidates = self._clipped(candidates[:, self._excess(candidates) <= _LIMIT_TOLERANCE])
        if not candidates.size:
            return None
        best = candidates[:, objective(candidates).argmin()]
        for limit in (self.low, self.high):  # The optimiser may stop a hair short of one.
            best = np.where(np.abs(best - limit) <= _SNAP * self.scale, limit, best)
        return np.asarray(best)

    def neighbours(self, point: Floats) -> Ints:
        """Return the positions of the `points` that make up the local hull around a point (d,)."""
        d, n = self.points.shape
        count = max(_MIN_NEIGHBOURS, _NEIGHBOURS_PER_COORDINATE * d, round(2 * math.sqrt(n)))
        offsets = self.points - point[:, None]
        alike = np.flatnonzero(~offsets[self.is_discrete].any(axis=0))
        distances = np.linalg.norm(offsets[:, alike] * reciprocal(self.scale)[:, None], axis=0)
        return alike[np.argsort(distances, kind="stable")[:count]]

    def _clipped(self, points: Floats) -> Floats:
        return np.asarray(np.clip(points, self.low[:, None], self.high[:, None]))

    def _excess(self, points: Floats) -> Floats:
        """Return how many standard deviations each of some points (d, m) is beyond the limits."""
        beyond = np.abs(points - self._clipped(points))
        return np.asarray((beyond / np.where(self.scale > 0, self.scale, 1.0)[:, None]).max(axis=0))

    def _promising_hulls(self, objective: Objective) -> list[Ints]:
        """Return the local hulls of the best points, taking different ones and different levels."""
        losses = objective(self._clipped(self.points))
        excess = self._excess(self.points)
        # The hull of a point that is just beyond a limit still reaches within it.
        ranking = np.lexsort([losses, np.maximum(excess - _REACH, 0)])
        levels = identical_row_codes(self.points[:, ranking] * self.is_discrete[:, None])
        _, best_of_each_level = np.unique(levels, return_index=True)
        first_choices = ranking[np.sort(best_of_each_level)[: _N_STARTS - 2]]
        surest = np.lexsort([losses, excess])[0]

        hulls: list[Ints] = []
        is_covered = np.zeros(len(ranking), dtype=bool)
        for start in (surest, *first_choices, *ranking):
            if len(hulls) < _N_STARTS and not is_covered[start]:
                hulls.append(self.neighbours(self.points[:, start]))
                # A point near the edge of one hull may have a better hull of its own.
                is_covered[hulls[-1][: len(hulls[-1]) // 4 + 1]] = True
        return hulls

    def _minimise_in_hull(self, objective: Objective, corners: Floats) -> Floats:
        """Return the best point (d,) of the hull of some `corners` (d, k), from the first on."""
        from scipy.optimize import LinearConstraint, minimize  # It is slow to import.

        start = corners[:, 0]
        moves = self.scale > 0
        if corners.shape[1] == 1 or not moves.any():
            return start
        scale = self.scale[moves]
        # Offsets from the start, in standard deviations, keep the problem well scaled.
        offsets = (corners - start[:, None])[moves] / scale[:, None]
        probes = _GRADIENT_STEP * np.diag(self.scale)[:, moves]
        probes = np.column_stack([np.zeros(len(start)), probes, -probes])

        def point_at(weights: Floats) -> Floats:
            return np.asarray(start + (corners - start[:, None]) @ weights)

        def value_and_gradient(weights: Floats) -> tuple[float, Floats]:
            values = objective(point_at(weights)[:, None] + probes)
            above, below = np.split(values[1:], 2)
            return float(values[0]), (above - below) / (2 * _GRADIENT_STEP) @ offsets

        k = corners.shape[1]
        lowest, highest = ((limit - start)[moves] / scale for limit in (self.low, self.high))
        margin = _LIMIT_TOLERANCE / 10  # It keeps equal limits apart.
        weights = minimize(
            value_and_gradient,
            np.eye(k)[0],
            jac=True,
            method="SLSQP",
            bounds=[(0, None)] * k,
            constraints=[
                LinearConstraint(np.ones(k), 1, 1),
                LinearConstraint(offsets, lowest - margin, highest + margin),
            ],
            options={"maxiter": _MAX_ITERATIONS, "ftol": _LEAST_GAIN},
        ).x.clip(0)
        return point_at(weights / weights.sum()) if weights.sum() > 0 else start
