import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.signal import lfilter

import plsformula as pf
from benchmarks import structure
from plsformula.simulation import make_data
from tests.tables import CLASSICAL, METHODS, correlated, fit, noise, plain, prose


@pytest.mark.parametrize("method", METHODS)
def test_stability_separates_real_from_chance(method):
    data = plain(120).assign(d=noise(120, 1, 9).y, e=noise(120, 1, 8).y)
    frequency = fit(method, data).stability(10)["frequency"]
    assert frequency["a"] == 1
    assert frequency[["c", "d", "e"]].mean() < 0.8


def test_stability_of_a_comparison_does_not_depend_on_workers():
    res = pf.VariableSelection.from_formula("y ~ .", correlated(0)).fit(CLASSICAL, outer_cv=None)
    table = res.stability(20)
    assert list(table) == [*res.methods, "vip_lower", "vip_upper"]
    assert res.pls.vip.between(table["vip_lower"], table["vip_upper"]).all()
    assert_frame_equal(table, res.stability(20, n_jobs=2))
    assert not table.equals(res.stability(20, rng=1))


def batches(seed):
    rng, groups = np.random.default_rng(seed), np.arange(48) % 12
    data = noise(12, 6, seed).loc[groups].reset_index(drop=True)
    return data + 0.3 * rng.normal(size=data.shape), groups


def series(seed):
    return pd.DataFrame(lfilter([1], [1, -0.9], noise(120, 6, seed), axis=0)).rename(
        columns={0: "y"}
    ), None


def independent(seed):
    return noise(30, 20, seed), None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "table"),
    [("vip", independent), ("stepwise", independent), ("pls", batches), ("pls", series)],
)
def test_permutation_p_values_are_calibrated_on_noise(method, table):
    ranks = []
    for seed in range(100):
        data, groups = table(seed)
        res = fit(method, data, model={"groups": groups})
        ranks.append(round(10 * res.permutation_test(9, rng=seed).pvalue))
    assert stats.chisquare(np.bincount(ranks, minlength=11)[1:]).pvalue > 0.001
    assert stats.binomtest(ranks.count(1), 100, 0.1, "greater").pvalue > 0.01


def test_a_real_effect_gets_the_smallest_p_value():
    res = pf.VariableSelection.from_formula("y ~ .", plain()).fit(outer_cv=None)
    test = res.permutation_test(19)
    assert test.pvalue == 0.05
    assert (test.pvalues == 0.05).all()
    assert "unlikely to be chance" in prose(test.summary())
    assert_frame_equal(test.null, res.permutation_test(19, n_jobs=2).null)
    assert fit("spikeslab", plain()).permutation_test(3).pvalue == 0.25


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pls", "vip", "beta", "lasso", "stepwise"])
def test_intervals_cover_after_selection(method):
    covered = []
    for seed in range(30):
        data, _ = make_data(p=50, n=380, location="scattered", rng=seed)
        new = data[80:]
        frame = fit(method, data[:80]).get_prediction(new).summary_frame()
        covered.append(new.y.between(frame["obs_ci_lower"], frame["obs_ci_upper"]).mean())
    assert 0.92 <= np.mean(covered) <= 0.98


def test_intervals_widen_with_confidence_even_on_few_rows():
    res = fit("lasso", plain(12))
    prediction = res.get_prediction(plain(3, 1).assign(a=[0, np.nan, 1]))
    frames = [prediction.summary_frame(alpha) for alpha in (0.5, 0.2, 0.05, 0.001)]
    assert (np.diff([frame["obs_ci_upper"][0] for frame in frames]) > 0).all()
    assert frames[0].iloc[:, :3].isna().all(axis=1).tolist() == [False, True, False]


def test_diagnostic_limits_follow_their_formulas():
    data = correlated(0, 60)
    res = fit("pls", data, ncomp=3)
    own, new = res.diagnostics(alpha=0.01), res.diagnostics(data, alpha=0.01)
    assert own["t2"].sum() == pytest.approx(3 * 59)
    assert own["t2_limit"][0] == pytest.approx(59**2 / 60 * stats.beta.ppf(0.99, 1.5, 28))
    assert new["t2_limit"][0] == pytest.approx(3 * 3599 / (60 * 57) * stats.f.ppf(0.99, 3, 57))
    m, v = own["q"].mean(), own["q"].var()
    assert own["q_limit"][0] == pytest.approx(v / (2 * m) * stats.chi2.ppf(0.99, 2 * m**2 / v))
    assert_allclose(own[["t2", "q"]], new[["t2", "q"]])
    for statistic in ("t2", "q"):
        assert_allclose(res.contributions(statistic=statistic).sum(axis=1), own[statistic])


def test_the_limit_for_new_rows_comes_from_held_out_q():
    data, folds = correlated(0, 60), np.arange(60) % 4
    parts = [fit("pls", data[folds != k], ncomp=2, scale=False, cv=None) for k in range(4)]
    q = pd.concat(part.diagnostics(data[folds == k])["q"] for k, part in enumerate(parts))
    limit = fit("pls", data, ncomp=2, scale=False, cv=folds).diagnostics(data)["q_limit"][0]
    m, v = q.mean(), q.var()
    assert limit == pytest.approx(v / (2 * m) * stats.chi2.ppf(0.95, 2 * m**2 / v))


def test_about_alpha_of_ordinary_new_spectra_pass_each_limit():
    shares = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = structure.spectra(rng, 580, 400) + 0.01 * rng.normal(size=(580, 400))
        res = pf.PLS(x[:80, 100], x[:80, 101:]).fit(6, scale=False)
        found = [res.diagnostics(x[80:, 101:], alpha=alpha) for alpha in (0.05, 0.01)]
        shares.append([(frame["q"] > frame["q_limit"]).mean() for frame in found])
    assert (np.abs(np.mean(shares, axis=0) - [0.05, 0.01]) < [0.025, 0.012]).all()


@pytest.mark.parametrize("missing", ["auto", "mean", "impute"])
def test_a_row_of_gaps_is_not_called_ordinary(missing):
    res = fit("pls", correlated(0), model={"missing": missing}, ncomp=2)
    assert res.diagnostics(correlated(0)[:1] * np.nan)["outlier"].tolist() == [True]


@pytest.mark.parametrize("method", [*METHODS, "comparison"])
def test_every_row_with_a_faulty_response_is_named(method):
    def summary(data):
        if method == "comparison":
            return prose(pf.VariableSelection.from_formula("y ~ .", data).fit().summary())
        return prose(fit(method, data).summary())

    data = plain(80, 2).join(noise(80, 6, 1).iloc[:, 1:]).rename(index=lambda i: i + 100)
    assert not re.search("faulty|set aside", summary(data))
    data.loc[[117, 150], "y"] += [8, -5]
    said = "far larger than elsewhere in rows 117 and 150."
    if method in ("spikeslab", "comparison"):
        said = "Rows 117 and 150 are far from the rest and were set aside"
    assert said in summary(data)


def test_a_faulty_response_is_an_outlier_in_a_wide_table_and_a_faulty_predictor_is_named():
    rng = np.random.default_rng(0)
    x = structure.spectra(rng, 60, 400)
    y = x[:, 100] - x[:, 300] + 0.01 * rng.normal(size=60)
    y[7] += 0.13
    found = pf.PLS(y, x).fit().diagnostics()
    assert list(found.index[found["resid"].abs() > found["resid_limit"]]) == [7]
    assert found["outlier"][7]
    data = plain(60)
    data.loc[17, "a"] = 500
    assert "in row 17." in prose(pf.Lasso(data.y, data[["a", "b"]]).fit().summary())
    res = pf.VariableSelection(data.y, data[["a", "b"]]).fit()
    assert "not used, in a (1)" in prose(res.summary())
    assert res.drivers["shape"].str.fullmatch(r"\+\d\.\d per unit").all()
    assert_allclose(res.drivers["slope"], [3, 2], atol=0.15)


@pytest.mark.parametrize("shape", [lambda s: 0.1 + 0.4 * (s - s.min()), lambda s: np.exp(s / 2)])
def test_intervals_cover_in_every_fifth_when_the_noise_grows(shape):
    shares = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(2300, 4))
        signal = x[:, 0] + x[:, 1]
        y = 3 * signal + shape(signal) * rng.normal(size=2300)
        frame = pf.PLS(y[:300], x[:300]).fit(2).get_prediction(x[300:]).summary_frame()
        inside = (frame["obs_ci_lower"] < y[300:]) & (y[300:] < frame["obs_ci_upper"])
        shares.append(inside.groupby(pd.qcut(frame["mean"], 5, labels=False)).mean())
    assert (np.abs(np.mean(shares, axis=0) - 0.95) < 0.04).all()


def test_even_noise_gets_the_conformal_width_in_every_row():
    data, folds = plain(99), np.arange(99) % 3
    parts = [fit("pls", data[folds != k], ncomp=2, cv=None) for k in range(3)]
    resid = data.y - pd.concat(part.predict(data[folds == k]) for k, part in enumerate(parts))
    frame = fit("pls", data, ncomp=2, cv=folds).get_prediction(plain(9, 1)).summary_frame(0.1)
    assert_allclose(frame["obs_ci_upper"] - frame["mean"], np.sort(resid.abs())[89])


def doubts(data):
    res = pf.VariableSelection.from_formula("y ~ .", data).fit("vip")
    return ["clearly better than the mean" in prose(r.summary()) for r in (res, res["vip"])]


def test_a_weak_effect_in_many_rows_and_a_rare_class_are_not_called_chance():
    data = noise(20_000, 3, 0)
    assert doubts(data.assign(y=data.y + 0.2 * data.x0)) == [False, False]
    rare = data.y + 0.9 * data.x0 > 2.92
    assert doubts(data.assign(y=rare)) == [False, False]


@pytest.mark.slow
def test_noise_is_called_chance_however_high_its_q2_happens_to_be():
    assert np.mean([doubts(noise(15, 3, seed))[0] for seed in range(60)]) >= 0.9


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    ("x_unit", "y_unit"), [(1, 1e95), (1e95, 1e95), (1e-95, 1e-95), (1e95, 1e-95)]
)
def test_extreme_units_change_no_conclusion(scale, x_unit, y_unit):
    def figures(x_unit, y_unit):
        data = correlated(0, 40, 5) * [*[x_unit] * 5, y_unit]
        options = {"pls": {"scale": scale, "ncomp": 2}}
        res = pf.VariableSelection.from_formula("y ~ .", data).fit(options=options)
        assert "nan" not in str(res.summary())
        limits = res.pls.diagnostics(data)
        width = res.pls.get_prediction().summary_frame()["obs_ci_upper"] / y_unit
        errors = res.performance / [1, y_unit, y_unit, 1]
        return np.hstack([errors.to_numpy().ravel(), width, limits["q"] / limits["q_limit"]])

    assert_allclose(figures(x_unit, y_unit), figures(1, 1), rtol=1e-6)


def test_a_stuck_sensor_is_flagged_and_blamed():
    data, _ = make_data(p=12, rho=0.9)
    res, new = fit("pls", data, ncomp=3), data[:3].copy()
    new.loc[1, "x7"] += 6
    new.loc[2, "x1"] = np.nan
    assert res.diagnostics(new, alpha=0.001)["outlier"].tolist() == [False, True, True]
    assert res.contributions(new).loc[1].idxmax() == "x7"
    assert res.diagnostics(new)["q"].isna().tolist() == [False, False, True]


def test_a_full_rank_model_has_no_q_outliers_and_an_empty_one_no_diagnostics():
    assert not fit("pls", plain(), ncomp=3).diagnostics()["q"].any()
    with pytest.raises(ValueError, match="0 components"):
        fit("pls", plain(), ncomp=0).diagnostics()


def test_the_jackknife_of_a_selection_repeats_the_selection():
    table = fit("vip", plain(), cv=10).jackknife()
    assert table["p"]["a"] < 0.001
    assert table.loc["c"].isna().all()
    with pytest.raises(ValueError, match="needs folds"):
        fit("pls", plain(), ncomp=1, cv=None).jackknife()


@pytest.mark.parametrize("rho", [0, 0.9, 0.999])
@pytest.mark.parametrize("blank", [["x0"], ["x0", "x1"]])
def test_intervals_allow_for_drivers_that_had_to_be_imputed(rho, blank):
    def draw(n, seed):
        data = noise(n, 4, seed)
        data["x1"] = rho * data["x0"] + np.sqrt(1 - rho**2) * data["x1"]
        return data.assign(y=2 * data["x0"] + data["x1"] + 0.5 * data["y"])

    res, new = fit("pls", draw(300, 0), model={"missing": "impute"}), draw(1500, 1)
    frame = res.get_prediction(new.assign(**dict.fromkeys(blank, np.nan))).summary_frame()
    assert 0.92 < new["y"].between(frame["obs_ci_lower"], frame["obs_ci_upper"]).mean() < 0.985


def test_the_q_limit_holds_among_many_independent_columns():
    shares = []
    for seed in range(6):
        data = noise(360, 500, seed)
        found = fit("pls", data[:60], ncomp=2).diagnostics(data[60:])
        shares.append((found["q"] > found["q_limit"]).mean())
    assert 0.02 < np.mean(shares) < 0.09


def test_replicates_do_not_tighten_the_limit_for_new_samples():
    data = correlated(0, 30, 20)
    tables = data, pd.concat([data] * 3, ignore_index=True)
    once, thrice = (fit("pls", t, ncomp=4).diagnostics(data)["t2_limit"].iloc[0] for t in tables)
    assert thrice == pytest.approx(once)


def test_the_t2_limit_holds_where_late_components_fit_only_the_replicates_noise():
    data = noise(330, 100, 0)
    train = pd.concat([data[:30]] * 3, ignore_index=True)
    train.iloc[:, 1:] += 0.05 * noise(90, 99, 1).to_numpy()
    found = fit("pls", train, ncomp=15).diagnostics(data[30:])
    assert (found["t2"] > found["t2_limit"]).mean() < 0.1
