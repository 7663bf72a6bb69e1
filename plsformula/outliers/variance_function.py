"""The size of a model's errors, which may depend on the prediction or on the time.

The errors are modelled as

    y - prediction = s(prediction) * e,

where the e all have one distribution, of any shape. The variance function s (Carroll and Ruppert,
1988, "Transformation and Weighting in Regression") is constant unless a rank test finds otherwise.
It then joins the mean absolute errors in bins of the predictions by straight lines.

A prediction interval is the prediction plus and minus s(prediction) times a quantile of the
held-out |e|. That is locally weighted conformal prediction (Lei, G'Sell, Rinaldo, Tibshirani and
Wasserman, 2018, "Distribution-free predictive inference for regression", Journal of the American
Statistical Association 113). Here the errors come from cross-validation, and s is learnt from the
same errors, so the coverage is approximate and not guaranteed.

The search for drivers uses s, and `local_volatility`, to weight its rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from plsformula.numerics.types import Bools, Floats

#: The most bins of predictions that the variance function has.
_MAX_BINS = 8
#: The independent rows wanted in each bin. With fewer than this in all, the variance is constant.
_ROWS_PER_BIN = 20
#: The errors' size is taken to vary if the rank test gives a p-value below this.
_SIGNIFICANCE = 0.02
#: The most scaled errors that are kept, evenly spaced in rank.
_MAX_KEPT_ERRORS = 10_000
#: To bound the time, the function is fitted to at most this many rows, drawn at random.
_MAX_FITTED_ROWS = 100_000
#: In a mean of absolute errors, none counts as more than this many times their upper quartile.
_WINSORISING_FACTOR = 3
#: The widths, in rows, of the moving windows that `local_volatility` tries.
_WINDOW_WIDTHS = (7, 15, 31, 63)
#: The gain in log-likelihood by which a moving window must beat a constant size.
_MIN_LIKELIHOOD_GAIN = 2.0
#: In a moving window, no error counts as more than this many times the series' typical error.
_MAX_ERROR_IN_WINDOW = 10


@dataclass(frozen=True, eq=False)
class VarianceFunction:
    """The typical absolute error s as a function of the prediction, and the errors' distribution.

    Attributes
    ----------
    knots : (bins,) array
        The mean prediction in each bin, in rising order. A constant function has one knot.
    typical_errors : (bins,) array
        The value of s at each knot. Only its product with the scaled errors matters.
    scaled_errors : 1-D array
        The absolute errors, each divided by s at its prediction, in rising order.
    n_units : int
        The number of independent rows or groups that the errors come from.
    """

    knots: Floats
    typical_errors: Floats
    scaled_errors: Floats
    n_units: int

    @classmethod
    def learn(cls, predicted: Floats, residuals: Floats, n_units: int) -> "VarianceFunction":
        """Learn from held-out predictions (n,) and their residuals (n,).

        `n_units` is the number of independent rows or groups among them.
        """
        errors = np.abs(residuals)
        if len(errors) > _MAX_FITTED_ROWS:
            rows = np.random.default_rng(0).choice(len(errors), _MAX_FITTED_ROWS, replace=False)
            knots, sizes = _fit_bins(predicted[rows], errors[rows], min(n_units, _MAX_FITTED_ROWS))
        else:
            knots, sizes = _fit_bins(predicted, errors, n_units)
        scaled_errors = np.sort(errors / _interpolate(predicted, knots, sizes))
        return cls(knots, sizes, scaled_errors, n_units).thinned(_MAX_KEPT_ERRORS)

    def thinned(self, max_errors: int) -> "VarianceFunction":
        """Return a copy with at most `max_errors` scaled errors, evenly spaced in rank."""
        step = math.ceil(len(self.scaled_errors) / max_errors)
        # Counting from the top keeps the largest error, which the widest intervals need.
        descending = self.scaled_errors[::-1]
        return replace(self, scaled_errors=descending[::step][::-1])

    def rescaled(self, rmse: float, n_units: int) -> "VarianceFunction":
        """Return a function of the same shape, for another `rmse` from so many independent rows."""
        # Where that many errors would be expected to lie in the distribution of the present ones.
        count = min(n_units, len(self.scaled_errors))
        errors = np.quantile(self.scaled_errors, np.arange(1, count + 1) / (count + 1))
        if not errors.any():  # The model was exact, and its errors have no shape.
            errors = np.ones(count)
        old_rmse = math.sqrt(np.mean(self.typical_errors**2) * np.mean(errors**2))
        return replace(self, scaled_errors=errors * rmse / old_rmse, n_units=n_units)

    def typical_error(self, predicted: Floats) -> Floats:
        """Return s, the typical absolute error, at each prediction."""
        return _interpolate(predicted, self.knots, self.typical_errors)

    def relative_size(self, predicted: Floats) -> Floats:
        """Return s at each prediction, over its root mean square in the rows it was learnt from."""
        return np.asarray(self.typical_error(predicted) / np.sqrt(np.mean(self.typical_errors**2)))

    def half_width(self, predicted: Floats, alpha: float) -> Floats:
        """Return the half-widths of intervals that miss a share `alpha` of new observations.

        The conformal quantile of n scaled errors is the one of rank ceil((n + 1)(1 - alpha)). If n
        is too small to have that rank, Student's t times their root mean square takes its place.
        """
        # The small amount keeps a product that should be a whole number from being rounded up.
        rank = math.ceil((self.n_units + 1) * (1 - alpha) - 1e-9)
        if rank <= self.n_units:
            quantile = np.quantile(self.scaled_errors, rank / self.n_units, method="inverted_cdf")
        else:
            root_mean_square = math.sqrt(np.mean(self.scaled_errors**2))
            normal_theory = stdtrit(self.n_units, 1 - alpha / 2) * root_mean_square
            quantile = max(normal_theory, self.scaled_errors[-1])
        return np.asarray(quantile * self.typical_error(predicted))

    def outlier_limit(self, predicted: Floats, alpha: float) -> Floats:
        """Return the absolute residuals beyond which rows with these predictions are outliers.

        It is a two-sided t-test with Bonferroni's correction, so that with normal errors a share
        `alpha` of whole tables have some row beyond its limit.
        """
        # A rule of thumb: a quartile is less precise than a standard deviation, and each knot was
        # estimated too, so there are far fewer degrees of freedom than rows.
        degrees_of_freedom = max(self.n_units // (2 + len(self.knots)), 1)
        critical_t = -stdtrit(degrees_of_freedom, alpha / (2 * self.n_units))
        return np.asarray(
            critical_t * robust_sd(self.scaled_errors) * self.typical_error(predicted)
        )


def robust_sd(absolute_errors: Floats) -> float:
    """Estimate the standard deviation of normal errors from the upper quartile of their sizes.

    A few outliers do not move it.
    """
    # Three quarters of a normal distribution lie between its 12.5% and 87.5% points.
    return float(np.quantile(absolute_errors, 0.75) / ndtri(0.875))


def _fit_bins(predicted: Floats, absolute_errors: Floats, n_units: int) -> tuple[Floats, Floats]:
    """Return the mean prediction and the typical absolute error in bins of equally many rows."""
    order = np.argsort(predicted, kind="stable")
    predicted = predicted[order]
    absolute_errors = absolute_errors[order]
    n_bins = 1
    if _is_heteroscedastic(absolute_errors, n_units):
        n_bins = min(max(n_units // _ROWS_PER_BIN, 2), _MAX_BINS)
    knots = np.array([part.mean() for part in np.array_split(predicted, n_bins)])
    sizes = np.array([_winsorised_mean(part) for part in np.array_split(absolute_errors, n_bins)])
    # A size of 0 cannot be divided by, nor can equal knots be interpolated between.
    if (sizes == 0).any() or (np.diff(knots) == 0).any():
        return knots[:1], np.ones(1)
    return knots, sizes


def _interpolate(predicted: Floats, knots: Floats, sizes: Floats) -> Floats:
    """Interpolate the `sizes` linearly between the `knots`.

    Beyond the last knot at either end, a size that has grown since the middle knot keeps growing at
    that rate. One that has shrunk stays level, so it never reaches 0.
    """
    interpolated = np.interp(predicted, knots, sizes)
    if len(knots) > 1:
        middle = len(knots) // 2
        for end, inner in ((0, middle), (-1, -1 - middle)):
            spans_beyond_end = (predicted - knots[end]) / (knots[end] - knots[inner])
            growth_per_span = max(sizes[end] - sizes[inner], 0)
            interpolated += np.maximum(spans_beyond_end, 0) * growth_per_span
    return np.asarray(interpolated)


def _winsorised_mean(absolute_errors: Floats) -> float:
    """Return the mean of absolute errors, after capping any that are far above the others."""
    cap = _WINSORISING_FACTOR * np.quantile(absolute_errors, 0.75)
    return float(np.minimum(absolute_errors, cap).mean())


def _is_heteroscedastic(absolute_errors: Floats, n_units: int) -> bool:
    """Test whether absolute errors, sorted by their predictions, change in size along the way.

    Their ranks are correlated with a linear trend, which is Spearman's test, and with a quadratic.
    """
    if n_units < _ROWS_PER_BIN:
        return False
    ranks = np.argsort(np.argsort(absolute_errors))
    position = np.linspace(-1, 1, len(absolute_errors))
    r = np.abs(np.corrcoef([ranks, position, position**2])[0, 1:]).max()
    degrees_of_freedom = n_units - 2
    t = r * math.sqrt(degrees_of_freedom / max(1 - r * r, 1e-12))
    # Bonferroni's correction for two trends, each with two tails.
    p_value = 4 * stdtr(degrees_of_freedom, -t)
    return bool(p_value < _SIGNIFICANCE)


def local_volatility(errors: Floats, is_included: Bools) -> Floats:
    """Return the relative size of a series' errors around each time, or ones if it is constant.

    The size at a time is the mean absolute error of its neighbours in a moving window, without the
    error at that time itself. The window is the one whose sizes give the errors the highest Laplace
    likelihood. This is our own heuristic, for series with calm and noisy periods.

    Parameters
    ----------
    errors : (n,) array
        The errors in time order.
    is_included : (n,) bool array
        The times whose errors count. The others are those of rows that were set aside.
    """
    from scipy.ndimage import uniform_filter1d  # It is slow to import, and seldom needed.

    cap = _MAX_ERROR_IN_WINDOW * _winsorised_mean(np.abs(errors[is_included]))
    weights = is_included.astype(float)
    sizes = np.minimum(np.abs(errors), cap) * weights
    mean_size = sizes[is_included].mean()
    if mean_size != 0:
        sizes /= mean_size

    # The loss is minus the log-likelihood. For a constant size of 1 it is 1 for each error.
    best_volatility = np.ones(len(sizes))
    loss_to_beat = is_included.sum() - _MIN_LIKELIHOOD_GAIN
    for width in _WINDOW_WIDTHS:
        window_means = uniform_filter1d([sizes, weights], width, mode="constant")
        window_sum, window_count = window_means * width
        # One imaginary neighbour of the average size keeps the estimate above 0.
        volatility = (window_sum - sizes + 1) / (window_count - weights + 1)
        loss = (np.log(volatility) + sizes / volatility)[is_included].sum()
        if loss < loss_to_beat:
            best_volatility = volatility
            loss_to_beat = loss
    return best_volatility
