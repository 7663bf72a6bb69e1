"""The summary of several methods that were fitted to the same data, on the same folds.

It has these parts, in this order.

- Sentences: any warnings about the data, the drivers, and which method predicts best ("Lasso
  predicts held-out rows best (Q2 = 0.81), with the others within a standard error").
- Tables: the drivers; facts on the data and the folds; each method's size, tuning value and
  held-out error; for classes, the best method's confusion matrix; and each variable's standardised
  coefficient in each method. Where the predictors form a spectrum, bands of neighbouring columns
  take the place of single variables.
- Numbered notes, on the held-out errors, on signs that differ between methods, and on the data.

A variable's "votes" are the number of methods that selected it. The drivers' own model casts none,
and the table of drivers gives its effects, so the tables of variables have it only if it is alone.

Held-out errors are from nested cross-validation. Beside the methods, a comparison always fits two
references: PLS on all the candidates, named "pls", and the baseline without any, named "mean".

A *driver* is a term that the Bayesian variable selection in `plsformula.drivers` finds to affect
the response.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.comparison import Comparison
from plsformula.numerics.types import Ints
from plsformula.report.drivers import findings
from plsformula.report.methods import pls, single, tables
from plsformula.report.parts import bands, classes, clusters, notes, variable_plots
from plsformula.report.parts.description import ERROR_NAMES, Description
from plsformula.report.parts.structure import (
    about_folds,
    about_held_out_error,
    about_rows_not_judged,
)
from plsformula.report.parts.wording import wording_of
from plsformula.report.render.axes import Axes
from plsformula.report.render.summary import Facts, Summary, TextTable

#: The verdict on drivers that were found although no model predicts held-out rows.
DRIVERS_ARE_LEADS = "So the drivers are leads to follow up, and no basis for a forecast."
#: The most methods whose figures fit side by side in a summary's width.
_MAX_METHODS_ACROSS = 4


def summarise(
    comparison: Comparison,
    methods: Sequence[Description],
    max_rows: int | None,
    standalone: bool = True,
) -> Summary:
    """Assemble the summary of a comparison.

    Parameters
    ----------
    comparison : Comparison
        The fits and their held-out errors.
    methods : sequence of Description
        What is particular to each method compared.
    max_rows : int or None
        The number of rows at which a long table is cut short. None shows them all.
    standalone : bool
        False if the summary is part of an HTML page. The page itself reports the drivers, the
        data and the best method, so only the tables that compare the methods are then given.
    """
    dataset = comparison.dataset
    ranked_columns = comparison.ranked_columns()
    method_table = _method_table(comparison, methods)
    if dataset.reports_bands:
        selection_tables = _band_table(comparison, max_rows)
    else:
        shown = tables.rows_to_show(ranked_columns, max_rows)
        selection_tables = [_coefficient_table(comparison, shown)]

    # The held-out note must come first: the table of methods refers to it as [1].
    footnotes = [
        *_held_out_note(comparison),
        *_no_vote_notes(comparison),
        *_sign_note(comparison, ranked_columns),
        *clusters.about_choices_between_copies(comparison),
        *clusters.about_shared_effects(comparison.reference),
        *_method_notes(comparison, methods),
    ]

    if not standalone:
        page_tables = [method_table]
        if comparison.times_listed().any():
            page_tables += selection_tables
        return Summary("The methods compared", [], page_tables, footnotes)

    footnotes += _data_notes(comparison)
    driver_sentences, driver_tables = findings.opening_of_summary(comparison.drivers, max_rows)
    sentences = [
        *dataset.formula_warnings,
        *notes.about_many_dropped_rows(dataset),
        *driver_sentences,
    ]
    summary_tables = [*driver_tables, _facts(comparison, methods), method_table]
    if comparison.held_out:
        best = comparison.best()
        class_sentences, confusion_tables = classes.held_out_confusion(best)
        if comparison.judged[best.name].beats_baseline(comparison.reference.response_weights):
            sentences.append(_best_method_sentence(comparison))
            sentences += class_sentences
        else:
            sentences.append(_no_method_predicts_sentence(comparison))
        sentences += about_rows_not_judged(best.held_out, comparison.judged[best.name])
        sentences += about_shortfall_of_drivers(comparison)
        sentences += about_held_out_error(best)
        sentences += notes.about_lags(best)
        summary_tables += confusion_tables
    summary_tables += selection_tables
    return Summary(findings.report_title(dataset), sentences, summary_tables, footnotes)


def plot_selection(comparison: Comparison, ax: Axes | None) -> Axes:
    """Draw which terms each voting method selected."""
    runs = comparison.listed_runs
    titles = [run.title for run in runs.values()]
    selection = comparison.selection()[list(runs)].set_axis(titles, axis=1)
    ranked_terms = selection.index[comparison.ranked_terms()]
    return variable_plots.plot_selections(comparison.dataset.axis, selection, ranked_terms, ax)


# The sentences.


def about_shortfall_of_drivers(comparison: Comparison) -> list[str]:
    """Say that the drivers miss something, if their model predicts clearly worse than another."""
    shortfall = comparison.shortfall_of_drivers()
    if shortfall is None:
        return []
    drivers_run, rival = shortfall
    drivers_rmse = words.number(comparison.judged_errors["rmse"][drivers_run.name], 3)
    rival_rmse = words.number(comparison.judged_errors["rmse"][rival.name], 3)
    return [
        f"The drivers miss something: their model, {drivers_run.title}, has a held-out error "
        f"(RMSE) of {drivers_rmse}, where {rival.title} has {rival_rmse}."
    ]


def _no_method_predicts_sentence(comparison: Comparison) -> str:
    """Warn that even the best method does not clearly beat the baseline."""
    clearly_better = single.better_than_baseline(comparison.dataset)
    sentence = f"No method predicts held-out rows {clearly_better}"
    drivers = comparison.drivers
    # Past the size limit there was no search, and asking for its results raises.
    if not drivers.size_limit_message and drivers.findings:
        return f"{sentence}. {DRIVERS_ARE_LEADS}"
    if comparison.times_listed().any():
        sentence += ", so their selections below may be chance"
    return f"{sentence}."


def _best_method_sentence(comparison: Comparison) -> str:
    """Name the method with the lowest held-out error, and those within its standard error."""
    best = comparison.best()
    response = best.dataset.response
    wording = wording_of(response)
    errors = comparison.judged_errors
    best_errors = errors.loc[best.name]
    others = [run for run in comparison.runs.values() if run is not best]

    sentence = f"{best.title} predicts held-out rows"
    if others:
        sentence += " best"
    sentence += f" ({wording.brief(best_errors)})"

    error_name, se_name = response.family.criterion
    is_close = errors[error_name] <= best_errors[error_name] + best_errors[se_name]
    close_titles = [run.title for run in others if is_close[run.name]]
    if len(others) > 1 and len(close_titles) == len(others):
        sentence += ", with the others within a standard error"
    elif close_titles:
        sentence += f", with {words.listing(close_titles)} within a standard error"

    if best.dataset.covariates:
        baseline_errors = errors.loc["mean"]
        baseline = best.dataset.baseline_description.capitalize()
        ending = "es" if best.dataset.matrices.free_covariates is None else ""
        if baseline_errors["q2"] > 0:
            sentence += f". {baseline} reach{ending} {wording.brief(baseline_errors)}"
        else:
            sentence += f". {baseline} predict{ending[1:]} nothing"
    return f"{sentence}."


# The tables.


def _facts(comparison: Comparison, methods: Sequence[Description]) -> Facts:
    """Tabulate the data, the folds, and the largest variance inflation factor."""
    dataset = comparison.dataset
    rule = next((method.tuning_rule for method in methods if method.tuning_rule), None)
    left, right = tables.general_facts(comparison.reference, rule)

    vifs = None if dataset.reports_bands else single.variance_inflation_factors(dataset)
    if vifs is not None and vifs.notna().any():
        most_inflated = str(vifs.idxmax()).strip()
        left.append(("Largest VIF", f"{words.fixed(vifs.max(), 1)} ({most_inflated})"))
    if comparison.outer_folds is not None:
        # These go directly below the tuning folds.
        right.insert(1, ("Held-out folds", comparison.outer_folds.label))
    return Facts(left, right)


def _method_table(comparison: Comparison, methods: Sequence[Description]) -> TextTable:
    """Tabulate each method's number of variables, tuning value and held-out errors."""
    response = comparison.dataset.response
    error_name, se_name = response.family.criterion
    performance = comparison.performance()
    cells_by_method = {}
    for method in methods:
        results = performance.loc[method.run.name]
        cells = {
            "Variables selected": f"{results['n_selected']:,.0f}",
            "Tuned value": method.tuning_text,
        }
        if comparison.held_out:
            error_with_se = words.with_error(results[error_name], results[se_name])
            cells[f"Held-out {ERROR_NAMES[error_name]} [1]"] = error_with_se
            for metric in wording_of(response).metrics:
                cells[f"Held-out {metric.title}"] = metric.write(results[metric.name])
        cells_by_method[method.run.title] = cells
    frame = pd.DataFrame(cells_by_method)
    # Classes have too many measures of error for those to go across instead.
    if len(methods) > _MAX_METHODS_ACROSS and not response.family.has_classes:
        frame = frame.T
    return TextTable(frame)


def _band_table(comparison: Comparison, max_rows: int | None) -> list[TextTable]:
    """Tabulate the bands of adjacent columns on which the methods agree.

    Our own rule keeps the table short: a term needs the votes of half of the methods, and at least
    two. If no term has that many, those with the most votes are shown.
    """
    runs = comparison.listed_runs
    term_votes = comparison.selection()[list(runs)].sum(axis=1).to_numpy()
    votes_for_agreement = max(math.ceil(len(runs) / 2), 2)
    min_votes = int(np.clip(term_votes.max(), 1, votes_for_agreement))
    # Bands are ranked by their sum of squared votes, so agreement counts for more than width.
    importance = np.square(comparison.times_listed(), dtype=np.float64)
    ranked_bands = bands.rank_bands(comparison.dataset, term_votes >= min_votes, importance)

    runs_by_title = {run.title: run for run in runs.values()}
    title_ending = f" with {min_votes}+ votes" if min_votes > 1 else ""
    return bands.band_table(runs_by_title, ranked_bands, comparison.vip, max_rows, title_ending)


def _coefficient_table(comparison: Comparison, shown: Ints) -> TextTable:
    """Tabulate the `shown` columns' votes, VIP and VIF, and their coefficient in each method.

    VIP is the variable importance in projection, from PLS on all the candidates, and VIF is the
    variance inflation factor.
    """
    dataset = comparison.dataset
    votes = comparison.times_listed()
    title = wording_of(dataset.response).coefficients_title
    cells = {}
    if comparison.has_leading_class:
        cells["Class"] = _class_cells(comparison, shown)
    n_voters = len(comparison.voters)
    if n_voters:
        cells["Votes"] = [f"{count}/{n_voters}" for count in votes[shown]]
    if comparison.vip is not None:
        cells["VIP"] = [f"{value:.2f}" for value in comparison.vip[shown]]
    vifs = single.variance_inflation_factors(dataset)
    if vifs is not None:
        cells["VIF"] = [words.fixed(value, 1) for value in vifs.iloc[shown]]
    std_coefs = comparison.std_coefs()
    for name, run in comparison.listed_runs.items():
        cells[run.title] = tables.coefficient_cells(run, std_coefs[name].to_numpy(), shown)

    footer = tables.hidden_variables_footer(
        n_hidden=len(votes) - len(shown),
        n_selected=int(np.count_nonzero(votes) - np.count_nonzero(votes[shown])),
        how="selected by a method",
    )
    frame = pd.DataFrame(cells, index=dataset.display_columns[shown])
    return TextTable(frame, f"{title} ( . = not selected)", footer)


def _class_cells(comparison: Comparison, shown: Ints) -> list[str]:
    """Name the class whose log odds are given for each `shown` column that a method selected."""
    class_names = comparison.dataset.response.names
    class_of_column = comparison.leading_response()
    votes = comparison.votes().to_numpy()
    return [str(class_names[class_of_column[column]]) if votes[column] else "" for column in shown]


# The notes. Each function returns a list, which is empty if there is nothing to say.


def _held_out_note(comparison: Comparison) -> list[str]:
    """Explain the held-out errors, and give those of the two references."""
    if not comparison.held_out:
        return []
    dataset = comparison.dataset
    error_name, _ = dataset.response.family.criterion
    errors = comparison.performance()[error_name]
    note = "Selection and tuning are redone in each fold; standard error in brackets."
    if comparison.pls is not None:
        variables = words.count(len(dataset.terms), "variable")
        note += f" PLS on all {variables}: {words.number(errors['pls'], 3)}."
    baseline = dataset.baseline_description.capitalize()
    return [f"{note} {baseline}: {words.number(errors['mean'], 3)}."]


def _no_vote_notes(comparison: Comparison) -> list[str]:
    """Explain why a method that was compared is missing from the votes."""
    if not comparison.voters:
        return []
    footnotes = []
    for run in comparison.runs.values():
        if not run.casts_vote:
            reason = "uses every variable" if run.drivers is None else "is the drivers' own model"
            footnotes.append(f"{run.title} {reason}, and casts no vote.")
    return footnotes


def _sign_note(comparison: Comparison, ranked_columns: Ints) -> list[str]:
    """Name the variables whose coefficient is positive in one method and negative in another."""
    dataset = comparison.dataset
    if dataset.response.has_several_columns or dataset.reports_bands:
        return []
    std_coefs = comparison.std_coefs()[list(comparison.listed_runs)].to_numpy()
    has_both_signs = (std_coefs.min(axis=1) < 0) & (std_coefs.max(axis=1) > 0)
    # Stepwise measures a factor's levels from the first, so their signs mean something else.
    terms = dataset.matrices.terms
    is_whole_term = terms.sizes[terms.term_of_column] == 1
    is_disputed = has_both_signs & is_whole_term
    disputed = ranked_columns[is_disputed[ranked_columns]]
    if not len(disputed):
        return []
    names = words.listing(dataset.display_columns[disputed])
    return [
        f"The sign differs between methods for {names}. "
        "Among correlated variables, a sign depends on which others are in the model."
    ]


def _method_notes(comparison: Comparison, methods: Sequence[Description]) -> list[str]:
    """Explain how the response is coded, which methods could not run, and each method's caveats."""
    full_pls = comparison.pls
    response = comparison.dataset.response
    footnotes = wording_of(response).notes(full_pls is not None and full_pls.pls.autoscales)
    footnotes += classes.about_classification_rule(comparison.reference)

    skipped = words.listing(comparison.unsupported_methods)
    if skipped:
        # str.capitalize would put the rest of the names in lower case.
        skipped = skipped[0].upper() + skipped[1:]
        footnotes.append(f"{skipped} cannot take {response.kind}, so did not run.")

    if full_pls is not None:
        if full_pls.ncomp == 0 and full_pls.pls.tunes:
            footnotes.append(pls.explain_no_components(full_pls))
        footnotes += pls.describe(full_pls).notes

    # The search for drivers leaves out outlying rows, which a reader might assume of the methods.
    drivers = comparison.drivers
    if comparison.voters and not drivers.size_limit_message and len(drivers.set_aside):
        which = "compared" if len(comparison.voters) == len(comparison.runs) else "that vote"
        footnotes.append(f"The methods {which} use every row, also those that were set aside.")
    for method in methods:
        footnotes += [f"{method.run.title}: {note}" for note in method.comparison_notes]
    return footnotes


def _data_notes(comparison: Comparison) -> list[str]:
    """Name outlying rows, what the folds assume about the rows, and what was done to the data."""
    dataset = comparison.dataset
    predictions = [held_out for name, held_out in comparison.held_out.items() if name != "mean"]
    if predictions and comparison.best().drivers is not None:
        # A row that straight lines miss, and the drivers' model does not, is no fault.
        predictions = [comparison.best().held_out]
    schemes = [comparison.reference.inner_folds]
    if comparison.outer_folds is not None:
        schemes.append(comparison.outer_folds)
    return [
        *notes.about_outliers(dataset, predictions, comparison.drivers),
        *about_folds(dataset, *schemes),
        *notes.about_data(dataset, comparison.reference.fit.linear),
    ]
