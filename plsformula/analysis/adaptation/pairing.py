"""Telling which row of the first instrument's table is the same sample as each of the second's.

The rows may be paired by their order, by the index, or by any column that has the same distinct
values in both tables. Of those pairings we take the one whose spectra agree best, since a column
may number the scans and not the samples. It is refused if some other pairing agrees far better.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from plsformula.design.table import cells
from plsformula.design.table.source import SourceTable
from plsformula.errors import DataError
from plsformula.numerics.types import Floats, Ints, reciprocal

#: A pairing is refused if its spectra's squared distances are this many times the least possible.
_MAX_MISMATCH = 3.0


def pair_rows(
    second: SourceTable,
    first: SourceTable,
    channels: list[str],
    second_spectra: Floats,
    first_spectra: Floats,
) -> tuple[Ints, str | None]:
    """Return the row of `first` for each row of `second`, and the name of what paired them.

    The name is None if they are paired in their order. The spectra are (channels, rows).
    """
    distances = cdist(_autoscaled(second_spectra).T, _autoscaled(first_spectra).T, "sqeuclidean")
    rows = np.arange(len(distances))

    def mismatch(order: Ints) -> float:
        return float(distances[rows, order].sum())

    order, name = min(_pairings(second, first, channels), key=lambda pairing: mismatch(pairing[0]))
    _, closest = linear_sum_assignment(distances)
    if mismatch(order) > _MAX_MISMATCH * mismatch(closest):
        row = int((distances[rows, order] - distances[rows, closest]).argmax())
        raise DataError(
            "The two tables do not seem to have the samples in the same order: the spectrum in "
            f"{cells.row_name(second.frame.index, row)} is most like master's in "
            f"{cells.row_name(first.frame.index, closest[row])}. Sort both tables alike, or give "
            "both a column of the samples' names."
        )
    return order, name


def _pairings(
    second: SourceTable, first: SourceTable, channels: list[str]
) -> Iterator[tuple[Ints, str | None]]:
    """Yield each pairing that the tables offer, with its name. That by their order comes first."""
    yield np.arange(len(second.frame)), None
    other_columns = first.positions.keys() - set(channels)
    shared = [name for name in second.positions if name in other_columns]
    keys = [(name, second.column(name), first.column(name)) for name in shared]
    for name, wanted, labels in [*keys, ("their index", second.frame.index, first.frame.index)]:
        if labels.is_unique and wanted.is_unique:
            order = pd.Index(labels).get_indexer(wanted)
            if (order >= 0).all():
                yield order, name


def _autoscaled(spectra: Floats) -> Floats:
    """Standardise each channel, which takes out the instrument's own offset and gain."""
    centred = spectra - spectra.mean(axis=1, keepdims=True)
    return np.asarray(centred * reciprocal(centred.std(axis=1, keepdims=True)))
