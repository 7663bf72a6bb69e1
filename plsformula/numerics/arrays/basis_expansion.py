"""Columns that a fit derives for itself from the candidates: bends, products, preprocessed spectra.

A model with a basis expansion is still linear in its coefficients (Hastie, Tibshirani and
Friedman, 2009, The Elements of Statistical Learning, section 5.1):

    score = intercept + sum_j b_j x_j + sum_m c_m h_m(x)

The functions h are plain records and not code, so the code that predicts, writes the equation and
saves a model serves every method that uses them. The formula's own transforms are another matter:
the user chooses those, and they are candidates (see ``design/formula``).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plsformula.numerics.arrays.preprocessing import Step, preprocess
from plsformula.numerics.arrays.preprocessing_slopes import slopes_in_raw
from plsformula.numerics.types import Floats, Ints

#: Gives the values (columns, n) of the candidate columns that have some numbers.
ColumnReader = Callable[[Sequence[int]], Floats]

#: A standardised score levels off at this size before it is multiplied. A model file does not hold
#: it, so it must never change.
_SCORE_BOUND = 3.0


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

    def slopes(self, read: ColumnReader, coef: Floats) -> Floats:
        """Return the slopes (q, inputs, n or 1) of the sum of its columns times `coef` (q, k)."""
        return slopes_in_raw(self.steps, read(self.inputs), coef[:, :, None])


@dataclass(frozen=True, eq=False)
class ScoreProducts:
    """The `bounded_products` of the standardised scores of a PLS model.

    Attributes
    ----------
    parts : sequence of Preprocessed
        The model's k columns: a preprocessed spectrum, and any others, which have no steps.
    centre : (k,) array
        Their means in the training rows.
    rotations : (a, k) array
        What turns the centred columns into the scores.
    label : str
        What tells its scores from another model's. With "m2" they are "m2.t1", "m2.t2" and so on.
    """

    parts: Sequence[Preprocessed]
    centre: Floats
    rotations: Floats
    label: str = ""

    @property
    def inputs(self) -> list[int]:
        """The candidate columns that it reads."""
        return [number for part in self.parts for number in part.inputs]

    @property
    def steps(self) -> list[Step]:
        """The steps of all its parts."""
        return [step for part in self.parts for step in part.steps]

    def values(self, read: ColumnReader) -> Floats:
        """Return its values (a (a + 1) / 2, n), with NaN in a row that has no scores."""
        return bounded_products(self._scores(read))

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return each product's name, such as ``m2.t1 * m2.t3``."""
        pairs = zip(*np.triu_indices(len(self.rotations)), strict=True)
        return [f"{self.label}.t{i + 1} * {self.label}.t{j + 1}" for i, j in pairs]

    def renumbered(self, numbers: Ints) -> "ScoreProducts":
        """Return the same function, for a table in which column j is column ``numbers[j]``."""
        return replace(self, parts=[part.renumbered(numbers) for part in self.parts])

    def slopes(self, read: ColumnReader, coef: Floats) -> Floats:
        """Return the slopes (q, inputs, n) of the sum of its columns times `coef` (q, k)."""
        a = len(self.rotations)
        # The sum is s'Cs, with the coefficients in the upper triangle of C.
        quadratic_form = np.zeros((len(coef), a, a))
        quadratic_form[:, *np.triu_indices(a)] = coef
        bounded = _bounded(self._scores(read))
        in_bounded = (quadratic_form + quadratic_form.transpose(0, 2, 1)) @ bounded
        in_scores = in_bounded * (1 - (bounded / _SCORE_BOUND) ** 2)

        ends = np.cumsum([len(part.inputs) for part in self.parts])
        in_parts = np.split(self.rotations.T @ in_scores, ends[:-1], axis=1)
        in_inputs = [
            slopes_in_raw(part.steps, read(part.inputs), slopes)
            for part, slopes in zip(self.parts, in_parts, strict=True)
        ]
        return np.concatenate(in_inputs, axis=1)

    def _scores(self, read: ColumnReader) -> Floats:
        columns = np.vstack([part.values(read) for part in self.parts])
        return self.rotations @ (columns - self.centre[:, None])


def bounded_products(scores: Floats) -> Floats:
    """Return s_i s_j for all i <= j, where s = 3 tanh(t / 3) for each of the `scores` t (a, n).

    An ordinary standardised score is hardly changed. A product of the scores themselves would run
    away for a spectrum that is unlike the training rows.
    """
    bounded = _bounded(scores)
    first, second = np.triu_indices(len(scores))
    return np.asarray(bounded[first] * bounded[second])


def _bounded(scores: Floats) -> Floats:
    return _SCORE_BOUND * np.tanh(scores / _SCORE_BOUND)


#: A function that gives one column, and so can be the argument of another.
ScalarFunction = Column | Centred | Hinge | Above | Parabola | Product
#: A function of a whole spectrum, which gives many columns.
SpectralFunction = Preprocessed | ScoreProducts
BasisFunction = ScalarFunction | SpectralFunction


def width_of(function: BasisFunction) -> int:
    """Return the number of columns that a function gives."""
    if isinstance(function, ScoreProducts):
        return math.comb(len(function.rotations) + 1, 2)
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

    @staticmethod
    def joined(expansions: Sequence["BasisExpansion"]) -> "BasisExpansion | None":
        """Return the expansion that has all the columns of several, or None if there are none."""
        if not expansions:
            return None
        return BasisExpansion(
            functions=[function for each in expansions for function in each.functions],
            coef=np.hstack([each.coef for each in expansions]),
            mean=np.concatenate([each.mean for each in expansions]),
        )

    @property
    def preprocesses_spectra(self) -> bool:
        """Whether any of its functions is of a whole spectrum."""
        return any(isinstance(function, SpectralFunction) for function in self.functions)

    def by_function(self) -> Iterator[tuple[BasisFunction, Floats, Floats]]:
        """Yield each function with its part of `coef` and of `mean`."""
        start = 0
        for function in self.functions:
            columns = slice(start, start + width_of(function))
            yield function, self.coef[:, columns], self.mean[columns]
            start = columns.stop

    @property
    def inputs(self) -> Ints:
        """The candidate columns that it reads, in ascending order."""
        return np.unique([number for function in self.functions for number in function.inputs])

    def names(self, column_names: Sequence[str]) -> list[str]:
        """Return the names of the derived columns, given those of the candidate columns."""
        return [name for function in self.functions for name in function.names(column_names)]

    def contribution(self, read: ColumnReader) -> Floats:
        """Return what the centred derived columns add to the scores, (q, n)."""
        # One function at a time, since each may be as large as the table.
        contributions = [
            coef @ (function.values(read) - mean[:, None])
            for function, coef, mean in self.by_function()
        ]
        return np.asarray(np.sum(contributions, axis=0))

    def renumbered(self, numbers: Ints) -> "BasisExpansion":
        """Return the same expansion, for a table in which column j is column ``numbers[j]``."""
        functions = [function.renumbered(numbers) for function in self.functions]
        return replace(self, functions=functions)
