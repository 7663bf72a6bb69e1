"""Compiled passes over a table's variables: centring, scaling, summarising and imputing.

`plsformula.numerics.arrays` calls these where NumPy would make temporary copies of the table or
would need a Python loop. Every table here has one variable in each row of its array.

Row indices are cast to unsigned integers in the innermost loops, which spares numba the check
for a negative index.
"""

import math

import numpy as np

from plsformula.numerics.kernels.compiler import ZERO, helper, kernel
from plsformula.numerics.kernels.vectors import dot, norm, vector_sum
from plsformula.numerics.types import Floats, Ints

#: A standardised donor with no more variance than this, given the donors before it, is redundant.
#: Leaving it out keeps the Cholesky factor from being singular.
_MIN_DONOR_VARIANCE = 1e-9
#: A variable is constant up to rounding if its range is at most this share of its first value.
_CONSTANT_RANGE = 1e-13


@kernel
def gather_centred(values: Floats, rows: Ints, origin: Floats, out: Floats, mean: Floats) -> None:
    """Copy the given observations of each variable, and centre them on their mean.

    Parameters
    ----------
    values : (p, n) array
        The table.
    rows : (m,) int array
        The observations to copy.
    origin : (p,) array
        A value to subtract from each variable first, so that a large offset costs no digits.
    out : (p, m) array
        Receives the centred values.
    mean : (p,) array
        Receives each variable's mean minus its `origin`.
    """
    for j in range(len(values)):
        source = values[j]
        target = out[j]
        offset = origin[j]
        for i in range(len(rows)):
            target[i] = source[np.uint64(rows[i])] - offset
        centre = vector_sum(target) / len(rows)
        for i in range(len(rows)):
            target[i] -= centre
        mean[j] = centre


@kernel
def add_linear_predictor(x: Floats, rows: Ints, centre: Floats, coef: Floats, out: Floats) -> None:
    """Add the linear predictor ``coef @ (x[:, rows] - centre[:, None])`` to `out`.

    The shapes are (p, n) for `x`, (m,) for `rows`, (p,) for `centre`, (q, p) for `coef` and
    (q, m) for `out`. A variable whose coefficient is 0 is not read.
    """
    is_every_row = len(rows) == x.shape[1]
    for i, row in enumerate(rows):
        is_every_row &= row == i
    for j in range(len(x)):
        source = x[j]
        offset = centre[j]
        for response in range(len(coef)):
            factor = coef[response, j]
            target = out[response]
            if factor != 0 and is_every_row:  # Reading straight through is twice as fast.
                for i in range(len(rows)):
                    target[i] += factor * (source[i] - offset)
            elif factor != 0:
                for i in range(len(rows)):
                    target[i] += factor * (source[np.uint64(rows[i])] - offset)


@kernel
def scale_to_unit_length(centred: Floats, floor: Floats, p: int, length: Floats) -> None:
    """Scale the first `p` variables to unit length, and set any constant variable to 0.

    Parameters
    ----------
    centred : (variables, m) array
        Centred variables, which are changed in place. Those after the first `p` keep their scale.
    floor : (variables,) array
        A variable whose Euclidean length is at most this counts as constant.
    p : int
        The number of variables to scale.
    length : (variables,) array
        Receives each variable's length before scaling, or 0 if it is constant.
    """
    for j in range(len(centred)):
        variable_norm = norm(centred[j])
        length[j] = variable_norm if variable_norm > floor[j] else 0.0
        if length[j] == 0:
            factor = 0.0
        elif j < p:
            factor = 1 / variable_norm
        else:
            factor = 1.0
        for i in range(centred.shape[1]):
            centred[j, i] *= factor


@kernel
def summarise_columns(
    x: Floats, rows: Ints, mean: Floats, sd: Floats, low: Floats, high: Floats
) -> None:
    """Summarise each variable over the given observations, ignoring missing values.

    Parameters
    ----------
    x : (p, n) array
        The table, with nan for a missing value.
    rows : int array
        The observations to use.
    mean, sd : (p,) arrays
        Receive the mean and the standard deviation, whose divisor is the number of observed
        values. A constant variable gets an `sd` of 1, so that it is safe to divide by.
    low, high : (p,) arrays
        Receive the mean of the two smallest values, and the mean of the two largest.
    """
    for j in range(len(x)):
        count = 0
        # Sums are taken about the first observed value, so that a large offset costs no digits.
        first = 0.0
        total = 0.0
        sum_of_squares = 0.0
        smallest = 0.0
        largest = 0.0
        second_smallest = math.inf
        second_largest = -math.inf
        for row in rows:
            value = x[j, row]
            if math.isnan(value):
                continue
            if count == 0:
                first = smallest = largest = value
            else:
                second_smallest = min(second_smallest, max(smallest, value))
                second_largest = max(second_largest, min(largest, value))
            count += 1
            total += value - first
            sum_of_squares += (value - first) ** 2
            smallest = min(smallest, value)
            largest = max(largest, value)

        shifted_mean = total / max(count, 1)
        variance = sum_of_squares / max(count, 1) - shifted_mean**2
        varies = variance > 0 and largest - smallest > _CONSTANT_RANGE * abs(first)
        mean[j] = first + shifted_mean
        sd[j] = math.sqrt(variance) if varies else 1.0
        low[j] = (smallest + second_smallest) / 2 if count > 1 else smallest
        high[j] = (largest + second_largest) / 2 if count > 1 else largest


@kernel
def impute_from_donors(
    z: Floats,
    donors: Ints,
    correlations: Floats,
    out: Floats,
    variance: Floats,
    cholesky: Floats,
    used_slots: Ints,
) -> bool:
    """Impute each missing value by regression on the donor variables observed in the same row.

    Let d be the observed donors' values, R their correlation matrix with Cholesky factor L, and r
    their correlations with the missing variable. Under a multivariate normal model that variable
    has::

        conditional mean        r' inv(R) d        = (inv(L) r)' (inv(L) d)
        conditional variance    1 - r' inv(R) r    = 1 - |inv(L) r|^2

    The observed donors differ from row to row, so L is built for each missing value.

    Parameters
    ----------
    z : (p, n) array
        Standardised variables, with nan for a missing value.
    donors : (p, k) int array
        The variables from which each one is imputed. An empty slot holds -1.
    correlations : (p, k + 1, k + 1) array
        For each variable, the correlations among its k donor slots and, last, itself.
    out, variance : (p, n) arrays
        Receive the conditional mean and variance of each missing value that has an observed donor.
        Their other entries are not changed.
    cholesky : (k + 2, k + 1) array
        Scratch space for L, with inv(L) d in the last row.
    used_slots : (k + 1,) int array
        Scratch space for the donor slot of each row of L.

    Returns
    -------
    bool
        Whether a further pass, with `out` as `z`, might impute more: some values were imputed, and
        some others have donors but none that is observed.
    """
    k = donors.shape[1]
    whitened = cholesky[k + 1]
    any_imputed = False
    any_postponed = False
    for j in range(len(z)):
        for i in range(z.shape[1]):
            if not math.isnan(z[j, i]):
                continue
            has_donors = False
            n_used = ZERO
            for slot in range(k):
                donor = donors[j, slot]
                if donor < 0:
                    continue
                has_donors = True
                if math.isnan(z[donor, i]):
                    continue
                donor_mean, donor_variance = _conditional_moments(
                    correlations[j, slot], slot, cholesky, used_slots, n_used
                )
                if donor_variance > _MIN_DONOR_VARIANCE:
                    donor_sd = math.sqrt(donor_variance)
                    cholesky[n_used, n_used] = donor_sd
                    whitened[n_used] = (z[donor, i] - donor_mean) / donor_sd
                    used_slots[n_used] = slot
                    n_used += 1

            if n_used > 0:
                imputed, imputed_variance = _conditional_moments(
                    correlations[j, k], k, cholesky, used_slots, n_used
                )
                out[j, i] = imputed
                variance[j, i] = max(imputed_variance, 0.0)
                any_imputed = True
            elif has_donors:
                any_postponed = True
    return any_imputed and any_postponed


@helper
def _conditional_moments(
    correlations: Floats, slot: int, cholesky: Floats, used_slots: Ints, n_used: int
) -> tuple[float, float]:
    """Return the mean and variance of the variable in `slot`, given the `n_used` donors so far.

    `correlations` (k + 1,) are that variable's with every slot. Forward substitution leaves
    inv(L) r in row `n_used` of `cholesky`, where it becomes part of L if the variable is used too.
    """
    row = cholesky[n_used]
    whitened = cholesky[len(cholesky) - 1]
    for b in range(n_used):
        row[b] = (correlations[used_slots[b]] - dot(cholesky[b, :b], row)) / cholesky[b, b]
    mean = dot(row[:n_used], whitened)
    variance = correlations[slot] - dot(row[:n_used], row)
    return mean, variance
