"""Compute the tables of a fitted calibration: its members, its regions and its regression vector.

`methods.calibration` fits it, and `models.calibration` is what users call.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from plsformula.analysis.run import Run
from plsformula.methods.calibration.procedure import STAGES, CalibrationFit, CalibrationProcedure
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.types import Floats, Ints


class CalibrationRun(Run[CalibrationProcedure, CalibrationFit]):
    """A weighted mean of PLS models that differ in their preprocessing, regions and curvature."""

    @property
    def casts_vote(self) -> bool:
        """False, since it selects nothing: its preprocessing needs the whole spectrum."""
        return False

    @property
    def linear_part(self) -> LinearModel:
        """Its tangent at the mean spectrum, since its own coefficients are of derived columns."""
        return self.fit.linear.tangent()

    @property
    def on_link_scale(self) -> LinearModel:
        """The same on the link scale."""
        return self.fit.link.linear_predictor(self.fit.linear).tangent()

    @cached_property
    def effect_sizes(self) -> Floats:
        """Each column's share of the model (p,). See `CalibrationFit`."""
        return self.fit.shares

    def column_statistics(self) -> dict[str, Floats]:
        """Return each column's share of the model."""
        return {"share": self.fit.shares}

    def cv_results(self) -> pd.DataFrame | None:
        """Return the inner folds' errors after each stage of the search, by the stage's name."""
        frame = super().cv_results()
        assert frame is not None
        return frame.set_axis(pd.Index(STAGES, name="stage"))

    @cached_property
    def regions(self) -> list[tuple[Ints, float]]:
        """The bands of terms with more than an average share, and their totals, largest first.

        Without a spectrum, every term that has a share is a band of its own.
        """
        terms = self.dataset.matrices.terms
        term_shares = terms.sum(self.fit.shares)
        if self.procedure.channels:
            bands = terms.runs(self.shortlist)
        else:
            bands = list(np.flatnonzero(term_shares)[:, None])
        with_shares = [(band, float(term_shares[band].sum())) for band in bands]
        return sorted(with_shares, key=lambda region: -region[1])
