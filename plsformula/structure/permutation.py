"""Responses drawn under the null hypothesis of a permutation test: no link to the predictors.

The draws must keep the dependence between rows, or the test would reject too often.

- Independent rows are permuted, and groups are permuted whole.
- A numeric time series is replaced by a surrogate with about the same power spectrum, and so the
  same autocorrelation (Theiler et al., 1992, "Testing for nonlinearity in time series: the method
  of surrogate data", Physica D 58). They randomise the phases of the Fourier transform. We
  randomise the signs of the cosine transform, which does not assume that the series is periodic.
- A time series of classes or of counts must keep its values, so it is reordered to follow the ranks
  of such a surrogate. That is our own variant of their amplitude-adjusted surrogates.

A *unit* is a group or, where there are no groups, a row.
"""

from collections.abc import Callable

import numpy as np
from scipy.fft import dct, idct

from plsformula.numerics.arrays.grouping import group_means, is_paired_design
from plsformula.numerics.types import Floats, Ints
from plsformula.structure.result import Structure

#: The number of bandwidths tried for smoothing a surrogate, from half a step to the whole series.
_N_BANDWIDTHS = 30


def permuted(
    structure: Structure,
    y: Floats,
    seed: int,
    sets: Ints | None = None,
    rates: Floats | None = None,
) -> tuple[Floats, Ints | None]:
    """Draw responses that have the structure of `y` (q, n), but no link to the predictors.

    In any matched `sets`, and in groups that all have the same mix of classes, the classes are
    shuffled within each. Exchanging whole groups would change nothing. If the response holds
    counts, `rates` (n,) has each one over its exposure.

    Returns
    -------
    new_y : (q, n) array
        The responses drawn.
    source_rows : (n,) int array or None
        The row that each response came from. It is None for a numeric time series, whose values
        are new.
    """
    rng = np.random.default_rng(seed)
    units = structure.units
    if sets is None and is_paired_design(y, units) and not structure.is_time_series:
        sets = units
    if sets is not None:
        source_rows = np.empty(len(sets), dtype=np.int64)
        source_rows[np.argsort(sets, kind="stable")] = np.lexsort([rng.random(len(sets)), sets])
        return y.take(source_rows, axis=1), source_rows
    if not structure.is_time_series:
        return _permute_units(y, units, donors=rng.permutation(structure.n_units))

    unit_means = group_means(y, units)
    series = (
        np.zeros(structure.n_units)
        if structure.series_at_position is None
        else structure.series_at_position
    )
    units_by_series = [np.flatnonzero(series == code) for code in np.unique(series)]
    if structure.strata is None and rates is None:
        # Only the units' means are replaced, so each row keeps its deviation from its group's mean.
        shifts = np.empty_like(unit_means)
        for members in units_by_series:
            shifts[:, members] = _surrogate(unit_means[:, members], rng) - unit_means[:, members]
        return np.ascontiguousarray(y + shifts[:, units]), None

    if rates is not None:
        # Ranks keep a few large counts from deciding how rough the series is.
        unit_rates = group_means(rates[None], units)[0]
        values = np.searchsorted(np.sort(unit_rates), unit_rates).astype(np.float64)
        roughness = _squared_steps
    else:
        # Two classes are coded by one indicator, and more classes by an indicator each.
        values = unit_means[0] if len(y) == 1 else np.arange(len(y)) @ unit_means
        roughness = _number_of_changes
    donors = np.empty(structure.n_units, dtype=np.int64)
    for members in units_by_series:
        donors[members] = members[_surrogate_order(values[members], roughness, rng)]
    return _permute_units(y, units, donors)


def _number_of_changes(series: Floats) -> float:
    return float(np.count_nonzero(np.diff(series)))


def _squared_steps(series: Floats) -> float:
    return float((np.diff(series) ** 2).sum())


def _surrogate(series: Floats, rng: np.random.Generator) -> Floats:
    """Return `series` (q, n) with random signs given to their discrete cosine coefficients.

    Those coefficients are independent for a Gaussian random walk and for Gaussian white noise, and
    nearly so for a stationary series. So the result is about as likely as the original. All q
    series get the same signs, which keeps their correlations with each other.
    """
    n = series.shape[1]
    # The first coefficient is the mean, which is kept.
    signs = np.append(1.0, rng.choice([-1.0, 1.0], n - 1))
    return np.asarray(idct(signs * dct(series, norm="ortho"), norm="ortho"))


def _surrogate_order(
    series: Floats, roughness: Callable[[Floats], float], rng: np.random.Generator
) -> Ints:
    """Return a permutation (n,) that makes a `series` follow the ranks of a surrogate.

    The reordered series tends to be rougher than the real one. So the surrogate is smoothed by ever
    wider Gaussian filters, until it is no rougher.
    """
    n = len(series)
    coefficients = dct(_surrogate(series[None], rng)[0])
    frequencies = np.arange(n) / n
    real_roughness = roughness(series)
    by_value = np.argsort(series, kind="stable")
    order = np.empty(n, dtype=np.int64)
    for bandwidth in (0, *np.geomspace(0.5, n, _N_BANDWIDTHS)):
        smoothed = idct(coefficients * np.exp(-((bandwidth * frequencies) ** 2)))
        order[np.argsort(smoothed, kind="stable")] = by_value
        if roughness(series[order]) <= real_roughness:
            break
    return order


def _permute_units(y: Floats, units: Ints, donors: Ints) -> tuple[Floats, Ints]:
    """Give each unit u the responses of unit ``donors[u]``.

    `units` (n,) has the unit of each row. The result is the new responses (q, n), and the row (n,)
    that each came from.
    """
    _, first_row_of_unit = np.unique(units, return_index=True)
    varies_within_units = (y != y[:, first_row_of_unit[units]]).any()
    if varies_within_units:
        # Groups may differ in size. So the donors' rows are laid end to end and dealt out in turn,
        # and one donor's responses may then be shared between two groups.
        recipient_of_row = np.argsort(donors)[units]
        source_rows = np.empty(len(units), dtype=np.int64)
        source_rows[np.argsort(units, kind="stable")] = np.argsort(recipient_of_row, kind="stable")
    else:
        source_rows = first_row_of_unit[donors][units]
    return y.take(source_rows, axis=1), source_rows
