"""`Dataset`: the user's table as a model sees it.

It is made once by ``design.build``, and every analysis and report reads it. It holds the arrays
that methods are fitted to, the names of their columns, and an account of what was left out.

A *term* is one item of the formula, such as ``temp``, ``grade`` or ``poly(temp, 2)``. It has one or
more *columns* in the design matrix. A term is identified by its position among the candidates.
"""

import ast
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.design.formula.column_sets import preprocessed_name_formatter
from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.parser import columns_of
from plsformula.design.formula.term_algebra import Variable
from plsformula.design.matrix.counts import LogRate
from plsformula.design.matrix.design import Design
from plsformula.design.matrix.lagging import LagRecord
from plsformula.design.matrix.neighbours import SpectralAxis, find_spectral_axis
from plsformula.design.matrix.response import Response
from plsformula.design.table.per_row import per_row
from plsformula.design.table.source import SourceTable, to_pandas
from plsformula.design.time.history import History
from plsformula.design.time.lags import Lag
from plsformula.design.time.sampling import Sampling
from plsformula.errors import OptionError, suggest_closest
from plsformula.methods.collinearity import CollinearityDiagnostics
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.arrays.preprocessing import Step
from plsformula.numerics.types import Floats, Ints
from plsformula.structure.result import Structure

#: The base of each logarithm that a formula may use.
_LOG_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True, eq=False)
class Dataset:
    """The n rows that a model uses, as arrays, with their names and an account of the rest.

    Attributes
    ----------
    matrices : Matrices
        The predictors, the responses and any covariates, as arrays.
    design : Design
        The names of the candidate terms and their columns, and how each is made from the table.
    covariates : Design or None
        The design of the terms that are adjusted for, if there are any.
    derived : Derived
        How the lags and the preprocessed spectra are made.
    response : Response
        The responses' names and type.
    source_frame : DataFrame
        The user's whole table, as it was when the model was built, with any cells below a limit
        filled.
    plot_columns : dict
        Columns of the table that are not numeric predictors, in the rows used. A plot can colour
        or order the rows by them.
    has_own_index : bool
        Whether the table's index came from the user, so that a Series can be aligned with it.
    rows : (n,) int array
        The positions in the whole table of the rows used.
    structure : Structure
        How the rows depend on each other: through groups, replicates or time.
    missing_policy : str
        What was done about missing values: "drop", "impute", "mean" or "raise".
    excluded_columns : dict
        The columns that ``.`` in the formula passed over, each with the reason.
    dropped_counts : dict
        By column, the number of missing values that caused a row to be dropped.
    imputed_counts : dict
        By column, the number of missing values that are imputed.
    below_limit_counts : dict
        By column, the number of cells such as ``<LOD``, which were filled.
    detection_limits : mapping
        By a column's name, the limit of such cells that state none.
    n_dropped : int
        The number of rows that were dropped for missing values.
    n_outside_subset : int
        The number of rows that ``subset`` excluded.
    n_unmatched : int
        The number of rows that were left out because their matched set has only one class.
    formula_warnings : list of str
        Sentences on the ways in which the formula may not mean what the user intended.
    reading_notes : list of str
        The notes that `plsformula.read` made on the table's file.
    duration_columns : list of str
        The columns of durations that `plsformula.read` converted to minutes.
    uncorrectable_rows : int array
        The positions of the rows that were dropped because multiplicative scatter correction
        failed on their spectra.
    history : History
        The order of the whole table's rows in time.
    lagging : LagRecord or None
        The rows lost to lags, if the formula has lags.
    sampling : Sampling or None
        The rows that were left out for lying between samples of the response, if any were.
    transform_training_values : dict
        For each transform that learns from the data, such as ``scale(a)``, the values that it
        learnt from. The export to R needs them.
    formula : str or None
        The formula's text, or None for a model that was built from arrays.
    exog_labels : list or None
        The column labels of ``exog``, for a model that was built from arrays.
    set_column : str or None
        The column that labels matched sets, if the `matrices` hold differences within those.
    measured_matrices : Matrices or None
        The arrays as they were before that.
    """

    matrices: Matrices
    design: Design
    covariates: Design | None
    derived: DerivedColumns
    response: Response
    source_frame: pd.DataFrame
    plot_columns: dict[str, pd.Series]
    has_own_index: bool
    rows: Ints
    structure: Structure
    missing_policy: str
    excluded_columns: dict[Hashable, str]
    dropped_counts: dict[Hashable, int]
    imputed_counts: dict[Hashable, int]
    below_limit_counts: dict[Hashable, int]
    detection_limits: Mapping[str, float]
    n_dropped: int
    n_outside_subset: int
    formula_warnings: list[str]
    reading_notes: list[str]
    duration_columns: list[str]
    uncorrectable_rows: Ints
    history: History
    lagging: LagRecord | None
    sampling: Sampling | None
    transform_training_values: dict[str, list[pd.Series]]
    formula: str | None = None
    exog_labels: list[Hashable] | None = None
    set_column: str | None = None
    n_unmatched: int = 0
    measured_matrices: Matrices | None = None

    @cached_property
    def _without_sets(self) -> "Dataset":
        assert self.measured_matrices is not None
        matrices = self.measured_matrices
        return replace(self, matrices=matrices, set_column=None, measured_matrices=None)

    @property
    def as_measured(self) -> "Dataset":
        """The dataset with the table's own values, where this one has differences within sets."""
        return self if self.measured_matrices is None else self._without_sets

    @property
    def groups(self) -> Ints | None:
        """A code for each row's group if the user declared groups, and otherwise None."""
        return None if self.structure.groups_are_inferred else self.structure.groups

    @cached_property
    def source(self) -> SourceTable:
        """The user's whole table, to be read by its columns' names."""
        return SourceTable(self.source_frame)

    @property
    def source_index(self) -> pd.Index:
        """The index of the user's whole table."""
        return self.source_frame.index

    @property
    def index(self) -> pd.Index:
        """The index labels of the rows used."""
        if len(self.rows) == len(self.source_index):
            return self.source_index
        return self.source_index[self.rows]

    @cached_property
    def columns(self) -> pd.Index:
        """The names of the candidates' columns in the design matrix."""
        # Without tupleize_cols=False, labels that are tuples would make a MultiIndex.
        return pd.Index(self.design.column_names, tupleize_cols=False)

    @cached_property
    def terms(self) -> pd.Index:
        """The names of the candidate terms."""
        return pd.Index(self.design.term_names, tupleize_cols=False)

    @cached_property
    def display_columns(self) -> pd.Index:
        """The columns' names for printing, with any preprocessing, as in ``snv(900 nm)``."""
        return pd.Index(self.design.full_column_names) if self.derived.spectra else self.columns

    @cached_property
    def display_terms(self) -> pd.Index:
        """The terms' names for printing, with any preprocessing."""
        return pd.Index(self.design.full_term_names) if self.derived.spectra else self.terms

    def joint_display_name(self, terms: Ints, write: Callable[[pd.Index], str]) -> str:
        """Name several terms in one phrase, such as ``snv(900 nm to 920 nm)``.

        Preprocessing that all of them share is written once, around the phrase.

        Parameters
        ----------
        terms : int array
            The positions of the terms.
        write : callable
            It is given the names of all the candidate terms, and returns the phrase for these.
        """
        distinct_preprocessing = {self._preprocessing_of(term) for term in terms}
        first = terms[0]
        name_shows_preprocessing = self.terms[first] != self.display_terms[first]
        if len(distinct_preprocessing) > 1 or not name_shows_preprocessing:
            return write(self.display_terms)
        (shared_steps,) = distinct_preprocessing
        wrap_in_steps = preprocessed_name_formatter(shared_steps)
        return wrap_in_steps(write(self.terms))

    def _preprocessing_of(self, term: int) -> tuple[Step, ...]:
        """Return the preprocessing steps of a term that is one column of a spectrum, or else ()."""
        variables = self.design.term_variables[term]
        if len(variables) != 1:
            return ()
        return tuple(self._steps_by_column.get(variables[0], ()))

    @cached_property
    def _steps_by_column(self) -> dict[Variable, Sequence[Step]]:
        """The preprocessing steps that made each column of a preprocessed spectrum, by its name."""
        return {
            name: spectrum.steps for spectrum in self.derived.spectra for name in spectrum.outputs
        }

    @property
    def covariate_inputs(self) -> list[str]:
        """The columns of the table from which the covariates are made."""
        return columns_of(self.covariates.term_variables) if self.covariates else []

    @property
    def baseline_description(self) -> str:
        """The words for the model with no candidates, which any selection must improve on."""
        return f"{self.always_in_description} alone" if self.covariates else "the mean alone"

    @property
    def always_in_description(self) -> str:
        """The words for what is in every model, if anything is."""
        return "the exposure" if self.matrices.free_covariates is None else "the covariates"

    def with_rate_as_response(self, matrices: Matrices) -> "Dataset":
        """Return a copy of a dataset of counts that has the `matrices` of their log rate."""
        covariates = self.covariates
        if covariates is not None and self.matrices.has_offset:
            covariates = covariates.without_last_term() if len(covariates.terms) > 1 else None
        response = LogRate.of(self.response, self.covariates if self.matrices.has_offset else None)
        return replace(self, matrices=matrices, covariates=covariates, response=response)

    @cached_property
    def with_covariate_columns(self) -> "Dataset":
        """A copy in which the covariates are appended as ordinary terms, as in a fitted model."""
        if self.covariates is None:
            return self
        design = self.design.followed_by(self.covariates)
        return replace(
            self,
            design=design,
            covariates=None,
            matrices=self.matrices.with_covariate_columns(design.terms),
        )

    @cached_property
    def axis(self) -> SpectralAxis | None:
        """The columns' positions along a spectrum, such as wavelengths, if they seem to be one."""
        return find_spectral_axis(self.design, self.derived, self.as_measured.matrices.x)

    @property
    def has_spectrum(self) -> bool:
        """Whether the candidates are a spectrum, perhaps with some other columns."""
        return self.axis is not None and bool(self.axis.is_spectrum)

    @property
    def channels(self) -> tuple[int, ...]:
        """The numbers of the candidate columns that lie along the `axis`, in its order."""
        if self.axis is None:
            return ()
        return tuple(np.flatnonzero(self.columns.isin(self.axis.positions.index)).tolist())

    @property
    def reports_bands(self) -> bool:
        """Whether results are reported by bands of adjacent wavelengths or lags, not singly."""
        return bool(self.derived.lags) or self.has_spectrum

    def source_columns_of(self, term: int) -> list[str]:
        """Return the columns of the user's table from which a term is made."""
        return list(self.derived.source_columns(columns_of([self.design.term_variables[term]])))

    def lag_of(self, term: int) -> Lag | None:
        """Return which column a term is a lag of, and how far back. It is None for no lag."""
        is_lag = self.matrices.terms.lags[term] >= 0
        if not is_lag:
            return None
        return self.derived.lags[str(self.design.term_variables[term][0])]

    def lag_at(self, term: int, steps: int) -> Lag:
        """Return the lag of a term's column that is so many of its `steps` long."""
        lag = self.lag_of(term)
        assert lag is not None
        return replace(lag, length=int(steps) * self.derived.lag_steps[lag.source])

    def lagged_values(self, term: int, steps: Ints) -> Floats | None:
        """Return the column that a term is a lag of, at other numbers of `steps`, as (steps, n).

        No lag may exceed the formula's longest. The result is None if the column is not numeric.
        """
        if term in self.design.codings:
            return None
        lags = [self.lag_at(term, each) for each in steps]
        return self.derived.values_of(lags, self.source, self.history, self.rows)

    def log_base_of(self, term: int) -> float | None:
        """Return the base of the logarithm if a term is the log of something, and else None."""
        return _LOG_BASES.get(self.outer_function_of(term))

    def outer_function_of(self, term: int) -> str:
        """Name the outermost function of a term, such as "log" for ``log(a + 1)``.

        The result is "" for an untransformed column or its lag. It is "?" for an interaction, and
        for any expression other than a call with one argument.
        """
        variables = self.design.term_variables[term]
        if len(variables) > 1:
            return "?"
        variable = variables[0]
        if isinstance(variable, str):
            lag = self.derived.lags.get(variable)
            steps = self._steps_by_column.get(lag.source if lag else variable)
            return steps[-1].function if steps else ""
        match ast.parse(variable.code, mode="eval").body:
            # This matches name(argument) and np.name(argument).
            case ast.Call(
                func=ast.Name(name) | ast.Attribute(ast.Name("np"), name), args=[_], keywords=[]
            ):
                return name
        return "?"

    def values_by_row(self, values: Any, argument: str) -> pd.Series:
        """Return one value for each row used, for example to colour the points of a plot by.

        Parameters
        ----------
        values : str or list-like
            A column's name, or a value for each row of the whole table or for each row used.
        argument : str
            The name of the user's argument, for error messages.
        """
        values = to_pandas(values)
        if not pd.api.types.is_list_like(values):
            return self._column_named(values, argument)
        covers_only_rows_used = len(values) == len(self.rows) < len(self.source_index)
        if covers_only_rows_used:
            return per_row(values, self.index, self.has_own_index, argument)
        return per_row(values, self.source_index, self.has_own_index, argument).iloc[self.rows]

    def _column_named(self, label: Any, argument: str) -> pd.Series:
        """Return a column that was kept for plots or, failing that, a predictor or a response."""
        name = str(label).strip()
        if name in self.plot_columns:
            return self.plot_columns[name]
        names = (str(column).strip() for column in (*self.columns, *self.response.names))
        model_columns = dict(
            zip(names, [*self.as_measured.matrices.x, *self.matrices.y], strict=True)
        )
        if name not in model_columns:
            suggestion = suggest_closest(name, [*self.plot_columns, *model_columns])
            raise OptionError(
                f"{argument} names {label!r}, which the model does not hold."
                f"{suggestion} Give the column's values instead."
            )
        return pd.Series(model_columns[name], self.index, name=name)

    @cached_property
    def collinearity(self) -> CollinearityDiagnostics:
        """Diagnostics of collinearity among the candidates' columns."""
        return CollinearityDiagnostics(self.matrices)
