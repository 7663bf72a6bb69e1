"""Telling which rows of a table of standards are replicates of one sample.

Replicates share their error. So they count as one standard, and are left out together.
"""

import numpy as np
import pandas as pd

from plsformula.design.predictor import Predictor
from plsformula.design.table.label_names import is_label_name
from plsformula.design.table.source import SourceTable
from plsformula.numerics.arrays.grouping import run_codes
from plsformula.numerics.types import Ints

#: A label with fewer values than this describes the standards, and does not name them.
_MIN_LABELS = 3


def sample_codes(predictor: Predictor, table: SourceTable) -> Ints:
    """Return a code (rows,) that is the same for the replicates of a sample.

    They share a label in a column named like "sample" or "batch". Failing that, they follow each
    other and have the same reference value.
    """
    frame = table.frame
    names = [name for name in (*table.names, *frame.index.names) if is_label_name(str(name))]
    labelled = [_codes(table.column_or_level(name, "labels the samples")) for name in names]
    with_repeats = [codes for codes in labelled if _MIN_LABELS <= codes.max() + 1 < len(frame)]
    if with_repeats:
        return max(with_repeats, key=np.max)

    reference = table.find_name(predictor.response_inputs[0])
    if reference is None or predictor.response.family.has_classes:
        return np.arange(len(frame))
    return run_codes(_codes(table.column(reference)))


def _codes(labels: pd.Series) -> Ints:
    """Code the labels as 0, 1, ..., with a code of its own for each row that has none."""
    codes = pd.factorize(labels)[0]
    is_missing = codes < 0
    codes[is_missing] = codes.max() + 1 + np.arange(is_missing.sum())
    return np.asarray(codes, dtype=np.int64)
