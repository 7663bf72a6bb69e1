import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import plsformula as pf
from tests.tables import SEEDS, correlated, fit
from validation.problems import classed, confounded


def opls(x, y, count):
    """The algorithm of Trygg and Wold (2002): scores and loadings, the predictive first."""
    w, parts = x.T @ y / np.linalg.norm(x.T @ y), []
    for _ in range(count):
        p = x.T @ (x @ w) / np.sum((x @ w) ** 2)
        across = p - (w @ p) * w
        t = x @ across / np.linalg.norm(across)
        parts.append((t, x.T @ t / (t @ t)))
        x = x - np.outer(*parts[-1])
    parts.insert(0, (x @ w, x.T @ (x @ w) / np.sum((x @ w) ** 2)))
    return map(np.column_stack, zip(*parts, strict=True))


@given(SEEDS)
@settings(max_examples=15)
def test_it_is_the_published_algorithm_and_predicts_as_pls_with_one_more(seed):
    data, new = (
        correlated(seed, 30, 50 if seed % 2 else 8),
        correlated(seed + 1, 5, 50 if seed % 2 else 8),
    )
    count, power = seed % 4, [0, 0.5, 1][seed % 3]
    res = fit("pls", data, ncomp=count + 1, scale=[False, "pareto", True][seed % 3])
    x, y = data.drop(columns="y"), data["y"] - data["y"].mean()
    z, form = (x - x.mean()) / x.std() ** power, res.orthogonal()
    scores, loadings = opls(z.to_numpy(), y.to_numpy(), count)
    assert_allclose(form.scores, scores, atol=1e-8)
    assert_allclose(form.loadings, loadings, atol=1e-8)
    t = form.scores["predictive"]
    predicted = data["y"].mean() + form.transform(new)["predictive"] * (t @ y) / (t @ t)
    assert_allclose(predicted, res.predict(new))
    assert_allclose(form.predict(new), predicted)
    assert_allclose(form.s_values["covariance"], z.apply(t.cov))
    assert_allclose(form.s_values["correlation"], x.corrwith(t))
    assert_allclose(form.explained_variance.sum(), res.explained_variance.sum())


def test_the_plots_name_what_separates_two_classes():
    form = fit("pls", classed(), ncomp=2, scale="pareto").orthogonal()
    assert form.plot_s().texts[0].get_text() == "x0"
    assert form.plot_scores().get_ylabel().startswith("Orthogonal 1")


def test_with_covariates_the_scores_are_unrelated_to_them():
    data = confounded()
    scores = fit("pls", data, model={"adjust": ["age", "site"]}, ncomp=3).orthogonal().scores
    assert_allclose(scores.corrwith(data["age"]), 0, atol=1e-12)


def test_it_needs_one_response():
    with pytest.raises(pf.OptionError, match="one response or two classes"):
        fit("pls", classed(levels="ABC")).orthogonal()
