"""A model notices another instrument, and can be adapted to it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula.numerics.solvers.direct_standardisation import standardisations
from plsformula.outliers.extreme_deviates import extreme_deviates
from tests.rates import assert_mean, assert_rare, holds, seeds
from tests.spectra.instruments import CHANNELS, flagged, independent, on_second, rmse, samples
from tests.tables import SEEDS, plain, prose

pytestmark = pytest.mark.filterwarnings("ignore::plsformula.PredictionWarning")


def few_channels(seed, formula="y ~ ."):
    return independent(pf.Stepwise, samples(80, seed), formula).fit(1e-6)


def pls(seed=0):
    return independent(pf.PLS, samples(60, seed)).fit(3, scale=False)


def reloaded(model, folder):
    model.save(folder / "model.json")
    return pf.load(folder / "model.json")


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ log1p(.)", "y ~ detrend(.)"])
def test_a_model_of_few_channels_judges_the_whole_spectrum(formula, tmp_path):
    ordinary, faulty = [], []
    for seed in seeds(6):
        model = reloaded(few_channels(seed, formula), tmp_path)
        new = samples(300, seed + 1)
        unused = [name for name in CHANNELS if name not in model.selected]
        assert len(unused) > 40
        ordinary.append(flagged(model, new))
        faulty.append(flagged(model, new.assign(**(new[unused[-5:]] + 0.03))))
    assert_mean(ordinary, at_most=0.015)
    assert min(faulty) > 0.95


def test_rows_with_only_the_models_channels_are_judged_by_those():
    res = few_channels(0)
    new = samples(100, 1)[res.selected]
    assert flagged(res, new) < 0.1
    assert flagged(res, new + 5) == 1


@pytest.mark.parametrize("cell", [np.inf, np.nan, "Bad Input"])
def test_an_unreadable_channel_that_the_model_does_not_use_stops_no_prediction(cell):
    res = few_channels(0)
    new = samples(5, 1)
    unused = next(name for name in CHANNELS if name not in res.selected)
    faulty = new.assign(**{unused: [cell, *new[unused][1:]]})
    assert_allclose(res.get_prediction(faulty).summary_frame()["mean"], res.predict(new))


def test_the_outliers_of_a_selection_are_its_unusual_rows():
    res = pls().select("beta", n_select=4)
    new = pd.concat([samples(20, 1), samples(20, 2).assign(**{"1196 nm": 0.5})], ignore_index=True)
    frame = res.get_prediction(new).summary_frame()
    assert frame["reason"][20:].str.contains("1196 nm").all()
    assert res.diagnostics(new, alpha=0.01)["outlier"].equals(frame["unusual"])


@holds(runs=5)
def test_ten_standards_move_a_model_to_another_instrument(seed, tmp_path):
    res = pls(seed)
    test = on_second(200, seed + 2)
    standards = on_second(10, seed + 1).drop(columns="y")
    adapted = reloaded(res.adapt(standards, master=samples(10, seed + 1)), tmp_path)
    assert rmse(res, test) > 1
    assert rmse(adapted, test) < 0.12
    assert flagged(res, test) == 1
    assert flagged(adapted, test) < 0.15
    assert flagged(adapted, test.assign(**{"1100 nm": test["1100 nm"] + 1})) == 1


@pytest.mark.parametrize("with_master", [False, True])
def test_an_adapted_models_error_and_intervals_are_honest(with_master):
    res = pls()
    ratios, coverages = [], []
    for seed in seeds(25):
        master = samples(10, seed + 1) if with_master else None
        adapted = res.adapt(on_second(10, seed + 1), master)
        tested = adapted.evaluate(on_second(100, seed + 1000))
        ratios.append(adapted.performance["rmse"] / tested["rmse"])
        coverages.append(tested["coverage"])
    assert_mean(np.log(ratios), at_least=np.log(0.9), at_most=np.log(1.25))
    assert_mean(coverages, at_least=0.94)


@pytest.mark.parametrize("samples_of_rows", [[0, 1, 2, 3, 4, 5, 6], [0, 1, 0, 2, 3, 0, 4]])
@settings(max_examples=5)
@given(SEEDS)
def test_the_shortcut_for_left_out_standards_is_a_ridge_regression_without_them(
    samples_of_rows, seed
):
    second, first = np.random.default_rng(seed).normal(size=(2, 6, 7))
    codes = np.array(samples_of_rows)
    trial = list(standardisations(second, first, codes))[7]  # Five channels, and a penalty of 0.1.
    window = second[0:5].T
    penalty = 0.1 * ((window - window.mean(axis=0)) ** 2).sum()
    difference = first[2] - second[2]

    def predicted(rows, new):
        centred = window[rows] - window[rows].mean(axis=0)
        slopes = np.linalg.solve(
            centred.T @ centred + penalty * np.eye(5), centred.T @ difference[rows]
        )
        return (
            second[2, new]
            + difference[rows].mean()
            + (window[new] - window[rows].mean(axis=0)) @ slopes
        )

    assert_allclose(trial.held_out[2, codes == 0], predicted(codes != 0, codes == 0))
    assert_allclose(trial.standardisation.apply(second)[2], predicted(slice(None), slice(None)))


def test_the_same_instrument_needs_no_change():
    res, new = pls(), samples(20, 2)
    adapted = res.adapt(samples(5, 1), master=samples(5, 1))
    assert_allclose(adapted.predict(new), res.predict(new))
    assert adapted.performance["rmse"] == pytest.approx(res.performance["rmse"])


def test_standards_are_paired_by_their_names_and_a_wrong_order_is_refused():
    res, test = pls(), on_second(20, 2)
    second = on_second(8, 1).drop(columns="y").assign(scan=range(8), name=[*"abcdefgh"])
    first = samples(8, 1).drop(columns="y").assign(name=[*"abcdefgh"])
    expected = res.adapt(second, first).predict(test)
    reversed_first = first[::-1].reset_index(drop=True).assign(scan=range(8))
    by_name = res.adapt(second, reversed_first)
    assert_allclose(by_name.predict(test), expected)
    assert "paired by name" in prose(by_name.summary())
    assert_allclose(res.adapt(second[CHANNELS], first[::-1]).predict(test), expected)
    with pytest.raises(pf.DataError, match="same order"):
        res.adapt(second, reversed_first.drop(columns="name"))


def test_a_standardised_model_needs_the_spectrum_and_keeps_a_gap_to_itself():
    res = few_channels(0)
    adapted = res.adapt(on_second(10, 1), samples(10, 1))
    assert adapted.inputs == CHANNELS
    new = on_second(3, 2)
    expected = adapted.predict(new)
    new.loc[0, res.selected[0]] = np.nan
    new.loc[1, next(name for name in CHANNELS if name not in res.selected)] = np.nan
    assert np.isnan(adapted.predict(new)[0])
    assert_allclose(adapted.predict(new)[1:], expected[1:], atol=0.02)
    with pytest.raises(pf.OptionError, match="no equation"):
        adapted.equation()
    with pytest.raises(pf.OptionError, match="already standardises"):
        adapted.adapt(on_second(10, 1), samples(10, 1))


def test_classes_can_be_standardised_but_have_no_bias():
    def classed(data):
        return data.assign(y=np.where(data["y"] > 5, "high", "low"))

    res = independent(pf.PLS, classed(samples(80, 0))).fit(3, scale=False)
    adapted = res.adapt(on_second(10, 1), samples(10, 1))
    assert (adapted.predict(on_second(200, 2)) == res.predict(samples(200, 2))).mean() > 0.97
    with pytest.raises(pf.OptionError, match="classes have no bias"):
        res.adapt(classed(on_second(10, 1)))


@pytest.mark.parametrize(
    ("data", "master", "message"),
    [
        (on_second(10, 1), samples(9, 1), "has 10 rows, and master has 9"),
        (on_second(2, 1), samples(2, 1), "at least 3 samples"),
        (on_second(5, 1), samples(5, 1).drop(columns="1004 nm"), "master: .* no column '1004 nm'"),
        (on_second(5, 1).drop(columns="y"), None, "no column 'y'. .* or master"),
        (samples(5, 1), on_second(5, 1), "swap the two tables"),
        (
            on_second(5, 1).assign(name=[*"abcdx"]),
            samples(5, 1).assign(name=[*"abcde"]),
            "By name, master has no row for 'x'",
        ),
    ],
    ids=["counts", "too few", "channel", "reference", "swapped", "names"],
)
def test_mistakes_are_explained(data, master, message):
    with pytest.raises(pf.DataError, match=message):
        pls().adapt(data, master)


def sensor(seed=0):
    return independent(pf.Stepwise, plain(200, seed)).fit(0.001)


def test_a_bias_is_the_mean_error_and_the_old_model_is_unchanged(tmp_path):
    res, new = sensor(), plain(20, 2)
    before = res.predict(new)
    offsets = np.array([2, 2.2, 1.8, 2.1, 1.9, np.nan])
    reference = plain(6, 1).assign(y=lambda d: res.predict(d) + offsets)
    adapted = reloaded(res.adapt(reference), tmp_path)
    assert_allclose(adapted.predict(new), before + 2)
    assert_allclose(res.predict(new), before)
    assert "From 5 reference samples, y was raised by 2.00" in prose(adapted.summary())
    assert_allclose(adapted.adapt(reference.assign(y=reference.y - 2)).predict(new), before)


@pytest.mark.parametrize("slope", [0.7, 1.4])
def test_a_slope_that_is_clearly_off_is_that_of_least_squares(slope):
    res, reference, new = sensor(), plain(15, 1), plain(20, 2)
    reference["y"] = 5 + slope * reference["y"]
    reference = reference.sort_values("y")  # As standards are often listed.
    line = np.polyfit(res.predict(reference), reference["y"], 1)
    assert_allclose(res.adapt(reference).predict(new), np.polyval(line, res.predict(new)))


@pytest.mark.parametrize("narrow", [False, True])
def test_a_right_slope_is_left_alone_even_if_the_references_are_all_alike(narrow):
    res = sensor()

    def is_changed(seed):
        rows = plain(300, seed + 1)
        reference = rows.loc[(rows["y"] - 1).abs().nsmallest(10).index] if narrow else rows[:10]
        return not np.isclose(res.adapt(reference).params["a"], res.params["a"])

    assert_rare(map(is_changed, seeds(40)), 0.05)


def test_one_reference_sample_adds_its_own_error():
    res = sensor()
    adapted = res.adapt(plain(1, 1))
    assert adapted.performance["rmse"] == pytest.approx(res.performance["rmse"] * np.sqrt(2))


def test_a_soft_sensor_with_lags_is_corrected_from_a_log_with_a_few_results():
    def log(n, seed):
        data = plain(n, seed)
        return data.assign(y=data["y"].shift(2))

    res = pf.Stepwise.from_formula("y ~ lags(., 3)", log(200, 0), time=True).fit(0.001)
    recent = log(100, 1)
    recent["y"] = (recent["y"] + 4).where(recent.index % 10 == 5)
    later = log(100, 2)
    assert abs(res.adapt(recent).evaluate(later.assign(y=later["y"] + 4))["bias"]) < 0.35
    with pytest.raises(pf.OptionError, match="model of a spectrum"):
        res.adapt(recent, master=recent)


def scanned_thrice(data):
    scans = data.loc[data.index.repeat(3)]
    return scans.assign(sample=[f"S{row}" for row in scans.index]).reset_index(drop=True)


@pytest.mark.parametrize("with_master", [False, True])
@pytest.mark.parametrize("dropped", ["sample", "y"])
def test_copies_of_the_standards_add_no_information(with_master, dropped):
    res, second, first = pls(), on_second(6, 1), samples(6, 1)
    once = res.adapt(second, first if with_master else None)
    scans = scanned_thrice(second)
    if with_master or dropped == "sample":
        scans = scans.drop(columns=dropped)
    thrice = res.adapt(scans, scanned_thrice(first) if with_master else None)
    assert_allclose(thrice.predict(on_second(5, 2)), once.predict(on_second(5, 2)))
    assert_allclose(thrice.performance, once.performance)
    assert "samples in 18 rows" in prose(thrice.summary())


def test_names_pair_tables_of_unequal_length_and_are_believed():
    res, second = pls(), on_second(20, 1)
    expected = res.adapt(second[5:12], samples(20, 1)[5:12]).predict(second)
    whole_master = samples(20, 1).assign(sample=[f"S{row}" for row in range(20)])
    assert_allclose(res.adapt(scanned_thrice(second[5:12]), whole_master).predict(second), expected)

    mixed_up = samples(4, 1)[::-1].reset_index(drop=True).drop(columns="y")
    with pytest.raises(pf.DataError, match="same order"):
        res.adapt(on_second(4, 1), mixed_up)
    by_name = res.adapt(on_second(4, 1).assign(name=[*"abcd"]), mixed_up.assign(name=[*"abcd"]))
    assert "paired by name" in prose(by_name.summary())


@pytest.mark.parametrize("fault", ["reference", "spectrum", "spectrum, with master"])
def test_a_faulty_standard_is_left_out_and_named(fault):
    res, second, first = pls(), on_second(10, 1), samples(10, 1)
    master = first if "master" in fault else None
    expected = res.adapt(second.drop(3), None if master is None else first.drop(3))
    second.loc[3, "y" if fault == "reference" else CHANNELS[:20]] += 30
    with pytest.warns(pf.PredictionWarning, match="other standards: row 3"):
        adapted = res.adapt(second, master)
    assert_allclose(adapted.predict(on_second(5, 2)), expected.predict(on_second(5, 2)))
    assert "other standards: row 3" in prose(adapted.summary())


def test_normal_errors_seldom_have_an_outlier_and_two_do_not_mask_each_other():
    def errors(seed):
        return np.random.default_rng(seed).normal(size=10)

    assert_rare((extreme_deviates(errors(seed), 0).any() for seed in seeds(3000)), 0.001)
    for seed in seeds(20):
        assert extreme_deviates(np.append(errors(seed), [50, 50]), 1)[-2:].all()


def test_slow_errors_in_successive_rows_seldom_change_the_slope():
    res = sensor()

    def is_changed(seed):
        walks = np.random.default_rng(seed).normal(size=(12, 4)).cumsum(axis=0)
        rows = pd.DataFrame(walks[:, :3] / 2, columns=["a", "b", "c"])
        rows["y"] = res.predict(rows) + walks[:, 3]
        return not np.isclose(res.adapt(rows).params["a"], res.params["a"])

    assert_rare(map(is_changed, seeds(100)), 0.05)


def test_a_flatter_slope_does_not_promise_a_smaller_error():
    res, reference = sensor(), plain(15, 1)
    adapted = res.adapt(reference.assign(y=0.6 * res.predict(reference)))
    assert adapted.params["a"] == pytest.approx(0.6 * res.params["a"])
    assert adapted.performance["rmse"] > res.performance["rmse"]


def test_four_standards_give_only_the_mean_difference():
    res, second, first, new = pls(), on_second(4, 1), samples(4, 1), on_second(5, 2)
    shifted = new[CHANNELS] + (first[CHANNELS] - second[CHANNELS]).mean()
    assert_allclose(res.adapt(second, first).predict(new), res.predict(shifted), atol=0.05)
