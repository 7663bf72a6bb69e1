"""A response of counts, and the offset that gives their exposure.

``offset(log(hours))`` is a term whose coefficient is fixed at 1. It is kept as the last of the
covariates, so that it is read, checked, saved and predicted as they are. Only the fit treats it
differently (see `plsformula.numerics.arrays.scaling`).
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from plsformula.design.formula.parser import columns_of
from plsformula.design.matrix.design import Design
from plsformula.design.matrix.response import Response
from plsformula.design.table import cells
from plsformula.design.table.source import SourceTable
from plsformula.errors import DataError, OptionError
from plsformula.numerics.families.poisson import POISSON
from plsformula.numerics.types import Floats, Ints

#: An offset with a wider range than this is no logarithm of any real exposure.
_MAX_OFFSET_RANGE = 40.0
#: The usual addition to a count, which gives 0 a logarithm.
_ADDED_COUNT = 0.5


class Counts(Response):
    """One response of counts."""

    kind = "counts"


@dataclass(frozen=True, eq=False)
class LogRate(Response):
    """The logarithm of a count's rate, as a numeric response. The drivers of counts act on it.

    Attributes
    ----------
    count_name : name
        The name of the count.
    rate_name : str
        The words for its rate.
    with_offset : Design or None
        If there is an offset, the covariates of which it is the last.
    """

    count_name: Hashable = ""
    rate_name: str = ""
    with_offset: Design | None = None

    @classmethod
    def of(cls, counts: Response, with_offset: Design | None) -> "LogRate":
        """Describe the logarithm of some `counts`, per unit of exposure if they have an offset."""
        name = str(counts.names[0]).strip()
        rate_name = f"mean of {name}" if with_offset is None else f"rate of {name}"
        return cls(
            counts.design,
            [f"log {rate_name}"],
            count_name=counts.names[0],
            rate_name=rate_name,
            with_offset=with_offset,
        )

    def row_values(self, measured: Floats, table: SourceTable, rows: Ints) -> Floats:
        """Return each row's log rate."""
        return np.asarray(np.log((measured + _ADDED_COUNT) / self._exposures(table, rows)))

    def mean_values(self, measured: Floats, table: SourceTable, rows: Ints) -> Floats:
        """Return the log rate of the rows taken together. That of single rows is biased."""
        exposures = self._exposures(table, rows)
        is_known = np.isfinite(measured[0] + exposures)
        total = measured[:, is_known].sum(axis=1)
        return np.asarray(np.log(np.maximum(total, _ADDED_COUNT) / exposures[is_known].sum()))

    def _exposures(self, table: SourceTable, rows: Ints) -> Floats:
        """Return the exposure of each of the rows, or NaN if the table does not give it."""
        design = self.with_offset
        if design is None:
            return np.ones(len(rows))
        if not all(map(table.find_name, columns_of(design.term_variables[-1:]))):
            return np.full(len(rows), np.nan)
        is_offset = np.arange(len(design.terms)) == len(design.terms) - 1
        return np.asarray(np.exp(design.matrix(table, rows, is_offset)[0]))

    def position(self, name: Hashable) -> int:
        """Return 0 for its own name, that of the count, or None."""
        return super().position(None if name == self.count_name else name)

    def back_transform(self, column: int) -> tuple[str, Callable[[Floats], Floats]]:
        """Return the words for the rate, and the exponential function."""
        return self.rate_name, np.exp

    def as_reported(self, values: Any) -> Any:
        """Return the rates."""
        return np.exp(values)

    def as_modelled(self, value: float) -> float:
        """Return the logarithm of a rate."""
        if value <= 0:
            raise OptionError(f"The {self.rate_name} cannot be {value:g}. For none, give 'min'.")
        return float(np.log(value))


def check_counts(name: Hashable, y: Floats, index: pd.Index) -> None:
    """Refuse counts `y` (n,) that are negative or not whole. `index` labels their rows."""
    negative = np.flatnonzero(y < 0)
    if len(negative):
        row = negative[0]
        raise DataError(
            f"The counts {name!r} have {y[row]:g} in {cells.row_name(index, row)}, and cannot be "
            "below 0. Correct it, or mark it as missing."
        )
    fractional = np.flatnonzero(~np.isclose(y, y.round(), rtol=0))
    if len(fractional):
        row = fractional[0]
        raise DataError(
            f"The counts {name!r} have {y[row]:g} in {cells.row_name(index, row)}, and must be "
            "whole numbers. For a rate, give the count and its exposure, as in "
            "'defects ~ . + offset(log(hours))'."
        )


def offset_warnings(label: Hashable, offset: Floats, y: Floats) -> list[str]:
    """Warn of an `offset` (n,) that seems to be an exposure, and not its logarithm.

    It does if its own logarithm fits the counts `y` (n,) better. One that cannot be a logarithm at
    all is an error.
    """
    remedy = "An offset is the logarithm of the exposure, as in offset(log(hours))."
    if np.ptp(offset) > _MAX_OFFSET_RANGE:
        raise DataError(f"{label} runs from {offset.min():g} to {offset.max():g}. {remedy}")
    if str(label).startswith(("offset(log10(", "offset(log2(")):
        return [f"{label} is not a natural logarithm, so the rates are wrong. {remedy}"]
    is_logarithm = "log" in str(label) or offset.min() <= 0
    if is_logarithm or _null_deviance(y, offset) <= _null_deviance(y, np.log(offset)):
        return []
    return [f"The counts follow {label} less well than they would its logarithm. {remedy}"]


def _null_deviance(y: Floats, offset: Floats) -> float:
    """Return the deviance of the model in which every row has the same rate."""
    family = POISSON.with_offset(offset - offset.mean())
    return family.deviance(y, family.link(y.mean(keepdims=True)))
