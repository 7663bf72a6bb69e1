"""Parse a single cell of a text file or a sheet: a number, true or false, text, or missing.

Numbers may have either decimal mark, and thousands separators. With a decimal comma, ``1.234,5``
and ``1 234,5`` are both 1234.5.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any

from plsformula.design.table.cells import level_name
from plsformula.design.table.detection_limits import is_below_limit
from plsformula.design.table.source import normalised_name
from plsformula.files.cells.grid import non_empty

#: Texts that mean a missing value in any column, in lower case.
MISSING_TEXTS = ("", "na", "n/a", "#n/a", "nan", "null")
#: What Excel shows for a formula that failed, in lower case.
_EXCEL_ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
#: Texts that mean a missing value only in a numeric column, since elsewhere they may be categories.
PLACEHOLDERS = {"none", "-", "--", "\u2013", "\u2014", ".", "?", "*", *_EXCEL_ERRORS}
#: From this size on, a float cannot distinguish consecutive integers.
EXACT_INTEGER_LIMIT = 2.0**53
#: The texts that are read as booleans, in lower case.
_BOOLEANS = {"true": True, "false": False}
#: The spaces and apostrophes that may separate thousands, whichever the decimal mark is.
_THOUSANDS_SEPARATORS = " \u00a0\u202f'\u2019"
#: What opens a cell that is below a limit.
_LESS_THAN = ("<", "\u2264")
#: The typographic minus sign, which Python's `float` does not accept.
_MINUS = "\u2212"
#: The byte-order mark and the zero-width space, which cannot be seen in a cell.
_INVISIBLE = "\ufeff\u200b"


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Return the regular expression for a number with the given marks."""
    integer = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_THOUSANDS_SEPARATORS}]\d{{3}})+)"
    mantissa = rf"({integer}([{decimal}]\d*)?|[{decimal}]\d+)"
    exponent = r"([eE][-+]?\d+)?"
    return re.compile(rf"[-+{_MINUS}]?{mantissa}{exponent}")


#: For each decimal mark, the regular expression for a number.
NUMBER_PATTERNS = {
    ".": _number_pattern(decimal=".", thousands=","),
    ",": _number_pattern(decimal=",", thousands="."),
}
#: For each decimal mark, the character replacements that give a number in Python's notation.
_TO_PYTHON_NOTATION = {
    ".": str.maketrans(_MINUS, "-", f",{_THOUSANDS_SEPARATORS}"),
    ",": str.maketrans(f"{_MINUS},", "-.", f".{_THOUSANDS_SEPARATORS}"),
}


def is_number(cell: Any) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    if isinstance(cell, str):
        return bool(NUMBER_PATTERNS["."].fullmatch(cell) or NUMBER_PATTERNS[","].fullmatch(cell))
    return isinstance(cell, Real) and not isinstance(cell, bool)


def is_reading(cell: Any) -> bool:
    """Tell whether a cell is a number, or says that one is below a limit, as <0,05 does."""
    return is_number(cell) or (isinstance(cell, str) and is_below_limit(cell.replace(",", ".")))


def is_mostly_numbers(cells: list[Any]) -> bool:
    """Tell whether at least half of the first 100 non-empty cells are numbers, or below a limit."""
    sample = non_empty(cells)[:100]
    return sum(map(is_reading, sample)) >= len(sample) / 2


def parse_cell(cell: Any, decimal: str, missing_texts: Collection[str] = MISSING_TEXTS) -> Any:
    """Return a cell as a float, a boolean or trimmed text, or None if it is missing.

    Other types that a sheet can hold, such as dates, are returned unchanged.
    """
    if not isinstance(cell, str):
        return float(cell) if is_number(cell) else cell
    text = cell.strip().strip(_INVISIBLE)
    if text.casefold() in missing_texts:
        return None
    if NUMBER_PATTERNS[decimal].fullmatch(text):
        return float(text.translate(_TO_PYTHON_NOTATION[decimal]))
    if text.startswith(_LESS_THAN):
        return with_decimal_point(text, decimal)
    return _BOOLEANS.get(text.casefold(), unicodedata.normalize("NFC", text))


def with_decimal_point(text: str, decimal: str) -> str:
    """Rewrite a number, or a limit such as <0,05, in Python's notation. Other text stays."""
    if NUMBER_PATTERNS[decimal].fullmatch(text):
        return text.translate(_TO_PYTHON_NOTATION[decimal])
    limit = text.lstrip("".join(_LESS_THAN) + "= ")
    if text.startswith(_LESS_THAN) and NUMBER_PATTERNS[decimal].fullmatch(limit):
        return text.removesuffix(limit) + limit.translate(_TO_PYTHON_NOTATION[decimal])
    return text


def normalise(name: Any) -> str:
    """Return the form in which names are compared.

    It ignores letter case, spacing and how a number is written, so that "Feed  Rate" matches
    "feed rate", and "1000.0" matches "1000".
    """
    single_spaced = " ".join(level_name(name).split())
    return unicodedata.normalize("NFC", normalised_name(single_spaced)).casefold()


def normalised_set(names: Iterable[Any]) -> set[str]:
    """Return the distinct names, each in the form given by `normalise`."""
    return set(map(normalise, names))
