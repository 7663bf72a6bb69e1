import math
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula.cli.commands import main
from tests.tables import fit, noise, plain

NAMES = ["900 nm", "900", 900, "Y-Kappa", "yield", "Temp (°C)", "µm", "a:b", "it's", "x~y", "a.b"]


def terms(formula, data=None):
    return pf.PLS.from_formula(formula, plain() if data is None else data).term_names


def column(expression, data):
    return pf.PLS.from_formula(f"y ~ {expression}", data).exog[:, 1]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ .", "a b c"),
        ("y ~ . - a", "b c"),
        ("y ~ . - y", "a b c"),
        ("y ~ . + a:b", "a b c a:b"),
        ("log(y + 99) ~ .", "a b c"),
        ("I(y / a) ~ .", "b c"),
        ("y ~ (a + b + c)^2", "a b c a:b a:c b:c"),
        ("y ~ (. - c)**2", "a b a:b"),
        ('y ~ a + b - Q("b")', "a"),
        ("y ~ a + b - `b` + 1", "a"),
        ("y ~ a:b + b:a + a", "a a:b"),
        ("y ~ a / b", "a a:b"),
        ("y ~ I(a^2) + I( b ) - I(b)", "I(a^2)"),
        ("cbind(y, a) ~ .", "b c"),
        ("y ~ a +\n b", "a b"),
        ("y ~ a + # not c\n + b", "a b"),
        ("y ~ a %in% (b + c)", "a:b:c"),
        ("y ~ a %in% b:(c + a) + c", "c a:b:c"),
        ("y ~ (1 + a):b", "a:b"),
        ("y - a ~ .", "b c"),
        ("y - a ~ b + a", "b a"),
    ],
)
def test_terms(formula, expected):
    assert terms(formula) == expected.split()


def test_long_formulas():
    data = noise(10, 20_000, 0)
    assert terms("y ~ " + " + ".join(data.columns[1:601]), data) == list(data.columns[1:601])
    assert len(terms("y ~ . - x7", data)) == 19_999


@pytest.mark.parametrize("formula", ["y ~ .^2", "y ~ .:.", "y ~ . * .", "y ~ .^99"])
def test_too_many_terms_are_refused(formula):
    with pytest.raises(ValueError, match=r"[\d,]{11,} terms, and the limit is 500,000"):
        terms(formula, noise(10, 20_000, 0))


def test_too_many_cells_are_refused():
    data = noise(60_000, 1, 0).assign(id=np.arange(60_000) % 30_000)
    with pytest.raises(ValueError, match=r"30,000 columns for 60,000 rows, or 14\.4 GB"):
        terms("y ~ C(id)", data)


@pytest.mark.parametrize("name", NAMES)
def test_any_column_name(name):
    data = plain().rename(columns={"a": name, "b": "other"})
    for formula in ("y ~ .", f"y ~ `{name}` + other", f"y ~ Q({name!r}) + other"):
        res = fit("stepwise", data, formula, alpha=1e-6)
        assert res.selected == [name, "other"]
        assert res.params[name] == pytest.approx(3, abs=0.2)
        assert_allclose(res.predict(data[res.selected]), res.fittedvalues)
    assert str(name) in str(res.summary())
    assert terms(f"`{name}` ~ .", data) == ["other", "c", "y"]
    assert terms(f"y ~ abs(`{name}`)", data) == [f"abs({name})"]


@pytest.mark.parametrize("name", ["yield", "Y-Kappa", "log.RAI", "900 nm", "class"])
def test_a_response_needs_no_quotes(name):
    assert terms(f"{name} ~ .", plain().rename(columns={"y": name})) == ["a", "b", "c"]


def test_padded_names_are_found_without_their_padding():
    assert terms("y ~ . - a", plain().rename(columns={"a": "a  ", "b": " b"})) == [" b", "c"]


@pytest.mark.parametrize("name", ["C", "I", "Q", "np", "log"])
def test_columns_named_like_functions(name):
    data = plain().rename(columns={"a": name}).assign(g=[1, 2, 3, 4] * 10)
    formula = f"y ~ {name} + C(g) + I({name}^2) + np.exp({name}) + Q('b') + log({name} + 9)"
    model = pf.PLS.from_formula(formula, data)
    assert len(model.term_names) == 6
    assert_allclose(model.exog[:, model.exog_names.index(f"np.exp({name})")], np.exp(data[name]))


def test_an_interaction_and_a_column_with_its_name_stay_apart():
    assert terms("y ~ . + a:b", plain().rename(columns={"c": "a:b"})) == ["a", "b", "a:b", "(a:b)"]


def test_r_meanings():
    data = pd.DataFrame({"a": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4]})
    assert_allclose(column("I(a^2)", data), [1, 4, 9, 16, 25])
    assert_allclose(column("log(a, 2)", data), np.log2(data.a))
    assert_allclose(column("sqrt(a)", data), data.a**0.5)
    polynomials = pf.PLS.from_formula("y ~ poly(a, 2)", data).exog[:, 1:].T
    expected = [np.array([-2, -1, 0, 1, 2]) / 10**0.5, np.array([2, -1, -2, -1, 2]) / 14**0.5]
    assert_allclose(polynomials, expected, atol=1e-14)
    assert pf.PLS.from_formula("y ~ factor(a)", data).exog_names[1] == "factor(a)[1]"


def test_a_matrix_column_by_its_prefix():
    data = plain().rename(columns={"a": "NIR.1", "b": "NIR.2"})
    assert terms("y ~ NIR", data) == ["NIR.1", "NIR.2"]
    assert terms("y ~ . - NIR", data) == ["c"]
    assert terms("y ~ exp(NIR)", data) == ["exp(NIR.1)", "exp(NIR.2)"]


def test_methods_of_a_column():
    data = plain().assign(**{"start.day": pd.date_range("2024-01-01", periods=40)})
    assert_allclose(column("I(start.day.dt.day_of_week)", data), np.arange(40) % 7)
    assert_allclose(column("a.clip(0)", data), np.maximum(data.a, 0))


def test_the_callers_functions_and_constants():
    def shifted(x, by):
        return x + by

    offset, data = 5, plain()
    x = pf.PLS.from_formula("y ~ shifted(a, by=offset)", data).exog[:, 1]
    assert_allclose(x, shifted(data.a, offset))


@pytest.mark.parametrize("transform", ["center", "standardize", "scale"])
def test_a_gap_under_a_stateful_transform_costs_one_row(transform):
    data = pd.DataFrame({"x": [1, 2, np.nan, 3], "y": [2, 4, 5, 6.0]})
    res = fit("pls", data, f"y ~ {transform}(x)", ncomp=1)
    assert res.nobs == 3
    assert_allclose(res.predict(pd.DataFrame({"x": [10, np.nan]})), [20, np.nan])


def test_splines_under_leave_one_out():
    res = fit("pls", plain(), "y ~ bs(a, df=4) + b", cv="loo")
    assert np.isfinite(res.cv_results).all(axis=None)
    assert res.select("beta", n_select=2).selected == ["bs(a, df=4)", "b"]
    with pytest.raises(
        ValueError, match=r"row 0, where column 'a' is 99.0.* the spline's lower_bound"
    ):
        res.predict(plain().assign(a=99))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - temprature", "no column 'temprature'. The closest is 'temperature'"),
        ("y ~ temprature", "no column 'temprature'. The closest is 'temperature'"),
        ("y ~ log(temprature)", "no column 'temprature'. The closest is 'temperature'"),
        ("Y ~ .", "no column 'Y'. The closest is 'y'"),
        ("y ~ feed rate", "closest is 'feed rate'.*backticks"),
        ("y ~ `feed`", "closest is 'feed rate'"),
        ("y ~ y + a", "response 'y' is also among the predictors"),
        ("y ~ I(y * a)", "response 'y' is also among the predictors"),
        ("y ~ a - 1", "intercept is always fitted"),
        ("y ~ 0 + a", "intercept is always fitted"),
        ("y ~ -1 + a", "intercept is always fitted"),
        ("y ~ 1", "no predictors"),
        ("y ~ 900", "backticks"),
        ("y ~ a +", "cannot be read"),
        ("y ~ (a", "cannot be read"),
        ("y ~ 'a", "cannot be read"),
        ("y ~ a ~ a", "out of place|left side"),
        ("y", "no '~'"),
        ("~ a", "no response"),
        (". ~ a", "right side"),
        ("y ~ lgo(a)", "unknown name 'lgo'. The closest is 'log'"),
        ("y ~ a^0.5", r"write I\("),
        ("y ~ I(a - a.mean())", "depends on which other rows"),
        ("y ~ poly(a, 99)", "degree must be"),
        ("y ~ np.sum(a)", "one value for each row"),
        ("y ~ (a, 1)", "one value for each row"),
        ("y ~ a + offset(temperature)", "needs family='poisson'. For a numeric response, subtract"),
        ("log(cbind(y, a)) ~ temperature", "not supported. It can only be the whole left side"),
        ("y ~ 2_b", "no column '2_b'"),
        ("y ~ a + temperature > 0", r"needs I\(\) around"),
        ("y ~ a + (1 | temperature)", "Random effects"),
        ("y ~ a - (1 + a):temperature", "intercept is always fitted"),
        ("y ~ a + 1 * temperature", "has no terms"),
        ("y ~ is.na(a)", "cannot be read at 'is.na.*dotted functions"),
        ("y ~ I(log(a) > 0)", "a condition meets NaN"),
        ("y ~ I(a == '1')", "numbers are compared with text"),
        ("y ~ ifelse(1 > 0, a, 0)", "the test must use a column"),
        ("y ~ exp(a, temperature)", r"cannot be computed.* exp\(\) takes 1"),
        ("y - a ~ y + a", "response 'y' is also among the predictors"),
    ],
)
def test_mistakes(formula, message):
    data = plain().rename(columns={"b": "temperature", "c": "feed rate"})
    with pytest.raises(pf.InputError, match=message):
        terms(formula, data)


def test_two_columns_with_one_name():
    with pytest.raises(ValueError, match="2 columns are named 'a'"):
        terms("y ~ .", plain().rename(columns={"b": "a"}))


def test_names_and_cells_are_never_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    data = plain().rename(columns={"a": code}).assign(g=[code, "other"] * 20)
    res = pf.VariableSelection.from_formula("y ~ .^2", data).fit()
    assert code in res["stepwise"].selected
    assert "open(" in str(res["stepwise"].ols.summary())
    assert not list(tmp_path.iterdir())


SMALL = pd.DataFrame(
    {
        "a": [-2, -1, 1, 2, 5],
        "b": [1, -3, 2, -1, 4],
        "f": [True, False, False, True, False],
        "g": list("uvwuv"),
        "y": [3, 1, 4, 1, 6],
        "z": [1, 2, 1, 3, 2],
    }
)


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("y - z", [2, -1, 3, -2, 4]),
        ("y^2", [9, 1, 16, 1, 36]),
        ("-y / z", [-3, -0.5, -4, -1 / 3, -3]),
        ("y + 1", [4, 2, 5, 2, 7]),
        ("(y + z)", [4, 3, 5, 4, 8]),
        ("y + z - b", [3, 6, 3, 5, 4]),
        ("y > 2 & !f", [0, 0, 1, 0, 1]),
        ("y + z", [[3, 1, 4, 1, 6], [1, 2, 1, 3, 2]]),
        ("abs(b) + z", [[1, 3, 2, 1, 4], [1, 2, 1, 3, 2]]),
        ("cbind(y - z, b)", [[2, -1, 3, -2, 4], [1, -3, 2, -1, 4]]),
        ("cbind(total = y + z, log(2^z, 2))", [[4, 3, 5, 4, 8], [1, 2, 1, 3, 2]]),
    ],
)
def test_the_left_side_is_arithmetic(left, expected):
    assert_allclose(pf.PLS.from_formula(f"{left} ~ a", SMALL).endog.T, expected)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("I((a > 0) + (b > 0))", [[1, 0, 2, 1, 2]]),
        ("I(-(a > 0) - f)", [[-1, 0, -1, -2, -1]]),
        ("exp(a > 0) + np.exp(a > 0)", [[1, 1, math.e, math.e, math.e]] * 2),
        ("I(a > 0 & b > 0) + I((a > 0) & (b > 0))", [[0, 0, 1, 0, 1]]),
        ("I(f | a > 0 & b > 3)", [[1, 0, 0, 1, 1]]),
        ("I(!a > 0 & b > 0)", [[1, 0, 0, 0, 0]]),
        ("I(f * exp(T))", [[math.e, 0, 0, math.e, 0]]),
        ("!f", [[0, 1, 1, 0, 1]]),
        ("I(2 * a %% 3)", [[2, 4, 2, 4, 4]]),
        ("I((2 * a) %% 3L) + I(2 * a % 3)", [[2, 1, 2, 1, 1]]),
        ("I(b * a %/% 2)", [[-1, 3, 0, -1, 8]]),
        ("I(g %in% c('u', 'w'))", [[1, 0, 1, 1, 0]]),
        ("ifelse(f == T, a, F)", [[-2, 0, 0, 2, 0]]),
        ("scale(a, center=40, scale=5)", [[-8.4, -8.2, -7.8, -7.6, -7]]),
        ("scale(a, 1, 1)", [[-3, -2, 0, 1, 4]]),
        ("scale(a, FALSE)", [SMALL.a / (35 / 4) ** 0.5]),
        ("scale(a, scale=F)", [[-3, -2, 0, 1, 4]]),
        ("poly(a, 2, raw=T)", [[-2, -1, 1, 2, 5], [4, 1, 1, 4, 25]]),
        ("f / a", [[1, 0, 0, 1, 0], [0, -1, 1, 0, 5], [-2, 0, 0, 2, 0]]),
        ("a:I(b > 0)", [[0, -1, 0, 2, 0], [-2, 0, 1, 0, 5]]),
        ("a:I(f)", [[0, -1, 1, 0, 5], [-2, 0, 0, 2, 0]]),
        ("a + a:f", [[-2, -1, 1, 2, 5], [-2, 0, 0, 2, 0]]),
        ("a:b + a:f", [[-2, 3, 2, -2, 20], [-2, 0, 0, 2, 0]]),
    ],
)
def test_operators_and_functions_mean_what_they_do_in_r(right, expected):
    assert_allclose(pf.PLS.from_formula(f"y ~ {right}", SMALL).exog[:, 1:].T, expected, rtol=1e-13)


def test_a_slope_for_false_and_for_true_predicts_new_rows():
    data = SMALL.assign(y=np.where(SMALL.f, 3, -1) * SMALL.a)
    res = pickle.loads(pickle.dumps(fit("pls", data, "y ~ scale(a, F, F):f", ncomp=2, cv=None)))
    assert list(res.params.index.str[-8:]) == ["ntercept", "f[False]", ":f[True]"]
    new = pd.DataFrame({"a": [10, 10, 10], "f": [True, False, None]})
    assert_allclose(res.predict(new), [30, -10, np.nan])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(1990, 1994), min_size=4, max_size=30).filter(lambda v: len({*v}) > 1))
def test_other_rows_are_refused_in_any_order(years):
    for year in (years, np.repeat(sorted(years), 2), np.repeat(sorted(years)[::-1], 3)):
        data = plain(len(year)).assign(year=year)
        for code in ("year - year.min()", "year / year.max()", "year.cummax()", "np.sort(year)"):
            with pytest.raises(pf.InputError, match="depends on which other rows"):
                terms(f"y ~ I({code})", data)


@pytest.mark.parametrize(
    "code",
    [
        "a + one - one.min()",
        "a > a.median()",
        "a.clip(upper=a.quantile(0.99))",
        "a.groupby(g).transform('mean')",
        "g.duplicated()",
        "(day - day.min()).dt.days",
        "a * np.arange(40)",
    ],
)
def test_other_rows_are_refused(code):
    day = pd.date_range("2024-01-01", periods=20).repeat(2)
    with pytest.raises(pf.InputError, match="depends on which other rows"):
        terms(f"y ~ I({code})", plain().assign(one=1, g=["u", "v"] * 20, day=day))


@pytest.mark.parametrize(
    ("code", "width"),
    [
        ("factor(k.map({0: 5, 1: 7, 2: 9, 3: 5}))", 3),
        ("k.map({0: True, 1: False, 2: True, 3: False})", 1),
        ("pd.cut(a, [-9, 0, 1, 9])", 3),
        ("C(day)", 4),
        ("a.map(lambda v: v > 0 and v or 0)", 1),
        ("te(cr(a, df=3), cr(b, df=3))", 9),
        ("I(sum(scale(v) for v in (a, b)))", 1),
    ],
)
def test_code_that_goes_row_by_row_is_accepted(code, width):
    day = pd.date_range("2024-01-01", periods=4, unit="s").repeat(10)
    data = plain().assign(k=np.arange(40) % 4, day=day)
    assert pf.PLS.from_formula(f"y ~ {code}", data).exog.shape == (40, 1 + width)


def test_the_callers_names_come_before_ours():
    def standardize(x):
        return x / 10

    factor, scale, log, T = standardize, 4, math.log, 300
    formula = "y ~ standardize(a) + factor(a) + scale(a, F, scale) + log(z) + I(a + T)"
    expected = [SMALL.a / 10, factor(SMALL.a), SMALL.a / scale, SMALL.z.map(log), SMALL.a + T]
    assert_allclose(pf.PLS.from_formula(formula, SMALL).exog[:, 1:].T, expected)


@pytest.mark.parametrize("name", ["seed", "jobs", "formula", "main"])
@pytest.mark.parametrize("options", [[], ["--method", "pls"]])
def test_the_command_line_lends_no_variables(name, options, tmp_path):
    plain().to_csv(path := tmp_path / "plain.csv", index=False)
    result = CliRunner().invoke(main, ["fit", str(path), f"y ~ I(a * {name})", *options])
    assert result.exit_code == 2
    assert f"no column {name!r}" in result.output


@pytest.mark.parametrize(
    "code",
    [
        "bs(x0, df=20000)",
        "bs(x0, knots=np.linspace(-1, 1, 20000))",
        "poly(x0, 20000, raw=T)",
        "cr(x0, 20000)",
        "cc(x0, df=20000)",
        "te(poly(x0, 20), poly(x0, 25), poly(x0, 40))",
    ],
)
def test_a_huge_basis_is_refused_before_it_is_computed(code):
    with pytest.raises(pf.InputError, match=r"20,000 columns for 100,000 rows, or 16\.0 GB"):
        terms(f"y ~ {code}", noise(100_000, 1, 0))


def test_the_negation_of_a_constant_condition_is_true_or_false():
    model = pf.PLS.from_formula("y ~ I((!2 <= 3) == (a > 0))", data := plain())
    assert model.exog[:, 1].tolist() == (data.a <= 0).tolist()
