"""The HTML page's later sections, which are written for a statistician.

- `stability_table`: how often each method selected a term in random halves of the rows. These are
  the selection frequencies of Meinshausen and Bühlmann (2010, "Stability selection", JRSS B), but
  no threshold is applied to them.
- `collinear_clusters`: the groups of predictors that are nearly copies of each other.
- `outlying_rows`: the rows with a large Hotelling's T² or Q residual in PLS.
- `model_equation`: the fitted model, in the data's own units.

The clusters and the outliers are judged in PLS on all the candidates, whatever the page's methods.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.pls import PLSRun
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.report.methods.pls import describe_outliers, plot_scores
from plsformula.report.page.html import Picture, draw_picture
from plsformula.report.parts import bands, row_plots
from plsformula.report.parts.wording import wording_of
from plsformula.report.prediction.equation import equation
from plsformula.report.render.summary import TextTable

#: The most terms or bands in the stability table.
_MAX_STABILITY_ROWS = 12
#: A frequency below this is 0: the term was never selected, and is part of no band.
_MIN_FREQUENCY = 1e-9
#: The most clusters in their table.
_MAX_CLUSTERS = 10
#: The significance level of the limits for T² and Q.
_OUTLIER_LEVEL = 0.01
#: The significant digits of the equation's coefficients.
_EQUATION_DIGITS = 8
#: An equation with more coefficients than this is folded away on the screen, and is not printed.
_MAX_COEFFICIENTS_SHOWN = 150


class ClusterSection(NamedTuple):
    """The section "Collinear clusters". It has no `table` if there is no cluster."""

    text: str
    table: TextTable | None


class OutlierSection(NamedTuple):
    """The section "Outlying rows". It has no `table` if there is no outlier."""

    text: str
    table: TextTable | None
    pictures: list[Picture]


class EquationSection(NamedTuple):
    """The section "The equation". Unless it `is_short`, the reader clicks to see the `lines`."""

    text: str
    lines: str
    is_short: bool


def stability_table(
    dataset: Dataset, runs: Sequence[AnyRun], stability: pd.DataFrame | None
) -> list[TextTable]:
    """Tabulate the highest selection frequencies. If nothing was selected there is no table.

    `stability` has a row for each term, and a column of frequencies under the name of each run
    that was resampled.
    """
    if stability is None:
        return []
    runs = [run for run in runs if run.name in stability]
    if not any(run.selected for run in runs):
        return []
    frequencies = stability[[run.name for run in runs]]
    frequencies = frequencies.set_axis([run.title for run in runs], axis=1)
    if dataset.reports_bands:
        ranked = _rank_bands(dataset, frequencies)
    else:
        ranked = _rank_terms(frequencies)
    if len(ranked) == 0:
        return []

    title = (
        "How steady each method is: how often it chose a variable in random halves of the rows, "
        "without being tuned again"
    )
    return [TextTable(ranked.head(_MAX_STABILITY_ROWS).map("{:.0%}".format), title)]


def _rank_terms(frequencies: pd.DataFrame) -> pd.DataFrame:
    """Sort the terms by their mean frequency over the methods, and drop those never selected."""
    mean_frequency = frequencies.mean(axis=1).to_numpy()
    highest_first = np.argsort(-mean_frequency, kind="stable")
    return frequencies.iloc[highest_first[: np.count_nonzero(mean_frequency)]]


def _rank_bands(dataset: Dataset, frequencies: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each band, with each method's highest frequency among the band's terms.

    By a rule of our own, a band is a run of neighbouring wavelengths or lags whose mean frequency
    over the methods is at least half the highest.
    """
    mean_frequency = frequencies.mean(axis=1).to_numpy()
    is_frequent = mean_frequency >= max(mean_frequency.max() / 2, _MIN_FREQUENCY)
    frequency_by_column = mean_frequency[dataset.matrices.terms.term_of_column]
    ranked_bands = bands.rank_bands(dataset, is_frequent, frequency_by_column)
    highest = {
        bands.band_name(dataset, band): frequencies.iloc[band].max() for band in ranked_bands
    }
    return pd.DataFrame(highest).T


def collinear_clusters(full_pls: PLSRun) -> ClusterSection:
    """Tabulate the clusters of collinear predictors, those with the highest joint VIP first."""
    dataset = full_pls.dataset
    clusters = dataset.collinearity.clusters
    threshold = dataset.collinearity.threshold
    names = [words.column_ranges(dataset.display_columns, each) for each in clusters.members()]
    figures = full_pls.cluster_table(clusters).set_axis(names)
    if figures.empty:
        text = f"No two variables are near-copies (a correlation of {threshold:g} or more in size)."
        return ClusterSection(text=text, table=None)

    shown = figures.sort_values("vip", ascending=False, kind="stable").head(_MAX_CLUSTERS)
    frame = pd.DataFrame({"Size": shown["size"], "Joint VIP": shown["vip"].map("{:.2f}".format)})
    # With several responses a cluster has no one coefficient.
    if not dataset.response.has_several_columns:
        frame["Joint standardized coefficient"] = shown["std_coef"].map(words.fixed)
    footer = words.omitted_note(len(figures) - len(shown), "cluster")

    text = (
        f"Within each cluster every correlation is at least {threshold:g} in size, so the data can "
        "hardly tell its members apart. Where a method picks one, any other might be the real "
        "cause. The figures treat each cluster as one variable, in PLS on all variables."
    )
    return ClusterSection(text=text, table=TextTable(frame.rename_axis("Cluster"), footer=footer))


def outlying_rows(full_pls: PLSRun) -> OutlierSection:
    """List the rows that lie outside the limits of the PLS model, and plot all the rows."""
    if full_pls.ncomp == 0:
        text = "PLS found no component, so there is no model to measure the rows against."
        return OutlierSection(text=text, table=None, pictures=[])

    text, table = describe_outliers(full_pls, _OUTLIER_LEVEL)
    diagnostics = full_pls.diagnostics(None, _OUTLIER_LEVEL)  # None stands for the training rows.
    draw_distances = partial(row_plots.t2_against_q, diagnostics, 1 - _OUTLIER_LEVEL)
    draw_scores = partial(plot_scores, full_pls, None, _OUTLIER_LEVEL)
    pictures = [
        draw_picture(draw_distances, "T² against Q."),
        draw_picture(draw_scores, "The rows' PLS scores."),
    ]
    return OutlierSection(text=text, table=table, pictures=pictures)


def model_equation(run: AnyRun) -> EquationSection:
    """Write a model's equation, with a sentence that says how to read it."""
    n_coefficients = int(np.count_nonzero(run.fit.linear.coef))
    expansion = run.fit.linear.expansion
    if expansion is not None:
        if expansion.preprocesses_spectra:
            text = (
                f"{run.title} preprocesses the spectrum itself, and has no equation to copy. "
                "Save the model to use it."
            )
            return EquationSection(text=text, lines="", is_short=True)
        n_coefficients += int(np.count_nonzero(expansion.coef))
    return EquationSection(
        text=_about_equation(run, n_coefficients),
        lines=equation(run.predictor, None, _EQUATION_DIGITS),
        is_short=n_coefficients <= _MAX_COEFFICIENTS_SHOWN,
    )


def _about_equation(run: AnyRun, n_coefficients: int) -> str:
    """Say whose equation it is and, for three or more classes, how it gives a class."""
    if n_coefficients == 0:
        return f"{run.title} uses no variable."
    text = f"{run.title}, in the data's own units. To predict, it may use more than the drivers."
    if run.dataset.set_column is not None:
        text += " within(x) is a row's x, less the mean of the other rows in its set."
    return " ".join([text, *wording_of(run.dataset.response).equation_notes])
