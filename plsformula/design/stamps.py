"""Time stamps as people and loggers write them, read as times."""

import re
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from plsformula.core.arrays import Floats

#: Spellings that pandas does not read, each with the one that it does.
_RESPELLINGS = (
    # 2024-01-16 07:00:00 CET. An abbreviation may mean several zones, so the time stays local.
    (r"(\d[:.]\d\d(?: ?[AP]M)?) ?\(?(?!UTC|GMT)[A-Z]{3,5}\)?$", r"\1"),
    # 20230502:0100
    (r"^((?:19|20)\d{6})[-:_.](\d\d):?(\d\d)", r"\1 \2:\3"),
    (r"^(\d{8} \d\d:\d\d)(\d\d)$", r"\1:\2"),
    # 14.01.2024 11.30.00 and 02MAY2023:01:00:00
    (
        r"^(\d+[-./]\w+[-./]\d+|\d\d?[A-Za-z]{3}\d{4})[-:_ T](\d\d?)[-.:h](\d\d)(?:[-.:](\d\d))?",
        lambda found: f"{found[1]} {found[2]}:{found[3]}:{found[4] or '00'}",
    ),
    # 31-06:00: the day of a month that is not named
    (r"^(0?[1-9]|[12]\d|3[01])-(\d\d:\d\d(?::\d\d)?)$", r"2000-01-\1 \2"),
)
_DAY_FIRST = r"(1[3-9]|[23]\d)[-/]|\d\d?\."
_EITHER_FIRST = r"(0?\d|1[012])[-/](0?\d|1[012])[-/].*"
_MAYBE_YEAR_FIRST = r"\d\d[-/.]\d\d[-/.]\d\d(?!\d)"
_MONTH_AND_TWO_DIGITS = r"[A-Za-z]{3}\W\d\d?"
#: A time of day, perhaps with the day of the month. Such stamps start again and again.
_CYCLIC = re.compile(r"(\d\d?-)?\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?")
_TIMES_OF_DAY = r"^([01]?\d|2[0-3])\.([0-5]\d)\.([0-5]\d)$"
_JUDGED_CELLS = 100
_DATE_WORD = re.compile(
    r"(?i)(?<![a-z])(?<!to.)(date|datum|(date|time) ?(time|stamp))(?![a-z])|^time$"
)
#: No smaller number is a date. It is Excel's count of days in 1954.
LEAST_DATE = 20_000
#: For a count of days or seconds: its range, the steps in a day, and what pandas calls it.
_COUNTS = (
    (LEAST_DATE, 75_000, 1, {"unit": "D", "origin": "1899-12-30"}),
    (1e8, 5e9, 86_400, {"unit": "s"}),
    (1e11, 5e12, 86_400_000, {"unit": "ms"}),
)
#: Dates written as one number, with how far that moves the digits of the day.
_DIGITS = {"%Y%m%d": 1, "%Y%m%d%H%M": 1e4, "%Y%m%d%H%M%S": 1e6}


def respelt(text: pd.Series) -> pd.Series:
    """Rewrite stamps in a spelling that pandas reads."""
    for pattern, replacement in _RESPELLINGS:
        if any(re.search(pattern, cell) for cell in text.dropna().iloc[:_JUDGED_CELLS]):
            text = text.str.replace(re.compile(pattern), replacement, regex=True)
    return text


def read_stamps(column: pd.Series) -> pd.Series:
    """Return a column's times by position, with NaT for a cell that is blank or unreadable."""
    column = column.reset_index(drop=True)
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    text = respelt(_as_text(column))
    if text.str.fullmatch(_MONTH_AND_TWO_DIGITS).all():
        return _month_and_year(text)
    day_first = bool(text.str.match(_DAY_FIRST).any())
    times = _parse(text, day_first)
    if not day_first and text.str.fullmatch(_EITHER_FIRST).all():
        # Day and month could be either way round. The right way gives the more even steps.
        times = min(times, _parse(text, day_first=True), key=_unevenness)
    if text.str.match(_MAYBE_YEAR_FIRST).all():
        # 24/01/31 read from the wrong end jumps by years, and over a far longer time.
        by_year = _parse("20" + text, day_first=False)
        is_whole = by_year.count() >= times.count()
        is_shorter = by_year.max() - by_year.min() < times.max() - times.min()
        if is_whole and is_shorter and _unevenness(by_year) < _unevenness(times):
            return by_year
    return times


def _month_and_year(text: pd.Series) -> pd.Series:
    """Read Jan-10 as a month of 2010 or as a day of January, whichever gives more even steps."""
    text = text.str.replace(r"\W", " ", regex=True)
    months = pd.to_datetime(text, format="%b %y", errors="coerce", utc=True)
    days = pd.to_datetime(text + " 2000", format="%b %d %Y", errors="coerce", utc=True)
    return (
        days
        if days.count() >= months.count() and _unevenness(days) < _unevenness(months)
        else months
    )


def is_cyclic(column: pd.Series) -> bool:
    """Tell whether stamps lack their month or their day, so that they start again."""
    if column.dtype.kind != "O":
        return False
    cells = _as_text(column.dropna().iloc[:_JUDGED_CELLS])
    return all(_CYCLIC.fullmatch(cell) for cell in cells if cell)


def _as_text(column: pd.Series) -> pd.Series:
    text = column.astype("string").str.strip()
    # Only a whole column shows that 11.30.00 is a time of day, for 11.10.24 may be a date.
    if text.iloc[:_JUDGED_CELLS].str.match(_TIMES_OF_DAY).all():
        dates = pd.to_datetime(text, format="%d.%m.%y", errors="coerce")
        if text.str.match(_TIMES_OF_DAY).all() and dates.count() < text.count():
            return text.str.replace(".", ":")
    return text


def _parse(text: pd.Series, day_first: bool) -> pd.Series:
    read = partial(pd.to_datetime, errors="coerce", utc=True, dayfirst=day_first)
    with warnings.catch_warnings(action="ignore"):
        times = read(text)  # In the first cell's format, which is quick.
        return pd.concat([times.dropna(), read(text[times.isna()], format="mixed")]).sort_index()


def _unevenness(times: pd.Series) -> float:
    """Return the longest step between some times over the usual one."""
    steps = times.dropna().drop_duplicates().sort_values().diff().dt.total_seconds()
    return float(steps.max() / steps.median()) if len(steps) > 1 else 0.0


def as_dates(name: str, numbers: Floats) -> Any:
    """Return dates that were saved as 202401311430, or as a count of days or seconds; or None.

    A count must go up in even steps of at most a month, unless its name says that it is a date.
    """
    if not (low := np.fmin.reduce(numbers)) >= LEAST_DATE:
        return None
    high, known = np.fmax.reduce(numbers), numbers[~np.isnan(numbers)]
    for layout, scale in _DIGITS.items():
        if low / scale >= 19_000_101 and high / scale < 21_001_232 and not (known % 1).any():
            codes, stamps = pd.factorize(numbers)
            text = stamps.astype(np.int64).astype(str)
            dates = pd.to_datetime(text, format=layout, errors="coerce")
            if not dates.hasnans:
                return dates.take(codes, fill_value=pd.NaT)
    for least, most, per_day, unit in _COUNTS:
        if least <= low and high <= most:
            steps = np.diff(known)
            steps = steps[steps != 0] * np.sign(known[-1] - known[0])
            usual = np.median(steps) if len(steps) >= 5 else 0
            even = 0 < usual <= 31 * per_day and (steps > 0).all()
            if _DATE_WORD.search(name) or (even and np.mean(np.abs(steps / usual - 1) < 0.1) > 0.6):
                return pd.to_datetime(numbers, **unit)
    return None
