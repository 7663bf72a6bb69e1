"""The prior probability of a set of nodes in the spike-and-slab regression, kept up to date.

`plsformula.drivers.prior` states the prior, and `sweep` defines *node* and *sharing*. Its logarithm
is linear in a few *counts*, such as the number of variables in the model. The coefficients depend
on hyperparameters, which lie on independent *grids*. A variable is in the model if any of the nodes
that belong to it is.
"""

import math
from typing import NamedTuple

import numpy as np

from plsformula.numerics.kernels.compiler import helper, inlined
from plsformula.numerics.kernels.sweep import SHARED, Problem
from plsformula.numerics.kernels.vectors import clear, dot
from plsformula.numerics.types import Floats, Ints

#: The positions of the counts: 1 itself; the variables in the model; the links between two of
#: them, and from one of them to a variable that is out; the shapes; the nodes that share the slab
#: and those that do not; and the sum of the nodes' costs.
CONSTANT, VARIABLES, LINKS_WITHIN, LINKS_ACROSS, SHAPES, SHARING, NOT_SHARING, COSTS = range(8)
N_COUNTS = 8


class InclusionPrior(NamedTuple):
    """The joint log prior of a set of nodes and of one row of each grid.

    Attributes
    ----------
    coefficients : (rows, counts) float array
        The grids, one after another. Each contributes its row's inner product with the counts.
    grid_starts : (grids + 1,) int array
        Where each grid begins, and where the last ends.
    empty_log_weight : float
        What is added if no variable is in the model.
    """

    coefficients: Floats
    grid_starts: Ints
    empty_log_weight: float


class Tally(NamedTuple):
    """The state on which the prior depends.

    Attributes
    ----------
    counts : (counts,) float array
    uses : (variables,) float array
        How many of each variable's nodes are in the model.
    rows : (grids,) int array
        The present row of `InclusionPrior.coefficients` for each grid.
    scratch : (rows,) float array
        Work space.
    """

    counts: Floats
    uses: Floats
    rows: Ints
    scratch: Floats


@helper
def recount(problem: Problem, tally: Tally, nodes: Ints, precisions: Floats) -> None:
    """Count afresh the `nodes`, which may repeat and are padded with -1."""
    clear(tally.counts)
    clear(tally.uses)
    tally.counts[CONSTANT] = 1.0
    for position, node in enumerate(nodes):
        is_repeat = False
        for earlier in nodes[:position]:
            is_repeat |= earlier == node
        if node < 0:
            break
        if not is_repeat:
            count(problem, tally, node, precisions[node], 1.0)


@inlined
def count(problem: Problem, tally: Tally, node: int, precision: float, change: float) -> None:
    """Count a node with this slab as having entered (`change` is 1) or left (-1)."""
    counts = tally.counts
    forest = problem.forest
    counts[SHARING if precision == SHARED else NOT_SHARING] += change
    counts[COSTS] += change * problem.costs[node]
    first_variable = problem.variables[node, 0]
    if first_variable >= 0 and first_variable != node:
        counts[SHAPES] += change

    for variable in problem.variables[node]:
        if variable < 0:
            break
        was_in = tally.uses[variable] > 0
        tally.uses[variable] += change
        if (tally.uses[variable] > 0) == was_in:
            continue
        counts[VARIABLES] += change
        for link in range(forest.link_starts[variable], forest.link_starts[variable + 1]):
            if tally.uses[forest.neighbours[link]] > 0:
                counts[LINKS_WITHIN] += change
                counts[LINKS_ACROSS] -= change
            else:
                counts[LINKS_ACROSS] += change


@inlined
def log_prior(prior: InclusionPrior, tally: Tally) -> float:
    """Return the joint log prior of the model's nodes and the present hyperparameters."""
    value = prior.empty_log_weight if tally.counts[VARIABLES] == 0 else 0.0
    for row in tally.rows:
        value += dot(prior.coefficients[row], tally.counts)
    return value


@helper
def draw(prior: InclusionPrior, tally: Tally, uniform: Floats) -> None:
    """Draw a row of each grid given the model, by inverting its distribution function."""
    weights = tally.scratch
    for grid in range(len(tally.rows)):
        start = prior.grid_starts[grid]
        end = prior.grid_starts[grid + 1]
        largest = -np.inf
        for row in range(start, end):
            weights[row] = dot(prior.coefficients[row], tally.counts)
            largest = max(largest, weights[row])
        cumulative = 0.0
        for row in range(start, end):
            cumulative += math.exp(weights[row] - largest)
            weights[row] = cumulative
        chosen = start
        while weights[chosen] < cumulative * uniform[grid]:
            chosen += 1
        tally.rows[grid] = chosen
