import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import plsformula as pf
from benchmarks import structure
from plsformula.numerics.arrays.imputation import Imputer
from tests.tables import CLASSICAL, METHODS, SEEDS, correlated, fit, plain, prose


def holed(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def test_scattered_gaps_cost_no_rows_and_the_true_variables_lead():
    rng = np.random.default_rng(0)
    x = structure.correlated(rng, 500, 60, 0.6)
    true = [3, 14, 25, 41, 52]
    y = x[:, true].sum(axis=1) + rng.normal(size=500)
    res = pf.VariableSelection(y, holed(x, 0.05)).fit(CLASSICAL)
    assert res.nobs == 500
    lead = res.summary_frame()["std_coef[stepwise]"].abs().nlargest(5).index
    assert set(lead) == {f"x{j + 1}" for j in true}
    assert "filled from the other columns" in prose(res.summary())


@pytest.mark.parametrize(("gaps", "rows"), [(4, 36), (5, 40)])
def test_auto_drops_up_to_a_tenth_of_the_rows(gaps, rows):
    assert fit("pls", plain().assign(a=lambda d: d.a.mask(d.index < gaps))).nobs == rows


@pytest.mark.parametrize("classes", [(False, True), (0, 1), ("pass", "fail")])
@pytest.mark.parametrize(("gaps", "rows"), [(1, 199), (2, 200), (8, 200)])
def test_auto_drops_up_to_a_tenth_of_each_class(classes, gaps, rows):
    data = plain(200).assign(a=lambda d: d.a.mask(d.index < gaps))
    assert fit("pls", data.assign(y=np.repeat(classes[::-1], [10, 190]))).nobs == rows


@pytest.mark.parametrize(("gaps", "rows"), [(1, 199), (2, 200)])
def test_auto_counts_classes_that_the_formula_makes(gaps, rows):
    data = plain(200).assign(y=np.arange(200.0), a=lambda d: d.a.mask(d.index < gaps))
    assert fit("pls", data, "I(y < 10) ~ .").nobs == rows


def test_a_mostly_missing_column_is_left_out_of_the_dot_and_costs_no_rows():
    data = plain().assign(c=lambda d: d.c.mask(d.index > 18))
    res = fit("pls", data)
    assert (res.nobs, res.model.term_names) == (40, ["a", "b"])
    assert "because it is mostly missing: c." in prose(res.summary())
    assert fit("pls", data, "y ~ a + c").model.term_names == ["a", "c"]
    assert fit("pls", data, model={"missing": "drop"}).nobs == 19


@pytest.mark.parametrize(("column", "missing"), [("y", "auto"), ("a", "drop")])
def test_a_large_loss_is_said_first(column, missing):
    data = plain()
    data.loc[:9, column] = np.nan
    res = pf.VariableSelection.from_formula("y ~ .", data, missing=missing).fit()
    for result in (res, res["lasso"]):
        assert str(result.summary()).splitlines()[2].startswith("Only 30 of 40 rows were used")


def test_no_complete_row():
    data = plain().assign(a=[1, None, 2, None] * 10, b=[None, 1, None, 3] * 10)
    assert fit("pls", data).nobs == 40
    with pytest.raises(pf.DataError, match=r"No rows are left.*'a' \(20\).*missing='impute'"):
        fit("pls", data, model={"missing": "drop"})


def test_a_row_with_no_predictor_is_neither_fitted_nor_predicted():
    data = plain()
    data.loc[:5, ["a", "b", "c"]] = data.loc[6:9, "a"] = np.nan
    res = fit("pls", data)
    assert "6 of 40 rows dropped for missing cells in every predictor" in prose(res.summary())
    assert res.predict(data).isna().tolist() == [True] * 6 + [False] * 34


@pytest.mark.parametrize(("n", "p", "rho"), [(400, 30, 0.8), (100, 1200, 0.8), (100, 40, 0.0)])
def test_gaps_in_new_rows_are_filled_nearly_as_well_as_is_possible(n, p, rho):
    """Given both neighbours, an AR(1) column has variance (1 - rho^2) / (1 + rho^2)."""
    x = np.ascontiguousarray(structure.correlated(np.random.default_rng(0), n + 600, p, rho).T)
    holes = holed(x, 0.05)
    filled = Imputer.learn(holes, np.arange(n), regress=True).fill(holes[:, n:])
    error = np.sqrt(np.mean((filled - x[:, n:])[np.isnan(holes[:, n:])] ** 2))
    assert error == pytest.approx(np.sqrt((1 - rho**2) / (1 + rho**2)), rel=0.12)


def test_a_missing_band_is_filled_from_its_edges():
    x = np.ascontiguousarray(structure.spectra(np.random.default_rng(0), 120).T)
    new = x[:, 100:].copy()
    new[80:110] = np.nan
    filled = Imputer.learn(x, np.arange(100), regress=True).fill(new)
    assert (filled - x[:, 100:])[80:110].std() < 0.5 * x[80:110].std(axis=1).mean()


@given(SEEDS, st.floats(0.02, 0.6))
def test_filling_keeps_observed_cells_stays_in_range_and_ignores_order_and_units(seed, share):
    rng = np.random.default_rng(seed)
    x = holed(np.ascontiguousarray(correlated(seed, 80, 14).to_numpy().T), share, seed)
    order, units = rng.permutation(15), rng.choice([1e-9, -1, 1e9], (15, 1))
    first, second = (Imputer.learn(v, np.arange(80), True).fill(v) for v in (x, x[order] * units))
    assert_allclose(first[~np.isnan(x)], x[~np.isnan(x)])
    assert_allclose([first.min(axis=1), first.max(axis=1)], [np.nanmin(x, 1), np.nanmax(x, 1)])
    assert_allclose(second / units, first[order], atol=1e-6)


def test_imputing_predicts_better_than_the_mean():
    rng = np.random.default_rng(0)
    x = structure.correlated(rng, 300, 20, 0.9)
    y = x[:, 3] - x[:, 12] + 0.2 * rng.normal(size=300)
    errors = [pf.Lasso(y, holed(x, 0.15), missing=m).fit().performance for m in ("auto", "mean")]
    assert errors[0]["rmse"] < 0.85 * errors[1]["rmse"]


@pytest.mark.parametrize("method", METHODS)
def test_new_rows_are_filled_as_the_training_rows_were_from_the_columns_that_they_have(method):
    data = plain(100).assign(twin=lambda d: d.a + 0.3 * d.c, g=list("uv") * 50)
    data.loc[:14, "a"] = np.nan
    res = fit(method, data)
    assert_allclose(res.predict(data), res.fittedvalues)
    assert res.predict(data[res.selected]).notna().all()
    if "g" not in res.selected:
        assert_allclose(res.predict(data.assign(g="new")), res.fittedvalues)


def test_a_table_without_gaps_still_learns_to_fill_those_of_new_rows():
    data = plain(100).assign(c=lambda d: 2 * d.a + 1)
    res = fit("stepwise", data, model={"missing": "impute"})
    new = pd.DataFrame({"a": [np.nan, 0.5], "b": 0.0, "c": 2.0})
    assert res.selected == ["a", "b"]
    assert res.predict(new)[0] == pytest.approx(res.predict(new)[1])


def test_a_gap_in_the_response_costs_one_row_when_imputing():
    data = pd.DataFrame({"y": [1, 3, np.nan, 2, 5, 4, 8], "a": [1, 2, 3, 5, 4, 7, 6]})
    assert pf.PLS.from_formula("y ~ a", data, missing="impute").fit().nobs == 6
