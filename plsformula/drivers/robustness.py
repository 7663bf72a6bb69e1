"""What the residuals of a fit say about faulty responses, and about the size of each error.

- A response is a *fault* if its residual is beyond a Bonferroni limit, for errors whose size may
  depend on the fitted value. `pilot` gives every candidate the chance to explain it first.
- The other observations are weighted by min(1, 3 s / |r|) / s, for a whitened residual r with
  estimated standard deviation s. The first factor is Huber's weight function (Huber, 1964, Annals
  of Mathematical Statistics 35). Here it multiplies the row, and not its square, so that no
  residual counts for more than 3 standard deviations.
- s follows the fitted value, is larger where a driver was imputed and, in a series, follows the
  restlessness of the columns and of the neighbouring residuals.
- Counts have skewed errors of a known size. They get those weights, and were screened before.
"""

from functools import cached_property

import numpy as np

from plsformula.drivers.error_model import ErrorModel
from plsformula.drivers.table import TrainingTable
from plsformula.numerics.arrays.grouping import group_means
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced, reciprocal
from plsformula.outliers.screening import MAX_OUTLIER_SHARE, gap_ratios
from plsformula.outliers.variance_function import VarianceFunction, local_volatility, robust_sd

#: The Huber threshold, in robust standard deviations.
_HUBER_THRESHOLD = 3.0
#: The probability that some row of a table without faults is taken for one.
_FAULT_ALPHA = 0.01
#: Real errors have heavier tails than normal ones, so the limit is widened by this factor.
_HEAVY_TAILS = 1.4
#: A residual below this share of the response's standard deviation is rounding error.
_ROUNDING = 1e-8
#: The imputed rows of a column get an error variance of their own if there are this many.
_MIN_IMPUTED_ROWS = 4
#: A series' restlessness is measured on at most this many columns.
_RESTLESSNESS_COLUMNS = 30
#: The powers of it that are tried, and what any but the first must gain in log-likelihood.
_POWERS = np.array([0.0, 0.5, 0.75, 1.0, 1.25])
_POWER_COST = 5.0
#: The most rounds of reweighting in `robust_fit`.
_MAX_REWEIGHTINGS = 30


class Robustness:
    """The judge of one table's residuals. Without `screen`, it finds no fault and caps nothing."""

    def __init__(self, table: TrainingTable, screen: bool) -> None:
        self._table = table
        self._screen = screen

    def faults(self, fitted: Floats, trusted: Bools, n_coefficients: int) -> tuple[Bools, Floats]:
        """Return which responses are faults, and the response with those pulled in to the limit.

        The limit is learnt from the `trusted` rows of a fit with `n_coefficients`, but never from a
        response that sticks.
        """
        table = self._table
        y = table.y
        if not self._screen or table.precisions is not None:
            return np.zeros(table.n, dtype=bool), y
        trusted = trusted & ~table.far_responses
        residuals = y - fitted
        residuals -= np.median(residuals[trusted])
        n = max(round(trusted.mean() * table.layout.m), 1)
        variance_function = VarianceFunction.learn(fitted[trusted], residuals[trusted], n)
        limit = variance_function.outlier_limit(fitted, _FAULT_ALPHA)
        # Selection makes residuals too small, so each coefficient costs two degrees of freedom.
        limit *= _HEAVY_TAILS * np.sqrt(n / max(n - 2 * n_coefficients, 1))
        is_fault = (np.abs(residuals) > np.maximum(limit, _ROUNDING * fitted.std())) & (limit > 0)

        if is_fault.any():
            is_fault = self._confirmed(is_fault, residuals, limit)
        # The rows in which the response sticks are one event: explained as a whole, or not at all.
        if is_fault[table.far_responses].sum() > table.far_responses.sum() / 2:
            is_fault = is_fault | table.far_responses
        excess = residuals - np.clip(residuals, -limit, limit)
        return is_fault, y - excess * is_fault

    def _confirmed(self, is_fault: Bools, residuals: Floats, limit: Floats) -> Bools:
        """Clear the large residuals that the kind of table explains."""
        table = self._table
        if not table.is_continuous:  # A large residual alone is then not enough.
            is_fault = is_fault & (gap_ratios(table.y[None])[0] > 0)
        if table.layout.serial:
            # A series may wander far. A run of faults counts only if it has a jump in or beside it.
            jumps = np.abs(np.diff(residuals)) > limit[1:] / 2
            is_beside_jump = np.append(jumps, False) | np.append(False, jumps)
            run = np.cumsum(np.diff(is_fault, prepend=False))
            is_fault = is_fault & np.isin(run, run[is_beside_jump])
        if (points := table.design_points) is not None:
            # Replicates that agree show a lack of fit, and not a faulty measurement.
            is_unreplicated = np.bincount(points) == 1
            has_ordinary_row = np.bincount(points, ~is_fault) > 0
            is_fault = is_fault & (is_unreplicated | has_ordinary_row)[points]
        # So many rows are no longer the exception.
        return np.asarray(is_fault & (is_fault.mean() <= MAX_OUTLIER_SHARE))

    @cached_property
    def _restlessness(self) -> Floats:
        """How much the columns of a series move at each observation (m,), where 1 is usual."""
        table = self._table
        x = table.x[evenly_spaced(len(table.x), _RESTLESSNESS_COLUMNS)]
        if table.layout.samples is not None:
            x = group_means(x, table.layout.samples)
        steps = np.abs(np.diff(x, prepend=x[:, :1]))
        usual_steps = steps.mean(axis=1)
        # One imaginary column of the usual size keeps the result above 0.
        total = 1 + reciprocal(usual_steps) @ steps
        total[0] = total[1]
        return np.asarray(total / (1 + np.count_nonzero(usual_steps)))

    def weights(self, errors: ErrorModel, y: Floats, fitted: Floats, in_model: Ints) -> Floats:
        """Return each observation's weight (m,), for a fit that reads the columns `in_model`."""
        table = self._table
        m = table.layout.m
        present = errors.present
        weights = np.ones(m)
        if table.precisions is not None:
            weights = np.sqrt(errors.means(table.precisions[None])[0])
            return np.asarray(weights / np.median(weights[present]))
        if not table.is_continuous or table.design_points is not None:
            return weights
        constant, residuals = errors.whiten(np.array([np.ones(table.n), y - fitted]))[:, :m]
        residuals -= constant * (constant @ residuals) / (constant @ constant)
        if np.quantile(np.abs(residuals[present]), 0.75) <= _ROUNDING * y[errors.kept].std():
            return weights  # The fit is exact.

        level = errors.means(fitted[None])[0]
        variance = VarianceFunction.learn(level[present], residuals[present], int(present.sum()))
        weights /= variance.typical_error(level)
        for column in in_model.tolist():
            if column in table.imputed:
                is_imputed = errors.means(table.imputed[column][None].astype(np.float64))[0] > 0.5
                weights[is_imputed] /= _excess_size(residuals * weights, is_imputed, present)
        if table.layout.serial:
            weights /= _size_explained_by(self._restlessness, residuals * weights, present)
            weights /= local_volatility(residuals * weights, present)
        if self._screen:
            sizes = np.abs(residuals) * weights
            threshold = _HUBER_THRESHOLD * robust_sd(sizes[present])
            weights *= threshold / np.maximum(sizes, threshold)
        return np.asarray(weights / np.median(weights[present]))


def _size_explained_by(restlessness: Floats, residuals: Floats, present: Bools) -> Floats:
    """Return the power of the columns' `restlessness` that best gives the residuals' size.

    In an upset everything swings, and any product of two columns would fit those swings. The power
    is 0 unless another has a clearly higher Laplace likelihood.
    """
    log_restlessness = np.log(restlessness[present])
    log_restlessness -= log_restlessness.mean()
    sizes = np.abs(residuals[present])
    mean_sizes = np.exp(-np.outer(_POWERS, log_restlessness)) @ sizes
    losses = len(sizes) * np.log(mean_sizes) + _POWER_COST * (_POWERS > 0)
    return np.asarray(restlessness ** _POWERS[losses.argmin()])


def _excess_size(residuals: Floats, is_imputed: Bools, present: Bools) -> float:
    """Return how many times larger the residuals are in the imputed rows, or 1 if they are not."""
    imputed = np.abs(residuals[is_imputed & present])
    others = np.abs(residuals[~is_imputed & present])
    if min(len(imputed), len(others)) < _MIN_IMPUTED_ROWS or not others.any():
        return 1.0
    return max(float(imputed.mean() / others.mean()), 1.0)


def robust_fit(x: Floats, y: Floats, start: Floats, scale: float) -> Floats:
    """Return the fit (n,) of `y` on `x` (k, n) by Huber's M-estimator, from the fit `start`.

    Residuals beyond `scale` pull with a constant force. So scattered faults barely move the fit,
    but a column that marks the far rows takes them up in full.
    """
    x = x - x.mean(axis=1, keepdims=True)
    x = np.vstack([np.ones(len(y)), x * reciprocal(x.std(axis=1))[:, None]])
    fitted = start
    for _ in range(_MAX_REWEIGHTINGS):
        weighted = x * (scale / np.maximum(np.abs(y - fitted), scale))
        normal_equations = weighted @ x.T + 1e-9 * np.eye(len(x))
        step = np.linalg.solve(normal_equations, weighted @ (y - fitted)) @ x
        fitted = fitted + step
        if np.abs(step).max() < scale / 10:
            break
    return fitted
