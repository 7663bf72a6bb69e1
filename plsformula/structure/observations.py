"""The predictors and responses on which a table's structure is tested, and subsamples of its rows.

The tests see each column winsorised and standardised (see `scaling`), and then adjusted for the
model's factors and covariates. The model can fit those effects itself, so rows that only share a
factor's level are not dependent. On a large table the tests use a subsample of rows and columns.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from plsformula.numerics.arrays.adjustment import residualise
from plsformula.numerics.arrays.grouping import within_group_deviations
from plsformula.numerics.families.classes import class_codes, is_categorical
from plsformula.numerics.types import Floats, Ints, evenly_spaced
from plsformula.structure.scaling import Scaling

#: A test pools at most this many columns. More would cost time, and add next to no power.
MAX_TESTED_COLUMNS = 256
#: A test uses at most this many rows, for the same reason.
MAX_TESTED_ROWS = 1600


@dataclass(frozen=True, eq=False)
class Observations:
    """The data of a table's n rows, as the tests of dependence need them.

    The methods take the indices of m rows, and return arrays of shape (columns, m). Those for the
    predictors return the *tested* columns: all of them, or an evenly spaced `MAX_TESTED_COLUMNS`.
    Their results are cached, and so must not be changed in place.

    Attributes
    ----------
    x : (p, n) array
        The numeric predictors, which may have missing values.
    y : (q, n) array
        The responses.
    factors : sequence of (n,) int arrays
        For each categorical predictor, a code for each row's level.
    covariates : (c, n) array or None
        The columns that the model is adjusted for.
    offset : (n,) array or None
        For counts, the logarithm of any exposure.
    """

    x: Floats
    y: Floats
    factors: Sequence[Ints] = field(default_factory=tuple)
    covariates: Floats | None = None
    offset: Floats | None = None

    @property
    def n(self) -> int:
        """The number of rows."""
        return int(self.y.shape[1])

    @cached_property
    def categorical(self) -> bool:
        """Whether the response holds classes, or has just two values."""
        return is_categorical(self.y)

    @cached_property
    def classes(self) -> Ints:
        """A code (n,) for each row's class. It has a meaning only for a categorical response."""
        indicators = (self.y - self.y.min()) / np.ptp(self.y)
        return class_codes(indicators)

    @cached_property
    def factor_codes(self) -> Floats:
        """The level codes of all the factors, as one array (factors, n)."""
        return np.reshape(self.factors, (-1, self.n)).astype(np.float64)

    @cached_property
    def x_scaling(self) -> Scaling:
        """The parameters that winsorise and standardise the tested predictors."""
        rows = block_subsample(np.arange(self.n))
        return Scaling.fit(self.raw_x(rows))

    def response_keys(self, rows: Ints) -> Floats:
        """Return the forms of the response that may sort the rows: itself, and a count's rate."""
        y = self.y[:, rows]
        return y if self.offset is None else np.vstack([y, y / np.exp(self.offset[rows])])

    def raw_x(self, rows: Ints) -> Floats:
        """Return the tested predictors in the rows, unscaled and with their missing values."""
        return self._cached(self._compute_raw_x, rows)

    def adjusted_x(self, rows: Ints) -> Floats:
        """Return the tested predictors, standardised and adjusted for factors and covariates."""
        return self._cached(self._compute_adjusted_x, rows)

    def adjusted_y(self, rows: Ints) -> Floats:
        """Return the responses, standardised and adjusted for factors and covariates."""
        return self._adjust(self._y_scaling.apply(self.y[:, rows]), rows)

    def continuous_columns(self, values: np.ndarray, min_columns: int = 0) -> np.ndarray:
        """Drop the discrete columns, in which rows agree by design.

        `values` has an entry along its first axis for each tested predictor. Nothing is dropped if
        fewer than `min_columns` would remain.
        """
        discrete = self.x_scaling.discrete_columns
        if not discrete or len(values) - len(discrete) < min_columns:
            return values
        return np.delete(values, discrete, axis=0)

    @cached_property
    def _y_scaling(self) -> Scaling:
        return Scaling.fit(self.y)

    @cached_property
    def _cache(self) -> dict[str, tuple[Ints, Floats]]:
        """For each method's name, the rows that it was last called with, and its result."""
        return {}

    def _cached(self, compute: Callable[[Ints], Floats], rows: Ints) -> Floats:
        """Return ``compute(rows)``, reusing its last result if that was for the same rows.

        One result is enough to keep, because most tests ask for the same rows as the test before.
        """
        name = compute.__name__
        if name in self._cache:
            cached_rows, cached_result = self._cache[name]
            if np.array_equal(cached_rows, rows):
                return cached_result
        result = compute(rows)
        self._cache[name] = (rows, result)
        return result

    def _compute_raw_x(self, rows: Ints) -> Floats:
        n_predictors = len(self.x)
        if n_predictors > MAX_TESTED_COLUMNS:
            tested_columns = evenly_spaced(n_predictors, MAX_TESTED_COLUMNS)
            return self.x[np.ix_(tested_columns, rows)]
        is_whole_table = len(rows) == self.n and (np.diff(rows) == 1).all()
        if is_whole_table:
            return self.x  # This saves a copy.
        return self.x.take(rows, axis=1)

    def _compute_adjusted_x(self, rows: Ints) -> Floats:
        return self._adjust(self.x_scaling.apply(self.raw_x(rows)), rows)

    def _adjust(self, z: Floats, rows: Ints) -> Floats:
        """Remove each factor's level means in turn, then the covariates' effects, and centre."""
        for levels in self.factors:
            z = within_group_deviations(z, levels[rows])
        if self.covariates is not None:
            z = residualise(z, self.covariates[:, rows])
        z -= z.mean(axis=1, keepdims=True)
        return z


def random_subsample(count: int, max_size: int) -> Ints:
    """Draw at most `max_size` of the positions 0 to `count` - 1, in ascending order.

    The seed is fixed, so a table always gets the same structure. Evenly spaced positions would not
    do: they would never include two adjacent replicates, and could coincide with a cycle.
    """
    if count <= max_size:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, max_size, replace=False))


def block_subsample(rows: Ints) -> Ints:
    """Keep at most `MAX_TESTED_ROWS` of the given ordered rows, in evenly spaced contiguous blocks.

    Within a block, neighbours remain neighbours, so their correlation can still be estimated.
    """
    if len(rows) <= MAX_TESTED_ROWS:
        return rows
    block_length = math.isqrt(MAX_TESTED_ROWS)
    n_blocks = block_length
    starts = evenly_spaced(len(rows) - block_length + 1, n_blocks)
    positions = starts[:, None] + np.arange(block_length)
    return rows[positions.ravel()]
