import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import plsformula as pf
from tests.tables import EXACT_METHODS, METHODS, fit, plain, prose
from validation.problems import with_factors

DAYS = pd.date_range("2024-01-05", periods=4).repeat(10)


def whole_numbers():
    data = (plain() * 20).round()
    data.loc[3, "a"] = np.nan
    return data


@pytest.mark.parametrize(
    "dtype", ["Int64", "Float64", "float32", "string", "int64[pyarrow]", "string[pyarrow]", object]
)
def test_numbers_of_any_type(dtype):
    data = whole_numbers()
    res = fit("pls", data.astype("Int64").astype(dtype), "y ~ . + I(a**2)")
    assert res.nobs == 39
    assert_allclose(res.params, fit("pls", data, "y ~ . + I(a**2)").params)


def test_booleans_and_small_integers():
    data = whole_numbers().assign(b=lambda d: d.b.abs() + 40)
    data["c"] = (data.c > 0).astype(float).mask(data.index == 7)
    odd = data.astype({"b": "int8", "c": "boolean"})
    assert_series_equal(*(fit("lasso", d, "y ~ . + I(b**2)").params for d in (odd, data)))


@pytest.mark.parametrize("name", ["a", "y"])
@pytest.mark.parametrize("text", ["<LOD", "Bad Input", "1,5"])
@pytest.mark.parametrize("formula", ["y ~ .", "I(2 * y) ~ abs(a)"])
def test_text_among_numbers(name, text, formula):
    data = plain().astype({name: object}).rename(index=lambda i: i + 100)
    data.loc[117, name] = text
    with pytest.raises(ValueError, match=f"'{name}' should hold numbers.*'{text}' in row 117"):
        fit("pls", data, formula)


def test_decimal_commas_are_not_taken_for_labels():
    with pytest.raises(ValueError, match="decimal mark"):
        fit("pls", plain().assign(a=lambda d: d.a.map("{:.4f}".format).str.replace(".", ",")))


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (DAYS, "dates"),
        (DAYS.date, "dates"),
        (DAYS.to_period("D"), "dates"),
        (DAYS - DAYS[0], "dates"),
        ([datetime.time(i % 3) for i in range(40)], "dates"),
        *(
            (DAYS.strftime(f), "dates")
            for f in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y %H:%M", "%d %b %Y")
        ),
        ([f"B{i}" for i in range(40)], "different text"),
        (pd.Categorical([f"B{i}" for i in range(40)]), "different text"),
        (np.nan, "is empty"),
        (" ", "is empty"),
    ],
)
def test_what_the_dot_leaves_out(values, reason):
    res = fit("pls", plain().assign(extra=values))
    assert res.model.term_names == ["a", "b", "c"]
    assert res.nobs == 40
    assert reason in prose(res.summary()).split("Left out")[1]
    assert "Left out" not in str(
        fit("pls", plain().assign(extra=values), "y ~ . - extra").summary()
    )


def test_saved_row_labels_are_left_out_and_counters_too():
    res = fit("pls", plain().assign(run=range(40)).reset_index(names="Unnamed: 0"))
    assert res.model.term_names == ["a", "b", "c"]
    assert "just counts the rows (to use it, add it to the formula by name): run" in prose(
        res.summary()
    )


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        ({"a": lambda d: d.a.mask(d.index == 5, np.inf)}, "y ~ .", "'a' has inf in row 5"),
        ({"y": lambda d: d.y.mask(d.index == 5, -np.inf)}, "y ~ .", "'y' has -inf in row 5"),
        ({"a": lambda d: d.a.mask(d.index == 5, 1e200)}, "y ~ a:b", r"'a' has 1e\+200 in row 5"),
        ({"a": np.arange(40.0) - 0}, "y ~ log(a)", "-inf in row 0, where column 'a' is 0"),
        ({"a": 30 - np.arange(40.5)[:40]}, "y ~ sqrt(a)", "nan in row 31, where column 'a' is -1"),
        ({"day": DAYS}, "y ~ a + day", "'day' holds dates"),
        ({"y": 0.3}, "y ~ .", "response 'y' is constant"),
        ({"y": np.nan}, "y ~ .", "'y' is empty, so no rows are left"),
        ({"a": lambda d: d.a * 1e-170}, "y ~ .", "'a' has a size of .*e-170.*another unit"),
        ({"y": lambda d: d.y * 1e-170}, "y ~ .", "'y' has a size of .*e-170.*another unit"),
        ({"a": lambda d: d.a * 1e60, "b": 1e60}, "y ~ a:b", "'a:b' has a size of"),
        ({"y": list("uvwx") * 10}, "y + a ~ b", "has 4 classes"),
        ({"y": [*"uv" * 19, "u", "vv"]}, "y ~ .", "fewer than two rows of the class 'vv'"),
        ({"g": ["North", "north"] * 20}, "y ~ .", "differ only in letter case"),
        ({"c": [[1, 2]] * 40}, "y ~ .", "'c' has lists or arrays"),
        ({"Intercept": range(40)}, "y ~ .", "Rename it"),
    ],
)
def test_mistakes(change, formula, message):
    with pytest.raises(pf.InputError, match=message):
        fit("pls", plain().assign(**change), formula)


def test_missing_cells():
    data = plain()
    data.loc[[1, 2], "a"], data.loc[[2, 3], "y"] = np.nan, np.nan
    dropped = fit("lasso", data)
    assert "3 of 40 rows dropped for missing cells in y (2) and a (2)" in prose(dropped.summary())
    assert_series_equal(dropped.params, fit("lasso", data.dropna()).params)
    imputed = fit("lasso", data, model={"missing": "mean"})
    assert list(imputed.resid.dropna().index) == [i for i in range(40) if i not in (2, 3)]
    assert imputed.predict(data).notna().all()
    assert "1 missing cell filled" in prose(imputed.summary())
    with pytest.raises(ValueError, match="'y' has a missing cell in row 2"):
        fit("lasso", data, model={"missing": "raise"})
    assert fit("lasso", data, "b ~ c").nobs == 40


@pytest.mark.parametrize("method", EXACT_METHODS)
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ x1 * g + x2 * h + g:h", "y ~ x1:h + g / x2"])
def test_which_level_sorts_first_does_not_matter(method, formula):
    data = with_factors(90)
    first, second = (fit(method, d, formula) for d in (data, data.replace({"u": "z", "no": "zz"})))
    assert first.selected == second.selected
    assert_allclose(first.fittedvalues, second.fittedvalues, atol=1e-8)


def test_factor_columns():
    def names(formula):
        return pf.PLS.from_formula(formula, with_factors()).exog_names[1:]

    assert names("y ~ g + h") == ["g[u]", "g[v]", "g[w]", "h[T.yes]"]
    assert names("y ~ C(g, Treatment)") == ["C(g, Treatment)[T.v]", "C(g, Treatment)[T.w]"]
    assert [name[-3:] for name in names("y ~ C(g, Treatment('v'))")] == [".u]", ".w]"]


@pytest.mark.parametrize("method", EXACT_METHODS)
def test_a_level_seen_once_and_a_column_constant_in_a_fold(method):
    data = plain().assign(g=["rare"] + ["u", "v", "w"] * 13, blip=[0.0] * 39 + [1e6])
    errors = fit(method, data, cv="loo").cv_results["rmse"]
    assert errors.max() < 2 * data.y.std()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("values", [7, [0.3, 0.1 + 0.2] * 20, "same"])
def test_a_constant_column(method, values):
    res, plain_fit = fit(method, plain().assign(k=values)), fit(method, plain())
    assert res.selected == plain_fit.selected
    constant = res.params.index.difference(plain_fit.params.index)
    assert res.params[constant].tolist() == [0]
    assert_allclose(res.params.drop(constant), plain_fit.params, atol=1e-12)
    assert "Constant in these rows, so never selected: k" in prose(res.summary())
    if hasattr(res, "vip"):
        assert_allclose(res.vip, [*plain_fit.vip, 0])


def test_predictions_keep_gaps_order_and_index():
    res = fit("pls", pd.DataFrame({"x": range(9), "y": range(0, 18, 2)}))
    predicted = res.predict(pd.DataFrame({"x": [1, np.nan, 3, 4]}, index=[1, 2, 2, 3]))
    assert_series_equal(predicted, pd.Series([2, np.nan, 6, 8], index=[1, 2, 2, 3]))


@pytest.mark.parametrize("method", METHODS)
def test_predicting_new_rows(method):
    data = with_factors()
    res = fit(method, data, "y ~ . + poly(x2, 2) + center(x1):h")
    expected = res.fittedvalues.to_numpy()
    if list(res.params.index) == res.model.exog_names:  # Otherwise it has derived columns too.
        assert_allclose(res.model.exog @ res.params, expected)
    assert_allclose(res.predict(data[data.columns[::-1]].drop(columns="y")), expected)
    for one in (data[4:5], data.iloc[4], data.iloc[4].to_dict()):
        assert_allclose(res.predict(one), expected[4:5])
    assert res.predict(data[:0]).empty


def test_mistakes_in_new_rows():
    data = with_factors()
    res = fit("pls", data)
    with pytest.raises(ValueError, match="'g' has the level 'new' in row 0"):
        res.predict(data.assign(g="new"))
    with pytest.raises(ValueError, match="no column 'x2'"):
        res.predict(data.drop(columns="x2"))
    with pytest.raises(ValueError, match="'x2' should hold numbers, but has 'off'"):
        res.predict(data.assign(x2="off"))


@pytest.mark.parametrize("method", ["vip", "stepwise", "spikeslab"])
def test_unselected_columns_are_not_needed(method):
    res = fit(method, plain(200).assign(g=list("uv") * 100))
    assert res.selected == ["a", "b"]
    for new in (plain(200)[["b", "a"]], plain(200).assign(c=np.nan, g="new")):
        assert_allclose(res.predict(new), res.fittedvalues)


def test_a_pickle_predicts_in_another_process(tmp_path):
    data = with_factors()
    formula = "y ~ . + bs(x1, df=4) + np.abs(x2) + C(g, Sum):center(x3) + poly(x4, 2)"
    res = pf.VariableSelection.from_formula(formula, data).fit()
    (tmp_path / "in").write_bytes(pickle.dumps((res, data[5:9])))
    script = "import pickle, sys; r, d = pickle.load(open('in', 'rb')); print(*r.pls.predict(d))"
    out = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert_allclose(np.array(out.stdout.split(), dtype=float), res.pls.fittedvalues[5:9])


def test_the_callers_data_and_the_model_do_not_touch_each_other():
    data = with_factors().assign(x1=lambda d: d.x1.mask(d.index == 3), g=lambda d: " " + d.g)
    before = data.copy(deep=True)
    res = pf.VariableSelection.from_formula("y ~ .", data, missing="mean").fit()
    params, errors = res.pls.params, res.pls.select("beta").cv_results
    assert_frame_equal(data, before)
    data.iloc[:, :5] = 0.0
    for exposed in (res.pls.vip, res.pls.std_params, res.pls.fittedvalues, res.model.endog):
        exposed[:] = 0
    assert_series_equal(res.pls.params, params)
    assert_frame_equal(res.pls.select("beta").cv_results, errors)
    assert res.pls.vip.any()


def test_subset():
    data = plain().rename(index=lambda i: f"r{i}")
    expected = fit("pls", data[data.a > -1])
    mask = data.a > -1
    for subset in (mask, mask[::-1], mask.to_numpy(), list(data.index[mask])):
        res = fit("pls", data, model={"subset": subset})
        assert_series_equal(res.fittedvalues, expected.fittedvalues)
    assert f"subset leaves out {(~mask).sum()} rows" in prose(res.summary())
    for subset, message in [(["r99"], "'r99'"), ([True], "has 1 entries"), (data.a > 9, "No rows")]:
        with pytest.raises(ValueError, match=message):
            fit("pls", data, model={"subset": subset})


@pytest.mark.parametrize("library", ["polars", "lazy", "arrow"])
def test_other_libraries_frames_give_what_pandas_gives(library):
    def convert(frame):
        columns = {name: [None if pd.isna(v) else v for v in c] for name, c in frame.items()}
        kind = {"polars": polars.DataFrame, "lazy": polars.LazyFrame, "arrow": pyarrow.table}
        return kind[library](columns)

    data = with_factors().assign(day=DAYS[0], flag=lambda d: d.x3 > 0, k=np.arange(60) % 7)
    data.loc[3, "x1"] = np.nan
    expected, x = fit("pls", data), data.drop(columns="y")
    for res in (fit("pls", convert(data)), pf.PLS(convert(data[["y"]]), convert(x)).fit()):
        assert_series_equal(res.params, expected.params)
        assert_series_equal(res.predict(convert(x.iloc[:, ::-1])), expected.predict(x))


def test_polars_series_as_response_groups_subset_and_folds():
    data = plain().assign(k=np.arange(40) % 8)
    other, x = polars.DataFrame(data.to_dict("list")), data[["a", "b", "c"]]
    res, expected = (pf.PLS(d["y"], x, groups=d["k"]).fit(cv=d["k"]) for d in (other, data))
    assert res.model.endog_names == "y"
    assert_frame_equal(res.cv_results, expected.cv_results)
    assert fit("pls", other, model={"subset": other["a"] > 0}).nobs == (data.a > 0).sum()
    levels = polars.Series(
        "g", ["low", "mid", "high", "low"] * 10, polars.Enum(["low", "mid", "high"])
    )
    names = pf.PLS.from_formula("y ~ g", other.with_columns(levels)).exog_names
    assert names == ["Intercept", "g[low]", "g[mid]", "g[high]"]


def test_endog_and_exog():
    data = plain()
    x, expected = data[["a", "b", "c"]], fit("lasso", data)
    assert_series_equal(pf.Lasso(data.y, x).fit().params, expected.params)
    res = pf.Lasso(data.y.to_numpy(), x.to_numpy()).fit()
    assert (res.model.endog_names, res.model.exog_names) == ("y", ["Intercept", "x1", "x2", "x3"])
    assert_allclose(res.predict(x.to_numpy()), expected.fittedvalues)
    assert_allclose(res.predict(x.to_numpy()[0]), expected.fittedvalues[:1])
    for endog, exog, message in [
        (data.y[::-1], x, "different indexes"),
        (data.y[1:], x, "39 rows"),
        (data.y, data, "also among the predictors"),
        ("y ~ .", data, "from_formula"),
    ]:
        with pytest.raises(ValueError, match=message):
            pf.Lasso(endog, exog)
