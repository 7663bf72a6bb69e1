"""The path of the Lasso for a generalised linear model, on a grid of penalties.

`plsformula.numerics.solvers.glm_lasso` states the problem. Each penalty starts from the solution of
the one before. A Newton step moves only a *working set*: the coefficients that are unpenalised or
nonzero, and the zeros whose score is furthest above the penalty. A penalty is solved when a step
gains next to nothing, and no zero's score is above it.
"""

import math
from typing import NamedTuple

from plsformula.numerics.kernels import newton
from plsformula.numerics.kernels.compiler import ZERO, helper, kernel, stage
from plsformula.numerics.kernels.likelihood import Likelihood, evaluate
from plsformula.numerics.kernels.newton import Coefficients, Workspace
from plsformula.numerics.kernels.vectors import assign_scaled, dot
from plsformula.numerics.types import Floats, Ints

#: So many coefficients may enter in one step, or half as many as are nonzero if that is more.
MIN_ENTERING = 20
#: The share by which the Hessian's diagonal is raised. With several classes it is singular.
_DAMPING = 1e-11


class Problem(NamedTuple):
    """The data of a path.

    Attributes
    ----------
    likelihood : Likelihood
    fixed_x, x : (r, n) and (p, n) arrays
        The columns that the Lasso does not penalise, and those that it does.
    fixed_l2 : (r,) array
        The weight of half the square of each of the first.
    l1_ratio : float
    least_deviance : float
        The path ends at a fit that has no more than this.
    """

    likelihood: Likelihood
    fixed_x: Floats
    x: Floats
    fixed_l2: Floats
    l1_ratio: float
    least_deviance: float


class State(NamedTuple):
    """The present fit, which is updated in place."""

    #: (q, r + p): the coefficients of `fixed_x`, and then of `x`.
    coef: Floats
    #: (q, n): the linear predictor, with any offset.
    eta: Floats
    #: (q, p): the size of the log-likelihood's gradient for each zero, and 0 for the others.
    scores: Floats


@kernel
def follow_penalties(
    problem: Problem,
    state: State,
    penalties: Floats,
    tolerance: float,
    max_steps: int,
    working: Coefficients,
    columns: Ints,
    work: Workspace,
    out: Floats,
) -> tuple[int, int, float]:
    """Solve for each of the `penalties` in turn, and write the fits to `out`.

    It pauses after `max_steps` steps, or when the working set has run out of room. It also stops
    after a fit with the least deviance.

    Parameters
    ----------
    working, columns, work
        Scratch space for the working set, for each member's column in `state.coef`, and for a step.
    out : (penalties, q, r + p) array

    Returns
    -------
    n_solved, n_steps : int
    deviance : float
    """
    deviance = evaluate(problem.likelihood, state.eta, work.moments)
    n_solved = 0
    for n_steps in range(1, max_steps + 1):
        penalty = penalties[n_solved]
        k = _gather_working_set(problem, state, penalty, working, columns)
        deviance, predicted_gain = newton.step(
            problem.likelihood, working, k, state.eta, deviance, work, _DAMPING
        )
        for a in range(k):
            state.coef[working.response[a], columns[a]] = working.value[a]
        largest_score = _score_zeros(problem, state, work.moments.residuals)

        is_optimal = largest_score <= _entry_threshold(problem, penalty)
        if is_optimal and predicted_gain < tolerance:
            for c in range(len(state.coef)):
                assign_scaled(1.0, state.coef[c], out[n_solved, c])
            n_solved += 1
            if n_solved == len(penalties) or deviance <= problem.least_deviance:
                return n_solved, n_steps, deviance
        if k == len(columns) < state.coef.size:
            return n_solved, n_steps, deviance
    return n_solved, max_steps, deviance


@helper
def _entry_threshold(problem: Problem, penalty: float) -> float:
    """Return the score above which a zero may enter. The margins keep out copies of a column."""
    return problem.l1_ratio * penalty * (1 + 1e-7) + 1e-11


@stage
def _score_zeros(problem: Problem, state: State, residuals: Floats) -> float:
    """Update the scores, and return the largest."""
    r = len(problem.fixed_x)
    largest = 0.0
    for j in range(len(problem.x)):
        for c in range(len(residuals)):
            is_zero = state.coef[c, r + j] == 0
            state.scores[c, j] = abs(dot(problem.x[j], residuals[c])) if is_zero else 0.0
            largest = max(largest, state.scores[c, j])
    return largest


@stage
def _gather_working_set(
    problem: Problem, state: State, penalty: float, working: Coefficients, columns: Ints
) -> int:
    """Copy the working set to `working` and `columns`, and return its size."""
    coef, _, scores = state
    q, p = scores.shape
    r = len(problem.fixed_x)
    n_nonzero = 0
    for c in range(q):
        for j in range(p):
            n_nonzero += coef[c, r + j] != 0

    # The highest scores are marked, one at a time, by making them negative.
    spare_room = len(columns) - q * r - n_nonzero
    for _ in range(min(max(MIN_ENTERING, n_nonzero // 2), spare_room)):
        highest = _entry_threshold(problem, penalty)
        where = (-1, -1)
        for c in range(q):
            for j in range(p):
                if scores[c, j] > highest:
                    highest = scores[c, j]
                    where = (c, j)
        if where[0] < 0:
            break
        scores[where] = -highest

    k = ZERO
    for c in range(q):
        for column in range(r + p):
            if column < r:
                assign_scaled(1.0, problem.fixed_x[column], working.x[k])
                working.l1[k] = 0.0
                working.l2[k] = problem.fixed_l2[column]
            elif coef[c, column] != 0 or scores[c, column - r] < 0:
                assign_scaled(1.0, problem.x[column - r], working.x[k])
                working.l1[k] = problem.l1_ratio * penalty
                working.l2[k] = (1 - problem.l1_ratio) * penalty / math.sqrt(problem.x.shape[1])
            else:
                continue
            working.response[k] = c
            working.value[k] = coef[c, column]
            columns[k] = column
            k += 1
    return k
