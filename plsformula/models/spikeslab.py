"""The public classes for Bayesian variable selection with a spike-and-slab prior.

Under that prior a term's coefficient is either exactly 0 (the spike) or drawn from a wide
distribution (the slab). The prior and its sampler are in `plsformula.drivers`, and the rule that
turns the posterior into one selection is in `drivers.procedure`. The end of this file registers the
method.
"""

from typing import Any

import pandas as pd

from plsformula.analysis.cross_validation import DEFAULT_CV, as_seed
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.spikeslab import SpikeSlabRun
from plsformula.design.matrix.counts import Counts
from plsformula.design.matrix.response import Response
from plsformula.drivers.chain import DEFAULT_MC_ERROR
from plsformula.drivers.procedure import SpikeSlabProcedure
from plsformula.models.drivers import DriversMixin
from plsformula.models.model import Model
from plsformula.models.results import Results
from plsformula.models.table import Method, register
from plsformula.report.methods.spikeslab import describe, plot_inclusion
from plsformula.report.render.axes import Axes


class SpikeSlab(Model):
    """Bayesian variable selection with a spike-and-slab prior.

    This is the model behind the drivers. A variable may act as a line, a bend or in a pair. The
    prior learns from the data how far correlated predictors tend to be relevant together.

    Build it with `from_formula`, or from ``endog`` and ``exog`` as `Model` describes.
    """

    def fit(
        self,
        fdr: float | None = None,
        *,
        shapes: bool = True,
        mc_error: float = DEFAULT_MC_ERROR,
        cv: Any = DEFAULT_CV,
        rng: Any = 0,
    ) -> "SpikeSlabResults":
        """Sample the posterior, and select the most probable terms.

        By default the number selected maximises the posterior mean of G, the geometric mean of
        sensitivity and specificity. That gives a shortlist which misses few relevant terms.

        Parameters
        ----------
        fdr : float, optional
            Select instead the largest set with at most this expected false discovery rate. It is
            also the false discovery rate of `drivers`, which otherwise is 0.1.
        shapes : bool
            Whether a variable may act through a bend, in a pair or through a tank, and whether
            hidden causes are allowed for. False keeps to the formula's terms.
        mc_error : float
            Sample until no inclusion probability has a larger Monte Carlo standard error.
        cv
            As for `PLS.fit`. Nothing is tuned, so the folds serve only to measure the error,
            which is done when it is first asked for.
        rng : int or Generator
            Seeds the sampler and the folds.

        Returns
        -------
        SpikeSlabResults
        """
        seed = as_seed(rng)
        procedure = SpikeSlabProcedure(fdr=fdr, mc_error=mc_error, seed=seed, shapes=shapes)
        (run,) = self.fit_procedures({"spikeslab": procedure}, cv, seed)
        return SpikeSlabResults(self, run)


class SpikeSlabResults(Results[SpikeSlabRun], DriversMixin):
    """A spike-and-slab selection. It also has everything that `Results` has."""

    @property
    def inclusion(self) -> pd.Series:
        """Each term's posterior probability of being relevant."""
        return self.run.inclusion

    @property
    def expected_false(self) -> float:
        """The expected number of irrelevant terms among those selected."""
        return self.run.expected_false

    @property
    def mc_error(self) -> float:
        """The largest Monte Carlo standard error of an inclusion probability."""
        return self.run.fit.posterior.mc_error

    @property
    def converged(self) -> bool:
        """Whether `mc_error` met its target before the sampler reached its limit on draws."""
        return self.run.converged

    def plot_inclusion(self, ax: Axes | None = None) -> Axes:
        """Plot the inclusion probabilities."""
        return plot_inclusion(self.run, ax)

    @property
    def _drivers(self) -> Drivers:
        return self.run.drivers


register(
    Method(
        name="spikeslab",
        title="SpikeSlab",
        procedure=SpikeSlabProcedure,
        results=SpikeSlabResults,
        run=SpikeSlabRun,
        describe=describe,
        responses=(Response, Counts),
    )
)
