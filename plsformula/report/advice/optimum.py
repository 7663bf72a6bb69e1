"""The words for the best settings, which `plsformula.analysis.advice.optimum` finds.

    Set temp to 183.0 and feed to 53.9. y should then average 91.0 (90.9 to 91.1), against 88.3 as
    the plant has run: a gain of 2.7 (2.5 to 2.9).

A table gives each setting beside the usual one. Notes say which limits bind, and what was not
moved. A *lever* is a variable that may be moved, and a *finding* is a credible set of drivers.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.advice.levers import Lever, why_not_settable
from plsformula.analysis.advice.optimum import BestSettings, Setting
from plsformula.drivers.findings import Finding
from plsformula.report.advice.passage import Passage, ResponseWords, capitalised, write_value
from plsformula.report.render.summary import TextTable

#: What the table says of each kind of limit.
_LIMITS = {
    "user": "your limit",
    "range": "usual range",
    "combinations": "past combinations",
    "idle": "no clear effect",
    "": "",
}


def describe(best: BestSettings, cautions: Mapping[Finding, str], is_listed: bool) -> Passage:
    """Say what to set.

    `cautions` has the caution of each finding that carries one. `is_listed` says whether the user
    listed what can be set.
    """
    response = ResponseWords(best.variables)
    aims = {"max": "the highest", "min": "the lowest"}
    if isinstance(best.goal, str):
        title = f"What to set for {aims[best.goal]} {response.subject.removeprefix('the ')}"
    else:
        title = f"What to set for {response.subject} to be {response.value(best.goal)}"

    moved = [setting for setting in best.settings if setting.limit != "idle"]
    notes = _about_cautions(best, cautions)
    if not moved:
        headline = f"No setting can be recommended, since {_why_nothing_moves(best, cautions)}."
        return Passage(title, headline, notes=notes)

    notes = _about_limits(moved) + notes + _about_stand_ins(best, moved)
    if not is_listed:
        notes.append("Every driver was taken to be one that can be set. List those in vary if not.")
    notes.append(
        "This assumes that the settings are held steady, and that the links in past data are "
        "causes. Confirm it by a trial."
    )
    return Passage(
        title=title,
        headline=_instructions(moved),
        sentences=_about_the_outcome(best, response),
        tables=[_tabulate(best, response)],
        notes=notes,
    )


def _instructions(moved: list[Setting]) -> str:
    """Write "Set temp to 183.0. Always keep feed at 50.0.", the second for a usual setting."""
    to_set = []
    to_hold = []
    for setting in moved:
        lever = setting.lever
        value = write_setting(lever, setting.value)
        if value == write_setting(lever, lever.usual):
            to_hold.append(f"{lever.name.strip()} at {value}")
        else:
            to_set.append(f"{lever.name.strip()} to {value}")
    by_verb = {"Set": to_set, "Always keep": to_hold}
    return " ".join(
        f"{verb} {words.listing(phrases, len(phrases))}."
        for verb, phrases in by_verb.items()
        if phrases
    )


def write_setting(lever: Lever, value: float) -> str:
    """Write a lever's setting as its level, or with the decimals that matter."""
    if lever.labels is not None:
        return str(lever.labels[int(value)])
    if lever.is_discrete:
        return f"{value:.10g}"
    return write_value(value, float(np.nanstd(lever.values)))


def _why_nothing_moves(best: BestSettings, cautions: Mapping[Finding, str]) -> str:
    variables = best.variables
    if best.settings:
        names = words.listing((setting.lever.name for setting in best.settings), joint="or")
        return f"no clear effect of {names} can be seen"
    if not variables.findings:
        return "no driver can be named"
    if cautions:
        return "every driver carries a caution"
    name = variables.in_finding(variables.findings[0])[0]
    return f"{name.strip()} {why_not_settable(variables, name)}"


def _about_the_outcome(best: BestSettings, response: ResponseWords) -> list[str]:
    """Give the expected response and the gain, each with its 95% interval."""
    mean, lower, upper = map(response.value, best.predicted)
    verb = "be" if response.is_class else "average"
    sentence = (
        f"{capitalised(response.subject)} should then {verb} {mean} ({lower} to {upper}), against "
        f"{response.value(best.usual)} as the plant has run"
    )
    gain = best.gain
    if not isinstance(best.goal, str):
        sentences = [f"{sentence}."]
        if not best.is_on_target:
            sentences.append("The target itself is out of reach within these limits.")
    else:
        noun = "gain" if best.goal == "max" else "fall"
        amount = f"{response.difference(gain.mean)} ({response.interval(gain)})"
        sentences = [f"{sentence}: a {noun} of {amount}."]
        if gain.lower <= 0:
            sentences.append("So it is not sure to be better than the usual running.")

    variables = best.variables
    back_transform = variables.dataset.response.back_transform(variables.response)
    if back_transform is not None:
        name, inverse = back_transform
        medians = inverse(np.array([*best.predicted, best.usual]))
        mean, lower, upper, usual = (write_value(each, np.ptp(medians[:3])) for each in medians)
        sentences.append(f"A typical {name} is then {mean} ({lower} to {upper}), against {usual}.")
    y = variables.posterior.table.y[variables.posterior.kept]
    if not response.is_class and not y.min() <= best.predicted.mean <= y.max():
        sentences.append("That is beyond any value that was recorded, so treat it with care.")
    return sentences


def _tabulate(best: BestSettings, response: ResponseWords) -> TextTable:
    rows = {}
    for setting in best.settings:
        lever = setting.lever
        usual = write_setting(lever, lever.usual)
        middle_half = ""
        if not lever.is_discrete:
            quartiles = np.nanquantile(lever.values, [0.25, 0.75])
            middle_half = " to ".join(write_setting(lever, each) for each in quartiles)
        rows[lever.name.strip()] = {
            "Usual": usual,
            "Middle half": middle_half,
            "Set to": write_setting(lever, setting.value),
            "Effect": response.bare_difference(setting.change, signed=True),
            "Stopped by": _LIMITS[setting.limit],
        }
    footer = f"Effect is each one's part of the change in {response.subject}"
    footer += ", in points." if response.is_class else "."
    return TextTable(pd.DataFrame(rows).T.rename_axis("Variable"), footer=footer)


def _about_limits(moved: list[Setting]) -> list[str]:
    """Say which limits bind, since the best may lie beyond them."""
    reasons = {
        "user": "Your limit holds back {}. Going beyond it should do better.",
        "range": "The best for {} may lie further out, where under 1 row in 40 has been. Only a "
        "trial can tell.",
        "combinations": "Moving {} further might do better, but the plant has not run that "
        "together with the other settings.",
    }
    notes = []
    for limit, sentence in reasons.items():
        if names := [setting.lever.name for setting in moved if setting.limit == limit]:
            notes.append(sentence.format(words.listing(names)))
    if names := [setting.lever.name for setting in moved if setting.follows_others]:
        notes.append(
            f"Other drivers mostly decide {words.listing(names)}, so the setting is for an average "
            "row. If those are grades or modes, fit each by itself."
        )
    return notes


def _about_cautions(best: BestSettings, cautions: Mapping[Finding, str]) -> list[str]:
    """Give the reason for each driver that was not moved, or was moved only on the user's word."""
    levers = {setting.lever.name for setting in best.settings}
    notes = []
    for finding, caution in cautions.items():
        names = best.variables.in_finding(finding)
        listed = words.listing(names, joint="or")
        if levers.isdisjoint(names):
            notes.append(f"Not moved, unless you name it in vary: {listed} ({caution}).")
        else:
            notes.append(f"Moved as you asked, although it may be no cause: {listed} ({caution}).")
    return notes


def _about_stand_ins(best: BestSettings, moved: list[Setting]) -> list[str]:
    """Say where the data cannot tell a lever from a variable that was not asked for."""
    variables = best.variables
    moved_names = {setting.lever.name for setting in moved}
    notes = []
    if best.copies:
        notes.append(f"Taken to move along, as near-copies: {words.listing(best.copies)}.")
    for finding in variables.findings:
        names = variables.in_finding(finding)
        if len(finding.terms) == 1 or len(names) == 1 or moved_names.isdisjoint(names):
            continue
        if fixed := [name for name in names if name not in {*moved_names, *best.copies}]:
            own = words.listing(name for name in names if name in moved_names)
            notes.append(
                f"The data cannot tell {own} from {words.listing(fixed, joint='or')}, so the gain "
                "allows for that being the real cause."
            )
        elif moved_names.issuperset(names):
            notes.append(f"The data cannot tell {words.listing(names)} apart. Move them together.")
    return notes
