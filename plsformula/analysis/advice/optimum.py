"""The best settings of some levers, and what they are expected to gain.

The search is for the best posterior mean of the response `surface`, within the limits that `levers`
describes. Three things temper it, and all are our own choice.

- A plant cannot hold a setting exactly, so the surface is averaged over a small wobble. That keeps
  the answer back from the edge of a cliff.
- Moving from the usual settings costs a little, and a move must be likely to help. So a lever does
  not travel far for next to nothing.
- The drivers that are not moved stay as they usually are. So each row's settings are first
  adjusted, by regression, to what they would have been at those drivers' means.

The best of many settings is partly the luckiest, which is the *optimiser's curse* (Smith and
Winkler, 2006, Management Science 52). A posterior mean is free of it only if the prior is right. So
the search is repeated for each draw, as in a bootstrap. What a draw promises at its own best row,
beyond the posterior mean there, is a draw of that optimism, and the interval covers those too. It
also allows for the model's curves being a little wrong (see `discrepancy`).
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from plsformula.analysis.advice.discrepancy import discrepancy_draws
from plsformula.analysis.advice.levers import Lever, levers_among, levers_asked_for, near_copies_of
from plsformula.analysis.advice.outcome import Outcome, outcome_of
from plsformula.analysis.advice.surface import Surface
from plsformula.analysis.advice.variables import Variables
from plsformula.drivers.findings import INTERVAL, Estimate, Finding
from plsformula.errors import DataError, OptionError
from plsformula.numerics.solvers.local_hulls import Objective, Region
from plsformula.numerics.types import Floats, evenly_spaced, reciprocal

#: The wobble of each setting, in its standard deviations.
_WOBBLE = np.linspace(-0.2, 0.2, 5)
#: Moving a lever by z standard deviations costs this many of the response's, times z squared.
_COST_OF_MOVING = 0.002
#: A lever leaves its usual setting only if the new one is better with this probability.
_LIKELY_BETTER = 0.75
#: A lever is not moved if it acts with less than this probability, and is in no finding.
_LEAST_PROBABILITY = 0.5
#: The region is made of at most this many rows, evenly spaced.
_MAX_ROWS = 2000
#: The quantiles at which other variables are averaged: in the search, and for the answer.
_QUANTILES_IN_SEARCH = 20
_QUANTILES_IN_ANSWER = 1000
#: The optimism is drawn from at most this many of the best rows.
_MAX_RIVAL_ROWS = 500
#: Whether a limit binds is tested by a step of this many standard deviations beyond it.
_PROBE = 0.1
#: A target counts as reached within this many of the response's standard deviations.
_ON_TARGET = 0.02
#: The number of points along a lever's profile.
_N_PROFILE_POINTS = 101
#: A lever is said to follow other drivers if they explain over this share of its variance.
_FOLLOWS = 0.5


@dataclass(frozen=True, eq=False)
class Setting:
    """The best setting of one lever.

    Attributes
    ----------
    lever : Lever
    value : float
        The setting, as `Lever.values` holds it.
    change : float
        Its part of the expected change in the response.
    limit : str
        What keeps it from going further: the "user"'s limit, the "range" of its usual values, or
        the "combinations" that were run. It is "idle" if it has no clear effect, and otherwise "".
    follows_others : bool
        Whether it has mostly moved with drivers that are not levers.
    """

    lever: Lever
    value: float
    change: float = 0.0
    limit: str = "idle"
    follows_others: bool = False

    @property
    def as_in_table(self) -> Any:
        """The setting as a number, or as the label of a level."""
        return self.lever.as_in_table(np.array([self.value]))[0]


@dataclass(frozen=True, eq=False)
class BestSettings:
    """The answer of a search.

    Attributes
    ----------
    variables : Variables
    goal : str or float
        "max", "min" or a target.
    settings : list of Setting
        One for each lever, in the order in which they were given.
    copies : list of str
        The near-copies of levers, which were moved along with them.
    usual : float
        The mean response as the plant has run.
    predicted, change : Estimate
        The expected response at the settings, and how far that is above `usual`.
    is_on_target : bool
        Whether a target was given, and can be reached.
    search : _Search or None
        The search, if any lever could be moved.
    """

    variables: Variables
    goal: str | float
    settings: list[Setting]
    copies: list[str]
    usual: float
    predicted: Estimate
    change: Estimate
    is_on_target: bool = False
    search: "_Search | None" = None

    def profile(self, setting: Setting) -> tuple[Floats, Floats]:
        """Return values across a moved lever's range, and the response there with its 95% band.

        The other levers keep their best settings. The response and its band are (3, values).
        """
        assert self.search is not None
        return self.search.profile(setting.lever)

    @property
    def gain(self) -> Estimate:
        """The `change` in the direction of the goal, so that an improvement is positive."""
        is_upwards = self.goal == "max" if isinstance(self.goal, str) else self.goal >= self.usual
        mean, lower, upper = self.change
        return self.change if is_upwards else Estimate(0.0 - mean, 0.0 - upper, 0.0 - lower)


def find_best_settings(
    variables: Variables, goal: Any, vary: Any, doubted: Collection[Finding]
) -> BestSettings:
    """Search for the best settings. `plsformula.models.advice` documents `goal` and `vary`.

    The `doubted` findings carry a caution, and are moved only if `vary` names them.
    """
    goal = checked_goal(goal)
    if variables.dataset.matrices.terms.is_response_lag.any():
        raise OptionError(
            "The formula has lags of the response, which hide the lasting effect of a setting. "
            "Leave them out to optimize: the drivers allow for drift without them."
        )
    trusted = [finding for finding in variables.findings if finding not in doubted]
    if vary is None:
        barred = {name for finding in doubted for name in variables.in_finding(finding)}
        levers = [each for each in levers_among(variables, trusted) if each.name not in barred]
    else:
        levers = levers_asked_for(variables, vary)

    named = {name for finding in variables.findings for name in variables.in_finding(finding)}
    moved = [
        lever
        for lever in levers
        if lever.name in named or variables.probability(lever.name) >= _LEAST_PROBABILITY
    ]
    if moved:
        return _Search(replace(variables, as_curve=True), goal, levers, moved, trusted).answer()

    outcome = outcome_of(variables, np.zeros(len(variables.kept_rows)))
    responses, _ = outcome.draws(np.zeros(len(variables.posterior.drawn_slopes)))
    settings = [_idle_setting(lever, lever.values) for lever in levers]
    predicted = Estimate(outcome.usual, *np.quantile(responses, INTERVAL).tolist())
    return BestSettings(variables, goal, settings, [], outcome.usual, predicted, Estimate(0, 0, 0))


def checked_goal(goal: Any) -> str | float:
    """Return "max", "min" or a finite number, or raise an error."""
    if isinstance(goal, str) and goal.lower() in ("max", "min"):
        return goal.lower()
    if isinstance(goal, Real) and not isinstance(goal, bool) and np.isfinite(float(goal)):
        return float(goal)
    raise OptionError(f"goal={goal!r} is not allowed. Give 'max', 'min' or a target value.")


def _idle_setting(lever: Lever, values: Floats) -> Setting:
    """Leave a lever with no clear effect at the middle of some `values`, within its limits."""
    allowed = values[lever.is_allowed & ~np.isnan(values)]
    if not len(allowed):
        allowed = lever.values[lever.is_allowed & ~np.isnan(lever.values)]
    if not lever.is_discrete:
        return Setting(lever, float(np.clip(np.median(allowed), *lever.limits)))
    low, high = lever.limits
    levels, counts = np.unique(allowed, return_counts=True)
    return Setting(lever, float(levels[(counts * (levels >= low) * (levels <= high)).argmax()]))


class _Search:
    """One search. Of all the `levers`, only those that are `moved` have a clear effect."""

    def __init__(
        self,
        variables: Variables,
        goal: str | float,
        levers: Sequence[Lever],
        moved: Sequence[Lever],
        trusted: Sequence[Finding],
    ) -> None:
        self._variables = variables
        self._goal = goal
        self._all_levers = levers
        self._copies = near_copies_of(variables, levers)
        self._levers = [*moved, *self._copies]
        self._surface = Surface(variables, self._levers, _QUANTILES_IN_SEARCH)
        slopes = variables.sign * variables.posterior.slopes[self._surface.columns]
        part = slopes @ self._surface.observed
        self._outcome: Outcome = outcome_of(variables, part - part.mean())
        self._y_sd = float(self._outcome.y.std())
        self._target_shift = 0.0 if isinstance(goal, str) else self._outcome.shift_for(goal)

        self._rows, self._shares_explained = self._adjusted_rows(trusted)
        self._region = self._make_region()
        self._held: set[int] = set()

    @cached_property
    def _loss(self) -> Objective:
        """What the search minimises."""
        usual = np.array([lever.usual for lever in self._levers])
        return self._objective(usual, _COST_OF_MOVING, _WOBBLE)

    @cached_property
    def _best_point(self) -> Floats:
        """The best settings (d,)."""
        point = self._region.minimise(self._loss)
        if point is None:
            raise DataError(
                "Nothing near the limits in vary has been run together, so nothing is known "
                "there. Widen them, or let more variables move."
            )
        if isinstance(self._goal, str):
            return self._without_doubtful_moves(point)
        # The cost of moving chose among the ways to the target, but stopped just short of it.
        closer = self._region.minimise(self._objective(point, _COST_OF_MOVING**2, np.zeros(1)))
        return point if closer is None else closer

    def _without_doubtful_moves(self, point: Floats) -> Floats:
        """Hold at its usual setting each lever whose move is not likely to be any better."""
        region = self._region
        for i, lever in enumerate(self._levers):
            usual = np.arange(len(point)) == i
            unmoved = np.where(usual, np.clip(lever.usual, *lever.limits), point)
            changes = self._surface.changes(np.column_stack([point, unmoved]))
            moved_losses, unmoved_losses = self._shortfall(self._surface.coefficients @ changes).T
            if np.mean(moved_losses < unmoved_losses) >= _LIKELY_BETTER:
                continue
            held = replace(
                region,
                low=np.where(usual, unmoved, region.low),
                high=np.where(usual, unmoved, region.high),
            )
            other = held.minimise(self._loss)
            if other is None:
                continue
            # The others may reach their settings only together with this one.
            loss, if_free, if_held = self._loss(np.column_stack([point, unmoved, other]))
            if if_held <= max(loss, if_free) + _ON_TARGET:
                region, point = held, other
                self._held.add(i)
        return point

    def answer(self) -> BestSettings:
        """Describe the best settings."""
        point = self._best_point
        exact = Surface(self._variables, self._levers, _QUANTILES_IN_ANSWER)
        changes = exact.changes(point[:, None])[:, 0]
        shift = float(exact.mean_shift(point[:, None])[0])
        expected = float(self._outcome.expected(np.array([shift]))[0])
        change = expected - self._outcome.usual
        lower, upper = self._interval_ends(exact.coefficients @ changes, shift, point)
        is_on_target = (
            not isinstance(self._goal, str) and abs(expected - self._goal) < _ON_TARGET * self._y_sd
        )

        all_changes = np.zeros(len(self._variables.posterior.slopes))
        all_changes[exact.columns] = changes * self._variables.sign * change / (shift or 1.0)
        limits = [""] * len(point) if is_on_target else self._binding_limits(point)
        return BestSettings(
            variables=self._variables,
            goal=self._goal,
            settings=self._settings(point, all_changes, limits),
            copies=[lever.name for lever in self._copies],
            usual=self._outcome.usual,
            predicted=Estimate(expected, min(lower[0], expected), max(upper[0], expected)),
            change=Estimate(change, min(lower[1], change), max(upper[1], change)),
            is_on_target=is_on_target,
            search=self,
        )

    def profile(self, lever: Lever) -> tuple[Floats, Floats]:
        """Return what `BestSettings.profile` does."""
        values = np.unique(lever.values[~np.isnan(lever.values)])
        if not lever.is_discrete:
            values = np.linspace(values[0], values[-1], _N_PROFILE_POINTS)
        points = self._best_point[:, None].repeat(len(values), axis=1)
        points[self._levers.index(lever)] = values
        shifts = self._surface.coefficients @ self._surface.changes(points)
        band = [shifts.mean(axis=0), *np.quantile(shifts, INTERVAL, axis=0)]
        return values, np.array([self._outcome.expected(each) for each in band])

    def _adjusted_rows(self, trusted: Sequence[Finding]) -> tuple[Floats, Floats]:
        """Return the levers' values (d, kept rows) at the other drivers' means.

        Also return the share (d,) of each lever's variance that those drivers explain.
        """
        variables = self._variables
        posterior = variables.posterior
        names = {lever.name for lever in self._levers}
        others = [each for each in trusted if names.isdisjoint(variables.in_finding(each))]
        blocks = [posterior.table.x[each.curve.lead_columns] for each in others]
        if posterior.table.covariates is not None:
            blocks.append(posterior.table.covariates)
        rows = np.array([lever.values for lever in self._levers])
        shares = np.zeros(len(rows))
        if not blocks:
            return rows, shares

        z = np.vstack(blocks).compress(posterior.kept, axis=1)
        z = (z - z.mean(axis=1, keepdims=True)) * reciprocal(z.std(axis=1))[:, None]
        for i, lever in enumerate(self._levers):
            is_known = ~np.isnan(lever.values)
            if not lever.is_discrete:
                centred = lever.values[is_known] - lever.values[is_known].mean()
                fit = np.linalg.lstsq(z[:, is_known].T, centred)[0] @ z
                rows[i] -= fit
                shares[i] = fit[is_known].var() / centred.var()
        return rows, shares

    def _make_region(self) -> Region:
        is_usable = ~np.isnan(self._rows).any(axis=0)
        is_usable &= np.all([lever.is_allowed for lever in self._levers], axis=0)
        if not is_usable.any():
            raise DataError(
                "No row has a value of every variable in vary, at the levels allowed. Vary fewer."
            )
        points = self._rows[:, is_usable]
        points = np.unique(points[:, evenly_spaced(points.shape[1], _MAX_ROWS)], axis=1)
        low, high = np.transpose([lever.limits for lever in self._levers])
        return Region(points, np.array([lever.is_discrete for lever in self._levers]), low, high)

    def _objective(self, centre: Floats, cost: float, wobble: Floats) -> Objective:
        """Return the loss at any points, with a `cost` for moving from a `centre` (d,)."""
        region = self._region
        offsets = region.scale[:, None, None] * wobble
        lowest, highest = (
            extreme([lever.values for lever in self._levers], axis=1)[:, None]
            for extreme in (np.nanmin, np.nanmax)
        )

        def loss(points: Floats) -> Floats:
            # Beyond the values that were run, a function such as a logarithm may have no value.
            shaken = (points[:, :, None] + offsets).reshape(len(points), -1).clip(lowest, highest)
            shifts = self._surface.mean_shift(shaken).reshape(-1, len(wobble)).mean(axis=1)
            moves = points - centre[:, None]
            distances = np.where(
                region.is_discrete[:, None], moves != 0, moves * reciprocal(region.scale)[:, None]
            )
            return np.nan_to_num(
                self._shortfall(shifts) + cost * (distances**2).sum(axis=0), nan=1e9
            )

        return loss

    def _shortfall(self, shifts: Floats) -> Floats:
        """Return how bad each shift is for the goal, in units of the response's deviation."""
        if self._goal == "max":
            return -shifts / self._y_sd
        if self._goal == "min":
            return shifts / self._y_sd
        # This is the distance to the target, rounded off at 0 so that it has a gradient there.
        return np.asarray(np.hypot((shifts - self._target_shift) / self._y_sd, _ON_TARGET))

    def _interval_ends(self, shifts: Floats, mean_shift: float, point: Floats) -> Floats:
        """Return the lower and the upper ends (2, 2), each of the response and of its change."""
        discrepancy = self._discrepancy(point, len(shifts))
        ends = np.quantile(self._outcome.draws(shifts + discrepancy), INTERVAL, axis=1)
        if not isinstance(self._goal, str):
            return ends
        region = self._region
        rivals = region.points[:, region.is_within_limits]
        best_first = np.argsort(self._shortfall(self._surface.mean_shift(rivals)))
        rivals = np.column_stack([point, rivals[:, best_first[:_MAX_RIVAL_ROWS]]])
        promises = self._surface.coefficients @ np.nan_to_num(self._surface.changes(rivals))
        picks = self._shortfall(promises).argmin(axis=1)
        optimism = promises[np.arange(len(picks)), picks] - promises.mean(axis=0)[picks]
        corrected = np.quantile(
            self._outcome.draws(mean_shift - optimism + discrepancy), INTERVAL, axis=1
        )
        return np.array([np.minimum(ends[0], corrected[0]), np.maximum(ends[1], corrected[1])])

    def _discrepancy(self, point: Floats, count: int) -> Floats:
        """Return draws of the true shift at a point (d,), less the model's."""
        variables = self._variables
        surface = self._surface
        slopes = variables.posterior.slopes[surface.columns]
        residuals = self._outcome.residuals
        rng = np.random.default_rng(0)
        total = np.zeros(count)
        for lever, setting in zip(self._levers, point, strict=True):
            if not lever.is_discrete and lever not in self._copies:
                effect = (
                    slopes * variables.weights([lever.name])[surface.columns] @ surface.observed
                )
                total += discrepancy_draws(
                    self._values_that_act(lever),
                    residuals,
                    setting,
                    effect.std(),
                    variables.rows_are_dependent,
                    count,
                    rng,
                )
        return total

    def _values_that_act(self, lever: Lever) -> Floats:
        """Return a lever's values (kept rows,) at its likeliest lag, if it acts through lags."""
        variables = self._variables
        posterior = variables.posterior
        term = max(variables.terms_of[lever.name], key=lambda term: posterior.inclusion[term])
        formula_term = variables.drivers.candidates.formula_term(term)
        dataset = variables.dataset
        if dataset.lag_of(formula_term) is None or dataset.outer_function_of(formula_term):
            return lever.values
        return np.asarray(posterior.table.x[variables.columns_of_term(term)[0], posterior.kept])

    def _binding_limits(self, point: Floats) -> list[str]:
        """Say for each lever what keeps it from a better setting just beyond, if anything does."""
        steps = _PROBE * np.diag(self._region.scale)
        losses = self._loss(point[:, None] + np.column_stack([np.zeros(len(point)), -steps, steps]))
        gains = losses[0] - losses[1:].reshape(2, -1)
        limits = []
        for i, lever in enumerate(self._levers):
            side = int(gains[:, i].argmax())
            is_at_limit = abs(point[i] - lever.limits[side]) <= steps[i, i] / 10
            is_held_inside = i in self._held and not is_at_limit
            if is_held_inside or gains[side, i] <= _PROBE * _COST_OF_MOVING:
                limits.append("")
            elif is_at_limit:
                limits.append("user" if np.isfinite(lever.user_limits[side]) else "range")
            else:
                limits.append("combinations")
        return limits

    def _settings(self, point: Floats, changes: Floats, limits: list[str]) -> list[Setting]:
        """Describe every lever, given the `changes` in all the model's columns."""
        parts = self._parts(changes)
        by_name = {
            lever.name: Setting(lever, float(value), parts[lever.name], limit, share > _FOLLOWS)
            for lever, value, limit, share in zip(
                self._levers, point, limits, self._shares_explained, strict=True
            )
        }
        # An idle lever stays where it was in the rows most like the answer.
        offsets = (self._rows - point[:, None]) * reciprocal(np.nanstd(self._rows, axis=1))[:, None]
        distances = np.nansum(offsets**2, axis=0)
        n_near = len(self._region.neighbours(point))
        is_near = distances <= np.sort(distances)[n_near - 1]
        return [
            by_name.get(lever.name) or _idle_setting(lever, np.where(is_near, lever.values, np.nan))
            for lever in self._all_levers
        ]

    def _parts(self, changes: Floats) -> dict[str, float]:
        """Share the change in the response among the levers, which alone have moved."""
        variables = self._variables
        weights = np.array([variables.weights([lever.name]) for lever in self._levers])
        parts = weights * reciprocal(weights.sum(axis=0)) @ (variables.posterior.slopes * changes)
        n_own = len(self._levers) - len(self._copies)
        for i in range(n_own, len(self._levers)):  # A near-copy's part is its twin's.
            rows = np.nan_to_num(self._rows - np.nanmean(self._rows, axis=1, keepdims=True))
            parts[np.abs(np.corrcoef(rows)[i, :n_own]).argmax()] += parts[i]
        return dict(zip((lever.name for lever in self._levers), parts.tolist(), strict=True))
