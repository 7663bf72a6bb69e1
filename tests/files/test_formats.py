"""Workbooks, R's files and those of other statistical programs."""

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from odf import opendocument, table, text

import plsformula as pf
from tests.files.reading import NUMBERS, PLAIN, SAVED, assert_plain, read, run

NAN = float("nan")


def test_rs_missing_integers_and_times():
    """R wrote the file, from these values."""
    data = read("r-types.rds", "y")[0]
    matrices = data[["M.1", "M.2", "L.1"]].astype(float).T
    assert_allclose(matrices, [[1, NAN, 3, 4], [5, 6, NAN, 8], [1, NAN, 0, 1]])
    for name in ("ct", "lt"):
        local = data[name].dt.strftime("%Y-%m-%d %H:%M").fillna("").tolist()
        assert local == ["2024-03-30 13:00", "2024-03-31 13:00", "", "2024-04-02 01:30"]
    assert data["f"].cat.categories.tolist() == ["01", "02"]


def test_a_workspace_with_functions_and_a_model():
    assert_plain(read("workspace.RData")[0])


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_stata_spss_and_sas(suffix, tmp_path):
    write = getattr(pyreadstat, "write_xport" if suffix == "xpt" else f"write_{suffix}")
    write(PLAIN, str(tmp_path / f"t.{suffix}"))
    assert_allclose(read(tmp_path / f"t.{suffix}")[0][NUMBERS], PLAIN[NUMBERS])
    (tmp_path / f"bad.{suffix}").write_text("a,b\n1,2\n")
    with pytest.raises(pf.DataError, match=f"not a readable .{suffix} file"):
        read(tmp_path / f"bad.{suffix}")


def test_a_stata_file_fits_as_pandas_reads_it():
    expected = pf.VariableSelection.from_formula("y ~ .", pd.read_stata(SAVED / "binary.dta"))
    assert run("fit", SAVED / "binary.dta", "y ~ .").stdout == f"{expected.fit().summary()}\n"


def test_value_labels_and_declared_missing_values(tmp_path):
    data = pd.DataFrame({"site": [2, 1, 3, 2.0], "age": [31, 98, 45, 52.0], "purity": 1.5})
    labels = {"site": {1: "west", 2: "east", 3: "north"}, "age": {98: "refused"}}
    path = str(tmp_path / "t.sav")
    pyreadstat.write_sav(data, path, variable_value_labels=labels, missing_ranges={"age": [98]})
    found = read(path)[0]
    assert found["site"].tolist() == ["east", "west", "north", "east"]
    assert found["site"].cat.categories.tolist() == ["west", "east", "north"]
    assert_allclose(found["age"], [31, NAN, 45, 52])


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("t.jmp", "JMP file.*Export a table"),
        ("t.mat", "MATLAB file.*Export a table"),
        ("t.SPC", "SPC file.*Export a table"),
        ("t.jdx", "JCAMP file.*Export a table"),
        ("t.csv.gz", "Unpack it"),
        ("t.unknown", "export a table"),
    ],
)
def test_files_that_are_not_read_are_named(name, said, tmp_path):
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(pf.DataError, match=said):
        read(tmp_path / name)


def test_an_empty_sheet_with_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.merge_cells("A1:C4")
    sheet = book.create_sheet("Data")
    for row in (PLAIN.columns, *PLAIN.itertuples(index=False)):
        sheet.append(list(row))
    book.save(tmp_path / "t.xlsx")
    assert_plain(read(tmp_path / "t.xlsx")[0])


@pytest.mark.parametrize("longest", [200, 2000])
def test_durations_in_an_ods_sheet_are_minutes_and_times_of_day_are_not(longest, tmp_path):
    minutes = [90, 20, longest, 35, 150, 45, 75, 30]
    sheet, rows = table.Table(name="Data"), [table.TableRow() for _ in range(len(minutes) + 1)]
    for name in ("clock", "hold", "purity"):
        rows[0].addElement(cell := table.TableCell(valuetype="string"))
        cell.addElement(text.P(text=name))
    for i, (row, length) in enumerate(zip(rows[1:], minutes, strict=True)):
        for time in (60 * i, length):
            written = f"PT{time // 60:02}H{time % 60:02}M00S"
            row.addElement(table.TableCell(valuetype="time", timevalue=written))
        row.addElement(table.TableCell(valuetype="float", value=i * i % 7))
    for row in rows:
        sheet.addElement(row)
    book = opendocument.OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet)
    book.save(str(tmp_path / "t.ods"))
    data = read(tmp_path / "t.ods")[0]
    assert data["hold"].tolist() == minutes
    assert pf.PLS.from_formula("purity ~ .", data).term_names == ["hold"]
