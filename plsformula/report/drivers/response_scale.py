"""The units and the words in which the HTML page shows the response that a driver acts on.

    Numeric       "raises yield by 2.4"
    Counts        "raises the rate of defects by 35%"
    Classes       "raises the chance of fail by 12 points"

A numeric response is shown in its own units, even if the model is of its logarithm or square root.
For classes, the search for drivers fits the 0/1 indicator of a class (a linear probability model),
so effects are shown in percentage points. Of two classes, that is the positive one.

The sentences in `effects` and the plots in `effect_plots` ask `response_scale_of` for these.

A *driver* is a term that the Bayesian variable selection in `plsformula.drivers` finds to affect
the response.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from plsformula.analysis.effects import Effect
from plsformula.numerics.types import Floats
from plsformula.report.parts.wording import wording_of
from plsformula.report.render import axes


@dataclass(frozen=True, eq=False)
class ResponseScale:
    """How to show the column of the response that an `effect` is on, if that is numeric."""

    effect: Effect

    #: What follows the size of a change in a sentence. A column's unit is not known.
    unit_suffix: ClassVar[str] = ""

    @property
    def name(self) -> str:
        """The name of what is shown, such as "yield" for a model of ``log(yield)``."""
        response = self.effect.drivers.dataset.response
        back_transform = response.back_transform(self.effect.response)
        if back_transform is None:
            return str(response.names[self.effect.response]).strip()
        original_name, _ = back_transform
        return original_name

    @property
    def subject(self) -> str:
        """The words that follow "raises" or "lowers" in a sentence."""
        return self.name

    @property
    def change_label(self) -> str:
        """The label of a plot's axis of changes in the response."""
        return f"Change in {axes.short_label(self.name)}"

    @property
    def change(self) -> Floats:
        """The change in the response and the two limits of its 95% credible interval, as (3,)."""
        return self.effect.change_in_original_units

    def rows_from_model_scale(self, values: Floats) -> Floats:
        """Convert each row's fit plus its residual, as in a partial residual, to what is shown."""
        return self.from_model_scale(values)

    def from_model_scale(self, values: Floats) -> Floats:
        """Convert values of the response, as it was modelled, to the units that are shown."""
        back_transform = self.effect.drivers.dataset.response.back_transform(self.effect.response)
        if back_transform is None:
            return values
        _, inverse = back_transform
        return inverse(values)


class _RateScale(ResponseScale):
    """The rate of a count, whose changes are percentages."""

    unit_suffix = "%"

    @property
    def subject(self) -> str:
        return f"the {self.name}"

    @property
    def change_label(self) -> str:
        return "Change in rate, in %"

    @property
    def change(self) -> Floats:
        return 100 * np.expm1(self.effect.change)

    def rows_from_model_scale(self, values: Floats) -> Floats:
        # A working residual is a count's error as a share of its mean, and no logarithm.
        residuals = self.effect.residuals
        return np.asarray(np.exp(values - residuals) * np.maximum(1 + residuals, 0))


class _ClassProbabilityScale(ResponseScale):
    """The probability of one class, as a percentage."""

    unit_suffix = " points"

    @property
    def name(self) -> str:
        response = self.effect.drivers.dataset.response
        modelled_class, _, _ = wording_of(response).directions(self.effect.response)
        return modelled_class

    @property
    def subject(self) -> str:
        return f"the chance of {self.name}"

    @property
    def change_label(self) -> str:
        return "Change in chance, in points"

    @property
    def change(self) -> Floats:
        # A linear probability model can give a change that no probability could make.
        return np.clip(100 * self.effect.change, -100, 100)

    def from_model_scale(self, values: Floats) -> Floats:
        return 100 * values


def response_scale_of(effect: Effect) -> ResponseScale:
    """Return the scale on which to show the response that an effect is on."""
    if effect.drivers.dataset.response.family.has_classes:
        return _ClassProbabilityScale(effect)
    if effect.drivers.given_dataset.response.family.has_counts:
        return _RateScale(effect)
    return ResponseScale(effect)
