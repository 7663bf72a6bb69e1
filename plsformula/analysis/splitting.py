"""The division of a table into training rows and test rows, and the choice of a few standards.

The test rows should differ from the training rows as future rows will. So a time series is tested
on its last stretch, and groups stay whole. Otherwise the training rows are chosen to span the
predictors, by the method of Kennard and Stone (1969, Technometrics 11, 137-148): begin with the two
rows that are farthest apart, and keep adding the row that is farthest from all those chosen.

A *unit* is a group of rows or, without groups, a row. Classes are each divided by themselves.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from plsformula.design.dataset import Dataset
from plsformula.errors import DataError, OptionError, check_count, check_number
from plsformula.numerics.arrays.grouping import group_means
from plsformula.numerics.types import Floats, Ints, reciprocal
from plsformula.progress import raise_if_cancelled

#: The largest share for testing.
_MAX_TEST_SHARE = 0.99
#: The most units for Kennard and Stone's method, which keeps the distances between all pairs.
_MAX_UNITS = 10_000


class Split(NamedTuple):
    """The labels of the `train` rows and of the `test` rows, each in the table's order."""

    train: pd.Index
    test: pd.Index


def split(dataset: Dataset, test: float) -> Split:
    """Divide the rows used, so that about the share `test` of them are for testing."""
    check_number("test", test, 0, _MAX_TEST_SHARE, above=True)
    index = _labels(dataset)
    structure = dataset.structure
    _, first_rows, units = np.unique(structure.units, return_index=True, return_inverse=True)
    sizes = np.bincount(units)
    if len(sizes) < 2:
        raise DataError("All the rows are in one group, which cannot be divided.")

    if structure.is_time_series:
        training_units = _leading_units(np.arange(len(sizes)), sizes, 1 - test)
    else:
        points = group_means(_comparable_columns(dataset), units)
        strata = np.zeros(len(sizes)) if structure.strata is None else structure.strata[first_rows]
        by_class = []
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            order = members[np.fromiter(_kennard_stone(points[:, members]), np.int64)]
            by_class.append(_leading_units(order, sizes, 1 - test))
        training_units = np.concatenate(by_class)
    is_training = np.isin(units, training_units)
    return Split(train=index[is_training], test=index[~is_training])


def standards(dataset: Dataset, count: int) -> pd.Index:
    """Return the labels of the first `count` rows in Kennard and Stone's order, in the table's."""
    check_count("count", count, 1)
    index = _labels(dataset)
    if count > len(index):
        raise OptionError(f"count={count} is more than the {len(index):,} rows that are used.")
    return index[sorted(islice(_kennard_stone(_comparable_columns(dataset)), count))]


def _labels(dataset: Dataset) -> pd.Index:
    """Return the labels of the rows used, which must tell the table's rows apart."""
    if not dataset.source_index.is_unique:
        raise DataError(
            "The table's index repeats a label, so labels cannot tell its rows apart. Build the "
            "model from data.reset_index()."
        )
    return dataset.index


def _comparable_columns(dataset: Dataset) -> Floats:
    """Return the columns in which distance is measured: a spectrum as it is, or all autoscaled."""
    x = dataset.matrices.complete.x
    if dataset.has_spectrum:
        x = x[list(dataset.channels)]
    centred = x - x.mean(axis=1, keepdims=True)
    if dataset.has_spectrum:
        return np.asarray(centred)
    return np.asarray(centred * reciprocal(centred.std(axis=1, keepdims=True)))


def _leading_units(order: Ints, sizes: Ints, share: float) -> Ints:
    """Return the first units in an `order` whose rows are nearest to a `share` of all their rows.

    At least one unit is taken, and one is left if there are two.
    """
    rows_so_far = sizes[order].cumsum()
    count = 1 + int(np.abs(rows_so_far - share * rows_so_far[-1]).argmin())
    return order[: max(min(count, len(order) - 1), 1)]


def _kennard_stone(points: Floats) -> Iterator[int]:
    """Yield the positions of all the `points` (columns, n), in Kennard and Stone's order."""
    n = points.shape[1]
    if n > _MAX_UNITS:
        raise DataError(
            f"Kennard and Stone's method is for up to {_MAX_UNITS:,} rows or groups, and there are "
            f"{n:,}. With so many, a random sample serves as well: data.sample(frac=0.25)."
        )
    squared_lengths = (points**2).sum(axis=0)
    squared_distances = points.T @ points
    squared_distances *= -2
    squared_distances += squared_lengths
    squared_distances += squared_lengths[:, None]

    # One end of the farthest pair. The point that is then farthest from it is the other end.
    latest = int(squared_distances.max(axis=1).argmax())
    to_nearest_chosen = np.full(n, np.inf)
    for _ in range(n):
        yield latest
        raise_if_cancelled()
        np.minimum(to_nearest_chosen, squared_distances[latest], out=to_nearest_chosen)
        to_nearest_chosen[latest] = -np.inf
        latest = int(to_nearest_chosen.argmax())
