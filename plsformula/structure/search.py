"""From a table's candidates to one account of how its rows depend on each other.

What the user declared is taken as it is. The rest is tried in this order:

1. Identical rows.
2. Time order, since rows that drift are also alike within a day or a month.
3. Labels from the finest up, clusters of near-identical rows, ties in the response, and sets of
   successive rows.
4. Time order again, now among the groups.
"""

import math
from dataclasses import replace

import numpy as np

from plsformula.core.arrays import Ints
from plsformula.core.folds import DEFAULT_COUNT
from plsformula.core.grouping import first_rows, group_means
from plsformula.structure.candidates import Candidates, Label, Timeline
from plsformula.structure.groups import Grouping, GroupSearch
from plsformula.structure.observations import Observations
from plsformula.structure.repeats import find_copies
from plsformula.structure.replicates import are_replicates
from plsformula.structure.result import Outcome, Source, Structure, Verdict
from plsformula.structure.series import Ordering, judge_orders, memory
from plsformula.structure.sorting import is_contiguous
from plsformula.structure.unsorting import unsorted

#: A margin takes at most this share of a block. With it, the held-out errors of random walks
#: match those of the rows that come next.
_WIDEST_MARGIN = 0.5


def find_structure(table: Observations, candidates: Candidates, strata: Ints | None) -> Structure:
    """Return the structure of a table's rows. `strata` has their classes, if they have any."""
    timeline = candidates.timeline
    structure = Structure(table.n, strata=strata, sequence=timeline.sequence)
    orderings = None
    if isinstance(candidates.groups, Label):
        structure = _with_declared_groups(structure, table, candidates.groups)
    elif candidates.groups is False:
        structure = replace(structure, group_verdicts=(_declared_absent(),))
    else:
        structure, orderings = _with_inferred_groups(structure, table, candidates)

    if timeline.declared is False:
        return replace(structure, time_verdicts=(_declared_absent(),))
    if orderings is None:
        orderings = _judge_time(table, candidates, structure.groups)
    structure = replace(structure, time_verdicts=tuple(each.verdict for each in orderings))
    if (given := _given_order(structure, timeline)) is not None:
        verdict = Verdict(given, timeline.clock, Outcome.ACCEPTED, orderings[0].verdict.evidence)
        if given is Source.DECLARED or not orderings[0].verdict.accepted:
            structure = replace(structure, time_verdicts=(verdict,))
        return _as_series(structure, table, timeline, orderings[0])
    if orderings[-1].verdict.accepted:
        return _as_series(structure, table, timeline, _before_sorting(table, orderings[-1]))
    return structure


def _declared_absent() -> Verdict:
    return Verdict(Source.DECLARED, None, Outcome.INDEPENDENT)


def _with_declared_groups(structure: Structure, table: Observations, label: Label) -> Structure:
    return replace(
        structure,
        groups=label.codes,
        replicated=are_replicates(table, label.codes),
        group_verdicts=(Verdict(Source.DECLARED, label.name or None, Outcome.ACCEPTED),),
    )


def _with_inferred_groups(
    structure: Structure, table: Observations, candidates: Candidates
) -> tuple[Structure, list[Ordering] | None]:
    """Try every candidate for groups. Also return the orders judged, if they still hold."""
    tried: list[Grouping] = []
    search = GroupSearch(table, np.arange(table.n))

    def record(grouping: Grouping) -> GroupSearch:
        tried.append(grouping)
        return search.after(grouping)

    if (copies := find_copies(table)) is not None:
        search = record(search.by_copies(copies))

    orderings = None
    if candidates.timeline.declared is not False:
        orderings = _judge_time(table, candidates, search.codes)
        if orderings[-1].verdict.accepted or candidates.timeline.declared:
            places = _unit_places(orderings[-1], search.codes)
            search = replace(
                search,
                order=np.argsort(places, kind="stable"),
                time_is_declared=bool(candidates.timeline.declared),
            )
    units_judged = search.codes.max()

    for label in sorted(candidates.labels, key=lambda label: -label.codes.max()):
        search = record(search.by_label(label))
    groups_before = None
    while search.codes.max() != groups_before:  # Scans cluster in samples, and those may in turn.
        groups_before = search.codes.max()
        for grouping in search.by_clusters():
            search = record(grouping)
    for grouping in search.by_tied_response():
        search = record(grouping)
    for grouping in search.by_successive_rows(candidates.timeline.sequence):
        search = record(grouping)

    structure = replace(structure, group_verdicts=tuple(grouping.verdict for grouping in tried))
    if accepted := [grouping for grouping in tried if grouping.verdict.accepted]:
        structure = replace(structure, groups=search.codes, replicated=accepted[-1].replicated)
    return structure, orderings if search.codes.max() == units_judged else None


def _judge_time(table: Observations, candidates: Candidates, groups: Ints | None) -> list[Ordering]:
    """Judge the orders in time. Each group counts as its first row, with its mean response."""
    rows = np.arange(table.n)
    if groups is not None and groups.max() < table.n - 1:
        by_time = np.argsort(candidates.timeline.sequence, kind="stable")
        rows = np.sort(by_time[first_rows(groups[by_time])])
        table = replace(table, y=group_means(table.y, groups)[:, groups])
        series = candidates.timeline.series
        if series is not None and len(np.unique(series[rows])) == len(rows):
            # Each group is a series of its own, so between groups there is just one.
            candidates = replace(candidates, timeline=replace(candidates.timeline, series=None))
    return list(judge_orders(table, candidates, rows))


def _given_order(structure: Structure, timeline: Timeline) -> Source | None:
    """Say what makes the units a series whatever the tests show, if anything does.

    Lags do, as rows then share cells with the ones before them. But not if they stay within the
    groups, and blocks cannot part them if the groups' rows are scattered.
    """
    if timeline.declared:
        return Source.DECLARED
    if not timeline.reach:
        return None
    if structure.groups is None:
        return Source.LAGS
    series = np.zeros(structure.n) if timeline.series is None else timeline.series
    stay_within = len(np.unique(series)) >= structure.n_units
    scattered = not is_contiguous(structure.groups[np.lexsort([timeline.sequence, series])])
    return None if stay_within or scattered else Source.LAGS


def _before_sorting(table: Observations, ordering: Ordering) -> Ordering:
    """Undo a sort by two classes, where only the table's order tells of time."""
    if ordering.verdict.source is not Source.TABLE_ORDER or ordering.series.any():
        return ordering
    if not table.categorical:
        return ordering
    changes = np.flatnonzero(np.diff(table.classes[ordering.rows]))
    if len(changes) != 1:
        return ordering
    return replace(ordering, rows=unsorted(table, *np.split(ordering.rows, changes + 1)))


def _unit_places(ordering: Ordering, units: Ints) -> Ints:
    """Return for every row the place of its unit in an ordering."""
    places = np.empty(len(ordering.rows), dtype=np.int64)
    places[units[ordering.rows]] = np.arange(len(ordering.rows))
    return places[units]


def _as_series(
    structure: Structure, table: Observations, timeline: Timeline, ordering: Ordering
) -> Structure:
    """Place the units in time, and find the margin that a held-out block needs."""
    units = np.arange(table.n) if structure.groups is None else structure.groups
    time = _unit_places(ordering, units)
    abreast = ordering.side_by_side
    end_to_end = np.argsort(ordering.series, kind="stable")
    widest = int(_WIDEST_MARGIN * len(ordering.rows) / DEFAULT_COUNT)
    remembered = memory(group_means(table.y, time)[:, end_to_end], widest) * abreast
    reach = _reach(timeline, ordering) * abreast
    return replace(
        structure,
        serial=True,
        time=time,
        series=ordering.series,
        gap=max(min(remembered, widest), reach),
        reach=reach,
    )


def _reach(timeline: Timeline, ordering: Ordering) -> int:
    """Return how many units of one series the longest lag can span."""
    if timeline.lag_places is None:
        return 0
    series = np.zeros_like(timeline.sequence) if timeline.series is None else timeline.series
    if len(np.unique(series)) >= len(ordering.rows):
        return 0  # Lags stay within the groups.
    # Where most rows have no response, the lags reach past fewer of those that have.
    spacing = np.diff(np.sort(timeline.lag_places[ordering.rows]))
    return math.ceil(timeline.reach / max(spacing.min(initial=timeline.reach), 1))
