"""What a reader is told about groups, replicates and time order."""

import numpy as np

from plsformula import words
from plsformula.analysis.folding import Folding
from plsformula.core.replicates import FEWEST_SAMPLES
from plsformula.design.dataset import Dataset


def about_folds(dataset: Dataset, *foldings: Folding, time: bool = True) -> list[str]:
    """Say what was found about the rows, with `time` or without, and if the folds follow it."""
    notes, rows = [], foldings[0].rows
    if rows.replicated:
        sizes = np.bincount(rows.units)
        some = "" if sizes.min() > 1 else f"{(sizes > 1).sum():,} of them "
        example = words.row_names(dataset.index, np.flatnonzero(rows.units == np.argmax(sizes > 1)))
        noun = "set point" if rows.n_units < FEWEST_SAMPLES else "sample"
        notes.append(
            f"{str(dataset.group_name).strip()} names {rows.n_units:,} samples, {some}measured "
            "more than once, so it gives the groups and is no candidate. To make it one, add it "
            "to the formula by name."
            if dataset.names_samples
            else f"{sizes[sizes > 1].sum():,} rows are replicates or copies of "
            f"{words.count(int((sizes > 1).sum()), noun)}, such as {example}. Each {noun}'s "
            "rows are kept together. To say otherwise, give groups."
        )
    margin = words.count(rows.gap, "row" if rows.n_units > 0.8 * rows.n else "group")
    blocks = time and any(folding.kind == "blocks" for folding in foldings)
    if rows.reach and blocks:
        notes.append(
            "With lags, folds are contiguous blocks. They are held out with a margin of "
            f"{margin} on each side, so that no row's cells are on both."
        )
    elif rows.drift is not None and blocks:
        count = 1 if rows.streams is None else len(np.unique(rows.streams))
        what = "a" if count == 1 else f"{count} interleaved"
        order = "row order" if rows.clock is None else f"the order of {rows.clock}"
        notes.append(
            f"The rows are {what} time series (autocorrelated in {order}, lag 1: "
            f"{rows.drift:.2f}), so folds are contiguous blocks"
            + (f", held out with a margin of {margin} on each side." if rows.gap else ".")
        )
    if any(folding.flatters for folding in foldings):
        what = "a time series" if rows.serial else "replicates"
        notes.append(f"The folds given cut through {what}, so their errors flatter. Use 'auto'.")
    return notes
