import csv
import io
import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.iolib.summary import Summary

import plsformula as pf
from plsformula.report import words
from tests.tables import METHODS, correlated, d8, fit, plain, prose


def summaries(data, formula="y ~ ."):
    res = pf.VariableSelection.from_formula(formula, data).fit(METHODS[1:], outer_cv=2)
    singles = (res[method].summary() for method in METHODS)
    return [res.summary(), res.model.collinearity().summary(), *singles]


def test_80_columns_with_long_names_and_extreme_values():
    long = "reactor 2 jacket outlet temperature, averaged over the preceding eight-hour shift (°C)"
    data = plain() * [1e-40, 1e40, 1, 1e25]
    data = data.rename(columns={"a": long, "b": "x" * 100, "c": "two\nlines", "y": "y" * 90})
    for summary in summaries(data, "y" * 90 + " ~ ."):
        assert isinstance(summary, Summary)
        assert max(map(len, str(summary).splitlines())) <= 80
        assert long in prose(summary)


def test_names_stay_text_in_every_format():
    names = {"a": "<b>x</b>", "b": "=1+1", "c": r"50%_\input{z} & $", "y": "<i>y</i>"}
    for summary in summaries(plain().rename(columns=names), "`<i>y</i>` ~ ."):
        for html in (summary.as_html(), summary._repr_html_(), summary.tables[-1].as_html()):
            assert not re.search("<[bi]>", html)
        assert "&lt;b&gt;x&lt;/b&gt;" in summary.as_html()
        assert r"50\%\_\textbackslash{}input\{z\} \& \$" in summary.as_latex()
        assert r"\input" not in summary._repr_latex_()
        cells = [cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row]
        assert "'=1+1" in cells
        assert not [cell for cell in cells if cell.startswith("=")]


def test_names_stay_text_in_the_statsmodels_refit():
    summary = fit("stepwise", plain().rename(columns={"a": r"<b>\x</b>"})).ols.summary()
    assert "OLS Regression Results" in str(summary)
    assert "&lt;b&gt;" in summary._repr_html_()
    assert r"\textbackslash{}x" in summary.as_latex()


def test_a_factors_base_level_is_told_from_one_that_is_out():
    data = plain(90).assign(g=list("uvw") * 30, y=lambda d: d.y + 5 * (d.g == "v"))
    assert re.search(r"^g\[u\] +base", str(fit("stepwise", data).summary()), re.MULTILINE)
    lasso = str(fit("lasso", data, fraction=0.5).summary())
    assert re.search(r"^g\[w\] +\. ", lasso, re.MULTILINE)


def test_a_tiny_selected_coefficient_is_not_printed_as_zero():
    d = d8()
    text = str(pf.Stepwise(d.a + 1e-5 * d.b + 1e-9 * d.e, d[["a", "b", "c"]]).fit(0.05).summary())
    assert re.search(r"^b +1\.00e-05 +1\.0e-05 ", text, re.MULTILINE)


def test_a_wide_table_shows_its_top_and_counts_the_rest():
    res = fit("vip", correlated(0, 40, 200))
    text = prose(res.summary(max_rows=5))
    assert f"195 more variables, {len(res.selected) - 5} of them selected" in text
    assert "more variables" not in str(res.summary(max_rows=None))
    assert len(res.summary_frame()) == 200


def test_clean_data_gets_no_notes_that_do_not_apply():
    summary = pf.VariableSelection.from_formula("y ~ a + b", plain()).fit().summary()
    assert len(summary.notes) == 1
    assert str(summary).splitlines()[2].startswith("Selected by all 4 methods: a")


@given(st.floats(-1e90, 1e90).filter(lambda value: abs(value) > 1e-90))
def test_numbers_are_short_and_true(value):
    for write, error in ((words.number, 0.006), (words.fixed, 0.5)):
        assert len(write(value)) <= 10
        assert np.isclose(float(write(value)), value, rtol=error, atol=0)
