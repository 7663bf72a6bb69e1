"""Put each of a laboratory's results beside the last row of a plant's log at or before it."""

import warnings
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.table import cells
from plsformula.design.table.labels import UNNAMED_FIRST_COLUMN
from plsformula.design.table.source import DURATIONS, LAB_COLUMNS, READING_NOTES
from plsformula.design.time.clocks import DAY
from plsformula.design.time.readings import current_readings, lifetime
from plsformula.errors import DataError, OptionError, ReadingWarning
from plsformula.files.cells.values import normalise
from plsformula.files.joining.timed import Timed
from plsformula.files.joining.widening import widen
from plsformula.numerics.types import Ints

#: A result is joined only to a row that is less than this many of the log's steps old. So a lost
#: scan or two costs no result, but one from a hole in the log is not given readings long past.
_MAX_AGE_IN_STEPS = 3
#: A log holds several series if its label changes at least this often, for each of the rows that
#: lack the commonest label.
_MIN_SWITCHES_PER_ROW = 0.5


def join_by_time(lab: Any, tags: Any, on: Any = None) -> pd.DataFrame:
    """Put each laboratory result beside the last row of a plant's log at or before it.

    Parameters
    ----------
    lab : DataFrame
        The results, with the time at which each sample was taken.
    tags : DataFrame
        The log. Either table may be long, with a row for each time, tag and value.
    on : name or pair of names, optional
        The column of times, or that of `lab` and that of `tags`. By default they are looked for,
        in the index too.

    Returns
    -------
    DataFrame
        The rows of `tags`, with the columns of `lab` added. Those are empty between samples, and a
        model then takes only its lags from such rows. If the log has several production lines, the
        label for those must match as well. ``attrs["reading_notes"]`` lists any results that were
        left out or averaged, and a report repeats that.

    Warns
    -----
    ReadingWarning
        If there are any such notes.
    """
    joined, notes = join_tables(lab, tags, on)
    earlier_notes = [note for each in (lab, tags) for note in _attribute(each, READING_NOTES)]
    joined.attrs[READING_NOTES] = earlier_notes + notes
    if notes:
        warnings.warn(" ".join(notes), ReadingWarning, stacklevel=2)
    return joined


def join_tables(
    lab: Any,
    tags: Any,
    on: Any = None,
    known_tags: Collection[str] = (),
    decimals: tuple[str, str] = (".", "."),
    index_by_time: bool = False,
) -> tuple[pd.DataFrame, list[str]]:
    """Return what `join_by_time` does, and the notes on it.

    `known_tags` help to recognise a long table, and `decimals` are the two tables' decimal marks.
    With `index_by_time` the rows are labelled by their times, if those tell them apart.
    """
    lab_column, tags_column = _time_columns(on)
    log = Timed.of("tags", tags, tags_column)
    results = Timed.of("lab", lab, lab_column, log.date_order)
    results, log, notes = _on_one_clock(results, log)
    if results.other_times and lab_column is None:
        notes.append(_about_other_times(results))
    results = replace(results, frame=results.frame.drop(columns=list(results.other_times)))
    results, lab_notes = widen(results, known_tags, decimals[0])
    log, log_notes = widen(log, known_tags, decimals[1], not_tags=results.frame.columns)
    notes += lab_notes + log_notes

    shared = _shared_labels(results, log)
    keys = shared if _has_several_series(log, shared) else []
    if shared and not keys:
        notes.append(f"Both tables have {words.listing(shared)}, and that of the tags is used.")
    rows = _matching_rows(results, log, keys)
    notes += _about_the_matches(results, log, rows, keys)
    added = [
        name
        for name in results.frame
        if name not in (*results.time_columns, *shared) and not _numbers_the_rows(name)
    ]
    if not added:
        raise DataError("The lab table has no column of results beside its times. Add one.")

    is_blank = results.frame[added].isna().all(axis=1).to_numpy() & (rows >= 0)
    if is_blank.any():
        where = words.row_names(results.frame.index, np.flatnonzero(is_blank))
        notes.append(f"Left out of the lab table, as they have no result: {where}.")

    joined = _with_results(log.frame, results.frame.loc[rows >= 0, added], rows[rows >= 0])
    if index_by_time:
        joined.index = _time_index(log)
    joined.attrs = {
        DURATIONS: _attribute(lab, DURATIONS) + _attribute(tags, DURATIONS),
        LAB_COLUMNS: added,
    }
    return joined, notes


def _with_results(log: pd.DataFrame, results: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """Return the `log` with the `results` in their `rows`, and blanks in all others."""
    _check_repeats_are_alike(results, rows)
    ways = {name: _way_to_combine(column) for name, column in results.items()}
    spread_out = results.groupby(rows).agg(ways).reindex(np.arange(len(log)))
    joined = log.assign()
    for name, column in spread_out.items():
        joined[name] = column.array
    return joined


def _time_index(log: Timed) -> pd.Index:
    """Return the log's local times if they tell its rows apart, and otherwise its own index."""
    if log.is_dated:
        stamps = pd.to_datetime(log.in_local_time().times, unit="s").round("ms")
        if stamps.is_unique and not stamps.hasnans:
            return stamps
    return log.frame.index


def _attribute(table: Any, key: str) -> list[str]:
    """Return a list that `read` left with a table, which a table of another library lacks."""
    return list(getattr(table, "attrs", {}).get(key, ()))


def _time_columns(on: Any) -> tuple[Hashable, Hashable]:
    if not pd.api.types.is_list_like(on):
        return on, on
    if len(on) != 2:
        raise OptionError(f"on={on!r} is not allowed. Give one name, or the lab's and the tags'.")
    lab_column, tags_column = on
    return lab_column, tags_column


def _on_one_clock(results: Timed, log: Timed) -> tuple[Timed, Timed, list[str]]:
    """Make the two tables' times comparable, and say what was assumed for that."""
    if results.is_dated != log.is_dated:
        dated, undated = (results, log) if results.is_dated else (log, results)
        raise DataError(
            f"The {dated.role} table has dates, but the times of the {undated.role} table are "
            f"plain numbers ({undated.span}). Write them like 2024-01-31 14:30."
        )
    if (results.utc_offsets is None) == (log.utc_offsets is None):
        return results, log, []
    zoned, other = (log, results) if results.utc_offsets is None else (results, log)
    note = (
        f"Only the {zoned.role} table has a time zone. The {other.role} table is taken to share "
        "it. If it does not, add its offset to its times, as in 2024-01-31 14:30+01:00."
    )
    return results.in_local_time(), log.in_local_time(), [note]


def _about_other_times(results: Timed) -> str:
    used = words.listing(results.time_columns or ["the index"])
    return (
        f"The samples are taken to date from {used}, which is earlier than "
        f"{words.listing(results.other_times)}. To use another column, name it with on= (--time)."
    )


def _numbers_the_rows(name: Hashable) -> bool:
    """Tell whether a column is the index of a table that pandas saved."""
    return str(name).startswith(UNNAMED_FIRST_COLUMN)


def _shared_labels(results: Timed, log: Timed) -> list[Hashable]:
    """Return the columns of labels that both tables have. Any other that both have is refused."""
    shared = [
        name
        for name in results.frame
        if name in log.frame and name not in results.time_columns and not _numbers_the_rows(name)
    ]
    times_repeat = len(np.unique(log.times)) < len(log.times)
    for name in shared:
        column = log.frame[name]
        is_code = times_repeat and column.dtype.kind in "iu"
        if not is_code and cells.classify_from_sample(column) is cells.Kind.NUMBERS:
            raise DataError(
                f"Both tables have a column {name!r}. Remove it from one of them or, if they are "
                "different things, rename it."
            )
    return shared


def _has_several_series(log: Timed, labels: list[Hashable]) -> bool:
    """Tell whether the `labels` name lines that run side by side, and not grades in turn."""
    if not labels:
        return False
    columns = log.frame[labels].reset_index(drop=True)  # A file's index is named "line".
    codes = columns.groupby(labels, dropna=False, observed=True).ngroup().to_numpy()
    in_time_order = codes[np.argsort(log.times, kind="stable")]
    n_switches = np.count_nonzero(np.diff(in_time_order))
    n_other_rows = len(codes) - np.bincount(codes).max()
    # With one label throughout, the lab's results for any other must still be left out.
    return bool(n_switches >= _MIN_SWITCHES_PER_ROW * n_other_rows)


def _matching_rows(results: Timed, log: Timed, keys: list[Hashable]) -> Ints:
    """Return the position in the log of each result's row, or -1 if it has none."""
    n_results = len(results.frame)
    codes = np.zeros(n_results + len(log.frame), dtype=np.int64)
    if keys:
        labels = pd.concat([results.frame[keys], log.frame[keys]], ignore_index=True)
        labels = labels.apply(
            lambda column: cells.tidy(column).map(cells.level_name).map(normalise)
        )
        codes = labels.groupby(keys, dropna=False).ngroup().to_numpy()
    result_codes, log_codes = np.split(codes, [n_results])

    rows = np.full(n_results, -1)
    for code in np.unique(result_codes):
        own_rows = np.flatnonzero((log_codes == code) & ~np.isnan(log.times))
        own_rows = own_rows[np.argsort(log.times[own_rows], kind="stable")]
        times = log.times[own_rows]
        _check_one_series(log, own_rows)
        is_own = result_codes == code
        max_age = _MAX_AGE_IN_STEPS * lifetime(np.diff(times))
        rows[is_own] = np.append(own_rows, -1)[
            current_readings(times, results.times[is_own], max_age)
        ]
    return rows


def _check_one_series(log: Timed, rows: Ints) -> None:
    """Refuse a log whose `rows`, in time order, mostly share their time with a different row."""
    repeats = np.flatnonzero(np.diff(log.times[rows]) == 0)
    if len(repeats) <= len(rows) / 4:
        return
    first, second = rows[repeats[0] : repeats[0] + 2]
    for name, column in log.frame.iloc[[first, second]].items():
        if column.dtype.kind == "O" and column.nunique() == 2:
            raise DataError(
                f"The tags have a row for each {name} at one time, and the lab table does not say "
                f"which {name} a result is for. Add that column to it."
            )


def _check_repeats_are_alike(results: pd.DataFrame, rows: Ints) -> None:
    """Refuse to average `results` that often share one of the log's `rows`, under other labels."""
    for name, column in results.items():
        if column.dtype.kind == "O" and cells.classify(column) is cells.Kind.CATEGORIES:
            n_labels = column.groupby(rows).nunique()
            if (n_labels > 1).mean() > 0.5:
                raise DataError(
                    f"The lab table has a result for each {name} at one time. Keep one {name}, or "
                    f"give each its own column. To average them, remove the column {name!r}."
                )


def _way_to_combine(column: pd.Series) -> str:
    """Name what is done with several results that fall on one row."""
    return "mean" if column.dtype.kind in "fiu" else "last"


def _about_the_matches(results: Timed, log: Timed, rows: Ints, keys: list[Hashable]) -> list[str]:
    """Account for the results that have no row to themselves. If none has a row, it is an error."""
    index = results.frame.index
    has_time = ~np.isnan(results.times)
    if (rows < 0).all():
        raise DataError(
            f"No result falls within the log. The lab's times run from {results.span}, and the "
            f"tags' from {log.span}. Check the dates, and any label that both tables have."
        )

    notes = []
    of_own_series = f" of their {words.listing(keys)}" if keys else ""
    reasons = {
        "have no time": ~has_time & results.frame.notna().any(axis=1).to_numpy(),
        f"fall outside the log{of_own_series} ({log.span}) or in a hole of it": has_time
        & (rows < 0),
    }
    for reason, is_lost in reasons.items():
        if is_lost.any():
            where = words.row_names(index, np.flatnonzero(is_lost))
            notes.append(f"Left out of the lab table, as they {reason}: {where}.")
    is_shared = pd.Series(rows).duplicated(keep=False).to_numpy() & (rows >= 0)
    if is_shared.any():
        where = words.row_names(index, np.flatnonzero(is_shared))
        notes.append(f"Results that fall on one row of the tags were averaged: {where}.")

    has_only_dates = results.is_dated and not (results.times[has_time] % DAY).any()
    if has_only_dates and lifetime(np.diff(np.sort(log.times))) < DAY:
        notes.append("The lab's times are all midnight. If they are only dates, add the hour.")
    return notes
