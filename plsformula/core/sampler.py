"""Metropolis chains over which terms are in a spike-and-slab regression."""

import math
from typing import NamedTuple

import numpy as np

from plsformula.core import swept
from plsformula.core.arrays import Floats, Ints, helper, kernel
from plsformula.core.swept import ACROSS, NODES, SIZE, WITHIN, Problem, Slab, Swept

#: The most columns in one model.
CAPACITY = 400
_PAIR_SHARE = 0.35


class Prior(NamedTuple):
    """The prior, on three grids.

    Attributes
    ----------
    variances : (g, 2) array
        Rows (slab variance over the noise variance, log weight).
    shapes : (s, 3) array
        Rows (correlation of linked coefficients, whether a linked node that is out counts as a
        coefficient of 0, log weight).
    links : (l, 4) array
        Rows of what the log prior of a set is made of: a constant, and an amount for each node
        that is in, each link between two that are in, and each link from one in to one out.
    empty : float
        Added to the log prior of the empty set.
    """

    variances: Floats
    shapes: Floats
    links: Floats
    empty: float


class Draws(NamedTuple):
    """A chain's state after each stage.

    `nodes` (stages, capacity) lists each column's node, padded with -1. `settings` (stages, 3)
    are places on the prior's grids. `coef` (p,) is the sum of the conditional posterior means.
    """

    nodes: Ints
    settings: Ints
    coef: Floats


class _Moves(NamedTuple):
    """Random numbers for some stages, each of which flips nodes and then updates the setting.

    `nodes` (stages, flips, 2) are the nodes to flip; the same twice means just one. `slabs`
    (stages, 2) are a step along the variances and a shape, or -1 to keep the shape. `log_u`
    (stages, flips + 2) are logarithms of uniform numbers.
    """

    nodes: Ints
    slabs: Ints
    log_u: Floats


class Chain:
    """One chain, which starts from the empty model and a random setting."""

    def __init__(self, problem: Problem, prior: Prior, rng: np.random.Generator) -> None:
        self._problem, self._prior, self._rng = problem, prior, rng
        self._capacity = min(len(problem.columns), problem.n - 1, CAPACITY)
        self._nodes = np.full(self._capacity, -1)
        self._setting = rng.integers(
            [len(prior.variances) // 2, len(prior.shapes), len(prior.links)]
        )

    def advance(self, stages: int, flips: int, weights: Floats) -> Draws:
        """Run some stages, choosing nodes by `weights` and flipping some with a relative."""
        problem, rng, shape = self._problem, self._rng, (stages, flips)
        relatives = problem.forest.relatives
        picks = np.repeat(np.arange(len(weights)), rng.multinomial(stages * flips, weights))
        first = rng.permutation(picks).reshape(shape)
        relative = relatives[first, (rng.random(shape) ** 3 * relatives.shape[1]).astype(np.int64)]
        second = np.where(rng.random(shape) < _PAIR_SHARE, relative, first)
        shapes = rng.integers(-2, len(self._prior.shapes), stages)
        moves = _Moves(
            np.stack([first, second], axis=2),
            np.column_stack([rng.integers(-2, 3, stages), shapes]),
            -rng.standard_exponential((stages, flips + 2)),
        )
        room = 1 + min(self._capacity + 2 * np.diff(problem.starts).max(), 2 * CAPACITY)
        models = swept.empty_model(room), swept.empty_model(room)
        nodes = np.full((stages, self._capacity), -1)
        draws = Draws(nodes, np.zeros((stages, 3), dtype=np.int64), np.zeros(len(problem.x)))
        spare = np.zeros(len(self._prior.links))
        _run(problem, self._prior, moves, self._nodes, self._setting, *models, draws, spare)
        self._nodes = nodes[-1].copy()
        return draws


@kernel
def _run(
    problem: Problem,
    prior: Prior,
    moves: _Moves,
    start: Ints,
    setting: Ints,
    model: Swept,
    other: Swept,
    draws: Draws,
    spare: Floats,
) -> None:
    n = problem.n
    _build(problem, model, start, _slab(prior, setting[0], setting[1]))
    for stage in range(len(moves.nodes)):
        _flip_nodes(problem, prior, moves, stage, setting, model, other, len(start))
        nodes = draws.nodes[stage]
        for i in range(1, model.counts[SIZE]):
            nodes[i - 1] = model.entries[i, 1]
            draws.coef[model.entries[i, 0]] += model.matrices[0, 0, i]

        variance = setting[0] + moves.slabs[stage, 0]
        shape = moves.slabs[stage, 1] if moves.slabs[stage, 1] >= 0 else setting[1]
        if 0 <= variance < len(prior.variances):
            _build(problem, other, nodes, _slab(prior, variance, shape))
            gain = swept.log_likelihood(other, n) - swept.log_likelihood(model, n)
            gain += prior.variances[variance, 1] - prior.variances[setting[0], 1]
            gain += prior.shapes[shape, 2] - prior.shapes[setting[1], 2]
            if gain > moves.log_u[stage, -2]:
                model, other, setting[0], setting[1] = other, model, variance, shape
        setting[2] = _draw_link(prior, model.counts, moves.log_u[stage, -1], spare)
        for i in range(3):
            draws.settings[stage, i] = setting[i]


@helper
def _flip_nodes(
    problem: Problem,
    prior: Prior,
    moves: _Moves,
    stage: int,
    setting: Ints,
    model: Swept,
    trial: Swept,
    capacity: int,
) -> None:
    forest, slab = problem.forest, _slab(prior, setting[0], setting[1])
    link = prior.links[setting[2]]
    density = swept.log_likelihood(model, problem.n) + _set_prior(prior, link, model.counts)
    for move in range(moves.nodes.shape[1]):
        pair = moves.nodes[stage, move]
        nodes, inside = pair[: 1 if pair[0] == pair[1] else 2], model.counts[SIZE]
        growth = 0
        for node in nodes:
            width = problem.starts[node + 1] - problem.starts[node]
            growth += -width if swept.find(model, node) else width
        if inside - 1 + growth > capacity:
            continue
        for node in nodes:
            if not swept.find(model, node):
                swept.offer(problem, model, node, slab, inside)
        swept.excerpt(forest, model, nodes, trial)
        for node in nodes:
            swept.flip(forest, trial, node, slab)
        proposed = swept.log_likelihood(trial, problem.n) + _set_prior(prior, link, trial.counts)
        if proposed - density > moves.log_u[stage, move]:
            for node in nodes:
                swept.flip(forest, model, node, slab)
            swept.compact(model)
            density = proposed
        else:
            model.counts[SIZE] = inside


@helper
def _build(problem: Problem, model: Swept, nodes: Ints, slab: Slab) -> None:
    swept.reset(model)
    for node in nodes:
        if node < 0:
            break
        if not swept.find(model, node):
            swept.offer(problem, model, node, slab, model.counts[SIZE])
            swept.flip(problem.forest, model, node, slab)


@helper
def _slab(prior: Prior, variance: int, shape: int) -> Slab:
    base, phi = 1 / prior.variances[variance, 0], prior.shapes[shape, 0]
    link = base * phi / (1 - phi * phi)
    return base, link * phi, link * phi * prior.shapes[shape, 1], -link


@helper
def _set_prior(prior: Prior, link: Floats, counts: Ints) -> float:
    value = link[0] + link[1] * counts[NODES] + link[2] * counts[WITHIN] + link[3] * counts[ACROSS]
    return float(value + prior.empty if counts[NODES] == 0 else value)


@helper
def _draw_link(prior: Prior, counts: Ints, log_u: float, weights: Floats) -> int:
    largest, summed = -np.inf, 0.0
    for i in range(len(weights)):
        weights[i] = _set_prior(prior, prior.links[i], counts)
        largest = max(largest, weights[i])
    for i in range(len(weights)):
        summed += math.exp(weights[i] - largest)
        weights[i] = summed
    chosen, target = 0, summed * math.exp(log_u)
    while weights[chosen] < target:
        chosen += 1
    return chosen
