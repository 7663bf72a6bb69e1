"""Write the parts of a summary that are particular to PLS, and draw its plots.

This serves both partial least squares (PLS) on all the candidate predictors, and a *selection* from
it, which keeps the important terms and fits PLS to them again. It gives:

- the title, the number of components, and notes on how that number and the terms were chosen;
- the table of explained variance and cross-validated error, by number of components;
- the table of outlying rows, with Hotelling's T2 and the squared residual Q;
- the plots of the scores, the loadings and the variable importance in projection (VIP).

The numbers are computed in `analysis.pls`, which cites their sources. A *run* is the record of one
method's fit: its data, its folds and its model. Its `base` is the PLS fit to all the candidates,
which for plain PLS is the run itself.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.control_limits import t2_limit_for_training_rows
from plsformula.analysis.pls import PLSRun, SelectionRun
from plsformula.analysis.unusual_rows import RowFlags
from plsformula.design.dataset import Dataset
from plsformula.methods.interval_pls import IntervalSelection
from plsformula.methods.pls import PLSProcedure
from plsformula.report.parts import row_plots, variable_plots
from plsformula.report.parts.description import ERROR_NAMES, Description
from plsformula.report.parts.wording import wording_of
from plsformula.report.prediction.unusual import disagreeing_columns
from plsformula.report.render.axes import Axes
from plsformula.report.render.summary import TextTable

#: The most components that a summary lists. Beyond that, it skips to the last one.
_MAX_LISTED_COMPONENTS = 10
#: The number of leading terms that the first sentence of a summary names.
_TERMS_IN_HEADLINE = 5
#: The most outliers that a report lists.
_MAX_LISTED_OUTLIERS = 10
#: About the most columns that are named as the cause of one outlier.
_MAX_NAMED_CAUSES = 3


def describe(run: PLSRun) -> Description:
    """Describe PLS on all the candidates."""
    return Description(
        run=run,
        title=wording_of(run.dataset.response).pls_title,
        tuning_text=words.count(run.ncomp, "component"),
        tuning_rule=run.pls.rule if run.procedure.tunes else None,
        headline=partial(_headline, run),
        opening_sentences=_opening_sentences(run),
        facts=[("Scaling", _scaling_name(run.pls))],
        column_formats={"vip": ("VIP", partial(_format_vip, run))},
        importance=run.fit.vip,
        tables=[_component_table(run)] if run.ncomp else [],
        notes=_notes(run),
    )


def describe_selection(run: SelectionRun) -> Description:
    """Describe a selection, and the PLS refit to the terms that it kept."""
    description = describe(run)
    notes = list(description.notes)
    if run.selected:
        notes.insert(0, _how_terms_were_selected(run))
    is_ranked_by_vip = run.name in ("vip", "wold")
    return replace(
        description,
        title=f"{run.title} Variable Selection",
        # A selection opens with the usual list of selected terms, and not with a ranking by VIP.
        headline=None,
        notes=notes,
        importance=description.importance if is_ranked_by_vip else None,
    )


def explain_no_components(run: PLSRun) -> str:
    """Explain why a model has 0 components."""
    baseline = run.dataset.baseline_description
    return f"Nothing cross-validates better than {baseline}, so PLS has 0 components."


def _headline(run: PLSRun, names_by_vip: Sequence[object]) -> str:
    components = words.count(run.ncomp, "component")
    candidates = words.count(len(run.dataset.terms), "candidate")
    leaders = words.listing(names_by_vip[:_TERMS_IN_HEADLINE])
    verb = "leads" if len(names_by_vip) == 1 else "lead"
    return f"PLS uses {components} of {candidates}. By VIP, {leaders} {verb}."


def _opening_sentences(run: PLSRun) -> list[str]:
    """Warn if cross-validation gave PLS on all the candidates no components."""
    if run.base.ncomp > 0 or not run.pls.tunes:
        return []
    if run.ncomp > 0:  # The refit to a selection has components all the same.
        return [
            f"PLS on all the candidates does no better than {run.dataset.baseline_description}."
        ]
    return [explain_no_components(run)]


def _notes(run: PLSRun) -> list[str]:
    """Say if the number of components met a bound, and if near-copies were down-weighted."""
    options = run.pls
    notes = []
    if options.ncomp is not None and run.ncomp < options.ncomp and run.selected:
        notes.append(
            f"{options.ncomp} components were asked for, but PLS stops at {run.ncomp}: the rank "
            "of the predictors is reached, or they have nothing more to explain."
        )
    could_have_more = options.max_ncomp < len(run.dataset.columns)
    if options.tunes and run.base.ncomp == options.max_ncomp and could_have_more:
        notes.append(
            f"Tuning chose the most components tried. Try max_ncomp > {options.max_ncomp}."
        )
    if options.balance:
        notes.append(
            f"Near-copies (|r| >= {options.cluster_threshold:g}) count as one variable, "
            "and each reports "
            "its cluster's VIP."
        )
    return notes


def _scaling_name(options: PLSProcedure) -> str:
    if options.scale == "pareto":
        return "Pareto"
    return "unit variance" if options.scale else "none"


def _format_vip(run: PLSRun, vip: float) -> str:
    """Write a VIP, or nothing if PLS has no components to define it."""
    return f"{vip:.2f}" if run.base.ncomp else ""


def _how_terms_were_selected(run: SelectionRun) -> str:
    """State the rule of a selection, and which of the two fits each figure comes from."""
    if isinstance(run.procedure, IntervalSelection):
        n_kept = run.fit.threshold
        n_intervals = len(run.procedure.intervals(run.dataset.matrices.terms))
        return (
            f"PLS is fitted on {n_kept:.0f} of {words.count(n_intervals, 'interval')}, which were "
            "added one by one, anew in each fold. VIP is that of PLS on all the candidates."
        )
    cutoff = run.fit.threshold
    rules = {
        "sr": f"whose selectivity ratio reaches {cutoff:.3g}",
        "vip": f"whose VIP reaches {cutoff:g}",
        "beta": "with the largest standardized coefficients",
        "wold": f"whose VIP reaches {cutoff:g}, or whose standardized coefficient reaches "
        f"{cutoff:g} times the root mean square of all,",
    }
    return (
        f"The terms {rules[run.name]} in PLS on all candidates "
        f"({words.count(run.fit.rating_ncomp, 'component')}) were kept, and PLS was refitted on "
        "them. VIP is the first model's; the coefficients are the refit's."
    )


def _component_table(run: PLSRun) -> TextTable:
    """Tabulate the cumulative explained variance and the errors, by number of components."""
    explained = run.explained_variance.cumsum()
    if len(explained) > _MAX_LISTED_COMPONENTS:
        explained = explained.iloc[[*range(_MAX_LISTED_COMPONENTS - 1), -1]]
    table = explained.map("{:.1%}".format).set_axis(["X explained", "Y explained"], axis=1)
    errors = run.cv_results()
    # The errors of a selection are listed by its cutoff, and not by components.
    if errors is not None and run.fit.curve is not None and run.base is run:
        criterion, _ = run.fit.curve.criterion
        table[f"CV {ERROR_NAMES[criterion]}"] = errors[criterion].map(words.number)
        table["CV Q2"] = errors["q2"].map(words.fixed)
    return TextTable(table.rename_axis("Components"))


def describe_outliers(run: PLSRun, alpha: float) -> tuple[str, TextTable | None]:
    """Count the training rows that `diagnostics` calls outliers, and tabulate the most extreme."""
    diagnostics = run.diagnostics(None, alpha)
    outliers = np.flatnonzero(diagnostics["outlier"])
    text = (
        f"Rows beyond a {100 * (1 - alpha):g}% limit: {len(outliers):,} of {len(diagnostics):,}. "
        f"Chance alone would give about {alpha * len(diagnostics):.0f}. A row is flagged if its "
        "variables are unusual among the other rows, or if its held-out residual is too large. T² "
        "and Q, from PLS on all variables, do not decide that: T² marks extreme settings, and Q a "
        "combination that the components do not cover. None was removed."
    )
    if not len(outliers):
        return text, None

    t2_ratio, q_ratio = row_plots.ratios_to_limits(diagnostics)
    residual_ratio = (diagnostics["resid"].abs() / diagnostics["resid_limit"]).to_numpy()
    largest_ratio = np.fmax.reduce([t2_ratio, q_ratio, residual_ratio])
    listed = outliers[np.argsort(-largest_ratio[outliers], kind="stable")[:_MAX_LISTED_OUTLIERS]]
    flags = run.training_flags(alpha)
    index = run.dataset.index
    table = pd.DataFrame(
        {
            "T² / limit": [f"{ratio:.1f}" for ratio in t2_ratio[listed]],
            "Q / limit": [f"{ratio:.1f}" for ratio in q_ratio[listed]],
            "Mostly because of": [_cause_of_outlier(run, flags, row) for row in listed],
        },
        index=index[listed].to_flat_index().rename(str(index.name or "row").title()),
    )
    return text, TextTable(table, footer=words.omitted_note(len(outliers) - len(listed), "row"))


def _cause_of_outlier(run: PLSRun, flags: RowFlags, row: int) -> str:
    """Say what makes the training row at a position an outlier: the first flag that applies."""
    all_names = pd.Index(run.predictor.design.column_names, tupleize_cols=False)
    names = all_names[flags.judged.numbers]
    is_out_of_range = flags.novelty.out_of_range[:, row]
    if is_out_of_range.any():
        return words.listing(names[is_out_of_range], _MAX_NAMED_CAUSES)
    if flags.novelty.unusual_combination[row]:
        return words.listing(names[disagreeing_columns(flags, row)])
    if flags.stuck[:, row].any():
        stuck_names = all_names[run.predictor.columns][flags.stuck[:, row]]
        return f"{words.listing(stuck_names, _MAX_NAMED_CAUSES)} (stuck)"
    if flags.mostly_imputed[row]:
        return "its missing values"
    if flags.score_out_of_range[:, row].any():
        return "its extreme prediction"
    return "its response"


def plot_vip(run: PLSRun, ax: Axes | None) -> Axes:
    """Draw the VIPs and their cutoff."""
    return variable_plots.plot_by_variable(
        run.dataset, run.vip, _is_shortlisted(run), "VIP", run.cutoff, ax
    )


def plot_vip_coefficients(run: PLSRun, response: Hashable, ax: Axes | None) -> Axes:
    """Draw the VIPs against the standardised coefficients of PLS on all the candidates."""
    vip = run.vip.set_axis(run.dataset.display_columns)
    coef = run.base.std_coef(response)
    return variable_plots.plot_vip_against_coefficient(
        vip, coef, _is_shortlisted(run), run.cutoff, ax
    )


def _is_shortlisted(run: PLSRun) -> pd.Series:
    """Tell for each candidate column whether its term counts as important.

    For plain PLS that means a VIP of at least 1, and for a selection that the term was kept.
    """
    return pd.Series(run.shortlist[run.dataset.matrices.terms.term_of_column])


def plot_scores(
    run: PLSRun, components: Sequence[int] | None, alpha: float, ax: Axes | None, color: Any = None
) -> Axes:
    """Draw the scores of two components, by default the first two."""
    scores = run.scores[run.choose_components(components)[:2]]
    return draw_scores(run.dataset, scores, run.explained_variance["x"], alpha, ax, color)


def draw_scores(
    dataset: Dataset,
    scores: pd.DataFrame,
    explained: pd.Series,
    alpha: float,
    ax: Axes | None,
    color: Any,
) -> Axes:
    """Draw one or two columns of `scores`, with their T2 limit at level `alpha`.

    `explained` is each component's share of the variance of X. `color` is a column's name or a
    value for each row. Without it, the rows are coloured by their classes, if they have any.
    """
    t2_limit = t2_limit_for_training_rows(alpha, scores.shape[1], dataset.matrices.n)
    colours = None
    if color is not None:
        colours = dataset.values_by_row(color, "color")
    elif dataset.response.levels:
        colours = dataset.response.decode(dataset.matrices.y, dataset.index)
    return row_plots.score_plot(scores, explained, t2_limit, 1 - alpha, colours, ax)


def plot_loadings(run: PLSRun, components: Sequence[int] | None, ax: Axes | None) -> Axes:
    """Draw the loadings of the columns that the model uses."""
    loadings = run.loadings[run.choose_components(components)]
    is_used = np.isin(np.arange(len(loadings)), run.fit.path.columns)
    loadings.loc[~is_used] = np.nan
    return variable_plots.plot_loadings(run.dataset, loadings, ax)
