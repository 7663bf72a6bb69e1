"""Every number in a summary's tables is one that R gave, or is named as not checked."""

import re

import numpy as np
import pandas as pd
import pytest

import plsformula as pf
from plsformula.r import session
from tests.printed import assert_printed, tables
from validation.problems import defect_counts, paired_markers, simulated
from validation.r_code import call_r

#: Counts of rows, folds and terms, and the options and tuning values that R was given.
SETTINGS = re.compile(
    "Observations|Candidates|[Ff]olds|seed|[Ss]elected|Model|Tuned value|Votes|Adjusted|Variable:"
    "|offset"
)
#: A number as a summary prints it.
NUMBER = re.compile(r"<?-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?%?(?![\w.])")


def table():
    data = simulated(120, 5, 0)
    rng = np.random.default_rng(1)
    data["g"] = rng.choice([*"abc"], 120)
    data["age"] = rng.normal(50, 9, 120)
    data["y"] = data["y"] / data["y"].std() + 1.5 * (data["g"] == "c") + data["age"] / 20
    data["ill"] = np.where(data["y"] + rng.logistic(0, 0.7, 120) > data["y"].mean(), "yes", "no")
    return data


def is_among(cell, values):
    """Tell whether a printed number is one of the `values`, to the digits that it shows."""
    for value in values:
        try:
            assert_printed([cell], [value])
        except AssertionError:
            continue
        return True
    return False


def unconfirmed(res):
    """Return the headings, in a result's summary, of the numbers that R did not give."""
    agreement = res.compare_with_r()
    assert agreement.passed, agreement
    # Arrays with a value for each row are left out, since they could match a number by chance.
    small = [
        np.ravel(check.r_values) for check in agreement.checks if np.size(check.r_values) < 120
    ]
    values = np.concatenate(small)
    headings = set()
    for frame in tables(res.summary(max_rows=None)):
        for (row, column), text in frame.stack().items():
            numbers = [] if SETTINGS.search(f"{row} {column}") else NUMBER.findall(text)
            if not all(is_among(cell, values) for cell in numbers):
                # The table of methods has a row for SpikeSlab, and R checks the other rows.
                headings.add(row if row == "SpikeSlab" else column or row)
    return headings


@pytest.mark.parametrize("adjust", [[], ["age"]])
@pytest.mark.parametrize(
    ("model", "response", "not_checked"),
    [
        (pf.PLS, "y", set()),
        (pf.Lasso, "y", set()),
        (pf.Stepwise, "y", set()),
        (pf.Stepwise, "ill", set()),
        (pf.Lasso, "ill", {"Entered"}),
        (pf.PLS, "ill", {"CV log loss", "CV log loss:"}),  # They rest on the calibration.
    ],
)
def test_a_single_method(model, response, not_checked, adjust):
    formula = f"{response} ~ x1 + x2 + x3 + x4 + x5 + C(g, Treatment)"
    assert unconfirmed(model.from_formula(formula, table(), adjust=adjust).fit()) <= not_checked


@pytest.mark.parametrize(("model", "not_checked"), [(pf.Stepwise, {"F"}), (pf.Lasso, {"Entered"})])
def test_counts(model, not_checked):
    """F is the robust test of each step, which the agreement names as not checked."""
    data = defect_counts(0)
    res = model.from_formula("defects ~ . + offset(log(hours))", data, family="poisson").fit()
    assert unconfirmed(res) <= not_checked


def test_conditional_logistic_regression():
    data = paired_markers(0, n_pairs=60, p=7, shift=0.5)
    res = pf.Stepwise.from_formula("visit ~ .", data, groups="subject").fit()
    assert res.selected
    assert not unconfirmed(res)


def test_a_comparison():
    res = pf.VariableSelection.from_formula("y ~ . - ill - g + C(g, Treatment)", table()).fit()
    assert unconfirmed(res) <= {"Probability", "Effect [95%]", "In its own units", "SpikeSlab"}
    not_checked = res.compare_with_r().not_checked
    assert "the drivers" in " ".join(not_checked)
    assert "SpikeSlab: the model, which has no counterpart in R." in not_checked


def ill_by_level():
    ill = np.arange(300) % 100 < np.repeat([20, 20, 60], 100)
    data = pd.DataFrame({"g": np.repeat([*"abc"], 100), "ill": ill})
    return data.sample(frac=1, random_state=0)


def test_each_level_has_the_p_value_that_glm_prints():
    data = ill_by_level()
    res = pf.Stepwise.from_formula("ill ~ g", data).fit(0.05, cv=None)
    code = "function(ill, g) coef(summary(glm(ill ~ g, binomial, epsilon = 1e-13)))[-1, 4]"
    theirs = call_r(code, data["ill"].to_numpy(), data["g"].tolist())
    np.testing.assert_allclose(res.summary_frame()["p"].iloc[1:], theirs, rtol=1e-5)


@pytest.mark.parametrize("name", ["p", "se", "coef", "eta"])
def test_a_wrong_number_beside_a_coefficient_fails(name, monkeypatch):
    res = pf.Stepwise.from_formula("ill ~ g", ill_by_level()).fit(0.05, cv=None)
    inference = res.run.inference
    wrong = getattr(inference, name) / 2
    monkeypatch.setattr(type(inference), name, property(lambda _: wrong), raising=False)
    assert not res.compare_with_r().passed


def test_glmnet_is_called_without_a_warning():
    r = session.robjects().r
    res = pf.Lasso.from_formula("ill ~ x1 + x2 + x3", table()).fit()
    r("options(warn = 2)")  # Any warning is then an error.
    try:
        assert "glmnet" in res.to_r().rclass
    finally:
        r("options(warn = 0)")
