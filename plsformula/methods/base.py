"""What all procedures have in common."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Protocol

import numpy as np

from plsformula.core.arrays import Bools
from plsformula.core.scaling import Linear
from plsformula.errors import OptionError
from plsformula.methods.sample import Sample
from plsformula.methods.tuning import Curve


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, the terms that it keeps, and the curve on which it is number `chosen`."""

    linear: Linear
    support: Bools
    curve: Curve | None
    chosen: int


class Procedure(Protocol):
    """Everything that is done to get from rows to a model."""

    @property
    def tunes(self) -> bool:
        """Whether a value is left for cross-validation to choose."""

    def fit(self, sample: Sample) -> Fit:
        """Tune and fit on the sample."""


def refit(procedure: Procedure, sample: Sample) -> Fit:
    """Fit, skipping cross-validation that would only report an error and choose nothing."""
    return procedure.fit(sample if procedure.tunes else sample.without_folds)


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
