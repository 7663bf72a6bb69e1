"""The marginal likelihood of a set of columns, kept up to date by the sweep operator.

With coefficients and noise variance integrated out, the likelihood needs a residual sum of
squares and two determinants. They come from sweeping the columns in the model out of

    [[y'y, y'X], [X'y, X'X + L]]    and    [[0, 0], [0, L]],

where L is the coefficients' prior precision. A change to a few columns involves only their rows,
their neighbours' and the response's, so it can be tried on a small copy of just those.
"""

import math
from typing import NamedTuple

import numpy as np

from plsformula.core.arrays import ONE, TWO, ZERO, Floats, Ints, add, assign, clear, dot, helper
from plsformula.core.forest import Forest

#: Added to y'y, which is 1, so that an exact fit leaves a residual to take the logarithm of.
JITTER = 1e-9
#: Places in `Swept.counts`.
NODES, WITHIN, ACROSS, SIZE = range(4)
#: The states of an entry.
_WAITING, _IN, _GONE = ZERO, ONE, TWO

#: L's base diagonal, what a link within the model and a link out of it add to that, and a link.
Slab = tuple[float, float, float, float]


class Problem(NamedTuple):
    """Unit-length `x` and `y` of `n` rows. Node i owns ``columns[starts[i]:starts[i + 1]]``."""

    x: Floats
    y: Floats
    n: int
    columns: Ints
    starts: Ints
    forest: Forest


class Swept(NamedTuple):
    """A model.

    Attributes
    ----------
    matrices : (2, room, room) array
        The two swept matrices. Entry 0 is the response.
    entries : (room, 3) int array
        Each entry's column, node and state.
    counts : (4,) int array
        The nodes in the model, the links within it and out of it, and the entries in use.
    log_ratio : (1,) array
        The log of det(X'X + L) / det(L).
    """

    matrices: Floats
    entries: Ints
    counts: Ints
    log_ratio: Floats
    scratch: Floats


def empty_model(room: int) -> Swept:
    """Allocate a model with room for this many entries."""
    entries, counts = np.zeros((room, 3), dtype=np.int64), np.zeros(4, dtype=np.int64)
    return Swept(np.zeros((2, room, room)), entries, counts, np.zeros(1), np.zeros((3, room)))


@helper
def log_likelihood(model: Swept, n: int) -> float:
    """Return the log marginal likelihood. It is NaN, so never accepted, if rounding has won."""
    return -0.5 * ((n - 1) * math.log(model.matrices[0, 0, 0]) + model.log_ratio[0])


@helper
def reset(model: Swept) -> None:
    """Make the model empty."""
    model.matrices[0, 0, 0], model.log_ratio[0] = 1 + JITTER, 0.0
    for i in range(4):
        model.counts[i] = i == SIZE


@helper
def find(model: Swept, node: int) -> int:
    """Return an entry of a node that is in the model, or 0."""
    for i in range(1, model.counts[SIZE]):
        if model.entries[i, 1] == node and model.entries[i, 2] == _IN:
            return i
    return 0


@helper
def offer(problem: Problem, model: Swept, node: int, slab: Slab, inside: int) -> None:
    """Add waiting entries for a node that is out. The first `inside` entries are not waiting."""
    forest, entries = problem.forest, model.entries
    for index in range(problem.starts[node], problem.starts[node + 1]):
        size, column = model.counts[SIZE], problem.x[problem.columns[index]]
        clear(model.scratch[1, :size])
        for edge in range(forest.starts[node], forest.starts[node + 1]):
            for i in range(1, size):
                if entries[i, 1] == forest.others[edge]:
                    model.scratch[1, i] = slab[3] * forest.signs[edge]
        model.scratch[0, 0] = dot(column, problem.y)
        for i in range(1, size):
            model.scratch[0, i] = dot(column, problem.x[entries[i, 0]]) + model.scratch[1, i]
        for which in range(2):
            matrix, row, image = (
                model.matrices[which],
                model.scratch[which],
                model.scratch[2, :size],
            )
            clear(image)
            for i in range(1, inside):
                if row[i] != 0:
                    add(row[i], matrix[i, :size], image)
            for i in range(size):
                matrix[i, size] = matrix[size, i] = (0.0 if 0 < i < inside else row[i]) - image[i]
            matrix[size, size] = 1 - which + dot(row[1:inside], image[1:])
        entries[size, 0], entries[size, 1], entries[size, 2] = (
            problem.columns[index],
            node,
            _WAITING,
        )
        model.counts[SIZE] += 1


@helper
def excerpt(forest: Forest, model: Swept, nodes: Ints, out: Swept) -> None:
    """Copy the entries that flipping some nodes would involve."""
    size = 1
    for i in range(1, model.counts[SIZE]):
        owner, involved = model.entries[i, 1], False
        for node in nodes:
            involved |= owner == node
            for edge in range(forest.starts[node], forest.starts[node + 1]):
                involved |= owner == forest.others[edge]
        if involved:  # The copy has no use for an entry's column, so it notes its place instead.
            out.entries[size, 0], out.entries[size, 1] = i, owner
            out.entries[size, 2] = model.entries[i, 2]
            size += 1
    for which in range(2):
        for a in range(size):
            for b in range(size):
                out.matrices[which, a, b] = model.matrices[
                    which, out.entries[a, 0], out.entries[b, 0]
                ]
    for i in range(SIZE):
        out.counts[i] = model.counts[i]
    out.counts[SIZE], out.log_ratio[0] = size, model.log_ratio[0]


@helper
def flip(forest: Forest, model: Swept, node: int, slab: Slab) -> None:
    """Take a node out if it is in, or else sweep in its waiting entries."""
    diagonal, within, across, _ = slab
    entries, counts, size = model.entries, model.counts, model.counts[SIZE]
    change, ratio = (-1 if find(model, node) else 1), 1.0
    for i in range(1, size):
        if entries[i, 1] == node and change < 0:
            ratio *= _pivot(model, i, _GONE, 0.0)
    for edge in range(forest.starts[node], forest.starts[node + 1]):
        i = find(model, forest.others[edge])
        diagonal += within if i else across
        counts[WITHIN] += change if i else 0
        counts[ACROSS] += -change if i else change
        if i and within != across:
            ratio *= _pivot(model, i, entries[i, 2], -1 / (change * (within - across)))
    for i in range(1, size):
        if entries[i, 1] == node and change > 0:
            model.log_ratio[0] += math.log(_pivot(model, i, _IN, diagonal))
    counts[NODES] += change
    model.log_ratio[0] += math.log(ratio)


@helper
def compact(model: Swept) -> None:
    """Close the gaps that departed entries left."""
    for i in range(model.counts[SIZE] - 1, 0, -1):
        if model.entries[i, 2] == _GONE:
            last = model.counts[SIZE] = model.counts[SIZE] - 1
            for field in range(3):
                model.entries[i, field] = model.entries[last, field]
            for which in range(2):
                assign(1.0, model.matrices[which, last, : last + 1], model.matrices[which, i])
                for row in range(last):
                    model.matrices[which, row, i] = model.matrices[which, row, last]


@helper
def _pivot(model: Swept, i: int, state: int, shift: float) -> float:
    """Eliminate entry `i` with its diagonal shifted, and return the change in the ratio.

    That sweeps a waiting entry in. It removes a swept one or, with a shift of -1 / c, adds c to
    its prior precision.
    """
    size, enters = model.counts[SIZE], model.entries[i, 2] == _WAITING
    row, ratio = model.scratch[2, :size], 1.0
    for which in range(2):
        matrix = model.matrices[which]
        pivot = matrix[i, i] + shift
        ratio = ratio / pivot if which else pivot
        assign(1.0, matrix[i, :size], row)
        for a in range(size):
            if row[a] != 0:
                add(-row[a] / pivot, row, matrix[a])
        if enters:
            for a in range(size):
                matrix[a, i] = matrix[i, a] = row[a] / pivot
            matrix[i, i] = -1 / pivot
    model.entries[i, 2] = state
    return ratio
