"""Pivot a long table, with one row per reading, to a wide one with one row per sample.

Each *tag*, which is the name of a measured variable, becomes a column::

    time    batch   tag      value   unit
    08:00   A       temp     80      degC           time    batch   temp   purity
    08:00   A       purity   91      %        ->    08:00   A       80     91
    09:00   B       temp     82      degC           09:00   B       82     93
    09:00   B       purity   93      %

Only the column of tags is given. The role of each other column is inferred from its values:

- The *value* column holds the readings.
- The *identifying* columns say which sample a reading belongs to, as the time does.
- A column that is constant within each sample, as the batch is, is kept.
- A column that is constant within each tag, as the unit is, is dropped.
- A column that varies from reading to reading, such as a status, is dropped with a note.

In this module, *codes* are a column's values numbered as integers, with 0 for a blank.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.table.cells import MAX_ORDINARY_LEVELS, row_name
from plsformula.design.table.limits import check_size
from plsformula.errors import DataError
from plsformula.files.cells.columns import Column
from plsformula.files.cells.table import Table
from plsformula.files.cells.values import MISSING_TEXTS, normalise, normalised_set
from plsformula.files.layout.header import as_names
from plsformula.numerics.arrays.grouping import (
    first_in_group,
    first_rows,
    identical_row_codes,
    in_order_of_appearance,
)
from plsformula.numerics.types import Ints

#: The usual headings of the column of readings.
VALUE_HEADING = re.compile(r"(?i)^[_ ]?(val(ue)?|result|reading)s?$")
#: The most columns that may together identify a sample, as a site, a date and a time do.
_MAX_IDENTIFYING_COLUMNS = 3
#: The most columns whose combinations are tried as identifiers, to bound the search.
_MAX_CANDIDATE_COLUMNS = 8
#: A column is a status, and not a unit, if this share of the readings have one value, as "Good".
_MIN_SHARE_FOR_STATUS = 0.7
#: The last sentence of several error messages.
_EXPORT_ADVICE = "Or export it with a column for each tag."


@dataclass(frozen=True, eq=False)
class _PivotPlan:
    """Which row of the long table each cell of the wide table comes from.

    The plan is kept so that the unparsed cells can be pivoted in the same way when needed.

    Attributes
    ----------
    sample_columns : dict
        For each column that is constant within samples, by its position in the long table, the
        row (n_samples,) that holds its value for each sample.
    value_column : int
        The position of the readings in the long table.
    reading_rows : (n_tags, n_samples) int array
        The row that holds each tag's reading for each sample, or -1 if there is none.
    """

    sample_columns: dict[int, Ints]
    value_column: int
    reading_rows: Ints

    @property
    def source_columns(self) -> list[int]:
        """The positions of the long table's columns that `apply` needs, with the readings last."""
        return [*self.sample_columns, self.value_column]

    def apply(self, source: pd.DataFrame, positions: Iterable[int]) -> list[Any]:
        """Return the wide table's columns at the `positions`, given the `source_columns`."""
        sample_rows = list(self.sample_columns.values())
        # The row -1, which marks an absent reading, selects the None that is appended here.
        readings = np.append(source.iloc[:, -1].to_numpy(object), np.full(1, None))
        columns = []
        for j in positions:
            if j < len(sample_rows):
                columns.append(source.iloc[sample_rows[j], j].array)
            else:
                tag = j - len(sample_rows)
                columns.append(readings[self.reading_rows[tag]])
        return columns


def pivot(table: Table, tag_column: int, key_names: Collection[str]) -> Table:
    """Return the wide table.

    Parameters
    ----------
    table : Table
        The long table.
    tag_column : int
        The position of the column of tags.
    key_names : collection of str
        The names that the analysis needs most: the responses or, in new data, a model's inputs.
    """
    tag_of_row = _read_tags(table, tag_column)
    tagged_rows = np.flatnonzero(tag_of_row != "")
    long = table.frame.iloc[tagged_rows]
    tag_codes, tag_names = pd.factorize(tag_of_row[tagged_rows])
    keys = normalised_set(key_names)

    # Find the role of each column.
    codes = _codes_of_varying_columns(long, tag_column, tag_codes)
    candidates = [j for j in codes if normalise(table.names[j]) not in keys]
    value_column = _find_value_column(long, candidates, table.decimal)
    value_codes = codes.pop(value_column)
    samples, identifying_columns = _identify_samples(long, codes, tag_codes, value_codes)
    identifiers = words.listing(long.columns[identifying_columns])
    sample_columns = _find_sample_columns(codes, samples)
    dropped_columns = [j for j in codes if j not in sample_columns]
    _check_one_unit_per_tag(long, dropped_columns, tag_of_row[tagged_rows])
    _check_tags_share_samples(samples, tag_codes, tag_names.tolist(), keys, identifiers)

    # Build the wide table. Each sample is labelled by the line of its first reading.
    index = long.index[first_rows(samples)]
    check_size(len(tag_names), len(index))
    reading_rows = np.full((len(tag_names), len(index)), -1)
    reading_rows[tag_codes, samples] = np.arange(len(long))
    plan = _PivotPlan(
        sample_columns=sample_columns, value_column=value_column, reading_rows=reading_rows
    )
    names = [*long.columns[list(sample_columns)], *tag_names]
    columns = plan.apply(long.iloc[:, plan.source_columns], range(len(names)))
    for j in range(len(sample_columns), len(names)):
        columns[j] = parse_readings(columns[j], table.decimal)

    def read_raw(positions: list[int]) -> pd.DataFrame:
        source = table.read_raw(plan.source_columns).iloc[tagged_rows]
        cells = pd.DataFrame(dict(enumerate(plan.apply(source, positions))))
        return cells.set_axis(index).set_axis([names[j] for j in positions], axis=1)

    pivot_note = (
        f"It is a long table, so it was pivoted: each {long.columns[tag_column]} became a column "
        f"of its {long.columns[value_column]} ({len(tag_names):,} in all), and each {identifiers} "
        f"a row ({len(index):,})."
    )
    n_untagged = len(tag_of_row) - len(tagged_rows)
    notes = [*table.notes, pivot_note, *_notes_on_dropped(long, dropped_columns, n_untagged)]
    return replace(
        table,
        names=names,
        columns=columns,
        index=index,
        read_raw=read_raw,
        stream_raw=None,
        notes=notes,
    )


def _read_tags(table: Table, tag_column: int) -> np.ndarray:
    """Return each reading's tag as a column name, or "" if it has none."""
    cells = table.column(tag_column)
    if cells.hasnans:  # A tag that was parsed as missing may be "Na", for sodium.
        cells = table.read_raw([tag_column]).iloc[:, 0].fillna("")
    codes, distinct = pd.factorize(cells)
    return np.asarray(np.array(as_names(distinct), dtype=object)[codes])


def parse_readings(readings: np.ndarray, decimal: str) -> Any:
    """Give one tag's readings their own type, since one tag may hold numbers and another text."""
    column = Column.parse(pd.Series(readings).infer_objects(), decimal, MISSING_TEXTS)
    return column.to_array(rows=slice(None), missing_numbers=())


def _codes_of_varying_columns(
    long: pd.DataFrame, tag_column: int, tag_codes: Ints
) -> dict[int, Ints]:
    """Return the codes of each column, by position, unless it is constant within every tag."""
    first_row_of_tag = first_in_group(tag_codes)
    varying = {}
    for j in range(long.shape[1]):
        codes = pd.factorize(long.iloc[:, j])[0] + 1
        if j != tag_column and (codes != codes[first_row_of_tag]).any():
            varying[j] = codes
    return varying


def _find_value_column(long: pd.DataFrame, candidates: list[int], decimal: str) -> int:
    """Find the readings by their heading, or as the only numbers, or the only non-integers."""
    by_heading = [j for j in candidates if VALUE_HEADING.match(str(long.columns[j]))]
    if len(by_heading) == 1:
        return by_heading[0]
    columns = {j: Column.parse(long.iloc[:, j], decimal, MISSING_TEXTS) for j in candidates}
    numeric = [j for j, column in columns.items() if column.is_numeric]
    if len(numeric) == 1:
        return numeric[0]
    fractional = [j for j in numeric if (columns[j].numbers % 1 > 0).any()]
    if len(fractional) == 1:
        return fractional[0]
    raise DataError(
        "It is a long table, with a row for each reading, but the column of readings is not clear "
        f"among {words.listing(long.columns)}. Name it Value. {_EXPORT_ADVICE}"
    )


class _Grouping(NamedTuple):
    """The samples that result from taking the `columns` as the identifiers.

    Attributes
    ----------
    columns : list of int
        The positions of the identifying columns.
    samples : (n_readings,) int array
        The sample of each reading.
    first_of_same : (n_readings,) int array
        For each reading, the first row that has the same sample and the same tag.
    conflicts : int array
        The rows whose value differs from that of their `first_of_same`.
    """

    columns: list[int]
    samples: Ints
    first_of_same: Ints
    conflicts: Ints

    def sort_key(self) -> tuple[bool, int, int]:
        """Return a key that sorts the best grouping first: fewest conflicts, then fewest samples.

        A grouping with under two readings per sample comes last, as it avoids conflicts trivially.
        """
        n_samples = len(np.unique(self.samples))
        is_trivial = len(self.samples) / n_samples < 2
        return is_trivial, len(self.conflicts), n_samples


def _identify_samples(
    long: pd.DataFrame, codes: dict[int, Ints], tag_codes: Ints, value_codes: Ints
) -> tuple[Ints, list[int]]:
    """Return each reading's sample, numbered from 0, and the columns that identify the samples.

    They are the columns that give the fewest samples in which no tag has two different values.
    """
    repeating = [j for j in codes if len(np.unique(codes[j])) < len(long)]
    candidates = repeating[:_MAX_CANDIDATE_COLUMNS]
    if not candidates:
        raise DataError(
            "It is a long table, but no time or sample repeats to show which readings belong in "
            f"one row. Export the tags at common times. {_EXPORT_ADVICE}"
        )
    groupings = (
        _group_by(list(columns), codes, tag_codes, value_codes)
        for size in range(1, _MAX_IDENTIFYING_COLUMNS + 1)
        for columns in combinations(candidates, size)
    )
    best = min(groupings, key=_Grouping.sort_key)
    if len(best.conflicts):
        row = best.conflicts[0]
        first = row_name(long.index, best.first_of_same[row])
        second = row_name(long.index, row)
        raise DataError(
            f"It is a long table, and {first} and {second} give one tag two values for the same "
            f"{words.listing(long.columns[best.columns])}. Leave one out with --drop-lines, or add "
            f"a column that tells them apart. {_EXPORT_ADVICE}"
        )
    return in_order_of_appearance(best.samples), best.columns


def _group_by(
    columns: list[int], codes: dict[int, Ints], tag_codes: Ints, value_codes: Ints
) -> _Grouping:
    """Group the readings into samples by the given columns, and find any conflicting readings."""
    samples = identical_row_codes(np.array([codes[j] for j in columns]))
    first_of_same = first_in_group(identical_row_codes(tag_codes[None], samples))
    conflicts = np.flatnonzero(value_codes != value_codes[first_of_same])
    return _Grouping(
        columns=columns, samples=samples, first_of_same=first_of_same, conflicts=conflicts
    )


def _find_sample_columns(codes: dict[int, Ints], samples: Ints) -> dict[int, Ints]:
    """Find the columns that have one value per sample, and for each sample a row that holds it.

    Blanks are ignored, because a batch, say, may be written beside only one of the readings.
    """
    sample_columns = {}
    for position, column_codes in codes.items():
        filled_rows = np.flatnonzero(column_codes != 0)
        # Each sample takes its value from a row where it is filled in, or else from its first row.
        source_rows = first_rows(samples)
        source_rows[samples[filled_rows]] = filled_rows
        sample_values = column_codes[source_rows]
        if (column_codes[filled_rows] == sample_values[samples[filled_rows]]).all():
            sample_columns[position] = source_rows
    return sample_columns


def _check_one_unit_per_tag(
    long: pd.DataFrame, positions: list[int], tag_of_row: np.ndarray
) -> None:
    """Raise an error if one of the columns at `positions` holds units, and a tag's unit changes.

    A column of text is taken to hold units if it differs between tags, is constant within at least
    half of them, and is not dominated by one value as a status is.
    """
    for j in positions:
        column = long.iloc[:, j]
        if column.dtype.kind != "O":
            continue
        by_tag = column.groupby(tag_of_row)
        n_values = by_tag.nunique()
        n_changing_tags = (n_values > 1).sum()
        differs_between_tags = by_tag.first().nunique() > 1
        changes_in_few_tags = 0 < n_changing_tags <= len(n_values) / 2
        if not (differs_between_tags and changes_in_few_tags):
            continue
        share_of_commonest = column.value_counts(normalize=True).iloc[0]
        if share_of_commonest < _MIN_SHARE_FOR_STATUS:
            tag = n_values.idxmax()
            units = words.listing(by_tag.get_group(tag).dropna().unique())
            raise DataError(
                f"It is a long table, and {tag!r} has {units} as its {long.columns[j]}. Give "
                "each tag one, or remove that column."
            )


def _check_tags_share_samples(
    samples: Ints, tag_codes: Ints, tag_names: list[str], keys: Collection[str], identifiers: str
) -> None:
    """Raise an error if the tags were logged at different times, leaving mostly missing values.

    Only the samples with a reading of a tag in `keys` are checked, or all if no tag is in `keys`.
    """
    is_checked = np.array([normalise(name) in keys for name in tag_names])
    if not is_checked.any():
        is_checked = np.ones(len(tag_names), dtype=bool)
    checked_samples = np.unique(samples[is_checked[tag_codes]])
    readings_per_sample = np.bincount(samples)[checked_samples]
    if np.median(readings_per_sample) < 2:
        raise DataError(
            f"It is a long table, but {tag_names[is_checked.argmax()]!r} seldom has the same "
            f"{identifiers} as another tag, so no rows can be made. Export the tags at common "
            "times."
        )


def _notes_on_dropped(long: pd.DataFrame, dropped_columns: list[int], n_untagged: int) -> list[str]:
    """Tell the user of readings without a tag, and of columns that vary from reading to reading."""
    notes = []
    if n_untagged:
        notes.append(f"Skipped {words.count(n_untagged, 'row')} without a tag.")
    for j in dropped_columns:
        name = long.columns[j]
        counts = long.iloc[:, j].value_counts()
        if len(counts) > MAX_ORDINARY_LEVELS:
            notes.append(f"Left out {name}, which differs from reading to reading.")
        else:
            tally = words.listing((f"{value} ({count:,})" for value, count in counts.items()), 3)
            notes.append(f"Every reading was used, whatever its {name}: {tally}.")
    return notes
