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

from plsformula.numerics.kernels import cholesky, inclusion, sweep
from plsformula.numerics.kernels.compiler import helper, inlined, kernel
from plsformula.numerics.kernels.inclusion import InclusionPrior, Tally
from plsformula.numerics.kernels.sweep import (
    POSTERIOR,
    PRIOR,
    SHARED,
    Problem,
    SlabPrecision,
    SweptModel,
)
from plsformula.numerics.kernels.vectors import clear, dot
from plsformula.numerics.types import Floats, Ints, Records

#: Rounding error builds up as nodes come and go, so the model is swept afresh once in this many
#: updates of the slab.
_REBUILD_EVERY = 5
#: Updating the slab costs the cube of the model's size. So the interval between updates, which is
#: one iteration for a small model, grows by one for each this many columns.
_COLUMNS_PER_DELAY = 64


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
) -> int:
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
    int
        The iteration to go on from. It is their number once all are done.
    """
    variances = prior.variances
    correlations = prior.correlations
    if first_iteration == 0:
        _rebuild(problem, model, state, _slab_precision(prior, state.slab[0], state.slab[1]))
        inclusion.recount(problem, state.tally, state.nodes, state.precisions)
    work = 0
    for iteration in range(first_iteration, len(proposals.nodes)):
        if work > work_limit:
            return iteration
        size = model.totals.n_entries
        work += (proposals.nodes.shape[1] + 3 * size) * size * (len(problem.y) + 4 * size)
        random = proposals.per_iteration[iteration]
        present_variance = state.slab[0]
        present_correlation = state.slab[1]
        slab = _slab_precision(prior, present_variance, present_correlation)

        # Step 1: which nodes are in the model.
        _update_nodes(problem, prior, proposals, iteration, state, slab, model, trial)

        # Step 2: the coefficients. The trial model is idle, so it lends its memory.
        rss = _factorise_posterior(problem, model, slab, trial)
        _draw_coefficients(model, trial, math.sqrt(rss / random.chi_squared), trace, iteration)
        for position in range(len(state.nodes)):
            state.nodes[position] = trace.nodes[iteration, position]

        # Step 3: the shared slab.
        interval = 1 + model.totals.n_entries // _COLUMNS_PER_DELAY
        needs_rebuilding = iteration % (_REBUILD_EVERY * interval) == 0
        variance = present_variance + random.variance_step
        correlation = random.correlation if random.correlation >= 0 else present_correlation
        if iteration % interval == 0 and 0 <= variance < len(variances):
            gain = -_factorised_log_likelihood(problem, model, slab, rss, trial)
            proposal = _slab_precision(prior, variance, correlation)
            rss = _factorise_posterior(problem, model, proposal, trial)
            gain += _factorised_log_likelihood(problem, model, proposal, rss, trial)
            gain += variances[variance].log_weight - variances[present_variance].log_weight
            gain += correlations[correlation].log_weight
            gain -= correlations[present_correlation].log_weight
            if gain > random.slab_log_uniform:
                state.slab[0] = variance
                state.slab[1] = correlation
                # That changes much of L, so the model has to be swept afresh.
                needs_rebuilding |= proposal != slab
                slab = proposal
        if needs_rebuilding:
            _rebuild(problem, model, state, slab)

        # Step 4: the hyperparameters of inclusion.
        inclusion.draw(prior.inclusion, state.tally, proposals.gibbs_uniform[iteration])
        trace.hyperparameters[iteration, 0] = state.slab[1]
        trace.hyperparameters[iteration, 1] = state.tally.rows[0]
    return len(proposals.nodes)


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


@inlined
def _apply_move(
    problem: Problem, model: SweptModel, nodes: Ints, leaves: tuple[bool, bool], slab: SlabPrecision
) -> None:
    """Remove the `nodes` that leave, and sweep in whatever is pending."""
    for i, node in enumerate(nodes):
        if leaves[i]:
            sweep.remove(problem.forest, model, node, slab)
    for node in nodes:
        sweep.admit(problem.forest, model, node, slab)


@inlined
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
def _prior_precision(problem: Problem, model: SweptModel, slab: SlabPrecision, out: Floats) -> None:
    """Write the upper triangle of L to `out`. Row a belongs to entry a + 1."""
    forest = problem.forest
    k = model.totals.n_entries - 1
    for a in range(k):
        entry = model.entries[a + 1]
        clear(out[a, a:k])
        out[a, a] = entry.precision
        if entry.precision == SHARED:
            out[a, a] += slab.diagonal
            for link in range(forest.link_starts[entry.node], forest.link_starts[entry.node + 1]):
                neighbour = sweep.sharing_entry_of(model, forest.neighbours[link])
                out[a, a] += slab.per_link_within if neighbour else slab.per_link_across
                if neighbour > a + 1:
                    out[a, neighbour - 1] += slab.off_diagonal * forest.signs[link]


@helper
def _factorise_posterior(
    problem: Problem, model: SweptModel, slab: SlabPrecision, out: SweptModel
) -> float:
    """Factorise X'X + L as R'R, and return RSS.

    R goes to the POSTERIOR matrix of `out`, and inv(R') X'y to its `scratch`. The model already
    holds the inverse of X'X + L, but with nearly collinear columns that is too inaccurate to draw
    from.
    """
    k = model.totals.n_entries - 1
    root = out.matrices[POSTERIOR]
    _prior_precision(problem, model, slab, root)
    for a in range(k):
        root[a, a] += 1.0
        for b in range(a):
            root[b, a] += model.products[a + 1, b + 1]
    cholesky.factorise(root, k, out.scratch)

    for a in range(k):
        out.scratch[a] = problem.xty[model.entries[a + 1].column]
    cholesky.solve_transposed(root, k, out.scratch)
    # The squared length of that vector is the explained part of y'y, which is 1.
    return max(1 - dot(out.scratch[:k], out.scratch), 0.0) + sweep.JITTER


@helper
def _factorised_log_likelihood(
    problem: Problem, model: SweptModel, slab: SlabPrecision, rss: float, factors: SweptModel
) -> float:
    """Return what `sweep.log_likelihood` does, from the results of `_factorise_posterior`."""
    k = model.totals.n_entries - 1
    prior_root = factors.matrices[PRIOR]
    _prior_precision(problem, model, slab, prior_root)
    cholesky.factorise(prior_root, k, factors.new_rows[0])
    log_likelihood = -0.5 * (problem.n - 1) * math.log(rss)
    for a in range(k):
        log_likelihood += math.log(prior_root[a, a] / factors.matrices[POSTERIOR, a, a])
    return log_likelihood


@helper
def _draw_coefficients(
    model: SweptModel, factors: SweptModel, sigma: float, trace: Trace, iteration: int
) -> None:
    """Draw the coefficients given the model and `sigma`, and record them and the model's columns.

    With R from `_factorise_posterior`, and z the standard normal numbers in `trace.coef`,

        beta = inv(R'R) X'y + sigma * inv(R) z.
    """
    k = model.totals.n_entries - 1
    coef = trace.coef[iteration]
    mean = factors.scratch
    cholesky.solve(factors.matrices[POSTERIOR], k, mean)
    cholesky.solve(factors.matrices[POSTERIOR], k, coef)
    for a in range(k):
        coef[a] = mean[a] + sigma * coef[a]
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
