"""Stepwise linear regression on whole terms, by partial F-tests or an information criterion.

This module prepares the arrays for a search and calls the compiled loop in batches of steps, so
that Ctrl-C can take effect between them. The procedure, which is Efroymson's (1960), is set out in
`plsformula.numerics.kernels.stepwise`, and its tests in `kernels.stepwise_scores`.
"""

import math
from dataclasses import dataclass

import numpy as np

from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.kernels.basis import basis_capacity, empty_basis, with_capacity
from plsformula.numerics.kernels.stepwise import SearchStatus, Steps, StepwiseRules, take_steps
from plsformula.numerics.kernels.stepwise_model import ColumnTotals, Design, Model
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.progress import MULTIPLICATIONS_PER_CALL, raise_if_cancelled

#: A search is cut off after this many steps per term, or per observation if those are fewer. The
#: arrays that record the steps have to be allocated beforehand.
_MAX_STEPS_PER_TERM = 20
#: The most steps in one call of the kernel. The basis needs room for a whole batch beforehand.
_MAX_BATCH = 32


@dataclass(frozen=True, eq=False)
class StepwisePath:
    """The final model of a stepwise search, and the steps that led to it.

    Attributes
    ----------
    active : (terms,) bool array
        Whether each term is in the final model.
    columns : (k,) int array
        The columns in the fit, in ascending order. Aliased columns are left out.
    coef : (k,) array
        The least-squares coefficients of those unit-length columns.
    steps : Steps
        The additions and removals.
    """

    active: Bools
    columns: Ints
    coef: Floats
    steps: Steps


class StepwiseSearch:
    """Stepwise searches on one data set, under any number of rules.

    Cross-validation tries a rising series of significance levels. A search at a higher level goes
    on from the end of the previous one, if it would have taken the same steps up to there.

    Parameters
    ----------
    x : (p, m) array
        Centred columns of unit length.
    y : (m,) array
        The centred response.
    n : int
        The number of observations, which sets the degrees of freedom.
    terms : Terms
        How the columns make up terms.
    forced : (terms,) bool array
        The terms that are always in the model.
    gram : (p, p) array, optional
        The columns' inner products. They change only the time taken.
    """

    def __init__(
        self, x: Floats, y: Floats, n: int, terms: Terms, forced: Bools, gram: Floats | None = None
    ) -> None:
        term_columns = np.flatnonzero(~terms.is_reference_level)
        self._design = Design(
            x=x,
            y=y,
            n=n,
            term_columns=term_columns,
            term_starts=np.searchsorted(
                terms.term_of_column[term_columns], np.arange(len(terms) + 1)
            ),
            term_of_column=terms.term_of_column,
            forced=forced,
            gram=np.zeros((0, 0)) if gram is None else gram,
        )
        self._margins = terms.marginal_pairs
        self._max_rank = min(len(term_columns), len(y), n - 1)
        # Roughly, a step makes one pass over the columns and eight over the basis.
        multiplications_per_step = len(y) * (len(x) + 8 * min(x.shape))
        self._batch_size = min(1 + MULTIPLICATIONS_PER_CALL // multiplications_per_step, _MAX_BATCH)
        self._previous_rules: StepwiseRules | None = None
        # The status, like the models and the record of steps, is set when a search starts.
        self._status: SearchStatus

    def path(self, rules: StepwiseRules) -> StepwisePath:
        """Search from the forced terms or, if the rules are backward only, from all terms."""
        if not self._can_resume(rules):
            self._restart(rules)
        elif (
            rules.alpha_enter == 1 or math.log(rules.alpha_enter) > self._status.best_rejected_score
        ):
            self._status = self._status._replace(finished=False)
        self._previous_rules = rules

        max_steps = len(self._steps.term)
        while not self._status.finished and self._status.n_steps < max_steps:
            self._advance(rules, min(self._status.n_steps + self._batch_size, max_steps))

        # The arrays are copied, because the next search may go on to change them.
        order = np.argsort(self._model.basis.columns[: self._status.rank])
        return StepwisePath(
            active=self._model.active.copy(),
            columns=self._model.basis.columns[order],
            coef=self._model.coef[order],
            steps=Steps._make(field[: self._status.n_steps].copy() for field in self._steps),
        )

    def _can_resume(self, rules: StepwiseRules) -> bool:
        """Tell whether `rules` would repeat every step of the previous search.

        They would if only the levels differ, neither is lower, and every term that was removed
        would still be removed.
        """
        previous = self._previous_rules
        return (
            previous is not None
            and rules.penalty == previous.penalty
            and rules.forward == previous.forward
            and rules.backward == previous.backward
            and rules.alpha_enter >= previous.alpha_enter
            and rules.alpha_remove >= previous.alpha_remove
            and math.log(rules.alpha_remove) < self._status.lowest_removed_score
        )

    def _restart(self, rules: StepwiseRules) -> None:
        """Allocate a new search, and fit the model from which it starts."""
        design = self._design
        n_terms = len(design.forced)
        self._model = self._empty_model(
            ColumnTotals(
                unexplained=np.vecdot(design.x, design.x),
                cross_product=design.x @ design.y,
                scratch=np.empty(len(design.x)),
            )
        )
        self._trial = self._empty_model(ColumnTotals._make(np.zeros((3, 0))))
        self._movable = np.zeros(n_terms, dtype=bool)

        max_steps = _MAX_STEPS_PER_TERM * min(n_terms, design.n)
        if not rules.forward:
            max_steps += n_terms  # Every term may have to be removed.
        self._steps = Steps(
            term=np.zeros(max_steps, dtype=np.int64),
            rank_change=np.zeros(max_steps, dtype=np.int64),
            gain=np.zeros(max_steps),
            rss=np.zeros(max_steps),
            df_resid=np.zeros(max_steps, dtype=np.int64),
        )
        self._visited = np.zeros(max_steps + 1, dtype=np.uint64)
        self._status = SearchStatus(
            rank=0,
            n_steps=0,
            finished=False,
            best_rejected_score=math.inf,
            lowest_removed_score=math.inf,
        )

        initial_terms = np.flatnonzero(design.forced)
        if not rules.forward:
            initial_terms = np.append(initial_terms, np.flatnonzero(~design.forced))
        for start in range(0, len(initial_terms), self._batch_size):
            self._model.active[initial_terms[start : start + self._batch_size]] = True
            self._advance(rules, max_steps=0)

    def _empty_model(self, totals: ColumnTotals) -> Model:
        """Allocate a model with no terms. Its basis is enlarged as the search needs it."""
        m = len(self._design.y)
        return Model(
            active=np.zeros(len(self._design.forced), dtype=bool),
            basis=empty_basis(0, m),
            totals=totals,
            resid=np.zeros(m),
            coordinates=np.zeros(self._max_rank),
            coef=np.zeros(self._max_rank),
            inflation=np.zeros(self._max_rank),
        )

    def _advance(self, rules: StepwiseRules, max_steps: int) -> None:
        """Call the kernel once, to go on until the search ends or has `max_steps` steps in all."""
        raise_if_cancelled()
        self._make_room(max_steps - self._status.n_steps)
        status = take_steps(
            self._design,
            self._margins,
            rules,
            self._model,
            self._trial,
            self._movable,
            self._steps,
            self._visited,
            self._status,
            max_steps,
        )
        self._status = SearchStatus._make(status)

    def _make_room(self, n_steps: int) -> None:
        """Enlarge both models' bases if the next `n_steps` steps could fill them."""
        term_sizes = np.diff(self._design.term_starts)
        # Each step adds at most one term, and tries one more.
        needed = term_sizes @ self._model.active + (n_steps + 1) * term_sizes.max()
        if basis_capacity(self._model.basis) < min(needed, self._max_rank):
            capacity = min(2 * needed, self._max_rank)  # Doubling keeps the copies few.
            self._model = self._model._replace(basis=with_capacity(self._model.basis, capacity))
            self._trial = self._trial._replace(basis=with_capacity(self._trial.basis, capacity))
