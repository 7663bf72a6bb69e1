"""The sampler against exact enumeration, and the SpikeSlab method that is built on it."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax

import plsformula as pf
from plsformula.drivers import chain, posterior, prior
from plsformula.drivers.candidates import Candidates
from plsformula.drivers.chow_liu import grow_forest
from plsformula.drivers.error_model import ErrorModel
from plsformula.drivers.features import Pair, Power, Rival, Step
from plsformula.drivers.pilot import Pilot
from plsformula.drivers.posterior import make_problem, sample_posterior
from plsformula.drivers.table import TrainingTable
from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.kernels import inclusion
from plsformula.simulation import confusion, make_data
from tests.rates import LEVEL, assert_rare, holds, seeds
from tests.tables import fit, noise, plain, prose

N = 40
#: A target that the chains always meet when first compared, so that their length is fixed.
LOOSE = 0.9
#: The standard error misses models that are too rare to be drawn, so the limits on standardised
#: quantities are widened by this much.
RARE = 0.002
#: Grids that are short enough to enumerate, with values far enough apart to be told apart.
SHORT_GRIDS = {
    "_G_GRID": np.array([2.0, 32.0]),
    "_PHI_WEIGHTS": {(0, 0): 0.2, (0.7, 0): 0.3, (0.97, 1): 0.5},
    "_SHARING_WEIGHTS": {0.3: 0.6, 0.9: 0.4},
}


class Node(NamedTuple):
    """A candidate. It is a term of the formula unless it has a `feature`."""

    values: np.ndarray
    variables: tuple
    feature: object = None


class Case(NamedTuple):
    """A regression. `links` gives the sign of the correlation of each linked pair of terms."""

    nodes: list
    y: np.ndarray
    links: dict
    shape_odds: float = 0.0


def uncorrelated(count, seed):
    """Return columns with mean 0, variance 1 and correlations of exactly 0."""
    z = np.random.default_rng(seed).standard_normal((N, count))
    return np.sqrt(N) * np.linalg.qr(z - z.mean(axis=0))[0].T


def correlated_with(x, correlation, own_part):
    return correlation * x + np.sqrt(1 - correlation**2) * own_part


def terms(*columns):
    return [Node(np.atleast_2d(values), (i,)) for i, values in enumerate(columns)]


def every_kind_of_node(seed):
    """Three linked terms and a factor, a square, a pair and a rival, all of them in doubt."""
    z = uncorrelated(6, seed)
    first = correlated_with(z[0], 0.85, z[1])
    last = correlated_with(z[0], -0.8, z[2])
    factor = 1.0 * (np.arange(N) % 3 == np.arange(3)[:, None])
    rival = correlated_with(last, 0.6, z[3])[None]
    square = z[0] ** 2
    pair = first * last
    nodes = [
        *terms(first, 100 + 5 * z[0], last / 1000, factor),
        Node(square[None], (1,), Power(1, 2, False, cost=1.0)),
        Node(pair[None], (0, 2), Pair(0, 2, False, cost=0.5)),
        Node(rival, (), Rival("trend", 0, rival, cost=0.7)),
    ]
    y = 0.3 * first - 0.3 * last + 0.25 * square + 0.9 * factor[0] + z[4]
    return Case(nodes, 7 + 3 * y, {(0, 1): 1, (1, 2): -1}, shape_odds=0.4)


def star(seed):
    """A hub with three neighbours, a step in one of them and an unlinked term."""
    z = uncorrelated(6, seed)
    spokes = [correlated_with(z[0], r, z[i]) for i, r in enumerate([0.9, -0.85, 0.88], start=1)]
    step = Node(1.0 * (spokes[0][None] > 0), (1,), Step(1, 0.0, cost=0.3))
    y = 0.3 * (z[0] + spokes[0] - spokes[1]) + 0.3 * z[4] + z[5]
    links = {(0, 1): 1, (0, 2): -1, (0, 3): 1}
    return Case([*terms(z[0], *spokes, z[4]), step], y, links, shape_odds=0.2)


def two_weak_terms(seed):
    """So little evidence that the model is often empty."""
    z = uncorrelated(3, seed)
    return Case(terms(z[0], correlated_with(z[0], -0.8, z[1])), 0.4 * z[0] + z[2], {(0, 1): -1})


def pilot_of(case):
    """Offer all the nodes to the sampler, with independent errors, and start from two of them."""
    blocks = [node.values for node in case.nodes if node.feature is None]
    grouping = Terms.of_sizes(np.array([len(block) for block in blocks]))
    sample = Sample(Matrices(np.vstack(blocks), case.y[None], grouping), None)
    table = TrainingTable.of(sample, screen=False)
    candidates = Candidates(table, ErrorModel(table.layout, np.ones(N, dtype=bool)), table.y)
    candidates.offer(node.feature for node in case.nodes if node.feature is not None)
    return Pilot(
        candidates, np.arange(len(candidates)), [0, len(candidates) - 1], N, case.shape_odds
    )


def setting(name):
    """Return one of the prior's grids or weights, which are a choice and cannot be derived."""
    return getattr(prior, name)


def prior_of_variables(gamma, links):
    """Return p(gamma) and the mean of kappa given gamma, for the sets (sets, p) of variables."""
    p = gamma.shape[1]
    tree = np.arange(p)
    for i, j in links:
        tree[tree == tree[j]] = tree[i]
    kappas = dict(setting("_KAPPA_WEIGHTS"))
    apart = np.mean(tree[:, None] != tree)
    kappas[setting("_WHOLE_TREE_KAPPA")] = setting("_WHOLE_TREE_WEIGHT") * apart
    lowest = min(1 / p, setting("_HIGHEST_FIRST_PI"))
    pis = np.geomspace(lowest, setting("_HIGHEST_PI"), setting("_PI_STEPS"))

    every_set = np.array(list(product([0, 1], repeat=p)))
    total = np.zeros(len(every_set))
    kappa_total = np.zeros(len(every_set))
    for pi, (kappa, weight) in product(pis, kappas.items()):
        r = np.full((2, 2), 1 - kappa)
        r[0, 0] = 1 + kappa * pi / (1 - pi)
        r[1, 1] = 1 + kappa * (1 - pi) / pi
        probability = np.where(every_set, pi, 1 - pi).prod(axis=1)
        for i, j in links:
            probability *= r[every_set[:, i], every_set[:, j]]
        probability *= weight * pi ** setting("_PI_POWER")
        total += probability
        kappa_total += kappa * probability
    mean_kappa = kappa_total / total
    total[0] = total[1:].sum()  # The empty model has probability one half.
    position = gamma @ 2 ** np.arange(p)[::-1]
    return total[position] / total.sum(), mean_kappa[position]


def prior_of_nodes(case, is_in, n_variables):
    """Return the odds of each set (sets, nodes) of lines, shapes and rivals, given gamma."""
    costs = np.array([node.feature.cost if node.feature else 0 for node in case.nodes])
    n_shapes = is_in @ [1 if node.feature and node.variables else 0 for node in case.nodes]
    odds = 0
    for rho, weight in setting("_RHO_WEIGHTS").items():
        # A variable's line and its shapes are each in or out, but not all out.
        ways_to_be_in = 2 * np.exp(rho * case.shape_odds) - 1
        odds += weight * rho**n_shapes / ways_to_be_in**n_variables
    return odds * np.exp(-(is_in @ costs))


def prior_of_slabs(shares, own_g):
    """Return the probability that the nodes share the slab or have these variances of their own."""
    power = setting("_G_POWER")
    g_weights = np.nan_to_num(own_g**power / np.sum(setting("_G_GRID") ** power), nan=1.0)
    n_own = np.isfinite(own_g).sum(axis=1)
    return g_weights.prod(axis=1) * sum(
        weight * a ** shares.sum(axis=1) * (1 - a) ** n_own
        for a, weight in setting("_SHARING_WEIGHTS").items()
    )


def slab_precisions(case, shares, own_g, g, phi, tapers):
    """Return L (states, nodes, nodes), with 1 on the diagonal for a node that is out."""
    diagonal = np.where(shares, 1 / g, np.nan_to_num(1 / own_g, nan=1.0))
    precisions = diagonal[:, :, None] * np.eye(len(case.nodes))
    for link, sign in case.links.items():
        for i, j in (link, link[::-1]):
            neighbours = shares[:, i] * np.where(shares[:, j], 1, tapers)
            precisions[:, i, i] += neighbours * phi**2 / (1 - phi**2) / g
            precisions[:, i, j] = (shares[:, i] & shares[:, j]) * -sign * phi / (1 - phi**2) / g
    return precisions


def enumerate_posterior(case, most_columns=np.inf):
    """Return the posterior means that the docstrings of `posterior` and `prior` define.

    In a *state*, each node is out, shares the slab, or has its own with some value of g.
    """
    g_grid = setting("_G_GRID")
    widths = [len(node.values) for node in case.nodes]
    states = np.array(list(product(range(2 + len(g_grid)), repeat=len(case.nodes))))
    states = states[(states > 0) @ widths <= most_columns]
    is_in = states > 0
    shares = states == 1
    own_g = np.append([np.nan, np.nan], g_grid)[states]
    p = sum(node.feature is None for node in case.nodes)
    gamma = is_in @ np.array([np.isin(range(p), node.variables) for node in case.nodes])
    probability, mean_kappa = prior_of_variables(gamma, case.links)
    probability *= prior_of_nodes(case, is_in, gamma.sum(axis=1)) * prior_of_slabs(shares, own_g)

    x = np.vstack([node.values for node in case.nodes])
    x = x - x.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(x, axis=1)
    x /= lengths[:, None]
    y = case.y - case.y.mean()
    owner = np.repeat(range(len(case.nodes)), widths)
    # The columns of one node have independent coefficients.
    may_be_tied = (owner[:, None] != owner) | np.eye(len(owner), dtype=bool)
    used = is_in[:, owner]
    gram = x @ x.T * used[:, :, None] * used[:, None]
    xty = x @ y * used

    log_totals = []
    means = []
    for g, ((phi, tapers), weight) in product(g_grid, setting("_PHI_WEIGHTS").items()):
        slab = slab_precisions(case, shares, own_g, g, phi, tapers)
        slab = slab[:, owner[:, None], owner] * may_be_tied
        inverse = np.linalg.inv(gram + slab)
        coef = np.einsum("sij,sj->si", inverse, xty)
        rss = y @ y - np.vecdot(coef, xty)
        log_det_ratio = np.linalg.slogdet(slab @ inverse)[1]
        log_posterior = np.log(probability * weight * g ** setting("_G_POWER"))
        log_posterior += log_det_ratio / 2 - (N - 1) / 2 * np.log(rss)
        # RSS / sigma^2 is chi-squared with n - 1 degrees of freedom.
        variances = rss[:, None] / (N - 3) * inverse.diagonal(axis1=1, axis2=2) * used
        weights = softmax(log_posterior)
        log_totals.append(logsumexp(log_posterior))
        means.append(
            {
                "variables": weights @ gamma,
                "columns": weights @ used,
                "empty": weights @ ~gamma.any(axis=1),
                "slopes": weights @ coef / lengths,
                "drawn slopes": weights @ coef / lengths,
                "squares": weights @ (coef**2 + variances) / lengths**2,
                "kappa": weights @ mean_kappa,
                "phi": phi,
            }
        )
    return {name: softmax(log_totals) @ [each[name] for each in means] for name in means[0]}


def sampled_means(found):
    draws = found.draws(np.arange(len(found.slopes)))
    return {
        "variables": found.inclusion,
        "columns": found.column_inclusion,
        "empty": found.empty_probability,
        "slopes": found.slopes,
        "drawn slopes": draws.mean(axis=0),
        "squares": (draws**2).mean(axis=0),
        "kappa": found.inclusion_correlation,
        "phi": found.coef_correlation,
    }


def assert_unbiased(case, exact, n_runs):
    """Assert that independent runs have the exact means, by t-tests with Bonferroni's limit."""
    pilot = pilot_of(case)
    # For the same work, many short runs give the t-tests more degrees of freedom.
    with patch.multiple(chain, _ITERATIONS_PER_ROUND=100, _WARM_UP_ROUNDS=1, _MIN_MOVES=12):
        runs = [sampled_means(sample_posterior(pilot, seed, LOOSE)) for seed in seeds(n_runs)]
    slope_units = case.y.std() / np.vstack([node.values for node in case.nodes]).std(axis=1)
    units = {"slopes": slope_units, "drawn slopes": slope_units, "squares": slope_units**2}
    n_tests = sum(map(np.size, exact.values()))
    limit = stats.t.isf(LEVEL / 2 / n_tests, len(runs) - 1)
    for name, expected in exact.items():
        values = np.array([run[name] for run in runs])
        slack = limit * stats.sem(values) + RARE * units.get(name, 1)
        errors = values.mean(axis=0) - expected
        assert np.all(np.abs(errors) <= slack), f"{name}: {expected}, off by {errors} +- {slack}"
        if name == "columns":
            assert slack.max() < 0.05, "With so much Monte Carlo error the test could hardly fail."


def test_the_tabulated_prior_of_the_variables_is_the_stated_markov_random_field():
    """An error here may be too small for the tests of the sampler to see."""
    case = star(0)
    table = prior.make_prior(make_problem(pilot_of(case)).forest, 5, 0.0)[0].inclusion
    gamma = np.array(list(product([0, 1], repeat=5)))
    ends_in = gamma[:, list(case.links)].sum(axis=2)
    counts = np.zeros((inclusion.N_COUNTS, len(gamma)))
    counts[inclusion.CONSTANT] = 1
    counts[inclusion.VARIABLES] = gamma.sum(axis=1)
    counts[inclusion.LINKS_WITHIN] = (ends_in == 2).sum(axis=1)
    counts[inclusion.LINKS_ACROSS] = (ends_in == 1).sum(axis=1)
    log_prior = logsumexp(table.coefficients[: table.grid_starts[1]] @ counts, axis=0)
    log_prior[0] += table.empty_log_weight
    assert_allclose(softmax(log_prior), prior_of_variables(gamma, case.links)[0])


@pytest.fixture
def short_grids():
    with patch.multiple(prior, **SHORT_GRIDS):
        yield


@pytest.mark.usefixtures("short_grids")
@pytest.mark.parametrize("make_case", [every_kind_of_node, star])
def test_the_sampler_agrees_with_exact_enumeration(make_case):
    case = make_case(0)
    assert_unbiased(case, enumerate_posterior(case), n_runs=30)


def test_it_agrees_on_the_full_grids_too():
    case = two_weak_terms(0)
    assert_unbiased(case, enumerate_posterior(case), n_runs=20)


@pytest.mark.usefixtures("short_grids")
def test_the_limit_on_columns_only_removes_the_larger_models(monkeypatch):
    monkeypatch.setattr(chain, "MAX_MODEL_COLUMNS", 3)
    case = every_kind_of_node(0)
    assert_unbiased(case, enumerate_posterior(case, most_columns=3), n_runs=30)


@pytest.mark.usefixtures("short_grids")
def test_exact_copies_get_the_mean_of_the_posteriors_of_their_places():
    z = uncorrelated(3, 0)
    nodes = terms(z[0], correlated_with(z[0], 0.8, z[1]), 32 - 1.8 * z[0])
    case = Case(nodes, 0.5 * z[0] + 0.2 * z[1] + z[2], {(0, 1): 1, (0, 2): -1})
    exact = enumerate_posterior(case)
    copies = [0, 2]
    units = np.array([1, -1.8])
    for name, power in {"variables": 0, "columns": 0, "slopes": 1, "squares": 2}.items():
        exact[name][copies] = np.mean(exact[name][copies] * units**power) / units**power
    exact["drawn slopes"] = exact["slopes"]
    assert_unbiased(case, exact, n_runs=20)


@pytest.mark.usefixtures("short_grids")
def test_a_line_and_a_shape_of_one_variable_are_not_split_between_its_copies():
    """Exchanging the labels of two copies leaves the number of variables in a draw as it was."""
    z = uncorrelated(2, 0)
    squares = [Node(z[:1] ** 2, (i,), Power(i, 2, False, cost=2.0)) for i in range(2)]
    y = z[0] + z[0] ** 2 + z[1]
    case = Case([*terms(z[0], z[0]), *squares], y, {(0, 1): 1}, shape_odds=0.4)
    assert_unbiased(case, {"variables": enumerate_posterior(case)["variables"]}, n_runs=20)


def assert_same_draws(first, second, rtol):
    assert_array_equal(first.drawn_columns, second.drawn_columns)
    assert_allclose(first.drawn_slopes, second.drawn_slopes, rtol=rtol)
    assert_allclose(first.slopes, second.slopes, rtol=rtol)


def test_storing_the_gram_matrix_changes_no_draw(monkeypatch):
    """X'X is always stored unless the columns are over twice as many as the rows."""
    x = np.random.default_rng(seeds(1)[0]).standard_normal((2 * N + 2, N))
    x[1] += 2 * x[0]
    pilot = pilot_of(Case(terms(*x[:-1]), x[0] + x[1] + x[2] + x[-1], {}))
    assert make_problem(pilot).gram.size
    stored = sample_posterior(pilot, 0, LOOSE)
    monkeypatch.setattr(posterior, "_MAX_GRAM_SIZE", 0)
    assert not make_problem(pilot).gram.size
    assert_same_draws(sample_posterior(pilot, 0, LOOSE), stored, rtol=1e-6)


@pytest.mark.parametrize("multiplications", [1, 100_000])
def test_pausing_for_cancellation_changes_no_draw(multiplications, monkeypatch):
    pilot = pilot_of(every_kind_of_node(seeds(1)[0]))
    pauses = []
    monkeypatch.setattr(chain, "raise_if_cancelled", lambda: pauses.append(1))
    uninterrupted = sample_posterior(pilot, 0, LOOSE)
    n_usual = len(pauses)
    monkeypatch.setattr(chain, "MULTIPLICATIONS_PER_CALL", multiplications)
    assert_same_draws(sample_posterior(pilot, 0, LOOSE), uninterrupted, rtol=0)
    assert len(pauses) > 5 * n_usual


def test_candidates_that_are_not_offered_change_no_draw():
    """They make the numbers of the nodes differ from those of the terms and of the columns."""
    case = star(seeds(1)[0])
    *lines, step = case.nodes
    nodes = [
        *terms(np.ones(N), *(line.values for line in lines)),
        Node(None, (1,), Power(1, 2, False, cost=9.0)),
        Node(None, (2,), replace(step.feature, column=2)),
    ]
    offered = [1, 2, 3, 4, 5, 7]
    pilot = replace(pilot_of(case._replace(nodes=nodes)), offered=np.array(offered), members=[1, 7])
    found = sample_posterior(pilot, 0, LOOSE)
    expected = sample_posterior(pilot_of(case), 0, LOOSE)
    assert_array_equal(found.inclusion, [0, *expected.inclusion])
    assert_allclose(found.draws(np.array(offered)), expected.draws(np.arange(6)), rtol=1e-6)


def test_rounding_does_not_decide_the_forest():
    """Every pair of these columns has the same correlation, so all join the first."""
    for seed in seeds(5):
        basis = np.linalg.qr(np.random.default_rng(seed).standard_normal((100, 21)))[0].T
        x = 0.96 * basis[0] + 0.28 * basis[1:]
        forest = grow_forest(x, np.arange(20), np.arange(20), 100)
        assert list(np.diff(forest.link_starts)) == [19] + [1] * 19


def test_noise_selects_nothing_nine_times_in_ten():
    sizes = [(100, 20), (50, 200)] * 7
    tables = (noise(*size, seed) for size, seed in zip(sizes, seeds(14), strict=True))
    assert_rare((bool(fit("spikeslab", data).selected) for data in tables), 0.1)


def test_signs_and_units_change_no_draw():
    data, _ = make_data(p=20, rho=0.7, coefficients="unequal", rng=seeds(1)[0])
    x = data.drop(columns="y")
    first = pf.SpikeSlab(data.y, x).fit(mc_error=LOOSE, shapes=False)
    other = x * np.resize([-1e-3, 1e5, -3], 20) + 7
    second = pf.SpikeSlab(-1e-9 * data.y, other).fit(mc_error=LOOSE, shapes=False)
    assert_array_equal(second.inclusion, first.inclusion)


@holds(rate=0.99, runs=3)
def test_the_order_of_the_columns_changes_nothing_beyond_monte_carlo_error(seed):
    data, _ = make_data(p=10, rho=0.7, coefficients=[1, 0.6, 0.3], rng=seed)
    names = data.columns[1:]
    shuffled = np.random.default_rng(seed).permutation(names)
    first, second = (pf.SpikeSlab(data.y, data[order]).fit() for order in (names, shuffled))
    error = np.hypot(first.mc_error, second.mc_error)
    assert_allclose(second.inclusion[names], first.inclusion, atol=4 * error)


@pytest.mark.parametrize("count", [1, 25])
@holds(rate=0.99, runs=3)
def test_any_number_of_relevant_predictors(count, seed):
    options = {"n_relevant": count, "location": "scattered", "signs": "random"}
    data, beta = make_data(p=50, rho=0.5, k=0.2, rng=seed, **options)
    assert confusion(beta, fit("spikeslab", data).selected).g > 0.95


@holds(rate=0.99, runs=3)
def test_it_learns_whether_neighbours_go_together(seed):
    together, _ = make_data(p=60, rho=0.7, k=0.3, rng=seed)
    apart, _ = make_data(p=60, rho=0.7, k=0.3, location="scattered", rng=seed)
    fits = (fit("spikeslab", data, mc_error=LOOSE).run.fit for data in (together, apart))
    high, low = (each.posterior.inclusion_correlation for each in fits)
    assert high > 0.6
    assert low < 0.3


def test_fdr_keeps_the_largest_set_within_the_rate():
    data, _ = make_data(p=40, rho=0.9, k=1.2, location="scattered", rng=seeds(1)[0])
    res = fit("spikeslab", data, fdr=0.2, mc_error=LOOSE)
    doubts = 1 - res.inclusion.sort_values(ascending=False)
    count = len(res.selected)
    assert res.expected_false == pytest.approx(doubts[:count].sum())
    assert doubts[:count].sum() <= 0.2 * count
    assert doubts[: count + 1].mean() > 0.2


@holds(rate=0.99, runs=3)
def test_duplicates_share_their_probability_and_their_effect(seed):
    res = fit("spikeslab", plain(seed=seed).assign(copy=lambda d: d.a))
    assert res.inclusion["a"] == res.inclusion["copy"]
    assert res.params[["a", "copy"]].sum() == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("units", [[-1e-6], [1.8, -7], np.arange(1, 16)])
def test_any_number_of_exact_copies_are_treated_alike_in_any_sign_and_units(units):
    data, _ = make_data(p=5, rho=0.85, n=60, coefficients=[1, 0.6], k=0.6, rng=seeds(1)[0])
    copies = {f"copy{i}": unit * (data.x3 + 32) for i, unit in enumerate(units)}
    res = fit("spikeslab", data.assign(**copies), mc_error=LOOSE)
    assert res.inclusion[["x3", *copies]].nunique() == 1
    slopes = dict(zip(res.inclusion.index, res.run.fit.posterior.slopes, strict=False))
    assert slopes["x3"] != 0
    assert_allclose(np.multiply([slopes[name] for name in copies], units), slopes["x3"], rtol=1e-6)


@holds(rate=0.99, runs=3)
def test_an_exact_fit_and_a_wide_table(seed):
    res = fit("spikeslab", noise(40, 300, seed).assign(y=lambda d: 2 * d.x5 - d.x77))
    assert res.selected == ["x5", "x77"]
    assert_allclose(res.params[["x5", "x77"]], [2, -1], atol=1e-5)


def test_it_runs_longer_when_it_must_and_says_when_that_was_not_enough(monkeypatch):
    data, _ = make_data(p=10, rho=0.7, k=1.5, coefficients=[1, 0.6, 0.3], rng=seeds(1)[0])
    quick = fit("spikeslab", data, mc_error=LOOSE)
    careful = fit("spikeslab", data, mc_error=0.8 * quick.mc_error)
    assert careful.converged
    assert len(careful.run.fit.posterior.models) > len(quick.run.fit.posterior.models)
    monkeypatch.setattr(chain, "_MAX_ROUNDS", 0)
    assert "had not converged" in prose(fit("spikeslab", data, mc_error=0.001).summary())


def test_too_many_terms_are_refused():
    with pytest.raises(ValueError, match="up to 50,000 terms"):
        pf.SpikeSlab([1, 2, 4], pd.DataFrame(np.zeros((3, 50_001)))).fit()
