"""The input to the search for dependence between rows, prepared from a table and a formula.

`plsformula.structure` tests for groups, replicates and time order, but sees only arrays. This file
reads those arrays from the table for the pipeline: the data to test (`observations`), and the
groupings and orders to test them for (`candidates`). It also finds the columns that ``.`` brought
into the formula although they only label the rows (`find_label_columns`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.parser import Formula, columns_of
from plsformula.design.formula.term_algebra import Term, Variable
from plsformula.design.matrix.design import Design
from plsformula.design.matrix.variables import Encoder
from plsformula.design.table.cells import Kind
from plsformula.design.table.labels import MAX_LABEL_COLUMNS, encode_label
from plsformula.design.table.source import SourceTable
from plsformula.design.time.history import History
from plsformula.numerics.arrays.grouping import renumbered
from plsformula.numerics.types import Floats, Ints, evenly_spaced
from plsformula.structure.candidates import Candidates, Label, Timeline
from plsformula.structure.group_candidates import label_gives_groups, label_identifies_samples
from plsformula.structure.observations import MAX_TESTED_COLUMNS, Observations
from plsformula.structure.replicates import MANY_GROUPS
from plsformula.structure.sorting import are_monotone


@dataclass(frozen=True, eq=False)
class PredictorColumns:
    """The table's columns from which a model's predictors are computed.

    Rows are compared on these columns and not on the design matrix, so that adding a transform, an
    interaction or a lag to the formula does not change the data that are tested.

    Attributes
    ----------
    numeric : list of str
        The names of the columns that are used as numbers.
    factors : list of str
        The names of the columns that are used as categories.
    """

    numeric: list[str]
    factors: list[str]

    @classmethod
    def from_terms(
        cls,
        terms: Sequence[Term],
        encoders: Mapping[Variable, Encoder],
        kinds: Mapping[str, Kind],
        formula: Formula,
    ) -> "PredictorColumns":
        """Trace a model's terms back to the table's columns.

        Parameters
        ----------
        terms : sequence of Term
            The terms on the right of the formula.
        encoders : mapping
            The encoder of each variable that is not a plain numeric column.
        kinds : mapping
            The kind of each column that is not stored as numbers.
        formula : Formula
            The formula, for its responses and its lags.
        """
        names = columns_of(terms)
        if not (encoders or kinds or formula.derived.lags):
            # Every term is a plain numeric column, so a wide table can skip the loop below.
            return cls(numeric=names, factors=[])

        marked_as_factors = {
            variable.columns[0]
            for variable in encoders
            if not isinstance(variable, str) and variable.is_factor_call
        }
        responses = set(columns_of(formula.responses))
        numeric = []
        factors = []
        for name in names:
            source = _unlagged_name(name, formula.derived)
            kind = kinds.get(name, Kind.NUMBERS)
            if source in responses:
                continue
            if name in marked_as_factors or kind in (Kind.CATEGORIES, Kind.IDENTIFIERS):
                factors.append(source)
            elif kind is Kind.NUMBERS:
                numeric.append(source)
        # Several lags may have one source, which is listed once.
        return cls(numeric=list(dict.fromkeys(numeric)), factors=list(dict.fromkeys(factors)))


def _unlagged_name(name: str, derived: DerivedColumns) -> str:
    """Return the column of which `name` is a lag, or a lag of a lag, or else `name` itself."""
    while name in derived.lags:
        name = derived.lags[name].source
    return name


def observations(
    sources: PredictorColumns,
    table: SourceTable,
    rows: Ints,
    design: Design,
    x: Floats,
    y: Floats,
    covariates: Floats | None,
) -> Observations:
    """Return the data on which the dependence between the given rows is tested.

    Parameters
    ----------
    sources : Sources
        The columns from which the predictors are computed.
    table : SourceTable
        The table to read them from.
    rows : (n,) int array
        The rows that the model uses.
    design : Design
        The description of the design matrix.
    x, y, covariates : arrays of shape (columns, n)
        The design matrix, the responses, and the covariates if there are any.
    """
    # Where the design matrix is just the numeric columns, reusing it saves a copy of the table.
    x_is_the_numeric_columns = (
        not design.codings and [recipe[0] for recipe in design.term_variables] == sources.numeric
    )
    if not x_is_the_numeric_columns:
        x = table.numbers(sources.numeric, rows)
    # Adding 1 makes a missing value, coded -1, a level of its own.
    factors = [
        encode_label(name, table.column(name).iloc[rows]).codes + 1 for name in sources.factors
    ]
    return Observations(x=x, y=y, factors=factors, covariates=covariates)


def candidates(
    history: History,
    sources: PredictorColumns,
    formula: Formula,
    table: SourceTable,
    rows: Ints,
    groups: Label | bool | None,
    lag_span: int,
) -> Candidates:
    """Gather what the user declared about the given rows, and the groupings and orders to test.

    Parameters
    ----------
    history : History
        The time order of the whole table, with its time columns and its columns of labels.
    sources : Sources
        The columns from which the predictors are computed.
    formula : Formula
        The model's formula.
    table : SourceTable
        The whole table.
    rows : (n,) int array
        The rows that the model uses.
    groups : Label, False or None
        The declared groups of those rows, False if there are none, or None to search for them.
    lag_span : int
        The most of the table's rows that a lag goes back.
    """
    model_columns = {
        *columns_of(formula.responses + formula.covariates),
        *sources.numeric,
        *sources.factors,
    }
    time_columns = history.clock.columns if history.clock else ()

    labels = []
    for label in history.labels:
        column = table.find_name(label.name)
        if column in model_columns or label.name in time_columns:
            continue
        label = restrict_to_rows(label, rows)
        if label.has_label_name:
            # Outside the model, numbers under a name such as "batch" are not a quantity.
            label = replace(label, numeric_values=None)
        if column in formula.named_columns:
            label = replace(label, is_removed_in_formula=True)
        labels.append(label)

    not_sort_keys = model_columns.union(formula.row_counters)
    for name in time_columns:
        column = table.find_name(name)
        if column:
            not_sort_keys.add(column)

    return Candidates(
        timeline=_timeline(history, sources, formula, table, rows, lag_span),
        groups=groups,
        labels=labels,
        other_orders=_other_orders(history, rows, lag_span),
        sort_keys=_possible_sort_keys(table, rows, excluded=not_sort_keys),
    )


def _timeline(
    history: History,
    sources: PredictorColumns,
    formula: Formula,
    table: SourceTable,
    rows: Ints,
    lag_span: int,
) -> Timeline:
    """Return the main time order of the table, for the `rows` that the model uses."""
    clock = history.clock
    series_column = table.find_name(history.series_label) if history.series_label else None
    factors_and_covariates = {*sources.factors, *columns_of(formula.covariates)}
    return Timeline(
        time_rank=history.time_rank[rows],
        clock=clock.name if clock else None,
        is_dated=bool(clock and clock.is_dated and not clock.is_cyclic),
        series=renumbered(history.series[rows]) if history.series.any() else None,
        series_are_a_factor=series_column in factors_and_covariates,
        declared=history.time_is_declared,
        longest_lag=lag_span,
        lag_positions=history.position_in_order[rows] if lag_span else None,
    )


def _other_orders(history: History, rows: Ints, lag_span: int) -> dict[str | None, Ints]:
    """Return the ranks of the `rows` in each further order that is worth testing.

    The keys are the names of time columns, with None for the table's own order. There are no
    further orders if the user's declaration or the formula's lags have fixed the order.
    """
    if history.time_is_declared is not None or lag_span:
        return {}
    clocks = list(history.other_clocks)
    if history.rejected_clock is not None:
        clocks.append(history.rejected_clock)
    ranks: dict[str | None, Ints] = {
        clock.name: np.argsort(clock.order())[rows] for clock in clocks
    }
    table_is_out_of_time_order = (np.diff(history.time_rank) < 0).any()
    if table_is_out_of_time_order:
        ranks[None] = rows
    return ranks


def _possible_sort_keys(table: SourceTable, rows: Ints, excluded: set[str]) -> list[Floats]:
    """Read the numeric columns, other than the `excluded`, by which the table may be sorted.

    Only the first rows are inspected, so that the unused columns of a large table need not be read.
    """
    unused_names = table.positions.keys() - excluded
    positions = np.array(sorted(table.positions[name] for name in unused_names), dtype=np.int64)
    first_values = table.leading_values[positions]
    # A column with a constant increment only counts the rows, and a trend along it may be drift.
    increments = np.diff(first_values)
    counts_the_rows = np.isclose(increments, increments[:, :1]).all(axis=1)
    positions = positions[are_monotone(first_values) & ~counts_the_rows][:MAX_LABEL_COLUMNS]
    return [column for _, columns in table.numeric_blocks(positions, rows) for column in columns]


def find_label_columns(
    formula: Formula,
    terms: Sequence[Term],
    labels: Sequence[Label],
    table: SourceTable,
    rows: Ints,
    y: Floats,
) -> list[str]:
    """Name the columns that ``.`` made predictors, but that really label groups of rows.

    A model with such a column would only memorise the groups. A column that the formula names
    explicitly is never listed. Nor are whole numbers, unless they have a name such as "batch".

    Parameters
    ----------
    formula : Formula
        The model's formula.
    terms : sequence of Term
        The terms on its right, with ``.`` expanded.
    labels : sequence of Label
        The table's columns of text or whole numbers that repeat, in the `rows`.
    table : SourceTable
        The table to read the terms from.
    rows : (n,) int array
        The rows that have a response.
    y : (q, n) array
        Their responses.
    """
    if not labels:
        return []
    # A label's name has no surrounding spaces, whereas the column's name in a term may have.
    column_of_label = {term[0].strip(): term[0] for term in terms if isinstance(term[0], str)}
    possible_labels = [
        label
        for label in labels
        if label.name in column_of_label
        and column_of_label[label.name] not in formula.named_columns
        and (label.numeric_values is None or label.has_label_name)
    ]
    if not possible_labels or len(possible_labels) == len(terms):
        return []

    label_columns = {column_of_label[label.name] for label in possible_labels}
    x = _numeric_predictors(formula, terms, table, rows, excluded=label_columns)
    data = Observations(x=x, y=y)
    return [column_of_label[label.name] for label in possible_labels if _labels_groups(data, label)]


def _numeric_predictors(
    formula: Formula, terms: Sequence[Term], table: SourceTable, rows: Ints, excluded: set[str]
) -> Floats:
    """Read at most `MAX_TESTED_COLUMNS` of the numeric columns (k, n) that the given terms use."""
    names = dict.fromkeys(_unlagged_name(name, formula.derived) for name in columns_of(terms))
    names.pop(columns_of(formula.responses)[0], None)  # A lag of the response is traced to it.
    positions = table.positions_of([name for name in names if name not in excluded])
    positions = positions[table.is_numeric[positions]]
    positions = positions[evenly_spaced(len(positions), MAX_TESTED_COLUMNS)]

    no_columns = np.empty((0, len(rows)))  # It gives the result its shape if there are none.
    x = np.vstack([no_columns, *(columns for _, columns in table.numeric_blocks(positions, rows))])
    x[np.isinf(x)] = np.nan  # An infinite value is refused later, by an error that names its row.
    return x


def _labels_groups(data: Observations, label: Label) -> bool:
    """Tell whether a column labels groups of rows, and so is not an ordinary predictor.

    With a name such as "batch", it is enough that the groups are correlated, provided that the
    column holds numbers or has too many levels for an ordinary factor. Any other text must identify
    physical samples or subjects that were measured more than once.
    """
    n_levels = label.codes.max() + 1
    if label.numeric_values is not None or (label.has_label_name and n_levels >= MANY_GROUPS):
        return label_gives_groups(data, label)
    return label_identifies_samples(data, label)


def restrict_to_rows(label: Label, rows: Ints) -> Label:
    """Return a label for some of its rows, with its codes renumbered to leave no number unused."""
    # A leading -1 takes the lowest new code, so missing labels stay -1 whether or not any remain.
    codes_with_sentinel = renumbered(np.append(-1, label.codes[rows]))
    codes = codes_with_sentinel[1:] - 1
    numbers = None if label.numeric_values is None else label.numeric_values[rows]
    return replace(label, codes=codes, numeric_values=numbers)
