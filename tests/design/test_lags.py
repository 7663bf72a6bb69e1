import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import plsformula as pf
from tests.structure.tables import FILES
from tests.tables import SEEDS, prose


def plant(n=300, seed=0, memory=0.8):
    """y follows a by 7 rows, and b at once."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        lfilter([1], [1, -memory], rng.normal(size=(n, 4)), axis=0), columns=[*"abcd"]
    )
    return data.assign(y=2 * data.a.shift(7, fill_value=0) - data.b + rng.normal(0, 0.5, n))


def table(formula, data, **options):
    model = pf.PLS.from_formula(formula, data, **options)
    return pd.DataFrame(model.exog, model.dataset.index, model.exog_names).iloc[:, 1:]


def hours(n):
    return pd.date_range("2024-01-01", periods=n, freq="h")


def test_names_and_values():
    data = plant(60)
    found = table(
        "y ~ lags(. - d, 4, step=2) - c + lag(log(span(a, b)), 0) - a - b + lags(y, 2)", data.abs()
    )
    assert list(found) == ["lag(y, 1)", "lag(y, 2)"]
    found = table("y ~ lags(. - d, 4, step=2) - c + a", data)
    assert list(found) == [f"lag({tag}, {k})" for tag in "ab" for k in (0, 2, 4)]
    assert_array_equal(found["lag(b, 4)"], data.b[:-4])


@given(SEEDS)
@settings(max_examples=15)
def test_lags_stay_in_groups_and_come_before_any_row_is_dropped(seed):
    rng, data = np.random.default_rng(seed), plant(120)
    data["batch"] = rng.integers(6, size=120)
    data = data.mask((rng.random(data.shape) < 0.1) & (data.columns != "batch"))
    subset = rng.random(120) < 0.8
    found = table("y ~ lag(a, 2)", data, groups="batch", missing="drop", subset=subset)
    expected = data.groupby("batch").a.shift(2)[subset & data.y.notna()].dropna()
    assert found["lag(a, 2)"].to_dict() == expected.to_dict()


def test_rows_without_history_are_counted_and_never_imputed():
    res = pf.PLS.from_formula("y ~ lags(a, 8)", plant(50), missing="impute").fit()
    assert res.nobs == 42
    assert "for want of 8 earlier rows to take lags from: 8 rows" in prose(res.summary())
    frame = res.get_prediction(plant(10, 1)).summary_frame()
    assert frame["mean"].isna().tolist() == [True] * 8 + [False] * 2
    assert frame["reason"][5] == "no prediction: too few earlier rows for its lags"


def test_no_cell_is_on_both_sides_of_any_fold():
    run = pf.PLS.from_formula("y ~ lags(., 12)", plant(memory=0)).fit().run
    for splits in (
        run.inner_folds.splits,
        run.outer_folds.splits,
        run.sample(run.outer_folds.splits.train(2)).splits,
    ):
        for k, test in enumerate(splits.tests):
            assert np.abs(splits.train(k)[:, None] - test).min() > 12


def test_new_rows_use_their_own_history_and_only_what_the_model_needs():
    res, new = pf.Stepwise.from_formula("y ~ lags(., 20)", plant()).fit(1e-5), plant(30, 1)
    assert res.selected == ["lag(a, 7)", "lag(b, 0)"]
    assert_allclose(res.predict(new[["a", "b"]]), 2 * new.a.shift(7) - new.b, atol=0.2)
    assert res.evaluate(new)["n"] == 23
    assert res.equation(digits=1).endswith("+ 2 * lag(a, 7) - 1 * lag(b, 0)")


def test_odd_new_tables():
    data = plant().assign(time=hours(300), d=lambda d: d.a + 0.1 * d.d)
    data.loc[::5, "a"] = np.nan
    res = pf.Stepwise.from_formula("y ~ lags(., 8)", data, missing="impute").fit(1e-4)
    assert res.predict(data[:0]).empty
    assert res.get_prediction(data[:1]).summary_frame()["unusual"].all()
    spoilt = data.assign(c=data.c.astype(object).mask(data.index == 9, "Bad Input"))
    assert "c" not in "".join(name[4] for name in res.selected)
    assert res.predict(spoilt)[8:].notna().all()


def test_new_rows_need_the_groups():
    data = plant().assign(batch=np.arange(300) // 30)
    res = pf.PLS.from_formula("y ~ lags(., 2)", data, groups="batch").fit()
    assert res.predict(data).isna().sum() == 20
    with pytest.raises(pf.DataError, match="'batch', which says where the model's lags stop"):
        res.predict(data.drop(columns="batch"))


@pytest.mark.parametrize(
    "order", [slice(None, None, -1), np.random.default_rng(0).permutation(100)]
)
def test_lags_follow_the_clock_whatever_the_tables_order(order):
    data = plant(100).assign(time=hours(100).strftime("%d.%m.%Y %H:%M"))
    res = pf.PLS.from_formula("y ~ lag(a, 7) + b", data.iloc[order]).fit(2)
    expected = pf.PLS.from_formula("y ~ lag(a, 7) + b", data).fit(2)
    assert_allclose(res.params, expected.params)
    assert_allclose(res.performance, expected.performance)
    assert_allclose(res.predict(data.iloc[order]).sort_index(), expected.predict(data))
    assert "Lags follow time" in prose(res.summary())


def machines():
    parts = [plant(100, k).assign(time=hours(100), machine=name) for k, name in enumerate("ABC")]
    return pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d,
        lambda d: d.assign(machine=d.machine.map({"A": 1, "B": 2, "C": 3})),
        lambda d: d.assign(machine=d.machine.map({"A": 1.0, "B": 2.0, "C": 3.0})).sort_values(
            "machine", kind="stable"
        ),
        lambda d: d.assign(time=d.time + pd.to_timedelta(d.index % 3 * 7, unit="s")),
        lambda d: d.set_index(["time", "machine"]),
        lambda d: d.drop(columns="time"),
    ],
    ids=["text", "numbered", "stacked", "seconds apart", "index", "no clock"],
)
def test_machines_in_one_table_keep_their_own_history(change):
    data = change(machines())
    res = pf.PLS.from_formula("y ~ lag(a, 7) + b", data).fit(2)
    assert_allclose(res.params, [0, 2, -1], atol=0.1)
    assert res.predict(data).isna().sum() == 21
    assert res.evaluate(data)["rmse"] < 0.6
    assert "Lags stay within each machine" in prose(res.summary())


def test_shifts_that_take_turns_on_one_process_are_no_series():
    data = plant().assign(shift=[*"ABC"] * 100, valve=np.arange(300) // 7 % 2)
    assert_array_equal(table("y ~ lag(a, 1)", data)["lag(a, 1)"], data.a[:-1])


def test_an_export_that_the_lags_do_not_fit_is_flagged(tmp_path):
    pf.PLS.from_formula("y ~ lag(a, 7) + b", plant().assign(time=hours(300))).fit(2).save(
        tmp_path / "m"
    )
    model, new = pf.load(tmp_path / "m"), plant(60, 1).assign(time=hours(60))

    def mistimed(rows):
        said = model.get_prediction(rows).summary_frame()["reason"]
        return said[said.str.contains("uneven times")]

    assert mistimed(new).empty
    assert list(mistimed(new.drop(range(20, 30))).index) == list(range(30, 37))
    assert set(mistimed(new[::2]).str[:55]) == {
        "uneven times: its lags span 14 hours, and not 7 hours"
    }
    assert model.evaluate(machines())["rmse"] < 0.6


def test_a_numbered_clock_gives_the_order_too():
    data = plant(100).assign(time=1.7e9 + 60 * np.arange(100))[::-1]
    assert_allclose(
        pf.PLS.from_formula("y ~ lag(a, 7) + b", data).fit(2).params, [0, 2, -1], atol=0.15
    )


def test_a_reading_that_is_carried_forward_counts_once():
    data = plant(600)
    sampled = data.assign(y=data.y.where(data.index % 8 == 0))
    res = pf.Stepwise.from_formula("y ~ lags(., 10)", sampled.ffill()).fit(1e-4)
    assert res.selected == ["lag(a, 7)", "lag(b, 0)"]
    assert res.nobs == res.evaluate(sampled.ffill()[6:])["n"] == 73
    assert "carry the last reading of the response forward: 525 rows" in prose(res.summary())
    slow = data.assign(y=(data.a.rolling(40, 1).mean()).round())
    assert len(table("y ~ lags(a, 1)", slow)) == 599


def test_uneven_steps_are_said_and_even_ones_are_not():
    def said(data):
        return prose(pf.PLS.from_formula("y ~ lags(a, 3)", data).fit().summary())

    data = plant(100).assign(time=hours(100))
    assert "1 of 96 differ from the usual 1 hour, first at row 43" in said(data.drop([40, 41, 42]))
    apart = data.assign(day=data.time.dt.date, time=data.time.dt.strftime("%H:%M"))
    short = data.assign(time=data.time.dt.strftime("%d/%m/%Y %H:%M"))
    monthly = data.assign(time=pd.date_range("2010", periods=100, freq="MS"))
    assert "uneven" not in said(data) + said(apart) + said(monthly) + said(short) + said(
        data.set_index("time")
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lag(a, -1)", "0 or more"),
        ("y ~ lags(., 2.5)", "whole numbers"),
        ("y ~ lags(., 5, step=0)", "Write it like lags"),
        ("y ~ lags(., 5, 10)", "Write it like lags"),
        ("y ~ lag(a * b, 1)", "Put arithmetic outside"),
        ("y ~ lag(a - b, 1)", "Put arithmetic outside"),
        ("y ~ lag(y, 0)", "but the response itself"),
        ("y ~ lags(., 100)", "need 400 complete rows"),
        ("y ~ lags(., 400)", "No row has 400 rows before it"),
        ("y ~ lags(., 1000000000)", "the limit is"),
    ],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(pf.InputError, match=message):
        pf.PLS.from_formula(formula, plant())


def drivers(formula, data):
    return pf.VariableSelection.from_formula(formula, data).fit(["vip"], outer_cv=None)


@pytest.mark.parametrize("step", [1, 5])
def test_drivers_are_named_by_tag_with_their_dead_time(step):
    res = drivers(f"y ~ lags(., 15, step={step})", plant())
    found = res.drivers.set_index("tag").sort_index()
    assert found[["lag", "lag_lower", "lag_upper"]].to_numpy().tolist() == [[7, 7, 7], [0, 0, 0]]
    assert set(found["terms"]["a"]) == ({"lag(a, 7)"} if step == 1 else {"lag(a, 5)", "lag(a, 10)"})
    assert "a, 7 rows earlier" in prose(res.summary())
    assert "b, in the same row" in prose(res.summary())


def test_a_smooth_response_gets_its_range_and_its_whole_gain():
    """The noise is smooth too, so that no single lag shows once it is filtered out."""
    data, rng = plant(1200), np.random.default_rng(1)
    hump = np.exp(-0.5 * ((np.arange(25) - 12) / 3) ** 2)  # Half its peak from 9 to 15.
    noise = lfilter([1], [1, -1.7, 0.72], rng.normal(0, 0.03, 1200))
    data["y"] = lfilter(2 * hump / hump.sum(), [1], data.c) + noise
    found = drivers("y ~ lags(., 24, step=3)", data).drivers.iloc[0]
    assert (found["tag"], found["lag_lower"], found["lag_upper"]) == (
        "c",
        pytest.approx(9, abs=1),
        pytest.approx(15, abs=1),
    )
    assert found["effect"] == pytest.approx(2 * data.c.std() / data.y.std(), rel=0.1)


@pytest.mark.parametrize("memory", [0, 0.6])
def test_the_summary_gives_the_formula_to_try(memory):
    data = plant(memory=memory)
    said = prose(pf.VariableSelection.from_formula("y ~ . - d", data).fit().summary())
    assert 'Try "y ~ lags(. - d, 20)"' in said
    said = prose(pf.Lasso.from_formula("y ~ a + I(b^2)", data).fit().summary())
    assert 'Try "y ~ a + I(b^2) + lags(a, 20)"' in said
    assert pf.Lasso.from_formula("y ~ lags(. - d, 20)", data).fit().performance["q2"] > 0.9


def test_the_suggested_formula_runs_when_the_intercept_is_written_out():
    data = plant()
    hint = pf.PLS.from_formula("y ~ 1 + a + b", data).fit().summary().findings
    suggested = hint.partition('Try "')[2].partition('"')[0]
    assert pf.PLS.from_formula(suggested, data).fit().performance["q2"] > 0


def test_the_hint_promises_no_figure_that_its_formula_might_miss():
    res = pf.Lasso.from_formula("fault ~ .", pf.read(FILES / "delay-hint.csv")).fit()
    hint = res.summary().findings.partition("The response follows flow after a delay")[2]
    assert hint == ', so earlier rows may predict it better. Try "fault ~ lags(., 50)".'


def test_a_delay_beyond_the_longest_lag_is_said():
    def said(most):
        return pf.PLS.from_formula(f"y ~ lags(., {most})", plant()).fit().summary().findings

    assert "follows a most closely after 7 rows, which is beyond the longest lag" in said(4)
    assert "beyond" not in said(7)


def test_the_page_gives_the_formula_to_try():
    page = pf.Lasso.from_formula("y ~ .", plant()).fit().report_html(n_resamples=2)
    assert "y ~ lags(., 20)" in page


def test_the_responses_own_past_keeps_its_sign():
    data = plant(500)
    data["y"] = lfilter([1], [1, -0.8], data.y + data.b)
    found = drivers("y ~ lags(., 10) + lags(y, 3)", data).drivers.set_index("tag")
    assert found["effect"]["y"] == pytest.approx(0.8, abs=0.05)
    assert found["effect"]["a"] == pytest.approx(2 * data.a.std() / data.y.std(), rel=0.1)


def test_an_effect_that_passes_adds_up_to_nothing():
    data = plant().assign(y=lambda d: d.y + d.b - 2 * d.a.shift(2, fill_value=0))
    (found,) = drivers("y ~ lags(., 10)", data).drivers.itertuples()
    assert (found.lag_lower, found.lag_upper, found.effect) == (2, 7, pytest.approx(0, abs=0.05))


def test_lags_are_drawn_against_the_lag():
    res = pf.Lasso.from_formula("y ~ lags(., 10)", plant()).fit()
    line = res.plot_coefficients().lines[0]
    assert line.get_label() == " a"
    assert_allclose(line.get_xydata(), np.column_stack([range(11), res.std_params[:11]]))


def test_unrelated_walks_get_no_hint():
    for seed in range(15):
        data = plant(200, seed, 1.0).assign(y=plant(200, 100 + seed, 1.0).a)
        assert "Try" not in pf.PLS.from_formula("y ~ .", data).fit().summary().findings
