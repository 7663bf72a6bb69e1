"""Time order: found where it is, told from sorting, and followed by folds, lags and verdicts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import plsformula as pf
from benchmarks import structure
from benchmarks.structure import frame
from tests.rates import assert_mean, assert_rare, holds, seeds
from tests.structure.tables import (
    FILES,
    TIMES,
    compare,
    fold_sets,
    historian,
    random,
    structure_of,
    walks,
)
from tests.tables import fit, noise, prose

FIFTHS = [set(range(start, start + 20)) for start in range(0, 100, 20)]


@pytest.mark.parametrize(("n", "p"), [(100, 50), (60, 30)])
def test_unrelated_walks_are_not_predicted(n, p):
    results = [fit("lasso", walks(seed, n, p)) for seed in seeds(20)]
    assert_mean((max(res.performance["q2"], -1) for res in results), at_most=0)
    blocks = np.arange(n).reshape(5, -1).tolist()
    assert_rare(([list(fold) for fold in res.folds] != blocks for res in results), 0.01)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [False, True])
def test_unrelated_walks_get_no_positive_verdict(classes):
    results = (fit("pls", walks(seed, classes=classes), max_ncomp=5) for seed in seeds(150))
    assert_rare((res.run.beats_baseline for res in results), 0.07)


@pytest.mark.parametrize("kind", ["smooth", "one step", "classes"])
@holds(0.9, runs=10)
def test_a_real_effect_in_a_series_gets_one(seed, kind):
    data = walks(seed, 200, 5, 0.9)
    if kind == "one step":
        data["x0"] += 40 * ((data.index > 50) & (data.index < 130))
    data["y"] = data.x0 + 0.3 * data.y
    res = fit("pls", data.assign(y=data.y > 0) if kind == "classes" else data)
    assert res.model.structure.order is not None
    assert "may be chance" not in prose(res.summary())


def test_classes_cut_from_a_walk_are_held_out_no_better_than_the_next_rows_are_classed():
    """A walk stays where it is, so even unrelated ones class the next rows better than a coin."""

    def optimism(seed):
        data = walks(seed, 120).assign(y=lambda d: d.y > d.y[:100].median())
        res = fit("pls", data[:100], max_ncomp=5)
        return res.performance["balanced_accuracy"] - (res.predict(data) == data.y)[100:].mean()

    assert_mean(map(optimism, seeds(60)), at_most=0)


@holds(runs=3)
def test_blocks_are_held_out_with_a_margin(seed):
    data = walks(seed, p=5).assign(y=lambda d: d.y + d.index)  # It never forgets.
    res, resid = fit("pls", data, model={"time": True}, ncomp=2), []
    assert "with a margin of 10 rows on each side" in prose(res.summary())
    for start in range(0, 100, 20):
        train = data[(data.index < start - 10) | (data.index >= start + 30)]
        test = data[start : start + 20]
        resid.append(test.y - fit("pls", train, ncomp=2, cv=None).predict(test))
    assert res.performance["rmse"] == pytest.approx(np.sqrt(np.mean(pd.concat(resid) ** 2)))


@holds(runs=3)
def test_folds_that_are_asked_for_also_give_the_held_out_error(seed):
    data = walks(seed, 150, 8)
    res, shuffled = compare(data, methods=["vip"]), compare(data, methods=["vip"], cv=10)
    assert "The rows are a time series: in the table's order" in prose(res.summary())
    assert "Held-out folds: 10 shuffled folds" in prose(shuffled.summary())
    assert "cut through a time series" in prose(shuffled.summary())
    assert_frame_equal(
        shuffled.performance, compare(data, methods=["vip"], cv=10, outer_cv=10).performance
    )
    assert_allclose(fit("pls", data, cv=10).performance, shuffled.pls.performance)
    blocks = compare(data, methods=["vip"], cv=10, outer_cv="blocks")
    assert "Held-out folds: 5 contiguous blocks" in prose(blocks.summary())


@holds(0.9, runs=10)
def test_the_error_is_given_both_ways_where_only_the_order_suggests_a_series(seed):
    data = walks(seed, p=20)
    between = fit("pls", data, model={"time": False}).performance["q2"]
    assert f"between rows that it knows, Q2 = {between:.2f}" in prose(fit("pls", data).summary())
    assert "between rows" not in prose(fit("pls", data.set_axis(TIMES)).summary())
    assert "between rows" not in prose(fit("pls", data, model={"time": True}).summary())


@holds(0.9, runs=10)
def test_one_error_is_given_where_both_agree(seed):
    data = walks(seed, 300, 3, 0.7).assign(y=lambda d: d.x0 + noise(300, 0, seed).y)
    said = prose(fit("pls", data).summary())
    assert "The rows are a time series" in said
    assert "between rows" not in said


@holds()
def test_batches_that_drift_are_kept_whole_in_blocks(seed):
    data = walks(seed, 40, 10).loc[np.arange(40).repeat(3)]
    data += 0.5 * np.random.default_rng(seed).normal(size=data.shape)
    folds = fit("pls", data, model={"groups": data.index.to_numpy()}).folds
    assert [list(fold.unique()) for fold in folds] == np.arange(40).reshape(5, 8).tolist()


@holds()
def test_days_and_shifts_in_one_drifting_process_are_no_groups(seed):
    row = np.arange(600)
    data = walks(seed, 600, 8, 0.95).assign(day=row // 24, shift=row // 8 % 3, hour=row % 24)
    found = structure_of(data.add_suffix("s").rename(columns={"ys": "y"}), "y ~ x0s + x1s + x2s")
    assert found.groups is None
    assert list(found.order) == list(row)


@holds()
def test_batches_that_each_wander_are_groups(seed):
    batch = np.arange(320) // 40
    data = pd.concat([walks(8 * seed + k, 40, 10) for k in range(8)], ignore_index=True)
    data += 4 * np.random.default_rng(seed).normal(size=(8, 11))[batch]
    assert list(structure_of(data.assign(batch=batch), "y ~ . - batch").groups) == list(batch)


@pytest.mark.parametrize(
    "stamps",
    [
        {"when": TIMES},
        {"when": TIMES.tz_localize("Europe/Paris")},
        {"when": TIMES.to_period("h")},
        {"when": TIMES.astype(str)},
        {"when": TIMES.strftime("%d/%m/%Y %H:%M")},
        {"when": TIMES.strftime("%m/%d/%y %H:%M")},
        {"when": TIMES.strftime("%d.%m.%y %H:%M")},
        {"clock": TIMES.time, "when": TIMES.date},
    ],
)
@holds(runs=3)
def test_blocks_follow_a_date_column_that_is_not_in_the_formula(seed, stamps):
    data = walks(seed, p=3).assign(**stamps).sample(frac=1, random_state=0)
    res = fit("pls", data, "y ~ x0 + x1 + x2")
    assert fold_sets(res) == FIFTHS
    assert "in the order of when" in prose(res.summary())


@pytest.mark.parametrize("key", ["y", "x0"])
@holds(runs=3)
def test_sorting_a_dated_log_changes_nothing(seed, key):
    data = walks(seed, p=10).set_axis(TIMES)
    first, second = fit("pls", data), fit("pls", data.sort_values(key))
    assert_allclose(second.performance, first.performance)
    assert_allclose(second.stability(4), first.stability(4))
    assert_allclose(*(res.permutation_test(9).pvalue for res in (first, second)))
    assert "in the order of the index" in prose(second.summary())


@holds()
def test_a_sort_by_a_column_outside_the_formula_is_no_series(seed):
    rng = random(seed)
    x, fat = structure.respond(rng, structure.correlated(rng, 200, 20, 0.95), 0.2)
    data = frame(x, fat, {"water": np.exp(0.7 * rng.normal(size=200) - fat / fat.std())})
    assert structure_of(data.sort_values("water"), "y ~ . - water").order is None
    assert structure_of(data.sort_values("water").drop(columns="water")).order is not None


@holds()
def test_a_sort_by_a_lost_near_copy_of_the_response_is_no_series(seed):
    rng = random(seed)
    x, maths = structure.respond(rng, structure.correlated(rng, 200, 20, 0.95), 0.2)
    total_score = maths / maths.std() + 0.1 * rng.normal(size=200)
    assert structure_of(frame(x, maths).iloc[np.argsort(total_score)]).order is None


@holds()
def test_a_sort_within_the_levels_of_a_factor_is_no_series(seed):
    data = noise(90, 1, seed).assign(kind=[*"ABC"] * 30)
    data["y"] += 3 * data.x0 + 2 * (data.kind == "B")
    assert structure_of(data.sort_values(["kind", "x0"])).order is None


@holds()
def test_dates_without_drift_and_odd_columns_keep_shuffled_folds(seed):
    odd = {"when": TIMES.where(np.arange(100) % 7 > 0), "lists": [[1]] * 100, "never": pd.NaT}
    data = noise(100, 2, seed).assign(**odd).sample(frac=1, random_state=0)
    assert "Folds: 5 shuffled folds" in prose(fit("pls", data, "y ~ x0 + x1").summary())


@pytest.mark.parametrize("factors", [5, 6])
def test_a_factorial_in_standard_order_is_no_time_series(factors):
    """The main effects hold 3/4 of the variance, and estimating them costs under 0.15."""
    data = frame(structure.factorial(random(0), 2, factors, 1)[0], 0)
    res = fit("pls", data.eval("y = x0 + x1 + x2 + x0 * x1"))
    assert 0.6 < res.performance["q2"] < 0.75


@pytest.mark.parametrize(
    ("make", "formula"),
    [
        (lambda seed: historian(seed, 2), "y ~ ."),
        (lambda seed: historian(seed, 10), "y ~ ."),
        (lambda seed: historian(seed, 4).mask(random(seed).random((240, 11)) < 0.005), "y ~ ."),
        (lambda seed: historian(seed, 4, True).sample(frac=0.8, random_state=0), "y ~ . - unit"),
    ],
)
def test_interleaved_units_of_noise_are_not_predicted(make, formula):
    results = (fit("pls", make(seed), formula, max_ncomp=5) for seed in seeds(20))
    assert_mean((max(res.performance["q2"], -1) for res in results), at_most=0)


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . - unit"])
@pytest.mark.parametrize("units", [4, 10])
@holds(0.9, runs=10)
def test_a_lag_does_not_change_the_folds_of_several_series(seed, formula, units):
    data = historian(seed, units, dated=True)
    lagged = fit("pls", data, formula + " + lag(x0, 1)", ncomp=1)
    plain = fit("pls", data, formula, {"subset": data.index >= units}, ncomp=1)
    assert fold_sets(lagged) == fold_sets(plain)


@holds(0.9, runs=10)
def test_interleaved_units_are_held_out_together_if_they_share_their_drift(seed):
    data = historian(seed, 3, dated=True)
    data.iloc[:, :11] += 3 * walks(seed + 1, 80, 10).to_numpy().repeat(3, axis=0)
    res = fit("pls", data, "y ~ . - unit")
    assert "The rows are 3 interleaved time series" in prose(res.summary())
    assert fold_sets(res) == [set(range(k, k + 48)) for k in range(0, 240, 48)]


@pytest.mark.parametrize(("slope", "spread"), [(1, 1), (0, 10)])
@holds()
def test_levels_of_interleaved_units_are_learnt_from_the_factor_that_names_them(
    seed, slope, spread
):
    """The noise is a hundredth of a random walk, so nearly all of the response can be predicted."""
    data = historian(seed, 8, dated=True)
    data["y"] = slope * data.x0 + spread * (np.arange(240) % 8) + 0.01 * data.y
    assert fit("pls", data).performance["q2"] > 0.95


@holds(runs=3)
def test_a_tall_log_sorted_by_class_is_put_back_in_order(seed):
    x, y = structure.series(random(seed), 5000, 8, 0.999)
    y = noise(5000, 0, seed).y > 0
    order = structure_of(frame(x, y).sort_values("y", kind="stable")).order
    assert np.corrcoef(order, np.arange(5000))[0, 1] > 0.99


@pytest.mark.parametrize(("real", "runs", "limits"), [(True, 8, (0.88, 1)), (False, 60, (0, 0.54))])
def test_a_log_sorted_by_class_is_judged_as_if_it_were_not(real, runs, limits):
    """The best rule for the real classes errs in arctan(0.5 / 3.24) / pi = 5% of the rows."""
    tables = (frame(*structure.by_class(random(seed), real=real)) for seed in seeds(runs))
    results = (fit("pls", data.astype({"y": bool}), max_ncomp=4) for data in tables)
    assert_mean((res.performance["balanced_accuracy"] for res in results), *limits)


def test_classes_measured_in_runs_are_in_every_training_set():
    data = pf.read(FILES / "class-runs.csv")
    res = compare(data, formula="tissue ~ .", methods=["vip"])
    assert res.performance["balanced_accuracy"]["pls"] == 1
    assert "Each class was measured in one stretch, so drift could explain it" in prose(
        res.summary()
    )
    outer = res.record.outer_folds.splits
    for k in range(5):
        inner = res.pls.run.sample(outer.train(k)).splits
        assert {data.tissue.iloc[inner.train(j)].nunique() for j in range(5)} == {4}


@holds()
def test_scans_in_threes_of_classes_in_runs_are_as_if_their_groups_were_given(seed):
    rng, sample = random(seed), np.arange(120) // 3
    x = 2 * rng.normal(size=(5, 4))[sample // 8] + rng.normal(size=(40, 4))[sample]
    data = frame(x + 0.4 * rng.normal(size=x.shape), np.array([*"ABCDE"])[sample // 8])
    found, given = fit("pls", data), fit("pls", data, model={"groups": sample})
    assert_allclose(found.performance, given.performance)
    assert "drift could explain it" in prose(found.summary())


def test_a_stray_class_does_not_hide_that_the_others_are_told_apart():
    data = pf.read(FILES / "stray-class.csv")
    res = compare(data, formula="g ~ .")
    said, told_apart = prose(res.summary()), data.g != "odd"
    by_the_sign_of_the_cause = ((data.m0 > 0) == (data.g == "hi"))[told_apart].mean()
    right = (res.held_out["predicted"] == data.g)[told_apart].mean()
    assert right > by_the_sign_of_the_cause - 0.1
    assert "better than guessing" not in said
    assert "Too few rows to learn or to judge a class: odd (2 rows)" in said


def test_a_stray_class_makes_no_verdict_of_noise():
    def stray(seed):
        classes = np.where(np.arange(80) < 2, "odd", np.where(np.arange(80) % 2, "hi", "lo"))
        return noise(80, 8, seed).assign(y=random(seed).permutation(classes))

    assert_rare(
        (fit("pls", stray(seed), max_ncomp=3).run.beats_baseline for seed in seeds(60)), 0.05
    )
