"""The plots that have a bar, a point or a line for each variable.

- `plot_by_variable` draws any one value per variable, such as PLS's VIP.
- `plot_coefficients` draws the standardised coefficients in that way.
- `plot_vip_against_coefficient` is a scatter plot of those two measures of importance.
- `plot_loadings` draws the loadings of PLS components.
- `plot_lasso_path` draws the Lasso's coefficients as its bound is relaxed.
- `plot_selections` shows which method selected which variable.

The form follows the data. The wavelengths of a spectrum are drawn along a wavelength axis. Other
variables are drawn by name, and where there are many, only the most important are shown or named.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.design.matrix.neighbours import SpectralAxis
from plsformula.design.time.durations import unit_for
from plsformula.numerics.types import Bools, Floats
from plsformula.report.parts import bands
from plsformula.report.render import axes
from plsformula.report.render.axes import BLUE, COLOURS, GREY, MAX_BARS, REFERENCE_LINE_STYLE, Axes

#: The most points that are named in the plot of VIP against the coefficient.
_MAX_NAMED_POINTS = 12
#: Values are drawn against the lag only if there are this many lags, enough to make a curve.
_MIN_LAGS_FOR_LINES = 4
#: A scatter plot of more points than this has small markers, so that fewer of them overlap.
_MAX_LARGE_MARKERS = 100
#: The Lasso's path is drawn as far as this multiple of the chosen fraction of the L1 norm.
_PATH_MULTIPLE_SHOWN = 4
#: At least this many steps of the path are drawn, so that a choice near 0 still shows some of it.
_MIN_PATH_STEPS_SHOWN = 5
#: The width of the black line that marks zero.
_ZERO_LINE_WIDTH = 0.6


def plot_by_variable(
    dataset: Dataset,
    values: pd.Series,
    selected: pd.Series,
    label: str,
    cutoff: float | None,
    ax: Axes | None,
) -> Axes:
    """Draw a value per variable: against the lag, along a spectrum, or as bars for the largest.

    Parameters
    ----------
    dataset : Dataset
    values : Series
        The values, indexed by the variables' names.
    selected : Series of bool
        Whether each variable was selected, in the same order.
    label : str
        The name of the quantity, for its axis.
    cutoff : float or None
        A value to mark with a reference line.
    ax : Axes or None
    """
    is_selected = selected.to_numpy(dtype=bool)
    spectral_axis = dataset.axis
    positions = axes.spectrum_positions(spectral_axis, values.index)

    if _can_draw_against_lag(dataset, n_values=len(values)):
        ax = axes.prepare(ax, "", label)
        _draw_against_lag(ax, dataset, values.to_numpy(), is_selected, cutoff)
    elif spectral_axis is not None and positions is not None:
        ax = axes.prepare_spectrum(ax, spectral_axis, positions, label)
        _draw_along_spectrum(ax, positions, values, is_selected, cutoff)
    else:
        n_bars = min(len(values), MAX_BARS)
        x_label = label + _subset_phrase(n_bars, len(values), "largest")
        ax = axes.prepare(ax, x_label, "", axes.bar_chart_height(n_bars))
        _draw_largest_as_bars(ax, dataset, values, is_selected, cutoff)
    axes.legend(ax)
    return ax


def _can_draw_against_lag(dataset: Dataset, n_values: int) -> bool:
    """Tell whether every term is a lag with one value, and there are enough lags for lines."""
    lags = dataset.matrices.terms.lags  # A term that is not a lag has -1.
    if lags.min() < 0 or n_values != len(lags):
        return False
    has_one_unit = len({lag.by_clock for lag in dataset.derived.lags.values()}) == 1
    return has_one_unit and len(np.unique(lags)) >= _MIN_LAGS_FOR_LINES


def _draw_against_lag(
    ax: Axes, dataset: Dataset, values: Floats, is_selected: Bools, cutoff: float | None
) -> None:
    """Draw a line for each lagged variable, with a dot at each of its lags that was selected.

    The variables with the largest absolute values get a colour and a name. The others are grey.
    """
    terms = dataset.matrices.terms
    lags = [dataset.lag_at(term, steps) for term, steps in enumerate(terms.lags)]
    lengths = np.array([lag.length for lag in lags])
    unit, size = unit_for(lengths.max()) if lags[0].by_clock else ("row", 1)
    ax.set_xlabel(f"{unit.capitalize()}s earlier")
    terms_by_variable = sorted(
        terms.lags_by_variable(), key=lambda lag_terms: -np.abs(values[lag_terms]).max()
    )
    for rank, lag_terms in enumerate(terms_by_variable):
        if rank < len(COLOURS):
            colour = COLOURS[rank]
            label = axes.legend_label(bands.variable_name(dataset, lag_terms[0]))
            layer = 3  # In front of the grey lines.
        else:
            colour = GREY
            label = ""
            layer = 2
        ax.plot(
            lengths[lag_terms] / size,
            values[lag_terms],
            ".-",
            markevery=is_selected[lag_terms],
            color=colour,
            linewidth=1,
            zorder=layer,
            label=label,
        )
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]

    if cutoff:
        ax.axhline(cutoff, label=f"Cutoff {cutoff:g}", **REFERENCE_LINE_STYLE)
    else:
        ax.axhline(0, label="", **REFERENCE_LINE_STYLE)


def _draw_along_spectrum(
    ax: Axes, positions: pd.Series, values: pd.Series, is_selected: Bools, cutoff: float | None
) -> None:
    """Draw the values as a line, with dots at the selected wavelengths unless all are selected."""
    if is_selected.all():
        axes.spectrum_line(ax, positions, values, color=BLUE)
    else:
        axes.spectrum_line(ax, positions, values, color=GREY)
        if is_selected.any():
            ax.plot(
                positions[is_selected], values[is_selected], ".", color=BLUE, ms=4, label="Selected"
            )
    if cutoff is not None:
        ax.axhline(cutoff, label=f"Cutoff {cutoff:g}", **REFERENCE_LINE_STYLE)


def _draw_largest_as_bars(
    ax: Axes, dataset: Dataset, values: pd.Series, is_selected: Bools, cutoff: float | None
) -> None:
    """Draw horizontal bars for the largest absolute values, in descending order from the top."""
    largest = np.argsort(-values.abs().to_numpy(), kind="stable")[:MAX_BARS]
    bar_lengths = values.iloc[largest]
    bar_is_selected = is_selected[largest]

    for in_group, colour, group_name in (
        (bar_is_selected, BLUE, "Selected"),
        (~bar_is_selected, GREY, "Not selected"),
    ):
        bars = np.flatnonzero(in_group)
        if len(bars):
            # If every variable is selected, a legend has nothing to tell apart.
            label = "" if is_selected.all() else group_name
            ax.barh(bars, bar_lengths.iloc[bars], color=colour, label=label)

    axes.label_rows(ax, _with_preprocessing(dataset, bar_lengths.index))
    ax.axvline(0, color="black", linewidth=_ZERO_LINE_WIDTH)
    if cutoff is not None:
        ax.axvline(cutoff, label=f"Cutoff {cutoff:g}", **REFERENCE_LINE_STYLE)


def plot_coefficients(run: AnyRun, response: Hashable, ax: Axes | None) -> Axes:
    """Draw the standardised coefficients for the response, or the class, named `response`.

    With None, they are those of the first response. But for more than two classes, None draws each
    column's largest coefficient in any class.
    """
    dataset = run.dataset
    responses = dataset.response
    has_column_per_class = responses.has_several_columns and bool(responses.levels)

    label = "Standardized coefficient"
    if has_column_per_class and response is None:
        values = _largest_coefficient_of_any_class(run)
        label += ", the largest of any class"
    else:
        values = run.std_coef(response)
        if responses.has_several_columns:
            label += f" for {responses.names[responses.position(response)]}"

    # Along a spectrum no column is named, so the label must carry any preprocessing.
    if dataset.axis is not None:
        distinct_steps = dict.fromkeys(
            step.function for spectrum in dataset.derived.spectra for step in spectrum.steps
        )
        if distinct_steps:
            label += f", after {words.listing(distinct_steps)}"
    return plot_by_variable(
        dataset, values, pd.Series(run.is_column_selected), label, cutoff=None, ax=ax
    )


def _largest_coefficient_of_any_class(run: AnyRun) -> pd.Series:
    """Return each column's standardised coefficient in the class where it is largest in size.

    The index names that class too, as in ``temp (B)``, unless the coefficient is 0.
    """
    dataset = run.dataset
    std_coef = run.fit.linear.std_coef  # (classes, p)
    class_of_largest = np.abs(std_coef).argmax(axis=0)
    largest = std_coef[class_of_largest, np.arange(len(class_of_largest))]
    if dataset.axis is not None:
        # A wavelength's position on the axis is looked up by its plain name.
        return pd.Series(largest, index=dataset.columns)

    names = []
    for name, value, code in zip(dataset.display_columns, largest, class_of_largest, strict=True):
        names.append(f"{name} ({dataset.response.names[code]})" if value != 0 else name)
    return pd.Series(largest, index=names)


def plot_vip_against_coefficient(
    vip: pd.Series, coef: pd.Series, selected: pd.Series, cutoff: float, ax: Axes | None
) -> Axes:
    """Draw each variable's VIP against its standardised coefficient, with a line at the `cutoff`.

    The three Series have an entry for each variable, in the same order.
    """
    ax = axes.prepare(ax, "Standardized coefficient", "VIP")
    is_selected = selected.to_numpy(dtype=bool)
    size = _marker_size(len(vip))
    # The selected points are drawn last, and so lie on top.
    for in_group, colour, label in (
        (~is_selected, GREY, "Not selected"),
        (is_selected, BLUE, "Selected"),
    ):
        if in_group.any():
            ax.scatter(coef[in_group], vip[in_group], s=size, color=colour, label=label)
    ax.axhline(cutoff, **REFERENCE_LINE_STYLE)
    ax.axvline(0, color="black", linewidth=_ZERO_LINE_WIDTH)

    # A point is named if it stands out by either measure. Ranks put the two on one scale.
    higher_rank = np.maximum(vip.rank(), coef.abs().rank()).to_numpy()
    named = np.argsort(-higher_rank, kind="stable")[:_MAX_NAMED_POINTS]
    axes.annotate(ax, zip(vip.index[named], coef.iloc[named], vip.iloc[named], strict=True))
    axes.legend(ax)
    return ax


def plot_loadings(dataset: Dataset, frame: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw loadings: as lines along a spectrum, or else one component's against another's.

    `frame` has a row for each variable and a column for each component. A variable that is not in
    the model has NaN. A single component of data that are not a spectrum is drawn by
    `plot_by_variable`.
    """
    spectral_axis = dataset.axis
    positions = axes.spectrum_positions(spectral_axis, frame.index)

    if spectral_axis is not None and positions is not None:
        ax = axes.prepare_spectrum(ax, spectral_axis, positions, "Loading")
        # The NaN are kept, so that the lines break at the wavelengths that are not in the model.
        for (component, values), colour in zip(frame.items(), COLOURS, strict=False):
            axes.spectrum_line(ax, positions, values, color=colour, label=f"Component {component}")
        axes.legend(ax)
        ax.axhline(0, color="black", linewidth=_ZERO_LINE_WIDTH)
        return ax

    frame = frame.dropna()
    if len(frame.columns) == 1:
        label = f"Loading on component {frame.columns[0]}"
        all_selected = pd.Series(True, index=frame.index)
        return plot_by_variable(dataset, frame.iloc[:, 0], all_selected, label, cutoff=None, ax=ax)
    return _loadings_scatter(frame, ax)


def _loadings_scatter(frame: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw the second column of loadings against the first, and name the points furthest from 0."""
    x_component, y_component = frame.columns[:2]
    ax = axes.prepare(
        ax, f"Loading on component {x_component}", f"Loading on component {y_component}"
    )
    x = frame.iloc[:, 0].to_numpy()
    y = frame.iloc[:, 1].to_numpy()
    ax.scatter(x, y, s=_marker_size(len(x)), color=BLUE)
    ax.axvline(0, color="black", linewidth=_ZERO_LINE_WIDTH)

    named = np.argsort(-np.hypot(x, y))[:MAX_BARS]
    axes.annotate(ax, zip(frame.index[named], x[named], y[named], strict=True))
    ax.axhline(0, color="black", linewidth=_ZERO_LINE_WIDTH)
    return ax


def plot_lasso_path(
    path: pd.DataFrame, chosen_fraction: float, chosen_coef: pd.Series, ax: Axes | None
) -> Axes:
    """Draw the Lasso's coefficients against their L1 norm, as a fraction of that at the path's end.

    Parameters
    ----------
    path : DataFrame
        The standardised coefficients, with a column for each variable. It has a row for each knot,
        or point at which the path was computed, and is indexed by the fraction.
    chosen_fraction : float
        The fraction of the fitted model, which is marked by a vertical line.
    chosen_coef : Series
        The coefficients at that fraction. The largest get a colour and a name.
    ax : Axes or None
    """
    ax = axes.prepare(ax, "Fraction of the full L1 norm", "Standardized coefficient")
    knots = path.index
    last_fraction = _last_fraction_shown(knots, chosen_fraction)
    fractions = np.append(knots[knots < last_fraction], last_fraction)
    named_variables = chosen_coef[chosen_coef != 0].abs().nlargest(len(COLOURS)).index.tolist()

    for name, coef_at_knots in path.items():
        # The last fraction shown usually falls between two knots.
        coef = np.interp(fractions, knots, coef_at_knots)
        if name in named_variables:
            colour = COLOURS[named_variables.index(name)]
            label = axes.legend_label(name)
            ax.plot(fractions, coef, color=colour, linewidth=1.4, label=label, zorder=3)
        elif coef.any():
            ax.plot(fractions, coef, color=GREY, linewidth=0.7)

    ax.axvline(chosen_fraction, label=f"Chosen: {chosen_fraction:.2f}", **REFERENCE_LINE_STYLE)
    axes.legend(ax)
    return ax


def _last_fraction_shown(knots: pd.Index, chosen_fraction: float) -> float:
    """Return the fraction at which the plot of the Lasso's path ends.

    Far beyond the chosen fraction, the coefficients can be so large as to flatten the rest.
    """
    early_knot = float(knots[min(_MIN_PATH_STEPS_SHOWN, len(knots) - 1)])
    last_fraction = min(1.0, max(_PATH_MULTIPLE_SHOWN * chosen_fraction, early_knot))
    if last_fraction == 0:  # The path has no steps, but the axis still needs a width.
        return 1.0
    return last_fraction


def plot_selections(
    axis: SpectralAxis | None, selection: pd.DataFrame, order: pd.Index, ax: Axes | None
) -> Axes:
    """Draw which method selected which term: along a spectrum, or else as a grid of dots.

    Parameters
    ----------
    axis : SpectralAxis or None
        The wavelengths, if the columns are a spectrum.
    selection : DataFrame of bool
        Whether each term (rows) was selected by each method (columns).
    order : Index
        The terms' names, the most often selected first. The grid shows only the first of them.
    ax : Axes or None
    """
    positions = axes.spectrum_positions(axis, selection.index)
    if axis is not None and positions is not None:
        return _selections_along_spectrum(axis, positions, selection, ax)
    return _selections_as_grid(selection, order, ax)


def _selections_along_spectrum(
    axis: SpectralAxis, positions: pd.Series, selection: pd.DataFrame, ax: Axes | None
) -> Axes:
    """Draw a row for each method, with a vertical stroke at each wavelength that it selected."""
    height_in_inches = 1.2 + 0.4 * len(selection.columns)
    ax = axes.prepare_spectrum(ax, axis, positions, "", height_in_inches)
    half_stroke = 0.35  # The rows stand 1 apart.
    for row, (_, is_selected) in enumerate(selection.items()):
        colour = COLOURS[row % len(COLOURS)]
        wavelengths = positions[is_selected.to_numpy()]
        ax.vlines(wavelengths, row - half_stroke, row + half_stroke, color=colour, lw=1.1)
    axes.label_rows(ax, selection.columns)
    return ax


def _selections_as_grid(selection: pd.DataFrame, order: pd.Index, ax: Axes | None) -> Axes:
    """Draw a dot for each method and each of the first terms of `order`, filled if selected."""
    shown_selection = selection.loc[order[:MAX_BARS]]
    n_terms, n_methods = shown_selection.shape
    subset = _subset_phrase(n_terms, len(selection), "most often chosen")
    ax = axes.prepare(
        ax, f"A filled dot is a selection{subset}", "", axes.bar_chart_height(n_terms)
    )

    for column, (_, is_selected) in enumerate(shown_selection.items()):
        colour = COLOURS[column % len(COLOURS)]
        face_colours = np.where(is_selected, colour, "white")
        edge_colours = np.where(is_selected, colour, GREY).tolist()
        x = np.full(n_terms, column)
        ax.scatter(x, range(n_terms), s=55, c=face_colours, edgecolors=edge_colours)

    ax.set_xticks(np.arange(n_methods), selection.columns, fontsize="small")
    ax.set_xlim(-0.6, n_methods - 0.4)
    axes.label_rows(ax, shown_selection.index)
    return ax


def _with_preprocessing(dataset: Dataset, names: pd.Index) -> list[Hashable]:
    """Return the columns' names with any preprocessing shown, as in ``snv(900 nm)``."""
    display_names = dict(zip(dataset.columns, dataset.display_columns, strict=True))
    return [display_names.get(name, name) for name in names]


def _subset_phrase(n_shown: int, n_total: int, criterion: str) -> str:
    """Write the end of a label, such as `` (the 30 largest of 400)``, unless all are shown."""
    if n_shown < n_total:
        return f" (the {n_shown} {criterion} of {n_total:,})"
    return ""


def _marker_size(n_points: int) -> float:
    """Return the area of a scatter plot's markers, in square points."""
    return 25 if n_points <= _MAX_LARGE_MARKERS else 9
