from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from scipy.special import expit
from sklearn.datasets import load_iris

import plsformula as pf
from benchmarks import plant_tables as tables
from benchmarks.settings import trial
from plsformula.numerics.solvers.local_hulls import Region
from tests.rates import assert_rare, holds, seeds
from tests.tables import SEEDS, prose


def fit(data, formula="y ~ .", **options):
    return pf.SpikeSlab.from_formula(formula, data, **options).fit()


def classify(data, formula="y ~ ."):
    return pf.VariableSelection.from_formula(formula, data).fit(["vip"], outer_cv=None)


def normal(seed, n=300, names="abc"):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.normal(size=(n, len(names))), columns=[*names])


@pytest.fixture(scope="module")
def overshoot():
    data = tables.overshoot(np.random.default_rng(0))
    return data, fit(data)


def test_a_class_that_the_drivers_fit_exactly():
    iris = load_iris(as_frame=True)
    data = iris.data.assign(y=iris.target_names[iris.target])
    best = classify(data).optimize(response="setosa")
    assert best.gain_lower > 0
    assert best.settings["petal length (cm)"] <= 1.9  # That is the longest of any setosa.


@holds()
def test_the_peak_and_its_gain(seed):
    data = tables.overshoot(np.random.default_rng(seed))
    best = fit(data).optimize(vary=["temp"])
    assert abs(best.settings["temp"] - 183) < 0.3
    assert abs(best.gain - 0.05 * ((data.temp - 183) ** 2).mean()) < 0.1
    assert best.predicted - best.gain == pytest.approx(data.y.mean(), abs=0.03)
    assert best.limits.empty


@pytest.mark.parametrize(
    "formula", ["y ~ .", "y ~ a * b + I(a^2) + I(b^2)", "y ~ poly(a, 2) + poly(b, 2)"]
)
@holds(runs=5)
def test_a_central_composite_design(seed, formula):
    axial = np.sqrt(2) * np.vstack([np.eye(2), -np.eye(2)])
    runs = np.vstack([[[-1, -1], [-1, 1], [1, -1], [1, 1]], axial, np.zeros((5, 2))])
    y = 80 - 1.4 * (runs[:, 0] - 0.4) ** 2 - (runs[:, 1] - 0.3) ** 2
    y += np.random.default_rng(seed).normal(0, 0.1, 13)
    data = pd.DataFrame({"a": 85 + 5 * runs[:, 0], "b": 175 + 5 * runs[:, 1], "y": y})
    assert_allclose(fit(data, formula).optimize().settings[["a", "b"]], [87, 176.5], atol=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["independent rows", "time series", "two classes"])
def test_the_promised_gain_is_realised_nine_times_in_ten(kind):
    trials = [trial(seed, kind) for seed in seeds(14)]
    assert_rare((not each["gain covered"] for each in trials if "promised" in each), 0.1)


def test_limits_bind_and_say_so(overshoot):
    data, result = overshoot
    best = result.optimize(vary={"temp": (170, 181), "feed": None})
    assert_allclose(best.settings, [181, np.sort(data.feed)[-13]], atol=1e-3)
    assert best.limits.to_dict() == {"temp": "user", "feed": "range"}
    assert "Beyond your limits it should do better still, with temp higher" in prose(best.summary())
    assert result.optimize(vary={"temp": 178}).settings["temp"] == pytest.approx(178)
    assert result.optimize(vary={"feed": (40, 90)}).settings["feed"] <= data.feed.max()


def test_the_lowest_and_a_target(overshoot):
    data, result = overshoot
    lowest = result.optimize("min", "feed")
    assert lowest.gain == pytest.approx(0.25 * (data.feed.mean() - lowest.settings["feed"]), 0.1)
    assert lowest.gain_lower < lowest.gain < lowest.gain_upper
    on_target = result.optimize(90)
    temp, feed = on_target.settings[["temp", "feed"]]
    assert on_target.predicted == pytest.approx(90, abs=0.005)
    assert 90 - 0.05 * (temp - 183) ** 2 + 0.25 * (feed - 50) == pytest.approx(90, abs=0.15)
    assert "out of reach" in prose(result.optimize(99).summary())


def test_a_variable_without_effect_stays_where_it_is(overshoot):
    data, result = overshoot
    best = result.optimize(vary=["idle0"])
    assert (best.settings["idle0"], best.gain) == (data.idle0.median(), 0)
    assert "no clear effect of idle0" in prose(best.summary())


@pytest.mark.slow
@holds()
def test_it_keeps_back_from_a_cliff(seed):
    rng, data = normal(seed, 500)
    data["y"] = 5 * (data.a > 0.5) + rng.normal(0, 0.3, 500)
    assert fit(data).optimize().settings["a"] > 0.6
    data["y"] = data.b - 5 * (data.a > 1.5) + rng.normal(0, 0.3, 500)
    assert fit(data).optimize().settings["a"] < 1.3


@holds()
def test_variables_that_always_moved_together_are_not_parted(seed):
    rng, data = normal(seed)
    data["b"] = data.a + 0.3 * data.b
    data["y"] = data.a - data.b + rng.normal(0, 0.05, 300)
    result = fit(data)
    best = result.optimize()
    assert 0.4 < best.settings["a"] - best.settings["b"] <= (data.a - data.b).max()
    assert "combinations" in best.limits.tolist()
    # With b left as it is, no one setting of a is a combination that was run.
    alone = result.optimize(vary="a")
    assert alone.settings.empty
    assert "a cannot be set alone" in prose(alone.summary())


@holds(runs=5)
def test_the_gap_between_two_modes_is_not_entered(seed):
    rng, data = normal(seed)
    data["a"] = rng.choice([-5, 5], 300) + data.a
    data["y"] = -(data.a**2) / 10 + rng.normal(0, 0.1, 300)
    assert abs(fit(data, "y ~ a + I(a^2)").optimize().settings["a"]) >= data.a.abs().min() - 1e-6


@pytest.mark.slow
@holds(runs=5)
def test_a_pass_between_two_limits(seed):
    rng, data = normal(seed, 400)
    data["y"] = np.where(abs(data.a + data.b + rng.normal(0, 0.2, 400) - 0.5) < 1, "pass", "fail")
    assert abs(classify(data).optimize().settings[["a", "b"]].sum() - 0.5) < 0.7


@holds(runs=5)
def test_a_factorial_ends_in_its_best_corner(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame([*product([-1, 1], repeat=4)] * 2, columns=[*"abcd"])
    data = data.sample(frac=1, random_state=rng, ignore_index=True)
    data["y"] = 3 * data.a - 2 * data.b + 2.5 * data.a * data.c + rng.normal(0, 0.5, 32)
    best = fit(data).optimize()
    assert_allclose(best.settings[[*"abc"]], [1, -1, 1], atol=0.01)
    # Least squares would give 2 * 2.05 * 0.5 * sqrt(4 / 32) = 0.72.
    assert best.upper - best.lower < 1.5
    assert best.predicted == pytest.approx(7.5, abs=0.5)


@holds(runs=5)
def test_after_a_slope_has_changed_the_new_one_counts(seed):
    rng, data = normal(seed, 600)
    data["y"] = np.where(data.index < 420, 2, -2) * data.a + rng.normal(0, 0.4, 600)
    data.index = pd.date_range("2024-01-01", periods=600)
    assert fit(data).optimize().settings["a"] < -1.5


def test_a_spare_sensor_moves_with_its_twin():
    rng, data = normal(0)
    data["spare"] = data.a + rng.normal(0, 0.01, 300)
    data["y"] = data.a + rng.normal(0, 0.3, 300)
    best = fit(data).optimize(vary="spare")
    assert best.gain == pytest.approx(best.settings["spare"] - data.a.mean(), rel=0.1)


@pytest.mark.parametrize("n_others", [47, 48, 400])
def test_a_mixture_keeps_its_total_in_a_wide_table(n_others):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.dirichlet([3, 3, 3], 300), columns=[*"abc"])
    data = data.join(pd.DataFrame(rng.normal(size=(300, n_others))).add_prefix("x"))
    result = fit(data.assign(y=10 * data.b + rng.normal(0, 0.2, 300)))
    for vary in (None, [*"abc"]):
        assert result.optimize(vary=vary).settings[[*"abc"]].sum() == pytest.approx(1)


def test_a_mixture_keeps_its_total():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.dirichlet([3, 3, 3], 150), columns=[*"abc"])
    data["y"] = data @ [3, 1, -2] + rng.normal(0, 0.05, 150)
    best = fit(data).optimize(vary=[*"abc"])
    assert best.settings.sum() == pytest.approx(1)
    assert best.predicted == pytest.approx(best.settings @ [3, 1, -2], abs=0.1)


@holds(runs=5)
def test_levels(seed):
    result = fit(tables.slope_by_grade(np.random.default_rng(seed)))
    best = result.optimize()
    assert best.settings["grade"] == "B"
    assert best.predicted == pytest.approx(55 - (best.settings["temp"] - 180), abs=0.2)
    assert result.optimize(vary={"grade": ["A"], "temp": None}).settings["temp"] > 183


@pytest.mark.parametrize("formula", ["y ~ log(a) + b", "y ~ log10(.)", "y ~ log(a) * b"])
def test_settings_are_in_the_tables_units(formula):
    rng, data = normal(0)
    data = np.exp(data)
    data["y"] = 2 * np.log(data.a) + rng.normal(0, 0.05, 300)
    best = fit(data, formula).optimize(1.0, {"a": (1, 3)})
    assert best.settings["a"] == pytest.approx(np.exp(0.5), rel=0.02)


def test_a_partner_that_is_not_varied_is_averaged():
    rng, data = normal(0)
    data["b"] += 2
    data["y"] = data.a * data.b + rng.normal(0, 0.05, 300)
    for formula in ("y ~ .", "y ~ a * b"):
        best = fit(data, formula).optimize(vary={"a": (0, 1)})
        assert best.predicted == pytest.approx(data.b.mean(), abs=0.02)


@holds(runs=5)
def test_a_doubted_driver_moves_only_on_request(seed):
    result = fit(tables.controlled(np.random.default_rng(seed)))
    assert "valve" not in result.optimize().settings
    assert "Not moved, unless you name it in vary: valve" in prose(result.optimize().summary())
    assert "Moved as you asked" in prose(result.optimize(vary="valve").summary())


@holds(runs=5)
def test_classes_get_a_probability(seed):
    rng, data = normal(seed, 1000)
    data["y"] = np.where(rng.random(1000) < expit(2 * data.a), "pass", "fail")
    result = classify(data)
    best = result.optimize(vary="a")
    assert best.upper <= 1
    assert best.predicted == pytest.approx(expit(2 * best.settings["a"]), abs=0.06)
    assert result.optimize("min", "a", response="fail").predicted == pytest.approx(
        1 - best.predicted
    )
    assert expit(2 * result.optimize(0.8, "a").settings["a"]) == pytest.approx(0.8, abs=0.1)


def test_several_responses_need_a_name():
    rng, data = normal(0)
    result = classify(
        data.assign(y=data.a + rng.normal(size=300), z=rng.normal(-data.b)), "y + z ~ ."
    )
    assert result.optimize(response="z").settings["b"] < -1.5
    with pytest.raises(pf.OptionError, match="Say which of 'y', 'z'"):
        result.optimize()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"goal": "best"}, "Give 'max', 'min' or a target"),
        ({"vary": ["tmp"]}, "The closest is 'temp'"),
        ({"vary": []}, "vary is empty"),
        ({"vary": {"temp": (190, 170)}}, "Put the lower first"),
        ({"vary": {"temp": (300, 400)}}, "it has only been from"),
        ({"vary": {"temp": "hot"}}, "Give the lowest and highest"),
    ],
)
def test_mistakes(overshoot, arguments, message):
    with pytest.raises(pf.OptionError, match=message):
        overshoot[1].optimize(**arguments)


@given(SEEDS)
@settings(max_examples=15, deadline=None)
def test_the_search_stays_in_the_hull_and_beats_every_row(seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(1, 5)
    points = rng.normal(size=(d, 150))
    centre = rng.normal(0, 2, (d, 1))
    region = Region(points, np.zeros(d, bool), np.full(d, -1.5), np.full(d, 1.5))

    def loss(x):
        return ((x - centre) ** 2).sum(axis=0)

    best = region.minimise(loss)
    assert np.abs(best).max() <= 1.5
    assert loss(best[:, None]) <= loss(points[:, region.is_within_limits]).min()
    assert nnls(np.vstack([points, np.ones(150)]), np.append(best, 1))[1] < 1e-5
