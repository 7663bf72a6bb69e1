"""Turning the responses, the candidate terms and the covariates into arrays of numbers.

Each goes through the same steps. An `Encoder` is learnt for each variable that needs one: the
levels of a factor, or the state of a transform such as ``scale(a)``. A `Design` then lays out the
columns, and fills them from the table. Both are kept, so that new rows can be encoded alike.

Throughout, `kinds` is the type of data in each column that lacks a numeric dtype, and `rows` holds
the positions in the table of the n rows to be encoded.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plsformula.design.declared import Declared
from plsformula.design.formula.parser import columns_of
from plsformula.design.formula.term_algebra import Term, Variable
from plsformula.design.matrix import covariates, neighbours
from plsformula.design.matrix.classes import (
    check_classes,
    check_family,
    check_positive,
    make_response,
    positive_last,
)
from plsformula.design.matrix.counts import check_counts
from plsformula.design.matrix.design import Design
from plsformula.design.matrix.response import Response
from plsformula.design.matrix.variables import Encoder, is_boolean_variable, learn_encoder
from plsformula.design.stages.working_table import WorkingTable
from plsformula.design.table import cells
from plsformula.design.table.cells import Kind
from plsformula.design.table.source import SourceTable
from plsformula.errors import DataError
from plsformula.numerics.types import Floats, Ints

#: A response is constant if its range is at most this share of its size, which is rounding error.
_CONSTANT_TOLERANCE = 1e-14
#: An error lists at most this many of a response's classes.
_N_CLASSES_SHOWN = 5


@dataclass(frozen=True, eq=False)
class EncodedResponse:
    """The responses of n rows, as numbers.

    Attributes
    ----------
    rows : (n,) int array
        The positions of the rows in the table.
    y : (q, n) array
        The values of the responses, or the indicator columns of a categorical response.
    description : Response
        The responses' names and type.
    strata : (n,) int array or None
        Each row's class, or None if the response is not categorical.
    """

    rows: Ints
    y: Floats
    description: Response
    strata: Ints | None


@dataclass(frozen=True, eq=False)
class EncodedTerms:
    """The candidate terms, or the covariates, of n rows as numbers.

    Attributes
    ----------
    design : Design
        The names of the k columns, and how they are made.
    values : (k, n) array
        The design matrix, with NaN for missing values.
    encoders : dict
        The encoder of each variable that needs one.
    """

    design: Design
    values: Floats
    encoders: dict[Variable, Encoder]


def encode_response(
    working: WorkingTable, kinds: Mapping[str, Kind], rows: Ints, declared: Declared
) -> EncodedResponse:
    """Encode the responses, with any positive class as 1, and refuse any that is constant."""
    positive = declared.positive
    terms = working.formula.responses
    table = working.table
    encoders = _learn_encoders(working, kinds, terms, rows)

    classes = None
    for (variable,) in terms:
        encoder = encoders.get(variable)
        if encoder is not None and encoder.levels is not None and encoder.width > 1:
            classes = positive_last(_checked_classes(encoder, len(terms), table, rows), positive)
            # A response's classes are always coded by indicators, whatever contrast was given.
            encoders = {variable: replace(encoder, categories=classes, contrast=None)}
        elif len(terms) == 1 and is_boolean_variable(variable, encoder, table):
            classes = [False, True]

    design = Design.of(terms, encoders, table, len(rows))
    y = _design_matrix(design, table, rows)
    _check_not_constant(y, design)
    description = make_response(design, classes, are_counts=declared.family == "poisson")
    check_family(description, declared.family)
    if declared.family == "poisson":
        check_counts(description.names[0], y[0], table.frame.index[rows])
    check_positive(description, positive)
    return EncodedResponse(
        rows=rows, y=y, description=description, strata=description.family.strata(y)
    )


def _checked_classes(
    encoder: Encoder, n_responses: int, table: SourceTable, rows: Ints
) -> list[Any]:
    """Return the classes of a categorical response, after checking that it can be fitted."""
    assert encoder.levels is not None
    assert encoder.categories is not None
    if n_responses > 1:
        first_classes = ", ".join(map(repr, encoder.levels[:_N_CLASSES_SHOWN]))
        raise DataError(
            f"The response {encoder.label!r} has {encoder.width} classes ({first_classes}), so it "
            "must be the only response. Fit it on its own."
        )
    class_codes = encoder.read(table, rows)[0]
    check_classes(encoder.label, encoder.levels, class_codes)
    return encoder.categories


def _check_not_constant(y: Floats, design: Design) -> None:
    """Refuse responses `y` (q, n) if any of them has the same value in every row."""
    n = y.shape[1]
    for term, values in zip(design.terms.term_of_column, y, strict=True):
        if np.ptp(values) <= _CONSTANT_TOLERANCE * np.abs(values).max():
            raise DataError(
                f"The response {design.term_names[term]!r} is constant over the {n} rows "
                "used, so there is nothing to explain. Check the column and the subset."
            )


def encode_predictors(
    working: WorkingTable, kinds: Mapping[str, Kind], terms: list[Term], rows: Ints
) -> EncodedTerms:
    """Encode the candidate `terms`, and mark those that are lags or neighbouring wavelengths."""
    table = working.table
    encoders = _learn_encoders(working, kinds, terms, rows)
    design = Design.of(terms, encoders, table, len(rows))
    design = neighbours.mark_neighbours(
        design, table, working.derived, columns_of(working.formula.responses)
    )
    x = _design_matrix(design, table, rows)
    return EncodedTerms(design=design, values=x, encoders=encoders)


def encode_covariates(
    working: WorkingTable, kinds: Mapping[str, Kind], rows: Ints, y: Floats
) -> EncodedTerms | None:
    """Encode the covariates, or return None if there are none.

    They are refused if they leave nothing of the responses `y` (q, n) to be explained.
    """
    terms = working.formula.covariates
    if not terms:
        return None
    encoders = _learn_encoders(working, kinds, terms, rows)
    design = Design.of(terms, encoders, working.table, len(rows))
    values = _design_matrix(design, working.table, rows)
    if working.formula.offset is not None and design.terms.sizes[-1] > 1:
        raise DataError(f"{design.term_names[-1]} must be one column of numbers.")
    covariates.check(values, y, columns_of(terms))
    return EncodedTerms(design=design, values=values, encoders=encoders)


def all_encoders(
    predictors: EncodedTerms, covariate_terms: EncodedTerms | None
) -> dict[Variable, Encoder]:
    """Return the encoders of the candidate terms, followed by those of any covariates."""
    if covariate_terms is None:
        return predictors.encoders
    return predictors.encoders | covariate_terms.encoders


def _learn_encoders(
    working: WorkingTable, kinds: Mapping[str, Kind], terms: list[Term], rows: Ints
) -> dict[Variable, Encoder]:
    """Learn an encoder for each variable of the terms that is a transform or a non-numeric column.

    A plain numeric column gets none, so that thousands of them can be copied in bulk.
    """
    non_numeric = {name for name, kind in kinds.items() if kind is not Kind.NUMBERS}
    variables = dict.fromkeys(
        variable
        for term in terms
        for variable in term
        if variable in non_numeric or type(variable) is not str
    )
    return {
        variable: learn_encoder(variable, working.table, rows, kinds, working.namespace)
        for variable in variables
    }


def _design_matrix(design: Design, table: SourceTable, rows: Ints) -> Floats:
    """Fill a design's k columns, as (k, n), and refuse any whose scale is out of range."""
    values = design.matrix(table, rows)
    cells.check_magnitudes(values, design.column_names)
    return values
