"""What a realistic change in a driver does to the response, in the response's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plsformula.analysis.drivers import Drivers
from plsformula.core.arrays import Floats
from plsformula.core.excerpt import group_means
from plsformula.methods.drivers import Finding

_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}
_QUARTILES = [0.25, 0.75]


@dataclass(frozen=True, eq=False)
class Effect:
    """A `finding` for one column of the `response`, in the rows that it was made on."""

    drivers: Drivers
    response: int
    finding: Finding

    @property
    def rows(self) -> np.ndarray:
        """Those rows' positions, in time order if there is one."""
        return self.drivers.answers[self.response].rows

    @cached_property
    def levels(self) -> list[str] | None:
        """The first term's levels, if it is a factor. Its `values` then number them."""
        parts = self.drivers.dataset.design.parts.get(self.finding.terms[0], [])
        return parts[0].encoder.levels if len(parts) == 1 and parts[0].contrast is None else None

    @cached_property
    def values(self) -> Floats:
        """The first term in those rows, with NaN in gaps. A spline has its contribution instead."""
        if len(self._columns) == 1:
            return np.asarray(self._columns[0])
        if self.levels:
            return np.asarray(self._columns.argmax(axis=0) + 0 * self._columns[0])
        return self.finding.contribution

    @property
    def is_curve(self) -> bool:
        """Whether the first term has several columns and no levels, as a spline has."""
        return len(self._columns) > 1 and not self.levels

    @property
    def base(self) -> float | None:
        """The base of the logarithm that the formula took of the first term, if it took one."""
        return _BASES.get(self.drivers.dataset.function_of(self.finding.terms[0]))

    @property
    def in_own_units(self) -> Floats:
        """The `values`, with any logarithm undone."""
        return self.base**self.values if self.base else self.values

    @property
    def allowed_for(self) -> Floats:
        """The response in those rows, with the other terms and any covariates taken out."""
        own = self.finding.share * self.finding.contribution
        return self.drivers.answers[self.response].unexplained + own

    @cached_property
    def span(self) -> tuple[float, float]:
        """A realistic change in `values`: between their quartiles, or else their usual settings.

        For a factor it is from the level with the lowest response to that with the highest.
        """
        known = ~np.isnan(self.values)
        values = self.values[known]
        if self.levels and len(self.levels) > 2:
            present, codes = np.unique(values, return_inverse=True)
            means = group_means(self.finding.contribution[None, known], codes)[0]
            return present[means.argmin()], present[means.argmax()]
        for shares in (_QUARTILES, [0.1, 0.9], [0, 1]):
            low, high = np.quantile(values, shares, method="nearest")
            if high > low:
                break
        return float(low), float(high)

    @property
    def has_slope(self) -> bool:
        """Whether one number says how the response follows the first term."""
        return not np.isnan(self.finding.slope)

    @cached_property
    def change(self) -> Floats:
        """What that change does to the coded response, and the ends of its 95% interval.

        If the finding has no slope, it is the size of the change, whose interval is in proportion
        to that of the finding's size.
        """
        (low, high), found = self.span, self.finding
        if self.has_slope:
            scale = found.slope * (high - low) / found.effect
            return np.array([found.effect, found.lower, found.upper]) * scale
        if self.levels:
            ends = [found.contribution[self.values == code].mean() for code in (low, high)]
        else:
            ends = list(np.quantile(found.contribution, [0.1, 0.9]))
        return (
            np.array([found.effect, found.lower, found.upper]) * (ends[1] - ends[0]) / found.effect
        )

    @cached_property
    def own_change(self) -> Floats:
        """The same in the units of a response whose logarithm or root was taken, at its median."""
        dataset = self.drivers.dataset
        if not (way_back := dataset.response.untransformed(self.response)):
            return self.change
        middle, inverse = np.median(dataset.matrices.y[self.response]), way_back[1]
        return inverse(middle + self.change / 2) - inverse(middle - self.change / 2)

    @cached_property
    def _columns(self) -> Floats:
        data = self.drivers.dataset.matrices
        return data.x[np.ix_(data.terms.owner == self.finding.terms[0], self.rows)]


def effects_of(drivers: Drivers) -> list[Effect]:
    """Return every finding's effect, the surest first and of those the largest."""
    found = [Effect(drivers, response, finding) for response, finding in drivers.findings]
    sd = drivers.dataset.matrices.y.std(axis=1)
    return sorted(
        found, key=lambda e: (-round(e.finding.probability, 2), -abs(e.change[0]) / sd[e.response])
    )
