"""Sums over the bins of each column, from which the score of every hinge and step follows.

A hinge or a step is linear within each bin between its column's knots. So its inner product with a
vector u needs only the sums of u and of u x in each bin, and its values need never be stored.
"""

from plsformula.numerics.kernels.compiler import kernel
from plsformula.numerics.kernels.vectors import add_scaled
from plsformula.numerics.types import Floats


@kernel
def add_sums_by_bin(x: Floats, knots: Floats, vectors: Floats, sums: Floats) -> None:
    """Add the sums of u and of u x in each bin to `sums` (2, columns, knots + 1, m).

    Parameters
    ----------
    x : (columns, n) array
    knots : (columns, knots) array
        A value is in bin b if it exceeds exactly b of its column's knots.
    vectors : (n, m) array
        The m vectors u.
    """
    for j in range(len(x)):
        for row in range(x.shape[1]):
            value = x[j, row]
            bin_number = 0
            for knot in knots[j]:
                bin_number += value > knot
            add_scaled(1.0, vectors[row], sums[0, j, bin_number])
            add_scaled(value, vectors[row], sums[1, j, bin_number])
