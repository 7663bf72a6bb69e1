"""What the response does when some variables are moved and held: draws of their partial dependence.

The other variables keep to their means, and the curve is that of a lasting change, after any tank
has filled. Where several terms cannot be told apart, they move together: each by as many of its
standard deviations as the first, in the direction of their correlation.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plsformula.drivers.features import Feature, Settings, as_modelled
from plsformula.drivers.posterior import Posterior
from plsformula.drivers.projection import follows_recorded_values
from plsformula.numerics.arrays.grouping import renumbered, within_group_deviations
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: The middle of a variable's values is between the first of these pairs of quantiles that differ by
#: more than a sensor's noise. The wider pairs are for a variable that mostly stays at one setting.
_MIDDLE_QUANTILES = ((0.25, 0.75), (0.1, 0.9), (0.03, 0.97), (0, 1))
#: That noise is taken to be at most this share of the distance between the third pair.
_NOISE_SHARE = 0.1
#: A function of a variable with at most this many values is interpolated by parabolas.
_MAX_LEVELS_FOR_PARABOLAS = 20


@dataclass(frozen=True, eq=False)
class Curve:
    """The posterior of the joint effect of some terms.

    Attributes
    ----------
    posterior : Posterior
    terms : list of int
        The first leads, and the others follow it.
    variable : (n,) float array, optional
        The values of a variable of which all the terms are functions, such as x for the terms x
        and x**2, or for a spline. It then leads instead.
    """

    posterior: Posterior
    terms: list[int]
    variable: Floats | None = None

    @cached_property
    def columns(self) -> Ints:
        """The terms' columns, in ascending order."""
        return np.flatnonzero(np.isin(self.posterior.table.terms.term_of_column, self.terms))

    @cached_property
    def lead_columns(self) -> Ints:
        """The first term's columns."""
        return np.flatnonzero(self.posterior.table.terms.term_of_column == self.terms[0])

    @property
    def lead(self) -> int:
        """The first term's first column."""
        return int(self.lead_columns[0])

    @cached_property
    def shapes(self) -> list[Feature]:
        """The terms' shapes that are in some draw, with any pair that has one of them."""
        own = set(self.columns.tolist())
        return [feature for feature in self.posterior.features if own.intersection(feature.columns)]

    @cached_property
    def _model_columns(self) -> Ints:
        """The posterior's columns of the terms, followed by those of their shapes."""
        features = self.posterior.features
        return np.concatenate([self.columns, *(features[shape] for shape in self.shapes)])

    @cached_property
    def coefficients(self) -> Floats:
        """Draws (draws, model columns) of the coefficients of the terms and their shapes."""
        return self.posterior.draws(self._model_columns)

    @cached_property
    def is_in(self) -> Bools:
        """Which draws have any of the terms."""
        return np.asarray(self.coefficients.any(axis=1))

    def probability_of(self, is_wanted: Callable[[Feature], bool]) -> float:
        """Return the share of the draws with the terms that also have a wanted kind of shape."""
        wanted = [self.posterior.features[shape] for shape in self.shapes if is_wanted(shape)]
        if not wanted:
            return 0.0
        has_shape = self.posterior.draws(np.concatenate(wanted)).any(axis=1)
        return float(has_shape.sum() / self.is_in.sum())

    @cached_property
    def values(self) -> Floats:
        """The lead column's values (n,), with its doubtful cells if the response follows them."""
        table = self.posterior.table
        if self.variable is not None:
            return self.variable
        if self.lead in table.recorded and follows_recorded_values(self.posterior, self.lead):
            return table.recorded[self.lead]
        return np.asarray(table.x[self.lead])

    @cached_property
    def ascending(self) -> Floats:
        """The `values` in the rows that count, in ascending order."""
        return np.sort(self.values[self.posterior.kept & ~np.isnan(self.values)])

    @cached_property
    def middle(self) -> tuple[float, float]:
        """The ends of the middle half of the lead column's values, or of a wider share."""
        values = self.ascending
        if self.posterior.table.layout.paired:
            values = values.mean() + self._centred(self.values[None])[0]
        noise = _NOISE_SHARE * np.ptp(np.quantile(values, _MIDDLE_QUANTILES[2]))
        for shares in _MIDDLE_QUANTILES:
            # Without interpolation, each end is a setting that really occurred.
            low, high = np.quantile(values, shares, method="nearest")
            if high - low > noise:
                break
        return float(low), float(high)

    @property
    def spread(self) -> float:
        """The standard deviation of the lead column's `values`."""
        return float(self._centred(self.values[None]).std(ddof=1))

    def _centred(self, variables: Floats) -> Floats:
        """Centre variables (k, n) in the rows that count.

        A paired design shows only what differences within a pair do, so there each pair is centred.
        """
        layout = self.posterior.table.layout
        kept = self.posterior.kept
        variables = variables.compress(kept, axis=1)
        if layout.paired:
            return within_group_deviations(variables, renumbered(layout.unit_of_row[kept]))
        return np.asarray(variables - variables.mean(axis=1, keepdims=True))

    @cached_property
    def gains(self) -> Floats:
        """How far each of the `columns` moves when the lead column rises by 1."""
        table = self.posterior.table
        x = table.x[self.columns].compress(self.posterior.kept, axis=1)
        x -= x.mean(axis=1, keepdims=True)
        position = int(np.searchsorted(self.columns, self.lead))
        sd = x.std(axis=1)
        covariances = x @ x[position]
        # A lasting change moves all of a column's lags alike.
        lagged_variable = table.terms.lagged_variable[table.terms.term_of_column[self.columns]]
        for code in np.unique(lagged_variable[lagged_variable >= 0]):
            is_lag = lagged_variable == code
            sd[is_lag] = sd[is_lag].max()
            covariances[is_lag] = max(covariances[is_lag], key=abs)
        return np.asarray(np.where(covariances < 0, -sd, sd) * reciprocal(sd[position]))

    def settings_at(self, values: Floats) -> dict[int, Floats]:
        """Return every column's settings when the lead column has these `values`."""
        if self.variable is not None:
            return self._interpolated_settings(values)
        mean = self.posterior.table.mean
        moves = values - mean[self.lead]
        settings = {
            column: mean[column] + gain * moves
            for column, gain in zip(self.columns.tolist(), self.gains, strict=True)
        }
        return settings | {self.lead: values}

    def _interpolated_settings(self, values: Floats) -> dict[int, Floats]:
        """Read each column off as a function of the `variable`, through the rows' own values."""
        from scipy.interpolate import make_interp_spline  # It is slow to import, and seldom needed.

        table = self.posterior.table
        is_known = ~np.isnan(self.values)
        for column in self.columns.tolist():
            is_known &= ~np.asarray(table.imputed.get(column, False))
        known, first = np.unique(self.values[is_known], return_index=True)
        # A parabola through three levels has its peak where the model does, and a line would not.
        degree = min(len(known) - 1, 2) if len(known) <= _MAX_LEVELS_FOR_PARABOLAS else 1
        columns = table.x[self.columns][:, is_known][:, first]
        settings = make_interp_spline(known, columns, degree, axis=1)(values)
        return dict(zip(self.columns.tolist(), settings, strict=True))

    def design(self, settings: Settings) -> Floats:
        """Return the values (model columns, points) of the terms and their shapes at `settings`."""
        table = self.posterior.table
        n_points = len(next(iter(settings.values())))
        blocks = [
            as_modelled(table, column, settings[column]) - table.mean[column]
            if column in settings
            else np.zeros(n_points)
            for column in self.columns.tolist()
        ]
        for shape in self.shapes:
            held = shape.held(table, settings)
            width = len(self.posterior.features[shape])
            blocks.append(np.zeros((width, n_points)) if held is None else held)
        return np.vstack(blocks)

    def draws_at(self, settings: Settings) -> Floats:
        """Return draws (draws, points) of the effect at the `settings`, each up to a constant."""
        return np.asarray(self.coefficients @ self.design(settings))

    def mean_at(self, settings: Settings) -> Floats:
        """Return the mean effect (points,) over the draws that have the terms, up to a constant."""
        return np.asarray(self._mean_slopes @ self.design(settings))

    @cached_property
    def _mean_slopes(self) -> Floats:
        return np.asarray(self.coefficients.sum(axis=0) / max(self.is_in.sum(), 1))

    def draws_of(self, shapes: list[Feature]) -> Floats:
        """Return the coefficients (draws, shapes) of some `shapes` that have one column each."""
        features = self.posterior.features
        return self.posterior.draws(np.array([features[shape][0] for shape in shapes]))

    @cached_property
    def slopes(self) -> Floats:
        """Draws of the change in the response per unit of the lead column, across its `middle`."""
        return self.slopes_given({})

    def slopes_given(self, others: Mapping[int, float]) -> Floats:
        """Return what `slopes` does, with some other columns held at given values."""
        low, high = self.middle
        settings = self.settings_at(np.array([low, high]))
        ends = self.draws_at(settings | {j: np.full(2, value) for j, value in others.items()})
        return np.asarray((ends[:, 1] - ends[:, 0]) / (high - low or 1.0))

    @cached_property
    def _observed(self) -> Floats:
        """The centred values (model columns, kept rows) of the terms and their shapes."""
        table = self.posterior.table
        values = np.vstack([table.x[self.columns], *(shape.values(table) for shape in self.shapes)])
        return self._centred(values)

    @cached_property
    def sizes(self) -> Floats:
        """Draws of the standard deviation of the terms' contribution to the fit."""
        covariance = np.atleast_2d(np.cov(self._observed))
        variances = np.vecdot(self.coefficients @ covariance, self.coefficients)
        return np.sqrt(np.maximum(variances, 0))

    @property
    def contribution(self) -> Floats:
        """The terms' centred part (kept rows,) of the fit, in the draws that have them."""
        return np.asarray(self._mean_slopes @ self._observed)

    def slopes_by_column(self) -> Floats:
        """Return draws (draws, columns) of each column's own slope, over a deviation either way."""
        table = self.posterior.table
        design = np.zeros((len(self._model_columns), len(self.columns)))
        for position, column in enumerate(self.columns.tolist()):
            if (
                table.sd[column] > 0
                and self.posterior.inclusion[table.terms.term_of_column[column]]
            ):
                ends = table.mean[column] + table.sd[column] * np.array([-1.0, 1.0])
                design[:, position] = np.diff(self.design({column: ends}))[:, 0] / np.ptp(ends)
        return np.asarray(self.coefficients @ design)
