"""From --method and --set to a fit, and from a fit to the table of --drivers."""

import ast
from collections.abc import Sequence
from typing import Any

import pandas as pd

from plsformula.errors import OptionError, suggest
from plsformula.models.base import BaseResults
from plsformula.models.comparison import VariableSelection
from plsformula.models.table import CLASSICAL, METHODS

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_OF_COMPARISON = ("fdr", "rule", "outer_cv")


def run(
    model: VariableSelection,
    methods: list[str],
    settings: Sequence[str],
    folds: str,
    seed: int,
    jobs: int | None,
) -> Any:
    """Fit one method, or compare several. A setting goes to every method that has it."""
    given, cv = dict(map(_setting, settings)), int(folds) if folds.isdecimal() else folds
    if len(methods) == 1:
        method = METHODS[methods[0]]
        own = {name.removeprefix(f"{method.name}."): value for name, value in given.items()}
        procedure = method.build(own, model.dataset, seed=seed)
        return method.results(model, *model.fit_procedures({method.name: procedure}, cv, seed))
    compared = [name for name in methods if name != "pls"]
    names = compared or [name for name in CLASSICAL if METHODS[name].takes(model.dataset.response)]
    shared = {key: given.pop(key) for key in _OF_COMPARISON if key in given}
    options: dict[str, dict[str, Any]] = {}
    for setting, value in given.items():
        owner, _, key = setting.rpartition(".")
        takers = [name for name in ("pls", *names) if key in METHODS[name].options]
        if not (owner or takers):
            known = [*_OF_COMPARISON, *(key for name in names for key in METHODS[name].options)]
            raise OptionError(
                f"--set names {key!r}, which no method here takes.{suggest(key, known)}"
            )
        if key in ("cutoff", "n_select"):  # The selections share these, but use only one.
            takers = [name for name in takers if (name == "beta") == (key == "n_select")]
        for name in [owner] if owner else takers:
            options.setdefault(name, {})[key] = value
    return model.fit(compared or None, options=options, cv=cv, rng=seed, n_jobs=jobs, **shared)


def variable_table(result: Any) -> pd.DataFrame:
    """Return a row for each variable, with any transform that its name does not show."""
    frame, dataset = result.summary_frame(), result.model.dataset
    if not dataset.shown_columns.equals(dataset.columns):
        frame.insert(frame.shape[1], "term", dataset.shown_columns, allow_duplicates=True)
    return frame.rename_axis("variable").reset_index(allow_duplicates=True)


def driver_table(result: BaseResults) -> pd.DataFrame:
    """Return the drivers, with each finding's terms as one text."""
    frame, dataset = result.search.frame(), result.model.dataset
    shown = dict(zip(dataset.terms, dataset.shown_terms, strict=True))
    terms = ["; ".join(str(shown[term]).strip() for term in own) for own in frame["terms"]]
    return frame.assign(terms=terms)


def _setting(text: str) -> tuple[str, Any]:
    """Read NAME=VALUE. A value is a number, a flag, a list of values, or else text."""
    name, sign, value = (part.strip() for part in text.partition("="))
    if not (name and sign and value):
        raise OptionError(f"--set {text} is not allowed. Write it like --set scale=False.")
    if "," in value or value.startswith("["):
        return name, [_value(part.strip()) for part in value.strip("[]()").split(",")]
    return name, _value(value)


def _value(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
