"""Give a result the methods that need its training data: held-out predictions and a plot.

A model that was loaded from a file lacks these, since the file holds no training rows. The held-out
predictions come from nested cross-validation, which `analysis.heldout` computes. The results of a
comparison of methods, `VariableSelectionResults`, use the method with the best held-out error.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.drift import ErrorSeries
from plsformula.analysis.evaluation import Evaluation
from plsformula.analysis.run import AnyRun
from plsformula.design.predictor import NewRows, Predictor
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.models.saved import PortableMixin, today
from plsformula.models.table import method_of
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Floats
from plsformula.report.parts import row_plots
from plsformula.report.prediction import unusual
from plsformula.report.render.axes import Axes
from plsformula.saving import schema
from plsformula.version import __version__


class FittedMixin(PortableMixin):
    """A fitted model that still has its training rows."""

    @property
    def _predicting_run(self) -> AnyRun:
        """The record of the fit that predicts and is saved: its data, its folds and its model."""
        raise NotImplementedError

    @cached_property
    def _predictor(self) -> Predictor:
        return self._predicting_run.predictor

    @cached_property
    def _uncertainty(self) -> PredictionUncertainty:
        return self._predicting_run.uncertainty

    def _read_rows(self, data: Any, strict: bool) -> NewRows:
        return self._predicting_run.read(data, strict)

    def _observed_and_predicted(self, data: Any) -> tuple[Floats, Predictions]:
        if data is not None:
            return super()._observed_and_predicted(data)
        held_out = self._predicting_run.held_out
        return held_out.observed, held_out.predictions

    def _held_out_errors(self, column: int) -> ErrorSeries:
        return ErrorSeries.of_held_out(self._predicting_run, column)

    @property
    def held_out(self) -> pd.DataFrame:
        """The cross-validated predictions behind `performance`, for each observation used.

        `predicted` comes from selecting, tuning and fitting without that row's `fold`, which is
        numbered from 1. `observed` is the response. For a categorical response there are also
        columns with the classes' probabilities.
        """
        run = self._predicting_run
        return run.held_out.frame(run.dataset.index)

    @property
    def bands(self) -> pd.DataFrame:
        """The selected terms as bands: stretches of adjacent columns, such as wavelengths.

        Each row has a band's `first` and `last` term, and its `size` in terms.
        """
        run = self._predicting_run
        names = run.dataset.terms
        bands = run.dataset.matrices.terms.runs(run.fit.support)
        rows = [(names[band[0]], names[band[-1]], len(band)) for band in bands]
        # The type is stated for the sake of an empty table.
        return pd.DataFrame(rows, columns=["first", "last", "size"]).astype({"size": int})

    @property
    def _about(self) -> schema.About:
        run = self._predicting_run
        description = method_of(run).describe(run)
        return schema.About(
            plsformula=__version__,
            saved=today(),
            formula=run.dataset.formula,
            method=run.name,
            title=run.title,
            tuned=description.tuning_text,
            rows=run.dataset.matrices.n,
            folds=run.outer_folds.label,
            seed=run.inner_folds.seed,
            notes=tuple(description.saved_notes),
        )

    def plot_predictions(
        self, ax: Axes | None = None, response: Hashable = None, data: Any = None
    ) -> Axes:
        """Plot the observed response against its held-out predictions.

        Parameters
        ----------
        ax : Axes, optional
        response : name, optional
            Which of several responses to plot. The default is the first.
        data : DataFrame, optional
            Test rows to draw on top. Those outside the model's applicability domain, which
            `get_prediction` flags as ``unusual``, are drawn as crosses.

        Returns
        -------
        Axes
        """
        run = self._predicting_run
        if data is None:
            return row_plots.observed_against_predicted(run, response, ax)
        test_set = Evaluation.of(self._predictor, data)
        reasons = unusual.reasons(self._predictor, self._uncertainty, test_set.rows)
        is_unusual = np.array(reasons) != ""
        return row_plots.observed_against_predicted(run, response, ax, (test_set, is_unusual))
