"""Distributed lags: extra candidates for a delayed effect, and the estimate of its dead time.

A cause may act at one lag, or be spread over many, as it is by a tank or a distillation column:

    y_t = sum_l h(l) x_(t-l) + ...,    where h is the impulse response.

If h is wide and smooth, no single lag may be strong enough to enter the model. So the candidates
are extended by *smoothed lags*: triangular moving averages of a column's lags, with weights

    max(w - |l - c|, 0), scaled to sum to 1,    for centres c and half-widths w = 2, 4, 8 ...

A single lag is the case w = 1. The sampler chooses among them all, and each draw of their
coefficients is a draw of h. This choice of shapes, and the rule for the range of lags that is
reported, are our own heuristics.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.types import Floats, Ints, reciprocal

#: The share of draws whose strongest lag may lie beyond each end of the reported range.
_TAIL_SHARE = 0.01
#: A column gets smoothed lags if the formula has at least this many of its lags.
_MIN_LAGS = 4
#: A column gets about this many candidates of one half-width at most, which bounds the work.
_MAX_CENTRES = 100


@dataclass(frozen=True)
class Delay:
    """When a lagged column acts, in the steps that `Terms.lags` counts.

    Attributes
    ----------
    terms : list of int
        The formula's lags that cover the range, as indices of terms, the strongest first.
    peak_lag : int
        The lag at which the posterior mean impulse response is largest in size.
    first_lag, last_lag : int
        The first and last lags of the range.
    """

    terms: list[int]
    peak_lag: int
    first_lag: int
    last_lag: int


@dataclass(frozen=True, eq=False)
class CandidateTerms:
    """The terms among which drivers are sought: the formula's, and then any lags added here.

    Attributes
    ----------
    matrices : Matrices
        The data of all the candidates. An added term's entry in `terms.lags` is its centre.
    n_formula_terms : int
        The number of terms that come from the formula.
    half_widths : (terms,) int array
        The half-width of each smoothed lag, and 1 for every other term.
    """

    matrices: Matrices
    n_formula_terms: int
    half_widths: Ints

    @classmethod
    def with_smoothed_lags(
        cls, data: Matrices, lagged: Callable[[int, Ints], Floats | None]
    ) -> "CandidateTerms":
        """Extend the formula's terms by smoothed lags, and by the single lags that it skips.

        ``lagged(term, lags)`` returns the values (lags, n) of a lagged term's source column at any
        lags, or None if that column is not numeric.
        """
        terms = data.terms
        blocks = []
        sources = []
        centres = []
        half_widths = []
        for lag_terms in terms.lags_by_variable():
            first_term = lag_terms[0]
            if terms.is_response_lag[first_term] or len(lag_terms) < _MIN_LAGS:
                continue
            formula_lags = terms.lags[lag_terms]
            all_lags = np.arange(formula_lags.min(), formula_lags.max() + 1)
            values = lagged(first_term, all_lags)
            if values is None:
                continue
            new_centres, new_half_widths = _shapes_to_add(all_lags, formula_lags)
            weights = _triangular_weights(all_lags, new_centres, new_half_widths)
            blocks.append(_weighted_means(weights, values))
            sources.append(np.full(len(new_centres), terms.lagged_variable[first_term]))
            centres.append(new_centres)
            half_widths.append(new_half_widths)

        single_lags = np.ones(len(terms), dtype=np.int64)
        if not blocks:
            return cls(data, len(terms), single_lags)
        x = np.vstack([data.x, *blocks])
        extended = _append_lag_terms(terms, np.concatenate(sources), np.concatenate(centres))
        matrices = replace(data, x=x, terms=extended, has_missing=bool(np.isnan(x).any()))
        return cls(matrices, len(terms), np.concatenate([single_lags, *half_widths]))

    def formula_term(self, term: int) -> int:
        """Return the term itself or, for an added lag, the formula's first lag of its column."""
        if term < self.n_formula_terms:
            return term
        lagged_variable = self.matrices.terms.lagged_variable
        return int(np.argmax(lagged_variable == lagged_variable[term]))

    def added_values(self, added: Ints, lagged: Callable[[int, Ints], Floats]) -> Floats:
        """Return the values (added, rows) of some added lags of one column, in any other rows.

        `lagged` is as in `with_smoothed_lags`, but reads those rows.
        """
        terms = self.matrices.terms
        first_term = self.formula_term(added[0])
        is_own = terms.lagged_variable == terms.lagged_variable[first_term]
        all_lags = np.arange(terms.lags[is_own].min(), terms.lags[is_own].max() + 1)
        weights = _triangular_weights(all_lags, terms.lags[added], self.half_widths[added])
        return _weighted_means(weights, lagged(first_term, all_lags))

    def dead_time(self, source: int, columns: Ints, slopes: Floats) -> Delay:
        """Estimate when a lagged column acts.

        The range takes in the strongest lag of nearly every draw, and every lag at which the mean
        impulse response is at least half its peak.

        Parameters
        ----------
        source : int
            The column's code in `Terms.lagged_variable`.
        columns : int array
            The predictors that are its single or smoothed lags.
        slopes : (draws, columns) float array
            Posterior draws of their coefficients, in the data's units.
        """
        terms: Terms = self.matrices.terms
        formula_terms = np.flatnonzero(terms.lagged_variable[: self.n_formula_terms] == source)
        formula_lags = terms.lags[formula_terms]
        all_lags = np.arange(formula_lags.min(), formula_lags.max() + 1)

        owners = terms.term_of_column[columns]
        weights = _triangular_weights(all_lags, terms.lags[owners], self.half_widths[owners])
        impulse_responses = slopes @ weights
        strength = np.abs(impulse_responses.mean(axis=0))

        nonzero_responses = impulse_responses[impulse_responses.any(axis=1)]
        strongest_lags = all_lags[np.abs(nonzero_responses).argmax(axis=1)]
        interval = np.quantile(
            strongest_lags, [_TAIL_SHARE, 1 - _TAIL_SHARE], method="closest_observation"
        )
        covered = np.append(interval, all_lags[strength >= strength.max() / 2])
        low = int(covered.min())
        high = int(covered.max())

        # An end of the range may fall between two of the formula's lags. The outer one is taken.
        first = formula_lags[formula_lags <= low].max()
        last = formula_lags[formula_lags >= high].min()
        in_range = (formula_lags >= first) & (formula_lags <= last)
        order = np.argsort(-strength[formula_lags[in_range] - all_lags[0]], kind="stable")
        return Delay(
            terms=formula_terms[in_range][order].tolist(),
            peak_lag=int(all_lags[strength.argmax()]),
            first_lag=low,
            last_lag=high,
        )


def _shapes_to_add(all_lags: Ints, formula_lags: Ints) -> tuple[Ints, Ints]:
    """Return the centres and half-widths of the skipped single lags, and of the smoothed lags."""
    shapes = []
    if len(all_lags) <= _MAX_CENTRES:
        shapes += [(lag, 1) for lag in np.setdiff1d(all_lags, formula_lags).tolist()]
    half_width = 2
    while half_width < len(all_lags):
        spacing = max(half_width // 2, 2, len(all_lags) // _MAX_CENTRES)
        if spacing <= half_width:  # Triangles further apart would not cover the lags evenly.
            shapes += [(centre, half_width) for centre in all_lags[::spacing].tolist()]
        half_width *= 2
    centres, half_widths = np.transpose(shapes)
    return centres, half_widths


def _triangular_weights(lags: Ints, centres: Ints, half_widths: Ints) -> Floats:
    """Return the weights (triangles, lags) of the given triangles, each of which sums to 1."""
    weights = np.maximum(half_widths[:, None] - np.abs(lags - centres[:, None]), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _weighted_means(weights: Floats, values: Floats) -> Floats:
    """Average `values` (lags, n) by each row of `weights`, skipping missing values.

    The mean is itself missing unless more than half of its weight falls on observed values.
    """
    observed_weight = weights @ ~np.isnan(values)
    means = weights @ np.nan_to_num(values) * reciprocal(observed_weight)
    return np.where(observed_weight > 0.5, means, np.nan)


def _append_lag_terms(terms: Terms, sources: Ints, lags: Ints) -> Terms:
    """Append terms of one column each, which are these `lags` of these source columns."""
    count = len(sources)
    all_false = np.zeros(count, dtype=bool)
    return replace(
        terms,
        term_of_column=np.append(terms.term_of_column, len(terms) + np.arange(count)),
        is_reference_level=np.append(terms.is_reference_level, all_false),
        follows_previous=np.append(terms.follows_previous, all_false),
        is_response_lag=np.append(terms.is_response_lag, all_false),
        lagged_variable=np.append(terms.lagged_variable, sources),
        lags=np.append(terms.lags, lags),
    )
