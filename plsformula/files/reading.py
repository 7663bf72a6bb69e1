"""Read a data file of any supported format into a DataFrame.

`read` is the public function. It and the command line both call `read_table`, which runs the
stages that the package's docstring lists.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from plsformula import words
from plsformula.design.table.source import READING_NOTES
from plsformula.errors import (
    DataError,
    InputError,
    OptionError,
    ReadingWarning,
    check_choice,
    errors_prefixed_with,
)
from plsformula.files.cells.grid import MAX_BYTES, Grid, check_size
from plsformula.files.cells.options import ReadingOptions, parse_line_numbers
from plsformula.files.cells.table import Table
from plsformula.files.cells.values import normalise, normalised_set
from plsformula.files.formats import frames, workbook
from plsformula.files.formats.text import TextGrid
from plsformula.files.formula_names import categorical_columns, possible_names, response_names
from plsformula.files.layout import header
from plsformula.files.layout.body import describe_lines
from plsformula.files.layout.grid_to_table import read_first_table
from plsformula.files.layout.long_table import pivot_if_long
from plsformula.files.meaning.quantities import interpret_numbers
from plsformula.files.meaning.spelling import LabelColumns, restore_labels
from plsformula.progress import progress_clock

#: The command line's options without a value, as arguments of `read`.
_FLAGS_AS_ARGUMENTS = {
    "--no-transpose": "transpose=False",
    "--transpose": "transpose=True",
    "--no-header": "no_header=True",
    "--keep-all": "keep_all=True",
}
#: The values that messages put after an option: a decimal mark, numbers, an encoding or NA.
_OPTION_VALUE = r"[.,](?= |$)|-?\d[\d,.-]*\d|\d|utf-[\w-]+|N[Aa](?=\.)"
#: One of the command line's other options in a message, with any value that follows it.
_OPTION = rf"--(sheet|sep|decimal|encoding|na|drop-lines)\b(?: ({_OPTION_VALUE}))?"

_Sheet = TypeVar("_Sheet")


def read(
    path: str | PathLike[str],
    response: str | None = None,
    *,
    sheet: str | int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    na: Any = (),
    no_header: bool = False,
    transpose: bool | None = None,
    drop_lines: str | Iterable[int] = (),
    keep_all: bool = False,
) -> pd.DataFrame:
    """Read a table as the command line does.

    Parameters
    ----------
    path : path
        Text, a workbook (.xlsx, .xlsm, .xls, .xlsb, .ods), Parquet, Feather, R's .rds or .RData,
        or a file of Stata, SPSS or SAS.
    response : str, optional
        The response's name, or a formula. It finds the sheet and the header, and shows whether
        the samples are in columns or the table is long. Columns in a formula's ``factor()`` keep
        the spelling that was typed.
    sheet : str or int, optional
        A sheet, by its name or by its number from 1; or a data frame in an .RData file.
    sep, decimal : str, optional
        The separator (a character, "tab" or "space") and the decimal mark, if not those found.
    encoding : str
    na : list, optional
        Texts or numbers that mean "missing".
    no_header : bool
        Call the columns x1, x2...
    transpose : bool, optional
        Whether the samples are in columns.
    drop_lines : str or list of int, optional
        The file's lines to leave out, counted from 1, as in ``"7,31-36"``.
    keep_all : bool
        Take no row for statistics or limits, and no number for a logger's code.

    Returns
    -------
    DataFrame
        Its index is each row's line in the file. ``attrs["reading_notes"]`` lists all that was
        skipped or reinterpreted, and a report repeats that.

    Warns
    -----
    ReadingWarning
        If there are any notes.
    """
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    missing_values = na if pd.api.types.is_list_like(na) else [na]
    key_names = [] if response is None else response_names(str(response))
    used_names = [] if response is None else possible_names(str(response))
    try:
        options = ReadingOptions(
            sep=sep,
            decimal=decimal,
            encoding=encoding,
            na=tuple(map(str, missing_values)),
            no_header=no_header,
            transpose=transpose,
            sheet=None if sheet is None else str(sheet),
            drop_lines=parse_line_numbers(drop_lines),
            keep_all=keep_all,
        )
        table = read_table(
            Path(path), options, key_names, used_names, categorical_columns(str(response))
        )
    except InputError as error:
        raise type(error)(_in_python_terms(str(error))) from None
    notes = [_in_python_terms(note) for note in table.notes]
    table.frame.attrs[READING_NOTES] = notes
    if notes:
        warnings.warn(f"{path}: {' '.join(notes)}", ReadingWarning, stacklevel=2)
    return table.frame


@progress_clock("Reading")
def read_table(
    path: Path,
    options: ReadingOptions,
    key_names: Collection[str],
    used_names: Collection[str],
    labels: LabelColumns,
    is_new_data: bool = False,
    may_pivot: bool = True,
) -> Table:
    """Read a file into a table with one row per observation.

    Parameters
    ----------
    path : Path
    options : ReadingOptions
    key_names : collection of str
        Names that identify the sheet and the header row: those of the response or, for new data,
        of the model's inputs. It may be empty.
    used_names : collection of str
        The names that the analysis uses. A column whose name differs from one of them only in
        letter case or spacing is renamed to match.
    labels : mapping
        The columns that are known to hold labels. They keep the spelling that is in the file.
    is_new_data : bool
        Whether the rows are to be predicted or tested by a model that is already specified. Then
        only the columns in `used_names` need to have an unambiguous decimal mark.
    may_pivot : bool
        Whether a long table is made wide. One that is to be joined by time is widened later.
    """
    with errors_prefixed_with(path):
        check_size(path.stat().st_size, MAX_BYTES)
        frames.check_supported(path)
        if path.suffix.lower() in frames.READERS:
            table = _read_stored_frame(path, options, key_names)
        else:
            grid = _open_grid(path, options, key_names)
            needed_names = used_names if is_new_data else ()
            table = read_first_table(grid, options, key_names, needed_names)
        formula_names = () if is_new_data else used_names
        if may_pivot:
            table = pivot_if_long(table, key_names, formula_names)
    table = replace(table, names=match_spelling(table.names, used_names))
    table = restore_labels(
        table,
        labels,
        responses=() if is_new_data else key_names,
        declared_missing=[text.casefold() for text in options.na],
    )
    table = interpret_numbers(table, labels, options.keep_all)
    if options.drop_lines:
        table.notes.insert(0, f"Dropped {describe_lines(sorted(options.drop_lines))}, as asked.")
    return table


def _read_stored_frame(path: Path, options: ReadingOptions, key_names: Collection[str]) -> Table:
    """Read a file that stores a data frame, such as Parquet. A line is a row of that frame."""
    if options.transpose or options.no_header:
        raise OptionError("--transpose and --no-header apply to text files and workbooks.")
    keys = normalised_set(key_names)

    def has_key_name(frame: pd.DataFrame) -> bool:
        return not keys.isdisjoint(map(normalise, frame.columns))

    stored = _choose_sheet(frames.read_frames(path, options.sheet), has_key_name)
    options.check_dropped_lines_exist(len(stored))
    stored = stored.drop(index=list(options.drop_lines))
    missing_values = [*options.na, *options.missing_numbers()]
    masked = stored.mask(stored.isin(missing_values)) if missing_values else stored
    return Table(
        names=list(map(str, stored.columns)),
        columns=[column.array for _, column in masked.items()],
        index=stored.index,
        read_raw=lambda positions: stored.iloc[:, positions],
        notes=[],
        has_types=True,
    )


def _open_grid(path: Path, options: ReadingOptions, key_names: Collection[str]) -> Grid:
    """Open a text file, or the sheet of a workbook that holds the table."""
    grids: Sequence[Grid]
    if path.suffix.lower() in workbook.SUFFIXES:
        grids = workbook.read_sheets(path, options.sheet, options.drop_lines)
    elif options.sheet is not None:
        raise OptionError("--sheet applies to workbooks, and this is a text file.")
    else:
        grids = [TextGrid(path, options.sep, options.encoding, options.drop_lines)]
    non_empty_grids = {str(grid.sheet): grid for grid in grids if grid.head}
    if not non_empty_grids:
        raise DataError("The file is empty.")

    def has_key_name(grid: Grid) -> bool:
        return header.find_key_row(grid.head, key_names) is not None

    return _choose_sheet(non_empty_grids, has_key_name)


def _choose_sheet(sheets: Mapping[str, _Sheet], has_key_name: Callable[[_Sheet], bool]) -> _Sheet:
    """Return the only sheet or data frame, or the only one with a key name, or raise an error."""
    candidates = list(sheets)
    if len(candidates) > 1:
        matching = [name for name in candidates if has_key_name(sheets[name])]
        candidates = matching or candidates
    if len(candidates) > 1:
        listed = words.listing(map(repr, candidates))
        raise OptionError(f"The sheets {listed} could each be meant. Choose one with --sheet.")
    return sheets[candidates[0]]


def match_spelling(column_names: list[str], used_names: Collection[str]) -> list[str]:
    """Spell column names as the user did, so that "yield" in a formula finds the column "Yield".

    Columns that differ from each other only in letter case or spacing keep their own names.
    """
    exact_names = set(used_names)
    users_spelling = {normalise(name): name for name in used_names}
    keys = list(map(normalise, column_names))
    counts = Counter(keys)
    respelt = []
    for name, key in zip(column_names, keys, strict=True):
        if counts[key] == 1 and name not in exact_names:
            respelt.append(users_spelling.get(key, name))
        else:
            respelt.append(name)
    return respelt


def _in_python_terms(message: str) -> str:
    """Rewrite command-line options in a message as arguments of `read`.

    For example, ``--drop-lines 11`` becomes ``drop_lines='11'``.
    """
    for flag, argument in _FLAGS_AS_ARGUMENTS.items():
        message = message.replace(flag, argument)

    def as_argument(match: re.Match[str]) -> str:
        option, value = match.groups()
        name = option.replace("-", "_")
        return f"{name}={value!r}" if value else name

    return re.sub(_OPTION, as_argument, message)
