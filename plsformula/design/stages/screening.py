"""Deciding which of a formula's terms are candidate predictors.

In ``y ~ .`` the dot stands for every other column, but real tables also have columns of dates,
sample names and row numbers. Those are left out, each with a reason for the summary. A column that
the formula mentions by name is never left out: it is either used, or refused with an error.

This is not variable selection: no predictor is left out for being weakly related to the response.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from plsformula.design import structure
from plsformula.design.formula.parser import Formula, columns_of
from plsformula.design.formula.term_algebra import Term
from plsformula.design.stages.working_table import WorkingTable
from plsformula.design.table import cells, missing_values
from plsformula.design.table.cells import Kind
from plsformula.design.table.labels import UNNAMED_FIRST_COLUMN
from plsformula.design.table.missing_values import MissingCells
from plsformula.design.table.source import SourceTable
from plsformula.errors import DataError, FormulaError
from plsformula.numerics.types import Floats, Ints

#: The reason that is given for leaving out a column of sample or batch labels.
_LABELS_THE_ROWS = "labels samples or batches (to use it, add it to the formula by name)"
#: The reason that is given for leaving out a column such as 1, 2, 3, ...
COUNTS_THE_ROWS = "just counts the rows (to use it, add it to the formula by name)"
#: The reason that is given for leaving out a laboratory's other results.
_IS_FROM_THE_LAB = "comes from the lab too (to use it, add it to the formula by name)"
#: Unnamed row labels are sought among this many leading columns. A file gains one such column
#: each time that pandas reads it and saves it again.
_N_LEADING_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class ColumnSurvey:
    """What the formula's columns hold, in the n eligible rows.

    Attributes
    ----------
    required : list of str
        The columns of the responses and covariates. They are never imputed.
    kinds : dict
        The type of data in each column that is empty or lacks a numeric dtype. The others, usually
        nearly all, hold numbers and are not listed.
    missing_cells : mapping
        For each column that has a missing value, a mask (n,) of the rows in which it has one.
    """

    required: list[str]
    kinds: dict[str, Kind]
    missing_cells: MissingCells


@dataclass(frozen=True, eq=False)
class ScreenedTerms:
    """The candidate `terms`, and the reason for each column that was `excluded`, by its label."""

    terms: list[Term]
    excluded: dict[Hashable, str]


def survey_columns(working: WorkingTable) -> ColumnSurvey:
    """Classify the columns that the formula uses, and find their missing values."""
    formula = working.formula
    table = working.table
    rows = working.eligible_rows
    required = list(dict.fromkeys(columns_of(formula.responses) + columns_of(formula.covariates)))
    positions = table.positions_of(required + columns_of(formula.terms))

    masks = {}
    numeric_positions = positions[table.is_numeric[positions]]
    for part, block in table.numeric_blocks(numeric_positions, rows):
        for i in np.flatnonzero(cells.may_be_missing_or_too_large(block)):
            name = table.names[numeric_positions[part][i]]
            masks[name] = np.isnan(block[i])

    kinds = {}
    for position in positions[~table.is_numeric[positions]]:
        name = table.names[position]
        column = table.frame.iloc[rows, position]
        kinds[name] = cells.classify(column)
        masks[name] = cells.is_missing(column)

    for name, is_missing in masks.items():
        if is_missing.all():
            kinds[name] = Kind.EMPTY
    missing_cells = {name: is_missing for name, is_missing in masks.items() if is_missing.any()}
    return ColumnSurvey(required=required, kinds=kinds, missing_cells=missing_cells)


def screen_terms(working: WorkingTable, survey: ColumnSurvey, missing: str) -> ScreenedTerms:
    """Leave out the columns that ``.`` brought in but that cannot be predictors.

    `missing` is the user's choice of what to do about missing values.
    """
    formula = working.formula
    table = working.table
    _check_named_columns(formula, survey)

    reasons = _mostly_missing_columns(working, survey, missing)
    reasons |= dict.fromkeys(formula.row_counters, COUNTS_THE_ROWS)
    reasons |= dict.fromkeys(formula.other_results, _IS_FROM_THE_LAB)
    for name, kind in survey.kinds.items():
        if _was_asked_for(name, formula, survey):
            continue
        if kind is Kind.EMPTY:  # This is more exact than "is mostly missing", so it replaces that.
            reasons[name] = kind.value
        elif kind in (Kind.DATES, Kind.IDENTIFIERS):
            reasons.setdefault(name, kind.value)
    for name in _unnamed_row_labels(formula, table):
        reasons.setdefault(name, "is an unnamed first column, taken to be row labels")
    if "Intercept" in table.positions and ("Intercept",) in formula.terms:
        if table.column("Intercept").nunique() > 1:
            raise DataError("A column named 'Intercept' clashes with the intercept. Rename it.")
        reasons["Intercept"] = "is the intercept, which is always fitted"

    screened = _exclude(ScreenedTerms(formula.terms, excluded={}), reasons, table)
    if not screened.terms:
        explanation = "".join(f" Column {name!r} {reason}." for name, reason in reasons.items())
        raise FormulaError(
            f"There are no predictors to select from.{explanation} Add at least one."
        )
    return screened


def exclude_label_terms(
    working: WorkingTable, screened: ScreenedTerms, rows: Ints, y: Floats
) -> ScreenedTerms:
    """Leave out the columns that ``.`` brought in but that turn out to label samples or batches.

    The test uses the responses `y` (q, n) at the n positions `rows`, so it can run only after
    `screen_terms`, once the responses have been encoded.
    """
    labels = [
        structure.restrict_to_rows(label, working.source_rows[rows])
        for label in working.history.labels
    ]
    names = structure.find_label_columns(
        working.formula, screened.terms, labels, working.table, rows, y
    )
    return _exclude(screened, dict.fromkeys(names, _LABELS_THE_ROWS), working.table)


def _exclude(
    screened: ScreenedTerms, reasons: Mapping[str, str], table: SourceTable
) -> ScreenedTerms:
    """Remove each term that has one of the columns as a variable, and record their `reasons`."""
    if not reasons:  # This spares a pass over the terms of a wide table.
        return screened
    terms = [term for term in screened.terms if reasons.keys().isdisjoint(term)]
    newly_excluded = {table.label_of(name): reason for name, reason in reasons.items()}
    return ScreenedTerms(terms, excluded=screened.excluded | newly_excluded)


def _was_asked_for(name: str, formula: Formula, survey: ColumnSurvey) -> bool:
    """Tell whether the user asked for a column by name, and not only through ``.``."""
    return name in formula.named_columns or name in survey.required


def _check_named_columns(formula: Formula, survey: ColumnSurvey) -> None:
    """Refuse a column that was asked for by name, if it is empty or holds untransformed dates."""
    if not survey.kinds:  # This spares a pass over the terms of a wide table.
        return
    all_terms = formula.terms + formula.responses + formula.covariates
    # A variable is a column's name only if the column is used as it is, with no transform.
    variables = {variable for term in all_terms for variable in term}
    for name, kind in survey.kinds.items():
        if not _was_asked_for(name, formula, survey):
            continue
        if kind is Kind.EMPTY:
            raise DataError(
                f"Column {name!r} is empty, so no rows are left. Fill or remove it. If it holds a "
                "workbook's formulas, they were never calculated: open the workbook and save it."
            )
        if kind is Kind.DATES and name in variables:
            raise DataError(
                f"Column {name!r} {kind.value}. Convert it to a number, such as days since the "
                "start, or wrap it in C() to treat each value as a category."
            )


def _mostly_missing_columns(
    working: WorkingTable, survey: ColumnSurvey, missing: str
) -> dict[str, str]:
    """Return the columns that have too many missing values to be imputed, each with its reason."""
    if missing not in ("auto", "impute"):
        return {}
    n = len(working.eligible_rows)
    names = missing_values.mostly_missing(survey.missing_cells, survey.required, n)
    return {
        name: "is mostly missing" for name in names if name not in working.formula.named_columns
    }


def _unnamed_row_labels(formula: Formula, table: SourceTable) -> list[str]:
    """List the terms that are only the row labels of a table that pandas saved."""
    return [
        name
        for name in table.names[:_N_LEADING_COLUMNS]
        if name.startswith(UNNAMED_FIRST_COLUMN)
        and name not in formula.named_columns
        and (name,) in formula.terms
    ]
