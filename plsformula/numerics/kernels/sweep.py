"""The marginal likelihood of a spike-and-slab regression, updated as terms enter and leave.

The model is stated in `plsformula.drivers.posterior`, and `sampler` runs the Markov chain. Let X
hold the columns in the model, and let their coefficients have prior covariance sigma^2 inv(L).
With the coefficients and sigma integrated out, the log likelihood is, up to a constant,

    -(n - 1) / 2 * log(RSS) - 1 / 2 * log(det(X'X + L) / det(L)),
    where RSS = y'y - y'X inv(X'X + L) X'y.

RSS and both determinants come from applying the sweep operator (Goodnight, 1979, "A tutorial on
the SWEEP operator", The American Statistician) to the columns of X in two matrices:

    POSTERIOR = [[y'y, y'X], [X'y, X'X + L]]    and    PRIOR = [[0, 0], [0, L]].

Sweeping leaves RSS in place of y'y and -inv(X'X + L) in place of X'X + L, and the product of the
pivots is the determinant. Adding or removing one column in a model of k takes O(k^2) operations.

A *node* is what enters or leaves whole: a term of the formula, which is a vertex of the Chow-Liu
forest, or a further feature, which has no links. An *entry* is one row and column of the two
matrices: entry 0 is the response, and each other is a column of X. To *flip* a node is to add it to
the model if it is out, and to remove it if it is in.

A node in the model either *shares* the slab, whose variance is learnt and whose links tie it to
those of its neighbours that share it too, or has a slab of its own, with no links.

A flip involves only the entries of the response, the node and its neighbours in the forest. So a
proposal is evaluated on a small copy of those, and the full matrices are swept only if it is
accepted.
"""

import math
from typing import NamedTuple

import numpy as np

from plsformula.numerics.kernels.compiler import ONE, TWO, ZERO, helper, inlined
from plsformula.numerics.kernels.vectors import add_rows, add_scaled, assign_scaled, clear, dot
from plsformula.numerics.types import Floats, Ints, Record, Records, records

#: Added to y'y, which is 1, so that an exact fit leaves a residual to take the logarithm of.
JITTER = 1e-9
#: The index of the matrix that holds X'X + L.
POSTERIOR = 0
#: The index of the matrix that holds L.
PRIOR = 1
#: The response's entry in both matrices.
RESPONSE = 0

#: In place of the precision of a slab of its own, this marks a node that shares the slab.
SHARED = 0.0

#: The state of an entry that is proposed for the model, but not yet swept.
_PENDING = ZERO
#: The state of an entry that is in the model.
_SWEPT = ONE
#: The state of an entry that has left the model, until `compact` reclaims its place.
_REMOVED = TWO


class SlabPrecision(NamedTuple):
    """The four numbers from which L, the prior precision of the coefficients, is built.

    Attributes
    ----------
    diagonal : float
        The diagonal element of a column that has no links.
    per_link_within, per_link_across : float
        What the diagonal element gains for each neighbour that shares the slab, and for each
        that does not.
    off_diagonal : float
        The element of two linked columns, before multiplying by the sign of their correlation.
    """

    diagonal: float
    per_link_within: float
    per_link_across: float
    off_diagonal: float


class ChowLiuForest(NamedTuple):
    """Links between strongly correlated nodes. `plsformula.drivers.chow_liu` builds it.

    Attributes
    ----------
    link_starts, neighbours : int arrays
        Node i is linked to the nodes ``neighbours[link_starts[i]:link_starts[i + 1]]``. So each
        link is listed twice, once from each end.
    signs : float array
        The sign of the correlation along each link, in the order of `neighbours`.
    most_correlated : (nodes, k) int array
        The k nodes most correlated with each node, strongest first, whether linked or not.
    fragmentation : float
        The probability that two nodes drawn at random are in different trees.
    first_copy : (nodes,) int array
        The first node of which each is an exact copy, up to sign and units, or else itself.
    """

    link_starts: Ints
    neighbours: Ints
    signs: Floats
    most_correlated: Ints
    fragmentation: float
    first_copy: Ints


class Problem(NamedTuple):
    """The data of a spike-and-slab regression.

    Attributes
    ----------
    x, y : (p, m) and (m,) float arrays
        The predictors and the response, centred and of unit length. Only their inner products
        are used, so m may be less than n.
    xty : (p,) float array
        X'y.
    gram : (p, p) float array
        X'X, or an empty array if that would take too much memory.
    n : int
        The effective number of observations.
    columns, column_starts : int arrays
        Node i has the predictors ``columns[column_starts[i]:column_starts[i + 1]]``.
    forest : ChowLiuForest
    variables : (nodes, 2) int array
        The variables that each node belongs to, padded with -1. A variable has the number of the
        node that is its own term.
    costs : (nodes,) float array
        Minus each node's log prior odds, once its variables are in the model.
    """

    x: Floats
    y: Floats
    xty: Floats
    gram: Floats
    n: int
    columns: Ints
    column_starts: Ints
    forest: ChowLiuForest
    variables: Ints
    costs: Floats


class SweptModel(NamedTuple):
    """One set of nodes, with its swept matrices.

    Attributes
    ----------
    matrices : (2, room, room) float array
        The POSTERIOR and PRIOR matrices. Only the first `totals.n_entries` entries are in use.
    products : (room, room) float array
        X'X below its diagonal, which is quicker to read from here than from `Problem.gram`.
    entries : (room,) record array
        The `column`, `node` and `state` of each entry, and the `precision` of its own slab.
    last_entries : (nodes,) int array
        Where each node was last put among the swept entries. `entry_of` tells if it is still there.
    totals : record
        `n_entries` includes the response. `log_det_ratio` is log(det(X'X + L) / det(L)).
    new_rows, scratch : (2, room) and (room,) float arrays
        Work space, since compiled code allocates nothing.
    """

    matrices: Floats
    products: Floats
    entries: Records
    last_entries: Ints
    totals: Record
    new_rows: Floats
    scratch: Floats


def allocate_model(room: int, n_nodes: int) -> SweptModel:
    """Allocate a model with room for this many entries, of nodes numbered below `n_nodes`."""
    totals = records("n_entries,log_det_ratio", [[0], [0.0]])
    entries = [*np.zeros((3, room), dtype=np.int64), np.zeros(room)]
    return SweptModel(
        matrices=np.zeros((2, room, room)),
        products=np.zeros((room, room)),
        entries=records("column,node,state,precision", entries),
        last_entries=np.zeros(n_nodes, dtype=np.int64),
        totals=totals[0],
        new_rows=np.zeros((2, room)),
        scratch=np.zeros(room),
    )


@inlined
def log_likelihood(model: SweptModel, n: int) -> float:
    """Return the log marginal likelihood, up to a constant.

    If rounding error has made RSS negative the result is NaN, which no Metropolis step accepts.
    """
    rss = model.matrices[POSTERIOR, RESPONSE, RESPONSE]
    return -0.5 * ((n - 1) * math.log(rss) + model.totals.log_det_ratio)


@inlined
def inner_product(x: Floats, gram: Floats, a: int, b: int) -> float:
    """Return the inner product of predictors `a` and `b`, from `gram` unless that is empty."""
    return float(gram[a, b] if len(gram) else dot(x[a], x[b]))


@helper
def reset(model: SweptModel) -> None:
    """Make the model empty, so that the response is its only entry."""
    model.matrices[POSTERIOR, RESPONSE, RESPONSE] = 1 + JITTER
    model.totals.n_entries = 1
    model.totals.log_det_ratio = 0.0


@inlined
def entry_of(model: SweptModel, node: int) -> int:
    """Return an entry of a node if it is in the model, or 0 (which is false) if it is out."""
    i = model.last_entries[node]
    entry = model.entries[i]
    is_there = i < model.totals.n_entries and entry.node == node and entry.state == _SWEPT
    return i if is_there else 0


@inlined
def sharing_entry_of(model: SweptModel, node: int) -> int:
    """Return what `entry_of` does if the node shares the slab, and otherwise 0."""
    entry = entry_of(model, node)
    return entry if model.entries[entry].precision == SHARED else 0


@inlined
def append_pending(
    problem: Problem,
    model: SweptModel,
    node: int,
    precision: float,
    slab: SlabPrecision,
    first_pending: int,
) -> None:
    """Append a pending entry for each column of a node, whose own slab has this `precision`.

    The new entries are as they would be had they been present while the others were swept.
    Their diagonal elements lack L's part, which depends on the neighbours and is added by `admit`.
    Entries 1 to ``first_pending - 1`` must be swept, and any after them pending.
    """
    forest = problem.forest
    entries = model.entries
    rows = model.new_rows
    for index in range(problem.column_starts[node], problem.column_starts[node + 1]):
        column = problem.columns[index]
        new = model.totals.n_entries

        # The new column's rows of L and of X'X + L, before any sweeping.
        clear(rows[PRIOR, :new])
        if precision == SHARED:
            for link in range(forest.link_starts[node], forest.link_starts[node + 1]):
                element = slab.off_diagonal * forest.signs[link]
                swept = sharing_entry_of(model, forest.neighbours[link])
                if swept:
                    rows[PRIOR, swept] = element
                for i in range(first_pending, new):
                    if (
                        entries[i].node == forest.neighbours[link]
                        and entries[i].precision == SHARED
                    ):
                        rows[PRIOR, i] = element
        rows[POSTERIOR, RESPONSE] = problem.xty[column]
        for i in range(1, new):
            product = inner_product(problem.x, problem.gram, column, entries[i].column)
            model.products[new, i] = product
            rows[POSTERIOR, i] = product + rows[PRIOR, i]

        # All the earlier sweeps are applied to the new row at once, as one product with the matrix.
        for which in range(2):
            matrix = model.matrices[which]
            row = rows[which]
            correction = model.scratch[:new]
            clear(correction)
            add_rows(row[1:first_pending], matrix[1:], ZERO, correction)
            for i in range(new):
                unswept = 0.0 if 0 < i < first_pending else row[i]
                matrix[i, new] = matrix[new, i] = unswept - correction[i]
            squared_length = 1.0 if which == POSTERIOR else 0.0
            matrix[new, new] = squared_length + dot(row[1:first_pending], correction[1:])

        entry = entries[new]
        entry.column = column
        entry.node = node
        entry.state = _PENDING
        entry.precision = precision
        model.totals.n_entries += 1


@inlined
def copy_neighbourhood(
    forest: ChowLiuForest, model: SweptModel, nodes: Ints, out: SweptModel
) -> None:
    """Copy to `out` the entries of the response, of the `nodes` and of their neighbours.

    Flipping those nodes in the copy gives the same likelihood as flipping them in the model.
    """
    out.totals.n_entries = 1
    for i in range(1, model.totals.n_entries):
        if model.entries[i].node == nodes[0] or model.entries[i].node == nodes[-1]:
            _copy_entry(model, i, out)
    for node in nodes:
        for link in range(forest.link_starts[node], forest.link_starts[node + 1]):
            neighbour = forest.neighbours[link]
            if entry_of(model, neighbour) and not entry_of(out, neighbour):
                _copy_entry(model, entry_of(model, neighbour), out)

    size = out.totals.n_entries
    for which in range(2):
        for a in range(size):
            for b in range(size):
                source_a = out.entries[a].column
                source_b = out.entries[b].column
                out.matrices[which, a, b] = model.matrices[which, source_a, source_b]

    out.totals.log_det_ratio = model.totals.log_det_ratio


@inlined
def _copy_entry(model: SweptModel, i: int, out: SweptModel) -> None:
    new = out.totals.n_entries
    out.entries[new] = model.entries[i]
    # The copy has no use for the column, so that field notes where the entry came from.
    out.entries[new].column = i
    if out.entries[new].state == _SWEPT:
        out.last_entries[out.entries[new].node] = new
    out.totals.n_entries += 1


@inlined
def remove(forest: ChowLiuForest, model: SweptModel, node: int, slab: SlabPrecision) -> None:
    """Take a node that is in the model out of it."""
    entries = model.entries
    was_sharing = sharing_entry_of(model, node)
    det_factor = 1.0
    for i in range(1, model.totals.n_entries):
        if entries[i].node == node and entries[i].state == _SWEPT:
            det_factor *= _pivot(model, i, _REMOVED, 0.0)
    model.totals.log_det_ratio += math.log(det_factor)
    if was_sharing:
        _change_links(forest, model, node, slab, -1.0)


@inlined
def admit(forest: ChowLiuForest, model: SweptModel, node: int, slab: SlabPrecision) -> None:
    """Sweep in a node's pending entries."""
    entries = model.entries
    diagonal = -1.0
    for i in range(1, model.totals.n_entries):
        if entries[i].node == node and entries[i].state == _PENDING:
            if diagonal < 0:
                diagonal = entries[i].precision
                if diagonal == SHARED:
                    diagonal = _change_links(forest, model, node, slab, 1.0)
            model.totals.log_det_ratio += math.log(_pivot(model, i, _SWEPT, diagonal))
            model.last_entries[node] = i


@helper
def _change_links(
    forest: ChowLiuForest, model: SweptModel, node: int, slab: SlabPrecision, change: float
) -> float:
    """Tell a node's neighbours that it joins (1) or leaves (-1) the shared slab.

    Return the node's own diagonal element of L.
    """
    diagonal = slab.diagonal
    det_factor = 1.0
    for link in range(forest.link_starts[node], forest.link_starts[node + 1]):
        neighbour = sharing_entry_of(model, forest.neighbours[link])
        if neighbour:
            diagonal += slab.per_link_within
            # The link changes kind, and with it the neighbour's own diagonal element of L.
            increment = change * (slab.per_link_within - slab.per_link_across)
            if increment != 0:
                det_factor *= _pivot(model, neighbour, _SWEPT, -1 / increment)
        else:
            diagonal += slab.per_link_across
    model.totals.log_det_ratio += math.log(det_factor)
    return diagonal


@helper
def compact(model: SweptModel) -> None:
    """Reclaim the place of each removed entry, by moving the last entry into it."""
    for i in range(model.totals.n_entries - 1, 0, -1):
        if model.entries[i].state == _REMOVED:
            last = model.totals.n_entries - 1
            model.totals.n_entries = last
            model.entries[i] = model.entries[last]
            if i < last:
                model.last_entries[model.entries[i].node] = i
            for other in range(1, last):
                model.products[max(i, other), min(i, other)] = model.products[last, other]
            for which in range(2):
                assign_scaled(
                    1.0, model.matrices[which, last, : last + 1], model.matrices[which, i]
                )
                for row in range(last):
                    model.matrices[which, row, i] = model.matrices[which, row, last]


@helper
def _pivot(model: SweptModel, i: int, new_state: int, shift: float) -> float:
    """Pivot both matrices on entry `i`, with `shift` added to its diagonal element.

    Return the factor by which det(X'X + L) / det(L) changes. One rank-one update does three jobs:

    - On a pending entry, with L's diagonal element as the shift, it sweeps the entry in.
    - On a swept entry, with no shift, it removes the entry from the model.
    - On a swept entry, with a shift of -1 / c, it adds c to that diagonal element of L. This is
      the Sherman-Morrison formula.
    """
    size = model.totals.n_entries
    is_entering = model.entries[i].state == _PENDING
    row = model.scratch[:size]
    det_factor = 1.0
    for which in range(2):
        matrix = model.matrices[which]
        pivot = matrix[i, i] + shift
        det_factor = pivot if which == POSTERIOR else det_factor / pivot
        assign_scaled(1.0, matrix[i, :size], row)
        for a in range(size):
            if row[a] != 0:
                add_scaled(-row[a] / pivot, row, matrix[a])
        if is_entering:
            for a in range(size):
                matrix[a, i] = matrix[i, a] = row[a] / pivot
            matrix[i, i] = -1 / pivot
    model.entries[i].state = new_state
    return det_factor
