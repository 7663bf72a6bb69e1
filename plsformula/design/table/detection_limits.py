"""Filling the cells that a laboratory reports as below its limit, such as ``<0.05`` or ``<LOD``.

Such a cell is not missing: it says that the value is small. It is given half of its limit (Hornung
and Reed, 1990, Applied Occupational and Environmental Hygiene 5, 46-51). Where the limit is not
stated, the smallest value that was measured in the column stands for it.

The limit belongs to the assay and not to a fit. So it is read once, without the response, as a
factor's levels are.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plsformula.design.table import cells
from plsformula.design.table.source import SourceTable
from plsformula.numerics.types import Bools, Floats, Ints

#: A cell that is below a limit: one that it states, or the limit of detection or of quantification.
_BELOW_LIMIT = re.compile(
    r"""
    (<=?|\u2264) \s* ( (?P<limit> (\d+\.?\d*|\.\d+) (e[-+]?\d+)? ) | l?lo[dq] | m?dl | [qr]l )
    | b(dl|ql|lq|lo[dq])
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class CensoredColumn:
    """A column of numbers with some cells below a limit.

    Attributes
    ----------
    measured : (n,) array
        Its numbers, with NaN in the other cells.
    is_below : (n,) bool array
        The cells that are below a limit.
    stated_limits : (n,) array
        The limit of each cell that states one, and otherwise NaN.
    """

    measured: Floats
    is_below: Bools
    stated_limits: Floats

    @classmethod
    def read(cls, column: pd.Series) -> "CensoredColumn | None":
        """Read a column, if it has such a cell, and all its others are numbers or missing."""
        if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
            return None
        texts = {cell for cell in column.to_numpy(dtype=object) if isinstance(cell, str)}
        matches = {text: _BELOW_LIMIT.fullmatch(text.strip()) for text in texts}
        limits = {text: float(match["limit"] or "nan") for text, match in matches.items() if match}
        if not limits or 0 in limits.values():  # Nothing lies between 0 and a limit of 0.
            return None

        is_below = column.isin(list(limits)).to_numpy()
        measured = cells.parse_numbers(cells.tidy(column))
        if (np.isnan(measured) & ~is_below & ~cells.is_missing(column)).any():
            return None
        return cls(measured, is_below, column.map(limits).to_numpy(dtype=np.float64))

    def smallest_value(self, rows: Ints) -> float:
        """Return what stands for a limit that is not stated, or NaN if the `rows` cannot tell."""
        measured = self.measured[rows]
        # Negative values show that the column is no concentration, but perhaps its logarithm.
        if (measured < 0).any() or not (measured > 0).any():
            return np.nan
        return float(measured[measured > 0].min())

    def filled(self, limit: float) -> Floats | None:
        """Return the numbers, given the `limit` of cells that state none, or None if it is NaN."""
        limits = np.where(np.isnan(self.stated_limits), limit, self.stated_limits)
        if np.isnan(limits[self.is_below]).any():
            return None
        return np.where(self.is_below, limits / 2, self.measured)


@dataclass(frozen=True, eq=False)
class DetectionLimits:
    """What was filled in a table, by the names of its columns.

    Attributes
    ----------
    is_below : mapping
        A mask of the cells that were filled.
    limits : mapping
        The limit of any cells that state none, where the column shows one.
    """

    is_below: Mapping[str, Bools]
    limits: Mapping[str, float]


def is_below_limit(cell: object) -> bool:
    """Tell whether a cell is text such as ``<0.05`` or ``<LOD``."""
    return isinstance(cell, str) and _BELOW_LIMIT.fullmatch(cell.strip()) is not None


def fill_training_table(
    table: SourceTable, rows: Ints, labels: Iterable[str] = ()
) -> tuple[SourceTable, DetectionLimits]:
    """Fill every column but the `labels`, with limits that are learnt from the given `rows`."""
    values = {}
    is_below = {}
    limits = {}
    skipped = set(labels)
    for position in np.flatnonzero(~table.is_numeric).tolist():
        name = table.names[position]
        column = None if name in skipped else CensoredColumn.read(table.frame.iloc[:, position])
        if column is None:
            continue
        limit = column.smallest_value(rows)
        if (filled := column.filled(limit)) is None:
            continue  # If the formula uses it, its text then gives an error.
        values[position] = filled
        is_below[name] = column.is_below
        if not np.isnan(limit):
            limits[name] = limit
    return table.with_values(values), DetectionLimits(is_below, limits)


def fill_new_table(
    table: SourceTable, names: Iterable[str], limits: Mapping[str, float]
) -> SourceTable:
    """Fill the named columns of new rows, with the training table's `limits`."""
    values = {}
    for name in names:
        position = table.positions.get(table.find_name(name) or "")
        if position is None or table.is_numeric[position]:
            continue
        column = CensoredColumn.read(table.frame.iloc[:, position])
        if column is not None and (filled := column.filled(limits.get(name, np.nan))) is not None:
            values[position] = filled
    return table.with_values(values)
