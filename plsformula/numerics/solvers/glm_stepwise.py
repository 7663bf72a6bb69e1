"""Stepwise selection of whole terms in a generalised linear model, such as logistic regression.

A term that adds d independent columns is tested by the likelihood ratio

    G = deviance without it - deviance with it,

against chi-squared on d degrees of freedom (Hosmer and Lemeshow, 2000, Applied Logistic
Regression, section 4.3). For counts, G is divided by the larger model's dispersion, if that is
above 1, as in a quasi-likelihood test.

A *move* adds or removes one term, and its *rating* is the logarithm of that test's p-value. Under
an information criterion the rating is penalty * d - G instead, with a penalty of 2 for AIC and
log(n) for BIC. Either way, a lower rating is a stronger term.

Fitting every candidate at every step would be slow. So candidates are ranked by a test that needs
no new fit, Rao's score test for entry and Wald's test for removal, and only the leaders are fitted.
The path could therefore differ from that of R's ``step``, which fits them all. Where the classes
are separated, the final coefficients are those of Firth (1993, Biometrika 80).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln, log_ndtr

from plsformula.numerics.arrays.adjustment import independent_columns
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.families.base import Family
from plsformula.numerics.kernels.stepwise import StepwiseRules
from plsformula.numerics.solvers import glm
from plsformula.numerics.types import Bools, Floats, Ints

#: At each step at least this many of the leading candidates are fitted.
_MIN_FITTED = 3
#: At most this many are fitted, except for removals under separation, when all are.
_MAX_FITTED = 15
#: A score or Wald statistic is trusted to be within this factor of the likelihood ratio.
_MARGIN = 3.0
#: Moves whose ratings differ by less than this tie, and the first of them is taken.
_TIE = 1e-7
#: Two separated fits stop short of their common limit by different amounts, but by less than this.
_NO_CHANGE = 1e-9
#: A column adds nothing if the model leaves under this share of its weighted sum of squares.
_ALIASED = 1e-14
#: With fewer columns than this, aliasing is looked for once, and not in each model.
_MAX_CHECKED_AT_ONCE = 200
#: Singular values of a term's covariance below this share of the largest are taken as 0.
_SINGULAR = 1e-12


class Step(NamedTuple):
    """One step of a search.

    Attributes
    ----------
    term : int
        The term that entered or left.
    rank_change : int
        The independent columns that the model gained, which is negative if the term left.
    statistic : float
        The likelihood-ratio statistic G.
    deviance : float
        The deviance after the step.
    """

    term: int
    rank_change: int
    statistic: float
    deviance: float

    @property
    def df(self) -> int:
        """The test's degrees of freedom."""
        return abs(self.rank_change)

    @property
    def p(self) -> float:
        """The test's p-value."""
        return float(chdtrc(self.df, self.statistic)) if self.df else 1.0


@dataclass(frozen=True, eq=False)
class Submodel:
    """The fit on one set of terms.

    Attributes
    ----------
    family : Family
    active : frozenset of int
        The terms.
    columns : int array
        Their linearly independent columns.
    x : (k, n) array
        Any constant, any covariates, and then those columns.
    y : (n,) array
    fit : GLMFit
    """

    family: Family
    active: frozenset[int]
    columns: Ints
    x: Floats
    y: Floats
    fit: glm.GLMFit

    @property
    def n_always_in(self) -> int:
        """The number of leading columns of `x` that are not candidates."""
        return len(self.x) - len(self.columns)

    @cached_property
    def coef(self) -> Floats:
        """The coefficients of `x`: by maximum likelihood or, under separation, Firth's."""
        return glm.firth(self.family, self.x, self.y) if self.fit.separated else self.fit.coef

    @cached_property
    def dispersion(self) -> float:
        """What a change in deviance is divided by. Under 1 it is more likely a sign of overfit."""
        return max(self.family.dispersion(self.y, self.fit.eta, len(self.x)), 1.0)

    def likelihood_ratio(self, column: int) -> float:
        """Return the rise in deviance if one of the `columns` is left out."""
        position = self.n_always_in + self.columns.tolist().index(column)
        start = None if self.fit.separated else np.delete(self.fit.coef, position)
        smaller = glm.maximise(self.family, np.delete(self.x, position, axis=0), self.y, start)
        return max(smaller.deviance - self.fit.deviance, 0.0)


@dataclass(frozen=True, eq=False)
class GLMStepwisePath:
    """The final `model` of a search, which terms are `active` in it, and the `steps` to it."""

    model: Submodel
    active: Bools
    steps: list[Step]

    @property
    def columns(self) -> Ints:
        """The candidate columns in the fit, in ascending order."""
        return np.sort(self.model.columns)

    @property
    def always_in_coef(self) -> Floats:
        """The coefficients of a constant column of unit length, and of the covariates."""
        model = self.model
        coef = model.coef[: model.n_always_in]
        if model.family.has_intercept:
            return coef
        intercept = model.family.prediction_intercept(model.y, model.coef @ model.x)
        return np.append(intercept * len(model.y) ** 0.5, coef)

    @property
    def coef(self) -> Floats:
        """The coefficients of the `columns`."""
        return self.model.coef[self.model.n_always_in :][np.argsort(self.model.columns)]


class GLMStepwiseSearch:
    """Stepwise searches on one training set. Searches by different rules share their fits.

    Parameters
    ----------
    family : Family
    x : (p, n) array
        Centred columns of unit length.
    y : (n,) array
    covariates : (r, n) array
        Orthonormal columns that, like the constant, are always in the model.
    terms : Terms
    forced : (terms,) bool array
        The terms that are always in the model.
    """

    def __init__(
        self, family: Family, x: Floats, y: Floats, covariates: Floats, terms: Terms, forced: Bools
    ) -> None:
        self._family = family
        self._x = x
        self._y = y
        self._terms = terms
        self._forced = forced
        constant = np.full((int(family.has_intercept), len(y)), len(y) ** -0.5)
        self._always_in = np.vstack([constant, covariates])
        self._is_usable = ~terms.is_reference_level & x.any(axis=1)
        # The usable columns, and where each term's begin among them. Lists are quicker to slice.
        self._all_usable = np.flatnonzero(self._is_usable).tolist()
        self._n_usable = terms.sum(self._is_usable).astype(np.int64)
        self._term_starts = [0, *self._n_usable.cumsum().tolist()]
        self._known_moves: dict[tuple[frozenset[int], bool, float], Submodel | None] = {}
        self._known_models: dict[frozenset[int], Submodel] = {}
        self._starting_models: dict[bool, Submodel] = {}

    def path(self, rules: StepwiseRules) -> GLMStepwisePath:
        """Search until no term may enter or leave, or until a model would recur."""
        model = self._starting_model(rules.forward)
        steps: list[Step] = []
        visited = {model.active}
        while True:
            next_model = self._next_model(model, rules)
            if next_model is None or next_model.active in visited:
                return GLMStepwisePath(model, self._as_mask(model.active), steps)
            steps.append(_step_between(model, next_model))
            visited.add(next_model.active)
            model = next_model

    def _starting_model(self, forward: bool) -> Submodel:
        """Return the fit on the forced terms or, for a search that cannot add any, on all terms."""
        if forward not in self._starting_models:
            first = np.flatnonzero(self._forced) if forward else np.arange(len(self._terms))
            self._starting_models[forward] = self._fit(frozenset(first.tolist()), None)
        return self._starting_models[forward]

    def _next_model(self, model: Submodel, rules: StepwiseRules) -> Submodel | None:
        """Return the model after the next entry or removal, or None if the rules allow none."""
        smaller = None
        removal_rating = -math.inf
        if rules.backward:
            smaller = self._best_move(model, adding=False, penalty=rules.penalty)
        if smaller is not None:
            removal_rating = self._rating(model, smaller, rules.penalty)

        if rules.penalty:
            # An information criterion takes whichever move lowers it most.
            removal_is_due = removal_rating > 0
            entry_limit = -max(removal_rating, 0.0)
        else:
            # With tests, a removal comes before any entry.
            removal_is_due = removal_rating > math.log(rules.alpha_remove)
            if removal_is_due:
                return smaller
            entry_limit = math.inf if rules.alpha_enter == 1 else math.log(rules.alpha_enter)

        if rules.forward:
            larger = self._best_move(model, adding=True, penalty=rules.penalty)
            if larger and self._rating(model, larger, rules.penalty) < entry_limit:
                return larger
        return smaller if removal_is_due else None

    def _best_move(self, model: Submodel, adding: bool, penalty: float) -> Submodel | None:
        """Return the model with the strongest term added, or with the weakest removed."""
        key = (model.active, adding, penalty)
        if key not in self._known_moves:
            self._known_moves[key] = self._find_best_move(model, adding, penalty)
        return self._known_moves[key]

    def _find_best_move(self, model: Submodel, adding: bool, penalty: float) -> Submodel | None:
        # Entry wants the lowest rating and removal the highest. With this sign, lower is better.
        sign = 1 if adding else -1
        movable = self._movable_terms(model, adding)
        test = self._score_tests if adding else self._wald_tests
        df = np.maximum(self._n_usable[movable], 1)
        # The best rating that each move could have, if its quick test is off by `_MARGIN`.
        statistics = test(model, movable) / self._dispersion_of_quick_tests(model)
        optimistic = sign * _ratings(statistics * _MARGIN**sign, df, penalty)

        # Under separation the quick tests mean little, and Wald's nothing at all.
        separated = model.fit.separated
        order = np.argsort(optimistic.round(7), kind="stable")
        if adding or not separated:
            order = order[:_MAX_FITTED]
        elif model.fit.deviance < glm.PERFECT_FIT:
            order = np.sort(order)  # Several removals may tie, and rounding should not choose.

        best_model = None
        best_rating = math.inf
        for n_fitted, i in enumerate(order):
            if n_fitted >= _MIN_FITTED and optimistic[i] > best_rating and not separated:
                break
            active = model.active ^ {int(movable[i])}
            candidate = self._known_models.get(active) or self._fit(active, model, best_model)
            # An entering term must add a column, and leave a residual degree of freedom.
            if adding and not len(model.x) < len(candidate.x) < len(self._y):
                continue
            rating = sign * self._rating(model, candidate, penalty)
            if rating < best_rating - _TIE:
                best_model = candidate
                best_rating = rating
        if best_model is not None:
            self._known_models[best_model.active] = best_model
        return best_model

    def _dispersion_of_quick_tests(self, model: Submodel) -> float:
        """Return what the score and Wald statistics must be divided by."""
        return model.dispersion

    def _rating(self, before: Submodel, after: Submodel, penalty: float) -> float:
        """Rate the term in which two models differ. One that adds no column is the weakest."""
        step = _step_between(before, after)
        if not step.df:
            return math.inf
        return float(_ratings(np.array(step.statistic), np.array(step.df), penalty))

    def _movable_terms(self, model: Submodel, adding: bool) -> Ints:
        """List the terms that may enter, or leave.

        As in R, an interaction is in the model only while the terms that it contains are.
        """
        is_active = self._as_mask(model.active)
        is_movable = (is_active != adding) & ~self._forced
        interaction, contained = self._terms.marginal_pairs.T
        is_movable[contained[is_active[interaction]]] = False
        is_movable[interaction[~is_active[contained] & ~is_active[interaction]]] = False
        if adding:
            is_movable &= self._n_usable > 0
            is_movable &= model.fit.deviance > glm.PERFECT_FIT
        return np.flatnonzero(is_movable)

    def _score_tests(self, model: Submodel, terms: Ints) -> Floats:
        """Return Rao's score statistic U' inv(V) U for adding each of the given terms."""
        x = self._x
        eta = model.fit.eta
        score = x @ (self._y - self._family.mean(eta))
        weighted = self._family.weighted_columns(x, eta)
        projections = weighted @ np.linalg.qr(self._family.weighted_columns(model.x, eta).T)[0]
        weighted_squares = np.vecdot(weighted, weighted)
        variance = weighted_squares - (projections**2).sum(axis=1)

        is_new = self._is_usable & (variance > _ALIASED * weighted_squares)
        by_column = np.divide(score**2, variance, out=np.zeros(len(x)), where=is_new)
        statistics = self._terms.sum(by_column)
        for term in terms[self._terms.sizes[terms] > 1]:
            columns = self._usable_columns([term])
            covariance = weighted[columns] @ weighted[columns].T
            covariance -= projections[columns] @ projections[columns].T
            solved = np.linalg.lstsq(covariance, score[columns], _SINGULAR)[0]
            statistics[term] = score[columns] @ solved
        return statistics[terms]

    def _wald_tests(self, model: Submodel, terms: Ints) -> Floats:
        """Return Wald's statistic b' inv(cov b) b for removing each of the given terms."""
        covariance = np.linalg.inv(glm.information(self._family, model.x, model.fit.eta))
        term_of_column = self._terms.term_of_column[model.columns]
        by_column = np.abs(model.fit.coef**2 / covariance.diagonal())[model.n_always_in :]
        statistics = np.bincount(term_of_column, by_column, len(self._terms))
        for term in terms[self._n_usable[terms] > 1]:
            positions = model.n_always_in + np.flatnonzero(term_of_column == term)
            coef = model.fit.coef[positions]
            solved = np.linalg.solve(covariance[np.ix_(positions, positions)], coef)
            statistics[term] = abs(coef @ solved)
        return np.asarray(statistics[terms], np.float64)

    def _as_mask(self, active: frozenset[int]) -> Bools:
        mask = np.zeros(len(self._terms), dtype=bool)
        mask[list(active)] = True
        return mask

    def _usable_columns(self, terms: Iterable[int]) -> Ints:
        """List the given terms' columns, but for constant ones and a factor's reference level."""
        starts = self._term_starts
        spans = (self._all_usable[starts[term] : starts[term + 1]] for term in terms)
        return np.fromiter(chain.from_iterable(spans), np.int64)

    @cached_property
    def _are_all_independent(self) -> bool:
        """Whether no column is aliased with others, in a table that is narrow enough to check."""
        usable = np.flatnonzero(self._is_usable)
        is_narrow = len(usable) < min(len(self._y), _MAX_CHECKED_AT_ONCE)
        return is_narrow and len(independent_columns(self._x[usable])) == len(usable)

    def _fit(
        self, active: frozenset[int], neighbour: Submodel | None, rival: Submodel | None = None
    ) -> Submodel:
        """Fit on the given terms, starting from the coefficients of a `neighbour` in the search.

        The fit may be left unfinished, if it is plainly going to be rated below a `rival` move's.
        """
        # Of columns that are aliased the first is kept, so forced terms go first.
        in_order = sorted(active, key=lambda term: (not self._forced[term], term))
        columns = self._usable_columns(in_order)
        if not self._are_all_independent:
            columns = columns[independent_columns(self._x[columns])]
        x = np.concatenate([self._always_in, self._x[columns]])

        start = None
        if neighbour is not None and neighbour.fit.deviance > glm.PERFECT_FIT:
            n_always_in = len(self._always_in)
            known = np.zeros(len(self._x))
            known[neighbour.columns] = neighbour.fit.start[n_always_in:]
            start = np.concatenate([neighbour.fit.start[:n_always_in], known[columns]])
        to_beat = math.inf
        if rival is not None and len(rival.x) == len(x) and self._rates_by_deviance:
            to_beat = rival.fit.deviance
        fit = glm.maximise(self._family, x, self._y, start, to_beat)
        return Submodel(self._family, active, columns, x, self._y, fit)

    @property
    def _rates_by_deviance(self) -> bool:
        """Whether of two models of one size, the move to the lower deviance is the better."""
        return not self._family.has_counts


def log_p_values(ratios: Floats, df: Floats) -> Floats:
    """Return the log of the chi-squared upper tail, also where the tail itself underflows."""
    with_one_df = math.log(2) + log_ndtr(-np.sqrt(ratios))
    if (df == 1).all():
        return np.asarray(with_one_df)
    with np.errstate(divide="ignore", invalid="ignore"):
        # The leading term of the incomplete gamma function's asymptotic series.
        asymptotic = (df / 2 - 1) * np.log(ratios / 2) - ratios / 2 - gammaln(df / 2)
        with_several_df = np.where(ratios < 1000 + 2 * df, np.log(chdtrc(df, ratios)), asymptotic)
    return np.where(df == 1, with_one_df, with_several_df)


def _ratings(ratios: Floats, df: Floats, penalty: float) -> Floats:
    """Rate terms by what they add to the criterion, or else by log p. Lower is stronger."""
    if penalty:
        return penalty * df - ratios
    return log_p_values(np.maximum(ratios, 0), df)


def _step_between(before: Submodel, after: Submodel) -> Step:
    """Describe the step between two models that differ in one term."""
    (term,) = before.active ^ after.active
    smaller, larger = (before, after) if term in after.active else (after, before)
    change = smaller.fit.deviance - larger.fit.deviance
    return Step(
        term=term,
        rank_change=len(after.x) - len(before.x),
        statistic=change / larger.dispersion if change > _NO_CHANGE else 0.0,
        deviance=after.fit.deviance,
    )
