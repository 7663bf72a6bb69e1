"""The compiled Markov chain of the spike-and-slab regression.

`plsformula.drivers.posterior` states the model and the algorithm, and `plsformula.drivers.prior`
the prior. `sweep` supplies the marginal likelihood, and defines *node*, *entry*, *flip*, *sharing*
and the prior precision L. `inclusion` supplies the prior of a set of nodes. Each iteration has four
steps:

1. Metropolis updates of the set of nodes in the model. Each flips one or two, or gives one another
   slab.
2. A draw of sigma and the coefficients from their conditional posterior.
3. A Metropolis update of the shared slab's hyperparameters: its variance g and its correlation phi.
4. Gibbs updates of the hyperparameters of inclusion.

A move is accepted if the gain in log posterior exceeds the logarithm of a uniform number. The nodes
are proposed symmetrically. Their slabs are not, and the prior's tables allow for that. The caller
draws all the random numbers beforehand.
"""

import math
from typing import NamedTuple

from plsformula.numerics.kernels import inclusion, sweep
from plsformula.numerics.kernels.compiler import helper, kernel
from plsformula.numerics.kernels.inclusion import InclusionPrior, Tally
from plsformula.numerics.kernels.sweep import POSTERIOR, SHARED, Problem, SlabPrecision, SweptModel
from plsformula.numerics.kernels.vectors import add_scaled, dot
from plsformula.numerics.types import Floats, Ints, Records

#: Rounding error builds up as nodes come and go, so the model is swept afresh once in this many
#: updates of the slab.
_REBUILD_EVERY = 5
#: Updating the slab costs the cube of the model's size. So the interval between updates, which is
#: one iteration for a small model, grows by one for each this many columns.
_COLUMNS_PER_DELAY = 64
#: The floor on a squared diagonal element of a Cholesky factor, which rounding can make negative.
_SMALLEST_PIVOT = 1e-16


class Prior(NamedTuple):
    """The prior, with its hyperparameters on grids.

    Attributes
    ----------
    variances : record array
        Each value of `g`, the shared slab's variance over the noise's, and its `log_weight`.
    correlations : record array
        Each value of `phi`, the correlation of linked coefficients; whether the slab `tapers` (1)
        or not (0); and their `log_weight`.
    inclusion : InclusionPrior
    """

    variances: Records
    correlations: Records
    inclusion: InclusionPrior


class Proposals(NamedTuple):
    """The random numbers for a run of iterations.

    Attributes
    ----------
    nodes : (iterations, moves, 2) int array
        The pairs of nodes to flip together. The same node twice means that one alone. Negative
        numbers, -1 - i, mean that the ith node in the model, counted in a circle, changes its slab.
    precisions : (iterations, moves, 2) float array
        The precision of the slab that each of those nodes gets if it enters, or `SHARED`.
    log_uniform : (iterations, moves) float array
        The logarithms of uniform numbers, which decide whether each move is accepted.
    per_iteration : (iterations,) record array
        For step 2, a `chi_squared` variate with n - 1 degrees of freedom. For step 3, a
        `variance_step` along its grid, the index of a `correlation` (negative to keep the present
        one) and a `slab_log_uniform`.
    gibbs_uniform : (iterations, grids) float array
        Uniform numbers for step 4.
    """

    nodes: Ints
    precisions: Floats
    log_uniform: Floats
    per_iteration: Records
    gibbs_uniform: Floats


class State(NamedTuple):
    """What a chain keeps from one run of iterations to the next. All of it is updated in place.

    Attributes
    ----------
    nodes : (capacity,) int array
        The nodes in the model, which may repeat, padded with -1.
    precisions : (all nodes,) float array
        For each of those, the precision of its own slab, or `SHARED`.
    slab : (2,) int array
        The positions of the shared slab in `Prior.variances` and `Prior.correlations`.
    tally : Tally
    """

    nodes: Ints
    precisions: Floats
    slab: Ints
    tally: Tally


class Trace(NamedTuple):
    """A chain's state at each iteration.

    Attributes
    ----------
    columns, nodes : (iterations, capacity) int arrays
        The columns in the model and the node of each, padded with -1.
    coef : (iterations, capacity) float array
        A draw of those columns' coefficients. On input it holds standard normal numbers.
    hyperparameters : (iterations, 2) int array
        The positions in `Prior.correlations`, and in the first grid of `Prior.inclusion`.
    mean_coef_sum : (p,) float array
        The conditional posterior means of the coefficients, summed over the iterations.
    """

    columns: Ints
    nodes: Ints
    coef: Floats
    hyperparameters: Ints
    mean_coef_sum: Floats


@kernel
def run_iterations(
    problem: Problem,
    prior: Prior,
    proposals: Proposals,
    state: State,
    model: SweptModel,
    trial: SweptModel,
    trace: Trace,
    first_iteration: int,
    work_limit: int,
) -> tuple[int, bool]:
    """Run the chain and fill in its `trace`, pausing now and then so that it can be interrupted.

    Parameters
    ----------
    model, trial : SweptModel
        The present model, and work space for proposals.
    first_iteration : int
        0, or where an earlier call paused.
    work_limit : int
        Pause after about this many multiplications.

    Returns
    -------
    next_iteration : int
        Where to go on from. It is the number of iterations once all are done.
    swapped : bool
        Whether `model` and `trial` have exchanged roles.
    """
    n = problem.n
    variances = prior.variances
    correlations = prior.correlations
    if first_iteration == 0:
        _rebuild(problem, model, state, _slab_precision(prior, state.slab[0], state.slab[1]))
        inclusion.recount(problem, state.tally, state.nodes, state.precisions)
    work = 0
    swapped = False
    for iteration in range(first_iteration, len(proposals.nodes)):
        if work > work_limit:
            return iteration, swapped
        size = model.totals.n_entries
        work += (proposals.nodes.shape[1] + 3 * size) * size * (len(problem.y) + 4 * size)
        random = proposals.per_iteration[iteration]
        present_variance = state.slab[0]
        present_correlation = state.slab[1]
        slab = _slab_precision(prior, present_variance, present_correlation)

        # Step 1: which nodes are in the model.
        _update_nodes(problem, prior, proposals, iteration, state, slab, model, trial)

        # Step 2: the coefficients. The trial model is idle, so it lends its memory.
        root = trial.matrices[POSTERIOR]
        _cholesky(problem, model, slab, root)
        _draw_coefficients(problem, model, root, random.chi_squared, trace, iteration)

        for position in range(len(state.nodes)):
            state.nodes[position] = trace.nodes[iteration, position]
        interval = 1 + model.totals.n_entries // _COLUMNS_PER_DELAY
        if iteration % (_REBUILD_EVERY * interval) == 0:
            _rebuild(problem, model, state, slab)

        # Step 3: the shared slab. That changes much of L, so the proposal has to be swept afresh.
        variance = present_variance + random.variance_step
        correlation = random.correlation if random.correlation >= 0 else present_correlation
        if iteration % interval == 0 and 0 <= variance < len(variances):
            _rebuild(problem, trial, state, _slab_precision(prior, variance, correlation))
            gain = sweep.log_likelihood(trial, n) - sweep.log_likelihood(model, n)
            gain += variances[variance].log_weight - variances[present_variance].log_weight
            gain += correlations[correlation].log_weight
            gain -= correlations[present_correlation].log_weight
            if gain > random.slab_log_uniform:
                state.slab[0] = variance
                state.slab[1] = correlation
                model, trial = trial, model
                swapped = not swapped

        # Step 4: the hyperparameters of inclusion.
        inclusion.draw(prior.inclusion, state.tally, proposals.gibbs_uniform[iteration])
        trace.hyperparameters[iteration, 0] = state.slab[1]
        trace.hyperparameters[iteration, 1] = state.tally.rows[0]
    return len(proposals.nodes), swapped


@helper
def _update_nodes(
    problem: Problem,
    prior: Prior,
    proposals: Proposals,
    iteration: int,
    state: State,
    slab: SlabPrecision,
    model: SweptModel,
    trial: SweptModel,
) -> None:
    """Accept or reject each of an iteration's moves."""
    forest = problem.forest
    tally = state.tally
    current = sweep.log_likelihood(model, problem.n) + inclusion.log_prior(prior.inclusion, tally)
    for move in range(proposals.nodes.shape[1]):
        pair = proposals.nodes[iteration, move]
        precisions = proposals.precisions[iteration, move]
        n_entries = model.totals.n_entries
        changes_slab = pair[0] < 0
        if changes_slab:
            if n_entries == 1:
                continue
            pair[0] = pair[1] = model.entries[1 + (-1 - pair[0]) % (n_entries - 1)].node
        nodes = pair[: 1 if pair[0] == pair[1] else 2]

        # To change its slab, a node both leaves and enters.
        leaves = (sweep.entry_of(model, pair[0]) > 0, sweep.entry_of(model, pair[1]) > 0)
        enters = (changes_slab or not leaves[0], not leaves[1])
        n_columns = n_entries - 1
        for i, node in enumerate(nodes):
            width = problem.column_starts[node + 1] - problem.column_starts[node]
            n_columns += width * (int(enters[i]) - int(leaves[i]))
        if n_columns > len(state.nodes):
            continue

        for i, node in enumerate(nodes):
            if enters[i]:
                sweep.append_pending(problem, model, node, precisions[i], slab, n_entries)
        sweep.copy_neighbourhood(forest, model, nodes, trial)
        _apply_move(problem, trial, nodes, leaves, slab)
        _tally_move(problem, state, nodes, leaves, enters, precisions, 1.0)
        proposed = sweep.log_likelihood(trial, problem.n)
        proposed += inclusion.log_prior(prior.inclusion, tally)

        if proposed - current > proposals.log_uniform[iteration, move]:
            _apply_move(problem, model, nodes, leaves, slab)
            sweep.compact(model)
            for i, node in enumerate(nodes):
                state.precisions[node] = precisions[i]
            current = proposed
        else:
            _tally_move(problem, state, nodes, leaves, enters, precisions, -1.0)
            model.totals.n_entries = n_entries  # This discards the pending entries.


@helper
def _apply_move(
    problem: Problem, model: SweptModel, nodes: Ints, leaves: tuple[bool, bool], slab: SlabPrecision
) -> None:
    """Remove the `nodes` that leave, and sweep in whatever is pending."""
    for i, node in enumerate(nodes):
        if leaves[i]:
            sweep.remove(problem.forest, model, node, slab)
    for node in nodes:
        sweep.admit(problem.forest, model, node, slab)


@helper
def _tally_move(
    problem: Problem,
    state: State,
    nodes: Ints,
    leaves: tuple[bool, bool],
    enters: tuple[bool, bool],
    precisions: Floats,
    direction: float,
) -> None:
    """Count a move in the tally or, if `direction` is -1, undo that."""
    for i, node in enumerate(nodes):
        if leaves[i]:
            inclusion.count(problem, state.tally, node, state.precisions[node], -direction)
        if enters[i]:
            inclusion.count(problem, state.tally, node, precisions[i], direction)


@helper
def _cholesky(problem: Problem, model: SweptModel, slab: SlabPrecision, root: Floats) -> None:
    """Write the lower triangular Cholesky factor of X'X + L to `root`.

    Row a belongs to entry a + 1. The model already holds the inverse of X'X + L, but with nearly
    collinear columns that is too inaccurate to draw from.
    """
    forest = problem.forest
    entries = model.entries
    for a in range(model.totals.n_entries - 1):
        node = entries[a + 1].node
        column = entries[a + 1].column

        # Row a of X'X + L, up to the diagonal.
        for b in range(a + 1):
            root[a, b] = sweep.inner_product(problem.x, problem.gram, column, entries[b + 1].column)
        root[a, a] += entries[a + 1].precision
        if entries[a + 1].precision == SHARED:
            root[a, a] += slab.diagonal
            for link in range(forest.link_starts[node], forest.link_starts[node + 1]):
                neighbour = sweep.sharing_entry_of(model, forest.neighbours[link])
                root[a, a] += slab.per_link_within if neighbour else slab.per_link_across
                if 0 < neighbour <= a:
                    root[a, neighbour - 1] += slab.off_diagonal * forest.signs[link]

        # Row a of the factor, in its place.
        for b in range(a + 1):
            remainder = root[a, b] - dot(root[a, :b], root[b])
            if b < a:
                root[a, b] = remainder / root[b, b]
            else:
                root[a, b] = math.sqrt(max(remainder, _SMALLEST_PIVOT))


@helper
def _draw_coefficients(
    problem: Problem,
    model: SweptModel,
    root: Floats,
    chi_squared: float,
    trace: Trace,
    iteration: int,
) -> None:
    """Draw sigma and the coefficients given the model, and record them and the model's columns.

    With X'X + L = R R', where R is `root`, and z the standard normal numbers in `trace.coef`,

        sigma^2 = RSS / chi_squared,    beta = inv(R R') X'y + sigma * inv(R') z.
    """
    k = model.totals.n_entries - 1
    coef = trace.coef[iteration]
    mean = model.scratch

    # Forward substitution gives inv(R) X'y, whose squared length is the explained part of y'y = 1.
    for a in range(k):
        xty = problem.xty[model.entries[a + 1].column]
        mean[a] = (xty - dot(root[a, :a], mean)) / root[a, a]
    rss = max(1 - dot(mean[:k], mean), sweep.JITTER)
    sigma = math.sqrt(rss / chi_squared)

    # Back substitution, for the mean and the random part together.
    for a in range(k - 1, -1, -1):
        mean[a] = mean[a] / root[a, a]
        deviation = coef[a] / root[a, a]
        add_scaled(-mean[a], root[a, :a], mean)
        add_scaled(-deviation, root[a, :a], coef)
        coef[a] = mean[a] + sigma * deviation

        entry = model.entries[a + 1]
        trace.nodes[iteration, a] = entry.node
        trace.columns[iteration, a] = entry.column
        trace.mean_coef_sum[entry.column] += mean[a]


@helper
def _rebuild(problem: Problem, model: SweptModel, state: State, slab: SlabPrecision) -> None:
    """Empty a model, and sweep in the nodes of the `state`."""
    sweep.reset(model)
    for node in state.nodes:
        if node < 0:
            break
        if not sweep.entry_of(model, node):
            precision = state.precisions[node]
            sweep.append_pending(problem, model, node, precision, slab, model.totals.n_entries)
            sweep.admit(problem.forest, model, node, slab)


@helper
def _slab_precision(prior: Prior, variance: int, correlation: int) -> SlabPrecision:
    """Return the elements of L at these indices into the grids of g and phi."""
    diagonal = 1 / prior.variances[variance].g
    phi = prior.correlations[correlation].phi
    coupling = diagonal * phi / (1 - phi * phi)
    return SlabPrecision(
        diagonal=diagonal,
        per_link_within=coupling * phi,
        per_link_across=coupling * phi * prior.correlations[correlation].tapers,
        off_diagonal=-coupling,
    )
