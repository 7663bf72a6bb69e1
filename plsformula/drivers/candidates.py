"""The whitened regression: the response, the formula's terms and some features, ready to search.

A *candidate* is what enters or leaves the model whole: a term's straight line, which for a factor
is its indicators, or a feature (see `features`). Every column is whitened by the error model, freed
of the intercept and any covariates, and scaled to unit length.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from plsformula.drivers.error_model import ErrorModel
from plsformula.drivers.features import Feature, Levels, Rival
from plsformula.drivers.table import TrainingTable, blocks_of
from plsformula.numerics.types import Floats, Ints, reciprocal

#: A column has only rounding error left if whitening leaves under this share of its size.
_ROUNDING = 1e-12
#: Room is made for at least this many columns of features at a time.
_SPARE_COLUMNS = 48


class Candidates:
    """The candidates under one error model. The terms come first, in order, and then the features.

    Attributes
    ----------
    table : TrainingTable
    errors : ErrorModel
    response : (n,) float array
        The response before whitening.
    y : (m,) float array
        The whitened response, in its own units.
    features : list of Feature
    lengths : (columns,) float array
        Each column's length before scaling, or 0 if it is constant.
    starts : (candidates + 1,) int array
        Candidate c has the columns ``starts[c]`` to ``starts[c + 1] - 1``.
    variables : (candidates, 2) int array
        The terms that each belongs to, padded with -1.
    costs, ranks : (candidates,) arrays
        Each one's prior cost in nats, and its degrees of freedom.
    """

    def __init__(self, table: TrainingTable, errors: ErrorModel, response: Floats) -> None:
        self.table = table
        self.errors = errors
        self.response = response
        self._always_in = np.ones((1, table.n))
        if table.covariates is not None:
            centred = table.covariates - table.covariates.mean(axis=1, keepdims=True)
            self._always_in = np.vstack([self._always_in, centred])
        self.fixed_basis = _orthonormal_basis(errors.whiten(self._always_in))

        y, y_length = self._prepare(response[None])
        self.y = y[0] * y_length[0]
        p = len(table.x)
        self._x = np.empty((p + _SPARE_COLUMNS, len(self.y)))
        self.lengths = np.empty(p)
        for block in blocks_of(table.x):
            self._x[:p][block], self.lengths[block] = self._prepare(table.x[block])
        terms = table.terms
        self.features: list[Feature] = []
        self._number_of: dict[Feature, int] = {}
        self.starts = np.append(0, terms.sizes.cumsum())
        self.variables = np.column_stack([np.arange(len(terms)), np.full(len(terms), -1)])
        self.costs = np.zeros(len(terms))
        counts_as_rank = (self.lengths > 0) & ~terms.is_reference_level
        self.ranks = terms.sum(counts_as_rank).astype(np.int64)

    def __len__(self) -> int:
        return len(self.costs)

    @property
    def x(self) -> Floats:
        """All the candidates' columns, (columns, m)."""
        return self._x[: len(self.lengths)]

    @property
    def n_terms(self) -> int:
        """The number of candidates that are the formula's terms."""
        return len(self.table.terms)

    @property
    def n(self) -> int:
        """The number of independent observations, less one for each covariate."""
        return max(self.errors.effective_n - len(self.fixed_basis) + 1, 2)

    def offer(self, features: Iterable[Feature]) -> list[int]:
        """Add any of the features that are not yet candidates, and return the numbers of all."""
        features = list(features)
        new = [feature for feature in dict.fromkeys(features) if feature not in self._number_of]
        if new:
            self._append(new)
        return [self._number_of[feature] for feature in features]

    def feature(self, candidate: int) -> Feature | None:
        """Return the feature that a candidate is, or None if it is a term."""
        return self.features[candidate - self.n_terms] if candidate >= self.n_terms else None

    def columns_of(self, candidates: Sequence[int] | Ints) -> Ints:
        """Return the columns of some candidates, in the same order."""
        ranges = [range(self.starts[c], self.starts[c + 1]) for c in candidates]
        return np.array([column for columns in ranges for column in columns], dtype=np.int64)

    def table_columns(self, candidates: Sequence[int]) -> Ints:
        """Return the table's columns that some candidates belong to."""
        terms = self.variables[list(candidates)]
        return np.flatnonzero(np.isin(self.table.terms.term_of_column, terms))

    def raw_values(self, candidates: Sequence[int] | Ints) -> Floats:
        """Return the columns of some candidates as they were before whitening, (columns, n)."""
        blocks = [np.zeros((0, self.table.n))]
        for candidate in candidates:
            feature = self.feature(candidate)
            if feature is None:
                blocks.append(self.table.x[self.starts[candidate] : self.starts[candidate + 1]])
            else:
                blocks.append(feature.values(self.table))
        return np.vstack(blocks)

    def contribution(self, candidates: Sequence[int] | Ints, coef: Floats) -> Floats:
        """Return the centred fit (n,) of some candidates, whose columns of `x` have this `coef`."""
        slopes = np.zeros(len(self.lengths))
        columns = self.columns_of(candidates)
        slopes[columns] = coef * reciprocal(self.lengths[columns])
        total = slopes[: len(self.table.x)] @ self.table.x
        for candidate in candidates:
            if (feature := self.feature(candidate)) is not None:
                total += slopes[self.columns_of([candidate])] @ feature.values(self.table)
        return np.asarray(total - total.mean())

    def fit_fixed_part(self, contribution: Floats) -> tuple[Floats, Floats]:
        """Return the fit (n,) of the intercept and any covariates, given the candidates' part.

        Also return the covariates' slopes.
        """
        whitened = self.errors.whiten(np.vstack([self._always_in, self.response - contribution]))
        scale = reciprocal(np.linalg.norm(whitened[:-1], axis=1))
        coef = np.linalg.lstsq(whitened[:-1].T * scale, whitened[-1], 1e-10)[0] * scale
        return coef @ self._always_in, coef[1:]

    def _append(self, features: list[Feature]) -> None:
        blocks = [feature.values(self.table) for feature in features]
        x, lengths = self._prepare(np.vstack(blocks))
        used = len(self.lengths)
        if used + len(x) > len(self._x):
            # Doubling the features' room keeps the copying in proportion to their number.
            n_spare = max(_SPARE_COLUMNS, used - len(self.table.x))
            larger = np.empty((used + len(x) + n_spare, x.shape[1]))
            larger[:used] = self._x[:used]
            self._x = larger
        self._x[used : used + len(x)] = x
        self.lengths = np.append(self.lengths, lengths)

        widths = np.array([len(block) for block in blocks])
        ranks = np.add.reduceat(1 * (lengths > 0), widths.cumsum() - widths)
        term_of = self.table.terms.term_of_column
        variables = np.full((len(features), 2), -1)
        for i, feature in enumerate(features):
            self._number_of[feature] = len(self) + i
            variables[i, : len(feature.columns)] = term_of[list(feature.columns)]
            if _sums_to_one(feature):
                ranks[i] = max(ranks[i] - 1, 0)
        self.features += features
        self.starts = np.append(self.starts, used + widths.cumsum())
        self.variables = np.vstack([self.variables, variables])
        self.ranks = np.append(self.ranks, ranks)
        self.costs = np.append(self.costs, [feature.cost for feature in features])

    def _prepare(self, values: Floats) -> tuple[Floats, Floats]:
        """Return variables (k, n) whitened, adjusted and of unit length, and their lengths."""
        # Subtracting a value keeps the digits of a column that varies little about a large mean.
        whitened = self.errors.whiten(values - values[:, [self.errors.kept.argmax()]])
        size = np.sqrt(np.vecdot(whitened, whitened))
        whitened -= whitened @ self.fixed_basis.T @ self.fixed_basis
        lengths = np.sqrt(np.vecdot(whitened, whitened))
        lengths[lengths <= 1e3 * _ROUNDING * size] = 0.0
        whitened *= reciprocal(lengths)[:, None]
        return whitened, lengths


def _sums_to_one(feature: Feature) -> bool:
    """Tell whether a feature is a full set of indicators, one of which the intercept implies."""
    return isinstance(feature, Levels) or (isinstance(feature, Rival) and feature.kind == "states")


def _orthonormal_basis(columns: Floats) -> Floats:
    """Return an orthonormal basis (rank, m) of the span of `columns` (c, m), without centring."""
    scaled = columns * reciprocal(np.linalg.norm(columns, axis=1))[:, None]
    _, singular_values, basis = np.linalg.svd(scaled, full_matrices=False)
    return np.asarray(basis[singular_values > 1e-9])
