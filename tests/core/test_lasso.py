import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import plsformula as pf
from tests.tables import SEEDS, correlated, d8, fit


def unit_columns(x):
    centred = np.asarray(x, dtype=float) - np.mean(x, axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 0, lengths, 1), lengths


def assert_optimal_along_the_path(x, y):
    """Check the KKT conditions at every knot, and midway between knots."""
    res = pf.Lasso(y, x).fit(1, cv=None)
    (z, lengths), r = unit_columns(x), y - y.mean()
    coefs, lambdas = res.path.to_numpy() * lengths, res.lambdas.to_numpy()
    assert (np.diff(lambdas) < 0).all()
    assert lambdas[-1] == 0
    coefs = np.vstack([coefs, (coefs[1:] + coefs[:-1]) / 2])
    lambdas = np.append(lambdas, (lambdas[1:] + lambdas[:-1]) / 2)[:, None]
    pull, slack = (r - coefs @ z.T) @ z, 1e-9 * np.linalg.norm(r)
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


def test_tuning_sees_the_sparse_models_when_near_copies_inflate_the_full_one():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((80, 20))
    y = 2 * x[:, 0] + rng.standard_normal(80)
    copies = x + 1e-5 * rng.standard_normal(x.shape)
    res = pf.Lasso(y, np.hstack([x, copies])).fit()
    assert len(res.selected) < 15
    assert res.params.abs().max() < 3
    assert len(pf.Lasso(y, pd.DataFrame(x)).fit().cv_results) == 100
