"""The training rows as the drivers' model sees them: in time order, and with no cell unusable.

Nearly every trouble with a table is left to the model, in which explanations compete. Two things
are decided here, before any fit.

- Rows in which the plant was in another state altogether, such as a shutdown, are left out. The
  response is then far out, and so are several columns at once.
- *Doubtful* cells are imputed like missing ones. They are those cut off from the rest of their
  column by a very wide gap, such as a logger's -9999, and those of a frozen sensor. Their recorded
  values are kept, and the model may use them instead if the response follows them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from plsformula.drivers.centring import Centring, centre_products
from plsformula.drivers.error_model import Layout
from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.grouping import identical_row_codes, run_codes
from plsformula.numerics.arrays.imputation import Imputer
from plsformula.numerics.arrays.scaling import CONSTANT
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal
from plsformula.outliers import screening
from plsformula.structure.result import Structure

#: A sensor is taken to have frozen if it repeats one value in at least this many successive rows,
_MIN_FROZEN_ROWS = 15
#: although elsewhere it repeats its last value in under this share of the rows.
_MAX_SHARE_OF_REPEATS = 0.2
#: A response with more than this share of its values tied, as classes, counts and capped readings
#: have, is not continuous. Its residuals are then no guide to the size of the errors.
_MAX_TIED_SHARE = 0.15
#: A table is taken for a designed experiment if no column has more than this many levels.
_MAX_DESIGN_LEVELS = 5
#: A column is skewed if one of its 5% and 95% points is this many times as far from the median as
#: the other is.
_SKEWED = 1.6
#: The origin of a logarithm lies beyond a column's extreme by at least this share of the distance
#: from there to the median.
_LOG_MARGIN = 0.05
#: Large matrices are handled in blocks of about this many cells.
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """The n rows from which the drivers of one response are learnt.

    Attributes
    ----------
    positions : (n,) int array
        Where the rows are in the user's table. They are sorted by series, group and time.
    x, y : (p, n) and (n,) float arrays
        Missing and doubtful cells are imputed, and the formula's products and powers are centred.
    covariates : (c, n) float array or None
    terms : Terms
    layout : Layout
        The rows' replicates, groups and times.
    centring : list of Centring
        What was subtracted from products and powers.
    imputed : dict
        For each column with imputed cells, a mask (n,) of them.
    recorded : dict
        For each column with doubtful cells, its values (n,) with those cells as they were recorded.
    far_responses : (n,) bool array
        The rows whose response is stuck at one far value, or about 0. They are faults unless some
        candidate explains them.
    other_state : int array
        The positions in the user's table of the rows that were left out.
    precisions : (n,) float array or None
        For the working response of counts, the rows' known weights.
    """

    positions: Ints
    x: Floats
    y: Floats
    covariates: Floats | None
    terms: Terms
    layout: Layout
    centring: list[Centring]
    imputed: dict[int, Bools]
    recorded: dict[int, Floats]
    far_responses: Bools
    other_state: Ints
    precisions: Floats | None = None

    @classmethod
    def of(cls, sample: Sample, response: int = 0, screen: bool = True) -> "TrainingTable":
        """Read a sample's rows. Without `screen`, no row is left out and no cell is doubted."""
        data = sample.matrices
        structure = sample.structure or Structure(data.n)
        structure = structure.error_structure or structure
        in_order = structure.rows_in_time_order
        rows = in_order[np.isin(in_order, sample.rows, kind="table")]
        x = sample.prepared.x.take(rows, axis=1)

        is_other_state = is_far_response = np.zeros(len(rows), dtype=bool)
        if data.precisions is not None:  # Counts were screened as their weights were made.
            is_other_state = data.precisions[rows] == 0
        elif screen:
            is_other_state, is_far_response = screening.other_states(
                x, data.y[response, rows], data.covariates_of(rows)
            )
        other_state = np.sort(rows[is_other_state])
        if len(other_state):
            rows = rows[~is_other_state]
            x = x.compress(~is_other_state, axis=1)

        covariates = data.covariates_of(rows)
        doubtful = _doubtful_cells(x, covariates, structure) if screen else {}
        recorded = {column: x[column].copy() for column in doubtful}
        for column, is_doubtful in doubtful.items():
            x[column, is_doubtful] = np.nan
        imputed = {}
        if data.has_missing or doubtful:
            incomplete = np.flatnonzero(np.isnan(x).any(axis=1)).tolist()
            imputed = {column: np.isnan(x[column]) for column in incomplete}
            x = Imputer.learn(x, np.arange(len(rows)), data.imputation == "impute").fill(x)
        _remove_rounding_noise(x)
        centring = centre_products(x, data.terms)

        y = data.y[response, rows]
        return cls(
            positions=rows,
            x=x,
            y=y,
            covariates=covariates,
            terms=data.terms,
            layout=Layout.of(structure, rows, y),
            centring=centring,
            imputed=imputed,
            recorded={j: np.where(doubtful[j], values, x[j]) for j, values in recorded.items()},
            far_responses=is_far_response[~is_other_state],
            other_state=other_state,
            precisions=None if data.precisions is None else data.precisions[rows],
        )

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self.y)

    @cached_property
    def is_continuous(self) -> bool:
        """Whether no value of the response is shared by many observations. Three may share one."""
        if self.precisions is not None:
            return False  # It stands for counts.
        y = self.y[~self.far_responses]
        largest_tie = np.unique(y, return_counts=True)[1].max()
        most_tied = max(_MAX_TIED_SHARE * len(y), 3 * self.n / self.layout.m)
        return bool(largest_tie <= most_tied) and not self.has_two_values

    @cached_property
    def has_two_values(self) -> bool:
        """Whether the response has no more than two values, as two classes have."""
        return len(np.unique(self.y)) <= 2

    @cached_property
    def design_points(self) -> Ints | None:
        """In a designed experiment, one code for the rows with the same settings. Else None."""
        is_product = np.zeros(len(self.x), dtype=bool)
        for centring in self.centring:
            is_product[centring.columns] = True
        if (self.n_distinct[~is_product] > _MAX_DESIGN_LEVELS).any():
            return None
        return identical_row_codes(self.x[~is_product])

    @cached_property
    def mean(self) -> Floats:
        """Each column's mean."""
        return np.asarray(self.x.mean(axis=1))

    @cached_property
    def sd(self) -> Floats:
        """Each column's standard deviation."""
        return np.concatenate([self.x[block].std(axis=1) for block in blocks_of(self.x)])

    def ascending(self, column: int) -> Floats:
        """Return a column's values in ascending order."""
        if column not in self._ascending:
            self._ascending[column] = np.sort(self.x[column])
        return self._ascending[column]

    @cached_property
    def _ascending(self) -> dict[int, Floats]:
        return {}

    def quantiles(self, shares: Floats) -> Floats:
        """Return each column's quantiles (p, shares), each midway between two of its values."""
        blocks = (np.sort(self.x[block], axis=1) for block in blocks_of(self.x))
        return np.vstack([midway_quantiles(ascending, shares) for ascending in blocks])

    @cached_property
    def _summary(self) -> Floats:
        """Each column's number of values, its minimum, 5%, 50% and 95% points, and its maximum."""
        rows = []
        for block in blocks_of(self.x):
            ascending = np.sort(self.x[block], axis=1)
            n_distinct = 1 + np.count_nonzero(ascending[:, 1:] != ascending[:, :-1], axis=1)
            inner = midway_quantiles(ascending, np.array([0.05, 0.5, 0.95]))
            rows.append(np.column_stack([n_distinct, ascending[:, 0], inner, ascending[:, -1]]))
        return np.vstack(rows)

    @cached_property
    def n_distinct(self) -> Ints:
        """The number of distinct values in each column."""
        return self._summary[:, 0].astype(np.int64)

    def is_ordinary(self, column: int, values: Floats) -> Bools:
        """Tell which of the `values` lie within the range of a column's undoubted cells."""
        lowest, highest = self.ascending(column)[[0, -1]]
        return np.asarray((values >= lowest) & (values <= highest))

    @cached_property
    def log_origins(self) -> Floats:
        """For each skewed column, the c for which log|x - c| is symmetric. For the others, NaN.

        It is the estimate by three quantiles of a lognormal distribution's threshold (Aitchison
        and Brown, 1957, "The Lognormal Distribution", section 6.2).
        """
        _, lowest, low, median, high, highest = self._summary.T
        short_tail = np.minimum(median - low, high - median)
        long_tail = np.maximum(median - low, high - median)
        is_skewed = (long_tail > _SKEWED * short_tail) & (short_tail > 0)
        is_long_above = high - median > median - low

        to_origin = short_tail * long_tail / np.where(is_skewed, long_tail - short_tail, np.nan)
        extreme = np.where(is_long_above, lowest, highest)
        to_origin = np.maximum(to_origin, (1 + _LOG_MARGIN) * np.abs(median - extreme))
        return np.asarray(np.where(is_long_above, median - to_origin, median + to_origin))

    def symmetric(self, columns: Ints, dtype: type[np.floating] = np.float64) -> Floats:
        """Return some columns standardised, after taking the logarithm of any that is skewed."""
        standardised = np.empty((len(columns), self.n), dtype=dtype)
        for block in blocks_of(standardised):
            z = self.x[columns[block]]
            origins = self.log_origins[columns[block]]
            is_skewed = ~np.isnan(origins)
            z[is_skewed] = np.log(np.abs(z[is_skewed] - origins[is_skewed, None]))
            z -= z.mean(axis=1, keepdims=True)
            z *= reciprocal(np.sqrt(np.vecdot(z, z) / self.n))[:, None]
            standardised[block] = z
        return cast(Floats, standardised)


def blocks_of(values: np.ndarray) -> list[slice]:
    """Cut the first axis of a matrix into blocks, whose copies take little memory."""
    length = max(_BLOCK_CELLS // values.shape[1], 1)
    return [slice(start, start + length) for start in range(0, len(values), length)]


def midway_quantiles(ascending: Floats, shares: Floats) -> Floats:
    """Return quantiles along the last axis of sorted values, each midway between two of them."""
    n = ascending.shape[-1]
    ranks = np.clip(np.rint(shares * n).astype(np.int64), 1, n - 1)
    return np.asarray((ascending[..., ranks - 1] + ascending[..., ranks]) / 2)


def _remove_rounding_noise(x: Floats) -> None:
    """Make the columns (p, n) that vary by rounding alone constant, in place."""
    is_constant = np.ptp(x, axis=1) <= CONSTANT * np.abs(x[:, 0])
    x[is_constant] = x[is_constant, :1]


def _doubtful_cells(x: Floats, covariates: Floats | None, structure: Structure) -> dict[int, Bools]:
    """Return, for each column that has gross errors or a frozen stretch, a mask of those cells."""
    doubtful = screening.gross_errors(x, covariates)
    if structure.groups_are_replicates:  # Repeats are then to be expected.
        return doubtful
    n_repeats = (x[:, 1:] == x[:, :-1]).sum(axis=1)
    for column in np.flatnonzero(n_repeats >= _MIN_FROZEN_ROWS - 1).tolist():
        is_frozen = _frozen_stretch(x[column], n_repeats[column])
        if is_frozen.any():
            doubtful[column] = doubtful.get(column, False) | is_frozen
    return doubtful


def _frozen_stretch(values: Floats, n_repeats: int) -> Bools:
    """Mark the longest run of one value, if the column otherwise changes from row to row.

    A run at the column's lowest or highest value is a real state, such as a pump that is off.
    """
    runs = run_codes(values)
    lengths = np.bincount(runs)
    in_run = runs == lengths.argmax()
    length = lengths.max()
    changes_elsewhere = n_repeats - (length - 1) < _MAX_SHARE_OF_REPEATS * (len(values) - length)
    is_inside_range = np.nanmin(values) < values[in_run][0] < np.nanmax(values)
    return np.asarray(
        in_run & (length >= _MIN_FROZEN_ROWS and changes_elsewhere and is_inside_range)
    )
