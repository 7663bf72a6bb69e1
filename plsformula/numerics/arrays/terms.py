"""How the columns of the design matrix group into the terms of the formula.

A term is what a method selects or leaves out as a whole. A numeric predictor is a term of one
column, while a factor or a spline is a term of several. `Terms` holds this grouping and the
relations between terms as plain arrays, so that the numerical code needs no formula.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from plsformula.numerics.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of a design matrix of p columns. Terms and columns are numbered from 0.

    Attributes
    ----------
    term_of_column : (p,) int array
        The term that each column belongs to. It is ascending, so a term's columns are adjacent.
    is_reference_level : (p,) bool array
        Whether a column is the indicator of a factor's reference (first) level. Least squares
        leaves these out, since the intercept and the other levels determine them.
    marginal_pairs : (pairs, 2) int array
        Pairs of an interaction and a term that is marginal to it, such as ``a:b`` and ``a``.
    transform_pairs : (pairs, 2) int array
        Pairs of a transform of one variable and that variable's own term, such as ``I(a**2)``
        and ``a``.
    follows_previous : (terms,) bool array
        Whether a term is the neighbour of the one before it: the next wavelength of a spectrum,
        or the next lag of a variable.
    lagged_variable : (terms,) int array
        For a lag, a code that all the lags of the same variable share. For other terms, -1.
    lags : (terms,) int array
        For a lag, the number of steps by which it looks back: rows, or a time that is the same for
        all the lags of one variable. For other terms, -1.
    is_response_lag : (terms,) bool array
        Whether a term is a lag of the response.
    """

    term_of_column: Ints
    is_reference_level: Bools
    marginal_pairs: Ints
    transform_pairs: Ints
    follows_previous: Bools
    lagged_variable: Ints
    lags: Ints
    is_response_lag: Bools

    @classmethod
    def of_single_columns(cls, p: int) -> "Terms":
        """Return `p` terms of one column each."""
        return cls.of_sizes(np.ones(p, dtype=np.int64))

    @classmethod
    def of_sizes(cls, sizes: Ints) -> "Terms":
        """Return neighbouring terms of ``sizes[t]`` columns each, with no interactions or lags."""
        n_terms = len(sizes)
        term_of_column = np.arange(n_terms).repeat(sizes)
        no_pairs = np.empty((0, 2), dtype=np.int64)
        not_lagged = np.full(n_terms, -1)
        return cls(
            term_of_column=term_of_column,
            is_reference_level=np.zeros(len(term_of_column), dtype=bool),
            marginal_pairs=no_pairs,
            transform_pairs=no_pairs,
            follows_previous=np.arange(n_terms) > 0,
            lagged_variable=not_lagged,
            lags=not_lagged,
            is_response_lag=np.zeros(n_terms, dtype=bool),
        )

    def followed_by(self, other: "Terms") -> "Terms":
        """Return the concatenation of these terms and `other`, which must contain no lags."""
        offset = len(self)
        renumbered = replace(
            other,
            term_of_column=other.term_of_column + offset,
            marginal_pairs=other.marginal_pairs + offset,
            transform_pairs=other.transform_pairs + offset,
        )
        arrays = {
            field.name: np.concatenate([getattr(self, field.name), getattr(renumbered, field.name)])
            for field in fields(self)
        }
        return Terms(**arrays)

    @cached_property
    def sizes(self) -> Ints:
        """The number of columns in each term."""
        return np.bincount(self.term_of_column)

    def __len__(self) -> int:
        return len(self.sizes)

    def sum(self, values: Floats | Bools) -> Floats:
        """Return each term's total (terms,) of `values` (p,), which has one entry per column."""
        return np.asarray(np.bincount(self.term_of_column, weights=values), dtype=np.float64)

    def columns(self, chosen: Bools) -> Ints:
        """Return the indices of the columns of the terms in the mask `chosen` (terms,)."""
        return np.flatnonzero(chosen[self.term_of_column])

    def touched(self, columns: Ints) -> Bools:
        """Return a mask (terms,) of the terms that contain any of the given columns."""
        contains_column = np.zeros(len(self), dtype=bool)
        contains_column[self.term_of_column[columns]] = True
        return contains_column

    def lags_by_variable(self) -> list[Ints]:
        """Return for each lagged variable the indices of the terms that are its lags."""
        variable_codes = np.unique(self.lagged_variable[self.lagged_variable >= 0])
        return [np.flatnonzero(self.lagged_variable == code) for code in variable_codes]

    def runs(self, chosen: Bools) -> list[Ints]:
        """Split the terms in the mask `chosen` into runs of neighbours, such as spectral bands."""
        chosen_terms = np.flatnonzero(chosen)
        if len(chosen_terms) == 0:
            return []
        skips_a_term = np.diff(chosen_terms) > 1
        starts_new_run = skips_a_term | ~self.follows_previous[chosen_terms[1:]]
        return np.split(chosen_terms, np.flatnonzero(starts_new_run) + 1)
