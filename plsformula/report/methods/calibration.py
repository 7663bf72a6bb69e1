"""Write the parts of a summary and an HTML page that are particular to a calibration.

A calibration is a weighted mean of PLS models, its *members*. The summary says in words how they
preprocess the spectrum, and which regions carry the model. It lists no coefficients, as there is
one for every channel of every preprocessing.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.calibration import CalibrationRun
from plsformula.methods.calibration.assembly import Member
from plsformula.methods.calibration.candidates import Variant
from plsformula.methods.calibration.recipes import Recipe
from plsformula.report.methods import tables
from plsformula.report.parts import bands, variable_plots
from plsformula.report.parts.description import ERROR_NAMES, Description, Plot
from plsformula.report.render.axes import Axes
from plsformula.report.render.summary import TextTable

#: The most preprocessings, and the most regions, that a sentence names.
_MAX_NAMED = 3
_DERIVATIVES = {1: "first derivative", 2: "second derivative"}


def describe(run: CalibrationRun) -> Description:
    """Return what is particular to the summary and the page of a calibration."""
    members = run.fit.members
    in_brief = f"{recipe_in_words(run)} {_about_regions(run)}".strip()
    caption = "Each column's share of the calibration."
    return Description(
        run=run,
        title="Calibration",
        tuning_text="1 model" if len(members) == 1 else f"mean of {len(members)}",
        model_report=partial(_sentence_and_tables, run),
        facts=[("Models tried", f"{run.fit.n_candidates:,}")],
        notes=_notes(run),
        comparison_notes=[in_brief, *_notes(run)],
        saved_notes=[in_brief],
        plots=[Plot(partial(plot_regions, run), caption, by_variable=True)],
    )


def recipe_in_words(run: CalibrationRun) -> str:
    """Say what a calibration chose, in a few sentences for each response."""
    response = run.dataset.response
    passages = []
    for name, columns in zip(response.variables, response.variable_slices, strict=True):
        members = _members_for(run, columns)
        subject = f"The model of {name}" if len(response.variables) > 1 else "The model"
        passages.append(_about_members(run, members, subject))
    return " ".join(passages)


def members_frame(run: CalibrationRun) -> pd.DataFrame:
    """Return a row for each member, numbered from 1, with its weight and how it was made."""
    response = run.dataset.response
    rows = []
    for name, columns in zip(response.variables, response.variable_slices, strict=True):
        for member in _members_for(run, columns):
            candidate = member.candidate
            rows.append(
                {
                    "response": name,
                    "weight": member.weight,
                    "preprocessing": _as_formula(candidate.variant.recipe),
                    "scale": candidate.variant.autoscaled,
                    "region": _region_in_words(run, candidate.variant),
                    "ncomp": candidate.ncomp,
                    "curved": candidate.is_curved,
                    "rmsecv": candidate.rmse,
                }
            )
    frame = pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name="member"))
    return frame if len(response.variables) > 1 else frame.drop(columns="response")


def plot_regions(run: CalibrationRun, ax: Axes | None) -> Axes:
    """Draw each column's share of the model over the average share, and mark those above 1."""
    dataset = run.dataset
    relative_shares = dataset.matrices.terms.sum(run.fit.shares) * len(dataset.columns)
    values = pd.Series(relative_shares, index=dataset.terms)
    label = "Share of the model (1 is average)"
    return variable_plots.plot_by_variable(dataset, values, pd.Series(run.shortlist), label, 1, ax)


def _members_for(run: CalibrationRun, columns: slice) -> list[Member]:
    """Return the members that predict the given columns of the coded response."""
    first_column = columns.start or 0
    return [member for member in run.fit.members if (member.responses.start or 0) == first_column]


# The sentences.


def _about_members(run: CalibrationRun, members: Sequence[Member], subject: str) -> str:
    """Say how the members preprocess the spectrum, and how much weight has regions or curvature."""
    if all(member.candidate.ncomp == 0 for member in members):
        return f"{subject} is {run.dataset.baseline_description}."
    if len(members) == 1:
        return _about_single_member(run, members[0], subject)

    text = f"{subject} is a weighted mean of {len(members)} PLS models"
    if run.procedure.channels:
        weight_by_recipe: dict[Recipe, float] = defaultdict(float)
        for member in members:
            weight_by_recipe[member.candidate.variant.recipe] += member.weight
        heaviest_first = sorted(weight_by_recipe.items(), key=lambda item: -item[1])
        named = [f"{weight:.0%} on {_phrase(recipe)}" for recipe, weight in heaviest_first]
        if len(named) > _MAX_NAMED:
            rest = sum(weight for _, weight in heaviest_first[_MAX_NAMED:])
            named[_MAX_NAMED:] = [f"{rest:.0%} on other preprocessing"]
        text += f": {'; '.join(named)}"

    part = "parts of the spectrum" if run.procedure.channels else "some of the columns"
    focused = sum(member.weight for member in members if member.candidate.variant.has_regions)
    curved = sum(member.weight for member in members if member.candidate.is_curved)
    features = []
    if focused:
        features.append(f"{focused:.0%} favours {part}")
    if curved:
        features.append(f"{curved:.0%} has curvature in its scores")
    if features:
        text += f". Of that weight, {words.listing(features)}"
    return f"{text}."


def _about_single_member(run: CalibrationRun, member: Member, subject: str) -> str:
    candidate = member.candidate
    variant = candidate.variant
    columns = _phrase(variant.recipe) if run.procedure.channels else "the columns"
    text = f"{subject} is PLS with {words.count(candidate.ncomp, 'component')} on {columns}"
    text += ", autoscaled" if variant.autoscaled else ", unscaled"
    if variant.has_regions:
        text += f", {_region_in_words(run, variant)}"
    if candidate.is_curved:
        text += ", with curvature in its scores"
    return f"{text}."


def _phrase(recipe: Recipe) -> str:
    """Write a recipe as in "the first derivative (15 points) of the SNV"."""
    if not recipe:
        return "the spectrum as it is"
    steps = [
        "the SNV"
        if step.function == "snv"
        else f"the {_DERIVATIVES[step.options[2]]} ({step.options[0]} points)"
        for step in recipe
    ]
    return " of ".join(reversed(steps))


def _as_formula(recipe: Recipe) -> str:
    """Write a recipe as a formula would have it, with X for the spectrum."""
    text = "X"
    for step in recipe:
        options = "".join(f", {option}" for option in step.options)
        text = f"{step.function}({text}{options})"
    return text


def _region_in_words(run: CalibrationRun, variant: Variant) -> str:
    """Say which part of the spectrum a variant uses."""
    if variant.window is not None:
        channels = np.array(run.procedure.channels)[variant.window]
        return bands.band_name(run.dataset, run.dataset.matrices.terms.term_of_column[channels])
    if variant.n_reweightings == 1:
        return "reweighted once"
    if variant.n_reweightings:
        return f"reweighted {variant.n_reweightings} times"
    return "all"


def _about_regions(run: CalibrationRun) -> str:
    """Name the regions with the largest shares of the model."""
    named = [
        f"{bands.band_name(run.dataset, band)} ({share:.0%})"
        for band, share in run.regions[:_MAX_NAMED]
    ]
    if not named:
        return ""
    return f"It leans most on {words.listing(named)}."


def _about_gain(run: CalibrationRun) -> str:
    """Set the error on the tuning folds beside that of plain PLS."""
    curve = run.fit.curve
    assert curve is not None
    name = ERROR_NAMES[curve.criterion[0]]
    plain, final = (words.number(loss, 3) for loss in curve.loss[[0, -1]])
    if plain == final:
        return ""
    return f"On the tuning folds its {name} is {final}, where plain PLS has {plain}."


def _notes(run: CalibrationRun) -> list[str]:
    if not run.procedure.channels:
        return [
            "No preprocessing was tried, since the candidates are not a spectrum: over 30 columns "
            "in order, whose names differ only by a number."
        ]
    is_channel = run.dataset.matrices.terms.touched(np.array(run.procedure.channels))
    others = run.dataset.terms[run.fit.support & ~is_channel]
    if not len(others):
        return []
    return [
        f"Beside the spectrum it uses {words.listing(others)}, which new rows must have too. Take "
        "any that the laboratory measured out of the formula."
    ]


# The tables.


def _sentence_and_tables(run: CalibrationRun, max_rows: int | None) -> tuple[str, list[TextTable]]:
    """Return what a summary has in place of a list of the selected terms and their coefficients."""
    if not run.selected:
        return recipe_in_words(run), []
    sentences = [recipe_in_words(run), _about_regions(run), _about_gain(run)]
    return " ".join(filter(None, sentences)), [
        _members_table(run, max_rows),
        *_regions_table(run, max_rows),
    ]


def _members_table(run: CalibrationRun, max_rows: int | None) -> TextTable:
    members = members_frame(run)
    shown = members.iloc[tables.rows_to_show(np.arange(len(members)), max_rows)]
    frame = pd.DataFrame(
        {
            "Scaled": shown["scale"].map({True: "yes", False: "no"}),
            "Region": shown["region"],
            "Comp.": shown["ncomp"].astype(str) + shown["curved"].map({True: "*", False: " "}),
            "Weight": shown["weight"].map("{:.0%}".format),
        }
    )
    labels = shown["preprocessing"]
    if "response" in shown:
        labels = shown["response"].astype(str) + " ~ " + labels
    footers = [words.omitted_note(len(members) - len(shown), "model")]
    if shown["curved"].any():
        footers.append("* With curvature.")
    title = "The PLS models, with X for the candidates"
    return TextTable(frame.set_axis(labels.tolist()), title, " ".join(footers).strip())


def _regions_table(run: CalibrationRun, max_rows: int | None) -> list[TextTable]:
    shown = [run.regions[k] for k in tables.rows_to_show(np.arange(len(run.regions)), max_rows)]
    if not shown:
        return []
    frame = pd.DataFrame(
        {"Size": [f"{len(band):,}" for band, _ in shown], "Share": [f"{s:.0%}" for _, s in shown]},
        index=[bands.band_name(run.dataset, band) for band, _ in shown],
    )
    footer = words.omitted_note(len(run.regions) - len(shown), "region")
    return [TextTable(frame, "What carries the model: shares of the squared coefficients", footer)]
