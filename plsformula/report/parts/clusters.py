"""Notes that warn where clusters of almost perfectly correlated columns distort a result.

Such columns are called *near-copies*, and `numerics.arrays.collinearity` finds their clusters. They
can mislead in two ways. A method that keeps them all, as PLS does, divides one effect among them:

    x1, x2 and x3 are near-copies that share one effect, so each looks weak: no VIP is above 0.85,
    but as one variable they have 1.42.

Methods that keep only one of them may choose differently, and so seem to disagree:

    x1 and x2 are near-copies. Every method keeps at least one: they disagree only about which copy.

The rules for when a note is worth writing are our own heuristics. Spectra and lags get neither
note, because their neighbouring columns are already reported together, as bands.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from collections.abc import Mapping

import numpy as np

from plsformula import words
from plsformula.analysis.comparison import Comparison
from plsformula.analysis.run import AnyRun

#: The most notes of one kind, so that a table with many clusters does not swamp its summary.
_MAX_NOTES = 3
#: The conventional cutoff for the variable importance in projection (VIP).
_VIP_CUTOFF = 1
#: For a note, a cluster's joint coefficient must exceed this multiple of its members' largest, so
#: that the members really do understate it.
_MIN_RATIO_TO_MEMBERS = 1.5
#: It must also exceed this multiple of the model's largest coefficient, so that it matters.
_MIN_RATIO_TO_STRONGEST = 0.75


def about_shared_effects(run: AnyRun) -> list[str]:
    """Point out the clusters whose members look weak only because they split one effect.

    A cluster is noted if it would reach the VIP cutoff as one variable though no member does, or
    else if its joint coefficient is much larger than any member's. The joint coefficient is the sum
    of the members' standardised coefficients, with the sign reversed for those that are negatively
    correlated with the rest.
    """
    if run.dataset.reports_bands:
        return []
    clusters = run.dataset.collinearity.summary_clusters
    if not clusters.members():
        return []

    # Each array has an entry per column, (p,). Of several responses, the largest size counts.
    coef_size = np.abs(run.fit.linear.std_coef).max(axis=0)
    joint_coef_size = np.abs(run.joint_coef(clusters)).max(axis=0)
    cluster_vip = run.cluster_vip(clusters)
    vip = run.column_statistics().get("vip")

    priority_by_note: dict[str, float] = {}
    for members in clusters.members():
        names = words.column_ranges(run.dataset.display_columns, members)
        opening = f"{names} are near-copies that share one effect, so each looks weak"
        first_member = members[0]  # All the members carry the same value for their cluster.

        if vip is not None and cluster_vip is not None:
            highest_vip = vip[members].max()
            if highest_vip < _VIP_CUTOFF <= cluster_vip[first_member]:
                note = (
                    f"{opening}: no VIP is above {highest_vip:.2f}, but as one variable they have "
                    f"{cluster_vip[first_member]:.2f}."
                )
                # The cutoff would miss the whole cluster, so this note comes before any other.
                priority_by_note[note] = np.inf
                continue

        joint_size = joint_coef_size[first_member]
        largest_size = coef_size[members].max()
        is_understated = joint_size > _MIN_RATIO_TO_MEMBERS * largest_size
        is_important = joint_size > _MIN_RATIO_TO_STRONGEST * coef_size.max()
        if is_understated and is_important:
            note = (
                f"{opening}: no standardized coefficient is larger than "
                f"{words.fixed(largest_size)}, but together they have {words.fixed(joint_size)}."
            )
            priority_by_note[note] = joint_size

    notes = _highest_priority(priority_by_note, what_others_do="share an effect")
    if notes:
        if vip is None:
            notes[-1] += " See cluster_table()."
        else:
            notes[-1] += " See cluster_table() and the option balance=True."
    return notes


def about_choices_between_copies(comparison: Comparison) -> list[str]:
    """Point out the clusters that the methods agree on, though not on which member to keep.

    A method *votes* for a column by selecting it, and for a cluster by selecting any member. A
    cluster is noted if its voters select different members, and it has either every method's vote
    or more votes than any one member has.
    """
    dataset = comparison.dataset
    if dataset.reports_bands:
        return []
    # A row for each method, and a column for each candidate column.
    is_selected = np.array([run.is_column_selected for run in comparison.listed_runs.values()])
    n_methods = len(is_selected)

    priority_by_note: dict[str, float] = {}
    for members in dataset.collinearity.summary_clusters.members():
        selections = is_selected[:, members]
        votes_for_cluster = selections.any(axis=1)
        n_distinct_selections = len(np.unique(selections[votes_for_cluster], axis=0))
        if n_distinct_selections <= 1:
            continue

        n_votes = votes_for_cluster.sum()
        extra_votes = n_votes - selections.sum(axis=0).max()  # Beyond those of its top member.
        if n_votes == n_methods:
            methods_keep = "Every method keeps"
        elif extra_votes > 0:
            methods_keep = f"{n_votes} methods keep"
        else:
            continue

        names = words.column_ranges(dataset.display_columns, members)
        note = (
            f"{names} are near-copies. {methods_keep} at least one: they disagree "
            "only about which copy."
        )
        # The fraction is below 1, so it only breaks ties between clusters with equal votes.
        priority_by_note[note] = n_votes + extra_votes / n_methods
    return _highest_priority(priority_by_note, what_others_do="are split in the same way")


def _highest_priority(priority_by_note: Mapping[str, float], what_others_do: str) -> list[str]:
    """Sort the notes by priority. If there are too many, keep the first few and count the others.

    The count is a sentence that `what_others_do` completes: "4 more clusters share an effect."
    """
    notes = sorted(priority_by_note, key=lambda note: -priority_by_note[note])
    if len(notes) <= _MAX_NOTES:
        return notes

    # The count takes the place of one note, and so never has to say "1 more clusters".
    shown_notes = notes[: _MAX_NOTES - 1]
    shown_notes[-1] += f" {len(notes) - len(shown_notes)} more clusters {what_others_do}."
    return shown_notes
