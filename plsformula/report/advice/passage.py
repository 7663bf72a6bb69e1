"""What the answers have in common: their layout, and how they write the response and its values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from plsformula import words
from plsformula.analysis.advice.variables import Variables
from plsformula.drivers.findings import Estimate
from plsformula.report.render.summary import Summary, TextTable

#: A value is written with as many decimals as give this many digits of its usual variation.
_DIGITS_OF_SCALE = 2
#: With more decimals than this, or more digits, a value is written in scientific notation.
_MAX_DIGITS = 9


@dataclass(frozen=True, eq=False)
class Passage:
    """An answer: its `title`, one `headline`, further `sentences`, any `tables`, and `notes`."""

    title: str
    headline: str
    sentences: Sequence[str] = ()
    tables: Sequence[TextTable] = ()
    notes: Sequence[str] = ()

    def summary(self) -> Summary:
        """Return it as a summary, for printing or as HTML or LaTeX."""
        return Summary(self.title, [self.headline, *self.sentences], self.tables, self.notes)


def write_value(value: float, scale: float, signed: bool = False) -> str:
    """Write a value with just the decimals that matter beside a `scale`, such as its deviation."""
    if not math.isfinite(value):
        return words.number(value)
    if not (math.isfinite(scale) and scale > 0):
        return f"{value:.6g}"
    decimals = max(_DIGITS_OF_SCALE - 1 - math.floor(math.log10(scale)), 0)
    sign = "+" if signed else ""
    if decimals > _MAX_DIGITS or abs(value) >= 10.0**_MAX_DIGITS:
        return f"{value:{sign}.4g}"
    rounded = round(value, decimals) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    return f"{rounded:{sign if rounded else ''},.{decimals}f}"


@dataclass(frozen=True, eq=False)
class ResponseWords:
    """How to speak of the response of some `variables`. A class is spoken of by its chance."""

    variables: Variables

    @property
    def is_class(self) -> bool:
        """Whether the response is a class."""
        return bool(self.variables.dataset.response.levels)

    @property
    def subject(self) -> str:
        """Its name in a sentence: "yield", or "the chance of pass"."""
        variables = self.variables
        response = variables.dataset.response
        if not self.is_class:
            return str(response.names[variables.response]).strip()
        position = variables.response if response.has_several_columns else int(variables.sign > 0)
        return f"the chance of {response.levels[position]}"

    @property
    def factor(self) -> float:
        """What its values are multiplied by to be shown."""
        return 100.0 if self.is_class else 1.0

    def value(self, value: float) -> str:
        """Write a value: "92.4", or "87%"."""
        if self.is_class:
            return f"{value:.1%}"
        return write_value(value, self._scale)

    def difference(self, difference: float, signed: bool = False) -> str:
        """Write a difference: "2.4", or "12 points"."""
        return self.bare_difference(difference, signed) + (" points" if self.is_class else "")

    def bare_difference(self, difference: float, signed: bool = False) -> str:
        """Write a difference without its unit, for a table or an interval."""
        if self.is_class:
            return write_value(100 * difference, 1.0, signed)
        return write_value(difference, self._scale, signed)

    def interval(self, estimate: Estimate, signed: bool = False) -> str:
        """Write the 95% interval of a difference: "1.9 to 2.9"."""
        ends = (self.bare_difference(end, signed) for end in (estimate.lower, estimate.upper))
        return " to ".join(ends)

    @property
    def _scale(self) -> float:
        """The size of the model's errors, though no less than a tenth of the response's own."""
        posterior = self.variables.posterior
        y = posterior.table.y[posterior.kept]
        return float(max((y - posterior.fitted[posterior.kept]).std(), y.std() / 10))


def capitalised(text: str) -> str:
    """Start "the chance of pass" with a capital. A column's name keeps its own case."""
    return f"T{text[1:]}" if text.startswith("the chance of ") else text
