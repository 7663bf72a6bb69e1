"""How often each table of `plant_tables` gets the answer in its docstring.

An answer is right if it names exactly the drivers, and says what the lesson is about. The true
slopes are those across the middle half of each variable's values, as `drivers` reports them.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import plant_tables as tables
from benchmarks.drivers import search


class Answer:
    """The drivers of one table, by the first term of each finding, and the printed summary."""

    def __init__(self, data):
        self.result = search(data)
        drivers = self.result.drivers
        self.named = {term for terms in drivers["terms"] for term in terms}
        self.findings = drivers.set_index(drivers["terms"].str[0])

    @property
    def summary(self):
        """The printed summary, on one line."""
        return " ".join(str(self.result.summary()).split())

    def says(self, term, pattern, *expected):
        """Tell whether a shape matches, with each number as in `expected`: (value, tolerance)."""
        number = r"([-+]?[\d.]*\d)"
        match = re.match(pattern.replace("#", number), self.findings.loc[term, "shape"])
        return bool(match) and all(
            abs(float(text) - value) <= tolerance
            for text, (value, tolerance) in zip(match.groups(), expected, strict=True)
        )

    def has_slope(self, term, slope, tolerance):
        """Tell whether a term's slope is close to a value."""
        return abs(self.findings.loc[term, "slope"] - slope) <= tolerance


@dataclass(frozen=True)
class Lesson:
    """A table, the terms to name, what else to say, and the true `slopes` of straight effects.

    The terms in `may_name` are neither wanted nor wrong.
    """

    draw: Callable
    drivers: set[str]
    is_said: Callable[[Answer], bool]
    slopes: dict[str, float] = field(default_factory=dict)
    may_name: frozenset[str] = frozenset()


def _unnamed_grades(rng):
    return tables.coded_grades(rng).drop(columns="grade")


def _says_computed(answer):
    sentence = re.search(r"follows almost exactly from (.*?)\. .*?use \"(.*?)\"", answer.summary)
    return bool(sentence) and "tonnes" in sentence[1] and sentence[2] == "y ~ . - tonnes"


FEED = {"feed": 0.25}
LESSONS = {
    "optimum": Lesson(
        tables.optimum, {"temp", "feed"}, lambda a: a.says("temp", "peaks at #", (180, 0.5)), FEED
    ),
    "overshoot": Lesson(
        tables.overshoot, {"temp", "feed"}, lambda a: a.says("temp", "peaks at #", (183, 0.5)), FEED
    ),
    "threshold": Lesson(
        tables.threshold,
        {"moisture", "feed"},
        lambda a: a.says("moisture", "nothing up to #, then # per unit", (12.5, 0.15), (-8, 0.8)),
        FEED,
    ),
    "cliff": Lesson(
        tables.cliff,
        {"moisture", "feed"},
        lambda a: (
            a.says("moisture", "drops by # above #", (10, 1), (13, 0.15))
            and not len(a.result.set_aside)
        ),
        FEED,
    ),
    "upset": Lesson(tables.upset, {"sulphur", "feed"}, lambda a: not len(a.result.set_aside), FEED),
    "interaction": Lesson(
        tables.interaction,
        {"temp", "press", "feed"},
        lambda a: "press" in a.findings.loc["temp", "shape"],
        FEED,
    ),
    "slope_by_grade": Lesson(
        tables.slope_by_grade,
        {"grade", "temp"},
        lambda a: a.says("temp", "# per unit in grade A, and # in grade B", (1, 0.1), (-1, 0.1)),
    ),
    "coded_grades": Lesson(
        tables.coded_grades,
        {"grade", "temp"},
        lambda a: a.has_slope("temp", -0.5, 0.05),
        {"temp": -0.5},
    ),
    "unnamed_grades": Lesson(
        _unnamed_grades,
        {"temp"},
        lambda a: a.has_slope("temp", -0.5, 0.05) and "3 operating states" in a.summary,
        {"temp": -0.5},
    ),
    "noisy_sensor": Lesson(
        tables.noisy_sensor, {"temp"}, lambda a: a.has_slope("temp", 2, 0.2), {"temp": 2}
    ),
    "tank": Lesson(
        tables.tank,
        {"temp"},
        lambda a: a.says("temp", "# per unit, with a time constant of #", (2, 0.1), (15, 2)),
        {"temp": 2},
    ),
    "ageing": Lesson(
        tables.ageing,
        {"temp"},
        lambda a: "age cannot be told from time itself" in a.summary,
        {"temp": 0.3},
        may_name=frozenset({"age"}),
    ),
    "turnaround": Lesson(
        tables.turnaround,
        {"temp", "feed"},
        # Row 400 is on 7 March.
        lambda a: a.says(
            "temp", "changed on # March 2024, from # to #", (7, 2), (1, 0.2), (-1, 0.2)
        ),
        {"feed": 0.5},
    ),
    "computed": Lesson(
        tables.computed,
        {"tonnes", "feed"},
        _says_computed,
        may_name=frozenset({"temp", "catalyst"}),
    ),
    "controlled": Lesson(
        tables.controlled, {"valve"}, lambda a: "reacting" in a.findings.loc["valve", "caution"]
    ),
}


def judge(name, seed):
    """Return whether a lesson's answer is right, and whether each slope's interval covers."""
    lesson = LESSONS[name]
    answer = Answer(lesson.draw(np.random.default_rng(seed)))
    is_right = answer.named - lesson.may_name == lesson.drivers and bool(lesson.is_said(answer))
    bounds = answer.findings.reindex(list(lesson.slopes))
    slopes = pd.Series(lesson.slopes, dtype=float)
    return is_right, slopes.between(bounds["slope_lower"], bounds["slope_upper"]).tolist()


@click.command()
@click.option("--runs", default=100)
@click.option("--seed", default=2041)
@click.option("--jobs", default=-1)
def main(runs, seed, jobs):
    """Print each table's share of right answers, and the coverage of its slopes' intervals."""
    rows = {}
    for name in LESSONS:
        judged = Parallel(jobs)(delayed(judge)(name, [i, seed]) for i in range(runs))
        covers = pd.Series([each for _, run in judged for each in run], dtype=float)
        rows[name] = {
            "right": np.mean([is_right for is_right, _ in judged]),
            "covers": covers.mean(),
        }
    click.echo(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
