"""The test of whether the rows of a table form a time series, or several.

Each candidate order, from a time column or from the table itself, is tested for lag-1 serial
correlation against the null hypothesis of independent rows (see `correlation.serial_correlation`).
Sorting a table also makes adjacent rows similar, and so do differences in level between several
series. Those effects are removed first, by rules that are our own heuristics.

A *unit* is a group or, where there are no groups, a row.
"""

from dataclasses import dataclass, replace

import numpy as np

from plsformula.numerics.arrays.adjustment import residualise
from plsformula.numerics.arrays.grouping import (
    first_rows,
    group_means,
    identical_row_codes,
    renumbered,
    within_group_deviations,
)
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.structure.candidates import Candidates, Label, Timeline
from plsformula.structure.correlation import (
    STRONG_CORRELATION,
    WEAK_CORRELATION,
    Evidence,
    serial_correlation,
)
from plsformula.structure.observations import Observations, block_subsample
from plsformula.structure.regressions import pls_residuals, smooth_basis
from plsformula.structure.result import Outcome, Source, Verdict
from plsformula.structure.sorting import are_monotone, follows_the_order, split_by_sort_keys

#: Up to this many series that alternate row by row are found without a column that labels them.
_MAX_ALTERNATING_SERIES = 12
#: Each of those series must have at least this many rows.
_MIN_SERIES_LENGTH = 12


@dataclass(frozen=True, eq=False)
class Ordering:
    """A candidate order of m units that has been tested.

    It is the order in which contiguous folds would be cut. Several series are either *interleaved*,
    in the order of their common time column, or *concatenated*, one whole series after another.

    Attributes
    ----------
    rows : (m,) int array
        One row of each unit, in that order.
    series : (m,) int array
        A code for the series of each of those rows, all 0 if there is only one series.
    verdict : Verdict
        Where the order came from, its test results, and whether it is accepted.
    """

    rows: Ints
    series: Ints
    verdict: Verdict

    @property
    def n_interleaved(self) -> int:
        """The number of series that advance together, which is 1 if they are concatenated."""
        if _are_concatenated(self.series):
            return 1
        return len(np.unique(self.series))

    def positions(self, units: Ints) -> Ints:
        """Return for each row the position of its unit in this order, given its unit code (n,)."""
        position_of_unit = np.empty(len(self.rows), dtype=np.int64)
        position_of_unit[units[self.rows]] = np.arange(len(self.rows))
        return position_of_unit[units]


def assess_orders(
    table: Observations, candidates: Candidates, groups: Ints | None
) -> list[Ordering]:
    """Test the timeline and then the other orders, up to the first that shows serial correlation.

    If there are `groups` (n,), each counts as one observation. It has the predictors of its
    earliest row, and the mean response of all its rows.
    """
    timeline = candidates.timeline
    rows = np.arange(table.n)
    if groups is not None and groups.max() + 1 < table.n:
        by_time = np.argsort(timeline.time_rank, kind="stable")
        rows = np.sort(by_time[first_rows(groups[by_time])])
        if table.categorical:
            # A mean hides the classes, so their pattern takes their place as a possible sort key.
            patterns = Label("", _class_patterns(table.classes[by_time], groups[by_time])[groups])
            candidates = replace(candidates, labels=[*candidates.labels, patterns])
        table = replace(table, y=group_means(table.y, groups)[:, groups])
        if timeline.series is not None and len(np.unique(timeline.series[rows])) == len(rows):
            # Each group is a whole series, so the groups themselves can only form a single one.
            timeline = replace(timeline, series=None)

    timelines = [timeline]
    for clock, time_rank in candidates.other_orders.items():
        is_dated = clock is not None
        timelines.append(replace(timeline, time_rank=time_rank, clock=clock, is_dated=is_dated))

    orderings = []
    for candidate in timelines:
        ordering = _assess_timeline(table, candidates, candidate, rows)
        orderings.append(ordering)
        if ordering.verdict.accepted:
            break
    return orderings


def _class_patterns(classes: Ints, groups: Ints) -> Ints:
    """Return a code for each group, which those with the same sequence of `classes` share."""
    by_group = classes[np.argsort(groups, kind="stable")]
    sequences = np.split(by_group, np.bincount(groups).cumsum()[:-1])
    codes: dict[bytes, int] = {}
    return np.array([codes.setdefault(each.tobytes(), len(codes)) for each in sequences])


def _assess_timeline(
    table: Observations, candidates: Candidates, timeline: Timeline, rows: Ints
) -> Ordering:
    """Test one time order of the `rows`, and choose how several series in it are to be cut."""
    source = Source.TABLE_ORDER if timeline.clock is None else Source.TIME_COLUMN
    by_time = rows[np.argsort(timeline.time_rank[rows], kind="stable")]
    single_series = np.zeros(table.n, dtype=np.int64)

    def assess(order: Ints, series: Ints) -> Ordering:
        evidence = _serial_evidence(table, candidates, order, series, timeline.is_dated)
        outcome = Outcome.ACCEPTED if evidence.shows_dependence else Outcome.INDEPENDENT
        verdict = Verdict(source, timeline.clock, outcome=outcome, evidence=evidence)
        return Ordering(rows=order, series=series[order], verdict=verdict)

    series = timeline.series
    if series is None and candidates.groups is not False:
        n_alternating = _count_alternating_series(table, by_time)
        if n_alternating > 1:
            series = timeline.time_rank % n_alternating
    if series is None:
        return assess(by_time, single_series)

    by_series_and_time = by_time[np.argsort(series[by_time], kind="stable")]
    concatenated = assess(by_series_and_time, series)
    series_were_guessed = timeline.series is None
    if series_were_guessed and not concatenated.verdict.accepted:
        return assess(by_time, single_series)

    # Series that share their drift would leak into a held-out one, so all are cut at one time.
    interleaved = assess(by_time, series)
    if interleaved.verdict.accepted:
        return interleaved
    # They are also cut by time if the user declared it, or if the model has a term for each series
    # and so must be trained on them all. The evidence is still that from within the series.
    if timeline.series_are_a_factor or timeline.declared:
        return replace(interleaved, verdict=concatenated.verdict)
    return concatenated


def _serial_evidence(
    table: Observations, candidates: Candidates, order: Ints, series: Ints, is_dated: bool
) -> Evidence:
    """Test the serial correlation of the predictors, the response and the residuals in one order.

    `order` (m,) lists the rows, and `series` (n,) has a series code for every row of the table. The
    effects of sorting by a categorical column are always removed. Those of sorting by a continuous
    one are removed unless the order `is_dated`, where a steady trend is real drift.
    """
    rows = block_subsample(order)
    x = table.adjusted_x(rows)
    y = table.adjusted_y(rows)

    # A cell is a combination of a series and the levels of the categorical sort keys.
    cells = _cross_classify(table, candidates, rows, renumbered(series[rows]))
    if cells.any():
        x = within_group_deviations(x, cells)
        y = within_group_deviations(y, cells)
    if _are_concatenated(series[rows]):
        is_successive = np.diff(cells) == 0
    else:
        # For interleaved series the question is whether they drift together, so all pairs count.
        is_successive = np.ones(len(rows) - 1, dtype=bool)

    # A response that is constant within the cells, or that sorts the rows, cannot be tested.
    raw_y = table.response_keys(rows)
    response_is_testable = bool(within_group_deviations(raw_y, cells).round(12).any())
    if not is_dated:
        response_key = _first_monotone_column(raw_y, is_successive)
        if len(response_key):
            response_is_testable = False
        elif not table.categorical and follows_the_order(raw_y):
            # The table may be sorted by something close to the response, such as a total score.
            response_key = np.arange(float(len(rows)))[None]
        predictor_key = _first_monotone_column(table.raw_x(rows), is_successive)
        outside_model = np.reshape([key[rows] for key in candidates.sort_keys], (-1, len(rows)))
        outside_key = _first_monotone_column(outside_model, is_successive)
        sort_keys = np.vstack([response_key, predictor_key, outside_key])
        if len(sort_keys):
            bases = [smooth_basis(key, n_independent=len(rows)) for key in sort_keys]
            trend_basis = within_group_deviations(np.vstack(bases), cells)
            x = residualise(x, trend_basis)
            y = residualise(y, trend_basis)

    continuous_x = table.continuous_columns(x, min_columns=1)
    if table.categorical:
        # Classes that come in runs make neighbours similar just by having different means.
        continuous_x = within_group_deviations(continuous_x, table.classes[rows])

    response_correlation = None
    residual_correlation = None
    if response_is_testable:
        response_correlation = serial_correlation(y, is_successive)
        if not table.categorical:
            residual_correlation = serial_correlation(pls_residuals(x, y), is_successive)
    return Evidence(
        predictors=serial_correlation(continuous_x, is_successive),
        response=response_correlation,
        residuals=residual_correlation,
        categorical=table.categorical,
    )


def _are_concatenated(series: Ints) -> bool:
    """Tell whether the `series` codes of the given ordered rows never decrease."""
    return bool((np.diff(series) >= 0).all())


def _first_monotone_column(values: Floats, is_successive: Bools) -> Floats:
    """Return the first column of `values` (k, m) that is sorted, as (1, m), or else (0, m)."""
    return values[are_monotone(values, is_successive)][:1]


def _cross_classify(table: Observations, candidates: Candidates, rows: Ints, series: Ints) -> Ints:
    """Return the cell (m,) of each of the ordered `rows`, by series and by categorical sort keys.

    `series` (m,) has the series of those rows. The possible sort keys are the discrete predictors,
    the classes of the response, the labels and the model's factors.
    """
    # A discrete predictor can be a sort key only if it has some lag-1 autocorrelation.
    scaling = table.x_scaling
    z = table.adjusted_x(rows)[scaling.discrete_columns]
    is_autocorrelated = np.vecdot(z[:, 1:], z[:, :-1]) > WEAK_CORRELATION * np.vecdot(z, z)
    possible_keys = [
        scaling.level_codes(table.raw_x(rows), column)
        for column in np.compress(is_autocorrelated, scaling.discrete_columns)
    ]
    if table.categorical:
        possible_keys.append(table.classes[rows])
    for label in candidates.labels:
        codes = label.codes[rows] + 1  # A missing label, coded -1, becomes a level of its own.
        if _comes_in_runs(codes):
            possible_keys.append(codes)

    # Only the factors' main effects have been removed, and they may interact. So a factor that
    # comes in runs always divides the cells, whether or not the table is sorted by it.
    cells = series
    factors = [levels[rows] for levels in table.factors if _comes_in_runs(levels[rows])]
    if factors:
        cells = identical_row_codes(np.array(factors), series)
    return split_by_sort_keys(cells, possible_keys)


def _comes_in_runs(codes: Ints) -> bool:
    """Tell whether most rows have the code of the row before, and far more do than by chance."""
    shares = np.bincount(codes) / len(codes)
    change_rate_if_shuffled = 1 - float(shares @ shares)
    change_rate = np.count_nonzero(np.diff(codes)) / len(codes)
    return bool(change_rate < min(0.5, (1 - STRONG_CORRELATION) * change_rate_if_shuffled))


def _count_alternating_series(table: Observations, order: Ints) -> int:
    """Estimate how many unlabelled series alternate row by row in the `order`.

    If k series alternate, the predictors' autocorrelation peaks at lag k. The estimate is the lag
    of that peak if it stands clearly above the autocorrelation at lag 1, and is otherwise 1.
    """
    rows = block_subsample(order)
    z = table.continuous_columns(table.adjusted_x(rows))
    total_squares = np.vdot(z, z)
    max_lag = min(_MAX_ALTERNATING_SERIES, len(rows) // _MIN_SERIES_LENGTH)
    if total_squares == 0 or max_lag < 2:
        return 1
    # Reading all the columns as one long series gives each lag in a single dot product.
    joined = z.ravel()
    lags = range(1, max_lag + 1)
    autocorrelations = np.array([joined[lag:] @ joined[:-lag] for lag in lags]) / total_squares
    peak = int(autocorrelations.argmax())
    if autocorrelations[peak] - autocorrelations[0] >= WEAK_CORRELATION:
        return lags[peak]
    return 1
