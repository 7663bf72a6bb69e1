"""The Lasso for a generalised linear model, such as binomial or multinomial logistic regression.

For one penalty lambda after another, it minimises

    deviance / 2 + lambda * (a * sum |b| + (1 - a) * sum b^2 / (2 sqrt(n)))

where a is 1 for the Lasso, and less for the elastic net. The root of n makes a the alpha of R's
glmnet. `kernels.glm_lasso` does the work, and this module prepares its arrays.
"""

from typing import NamedTuple

import numpy as np

from plsformula.numerics.families.base import Family
from plsformula.numerics.kernels import newton
from plsformula.numerics.kernels.glm_lasso import MIN_ENTERING, Problem, State, follow_penalties
from plsformula.numerics.solvers import glm
from plsformula.numerics.types import Floats
from plsformula.progress import MULTIPLICATIONS_PER_CALL, raise_if_cancelled

#: The tolerance of a final fit. Newton's method stops after a step that was predicted to gain less
#: log-likelihood than the tolerance, and the error that is then left is about its square.
EXACT = 1e-12
#: The tolerance that is enough for cross-validation, and for the way down to the final penalty.
ROUGH = 1e-3
#: A fit that explains this share of the null deviance is saturated. R's glmnet stops there too.
_SATURATED = 0.999
#: Covariates that separate the classes get a normal prior with this standard deviation, per
#: standard deviation of the covariate. It is a weakly informative prior, in the sense of Gelman
#: and others (2008), although theirs is a Cauchy distribution.
_PRIOR_SD = 2.5
#: The most Newton steps for one penalty.
_MAX_STEPS = 200


class Fits(NamedTuple):
    """The coefficients at some penalties, each as in the `GLMLasso` property of the same name."""

    unpenalised: Floats
    coef: Floats


class GLMLasso:
    """A Lasso fit that moves from one penalty to the next. It starts with nothing selected.

    Parameters
    ----------
    family : Family
    x : (p, n) array
        Centred columns of unit length.
    y : (q, n) array
        The coded response.
    covariates : (r, n) array
        Orthonormal columns that, like the constant, are not penalised.
    l1_ratio : float
        The a of the module's docstring.

    Attributes
    ----------
    largest : float
        The smallest penalty that selects nothing.
    deviance : float
        That of the present fit.
    """

    def __init__(
        self, family: Family, x: Floats, y: Floats, covariates: Floats, l1_ratio: float = 1.0
    ) -> None:
        q, n = y.shape
        fixed_x = np.vstack([np.full(n, n**-0.5), covariates])
        fixed_l2 = np.zeros(len(fixed_x))
        if len(covariates) and _are_separated(family, fixed_x, y):
            fixed_l2[1:] = 1 / (n * _PRIOR_SD**2)

        coef = np.zeros((q, len(fixed_x) + len(x)))
        coef[:, 0] = family.link(y.mean(axis=1)) * n**0.5
        eta = coef[:, :1] @ fixed_x[:1]
        null_deviance = family.deviance(y, eta)
        if family.has_counts:
            # Large counts can leave a tiny share of their deviance, and still far more than noise.
            null_deviance = min(null_deviance, n)

        self._problem = Problem(
            likelihood=family.likelihood(y),
            fixed_x=fixed_x,
            x=np.ascontiguousarray(x),
            fixed_l2=fixed_l2,
            l1_ratio=float(l1_ratio),
            least_deviance=(1 - _SATURATED) * float(null_deviance),
        )
        self._state = State(coef, eta + family.offset, scores=np.zeros((q, len(x))))
        self.solve(np.inf, EXACT)
        self.largest = float(self._state.scores.max(initial=0)) / l1_ratio

    @property
    def unpenalised(self) -> Floats:
        """The coefficients (q, 1 + r) of a constant column of unit length, and the covariates."""
        return self._split(self._state.coef).unpenalised

    @property
    def coef(self) -> Floats:
        """The penalised coefficients (q, p)."""
        return self._split(self._state.coef).coef

    @property
    def eta(self) -> Floats:
        """A copy of the linear predictor (q, n), with any offset."""
        return self._state.eta.copy()

    @property
    def saturated(self) -> bool:
        """Whether the fit is nearly perfect, so that smaller penalties would only scale it up."""
        return self.deviance <= self._problem.least_deviance

    def solve(self, penalty: float, tolerance: float) -> None:
        """Move to the solution for a `penalty`, which should be near the last one."""
        self.follow(np.array([penalty]), tolerance)

    def follow(self, penalties: Floats, tolerance: float, to_saturation: bool = False) -> Fits:
        """Solve for falling penalties in turn or, if `to_saturation`, up to a `saturated` fit."""
        coefs = np.empty((len(penalties), *self._state.coef.shape))
        n_solved = 0
        steps_left = _MAX_STEPS * len(penalties)
        while n_solved < len(penalties):
            raise_if_cancelled()
            if steps_left <= 0:
                raise ArithmeticError(
                    "The Lasso did not converge. Please report this, with the data."
                )
            n_new, n_steps = self._advance(
                penalties[n_solved:], tolerance, steps_left, coefs[n_solved:]
            )
            n_solved += n_new
            steps_left -= n_steps
            if to_saturation and n_new and self.saturated:
                break
        return self._split(coefs[:n_solved])

    def _advance(
        self, penalties: Floats, tolerance: float, max_steps: int, out: Floats
    ) -> tuple[int, int]:
        """Run the kernel until it pauses. Return the number of penalties solved, and of steps."""
        q, n = self._state.eta.shape
        size = self._state.coef.size
        # There is room for the model to double before the kernel has to come back for more.
        n_in_use = self.unpenalised.size + 2 * int(np.count_nonzero(self.coef))
        room = min(n_in_use + 2 * MIN_ENTERING, size)
        steps_before_ctrl_c = 1 + MULTIPLICATIONS_PER_CALL // (n * (room**2 + size))
        n_solved, n_steps, self.deviance = follow_penalties(
            self._problem,
            self._state,
            penalties.astype(np.float64),
            tolerance,
            min(steps_before_ctrl_c, max_steps),
            newton.unpenalised(np.empty((room, n))),
            np.empty(room, dtype=np.int64),
            newton.empty_workspace(room, q, n),
            out,
        )
        return n_solved, n_steps

    def _split(self, coef: Floats) -> Fits:
        n_fixed = len(self._problem.fixed_x)
        return Fits(unpenalised=coef[..., :n_fixed], coef=coef[..., n_fixed:])


def _are_separated(family: Family, x: Floats, y: Floats) -> bool:
    """Tell whether the columns `x` alone separate any column of the response."""
    return any(glm.maximise(family.marginal(), x, row).separated for row in y)
