"""Recognising the columns by which a table was sorted.

In a sorted table adjacent rows are similar, as they are in a time series. But the sort keys are
there to be seen, so `series` removes their effects and tests only what remains. The rules here are
our own heuristics. Each tolerates some exceptions, since rows may have been added after the sort.
"""

from collections.abc import Sequence

import numpy as np

from plsformula.numerics.arrays.grouping import identical_row_codes, run_codes
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.structure.correlation import LENIENT_SIGNIFICANCE

#: A pattern counts as holding throughout a table if it holds in this share of the cases, because a
#: few rows may have been added, edited or mislabelled.
NEARLY_ALL = 0.9


def is_contiguous(codes: Ints) -> bool:
    """Tell whether the rows of each code are adjacent, so that there is about one run per code."""
    n_runs = 1 + np.count_nonzero(np.diff(codes))
    n_codes = np.count_nonzero(np.bincount(codes))
    return bool(n_codes >= NEARLY_ALL * n_runs)


def split_by_sort_keys(cells: Ints, possible_keys: Sequence[Ints]) -> Ints:
    """Subdivide the cells of a cross-classification by each column that the rows are sorted by.

    A column is a sort key if its levels are contiguous within the cells so far, or if it comes in
    runs of one length.

    Parameters
    ----------
    cells : (n,) int array
        A code for each row's cell.
    possible_keys : sequence of (n,) int arrays
        The level codes of each categorical column that may be a sort key.
    """
    # A table is sorted by each key within the keys before it, and the first key changes least.
    slowest_first = sorted(possible_keys, key=lambda levels: np.count_nonzero(np.diff(levels)))
    for levels in slowest_first:
        runs = run_codes(levels)
        n_changes = runs[-1]
        n_cells = cells.max() + 1
        if n_changes == 0 or n_cells == len(cells):
            continue
        if _have_equal_lengths(runs):
            cells = identical_row_codes(levels[None], cells)
            continue
        # A column with far more runs than there are combinations is ruled out without forming them.
        max_combinations = n_cells * (levels.max() + 1)
        if NEARLY_ALL * n_changes <= max_combinations:
            subdivided = identical_row_codes(levels[None], cells)
            if is_contiguous(subdivided):
                cells = subdivided
    return cells


def _have_equal_lengths(runs: Ints) -> bool:
    """Tell whether nearly all the runs have one length above 1, as in a design's standard order.

    `runs` (n,) numbers the run that each row is in, from 0.
    """
    n_runs = runs[-1] + 1
    run_lengths = np.bincount(runs)
    n_runs_of_length = np.bincount(run_lengths)
    return bool(n_runs_of_length[2:].max(initial=0) >= NEARLY_ALL * n_runs)


def follows_the_order(values: Floats) -> bool:
    """Tell whether the rank of some column of `values` (k, n) nearly follows the rows' order."""
    n = values.shape[1]
    # Sorting the reversed rows as well gives tied values their mean rank.
    ranks = np.argsort(np.argsort(values, kind="stable"), kind="stable")
    ranks += np.argsort(np.argsort(values[:, ::-1], kind="stable"), kind="stable")[:, ::-1]
    ranks = ranks - ranks.mean(axis=1, keepdims=True)
    order = np.arange(n) - (n - 1) / 2
    lengths = np.linalg.norm(ranks, axis=1) * np.linalg.norm(order)
    return bool((np.abs(ranks @ order) > NEARLY_ALL * lengths).any())


def are_monotone(values: Floats, is_successive: Bools | bool = True) -> Bools:
    """Tell which columns are monotone: nearly all their changes are rises, or nearly all are falls.

    A column must also change often enough to show a direction. The null hypothesis of the sign test
    is that rises and falls are equally likely, so m changes all go up with probability 0.5^m. That
    must be significant, which takes six changes.

    Parameters
    ----------
    values : (k, n) array
        The columns.
    is_successive : (n - 1,) bool array, optional
        False for a pair of adjacent rows that is to be left out, as where a new series starts.

    Returns
    -------
    (k,) bool array
    """
    earlier = values[:, :-1]
    later = values[:, 1:]
    n_rises = ((later > earlier) & is_successive).sum(axis=1, dtype=np.int32)
    n_falls = ((later < earlier) & is_successive).sum(axis=1, dtype=np.int32)
    n_changes = n_rises + n_falls
    has_enough_changes = 0.5**n_changes < LENIENT_SIGNIFICANCE
    has_one_direction = np.maximum(n_rises, n_falls) >= NEARLY_ALL * n_changes
    return np.asarray(has_enough_changes & has_one_direction)
