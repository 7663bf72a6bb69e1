"""The words for why a period differed, which `plsformula.analysis.advice.explanation` works out.

    y averaged 87.1, which is 2.9 below the 90.0 of the rows compared. temp averaged 177.2 instead
    of 180.0, which accounts for -2.7 (-2.9 to -2.5). That leaves -0.2 unexplained.

A *period* is compared with a *reference*. A *finding* is a credible set of drivers.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.advice.explanation import Explanation
from plsformula.drivers.findings import Estimate, Finding
from plsformula.errors import check_count
from plsformula.report.advice.passage import Passage, ResponseWords, capitalised, write_value
from plsformula.report.render.summary import TextTable

#: The most findings that get a sentence, and the most other variables that one names.
_MAX_SENTENCES = 4
_MAX_NAMES = 5
#: A finding gets a sentence if its part is at least this share of the largest, or of the change.
_MIN_SHARE = 0.1


def describe(
    explanation: Explanation, cautions: Mapping[Finding, str], max_rows: int | None
) -> Passage:
    """Say what happened. `cautions` has the caution of each finding that carries one."""
    check_count("max_rows", max_rows, 1, optional=True)
    response = ResponseWords(explanation.variables)
    parts = main_contributions(explanation)
    sentences = [
        _about_a_finding(explanation, finding, part, cautions.get(finding, ""))
        for finding, part in parts.items()
    ]
    sentences += _about_small_parts(explanation, response, list(parts.values()))
    sentences += _about_the_rest(explanation, response, bool(parts))
    sentences += _about_other_changes(explanation, list(parts))
    return Passage(
        title=f"What happened {explanation.period.name or 'in these rows'}?",
        headline=_headline(explanation, response),
        sentences=sentences,
        tables=[_tabulate(explanation, response, max_rows)],
        notes=_notes(explanation, response),
    )


def main_contributions(explanation: Explanation) -> dict[Finding, Estimate]:
    """Return the findings that account for a notable part of the change, the largest first."""
    parts = {each: explanation.contribution_of(each) for each in explanation.variables.findings}
    sizes = [abs(part.mean) for part in parts.values()]
    _, chance = explanation.margins
    least = max(_MIN_SHARE * np.nanmax([*sizes, abs(explanation.change), 0.0]), chance / 2)
    notable = [finding for finding, part in parts.items() if abs(part.mean) >= least]
    notable.sort(key=lambda finding: -abs(parts[finding].mean))
    return {finding: parts[finding] for finding in notable[:_MAX_SENTENCES]}


def _headline(explanation: Explanation, response: ResponseWords) -> str:
    subject = capitalised(response.subject)
    change = explanation.change
    if np.isnan(change):
        expected = response.difference(explanation.table["contribution"].sum(), signed=True)
        return f"{subject} was not measured in both, but the drivers should move it by {expected}."

    then, usual = (
        response.value(explanation.responses(period).mean())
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


def _about_a_finding(
    explanation: Explanation, finding: Finding, part: Estimate, caution: str
) -> str:
    """Say how a finding's variable differed, and what that accounts for."""
    response = ResponseWords(explanation.variables)
    names = [n for n in explanation.variables.in_finding(finding) if n in explanation.table.index]
    row = explanation.table.loc[names[0]]
    then, usual = _values(row)
    name = names[0].strip()
    if len(names) > 1:
        name += f" (with {words.listing(names[1:], _MAX_NAMES)})"

    if pd.notna(row["level"]):
        difference = f"{name} was {row['level']} in {then} of the rows instead of {usual}"
    elif row["is_noisier"] and not row["has_moved"]:
        difference = f"{name} varied {row['spread']:.1f} times as much as usual"
    else:
        difference = f"{name} averaged {then} instead of {usual}"
    amount = f"{response.difference(part.mean, True)} ({response.interval(part, signed=True)})"
    doubt = ", if it is a cause at all" if caution else ""
    return f"{difference}, which accounts for {amount}{doubt}."


def _about_small_parts(
    explanation: Explanation, response: ResponseWords, parts: list[Estimate]
) -> list[str]:
    """Give the total of the variables that have no sentence, so that the figures add up."""
    total = explanation.table["contribution"].sum() - sum(part.mean for part in parts)
    if response.difference(total) == response.difference(0.0) or np.isnan(explanation.change):
        return []
    chance, _ = explanation.margins
    if not parts and abs(explanation.change) < chance:
        return []
    subject = "The other variables" if parts else "All the variables"
    return [f"{subject} together account for {response.difference(total, signed=True)}."]


def _about_the_rest(
    explanation: Explanation, response: ResponseWords, has_parts: bool
) -> list[str]:
    """Say how much no variable accounts for, and whether chance would give as much."""
    rest = explanation.unexplained
    chance_of_change, chance_of_rest = explanation.margins
    if np.isnan(rest) or not (has_parts or abs(explanation.change) >= chance_of_change):
        return []
    amount = response.difference(rest, signed=True)
    if abs(rest) <= chance_of_rest:
        return [f"That leaves {amount} unexplained, which is no more than chance would give."]
    return [
        f"No driver accounts for {amount}, which is more than chance would give. Something else "
        f"acted, or {response.subject} was measured wrongly."
    ]


def _about_other_changes(explanation: Explanation, described: list[Finding]) -> list[str]:
    """Name the variables that moved or grew noisier, although they account for little."""
    variables = explanation.variables
    named = {name for finding in described for name in variables.in_finding(finding)}
    others = explanation.table[~explanation.table.index.isin(named)]
    moved = others[others["has_moved"]]
    noisier = others[others["is_noisier"] & ~others["has_moved"]]
    sentences = []
    if len(moved):
        phrases = [f"{name.strip()} ({_direction(row)})" for name, row in moved.iterrows()]
        opening = "Also unusual, but of little account" if named else "Unusual"
        sentences.append(f"{opening}: {words.listing(phrases, _MAX_NAMES)}.")
    if len(noisier):
        phrases = [
            f"{name.strip()} ({row['spread']:.1f} times)" for name, row in noisier.iterrows()
        ]
        sentences.append(f"Noisier than usual: {words.listing(phrases, _MAX_NAMES)}.")
    frozen = others.index[others["is_frozen"]]
    if len(frozen):
        sentences.append(f"Stuck at one value: {words.listing(frozen, _MAX_NAMES)}.")
    if not sentences:
        sentences.append(f"No {'other ' if named else ''}variable was clearly unusual.")
    return sentences


def _direction(row: pd.Series) -> str:
    if pd.notna(row["level"]):
        return f"more often {row['level']}"
    return "high" if row["shift"] > 0 else "low"


def _values(row: pd.Series) -> tuple[str, str]:
    """Write a variable's mean in the period and in the reference, or its level's shares."""
    if pd.notna(row["level"]):
        return f"{row['then']:.0%}", f"{row['usual']:.0%}"
    then, usual = (
        write_value(row[key], row["sd"] or abs(row["then"])) for key in ("then", "usual")
    )
    return then, usual


def _tabulate(explanation: Explanation, response: ResponseWords, max_rows: int | None) -> TextTable:
    """Tabulate the most changed variables, and any other that a sentence names as a cause."""
    table = explanation.table
    variables = explanation.variables
    causes = [variables.in_finding(finding)[0] for finding in main_contributions(explanation)]
    is_shown = table.index.isin(causes) | table.index.isin(table.index[:max_rows])
    rows = {}
    for name, row in table[is_shown].iterrows():
        then, usual = _values(row)
        label = name.strip() if pd.isna(row["level"]) else f"{name.strip()} = {row['level']}"
        rows[label] = {
            "Usual": usual,
            "Then": then,
            "Shift": write_value(row["shift"], 1.0, signed=True)
            + ("*" if row["has_moved"] else ""),
            "Spread": write_value(row["spread"], 1.0)
            + ("*" if row["is_noisier"] or row["is_frozen"] else ""),
            "Contribution": response.bare_difference(row["contribution"], signed=True),
        }
    frame = pd.DataFrame(rows).T.rename_axis("Variable")
    n_omitted = int((~is_shown).sum())
    if n_omitted:
        rest = response.bare_difference(table["contribution"][~is_shown].sum(), signed=True)
        frame.loc[f"({n_omitted:,} more)"] = ["", "", "", "", rest]
    if not np.isnan(explanation.unexplained):
        rest = response.bare_difference(explanation.unexplained, signed=True)
        frame.loc["(unexplained)"] = ["", "", "", "", rest]
    unit = "points of" if response.is_class else "the units of"
    footer = (
        "Shift is in usual standard deviations, and spread is a ratio of them. A star marks a "
        f"change beyond chance. Contribution is in {unit} {response.subject}."
    )
    return TextTable(frame, footer=footer)


def _notes(explanation: Explanation, response: ResponseWords) -> list[str]:
    """Say what was compared, and warn where the model was not fitted to such rows."""
    sizes = []
    for period in (explanation.period, explanation.reference):
        size = words.count(len(period.rows), "row")
        n_samples = len(explanation.responses(period))
        if 0 < n_samples < len(period.rows):
            size += f" (with {words.count(n_samples, 'sample')} of {response.subject})"
        sizes.append(size)
    notes = [f"This compares {sizes[0]} with {sizes[1]}."]
    if names := explanation.beyond_training:
        notes.append(
            f"The model has not learnt what {words.listing(names)} does at such values, so that "
            "contribution is a guess."
        )
    return notes
