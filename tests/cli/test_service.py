import csv
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import plsformula as pf
from tests.saving.cases import SPAN, TRAIN
from tests.tables import fit, plain


def save(run, formula="y ~ a + b", data=None):
    (plain(80) if data is None else data).to_csv("in.csv", index=False)
    assert run("fit", "in.csv", formula, "--method", "stepwise", "--save", "m.json").exit_code == 0


def test_cells_come_back_as_typed_and_flags_are_counted(run):
    save(run)
    rows = [
        ["Id", "A", "b", "when", "note", "mean"],
        ["007", "0.50", "1e-1", "20240131", "N/A", "TRUE"],
        ["12345678901234567890", "+90", "-", "01/02/2024", "a, b", ""],
        ["1E5", "-90", "0", "", "-", "x"],
    ]
    with open("new.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    result = run("predict", "m.json", "new.csv")
    assert "2 of 3 rows are unlike the training rows" in result.stdout
    assert "like line 4: out of range: a = -90" in result.stdout
    header, *body = csv.reader(Path("new-predictions.csv").read_text().splitlines())
    assert header[:6] == [*rows[0][:5], "mean (input)"]
    assert [row[:6] for row in body] == rows[1:]
    assert_allclose(pd.read_csv("new-predictions.csv")["mean"], [1.7, np.nan, -270], rtol=0.05)


def test_semicolons_and_decimal_commas_come_back(run):
    save(run)
    Path("new.csv").write_text("a;b\n0,50;-1,0\n")
    run("predict", "m.json", "new.csv", "--out", "out.csv")
    assert Path("out.csv").read_text().splitlines()[1].startswith("0,50;-1,0;-0,")


def test_the_newest_rows_come_back_though_they_have_only_a_time(run):
    save(run)
    Path("new.csv").write_text("time,a,b\n1 May 09:00,1,1\n1 May 10:00,,\nExported by PI 3\n")
    assert "1 of 2 rows" in run("predict", "m.json", "new.csv").stdout


def test_spectra_and_lags_from_the_command_line(run):
    TRAIN.to_csv("in.csv", index=False)
    for formula in (f"y ~ savgol(msc({SPAN}), 5, 2)", "z ~ lags(a + b, 2)"):
        assert run("fit", "in.csv", formula, "--method", "sr", "--save", "m.json").exit_code == 0
        run("predict", "m.json", "in.csv", "--out", "out.csv")
        assert_allclose(pd.read_csv("out.csv")["mean"], fit("sr", TRAIN, formula).predict(TRAIN))


def test_a_logarithm_is_not_headed_as_the_response(run):
    save(run, "log(y) ~ a + b", plain(80).assign(y=lambda d: np.exp(d.y)))
    run("predict", "m.json", "in.csv", "--out", "out.csv")
    out = pd.read_csv("out.csv")
    assert "mean" not in out
    assert_allclose(np.log(out["median[y]"]), out["mean[log(y)]"])


def test_a_test_file_is_judged_by_the_model_that_is_saved(run):
    plain(80).to_csv("in.csv", index=False)
    test = plain(30, 1).assign(y=lambda d: d.y + 2)
    test.to_csv("test.csv", index=False)
    result = run("fit", "in.csv", "y ~ .", "--test", "test.csv", "--save", "m.json")
    assert result.stdout.endswith(f"{pf.load('m.json').test_summary(test)}\n")
    assert "clearly worse than was promised" in result.stdout
    assert "in.csv" in str(pf.load("m.json").summary())


def test_mistakes_write_nothing(run):
    save(run)
    plain(5).drop(columns="b").to_csv("new.csv", index=False)
    for args, message in [
        (("predict", "m.json", "new.csv"), "new.csv: The data has no column 'b'"),
        (("predict", "new.csv", "m.json"), "new.csv is not a saved model"),
        (("predict", "m.json", "in.csv", "--out", "m.json"), "would overwrite an input"),
        (("fit", "in.csv", "y ~ a.abs()", "--save", "n.json", "--csv", "s.csv"), "cannot be saved"),
    ]:
        result = run(*args)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "m.json", "new.csv"]
