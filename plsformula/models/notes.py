"""What a reader must be told about the rows, the columns and the folds."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

import numpy as np

from plsformula.core.scaling import Linear
from plsformula.design.dataset import Dataset
from plsformula.models.folding import Folding
from plsformula.report import words


def about_data(dataset: Dataset, linear: Linear, most: int = 5) -> list[str]:
    """Account for every row and column that was not used as it came."""

    def blame(counts: Mapping[Hashable, int]) -> str:
        return words.listing((f"{str(name).strip()} ({n:,})" for name, n in counts.items()), most)

    notes, n = [], dataset.data.n
    if dataset.n_outside_subset:
        notes.append(f"The subset leaves out {words.count(dataset.n_outside_subset, 'row')}.")
    if dataset.n_dropped:
        advice = dataset.missing == "drop" and dataset.n_dropped > 0.1 * n
        advice &= not dataset.dropped.keys() <= set(dataset.response_names)
        notes.append(
            f"{dataset.n_dropped:,} of {n + dataset.n_dropped:,} rows dropped for missing cells "
            f"in {blame(dataset.dropped)}."
            + (" To keep them, leave out those columns or set missing to 'mean'." if advice else "")
        )
    if dataset.imputed:
        notes.append(
            f"{words.count(sum(dataset.imputed.values()), 'missing cell')} filled with the mean of "
            f"each training set, in {blame(dataset.imputed)}."
        )
    reasons = defaultdict(list)
    for name, reason in dataset.left_out.items():
        reasons[reason].append(name)
    for reason, names in reasons.items():
        subject = "it" if len(names) == 1 else "each"
        notes.append(f"Left out, because {subject} {reason}: {words.listing(names, most)}.")
    constant = dataset.columns[linear.x_sd == 0]
    if len(constant):
        notes.append(f"Constant in these rows, so never selected: {words.listing(constant, most)}.")
    x, steps = dataset.data.x, np.diff(dataset.rows)
    counters = [
        j for j in np.flatnonzero(x[:, 1] - x[:, 0] == steps[0]) if (np.diff(x[j]) == steps).all()
    ]
    if counters and n > 10:
        listed = words.listing(dataset.columns[counters], most)
        notes.append(f"{listed} just counts the rows. If it is a label, remove it in the formula.")
    return notes


def about_folds(*foldings: Folding) -> list[str]:
    """Explain folds that are not the plain shuffled ones that the user might expect."""
    notes = []
    for folding in foldings:
        if folding.serial is not None:
            notes.append(
                f"Residuals are autocorrelated in row order (lag 1: {folding.serial:.2f}), as in a "
                "time series, where shuffled folds flatter. So errors come from contiguous blocks "
                "of rows. To override this, choose the folds yourself."
            )
        if folding.copies:
            notes.append(
                f"Exact copies of another row: {folding.copies:,}. Each stays in the same fold as "
                "its original."
            )
    return list(dict.fromkeys(notes))


def about_responses(dataset: Dataset, standardised: bool) -> list[str]:
    """Explain how two classes, or several responses, are scored."""
    if dataset.classes is not None:
        first, second = dataset.classes
        return [
            f"PLS-DA: {first} is coded 0 and {second} is 1, so a positive coefficient points to "
            f"{second}. Balanced accuracy is the mean share of each class predicted rightly."
        ]
    if len(dataset.response_names) > 1:
        unit = ", each in units of its standard deviation" if standardised else ""
        return [f"VIP and errors are pooled over the responses{unit}."]
    return []
