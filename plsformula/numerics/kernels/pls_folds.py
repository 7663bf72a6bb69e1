"""The passes over the table for `plsformula.numerics.solvers.pls_folds`, each for all the folds."""

from plsformula.numerics.kernels.compiler import kernel, vectorised
from plsformula.numerics.types import Floats

#: One pass serves this many folds, whose sums all fit in the processor's registers.
FOLDS_PER_PASS = 5


@kernel
def training_squares(x: Floats, is_training: Floats, out: Floats) -> None:
    """Write each column's centred sum of squares in each fold's training rows to `out` (folds, p).

    `x` has the shape (p, n), and `is_training` (folds, n) holds 1 or 0.
    """
    for j in range(len(x)):
        for fold in range(len(is_training)):
            out[fold, j] = _centred_squares(x[j], is_training[fold])


@vectorised
def _centred_squares(values: Floats, is_counted: Floats) -> float:
    count = total = squares = 0.0
    for i in range(len(values)):
        count += is_counted[i]
        total += is_counted[i] * values[i]
        squares += is_counted[i] * values[i] * values[i]
    return squares - total**2 / count


@kernel
def add_scores(x: Floats, factors: Floats, resid: Floats, out: Floats) -> None:
    """Add ``(resid @ x.T * factors) @ x`` to `out`, reading `x` (p, n) only once.

    `resid` and `out` have the shape (`FOLDS_PER_PASS`, n), and `factors` (`FOLDS_PER_PASS`, p).
    """
    for j in range(0, len(x), 2):
        # An odd column at the end is paired with itself, and the copy gets no weight.
        is_pair = j + 1 < len(x)
        _add_pair(x, j, j + is_pair, 1.0 * is_pair, factors, resid, out)


@vectorised
def _add_pair(
    x: Floats, j: int, k: int, share_of_k: float, factors: Floats, resid: Floats, out: Floats
) -> None:
    """Do the work of `add_scores` for columns `j` and `k`. The folds are written out for speed."""
    u, v = x[j], x[k]
    r0, r1, r2, r3, r4 = resid[0], resid[1], resid[2], resid[3], resid[4]
    a0 = a1 = a2 = a3 = a4 = 0.0
    b0 = b1 = b2 = b3 = b4 = 0.0
    for i in range(len(u)):
        a0, b0 = a0 + u[i] * r0[i], b0 + v[i] * r0[i]
        a1, b1 = a1 + u[i] * r1[i], b1 + v[i] * r1[i]
        a2, b2 = a2 + u[i] * r2[i], b2 + v[i] * r2[i]
        a3, b3 = a3 + u[i] * r3[i], b3 + v[i] * r3[i]
        a4, b4 = a4 + u[i] * r4[i], b4 + v[i] * r4[i]

    a0, b0 = a0 * factors[0, j], b0 * factors[0, k] * share_of_k
    a1, b1 = a1 * factors[1, j], b1 * factors[1, k] * share_of_k
    a2, b2 = a2 * factors[2, j], b2 * factors[2, k] * share_of_k
    a3, b3 = a3 * factors[3, j], b3 * factors[3, k] * share_of_k
    a4, b4 = a4 * factors[4, j], b4 * factors[4, k] * share_of_k
    t0, t1, t2, t3, t4 = out[0], out[1], out[2], out[3], out[4]
    for i in range(len(u)):
        u_i, v_i = u[i], v[i]
        t0[i] += a0 * u_i + b0 * v_i
        t1[i] += a1 * u_i + b1 * v_i
        t2[i] += a2 * u_i + b2 * v_i
        t3[i] += a3 * u_i + b3 * v_i
        t4[i] += a4 * u_i + b4 * v_i
