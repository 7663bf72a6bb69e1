"""The design of a model: which columns its terms stand for, and how to compute them from a table.

There are two kinds of term. A plain term is one numeric column of the table, taken as it is. A
coded term is anything else: a factor, a transform or an interaction. A wide table has thousands of
plain terms, so they are copied in bulk and need no objects of their own.

The columns of an interaction are the products of its variables' columns, in every combination, with
the last variable varying fastest.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod

import numpy as np

from plsformula.design.formula.parser import columns_of
from plsformula.design.formula.term_algebra import Term, Variable
from plsformula.design.matrix.coding import (
    CodedVariable,
    code_term,
    involves_reference_level,
    term_and_column_names,
)
from plsformula.design.matrix.variables import Encoder, is_boolean_variable
from plsformula.design.table.limits import check_size
from plsformula.design.table.source import SourceTable
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.types import Bools, Floats, Ints

#: The index of each term of a model, by the set of its variables.
_TermIndices = dict[frozenset[Variable], int]


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The names and definitions of a model's columns. It holds none of the table's values.

    Attributes
    ----------
    term_variables : list of Term
        The variables that each term multiplies.
    codings : dict
        For each coded term, by its index, the coding of its variables. Plain terms are absent.
    term_names : list
        The name of each term: a column's label in the table, or the text of a transform or an
        interaction.
    column_names : list
        The name of each of the p columns of the design matrix.
    terms : Terms
        Which term each column belongs to, and how the terms are related, as arrays for the methods.
    """

    term_variables: list[Term]
    codings: dict[int, list[CodedVariable]]
    term_names: list[Hashable]
    column_names: list[Hashable]
    terms: Terms

    @classmethod
    def of(
        cls,
        terms: Sequence[Term],
        encoders: Mapping[Variable, Encoder],
        table: SourceTable,
        n_rows: int,
    ) -> "Design":
        """Lay out the columns of the given terms.

        Parameters
        ----------
        terms : sequence of Term
            The terms, in the order that their columns are to have.
        encoders : mapping
            An encoder for every variable that is not a numeric column of the table.
        table : SourceTable
            The table, for its columns' labels and types.
        n_rows : int
            The number of training rows. A design matrix that would be too large is refused.
        """
        coded_indices = [t for t, term in enumerate(terms) if len(term) > 1 or term[0] in encoders]
        # Only coded terms are related to others, so a wide table of plain terms skips this.
        term_indices = {frozenset(term): t for t, term in enumerate(terms)} if coded_indices else {}
        codings = _code_terms(terms, coded_indices, term_indices, encoders, table)
        widths = _term_widths(len(terms), codings, n_rows)
        term_names, column_names = _names(terms, codings, widths, table)
        grouping = replace(
            Terms.of_sizes(widths),
            is_reference_level=_reference_columns(codings, widths),
            marginal_pairs=_contained_terms(terms, coded_indices, term_indices),
            transform_pairs=_transformed_terms(terms, coded_indices, term_indices),
        )
        return cls(
            term_variables=list(terms),
            codings=codings,
            term_names=term_names,
            column_names=column_names,
            terms=grouping,
        )

    def followed_by(self, other: "Design") -> "Design":
        """Return the design that has these terms and then those of `other`."""
        n_terms = len(self.term_variables)
        renumbered_codings = {n_terms + t: coding for t, coding in other.codings.items()}
        return Design(
            term_variables=self.term_variables + other.term_variables,
            codings=self.codings | renumbered_codings,
            term_names=self.term_names + other.term_names,
            column_names=self.column_names + other.column_names,
            terms=self.terms.followed_by(other.terms),
        )

    def without_last_term(self) -> "Design":
        """Return the design of all the terms but the last, which must be a single column."""
        last = len(self.term_variables) - 1
        terms = Terms.of_sizes(self.terms.sizes[:-1])
        return Design(
            term_variables=self.term_variables[:-1],
            codings={t: coding for t, coding in self.codings.items() if t != last},
            term_names=self.term_names[:-1],
            column_names=self.column_names[:-1],
            terms=replace(terms, is_reference_level=self.terms.is_reference_level[:-1]),
        )

    @property
    def full_column_names(self) -> list[str]:
        """The columns' names with any preprocessing spelt out: ``snv(x_001)``, not ``x_001``."""
        owners = self.terms.term_of_column.tolist()
        return [self._full_name(t, name) for t, name in zip(owners, self.column_names, strict=True)]

    @property
    def full_term_names(self) -> list[str]:
        """The terms' names with any preprocessing spelt out: ``snv(x_001)``, not ``x_001``."""
        return [self._full_name(t, name) for t, name in enumerate(self.term_names)]

    def _full_name(self, t: int, shown_name: Hashable) -> str:
        """Return the full name of term `t` or of one of its columns. Only plain ones are short."""
        return str(shown_name if t in self.codings else self.term_variables[t][0])

    def source_columns(self, wanted: Bools) -> list[str]:
        """List the table's columns that the given terms read. `wanted` is a mask over the terms."""
        return columns_of(self.term_variables[t] for t in np.flatnonzero(wanted).tolist())

    def complete_matrix(self, table: SourceTable, wanted: Bools) -> Floats | None:
        """Return `matrix` for all the rows, if it is just some columns with nothing missing.

        It may be a view of the user's data, and so must not be changed.
        """
        if wanted[list(self.codings)].any():
            return None
        terms = np.flatnonzero(wanted).tolist()
        return table.complete_numbers([str(self.term_variables[t][0]) for t in terms])

    def matrix(self, table: SourceTable, rows: Ints, wanted: Bools | None = None) -> Floats:
        """Compute the design matrix (columns, rows), with NaN for missing values.

        `wanted` is a mask over the terms, and by default has them all. The other terms get no
        columns, and the table need not have the columns that they read.
        """
        if wanted is None:
            wanted = np.ones(len(self.terms), dtype=bool)
        widths = np.where(wanted, self.terms.sizes, 0)
        starts = _first_columns(widths)
        x = np.empty((widths.sum(), len(rows)))

        is_wanted_and_plain = wanted.copy()
        is_wanted_and_plain[list(self.codings)] = False
        names = [
            str(self.term_variables[t][0]) for t in np.flatnonzero(is_wanted_and_plain).tolist()
        ]
        table.copy_numbers(names, rows, starts[is_wanted_and_plain], x)

        # A variable is read once, however many terms it appears in.
        values_read: dict[Encoder, Floats] = {}
        for t, coded_variables in self.codings.items():
            if not wanted[t]:
                continue
            block = np.ones((1, len(rows)))
            for coded in coded_variables:
                if coded.encoder not in values_read:
                    values_read[coded.encoder] = coded.encoder.read(table, rows)
                block = _all_products(block, coded.columns(values_read[coded.encoder]))
            x[starts[t] : starts[t] + widths[t]] = block
        return x


def _all_products(left: Floats, right: Floats) -> Floats:
    """Multiply each column of `left` (a, rows) by each of `right` (b, rows), giving (ab, rows)."""
    return (left[:, None] * right).reshape(len(left) * len(right), left.shape[1])


def _first_columns(widths: Ints) -> Ints:
    """Return the index of each term's first column, given each term's number of columns."""
    return np.asarray(widths.cumsum() - widths)


def _code_terms(
    terms: Sequence[Term],
    coded_indices: list[int],
    term_indices: _TermIndices,
    encoders: Mapping[Variable, Encoder],
    table: SourceTable,
) -> dict[int, list[CodedVariable]]:
    """Choose the coding of the variables in each coded term."""
    # A numeric column needs an encoder too, if it is part of an interaction.
    numeric_columns = {variable for t in coded_indices for variable in terms[t]} - encoders.keys()
    encoders = {**encoders, **{name: Encoder.plain(str(name)) for name in numeric_columns}}
    booleans = {
        variable
        for variable, encoder in encoders.items()
        if is_boolean_variable(variable, encoder, table)
    }
    codings = {}
    earlier_margins: set[frozenset[Variable]] = set()
    for t in coded_indices:
        codings[t] = code_term(terms[t], encoders, booleans, term_indices, earlier_margins)
        earlier_margins.update(frozenset(terms[t]) - {variable} for variable in terms[t])
    return codings


def _term_widths(n_terms: int, codings: dict[int, list[CodedVariable]], n_rows: int) -> Ints:
    """Return the number of columns in each term, and refuse a matrix that would be too large."""
    coded_widths = [prod(coded.n_columns for coded in coding) for coding in codings.values()]
    n_plain_terms = n_terms - len(codings)
    # This is checked in Python's integers, as the width of an interaction can overflow NumPy's.
    check_size(n_plain_terms + sum(coded_widths), n_rows)
    widths = np.ones(n_terms, dtype=np.int64)
    widths[list(codings)] = coded_widths
    return widths


def _names(
    terms: Sequence[Term], codings: dict[int, list[CodedVariable]], widths: Ints, table: SourceTable
) -> tuple[list[Hashable], list[Hashable]]:
    """Return the names of the terms, and the names of their columns."""
    # Name every term after its first variable. That is right for plain terms, and the coded ones
    # are then corrected.
    first_variables = (term[0] for term in terms)
    term_names: list[Hashable] = [
        table.labels[table.positions[variable]] if isinstance(variable, str) else variable.label
        for variable in first_variables
    ]
    if not codings:
        return term_names, list(term_names)
    term_of_column = np.repeat(np.arange(len(terms)), widths)
    column_names = [term_names[t] for t in term_of_column]
    starts = _first_columns(widths)
    for t, coding in codings.items():
        columns = slice(starts[t], starts[t] + widths[t])
        term_names[t], column_names[columns] = term_and_column_names(terms[t], coding, table)
    return term_names, column_names


def _reference_columns(codings: dict[int, list[CodedVariable]], widths: Ints) -> Bools:
    """Tell for each column whether it involves a reference level, so least squares omits it."""
    is_reference = np.zeros(widths.sum(), dtype=bool)
    starts = _first_columns(widths)
    for t, coding in codings.items():
        is_reference[starts[t] : starts[t] + widths[t]] = involves_reference_level(coding)
    return is_reference


def _contained_terms(
    terms: Sequence[Term], coded_indices: list[int], term_indices: _TermIndices
) -> Ints:
    """Return the pairs of indices (interaction, lower-order term that it contains), (pairs, 2)."""
    pairs = []
    for t in coded_indices:
        for order in range(1, len(terms[t])):
            for variables in combinations(terms[t], order):
                contained = term_indices.get(frozenset(variables))
                if contained is not None:
                    pairs.append((t, contained))
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _transformed_terms(
    terms: Sequence[Term], coded_indices: list[int], term_indices: _TermIndices
) -> Ints:
    """Return the pairs of indices (transform of one column, that column's own term), (pairs, 2).

    For example, ``I(a^2)`` is paired with ``a`` if both are terms.
    """
    pairs = []
    for t in coded_indices:
        columns = columns_of([terms[t]])
        if len(terms[t]) != 1 or len(columns) != 1:
            continue
        untransformed = term_indices.get(frozenset(columns))
        if untransformed is not None and untransformed != t:
            pairs.append((t, untransformed))
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)
