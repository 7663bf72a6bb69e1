"""Drivers that bend, act in pairs or through time, and the explanations that compete with them."""

import re
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import plsformula as pf
from benchmarks import plant, plant_tables, truths
from benchmarks.drivers import search
from tests.rates import assert_mean, assert_rare, holds, seeds
from tests.tables import noise, prose

judge = cache(plant.judge)


def names(res):
    return sorted(term for terms in res.drivers["terms"] for term in terms)


def shapes(res):
    return dict(zip(res.drivers["terms"].str[0], res.drivers["shape"], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("lesson", plant.LESSONS)
def test_each_plant_table_gets_its_answer(lesson):
    assert_rare((not judge(lesson, seed)[0] for seed in seeds(10)), 0.1)


def test_the_intervals_of_slopes_cover():
    lessons = ("threshold", "coded_grades", "noisy_sensor", "tank")
    misses = [not each for name in lessons for seed in seeds(10) for each in judge(name, seed)[1]]
    assert_rare(misses, 0.1)


def test_a_central_composite_design_has_its_optimum():
    """Montgomery, "Design and Analysis of Experiments", example 11.2.

    With the other factor at its centre, his second-order fit peaks at 86.8 minutes and 176.3 F.
    """
    data = pd.DataFrame(
        {
            "minutes": [80, 80, 90, 90, 85, 85, 85, 85, 85, 92.07, 77.93, 85, 85],
            "temp": [170, 180, 170, 180, 175, 175, 175, 175, 175, 175, 175, 182.07, 167.93],
            "y": [76.5, 77, 78, 79.5, 79.9, 80.3, 80, 79.7, 79.8, 78.4, 75.6, 78.5, 77],
        }
    )
    res = search(data)
    assert [text.split()[0] for text in shapes(res).values()] == ["peaks", "peaks"]
    peaks = [res.profile(name)["mean"].idxmax() for name in ("minutes", "temp")]
    assert_allclose(peaks, [86.8, 176.3], atol=0.3)


def test_stack_loss_follows_the_air_flow_and_the_water():
    """Their t statistics in Brownlee's regression are 5.3 and 3.5, and that of the acid is -1."""
    res = search(sm.datasets.stackloss.load_pandas().data, "STACKLOSS ~ .")
    assert names(res) == ["AIRFLOW", "WATERTEMP"]


def test_a_probability_does_not_depend_on_the_size_of_an_unrelated_effect():
    def probability(seed, size):
        data = noise(100, 6, seed)
        data["y"] += 0.35 * data.x1 + size * data.x0
        return pf.SpikeSlab.from_formula("y ~ .", data).fit().inclusion["x1"]

    changes = [probability(seed, 100) - probability(seed, 2) for seed in seeds(8)]
    assert_mean(changes, at_least=-0.05, at_most=0.05)


@holds(0.9, runs=10)
def test_two_near_copies_that_act_by_their_ratio_are_two_findings_in_a_pair(seed):
    data = noise(200, 6, seed)
    total = 70 + 10 * data.pop("x0")
    lean = total * (0.85 + 0.03 * data.pop("x1"))
    data = data.assign(total=total, lean=lean, y=100 * (1 - lean / total) + 0.1 * data.y)
    res = pf.SpikeSlab.from_formula("y ~ .", data).fit()
    assert {("lean",), ("total",)} <= set(map(tuple, res.drivers["terms"]))
    # Straight lines would leave about 0.45.
    assert res.resid.std() < 0.2


def below_a_detection_limit(a, rng):
    return a.mask(a < -0.3)


def mostly_missing(a, rng):
    return a.mask(rng.random(len(a)) < 0.55)


def frozen(a, rng):
    return a.mask(a.index.isin(range(100, 190)), a[a.abs() < 1].iloc[0])


@pytest.mark.slow
@pytest.mark.parametrize("spoil", [below_a_detection_limit, mostly_missing, frozen])
@holds(0.85, runs=14)
def test_a_bystander_is_not_named_for_the_cells_that_a_driver_lacks(spoil, seed):
    data = noise(300, 5, seed).rename(columns={"x0": "a", "x1": "b"})
    data["b"] = 0.7 * data.a + 0.71 * data.b
    data["y"] = 2 * data.a + data.y
    data["a"] = spoil(data.a, np.random.default_rng([seed, 1]))
    assert names(search(data)) == ["a"]


def test_a_hidden_cause_is_mentioned_and_its_symptoms_are_seldom_named():
    def search_one(seed):
        rng = np.random.default_rng([seed, 1])
        cause = rng.normal(size=300)
        data = noise(300, 30, seed)
        # The response is the first column.
        data += np.outer(cause, np.append(1.5, rng.normal(size=30)))
        return search(data)

    results = [search_one(seed) for seed in seeds(14)]
    assert_rare((len(res.drivers) > 0 for res in results), 0.15)
    said = "may be a cause which was not measured"
    assert_rare((said not in prose(res.summary()) for res in results), 0.1)


def test_machines_that_take_turns_each_have_their_own_level():
    def false_share(seed):
        rng = np.random.default_rng(seed)
        machine = np.arange(480) % 12
        x = truths.neighbours(rng, 480, 20, 0.5) + 2 * rng.normal(size=(12, 20))[machine]
        x += np.column_stack([truths.drift(rng, 480, 0.98) for _ in range(20)])
        y = x[:, 0] + 3 * rng.normal(size=12)[machine] + rng.normal(size=480)
        data = pd.DataFrame(x).add_prefix("x").assign(y=y, machine=machine + 101)
        data["time"] = pd.date_range("2024-01-01", periods=480, freq="h")
        named = names(search(data, "y ~ . - machine"))
        assert "x0" in named
        return 1 - 1 / len(named)

    assert_mean(map(false_share, seeds(8)), at_most=0.1)


def test_a_profile_is_the_curve_inside_its_band():
    covered = []
    for seed in seeds(10):
        data = plant_tables.overshoot(np.random.default_rng(seed))
        profile = search(data).profile("temp")
        assert list(profile.columns) == ["mean", "lower", "upper"]
        true = pd.Series(90 - 0.05 * (profile.index - 183) ** 2, profile.index)
        assert_allclose(profile["mean"], true, atol=0.6)
        # The band is for the distance from the average response.
        true += data.y.mean() - (90 - 0.05 * (data.temp - 183) ** 2).mean()
        covered.append(true.between(profile["lower"], profile["upper"]).mean())
    assert_mean(covered, at_least=0.9)


def test_a_profile_is_by_level_for_a_factor_and_flat_for_an_idle_column():
    res = search(plant_tables.slope_by_grade(np.random.default_rng(0)))
    assert_allclose(res.profile("grade")["mean"][["A", "B"]], [50, 55], atol=0.3)
    assert np.ptp(res.profile("idle0")["mean"]) < 0.3
    with pytest.raises(pf.InputError, match="temp"):
        res.profile("tmep")


def test_the_plot_has_each_curve_through_its_own_points():
    data = plant_tables.threshold(np.random.default_rng(0))
    res = search(data)
    figure = res.plot_profiles()
    plt.close(figure)
    assert [ax.get_xlabel() for ax in figure.axes] == ["moisture", "feed"]
    x, y = max((each.get_offsets() for each in figure.axes[0].collections), key=len).T
    curve = max(figure.axes[0].lines, key=lambda line: len(line.get_xdata()))
    assert_allclose(np.sort(x), np.sort(data.moisture))
    off_the_curve = y - np.interp(x, *curve.get_data())
    assert off_the_curve.mean() == pytest.approx(0, abs=0.05)
    assert off_the_curve.std() == pytest.approx(0.5, rel=0.1)


@pytest.mark.slow
@holds(0.9, runs=10)
def test_a_bend_predicts_is_saved_and_goes_on_straight_beyond_its_range(seed, tmp_path):
    rng = np.random.default_rng(seed)
    data, new = plant_tables.optimum(rng)[:200], plant_tables.optimum(rng)
    res = pf.SpikeSlab.from_formula("y ~ .", data).fit()
    inside = new[new.temp.between(data.temp.min(), data.temp.max())]
    assert (res.predict(inside) - inside.y).std() == pytest.approx(0.5, rel=0.15)

    res.save(tmp_path / "model.json")
    far = data.iloc[[0, 0, 0]].assign(temp=[230, 240, 250])
    frame = pf.load(tmp_path / "model.json").get_prediction(far).summary_frame()
    assert_allclose(frame["mean"], res.predict(far))
    assert np.diff(frame["mean"], 2) == pytest.approx(0, abs=1e-8)
    assert frame["unusual"].all()


def test_without_shapes_the_model_keeps_to_the_formula():
    data = plant_tables.interaction(np.random.default_rng(0))
    res = pf.SpikeSlab.from_formula("y ~ .", data).fit(shapes=False)
    assert list(res.params.index) == res.model.exog_names
    assert res.rsquared < 0.2
    assert res.model.fit().rsquared > 0.9


def test_the_search_for_shapes_does_not_flatter_the_held_out_error():
    tables = (np.exp(noise(60, 8, seed)) for seed in seeds(8))
    fits = (pf.SpikeSlab.from_formula("y ~ .", data).fit() for data in tables)
    assert_mean((res.performance["q2"] for res in fits), at_most=0)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [["temp", "feed", "idle0", "y"], ["feed"]])
@holds(0.98, runs=3)
def test_a_few_faulty_rows_do_not_choose_the_model_that_predicts(columns, seed):
    rng = np.random.default_rng(seed)
    data, new = plant_tables.overshoot(rng)[:200], plant_tables.overshoot(rng)
    data.loc[40:51, columns] = 0 if "y" in columns else -9999
    res = pf.VariableSelection.from_formula("y ~ .", data).fit()
    assert res.best == "spikeslab"
    assert "That leaves out 12 rows" in prose(res.summary())
    assert "miss something" not in prose(res.summary())
    frame = res.get_prediction(new).summary_frame()
    # The noise has a standard deviation of 0.5.
    assert (frame["obs_ci_upper"] - frame["mean"]).median() == pytest.approx(1, abs=0.3)
    assert (frame["mean"] - new.y).abs().median() < 0.45


def uniform(seed, n=300):
    """Return four columns from 0 to 10, and a response that is only a little noise."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(0, 10, (n, 4)), columns=[*"abcd"])
    return data.assign(y=rng.normal(0, 0.4, n)), rng


def numbers(text):
    return [float(number) for number in re.findall(r"[-+]?\d+\.?\d*", text)]


@pytest.mark.parametrize(
    ("curve", "words", "expected"),
    [
        (lambda a: 5 * a.between(4, 6), "is highest from # to #", [4, 6]),
        (lambda a: a.clip(3, 7), "# per unit from # to #, and level outside", [1, 3, 7]),
        (lambda a: 3 * np.cos(2 * np.pi * a / 5), "an uneven curve", []),
    ],
)
@holds(0.95, runs=5)
def test_a_window_a_ramp_and_a_wave_are_told_as_they_are(curve, words, expected, seed):
    data, _ = uniform(seed)
    text = shapes(search(data.assign(y=data.y + curve(data.a))))["a"]
    assert re.sub(r"[-+]?\d+\.?\d*", "#", text) == words
    assert_allclose(numbers(text), expected, atol=0.5)


@holds(0.9, runs=10)
def test_bad_days_that_need_two_conditions_are_explained_and_predicted(seed):
    data, _ = uniform(seed, 500)
    data["y"] += 0.5 * data.c - 10 * ((data.a > 8) & (data.b < 2))
    res = pf.SpikeSlab.from_formula("y ~ .", data).fit()
    text = shapes(res)["a"]
    assert re.fullmatch(r"drops by \S+ where a is above \S+ and b is up to \S+", text)
    assert_allclose(numbers(text), [10, 8, 2], atol=0.6)
    assert len(res.set_aside) == 0
    assert res.resid.std() < 0.5


@pytest.mark.parametrize("share_on", [0.1, 0.4])
@holds(0.95, runs=5)
def test_a_pump_that_is_on_or_off_has_the_slope_between_its_levels(share_on, seed):
    data, rng = uniform(seed)
    data["a"] = 5 * (rng.random(300) < share_on) + rng.normal(0, 0.05, 300)
    found = search(data.assign(y=data.y + 0.4 * data.a)).drivers.iloc[0]
    assert_allclose(found[["slope", "slope_lower", "slope_upper"]].astype(float), 0.4, atol=0.08)


@holds(0.95, runs=5)
def test_a_sensor_that_drops_to_zero_makes_no_optimum(seed):
    data, rng = uniform(seed)
    data["a"] = rng.normal(50, 5, 300)
    data["y"] += 0.2 * data.a
    data.loc[:9, "a"] = 0
    res = search(data)
    assert re.fullmatch(r"\+0\.(19|20|21) per unit", shapes(res)["a"])
    assert "not used, in a (10)" in prose(res.summary())


@holds(0.9, runs=10)
def test_a_part_that_fails_on_both_sides_of_its_specification_is_explained(seed):
    data = noise(300, 8, seed)
    fails = (data.x0 + 0.3 * data.y).abs() > 1.2
    assert names(search(data.assign(y=np.where(fails, "fail", "pass")))) == ["x0"]


@holds(0.9, runs=10)
def test_a_bystander_is_not_named_for_the_bend_of_a_covariate(seed):
    data, _ = uniform(seed)
    bend = (data.a - 5) ** 2 / 5
    data = data.assign(b=data.b / 5 + bend, y=data.y + bend + data.c / 5)
    res = pf.SpikeSlab.from_formula("y ~ .", data, adjust=["a"]).fit()
    assert names(res) == ["c"]


@holds(runs=3)
def test_a_set_point_that_moved_once_carries_a_caution(seed):
    data, _ = uniform(seed)
    data["time"] = pd.date_range("2024-01-01", periods=300)
    data["set_point"] = np.where(data.index < 200, 100, 110)
    drivers = search(data.assign(y=data.y + data.a + 3 * (data.index >= 197))).drivers
    cautions = dict(zip(drivers["terms"].str[0], drivers["caution"], strict=True))
    assert cautions["set_point"].startswith("changed only once")
    assert cautions["a"] == ""
