"""Write the parts of a summary and an HTML page that are particular to the Lasso.

It makes no sentences. It gives the title, the tuning value, the column "Entered" in the table of
coefficients, and the plot of the coefficients along the path.

The tuning value is either the penalty, lambda, or the "fraction": the L1 norm of the standardised
coefficients over their norm at the end of the path. "Entered" is the step of the path at which a
column first had a nonzero coefficient.
"""

from functools import partial

import pandas as pd

from plsformula import words
from plsformula.analysis.lasso import LassoRun
from plsformula.report.parts import variable_plots
from plsformula.report.parts.description import Description, Plot
from plsformula.report.parts.wording import wording_of
from plsformula.report.render.axes import Axes


def describe(run: LassoRun) -> Description:
    """Return what is particular to the summary and the page of a Lasso fit."""
    procedure = run.procedure
    title = wording_of(run.dataset.response).lasso_title

    if procedure.by_fraction:
        tuning_value = f"fraction {words.fixed(run.fraction, 2)}"
        facts = [("Lambda", words.number(run.fit.lambda_))]
    else:
        tuning_value = f"lambda {words.number(run.fit.lambda_, 3)}"
        facts = []
    if procedure.l1_ratio < 1:
        title = wording_of(run.dataset.response).elastic_net_title
        tuning_value += f", L1 {procedure.l1_ratio:g}"

    path_plot = Plot(partial(plot_path, run), "The Lasso's coefficients as its bound grows.")
    return Description(
        run=run,
        title=title,
        tuning_text=tuning_value,
        tuning_rule=procedure.rule if procedure.tunes else None,
        facts=facts,
        column_formats={"entered": ("Entered", "{:.0f}".format)},
        plots=[path_plot] if run.selected else [],
    )


def plot_path(run: LassoRun, ax: Axes | None) -> Axes:
    """Draw the standardised coefficients against the fraction, and mark the fraction chosen."""
    linear = run.fit.linear
    response = run.dataset.response
    path = run.whole_path

    # Each of the p columns has a line for each of the q classes. The class varies fastest.
    names = run.dataset.display_columns
    if response.has_several_columns:
        names = pd.Index([f"{name} ({level})" for name in names for level in response.names])
    std_coefs = run.coefs_at_knots() * linear.x_sd[:, None] / linear.y_sd  # (knots, p, q)
    std_coefs = std_coefs.reshape(len(std_coefs), -1)

    # Coefficients that stay at 0 along the whole path are not drawn.
    along_path = pd.DataFrame(
        std_coefs[:, path.columns], index=path.fractions, columns=names[path.columns]
    )
    at_chosen_fraction = pd.Series(linear.std_coef.T.ravel(), index=names)
    return variable_plots.plot_lasso_path(along_path, run.fraction, at_chosen_fraction, ax)
