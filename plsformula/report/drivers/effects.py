"""The sentence that tells, on the HTML page, what a realistic change in a driver does.

A realistic change is usually from the driver's lower quartile to its upper one. Its effect is
computed in ``analysis/effects.py``, and the sentence depends on the `Effect.kind`:

    change     temp from 77 to 83 raises y by 2.4 (1.9 to 2.9)
    levels     line B instead of C raises y by 4.0 (3.1 to 4.9)
    bend       temp at 160 or 180 instead of 170 lowers y by 3.0 (2.9 to 3.1)
    product    time from 25 to 35 raises the effect of temp (160 to 180) on y by 10 (9.8 to 10)
    size       te(a, b) moves y by about 2.6, but in no one direction

In brackets is the 95% credible interval. The effect's shape follows, unless it is a straight line,
and then any caution. The words and units of the response, which differ for classes, come from
`response_scale`.

A *driver* is a term that the Bayesian variable selection in `plsformula.drivers` finds to affect
the response. A *finding* is a credible set: some terms, of which at least one is probably a driver.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plsformula.analysis.effects import Effect
from plsformula.design.dataset import Dataset
from plsformula.report.drivers import labels, values
from plsformula.report.drivers.response_scale import ResponseScale, response_scale_of
from plsformula.report.drivers.shapes import ShapeWords
from plsformula.report.parts import bands

#: The significant digits of a change in the response, and of the limits of its interval.
_CHANGE_DIGITS = 2
#: The most terms with the opposite effect that are listed before the others are counted.
_MAX_OPPOSITE_TERMS = 3


@dataclass(frozen=True, eq=False)
class EffectDescription:
    """The words for one `effect`: a row of the page's table of drivers.

    The template ``page.html`` prints the `name`, how `sure` the finding is, and then the sentence:
    its `step`, `outcome`, `interval` and `opposite`, in that order. Its `shape` follows.
    """

    effect: Effect

    @property
    def dataset(self) -> Dataset:
        """The data in which the driver was found."""
        return self.effect.drivers.dataset

    @cached_property
    def scale(self) -> ResponseScale:
        """The units and the words in which the response is shown."""
        return response_scale_of(self.effect)

    @property
    def name(self) -> str:
        """The name of the finding, such as "temp or pressure"."""
        return labels.finding_name(self.dataset, self.effect.finding)

    @property
    def changed_variable(self) -> str:
        """The name of the one variable whose change is described, such as "temp"."""
        return self._shape_words.variable

    @property
    def sure(self) -> str:
        """The finding's posterior probability, such as "87%"."""
        return labels.probability_as_percent(self.effect.finding.probability)

    @property
    def has_direction(self) -> bool:
        """Whether the change can be said to raise or to lower the response."""
        if self.effect.kind == "size":
            return False
        if self.effect.is_straight and self.effect.kind == "change":
            finding = self.effect.finding
            return labels.has_direction(finding) or finding.slope.excludes_zero
        return True

    @cached_property
    def _shape_words(self) -> ShapeWords:
        return ShapeWords(self.effect)

    @property
    def shape(self) -> str:
        """A sentence on the effect's shape, or "" if the realistic change says it all."""
        if self._shape_words.is_plain or self.effect.kind == "size":
            return ""
        if self.effect.kind == "levels" and self.effect.interaction is None:
            return ""
        return f"Its shape: {self._shape_words.text}."

    @property
    def raises_response(self) -> bool:
        """Whether the change raises the response. Ask only if it `has_direction`."""
        return bool(self.scale.change[0] > 0)

    @property
    def step(self) -> str:
        """The realistic change in the driver, such as "temp from 77 to 83"."""
        effect = self.effect
        variable = self.changed_variable
        if effect.kind == "size":
            return variable
        low, high = effect.realistic_range
        if effect.kind == "bend":
            start, middle, end = self._shape_words.write([low, (low + high) / 2, high])
            return f"{variable} at {start} or {end} instead of {middle}"
        start, end = self._shape_words.write([low, high])
        if effect.kind == "levels" or effect.levels:
            return f"{variable} {end} instead of {start}"
        return f"{variable} from {start} to {end}"

    @property
    def outcome(self) -> str:
        """What the change in the driver does to the response, such as "raises y by 2.4"."""
        effect = self.effect
        subject = self.scale.subject
        size = abs(self.scale.change[0])
        amount = values.write_number(size, _CHANGE_DIGITS) + self.scale.unit_suffix

        if not self.has_direction:
            # A nonlinear effect still has a size. A slope of unknown sign has none worth giving.
            if effect.kind == "size" or not effect.finding.is_directed:
                return f"moves {subject} by about {amount}, but in no one direction"
            return f"moves {subject} in no one direction"

        if effect.kind == "product":
            partner = values.variable_name(self.dataset, effect.partner_term)
            start, end = values.write_values(
                self.dataset, effect.partner_term, effect.partner_range
            )
            subject = f"the effect of {partner} ({start} to {end}) on {subject}"
        verb = "raises" if self.raises_response else "lowers"
        return f"{verb} {subject} by {amount}"

    @property
    def interval(self) -> str:
        """The 95% credible interval of an outcome that has a direction, such as "(1.9 to 2.9)"."""
        if not self.has_direction:
            return ""
        change = self.scale.change
        estimate = change[0]
        # The outcome's verb carries the sign, so the limits are measured in its direction.
        limits = np.sort(change[1:] * np.sign(estimate))

        # Rounding at the estimate's third significant digit turns a negligible limit into 0.
        magnitude = 0 if estimate == 0 else int(np.floor(np.log10(abs(estimate))))
        low, high = limits.round(2 - magnitude)

        high_text = values.write_number(high, _CHANGE_DIGITS)
        if low < 0:
            return f"(at most {high_text}, or perhaps a little the other way)"
        low_text = values.write_number(low + 0.0, _CHANGE_DIGITS)  # Adding 0.0 turns -0.0 into 0.0.
        return f"({low_text} to {high_text})"

    @property
    def opposite(self) -> str:
        """A sentence on any terms of the finding that fall as its first term rises, or else ""."""
        terms = list(self.effect.finding.opposite)
        if not terms:
            return ""
        names = bands.variable_list(self.dataset, terms, _MAX_OPPOSITE_TERMS)
        return f"For {names} it is the opposite."
