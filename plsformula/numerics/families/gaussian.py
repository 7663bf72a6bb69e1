"""The normal family with the identity link, for a numeric response.

The model is y = eta + e, where eta is the linear predictor and the errors e are normal with
constant variance. So the variance function is 1, the unit deviance is (y - eta)^2, and maximum
likelihood is least squares (McCullagh and Nelder, 1989, Generalized Linear Models, chapter 3).
"""

import numpy as np

from plsformula.numerics.families.base import Family
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.kernels import likelihood
from plsformula.numerics.types import Floats


class Gaussian(Family):
    """One or several numeric responses: y = eta + normal noise of constant variance."""

    name = "gaussian"
    code = likelihood.NORMAL
    is_least_squares = True
    criterion = ("rmse", "se")

    def link(self, mean: Floats) -> Floats:
        """Return the mean itself."""
        return mean

    def mean(self, eta: Floats) -> Floats:
        """Return the linear predictor itself."""
        return eta

    def variance(self, mean: Floats) -> Floats:
        """Return 1, since the variance does not depend on the mean."""
        return np.ones_like(mean)

    def variance_derivative(self, mean: Floats) -> Floats:
        """Return 0."""
        return np.zeros_like(mean)

    def unit_deviances(self, y: Floats, eta: Floats) -> Floats:
        """Return the squared residuals."""
        return (y - eta) ** 2

    def log_likelihood(self, y: Floats, eta: Floats) -> float:
        """Return the log-likelihood at the variance that maximises it."""
        with np.errstate(divide="ignore"):  # That of an exact fit is infinite.
            return float(-y.size / 2 * (1 + np.log(2 * np.pi * self.deviance(y, eta) / y.size)))

    def metrics_by_row(self, y: Floats, predictions: Predictions) -> dict[str, Floats]:
        """Return no further errors, since the deviance would only repeat the squared error."""
        return {}


#: The family of a response unless another is given.
GAUSSIAN = Gaussian()
