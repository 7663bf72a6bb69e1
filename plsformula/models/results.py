"""The base class of one method's result: its coefficients, errors, summary and plots.

The names follow statsmodels, as in `params`, `fittedvalues` and `resid`. The numbers come from the
result's *run*, which is the record of its data, its folds and its model. This class only labels
them. A method that has nothing to add can use it as it is.
"""

from collections.abc import Hashable
from typing import Any, Generic, TypeVar

import pandas as pd

from plsformula.analysis.run import AnyRun
from plsformula.models.base import BaseResults
from plsformula.models.fitted import FittedMixin
from plsformula.models.model import Model
from plsformula.models.table import method_of
from plsformula.numerics.arrays.collinearity import NEAR_COPY
from plsformula.progress import progress_clock
from plsformula.report.methods import single
from plsformula.report.parts import row_plots, variable_plots
from plsformula.report.render.axes import Axes
from plsformula.report.render.summary import Summary

#: The class of run that a result holds, such as `LassoRun`.
RunT = TypeVar("RunT", bound=AnyRun)


class Results(BaseResults, FittedMixin, Generic[RunT]):
    """The result of one method.

    With several responses, what is a Series here becomes a DataFrame with a column for each.

    Attributes
    ----------
    run : Run
        The record of the data, the folds, the method's options and its fit.
    """

    def __init__(self, model: Model, run: Any) -> None:
        super().__init__(model, runs=[run], comparison=None)
        self.run: RunT = run
        self._dataset = model.dataset
        # Turns an array with a row per response into a Series, or a DataFrame if there are several.
        self._label = model.dataset.response.label

    def __repr__(self) -> str:
        n_selected = len(self.selected)
        n_terms = len(self._dataset.terms)
        (description,) = self._describe()
        return (
            f"<{type(self).__name__}: {n_selected} of {n_terms} terms, {description.tuning_text}>"
        )

    @property
    def _predicting_run(self) -> AnyRun:
        return self.run

    @property
    def method(self) -> str:
        """The method's name, as `VariableSelection` knows it."""
        return self.run.name

    @property
    def params(self) -> pd.Series:
        """The coefficients of ``Intercept``, the candidates and covariates, in original units."""
        return self.run.predictor.params

    @property
    def std_params(self) -> pd.Series:
        """The standardised coefficients: the response's change in SDs, per SD of a column."""
        return self._label(self.run.linear_part.std_coef, self._dataset.columns)

    @property
    def selected(self) -> list[Hashable]:
        """The names of the terms in the model, in the formula's order."""
        return self.run.selected

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted response of the rows used.

        For a categorical response it is a probability or, from PLS, the fitted 0/1 indicator.
        """
        return self._label(self.run.fitted, self._dataset.index)

    @property
    def resid(self) -> pd.Series:
        """The residuals: the response minus `fittedvalues`."""
        return self._label(self._dataset.matrices.y - self.run.fitted, self._dataset.index)

    @property
    def rsquared(self) -> float:
        """The share of variance explained in the training rows, pooled over responses."""
        return self.run.rsquared

    @property
    def cv_results(self) -> pd.DataFrame | None:
        """The cross-validated `rmse`, `se` and `q2` by tuning value, or None without folds.

        These errors choose the tuning value, so the lowest is a little optimistic. `performance`
        has the error to expect. `q2` is 1 - PRESS / SST. As in R's pls, `se` is the residuals'
        standard deviation over the square root of n, which differs from the `se` of `performance`.
        A method that tunes nothing, such as `SpikeSlab`, has one row with those of `performance`.
        """
        return self.run.cv_results()

    @property
    def performance(self) -> pd.Series:
        """The `rmse`, its `se`, and `q2`, on rows held out from selection, tuning and fitting.

        The nested cross-validation runs at first use. Classes add `auc`, `balanced_accuracy`, and
        `log_loss` with `log_loss_se`. Two classes also have `sensitivity`, `specificity`, and the
        AUC's 95% limits `auc_lower` and `auc_upper`.
        """
        return pd.Series(self.run.performance)

    @progress_clock("Summarising")
    def summary(self, max_rows: int | None = 20) -> Summary:
        """Return a summary of the fit and the selected terms, for printing or as HTML or LaTeX.

        Parameters
        ----------
        max_rows : int or None
            The most variables to list. The rest are counted.

        Returns
        -------
        Summary
        """
        (description,) = self._describe()
        return single.summarise(description, max_rows)

    def summary_frame(self) -> pd.DataFrame:
        """Return a row per candidate column, with `selected`, `coef` and `std_coef`.

        Each method adds its own statistics, such as PLS's `vip`.
        """
        linear = self.run.linear_part
        response = self._dataset.response
        columns = {
            "selected": self.run.is_column_selected,
            **response.columns("coef", linear.coef),
            **response.columns("std_coef", linear.std_coef),
            **self.run.column_statistics(),
        }
        return pd.DataFrame(columns, index=self._dataset.columns)

    def cluster_table(self, threshold: float = NEAR_COPY) -> pd.DataFrame:
        """Summarise each cluster of near-copies, or highly correlated columns, as one variable.

        Parameters
        ----------
        threshold : float
            The least absolute correlation between any two columns of a cluster.

        Returns
        -------
        DataFrame
            A row per cluster: `members`, `size`, `n_selected`, and `std_coef`. That is the sum of
            the members' standardised coefficients, with the sign reversed for those that correlate
            negatively with the first. PLS adds `vip`, the variable importance in projection of a
            refit in which each cluster counts as one variable.
        """
        clusters = self._dataset.collinearity.with_threshold(threshold).clusters
        return self.run.cluster_table(clusters)

    def to_r(self) -> Any:
        """Refit in R, and return R's own object through rpy2, such as an ``mvr`` or an ``lm``.

        A method that R does not have, such as `SpikeSlab`, raises `OptionError`.
        """
        counterpart = method_of(self.run).in_r(self.run)
        return counterpart.export()

    def plot_cv(self, ax: Axes | None = None) -> Axes:
        """Plot the cross-validated error by tuning value, and mark the value chosen."""
        return row_plots.tuning_curve(self.run, ax)

    def plot_coefficients(self, ax: Axes | None = None, response: Hashable = None) -> Axes:
        """Plot the standardised coefficients, for the first response unless another is named."""
        return variable_plots.plot_coefficients(self.run, response, ax)
