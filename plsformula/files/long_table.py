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
from plsformula.design.cells import MANY_LEVELS, Kind, quick_kind, row_name
from plsformula.errors import DataError
from plsformula.files.columns import Column
from plsformula.files.header import as_names
from plsformula.files.table import Table
from plsformula.files.values import MISSING, fold

_VALUE_NAME = re.compile(r"(?i)^[_ ]?(val(ue)?|result|reading)s?$")
_TAG_NAME = re.compile(r"(?i)^(tag|variable|analyte|parameter|metabolite|sensor)[ _]?(name)?$")
#: With fewer pairs of a time and a value, the times may be a start and an end.
_FEWEST_PAIRS = 3
#: So many columns together may name a row, as a site, a date and a time do. So many are tried.
_MOST_KEYS, _MOST_TRIED = 3, 8
#: A status is the same for at least this share of the readings.
_USUAL_STATUS = 0.7
_ADVICE = "Or export it with a column for each tag."


def tag_column(table: Table, key: Collection[str]) -> int | None:
    """Return the place of a column whose repeating labels hold more of `key` than the header."""
    wanted, names = set(map(fold, key)), list(map(fold, table.names))
    absent = wanted.difference(names)
    in_header = len(wanted) - len(absent)
    if len(absent) <= in_header:
        return None
    worded = [j for j, column in enumerate(table.columns) if column.dtype.kind == "O"]
    labels = {j: table.column(j).dropna().astype(str).unique() for j in worded}
    for j in sorted(labels, key=lambda j: len(labels[j])):  # Stamps are many, and tags are few.
        repeats = len(labels[j]) < len(table.index) and names[j] not in wanted
        if repeats and len(absent.intersection(map(fold, labels[j]))) > in_header:
            return j
    return None


def find_tags(table: Table, key: Collection[str], named: Collection[str]) -> int | None:
    """Return the place of the tags, also where the response has a column of its own.

    Then other columns that are `named` are tags, or two unnamed ones are called tag and value.
    """
    if (place := tag_column(table, key)) is not None or not key:
        return place
    names, used = list(map(fold, table.names)), set(map(fold, named))
    free = {j: name for j, name in enumerate(names) if name not in used}
    place = tag_column(table, used.difference(names))
    if place is None and any(map(_VALUE_NAME.match, free.values())):
        place = next((j for j, name in free.items() if _TAG_NAME.match(name)), None)
    if place is None or place not in free:
        return None
    return place if table.column(place).duplicated().mean() > 0.5 else None


def check_common_times(table: Table) -> None:
    """Refuse an export in which each tag has a column of times of its own, if those differ."""
    pairs, rest = divmod(len(table.names), 2)
    if rest or pairs < _FEWEST_PAIRS or any(c.dtype.kind not in "OM" for c in table.columns[::2]):
        return
    stamps = [table.column(j) for j in range(0, len(table.names), 2)]
    if any(quick_kind(column) is not Kind.DATES for column in stamps):
        return
    for other in stamps[1:]:
        first, own = (column.astype("string").fillna("") for column in (stamps[0], other))
        if (differs := (first != own) & (first != "") & (own != "")).any():
            raise DataError(
                f"Each tag has its own times, and in {row_name(table.index, differs.argmax())} "
                f"{stamps[0].name!r} and {other.name!r} differ, so a row is not one moment. Export "
                "the tags at common times."
            )


def pivot(table: Table, tag_place: int, key: Collection[str]) -> Table:
    """Give each tag a column, and each time or sample a row."""
    frame = table.values
    written = frame.iloc[:, tag_place]
    if written.hasnans:  # One may be sodium.
        written = table.typed([tag_place]).iloc[:, 0].fillna("")
    places, distinct = pd.factorize(written)
    tag_names = pd.Series(np.array(as_names(distinct), dtype=object)[places])
    tagged = np.flatnonzero(tag_names != "")
    frame = frame.iloc[tagged]
    tags, names = pd.factorize(tag_names.iloc[tagged])

    codes = {j: pd.factorize(frame.iloc[:, j])[0] + 1 for j in range(frame.shape[1])}
    varying = [j for j in codes if j != tag_place and not _is_constant_within(codes[j], tags)]
    responses = set(map(fold, key))
    others = [j for j in varying if fold(table.names[j]) not in responses]
    value_place = _value_column(frame, others, table.decimal)
    varying.remove(value_place)
    rows, keys = _rows(frame, {j: codes[j] for j in varying}, tags, codes[value_place])
    # A row's own cell, such as its batch, may stand beside only one of its readings.
    sources = {j: _filled_reading(codes[j], rows) for j in varying}
    carried = [
        j for j in varying if np.all((codes[j] == codes[j][sources[j]][rows]) | (codes[j] == 0))
    ]
    unused = [j for j in varying if j not in carried]
    _check_one_unit(frame, unused, tag_names.iloc[tagged])

    readings = np.full((len(names), rows.max() + 1), -1)
    readings[tags, rows] = np.arange(len(frame))
    _check_aligned(readings, names.tolist(), key, words.listing(frame.columns[keys]))
    firsts = first_rows(rows)
    index = frame.index[firsts]
    headings = [*frame.columns[carried], *names]

    def widened(cells: pd.DataFrame, places: list[int]) -> list[Any]:
        """Lay out columns of the wide table from `cells`: those carried, and then the values."""
        values = np.append(cells.iloc[:, -1].to_numpy(object), np.full(1, None))
        return [
            cells.iloc[sources[carried[j]], j].array
            if j < len(carried)
            else values[readings[j - len(carried)]]
            for j in places
        ]

    def typed(places: list[int]) -> pd.DataFrame:
        cells = table.typed([*carried, value_place]).iloc[tagged]
        wide = pd.DataFrame(dict(enumerate(widened(cells, places)))).set_axis(index)
        return wide.set_axis([headings[j] for j in places], axis=1)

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
    notes = [*table.notes, note, *_about_unused(frame, unused, len(table.values) - len(frame))]
    return replace(table, names=headings, columns=columns, index=index, typed=typed, notes=notes)


def _is_constant_within(codes: Ints, groups: Ints) -> bool:
    return bool((codes == codes[first_in_group(groups)]).all())


def _filled_reading(codes: Ints, rows: Ints) -> Ints:
    """Return for each row a reading whose cell is filled, if it has one. Code 0 is a blank."""
    readings, filled = first_rows(rows), np.flatnonzero(codes)
    readings[rows[filled]] = filled
    return readings


def _check_one_unit(frame: pd.DataFrame, places: list[int], tags: pd.Series) -> None:
    """Refuse a tag whose unit changes. A unit, unlike a status, is not the same for most tags."""
    for j in (j for j in places if frame.dtypes.iloc[j].kind == "O"):
        by_tag = frame.iloc[:, j].groupby(tags.to_numpy())
        counts = by_tag.nunique()
        if by_tag.first().nunique() > 1 and 0 < 2 * (counts > 1).sum() <= len(counts):
            usual = frame.iloc[:, j].value_counts(normalize=True).iloc[0]
            if usual < _USUAL_STATUS:
                tag = counts.idxmax()
                units = words.listing(by_tag.get_group(tag).dropna().unique())
                raise DataError(
                    f"It is a long table, and {tag!r} has {units} as its {frame.columns[j]}. Give "
                    "each tag one, or remove that column."
                )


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
    is_wanted |= not is_wanted.any()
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
        if len(counts) > MANY_LEVELS:
            notes.append(f"Left out {frame.columns[j]}, which differs from reading to reading.")
            continue
        held = words.listing((f"{value} ({count:,})" for value, count in counts.items()), 3)
        notes.append(f"Every reading was used, whatever its {frame.columns[j]}: {held}.")
    return notes
