"""The exceptions and warnings of plsformula, and the checks that validate a user's options.

Every mistake that a user can mend is an `InputError`, whose message gives the remedy. This module
imports nothing else from the package, so any part of it can raise them.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path

import numpy as np


class InputError(ValueError):
    """A mistake in the input. The message says what is wrong, where, and what to do."""


class FormulaError(InputError):
    """The formula cannot be read, or asks for something that cannot be fitted."""


class DataError(InputError):
    """The table holds something that cannot be used."""


class OptionError(InputError):
    """An argument has a value that is not allowed."""


class ModelFileError(InputError):
    """A file is not a saved model, is damaged, or comes from a later release."""


class PredictionWarning(UserWarning):
    """A test is worse than was promised, or some rows of a test or of the standards are unused."""


class ReadingWarning(UserWarning):
    """Something in a file was skipped or reinterpreted."""


class RUnavailableError(ImportError):
    """R, rpy2 or one of the R packages is not installed."""


@contextmanager
def errors_prefixed_with(path: Path | str) -> Iterator[None]:
    """Prefix a file's `path` or a table's name to the message of any `InputError` raised here."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def suggest_closest(name: object, known: Iterable[object]) -> str:
    """Return a sentence, for the end of a message, with the `known` name closest to `name`.

    Case and surrounding spaces are ignored. The sentence starts with a space, and is empty if
    there are no known names.
    """
    by_normalised_name = {_normalised(option): option for option in known}
    matches = get_close_matches(_normalised(name), by_normalised_name, n=1, cutoff=0.0)
    if not matches:
        return ""
    return f" The closest is {by_normalised_name[matches[0]]!r}."


def _normalised(name: object) -> str:
    """Return a name without its case or surrounding spaces."""
    return str(name).strip().casefold()


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise an `OptionError` unless the `value` of the option `name` is one of the `choices`."""
    # An array would be compared element by element, so anything but a scalar is refused first.
    if np.isscalar(value) and value in choices:
        return
    listed = ", ".join(map(repr, choices))
    raise OptionError(f"{name}={value!r} is not allowed. Choose from {listed}.")


def check_count(name: str, value: object, minimum: int, optional: bool = False) -> None:
    """Raise an `OptionError` unless the option `name` is a whole number of at least `minimum`.

    If it is `optional`, None is allowed too. True and False do not count as numbers.
    """
    if optional and value is None:
        return
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum:
        return
    raise OptionError(f"{name}={value!r} is not allowed. Give a whole number, {minimum} or more.")


def check_number(
    name: str,
    value: object,
    low: float,
    high: float = np.inf,
    above: bool = False,
    optional: bool = False,
) -> None:
    """Raise an `OptionError` unless the option `name` is a finite number in a range.

    Parameters
    ----------
    name : str
        The option's name, for the message.
    value : object
        What the user gave. True and False do not count as numbers.
    low, high : float
        The ends of the range, both included.
    above : bool
        Exclude `low` itself.
    optional : bool
        Allow None.
    """
    if value is None and optional:
        return
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        meets_lower_bound = number > low if above else number >= low
        if meets_lower_bound and number <= high and np.isfinite(number):
            return

    allowed = f"above {low:g}" if above else f"of at least {low:g}"
    if np.isfinite(high):
        allowed += f" and at most {high:g}"
    raise OptionError(f"{name}={value!r} is not allowed. Give a number {allowed}.")
