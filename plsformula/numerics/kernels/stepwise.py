"""The search loop of stepwise regression, which adds or removes one term at each step.

With partial F-tests this is the procedure of Efroymson (1960), "Multiple regression analysis", in
Ralston and Wilf, Mathematical Methods for Digital Computers, applied to whole terms:

1. If the weakest term in the model has a p-value above the removal level, remove it.
2. Otherwise, if the strongest term outside has a p-value below the entry level, add it.
3. Otherwise stop.

With an information criterion, each step is the removal or addition that lowers the criterion most,
as in R's `step`. Either search respects marginality, and stops if it would return to a model that
it has already visited.

`stepwise_scores` defines the scores by which terms are compared, `stepwise_model` holds the fit,
and `plsformula.numerics.solvers.stepwise` allocates the arrays and calls this kernel.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plsformula.numerics.kernels.basis import to_coefficients
from plsformula.numerics.kernels.compiler import ZERO, helper, kernel
from plsformula.numerics.kernels.stepwise_model import (
    Design,
    Model,
    append_term,
    extend_fit,
    refit,
    remove_term,
    span_active_terms,
)
from plsformula.numerics.kernels.stepwise_scores import best_to_add, best_to_remove
from plsformula.numerics.kernels.vectors import dot, index_of
from plsformula.numerics.types import RANK_TOLERANCE, Bools, Floats, Ints

Hashes = NDArray[np.uint64]


class StepwiseRules(NamedTuple):
    """The rules by which terms enter and leave the model."""

    #: A term enters if its p-value is below this level. At 1 every term enters that can.
    alpha_enter: float
    #: A term is removed if its p-value is above this level.
    alpha_remove: float
    #: An information criterion's penalty per coefficient, which replaces the two levels. It is 0
    #: for F-tests.
    penalty: float
    #: Whether terms may be added.
    forward: bool
    #: Whether terms may be removed.
    backward: bool


class Steps(NamedTuple):
    """The steps of a search, in order. Each array has shape (steps,)."""

    #: The term that was added or removed.
    term: Ints
    #: The change in the model's rank, which is negative or 0 for a removal.
    rank_change: Ints
    #: The fall in the residual sum of squares, which is negative for a removal.
    gain: Floats
    #: The residual sum of squares and degrees of freedom of the larger of the step's two models.
    rss: Floats
    df_resid: Ints


class SearchStatus(NamedTuple):
    """How far a search has come. It is carried from one call of `take_steps` to the next.

    The two scores tell whether a search with higher levels would have taken the same steps.
    """

    rank: int
    n_steps: int
    finished: bool
    #: The score of the best term that failed to enter the final model, or inf if none did.
    best_rejected_score: float
    #: The lowest score of any term that was due for removal, or inf if none was.
    lowest_removed_score: float


@kernel
def take_steps(
    design: Design,
    margins: Ints,
    rules: StepwiseRules,
    model: Model,
    trial: Model,
    movable: Bools,
    steps: Steps,
    visited: Hashes,
    start: SearchStatus,
    max_steps: int,
) -> tuple[int, int, bool, float, float]:
    """Go on from `start` until the search ends or has taken `max_steps` steps in all.

    Parameters
    ----------
    design, rules
        The data, and the rules for entry and removal.
    margins : (pairs, 2) int array
        Rows of an interaction and a term that it contains.
    model : Model
        The current model, which is updated in place. Any terms that the caller has marked as active
        are fitted first, even if `max_steps` allows no step.
    trial, movable
        Scratch space: a second model without running totals, and a flag for each term.
    steps, visited
        The steps so far, and a hash of each model so far. Both are extended in place.
    start : SearchStatus
        The status that the last call returned.
    max_steps : int
        The number of steps at which to pause.

    Returns
    -------
    tuple
        The fields of the new `SearchStatus`.
    """
    n_steps = start.n_steps
    lowest_removed_score = start.lowest_removed_score
    uses_criterion = rules.penalty != 0
    k = span_active_terms(design, model, start.rank)
    rss = rss_when_refitted = refit(design.y, model, k)
    # At or below this the model spans y, by the tolerance for aliased columns, and nothing enters.
    exact_rss = RANK_TOLERANCE**2 * dot(design.y, design.y)
    y_is_constant = exact_rss == 0

    while True:
        to_coefficients(model.basis.w, ZERO, k, model.coordinates, model.coef)
        if y_is_constant or n_steps == max_steps:
            return k, n_steps, y_is_constant, np.inf, lowest_removed_score
        _mark_movable(margins, design.forced, model.active, movable)

        # Look for a term to remove.
        term = -1
        removal_score = -np.inf
        if rules.backward:
            weakest, removal_score = best_to_remove(
                design, model, trial, k, rss, movable, rules.penalty
            )
            removal_threshold = 0.0 if uses_criterion else math.log(rules.alpha_remove)
            if weakest >= 0 and removal_score > removal_threshold:
                term = weakest
                lowest_removed_score = min(lowest_removed_score, removal_score)

        # Look for a term to add. With F-tests a removal goes first; with a criterion they compete.
        best_rejected_score = np.inf
        if rules.forward and rss > exact_rss and (uses_criterion or term < 0):
            strongest, entry_score = best_to_add(
                design, model, trial, k, rss, movable, rules.penalty
            )
            if uses_criterion:
                enters = entry_score < -max(removal_score, 0.0)
            else:
                enters = entry_score < math.log(rules.alpha_enter) or rules.alpha_enter == 1
            if strongest >= 0 and enters:
                term = strongest
            else:
                best_rejected_score = entry_score

        if term < 0 or _would_revisit(visited, n_steps, term):
            return k, n_steps, True, best_rejected_score, lowest_removed_score

        # Take the step, and record it.
        if model.active[term]:
            new_k = remove_term(design, model, k, term)
            new_rss = rss_when_refitted = refit(design.y, model, new_k)
        else:
            model.active[term] = True
            new_k = append_term(design, model.basis, model.totals, k, term)
            new_rss = extend_fit(model, k, new_k)
            # As the residuals shrink, their rounding error grows in proportion.
            if new_rss < rss_when_refitted / 4:
                new_rss = rss_when_refitted = refit(design.y, model, new_k)
        steps.term[n_steps] = term
        steps.rank_change[n_steps] = new_k - k
        steps.gain[n_steps] = rss - new_rss
        steps.rss[n_steps] = min(rss, new_rss)
        steps.df_resid[n_steps] = design.n - 1 - max(new_k, k)
        n_steps += 1
        k = new_k
        rss = new_rss


@helper
def _mark_movable(margins: Ints, forced: Bools, active: Bools, movable: Bools) -> None:
    """Mark in `movable` the terms that may enter or leave at this step.

    Forced terms may not leave. By marginality, as in R, an interaction may enter only after all
    the terms that it contains, and those may not leave while it is in the model.
    """
    for term in range(len(movable)):
        movable[term] = not forced[term]
    for pair in range(len(margins)):
        interaction = margins[pair, 0]
        contained = margins[pair, 1]
        if active[interaction]:
            movable[contained] = False
        elif not active[contained]:
            movable[interaction] = False


@helper
def _would_revisit(visited: Hashes, n_steps: int, term: int) -> bool:
    """Tell whether adding or removing `term` gives a model seen before, and record its hash.

    Each term has a pseudo-random 64-bit code. A model's hash is the exclusive or of the codes of
    the terms in which it differs from the first model (Zobrist hashing).
    """
    # Large odd multipliers and shifts spread the term's number over all 64 bits.
    code = np.uint64(term + 1) * np.uint64(0x9E3779B97F4A7C15)
    code = (code ^ (code >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    code ^= code >> np.uint64(29)
    visited[n_steps + 1] = visited[n_steps] ^ code
    return index_of(visited, n_steps + 1, visited[n_steps + 1]) <= n_steps
