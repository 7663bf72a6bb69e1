"""The columns that a formula derives from the table's own: preprocessed spectra and lags.

They are added to the table under names such as ``snv(x_001)`` and ``lag(u5, 12)``. From there on
they are treated as any other column. Spectra are computed first, so a lag can be taken of a
preprocessed column. The same code serves the training rows and new rows.

Lags go back along a `History`, which is the order of a table's rows in time. MSC is
multiplicative scatter correction, which regresses each spectrum on the mean training spectrum.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from plsformula.design.formula.spectrum import Spectrum, has_undefined_value
from plsformula.design.table import cells
from plsformula.design.table.limits import check_size
from plsformula.design.table.missing_values import MAX_DROPPED_SHARE
from plsformula.design.table.per_row import label_codes
from plsformula.design.table.source import SourceTable
from plsformula.design.time.clocks import check_no_unreadable_stamps
from plsformula.design.time.history import History
from plsformula.design.time.lags import Lag, earlier_rows, longest_in_rows
from plsformula.errors import DataError, InputError
from plsformula.numerics.arrays.preprocessing import FoldPreprocessing
from plsformula.numerics.types import Floats, Ints

#: The time that a new row's lags span may differ from that in training by this fraction, or by
#: half the time between rows if that is more. This tolerance is our own choice.
_LAG_SPAN_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class DerivedColumns:
    """The derived columns of one formula. The object is false if there are none.

    Attributes
    ----------
    spectra : sequence of Spectrum
        The sets of columns that are preprocessed.
    lags : mapping
        The lagged columns, by name.
    series : str, bool or None
        The column that tells which time series a row belongs to. Lags never reach from one series
        into another. A boolean means that there is no such column, and None that one is looked for.
    seconds_per_row : float or None
        The seconds between successive training rows, if they are evenly spaced in time.
    time : str, bool or None
        The column that orders the rows for lags. True means the table's own order, False that there
        is no such column, and None that one is looked for.
    """

    spectra: Sequence[Spectrum] = ()
    lags: Mapping[str, Lag] = field(default_factory=dict)
    series: str | bool | None = None
    seconds_per_row: float | None = None
    time: str | bool | None = None

    def __bool__(self) -> bool:
        return bool(self.spectra or self.lags)

    @cached_property
    def lags_by_source(self) -> dict[str, dict[str, Lag]]:
        """For each column of which lags are taken, those lags by name."""
        by_source: dict[str, dict[str, Lag]] = defaultdict(dict)
        for name, lag in self.lags.items():
            by_source[lag.source][name] = lag
        return dict(by_source)

    @cached_property
    def lag_steps(self) -> dict[str, int]:
        """For each lagged column, the length of which all its lags are whole multiples.

        That is 1 row, or some seconds. The methods see a lag as the number of those steps.
        """
        steps = {}
        for source, lags in self.lags_by_source.items():
            seconds = [lag.length for lag in lags.values() if lag.by_clock]
            steps[source] = math.gcd(*seconds) or 1
        return steps

    @property
    def has_clock_lags(self) -> bool:
        """Whether any lag is a time, and not a number of rows."""
        return any(lag.by_clock for lag in self.lags.values())

    @property
    def follow_one_log(self) -> bool:
        """Whether there are lags by the clock, along a single series."""
        return self.has_clock_lags and not isinstance(self.series, str)

    def restricted_to(self, names: Iterable[str]) -> "DerivedColumns":
        """Keep only the spectra and lags that are needed to compute the named columns."""
        names = list(names)
        lags = {name: self.lags[name] for name in names if name in self.lags}
        needed = {*names, *(lag.source for lag in lags.values())}
        restricted = (spectrum.restricted_to(needed) for spectrum in self.spectra)
        spectra = [spectrum for spectrum in restricted if spectrum is not None]
        if not lags:
            return DerivedColumns(spectra=spectra)  # The series and the time matter only to lags.
        return replace(self, spectra=spectra, lags=lags)

    def source_columns(self, names: Sequence[str]) -> list[str]:
        """List the table's own columns that are needed to compute the named columns."""
        needed = self.restricted_to(names)
        channels = [name for spectrum in needed.spectra for name in spectrum.inputs]
        preprocessed = {name for spectrum in needed.spectra for name in spectrum.outputs}
        unlagged = [needed.lags[name].source if name in needed.lags else name for name in names]
        plain_columns = [name for name in unlagged if name not in preprocessed]
        ordering_columns = [name for name in (needed.series, needed.time) if isinstance(name, str)]
        return list(dict.fromkeys([*channels, *plain_columns, *ordering_columns]))

    def raw_column(self, name: str) -> str:
        """Return the table's own column after which a column is named, which may be itself."""
        if name in self.lags:
            name = self.lags[name].source
        return self._raw_channels.get(name, name)

    @cached_property
    def _raw_channels(self) -> dict[str, str]:
        return {
            output: raw
            for spectrum in self.spectra
            for output, raw in zip(spectrum.outputs, spectrum.inputs, strict=True)
        }

    def history(self, table: SourceTable) -> History:
        """Put the rows of a new table in time order, by the rule used for the training rows."""
        series_codes = self._series_codes(table)
        if isinstance(self.time, str):
            # Called only for its error, which tells the user why the column is needed.
            table.column_or_level(self.time, "gives the order of the model's lags")
        history = History.of(table, self.time, series_codes, self.lags_by_source)
        if history.clock is None and history.rejected_clock is None and self.time is None:
            # No column of times was found. Make sure that none was missed for being unreadable.
            check_no_unreadable_stamps(table)
        self.check_clock(history)
        return history

    def check_clock(self, history: History) -> None:
        """Refuse lags by the clock if the rows have no dates or times."""
        by_clock = [name for name, lag in self.lags.items() if lag.by_clock]
        if by_clock and not history.has_dates:
            raise DataError(
                f"{by_clock[-1]} goes back in time, but no column of dates or times orders the "
                "rows. Add one, or name it as time, or give the lags as a number of rows."
            )

    def _series_codes(self, table: SourceTable) -> Ints | None:
        """Return the number of each row's series, or None if the series are to be looked for."""
        if self.series is None:
            return None
        all_rows = np.arange(len(table.frame))
        if not isinstance(self.series, str):
            return np.zeros_like(all_rows)
        labels = table.column_or_level(self.series, "says where the model's lags stop")
        return label_codes(labels, labels.index, False, all_rows, self.series)

    def lag_span_mismatches(self, history: History) -> dict[int, str]:
        """Find the new rows whose longest lag spans a different time than it did in training.

        That happens to lags in rows if some rows are absent, or were logged at another rate. Return
        a message for each such row, by its position.
        """
        clock = history.clock
        if not self.seconds_per_row or clock is None or not clock.is_dated:
            return {}
        longest = longest_in_rows(list(self.lags.values()))
        (earliest_row,) = history.earlier_rows(np.array([longest]), np.arange(len(clock.times)))
        rows = np.flatnonzero(earliest_row >= 0)
        spans = clock.elapsed(earliest_row[rows], rows)
        training_span = longest * self.seconds_per_row
        tolerance = max(self.seconds_per_row / 2, _LAG_SPAN_TOLERANCE * training_span)
        differs = np.abs(spans - training_span) > tolerance
        usual = clock.format_duration(training_span)
        return {
            row: f"its lags span {clock.format_duration(span)}, and not {usual}"
            for row, span in zip(rows[differs].tolist(), spans[differs], strict=True)
        }

    def fold_preprocessing(
        self, table: SourceTable, rows: Ints, column_names: list[str]
    ) -> list[FoldPreprocessing]:
        """Return what cross-validation needs to learn a reference spectrum in each training set.

        Without that, held-out rows would contribute to that reference. `column_names` are the
        full names of the design matrix's columns, such as ``msc(900 nm)``.
        """
        to_refit = []
        for spectrum in self.spectra:
            if not spectrum.is_stateful:
                continue
            # This is -1 for a column of the design matrix that is not part of the spectrum.
            channel_of_column = pd.Index(spectrum.outputs).get_indexer(column_names)
            columns = np.flatnonzero(channel_of_column >= 0)
            channels = channel_of_column[columns]
            raw = table.numbers(spectrum.inputs, rows)
            to_refit.append(FoldPreprocessing(raw, spectrum.steps, channels, columns))
        return to_refit

    @property
    def scatter_correction(self) -> str | None:
        """The name of the formula's first step that is MSC or its extended form, if it has one."""
        return next(filter(None, (spectrum.scatter_correction for spectrum in self.spectra)), None)

    def rows_msc_cannot_correct(self, table: SourceTable, rows: Ints) -> Ints:
        """Return the training rows whose spectra are too unlike the mean for MSC to correct.

        They are to be left out of the fit. If too many would be lost, DataError is raised.
        """
        is_uncorrectable = np.zeros(len(rows), dtype=bool)
        for spectrum in self.spectra:
            if spectrum.scatter_correction is None:
                continue
            raw = table.numbers(spectrum.inputs, rows)
            fitted, _ = spectrum.fit_transform(raw, np.arange(len(rows)), table.frame.index[rows])
            # Fitting accepts such rows. They are undefined only when treated as new rows.
            is_uncorrectable |= has_undefined_value(fitted.transform(raw))
        if is_uncorrectable.mean() > MAX_DROPPED_SHARE:
            first_row = cells.row_name(table.frame.index, rows[is_uncorrectable.argmax()])
            raise DataError(
                f"{self.scatter_correction}() cannot correct {is_uncorrectable.sum():,} of "
                f"{len(rows):,} rows, the first in {first_row}, as they do not follow the mean "
                f"spectrum. Use snv(), or apply {self.scatter_correction}() to the raw spectra."
            )
        return np.asarray(rows[is_uncorrectable])

    def learn(
        self, table: SourceTable, rows: Ints, labels: Mapping[str, Hashable]
    ) -> tuple["DerivedColumns", SourceTable]:
        """Fit the preprocessing to the training rows, and add the spectra to their table.

        Parameters
        ----------
        table : SourceTable
            The whole table.
        rows : int array
            The positions of the training rows, in ascending order.
        labels : mapping
            The label to show for a derived column, where that is not its name.

        Returns
        -------
        fitted : DerivedColumns
            The same columns, with fitted preprocessing steps.
        table : SourceTable
            The table with the preprocessed spectra.
        """
        n_rows = len(table.frame)
        check_size(sum(len(spectrum.outputs) for spectrum in self.spectra), n_rows)

        # A training row's lags may come from rows that are not training rows themselves.
        computed_rows = np.arange(n_rows) if self.lags else rows
        fitted_spectra = []
        frames = []
        for spectrum in self.spectra:
            raw = table.numbers(spectrum.inputs, computed_rows)
            training_positions = np.searchsorted(computed_rows, rows)
            row_labels = table.frame.index[computed_rows]
            fitted, values = spectrum.fit_transform(raw, training_positions, row_labels)
            fitted_spectra.append(fitted)

            values_in_all_rows = np.full((len(values), n_rows), np.nan)
            values_in_all_rows[:, computed_rows] = values
            frames.append(pd.DataFrame(values_in_all_rows.T, columns=spectrum.outputs, copy=False))
        return replace(self, spectra=fitted_spectra), table.with_columns(frames, labels)

    def add_to_new_rows(self, table: SourceTable, history: History | None) -> SourceTable:
        """Add the derived columns to a table of new rows, with the preprocessing as fitted."""
        frames = []
        for spectrum in self.spectra:
            values = _preprocess_new_rows(spectrum, table)
            frames.append(pd.DataFrame(values.T, columns=spectrum.outputs, copy=False))
        table = table.with_columns(frames, {})
        if history is None:
            return table
        return table.with_columns(self.lagged(table, history, np.arange(len(table.frame))), {})

    def add_where_possible(self, table: SourceTable, history: History | None) -> SourceTable:
        """Add the derived columns to new rows, skipping any whose source is absent or invalid."""
        for spectrum in self.spectra:
            with suppress(InputError):
                table = DerivedColumns(spectra=[spectrum]).add_to_new_rows(table, None)
        readable_sources = set()
        for source in self.lags_by_source:
            with suppress(InputError):
                _as_numbers(_source_column(table, source))
                readable_sources.add(source)
        lags = {name: lag for name, lag in self.lags.items() if lag.source in readable_sources}
        return DerivedColumns(lags=lags).add_to_new_rows(table, history)

    def values_of(
        self, lags: Sequence[Lag], table: SourceTable, history: History, rows: Ints
    ) -> Floats:
        """Return any lags (lags, rows) of one numeric column, which may be a preprocessed one."""
        source = lags[0].source
        table = self.restricted_to([source]).add_to_new_rows(table, None)
        named_lags = {str(number): lag for number, lag in enumerate(lags)}
        (frame,) = DerivedColumns(lags=named_lags).lagged(table, history, rows)
        return np.asarray(frame.to_numpy(dtype=np.float64).T)

    def lagged(self, table: SourceTable, history: History, rows: Ints) -> list[pd.DataFrame]:
        """Return the lags in some `rows` of a table with its spectra, a frame for each column."""
        check_size(len(self.lags), len(rows))
        # Successive columns mostly have the same lags, and so the same earlier rows.
        shared: dict[Hashable, Ints] = {}
        frames = []
        for source, named_lags in self.lags_by_source.items():
            column = _source_column(table, source)
            lags = list(named_lags.values())
            if lags[0].holds:
                source_rows = earlier_rows(history, lags, ~cells.is_missing(column), rows)
            else:
                key = tuple((lag.length, lag.by_clock) for lag in lags)
                if key not in shared:
                    shared = {key: earlier_rows(history, lags, None, rows)}
                source_rows = shared[key]
            frames.append(_lagged_columns(column, list(named_lags), source_rows))
        return frames


def _preprocess_new_rows(spectrum: Spectrum, table: SourceTable) -> Floats:
    """Return a spectrum's preprocessed values (channels, rows) in a table of new rows.

    If the table keeps a record of undefined rows, such a row is noted there and its values are
    missing. Otherwise it raises DataError.
    """
    raw = table.numbers(spectrum.inputs, np.arange(len(table.frame)))
    values = spectrum.transform(raw) if raw.size else raw
    if table.undefined_rows is None:
        spectrum.check_defined(raw, values, table.frame.index)
        return values
    for row in np.flatnonzero(has_undefined_value(values)).tolist():
        step, cause = spectrum.explain_undefined(raw[:, [row]])
        table.undefined_rows[row] = f"{step} has no value where {cause}"
        values[:, row] = np.nan
    return values


def _source_column(table: SourceTable, name: str) -> pd.Series:
    """Return a column of which lags are taken, or raise DataError if the table lacks it."""
    return table.column(table.require_name(name, "the model needs"))


def _as_numbers(column: pd.Series) -> Floats | None:
    """Return a column's values if they are numbers, and otherwise None. Infinity is refused."""
    if column.dtype.kind not in "fiub" and cells.classify(column) is not cells.Kind.NUMBERS:
        return None
    values = cells.numbers(column)
    cells.check_finite(values, column.name, column.index)
    return values


def _lagged_columns(column: pd.Series, names: list[str], source_rows: Ints) -> pd.DataFrame:
    """Return several lags of one column, under the given `names`.

    `source_rows` (lags, rows) has the row from which each value comes, or -1 for a missing value.
    """
    values = _as_numbers(column)
    if values is not None:
        lagged_values = np.where(source_rows < 0, np.nan, values[source_rows])
        return pd.DataFrame(lagged_values.T, columns=names, copy=False)
    lagged = (column.array.take(rows, allow_fill=True) for rows in source_rows)
    return pd.DataFrame(dict(zip(names, lagged, strict=True)))
