"""A summary's notes on the data: what was dropped, imputed or ignored, and what looks wrong.

No row or column is set aside without a note, for example:

    12 of 300 rows dropped for missing cells in temp (9) and flow (3).
    Constant in these rows, so never selected: valve.

Other notes say what the covariates predict alone, suggest lags, and name outliers:

    The error is far larger than elsewhere in rows 17 and 40. Check for a faulty value.

The notes on groups and time order are in `plsformula.report.parts.structure`.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from plsformula import words
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.heldout import HeldOut
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.design.matrix.lagging import longest_lag
from plsformula.design.table.missing_values import MAX_DROPPED_SHARE
from plsformula.design.time.durations import duration_in_formula, durations_in_words, round_step
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.types import Ints
from plsformula.outliers.screening import outlying_cells
from plsformula.report.parts import bands
from plsformula.report.parts.description import ERROR_NAMES
from plsformula.report.parts.wording import wording_of

#: The most columns that a note names, by default, before it counts the others.
_MAX_NAMES = 5
#: The most outlying cells that a note lists. Each takes a phrase of its own.
_MAX_LISTED_CELLS = 3
#: With fewer rows than this, a column that goes up in steps of 1 is not reported as a row counter.
_MIN_ROWS_FOR_COUNTER = 11
#: The family-wise error rate for outliers: the probability of naming any row in a clean table.
_OUTLIER_ALPHA = 0.01


def about_data(dataset: Dataset, linear: LinearModel) -> list[str]:
    """Account for every row and column that was dropped, imputed or ignored."""
    return about_unused_rows(dataset) + about_columns(dataset, linear)


def about_unused_rows(dataset: Dataset) -> list[str]:
    """Account for the rows that were not used, with a note for each reason."""
    notes = []
    if dataset.n_outside_subset:
        notes.append(f"The subset leaves out {words.count(dataset.n_outside_subset, 'row')}.")
    notes += _about_rows_between_samples(dataset)
    notes += _about_rows_lost_to_lags(dataset)
    if len(dataset.uncorrectable_rows):
        rows = words.row_names(dataset.source_index, dataset.uncorrectable_rows)
        notes.append(
            f"Not used: {rows}. {dataset.derived.scatter_correction}() divides a spectrum by its "
            "slope on the mean spectrum, and there that slope is near 0 or negative."
        )
    if dataset.n_dropped:
        notes.append(_dropped_rows_note(dataset))
    if dataset.n_unmatched:
        rows = words.count(dataset.n_unmatched, "row")
        notes.append(f"Not used, as no other class is in the same matched set: {rows}.")
    return notes


def about_many_dropped_rows(dataset: Dataset) -> list[str]:
    """Warn, for the top of a summary, if many of the rows were dropped for missing values."""
    if not _drops_many_rows(dataset):
        return []
    n_used = dataset.matrices.n
    n_total = n_used + dataset.n_unmatched + dataset.n_dropped
    cause = "missing cells or no match" if dataset.n_unmatched else "missing cells"
    return [f"Only {n_used:,} of {n_total:,} rows were used; the rest have {cause}."]


def _about_rows_between_samples(dataset: Dataset) -> list[str]:
    """Account for the rows that were logged between the samples of the response."""
    sampling = dataset.sampling
    if sampling is None:
        return []
    rows = words.count(int(sampling.is_between.sum()), "row")
    response = words.listing(dataset.response.variables)
    if sampling.kind == "blank":
        use = "serve only for the lags" if dataset.derived.lags else "are not used"
        return [f"The {rows} between the samples of {response} {use}."]
    what_they_do = {
        "held": "carry the last reading of the response forward",
        "interpolated": "interpolate between the readings of the response",
    }
    remedy = "" if dataset.derived.lags else " If each is a real measurement, fit with time=False."
    return [f"Not used, as they only {what_they_do[sampling.kind]}: {rows}.{remedy}"]


def _about_rows_lost_to_lags(dataset: Dataset) -> list[str]:
    """Account for the rows that a formula with lags cannot use, and say how lags were taken."""
    lagging = dataset.lagging
    if lagging is None:
        return []

    notes = []
    if lagging.n_without_history:
        rows = words.count(lagging.n_without_history, "row")
        history_needed = longest_lag(dataset.derived).replace(" row", " earlier row")
        notes.append(f"Not used, for want of {history_needed} to take lags from: {rows}.")
    if lagging.n_too_fine:
        step = dataset.history.usual_step
        notes.append(
            f"The rows are {durations_in_words(step, step)} apart, so lags between them only "
            f"repeat the next, and {lagging.n_too_fine:,} such were left out."
        )
    count_rows = not all(lag.by_clock for lag in dataset.derived.lags.values())
    return notes + dataset.history.lag_notes(dataset.source_index, count_rows)


def _dropped_rows_note(dataset: Dataset) -> str:
    """Say how many rows were dropped for missing values, and suggest imputation if it may help."""
    n_total = dataset.matrices.n + dataset.n_unmatched + dataset.n_dropped
    columns = _columns_with_counts(_by_source(dataset, dataset.dropped_counts, max), _MAX_NAMES)
    note = f"{dataset.n_dropped:,} of {n_total:,} rows dropped for missing cells in {columns}."

    if _drops_many_rows(dataset) and dataset.missing_policy == "drop":
        never_imputed = {*dataset.response.variables, *dataset.covariate_inputs}
        if any(column not in never_imputed for column in dataset.dropped_counts):
            note += " To keep them, set missing to 'impute'."
    return note


def _drops_many_rows(dataset: Dataset) -> bool:
    """Tell whether missing values cost so large a share of the rows as to deserve a warning."""
    n_total = dataset.matrices.n + dataset.n_unmatched + dataset.n_dropped
    return dataset.n_dropped > MAX_DROPPED_SHARE * n_total


def about_columns(dataset: Dataset, linear: LinearModel, max_names: int = _MAX_NAMES) -> list[str]:
    """Account for the columns that were imputed, left out or of no use.

    Parameters
    ----------
    dataset : Dataset
    linear : LinearModel
        Any model that was fitted to the dataset. Only its columns' standard deviations are read.
    max_names : int
        The most columns that a note names before it counts the others.
    """
    notes = []
    if dataset.imputed_counts:
        notes.append(_imputation_note(dataset, max_names))
    notes += about_detection_limits(dataset, max_names)
    notes += about_excluded_columns(dataset, max_names)

    # A column that varies, but not once the covariates are regressed out, is determined by them.
    sd_given_covariates = linear.residualised().x_sd
    determined_columns = dataset.columns[(sd_given_covariates == 0) & (linear.x_sd > 0)]
    if len(determined_columns):
        names = words.listing(determined_columns, max_names)
        notes.append(f"Determined by the covariates, so never selected: {names}.")

    constant_columns = dataset.columns[linear.x_sd == 0]
    if len(constant_columns):
        names = words.listing(constant_columns, max_names)
        where = "in these rows" if dataset.set_column is None else "within the sets"
        notes.append(f"Constant {where}, so never selected: {names}.")

    counters = _row_counters(dataset)
    if counters and dataset.matrices.n >= _MIN_ROWS_FOR_COUNTER:
        names = words.listing(dataset.columns[counters], max_names)
        if len(counters) == 1:
            notes.append(
                f"{names} just counts the rows. If it is a label, remove it in the formula."
            )
        else:
            notes.append(f"{names} just count the rows. Remove any that is a label in the formula.")
    return notes


def about_detection_limits(dataset: Dataset, max_names: int = _MAX_NAMES) -> list[str]:
    """Account for the cells that were below a limit, such as ``<LOD``."""
    counts = dataset.below_limit_counts
    if not counts:
        return []
    return [
        f"{words.count(sum(counts.values()), 'cell')} below a detection limit filled with half of "
        f"it, in {_columns_with_counts(counts, max_names)}. Where a cell states no limit, that is "
        "the smallest value in its column."
    ]


def about_excluded_columns(dataset: Dataset, max_names: int = _MAX_NAMES) -> list[str]:
    """Name the columns that ``.`` in the formula did not include, with a note for each reason."""
    grouping = dataset.structure.grouped_by
    names_by_reason = defaultdict(list)
    for name, reason in dataset.excluded_columns.items():
        # The column that defines the groups is explained in the note on groups.
        defines_groups = grouping is not None and str(name).strip() == grouping.column
        if not defines_groups:
            names_by_reason[reason].append(name)

    notes = []
    for reason, names in names_by_reason.items():
        pronoun = "it" if len(names) == 1 else "each"
        notes.append(f"Left out, because {pronoun} {reason}: {words.listing(names, max_names)}.")
    return notes


def _imputation_note(dataset: Dataset, max_names: int) -> str:
    """Say how many missing values were imputed, how, and in which columns."""
    if dataset.missing_policy == "mean":
        method = "with the mean of each training set"
    else:
        method = "from the other columns, within each training set"
    cells = words.count(sum(dataset.imputed_counts.values()), "missing cell")
    columns = _columns_with_counts(_by_source(dataset, dataset.imputed_counts, sum), max_names)
    return f"{cells} filled {method}, in {columns}."


def _by_source(
    dataset: Dataset, counts: Mapping[Hashable, int], combine: Callable[[list[int]], int]
) -> dict[Hashable, int]:
    """Combine the counts of a column's lags, if it has several, since one gap shows in them all."""
    names_by_source = defaultdict(list)
    for name in counts:
        lag = dataset.derived.lags.get(str(name))
        names_by_source[name if lag is None else f"lags of {lag.source.strip()}"].append(name)
    return {
        source if len(names) > 1 else names[0]: combine([counts[name] for name in names])
        for source, names in names_by_source.items()
    }


def _columns_with_counts(counts: Mapping[Hashable, int], max_names: int) -> str:
    """List columns with their numbers of missing values: ``temp (9) and flow (3)``."""
    entries = (f"{str(name).strip()} ({count:,})" for name, count in counts.items())
    return words.listing(entries, max_names)


def _row_counters(dataset: Dataset) -> list[int]:
    """Return the positions of the columns that equal the row number plus a constant."""
    x = dataset.as_measured.matrices.x  # (p, n)
    row_steps = np.diff(dataset.rows)  # A step is above 1 where rows of the table were not used.
    # The first step rules out nearly every column, which keeps this quick in a wide table.
    matches_first_step = x[:, 1] - x[:, 0] == row_steps[0]
    return [
        column
        for column in np.flatnonzero(matches_first_step).tolist()
        if (np.diff(x[column]) == row_steps).all()
    ]


def about_covariates(run: AnyRun) -> list[str]:
    """Give the held-out error of the covariates alone, as a baseline for the model's error."""
    was_cross_validated = run.fit.curve is not None
    if not (run.dataset.covariates and was_cross_validated):
        return []
    response = run.dataset.response
    error_key, _ = response.family.criterion
    errors = run.held_out.of_covariates_only().errors(run.response_weights)
    other_metrics = ", ".join(
        f"{metric.title} {metric.write(errors[metric.name])}"
        for metric in wording_of(response).metrics
    )
    return [
        f"The errors allow for {run.dataset.always_in_description}. With nothing else, the "
        f"held-out {ERROR_NAMES[error_key]} is {words.number(errors[error_key], 3)} "
        f"({other_metrics})."
    ]


def about_lags(run: AnyRun) -> list[str]:
    """Suggest longer lags if the formula's are too short, or a formula with lags if any would help.

    The evidence for both comes from `plsformula.methods.lag_hint`.
    """
    dataset = run.dataset
    delay_by_term = run.delays_beyond_lags
    if delay_by_term:
        variables = words.listing(bands.variable_name(dataset, term) for term in delay_by_term)
        longest_delay = max(delay_by_term.values())
        return [
            f"The response follows {variables} most closely after {longest_delay} rows, which is "
            "beyond the longest lag. Try longer ones."
        ]
    if dataset.sampling is not None and dataset.history.has_dates:
        return _about_readings_between_samples(dataset)

    hint = run.lag_hint
    if hint is None:
        return []
    is_delayed_term = dataset.matrices.terms.touched(np.array(hint.columns))
    delayed_names = dataset.design.source_columns(is_delayed_term)
    # A model that was built from arrays has no formula, but uses every column as "." does.
    formula = _formula_with_lags(dataset.formula or "y ~ .", delayed_names, max_lag=hint.max_lag)
    return [
        f"The response follows {words.listing(delayed_names)} after a delay, so earlier rows may "
        f'predict it better. Try "{formula}".'
    ]


def _about_readings_between_samples(dataset: Dataset) -> list[str]:
    """Suggest lags by the clock, if a log's readings between the samples have gone unused."""
    if dataset.derived or dataset.formula is None:
        return []
    history = dataset.history
    sample_times = np.sort(history.seconds_in_order[history.position_in_order[dataset.rows]])
    # The step is rounded up, so the interval is first shortened by what sampling times vary.
    reach = round_step(0.8 * float(np.median(np.diff(sample_times))))
    names = dataset.design.source_columns(np.ones(len(dataset.terms), dtype=bool))
    numeric = [name for name in names if name not in dataset.plot_columns]
    formula = _formula_with_lags(dataset.formula, numeric, repr(duration_in_formula(reach)))
    return [f'Only the readings at each sample were used. If causes take time, try "{formula}".']


def _formula_with_lags(formula: str, delayed_names: Sequence[str], max_lag: int | str) -> str:
    """Rewrite a formula to include lags of up to `max_lag`, which is rows or a time in quotes.

    A plain sum of columns is wrapped whole, as in ``y ~ lags(a + b, 5)``. Any other formula is kept
    as it is, and lags of the columns in `delayed_names` are added to it.
    """
    response_side, _, predictor_side = formula.partition("~")
    response_side = response_side.strip()
    predictor_side = predictor_side.strip()

    # A name in backticks may contain any character, so it is replaced before the check.
    without_quoted_names = re.sub("`[^`]*`", "name", predictor_side)
    is_plain_sum = re.fullmatch(r"[\w\s.+-]*", without_quoted_names) is not None
    # lags() refuses a bare number, such as the intercept in 1 + a.
    has_intercept_term = re.search(r"(?<![\w.])\d", without_quoted_names) is not None
    if is_plain_sum and not has_intercept_term:
        return f"{response_side} ~ lags({predictor_side}, {max_lag})"

    delayed_sum = " + ".join(words.in_formula(name.strip()) for name in delayed_names)
    return f"{response_side} ~ {predictor_side} + lags({delayed_sum}, {max_lag})"


def about_outliers(
    dataset: Dataset, held_out_by_method: Sequence[HeldOut], drivers: Drivers | None
) -> list[str]:
    """Name the outlying cells of the predictors, and the rows with outlying residuals.

    Parameters
    ----------
    dataset : Dataset
    held_out_by_method : sequence of HeldOut
        Each method's predictions. A row is named if its residual is an outlier for any of them.
    drivers : Drivers or None
        The Bayesian variable selection, if the summary reports one. That screens for outliers and
        has notes of its own, so the cells and the rows that it set aside are not named again.
    """
    notes = []
    # A table that is too large for the search for drivers has not been screened by it.
    if drivers is not None and drivers.size_limit_message:
        drivers = None
    if drivers is None:
        notes += _about_outlying_cells(dataset)

    outlying_rows = _rows_with_outlying_residuals(dataset, held_out_by_method, drivers)
    if len(outlying_rows):
        rows = words.row_names(dataset.index, outlying_rows)
        notes.append(f"The error is far larger than elsewhere in {rows}. Check for a faulty value.")
    return notes


def _rows_with_outlying_residuals(
    dataset: Dataset, held_out_by_method: Sequence[HeldOut], drivers: Drivers | None
) -> Ints:
    """Return the positions of the rows whose residual is an outlier, worst first.

    The limit is a Bonferroni-corrected quantile of Student's t (`HeldOut.residuals_and_limits`).
    """
    ratio_to_limit = np.zeros(dataset.matrices.n)
    for held_out in held_out_by_method:
        alpha = _OUTLIER_ALPHA / len(held_out_by_method)  # Bonferroni's correction for the methods.
        residuals, limits = held_out.residuals_and_limits(alpha)
        # fmax ignores the NaN of a row that was never held out.
        ratio_to_limit = np.fmax(ratio_to_limit, np.abs(residuals) / limits)

    if drivers is not None:
        ratio_to_limit[drivers.set_aside] = 0

    n_outliers = (ratio_to_limit > 1).sum()
    return np.argsort(-ratio_to_limit, kind="stable")[:n_outliers]


def _about_outlying_cells(dataset: Dataset) -> list[str]:
    """Name the predictors' values that look like gross errors, such as a code of 9999."""
    x = dataset.as_measured.matrices.x  # (p, n)
    phrases = []
    for column, row in np.argwhere(outlying_cells(x)):
        column_name = str(dataset.display_columns[column]).strip()
        row_name = words.row_names(dataset.index, np.array([row]))
        phrases.append(f"{column_name} is {x[column, row]:.6g} in {row_name}")
    if not phrases:
        return []
    cells = words.listing(phrases, _MAX_LISTED_CELLS)
    if len(phrases) == 1:
        return [f"Far from all other values, and used as it is: {cells}. Check it."]
    return [f"Far from all other values, and used as they are: {cells}. Check them."]
