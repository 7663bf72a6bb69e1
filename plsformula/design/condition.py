"""Finding the rows of a table that meet a condition, such as ``Class != 'QC' & age > 18``.

The command line uses this to select rows. The condition is evaluated as the term ``I(condition)``
of a formula would be, in R's syntax. Common spellings from SQL and Python are first translated.
"""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from plsformula.design.formula.parser import columns_of, columns_read_as_text, parse_right_side
from plsformula.design.formula.syntax import STRING_LITERAL
from plsformula.design.matrix.variables import learn_encoder
from plsformula.design.table import cells
from plsformula.design.table.cells import Kind
from plsformula.design.table.detection_limits import fill_training_table
from plsformula.design.table.source import SourceTable
from plsformula.errors import FormulaError, InputError
from plsformula.numerics.types import Bools

#: Other spellings of the operators, each with the one that a formula uses.
_R_OPERATORS = {"=": "==", "<>": "!=", "and": "&", "or": "|", "not": "!", "&&": "&", "||": "|"}
#: An operator. Quoted text, backticked names and operators such as ``<=`` are matched too, so that
#: an "and" or a "=" inside one of them is passed over.
_OPERATOR_OR_QUOTED = re.compile(
    rf"{STRING_LITERAL}|`[^`]*`|<>|[<>=!]=|=|&&|\|\||(?i:\b(?:and|or|not)\b)"
)
#: A number, or text in single quotes.
_LITERAL = r"-?[\d.]+|'[^']*'"
#: A column's name, with or without backticks.
_NAME = r"`[^`]*`|[^\W\d][\w.]*"
#: A chained comparison, such as ``18 < age <= 65``.
_CHAINED_COMPARISON = re.compile(rf"({_LITERAL})\s*([<>]=?)\s*({_NAME})\s*([<>]=?)\s*({_LITERAL})")
#: A test of membership, such as ``site in ('A', 'B')`` or ``site in [1, 2]``.
_MEMBERSHIP = re.compile(rf"({_NAME})\s+(?i:in)\s*(?:\(([^()]*)\)|\[([^][]*)\])")


def rows_where(condition: str, data: pd.DataFrame) -> tuple[Bools, list[str], list[str]]:
    """Tell which rows meet a condition.

    Returns
    -------
    is_met : (n,) bool array
        Whether each row meets it. A row with a missing value in one of its columns does not.
    unknown_labels : list of str
        Quoted texts that occur in none of the condition's columns, and so may be typing mistakes.
    date_assumptions : list of str
        Sentences that say how ambiguous dates were read.
    """
    expression = _in_r_syntax(condition)
    table = SourceTable(data)
    rows = np.arange(len(data))
    try:
        (term,) = parse_right_side(f"I({expression})", table, {})
        (variable,) = term
        table, _ = fill_training_table(table, rows, labels=columns_read_as_text([term]))
        kinds = {name: cells.classify(table.column(name)) for name in columns_of([term])}
        encoder = learn_encoder(variable, table, rows, kinds, {})
        if not (encoder.transform and encoder.transform.returns_booleans):
            raise FormulaError("It is not true or false in each row.")
        is_met = encoder.read(table, rows)[0] == 1
    except InputError as error:
        raise type(error)(
            f"In the condition {condition!r}: {error} Write it like \"Class != 'QC' & age > 18\"."
        ) from None
    return is_met, _unknown_labels(condition, table, kinds), encoder.date_order_warnings(table)


def _in_r_syntax(condition: str) -> str:
    """Translate the spellings of SQL and Python in a condition into those of R."""

    def r_operator(match: re.Match[str]) -> str:
        return _R_OPERATORS.get(match[0].lower(), match[0])

    text = _OPERATOR_OR_QUOTED.sub(r_operator, condition)
    text = _MEMBERSHIP.sub(r"\1 %in% c(\2\3)", text)
    return _CHAINED_COMPARISON.sub(r"(\1 \2 \3) & (\3 \4 \5)", text)


def _unknown_labels(condition: str, table: SourceTable, kinds: Mapping[str, Kind]) -> list[str]:
    """List the quoted texts in a condition that occur in none of the columns that it uses."""
    if Kind.DATES in kinds.values():  # A quoted date is a threshold, which need not occur.
        return []
    known_labels = {str(cell) for name in kinds for cell in cells.tidy(table.column(name))}
    quoted_texts = [literal[1:-1] for literal in re.findall(STRING_LITERAL, condition)]
    return [text for text in quoted_texts if text not in known_labels]
