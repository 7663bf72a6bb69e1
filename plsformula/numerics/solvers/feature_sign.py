"""The exact minimum of a quadratic function plus a weighted sum of absolute values.

It is the feature-sign search of Lee, Battle, Raina and Ng (2007, Efficient sparse coding
algorithms). Unlike coordinate descent, it does not slow down when columns are nearly collinear.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from plsformula.numerics.types import Floats, Ints

#: So many coefficients may enter in one step, or half as many as are nonzero if that is more.
_MAX_ENTERING = 20


def worst_violations(coef: Floats, score: Floats, l1: float) -> Ints:
    """Return the zeros of `coef.flat` whose `score` is furthest above the penalty `l1`."""
    score_at_zeros = (np.abs(score) * (coef == 0)).ravel()
    # The margins keep rounding error from letting in the copy of an active column.
    violation = score_at_zeros - l1 * (1 + 1e-7) - 1e-11
    violating = np.flatnonzero(violation > 0)
    limit = max(_MAX_ENTERING, np.count_nonzero(coef) // 2)
    return violating[np.argsort(-violation[violating], kind="stable")[:limit]]


def feature_sign_search(hessian: Floats, gradient: Floats, start: Floats, l1: Floats) -> Floats:
    """Return the b that minimises gradient'd + d' hessian d / 2 + l1'|b|, where d = b - start.

    With the signs of the active coefficients fixed, the problem is a linear system. The search
    moves towards that system's solution, drops a coefficient that would cross 0 on the way, and
    then lets in those whose slope exceeds their penalty.
    """
    coef = start.copy()
    slope = gradient.copy()
    signs = np.sign(start)
    is_active = (start != 0) | (l1 == 0)
    coef_at_last_entry = None

    for _ in range(10 * len(coef) + 10):
        active = np.flatnonzero(is_active)
        penalised_slope = slope[active] + l1[active] * signs[active]
        step = np.zeros(0)
        if len(active):
            step = -dposv(hessian[np.ix_(active, active)].T, penalised_slope, overwrite_a=True)[1]

        # Go only as far as the first coefficient that reaches 0.
        crosses_zero = (l1[active] > 0) & (signs[active] * (coef[active] + step) < 0)
        length_to_zero = np.full(len(active), np.inf)
        np.divide(-coef[active], step, out=length_to_zero, where=crosses_zero)
        length = length_to_zero.min(initial=1.0)
        coef[active] += length * step
        slope += length * step @ hessian[active]
        if crosses_zero.any():
            leaving = active[length_to_zero <= length]
            coef[leaving] = 0.0
            is_active[leaving] = False
            if length:
                coef_at_last_entry = None
            continue

        entering = ~is_active & (np.abs(slope) > l1 * (1 + 1e-9))
        # If the last entries all left again and nothing moved, they were rounding error.
        is_stuck = coef_at_last_entry is not None and (coef == coef_at_last_entry)[active].all()
        if is_stuck or not entering.any():
            break
        is_active |= entering
        signs[entering] = -np.sign(slope[entering])
        coef_at_last_entry = coef.copy()
    return coef
