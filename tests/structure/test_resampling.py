"""Halves and permutations keep a table's structure."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold

import plsformula as pf
from plsformula.structure.permutation import permuted
from plsformula.structure.result import Structure
from tests.rates import assert_mean, assert_rare, holds, seeds
from tests.structure.tables import historian, scans, walks
from tests.tables import SEEDS, fit, noise


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda seed: walks(seed, 60, 20), {}),
        (lambda seed: walks(seed, 60, 20, classes=True), {}),
        (lambda seed: walks(seed, 60, 20, classes=True).sort_values("y", kind="stable"), {}),
        (lambda seed: walks(seed, 100, 10, 0.9), {"cv": np.arange(100) // 20}),
        (lambda seed: scans(seed, again=0.05, p=19), {}),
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
    results = {seed: fit("pls", make(seed), max_ncomp=3, **options) for seed in seeds(100)}
    assert_rare((res.permutation_test(4, rng=s).pvalue <= 0.2 for s, res in results.items()), 0.2)


@holds()
def test_a_real_effect_in_a_time_series_is_still_significant(seed):
    data = walks(seed, 200, 5).assign(y=lambda d: d.x1 + 0.1 * d.y)
    assert fit("pls", data).permutation_test(19).pvalue == 0.05


@given(SEEDS)
def test_halves_keep_groups_whole_and_classes_in_proportion(seed):
    groups, strata = np.arange(60) % 20, (np.arange(60) % 20 < 4).astype(int)
    half = Structure(60, groups, strata=strata).random_half(seed)
    assert set(np.bincount(groups[half], minlength=20)) == {0, 3}
    assert np.bincount(strata[half]).tolist() == [24, 6]


@given(SEEDS)
def test_a_time_series_is_halved_in_blocks(seed):
    counts = np.bincount(Structure(200, is_time_series=True).random_half(seed) // 10, minlength=20)
    assert sorted(counts) == [0] * 10 + [10] * 10


@holds(runs=3)
def test_stability_keeps_a_rare_class_in_every_half(seed):
    data = noise(40, 2, seed).assign(y=lambda d: d.index.isin([3, 20]))
    data["x0"] += 50 * data.y
    assert fit("vip", data, ncomp=1).stability(30)["frequency"]["x0"] == 1


def test_stability_halves_a_series_in_blocks():
    """A column that varies in just one block can be chosen only in the halves that hold it."""

    def frequency(seed):
        series = walks(seed, 200, 2).assign(x1=lambda d: d.index.isin(range(50, 60)) * 1.0)
        return fit("stepwise", series, alpha=1).stability(20, rng=seed)["frequency"]["x1"]

    assert_mean(map(frequency, seeds(10)), 0.5, 0.5)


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
    other = permuted(Structure(50, is_time_series=True), y, seed)[0]
    for summarise in (lambda v: v.mean(axis=1), np.cov, lambda v: (np.diff(v) ** 2).sum(axis=1)):
        assert_allclose(summarise(other), summarise(y), atol=1e-9)
    assert not np.allclose(other, y)


@holds()
def test_interleaved_series_each_get_a_surrogate_of_their_own(seed):
    dataset = pf.PLS.from_formula("y ~ .", historian(seed, 4)).dataset
    y = dataset.matrices.y
    before, after = y.reshape(-1, 4), permuted(dataset.structure, y, seed)[0].reshape(-1, 4)
    assert_allclose(*((np.diff(v, axis=0) ** 2).sum(axis=0) for v in (before, after)))
    assert not np.allclose(before, after)
