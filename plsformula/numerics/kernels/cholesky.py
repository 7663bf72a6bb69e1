"""The Cholesky factor of a matrix whose rows and columns come and go one at a time.

The factor R is upper triangular, with R'R = A. For a k by k matrix, adding or removing a row and
its column takes about k^2 operations, where factorising afresh takes k^3 / 3 (Golub and Van Loan,
2013, Matrix Computations, section 6.5). The caller keeps k, and passes it to each function.
"""

import math

from plsformula.numerics.kernels.compiler import helper, stage
from plsformula.numerics.kernels.vectors import add_rows, add_scaled, assign_scaled, dot
from plsformula.numerics.types import Floats

#: The floor on a squared diagonal element of R, which rounding can make negative.
_SMALLEST_PIVOT = 1e-16


@helper
def factorise(matrix: Floats, k: int, scratch: Floats) -> None:
    """Replace the upper triangle of A, which is the first `k` rows and columns, by R."""
    for i in range(k):
        for above in range(i):
            scratch[above] = -matrix[above, i]
        row = matrix[i, i:k]
        add_rows(scratch[:i], matrix, i, row)
        diagonal = math.sqrt(max(row[0], _SMALLEST_PIVOT))
        assign_scaled(1 / diagonal, row, row)
        row[0] = diagonal


@helper
def solve_transposed(root: Floats, k: int, vector: Floats) -> None:
    """Replace the first `k` entries of `vector`, b, by the solution z of R'z = b."""
    for i in range(k):
        vector[i] /= root[i, i]
        add_scaled(-vector[i], root[i, i + 1 : k], vector[i + 1 :])


@helper
def solve(root: Floats, k: int, vector: Floats) -> None:
    """Replace the first `k` entries of `vector`, z, by the solution of R x = z."""
    for i in range(k - 1, -1, -1):
        vector[i] = (vector[i] - dot(root[i, i + 1 : k], vector[i + 1 :])) / root[i, i]


@stage
def remove(root: Floats, k: int, position: int, z: Floats) -> None:
    """Take the row and column at `position` out of A. The later ones move up by one.

    Without its column, R has entries below the diagonal, which Givens rotations of adjacent rows
    clear. They are applied to `z` too, so a solution of R'z = b stays one.
    """
    for i in range(position):
        tail = root[i, position:k]
        for j in range(len(tail) - 1):
            tail[j] = tail[j + 1]
    for i in range(position, k - 1):
        upper = root[i, i:k]
        lower = root[i + 1, i + 1 : k]
        length = math.hypot(upper[1], lower[0])
        cosine = upper[1] / length
        sine = lower[0] / length
        # The upper row moves left as it is rotated. The lower one does so in the next round.
        for j in range(len(lower)):
            above = upper[j + 1]
            below = lower[j]
            upper[j] = cosine * above + sine * below
            lower[j] = cosine * below - sine * above
        z[i], z[i + 1] = cosine * z[i] + sine * z[i + 1], cosine * z[i + 1] - sine * z[i]
