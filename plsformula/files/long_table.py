"""A long table, with a row for each reading, to one with a column for each tag.

Historians export (time, tag, value), and laboratories (sample, analyte, result). Other columns may
describe the tag, as a unit does, the row, as a batch does, or the single reading, as a status does.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.core.arrays import Ints
from plsformula.core.grouping import first_in_group, first_rows, in_order_of_appearance, row_codes
from plsformula.design.cells import row_name
from plsformula.errors import DataError
from plsformula.files.columns import Column
from plsformula.files.header import as_names
from plsformula.files.table import Table
from plsformula.files.values import MISSING, fold

_VALUE_NAME = re.compile(r"(?i)^[_ ]?(val(ue)?|result|reading)s?$")
#: So many columns together may name a row, as a site, a date and a time do. So many are tried.
_MOST_KEYS, _MOST_TRIED = 3, 8
_ADVICE = "Or export it with a column for each tag."


def tag_column(values: pd.DataFrame, key: Collection[str]) -> int | None:
    """Return the place of a column whose repeating labels hold more of `key` than the header."""
    wanted, names = set(map(fold, key)), list(map(fold, values.columns))
    absent = wanted.difference(names)
    in_header = len(wanted) - len(absent)
    for j, dtype in enumerate(values.dtypes if absent else []):
        if dtype.kind == "O" and names[j] not in wanted:
            tags = values.iloc[:, j].dropna().astype(str).unique()
            if len(tags) < len(values) and len(absent.intersection(map(fold, tags))) > in_header:
                return j
    return None


def pivot(table: Table, tag_place: int, key: Collection[str]) -> Table:
    """Give each tag a column, and each time or sample a row."""
    frame = table.values
    tag_names = pd.Series(as_names(table.typed([tag_place]).iloc[:, 0].fillna("")))
    tagged = np.flatnonzero(tag_names != "")
    frame = frame.iloc[tagged]
    tags, names = pd.factorize(tag_names.iloc[tagged])

    codes = {j: pd.factorize(frame.iloc[:, j])[0] + 1 for j in range(frame.shape[1])}
    varying = [j for j in codes if j != tag_place and not _is_constant_within(codes[j], tags)]
    value_place = _value_column(frame, varying, table.decimal)
    varying.remove(value_place)
    rows, keys = _rows(frame, {j: codes[j] for j in varying}, tags, codes[value_place])
    carried = [j for j in varying if _is_constant_within(codes[j], rows)]

    readings = np.full((len(names), rows.max() + 1), -1)
    readings[tags, rows] = np.arange(len(frame))
    _check_aligned(readings, names.tolist(), key, words.listing(frame.columns[keys]))
    firsts = first_rows(rows)
    headings = [*frame.columns[carried], *names]

    def widened(cells: pd.DataFrame, places: list[int]) -> list[Any]:
        """Lay out columns of the wide table from `cells`: those carried, and then the values."""
        values = np.append(cells.iloc[:, -1].to_numpy(object), np.full(1, None))
        return [
            cells.iloc[firsts, j].array if j < len(carried) else values[readings[j - len(carried)]]
            for j in places
        ]

    def assembled(columns: list[Any], places: list[int]) -> pd.DataFrame:
        wide = pd.DataFrame(dict(enumerate(columns))).set_axis(frame.index[firsts])
        return wide.set_axis([headings[j] for j in places], axis=1)

    def typed(places: list[int]) -> pd.DataFrame:
        cells = table.typed([*carried, value_place]).iloc[tagged]
        return assembled(widened(cells, places), places)

    everything = list(range(len(headings)))
    columns = widened(frame.iloc[:, [*carried, value_place]], everything)
    columns[len(carried) :] = (
        Column.of(pd.Series(cells).infer_objects(), table.decimal, MISSING).values(slice(None), ())
        for cells in columns[len(carried) :]
    )
    note = (
        f"It is a long table, so it was pivoted: each {frame.columns[tag_place]} became a column "
        f"of its {frame.columns[value_place]} ({len(names):,} in all), and each "
        f"{words.listing(frame.columns[keys])} a row ({len(firsts):,})."
    )
    unused = [j for j in varying if j not in carried]
    notes = [*table.notes, note, *_about_unused(frame, unused, len(table.values) - len(frame))]
    return replace(table, values=assembled(columns, everything), typed=typed, notes=notes)


def _is_constant_within(codes: Ints, groups: Ints) -> bool:
    return bool((codes == codes[first_in_group(groups)]).all())


def _value_column(frame: pd.DataFrame, places: list[int], decimal: str) -> int:
    """Find the readings: by their column's name, or as the only numbers, or the only fractions."""
    named = [j for j in places if _VALUE_NAME.match(str(frame.columns[j]))]
    if len(named) == 1:
        return named[0]
    columns = {j: Column.of(frame.iloc[:, j], decimal, MISSING) for j in places}
    numeric = [j for j, column in columns.items() if column.is_numeric]
    fractional = [j for j in numeric if (columns[j].numbers % 1 > 0).any()]
    for found in (numeric, fractional):
        if len(found) == 1:
            return found[0]
    raise DataError(
        "It is a long table, with a row for each reading, but the column of readings is not clear "
        f"among {words.listing(frame.columns)}. Name it Value. {_ADVICE}"
    )


def _rows(
    frame: pd.DataFrame, codes: dict[int, Ints], tags: Ints, values: Ints
) -> tuple[Ints, list[int]]:
    """Return each reading's row, and the columns that name it.

    They are those that give the fewest rows in which no tag has two different values.
    """
    candidates = [j for j in codes if len(np.unique(codes[j])) < len(frame)][:_MOST_TRIED]
    tried = []
    for keys in (c for size in range(_MOST_KEYS) for c in combinations(candidates, size + 1)):
        rows = row_codes(np.array([codes[j] for j in keys]))
        twins = first_in_group(row_codes(tags[None], rows))
        clashes = np.flatnonzero(values != values[twins])
        count = len(np.unique(rows))
        # Keys that leave most readings alone in their rows explain nothing.
        tried.append(((2 * count > len(frame), len(clashes), count), keys, rows, clashes, twins))
    if not tried:
        raise DataError(
            "It is a long table, but no time or sample repeats to show which readings belong in "
            f"one row. Export the tags at common times. {_ADVICE}"
        )
    _, keys, rows, clashes, twins = min(tried, key=lambda attempt: attempt[0])
    if len(clashes):
        first, second = (row_name(frame.index, row) for row in (twins[clashes[0]], clashes[0]))
        raise DataError(
            f"It is a long table, and {first} and {second} give one tag two values for the same "
            f"{words.listing(frame.columns[list(keys)])}. Leave one out with --drop-lines, or add "
            f"a column that tells them apart. {_ADVICE}"
        )
    return in_order_of_appearance(rows), list(keys)


def _check_aligned(readings: Ints, tags: list[str], key: Collection[str], row: str) -> None:
    """Refuse tags that were each logged at times of their own, as the rows would be mostly gaps."""
    is_read = readings >= 0
    is_wanted = np.isin(list(map(fold, tags)), list(map(fold, key)))
    wanted_rows = is_read[is_wanted].any(axis=0)
    if 2 * np.count_nonzero(is_read[:, wanted_rows].sum(axis=0) > 1) <= wanted_rows.sum():
        raise DataError(
            f"It is a long table, but {tags[is_wanted.argmax()]!r} seldom has the same {row} as "
            "another tag, so no rows can be made. Export the tags at common times."
        )


def _about_unused(frame: pd.DataFrame, places: list[int], untagged: int) -> list[str]:
    """Account for the columns that describe single readings, and for readings without a tag."""
    notes = [f"Skipped {words.count(untagged, 'row')} without a tag."] if untagged else []
    for j in places:
        counts = frame.iloc[:, j].value_counts()
        held = words.listing((f"{value} ({count:,})" for value, count in counts.items()), 3)
        notes.append(f"Every reading was used, whatever its {frame.columns[j]}: {held}.")
    return notes
