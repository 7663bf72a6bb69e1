"""The page's sections on what to set and on what happened in a period, if those were asked for."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from plsformula.analysis.advice.explanation import Explanation
from plsformula.analysis.advice.optimum import BestSettings
from plsformula.report.advice import plots
from plsformula.report.advice.explanation import main_causes
from plsformula.report.advice.passage import Passage, ResponseWords, capitalised
from plsformula.report.page.html import Picture, draw_picture

#: The most levers that get a plot, and the most variables that get one around a period.
_MAX_LEVERS = 6
_MAX_VARIABLES = 4
#: The size of each plot in inches. The template sets them three to a line.
_WIDTH = 3.9
_HEIGHT = 2.6


class Section(NamedTuple):
    """A `passage` of the page, and the `pictures` under it."""

    passage: Passage
    pictures: Sequence[Picture]


def on_settings(best: BestSettings, passage: Passage) -> Section:
    """Add to the words a plot for each of the levers that do most."""
    moved = sorted(best.moved, key=lambda setting: -abs(setting.change))
    pictures = []
    for setting in moved[:_MAX_LEVERS]:
        caption = setting.lever.name.strip()
        caption += ", with the others at their settings." if len(moved) > 1 else "."
        if not setting.lever.is_discrete:
            caption += " The grey bars show where it has run."
        draw = partial(plots.around_setting, best, setting)
        pictures.append(draw_picture(draw, caption, height=_HEIGHT, width=_WIDTH))
    return Section(passage, pictures)


def on_period(explanation: Explanation, passage: Passage) -> Section:
    """Add to the words a plot of the contributions, and of what changed most over time."""
    changes = explanation.changes
    causes = [names[0] for names in main_causes(explanation)]
    unusual = [name for name, change in changes.items() if change.is_unusual]
    names = [name for name in dict.fromkeys(causes + unusual) if changes[name].level is None]
    names = names[:_MAX_VARIABLES]

    draws = [(partial(plots.contributions, explanation), "What accounts for the change.")]
    response = ResponseWords(explanation.variables)
    if not response.is_class and not math.isnan(explanation.change):
        caption = (
            f"{capitalised(response.subject)}, with these rows in orange. The dashed line is usual."
        )
        draws.append((partial(plots.around_period, explanation, None), caption))
    draws += [
        (partial(plots.around_period, explanation, name), f"{name.strip()}.") for name in names
    ]
    pictures = [draw_picture(draw, text, height=_HEIGHT, width=_WIDTH) for draw, text in draws]
    return Section(passage, pictures)
