"""Building a `Dataset`: from the user's table and formula to the arrays that methods are fitted to.

`from_formula` and `from_arrays` are the two ways in. Each makes a `Formula` and a `SourceTable`,
and hands them to the stages that ``design.pipeline`` lists.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from plsformula.design.dataset import Dataset
from plsformula.design.declared import Declared
from plsformula.design.formula.expression import Expression
from plsformula.design.formula.offset import offset_among, without_offsets
from plsformula.design.formula.parser import Formula, columns_of, columns_read_as_text, parse
from plsformula.design.formula.placeholders import placeholder
from plsformula.design.formula.term_algebra import Term
from plsformula.design.matched_sets import unmatched_rows
from plsformula.design.matrix import covariates
from plsformula.design.pipeline import run_stages
from plsformula.design.table import missing_values
from plsformula.design.table.detection_limits import DetectionLimits, fill_training_table
from plsformula.design.table.labels import find_counters
from plsformula.design.table.per_row import subset_rows
from plsformula.design.table.source import (
    LAB_COLUMNS,
    SourceTable,
    as_frame,
    to_pandas,
)
from plsformula.errors import DataError, FormulaError, OptionError, check_choice
from plsformula.progress import progress_clock


def from_formula(
    text: str,
    data: object,
    namespace: Mapping[str, Any],
    subset: object,
    missing: str,
    declared: Declared,
    adjust: Any,
) -> Dataset:
    """Build a dataset from a formula and a table.

    Parameters
    ----------
    text : str
        The formula, such as ``"y ~ ."``.
    data : DataFrame or dict
        The table, from pandas, Polars or Arrow.
    namespace : mapping
        The user's functions and variables that the formula may refer to.
    subset : list-like or None
        The rows to use, as a boolean for each row or as index labels. None means all.
    missing : str
        What to do about missing values. See ``design.table.missing_values``.
    declared : Declared
        What the user said of the rows and the response, such as ``groups``.
    adjust : str, list of str or None
        The covariates: terms that are in every model, and are not candidates for selection.
    """
    given = SourceTable(data)
    rows = subset_rows(subset, given.frame.index, given.has_own_index)
    labels = declared.named_columns(given)
    table, limits = fill_training_table(given, rows, labels)
    formula = _parse(text, table, namespace, declared, adjust)
    terms = formula.responses + formula.terms + formula.covariates
    read_as_text = columns_read_as_text(terms) if limits.is_below else set()
    if not read_as_text.isdisjoint(limits.is_below):
        table, limits = fill_training_table(given, rows, [*labels, *read_as_text])
        formula = _parse(text, table, namespace, declared, adjust)
    dataset = _build(formula, table, limits, namespace, subset, missing, declared)
    return replace(dataset, formula=text)


def _parse(
    text: str, table: SourceTable, namespace: Mapping[str, Any], declared: Declared, adjust: Any
) -> Formula:
    """Parse the formula and the covariates, with ``.`` for the columns that have no other role."""
    covariate_terms = covariates.parse_adjust(adjust, table, namespace)
    not_in_dot = declared.named_columns(table) + columns_of(covariate_terms)
    formula = parse(text, table, namespace, not_in_dot)
    if offset := offset_among(formula.terms):
        not_in_dot += columns_of([offset])
        formula = parse(text, table, namespace, not_in_dot)
    counters = find_counters(table)
    other_results = _other_lab_results(table, formula)
    if counters or other_results:
        reduced = parse(text, table, namespace, not_in_dot + counters + other_results)
        formula = _reduced_if_possible(formula, reduced, counters, other_results)
    return replace(formula, covariates=covariate_terms)


def from_arrays(endog: Any, exog: Any, missing: str, declared: Declared, adjust: Any) -> Dataset:
    """Build a dataset from responses `endog` and predictors `exog`, as statsmodels names them.

    The columns of `exog` are treated as those of ``.`` in a formula are. The other parameters are
    those of `from_formula`.
    """
    table, responses, predictors = _join_arrays(endog, exog)
    declared_columns = declared.named_columns(table)
    table, limits = fill_training_table(table, np.arange(len(table.frame)), declared_columns)
    terms: list[Term] = [(name,) for name in predictors.names if name not in declared_columns]
    formula = Formula(
        responses=[(name,) for name in responses], terms=terms, named_columns=frozenset()
    )
    counters = find_counters(table)
    if counters:
        reduced = replace(formula, terms=[term for term in terms if term[0] not in counters])
        formula = _reduced_if_possible(formula, reduced, counters)
    formula = replace(formula, covariates=covariates.parse_adjust(adjust, predictors, {}))
    dataset = _build(
        formula, table, limits, namespace={}, subset=None, missing=missing, declared=declared
    )
    return replace(dataset, exog_labels=predictors.labels)


@progress_clock("Preparing the table")
def _build(
    formula: Formula,
    table: SourceTable,
    limits: DetectionLimits,
    namespace: Mapping[str, Any],
    subset: object,
    missing: str,
    declared: Declared,
) -> Dataset:
    """Run the stages, and run them again if some rows prove to have no match in their set."""
    check_choice("missing", missing, missing_values.CHOICES)
    formula = _with_offset_apart(formula, declared)
    if declared.family == "binomial":
        formula = _with_response_as_classes(formula, table)

    run = partial(run_stages, formula, table, limits, namespace, subset, missing, declared)
    dataset = run(unmatched=np.zeros(0, dtype=np.int64))
    unmatched = unmatched_rows(dataset)
    if len(unmatched):
        dataset = replace(run(unmatched=unmatched), n_unmatched=len(unmatched))
    return dataset


def _with_offset_apart(formula: Formula, declared: Declared) -> Formula:
    """Move any offset out of the formula's terms and covariates, into its own field."""
    offset = offset_among(formula.terms + formula.covariates)
    if offset is None:
        return formula
    if declared.family != "poisson":
        raise FormulaError(
            "An offset needs family='poisson'. For a numeric response, subtract it from the "
            "response, as in 'y - w ~ a'."
        )
    terms = without_offsets(formula.terms)
    if offset_among(formula.covariates):  # As for any covariate, its column is no candidate.
        terms = covariates.candidate_terms(terms, [offset], formula.responses)
    return replace(
        formula, terms=terms, covariates=without_offsets(formula.covariates), offset=offset
    )


def _with_response_as_classes(formula: Formula, table: SourceTable) -> Formula:
    """Take a response that is one column of numbers, such as 0 and 1, as if written factor(y)."""
    name = formula.responses[0][0]
    if len(formula.responses) > 1 or not isinstance(name, str) or name not in table.positions:
        return formula
    if table.column(name).dtype.kind not in "fiu":
        return formula
    as_factor = Expression(f"factor({placeholder(0)})", columns=(name,), label=name)
    return replace(formula, responses=[(as_factor,)])


def _other_lab_results(table: SourceTable, formula: Formula) -> list[str]:
    """Return the columns that were joined along with a response, from a laboratory's table.

    They are measured on the same sample, so they are outcomes too, and are not known beforehand.
    """
    names = [table.find_name(label) for label in table.frame.attrs.get(LAB_COLUMNS, ())]
    responses = columns_of(formula.responses)
    if set(responses).isdisjoint(names):
        return []
    return [name for name in names if name is not None and name not in responses]


def _reduced_if_possible(
    formula: Formula, reduced: Formula, counters: list[str], other_results: Sequence[str] = ()
) -> Formula:
    """Return the `reduced` formula, whose ``.`` lacks the row `counters` and the `other_results`.

    If those were the only terms, the full `formula` is returned instead.
    """
    if not reduced.terms:
        return formula
    # A column that the formula mentions by name is still in use, and is not reported as left out.
    removed = _input_columns(formula) - _input_columns(reduced)
    return replace(
        reduced,
        row_counters=tuple(name for name in counters if name in removed),
        other_results=tuple(name for name in other_results if name in removed),
    )


def _input_columns(formula: Formula) -> set[str]:
    """Return the columns of the user's table from which a formula's terms are made."""
    return set(formula.derived.source_columns(columns_of(formula.terms)))


def _join_arrays(endog: Any, exog: Any) -> tuple[SourceTable, list[str], SourceTable]:
    """Join responses and predictors into one table.

    Returns
    -------
    table : SourceTable
        The responses, followed by the predictors.
    responses : list of str
        The names of the responses in that table.
    predictors : SourceTable
        The predictors alone.
    """
    if isinstance(endog, str):
        raise OptionError("To use a formula, call from_formula(formula, data).")
    endog_has_index = isinstance(endog, pd.Series | pd.DataFrame)
    exog_has_index = isinstance(exog, pd.Series | pd.DataFrame)
    endog = to_pandas(endog)
    exog = to_pandas(exog)
    x = as_frame(exog, "x", "exog")
    y = as_frame(endog, "y", "endog")
    if len(x) != len(y):
        raise DataError(f"endog has {len(y)} rows and exog has {len(x)}. They must match.")
    if endog_has_index and exog_has_index and not x.index.equals(y.index):
        raise DataError(
            "endog and exog have different indexes, so their rows may not match. "
            "Align them, or pass arrays to match rows by position."
        )

    predictors = SourceTable(x)
    y = _rename_clashing_responses(y, predictors)
    index = x.index if exog_has_index else y.index
    table = SourceTable(pd.concat([y.set_axis(index), x.set_axis(index)], axis=1))
    table.has_own_index = endog_has_index or exog_has_index
    return table, list(map(str, y.columns)), predictors


def _rename_clashing_responses(y: pd.DataFrame, predictors: SourceTable) -> pd.DataFrame:
    """Rename any response that has a predictor's name. Refuse one that also has its values."""
    names = list(map(str, y.columns))
    for i, name in enumerate(names):
        if name not in predictors.positions:
            continue
        if np.array_equal(y.iloc[:, i], predictors.column(name)):
            raise DataError(
                f"The response {name!r} is also among the predictors. Drop it from exog."
            )
        # A shared name alone is innocent: in pandas, the Series 3 * x is still named x.
        names[i] = f"{name} (endog)"
        y = y.set_axis(names, axis=1)
    return y
