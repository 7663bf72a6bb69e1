"""The work of ``plsformula fit``: read the files, fit the model, and write what was asked for.

All the paths are checked, and all the inputs are read, before the fit, which may be slow. No file
is written until every output has been computed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from plsformula import words
from plsformula.analysis.advice.periods import Period
from plsformula.cli import fitting, joining, outputs, scoring
from plsformula.cli.options import current_command_line
from plsformula.cli.questions import Questions
from plsformula.design.condition import rows_where
from plsformula.design.table.cells import Kind, classify_from_sample
from plsformula.errors import OptionError, errors_prefixed_with
from plsformula.files.cells.options import ReadingOptions
from plsformula.files.cells.table import Table
from plsformula.files.formula_names import categorical_columns, possible_names, response_names
from plsformula.files.meaning.spelling import LabelColumns
from plsformula.files.reading import read_table
from plsformula.models.advice import describe_period
from plsformula.models.comparison import VariableSelection
from plsformula.numerics.types import Bools
from plsformula.report.render.files import Content


@dataclass(frozen=True)
class FitArguments:
    """The arguments of ``plsformula fit``, which `commands.fit` declares with their help texts."""

    # The files to read.
    file: Path
    join_path: Path | None
    join_sheet: str | None
    test_path: Path | None
    predict_path: Path | None
    new_sheet: str | None
    reading: ReadingOptions

    # The model.
    formula: str
    where: str | None
    adjust: Sequence[str]
    family: str | None
    matched: bool | None
    positive: str | None
    groups: str | None
    time: str | None
    missing: str

    # How to fit it.
    methods: Sequence[str]
    settings: Sequence[str]
    folds: str
    seed: int
    jobs: int | None

    # What else to ask.
    optimize: str | None
    vary: Sequence[str]
    explain: str | None
    response: str | None

    # The files to write.
    html: Path | None
    variables_path: Path | None
    drivers_path: Path | None
    predictions_path: Path | None
    model_path: Path | None


@dataclass(frozen=True)
class _InputTables:
    """The training data, and the rows of --test and --predict if those were given."""

    training: Table
    test: Table | None
    to_predict: Table | None


def run_fit(arguments: FitArguments) -> None:
    """Carry out ``plsformula fit``."""
    arguments = _with_predictions_path(arguments)
    outputs.check_paths(
        inputs=[arguments.file, arguments.join_path, arguments.predict_path, arguments.test_path],
        tables=[arguments.variables_path, arguments.drivers_path, arguments.predictions_path],
        report=arguments.html,
        model=arguments.model_path,
    )
    tables = _read_inputs(arguments)
    questions = Questions.of(
        arguments.optimize,
        arguments.vary,
        arguments.explain,
        arguments.response,
        tables.training.names,
    )
    model = _build_model(arguments, tables.training)
    if questions.rows is not None:  # A mistake in it should not have to wait for the fit.
        Period.of(model.dataset, questions.rows, "--explain")
    result = fitting.fit_model(
        model,
        methods=list(arguments.methods),
        settings=arguments.settings,
        folds=arguments.folds,
        seed=arguments.seed,
        jobs=arguments.jobs,
    )
    _write_results(arguments, tables, result, questions)


def _with_predictions_path(arguments: FitArguments) -> FitArguments:
    """Give --predictions its default, and check that it comes with --predict."""
    if arguments.predictions_path and not arguments.predict_path:
        raise OptionError("--predictions needs --predict, with the file of new rows.")
    if arguments.predict_path and not arguments.predictions_path:
        default = scoring.default_predictions_path(arguments.predict_path)
        return replace(arguments, predictions_path=default)
    return arguments


def _read_inputs(arguments: FitArguments) -> _InputTables:
    """Read the training data, and then any new rows with the same names and labels."""
    expressions = " + ".join(
        [arguments.formula, *arguments.adjust, arguments.where or "", arguments.explain or ""]
    )
    used_names = [
        *possible_names(expressions),
        *arguments.adjust,
        arguments.groups or "",
        arguments.time or "",
        *(text.partition("=")[0] for text in arguments.vary),
    ]
    labels = categorical_columns(expressions)
    labels.setdefault(arguments.groups or "", set())
    responses = response_names(arguments.formula)
    lab = None
    if arguments.join_path is None:
        training = read_table(arguments.file, arguments.reading, responses, used_names, labels)
    else:
        if arguments.join_path.samefile(arguments.file) and not arguments.join_sheet:
            raise OptionError("--join names FILE itself. Give the other file, or --join-sheet.")
        join_options = replace(arguments.reading, sheet=arguments.join_sheet, drop_lines=())
        files = [
            (path, read_table(path, options, responses, used_names, labels, may_pivot=False))
            for path, options in (
                (arguments.file, arguments.reading),
                (arguments.join_path, join_options),
            )
        ]
        lab, tags = joining.lab_and_tags(files, responses)
        training = joining.join_files(lab, tags, arguments.time, used_names)

    if arguments.test_path or arguments.predict_path:
        labels |= _levels_of_factors(training.frame)
    # --sheet and --drop-lines refer to the training file alone.
    options = replace(arguments.reading, sheet=arguments.new_sheet, drop_lines=())
    read_new_rows = partial(
        _read_new_rows, names=training.names, labels=labels, is_log=lab is not None
    )
    test = None
    if arguments.test_path:
        test = read_new_rows(arguments.test_path, options)
        if lab is not None and not joining.has_response(test, responses):
            test = joining.join_files(lab, (arguments.test_path, test), arguments.time, used_names)
    to_predict = None
    if arguments.predict_path:
        options = replace(options, keep_numeric_rows=True)
        to_predict = read_new_rows(arguments.predict_path, options)
    return _InputTables(training=training, test=test, to_predict=to_predict)


def _levels_of_factors(data: pd.DataFrame) -> dict[str, set[str]]:
    """Return the levels of each categorical column of text, by the column's name."""
    return {
        name: set(map(str, column.dropna().unique()))
        for name, column in data.items()
        if column.dtype.kind == "O" and classify_from_sample(column) is Kind.CATEGORIES
    }


def _read_new_rows(
    path: Path, options: ReadingOptions, names: list[str], labels: LabelColumns, is_log: bool
) -> Table:
    """Read the file of --test or --predict, whose sheet is chosen by --new-sheet."""
    try:
        return joining.read_new_rows(path, options, names, names, labels, is_log)
    except OptionError as error:
        raise OptionError(str(error).replace("--sheet", "--new-sheet")) from None


def _build_model(arguments: FitArguments, training: Table) -> VariableSelection:
    """Build the model from the formula and the options, without fitting it."""
    groups = _column_or_keyword(arguments.groups, {"none": False}, training.names)
    time = _column_or_keyword(arguments.time, {"none": False, "order": True}, training.names)
    if arguments.join_path and isinstance(time, str) and time not in map(str.strip, training.names):
        time = None  # It named the lab's column of times, which the join has used up.
    subset = _select_rows(arguments.where, training) if arguments.where else None
    build = partial(
        VariableSelection.from_formula,
        arguments.formula,
        training.frame,
        missing=arguments.missing,
        adjust=arguments.adjust,
        matched=arguments.matched,
        family=arguments.family,
        positive=arguments.positive,
        groups=groups,
        time=time,
        subset=subset,
    )
    # A formula can see its caller's variables, as in R. Calling from an empty scope keeps a name
    # such as `time` in the user's formula from finding a variable of this function.
    return eval("_build_()", {"_build_": build})


def _column_or_keyword(
    given: str | None, keywords: dict[str, bool], column_names: list[str]
) -> Any:
    """Return the value of a keyword such as "none", or else what was given, as a column's name."""
    if given is None or given.lower() not in keywords:
        return given
    if given in (name.strip() for name in column_names):
        raise OptionError(
            f"{given!r} could mean the column of that name. Rename the column or, for the word's "
            f"own meaning, write it as {given.swapcase()}."
        )
    return keywords[given.lower()]


def _select_rows(condition: str, table: Table) -> Bools:
    """Return which rows meet the condition of --where, and record it in the table's notes."""
    is_met, absent_labels, date_notes = rows_where(condition, table.frame)
    warning = ""
    if absent_labels:
        warning = f" No cell there holds {words.listing(map(repr, absent_labels), joint='or')}."
    # A misspelt label matches no row with ==, and every row with !=.
    if not is_met.any() or (absent_labels and is_met.all()):
        quantifier = "Every" if is_met.any() else "No"
        raise OptionError(
            f"{quantifier} row meets the condition {condition!r}.{warning} Check its spelling."
        )
    table.notes.append(f"The subset is the rows where {condition}.{warning}")
    table.notes.extend(date_notes)
    return is_met


def _write_results(
    arguments: FitArguments, tables: _InputTables, result: Any, questions: Questions
) -> None:
    """Compute every output that was asked for, write the files, and print the summary."""
    optimum, explanation = questions.answer(result)
    summary = str(result.summary())
    if optimum is not None:
        summary += f"\n\n{optimum.summary()}"
    if explanation is not None:
        summary += f"\n\n{describe_period(explanation).summary()}"
    files: dict[Path, Content] = {}
    remarks = [
        *outputs.reading_remarks(None if arguments.join_path else arguments.file, tables.training),
        *outputs.reading_remarks(arguments.test_path, tables.test),
        *outputs.reading_remarks(arguments.predict_path, tables.to_predict),
    ]
    is_comparison = len(arguments.methods) != 1
    best = result[result.best] if is_comparison else result
    if is_comparison and (arguments.test_path or arguments.predict_path or arguments.model_path):
        remarks.append(f"The model used is the best, {best.run.title}.")

    if arguments.model_path:
        files[arguments.model_path] = result.to_json(source=arguments.file.name)
    test_rows = None
    if arguments.test_path and tables.test:
        with errors_prefixed_with(arguments.test_path):
            test_rows = _select_test_rows(arguments.where, tables.training.frame, tables.test.frame)
            summary += f"\n\n{result.test_summary(test_rows)}"
    if tables.to_predict and arguments.predict_path and arguments.predictions_path:
        content, remark = scoring.predict_table(
            best,
            best.run.predictor,
            tables.to_predict,
            input_path=arguments.predict_path,
            output_path=arguments.predictions_path,
        )
        files[arguments.predictions_path] = content
        remarks.append(remark)
    if arguments.variables_path:
        variables = fitting.variable_table(result)
        files[arguments.variables_path] = outputs.encode_table(variables, arguments.variables_path)
    if arguments.drivers_path:
        drivers = fitting.driver_table(result)
        files[arguments.drivers_path] = outputs.encode_table(drivers, arguments.drivers_path)
    if arguments.html:
        files[arguments.html] = result.report_html(
            n_jobs=arguments.jobs,
            reading_notes=tables.training.notes,
            command=current_command_line(),
            test=test_rows,
            optimum=optimum,
            explanation=explanation,
        )
    outputs.write_and_print(summary, files, remarks)


def _select_test_rows(
    condition: str | None, training: pd.DataFrame, test: pd.DataFrame
) -> pd.DataFrame:
    """Apply the condition of --where to the test set too, if that has the columns for it."""
    if not condition:
        return test
    needed_names = [name for name in possible_names(condition) if name in training]
    if not all(name in test for name in needed_names):
        return test
    is_met, _, _ = rows_where(condition, test)
    return test[is_met]
