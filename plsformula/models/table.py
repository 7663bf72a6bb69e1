"""The registry of selection methods, in which everything else finds a method by its name.

A `Method` ties together the parts of one method: its procedure, its result, its description and its
counterpart in R. Each method's module adds it with `register`. The comparison, the simulations and
the command line then offer it with no code of their own. docs/architecture.md has an example.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import pandas as pd

from plsformula import words
from plsformula.analysis.cross_validation import CrossValidation
from plsformula.analysis.run import AnyRun, Run
from plsformula.design.dataset import Dataset
from plsformula.design.matrix.response import Response
from plsformula.drivers.procedure import SpikeSlabProcedure
from plsformula.errors import DataError, OptionError, check_choice, suggest_closest
from plsformula.methods.base import Procedure
from plsformula.methods.pls import PLSProcedure
from plsformula.methods.sample import Sample
from plsformula.r.counterpart import Counterpart
from plsformula.report.parts.description import Description, describe

#: The four methods of Chong and Jun (2005), "Performance of some variable selection methods when
#: multicollinearity is present".
CLASSICAL_METHODS = ("vip", "beta", "lasso", "stepwise")
#: The fields of a procedure that `Method.build` fills in itself, and that users cannot set.
_INTERNAL_FIELDS = ("pls", "method", "channels")


@dataclass(frozen=True)
class Method:
    """One method's entry in the registry.

    Attributes
    ----------
    name : str
        What it is called in code, such as "lasso".
    title : str
        What it is called in a heading, such as "Lasso".
    procedure : type
        A dataclass whose fields are the method's options, and whose ``fit(sample)`` fits it. Five
        field names are special. ``pls`` is given a `PLSProcedure` with PLS's options, ``method``
        the method's name, ``seed`` the fit's seed, ``keep`` the numbers of the terms named, and
        ``channels`` those of the columns that are a spectrum.
    results : callable
        Makes the public result from a model and a run.
    run : type
        The class of the record that holds a fit, and computes its tables.
    describe : callable
        Gives the text and the plots of a run, for summaries and reports.
    in_r : callable
        Makes the counterpart that refits a run in R.
    responses : tuple of types
        The kinds of response that it can fit.
    phrase : str
        What it is called within a sentence, such as "the Lasso", if that differs from `title`.
    by_likelihood : mapping
        Replacements for `run`, `describe` and `in_r`, by those names, for a response that is not
        fitted by least squares.
    """

    name: str
    title: str
    procedure: type[Any]
    results: Callable[..., Any]
    run: type[AnyRun] = Run
    describe: Callable[[Any], Description] = describe
    in_r: Callable[[Any], Counterpart[Any]] = Counterpart
    responses: tuple[type[Response], ...] = (Response,)
    phrase: str = ""
    by_likelihood: Mapping[str, Any] = field(default_factory=dict)

    def for_dataset(self, dataset: Dataset) -> "Method":
        """Return this entry, with the `by_likelihood` replacements if the response needs them."""
        if dataset.matrices.family.is_least_squares:
            return self
        return replace(self, **self.by_likelihood)

    @property
    def is_based_on_pls(self) -> bool:
        """Whether it is PLS or a selection from PLS, and so takes PLS's options."""
        return self.procedure is PLSProcedure or "pls" in _field_names(self.procedure)

    @property
    def options(self) -> list[str]:
        """The names of the options that a user may give it."""
        names = _field_names(self.procedure) + self._nested_pls_options
        return [name for name in names if name not in _INTERNAL_FIELDS]

    @property
    def _nested_pls_options(self) -> list[str]:
        """The names of the options that go into its procedure's field ``pls``, if it has one."""
        if "pls" in _field_names(self.procedure):
            return _field_names(PLSProcedure)
        return []

    def takes(self, response: Response) -> bool:
        """Tell whether it can fit this kind of response."""
        # Every kind is a subclass of `Response`, which itself means one numeric response.
        return type(response) in self.responses

    def build(
        self, options: Mapping[str, Any], dataset: Dataset | None = None, **shared: Any
    ) -> Procedure:
        """Make the method's procedure.

        Parameters
        ----------
        options : mapping
            The options given for this method. One that it does not have raises `OptionError`.
        dataset : Dataset, optional
            Needed only to find a spectrum, and the terms that the option ``keep`` names.
        **shared
            Options given for all the methods, such as ``rule`` and ``seed``. Any that it does not
            have are ignored, and `options` override them.

        Returns
        -------
        Procedure
        """
        unknown_options = options.keys() - set(self.options)
        if unknown_options:
            key = unknown_options.pop()
            raise OptionError(
                f"{self.name!r} has no option {key!r}. It takes {', '.join(self.options)}."
            )

        values = {**shared, **options, "method": self.name}
        values["pls"] = PLSProcedure(**_subset(values, self._nested_pls_options))
        if "keep" in values:
            assert dataset is not None
            values["keep"] = term_numbers(values["keep"], dataset)
        if dataset is not None and "channels" in _field_names(self.procedure):
            values["channels"] = dataset.channels
        procedure: Procedure = self.procedure(**_subset(values, _field_names(self.procedure)))
        return procedure

    def check_response(self, response: Response) -> None:
        """Raise `DataError` if it cannot fit a response, and name the methods that can."""
        if self.takes(response):
            return
        names = response.variables if len(response.variables) > 1 else response.variables[0]
        supported_kinds = words.listing((each.kind for each in self.responses), joint="or")
        alternatives = [
            repr(name) for name in selection_method_names() if METHODS[name].takes(response)
        ]
        or_pls = "PLS, or " if METHODS["pls"].takes(response) else ""
        raise DataError(
            f"{self.title} cannot take {response.kind} ({names!r}): it needs {supported_kinds}. "
            f"Use {or_pls}the methods {words.listing(alternatives, joint='or')}."
        )

    def fit(
        self, procedure: Procedure, dataset: Dataset, scheme: CrossValidation, sample: Sample
    ) -> AnyRun:
        """Fit a procedure, and return its run. The `sample` has all the rows of the `dataset`."""
        fit = procedure.fit(sample)
        run_class = self.for_dataset(dataset).run
        return run_class(self.name, self.title, dataset, scheme, procedure, fit)


#: Every registered method, by its name, in the order of registration.
METHODS: dict[str, Method] = {}


def register(method: Method) -> None:
    """Add a method to the registry, in place of any other with its name."""
    METHODS[method.name] = method


def method_of(run: AnyRun) -> Method:
    """Return the method that made a run, with the parts that suit the run's response."""
    return METHODS[run.name].for_dataset(run.dataset)


def default_methods(dataset: Dataset) -> list[str]:
    """Return the names of the methods that a comparison runs on a dataset, unless it is told.

    They are the classical methods that can take its response, SpikeSlab where it can run, and the
    calibration for a spectrum.
    """
    names = list(CLASSICAL_METHODS)
    if not SpikeSlabProcedure.size_limit_message(dataset.matrices.terms):
        names.append("spikeslab")
    if dataset.has_spectrum:
        names.append("calibration")
    return [name for name in names if METHODS[name].takes(dataset.response)]


def selection_method_names() -> list[str]:
    """Return the names of the methods that select terms, which are all but plain PLS."""
    return [name for name in METHODS if name != "pls"]


def method_titles() -> dict[str, str]:
    """Return each method's title by its name."""
    return {name: method.title for name, method in METHODS.items()}


def method_names(methods: Any) -> list[str]:
    """Check the argument ``methods``, which is one name or several, and list each name once."""
    names = list(methods) if isinstance(methods, list | tuple | set) else [methods]
    if not names:
        # This raises, and lists the choices.
        check_choice("methods", None, selection_method_names())
    for name in names:
        check_choice("methods", name, selection_method_names())
    if isinstance(methods, set):
        names.sort()  # A set's order can change from one Python process to the next.
    return list(dict.fromkeys(names))


def term_numbers(keep: Any, dataset: Dataset) -> tuple[int, ...]:
    """Return the positions of the candidate terms that ``keep`` names, as one name or several.

    A covariate may be named too. It is left out of the result, since it is always in the model.
    """
    if keep is None:
        return ()
    names = list(keep) if pd.api.types.is_list_like(keep) else [keep]
    if not names:
        return ()

    terms = dataset.with_covariate_columns.terms
    position_of = {str(term).strip(): t for t, term in enumerate(terms)}
    for name in names:
        if str(name).strip() not in position_of:
            raise OptionError(
                f"keep names {name!r}, which is not a term.{suggest_closest(name, terms)}"
            )
    positions = [position_of[str(name).strip()] for name in names]
    n_candidates = len(dataset.terms)  # The covariates come after them.
    return tuple(t for t in positions if t < n_candidates)


def _field_names(procedure: type[Any]) -> list[str]:
    """Return the names of a dataclass's fields."""
    return [field.name for field in fields(procedure)]


def _subset(values: Mapping[str, Any], keys: list[str]) -> dict[str, Any]:
    """Return the entries of `values` under those of the `keys` that it has."""
    return {key: values[key] for key in keys if key in values}
