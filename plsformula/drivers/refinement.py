"""Moving a shape off its grid: other knots, dates and time constants near those that it has.

The dictionary holds each shape only on a coarse grid. Once one is in the model, its neighbours are
offered too, at a higher cost. They let the search place it exactly, and the sampler show how well
the data do. `features` defines the terms.
"""

import math
from dataclasses import replace

import numpy as np

from plsformula.drivers import features as kinds
from plsformula.drivers import shape_prior
from plsformula.drivers.features import Feature
from plsformula.drivers.table import TrainingTable
from plsformula.numerics.types import Floats


def refinements(table: TrainingTable, feature: Feature) -> list[Feature]:
    """Return the feature with its knot, time constant or date moved by a little or by more."""
    if isinstance(feature, kinds.Smooth):
        cost = shape_prior.SMOOTH_COST + shape_prior.REFINEMENT_COST
        longest = table.n / shape_prior.ROWS_PER_TIME_CONSTANT
        constants = feature.time_constant * 2.0 ** np.array([-0.6, -0.2, 0.2, 0.6])
        constants = constants[(constants >= 0.5) & (constants <= longest)].round(2).tolist()
        smooths = [replace(feature, time_constant=value, cost=cost) for value in constants]
        if not np.isnan(table.log_origins[feature.column]):
            smooths.append(replace(feature, logged=not feature.logged, cost=cost))
        return list(smooths)
    if isinstance(feature, kinds.Change):
        cost = shape_prior.CHANGE_COST + 2 * shape_prior.REFINEMENT_COST
        return [replace(feature, row=row, cost=cost) for row in _near(table, feature.row, 1)]
    if isinstance(feature, kinds.Ramp):
        cost = shape_prior.RAMP_COST + 2 * shape_prior.REFINEMENT_COST
        lows = _knots_near(table, feature.column, feature.low, max(table.n // 30, 1))
        highs = _knots_near(table, feature.column, feature.high, max(table.n // 30, 1))
        ends = [(low, feature.high) for low in lows] + [(feature.low, high) for high in highs]
        return [kinds.Ramp(feature.column, a, b, cost=cost) for a, b in ends if a < b]
    if not isinstance(feature, kinds.Knotted) or feature.as_recorded:
        return []

    if isinstance(feature, kinds.Step):
        least_distance = 1
        cost = shape_prior.STEP_COST + 2 * shape_prior.REFINEMENT_COST
    else:  # A hinge changes little when its knot passes a few rows.
        least_distance = max(table.n // 100, 1)
        cost = shape_prior.THRESHOLD_COST + shape_prior.REFINEMENT_COST
    knots = _knots_near(table, feature.column, feature.knot, least_distance)
    if isinstance(feature, kinds.Threshold):
        lowest, highest = table.ascending(feature.column)[[0, -1]]
        reach = shape_prior.MIN_REACH * table.sd[feature.column]
        knots = [knot for knot in knots if lowest + reach <= knot <= highest - reach]
    moved: list[Feature] = [replace(feature, knot=knot, cost=cost) for knot in knots]
    # On the grid, a hinge may have fitted better than a step whose knot was a few rows off.
    step_cost = shape_prior.STEP_COST + shape_prior.REFINEMENT_COST
    return [*moved, kinds.Step(feature.column, feature.knot, cost=step_cost)]


def best_step(table: TrainingTable, column: int, residuals: Floats) -> Feature:
    """Return the step in a column that takes most from the `residuals` F'r, at any knot."""
    ascending = table.ascending(column)
    sums_below = residuals[np.argsort(table.x[column], kind="stable")].cumsum()[:-1]
    n_below = np.arange(1, table.n)
    scores = sums_below**2 / (n_below * (table.n - n_below))
    scores *= np.minimum(n_below, table.n - n_below) >= _margin(table)
    scores *= np.diff(ascending) > 0
    last_below = int(scores.argmax())
    knot = float(ascending[last_below : last_below + 2].mean())
    return kinds.Step(column, knot, cost=shape_prior.STEP_COST + 2 * shape_prior.REFINEMENT_COST)


def _margin(table: TrainingTable) -> int:
    """Return the fewest rows on either side of a knot. Replicates count as one."""
    return shape_prior.MIN_ROWS_BEYOND_KNOT * table.n // table.layout.m


def _knots_near(table: TrainingTable, column: int, knot: float, least_distance: int) -> list[float]:
    """Return other knots for a column, at least so many rows from one."""
    ascending = table.ascending(column)
    ranks = _near(table, int(np.searchsorted(ascending, knot, side="right")), least_distance)
    return [float(ascending[rank - 1] + ascending[rank]) / 2 for rank in ranks]


def _near(table: TrainingTable, rank: int, least_distance: int) -> list[int]:
    """Return ranks on both sides of one, at distances that treble up to a tenth of the rows."""
    n = table.n
    n_distances = 1 + int(math.log(max(n / 10 / least_distance, 1), 3))
    distances = least_distance * 3 ** np.arange(n_distances)
    ranks = np.append(rank - distances, rank + distances)
    return list(ranks[(ranks >= _margin(table)) & (ranks <= n - _margin(table))].tolist())
