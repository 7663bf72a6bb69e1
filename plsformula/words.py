"""Numbers and lists, as a reader wants them."""

import math
from collections.abc import Hashable, Iterable
from itertools import chain

import numpy as np
import pandas as pd


def number(value: float, digits: int = 4) -> str:
    """Write a number to some significant digits, in at most ``digits + 7`` characters."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if value == 0:
        return "0"
    power = math.floor(math.log10(abs(float(f"{value:.{digits - 1}e}"))))
    if -4 < power < digits + 2:
        return f"{value:.{max(digits - 1 - power, 0)}f}"
    return f"{value:.{digits - 2}e}"


def fixed(value: float, decimals: int = 3) -> str:
    """Write a number with fixed decimals, unless that would hide it or make it long."""
    if value == 0 or 10.0**-decimals <= abs(value) < 10_000:
        return f"{value + 0.0:.{decimals}f}"
    return f"{value:.1e}" if math.isfinite(value) else number(value)


def with_error(value: float, error: float) -> str:
    """Write ``value (error)`` with the same decimals in both."""
    text = number(value, 3)
    decimals = len(text.partition(".")[2])
    if "e" in text or error < 10.0**-decimals:
        return f"{text} ({error:.0e})" if "e" in text else f"{text} ({error:.1g})"
    return f"{text} ({error:.{decimals}f})"


def count(n: int, noun: str) -> str:
    """Write ``1 row`` or ``2 rows``."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(items: Iterable[Hashable], most: int = 6, joint: str = "and") -> str:
    """Write ``a, b and c``, counting what lies beyond the first few."""
    names = [str(item).strip() for item in items]
    separator = "; " if any(", " in name for name in names) else ", "
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return f" {joint} ".join(filter(None, [separator.join(names[:-1]), *names[-1:]]))


def in_formula(name: str) -> str:
    """Write a column's name as a formula needs it: in backticks, unless it is a plain word."""
    return name if name.isidentifier() else f"`{name}`"


def span(names: pd.Index, positions: np.ndarray, joint: str = "and", shortest: int = 5) -> str:
    """List some columns, giving only the ends of long unbroken runs."""
    parts: list[Hashable] = []
    for run in np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1):
        ends = f"{str(names[run[0]]).strip()} to {str(names[run[-1]]).strip()}"
        parts += [ends] if len(run) >= shortest else names[run].tolist()
    return listing(parts, 3, joint)


def rest(n: int, noun: str) -> str:
    """Count the rows that a table does not show."""
    return f"... and {count(n, f'more {noun}')}." if n > 0 else ""


def p_value(value: float) -> str:
    """Write a p-value."""
    return "" if math.isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def row_noun(index: pd.Index) -> str:
    """Return what a row is called: by its place in a file, if it was read from one."""
    return str(index.name) if index.name in ("line", "column") else "row"


def row_names(index: pd.Index, positions: np.ndarray) -> str:
    """Name some rows as their owner would, and a long run by its ends."""
    noun = row_noun(index) + "s" * (len(positions) > 1)
    names = index[positions].tolist()
    runs = np.split(np.arange(len(names)), np.flatnonzero(np.diff(positions) != 1) + 1)
    parts = (
        [f"{names[run[0]]!r} to {names[run[-1]]!r}"]
        if len(run) > 3
        else [repr(names[i]) for i in run]
        for run in runs
    )
    return f"{noun} {listing(chain.from_iterable(parts), 10)}"
