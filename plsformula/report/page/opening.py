"""The three passages at the top of the HTML page, which are written for a non-statistician.

`answer` stands under the title:

    Among 20 variables, 3 drivers stand out. Up to 10% of such findings may be false.

`prediction` fills the box "How well can it be predicted?":

    On rows that it had not seen, the model (Lasso, with 5 variables) explained 81.2% of the
    variation in yield.

`cautions` fills the box "What could overturn this?":

    Few rows. With only 24 to learn from, just large effects can show.

A *finding* is a credible set of terms, of which at least one is probably a driver.

A *run* is the record of one method's fit: its data, its folds and its model. A *driver* is a term
that the Bayesian variable selection in `plsformula.drivers` finds to affect the response.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plsformula import words
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.numerics.types import Bools
from plsformula.report.drivers import cautions as driver_cautions
from plsformula.report.drivers import findings, labels
from plsformula.report.drivers.effects import EffectDescription
from plsformula.report.methods import comparison, single
from plsformula.report.parts import classes, notes
from plsformula.report.parts.structure import (
    about_groups,
    about_held_out_error,
    about_rows_not_judged,
)
from plsformula.report.parts.wording import wording_of

#: With fewer independent rows, or groups of rows, the page warns that small effects cannot show.
_MIN_UNITS = 30


class PageAnswer(NamedTuple):
    """The answer in one sentence, and the `remarks` that are printed under it in smaller type."""

    headline: str
    remarks: list[str]


class Caution(NamedTuple):
    """One reason to doubt the answer, with a `heading` of a few words."""

    heading: str
    text: str


def answer(drivers: Drivers, effects: Sequence[EffectDescription]) -> PageAnswer:
    """Say how many drivers there are, given the `effects` of all of them, and qualify that."""
    if drivers.size_limit_message:
        return PageAnswer("Drivers were not sought.", [drivers.size_limit_message])

    covariates = drivers.given_dataset.covariates
    caveats = driver_cautions.about_exact_relations(drivers)
    if covariates:
        caveats.append(f"Everything here allows for {words.listing(covariates.term_names)}.")
    caveats += findings.about_runners_up(drivers, labels.probability_as_percent)
    caveats += findings.about_monte_carlo_error(drivers)

    if effects:
        return _answer_with_findings(drivers, effects, caveats)
    return _answer_without_findings(drivers, caveats)


def _answer_with_findings(
    drivers: Drivers, effects: Sequence[EffectDescription], caveats: list[str]
) -> PageAnswer:
    """Count the drivers, and give the false discovery rate."""
    dataset = drivers.dataset
    # A driver of several responses has an effect on each, but is counted once.
    n_drivers = len({description.name for description in effects})
    noun = "band" if dataset.has_spectrum else "driver"
    verb = "stands" if n_drivers == 1 else "stand"
    headline = f"Among {_count_variables(dataset)}, {words.count(n_drivers, noun)} {verb} out."

    remarks = [f"Up to {100 * drivers.fdr:g}% of such findings may be false."]
    if any(description.effect.finding.count > 1 for description in effects):
        remarks.append("Where several are named together, the data cannot tell which it is.")
    return PageAnswer(headline, remarks + caveats)


def _answer_without_findings(drivers: Drivers, caveats: list[str]) -> PageAnswer:
    """Say that no driver can be named, and whether there is evidence that some exist."""
    variables = _count_variables(drivers.dataset)
    response_names = words.listing(drivers.given_dataset.response.variables)
    if drivers.has_some_driver:
        headline = (
            f"Some of the {variables} bear on {response_names}, but the data cannot tell which."
        )
        return PageAnswer(headline, caveats)

    headline = f"None of the {variables} can be named as a driver of {response_names}."
    low_power = "An effect too small to show in this many rows is still possible."
    return PageAnswer(headline, [*caveats, low_power])


def _count_variables(dataset: Dataset, among: Bools | bool = True) -> str:
    """Write ``20 variables`` for the terms, or some of them, with a variable's lags as one."""
    terms = dataset.matrices.terms
    is_lag = terms.lags >= 0
    n_unlagged = int(np.count_nonzero(~is_lag & among))
    n_lagged = len(np.unique(terms.lagged_variable[is_lag & among]))
    return words.count(n_unlagged + n_lagged, "variable")


def extent(dataset: Dataset) -> str:
    """Say how much the answer is from: "240 rows", or "120 samples among 28,800 logged rows"."""
    n = dataset.matrices.n
    if dataset.sampling is None:
        return words.count(n, "row")
    n_logged = len(dataset.source_index) - dataset.n_outside_subset
    return f"{words.count(n, 'sample')} among {n_logged:,} logged rows"


def prediction(run: AnyRun, has_drivers: bool) -> list[str]:
    """Say how well a model predicted held-out rows. Each string is a paragraph."""
    dataset = run.dataset
    errors = run.judged.errors(run.response_weights)
    if not run.selected:
        return [
            f"Not from these variables. None predicted unseen rows "
            f"{single.better_than_baseline(dataset)}."
        ]

    n_variables = _count_variables(dataset, run.fit.support)
    model = f"the model ({run.title}, with {n_variables})"
    if not run.beats_baseline:
        paragraphs = [
            f"Poorly. On rows that it had not seen, {model} was not "
            f"{single.better_than_baseline(dataset)}."
        ]
        if has_drivers:
            paragraphs.append(comparison.DRIVERS_ARE_LEADS)
        return paragraphs + about_held_out_error(run)

    wording = wording_of(dataset.response)
    response_sd = float(np.delete(dataset.matrices.y[0], run.faulty_rows).std(ddof=1))
    paragraphs = [f"On rows that it had not seen, {model} {wording.how_well(errors, response_sd)}"]
    # There are no such sentences unless there are classes.
    about_misclassification, _ = classes.held_out_confusion(run)
    paragraphs += about_misclassification
    paragraphs += about_rows_not_judged(run.held_out, run.judged)
    paragraphs += about_held_out_error(run)
    if dataset.covariates:
        covariate_errors = run.held_out.of_covariates_only().errors(run.response_weights)
        metrics = wording.brief(covariate_errors)
        paragraphs.append(f"With {dataset.baseline_description}, it is {metrics}.")
    return paragraphs


def cautions(
    run: AnyRun,
    drivers: Drivers,
    reading_notes: Sequence[str],
    test_problems: Sequence[str],
    shortfall: Sequence[str],
) -> list[Caution]:
    """List what could overturn the answer.

    Parameters
    ----------
    run : Run
        The model whose predictions the page quotes.
    drivers : Drivers
    reading_notes : sequence of str
        What was left out or changed when the data were read.
    test_problems : sequence of str
        What was wrong with the predictions of a test set, if there was one.
    shortfall : sequence of str
        The sentence that the drivers' model predicts clearly worse than another, if it does.
    """
    dataset = run.dataset
    about_outliers = []
    about_delays = []
    about_causes = []
    about_rivals = []
    has_findings = False
    # Past the size limit there was no search, and asking for its results raises.
    if not drivers.size_limit_message:
        about_outliers = findings.about_outliers(drivers)
        about_delays = findings.about_longest_lag(drivers)
        about_delays += driver_cautions.about_prediction(drivers)
        about_causes = driver_cautions.about_exact_relations(drivers)
        about_causes += driver_cautions.about_findings(drivers)
        about_rivals = driver_cautions.about_rivals(drivers)
        has_findings = bool(drivers.findings)

    sentences_by_heading = {
        "The test": test_problems,
        "Not the whole story": shortfall,
        "Check the data": dataset.formula_warnings,
        "Perhaps no cause": about_causes,
        "Other causes": about_rivals,
        "Left out or changed": [*_about_lost_rows(dataset), *reading_notes],
        "Columns not used": _about_unused_columns(dataset),
        "Rows set aside": about_outliers,
        "Odd rows": notes.about_outliers(dataset, [run.held_out], drivers),
        "Filled gaps": _about_imputation(drivers) + notes.about_detection_limits(dataset),
        "Drift": _about_drift(drivers),
        "Groups": about_groups(dataset),
        "Late effects": [*notes.about_lags(run), *about_delays],
        "Few rows": _about_sample_size(drivers),
    }
    applicable = [
        Caution(heading, " ".join(sentences))
        for heading, sentences in sentences_by_heading.items()
        if sentences
    ]
    if not applicable:
        all_clear = "Every row and column was used, with no sign of drift, replicates or faults."
        applicable.append(Caution("Nothing in the data", all_clear))
    if has_findings:
        not_causal = "These are links in past data. Only a trial can show that a change would work."
        applicable.append(Caution("Cause", not_causal))
    return applicable


def _about_lost_rows(dataset: Dataset) -> list[str]:
    """Account for the rows not used, but for a log's blank ones, which `extent` has counted."""
    if dataset.sampling is not None and dataset.sampling.kind == "blank":
        dataset = replace(dataset, sampling=None)
    return notes.about_unused_rows(dataset)


def _about_unused_columns(dataset: Dataset) -> list[str]:
    """Name the columns that are no candidates, but for a clock that the lags follow."""
    clock = dataset.history.clock
    if clock is not None and dataset.derived.lags:
        unused = dataset.excluded_columns.items()
        others = {name: why for name, why in unused if str(name).strip() not in clock.columns}
        dataset = replace(dataset, excluded_columns=others)
    return notes.about_excluded_columns(dataset)


def _about_drift(drivers: Drivers) -> list[str]:
    """Say how the analysis allowed for time order, if the rows are a time series."""
    if not drivers.scheme.structure.is_time_series:
        return []
    return [
        "The rows drift in time. A variable that merely drifts along is not named, and the model "
        "was tested on whole stretches of time that it had not seen."
    ]


def _about_sample_size(drivers: Drivers) -> list[str]:
    """Warn of low power if there are few independent rows, or groups of rows."""
    n_units = drivers.scheme.structure.n_units
    if n_units >= _MIN_UNITS:
        return []
    return [f"With only {n_units} to learn from, just large effects can show."]


def _about_imputation(drivers: Drivers) -> list[str]:
    """Count the imputed values, and name the column with the most: a driver, if any has some."""
    counts = drivers.dataset.imputed_counts  # The largest count comes first.
    if not counts:
        return []

    driver_columns = _columns_of_drivers(drivers)
    imputed_drivers = [column for column in counts if str(column) in driver_columns]
    if imputed_drivers:
        column = imputed_drivers[0]
        place = f"the driver {str(column).strip()}"
    else:
        column = next(iter(counts))
        place = str(column).strip()

    total = sum(counts.values())
    how_many = f"{counts[column]:,} of them" if counts[column] < total else "all"
    return [f"{words.count(total, 'missing value')} had to be estimated, {how_many} in {place}."]


def _columns_of_drivers(drivers: Drivers) -> Collection[str]:
    """Return the table's columns from which the findings' most probable terms are computed."""
    dataset = drivers.dataset
    is_first_term = np.zeros(len(dataset.terms), dtype=bool)
    if not drivers.size_limit_message:
        for _, finding in drivers.findings:
            is_first_term[finding.terms[0]] = True
    # A term may use a derived column, such as a lag, which is traced back in turn.
    return dataset.derived.source_columns(dataset.design.source_columns(is_first_term))
