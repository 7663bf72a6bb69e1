"""The best settings of some levers: which of them are moved, and the record of the answer.

A lever is moved if it probably acts on the response, unless it is *tied*: it has always moved with
drivers that are no levers, so that one setting of it would be a combination that was never run.
*Followers* are moved along with the levers, although nobody asked: their near-copies, and the other
parts of a mixture.

The drivers that are not moved stay as they usually are. So each row's settings are first adjusted,
by regression, to what they would have been at those drivers' means. `search` does the rest.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from plsformula.analysis.advice.levers import Lever, followers_of, levers_among, levers_asked_for
from plsformula.analysis.advice.outcome import outcome_of
from plsformula.analysis.advice.search import Search
from plsformula.analysis.advice.variables import Variables
from plsformula.drivers.findings import INTERVAL, Estimate, Finding
from plsformula.errors import OptionError
from plsformula.numerics.types import Floats, reciprocal

#: A lever that is in no finding is moved only if it acts with at least this probability.
_LEAST_PROBABILITY = 0.5
#: A lever is tied if the drivers that stay explain over this share of its variance. It has then had
#: under half its usual range beside any one value of theirs.
_TIED = 0.75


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
        What keeps it from going further: the "user"'s limit, the "range" of its usual values, the
        "combinations" that were run, or "" if nothing does. A lever that is not moved is "idle" if
        it has no clear effect, or else "tied".
    direction : int
        1 if a limit keeps it from going higher, and -1 if from going lower.
    """

    lever: Lever
    value: float
    change: float = 0.0
    limit: str = "idle"
    direction: int = 1

    @property
    def is_moved(self) -> bool:
        """Whether the search chose this setting."""
        return self.limit not in ("idle", "tied")

    @property
    def as_in_table(self) -> Any:
        """The setting as a number, or as the label of a level."""
        return self.lever.as_in_table(np.array([self.value]))[0]


@dataclass(frozen=True, eq=False)
class BestSettings:
    """The answer.

    Attributes
    ----------
    variables : Variables
    goal : str or float
        "max", "min" or a target.
    settings : list of Setting
        One for each lever, in the order in which they were given.
    usual : float
        The mean response as the plant has run.
    predicted, change : Estimate
        The expected response at the settings, and how far that is above `usual`.
    staying : list of str
        The drivers and covariates that were left as they usually are.
    followers : list of Setting
        The variables that were moved along with the levers.
    search : Search or None
        The search, if any lever could be moved.
    """

    variables: Variables
    goal: str | float
    settings: list[Setting]
    usual: float
    predicted: Estimate
    change: Estimate
    staying: list[str]
    followers: list[Setting] = field(default_factory=list)
    search: Search | None = None

    @property
    def moved(self) -> list[Setting]:
        """The settings that the search chose."""
        return [setting for setting in self.settings if setting.is_moved]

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
    _check_can_be_optimised(variables, goal)
    if not isinstance(goal, str):
        goal = variables.dataset.response.as_modelled(goal)
    trusted = [finding for finding in variables.findings if finding not in doubted]
    if vary is None:
        barred = {name for finding in doubted for name in variables.in_finding(finding)}
        levers = _default_levers(variables, trusted, barred)
    else:
        levers = levers_asked_for(variables, vary)

    acting = [lever for lever in levers if _may_act(variables, lever)]
    followers = followers_of(variables, acting)
    # A lever without an effect of its own must still move if it follows one that has.
    follower_names = {follower.name for follower in followers}
    acting += [lever for lever in levers if lever.name in follower_names]
    followers = [each for each in followers if each.name not in {lever.name for lever in levers}]

    staying, z = _staying_drivers(variables, trusted, [*acting, *followers])
    tied = [lever for lever in acting if _adjusted(lever, z)[1] > _TIED]
    moved = [lever for lever in acting if lever not in tied]
    settings = {lever: _unmoved(lever, lever.values) for lever in levers}
    settings |= {lever: replace(settings[lever], limit="tied") for lever in tied}
    if not moved:
        return _as_usual(variables, goal, list(settings.values()), staying)

    variables = replace(variables, as_curve=True)
    searched = [*moved, *followers]
    rows = np.array([_adjusted(lever, z)[0] for lever in searched])
    search = Search(variables, goal, searched, rows)
    is_near = _are_near(search, rows)
    for lever in set(levers) - set(acting):
        settings[lever] = _unmoved(lever, np.where(is_near, lever.values, np.nan))
    found = _settings_found(search, searched, n_followers=len(followers))
    for setting in found[: len(moved)]:
        is_idle = setting.lever.name not in follower_names and _is_idle(variables, search, setting)
        settings[setting.lever] = replace(setting, limit="idle") if is_idle else setting
    predicted, change = search.estimates()
    return BestSettings(
        variables=variables,
        goal=goal,
        settings=list(settings.values()),
        usual=search.outcome.usual,
        predicted=predicted,
        change=change,
        staying=staying,
        followers=found[len(moved) :],
        search=search,
    )


def checked_goal(goal: Any) -> str | float:
    """Return "max", "min" or a finite number, or raise an error."""
    if isinstance(goal, str) and goal.lower() in ("max", "min"):
        return goal.lower()
    if isinstance(goal, Real) and not isinstance(goal, bool) and np.isfinite(float(goal)):
        return float(goal)
    raise OptionError(f"goal={goal!r} is not allowed. Give 'max', 'min' or a target value.")


def _check_can_be_optimised(variables: Variables, goal: str | float) -> None:
    dataset = variables.dataset
    if dataset.matrices.terms.is_response_lag.any():
        raise OptionError(
            "The formula has lags of the response, which hide the lasting effect of a setting. "
            "Leave them out to optimize: the drivers allow for drift without them."
        )
    if dataset.response.levels and not isinstance(goal, str) and not 0 < goal < 1:
        raise OptionError(f"The target {goal:g} is no probability. Give one such as 0.9.")


def _default_levers(
    variables: Variables, trusted: Sequence[Finding], barred: Collection[str]
) -> list[Lever]:
    """Return the drivers and their mixtures or, in a designed experiment, all its factors."""
    names = [name for finding in trusted for name in variables.in_finding(finding)]
    if names and variables.is_designed:
        names += variables.terms_of
    levers = levers_among(variables, [name for name in names if name not in barred])
    return levers + [each for each in followers_of(variables, levers) if each.name not in barred]


def _may_act(variables: Variables, lever: Lever) -> bool:
    """Tell whether a lever is worth moving.

    In a designed experiment all are, since it may show a curvature without showing whose it is.
    """
    if variables.is_driver(lever.name) or (variables.is_designed and variables.findings):
        return True
    return variables.probability(lever.name) >= _LEAST_PROBABILITY


def _is_idle(variables: Variables, search: Search, setting: Setting) -> bool:
    """Tell whether a factor of a designed experiment is no driver, and gained nothing."""
    is_driver = variables.is_driver(setting.lever.name)
    return variables.is_designed and not is_driver and search.is_negligible(setting.change)


def _staying_drivers(
    variables: Variables, trusted: Sequence[Finding], moving: Sequence[Lever]
) -> tuple[list[str], Floats]:
    """Return the drivers and covariates that do not move, and their standardised columns."""
    posterior = variables.posterior
    table = posterior.table
    moving_names = {lever.name for lever in moving}
    staying = [each for each in trusted if moving_names.isdisjoint(variables.in_finding(each))]
    names = [variables.in_finding(finding)[0] for finding in staying]
    blocks = [table.x[:0], *(table.x[finding.curve.lead_columns] for finding in staying)]
    if table.covariates is not None:
        blocks.append(table.covariates)
    z = np.vstack(blocks).compress(posterior.kept, axis=1)
    z = (z - z.mean(axis=1, keepdims=True)) * reciprocal(z.std(axis=1))[:, None]
    return names + variables.dataset.covariate_inputs, z


def _adjusted(lever: Lever, z: Floats) -> tuple[Floats, float]:
    """Return a lever's values at the means of the columns `z`, and its adjusted R2 on those."""
    is_known = ~np.isnan(lever.values)
    centred = lever.values[is_known] - lever.values[is_known].mean()
    if lever.is_discrete or not len(z) or not centred.any():
        return lever.values, 0.0
    slopes, _, rank, _ = np.linalg.lstsq(z[:, is_known].T, centred)
    fit = slopes @ z
    n = len(centred)
    unexplained = (centred - fit[is_known]).var() / centred.var() * (n - 1) / max(n - 1 - rank, 1)
    return lever.values - fit, float(1 - unexplained)


def _unmoved(lever: Lever, values: Floats) -> Setting:
    """Leave a lever at the middle of some of its `values`, within its limits."""
    allowed = values[lever.is_allowed & ~np.isnan(values)]
    if not len(allowed):
        allowed = lever.values[lever.is_allowed & ~np.isnan(lever.values)]
    low, high = lever.limits
    if not lever.is_discrete:
        return Setting(lever, float(np.clip(np.median(allowed), low, high)))
    levels, counts = np.unique(allowed, return_counts=True)
    return Setting(lever, float(levels[(counts * (levels >= low) * (levels <= high)).argmax()]))


def _as_usual(
    variables: Variables, goal: str | float, settings: list[Setting], staying: list[str]
) -> BestSettings:
    """Return the answer that nothing is to be moved."""
    outcome = outcome_of(variables, np.zeros(len(variables.kept_rows)))
    responses, _ = outcome.draws(np.zeros(len(variables.posterior.drawn_slopes)))
    predicted = Estimate(outcome.usual, *np.quantile(responses, INTERVAL).tolist())
    no_change = Estimate(0.0, 0.0, 0.0)
    return BestSettings(variables, goal, settings, outcome.usual, predicted, no_change, staying)


def _are_near(search: Search, rows: Floats) -> Floats:
    """Mark the `rows` (d, n) most like the answer, which show where an idle lever would be."""
    offsets = (rows - search.point[:, None]) * reciprocal(np.nanstd(rows, axis=1))[:, None]
    distances = np.nansum(offsets**2, axis=0)
    n_near = len(search.region.neighbours(search.point))
    return np.asarray(distances <= np.sort(distances)[n_near - 1])


def _settings_found(search: Search, levers: Sequence[Lever], n_followers: int) -> list[Setting]:
    """Describe the searched `levers`. The last are followers, whose parts go to their leaders."""
    parts = search.parts.copy()
    n_leaders = len(levers) - n_followers
    values = np.array([lever.values for lever in levers])
    z = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
    z *= reciprocal(np.linalg.norm(z, axis=1))[:, None]
    for i in range(n_leaders, len(levers)):
        parts[np.abs(z[:n_leaders] @ z[i]).argmax()] += parts[i]
    return [
        Setting(lever, float(value), float(part), limit, direction)
        for lever, value, part, (limit, direction) in zip(
            levers, search.point, parts, search.binding_limits(), strict=True
        )
    ]
