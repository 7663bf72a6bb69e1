"""The pilot fit, which settles the error model and the features that the sampler is offered.

The errors can be judged only from the residuals of a good fit, and a good fit needs the right
errors. So the two are estimated in turn, as in feasible generalised least squares. Each *round*

1. estimates the error model from the last round's residuals (`error_model`, `robustness`);
2. searches greedily among the terms, the last model's shapes and the rivals (`search`, `rivals`);
3. looks for the shapes that this model lacks (`shape_search`, `corners`).

In a time series this can settle in two ways. A spurious fit can hide the response's drift, and a
drift can absorb a real effect. So both starts are tried, and the better penalised likelihood wins.

A far response may be a fault, or the most telling row in the table. In the first rounds it is only
pulled in to a limit, so that it cannot distort the fit but any candidate can still explain it. It
is set aside if none does.
"""

from dataclasses import dataclass, replace

import numpy as np

from plsformula.drivers import rivals
from plsformula.drivers.candidates import Candidates
from plsformula.drivers.corners import corners_of_faults
from plsformula.drivers.dictionary import Dictionary
from plsformula.drivers.error_model import PARAMETER_COST, ErrorModel
from plsformula.drivers.features import Feature, Rival
from plsformula.drivers.robustness import Robustness, robust_fit
from plsformula.drivers.search import Model, Search
from plsformula.drivers.shape_search import ShapeSearch
from plsformula.drivers.table import TrainingTable
from plsformula.drivers.time_series import sandwich_inflation
from plsformula.methods.heavy_tails import is_heavy_tailed
from plsformula.numerics.types import Floats, Ints, evenly_spaced
from plsformula.outliers.variance_function import robust_sd

#: The most rounds, and how many of them keep the far responses.
_MAX_ROUNDS = 5
_ROUNDS_WITH_FAULTS = 3
#: The rounds have converged if the fit changes by this share of the residuals' deviation.
_TOLERANCE = 0.15
#: A feature is offered to the sampler if adding it, or exchanging it for a member of the pilot
#: model, loses fewer nats than this. The others would hardly ever be drawn.
_MAX_LOSS = 7.0
#: An observation may be an outlier if its leverage or its standardised residual exceeds these.
_HIGH_LEVERAGE = 0.25
_LARGE_RESIDUAL = 3.5
#: The most observations that are offered as outliers.
_MAX_OUTLIER_RIVALS = 10
#: The variance inflation of a time series is averaged over at most this many columns, for speed.
_INFLATION_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class Pilot:
    """What the sampler is given.

    Attributes
    ----------
    candidates : Candidates
        The whitened regression.
    offered : int array
        The candidates that may enter the model: the terms that vary, and the likely features.
    members : list of int
        Those of the pilot model.
    n : int
        The effective number of observations.
    shape_odds : float
        The total prior odds of an average variable's shapes, or 0 if none were sought.
    """

    candidates: Candidates
    offered: Ints
    members: list[int]
    n: int
    shape_odds: float


def fit_pilot(table: TrainingTable, shapes: bool, screen: bool, as_curve: bool = False) -> Pilot:
    """Run the rounds until the fit and the faults stay the same.

    Parameters
    ----------
    table : TrainingTable
    shapes : bool
        Whether the model may go beyond the formula's terms, to their shapes and to hidden causes.
    screen : bool
        Whether faults are looked for.
    as_curve : bool
        Whether the fit only has to follow the response, and will name no driver. A response with
        two values may then have shapes too.
    """
    has_shapes = shapes and (_can_show_shapes(table) or (as_curve and table.has_two_values))
    rounds = _Rounds(table, shapes, has_shapes, screen)
    has_converged = False
    for number in range(_MAX_ROUNDS):
        may_keep_faults = number < _ROUNDS_WITH_FAULTS and not has_converged
        keeps_faults = may_keep_faults and bool(rounds.is_fault.any())
        previous_fit = rounds.fitted
        # The first weights are rough, so shapes can wait unless they have faults to explain.
        rounds.fit(keeps_faults, seeks_shapes=rounds.has_shapes and (number > 0 or keeps_faults))
        has_converged = number > 0 and rounds.is_close_to(previous_fit)
        if has_converged and rounds.has_set_faults_aside:
            break
    return rounds.finish()


def _can_show_shapes(table: TrainingTable) -> bool:
    """Tell whether least squares can be trusted to choose among all the shapes for this response.

    One with two values follows a curve in any case, which shapes would only imitate. One that is
    mostly 0, with a few spikes, would get a product or a hinge for each spike.
    """
    is_spiky = not table.is_continuous and is_heavy_tailed(table.y[~table.far_responses])
    return not (table.has_two_values or is_spiky)


class _Rounds:
    """The state that one round hands to the next."""

    def __init__(self, table: TrainingTable, shapes: bool, has_shapes: bool, screen: bool) -> None:
        self._table = table
        self._dictionary = Dictionary(table)
        self.has_shapes = has_shapes
        self._robustness = Robustness(table, screen)
        self._rng = np.random.default_rng(0)
        self._standing_offers = self._dictionary.always_offered()
        if self.has_shapes:
            self._standing_offers += rivals.hidden_causes(table)
        elif shapes:
            self._standing_offers += self._dictionary.two_sided_effects()

        self._fault_sizes = np.zeros(table.n)
        self._last_search: Search | None = None
        self.terms: list[int] = []
        self.features: list[Feature] = []
        self.errors = ErrorModel(table.layout, np.ones(table.n, dtype=bool))
        self._in_model = np.zeros(0, dtype=np.int64)
        self._n_coefficients = 0 if table.covariates is None else len(table.covariates)
        self.fitted = self._first_fit()
        self.is_fault, self._pulled_in = self._robustness.faults(
            self.fitted, self.errors.kept, self._n_coefficients
        )
        if table.layout.serial:
            # Columns that share a cycle could hide it from the residuals of any later fit.
            self._standing_offers += rivals.cycles(table, table.y - self.fitted, ~self.is_fault)
            self._choose_start()

    def _choose_start(self) -> None:
        """Start from a series' errors as the response shows them, or as a plain regression does."""
        y = self._pulled_in
        independent = self.errors
        best_score, plain_terms, plain_fit = self._search_lines(independent, [])
        starts = [(self.fitted, []), (plain_fit, plain_terms)]
        self.terms = plain_terms
        self.fitted = plain_fit
        for start_fit, start_terms in starts:
            errors = independent.estimate(y, start_fit, independent.kept, len(start_terms))
            score, terms, fitted = self._search_lines(errors, start_terms)
            score -= errors.log_determinant / 2 + errors.n_parameters * PARAMETER_COST
            if score > best_score:
                best_score = score
                self.errors = errors
                self.terms = terms
                self.fitted = fitted

    def _search_lines(
        self, errors: ErrorModel, start: list[int]
    ) -> tuple[float, list[int], Floats]:
        """Return the score, the terms and the fit of a good model without any feature."""
        model = Search(Candidates(self._table, errors, self._pulled_in)).run(start)
        return model.score, model.members, model.fitted

    def _first_fit(self) -> Floats:
        """Fit only the covariates and any lags of the response, whose place a drift would take."""
        table = self._table
        median = np.full(table.n, np.median(table.y))
        always_in = table.x[table.terms.is_response_lag[table.terms.term_of_column]]
        if table.covariates is not None:
            always_in = np.vstack([always_in, table.covariates])
        scale = robust_sd(np.abs(table.y - median)) or table.y.std()
        if not len(always_in) or not scale:
            return median
        return robust_fit(always_in, table.y, median, scale)

    def is_close_to(self, other_fit: Floats) -> bool:
        """Tell whether another fit (n,) differs little from the last, beside its residuals."""
        is_ordinary = ~self.is_fault
        change = (self.fitted - other_fit)[is_ordinary]
        return bool(change.std() <= _TOLERANCE * (self._table.y - self.fitted)[is_ordinary].std())

    @property
    def has_set_faults_aside(self) -> bool:
        """Whether the last round left out the very rows that it found to be faults."""
        return np.array_equal(self.errors.kept, ~self.is_fault)

    def fit(self, keeps_faults: bool, seeks_shapes: bool) -> None:
        """Run one round."""
        table = self._table
        y = self._pulled_in if keeps_faults else table.y
        kept = ~self.is_fault | keeps_faults
        errors = self.errors.estimate(y, self.fitted, kept, self._n_coefficients)
        weights = self._robustness.weights(errors, y, self.fitted, self._in_model)
        self.errors = replace(errors, weights=weights)

        is_first = self._last_search is None
        self._last_search = None  # This frees the last round's columns before the next are made.
        candidates = Candidates(table, self.errors, y)
        self._last_search = Search(candidates)
        candidates.offer(self._standing_offers + rivals.cycles(table, y - self.fitted, kept))
        if seeks_shapes and keeps_faults:
            # Each round may find only some of a corner's rows, so the earlier faults still count.
            self._fault_sizes[self.is_fault] = (table.y - self.fitted)[self.is_fault]
            candidates.offer(corners_of_faults(table, self._fault_sizes))
        start = self.terms + candidates.offer(self.features)
        model = self._search.run_from_both_ends(start, range(candidates.n_terms if is_first else 0))
        if is_first and table.layout.serial:  # The start was found without the rivals.
            model = max(model, self._search.run([]), key=lambda each: each.score)
        if seeks_shapes:
            model = ShapeSearch(self._search, self._dictionary, self._rng).improve(model)

        self.terms = [member for member in model.members if member < candidates.n_terms]
        self.features = model.features
        self._in_model = candidates.table_columns(model.members)
        self._n_coefficients = model.rank + len(candidates.fixed_basis) - 1
        self.fitted = model.fitted
        if keeps_faults:
            self.fitted = self._refit_with_faults(model)
        self.is_fault, self._pulled_in = self._robustness.faults(
            self.fitted, ~self.is_fault, self._n_coefficients
        )

    @property
    def _search(self) -> Search:
        assert self._last_search is not None
        return self._last_search

    @property
    def _candidates(self) -> Candidates:
        return self._search.candidates

    def _refit_with_faults(self, model: Model) -> Floats:
        """Refit the model robustly to the response as recorded, so that it can reach far rows."""
        table = self._table
        x = self._candidates.raw_values(model.members)
        if table.covariates is not None:
            x = np.vstack([x, table.covariates])
        scale = robust_sd(np.abs(table.y - self.fitted)[~self.is_fault])
        return robust_fit(x, table.y, self.fitted, scale) if scale else self.fitted

    def finish(self) -> Pilot:
        """Offer the last model's alternatives and outliers, and drop the hopeless features."""
        candidates = self._candidates
        model = Model(self._search, self.terms + candidates.offer(self.features))
        if self.has_shapes:
            candidates.offer(self._dictionary.alternatives(model.features))
        if self._table.is_continuous:  # Otherwise large residuals are to be expected.
            candidates.offer(self._possible_outliers(model))
        model = self._search.run(model.members)

        gains = model.gains_of_adding()
        if model.members:
            gains = np.maximum(gains, model.gains_of_exchanging().max(axis=0))
        is_offered = gains > -_MAX_LOSS
        is_offered[: candidates.n_terms] = True
        is_offered[model.members] = True
        for number, feature in enumerate(candidates.features, start=candidates.n_terms):
            is_offered[number] |= isinstance(feature, Rival)
        is_offered &= candidates.ranks > 0
        # A shape cannot be offered if its variable is constant in the rows that were kept.
        is_offered &= np.append(is_offered, True)[candidates.variables].all(axis=1)
        offered = np.flatnonzero(is_offered)
        shape_odds = self._dictionary.odds if self.has_shapes else 0.0
        return Pilot(candidates, offered, model.members, self._effective_n(model), shape_odds)

    def _possible_outliers(self, model: Model) -> list[Feature]:
        """Return an indicator for each observation on which a finding could rest by itself."""
        m = self._table.layout.m
        leverage = np.vecdot(model.basis.T, model.basis.T)[:m]
        usual_leverage = max(_HIGH_LEVERAGE, 3 * model.rank / self._candidates.n)
        residuals = np.abs(model.residuals[:m]) / model.sigma
        influence = np.maximum(leverage / usual_leverage, residuals / _LARGE_RESIDUAL)
        worst = np.argsort(-influence, kind="stable")[:_MAX_OUTLIER_RIVALS]
        return [rivals.outlier(self._table, i) for i in worst[influence[worst] > 1].tolist()]

    def _effective_n(self, model: Model) -> int:
        """Return n, which a time series divides by the variance inflation that whitening left."""
        candidates = self._candidates
        layout = self._table.layout
        if not layout.serial:
            return candidates.n
        x = candidates.x[evenly_spaced(len(self._table.x), _INFLATION_COLUMNS), : layout.m]
        return max(round(candidates.n / sandwich_inflation(x, model.residuals[: layout.m])), 2)
