import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import plsformula as pf
from tests.rates import assert_mean, holds, seeds
from tests.tables import METHODS, SEEDS, fit, plain


def sensors(n, seed, p=6, noise=0.15):
    """Sensors around 100 that follow two disturbances."""
    rng, mixing = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(2, p))
    x = 100 + rng.normal(size=(n, 2)) @ mixing + rng.normal(0, noise, (n, p))
    data = pd.DataFrame(x, columns=[f"T{j}" for j in range(p)])
    return data.assign(y=x[:, 0] - x[:, 1] + 2 * x[:, 2] + rng.normal(0, 0.1, n))


def reasons(res, new):
    frame = res.get_prediction(new).summary_frame()
    assert frame["unusual"].tolist() == (frame["reason"] != "").tolist()
    return frame["reason"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_flags_a_shutdown_and_does_not_predict_a_blank(method):
    res, new = fit(method, sensors(80, 1), model={"missing": "impute"}), sensors(3, 2)
    new.loc[1], new.loc[2] = 0.0, np.nan
    assert reasons(res, new).str.partition(":")[0].tolist() == ["", "out of range", "no prediction"]
    assert res.predict(new).isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape) + 2 * rng.normal(size=(shape[0], 1)),
        lambda rng, shape: rng.lognormal(size=shape),
        lambda rng, shape: rng.uniform(size=shape),
        lambda rng, shape: rng.standard_t(4, shape),
        lambda rng, shape: rng.poisson(2.0, shape),
    ],
    ids=["correlated", "skewed", "uniform", "heavy", "counts"],
)
def test_about_one_ordinary_row_in_a_hundred_is_flagged(draw):
    shares = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(draw(rng, (1400, 12))).add_prefix("x")
        data["y"] = data.sum(axis=1) + rng.normal(size=1400)
        shares.append((reasons(fit("pls", data[:400], ncomp=2), data[400:]) != "").mean())
    assert 0.002 < np.mean(shares) < 0.02


def test_a_value_in_range_that_breaks_the_pattern_is_named():
    train, new = sensors(200, 1), sensors(200, 2)
    new = new[new.T2.quantile(0.2) > new.T2].assign(T2=lambda d: 200 - d.T2)
    said = reasons(fit("pls", train), new[train.T2.max() > new.T2])
    assert said.str.contains("unusual combination: mostly in T2").mean() > 0.9


def test_a_computed_tag_is_flagged_for_a_fault_but_not_for_rounding():
    after_rounding, after_fault = [], []
    for seed in range(8):
        data = sensors(600, seed)
        data["difference"] = data.T0 - data.T1
        res, new = fit("pls", data[:200]), data[200:]
        faulty = new.assign(difference=new.difference + 0.01 * data.difference.std())
        after_rounding.append((reasons(res, new.round(4)) != "").mean())
        after_fault.append((reasons(res, faulty) != "").mean())
    assert np.mean(after_rounding) < 0.02
    assert np.mean(after_fault) > 0.99


def test_a_column_that_is_not_used_raises_no_alarm():
    res = fit("stepwise", plain(100), alpha=1e-4)
    assert res.selected == ["a", "b"]
    assert reasons(res, {"a": 0.0, "b": 0.0, "c": 1e6}).tolist() == [""]


def test_a_stuck_sensor_is_named_though_its_value_is_ordinary():
    res, new = fit("stepwise", plain(100), alpha=1e-4), plain(30, 1)
    new.loc[10:19, "b"] = 0.25
    said = reasons(res, new)
    assert said[said.str.contains("stuck")].to_dict() == dict.fromkeys(
        range(10, 20), "stuck: b at 0.25"
    )


def test_a_frozen_record_is_stuck_even_across_gaps():
    res, new = fit("stepwise", plain(100), alpha=1e-4), plain(30, 1)[["a", "b"]]
    new.loc[10:] = new.loc[10].to_numpy()
    new.loc[::4, "b"] = np.nan
    said = reasons(res, new)
    assert said.str.contains("stuck: a").tolist() == [False] * 10 + [True] * 20
    assert said.str.contains(r"stuck: a at \S+ and b").sum() == 15


def test_a_small_fault_in_a_collinear_skewed_spectrum_is_flagged():
    """Least squares on a few channels turns such a fault into an impossible prediction."""
    rng, shapes = np.random.default_rng(0), np.vander(np.linspace(0, 1, 8), 3).T
    amounts = np.column_stack([rng.normal(0, 0.05, (300, 2)), 2 + rng.lognormal(-1, 0.4, 300)])
    data = pd.DataFrame(amounts @ shapes + rng.normal(0, 1e-5, (300, 8))).add_prefix("x")
    res = fit("pls", data[:200].assign(y=amounts[:200, 0]))
    assert reasons(res, data[200:].assign(x3=data.x3 + 0.001)).str.contains("in x3").all()


def test_a_prediction_far_beyond_the_fitted_values_is_flagged():
    data = pd.DataFrame(np.eye(6).repeat(8, axis=0)[:, :5]).add_prefix("dose")
    res = fit("pls", data.assign(y=data.sum(axis=1) + np.linspace(0, 0.01, 48) % 0.003), cv=5)
    assert (
        reasons(res, dict.fromkeys(data, 1.0)).item().startswith("out of range: the prediction, 5")
    )


@pytest.mark.parametrize(
    ("term", "value"), [("log(T0)", 0.0), ("I(1 / T0)", 0.0), ("bs(T0, df=4)", 200.0)]
)
def test_a_row_that_a_transform_cannot_take_does_not_stop_the_others(term, value):
    train = sensors(100, 1)
    res, new = fit("pls", train, f"y ~ {term} + T1", {"missing": "impute"}), train[:3].copy()
    new.loc[1, "T0"] = value
    frame = res.get_prediction(new).summary_frame()
    assert frame["mean"].isna().tolist() == [False, True, False]
    assert frame["reason"][1] == f"no prediction: {term} has no value where column 'T0' is {value}"
    with pytest.raises(pf.DataError, match="in row 1"):
        res.predict(new)


def test_settings_to_try_and_copies_are_not_stuck():
    res = fit("pls", plain(100))
    grid = pd.DataFrame({"a": np.linspace(-1, 1, 20), "b": 0.1, "c": 0.2})
    assert set(reasons(res, grid)) == set(reasons(res, grid.iloc[[3] * 20])) == {""}


def test_a_set_point_that_rests_in_training_may_rest():
    data = plain(400).assign(b=lambda d: d.b[::20].repeat(20).to_numpy())
    assert not reasons(fit("pls", data[:300], cv=5), data[300:]).str.contains("stuck").any()


def test_shutdowns_in_training_do_not_make_a_shutdown_ordinary():
    train = sensors(200, 1)
    train.iloc[[5, 60, 61, 140]] = 0.0
    assert reasons(fit("pls", train), train[4:6]).str[:12].tolist() == ["", "out of range"]


@pytest.mark.parametrize("missing", ["impute", "mean"])
def test_gaps(missing):
    res, new = fit("pls", sensors(100, 1), model={"missing": missing}), sensors(3, 2)
    new.loc[0, "T5"] = new.loc[1, ["T0", "T1", "T2", "T3"]] = new.loc[2] = np.nan
    assert reasons(res, new).str.partition(":")[0].tolist() == [
        "",
        "mostly imputed",
        "no prediction",
    ]
    assert res.predict(new).isna().tolist() == [False, False, True]


def test_an_unrelated_cell_is_nothing_to_go_on():
    res = fit("stepwise", plain(200), model={"missing": "impute"}, alpha=1e-4)
    assert res.predict({"a": np.nan, "b": np.nan, "c": 1.0}).isna().all()


def test_a_rare_level_is_ordinary():
    data = sensors(200, 1).assign(line=["rare"] * 3 + ["usual"] * 197)
    assert set(reasons(fit("pls", data), sensors(3, 2).assign(line="rare"))) == {""}


@given(SEEDS)
@settings(max_examples=8)
def test_flags_do_not_depend_on_units_or_on_the_other_rows(seed):
    train, new = sensors(60, seed), sensors(25, seed + 1, noise=0.4)
    flags = reasons(fit("pls", train, ncomp=2), new) != ""
    res = fit("pls", train.assign(T1=train.T1 * 1e6), ncomp=2)
    new["T1"] *= 1e6
    assert [reasons(res, new[i : i + 1]).item() != "" for i in range(25)] == flags.tolist()


@holds(runs=5)
def test_a_small_class_that_lies_apart_is_not_unusual(seed):
    def table(seed):
        kinds = np.repeat([0, 1, 2], [60, 60, 12])
        x = np.random.default_rng(seed).normal(size=(len(kinds), 3)) + 60 * np.eye(3)[kinds]
        return pd.DataFrame(x, columns=["a", "b", "c"]).assign(y=np.array([*"uvw"])[kinds])

    res = pf.PLS.from_formula("y ~ .", table(seed), groups=False, time=False).fit(2)
    assert res.get_prediction(table(seed + 1)[-12:]).summary_frame()["unusual"].mean() < 0.3


def test_the_scores_of_new_rows_are_ordinary_although_pls_da_overfits_its_own():
    def table(seed):
        is_high = np.arange(40) % 2 == 0
        x = np.random.default_rng(seed).normal(size=(40, 30)) + np.outer(is_high, np.ones(30))
        return pd.DataFrame(x).add_prefix("m").assign(y=is_high)

    def share_flagged(seed):
        res = pf.PLS.from_formula("y ~ .", table(seed), groups=False, time=False).fit(25)
        reasons = res.get_prediction(table(seed + 1)).summary_frame()["reason"]
        return reasons.str.contains("the score").mean()

    assert_mean([share_flagged(seed) for seed in seeds(10)], at_most=0.01)
