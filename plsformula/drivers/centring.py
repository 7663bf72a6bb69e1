"""Residual centring of products and powers, so that a main effect is an average slope.

In natural units the product a * b is nearly collinear with a and b, and the coefficient of a is
its slope at b = 0, which may be far outside the data. So each product or power is replaced by its
residual from a regression on its *parents*: the terms of the formula that it is built from (Lance,
1988, "Residual centering, exploratory and confirmatory moderator analysis, and decomposition of
effects in path models containing interactions", Applied Psychological Measurement).
"""

from typing import NamedTuple

import numpy as np

from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.types import Floats, Ints

#: Singular values and slopes below this relative size are rounding error, and are taken as 0.
_TOLERANCE = 1e-10


class Centring(NamedTuple):
    """The centring of one term: ``x[columns] -= slopes @ (x[parents] - parent_means)``.

    `columns` and `parents` are indices of predictors, and `slopes` is (columns, parents).
    """

    columns: Ints
    parents: Ints
    parent_means: Floats
    slopes: Floats


def centre_products(x: Floats, terms: Terms) -> list[Centring]:
    """Centre the products and powers in `x` (p, n), in place. Return what was done, in order."""
    child_and_parent = np.vstack([terms.marginal_pairs, terms.transform_pairs])
    children, parent_counts = np.unique(child_and_parent[:, 0], return_counts=True)
    centrings = []
    # Terms with more parents go first, so that each is regressed on parents not yet centred.
    for term in children[np.argsort(-parent_counts, kind="stable")]:
        parent_terms = child_and_parent[child_and_parent[:, 0] == term, 1]
        columns = np.flatnonzero(terms.term_of_column == term)
        parents = np.flatnonzero(np.isin(terms.term_of_column, parent_terms))
        parent_means = x[parents].mean(axis=1)
        centred_parents = x[parents] - parent_means[:, None]
        slopes = _regression_slopes(x[columns], centred_parents)
        x[columns] -= slopes @ centred_parents
        centrings.append(Centring(columns, parents, parent_means, slopes))
    return centrings


def uncentre(coef: Floats, centrings: list[Centring]) -> Floats:
    """Turn coefficients (p,) of the centred columns into those of the original columns."""
    original = coef.copy()
    for columns, parents, _, slopes in reversed(centrings):
        original[parents] -= original[columns] @ slopes
    return original


def _regression_slopes(targets: Floats, regressors: Floats) -> Floats:
    """Return the least-squares slopes (k, r) of `targets` (k, n) on centred `regressors` (r, n)."""
    # Standardising makes the tolerance independent of the units.
    sd = regressors.std(axis=1)
    sd[sd == 0] = np.inf
    centred_targets = targets.T - targets.mean(axis=1)
    slopes = np.linalg.lstsq(regressors.T / sd, centred_targets, _TOLERANCE)[0].T
    slopes[np.abs(slopes) < _TOLERANCE * targets.std(axis=1, keepdims=True)] = 0.0
    return np.asarray(slopes / sd)
