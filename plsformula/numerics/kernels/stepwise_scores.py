"""The scoring of terms in a stepwise search: which is best to add, and which to remove.

A term is judged by comparing the models with and without it. Its *gain* is the difference between
their residual sums of squares (the extra sum of squares), and df is the difference between their
ranks. With rss the residual sum of squares of the larger model, its *score* is one of::

    partial F-test           log p,  for F = (gain / df) / (rss / df_resid)
    information criterion    penalty * df - n log(1 + gain / rss)

The second is the criterion n log(rss / n) + penalty * rank of the larger model, less that of the
smaller. The penalty is 2 for AIC and log(n) for BIC. On either scale a lower score is a stronger
term.

Among terms with the same df the score falls as the gain rises, so those are compared by their
gains. That allows a tolerance for ties, and only one term with df = 1 needs a p-value.
"""

import math

import numpy as np

from plsformula.numerics.kernels.compiler import ONE, helper, stage
from plsformula.numerics.kernels.ftest import log_p_value
from plsformula.numerics.kernels.stepwise_model import (
    Design,
    Model,
    append_term,
    refit,
    remove_term,
)
from plsformula.numerics.kernels.vectors import (
    add_scaled,
    assign_scaled,
    clear,
    dot,
    index_of,
    norm,
)
from plsformula.numerics.types import EXACT_FIT, Bools, Floats

#: With no more than this share of a column unexplained by the model, its running totals have lost
#: too many digits to cancellation, and its gain is computed from the column itself.
_MIN_UNEXPLAINED = 1e-5
#: A bound on the rounding error that those totals gather, for a column and a response of length 1.
_ERROR_OF_TOTALS = 1e-11
#: Two sums of squares tie if their square roots differ by less than a tolerance. One part of that
#: tolerance is this share of the smaller root.
_TIE_SHARE = 1e-10
#: The other part of the tolerance for ties is this share of the response's length.
_TIE_SHARE_OF_RESPONSE = 1e-12
#: A difference rss - gain that is below this share of rss is rounding error.
_MIN_REMAINING_SHARE = 1e-10


@helper
def best_to_add(
    design: Design, model: Model, trial: Model, k: int, rss: float, movable: Bools, penalty: float
) -> tuple[int, float]:
    """Return the inactive term with the lowest score, and that score. A tie goes to the first.

    The model has rank `k` and residual sum of squares `rss`. Only `movable` terms are considered,
    and the term returned is -1 if none can be added. `trial` is a scratch model that keeps no
    running totals. A `penalty` of 0 asks for F-tests.
    """
    y_norm = norm(design.y)
    min_rss = _MIN_REMAINING_SHARE * rss
    # The best term with one degree of freedom.
    single_term = -1
    single_gain = 0.0
    # The best term with more than one.
    best_term = -1
    best_score = np.inf
    best_df = 0
    best_gain = 0.0

    for term in range(len(movable)):
        if model.active[term] or not movable[term]:
            continue
        start = design.term_starts[term]
        n_columns = design.term_starts[term + 1] - start
        unexplained = 0.0
        cross_product = 0.0
        if n_columns == 1:
            unexplained = model.totals.unexplained[design.term_columns[start]]
            cross_product = model.totals.cross_product[design.term_columns[start]]
        highest_square = (abs(cross_product) + _ERROR_OF_TOTALS * y_norm) ** 2
        if unexplained > _MIN_UNEXPLAINED:
            df = 1
            gain = cross_product**2 / unexplained
        elif highest_square < single_gain * (unexplained - _ERROR_OF_TOTALS):
            # It loses whatever the rounding, as nearly every channel of a smooth spectrum does.
            continue
        else:
            # Appending leaves the first k basis vectors as they are, so the model's own basis can
            # be used. Its totals must not change, so the trial's empty ones are passed.
            df = append_term(design, model.basis, trial.totals, k, term) - k
            gain = 0.0
            for a in range(k, k + df):
                gain += dot(model.basis.q[a], model.resid) ** 2

        df_resid = design.n - 1 - (k + df)
        if df == 0 or df_resid < 1:
            continue
        if df > 1:
            score = _score(design.y, design.n, penalty, gain, max(rss - gain, min_rss), df, k + df)
            is_better = _exceeds(gain, best_gain, y_norm) if df == best_df else score < best_score
            if is_better:
                best_term = term
                best_score = score
                best_df = df
                best_gain = gain
        # The plain comparison comes first because it is cheaper, and it rules out most terms.
        elif single_term < 0 or (gain > single_gain and _exceeds(gain, single_gain, y_norm)):
            single_term = term
            single_gain = gain

    if single_term >= 0:
        new_rss = max(rss - single_gain, min_rss)
        score = _score(design.y, design.n, penalty, single_gain, new_rss, ONE, k + 1)
        if score < best_score or (score == best_score and single_term < best_term):
            return single_term, score
    return best_term, best_score


@helper
def best_to_remove(
    design: Design, model: Model, trial: Model, k: int, rss: float, movable: Bools, penalty: float
) -> tuple[int, float]:
    """Return the active term with the highest score, and that score. A tie goes to the last.

    The arguments are those of `best_to_add`, and the term returned is -1 if none can be removed.
    If no column is aliased, the gain of a one-column term is its squared coefficient over its
    variance inflation factor. Any other term is removed from a copy of the model.
    """
    y_norm = norm(design.y)
    _variance_inflation(model.basis.w, k, model.inflation)
    n_active_columns = 0
    for term in range(len(movable)):
        if model.active[term]:
            n_active_columns += design.term_starts[term + 1] - design.term_starts[term]
    none_aliased = n_active_columns == k
    # The weakest term with one degree of freedom.
    single_term = -1
    single_gain = np.inf
    # The weakest term with any other number, which includes 0.
    best_term = -1
    best_score = -np.inf
    best_df = -1
    best_gain = 0.0

    for term in range(len(movable)):
        if not (model.active[term] and movable[term]):
            continue
        start = design.term_starts[term]
        n_columns = design.term_starts[term + 1] - start
        if n_columns == 1 and none_aliased:
            position = index_of(model.basis.columns, k, design.term_columns[start])
            df = 1
            gain = model.coef[position] ** 2 / model.inflation[position]
        else:
            _copy_terms_and_basis(model, trial, k)
            trial_rank = remove_term(design, trial, k, term)
            refit(design.y, trial, trial_rank)
            df = k - trial_rank
            # Subtracting the residuals loses fewer digits than subtracting their sums of squares.
            add_scaled(-1.0, model.resid, trial.resid)
            gain = dot(trial.resid, trial.resid)

        if df != 1:
            score = _score(design.y, design.n, penalty, gain, rss, df, k)
            is_no_stronger = df == best_df and not _exceeds(gain, best_gain, y_norm)
            if is_no_stronger or score >= best_score:
                best_term = term
                best_score = score
                best_df = df
                best_gain = gain
        elif not _exceeds(gain, single_gain, y_norm):
            single_term = term
            single_gain = gain

    if single_term >= 0:
        score = _score(design.y, design.n, penalty, single_gain, rss, ONE, k)
        if score > best_score or (score == best_score and single_term > best_term):
            return single_term, score
    return best_term, best_score


@helper
def _score(y: Floats, n: int, penalty: float, gain: float, rss: float, df: int, k: int) -> float:
    """Return a term's score. The model that includes it has rank `k` and sum of squares `rss`."""
    if df == 0:  # The other terms span this one, so it is the weakest possible.
        return np.inf
    # In an exact fit both sums of squares are rounding error, and their ratio would mean nothing.
    negligible = EXACT_FIT * dot(y, y)
    gain = gain if gain > negligible else 0.0
    rss = max(rss, negligible)
    if penalty != 0:
        return penalty * df - n * math.log1p(gain / rss)
    return log_p_value(gain, rss, df, n - 1 - k)


@helper
def _exceeds(gain: float, other_gain: float, y_norm: float) -> bool:
    """Tell whether one sum of squares is above another by more than rounding error."""
    limit = math.sqrt(max(other_gain, 0.0)) * (1 + _TIE_SHARE) + _TIE_SHARE_OF_RESPONSE * y_norm
    return gain > limit * limit


@stage
def _variance_inflation(w: Floats, k: int, out: Floats) -> None:
    """Write the variance inflation factors of a basis's `k` columns: the diagonal of W W'."""
    clear(out[:k])
    for a in range(k):
        weights = w[a]
        for i in range(k):
            out[i] += weights[i] * weights[i]


@stage
def _copy_terms_and_basis(source: Model, target: Model, k: int) -> None:
    """Give `target` the active terms of `source`, and its basis of rank `k`."""
    for a in range(k):
        assign_scaled(1.0, source.basis.q[a], target.basis.q[a])
        assign_scaled(1.0, source.basis.w[a, :k], target.basis.w[a])
        target.basis.columns[a] = source.basis.columns[a]
    for term in range(len(source.active)):
        target.active[term] = source.active[term]
