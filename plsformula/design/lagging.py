"""What lags ask of a training table: an order, and rows with a history and a fresh response."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula.core.arrays import Floats, Ints
from plsformula.design import cells
from plsformula.design.formula import Formula, columns_of
from plsformula.design.history import History
from plsformula.design.per_row import per_row
from plsformula.design.source import SourceTable
from plsformula.errors import DataError


@dataclass(frozen=True, eq=False)
class Lagging:
    """The whole table's `history`, and the `values` of its numeric columns that have lags.

    So many rows are not used: `n_early` with too few before them, and `n_stale` that only carry
    the response forward.
    """

    history: History
    n_early: int
    n_stale: int
    values: dict[str, Floats]

    @classmethod
    def of(
        cls, formula: Formula, table: SourceTable, groups: Any, rows: Ints
    ) -> tuple["Lagging", Formula, Ints]:
        """Order the table. Also return the formula with what it learnt, and the `rows` to use."""
        if groups is None:
            history = History.of(table, None)
            series = history.label
        else:
            labels = cells.tidy(per_row(groups, table.frame.index, table.labelled, "groups"))
            history = History.of(table, pd.factorize(labels.map(cells.level_name))[0])
            series = table.find(str(labels.name))
        # Earlier values of the clock, or of the series' number, are no news.
        markers = {history.label, history.clock and history.clock.name}
        lags = formula.derived.lags
        idle = {name for name, lag in lags.items() if lag.rows and lag.source.strip() in markers}
        terms = [term for term in formula.terms if idle.isdisjoint(term)]
        derived = replace(formula.derived, series=series, step=history.even_step)
        usable = rows[history.depth[rows] >= derived.reach]
        if not len(usable):
            raise DataError(f"No row has {derived.reach} rows before it. Use shorter lags.")
        response, *others = columns_of(formula.responses)
        stale = history.stale(table, derived.inputs([response])[0])[usable] & (not others)
        record = cls(history, len(rows) - len(usable), int(stale.sum()), {})
        return record, replace(formula, terms=terms, derived=derived), usable[~stale]

    def keeping(self, table: SourceTable, names: Collection[str]) -> "Lagging":
        """Copy some columns' values."""
        return replace(self, values={n: np.array(cells.numbers(table.column(n))) for n in names})
