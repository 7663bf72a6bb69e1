"""What is written is what its name says, and a spreadsheet reads it as it was meant."""

import codecs
import csv
from pathlib import Path

import click
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula.cli import extended_text, main
from tests.tables import plain

NEW = 'id,a,b,°C,note\n007,0.50,1,20,=1+1\n12345678901234567890,1.5,-1,21,"x\r=1+1"\n'


@pytest.fixture
def model(run):
    pf.PLS.from_formula("y ~ a + b", plain(80)).fit().save("m.json")
    Path("new.csv").write_bytes(NEW.encode())
    return pf.load("m.json")


def test_a_workbook_has_numbers_and_text_and_no_formula(model, run):
    assert run("predict", "m.json", "new.csv", "--out", "out.xlsx").exit_code == 0
    head, *rows = openpyxl.load_workbook("out.xlsx").active.iter_rows()
    assert [cell.value for cell in head[:6]] == ["id", "a", "b", "°C", "note", "mean"]
    assert [cell.value for cell in rows[0][:5]] == ["007", 0.5, 1, 20, "=1+1"]
    assert rows[1][0].value == "12345678901234567890"
    assert "f" not in {cell.data_type for row in rows for cell in row}
    assert_allclose([row[5].value for row in rows], model.predict(pd.read_csv("new.csv")))


def test_every_table_follows_its_name(run):
    plain(80).to_csv("in.csv", index=False)
    run("fit", "in.csv", "y ~ .", "--csv", "v.xlsx", "--drivers", "d.tsv")
    assert pd.read_excel("v.xlsx", engine="openpyxl")["variable"].tolist() == ["a", "b", "c"]
    assert "a" in pd.read_csv("d.tsv", sep="\t")["terms"].tolist()
    for name in ("v.ods", "v.parquet", "v.xls"):
        assert (
            "End it in .csv, .tsv or .xlsx" in run("fit", "in.csv", "y ~ .", "--csv", name).stderr
        )


def test_text_beyond_ascii_has_the_mark_that_excel_needs(model, run):
    run("predict", "m.json", "new.csv", "--out", "out.csv")
    assert Path("out.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"id,")
    plain(5).to_csv("new.csv", index=False)
    run("predict", "m.json", "new.csv", "--out", "out.csv")
    assert Path("out.csv").read_bytes().isascii()


def test_a_carriage_return_cannot_start_a_formula(model, run):
    plain(2).assign(note="x\r=1+1").to_parquet("new.parquet")
    run("predict", "m.json", "new.parquet", "--out", "out.csv")
    with open("out.csv", newline="") as file:
        assert [row["note"] for row in csv.DictReader(file)] == ["x\r=1+1"] * 2


def test_a_model_or_a_report_never_replaces_a_table(run):
    plain(80).to_csv("in.csv", index=False)
    plain(9).to_csv("other.csv", index=False)
    before = Path("in.csv").read_bytes()
    res = pf.PLS.from_formula("y ~ .", pf.read("in.csv")).fit()
    for save in (res.save, res.save_report):
        with pytest.raises(pf.OptionError, match=r"in\.csv is not a .*, so it is not replaced"):
            save("in.csv")
    for option in ("--save", "--html"):
        assert "is not replaced" in run("fit", "in.csv", "y ~ .", option, "other.csv").stderr
    assert Path("in.csv").read_bytes() == before
    Path("m.json").touch()
    res.save("m.json")
    res.save("m.json", source="again")
    assert "again" in str(pf.load("m.json").summary())


def test_click_does_not_expand_a_formula_on_windows(monkeypatch):
    given = {}
    monkeypatch.setattr(click.Group, "main", lambda _, **options: given.update(options))
    main()
    assert given == {"windows_expand_args": False}


@pytest.mark.parametrize("chunk_cells", [1, 20, 10**6])
def test_rows_come_back_as_typed_in_chunks_of_any_size(model, run, chunk_cells, monkeypatch):
    monkeypatch.setattr(extended_text, "_CHUNK_CELLS", chunk_cells)
    rows = [[f"r{i}", f"{i / 7 - 2:.3f}", f"{i % 5}e-1", "ok"] for i in range(30)]
    rows[3][3] = 'says "no", twice'
    rows[9][3] = "two\nlines"
    rows[12][1] = "NA"
    rows[20][3] = "@sum"
    rows[29][3] = "Öst"  # Only the last row needs the mark of UTF-8.
    with open("new.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "a", "b", "note"], *rows[:15], [], *rows[15:]])
    assert run("predict", "m.json", "new.csv", "--out", "out.csv").exit_code == 0
    assert Path("out.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"id,a,b,note,mean,")
    with open("out.csv", newline="", encoding="utf-8-sig") as file:
        _, *written = csv.reader(file)
    rows[20][3] = "'@sum"
    assert [row[:4] for row in written] == rows
    assert_allclose(pd.read_csv("out.csv")["mean"], model.predict(pd.read_csv("new.csv")))
