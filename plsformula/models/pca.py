"""The public result of a principal component analysis, which `analysis.pca` computes."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from plsformula import words
from plsformula.analysis.pca import PrincipalComponents
from plsformula.analysis.pls import choose_components
from plsformula.report.methods.pls import draw_scores
from plsformula.report.parts import row_plots, variable_plots
from plsformula.report.render.axes import Axes


class PCAResults:
    """The principal components of a model's candidate columns, numbered from 1."""

    def __init__(self, record: PrincipalComponents) -> None:
        self._record = record

    def __repr__(self) -> str:
        columns = "autoscaled" if self._record.is_scaled else "centred"
        return (
            f"<PCAResults: {words.count(self.ncomp, 'component')} with "
            f"{self.explained_variance.sum():.1%} of the {columns} columns' variance>"
        )

    @property
    def ncomp(self) -> int:
        """The number of components."""
        return len(self._record.loadings)

    @property
    def scores(self) -> pd.DataFrame:
        """The scores, with a row for each observation and a column for each component."""
        return self._record.scores

    @property
    def loadings(self) -> pd.DataFrame:
        """The loadings, of length 1, with a row for each candidate column."""
        record = self._record
        return pd.DataFrame(record.loadings.T, record.dataset.columns, record.components, copy=True)

    @property
    def explained_variance(self) -> pd.Series:
        """The fraction of the columns' variance that each component explains."""
        return self._record.explained_variance

    def transform(self, data: Any) -> pd.DataFrame:
        """Return the scores of new rows, such as another instrument's, on the scale of `scores`."""
        return self._record.transform(data)

    def diagnostics(self, *, alpha: float = 0.05) -> pd.DataFrame:
        """Tell which rows are outliers, and give Hotelling's T2 and Q for each.

        Parameters
        ----------
        alpha : float
            About the share of ordinary rows that are called outliers, and the level of each limit.

        Returns
        -------
        DataFrame
            `t2`, `q`, `t2_limit`, `q_limit` and `outlier`, as in `PLSResults.diagnostics`. A row's
            residual in the response plays no part.
        """
        return self._record.diagnostics(alpha)

    def plot_scores(
        self,
        ax: Axes | None = None,
        components: Sequence[int] | None = None,
        alpha: float = 0.05,
        color: Any = None,
    ) -> Axes:
        """Plot two components' scores in their T2 ellipse, as `PLSResults.plot_scores` does."""
        scores = self.scores[choose_components(components, self.ncomp)[:2]]
        return draw_scores(self._record.dataset, scores, self.explained_variance, alpha, ax, color)

    def plot_loadings(
        self, ax: Axes | None = None, components: Sequence[int] | None = None
    ) -> Axes:
        """Plot the given components' loadings, by default the first two."""
        loadings = self.loadings[choose_components(components, self.ncomp)]
        return variable_plots.plot_loadings(self._record.dataset, loadings, ax)

    def plot_diagnostics(self, ax: Axes | None = None, alpha: float = 0.05) -> Axes:
        """Plot T2 against Q with their limits. The outliers of `diagnostics` are orange."""
        return row_plots.t2_against_q(self.diagnostics(alpha=alpha), 1 - alpha, ax)
