"""Several series in one table, such as those of parallel machines, and the label that parts them.

No response is used, so the rows that a model is asked to predict can be parted in the same way.
"""

from collections.abc import Callable, Sequence

import numpy as np

from plsformula.core.arrays import Floats, Ints
from plsformula.core.grouping import row_codes
from plsformula.structure.candidates import Label
from plsformula.structure.correlation import step_correlation, step_lengths
from plsformula.structure.observations import MOST_ROWS, standard_scores
from plsformula.structure.sorting import SORTED_SHARE


def find_series(
    order: Ints, times: Floats | None, labels: Sequence[Label], read: Callable[[Ints], Floats]
) -> Label | None:
    """Find the label that names a table's series, if it holds several.

    It is one that parts the rows with the same time stamp, or else one within which the columns
    take far shorter steps than they do from each row to the next.

    Parameters
    ----------
    order : int array
        All the rows in time order.
    times : array or None
        Each row's time stamp.
    labels : list of Label
        The columns to try.
    read : callable
        It returns the numeric columns (k, rows) of some rows.
    """
    n = len(order)
    labels = [label for label in labels if 0 < label.codes.max() < n // 2]
    labels.sort(key=lambda label: label.codes.max())
    if not labels:
        return None
    if times is not None and len(np.unique(times)) < SORTED_SHARE * n:
        most_at_once = np.unique(times, return_counts=True)[1].max()
        for label in labels:
            # A column with many more values than that parts the rows by chance.
            few_enough = label.codes.max() < 2 * most_at_once
            if few_enough and row_codes(times[None], label.codes + 1).max() + 1 >= SORTED_SHARE * n:
                return label

    rows = order[:MOST_ROWS]
    z = standard_scores(read(rows))
    successive = step_lengths(z)
    best, best_value = None, 0.0
    for label in labels:
        codes = label.codes[rows]
        by_label = np.argsort(codes, kind="stable")
        steps = step_lengths(z[:, by_label])[np.diff(codes[by_label]) == 0]
        correlation = step_correlation(steps, successive)
        if correlation.is_strong and correlation.value > best_value:
            best, best_value = label, correlation.value
    return best
