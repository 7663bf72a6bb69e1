"""Refitting a model as R's own object, which predicts from a table with the user's variable names.

R is given our design columns ready made, so that its fit is the same as ours. It is also given a
description of how to compute those columns from a new table. This file writes that description as
nested lists and dicts. ``export.R`` reads it, and its opening comment lists the fields:

- A block is the design columns that one variable of the R formula stands for.
- A block holds one or more of our terms, such as ``log(a):g``.
- A term is a column's name, or a list of its variables, here ``log(a)`` and ``g``.
"""

from typing import Any

import numpy as np
import pandas as pd

from plsformula.design.dataset import Dataset
from plsformula.design.matrix.patsy_adapter import TermVariable, variables_of_term
from plsformula.design.table.cells import level_name
from plsformula.errors import OptionError
from plsformula.numerics.types import Floats, Ints
from plsformula.r import session
from plsformula.r.translation import translate

#: An R formula takes memory as the square of its number of terms, so it is kept to this many.
_MAX_FORMULA_TERMS = 100


def refuse_covariates(dataset: Dataset, engine: str) -> None:
    """Raise an error if there are covariates, which this R function's object cannot hold."""
    if dataset.covariates:
        raise OptionError(
            f"R's {engine} object cannot hold covariates or an offset. Stepwise's can."
        )


def fit(
    engine: str, dataset: Dataset, columns: Ints, options: dict[str, Any], has_offset: bool = False
) -> Any:
    """Fit a model in R, and return R's object.

    Parameters
    ----------
    engine : {"plsr", "lars", "glmnet", "lm", "glm"}
        The R function that fits.
    dataset : Dataset
        The training data, with its design.
    columns : int array
        The design columns in the model, in ascending order.
    options : dict
        Further arguments for the R function.
    has_offset : bool
        Whether the design's last column, which is not among the `columns`, is an offset.
    """
    if dataset.set_column is not None:
        raise OptionError(
            "R's object could not compare new rows within their matched sets. Use compare_with_r "
            "to check the fit, or fit with matched=False."
        )
    session.require(*session.PACKAGES)
    matrices = dataset.matrices
    all_rows = np.arange(matrices.n)
    x = matrices.imputed(all_rows, all_rows)
    if has_offset:
        columns = np.append(columns, len(x) - 1)
    n_model_terms = matrices.terms.touched(columns).sum()
    if engine in ("lars", "glmnet") or (engine == "plsr" and n_model_terms > _MAX_FORMULA_TERMS):
        blocks = [_block(dataset, x, columns, matrix_name="X")]
        model_blocks = np.arange(1)
    else:
        blocks, model_blocks = _block_for_each_term(engine, dataset, x, columns)
    if has_offset:
        blocks[-1] |= {"name": "offset_value", "is_offset": True}
    responses = [_response_block(dataset, column) for column in range(len(matrices.y))]
    return session.call_raw("export_fit", engine, responses, blocks, model_blocks + 1, options)


def _block_for_each_term(
    engine: str, dataset: Dataset, x: Floats, columns: Ints
) -> tuple[list[dict[str, Any]], Ints]:
    """Return a block for each term, and the positions of the blocks that are in the model.

    If the candidates are few, the unselected terms get blocks too, so that ``update()`` in R can
    add them.
    """
    terms = dataset.matrices.terms
    in_model = terms.touched(columns)
    if len(terms) <= _MAX_FORMULA_TERMS:
        is_spare = ~in_model[terms.term_of_column]
        if engine in ("lm", "glm"):  # A reference level would be aliased with the intercept.
            is_spare &= ~terms.is_reference_level
        columns = np.union1d(columns, np.flatnonzero(is_spare))
    term_of_column = terms.term_of_column[columns]
    exported_terms = np.unique(term_of_column)
    blocks = [_block(dataset, x, columns[term_of_column == term]) for term in exported_terms]
    return blocks, np.flatnonzero(in_model[exported_terms])


def _response_block(dataset: Dataset, column: int) -> dict[str, Any]:
    """Describe one column of the coded response: a number, or the indicator of a class."""
    response = dataset.response
    name = str(response.names[column])
    term: Any = name
    n_classes = len(response.levels)
    if n_classes:
        # The q columns indicate the last q classes, since two classes have only one column.
        indicated_class = n_classes - len(dataset.matrices.y) + column
        label = str(response.variables[0])
        factor = {
            "label": label,
            "inputs": {label: False},
            "levels": [level_name(level) for level in response.levels],
            "coding": np.eye(n_classes)[:, [indicated_class]],
        }
        term = [factor]
    return {
        "name": name,
        "names": [name],
        "values": dataset.matrices.y[column],
        "terms": [term],
        "keep": 1,
    }


def _block(dataset: Dataset, x: Floats, columns: Ints, matrix_name: str = "") -> dict[str, Any]:
    """Describe the given columns of `x` (p, n): those of one term, or any under a `matrix_name`."""
    design = dataset.design
    has_column = design.terms.touched(columns)
    terms = np.flatnonzero(has_column).tolist()
    column_names = pd.Index(design.full_column_names)[columns].tolist()
    block = {
        "name": matrix_name,
        "names": column_names,
        "values": x[columns].T,
        "terms": [_describe_term(dataset, term) for term in terms],
        "keep": np.flatnonzero(np.isin(design.terms.columns(has_column), columns)) + 1,
    }
    if not matrix_name:
        term = terms[0]
        if term in design.codings:
            name = str(design.term_names[term])
        else:
            name = str(design.term_variables[term][0])
        block["name"] = name
        # R names a coefficient by its variable's name followed by its column's.
        block["suffixes"] = [column_name.removeprefix(name) for column_name in column_names]
    return block


def _describe_term(dataset: Dataset, term: int) -> str | list[dict[str, Any]]:
    """Return the name of a plain numeric column, or the variables of any other term."""
    variables = variables_of_term(dataset.design, term)
    if not variables:
        return str(dataset.design.term_variables[term][0])
    return [_describe_variable(dataset, variable) for variable in variables]


def _describe_variable(dataset: Dataset, variable: TermVariable) -> dict[str, Any]:
    """Say how R gets one variable of a term from a table.

    If R cannot compute the variable, it reads it from a column that has the variable's label.
    """
    encoder = variable.encoder
    description = {
        "label": encoder.label,
        "width": encoder.width,
        "inputs": encoder.inputs,
        "levels": variable.levels,
        "coding": variable.coding,
    }
    transform = encoder.transform
    if transform is None or (transform.expression.is_factor_call and encoder.levels):
        return description
    # A computed factor is not translated. Nor is a date, which R would compare as text.
    if not encoder.levels and not encoder.date_orders:
        training_values = dataset.transform_training_values.get(encoder.label)
        calls = translate(transform, encoder.inputs, training_values)
        if calls:
            return description | {"calls": calls}
    is_numeric = not encoder.levels
    return description | {"inputs": {encoder.label: is_numeric}}
