"""The dictionary of shapes, and the screening that finds the few worth trying.

Every variable has dozens of shapes, and every pair a product, so their values are never all
computed. Each is screened by its score statistic against the present fit, as in iterated sure
independence screening (Fan and Lv, 2008, JRSS B 70). For a shape h, with F the whitening filter, M
the projection that removes the present model, and r = M F y the residuals,

    z^2 = (h'F'r)^2 / (|M F h|^2 sigma^2).

The numerator is an inner product with one vector, F'r. The denominator is the mean of (h'F'M w)^2
over a few vectors w of white noise, the *probes* (Hutchinson, 1989, Communications in Statistics
18). So one pass over the table scores every shape, whatever the error model. The scores are rough,
and only decide which shapes the exact search is shown.

`shape_prior` has the shapes' grids and costs, and `features` defines the terms.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import combinations

import numpy as np

from plsformula.drivers import features as kinds
from plsformula.drivers import shape_prior
from plsformula.drivers.features import Feature
from plsformula.drivers.table import TrainingTable, blocks_of
from plsformula.methods.heavy_tails import HEAVY_KURTOSIS
from plsformula.numerics.kernels.bins import add_sums_by_bin
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced, reciprocal
from plsformula.progress import raise_if_cancelled

#: The number of probes. The denominator of a score has a relative error of sqrt(2 / this).
N_PROBES = 15

#: A shape is shown to the search only if its rough z^2 exceeds this,
_MIN_SCORE = 5.0
#: z^2 / 2 less its costs exceeds this,
_MIN_GAIN = -3.0
#: it is among this many best of its kind in its column,
_N_VARIANTS = 3
#: and it is among this many best of the shapes of single columns, or of the pairs.
_MAX_SHAPES = 45
_MAX_PAIRS = 12
#: The median of a chi-squared variable with one degree of freedom.
_CHI_SQUARED_MEDIAN = 0.455
#: Pairs are screened among this many columns and all the others, so the work is linear in p.
_MAX_ANCHORS = 60
#: With at most this many columns in the table, or in the model, all their squares and products
#: are shown too.
_MAX_SECOND_ORDER_COLUMNS = 6
#: A shape in the model is also offered for this many of the columns most correlated with its own,
_N_RELATIVES = 3
#: if they have at least this absolute correlation.
_MIN_RELATIVE_CORRELATION = 0.5
#: Those correlations are estimated from at most this many rows.
_MAX_ROWS_FOR_RELATIVES = 2000
#: Columns are screened in blocks of about this many cells, to bound the memory.
_BLOCK_CELLS = 1 << 20

#: The scores (columns, variants) of one kind of shape, its cost, and what makes one of them from
#: a column's position in the block and a variant.
_Scored = tuple[Floats, float, Callable[[int, int], Feature]]


class Dictionary:
    """All the shapes that the columns of a table may take."""

    def __init__(self, table: TrainingTable) -> None:
        self._table = table
        terms = table.terms
        # Where the formula has a product or a power, its author has chosen the shape.
        is_free = ~terms.is_response_lag
        is_free[terms.marginal_pairs[:, 0]] = False
        is_free[terms.transform_pairs[:, 0]] = False
        may_bend = is_free & (terms.sizes == 1)
        may_bend[terms.transform_pairs[:, 1]] = False

        term_of = terms.term_of_column
        is_indicator = table.n_distinct == 2
        self._is_bendable = may_bend[term_of] & (table.n_distinct > 2)
        # Of the two indicators of a factor with two levels, either gives the same products.
        is_redundant = terms.is_reference_level & (terms.sizes[term_of] == 2)
        is_plain = (terms.sizes[term_of] == 1) & (table.n_distinct > 1)
        self._is_pairable = is_free[term_of] & (is_plain | is_indicator) & ~is_redundant
        # Lags in the formula take the place of smoothing, and may skip the rows between.
        layout = table.layout
        has_dynamics = layout.m >= shape_prior.MIN_ROWS_FOR_DYNAMICS and (terms.lags < 0).all()
        self._has_smooths = bool(has_dynamics and layout.serial)
        # A table's own order may only reflect how it was compiled, so a change needs dates.
        self._has_changes = bool(has_dynamics and layout.is_dated)
        # Between the few levels of a designed experiment, no data could place a knot.
        self._has_knots = table.design_points is None
        discount = 0.0 if self._has_knots else shape_prior.DESIGN_DISCOUNT
        self._square_cost = shape_prior.SQUARE_COST - discount
        self._pair_cost = shape_prior.PAIR_COST - discount
        self._relatives: dict[int, list[int]] = {}

    @property
    def odds(self) -> float:
        """About the sum of exp(-cost) over the shapes of an average variable, with one pair."""
        bends = math.exp(-self._square_cost)
        if self._has_knots:
            bends += math.exp(-shape_prior.THRESHOLD_COST) * 2 * len(shape_prior.KNOT_SHARES)
            bends += math.exp(-shape_prior.STEP_COST) * len(shape_prior.KNOT_SHARES)
            bends += math.exp(-shape_prior.RAMP_COST) * len(shape_prior.RAMPS)
        table = self._table
        n_variables = np.count_nonzero(table.terms.sum(table.n_distinct > 1))
        return math.exp(-self._pair_cost) + bends * self._is_bendable.sum() / max(n_variables, 1)

    def always_offered(self) -> list[Feature]:
        """Return the shapes that take doubtful cells at face value. They are few."""
        table = self._table
        offered: list[Feature] = []
        for column, recorded in table.recorded.items():
            offered.append(
                kinds.RecordedLine(column, as_recorded=True, cost=shape_prior.RECORDED_COST)
            )
            far_values = recorded[~table.is_ordinary(column, recorded)]
            for side, edge in ((-1, table.ascending(column)[0]), (1, table.ascending(column)[-1])):
                gaps = side * (far_values - edge)
                if np.count_nonzero(gaps > 0) >= shape_prior.MIN_ROWS_BEYOND_KNOT:
                    middle = float(edge + side * gaps[gaps > 0].min() / 2)
                    cost = shape_prior.RECORDED_COST + shape_prior.REFINEMENT_COST
                    offered.append(kinds.Step(column, middle, as_recorded=True, cost=cost))
                    offered.append(
                        kinds.Threshold(column, float(edge), side, as_recorded=True, cost=cost)
                    )
        return offered

    def two_sided_effects(self) -> list[Feature]:
        """Return the squares that say more about the response than their lines do.

        They are the only shapes for classes and spiky responses, such as a part that fails on
        either side of a specification. A long-tailed column's square would fit single rows.
        """
        table = self._table
        y = table.y - table.y.mean()
        y /= y.std() or 1.0
        squares: list[Feature] = []
        for block in self._blocks(np.flatnonzero(self._is_bendable & np.isnan(table.log_origins))):
            z = (table.x[block] - table.mean[block, None]) / table.sd[block, None]
            squared = z * z - 1
            sums_of_squares = np.vecdot(squared, squared)
            scores = (squared @ y) ** 2 / sums_of_squares
            is_light_tailed = 1 + sums_of_squares / table.n <= HEAVY_KURTOSIS
            is_wanted = is_light_tailed & (scores > np.maximum((z @ y) ** 2 / table.n, _MIN_SCORE))
            for i in _best(scores, is_wanted, _MAX_SHAPES):
                squares.append(kinds.Power(int(block[i]), 2, False, cost=self._square_cost))
        return squares

    def screen(self, vectors: Floats, in_model: Ints) -> list[Feature]:
        """Return the shapes with the best scores.

        Parameters
        ----------
        vectors : (1 + probes, n) array
            F'r / sigma, and then each F'M w.
        in_model : int array
            The columns that are in the present model, in any shape.
        """
        # A variable that is not yet in the model has its own cost to pay as well.
        entry_cost = np.full(len(self._table.x), math.log(len(self._table.terms)))
        entry_cost[in_model] = 0.0
        ranked = []
        for block in self._blocks(np.flatnonzero(self._is_bendable)):
            raise_if_cancelled()
            for scores, cost, make in self._score_shapes(block, vectors):
                variants = np.argsort(-scores, axis=1, kind="stable")[:, :_N_VARIANTS]
                best_scores = np.take_along_axis(scores, variants, axis=1)
                gains = (best_scores / 2 - cost - entry_cost[block, None]).ravel()
                is_promising = _are_promising(best_scores.ravel(), gains)
                for position in _best(gains, is_promising, _MAX_SHAPES):
                    i, rank = divmod(position, variants.shape[1])
                    ranked.append((gains[position], make(i, int(variants[i, rank]))))
        ranked.sort(key=lambda pair: -pair[0])
        shapes = [shape for _, shape in ranked[:_MAX_SHAPES]]
        shapes += self._screen_pairs(vectors, entry_cost)
        return shapes + self._rare_shapes(in_model)

    def second_order_model(self, in_model: Ints) -> list[Feature]:
        """Return every square and product of a few columns: all, or else those in the model.

        In a small table these may each seem weak, because the others are still in the residuals.
        """
        columns = np.flatnonzero(self._is_pairable).tolist()
        if len(columns) > _MAX_SECOND_ORDER_COLUMNS:
            columns = in_model[self._is_pairable[in_model]].tolist()
        if len(columns) > _MAX_SECOND_ORDER_COLUMNS:
            return []
        offered = [pair for both in combinations(columns, 2) for pair in self._pairs(*both)]
        for column in columns:
            if self._is_bendable[column]:
                offered.append(kinds.Power(column, 2, False, cost=self._square_cost))
        return offered

    def _blocks(self, columns: Ints) -> list[Ints]:
        n_blocks = math.ceil(len(columns) * max(self._table.n, 1000) / _BLOCK_CELLS)
        return np.array_split(columns, min(n_blocks, len(columns))) if n_blocks else []

    @cached_property
    def _knots(self) -> Floats:
        """Each column's knots, (p, knots)."""
        least_share = min(shape_prior.MIN_ROWS_BEYOND_KNOT / self._table.layout.m, 0.5)
        return self._table.quantiles(np.clip(shape_prior.KNOT_SHARES, least_share, 1 - least_share))

    def _score_shapes(self, block: Ints, vectors: Floats) -> Iterator[_Scored]:
        """Score every shape of the columns in a `block`, one kind at a time."""
        table = self._table
        columns = block.tolist()
        z = (table.x[block] - table.mean[block, None]) / table.sd[block, None]
        if self._has_knots:
            yield from self._score_knotted(block, z, vectors)

        yield (
            _scores((z * z @ vectors.T)[:, None]),
            self._square_cost,
            lambda i, _: kinds.Power(columns[i], 2, False, cost=self._square_cost),
        )
        is_skewed = ~np.isnan(table.log_origins[block])
        if is_skewed.any():
            logs = table.symmetric(block[is_skewed])
            products = np.zeros((len(block), 2, len(vectors)))
            products[is_skewed, 0] = logs @ vectors.T
            products[is_skewed, 1] = logs * logs @ vectors.T
            yield (
                _scores(products),
                shape_prior.LOG_COST,
                lambda i, variant: _log_power(columns[i], degree=1 + variant),
            )
        if self._has_smooths:
            yield from self._score_smooths(columns, z, vectors)
        if self._has_changes:
            yield self._score_changes(columns, z, vectors)

    def _score_knotted(self, block: Ints, z: Floats, vectors: Floats) -> Iterator[_Scored]:
        """Score the steps, hinges and ramps, from sums over the bins between the knots."""
        table = self._table
        columns = block.tolist()
        knots = self._knots[block]
        z_knots = (knots - table.mean[block, None]) / table.sd[block, None]
        sums = np.zeros((2, len(block), len(shape_prior.KNOT_SHARES) + 1, len(vectors)))
        add_sums_by_bin(z, z_knots, np.ascontiguousarray(vectors.T), sums)

        up_to = sums.cumsum(axis=2)
        below = up_to[:, :, :-1]
        above = up_to[:, :, -1:] - below
        rising = above[1] - z_knots[:, :, None] * above[0]
        falling = z_knots[:, :, None] * below[0] - below[1]
        ramps = rising[:, shape_prior.RAMPS[:, 0]] - rising[:, shape_prior.RAMPS[:, 1]]

        def step(i: int, k: int) -> Feature:
            return kinds.Step(columns[i], float(knots[i, k]), cost=shape_prior.STEP_COST)

        def threshold(i: int, variant: int) -> Feature:
            is_falling, k = divmod(variant, len(shape_prior.KNOT_SHARES))
            side = -1 if is_falling else 1
            return kinds.Threshold(
                columns[i], float(knots[i, k]), side, cost=shape_prior.THRESHOLD_COST
            )

        def ramp(i: int, variant: int) -> Feature:
            low, high = knots[i, shape_prior.RAMPS[variant]].tolist()
            return kinds.Ramp(columns[i], low, high, cost=shape_prior.RAMP_COST)

        yield _scores(above[0]), shape_prior.STEP_COST, step
        reach = np.minimum(z.max(axis=1)[:, None] - z_knots, z_knots - z.min(axis=1)[:, None])
        hinge_scores = _scores(np.hstack([rising, falling])) * np.tile(
            reach >= shape_prior.MIN_REACH, 2
        )
        yield hinge_scores, shape_prior.THRESHOLD_COST, threshold
        yield _scores(ramps), shape_prior.RAMP_COST, ramp

    def _score_smooths(self, columns: list[int], z: Floats, vectors: Floats) -> Iterator[_Scored]:
        """Score the smooths of each column."""
        n = self._table.n
        variants = [
            (time_constant, two_sided)
            for two_sided, time_constants in shape_prior.TIME_CONSTANTS.items()
            for time_constant in time_constants
            if time_constant * shape_prior.ROWS_PER_TIME_CONSTANT <= n
        ]
        if not variants:
            return
        # The transpose of smoothing forwards in time is smoothing backwards.
        smoothed = [kinds.smooth(vectors[:, ::-1], *variant)[:, ::-1] for variant in variants]
        products = z @ np.vstack(smoothed).T
        yield (
            _scores(products.reshape(len(z), len(variants), -1)),
            shape_prior.SMOOTH_COST,
            lambda i, variant: kinds.Smooth(
                columns[i], *variants[variant], cost=shape_prior.SMOOTH_COST
            ),
        )

    def _score_changes(self, columns: list[int], z: Floats, vectors: Floats) -> _Scored:
        """Score the changes in each column's slope."""
        n = self._table.n
        starts = (np.arange(shape_prior.N_STRETCHES + 1) * n // shape_prior.N_STRETCHES).tolist()
        stretches = [slice(*starts[k : k + 2]) for k in range(1, shape_prior.N_STRETCHES)]
        by_stretch = np.stack([z[:, rows] @ vectors[:, rows].T for rows in stretches], axis=1)
        return (
            _scores(by_stretch[:, ::-1].cumsum(axis=1)[:, ::-1]),
            shape_prior.CHANGE_COST,
            lambda i, k: kinds.Change(columns[i], starts[k + 1], cost=shape_prior.CHANGE_COST),
        )

    def _screen_pairs(self, vectors: Floats, entry_cost: Floats) -> list[Feature]:
        """Return the products with the best scores.

        Probes would cost too much here, so the denominator is that of a diagonal F'M F.
        """
        table = self._table
        columns = np.flatnonzero(self._is_pairable)
        if len(columns) < 2:
            return []
        residuals = vectors[0]
        diagonal = (vectors[1:] ** 2).mean(axis=0)
        anchors = self._anchors(columns, residuals, entry_cost)
        # Single precision is enough for rough scores, and halves the time and the memory.
        z = table.symmetric(columns, np.float32)
        anchor_positions = np.searchsorted(columns, anchors)
        products = np.zeros((len(anchors), len(columns)))
        variances = np.zeros(products.shape)
        for rows in blocks_of(z.T):
            z_anchors = z[anchor_positions, rows]
            products += (z_anchors * residuals[rows].astype(np.float32)) @ z[:, rows].T
            variances += (z_anchors**2 * diagonal[rows].astype(np.float32)) @ (z[:, rows] ** 2).T
        scores = products**2 * reciprocal(variances)
        # The filter takes more from slow columns than its diagonal shows. Rescaling gives the
        # scores the median of a chi-squared variable, which most of them should have.
        scores /= min(np.median(scores) / _CHI_SQUARED_MEDIAN, 1.0) or 1.0
        term_of = table.terms.term_of_column
        scores[term_of[anchors, None] == term_of[columns]] = 0.0

        costs = self._pair_cost + entry_cost[anchors, None] + entry_cost[columns]
        gains = (scores / 2 - costs).ravel()
        ranked = []
        # A pair of two anchors is found twice.
        for position in _best(gains, _are_promising(scores.ravel(), gains), 2 * _MAX_PAIRS):
            i, j = divmod(position, len(columns))
            ranked.append(frozenset([int(anchors[i]), int(columns[j])]))
        best_pairs = list(dict.fromkeys(ranked))[:_MAX_PAIRS]
        return [feature for pair in best_pairs for feature in self._pairs(*pair)]

    def _anchors(self, columns: Ints, residuals: Floats, entry_cost: Floats) -> Ints:
        """Return the columns whose products with all the others are screened.

        They are those in the model, and those in whose tails the residuals are largest, as a
        missing product would make them (Hao and Zhang, 2014, JASA 109, treat such screening).
        """
        if len(columns) <= _MAX_ANCHORS:
            return columns
        table = self._table
        excess = residuals**2 - np.mean(residuals**2)
        evidence = np.concatenate(
            [
                (table.x[block] - table.mean[block, None]) ** 2 @ excess / table.sd[block] ** 2
                for block in self._blocks(columns)
            ]
        )
        order = np.lexsort((-evidence, entry_cost[columns]))
        return np.sort(columns[order[:_MAX_ANCHORS]])

    def _pairs(self, first: int, second: int) -> list[Feature]:
        """Return the product of two columns, and of their logarithms, unless the formula has it."""
        terms = self._table.terms
        first_term, second_term = terms.term_of_column[[first, second]]
        products, parents = terms.marginal_pairs.T
        in_formula = set(products[parents == first_term]) & set(products[parents == second_term])
        if first_term == second_term or in_formula:
            return []
        first, second = sorted([first, second])
        pairs: list[Feature] = [kinds.Pair(first, second, False, cost=self._pair_cost)]
        if not np.isnan(self._table.log_origins[[first, second]]).all():
            pairs.append(
                kinds.Pair(first, second, True, cost=self._pair_cost + shape_prior.LOG_COST)
            )
        return pairs

    def _rare_shapes(self, in_model: Ints) -> list[Feature]:
        """Return the shapes that few columns have, and that so need no screening."""
        table = self._table
        has_few_levels = table.n_distinct <= min(
            shape_prior.MAX_LEVELS, table.n // shape_prior.MIN_ROWS_BEYOND_KNOT
        )
        coded = np.flatnonzero(self._is_bendable & has_few_levels)
        if len(coded) > _MAX_SHAPES:
            coded = np.intersect1d(coded, in_model)
        shapes: list[Feature] = [
            kinds.Levels(j, cost=shape_prior.LEVELS_COST) for j in coded.tolist()
        ]
        for column in in_model.tolist():
            # Far cells have their own step already, which says that the response follows them.
            is_far = ~table.is_ordinary(column, table.recorded.get(column, table.x[column]))
            if (
                np.sum(table.imputed.get(column, False) & ~is_far)
                >= shape_prior.MIN_ROWS_BEYOND_KNOT
            ):
                shapes.append(kinds.Imputed(column, cost=shape_prior.IMPUTED_COST))
        return shapes

    def alternatives(self, in_model: Iterable[Feature]) -> list[Feature]:
        """Return what else could do the work of the shapes in the model.

        That is the same shape of a correlated column, and the smooth curves of the same column.
        Without them the posterior would be too sure of the first explanation that was found.
        """
        table = self._table
        offered: list[Feature] = []
        for feature in in_model:
            if isinstance(feature, kinds.Pair):
                for column, partner in (feature.columns, feature.columns[::-1]):
                    for relative in self._relatives_of(column):
                        offered += self._pairs(relative, partner)
            elif isinstance(feature, kinds.Shape) and self._is_bendable[feature.column]:
                if isinstance(feature, kinds.Levels | kinds.Imputed | kinds.RecordedLine):
                    continue
                relatives = [j for j in self._relatives_of(feature.column) if self._is_bendable[j]]
                offered += [feature.for_column(table, relative) for relative in relatives]
                offered.append(kinds.Power(feature.column, 2, False, cost=self._square_cost))
                if not np.isnan(table.log_origins[feature.column]):
                    offered += [_log_power(feature.column, degree) for degree in (1, 2)]
        return offered

    def _relatives_of(self, column: int) -> list[int]:
        """Return the few columns most correlated with one."""
        if column not in self._relatives:
            z = self._thinned_columns
            strength = np.abs(z @ z[column]) / z.shape[1]
            strength[column] = 0.0
            is_eligible = self._is_pairable & (strength >= _MIN_RELATIVE_CORRELATION)
            self._relatives[column] = _best(strength, is_eligible, _N_RELATIVES)
        return self._relatives[column]

    @cached_property
    def _thinned_columns(self) -> Floats:
        table = self._table
        rows = evenly_spaced(table.n, _MAX_ROWS_FOR_RELATIVES)
        return np.asarray((table.x[:, rows] - table.mean[:, None]) * reciprocal(table.sd)[:, None])


def _log_power(column: int, degree: int) -> Feature:
    """Return a skewed column's logarithm, or the square of that."""
    cost = shape_prior.LOG_COST if degree == 1 else shape_prior.LOG_COST + shape_prior.SQUARE_COST
    return kinds.Power(column, degree, True, cost=cost)


def _scores(products: Floats) -> Floats:
    """Return z^2 (columns, variants) from the shapes' inner products with F'r and the probes."""
    variances = np.vecdot(products[..., 1:], products[..., 1:]) / N_PROBES
    # A shape that is constant, or already in the model, has only rounding error left.
    return np.asarray(products[..., 0] ** 2 / (variances + 1e-10 * variances.max() + 1e-300))


def _are_promising(scores: Floats, gains: Floats) -> Bools:
    return (scores > _MIN_SCORE) & (gains > _MIN_GAIN)


def _best(gains: Floats, is_eligible: Bools, count: int) -> list[int]:
    """Return the positions of at most `count` of the highest eligible `gains`, the best first."""
    eligible = np.flatnonzero(is_eligible)
    return list(eligible[np.argsort(-gains[eligible], kind="stable")[:count]].tolist())
