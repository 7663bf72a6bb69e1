"""Turning a dataset of matched sets into its within-set differences, and finding new rows' sets.

`plsformula.numerics.arrays.matching` has the arithmetic and the reasons.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from plsformula.design.dataset import Dataset
from plsformula.design.table import cells
from plsformula.design.table.source import SourceTable
from plsformula.errors import DataError, InputError, OptionError
from plsformula.numerics.arrays.grouping import renumbered, within_group_deviations
from plsformula.numerics.arrays.matching import are_matched_sets
from plsformula.numerics.types import Ints
from plsformula.structure.candidates import Label
from plsformula.structure.result import Source

#: New rows give their sets in a column of this name, if the training rows' labels had none.
_DEFAULT_COLUMN = "groups"


def within_any_sets(dataset: Dataset, groups: Label | bool | None, matched: bool | None) -> Dataset:
    """Return the dataset, with its columns compared within sets if the `groups` are matched sets.

    `matched` is the user's word on whether they are, and None leaves it to the classes' mix.
    """
    data = dataset.matrices
    groups = groups or _inferred_label(dataset)
    if not (isinstance(groups, Label) and data.family.has_classes):
        if matched:
            raise OptionError("matched=True needs groups, and a response that holds classes.")
        return dataset
    sets = renumbered(groups.codes)
    if not (are_matched_sets(data.y, sets) if matched is None else matched):
        return dataset
    return replace(
        dataset,
        matrices=data.within_sets(sets),
        measured_matrices=data,
        set_column=groups.name or _DEFAULT_COLUMN,
    )


def unmatched_rows(dataset: Dataset) -> Ints:
    """Return the table's rows that are in a matched set of one class, and so compare nothing."""
    data = dataset.matrices
    if data.sets is None:
        return np.zeros(0, dtype=np.int64)
    is_unmatched = ~within_group_deviations(data.y, data.sets).round(12).any(axis=0)
    if is_unmatched.all():
        raise OptionError("No group has rows of two classes, so leave out matched=True.")
    return dataset.rows[is_unmatched]


def _inferred_label(dataset: Dataset) -> Label | None:
    """Return the groups that were inferred from a column, by which new rows can name theirs."""
    grouping = dataset.structure.grouped_by
    if grouping is None or grouping.source is not Source.LABEL or grouping.column is None:
        return None
    labels = dataset.source.column_or_level(grouping.column, "labels the groups")
    return Label(grouping.column, _codes_of(labels)[dataset.rows])


def _codes_of(labels: pd.Series) -> Ints:
    """Return a code from 0 for each label. A row without one gets a code of its own."""
    codes = pd.factorize(cells.tidy(labels).map(cells.level_name, na_action="ignore"))[0]
    return renumbered(np.where(codes < 0, -1 - np.arange(len(codes)), codes))


def sets_of_new_rows(table: SourceTable, column: str) -> Ints:
    """Return each row's set, numbered from 0. A row without a label is a set by itself."""
    remedy = "To predict rows one by one, fit with matched=False."
    try:
        labels = table.column_or_level(column, "labels the matched sets")
    except InputError:
        raise DataError(
            f"The model compares the rows of each matched set, so the data needs a column "
            f"{column!r} that labels those. {remedy}"
        ) from None
    sets = _codes_of(labels)
    if len(sets) and np.bincount(sets).max() == 1:
        raise DataError(
            f"The model compares the rows of each matched set, and no two rows share a label in "
            f"{column!r}. Give whole sets. {remedy}"
        )
    return sets
