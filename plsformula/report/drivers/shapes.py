"""The shape of a driver's effect in an engineer's words.

    +0.25 per unit
    peaks at 183
    nothing up to 12.5, then -8.0 per unit
    drops by 10 above 13.0
    drops by 10 where temp is above 30 and humidity is above 80
    B is 5.1 above A
    +1.0 per unit in grade A, and -1.0 in grade B
    changed on 6 March 2024, from +1.0 to -1.0 per unit
    +2.0 per unit, with a time constant of 15 rows

The numbers are in the units of the formula's two sides. `analysis.effects` works them out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.effects import Effect, Interaction
from plsformula.analysis.profiles import levels_of
from plsformula.design.dataset import Dataset
from plsformula.drivers.features import Corner
from plsformula.drivers.findings import Estimate
from plsformula.report.drivers import labels, values

#: The significant digits of a slope or a step.
_DIGITS = 2
#: Beside another slope, one that does under this share as much is "nothing".
_NEGLIGIBLE = 0.1
#: The most levels of a partner at which a slope is quoted. With more, the extremes are.
_MAX_LEVELS_QUOTED = 3
#: The longest text that is put in a table's cell.
_MAX_CELL_LENGTH = 24


@dataclass(frozen=True, eq=False)
class ShapeWords:
    """The words for the shape of one `effect`."""

    effect: Effect

    @property
    def _dataset(self) -> Dataset:
        return self.effect.drivers.dataset

    @property
    def variable(self) -> str:
        """The name of the variable along which the effect is described."""
        effect = self.effect
        if effect.curve is not None and self._is_spline:
            return str(self._dataset.source_columns_of(effect.varied_term)[0]).strip()
        term = effect.finding.terms[0] if effect.kind == "size" else effect.varied_term
        return values.variable_name(self._dataset, term)

    @property
    def _is_spline(self) -> bool:
        """Whether the varied term has several columns, all of them functions of one number."""
        effect = self.effect
        return self._dataset.matrices.terms.sizes[effect.varied_term] > 1 and not effect.levels

    def write(self, settings: Sequence[float]) -> list[str]:
        """Write two or three values of the variable."""
        return values.write_values(self._dataset, self.effect.varied_term, settings)

    @cached_property
    def text(self) -> str:
        """The whole description."""
        effect = self.effect
        if effect.curve is None:
            if effect.kind == "product":
                partner = values.variable_name(self._dataset, effect.partner_term)
                return f"{self.variable} changes the effect of {partner}"
            return "no one direction"

        if effect.corner is not None:
            return self._corner(effect.corner)

        parts = []
        is_one_slope = effect.interaction is None and effect.slope_change is None
        if effect.acts_by_level:
            parts.append(self._levels())
        elif not effect.is_straight or is_one_slope:
            parts.append(self._outline())
        if effect.slope_change is not None:
            parts.append(self._slope_change())
        if effect.interaction is not None:
            parts.append(self._interaction(effect.interaction))
        text = "; ".join(parts)
        if effect.time_constant is not None:
            text += f", with a time constant of {effect.time_constant:.2g} rows"
        elif effect.has_noisy_sensor and text != "no one direction":
            text += ", once its noise is smoothed away"
        return text

    @property
    def is_plain(self) -> bool:
        """Whether a single slope says all that there is to say."""
        effect = self.effect
        if effect.curve is None:
            return True
        has_dynamics = effect.time_constant is not None or effect.has_noisy_sensor
        return not (self.brief or has_dynamics)

    @property
    def brief(self) -> str:
        """What a table's cell says in place of a slope, or "" if a slope serves."""
        effect = self.effect
        if effect.curve is None:
            return ""
        if effect.slope_change is not None:
            return "changed over time"
        if effect.is_straight and effect.interaction is None:
            return ""
        if len(self.text) <= _MAX_CELL_LENGTH:
            return self.text
        if effect.acts_by_level:
            return "differs by level"
        if effect.is_straight:
            return "acts in a pair"
        return {"peak": "has a peak", "trough": "has a trough", "step": "has a step"}.get(
            effect.outline.kind, "bends"
        )

    def _corner(self, corner: Corner) -> str:
        table = self.effect.finding.curve.posterior.table
        conditions = []
        for i, column in enumerate(corner.columns):
            knot = corner.knots[i]
            is_above = corner.are_above[i]
            term = int(table.terms.term_of_column[column])
            name = values.variable_name(self._dataset, term)
            if table.terms.sizes[term] > 1:
                indicator = str(self._dataset.display_columns[column]).strip()
                conditions.append(f"{indicator} is {int(is_above)}")
            else:
                at, _ = values.write_values(self._dataset, term, [knot, knot + table.sd[column]])
                conditions.append(f"{name} is {'above' if is_above else 'up to'} {at}")
        # The realistic change crosses both edges, into the corner.
        height = self.effect.change[0]
        size = values.write_number(abs(height), _DIGITS)
        return f"{'jumps' if height > 0 else 'drops'} by {size} where {' and '.join(conditions)}"

    def _levels(self) -> str:
        effect = self.effect
        start, end = self.write(effect.realistic_range)
        if not effect.levels:  # A code is no amount, and has no thousands.
            start, end = start.replace(",", ""), end.replace(",", "")
        change = effect.change[0]
        size = values.write_number(abs(change), 1 + _DIGITS)
        if len(effect.level_means[0]) > 2:
            return f"{end} is highest, {size} above {start}, the lowest"
        return f"{end} is {size} {'above' if change > 0 else 'below'} {start}"

    def _outline(self) -> str:
        effect = self.effect
        outline = effect.outline
        assert effect.curve is not None
        if outline.kind == "straight":
            slope = Estimate.of(effect.curve.slopes, effect.curve)
            if not (slope.excludes_zero or labels.has_direction(effect.finding)):
                return "no one direction"
            return f"{_signed(slope.mean)} {self._per_unit}"
        if outline.kind == "uneven":
            return "an uneven curve"

        at = self._write_one(outline.at)
        if not np.isnan(outline.until):
            stretch = f"from {at} to {self._write_one(outline.until)}"
            if outline.before is not None:
                rate = f"{_signed(outline.before.mean)} {self._per_unit}"
                return f"{rate} {stretch}, and level outside"
            return f"is {'highest' if outline.kind == 'peak' else 'lowest'} {stretch}"
        if outline.kind in ("peak", "trough"):
            return f"peaks at {at}" if outline.kind == "peak" else f"is lowest at {at}"
        before, after = outline.before, outline.after
        assert before is not None
        assert after is not None
        if outline.kind == "step":
            height = values.write_number(abs(after.mean), _DIGITS)
            text = f"{'jumps' if after.mean > 0 else 'drops'} by {height} above {at}"
            if before.excludes_zero:
                text += f", on top of {_signed(before.mean)} {self._per_unit}"
            return text
        lowest, highest = effect.curve.ascending[[0, -1]]
        # A gentle slope may still add up to much, if it holds over most of the range.
        spans = (outline.at - lowest) / (highest - outline.at)
        if _is_negligible(before, after, spans):
            return f"nothing up to {at}, then {_signed(after.mean)} {self._per_unit}"
        then = "nothing more" if _is_negligible(after, before, 1 / spans) else _signed(after.mean)
        return f"{_signed(before.mean)} {self._per_unit} up to {at}, then {then}"

    def _write_one(self, setting: float) -> str:
        """Write one value of the variable, as finely as the spread of its values calls for."""
        assert self.effect.curve is not None
        low, high = self.effect.curve.middle
        term = self.effect.varied_term
        is_preprocessed = self._dataset.outer_function_of(term) in labels.PREPROCESSING_FUNCTIONS
        if is_preprocessed and self._dataset.log_base_of(term) is None:
            return values.write_apart(np.array([setting, setting + high - low]))[0]
        return self.write([setting, setting + 3 * (high - low)])[0]

    @property
    def _per_unit(self) -> str:
        function = self._dataset.outer_function_of(self.effect.varied_term)
        return f"per {function} unit" if function in labels.PREPROCESSING_FUNCTIONS else "per unit"

    def _interaction(self, interaction: Interaction) -> str:
        effect = self.effect
        assert effect.curve is not None
        partner = values.variable_name(self._dataset, interaction.partner)
        if effect.acts_by_level or not effect.is_straight:
            return f"it also depends on {partner}"

        slopes = [Estimate.of(draws, effect.curve) for draws in interaction.slopes]
        settings = values.write_values(self._dataset, interaction.partner, interaction.values)
        is_factor = levels_of(self._dataset, interaction.partner) is not None
        places = [f"in {partner} {at}" if is_factor else f"at {partner} = {at}" for at in settings]
        cases = sorted(zip(slopes, places, strict=True), key=lambda case: abs(case[0].mean))
        steepest, place = cases[-1]
        if is_factor and all(_is_negligible(slope, steepest) for slope, _ in cases[:-1]):
            return f"only {place}: {_signed(steepest.mean)} {self._per_unit}"

        cases = list(zip(slopes, places, strict=True))
        if len(cases) > _MAX_LEVELS_QUOTED:
            cases = [min(cases), max(cases)]
        phrases = [f"{_signed(slope.mean)} {place}" for slope, place in cases]
        phrases[0] = phrases[0].replace(" ", f" {self._per_unit} ", 1)
        return f"{', '.join(phrases[:-1])}, and {phrases[-1]}"

    def _slope_change(self) -> str:
        assert self.effect.slope_change is not None
        position, before, after = self.effect.slope_change
        slopes = f"from {_signed(before.mean)} to {_signed(after.mean)} {self._per_unit}"
        return f"changed {self._when(position)}, {slopes}"

    def _when(self, position: int) -> str:
        """Say when a row was recorded: on its date if it has one, or else at its label."""
        dataset = self._dataset
        ordered_by = self.effect.drivers.scheme.structure.ordered_by
        times = dataset.plot_columns.get((ordered_by and ordered_by.column) or "")
        time = dataset.index[position] if times is None else times.iloc[position]
        if isinstance(time, pd.Timestamp):
            return f"on {time.day} {time.month_name()} {time.year}"
        if times is None:
            return f"at {words.row_names(dataset.index, np.array([position]))}"
        return f"at {time}"


def _is_negligible(slope: Estimate, other: Estimate, spans: float = 1.0) -> bool:
    """Tell whether a slope adds up to little beside another, or to less and may well be 0.

    `spans` is the length of the stretch on which it holds, over that of the other's.
    """
    ratio = spans * abs(slope.mean) / (abs(other.mean) or 1.0)
    return ratio < _NEGLIGIBLE or (ratio < 0.5 and not slope.excludes_zero)


def _signed(value: float) -> str:
    return f"{'+' if value > 0 else '-'}{values.write_number(abs(value), _DIGITS)}"
