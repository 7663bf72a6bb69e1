"""Applying a fitted model to a new table, without any of the training rows.

`Predictor.read` repeats on the new rows what was done to the training table:

1. It adds the preprocessed spectra and the lags that the model uses. A model that was adapted to a
   second instrument first standardises the raw spectra.
2. It evaluates the selected terms of the formula, to give the model's columns.
   For matched sets, it takes their differences within each set.
3. It imputes missing values from correlated columns, called their *donors* (see
   `plsformula.numerics.arrays.imputation`).

`Predictor.predict` then applies the coefficients. A model file holds a `Predictor`, so a loaded
model predicts by the same code as a new fit.

Arrays have a row for each variable and a column for each of the m new observations. The design has
p columns, of which the model uses k, and the coded response has q.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.parser import columns_of
from plsformula.design.matched_sets import sets_of_new_rows
from plsformula.design.matrix.design import Design
from plsformula.design.matrix.response import Response
from plsformula.design.table import cells
from plsformula.design.table.detection_limits import fill_new_table
from plsformula.design.table.source import SourceTable, as_frame, to_pandas
from plsformula.design.time.history import History
from plsformula.design.time.lags import rows_with_history
from plsformula.design.time.sampling import find_sampling, may_be_held_or_interpolated
from plsformula.design.transfer import Transfer
from plsformula.errors import DataError, InputError
from plsformula.numerics.arrays.imputation import Imputer
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.matching import within_set_differences
from plsformula.numerics.families.base import Family
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.link import Link
from plsformula.numerics.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class NewRows:
    """Some rows that are ready to be predicted, and any problems that were met in reading them.

    Attributes
    ----------
    x : (k, m) array
        The model's columns after imputation. They may be a view of the user's data.
    missing : (k, m) bool array
        The cells that were missing before imputation.
    is_incomplete : (m,) bool array
        The rows that still have NaN, and so get no prediction.
    imputation_variance : (q, m) array
        The variance that imputation adds to the linear predictor.
    index : Index
        The rows' labels.
    table : SourceTable or None
        The table that they were read from. It is None for the training rows.
    lacks_history : (m,) bool array, or False
        The rows that have too few rows before them for the model's longest lag.
    undefined : mapping of int to str
        By a row's position, the reason why a transform has no value there, as for log(0).
    lag_span_mismatches : mapping of int to str
        By a row's position, a message if its lags span a different time than they did in training.
    history : History or None
        The rows' order in time, if the model has lags.
    training_spectra : array or None
        For the training rows, what `Predictor.monitored_values` gives for those of a table.
    """

    x: Floats
    missing: Bools
    is_incomplete: Bools
    imputation_variance: Floats
    index: pd.Index
    table: SourceTable | None = None
    lacks_history: Bools | bool = False
    undefined: Mapping[int, str] = field(default_factory=dict)
    lag_span_mismatches: Mapping[int, str] = field(default_factory=dict)
    history: History | None = None
    training_spectra: Floats | None = None

    @property
    def observed_x(self) -> Floats:
        """The model's columns (k, m), with NaN in place of any value that was imputed."""
        return np.where(self.missing, np.nan, self.x) if self.missing.any() else self.x

    def added_variance(self, family: Family, predicted: Floats) -> Floats:
        """Return the variance (q, m) that imputation adds to the `predicted` responses."""
        # This is the delta method. With a canonical link, the mean's slope is the variance.
        return self.imputation_variance * family.variance(predicted) ** 2


@dataclass(frozen=True, eq=False)
class Predictor:
    """Everything that is needed to predict from a table.

    Attributes
    ----------
    design : Design
        How to compute the columns of every candidate term, and then of any covariates.
    derived : DerivedColumns
        The preprocessed spectra and the lags, which are added to a table before that.
    exog_labels : list or None
        The labels of the columns of ``exog``, if the model was given that in place of a formula.
    imputer : Imputer or None
        What imputes missing values. Without it, a row that has one gets no prediction.
    support : (terms,) bool array
        The terms that the model uses.
    linear : LinearModel
        The coefficients, with any expansion: further columns that the fit itself derived.
    response : Response
        The response's names and coding.
    link : Link
        What turns the scores into predictions.
    n_covariates : int
        How many of the last terms are covariates, which are in the model without being selected.
    duration_columns : sequence of str
        The table's columns of durations, which were converted to minutes when it was read.
    monitored : (terms,) bool array or None
        If the model uses only part of a spectrum: its own terms, and all the channels. New rows
        that have them are judged by them all, since a few channels cannot show another instrument.
    transfer : Transfer or None
        What standardises the raw spectra, if the model was adapted to a second instrument.
    set_column : str or None
        The column that labels matched sets, if the model compares the rows within those.
    detection_limits : mapping
        By a column's name, the limit of a cell such as ``<LOD``, which does not state it.
    """

    design: Design
    derived: DerivedColumns
    exog_labels: list[Hashable] | None
    imputer: Imputer | None
    support: Bools
    linear: LinearModel
    response: Response
    link: Link
    n_covariates: int
    duration_columns: Sequence[str] = ()
    monitored: Bools | None = None
    transfer: Transfer | None = None
    set_column: str | None = None
    detection_limits: Mapping[str, float] = field(default_factory=dict)

    # The model, and what it needs from a table.

    @property
    def columns(self) -> Ints:
        """The positions (k,) in the design of the columns that the model uses."""
        return self.design.terms.columns(self.support)

    @property
    def params(self) -> Any:
        """The labelled coefficients: the intercept, the design's columns, then any expansion's."""
        names = ["Intercept", *self.design.column_names, *self.expansion_names]
        values = np.column_stack([self.linear.intercept, self.linear.coef])
        if self.linear.expansion is not None:
            values = np.hstack([values, self.linear.expansion.coef])
        # A column's name may be a tuple, which pandas must not turn into a MultiIndex.
        return self.response.label(values, pd.Index(names, dtype=object, tupleize_cols=False))

    @property
    def expansion_names(self) -> list[str]:
        """The names of any columns that the fit derived, such as ``max(temp - 183, 0)``."""
        expansion = self.linear.expansion
        return [] if expansion is None else expansion.names(self.design.full_column_names)

    @property
    def donor_terms(self) -> Bools:
        """A mask (terms,) of those that are not in the model, but help to impute its columns."""
        needed_columns = self.columns
        if self.imputer is not None:
            needed_columns = self.imputer.all_donors(needed_columns)
        return self.design.terms.touched(needed_columns) & ~self.support

    @property
    def optional_terms(self) -> Bools:
        """A mask (terms,) of those outside the model that are read if a table has them."""
        if self.monitored is None:
            return self.donor_terms
        return self.donor_terms | (self.monitored & ~self.support)

    @property
    def monitored_columns(self) -> Ints:
        """The positions in the design of the `monitored` terms' columns, or else the model's."""
        return self.columns if self.monitored is None else self.design.terms.columns(self.monitored)

    def inputs(self, wanted: Bools) -> list[str]:
        """List the columns that a table must have to give the terms in the mask `wanted`."""
        names = self.derived.source_columns(self.design.source_columns(wanted))
        if self.set_column is not None and names:
            names = [*names, self.set_column]
        if self.transfer is None:
            return names
        return list(dict.fromkeys([*self.transfer.channels, *names]))

    @property
    def response_inputs(self) -> list[str]:
        """The table's columns from which the response is computed."""
        design = self.response.design
        names = design.source_columns(np.ones(len(design.terms), dtype=bool))
        return self.derived.source_columns(names)

    @property
    def label_columns(self) -> dict[str, set[str]]:
        """The table's columns that hold labels, not numbers or dates, with any known levels."""
        encoders = [
            coding.encoder
            for design in (self.design, self.response.design)
            for term_codings in design.codings.values()
            for coding in term_codings
        ]
        levels_by_column: dict[str, set[str]] = {}
        for encoder in encoders:
            for name, is_numeric in encoder.inputs.items():
                if is_numeric or name in encoder.date_orders:
                    continue
                # The input may be a lag, which the table has under the name of its source.
                column = self.derived.source_columns([name])[0]
                levels_by_column.setdefault(column, set()).update(encoder.known_labels)
        return levels_by_column

    # Predicting.

    def predict(self, rows: NewRows) -> Predictions:
        """Predict the given rows. Those with a missing value that was not imputed get NaN."""

        def scores_of(linear: LinearModel) -> Floats:
            scores = linear.predict(rows.x, np.arange(len(rows.index)), self.columns)
            scores[:, rows.is_incomplete] = np.nan
            return scores

        return self.link.predict(self.linear, scores_of)

    def read(self, data: Any, strict: bool = True) -> NewRows:
        """Compute the model's columns for new rows, and impute them if there is an `imputer`.

        Parameters
        ----------
        data : table, array, Series or dict
            The new rows, or a single row.
        strict : bool
            Whether it is an error if a transform has no value in some row. Otherwise that row is
            listed in the result's `undefined`, and gets no prediction.
        """
        source = self.source_table(data)
        if self.transfer is not None:
            source = self.transfer.applied_to(source)
        index = source.frame.index
        # A transform that fails records the row in this dict or, if there is none, raises an error.
        source.undefined_rows = None if strict else {}

        needed = self._derived_columns_for(self.support)
        history = None
        lacks_history = np.zeros(len(index), dtype=bool)
        span_mismatches = {}
        if needed.lags:
            history = needed.history(source)
            lacks_history = ~rows_with_history(history, list(needed.lags.values()))
            span_mismatches = needed.lag_span_mismatches(history)
        table = needed.add_to_new_rows(source, history) if needed else source
        # Most tables need no copy and no search for gaps, which would take most of the time.
        x = self.design.complete_matrix(table, self.support)
        is_complete = x is not None
        if x is None:
            x = self.design.matrix(table, np.arange(len(table.frame)), self.support)

        # Recording stops here, so that a failure in a donor column does not cost a row.
        undefined = source.undefined_rows or {}
        source.undefined_rows = None
        table.undefined_rows = None
        if self.set_column is not None and len(x):
            sets = sets_of_new_rows(source, self.set_column)
            x = within_set_differences(x, sets)
            lone_rows = np.flatnonzero(np.bincount(sets)[sets] == 1).tolist()
            undefined |= dict.fromkeys(lone_rows, "it is the only row of its matched set")

        missing = np.zeros(x.shape, dtype=bool) if is_complete else np.isnan(x)
        imputation_variance = self._impute_in_place(x, missing, table, history, lacks_history)
        # A failed transform also left NaN, but its row must not be predicted from an imputed value.
        x = _without_values_in(x, list(undefined))
        undefined_expansion = self._rows_without_expansion(x, index, strict)
        x = _without_values_in(x, list(undefined_expansion))
        is_incomplete = np.zeros(len(index), dtype=bool)
        if not is_complete or undefined or undefined_expansion:
            is_incomplete = _has_nan(x)

        return NewRows(
            x=x,
            missing=missing,
            is_incomplete=is_incomplete,
            imputation_variance=imputation_variance,
            index=index,
            table=source,
            lacks_history=lacks_history,
            undefined=undefined | undefined_expansion,
            lag_span_mismatches=span_mismatches,
            history=history,
        )

    def source_table(self, data: Any) -> SourceTable:
        """Return new rows as a table, with any cells below a limit filled."""
        table = SourceTable(self._as_table(data))
        if table.is_numeric.all():
            return table
        names = [*self.inputs(self.support | self.optional_terms), *self.response_inputs]
        labels = {*self.label_columns, self.set_column}
        numeric = [name for name in names if name not in labels]
        return fill_new_table(table, numeric, self.detection_limits)

    def monitored_values(self, rows: NewRows) -> Floats | None:
        """Return the `monitored_columns` of some rows, or None if most of them are not there."""
        if self.monitored is None or rows.table is None:
            return rows.training_spectra
        all_rows = np.arange(len(rows.index))
        values = self._read_optional(self.monitored & ~self.support, rows.table, all_rows, None)
        values[self.columns] = rows.observed_x
        values = values[self.monitored_columns]
        is_absent = np.isnan(values).all(axis=1)
        return None if is_absent.mean() > 0.5 else values

    def observed(self, rows: NewRows) -> Floats:
        """Return the coded response (q, m) of rows that were read from a table, for testing."""
        source = rows.table
        assert source is not None
        design = self.response.design
        names = design.source_columns(np.ones(len(design.terms), dtype=bool))
        self._require_response_columns(source, names)

        needed = self.derived.restricted_to(names)
        history = rows.history
        if history is None and needed.lags:
            history = needed.history(source)
        table = needed.add_to_new_rows(source, history)
        y = design.matrix(table, np.arange(len(rows.index)))

        # A row that only holds or interpolates the laboratory's results is not an observation.
        columns = list(dict.fromkeys(map(self.derived.raw_column, names)))
        if history is None and self._may_have_rows_between_samples(source, columns[0]):
            history = History.of(source, None, None, self.inputs(self.support))
        if history is not None:
            is_in_time_order = bool(self.derived.lags) or history.has_dates
            sampling = find_sampling(source, columns, history, is_in_time_order)
            if sampling is not None:
                y[:, sampling.is_between] = np.nan
        return y

    @staticmethod
    def _may_have_rows_between_samples(table: SourceTable, response: str) -> bool:
        column = table.column(table.require_name(response, "holds the response"))
        return column.dtype.kind in "fiu" and may_be_held_or_interpolated(cells.numbers(column))

    def _require_response_columns(self, table: SourceTable, names: list[str]) -> None:
        """Raise an error if the table lacks a column from which the response is computed."""
        purpose = "holds the response to test against"
        if self.exog_labels is not None:
            purpose += ". Give a DataFrame of exog with that column added"
        # The columns that only order the rows have another purpose, and their own error message.
        without_ordering = replace(self.derived, series=None, time=None)
        for name in without_ordering.source_columns(names):
            table.require_name(name, purpose)

    def _as_table(self, data: Any) -> Any:
        """Turn a single row, or an array with the columns of ``exog``, into a table."""
        data = to_pandas(data)
        # A Series is one row, unless it has the name of the only column of exog.
        if isinstance(data, pd.Series) and self.exog_labels != [data.name]:
            return data.to_frame().T
        if isinstance(data, dict) and all(map(np.isscalar, data.values())):
            return pd.DataFrame([data])
        if self.exog_labels is not None and not isinstance(data, pd.DataFrame | dict):
            return _label_array(data, self.exog_labels)
        return data

    def _derived_columns_for(self, terms: Bools) -> DerivedColumns:
        """Return the spectra and lags that are needed by the terms in a mask."""
        if not self.derived:
            return self.derived  # This saves listing the columns of a wide model.
        return self.derived.restricted_to(self.design.source_columns(terms))

    def _rows_without_expansion(self, x: Floats, index: pd.Index, strict: bool) -> dict[int, str]:
        """Find the complete rows of `x` (k, m) in which a column that the fit derived has no value.

        Return the reason by each one's position or, if `strict`, raise an error for the first.
        """
        if self.linear.expansion is None:
            return {}
        scores = self.linear.predict(x, np.arange(len(index)), self.columns)
        is_complete = ~_has_nan(x)
        rows = np.flatnonzero(np.isnan(scores).any(axis=0) & is_complete)
        reason = "the model's own preprocessing has no value"
        if strict and len(rows):
            raise DataError(
                f"In {cells.row_name(index, rows[0])}, {reason}, as for a flat spectrum or the "
                "logarithm of 0. Correct the row, or use get_prediction, which flags it."
            )
        return dict.fromkeys(rows.tolist(), reason)

    # Imputing.

    def _impute_in_place(
        self,
        x: Floats,
        missing: Bools,
        table: SourceTable,
        history: History | None,
        lacks_history: Bools,
    ) -> Floats:
        """Impute the `missing` cells of `x` (k, m), and return the added variance (q, m)."""
        added_variance = np.zeros((len(self.linear.coef), x.shape[1]))
        if self.imputer is None or not missing.any():
            return added_variance
        incomplete_rows = np.flatnonzero(missing.any(axis=0))

        # The imputer works on all p columns of the design.
        columns = self.columns
        observed = self._read_optional(self.donor_terms, table, incomplete_rows, history)
        observed[columns] = x[:, incomplete_rows]
        imputed = self.imputer.fill(observed)

        # A row gets no prediction if it has no value in any column of the model or direct donor,
        # or if its lags reach back before the table starts.
        informative = np.union1d(columns, self.imputer.donors[columns])
        informative = informative[informative >= 0]  # The lists of donors are padded with -1.
        is_blank = np.isnan(observed[informative]).all(axis=0)
        is_unpredictable = is_blank | lacks_history[incomplete_rows]
        x[:, incomplete_rows] = np.where(is_unpredictable, np.nan, imputed[columns])

        slopes = self.linear.slopes_at(imputed)
        added_variance[:, incomplete_rows] = self.imputer.added_variance(observed, slopes)
        return added_variance

    def _read_optional(
        self, wanted: Bools, table: SourceTable, rows: Ints, history: History | None
    ) -> Floats:
        """Return the design (p, len(rows)) with the `wanted` terms filled in, and NaN elsewhere.

        The model does not require these terms, so one that is absent or invalid stays NaN too.
        """
        if self.set_column is None:
            return self._read_optional_as_measured(wanted, table, rows, history)
        sets = sets_of_new_rows(table, self.set_column)
        values = self._read_optional_as_measured(wanted, table, np.arange(len(sets)), history)
        return within_set_differences(values, sets)[:, rows]

    def _read_optional_as_measured(
        self, wanted: Bools, table: SourceTable, rows: Ints, history: History | None
    ) -> Floats:
        if self.derived:
            table = self._derived_columns_for(wanted).add_where_possible(table, history)

        terms = self.design.terms
        values = np.full((len(self.linear.x_sd), len(rows)), np.nan)
        # Plain numeric columns are read together, which is much faster. Any other term is read
        # alone, so that its failure loses only that term.
        read_together = np.zeros(len(terms), dtype=bool)
        positions = np.zeros(len(terms), dtype=np.int64)
        for term in np.flatnonzero(wanted):
            variables = self.design.term_variables[term]
            names_in_table = [table.find_name(name) for name in columns_of([variables])]
            first_name = names_in_table[0]
            position = table.positions.get(first_name or "")
            if position is not None and table.is_numeric[position] and variables == (first_name,):
                read_together[term] = terms.sizes[term] == 1
                positions[term] = position
            elif all(names_in_table):
                this_term = np.arange(len(terms)) == term
                with suppress(InputError):
                    values[terms.columns(this_term)] = self.design.matrix(table, rows, this_term)

        columns = terms.columns(read_together)
        for part, block in table.numeric_blocks(positions[read_together], rows):
            values[columns[part]] = np.where(np.abs(block) > cells.MAX_MAGNITUDE, np.nan, block)
        return values


def _without_values_in(x: Floats, rows: list[int]) -> Floats:
    """Return `x` (k, m) with NaN in the given rows. It is copied first, if there are any."""
    if rows:
        x = x.copy()
        x[:, rows] = np.nan
    return x


def _has_nan(x: Floats) -> Bools:
    """Tell which rows of `x` (k, m) have NaN. Their sums show it in one fast pass."""
    return np.asarray(np.isnan(np.ones(len(x)) @ x))


def _label_array(values: Any, labels: list[Hashable]) -> pd.DataFrame:
    """Give an array the column `labels` of ``exog``. A vector is one row, if there are several."""
    is_single_row = np.ndim(values) == 1 and len(labels) > 1
    frame = as_frame([list(values)] if is_single_row else values, "x", "data")
    if frame.shape[1] != len(labels):
        raise DataError(
            f"The new rows have {frame.shape[1]} columns, and exog had {len(labels)}. "
            "Give the same columns in the same order, or a DataFrame with their names."
        )
    return frame.set_axis(labels, axis=1)
