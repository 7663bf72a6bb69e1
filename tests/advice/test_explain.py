import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import plsformula as pf
from benchmarks.drift import period_trial
from benchmarks.plant_tables import slow, tags_and_lab
from tests.rates import assert_rare, holds, seeds
from tests.tables import prose

BAD = np.arange(240, 264)


def plant(seed=0, n=600):
    """Hourly rows. On 11 January a runs 3 high, c shakes, and something unlogged costs 1."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=[*"abcd"])
    data.loc[BAD, "a"] += 3
    data.loc[BAD, "c"] *= 4
    data["y"] = -2 * data.a + data.b + rng.normal(0, 0.3, n) - data.index.isin(BAD)
    return data.assign(time=pd.date_range("2024-01-01", periods=n, freq="h"))


def fit(data, formula="y ~ .", **options):
    return pf.SpikeSlab.from_formula(formula, data, **options).fit()


@pytest.fixture(scope="module")
def fitted():
    data = plant()
    return data, fit(data)


def test_shift_and_spread_are_as_defined(fitted):
    data, result = fitted
    table = result.explain(BAD)
    then, usual = data.loc[BAD, table.index], data.drop(BAD)[table.index]
    assert list(table.index[:2]) == ["a", "c"]
    assert_allclose(table["shift"], (then.mean() - usual.mean()) / usual.std())
    assert_allclose(table["spread"], then.std() / usual.std())
    assert table.attrs["change"] == pytest.approx(data.y[BAD].mean() - data.y.drop(BAD).mean())
    assert table.contribution.sum() + table.attrs["unexplained"] == pytest.approx(
        table.attrs["change"]
    )


@holds()
def test_contributions_to_new_rows(seed):
    data = plant(seed)
    result = fit(data.drop(BAD))
    table = result.explain(data.loc[BAD])
    moves = data.loc[BAD, [*"abcd"]].mean() - data.drop(BAD)[[*"abcd"]].mean()
    assert_allclose(table.contribution[[*"abcd"]], moves * [-2, 1, 0, 0], atol=0.15)
    assert table.attrs["unexplained"] == pytest.approx(-1, abs=0.25)
    text = prose(result.explain_summary(data.loc[BAD]))
    assert "Something else acted" in text
    assert "Noisier than usual: c" in text


def test_every_way_to_name_the_rows(fitted):
    data, result = fitted
    expected = result.explain(BAD)
    for rows in (
        data.index.isin(BAD),
        data.time.dt.day == 11,
        data.loc[BAD],
        slice(240, 263),
        "2024-01-11",
        "2024-01-11 00:00 to 2024-01-11 23:00",
        "time >= '2024-01-11' & time < '2024-01-12'",
        pd.Timestamp("2024-01-11").date(),
    ):
        assert_frame_equal(result.explain(rows), expected)
    assert_frame_equal(result.explain(BAD, data.drop(BAD)), expected)


@pytest.mark.parametrize(
    "formula", ["y ~ .", "y ~ a * b + I(a^2) + c", "y ~ lags(a + b, 4)", "y ~ poly(a, 2) + b"]
)
def test_a_copy_of_the_rows_gives_what_the_rows_give(formula):
    data = plant()
    data["y"] += data.a * data.b + data.b.rolling(4, 1).mean()
    result = fit(data, formula)
    copy = data[200:300].reset_index(drop=True)
    own = result.explain(range(200, 300), range(300, 600))
    tolerance = 0.1 if "lags" in formula else 0.01  # The copy's first rows have no lags.
    assert_allclose(result.explain(copy, range(300, 600)).loc[own.index], own, atol=tolerance)


def test_factors_and_covariates():
    data = plant().assign(line=["N", "S"] * 300)
    data.loc[BAD, "line"] = "S"
    data["y"] += 4 * (data.line == "S")
    table = fit(data, adjust="b").explain(BAD)
    assert table.loc["line", "contribution"] == pytest.approx(2, abs=0.1)
    assert table.loc["line", "shift"] == pytest.approx(1, abs=0.01)
    assert table.loc["b", "contribution"] == pytest.approx(
        data.b[BAD].mean() - data.b.drop(BAD).mean(), abs=0.02
    )


def test_a_day_of_a_log_is_explained_through_the_lags():
    tags, lab = tags_and_lab(np.random.default_rng(0))
    result = fit(pf.join_by_time(lab, tags), "y ~ lags(., '2h')")
    true_part = tags.temp.shift(30).rolling(60).mean().set_axis(tags.time)[lab.time.dt.floor("min")]
    is_in = true_part.index.day == 9
    expected = true_part[is_in].mean() - true_part[~is_in].mean()
    assert result.explain("2024-01-09").loc["temp", "contribution"] == pytest.approx(
        expected, abs=0.08
    )
    assert "1,440 rows (with 6 samples of y)" in prose(result.explain_summary("2024-01-09"))


@holds(runs=5)
def test_what_jumped_or_froze_leads_what_wandered_off(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: slow(rng, 600, 0.5) for name in ("wake", "jump", "stuck", "y")})
    result = fit(data[:300])
    data.loc[300:, "jump"] += 10
    data.loc[300:, "wake"] += np.linspace(0, 40, 300)
    data.loc[300:, "stuck"] = 0.1
    assert result.explain(data[300:]).index[0] == "jump"
    assert "Stuck at one value: stuck" in prose(result.explain_summary(data[300:]))


def test_a_driver_that_was_not_recorded_has_no_known_part():
    data = plant()
    data.loc[BAD, "a"] = -9999
    result = fit(data)
    assert "a was mostly not recorded, so its part is not known" in prose(
        result.explain_summary(BAD)
    )


def test_a_shutdown_is_not_put_down_to_the_drivers():
    data = plant().assign(y=lambda data: data.y + 90)
    data.loc[BAD, "y"] = 0
    assert "the drivers cannot account for it" in prose(fit(data).explain_summary(BAD))


def test_rows_that_were_picked_by_their_result_show_no_hidden_cause(fitted):
    assert "picked by their result" in prose(fitted[1].explain_summary("y < -4"))


@holds(runs=5)
def test_a_class_that_lies_beyond_a_threshold(seed):
    data = plant(seed).assign(y=lambda data: np.where(data.a < -1.3, "off", "good"))
    result = pf.VariableSelection.from_formula("y ~ .", data).fit(["vip"], outer_cv=None)
    assert result.explain("a < -1.3").contribution["a"] == pytest.approx(1, abs=0.15)


def test_an_ordinary_period_seldom_has_anything_unusual():
    assert_rare((period_trial(np.random.default_rng(seed), 30, 0.9) for seed in seeds(20)), 0.06)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2025-01-11", "The table runs from 2024-01-01 to 2024-01-25"),
        ("2024-13-45", "is no date"),
        ([9999], "rows names the row 9999"),
        ([True] * 600, "Fewer than two rows"),
        ([True] * 5, "has 5 entries"),
        (pd.DataFrame({"b": [1.0]}), "no column 'a', which is a driver"),
    ],
)
def test_mistakes(fitted, rows, message):
    with pytest.raises(pf.InputError, match=message):
        fitted[1].explain(rows)
