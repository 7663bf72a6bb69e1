"""Replicates and batches: found where they are, and followed by the folds and the drivers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import plsformula as pf
from benchmarks import structure
from benchmarks.drivers import search
from benchmarks.structure import frame
from plsformula.structure import clusters, observations
from tests.rates import assert_mean, assert_rare, holds, seeds
from tests.structure.tables import (
    compare,
    fold_sets,
    kept_whole,
    named,
    random,
    same_partition,
    scans,
    structure_of,
)
from tests.tables import d8, fit, noise, prose

KINDS = [(truth, name) for truth, tables in structure.TABLES.items() for name in tables]


@pytest.mark.slow
@pytest.mark.parametrize(("truth", "name"), KINDS)
def test_structure_is_found_where_it_is_and_nowhere_else(truth, name):
    drawn = (structure.TABLES[truth][name](random(seed)) for seed in seeds(25))
    right = truth == "Groups", truth == "Time order"
    assert_rare((structure.find(*parts) != right for parts in drawn), 0.03)


@pytest.mark.slow
@pytest.mark.parametrize("again", [0, 0.05])
@pytest.mark.parametrize("times", [2, 31, 32, 150])
def test_scans_of_noise_predict_nothing_however_many_they_are(times, again):
    tables = [scans(seed, 20, times, again=again, p=40) for seed in seeds(6)]
    assert_rare((not same_partition(structure_of(t).groups, t.index) for t in tables), 0.01)
    assert_mean((fit("lasso", data).performance["q2"] for data in tables), at_most=0)
    assert_rare((len(search(data).drivers) > 0 for data in tables), 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("n", [666, 667])
@pytest.mark.parametrize("again", [0, 0.05])
@holds(0.99, runs=3)
def test_scans_are_found_in_a_tall_table(seed, n, again):
    data = scans(seed, n, 30, again=again, p=40)
    assert same_partition(structure_of(data).groups, data.index)
    assert search(data).drivers.empty


@holds(0.99, runs=3)
def test_twins_are_found_in_a_tall_table(seed):
    data = scans(seed, 6000, 2, again=0.1, p=20)
    groups = structure_of(data).groups
    assert groups is not None
    assert (groups.groupby(level=0).nunique() > 1).mean() < 0.002


@holds()
def test_the_caps_on_rows_and_columns_do_not_change_the_groups(seed, monkeypatch):
    data = scans(seed, 100, 3, again=0.1, p=40)
    with monkeypatch.context() as patch:
        patch.setattr(clusters, "CHUNK_SIZE", 40)
        patch.setattr(observations, "MAX_TESTED_COLUMNS", 20)
        patch.setattr(observations, "MAX_TESTED_ROWS", 100)
        capped = structure_of(data).groups
    assert same_partition(capped, data.index)
    assert same_partition(structure_of(data).groups, data.index)


@pytest.mark.parametrize("again", [0, 0.05])
@holds()
def test_a_lag_does_not_hide_replicates(seed, again):
    res = fit("pls", scans(seed, again=again), "y ~ . + lag(x0, 1)")
    assert kept_whole(res)
    assert "Folds: 5 grouped folds" in prose(res.summary())


@pytest.mark.parametrize("mixed", [True, False])
@holds()
def test_batches_outside_the_formula_are_as_if_declared(seed, mixed):
    data = frame(*structure.batches(random(seed), mixed=mixed))
    found = compare(data, formula="y ~ . - batch", methods=["lasso"])
    declared = compare(data, {"groups": "batch"}, methods=["lasso"])
    assert_allclose(found.performance, declared.performance)
    pd.testing.assert_frame_equal(found.drivers, declared.drivers)
    assert "Rows with the same batch are alike, so each of its 15 groups" in prose(found.summary())


def test_batches_invent_no_drivers():
    tables = (frame(*structure.batches(random(seed))) for seed in seeds(30))
    assert_rare((len(search(data, "y ~ . - batch").drivers) > 0 for data in tables), 0.1)


@holds()
def test_numbered_batches_under_the_dot_are_groups_unless_asked_for(seed):
    data = frame(*structure.batches(random(seed)))
    model = pf.PLS.from_formula("y ~ .", data)
    assert "batch" not in model.term_names
    assert same_partition(model.structure.groups, data.batch)
    assert "batch" in pf.PLS.from_formula("y ~ . + batch", data).term_names
    renamed = data.rename(columns={"batch": "batch size"})
    assert "batch size" in pf.PLS.from_formula("y ~ .", renamed).term_names


@holds()
def test_samples_within_batches_are_held_out_by_batch(seed):
    data = frame(*structure.batches(random(seed))).loc[np.arange(120).repeat(3)]
    data.iloc[:, :10] += 0.02 * np.random.default_rng(seed).normal(size=(360, 10))
    assert same_partition(structure_of(named(data), "y ~ . - batch").groups, data.batch)


@holds(0.9, runs=10)
def test_a_few_kinds_outside_the_formula_are_pointed_out_and_not_held_out(seed):
    data = noise(120, 3, seed).assign(region=[*"ABC"] * 40).sample(frac=1, random_state=seed)
    res = fit("pls", data.assign(y=data.x0 + data.y + 3 * (data.region == "A")), "y ~ . - region")
    assert res.model.structure.groups is None
    assert "adjust for factor(region)" in prose(res.summary())


@holds()
def test_a_few_repeated_rows_change_nothing_beside_a_rounded_response(seed):
    data = noise(200, 6, seed).assign(y=lambda d: (4 * d.x0 + 3 * d.x1 + 2 * d.x2 + d.y).round())
    repeated = pd.concat([data, data[:20]])
    assert same_partition(structure_of(repeated).groups, repeated.index)
    first, second = (fit("spikeslab", table).params for table in (data, repeated))
    assert_allclose(second[["x0", "x1", "x2"]], first[["x0", "x1", "x2"]], atol=0.05)


def test_diabetes_stacked_twice_gives_the_answer_of_diabetes():
    data = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "y"})
    once, twice = compare(data, methods=["vip"]), compare(pd.concat([data] * 2), methods=["vip"])
    assert fold_sets(twice) == fold_sets(once)
    assert_allclose(twice.performance, once.performance)
    # Monte Carlo error can decide a finding that is barely probable enough, but no other.
    first, second = (res.drivers.query("probability > 0.85") for res in (once, twice))
    assert list(second["terms"]) == list(first["terms"])
    effects = ["effect", "effect_lower", "effect_upper"]
    assert_allclose(second[effects], first[effects], atol=0.04)


@holds(0.9, runs=10)
def test_rows_that_are_only_taken_for_replicates_are_not_averaged(seed):
    """Four rows share a response that follows their mean. If they were averaged, the slope is 1."""
    data = noise(1200, 3, seed)
    data["y"] = (data.x0 + data.y).groupby(data.index // 4).transform("mean")
    res = fit("spikeslab", data)
    assert same_partition(res.model.structure.groups, data.index // 4)
    assert res.params["x0"] == pytest.approx(0.25, abs=0.1)


@holds(0.9, runs=10)
def test_remeasured_scans_keep_their_slope(seed):
    """A random intercept would read the scans' own noise as a sign of no effect."""
    data = scans(seed, 60, 20, again=0.02, p=10)
    data["y"] += 4 * data.x0.groupby(level=0).transform("mean")
    assert fit("spikeslab", data).params["x0"] == pytest.approx(4, abs=0.45)


@pytest.mark.parametrize("again", [0, 0.05])
@holds()
def test_one_mislabelled_scan_does_not_make_a_factor_of_the_names(seed, again):
    data = named(scans(seed, again=again))
    data.iloc[0, -1] = f"V{(data.index[0] + 1) % 30}"
    model = pf.PLS.from_formula("y ~ .", data)
    assert "vial" not in model.term_names
    assert model.dataset.structure.groups_are_replicates


@holds()
def test_samples_that_only_share_a_rounded_response_are_no_replicates(seed):
    assert structure_of(frame(*structure.rounded(random(seed)))).groups is None


@holds()
def test_the_summary_names_replicates_and_how_to_overrule_them(seed):
    said = prose(compare(scans(seed), methods=["vip"]).summary())
    assert "90 rows are replicates or copies of 30 samples" in said
    assert "give groups=False" in said


@pytest.mark.parametrize("cv", [3, "loo", "blocks"])
@holds(runs=3)
def test_other_folds_keep_replicates_together_too(seed, cv):
    assert kept_whole(fit("pls", scans(seed), cv=cv))


@holds()
def test_folds_that_part_replicates_are_used_as_given_and_pointed_out(seed):
    res = fit("pls", scans(seed).sort_index(), cv=np.arange(90) % 3)
    assert res.performance["q2"] > 0.9
    assert "cut through replicates" in prose(res.summary())


@holds()
def test_a_few_replicates_among_single_samples(seed):
    data = scans(seed, times=np.repeat([3, 1], [4, 26]))
    assert "12 rows are replicates or copies of 4 samples" in prose(fit("pls", data).summary())


@holds()
def test_replicates_with_gaps(seed):
    data = scans(seed, again=0.1)
    data.iloc[:, 1:] = data.iloc[:, 1:].mask(random(seed).random((90, 100)) < 0.15)
    assert same_partition(structure_of(data).groups, data.index)


@holds()
def test_a_column_that_names_the_samples_gives_the_groups(seed):
    data = named(scans(seed)).assign(y=lambda d: d.y > 0)
    res = fit("pls", data)
    assert "vial" not in res.model.term_names
    assert kept_whole(res)
    assert "vial names 30 samples" in prose(res.summary())
    assert "vial" in pf.PLS.from_formula("y ~ . + vial", data).term_names


@pytest.mark.parametrize("scatter", [{}, {"slope": 0.1, "gain": 0.1}, {"offset": 0, "gain": 0.2}])
@pytest.mark.parametrize("kind", ["shuffled", "in order", "with gaps"])
def test_scans_that_differ_in_baseline_and_gain_are_kept_together(scatter, kind):
    shares = []
    for seed in seeds(12):
        rng = random(seed)
        x, sample = structure.repacked(rng, 30, **scatter)
        x[rng.random(x.shape) < 0.02 * (kind == "with gaps")] = np.nan
        data = frame(x[:, ::4], sample % 2 == 0).set_axis(sample)
        groups = structure_of(data.sort_index() if kind == "in order" else data).groups
        shares.append(0 if groups is None else (groups.groupby(level=0).nunique() == 1).mean())
    assert_rare((share < 0.8 for share in shares), 0.05)


@holds()
def test_a_response_that_comes_in_threes_gives_the_samples_however_unlike_their_scans(seed):
    assert kept_whole(fit("pls", scans(seed, error=10), ncomp=1))


@pytest.mark.parametrize("formula", ["y ~ . - vial", "y ~ NIR"])
@pytest.mark.parametrize("numbered", [False, True])
@holds(runs=3)
def test_names_outside_the_formula_give_the_groups(seed, formula, numbered):
    data = named(scans(seed, error=0.9, again=0.1))
    data = data.rename(columns=lambda name: name.replace("x", "NIR."))
    res = fit("pls", data.assign(vial=data.index + 100) if numbered else data, formula, ncomp=1)
    assert kept_whole(res)
    assert "vial names 30 samples, measured more than once" in prose(res.summary())


@holds()
def test_other_columns_outside_the_formula_give_no_groups(seed):
    x, y = structure.respond(rng := random(seed), structure.spectra(rng, 100))
    data = frame(x, y, {"grade": (30 * x[:, 0]).astype(int), "lot": [*"abcdefghijklmnopqrst"] * 5})
    assert structure_of(data, "y ~ . - grade - lot").groups is None


@pytest.mark.parametrize(
    ("n", "times", "error", "again"),
    [(30, 3, 0.5, 0.1), (30, 3, 1, 0.1), (8, 10, 0.4, 0.2), (4, 10, 0.1, 0), (8, 40, 0.1, 0)],
)
@holds()
def test_named_samples_are_held_out_whole_and_new_ones_can_be_predicted(
    seed, n, times, error, again
):
    data = named(scans(seed, n, times, error, again))
    res = fit("pls", data, ncomp=1)
    assert kept_whole(res)
    assert np.isfinite(res.predict(data.assign(vial="new"))).all()


@pytest.mark.parametrize("blanks", [1, 6])
@holds(0.9, runs=10)
def test_a_scan_without_a_name_is_used_and_joins_its_sample(seed, blanks):
    data = named(scans(seed, error=1)).assign(y=lambda d: d.index % 2 == 0)
    res = fit("pls", data.assign(vial=data.vial.mask(np.arange(90) < blanks)), ncomp=1)
    assert (res.nobs, len(res.model.term_names)) == (90, 100)
    assert kept_whole(res)


@holds()
def test_samples_measured_once_are_counted_apart_with_or_without_a_name(seed):
    data = named(scans(seed, 50, np.repeat([3, 1], [10, 40])))
    res = fit("pls", data.assign(vial=data.vial.mask(data.index >= 45, " ")), ncomp=1)
    assert "vial names 50 samples, 10 of them measured more than once" in prose(res.summary())


@holds()
def test_a_factor_above_the_samples_stays_a_candidate(seed):
    data = named(scans(seed, 36)).assign(farm=lambda d: [f"F{i // 3}" for i in d.index])
    res = fit("pls", data, ncomp=1)
    assert "farm" in res.model.term_names
    assert "vial names 36 samples" in prose(res.summary())


@pytest.mark.parametrize(("n", "count"), [(150, 12), (300, 25)])
@holds()
def test_the_levels_of_a_strong_factor_are_no_replicates(seed, n, count):
    """Within a variety the response varies by sqrt(0.3^2 + 0.2^2) = 0.36, and between them by 2."""
    res = fit("pls", frame(*structure.with_factor(*structure.varieties(random(seed), n, count))))
    assert "variety" in res.model.term_names
    assert res.model.structure.groups is None
    assert res.performance["rmse"] < 0.6


@holds()
def test_a_factor_with_many_levels_stays_a_candidate(seed):
    data = noise(90, 5, seed).assign(variety=[f"V{i // 3}" for i in range(90)])
    data["y"] += random(seed).normal(0, 3, 30).repeat(3)
    assert "variety" in pf.PLS.from_formula("y ~ .", data).term_names


@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ a * b * c", "y ~ C(a) + poly(b, 1):c"])
@holds()
def test_a_replicated_experiment_gets_plain_folds_even_where_runs_happen_to_agree(seed, formula):
    data = d8().loc[np.arange(8).repeat(6)].assign(run=lambda d: d.index + 1)
    data["y"] = 5 * data.a + random(seed).integers(0, 3, 48)
    assert "Folds: 5 shuffled folds" in prose(fit("pls", data, formula).summary())


@pytest.mark.parametrize(("count", "jitter"), [(3, 0.02), (4, 0.0), (4, 0.02), (4, 0.3), (8, 0.02)])
def test_levels_of_campaigns_are_not_predicted(count, jitter):
    tables = (frame(*structure.campaigns(random(s), count, jitter=jitter)) for s in seeds(12))
    assert_mean((max(fit("pls", data).performance["q2"], -1) for data in tables), at_most=0.1)


@holds()
def test_three_campaigns_are_held_out_in_turn_unless_one_is_a_whole_class(seed):
    data = frame(*structure.campaigns(random(seed), 3)).sample(frac=1, random_state=0)
    res = fit("pls", data)
    assert sorted(fold_sets(res), key=min) == [set(range(k, k + 50)) for k in (0, 50, 100)]
    assert len(res.stability(2)) == 6
    assert fit("pls", data.assign(y=data.index < 50)).performance["balanced_accuracy"] == 1


@holds(runs=3)
def test_replicates_do_not_shrink_the_standard_error(seed):
    once, folds = noise(30, 3, seed), np.arange(30) % 5
    rows = np.arange(30).repeat(4)
    first = fit("pls", once, ncomp=1, cv=folds)
    second = fit("pls", once.loc[rows], ncomp=1, cv=folds[rows])
    assert_allclose(second.performance, first.performance)


@holds()
def test_a_few_operating_states_with_stray_rows_are_no_replicates(seed):
    rng = random(seed)
    x = 30 * rng.normal(size=(3, 8))[np.arange(300) % 3] + rng.normal(size=(300, 8))
    x[:15] = 30 * rng.normal(size=(15, 8))
    data = frame(x, x[:, 0] + 0.3 * rng.normal(size=300)).sample(frac=1, random_state=seed)
    assert structure_of(data).groups is None


def scanned_in_batches(seed, times):
    data = frame(*structure.batches(random(seed), 12, 5, 20)).loc[np.arange(60).repeat(times)]
    data.iloc[:, :20] += 0.1 * np.random.default_rng(seed).normal(size=(60 * times, 20))
    return data


@pytest.mark.slow
@pytest.mark.parametrize("groups", [None, "batch"])
def test_replicates_within_batches_invent_no_drivers(groups):
    results = [search(scanned_in_batches(seed, 4), "y ~ . - batch", groups) for seed in seeds(20)]
    assert_rare((len(res.drivers) > 0 for res in results), 0.1)
    assert "240 rows are replicates or copies of 60 samples" in prose(results[0].model.structure)


@holds(0.9, runs=10)
def test_replicates_within_batches_keep_a_real_driver(seed):
    data = scanned_in_batches(seed, 4)
    data["y"] += 2 * data.x0.groupby(level=0).transform("mean")
    assert ["x0"] in list(search(data, "y ~ . - batch").drivers["terms"])


@pytest.mark.parametrize("count", [3, 4])
@holds(0.9, runs=10)
def test_a_few_batches_are_groups_if_they_are_named_so(seed, count):
    data = frame(*structure.batches(random(seed), count, 30))
    groups = structure_of(data, "y ~ . - batch").groups
    assert groups is not None
    assert same_partition(groups, data.batch)


@pytest.mark.parametrize("name", ["batch", "SUBJID"])
@holds()
def test_a_named_label_gives_the_same_groups_as_text_and_as_numbers(seed, name):
    data = frame(*structure.batches(random(seed))).rename(columns={"batch": name})
    for labels in (data[name], "B" + data[name].astype(str)):
        model = pf.PLS.from_formula("y ~ .", data.assign(**{name: labels}))
        assert name not in model.term_names
        assert same_partition(model.structure.groups, labels)


@holds()
def test_the_second_of_two_crossed_labels_is_pointed_out(seed):
    first, second = (frame(*structure.batches(random([seed, k]), 15, 16)) for k in range(2))
    data = (first + second).assign(batch=first.batch, lot=second.batch)
    said = prose(structure_of(data, "y ~ . - batch - lot"))
    assert "each of its 15 groups is held out whole" in said
    assert "adjust for factor(lot)" in said


@pytest.mark.slow
@pytest.mark.parametrize("groups", [None, "subject"])
@pytest.mark.parametrize("treatments", [["A", "B"], [0, 1]])
@holds(0.9, runs=10)
def test_the_periods_of_a_crossover_are_no_replicates(seed, groups, treatments):
    data = noise(30, 5, seed).loc[np.arange(30).repeat(2)]
    data = data.assign(subject=data.index, treatment=treatments * 30)
    data["y"] = 3 * data.y + 0.5 * (np.arange(60) % 2) + 0.3 * random(seed).normal(size=60)
    assert ["treatment"] in list(search(data, groups=groups).drivers["terms"])


@holds(0.9, runs=10)
def test_subtypes_of_a_class_that_are_not_alike_leave_its_marker(seed):
    data = noise(200, 30, seed).assign(y=random(seed).permutation(200) < 100)
    data["x0"] += 2 * data.y
    data["subtype"] = data.y.astype(str) + np.random.default_rng(seed).choice([*"abcde"], 200)
    assert ["x0"] in list(search(data, "y ~ . - subtype").drivers["terms"])


@holds()
def test_three_doses_with_a_measured_setting_are_no_replicates(seed):
    dose = np.arange(3).repeat(10)
    data = 0.02 * noise(30, 1, seed) + dose[:, None]
    assert structure_of(data).groups is None


@holds()
def test_rows_that_share_their_settings_and_little_else_are_no_replicates(seed):
    rng = random(seed)
    settings = rng.integers(2, size=(7, 5))[rng.integers(7, size=32)]
    x = np.column_stack([settings, settings[:, :4] + 0.5 * rng.normal(size=(32, 4))])
    assert structure_of(frame(*structure.respond(rng, x))).groups is None


@holds(0.99, runs=30)
def test_ties_in_a_rounded_response_do_not_displace_the_batches(seed):
    rng = random(seed)
    batch = np.arange(25).repeat(12)
    levels = rng.normal(size=(25, 2))[batch]
    y = levels[:, 0] + 0.1 * rng.normal(size=300)
    x = np.column_stack([levels[:, 1] + 0.3 * rng.normal(size=300), y + rng.normal(size=300)])
    data = frame(x, (30 * y).round()).assign(batch=batch)
    assert same_partition(structure_of(data, "y ~ . - batch").groups, batch)


@pytest.mark.parametrize(
    ("name", "as_text", "factors"),
    [("batch", False, 20), ("batch", True, 20), ("batch", True, 45), ("kiln", True, 30)],
)
@holds(0.99, runs=3)
def test_batches_are_found_behind_many_factors(seed, name, as_text, factors):
    rng = random(seed)
    data = frame(*structure.batches(rng, 15, 20))
    batch = data.pop("batch")
    data = data.assign(**{f"f{j}": rng.choice(["a", "b"], 300) for j in range(factors)})
    data[name] = "B" + batch.astype(str) if as_text else batch
    assert same_partition(structure_of(data, f"y ~ . - {name}").groups, batch)
