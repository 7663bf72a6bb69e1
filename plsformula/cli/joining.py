"""Read the two files of ``plsformula fit --join``, and bring them together by their times.

The one that holds the response is the laboratory's, and the other is the log of the plant's tags.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from plsformula import words
from plsformula.design.table.source import LAB_COLUMNS
from plsformula.errors import DataError, errors_prefixed_with
from plsformula.files.cells.options import ReadingOptions
from plsformula.files.cells.table import Table
from plsformula.files.cells.values import normalised_set
from plsformula.files.joining.join import join_tables
from plsformula.files.joining.timed import Timed
from plsformula.files.joining.widening import has_tag, widen
from plsformula.files.meaning.spelling import LabelColumns
from plsformula.files.reading import match_spelling, read_table

#: A file's path, and the table that was read from it.
File = tuple[Path, Table]


def has_response(table: Table, responses: Collection[str]) -> bool:
    """Tell whether a table has a response as a column or, if it is long, as a tag."""
    is_column = not normalised_set(responses).isdisjoint(normalised_set(table.names))
    return is_column or has_tag(table.frame, responses)


def lab_and_tags(files: Sequence[File], responses: Collection[str]) -> tuple[File, File]:
    """Return the laboratory's file, and then the log's."""
    first, second = files
    is_lab = [has_response(table, responses) for _, table in files]
    if sum(is_lab) == 1:
        return (first, second) if is_lab[0] else (second, first)
    one, other = (path.name for path, _ in files)
    names = words.listing(map(repr, dict.fromkeys(responses)), joint="or")
    if all(is_lab):
        raise DataError(f"Both {one} and {other} have {names}. Remove it from the log.")
    raise DataError(f"Neither {one} nor {other} has {names}. Check the formula's left side.")


def join_files(lab: File, tags: File, time: str | None, used_names: Collection[str]) -> Table:
    """Join two files. `time` may name either one's column of times, or that of both."""
    tables = [table for _, table in (lab, tags)]
    on = [time if time in [name.strip() for name in table.names] else None for table in tables]
    lab_table, tags_table = tables
    decimals = (lab_table.decimal, tags_table.decimal)
    # In a message about a result, a line of the log would be taken for one of the lab's.
    frame, notes = join_tables(
        lab_table.frame, tags_table.frame, on, used_names, decimals, index_by_time=True
    )
    notes = [f"In {path.name}: {note}" for path, each in (lab, tags) for note in each.notes] + notes
    return replace(
        _with_frame(tags_table, frame, used_names),
        notes=notes,
        durations=[*lab_table.durations, *tags_table.durations],
        lab_columns=match_spelling(list(map(str, frame.attrs[LAB_COLUMNS])), used_names),
    )


def read_new_rows(
    path: Path,
    options: ReadingOptions,
    key_names: Collection[str],
    used_names: Collection[str],
    labels: LabelColumns,
    is_log: bool,
) -> Table:
    """Read rows to predict or test. A long table that `is_log` is widened as a join would do it."""
    table = read_table(
        path, options, key_names, used_names, labels, is_new_data=True, may_pivot=not is_log
    )
    if not (is_log and has_tag(table.frame, used_names)):
        return table
    with errors_prefixed_with(path):
        wide, notes = widen(Timed.of("tags", table.frame, None), used_names, table.decimal)
    if not notes:
        return table
    return replace(
        _with_frame(table, wide.frame, used_names),
        read_raw=lambda positions: wide.frame.iloc[:, positions],
        notes=table.notes + notes,
    )


def _with_frame(table: Table, frame: pd.DataFrame, used_names: Collection[str]) -> Table:
    return replace(
        table,
        names=match_spelling(list(map(str, frame.columns)), used_names),
        columns=[column.array for _, column in frame.items()],
        index=frame.index,
        stream_raw=None,
    )
