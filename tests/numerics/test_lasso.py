from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import KFold
from statsmodels.datasets import longley

import plsformula as pf
from plsformula.methods import stopping
from plsformula.numerics.solvers import lars
from plsformula.numerics.solvers.iterated_screening import screen
from plsformula.numerics.solvers.lars import LassoTracer, lasso_path
from plsformula.numerics.solvers.leading_directions import fit_leading_directions
from tests.numerics.sparse import sparse, true_rmse
from tests.tables import SEEDS, correlated, d8, fit, ols


def unit_columns(x):
    centred = np.asarray(x, dtype=float) - np.mean(x, axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 0, lengths, 1), lengths


def assert_optimal_along_the_path(x, y, tolerance=1e-9):
    """Check the KKT conditions at every knot, and midway between knots."""
    res = pf.Lasso(y, x).fit(1, cv=None)
    (z, lengths), r = unit_columns(x), y - y.mean()
    coefs, lambdas = res.path.to_numpy() * lengths, res.lambdas.to_numpy()
    assert (np.diff(lambdas) < 0).all()
    assert lambdas[-1] == 0
    coefs = np.vstack([coefs, (coefs[1:] + coefs[:-1]) / 2])
    lambdas = np.append(lambdas, (lambdas[1:] + lambdas[:-1]) / 2)[:, None]
    pull, slack = (r - coefs @ z.T) @ z, tolerance * np.linalg.norm(r)
    assert (np.abs(pull) <= lambdas + slack).all()
    assert (np.abs(pull - lambdas * np.sign(coefs))[coefs != 0] <= slack).all()


@given(SEEDS, st.integers(5, 40), st.integers(1, 200), st.sampled_from([1e-12, 1, 1e12]))
def test_kkt_on_correlated_columns(seed, n, p, size):
    data = correlated(seed, n, p)
    assert_optimal_along_the_path(data.drop(columns="y").to_numpy(), data.y.to_numpy() * size)


@settings(max_examples=600)
@given(SEEDS, st.integers(4, 14), st.integers(2, 25))
def test_kkt_on_binary_designs_full_of_ties_and_duplicates(seed, n, p):
    rng = np.random.default_rng(seed)
    y = np.append([0.0, 1.0], rng.integers(0, 4, n - 2))
    assert_optimal_along_the_path(rng.integers(0, 2, (n, p)), y)


def spectra(seed, n, p, noise):
    """Mix eight broad bands. The response is the amount of one."""
    rng = np.random.RandomState(seed)
    bands = np.exp(-(((np.linspace(0, 1, p) - np.linspace(0, 1, 8)[:, None]) / 0.3) ** 2))
    amounts = rng.standard_normal((n, 8))
    x = amounts @ bands + noise * rng.standard_normal((n, p))
    return x, amounts[:, 3] + 0.1 * rng.standard_normal(n)


@pytest.mark.parametrize(
    "table", [(10, 101, 100, 1e-5), (113, 101, 100, 1e-5), (36, 60, 40, 1.5e-7)]
)
def test_the_path_ends_where_a_column_that_was_kept_out_enters_late(table):
    """On these the path cycles if such a column enters with a sign of exactly 1 or -1."""
    assert_optimal_along_the_path(*spectra(*table), tolerance=1e-7)


@given(SEEDS, st.sampled_from([(31, 30), (25, 60), (60, 30)]), st.floats(-9, -4))
def test_kkt_on_spectra_at_the_edge_of_the_rank_tolerance(seed, shape, log_noise):
    """A column within 1e-7 of the span of others is kept out, so a few times that can remain."""
    assert_optimal_along_the_path(*spectra(seed, *shape, 10**log_noise), tolerance=1e-6)


@given(SEEDS, st.floats(0, 1.2), st.integers(1, 30))
def test_a_stopped_path_is_the_start_of_the_whole_one(seed, share, most):
    data = correlated(seed, 25, 40)
    x = unit_columns(data.drop(columns="y").to_numpy())[0].T.copy()
    y = np.array(data.y - data.y.mean())
    whole = lasso_path(x, y, 25)
    lowest = share * whole.lambdas[0]
    by_penalty = lasso_path(x, y, 25, lowest)
    by_size = LassoTracer(40, y, 25).follow(x, max_active=most)
    assert len(by_penalty.lambdas) == (whole.lambdas > lowest).sum() + 1
    assert by_size.events.action.sum() == min(most, 24)
    for part in (by_penalty, by_size):
        knots, columns = len(part.lambdas), np.searchsorted(whole.columns, part.columns)
        assert_allclose(part.lambdas, whole.lambdas[:knots])
        assert_allclose(part.coefs, whole.coefs[:knots, columns])


@given(SEEDS, st.lists(st.integers(1, 30), max_size=4), st.sampled_from([0, 10**9]))
def test_a_path_that_pauses_meets_the_optimality_conditions_at_every_knot(seed, stops, stride):
    data = correlated(seed, 25, 40)
    x = unit_columns(data.drop(columns="y").to_numpy())[0].T.copy()
    y = np.array(data.y - data.y.mean())
    tracer = LassoTracer(40, y, 25)
    with patch.object(lars, "MULTIPLICATIONS_PER_CALL", stride):
        for most in stops:
            tracer.follow(x, max_active=most)
        path = tracer.follow(x)
    pulls, limits = (y - path.coefs @ x[path.columns]) @ x.T, path.lambdas[:, None]
    assert (np.abs(pulls) <= limits + 1e-9).all()
    assert_allclose(pulls[:, path.columns] * path.coefs, limits * np.abs(path.coefs), atol=1e-7)
    assert_allclose(path.lambdas, lasso_path(x, y, 25).lambdas)


@given(SEEDS, st.integers(1, 12), st.integers(1, 19))
def test_the_main_directions_give_least_squares_on_the_leading_rows_patterns(seed, p, most):
    rng = np.random.default_rng(seed)
    x, y = rng.standard_normal((p, 20)), rng.standard_normal(20)
    found = fit_leading_directions(x, y, most)
    assert found.n_directions == min(p, most)
    assert found.rss == pytest.approx(((y - found.coef @ x) ** 2).sum())
    assert found.coef @ x @ (y - found.coef @ x) == pytest.approx(0, abs=1e-8)
    if p <= most:
        assert_allclose(found.coef, np.linalg.lstsq(x.T, y)[0], atol=1e-8)


@pytest.mark.parametrize("hidden", [False, True])
def test_drifting_rows_stop_early_unless_a_contrast_is_hidden(hidden, monkeypatch):
    rng = np.random.default_rng(0)
    x = lfilter([1], [1, -0.9], rng.standard_normal((600, 303)), axis=0)
    noise, contrast, x = x[:, 0], x[:, 1], x[:, 2:]
    x[:, -1] = x[:, -2] + 1e-4 * contrast
    model = pf.Lasso(contrast + 0.05 * noise if hidden else x[:, 0] + noise, x)
    whole = model.fit()
    monkeypatch.setattr(stopping, "_COSTLY_RANK", 200)
    res = model.fit()
    assert res.lambda_ == whole.lambda_
    assert hidden or len(res.cv_results) < len(whole.cv_results)
    assert not hidden or res.cv_results["q2"].max() > 0.95


@pytest.mark.slow
def test_a_contrast_in_a_wide_table_is_usually_reached():
    """y is (x1 - x0) / 0.15 plus noise of 0.1, so any model without both has an error near 1."""
    errors = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x, contrast = rng.normal(size=(600, 600)), rng.normal(size=600)
        x[:, 1] = x[:, 0] + 0.15 * contrast
        y = contrast + rng.normal(0, 0.1, 600)
        errors.append(np.std(pf.Lasso(y[:400], x[:400]).fit().predict(x[400:]) - y[400:]))
    assert np.mean(np.array(errors) < 0.3) >= 0.8


@settings(max_examples=25, deadline=None)
@given(SEEDS)
def test_screening_one_column_a_round_is_forward_selection(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(12, 20)), rng.normal(size=20)
    chosen = []
    for _ in range(4):
        others = [j for j in range(12) if j not in chosen]
        chosen.append(min(others, key=lambda j: np.linalg.lstsq(x[[*chosen, j]].T, y)[1][0]))
    assert screen(x, y, n_rounds=4, columns_per_round=1).tolist() == chosen


def test_three_way_tie():
    d = d8()
    res = pf.Lasso(d.a + d.b + d.c, d[["a", "b", "c"]]).fit(lambda_=0.1 * np.sqrt(8))
    assert_allclose(res.params, [0, 0.9, 0.9, 0.9], atol=1e-14)
    assert res.fraction == pytest.approx(0.9)


def test_the_tie_on_which_r_stops_early():
    words = "010101100110 101000111101 010100111011 100011100011 011100010101 100110101010"
    x = np.array([list(word) for word in words.split()], dtype=float).T
    res = pf.Lasso(np.array(list("112200210230"), dtype=float), x).fit(lambda_=0.3)
    objective = (res.resid**2).sum() / 2 + 0.3 * np.abs(res.params[1:] * unit_columns(x)[1]).sum()
    assert objective == pytest.approx(4.500989, abs=5e-7)


@given(SEEDS, st.floats(0, 1))
def test_a_duplicate_column_leaves_the_fit_as_it_was(seed, fraction):
    data = correlated(seed)
    twice = fit("lasso", data.assign(copy=data.x1), fraction=fraction, cv=None)
    assert_allclose(
        twice.fittedvalues, fit("lasso", data, fraction=fraction).fittedvalues, atol=1e-9
    )
    assert "copy" not in twice.selected


def test_diabetes_order_of_entry():
    """Efron, Hastie, Johnstone and Tibshirani (2004)."""
    x, y = load_diabetes(return_X_y=True)
    steps = pf.Lasso(y, x).fit().steps
    assert list(steps["term"]) == [f"x{j}" for j in (3, 9, 4, 7, 2, 10, 5, 8, 6, 1, 7, 7)]
    assert list(steps["action"]) == ["add"] * 10 + ["drop", "add"]


@pytest.mark.parametrize("tune", ["lambda", "fraction"])
def test_tuning_sees_the_sparse_models_when_near_copies_inflate_the_full_one(tune):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((80, 20))
    y = 2 * x[:, 0] + rng.standard_normal(80)
    copies = x + 1e-5 * rng.standard_normal(x.shape)
    res = pf.Lasso(y, np.hstack([x, copies])).fit(tune=tune)
    assert len(res.selected) < 15
    assert res.params.abs().max() < 3
    assert len(pf.Lasso(y, pd.DataFrame(x)).fit(tune="fraction").cv_results) == 100


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("n", "p", "tables"), [(100, 99, 8), (500, 400, 1)])
def test_as_many_columns_as_rows_predict_as_well_as_scikit_learn(n, p, tables):
    for seed in range(tables):
        x, y = sparse(n, p, 5, 1.5, seed)
        res, peer = pf.Lasso(y, x).fit(cv=KFold()), LassoCV(eps=0.01).fit(x, y)
        error = true_rmse(res.params, 5, 1.5)
        assert error < 1.05 * true_rmse([peer.intercept_, *peer.coef_], 5, 1.5)
        assert res.cv_results["rmse"].min() == pytest.approx(error, rel=0.25)
        assert len(res.selected) < n / 2


def test_folds_shrink_as_much_as_all_the_rows_do():
    """scikit-learn's alpha on standardised columns means the same for any number of rows."""
    x, y = sparse(60, 8, 3, 1, 0)
    model, folds = pf.Lasso(y, x), KFold(3)
    res, resid = model.fit(cv=folds), []
    for train, test in folds.split(x):
        z = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
        peer = Lasso(res.lambda_ / np.sqrt(60), tol=1e-12).fit(z[train], y[train])
        resid += list(y[test] - peer.predict(z[test]))
    expected, given = np.sqrt(np.mean(np.square(resid))), model.fit(lambda_=res.lambda_, cv=folds)
    assert res.cv_results.loc[res.lambda_, "rmse"] == pytest.approx(expected)
    assert given.cv_results["rmse"].item() == pytest.approx(expected)
    assert given.performance["rmse"] == pytest.approx(expected)
    penalties = res.cv_results.index
    assert (penalties.name, penalties[0]) == ("lambda_", res.lambdas[0])
    assert_allclose(penalties[1:] / penalties[:-1], 10 ** (-1 / 25))


def test_paths_stop_early_and_the_whole_path_waits_until_it_is_asked_for(monkeypatch):
    sizes, follow = [], LassoTracer.follow

    def watched(*args):
        path = follow(*args)
        sizes.append(path.events.action.sum())
        return path

    monkeypatch.setattr(LassoTracer, "follow", watched)
    x, y = sparse(300, 300, 3, 1, 0)
    res = pf.Lasso(y, x).fit()
    assert f"lambda {res.lambda_:.3g}" in repr(res)
    assert f"lambda {res.lambda_:.3g}" in str(res.summary())
    entered = res.summary_frame().query("selected")["entered"]
    assert max(sizes) <= 100
    whole = pf.Lasso(y, x).fit(res.fraction, cv=None)
    assert res.steps["action"].map({"add": 1, "drop": -1}).sum() == 299
    assert_allclose(res.path, whole.path, atol=1e-9)
    assert_allclose(res.params, whole.params, atol=1e-9)
    assert list(res.steps["term"][entered]) == list(entered.index)


@pytest.mark.parametrize("copies", [2, 300])
def test_a_minimum_at_a_tiny_penalty_is_found_behind_idle_columns(copies):
    """The error rises while 170 idle columns enter. Only then is the contrast reached."""
    rng = np.random.default_rng(0)
    base, contrast = rng.standard_normal((2, 300, 1))
    near = base + 1e-4 * contrast * np.linspace(-1, 1, copies)
    x = np.hstack([rng.standard_normal((300, 170)), near])
    res = pf.Lasso(contrast[:, 0] + 0.05 * rng.standard_normal(300), x).fit()
    assert res.cv_results.loc[res.lambda_, "q2"] > 0.98


def test_exact_and_ill_conditioned_fits_are_not_shrunk_away():
    x, y = sparse(40, 100, 3, 0, 0)
    assert true_rmse(pf.Lasso(y, x).fit().params, 3, 0) < 1e-9
    data = longley.load_pandas()
    x, y = data.exog.to_numpy(), data.endog.to_numpy()
    fits = [np.append(1, x[i]) @ ols(np.delete(x, i, 0), np.delete(y, i)) for i in range(16)]
    errors = pf.Lasso(y, x).fit(cv="loo").cv_results["rmse"]
    assert errors.iloc[-1] == pytest.approx(np.sqrt(np.mean((y - fits) ** 2)), rel=1e-3)


def test_a_response_that_no_column_is_correlated_with():
    res = fit("lasso", d8().rename(columns={"e": "y"}))
    assert (res.selected, res.lambda_, res.fraction) == ([], 0, 0)
