"""Parse and check the options of the formula's functions that act on sets of columns.

- ``savgol``, a Savitzky-Golay filter, has a window, a polynomial order and a derivative. In
  ``savgol(X, 11, 2)`` they follow the set of columns X.
- ``lag`` has how far to go back, and ``lags`` the longest lag and the step between lags. Each is a
  number of rows, or a time such as ``"30min"``.
- ``detrend`` and ``emsc`` have the order of the polynomial that they take for a baseline, and
  ``normalize`` has the norm by which it divides.
- ``span`` (a range of columns), ``snv``, ``msc`` and ``pqn`` have none. They are listed so that a
  wrong call can be shown a right one.

The arithmetic is elsewhere: in `numerics.arrays.preprocessing`, with its sources, and in `derived`.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plsformula.design.formula.inlining import inline_caller_objects
from plsformula.design.formula.placeholders import PlaceholderTable
from plsformula.design.time.durations import parse_duration, round_step
from plsformula.errors import FormulaError
from plsformula.numerics.arrays.preprocessing import (
    MAX_POLYNOMIAL_ORDER,
    Step,
    highest_accurate_order,
    is_valid_savgol,
)

#: Unless a step is given, a time is divided into at most this many.
_MAX_DEFAULT_STEPS = 12


@dataclass(frozen=True)
class Signature:
    """How one function is called.

    Attributes
    ----------
    defaults : dict
        The default of each option, in the order of the arguments. None means that it is required.
    example : str
        A correct call, for error messages.
    """

    defaults: dict[str, int | None]
    example: str


#: The signature of each function. The options' names are those that users write.
SIGNATURES = {
    "span": Signature({}, "span(first, last), with two columns' names"),
    "snv": Signature({}, "snv(span(first, last))"),
    "msc": Signature({}, "msc(span(first, last))"),
    "detrend": Signature({"order": 2}, "detrend(span(first, last)) or detrend(X, order=1)"),
    "emsc": Signature({"order": 2}, "emsc(span(first, last)) or emsc(X, order=4)"),
    "normalize": Signature({"norm": 2}, "normalize(X), or normalize(X, norm=1) for the total area"),
    "pqn": Signature({}, "pqn(span(first, last))"),
    "savgol": Signature({"window": None, "order": None, "deriv": 0}, "savgol(X, 11, 2, deriv=1)"),
    "lag": Signature({"k": 1}, 'lag(x, 3), for 3 rows earlier, or lag(x, "30min")'),
    # "most" is the longest lag.
    "lags": Signature({"most": None, "step": 1}, 'lags(., 30) or lags(a + b, "2h", step="10min")'),
}


class OptionReader:
    """Reads and checks the options in the calls of one formula.

    An option may be a constant in `namespace`, which holds the variables of the user's own code.
    In parsed code each column's name is replaced by an identifier. `placeholders` maps those back
    to the names, for error messages.
    """

    def __init__(self, namespace: Mapping[str, Any], placeholders: PlaceholderTable) -> None:
        self._namespace = namespace
        self._placeholders = placeholders

    def read(self, call: ast.Call) -> tuple[int, ...]:
        """Return all the options of a call, defaults included, in the order of its signature."""
        options = SIGNATURES[ast.unparse(call.func)].defaults | self._given_options(call)
        # The exact type is tested because True is an instance of int.
        whole_numbers = [value for value in options.values() if type(value) is int and value >= 0]
        if len(whole_numbers) < len(options):
            raise self.usage_error(call, "It takes whole numbers, 0 or more. ")
        return tuple(whole_numbers)

    def read_lags(self, call: ast.Call) -> tuple[Sequence[int], bool]:
        """Return the lags that a call asks for, and whether they are in seconds and not in rows."""
        given = self._given_options(call)
        by_clock = any(isinstance(value, str) for value in given.values())
        options = self._as_seconds(call, given) if by_clock else self.read(call)
        if ast.unparse(call.func) == "lag":
            return options, by_clock
        longest, step = options
        if not 0 < step <= max(longest, 1):
            raise self.usage_error(call)
        return range(0, longest + 1, step), by_clock

    def _as_seconds(self, call: ast.Call, given: Mapping[str, Any]) -> tuple[int, ...]:
        """Return the options of ``lag`` or ``lags`` that were given as times."""
        try:
            seconds = {name: parse_duration(str(value)) for name, value in given.items()}
        except ValueError:
            reason = "Every time needs its unit: s, min, h or d. "
            raise self.usage_error(call, reason) from None
        if "k" in seconds:
            return (seconds["k"],)
        if "most" not in seconds:
            raise self.usage_error(call)
        longest = seconds["most"]
        return longest, seconds.get("step", round_step(longest / _MAX_DEFAULT_STEPS))

    def _given_options(self, call: ast.Call) -> dict[str, Any]:
        """Return the options that are written in a call, by name."""
        defaults = SIGNATURES[ast.unparse(call.func)].defaults
        positional = call.args[1:]
        arguments = dict(zip(defaults, positional, strict=False))
        arguments |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        try:
            values = {name: self._constant(argument) for name, argument in arguments.items()}
        except (ValueError, TypeError):
            raise self.usage_error(call, "It takes whole numbers. ") from None

        has_unknown_keyword = not values.keys() <= defaults.keys()
        has_surplus_or_repeat = len(arguments) < len(positional) + len(call.keywords)
        if has_unknown_keyword or has_surplus_or_repeat:
            raise self.usage_error(call)
        return values

    def _constant(self, argument: ast.expr) -> Any:
        """Return the value of an argument, or raise ValueError if it is not a constant."""
        return ast.literal_eval(inline_caller_objects(ast.Expression(argument), self._namespace))

    def _check_filter(self, call: ast.Call, options: tuple[int, ...], n_columns: int) -> None:
        """Refuse the options of a Savitzky-Golay filter that is undefined or inaccurate."""
        if not is_valid_savgol(options, n_columns):
            raise self.usage_error(
                call,
                f"The window must be odd, above the order, and at most the {n_columns:,} "
                f"columns. The order can be up to {MAX_POLYNOMIAL_ORDER}, and deriv up to the "
                "order. ",
            )
        window, order, _ = options
        highest_order = highest_accurate_order(window)
        if order > highest_order:
            raise self.usage_error(
                call,
                f"With a window of {window}, rounding errors swamp any order above "
                f"{highest_order}. Lower the order or the window. ",
            )

    def check_step(self, call: ast.Call, step: Step, n_columns: int) -> None:
        """Refuse the options of a preprocessing step that has no result for so many columns."""
        if step.function == "savgol":
            self._check_filter(call, step.options, n_columns)
        elif not step.suits(n_columns):
            highest_order = min(MAX_POLYNOMIAL_ORDER, n_columns - 2)
            is_norm = step.function == "normalize"
            limit = "The norm is 1 or 2" if is_norm else f"The order can be up to {highest_order}"
            raise self.usage_error(call, f"{limit}. ")

    def usage_error(self, call: ast.Call, reason: str = "") -> FormulaError:
        """Return the error for a wrong call, with an example. Any `reason` must end in a space."""
        written = self._placeholders.as_written(ast.unparse(call))
        example = SIGNATURES[ast.unparse(call.func)].example
        return FormulaError(f"{written} cannot be computed. {reason}Write it like {example}.")
