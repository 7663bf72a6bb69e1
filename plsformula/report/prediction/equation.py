"""A fitted model as lines of arithmetic, in the data's own units.

The lines depend on the response:

    numeric, by least squares       y = 52.6 + 1.47 * x1 - 3.1 * (line == 'north')
    counts                          y = exp(0.98 + 0.61 * x1 + 1 * log(hours))
    two classes                     y = 'pass' if 0.4 + 2.1 * x1 > 0.85 else 'fail'
    more classes, a line for each   y[north] = 0.4 + 2.1 * x1

For classes the arithmetic gives log odds. A row is assigned to the class whose probability is
highest relative to its share of the training rows (`Family.decision_shares`, which raises that of
a rare class). So the log odds of those shares are the threshold for two classes, and are subtracted
from the intercepts for more.

For matched sets, ``within(x1)`` is a row's x1 less the mean of the other rows in its set.

`expressions` supplies the arithmetic of each column. It is written here in Python's syntax, or by
`sheet_formula` in a spreadsheet's.
"""

import ast
from collections.abc import Hashable, Iterable

import numpy as np

from plsformula.design.predictor import Predictor
from plsformula.errors import OptionError
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.families.classes import null_log_odds
from plsformula.numerics.link import Link
from plsformula.numerics.types import Floats
from plsformula.report.prediction.expressions import constant, model_coefficients, model_columns
from plsformula.report.prediction.sheet_formula import USE_PREDICT_INSTEAD, SheetWriter

#: Class shares are compared to this many decimals, so that rounding error does not break a tie.
_SHARE_DECIMALS = 10


class _TextWriter:
    """Writes in Python's syntax. `SheetWriter` has the same methods, for a spreadsheet."""

    def operand(self, node: ast.expr) -> str:
        """Write an expression so that it can be multiplied, in brackets if it needs them."""
        text = ast.unparse(node)
        if isinstance(node, ast.Name | ast.Call | ast.Constant | ast.Subscript):
            return text
        return f"({text})"

    def conditional(self, condition: str, if_true: str, if_false: str) -> str:
        """Write a choice between two values."""
        return f"{if_true} if {condition} else {if_false}"

    def line(self, name: str, right_side: str) -> str:
        """Write the whole equation. Any line break in the response's `name` becomes a space."""
        return f"{' '.join(name.split())} = {right_side}"


_Writer = _TextWriter | SheetWriter


def equation(predictor: Predictor, sheet: Iterable[Hashable] | None, digits: int) -> str:
    """Write a model's equation: a line for each response, or for each of three or more classes.

    Parameters
    ----------
    predictor : Predictor
        The fitted model.
    sheet : iterable of names, or None
        A spreadsheet's columns, from column A. With these, each line is a formula for row 2.
    digits : int
        The number of significant digits in each coefficient.
    """
    if predictor.transfer is not None:
        raise OptionError(
            "A model that standardises its spectra has no equation of one line. Use predict."
        )
    if predictor.set_column is not None and sheet is not None:
        raise OptionError(
            f"A model of matched sets reads several rows at once. {USE_PREDICT_INSTEAD}"
        )
    writer = _TextWriter() if sheet is None else SheetWriter(sheet, predictor)
    link = predictor.link
    if link.family.is_least_squares:
        lines = _least_squares_lines(predictor, writer, digits)
    elif not link.family.has_classes:
        lines = [_count_line(predictor, writer, digits)]
    elif predictor.response.has_several_columns:
        lines = _many_class_lines(predictor, link, writer, digits)
    else:
        lines = [_two_class_line(predictor, link, writer, digits)]
    return "\n".join(lines)


def _least_squares_lines(predictor: Predictor, writer: _Writer, digits: int) -> list[str]:
    """Write the prediction of each response."""
    linear = predictor.linear
    sums = _linear_predictors(predictor, linear, linear.intercept, writer, digits)
    return [
        writer.line(str(name), right_side)
        for name, right_side in zip(predictor.response.names, sums, strict=True)
    ]


def _count_line(predictor: Predictor, writer: _Writer, digits: int) -> str:
    """Write the expected count."""
    linear = predictor.linear
    (log_mean,) = _linear_predictors(predictor, linear, linear.intercept, writer, digits)
    function = "EXP" if isinstance(writer, SheetWriter) else "exp"
    return writer.line(str(predictor.response.names[0]), f"{function}({log_mean})")


def _two_class_line(predictor: Predictor, link: Link, writer: _Writer, digits: int) -> str:
    """Write the choice between two classes, by a threshold on the log odds of the second."""
    response = predictor.response
    linear = link.linear_predictor(predictor.linear)
    name = str(response.names[0])
    labels = [writer.operand(constant(level)) for level in response.levels]

    if not model_coefficients(predictor, linear).any():
        # Every row then lies on the threshold, and is given the commoner class.
        commoner = int(link.shares.round(_SHARE_DECIMALS).argmax())
        return writer.line(name, labels[commoner])

    (log_odds,) = _linear_predictors(predictor, linear, linear.intercept, writer, digits)
    # Two classes are coded as one column, whose mean is the second class's share.
    (threshold,) = null_log_odds(link.shares[-1:])
    condition = f"{log_odds} > {threshold:.{digits}g}"
    return writer.line(name, writer.conditional(condition, if_true=labels[1], if_false=labels[0]))


def _many_class_lines(predictor: Predictor, link: Link, writer: _Writer, digits: int) -> list[str]:
    """Write a line for each of three or more classes. A row is given the class of the largest."""
    response = predictor.response
    linear = link.linear_predictor(predictor.linear)
    intercepts = linear.intercept - null_log_odds(link.shares)
    sums = _linear_predictors(predictor, linear, intercepts, writer, digits)
    return [
        writer.line(f"{response.variables[0]}[{class_name}]", right_side)
        for class_name, right_side in zip(response.names, sums, strict=True)
    ]


def _linear_predictors(
    predictor: Predictor, linear: LinearModel, intercepts: Floats, writer: _Writer, digits: int
) -> list[str]:
    """Write "b0 + b1 * x1 - b2 * x2" for each of the q columns of the response.

    b0 is from `intercepts` (q,), and the slopes are from `linear`. A slope of 0 is left out.
    """
    columns = model_columns(predictor, linear)
    coefs = model_coefficients(predictor, linear)
    # An unused column is never written, so it cannot cause a spreadsheet's formula to be refused.
    operands = {
        column: [writer.operand(node) for node in columns[column]]
        for column in np.flatnonzero(coefs.any(axis=0))
    }
    if predictor.set_column is not None:
        operands = {j: [f"within({' * '.join(texts)})"] for j, texts in operands.items()}
    sums = []
    for intercept, coef in zip(intercepts, coefs, strict=True):
        pieces = [f"{intercept:.{digits}g}"]
        for column in np.flatnonzero(coef):
            sign = "-" if coef[column] < 0 else "+"
            size = f"{abs(coef[column]):.{digits}g}"
            pieces += [sign, " * ".join([size, *operands[column]])]
        sums.append(" ".join(pieces))
    return sums
