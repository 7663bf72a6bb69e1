"""Markov chains for the spike-and-slab regression, and the rule for how long they run.

`posterior` states the model. A *node* is a candidate that may enter it, and the steps of an
iteration are in `plsformula.numerics.kernels.sampler`. Four chains start from the pilot model, each
with hyperparameters of its own. A discarded warm-up learns which nodes to propose most often. The
chains then run, with those proposals fixed, until they agree on how often each variable is in.
"""

import math

import numpy as np

from plsformula.drivers.prior import propose_precisions
from plsformula.drivers.search import MAX_MODEL_COLUMNS
from plsformula.numerics.kernels.inclusion import N_COUNTS, Tally
from plsformula.numerics.kernels.sampler import Prior, Proposals, State, Trace, run_iterations
from plsformula.numerics.kernels.sweep import JITTER, SHARED, Problem, allocate_model
from plsformula.numerics.types import Floats, Ints, records
from plsformula.parallel import in_threads
from plsformula.progress import MULTIPLICATIONS_PER_CALL, progress_bar, raise_if_cancelled

#: The number of independent chains. Their disagreement measures the Monte Carlo error.
N_CHAINS = 4
#: By default, sampling stops once no inclusion frequency has a larger Monte Carlo standard error.
DEFAULT_MC_ERROR = 0.05
#: A target this loose asks only for predictions, for which one short chain is enough.
ANY_MC_ERROR = 1.0

#: In one *round*, every chain runs this many iterations.
_ITERATIONS_PER_ROUND = 200
#: The warm-up has this many rounds, of half the usual length.
_WARM_UP_ROUNDS = 3
#: The rounds that are run before the chains are first compared.
_MIN_ROUNDS = 2
#: The most rounds at the default target. The limit grows as 1 / target^2, as the work needed does.
_MAX_ROUNDS = 16
#: The iterations of the short chain: its warm-up, and the rest.
_SHORT_ITERATIONS = (40, 120)
#: An iteration makes one move for each this many nodes.
_NODES_PER_MOVE = 10
#: An iteration makes at least this many moves.
_MIN_MOVES = 40
#: The share of moves that flip a correlated node as well, and of those that change a slab.
_PAIR_SHARE = 0.35
_SLAB_SHARE = 0.1


class Chain:
    """One Markov chain, which starts from the nodes `start` and random hyperparameters."""

    def __init__(self, problem: Problem, prior: Prior, start: Ints, rng: np.random.Generator):
        self._problem = problem
        self._prior = prior
        self._rng = rng
        self.n_nodes = len(problem.costs)
        widths = np.diff(problem.column_starts)
        self._capacity = min(len(problem.columns), problem.n - 1, MAX_MODEL_COLUMNS)
        start = start[widths[start].cumsum() <= self._capacity]

        # There must be room for the response, a full model and the two nodes of a proposal.
        room = 1 + self._capacity + 2 * min(widths.max(), self._capacity)
        self._models = (allocate_model(room, self.n_nodes), allocate_model(room, self.n_nodes))

        grid_starts = prior.inclusion.grid_starts
        self._state = State(
            nodes=np.pad(start, (0, self._capacity - len(start)), constant_values=-1),
            precisions=np.full(self.n_nodes, SHARED),
            slab=np.array(
                [_best_variance(problem, prior, start), rng.integers(len(prior.correlations))]
            ),
            tally=Tally(
                counts=np.zeros(N_COUNTS),
                uses=np.zeros(self.n_nodes),
                rows=rng.integers(grid_starts[:-1], grid_starts[1:]),
                scratch=np.zeros(grid_starts[-1]),
            ),
        )

    def advance(self, iterations: int, proposal_weights: Floats) -> Trace:
        """Run the iterations, proposing each node with its probability in `proposal_weights`."""
        proposals = self._draw_proposals(iterations, proposal_weights)
        shape = (iterations, self._capacity)
        trace = Trace(
            columns=np.full(shape, -1),
            nodes=np.full(shape, -1),
            coef=self._rng.standard_normal(shape),
            hyperparameters=np.zeros((iterations, 2), dtype=np.int64),
            mean_coef_sum=np.zeros(len(self._problem.x)),
        )
        model, trial = self._models
        iteration = 0
        while iteration < iterations:
            raise_if_cancelled()  # Compiled code cannot be interrupted, so it pauses for this.
            iteration = run_iterations(
                self._problem,
                self._prior,
                proposals,
                self._state,
                model,
                trial,
                trace,
                iteration,
                MULTIPLICATIONS_PER_CALL,
            )
        return _trimmed(trace)

    def _draw_proposals(self, iterations: int, weights: Floats) -> Proposals:
        """Draw the proposals. Their nodes do not depend on the chain's state, so are symmetric."""
        rng = self._rng
        moves = max(_MIN_MOVES, self.n_nodes // _NODES_PER_MOVE)
        shape = (iterations, moves)

        times_proposed = rng.multinomial(iterations * moves, weights)
        first = rng.permutation(np.repeat(np.arange(self.n_nodes), times_proposed)).reshape(shape)
        # Cubing a uniform number favours the lowest ranks, which are the most correlated nodes.
        most_correlated = self._problem.forest.most_correlated
        rank = (rng.random(shape) ** 3 * most_correlated.shape[1]).astype(np.int64)
        kind = rng.random(shape)
        second = np.where(kind < _PAIR_SHARE, most_correlated[first, rank], first)
        changes_slab = kind > 1 - _SLAB_SHARE
        first[changes_slab] = -1 - rng.integers(1 << 40, size=changes_slab.sum())

        # A negative index, drawn in 2 cases of 8, proposes a step in g alone.
        correlation = rng.integers(-2, len(self._prior.correlations), iterations)
        variance_step = rng.integers(-2, 3, iterations)
        log_uniform = -rng.standard_exponential((iterations, moves + 1))
        chi_squared = rng.chisquare(self._problem.n - 1, iterations)
        return Proposals(
            nodes=np.stack([first, second], axis=2),
            precisions=propose_precisions(rng, (*shape, 2)),
            log_uniform=log_uniform[:, :moves],
            per_iteration=records(
                "variance_step,correlation,slab_log_uniform,chi_squared",
                [variance_step, correlation, log_uniform[:, -1], chi_squared],
            ),
            gibbs_uniform=rng.random((iterations, len(self._state.tally.rows))),
        )


def _best_variance(problem: Problem, prior: Prior, start: Ints) -> int:
    """Return where on its grid g suits the starting model. A narrow slab would throw that away."""
    columns = problem.columns[problem.column_starts[start]]
    x = problem.x[columns]
    coef = np.linalg.solve(x @ x.T + 1e-8 * np.eye(len(x)), problem.xty[columns])
    rss = max(1 - float(coef @ problem.xty[columns]), JITTER)
    g = coef @ coef / max(len(x), 1) / (rss / problem.n)
    return min(int(np.searchsorted(prior.variances.g, g)), len(prior.variances) - 1)


def run_chains(
    problem: Problem,
    prior: Prior,
    start: Ints,
    copy_groups: list[Ints],
    target_error: float,
    rng: np.random.Generator,
) -> tuple[Trace, float]:
    """Run chains until they agree or reach the limit on rounds.

    Return their joined traces after the warm-up, and the largest Monte Carlo standard error of a
    variable's inclusion frequency. The chains need not agree within `copy_groups`.
    """
    if target_error >= ANY_MC_ERROR:
        chain = Chain(problem, prior, start, rng)
        warm_up, iterations = _SHORT_ITERATIONS
        # No frequency has a larger standard error than that of a single toss of a coin.
        return chain.advance(iterations, _warm_up([chain], problem, start, 1, warm_up)), 0.5

    chains = [Chain(problem, prior, start, stream) for stream in rng.spawn(N_CHAINS)]
    max_rounds = max(math.ceil(_MAX_ROUNDS * (DEFAULT_MC_ERROR / target_error) ** 2), _MIN_ROUNDS)
    traces: list[Trace] = []
    frequencies: list[list[Floats]] = []
    error = math.inf
    with progress_bar("Sampling", max_rounds) as count_round:
        weights = _warm_up(chains, problem, start, _WARM_UP_ROUNDS, _ITERATIONS_PER_ROUND // 2)
        while error > target_error and len(frequencies) < max_rounds:
            # The chains grow by half between comparisons.
            extra_rounds = len(frequencies) // 2 if frequencies else _MIN_ROUNDS
            for _ in range(min(extra_rounds, max_rounds - len(frequencies))):
                latest = _run_round(chains, _ITERATIONS_PER_ROUND, weights)
                traces += latest
                variables = (variables_in(problem, trace.nodes) for trace in latest)
                frequencies.append([share_of_draws(each, len(weights)) for each in variables])
                count_round()
            by_chain = np.mean(frequencies, axis=0)
            for copies in copy_groups:
                by_chain[:, copies] = by_chain[:, copies].mean(axis=1, keepdims=True)
            error = float(by_chain.std(axis=0, ddof=1).max() / np.sqrt(N_CHAINS))
    return _concatenate(traces), error


def variables_in(problem: Problem, nodes: Ints) -> Ints:
    """Return the variables of each draw, once each, given its `nodes`. Both are padded with -1."""
    variables = np.vstack([problem.variables, [-1, -1]])[nodes].reshape(len(nodes), -1)
    variables = _without_repeats(variables)
    variables = -np.sort(-variables, axis=1)
    return variables[:, : max(int((variables >= 0).any(axis=0).sum()), 1)]


def share_of_draws(members: Ints, count: int) -> Floats:
    """Return how often each of `count` numbers is among the `members` (draws, width)."""
    return np.bincount(members[members >= 0], minlength=count) / len(members)


def _warm_up(
    chains: list[Chain], problem: Problem, start: Ints, rounds: int, iterations: int
) -> Floats:
    """Run the warm-up, and return the probability with which to propose each node afterwards.

    By a heuristic of our own, 70% of proposals go mainly to the nodes whose inclusion is uncertain.
    The other 30% are uniform, so that a node which the warm-up missed can still enter.
    """
    n_nodes = chains[0].n_nodes
    # At first, the doubt is about the starting nodes and their closest relatives.
    frequency = np.zeros(n_nodes)
    frequency[start] = frequency[problem.forest.most_correlated[start, :4]] = 0.5
    for completed in range(rounds + 1):
        priority = np.sqrt(frequency * (1 - frequency)) + 0.1 * frequency + 1e-9
        weights = 0.3 / n_nodes + 0.7 * priority / priority.sum()
        if completed < rounds:
            traces = _run_round(chains, iterations, weights)
            frequency = np.mean([share_of_draws(trace.nodes, n_nodes) for trace in traces], axis=0)
    return np.asarray(weights)


def _run_round(chains: list[Chain], iterations: int, weights: Floats) -> list[Trace]:
    """Advance the chains in parallel, and return the trace of each."""
    return list(in_threads(lambda chain: chain.advance(iterations, weights), chains, len(chains)))


def _without_repeats(members: Ints) -> Ints:
    """Sort each row, and put -1 in place of every repeat."""
    members = np.sort(members, axis=1)
    members[:, 1:][members[:, 1:] == members[:, :-1]] = -1
    return members


def _trimmed(trace: Trace) -> Trace:
    """Drop the padding that no iteration needs, and list a node with several columns only once."""
    width = max(int((trace.nodes >= 0).any(axis=0).sum()), 1)
    columns = trace.columns[:, :width].copy()  # A copy lets the memory of the full width go.
    return trace._replace(
        nodes=_without_repeats(trace.nodes[:, :width]),
        columns=columns,
        coef=trace.coef[:, :width] * (columns >= 0),  # The padding still holds random numbers.
    )


def _concatenate(traces: list[Trace]) -> Trace:
    """Join traces end to end, padding them all to the width of the widest."""
    width = max(trace.nodes.shape[1] for trace in traces)

    def stack(parts: list[np.ndarray], padding: int) -> np.ndarray:
        padded = [
            np.pad(part, [(0, 0), (0, width - part.shape[1])], constant_values=padding)
            for part in parts
        ]
        return np.vstack(padded)

    return Trace(
        columns=stack([trace.columns for trace in traces], padding=-1),
        nodes=stack([trace.nodes for trace in traces], padding=-1),
        coef=stack([trace.coef for trace in traces], padding=0),
        hyperparameters=np.vstack([trace.hyperparameters for trace in traces]),
        mean_coef_sum=np.asarray(sum(trace.mean_coef_sum for trace in traces)),
    )
