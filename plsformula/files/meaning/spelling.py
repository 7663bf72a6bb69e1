"""Restore labels that were altered by being parsed as numbers or as missing values.

Parsing is right for measurements, but loses information in a column of labels:

- The lot 01 becomes 1.
- The versions 1.1 and 1.10 become the same number.
- A 20-digit id becomes the nearest float.
- The region NA and the element Na become missing values.

So each column that is known to hold labels, or looks as if it might, is read again as *raw* text,
exactly as it is written in the file. The rules for choosing between the raw and the parsed column
are our own heuristics.
"""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.table.cells import MAX_ORDINARY_LEVELS, level_name
from plsformula.design.table.detection_limits import is_below_limit
from plsformula.files.cells.table import Table
from plsformula.files.cells.values import (
    EXACT_INTEGER_LIMIT,
    PLACEHOLDERS,
    normalise,
    normalised_set,
    parse_cell,
    with_decimal_point,
)

#: The names of the columns that are known to hold labels, each with any levels that are known.
LabelColumns = Mapping[str, Collection[str]]

#: An abbreviation in capitals, such as EU or APAC. Among those, NA may be one more.
_ABBREVIATION = re.compile(r"[A-Z]{2,}")


def restore_labels(
    table: Table,
    labels: LabelColumns,
    responses: Collection[str],
    declared_missing: Collection[str],
) -> Table:
    """Return the table with its labels spelt as they are in the file.

    Parameters
    ----------
    table : Table
    labels : mapping
        The columns that are known to hold labels, with any known levels.
    responses : collection of str
        The names of the responses. In those, NA is never guessed to be a label.
    declared_missing : collection of str
        The texts, in lower case, that the user has said mean a missing value.
    """
    if table.has_types:
        return table
    known_levels = {normalise(name): levels for name, levels in labels.items()}
    names = list(map(normalise, table.names))
    positions = [
        j
        for j, name in enumerate(names)
        if name in known_levels or _may_be_altered_labels(table.columns[j])
    ]
    if not positions:  # This saves the second pass over the file.
        return table

    response_names = normalised_set(responses)
    replacements = {}
    notes = []
    for j, (_, raw) in zip(positions, table.read_raw(positions).items(), strict=True):
        parsed = table.column(j)
        if parsed.dtype.kind in "mM":  # Durations and dates are never labels.
            continue
        levels = known_levels.get(names[j])
        text, missing_notes = _mask_missing(
            _as_text(raw, table.decimal),
            parsed,
            levels or (),
            declared_missing,
            is_response=names[j] in response_names,
        )
        notes += missing_notes
        if levels and raw.isin(list(levels)).any():  # The file spells a level as it is known.
            replacements[j] = text.to_numpy()
            continue
        restored = _restored_column(parsed, text, is_known_label=levels is not None)
        if restored is None:
            continue
        replacements[j] = restored.to_numpy() if isinstance(restored, pd.Series) else restored
        if levels is None and parsed.dtype.kind == "f":
            notes += _notes_on_two_spellings(str(parsed.name), text)
    return table.with_columns(replacements, notes)


def _may_be_altered_labels(values: Any) -> bool:
    """Tell whether a parsed column looks like labels that may have been merged or lost."""
    if values.dtype.kind == "O":
        return bool(pd.isna(values).any()) or _is_text_with_some_numbers(values)
    if values.dtype.kind not in "fiu":
        return False
    if np.fmax.reduce(values) >= EXACT_INTEGER_LIMIT:
        return True
    return values.dtype.kind == "f" and _has_few_levels_with_decimals(values)


def _has_few_levels_with_decimals(values: Any) -> bool:
    """Tell whether floats have few distinct values, not all whole, as version numbers do."""
    # The first values rule out a column of measurements without a pass over all of it.
    first_values = {
        value for value in values[: 2 * MAX_ORDINARY_LEVELS].tolist() if not math.isnan(value)
    }
    if len(first_values) > min(MAX_ORDINARY_LEVELS, len(values) / 3):
        return False
    levels = pd.unique(values[~np.isnan(values)])
    return len(levels) <= MAX_ORDINARY_LEVELS and bool((levels != np.rint(levels)).any())


def _is_text_with_some_numbers(values: Any) -> bool:
    """Tell whether a column is mostly text, with some numbers or booleans, as in A1, B2, 01."""
    if pd.api.types.infer_dtype(values) not in ("mixed", "mixed-integer"):
        return False
    n_texts = sum(isinstance(cell, str) and not is_below_limit(cell) for cell in values)
    return bool(n_texts > pd.notna(values).sum() / 2)


def _as_text(raw: pd.Series, decimal: str) -> pd.Series:
    """Return raw cells as text, with a decimal point in any number and "" for an empty cell."""
    codes, distinct = pd.factorize(raw)
    texts = [with_decimal_point(level_name(cell), decimal) for cell in distinct]
    # pandas gives an empty cell the code -1, which selects the "" that is appended here.
    lookup = np.array([*texts, ""], object)
    return pd.Series(lookup[codes], index=raw.index, dtype=object)


def _mask_missing(
    text: pd.Series,
    parsed: pd.Series,
    known_levels: Collection[str],
    declared_missing: Collection[str],
    is_response: bool,
) -> tuple[pd.Series, list[str]]:
    """Return the `text` with NaN where it is really missing, and notes on words such as NA.

    A cell that was parsed as missing stays so, unless it is a known level or looks like a label.
    """
    is_missing = parsed.isna() & ~text.isin(list(known_levels))
    notes = []
    if parsed.dtype.kind == "O":
        is_doubtful = is_missing & ~text.str.casefold().isin(["", *declared_missing])
        for word in text[is_doubtful].unique():
            is_word = is_doubtful & (text == word)
            count = is_word.sum()
            is_label = not is_response and _looks_like_label(word, count, text[~is_missing])
            notes.append(_note_on_missing_word(word, parsed.name, count, is_label))
            if is_label:
                is_missing &= ~is_word
    return text.mask(is_missing), notes


def _looks_like_label(word: str, count: int, other_labels: pd.Series) -> bool:
    """Tell whether NA or Na is a label.

    It must be spelt like a label, and occur at least half as often as the median other label.
    """
    counts = other_labels[~other_labels.str.casefold().isin(PLACEHOLDERS)].value_counts()
    is_sodium = word == "Na"  # No program writes a missing value in this way.
    is_abbreviation = word == "NA" and all(map(_ABBREVIATION.fullmatch, counts.index))
    return bool((is_sodium or is_abbreviation) and count >= counts.median() / 2)


def _note_on_missing_word(word: str, column_name: Any, count: int, is_label: bool) -> str:
    where = f"in {column_name} ({words.count(count, 'cell')})"
    if is_label:
        return (
            f"Read {word} as a label {where}, as it is like the others there. If it means "
            f"missing, give --na {word}."
        )
    return f"Read {word} as missing {where}. If it is a label there, respell it."


def _restored_column(parsed: pd.Series, text: pd.Series, is_known_label: bool) -> Any:
    """Return the column that should replace the `parsed` one, or None if that should stay."""
    spellings = text.dropna().unique().tolist()
    if parsed.dtype.kind == "O":
        has_recovered_cells = text.count() > parsed.count()
        if is_known_label or _is_text_with_some_numbers(parsed):
            is_altered = has_recovered_cells or spellings != _parsed_spellings(parsed)
            return text if is_altered else None
        if has_recovered_cells:
            return parsed.astype(object).fillna(text)
        return None

    if all(map(str.isdigit, spellings)) and parsed.max() >= EXACT_INTEGER_LIMIT:
        return _restored_long_ids(parsed, text)
    if spellings == _parsed_spellings(parsed) and text.count() == parsed.count():
        return None
    if is_known_label or _two_spellings_of_a_number(text):
        return text
    return None


def _restored_long_ids(parsed: pd.Series, text: pd.Series) -> Any:
    """Return ids that are too long for a float: as exact integers if possible, or else as text."""
    are_factor_levels = text.nunique() < text.count()
    if are_factor_levels or parsed.max() >= np.iinfo(np.int64).max:
        return text
    return pd.array([None if pd.isna(cell) else int(cell) for cell in text], "Int64")


def _parsed_spellings(parsed: pd.Series) -> list[str]:
    """Return the distinct values of a parsed column, as they would be spelt in a report."""
    return list(map(level_name, parsed.dropna().unique()))


def _two_spellings_of_a_number(text: pd.Series) -> list[str]:
    """Return two spellings of one number, such as 1.1 and 1.10, or [] if there are none.

    Each must occur more than once, because labels repeat and typing errors seldom do.
    """
    counts = text.value_counts()
    if len(counts) > MAX_ORDINARY_LEVELS:
        return []
    spelling_of: dict[Any, str] = {}
    for spelling in counts.index[counts > 1]:
        value = parse_cell(spelling, ".")
        if value in spelling_of:
            return sorted([spelling_of[value], spelling])
        spelling_of[value] = spelling
    return []


def _notes_on_two_spellings(column_name: str, text: pd.Series) -> list[str]:
    """Return a note if a column has two spellings of one number, and otherwise no notes."""
    spellings = _two_spellings_of_a_number(text)
    if not spellings:
        return []
    return [
        f"{column_name} has both {' and '.join(spellings)}, which are one number. If they are "
        f"different labels, write factor({words.in_formula(column_name)})."
    ]
