"""Errors for what users of statsmodels and R look for, and this library lacks or has elsewhere."""

from collections.abc import Mapping
from typing import Any

from plsformula.errors import OptionError

#: What to say about an argument that a model does not take.
_REMEDY_BY_ARGUMENT = {
    **dict.fromkeys(
        ["weights", "freq_weights", "var_weights"],
        "Rows cannot be weighted. If they are replicates, keep them all and give groups.",
    ),
    **dict.fromkeys(
        ["offset", "exposure"], "Write it in the formula or in adjust, as offset(log(hours))."
    ),
    "cov_type": "Standard errors are robust if the rows have groups or time, so give those.",
    "re_formula": "There are no random effects. Give groups, and the tests allow for them.",
    "na_action": "Give missing.",
}


class OnlyInStepwise:
    """An attribute of a stepwise result. On any other, reading it says what to use instead."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: Any, owner: type | None = None) -> Any:
        if result is None:
            return self
        raise AttributeError(
            f"Only a stepwise result has {self._name}: use Stepwise, or res['stepwise'] of a "
            "comparison. Otherwise drivers has intervals, performance and permutation_test() judge "
            "a model, and PLS has jackknife()."
        )


def refuse_arguments(arguments: Mapping[str, Any]) -> None:
    """Raise an error for the first of some keyword `arguments` that a model does not take."""
    for name in arguments:
        remedy = _REMEDY_BY_ARGUMENT.get(name, "The options of a method go to fit.")
        raise OptionError(f"A model takes no argument {name!r}. {remedy}")
