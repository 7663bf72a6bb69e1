"""A summary's notes on what was assumed about groups, replicates and time order.

Cross-validation is optimistic if rows that depend on each other are split between the training and
the test set. `plsformula.structure` therefore looks for such dependence, and the folds follow what
it finds. Since that is an inference, each note says what was assumed and how to overrule it:

    The rows are a time series: in the table's order, each resembles the one before. So folds are
    contiguous blocks. If that order means nothing, give time=False (--time none).

`about_held_out_error` adds the cautions that belong beside a held-out error, for example:

    The class B was measured in one stretch, so drift could explain it.

In these notes a *sample* is a physical specimen, and its *replicates* are repeated measurements of
it. The *drivers* are the variables that the Bayesian selection in `plsformula.drivers` names.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

import numpy as np

from plsformula import words
from plsformula.analysis.cross_validation import CrossValidation
from plsformula.analysis.heldout import HeldOut
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.numerics.types import Ints
from plsformula.report.parts.wording import wording_of
from plsformula.structure.result import Source, Structure, Verdict

#: How to overrule inferred groups, in Python and on the command line.
_OVERRULE_GROUPS = "give groups=False (--groups none)"
#: How to overrule an inferred time order, in Python and on the command line.
_OVERRULE_TIME = "give time=False (--time none)"
#: Above this ratio of groups to rows, most groups are single rows. The margin around a test block
#: is then given in "rows", although it counts groups.
_MOSTLY_UNGROUPED_RATIO = 0.8


def about_folds(dataset: Dataset, *schemes: CrossValidation) -> list[str]:
    """Say what was assumed about the rows, and warn if folds that the user chose ignore it.

    `schemes` are the cross-validation schemes that the summary reports, such as the inner one for
    tuning and the outer one for the held-out error. There must be at least one.
    """
    structure = schemes[0].structure
    notes = about_groups(dataset)
    if any(scheme.kind == "blocks" for scheme in schemes):
        notes += about_time(structure)
    elif not structure.is_time_series:
        notes += about_independence(structure)

    if any(scheme.is_optimistic for scheme in schemes):
        if structure.is_time_series:
            dependent_rows = "a time series"
        elif structure.groups_are_replicates:
            dependent_rows = "replicates"
        else:
            dependent_rows = "groups"
        notes.append(
            f"The folds given cut through {dependent_rows}, so their errors flatter. Use 'auto'."
        )
    return notes


def about_groups(dataset: Dataset) -> list[str]:
    """Describe any groups that were inferred, and any dependence that the folds cannot respect."""
    structure = dataset.structure
    notes = []

    grouping = structure.grouped_by
    if grouping is not None and structure.groups_are_inferred:
        note = _inferred_groups_note(dataset, grouping)
        excluded_names = {str(name).strip() for name in dataset.excluded_columns}
        if grouping.column in excluded_names:
            note += f" {grouping.column} is not a candidate, unless the formula adds it by name."
        notes.append(note)

    if dataset.matrices.sets is not None:
        notes.append(_matched_sets_note(dataset.matrices.sets))

    if structure.samples is not None:  # The groups are batches, with replicates inside them.
        n_replicated_rows, n_replicated_samples = _count_replicates(structure.samples)
        notes.append(
            f"Within the groups, {n_replicated_rows:,} rows are replicates or copies of "
            f"{words.count(n_replicated_samples, 'sample')}. For the drivers each counts once."
        )

    batch_columns = structure.labels_not_held_out
    if batch_columns:
        factors = words.listing(f"factor({words.in_formula(name)})" for name in batch_columns)
        notes.append(
            f"Rows with the same {words.listing(batch_columns, joint='or')} are alike, but cannot "
            "be held out that way, as too few groups would be left. If they differ for reasons of "
            f"their own, errors flatter and drivers may be false: adjust for {factors}."
        )

    # The drivers' error model can follow a time series that runs across the groups. Folds cannot.
    if structure.error_structure is not None and structure.error_structure.is_time_series:
        notes.append(
            "The groups are scattered through one time series. The drivers allow for its drift. "
            "But a held-out group is predicted from others at the same times, so the errors "
            "flatter. To hold out stretches of time, adjust for the groups instead."
        )
    return notes


def _matched_sets_note(sets: Ints) -> str:
    """Say that rows are compared within matched sets, and what that asks of new rows."""
    return (
        f"The groups are {sets.max() + 1:,} matched sets, so each row is compared only with the "
        "others of its set. New rows must come in such sets too. To predict rows one by one, give "
        "matched=False (--no-matched)."
    )


def _inferred_groups_note(dataset: Dataset, grouping: Verdict) -> str:
    """Describe the inferred groups as batches, or as replicates with or without a label column."""
    structure = dataset.structure
    group_codes = structure.groups
    assert group_codes is not None

    # Replicates have an error structure of their own if they share nothing but their response.
    if not structure.groups_are_replicates or structure.error_structure is not None:
        return _batches_note(structure, grouping.column)
    if grouping.source is Source.LABEL:
        return _labelled_replicates_note(group_codes, grouping.column)
    return _unlabelled_replicates_note(dataset, group_codes)


def _batches_note(structure: Structure, column: str | None) -> str:
    """Describe groups of distinct but correlated rows, defined by a `column` or by none."""
    resemblance = "share their response" if structure.groups_are_replicates else "are alike"
    if column:
        opening = f"Rows with the same {column} {resemblance}, so each of its"
    else:
        opening = f"Sets of rows {resemblance}, so each of the"
    return (
        f"{opening} {structure.n_units:,} groups is held out whole, and the errors are those of a "
        f"new group. If the rows are independent, {_OVERRULE_GROUPS}."
    )


def _labelled_replicates_note(sample_codes: Ints, column: str | None) -> str:
    """Describe replicates whose samples are named by a `column`."""
    n_samples = len(np.bincount(sample_codes))
    _, n_replicated_samples = _count_replicates(sample_codes)
    if n_replicated_samples == n_samples:
        replication = "measured more than once"
    else:
        replication = f"{n_replicated_samples:,} of them measured more than once"
    return (
        f"{column} names {n_samples:,} samples, {replication}, so each one's rows are kept "
        f"together. If every row is a sample of its own, {_OVERRULE_GROUPS}."
    )


def _unlabelled_replicates_note(dataset: Dataset, sample_codes: Ints) -> str:
    """Describe replicates that were found from their values, with an example for the user."""
    is_replicated_row = np.bincount(sample_codes)[sample_codes] > 1
    example_code = sample_codes[np.argmax(is_replicated_row)]  # argmax finds the first True.
    example_rows = words.row_names(dataset.index, np.flatnonzero(sample_codes == example_code))
    n_replicated_rows, n_replicated_samples = _count_replicates(sample_codes)
    return (
        f"{n_replicated_rows:,} rows are replicates or copies of "
        f"{words.count(n_replicated_samples, 'sample')}, such as {example_rows}. Each sample's "
        f"rows are kept together. If every row is a sample of its own, {_OVERRULE_GROUPS}."
    )


def _count_replicates(sample_codes: Ints) -> tuple[int, int]:
    """Count the rows, and then the samples, among the samples that have more than one row.

    `sample_codes` (n,) numbers each row's sample from 0.
    """
    sample_sizes = np.bincount(sample_codes)
    replicated_sizes = sample_sizes[sample_sizes > 1]
    return int(replicated_sizes.sum()), len(replicated_sizes)


def about_time(structure: Structure) -> list[str]:
    """Say why the rows count as a time series, if they do, and so are cross-validated in blocks."""
    ordering = structure.ordered_by
    if ordering is None:
        return []
    blocks = _blocks_phrase(structure)
    order = "the table's order" if ordering.column is None else f"the order of {ordering.column}"

    if ordering.source is Source.DECLARED:
        return [f"The rows are a time series in {order}, as declared, so folds are {blocks}."]
    if ordering.source is Source.LAGS:
        return [f"With lags, folds are {blocks}, so that no row's cells are on both sides."]

    n_series = 1
    if structure.series_at_position is not None:
        n_series = len(np.unique(structure.series_at_position))
    series = "a time series" if n_series == 1 else f"{n_series} interleaved time series"
    return [
        f"The rows are {series}: in {order}, each resembles the one before. So folds are {blocks}. "
        f"If that order means nothing, {_OVERRULE_TIME}."
    ]


def _blocks_phrase(structure: Structure) -> str:
    """Describe the folds of a time series, with any embargo, which the user knows as a "margin".

    The embargo is the stretch on each side of a test block that is left out of its training set.
    """
    if not structure.embargo:
        return "contiguous blocks"
    is_mostly_ungrouped = structure.n_units > _MOSTLY_UNGROUPED_RATIO * structure.n
    margin = words.count(structure.embargo, "row" if is_mostly_ungrouped else "group")
    return f"contiguous blocks, held out with a margin of {margin} on each side"


def about_independence(structure: Structure) -> list[str]:
    """Say that the rows were taken to be independent, and name the options that the user left open.

    The caller must have checked that the rows are not a time series.
    """
    if structure.groups is not None or structure.labels_not_held_out:
        return []

    possibilities = []
    options = []
    if not _any_is_declared(structure.group_verdicts):
        possibilities.append("some share a sample or a batch")
        options.append("groups=")
    if not _any_is_declared(structure.time_verdicts):
        possibilities.append("they follow each other in time")
        options.append("time=")
    if not options:
        return []
    return [
        "The rows are taken to be independent, as the table shows nothing else. If "
        f"{', or '.join(possibilities)}, say so with {' or '.join(options)}."
    ]


def _any_is_declared(verdicts: tuple[Verdict, ...]) -> bool:
    """Tell whether any of the verdicts records the user's own declaration, for or against."""
    return any(verdict.source is Source.DECLARED for verdict in verdicts)


def about_held_out_error(run: AnyRun) -> list[str]:
    """Give the cautions that belong beside a model's held-out error."""
    notes = _about_shuffled_folds(run)
    has_classes = run.dataset.structure.strata is not None
    if has_classes:
        notes += _about_rare_classes(run)
        notes += _about_classes_confounded_with_time(run)
    return notes


def about_rows_not_judged(held_out: HeldOut, judged: HeldOut) -> list[str]:
    """Say how many `held_out` rows are left out of the `judged` predictions as faulty, if any."""
    n_rows = len(np.setdiff1d(held_out.rows, judged.rows))
    if n_rows == 0:
        return []
    return [
        f"That leaves out {words.count(n_rows, 'row')} with a shutdown or a faulty cell. "
        "The table of errors has every row."
    ]


def _about_shuffled_folds(run: AnyRun) -> list[str]:
    """Also give the error with shuffled folds, if only the table's order suggests a time series.

    That order may mean nothing, so the reader should know how much depends on it. The note is
    written if the shuffled error is lower by more than one standard error.
    """
    shuffled = run.held_out_shuffled
    if shuffled is None:
        return []
    response = run.dataset.response
    error_key, se_key = response.family.criterion
    block_errors = run.judged.errors(run.response_weights)
    shuffled_errors = shuffled.without(run.faulty_rows).errors(run.response_weights)
    if block_errors[error_key] - shuffled_errors[error_key] <= block_errors[se_key]:
        return []

    wording = wording_of(response)
    block_metrics = wording.brief(block_errors)
    shuffled_metrics = wording.brief(shuffled_errors)
    if block_metrics == shuffled_metrics:  # The difference is lost in rounding.
        return []
    return [
        "Only the table's order suggests a time series. On a new stretch of rows the model "
        f"reaches {block_metrics}, and between rows that it knows, {shuffled_metrics}."
    ]


def _about_rare_classes(run: AnyRun) -> list[str]:
    """Name the classes too rare for every fold to test, and give the others' balanced accuracy."""
    held_out = run.held_out
    rare_codes = held_out.rare_classes
    if len(rare_codes) == 0:
        return []

    response = run.dataset.response
    class_codes = run.dataset.structure.strata
    assert class_codes is not None
    class_sizes = np.bincount(class_codes)
    names = words.listing(
        f"{response.levels[code]} ({words.count(class_sizes[code], 'row')})" for code in rare_codes
    )

    confusion = response.confusion(held_out.observed, held_out.predictions).to_numpy()
    sensitivities = confusion.diagonal() / np.maximum(confusion.sum(axis=1), 1)
    balanced_accuracy = np.delete(sensitivities, rare_codes).mean()
    return [
        f"Too few rows to learn or to judge a class: {names}. The other classes have a "
        f"balanced accuracy of {balanced_accuracy:.0%}."
    ]


def _about_classes_confounded_with_time(run: AnyRun) -> list[str]:
    """Name the classes that each lie in one stretch of rows, so that drift could separate them."""
    structure = run.dataset.structure
    # A rare class has its own note, and a model no better than guessing has nothing to explain.
    confounded_codes = np.setdiff1d(
        structure.classes_confounded_with_time, run.held_out.rare_classes
    )
    if len(confounded_codes) == 0 or not run.beats_baseline:
        return []

    levels = run.dataset.response.levels
    names = words.listing(levels[code] for code in confounded_codes)
    if len(confounded_codes) == len(levels):
        subject = "Each class"
    elif len(confounded_codes) == 1:
        subject = f"The class {names}"
    else:
        subject = f"Each of the classes {names}"

    if structure.is_time_series:
        return [f"{subject} was measured in one stretch, so drift could explain it."]
    return [
        f"{subject} fills one stretch of the rows. If they were measured in that order, "
        "drift could explain it."
    ]
