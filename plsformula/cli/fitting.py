"""Fit a model as --method and --set describe it, and make the tables of --csv and --drivers.

A setting such as ``--set scale=False`` goes to every method that has that option. With a prefix,
as in ``--set vip.cutoff=cv``, it goes to that method alone, and overrides one without a prefix.

The table of --csv has a row for each variable. That of --drivers has a row for each credible set of
the Bayesian variable selection in `plsformula.drivers`: a set of terms of which at least one
probably has an effect.
"""

import ast
from collections.abc import Sequence
from typing import Any

import pandas as pd

from plsformula.design.formula.syntax import split_at_operators
from plsformula.errors import OptionError, suggest_closest
from plsformula.models.base import BaseResults
from plsformula.models.comparison import VariableSelection
from plsformula.models.table import METHODS, default_methods
from plsformula.report.drivers.findings import described_frame

#: Words that --set reads as Python's constants, in any letter case.
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
#: The settings that belong to a comparison as a whole, and not to one of its methods.
_COMPARISON_SETTINGS = ("fdr", "rule", "outer_cv")


def fit_model(
    model: VariableSelection,
    methods: list[str],
    settings: Sequence[str],
    folds: str,
    seed: int,
    jobs: int | None,
) -> Any:
    """Fit one method, or compare several, and return the results.

    Parameters
    ----------
    model : VariableSelection
    methods : list of str
        The names given with --method. If there are none, the default methods are compared.
    settings : sequence of str
        The texts given with --set, each of the form NAME=VALUE.
    folds : str
        The number of cross-validation folds, or the name of a scheme such as "loo".
    seed : int
    jobs : int or None
        The number of processes for a comparison.
    """
    # Settings with a prefix come last, so that they override those without.
    values = dict(sorted(map(_parse_setting, settings), key=_has_prefix))
    cv = int(folds) if folds.isdecimal() else folds
    if len(methods) == 1:
        return _fit_one_method(model, methods[0], values, cv, seed)

    # Every comparison includes PLS on all the variables, so it need not be asked for.
    requested = [name for name in methods if name != "pls"]
    compared = requested or default_methods(model.dataset)
    comparison_settings = {key: values.pop(key) for key in _COMPARISON_SETTINGS if key in values}
    options = _options_by_method(values, compared)
    return model.fit(
        requested or None, options=options, cv=cv, rng=seed, n_jobs=jobs, **comparison_settings
    )


def _has_prefix(setting: tuple[str, Any]) -> bool:
    """Tell whether a setting names its method, as ``vip.cutoff`` does."""
    name, _ = setting
    return "." in name


def _fit_one_method(
    model: VariableSelection, name: str, settings: dict[str, Any], cv: int | str, seed: int
) -> Any:
    """Fit one method, and return its results."""
    method = METHODS[name]
    options = {key.removeprefix(f"{method.name}."): value for key, value in settings.items()}
    procedure = method.build(options, model.dataset, seed=seed)
    runs = model.fit_procedures({method.name: procedure}, cv, seed)
    return method.results(model, *runs)


def _options_by_method(settings: dict[str, Any], compared: list[str]) -> dict[str, dict[str, Any]]:
    """Share out the settings among the methods of a comparison."""
    options: dict[str, dict[str, Any]] = {}
    for setting, value in settings.items():
        prefix, _, option = setting.rpartition(".")
        recipients = [prefix] if prefix else _methods_with_option(option, compared)
        for name in recipients:
            options.setdefault(name, {})[option] = value
    return options


def _methods_with_option(option: str, compared: list[str]) -> list[str]:
    """Return the methods of a comparison that an option without a prefix applies to."""
    methods = [name for name in ("pls", *compared) if option in _usable_options(name)]
    if not methods:
        known = list(_COMPARISON_SETTINGS)
        for name in compared:
            known.extend(_usable_options(name))
        raise OptionError(
            f"--set names {option!r}, which no method here takes.{suggest_closest(option, known)}"
        )
    return methods


def _usable_options(method: str) -> list[str]:
    """Return the names of the options that a method can use."""
    # The selections from PLS share one class, which has both of these fields. "beta" keeps the
    # `n_select` largest coefficients, and the others keep the terms that pass a `cutoff`.
    unused = "cutoff" if method == "beta" else "n_select"
    return [option for option in METHODS[method].options if option != unused]


def _parse_setting(text: str) -> tuple[str, Any]:
    """Parse NAME=VALUE. A value is a list if it has several items, or brackets around it."""
    name, equals_sign, value = (part.strip() for part in text.partition("="))
    if not (name and equals_sign and value):
        raise OptionError(f"--set {text} is not allowed. Write it like --set scale=False.")

    is_bracketed = value[0] + value[-1] in ("[]", "()")
    # Commas inside brackets do not split, so that ``poly(x, 2)`` stays whole.
    items, _ = split_at_operators(value[1:-1] if is_bracketed else value, ",")
    if is_bracketed or len(items) > 1:
        return name, [_parse_value(item) for item in items if item]
    return name, _parse_value(value)


def _parse_value(text: str) -> Any:
    """Return a number, a boolean or None if the text spells one, and otherwise the text."""
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def variable_table(result: Any) -> pd.DataFrame:
    """Return the table of --csv, with a row for each variable.

    If the formula preprocesses its columns, as ``log10(.)`` does, each keeps its name, such as
    "age". A column "term" is then added, with names such as "log10(age)".
    """
    frame = result.summary_frame()
    dataset = result.model.dataset
    if not dataset.display_columns.equals(dataset.columns):
        frame.insert(frame.shape[1], "term", dataset.display_columns, allow_duplicates=True)
    return frame.rename_axis("variable").reset_index(allow_duplicates=True)


def driver_table(result: BaseResults) -> pd.DataFrame:
    """Return the table of --drivers, with the terms of each credible set joined into one cell."""
    frame = described_frame(result.search)  # The search for drivers, which any result can run.
    dataset = result.model.dataset
    display_names = dict(zip(dataset.terms, dataset.display_terms, strict=True))
    joined_terms = [
        "; ".join(str(display_names[term]).strip() for term in terms) for terms in frame["terms"]
    ]
    return frame.assign(terms=joined_terms)
