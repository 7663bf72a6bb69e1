"""The errors that plsformula raises, and the checks of options."""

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
    """A file is no saved model, is damaged, or comes from a later release."""


class PredictionWarning(UserWarning):
    """A test set shows that a model does worse than it promised, or could not all be predicted."""


class ReadingWarning(UserWarning):
    """Something in a file was skipped or reinterpreted."""


class RUnavailableError(ImportError):
    """R, rpy2 or one of the R packages is not installed."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file a mistake is in."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def suggest(name: object, known: Iterable[object]) -> str:
    """Return a sentence that offers the known name closest to a mistyped one."""
    folded = {str(option).strip().casefold(): option for option in known}
    match = get_close_matches(str(name).strip().casefold(), folded, n=1, cutoff=0.0)
    return f" The closest is {folded[match[0]]!r}." if match else ""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of the choices."""
    if not (np.isscalar(value) and value in choices):
        listed = ", ".join(map(repr, choices))
        raise OptionError(f"{name}={value!r} is not allowed. Choose from {listed}.")


def check_count(name: str, value: object, least: int, optional: bool = False) -> None:
    """Refuse anything but a whole number from `least` up or, if optional, None."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (optional and value is None) and not (whole and int(value) >= least):  # type: ignore[call-overload]
        raise OptionError(f"{name}={value!r} is not allowed. Give a whole number, {least} or more.")


def check_number(
    name: str, value: object, low: float, high: float = np.inf, above: bool = False
) -> None:
    """Refuse anything but None or a number from `low` (or `above` it) to `high`."""
    if value is None:
        return
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan
    if not (low <= number <= high and np.isfinite(number)) or (above and number == low):
        start = f"above {low:g}" if above else f"of at least {low:g}"
        end = f" and at most {high:g}" if np.isfinite(high) else ""
        raise OptionError(f"{name}={value!r} is not allowed. Give a number {start}{end}.")
