"""The features from which the drivers' model is built, beside the formula's own columns.

A *feature* is one or more columns that enter the model together. A *shape* is a feature that
belongs to a variable, or to a pair: the variable is a driver if its straight line or any of its
shapes is in the model. A *rival* is a feature that belongs to no variable. It is another
explanation of the response, such as a trend, and is never named.

Each feature has a `cost`: minus its log prior odds, in nats, once its variables are in the model.
A kind of shape with many variants, such as a hinge with its knots, shares its odds among them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from plsformula.drivers.table import TrainingTable, midway_quantiles
from plsformula.numerics.arrays import basis_expansion as basis
from plsformula.numerics.kernels.kalman import smooth_exponentially
from plsformula.numerics.types import Bools, Floats

#: The values (points,) at which some columns are held, by column. The others keep to their means.
Settings = Mapping[int, Floats]

#: The shares of a column below the knots of the hinges that stand in for a smooth curve.
_SPLINE_SHARES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
#: A parabola's range is the column's, widened by this share at each end.
_RANGE_MARGIN = 0.02
#: In a saved model, a knot or a centre may be rounded by this share of its column's deviation.
_PRECISION = 0.01


@dataclass(frozen=True)
class Feature(ABC):
    """One or more columns that enter the model together. Equal features have equal values."""

    cost: float = field(kw_only=True, compare=False)

    @property
    def columns(self) -> tuple[int, ...]:
        """The table's columns that it belongs to. A rival has none."""
        return ()

    @abstractmethod
    def values(self, table: TrainingTable) -> Floats:
        """Return its values in the table's rows, (width, n)."""

    def held(self, table: TrainingTable, settings: Settings) -> Floats | None:
        """Return its lasting values (width, points) at the `settings`, or None if they are moot."""
        return None

    def basis(self, table: TrainingTable) -> list[basis.ScalarFunction]:
        """Return functions of a single row with which a saved model can imitate it."""
        return []


@dataclass(frozen=True)
class Shape(Feature):
    """A feature of one `column`."""

    column: int

    @property
    def columns(self) -> tuple[int, ...]:
        """Its one column."""
        return (self.column,)

    def for_column(self, table: TrainingTable, column: int) -> "Shape":
        """Return the like shape of another column, which may be the real cause."""
        return replace(self, column=column)


@dataclass(frozen=True)
class Bend(Shape):
    """A function of a column's value in the same row.

    If it is `as_recorded`, it takes the column's doubtful cells at face value.
    """

    as_recorded: bool = field(default=False, kw_only=True)

    @abstractmethod
    def at(self, table: TrainingTable, x: Floats) -> Floats:
        """Return its values (width, points) at the column's values `x` (points,)."""

    def values(self, table: TrainingTable) -> Floats:
        """Return its values in the table's rows."""
        source = table.recorded if self.as_recorded else table.x
        return self.at(table, source[self.column])

    def held(self, table: TrainingTable, settings: Settings) -> Floats | None:
        """Return its values at the settings."""
        if self.column not in settings:
            return None
        x = settings[self.column]
        return self.at(table, x if self.as_recorded else as_modelled(table, self.column, x))


@dataclass(frozen=True)
class RecordedLine(Bend):
    """A column's straight line, through its doubtful cells as well."""

    def at(self, table: TrainingTable, x: Floats) -> Floats:
        """Return the values themselves."""
        return x[None]


@dataclass(frozen=True)
class Knotted(Bend):
    """A bend at the value `knot`."""

    knot: float

    def for_column(self, table: TrainingTable, column: int) -> "Shape":
        """Return the bend that has as many of the other column's rows beyond it."""
        knot = _matching_value(table, self.column, column, self.knot)
        return replace(self, column=column, knot=knot, as_recorded=False)


@dataclass(frozen=True)
class Threshold(Knotted):
    """A hinge: 0 up to the knot and a line above it or, if `side` is -1, the reverse."""

    side: int

    def at(self, table: TrainingTable, x: Floats) -> Floats:
        """Return the distance beyond the knot."""
        return np.maximum(self.side * (x - self.knot), 0.0)[None]

    def for_column(self, table: TrainingTable, column: int) -> "Shape":
        """Return the matching hinge, which faces the other way if the columns are opposed."""
        side = self.side * _sign_of_correlation(table, self.column, column)
        knot = _matching_value(table, self.column, column, self.knot)
        return replace(self, column=column, knot=knot, side=side, as_recorded=False)

    def basis(self, table: TrainingTable) -> list[basis.ScalarFunction]:
        """Return the hinge. One that faces down differs from it by a line."""
        return [_hinge(table, self.column, self.knot)]


@dataclass(frozen=True)
class Step(Knotted):
    """1 above the knot, and 0 up to it."""

    def at(self, table: TrainingTable, x: Floats) -> Floats:
        """Return the indicator."""
        return (x > self.knot)[None].astype(np.float64)

    def basis(self, table: TrainingTable) -> list[basis.ScalarFunction]:
        """Return the step."""
        values = table.recorded[self.column] if self.as_recorded else table.x[self.column]
        return [_step(self.column, values, self.knot)]


@dataclass(frozen=True)
class Ramp(Bend):
    """A line from `low` to `high` that is level outside them, as for an effect that saturates."""

    low: float
    high: float

    def at(self, table: TrainingTable, x: Floats) -> Floats:
        """Return the values clipped to the range."""
        return np.clip(x, self.low, self.high)[None]

    def for_column(self, table: TrainingTable, column: int) -> "Shape":
        """Return the ramp between the matching values of another column."""
        ends = [_matching_value(table, self.column, column, end) for end in (self.low, self.high)]
        return replace(self, column=column, low=min(ends), high=max(ends))

    def basis(self, table: TrainingTable) -> list[basis.ScalarFunction]:
        """Return a hinge at each end."""
        return [_hinge(table, self.column, end) for end in (self.low, self.high)]


@dataclass(frozen=True)
class Power(Bend):
    """The `degree`th power of a column about its mean or, if `logged`, of its logarithm."""

    degree: int
    logged: bool

    def at(self, table: TrainingTable, x: Floats) -> Floats:
        """Return the power."""
        return _centred(table, self.column, x, self.logged)[None] ** self.degree

    def basis(self, table: TrainingTable) -> list[basis.ScalarFunction]:
        """Return a parabola, with a linear spline for any other curve."""
        low, high = table.ascending(self.column)[[0, -1]].tolist()
        margin = _RANGE_MARGIN * (high - low)
        low = _rounded(low - margin, margin / 2)
        high = _rounded(high + margin, margin / 2)
        functions: list[basis.ScalarFunction] = [
            basis.Parabola(basis.Column(self.column), low, high)
        ]
        if self.logged or self.degree != 2:
            knots = midway_quantiles(table.ascending(self.column), _SPLINE_SHARES).tolist()
            functions += [_hinge(table, self.column, knot) for knot in knots]
        return functions


@dataclass(frozen=True)
class Levels(Bend):
    """An indicator of each value of a column with only a few, such as product codes."""

    def _edges(self, table: TrainingTable) -> Floats:
        levels = np.unique(table.ascending(self.column))
        return np.asarray((levels[1:] + levels[:-1]) / 2)

    def at(self, table: TrainingTable, x: Floats) -> Floats:
        """Return the indicators of the nearest level."""
        edges = self._edges(table)
        return 1.0 * (np.searchsorted(edges, x) == np.arange(len(edges) + 1)[:, None])

    def basis(self, table: TrainingTable) -> list[basis.ScalarFunction]:
        """Return a step between each level and the next."""
        edges = self._edges(table).tolist()
        return [_step(self.column, table.x[self.column], edge) for edge in edges]


@dataclass(frozen=True)
class Pair(Feature):
    """The product of two centred columns or, if `logged`, of their logarithms where skewed."""

    first: int
    second: int
    logged: bool

    @property
    def columns(self) -> tuple[int, ...]:
        """Its two columns."""
        return self.first, self.second

    def values(self, table: TrainingTable) -> Floats:
        """Return the product in the table's rows."""
        return self._product(table, table.x[self.first], table.x[self.second])

    def held(self, table: TrainingTable, settings: Settings) -> Floats | None:
        """Return the product at the settings. If either column keeps to its mean, it is 0."""
        if self.first not in settings or self.second not in settings:
            return None
        first, second = (as_modelled(table, column, settings[column]) for column in self.columns)
        return self._product(table, first, second)

    def _product(self, table: TrainingTable, first: Floats, second: Floats) -> Floats:
        product = _centred(table, self.first, first, self.logged)
        return np.asarray(product * _centred(table, self.second, second, self.logged))[None]

    def basis(self, table: TrainingTable) -> list[basis.ScalarFunction]:
        """Return the product of the centred columns. That of an indicator need not be centred."""
        factors: list[basis.ScalarFunction] = []
        for column in self.columns:
            factor: basis.ScalarFunction = basis.Column(column)
            if table.ascending(column)[[0, -1]].tolist() != [0, 1] or table.n_distinct[column] > 2:
                centre = _rounded(table.mean[column], _PRECISION * table.sd[column])
                factor = basis.Centred(factor, centre) if centre else factor
            factors.append(factor)
        return [basis.Product(*factors)]


@dataclass(frozen=True)
class Corner(Feature):
    """1 where two conditions both hold. Each is that a column is above its knot, or is not."""

    first: int
    second: int
    knots: tuple[float, float]
    are_above: tuple[bool, bool]

    @property
    def columns(self) -> tuple[int, ...]:
        """Its two columns."""
        return self.first, self.second

    def holds(self, column: int, x: Floats) -> Bools:
        """Tell which values of one of its columns meet that column's condition."""
        i = self.columns.index(column)
        return np.asarray((x > self.knots[i]) == self.are_above[i])

    def values(self, table: TrainingTable) -> Floats:
        """Return the indicator in the table's rows."""
        return self.held(table, {column: table.x[column] for column in self.columns})

    def held(self, table: TrainingTable, settings: Settings) -> Floats:
        """Return the indicator at the settings."""
        n_points = len(next(iter(settings.values())))
        first, second = (
            self.holds(column, settings.get(column, np.full(n_points, table.mean[column])))
            for column in self.columns
        )
        return (first & second)[None].astype(np.float64)

    def basis(self, table: TrainingTable) -> list[basis.ScalarFunction]:
        """Return the product of two steps, less 1 for a step that is to face down."""
        factors: list[basis.ScalarFunction] = []
        for column, knot, is_above in zip(self.columns, self.knots, self.are_above, strict=True):
            step = _step(column, table.x[column], knot)
            factors.append(step if is_above else basis.Centred(step, 1.0))
        return [basis.Product(*factors)]


@dataclass(frozen=True)
class Smooth(Shape):
    """A column's exponentially weighted mean over time, with a `time_constant` in rows.

    Over the past alone it is the outflow of a stirred tank. If `two_sided`, it estimates the true
    value behind a noisy sensor. The slope on that estimate is not attenuated by the noise, as in
    regression calibration (Carroll, Ruppert, Stefanski and Crainiceanu, 2006, "Measurement Error
    in Nonlinear Models", chapter 4).
    """

    time_constant: float
    two_sided: bool
    logged: bool = False

    def values(self, table: TrainingTable) -> Floats:
        """Return the smoothed column or, if `logged`, its smoothed logarithm."""
        centred = _centred(table, self.column, table.x[self.column], self.logged)[None]
        smoothed = smooth(centred, self.time_constant, self.two_sided)
        if self.two_sided:  # Near either end there are fewer rows to average.
            smoothed /= smooth(np.ones((1, table.n)), self.time_constant, two_sided=True)
        return smoothed

    def held(self, table: TrainingTable, settings: Settings) -> Floats | None:
        """Return the settings themselves, at which the mean arrives in the end."""
        if self.column not in settings:
            return None
        x = as_modelled(table, self.column, settings[self.column])
        return _centred(table, self.column, x, self.logged)[None]


@dataclass(frozen=True)
class Change(Shape):
    """A column's line from the `row`th row on, so that its slope changes there."""

    row: int

    def values(self, table: TrainingTable) -> Floats:
        """Return the centred column, with 0 before the change."""
        centred = table.x[[self.column]] - table.mean[self.column]
        centred[:, : self.row] = 0.0
        return centred

    def held(self, table: TrainingTable, settings: Settings) -> Floats | None:
        """Return the centred settings: a change made now has the later slope."""
        if self.column not in settings:
            return None
        x = as_modelled(table, self.column, settings[self.column])
        return np.asarray(x - table.mean[self.column])[None]


@dataclass(frozen=True)
class Imputed(Shape):
    """A level and a slope of their own for the rows in which a column was imputed.

    Cells may be missing for a reason, such as a detection limit. Without this pattern-mixture term
    (Little, 1993, JASA 88), a correlated column would be named for what the imputation gets wrong.
    """

    def values(self, table: TrainingTable) -> Floats:
        """Return the indicator of those rows, and its product with the imputed values."""
        is_imputed = table.imputed[self.column]
        x = table.x[self.column]
        return np.array([is_imputed, is_imputed * (x - x[is_imputed].mean())])


@dataclass(frozen=True)
class Rival(Feature):
    """Another explanation of the response, with given values (width, n).

    Its `kind` is "factor", "states", "trend", "cycle", "start-up", "covariate" or "outlier". Its
    `number` tells it from others of the kind: an outlier's is the row, and a cycle's the period.
    """

    kind: str
    number: float
    given: Floats = field(compare=False, repr=False)

    def values(self, table: TrainingTable) -> Floats:
        """Return the given values."""
        return self.given

    @property
    def predicts(self) -> bool:
        """Whether it is a function of the columns, and so can help to predict a new row."""
        return self.kind in ("factor", "states")


def smooth(z: Floats, time_constant: float, two_sided: bool) -> Floats:
    """Smooth the series `z` (k, n) exponentially, as if they were 0 outside their rows."""
    kept = math.exp(-1 / time_constant)
    forwards = np.empty(z.shape)
    smooth_exponentially(kept, np.ascontiguousarray(z), forwards)
    if not two_sided:
        return forwards
    backwards = smooth(z[:, ::-1], time_constant, two_sided=False)[:, ::-1]
    # Both passes hold the present row, which must count once.
    return np.asarray((forwards + backwards - (1 - kept) * z) / (1 + kept))


def as_modelled(table: TrainingTable, column: int, x: Floats) -> Floats:
    """Return values of a column as its line sees them: the mean in place of a doubtful one."""
    if column not in table.recorded:
        return x
    return np.where(table.is_ordinary(column, x), x, table.mean[column])


def _hinge(table: TrainingTable, column: int, knot: float) -> basis.Hinge:
    return basis.Hinge(basis.Column(column), _rounded(knot, _PRECISION * table.sd[column]))


def _step(column: int, values: Floats, knot: float) -> basis.Above:
    """Return a step at a round number, well inside the gap between the `values` around `knot`."""
    below = values[values <= knot].max(initial=values.min())
    above = values[values > knot].min(initial=values.max())
    return basis.Above(basis.Column(column), _rounded((below + above) / 2, (above - below) / 4))


def _rounded(value: float, tolerance: float) -> float:
    """Round a number by at most the `tolerance`, so that an equation is short to read."""
    if tolerance <= 0:
        return float(value)
    return round(float(value), -math.floor(math.log10(2 * tolerance)))


def _centred(table: TrainingTable, column: int, x: Floats, logged: bool) -> Floats:
    """Standardise values of a column or, if `logged` and it is skewed, centre their logarithms."""
    origin = table.log_origins[column]
    if not logged or np.isnan(origin):
        return np.asarray((x - table.mean[column]) / (table.sd[column] or 1.0))
    x = np.clip(x, *table.ascending(column)[[0, -1]])
    median = table.ascending(column)[table.n // 2]
    return np.asarray(np.log((x - origin) / (median - origin)))


def _sign_of_correlation(table: TrainingTable, first: int, second: int) -> int:
    return 1 if (table.x[first] - table.mean[first]) @ table.x[second] >= 0 else -1


def _matching_value(table: TrainingTable, source: int, target: int, value: float) -> float:
    """Return the value that cuts off as many rows of column `target` as `value` of `source`."""
    rank = int(np.searchsorted(table.ascending(source), value, side="right"))
    if _sign_of_correlation(table, source, target) < 0:
        rank = table.n - rank
    rank = min(max(rank, 1), table.n - 1)
    return float(table.ascending(target)[rank - 1 : rank + 1].mean())
