"""Read the options --optimize, --vary and --explain as the arguments of a result's methods."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from plsformula.analysis.advice.explanation import Explanation
from plsformula.analysis.advice.optimum import checked_goal
from plsformula.errors import InputError, OptionError
from plsformula.models import advice
from plsformula.models.base import BaseResults

#: Limits such as 170:185, of which either may be left out.
_LIMITS = re.compile(r"\s*([-+.\deE]*)\s*:\s*([-+.\deE]*)\s*")


@dataclass(frozen=True)
class Questions:
    """What the user asks beyond the drivers. Each is None if it was not given.

    Attributes
    ----------
    goal, vary, response
        The arguments of ``optimize``. The response is also the one that is explained.
    rows : str or None
        The date or the condition of the rows to explain.
    """

    goal: str | float | None
    vary: dict[str, Any] | None
    response: str | None
    rows: str | None

    @classmethod
    def of(
        cls,
        optimize: str | None,
        vary: Sequence[str],
        explain: str | None,
        response: str | None,
        columns: Collection[str],
    ) -> "Questions":
        """Parse the options, given the names of the table's `columns`."""
        if vary and optimize is None:
            raise OptionError("--vary needs --optimize, with max, min or a target value.")
        limits = dict(pair for text in vary for pair in _parse_vary(text, columns))
        goal = None if optimize is None else _parse_goal(optimize)
        return cls(goal, limits or None, response, explain)

    def answer(self, result: BaseResults) -> tuple[advice.Optimum | None, Explanation | None]:
        """Answer from the drivers' model, which any result can fit."""
        optimum = explanation = None
        try:
            if self.goal is not None:
                optimum = advice.optimize(result.search, self.goal, self.vary, self.response)
            if self.rows is not None:
                explanation = advice.compare_periods(result.search, self.rows, None, self.response)
        except InputError as error:
            message = re.sub(r"\bvary\b", "--vary", str(error)).replace("response=", "--response ")
            raise type(error)(message) from None
        return optimum, explanation


def _parse_goal(text: str) -> str | float:
    try:
        return checked_goal(text if text.isalpha() else float(text))
    except ValueError:
        raise OptionError(
            f"--optimize {text} is not allowed. Give max, min or a target, such as 92.5."
        ) from None


def _parse_vary(text: str, columns: Collection[str]) -> list[tuple[str, Any]]:
    """Parse NAME, NAME=LOW:HIGH, NAME=VALUE, NAME=LEVEL,LEVEL or several names with commas."""
    if text in columns:
        return [(text, None)]
    name, equals_sign, given = text.rpartition("=")
    if not equals_sign:
        return [(each.strip(), None) for each in text.split(",")]
    try:
        limits = _LIMITS.fullmatch(given)
        if limits is None:
            return [(name, float(given))]
        return [(name, tuple(float(end) if end else None for end in limits.groups()))]
    except ValueError:
        return [(name, {level.strip() for level in given.split(",")})]
