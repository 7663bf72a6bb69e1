"""The search for the best settings of some levers, and the interval of what they gain.

It is for the best mean of the response `surface`, with any clear `discrepancy` added, within the
region that `levers` describes. Three things temper it, which are our own choice.

- A plant cannot hold a setting exactly, so the surface is averaged over a small wobble. That keeps
  the answer back from the edge of a cliff.
- Moving from the usual settings costs a little, and a move must be likely to help. So a lever does
  not travel far for next to nothing.
- If the model is clearly wrong somewhere, it is not trusted where few rows could correct it. The
  search is then for the best lower bound, and not the best mean.

The best of many settings is partly the luckiest, which is the *optimiser's curse* (Smith and
Winkler, 2006, Management Science 52). A posterior mean is free of it only if the prior is right. So
the search is repeated for each draw, as in a bootstrap. What a draw promises at its own best row,
beyond the posterior mean there, is a draw of that optimism, and the interval allows for it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from plsformula.analysis.advice.discrepancy import Discrepancy
from plsformula.analysis.advice.levers import Lever
from plsformula.analysis.advice.outcome import outcome_of
from plsformula.analysis.advice.surface import Surface
from plsformula.analysis.advice.variables import Variables
from plsformula.drivers.findings import INTERVAL, Estimate
from plsformula.errors import DataError
from plsformula.numerics.solvers.local_hulls import Objective, Region
from plsformula.numerics.types import Floats, evenly_spaced, reciprocal

#: The wobble of each setting, in its standard deviations.
_WOBBLE = np.linspace(-0.2, 0.2, 5)
#: Moving a lever by z standard deviations costs this many of the response's, times z squared.
_COST_OF_MOVING = 0.002
#: Where the model needs correcting, this many of the correction's deviations count against a point.
_COST_OF_DOUBT = 2.0
#: A lever leaves its usual setting only if the new one is better with this probability.
_LIKELY_BETTER = 0.75
#: The region is made of at most this many rows, evenly spaced.
_MAX_ROWS = 2000
#: The quantiles at which other variables are averaged: in the search, and for the answer.
_QUANTILES_IN_SEARCH = 20
_QUANTILES_IN_ANSWER = 1000
#: The optimism is drawn from at most this many of the best rows.
_MAX_RIVAL_ROWS = 500
#: Whether a limit binds is tested by a step of this many standard deviations beyond it.
_PROBE = 0.1
#: A difference of this many of the response's standard deviations is too small to matter.
_NEGLIGIBLE = 0.02
#: The number of points along a lever's profile.
_N_PROFILE_POINTS = 101


class Search:
    """One search.

    Parameters
    ----------
    variables : Variables
    goal : str or float
        "max", "min" or a target.
    levers : sequence of Lever
        The d variables that are moved.
    rows : (d, kept rows) array
        The combinations of their settings that count as having been run, with NaN where unknown.
    """

    def __init__(
        self, variables: Variables, goal: str | float, levers: Sequence[Lever], rows: Floats
    ) -> None:
        self._variables = variables
        self._goal = goal
        self._levers = levers
        self._values = np.array([lever.values for lever in levers])
        self.region = _region_of(levers, _rows_to_search(variables, goal, levers, rows))
        self._surface = Surface(variables, levers, _QUANTILES_IN_SEARCH)
        self._held: set[int] = set()

        effects = self._slopes_by_lever @ self._surface.observed
        effects -= effects.mean(axis=1, keepdims=True)
        uncorrected = outcome_of(variables, effects.sum(axis=0))
        self._discrepancy = Discrepancy.learn(
            rows=self._values,
            is_discrete=self.region.is_discrete,
            effects=effects,
            effects_at=self._effects_at,
            residuals=uncorrected.y - uncorrected.fit,
            are_dependent=variables.rows_are_dependent,
            n_draws=len(self._surface.coefficients),
        )
        self.outcome = uncorrected.corrected(self._discrepancy.correction(self._values))
        self._y_sd = float(self.outcome.y.std())
        self._target_shift = 0.0 if isinstance(goal, str) else self.outcome.shift_for(goal)

    # The best settings.

    @cached_property
    def point(self) -> Floats:
        """The best settings (d,)."""
        point = self.region.minimise(self._loss)
        if point is None:
            raise DataError(
                "Nothing near the limits in vary has been run together, so nothing is known "
                "there. Widen them, or let more variables move."
            )
        if isinstance(self._goal, str):
            return self._without_doubtful_moves(point)
        # The cost of moving chose among the ways to the target, but stopped just short of it.
        closer = self.region.minimise(self._objective(point, _COST_OF_MOVING**2, np.zeros(1)))
        return point if closer is None else closer

    @cached_property
    def _loss(self) -> Objective:
        """What the search minimises."""
        usual = np.array([lever.usual for lever in self._levers])
        return self._objective(usual, _COST_OF_MOVING, _WOBBLE)

    def _objective(self, centre: Floats, cost: float, wobble: Floats) -> Objective:
        """Return the loss at any points, with a `cost` for moving from a `centre` (d,)."""
        region = self.region
        offsets = region.scale[:, None, None] * wobble
        lowest = np.nanmin(self._values, axis=1, keepdims=True)
        highest = np.nanmax(self._values, axis=1, keepdims=True)

        def loss(points: Floats) -> Floats:
            # Beyond the values that were run, a function such as a logarithm may have no value.
            shaken = (points[:, :, None] + offsets).reshape(len(points), -1).clip(lowest, highest)
            shifts = self._mean_shift(shaken).reshape(-1, len(wobble)).mean(axis=1)
            moves = points - centre[:, None]
            distances = np.where(
                region.is_discrete[:, None], moves != 0, moves * reciprocal(region.scale)[:, None]
            )
            losses = self._shortfall(shifts) + cost * (distances**2).sum(axis=0)
            losses += _COST_OF_DOUBT * self._discrepancy.doubt(points) / self._y_sd
            return np.asarray(np.nan_to_num(losses, nan=1e9))

        return loss

    def _shortfall(self, shifts: Floats) -> Floats:
        """Return how bad each shift is for the goal, in units of the response's deviation."""
        if self._goal == "max":
            return -shifts / self._y_sd
        if self._goal == "min":
            return shifts / self._y_sd
        # This is the distance to the target, rounded off at 0 so that it has a gradient there.
        return np.asarray(np.hypot((shifts - self._target_shift) / self._y_sd, _NEGLIGIBLE))

    def _without_doubtful_moves(self, point: Floats) -> Floats:
        """Hold at its usual setting each lever whose move is not likely to be any better."""
        region = self.region
        for i, lever in enumerate(self._levers):
            is_own = np.arange(len(point)) == i
            unmoved = np.where(is_own, np.clip(lever.usual, *lever.limits), point)
            both = np.column_stack([point, unmoved])
            shifts = self._surface.coefficients @ self._surface.changes(both)
            if self._discrepancy.is_clear:
                shifts += self._discrepancy.draws(both)
            if np.mean(np.diff(self._shortfall(shifts)) > 0) >= _LIKELY_BETTER:
                continue
            held = replace(
                region,
                low=np.where(is_own, unmoved, region.low),
                high=np.where(is_own, unmoved, region.high),
            )
            other = held.minimise(self._loss)
            # The others may reach their settings only together with this one.
            if (
                other is not None
                and self._loss(other[:, None]) <= self._loss(both).max() + _NEGLIGIBLE
            ):
                region = held
                point = other
                self._held.add(i)
        return point

    # The response at any settings.

    def _effects_at(self, points: Floats) -> Floats:
        """Return each lever's part (d, m) of the surface's mean shift at m points (d, m)."""
        return np.asarray(self._slopes_by_lever @ np.nan_to_num(self._surface.changes(points)))

    def _mean_shift(self, points: Floats) -> Floats:
        return self._surface.mean_shift(points) + self._discrepancy.correction(points)

    def _shift_draws(self, points: Floats, surface: Surface) -> Floats:
        changes = np.nan_to_num(surface.changes(points))
        return np.asarray(surface.coefficients @ changes + self._discrepancy.draws(points))

    def profile(self, lever: Lever) -> tuple[Floats, Floats]:
        """Return values across a lever's range, and the response there with its 95% band.

        The other levers keep their best settings. The response and its band are (3, values).
        """
        values = np.unique(lever.values[~np.isnan(lever.values)])
        if not lever.is_discrete:
            values = np.linspace(values[0], values[-1], _N_PROFILE_POINTS)
        points = self.point[:, None].repeat(len(values), axis=1)
        points[self._levers.index(lever)] = values
        ends = np.quantile(self._shift_draws(points, self._surface), INTERVAL, axis=0)
        band = [self._mean_shift(points), *ends]
        return values, np.array([self.outcome.expected(shifts) for shifts in band])

    # What to expect at the best settings.

    @cached_property
    def _exact_surface(self) -> Surface:
        return replace(self._surface, n_quantiles=_QUANTILES_IN_ANSWER)

    @cached_property
    def _slopes_by_lever(self) -> Floats:
        """The surface's mean slopes (d, columns), each shared among the levers that move it."""
        variables = self._variables
        columns = self._surface.columns
        shares = np.array([variables.weights([lever.name])[columns] for lever in self._levers])
        slopes = variables.sign * variables.posterior.slopes[columns]
        return np.asarray(shares * reciprocal(shares.sum(axis=0)) * slopes)

    @cached_property
    def _shifts_by_lever(self) -> Floats:
        """Each lever's part (d,) of the mean shift. Any correction is shared by their sizes."""
        point = self.point[:, None]
        parts = self._slopes_by_lever @ self._exact_surface.changes(point)[:, 0]
        sizes = np.abs(parts) + 1e-12 * self._y_sd
        return np.asarray(parts + self._discrepancy.correction(point) * sizes / sizes.sum())

    @cached_property
    def _expected(self) -> float:
        return float(self.outcome.expected(self._shifts_by_lever.sum(keepdims=True))[0])

    @property
    def parts(self) -> Floats:
        """Each lever's part (d,) of the expected change in the response."""
        shift = self._shifts_by_lever.sum()
        return np.asarray(
            self._shifts_by_lever * (self._expected - self.outcome.usual) / (shift or 1)
        )

    @property
    def is_on_target(self) -> bool:
        """Whether a target was given, and can be reached."""
        goal = self._goal
        return not isinstance(goal, str) and self.is_negligible(self._expected - goal)

    def is_negligible(self, change: float) -> bool:
        """Tell whether a change in the response is too small to matter."""
        return abs(change) < _NEGLIGIBLE * self._y_sd

    def estimates(self) -> tuple[Estimate, Estimate]:
        """Return the expected response, and how far that is above the usual one."""
        shifts = self._shift_draws(self.point[:, None], self._exact_surface)[:, 0]
        lower, upper = np.quantile(self.outcome.draws(shifts), INTERVAL, axis=1)
        if isinstance(self._goal, str):
            sober = self._shifts_by_lever.sum() - self._optimism()
            sober_lower, sober_upper = np.quantile(self.outcome.draws(sober), INTERVAL, axis=1)
            if self._goal == "max":
                lower = np.minimum(lower, sober_lower)
            else:
                upper = np.maximum(upper, sober_upper)
        means = (self._expected, self._expected - self.outcome.usual)
        predicted, change = (
            Estimate(mean, min(low, mean), max(high, mean))
            for mean, low, high in zip(means, lower.tolist(), upper.tolist(), strict=True)
        )
        return predicted, change

    def _optimism(self) -> Floats:
        """Return for each draw how much it flatters the row that it would pick."""
        rivals = self.region.points[:, self.region.is_within_limits]
        if rivals.size:
            best_first = np.argsort(self._shortfall(self._mean_shift(rivals)))
            rivals = rivals[:, best_first[:_MAX_RIVAL_ROWS]]
        promises = self._shift_draws(np.column_stack([self.point, rivals]), self._surface)
        picks = self._shortfall(promises).argmin(axis=1)
        return np.asarray(promises[np.arange(len(picks)), picks] - promises.mean(axis=0)[picks])

    def binding_limits(self) -> list[tuple[str, int]]:
        """Say for each lever what keeps it from a better setting, and which way (1 or -1) that is.

        The limit is "user", "range" or "combinations", or "" if none binds.
        """
        point = self.point
        steps = _PROBE * np.diag(self.region.scale)
        # At the very edge of what was run, the loss can only be followed inwards.
        losses = self._loss(point[:, None] + np.column_stack([np.zeros(len(point)), -steps, steps]))
        gains = losses[0] - losses[1:].reshape(2, -1)
        limits = []
        for i, lever in enumerate(self._levers):
            side = int(gains[:, i].argmax())
            limit = ""
            if self.is_on_target or lever.is_discrete:
                pass
            elif abs(point[i] - lever.limits[side]) <= steps[i, i] / 10:
                if gains[side, i] > _PROBE * _COST_OF_MOVING:
                    limit = "user" if np.isfinite(lever.user_limits[side]) else "range"
            elif i not in self._held and gains[side, i] > 2 * _PROBE * _NEGLIGIBLE:
                limit = "combinations"
            limits.append((limit, 2 * side - 1))
        return limits


def _rows_to_search(
    variables: Variables, goal: str | float, levers: Sequence[Lever], rows: Floats
) -> Floats:
    """For a class, blank the `rows` (d, n) in which the outcome was not the one wanted.

    A pass may need a quantity to lie between two limits. No sum of effects follows such a band
    into its corners, so a probability is sought only among rows that did pass.
    """
    if not (variables.posterior.table.has_two_values and isinstance(goal, str)):
        return rows
    y = outcome_of(variables, np.zeros(rows.shape[1])).y
    wanted_rows = np.where(y == (y.max() if goal == "max" else y.min()), rows, np.nan)
    low, high = np.transpose([lever.limits for lever in levers])[:, :, None]
    is_allowed = np.array([lever.is_allowed for lever in levers])
    is_within_limits = (is_allowed & (wanted_rows >= low) & (wanted_rows <= high)).all(axis=0)
    return wanted_rows if is_within_limits.any() else rows


def _region_of(levers: Sequence[Lever], rows: Floats) -> Region:
    """Return the region of the complete rows that have levels which the user allows."""
    is_usable = ~np.isnan(rows).any(axis=0) & np.all([each.is_allowed for each in levers], axis=0)
    if not is_usable.any():
        names = ", ".join(lever.name.strip() for lever in levers)
        raise DataError(
            f"No row has values of all of {names}, at the levels allowed. Name fewer in vary."
        )
    points = rows[:, is_usable]
    points = np.unique(points[:, evenly_spaced(points.shape[1], _MAX_ROWS)], axis=1)
    low, high = np.transpose([lever.limits for lever in levers])
    return Region(points, np.array([lever.is_discrete for lever in levers]), low, high)
