import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import plsformula as pf
from benchmarks.drift import CHANGES, drift_in, drift_trial
from benchmarks.plant_tables import slow
from plsformula.numerics.arrays.autocorrelation import variance_inflation
from tests.rates import assert_mean, assert_rare, holds, seeds


def plant(seed, n=300):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.normal(size=n), "time": pd.date_range("2024-01-01", periods=n)})
    return data.assign(y=2 * data.a + rng.normal(0, 0.3, n))


@pytest.fixture(scope="module")
def result():
    return pf.PLS.from_formula("y ~ a", plant(10**6)).fit()


@pytest.mark.parametrize("persistence", [0.0, 0.7])
def test_changes_are_found_and_wandering_is_none(persistence):
    trials = pd.DataFrame(
        drift_trial(np.random.default_rng(seed), 1000, persistence) for seed in seeds(60)
    )
    assert_rare(trials["false alarm"], 0.01)
    for name in CHANGES:
        assert_rare(~trials[name], 0.1)


def test_one_wild_result_is_no_drift():
    def alarms(seed):
        errors = np.random.default_rng(seed).normal(size=40)
        errors[-2] = 500
        return drift_in(errors) is not None

    assert_rare(map(alarms, seeds(40)), 0.02)


@holds()
def test_the_summary_dates_a_step_whatever_the_order_of_the_rows(seed, result):
    test = plant(seed)
    test.loc[test.time >= "2024-06-01", "y"] -= 2
    findings = result.test_summary(test.sample(frac=1, random_state=0)).findings
    sentence = re.search(r"From about (\S+) on, y is predicted (\S+) too high", findings)
    assert sentence[1] == "2024-06-01"
    assert float(sentence[2]) == pytest.approx(2, abs=0.15)


def test_a_bias_from_the_start_and_a_sorted_table(result):
    test = plant(0)
    assert "from the first row" in result.test_summary(test.assign(y=test.y + 3)).findings
    assert "first row" not in result.test_summary(test).findings
    by_response = test.assign(y=2 * test.y).drop(columns="time").sort_values("y")
    assert "about row" not in result.test_summary(by_response).findings


def test_the_plot_has_the_errors_in_time_order(result, tmp_path):
    def drawn(model, data=None):
        return model.plot_errors(data, ax=Figure().add_subplot()).collections[0].get_offsets()[:, 1]

    test = plant(0)
    assert_allclose(drawn(result), result.held_out.predicted - result.held_out.observed)
    result.save(tmp_path / "m.json")
    saved = pf.load(tmp_path / "m.json")
    assert_allclose(drawn(saved, test[::-1]), result.predict(test) - test.y)
    with pytest.raises(pf.OptionError, match="no training rows"):
        saved.plot_errors()


def test_the_variance_of_a_mean_of_an_autoregression():
    series = [slow(np.random.default_rng(seed), 4000, 0.6) for seed in seeds(40)]
    lags = np.arange(1, 50)
    exact = 1 + 2 * ((1 - lags / 50) * 0.6**lags).sum()
    assert_mean(variance_inflation(np.array(series), 50), 0.99 * exact, 1.01 * exact)
