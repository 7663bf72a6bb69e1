"""A table's size may choose the algorithm. Each pair of routes must give the same answer."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula.methods import lasso_grid, lasso_routes, pls, stepwise
from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.folds import KFold
from plsformula.numerics.families.categorical import BINOMIAL
from plsformula.numerics.families.conditional import Conditional
from plsformula.numerics.kernels import feature_sign
from plsformula.numerics.solvers import glm
from plsformula.outliers import applicability
from tests.tables import SEEDS, correlated, fit, plain
from validation.problems import classed


@given(SEEDS, st.integers(1, 30), st.booleans())
def test_feature_sign_search_meets_the_optimality_conditions(seed, size, is_bounded):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, 40)) + 3 * rng.normal(size=40)
    hessian, pull = x @ x.T, x @ rng.normal(size=40)
    is_nonnegative = is_bounded & (rng.random(size) < 0.5)
    coef, active, k = np.zeros(size), feature_sign.empty_active_set(size), 0
    is_penalised = rng.random(size) < 0.8
    for penalty in (5.0, 1.0, 0.01):  # Each search goes on with the factor of the last.
        l1 = penalty * is_penalised
        problem = feature_sign.Quadratic(hessian, hessian @ coef - pull, coef, l1, is_nonnegative)
        k = feature_sign.minimise(problem, size, active, k)
        left = pull - hessian @ coef
        assert (coef[is_nonnegative] >= 0).all()
        assert_allclose(left[coef != 0], (l1 * np.sign(coef))[coef != 0], atol=1e-8)
        assert (np.where(is_nonnegative, left, np.abs(left)) <= l1 + 1e-8).all()


def first_fold(data):
    matrices = pf.Lasso.from_formula("y ~ .", data, groups=False, time=False).dataset.matrices
    return Sample(matrices, KFold(5, 0)).map_folds(lambda fold: fold)[0]


@given(SEEDS, st.sampled_from([(200, 30), (60, 50), (40, 120)]), st.sampled_from([None, 0, 1e-5]))
@settings(max_examples=25)
def test_a_lasso_that_skips_the_knots_has_the_errors_of_least_angle_regression(seed, shape, apart):
    data = correlated(seed, *shape)
    if apart is not None:
        data["copy"] = data["x1"] + apart * np.random.default_rng(seed).normal(size=len(data))
    fold = first_fold(data)
    penalties = np.abs(fold.train.x @ fold.train.y[0]).max() * np.logspace(0, -9, 150)
    expected = lasso_routes.FoldPath(fold, penalties, is_long=False).scores(fold, None)
    path = lasso_routes.FoldPath(fold, penalties, is_long=True)
    with patch.object(lasso_routes, "LARS_SIZE", 4):
        for max_size in (4, 9, 20, None):
            found = path.scores(fold, max_size)
            assert_allclose(found[1], expected[1, : found.shape[1]], rtol=1e-7)
    assert found.shape == expected.shape

    for penalty in (*penalties[[20, 60]], 0.0):
        _, columns, coef = lasso_routes.solve_at(fold.train, penalty)
        with patch.object(lasso_routes, "LARS_SIZE", 4):
            _, found_columns, found_coef = lasso_routes.solve_at(fold.train, penalty)
        assert found_columns[found_coef != 0].tolist() == columns[coef != 0].tolist()
        assert_allclose(found_coef[found_coef != 0], coef[coef != 0], atol=1e-9)


def test_a_large_lasso_is_tuned_alike_by_either_route():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 350))
    y = x[:, :70].sum(axis=1) + 3 * rng.normal(size=400)
    with patch.object(
        lasso_routes.ElasticNet, "solve", autospec=True, side_effect=lasso_routes.ElasticNet.solve
    ) as solve:
        skipping = pf.Lasso(y, x).fit()
    with patch.object(lasso_routes, "LARS_SIZE", 10**6):
        by_knots = pf.Lasso(y, x).fit()
    assert solve.called
    assert skipping.lambda_ == by_knots.lambda_
    assert len(skipping.selected) > 100
    pd.testing.assert_frame_equal(skipping.summary_frame(), by_knots.summary_frame(), rtol=1e-9)
    both = skipping.cv_results.index.intersection(by_knots.cv_results.index)
    assert_allclose(skipping.cv_results.loc[both], by_knots.cv_results.loc[both], atol=1e-9)


def by_both_routes(data, model=None, **options):
    """Return PLS with its folds at once, whether that route finished, and PLS fold by fold."""
    outcomes = []

    def watched(*arguments):
        outcomes.append(residuals_in_folds(*arguments))
        return outcomes[-1]

    residuals_in_folds = pls.residuals_in_folds
    with patch.multiple(pls, MIN_COLUMNS_AT_ONCE=1, residuals_in_folds=watched):
        at_once = fit("pls", data, model=model, **options)
    (residuals,) = outcomes
    return at_once, residuals is not None, fit("pls", data, model=model, **options)


@given(
    SEEDS,
    st.sampled_from([(150, 41), (30, 200)]),
    st.sampled_from([True, False, "pareto"]),
    st.sampled_from([3, 5, 7]),
    st.booleans(),
)
def test_pls_with_its_folds_at_once_has_the_same_errors(seed, shape, scale, cv, is_series):
    data = correlated(seed, *shape).assign(x1=lambda d: 1e6 + 3 * d.x1, constant=2.0)
    options = {"scale": scale, "cv": cv, "max_ncomp": 8}
    at_once, finished, expected = by_both_routes(data, {"time": is_series}, **options)
    assert finished
    assert_allclose(at_once.cv_results, expected.cv_results, atol=1e-9)
    assert_allclose(at_once.params, expected.params, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("trouble", ["one far cell", "a low rank", "a steep spectrum"])
def test_pls_goes_fold_by_fold_where_it_would_lose_digits(trouble):
    rng = np.random.default_rng(0)
    sizes = {"one far cell": np.ones(30), "a low rank": np.ones(4)}.get(
        trouble, 0.3 ** np.arange(30)
    )
    x = rng.normal(size=(60, len(sizes))) * sizes @ rng.normal(size=(len(sizes), 50))
    if trouble == "one far cell":
        x[7, 3] = 1e9
    data = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + rng.normal(size=60))
    at_once, finished, expected = by_both_routes(data)
    assert not finished
    assert_allclose(at_once.cv_results, expected.cv_results, rtol=1e-6)


@given(SEEDS)
@settings(max_examples=15)
def test_stepwise_takes_the_same_steps_from_a_gram_matrix(seed):
    data = correlated(seed, 70, 50).assign(g=np.resize(list("uvw"), 70))
    data["near"] = data["x1"] + 1e-5 * np.random.default_rng(seed).normal(size=70)
    matrices = pf.Stepwise.from_formula("y ~ .", data).dataset.matrices
    train, terms = Sample(matrices, None).whole(), matrices.terms
    rules = [stepwise.StepwiseRules(level, level, 0.0, True, True) for level in (0.05, 0.5)]
    arguments = train, terms, np.zeros(len(terms), dtype=bool), rules
    from_gram = stepwise.search_with_covariates(*arguments, train.x @ train.x.T)
    for found, expected in zip(from_gram, stepwise.search_with_covariates(*arguments), strict=True):
        assert found.steps.term.tolist() == expected.steps.term.tolist()
        assert_allclose(found.coef, expected.coef)


@pytest.mark.parametrize("levels", ["AB", "ABC"])
def test_the_logistic_lasso_is_tuned_alike_in_batches_of_any_size(levels):
    data = classed(levels=levels)
    in_batches = fit("lasso", data)
    with patch.object(lasso_grid, "_CELLS_PER_BATCH", 1):
        singly = fit("lasso", data)
    assert_allclose(in_batches.cv_results, singly.cv_results, atol=1e-9)


@given(SEEDS, st.sampled_from([1.0, 3.0]), st.sampled_from([(120, 15), (60, 30)]))
@settings(max_examples=30)
def test_logistic_stepwise_takes_the_same_steps_if_it_finishes_every_fit(seed, shift, shape):
    """The wider tables end in separation, towards which a fit may gain slowly for many steps."""
    data = classed(*shape, seed, shift=shift, shares=[0.75, 0.25])
    n = len(data)
    data["g"] = np.where(data["y"] == "A", np.resize(list("uvw"), n), np.resize(list("uv"), n))
    found = fit("stepwise", data, alpha=0.2, cv=None).steps
    maximise = glm.maximise
    with patch.object(glm, "maximise", lambda family, x, y, *_, **__: maximise(family, x, y)):
        expected = fit("stepwise", data, alpha=0.2, cv=None).steps
    assert found["term"].tolist() == expected["term"].tolist()
    assert_allclose(found["chi2"], expected["chi2"], atol=1e-6)


@given(SEEDS, st.booleans())
@settings(max_examples=300)
def test_a_fit_is_given_up_only_if_it_could_not_have_won(seed, is_matched):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(7, 30))
    y = np.tile([0.0, 1.0], 15)
    family = Conditional(y, np.arange(30) // 2, 1) if is_matched else BINOMIAL
    x += (y - 0.5) * rng.uniform(0, 0.8)
    finished = glm.maximise(family, x, y)
    start = np.append(glm.maximise(family, x[:-1], y).start, 0.0)
    barely_beaten = glm.maximise(family, x, y, start, to_beat=finished.deviance + 1e-6)
    assert barely_beaten.deviance == pytest.approx(finished.deviance, abs=1e-6)


def test_new_rows_get_the_same_flags_in_chunks_of_any_size():
    res = fit("pls", correlated(0, 200))
    new = correlated(0, 200).apply(np.random.default_rng(0).permutation)
    new.iloc[::17, 2] = np.nan
    whole = res.get_prediction(new).summary_frame()
    with patch.multiple(applicability, _CHUNK_CELLS=1, _MIN_CHUNK_ROWS=7):
        pd.testing.assert_frame_equal(res.get_prediction(new).summary_frame(), whole)
    assert whole["reason"].str.contains("unusual combination").any()


def test_rows_that_are_not_copied_are_predicted_alike_and_left_unchanged():
    res = fit("pls", plain())
    new = plain(50, seed=1)
    before = new.copy()
    expected = res.params["Intercept"] + new[["a", "b", "c"]] @ res.params[["a", "b", "c"]]
    for table in (new, new[["c", "y", "a", "b"]], new.astype({"b": object})):
        assert_allclose(res.get_prediction(table).predicted_mean, expected)
    pd.testing.assert_frame_equal(new, before)
