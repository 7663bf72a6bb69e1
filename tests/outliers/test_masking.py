"""Training rows that share one fault are found, and a second ordinary kind of row is left alone."""

import numpy as np
import pytest

import plsformula as pf
from benchmarks import outlier_flags, unusual
from tests.rates import assert_mean, seeds


def diagnostics_with_fault(table, fault, share, seed):
    """Return the diagnostics at 1% of the faulty training rows, and those of the others."""
    rng = np.random.default_rng([2, seed])
    train, y, _ = outlier_flags.draw_table(table, rng)
    is_faulty = rng.permutation(len(y)) < round(share * len(y))
    train[is_faulty] = outlier_flags.shared_faults(rng, train)[fault][is_faulty]
    diagnostics = pf.PLS(y, train).fit(3).diagnostics(alpha=0.01)
    return diagnostics[is_faulty], diagnostics[~is_faulty]


@pytest.mark.slow
@pytest.mark.parametrize("share", outlier_flags.FAULTY_SHARES)
@pytest.mark.parametrize("table", ["Correlated, 200 x 50", "Correlated, 60 x 200"])
@pytest.mark.parametrize(("fault", "least_found"), [("offset", 0.9), ("shifted", 0.7)])
def test_rows_with_the_same_fault_do_not_mask_each_other(table, fault, least_found, share):
    runs = [diagnostics_with_fault(table, fault, share, seed) for seed in seeds(20)]
    assert_mean((faulty["outlier"].mean() for faulty, _ in runs), at_least=least_found)
    assert_mean((others["outlier"].mean() for _, others in runs), at_most=0.014)


@pytest.mark.slow
@pytest.mark.parametrize("table", ["Correlated, 200 x 50", "Spectra, 80 x 400"])
def test_rows_extreme_in_one_direction_are_found_as_often_as_by_t2(table):
    runs = [diagnostics_with_fault(table, "extreme", 0.05, seed) for seed in seeds(30)]
    found = [faulty["outlier"].mean() for faulty, _ in runs]
    found_by_t2_or_q = [outlier_flags.by_t2_or_q(faulty).mean() for faulty, _ in runs]
    assert_mean(np.subtract(found, found_by_t2_or_q), at_least=0)
    assert_mean(found, at_least=0.35)


@pytest.mark.parametrize("share", [0.2, 0.3, 0.5])
def test_a_second_grade_is_not_flagged(share):
    flagged = []
    for seed in seeds(20):
        rng = np.random.default_rng(seed)
        x = unusual.correlated(rng, 200, 50)
        is_second_grade = rng.permutation(200) < share * 200
        x[is_second_grade] += 3 * rng.normal(size=50)
        diagnostics = pf.PLS(x[:, 0] + rng.normal(size=200), x).fit(3).diagnostics(alpha=0.01)
        flagged.append(diagnostics["outlier"][is_second_grade].mean())
    assert_mean(flagged, at_most=0.04)


def test_rows_beyond_the_learning_sample_are_judged_by_the_trimmed_fit_too():
    rng = np.random.default_rng(0)
    x = unusual.correlated(rng, 12_000, 30)
    is_faulty = rng.random(len(x)) < 0.05
    x[is_faulty, :6] += 2
    x[rng.random(x.shape) < 0.01] = np.nan
    res = pf.PLS(np.nan_to_num(x[:, -1]) + rng.normal(size=len(x)), x, missing="impute").fit(3)
    is_outlier = res.diagnostics(alpha=0.01)["outlier"]
    assert is_outlier[is_faulty].mean() > 0.95
    assert is_outlier[~is_faulty].mean() < 0.015
