"""Record how a table's rows depend on each other, and derive the resampling that respects it.

The rows may be independent, in groups, or a time series. `search.find_structure` decides which, and
returns a `Structure`. Three things follow from it:

- Cross-validation folds, which keep each group whole. In a time series they are contiguous blocks,
  with a gap on each side of the test block, as in hv-block cross-validation (Racine, 2000, Journal
  of Econometrics 99).
- The clusters for cluster-robust standard errors (Cameron and Miller, 2015, Journal of Human
  Resources 50): the groups, or long blocks of time.
- Random halves of the rows, for stability selection (Meinshausen and Bühlmann, 2010, Journal of the
  Royal Statistical Society B 72).

A *candidate* is a grouping or a time order that was declared or tested, such as a column of batch
labels. The `Structure` keeps a `Verdict` on each, from which the summary is written.
"""

from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum

import numpy as np

from plsformula.numerics.arrays.folds import DEFAULT_N_FOLDS, KFold, confined_classes
from plsformula.numerics.arrays.grouping import (
    first_rows,
    group_means,
    in_order_of_appearance,
    run_codes,
)
from plsformula.numerics.solvers.cluster_robust import MIN_CLUSTERS
from plsformula.numerics.types import Ints
from plsformula.structure.correlation import Evidence

#: For standard errors a time series is cut into this many blocks: few enough to be long and so
#: nearly independent, yet enough for a t-test.
STANDARD_ERROR_BLOCKS = 10
#: A random half of a time series is drawn from this many blocks, so that it has as many as above.
_HALF_SAMPLE_BLOCKS = 2 * STANDARD_ERROR_BLOCKS


class Source(Enum):
    """Where a candidate grouping or time order came from."""

    #: The user's argument ``groups`` or ``time``.
    DECLARED = "declared"
    #: Groups: a column of labels.
    LABEL = "label"
    #: Groups: exact duplicates.
    DUPLICATES = "copies"
    #: Groups: clusters of near-duplicates.
    NEAR_DUPLICATES = "clusters"
    #: Groups: rows with the same value of a numeric response.
    TIED_RESPONSE = "tied response"
    #: Groups: consecutive blocks of rows, all of the same size.
    SUCCESSIVE_ROWS = "successive rows"
    #: Time order: a column of dates or times.
    TIME_COLUMN = "clock"
    #: Time order: the order of the rows in the table.
    TABLE_ORDER = "table order"
    #: Time order: lags in the formula, which make the rows a series whatever the tests show.
    LAGS = "lags"


class Outcome(Enum):
    """The decision on a candidate. The values are the words that the user is shown."""

    #: The structure follows the candidate.
    ACCEPTED = "accepted"
    #: The tests show no dependence that matters, or the user declared that there is none.
    INDEPENDENT = "not alike"
    #: The groups are correlated, but too few or too unequal to be held out.
    TOO_FEW = "too few groups"
    #: The groups look like batches, but are too few or are crossed with groups that were accepted.
    #: The user is advised to adjust for them.
    NOT_HELD_OUT = "too few to hold out"
    #: The groups are the points of a designed experiment, whose repeats are independent runs.
    DESIGNED = "a design's runs"
    #: The rows of a group are similar only because they are close in time.
    DRIFT = "only drift"


@dataclass(frozen=True)
class Verdict:
    """The record of one candidate grouping or time order.

    Attributes
    ----------
    source : Source
        Where the candidate came from.
    column : str or None
        The name of the column that defined it, if one did.
    outcome : Outcome
        Whether it was accepted, or why not.
    evidence : Evidence or None
        Its test results, or None if it was not tested.
    """

    source: Source
    column: str | None = None
    _: KW_ONLY
    outcome: Outcome
    evidence: Evidence | None = None

    @property
    def accepted(self) -> bool:
        """Whether the structure follows this candidate."""
        return self.outcome is Outcome.ACCEPTED


@dataclass(frozen=True, eq=False)
class Structure:
    """How the rows of a table depend on each other. The defaults describe independent rows.

    A *unit* is what cross-validation holds out whole: a group or, where there are no groups, a row.
    A *sample* is a physical specimen, and its *replicates* are repeated measurements of it.

    Attributes
    ----------
    n : int
        The number of rows.
    groups : (n,) int array or None
        A code for each row's group. The rows of a group must stay in one fold.
    groups_are_replicates : bool
        Whether the rows of a group are replicates, and so together count as one observation.
    strata : (n,) int array or None
        A code for each row's class, by which folds are stratified.
    is_time_series : bool
        Whether the units form a time series, so that folds are contiguous blocks.
    time_rank : (n,) int array or None
        Each row's rank in time. Without it, the table's order is used.
    unit_position : (n,) int array or None
        In a time series, the position of each row's unit in the sequence of units that is split
        into contiguous folds.
    series_at_position : (units,) int array or None
        In a time series, a code for the series at each of those positions. A table may hold
        several, such as one for each machine.
    embargo : int
        The gap: how many units on each side of a test block are left out of its training set
        when the held-out error is estimated.
    lag_span : int
        How many units apart two rows can be and still hold the same measurement, through the lags
        in the formula. It is the embargo of the folds that tune a model.
    samples : (n,) int array or None
        Where the groups are batches that contain replicates, a code for each row's sample.
    error_structure : Structure or None
        The structure that the error model in `plsformula.drivers` assumes, where that differs from
        this one. It has independent rows if the replicates have the same response but uncorrelated
        predictors. It is a time series if serial correlation continues across the declared groups.
    group_verdicts, time_verdicts : tuple of Verdict
        The groupings and the time orders that were declared or tested, in the order of deciding.
    """

    n: int
    groups: Ints | None = None
    groups_are_replicates: bool = False
    strata: Ints | None = None
    is_time_series: bool = False
    time_rank: Ints | None = None
    unit_position: Ints | None = None
    series_at_position: Ints | None = None
    embargo: int = 0
    lag_span: int = 0
    samples: Ints | None = None
    error_structure: "Structure | None" = None
    group_verdicts: tuple[Verdict, ...] = ()
    time_verdicts: tuple[Verdict, ...] = ()

    @property
    def grouped_by(self) -> Verdict | None:
        """The verdict on the last grouping that was accepted, which is the coarsest."""
        accepted = [verdict for verdict in self.group_verdicts if verdict.accepted]
        return accepted[-1] if accepted else None

    @property
    def ordered_by(self) -> Verdict | None:
        """The verdict on the order that made the rows a time series."""
        accepted = [verdict for verdict in self.time_verdicts if verdict.accepted]
        return accepted[0] if accepted else None

    @property
    def has_clock(self) -> bool:
        """Whether the rows' order in time is known, from a column or from the user.

        They may be independent all the same.
        """
        if self.ordered_by is not None:
            return self.ordered_by.source is not Source.TABLE_ORDER
        was_tested = bool(self.time_verdicts) and self.time_verdicts[0].source is Source.TIME_COLUMN
        return was_tested and self.groups is None

    @property
    def groups_are_inferred(self) -> bool:
        """Whether there are groups that the user did not declare."""
        return self.grouped_by is not None and self.grouped_by.source is not Source.DECLARED

    @property
    def labels_not_held_out(self) -> list[str]:
        """The names of the columns that look like batches, but cannot be held out whole."""
        return [
            str(verdict.column)
            for verdict in self.group_verdicts
            if verdict.outcome is Outcome.NOT_HELD_OUT
        ]

    @property
    def time_is_declared_absent(self) -> bool:
        """Whether the user declared that the rows have no order in time."""
        return any(
            verdict.source is Source.DECLARED and not verdict.accepted
            for verdict in self.time_verdicts
        )

    @property
    def n_units(self) -> int:
        """The number of groups or, where there are no groups, of rows."""
        return self.n if self.groups is None else int(self.groups.max()) + 1

    @property
    def units(self) -> Ints:
        """Each row's unit (n,), numbered in the order of the blocks, or else as they appear."""
        if self.unit_position is not None:
            return self.unit_position
        if self.groups is None:
            return np.arange(self.n)
        return in_order_of_appearance(self.groups)

    @property
    def unit_sort_key(self) -> Ints:
        """A key (n,) that the rows of a unit share, and that sorts them by series and then time."""
        if self.has_clock and not self.is_time_series and self.time_rank is not None:
            return self.time_rank
        units = self.units
        if self.series_at_position is None:
            return units
        return units + self.n * self.series_at_position[units]

    @property
    def rows_in_time_order(self) -> Ints:
        """The rows' indices (n,), sorted by series, then by unit, and within a unit by time."""
        if self.time_rank is None:
            return np.argsort(self.unit_sort_key, kind="stable")
        return np.lexsort([self.time_rank, self.unit_sort_key])

    @property
    def error_clusters(self) -> Ints:
        """Each row's cluster (n,) for cluster-robust standard errors.

        Rows in different clusters are taken to have independent errors. The clusters are the units
        or, in a time series, long contiguous blocks of them.
        """
        if self.is_time_series:
            return self._block_codes(STANDARD_ERROR_BLOCKS)
        return self.units

    @property
    def for_tests(self) -> "Structure":
        """The structure by which coefficients are tested.

        Groups that run side by side, as the subjects of a longitudinal study do, are no sequence in
        time, and so are independent. They do if most of the times' variance is within the groups.
        """
        if not self.is_time_series or self.groups is None or self.time_rank is None:
            return self
        group_times = group_means(self.time_rank[None].astype(float), self.groups)[0, self.groups]
        are_successive = group_times.var() >= self.time_rank.var() / 2
        if are_successive or self.n_units < MIN_CLUSTERS:
            return self
        return replace(self, is_time_series=False, unit_position=None, series_at_position=None)

    @property
    def classes_confounded_with_time(self) -> Ints:
        """The classes that each lie in one stretch of time, and so are confounded with drift."""
        if self.strata is None or self.time_rank is None or self.time_is_declared_absent:
            return np.zeros(0, dtype=np.int64)
        if self.is_time_series:
            _, first_row_of_unit = np.unique(self.units, return_index=True)
            return confined_classes(self.strata[first_row_of_unit], DEFAULT_N_FOLDS)
        # With no sign of drift, a class counts only if it is a single unbroken run of rows.
        classes_by_time = self.strata[np.argsort(self.time_rank)]
        class_of_run = classes_by_time[first_rows(run_codes(classes_by_time))]
        return np.flatnonzero(np.bincount(class_of_run) == 1)

    def folds(self, count: int, seed: int | None) -> KFold:
        """Return `count` folds that keep groups whole: shuffled by `seed`, or else contiguous."""
        # Contiguous folds follow the order of the codes, so they need the units' numbering.
        groups = self.units if seed is None else self.groups
        return KFold(
            n_folds=count, seed=seed, groups=groups, strata=self.strata, embargo=self.lag_span
        )

    def random_half(self, seed: int) -> Ints:
        """Return the rows of a random half of the units or, in a time series, of its blocks.

        The draw is without replacement. A repeated row, as in a bootstrap, could be in both the
        training and the test set when a model is tuned on the draw.
        """
        groups = self._block_codes(_HALF_SAMPLE_BLOCKS) if self.is_time_series else self.groups
        two_folds = KFold(n_folds=2, seed=seed, groups=groups, strata=self.strata)
        halves = two_folds.split(np.arange(self.n)).tests
        if self.n_units <= 3:
            return halves[0]  # The second half is a single unit, which cannot be cross-validated.
        return halves[seed % 2]

    def _block_codes(self, count: int) -> Ints:
        """Return each row's block (n,), for at most `count` contiguous blocks of whole units."""
        n_blocks = min(count, self.n_units)
        return self.units * n_blocks // self.n_units
