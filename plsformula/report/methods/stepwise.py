"""Write the parts of a summary that are particular to stepwise regression.

It gives the title, the significance level or information criterion that decided each step, the
final model's table of tests and intervals, and the table "Steps", which has a row for each term
that entered or left. A star marks each p-value that ignores the selection.

A fit by maximum likelihood, such as logistic regression, has exp(coefficient) in that table, a
note on which test gave each p-value, and a note if separation called for Firth's estimates
(Firth, 1993, Biometrika 80).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.stepwise import GLMStepwiseRun, StepwiseRun
from plsformula.numerics.solvers.cluster_robust import MIN_CLUSTERS
from plsformula.report.methods import tables
from plsformula.report.parts.description import Description
from plsformula.report.parts.wording import wording_of
from plsformula.report.render.summary import TextTable

#: The end of the warning "The p-values are ...", for any model whose terms were selected.
OPTIMISM_WARNING = (
    "optimistic: the same data chose the terms, so they are smaller than they should be."
)
#: The most steps that are listed. A footer counts the rest.
_MAX_LISTED_STEPS = 15
#: A smaller significance level is written with an exponent, since its zeros are hard to count.
_MIN_DECIMAL_ALPHA = 1e-6
#: For each statistic that a step may have, its heading and the function that writes it.
_STEP_FORMATS: dict[str, tuple[str, Callable[[float], str]]] = {
    "df": ("df", str),
    "F": ("F", partial(words.fixed, decimals=2)),
    "chi2": ("Chi-squared", partial(words.fixed, decimals=2)),
    "p": ("p-value", words.p_value),
    "rsquared": ("R-squared", "{:.3f}".format),
    "deviance": ("Deviance", "{:.2f}".format),
}


def describe(run: StepwiseRun) -> Description:
    """Return what is particular to the summary of a stepwise regression."""
    procedure = run.procedure
    if run.fit.alpha:
        tuning_value = f"alpha {_write_alpha(run.fit.alpha)}"
    else:
        tuning_value = procedure.criterion.upper()

    facts = [("Direction", procedure.direction)]
    if procedure.alpha_remove:
        facts.append(("Removal level", f"{procedure.alpha_remove:g}"))

    notes = _about_dependent_rows(run)
    if procedure.keep:
        forced_terms = run.dataset.terms[procedure.forced(run.dataset.matrices.terms)]
        notes.append(f"Always kept: {words.listing(forced_terms)}.")

    if len(run.aliased_columns):
        aliased = run.dataset.with_covariate_columns.display_columns[run.aliased_columns]
        cause = "the other columns" if run.dataset.set_column is None else "the sets or others"
        notes.append(f"No coefficient, since {cause} determine it: {words.listing(aliased)}.")

    long_tables = []
    if len(run.fitted_columns):
        long_tables.append(partial(_test_table, run))
    if len(run.moved_terms):
        long_tables.append(partial(_step_table, run))
    return Description(
        run=run,
        title="Stepwise Regression",
        tuning_text=tuning_value,
        tuning_rule=procedure.rule if procedure.tunes else None,
        facts=facts,
        column_formats=dict.fromkeys(["se", "p", run.dataset.response.family.ratio_name]),
        long_tables=long_tables,
        notes=notes,
    )


def describe_glm(run: GLMStepwiseRun) -> Description:
    """Return what `describe` does, with the additions for a generalised linear model."""
    description = describe(run)
    wording = wording_of(run.dataset.response)

    separation_notes = _separation_note(run)
    notes = [*separation_notes, *description.notes]
    if run.selected and run.clusters is None:
        notes.append(_tests_note(run))

    conditional = "" if run.n_intercepts else "Conditional "
    return replace(
        description,
        title=f"Stepwise {conditional}{wording.likelihood_name} Regression",
        notes=notes,
        comparison_notes=separation_notes,
    )


def _separation_note(run: GLMStepwiseRun) -> list[str]:
    """Explain Firth's estimates, if some maximum-likelihood estimates would be infinite."""
    if not run.path.model.fit.separated:
        return []
    cause = wording_of(run.dataset.response).separation
    return [
        f"{cause}, so the likelihood has no maximum. The coefficients are Firth's, which are "
        "finite." + (" The likelihood-ratio tests still hold." if run.clusters is None else "")
    ]


def _about_dependent_rows(run: StepwiseRun) -> list[str]:
    """Say how the tests allow for any groups or time order, or that they cannot."""
    structure = run.dataset.structure
    if run.clusters is None:
        if structure.groups is None or not run.n_intercepts:
            return []
        return [
            f"The tests take the rows to be independent, as under {MIN_CLUSTERS} groups cannot "
            "show how groups vary. To compare rows within their groups, put that factor in adjust."
        ]
    n_clusters = run.clusters.codes.max() + 1
    are_groups = run.clusters.time_key is None
    clusters = f"{n_clusters:,} groups" if are_groups else f"{n_clusters} blocks of time"
    kind = "robust (HC2)" if n_clusters == structure.n else f"cluster-robust, by {clusters}"
    note = f"The standard errors and all the p-values are {kind}."
    if run.inference.family.has_counts:
        dispersion = words.number(run.inference.dispersion, 3)
        note += f" They allow for overdispersion: the variance is {dispersion} times the mean."
    if n_clusters == structure.n and structure.groups is not None:
        note += f" They take the rows to be independent, as there are under {MIN_CLUSTERS} groups."
    if run.dataset.matrices.sets is not None:
        note += " The regression is not conditional, as some set has several rows of a class."
    if run.procedure.tunes:
        note += (
            " The tuned level is that of ordinary tests, so a step's p-value may be above it. Give "
            "alpha to select by the robust tests."
        )
    return [note]


def _test_table(run: StepwiseRun, max_rows: int | None) -> TextTable:
    """Tabulate the final model, with its intercept and covariates, and with 95% intervals."""
    inference = run.inference
    wording = wording_of(run.dataset.response)
    shown = tables.rows_to_show(np.arange(len(inference.coef)), max_rows)
    estimates = np.vstack([inference.coef, inference.limits(0.05)])[:, shown]
    if inference.family.is_least_squares:
        cells = {"Estimate": list(map(words.number, estimates[0]))}
        cells["Std. error"] = list(map(words.number, inference.se[shown]))
    else:
        with np.errstate(over="ignore"):
            estimates = np.exp(estimates)
        cells = {wording.ratio_title: [words.number(ratio, 3) for ratio in estimates[0]]}
    cells["95% interval"] = [
        "" if np.isnan(lower) else f"[{words.number(lower, 3)}, {words.number(upper, 3)}]"
        for lower, upper in estimates[1:].T
    ]
    is_optimistic = run.is_optimistic[shown]
    cells["p-value"] = [
        "" if np.isnan(p) else words.p_value(p) + ("*" if is_starred else " ")
        for p, is_starred in zip(run.reported_p[shown], is_optimistic, strict=True)
    ]

    footers = [words.omitted_note(len(inference.coef) - len(shown), "coefficient")]
    if is_optimistic.any():
        footers.append(f"* These p-values are {OPTIMISM_WARNING}")
    names = ["Intercept"] * run.n_intercepts
    names += run.dataset.with_covariate_columns.display_columns[run.fitted_columns].tolist()
    frame = pd.DataFrame(cells, pd.Index(names)[shown])
    return TextTable(frame, wording.tests_title, " ".join(footers).strip())


def _tests_note(run: GLMStepwiseRun) -> str:
    """Say which test gave each p-value of the final model, for independent rows."""
    if run.path.model.fit.separated:
        return "The candidates' p-values are of likelihood-ratio tests, and the others are Wald's."
    return (
        "A candidate of one column has the p-value of its likelihood-ratio test. The other "
        "p-values and the intervals are Wald's, as R's summary and confint.default give them."
    )


def _step_table(run: StepwiseRun, max_rows: int | None) -> TextTable:
    """Tabulate the first steps of the search: the term that entered or left, and its test."""
    shown = run.steps(None if max_rows is None else _MAX_LISTED_STEPS)
    display_names = dict(zip(run.dataset.terms, run.dataset.display_terms, strict=True))
    labels = [
        f"{step.Index}. {step.action} {display_names[step.term]}" for step in shown.itertuples()
    ]
    cells = {}
    for statistic in shown.columns.drop(["action", "term"]):
        heading, write = _STEP_FORMATS[statistic]
        cells[heading] = ["" if np.isnan(value) else write(value) for value in shown[statistic]]
    frame = pd.DataFrame(cells, index=labels).rename_axis("Steps")
    return TextTable(frame, footer=words.omitted_note(len(run.moved_terms) - len(shown), "step"))


def _write_alpha(alpha: float) -> str:
    """Write a significance level with at least two decimals, such as 0.10, 0.025 or 0.00003."""
    if alpha < _MIN_DECIMAL_ALPHA:
        return f"{alpha:.3g}"
    text = np.format_float_positional(alpha, precision=3, fractional=False, trim="-")
    _, _, decimals = text.partition(".")
    return text if len(decimals) >= 2 else f"{alpha:.2f}"
