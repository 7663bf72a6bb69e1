"""Counts: Poisson fits with an offset, tests that allow for overdispersion, and their drivers."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import plsformula as pf
from plsformula.selectors import LassoSelector, SpikeSlabSelector, StepwiseSelector
from tests.rates import assert_mean, assert_rare, holds, seeds
from validation.problems import defect_counts

RATES = "defects ~ . + offset(log(hours))"


def poisson(kind, data, formula=RATES, **options):
    structure = {"groups": False, "time": False} | options
    return kind.from_formula(formula, data, family="poisson", **structure)


def glm(data, names):
    design = sm.add_constant(data[names])
    return sm.GLM(data.defects, design, sm.families.Poisson(), exposure=data.hours).fit(tol=1e-13)


def test_stepwise_is_poisson_regression_with_robust_errors():
    data = defect_counts(0, n=400)
    res = poisson(pf.Stepwise, data, adjust=["x7"]).fit(1e-4)
    names = ["x0", "x1", "x7"]
    peer = glm(data, names)
    assert res.selected == ["x0", "x1"]
    assert res.params["offset(log(hours))"] == 1
    assert_allclose(res.coefficient_table()["rate_ratio"], np.exp(peer.params))
    assert_allclose([res.llf, res.aic], [peer.llf, peer.aic])
    assert_allclose(res.predict(data), peer.fittedvalues)

    leverage = peer.get_influence().hat_matrix_diag
    scores = peer.model.exog * np.array(peer.resid_response / np.sqrt(1 - leverage))[:, None]
    bread = peer.cov_params().to_numpy()
    assert_allclose(res.cov_params(), bread @ scores.T @ scores @ bread, rtol=1e-5)

    deviance = 0
    for _, test in res.held_out.groupby("fold"):
        rows = data.loc[test.index]
        refit = glm(data.drop(test.index), names)
        expected = refit.predict(sm.add_constant(rows[names]), exposure=rows.hours)
        assert_allclose(test["predicted"], expected)
        deviance += refit.family.deviance(rows.defects, expected)
    assert res.performance["deviance"] == pytest.approx(deviance / len(data))
    assert res.cv_results["deviance"].item() == pytest.approx(deviance / len(data))


def test_the_lasso_meets_its_conditions_for_a_minimum():
    data = defect_counts(0)
    model = poisson(pf.Lasso, data)
    names = model.term_names
    assert "hours" not in names
    assert_allclose(model.fit(lambda_=0).params[:-1], glm(data, names).params, atol=1e-8)

    res = model.fit()
    centred = data[names] - data[names].mean()
    score = (centred / np.sqrt((centred**2).sum())).T @ (data.defects - res.predict())
    assert score.abs().max() == pytest.approx(res.lambda_)
    assert_allclose(score[res.selected], res.lambda_ * np.sign(res.params[res.selected]))


@pytest.mark.slow
def test_an_idle_term_holds_its_level_under_overdispersion():
    def is_significant(seed):
        model = poisson(pf.Stepwise, defect_counts(seed, p=3, rate=2))
        return model.fit(1, cv=None).pvalues["x2"] < 0.05

    assert_rare(map(is_significant, seeds(250)), 0.06)


def test_the_drivers_are_the_causes_with_their_log_rate_ratios():
    false_shares, are_found, slopes = [], [], []
    for seed in seeds(10):
        data = defect_counts(seed, n=300)
        data["size"] = data.hours + np.random.default_rng(seed).normal(size=300)
        drivers = poisson(pf.SpikeSlab, data).fit().drivers
        slope_of = dict(zip(drivers.terms.str[0], drivers.slope, strict=True))
        false_shares.append(np.mean([name not in ("x0", "x1") for name in slope_of]))
        are_found.append({"x0", "x1"} <= set(slope_of))
        slopes.append(slope_of.get("x0", 0))
    assert_mean(false_shares, at_most=0.1)
    assert_mean(are_found, at_least=0.95)
    assert_mean(slopes, at_least=0.48, at_most=0.52)


@holds()
def test_a_faulty_count_is_set_aside(seed):
    data = defect_counts(seed, n=300)
    data.loc[5, "defects"] = 9999
    res = poisson(pf.SpikeSlab, data).fit()
    assert 5 in res.set_aside
    assert {"x0", "x1"} <= set(res.drivers.terms.str[0])


@holds(rate=0.95)
def test_small_counts_are_not_taken_for_outliers(seed):
    res = poisson(pf.Stepwise, defect_counts(seed, n=400, rate=0.02)).fit()
    assert "faulty" not in str(res.summary())


def test_a_small_effect_is_found_among_huge_counts():
    data = defect_counts(0, rate=1e6, excess=1e-12, effects=(0.5, 0.003))
    assert "x1" in poisson(pf.Lasso, data).fit().selected


@pytest.fixture(scope="module")
def compared():
    return poisson(pf.VariableSelection, defect_counts(0)).fit()


def test_predictions_follow_the_exposure_and_intervals_stop_at_zero(compared):
    new = defect_counts(1, n=2000)
    assert_allclose(compared.predict(new.assign(hours=2 * new.hours)), 2 * compared.predict(new))
    frame = compared.get_prediction(new).summary_frame()
    assert frame["obs_ci_lower"].min() == 0
    assert 0.91 < (new.defects <= frame["obs_ci_upper"]).mean() < 0.99


@pytest.mark.parametrize("method", ["lasso", "stepwise"])
def test_the_equation_gives_the_expected_count(compared, method):
    data = defect_counts(0)
    left_side, right_side = compared[method].equation().split(" = ")
    assert left_side == "defects"
    assert_allclose(data.eval(right_side), compared[method].predict())


def test_profiles_and_targets_are_rates(compared):
    profile = compared.profile("x0")["mean"]
    assert_allclose(np.interp(0, profile.index, profile), 0.5, rtol=0.2)
    assert compared.optimize(0.7, vary=["x0"]).predicted == pytest.approx(0.7, rel=1e-3)


def test_the_page_speaks_of_rates_and_not_of_classes(compared):
    page = compared.report_html(n_resamples=2)
    text = " ".join(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())
    assert re.search(r"raises the rate of defects by \d+%", text)
    assert not any(word in text.lower() for word in ("odds", "logistic", "class"))


def test_each_term_alone_is_tested_against_the_rate():
    data = defect_counts(0, effects=()).assign(size=lambda d: d.hours)
    table = poisson(pf.Lasso, data).univariate()
    assert table["effect"]["size"] == pytest.approx((data.defects / data.hours).corr(data.hours))


def test_a_level_with_only_zeros_gets_firths_estimate():
    data = defect_counts(0).assign(stopped=np.arange(200) % 5 == 0)
    data.loc[data.stopped, "defects"] = 0
    summary = " ".join(str(poisson(pf.Stepwise, data).fit().summary()).split())
    assert "The coefficients are Firth's" in summary
    assert "class" not in summary


@pytest.mark.parametrize("selector", [LassoSelector, StepwiseSelector, SpikeSlabSelector])
def test_a_selector_takes_counts_and_their_exposure(selector):
    data = defect_counts(0)
    fitted = selector(family="poisson", adjust=["offset(log(hours))"])
    fitted.fit(data.drop(columns="defects"), data.defects)
    assert {"x0", "x1", "hours"} <= set(fitted.get_feature_names_out())
    assert fitted.result_.params["offset(log(hours))"] == 1


def test_an_exposure_without_its_logarithm_is_pointed_out():
    model = poisson(pf.Lasso, defect_counts(0), "defects ~ . + offset(hours)")
    assert "offset(log(hours))" in str(model.fit(lambda_=1, cv=None).summary())


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("I(defects - 1) ~ x0", "poisson", r"-1 in row \d+, and cannot be below 0"),
        ("defects ~ x0 + offset(100 * hours)", "poisson", "logarithm of the exposure"),
        ("defects ~ x0:offset(log(hours))", "poisson", "a term of its own"),
        ("defects ~ x0 + offset(x1) + offset(x2)", "poisson", "inside one"),
        ("defects > 2 ~ x0", "poisson", "cannot take a two-class response"),
        ("defects + x1 ~ x0", "poisson", "cannot take several responses"),
        ("defects ~ x0", "quasipoisson", "'poisson', which allows for overdispersion"),
    ],
)
def test_mistakes(formula, family, message):
    with pytest.raises(pf.InputError, match=message):
        pf.Lasso.from_formula(formula, defect_counts(0), family=family)


def test_the_binomial_family_takes_zeros_and_ones_as_classes():
    data = defect_counts(0).assign(y=lambda d: 1 * (d.defects > 3))
    by_family = pf.Stepwise.from_formula("y ~ x0", data, family="binomial").fit(1)
    pd.testing.assert_series_equal(
        by_family.params, pf.Stepwise.from_formula("factor(y) ~ x0", data).fit(1).params
    )


@pytest.mark.parametrize("exposure", ["+ offset(log(hours))", "- hours"])
@pytest.mark.parametrize("is_new", [False, True])
def test_a_period_is_explained_in_the_log_rate(exposure, is_new):
    data = defect_counts(0, n=600, excess=0.1)
    data.loc[500:, "defects"] = np.random.default_rng(0).poisson(
        0.5 * data.hours * np.exp(0.5 * (data.x0 + 1.5) - 0.4 * data.x1)
    )[500:]
    data.loc[500:, "x0"] += 1.5
    usual, bad = data[:500], data[500:]
    res = poisson(pf.SpikeSlab, usual if is_new else data, f"defects ~ . {exposure}").fit()

    expected = 0.5 * (bad.x0.mean() - usual.x0.mean())
    assert res.explain(bad)["contribution"]["x0"] == pytest.approx(expected, rel=0.2)
    log_rate = np.log(bad.defects.sum() / (bad.hours.sum() if "offset" in exposure else 100))
    text = " ".join(str(res.explain_summary(bad)).split())
    assert float(re.search(r"averaged (\S+),", text)[1]) == pytest.approx(log_rate, abs=0.01)


@pytest.mark.parametrize("key", ["defects", "defects / hours", "-defects / hours"])
def test_a_table_sorted_by_its_counts_or_rates_is_no_series(key):
    for data in map(defect_counts, range(5)):
        data = data.iloc[np.argsort(data.eval(key))].reset_index(drop=True)
        formula = "defects ~ . + offset(log(hours))"
        assert pf.Lasso.from_formula(formula, data, family="poisson").structure.order is None


@pytest.mark.parametrize("test", ["auto", "rank"])
def test_a_term_that_only_follows_the_exposure_keeps_the_level_alone(test):
    def p_value(seed):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(2, 300))
        hours = np.exp(1.6 * x + 1.2 * noise)
        data = pd.DataFrame({"x": x, "hours": hours, "defects": rng.poisson(0.7 * hours)})
        return poisson(pf.Lasso, data).univariate(test)["p"]["x"]

    assert_rare((p_value(seed) < 0.05 for seed in seeds(150)), 0.05)


@pytest.mark.parametrize("term", ["x0", "x3", "line"])
def test_a_term_alone_gets_the_test_of_its_own_regression(term):
    data = defect_counts(0).assign(line=[*"ab"] * 100)
    data.loc[::17, "x3"] = np.nan
    alone = poisson(pf.Lasso, data, adjust="x1", missing="impute").univariate()["p"][term]
    formula = f"defects ~ {term} + offset(log(hours))"
    res = poisson(pf.Stepwise, data, formula, adjust="x1").fit(0.05, keep=[term], cv=None)
    assert alone == pytest.approx(res.pvalues.iloc[1], rel=1e-5)


def test_a_rate_is_refused_and_a_decimal_logarithm_is_questioned():
    data = defect_counts(0)
    with pytest.raises(pf.DataError, match="must be whole numbers"):
        poisson(pf.Lasso, data, "defects / hours ~ x0")
    res = poisson(pf.Lasso, data, "defects ~ x0 + offset(log10(hours))").fit()
    assert "is not a natural logarithm" in " ".join(str(res.summary()).split())


@pytest.mark.slow
@holds()
def test_larger_lots_are_no_sign_of_a_worse_model(seed):
    res = poisson(pf.Stepwise, defect_counts(seed, n=400, excess=0.05)).fit()
    new = defect_counts(seed + 1000)
    new.loc[100:, "hours"] *= 4
    mean = 0.5 * new.hours * np.exp(0.5 * new.x0 - 0.4 * new.x1)
    new["defects"] = np.random.default_rng(seed).poisson(mean)
    text = " ".join(str(res.test_summary(new)).split())
    assert "is clearly worse" not in text
    assert "are larger" not in text
    assert "is clearly worse" in str(res.test_summary(new.assign(defects=3 * new.defects)))


def test_a_faulty_count_is_left_out_of_its_period():
    data = defect_counts(0, excess=0.05)
    data.loc[110, "defects"] = 900
    res = poisson(pf.SpikeSlab, data).fit()
    sound = data[100:120].drop(110)
    text = " ".join(str(res.explain_summary(data[100:120])).split())
    log_rate = np.log(sound.defects.sum() / sound.hours.sum())
    assert float(re.search(r"averaged (\S+),", text)[1]) == pytest.approx(log_rate, abs=0.01)


def drifting_counts(seed, effect):
    rng = np.random.default_rng(seed)
    z = lfilter([0.5], [1, -0.85], rng.normal(size=(100, 5)), axis=0)
    data = pd.DataFrame(z[:, :4]).add_prefix("x").assign(hours=rng.uniform(1, 3, 100))
    return data.assign(defects=rng.poisson(data.hours * np.exp(0.6 * z[:, 4] + effect * z[:, 0])))


@pytest.mark.slow
def test_the_permutation_test_of_a_series_of_counts_has_its_level_and_some_power():
    def rejects(seed, effect):
        res = poisson(pf.Lasso, drifting_counts(seed, effect), time=True).fit()
        test = res.permutation_test(9)
        assert np.isfinite(np.asarray(test.null)).all()
        return test.pvalue <= 0.1

    assert_rare((rejects(seed, 0.0) for seed in seeds(40)), 0.1)
    assert_rare((not rejects(seed, 1.2) for seed in seeds(12)), 0.1)
