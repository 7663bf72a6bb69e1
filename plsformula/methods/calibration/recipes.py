"""The ways in which a calibration may preprocess a spectrum.

They are the usual treatments of near-infrared spectra (Rinnan, van den Berg and Engelsen, 2009,
Trends in Analytical Chemistry 28, 1201-1222): a Savitzky-Golay derivative, which removes a
baseline, and the standard normal variate (SNV), which removes scatter. None of them learns from
other rows, so a table is preprocessed once for all its folds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.basis_expansion import Preprocessed
from plsformula.numerics.arrays.preprocessing import Step
from plsformula.numerics.families.gaussian import GAUSSIAN
from plsformula.numerics.types import Ints

#: Preprocessing steps, in the order in which they are applied. The empty recipe changes nothing.
Recipe = tuple[Step, ...]

#: The filter's narrow window, in channels, which keeps sharp bands.
_NARROW_WINDOW = 7
#: Its wide window, which smooths noise, has at least this many channels,
_MIN_WIDE_WINDOW = 15
#: and covers at least this share of a finely sampled spectrum.
_WIDE_WINDOW_SHARE = 0.02
#: The order of the filter's polynomial.
_ORDER = 2


@cache  # Steps are equal only if they are the same object, so each recipe is made once.
def recipes_for(n_channels: int) -> Sequence[Recipe]:
    """Return the recipes to try on a spectrum of so many channels, with the empty one first."""
    wide_window = max(_MIN_WIDE_WINDOW, 2 * int(_WIDE_WINDOW_SHARE * n_channels / 2) + 1)
    if n_channels < wide_window:
        return [()]
    snv = Step("snv")
    recipes: list[Recipe] = [(), (snv,)]
    for derivative in (1, 2):
        for window in (wide_window, _NARROW_WINDOW):
            savgol = Step("savgol", (window, _ORDER, derivative))
            recipes += [(savgol,), (snv, savgol), (savgol, snv)]
    return recipes


@dataclass(frozen=True, eq=False)
class Spectra:
    """Training rows whose candidate columns are a spectrum's channels, and perhaps some others.

    Attributes
    ----------
    sample : Sample
        The rows and their folds. Nothing is missing, and the response is fitted by least squares.
    channels : int array
        The columns that are the spectrum, in its order.
    """

    sample: Sample
    channels: Ints

    @classmethod
    def of(cls, sample: Sample, channels: Ints, responses: slice) -> "Spectra":
        """Impute a sample's missing values, and keep some of the columns of its response."""
        data = sample.matrices
        x, _ = sample.predictors(np.arange(data.n))
        complete = replace(
            data,
            x=x,
            y=data.y[responses],
            has_missing=False,
            fold_preprocessing=(),
            family=GAUSSIAN,
        )
        return cls(Sample(complete, sample.splitter, sample.rows, sample.structure), channels)

    def preprocessed(self, recipe: Recipe) -> "Spectra | None":
        """Return the same rows and folds after a recipe, or None if some row has no result.

        SNV has none for a flat spectrum. Rows outside the sample count too, since a nested
        cross-validation must be able to predict them.
        """
        if not recipe:
            return self
        data = self.sample.matrices
        x = data.x.copy()
        spectrum = Preprocessed(self.channels.tolist(), recipe)
        x[self.channels] = spectrum.values(lambda columns: data.x[list(columns)])
        if np.isnan(x).any():
            return None
        sample = self.sample
        return replace(
            self, sample=Sample(replace(data, x=x), sample.splitter, sample.rows, sample.structure)
        )
