"""The table of findings with which a summary opens.

    Driver             Probability       Effect [95%]   In its own units
    temp                     >0.99  0.62 [0.51, 0.73]      1.24 per unit
    flow or pressure          0.93  0.20 [0.08, 0.31]     0.410 per flow
    speed                    >0.99  +/-0.45 [0.40, 0.51]    peaks at 183

A row is one credible set. It gives the posterior probability that at least one of the terms is a
driver, their joint standardised effect with its 95% credible interval, and the same effect as a
slope in the data's own units. An effect that is no straight line is named in that cell instead, and
spelt out under the table.

With more than two classes, a variable has one row, which says the classes that it sets apart:

    Driver      Probability       Effect [95%]   Sets apart
    proline           >0.99  0.39 [0.30, 0.48]   Barolo +, Grignolino -
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.effects import Effect
from plsformula.design.dataset import Dataset
from plsformula.drivers.findings import Finding
from plsformula.report.drivers import labels
from plsformula.report.drivers.shapes import ShapeWords
from plsformula.report.parts import bands
from plsformula.report.parts.wording import wording_of
from plsformula.report.render.summary import TextTable

#: The longest name that follows "per" in a slope. A longer one would widen the table.
_MAX_UNIT_LENGTH = 14
#: A standardised effect below this size gets a third decimal.
_SMALL_EFFECT = 0.1
#: What follows a class in which a variable is high, low, or neither.
_SIGNS = {1: " +", -1: " -", 0: ""}


def tabulate_findings(drivers: Drivers, max_rows: int | None) -> list[TextTable]:
    """Tabulate the `max_rows` most probable findings. With no finding there is no table."""
    dataset = drivers.dataset
    shown = drivers.findings[:max_rows]
    if not shown:
        return []
    if dataset.response.family.has_classes and dataset.response.has_several_columns:
        return [_tabulate_by_variable(drivers, max_rows)]

    row_labels = [labels.row_label(dataset, column, finding) for column, finding in shown]
    findings = [finding for _, finding in shown]
    shapes = [ShapeWords(Effect(drivers, column, finding)) for column, finding in shown]
    cells = {
        "Probability": [labels.probability_as_decimal(finding.probability) for finding in findings],
        "Effect [95%]": [_effect_with_interval(finding) for finding in findings],
        "In its own units": [
            shape.brief or _slope(dataset, shape.effect.finding) for shape in shapes
        ],
    }
    frame = pd.DataFrame(cells, index=row_labels).rename_axis("Driver")
    sentences = [
        f"{label.strip()}: {shape.text}{_along(shape)}."
        for label, shape in zip(row_labels, shapes, strict=True)
        if not shape.is_plain and shape.text != shape.brief
    ]
    sentences += wording_of(dataset.response).effect_notes()
    sentences += _about_signs_and_omissions(dataset, findings, len(drivers.findings) - len(shown))
    return [TextTable(frame, footer=" ".join(sentences))]


def _tabulate_by_variable(drivers: Drivers, max_rows: int | None) -> TextTable:
    """Tabulate the findings on several classes, with those that share a first term in one row."""
    dataset = drivers.dataset
    by_term: dict[int, dict[int, Finding]] = {}
    for column, finding in drivers.findings:
        by_term.setdefault(finding.terms[0], {})[column] = finding
    shown = list(by_term.values())[:max_rows]

    surest = [next(iter(by_class.values())) for by_class in shown]
    cells = {
        "Probability": [labels.probability_as_decimal(finding.probability) for finding in surest],
        "Effect [95%]": [_effect_with_interval(finding) for finding in surest],
        "Sets apart": [_classes_set_apart(dataset, by_class) for by_class in shown],
    }
    names = [labels.finding_name(dataset, finding) for finding in surest]
    sentences = [
        "A driver is high in a class marked +, and low in one marked -.",
        "Its effect is on the probability of the first class named.",
    ]
    sentences += _about_signs_and_omissions(dataset, surest, len(by_term) - len(shown))
    frame = pd.DataFrame(cells, index=names).rename_axis("Driver")
    return TextTable(frame, footer=" ".join(sentences))


def _classes_set_apart(dataset: Dataset, by_class: Mapping[int, Finding]) -> str:
    """List the classes in which a variable is high or low: ``A +, B -``."""
    levels = dataset.response.levels
    signs = [np.sign(each.effect.mean) * labels.has_direction(each) for each in by_class.values()]
    phrases = [
        f"{levels[column]}{_SIGNS[int(sign)]}" for column, sign in zip(by_class, signs, strict=True)
    ]
    # What marks one class must count against all the others, which is no news.
    is_marker = len(signs) == len(levels) and signs[0] not in signs[1:]
    return phrases[0] if is_marker else ", ".join(phrases)


def _along(shape: ShapeWords) -> str:
    """Say whose units a shape is in, if its finding has several terms."""
    return f" (in units of {shape.variable})" if shape.effect.finding.count > 1 else ""


def _effect_with_interval(finding: Finding) -> str:
    """Write the standardised effect and its credible interval: ``0.62 [0.51, 0.73]``.

    An effect without a direction is only a size, and is marked +/-.
    """
    decimals = 2 if abs(finding.effect.mean) >= _SMALL_EFFECT else 3

    def write(value: float) -> str:
        return f"{value + 0.0:.{decimals}f}"  # Adding 0.0 turns -0.0 into 0.0.

    mean, lower, upper = map(write, finding.effect)
    sign = "" if finding.is_directed else "+/-"
    return f"{sign}{mean} [{lower}, {upper}]"


def _slope(dataset: Dataset, finding: Finding) -> str:
    """Write the effect in the data's own units: ``1.24 per unit``."""
    if not (labels.has_direction(finding) or finding.slope.excludes_zero):
        return "no one direction"
    return f"{words.number(finding.slope.mean, digits=3)} per {_slope_unit(dataset, finding)}"


def _slope_unit(dataset: Dataset, finding: Finding) -> str:
    """Return the words after "per" in a slope, which is per unit of the finding's first term.

    They name that term's column, unless the row's label does so already.
    """
    first_term = finding.terms[0]
    if dataset.lag_of(first_term) is None:
        first_column = np.searchsorted(dataset.matrices.terms.term_of_column, first_term)
        column_name = str(dataset.display_columns[first_column])
        label_names_it = column_name.strip() == labels.finding_name(dataset, finding)
    else:
        column_name = bands.variable_name(dataset, first_term)
        label_names_it = finding.count == 1

    unit = "unit" if label_names_it or len(column_name) > _MAX_UNIT_LENGTH else column_name
    function = dataset.outer_function_of(first_term)
    if unit == "unit" and function in labels.PREPROCESSING_FUNCTIONS:
        return f"{function} unit"
    return unit.strip()


def _about_signs_and_omissions(
    dataset: Dataset, findings: Sequence[Finding], n_omitted: int
) -> list[str]:
    """Explain the signs of the effects of the `findings` shown, and count those that are not."""
    sentences = []
    opposite_terms = [term for finding in findings for term in finding.opposite]
    if opposite_terms:
        names = bands.variable_list(dataset, opposite_terms)
        sentences.append(f"The sign is the first term's, and is the opposite for {names}.")

    if n_omitted > 0:
        sentences.append(words.omitted_note(n_omitted, "driver"))
    return sentences
