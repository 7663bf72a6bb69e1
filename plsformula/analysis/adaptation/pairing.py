"""Telling which spectrum of the first instrument is of the same sample as each of the second's.

The rows may be paired by their order, or by a *key*: the index, or any column whose values in the
second table are all in the first. Where the first has several rows with one value, their mean is
used. Of those pairings we take the one whose spectra agree best, since a column of numbers may
count the scans and not the samples.

A key of text names the samples, and is believed. Any other pairing is refused if the rows could be
paired far better in some other way.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from plsformula import words
from plsformula.design.table import cells
from plsformula.design.table.label_names import is_label_name
from plsformula.design.table.source import SourceTable
from plsformula.errors import DataError
from plsformula.numerics.arrays.grouping import group_means
from plsformula.numerics.types import Floats, reciprocal

#: A pairing is refused if its spectra's squared distances are this many times the least possible.
_MAX_MISMATCH = 3.0
_REMEDY = "give both a column of the samples' names, as text"


class Pairing(NamedTuple):
    """The first instrument's spectrum for each row of the second's.

    Attributes
    ----------
    first_spectra : (channels, rows) array
    key : str or None
        What paired them, or None if it was their order.
    is_by_name : bool
        Whether the key is text that names the samples.
    """

    first_spectra: Floats
    key: str | None
    is_by_name: bool


class Measured(NamedTuple):
    """An instrument's `table` of standards, and their `spectra` (channels, rows)."""

    table: SourceTable
    spectra: Floats


def pair_rows(second: Measured, first: Measured, channels: list[str]) -> Pairing:
    """Return the pairing whose spectra agree best. Of equally good ones, that is one by name."""
    pairings = list(_pairings(second, first, channels))
    if not pairings:
        raise DataError(
            f"The new instrument has {words.count(len(second.table.frame), 'row')}, and master has "
            f"{len(first.table.frame):,}. Give the same samples in both, or {_REMEDY}."
        )
    second_scaled = _autoscaled(second.spectra)

    def rank(pairing: Pairing) -> tuple[float, bool]:
        mismatch = ((second_scaled - _autoscaled(pairing.first_spectra)) ** 2).sum()
        return float(mismatch), not pairing.is_by_name

    best = min(pairings, key=rank)
    if not best.is_by_name:
        _check_no_order_is_far_better(second, best)
    return best


def _pairings(second: Measured, first: Measured, channels: list[str]) -> Iterator[Pairing]:
    """Yield each pairing that the tables offer. Only names can pair tables of unequal length."""
    are_equally_long = len(second.table.frame) == len(first.table.frame)
    if are_equally_long:
        yield Pairing(first.spectra, key=None, is_by_name=False)
    for key, wanted, offered in _keys(second.table, first.table, channels):
        is_text = pd.api.types.infer_dtype(offered) == "string"
        is_by_name = is_text and (offered.is_unique or is_label_name(key))
        codes, labels = pd.factorize(offered, use_na_sentinel=False)
        positions = pd.Index(labels).get_indexer(wanted)
        is_found = positions >= 0
        if is_found.all() and (is_by_name or are_equally_long):
            yield Pairing(group_means(first.spectra, codes)[:, positions], key, is_by_name)
        elif is_by_name and is_found.mean() > 0.5:
            raise DataError(
                f"By {key}, master has no row for {words.listing(map(repr, wanted[~is_found]))}. "
                "Correct the name, or leave that sample out."
            )


def _keys(
    second: SourceTable, first: SourceTable, channels: list[str]
) -> Iterator[tuple[str, pd.Series, pd.Series]]:
    """Yield the name of each column that both tables have, and of the index, with their values."""
    other_columns = first.positions.keys() - set(channels)
    for name in second.positions:
        if name in other_columns:
            yield name, cells.tidy(second.column(name)), cells.tidy(first.column(name))
    index_name = str(second.frame.index.name or "their index")
    yield index_name, second.frame.index.to_series(), first.frame.index.to_series()


def _check_no_order_is_far_better(second: Measured, pairing: Pairing) -> None:
    distances = cdist(
        _autoscaled(second.spectra).T, _autoscaled(pairing.first_spectra).T, "sqeuclidean"
    )
    rows, closest = linear_sum_assignment(distances)
    if distances.trace() > _MAX_MISMATCH * distances[rows, closest].sum():
        row = int((distances.diagonal() - distances[rows, closest]).argmax())
        raise DataError(
            "The two tables do not seem to have the samples in the same order: the spectrum in "
            f"{cells.row_name(second.table.frame.index, row)} is more like another of master's "
            f"than its own. Sort both tables alike, or {_REMEDY}."
        )


def _autoscaled(spectra: Floats) -> Floats:
    """Standardise each channel, which takes out the instrument's own offset and gain."""
    centred = spectra - spectra.mean(axis=1, keepdims=True)
    return np.asarray(centred * reciprocal(centred.std(axis=1, keepdims=True)))
