"""A transform in a formula, such as ``log(a)``, evaluated by patsy."""

import ast
import builtins
import importlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy

from plsformula.design.functions import FUNCTIONS, Categories
from plsformula.errors import FormulaError, suggest

#: What stands for a column in code, so that any name will do and none is ever evaluated.
PLACEHOLDER = re.compile(r"\b_column(\d+)_\b")


@dataclass(frozen=True)
class Expression:
    """Python `code` in which placeholder number i stands for ``columns[i]``."""

    code: str
    columns: tuple[str, ...]
    label: str

    @property
    def marks_categories(self) -> bool:
        """Whether the code is ``C(column, ...)``, so that the column is taken as it is."""
        return bool(re.match(rf"(C|factor)\({PLACEHOLDER.pattern}[,)]", self.code))


@dataclass(frozen=True)
class _Module:
    """A module by name, since modules cannot be pickled."""

    name: str


class Transform:
    """An expression with what it learnt from the training rows, such as a spline's knots."""

    def __init__(
        self, expression: Expression, inputs: list[pd.Series], namespace: Mapping[str, Any]
    ) -> None:
        self.expression = expression
        self._names = _outside_names(expression, namespace)
        self._inputs: list[pd.Series] | None = inputs
        self._state: dict[str, Any] | None = None
        self.gives_flags = False
        self._check_row_by_row(inputs)
        if self._state is not None and not self._state["transforms"]:
            self._inputs = None

    def __getstate__(self) -> dict[str, Any]:
        # patsy's state cannot be pickled, so it is learnt again from the inputs.
        return {**self.__dict__, "_state": None}

    def __call__(self, inputs: list[pd.Series]) -> Categories:
        """Evaluate on rows without missing cells. `values` is a Series or a 2-D array."""
        factor = patsy.EvalFactor(self.expression.code)
        try:
            with np.errstate(all="ignore"):
                self._state = self._state or self._learn(factor)
                result = factor.eval(self._state, _by_placeholder(inputs))
        except (patsy.PatsyError, ValueError, TypeError, NotImplementedError) as error:
            cause = error.__cause__ or error
            if "outermost knots" in str(cause):
                cause = "a value lies outside the spline's lower_bound and upper_bound"
            raise FormulaError(
                f"{self.expression.label} cannot be computed on these rows: {cause}. Check its "
                f"arguments and the values of {', '.join(map(repr, self.expression.columns))}."
            ) from error
        marked = result if isinstance(result, Categories) else Categories(result)
        shape = np.shape(marked.values)
        if len(shape) not in (1, 2) or shape[0] != len(inputs[0]):
            raise FormulaError(f"{self.expression.label} must give one value for each row.")
        if len(shape) == 2:
            return replace(marked, values=np.asarray(marked.values, dtype=np.float64))
        values = pd.Series(marked.values).set_axis(inputs[0].index)
        self.gives_flags = values.dtype.kind == "b"
        is_category = marked is result or values.dtype.kind not in "fiub"
        return replace(marked, values=values if is_category else values.to_numpy(float)[:, None])

    def _learn(self, factor: patsy.EvalFactor) -> dict[str, Any]:
        names = {
            name: importlib.import_module(value.name) if isinstance(value, _Module) else value
            for name, value in self._names.items()
        }
        state: dict[str, Any] = {}
        environment = patsy.EvalEnvironment([names, FUNCTIONS])
        for step in range(factor.memorize_passes_needed(state, environment)):
            factor.memorize_chunk(state, step, _by_placeholder(self._inputs or []))
            factor.memorize_finish(state, step)
        return state

    def _check_row_by_row(self, inputs: list[pd.Series]) -> None:
        """Refuse code such as ``x - x.mean()``, which would mean something else on new rows."""
        whole = np.asarray(self(inputs).values)
        for rows in (slice(1, None, 2), slice(0, 1)):
            if not len(whole[rows]):
                continue
            part = np.asarray(self([column.iloc[rows] for column in inputs]).values)
            if whole.dtype.kind == "f":
                with np.errstate(invalid="ignore"):
                    slack = 1e-9 * np.abs(whole[np.isfinite(whole)]).max(initial=0)
                    same = np.allclose(part, whole[rows], rtol=0, atol=slack, equal_nan=True)
            else:
                same = np.array_equal(part.astype(str), whole[rows].astype(str))
            if not same:
                raise FormulaError(
                    f"{self.expression.label} depends on which other rows are in the table, so it "
                    "would mispredict new rows. Use center() or scale(), which remember the "
                    "training rows, or add it to the table as a column."
                )


def _by_placeholder(inputs: list[pd.Series]) -> dict[str, pd.Series]:
    return {f"_column{i}_": column for i, column in enumerate(inputs)}


def free_names(code: str) -> list[str]:
    """List the names in some code that are not columns."""
    nodes = list(ast.walk(ast.parse(code, mode="eval")))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return [n.id for n in names if n.id not in bound and not PLACEHOLDER.fullmatch(n.id)]


def is_known(name: str, namespace: Mapping[str, Any]) -> bool:
    """Tell whether a formula can use a name that is not a column."""
    return name in FUNCTIONS or name in namespace or hasattr(builtins, name)


def _outside_names(expression: Expression, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Take from the caller's variables those that the code uses."""
    names = {}
    for name in free_names(expression.code):
        if not is_known(name, namespace):
            raise FormulaError(
                f"{expression.label} uses the unknown name {name!r}.{suggest(name, FUNCTIONS)}"
            )
        if name not in FUNCTIONS and name in namespace:
            value = namespace[name]
            names[name] = _Module(value.__name__) if isinstance(value, ModuleType) else value
    return names
