import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.signal import lfilter

import plsformula as pf
from plsformula.simulation import make_data
from tests.tables import METHODS, correlated, fit, noise, plain, prose


@pytest.mark.parametrize("method", METHODS)
def test_stability_separates_real_from_chance(method):
    data = plain(120).assign(d=noise(120, 1, 9).y, e=noise(120, 1, 8).y)
    frequency = fit(method, data).stability(10)["frequency"]
    assert frequency["a"] == 1
    assert frequency[["c", "d", "e"]].mean() < 0.8


def test_stability_of_a_comparison_does_not_depend_on_workers():
    res = pf.VariableSelection.from_formula("y ~ .", correlated(0)).fit(outer_cv=None)
    table = res.stability(20)
    assert list(table) == [*res.methods, "vip_lower", "vip_upper"]
    assert res.pls.vip.between(table["vip_lower"], table["vip_upper"]).all()
    assert_frame_equal(table, res.stability(20, n_jobs=2))
    assert not table.equals(res.stability(20, rng=1))


def test_halves_keep_groups_whole():
    groups = np.arange(40) % 10
    resampler = fit("pls", plain(), model={"groups": groups})._resampler()
    halves = [resampler.half(seed) for seed in range(20)]
    assert all(
        np.isin(np.bincount(groups[rows]), (0, 4)).all() and len(rows) == 20 for rows in halves
    )
    assert len(set(map(tuple, halves))) > 10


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
    assert frames[0].isna().all(axis=1).tolist() == [False, True, False]


def test_diagnostic_limits_follow_their_formulas():
    data = correlated(0, 60)
    res = fit("pls", data, ncomp=3)
    own, new = res.diagnostics(alpha=0.01), res.diagnostics(data, alpha=0.01)
    assert own["t2"].sum() == pytest.approx(3 * 59)
    assert own["t2_limit"][0] == pytest.approx(59**2 / 60 * stats.beta.ppf(0.99, 1.5, 28))
    assert new["t2_limit"][0] == pytest.approx(3 * 3599 / (60 * 57) * stats.f.ppf(0.99, 3, 57))
    m, v = own["q"].mean(), own["q"].var()
    assert own["q_limit"][0] == pytest.approx(v / (2 * m) * stats.chi2.ppf(0.99, 2 * m**2 / v))
    assert_allclose(own[["t2", "q", "q_limit"]], new[["t2", "q", "q_limit"]])
    for statistic in ("t2", "q"):
        assert_allclose(res.contributions(statistic=statistic).sum(axis=1), own[statistic])


def test_a_stuck_sensor_is_flagged_and_blamed():
    data, _ = make_data(p=12, rho=0.9)
    res, new = fit("pls", data, ncomp=3), data[:3].copy()
    new.loc[1, "x7"] += 6
    new.loc[2, "x1"] = np.nan
    assert res.diagnostics(new, alpha=0.001)["outlier"].tolist() == [False, True, False]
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
