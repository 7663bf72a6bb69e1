"""Testing each term alone against counts, by Poisson regression with a robust variance.

A test of the rows' rates by least squares would not do, since a rate is less precise where the
exposure is small. These are the tests of a stepwise result (see `robust_stepwise`).
"""

import numpy as np
from scipy.linalg import orth

from plsformula.methods.stepwise_clusters import clusters_of
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.families.poisson import POISSON
from plsformula.numerics.solvers.robust_stepwise import RobustStepwiseSearch
from plsformula.numerics.types import Bools, Floats, reciprocal
from plsformula.structure.result import Structure


def count_p_values(
    x: Floats, data: Matrices, structure: Structure, is_complete: Bools, by_rank: bool
) -> Floats:
    """Return the p-values (terms,) of the columns `x` (terms, width, n), in the complete rows.

    `data` has the counts, their offset and any covariates. `by_rank` tests the columns' ranks.
    """
    n_terms, width, _ = x.shape
    rows = np.flatnonzero(is_complete)
    columns = x.reshape(n_terms * width, -1)[:, rows]
    if by_rank:
        from scipy.stats import rankdata  # It is slow to import.

        columns = rankdata(columns, axis=1)

    covariates = np.empty((0, len(rows)))
    if data.free_covariates is not None:
        covariates = orth(_standardised(data.free_covariates[:, rows]).T).T
    clusters = clusters_of(data, structure)
    assert clusters is not None
    offset = data.offset[rows]
    search = RobustStepwiseSearch(
        family=POISSON.with_offset(offset - offset.mean()),
        x=_standardised(columns),
        y=data.y[0, rows],
        covariates=covariates,
        terms=Terms.of_sizes(np.full(n_terms, width)),
        forced=np.zeros(n_terms, dtype=bool),
        clusters=clusters.take(rows),
    )
    return np.array([search.test(frozenset([term]), term).p for term in range(n_terms)])


def _standardised(columns: Floats) -> Floats:
    """Return the `columns` (k, n), centred and of unit length."""
    centred = columns - columns.mean(axis=1, keepdims=True)
    return centred * reciprocal(np.linalg.norm(centred, axis=1))[:, None]
