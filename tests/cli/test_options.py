"""--where, --drop-lines, --set and --drivers."""

from pathlib import Path

import pandas as pd
import pytest

import plsformula as pf
from tests.tables import prose


@pytest.fixture(autouse=True)
def saved(plant, run):
    plant.to_csv("in.csv", index=False)


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ("line != 'South'", "line != 'South'"),
        ('LINE = "North" or temp > 80', "line == 'North' or temp > 80"),
        ("`feed rate` > 1200 & !(dp < -1)", "`feed rate` > 1200 and dp >= -1"),
        ("line %in% c('North', 'Öst 1')", "line != 'South'"),
        ("75 < temp <= 84", "75 < temp <= 84"),
        ("line in ('North', 'South')", "line != 'Öst 1'"),
        ("day >= '2024-01-10'", "day >= '2024-01-10'"),
    ],
)
def test_where_uses_the_rows_that_meet_it(condition, query, plant, run):
    formula = "yield ~ temp + `feed rate`"
    done = run(
        "fit", "in.csv", formula, "--where", condition, "--method", "lasso", "--test", "in.csv"
    )
    rows = plant.eval(query)
    assert done.stdout.startswith(
        str(pf.Lasso.from_formula(formula, plant, subset=rows).fit().summary())
    )
    assert f"the rows where {condition}" in done.stderr
    assert f"Rows tested {rows.sum()}" in prose(done.stdout)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--where", "line != 'south'"], "No cell there holds 'south'"),
        (["--where", "day > '01/02/2024'"], "write 2024-02-01"),
        (["--where", "temp > 1000"], "No row meets"),
        (["--where", "line == North"], "no column 'North'"),
        (["--where", "temp + 1"], "not true or false"),
        (["--drop-lines", "7,x"], "cannot take 'x'"),
        (["--drop-lines", "99"], "the last line is 31"),
        (["--set", "scael=False"], "closest is 'scale'"),
        (["--set", "scale"], "like --set scale=False"),
        (["--set", "fdr=2"], "fdr=2 is not allowed"),
        (["--method", "vip", "--method", "lasso", "--set", "n_select=2"], "no method here takes"),
        (["--method", "beta", "--method", "lasso", "--set", "cutoff=2"], "no method here takes"),
    ],
)
def test_mistakes(options, message, run):
    done = run("fit", "in.csv", "yield ~ .", *options)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_dates_are_compared_as_dates_however_they_are_spelt(plant, run):
    plant.assign(day=pd.to_datetime(plant["day"]).dt.strftime("%d/%m/%Y")).to_csv(
        "in.csv", index=False
    )
    done = run("fit", "in.csv", "yield ~ temp", "--where", "day >= '2024-01-20'")
    assert "No. Observations: 13" in prose(done.stdout)


def test_where_keeps_the_spelling_of_every_level_in_a_set(plant, run):
    plant.assign(site=["EU", "NA"] + ["EU", "AS"] * 14).to_csv("in.csv", index=False)
    done = run("fit", "in.csv", "yield ~ temp", "--where", "site %in% c('EU', 'NA')")
    assert "No. Observations: 16" in prose(done.stdout)


def test_a_failed_test_is_on_the_reports_first_screen(plant, run):
    plant.assign(temp=plant["temp"] + 30).to_csv("bad.csv", index=False)
    run("fit", "in.csv", "yield ~ .", "--test", "bad.csv", "--html", "r.html", "--method", "lasso")
    top = Path("r.html").read_text("utf-8").partition("Each driver")[0]
    assert "clearly worse than was promised" in top
    assert "holds dates or times: day" in top


def test_a_cell_is_never_evaluated(plant, run, tmp_path):
    plant.assign(line="open('ran', 'w')").to_csv("in.csv", index=False)
    assert run("fit", "in.csv", "yield ~ .", "--where", "line == line").exit_code == 0
    assert not (tmp_path / "ran").exists()


def test_drop_lines_counts_the_files_own_lines(plant, run):
    done = run("fit", "in.csv", "yield ~ .", "--drop-lines", "3,29-31")
    kept = plant.drop(index=[1, 27, 28, 29])
    assert (
        done.stdout == f"{pf.VariableSelection.from_formula('yield ~ .', kept).fit().summary()}\n"
    )
    assert "Dropped lines 3, 29, 30 and 31" in done.stderr


def test_set_reaches_every_method_that_has_the_option(plant, run):
    settings = ["scale=false", "fdr=0.3", "alpha=0.01,0.2", "vip.cutoff=cv", "keep=temp"]
    done = run("fit", "in.csv", "yield ~ .", *(part for s in settings for part in ("--set", s)))
    options = {
        "pls": {"scale": False},
        "vip": {"cutoff": "cv"},
        "stepwise": {"alpha": [0.01, 0.2], "keep": "temp"},
    }
    res = pf.VariableSelection.from_formula("yield ~ .", plant).fit(fdr=0.3, options=options)
    assert done.stdout == f"{res.summary()}\n"
    done = run(
        "fit", "in.csv", "yield ~ .", "--method", "pls", "--set", "ncomp=2", "--set", "scale=pareto"
    )
    assert (
        done.stdout
        == f"{pf.PLS.from_formula('yield ~ .', plant).fit(2, scale='pareto').summary()}\n"
    )


@pytest.mark.parametrize(
    ("text", "keep"),
    [
        ("dp,log(temp)", ["dp", "log(temp)"]),
        ("[log(temp), poly(feed rate, 2)]", ["log(temp)", "poly(feed rate, 2)"]),
        ("poly(feed rate, 2)", ["poly(feed rate, 2)"]),
        ("[]", []),
    ],
)
def test_set_takes_terms_with_parentheses_and_commas(text, keep, plant, run):
    formula = "yield ~ dp + log(temp) + poly(`feed rate`, 2)"
    done = run("fit", "in.csv", formula, "--method", "stepwise", "--set", f"keep={text}")
    assert done.stdout == f"{pf.Stepwise.from_formula(formula, plant).fit(keep=keep).summary()}\n"


def test_a_setting_for_one_method_overrides_one_for_all_in_either_order(plant, run):
    model = pf.VariableSelection.from_formula("yield ~ .", plant)
    expected = model.fit(["vip", "lasso"], options={"vip": {"cutoff": 0.2}}).summary()
    for first, second in [("vip.cutoff=0.2", "cutoff=1.2"), ("cutoff=1.2", "vip.cutoff=0.2")]:
        options = ["--method", "vip", "--method", "lasso", "--set", first, "--set", second]
        assert run("fit", "in.csv", "yield ~ .", *options).stdout == f"{expected}\n"


@pytest.mark.parametrize("method", [[], ["--method", "lasso"]])
def test_the_drivers_are_written_whatever_the_method(method, plant, run):
    run("fit", "in.csv", "yield ~ .", "--drivers", "out.csv", *method)
    expected = pf.VariableSelection.from_formula("yield ~ .", plant).fit().drivers
    expected["terms"] = expected["terms"].str.join("; ")
    written = pd.read_csv("out.csv", keep_default_na=False)
    # An apostrophe keeps a spreadsheet from reading "+3.0 per unit" as a formula.
    written["shape"] = written["shape"].str.removeprefix("'")
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)
