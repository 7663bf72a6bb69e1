"""The least-squares model of a stepwise search, and how a term is added to it or removed.

A term is a set of columns that enter and leave together, such as a factor's indicators. The fit is
held as an orthonormal basis (see `kernels.basis`). A column that the basis already spans is
*aliased*, and stays out of it although its term is in the model. So `k`, the number of columns in
the basis, is the model's rank without the intercept.

`stepwise_scores` scores the terms of this model, and `stepwise` runs the search.
"""

import math
from typing import NamedTuple

from plsformula.numerics.kernels.basis import Basis, append_column, project, remove_column
from plsformula.numerics.kernels.compiler import helper
from plsformula.numerics.kernels.vectors import add_scaled, assign_scaled, dot, index_of, norm
from plsformula.numerics.types import Bools, Floats, Ints

#: Weights of a greater length than this would magnify the Gram matrix's rounding error too much.
_MAX_WEIGHTS = 100.0


class Design(NamedTuple):
    """The data of a search, and how their columns make up terms."""

    #: (p, m): centred columns of unit length.
    x: Floats
    #: (m,): the centred response.
    y: Floats
    #: The number of observations, which sets the degrees of freedom.
    n: int
    #: The columns of term t are ``term_columns[term_starts[t]:term_starts[t + 1]]``. The indicator
    #: of a factor's reference level is not among them.
    term_columns: Ints
    term_starts: Ints
    #: (p,): the term of each column.
    term_of_column: Ints
    #: (terms,): whether each term must stay in the model.
    forced: Bools
    #: (p, p): the columns' inner products, which make a long search faster, or an empty array.
    gram: Floats


class ColumnTotals(NamedTuple):
    """Running totals, from which the gain of adding any one column takes a single division.

    With e_j the residual of column j on the model, adding that column lowers the residual sum of
    squares by (e_j'y)^2 / e_j'e_j. The arrays have shape (p,), or are empty if none are kept.
    """

    #: e_j'e_j, which is the column's tolerance, 1 - R^2.
    unexplained: Floats
    #: e_j'y.
    cross_product: Floats
    scratch: Floats


class Model(NamedTuple):
    """A model's terms and its least-squares fit.

    `coordinates`, `coef` and `inflation` have an entry for each column in the basis, in its order.
    """

    #: (terms,): whether each term is in the model.
    active: Bools
    basis: Basis
    totals: ColumnTotals
    #: (m,): the residual of y.
    resid: Floats
    #: The fitted values' coordinates in the basis.
    coordinates: Floats
    coef: Floats
    #: Variance inflation factors, which are computed only when removals are scored.
    inflation: Floats


@helper
def refit(y: Floats, model: Model, k: int) -> float:
    """Update the model's `resid` and `coordinates`, and return its residual sum of squares."""
    return project(model.basis.q, k, y, model.resid, model.coordinates) ** 2


@helper
def extend_fit(model: Model, k: int, new_k: int) -> float:
    """Do what `refit` does, for a fit of rank `k` whose basis has only been appended to."""
    for a in range(k, new_k):
        model.coordinates[a] = dot(model.basis.q[a], model.resid)
        add_scaled(-model.coordinates[a], model.basis.q[a], model.resid)
    return dot(model.resid, model.resid)


@helper
def append_term(design: Design, basis: Basis, totals: ColumnTotals, k: int, term: int) -> int:
    """Append to a basis of rank `k` those columns of `term` that it lacks. Return the new rank."""
    for i in range(design.term_starts[term], design.term_starts[term + 1]):
        column = design.term_columns[i]
        if index_of(basis.columns, k, column) < k:
            continue
        if append_column(basis, k, design.x, column):
            _update_totals(design, totals, basis, k, column, -1.0)
            k += 1
    return k


@helper
def remove_term(design: Design, model: Model, k: int, term: int) -> int:
    """Take `term` out of a model of rank `k`, and return the new rank."""
    model.active[term] = False
    # Going backwards, the column that moves into a vacated position has already been looked at.
    for position in range(k - 1, -1, -1):
        column = model.basis.columns[position]
        if design.term_of_column[column] == term:
            remove_column(model.basis, k, position)
            k -= 1
            _update_totals(design, model.totals, model.basis, k, column, 1.0)
    # Other terms' columns that were aliased with this one may now be needed.
    return span_active_terms(design, model, k)


@helper
def span_active_terms(design: Design, model: Model, k: int) -> int:
    """Extend a basis of rank `k` until it spans every active term, and return the new rank.

    Forced terms go first, so that of two aliased columns the forced one gets the coefficient.
    """
    for forced in (True, False):
        for term in range(len(model.active)):
            if model.active[term] and design.forced[term] == forced:
                k = append_term(design, model.basis, model.totals, k, term)
    return k


@helper
def _update_totals(
    design: Design, totals: ColumnTotals, basis: Basis, k: int, column: int, sign: float
) -> None:
    """Update the totals for a `column` that joined `k` others (`sign` -1) or left them (+1).

    The direction that the span gained or lost is ``basis.q[k]``.
    """
    if len(totals.unexplained) == 0:
        return
    direction = basis.q[k]
    x_coordinates = totals.scratch
    # The direction is a combination of those columns. So its products with all the columns are
    # the same combination of k + 1 rows of the Gram matrix, which is less to read than the table.
    weights = basis.w[k, :k]
    own_weight = 1 / dot(design.x[column], direction)
    if len(design.gram) and math.hypot(norm(weights), own_weight) < _MAX_WEIGHTS:
        assign_scaled(own_weight, design.gram[column], x_coordinates)
        for i in range(k):
            add_scaled(weights[i], design.gram[basis.columns[i]], x_coordinates)
    else:
        for j in range(len(x_coordinates)):
            x_coordinates[j] = dot(design.x[j], direction)

    y_coordinate = dot(direction, design.y)
    for j, x_coordinate in enumerate(x_coordinates):
        totals.unexplained[j] += sign * x_coordinate * x_coordinate
        totals.cross_product[j] += sign * x_coordinate * y_coordinate
