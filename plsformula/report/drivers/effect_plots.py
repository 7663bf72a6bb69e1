"""The HTML page's plots of the drivers, in the data's own units.

Beside the table of drivers stands one of these:

- `overview`: a bar for what a realistic change in each driver does, with its 95% interval.
- `on_spectrum`: the mean spectrum, with the bands that are drivers shaded.

The section "Each driver" has these:

- `against_response`: a partial residual plot (Larsen and McCleary, 1972, Technometrics 14).
- `against_time`: the driver and the response in time order, if the rows are a time series.

The units and labels of the response, which differ for classes, come from `response_scale`.

A *driver* is a term that the Bayesian variable selection in `plsformula.drivers` finds to affect
the response.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from plsformula.analysis.effects import Effect
from plsformula.design.dataset import Dataset
from plsformula.numerics.arrays.grouping import group_means
from plsformula.numerics.types import Floats, Ints, evenly_spaced
from plsformula.report.drivers import findings, labels
from plsformula.report.drivers.effects import EffectDescription
from plsformula.report.render import axes
from plsformula.report.render.axes import BLUE, GREY, ORANGE, Axes
from plsformula.report.render.escape import plot_label

#: The most rows that a plot draws. More are thinned evenly, to keep the page's file small.
_MAX_POINTS = 2000
#: The most points that are drawn as vector graphics. More are drawn smaller, and as a bitmap.
_MAX_VECTOR_POINTS = 500
#: The number of quantile bins of a driver in which the share of a class is shown.
_N_BINS = 6
#: The number of points at which a curve is drawn.
_N_CURVE_POINTS = 200
#: The most plots side by side in `profiles`, and the width and height of each in inches.
_MAX_PLOTS_ACROSS = 3
_PLOT_SIZE = (3.4, 2.8)
#: The most levels of a factor whose labels are written horizontally.
_MAX_HORIZONTAL_LABELS = 5
#: The width over which the points at one level of a factor are spread. Levels are 1 apart.
_JITTER_WIDTH = 0.3
#: Half the length of the line that marks the mean at one level of a factor.
_MEAN_LINE_HALF_LENGTH = 0.3
#: Multiples of the golden ratio, modulo 1, spread points evenly without random numbers.
_GOLDEN_RATIO_FRACTION = 0.618
#: A logged driver gets a logarithmic axis if its largest value is over this many times its least.
_MIN_RATIO_FOR_LOG_AXIS = 20
#: Below this ratio, a logarithmic axis has ticks at 3, 30, 300... as well as at the powers of 10.
_MAX_RATIO_FOR_EXTRA_TICKS = 1000
#: The narrowest shading of a band is the spectrum's width divided by this, so that it can be seen.
_SHADING_RESOLUTION = 150
#: The bands' numbers take turns among this many heights, so that neighbours do not overlap.
_N_NUMBER_HEIGHTS = 4
#: The number of ticks on an axis of time.
_N_TIME_TICKS = 4
#: Ticks that span less than this show the time of day, and others the year.
_MAX_SPAN_FOR_TIME_OF_DAY = pd.Timedelta(days=4)
#: The most characters of a tick's label, which is enough for "2024-01-31 12:00:00".
_MAX_TICK_LENGTH = 19
#: A tick's label that is longer than this is broken into lines at its spaces.
_MAX_UNBROKEN_TICK_LENGTH = 11
#: The colour of the response in time order.
_DARK_GREY = "#444444"


def overview(descriptions: Sequence[EffectDescription], ax: Axes) -> Axes:
    """Draw a bar for what a realistic change in each driver does, with its 95% credible interval.

    Several responses have no unit in common, so their standardised effects are drawn instead.
    """
    first = descriptions[0]
    if len(first.dataset.response.variables) > 1:
        return findings.plot_findings(first.effect.drivers, ax)

    ax = axes.prepare(ax, first.scale.change_label, "")
    for row, description in enumerate(descriptions):
        estimate, lower, upper = description.scale.change
        _, colour = _direction_label_and_colour(description)
        ax.barh(row, estimate, height=0.6, color=colour, alpha=0.75)
        ax.hlines(row, lower, upper, color="black", linewidth=1)
    axes.label_rows(ax, [_bar_label(description) for description in descriptions])
    ax.axvline(0, color="black", linewidth=0.6)
    return ax


def _direction_label_and_colour(description: EffectDescription) -> tuple[str, str]:
    """Return the legend's label and the colour for the way that a driver moves the response."""
    if not description.has_direction:
        return "No one direction", GREY
    if description.raises_response:
        return "Raises it", BLUE
    return "Lowers it", ORANGE


def _bar_label(description: EffectDescription) -> str:
    """Name a bar by its finding, or by one variable if the bar's sign is wrong for the others."""
    effect = description.effect
    name = description.changed_variable if effect.finding.opposite else description.name
    return labels.with_response_name(description.dataset, effect.response, name)


def on_spectrum(dataset: Dataset, descriptions: Sequence[EffectDescription], ax: Axes) -> Axes:
    """Draw the mean spectrum, and shade each driver's band in the colour of its direction.

    The bands are numbered as in the page's table of drivers.
    """
    assert dataset.axis is not None
    wavelengths = dataset.axis.positions
    column_means = pd.Series(np.nanmean(dataset.matrices.x, axis=1), index=dataset.columns)
    ax = axes.prepare(ax, dataset.axis.label, "Mean spectrum")
    axes.spectrum_line(ax, wavelengths, column_means[wavelengths.index], color="black")

    usual_step = np.median(np.abs(np.diff(wavelengths)))
    half_width = max(usual_step, np.ptp(wavelengths) / _SHADING_RESOLUTION) / 2
    directions_in_legend = set()
    for number, description in enumerate(descriptions, start=1):
        term_names = dataset.terms[description.effect.finding.terms]
        band = wavelengths.reindex(term_names).dropna().sort_values()
        if band.empty:  # The driver is not part of the spectrum: a temperature, for example.
            continue

        direction, colour = _direction_label_and_colour(description)
        for start, end in _stretches_to_shade(band.to_numpy(), half_width):
            label = "" if direction in directions_in_legend else direction
            ax.axvspan(start, end, color=colour, alpha=0.35, linewidth=0, label=label)
            directions_in_legend.add(direction)
        _write_band_number(ax, number, band.median())
    axes.legend(ax)
    return ax


def _stretches_to_shade(wavelengths: Floats, half_width: float) -> list[tuple[float, float]]:
    """Return the ends of each unbroken stretch of ascending `wavelengths`.

    Each wavelength covers `half_width` on either side. A stretch ends at a step of more than one
    and a half widths.
    """
    starts = np.flatnonzero(np.diff(wavelengths) > 3 * half_width) + 1
    stretches = np.split(wavelengths, starts)
    return [(stretch[0] - half_width, stretch[-1] + half_width) for stretch in stretches]


def _write_band_number(ax: Axes, number: int, wavelength: float) -> None:
    """Write a band's number near the top of the plot."""
    fraction_of_height = 0.97 - 0.07 * ((number - 1) % _N_NUMBER_HEIGHTS)
    ax.text(
        wavelength,
        fraction_of_height,
        str(number),
        transform=ax.get_xaxis_transform(),
        ha="center",
        va="top",
        weight="bold",
    )


def against_response(description: EffectDescription, ax: Axes) -> Axes:
    """Draw a driver's partial residuals: the response less the other terms' fitted effects."""
    effect = description.effect
    is_observed = ~np.isnan(effect.values)
    x = _driver_values(effect)[is_observed]
    y = description.scale.rows_from_model_scale(effect.partial_residuals)[is_observed]

    x_label = axes.short_label(_driver_label(description))
    y_label = axes.short_label(_as_axis_label(description.scale.subject))
    ax = axes.prepare(ax, x_label, y_label)
    if description.dataset.response.family.has_classes:
        _draw_class_shares(ax, effect, x, y)
    else:
        _draw_points(ax, effect, x, y)
        _draw_fit(ax, description, x, y)
    _set_driver_ticks(ax, effect, x)
    return ax


def profiles(descriptions: Sequence[EffectDescription]) -> Figure:
    """Draw `against_response` for every driver, in one figure."""
    import matplotlib.pyplot as plt

    n_across = max(min(len(descriptions), _MAX_PLOTS_ACROSS), 1)
    n_down = max(math.ceil(len(descriptions) / n_across), 1)
    width, height = _PLOT_SIZE
    figure = plt.figure(figsize=(n_across * width, n_down * height), layout="constrained")
    for number, description in enumerate(descriptions, start=1):
        against_response(description, figure.add_subplot(n_down, n_across, number))
    if not descriptions:
        figure.text(0.5, 0.5, "No driver can be named", ha="center")
    return figure


def _draw_class_shares(ax: Axes, effect: Effect, x: Floats, y: Floats) -> None:
    """Draw the mean of the percentages `y`, with its standard error, in bins of the driver `x`.

    Single rows would show little, since each is either in the class or not.
    """
    # The bins are cut on the scale of the model, before any logarithm is undone.
    values = effect.values[~np.isnan(effect.values)]
    if effect.levels or len(np.unique(values)) <= _N_BINS:
        bin_of_row: Floats | Ints = values
    else:
        edges = np.quantile(values, np.arange(1, _N_BINS) / _N_BINS)
        bin_of_row = np.searchsorted(edges, values)

    bins = pd.DataFrame({"x": x, "y": y}).groupby(bin_of_row)
    shares = bins["y"].mean().clip(0, 100)
    standard_errors = bins["y"].sem()
    style = "o" if effect.levels else "o-"  # A line would suggest that the levels have an order.
    ax.errorbar(bins["x"].median(), shares, standard_errors, fmt=style, color=BLUE, linewidth=1)

    _, top = ax.get_ylim()
    ax.set_ylim(bottom=0, top=min(top, 100))
    ax.yaxis.set_major_formatter("{x:.0f}%")


def _draw_points(ax: Axes, effect: Effect, x: Floats, y: Floats) -> None:
    """Draw a point for each row, with jitter if the driver is a factor."""
    drawn_rows = evenly_spaced(len(x), _MAX_POINTS)
    positions = x[drawn_rows]
    if effect.levels:
        fractions = np.arange(len(drawn_rows)) * _GOLDEN_RATIO_FRACTION % 1
        positions = positions + (fractions - 0.5) * _JITTER_WIDTH

    is_crowded = len(drawn_rows) > _MAX_VECTOR_POINTS
    area = 6 if is_crowded else 12
    ax.scatter(positions, y[drawn_rows], s=area, c=BLUE, alpha=0.5, lw=0, rasterized=is_crowded)


def _draw_fit(ax: Axes, description: EffectDescription, x: Floats, y: Floats) -> None:
    """Draw the mean at each level of a factor, or else the curve with its 95% band, if any."""
    effect = description.effect
    if effect.kind == "levels":
        levels, level_of_row = np.unique(x, return_inverse=True)
        level_means = group_means(y[None], level_of_row)[0]
        half_length = _MEAN_LINE_HALF_LENGTH * np.diff(levels).min(initial=np.ptp(levels))
        ax.hlines(level_means, levels - half_length, levels + half_length, color=ORANGE)
    elif effect.has_axis:
        grid = np.linspace(np.nanmin(effect.values), np.nanmax(effect.values), _N_CURVE_POINTS)
        to_shown = description.scale.from_model_scale
        mean, lower, upper = map(to_shown, effect.profile(grid))
        ax.fill_between(_undo_log(effect, grid), lower, upper, color=ORANGE, alpha=0.25, lw=0)
        ax.plot(_undo_log(effect, grid), mean, color=ORANGE)


def _set_driver_ticks(ax: Axes, effect: Effect, x: Floats) -> None:
    """Mark the x axis with a factor's levels, or with numbers on a linear or logarithmic scale."""
    if effect.levels:
        level_labels = [axes.short_label(level) for level in effect.levels]
        rotation = 90 if len(level_labels) > _MAX_HORIZONTAL_LABELS else 0
        ax.set_xticks(range(len(level_labels)), level_labels, rotation=rotation)
    elif _log_base(effect) is not None and x.max() > _MIN_RATIO_FOR_LOG_AXIS * x.min():
        ax.set_xscale("log")
        ax.minorticks_off()
        multiples = (1, 3) if x.max() < _MAX_RATIO_FOR_EXTRA_TICKS * x.min() else (1,)
        ax.xaxis.set_major_locator(LogLocator(subs=multiples))
        ax.xaxis.set_major_formatter("{x:,g}")
    else:
        ax.locator_params(axis="x", nbins=5)


def _as_axis_label(subject: str) -> str:
    """Shorten "the chance of fail" to "Chance of fail". A column's name keeps its own case."""
    if subject.startswith(("the chance of ", "the rate of ", "the mean of ")):
        return subject[4].upper() + subject[5:]
    return subject


def against_time(description: EffectDescription, ax: Axes) -> Axes:
    """Draw a driver in time order, and under it the response as it was measured."""
    effect = description.effect
    observed = description.dataset.matrices.y[effect.response, effect.rows]
    response_values = description.scale.rows_from_model_scale(observed)

    # Two panels take the place of the axes that were given.
    grid = ax.get_subplotspec().subgridspec(2, 1)  # type: ignore[union-attr]
    ax.set_axis_off()
    upper = ax.figure.add_subplot(grid[0])
    lower = ax.figure.add_subplot(grid[1], sharex=upper)

    _draw_series(upper, _driver_values(effect), _driver_label(description), BLUE)
    _draw_series(lower, response_values, description.scale.name, _DARK_GREY)
    upper.tick_params(labelbottom=False)
    _label_time_axis(lower, effect)
    return ax


def _draw_series(ax: Axes, values: Floats, title: str, colour: str) -> None:
    """Draw `values` as a line against their positions 0, 1, 2..."""
    positions = evenly_spaced(len(values), _MAX_POINTS)
    axes.prepare(ax, "", "")
    ax.plot(positions, values[positions], color=colour, linewidth=0.8)
    ax.set_title(axes.short_label(title), loc="left", size="small", color=colour, pad=2)


def _label_time_axis(ax: Axes, effect: Effect) -> None:
    """Label a few positions from the column that orders the rows, or else from the rows' index."""
    dataset = effect.drivers.dataset
    ordered_by = effect.drivers.scheme.structure.ordered_by
    time_column = ordered_by.column if ordered_by else None
    times = dataset.plot_columns.get(time_column or "")
    if times is None:
        row_times = dataset.index
        axis_label = str(dataset.index.name or "row").capitalize()
    else:
        row_times = pd.Index(times)
        axis_label = ""

    ticks = evenly_spaced(len(effect.rows), _N_TIME_TICKS)
    ax.set_xticks(ticks, _time_labels(row_times[effect.rows[ticks]]), size="small")
    ax.set_xlabel(axis_label)


def _time_labels(times: pd.Index) -> list[str]:
    """Write dates, or any other labels of rows, narrowly enough to stand side by side."""
    are_dates = times.dtype.kind == "M"
    if are_dates:
        is_short_span = times.max() - times.min() < _MAX_SPAN_FOR_TIME_OF_DAY
        times = times.strftime("%d %b\n%H:%M" if is_short_span else "%d %b\n%Y")

    tick_labels = []
    for time in times:
        label = plot_label(str(time)[:_MAX_TICK_LENGTH])
        if len(label) > _MAX_UNBROKEN_TICK_LENGTH:
            label = label.replace(" ", "\n")
        tick_labels.append(label)
    return tick_labels


def _driver_values(effect: Effect) -> Floats:
    """Return the values that stand for a driver in a plot, one for each of the effect's rows."""
    return _undo_log(effect, effect.values)


def _driver_label(description: EffectDescription) -> str:
    """Name the `_driver_values`. Those of a curve or a product are its part of the fit."""
    if not description.effect.has_axis:
        return f"What {description.name} adds"
    return description.changed_variable


def _undo_log(effect: Effect, values: Floats) -> Floats:
    """Convert values of a logged driver to its column's own units. Return others as they are."""
    log_base = _log_base(effect)
    return values if log_base is None else log_base**values


def _log_base(effect: Effect) -> float | None:
    """Return the base of the logarithm if `Effect.values` are logarithms, and else None."""
    return effect.drivers.dataset.log_base_of(effect.varied_term) if effect.has_axis else None
