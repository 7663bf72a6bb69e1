"""Give a long table of timed readings a column for each tag.

A long table has a row for each reading: its time, its tag and its value. Unlike
`layout.pivoting`, this does not need the tags to share their times.

- A laboratory's results keep their own times, with a row for each.
- A plant's tags are put on common times, at which each takes its current reading (see
  `design.time.readings`). Those are the log's own times if the tags share them, and otherwise an
  even grid at the tags' usual step.
"""

import re
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.table import cells
from plsformula.design.table.limits import check_size
from plsformula.design.time.durations import durations_in_words, round_step
from plsformula.design.time.readings import JITTER, current_readings, lifetime
from plsformula.errors import DataError
from plsformula.files.cells.values import normalise, normalised_set
from plsformula.files.joining.timed import Timed
from plsformula.files.layout.pivoting import VALUE_HEADING, parse_readings
from plsformula.numerics.types import Floats, Ints

#: The usual headings of a column of tags, or of a laboratory's analyses.
_TAG_HEADING = re.compile(
    r"(?i)^(tag|variable|analyte|analysis|parameter|sensor|test|property|component|point|signal)"
    r"[ _]?(name|id)?$"
)
#: The tags share their times if there are at most this many times as many as the busiest tag has.
_MAX_TIMES_RATIO = 1.5


def widen(
    timed: Timed, known_tags: Collection[str], decimal: str, not_tags: Collection[Hashable] = ()
) -> tuple[Timed, list[str]]:
    """Return the table with a column for each tag, and notes on that. A wide one is unchanged.

    Parameters
    ----------
    timed : Timed
    known_tags : collection of str
        Names that show a column to hold the tags, if they are among its values.
    decimal : str
        The decimal mark of any readings that are still text.
    not_tags : collection
        Columns that cannot hold the tags, such as a production line that the lab's table has too.
    """
    layout = _tag_and_value_columns(timed, known_tags)
    if layout is None or layout[0] in not_tags:
        return timed, []
    tag_column, value_column = layout
    frame = timed.frame
    tag_codes, tag_names = pd.factorize(frame[tag_column])
    tag_codes, tag_names = _merge_padded_names(tag_codes, tag_names)
    rows = np.flatnonzero((tag_codes >= 0) & ~np.isnan(timed.times))
    rows = rows[np.lexsort([timed.times[rows], tag_codes[rows]])]
    rows_by_tag = np.split(rows, np.searchsorted(tag_codes[rows], np.arange(1, len(tag_names))))

    is_log = timed.role == "tags"
    times, step = _common_times(timed.times, rows_by_tag, may_use_grid=is_log and timed.is_dated)
    check_size(len(tag_names), len(times))
    values = frame[value_column].to_numpy()
    columns = {}
    for name, tag_rows in zip(tag_names, rows_by_tag, strict=True):
        if is_log:
            _check_one_value_at_a_time(timed, name, tag_rows, values)
            columns[name] = _readings_at(times, timed.times[tag_rows], values[tag_rows], decimal)
        else:
            columns[name] = _results_at(times, timed.times[tag_rows], values[tag_rows], decimal)

    notes = [
        f"The {timed.role} table is long, so each {tag_column} became a column of its "
        f"{value_column} ({len(tag_names):,} in all)."
    ]
    if step is not None:
        notes.append(
            "Each tag has its own times, so its last reading was taken at steps of "
            f"{durations_in_words(step, step)}."
        )
    if len(rows) < len(frame):
        notes.append(f"Skipped {words.count(len(frame) - len(rows), 'row')} without a tag or time.")
    if others := [name for name in frame if name not in (*layout, *timed.time_columns)]:
        notes.append(
            "Each of these columns is ignored, so no reading is left out for it: "
            f"{words.listing(others)}."
        )
    return _with_times(timed, times, pd.DataFrame(columns, copy=False)), notes


def has_tag(frame: pd.DataFrame, names: Collection[str]) -> bool:
    """Tell whether one of the `names` is a value in a column of text, as a tag would be."""
    return any(_holds_any(column, names) for _, column in frame.items() if _is_label(column))


def _tag_and_value_columns(
    timed: Timed, known_tags: Collection[str]
) -> tuple[Hashable, Hashable] | None:
    """Return the columns of a long table's tags and of its readings, or None if it is wide."""
    frame = timed.frame
    names = [name for name in frame if name not in timed.time_columns]
    numeric = [name for name in names if frame[name].dtype.kind in "fiu"]
    by_heading = [name for name in names if VALUE_HEADING.match(str(name).strip())]
    readings = by_heading or numeric
    if len(readings) != 1 or not frame.columns.is_unique:
        return None

    labels = [name for name in names if name not in readings and _is_label(frame[name])]
    tags = [name for name in labels if _holds_any(frame[name], known_tags)]
    if not tags and (by_heading or timed.role == "tags"):
        tags = [name for name in labels if _TAG_HEADING.match(str(name).strip())]
    # One result may stand beside an analyst's name, and one tag beside a grade. So two signs are
    # needed: that it is a log, that the heading is like "value", or that its times repeat.
    times_repeat = len(np.unique(timed.times)) < len(frame)
    if not tags and sum([timed.role == "tags", bool(by_heading), times_repeat]) >= 2:
        tags = sorted(labels, key=lambda name: -frame[name].nunique())
    return (tags[0], readings[0]) if tags else None


def _is_label(column: pd.Series) -> bool:
    return bool(column.dtype.kind == "O" and column.nunique() <= len(column) / 2)


def _holds_any(column: pd.Series, names: Collection[str]) -> bool:
    return not normalised_set(names).isdisjoint(map(normalise, column.dropna().unique()))


def _merge_padded_names(codes: Ints, names: Any) -> tuple[Ints, list[str]]:
    """Give one code to the tags that differ only by surrounding spaces, and -1 to a blank one."""
    trimmed = pd.Series([str(name).strip() or None for name in names], dtype=object)
    new_codes, new_names = pd.factorize(trimmed)
    return np.append(new_codes, -1)[codes], list(new_names)


def _common_times(
    times: Floats, rows_by_tag: list[Ints], may_use_grid: bool
) -> tuple[Floats, int | None]:
    """Return the times of the wide table's rows, and their step if they are a grid of our own."""
    distinct = np.unique(times[np.concatenate(rows_by_tag)])
    most_readings = max(map(len, rows_by_tag))
    if not may_use_grid or len(distinct) <= _MAX_TIMES_RATIO * most_readings or most_readings < 2:
        return distinct, None
    steps = [np.median(np.diff(times[rows])) for rows in rows_by_tag if len(rows) > 1]
    step = round_step(float(np.quantile(steps, 0.25, method="lower")) * (1 - JITTER))
    first, last = np.ceil(distinct[[0, -1]] / step)
    check_size(len(rows_by_tag), int(last - first))
    return step * np.arange(first, last + 1), step


def _check_one_value_at_a_time(timed: Timed, tag: str, rows: Ints, values: np.ndarray) -> None:
    """Refuse a log in which a tag often has two values at once, as those of two plants would.

    A few such are to be expected where summer time ends, and the later one is then used.
    """
    repeats = np.flatnonzero(np.diff(timed.times[rows]) == 0)
    conflicts = repeats[pd.Series(values[rows[repeats]]).ne(values[rows[repeats + 1]]).to_numpy()]
    if len(conflicts) > len(rows) / 4:
        first, second = (cells.row_name(timed.frame.index, rows[conflicts[0] + k]) for k in (0, 1))
        raise DataError(
            f"The tags table is long, and {first} and {second} give {tag!r} two values at one "
            "time. If it holds several plants, give each its own file or its own tags."
        )


def _readings_at(times: Floats, own_times: Floats, values: np.ndarray, decimal: str) -> Any:
    """Return a tag's current reading at each of the `times`."""
    readings = values if values.dtype.kind == "f" else parse_readings(values, decimal)
    # A grade or a set point is logged only when it changes, so silence is no sign of a hole.
    n_rows_spanned = np.ptp(np.searchsorted(times, own_times)) if len(own_times) else 0
    holds = readings.dtype.kind not in "fiu" or len(own_times) < n_rows_spanned / 2
    found = current_readings(own_times, times, np.inf if holds else lifetime(np.diff(own_times)))
    return pd.api.extensions.take(readings, found, allow_fill=True)


def _results_at(times: Floats, own_times: Floats, values: np.ndarray, decimal: str) -> Any:
    """Return an analysis's result at each of the `times`, with the mean of any repeats."""
    results = pd.Series(parse_readings(values, decimal)).groupby(own_times)
    combined = results.mean() if results.obj.dtype.kind in "fiu" else results.last()
    return combined.reindex(times).array


def _with_times(timed: Timed, times: Floats, frame: pd.DataFrame) -> Timed:
    """Put a column of the `times` in front of a wide `frame`."""
    name = timed.time_columns[0] if len(timed.time_columns) == 1 else "time"
    offsets = None
    stamps: Any = times
    if timed.is_dated:
        stamps = pd.to_datetime(np.rint(times * 1e6).astype(np.int64), unit="us")
    if timed.utc_offsets is not None:
        order = np.argsort(timed.times)
        offsets = timed.utc_offsets[order][current_readings(timed.times[order], times, np.inf)]
        stamps += pd.to_timedelta(offsets, unit="s")
    frame.insert(0, name, stamps, allow_duplicates=True)
    return replace(timed, frame=frame, time_columns=[name], times=times, utc_offsets=offsets)
