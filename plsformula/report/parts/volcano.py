"""The volcano plot of two classes: each term's fold change against its q-value."""

import numpy as np
import pandas as pd

from plsformula.design.dataset import Dataset
from plsformula.report.render import axes
from plsformula.report.render.axes import BLUE, GREY, ORANGE, REFERENCE_LINE_STYLE, Axes

#: The most terms that are named.
_MAX_NAMED = 12
#: A q-value that has underflowed to 0 is drawn at this.
_LEAST_Q = 1e-300


def plot_volcano(dataset: Dataset, table: pd.DataFrame, fdr: float, ax: Axes | None) -> Axes:
    """Draw the `table` of `Model.univariate`, and colour the terms whose q is at most `fdr`.

    If some tested term has no fold change, as when the table holds logarithms already, all of them
    are drawn by the difference of their means.
    """
    other, positive = dataset.response.levels
    table = table.set_axis(dataset.display_terms).dropna(subset=["q", "difference"])
    if table["fold_change"].notna().all():
        x = np.log2(table["fold_change"])
        label = f"log2 fold change, {positive} over {other}"
    else:
        x = table["difference"]
        label = f"Difference of the means, {positive} less {other}"
    height = -np.log10(table["q"].clip(lower=_LEAST_Q))
    is_significant = table["q"] <= fdr

    ax = axes.prepare(ax, label, "-log10 q")
    for is_shown, colour, name in (
        (~is_significant, GREY, f"q above {fdr:g}"),
        (is_significant & (x < 0), BLUE, f"Lower in {positive}"),
        (is_significant & (x > 0), ORANGE, f"Higher in {positive}"),
    ):
        if is_shown.any():
            ax.scatter(
                x[is_shown], height[is_shown], s=16, color=colour, label=axes.legend_label(name)
            )
    ax.axhline(-np.log10(fdr), **REFERENCE_LINE_STYLE)
    ax.axvline(0, **REFERENCE_LINE_STYLE)

    named = np.argsort(table["p"].to_numpy(), kind="stable")[
        : min(is_significant.sum(), _MAX_NAMED)
    ]
    axes.annotate(ax, zip(table.index[named], x.iloc[named], height.iloc[named], strict=True))
    axes.legend(ax)
    return ax
