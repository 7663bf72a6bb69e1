"""Warnings that a formula, though valid, may not mean what the user intended.

The checks themselves live beside the code that they concern. This module gathers their sentences
in the order in which a summary prints them. None of them changes the fit.
"""

from collections.abc import Mapping

from plsformula.design.matrix import classes, counts, covariates, neighbours
from plsformula.design.stages.encoding import EncodedResponse, EncodedTerms, all_encoders
from plsformula.design.stages.screening import ColumnSurvey
from plsformula.design.stages.working_table import WorkingTable
from plsformula.design.table.cells import Kind
from plsformula.design.table.labels import zero_padded_warnings
from plsformula.numerics.types import Bools


def missingness_warnings(
    survey: ColumnSurvey, response: EncodedResponse, has_response: Bools
) -> list[str]:
    """Warn of columns whose missing values are concentrated in one class of the response.

    `has_response` tells which of the eligible rows the `response` covers. The check must be made
    before incomplete rows are dropped, as that removes the evidence.
    """
    missing_cells = {name: mask[has_response] for name, mask in survey.missing_cells.items()}
    return classes.missing_by_class_warnings(response.description, response.y, missing_cells)


def encoding_warnings(
    working: WorkingTable,
    kinds: Mapping[str, Kind],
    response: EncodedResponse,
    predictors: EncodedTerms,
    covariate_terms: EncodedTerms | None,
) -> list[str]:
    """Warn of columns that may have been misread, such as labels that are taken as quantities."""
    table = working.table
    terms = predictors.design.term_variables

    warnings = list(neighbours.colon_as_range_warnings(terms, working.source))
    warnings += classes.class_code_warnings(response.description, response.y)
    for encoder in predictors.encoders.values():
        warnings += encoder.misspelt_level_warnings(table, response.rows)
    if kinds:  # If every column has a numeric dtype, none can hold text such as "01".
        warnings += zero_padded_warnings(set(terms), kinds, table)
    if covariate_terms is not None:
        warnings += covariates.numeric_label_warnings(
            covariate_terms.design, covariate_terms.values
        )
        if working.formula.offset is not None:
            label = covariate_terms.design.term_names[-1]
            warnings += counts.offset_warnings(label, covariate_terms.values[-1], response.y[0])

    date_assumptions = []
    for encoder in all_encoders(predictors, covariate_terms).values():
        date_assumptions += encoder.date_order_warnings(table)
    # Several variables may read the same column of dates, and the user need be told only once.
    warnings += dict.fromkeys(date_assumptions)
    return warnings
