"""Draw the plots of orthogonal PLS (OPLS): its scores, and the S-plot.

OPLS has one component that predicts the response, and others that are uncorrelated with it (see
`analysis.orthogonal`). The S-plot shows each column's correlation with the predictive scores
against its covariance with them. Columns at either end of the S are both large and reliable
(Wiklund and others, 2008, Analytical Chemistry 80, 115-122).
"""

from typing import Any

import numpy as np

from plsformula.analysis.orthogonal import OrthogonalPLS
from plsformula.report.methods.pls import draw_scores
from plsformula.report.parts.wording import wording_of
from plsformula.report.render import axes
from plsformula.report.render.axes import BLUE, GREY, Axes

#: The number of columns that the S-plot names. More names would overlap.
_MAX_NAMED = 12


def plot_scores(opls: OrthogonalPLS, alpha: float, ax: Axes | None, color: Any) -> Axes:
    """Draw the scores of the predictive component and of the first orthogonal one."""
    scores = opls.rotate(opls.run.scores).iloc[:, :2]
    return draw_scores(opls.run.dataset, scores, opls.explained_variance["x"], alpha, ax, color)


def plot_s(opls: OrthogonalPLS, ax: Axes | None) -> Axes:
    """Draw each column's correlation with the predictive scores against its covariance."""
    run = opls.run
    response_name, higher, _ = wording_of(run.dataset.response).directions()
    xlabel = f"Covariance, p[1]  (to the right, {response_name} is {higher})"
    ax = axes.prepare(ax, xlabel, "Correlation, p(corr)[1]")
    if run.pls.autoscales:
        hint = 'Unit variance gives a line.\nFit with scale="pareto" for an S.'
        ax.text(0.02, 0.98, hint, va="top", size="small", transform=ax.transAxes)

    points = opls.s_values
    covariance, correlation = points.to_numpy().T
    is_important = run.fit.vip[run.fit.path.columns] >= 1
    groups = ((~is_important, GREY, "VIP below 1"), (is_important, BLUE, "VIP of 1 or more"))
    for shown, colour, label in groups:
        if shown.any():
            ax.scatter(
                covariance[shown], correlation[shown], s=20, color=colour, linewidth=0, label=label
            )
    ax.axhline(0, color="black", linewidth=0.6)
    ax.axvline(0, color="black", linewidth=0.6)
    ax.locator_params(axis="x", nbins=6)

    # The two coordinates have the same sign, so their product is largest at the tips of the S.
    named = np.argsort(-covariance * correlation, kind="stable")[:_MAX_NAMED]
    axes.annotate(ax, zip(points.index[named], covariance[named], correlation[named], strict=True))
    axes.legend(ax)
    return ax
