"""What stepwise regression needs for rows that are in groups or in a time series.

It chooses the clusters that its tests allow for, and puts a cluster-robust search by least squares
into the form of an ordinary one.
"""

import numpy as np

from plsformula.numerics.arrays.grouping import renumbered
from plsformula.numerics.arrays.matching import single_class
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.arrays.scaling import ScaledData
from plsformula.numerics.kernels.stepwise import Steps
from plsformula.numerics.solvers.cluster_robust import MIN_CLUSTERS, Clusters
from plsformula.numerics.solvers.glm_stepwise import GLMStepwisePath
from plsformula.numerics.solvers.stepwise import StepwisePath
from plsformula.structure.result import STANDARD_ERROR_BLOCKS, Structure


def clusters_of(data: Matrices, structure: Structure | None) -> Clusters | None:
    """Return the clusters that tests allow for: groups, blocks of a time series, or single rows.

    With a cluster for each row, the tests assume nothing about any row's variance, as counts need.
    A conditional likelihood needs no clusters.
    """
    if data.sets is not None and single_class(data.y, data.sets) is not None:
        return None
    clusters = _dependent_clusters(structure)
    if clusters is None and data.family.has_counts:
        return Clusters(np.arange(data.n))
    return clusters


def _dependent_clusters(structure: Structure | None) -> Clusters | None:
    """Return the groups, or the blocks of a time series, if there are enough of them."""
    if structure is None or (structure.groups is None and not structure.is_time_series):
        return None
    structure = structure.for_tests
    codes = structure.error_clusters
    has_enough = codes.max() + 1 >= MIN_CLUSTERS
    if not structure.is_time_series:
        return Clusters(codes) if has_enough else None
    time_key = np.argsort(structure.rows_in_time_order)
    if not has_enough:  # The blocks are of whole groups, so a few long groups must be cut.
        codes = renumbered(time_key * STANDARD_ERROR_BLOCKS // structure.n)
    return Clusters(codes, time_key)


def response_sd(train: ScaledData) -> float:
    """Return the deviation by which a robust search divides the response, or 1 for a constant."""
    return float(train.sd[-1]) or 1.0


def as_least_squares(path: GLMStepwisePath, train: ScaledData) -> StepwisePath:
    """Return a search on the standardised response in the form that least squares has."""
    sd = response_sd(train)
    rank_changes = np.array([step.rank_change for step in path.steps], dtype=np.int64)
    changes = sd**2 * np.array([step.statistic for step in path.steps])
    rss_after = sd**2 * np.array([step.deviance for step in path.steps])
    rank_after = len(path.model.x) - rank_changes.sum() + rank_changes.cumsum()
    is_addition = rank_changes > 0
    steps = Steps(
        term=np.array([step.term for step in path.steps], dtype=np.int64),
        rank_change=rank_changes,
        gain=np.where(is_addition, changes, -changes),
        rss=np.where(is_addition, rss_after, rss_after - changes),
        df_resid=train.n - np.where(is_addition, rank_after, rank_after - rank_changes),
    )
    return StepwisePath(path.active, path.columns, sd * path.coef, steps)
