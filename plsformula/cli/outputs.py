"""Check the paths of a command's outputs, encode tables as CSV, TSV or .xlsx, and write them."""

import codecs
import datetime
import io
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import click
import pandas as pd

from plsformula.errors import OptionError
from plsformula.files.cells.table import Table
from plsformula.files.formats import frames, workbook
from plsformula.models.saved import check_model_path
from plsformula.report.render.escape import to_csv
from plsformula.report.render.files import (
    Content,
    check_report_path,
    check_writable,
    write_atomically,
)

#: Excel's limit on the rows of a sheet, including the header.
_MAX_SHEET_ROWS = 1_048_576
#: Excel's limit on the columns of a sheet.
_MAX_SHEET_COLUMNS = 16_384
#: Excel's limit on the characters in a cell.
_MAX_CELL_LENGTH = 32_767


def check_paths(
    inputs: Sequence[Path | None] = (),
    tables: Sequence[Path | None] = (),
    report: Path | None = None,
    model: Path | None = None,
) -> None:
    """Raise an error if an output cannot be written, or would overwrite another of the files.

    Commands call this first, so that a long fit is not wasted. Paths that are None are ignored.

    Parameters
    ----------
    inputs : sequence of Path or None
        The files that the command reads.
    tables : sequence of Path or None
        The tables that it writes.
    report, model : Path or None
        The HTML report and the saved model that it writes.
    """
    paths_in_use = [path for path in inputs if path]
    for path in filter(None, [*tables, report, model]):
        check_writable(path)
        for other in paths_in_use:
            if _are_same_file(path, other):
                role = "an input" if other in inputs else "another output"
                raise OptionError(f"{path} would overwrite {role}. Give another name.")
        paths_in_use.append(path)
    for path in filter(None, tables):
        _check_table_format(path)
    if report:
        check_report_path(report)
    if model:
        check_model_path(model)


def _are_same_file(path: Path, other: Path) -> bool:
    """Tell whether two paths lead to one file, which need not exist yet."""
    if path.resolve() == other.resolve():
        return True
    # This catches hard links, and names that differ in case where the file system ignores it.
    return path.exists() and other.exists() and path.samefile(other)


def _check_table_format(path: Path) -> None:
    """Raise an error if a table's name ends like a format that cannot be written."""
    suffix = path.suffix.lower()
    non_text_suffixes = (*workbook.SUFFIXES, *frames.READERS, *frames.COMPRESSED_SUFFIXES)
    if suffix in non_text_suffixes and not is_workbook(path):
        raise OptionError(f"{path} cannot be written as {suffix}. End it in .csv, .tsv or .xlsx.")


def is_workbook(path: Path) -> bool:
    """Tell whether a table at this path is written as a workbook, and not as text."""
    return path.suffix.lower() == ".xlsx"


def encode_table(
    frame: pd.DataFrame, path: Path, separator: str = ",", decimal: str = "."
) -> bytes:
    """Return a table, without its index, as the bytes of the format that `path` ends in."""
    if is_workbook(path):
        return _encode_workbook(frame, path)
    text = to_csv(frame, sep=separator_for(path, separator), decimal=decimal)
    buffer = io.BytesIO()
    write_text(lambda: [text], buffer)
    return buffer.getvalue()


def separator_for(path: Path, default: str) -> str:
    """Return the separator of a text table at this path."""
    return "\t" if path.suffix.lower() == ".tsv" else default


def write_text(make_parts: Callable[[], Iterable[str]], file: BinaryIO) -> None:
    """Write the parts of a text table as ASCII or, if it has other characters, as marked UTF-8."""
    for part in make_parts():
        if not part.isascii():
            break
        file.write(part.encode())
    else:
        return
    # Without a byte-order mark, Excel takes UTF-8 for the computer's own code page.
    file.seek(0)
    file.write(codecs.BOM_UTF8)
    file.writelines(part.encode() for part in make_parts())


def _encode_workbook(frame: pd.DataFrame, path: Path) -> bytes:
    """Return a table as the bytes of an .xlsx file. The `path` is used only in messages."""
    import openpyxl  # Imported here, since only workbooks need it.
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    n_rows, n_columns = frame.shape
    if n_rows >= _MAX_SHEET_ROWS or n_columns > _MAX_SHEET_COLUMNS:
        raise OptionError(
            f"{path}: {n_rows:,} rows of {n_columns:,} columns do not fit in a sheet. "
            "End the name in .csv."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def as_cell(value: Any) -> Any:
        if pd.isna(value) or value == "":
            return None
        if isinstance(value, datetime.datetime):
            return value.replace(tzinfo=None)  # A sheet cannot store a time zone.
        if value in (float("inf"), float("-inf")):
            value = str(value)  # Nor can it store infinity as a number.
        if not isinstance(value, str):
            return value
        if len(value) > _MAX_CELL_LENGTH:
            raise OptionError(f"{path}: a text is too long for a cell. End the name in .csv.")
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        cell.data_type = "s"  # Otherwise text that begins with = would become a formula.
        return cell

    sheet.append([as_cell(name) for name in frame.columns])
    for row in frame.astype(object).itertuples(index=False, name=None):
        sheet.append([as_cell(value) for value in row])
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def reading_remarks(path: Path | None, table: Table | None) -> list[str]:
    """Return the notes on how a file was read, each after any `path`. No table has none."""
    if table is None:
        return []
    return [f"{path}: {note}" if path else note for note in table.notes]


def write_and_print(
    summary: object, files: Mapping[Path, Content], remarks: Sequence[str] = ()
) -> None:
    """Write the files. Print the summary to standard output, and remarks to standard error."""
    write_atomically(files)
    # Characters that the terminal cannot show are escaped, and do not raise an error.
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(str(summary).encode(encoding, "backslashreplace").decode(encoding))
    for remark in remarks:
        click.echo(remark, err=True)
    for path in files:
        click.echo(f"Wrote {path}", err=True)
