import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import plsformula as pf
from tests.design.test_lags import table
from tests.tables import SEEDS, prose


def log(n=400, every="min", seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "y"])
    return data.assign(time=pd.date_range("2024-01-01", periods=n, freq=every))


@given(SEEDS)
@settings(max_examples=15)
def test_a_lag_is_the_row_at_that_time_and_is_missing_in_a_hole(seed):
    rng = np.random.default_rng(seed)
    start, minutes = rng.integers(50, 300), rng.integers(1, 30)
    data = log(seed=seed).drop(range(start, start + rng.integers(1, 40)))
    found = table(
        f"y ~ lag(a, '{minutes}min')", data.sample(frac=1, random_state=rng), missing="drop"
    )
    expected = data.set_index("time").a.reindex(data.time - pd.Timedelta(minutes=minutes))
    expected = expected.set_axis(data.index).dropna()
    assert found.iloc[:, 0].sort_index().equals(expected)


def test_names_and_steps():
    assert list(table('y ~ lags(a, "1h", step="30min")', log())) == [
        "lag(a, '0min')",
        "lag(a, '30min')",
        "lag(a, '1h')",
    ]
    assert table("y ~ lags(a, '2h')", log(2000)).shape[1] == 13
    for spelling in ("90min", "1.5h", "1h 30m", "90 Minutes", "5400s"):
        assert list(table(f"y ~ lag(a, '{spelling}')", log(2000))) == ["lag(a, '90min')"]


def test_lags_finer_than_the_log_are_left_out():
    result = pf.PLS.from_formula("y ~ lags(a, '2h', step='10min')", log(every="h")).fit()
    assert result.model.term_names == ["lag(a, '0min')", "lag(a, '1h')", "lag(a, '2h')"]
    assert "The rows are 1 hour apart" in prose(result.summary())


def test_stamps_that_jitter_and_summer_time_do_not_move_a_lag():
    data = log()
    expected = data.a.shift(30).dropna()
    late = data.assign(time=data.time + pd.to_timedelta(np.arange(400) % 7 // 5, unit="s"))
    autumn = data.assign(time=pd.date_range("2024-10-27", periods=400, freq="min", tz="CET"))
    for each in (late, autumn, data.assign(time=data.time.dt.strftime("%H:%M"))):
        assert_array_equal(table("y ~ lag(a, '30min')", each).iloc[:, 0], expected)


def test_a_slow_analyser_gives_its_last_reading():
    data = log()
    data["b"] = data.b.where(data.index % 15 == 0)
    assert_array_equal(table("y ~ lag(b, '20min')", data).iloc[:, 0], data.b.ffill().shift(20)[20:])


def test_a_lag_of_a_sampled_response_is_the_sample_before():
    data = log(2000)
    data["y"] = data.y.where(data.index % 40 == 0)
    found = table("y ~ a + lag(y, '1min')", data)
    assert_array_equal(found["lag(y, '1min')"], data.y.dropna()[:-1])


def test_lags_stay_within_each_series():
    data = pd.concat([log(100, seed=k).assign(unit=f"U{k}") for k in range(6)], ignore_index=True)
    found = table("y ~ lag(a, '5min')", data, groups="unit").iloc[:, 0]
    assert_array_equal(found, data.groupby("unit").a.shift(5).dropna())


def test_new_rows_may_be_logged_at_another_rate(tmp_path):
    data = log(600)
    data["y"] = 2 * data.a.shift(10)
    pf.PLS.from_formula("y ~ lag(a, '10min')", data).fit().save(tmp_path / "m.json")
    model = pf.load(tmp_path / "m.json")
    new = model.get_prediction(data[::5]).summary_frame()
    assert_allclose(new["mean"], data.y[::5])
    assert not new["reason"].str.contains("uneven").any()
    assert "lag(a, '10min')" in model.equation()


def test_two_close_samples_do_not_widen_the_margin():
    data = log(6000)
    data["y"] = data.y.where((data.index % 100 == 0) | (data.index == 3001))
    assert pf.PLS.from_formula("y ~ lags(a, 60, step=30)", data).dataset.structure.lag_span == 1


def test_changing_the_table_afterwards_changes_nothing():
    data = log()
    model = pf.PLS.from_formula("y ~ lags(a, '4min', step='1min')", data)
    expected = data.a.shift(3)[4:].to_numpy(copy=True)
    data.loc[:, "a"] = 0.0
    assert_array_equal(model.dataset.lagged_values(0, np.array([3]))[0], expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lag(a, '30')", "needs its unit"),
        ("y ~ lag(a, '5ms')", "needs its unit"),
        ("y ~ lags(a, '2h', step=10)", "needs its unit"),
        ("y ~ lag(a, '1min') + lag(a, 2)", "both rows and time"),
        ("y ~ lag(a, '3d')", "No row has 3 days before it"),
    ],
)
def test_mistakes(formula, message):
    with pytest.raises(pf.InputError, match=message):
        table(formula, log())


def test_a_clock_is_needed():
    with pytest.raises(pf.DataError, match="no column of dates or times"):
        table("y ~ lag(a, '1min')", log().drop(columns="time"))
