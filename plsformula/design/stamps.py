"""Time stamps as people and loggers write them, read as times."""

import re
import warnings
from functools import partial

import pandas as pd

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
#: A time of day, perhaps with the day of the month. Such stamps start again and again.
_CYCLIC = re.compile(r"(\d\d?-)?\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?")
_TIMES_OF_DAY = r"^([01]?\d|2[0-3])\.([0-5]\d)\.([0-5]\d)$"
_JUDGED_CELLS = 100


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
    day_first = bool(text.str.match(_DAY_FIRST).any())
    times = _parse(text, day_first)
    if not day_first and text.str.fullmatch(_EITHER_FIRST).all():
        # Day and month could be either way round. The right way gives the more even steps.
        times = min(times, _parse(text, day_first=True), key=_unevenness)
    return times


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
        as_dates = pd.to_datetime(text, format="%d.%m.%y", errors="coerce")
        if text.str.match(_TIMES_OF_DAY).all() and as_dates.count() < text.count():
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
