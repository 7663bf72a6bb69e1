"""The response surface: what lasting settings of some levers would do, all else running as usual.

For the levers' settings s and the other variables z, it is the partial dependence (Friedman, 2001,
Annals of Statistics 29) less the present mean,

    shift(s) = mean_i f(s, z_i) - mean_i f(s_i, z_i),    over the rows i that count.

The model f is linear in its columns, so the shift is the coefficients times the change in the
columns' means. Only a column that mixes a lever with another variable needs the mean over z, which
is taken at evenly spaced quantiles of that variable.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plsformula.analysis.advice.levers import Lever
from plsformula.analysis.advice.variables import Variables
from plsformula.drivers.features import Change, Feature, Imputed, as_modelled
from plsformula.numerics.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Surface:
    """The surface over d `levers`, with other variables averaged at `n_quantiles` of theirs."""

    variables: Variables
    levers: Sequence[Lever]
    n_quantiles: int

    @cached_property
    def columns(self) -> Ints:
        """The model's k columns that the levers move: those of their terms, then their shapes'."""
        features = self.variables.posterior.features
        blocks = [self.variables.columns_of_term(term) for term in self._terms]
        return np.concatenate([*blocks, *(features[shape] for shape in self._shapes)])

    @cached_property
    def observed(self) -> Floats:
        """Those columns' values (k, kept rows)."""
        posterior = self.variables.posterior
        table = posterior.table
        blocks = [table.x[self.variables.columns_of_term(term)] for term in self._terms]
        for shape in self._shapes:
            # Settings would be changed now, so a slope that has changed counts as it is today.
            today = {column: table.x[column] for column in shape.columns}
            values = shape.held(table, today) if isinstance(shape, Change) else None
            blocks.append(shape.values(table) if values is None else values)
        return np.vstack(blocks).compress(posterior.kept, axis=1)

    def changes(self, points: Floats) -> Floats:
        """Return how the `columns`' means (k, m) would change at m settings (d, m)."""
        variables = self.variables
        table = variables.posterior.table
        settings = {
            lever.name: lever.as_in_table(values)
            for lever, values in zip(self.levers, points, strict=True)
        }
        raw: dict[int, Floats] = {}
        for term in self._terms:
            values = self._term_at(term, settings)
            raw |= dict(zip(variables.columns_of_term(term).tolist(), values, strict=True))
        centred = variables.centred(raw)
        blocks = [as_modelled(table, column, values) for column, values in centred.items()]
        blocks += [self._shape_at(shape, centred) for shape in self._shapes]
        return np.asarray(np.vstack(blocks) - self._usual[:, None])

    def mean_shift(self, points: Floats) -> Floats:
        """Return the posterior mean shift (m,) in the response that is asked about."""
        slopes = self.variables.posterior.slopes[self.columns]
        return np.asarray(self.variables.sign * slopes @ self.changes(points))

    @cached_property
    def coefficients(self) -> Floats:
        """Draws (draws, k) of the `columns`' coefficients, for the response that is asked about."""
        return self.variables.sign * self.variables.posterior.draws(self.columns)

    @cached_property
    def _usual(self) -> Floats:
        return np.asarray(self.observed.mean(axis=1))

    @cached_property
    def _terms(self) -> list[int]:
        """The terms that the levers feed, but for any lags that are in no draw."""
        variables = self.variables
        terms = sorted({term for lever in self.levers for term in variables.terms_of[lever.name]})
        posterior = variables.posterior
        is_idle_lag = (posterior.table.terms.lags >= 0) & (posterior.inclusion == 0)
        return [term for term in terms if not is_idle_lag[term]] or terms

    @cached_property
    def _shapes(self) -> list[Feature]:
        """The features of those terms. A gap in a sensor's record is not changed by a setting."""
        term_of_column = self.variables.posterior.table.terms.term_of_column
        return [
            feature
            for feature in self.variables.posterior.features
            if not set(self._terms).isdisjoint(term_of_column[list(feature.columns)])
            and not isinstance(feature, Imputed)
        ]

    def _term_at(self, term: int, settings: dict[str, np.ndarray]) -> Floats:
        """Return a term's columns (width, m), averaged over any variable that is no lever."""
        variables = self.variables
        names = variables.of_term[term]
        others = tuple(name for name in names if name not in settings)
        if not others:
            return variables.term_at(term, settings)
        if others not in self._backgrounds:
            source = variables.dataset.source
            rows = source.frame.iloc[variables.kept_rows, source.positions_of(others)].dropna()
            rows = rows.set_axis(others, axis=1).sort_values(list(others))
            rows = rows.iloc[self._evenly_spaced(len(rows))]
            self._backgrounds[others] = {name: rows[name].to_numpy() for name in others}

        m = len(next(iter(settings.values())))
        crossed = {name: np.tile(values, m) for name, values in self._backgrounds[others].items()}
        crossed |= {
            name: settings[name].repeat(self.n_quantiles) for name in names if name in settings
        }
        return self._averaged(variables.term_at(term, crossed))

    def _shape_at(self, shape: Feature, columns: dict[int, Floats]) -> Floats:
        """Return a shape's columns (width, m), averaged over any partner that is no lever."""
        table = self.variables.posterior.table
        settings = {column: columns[column] for column in shape.columns if column in columns}
        partners = [column for column in shape.columns if column not in columns]
        if partners:
            (partner,) = partners
            (m,) = next(iter(settings.values())).shape
            settings = {column: x.repeat(self.n_quantiles) for column, x in settings.items()}
            settings[partner] = np.tile(table.ascending(partner)[self._evenly_spaced(table.n)], m)
        held = shape.held(table, settings)
        assert held is not None
        return self._averaged(held) if partners else held

    @cached_property
    def _backgrounds(self) -> dict[tuple[str, ...], dict[str, np.ndarray]]:
        return {}

    def _evenly_spaced(self, n: int) -> Ints:
        """Return the middle positions of `n_quantiles` equal stretches of n."""
        return ((np.arange(self.n_quantiles) + 0.5) * n / self.n_quantiles).astype(np.int64)

    def _averaged(self, crossed: Floats) -> Floats:
        return np.asarray(crossed.reshape(len(crossed), -1, self.n_quantiles).mean(axis=2))
