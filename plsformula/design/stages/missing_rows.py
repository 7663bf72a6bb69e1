"""Choosing the rows that a model uses, given their missing values, and counting what is lost.

The rules are in ``design.table.missing_values``. They are applied in two steps. First the rows
that lack a response or a covariate are set aside. The response can then be encoded, which the
second step needs: "auto" chooses between dropping and imputing by the rows lost from each class.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from plsformula.design.formula.parser import columns_of
from plsformula.design.formula.term_algebra import Term
from plsformula.design.stages.encoding import EncodedResponse
from plsformula.design.stages.screening import ColumnSurvey
from plsformula.design.stages.working_table import WorkingTable
from plsformula.design.table import missing_values
from plsformula.design.table.missing_values import MissingCells
from plsformula.design.table.source import SourceTable
from plsformula.numerics.types import Bools, Ints


@dataclass(frozen=True, eq=False)
class UsedRows:
    """The rows that a model uses, and what was done about missing values.

    Attributes
    ----------
    rows : int array
        The positions of the rows in the table.
    policy : str
        The user's ``missing``, with "auto" resolved to "drop" or "impute".
    n_dropped : int
        The number of eligible rows that were dropped.
    dropped_counts : dict
        By column, the number of missing values that caused a row to be dropped. Rows that were
        dropped for having no predictor at all are counted under "every predictor".
    imputed_counts : dict
        By column, the number of missing values that remain in the rows used.
    """

    rows: Ints
    policy: str
    n_dropped: int
    dropped_counts: dict[Hashable, int]
    imputed_counts: dict[Hashable, int]


def rows_with_response(working: WorkingTable, survey: ColumnSurvey, missing: str) -> Bools:
    """Tell which of the eligible rows have every response and every covariate."""
    return missing_values.usable_rows(
        policy=missing,
        missing_cells=_missing_cells_of(survey, survey.required),
        required=survey.required,
        predictors=[],
        table=working.table,
        rows=working.eligible_rows,
    )


def choose_rows(
    working: WorkingTable,
    survey: ColumnSurvey,
    terms: list[Term],
    response: EncodedResponse,
    has_response: Bools,
    missing: str,
    unmatched: Ints,
) -> UsedRows:
    """Drop the rows whose missing values are not to be imputed.

    Parameters
    ----------
    working, survey
        The table, and the missing values in its eligible rows.
    terms : list of Term
        The candidate terms. A missing value in a column that was left out costs no row.
    response : EncodedResponse
        The responses in the rows that have them.
    has_response : bool array
        Which of the eligible rows those are.
    missing : str
        The user's choice of what to do about missing values.
    unmatched : int array
        Rows that are left out too, but not for missing values, and so are not counted as dropped.
    """
    table = working.table
    eligible_rows = working.eligible_rows
    n = len(eligible_rows)
    # Listing the columns of a wide table takes time, and is needless if nothing is missing.
    predictors = columns_of(terms) if survey.missing_cells else []
    missing_cells = _missing_cells_of(survey, survey.required + predictors)

    policy = missing
    if policy == "auto":
        lacks_a_predictor = missing_values.incomplete_rows(missing_cells, predictors, n)
        policy = missing_values.drop_or_impute(
            lacks_a_predictor[has_response], response.y, response.strata
        )
    is_used = missing_values.usable_rows(
        policy=policy,
        missing_cells=missing_cells,
        required=survey.required,
        predictors=predictors,
        table=table,
        rows=eligible_rows,
    )

    is_kept = is_used & ~np.isin(eligible_rows, unmatched)
    not_imputed = missing_cells if policy == "drop" else _missing_cells_of(survey, survey.required)
    return UsedRows(
        rows=eligible_rows[is_kept],
        policy=policy,
        n_dropped=int((~is_used).sum()),
        dropped_counts=_count_causes_of_dropping(not_imputed, ~is_used, table),
        imputed_counts=_count_missing(missing_cells, is_kept, table),
    )


def _missing_cells_of(survey: ColumnSurvey, names: Iterable[str]) -> MissingCells:
    """Return the masks of those of the named columns that have a missing value."""
    return {name: survey.missing_cells[name] for name in names if name in survey.missing_cells}


def _count_causes_of_dropping(
    not_imputed: MissingCells, is_dropped: Bools, table: SourceTable
) -> dict[Hashable, int]:
    """Count the dropped rows by their cause, given the columns that are `not_imputed`."""
    counts = _count_missing(not_imputed, is_dropped, table)
    # The only other cause is that a row has no predictor from which to impute the rest.
    is_explained = missing_values.incomplete_rows(not_imputed, not_imputed.keys(), len(is_dropped))
    n_without_predictors = (is_dropped & ~is_explained).sum()
    if n_without_predictors:
        counts["every predictor"] = n_without_predictors
    return counts


def _count_missing(
    missing_cells: MissingCells, is_counted: Bools, table: SourceTable
) -> dict[Hashable, int]:
    """Count each column's missing values in the rows, by label, largest first and without 0s."""
    counts = {
        table.label_of(name): int(is_missing[is_counted].sum())
        for name, is_missing in missing_cells.items()
    }
    largest_first = sorted(counts, key=lambda label: -counts[label])
    return {label: counts[label] for label in largest_first if counts[label] > 0}
