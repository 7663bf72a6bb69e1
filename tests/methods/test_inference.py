"""A stepwise result's tests and intervals are statsmodels', and hold their level in groups."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import plsformula as pf
from plsformula.numerics.solvers.cluster_robust import ClusterRobust, Clusters
from tests.methods.test_univariate import SLEEP
from tests.rates import assert_mean, seeds
from tests.tables import SEEDS, plain, prose


@pytest.mark.parametrize(("left", "peer"), [("y", smf.ols), ("y > 2", smf.logit)])
def test_the_habits_of_statsmodels(left, peer):
    data = plain(200).assign(c=lambda d: 1e3 + 50 * d.c)
    data["y"] += np.random.default_rng(1).normal(0, 3, 200)
    res = pf.Stepwise.from_formula(f"{left} ~ a + b", data, adjust="c").fit(keep=["a"])
    theirs = peer("y ~ a + b + c", data.assign(y=res.model.endog)).fit(disp=0)
    for name in ("bse", "tvalues", "pvalues"):
        assert getattr(res, name).to_dict() == pytest.approx(getattr(theirs, name).to_dict())
    assert_allclose(res.conf_int(0.1)[[0, 1]], theirs.conf_int(0.1), rtol=1e-6)
    assert_allclose(res.cov_params(), theirs.cov_params(), rtol=1e-6)
    assert_allclose([res.llf, res.aic, res.bic], [theirs.llf, theirs.aic, theirs.bic])
    table = res.coefficient_table()
    assert table["optimistic"].to_dict() == {"Intercept": False, "a": False, "b": True, "c": False}
    if left != "y":
        assert_allclose(table.filter(like="odds_ratio_"), np.exp(theirs.conf_int()), rtol=1e-6)


def test_what_is_lacking_is_named():
    with pytest.raises(AttributeError, match="Only a stepwise result has pvalues"):
        _ = pf.Lasso.from_formula("y ~ .", plain()).fit().pvalues
    with pytest.raises(pf.OptionError, match="Rows cannot be weighted"):
        pf.Stepwise.from_formula("y ~ .", plain(), weights="c")
    with pytest.raises(pf.FormulaError, match="no survival analysis"):
        pf.Stepwise.from_formula("Surv(y, c) ~ a", plain())


def test_pairs_get_the_paired_t_test():
    res = pf.Stepwise.from_formula("extra ~ factor(group)", SLEEP, groups="ID").fit(0.05)
    assert_allclose([res.pvalues.iloc[1], res.steps["p"].item()], 0.002833, rtol=2e-4)
    assert_allclose(res.conf_int().iloc[1], [0.7001142, 2.4598858])  # R's t.test(paired = TRUE).
    assert "cluster-robust, by 10 groups" in prose(res.summary())


@settings(max_examples=10)
@given(SEEDS)
def test_the_test_of_several_columns_follows_its_definition(seed):
    rng = np.random.default_rng(seed)
    codes = np.sort(np.append(np.arange(15), rng.integers(15, size=45)))
    x = np.vstack([np.ones(60), rng.normal(size=(3, 60))]).T
    y = rng.normal(size=60)
    bread = np.linalg.inv(x.T @ x)
    coef = bread @ x.T @ y
    annihilator = np.eye(60) - x @ bread @ x.T
    contrasts = np.eye(4)[1:3]
    whitened = np.linalg.solve(np.linalg.cholesky(contrasts @ bread @ contrasts.T), contrasts)

    projected = []
    for rows in codes == np.arange(15)[:, None]:
        values, vectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        adjustment = vectors / np.sqrt(values) @ vectors.T
        projected.append(whitened @ bread @ x[rows].T @ adjustment @ annihilator[rows])
    scores = np.array(projected) @ y
    gram = np.einsum("gsn,htn->sgth", projected, projected)
    variance = np.einsum("sgth,tgsh->", gram, gram) + np.einsum("sgsh,tgth->", gram, gram)
    df = 2 * 3 / variance
    statistic = whitened @ coef @ np.linalg.solve(scores.T @ scores, whitened @ coef)

    found = ClusterRobust(x.T, y - x @ coef, Clusters(codes)).test(contrasts, coef)
    assert_allclose(found, [statistic * (df - 1) / df / 2, 2, df - 1])


def dependent(design, seed):
    """Return a table in which `treated` does nothing, and the arguments for its structure."""
    rng = np.random.default_rng(seed)
    if design == "series":
        treated, y = lfilter([1], [1, -0.9], rng.normal(size=(2, 350)))[:, 50:]
        return pd.DataFrame({"treated": treated, "y": y}), {"time": True, "groups": False}
    visits = {"subjects": [6] * 20, "unequal": [1, 6, 11, 16] * 3, "classes": [6] * 30}[design]
    subject = np.arange(len(visits)).repeat(visits)
    y = 1.5 * rng.normal(size=len(visits))[subject] + rng.normal(size=len(subject))
    treated = rng.permutation(len(visits))[subject] % 2
    data = pd.DataFrame({"treated": treated, "y": y > 0 if design == "classes" else y})
    return data, {"groups": subject, "time": False}


@pytest.mark.slow
@pytest.mark.parametrize("design", ["subjects", "unequal", "classes", "series"])
def test_a_treatment_that_does_nothing_is_significant_once_in_twenty(design):
    robust, selected, ordinary = [], [], []
    for seed in seeds(150):
        data, structure = dependent(design, seed)
        model = pf.Stepwise.from_formula("y ~ treated", data, **structure)
        robust.append(model.fit(0.05, keep=["treated"], cv=None).pvalues["treated"] < 0.05)
        selected.append(bool(model.fit(0.05, cv=None).selected))
        ordinary.append(bool(model.fit(criterion="bic", cv=None).selected))
    assert selected == robust
    assert_mean(robust, at_least=0.03, at_most=0.06)
    assert_mean(ordinary, at_least=0.15)


@pytest.mark.parametrize("direction", ["both", "backward"])
def test_a_change_within_subjects_is_found_among_their_idle_traits(direction):
    def selected(seed):
        rng = np.random.default_rng(seed)
        subject = np.arange(30).repeat(4)
        data = pd.DataFrame(rng.normal(size=(30, 5))[subject]).add_prefix("trait")
        data["dose"] = np.tile(np.arange(4), 30)
        data["y"] = 5 * rng.normal(size=30)[subject] + 0.5 * data["dose"] + rng.normal(size=120)
        model = pf.Stepwise.from_formula("y ~ .", data, groups=subject, time=False)
        res = model.fit(0.05, direction=direction, cv=None)
        refit = smf.ols("y ~ " + " + ".join(["1", *res.selected]), data).fit()
        assert_allclose(res.fittedvalues, refit.fittedvalues)
        return res.selected

    selections = [selected(seed) for seed in seeds(15)]
    assert_mean(["dose" in each for each in selections], at_least=0.95)
    assert_mean([len(set(each) - {"dose"}) / 5 for each in selections], at_most=0.06)


def test_a_tuned_search_shows_robust_tests_too():
    data, structure = dependent("subjects", 0)
    res = pf.Stepwise.from_formula(
        "y ~ treated", data.assign(y=data.y + 4 * data.treated), **structure
    ).fit()
    assert res.steps["p"].item() == pytest.approx(res.pvalues["treated"])
    assert res.ols.cov_type == "cluster"


def test_a_term_of_one_group_has_no_test_and_four_groups_are_too_few():
    data, structure = dependent("subjects", 0)
    data["first"] = structure["groups"] == 0
    res = pf.Stepwise.from_formula("y ~ treated", data, adjust="first", **structure).fit(1)
    assert res.bse.isna().tolist() == [False, False, True]
    few = pf.Stepwise.from_formula("y ~ treated", data, groups=structure["groups"] // 5).fit(1)
    assert "take the rows to be independent" in prose(few.summary())


def test_subjects_that_are_followed_side_by_side_stay_the_clusters():
    data, structure = dependent("subjects", 0)
    data = data.assign(id=structure["groups"], visit=np.arange(120) % 6, day=np.arange(120))

    def note(**structure):
        model = pf.Stepwise.from_formula("y ~ treated", data, groups="id", **structure)
        return prose(model.fit(1).summary())

    assert "by 20 groups" in note(time="visit")
    assert "by 10 blocks of time" in note(time="day")
    data["id"] //= 10
    assert "by 10 blocks of time" in note(time="visit")


def test_a_few_exposed_rows_without_an_event_are_not_significant():
    data = pd.DataFrame({"exposed": np.arange(180) % 9 == 0, "y": np.arange(180) % 15 == 1})
    res = pf.Stepwise.from_formula("y ~ exposed", data, groups=np.arange(180) // 3, time=False)
    assert not data["y"][data["exposed"]].any()
    assert res.fit(1, cv=None).pvalues.iloc[1] > 0.3  # Fisher's exact test gives 0.37.


def test_a_search_that_chance_fills_with_terms_is_stopped():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 201))).add_prefix("x")
    model = pf.Stepwise.from_formula("x0 ~ .", data, groups=np.arange(120) // 2, time=False)
    with pytest.raises(pf.OptionError, match="50 terms have entered on 120 rows"):
        model.fit(0.5, cv=None)


def test_a_kept_term_that_the_others_determine_is_named():
    res = pf.Stepwise.from_formula("y ~ .", plain().assign(d=lambda d: 2 * d.a)).fit(
        keep=["a", "d"]
    )
    assert "the other columns determine it: d." in prose(res.summary())
