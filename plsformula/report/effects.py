"""A driver and its effect, in a manager's words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plsformula import words
from plsformula.analysis.effects import Effect
from plsformula.core.arrays import Floats
from plsformula.report import bands, drivers
from plsformula.report.class_plots import rarer


@dataclass(frozen=True, eq=False)
class Told:
    """One `effect`, as the page tells it. Of two classes it speaks of the rarer."""

    effect: Effect

    @property
    def name(self) -> str:
        """The finding's terms."""
        return drivers.name(self.effect.drivers, self.effect.finding)

    @property
    def first(self) -> str:
        """The term that the figures are of."""
        dataset, term = self.effect.drivers.dataset, self.effect.finding.terms[0]
        parts = dataset.design.parts.get(term, [])
        if self.effect.base and parts:  # Its values are shown with the logarithm undone.
            return str(dataset.terms[term]).partition("(")[2][:-1].strip()
        return bands.tag(dataset, term).strip()

    @property
    def sure(self) -> str:
        """Its probability."""
        return percent(self.effect.finding.probability)

    @cached_property
    def flipped(self) -> bool:
        """Whether it speaks of the first of two classes."""
        dataset = self.effect.drivers.dataset
        share = dataset.matrices.y[0].mean()
        return len(dataset.response.levels) == 2 and not rarer(np.array([1 - share, share]))

    @property
    def subject(self) -> str:
        """What it moves."""
        response, c = self.effect.drivers.dataset.response, self.effect.response
        if response.levels:
            return (
                f"the chance of {response.levels[0] if self.flipped else response.directions(c)[0]}"
            )
        way_back = response.untransformed(c)
        return way_back[0] if way_back else str(response.names[c]).strip()

    @property
    def change(self) -> Floats:
        """The change and its interval: for classes in percentage points."""
        if not self.effect.drivers.dataset.response.levels:
            return self.effect.own_change
        change = np.clip(100 * self.effect.change, -100, 100)
        return -change[[0, 2, 1]] if self.flipped and self.effect.has_slope else change

    @property
    def is_directed(self) -> bool:
        """Whether the change moves the response one way."""
        return bool(self.effect.levels) or drivers.has_direction(self.effect.finding)

    @property
    def step(self) -> str:
        """The realistic change in the driver."""
        effect, (low, high) = self.effect, self.effect.span
        if effect.levels:
            ends = [effect.levels[int(code)] for code in (low, high)]
            old, new = ends[:: -1 if self.flipped and not effect.has_slope else 1]
            return f"{self.first} {new} instead of {old}"
        if effect.is_curve:
            return self.first
        if effect.base:
            low, high = effect.base**low, effect.base**high
        elif effect.drivers.dataset.function_of(effect.finding.terms[0]) in (
            "snv",
            "msc",
            "savgol",
            "sqrt",
        ):
            return f"{self.first} from low to high"
        if float(low).is_integer() and float(high).is_integer() and abs(high) < 1e9:
            return f"{self.first} from {low:,.0f} to {high:,.0f}"
        digits = int(np.clip(2 + np.log10(max(abs(low), abs(high)) / (high - low)), 2, 9)) + 1
        return f"{self.first} from {_plain(low, digits)} to {_plain(high, digits)}"

    @property
    def outcome(self) -> str:
        """What that does."""
        size = self.change[0]
        unit = " points" * bool(self.effect.drivers.dataset.response.levels)
        if not self.is_directed:
            amount = f" by about {_plain(abs(size), 2)}{unit}, but" * (not self.effect.has_slope)
            return f"moves {self.subject}{amount} in no one direction"
        return (
            f"{'raises' if size > 0 else 'lowers'} {self.subject} by {_plain(abs(size), 2)}{unit}"
        )

    @property
    def interval(self) -> str:
        """The 95% interval of that, if it has one."""
        size, *ends = self.change
        if not self.is_directed:
            return ""
        low, high = np.sort(np.multiply(ends, np.sign(size)))
        decimals = len(_plain(abs(size), 2).partition(".")[2])
        low, high = (_plain(round(end, decimals) + 0.0, 2) for end in (low, high))
        return f"({low} to {high})"


def percent(probability: float) -> str:
    """Write a probability, which is never certain."""
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def _plain(value: float, digits: int) -> str:
    text = words.number(value, digits + 2 * (abs(value) >= 10**digits))
    if "e" in text:
        return text
    return f"{round(value):,}" if abs(value) >= 10 ** (digits - 1) else text
