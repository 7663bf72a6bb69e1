import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.datasets import load_diabetes

import plsformula as pf
from tests.tables import METHODS, correlated, d8, fit, noise, plain, prose
from validation.problems import with_factors


def test_vip_selects_and_refits():
    data = correlated(0, 60, 12)
    pls = fit("pls", data)
    res = pls.select("vip", cutoff=1.1)
    assert res.selected == list(pls.vip.index[pls.vip > 1.1])
    refit = fit("pls", data[[*res.selected, "y"]], ncomp=res.ncomp)
    assert_series_equal(res.params[refit.params.index], refit.params)
    assert_series_equal(res.vip, pls.vip)
    assert_series_equal(res.select("beta").params, pls.select("beta").params)
    assert pls.select("vip", cutoff=99).selected == []


def test_a_tuned_cutoff_is_the_best_of_those_given_one_by_one():
    pls = fit("pls", correlated(1, 60, 12))
    tuned = pls.select("vip", cutoff="cv")
    for cutoff, rmse in tuned.cv_results["rmse"].items():
        assert rmse == pytest.approx(pls.select("vip", cutoff=cutoff).cv_results["rmse"][1:].min())
    assert tuned.cutoff == tuned.cv_results["rmse"].round(10).idxmin()


def test_beta_ranks_standardised_coefficients_even_without_scaling():
    data = plain().assign(a=lambda d: 100 * d.a)
    assert fit("pls", data, scale=False, ncomp=3).select("beta", n_select=1).selected == ["a"]


def test_wold_keeps_a_large_coefficient_that_vip_drops():
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    pls = pf.PLS(y, x).fit(10)
    large = pls.std_params.abs() > np.sqrt(np.mean(pls.std_params**2))
    assert pls.select("wold").selected == list(x.columns[(pls.vip > 1) | large])
    assert "s1" in set(pls.select("wold").selected) - set(pls.select("vip").selected)


def test_equally_important_predictors_are_all_kept():
    d = d8()
    assert fit("vip", d.assign(y=d.a + d.b + d.c), "y ~ a + b + c").selected == ["a", "b", "c"]
    assert fit("vip", plain(), "y ~ a").selected == ["a"]


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("VIPs", {}, "Choose from"),
        ("vip", {"n_select": 2}, "Use cutoff"),
        ("beta", {"cutoff": 1}, "Use n_select"),
        ("beta", {"n_select": 4}, "more than the 3"),
        ("vip", {"cutoff": "auto"}, "Give a number"),
    ],
)
def test_mistakes_in_select(method, options, message):
    with pytest.raises(pf.OptionError, match=message):
        fit("pls", plain()).select(method, **options)


def test_the_comparison_holds_what_each_model_gives_alone():
    data = with_factors()
    res = pf.VariableSelection.from_formula("y ~ .", data).fit(METHODS[1:], rng=3)
    assert list(res.performance.index) == [*METHODS[1:], "pls", "mean"]
    assert list(res.performance.columns) == ["n_selected", "rmse", "se", "q2"]
    for method in METHODS:
        alone = fit(method, data, rng=3)
        assert_series_equal(res[method].params, alone.params)
        assert_frame_equal(res[method].cv_results, alone.cv_results)
        assert res.performance.loc[method, "rmse"] == pytest.approx(
            alone.performance["rmse"], rel=1e-12
        )
    for method in res:
        assert list(res.selection.index[res.selection[method]]) == res[method].selected
    assert (
        res.summary_frame()["votes"]["g[v]"]
        == res.selection.loc["g"].drop(["spikeslab", "calibration"]).sum()
    )


def test_options_reach_their_methods():
    options = {
        "pls": {"scale": False, "ncomp": 2},
        "vip": {"cutoff": 0.5, "scale": True},
        "beta": {"n_select": 1},
        "lasso": {"fraction": 0.3},
        "stepwise": {"alpha": 0.01, "keep": ["c"]},
    }
    res = pf.VariableSelection.from_formula("y ~ .", plain()).fit(options=options, cv=None)
    assert_allclose(res.pls.vip, fit("pls", plain(), scale=False, ncomp=2).vip)
    assert_allclose(res["vip"].vip, fit("pls", plain(), ncomp=2).vip)
    assert (res["vip"].cutoff, res["beta"].selected, res["lasso"].fraction) == (0.5, ["a"], 0.3)
    assert res["stepwise"].selected == ["a", "b", "c"]
    assert res.performance["rmse"].notna().all()


def test_held_out_errors_can_be_skipped():
    res = pf.VariableSelection.from_formula("y ~ .", plain()).fit("lasso", outer_cv=None)
    assert res.performance["rmse"].isna().all()
    assert "Held-out" not in str(res.summary())
    with pytest.raises(KeyError, match="was not run"):
        res["vip"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["ridge"]}, "Choose from"),
        ({"methods": []}, "Choose from"),
        ({"options": {"scale": False}}, "Give a dict of options"),
        ({"options": {"lasso": {"alpha": 1}}}, "has no option 'alpha'. It takes fraction"),
        ({"options": {"lasso": {"fraction": 2}}}, "at most 1"),
        ({"options": {"lasso": {"fraction": 1, "lambda_": 1}}}, "only one"),
        ({"n_jobs": 0}, "-1 for all cores"),
    ],
)
def test_mistakes_in_the_comparison(options, message):
    with pytest.raises(pf.OptionError, match=message):
        pf.VariableSelection.from_formula("y ~ .", plain()).fit(**options)


def two_responses():
    return plain().assign(z=lambda d: 1000 * (d.c - d.a))


def test_several_responses():
    data = two_responses()
    res = fit("pls", data, "y + z ~ .", ncomp=3)
    assert list(res.params.columns) == list(res.predict(data).columns) == ["y", "z"]
    assert_allclose(res.params["z"], [0, -1000, 0, 1000], atol=1e-9)
    assert np.mean(res.vip**2) == pytest.approx(1)
    assert list(res.get_prediction(data).summary_frame()["z"]) == [
        "mean",
        "obs_ci_lower",
        "obs_ci_upper",
    ]
    assert list(res.jackknife()["z"]) == ["se", "t", "p"]
    first, rescaled = (
        fit("vip", d, "y + z ~ .", ncomp=1) for d in (data, data.assign(z=data.z / 1e6))
    )
    assert_series_equal(first.vip, rescaled.vip)
    assert_allclose(first.cv_results["rmse"], rescaled.cv_results["rmse"])


@pytest.mark.parametrize("dtype", [object, "category", bool])
def test_two_classes(dtype):
    data = plain(200)
    high = data.y > data.y.quantile(0.85)
    labels = high if dtype is bool else high.map({True: "off-spec", False: "good"}).astype(dtype)
    res = fit("vip", data.assign(y=labels))
    assert [high[fold].sum() for fold in res.folds] == [6] * 5
    right = res.predict(data) == labels
    assert min(right[high].mean(), right[~high].mean()) > 0.8
    assert 0.8 < res.performance["balanced_accuracy"] < 1
    assert "Held-out balanced accuracy" in prose(res.summary())
    assert_allclose(res.predict(data, which="score"), res.fittedvalues)
    assert pd.isna(res.predict(data[:2].assign(a=[0, np.nan]))).tolist() == [False, True]


def test_balanced_accuracy_of_guessing_is_a_half():
    scores = []
    for seed in range(20):
        data = correlated(seed, 40, 100).assign(y=["u"] * 10 + ["v"] * 30)
        scores.append(fit("vip", data).performance["balanced_accuracy"])
    assert np.mean(scores) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("method", "formula", "what", "able"),
    [
        *((name, "y + z ~ .", "several", 2) for name in ("lasso", "stepwise", "spikeslab")),
        *(
            (name, "factor((y > 0) + 2 * (y > 1)) ~ .", "more than two classes", 3)
            for name in ("stepwise", "spikeslab")
        ),
    ],
)
def test_methods_that_cannot_take_a_response_say_so(method, formula, what, able):
    with pytest.raises(ValueError, match=f"cannot take {what}"):
        fit(method, two_responses(), formula)
    model = pf.VariableSelection.from_formula(formula, two_responses())
    with pytest.raises(ValueError, match=f"cannot take {what}"):
        model.fit(["vip", method])
    assert model.fit().methods == ["vip", "beta", "lasso"][:able]
    assert f"cannot take {what}" in prose(model.fit().summary())


def test_beta_finds_a_few_strong_columns_that_pls_on_all_of_them_misses():
    hidden, empty = [], []
    for seed in range(16):
        data = noise(60, 500, seed)
        empty.append(fit("pls", data))
        hidden.append(fit("pls", data.assign(y=data.x0 + data.x1 + data.x2 + 0.5 * data.y)))
    found, invented = ([r.select("beta") for r in fits if not r.ncomp] for fits in (hidden, empty))
    assert found
    assert all({"x0", "x1", "x2"} <= set(res.selected) for res in found)
    assert sum(bool(res.selected) for res in invented) <= len(invented) / 5
