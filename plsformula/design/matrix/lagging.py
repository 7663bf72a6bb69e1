"""Find the training rows and the terms that a formula with lags can use.

A row can be used if it comes late enough in its series to have every lag. The lagged values
themselves are computed in `design.formula.derived`.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from plsformula import words
from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.parser import Formula, columns_of
from plsformula.design.table import cells
from plsformula.design.table.source import SourceTable
from plsformula.design.time import lags as lagging
from plsformula.design.time.clocks import check_no_unreadable_stamps
from plsformula.design.time.durations import durations_in_words
from plsformula.design.time.history import History
from plsformula.design.time.lags import Lag
from plsformula.design.time.readings import JITTER
from plsformula.errors import DataError
from plsformula.numerics.types import Ints
from plsformula.structure.result import Structure

#: The rows needed for each row of the longest lag, so that some are left to train on when a block
#: is held out with an embargo on both sides.
_ROWS_PER_LAG = 4


@dataclass(frozen=True, eq=False)
class LagRecord:
    """A record of how lags were taken from the training table.

    Attributes
    ----------
    n_without_history : int
        The number of rows left out because they come too early in their series.
    rows_spanned : int
        The most of the table's rows that a lag goes back.
    n_too_fine : int
        The number of lags left out because the log has no reading between them and the next.
    """

    n_without_history: int
    rows_spanned: int
    n_too_fine: int

    @classmethod
    def of(
        cls, formula: Formula, table: SourceTable, history: History, rows: Ints
    ) -> tuple["LagRecord", Formula, Ints]:
        """Apply the requirements of a formula's lags to the training `rows` of a table.

        Returns
        -------
        record : LagRecord
        formula : Formula
            The formula without the lags that add nothing, and with a note of how new rows are to
            be ordered.
        rows : int array
            The rows that can be used.
        """
        if (
            history.clock is None
            and history.time_is_declared is None
            and history.rejected_clock is None
        ):
            # No column of times was found. Make sure that none was missed for being unreadable.
            check_no_unreadable_stamps(table)
        formula.derived.check_clock(history)
        derived = _with_lifetimes(_with_training_order(formula.derived, history), table, history)

        too_fine = _lags_finer_than_the_log(formula, history)
        dropped = _lags_of_ordering_columns(derived, history) | too_fine
        terms = [term for term in formula.terms if dropped.isdisjoint(term)]
        kept = {name: lag for name, lag in derived.lags.items() if name not in too_fine}
        derived = replace(derived, lags=kept)

        lags = list(kept.values())
        usable_rows = rows[lagging.rows_with_history(history, lags)[rows]]
        if not len(usable_rows):
            raise DataError(f"No row has {longest_lag(derived)} before it. Use shorter lags.")
        record = cls(
            n_without_history=len(rows) - len(usable_rows),
            rows_spanned=lagging.rows_spanned(history, lags, usable_rows),
            n_too_fine=len(too_fine),
        )
        return record, replace(formula, terms=terms, derived=derived), usable_rows


def longest_lag(derived: DerivedColumns) -> str:
    """Write how far back the lags go: "3 rows" or "2 hours"."""
    lags = list(derived.lags.values())
    n_rows = lagging.longest_in_rows(lags)
    seconds = lagging.longest_in_seconds(lags)
    lengths = [durations_in_words(seconds, seconds)] if seconds else []
    if n_rows or not seconds:
        lengths.append(words.count(n_rows, "row"))
    return words.listing(lengths)


def _lags_of_ordering_columns(derived: DerivedColumns, history: History) -> set[Hashable]:
    """Name the lags of the time or of the series' label, which add no information."""
    ordering_columns = {history.series_label}
    if history.clock is not None:
        ordering_columns.update(history.clock.columns)
    return {
        name
        for name, lag in derived.lags.items()
        if lag.length > 0 and lag.source.strip() in ordering_columns
    }


def _lags_finer_than_the_log(formula: Formula, history: History) -> set[str]:
    """Name the lags that only repeat a longer one, as "30min" does "1h" in an hourly log."""
    derived = formula.derived
    step = history.regular_step
    if not step:
        return set()
    other_terms = [term for term in formula.terms if term[0] not in derived.lags or len(term) > 1]
    used_further = set(columns_of(other_terms + formula.responses))
    too_fine = set()
    for lags in derived.lags_by_source.values():
        longest_first = sorted(lags, key=lambda name: -lags[name].length)
        rows_back = [np.ceil(lags[name].length / step - JITTER) for name in longest_first]
        for i, name in enumerate(longest_first[1:], start=1):
            if lags[name].by_clock and lags[name].length and rows_back[i] == rows_back[i - 1]:
                too_fine.add(name)
    return too_fine - used_further


def _with_lifetimes(
    derived: DerivedColumns, table: SourceTable, history: History
) -> DerivedColumns:
    """Record in each lag by the clock what new rows will need, and could not show.

    That is how long a row of the log stays current, and whether the column is mostly blank, so
    that a blank stands for its last reading.
    """
    if not derived.has_clock_lags:
        return derived
    lags: dict[str, Lag] = dict(derived.lags)
    lifetime = lagging.lifetime_of_rows(history)
    for source, named_lags in derived.lags_by_source.items():
        holds = bool(cells.is_missing(table.column(derived.raw_column(source))).mean() >= 0.5)
        for name, lag in named_lags.items():
            if lag.by_clock:
                lags[name] = replace(lag, lifetime=lifetime, holds=holds)
    return replace(derived, lags=lags)


def _with_training_order(derived: DerivedColumns, history: History) -> DerivedColumns:
    """Record how the training rows were ordered, so that new rows are ordered in the same way."""
    derived = replace(
        derived, series=history.series_label or derived.series, seconds_per_row=history.regular_step
    )
    if history.rejected_clock is not None:
        # The table's order was preferred to its dates, as the values drift in that order. A few
        # new rows could not show this again, so the choice is fixed here.
        derived = replace(derived, time=True)
    return derived


def check_room_for_embargo(structure: Structure, derived: DerivedColumns) -> None:
    """Refuse lags so long that cross-validation would have no rows left to train on.

    The embargo is the rows on each side of a held-out block that are dropped from the training set,
    because through their lags they share values with it. `structure` measures it in units, which
    are rows or else groups of rows, so it is converted to rows here.
    """
    rows_needed = _ROWS_PER_LAG * structure.lag_span * structure.n // structure.n_units
    if structure.n < rows_needed:
        raise DataError(
            f"Lags of up to {longest_lag(derived)} need {rows_needed:,} complete rows "
            f"to be cross-validated, and there are {structure.n:,}. Use shorter lags."
        )
