"""The stages that turn a parsed formula and its table into a `Dataset`, in their order.

`run_stages` lists them, and the stages themselves are in ``design.stages``. Every row and column
that is left out on the way is recorded, so that a summary can account for it.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula.design import structure
from plsformula.design.dataset import Dataset
from plsformula.design.declared import Declared
from plsformula.design.formula.parser import Formula, columns_of
from plsformula.design.formula.term_algebra import Term
from plsformula.design.matched_sets import within_any_sets
from plsformula.design.matrix.lagging import check_room_for_embargo
from plsformula.design.stages.encoding import (
    EncodedResponse,
    EncodedTerms,
    all_encoders,
    encode_covariates,
    encode_predictors,
    encode_response,
)
from plsformula.design.stages.formula_warnings import encoding_warnings, missingness_warnings
from plsformula.design.stages.missing_rows import UsedRows, choose_rows, rows_with_response
from plsformula.design.stages.screening import (
    ScreenedTerms,
    exclude_label_terms,
    screen_terms,
    survey_columns,
)
from plsformula.design.stages.working_table import WorkingTable, prepare_table, refit_preprocessing
from plsformula.design.table.cells import Kind
from plsformula.design.table.detection_limits import DetectionLimits
from plsformula.design.table.source import (
    DURATIONS,
    READING_NOTES,
    SourceTable,
)
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.types import Ints
from plsformula.structure.candidates import Label
from plsformula.structure.result import Structure
from plsformula.structure.search import find_structure

#: At most this many columns are copied for plots to use, so that a dataset stays small.
_MAX_PLOT_COLUMNS = 50


def run_stages(
    formula: Formula,
    table: SourceTable,
    limits: DetectionLimits,
    namespace: Mapping[str, Any],
    subset: object,
    missing: str,
    declared: Declared,
    unmatched: Ints,
) -> Dataset:
    """Run the stages, without the table's `unmatched` rows.

    Their order decides which error is raised for a table with several faults.
    """
    # 1. Take the subset, and add any lags and preprocessed spectra as columns.
    working = prepare_table(formula, table, namespace, subset, declared, missing)

    # 2. Leave out the columns that cannot be predictors.
    survey = survey_columns(working)
    kinds = survey.kinds
    screened = screen_terms(working, survey, missing)

    # 3. Encode the response, and use it to recognise the columns that only label the rows.
    has_response = rows_with_response(working, survey, missing)
    response = encode_response(working, kinds, working.eligible_rows[has_response], declared)
    warnings = missingness_warnings(survey, response, has_response)
    if declared.groups is None:
        screened = exclude_label_terms(working, screened, response.rows, response.y)

    # 4. Drop rows for missing predictors, and redo whatever was learnt from those rows.
    left_out = np.flatnonzero(np.isin(working.source_rows, unmatched))
    used = choose_rows(working, survey, screened.terms, response, has_response, missing, left_out)
    if not np.array_equal(used.rows, response.rows):
        response = encode_response(working, kinds, used.rows, declared)
    groups = declared.group_label(table, working.source_rows[used.rows])
    working = refit_preprocessing(working, used.rows)

    # 5. Encode the predictors and the covariates.
    predictors = encode_predictors(working, kinds, screened.terms, used.rows)
    covariate_terms = encode_covariates(working, kinds, used.rows, response.y)
    warnings += encoding_warnings(working, kinds, response, predictors, covariate_terms)

    # 6. Find how the rows depend on each other: through groups, replicates or time.
    dependence = _find_dependence(working, kinds, response, predictors, covariate_terms, groups)
    check_room_for_embargo(dependence, working.derived)

    dataset = _dataset(
        working=working,
        limits=limits,
        screened=screened,
        used=used,
        response=response,
        predictors=predictors,
        covariate_terms=covariate_terms,
        dependence=dependence,
        warnings=warnings,
    )

    # 7. If the groups are matched sets, compare each row with the others of its set.
    return within_any_sets(dataset, groups, declared.matched)


def _find_dependence(
    working: WorkingTable,
    kinds: Mapping[str, Kind],
    response: EncodedResponse,
    predictors: EncodedTerms,
    covariate_terms: EncodedTerms | None,
    groups: Label | bool | None,
) -> Structure:
    """Test the rows used for groups, replicates and time order, given any declared `groups`."""
    rows = response.rows
    design = predictors.design
    encoders = all_encoders(predictors, covariate_terms)
    covariate_values = covariate_terms.values if covariate_terms else None

    sources = structure.PredictorColumns.from_terms(
        design.term_variables, encoders, kinds, working.formula
    )
    observations = structure.observations(
        sources, working.table, rows, design, predictors.values, response.y, covariate_values
    )
    if covariate_values is not None and working.formula.offset is not None:
        observations = replace(observations, offset=covariate_values[-1])
    candidates = structure.candidates(
        history=working.history,
        sources=sources,
        formula=working.formula,
        table=working.source,
        rows=working.source_rows[rows],
        groups=groups,
        lag_span=working.lagging.rows_spanned if working.lagging else 0,
    )
    return find_structure(observations, candidates, response.strata)


def _dataset(
    working: WorkingTable,
    limits: DetectionLimits,
    screened: ScreenedTerms,
    used: UsedRows,
    response: EncodedResponse,
    predictors: EncodedTerms,
    covariate_terms: EncodedTerms | None,
    dependence: Structure,
    warnings: list[str],
) -> Dataset:
    """Gather the results of all the stages into one record."""
    frame = working.source.frame
    source_rows = working.source_rows[used.rows]
    encoders = all_encoders(predictors, covariate_terms).values()
    return Dataset(
        matrices=_matrices(working, used, response, predictors, covariate_terms),
        design=predictors.design,
        covariates=covariate_terms.design if covariate_terms else None,
        derived=working.derived,
        response=response.description,
        structure=dependence,
        history=working.history,
        lagging=working.lagging,
        sampling=working.sampling,
        transform_training_values={
            encoder.label: encoder.read_inputs(working.table, used.rows)[0]
            for encoder in encoders
            if encoder.is_stateful
        },
        plot_columns=_columns_for_plots(working, screened.terms, source_rows),
        # pandas shares the cells until either frame is changed, and copies them if it cannot.
        source_frame=frame.assign(),
        has_own_index=working.table.has_own_index,
        rows=source_rows,
        missing_policy=used.policy,
        excluded_columns=screened.excluded,
        dropped_counts=used.dropped_counts,
        imputed_counts=used.imputed_counts,
        below_limit_counts=_count_below_limits(working, screened.terms, limits, source_rows),
        detection_limits=limits.limits,
        n_dropped=used.n_dropped,
        n_outside_subset=working.n_outside_subset,
        uncorrectable_rows=working.uncorrectable_rows,
        formula_warnings=warnings,
        reading_notes=list(frame.attrs.get(READING_NOTES, ())),
        duration_columns=list(frame.attrs.get(DURATIONS, ())),
    )


def _count_below_limits(
    working: WorkingTable, terms: list[Term], limits: DetectionLimits, rows: Ints
) -> dict[Hashable, int]:
    """Count the cells that were below a limit, by each column that is used, the most first."""
    if not limits.is_below:  # This spares a pass over the terms of a wide table.
        return {}
    formula = working.formula
    used = working.derived.source_columns(
        columns_of(formula.responses + terms + formula.covariates)
    )
    counts = {
        working.source.label_of(name): int(limits.is_below[name][rows].sum())
        for name in used
        if name in limits.is_below and limits.is_below[name][rows].any()
    }
    return dict(sorted(counts.items(), key=lambda item: -item[1]))


def _matrices(
    working: WorkingTable,
    used: UsedRows,
    response: EncodedResponse,
    predictors: EncodedTerms,
    covariate_terms: EncodedTerms | None,
) -> Matrices:
    """Return the arrays that methods are fitted to, with what each training set must redo."""
    fold_preprocessing = []
    if working.derived:
        fold_preprocessing = working.derived.fold_preprocessing(
            working.source, working.source_rows[used.rows], predictors.design.full_column_names
        )
    return Matrices(
        x=predictors.values,
        y=response.y,
        terms=predictors.design.terms,
        has_missing=bool(used.imputed_counts),
        imputation="mean" if used.policy == "mean" else "impute",
        fold_preprocessing=fold_preprocessing,
        covariates=covariate_terms.values if covariate_terms else None,
        family=response.description.family,
        has_offset=working.formula.offset is not None,
    )


def _columns_for_plots(
    working: WorkingTable, terms: list[Term], rows: Ints
) -> dict[str, pd.Series]:
    """Copy the columns by which a plot might colour or order the rows, non-numeric ones first.

    Numeric predictors and raw spectra are not copied, as the dataset's arrays stand for them.
    """
    table = working.source
    in_arrays = {term[0] for term in terms if len(term) == 1}
    for spectrum in working.derived.spectra:
        in_arrays.update(spectrum.inputs)
    is_outside_arrays = np.array([name not in in_arrays for name in table.names])
    non_numeric = np.flatnonzero(~table.is_numeric)
    other_numeric = np.flatnonzero(is_outside_arrays & table.is_numeric)
    positions = np.append(non_numeric, other_numeric)[:_MAX_PLOT_COLUMNS]
    return {table.names[j].strip(): table.frame.iloc[rows, j] for j in positions}
