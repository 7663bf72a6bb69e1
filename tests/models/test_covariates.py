import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.special import expit

import plsformula as pf
from tests.tables import CLASSICAL, SEEDS, fit, prose
from validation.problems import confounded

ADJUST = {"adjust": ["age", "site"]}
CANDIDATES = ["cause", "proxy", "c", "d"]


def as_classes(data, seed=0):
    ill = np.random.default_rng(seed + 1000).random(len(data)) < expit(data["y"] / 1.5)
    return data.assign(y=np.where(ill, "sick", "healthy"))


@pytest.mark.parametrize(
    ("method", "options"),
    [("pls", {"ncomp": 4}), ("lasso", {"lambda_": 0}), ("stepwise", {"alpha": 1})],
)
def test_the_full_model_is_least_squares_also_in_each_fold(method, options):
    data = confounded()
    res = fit(method, data, model=ADJUST, **options)
    formula = "y ~ site + age + cause + proxy + c + d"
    names = ["Intercept", "site[b]", "site[c]", "age", *CANDIDATES]
    assert_allclose(res.params[names], smf.ols(formula, data).fit().params, atol=1e-9)
    for _, test in res.held_out.groupby("fold"):
        peer = smf.ols(formula, data.drop(test.index)).fit()
        assert_allclose(test["predicted"], peer.predict(data.loc[test.index]))
    errors = [
        data["y"][t] - smf.ols(formula, data.drop(t)).fit().predict(data.loc[t]) for t in res.folds
    ]
    assert res.cv_results["rmse"].iloc[-1] == pytest.approx(
        np.sqrt((pd.concat(errors) ** 2).mean())
    )


@given(SEEDS)
@settings(max_examples=12)
def test_adding_any_multiple_of_a_covariate_changes_no_selection(seed):
    rng = np.random.default_rng(seed)
    data = confounded(rng.choice([30, 200]), seed)
    data = as_classes(data) if seed % 2 and len(data) > 30 else data
    moved = data.copy()
    moved[CANDIDATES] += np.outer(data["age"] + (data["site"] == "b"), rng.normal(0, 30, 4))
    a, b = (
        pf.VariableSelection.from_formula("y ~ .", d, **ADJUST).fit(CLASSICAL, cv=5, outer_cv=5)
        for d in (data, moved)
    )
    assert a.selection.equals(b.selection)
    assert_allclose(a.performance, b.performance, rtol=1e-5)
    assert_allclose(a.pls.vip, b.pls.vip)
    assert_allclose(a.pls.scores, b.pls.transform(moved), atol=1e-8)


@pytest.mark.parametrize("recode", [lambda data: data, as_classes])
@pytest.mark.parametrize("options", [{"alpha": 0.3}, {"criterion": "aic"}])
def test_stepwise_adjusts_as_it_keeps(recode, options):
    data = recode(confounded(120))
    kept = fit("stepwise", data, keep=["age", "site"], **options)
    adjusted = fit("stepwise", data, model=ADJUST, keep=["age"], **options)
    assert_allclose(adjusted.params, kept.params[adjusted.params.index], atol=1e-8)
    assert_allclose(*(res.steps.iloc[:, 2:] for res in (adjusted, kept)))
    frames = (
        res.summary_frame().loc[CANDIDATES, ["std_coef", "se", "p"]] for res in (adjusted, kept)
    )
    assert_allclose(*frames, rtol=1e-6)
    if recode is not as_classes:
        assert_allclose(adjusted.ols.predict(data), kept.ols.predict(data))


def test_a_logistic_lasso_leaves_covariates_unpenalised():
    data = as_classes(confounded())
    peer = smf.logit("I(1 * (y == 'sick')) ~ site + age", data).fit(disp=0)
    res = fit("lasso", data, model=ADJUST, lambda_=100)
    assert_allclose(res.params[["Intercept", "site[b]", "site[c]", "age"]], peer.params)


def test_a_site_with_one_class_gives_finite_coefficients():
    data = as_classes(confounded(500))
    data.loc[data["site"] == "c", "y"] = "healthy"
    res = pf.VariableSelection.from_formula("y ~ .", data, **ADJUST).fit()
    for name in res:
        assert -10 < res[name].params["site[c]"] < 0


@pytest.mark.parametrize("recode", [lambda data: data, as_classes])
def test_the_drivers_leave_out_a_proxy_of_a_covariate(recode):
    data = recode(confounded(400))
    assert ["proxy"] in pf.VariableSelection.from_formula("y ~ . - age", data).fit().drivers[
        "terms"
    ].tolist()
    assert pf.VariableSelection.from_formula("y ~ .", data, **ADJUST).fit().drivers[
        "terms"
    ].tolist() == [["cause"]]


@pytest.mark.parametrize("recode", [lambda data: data, as_classes])
def test_what_the_covariates_predict_is_no_credit_to_the_candidates(recode):
    results = [
        fit("pls", recode(confounded(80, seed)), "y ~ proxy + c + d", ADJUST, ncomp=1)
        for seed in range(12)
    ]
    assert sum(res.run.beats_baseline for res in results) <= 1
    assert 0.3 < np.mean([res.permutation_test(19).pvalue for res in results]) < 0.75
    assert "so this may be chance" in prose(results[0].summary())
    assert fit("pls", recode(confounded(300)), model=ADJUST).permutation_test(19).pvalue == 0.05


def test_large_steps_between_sorted_batches_are_no_drift_and_no_faults():
    rng = np.random.default_rng(0)
    batch = np.repeat(range(4), 30)
    x = rng.standard_normal((120, 12))
    y = x[:, 0] + rng.standard_normal(120) + np.array([0, 3, 5, 80])[batch]
    x += rng.normal(0, 40, (4, 12))[batch]
    data = pd.DataFrame(x).add_prefix("x").assign(y=y, batch=batch)
    res = pf.VariableSelection.from_formula("y ~ .", data, adjust=["factor(batch)"]).fit()
    assert res.drivers["terms"].tolist() == [["x0"]]
    assert res.set_aside.empty
    assert "5 shuffled folds" in prose(res.summary())
    assert "adjust for factor(batch)" in prose(
        fit("lasso", data, model={"adjust": "batch"}).summary()
    )


def test_rows_without_a_covariate_are_counted_and_copies_of_one_are_named():
    data = confounded().assign(months=lambda d: 12 * d["age"] + 3)
    data.loc[:4, "age"] = np.nan
    res = fit("pls", data, model=ADJUST | {"missing": "impute"})
    assert "5 of 200 rows dropped for missing cells in age (5)" in prose(res.summary())
    assert "Determined by the covariates, so never selected: months" in prose(res.summary())
    assert res.params["months"] == 0


def test_arrays_and_selectors_take_covariates():
    data = confounded().drop(columns="site")
    expected = fit("lasso", data, model={"adjust": ["age"]})
    x = data.drop(columns="y")
    assert_allclose(
        pf.Lasso(data["y"], x, adjust=["age"]).fit().predict(x.to_numpy()), expected.predict()
    )
    selector = pf.selectors.LassoSelector(adjust=["age"]).fit(x, data["y"])
    assert selector.get_feature_names_out().tolist() == ["age", *expected.selected]


@pytest.mark.parametrize(
    ("adjust", "message"),
    [
        ("agee", "'agee', which adjust names.*closest is 'age'"),
        ("y", "names the response"),
        ("twice", "determine the response"),
        ("id", "must leave 4 rows"),
        ("lag(age, 1)", "needs a lag"),
    ],
)
def test_mistakes(adjust, message):
    data = confounded(40).assign(twice=lambda d: 2 * d["y"], id=[f"s{i}" for i in range(40)])
    with pytest.raises(pf.InputError, match=message):
        fit("pls", data, "y ~ cause + c", {"adjust": [adjust]})
