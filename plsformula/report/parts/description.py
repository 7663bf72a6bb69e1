"""Define the record in which a method gives a summary its own sentences, tables and plots.

Every method's summary and HTML report have the same layout. What differs between methods, such as
PLS's table of components or the Lasso's plot of its path, is gathered in a `Description`. Each
method has a function ``describe`` in `plsformula.report.methods` that makes one, and a method
without such a function gets the minimal `describe` here.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from plsformula.analysis.run import AnyRun
from plsformula.numerics.types import Floats
from plsformula.report.render.axes import Axes
from plsformula.report.render.summary import TextTable

#: How each measure of prediction error is written in a sentence, by its key in a table of errors.
ERROR_NAMES = {"rmse": "RMSE", "log_loss": "log loss", "deviance": "deviance"}


@dataclass(frozen=True)
class Plot:
    """A plot for the HTML report, which is not drawn until the report is made.

    Attributes
    ----------
    draw : callable
        It draws the plot on the axes that it is given by the keyword ``ax``.
    caption : str
    by_variable : bool
        Whether the plot has a bar or a mark for each variable. The report puts such plots first,
        and fits their height to the number of variables.
    """

    draw: Callable[..., Axes]
    caption: str
    by_variable: bool = False


@dataclass(frozen=True, eq=False)
class Description:
    """One method's additions to the summary and the HTML report that every method gets.

    Attributes
    ----------
    run : Run
        The record of the fit that is described: its data, its folds and the fitted model.
    title : str
        The title of the summary, such as "PLS Regression".
    tuning_text : str
        The chosen tuning value in a few words, such as "3 components".
    tuning_rule : str or None
        The rule that chose that value from the cross-validated errors: "min" for the lowest error,
        or "onesigma" for the one-standard-error rule. It is None if the method was not tuned.
    headline : callable or None
        A function that writes the summary's first sentence, in place of the usual list of selected
        terms. It is given the names of the selected terms, the most important first. For a spectrum
        it is given those of the bands, which are stretches of adjacent selected wavelengths.
    model_report : callable or None
        For a method that selects nothing: a function of the most rows in a table, which writes the
        sentence and the tables that take the place of the selected terms and their coefficients.
    opening_sentences : sequence of str
        Further sentences for the opening paragraph.
    facts : sequence of (str, str)
        Further labels and values for the two-column block under the summary's title.
    column_formats : mapping
        For each statistic that only this method gives for a column, such as VIP (see
        `Run.column_statistics`), its heading in the table of coefficients and the function that
        writes its values. None leaves it out of that table.
    importance : (p,) array or None
        The measure by which columns are ranked. With None, it is the size of their standardised
        coefficients.
    tables : sequence of TextTable
        Further tables.
    long_tables : sequence of callable
        Functions of the most rows in a table, which write any that come before those.
    notes : sequence of str
        Further numbered notes, for the method's own summary.
    comparison_notes : sequence of str
        The notes on this method that the summary of a comparison of methods must also carry.
    saved_notes : sequence of str
        The sentences that are saved with the model, for the summary of its file.
    plots : sequence of Plot
        Further plots for the HTML report.
    """

    run: AnyRun
    title: str
    tuning_text: str
    tuning_rule: str | None = None
    headline: Callable[[Sequence[object]], str] | None = None
    model_report: Callable[[int | None], tuple[str, list[TextTable]]] | None = None
    opening_sentences: Sequence[str] = ()
    facts: Sequence[tuple[str, str]] = ()
    column_formats: Mapping[str, tuple[str, Callable[[float], str]] | None] = field(
        default_factory=dict
    )
    importance: Floats | None = None
    tables: Sequence[TextTable] = ()
    long_tables: Sequence[Callable[[int | None], TextTable]] = ()
    notes: Sequence[str] = ()
    comparison_notes: Sequence[str] = ()
    saved_notes: Sequence[str] = ()
    plots: Sequence[Plot] = ()


def describe(run: AnyRun) -> Description:
    """Return the default description, which has only a title and the chosen tuning value."""
    curve = run.fit.curve  # The cross-validated error at each value of the tuning parameter.
    if curve is None:
        # Nothing was tuned, so the method ran with its options as the user gave them.
        tuning_text = "as given"
    else:
        chosen_value = curve.values[run.fit.chosen]
        tuning_text = f"{curve.name} {chosen_value:g}"
    return Description(run=run, title=f"{run.title} Selection", tuning_text=tuning_text)
