"""Choose the rows to drop for their missing values, by the ``missing`` argument.

"drop"
    Drop every row with a missing value (complete-case analysis).
"impute"
    Keep the row, and impute a missing predictor by regression on the row's other predictors.
"mean"
    Keep the row, and impute a missing predictor by its column's mean.
"auto"
    Choose "drop" if that loses few rows, and otherwise "impute". This rule is our own.
"raise"
    Raise an error.

Responses and covariates are never imputed, so they are called the *required* columns: a row that
lacks one is always dropped. The imputation itself is done later, within each training set, by
`plsformula.numerics.arrays.imputation`.
"""

from collections.abc import Collection, Mapping

import numpy as np

from plsformula.design.table import cells
from plsformula.design.table.source import SourceTable
from plsformula.errors import DataError
from plsformula.numerics.types import Bools, Floats, Ints

#: For each column that has a missing value, by name: a mask (n,) of the rows in which it has one.
MissingCells = Mapping[str, Bools]

#: The values that the ``missing`` argument may take.
CHOICES = ("auto", "impute", "mean", "drop", "raise")
#: "auto" drops the incomplete rows if they are at most this share of the rows that have a
#: response, and of each class.
MAX_DROPPED_SHARE = 0.1
#: A column that lacks over half of its values is imputed only if it has this share of them, and
#: this many.
_MIN_PRESENT_SHARE = 0.2
_MIN_PRESENT_ROWS = 30
#: This keeps rounding from deciding the matter when the share lost is exactly `MAX_DROPPED_SHARE`.
_ROUNDING_TOLERANCE = 1e-9
#: An error names at most this many of the columns with the most missing values.
_N_COLUMNS_NAMED = 5


def incomplete_rows(missing_cells: MissingCells, names: Collection[str], n: int) -> Bools:
    """Tell which of `n` rows have a missing value in any of the named columns."""
    is_incomplete = np.zeros(n, dtype=bool)
    for name in missing_cells.keys() & set(names):
        is_incomplete |= missing_cells[name]
    return is_incomplete


def mostly_missing(missing_cells: MissingCells, required: list[str], n: int) -> list[str]:
    """List the columns with too few values to impute, in the rows that have all `required` ones.

    A column that was left out could pass its effect to a bystander, so one that lacks over half of
    its values stays if enough are left to learn from.
    """
    has_required = ~incomplete_rows(missing_cells, required, n)
    n_rows = int(has_required.sum())
    needed = min(max(_MIN_PRESENT_SHARE * n_rows, _MIN_PRESENT_ROWS), n_rows / 2)
    return [
        name
        for name, is_missing in missing_cells.items()
        if n_rows - is_missing[has_required].sum() < needed
    ]


def drop_or_impute(is_incomplete: Bools, y: Floats, strata: Ints | None) -> str:
    """Decide whether "auto" means "drop" or "impute", by the share of rows that "drop" would lose.

    Parameters
    ----------
    is_incomplete : (n,) bool array
        Which rows lack a predictor.
    y : (q, n) array
        The responses.
    strata : (n,) int array or None
        Each row's class, if the response is categorical.
    """
    if strata is not None:
        classes = strata
    elif len(y) == 1 and len(np.unique(y)) == 2:
        # A numeric response with only two values is protected as two classes would be.
        classes = (y[0] > y[0].min()).astype(np.int64)
    else:
        classes = np.zeros(len(is_incomplete), dtype=np.int64)
    n_lost = np.bincount(classes, weights=is_incomplete)
    class_sizes = np.bincount(classes)
    if (n_lost <= MAX_DROPPED_SHARE * class_sizes + _ROUNDING_TOLERANCE).all():
        return "drop"
    return "impute"


def usable_rows(
    policy: str,
    missing_cells: MissingCells,
    required: list[str],
    predictors: list[str],
    table: SourceTable,
    rows: Ints,
) -> Bools:
    """Tell which of the given rows can be used, and raise an error if fewer than two can.

    Parameters
    ----------
    policy : str
        One of `CHOICES`. If there are `predictors`, resolve "auto" first, by `drop_or_impute`.
    missing_cells : mapping
        The missing values, among these rows, of the `required` columns and the `predictors`.
    required, predictors : list of str
        The columns that cannot be imputed, and those that can.
    table : SourceTable
        The table, whose index names the rows in an error.
    rows : (n,) int array
        The positions of the rows in the table.
    """
    if policy == "raise" and missing_cells:
        name, is_missing = next(iter(missing_cells.items()))
        first_row = cells.row_name(table.frame.index, rows[np.argmax(is_missing)])
        raise DataError(
            f"Column {name!r} has a missing cell in {first_row} ({is_missing.sum()} in all). "
            "Fill it, or use missing='auto'."
        )

    must_be_complete = list(missing_cells) if policy == "drop" else required
    is_usable = ~incomplete_rows(missing_cells, must_be_complete, len(rows))
    if policy == "impute" and predictors and missing_cells.keys() >= set(predictors):
        # A row that lacks every predictor has nothing to impute them from.
        is_usable &= ~np.all([missing_cells[name] for name in predictors], axis=0)

    if is_usable.sum() < 2:
        raise _too_few_rows_error(policy, missing_cells, is_usable)
    return is_usable


def _too_few_rows_error(policy: str, missing_cells: MissingCells, is_usable: Bools) -> DataError:
    """Return the error for under two usable rows, naming the columns with most missing values."""
    problem = "Only one row is left" if is_usable.any() else "No rows are left"
    if not missing_cells:
        return DataError(f"{problem}. Add more.")
    counts = {name: is_missing.sum() for name, is_missing in missing_cells.items()}
    worst_columns = sorted(counts, key=lambda name: -counts[name])[:_N_COLUMNS_NAMED]
    listing = ", ".join(f"{name!r} ({counts[name]})" for name in worst_columns)
    remedy = " Remove those columns, or use missing='impute'." if policy == "drop" else ""
    return DataError(f"{problem} without missing cells. Most are in {listing}.{remedy}")
