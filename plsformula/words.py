"""Formatting of numbers, counts and lists of names, for summaries and error messages."""

import math
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

#: The size from which `fixed` changes to scientific notation, to keep a table's columns narrow.
_FIXED_NOTATION_LIMIT = 10_000
#: The smallest p-value that four decimals can show.
_SMALLEST_P_VALUE = 1e-4
#: The most columns, or runs of columns, that `column_ranges` lists before it counts the others.
_MAX_LISTED_COLUMNS = 3
#: The most rows, or runs of rows, that `row_names` lists before it counts the others.
_MAX_LISTED_ROWS = 10
#: The shortest run of consecutive rows that `row_names` writes as "first to last".
_MIN_ROW_RUN = 4


def number(value: float, digits: int = 4) -> str:
    """Write a number to `digits` significant digits, in at most ``digits + 7`` characters.

    A very large or very small one is in scientific notation, with one digit fewer. NaN is blank.
    """
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return str(value)
    if value == 0:
        return "0"

    # The exponent is that of the rounded value: 9.9996 becomes 10.00, and not 10.000.
    rounded = float(f"{value:.{digits - 1}e}")
    exponent = math.floor(math.log10(abs(rounded)))
    if -4 < exponent < digits + 2:
        decimals = max(digits - 1 - exponent, 0)
        return f"{value:.{decimals}f}"
    return f"{value:.{digits - 2}e}"


def fixed(value: float, decimals: int = 3) -> str:
    """Write a number with fixed `decimals`, or in scientific notation if it is tiny or large."""
    if not math.isfinite(value):
        return number(value)
    if value == 0 or 10.0**-decimals <= abs(value) < _FIXED_NOTATION_LIMIT:
        return f"{value + 0.0:.{decimals}f}"  # Adding 0.0 turns -0.0 into 0.0.
    return f"{value:.1e}"


def with_error(value: float, error: float) -> str:
    """Write ``value (standard error)``, with the same decimals in both where that is possible."""
    text = number(value, digits=3)
    if "e" in text:  # The value is in scientific notation.
        return f"{text} ({error:.0e})"
    decimals = len(text.partition(".")[2])
    if error < 10.0**-decimals:  # The error is too small to show in so few decimals.
        return f"{text} ({error:.1g})"
    return f"{text} ({error:.{decimals}f})"


def p_value(value: float) -> str:
    """Write a p-value to four decimals, or as ``<0.0001``. NaN is blank."""
    if math.isnan(value):
        return ""
    if value < _SMALLEST_P_VALUE:
        return "<0.0001"
    return f"{value:.4f}"


def count(n: int, noun: str) -> str:
    """Write a count with its noun in the singular or plural: ``1 row`` or ``2,000 rows``."""
    plural_ending = "" if n == 1 else "s"
    return f"{n:,} {noun}{plural_ending}"


def omitted_note(n: int, noun: str) -> str:
    """Write the footer of a table that omits `n` entries: ``... and 3 more terms.``, or nothing."""
    if n > 0:
        return f"... and {count(n, f'more {noun}')}."
    return ""


def listing(items: Iterable[Hashable], max_items: int = 6, joint: str = "and") -> str:
    """Write a list in prose: ``a, b and c``, or ``a, b and 5 more``.

    Parameters
    ----------
    items : iterable
    max_items : int
        How many items are named before the others are counted. A single further item is named
        too, since "1 more" would be no shorter.
    joint : str
        The conjunction before the last item.
    """
    names = [str(item).strip() for item in items]
    if not names:
        return ""
    has_inner_commas = any(", " in name for name in names)
    separator = "; " if has_inner_commas else ", "

    if len(names) > max_items + 1:
        n_omitted = len(names) - max_items
        names = [*names[:max_items], f"{n_omitted:,} more"]

    all_but_last = separator.join(names[:-1])
    last = names[-1]
    if all_but_last and last:
        return f"{all_but_last} {joint} {last}"
    return all_but_last + last  # There is a single item, or one side is blank.


def in_formula(name: str) -> str:
    """Write a column's name as a formula needs it: in backticks, unless it is a plain word."""
    return name if name.isidentifier() else f"`{name}`"


def column_ranges(
    names: pd.Index, positions: np.ndarray, joint: str = "and", min_run: int = 5
) -> str:
    """List the given columns, with long runs of adjacent ones abbreviated: ``x1 to x8 and x12``.

    Parameters
    ----------
    names : Index
        The names of all the columns.
    positions : int array
        The positions of the columns to list, in ascending order. There must be at least one.
    joint : str
        The conjunction before the last item.
    min_run : int
        The shortest run that is written as "first to last".
    """
    run_starts = np.flatnonzero(np.diff(positions) > 1) + 1
    items: list[Hashable] = []
    for run in np.split(positions, run_starts):
        first = str(names[run[0]]).strip()
        last = str(names[run[-1]]).strip()
        if len(run) >= min_run:
            items.append(f"{first} to {last}")
        else:
            items.extend(names[run].tolist())
    return listing(items, _MAX_LISTED_COLUMNS, joint)


def row_noun(index: pd.Index) -> str:
    """Return the word for an observation in messages: "row", "line" or "column".

    A table that was read from a file has an index named "line", or "column" if the file was
    transposed, so that a message can point to the place in the file.
    """
    if index.name in ("line", "column"):
        return str(index.name)
    return "row"


def row_label(label: Hashable) -> str:
    """Write a row's label as it would be typed: 7, 'A7' or '2024-01-31 14:30:00'."""
    return repr(str(label).removesuffix(" 00:00:00") if isinstance(label, pd.Timestamp) else label)


def row_names(index: pd.Index, positions: np.ndarray) -> str:
    """Name the rows at `positions` by their labels in `index`: ``rows 3, 7 and 10 to 15``."""
    noun = row_noun(index)
    if len(positions) > 1:
        noun += "s"

    labels = index[positions].tolist()
    run_starts = np.flatnonzero(np.diff(positions) != 1) + 1
    items = []
    for run in np.split(np.arange(len(labels)), run_starts):
        if len(run) >= _MIN_ROW_RUN:
            items.append(f"{row_label(labels[run[0]])} to {row_label(labels[run[-1]])}")
        else:
            items.extend(row_label(labels[i]) for i in run)
    return f"{noun} {listing(items, _MAX_LISTED_ROWS)}"
