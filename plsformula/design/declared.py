"""Read the groups and the time order that the user declares by ``groups`` and ``time``.

This file checks those arguments and resolves them against the table, for `design.build`. Whatever
is left undeclared is inferred later, by `plsformula.structure`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.parser import Formula, columns_of
from plsformula.design.table import cells
from plsformula.design.table.per_row import label_codes, per_row
from plsformula.design.table.source import SourceTable, to_pandas
from plsformula.design.time.history import History
from plsformula.errors import OptionError, check_choice
from plsformula.numerics.types import Ints
from plsformula.structure.candidates import Label

#: The distributions that a user may give the response.
FAMILIES = ("gaussian", "binomial", "poisson")


@dataclass(frozen=True, eq=False)
class Declared:
    """The arguments that describe the rows and the response, as the user gave them.

    Attributes
    ----------
    groups : name, array-like, False or None
        The name of a column or of an index level that labels the groups, or a label for each row.
        False says that there are no groups, and None that they are to be searched for.
    time : name, array-like, bool or None
        The name of a column or of an index level that orders the rows, or a time for each row. True
        says that the table is in time order, False that there is no time order, and None that one
        is to be searched for.
    positive : label or None
        Of a response's two classes, the one that is coded 1. None means the one that sorts last.
    family : str or None
        One of `FAMILIES`. None means that it follows from the response: numbers, or classes.
    matched : bool or None
        Whether the groups are matched sets. None means that it follows from their mix of classes.
    """

    groups: Any = None
    time: Any = None
    positive: Any = None
    family: Any = None
    matched: bool | None = None

    def __post_init__(self) -> None:
        if self.matched is not None:
            check_choice("matched", self.matched, (True, False))
        if self.family not in (None, *FAMILIES):
            raise OptionError(
                f"family={self.family!r} is not allowed. Give 'gaussian', 'binomial' or 'poisson', "
                "which allows for overdispersion."
            )
        # NumPy's booleans become Python's, because the flags are compared with `is`.
        for argument in ("groups", "time"):
            value = getattr(self, argument)
            if isinstance(value, np.bool_):
                object.__setattr__(self, argument, bool(value))
        if self.groups is True:
            raise OptionError(
                "groups=True is not allowed. Give the column that labels the groups, False if "
                "there are none, or None to have them looked for."
            )

    def named_columns(self, table: SourceTable) -> list[str]:
        """List the columns that the arguments name, which ``.`` must not make predictors.

        A name that is neither a column nor a level of the index raises an error.
        """
        names = []
        for argument, value in (("groups", self.groups), ("time", self.time)):
            if not _is_name(value):
                continue
            table.column_or_level(value, f"{argument} names")  # It is called only for that error.
            column = table.find_name(str(value))
            if column:
                names.append(column)
        return names

    def group_label(self, table: SourceTable, rows: Ints) -> Label | bool | None:
        """Return the declared groups of the `rows`, or the False or None that the user gave."""
        if not self._has_groups:
            return self.groups
        labels = self._group_labels(table)
        name = "" if labels.name is None else str(labels.name).strip()
        codes = label_codes(labels, labels.index, False, rows, "groups")
        return Label(name=name, codes=codes)

    def group_codes(self, table: SourceTable) -> Ints | None:
        """Return a code for the declared group of every row, or None if none were declared."""
        if not self._has_groups:
            return None
        level_names = cells.tidy(self._group_labels(table)).map(cells.level_name)
        return np.asarray(pd.factorize(level_names)[0], dtype=np.int64)

    def order_rows(self, table: SourceTable, formula: Formula) -> History:
        """Put the table's rows in time order, and divide them into series.

        Separate series are searched for only if ``groups`` was not given. Where there are declared
        groups and the formula has lags, each group is a series, so that lags stay within it.
        """
        if self.groups is None:
            series = None
        elif self._has_groups and formula.derived.lags:
            series = self.group_codes(table)
        else:
            series = np.zeros(len(table.frame), dtype=np.int64)

        model_columns = columns_of(formula.responses + formula.terms)
        if formula.derived:
            quantities = set(formula.derived.source_columns(model_columns))
        else:
            quantities = set(model_columns)
        return History.of(table, self.time, series, quantities)

    def record_lag_order(self, table: SourceTable, derived: DerivedColumns) -> DerivedColumns:
        """Record in `derived` the columns that order the rows, so that new rows are lagged alike.

        Flags are recorded as they are. Values that the user gave row by row are recorded by their
        name if the table has such a column, and otherwise as None.
        """
        series = self.groups
        if self._has_groups:
            series = _name_in_table(self._group_labels(table).name, table)

        if _is_flag(self.time):
            time = self.time
        elif _is_name(self.time):
            time = _name_in_table(self.time, table)
        else:
            time = _name_in_table(getattr(self.time, "name", None), table)
        return replace(derived, series=series, time=time)

    @property
    def _has_groups(self) -> bool:
        """Whether the user gave groups, by a name or by their labels."""
        return not _is_flag(self.groups)

    def _group_labels(self, table: SourceTable) -> pd.Series:
        """Return the declared group label of every row of the table."""
        if _is_name(self.groups):
            return table.column_or_level(self.groups, "groups names")
        return per_row(self.groups, table.frame.index, table.has_own_index, "groups")


def _is_flag(argument: Any) -> bool:
    """Tell whether an argument is None, True or False."""
    return argument is None or isinstance(argument, bool)


def _is_name(argument: Any) -> bool:
    """Tell whether an argument is a name, and so neither a flag nor a value for each row."""
    return not _is_flag(argument) and not pd.api.types.is_list_like(to_pandas(argument))


def _name_in_table(name: Any, table: SourceTable) -> str | None:
    """Return the table's spelling of the name of a column or an index level, or else None."""
    column = table.find_name(str(name))
    if column:
        return column
    is_index_level = name is not None and name in table.frame.index.names
    return str(name) if is_index_level else None
