"""What a response's distribution must supply, for fitting and for judging predictions.

A family is an exponential family with its canonical link g, as in a generalised linear model
(McCullagh and Nelder, 1989, Generalized Linear Models, chapter 2). With the linear predictor
eta = X b and the mean mu = inverse_g(eta), the log-likelihood has

    gradient = X' (y - mu)        information = X' diag(V(mu)) X

where V is the variance function. The solvers in ``numerics/solvers/glm*.py`` need no more.

Arrays have a row for each of the `q` columns that code the response, and a column for each of the
`n` observations. Where q is 1, the solvers may also pass a plain vector.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.kernels.likelihood import Likelihood
from plsformula.numerics.types import Floats, Ints

#: An error below this share of the response's standard deviation is rounding error.
_ROUNDING = 1e-8


class Family(ABC):
    """The distribution of a response.

    A new family defines `name`, `code` and the five abstract methods. The other methods suit any
    response that is numeric, and classes override them.
    """

    #: The name that R's glm and glmnet know it by.
    name: ClassVar[str]
    #: The code of its compiled form in `kernels.likelihood`.
    code: ClassVar[int]
    #: Whether a fit depends on the rows only through their cross-products. It then has exact
    #: algorithms, such as least angle regression. Otherwise the likelihood is maximised by steps.
    is_least_squares: ClassVar[bool] = False
    #: Whether the response holds classes, whose predictions are probabilities and not intervals.
    has_classes: ClassVar[bool] = False
    #: Whether the likelihood depends on a constant that is added to the linear predictor.
    has_intercept: ClassVar[bool] = True
    #: Whether it holds counts. Their variance may exceed V, so tests must not rely on that.
    has_counts: ClassVar[bool] = False
    #: The least that the response can be, and so the end of any interval that would pass it.
    least_value: ClassVar[float] = -np.inf
    #: The name of exp(coefficient) in a table of coefficients.
    ratio_name: ClassVar[str] = "ratio"
    #: The names of the held-out error by which methods are ranked, and of its standard error.
    criterion: ClassVar[tuple[str, str]] = ("deviance", "deviance_se")
    #: The names of the other held-out metrics that a summary shows.
    headline_metrics: ClassVar[tuple[str, ...]] = ("q2",)

    # The model.

    @abstractmethod
    def link(self, mean: Floats) -> Floats:
        """Return the linear predictor that gives this `mean`."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """Return the expected response at the linear predictor `eta`: the inverse link."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """Return the variance function V at the `mean`."""

    @abstractmethod
    def variance_derivative(self, mean: Floats) -> Floats:
        """Return the derivative of V at the `mean`, which Firth's bias correction needs."""

    @abstractmethod
    def unit_deviances(self, y: Floats, eta: Floats) -> Floats:
        """Return each observation's deviance: twice its log-likelihood's shortfall from the best.

        The result has the shape of `y`, or one row for all the columns that code an observation.
        """

    def deviance(self, y: Floats, eta: Floats) -> float:
        """Return the sum of the unit deviances."""
        return float(self.unit_deviances(y, eta).sum())

    def log_likelihood(self, y: Floats, eta: Floats) -> float:
        """Return the log-likelihood. This is for a family in which a perfect fit's is 0."""
        return -self.deviance(y, eta) / 2

    def working_weights(self, eta: Floats) -> Floats:
        """Return the weights of iteratively reweighted least squares."""
        return self.variance(self.mean(eta))

    def weighted_columns(self, x: Floats, eta: Floats) -> Floats:
        """Return the columns `x` (k, n) weighted so that their products are the information."""
        return x * np.sqrt(self.working_weights(eta))

    def bias_correction(self, eta: Floats, leverage: Floats) -> Floats:
        """Return what Firth's method adds to each residual, given the weighted rows' `leverage`."""
        return leverage * self.variance_derivative(self.mean(eta)) / 2

    def dispersion(self, y: Floats, eta: Floats, n_coefficients: int) -> float:
        """Return Pearson's estimate of how many times the variance exceeds V, or 1 if it cannot."""
        if not self.has_counts or len(y) <= n_coefficients:
            return 1.0
        mean = self.mean(eta)
        return float(((y - mean) ** 2 / self.variance(mean)).sum() / (len(y) - n_coefficients))

    def prediction_intercept(self, y: Floats, eta: Floats) -> float:
        """Return the intercept for predictions, if the linear predictor `eta` (n,) has none."""
        return 0.0

    def with_offset(self, offset: Floats) -> "Family":
        """Return the family of the rows whose linear predictor has this `offset` (n,) added."""
        raise NotImplementedError

    @property
    def offset(self) -> Floats | float:
        """What `with_offset` adds to each row's linear predictor."""
        return 0.0

    def likelihood(self, y: Floats) -> Likelihood:
        """Return the response `y` (q, n) as the compiled solvers take it, without any offset."""
        return Likelihood(self.code, np.ascontiguousarray(y, np.float64), np.ones(y.shape[1]))

    def marginal(self) -> "Family":
        """Return the family of one column of the coded response, taken alone."""
        return self

    # From a linear predictor to predictions.

    def decision_shares(self, mean: Floats, n: int) -> Floats:
        """Return the class shares that `predictions` needs, from the mean (q,) of `n` rows."""
        return np.zeros(0)

    def predictions(self, eta: Floats, shares: Floats, scores: Floats | None = None) -> Predictions:
        """Return the predictions at the linear predictor `eta`.

        Only classes use `shares`, and the least-squares `scores` that `eta` may have been
        calibrated from.
        """
        return Predictions.of_quantity(scores=eta, fitted=self.mean(eta))

    # Cross-validation.

    def strata(self, y: Floats) -> Ints | None:
        """Return a code for each row that folds should spread evenly, or None for no such code."""
        return None

    def tuning_losses(self, y: Floats, eta: Floats) -> Floats:
        """Return what tuning charges (n,) for each held-out row: its deviance.

        `eta`, and so the result, may have a further first axis for several models.
        """
        return np.asarray(self.unit_deviances(y, eta).sum(axis=-2))

    def null_loss(self, y: Floats) -> float:
        """Return the mean of those losses for a model that has only an intercept."""
        intercept = self.link(y.mean(axis=1))
        return float(self.tuning_losses(y, np.broadcast_to(intercept[:, None], y.shape)).mean())

    # Judging predictions of rows that the model has not seen.

    def metrics_by_row(self, y: Floats, predictions: Predictions) -> dict[str, Floats]:
        """Return by name the errors (n,) whose means are reported beside the squared error."""
        return {"deviance": self.tuning_losses(y, self.link(predictions.fitted))}

    def further_metrics(
        self, y: Floats, predictions: Predictions, clusters: Ints
    ) -> dict[str, float]:
        """Return any metrics that are no mean over the rows, whose `clusters` are independent."""
        return {}

    def prediction_losses(self, y: Floats, predictions: Predictions) -> Floats:
        """Return the loss (variables, n) by which a test set is compared with held-out rows."""
        return (y - predictions.coded) ** 2

    def negligible_loss(self, sd: float, n: int) -> float:
        """Return the mean prediction loss of `n` rows that cannot be told from 0.

        `sd` is the response's standard deviation.
        """
        return (_ROUNDING * sd) ** 2

    def outlier_limits(self, y: Floats, predicted: Floats, alpha: float) -> Floats | None:
        """Return the sizes (q, n) beyond which residuals are outliers, if the family can tell.

        `alpha` is the probability of any false outlier. None leaves it to a variance function.
        """
        return None

    def negligible_residual(self, y: Floats) -> Floats:
        """Return the size (q, 1) up to which a residual is never a sign of an outlier."""
        return np.asarray(_ROUNDING * y.std(axis=1, keepdims=True))

    def gain_over_baseline(
        self,
        y: Floats,
        predictions: Predictions,
        baselines: Sequence[Floats],
        weights: Floats,
        has_covariates: bool,
    ) -> tuple[float, Floats]:
        """Compare predictions with the best of the `baselines`, such as the training mean.

        Returns
        -------
        gain : float
            The share of the baseline's squared error that is saved, pooled with these `weights`.
        influence : (n,) array
            Each row's influence on the gain, by the delta method. The standard error of their
            mean is that of the gain.
        """
        errors = squared_errors(y, predictions.fitted, weights)
        baseline_errors = min(
            (squared_errors(y, guess, weights) for guess in baselines), key=np.sum
        )
        ratio = errors.mean() / baseline_errors.mean()
        influence = (errors - ratio * baseline_errors) / baseline_errors.mean()
        return 1 - ratio, influence

    def test_metrics(
        self, y: Floats, predictions: Predictions, half_widths: Floats
    ) -> dict[str, float]:
        """Return the metrics of a calibration report, for one variable in the given test rows.

        SEP is the standard deviation of the errors, and RPD the response's own over SEP.
        `half_widths` are those of the rows' prediction intervals.
        """
        observed = y[0]
        predicted = predictions.fitted[0]
        errors = predicted - observed
        sep = sd = slope = q2 = np.nan
        if len(observed) > 1:
            sep = errors.std(ddof=1)
            sd = observed.std(ddof=1)
        if np.ptp(predicted):
            centred = predicted - predicted.mean()
            slope = centred @ (observed - observed.mean()) / (centred @ centred)
        if np.ptp(observed):
            q2 = 1 - np.mean(errors**2) / observed.var()
        return {
            "n": len(observed),
            "rmse": np.sqrt(np.mean(errors**2)),
            "bias": errors.mean(),
            "sep": sep,
            "slope": slope,
            "q2": q2,
            "rpd": sd / sep if sep else np.inf,
            "coverage": np.mean(np.abs(errors) <= half_widths),
        }


def squared_errors(y: Floats, predicted: Floats, weights: Floats) -> Floats:
    """Return each row's squared error, averaged over the responses after weighting them."""
    return np.asarray((((y - predicted) * weights[:, None]) ** 2).mean(axis=0))
