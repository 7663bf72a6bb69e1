import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.signal import lfilter
from sklearn import model_selection as splitters

import plsformula as pf
from tests.tables import (
    CLASSICAL,
    EXACT_METHODS,
    METHODS,
    SEEDS,
    correlated,
    fit,
    noise,
    plain,
    prose,
)


def compare(data, model=None, **options):
    return pf.VariableSelection.from_formula("y ~ .", data, **(model or {})).fit(**options)


def drifting(seed=0):
    values = lfilter([1], [1, -0.97], np.random.default_rng(seed).normal(size=(300, 9)), axis=0)
    return pd.DataFrame(values).rename(columns={0: "y"})


#: The methods for which the order of the columns has a meaning.
USE_NEIGHBOURS = ("interval", "calibration")


@given(
    SEEDS,
    st.sampled_from([m for m in EXACT_METHODS if m not in USE_NEIGHBOURS]),
    st.sampled_from([6, 60]),
)
def test_order_and_units_of_columns_do_not_matter(seed, method, p):
    data, rng = correlated(seed, 30, p), np.random.default_rng(seed)
    other = data[rng.permutation(data.columns)] * rng.choice([1e-9, -1, 1e9], p + 1)
    first, second = fit(method, data), fit(method, other)
    assert set(first.selected) == set(second.selected)
    assert_allclose(first.std_params.abs(), second.std_params[data.columns[:-1]].abs(), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_an_offset_of_1e9_does_not_matter(method):
    data = correlated(1)
    assert fit(method, data.assign(x1=data.x1 + 1e9)).selected == fit(method, data).selected


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("pls", {"ncomp": 2}),
        ("pls", {"ncomp": 2, "balance": 0.7}),
        ("vip", {"ncomp": 2}),
        ("lasso", {"fraction": 0.5}),
        ("stepwise", {"alpha": 0.1}),
    ],
)
@pytest.mark.parametrize("cv", [4, "loo", splitters.TimeSeriesSplit(3), splitters.RepeatedKFold()])
@pytest.mark.parametrize("gaps", [None, "mean", "impute"])
def test_cv_error_equals_refitting_by_hand(method, options, cv, gaps):
    data = correlated(0, 44, 5)
    data.loc[[3, 8, 20] if gaps else [], "x1"] = np.nan
    model = {"missing": gaps or "raise"}
    res = fit(method, data, model=model, cv=cv, **options)
    splits, resid = res.run.inner_folds.splits, []
    for k, test in enumerate(splits.tests):
        part = fit(method, data.iloc[splits.train(k)], model=model, cv=None, **options)
        resid.append(data.y.iloc[test] - part.predict(data.iloc[test]))
    resid, row = pd.concat(resid), res.cv_results.iloc[-1]
    assert row["rmse"] == pytest.approx(np.sqrt(np.mean(resid**2)))
    assert row["se"] == pytest.approx(resid.std() / np.sqrt(min(len(resid), 44)))
    assert row["q2"] == pytest.approx(
        1 - sum(resid**2) / sum((data.y[resid.index] - data.y.mean()) ** 2)
    )


def test_beta_is_ranked_afresh_in_each_fold():
    data, folds = correlated(2, 40, 30), np.arange(40) % 4
    errors = fit("pls", data, ncomp=2, cv=folds).select("beta").cv_results["rmse"]
    resid = []
    for k in range(4):
        part = fit("pls", data[folds != k], ncomp=2, cv=None)
        top = part.std_params.abs().nlargest(3).index
        refit = fit("pls", data.loc[folds != k, [*top, "y"]], ncomp=2, cv=None)
        resid.append(data.y[folds == k] - refit.predict(data[folds == k]))
    assert errors[3] == pytest.approx(np.sqrt(np.mean(pd.concat(resid) ** 2)))


@pytest.mark.parametrize("missing", ["mean", "impute"])
def test_held_out_errors_equal_running_everything_inside_each_outer_fold(missing):
    data, outer = correlated(3, 60, 12), np.arange(60) % 3
    data.loc[[3, 8, 20], "x1"] = np.nan
    res = compare(data, {"missing": missing}, methods=CLASSICAL, cv=4, outer_cv=outer)
    for method in [*res, "pls"]:
        parts = [fit(method, data[outer != k], model={"missing": missing}, cv=4) for k in range(3)]
        resid = data.y - pd.concat(part.predict(data[outer == k]) for k, part in enumerate(parts))
        assert res.performance.loc[method, "rmse"] == pytest.approx(np.sqrt(np.mean(resid**2)))
    means = pd.Series([data.y[outer != k].mean() for k in outer])
    assert res.performance.loc["mean", "rmse"] == pytest.approx(
        np.sqrt(np.mean((data.y - means) ** 2))
    )


def test_noise_is_not_predicted():
    results = [compare(noise(50, 500, seed), methods=CLASSICAL) for seed in range(10)]
    assert (sum(res.performance["q2"] for res in results) / 10 < 0.1).all()
    with_components = [res["vip"] for res in results if res.pls.ncomp]
    assert np.mean([res.cv_results["q2"].max() for res in with_components]) < 0.2


def test_when_the_mean_is_best_nothing_is_selected_from_pls():
    results = (compare(noise(60, 40, seed), methods=CLASSICAL) for seed in range(9))
    res = next(result for result in results if result.pls.ncomp == 0)
    assert res.pls.cv_results["rmse"].idxmin() == 0
    assert res["vip"].selected == res["beta"].selected == res.pls.selected == []
    assert "PLS has 0 components" in prose(res.summary())
    assert "Nothing cross-validates better than the mean alone" in prose(res["vip"].summary())
    assert_allclose(res["vip"].predict(noise(3, 40, 0)), res.model.endog.mean())


@pytest.mark.parametrize("method", ["pls", "lasso", "stepwise"])
def test_one_sigma_takes_the_simplest_within_a_standard_error(method):
    res = fit(method, correlated(4), rule="onesigma")
    errors = res.cv_results
    expected = errors.index[errors["rmse"] - errors["se"] < errors["rmse"].min()][0]
    assert getattr(res, errors.index.name) == expected


@pytest.mark.slow
def test_seeds():
    data = correlated(0)
    assert_frame_equal(compare(data).performance, compare(data, n_jobs=2).performance)
    assert not compare(data).performance.equals(compare(data, rng=1).performance)
    for cv in (5, splitters.KFold(shuffle=True)):
        first, second = (fit("pls", data, cv=cv, rng=np.random.default_rng(7)) for _ in range(2))
        assert_frame_equal(first.cv_results, second.cv_results)


def test_labels_follow_the_rows_of_the_data():
    data, labels = plain(), pd.Series(np.resize(list("pqr"), 40))
    data.loc[0, "a"] = np.nan
    expected = [list(range(k, 40, 3)) for k in (3, 1, 2)]
    for cv in (labels, labels[::-1], list(labels), splitters.PredefinedSplit(np.arange(40) % 3)):
        assert [list(fold) for fold in fit("pls", data, cv=cv).folds] == expected


@pytest.mark.parametrize("cv", [3, "loo", "blocks", splitters.GroupKFold(3)])
def test_groups_are_never_split(cv):
    data = plain().assign(batch=np.arange(40) % 7)
    res = compare(data, {"groups": "batch"}, cv=cv)
    assert res.model.term_names == ["a", "b", "c"]
    assert sum(data.batch[fold].nunique() for fold in res.folds) == 7


def test_a_list_of_splits_gives_those_folds():
    data = plain()
    data.loc[3, "y"] = np.nan
    splits = list(splitters.KFold(5).split(data))
    for cv in (splits, iter(splits)):
        folds = fit("pls", data, cv=cv).folds
        assert [list(fold) for fold in folds] == [[i for i in t if i != 3] for _, t in splits]


def test_labels_are_matched_by_position_to_rows_that_have_none():
    data = plain().assign(batch=np.arange(40) // 4).sample(frac=1, random_state=0)
    x, y, batch = data[["a", "b", "c"]].to_numpy(), data.y.to_numpy(), data.batch.to_numpy()
    for res in (pf.PLS(y, x, groups=data.batch).fit(), pf.PLS(y, x).fit(cv=data.batch)):
        assert sum(len(set(batch[fold])) for fold in res.folds) == 10


def test_true_and_one_are_different_thresholds_for_balance():
    data = plain(60).assign(copy=lambda d: d.a + 0.05 * d.c)
    options = {"vip": {"balance": True}, "wold": {"balance": 1.0}}
    res = compare(data, methods=["vip", "wold"], options=options, outer_cv=None)
    for method, own in options.items():
        assert_allclose(res[method].vip, fit("pls", data, **own).vip)
    assert not np.allclose(res["vip"].vip, res["wold"].vip)


def test_every_way_to_a_result_has_the_same_outer_folds():
    res = compare(correlated(0), outer_cv=np.arange(50) % 2)
    assert res["vip"].pls.performance["rmse"] == res.performance["rmse"]["pls"]
    assert res.pls.select("vip").performance["rmse"] == res.performance["rmse"]["vip"]


def test_held_out_errors_make_do_with_few_groups():
    res = compare(plain(), {"groups": np.arange(40) % 3}, cv="loo")
    assert "Held-out folds: 3 grouped folds" in prose(res.summary())


@pytest.mark.parametrize("cv", [np.arange(300) // 150, splitters.TimeSeriesSplit(3)])
def test_held_out_errors_follow_folds_that_the_user_laid_out(cv):
    assert_frame_equal(
        *(
            compare(drifting(), methods=CLASSICAL, cv=cv, **o).performance
            for o in ({}, {"outer_cv": cv})
        )
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({}, {"cv": 41}, "fewer rows than folds: 40 rows for 41"),
        ({"groups": np.arange(40) % 3}, {"cv": 5}, "fewer groups than folds"),
        ({"groups": np.arange(40) % 8}, {"cv": splitters.KFold()}, "one group in both"),
        ({"groups": np.arange(40) % 8}, {"cv": np.arange(40) % 3}, "one group in both"),
        ({"groups": [None] + [1] * 39}, {}, "no label for row 0"),
        ({"groups": "bach"}, {}, "no column 'bach'"),
        ({"missing": "none"}, {}, "Choose from"),
        ({}, {"cv": None}, "no way to choose"),
        ({}, {"cv": 1}, "2 or more"),
        ({}, {"cv": 2.5}, "whole number"),
        ({}, {"cv": "kfold"}, "'loo'"),
        ({}, {"cv": [1, 2]}, "2 entries"),
        ({}, {"cv": [([0, 1], [40])]}, "positions from 0 to 39"),
        ({}, {"cv": [1] * 40}, "same fold label"),
        ({}, {"cv": splitters.GroupKFold()}, "cannot split"),
        ({}, {"rule": "best"}, "Choose from"),
        ({}, {"rng": -1}, "Give a seed"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_mistakes(model, options, message):
    for method in ("pls", "lasso", "stepwise"):
        with pytest.raises(pf.InputError, match=message):
            fit(method, plain(), model=model, **options)
