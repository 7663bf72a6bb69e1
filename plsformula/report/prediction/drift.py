"""The sentence on when a model's errors began to drift, and the plot of its errors in time order.

    From about 2024-03-05 on, y is predicted 2.1 too high, where the errors had averaged 0.03.

`plsformula.analysis.drift` finds the change.
"""

import numpy as np

from plsformula import words
from plsformula.analysis.drift import Drift, ErrorSeries, running_median
from plsformula.numerics.types import evenly_spaced
from plsformula.report.render import axes
from plsformula.report.render.axes import BLUE, GREY, ORANGE, REFERENCE_LINE_STYLE, Axes

#: The most errors that are drawn, and the most that are drawn as vector graphics.
_MAX_POINTS = 5000
_MAX_VECTOR_POINTS = 500
#: The line through the errors is the median of this share of them, but of at least so many.
_WINDOW_SHARE = 0.05
_MIN_WINDOW = 7
#: A series that is longer than this many days is dated to the day.
_DAYS_WITH_HOURS = 30


def about_drift(series: ErrorSeries, name: object) -> list[str]:
    """Say when the errors of the response with this `name` changed, if they did."""
    drift = series.drift()
    if drift is None:
        return []
    name = str(name).strip()
    start = _write_start(series, drift)
    if drift.kind == "scatter":
        before, after = (words.number(size, 2) for size in (drift.before, drift.after))
        return [f"From about {start} on, the errors of {name} are larger: {after}, from {before}."]
    if drift.kind == "offset":
        return [f"The bias of {name} is there from the first row, so it began before these."]

    if drift.kind == "step":
        sentence = f"From about {start} on, {name} is predicted {_bias(drift.after)}."
    else:
        sentence = (
            f"The errors began to drift at about {start}, and by the end {name} is predicted "
            f"{_bias(drift.after)}."
        )
    if drift.was_biased:
        sentence += f" It was already {_bias(drift.before)} from the first row."
    return [sentence]


def _bias(error: float) -> str:
    return f"{words.number(abs(error), 2)} too {'high' if error > 0 else 'low'}"


def _write_start(series: ErrorSeries, drift: Drift) -> str:
    if series.times is None:
        return words.row_names(series.labels, np.array([drift.start]))
    is_long = (series.times[-1] - series.times[0]).days > _DAYS_WITH_HOURS
    return str(series.times[drift.start].strftime("%Y-%m-%d" if is_long else "%Y-%m-%d %H:%M"))


def plot_errors(series: ErrorSeries, name: object, ax: Axes | None) -> Axes:
    """Draw the errors with their running median, the band expected of them, and any drift."""
    errors = series.errors
    n = len(errors)
    x = np.arange(1, n + 1) if series.times is None else series.times
    x_label = "Rows in order" if series.times is None else ""
    ax = axes.prepare(ax, x_label, f"Predicted less observed {axes.short_label(name)}")

    drawn = evenly_spaced(n, _MAX_POINTS)
    is_crowded = len(drawn) > _MAX_VECTOR_POINTS
    ax.scatter(x[drawn], errors[drawn], 4 if is_crowded else 10, GREY, lw=0, rasterized=is_crowded)
    level = running_median(errors, max(round(_WINDOW_SHARE * n), _MIN_WINDOW))
    ax.plot(x[drawn], level[drawn], color=BLUE, linewidth=1.3, label="Running median")
    ax.axhline(0, color="black", linewidth=0.6)
    if series.expected_rmse > 0:
        ax.axhline(
            2 * series.expected_rmse, label="Twice the held-out RMSE", **REFERENCE_LINE_STYLE
        )
        ax.axhline(-2 * series.expected_rmse, **REFERENCE_LINE_STYLE)

    drift = series.drift()
    if drift is not None:
        start = 0 if drift.was_biased else drift.start
        ax.axvline(x[start], color=ORANGE, label="Biased from here" if start == 0 else "Change")
        if start != drift.start:
            ax.axvline(x[drift.start], color=ORANGE, linestyle=":", label="Change")
    if series.times is not None:
        axes.label_dates(ax)
    axes.legend(ax)
    return ax
