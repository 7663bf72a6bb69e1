"""Give a comparison and a `SpikeSlab` result their attributes and plot of the drivers.

A driver is a variable that the response depends on. Correlated terms often cannot be told apart, so
each finding is a credible set: a few terms of which at least one is likely to be a driver. The
search is in `plsformula.drivers`, and docs/drivers.md explains it.
"""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import pandas as pd

from plsformula.analysis.effects import effects_of
from plsformula.analysis.profiles import profile_table
from plsformula.models.advice import AdviceMixin
from plsformula.report.drivers import findings
from plsformula.report.drivers.effects import EffectDescription
from plsformula.report.render.axes import Axes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The most drivers that `plot_profiles` draws.
_MAX_PROFILES = 12


class DriversMixin(AdviceMixin):
    """A result that reports drivers. The search for them runs when they are first asked for."""

    @property
    def drivers(self) -> pd.DataFrame:
        """The findings, the most probable first, at a false discovery rate of at most `fdr`.

        Each row is a credible set. Its `terms` are as few as the data can tell apart, and
        `probability` is the posterior probability that at least one of them matters. `effect` is
        their joint standardised effect, signed as for the first term, and `effect_lower` and
        `effect_upper` are its 95% interval. For a factor, or an effect with no one direction,
        `effect` is the size of the contribution. With several responses, `response` says which
        one a row is about.

        `slope` is the lasting change in the response per unit of the first term, across the middle
        half of its values, and `slope_lower` and `slope_upper` are its 95% interval. `shape` says
        in words how the terms act, such as "peaks at 183". `caution` is empty, unless they may be
        no cause at all for a reason that no data could settle.

        With lags, `tag` is the variable that the first term lags, and `lag` is its dead time: the
        delay before the response reacts. That lies between `lag_lower` and `lag_upper`. They are
        rows or, for lags by the clock, Timedeltas. `terms` then has every lag in that range, and
        `effect` is that of a lasting change.
        """
        return findings.described_frame(self._drivers)

    def profile(self, name: str, response: Hashable = None) -> pd.DataFrame:
        """Return the expected response along one variable, with the others held at their means.

        Parameters
        ----------
        name : str
            A candidate, which need not be a driver, or a column whose lags or curves are.
        response : str, optional
            With several responses or classes, the one to give. The default is the first.

        Returns
        -------
        DataFrame
            It is indexed by the variable's levels, or by values across its range. `mean` is the
            response after a lasting change, on the scale of the formula's left side, or for counts
            their rate. `lower` and `upper` are a 95% band for how far that lies from the average.
        """
        return profile_table(self._drivers, name, response)

    def plot_profiles(self) -> "Figure":
        """Plot each driver's curve with its 95% band, through its partial residuals.

        A partial residual is a row's response with the effects of the other drivers taken out.
        """
        from plsformula.report.drivers.effect_plots import profiles  # It imports matplotlib.

        effects = effects_of(self._drivers)[:_MAX_PROFILES]
        return profiles([EffectDescription(effect) for effect in effects])

    @property
    def set_aside(self) -> pd.Index:
        """The labels of the outlying rows that were left out of the search for `drivers`."""
        return self._drivers.dataset.index[self._drivers.set_aside]

    def plot_drivers(self, ax: Axes | None = None) -> Axes:
        """Plot each finding's effect and its interval. For a spectrum they lie along its axis."""
        return findings.plot_findings(self._drivers, ax)
