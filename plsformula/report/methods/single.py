"""Assemble the printed summary of one fitted method, such as the Lasso.

It has these parts, in this order.

- Sentences: any warnings about the data, which of the candidate predictors were selected
  ("Selected 3 of 20 candidates, the strongest first: ..."), and any doubts about the predictions.
- For the spike-and-slab method, the table of *drivers*, which its sentences also lead with. A
  driver is a variable with a high posterior probability of having an effect, whereas a selected
  term merely helps to predict.
- Fit statistics, in a `Facts` table: the data, the folds, the tuning value, and two kinds of error.
  The "CV" error is that at the chosen tuning value, on the folds that chose it, so it is
  optimistic. The "Held-out" error is from nested cross-validation, in which selection and tuning
  are redone in each fold.
- For a categorical response the confusion matrix, and then the coefficients. Where the predictors
  form a spectrum, bands of adjacent columns take the place of single coefficients.
- Numbered notes, on the response's coding, the covariates, the folds and any outlying rows.

Whatever is particular to the method comes from its `Description`, which the method's own module in
this package writes. A *run* is the record of one fit: its data, its folds and its model.
"""

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.numerics.types import Floats, Ints
from plsformula.report.drivers import findings
from plsformula.report.methods import tables
from plsformula.report.parts import bands, classes, clusters, notes
from plsformula.report.parts.description import ERROR_NAMES, Description
from plsformula.report.parts.structure import about_folds, about_held_out_error
from plsformula.report.parts.wording import wording_of
from plsformula.report.render.summary import Facts, Summary, TextTable

#: The most covariate columns in a table that is cut short, lest they crowd out the candidates.
_MAX_COVARIATE_ROWS = 10


def summarise(description: Description, max_rows: int | None, standalone: bool = True) -> Summary:
    """Assemble the summary of one method.

    Parameters
    ----------
    description : Description
        The fitted method, and what is particular to it.
    max_rows : int or None
        The number of rows at which a long table is cut short. None shows them all.
    standalone : bool
        False if the summary is part of an HTML page. The page itself reports the drivers, the
        warnings about the data and the confusion matrix, so these are then left out.
    """
    run = description.run
    dataset = run.dataset
    sentences: list[str] = []
    summary_tables: list[TextTable] = []

    if standalone:
        sentences += dataset.formula_warnings
        sentences += notes.about_many_dropped_rows(dataset)
        if run.drivers:
            driver_sentences, driver_tables = findings.opening_of_summary(run.drivers, max_rows)
            sentences += driver_sentences
            summary_tables += driver_tables

    selection_sentence, selection_tables = _model_report(description, max_rows)
    sentences.append(selection_sentence)
    sentences += description.opening_sentences
    summary_tables.append(_facts(description))

    # A fit that needed no cross-validation is not made to run one for the sake of its summary.
    if run.fit.curve is not None:
        if run.selected and not run.beats_baseline:
            sentences.append(
                f"It does not predict held-out rows {better_than_baseline(dataset)}, "
                "so this may be chance."
            )
        if standalone:
            class_sentences, confusion_tables = classes.held_out_confusion(run)
            if run.selected:
                sentences += class_sentences
            sentences += about_held_out_error(run)
            sentences += notes.about_lags(run)
            summary_tables += confusion_tables

    summary_tables += selection_tables
    summary_tables += [write_table(max_rows) for write_table in description.long_tables]
    summary_tables += description.tables
    return Summary(description.title, sentences, summary_tables, _notes(description, standalone))


def better_than_baseline(dataset: Dataset) -> str:
    """Write "clearly better than ...", ending with the baseline that a model must beat.

    "Clearly" stands for the one-sided t-test of held-out losses in `HeldOut.beats_baseline`.
    """
    baseline = dataset.baseline_description
    if not dataset.covariates:
        baseline = wording_of(dataset.response).null_model(baseline)
    return f"clearly better than {baseline}"


def variance_inflation_factors(dataset: Dataset) -> pd.Series | None:
    """Return each candidate column's variance inflation factor (VIF), 1 / (1 - R^2).

    R^2 is that of the column's regression on the other columns. The result is None if there are
    at least as many columns as rows, because every VIF is then infinite.
    """
    n_columns = (~dataset.matrices.terms.is_reference_level).sum()
    if n_columns >= dataset.matrices.n:
        return None
    return pd.Series(dataset.collinearity.inflation.vif, index=dataset.columns, copy=True)


def _facts(description: Description) -> Facts:
    """Tabulate the data, the folds, the size of the model and, if it was tuned, its errors."""
    run = description.run
    left, right = tables.general_facts(run, description.tuning_rule)
    left.append(("Selected", f"{len(run.selected):,}"))
    left.append(("R-squared", f"{run.rsquared:.3f}"))
    right.append(("Model", description.tuning_text))
    right += description.facts

    curve = run.fit.curve
    if curve is None:
        return Facts(left, right)

    loss_name, _ = curve.criterion
    left.append((f"CV {ERROR_NAMES[loss_name]}", words.number(curve.loss[run.fit.chosen])))
    right.append(("CV Q2", words.fixed(curve.q2[run.fit.chosen])))

    response = run.dataset.response
    errors = run.performance
    error_name, se_name = response.family.criterion
    error_with_se = words.with_error(errors[error_name], errors[se_name])
    left.append((f"Held-out {ERROR_NAMES[error_name]}", error_with_se))
    for metric in wording_of(response).metrics:
        right.append((f"Held-out {metric.title}", metric.write(errors[metric.name])))
    return Facts(left, right)


def _notes(description: Description, standalone: bool) -> list[str]:
    """Return the numbered notes. Only a `standalone` summary has those on the data."""
    run = description.run
    dataset = run.dataset
    footnotes = list(description.notes)
    if standalone:
        predictions = run.in_sample if run.fit.curve is None else run.held_out
        footnotes += notes.about_outliers(dataset, [predictions], run.drivers)
    responses_are_standardised = bool((run.response_weights != 1).any())
    footnotes += wording_of(dataset.response).notes(responses_are_standardised)
    footnotes += classes.about_classification_rule(run)
    footnotes += notes.about_covariates(run)
    if standalone:
        footnotes += about_folds(dataset, run.inner_folds)
        footnotes += notes.about_data(dataset, run.fit.linear)
    footnotes += clusters.about_shared_effects(run)
    return footnotes


def _importance(description: Description) -> Floats:
    """Return an importance for each candidate column, by which the columns are ranked.

    By default it is the size of the standardised coefficient (see `Run.effect_sizes`).
    """
    if description.importance is not None:
        return description.importance
    return description.run.effect_sizes


def _model_report(description: Description, max_rows: int | None) -> tuple[str, list[TextTable]]:
    """Return the sentence that says what the model is, and its tables."""
    if description.model_report is not None:
        return description.model_report(max_rows)
    run = description.run
    report_selection = _selection_by_band if run.dataset.reports_bands else _selection_by_term
    sentence, selection_tables = report_selection(description, max_rows)
    return sentence, selection_tables + tables.derived_columns_table(run.predictor, max_rows)


def _selection_by_term(
    description: Description, max_rows: int | None
) -> tuple[str, list[TextTable]]:
    """Return the sentence that lists the selected terms, and the table of coefficients."""
    run = description.run
    dataset = run.dataset
    # The last key of lexsort counts most: selected columns come first, and then important ones.
    ranked_columns = np.lexsort((-_importance(description), ~run.is_column_selected))
    selected_columns = ranked_columns[run.is_column_selected[ranked_columns]]
    selected_terms = pd.unique(dataset.matrices.terms.term_of_column[selected_columns])
    names = dataset.display_terms[selected_terms]

    if not len(names):
        sentence = _nothing_selected(dataset)
    elif description.headline:
        sentence = description.headline(names)
    else:
        sentence = (
            f"Selected {len(names):,} of {words.count(len(dataset.terms), 'candidate')}, "
            f"the strongest first: {words.listing(names)}."
        )
    return sentence, [_coefficient_table(description, ranked_columns, max_rows)]


def _selection_by_band(
    description: Description, max_rows: int | None
) -> tuple[str, list[TextTable]]:
    """Return the sentence that lists the bands of adjacent selected columns, and their table."""
    run = description.run
    dataset = run.dataset
    ranked_bands = bands.rank_bands(dataset, run.shortlist, _importance(description))

    if not run.selected:
        sentence = _nothing_selected(dataset)
    elif description.headline:
        sentence = description.headline([bands.band_name(dataset, band) for band in ranked_bands])
    else:
        sentence = (
            f"Selected {len(run.selected):,} of {words.count(len(dataset.terms), 'candidate')}, "
            f"in {words.count(len(ranked_bands), bands.band_noun(dataset))}, "
            f"the strongest first: {bands.band_list(dataset, ranked_bands)}."
        )
    vip = run.column_statistics().get("vip")
    return sentence, bands.band_table({"Sum": run}, ranked_bands, vip, max_rows)


def _nothing_selected(dataset: Dataset) -> str:
    return f"No variable is selected: the model is {dataset.baseline_description}."


def _coefficient_table(
    description: Description, ranked_columns: Ints, max_rows: int | None
) -> TextTable:
    """Tabulate the coefficients of the highest-ranked candidate columns.

    A response of one column has them both in original units and standardised. With several
    responses or classes there is room only for the standardised ones.
    """
    run = description.run
    response = run.dataset.response
    shown = tables.rows_to_show(ranked_columns, max_rows)
    frame = _standardised_coefficients_and_statistics(description, shown)

    if response.has_several_columns:
        title = "Standardized coefficients"
    else:
        title = "Coefficients"
        cells = tables.coefficient_cells(run, run.fit.linear.coef[0], shown, words.number)
        frame.insert(0, "Coefficient", cells)
        frame = pd.concat([_intercept_and_covariates(run, max_rows), frame]).fillna("")
    if run.fit.link.by_likelihood:
        title += f", in {wording_of(response).link_scale}"
    if not run.is_column_selected[shown].all():
        title += " ( . = not selected)"

    footer = tables.hidden_variables_footer(
        n_hidden=len(ranked_columns) - len(shown),
        n_selected=run.is_column_selected.sum() - run.is_column_selected[shown].sum(),
    )
    return TextTable(frame, title, footer)


def _standardised_coefficients_and_statistics(
    description: Description, shown: Ints
) -> pd.DataFrame:
    """Write the `shown` columns' standardised coefficients, the method's statistics, and VIFs."""
    run = description.run
    response = run.dataset.response
    cells = {}

    headings = response.names if response.has_several_columns else ["Standardized"]
    for heading, std_coef in zip(headings, run.fit.linear.std_coef, strict=True):
        cells[heading] = tables.coefficient_cells(run, std_coef, shown)

    for statistic, values in run.column_statistics().items():
        column_format = description.column_formats.get(statistic, (statistic, words.number))
        if column_format is not None:
            heading, write = column_format
            cells[heading] = ["" if np.isnan(value) else write(value) for value in values[shown]]

    vifs = variance_inflation_factors(run.dataset)
    if vifs is not None:
        cells["VIF"] = [words.fixed(value, 1) for value in vifs.iloc[shown]]
    return pd.DataFrame(cells, index=run.dataset.display_columns[shown])


def _intercept_and_covariates(run: AnyRun, max_rows: int | None) -> pd.DataFrame:
    """Write the intercept and the covariates' nonzero coefficients, for a one-column response."""
    # `params` lists the intercept, the candidates, the covariates and any derived columns.
    params = run.predictor.params
    first_covariate = 1 + len(run.dataset.columns)
    end_of_covariates = 1 + len(run.predictor.linear.x_sd)
    nonzero_covariates = [
        position
        for position in range(first_covariate, end_of_covariates)
        if params.iloc[position] != 0
    ]
    if max_rows is not None:
        nonzero_covariates = nonzero_covariates[:_MAX_COVARIATE_ROWS]
    # Each matched set has an intercept of its own, which is not estimated.
    intercept = [0] if run.dataset.set_column is None else []
    shown = [*intercept, *nonzero_covariates]
    return params.iloc[shown].map(words.number).to_frame("Coefficient")
