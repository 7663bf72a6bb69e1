"""The elastic net, against its conditions for a minimum and against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet

import plsformula as pf
from tests.tables import SEEDS


def correlated(seed, n, p):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(n, p)).cumsum(axis=1)).add_prefix("x")
    return x, 10 * (x.x0 - x.x3 + rng.normal(size=n))


def net(x, y, **options):
    return pf.Lasso(y, x, groups=False, time=False).fit(**options)


@given(
    SEEDS,
    st.sampled_from([(80, 6), (20, 60)]),
    st.sampled_from([0.01, 0.5, 0.9999]),
    st.floats(-4, 0),
    st.booleans(),
)
@settings(max_examples=40)
def test_the_conditions_for_a_minimum_hold(seed, shape, l1_ratio, log_penalty, has_classes):
    x, y = correlated(seed, *shape)
    y = y > y.median() if has_classes else y
    lambda_ = 10**log_penalty * y.std()
    res = net(x, y, lambda_=lambda_, l1_ratio=l1_ratio, cv=None)
    lengths = x.std(ddof=0) * np.sqrt(len(x))
    coef = res.params[1:] * lengths
    scale = np.sqrt(len(x)) * (1 if has_classes else y.std(ddof=0))
    score = ((x - x.mean()) / lengths).T @ (y - res.fittedvalues)
    score = (score - (1 - l1_ratio) * lambda_ * coef / scale) / (l1_ratio * lambda_)
    assert_allclose(score[coef != 0], np.sign(coef[coef != 0]), atol=1e-4)
    assert score.abs().max() <= 1 + 1e-4


@pytest.mark.parametrize("shape", [(200, 8), (30, 50)])
def test_it_is_scikit_learns_on_standardised_data(shape):
    x, y = correlated(0, *shape)
    x, y = x / x.std(ddof=0), y / y.std(ddof=0)
    res = net(x, y, l1_ratio=0.3)
    peer = ElasticNet(res.lambda_ / np.sqrt(len(x)), l1_ratio=0.3, tol=1e-13, max_iter=10**6)
    assert_allclose(res.params[1:], peer.fit(x, y).coef_, atol=1e-6)
    assert_allclose(
        res.path.loc[np.isclose(res.lambdas, res.lambda_)].iloc[0], peer.coef_, atol=1e-6
    )


def test_copies_share_their_effect_in_any_units():
    x, y = correlated(0, 60, 6)
    x["copy"] = x.x0
    res = net(x, y, l1_ratio=0.5)
    assert res.params["copy"] == pytest.approx(res.params["x0"])
    assert res.params["x0"] > 0
    assert_allclose(net(x, 1e-6 * y, l1_ratio=0.5).params * 1e6, res.params, rtol=1e-5, atol=1e-8)
    assert "Elastic Net" in str(res.summary())


def test_no_penalty_is_least_squares():
    x, y = correlated(0, 60, 6)
    assert_allclose(net(x, y, lambda_=0, l1_ratio=0.5).params, net(x, y, lambda_=0).params)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"l1_ratio": 0}, "l1_ratio"), ({"l1_ratio": 0.5, "fraction": 0.5}, "no fraction")],
)
def test_mistakes(options, message):
    with pytest.raises(pf.OptionError, match=message):
        net(*correlated(0, 30, 5), **options)
