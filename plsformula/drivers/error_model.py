"""The covariance of the regression's errors, and the linear filter that makes them independent.

An *observation* is a row or, where rows are replicates, the mean of a sample's rows. A *unit* is a
group of observations, such as a batch, or a single observation if there are no groups. The error of
observation t has three parts,

    e_t = a_t + b_t + v_t.

- a is shared by a unit: a random intercept. If the units are in time order it drifts from one to
  the next, as a first-order autoregression that starts afresh in each series.
- b drifts within a unit whose observations are in order, and starts afresh in the next unit.
- v is white noise.

So a plain time series has ARMA(1, 1) errors, which allow for measurement noise on top of a drift.
The variances and autocorrelations are estimated by restricted maximum likelihood, through a Kalman
filter (see `plsformula.numerics.kernels.kalman`). Some series are smoother than any such model, so
an autoregression of the filter's output is taken out too, if BIC asks for one.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from plsformula.drivers.time_series import fit_autoregression
from plsformula.numerics.arrays.grouping import (
    first_rows,
    is_paired_design,
    renumbered,
    run_codes,
    within_group_deviations,
)
from plsformula.numerics.kernels import kalman
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal
from plsformula.structure.result import Structure

#: If this share of the response's steps within units go one way, the rows were sorted by the
#: response, and their order says nothing about time.
_SORTED_SHARE = 0.85
#: Rows are not taken for replicates if over this share of the response's variance is within them.
_MAX_WITHIN_SHARE = 0.25
#: A drift within units is estimated only if they have this many observations on average.
_MIN_UNIT_SIZE_FOR_DRIFT = 5
#: A random intercept with this variance, over that of the white noise, acts as a fixed effect.
_FIXED_EFFECT_VARIANCE = 1e8
#: What each parameter of a series' drift costs, in nats.
PARAMETER_COST = 1.5
#: The limits of the parameters that are optimised. See `ErrorModel.parameters`.
_LOWEST = np.array([-9.0, 0.0, -9.0, 0.0])
_HIGHEST = np.array([16.0, 5.0, 9.0, 3.0])
#: The optimiser's first and last steps in those parameters.
_FIRST_STEP = 2.0
_LAST_STEP = 0.25


@dataclass(frozen=True, eq=False)
class Layout:
    """How the n rows, which are sorted by unit and time, make up m observations.

    Attributes
    ----------
    samples : (n,) int array or None
        Each row's observation, if rows are replicates.
    units : (m,) int array
        Each observation's unit, ascending. In a time series it is the unit's place in time, so
        units that are held out leave a gap.
    samples_are_inferred : bool
        Whether the replicates were inferred from the table, and so may be wrong.
    serial : bool
        Whether the units are in time order.
    ordered_within : bool
        Whether the observations of a unit may be in time order.
    paired : bool
        Whether the units' mean responses were fixed by design, as with before and after.
    is_dated : bool
        Whether the order in time is known, from dates or from the user, and not just inferred.
    first_units : tuple of int
        If the table holds several series, such as one for each machine, the unit that starts each.
    """

    samples: Ints | None
    units: Ints
    samples_are_inferred: bool = False
    serial: bool = False
    ordered_within: bool = False
    paired: bool = False
    is_dated: bool = False
    first_units: tuple[int, ...] = ()

    @classmethod
    def of(cls, structure: Structure, rows: Ints, y: Floats) -> "Layout":
        """Lay out the `rows` of a table, whose responses are `y`."""
        layout = cls._undated(structure, rows, y)
        first_units = ()
        if structure.series_at_position is not None:
            series = structure.series_at_position[structure.units[rows]]
            first_units = tuple(layout.unit_of_row[first_rows(series)].tolist())
        return replace(layout, is_dated=structure.has_clock, first_units=first_units)

    @classmethod
    def _undated(cls, structure: Structure, rows: Ints, y: Floats) -> "Layout":
        units = renumbered(structure.unit_sort_key)[rows]
        codes = run_codes(units)
        if codes[-1] + 1 == len(rows):
            return cls(None, units, serial=structure.is_time_series)
        if is_paired_design(y[None], codes):
            return cls(None, units, paired=True)

        steps_within = np.diff(y)[np.diff(units) == 0]
        n_steps = np.count_nonzero(steps_within)
        differs_within = within_group_deviations(y[None], codes).var() > _MAX_WITHIN_SHARE * y.var()
        if (structure.groups_are_replicates and not differs_within) or n_steps == 0:
            inferred = structure.groups_are_inferred
            return cls(codes, np.unique(units), inferred, serial=structure.is_time_series)
        if structure.samples is not None:
            # Each sample is numbered by its first row, so that the samples stay sorted by unit.
            first_row = first_rows(structure.samples[rows])
            number_of = np.zeros(structure.samples.max() + 1, dtype=np.int64)
            number_of[structure.samples[rows[first_row]]] = np.arange(len(first_row))
            samples = number_of[structure.samples[rows]]
            return cls(samples, units[first_row], True, serial=structure.is_time_series)

        one_way = max((steps_within > 0).sum(), (steps_within < 0).sum())
        is_long = len(rows) >= _MIN_UNIT_SIZE_FOR_DRIFT * (codes[-1] + 1)
        is_ordered = bool(is_long and one_way < _SORTED_SHARE * n_steps)
        return cls(None, units, serial=structure.is_time_series, ordered_within=is_ordered)

    @property
    def m(self) -> int:
        """The number of observations."""
        return len(self.units)

    @cached_property
    def n_units(self) -> int:
        """The number of units."""
        return 1 + int(np.count_nonzero(np.diff(self.units)))

    @property
    def has_groups(self) -> bool:
        """Whether some unit has several observations."""
        return self.n_units < self.m

    @property
    def unit_of_row(self) -> Ints:
        """Each row's unit, (n,)."""
        return self.units if self.samples is None else self.units[self.samples]


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The dependence among the errors, and the filter F for which F e is white noise.

    Attributes
    ----------
    layout : Layout
    kept : (n,) bool array
        The rows that count. The filter treats the others as missing.
    parameters : (4,) float array
        For a and then b: the logarithm of its variance over v's, and the inverse hyperbolic
        tangent of its autocorrelation.
    ar : float array
        The autoregression of the Kalman filter's output, by lag from 1.
    weights : (m,) float array or float
        What each observation's filtered value is multiplied by.
    """

    layout: Layout
    kept: Bools
    parameters: Floats = field(default_factory=lambda: np.array([-np.inf, 0.0, -np.inf, 0.0]))
    ar: Floats = field(default_factory=lambda: np.zeros(0))
    weights: Floats | float = 1.0

    @cached_property
    def sizes(self) -> Floats:
        """The number of kept rows in each observation, (m,)."""
        samples = self.layout.samples
        counts = self.kept if samples is None else np.bincount(samples, self.kept)
        return counts.astype(np.float64)

    @cached_property
    def present(self) -> Bools:
        """Which observations (m,) have a kept row."""
        return self.sizes > 0

    @property
    def effective_n(self) -> int:
        """The number of observations, less one for each unit but the first in a paired design."""
        n_fixed_effects = self.layout.n_units - 1 if self.layout.paired else 0
        return int(self.present.sum()) - n_fixed_effects

    @property
    def n_parameters(self) -> int:
        """The number of parameters of a series' drift and autoregression."""
        return 2 * bool(np.isfinite(self.parameters[0])) + len(self.ar)

    @property
    def log_determinant(self) -> float:
        """The logarithm of the determinant of the errors' covariance, but for the `weights`."""
        return self._gains_at(self.parameters)[1]

    def means(self, z: Floats) -> Floats:
        """Return the value (k, m) in each observation of the variables `z` (k, n)."""
        return z if self.layout.samples is None else np.ascontiguousarray(z @ self._averaging)

    def whiten(self, z: Floats) -> Floats:
        """Return F z for the variables `z` (k, n).

        The first m elements are those of the observations. If replicates were inferred, each
        replicate's deviation from its sample's mean follows. The cross-products are then those of
        the rows themselves, each weighted by 1 / (the size of its sample). So a sample counts once,
        but nothing is averaged, and slopes stay right if its rows were not replicates after all.
        """
        means = self.means(z)
        if self._is_white:
            whitened = means * self._scale
        else:
            whitened = np.empty(means.shape)
            kalman.innovate(self._gains, np.ascontiguousarray(means), whitened)
            whitened = _subtract_lags(whitened, self.ar)
            whitened *= self._scale
        if not self.layout.samples_are_inferred:
            return whitened
        rows, samples = self._replicated
        deviations = z[:, rows] - means[:, samples]
        return np.hstack([whitened, deviations * self._deviation_scale])

    def whiten_transposed(self, u: Floats) -> Floats:
        """Return F'u (k, n). Its inner product with any variable z is that of `u` with F z."""
        m = self.layout.m
        by_observation = u[:, :m] * self._scale
        if not self._is_white:
            reversed_in_time = _subtract_lags(by_observation[:, ::-1], self.ar)
            by_observation = np.ascontiguousarray(reversed_in_time[:, ::-1])
            kalman.innovate_transposed(self._gains, by_observation, by_observation)
        if self.layout.samples is None:
            return np.asarray(by_observation)
        by_row = by_observation @ self._averaging.T
        if self.layout.samples_are_inferred:
            deviations = np.zeros(by_row.shape)
            deviations[:, self._replicated[0]] = u[:, m:] * self._deviation_scale
            by_row += deviations - self.means(deviations)[:, self.layout.samples] * self.kept
        return np.ascontiguousarray(by_row)

    def estimate(self, y: Floats, fitted: Floats, kept: Bools, n_coefficients: int) -> "ErrorModel":
        """Estimate the model afresh from the `kept` residuals of a fit with `n_coefficients`."""
        layout = self.layout
        model = ErrorModel(layout, kept)
        if layout.paired:
            parameters = np.array([math.log(_FIXED_EFFECT_VARIANCE), 0.0, -np.inf, 0.0])
            return replace(model, parameters=parameters)
        if not (layout.serial or layout.has_groups):
            return model

        # The fit may be rescaled as the errors change, which speeds the convergence of the two.
        regressors = [np.ones(len(y)), fitted - fitted.mean(), y - fitted]
        variables = np.ascontiguousarray(model.means(np.array(regressors)))
        parameters = model._maximise_likelihood(variables, self.parameters)
        if layout.has_groups:
            parameters[0] += _allowance_for_few_units(layout.n_units, n_coefficients)
        elif model._gain_over_white_noise(variables, parameters) < 2 * PARAMETER_COST:
            parameters = model.parameters
        model = replace(model, parameters=parameters)
        if layout.serial and not layout.has_groups:
            constant, residuals = model.whiten(np.array([regressors[0], y - fitted]))[:, : layout.m]
            residuals -= constant * (constant @ residuals) / (constant @ constant)
            model = replace(model, ar=fit_autoregression(residuals, model.present))
        return model

    def _maximise_likelihood(self, variables: Floats, start: Floats) -> Floats:
        """Return the best parameters, by a compass search from `start` or else from a default."""
        layout = self.layout
        is_free = np.array([True, layout.serial, layout.ordered_within, layout.ordered_within])
        directions = np.eye(4)[is_free]
        if layout.serial:
            # A slower drift with the same innovations has a larger variance: a ridge to follow.
            directions = np.vstack([directions, [1.0, 0.5, 0.0, 0.0]])
        directions[:, 1::2] /= 2
        is_first = np.isinf(start[0])
        best = np.where(is_free, [1.0, 1.5, 0.0, 1.0], start) if is_first else start
        least_deviance = self._deviance(variables, best)

        step = _FIRST_STEP if is_first else _FIRST_STEP / 2
        while step >= _LAST_STEP:
            previous = best
            for direction in (*directions, *-directions):
                trial = np.where(is_free, np.clip(best + step * direction, _LOWEST, _HIGHEST), best)
                deviance = self._deviance(variables, trial)
                if deviance < least_deviance - 0.01:
                    best = trial
                    least_deviance = deviance
            if best is previous:
                step /= 2
        return best.copy()

    def _gain_over_white_noise(self, variables: Floats, parameters: Floats) -> float:
        """Return the gain in log-likelihood from a drift, which must pay for its two parameters."""
        white = self._deviance(variables, np.array([-np.inf, 0.0, -np.inf, 0.0]))
        return (white - self._deviance(variables, parameters)) / 2

    def _deviance(self, variables: Floats, parameters: Floats) -> float:
        """Return -2 log of the restricted likelihood of the last variable, given the others."""
        gains, log_determinant = self._gains_at(parameters)
        whitened = np.empty(variables.shape)
        kalman.innovate(gains, variables, whitened)
        # Gaussian elimination of the constant, and then of the fit.
        (ones, ones_fit, ones_y), (_, fit, fit_y), (_, _, rss) = (whitened @ whitened.T).tolist()
        fit -= ones_fit**2 / ones
        fit_y -= ones_fit * ones_y / ones
        rss -= ones_y**2 / ones
        log_determinant += math.log(ones)
        degrees_of_freedom = self._n_present - 1
        if fit > 0:
            rss -= fit_y**2 / fit
            log_determinant += math.log(fit)
            degrees_of_freedom -= 1
        return float(degrees_of_freedom * math.log(max(rss, 1e-300)) + log_determinant)

    def _gains_at(self, parameters: Floats) -> tuple[Floats, float]:
        """Return the Kalman filter's gains, and the log determinant of the errors' covariance."""
        log_first, first_persistence, log_second, second_persistence = parameters.tolist()
        steps, step_of_observation = self._steps
        gains = np.empty((self.layout.m, kalman.N_GAINS))
        gains[:, 0] = (math.tanh(first_persistence) ** steps)[step_of_observation]
        gains[:, 1] = (math.tanh(second_persistence) * (steps == 0))[step_of_observation]
        log_determinant = kalman.compute_gains(
            math.exp(log_first), math.exp(log_second), self.present, gains
        )
        return gains, log_determinant

    @cached_property
    def _n_present(self) -> int:
        return int(self.present.sum())

    @cached_property
    def _steps(self) -> tuple[Floats, Ints]:
        """The distinct steps from one observation's unit to the next, and which each one took."""
        units = self.layout.units
        steps = np.diff(units, prepend=units[0] - 1).astype(np.float64)
        # Nothing carries over from one series to the next.
        steps[np.searchsorted(units, self.layout.first_units)] = np.inf
        return np.unique(steps, return_inverse=True)

    @cached_property
    def _gains(self) -> Floats:
        return self._gains_at(self.parameters)[0]

    @property
    def _is_white(self) -> bool:
        return bool(np.isinf(self.parameters[0])) and not len(self.ar)

    @cached_property
    def _scale(self) -> Floats:
        """The last stage of the filter: the `weights`, or 0 where an observation is not present."""
        return np.asarray(self.weights * self.present, dtype=np.float64)

    @cached_property
    def _replicated(self) -> tuple[Ints, Ints]:
        """The rows that share their sample with another, and those samples."""
        samples = self.layout.samples
        assert samples is not None
        rows = np.flatnonzero(np.bincount(samples)[samples] > 1)
        return rows, samples[rows]

    @cached_property
    def _deviation_scale(self) -> Floats:
        """What each of those rows' deviation from its sample's mean is multiplied by."""
        scale = self._scale * np.sqrt(reciprocal(self.sizes))
        if not self._is_white:
            scale = scale * self._gains[:, 4]
        rows, samples = self._replicated
        return np.asarray(scale[samples] * self.kept[rows])

    @cached_property
    def _averaging(self) -> Any:
        """The sparse matrix (n, m) that takes the mean of each sample's kept rows."""
        from scipy import sparse  # Imported here to keep the package quick to import.

        samples = self.layout.samples
        shares = reciprocal(self.sizes)[samples] * self.kept
        entries = (shares, (np.arange(len(shares)), samples))
        return sparse.csr_array(entries, shape=(len(shares), self.layout.m))


def _subtract_lags(z: Floats, ar: Floats) -> Floats:
    """Return z_t - ar_1 z_(t-1) - ar_2 z_(t-2) - ... for the variables `z` (k, m)."""
    if not len(ar):
        return z
    filtered = z.copy()
    for lag, coefficient in enumerate(ar, start=1):
        filtered[:, lag:] -= coefficient * z[:, :-lag]
    return filtered


def _allowance_for_few_units(n_units: int, n_coefficients: int) -> float:
    """Return what to add to the log variance of the random intercept, which few units leave vague.

    Dividing by 2 less than the degrees of freedom gives the larger variance of Student's t. The
    fit's coefficients are charged to the units, up to a quarter of their number.
    """
    divisor = n_units - 3 - min(n_coefficients, n_units / 4)
    return math.log(max(n_units - 1, 1) / max(divisor, 1e-3))
