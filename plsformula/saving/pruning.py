"""Removing from a model, before it is saved, what it learnt about terms that it does not use.

A model file may be shared, so it should reveal no more of the table than a prediction needs. A
factor that was not selected, such as a column of remarks, would otherwise bring all its levels.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from plsformula.design.formula.term_algebra import Term
from plsformula.design.matrix.design import Design
from plsformula.design.predictor import Predictor
from plsformula.numerics.arrays.imputation import Imputer
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.types import Bools, Ints


def pruned(predictor: Predictor) -> Predictor:
    """Return a predictor that predicts the same, with each unused term reduced to its name.

    An unused term stays as one column with a coefficient of 0, so the terms keep their numbers.
    A term counts as used if missing values are imputed from it, or new rows are judged by it.
    """
    design = predictor.design
    is_used = predictor.support | predictor.optional_terms
    term_of_column = design.terms.term_of_column
    is_first_of_term = np.diff(term_of_column, prepend=-1) > 0
    kept_columns = np.flatnonzero(is_used[term_of_column] | is_first_of_term)

    response_design = predictor.response.design
    all_responses = np.ones(len(response_design.terms), dtype=bool)
    needed_inputs = design.source_columns(is_used) + response_design.source_columns(all_responses)

    needed_columns = set(predictor.derived.source_columns(needed_inputs))
    limits = predictor.detection_limits
    imputer = predictor.imputer
    if imputer is not None:
        imputer = _prune_imputer(imputer, kept_columns)
    return replace(
        predictor,
        design=_prune_design(design, is_used, kept_columns),
        derived=predictor.derived.restricted_to(needed_inputs),
        detection_limits={name: limit for name, limit in limits.items() if name in needed_columns},
        imputer=imputer,
        linear=_prune_linear_model(predictor.linear, kept_columns),
        link=predictor.link.transformed(lambda model: _prune_linear_model(model, kept_columns)),
    )


def _prune_design(design: Design, is_used: Bools, kept_columns: Ints) -> Design:
    """Return a design in which each unused term is one plain column with the term's name.

    `is_used` is a mask of the terms. `kept_columns` has all their columns, and the first column of
    every other term.
    """
    term_of_column = design.terms.term_of_column
    term_variables: list[Term] = list(design.term_variables)
    column_names: list[Hashable] = list(design.column_names)
    codings = {}
    for t, coding in design.codings.items():
        if is_used[t]:
            codings[t] = coding
        else:
            term_variables[t] = (str(design.term_names[t]),)
            first_column = np.searchsorted(term_of_column, t)
            column_names[first_column] = design.term_names[t]
    return Design(
        term_variables=term_variables,
        codings=codings,
        term_names=design.term_names,
        column_names=[column_names[j] for j in kept_columns],
        terms=Terms.of_sizes(np.bincount(term_of_column[kept_columns])),
    )


def _prune_linear_model(linear: LinearModel, kept_columns: Ints) -> LinearModel:
    """Return a linear model on the `kept_columns` alone."""
    expansion = linear.expansion
    if expansion is not None:
        # Derived columns read only columns that are kept, so the others' numbers do not matter.
        new_numbers = np.searchsorted(kept_columns, np.arange(len(linear.x_mean)))
        expansion = expansion.renumbered(new_numbers)
    return replace(
        linear,
        coef=linear.coef[:, kept_columns],
        x_mean=linear.x_mean[kept_columns],
        x_sd=linear.x_sd[kept_columns],
        expansion=expansion,
    )


def _prune_imputer(imputer: Imputer, kept_columns: Ints) -> Imputer:
    """Return an imputer of the `kept_columns` alone, with their donors renumbered."""
    # Lists of donors are padded with -1. That indexes the extra last entry, and so stays -1.
    new_numbers = np.full(len(imputer.mean) + 1, -1)
    new_numbers[kept_columns] = np.arange(len(kept_columns))
    return Imputer(
        mean=imputer.mean[kept_columns],
        sd=imputer.sd[kept_columns],
        low=imputer.low[kept_columns],
        high=imputer.high[kept_columns],
        donors=new_numbers[imputer.donors[kept_columns]],
        correlations=imputer.correlations[kept_columns],
    )
