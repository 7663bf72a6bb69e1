"""Each family is consistent with its own deviance."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from plsformula.numerics.families.categorical import BINOMIAL, MULTINOMIAL
from plsformula.numerics.families.classes import indicators
from plsformula.numerics.families.conditional import Conditional
from plsformula.numerics.families.gaussian import GAUSSIAN
from plsformula.numerics.families.poisson import POISSON
from plsformula.numerics.kernels import newton
from plsformula.numerics.solvers import glm
from plsformula.numerics.solvers.glm_lasso import EXACT, GLMLasso
from plsformula.numerics.solvers.lars import lasso_path
from tests.tables import SEEDS


def compiled(family, y, x, coef):
    """Return the deviance, gradient and Hessian from which the kernels take a Newton step."""
    q, k = coef.shape
    coefs = newton.unpenalised(np.tile(x, (q, 1)))._replace(response=np.arange(q).repeat(k))
    coefs.value[:] = coef.ravel()
    work = newton.empty_workspace(q * k, *y.shape)
    deviance, _ = newton.iterate(
        family.likelihood(y), coefs, coef @ x, work, newton.Settings(0.0, 0.0, 0)
    )
    newton.iterate(family.likelihood(y), coefs, coef @ x, work, newton.Settings(1e-13, 0.0, 1))
    return deviance, work.gradient, work.hessian


@pytest.mark.parametrize("n", [50, 1024, 2500])
def test_the_information_is_the_same_in_chunks_of_rows(n):
    rng = np.random.default_rng(n)
    x, coef = rng.normal(size=(7, n)), rng.normal(0, 0.3, (3, 7))
    p = MULTINOMIAL.mean(coef @ x)
    covariances = np.einsum("cd,ci->cdi", np.eye(3), p) - p[:, None] * p
    expected = np.einsum("ai,cdi,bi->cadb", x, covariances, x).reshape(21, 21)
    y = indicators(rng.integers(3, size=n), 3)
    assert_allclose(compiled(MULTINOMIAL, y, x, coef)[2], expected, atol=1e-9)


@given(SEEDS, st.sampled_from([(GAUSSIAN, 1), (BINOMIAL, 1), (MULTINOMIAL, 3), (POISSON, 1)]))
def test_the_score_and_the_information_are_derivatives_of_the_deviance(seed, case):
    (family, q), rng = case, np.random.default_rng(seed)
    x, coef = rng.normal(size=(2, 30)), rng.normal(0, 0.5, (q, 2))
    y = indicators(rng.integers(max(q, 2), size=30), q)

    def gradient(coef):
        return ((family.mean(coef @ x) - y) @ x.T).ravel()

    def differences(function):
        steps = 1e-6 * np.eye(2 * q).reshape(-1, q, 2)
        return np.array([function(coef + step) - function(coef - step) for step in steps]) / 2e-6

    assert_allclose(differences(lambda b: family.deviance(y, b @ x) / 2), gradient(coef), atol=1e-5)
    mean = family.mean(coef @ x)
    deviance, compiled_gradient, information = compiled(family, y, x, coef)
    assert_allclose(deviance, family.deviance(y, coef @ x))
    assert_allclose(compiled_gradient, gradient(coef), atol=1e-10)
    assert_allclose(differences(gradient), information, atol=1e-5)
    assert_allclose(family.working_weights(coef @ x), family.variance(mean))
    slope = (family.variance(mean + 1e-6) - family.variance(mean - 1e-6)) / 2e-6
    assert_allclose(family.variance_derivative(mean), slope, atol=1e-6)
    assert_allclose(family.mean(family.link(mean[:, 0])[:, None]), mean[:, :1])


@given(SEEDS)
@settings(max_examples=10)
def test_the_likelihood_solver_gives_least_angle_regression_for_the_normal_family(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(12, 40))
    x -= x.mean(axis=1, keepdims=True)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    y = 5 * x[0] + rng.normal(size=40)
    lasso = GLMLasso(GAUSSIAN, x, y[None], x[:0])
    lasso.solve(lasso.largest / 5, EXACT)
    path = lasso_path(x, y - y.mean(), 40)
    assert_allclose(
        lasso.coef[:, path.columns], path.at_lambda(np.array([lasso.largest / 5])), atol=1e-8
    )


def test_firth_adds_a_half_to_a_poisson_total():
    """Under Jeffreys' prior, total * b - n * exp(b) gains b / 2."""
    (intercept,) = glm.firth(POISSON, np.ones((1, 4)), np.zeros(4))
    assert np.exp(intercept) == pytest.approx(0.5 / 4, rel=1e-5)


@given(SEEDS, st.sampled_from([0, 1]))
@settings(max_examples=20)
def test_the_conditional_score_information_and_bias_follow_from_the_deviance(seed, single_class):
    rng = np.random.default_rng(seed)
    sets = np.arange(12).repeat(rng.integers(1, 5, 12))
    is_case = (np.diff(sets, prepend=-1) > 0) & (sets > 0)  # The first set has no case.
    y = 1.0 * (is_case == single_class)
    family = Conditional(y, sets, single_class)
    x, coef = rng.normal(size=(2, len(y))), rng.normal(0, 0.5, 2)

    def differences(function):
        steps = 1e-6 * np.eye(2)
        return np.array([function(coef + step) - function(coef - step) for step in steps]) / 2e-6

    def gradient(coef):
        return x @ (family.mean(coef @ x) - y)

    def information(coef):
        return glm.information(family, x, coef @ x)

    assert_allclose(differences(lambda b: family.deviance(y, b @ x) / 2), gradient(coef), atol=1e-5)
    assert_allclose(differences(gradient), information(coef), atol=1e-5)
    deviance, compiled_gradient, compiled_information = compiled(family, y[None], x, coef[None])
    assert_allclose(deviance, family.deviance(y, coef @ x))
    assert_allclose(compiled_gradient, gradient(coef), atol=1e-10)
    assert_allclose(compiled_information, information(coef), atol=1e-10)
    weighted = family.weighted_columns(x, coef @ x)
    leverage = (np.linalg.solve(information(coef), weighted) * weighted).sum(axis=0)
    half_log_determinant = differences(lambda b: np.linalg.slogdet(information(b))[1] / 2)
    assert_allclose(x @ family.bias_correction(coef @ x, leverage), half_log_determinant, atol=1e-5)
