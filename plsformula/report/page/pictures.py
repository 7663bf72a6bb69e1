"""Which plots the HTML page has, with their captions and sizes. Other modules do the drawing.

In the order of the page:

- `of_all_drivers`: the plot beside the table of drivers.
- `of_each_driver`: the section "Each driver".
- `of_predictions` and `of_errors`: the section "Predictions of rows not seen".
- `of_methods`: the selections, importances, coefficients and tuning curves of the methods.

The plots of outlying rows are in `appendix`. All sizes are in inches.

A *run* is the record of one method's fit: its data, its folds and its model. A *driver* is a term
that the Bayesian variable selection in `plsformula.drivers` finds to affect the response.
"""

from collections.abc import Sequence
from functools import partial

from plsformula.analysis.comparison import Comparison
from plsformula.analysis.drift import ErrorSeries
from plsformula.analysis.evaluation import Evaluation
from plsformula.analysis.pls import PLSRun
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.report.drivers import effect_plots
from plsformula.report.drivers.effects import EffectDescription
from plsformula.report.methods.comparison import plot_selection
from plsformula.report.methods.pls import plot_vip
from plsformula.report.page.html import Picture, draw_picture
from plsformula.report.parts import class_plots, row_plots, variable_plots
from plsformula.report.parts.description import Description, Plot
from plsformula.report.prediction import drift
from plsformula.report.render import axes

#: The most drivers that get plots of their own.
_MAX_DRIVERS = 6
#: The most responses that get a plot of their predictions.
_MAX_RESPONSES = 6
#: The width of the plot that stands beside the table of drivers.
_OVERVIEW_WIDTH = 4.5
#: The height of each plot of a single driver.
_DRIVER_HEIGHT = 2.6
#: The width of a plot that the template sets two to a line.
_HALF_PAGE_WIDTH = 5.4
#: The width of a plot that the template sets three to a line.
_THIRD_PAGE_WIDTH = 3.6
#: The height of a plot of coefficients or importances along a spectrum.
_SPECTRUM_HEIGHT = 3.2


def of_all_drivers(dataset: Dataset, effects: Sequence[EffectDescription]) -> Picture | None:
    """Draw the drivers together, as bands on a spectrum or as bars. With none, return None."""
    if not effects:
        return None
    if dataset.has_spectrum:
        draw = partial(effect_plots.on_spectrum, dataset, effects)
        caption = "Where the bands lie on the mean spectrum."
        height = 2.7
    else:
        draw = partial(effect_plots.overview, effects)
        caption = "What each change does. A black line is its 95% range."
        height = 1.1 + 0.28 * max(len(effects), 3)  # The margins, and room for at least three bars.
    return draw_picture(draw, caption, height=height, width=_OVERVIEW_WIDTH)


def of_each_driver(effects: Sequence[EffectDescription], is_time_series: bool) -> list[Picture]:
    """Draw the first few drivers' partial residuals, each beside its time series if it has one."""
    width = _HALF_PAGE_WIDTH if is_time_series else _THIRD_PAGE_WIDTH
    pictures = []
    for description in effects[:_MAX_DRIVERS]:
        draw = partial(effect_plots.against_response, description)
        caption = f"{description.name}, with the others allowed for."
        pictures.append(draw_picture(draw, caption, height=_DRIVER_HEIGHT, width=width))
        if is_time_series:
            draw = partial(effect_plots.against_time, description)
            caption = f"{description.changed_variable} over time."
            pictures.append(draw_picture(draw, caption, height=_DRIVER_HEIGHT, width=width))
    return pictures


def of_predictions(run: AnyRun) -> list[Picture]:
    """Draw how a model predicted held-out rows, unless it has nothing but an intercept."""
    if not run.selected and not run.dataset.covariates:
        return []
    if run.dataset.response.family.has_classes:
        return [_roc_curves(run)]

    caption = f"{run.title}: predictions of held-out rows. Perfect ones would lie on the line."
    return [
        draw_picture(partial(row_plots.observed_against_predicted, run, name), caption)
        for name in run.dataset.response.names[:_MAX_RESPONSES]
    ]


def of_errors(run: AnyRun, test_set: Evaluation | None) -> list[Picture]:
    """Draw a numeric model's errors in time order: on held-out rows, and on any `test_set`."""
    response = run.dataset.response
    if response.family.has_classes or not run.selected:
        return []
    pictures = []
    for column, name in enumerate(response.names[:_MAX_RESPONSES]):
        by_kind = {"held-out": ErrorSeries.of_held_out(run, column)}
        if test_set is not None:
            by_kind["test"] = ErrorSeries.of_test(test_set, column, run.uncertainty)
        for kind, series in by_kind.items():
            verdict = " ".join(drift.about_drift(series, name))
            is_series = series.times is not None or run.dataset.structure.is_time_series
            if is_series or verdict:
                caption = (
                    f"Errors of {kind} rows over time. {verdict or 'They show no clear drift.'}"
                )
                pictures.append(draw_picture(partial(drift.plot_errors, series, name), caption))
    return pictures


def _roc_curves(run: AnyRun) -> Picture:
    """Draw the ROC curves of a model of classes, from its held-out predictions."""
    held_out = run.held_out
    draw = partial(
        class_plots.plot_roc, run.dataset.response, held_out.observed, held_out.predictions
    )
    return draw_picture(draw, f"{run.title}: ROC of held-out rows. A dot marks where it decides.")


def of_methods(
    featured: Description, comparison: Comparison | None, full_pls: PLSRun
) -> list[Picture]:
    """Draw what the methods selected, and the `featured` method's own plots.

    Plots with an entry for each variable come first, at one height, so that they line up.
    """
    plots = _method_plots(featured, comparison, full_pls)
    height = _height_for_variables(full_pls.dataset)
    by_variable = [
        draw_picture(plot.draw, plot.caption, height=height) for plot in plots if plot.by_variable
    ]
    others = [draw_picture(plot.draw, plot.caption) for plot in plots if not plot.by_variable]
    return by_variable + others


def _method_plots(
    featured: Description, comparison: Comparison | None, full_pls: PLSRun
) -> list[Plot]:
    """List the plots of the methods that have something to show."""
    run = featured.run
    plots = []
    if comparison is not None and any(each.selected for each in comparison.listed_runs.values()):
        draw = partial(plot_selection, comparison)
        plots.append(Plot(draw, "Which method chose what.", by_variable=True))
    plots += featured.plots

    if full_pls.ncomp > 0:
        # If the page is of one PLS run, that run's plot also shows what it selected.
        vip_run = run if isinstance(run, PLSRun) and comparison is None else full_pls
        draw = partial(plot_vip, vip_run)
        plots.append(Plot(draw, "Importance (VIP) in PLS on all variables.", by_variable=True))

    if run.selected:
        draw = partial(variable_plots.plot_coefficients, run, None)
        plots.append(Plot(draw, f"{run.title}: the coefficients.", by_variable=True))
        curve = run.fit.curve
        if curve is not None and len(curve.values) > 1:
            draw = partial(row_plots.tuning_curve, run)
            plots.append(Plot(draw, f"{run.title}: how the tuning value was chosen."))
    return plots


def _height_for_variables(dataset: Dataset) -> float:
    """Return the height of a plot with an entry for each variable: along a spectrum, or as bars."""
    if axes.spectrum_positions(dataset.axis, dataset.columns) is not None:
        return _SPECTRUM_HEIGHT
    return axes.bar_chart_height(min(len(dataset.columns), axes.MAX_BARS))
