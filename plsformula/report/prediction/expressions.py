"""Each column of a model, as arithmetic on the columns of the user's table.

An equation is a sum of coefficients times these columns. Everything that was learnt from the
training rows is written out as numbers, where arithmetic can express it:

    the formula's term       a column of it
    grade                    (grade == 'B')
    scale(temp)              ((temp - 180) / 4.2)
    temp:grade               temp * (grade == 'B')

Splines, lags and the preprocessing of spectra stay as calls, such as ``lag(flow, 2)``.

The arithmetic is held as Python syntax trees (the module `ast`), so that `equation` can write it as
text and `sheet_formula` for a spreadsheet. A column is a list of trees that are to be multiplied,
its "multiplicands". A "factor" is always a categorical variable.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from plsformula import words
from plsformula.design.formula import stateful
from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.placeholders import PLACEHOLDER
from plsformula.design.matrix.patsy_adapter import TermVariable, variables_of_term
from plsformula.design.matrix.variables import Encoder
from plsformula.design.predictor import Predictor
from plsformula.errors import OptionError
from plsformula.numerics.arrays.basis_expansion import (
    Above,
    BasisFunction,
    Centred,
    Column,
    Hinge,
    Parabola,
    Preprocessed,
    Product,
    ScalarFunction,
    ScoreProducts,
)
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.preprocessing import Step
from plsformula.numerics.types import Floats

#: The expressions whose product is one column of a model.
Multiplicands = list[ast.expr]

#: A formula's calls that only mark their argument as arithmetic or as a factor.
_MARKER_FUNCTIONS = ("I", "C", "factor")
#: A weight below this share of the largest in its sum is rounding error, and is left out.
_NEGLIGIBLE_WEIGHT = 1e-15
#: A whole number below this is written without a decimal point, and a larger one as a float.
_MAX_INTEGER = 1e15


def model_columns(predictor: Predictor, linear: LinearModel) -> list[Multiplicands]:
    """Return the k columns of a model as expressions.

    The columns of the selected terms and covariates come first, and then any that `linear` derives.
    """
    columns = list(_term_columns(predictor))
    if linear.expansion is None:
        return columns
    columns_by_number = dict(zip(predictor.columns.tolist(), columns, strict=True))
    for function in linear.expansion.functions:
        columns += _basis_columns(function, columns_by_number)
    return columns


def model_coefficients(predictor: Predictor, linear: LinearModel) -> Floats:
    """Return the coefficients (q, k) of the `model_columns`, for the q columns of the response."""
    coefs = linear.coef[:, predictor.columns]
    if linear.expansion is None:
        return coefs
    return np.hstack([coefs, linear.expansion.coef])


def constant(value: Any) -> ast.expr:
    """Return the expression for a truth value, a number or a label."""
    if isinstance(value, bool | np.bool_):
        return ast.Constant(bool(value))
    if not isinstance(value, Real):
        return ast.Constant(str(value))
    size = abs(float(value))
    is_whole = size.is_integer() and size < _MAX_INTEGER
    number = ast.Constant(int(size) if is_whole else size)
    # The sign is an operator, as in parsed code, so that it is bracketed where it must be.
    return ast.UnaryOp(ast.USub(), number) if float(value) < 0 else number


def table_column_name(node: ast.expr) -> str | None:
    """Return the exact name of the table's column that a node stands for, or None if it is none."""
    return getattr(node, "table_column", None)


def _table_column(name: str) -> ast.expr:
    """Return a node for a column of the table, in backticks unless its name is a plain word."""
    node = ast.Name(words.in_formula(" ".join(name.split())))
    # The name that is printed has its spaces tidied, so the node also carries the exact one.
    vars(node)["table_column"] = name
    return node


# The columns of the formula's terms.


def _term_columns(predictor: Predictor) -> Iterator[Multiplicands]:
    """Yield each column of the terms in the model, in the order of `predictor.columns`."""
    design = predictor.design
    expander = _LagAndSpectrumExpander(predictor.derived)
    for term in np.flatnonzero(predictor.support).tolist():
        variables = variables_of_term(design, term)
        if variables:
            columns_by_variable = [_coded_columns(variable) for variable in variables]
        else:
            # A plain numeric column needs no coding, so the design records only its name.
            columns_by_variable = [[_table_column(str(design.term_variables[term][0]))]]
        expanded = [[expander.visit(node) for node in nodes] for nodes in columns_by_variable]
        # An interaction has a column for each way of taking one column from each variable.
        for multiplicands in product(*expanded):
            yield list(multiplicands)


def _coded_columns(variable: TermVariable) -> list[ast.expr]:
    """Return a variable's columns. A factor's are weighted sums of its levels' indicators."""
    values = _uncoded_values(variable.encoder)
    if variable.coding is None:
        return values
    levels = variable.encoder.categories or [False, True]
    indicators = [ast.Compare(values[0], [ast.Eq()], [constant(level)]) for level in levels]
    return [_weighted_sum(contrast, indicators) for contrast in variable.coding.T]


def _uncoded_values(encoder: Encoder) -> list[ast.expr]:
    """Return a variable's values after any transform, but before a factor is coded.

    There is one expression, unless the transform gives several columns, as a polynomial does.
    """
    transform = encoder.transform
    if transform is None:
        return [_table_column(next(iter(encoder.inputs)))]
    expander = _TransformExpander(transform.expression.columns, iter(transform.learnt))
    node = expander.visit(transform.standalone_tree().body)

    is_single_value = bool(encoder.levels) or encoder.width == 1
    if isinstance(node, ast.Tuple):
        return node.elts[:1] if is_single_value else node.elts
    if is_single_value:
        return [node]
    # The columns of a call that stays, such as a spline, are numbered from 1, as in R.
    return [ast.Subscript(node, ast.Constant(i + 1)) for i in range(encoder.width)]


class _TransformExpander(ast.NodeTransformer):
    """Rewrites a formula's transform with real column names, and with scalings as arithmetic.

    Parameters
    ----------
    column_names : tuple of str
        The columns for which the parser left numbered placeholders.
    learnt_states : iterator
        What each stateful call learnt from the training rows, such as the mean for ``center``.
        They are in the order in which the calls are evaluated, inner calls first.
    """

    def __init__(self, column_names: tuple[str, ...], learnt_states: Iterator[Any]) -> None:
        self._column_names = column_names
        self._learnt_states = learnt_states

    def visit_Name(self, node: ast.Name) -> ast.expr:
        placeholder = PLACEHOLDER.fullmatch(node.id)
        if placeholder is None:
            return node
        return _table_column(self._column_names[int(placeholder[1])])

    def visit_Call(self, node: ast.Call) -> ast.expr:
        # The arguments are rewritten first, so that inner calls take their states first.
        self.generic_visit(node)
        function = ast.unparse(node.func)
        if function in _MARKER_FUNCTIONS and node.args:
            return node.args[0]
        if function not in stateful.STATEFUL_FUNCTIONS:
            return node

        state = next(self._learnt_states, None)
        if state is None or not node.args:
            return node
        polynomials = stateful.as_polynomials(state, node)
        argument = node.args[0]
        if polynomials is None or isinstance(argument, ast.Tuple):
            return node
        shift, scale, coefs = polynomials
        columns = _polynomials(argument, shift, scale, coefs)
        return columns[0] if len(columns) == 1 else ast.Tuple(columns)


def _polynomials(x: ast.expr, shift: float, scale: float, coefs: Floats) -> list[ast.expr]:
    """Return polynomials in z = (x - shift) / scale, with `coefs` (polynomials, degree + 1)."""
    z = x
    if shift:
        z = ast.BinOp(z, ast.Sub(), constant(shift))
    if scale != 1:
        z = ast.BinOp(z, ast.Div(), constant(scale))
    higher_powers = [ast.BinOp(z, ast.Pow(), ast.Constant(k)) for k in range(2, coefs.shape[1])]
    return [_weighted_sum(weights, [None, z, *higher_powers]) for weights in coefs]


class _LagAndSpectrumExpander(ast.NodeTransformer):
    """Rewrites each lagged column or preprocessed channel as a call on the table's own column."""

    def __init__(self, derived: DerivedColumns) -> None:
        self._lags = derived.lags
        self._raw_name_and_steps = {
            name: (raw_name, spectrum.steps)
            for spectrum in derived.spectra
            for raw_name, name in zip(spectrum.inputs, spectrum.outputs, strict=True)
        }

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = table_column_name(node) or ""
        if name in self._lags:
            lag = self._lags[name]
            # What is lagged may itself be a preprocessed channel.
            source = self.visit(_table_column(lag.source))
            return ast.Call(ast.Name("lag"), [source, ast.Constant(lag.argument)], [])
        if name in self._raw_name_and_steps:
            raw_name, steps = self._raw_name_and_steps[name]
            if steps:
                return _preprocessed(_table_column(raw_name), steps)
        return node


# The columns that the fit derived.


def _basis_columns(
    function: BasisFunction, columns_by_number: Mapping[int, Multiplicands]
) -> list[Multiplicands]:
    """Return the columns that a basis function gives, in terms of the columns of the design."""
    if isinstance(function, ScoreProducts):
        raise OptionError(
            "A calibration that is curved in its scores has no equation of one line. Use predict, "
            "or fit it with curvature=False."
        )
    if isinstance(function, Preprocessed):
        channels = [_product(columns_by_number[number]) for number in function.inputs]
        return [[_preprocessed(channel, function.steps)] for channel in channels]
    return [_scalar_column(function, columns_by_number)]


def _scalar_column(
    function: ScalarFunction, columns_by_number: Mapping[int, Multiplicands]
) -> Multiplicands:
    """Return the one column that a function gives.

    Knots keep all their digits, however few the coefficients are given. A rounded knot would put
    some rows on the wrong side of a step.
    """
    if isinstance(function, Column):
        return columns_by_number[function.number]
    if isinstance(function, Product):
        first = _scalar_column(function.first, columns_by_number)
        second = _scalar_column(function.second, columns_by_number)
        return first + second

    x = _product(_scalar_column(function.argument, columns_by_number))
    match function:
        case Centred(centre=centre):
            return [_minus(x, centre)]
        case Hinge(knot=knot):
            return [_numpy_call("maximum", _minus(x, knot), 0)]
        case Above(knot=knot):
            return [ast.Compare(x, [ast.Gt()], [constant(knot)])]
        case Parabola(low=low, high=high, centre=centre):
            # This is e (2 d - e), where d is the distance from the centre and e is d clipped.
            within_range = _numpy_call("minimum", _numpy_call("maximum", x, low), high)
            clipped = _minus(within_range, centre)
            twice_distance = _product([ast.Constant(2), _minus(x, centre)])
            return [clipped, ast.BinOp(twice_distance, ast.Sub(), clipped)]


# Small pieces of arithmetic.


def _preprocessed(channel: ast.expr, steps: Sequence[Step]) -> ast.expr:
    """Wrap a spectrum's channel in a call for each step of its preprocessing."""
    for step in steps:
        options = [ast.Constant(option) for option in step.options]
        channel = ast.Call(ast.Name(step.function), [channel, *options], [])
    return channel


def _minus(x: ast.expr, number: float) -> ast.expr:
    """Return x - number. For -3 this writes x + 3, and not x - -3."""
    operator = ast.Add() if number < 0 else ast.Sub()
    return ast.BinOp(x, operator, constant(abs(number)))


def _numpy_call(function: str, x: ast.expr, number: float) -> ast.expr:
    """Return a call such as ``np.maximum(x, 0)``."""
    return ast.Call(ast.Attribute(ast.Name("np"), function), [x, constant(number)], [])


def _product(multiplicands: Multiplicands) -> ast.expr:
    return reduce(lambda left, right: ast.BinOp(left, ast.Mult(), right), multiplicands)


def _weighted_sum(weights: Floats, nodes: Iterable[ast.expr | None]) -> ast.expr:
    """Return the sum of the nodes times their weights. A node of None stands for the number 1."""
    negligible = _NEGLIGIBLE_WEIGHT * np.abs(weights).max()
    summands: list[ast.expr] = []
    for weight, node in zip(weights, nodes, strict=True):
        if abs(weight) <= negligible:
            continue
        if node is None:
            summands.append(constant(weight))
        elif weight == 1:
            summands.append(node)
        else:
            summands.append(_product([constant(weight), node]))
    if not summands:
        return ast.Constant(0)
    return reduce(lambda left, right: ast.BinOp(left, ast.Add(), right), summands)
