import csv
import io
import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.iolib.summary import Summary

import plsformula as pf
from plsformula import words
from tests.printed import assert_printed, facts, table
from tests.tables import CLASSICAL, METHODS, cement, correlated, d8, fit, noise, plain, prose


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
    assert len(summary.notes) == 3
    assert summary.notes[1].startswith("[2] SpikeSlab is the drivers' own model")
    assert summary.notes[2].startswith("[3] The rows are taken to be independent")
    assert str(summary).splitlines()[2].startswith("2 drivers among 2 candidates.")


@given(st.floats(-1e90, 1e90).filter(lambda value: abs(value) > 1e-90))
def test_numbers_are_short_and_true(value):
    for write, error in ((words.number, 0.006), (words.fixed, 0.5)):
        assert len(write(value)) <= 10
        assert np.isclose(float(write(value)), value, rtol=error, atol=0)


#: y rises with a and falls with b, whose units are ten times as large.
SIGNED = plain(60).assign(b=lambda d: -10 * d.b, d=noise(60, 1, 4).y)[["d", "c", "b", "a", "y"]]
TITLES = {"vip": "PLS-VIP", "beta": "PLS-BETA", "lasso": "Lasso", "stepwise": "Stepwise"}


@pytest.fixture(scope="module")
def compared():
    """The methods keep a; a, b and one more; a; and a and b."""
    options = {"vip": {"cutoff": 1.4}, "beta": {"n_select": 3}, "lasso": {"fraction": 0.05}}
    options["stepwise"] = {"alpha": 1e-4}
    model = pf.VariableSelection.from_formula("y ~ .", SIGNED)
    return model.fit(CLASSICAL, options=options, cv=4, outer_cv=4)


def test_a_comparison_prints_each_methods_held_out_figures(compared):
    errors, summary = compared.performance, compared.summary()
    shown = table(summary, "Lasso")
    for method, title in TITLES.items():
        rmse, se = shown[title].filter(like="RMSE").item().strip(")").split(" (")
        cells = [shown[title]["Variables selected"], rmse, se, shown[title]["Held-out Q2"]]
        assert_printed(cells, errors.loc[method, ["n_selected", "rmse", "se", "q2"]])
    others = re.search(r"all 4 variables: (\S+)\. The mean alone: (\S+)\.", prose(summary))
    assert_printed(others.groups(), errors["rmse"][["pls", "mean"]])


def test_more_than_four_methods_get_a_row_each(compared):
    res = compared.model.fit(cv=4)
    shown = table(res.summary(), "Tuned value")
    assert list(shown.index) == [*TITLES.values(), "SpikeSlab"]
    errors = res.performance.loc[res.methods]
    assert_printed(shown["Variables selected"], errors["n_selected"])
    assert_printed(shown["Held-out RMSE [1]"].str.split().str[0], errors["rmse"])
    assert_printed(shown["Held-out Q2"], errors["q2"])


def test_a_comparison_prints_votes_and_signed_coefficients(compared):
    shown, frame = table(compared.summary(), "Votes"), compared.summary_frame()
    assert list(shown["Votes"].items())[:2] == [("a", "4/4"), ("b", "2/4")]
    assert list(shown["Votes"])[2:] == ["1/4", "0/4"]
    assert_printed(shown["VIP"], compared.pls.vip[shown.index])
    assert_printed(shown["VIF"], compared.model.collinearity().vif[shown.index])
    for method, title in TITLES.items():
        assert_printed(shown[title], compared[method].std_params[shown.index])
        assert_allclose(frame[f"std_coef[{method}]"], compared[method].std_params)
    assert frame.loc["b", "std_coef[stepwise]"] < 0


def test_the_findings_name_the_best_and_only_those_close_to_it(compared):
    best, other = ("stepwise", "beta") if compared.best == "stepwise" else ("beta", "stepwise")
    text = prose(compared.summary())
    q2 = re.search(rf"{TITLES[best]} predicts held-out rows best \(Q2 = (\S+)\)", text)[1]
    assert_printed([q2], [compared.performance["q2"].max()])
    assert f"with {TITLES[other]} within a standard error" in text


def test_within_a_standard_error_means_one(compared):
    gaps = []
    for fraction in np.arange(0.88, 0.97, 0.01):
        options = {"lasso": {"fraction": fraction}, "stepwise": {"alpha": 1e-4}}
        res = compared.model.fit(list(options), options=options, cv=4, outer_cv=4)
        errors = res.performance.loc[res.methods]
        gaps.append(np.ptp(errors["rmse"]) / errors["se"][res.best])
        assert ("within a standard error" in prose(res.summary())) == (gaps[-1] <= 1)
    assert {0, 1} <= set(map(int, gaps))


@pytest.mark.parametrize("method", ["pls", "beta", "lasso", "stepwise", "spikeslab"])
def test_a_single_summary_prints_the_results_figures_strongest_first(method):
    res = fit(method, SIGNED, cv=4)
    summary = res.summary()
    shown, top = table(summary, "Coefficient"), facts(summary)
    assert list(shown.index[:3]) in (["Intercept", "a", "b"], ["Intercept", "b", "a"])
    assert method == "spikeslab" or re.search(r"(first:|By VIP,) a(,| and) b", prose(summary))
    assert_printed(shown["Coefficient"], res.params[shown.index])
    standardised = res.params * SIGNED.std() / SIGNED.y.std()
    assert_printed(shown["Standardized"], standardised[shown.index])
    r2 = 1 - res.resid.var() / SIGNED.y.var()
    assert_printed(top[["No. Observations", "Selected", "R-squared"]], [60, len(res.selected), r2])
    if method == "spikeslab":
        assert_printed(shown["Probability"][1:], res.inclusion[shown.index[1:]])
    else:
        lowest = res.cv_results.sort_values("rmse").iloc[0]
        assert_printed(top[["CV RMSE", "CV Q2"]], lowest[["rmse", "q2"]])


def test_the_table_of_components_adds_up():
    res = fit("pls", SIGNED, cv=4)
    shown = table(res.summary(), "Y explained")
    counts = range(1, res.ncomp + 1)
    assert len(counts) > 1
    assert_printed(shown["Y explained"], [fit("pls", SIGNED, ncomp=k).rsquared for k in counts])
    assert_printed(shown["X explained"], res.explained_variance["x"].cumsum())
    assert_printed(shown["CV RMSE"], res.cv_results["rmse"].loc[counts])
    assert_printed(shown["CV Q2"], res.cv_results["q2"].loc[counts])


def test_stepwise_prints_the_figures_of_least_squares():
    summary = fit("stepwise", cement(), alpha=0.15).summary()
    judge, shown = smf.ols("y ~ x1 + x2", cement()).fit(), table(summary, "Std. error")
    assert_printed(shown["Std. error"][["x1", "x2"]], judge.bse[1:])
    assert_printed(shown["p-value"][["x1", "x2"]].str.removesuffix("*"), judge.pvalues[1:])
    steps = table(summary, "F")
    assert list(steps.index) == ["1. add x4", "2. add x1", "3. add x2", "4. drop x4"]
    fits = [smf.ols(f"y ~ {terms}", cement()).fit() for terms in ("x4", "x4 + x1", "x4 + x1 + x2")]
    assert_printed(steps["R-squared"], [each.rsquared for each in (*fits, judge)])
    tested = list(zip([*fits, fits[2]], ["x4", "x1", "x2", "x4"], strict=True))
    assert_printed(steps["F"], [each.tvalues[term] ** 2 for each, term in tested])
    assert_printed(steps["p-value"], [each.pvalues[term] for each, term in tested])


def test_on_orthogonal_columns_the_lasso_lists_them_as_entering_by_size():
    data = d8().assign(y=lambda d: d.a - 4 * d.b + 2 * d.c + 3 * d.e)
    shown = table(fit("lasso", data, fraction=1.0, cv=None).summary(), "Entered")
    assert shown["Entered"][["b", "e", "c", "a"]].tolist() == ["1", "2", "3", "4"]


def test_a_summary_that_is_not_cut_short_lists_every_covariate():
    data, _ = pf.simulation.make_data(p=20, n=80, coefficients=[2, 1], rng=0)
    covariates = [f"x{j}" for j in range(1, 14)]
    res = pf.Lasso.from_formula("y ~ .", data, adjust=covariates).fit()
    text = str(res.summary(max_rows=None))
    assert all(re.search(rf"^{name} +-?\d", text, re.MULTILINE) for name in covariates)


@pytest.mark.parametrize("n_in_third_class", [3, 20])
def test_the_rule_for_classes_says_when_a_rare_class_counts_as_larger(n_in_third_class):
    labels = np.repeat(["a", "b", "c"], [30, 30, n_in_third_class])
    data, _ = pf.simulation.make_data(p=6, n=len(labels), coefficients=[1], rng=0)
    res = pf.PLS.from_formula("y ~ .", data.assign(y=labels), time=False, groups=False).fit()
    says_so = "A class of under 5 rows counts as having 5" in prose(res.summary())
    assert says_so == (n_in_third_class < 5)


def test_quoted_text_in_a_term_keeps_its_spelling():
    data, _ = pf.simulation.make_data(p=6, n=40, coefficients=[1], rng=0)
    data["g"] = ["p~q", "r"] * 20
    res = pf.PLS.from_formula("y ~ x1 + I(g != 'p~q')", data).fit(1)
    assert any("'p~q'" in name for name in res.params.index)


def test_a_gross_value_is_named_when_the_table_is_too_large_for_the_drivers():
    data, _ = pf.simulation.make_data(p=6, n=900, coefficients=[2, 1], rng=0)
    data["lot"] = [f"L{row % 402}" for row in range(len(data))]
    data.loc[5, "x1"] = 9999
    model = pf.VariableSelection.from_formula("y ~ . + factor(lot) - lot", data, groups=False)
    res = model.fit(["lasso"])
    assert res.record.drivers.size_limit_message
    assert "x1 is 9999 in row 5" in prose(res.summary())
