"""The words for why a period differed, which `plsformula.analysis.advice.explanation` works out.

    y averaged 87.1, which is 2.9 below the 90.0 of the rows compared. temp averaged 177.2 instead
    of 180.0, which accounts for -2.7 (-2.9 to -2.5). That leaves -0.2 unexplained.

A *period* is compared with a *reference*. A *cause* is a covariate, or the variables of a finding,
which is a credible set of drivers.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.advice.changes import Change
from plsformula.analysis.advice.explanation import Explanation
from plsformula.drivers.findings import Estimate
from plsformula.errors import check_count
from plsformula.report.advice.passage import Passage, ResponseWords, capitalised, write_value
from plsformula.report.render.summary import TextTable

#: The most causes that get a sentence, and the most other variables that one names.
_MAX_SENTENCES = 4
_MAX_NAMES = 5
#: A cause gets a sentence if its part is at least this share of the largest, or of the change.
_MIN_SHARE = 0.1
#: Why a driver's part is not known, as the end of a sentence about it.
_UNKNOWN = {
    "missing": "was mostly not recorded",
    "stuck": "was stuck at one value",
    "far": "was unlike anything that the model has learnt from",
}


def describe(explanation: Explanation, doubted: Collection[str], max_rows: int | None) -> Passage:
    """Say what happened. The `doubted` variables are those of findings that carry a caution."""
    check_count("max_rows", max_rows, 1, optional=True)
    response = ResponseWords(explanation.variables)
    causes = main_causes(explanation)
    named = {name for names in causes for name in names}
    sentences = _about_far_rows(explanation, response)
    if not explanation.is_another_state:
        unknown = explanation.unknown_drivers
        named.update(unknown)
        sentences += [
            _about_a_cause(explanation, names, part, is_doubted=names[0] in doubted)
            for names, part in causes.items()
        ]
        sentences += [
            f"{name.strip()} {_UNKNOWN[reason]}, so its part is not known."
            for name, reason in unknown.items()
        ]
        sentences += _about_the_rest(explanation, response, list(causes.values()))
    sentences += _about_other_changes(explanation, named)
    return Passage(
        title=f"What happened {explanation.period.name or 'in these rows'}?",
        headline=_headline(explanation, response),
        sentences=sentences,
        tables=[_tabulate(explanation, response, max_rows)],
        notes=_notes(explanation, response),
    )


def main_causes(explanation: Explanation) -> dict[tuple[str, ...], Estimate]:
    """Return the causes that account for a notable part of the change, the largest first."""
    sizes = [abs(part.mean) for part in explanation.causes.values()]
    _, chance = explanation.margins
    least = max(_MIN_SHARE * np.nanmax([*sizes, abs(explanation.change), 0.0]), chance / 2)
    notable = [item for item in explanation.causes.items() if abs(item[1].mean) > least]
    return dict(notable[:_MAX_SENTENCES])


def _headline(explanation: Explanation, response: ResponseWords) -> str:
    subject = capitalised(response.subject)
    change = explanation.change
    if np.isnan(change):
        expected = response.difference(explanation.contributions.sum(), signed=True)
        rows = (
            "the rows compared" if len(explanation.responses(explanation.period)) else "these rows"
        )
        return (
            f"{subject} was not measured in {rows}, but the drivers should move it by {expected}."
        )

    then, usual = (
        response.value(explanation.mean_response(period))
        for period in (explanation.period, explanation.reference)
    )
    verb = "was" if response.is_class else "averaged"
    direction = "above" if change > 0 else "below"
    headline = (
        f"{subject} {verb} {then}, which is {response.difference(abs(change))} {direction} the "
        f"{usual} of the rows compared"
    )
    chance, _ = explanation.margins
    return headline + (", and within its ordinary swings." if abs(change) < chance else ".")


def _about_far_rows(explanation: Explanation, response: ResponseWords) -> list[str]:
    if explanation.is_another_state:
        return [
            "That is far from anything the model has learnt from, as in a shutdown or with a "
            "faulty reading, so the drivers cannot account for it."
        ]
    if not len(explanation.far_rows):
        return []
    rows = words.row_names(explanation.period.table.frame.index, explanation.far_rows)
    return [
        f"That leaves out {rows}, where {response.subject} is far from any other, as in a shutdown "
        "or with a faulty reading."
    ]


def _about_a_cause(
    explanation: Explanation, names: tuple[str, ...], part: Estimate, is_doubted: bool
) -> str:
    """Say how a cause's most changed variable differed, and what the cause accounts for."""
    response = ResponseWords(explanation.variables)
    change = explanation.changes[names[0]]
    then, usual = _values(change)
    name = names[0].strip()
    if change.level is not None:
        difference = f"{name} was {change.level} in {then} of the rows instead of {usual}"
    elif change.is_noisier and not change.has_moved:
        difference = f"{name} varied {change.spread:.1f} times as much as usual"
    else:
        difference = f"{name} averaged {then} instead of {usual}"

    together = f"together with {words.listing(names[1:], _MAX_NAMES)} " if len(names) > 1 else ""
    amount = response.difference(part.mean, signed=True)
    if np.isfinite(part.lower):
        amount += f" ({response.interval(part, signed=True)})"
    doubt = ", if it is a cause at all" if is_doubted else ""
    return f"{difference}, which {together}accounts for {amount}{doubt}."


def _about_the_rest(
    explanation: Explanation, response: ResponseWords, parts: list[Estimate]
) -> list[str]:
    """Give what the other variables account for and what is left, so that the figures add up."""
    rest = explanation.unexplained
    chance_of_change, chance_of_rest = explanation.margins
    if np.isnan(rest) or not (parts or abs(explanation.change) >= chance_of_change):
        return []
    sentences = []
    others = explanation.contributions.sum() - sum(part.mean for part in parts)
    if response.difference(others) != response.difference(0.0):
        subject = "The other variables" if parts else "All the variables"
        sentences.append(f"{subject} together account for {response.difference(others, True)}.")

    left = f"That leaves {response.difference(rest, signed=True)} unexplained"
    if abs(rest) <= chance_of_rest:
        return [*sentences, f"{left}, which is no more than chance would give."]
    if explanation.unknown_drivers:
        return [*sentences, f"{left}."]
    if explanation.was_picked_by_response:
        return [
            *sentences,
            f"{left}, as is to be expected of rows that were picked by their result.",
        ]
    return [
        *sentences,
        f"{left}, which is more than chance would give. Something else acted, or a measurement was "
        "wrong.",
    ]


def _about_other_changes(explanation: Explanation, named: Collection[str]) -> list[str]:
    """Name the other variables that moved, grew noisier or froze."""
    others = {name.strip(): each for name, each in explanation.changes.items() if name not in named}
    phrases_by_opening = {
        "Also unusual" if named else "Unusual": [
            f"{name} ({_direction(change)})" for name, change in others.items() if change.has_moved
        ],
        "Noisier than usual": [
            f"{name} ({change.spread:.1f} times)" if np.isfinite(change.spread) else name
            for name, change in others.items()
            if change.is_noisier and not change.has_moved
        ],
        "Stuck at one value": [name for name, change in others.items() if change.is_frozen],
    }
    sentences = [
        f"{opening}: {words.listing(phrases, _MAX_NAMES)}."
        for opening, phrases in phrases_by_opening.items()
        if phrases
    ]
    return sentences or [f"No {'other ' if named else ''}variable was clearly unusual."]


def _direction(change: Change) -> str:
    if change.level is not None:
        return f"more often {change.level}"
    return "high" if change.shift > 0 else "low"


def _values(change: Change) -> tuple[str, str]:
    """Write a variable's mean in the period and in the reference, or its level's shares."""
    if change.level is not None and np.isfinite(change.then):
        return f"{change.then:.0%}", f"{change.usual:.0%}"
    return write_value(change.then, change.sd), write_value(change.usual, change.sd)


def _tabulate(explanation: Explanation, response: ResponseWords, max_rows: int | None) -> TextTable:
    """Tabulate the most changed variables, and any other that a sentence names."""
    contributions = explanation.contributions
    shown = {*contributions.index[:max_rows], *explanation.unknown_drivers}
    shown.update(names[0] for names in main_causes(explanation))
    rows = {}
    for name, change in explanation.changes.items():
        if name not in shown:
            continue
        then, usual = _values(change)
        part = response.bare_difference(contributions[name], signed=True)
        label = name.strip() if change.level is None else f"{name.strip()} = {change.level}"
        rows[label] = {
            "Usual": usual,
            "Then": then,
            "Shift": _starred(change.shift, change.has_moved, signed=True),
            "Spread": _starred(change.spread, change.is_noisier or change.is_frozen),
            "Contribution": "not known" if name in explanation.unknown_drivers else part,
        }
    frame = pd.DataFrame(rows).T.rename_axis("Variable")

    totals = {}
    if omitted := [name for name in contributions.index if name not in shown]:
        totals[f"({len(omitted):,} more)"] = contributions[omitted].sum()
    if not np.isnan(explanation.unexplained):
        totals["(unexplained)"] = explanation.unexplained
    for label, total in totals.items():
        frame.loc[label] = ["", "", "", "", response.bare_difference(total, signed=True)]
    unit = "points of" if response.is_class else "the units of"
    footer = (
        "Shift is in usual standard deviations, and spread is a ratio of them. A star marks a "
        f"change beyond chance. Contribution is in {unit} {response.subject}."
    )
    return TextTable(frame, footer=footer)


def _starred(value: float, is_clear: bool, signed: bool = False) -> str:
    """Write a shift or a spread. Beside a reference that never varied, it is only "new"."""
    return ("new" if np.isinf(value) else write_value(value, 1.0, signed)) + (
        "*" if is_clear else ""
    )


def _notes(explanation: Explanation, response: ResponseWords) -> list[str]:
    """Say what was compared and what was left out, and warn of extrapolation."""
    sizes = []
    for period in (explanation.period, explanation.reference):
        size = words.count(len(period.rows), "row")
        n_samples = len(explanation.responses(period))
        if 0 < n_samples < len(period.rows):
            size += f" (with {words.count(n_samples, 'sample')} of {response.subject})"
        sizes.append(size)
    notes = [f"This compares {sizes[0]} with {sizes[1]}."]

    changes = explanation.changes
    if strays := [
        f"{name.strip()} ({each.n_strays:,})" for name, each in changes.items() if each.n_strays
    ]:
        notes.append(f"Readings far from all the others were not used, in {words.listing(strays)}.")
    extrapolated = []
    for name, *_ in main_causes(explanation):
        if changes[name].level is None:
            low, high = explanation.known_range(name)
            extrapolated += [] if low <= changes[name].then <= high else [name]
    if extrapolated:
        names = words.listing(extrapolated)
        notes.append(
            f"Few training rows or none had such values of {names}, so that part is rough."
        )
    return notes
