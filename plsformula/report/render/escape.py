"""Escaping of users' text, so that LaTeX, spreadsheets and matplotlib show it literally.

Column names and labels come from the user's data, and may hold characters that these programs
would interpret. In a spreadsheet that is a security risk, known as CSV injection.
"""

import re
from typing import Any

import pandas as pd

#: The replacement for each character that is special in LaTeX.
_LATEX_ESCAPES = str.maketrans(
    {
        **{symbol: f"\\{symbol}" for symbol in "#$%&_{}"},
        # At the start of a table's row, these would be read as part of the line break before it.
        **{symbol: f"{{{symbol}}}" for symbol in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
#: The first characters by which a spreadsheet recognises a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@")
#: Text that starts with a sign but is harmless, and would be spoilt by escaping.
_HARMLESS_SIGNED_TEXT = re.compile(
    r"""
    \s*
    (
        [-+] [.,]? \d               # A signed number,
        [\d.,'\ \u00a0\u202f]*      # with any country's decimal and thousands marks,
        ([eE] [-+]? \d+)? %?        # and perhaps an exponent or a per cent sign;
      | -+                          # or dashes, which stand for a missing value;
      | \+                          # or a plus sign alone.
    )
    \s*
    """,
    re.VERBOSE,
)


def latex(text: str) -> str:
    """Escape LaTeX's special characters."""
    return text.translate(_LATEX_ESCAPES)


def spreadsheet(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str) or _HARMLESS_SIGNED_TEXT.fullmatch(cell):
        return cell
    if cell.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{cell}"
    return cell


def to_csv(frame: pd.DataFrame, **dialect: str) -> str:
    """Return a table, without its index, as CSV in which no name or cell is a formula.

    `dialect` has further options for ``DataFrame.to_csv``, such as `sep` and `decimal`.
    """
    escaped = frame.rename(columns=spreadsheet)
    # Columns are addressed by position, since their names need not be unique.
    for j, dtype in enumerate(frame.dtypes):
        is_numeric_or_boolean = dtype.kind in "fiub"
        if not is_numeric_or_boolean:
            cells = [spreadsheet(cell) for cell in frame.iloc[:, j]]
            escaped.isetitem(j, pd.Series(cells, index=escaped.index, dtype=object))

    text = str(escaped.to_csv(index=False, lineterminator="\n", **dialect))
    if "\r" not in text:
        return text
    # Python 3.11 quotes a cell with a carriage return only if the lines end in one too.
    return str(escaped.to_csv(index=False, lineterminator="\r\n", **dialect))


def plot_label(text: object) -> str:
    """Put a label on one line, and keep matplotlib from reading its dollar signs as mathematics."""
    one_line = " ".join(str(text).split())
    return one_line.replace("$", r"\$")
