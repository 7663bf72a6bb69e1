from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plsformula.drivers.whitening import whiten
from scipy.special import logsumexp, softmax

import plsformula as pf
from plsformula.drivers import posterior as spikeslab
from plsformula.drivers.chow_liu import grow_forest
from plsformula.drivers.prior import make_prior
from plsformula.methods.sample import Sample
from plsformula.numerics.kernels.sweep import JITTER
from plsformula.simulation import confusion, make_data
from tests.tables import fit, noise, plain, prose


def enumerate_posterior(model):
    """Return every set of terms, its prior and posterior, and the posterior mean coefficients."""
    data = model.dataset.matrices
    whole = whiten(Sample(data, None)).scaled
    problem, _ = spikeslab.make_problem(whole.x, whole.y[0], whole.n, data.terms, whole.varies)
    prior, _ = make_prior(problem.forest)
    count, owner = len(data.terms), data.terms.term_of_column
    signs = np.zeros((count, count))
    rows = np.repeat(np.arange(count), np.diff(problem.forest.link_starts))
    signs[rows, problem.forest.neighbours] = problem.forest.signs
    sets, log_priors, evidence, means = np.array(list(product([0, 1], repeat=count))), [], [], []
    for chosen in sets:
        within, across = np.abs(signs) @ chosen, np.abs(signs) @ (1 - chosen)
        counts = [1, chosen.sum(), within @ chosen / 2, across @ chosen]
        log_priors.append(logsumexp(np.array(prior.inclusion.tolist()) @ counts))
        inside = np.flatnonzero(chosen[owner])
        x, nodes, logs, coefs = whole.x[inside], owner[inside], [], []
        for (g, g_weight), (phi, pinned, weight) in product(prior.variances, prior.correlations):
            diagonal = 1 + (within + pinned * across)[nodes] * phi**2 / (1 - phi**2)
            slab = (np.diag(diagonal) - signs[np.ix_(nodes, nodes)] * phi / (1 - phi**2)) / g
            coefs.append(np.zeros(len(owner)))
            coefs[-1][inside] = np.linalg.solve(x @ x.T + slab, x @ problem.y)
            rss = 1 + JITTER - coefs[-1][inside] @ x @ problem.y
            ratio = np.linalg.slogdet(x @ x.T + slab)[1] - np.linalg.slogdet(slab)[1]
            logs.append(g_weight + weight - ratio / 2 - (whole.n - 1) / 2 * np.log(rss))
        evidence.append(logsumexp(logs))
        means.append(softmax(logs) @ coefs)
    posterior = softmax(np.add(log_priors, evidence) + prior.empty_log_weight * ~sets.any(axis=1))
    return sets, np.exp(log_priors), posterior, posterior @ means * np.linalg.norm(whole.y)


@pytest.mark.parametrize(("seed", "k"), [(0, 1.5), (1, 3), (2, 0.6)])
def test_the_sampler_agrees_with_exact_enumeration(seed, k):
    data, _ = make_data(p=5, rho=0.85, n=60, coefficients=[1, 0.6], k=k, rng=seed)
    data = data.assign(x2=-data.x2, copy=data.x3, g=np.resize(list("uvw"), 60))
    model = pf.SpikeSlab.from_formula("y ~ .", data)
    sets, prior, posterior, coef = enumerate_posterior(model)
    assert prior.sum() == pytest.approx(1)
    res = model.fit(mc_error=0.003)
    inclusion, twins = posterior @ sets, [2, 5]  # Either is as likely to have either's place.
    inclusion[twins], coef[twins] = inclusion[twins].mean(), coef[twins].mean()
    found = res.run.fit.posterior
    assert_allclose(found.frequencies, inclusion, atol=0.012)
    assert_allclose(found.coef, coef, atol=0.03 * np.abs(coef).max())
    drawn = found.draws.dense(np.arange(len(coef)))[0]
    assert (np.abs(drawn.mean(axis=0) - coef) < 0.12 * drawn.std(axis=0)).all()


def test_noise_selects_nothing_nine_times_in_ten():
    shapes = [(100, 20), (50, 200)] * 15
    assert (
        np.mean([not fit("spikeslab", noise(*s, i)).selected for i, s in enumerate(shapes)]) >= 0.9
    )


def test_order_signs_and_units_change_nothing_beyond_monte_carlo_error():
    data, _ = make_data(p=20, rho=0.7, coefficients="unequal", rng=3)
    rng, names = np.random.default_rng(0), data.columns[1:]
    other = data[rng.permutation(names)] * rng.choice([-1e-6, 1e5, -3], 20) + 7
    first = pf.SpikeSlab(data.y, data[names]).fit(mc_error=0.005)
    second = pf.SpikeSlab(1e-9 * data.y, other).fit(mc_error=0.005, rng=1)
    assert_allclose(second.inclusion[names], first.inclusion, atol=0.04)


@pytest.mark.parametrize("count", [1, 3, 25])
def test_any_number_of_relevant_predictors(count):
    data, beta = make_data(
        p=50, rho=0.5, k=0.2, n_relevant=count, location="scattered", signs="random"
    )
    assert confusion(beta, fit("spikeslab", data).selected).g > 0.97


def test_it_learns_whether_neighbours_go_together():
    together = fit("spikeslab", make_data(p=60, rho=0.7, k=0.3)[0]).run.fit.posterior
    apart = fit(
        "spikeslab", make_data(p=60, rho=0.7, k=0.3, location="scattered")[0]
    ).run.fit.posterior
    assert together.inclusion_correlation > 0.6
    assert apart.inclusion_correlation < 0.3


def test_fdr_keeps_the_largest_set_within_the_rate():
    res = fit("spikeslab", make_data(p=40, rho=0.9, k=1.2, location="scattered")[0], fdr=0.2)
    doubts = 1 - res.inclusion.sort_values(ascending=False)
    count = len(res.selected)
    assert res.expected_false == pytest.approx(doubts[:count].sum())
    assert doubts[:count].mean() <= 0.2 < doubts[: count + 1].mean()


def test_duplicates_share_their_probability_and_their_effect():
    data = plain().assign(copy=lambda d: d.a)
    res = fit("spikeslab", data, mc_error=0.01)
    assert res.inclusion["a"] == pytest.approx(res.inclusion["copy"], abs=0.05)
    assert res.params[["a", "copy"]].sum() == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("units", [[1], [-1e-6], [1.8, -7], np.arange(1, 16)])
def test_exact_copies_are_treated_alike_in_any_order_sign_and_units(units):
    data, _ = make_data(p=5, rho=0.85, n=60, coefficients=[1, 0.6], k=0.6, rng=2)
    copies = {f"copy{i}": unit * (data.x3 + 32) for i, unit in enumerate(units)}
    x, twins = data.drop(columns="y").assign(**copies), ["x3", *copies]
    first, second = (pf.SpikeSlab(data.y, t).fit(mc_error=0.005) for t in (x, x.iloc[:, ::-1]))
    assert_allclose(second.inclusion[x.columns], first.inclusion, atol=0.05)
    for res in (first, second):
        assert res.inclusion[twins].nunique() == 1
        coef = pd.Series(res.run.fit.posterior.coef, res.inclusion.index)
        assert_allclose(coef[list(copies)] * np.sign(units), coef["x3"])


def test_rounding_does_not_decide_the_forest():
    """Every pair of these columns has the same correlation, so all join the first."""
    rng = np.random.default_rng(0)
    for _ in range(5):
        basis = np.linalg.qr(rng.standard_normal((100, 21)))[0].T
        x = 0.96 * basis[0] + 0.28 * basis[1:]
        forest = grow_forest(x, np.arange(20), np.arange(20), 100)
        assert list(np.diff(forest.link_starts)) == [19] + [1] * 19


def test_an_exact_fit_and_a_wide_table():
    data = noise(40, 300, 0).assign(y=lambda d: 2 * d.x5 - d.x77)
    res = fit("spikeslab", data)
    assert res.selected == ["x5", "x77"]
    assert_allclose(res.params[["x5", "x77"]], [2, -1], atol=1e-5)


def test_it_runs_longer_when_it_must_and_says_when_that_was_not_enough(monkeypatch):
    data, _ = make_data(p=30, rho=0.9, k=1.2)
    quick, careful = fit("spikeslab", data), fit("spikeslab", data, mc_error=0.01)
    assert careful.converged
    assert len(careful.run.fit.posterior.models) > len(quick.run.fit.posterior.models)
    monkeypatch.setattr(spikeslab, "_MAX_ROUNDS", 0)
    assert "had not converged" in prose(fit("spikeslab", data, mc_error=0.001).summary())


def test_too_many_terms_are_refused():
    with pytest.raises(ValueError, match="up to 50,000 terms"):
        pf.SpikeSlab([1, 2, 4], pd.DataFrame(np.zeros((3, 50_001)))).fit()
