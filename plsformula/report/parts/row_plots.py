"""Draw the cross-validation curve, and the plots that have a point for each observation.

- `cv_curve` draws the cross-validated error against the tuning value.
- `observed_against_predicted` draws the response against its held-out predictions.
- `score_plot` draws two PLS components' scores, inside the ellipse at the limit of Hotelling's T2.
- `t2_against_q` draws each row's squared residual Q against its T2. See `analysis.latent` for both
  statistics and their source.

A *run* is the record of one method's fit: its data, its folds and its model. matplotlib is slow to
import, so the functions that need it import it themselves.
"""

from collections.abc import Hashable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.evaluation import Evaluation
from plsformula.analysis.run import AnyRun
from plsformula.design.table import cells
from plsformula.errors import OptionError
from plsformula.numerics.families.classes import class_codes
from plsformula.numerics.families.gaussian import Gaussian
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.report.parts.description import ERROR_NAMES
from plsformula.report.parts.wording import wording_of
from plsformula.report.render import axes
from plsformula.report.render.axes import BLUE, COLOURS, GREY, ORANGE, REFERENCE_LINE_STYLE, Axes

#: The most rows that are named on a plot for one reason. More names would overlap.
_MAX_NAMED = 8
#: The markers that tell labels apart once the colours have run out.
_MARKERS = ("o", "^")
#: With more points than this, they are drawn small and faint, and as a bitmap to keep files small.
_MANY_POINTS = 1000
#: A curve with more tuning values than this is drawn as a line without markers.
_MAX_MARKED_VALUES = 40
#: An axis of counts that goes beyond this is logarithmic.
_MAX_LINEAR_COUNT = 60
#: The height of the band over which the rows of one class are spread, so that they do not coincide.
_JITTER_HEIGHT = 0.3
#: Multiples of the golden ratio, modulo 1, fill an interval evenly without any random numbers.
_GOLDEN_RATIO = 0.618
#: The axis label for each name that a tuning value has in `cv_results`.
_TUNING_LABELS = {
    "ncomp": "Components",
    "stage": "What the models may use, in addition",
    "cutoff": "Cutoff",
    "n_intervals": "Intervals",
    "n_select": "Terms selected",
    "fraction": "Fraction of the full L1 norm",
    "lambda_": "Lambda",
    "alpha": "Significance level",
}


def tuning_curve(run: AnyRun, ax: Axes | None) -> Axes:
    """Draw the cross-validation curve from which a run's tuning value was chosen."""
    # A method that tunes nothing reports one row of held-out errors in place of a curve.
    judged_by = run.fit.curve or run.dataset.response.family
    return cv_curve(run.cv_results(), run.fit.chosen, ax, judged_by.criterion)


def cv_curve(
    cv_results: pd.DataFrame | None,
    chosen: int,
    ax: Axes | None,
    criterion: tuple[str, str] = Gaussian.criterion,
) -> Axes:
    """Draw the cross-validated error against the tuning value, and circle the chosen one.

    `chosen` is a position in `cv_results`. `criterion` names its columns for the error and for the
    standard error.
    """
    if cv_results is None:
        raise OptionError("This was fitted without folds, so it has no curve. Give cv.")
    values = cv_results.index
    xlabel = _TUNING_LABELS.get(values.name, values.name)
    ax = axes.prepare(ax, xlabel, f"Cross-validated {ERROR_NAMES[criterion[0]]}")

    error, se = cv_results[list(criterion)].to_numpy().T
    is_numeric = values.dtype.kind in "if"
    x = values.to_numpy() if is_numeric else values.tolist()
    ax.fill_between(
        x, error - se, error + se, color=BLUE, alpha=0.15, linewidth=0, label="± standard error"
    )
    marker = "o" if len(x) <= _MAX_MARKED_VALUES else ""
    ax.plot(x, error, marker=marker, markersize=3.5, color=BLUE)

    chosen_text = x[chosen] if isinstance(x[chosen], str) else f"{x[chosen]:.3g}"
    ax.plot(
        x[chosen],
        error[chosen],
        "o",
        markersize=9,
        markerfacecolor="none",
        markeredgewidth=1.6,
        color=ORANGE,
        label=f"Chosen: {chosen_text}",
    )
    _scale_tuning_axis(ax, values)
    axes.legend(ax)
    return ax


def _scale_tuning_axis(ax: Axes, values: pd.Index) -> None:
    """Use a logarithmic axis for tuning values of many sizes, and whole ticks for counts."""
    from matplotlib.ticker import MaxNLocator

    if values.name in ("lambda_", "alpha", "cutoff"):
        smallest_positive = values[values > 0].min()
        if values.max() > 10 * smallest_positive:
            if values.min() > 0:
                ax.set_xscale("log")
            else:
                ax.set_xscale("symlog", linthresh=smallest_positive)
        if values.name == "lambda_":  # The simplest model is then on the left, as in other curves.
            ax.xaxis.set_inverted(True)
    elif values.dtype.kind == "i":
        if values.min() > 0 and values.max() > _MAX_LINEAR_COUNT:
            ax.set_xscale("log")
        else:
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))


class _QuantityChart:
    """The axes of `observed_against_predicted` for the numeric response that has the `name`.

    Attributes
    ----------
    variable : int
        The position of that response.
    quantity : str
        What the horizontal axis shows.
    """

    def __init__(self, run: AnyRun, name: Hashable) -> None:
        self._run = run
        self.variable = run.dataset.response.position(name)
        self.quantity = "prediction"

    def coordinates(self, observed: Floats, predictions: Predictions) -> tuple[Floats, Floats]:
        """Return each row's prediction, and its observed value."""
        return predictions.fitted[self.variable], observed[self.variable]

    def draw_guides(self, ax: Axes) -> None:
        """Draw the line of perfect predictions."""
        mean = self._run.judged.observed[self.variable].mean()
        ax.axline((mean, mean), slope=1, **REFERENCE_LINE_STYLE)


class _ClassChart(_QuantityChart):
    """The same for the class that has the `name`. Among three or more, None means a row's own."""

    def __init__(self, run: AnyRun, name: Hashable) -> None:
        response = run.dataset.response
        self._run = run
        self._column = response.position(name)
        self._shows_own_class = response.has_several_columns and name is None
        self.variable = 0  # All the classes belong to one variable.
        class_name, _, _ = wording_of(response).directions(self._column)
        shown_class = "the row's own class" if self._shows_own_class else class_name
        self.quantity = f"probability of {shown_class}"

    def coordinates(self, observed: Floats, predictions: Predictions) -> tuple[Floats, Floats]:
        """Return each row's predicted probability, and the number of its class with some jitter."""
        rows = np.arange(observed.shape[1])
        codes = class_codes(observed)
        if self._shows_own_class:
            probability = predictions.probabilities[codes, rows]
        else:
            probability = predictions.mean[self._column]
        jitter = (rows * _GOLDEN_RATIO % 1 - 0.5) * _JITTER_HEIGHT
        return probability, codes + jitter

    def draw_guides(self, ax: Axes) -> None:
        """Name the classes, and for two draw the threshold between them."""
        levels = self._run.dataset.response.levels
        ax.set_yticks(range(len(levels)), [axes.short_label(level) for level in levels])
        if len(levels) == 2:
            # The second class is predicted where its probability passes its training share.
            ax.axvline(self._run.fit.link.shares[1], **REFERENCE_LINE_STYLE)


def observed_against_predicted(
    run: AnyRun, name: Hashable, ax: Axes | None, test: tuple[Evaluation, Bools] | None = None
) -> Axes:
    """Draw each row's response against its held-out prediction, and any test rows over them.

    Parameters
    ----------
    name : hashable or None
        The response or the class to draw. None means the first response or, with more than two
        classes, each row's own class.
    test : tuple, optional
        A test set, and which of its rows are unusual.
    """
    chart_type = _ClassChart if run.dataset.response.family.has_classes else _QuantityChart
    chart = chart_type(run, name)
    xlabel = f"Held-out {chart.quantity}"
    if test is not None:
        xlabel = chart.quantity[0].upper() + chart.quantity[1:]
    ax = axes.prepare(ax, xlabel, f"Observed {run.dataset.response.variables[chart.variable]}")

    x, y = chart.coordinates(run.judged.observed, run.judged.predictions)
    if test is None:
        _scatter(ax, x, y, BLUE)
    else:
        _scatter(ax, x, y, GREY, "Training rows, held out")
        test_set, is_unusual = test
        is_tested = test_set.is_tested[chart.variable]
        groups = ((~is_unusual, "Test rows", "o"), (is_unusual, "Unusual test rows", "X"))
        for in_group, label, marker in groups:
            shown = in_group & is_tested
            if shown.any():
                x, y = chart.coordinates(test_set.y[:, shown], test_set.predictions.take(shown))
                _scatter(ax, x, y, ORANGE, label, marker)
    chart.draw_guides(ax)
    axes.legend(ax)
    return ax


def score_plot(
    scores: pd.DataFrame,
    explained: pd.Series,
    t2_limit: float,
    confidence: float,
    colours: pd.Series | None,
    ax: Axes | None,
) -> Axes:
    """Draw two components' scores in their T2 ellipse, or one component's against the row number.

    Parameters
    ----------
    scores : DataFrame
        One or two columns, which are uncorrelated.
    explained : Series
        The fraction of X that each component explains.
    t2_limit, confidence : float
        The limit of T2 on these components, and the share of rows that should lie within it.
    colours : Series or None
        A number, date or label to colour each row by.
    """
    from matplotlib.patches import Ellipse

    labels = [_component_label(component, explained[component]) for component in scores.columns]
    limit_label = f"{100 * confidence:g}% T² limit"
    radii = np.sqrt(t2_limit) * scores.std().to_numpy()
    points = scores.to_numpy().T
    if len(points) == 1:
        x = np.arange(1.0, len(scores) + 1)
        y = points[0]
        ax = axes.prepare(ax, "Row", labels[0])
        ax.axhline(radii[0], label=limit_label, **REFERENCE_LINE_STYLE)
        ax.axhline(-radii[0], **REFERENCE_LINE_STYLE)
    else:
        x, y = points
        ax = axes.prepare(ax, labels[0], labels[1])
        width, height = 2 * radii
        ax.add_patch(
            Ellipse((0, 0), width, height, fill=False, label=limit_label, **REFERENCE_LINE_STYLE)
        )

    if colours is None:
        _scatter(ax, x, y, BLUE)
    elif colours.dtype.kind in "fiuM" and colours.nunique() > len(COLOURS):  # Numbers or dates.
        _scatter_on_scale(ax, x, y, colours)
    else:
        _scatter_by_label(ax, x, y, colours)

    t2_over_limit = ((points / radii[:, None]) ** 2).sum(axis=0)
    _name_rows(ax, scores.index, x, y, _largest(t2_over_limit, among=t2_over_limit > 1))
    axes.legend(ax)
    return ax


def _component_label(component: str | int, explained: float) -> str:
    """Label the axis of a component, which OPLS names and PLS numbers."""
    name = component.capitalize() if isinstance(component, str) else f"Component {component}"
    return f"{name} ({explained:.0%} of X)"


def t2_against_q(diagnostics: pd.DataFrame, confidence: float, ax: Axes | None) -> Axes:
    """Draw each row's Q against its T2, from a table of `PLSResults.diagnostics`.

    Outliers are orange. T2 and Q do not decide which those are, so a blue point may lie beyond a
    limit, and an orange one within both. The latter gets a mark that the legend explains.
    """
    ax = axes.prepare(ax, "Hotelling's T² (extreme within the model)", "Q (unlike the model)")
    ax.axvline(
        diagnostics["t2_limit"].max(), label=f"{100 * confidence:g}% limits", **REFERENCE_LINE_STYLE
    )
    ax.axhline(diagnostics["q_limit"].max(), **REFERENCE_LINE_STYLE)

    drawn = diagnostics.dropna(subset=["t2", "q"])
    t2 = drawn["t2"].to_numpy()
    q = drawn["q"].to_numpy()
    is_outlier = drawn["outlier"].to_numpy(bool, na_value=False)
    _scatter(ax, t2, q, np.where(is_outlier, ORANGE, BLUE))
    if is_outlier.any():  # With no points, this only enters the colour in the legend.
        _scatter(ax, t2[:0], q[:0], ORANGE, "Outlier")

    ratio_to_limit = np.maximum(*ratios_to_limits(drawn))
    is_within_limits = ratio_to_limit <= 1
    named = [_largest(ratio_to_limit, among=is_outlier & ~is_within_limits)]
    has_large_residual = np.zeros(len(drawn), dtype=bool)
    if "resid" in drawn:  # Only training rows have residuals.
        residual_sizes = drawn["resid"].abs().to_numpy()
        has_large_residual = residual_sizes > drawn["resid_limit"].to_numpy()
        _outline(ax, t2[has_large_residual], q[has_large_residual], "o", "Large residual")
        named.append(_largest(residual_sizes, among=has_large_residual & is_within_limits))
    is_unexplained = is_outlier & is_within_limits & ~has_large_residual
    _outline(ax, t2[is_unexplained], q[is_unexplained], "s", "Missed by T² and Q")
    named.append(_largest(ratio_to_limit, among=is_unexplained))

    _name_rows(ax, drawn.index, t2, q, np.concatenate(named))
    axes.legend(ax)
    return ax


def ratios_to_limits(diagnostics: pd.DataFrame) -> tuple[Floats, Floats]:
    """Return each row's T2 over the limit of T2, and its Q over the limit of Q."""
    # A model with as many components as columns leaves no residuals, and its limit of Q is 0.
    q_limit = np.where(diagnostics["q_limit"] > 0, diagnostics["q_limit"], np.inf)
    t2_ratio = diagnostics["t2"] / diagnostics["t2_limit"]
    return t2_ratio.to_numpy(), diagnostics["q"].to_numpy() / q_limit


def _outline(ax: Axes, x: Floats, y: Floats, marker: str, label: str) -> None:
    """Draw a hollow orange marker around the given points, if there are any."""
    if len(x):
        ax.scatter(x, y, s=60, marker=marker, facecolor="none", edgecolor=ORANGE, label=label)


def _scatter(
    ax: Axes, x: Floats, y: Floats, colour: Any, label: str = "", marker: str = "o"
) -> Any:
    """Draw points in a style that suits their number, and return matplotlib's collection."""
    are_many = len(x) > _MANY_POINTS
    return ax.scatter(
        x,
        y,
        s=5 if are_many else 18,
        c=colour,
        marker=marker,
        alpha=0.35 if are_many else 0.75,
        linewidth=0,
        label=label,
        rasterized=are_many,
    )


def _scatter_on_scale(ax: Axes, x: Floats, y: Floats, values: pd.Series) -> None:
    """Colour points by numbers or dates, with a colour bar. Missing values are grey."""
    from matplotlib import dates

    is_known = values.notna().to_numpy()
    are_dates = values.dtype.kind == "M"
    shades = dates.date2num(values[is_known]) if are_dates else values[is_known].to_numpy(float)
    points = _scatter(ax, x[is_known], y[is_known], shades)
    colour_bar = ax.figure.colorbar(points, ax=ax)
    colour_bar.set_label("" if values.name is None else axes.short_label(values.name))
    if are_dates:
        colour_bar.locator = dates.AutoDateLocator()
        colour_bar.formatter = dates.ConciseDateFormatter(colour_bar.locator)
    if not is_known.all():
        _scatter(ax, x[~is_known], y[~is_known], GREY, "Missing")


def _scatter_by_label(ax: Axes, x: Floats, y: Floats, labels: pd.Series) -> None:
    """Give each label its own colour and marker. If they are too many, number them on a scale."""
    levels = cells.levels_of(labels)
    names = cells.tidy(labels).map(cells.level_name, na_action="ignore").to_numpy()
    styles = list(product(_MARKERS, COLOURS))
    if len(levels) > len(styles):
        codes, _ = pd.factorize(names)  # A missing label has the code -1.
        numbers = pd.Series(codes + 1.0, name=f"{labels.name or 'Label'}, in order")
        _scatter_on_scale(ax, x, y, numbers.where(numbers > 0))
        return
    for level, (marker, colour) in zip(levels, styles, strict=False):
        name = cells.level_name(level)
        has_level = names == name
        # Without the space, matplotlib would leave a name like "_a" out of the legend.
        _scatter(ax, x[has_level], y[has_level], colour, axes.legend_label(name), marker)
    is_missing = pd.isna(names)
    if is_missing.any():
        _scatter(ax, x[is_missing], y[is_missing], GREY, "Missing")


def _largest(sizes: Floats, among: Bools) -> Ints:
    """Return the positions of the largest `sizes` among the given rows, as many as can be named."""
    largest_first = np.argsort(-sizes, kind="stable")
    return largest_first[among[largest_first]][:_MAX_NAMED]


def _name_rows(ax: Axes, index: pd.Index, x: Floats, y: Floats, positions: Ints) -> None:
    """Write the labels of the rows at the given positions beside their points."""
    axes.annotate(ax, zip(index[positions], x[positions], y[positions], strict=True))
