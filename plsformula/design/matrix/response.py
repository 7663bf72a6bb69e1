"""The names of a numeric response, and the labelling of results with them.

Models are fitted to a *coded response*, an array (q, n) with a row for each of its q columns. A
`Response` turns arrays of that form back into pandas objects with the user's own names. It does no
statistics: the link, the loss and the measures of error belong to its `Family` (see
`plsformula.numerics.families`), and the words of reports to `plsformula.report.parts.wording`.

A *variable* is one thing that is predicted. A numeric variable is coded by one column. A variable
of classes may be coded by several, and its subclasses of `Response` are in `classes`.
"""

import ast
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.formula.expression import Transform
from plsformula.design.matrix.design import Design
from plsformula.design.table.source import SourceTable
from plsformula.errors import OptionError, suggest_closest
from plsformula.numerics.families.base import Family
from plsformula.numerics.families.gaussian import GAUSSIAN
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Floats, Ints

#: Matches one function of one column, such as ``np.log(y)``, and captures the function's name.
#: In a parsed expression, ``_column0_`` stands for the first column.
_FUNCTION_OF_ONE_COLUMN = re.compile(r"(?:np\.)?(\w+)\(_column0_\)")
#: The transforms of a response that can be undone to report in its original units, with inverses.
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda values: 10**values,
    # A predicted root can be negative, and squaring that would reverse the order of the values.
    "sqrt": lambda values: np.maximum(values, 0) ** 2,
}


@dataclass(frozen=True, eq=False)
class Response:
    """A single numeric response, and the base class of the other kinds.

    Attributes
    ----------
    design : Design
        The left side of the formula, which computes the coded response (q, n) from a table.
    names : list
        The name of each of the q columns.
    levels : sequence
        The classes. It is empty for a numeric response.
    family : Family
        The distribution by which models are fitted and judged.
    """

    design: Design
    names: list[Hashable]
    levels: Sequence[Any] = ()
    family: Family = GAUSSIAN

    #: How a message refers to this kind of response, as when a method cannot fit it.
    kind: ClassVar[str] = "one numeric response"
    #: Whether there are several columns. Errors are then pooled over them, and a predictor has a
    #: coefficient for each.
    has_several_columns: ClassVar[bool] = False

    # Names.

    @property
    def variables(self) -> list[Hashable]:
        """The names of the variables that are predicted."""
        return self.names

    @property
    def variable_slices(self) -> list[slice]:
        """For each of the `variables`, the slice of the q columns that codes it."""
        return [slice(column, column + 1) for column in range(len(self.names))]

    @property
    def probability_names(self) -> list[str]:
        """The heading in a table for each class's probability. A numeric response has none."""
        return [f"probability[{level}]" for level in self.levels]

    def position(self, name: Hashable) -> int:
        """Return the position of the column with this name, or 0 if the name is None."""
        if name is None:
            return 0
        if name not in self.names:
            raise OptionError(f"{name!r} is not a response.{suggest_closest(name, self.names)}")
        return self.names.index(name)

    # A response that the formula transforms, such as log(y).

    def back_transform(self, column: int) -> tuple[str, Callable[[Floats], Floats]] | None:
        """Return the original variable's name and the inverse function, or None if there is none.

        There is one if this `column` of the response is a logarithm or square root of a variable.
        """
        transform = self._transform(column)
        if transform is None:
            return None
        call = _FUNCTION_OF_ONE_COLUMN.fullmatch(ast.unparse(transform.standalone_tree()))
        if call is None:
            return None
        function_name = call[1]
        # The user's own function may have a standard name, and yet do something else.
        if function_name not in _INVERSES or function_name in transform.caller_objects:
            return None
        original_name = transform.expression.columns[0].strip()
        return original_name, _INVERSES[function_name]

    def row_values(self, measured: Floats, table: SourceTable, rows: Ints) -> Floats:
        """Return the modelled values (q, rows), from the left side's in some rows of a table."""
        return measured

    def mean_values(self, measured: Floats, table: SourceTable, rows: Ints) -> Floats:
        """Return the means (q,) of those values, in the rows that have them."""
        is_known = np.isfinite(measured)
        sums = np.where(is_known, measured, 0).sum(axis=1)
        return np.asarray(sums / np.maximum(is_known.sum(axis=1), 1))

    def as_reported(self, values: Any) -> Any:
        """Return modelled values on the scale of the formula's left side."""
        return values

    def as_modelled(self, value: float) -> float:
        """Return a value on the scale of the formula's left side as the model has it."""
        return value

    def transformed_name(self, column: int = 0) -> Hashable:
        """Return a numeric response's name if it is an expression, such as "log(y)", or None."""
        if self.levels or self._transform(column) is None:
            return None
        return self.names[column]

    def _transform(self, column: int) -> Transform | None:
        """Return the expression that computes a column, or None if it is read from the table."""
        term = int(self.design.terms.term_of_column[column])
        codings = self.design.codings.get(term)
        return codings[0].encoder.transform if codings else None

    # Labelling arrays.

    def label(self, values: Floats, index: pd.Index) -> Any:
        """Return `values` (q, len(index)) as a Series or, if q > 1, as a DataFrame."""
        return pd.Series(values[0], index, copy=True)

    def label_scores(self, scores: Floats, index: pd.Index) -> Any:
        """Label numeric predictions (q, len(index)), as `label` does.

        A Series for a transformed response is named after it, to show that its scale is, say,
        that of log(y).
        """
        labelled = self.label(scores, index)
        if self.has_several_columns:
            return labelled
        return labelled.rename(self.transformed_name())

    def decode(self, coded: Floats, index: pd.Index) -> Any:
        """Return coded values (q, len(index)) in the user's terms: as numbers, or class labels."""
        return self.label_scores(coded, index)

    def columns(self, name: str, values: Floats) -> dict[str, Floats]:
        """Return a statistic's `values` (q, k) as q columns for a table, by their headings."""
        return {name: values[0]}

    def join_by_column(self, frames: Sequence[pd.DataFrame], **shared: Any) -> pd.DataFrame:
        """Join a table for each of the q columns side by side, and append the `shared` columns."""
        return frames[0].assign(**shared)

    def join_by_variable(self, frames: Sequence[pd.DataFrame], **shared: Any) -> pd.DataFrame:
        """Join a table for each of the `variables` side by side, and append `shared` columns."""
        return self.join_by_column(frames, **shared)

    # Results that only classes have.

    def probabilities(self, predictions: Predictions, index: pd.Index) -> pd.DataFrame:
        """Return a table of the classes' probabilities. For a numeric response it is an error."""
        raise self._no_classes_error("probability")

    def confusion(self, y: Floats, predictions: Predictions) -> pd.DataFrame:
        """Return the confusion matrix. For a numeric response it is an error."""
        raise self._no_classes_error("confusion matrix or ROC curve")

    def _no_classes_error(self, requested: str) -> OptionError:
        """Return the error for a request that makes sense only for classes."""
        name = str(self.names[0]).strip()
        return OptionError(
            f"The response {name!r} is numeric, so there is no {requested}. If its values are "
            f"labels of classes, write factor({words.in_formula(name)}) in the formula."
        )


class MultipleResponses(Response):
    """A response of several columns, whose results are labelled by the columns' names."""

    kind = "several responses"
    has_several_columns = True

    def label(self, values: Floats, index: pd.Index) -> Any:
        """Return `values` (q, len(index)) as a DataFrame with a column for each response."""
        return pd.DataFrame(values.T, index, self.names, copy=True)

    def columns(self, name: str, values: Floats) -> dict[str, Floats]:
        """Return a statistic's `values` (q, k) as q columns, with headings such as "rmse[y1]"."""
        return {
            f"{name}[{response_name}]": response_values
            for response_name, response_values in zip(self.names, values, strict=True)
        }

    def join_by_column(self, frames: Sequence[pd.DataFrame], **shared: Any) -> pd.DataFrame:
        """Put each table under its response's name in a two-level heading, and append `shared`."""
        joined = pd.concat(dict(zip(self.names, frames, strict=True)), axis=1)
        for name, values in shared.items():
            joined[name, ""] = values
        return joined
