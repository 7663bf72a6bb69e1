"""A finding's effect in the data's own units: its shape, and what a realistic change does.

A *finding* is a credible set of terms (see `plsformula.analysis.drivers`). Its effect is described
along the first and likeliest of them, x. A realistic change takes x from `low` to `high`: usually
its quartiles or, if the curve f does little between those, the stretch in which it acts. The change
that is reported depends on the kind of effect:

    "change"    a line or a curve                 f(high) - f(low)
    "levels"    a factor, or a column of codes    the same, from the lowest level to the highest
    "bend"      a transform in the formula, such  (f(low) + f(high)) / 2 - f((low + high) / 2)
                as x**2 beside x
    "product"   an interaction with z             how much f(high) - f(low) of z changes with x
    "size"      anything else                     the 90% point of the contribution - its 10% point

These summaries are our own choice. Each interval is from the posterior draws of the change, but for
a size, where it is that of the standardised effect, rescaled.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plsformula.analysis.cautions import follows_the_response
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.outline import Outline, outline_of
from plsformula.analysis.profiles import curve_along, levels_of, profile_of
from plsformula.drivers.curves import Curve
from plsformula.drivers.features import Change, Corner, Levels, Pair, Smooth
from plsformula.drivers.findings import Estimate, Finding
from plsformula.drivers.posterior import Posterior
from plsformula.numerics.types import Floats, Ints

#: A size is the distance between these quantiles of the contribution.
_SIZE_QUANTILES = (0.1, 0.9)
#: The stretch in which a curve acts is sought among these quantiles of its variable,
_STRETCH_SHARES = np.linspace(0.005, 0.995, 199)
#: and begins where the curve has moved by this share of its range.
_ONSET = 0.02
#: A kind of shape is described if it is in this share of the draws that have the finding.
_LIKELY = 0.6
#: A tank is described if it delays the effect by this many rows on average.
_MIN_DELAY = 1.0
#: Findings whose probabilities agree to this many decimals are ordered by the size of the effect.
_PROBABILITY_DECIMALS = 2


class Interaction(NamedTuple):
    """A driver's `slopes` at some `values` of another term, its `partner`, or at all its levels."""

    partner: int
    values: list[float]
    slopes: list[Floats]


class SlopeChange(NamedTuple):
    """A driver's slope `before` and `after` the row at this `position` in the table."""

    position: int
    before: Estimate
    after: Estimate


@dataclass(frozen=True, eq=False)
class Effect:
    """The size and shape of one finding's effect. Its arrays have an entry for each of `rows`.

    Attributes
    ----------
    drivers : Drivers
        The search that made the finding.
    response : int
        The column of the response that it is about.
    finding : Finding
        The credible set.
    """

    drivers: Drivers
    response: int
    finding: Finding

    @property
    def _posterior(self) -> Posterior:
        return self.finding.curve.posterior

    @property
    def rows(self) -> Ints:
        """The positions of the rows that the search used, in time order if there is one."""
        return self._posterior.table.positions[self._posterior.kept]

    # The variable that is varied.

    @cached_property
    def _parent_terms(self) -> Ints:
        """The terms that the first is an interaction or a transform of, such as a and b for a:b."""
        terms = self.drivers.dataset.matrices.terms
        children, parents = np.vstack([terms.marginal_pairs, terms.transform_pairs]).T
        return np.asarray(parents[children == self.finding.terms[0]])

    @cached_property
    def curve(self) -> Curve | None:
        """The effect along one variable, or None if the first term is made of several."""
        finding = self.finding
        if len(self._parent_terms) == 0 and not np.isnan(finding.slope.mean):
            return finding.curve
        return curve_along(self.drivers.dataset, self._posterior, finding.terms[0])

    @property
    def has_axis(self) -> bool:
        """Whether the effect can be drawn against one variable."""
        return self.curve is not None

    @property
    def varied_term(self) -> int:
        """The term that is varied: the first term or, for a bend or a product, its last parent."""
        return int(self._parent_terms[-1]) if len(self._parent_terms) else self.finding.terms[0]

    @property
    def partner_term(self) -> int:
        """For a product, the term whose effect depends on `varied_term`."""
        if self.interaction is not None:
            return self.interaction.partner
        return int(self._parent_terms[0])

    @cached_property
    def levels(self) -> list[str] | None:
        """The first term's levels if it is a single factor coded by indicators, or else None."""
        return levels_of(self.drivers.dataset, self.finding.terms[0])

    @cached_property
    def values(self) -> Floats:
        """The horizontal coordinate of a plot, with NaN where it was imputed.

        A factor's levels are numbered from 0. Without an axis, it is the finding's contribution.
        """
        if self.curve is None:
            return self.finding.curve.contribution
        table = self._posterior.table
        values = self.curve.values
        is_imputed = table.imputed.get(self.curve.lead, False) & (
            values == table.x[self.curve.lead]
        )
        return np.where(is_imputed, np.nan, values)[self._posterior.kept]

    def profile(self, values: Floats) -> Floats:
        """Return the mean response at some `values`, and the ends of its 95% band: (3, points)."""
        assert self.curve is not None
        return profile_of(self.curve, values)

    @property
    def residuals(self) -> Floats:
        """The response less the whole model's fit, centred."""
        posterior = self._posterior
        residuals = (posterior.table.y - posterior.fitted)[posterior.kept]
        return np.asarray(residuals - residuals.mean())

    @property
    def partial_residuals(self) -> Floats:
        """The response with the rest of the model taken out: the curve plus the residuals."""
        posterior = self._posterior
        y = posterior.table.y[posterior.kept]
        residuals = self.residuals
        if self.curve is None:
            return np.asarray(y.mean() + self.values + residuals)
        fit = self.curve.mean_at(
            self.curve.settings_at(np.nan_to_num(self.values, nan=self.curve.middle[0]))
        )
        return np.asarray(y.mean() + (fit - fit.mean()) * self.curve.is_in.mean() + residuals)

    # Its shape.

    @cached_property
    def outline(self) -> Outline:
        """The figure that describes the curve."""
        if self.curve is None or self.acts_by_level:
            return Outline("uneven")
        return outline_of(self.curve)

    @property
    def is_straight(self) -> bool:
        """Whether the curve is a straight line."""
        return self.outline.kind == "straight"

    @cached_property
    def acts_by_level(self) -> bool:
        """Whether the term is a factor, or a number whose values act like the levels of one."""
        if self.levels:
            return True
        probability = self.finding.curve.probability_of(lambda shape: isinstance(shape, Levels))
        return self.curve is not None and probability >= _LIKELY and not self._is_monotonic

    @property
    def _is_monotonic(self) -> bool:
        steps = np.diff(self.level_means[1])
        return bool((steps > 0).all() or (steps < 0).all())

    @cached_property
    def level_means(self) -> tuple[Floats, Floats]:
        """The distinct values of the variable, and the effect at each, up to a constant."""
        assert self.curve is not None
        levels = np.unique(self.curve.ascending.round() if self.levels else self.curve.ascending)
        return levels, self.curve.mean_at(self.curve.settings_at(levels))

    @cached_property
    def corner(self) -> Corner | None:
        """The two conditions under which the response jumps, if the variable is probably in one."""
        curve = self.finding.curve
        corners = [shape for shape in curve.shapes if isinstance(shape, Corner)]
        corners = [corner for corner in corners if curve.lead in corner.columns]
        if self.curve is not curve or curve.probability_of(corners.__contains__) < _LIKELY:
            return None
        return max(corners, key=self._posterior.probability)

    def _either_side(self, corner: Corner, column: int) -> tuple[float, float]:
        """Return a column's median where it fails a corner's condition, and where it meets it."""
        x = self._posterior.table.x[column]
        holds = corner.holds(column, x)
        return float(np.median(x[~holds])), float(np.median(x[holds]))

    def _interaction_in(self, corner: Corner) -> Interaction:
        """Return the slopes across the corner's edge, with the partner outside it and inside."""
        curve = self.finding.curve
        (other,) = set(corner.columns) - {curve.lead}
        ends = np.array(self.realistic_range)
        values = list(self._either_side(corner, other))
        slopes = [
            np.diff(curve.draws_at({curve.lead: ends, other: np.full(2, value)}))[:, 0]
            / (ends[1] - ends[0])
            for value in values
        ]
        return Interaction(int(self._posterior.table.terms.term_of_column[other]), values, slopes)

    @cached_property
    def interaction(self) -> Interaction | None:
        """How the slope depends on the likeliest partner, if the variable probably has one."""
        curve = self.curve
        if curve is None:
            return None
        if self.corner is not None:
            return self._interaction_in(self.corner)
        table = self._posterior.table
        term_of = table.terms.term_of_column
        terms_in_pair = {
            shape: set(term_of[list(shape.columns)].tolist())
            for shape in curve.shapes
            if isinstance(shape, Pair)
        }
        partners = sorted(set().union(*terms_in_pair.values()) - set(curve.terms))
        probabilities = [
            curve.probability_of(lambda shape, term=term: term in terms_in_pair.get(shape, ()))  # type: ignore[misc]
            for term in partners
        ]
        if max(probabilities, default=0) < _LIKELY:
            return None
        partner = partners[int(np.argmax(probabilities))]
        if partner >= len(self.drivers.dataset.terms):  # It is a smoothed lag, which has no name.
            return None

        other = Curve(self._posterior, [partner])
        if len(other.columns) > 1:
            other = Curve(self._posterior, [partner], 1.0 * table.x[other.columns].argmax(axis=0))
        values = np.unique(other.ascending) if len(other.columns) > 1 else np.array(other.middle)
        settings = other.settings_at(values)
        slopes = [
            curve.slopes_given({column: held[i] for column, held in settings.items()})
            for i in range(len(values))
        ]
        return Interaction(partner, values.tolist(), slopes)

    @cached_property
    def slope_change(self) -> SlopeChange | None:
        """When and how the slope changed, if it probably did."""
        curve = self.finding.curve
        if curve.probability_of(lambda shape: isinstance(shape, Change)) < _LIKELY:
            return None
        changes = [shape for shape in curve.shapes if isinstance(shape, Change)]
        gains = curve.gains[np.searchsorted(curve.columns, [shape.column for shape in changes])]
        before = curve.slopes - curve.draws_of(list(changes)) @ gains
        likeliest = max(changes, key=self._posterior.probability)
        position = int(self._posterior.table.positions[likeliest.row])
        return SlopeChange(position, Estimate.of(before, curve), self.finding.slope)

    @cached_property
    def time_constant(self) -> float | None:
        """The mean delay in rows, if the effect probably comes through a tank."""
        curve = self.finding.curve
        tanks = [each for each in curve.shapes if isinstance(each, Smooth) and not each.two_sided]
        if (
            not self.finding.slope.excludes_zero
            or curve.probability_of(tanks.__contains__) < _LIKELY
        ):
            return None
        low, high = curve.middle
        settings = curve.settings_at(np.array([low, high]))
        weighted_delay = 0.0
        for tank in tanks:
            held = tank.held(self._posterior.table, settings)
            assert held is not None
            rise = self._posterior.slopes[self._posterior.features[tank]][0] * np.diff(held).item()
            weighted_delay += tank.time_constant * rise
        delay = weighted_delay / (curve.slopes.mean() * (high - low))
        return float(delay) if delay >= _MIN_DELAY else None

    @property
    def has_noisy_sensor(self) -> bool:
        """Whether the response probably follows a smoothed reading better than the reading."""
        probability = self.finding.curve.probability_of(
            lambda shape: isinstance(shape, Smooth) and shape.two_sided
        )
        return probability >= _LIKELY and not follows_the_response(self.finding)

    # What a realistic change does.

    @cached_property
    def kind(self) -> str:
        """The kind of effect: "change", "levels", "bend", "product" or "size"."""
        parents = self._parent_terms
        if self.curve is None:
            sizes = self.drivers.dataset.matrices.terms.sizes[[*self.finding.terms, *parents]]
            return "product" if len(parents) == 2 and (sizes == 1).all() else "size"
        if self.corner is not None:
            return "product"
        if self.acts_by_level:
            return "levels"
        if len(parents):
            return "bend"
        acts_only_in_pair = self.is_straight and not self.finding.is_directed
        return "product" if acts_only_in_pair and self.interaction is not None else "change"

    @cached_property
    def realistic_range(self) -> tuple[float, float]:
        """The start and end of a realistic change in `varied_term`."""
        curve = self.curve
        if curve is None:
            return Curve(self._posterior, [self.varied_term]).middle
        if self.corner is not None:
            return self._either_side(self.corner, curve.lead)
        if self.kind == "levels":
            levels, means = self.level_means
            if len(levels) == 2:
                return levels[0], levels[1]
            return levels[means.argmin()], levels[means.argmax()]
        if self.kind != "change" or self.is_straight or self.finding.is_directed:
            return curve.middle

        values = np.quantile(curve.ascending, _STRETCH_SHARES, method="nearest")
        means = curve.mean_at(curve.settings_at(values))
        first, last = sorted([int(means.argmin()), int(means.argmax())])
        # Level stretches at either end are left off.
        progress = (means[first : last + 1] - means[first]) / (means[last] - means[first] or 1.0)
        start = np.flatnonzero(progress <= _ONSET)[-1]
        end = start + np.argmax(progress[start:] >= 1 - _ONSET)
        return (values[first + start], values[first + end]) if end > start else curve.middle

    @property
    def partner_range(self) -> tuple[float, float]:
        """For a product, the start and end of the change in `partner_term`."""
        if self.interaction is None:
            return Curve(self._posterior, [self.partner_term]).middle
        return self.interaction.values[0], self.interaction.values[-1]

    @cached_property
    def change(self) -> Floats:
        """The change in the coded response, and the ends of its 95% interval, as an array (3,)."""
        finding = self.finding
        if self.kind == "size":
            size = np.ptp(np.quantile(finding.curve.contribution, _SIZE_QUANTILES))
            return np.asarray(np.array(finding.effect) * size / (finding.effect.mean or 1.0))
        return np.array(Estimate.of(self._draws_of_change(), self.curve or finding.curve))

    def _draws_of_change(self) -> Floats:
        """Return draws of the change, by the table in the module's docstring."""
        low, high = self.realistic_range
        if self.curve is None:
            return np.asarray(self.finding.curve.slopes * (high - low) * np.ptp(self.partner_range))
        if self.kind == "product":
            assert self.interaction is not None
            return (self.interaction.slopes[-1] - self.interaction.slopes[0]) * (high - low)
        if self.kind == "bend":
            settings = self.curve.settings_at(np.array([low, (low + high) / 2, high]))
            return np.asarray(self.curve.draws_at(settings) @ [0.5, -1.0, 0.5])
        return np.diff(self.curve.draws_at(self.curve.settings_at(np.array([low, high]))))[:, 0]

    @cached_property
    def change_in_original_units(self) -> Floats:
        """The `change` (3,) in the original units, if the response is a logarithm or a square root.

        It depends on where the response starts, so it is centred on the response's median.
        """
        dataset = self.drivers.dataset
        back_transform = dataset.response.back_transform(self.response)
        if back_transform is None:
            return self.change
        _, inverse = back_transform
        median = np.median(dataset.matrices.y[self.response])
        return inverse(median + self.change / 2) - inverse(median - self.change / 2)


def effects_of(drivers: Drivers) -> list[Effect]:
    """Return every finding's effect, by falling probability and then by falling size."""
    response_sd = drivers.dataset.matrices.y.std(axis=1)

    def sort_key(effect: Effect) -> tuple[float, float]:
        probability = round(effect.finding.probability, _PROBABILITY_DECIMALS)
        standardised_size = abs(effect.change[0]) / response_sd[effect.response]
        return -probability, -standardised_size

    effects = [Effect(drivers, response, finding) for response, finding in drivers.findings]
    return sorted(effects, key=sort_key)
