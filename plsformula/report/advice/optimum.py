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
from plsformula.drivers.findings import Estimate, Finding
from plsformula.report.advice.passage import Passage, ResponseWords, capitalised, write_value
from plsformula.report.render.summary import TextTable

#: What the table says of each kind of limit.
_LIMITS = {
    "user": "your limit",
    "range": "usual range",
    "combinations": "past combinations",
    "idle": "no clear effect",
    "tied": "other drivers",
    "": "",
}
#: What a note says of each limit that binds, given the levers and the way that each would go.
_ABOUT_LIMITS = {
    "user": "Beyond your limits it should do better still, with {}.",
    "range": "It might do better still with {}, but the plant has seldom or never been there.",
    "combinations": "It might do better still with {}, but the plant has not run that together "
    "with the other settings.",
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

    notes = _about_tied_levers(best) + _about_cautions(best, cautions)
    if not best.moved:
        headline = f"No setting can be recommended, since {_why_nothing_moves(best, cautions)}."
        return Passage(title, headline, notes=notes)

    notes = _about_limits(best) + notes + _about_other_variables(best)
    if (
        best.variables.is_designed
        and best.gain.lower <= 0
        and "(" not in str(best.variables.dataset.formula)
    ):
        notes.append(
            "In a small designed experiment the interval is far narrower if the formula has the "
            "model that the design was made for, such as y ~ a * b + I(a^2) + I(b^2)."
        )
    assumptions = "the settings are held steady"
    if not is_listed:
        assumptions = f"every driver can be set, that {assumptions}"
    notes.append(
        f"This assumes that {assumptions}, and that the links in past data are causes. Confirm it "
        "by a trial."
    )
    return Passage(
        title=title,
        headline=_instructions(best.moved),
        sentences=_about_the_outcome(best, response) + _in_context(best, response),
        tables=[_tabulate(best, response)],
        notes=notes,
    )


def _instructions(moved: list[Setting]) -> str:
    """Write "Set temp to 183.0. Always keep feed at 50.0.", the second for a usual setting."""
    phrases: dict[str, list[str]] = {"Set": [], "Always keep": []}
    for setting in moved:
        lever = setting.lever
        value = write_setting(lever, setting.value)
        if value == write_setting(lever, lever.usual):
            phrases["Always keep"].append(f"{lever.name.strip()} at {value}")
        else:
            phrases["Set"].append(f"{lever.name.strip()} to {value}")
    return " ".join(
        f"{verb} {words.listing(own, len(own))}." for verb, own in phrases.items() if own
    )


def write_setting(lever: Lever, value: float) -> str:
    """Write a lever's setting as its level, as the user gave it, or to useful decimals."""
    if lever.labels is not None:
        return str(lever.labels[int(value)])
    text = write_value(value, float(np.nanstd(lever.values)))
    is_exact = lever.is_discrete or value in lever.user_limits
    return f"{value:,.10g}" if is_exact else text


def _why_nothing_moves(best: BestSettings, cautions: Mapping[Finding, str]) -> str:
    variables = best.variables
    if tied := [setting.lever.name for setting in best.settings if setting.limit == "tied"]:
        return f"{words.listing(tied)} cannot be set alone"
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
    if not isinstance(best.goal, str):
        assert best.search is not None
        missed = [] if best.search.is_on_target else ["The target is out of reach of these limits."]
        return [f"{sentence}.", *missed]

    gain = best.gain
    noun = "gain" if best.goal == "max" else "fall"
    if gain.mean < 0:
        noun = "loss" if best.goal == "max" else "rise"
        gain = Estimate(-gain.mean, -gain.upper, -gain.lower)
    sentence += f": a {noun} of {response.difference(gain.mean)} ({response.interval(gain)})."
    if gain.lower <= 0:
        return [sentence, "So it is not sure to differ from the usual running."]
    return [sentence]


def _in_context(best: BestSettings, response: ResponseWords) -> list[str]:
    """Set the outcome beside the table's own units, its range, and the levels that were allowed."""
    assert best.search is not None
    variables = best.variables
    y = best.search.outcome.y
    sentences = []
    back_transform = variables.dataset.response.back_transform(variables.response)
    if back_transform is not None:
        name, inverse = back_transform
        medians = inverse(np.array([*best.predicted, best.usual]))
        mean, lower, upper, usual = (write_value(each, np.ptp(medians[:3])) for each in medians)
        sentences.append(f"A typical {name} is then {mean} ({lower} to {upper}), against {usual}.")
    if not response.is_class and not y.min() <= best.predicted.mean <= y.max():
        sentences.append("That is beyond any value that was recorded, so treat it with care.")
    is_allowed = np.all([setting.lever.is_allowed for setting in best.settings], axis=0)
    if is_allowed.any() and not is_allowed.all():
        usual = response.value(y[is_allowed].mean())
        sentences.append(f"In the rows at the levels that you allow, it has been {usual}.")
    return sentences


def _tabulate(best: BestSettings, response: ResponseWords) -> TextTable:
    rows = {}
    for setting in best.settings:
        lever = setting.lever
        middle_half = ""
        if not lever.is_discrete:
            quartiles = np.nanquantile(lever.values, [0.25, 0.75])
            middle_half = " to ".join(write_setting(lever, each) for each in quartiles)
        rows[lever.name.strip()] = {
            "Usual": write_setting(lever, lever.usual),
            "Middle half": middle_half,
            "Set to": write_setting(lever, setting.value) if setting.limit != "tied" else "",
            "Effect": response.bare_difference(setting.change, signed=True),
            "Stopped by": _LIMITS[setting.limit],
        }
    footer = f"Effect is each one's part of the change in {response.subject}"
    footer += ", in points." if response.is_class else "."
    return TextTable(pd.DataFrame(rows).T.rename_axis("Variable"), footer=footer)


def _about_limits(best: BestSettings) -> list[str]:
    """Say which limits bind, since the best may lie beyond them."""
    notes = []
    for limit, sentence in _ABOUT_LIMITS.items():
        moves = [
            f"{setting.lever.name.strip()} {'higher' if setting.direction > 0 else 'lower'}"
            for setting in best.moved
            if setting.limit == limit
        ]
        if moves:
            notes.append(sentence.format(words.listing(moves, joint="or")))
    return notes


def _about_tied_levers(best: BestSettings) -> list[str]:
    tied = [setting.lever.name for setting in best.settings if setting.limit == "tied"]
    if not tied:
        return []
    return [
        f"Not moved: {words.listing(tied)}, which the plant has always run in step with "
        f"{words.listing(best.staying, joint='or')}. Add that to vary, at one level if need be, or "
        "fit one grade or mode by itself."
    ]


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


def _about_other_variables(best: BestSettings) -> list[str]:
    """Say what moves along with the levers, stands in for them, or changes their effect."""
    variables = best.variables
    moved = {setting.lever.name for setting in best.moved}
    following = {setting.lever.name for setting in best.followers}
    notes = []
    if best.followers:
        moves = [
            f"{each.lever.name.strip()} to {write_setting(each.lever, each.value)}"
            for each in best.followers
        ]
        notes.append(f"Taken to move along, as they always have: {words.listing(moves)}.")
    for finding in variables.findings:
        names = variables.in_finding(finding)
        if len(finding.terms) == 1 or len(names) == 1 or moved.isdisjoint(names):
            continue
        if fixed := [name for name in names if name not in moved | following]:
            own = words.listing(name for name in names if name in moved)
            notes.append(
                f"The data cannot tell {own} from {words.listing(fixed, joint='or')}, so the gain "
                "allows for that being the real cause."
            )
        elif moved.issuperset(names):
            notes.append(f"The data cannot tell {words.listing(names)} apart. Move them together.")
    if partners := variables.partners_of(moved | following):
        notes.append(
            f"What is best depends on {words.listing(partners)}, so this is a compromise over all "
            "the rows. For one case, give it one value in vary."
        )
    return notes
