"""The design effect D, by which dependent rows inflate the variance of a correlation.

`association` defines it and cites its sources.
"""

import numpy as np

from plsformula.methods.univariate.adjusted import AdjustedData
from plsformula.numerics.arrays.autocorrelation import autocovariance_sums
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.structure.result import Structure

#: Autocorrelations count up to this share of a series' length (Pyper and Peterman, 1998).
_MAX_LAG_SHARE = 0.2


def design_effects(data: AdjustedData, structure: Structure, used: Bools) -> Floats:
    """Return each term's design effect D, which is never taken to be below 1."""
    if structure.is_time_series:
        time_order = np.argsort(structure.unit_sort_key[used], kind="stable")
        by_column = _serial_design_effect(data.x_basis, data.y_basis, time_order)
    elif structure.groups is not None:
        by_column = _grouped_design_effect(data.x_basis, data.y_basis, structure.groups[used])
    else:
        return np.ones(data.n_terms)
    return np.asarray(data.by_term(by_column).mean(axis=1))


def _serial_design_effect(x: Floats, y: Floats, time_order: Ints) -> Floats:
    """Return D for each column of x in a time series. x and y are centred, and of unit length.

    With r(k) the sample autocorrelation at lag k, the estimate, after Pyper and Peterman (1998), is

        D = 1 + 2 * sum over k from 1 to n / 5 of r_x(k) r_y(k) n / (n - k).
    """
    n = x.shape[1]
    lags = np.arange(1, int(_MAX_LAG_SHARE * n) + 1)
    x_autocorrelations = autocovariance_sums(x[:, time_order])[:, lags]
    y_autocorrelations = autocovariance_sums(y[:, time_order])[:, lags].mean(axis=0)
    return np.maximum(1 + 2 * x_autocorrelations @ (y_autocorrelations * n / (n - lags)), 1)


def _grouped_design_effect(x: Floats, y: Floats, groups: Ints) -> Floats:
    """Return D for each column of x, for rows in groups. x and y are centred, and of unit length.

    Here rho is the intraclass correlation. For groups of m rows, D = 1 + (m - 1) rho_x rho_y.
    """
    n = x.shape[1]
    n_pairs = (np.bincount(groups) ** 2).sum() - n  # Ordered pairs of rows in the same group.
    if n_pairs == 0:
        return np.ones(len(x))
    by_group = np.argsort(groups, kind="stable")
    group_starts = np.flatnonzero(np.diff(groups[by_group], prepend=-1))

    def intraclass_correlations(columns: Floats) -> Floats:
        group_sums = np.add.reduceat(columns[:, by_group], group_starts, axis=1)
        # The squared sums hold the product of every pair, and the rows' own squares, which total 1.
        pair_products = (group_sums**2).sum(axis=1) - 1
        return np.asarray(pair_products * n / n_pairs)

    rho_x = intraclass_correlations(x).clip(0, 1)
    rho_y = intraclass_correlations(y).mean().clip(0, 1)
    return np.asarray(1 + rho_x * rho_y * n_pairs / n)
