"""The error model's filter against dense generalised least squares, and its estimates."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from plsformula.drivers.error_model import ErrorModel, Layout
from plsformula.drivers.time_series import find_cycles, sandwich_inflation
from tests.rates import assert_mean, assert_rare, holds, seeds
from tests.tables import SEEDS

KINDS = st.sampled_from(["white", "series", "groups", "drifting groups", "both drifts"])


def random_model(seed, kind, replicates=None):
    """Return a model with gaps, several series, unequal units and samples, and rows not kept."""
    rng = np.random.default_rng(seed)
    m = rng.integers(2, 25)
    steps = [1, 1, 1, 2, 5] if kind in ("white", "series") else [0, 0, 0, 0, 1, 1, 3]
    samples = np.arange(m).repeat(rng.integers(1, 4, m)) if replicates else None
    units = rng.choice(steps, m).cumsum()
    first_units = np.unique(rng.choice(units, rng.integers(3))).tolist()
    layout = Layout(samples, units, replicates == "inferred", first_units=tuple(first_units))
    kept = rng.random(len(samples) if replicates else m) < 0.8
    kept[rng.integers(len(kept))] = True

    parameters = rng.uniform([-3, 0, -3, 0], [5, 3, 4, 2])
    if kind != "both drifts":
        parameters[2:] = -np.inf, 0
    if kind in ("white", "groups"):
        parameters[1] = 0
    if kind == "white":
        parameters[0] = -np.inf
    return ErrorModel(layout, kept, parameters)


def covariance_of(model):
    """Return the covariance (m, m) of a + b + v, from its definition."""
    units = model.layout.units
    a_variance, b_variance = np.exp(model.parameters[::2])
    a_correlation, b_correlation = np.tanh(model.parameters[1::2])
    units_apart = np.abs(units[:, None] - units)
    series = np.searchsorted(model.layout.first_units, units, side="right")
    a = a_variance * a_correlation**units_apart * (series[:, None] == series)
    b = b_variance * toeplitz(b_correlation ** np.arange(len(units))) * (units_apart == 0)
    return a + b + np.eye(len(units))


def averaging_of(model):
    """Return the matrix (m, n) of the means of the samples' kept rows, with 0 if there are none."""
    samples = model.layout.samples
    if samples is None:
        return np.diag(1.0 * model.kept)
    members = (np.arange(model.layout.m)[:, None] == samples) & model.kept
    return members / np.maximum(members.sum(axis=1, keepdims=True), 1)


def filter_of(model):
    return model.whiten(np.eye(len(model.kept))).T


@given(SEEDS, KINDS, st.sampled_from([None, "stated"]))
def test_whitening_is_generalised_least_squares_on_the_rows_that_are_kept(seed, kind, replicates):
    model = random_model(seed, kind, replicates)
    averaging = averaging_of(model)
    present = averaging.any(axis=1)
    covariance = covariance_of(model)[np.ix_(present, present)]
    precision = averaging[present].T @ np.linalg.solve(covariance, averaging[present])
    f = filter_of(model)
    assert_allclose(f.T @ f, precision, atol=1e-10)
    assert model.log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1], abs=1e-9)
    assert model.effective_n == present.sum()


@given(SEEDS, st.sampled_from(["white", "series"]), st.integers(0, 3))
def test_the_autoregression_and_then_the_weights_act_on_the_innovations(seed, kind, order):
    rng = np.random.default_rng(seed)
    model = random_model(seed, kind)
    m = model.layout.m
    kept = np.ix_(model.kept, model.kept)
    innovations = np.zeros((m, m))
    innovations[kept] = np.linalg.inv(np.linalg.cholesky(covariance_of(model)[kept]))
    ar = rng.uniform(-0.5, 0.5, order)
    weights = rng.uniform(0.2, 2, m)
    expected = (weights * model.kept)[:, None] * lfilter([1, *-ar], 1, innovations, axis=0)
    assert_allclose(filter_of(replace(model, ar=ar, weights=weights)), expected, atol=1e-10)


@given(SEEDS)
def test_inferred_replicates_count_once_but_are_not_averaged(seed):
    model = random_model(seed, "white", "inferred")
    f = filter_of(model)
    assert_allclose(f.T @ f, np.diag(averaging_of(model).sum(axis=0)), atol=1e-12)


@given(SEEDS, KINDS)
def test_a_deviation_within_a_sample_is_scaled_like_the_samples_innovation(seed, kind):
    model = random_model(seed, kind, "inferred")
    averaging = averaging_of(model)
    present = averaging.any(axis=1)
    root = np.linalg.cholesky(covariance_of(model)[np.ix_(present, present)])
    between = np.linalg.solve(root, averaging[present])
    within = sum(
        (np.diag(shares) - np.outer(shares, shares)) / deviation**2
        for shares, deviation in zip(averaging[present], root.diagonal(), strict=True)
    )
    f = filter_of(model)
    assert_allclose(f.T @ f, between.T @ between + within, atol=1e-10)


@pytest.mark.parametrize("replicates", [None, "stated", "inferred"])
@given(SEEDS, KINDS, st.integers(0, 3))
def test_the_transposed_filter_is_the_exact_transpose(replicates, seed, kind, order):
    rng = np.random.default_rng(seed)
    model = random_model(seed, kind, replicates)
    weights = rng.uniform(0.2, 2, model.layout.m)
    model = replace(model, ar=rng.uniform(-0.5, 0.5, order), weights=weights)
    f = filter_of(model)
    u = rng.standard_normal((3, len(f)))
    expected = u @ f
    assert_allclose(model.whiten_transposed(u), expected, atol=1e-10)
    assert_allclose(u @ f, expected, err_msg="The argument was overwritten.")


def estimate(layout, errors, kept=None):
    """Estimate the model from the residuals of a fit that is known exactly."""
    kept = np.ones(len(errors), dtype=bool) if kept is None else kept
    fitted = np.sin(np.arange(len(errors)) ** 2.0)
    return ErrorModel(layout, kept).estimate(5 + fitted + errors, fitted, kept, 1)


def autoregression(rng, shape, correlation):
    """Return stationary series of variance 1, along the last axis."""
    shocks = rng.standard_normal(shape)
    shocks[..., 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks)


def test_a_paired_design_is_least_squares_within_the_units():
    units = np.arange(6).repeat([2, 2, 3, 2, 4, 2])
    model = estimate(Layout(None, units, paired=True), np.zeros(15))
    same_unit = units[:, None] == units
    f = filter_of(model)
    assert_allclose(f.T @ f, np.eye(15) - same_unit / same_unit.sum(axis=1), atol=1e-6)
    # The degrees of freedom are n - 1, as for independent rows.
    assert model.effective_n - 1 == 15 - 6


def test_rows_without_groups_or_an_order_are_left_as_they_are():
    trend = np.arange(30.0)
    assert_allclose(filter_of(estimate(Layout(None, np.arange(30)), trend)), np.eye(30))


@pytest.mark.parametrize("share_kept", [1, 0.7])
@pytest.mark.parametrize(("variance", "correlation"), [(4, 0.8), (1, 0.95)])
@holds(rate=0.95, runs=20)
def test_it_recovers_a_drift_under_noise(variance, correlation, share_kept, seed):
    """That is ARMA(1, 1). The limits allow for sampling error and for the search's last step."""
    rng = np.random.default_rng(seed)
    n = 3000
    errors = np.sqrt(variance) * autoregression(rng, n, correlation) + rng.standard_normal(n)
    kept = rng.random(n) < share_kept
    model = estimate(Layout(None, np.arange(n), serial=True), np.where(kept, errors, 1e3), kept)
    assert model.parameters[0] == pytest.approx(np.log(variance), abs=0.5)
    assert model.parameters[1] == pytest.approx(np.arctanh(correlation), abs=0.3)


def test_a_drift_under_noise_seldom_gets_a_further_autoregression():
    def has_lags(seed):
        rng = np.random.default_rng(seed)
        errors = 2 * autoregression(rng, 500, 0.8) + rng.standard_normal(500)
        return len(estimate(Layout(None, np.arange(500), serial=True), errors).ar) > 0

    assert_rare(map(has_lags, seeds(60)), 0.05)


@pytest.mark.parametrize("ar", [[1.6, -0.8], [-0.6]])
@holds(rate=0.95, runs=10)
def test_a_series_that_no_drift_describes_is_whitened_too(ar, seed):
    n = 2000
    errors = lfilter([1], [1, *np.negative(ar)], np.random.default_rng(seed).standard_normal(n))
    (white,) = estimate(Layout(None, np.arange(n), serial=True), errors).whiten(errors[None])
    correlations = [white[lag:] @ white[:-lag] / (white @ white) for lag in (1, 2, 3)]
    assert_allclose(correlations, 0, atol=4 / np.sqrt(n))


def test_a_random_intercept_has_the_variance_that_the_analysis_of_variance_gives():
    """In a balanced design that is the REML estimate. Many groups make the allowance small."""
    for seed in seeds(5):
        rng = np.random.default_rng(seed)
        errors = 2 * rng.standard_normal((400, 1)) + rng.standard_normal((400, 4))
        within = errors.var(axis=1, ddof=1).mean()
        between = errors.mean(axis=1).var(ddof=1) - within / 4
        model = estimate(Layout(None, np.arange(400).repeat(4)), errors.ravel())
        # The search's last step is 0.25, so it ends within half of that.
        assert model.parameters[0] == pytest.approx(np.log(between / within), abs=0.125 + 0.02)
        assert list(model.parameters[1:]) == [0, -np.inf, 0]


@holds(rate=0.95, runs=10)
def test_it_recovers_a_drift_within_groups(seed):
    rng = np.random.default_rng(seed)
    shape = (150, 30)
    errors = 3 * rng.standard_normal((150, 1)) + 2 * autoregression(rng, shape, 0.7)
    errors += rng.standard_normal(shape)
    model = estimate(Layout(None, np.arange(150).repeat(30), ordered_within=True), errors.ravel())
    assert_allclose(np.exp(model.parameters[::2] / 2), [3, 2], rtol=0.3)
    assert_allclose(np.tanh(model.parameters[1::2]), [0, 0.7], atol=0.1)


@holds(rate=0.95, runs=10)
def test_a_cycle_is_found_in_a_drift(seed):
    n = 1200
    drift = autoregression(np.random.default_rng(seed), n, 0.7)
    periods = find_cycles(drift + 2 * np.sin(np.arange(n) * np.pi / 12), np.ones(n, dtype=bool))
    assert periods == [pytest.approx(24, abs=0.05)]


@pytest.mark.parametrize(("larger", "expected"), [(1, 1), (3, 41 / 25)])
def test_inflation_is_the_sandwich_over_the_usual_variance(larger, expected):
    """With sizes s of 1 and 3 in both x and the errors, it is mean(s^4) / mean(s^2)^2."""

    def inflation(seed):
        z = np.random.default_rng(seed).standard_normal((11, 2000)) * np.repeat([1, larger], 1000)
        return sandwich_inflation(z[1:], z[0])

    assert_mean(map(inflation, seeds(10)), 0.99 * expected, 1.01 * expected)
