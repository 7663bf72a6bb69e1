"""LibreOffice computes the spreadsheet formula, and opens what the command line writes."""

import shutil
import subprocess
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula.cli import main
from plsformula.models.table import METHODS
from tests.methods.expanding import fit_with

N_ROWS = 60
FORMULAS = [
    "y ~ a + b + padded",
    "y ~ a + C(unit) + b:C(unit)",
    "y ~ I(flag == 1) + I(flag != TRUE):a + flag:b + np.maximum(flag, b)",
    "y ~ I((a > 2) == flag) + I((a > 2) + (b < 0)) + I(!flag | b > 1 & a <= 3)",
    "y ~ I(unit == 'mM') + I('MM' != unit):a + I(padded %in% c('north', 'up  hill'))",
    "y ~ factor(code) + factor(k) + I(k %in% c(1, 3)):b + factor(version) + factor(dose)",
    "y ~ I(k == 2) + ifelse(flag, a, -b) + factor(ifelse(b > 0, 'up', 'UP')) + C(flag):b",
    "y ~ I(-a^2) + I((-b)^2) + I(2^-a) + I(b %% 0.7) + I(b %/% 0.7) + I(a - -b)",
    "y ~ log(a) + log(a, 3) + log2(a + 1) + log1p(a):b + sqrt(a) + exp(b) + abs(b) + tan(b / 9)",
    "y ~ poly(a, 3) + scale(b) + center(k) + a:C(padded, Sum)",
    "y ~ log10(span(a, dose))",
    "grade ~ a + b + padded",
]


def table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.uniform(1, 5, N_ROWS), "dose": rng.choice([0.5, 1, 2.5], N_ROWS)})
    data = data.assign(
        b=rng.normal(size=N_ROWS),
        k=rng.integers(1, 4, N_ROWS),
        flag=rng.random(N_ROWS) < 0.5,
        padded=rng.choice(["north", "north ", " south", "up  hill", 'the "*" one'], N_ROWS),
        unit=rng.choice(["mM", "MM", "mm"], N_ROWS),
        code=rng.choice(["01", "02", "A1"], N_ROWS),
        version=rng.choice(["1.1", "1.10", "2"], N_ROWS),
    )
    y = data.a + 2 * data.b + data.flag + (data.unit == "mM") + rng.normal(size=N_ROWS)
    return data.assign(y=y, grade=np.where(y > y.median(), "good", "poor"))


def fitted(formula, data):
    model = pf.PLS.from_formula(formula, data, groups=False, time=False)
    return model.fit(3, cv=None)


def opened_in_libreoffice(path):
    """Have LibreOffice compute a file and save it as a workbook, and return that path."""
    program = shutil.which("soffice")
    assert program, "Install LibreOffice Calc, and put soffice on PATH."
    profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
    folder = path.parent / "converted"
    command = [program, profile, "--headless", "--convert-to", "xlsx", "--outdir", folder]
    if path.suffix == ".csv":  # What its import dialog would offer: commas, quotes and UTF-8.
        command.append("--infilter=CSV:44,34,76")
    subprocess.run([*command, path], check=True, capture_output=True, timeout=300)
    return folder / f"{path.stem}.xlsx"


def computed(data, formulas, path):
    """Fill each formula down beside the table, and return what LibreOffice makes of them."""
    from openpyxl.formula.translate import Translator

    book = openpyxl.Workbook()
    book.active.append(list(data.columns))
    for line, row in enumerate(data.astype(object).itertuples(index=False), 2):
        filled = (Translator(formula, "A2").translate_formula(f"A{line}") for formula in formulas)
        book.active.append([*row, *filled])
    book.save(path)
    sheet = openpyxl.load_workbook(opened_in_libreoffice(path), data_only=True).active
    return list(sheet.iter_cols(min_col=data.shape[1] + 1, min_row=2, values_only=True))


@pytest.mark.parametrize("cells", ["as they are", "flags and codes as numbers"])
def test_the_formula_gives_what_predict_gives(cells, tmp_path):
    data = table()
    results = [fitted(formula, data) for formula in FORMULAS]
    in_sheet = data
    if cells != "as they are":
        codes = data.code.map({"01": 1, "02": 2, "A1": "A1"})
        in_sheet = data.assign(flag=data.flag.astype(int), code=codes, k=data.k.astype(str))
    formulas = [res.equation(sheet=data.columns) for res in results]
    columns = computed(in_sheet, formulas, tmp_path / "sheet.xlsx")
    for formula, res, values in zip(FORMULAS, results, columns, strict=True):
        expected = res.predict(data)
        if expected.dtype.kind == "f":
            assert_allclose(values, expected, rtol=1e-9, atol=1e-9, err_msg=formula)
        else:
            assert list(values) == expected.tolist()


def test_derived_columns_give_what_predict_gives(tmp_path):
    """Many rows lie exactly on the steps in k and in dose."""
    data = table()
    cases = [
        ("bends", "y ~ C(unit) + a + b", {"alpha": 1}),
        ("shapes", "y ~ C(unit) + b + a", {}),
        ("shapes", "y ~ flag + k + log(a)", {}),
        ("shapes", "y ~ a + scale(dose) + a:b", {}),
    ]
    results = []
    for method, formula, options in cases:
        model = pf.VariableSelection.from_formula(formula, data, groups=False, time=False)
        with patch.dict(METHODS):
            results.append(fit_with(method, model, **options))
    formulas = [res.equation(sheet=data.columns) for res in results]
    # Digits that a cell holds as text would count as above any number.
    in_sheet = data.assign(k=data.k.astype(str))
    columns = computed(in_sheet, formulas, tmp_path / "sheet.xlsx")
    for formula, res, values in zip(formulas, results, columns, strict=True):
        assert_allclose(values, res.predict(data), rtol=1e-9, atol=1e-9, err_msg=formula)


def test_a_number_that_could_be_two_levels_gives_an_error_in_the_sheet(tmp_path):
    data = table()
    formula = fitted("y ~ a + factor(version)", data).equation(sheet=data.columns)
    (values,) = computed(data.assign(version=1.1), [formula], tmp_path / "sheet.xlsx")
    assert set(values) == {"#N/A"}


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_predictions_open_with_their_text_as_text(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = table()
    notes = ["=1+1", "x\r=1+1", "20 °C"]
    res = fitted("y ~ a + b + k", data)
    res.save("m.json")
    book = openpyxl.Workbook()
    book.active.append(["note", "a", "b", "k"])
    for note, row in zip(notes, data.itertuples(), strict=False):
        book.active.append([note, row.a, row.b, row.k])
    book.active["A2"].data_type = "s"
    book.save("new.xlsx")
    assert CliRunner().invoke(main, ["predict", "m.json", "new.xlsx", "--out", name]).exit_code == 0

    _, *rows = openpyxl.load_workbook(opened_in_libreoffice(Path(name).resolve())).active.rows
    assert [row[0].value.lstrip("'").split() for row in rows] == [note.split() for note in notes]
    assert {row[0].data_type for row in rows} == {"s"}
    assert_allclose([row[4].value for row in rows], res.predict(data[:3]))
