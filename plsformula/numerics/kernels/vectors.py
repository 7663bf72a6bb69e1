"""Vector arithmetic for the kernels: inner products, scaled sums and Gram-Schmidt projection.

These loops take the place of NumPy expressions, which would allocate. Nothing checks lengths.
Where two vectors differ in length, each docstring says which one sets the number of entries used.
"""

import math
from typing import Any

from plsformula.numerics.kernels.compiler import ZERO, helper, inlined, vectorised
from plsformula.numerics.types import Floats

FourFloats = tuple[float, float, float, float]
FourIndices = tuple[int, int, int, int]


@vectorised
def dot(a: Floats, b: Floats) -> float:
    """Return the inner product of `a` with the first ``len(a)`` entries of `b`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def norm(a: Floats) -> float:
    """Return the Euclidean length of `a`."""
    return math.sqrt(dot(a, a))


@vectorised
def vector_sum(a: Floats) -> float:
    """Return the sum of the entries of `a`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i]
    return total


@vectorised
def add_scaled(factor: float, a: Floats, out: Floats) -> None:
    """Add ``factor * a`` to the first ``len(a)`` entries of `out`."""
    for i in range(len(a)):
        out[i] += factor * a[i]


@vectorised
def assign_scaled(factor: float, a: Floats, out: Floats) -> None:
    """Write ``factor * a`` to the first ``len(a)`` entries of `out`, which may be `a` itself."""
    for i in range(len(a)):
        out[i] = factor * a[i]


@helper
def clear(out: Floats) -> None:
    """Fill `out` with zeros."""
    for i in range(len(out)):
        out[i] = 0.0


@vectorised
def dot_four(matrix: Floats, indices: FourIndices, start: int, vector: Floats) -> FourFloats:
    """Return the inner products of `vector` with four rows of `matrix`, from entry `start` on.

    Sharing one pass over `vector` takes a third less time than four calls of `dot`.
    """
    row0 = matrix[indices[0], start:]
    row1 = matrix[indices[1], start:]
    row2 = matrix[indices[2], start:]
    row3 = matrix[indices[3], start:]
    total0 = total1 = total2 = total3 = 0.0
    for i in range(len(vector)):
        total0 += row0[i] * vector[i]
        total1 += row1[i] * vector[i]
        total2 += row2[i] * vector[i]
        total3 += row3[i] * vector[i]
    return total0, total1, total2, total3


@vectorised
def add_four(
    factors: FourFloats, matrix: Floats, indices: FourIndices, start: int, out: Floats
) -> None:
    """Add four rows of `matrix` from entry `start` on, each times its factor, to `out`."""
    a = matrix[indices[0], start:]
    b = matrix[indices[1], start:]
    c = matrix[indices[2], start:]
    d = matrix[indices[3], start:]
    for i in range(len(out)):
        out[i] += factors[0] * a[i] + factors[1] * b[i] + factors[2] * c[i] + factors[3] * d[i]


@inlined
def add_rows(factors: Floats, matrix: Floats, start: int, out: Floats) -> None:
    """Add ``factors @ matrix[: len(factors), start:]`` to `out`, whose length is that used.

    Rows whose factor is 0 are mostly not read.
    """
    k = len(factors)
    for a in range(0, k - 3, 4):
        four = factors[a], factors[a + 1], factors[a + 2], factors[a + 3]
        if four[0] != 0 or four[1] != 0 or four[2] != 0 or four[3] != 0:
            add_four(four, matrix, (a, a + 1, a + 2, a + 3), start, out)
    for a in range(k - k % 4, k):
        if factors[a] != 0:
            add_scaled(factors[a], matrix[a, start : start + len(out)], out)


@helper
def project_out(basis: Floats, k: int, vector: Floats, coordinates: Floats) -> None:
    """Subtract from `vector` its projection on the first `k` rows of an orthonormal `basis`.

    This is one pass of Gram-Schmidt orthogonalisation, which takes four rows at a time for speed.
    The inner product with each row is *added* to `coordinates`, so that passes accumulate.
    """
    for a in range(0, k - 3, 4):
        indices = a, a + 1, a + 2, a + 3
        products = dot_four(basis, indices, ZERO, vector)
        negated = -products[0], -products[1], -products[2], -products[3]
        add_four(negated, basis, indices, ZERO, vector)
        for i in range(4):
            coordinates[a + i] += products[i]
    for a in range(k - k % 4, k):
        product = dot(basis[a], vector)
        add_scaled(-product, basis[a], vector)
        coordinates[a] += product


@helper
def index_of(values: Any, count: int, wanted: int) -> int:
    """Return the index of `wanted` among the first `count` integer `values`, or else `count`."""
    for i in range(count):
        if values[i] == wanted:
            return i
    return count
