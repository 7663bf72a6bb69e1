"""A result in plain words: which variables, how sure, and how well they predict."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.run import AnyRun
from plsformula.report import drivers, notes
from plsformula.report.description import Description
from plsformula.report.summary import TextTable

_FIRM, _LIKELY = 0.8, 0.5
_LISTED = 12
_NO_CAUSE = "These are associations; only an experiment can show that a variable is a cause."


def findings(
    lead: Description, record: Drivers | None, stability: pd.DataFrame
) -> tuple[list[tuple[str, str]], list[TextTable]]:
    """Return the page's opening paragraphs, and the table of the terms that they name."""
    run, dataset = lead.run, lead.run.dataset
    paragraphs = [("Rows were lost.", loss) for loss in notes.about_loss(dataset)]
    paragraphs += [("Check the formula.", slip) for slip in dataset.slips]
    paragraphs += [("Causes act late.", hint) for hint in notes.about_lags(run)]
    said, tables = _selection(lead, stability[run.name]) if record is None else _drivers(record)
    size = words.count(len(run.selected), "variable")
    how_well = dataset.response.how_well(run.performance, run.fit.linear.y_sd[0], run.convincing)
    how_well = f"On rows that it had not seen, {run.title}, with {size}, {how_well}"
    question = "How well do they predict?" if record is None else "How well can it be predicted?"
    return [*paragraphs, *said, (question, how_well)], tables


def halves(runs: Sequence[AnyRun], stability: pd.DataFrame) -> TextTable:
    """Tabulate how often each method chose the terms again in halves of the rows."""
    shares = stability[[run.name for run in runs]].set_axis([run.title for run in runs], axis=1)
    top = np.argsort(-shares.mean(axis=1).to_numpy(), kind="stable")[:_LISTED]
    footer = words.rest(len(shares) - len(top), "variable")
    return TextTable(shares.iloc[top].map("{:.0%}".format), "Chosen again in random halves", footer)


def _drivers(record: Drivers) -> tuple[list[tuple[str, str]], list[TextTable]]:
    said, tables = drivers.opening(record, _LISTED)
    if not tables:
        return [("Which variables?", " ".join(said))], []
    names = "; ".join(drivers.name(record, found) for _, found in record.findings[:_LISTED])
    how_sure = (
        "The probability is that a finding holds a driver. Its effect is in standard deviations of "
        f"the response, per standard deviation of the first variable named. {_NO_CAUSE}"
    )
    return [("Which variables?", f"{names}. {' '.join(said)}"), ("How sure?", how_sure)], tables


def _selection(
    lead: Description, shares: pd.Series
) -> tuple[list[tuple[str, str]], list[TextTable]]:
    run, dataset = lead.run, lead.run.dataset
    size = dataset.matrices.terms.sum((run.fit.linear.std_coef**2).sum(axis=0))
    chosen = np.argsort(-np.where(run.shortlist, size, -1), kind="stable")[: run.shortlist.sum()]
    if not len(chosen):
        return [("Which variables?", "None was selected.")], []
    names, shares = dataset.terms[chosen], shares.iloc[chosen]
    which = f"{len(names):,} of {len(size):,} {lead.shortlisted}: {words.listing(names, 8)}."
    if not run.convincing:
        which = f"None convincingly, as nothing predicts new rows well. {which}"
    frame = pd.DataFrame({"Chosen again in halves": list(map(_verdict, shares))}, names)
    if not dataset.response.pooled:
        heading = f"When it is higher, {dataset.response.directions()[0]} is"
        frame.insert(0, heading, [_direction(run, term) for term in chosen])
    footer = words.rest(len(frame) - _LISTED, "variable")
    table = TextTable(frame[:_LISTED].rename_axis("Variable"), footer=footer)
    how_sure = _how_sure(shares, bool(dataset.redundancy.clusters.members()))
    return [("Which variables?", which), ("How sure?", how_sure)], [table]


def _how_sure(shares: pd.Series, has_copies: bool) -> str:
    firm, doubtful = shares.index[shares >= _FIRM], shares.index[shares < _LIKELY]
    text = "The selection was repeated on random halves of the rows. "
    text += f"Chosen at least {_FIRM:.0%} of the time: {words.listing(firm) or 'none'}. "
    if len(doubtful):
        text += f"Chosen less than half the time, so doubtful: {words.listing(doubtful)}. "
    if has_copies:
        text += "Near-copies stand in for each other, so see the clusters below. "
    return text + _NO_CAUSE


def _direction(run: AnyRun, term: int) -> str:
    dataset = run.dataset
    columns = np.flatnonzero(dataset.matrices.terms.owner == term)
    if len(columns) > 1:
        return "(it has several levels or terms)"
    name, (_, up, down) = dataset.columns[columns[0]], dataset.response.directions()
    way = up if run.fit.linear.coef[0, columns[0]] > 0 else down
    return way + ("" if name == dataset.terms[term] else f" for {name}")


def _verdict(share: float) -> str:
    word = "firm" if share >= _FIRM else "likely" if share >= _LIKELY else "doubtful"
    return f"{share:.0%} ({word})"
