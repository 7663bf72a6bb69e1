"""The table of `Model.univariate`, in which each term is tested alone against the response.

`methods.univariate` has the tests. Each term is tested on the rows where it has no missing value,
so nothing is imputed. This module chooses the fold change that suits each term, and adjusts for
multiple testing. With the m p-values in ascending order, the ith adjusted p-value is

    q_i = min over j >= i of m p_j / j.

Taking the terms with q at most alpha keeps the false discovery rate within alpha, if the tests are
independent or positively dependent (Benjamini and Yekutieli, 2001).

References
----------
Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery rate: a practical and
powerful approach to multiple testing. Journal of the Royal Statistical Society B 57, 289-300.

Benjamini, Y. and Yekutieli, D. (2001). The control of the false discovery rate in multiple testing
under dependency. Annals of Statistics 29, 1165-1188.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from plsformula.design.dataset import Dataset
from plsformula.errors import check_choice
from plsformula.methods.univariate.association import association_tests
from plsformula.methods.univariate.counts import count_p_values
from plsformula.methods.univariate.rank_tests import rank_p_values
from plsformula.numerics.families.classes import is_categorical
from plsformula.numerics.types import Bools, Floats, Ints

#: Terms are tested in batches of about this many values, to bound the memory.
_BATCH_CELLS = 1 << 21
#: A term with fewer rows than this is not tested, as a line would leave no residual.
_MIN_ROWS = 3


class _Batch(NamedTuple):
    """Some `terms`, their columns `x` (terms, width, n), and a mask of their complete rows."""

    terms: Ints
    x: Floats
    is_complete: Bools


def univariate(dataset: Dataset, test: str) -> pd.DataFrame:
    """Return the table that `Model.univariate` describes, with a row for each term."""
    check_choice("test", test, ("auto", "student", "rank"))
    response = dataset.response
    y = dataset.matrices.y / np.exp(dataset.matrices.offset)  # A count's effect is on its rate.
    tables = [_table(dataset, y[columns], test) for columns in response.variable_slices]
    return response.join_by_variable(tables)


def _table(dataset: Dataset, y: Floats, test: str) -> pd.DataFrame:
    """Test every term against one response y (q, n). More than two classes take several columns."""
    data = dataset.matrices
    covariates = np.empty((0, data.n)) if data.free_covariates is None else data.free_covariates
    n_terms = len(data.terms)
    n_rows = np.zeros(n_terms, dtype=np.int64)
    correlation = np.full(n_terms, np.nan)
    p = np.full(n_terms, np.nan)
    is_logistic = np.zeros(n_terms, dtype=bool)
    difference = np.full((3, n_terms), np.nan)
    ratio = np.full((3, n_terms), np.nan)

    for terms, x, is_complete in _batches(dataset, factors_alone=not is_categorical(y)):
        n_rows[terms] = is_complete.sum()
        if is_complete.sum() < _MIN_ROWS:
            continue
        arguments = (x, y, covariates, dataset.structure.for_tests, is_complete)
        tests = association_tests(*arguments, welch=test != "student")
        correlation[terms] = tests.correlation
        difference[:, terms] = tests.difference
        ratio[:, terms] = tests.ratio
        is_testable = ~np.isnan(tests.p)
        if not is_testable.any():
            continue
        if data.family.has_counts:
            p[terms[is_testable]] = count_p_values(
                x[is_testable], data, dataset.structure, is_complete, by_rank=test == "rank"
            )
        elif test != "rank":
            p[terms] = tests.p
            is_logistic[terms] = tests.is_logistic
        else:
            p[terms[is_testable]] = rank_p_values(x[is_testable], *arguments[1:])

    table = pd.DataFrame(
        {"effect": correlation, "p": p, "q": _benjamini_hochberg(p)}, index=dataset.terms
    )
    if len(dataset.response.levels) == 2:
        names = ["fold_change", "fold_change_lower", "fold_change_upper"]
        table[names] = _fold_changes(dataset, difference, ratio).T
        table["difference"] = difference[0]
    table["n"] = n_rows
    if is_categorical(y):
        table["logistic"] = is_logistic
    return table


def _batches(dataset: Dataset, factors_alone: bool) -> Iterator[_Batch]:
    """Yield every term once, in a batch that can be tested together.

    Terms of one column with no missing value share batches, for speed. Any other term is alone.
    With `factors_alone` so is a term of two values, whose levels then take the place of classes.
    """
    x = dataset.matrices.x
    terms = dataset.matrices.terms
    first_columns = terms.sizes.cumsum() - terms.sizes
    # A sum is NaN if any of its values is, and needs no array as large as x.
    column_has_missing = np.isnan(x.sum(axis=1))
    can_share = (terms.sizes == 1) & (terms.sum(column_has_missing) == 0)
    if factors_alone:
        # A column of numbers stays a quantity, unless there are groups that it might pair.
        has_groups = dataset.structure.groups is not None
        for term in range(len(terms)) if has_groups else dataset.design.codings:
            can_share[term] &= not is_categorical(x[first_columns[term], None])

    all_rows = np.ones(x.shape[1], dtype=bool)
    n_batches = 1 + x.size // _BATCH_CELLS
    for batch_terms in np.array_split(np.flatnonzero(can_share), n_batches):
        if len(batch_terms) > 0:
            yield _Batch(batch_terms, x[first_columns[batch_terms], None], all_rows)

    for term in np.flatnonzero(~can_share).tolist():
        start = first_columns[term]
        columns = x[start : start + terms.sizes[term]]
        is_complete = ~np.isnan(columns.sum(axis=0))
        yield _Batch(np.array([term]), columns[None], is_complete)


def _benjamini_hochberg(p: Floats) -> Floats:
    """Return the adjusted p-values. A NaN stays NaN, and does not count as a test."""
    # statsmodels is slow to import, and most fits never need it.
    from statsmodels.stats.multitest import multipletests

    q = p.copy()
    was_tested = ~np.isnan(p)
    if was_tested.any():
        q[was_tested] = multipletests(p[was_tested], method="fdr_bh")[1]
    return q


def _fold_changes(dataset: Dataset, difference: Floats, ratio_of_means: Floats) -> Floats:
    """Return each term's fold change from the first class to the second, and its limits.

    For an untransformed variable it is the ratio of the two means, if both are positive. For a
    logarithm it is the ratio of the geometric means. For any other term it is NaN.
    """
    functions = [dataset.outer_function_of(term) for term in range(len(dataset.terms))]
    is_untransformed = np.array(functions) == ""
    log_base = np.full(len(functions), np.nan)
    for term, function in enumerate(functions):
        base = np.e if function == "log1p" else dataset.log_base_of(term)
        if base is not None:
            log_base[term] = base

    with np.errstate(over="ignore"):
        # NaN to the power 0 is 1, so the terms that are not logarithms must be masked.
        ratio_of_geometric_means = np.where(np.isnan(log_base), np.nan, log_base**difference)
    return np.where(is_untransformed, ratio_of_means, ratio_of_geometric_means)
