"""A driver's name and values, and sizes of effects, as they are written in a sentence."""

from collections.abc import Sequence

import numpy as np

from plsformula import words
from plsformula.analysis.profiles import levels_of
from plsformula.design.dataset import Dataset
from plsformula.numerics.types import Floats
from plsformula.report.drivers import labels
from plsformula.report.parts import bands

#: A driver's values that are whole numbers are written out in full below this size.
_MAX_WHOLE_NUMBER = 1e9
#: The most significant digits of a driver's other values.
_MAX_VALUE_DIGITS = 10


def variable_name(dataset: Dataset, term: int) -> str:
    """Name the variable whose values are quoted for a term: "dose" for ``log(dose)``."""
    name = bands.variable_name(dataset, term).strip()
    if dataset.log_base_of(term) is None:
        return name
    _, _, after_bracket = name.partition("(")
    return after_bracket[:-1].strip()


def write_values(dataset: Dataset, term: int, term_values: Sequence[float]) -> list[str]:
    """Write two or three ascending values of a term, as levels or in its own units if possible.

    A logarithm is undone. The results of other preprocessing would mean nothing to the reader, and
    are called "low", "the middle" and "high".
    """
    if levels := levels_of(dataset, term):
        return [levels[round(code)] for code in term_values]
    values = np.array(term_values)
    log_base = dataset.log_base_of(term)
    if log_base is not None:
        values = log_base**values
    elif dataset.outer_function_of(term) in labels.PREPROCESSING_FUNCTIONS:
        return ["low", "high"] if len(values) == 2 else ["low", "the middle", "high"]

    return write_apart(values)


def write_apart(values: Floats) -> list[str]:
    """Write some numbers with enough digits to tell them apart."""
    are_whole = not (values % 1).any()
    if are_whole and np.abs(values).max() < _MAX_WHOLE_NUMBER:
        return [f"{value:,.0f}" for value in values]
    digits = _digits_to_tell_apart(values)
    return [write_number(value, digits) for value in values]


def _digits_to_tell_apart(values: Floats) -> int:
    """Return how many significant digits to write, so that 300.1 and 300.4 do not both read 300.

    That is three more than the leading digits that the values share.
    """
    shared_digits = np.log10(np.abs(values).max() / (np.ptp(values) or 1.0))
    digits_after_first = int(np.clip(2 + shared_digits, 2, _MAX_VALUE_DIGITS - 1))
    return 1 + digits_after_first


def write_number(value: float, digits: int) -> str:
    """Write a number for a sentence, to at least `digits` significant digits: 0.024 or 12,346."""
    # Two more digits put off scientific notation until a number is a hundred times larger.
    is_large = abs(value) >= 10**digits
    text = words.number(value, digits + 2 if is_large else digits)
    if "e" in text:  # It is in scientific notation all the same, which costs a digit.
        return text if is_large else words.number(value, digits + 1)
    if abs(value) >= 10 ** (digits - 1):  # The whole part has enough digits.
        return f"{round(value):,}"
    return text
