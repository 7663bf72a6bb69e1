"""Telling a response's real samples from the rows that lie between them.

A laboratory measures the response now and then, while a plant's database, the *historian*, has a
row for every minute. Between samples it leaves the response *blank*, or *holds* the last result, or
*interpolates* along a straight line. The rows between samples are no observations.

A held response is piecewise constant, and an interpolated one piecewise linear. The ends of the
pieces are its *knots*. They are taken for samples on three conditions, which are our own.

1. There are few of them beside the rows.
2. They are no artefact of rounding, which also makes a slow reading stand still.
3. Nothing else happens at them. A plant's sensors do not know when the laboratory reports, whereas
   replicates, batches and designed runs share a response and all change together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plsformula.design.table import cells
from plsformula.design.table.source import SourceTable
from plsformula.design.time.history import History
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced

#: The fewest knots from which a response is judged.
_MIN_KNOTS = 10
#: In a table without a clock it takes this many, to tell them from a few samples' replicates.
_MIN_UNDATED_KNOTS = 30
#: The largest share of the rows that may be knots. A sample in every other row qualifies.
_MAX_KNOT_SHARE = 0.55
#: At least this share of the pieces must span several rows. A response that rests at 0, and moves
#: in every other row, has few that do.
_MIN_LONG_SHARE = 0.75
#: A pattern, such as a label's changing at the knots, counts if it holds at this share of them.
_MOST = 0.75
#: The median jump of a held response must exceed the smallest by this factor. A rounded reading
#: that moves slowly mostly changes by just one unit of its last digit.
_MIN_JUMP = 1.5
#: The median corner of an interpolated response must exceed the tolerance by this factor. Lines
#: that follow a smooth curve to within a tolerance have corners of at most 4 times that.
_MIN_CORNER = 4.0
#: A step is negligible beside another that is this many times as large.
_NEGLIGIBLE_RATIO = 8.0
#: Single precision, in which historians store values, has about this relative error.
_SINGLE_PRECISION = 3e-7
#: A piece at either end of a series is whole if it has this share of the median length.
_WHOLE_PIECE = 0.75
#: The most rounds of splitting in the search for corners. About 4 log(knots) are needed.
_MAX_ROUNDS = 200
#: The other columns are examined at this many knots at most.
_MAX_EXAMINED_KNOTS = 300
#: A column jumps at the knots if its t statistic exceeds this.
_JUMP_T = 2.0
#: A column is smooth if its steps are under this share of those between distant rows. That takes
#: an autocorrelation of 0.5.
_SMOOTH = 0.7


@dataclass(frozen=True, eq=False)
class Sampling:
    """How a response was recorded between its samples, and the rows (n,) that lie between.

    The `kind` is "blank", "held" or "interpolated".
    """

    kind: str
    is_between: Bools


def find_sampling(
    table: SourceTable,
    responses: Sequence[str],
    history: History,
    is_in_time_order: bool,
    groups: Ints | None = None,
) -> Sampling | None:
    """Find the rows that hold no sample of any of the `responses`, or None if they are not many.

    Parameters
    ----------
    table : SourceTable
    responses : sequence of str
        The table's columns from which the left side is computed.
    history : History
    is_in_time_order : bool
        Whether the `history` is known to be an order in time. If not, the other columns must change
        smoothly along it, and the samples must come at regular intervals.
    groups : (n,) int array, optional
        A code for each row's declared group.
    """
    columns = [table.column(table.require_name(name, "holds the response")) for name in responses]
    is_blank = np.logical_and.reduce([cells.is_missing(column) for column in columns])
    if is_in_time_order and 0.5 < is_blank.mean() < 1:
        return Sampling("blank", is_blank)

    labels = [label.codes for label in history.labels] + ([] if groups is None else [groups])
    is_between = np.ones(len(is_blank), dtype=bool)
    for column in columns:
        if column.dtype.kind not in "fiu":
            return None
        y = cells.numbers(column)
        rows = history.order[np.isfinite(y[history.order])]
        knots = _find_knots(y[rows], history, rows)
        if knots is None or any(knots.coincide_with(codes[rows]) for codes in labels):
            return None
        is_regular = len(knots.inner) >= _MIN_UNDATED_KNOTS and _are_on_schedule(knots.inner)
        if not (is_in_time_order or is_regular):
            return None
        if not _others_run_on(history, table, rows, knots, is_in_time_order):
            return None
        is_sample = np.zeros(len(y), dtype=bool)
        is_sample[rows[knots.samples]] = True
        is_between &= ~is_sample
    return Sampling(knots.kind, is_between) if knots is not None else None


def may_be_held_or_interpolated(y: Floats) -> bool:
    """Tell quickly, from the table's own order, whether `find_sampling` is worth its time."""
    y = y[np.isfinite(y)]
    return len(y) > 2 * _MIN_KNOTS and (_mostly_repeats(y) or _is_mostly_straight(y))


@dataclass(frozen=True, eq=False)
class _Knots:
    """The knots of a response, as positions among its values in time order.

    Attributes
    ----------
    kind : str
        "held" or "interpolated".
    inner : int array
        The knots inside a series.
    samples : int array
        Those, and any end of a series that seems to be a sample too.
    """

    kind: str
    inner: Ints
    samples: Ints

    def coincide_with(self, codes: Ints) -> bool:
        """Tell whether a label, such as a batch's number, changes when a held response does."""
        changes = 1 + np.flatnonzero(np.diff(codes))
        n_shared = np.count_nonzero(np.isin(self.inner, changes))
        return bool(n_shared > _MOST * max(len(self.inner), len(changes)))


def _find_knots(y: Floats, history: History, rows: Ints) -> _Knots | None:
    """Return the knots of the values `y` of some `rows` in time order, or None if it has none."""
    if len(y) <= 2 * _MIN_KNOTS:
        return None
    starts = np.flatnonzero(np.diff(history.series[rows], prepend=-2))
    is_change = np.append(False, np.diff(y) != 0)
    is_change[starts] = False
    changes = np.flatnonzero(is_change)
    if _are_held_results(y, changes):
        return _Knots("held", changes, _with_whole_ends(changes, starts, ends=starts[:0]))
    if not _is_mostly_straight(y):
        return None

    ends = np.append(starts[1:], len(y)) - 1
    times = np.arange(float(len(y)))
    if history.has_dates and (np.diff(history.seconds_in_order) > 0).all():
        times = history.seconds_in_order[history.position_in_order[rows]]
    # A value and the ends of its piece are all rounded, and an end may be a row or two out.
    tolerance = 2 * _rounding(y)
    corners = _corners(times, y, np.union1d(starts, ends), tolerance)
    is_inner = ~np.isin(corners, [starts, ends])
    inner = corners[is_inner]
    # A line through every other point is no evidence, so there must be two between the knots.
    if not _are_few_and_apart(inner, 2 * len(y) // 3):
        return None
    if np.median(_corner_heights(times, y, corners)[is_inner]) <= _MIN_CORNER * tolerance:
        return None
    # A sawtooth, such as the day of the month, is straight too, but its pieces do not meet.
    slopes = np.abs(np.diff(y) / np.diff(times))
    steeper_by = (slopes[1:-1] - np.maximum(slopes[:-2], slopes[2:])) * np.diff(times)[1:-1]
    if np.count_nonzero(steeper_by > tolerance) > len(starts) + (1 - _MOST) * len(inner):
        return None
    return _Knots("interpolated", inner, _with_whole_ends(inner, starts, ends))


def _mostly_repeats(y: Floats) -> bool:
    return bool(np.count_nonzero(np.diff(y)) <= _MAX_KNOT_SHARE * (len(y) - 1))


def _is_mostly_straight(y: Floats) -> bool:
    """Tell whether many values lie on the line through their neighbours, to within rounding."""
    curvature = np.abs(np.diff(y, 2))
    # Ordinary readings fail this before their digits need to be counted.
    if np.quantile(curvature, 1 - _MAX_KNOT_SHARE) > y.std() / _NEGLIGIBLE_RATIO:
        return False
    return bool(np.mean(curvature > 2 * _rounding(y)) <= _MAX_KNOT_SHARE)


def _are_few_and_apart(knots: Ints, n: int) -> bool:
    is_few = _MIN_KNOTS <= len(knots) <= _MAX_KNOT_SHARE * n
    return is_few and bool(np.mean(np.diff(knots) >= 2) >= _MIN_LONG_SHARE)


def _are_held_results(y: Floats, changes: Ints) -> bool:
    """Tell whether the `changes` of a response that mostly stands still are new results."""
    if not _are_few_and_apart(changes, len(y)):
        return False
    jumps = y[changes] - y[changes - 1]
    if abs(np.sign(jumps).mean()) > _MOST:  # The rows were sorted by the response.
        return False
    if np.median(np.abs(jumps)) > _MIN_JUMP * np.abs(jumps).min():
        return True
    # Results with few digits also move by single units, but at regular times, and either way.
    reverses_often = np.mean(jumps[1:] * jumps[:-1] < 0) > 1 - _MOST
    return bool(reverses_often) and _are_on_schedule(changes, least_spacing=4)


def _are_on_schedule(knots: Ints, least_spacing: int = 2) -> bool:
    """Tell whether hardly any knot comes early. Some may come late, when a sample is missed."""
    short, usual = np.quantile(np.diff(knots), [0.1, 0.5], method="lower")
    return bool(short >= max(_WHOLE_PIECE * usual, least_spacing))


def _rounding(y: Floats) -> float:
    """Return the unit of the last digit to which the values were written, with some to spare."""
    size = np.abs(y).max() or 1.0
    # With a fixed number of significant digits, the largest values have the coarsest last one.
    largest = y[np.abs(y) >= 10.0 ** np.floor(np.log10(size))]
    units = 10.0 ** (np.floor(np.log10(size)) - np.arange(7))
    multiples = largest[evenly_spaced(len(largest), 1000)] / units[:, None]
    errors = np.abs(multiples - np.rint(multiples)).max(axis=1, initial=0)
    fits = errors <= np.minimum(_SINGLE_PRECISION * size / units, 0.1)
    return float(units[fits].max(initial=0) + _SINGLE_PRECISION * size)


def _corners(times: Floats, y: Floats, fixed: Ints, tolerance: float) -> Ints:
    """Return the fewest points between which `y` is straight, with the `fixed` ones among them.

    Each piece is split at its farthest point until all are within the `tolerance` (Ramer, 1972,
    Computer Graphics and Image Processing 1). Corners that turn out needless are then dropped.
    """
    corners = fixed
    for _ in range(_MAX_ROUNDS):
        distances = np.abs(y - np.interp(times, times[corners], y[corners]))
        lengths = np.diff(corners, append=len(y))
        farthest = np.maximum.reduceat(distances, corners).repeat(lengths)
        splits = np.flatnonzero((distances == farthest) & (distances > tolerance))
        if not len(splits):
            break
        _, first_in_piece = np.unique(np.searchsorted(corners, splits), return_index=True)
        corners = np.union1d(corners, splits[first_in_piece])

    while True:
        heights = _corner_heights(times, y, corners)
        heights[np.isin(corners, fixed)] = np.inf
        # A sample that was taken between two rows bends the line in both.
        runs = np.cumsum(np.diff(corners, prepend=-2) > 1)
        is_one_of_two = np.bincount(runs)[runs] == 2
        is_needless = (heights <= tolerance) | is_one_of_two
        # Dropping a corner changes its neighbours' heights, so those wait for the next round.
        heights[~is_needless] = np.inf
        is_lowest = (heights < np.roll(heights, 1)) & (heights <= np.roll(heights, -1))
        if not is_lowest.any():
            return corners
        corners = corners[~is_lowest]


def _corner_heights(times: Floats, y: Floats, corners: Ints) -> Floats:
    """Return each corner's distance from the line through its neighbours, and inf at the ends."""
    t = times[corners]
    values = y[corners]
    share = (t[1:-1] - t[:-2]) / (t[2:] - t[:-2])
    heights = np.abs(values[1:-1] - values[:-2] - share * (values[2:] - values[:-2]))
    return np.concatenate([[np.inf], heights, [np.inf]])


def _with_whole_ends(inner: Ints, starts: Ints, ends: Ints) -> Ints:
    """Add the series' first and last rows to the knots, unless the export cut their piece short."""
    whole = _WHOLE_PIECE * np.median(np.diff(inner))
    padded = np.concatenate([[-np.inf], inner, [np.inf]])
    first_lengths = padded[np.searchsorted(inner, starts) + 1] - starts
    last_lengths = ends - padded[np.searchsorted(inner, ends)]
    return np.unique([*inner, *starts[first_lengths >= whole], *ends[last_lengths >= whole]])


def _others_run_on(
    history: History, table: SourceTable, rows: Ints, knots: _Knots, is_in_time_order: bool
) -> bool:
    """Tell whether most of the columns that move between the knots pass them without a jump."""
    pieces = evenly_spaced(len(knots.inner) - 1, _MAX_EXAMINED_KNOTS)
    pieces = pieces[np.diff(knots.inner)[pieces] >= 2]
    at_knots = knots.inner[pieces]
    midway = (at_knots + knots.inner[pieces + 1]) // 2
    read = history.measurements(table)

    def steps_at(positions: Ints) -> Floats:
        before = read(rows[positions - 1])
        now = read(rows[positions])
        if knots.kind == "held":
            return np.nan_to_num(np.abs(now - before))
        return np.nan_to_num(np.abs(read(rows[positions + 1]) - 2 * now + before))

    usual_steps = steps_at(midway)
    knot_steps = steps_at(at_knots)
    # The response, and any other result from the laboratory, hardly moves between the knots.
    moves = usual_steps.sum(axis=1) > knot_steps.sum(axis=1) / _NEGLIGIBLE_RATIO
    if not moves.any():
        return False
    excess = (knot_steps - usual_steps)[moves]
    jumps = excess.mean(axis=1) > _JUMP_T * excess.std(axis=1) / np.sqrt(len(pieces))
    if jumps.mean() > 0.5:
        return False
    if is_in_time_order:
        return True
    # Successive values that are independent differ by as much as any others.
    values = read(rows[at_knots])[moves]
    independent_steps = np.nan_to_num(np.abs(values - np.roll(values, len(pieces) // 2, axis=1)))
    successive_steps = np.nan_to_num(np.abs(values - read(rows[at_knots - 1])[moves]))
    is_smooth = successive_steps.sum(axis=1) < _SMOOTH * independent_steps.sum(axis=1)
    return bool(is_smooth.mean() > 0.5)
