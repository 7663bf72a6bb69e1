"""The first stage of building a dataset: the eligible rows, and the columns that are derived.

Lags and preprocessed spectra are added to the table as columns, so that the later stages can treat
them like any other column. Lags are computed only in the rows that are eligible, since a log may
have hundreds of rows for each sample of the response.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plsformula.design.declared import Declared
from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.parser import Formula, columns_of
from plsformula.design.matrix import covariates
from plsformula.design.matrix.lagging import LagRecord
from plsformula.design.table.per_row import subset_rows
from plsformula.design.table.source import SourceTable
from plsformula.design.time.history import History
from plsformula.design.time.sampling import Sampling, find_sampling
from plsformula.errors import DataError
from plsformula.numerics.types import Ints


@dataclass(frozen=True, eq=False)
class WorkingTable:
    """The table and the formula that the later stages work on.

    Attributes
    ----------
    formula : Formula
        The parsed formula, whose terms no longer include the covariates. Any offset is the last.
    namespace : mapping
        The user's functions and variables that the formula may refer to.
    source : SourceTable
        The table as the user gave it.
    table : SourceTable
        Its rows or, with lags, its eligible rows, with the derived columns added.
    source_rows : int array
        Where each row of `table` is in `source`.
    derived : DerivedColumns
        How those further columns are made, including anything learnt from the rows.
    history : History
        The order of all the source's rows in time.
    lagging : LagRecord or None
        The rows that were lost to lags, or None if the formula has no lags.
    sampling : Sampling or None
        The rows of the subset that lie between samples of the response, if there are such.
    eligible_rows : int array
        The positions in `table` of the rows that can be used, unless they have missing values.
    uncorrectable_rows : int array
        The positions in `source` of the rows whose spectra multiplicative scatter correction (MSC)
        failed on.
    n_outside_subset : int
        The number of rows that ``subset`` excluded.
    """

    formula: Formula
    namespace: Mapping[str, Any]
    source: SourceTable
    table: SourceTable
    source_rows: Ints
    derived: DerivedColumns
    history: History
    lagging: LagRecord | None
    sampling: Sampling | None
    eligible_rows: Ints
    uncorrectable_rows: Ints
    n_outside_subset: int


def prepare_table(
    formula: Formula,
    source: SourceTable,
    namespace: Mapping[str, Any],
    subset: object,
    declared: Declared,
    missing: str,
) -> WorkingTable:
    """Find the eligible rows, and add the formula's derived columns to the table.

    A row is eligible if it is in the `subset`, does not lie between samples of the response, has
    enough earlier rows for the lags, and has spectra that MSC can correct.
    """
    candidate_terms = covariates.candidate_terms(
        formula.terms, formula.covariates, formula.responses
    )
    offsets = [formula.offset] if formula.offset else []
    formula = replace(formula, terms=candidate_terms, covariates=formula.covariates + offsets)

    rows = subset_rows(subset, source.frame.index, source.has_own_index)
    if not len(rows):
        raise DataError("No rows are left: the data, or the subset of it, is empty.")
    n_outside_subset = len(source.frame) - len(rows)

    # The whole table is ordered, because a lag may reach back to a row outside the subset.
    history = declared.order_rows(source, formula)
    sampling = _sampling_within(rows, formula, source, history, declared, missing)
    if sampling is not None:
        rows = rows[~sampling.is_between[rows]]
    lagging = None
    if formula.derived.lags:
        formula = replace(formula, derived=declared.record_lag_order(source, formula.derived))
        lagging, formula, rows = LagRecord.of(formula, source, history, rows)

    uncorrectable_rows = formula.derived.rows_msc_cannot_correct(source, rows)
    if len(uncorrectable_rows):
        rows = np.setdiff1d(rows, uncorrectable_rows)

    working = WorkingTable(
        formula=formula,
        namespace=namespace,
        source=source,
        table=source,
        source_rows=np.arange(len(source.frame)),
        derived=formula.derived,
        history=history,
        lagging=lagging,
        sampling=sampling,
        eligible_rows=rows,
        uncorrectable_rows=uncorrectable_rows,
        n_outside_subset=n_outside_subset,
    )
    if formula.derived:
        return _with_derived_columns(working, rows)
    return working


def _sampling_within(
    rows: Ints,
    formula: Formula,
    source: SourceTable,
    history: History,
    declared: Declared,
    missing: str,
) -> Sampling | None:
    """Find which of the `rows` lie between samples of the response, or None if none does."""
    derived = formula.derived
    if history.time_is_declared is False and not derived.lags:
        return None
    responses = list(dict.fromkeys(map(derived.raw_column, columns_of(formula.responses))))
    is_in_time_order = bool(derived.lags or history.time_is_declared or history.has_dates)
    groups = declared.group_codes(source)
    sampling = find_sampling(source, responses, history, is_in_time_order, groups)
    if sampling is None or (sampling.kind == "blank" and missing == "raise"):
        return None

    lagged = set(responses).intersection(map(derived.raw_column, derived.lags_by_source))
    if lagged and sampling.kind == "interpolated":
        raise DataError(
            f"{lagged.pop()!r} was interpolated between its samples, so its lags would give away "
            "the next sample. Leave them out, or export only the samples."
        )
    is_between = np.zeros(len(source.frame), dtype=bool)
    is_between[rows] = sampling.is_between[rows]
    if not is_between.any() or is_between[rows].all():
        return None
    return replace(sampling, is_between=is_between)


def refit_preprocessing(working: WorkingTable, rows: Ints) -> WorkingTable:
    """Preprocess the spectra again, if dropping rows has changed what the preprocessing learns.

    MSC corrects each spectrum towards the mean spectrum, which must be that of the `rows` used.
    """
    rows_were_dropped = len(rows) < len(working.eligible_rows)
    if rows_were_dropped and any(spectrum.is_stateful for spectrum in working.derived.spectra):
        return _with_derived_columns(working, working.source_rows[rows])
    return working


def _with_derived_columns(working: WorkingTable, rows: Ints) -> WorkingTable:
    """Compute the lags and preprocessed spectra, with MSC fitted to these `rows` of the source."""
    source = working.source
    derived, table = working.derived.learn(source, rows, working.formula.labels)
    working = replace(working, derived=derived)
    if not derived.lags:
        return replace(working, table=table)
    eligible_rows = working.source_rows[working.eligible_rows]
    lags = derived.lagged(table, working.history, eligible_rows)
    return replace(
        working,
        table=table.with_rows(eligible_rows).with_columns(lags, {}),
        source_rows=eligible_rows,
        eligible_rows=np.arange(len(eligible_rows)),
    )
