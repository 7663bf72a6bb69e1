"""The errors that plsformula raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in the input. The message says what is wrong, where, and what to do."""


class FormulaError(InputError):
    """The formula cannot be read, or asks for something that cannot be fitted."""


class DataError(InputError):
    """The table holds something that cannot be used."""


class OptionError(InputError):
    """An argument has a value that is not allowed."""


class RUnavailableError(ImportError):
    """R, rpy2 or one of the R packages is not installed."""


def suggest(name: object, known: Iterable[object]) -> str:
    """Return a sentence that offers the known name closest to a mistyped one."""
    folded = {str(option).strip().casefold(): option for option in known}
    match = get_close_matches(str(name).strip().casefold(), folded, n=1, cutoff=0.0)
    return f" The closest is {folded[match[0]]!r}." if match else ""
