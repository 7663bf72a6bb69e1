import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from scipy.stats import chi2

import plsformula as pf
from plsformula.numerics.families.categorical import BINOMIAL
from plsformula.numerics.families.classes import indicators
from plsformula.numerics.families.poisson import POISSON
from plsformula.numerics.solvers import glm
from plsformula.numerics.solvers.glm_stepwise import log_p_values
from plsformula.numerics.solvers.platt_scaling import calibrate
from tests.tables import SEEDS, fit, prose
from validation.problems import classed


def unit_length(data):
    x = data.drop(columns="y") - data.drop(columns="y").mean()
    return x / np.sqrt((x**2).sum())


@given(SEEDS)
@settings(max_examples=30)
def test_the_lasso_meets_its_optimality_conditions(seed):
    """On wide, skewed and collinear tables, with copies, and with two to five classes."""
    rng = np.random.default_rng(seed)
    data = classed(rng.choice([60, 150]), rng.choice([5, 90]), seed, "ABCDE"[: rng.integers(2, 6)])
    names = data.columns[:-1]
    data[names] += rng.choice([0, 10]) * rng.standard_normal((len(data), 1))
    data["x3"], data["copy"] = np.exp(data["x3"] / data["x3"].std()), data["x0"]
    penalty = rng.choice([0.003, 0.03, 0.3])
    res = fit("lasso", data, lambda_=penalty, cv=None)
    resid = pd.get_dummies(data["y"]) - res.predict(which="probability")
    params = pd.DataFrame(res.params).drop("Intercept").to_numpy()
    pull = (unit_length(data).T @ resid).to_numpy()[:, -params.shape[1] :]
    assert_allclose(resid.sum(), 0, atol=1e-7)
    assert np.abs(pull).max() <= penalty + 1e-7
    assert_allclose(pull[params != 0], penalty * np.sign(params[params != 0]), atol=1e-7)


@pytest.mark.parametrize(("levels", "peer"), [("AB", sm.Logit), ("ABC", sm.MNLogit)])
def test_without_a_penalty_it_is_maximum_likelihood(levels, peer):
    data = classed(p=4, levels=levels)
    x = sm.add_constant(data.drop(columns="y"))
    expected = peer(pd.factorize(data["y"], sort=True)[0], x).fit(disp=0, tol=1e-12).params
    params = fit("lasso", data, lambda_=0).params
    assert_allclose(
        params if levels == "AB" else params[[*"BC"]].sub(params["A"], axis=0), expected, atol=1e-7
    )


def test_separated_classes_need_a_penalty():
    data = classed(shift=20)
    with pytest.raises(pf.OptionError, match="separate the classes"):
        fit("lasso", data, lambda_=0)
    res = fit("lasso", data)
    assert res.selected[0] == "x0"
    assert res.performance["balanced_accuracy"] == pytest.approx(1)


def forward_by_brute_force(data, level):
    y, chosen, steps = data["y"] == "B", [], []

    def deviance(names):
        x = np.column_stack([np.ones(len(y)), data[names]])
        return sm.GLM(y, x, sm.families.Binomial()).fit(tol=1e-12).deviance

    while left := [name for name in data.columns[:-1] if name not in chosen]:
        gains = deviance(chosen) - pd.Series({name: deviance([*chosen, name]) for name in left})
        if chi2.sf(gains.max(), 1) > level:
            break
        chosen.append(gains.idxmax())
        steps.append(gains.max())
    return chosen, steps


@given(SEEDS)
@settings(max_examples=6)
def test_stepwise_takes_the_largest_likelihood_ratio_even_among_skewed_columns(seed):
    data = classed(200, 25, seed, shift=1.0, shares=[0.85, 0.15])
    data[data.columns[:-1]] = np.exp(data.iloc[:, :-1])
    steps = fit("stepwise", data, alpha=0.1, direction="forward", cv=None).steps
    chosen, gains = forward_by_brute_force(data, 0.1)
    assert steps["term"].tolist() == chosen
    assert_allclose(steps["chi2"], gains, atol=1e-6)
    assert_allclose(steps["p"], chi2.sf(gains, 1), rtol=1e-5)


def test_stepwise_ends_with_the_logistic_regression_on_its_terms():
    data = classed(300, 5).assign(g=list("uvw") * 100)
    res = fit("stepwise", data, alpha=0.01, keep=["g"])
    peer = sm.Logit.from_formula("I(1 * (y == 'B')) ~ x0 + g", data).fit(disp=0, tol=1e-12)
    assert res.selected == ["x0", "g"]
    assert_allclose(res.params[["Intercept", "g[v]", "g[w]", "x0"]], peer.params, atol=1e-8)
    assert_allclose(res.fittedvalues, peer.predict(), atol=1e-9)
    row = res.summary_frame().loc["x0"]
    assert_allclose(row[["se", "odds_ratio"]].tolist(), [peer.bse["x0"], np.exp(peer.params["x0"])])
    smaller = sm.Logit.from_formula("I(1 * (y == 'B')) ~ g", data).fit(disp=0)
    assert row["p"] == pytest.approx(chi2.sf(2 * (peer.llf - smaller.llf), 1), rel=1e-6)


@pytest.mark.parametrize("cells", [(20, 0, 0, 10), (20, 5, 0, 10)])
def test_under_separation_a_two_by_two_table_gets_a_half_in_each_cell(cells):
    """That is what Firth's estimate comes to (Heinze and Schemper, 2002)."""
    data = pd.DataFrame({"x": np.repeat([0, 0, 1, 1], cells), "y": np.repeat([*"ABAB"], cells)})
    res = fit("stepwise", data.sample(frac=1, random_state=0), alpha=0.05)
    a, b, c, d = np.add(cells, 0.5)
    assert_allclose(res.params, np.log([b / a, a * d / (b * c)]), atol=1e-6)
    assert "Firth's" in prose(res.summary())


def test_a_far_row_is_no_separation():
    x = np.array([np.ones(7), [-1, -0.5, 0, 0.2, 0.5, 1, 500]])
    assert not glm.maximise(BINOMIAL, x, np.array([0, 0, 1, 0, 1, 1, 1.0])).separated
    assert glm.maximise(BINOMIAL, x, np.array([0, 0, 0, 1, 1, 1, 1.0])).separated


def test_tiny_p_values_keep_their_order():
    for df in (1.0, 4.0):
        found = log_p_values(np.array([3, 50, 900, 1100, 5000, 5001.0]), np.array(df))
        assert_allclose(found[:4], chi2.logsf([3, 50, 900, 1100], df), rtol=1e-4)
        assert (np.diff(found) < 0).all()


@pytest.mark.parametrize("q", [1, 3])
def test_calibration_finds_the_constrained_optimum(q):
    rng = np.random.default_rng(q)
    codes, weights = rng.integers(max(q, 2), size=80), rng.uniform(1, 2, 80)
    y = indicators(codes, q)
    scores = rng.standard_normal((4, 2, q, 80)) + np.multiply.outer(
        [[1, 0], [-1, 1], [0, 0], [9, 1]], y
    )
    for own, found in zip(scores, calibrate(scores, codes, weights)[0], strict=True):
        # These are the scores whose slopes have a standard normal prior.
        standard = 2.5 * own / np.sqrt(np.average(own**2, axis=2, weights=weights))[:, :, None]
        if q > 1:
            centred = y - np.average(y, axis=1, weights=weights)[:, None]
            errors = centred - own.sum(axis=0)
            errors -= errors.mean(axis=0)
            squares = (errors * weights) @ errors.T + 0.02 * (centred * weights) @ centred.T
            standard = np.linalg.pinv(squares / weights.sum(), 1e-10) @ own

        def logits(terms, standard=standard):
            terms = terms.reshape(3, q)
            return terms[0, :, None] + (terms[1:, :, None] * standard).sum(axis=0)

        def log_probabilities(eta):
            return log_softmax(eta, axis=0) if q > 1 else np.log(expit(np.vstack([-eta, eta])))

        def cost(terms, logits=logits):
            logs = log_probabilities(logits(terms))
            return terms[q:] @ terms[q:] / 2 - logs[codes, np.arange(80)] @ weights

        bounds = [(None, None)] * q + [(0, None)] * 2 * q
        best = minimize(cost, np.zeros(3 * q), bounds=bounds, tol=1e-14)
        ours = found[0, :, None] + found[1:].T @ own.reshape(2 * q, 80)
        assert_allclose(log_probabilities(ours), log_probabilities(logits(best.x)), atol=2e-3)


def test_each_level_of_a_factor_has_its_own_p_value():
    """With 20, 20 and 60 ill of 100, the odds ratios are 1 and 6, and Woolf gives their errors."""
    ill = np.arange(300) % 100 < np.repeat([20, 20, 60], 100)
    data = pd.DataFrame({"g": np.repeat([*"abc"], 100), "ill": ill}).sample(frac=1, random_state=0)
    frame = pf.Stepwise.from_formula("ill ~ g", data).fit(0.05).summary_frame().iloc[1:]
    se = np.sqrt(1 / 20 + 1 / 80 + 1 / 60 + 1 / 40)
    assert_allclose(frame["odds_ratio"], [1, 6])
    assert_allclose(frame["p"], [1, chi2.sf((np.log(6) / se) ** 2, 1)], rtol=1e-5)


@given(SEEDS, st.sampled_from([30.0, 1000.0]))
def test_a_wild_start_leads_to_the_same_maximum(seed, slope):
    rng = np.random.default_rng(seed)
    x = np.array([np.ones(60), rng.normal(size=60)])
    counts = 1.0 * rng.poisson(np.exp(1 + x[1] / 2))
    for family, y, peer in (
        (POISSON, counts, sm.Poisson),
        (BINOMIAL, 1.0 * (counts > 2), sm.Logit),
    ):
        found = glm.maximise(family, x, y, start=np.array([0, -slope]))
        assert not found.separated
        assert_allclose(found.coef, peer(y, x.T).fit(disp=0, tol=1e-12).params, atol=1e-8)
