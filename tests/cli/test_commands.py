import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula import parallel
from tests.tables import fit, plain
from validation.problems import defect_counts, paired_markers


@pytest.fixture(autouse=True)
def saved(plant, run):
    plant.to_csv("in.csv", index=False)


@pytest.mark.parametrize("method", ["pls", "wold", "lasso", "stepwise", "spikeslab"])
def test_options_give_what_the_library_gives(method, plant, run):
    options = [
        "--method",
        method,
        "--folds",
        3,
        "--groups",
        "line",
        "--missing",
        "mean",
        "--seed",
        4,
    ]
    res = fit(method, plant, "yield ~ .", {"groups": "line", "missing": "mean"}, cv=3, rng=4)
    assert run("fit", "in.csv", "yield ~ .", *options).stdout == f"{res.summary()}\n"


def test_outputs_keep_names_and_cells_as_text(plant, run):
    data = plant.rename(columns={"temp": "=1+1", "dp": "<b>x</b>"})
    data.to_csv("in.csv", index=False)
    new = data[:6].drop(columns="yield").assign(note="@SUM(A1)")
    new.rename(columns=str.upper).to_csv("new.csv", sep=";", decimal=",", index=False)
    result = run(
        "fit", "in.csv", "yield ~ .", "--html", "r.html", "--csv", "s.csv", "--predict", "new.csv"
    )
    assert result.exit_code == 0
    res = pf.VariableSelection.from_formula("yield ~ .", data).fit()
    table = pd.read_csv("s.csv", index_col="variable")
    assert "'=1+1" in table.index
    assert_allclose(table, res.summary_frame())
    predictions, frame = (
        pd.read_csv("new-predictions.csv", sep=";", decimal=","),
        res[res.best].get_prediction(new).summary_frame().iloc[:, :3],
    )
    assert_allclose(predictions[frame.columns], frame)
    assert np.isnan(predictions["mean"][4])
    assert list(predictions["NOTE"]) == ["'@SUM(A1)"] * 6
    assert "'=1+1" in predictions
    page = Path("r.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "plsformula fit in.csv" in page


def test_a_comparison_gets_the_methods_folds_and_seed(run):
    plain().to_csv("in.csv", index=False)
    options = ["--method", "lasso", "--method", "vip", "--folds", 3, "--seed", 4]
    model = pf.VariableSelection.from_formula("y ~ .", plain())
    res = model.fit(["lasso", "vip"], cv=3, outer_cv=3, rng=4)
    assert run("fit", "in.csv", "y ~ .", *options).stdout == f"{res.summary()}\n"


@pytest.mark.parametrize("outer", ["auto", "loo"])
def test_leave_one_out_is_nested_in_itself_only_if_asked(outer, run):
    plain().to_csv("in.csv", index=False)
    options = ["--method", "lasso", "--method", "vip", "--folds", "loo"]
    options += ["--set", "outer_cv=loo"] * (outer == "loo")
    model = pf.VariableSelection.from_formula("y ~ .", plain())
    res = model.fit(["lasso", "vip"], cv="loo", outer_cv=outer)
    assert run("fit", "in.csv", "y ~ .", *options).stdout == f"{res.summary()}\n"


def test_one_job_starts_no_threads_for_a_single_method_or_for_saving(run, monkeypatch):
    monkeypatch.setattr(parallel, "_cpu_count", lambda: 2)
    monkeypatch.setattr(parallel, "ThreadPoolExecutor", None)
    plain().to_csv("in.csv", index=False)
    run("fit", "in.csv", "y ~ .", "--method", "spikeslab", "--jobs", 1, "--save", "m.json")
    assert pf.load("m.json").selected


@pytest.mark.parametrize("order", [("vip", "stepwise"), ("stepwise", "vip")])
def test_predictions_come_from_the_best_method_wherever_it_is_listed(order, run):
    """b matters, but beside a its VIP is below 1."""
    data, new = plain(200).assign(y=lambda d: d.y - d.b), plain(5, 1).drop(columns="y")
    data.to_csv("in.csv", index=False)
    new.to_csv("new.csv", index=False)
    options = ["--method", order[0], "--method", order[1], "--predict", "new.csv"]
    assert "is the best, Stepwise" in run("fit", "in.csv", "y ~ .", *options).stderr
    assert_allclose(pd.read_csv("new-predictions.csv")["mean"], 3 * new.a + new.b, atol=0.15)


def test_predicted_classes(plant, run):
    plant.assign(grade=np.where(plant.temp > 80, "hot", "cold")).to_csv("in.csv", index=False)
    run("fit", "in.csv", "grade ~ temp", "--predict", "in.csv", "--predictions", "out.csv")
    out = pd.read_csv("out.csv")
    assert (out["class"] == out["grade"]).mean() > 0.85


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none.csv", "yield ~ ."], "does not exist"),
        (["in.csv", "yeild ~ ."], "closest is 'yield'"),
        (["in.csv", "yield"], "no '~'"),
        (["in.csv", "yield ~ log(dp)"], "in line"),
        (["in.csv", "yield ~ .", "--folds", "many"], "'loo'"),
        (["in.csv", "yield ~ .", "--groups", "lines"], "closest is 'line'"),
        (["in.csv", "yield ~ .", "--encoding", "latin-99"], "unknown"),
        (["in.csv", "yield ~ .", "--html", "in.csv"], "overwrite an input"),
        (["in.csv", "yield ~ .", "--html", "link.csv"], "overwrite an input"),
        (["in.csv", "yield ~ .", "--html", "./s.csv"], "overwrite another output"),
        (["in.csv", "yield ~ .", "--html", "no/r.html"], "folder does not exist"),
        (["in.csv", "yield ~ .", "--predict", "few.csv"], "few.csv: The data has no column 'temp'"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(arguments, message, plant, run):
    Path("link.csv").hardlink_to("in.csv")
    plant.drop(columns="temp").to_csv("few.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run("fit", *arguments, "--csv", "s.csv")
    assert (result.exit_code, result.stdout, result.stderr.count("Error:")) == (2, "", 1)
    assert message in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_demo_and_study(run):
    assert "drivers among 10 candidates" in run("demo").stdout
    assert "108 cases" in run("study", "--replications", 1, "--jobs", 1, "--csv", "s.csv").stdout
    assert len(pd.read_csv("s.csv")) == 108


def test_as_a_module():
    command = [sys.executable, "-m", "plsformula", "--version"]
    out = subprocess.run(command, capture_output=True, text=True, check=True)
    assert out.stdout == f"plsformula, version {pf.__version__}\n"


def test_counts_are_fitted_saved_and_predicted(run):
    data = defect_counts(0)
    data.to_csv("lots.csv", index=False)
    formula = "defects ~ . + offset(log(hours))"
    options = ("--family", "poisson", "--method", "lasso", "--set", "l1_ratio=0.5")
    assert (
        "Poisson Elastic Net"
        in run("fit", "lots.csv", formula, *options, "--save", "m.json").stdout
    )
    run("predict", "m.json", "lots.csv")
    expected = pf.Lasso.from_formula(formula, data, family="poisson").fit(l1_ratio=0.5).predict()
    assert_allclose(pd.read_csv("lots-predictions.csv")["mean"], expected, rtol=1e-5)


def test_matched_sets_are_fitted_saved_and_predicted(run):
    data = paired_markers(0, p=8)
    data.to_csv("pairs.csv", index=False)
    command = ("fit", "pairs.csv", "visit ~ .", "--groups", "subject", "--method", "pls")
    assert "matched sets" not in run(*command, "--no-matched").stdout
    assert "20 matched sets" in run(*command, "--save", "m.json").stdout
    run("predict", "m.json", "pairs.csv")
    expected = pf.PLS.from_formula("visit ~ .", data, groups="subject").fit().predict()
    assert pd.read_csv("pairs-predictions.csv")["class"].tolist() == expected.tolist()
