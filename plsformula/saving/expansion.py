"""Convert a fit's basis expansion to its record in a model file, and back.

A basis expansion is a set of columns that a method derived from the predictors: hinges such as
max(x - knot, 0), steps, parabolas, products, a preprocessed spectrum or its scores' products (see
`numerics.arrays.basis_expansion`). The record holds each function's definition, and each derived
column's training mean and coefficients. To *pack* is to make the record, and to *unpack* is to
rebuild the expansion from it.
"""

import numpy as np

from plsformula.numerics.arrays.basis_expansion import (
    Above,
    BasisExpansion,
    BasisFunction,
    Centred,
    Column,
    Hinge,
    Parabola,
    Preprocessed,
    Product,
    ScalarFunction,
    ScoreProducts,
    width_of,
)
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.types import Ints
from plsformula.saving import schema
from plsformula.saving.preprocessing import pack_step, unpack_step


def pack(linear: LinearModel, calibrated: LinearModel | None) -> schema.Expansion | None:
    """Return the saved form of a `linear` model's derived columns, or None if it has none.

    PLS discriminant analysis also has `calibrated`, a linear model of the log odds, which has its
    own coefficients for the derived columns.
    """
    expansion = linear.expansion
    if expansion is None:
        return None
    log_odds = None
    if calibrated is not None and calibrated.expansion is not None:
        log_odds = calibrated.expansion.coef.tolist()
    return schema.Expansion(
        functions=[_pack_function(function) for function in expansion.functions],
        coef=expansion.coef.tolist(),
        mean=expansion.mean.tolist(),
        log_odds=log_odds,
    )


def unpack(
    saved: schema.Expansion | None, q: int, columns: Ints, in_log_odds: bool = False
) -> BasisExpansion | None:
    """Rebuild an expansion. Raise ValueError if its shapes or columns do not match the model.

    Parameters
    ----------
    saved : schema.Expansion or None
    q : int
        The number of columns in the response.
    columns : int array
        The indices of the design matrix's columns that the expansion may use.
    in_log_odds : bool
        Whether to take the coefficients of the calibrated log odds, and not the uncalibrated ones.
    """
    if saved is None:
        return None
    functions = [_unpack_function(function) for function in saved.functions]
    width = sum(map(width_of, functions))
    coef = (saved.log_odds or []) if in_log_odds else saved.coef
    expansion = BasisExpansion(
        functions, np.reshape(coef, (q, width)), np.reshape(saved.mean, width)
    )
    if not np.isin(expansion.inputs, columns).all():
        raise ValueError("a derived column reads a column that is not in the model")
    return expansion


def _pack_function(function: BasisFunction) -> schema.BasisFunction:
    if isinstance(function, Preprocessed):
        return _pack_preprocessed(function)
    if isinstance(function, ScoreProducts):
        return schema.ScoreProducts(
            parts=[_pack_preprocessed(part) for part in function.parts],
            centre=function.centre.tolist(),
            rotations=function.rotations.tolist(),
            label=function.label,
        )
    return _pack_scalar(function)


def _pack_preprocessed(function: Preprocessed) -> schema.Preprocessed:
    return schema.Preprocessed(function.inputs, [pack_step(step) for step in function.steps])


def _pack_scalar(function: ScalarFunction) -> schema.ScalarFunction:
    match function:
        case Column(number):
            return schema.Candidate(int(number))
        case Centred(argument, centre):
            return schema.Centred(_pack_scalar(argument), float(centre))
        case Hinge(argument, knot):
            return schema.Hinge(_pack_scalar(argument), float(knot))
        case Above(argument, knot):
            return schema.Above(_pack_scalar(argument), float(knot))
        case Parabola(argument, low, high):
            return schema.Parabola(_pack_scalar(argument), float(low), float(high))
        case Product(first, second):
            return schema.Product(_pack_scalar(first), _pack_scalar(second))


def _unpack_function(saved: schema.BasisFunction) -> BasisFunction:
    if isinstance(saved, schema.Preprocessed):
        return _unpack_preprocessed(saved)
    if isinstance(saved, schema.ScoreProducts):
        n_columns = sum(len(part.columns) for part in saved.parts)
        return ScoreProducts(
            parts=[_unpack_preprocessed(part) for part in saved.parts],
            centre=np.reshape(saved.centre, n_columns),
            rotations=np.reshape(saved.rotations, (len(saved.rotations), n_columns)),
            label=saved.label,
        )
    return _unpack_scalar(saved)


def _unpack_preprocessed(saved: schema.Preprocessed) -> Preprocessed:
    steps = [unpack_step(step, len(saved.columns)) for step in saved.steps]
    return Preprocessed(saved.columns, steps)


def _unpack_scalar(saved: schema.ScalarFunction) -> ScalarFunction:
    match saved:
        case schema.Candidate(column=column):
            return Column(column)
        case schema.Centred(of=argument, centre=centre):
            return Centred(_unpack_scalar(argument), centre)
        case schema.Hinge(of=argument, knot=knot):
            return Hinge(_unpack_scalar(argument), knot)
        case schema.Above(of=argument, knot=knot):
            return Above(_unpack_scalar(argument), knot)
        case schema.Parabola(of=argument, low=low, high=high):
            if low > high:
                raise ValueError("a parabola's range ends before it starts")
            return Parabola(_unpack_scalar(argument), low, high)
        case schema.Product(first=first, second=second):
            return Product(_unpack_scalar(first), _unpack_scalar(second))
