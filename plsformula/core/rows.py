"""How the rows of a table depend on each other, and all that must follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plsformula.core.arrays import Floats, Ints
from plsformula.core.drift import (
    FEWEST_ROWS,
    JUDGED_ROWS,
    find_drift,
    lag_one,
    memory,
    surrogate,
    surrogate_order,
)
from plsformula.core.excerpt import excerpt, group_means
from plsformula.core.folds import DEFAULT_COUNT, Counted, Splits
from plsformula.core.order import MOST_LABELS, candidates, merge_classes, side_by_side
from plsformula.core.replicates import MOST_ROWS, find_replicates

#: A time series is halved in this many blocks, and this many give its standard errors.
HALVED_BLOCKS, ERROR_BLOCKS = 20, 10
#: As a share of a block. At this, held-out errors of random walks match those of the next rows.
_WIDEST_GAP = 0.5


@dataclass(frozen=True, eq=False)
class Rows:
    """The structure of `n` rows. Folds, halves, permutations and standard errors all come from it.

    Attributes
    ----------
    groups : int array or None
        A code for the rows that belong together.
    replicated : bool
        Whether the groups are samples that were found, and not labels that were given.
    strata : int array or None
        A code for each row's class.
    serial : bool
        Whether the rows, or their groups, are in time order.
    drift : float or None
        The autocorrelation that showed them to be.
    gap : int
        How many rows, or groups, on each side of a held-out block would give it away.
    time : int array or None
        The place in time of each row, or of its group. Without it, the table's order counts.
    clock : str or None
        The column that gave that order.
    streams : int array or None
        A code for the series, such as one machine's, that each place in time belongs to.
    reach : int
        How many places apart two rows can be and still share a cell, through lags.
    """

    n: int
    groups: Ints | None = None
    replicated: bool = False
    strata: Ints | None = None
    serial: bool = False
    drift: float | None = None
    gap: int = 0
    time: Ints | None = None
    clock: str | None = None
    streams: Ints | None = None
    reach: int = 0

    @classmethod
    def find(
        cls,
        x: Floats,
        y: Floats,
        groups: Ints | None,
        strata: Ints | None,
        clocks: Mapping[str | None, Ints] | None = None,
        labels: Sequence[Ints] = (),
        factors: Sequence[Ints] = (),
    ) -> "Rows":
        """Look for replicates, unless `groups` are given, and then for time order.

        Each of the `clocks` ranks the rows. That named None, the default, is the table's order.
        Each of the `labels` may name several series. If the rows drift in more than one order,
        that in which the columns change most smoothly is taken. The levels of the
        `factors`, which are candidates, are no replicates.
        """
        n = x.shape[1]
        whole = excerpt(x, np.arange(n)) if groups is None and n <= MOST_ROWS else None
        replicates = find_replicates(x, y, whole, factors) if groups is None else None
        groups = replicates if groups is None else groups
        rows = cls(n, groups, replicates is not None, strata)
        if rows.n_units < FEWEST_ROWS:
            return rows
        y = y if groups is None else group_means(y, groups)[:, groups]
        labels = [*labels, *whole.levels[whole.is_setting][:MOST_LABELS]] if whole else labels
        found = {}
        for clock, ticks in (clocks or {None: np.arange(n)}).items():
            for order, streams in candidates(y, groups, ticks, labels):
                apart = order[np.argsort(streams[order], kind="stable")]
                if (drift := find_drift(x, y, apart, whole)) is not None:
                    serial = replace(rows, serial=True, drift=drift, clock=clock)
                    smoothness = lag_one(excerpt(x, apart[:JUDGED_ROWS]).z).sum()
                    found[cls._laid_out(serial, x, y, order, apart, streams)] = smoothness
        return max(found, key=found.__getitem__, default=rows)

    def _laid_out(self, x: Floats, y: Floats, order: Ints, apart: Ints, streams: Ints) -> "Rows":
        """Place the rows in time: in `order` if the streams go side by side, and else `apart`."""
        count, units, strata = len(np.unique(streams[order])), self.units, self.strata
        together = count > 1 and side_by_side(x, y, order, streams)
        if self.clock is None and strata is not None and np.abs(np.diff(strata[apart])).sum() == 1:
            apart = merge_classes(x, apart, strata)
        widest = int(_WIDEST_GAP * len(order) / DEFAULT_COUNT)
        gap = min(memory(y[:, apart], widest) * (count if together else 1), widest)
        order = order if together else apart
        return replace(self, gap=gap, time=np.argsort(units[order])[units], streams=streams[order])

    @property
    def units(self) -> Ints:
        """Each row's group, or itself, numbered in time order or else as they first appear."""
        if self.time is not None:
            return self.time
        if self.groups is None:
            return np.arange(self.n)
        return np.argsort(np.argsort(np.unique(self.groups, return_index=True)[1]))[self.groups]

    @property
    def places(self) -> Ints:
        """What sorts the rows by time and group, with several series end to end."""
        units = self.units
        return units if self.streams is None else units + self.n * self.streams[units]

    @property
    def in_order(self) -> Ints:
        """The rows, sorted by their `places`."""
        return np.argsort(self.places, kind="stable")

    @property
    def n_units(self) -> int:
        """The number of groups, or of rows."""
        return self.n if self.groups is None else int(self.groups.max()) + 1

    @property
    def independent(self) -> Ints:
        """A code for each row, such that rows with different codes err independently."""
        return self._blocks(ERROR_BLOCKS) if self.serial else self.units

    def folds(self, count: int, seed: int | None) -> Counted:
        """Return folds that keep groups whole: shuffled by `seed`, or contiguous without one."""
        groups = self.units if seed is None else self.groups
        return Counted(count, seed, groups, self.strata, self.reach)

    def half(self, seed: int) -> Ints:
        """Draw half the rows, groups or blocks. No row repeats, so inner folds stay honest."""
        groups = self._blocks(HALVED_BLOCKS) if self.serial else self.groups
        k = seed % 2 if self.n_units > 3 else 0  # One group of three would have no folds.
        return Counted(2, seed, groups, self.strata).split(np.arange(self.n)).tests[k]

    def permuted(self, y: Floats, seed: int) -> tuple[Floats, Ints | None]:
        """Return responses with the structure of `y` and no link to the predictors.

        Also return the row that each value came from, unless the values are new ones.
        """
        rng, units = np.random.default_rng(seed), self.units
        if not self.serial:
            shuffle = rng.permutation(self.n_units)
        else:
            shuffle, means = np.arange(self.n_units), group_means(y, units)
            codes = means[0] if len(y) == 1 else np.arange(len(y)) @ means
            streams = 0 * shuffle if self.streams is None else self.streams
            for part in Splits.from_labels(shuffle, streams).tests:
                if self.strata is None:
                    means[:, part] = surrogate(means[:, part], rng) - means[:, part]
                else:
                    shuffle[part] = part[surrogate_order(codes[part], rng)]
            if self.strata is None:
                return np.ascontiguousarray(y + means[:, units]), None
        first = np.unique(units, return_index=True)[1]
        order = first[shuffle][units]
        if (y != y[:, first[units]]).any():  # Lay the groups' rows end to end, in the new order.
            places = np.argsort(shuffle)[units]
            order[np.argsort(units, kind="stable")] = np.argsort(places, kind="stable")
        return y.take(order, axis=1), order

    def _blocks(self, count: int) -> Ints:
        return self.units * min(count, self.n_units) // self.n_units
