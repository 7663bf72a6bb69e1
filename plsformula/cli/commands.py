"""The commands ``fit``, ``predict``, ``adapt``, ``demo`` and ``study``, with their options.

The docstring of each command is its --help text.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from plsformula.analysis.adaptation.standardising import spectrum_of
from plsformula.cli import outputs, scoring
from plsformula.cli.fit_command import FitArguments, run_fit
from plsformula.cli.joining import read_new_rows
from plsformula.cli.options import (
    INPUT_FILE,
    OUTPUT_FILE,
    PREDICTIONS_HELP,
    MethodName,
    current_command_line,
    html_option,
    pop_reading_options,
    seed_option,
    with_reading_options,
)
from plsformula.design.declared import FAMILIES
from plsformula.design.table import missing_values
from plsformula.errors import InputError, OptionError, PredictionWarning, errors_prefixed_with
from plsformula.files.cells.options import ReadingOptions
from plsformula.files.cells.table import Table
from plsformula.models.comparison import VariableSelection
from plsformula.models.saved import SavedModel, load
from plsformula.numerics.first_use import precompiling_sampler
from plsformula.parallel import using_n_jobs
from plsformula.simulation import run_study
from plsformula.version import __version__


class _UserError(click.ClickException):
    """An error in the user's input, which click prints without a traceback."""

    exit_code = 2


class _CommandGroup(click.Group):
    """A group of commands that reports an error in the input as one message and exit status 2."""

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, click would expand the %% and * of a formula as a shell does.
        options.setdefault("windows_expand_args", False)
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with precompiling_sampler():
                return super().invoke(ctx)
        except BrokenPipeError:  # An OSError, but not the user's mistake. click exits quietly.
            raise
        except (InputError, OSError) as error:
            raise _UserError(str(error)) from None


@click.group(
    cls=_CommandGroup,
    context_settings={"show_default": True, "help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Find which few of many correlated predictors drive a response."""


@main.command()
@click.argument("file", type=INPUT_FILE)
@click.argument("formula")
@html_option
@click.option(
    "--csv", "variables_path", type=OUTPUT_FILE, help="Write the table of variables here."
)
@click.option(
    "--drivers", "drivers_path", type=OUTPUT_FILE, help="Write the table of drivers here."
)
@click.option(
    "--where", metavar="CONDITION", help="Use only the rows that meet it: \"Class != 'QC'\"."
)
@click.option(
    "--join",
    "join_paths",
    type=INPUT_FILE,
    multiple=True,  # Otherwise a second would replace the first without a word.
    help="Join FILE and this one by their times: the lab's results, and the plant's tags.",
)
@click.option("--join-sheet", metavar="NAME|N", help="The sheet for --join.")
@click.option("--optimize", metavar="max|min|TARGET", help="Find the best settings for this goal.")
@click.option(
    "--vary",
    metavar="NAME[=LOW:HIGH]",
    multiple=True,
    help="A variable that can be set, with any limits. Repeat it.  [default: the drivers]",
)
@click.option(
    "--explain",
    metavar="CONDITION",
    help='Say what happened in these rows: a date such as 2024-03-05, or "batch == 17".',
)
@click.option(
    "--response", metavar="NAME", help="The response or class for --optimize and --explain."
)
@click.option(
    "--predict",
    "predict_path",
    type=INPUT_FILE,
    help="Predict this file's rows, with 95% intervals.",
)
@click.option("--predictions", "predictions_path", type=OUTPUT_FILE, help=PREDICTIONS_HELP)
@click.option("--test", "test_path", type=INPUT_FILE, help="Test the model on this file's rows.")
@click.option("--new-sheet", metavar="NAME|N", help="The sheet for --test and --predict.")
@click.option(
    "--save", "model_path", type=OUTPUT_FILE, help="Save the model here, for 'plsformula predict'."
)
@click.option(
    "--method",
    "methods",
    type=MethodName(),
    multiple=True,
    help="Run one method, or repeat to compare several.  "
    "[default: vip, beta, lasso, stepwise, spikeslab; for a spectrum, calibration too]",
)
@click.option("--folds", "--cv", metavar="auto|N|loo|blocks", default="auto", help="The folds.")
@click.option(
    "--groups",
    metavar="COLUMN|none",
    help="Keep rows with the same label in one fold.  [default: looked for]",
)
@click.option(
    "--time",
    metavar="COLUMN|order|none",
    help="What orders the rows in time: a column, or the file's own order.  [default: looked for]",
)
@click.option(
    "--adjust", metavar="COLUMN", multiple=True, help="A covariate to allow for. Repeat it."
)
@click.option(
    "--matched/--no-matched",
    default=None,
    help="Whether the --groups are matched sets of classes.  [default: if they look so]",
)
@click.option(
    "--family",
    type=click.Choice(FAMILIES, case_sensitive=False),
    help="The response's distribution. Give poisson for counts.  [default: numbers or classes]",
)
@click.option(
    "--positive",
    metavar="CLASS",
    help="Of two classes, the one that effects refer to.  [default: the one that sorts last]",
)
@click.option(
    "--missing",
    type=click.Choice(missing_values.CHOICES, case_sensitive=False),
    default="auto",
    help="Fill gaps from the other columns or by the mean, drop their rows, or stop. "
    "auto drops up to a tenth of the rows, and otherwise imputes.",
)
@click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    help="An option of the fit, such as scale=False, fdr=0.05 or vip.cutoff=cv. Repeat it.",
)
@seed_option
@click.option(
    "--jobs", type=int, help="Processes to use; -1 for all cores.  [default: threads on all cores]"
)
@with_reading_options
def fit(**arguments: Any) -> None:
    """Select variables in FILE by FORMULA, and print the summary.

    FILE is text, a workbook, Parquet, or a table from R, Stata, SPSS or SAS.

    \b
    plsformula fit plant.xlsx "yield ~ . - batch" --html report.html

    In a formula, '.' means all other columns. Put a name with spaces or symbols in backticks, and
    the formula in single quotes: 'yield ~ . - `feed rate`'. A formula is Python code, so run only
    those you trust. Nothing in a data file is ever run.
    """  # noqa: D301
    click.get_current_context().with_resource(using_n_jobs(arguments["jobs"]))
    reading = pop_reading_options(arguments)
    join_path, *others = arguments.pop("join_paths") or [None]
    if others:
        raise OptionError("--join takes one file. Put the logs into one, or join them in Python.")
    run_fit(FitArguments(reading=reading, join_path=join_path, **arguments))


@main.command()
@click.argument("model", type=INPUT_FILE)
@click.argument("file", type=INPUT_FILE)
@click.option("--out", type=OUTPUT_FILE, help=PREDICTIONS_HELP)
@with_reading_options
def predict(model: Path, file: Path, out: Path | None, **reading: Any) -> None:
    """Predict the rows of FILE by a MODEL that 'fit --save' wrote, and flag the unusual ones.

    Nothing in either file is run but arithmetic and the formula's own functions.
    """
    out = out or scoring.default_predictions_path(file)
    outputs.check_paths(inputs=[model, file], tables=[out])
    saved = load(model)
    table = _read_for_model(file, saved, ReadingOptions(**reading, keep_numeric_rows=True))
    content, summary = scoring.predict_table(saved, saved.predictor, table, file, out)
    outputs.write_and_print(summary, {out: content}, outputs.reading_remarks(file, table))


@main.command()
@click.argument("model", type=INPUT_FILE)
@click.argument("file", type=INPUT_FILE)
@click.option("--master", type=INPUT_FILE, help="The same samples on the first instrument.")
@click.option("--save", "new", type=OUTPUT_FILE, required=True, help="Save the new model here.")
@with_reading_options
def adapt(model: Path, file: Path, master: Path | None, new: Path, **reading: Any) -> None:
    """Adapt a saved MODEL to another instrument or to a drift, from a few samples in FILE.

    Their reference values correct the bias and, if it is clearly off, the slope. With --master,
    the new model standardises the spectra instead, and no reference values are needed.
    """
    outputs.check_paths(inputs=[model, file, master], model=new)
    saved = load(model)
    options = ReadingOptions(**reading)
    with warnings.catch_warnings(action="ignore", category=PredictionWarning):  # It is printed.
        if master is None:
            table = _read_for_model(file, saved, options, also=saved.predictor.response_inputs)
            remarks = outputs.reading_remarks(file, table)
            with errors_prefixed_with(file):
                adapted = saved.adapt(table.frame)
        else:
            channels = spectrum_of(saved.predictor)
            table = _read_for_model(file, saved, options, also=channels)
            first = _read_for_model(master, saved, options, also=channels)
            remarks = outputs.reading_remarks(file, table) + outputs.reading_remarks(master, first)
            adapted = saved.adapt(table.frame, first.frame)
    outputs.write_and_print(adapted.summary(), {new: adapted.to_json()}, remarks)


def _read_for_model(
    path: Path, saved: SavedModel, options: ReadingOptions, also: Sequence[str] = ()
) -> Table:
    """Read a file of rows for a saved model, which must `also` have some further columns."""
    predictor = saved.predictor
    return read_new_rows(
        path,
        options,
        key_names=[*saved.inputs, *also],
        used_names=[*predictor.inputs(predictor.support | predictor.optional_terms), *also],
        labels=predictor.label_columns,
        is_log=predictor.derived.follow_one_log,
    )


@main.command()
@html_option
def demo(html: Path | None) -> None:
    """Compare the methods on the diabetes data of Efron et al. (2004)."""
    from sklearn.datasets import load_diabetes  # Imported here, because it is slow to import.

    outputs.check_paths(report=html)
    data = load_diabetes(as_frame=True, scaled=False).frame
    data = data.rename(columns={"target": "progression"})
    result = VariableSelection.from_formula("progression ~ .", data).fit()
    summary = result.summary()
    files = {}
    if html:
        files[html] = result.report_html(
            n_jobs=None, reading_notes=[], command=current_command_line()
        )
    outputs.write_and_print(summary, files)


@main.command()
@click.option("--replications", type=click.IntRange(1), default=100, help="Tables for each case.")
@click.option("--method", type=MethodName(), multiple=True, help="Score this too.")
@click.option("--tables", is_flag=True, help="Print the paper's Tables 2 to 5 in full.")
@click.option("--csv", type=OUTPUT_FILE, help="Write each case's results here.")
@seed_option
@click.option("--jobs", type=int, default=-1, help="Processes to use; -1 for all cores.")
def study(
    replications: int, method: Sequence[str], tables: bool, csv: Path | None, seed: int, jobs: int
) -> None:
    """Repeat the simulation study of Chong and Jun (2005), beside its published results."""
    outputs.check_paths(tables=[csv])
    result = run_study(replications, seed, jobs, methods=method)
    summary = result.summary(tables)
    files = {}
    if csv:
        files[csv] = outputs.encode_table(result.cases, csv)
    outputs.write_and_print(summary, files)
