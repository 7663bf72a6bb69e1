"""Columns that a fit derives for itself from the candidates: bends, products, preprocessed spectra.

A model with a basis expansion is still linear in its coefficients (Hastie, Tibshirani and
Friedman, 2009, The Elements of Statistical Learning, section 5.1):

    score = intercept + sum_j b_j x_j + sum_m c_m h_m(x)

The functions h are plain records and not code, so the code that predicts, writes the equation and
saves a model serves every method that uses them. The formula's own transforms are another matter:
the user chooses those, and they are candidates (see ``design/formula``).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plsformula.numerics.arrays.preprocessing import Step, preprocess
from plsformula.numerics.types import Floats, Ints

#: Gives the values (columns, n) of the candidate columns that have some numbers.
ColumnReader = Callable[[Sequence[int]], Floats]


@dataclass(frozen=True)
class Column:
    """The candidate column with this `number`, as the argument of another function."""

    number: int

    @property
    def inputs(self) -> list[int]:
        """The candidate columns that it reads."""
        return [self.number]

    def values(self, read: ColumnReader) -> Floats:
        """Return its values, (1, n)."""
        return read([self.number])

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return its name, in a list."""
        return [column_names[self.number]]

    def renumbered(self, numbers: Ints) -> "Column":
        """Return the same function, for a table in which column j is column ``numbers[j]``."""
        return Column(int(numbers[self.number]))


@dataclass(frozen=True)
class Hinge:
    """max(`argument` - `knot`, 0), the basis of a linear spline (Friedman, 1991, MARS)."""

    argument: "ScalarFunction"
    knot: float

    @property
    def inputs(self) -> list[int]:
        """The candidate columns that it reads."""
        return self.argument.inputs

    def values(self, read: ColumnReader) -> Floats:
        """Return its values, (1, n)."""
        return np.maximum(self.argument.values(read) - self.knot, 0.0)

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return its name, in a list."""
        (argument,) = self.argument.names(column_names)
        sign = "+" if self.knot < 0 else "-"
        return [f"max({argument} {sign} {abs(self.knot):.6g}, 0)"]

    def renumbered(self, numbers: Ints) -> "Hinge":
        """Return the same function, for a table in which column j is column ``numbers[j]``."""
        return Hinge(self.argument.renumbered(numbers), self.knot)


@dataclass(frozen=True)
class Centred:
    """`argument` - `centre`. A product of centred columns keeps digits that large means lose."""

    argument: "ScalarFunction"
    centre: float

    @property
    def inputs(self) -> list[int]:
        """The candidate columns that it reads."""
        return self.argument.inputs

    def values(self, read: ColumnReader) -> Floats:
        """Return its values, (1, n)."""
        return self.argument.values(read) - self.centre

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return its name, in a list."""
        (argument,) = self.argument.names(column_names)
        sign = "+" if self.centre < 0 else "-"
        return [f"({argument} {sign} {abs(self.centre):.6g})"]

    def renumbered(self, numbers: Ints) -> "Centred":
        """Return the same function, for a table in which column j is column ``numbers[j]``."""
        return Centred(self.argument.renumbered(numbers), self.centre)


@dataclass(frozen=True)
class Above:
    """A step: 1 where `argument` exceeds `knot`, and 0 elsewhere."""

    argument: "ScalarFunction"
    knot: float

    @property
    def inputs(self) -> list[int]:
        """The candidate columns that it reads."""
        return self.argument.inputs

    def values(self, read: ColumnReader) -> Floats:
        """Return its values, (1, n). A missing value stays missing."""
        return np.heaviside(self.argument.values(read) - self.knot, 0.0)

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return its name, in a list."""
        (argument,) = self.argument.names(column_names)
        return [f"({argument} > {self.knot:.6g})"]

    def renumbered(self, numbers: Ints) -> "Above":
        """Return the same function, for a table in which column j is column ``numbers[j]``."""
        return Above(self.argument.renumbered(numbers), self.knot)


@dataclass(frozen=True)
class Parabola:
    """A square between `low` and `high`, which goes on along its tangents beyond them.

    With c the middle of that range, d = `argument` - c, and e = d clipped to the range, it is
    e (2 d - e). A square itself would run away outside the range in which it was fitted.
    """

    argument: "ScalarFunction"
    low: float
    high: float

    @property
    def inputs(self) -> list[int]:
        """The candidate columns that it reads."""
        return self.argument.inputs

    @property
    def centre(self) -> float:
        """The middle of the range, where it is 0."""
        return (self.low + self.high) / 2

    def values(self, read: ColumnReader) -> Floats:
        """Return its values, (1, n)."""
        distance = self.argument.values(read) - self.centre
        clipped = np.clip(distance, self.low - self.centre, self.high - self.centre)
        return np.asarray(clipped * (2 * distance - clipped))

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return its name, in a list."""
        (argument,) = self.argument.names(column_names)
        return [f"parabola({argument}, {self.low:.6g}, {self.high:.6g})"]

    def renumbered(self, numbers: Ints) -> "Parabola":
        """Return the same function, for a table in which column j is column ``numbers[j]``."""
        return Parabola(self.argument.renumbered(numbers), self.low, self.high)


@dataclass(frozen=True)
class Product:
    """The product of a `first` and a `second` function: an interaction, or a square."""

    first: "ScalarFunction"
    second: "ScalarFunction"

    @property
    def inputs(self) -> list[int]:
        """The candidate columns that it reads."""
        return self.first.inputs + self.second.inputs

    def values(self, read: ColumnReader) -> Floats:
        """Return its values, (1, n)."""
        return self.first.values(read) * self.second.values(read)

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return its name, in a list."""
        return [" * ".join(self.first.names(column_names) + self.second.names(column_names))]

    def renumbered(self, numbers: Ints) -> "Product":
        """Return the same function, for a table in which column j is column ``numbers[j]``."""
        return Product(self.first.renumbered(numbers), self.second.renumbered(numbers))


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """A spectrum, whose channels are the candidate columns `inputs`, after the `steps`."""

    inputs: list[int]
    steps: Sequence[Step]

    @classmethod
    def learn(cls, inputs: Sequence[int], steps: Sequence[Step], x: Floats) -> "Preprocessed":
        """Let any step that learns, as MSC does, learn from the training rows `x` (p, n)."""
        _, learnt_steps = preprocess(steps, x[list(inputs)], np.arange(x.shape[1]))
        return cls([int(number) for number in inputs], learnt_steps)

    def values(self, read: ColumnReader) -> Floats:
        """Return its values (channels, n), with NaN in a row for which a step has no result."""
        spectra = read(self.inputs)
        with np.errstate(all="ignore"):
            for step in self.steps:
                spectra = step.apply(spectra)
        return np.where(np.isfinite(spectra), spectra, np.nan)

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return each channel's name, such as ``savgol(snv(900 nm), 11, 2, 0)``."""
        names = [column_names[number] for number in self.inputs]
        for step in self.steps:
            options = "".join(f", {option}" for option in step.options)
            names = [f"{step.function}({name}{options})" for name in names]
        return names

    def renumbered(self, numbers: Ints) -> "Preprocessed":
        """Return the same function, for a table in which column j is column ``numbers[j]``."""
        return Preprocessed(numbers[self.inputs].tolist(), self.steps)


#: A function that gives one column, and so can be the argument of another.
ScalarFunction = Column | Centred | Hinge | Above | Parabola | Product
BasisFunction = ScalarFunction | Preprocessed


def width_of(function: BasisFunction) -> int:
    """Return the number of columns that a function gives."""
    return len(function.inputs) if isinstance(function, Preprocessed) else 1


@dataclass(frozen=True, eq=False)
class BasisExpansion:
    """The `k` derived columns of a fitted model, and their part in its scores.

    Attributes
    ----------
    functions : sequence of BasisFunction
        What gives the derived columns, in order. There is at least one.
    coef : (q, k) array
        Their coefficients, in original units.
    mean : (k,) array
        Their means in the training rows.
    """

    functions: Sequence[BasisFunction]
    coef: Floats
    mean: Floats

    @property
    def inputs(self) -> Ints:
        """The candidate columns that it reads, in ascending order."""
        return np.unique([number for function in self.functions for number in function.inputs])

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return the names of the derived columns, given those of the candidate columns."""
        return [name for function in self.functions for name in function.names(column_names)]

    def contribution(self, read: ColumnReader) -> Floats:
        """Return what the centred derived columns add to the scores, (q, n)."""
        derived = np.vstack([function.values(read) for function in self.functions])
        return self.coef @ (derived - self.mean[:, None])

    def renumbered(self, numbers: Ints) -> "BasisExpansion":
        """Return the same expansion, for a table in which column j is column ``numbers[j]``."""
        functions = [function.renumbered(numbers) for function in self.functions]
        return replace(self, functions=functions)
