"""Compute the inclusion probabilities and other tables of a fitted spike-and-slab regression.

In this Bayesian regression, each term's prior is a mixture of a spike at 0 and a wide slab
(Mitchell and Beauchamp, 1988, Journal of the American Statistical Association 83). A term's
*inclusion probability* is the posterior probability that its effect is not 0. Over the selected
terms,

    expected number of false selections = sum of (1 - inclusion probability).

`drivers.procedure` samples the posterior and selects the terms, and `models.spikeslab` is what
users call.
"""

from dataclasses import replace
from functools import cached_property

import pandas as pd

from plsformula.analysis.drivers import DEFAULT_FDR, Drivers
from plsformula.analysis.run import Run
from plsformula.drivers.chain import ANY_MC_ERROR
from plsformula.drivers.procedure import SpikeSlabFit, SpikeSlabProcedure
from plsformula.drivers.projection import faulty_rows
from plsformula.numerics.types import Floats, Ints


class SpikeSlabRun(Run[SpikeSlabProcedure, SpikeSlabFit]):
    """A spike-and-slab posterior for a data set, and the terms that were selected from it."""

    @cached_property
    def drivers(self) -> Drivers:
        """The credible sets: sets of terms of which at least one is a driver (has an effect)."""
        fdr = DEFAULT_FDR if self.procedure.fdr is None else self.procedure.fdr
        return Drivers(self.dataset, self.inner_folds, fdr, self.procedure, self.fit.posterior)

    @property
    def fast_procedure(self) -> SpikeSlabProcedure:
        """The procedure with the shortest Markov chains, for refits that only have to predict.

        Predictions converge long before each term's inclusion probability does.
        """
        return replace(self.procedure, mc_error=ANY_MC_ERROR)

    @cached_property
    def faulty_rows(self) -> Ints:
        """The rows of another state of the plant, and those with a faulty cell."""
        return faulty_rows(self.fit.posterior)

    @property
    def inclusion(self) -> pd.Series:
        """Each term's inclusion probability."""
        inclusion = self.fit.posterior.inclusion
        return pd.Series(inclusion, index=self.dataset.terms, name="inclusion", copy=True)

    @property
    def expected_false(self) -> float:
        """The posterior expected number of irrelevant terms among those selected."""
        return float((1 - self.fit.posterior.inclusion[self.fit.support]).sum())

    @property
    def converged(self) -> bool:
        """Whether the Monte Carlo error of the inclusion probabilities met its target."""
        return self.fit.posterior.mc_error <= self.procedure.mc_error

    @property
    def selection_rule(self) -> str:
        """The name of the rule that selected the terms.

        It either limits the Bayesian false discovery rate (FDR), or maximises the posterior mean of
        G, the geometric mean of sensitivity and specificity (Chong and Jun, 2005).
        """
        if self.procedure.fdr is None:
            return "best G"
        return f"FDR {self.procedure.fdr:g}"

    def cv_results(self) -> pd.DataFrame | None:
        """Return the held-out errors in one row, since nothing is tuned, or None without folds."""
        if self.inner_folds.splitter is None:
            return None
        return pd.DataFrame(self.performance, index=pd.Index([self.selection_rule], name="choice"))

    def column_statistics(self) -> dict[str, Floats]:
        """Return for each candidate column the inclusion probability of its term."""
        term_of_column = self.dataset.matrices.terms.term_of_column
        return {"inclusion": self.fit.posterior.inclusion[term_of_column]}
