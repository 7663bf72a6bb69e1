"""The components of partial least squares regression, as the NIPALS algorithm defines them.

For NIPALS see Wold, Sjöström and Eriksson (2001), "PLS-regression: a basic tool of chemometrics",
Chemometrics and Intelligent Laboratory Systems 58, 109-130. Let Z (m by k) be the centred and
scaled predictors, and F (m by q) the residuals of the responses, which start as the responses
themselves. Each component is::

    weights       w = Z'F c, scaled to length 1, where c is the leading eigenvector of F'Z Z'F
    scores        t = Z w, less its projection on the earlier scores, scaled to length 1
    rotation      r, the combination of the weights so far for which t = Z r
    y-loadings    g = F't
    deflation     F <- F - t g'

With one response c is 1. The regression coefficients of Z are the sum of r g' over the components.

Textbook NIPALS deflates Z too, but deflating only the responses gives the same model (Dayal and
MacGregor, 1997, "Improved PLS algorithms", Journal of Chemometrics 11, 73-85). Z is then never
copied, and is read once per component and response. The weights are orthogonal in exact arithmetic.
They are reorthogonalised all the same, which keeps the accuracy of textbook NIPALS.

`plsformula.numerics.solvers.pls` allocates the arrays and calls these kernels.
"""

import math
from typing import NamedTuple

from plsformula.numerics.kernels.compiler import ONE, TWO, ZERO, helper, kernel
from plsformula.numerics.kernels.vectors import (
    add_four,
    add_scaled,
    assign_scaled,
    clear,
    dot,
    dot_four,
    norm,
    project_out,
)
from plsformula.numerics.types import RANK_TOLERANCE, Floats, Ints

#: A quantity below this share of the one that it was computed from is taken as rounding error.
_ROUNDING = 1e-14
#: The number of matrix squarings that find the leading eigenvector. Each doubles the number of
#: power iterations, so even nearly equal eigenvalues are separated.
_SQUARINGS = 50


class Components(NamedTuple):
    """The results, with a row for each component. They must be passed in filled with zeros."""

    #: (ncomp, k): w.
    weights: Floats
    #: (ncomp, k): r.
    rotations: Floats
    #: (ncomp, m): t.
    scores: Floats
    #: (ncomp,): the length of t before it was scaled to 1.
    score_lengths: Floats
    #: (ncomp, q): g.
    y_loadings: Floats


class Workspace(NamedTuple):
    """Scratch space for `extract_components`."""

    #: (q, k): Z'F.
    cross: Floats
    #: (q, m): Z Z'F.
    z_cross: Floats
    #: (ncomp, m): Z w for each component.
    z_weights: Floats
    #: (q, q): a power of F'Z Z'F, and room for its square.
    power: Floats
    squared: Floats
    #: (ncomp,): a vector's inner products with those of the earlier components.
    coordinates: Floats


@kernel
def extract_components(
    x: Floats, columns: Ints, scale: Floats, resid: Floats, out: Components, work: Workspace
) -> int:
    """Compute as many components as `out` has room for and the data allow. Return their number.

    Parameters
    ----------
    x : (p, m) array
        Centred columns of unit length.
    columns, scale : (k,) arrays
        Column j of Z is ``scale[j] * x[columns[j]]``.
    resid : (q, m) array
        The centred responses, which are deflated in place.
    out : Components
        Receives the components. Rows past the number returned are not valid.
    work : Workspace
        Scratch space.
    """
    weights, rotations, scores, score_lengths, y_loadings = out
    cross, z_cross, z_weights, power, squared, coordinates = work
    response_norm = _frobenius_norm(resid)
    for a in range(len(weights)):
        # Stop if the residuals are uncorrelated with every column, or the fit is already exact.
        resid_norm = _frobenius_norm(resid)
        largest_product = _cross_products(x, columns, scale, resid, cross, z_cross)
        if largest_product <= _ROUNDING * resid_norm or resid_norm <= _ROUNDING * response_norm:
            return a

        # The weights w = Z'F c. Z w is carried along, which saves a second pass over Z.
        w = weights[a]
        zw = z_weights[a]
        c = power[_leading_eigenvector(cross, power, squared)]
        clear(zw)
        for response in range(len(resid)):
            add_scaled(c[response], cross[response], w)
            add_scaled(c[response], z_cross[response], zw)
        norm_before = norm(w)
        _orthogonalise(weights, z_weights, a, w, zw, coordinates, ONE)
        w_norm = norm(w)
        if w_norm < 0.5 * norm_before:
            # Cancellation has cost digits: w needs a second pass, and Z w must be formed afresh.
            project_out(weights, a, w, coordinates)
            w_norm = norm(w)
            clear(zw)
            for j in range(len(columns)):
                add_scaled(w[j] * scale[j], x[columns[j]], zw)
        assign_scaled(1 / w_norm, w, w)
        assign_scaled(1 / w_norm, zw, zw)

        # The scores t and the rotation r start as Z w and w, and change together so that t = Z r.
        t = scores[a]
        r = rotations[a]
        assign_scaled(1.0, zw, t)
        assign_scaled(1.0, w, r)
        _orthogonalise(scores, rotations, a, t, r, coordinates, TWO)
        score_lengths[a] = norm(t)

        # t combines the unit-length columns with coefficients r * scale. If it is negligible
        # beside those, the rank of Z has been reached.
        coef_sum_of_squares = 0.0
        for j in range(len(columns)):
            coef_sum_of_squares += (r[j] * scale[j]) ** 2
        if not score_lengths[a] > RANK_TOLERANCE * math.sqrt(coef_sum_of_squares):
            return a
        assign_scaled(1 / score_lengths[a], t, t)
        assign_scaled(1 / score_lengths[a], r, r)

        # The y-loadings, and the deflation.
        for response in range(len(resid)):
            y_loadings[a, response] = dot(t, resid[response])
            add_scaled(-y_loadings[a, response], t, resid[response])
    return len(weights)


@helper
def _cross_products(
    x: Floats, columns: Ints, scale: Floats, resid: Floats, cross: Floats, z_cross: Floats
) -> float:
    """Write Z'F to `cross` and Z Z'F to `z_cross`, in one pass over Z for each response.

    Return the largest absolute inner product of a residual with a unit-length column.
    """
    k = len(columns)
    largest = 0.0
    for response in range(len(resid)):
        clear(z_cross[response])
        # Columns are taken four at a time for speed, and then any that remain.
        for j in range(0, k - 3, 4):
            indices = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
            products = dot_four(x, indices, ZERO, resid[response])
            block_cross = cross[response, j:]
            block_scale = scale[j:]
            for i in range(4):
                largest = max(largest, abs(products[i]))
                block_cross[i] = products[i] * block_scale[i]
            factors = (
                block_cross[0] * block_scale[0],
                block_cross[1] * block_scale[1],
                block_cross[2] * block_scale[2],
                block_cross[3] * block_scale[3],
            )
            add_four(factors, x, indices, ZERO, z_cross[response])
        for j in range(k - k % 4, k):
            product = dot(x[columns[j]], resid[response])
            largest = max(largest, abs(product))
            cross[response, j] = product * scale[j]
            add_scaled(cross[response, j] * scale[j], x[columns[j]], z_cross[response])
    return largest


@helper
def _orthogonalise(
    basis: Floats,
    basis_partners: Floats,
    count: int,
    vector: Floats,
    partner: Floats,
    coordinates: Floats,
    passes: int,
) -> None:
    """Make `vector` orthogonal to the first `count` rows of `basis`, by Gram-Schmidt `passes`.

    Each vector has a partner to which it is linearly related, as w is to Z w. The same combination
    of `basis_partners` is subtracted from `partner`, so that the relation still holds.
    """
    clear(coordinates)
    for _ in range(passes):
        project_out(basis, count, vector, coordinates)
    for b in range(count):
        add_scaled(-coordinates[b], basis_partners[b], partner)


@helper
def _leading_eigenvector(cross: Floats, power: Floats, squared: Floats) -> int:
    """Find the leading eigenvector c of F'Z Z'F, and return the row of `power` that holds it.

    The inner loop of NIPALS is the power method on this matrix. Here the matrix is squared
    repeatedly instead, and scaled to a trace of 1. It converges to c c', so every row is a multiple
    of c, and the row with the largest diagonal entry is the most accurate.
    """
    q = len(cross)
    # Each round forms factor @ factor.T: F'Z Z'F at first, and then the square of `power`.
    factor = cross
    for _ in range(1 if q == 1 else _SQUARINGS):
        trace = 0.0
        for i in range(q):
            for j in range(q):
                squared[i, j] = dot(factor[i], factor[j])
            trace += squared[i, i]
        for i in range(q):
            assign_scaled(1 / trace, squared[i], power[i])
        factor = power

    best = 0
    for i in range(q):
        if power[i, i] > power[best, best]:
            best = i
    return best


@helper
def _frobenius_norm(matrix: Floats) -> float:
    """Return the square root of the sum of squares of all the entries."""
    sum_of_squares = 0.0
    for i in range(len(matrix)):
        sum_of_squares += dot(matrix[i], matrix[i])
    return math.sqrt(sum_of_squares)


@kernel
def cumulative_coefficients(
    rotations: Floats, y_loadings: Floats, scale: Floats, out: Floats
) -> None:
    """Write the coefficients of the unit-length columns for 0, 1, 2, ... components.

    `out` has shape (ncomp + 1, q, k) and starts as zeros. Each component adds ``g r' * scale``.
    If there are fewer than ncomp components, the last coefficients are repeated.
    """
    for a in range(len(out) - 1):
        for response in range(out.shape[1]):
            assign_scaled(1.0, out[a, response], out[a + 1, response])
            if a < len(rotations):
                for j in range(len(scale)):
                    out[a + 1, response, j] += y_loadings[a, response] * rotations[a, j] * scale[j]
