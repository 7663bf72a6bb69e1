"""The sentences on the drivers that open a summary, and the plot of their standardised effects.

A *finding* is a credible set: some terms, of which at least one is probably a driver. The first
sentence counts the findings and gives the false discovery rate:

    3 drivers among 20 candidates. Up to 10% of findings may be false.

Caveats follow where they apply, and the HTML page repeats them:

    The longest lag of flow is its likeliest, so try longer ones.
    Possible, but not sure enough: pressure (0.62).
    Row 17 is far from the rest and was set aside; with it the answer would be the same.
    A single term's probability may be off by 0.2.

A *driver* is a term that the Bayesian variable selection in `plsformula.drivers` finds to affect
the response.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.effects import Effect
from plsformula.design.dataset import Dataset
from plsformula.design.matrix.neighbours import SpectralAxis
from plsformula.drivers.findings import Finding
from plsformula.drivers.projection import follows_recorded_values
from plsformula.errors import check_count
from plsformula.report.drivers import cautions, labels
from plsformula.report.drivers.findings_table import tabulate_findings
from plsformula.report.drivers.shapes import ShapeWords
from plsformula.report.parts import bands
from plsformula.report.render import axes
from plsformula.report.render.axes import BLUE, COLOURS, MAX_BARS, Axes
from plsformula.report.render.summary import TextTable

#: Above this Monte Carlo standard error, the reader is warned that the probabilities are rough.
_MAX_MONTE_CARLO_ERROR = 0.075
#: By a rule of our own, longer lags of a variable are advised only if this many were tried.
_MIN_LAGS_FOR_ADVICE = 4
#: The most terms that are listed as "possible" before the others are counted.
_MAX_RUNNERS_UP = 3
#: The most columns with outlying cells that are listed before the others are counted.
_MAX_OUTLYING_COLUMNS = 4
#: The label of the plot's axis of effects.
_EFFECT_LABEL = "Standardized effect"


def report_title(dataset: Dataset) -> str:
    """Return the title of a summary or a page: ``What drives yield?``."""
    return f"What drives {words.listing(dataset.response.variables)}?"


def described_frame(drivers: Drivers) -> pd.DataFrame:
    """Return the table of the findings, with each one's shape and caution in words."""
    effects = [Effect(drivers, column, finding) for column, finding in drivers.findings]
    texts = {
        "shape": [ShapeWords(effect).text for effect in effects],
        "caution": [cautions.caution_on(effect) for effect in effects],
    }
    return drivers.frame().join(pd.DataFrame(texts, dtype=object))


def opening_of_summary(drivers: Drivers, max_rows: int | None) -> tuple[list[str], list[TextTable]]:
    """Return the sentences with which a summary starts, and any table of `max_rows` findings."""
    check_count("max_rows", max_rows, 1, optional=True)
    if drivers.size_limit_message:
        return [f"Drivers were not sought. {drivers.size_limit_message}"], []

    sentences = [*cautions.about_exact_relations(drivers), _headline(drivers)]
    sentences += cautions.about_findings(drivers)
    sentences += about_longest_lag(drivers)
    sentences += about_runners_up(drivers)
    if drivers.scheme.structure.is_time_series:
        sentences.append("The rows are a time series, so drift alone does not count.")
    sentences += cautions.about_rivals(drivers)
    sentences += cautions.about_prediction(drivers)
    sentences += about_outliers(drivers)
    sentences += about_monte_carlo_error(drivers)
    return sentences, tabulate_findings(drivers, max_rows)


def _headline(drivers: Drivers) -> str:
    """Say how many findings there are, and at what false discovery rate."""
    dataset = drivers.dataset
    candidates = words.count(len(dataset.terms), "candidate")
    if dataset.covariates:
        candidates += f", with {words.listing(dataset.covariates.term_names)} allowed for"

    if not drivers.findings:
        if drivers.has_some_driver:
            return f"Among {candidates}, some matter, but the data cannot tell which."
        return f"No driver can be named among {candidates}."

    # A driver of several responses, or of several classes, is counted once.
    n_drivers = len({finding.terms[0] for _, finding in drivers.findings})
    sentences = [
        f"{words.count(n_drivers, 'driver')} among {candidates}.",
        f"Up to {100 * drivers.fdr:g}% of findings may be false.",
    ]
    if any(finding.count > 1 for _, finding in drivers.findings):
        sentences.append("Terms named together cannot be told apart.")
    return " ".join(sentences)


# The caveats. Each function returns a list of sentences, which is empty if there is nothing to say.


def about_longest_lag(drivers: Drivers) -> list[str]:
    """Warn if a variable's dead time may lie beyond the longest of its lags in the formula."""
    terms = drivers.dataset.matrices.terms
    variables_at_limit = []
    for _, finding in drivers.findings:
        for delay in finding.delays:
            term = delay.terms[0]
            lags_tried = terms.lags[terms.lagged_variable == terms.lagged_variable[term]]
            if len(lags_tried) >= _MIN_LAGS_FOR_ADVICE and delay.peak_lag == lags_tried.max():
                variables_at_limit.append(bands.variable_name(drivers.dataset, term))

    if not variables_at_limit:
        return []
    names = words.listing(variables_at_limit)
    return [f"The longest lag of {names} is its likeliest, so try longer ones."]


def about_monte_carlo_error(drivers: Drivers) -> list[str]:
    """Warn if the sampler's inclusion probabilities are rough, and give two standard errors."""
    standard_error = max(answer.posterior.mc_error for answer in drivers.by_response)
    if standard_error > _MAX_MONTE_CARLO_ERROR:
        margin = min(2 * standard_error, 1)
        return [f"A single term's probability may be off by {margin:.1f}."]
    return []


def about_runners_up(
    drivers: Drivers, write_probability: Callable[[float], str] = "{:.2f}".format
) -> list[str]:
    """Name the terms that are in no finding, although their inclusion probability is above 1/2.

    Such a term is likelier than not, but is too uncertain for the chosen false discovery rate.
    """
    dataset = drivers.dataset
    # With several responses, a term gets its highest probability for any of them.
    probabilities = np.max([answer.inclusion for answer in drivers.by_response], axis=0)

    reported_terms = [term for _, finding in drivers.findings for term in finding.terms]
    probabilities[reported_terms] = 0
    # Another lag of a variable that has been reported would be no news.
    lagged_variable = dataset.matrices.terms.lagged_variable
    is_lag = lagged_variable >= 0
    probabilities[is_lag & np.isin(lagged_variable, lagged_variable[reported_terms])] = 0

    n_runners_up = np.count_nonzero(probabilities > 0.5)
    if n_runners_up == 0:
        return []
    runners_up = np.argsort(-probabilities, kind="stable")[:n_runners_up]
    entries = [
        f"{str(dataset.display_terms[term]).strip()} ({write_probability(probabilities[term])})"
        for term in runners_up
    ]
    return [f"Possible, but not sure enough: {words.listing(entries, _MAX_RUNNERS_UP)}."]


def about_outliers(drivers: Drivers) -> list[str]:
    """Say which outlying rows and cells the search for drivers did not use."""
    return _about_outlying_rows(drivers) + _about_outlying_cells(drivers)


def _about_outlying_rows(drivers: Drivers) -> list[str]:
    """Name the rows that were set aside, and say how the findings would differ with them."""
    outlying_rows = drivers.set_aside
    if len(outlying_rows) == 0:
        return []

    row_names = words.row_names(drivers.dataset.index, outlying_rows)
    row_names = row_names[0].upper() + row_names[1:]  # str.capitalize would alter the rows' labels.
    consequence = _findings_with_every_row(drivers)
    if len(outlying_rows) == 1:
        return [f"{row_names} is far from the rest and was set aside; with it {consequence}."]
    return [f"{row_names} are far from the rest and were set aside; with them {consequence}."]


def _findings_with_every_row(drivers: Drivers) -> str:
    """Repeat the search without screening for outliers, and say which findings come and go."""
    unscreened = drivers.without_screening
    gained = unscreened.findings_not_in(drivers)
    lost = drivers.findings_not_in(unscreened)

    changes = []
    if gained:
        changes.append(f"{_list_first_terms(drivers.dataset, gained)} would also seem to matter")
    if lost:
        changes.append(f"{_list_first_terms(drivers.dataset, lost)} would not be named")
    if not changes:
        return "the answer would be the same"
    return ", and ".join(changes)


def _list_first_terms(dataset: Dataset, findings: Sequence[Finding]) -> str:
    """List the most probable term of each finding, without repeating a name."""
    names = [bands.variable_name(dataset, finding.terms[0]) for finding in findings]
    return words.listing(dict.fromkeys(names))


def _about_outlying_cells(drivers: Drivers) -> list[str]:
    """Count by column the predictors' doubtful cells, unless the response followed them."""
    posterior = drivers.by_response[0].posterior
    table = posterior.table
    counts = np.zeros(len(drivers.dataset.columns), dtype=np.int64)
    for column, recorded in table.recorded.items():
        if column < len(counts) and not follows_recorded_values(posterior, column):
            counts[column] = np.count_nonzero(recorded != table.x[column])
    if not counts.any():
        return []
    worst_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    entries = [
        f"{str(drivers.dataset.columns[column]).strip()} ({counts[column]:,})"
        for column in worst_first
    ]
    column_list = words.listing(entries, _MAX_OUTLYING_COLUMNS)
    return [
        f"Cells that are frozen, or too far out to be readings, were not used, in {column_list}."
    ]


# The plot.


def plot_findings(drivers: Drivers, ax: Axes | None) -> Axes:
    """Draw each finding's standardised effect with its 95% credible interval.

    If the terms form a spectrum the effects are drawn along it, and otherwise as a forest plot.
    """
    spectral_axis = drivers.dataset.axis
    positions = axes.spectrum_positions(spectral_axis, drivers.dataset.terms)
    if spectral_axis is not None and positions is not None:
        ax = _plot_along_spectrum(drivers, spectral_axis, positions, ax)
    else:
        ax = _forest_plot(drivers, ax)

    if not drivers.findings:
        ax.text(0.5, 0.6, "No driver can be named", ha="center", transform=ax.transAxes)
    return ax


def _plot_along_spectrum(
    drivers: Drivers, spectral_axis: SpectralAxis, positions: pd.Series, ax: Axes | None
) -> Axes:
    """Draw a finding's joint effect at the position of each of its terms, coloured by response."""
    findings = drivers.findings  # This may run the search, which should precede opening a figure.
    ax = axes.prepare_spectrum(ax, spectral_axis, positions, _EFFECT_LABEL)
    for column, finding in findings:
        x = positions.iloc[finding.terms]
        colour = COLOURS[column % len(COLOURS)]
        ax.vlines(
            x, finding.effect.lower, finding.effect.upper, color=colour, alpha=0.35, linewidth=2
        )
        ax.plot(x, np.full(len(x), finding.effect.mean), "o", color=colour, markersize=3)

    response = drivers.dataset.response
    if response.has_several_columns:
        for column, name in enumerate(response.names):
            # An empty series gives the response one entry in the legend. The leading space keeps
            # matplotlib from hiding a name that starts with an underscore.
            colour = COLOURS[column % len(COLOURS)]
            ax.plot([], "o", color=colour, label=axes.legend_label(name))
    ax.axhline(0, color="black", linewidth=0.6)
    axes.legend(ax)
    return ax


def _forest_plot(drivers: Drivers, ax: Axes | None) -> Axes:
    """Draw a row for each finding, with its probability in the right margin.

    The marker is hollow if the effect has no clear direction.
    """
    shown = drivers.findings[:MAX_BARS]
    x_label = f"{_EFFECT_LABEL}, 95% interval and probability"
    ax = axes.prepare(ax, x_label, "", height=axes.bar_chart_height(len(shown)))
    for row, (_, finding) in enumerate(shown):
        note = labels.probability_as_decimal(finding.probability)
        if labels.has_direction(finding):
            marker_fill = BLUE
        else:
            marker_fill = "white"
            note += ", no direction"
        ax.hlines(row, finding.effect.lower, finding.effect.upper, color=BLUE)
        ax.plot(finding.effect.mean, row, "o", color=BLUE, markerfacecolor=marker_fill)
        ax.text(1.01, row, note, transform=ax.get_yaxis_transform(), va="center", size="small")

    row_labels = [labels.row_label(drivers.dataset, column, finding) for column, finding in shown]
    axes.label_rows(ax, row_labels)
    ax.axvline(0, color="black", linewidth=0.6)
    return ax
