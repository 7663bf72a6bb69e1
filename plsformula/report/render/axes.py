"""What the plots share: colours, labelled axes, legends, and the wavelength axis of a spectrum.

`Axes` is matplotlib's plotting area. The similarly named `SpectralAxis` is the package's record of
where the columns of a spectrum lie, in wavelengths or wavenumbers.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NewType

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from plsformula.design.matrix.neighbours import SpectralAxis
from plsformula.report.render.escape import plot_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:  # matplotlib is slow to import, so annotations get a stand-in until something is drawn.
    Axes = NewType("Axes", object)

#: Okabe and Ito's palette, whose colours readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
#: The main colour of a plot.
BLUE = COLOURS[0]
#: The colour that contrasts with the main one.
ORANGE = COLOURS[1]
#: The colour of what is in the background, such as variables that were not selected.
GREY = "#B0B0B0"
#: The style of a reference line, such as a cutoff or a limit.
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": "#555555", "linewidth": 0.8, "linestyle": "--"}
#: The most variables that a plot shows with a bar or a row each.
MAX_BARS = 30

#: The width of a new figure in inches, which is matplotlib's default.
_FIGURE_WIDTH = 6.4
#: The most characters of a name that a plot shows.
_MAX_LABEL_LENGTH = 32
#: The approximate width of a character in a point's label, as a fraction of the axes' width.
_LABEL_CHARACTER_WIDTH = 0.016
#: The space between a point and its label, as a fraction of the axes' width.
_LABEL_PADDING = 0.01
#: The approximate height of a point's label, as a fraction of the axes' height.
_LABEL_HEIGHT = 0.04
#: About how many characters of a legend fill an inch, and how many an entry's key takes.
_LEGEND_CHARACTERS_PER_INCH = 18
_LEGEND_KEY_CHARACTERS = 9
#: The most other variables, such as a temperature, that are drawn beyond the end of a spectrum.
_MAX_NON_SPECTRAL = 8
#: The number of neighbouring steps between wavelengths from which the usual step is estimated.
_STEP_WINDOW = 21
#: A step this many times the usual one means that wavelengths were left out there.
_GAP_FACTOR = 1.5


def prepare(ax: Axes | None, xlabel: str, ylabel: str, height: float = 4.0) -> Axes:
    """Label and style the given axes or, with None, those of a new figure `height` inches high."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(_FIGURE_WIDTH, height), layout="constrained")
    ax.set(xlabel=plot_label(xlabel), ylabel=plot_label(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def bar_chart_height(rows: int) -> float:
    """Return the height in inches of a figure with this number of bars or labelled `rows`."""
    margins = 1.2
    height_per_row = 0.19
    smallest_height = 2.5
    return max(smallest_height, margins + height_per_row * rows)


def short_label(name: Hashable) -> str:
    """Return a name as an escaped plot label, shortened with an ellipsis if it is long."""
    text = str(name).strip()
    if len(text) <= _MAX_LABEL_LENGTH:
        return plot_label(text)

    # Cutting the middle out of "a or b" would fuse two names into one, so only the first is kept.
    separator = " or "
    if separator in text[: -len(separator)]:
        first_name = text.partition(separator)[0]
        room = _MAX_LABEL_LENGTH - len("… or…") - 1
        if len(first_name) > room:
            first_name = first_name[:room] + "…"
        return plot_label(f"{first_name} or…")

    # Similar names may differ at either end, so the cut is in the middle.
    half = _MAX_LABEL_LENGTH // 2
    return plot_label(f"{text[:half]}…{text[-(half - 1) :]}")


def label_rows(ax: Axes, names: Sequence[Hashable]) -> None:
    """Label the positions 0, 1, 2... of the y axis with `names`, from the top down."""
    labels = [short_label(name) for name in names]
    ax.set_yticks(range(len(names)), labels, fontsize="small")
    ax.set_ylim(bottom=max(len(names), 1) - 0.4, top=-0.6)


def label_dates(ax: Axes) -> None:
    """Mark an x axis of dates with a few short labels."""
    from matplotlib import dates

    locator = dates.AutoDateLocator(minticks=3, maxticks=6)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def legend_label(name: Hashable) -> str:
    """Return a user's name for something as a label in a legend."""
    # matplotlib leaves out of the legend any label that starts with an underscore, as a name may.
    return f" {short_label(name)}"


def legend(ax: Axes) -> None:
    """Put the legend above the axes, where it hides nothing. Draw none if nothing has a label."""
    _, labels = ax.get_legend_handles_labels()
    if not labels:
        return
    # A legend that is wider than its axes would squeeze them, so long labels get fewer columns.
    inches = ax.bbox.width / ax.figure.dpi
    widths = sorted((len(label) + _LEGEND_KEY_CHARACTERS for label in labels), reverse=True)
    n_fitting = np.count_nonzero(np.cumsum(widths[:4]) <= _LEGEND_CHARACTERS_PER_INCH * inches)
    ncols = max(int(n_fitting), 1)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=ncols, frameon=False, fontsize="small")


class _LabelBox(NamedTuple):
    """The estimated extent of a point's label, in fractions of the axes' width and height."""

    left: float
    right: float
    y: float

    def overlaps(self, other: "_LabelBox") -> bool:
        """Tell whether the two labels would be drawn over each other."""
        is_level = abs(self.y - other.y) < _LABEL_HEIGHT
        return is_level and self.left < other.right and other.left < self.right


def annotate(ax: Axes, points: Iterable[tuple[Hashable, float, float]]) -> None:
    """Label `points`, each (name, x, y), and skip any label that would overlap an earlier one.

    The points should therefore come in order of importance.
    """
    ax.autoscale_view()  # The limits must be final before positions are converted.
    drawn_boxes: list[_LabelBox] = []
    for name, x, y in points:
        text = short_label(name)
        pixels = ax.transData.transform((x, y))
        x_fraction, y_fraction = ax.transAxes.inverted().transform(pixels)
        width = _LABEL_CHARACTER_WIDTH * len(text) + _LABEL_PADDING

        # A label goes to the right of its point, unless it would run off the axes.
        if x_fraction + width > 1:
            left = x_fraction - width
            offset = (-4, 2)
            alignment = "right"
        else:
            left = x_fraction
            offset = (4, 2)
            alignment = "left"

        box = _LabelBox(left=left, right=left + width, y=y_fraction)
        if any(box.overlaps(other) for other in drawn_boxes):
            continue
        drawn_boxes.append(box)
        ax.annotate(
            text,
            (x, y),
            xytext=offset,
            textcoords="offset points",
            ha=alignment,
            fontsize="x-small",
        )


def spectrum_positions(axis: SpectralAxis | None, names: pd.Index) -> pd.Series | None:
    """Return the named variables' x positions along a spectrum, or None if they do not form one.

    A few variables that are not part of the spectrum are placed beyond its end. That is allowed
    only if the columns are certainly a spectrum, and not just numbered sensors.
    """
    if axis is None:
        return None
    positions = axis.positions.reindex(names)
    is_non_spectral = positions.isna().to_numpy()
    n_non_spectral = is_non_spectral.sum()
    n_allowed = _MAX_NON_SPECTRAL if axis.is_spectrum else 0
    if n_non_spectral > n_allowed or is_non_spectral.all():
        return None

    # They stand a twentieth of the spectrum's width apart, with a wider space before the first.
    spectrum_end = axis.positions.max()
    spacing = (spectrum_end - axis.positions.min()) / 20
    positions[is_non_spectral] = spectrum_end + spacing * (1.5 + np.arange(n_non_spectral))
    return positions


def prepare_spectrum(
    ax: Axes | None, axis: SpectralAxis, positions: pd.Series, ylabel: str, height: float = 4.0
) -> Axes:
    """Prepare axes for plotting along a spectrum, at the `positions` of `spectrum_positions`.

    Variables that are not part of the spectrum get their names as tick labels.
    """
    ax = prepare(ax, axis.label, ylabel, height)
    ax.update_datalim([(positions.min(), 0), (positions.max(), 0)], updatey=False)

    non_spectral = positions[~positions.index.isin(axis.positions.index)]
    if len(non_spectral) > 0:
        # Numbered ticks beyond the spectrum's end would make those variables look like wavelengths.
        ax.autoscale_view()
        ax.set_xticks([x for x in ax.get_xticks() if positions.min() <= x <= axis.positions.max()])
        labels = [short_label(name) for name in non_spectral.index]
        ax.set_xticks(non_spectral, labels, minor=True, rotation=90, size="small")
    return ax


def spectrum_line(ax: Axes, positions: ArrayLike, values: pd.Series, **style: Any) -> None:
    """Draw `values` against `positions`, as a line that breaks at NaN and at omitted wavelengths.

    A value with no neighbour on either side would be invisible in a line, and so gets a dot.
    """
    order = np.argsort(np.asarray(positions), kind="stable")
    x = np.asarray(positions)[order]
    y = values.iloc[order].to_numpy(float)

    # matplotlib breaks a line at NaN.
    after_gaps = _indices_after_gaps(x)
    x = np.insert(x, after_gaps, np.nan)
    y = np.insert(y, after_gaps, np.nan)

    has_value = np.pad(~np.isnan(y), 1)  # The padding gives each end a missing neighbour.
    is_isolated = has_value[1:-1] & ~has_value[:-2] & ~has_value[2:]
    marker = "." if is_isolated.any() else ""
    ax.plot(x, y, linewidth=1, marker=marker, ms=3, markevery=is_isolated, **style)


def _indices_after_gaps(wavelengths: np.ndarray) -> np.ndarray:
    """Return the indices of the sorted `wavelengths` that follow an unusually long step."""
    steps = pd.Series(np.abs(np.diff(wavelengths)))
    # Instruments space their wavelengths unevenly, so a step is compared with those around it.
    usual_steps = steps.rolling(_STEP_WINDOW, center=True, min_periods=1).quantile(0.75)
    return np.flatnonzero(steps > _GAP_FACTOR * usual_steps) + 1
