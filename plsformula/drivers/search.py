"""A greedy search for a good model, from which the errors are estimated and the sampler starts.

It adds, drops or exchanges one candidate at a time, as long as that raises

    -(n - 1) / 2 log(RSS) - 2 K n / (n - K) - log C(p, V) - the costs of the features.

K is the model's degrees of freedom and V its number of variables, of p. This approximates the log
posterior. The second term stands for the slab's Occam factor, and grows in a small table as that
of AICc does. The third is the extended BIC's (Chen and Chen, 2008, Biometrika 95). `candidates`
defines the terms.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from plsformula.drivers.candidates import Candidates
from plsformula.drivers.features import Feature
from plsformula.numerics.types import Floats, Ints
from plsformula.progress import raise_if_cancelled

#: The most columns that a model may hold at once.
MAX_MODEL_COLUMNS = 400
#: What each degree of freedom costs, in nats.
_OCCAM_COST = 2.0
#: Added to the diagonal of X'X, since a factor's indicators are linearly dependent.
_RIDGE = 1e-9
#: A column cannot enter if the model leaves less than this share of its sum of squares.
_TOLERANCE = 1e-7
#: Added to RSS as a share of y'y, so that an exact fit has a logarithm.
_JITTER = 1e-8
#: A step must gain at least this, which rounding error cannot.
_LEAST_GAIN = 1e-3


class Search:
    """The search among some candidates, to which more may be added between runs."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates = candidates
        self._products: dict[int, Floats] = {}
        self._xty = np.zeros(0)

        n_terms = candidates.n_terms
        count = np.arange(n_terms + 2)
        # Past half of the variables, log C(p, V) would fall, and reward a variable for entering.
        entry_costs = np.log(np.maximum((n_terms - count) / (count + 1), 1.0))
        self.variable_costs = np.append(0.0, entry_costs.cumsum())

    def size_cost(self, rank: Ints) -> Floats:
        """Return the cost of models with these degrees of freedom. It is infinite for too many."""
        n = self.candidates.n
        is_allowed = rank <= min(n - 3, MAX_MODEL_COLUMNS // 2)
        return np.where(is_allowed, _OCCAM_COST * rank * n / np.maximum(n - rank, 1), np.inf)

    @property
    def xty(self) -> Floats:
        """Every column's inner product with the response."""
        x = self.candidates.x
        self._xty = np.append(self._xty, x[len(self._xty) :] @ self.candidates.y)
        return self._xty

    def products(self, columns: Ints) -> Floats:
        """Return the inner products (columns, all columns), computing only those not yet known."""
        x = self.candidates.x
        known = self._products
        by_length: dict[int, list[int]] = {}
        for column in columns.tolist():
            by_length.setdefault(len(known.get(column, ())), []).append(column)
        for length, group in by_length.items():
            if length < len(x):
                for column, rest in zip(group, x[group] @ x[length:].T, strict=True):
                    known[column] = np.append(known.get(column, ()), rest)
        return np.array([known[column] for column in columns.tolist()]).reshape(-1, len(x))

    def run(self, start: Sequence[int]) -> "Model":
        """Improve on the model of the candidates `start`, until no step does."""
        model = Model(self, [c for c in dict.fromkeys(start) if self.candidates.ranks[c]])
        visited = set()
        while self.candidates.y.any() and frozenset(model.members) not in visited:
            raise_if_cancelled()
            visited.add(frozenset(model.members))
            if (members := model.best_neighbour()) is not None:
                model = Model(self, members)
        return model

    def run_from_both_ends(self, start: Sequence[int], full: Sequence[int]) -> "Model":
        """Also start from what matters in the `full` model, and return the better of the two.

        Some candidates help only together, as two terms do that act by their difference.
        """
        candidates = self.candidates
        model = self.run(start)
        full = [c for c in dict.fromkeys([*model.members, *full]) if candidates.ranks[c]]
        if not 0 < len(candidates.columns_of(full)) <= min(candidates.n, MAX_MODEL_COLUMNS) / 2:
            return model
        needed = np.compress(Model(self, full).gains_of_dropping() < 0, full).tolist()
        if set(needed) <= set(model.members):
            return model
        return max(model, self.run(model.members + needed), key=lambda each: each.score)


class Model:
    """The least-squares fit of some candidates, the `members`, and the scores of its neighbours.

    Attributes
    ----------
    members : list of int
    columns : int array
        Their columns.
    coef : float array
        The coefficients of those.
    rss : float
    """

    def __init__(self, search: Search, members: list[int]) -> None:
        self._search = search
        self._candidates = candidates = search.candidates
        self.members = members
        self.columns = candidates.columns_of(members)
        products = search.products(self.columns)
        xty = search.xty

        # With X'X = R R', the rows of inv(R) X' are an orthonormal basis of the model.
        gram = products[:, self.columns] + _RIDGE * np.eye(len(self.columns))
        self._to_basis = np.linalg.inv(np.linalg.cholesky(gram))
        self._coordinates = self._to_basis @ products
        y_coordinates = self._to_basis @ xty[self.columns]
        self.coef = y_coordinates @ self._to_basis

        total = float(candidates.y @ candidates.y)
        self._least_rss = _JITTER * total + 1e-300
        self.rss = max(total - float(y_coordinates @ y_coordinates), 0.0)
        self._with_residuals = xty - y_coordinates @ self._coordinates
        self._unexplained = 1 - np.einsum("kp,kp->p", self._coordinates, self._coordinates)

        self.rank = int(candidates.ranks[members].sum())
        # The last count is that of the padding, -1, which must never seem to be a new variable.
        self._uses = np.zeros(candidates.n_terms + 1, dtype=np.int64)
        np.add.at(self._uses, candidates.variables[members], 1)
        self._uses[-1] = len(members) + 2
        self._n_variables = int(np.count_nonzero(self._uses[:-1]))

    @cached_property
    def basis(self) -> Floats:
        """An orthonormal basis (columns, m) of the model."""
        return np.asarray(self._to_basis @ self._candidates.x[self.columns])

    @cached_property
    def residuals(self) -> Floats:
        """The whitened residuals, (m,)."""
        return np.asarray(self._candidates.y - self.coef @ self._candidates.x[self.columns])

    @property
    def sigma(self) -> float:
        """The residuals' standard deviation."""
        degrees_of_freedom = max(self._candidates.n - 1 - self.rank, 1)
        return float(np.sqrt((self.rss + self._least_rss) / degrees_of_freedom))

    @property
    def score(self) -> float:
        """The criterion of the module's docstring."""
        fit = -(self._candidates.n - 1) / 2 * np.log(self.rss + self._least_rss)
        costs = (
            self._search.size_cost(np.array(self.rank)) + self._candidates.costs[self.members].sum()
        )
        return float(fit - costs - self._search.variable_costs[self._n_variables])

    @cached_property
    def fitted(self) -> Floats:
        """The fit (n,) of the rows as they were before whitening."""
        contribution = self._candidates.contribution(self.members, self.coef)
        return np.asarray(contribution + self._candidates.fit_fixed_part(contribution)[0])

    @property
    def features(self) -> list[Feature]:
        """The members that are features, and not the formula's terms."""
        return [feature for c in self.members if (feature := self._candidates.feature(c))]

    def best_neighbour(self) -> list[int] | None:
        """Return the members after the best step, or None if no step gains anything."""
        members = self.members
        if members and (dropping := self.gains_of_dropping()).max() > _LEAST_GAIN:
            return [c for c in members if c != members[dropping.argmax()]]
        if (adding := self.gains_of_adding()).max() > _LEAST_GAIN:
            return [*members, int(adding.argmax())]
        if members and (exchanging := self.gains_of_exchanging()).max() > _LEAST_GAIN:
            old, new = np.unravel_index(exchanging.argmax(), exchanging.shape)
            return [int(new) if c == members[old] else c for c in members]
        return None

    def gains_of_adding(self) -> Floats:
        """Return the gain in score (candidates,) from adding each candidate."""
        candidates = self._candidates
        first = candidates.starts[:-1]
        explained = _explained(self._with_residuals[first], self._unexplained[first])
        for candidate in np.flatnonzero(np.diff(candidates.starts) > 1):
            columns = slice(*candidates.starts[candidate : candidate + 2])
            explained[candidate] = self._explained_by_several(columns)

        n_new = (self._uses[candidates.variables] == 0).sum(axis=1)
        gains = self._gain(self.rss - explained, self.rank + candidates.ranks, n_new)
        gains -= candidates.costs
        gains[self.members] = -np.inf
        gains[candidates.ranks == 0] = -np.inf
        return gains

    def _explained_by_several(self, columns: slice) -> float:
        """Return the fall in RSS if these columns were added together."""
        x = self._candidates.x[columns]
        coordinates = self._coordinates[:, columns]
        unexplained = x @ x.T - coordinates.T @ coordinates + _TOLERANCE * np.eye(len(x))
        with_residuals = self._with_residuals[columns]
        return float(with_residuals @ np.linalg.solve(unexplained, with_residuals))

    def gains_of_dropping(self) -> Floats:
        """Return the gain in score (members,) from dropping each member."""
        candidates = self._candidates
        covariance = self._to_basis.T @ self._to_basis
        first = self._first_positions
        lost = self.coef[first] ** 2 / covariance.diagonal()[first]
        for i in np.flatnonzero(self._widths > 1):
            own = slice(first[i], first[i] + self._widths[i])
            lost[i] = self.coef[own] @ np.linalg.solve(covariance[own, own], self.coef[own])

        n_gone = (self._uses[candidates.variables[self.members]] == 1).sum(axis=1)
        gains = self._gain(self.rss + lost, self.rank - candidates.ranks[self.members], -n_gone)
        return np.asarray(gains + candidates.costs[self.members])

    def gains_of_exchanging(self) -> Floats:
        """Return the gain in score (members, candidates) from each exchange of single columns."""
        candidates = self._candidates
        first = candidates.starts[:-1]
        # Dropping a member frees one direction: the part of its column that is its alone.
        directions = self._to_basis.T[self._first_positions]
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        x_along = (directions / lengths @ self._coordinates)[:, first]
        y_along = self.coef[self._first_positions, None] / lengths
        explained = _explained(
            self._with_residuals[first] + y_along * x_along, self._unexplained[first] + x_along**2
        )

        uses = np.tile(self._uses, (len(self.members), 1))
        for own_uses, variables in zip(uses, candidates.variables[self.members], strict=True):
            own_uses[variables] -= 1
        is_out = uses == 0
        n_new = 1 * is_out[:, candidates.variables[:, 0]] + is_out[:, candidates.variables[:, 1]]
        n_new -= (is_out & (self._uses > 0)).sum(axis=1, keepdims=True)
        gains = self._gain(self.rss + y_along**2 - explained, np.array(self.rank), n_new)
        gains += candidates.costs[self.members, None] - candidates.costs
        gains[self._widths > 1] = -np.inf
        gains[:, (np.diff(candidates.starts) > 1) | (candidates.ranks == 0)] = -np.inf
        gains[:, self.members] = -np.inf
        return gains

    @cached_property
    def _widths(self) -> Ints:
        return np.asarray(np.diff(self._candidates.starts)[self.members])

    @cached_property
    def _first_positions(self) -> Ints:
        """Where each member's first column is among the model's."""
        return np.asarray(self._widths.cumsum() - self._widths)

    def _gain(self, rss: Floats, rank: Ints, n_new_variables: Ints) -> Floats:
        """Return the gain in score, but for the features' costs, of moving to other models."""
        search = self._search
        ratio = (np.maximum(rss, 0) + self._least_rss) / (self.rss + self._least_rss)
        gains = -(self._candidates.n - 1) / 2 * np.log(ratio)
        # A model that has become too large is left at any price.
        gains += np.minimum(search.size_cost(np.array(self.rank)), 1e9) - search.size_cost(rank)
        costs = search.variable_costs
        return np.asarray(
            gains + costs[self._n_variables] - costs[self._n_variables + n_new_variables]
        )


def _explained(with_residuals: Floats, unexplained: Floats) -> Floats:
    """Return the fall in RSS from adding single columns, or 0 for one in the model's span."""
    return np.asarray(with_residuals**2 / np.where(unexplained > _TOLERANCE, unexplained, np.inf))
