"""The plots of the best settings and of a period that differed.

- `around_setting`: the expected response along one lever, with the others at their best settings.
- `contributions`: a bar for what each driver accounts for, and one for the unexplained rest.
- `around_period`: the response or one variable over time, with the period marked.
"""

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.advice.changes import are_strays
from plsformula.analysis.advice.explanation import Explanation
from plsformula.analysis.advice.optimum import BestSettings, Setting
from plsformula.analysis.advice.periods import Period, local_times
from plsformula.design.table import cells
from plsformula.numerics.types import Floats, evenly_spaced
from plsformula.report.advice.explanation import main_causes
from plsformula.report.advice.optimum import write_setting
from plsformula.report.advice.passage import ResponseWords, capitalised
from plsformula.report.render import axes
from plsformula.report.render.axes import BLUE, GREY, ORANGE, REFERENCE_LINE_STYLE, Axes

#: The most points in a plot over time.
_MAX_POINTS = 1500
#: Such a plot shows up to this many times the period's own length on each side of it,
_CONTEXT = 7
#: but at least this many rows.
_MIN_CONTEXT = 100
#: With no more points than this, each gets a marker.
_MAX_MARKED = 200
#: The bins of the histogram of a lever's past settings, and the share of the plot that it fills.
_N_BINS = 25
_HISTOGRAM_HEIGHT = 0.2


def around_setting(best: BestSettings, setting: Setting, ax: Axes) -> Axes:
    """Draw the expected response along a lever, above a histogram of where it has been."""
    lever = setting.lever
    response = ResponseWords(best.variables)
    assert best.search is not None
    values, band = best.search.profile(lever)
    mean, lower, upper = response.factor * band
    ax = axes.prepare(ax, axes.short_label(lever.name), _response_label(response))
    if lever.is_discrete:
        places = np.arange(len(values))
        ax.errorbar(places, mean, np.abs([mean - lower, upper - mean]), fmt="o", color=BLUE)
        ax.set_xticks(places, [axes.short_label(write_setting(lever, each)) for each in values])
        ax.margins(x=0.3)
        place = float(np.searchsorted(values, setting.value))
    else:
        ax.fill_between(values, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
        ax.plot(values, mean, color=BLUE)
        counts, edges = np.histogram(lever.values, _N_BINS, (values[0], values[-1]))
        heights = _HISTOGRAM_HEIGHT * counts / counts.max()
        ax.bar(
            edges[:-1],
            heights,
            np.diff(edges),
            align="edge",
            color=GREY,
            alpha=0.5,
            transform=ax.get_xaxis_transform(),
            zorder=0,
        )
        ax.locator_params(axis="x", nbins=5)
        place = setting.value
    ax.plot(
        place, response.factor * best.predicted.mean, "o", color=ORANGE, ms=8, label="Set", zorder=3
    )
    ax.axhline(response.factor * best.usual, label="Usual result", **REFERENCE_LINE_STYLE)
    axes.legend(ax)
    return ax


def contributions(explanation: Explanation, ax: Axes) -> Axes:
    """Draw the parts of the change in the response, with the 95% interval of each driver's."""
    response = ResponseWords(explanation.variables)
    parts = main_causes(explanation)
    names = [words.listing(each, 2, "or") for each in parts]
    sizes = [part.mean for part in parts.values()]
    bars = {"Other variables": explanation.contributions.sum() - sum(sizes)}
    if not np.isnan(explanation.change):
        bars |= {"Unexplained": explanation.unexplained, "Whole change": explanation.change}

    ax = axes.prepare(ax, f"Change in {response.subject}", "")
    colours = [BLUE if size > 0 else ORANGE for size in sizes] + [GREY, GREY, "#444444"]
    sizes += bars.values()
    ax.barh(range(len(sizes)), response.factor * np.array(sizes), 0.6, color=colours, alpha=0.8)
    for row, part in enumerate(parts.values()):
        ax.hlines(row, response.factor * part.lower, response.factor * part.upper, "black", lw=1)
    axes.label_rows(ax, [*names, *bars])
    ax.axvline(0, color="black", linewidth=0.6)
    return ax


def around_period(explanation: Explanation, name: str | None, ax: Axes) -> Axes:
    """Draw a numeric variable or, for None, the response, in the rows around the period."""
    period = explanation.period
    variables = explanation.variables
    rank = period.history.time_rank
    first, last = np.quantile(rank[period.rows], [0, 1])
    margin = max(_CONTEXT * (last - first), _MIN_CONTEXT)
    rows = np.flatnonzero((rank >= first - margin) & (rank <= last + margin))

    response = ResponseWords(variables)
    values: Floats
    if name is None:
        values = Period(period.dataset, period.table, rows).y[variables.response]
        values = response.factor * (values if variables.sign > 0 else 1 - values)
        usual = response.factor * explanation.mean_response(explanation.reference)
    else:
        values = cells.numbers(variables.read(name, period, rows))
        values = np.where(are_strays(values, *explanation.known_range(name)), np.nan, values)
        usual = explanation.changes[name].usual
    drawn = np.flatnonzero(np.isfinite(values))
    drawn = drawn[np.argsort(rank[rows[drawn]])][evenly_spaced(len(drawn), _MAX_POINTS)]

    times = local_times(period.table, period.history)
    x = pd.Index(rank[rows[drawn]] + 1) if times is None else times[rows[drawn]]
    label = _response_label(response) if name is None else axes.short_label(name)
    ax = axes.prepare(ax, "Row" if times is None else "", label)
    marker = "." if len(drawn) <= _MAX_MARKED else ""
    is_in = np.isin(rows[drawn], period.rows)
    ax.plot(x, values[drawn], color=GREY, linewidth=0.8, marker=marker)
    ax.plot(x, np.where(is_in, values[drawn], np.nan), color=ORANGE, linewidth=1.2)
    is_alone = is_in & ~np.roll(is_in, 1) & ~np.roll(is_in, -1)
    ax.plot(
        x[is_in if marker else is_alone],
        values[drawn][is_in if marker else is_alone],
        ".",
        color=ORANGE,
    )
    ax.axhline(usual, **REFERENCE_LINE_STYLE)
    if times is not None:
        axes.label_dates(ax)
    return ax


def _response_label(response: ResponseWords) -> str:
    label = axes.short_label(capitalised(response.subject))
    return f"{label} (%)" if response.is_class else label
