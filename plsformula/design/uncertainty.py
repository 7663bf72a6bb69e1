"""The uncertainty of a fitted model's predictions, in a form that can be saved with the model.

It is learnt by cross-validation (see `plsformula.analysis.run`), and serves three purposes.

*Prediction intervals.* The half-width h for a complete row is the errors' typical size at its
prediction, times a quantile of the scaled held-out errors. That is locally weighted conformal
prediction (see `outliers.variance_function`). If imputing a row's missing values adds the variance
v to its prediction, we widen that as for independent normal errors, to

    sqrt(h^2 + z^2 v),    where z is the normal quantile at 1 - alpha / 2.

*Flags for extrapolation*, from the applicability domain (see `plsformula.outliers.applicability`).

*A check of a test set* against the cross-validated error. A mean loss L with standard error se is
taken to be a scaled chi-squared variable with

    d = 2 (L / se)^2

degrees of freedom, which matches its first two moments (Satterthwaite, 1946, Biometrics Bulletin
2). The ratio of the test set's mean loss to L is then referred to an F distribution. With m test
rows and n cross-validated rows, it has d m / n and d degrees of freedom. This use of the
approximation is our own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri, ndtri

from plsformula.numerics.types import Floats
from plsformula.outliers.applicability import ApplicabilityDomain
from plsformula.outliers.variance_function import VarianceFunction

#: The level of the F test of whether a test set's loss exceeds the cross-validated loss.
_SIGNIFICANCE = 0.01
#: The ratio of those losses must also exceed this, since many rows make any excess significant.
_MIN_LOSS_RATIO = 1.5
#: The most held-out errors that are kept for each response, so that a saved model stays small.
_MAX_KEPT_ERRORS = 500


@dataclass(frozen=True)
class CrossValidatedError:
    """The error that nested cross-validation estimated for one response variable.

    Attributes
    ----------
    loss : float
        The mean loss of the held-out rows. For least squares it is the mean squared error.
    se : float
        Its standard error, with groups of rows or blocks of time as independent clusters.
    n_rows : int
        The number of distinct rows that were held out.
    """

    loss: float
    se: float
    n_rows: int

    @property
    def df(self) -> float:
        """The degrees of freedom of the loss: at least 1, and at most one for each row."""
        if self.se == 0:
            return self.n_rows
        return float(np.clip(2 * (self.loss / self.se) ** 2, 1, self.n_rows))

    def is_exceeded_by(self, test_losses: Floats, negligible_loss: float) -> bool:
        """Test whether the mean of `test_losses`, one for each test row, is clearly above `loss`.

        The cross-validated loss and its standard error are first raised to at least
        `negligible_loss`, so that a perfect fit is not failed for its rounding error.
        """
        expected_loss = max(self.loss, negligible_loss)
        se = max(self.se, negligible_loss)
        # Independent normal errors give one degree of freedom for each row. No more are allowed.
        cv_df = min(2 * (expected_loss / se) ** 2, self.n_rows)
        test_df = cv_df * len(test_losses) / self.n_rows
        critical_ratio = fdtri(max(test_df, 1), max(cv_df, 1), 1 - _SIGNIFICANCE)
        return bool(test_losses.mean() > expected_loss * max(critical_ratio, _MIN_LOSS_RATIO))


@dataclass(frozen=True, eq=False)
class PredictionUncertainty:
    """What is needed to give new rows prediction intervals and flags, without the training rows.

    Attributes
    ----------
    variance_functions : list of VarianceFunction
        For each numeric response, the size and distribution of the held-out errors. The list is
        empty for a categorical response.
    domain : ApplicabilityDomain
        The region in which the training rows lie, in the model's columns.
    cv_errors : list of CrossValidatedError
        The cross-validated error of each response variable.
    score_ranges : (q, 4) array
        For each of the q linear predictors: its lowest and highest training value, and then the
        lower and upper limit beyond which a new value is flagged.
    spectrum_domain : ApplicabilityDomain or None
        If the model uses only part of a spectrum, the domain of `Predictor.monitored_columns`.
    """

    variance_functions: list[VarianceFunction]
    domain: ApplicabilityDomain
    cv_errors: list[CrossValidatedError]
    score_ranges: Floats
    spectrum_domain: ApplicabilityDomain | None = None

    @classmethod
    def of(
        cls,
        variance_functions: list[VarianceFunction],
        column_domain: ApplicabilityDomain,
        cv_errors: list[CrossValidatedError],
        score_domain: ApplicabilityDomain,
        spectrum_domain: ApplicabilityDomain | None,
    ) -> "PredictionUncertainty":
        """Reduce what was learnt from the training rows to a size that does not grow with them.

        `column_domain` is the domain of the model's columns, and `score_domain` that of its linear
        predictors.
        """
        score_ranges = np.column_stack(
            [score_domain.low, score_domain.high, score_domain.floor, score_domain.ceiling]
        )
        thinned = [function.thinned(_MAX_KEPT_ERRORS) for function in variance_functions]
        return cls(
            variance_functions=thinned,
            domain=column_domain,
            cv_errors=cv_errors,
            score_ranges=score_ranges,
            spectrum_domain=spectrum_domain,
        )

    def half_widths(self, predicted: Floats, imputation_variance: Floats, alpha: float) -> Floats:
        """Return the half-widths (q, m) of the prediction intervals of m rows, or NaN for classes.

        Parameters
        ----------
        predicted : (q, m) array
            The predictions.
        imputation_variance : (q, m) array
            The variance that imputing missing values adds to each.
        alpha : float
            The share of new observations that the intervals should miss.
        """
        if not self.variance_functions:
            return np.full(predicted.shape, np.nan)
        from_model = [
            function.half_width(values, alpha)
            for function, values in zip(self.variance_functions, predicted, strict=True)
        ]
        from_imputation = ndtri(1 - alpha / 2) * np.sqrt(imputation_variance)
        return np.asarray(np.hypot(from_model, from_imputation))
