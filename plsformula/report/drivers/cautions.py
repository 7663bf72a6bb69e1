"""The sentences on drivers that may be no cause, and on the causes that are not in the table.

    yield follows almost exactly from tonnes and feed. If tonnes was computed from yield, it is no
    cause: use "yield ~ . - tonnes".
    valve moves after yield does, so it may be reacting to yield, as a controller's output would.
    The rows fall into 3 operating states that no column names. They are allowed for.

`analysis.cautions` makes the checks behind the first two. The last is about a *rival*: an
explanation that competes with the variables in the drivers' model (see `plsformula.drivers`).
"""

import math

import numpy as np

from plsformula import words
from plsformula.analysis import cautions as checks
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.effects import Effect
from plsformula.design.dataset import Dataset
from plsformula.design.stages.screening import COUNTS_THE_ROWS
from plsformula.drivers.findings import Finding
from plsformula.drivers.posterior import Posterior
from plsformula.report.drivers import labels, values
from plsformula.report.parts import bands

#: A rival is mentioned only if it accounts for at least this share of the response's variance.
_MIN_SHARE = 0.02
#: The most sentences of advice on predicting.
_MAX_ADVICE = 2


def caution_on(effect: Effect) -> str:
    """Return the caution that a finding carries, or ""."""
    dataset = effect.drivers.dataset
    finding = effect.finding
    response = _response_name(dataset, effect.response)
    relation = _exact_relation(effect.drivers, effect.response)
    if relation is not None and finding in relation.findings:
        names = _names(dataset, relation.findings)
        return f"{response} follows almost exactly from {names}, so one may be computed from it"
    return _doubt_in_time(finding, response)


def cautions_by_finding(drivers: Drivers, column: int) -> dict[Finding, str]:
    """Return the caution of each finding that carries one, for one `column` of the response."""
    findings = drivers.by_response[column].findings
    cautions = {finding: caution_on(Effect(drivers, column, finding)) for finding in findings}
    return {finding: caution for finding, caution in cautions.items() if caution}


def about_exact_relations(drivers: Drivers) -> list[str]:
    """Say if a response follows almost exactly from some columns, and how to leave one out."""
    dataset = drivers.dataset
    sentences = []
    for column in range(len(drivers.by_response)):
        relation = _exact_relation(drivers, column)
        if relation is None:
            continue
        response = _response_name(dataset, column)
        suspect = _names(dataset, [relation.suspect])
        remedy = "leave it out"
        if dataset.formula is not None and "." in dataset.formula.split():
            remedy = f'use "{dataset.formula} - {words.in_formula(suspect)}"'
        sentences.append(
            f"{response} follows almost exactly from {_names(dataset, relation.findings)}. "
            f"If {suspect} was computed from {response}, it is no cause: {remedy}."
        )
    return sentences


def about_findings(drivers: Drivers) -> list[str]:
    """Name the drivers that may only react to the response, or only count time."""
    dataset = drivers.dataset
    sentences = []
    for column, finding in drivers.findings:
        if doubt := _doubt_in_time(finding, _response_name(dataset, column)):
            sentences.append(f"{labels.finding_name(dataset, finding).strip()} {doubt}.")
    return list(dict.fromkeys(sentences))


def about_prediction(drivers: Drivers) -> list[str]:
    """Say which effects in time no equation has, since it predicts a row from that row alone."""
    sentences = []
    for column, finding in drivers.findings:
        effect = Effect(drivers, column, finding)
        name = bands.variable_name(drivers.dataset, finding.terms[0]).strip()
        if effect.slope_change is not None:
            sentences.append(f"To predict, fit only the rows since the effect of {name} changed.")
        elif effect.time_constant is not None:
            lags = f"lags({words.in_formula(name)}, {math.ceil(3 * effect.time_constant)})"
            sentences.append(f"To predict with the delay of {name}, add {lags} to the formula.")
    return list(dict.fromkeys(sentences))[:_MAX_ADVICE]


def about_rivals(drivers: Drivers) -> list[str]:
    """Say what the model found to act on the response besides the candidates."""
    sentences = []
    for column, answer in enumerate(drivers.by_response):
        response = _response_name(drivers.dataset, column)
        sentences += _about_rivals_of(drivers.dataset, answer.posterior, response)
    return list(dict.fromkeys(sentences))


def _about_rivals_of(dataset: Dataset, posterior: Posterior, response: str) -> list[str]:
    least_variance = _MIN_SHARE * posterior.table.y[posterior.kept].var()
    rivals = {
        kind: of_kind
        for kind in ("states", "factor", "cycle")
        if (of_kind := posterior.rivals(kind))
        if posterior.contribution(of_kind).var() >= least_variance
    }
    sentences = []
    if "states" in rivals:
        sentences.append(
            f"The rows fall into {rivals['states'][0].number} operating states that no column "
            f"names. They differ in {response}, which is allowed for."
        )
    if "factor" in rivals:
        sentences.append(
            f"Part of {response} follows a pattern that many columns share. That may be a cause "
            "which was not measured, so no column is named for it."
        )
    change = checks.unexplained_trend(posterior)
    if change:
        sentence = (
            f"{response} also {'rises' if change > 0 else 'falls'} by about "
            f"{values.write_number(abs(change), 2)} from the first row to the last"
        )
        if counters := [
            name for name, why in dataset.excluded_columns.items() if why == COUNTS_THE_ROWS
        ]:
            sentence += f", and {words.listing(counters)} cannot be told from time itself"
        else:
            sentence += ", which no driver explains"
        sentences.append(f"{sentence}.")
    if "cycle" in rivals:
        strongest = max(rivals["cycle"], key=lambda cycle: posterior.contribution([cycle]).var())
        period = words.number(strongest.number, 3)
        sentences.append(f"{response} also has a cycle of {period} rows, which is allowed for.")
    return sentences


def _exact_relation(drivers: Drivers, column: int) -> checks.ExactRelation | None:
    """Return any exact relation, but not for a spectrum, whose channels were all measured."""
    if drivers.dataset.reports_bands or drivers.dataset.response.family.has_classes:
        return None
    return checks.exact_relation(drivers.by_response[column].findings)


def _doubt_in_time(finding: Finding, response: str) -> str:
    if checks.only_counts_time(finding):
        return "cannot be told from time itself, so anything that changed steadily would do as well"
    if checks.changed_only_once(finding):
        return "changed only once, so anything else that happened at that time would do as well"
    if checks.follows_the_response(finding):
        return f"moves after {response} does, so it may be reacting to it, as a controller would"
    return ""


def _names(dataset: Dataset, findings: list[Finding]) -> str:
    return words.listing(bands.variable_name(dataset, each.terms[0]).strip() for each in findings)


def _response_name(dataset: Dataset, column: int) -> str:
    response = dataset.response
    names = (
        response.variables * len(response.names) if response.family.has_classes else response.names
    )
    return str(np.asarray(names, dtype=object)[column]).strip()
