"""Read the two files of ``plsformula fit --join``, and bring them together by their times.

The one that holds the response is the laboratory's, and the other is the log of the plant's tags.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from plsformula import words
from plsformula.errors import DataError
from plsformula.files.cells.table import Table
from plsformula.files.cells.values import normalised_set
from plsformula.files.joining.join import join_tables
from plsformula.files.joining.widening import has_tag
from plsformula.files.reading import match_spelling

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
    names = words.listing(map(repr, responses), joint="or")
    if all(is_lab):
        raise DataError(f"Both {one} and {other} have {names}. Remove it from the log.")
    raise DataError(f"Neither {one} nor {other} has {names}. Check the formula's left side.")


def join_files(lab: File, tags: File, time: str | None, used_names: Collection[str]) -> Table:
    """Join two files. `time` may name either one's column of times, or that of both."""
    tables = [table for _, table in (lab, tags)]
    on = [time if time in [name.strip() for name in table.names] else None for table in tables]
    lab_table, tags_table = tables
    decimals = (lab_table.decimal, tags_table.decimal)
    frame, notes = join_tables(lab_table.frame, tags_table.frame, on, used_names, decimals)
    return replace(
        tags_table,
        names=match_spelling(list(map(str, frame.columns)), used_names),
        columns=[column.array for _, column in frame.items()],
        index=frame.index,
        notes=[f"In {path.name}: {note}" for path, each in (lab, tags) for note in each.notes]
        + notes,
        durations=[*lab_table.durations, *tags_table.durations],
    )
