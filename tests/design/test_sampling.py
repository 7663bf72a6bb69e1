import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import plsformula as pf
from benchmarks.plant_tables import slow
from tests.rates import assert_rare, holds, seeds
from tests.tables import prose


def historian(seed, n=3000, every=60):
    """Three slow tags, and a response that is sampled about `every` so many rows."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: slow(rng, n, 0.95) for name in "abc"})
    rows = np.arange(0, n, every)
    rows[1:] += rng.integers(-every // 12, every // 12 + 1, len(rows) - 1)
    data["y"] = (90 + data.a + rng.normal(0, 0.2, n)).iloc[rows]
    return data.assign(time=pd.date_range("2024-01-01", periods=n, freq="min"))[: rows[-1] + 1]


def rows_used(data, formula="y ~ .", **options):
    return pf.PLS.from_formula(formula, data, **options).dataset.rows


@pytest.mark.parametrize("fill", [pd.Series.ffill, pd.Series.interpolate])
@pytest.mark.parametrize("is_dated", [True, False])
@holds(runs=5)
def test_only_the_samples_count(seed, fill, is_dated):
    data = historian(seed)
    filled = data.assign(y=fill(data.y)).drop(columns=[] if is_dated else "time")
    assert_array_equal(rows_used(filled), data.y.dropna().index)


@holds(runs=5)
def test_rounding_and_single_precision_hide_few_samples(seed):
    data = historian(seed)
    for y in (data.y.interpolate().round(3), data.y.interpolate().astype(np.float32)):
        used = rows_used(data.assign(y=y))
        assert len(np.setxor1d(used, data.y.dropna().index)) <= 0.2 * data.y.count()
    assert len(rows_used(data.assign(y=data.y.ffill().round(1)))) >= 0.85 * data.y.count()


def test_a_sample_between_two_rows_counts_once():
    data = historian(0)
    samples = data.y.dropna()
    y = np.interp(data.index, samples.index + 0.3, samples)
    assert_array_equal(rows_used(data.assign(y=y))[1:-1], samples.index[1:-1])


def test_the_summary_and_a_test_count_the_samples():
    data = historian(0)
    held = data.assign(y=data.y.ffill())
    result = pf.Stepwise.from_formula("y ~ .", held).fit()
    assert f"forward: {data.y.isna().sum():,} rows" in prose(result.summary())
    assert "try \"y ~ lags(., '1h')\"" in prose(result.summary())
    assert result.evaluate(held)["n"] == result.evaluate(data)["n"] == data.y.count()
    assert len(rows_used(held, time=False)) == len(held)


def test_lags_of_an_interpolated_response_are_refused():
    data = historian(0)
    with pytest.raises(pf.DataError, match="give away the next sample"):
        rows_used(data.assign(y=data.y.interpolate()), "y ~ a + lag(y, 1)")


def replicates(rng, data):
    means = rng.normal(size=(len(data) // 3, 4)).repeat(3, axis=0)
    data[[*"abc"]] = means[:, :3] + rng.normal(0, 0.3, (len(data), 3))
    return data.assign(y=means[:, 3])


LOOKALIKES = {
    "replicates": replicates,
    "batches": lambda rng, d: d.assign(batch=d.index // 20, y=rng.normal(size=30).repeat(20)),
    "rounded": lambda rng, d: d.assign(y=(2 * slow(rng, 600, 0.99)).round()),
    "mostly zero": lambda rng, d: d.assign(y=rng.gamma(2, 2, 600) * (rng.random(600) < 0.2)),
    "smooth": lambda rng, d: d.assign(y=np.sin(d.index / rng.uniform(10, 30)).round(3)),
    "sawtooth": lambda rng, d: d.assign(y=d.index % rng.integers(10, 40)),
    "sorted": lambda rng, d: d.assign(y=np.sort(rng.choice(rng.normal(size=40), 600))),
}


@pytest.mark.parametrize("kind", LOOKALIKES)
def test_what_only_looks_held_keeps_its_rows(kind):
    def loses_rows(seed):
        data = historian(seed, 700)[:600].copy()
        return len(rows_used(LOOKALIKES[kind](np.random.default_rng(seed), data))) < 600

    assert_rare(map(loses_rows, seeds(12)), 0.01)
