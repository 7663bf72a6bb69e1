import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import plsformula as pf
from benchmarks import drivers as measured
from benchmarks import truths
from tests.pages import Page
from tests.printed import assert_printed, table
from tests.rates import assert_mean, assert_rare, holds, seeds
from tests.structure.tables import FILES
from tests.tables import SEEDS, cement, d8, noise, ols, plain, prose

DESIGNS = truths.SIMULATED | truths.OTHERS
search = measured.search


def names(res):
    return sorted(map(sorted, res.drivers["terms"]))


def only_finding(res):
    assert len(res.drivers) == 1
    return next(res.drivers.itertuples())


def test_cement_is_x1_and_x2_or_x4():
    """Least squares on x1 and x2, or on x1 and x4, leaves 2.1% or 2.8% of the variance."""
    res = pf.SpikeSlab.from_formula("y ~ .", cement()).fit(fdr=0.02)
    assert names(res) == [["x1"], ["x2", "x4"]]
    assert "is the opposite for x4." in prose(res.summary())


@holds(0.9, runs=10)
def test_effects_and_their_intervals_are_those_of_least_squares_where_all_is_clear(seed):
    data = plain(400, seed).assign(b=lambda d: -10 * d.b)
    found = search(data).drivers
    effects = ["effect", "effect_lower", "effect_upper"]
    slopes = ["slope", "slope_lower", "slope_upper"]
    assert list(found.columns) == ["terms", "probability", *effects, *slopes, "shape", "caution"]
    assert_allclose(found["slope"], ols(data[["a", "b"]], data.y)[1:], rtol=0.003)
    assert list(found["terms"]) == [["a"], ["b"]]
    assert_allclose(
        found["effect"],
        ols(data[["a", "b"]], data.y)[1:] * data[["a", "b"]].std() / data.y.std(),
        atol=0.002,
    )
    width = 2 * 1.96 * 0.3 / data.y.std() / np.sqrt(400)
    assert_allclose(found["effect_upper"] - found["effect_lower"], width, rtol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "walks",
        "batches",
        "replicates",
        "typos",
        "skewed",
        "gaps",
        "classes",
        "level_shifts",
        "seasons",
        "upsets",
        "trajectories",
        "sentinels",
        "heavy_tails",
        "rare_setting",
    ],
)
def test_planted_drivers_are_found_whatever_the_rows_do(name):
    false, power = np.transpose([measured.judge(DESIGNS[name], seed)[0] for seed in seeds(10)])
    assert_mean(false, at_most=0.1)
    assert_mean(power, at_least=0.8)


def test_the_noisy_sum_of_two_causes_is_no_third():
    assert names(search(pf.read(FILES / "bystander.csv"))) == [["press"], ["steam"]]


@pytest.mark.slow
@pytest.mark.parametrize("parts", [2, 3])
def test_a_total_is_named_if_it_acts_and_seldom_if_its_parts_do(parts):
    def is_named(seed, acts):
        data, error = noise(300, 8, seed), np.random.default_rng([seed, 1]).normal(0, 0.35, 300)
        exact = data.filter(like="x").iloc[:, :parts].sum(axis=1)
        data = data.assign(total=exact + error, y=data.y + exact + acts * error)
        return ["total"] in names(search(data))

    assert_rare((is_named(seed, acts=False) for seed in seeds(20)), 0.1)
    assert_rare((not is_named(seed, acts=True) for seed in seeds(8)), 0.02)


def test_drift_alone_makes_no_driver():
    empty = [name for name in DESIGNS if name.endswith("noise")] + ["drifting_classes"]
    false = [measured.judge(DESIGNS[name], seed)[0][0] for name in empty for seed in seeds(6)]
    assert_rare(false, 0.1)


@pytest.mark.slow
@holds(0.9, runs=10)
def test_a_series_is_followed_by_its_dates_in_a_shuffled_table(seed):
    made = truths.walks(np.random.default_rng(seed), 3)
    data = made.data.assign(day=pd.date_range("2024-01-01", periods=400))
    found = names(search(data))
    assert names(search(data.sample(frac=1, random_state=0))) == found
    assert set(made.beta.index[made.beta != 0]) <= {name for terms in found for name in terms}


@pytest.mark.parametrize("unit", [1, -1.8])
@holds()
def test_exact_copies_are_one_finding_with_their_whole_effect(seed, unit):
    data = plain(100, seed).assign(copy=lambda d: unit * d.a + 32)
    found = search(data).drivers.sort_values("effect", key=abs).iloc[-1]
    assert sorted(found["terms"]) == ["a", "copy"]
    sign = np.sign(unit) if found["terms"][0] == "copy" else 1
    assert found["effect"] == pytest.approx(sign * 3 * data.a.std() / data.y.std(), rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("error", "expected"), [(0.02, ["spare", "x12"]), (0.3, ["x12"])])
@holds(0.8, runs=20)
def test_a_spare_sensor_is_told_apart_only_if_the_data_can_do_it(error, expected, seed):
    """Exchanging the two moves the fit by about 14 error deviations of the noise: 0.3, or 4."""
    rng = np.random.default_rng(seed)
    data, _ = pf.simulation.make_data(p=24, n=240, coefficients=[1, 2, 2, 1], k=0.5, rng=rng)
    found = names(search(data.assign(spare=data.x12 + rng.normal(0, error, 240))))
    assert [terms for terms in found if {"spare", "x12"} & set(terms)] == [expected]


@holds(0.9, runs=10)
def test_a_sensor_and_its_reciprocal_are_one_finding_with_one_direction(seed):
    data = noise(250, 4, seed).assign(temp=lambda d: 100 + 4 * d.x0).drop(columns="x0")
    data = data.assign(inverse=1000 / data.temp, y=np.exp(-data.temp / 12 + 8) + 0.01 * data.y)
    found = only_finding(search(data))
    assert sorted(found.terms) == ["inverse", "temp"]
    sign = -1 if found.terms[0] == "temp" else 1
    assert 0.9 < sign * found.effect_lower < 1.05
    assert 0.9 < sign * found.effect_upper < 1.05


@pytest.mark.slow
@holds(0.9, runs=10)
def test_a_shutdown_is_set_aside_named_and_still_used_by_the_classical_methods(seed):
    data = (
        plain(120, seed).join(noise(120, 2, seed + 1).iloc[:, 1:]).rename(index=lambda i: i + 1000)
    )
    data.loc[1040:1045, ["x0", "y"]] = -60, -60
    before = data.copy()
    assert list(search(data).set_aside) == list(range(1040, 1046))
    res = pf.VariableSelection.from_formula("y ~ .", data, time=False).fit(outer_cv=None)
    assert (list(res.set_aside), names(res)) == (list(range(1040, 1046)), [["a"], ["b"]])
    said = (
        "Rows 1040 to 1045 are far from the rest and were set aside; with them x0 would also seem"
    )
    assert said in prose(res.summary())
    assert res.nobs == 120
    assert "x0" in res["lasso"].selected
    pd.testing.assert_frame_equal(data, before)


@holds(0.9, runs=10)
def test_a_sentinel_in_a_driver_does_not_hide_it(seed):
    data = plain(100, seed)
    data.loc[[7, 60], "a"] = -9999
    res = search(data)
    assert names(res) == [["a"], ["b"]]
    assert set(res.set_aside) <= {7, 60}
    assert_allclose(res.drivers["slope"], [3, 2], atol=0.15)
    assert list(res.drivers["effect"] < 1) == [True, True]
    assert "not used, in a (2)" in prose(res.summary())


def test_clean_and_skewed_tables_lose_next_to_no_rows():
    tables = [
        DESIGNS[name](np.random.default_rng(seed)).data
        for name in ("noise", "skewed")
        for seed in seeds(10)
    ]
    assert_mean((len(search(data).set_aside) for data in tables), at_most=0.25)


@holds(0.85, runs=14)
def test_a_factor_is_one_finding_with_its_extreme_levels(seed):
    data = noise(90, 3, seed).assign(line=np.random.default_rng([seed, 1]).choice([*"ABC"], 90))
    shift = data["line"].map({"A": 0, "B": 3, "C": -2})
    res = search(data.assign(y=data.y + shift))
    found = only_finding(res)
    assert found.terms == ["line"]
    assert found.effect_lower < shift.std() / (data.y + shift).std() < found.effect_upper
    assert re.fullmatch(r"B is highest, [45]\.\d+ above C, the lowest", found.shape)


@holds(0.9, runs=10)
def test_several_responses_each_have_their_own(seed):
    data = plain(80, seed).assign(z=lambda d: -d.c + 0.3 * noise(80, 1, seed + 5).y)
    found = search(data, "y + z ~ .").drivers
    pairs = sorted(zip(found["response"], found["terms"], np.sign(found["effect"]), strict=True))
    assert pairs == [("y", ["a"], 1), ("y", ["b"], 1), ("z", ["c"], -1)]


@holds(0.85, runs=14)
def test_a_band_of_a_spectrum_is_named_by_its_ends_and_drawn_along_the_axis(seed):
    rng, nm = np.random.default_rng(seed), np.arange(900, 1100, 2)
    peaks = np.exp(-0.5 * ((nm - np.arange(900, 1100, 25)[:, None]) / 12) ** 2)
    x = rng.normal(size=(80, 8)) @ peaks + 0.002 * rng.normal(size=(80, 100))
    data = pd.DataFrame(x, columns=[f"{v} nm" for v in nm])
    res = search(data.assign(y=data["1000 nm"] + 0.8 * rng.normal(size=80)))
    found = only_finding(res)
    assert "1000 nm" in found.terms
    at = sorted(int(term.split()[0]) for term in found.terms)
    assert f"{at[0]} nm to {at[-1]} nm" in prose(res.summary())
    drawn = res.plot_drivers().lines[0]
    assert sorted(drawn.get_xdata()) == at
    assert_allclose(drawn.get_ydata(), found.effect)


@holds(0.95, runs=5)
def test_the_summary_the_plot_and_the_page_show_the_same_findings(seed, tmp_path):
    data = plain(60, seed).assign(b=lambda d: -10 * d.b)
    res = pf.VariableSelection.from_formula("y ~ .", data).fit(cv=3, outer_cv=3)
    found, summary, ax = res.drivers, res.summary(), res.plot_drivers()
    assert summary.findings.startswith("2 drivers among 3 candidates. Up to 10% of findings")
    figures = found[["effect", "effect_lower", "effect_upper"]].to_numpy()
    shown = table(summary, "Probability")
    assert list(shown.index) == list(Page(res, tmp_path).drivers.index) == ["a", "b"]
    assert_printed(shown["Effect [95%]"].str.findall(r"-?\d\.\d+").sum(), figures.ravel())
    slopes = shown["In its own units"].str.removesuffix(" per unit").astype(float)
    assert_allclose(slopes, [3, -0.2], rtol=0.05)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b"]
    assert_allclose([line.get_xdata()[0] for line in ax.lines[:2]], figures[:, 0])
    assert_allclose([c.get_segments()[0][:, 0] for c in ax.collections], figures[:, 1:])


@holds(0.9, runs=10)
def test_noise_gives_an_empty_table_and_says_so(seed):
    res = search(noise(60, 10, seed))
    assert res.drivers.empty
    assert res.drivers["probability"].dtype == float
    assert res.summary().findings.startswith("No driver can be named among 10 candidates.")
    assert res.plot_drivers().texts[0].get_text() == "No driver can be named"


@pytest.mark.slow
@holds(runs=3)
def test_fdr_bounds_the_expected_false_share_and_spikeslab_gives_the_same(seed):
    data = DESIGNS["many"](np.random.default_rng(seed)).data
    model = pf.VariableSelection.from_formula("y ~ .", data)
    found = {q: model.fit(["lasso"], fdr=q, outer_cv=None).drivers for q in (0.01, 0.1)}
    assert len(found[0.01]) < len(found[0.1])
    for q, frame in found.items():
        assert 1 - frame["probability"].mean() <= q + 1e-9
        assert frame["probability"].is_monotonic_decreasing
        assert frame["terms"].explode().is_unique
    pd.testing.assert_frame_equal(
        pf.SpikeSlab.from_formula("y ~ .", data).fit().drivers, found[0.1]
    )
    with pytest.raises(pf.OptionError, match="fdr=2"):
        model.fit(fdr=2)


def test_a_table_past_the_limit_still_has_its_comparison():
    data = noise(1300, 2, 0).assign(lot=np.arange(1300) % 401)
    res = search(data, "y ~ x0 + C(lot)")
    assert "Drivers were not sought" in prose(res.summary())
    with pytest.raises(pf.DataError, match="up to 400 columns"):
        _ = res.drivers


def plant(seed, n=150):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(truths.scaled(truths.neighbours(rng, n, 10, 0.5))).add_prefix("x")
    return data.assign(y=2 * data.x0 - data.x1 + rng.normal(size=n)), rng


@pytest.mark.slow
@pytest.mark.parametrize(
    "bend",
    [
        lambda y, rng: 1 * (y > 3.2),
        lambda y, rng: np.minimum(100, 101 + y),
        lambda y, rng: np.maximum(0, y),
        lambda y, rng: rng.poisson(np.exp(y / 2 - 1.5)),
        lambda y, rng: np.round(y / 6),
    ],
)
@holds(0.9, runs=10)
def test_flags_counts_and_bounded_responses_keep_their_rows_and_their_average_slope(seed, bend):
    data, rng = plant(seed, 400)
    data["y"] = bend(data.y, rng)
    res = search(data)
    assert names(res) in ([["x0"]], [["x0"], ["x1"]])  # A rare flag tells little of the weaker.
    assert res.set_aside.empty
    # A straight line has the slope of least squares. A curve has that across the middle half.
    straight = ols(data[["x0", "x1"]], data.y)[1]
    errors = rng.normal(size=20_000)
    low, high = data.x0.quantile([0.25, 0.75])
    curved = np.mean(bend(2 * high + errors, rng) - bend(2 * low + errors, rng)) / (high - low)
    slack = 0.05 * data.y.std()
    slope = res.drivers["slope"].max()
    assert min(straight, curved) - slack < slope < max(straight, curved) + slack


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.22, 0.4])
@pytest.mark.parametrize("columns", [["x0"], ["y"], ["x4", "y"], slice(None)])
@pytest.mark.parametrize("reading", [-9999, 0])
@holds(runs=3)
def test_long_outages_change_nothing(seed, share, columns, reading):
    data = plant(seed, 300)[0] + 50
    data.loc[30 : 29 + int(300 * share), columns] = reading
    res = search(data)
    assert names(res)[:2] == [["x0"], ["x1"]]
    assert columns == ["x0"] or len(res.set_aside) == int(300 * share)


@holds(0.9, runs=10)
def test_a_second_operating_level_is_no_fault(seed):
    data, rng = plant(seed)
    data["rate"] = rng.normal(100, 0.5, 150) - 20 * (rng.permutation(150) < 30)
    res = search(data.assign(y=data.y + 0.4 * data.rate))
    assert (names(res), len(res.set_aside)) == ([["rate"], ["x0"], ["x1"]], 0)


@holds(0.9, runs=10)
def test_products_and_powers_in_natural_units_leave_main_effects_their_average_slope(seed):
    coded, rng = plant(seed)
    y = 2 * coded.x0 + coded.x5 + coded.x0 * coded.x5 - coded.x9**2 + 0.3 * rng.normal(size=150)
    data = pd.DataFrame({"a": 350 + 5 * coded.x0, "b": 20 + coded.x5, "c": 90 + coded.x9, "y": y})
    data.loc[0, "y"] += 50
    res = pf.SpikeSlab.from_formula("y ~ a * b + c + I(c^2)", data).fit()
    effects = res.drivers.explode("terms").set_index("terms")["effect"] * y.std()
    assert_allclose(effects[["a", "b"]], [2, 1], atol=0.3)
    assert effects["a:b"] > 0.7
    assert effects["I(c^2)"] < -1
    assert list(res.set_aside) == [0]
    assert np.sqrt(np.mean((res.predict(data) - y) ** 2)) == pytest.approx(0.3, rel=0.15)


@holds(0.9, runs=10)
def test_replicates_that_agree_are_no_fault(seed):
    data = pd.concat([d8()[["a", "b", "c"]]] * 3, ignore_index=True)
    y = 20 * (data.min(axis=1) > 0) + np.random.default_rng(seed).normal(0, 0.3, 24)
    res = search(data.assign(y=y), "y ~ a * b * c")
    assert (len(res.drivers), len(res.set_aside)) == (7, 0)


@given(SEEDS)
def test_any_small_unruly_table_gets_a_coherent_answer(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([6, 11, 16, 45]), rng.integers(1, 7)
    forms = [np.round, np.exp, np.cumsum, np.sign, np.positive, lambda v: np.maximum(v, 0)]
    x = np.column_stack([rng.choice(forms)(rng.normal(size=n)) for _ in range(p)])
    y = rng.choice(forms)(x[:, 0] + rng.choice([0, 1]) * rng.normal(size=n))
    data = pd.DataFrame(x).add_prefix("x").assign(y=y + (np.arange(n) == 0))
    data = data.mask(rng.random(data.shape) < rng.choice([0, 0.1]), rng.choice([-9999, 0]))
    res = search(data, groups=np.arange(n) // 2 if n > 10 and seed % 3 == 0 else None)
    found = res.drivers
    assert np.isfinite(found.select_dtypes("number").to_numpy(float)).all()
    assert (0.9 - found["probability"]).sum() <= 1e-9
    assert (found["effect_lower"] <= found["effect_upper"]).all()
    assert len(res.set_aside) < 0.7 * n
    assert "nan" not in res.summary().findings
