import re
from pathlib import Path

import pandas as pd
import pytest

import plsformula as pf
from plsformula.files.formats import workbook


def csv(data, **options):
    return data.to_csv(**{"index": False, "lineterminator": "\n", **options})


def dates(pattern):
    return lambda d: csv(d.assign(day=pd.to_datetime(d.day).dt.strftime(pattern)))


def below_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


FORMS = {
    "clean": csv,
    "tabs": lambda d: csv(d, sep="\t"),
    "semicolons": lambda d: csv(d, sep=";"),
    "decimal commas": lambda d: csv(d, sep=";", decimal=","),
    "quoted decimal commas": lambda d: csv(d, decimal=","),
    "thousands": lambda d: csv(d.assign(**{"feed rate": d["feed rate"].map("{:,}".format)})),
    "spaces": lambda d: csv(d, sep=" ", na_rep="NA"),
    "mark and CRLF": lambda d: "\ufeff" + csv(d, lineterminator="\r\n"),
    "titles": lambda d: "Plant 7, export\nResponse,yield\n\n" + csv(d),
    "padded titles": lambda d: "Plant 7;;;;;\n;;;;;\n" + csv(d, sep=";"),
    "empty rows": lambda d: below_header(csv(d), "\n,,,,,") + ",,,,,\n\n",
    "padding": lambda d: csv(d).replace(",", "  , "),
    "trailing separators": lambda d: csv(d).replace("\n", ",,\n"),
    "upper case": lambda d: csv(d.rename(columns={"yield": "YIELD"}), na_rep="N/A"),
    "dashes": lambda d: csv(d, na_rep="-"),
    "units": lambda d: below_header(csv(d), ",,°C,kg/h,bar,%"),
    "header again": lambda d: csv(d[:9]) + csv(d[9:]),
    "totals": lambda d: csv(d) + "Total,,2400,45000,1,1200\nExported by the historian\n",
    "day first": dates("%d/%m/%Y"),
    "month name": dates("%b %d, %Y"),
    "compact dates": dates("%Y%m%d"),
}


def expected(plant):
    return f"{pf.VariableSelection.from_formula('yield ~ .', plant).fit().summary()}\n"


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(form, plant, run):
    Path("in.csv").write_bytes(FORMS[form](plant).encode())
    assert run("fit", "in.csv", "yield ~ .").stdout == expected(plant)


@pytest.mark.parametrize("options", [{"index": True}, {"index": True, "index_label": False}])
def test_an_unnamed_index(options, plant, run):
    Path("in.csv").write_text(csv(plant, **options), encoding="utf-8")
    out = run("fit", "in.csv", "yield ~ .").stdout
    assert out.startswith(expected(plant))
    assert "unnamed first column" in out


def test_workbooks(plant, run):
    with pd.ExcelWriter("in.xlsx") as book:
        pd.DataFrame({"About": ["nothing"]}).to_excel(book, sheet_name="Notes")
        data = plant.assign(day=pd.to_datetime(plant.day))
        data.to_excel(book, sheet_name="May", index=False, startrow=3, startcol=2)
        book.sheets["May"]["A1"] = "Plant 7"
    assert run("fit", "in.xlsx", "yield ~ .").stdout == expected(plant)
    with pd.ExcelWriter("in.xlsx", mode="a") as book:
        plant[:20].to_excel(book, sheet_name="June", index=False)
    assert "Choose one with --sheet" in run("fit", "in.xlsx", "yield ~ .").stderr
    assert run("fit", "in.xlsx", "yield ~ .", "--sheet", "june").stdout == expected(plant[:20])
    assert "closest is 'June'" in run("fit", "in.xlsx", "yield ~ .", "--sheet", "Jun").stderr


def test_wavelengths_as_names(plant, run):
    spectra = plant.iloc[:, 2:].set_axis([900, 902, 904, "yield"], axis=1)
    Path("in.csv").write_text("Spectra\n" + csv(spectra))
    assert run("fit", "in.csv", "yield ~ .").stdout == expected(spectra)


def thousandths(plant):
    return (plant.iloc[:, 2:].fillna(0).abs() % 8 + 1).round(3)


@pytest.mark.parametrize(
    ("write", "message", "option", "clean"),
    [
        (
            lambda d: csv(d).encode("cp1252"),
            "not UTF-8.*--encoding",
            ["--encoding", "cp1252"],
            None,
        ),
        (
            lambda d: csv(d).encode("utf-16"),
            "not UTF-8.*--encoding",
            ["--encoding", "utf-16"],
            None,
        ),
        (
            lambda d: csv(d, na_rep="Bad Input").encode(),
            "'dp' .* 'Bad Input' in line 6.*--na",
            ["--na", "bad input"],
            None,
        ),
        (
            lambda d: csv(thousandths(d), sep=";", decimal=",", float_format="%.3f").encode(),
            "thousands separator.*--decimal",
            ["--decimal", ","],
            thousandths,
        ),
    ],
)
def test_an_option_settles_what_the_message_names(write, message, option, clean, plant, run):
    Path("in.csv").write_bytes(write(plant))
    refused = run("fit", "in.csv", "yield ~ .")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert re.search(message, refused.stderr)
    settled = run("fit", "in.csv", "yield ~ .", *option)
    assert settled.stdout == expected(clean(plant) if clean else plant)


def test_a_number_that_means_missing(plant, run):
    Path("in.csv").write_text(csv(plant, na_rep="-999.00"), encoding="utf-8")
    assert run("fit", "in.csv", "yield ~ .", "--na", "-999").stdout == expected(plant)


def test_no_header(plant, run):
    data = plant.iloc[:, 2:].dropna().set_axis(["x1", "x2", "x3", "x4"], axis=1)
    Path("in.txt").write_text("Columns (a,b,c,y)\n\n" + data.to_string(index=False, header=False))
    assert "--no-header" in run("fit", "in.txt", "y ~ .").stderr
    out = run("fit", "in.txt", "x4 ~ .", "--no-header", "--method", "lasso").stdout
    assert out == f"{pf.Lasso.from_formula('x4 ~ .', data).fit().summary()}\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("in.csv", "", "is empty"),
        ("in.csv", "a,y\n", "no rows of data"),
        ("in.csv", "a,b,y\n1,2,3\n4,5\n7,8,9\n", "Line 3 has 2 cells"),
        ("in.csv", "a,b,y\n1,2,3\n4,5,6,7\n7,8,9\n", "Line 3 has 4 cells"),
        ("in.csv", 'a,y\n1,2\n"3,4\n' + "5,6\n" * 30, "quotation mark"),
        ("in.csv", "a;y\n1,5;2\n2.5;3\n", "mixes decimal marks"),
        ("in.csv", "a,a,y\n1,2,3\n4,5,7\n", "2 columns are named 'a'"),
        ("in.csv", "a,,y\n1,2,3\n4,5,7\n", "column 2 has values but no name"),
        ("in.csv", "t,a,y\n10:00,Bad,Bad\n11:00,1,2\n12:00,2,3\n13:00,3,5\n", "'Bad' in line 2"),
        ("in.xlsx", "a,y\n1,2\n", "not a readable .xlsx"),
        ("in.xls", "a,y\n1,2\n", "rename it to end in .csv"),
    ],
)
def test_broken_files(name, text, message, run):
    Path(name).write_text(text)
    result = run("fit", name, "y ~ .")
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_size_limit_counts_a_workbook_unpacked(plant, run, monkeypatch):
    plant.to_excel("in.xlsx")
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", Path("in.xlsx").stat().st_size + 1)
    assert "the limit is" in run("fit", "in.xlsx", "yield ~ .").stderr
