"""Replicates and time order: found where they are, and followed by all that resamples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold

import plsformula as pf
from benchmarks import structure
from plsformula.structure.result import Structure
from plsformula.structure.permutation import permuted
from tests.tables import SEEDS, d8, fit, noise, prose

KINDS = [(truth, name) for truth, tables in structure.TABLES.items() for name in tables]


def table(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def compare(data, model=None, **options):
    return pf.VariableSelection.from_formula("y ~ .", data, **(model or {})).fit(**options)


def walks(seed, n=100, p=50, phi=1.0, classes=False):
    x, y = structure.series(np.random.default_rng(seed), n, p, phi, classes)
    return table(x, y > 0.5 if classes else y)


def triplicates(seed, shuffled=False, remeasured=False, classes=False):
    """Noise, with each row's sample as its index."""
    rng = np.random.default_rng(seed)
    data = noise(30, 100, seed).loc[np.arange(30).repeat(3)]
    data.iloc[:, 1 - remeasured :] += 0.05 * rng.normal(size=(90, 100 + remeasured))
    data = data.assign(y=data.y > 0) if classes else data
    return data.sample(frac=1, random_state=seed) if shuffled else data


@pytest.mark.parametrize(("truth", "name"), KINDS)
def test_structure_is_found_where_it_is_and_nowhere_else(truth, name):
    drawn = (structure.TABLES[truth][name](np.random.default_rng(seed)) for seed in range(12))
    found = [structure.find(*parts) for parts in drawn]
    right = [r == (truth == "Replicates", truth == "Time order") for r in found]
    assert sum(right) >= (9 if name == "Walks, 25 x 10" else 11)


@pytest.mark.parametrize(("n", "p"), [(100, 50), (60, 30)])
def test_unrelated_walks_are_not_predicted(n, p):
    results = [compare(walks(seed, n, p), methods=["vip", "lasso"]) for seed in range(12)]
    assert (sum(res.performance["q2"] for res in results) < 0).all()
    blocks = np.arange(n).reshape(5, -1).tolist()
    assert all([list(fold) for fold in res.folds] == blocks for res in results)


def test_classes_cut_from_a_walk_are_guessed():
    results = [fit("pls", walks(seed, classes=True), max_ncomp=8) for seed in range(60)]
    accuracy = np.mean([res.performance["balanced_accuracy"] for res in results])
    assert accuracy == pytest.approx(0.5, abs=0.08)


def test_blocks_are_held_out_with_a_margin():
    data = walks(0, p=5)
    res, resid = fit("pls", data, ncomp=2), []
    assert "with a margin of 10 rows on each side" in prose(res.summary())
    for start in range(0, 100, 20):
        train = data[(data.index < start - 10) | (data.index >= start + 30)]
        test = data[start : start + 20]
        resid.append(test.y - fit("pls", train, ncomp=2, cv=None).predict(test))
    assert res.performance["rmse"] == pytest.approx(np.sqrt(np.mean(pd.concat(resid) ** 2)))


def test_the_default_is_auto_and_a_number_always_shuffles():
    data = walks(0, 150, 8)
    res, shuffled = compare(data), compare(data, cv=5, outer_cv=5)
    assert_frame_equal(res.performance, compare(data, cv="auto", outer_cv="auto").performance)
    assert "The rows are a time series" in prose(res.summary())
    assert "The rows are a time series" in prose(fit("lasso", data).summary())
    assert "Folds: 5 shuffled folds" in prose(shuffled.summary())
    assert "cut through a time series" in prose(shuffled.summary())
    assert res.performance["q2"]["pls"] < 0 < shuffled.performance["q2"]["pls"]
    assert "Held-out folds: 5 contiguous blocks" in prose(compare(data, cv=10).summary())


def test_batches_that_drift_are_kept_whole_in_blocks():
    data = walks(0, 40, 10).loc[np.arange(40).repeat(3)]
    data += 0.5 * np.random.default_rng(0).normal(size=data.shape)
    folds = fit("pls", data, model={"groups": data.index.to_numpy()}).folds
    assert [list(fold.unique()) for fold in folds] == np.arange(40).reshape(5, 8).tolist()


@pytest.mark.parametrize("kind", [None, "shuffled", "remeasured", "classes"])
def test_replicates_of_noise_are_found_and_kept_together(kind):
    tables = [triplicates(seed, **{kind: True} if kind else {}) for seed in range(4)]
    results = [compare(data) for data in tables]
    assert (sum(res.performance["q2"] for res in results) / 4 < 0.1).all()
    for res in results:
        assert sum(fold.nunique() for fold in res.folds) == 30
    assert "90 rows are replicates or copies of 30 samples" in prose(results[0].summary())


@pytest.mark.parametrize("cv", [3, "loo", "blocks"])
def test_other_folds_keep_replicates_together_too(cv):
    assert sum(fold.nunique() for fold in fit("pls", triplicates(0, True), cv=cv).folds) == 30


def test_folds_that_part_replicates_are_used_as_given_and_pointed_out():
    res = fit("pls", triplicates(0), cv=np.arange(90) % 3)
    assert res.performance["q2"] > 0.9
    assert "cut through replicates" in prose(res.summary())


def test_a_few_replicates_among_single_samples_and_replicates_with_gaps():
    data = triplicates(0)
    few = data[(data.index < 4) | (np.arange(90) % 3 == 0)]
    assert "12 rows are replicates or copies of 4 samples" in prose(fit("pls", few).summary())
    data.iloc[:, 1:] = data.iloc[:, 1:].mask(np.random.default_rng(0).random((90, 100)) < 0.15)
    assert sum(fold.nunique() for fold in fit("pls", data).folds) == 30


def test_copied_rows_stay_in_one_fold():
    data = pd.concat([noise(30, 60, 1)] * 2).sample(frac=1, random_state=0)
    assert sum(fold.nunique() for fold in compare(data).folds) == 30


def test_a_column_that_names_the_samples_gives_the_groups():
    data = triplicates(0, shuffled=True, classes=True)
    data["vial"] = [f"V{i}" for i in data.index]
    res = fit("pls", data)
    assert "vial" not in res.model.term_names
    assert sum(fold.nunique() for fold in res.folds) == 30
    assert res.performance["balanced_accuracy"] < 0.75
    assert "vial names 30 samples" in prose(res.summary())
    assert "vial" in fit("pls", data, "y ~ . + vial").model.term_names


def scans(seed, n=30, times=3, error=0.1, again=0.0):
    """Named samples of noise. The index is each row's sample."""
    rng = np.random.default_rng(seed)
    data = noise(n, 100, seed + 100).loc[rng.permutation(np.arange(n).repeat(times))]
    data += np.append(again, [error] * 100) * rng.normal(size=data.shape)
    return data.assign(vial=[f"V{i}" for i in data.index])


def kept_whole(res):
    """Tell whether no label of the index is in two folds."""
    return sum(map(len, fold_sets(res))) == len(set().union(*fold_sets(res)))


@pytest.mark.parametrize("scatter", [{}, {"slope": 0.1, "gain": 0.1}, {"offset": 0, "gain": 0.2}])
@pytest.mark.parametrize("kind", ["shuffled", "in order", "with gaps"])
def test_scans_that_differ_in_baseline_and_gain_are_kept_together(scatter, kind):
    rng = np.random.default_rng(0)
    x, sample = structure.repacked(rng, 30, **scatter)
    x[rng.random(x.shape) < 0.02 * (kind == "with gaps")] = np.nan
    data = table(x[:, ::4], sample % 2 == 0).set_axis(sample)
    res = fit("pls", data.sort_index() if kind == "in order" else data, ncomp=2)
    assert kept_whole(res)
    assert "Folds: 5 grouped folds" in prose(res.summary())


def test_a_response_that_comes_in_threes_gives_the_samples_however_unlike_their_scans():
    assert kept_whole(fit("pls", scans(0, error=10).drop(columns="vial"), ncomp=1))


@pytest.mark.parametrize("formula", ["y ~ . - vial", "y ~ NIR"])
@pytest.mark.parametrize("numbered", [False, True])
def test_names_outside_the_formula_give_the_groups(formula, numbered):
    data = scans(0, error=0.9, again=0.1).rename(columns=lambda name: name.replace("x", "NIR."))
    res = fit("pls", data.assign(vial=data.index + 100) if numbered else data, formula, ncomp=1)
    assert kept_whole(res)
    assert "vial names 30 samples, measured more than once" in prose(res.summary())


def test_other_columns_outside_the_formula_give_no_groups():
    x, y = structure.respond(rng := np.random.default_rng(0), structure.spectra(rng, 100))
    data = table(x, y).assign(
        grade=(30 * x[:, 0]).astype(int), lot=list("abcdefghijklmnopqrst") * 5
    )
    res = fit("pls", data, "y ~ . - grade - lot", ncomp=1)
    assert "Folds: 5 shuffled folds" in prose(res.summary())


@pytest.mark.parametrize(
    ("n", "times", "error", "again"),
    [(30, 3, 0.5, 0.1), (30, 3, 1, 0.1), (8, 10, 0.5, 0.3), (4, 10, 0.1, 0), (8, 40, 0.1, 0)],
)
def test_named_samples_are_held_out_whole_and_new_ones_can_be_predicted(n, times, error, again):
    data = scans(0, n, times, error, again)
    res = fit("pls", data, ncomp=1)
    assert kept_whole(res)
    assert np.isfinite(res.predict(data.assign(vial="new"))).all()


@pytest.mark.parametrize("blanks", [1, 15])
def test_a_scan_without_a_name_is_used_and_joins_its_sample(blanks):
    data = scans(0, error=1).assign(y=lambda d: d.index % 2 == 0)
    res = fit("pls", data.assign(vial=data.vial.mask(np.arange(90) < blanks)), ncomp=1)
    assert (res.nobs, len(res.model.term_names)) == (90, 100)
    assert kept_whole(res)


def test_samples_measured_once_are_counted_apart_with_or_without_a_name():
    data = scans(0, 50, np.repeat([3, 1], [10, 40]))
    res = fit("pls", data.assign(vial=data.vial.mask(data.index >= 45, " ")), ncomp=1)
    assert "vial names 50 samples, 10 of them measured more than once" in prose(res.summary())


def test_a_factor_above_the_samples_stays_a_candidate():
    data = scans(0, 36).assign(farm=lambda d: [f"F{i // 3}" for i in d.index])
    res = fit("pls", data, ncomp=1)
    assert "farm" in res.model.term_names
    assert "vial names 36 samples" in prose(res.summary())


@pytest.mark.parametrize(("seed", "n", "count"), [(3, 150, 12), (4, 150, 12), (0, 300, 25)])
def test_the_levels_of_a_strong_factor_are_no_replicates(seed, n, count):
    """Within a variety the response varies by sqrt(0.3^2 + 0.2^2) = 0.36, and between them by 2."""
    x, y, level = structure.varieties(np.random.default_rng(seed), n, count)
    res = fit("pls", table(x, y).assign(variety=[f"V{i}" for i in level]))
    assert "variety" in res.model.term_names
    assert "Folds: 5 shuffled folds" in prose(res.summary())
    assert res.performance["rmse"] < 0.5


def test_a_factor_with_many_levels_stays_a_candidate():
    data = noise(90, 5, 0).assign(variety=[f"V{i // 3}" for i in range(90)])
    data["y"] += np.random.default_rng(1).normal(0, 3, 30).repeat(3)
    assert "variety" in fit("pls", data).model.term_names


@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ a * b * c", "y ~ C(a) + poly(b, 1):c"])
def test_a_replicated_experiment_gets_plain_folds_even_where_runs_happen_to_agree(formula):
    data = d8().loc[np.arange(8).repeat(6)]
    data["y"] = 5 * data.a + np.random.default_rng(0).integers(0, 3, 48)
    assert "Folds: 5 shuffled folds" in prose(fit("pls", data, formula).summary())


def mean_of(measure, make, runs=6):
    return np.mean(
        [fit("pls", make(np.random.default_rng(s))).performance[measure] for s in range(runs)]
    )


def fold_sets(res):
    return [set(fold) for fold in res.folds]


TIMES = pd.date_range("2024-01-25", periods=100, freq="7h")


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
        {"hour": TIMES.time, "when": TIMES.date},
    ],
)
def test_blocks_follow_a_date_column_that_is_not_in_the_formula(stamps):
    data = walks(0, p=3).assign(**stamps).sample(frac=1, random_state=0)
    res = fit("pls", data, "y ~ x0 + x1 + x2")
    assert fold_sets(res) == [set(range(start, start + 20)) for start in range(0, 100, 20)]
    assert "in the order of when" in prose(res.summary())


@pytest.mark.parametrize("key", ["y", "x0"])
def test_sorting_a_dated_log_changes_nothing(key):
    data = walks(1, p=10).set_axis(TIMES)
    first, second = fit("pls", data), fit("pls", data.sort_values(key))
    assert second.performance["q2"] < 0.1
    assert_allclose(second.performance, first.performance)
    assert_allclose(second.stability(4), first.stability(4))
    assert_allclose(*(res.permutation_test(9).pvalue for res in (first, second)))
    assert "in the order of the index" in prose(second.summary())


def test_dates_without_drift_and_odd_columns_keep_shuffled_folds():
    odd = {"when": TIMES.where(np.arange(100) % 7 > 0), "lists": [[1]] * 100, "never": pd.NaT}
    data = noise(100, 2, 0).assign(**odd).sample(frac=1, random_state=0)
    assert "Folds: 5 shuffled folds" in prose(fit("pls", data, "y ~ x0 + x1").summary())


def historian(rng, units, named=False):
    data, turn = table(*structure.interleaved(rng, units)), np.arange(240)
    names = {
        "unit": [f"U{k}" for k in turn % units],
        "when": TIMES[0] + pd.to_timedelta(turn // units, "D"),
    }
    return data.assign(**names) if named else data


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: historian(rng, 2),
        lambda rng: historian(rng, 10),
        lambda rng: historian(rng, 4).assign(x0=lambda d: d.x0.mask(rng.random(240) < 0.05)),
        lambda rng: historian(rng, 4, named=True).sample(frac=0.8, random_state=0),
    ],
)
def test_interleaved_units_of_noise_are_not_predicted(make):
    assert mean_of("q2", make) < 0.1


def test_interleaved_units_are_held_out_together_if_they_share_their_drift():
    data = historian(np.random.default_rng(0), 3, named=True)
    assert "The rows are 3 interleaved time series" in prose(fit("pls", data).summary())
    data.iloc[:, :11] += 3 * walks(1, 80, 10).to_numpy().repeat(3, axis=0)
    data["y"] += 20 * (data.unit == "U0")
    assert fold_sets(fit("pls", data)) == [set(range(k, k + 48)) for k in range(0, 240, 48)]


@pytest.mark.parametrize(("slope", "spread"), [(1, 1), (0, 10)])
def test_real_levels_of_interleaved_units_are_learnt_from_the_column_that_names_them(slope, spread):
    """The noise is a hundredth of a random walk, so nearly all of the response can be predicted."""
    data = historian(np.random.default_rng(0), 8, named=True)
    data["y"] = slope * data.x0 + spread * (np.arange(240) % 8) + 0.01 * data.y
    assert fit("pls", data).performance["q2"] > 0.95


def test_a_tall_log_sorted_by_class_has_both_classes_in_every_block():
    x, y = structure.by_class(np.random.default_rng(0), 5000, 4)
    blocks = Rows.find(x.T, y[None], None, y.astype(int)).independent
    assert_allclose(np.bincount(blocks, y) / 500, 0.5, atol=0.25)


@pytest.mark.parametrize(("count", "jitter"), [(3, 0.02), (4, 0.0), (4, 0.02), (4, 0.3), (8, 0.02)])
def test_levels_of_campaigns_are_not_predicted(count, jitter):
    assert mean_of("q2", lambda r: table(*structure.campaigns(r, count, jitter=jitter))) < 0.1


def test_three_campaigns_are_held_out_in_turn_unless_one_is_a_whole_class():
    data = table(*structure.campaigns(np.random.default_rng(0), 3)).sample(frac=1, random_state=0)
    res = fit("pls", data)
    assert sorted(fold_sets(res), key=min) == [set(range(k, k + 50)) for k in (0, 50, 100)]
    assert "3 set points" in prose(res.summary())
    assert len(res.stability(2)) == 6
    assert fit("pls", data.assign(y=data.index < 50)).performance["balanced_accuracy"] == 1


@pytest.mark.parametrize("factors", [5, 6])
def test_a_factorial_in_standard_order_is_no_time_series(factors):
    """The main effects hold 3/4 of the variance, and estimating them costs under 0.15."""
    data = table(structure.factorial(np.random.default_rng(0), 2, factors, 1)[0], 0)
    res = fit("pls", data.eval("y = x0 + x1 + x2 + x0 * x1"))
    assert 0.6 < res.performance["q2"] < 0.75


@pytest.mark.parametrize(("real", "runs", "expected"), [(True, 4, 0.9), (False, 30, 0.5)])
def test_a_log_sorted_by_class_is_judged_as_if_it_were_not(real, runs, expected):
    """The best rule for the real classes errs in arctan(0.5 / 3.24) / pi = 5% of the rows."""

    def make(rng):
        return table(*structure.by_class(rng, real=real)).astype({"y": bool})

    assert mean_of("balanced_accuracy", make, runs) == pytest.approx(expected, abs=0.08)


def small_p_values(make, runs, level, **options):
    results = (fit("pls", make(seed), max_ncomp=3, **options) for seed in range(runs))
    count = round(1 / level) - 1
    return np.mean(
        [r.permutation_test(count, rng=s).pvalue <= level for s, r in enumerate(results)]
    )


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda seed: walks(seed, 60, 20), {}),
        (lambda seed: walks(seed, 60, 20, classes=True), {}),
        (lambda seed: walks(seed, 60, 20, classes=True).sort_values("y", kind="stable"), {}),
        (lambda seed: walks(seed, 100, 10, 0.9), {"cv": np.arange(100) // 20}),
        (lambda seed: triplicates(seed, remeasured=True).iloc[:, :20], {}),
        (lambda seed: noise(20, 4, seed).eval("y = y > 0"), {"cv": StratifiedKFold(4)}),
        (
            lambda seed: noise(20, 4, seed).eval("y = y > 0"),
            {"cv": RepeatedStratifiedKFold(n_splits=4, n_repeats=2)},
        ),
        (lambda seed: noise(20, 4, seed).eval("y = y > 0"), {}),
        (lambda seed: noise(20, 4, seed).sort_values("y"), {"cv": np.arange(20) % 4}),
    ],
)
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_permutation_p_values_hold_their_level(make, options):
    """With 100 runs, a true share of 0.2 has a standard error of 0.04."""
    assert small_p_values(make, 100, 0.2, **options) <= 0.3


def test_a_real_effect_in_a_time_series_is_still_significant():
    data = walks(0, 200, 5).assign(y=lambda d: d.x1 + 0.1 * d.y)
    assert fit("pls", data).permutation_test(19).pvalue == 0.05


@given(SEEDS)
def test_halves_keep_groups_whole_and_classes_in_proportion(seed):
    groups, strata = np.arange(60) % 20, (np.arange(60) % 20 < 4).astype(int)
    half = Structure(60, groups, strata=strata).half(seed)
    assert set(np.bincount(groups[half], minlength=20)) == {0, 3}
    assert np.bincount(strata[half]).tolist() == [24, 6]


@given(SEEDS)
def test_a_time_series_is_halved_in_blocks(seed):
    counts = np.bincount(Structure(200, serial=True).half(seed) // 10, minlength=20)
    assert sorted(counts) == [0] * 10 + [10] * 10


def test_stability_uses_those_halves():
    """Only the halves that hold one of the class's two rows can select anything."""
    data = noise(40, 2, 0).assign(y=lambda d: d.index.isin([3, 20]))
    data["x0"] += 50 * data.y
    assert fit("vip", data, ncomp=1).stability(30)["frequency"]["x0"] == 1
    series = walks(0, 200, 2).assign(x1=lambda d: d.index.isin(range(50, 60)) * 1.0)
    res = fit("stepwise", series, alpha=1)
    assert res.stability(60)["frequency"]["x1"] == pytest.approx(0.5, abs=0.2)


@given(SEEDS, st.booleans())
def test_permutations_move_groups_whole(seed, one_value_each):
    groups = np.random.default_rng(seed).permutation(30) % 10
    y = groups + (not one_value_each) * np.arange(30) / 100
    moved = permuted(Structure(30, groups), y[None], seed)[0][0]
    assert sorted(moved) == sorted(y)
    assert all(len(set(moved[groups == g].astype(int))) == 1 for g in range(10))


@given(SEEDS)
def test_a_series_surrogate_keeps_means_covariances_and_smoothness(seed):
    y = np.random.default_rng(seed).normal(size=(2, 50)).cumsum(axis=1)
    other = permuted(Structure(50, serial=True), y, seed)[0]
    for summarise in (lambda v: v.mean(axis=1), np.cov, lambda v: (np.diff(v) ** 2).sum(axis=1)):
        assert_allclose(summarise(other), summarise(y), atol=1e-9)
    assert not np.allclose(other, y)


def test_interleaved_series_each_get_a_surrogate_of_their_own():
    x, y = structure.interleaved(np.random.default_rng(0), 4)
    other = structure.find(x, y).permuted(y[None], 0)[0]
    before, after = y.reshape(-1, 4), other.reshape(-1, 4)
    assert_allclose(*((np.diff(v, axis=0) ** 2).sum(axis=0) for v in (before, after)))
    assert not np.allclose(before, after)


def test_replicates_do_not_shrink_the_standard_error():
    once, folds = noise(30, 3, 0), np.arange(30) % 5
    rows = np.arange(30).repeat(4)
    first, second = (
        fit("pls", once, ncomp=1, cv=folds),
        fit("pls", once.loc[rows], ncomp=1, cv=folds[rows]),
    )
    assert_allclose(second.performance, first.performance)
