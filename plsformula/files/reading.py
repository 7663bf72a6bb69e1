"""A file as people save it, to a DataFrame whose rows are labelled by their line."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from plsformula import words
from plsformula.design.cells import level_name
from plsformula.errors import DataError, OptionError, naming
from plsformula.files import values
from plsformula.files.grid import Grid, Row, read_grids

_SEARCHED_ROWS = 100
_TOTALS = re.compile(r"(?i)((grand|sub) ?)?(totals?|sum|summe|mean|average|avg)\W*")


@dataclass(frozen=True, eq=False)
class Table:
    """A file's table as `values` and as `typed`, `notes` on what was skipped, and its dialect."""

    values: pd.DataFrame
    typed: list[tuple[str, tuple[Any, ...]]]
    notes: list[str]
    separator: str | None
    decimal: str


@dataclass(frozen=True)
class Reader:
    """The options that settle what a file leaves open."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    na: Sequence[str] = ()
    no_header: bool = False

    def read(
        self, path: Path, sheet: str | None, key: Collection[str], spelling: Collection[str]
    ) -> Table:
        """Return the table.

        The header is the row that has names from `key`. A name that differs from one in
        `spelling` by letter case alone takes that spelling.
        """
        missing = values.missing_texts(self.na)
        with naming(path):
            grid = _choose(read_grids(path, sheet, self.sep, self.encoding), key)
            names, body, notes = _layout(grid, key, self.no_header, missing)
            lines = [line for line, _ in body]
            columns = list(zip(*(cells for _, cells in body), strict=True))
            decimal = self.decimal or values.decimal_mark(columns, lines, grid.separator)
        kept: list[pd.Series] = []
        typed = []
        for j, (name, column) in enumerate(zip(_respell(names, spelling), columns, strict=True)):
            if name or any(cell != "" for cell in column):
                if not name and kept:
                    raise DataError(f"{path}: column {j + 1} has values but no name. Name it.")
                kept.append(
                    values.convert(name, column, decimal, missing).rename(name or "Unnamed: 0")
                )
                typed.append((names[j], column))
        frame = pd.concat(kept, axis=1).set_axis(pd.Index(lines, name="line"))
        return Table(frame, typed, notes, grid.separator, decimal)


def names_in(formula: str) -> list[str]:
    """List what may be column names in a formula or a part of one."""
    found = re.findall(r"""`([^`]*)`|"([^"]*)"|'([^']*)'|([^\W\d][\w.]*)(?![\w.]*\s*\()""", formula)
    return [formula.strip(), *("".join(parts).strip() for parts in found)]


def _fold(cell: Any) -> str:
    return unicodedata.normalize("NFC", " ".join(level_name(cell).split())).casefold()


def _respell(names: list[str], spelling: Collection[str]) -> list[str]:
    counts, wanted = Counter(map(_fold, names)), {_fold(name): name for name in spelling}
    return [
        wanted.get(_fold(name), name) if counts[_fold(name)] == 1 and name not in spelling else name
        for name in names
    ]


def _filled(cells: list[Any]) -> list[Any]:
    return [cell for cell in cells if cell != ""]


def _named_header(rows: list[Row], key: Collection[str]) -> int | None:
    """Return the place of the fullest early row that has one of the names."""
    folded = set(map(_fold, key)) - {""}
    early = enumerate(rows[:_SEARCHED_ROWS])
    found = [i for i, (_, cells) in early if not folded.isdisjoint(map(_fold, cells))]
    return max(found, key=lambda i: len(_filled(rows[i][1])), default=None)


def _choose(grids: list[Grid], key: Collection[str]) -> Grid:
    grids = [grid for grid in grids if grid.rows]
    if not grids:
        raise DataError("The file is empty.")
    matching = [grid for grid in grids if _named_header(grid.rows, key) is not None] or grids
    if len(matching) > 1:
        sheets = words.listing(repr(grid.sheet) for grid in matching)
        raise OptionError(f"The sheets {sheets} could each be meant. Choose one with --sheet.")
    return matching[0]


def _layout(
    grid: Grid, key: Collection[str], no_header: bool, missing: set[str]
) -> tuple[list[str], list[Row], list[str]]:
    """Split the rows into the header's names and the data, and note the rest."""
    rows = grid.rows
    width = Counter(len(cells) for _, cells in rows[-_SEARCHED_ROWS:]).most_common(1)[0][0]
    fullest = max(len(_filled(cells)) for _, cells in rows[-_SEARCHED_ROWS:] if len(cells) == width)

    def is_full(cells: list[Any]) -> bool:
        aligned = grid.sheet is not None or len(cells) - width in (-1, 0, 1)
        return aligned and 2 * len(_filled(cells)) > fullest

    if no_header:
        first = next((i for i, (_, c) in enumerate(rows) if is_full(c) and _has_numbers(c)), 0)
        size = max(len(cells) for _, cells in rows[first:]) if grid.sheet else width
        titles, names, body = rows[:first], [f"x{j + 1}" for j in range(size)], rows[first:]
    else:
        place = _named_header(rows, key)
        if place is None or (grid.separator == " " and not is_full(rows[place][1])):
            place = next((i for i, (_, cells) in enumerate(rows) if is_full(cells)), 0)
            if all(map(values.is_number, _filled(rows[place][1]))):
                raise DataError(
                    f"Line {rows[place][0]} starts the table, but has only numbers and no names. "
                    "Add a header row, or give --no-header to call the columns x1, x2..."
                )
        titles, body = rows[:place], rows[place + 1 :]
        names = [" ".join(level_name(cell).split()) for cell in rows[place][1]]
        if grid.sheet is None and len(names) == width - 1 and any(cells[-1] for _, cells in body):
            names = _with_row_labels(names, body)
    skipped = {line: "above the table" for line, _ in titles}
    if len(body) > 2 and _are_units(body[0][1], missing) and _has_numbers(body[1][1]):
        skipped[body.pop(0)[0]] = "no numbers, so taken to be units"
    body = _data_rows(names, body, grid, skipped)
    reasons = {why: [n for n in skipped if skipped[n] == why] for why in skipped.values()}
    notes = [
        f"Skipped line{'s' * (len(lines) > 1)} {words.listing(lines)}: {why}."
        for why, lines in reasons.items()
    ]
    size = max(len(cells) for _, cells in body)
    return names + [""] * (size - len(names)), body, notes


def _has_numbers(cells: list[Any]) -> bool:
    return 2 * sum(map(values.is_number, cells)) >= len(_filled(cells))


def _are_units(cells: list[Any], missing: set[str]) -> bool:
    """Tell a row of units from one of data, which has numbers, a time stamp or a label."""
    texts = set(map(_fold, cells)) - missing - {"true", "false"}
    data_like = any(values.is_number(text) or re.search(r"\d\d", text) for text in texts)
    return len(_filled(cells)) > 1 and bool(texts) and not data_like


def _with_row_labels(names: list[str], body: list[Row]) -> list[str]:
    """R's write.table puts no cell above the row labels, which count up or are text."""
    labels = [cells[0] for _, cells in body]
    counts_up = all(map(str.isdigit, labels)) and labels == sorted(labels, key=int)
    unique = len(set(labels)) == len(labels)
    return (
        ["", *names] if unique and (counts_up or not any(map(values.is_number, labels))) else names
    )


def _data_rows(names: list[str], body: list[Row], grid: Grid, skipped: dict[int, str]) -> list[Row]:
    """Set aside repeated headers, totals and closing remarks, and square up the rest."""
    header, body = [_fold(name) for name in names], list(body)
    while len(body) > 1 and len(names) > 1:
        filled = _filled(body[-1][1])
        if _is_total(body[-1][1], body[0][1]):
            skipped[body.pop()[0]] = "totals or averages"
        elif len(filled) == 1 and _is_remark(body[-1][1], body[0][1]):
            skipped[body.pop()[0]] = "a remark below the table"
        else:
            break
    if not body:
        raise DataError("There are no rows of data below the header.")
    size = max(len(names), *(len(cells) for _, cells in body)) if grid.sheet else len(names)
    least = size - next((i for i, name in enumerate(reversed(names)) if name), 0)
    kept = []
    for line, cells in body:
        if _fold(cells[0]) == header[0] and list(map(_fold, cells)) == header:
            skipped[line] = "the header again"
        elif grid.sheet is None and (len(cells) < least or _filled(cells[size:])):
            raise DataError(
                f"Line {line} has {len(cells)} cells, and the header has {least}. Look there for a "
                "missing or stray separator or quotation mark, or name the separator with --sep."
            )
        else:
            kept.append((line, cells if len(cells) == size else (cells + [""] * size)[:size]))
    return kept


def _is_remark(cells: list[Any], first_row: list[Any]) -> bool:
    """Tell a lone text from the time stamp or the name of a row whose other cells are empty."""
    (text,) = _filled(cells)
    above = (first_row + [""] * len(cells))[cells.index(text)]
    shapes = [re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", str(cell))) for cell in (text, above)]
    like_above = shapes[0] == shapes[1] and "0" in shapes[0]
    return isinstance(text, str) and not values.is_number(text) and not like_above


def _is_total(cells: list[Any], first_row: list[Any]) -> bool:
    labelled = bool(_TOTALS.fullmatch(str(_filled(cells)[0])))
    return labelled and not _TOTALS.fullmatch(str(_filled(first_row)[0]))
