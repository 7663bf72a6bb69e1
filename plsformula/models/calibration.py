"""The public classes for a calibration of spectra, which chooses its own preprocessing.

The method is in `plsformula.methods.calibration`. The end of this file registers it.
"""

from typing import Any

import pandas as pd

from plsformula.analysis.calibration import CalibrationRun
from plsformula.analysis.cross_validation import DEFAULT_CV
from plsformula.design.matrix.classes import ManyClasses, TwoClasses
from plsformula.design.matrix.response import MultipleResponses, Response
from plsformula.methods.calibration.procedure import CalibrationProcedure
from plsformula.models.model import Model
from plsformula.models.results import Results
from plsformula.models.table import METHODS, Method, register
from plsformula.report.methods import calibration
from plsformula.report.render.axes import Axes


class Calibration(Model):
    """PLS that chooses its own preprocessing, spectral regions and curvature.

    Give it raw spectra. It cross-validates some fifty PLS models, and averages the best of them.

    Build it with `from_formula`, or from ``endog`` and ``exog`` as `Model` describes.
    """

    def fit(
        self,
        *,
        regions: bool = True,
        curvature: bool = True,
        combine: bool = True,
        max_ncomp: int = CalibrationProcedure.max_ncomp,
        cv: Any = DEFAULT_CV,
        rng: Any = 0,
    ) -> "CalibrationResults":
        """Try the derivatives, SNV, regions and curvature, and weigh the models by their errors.

        Parameters
        ----------
        regions : bool
            Whether a model may use half of the spectrum, or reweight its bands.
        curvature : bool
            Whether a model may have the products of its scores.
        combine : bool
            False takes the one model with the lowest error, which is simpler to describe, but
            predicts less well than their weighted mean.
        max_ncomp : int
            The most components in a model.
        cv, rng
            As for `PLS.fit`. Folds are needed, so `cv` cannot be None.

        Returns
        -------
        CalibrationResults
        """
        options = {
            "regions": regions,
            "curvature": curvature,
            "combine": combine,
            "max_ncomp": max_ncomp,
        }
        procedure = METHODS["calibration"].build(options, self.dataset)
        (run,) = self.fit_procedures({"calibration": procedure}, cv, rng)
        return CalibrationResults(self, run)


class CalibrationResults(Results[CalibrationRun]):
    """A calibration. It also has everything that `Results` has.

    `std_params` and `summary_frame` give its slopes in the raw columns at the mean spectrum, and
    `params` its coefficients of the preprocessed columns.
    """

    @property
    def recipe(self) -> str:
        """What it chose, in words."""
        return calibration.recipe_in_words(self.run)

    @property
    def members(self) -> pd.DataFrame:
        """The PLS models that it averages, the heaviest first.

        Each has its `weight`, its `preprocessing` as a formula would write it, whether it is
        autoscaled (`scale`), its `region`, its `ncomp`, whether it is `curved`, and its own
        `rmsecv`.
        """
        return calibration.members_frame(self.run)

    @property
    def regions(self) -> pd.DataFrame:
        """The bands that carry the model: their `first` and `last` term, `size` and `share`.

        The share is that of the members' squared standardised coefficients. A band is listed if
        each of its channels has more than an average share.
        """
        names = self._dataset.terms
        rows = [(*names[band[[0, -1]]], len(band), share) for band, share in self.run.regions]
        frame = pd.DataFrame(rows, columns=["first", "last", "size", "share"])
        return frame.astype({"size": int, "share": float})

    def plot_regions(self, ax: Axes | None = None) -> Axes:
        """Plot each channel's share of the model, and mark the `regions`."""
        return calibration.plot_regions(self.run, ax)


register(
    Method(
        name="calibration",
        title="Calibration",
        procedure=CalibrationProcedure,
        results=CalibrationResults,
        run=CalibrationRun,
        describe=calibration.describe,
        responses=(Response, MultipleResponses, TwoClasses, ManyClasses),
        phrase="the calibration",
    )
)
