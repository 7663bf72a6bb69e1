"""Reading the cells of one column: what type of data they hold, and their values.

A column's pandas dtype is a poor guide to its meaning. One entry such as "Bad" turns a column of
measurements into text, and text may equally be categories, dates or sample names. `classify`
therefore judges a column by its cells. Its rules and thresholds are our own heuristics.

The other functions read a column as numbers or as the levels of a factor, and refuse values that
floating-point sums of squares cannot hold.
"""

import datetime
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from enum import Enum
from numbers import Real

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.table.stamps import read_stamps
from plsformula.errors import DataError
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced

#: The largest absolute value allowed. The limit keeps sums of squares well clear of overflow.
MAX_MAGNITUDE = 1e100
#: A column's largest absolute value must be zero or reach this, to keep squares from underflowing.
MIN_MAGNITUDE = 1e-100
#: Text with more distinct values than this may be the names of the rows, and not a factor.
MAX_ORDINARY_LEVELS = 20

#: `classify_from_sample` looks at this many cells.
_N_SAMPLED_CELLS = 100
#: Only this many of a column's commonest values are tried as dates, as reading dates is slow.
_N_VALUES_TRIED_AS_DATES = 50
#: Only this many of a column's commonest values are searched for a unit.
_N_VALUES_SEARCHED_FOR_UNIT = 100
#: Text such as "12 mg" is taken as measurements if at least this many distinct values share a unit.
#: Fewer are more likely to be the levels of a factor, such as doses.
_MIN_VALUES_WITH_UNIT = 10
#: The values with that unit must also make up this share of the distinct values.
_MIN_SHARE_WITH_UNIT = 0.9
#: Up to this many distinct values such as "1:20" are taken as ratios, and not as times of day.
_MAX_RATIO_LEVELS = 6
#: Values can be the levels of a factor only if each occurs at least this often, on average.
_MIN_ROWS_PER_LEVEL = 3
#: A fraction among this many leading values rules out integer codes without sorting the column.
_N_VALUES_SCREENED_FOR_FRACTIONS = 50

#: The results of ``pandas.api.types.infer_dtype`` that mean a column of numbers.
_NUMERIC_TYPES = ("floating", "integer", "mixed-integer-float", "boolean", "complex")
#: A number as people format it, such as "1,234.5", "$12", "(3.5)", "<0.1" or "45%".
_FORMATTED_NUMBER = re.compile(
    r"[-+\u2212(<>$€£]{0,2} ?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%)€$£-]?"
)
#: A number followed by a short unit, such as "12.5 mg" or "80°C". The group is the unit.
_NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*(?: |(?=°))([^\d\s]\S{0,7})")
#: An integer of 16 or more digits. It is an identifier: a float might not tell two of them apart.
_LONG_IDENTIFIER = re.compile(r"[1-9]\d{15,}")
#: Text that is worth trying to read as a date or a time.
_DATE_LIKE = re.compile(
    r"(?i).*("
    r"\d[-/.]\d\d?[-/.]\d\d|\d\d[-/.]\d\d?[-/.]\d|"  # 1/2/24 or 2024-2-1
    r"\d\d?:\d\d|"  # 7:30
    r"\b\d{4}[-/]\d\d\b|"  # 2024-01
    r"^(19|20)\d{6}[-_.T]\d{4}|"  # 20240131_0730
    r"\d年|"  # A year in Chinese or Japanese
    r"\d.*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|"  # 31 Jan
    r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d"  # Jan 31
    r").*"
)
#: A time of day that is written with full stops, such as "11.30.00", perhaps after a date.
_DOTTED_TIME = re.compile(r"(\S+ )?([01]?\d|2[0-3])\.[0-5]\d\.[0-5]\d([.,]\d+)?")
#: Text such as "2:10", which may be a time of day, a duration or a ratio.
_TIME_OR_RATIO = re.compile(r"\d+:\d\d(:\d\d)?")


class Kind(Enum):
    """The type of data that a column holds.

    Each value completes the sentence "The column was left out because it ...".
    """

    NUMBERS = "holds numbers"
    CATEGORIES = "holds categories"
    DATES = "holds dates or times"
    IDENTIFIERS = "holds a different text in (almost) every row"
    EMPTY = "is empty"


def tidy(column: pd.Series) -> pd.Series:
    """Return the cells as objects, with text trimmed, and None for missing and blank cells."""
    cells = column.to_numpy(dtype=object, copy=True)
    cells[column.isna().to_numpy()] = None
    cells[:] = [(cell.strip() or None) if isinstance(cell, str) else cell for cell in cells]
    return pd.Series(cells, index=column.index, name=column.name, dtype=object)


def is_missing(column: pd.Series) -> Bools:
    """Tell which cells are missing, or hold nothing but white space."""
    cells = column.to_numpy()
    if cells.dtype.kind != "O":
        return np.asarray(pd.isna(cells))
    is_blank = [isinstance(cell, str) and not cell.strip() for cell in cells]
    return np.asarray(pd.isna(cells) | np.array(is_blank, dtype=bool))


def classify(column: pd.Series) -> Kind:
    """Tell what type of data a column holds.

    A column of mostly numbers counts as numbers. Its stray text then gives an error that names the
    cell, where otherwise every number would silently become a category.
    """
    if pd.api.types.infer_dtype(column) in _NUMERIC_TYPES:
        return Kind.NUMBERS
    values, counts = _value_counts(column)
    if not len(values):
        return Kind.EMPTY
    if column.dtype.kind in "mM":
        return Kind.DATES
    if _are_mostly_dates(values, counts) and not _are_ratios(values, counts):
        return Kind.DATES

    # A column that the user made categorical is never taken as numbers.
    may_be_numbers = not isinstance(column.dtype, pd.CategoricalDtype)
    if may_be_numbers and (_share_a_unit(values) or _are_mostly_numbers(values, counts)):
        return Kind.NUMBERS
    if _are_identifiers(counts):
        return Kind.IDENTIFIERS
    return Kind.CATEGORIES


def classify_from_sample(column: pd.Series) -> Kind:
    """Tell what type of data a column holds, from an evenly spaced sample of its cells."""
    return classify(column.iloc[evenly_spaced(len(column), _N_SAMPLED_CELLS)])


def _value_counts(column: pd.Series) -> tuple[pd.Series, Ints]:
    """Return the distinct values that are not missing, commonest first, and the count of each."""
    cells = tidy(column)
    if not all(isinstance(cell, Hashable) for cell in cells):
        raise DataError(
            f"Column {column.name!r} has lists or arrays in its cells. Give each value a column "
            "of its own, or leave it out."
        )
    tally = Counter(cells.dropna()).most_common()
    values = pd.Series([value for value, _ in tally], dtype=object)
    counts = np.array([count for _, count in tally])
    return values, counts


def _are_mostly_dates(values: pd.Series, counts: Ints) -> bool:
    """Tell whether more than half of the cells are dates or times, by the commonest values."""
    values = values[:_N_VALUES_TRIED_AS_DATES]
    counts = counts[:_N_VALUES_TRIED_AS_DATES]
    time_types = (datetime.date, datetime.time, datetime.timedelta, pd.Period)
    is_date = np.array([isinstance(value, time_types) for value in values])
    is_date_like_text = _is_text_matching(values, _DATE_LIKE)
    if is_date_like_text.any():
        is_date[is_date_like_text] = read_stamps(values[is_date_like_text]).local.notna()
    is_date |= _is_text_matching(values, _DOTTED_TIME)
    return bool(counts[is_date].sum() > counts.sum() / 2)


def _are_ratios(values: pd.Series, counts: Ints) -> bool:
    """Tell whether text that could be times of day is a few repeated ratios, such as "1:20"."""
    if len(values) > min(_MAX_RATIO_LEVELS, counts.sum() / _MIN_ROWS_PER_LEVEL):
        return False
    if not all(_TIME_OR_RATIO.fullmatch(str(value).strip()) for value in values):
        return False
    # Times of day, such as the starts of shifts, usually have two digits before the colon.
    return any(re.match(r"\d:", str(value)) for value in values)


def _share_a_unit(values: pd.Series) -> bool:
    """Tell whether nearly all the distinct values are numbers with one unit, such as "12.5 mg"."""
    values = values[:_N_VALUES_SEARCHED_FOR_UNIT]
    matches = (_NUMBER_WITH_UNIT.fullmatch(str(value)) for value in values)
    unit_counts = Counter(match[1] for match in matches if match)
    n_with_commonest_unit = max(unit_counts.values(), default=0)
    return n_with_commonest_unit >= max(_MIN_VALUES_WITH_UNIT, _MIN_SHARE_WITH_UNIT * len(values))


def _are_mostly_numbers(values: pd.Series, counts: Ints) -> bool:
    """Tell whether half of the cells, or over two thirds of the distinct values, are numbers.

    The second test catches measurements of which most are one text, such as "<LOD".
    """
    is_number = ~np.isnan(parse_numbers(values))
    is_number |= _is_text_matching(values, _FORMATTED_NUMBER)
    is_number &= [not _LONG_IDENTIFIER.fullmatch(str(value)) for value in values]
    # Bounds with no number beside them are the ends of a scale of bands: "<25", "25-29", ">35".
    if all(str(value).startswith(("<", ">")) for value in values[is_number]):
        return False
    if counts[is_number].sum() >= counts.sum() / 2:
        return True
    return bool(is_number.sum() > 2 * (~is_number).sum())


def _are_identifiers(counts: Ints) -> bool:
    """Tell whether values repeat too seldom to be the levels of a factor."""
    n_distinct = len(counts)
    n_cells = counts.sum()
    if n_distinct == n_cells and n_cells > 2:
        return True
    return bool(n_distinct > max(n_cells / 2, MAX_ORDINARY_LEVELS))


def _is_text_matching(values: pd.Series, pattern: re.Pattern[str]) -> Bools:
    """Tell which values are text that matches a pattern in full."""
    matches = [isinstance(value, str) and bool(pattern.fullmatch(value)) for value in values]
    return np.array(matches, dtype=bool)


def numbers(column: pd.Series) -> Floats:
    """Read a column as numbers, with NaN for missing values. Any other text is an error."""
    if column.dtype.kind in "fiub":
        return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    cells = tidy(column)
    values = parse_numbers(cells)
    unreadable = np.flatnonzero(np.isnan(values) & cells.notna().to_numpy())
    if len(unreadable):
        raise _not_a_number_error(cells, unreadable)
    return values


def parse_numbers(cells: pd.Series) -> Floats:
    """Convert each cell to a float, with NaN for a cell that is not a number."""
    return np.fromiter(map(_parse_number, cells), np.float64, len(cells))


def _parse_number(cell: object) -> float:
    # Python would read a label such as "1_2" as the number 12.
    if isinstance(cell, str) and "_" in cell:
        return np.nan
    try:
        return float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return np.nan


def _not_a_number_error(cells: pd.Series, unreadable: Ints) -> DataError:
    """Return the error that names the first of the cells at the `unreadable` positions."""
    # Beside other text, cells below a limit are left unread, although they are not the fault.
    others = [row for row in unreadable if not str(cells.iloc[row]).startswith("<")]
    unreadable = np.array(others) if others else unreadable
    value = cells.iloc[unreadable[0]]
    other_rows = f" (and in {len(unreadable) - 1} more)" if len(unreadable) > 1 else ""
    if str(value).startswith("<") and not _FORMATTED_NUMBER.fullmatch(str(value)):
        remedy = (
            "If it is below a limit, state that limit, as in <0.05. This column's values do not "
            "show it"
        )
    elif _FORMATTED_NUMBER.fullmatch(str(value)) or _NUMBER_WITH_UNIT.fullmatch(str(value)):
        remedy = "Check the decimal mark, thousands separator and units that the file was read with"
    else:
        remedy = (
            "Replace it with a number, or with <LOD if it means too little to detect, or mark it "
            f"as missing when you read the file (na_values=[{value!r}] in pandas, --na on the "
            "command line)"
        )
    return DataError(
        f"Column {cells.name!r} should hold numbers, but has {value!r} in "
        f"{row_name(cells.index, unreadable[0])}{other_rows}. {remedy}. "
        "If the column holds categories, wrap it in C() in the formula."
    )


def may_be_missing_or_too_large(columns: Floats) -> Bools:
    """Tell which of k columns, given as (k, n), may hold NaN or a value above `MAX_MAGNITUDE`.

    This takes one fast pass, so that only the few columns flagged are searched cell by cell.
    """
    # The comparison is negated because a sum of NaN fails it too.
    return ~(_sums_of_squares(columns) <= MAX_MAGNITUDE**2)


def _sums_of_squares(columns: Floats) -> Floats:
    """Return the sum of squares of each of k columns, given as (k, n)."""
    with np.errstate(over="ignore", invalid="ignore"):
        # vecdot uses BLAS, which is the faster only if each column is contiguous in memory.
        if columns.strides[1] == columns.itemsize:
            return np.asarray(np.vecdot(columns, columns))
        return np.asarray(np.einsum("ij,ij->i", columns, columns))


def check_finite(values: Floats, name: Hashable, index: pd.Index) -> None:
    """Refuse a column with a value that is infinite or above `MAX_MAGNITUDE`. NaN passes."""
    too_large = np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)
    if len(too_large):
        row = too_large[0]
        raise DataError(
            f"Column {name!r} has {values[row]} in {row_name(index, row)}. Values must be "
            f"finite and below {MAX_MAGNITUDE:g} in size. Correct it, or mark it as missing."
        )


def check_magnitudes(columns: Floats, names: Sequence[Hashable]) -> None:
    """Refuse any of k columns, given as (k, n), whose largest value is too small or too large."""
    n = columns.shape[1]
    squares = _sums_of_squares(columns)
    is_surely_in_range = (squares > MIN_MAGNITUDE**2 * n) & (squares < MAX_MAGNITUDE**2)
    for j in np.flatnonzero(~is_surely_in_range).tolist():
        magnitude = np.fmax.reduce(np.abs(columns[j]))
        if 0 < magnitude < MIN_MAGNITUDE or magnitude > MAX_MAGNITUDE:
            raise DataError(
                f"The largest value of {names[j]!r} has a size of {magnitude:g}, and must be "
                f"between {MIN_MAGNITUDE:g} and {MAX_MAGNITUDE:g}. Give it in another unit."
            )


def level_name(value: object) -> str:
    """Return a factor's level as text, spelt so that 2, 2.0 and "2" are the same level."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def levels_of(column: pd.Series) -> list[object]:
    """List the levels that occur in a column: in a categorical's own order, or else sorted."""
    levels = {level_name(value): value for value in tidy(column).dropna().unique()}
    if isinstance(column.dtype, pd.CategoricalDtype):
        declared_names = dict.fromkeys(map(level_name, tidy(pd.Series(column.cat.categories))))
        return [levels[name] for name in declared_names if name in levels]

    alphabetical = sorted(levels.values(), key=str)
    are_numbers = all(isinstance(value, Real) for value in levels.values())
    are_decimals_as_text = all(re.fullmatch(r"-?\d+\.\d+", name) for name in levels)
    if are_numbers or are_decimals_as_text:
        # Sorting twice gives levels of equal value, such as "0.5" and "0.50", a fixed order.
        return sorted(alphabetical, key=float)
    return alphabetical


def integer_codes(values: Floats, max_codes: int) -> list[int]:
    """Return a column's distinct values if they look like the codes of categories, or else [].

    They do if they are integers that repeat often, and there are at most `max_codes` of them.
    """
    if (values[:_N_VALUES_SCREENED_FOR_FRACTIONS] % 1).any():
        return []
    distinct = np.unique(values)
    if len(distinct) > min(max_codes, len(values) / _MIN_ROWS_PER_LEVEL) or (distinct % 1).any():
        return []
    return list(map(int, distinct))


def row_name(index: pd.Index, position: int | np.integer) -> str:
    """Name the row at a position by its label in the index, for a message: "row 'A7'"."""
    # tolist() gives a Python scalar, which prints as 7 where NumPy's would print as np.int64(7).
    label = index[position : position + 1].tolist()[0]
    return f"{words.row_noun(index)} {words.row_label(label)}"
