"""The exact minimum of a quadratic function plus a weighted sum of absolute values.

With d the move from the starting coefficients to b, it minimises

    slope'd + d' hessian d / 2 + l1'|b|.

This is the feature-sign search of Lee, Battle, Raina and Ng (2007, Efficient sparse coding
algorithms). With the signs of the *active* coefficients fixed, the problem is a linear system. The
search moves towards that system's solution, drops a coefficient that would cross 0 on the way, and
then lets in those whose slope exceeds their penalty. Unlike coordinate descent, it does not slow
down when columns are nearly collinear.

The system is solved by the Cholesky factor R of the active part of the Hessian, which is updated as
coefficients enter and leave.
"""

import math
from typing import NamedTuple

import numpy as np

from plsformula.numerics.kernels import cholesky
from plsformula.numerics.kernels.compiler import helper, kernel, stage
from plsformula.numerics.kernels.vectors import add_scaled, assign_scaled, clear, dot
from plsformula.numerics.types import Bools, Floats, Ints

#: A slope must pass its penalty by this share, so that rounding lets in no copy of a column.
_ENTRY_MARGIN = 1e-9
#: A column is nearly aliased if the active ones leave under this share of its diagonal element.
_NEARLY_ALIASED = 1e-9
#: The least share that they are taken to leave, since rounding can make it negative.
_LEAST_PIVOT = 1e-15


class Quadratic(NamedTuple):
    """The problem. Each array may have room for more coefficients than there are."""

    #: (room, room): symmetric and positive definite.
    hessian: Floats
    #: The gradient of the quadratic part at `coef`. The search updates both.
    slope: Floats
    coef: Floats
    l1: Floats
    #: The coefficients that may not be negative.
    is_nonnegative: Bools


class ActiveSet(NamedTuple):
    """The coefficients that may be nonzero, and scratch space."""

    #: Their numbers, in the order of the factor `root`.
    members: Ints
    root: Floats
    #: For every coefficient: whether it is a member, and the sign that it must keep, or else 0.
    is_member: Bools
    signs: Floats
    #: For every coefficient: how far it has moved since the slopes were updated.
    moved: Floats
    #: For each member: z, where R'z is minus the penalised slope, and the step inv(R) z.
    z: Floats
    step: Floats


def empty_active_set(room: int) -> ActiveSet:
    """Allocate an active set for up to `room` coefficients."""
    signs, moved, z, step = np.zeros((4, room))
    members = np.zeros(room, dtype=np.int64)
    is_member = np.zeros(room, dtype=bool)
    return ActiveSet(members, np.zeros((room, room)), is_member, signs, moved, z, step)


@kernel
def minimise(problem: Quadratic, size: int, active: ActiveSet, k: int) -> int:
    """Do what `search` does, for a caller in Python."""
    return search(problem, size, active, k)


@helper
def search(problem: Quadratic, size: int, active: ActiveSet, k: int) -> int:
    """Move the first `size` coefficients to the minimum, and return the number that are active.

    `k` is 0 to start afresh. If the Hessian has at most grown since an earlier search, it may be
    the number that was then returned, which saves factorising again.
    """
    hessian, slope, coef, l1, is_nonnegative = problem
    members, root, is_member, signs, moved, z, _ = active
    if k == 0:
        for j in range(size):
            is_member[j] = False
    for i in range(k):
        z[i] = -slope[members[i]] - l1[members[i]] * signs[members[i]]
    cholesky.solve_transposed(root, k, z)
    for j in range(size):
        is_free = l1[j] == 0 and not is_nonnegative[j]
        if not is_member[j] and (is_free or coef[j] != 0):
            sign = 0.0 if is_free else math.copysign(1.0, coef[j])
            k = _enter(problem, active, k, j, sign, 0.0)

    for round_number in range(10 * size + 10):
        clear(moved[:size])
        k = _move_to_solution(coef, active, k)
        has_moved = False
        for j in range(size):
            if moved[j] != 0:
                has_moved = True
                add_scaled(moved[j], hessian[j, :size], slope)
        if round_number > 0 and not has_moved:
            break  # The last entries all left again at once, so they were rounding error.

        n_before = k
        for j in range(size):
            pull = -slope[j] if is_nonnegative[j] else abs(slope[j])
            if not is_member[j] and pull > l1[j] * (1 + _ENTRY_MARGIN):
                # Only the first may be nearly aliased. So of two copies, the second stays out.
                least_share = _NEARLY_ALIASED if k > n_before else 0.0
                k = _enter(problem, active, k, j, -math.copysign(1.0, slope[j]), least_share)
        if k == n_before:
            break
    return k


@helper
def _enter(
    problem: Quadratic, active: ActiveSet, k: int, j: int, sign: float, least_share: float
) -> int:
    """Make coefficient `j` active with a `sign`, and return the new number of active ones.

    It stays out if the others leave less than `least_share` of its diagonal element.
    """
    members, root, is_member, signs, _, z, column = active
    diagonal = problem.hessian[j, j]
    for i in range(k):
        column[i] = problem.hessian[j, members[i]]
    cholesky.solve_transposed(root, k, column)
    pivot = max(diagonal - dot(column[:k], column), _LEAST_PIVOT * diagonal)
    if pivot < least_share * diagonal:
        return k

    for i in range(k):
        root[i, k] = column[i]
    root[k, k] = math.sqrt(pivot)
    z[k] = (-problem.slope[j] - problem.l1[j] * sign - dot(column[:k], z)) / root[k, k]
    members[k] = j
    is_member[j] = True
    signs[j] = sign
    return k + 1


@stage
def _move_to_solution(coef: Floats, active: ActiveSet, k: int) -> int:
    """Solve for the active coefficients, dropping any that reach 0. Return how many are left."""
    members, root, is_member, signs, moved, z, step = active
    while True:
        assign_scaled(1.0, z[:k], step)
        cholesky.solve(root, k, step)

        # Go only as far as the first coefficient that would cross 0.
        length = 1.0
        for i in range(k):
            j = members[i]
            if signs[j] * (coef[j] + step[i]) < 0:
                length = min(length, -coef[j] / step[i])
        assign_scaled(1 - length, z[:k], z)

        n_before = k
        for i in range(n_before - 1, -1, -1):
            j = members[i]
            leaves = signs[j] * (coef[j] + step[i]) < 0 and -coef[j] / step[i] <= length
            change = -coef[j] if leaves else length * step[i]
            coef[j] += change
            moved[j] += change
            if leaves:
                cholesky.remove(root, k, i, z)
                is_member[j] = False
                k -= 1
                for later in range(i, k):
                    members[later] = members[later + 1]
        if k == n_before:
            return k
