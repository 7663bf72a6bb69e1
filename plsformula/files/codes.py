"""The codes that loggers write for "no reading", known by how they differ from readings.

A code is a lone value beyond all the others. Three things can show that it is no reading, and any
two of them suffice:

- It is *exact*: it repeats where readings seldom do, or is the end of a format, as 9999 is.
- It is *far*: several times the readings' range away, and several times their size.
- It has the *wrong sign*: a negative whole number, where no reading is negative.

A code that is certain in one column needs only to lie outside the readings in the others.
"""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np

from plsformula.core.arrays import Floats

#: Smaller numbers, such as 0 and -1, are too often real.
_SMALLEST = 99
#: What "several times" means.
_FAR = 5
#: A column with so many distinct values holds readings, and not settings.
_FEWEST_READINGS = 10
#: So many different codes may lie at one end of a column.
_MOST_AT_AN_END = 3
#: The largest numbers that a field of digits, a 16-bit integer or a 32-bit float can hold.
_END_OF_FORMAT = re.compile(r"-99|-?999+(\.9+)?|-999\.25|-3276[78]|32767|65535|-?[\d.]+e\+3\d")

_Key = TypeVar("_Key")


def find_codes(columns: Mapping[_Key, Floats]) -> dict[_Key, list[float]]:
    """Return the codes in each column that has any."""
    found = {key: [*_codes_in(numbers)] for key, numbers in columns.items()}
    certain = {code for codes in found.values() for code in codes}
    for key, numbers in columns.items():
        present = [code for code in certain if (numbers == code).any()]
        readings = numbers[~np.isin(numbers, present)] if present else numbers
        found[key] = [c for c in present if c in found[key] or _lies_outside(c, readings)]
    return {key: codes for key, codes in found.items() if codes}


def _codes_in(numbers: Floats) -> Iterator[float]:
    for side, furthest in ((-1, np.fmin), (1, np.fmax)):
        rest = numbers
        ends: list[float] = []
        # One code may hide another that lies nearer to the readings.
        while len(ends) < _MOST_AT_AN_END and len(rest) > 3:
            end = float(furthest.reduce(rest))
            if not side * end >= _SMALLEST:
                break
            is_end = rest == end
            repeats = int(is_end.sum()) > 1
            if not (repeats or _is_end_of_format(end) or (end < 0 and end.is_integer())):
                break
            rest = rest[~is_end & ~np.isnan(rest)]
            ends.append(end)
            if len(rest) > 2 and _is_code(end, repeats, rest, furthest.reduce(rest)):
                yield from ends
                ends = []


def _is_code(value: float, repeats: bool, readings: Floats, nearest: float) -> bool:
    """Judge a value beyond the `readings`, of which it is closest to the `nearest`."""
    is_end_of_format = _is_end_of_format(value)
    if not is_end_of_format and value > 0 and value <= _FAR * abs(nearest):
        return False  # It can be neither far nor of the wrong sign, which spares the sorting.
    # The range is taken on the value's own side, since another code may lie at the other end.
    middle, edge = np.quantile(readings, [0.5, 0.98 if value > nearest else 0.02], method="nearest")
    spread = 2 * abs(edge - middle) or np.ptp(readings)
    is_far = abs(value - edge) > _FAR * spread
    if not is_end_of_format:
        is_far &= abs(value) > _FAR * abs(middle)
    is_exact = is_end_of_format or (repeats and len(np.unique(readings)) >= _FEWEST_READINGS)
    has_wrong_sign = value < 0 <= nearest and (is_end_of_format or value.is_integer())
    return int(is_exact) + int(is_far) + int(has_wrong_sign) >= 2


def _lies_outside(code: float, readings: Floats) -> bool:
    """Tell whether a value has the wrong sign, or is over the readings' range away from them."""
    if np.isnan(readings).all():  # The sensor never worked.
        return True
    low, high = np.nanmin(readings), np.nanmax(readings)
    return bool(code < 0 <= low or code < 2 * low - high or code > 2 * high - low)


def _is_end_of_format(value: float) -> bool:
    return bool(_END_OF_FORMAT.fullmatch(f"{value:.12g}"))
