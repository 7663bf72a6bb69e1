"""The drivers' model: a spike-and-slab regression, sampled by Markov chain Monte Carlo.

**The model** is that of Mitchell and Beauchamp (1988), "Bayesian variable selection in linear
regression", JASA, in the conjugate form of George and McCulloch (1997), "Approaches for Bayesian
variable selection", Statistica Sinica. Its *candidates* are the formula's terms, their shapes, and
rival explanations (see `features`). With S the set of candidates in the model,

    y = alpha + X_S beta_S + e,    e ~ N(0, sigma^2 I),
    beta_S | sigma ~ N(0, sigma^2 inv(L))    (the slab),
    every other coefficient is exactly 0     (the spike),

with flat priors on alpha and log sigma. The rows have been whitened (see `pilot`), and the columns
centred and scaled to unit length. `prior` defines L and p(S), which follow a forest that links
correlated terms. A *variable* is a term of the formula. It is in the model if its own columns or
any of its shapes are.

**The sampler** (see `chain`) integrates out alpha, beta and sigma. With theta the hyperparameters,
its target p(S, theta | y) is proportional to

    p(S | theta) p(theta) sqrt(det(L) / det(X'X + L)) RSS^(-(n - 1) / 2),
    RSS = y'y - y'X inv(X'X + L) X'y,    X = X_S.

It calls the candidates that it is offered *nodes*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plsformula.drivers.chain import run_chains, share_of_draws, variables_in
from plsformula.drivers.chow_liu import grow_forest, with_unlinked_nodes
from plsformula.drivers.features import Feature, Rival
from plsformula.drivers.pilot import Pilot
from plsformula.drivers.prior import make_prior
from plsformula.drivers.table import TrainingTable
from plsformula.numerics.kernels.sampler import Trace
from plsformula.numerics.kernels.sweep import Problem
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: X'X is stored if it has at most this many elements, or at most twice as many as X.
_MAX_GRAM_SIZE = 1 << 24
#: Coefficients are kept for at most this many draws, which bounds the memory and the time.
_MAX_KEPT_DRAWS = 3200
#: A kind of rival is worth mentioning if it has at least this probability.
_PROBABLE = 0.9


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws from the posterior, and their summaries.

    The model's *columns* are the table's, followed by those of the `features`.

    Attributes
    ----------
    table : TrainingTable
        The rows.
    kept : (n,) bool array
        Those that were not set aside as faults, and are probably not outliers.
    features : dict
        The columns of each shape and rival that is in some draw.
    models : (draws, width) int array
        The variables in each draw, padded with -1.
    drawn_columns, drawn_slopes : (kept draws, width) arrays
        In an evenly spaced subset of the draws, the columns in the model, padded with -1, and
        their coefficients in the data's units.
    inclusion : (terms,) float array
        The probability that each variable is in the model.
    slopes : (columns,) float array
        The posterior mean coefficients, in the data's units.
    lengths : (columns,) float array
        The columns' lengths after whitening, or 0 for one that is constant.
    sigma : float
        The standard deviation of the whitened errors.
    fitted : (n,) float array
        The posterior mean fit.
    covariate_slopes : (c,) float array
        The coefficients of the covariates in that fit.
    mc_error : float
        The largest Monte Carlo standard error in `inclusion`.
    inclusion_correlation, coef_correlation : float
        The posterior means of kappa and of phi: the correlation between the inclusion of linked
        terms, and between their coefficients.
    """

    table: TrainingTable
    kept: Bools
    features: dict[Feature, Ints]
    models: Ints
    drawn_columns: Ints
    drawn_slopes: Floats
    inclusion: Floats
    slopes: Floats
    lengths: Floats
    sigma: float
    fitted: Floats
    covariate_slopes: Floats
    mc_error: float
    inclusion_correlation: float
    coef_correlation: float

    @property
    def empty_probability(self) -> float:
        """The probability that no variable is in the model."""
        return float((self.models < 0).all(axis=1).mean())

    @property
    def set_aside(self) -> Ints:
        """The positions in the user's table of all the rows that do not count."""
        return np.union1d(self.table.other_state, self.table.positions[~self.kept])

    @cached_property
    def column_inclusion(self) -> Floats:
        """The probability that each column is in the model."""
        return share_of_draws(self.drawn_columns, len(self.slopes))

    def probability(self, feature: Feature) -> float:
        """Return the probability that one of the `features` is in the model."""
        return float(self.column_inclusion[self.features[feature]].max())

    def rivals(self, kind: str) -> list[Rival]:
        """Return the rivals of one kind, if the model probably has some of them."""
        rivals = [each for each in self.features if isinstance(each, Rival) and each.kind == kind]
        if not rivals:
            return []
        columns = np.concatenate([self.features[rival] for rival in rivals])
        return rivals if self.draws(columns).any(axis=1).mean() >= _PROBABLE else []

    def contribution(self, features: Sequence[Feature]) -> Floats:
        """Return the part (n,) of the posterior mean fit that is due to some features."""
        total = np.zeros(self.table.n)
        for feature in features:
            total += self.slopes[self.features[feature]] @ feature.values(self.table)
        return total

    def draws(self, columns: Ints) -> Floats:
        """Return the coefficients (kept draws, columns) of distinct columns, with 0 where out."""
        position_of = np.full(len(self.slopes) + 1, -1)  # The last is for the padding.
        position_of[columns] = np.arange(len(columns))
        positions = position_of[self.drawn_columns]
        draw, slot = np.nonzero(positions >= 0)
        dense = np.zeros((len(positions), len(columns)))
        dense[draw, positions[draw, slot]] = self.drawn_slopes[draw, slot]
        return dense


def sample_posterior(pilot: Pilot, seed: int, target_error: float) -> Posterior:
    """Sample the posterior, until no inclusion probability has a larger Monte Carlo error."""
    candidates = pilot.candidates
    n_terms = candidates.n_terms
    node_terms = pilot.offered[pilot.offered < n_terms]
    y_length = float(np.linalg.norm(candidates.y))
    if not len(node_terms) or not y_length:
        padding = np.full((1, 1), -1)
        empty = Trace(padding, padding, np.zeros((1, 1)), padding, np.zeros(len(candidates.x)))
        return _summarise(pilot, empty, padding, np.zeros(n_terms), 0.0, (0.0, 0.0))

    problem = make_problem(pilot)
    prior, kappa = make_prior(problem.forest, len(node_terms), pilot.shape_odds)
    copy_groups = _exact_copies(problem)
    rng = np.random.default_rng(seed)
    start = np.flatnonzero(np.isin(pilot.offered, pilot.members))
    trace, error = run_chains(problem, prior, start, copy_groups, target_error, rng)

    variables = variables_in(problem, trace.nodes)
    for copies in copy_groups:
        _symmetrise_copies(problem, copies, variables, trace, rng)
    models = np.append(node_terms, -1)[variables]  # -1 picks the -1.
    inclusion = share_of_draws(models, n_terms)
    for copies in copy_groups:
        inclusion[node_terms[copies]] = inclusion[node_terms[copies]].mean()

    # The sampler worked on a response of unit length.
    trace = trace._replace(coef=y_length * trace.coef, mean_coef_sum=y_length * trace.mean_coef_sum)
    phi_rows, kappa_rows = trace.hyperparameters.T
    correlations = (kappa[kappa_rows].mean(), prior.correlations.phi[phi_rows].mean())
    return _summarise(pilot, trace, models, inclusion, error, correlations)


def make_problem(pilot: Pilot) -> Problem:
    """Lay out the offered candidates for the sampler."""
    candidates = pilot.candidates
    x = candidates.x
    candidate_of_column = np.arange(len(candidates)).repeat(np.diff(candidates.starts))
    columns = np.flatnonzero(np.isin(candidate_of_column, pilot.offered) & (candidates.lengths > 0))
    _, firsts, widths = np.unique(
        candidate_of_column[columns], return_index=True, return_counts=True
    )
    gram = x @ x.T if len(x) ** 2 <= max(_MAX_GRAM_SIZE, 2 * x.size) else None

    n_variables = int(np.count_nonzero(pilot.offered < candidates.n_terms))
    # A term with several columns has no single correlation with another, so it gets no links.
    linkable = np.flatnonzero(widths[:n_variables] == 1)
    forest = grow_forest(x, columns[firsts[:n_variables]], linkable, pilot.n, gram)
    node_of = np.full(len(candidates) + 1, -1)  # The last is for the padding.
    node_of[pilot.offered] = np.arange(len(pilot.offered))
    y = candidates.y / np.linalg.norm(candidates.y)
    return Problem(
        x=x,
        y=y,
        xty=x @ y,
        gram=np.zeros((0, 0)) if gram is None else gram,
        n=pilot.n,
        columns=columns,
        column_starts=np.append(firsts, len(columns)),
        forest=with_unlinked_nodes(forest, x, columns[firsts], gram),
        variables=node_of[candidates.variables[pilot.offered]],
        costs=candidates.costs[pilot.offered],
    )


def _summarise(
    pilot: Pilot,
    trace: Trace,
    models: Ints,
    inclusion: Floats,
    mc_error: float,
    correlations: tuple[float, float],
) -> Posterior:
    """Put the draws in the data's units, and keep nothing of the whitened columns."""
    candidates = pilot.candidates
    coef = trace.mean_coef_sum / len(trace.nodes)
    to_slopes = reciprocal(candidates.lengths)
    drawn = np.flatnonzero(np.logical_or.reduceat(coef != 0, candidates.starts[:-1]))
    features = {
        feature: candidates.columns_of([candidate])
        for candidate in drawn.tolist()
        if (feature := candidates.feature(candidate)) is not None
    }
    contribution = candidates.contribution(drawn, coef[candidates.columns_of(drawn)])
    fixed_fit, covariate_slopes = candidates.fit_fixed_part(contribution)
    residuals = candidates.y - coef @ candidates.x

    kept = candidates.errors.kept.copy()
    column_shares = share_of_draws(trace.columns, len(coef))
    for feature, (column, *_) in features.items():
        if isinstance(feature, Rival) and feature.kind == "outlier" and column_shares[column] > 0.5:
            kept &= feature.given[0] == 0

    step = math.ceil(len(trace.columns) / _MAX_KEPT_DRAWS)
    return Posterior(
        table=candidates.table,
        kept=kept,
        features=features,
        models=models,
        drawn_columns=trace.columns[::step],
        drawn_slopes=trace.coef[::step] * to_slopes[trace.columns[::step]],
        inclusion=inclusion,
        slopes=coef * to_slopes,
        lengths=candidates.lengths,
        sigma=float(np.linalg.norm(residuals) / math.sqrt(candidates.n)),
        fitted=contribution + fixed_fit,
        covariate_slopes=covariate_slopes,
        mc_error=mc_error,
        inclusion_correlation=float(correlations[0]),
        coef_correlation=float(correlations[1]),
    )


def _exact_copies(problem: Problem) -> list[Ints]:
    """List the groups of nodes that are exact copies of each other, up to sign and units."""
    first_copy = problem.forest.first_copy
    originals = np.flatnonzero(np.bincount(first_copy) > 1)
    return [np.flatnonzero(first_copy == node) for node in originals]


def _symmetrise_copies(
    problem: Problem, copies: Ints, variables: Ints, trace: Trace, rng: np.random.Generator
) -> None:
    """Give nodes that are exact `copies` the same posterior, by changing the draws.

    Copies have different places in the forest, and so different priors, though nothing in the data
    says which should have which place. To average over that choice, their labels are rotated at
    random in each draw, and their mean coefficients are shared equally.
    """
    columns = problem.columns[problem.column_starts[copies]]
    signs = np.sign(problem.x[columns] @ problem.x[columns[0]])
    rotation = rng.integers(len(copies), size=len(trace.nodes))

    draw, slot = np.nonzero(np.isin(variables, copies))
    old = np.searchsorted(copies, variables[draw, slot])
    variables[draw, slot] = copies[(old + rotation[draw]) % len(copies)]

    draw, slot = np.nonzero(np.isin(trace.columns, columns))
    old = np.searchsorted(columns, trace.columns[draw, slot])
    new = (old + rotation[draw]) % len(copies)
    trace.columns[draw, slot] = columns[new]
    trace.coef[draw, slot] *= signs[old] * signs[new]

    trace.mean_coef_sum[columns] = signs * np.mean(signs * trace.mean_coef_sum[columns])
