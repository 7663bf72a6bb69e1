"""Write the parts of a summary and an HTML page that are particular to spike-and-slab selection.

It gives the sentence on the size of the model and its expected number of false discoveries, the
column "Probability" of posterior inclusion probabilities, the plot of those probabilities, and
notes if the sampler reached its limit on a model's size or did not converge.

Three facts describe the posterior. "Draws (MC error)" is the number of draws, with the largest
Monte Carlo standard error of an inclusion frequency. "Neighbours" are strongly correlated terms,
which the prior links (see `plsformula.drivers.chow_liu`). Two correlations between them are
estimated: "Neighbours go together" is that of their inclusion in the model, and "Neighbours act
alike" that of their coefficients.
"""

from functools import partial

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.spikeslab import SpikeSlabRun
from plsformula.drivers.chain import N_CHAINS
from plsformula.drivers.search import MAX_MODEL_COLUMNS
from plsformula.report.parts import variable_plots
from plsformula.report.parts.description import Description, Plot
from plsformula.report.render.axes import Axes


def describe(run: SpikeSlabRun) -> Description:
    """Return what is particular to the summary and the page of a spike-and-slab fit."""
    posterior = run.fit.posterior
    headline = _model_sentence(run)
    notes = _sampler_notes(run)
    inclusion_plot = Plot(
        draw=partial(plot_inclusion, run),
        caption="The probability that each matters.",
        by_variable=True,
    )
    return Description(
        run=run,
        title="Spike-and-Slab Selection",
        tuning_text=run.selection_rule,
        # The summary opens by naming the drivers, so this sentence does not list the terms.
        headline=lambda _names: headline,
        facts=[
            ("Draws (MC error)", f"{len(posterior.models):,} ({posterior.mc_error:.3f})"),
            ("Neighbours go together", words.fixed(posterior.inclusion_correlation, 2)),
            ("Neighbours act alike", words.fixed(posterior.coef_correlation, 2)),
        ],
        column_formats={"inclusion": ("Probability", "{:.3f}".format)},
        importance=run.column_statistics()["inclusion"],
        notes=notes,
        comparison_notes=notes,
        plots=[inclusion_plot],
    )


def plot_inclusion(run: SpikeSlabRun, ax: Axes | None) -> Axes:
    """Draw each term's posterior inclusion probability, and mark the terms selected."""
    is_selected = pd.Series(run.fit.support)
    label = "Inclusion probability"
    return variable_plots.plot_by_variable(run.dataset, run.inclusion, is_selected, label, None, ax)


def _model_sentence(run: SpikeSlabRun) -> str:
    """Count the selected terms, and the false discoveries to be expected among them."""
    size = (
        f"{words.count(len(run.selected), 'term')}, with about {run.expected_false:.1f} false picks"
    )
    if run.procedure.fdr is None:
        return f"The model below is a shortlist that misses few: {size}."
    return f"The model below has {size}."


def _sampler_notes(run: SpikeSlabRun) -> list[str]:
    """Warn if the sampler reached the limit on a model's size, or stopped before it converged."""
    posterior = run.fit.posterior
    notes = []

    # Each draw's list of terms is padded with -1, which picks the 0 that is appended here.
    term_sizes = np.append(run.dataset.matrices.terms.sizes, 0)
    columns_per_draw = term_sizes[posterior.models].sum(axis=1)
    if columns_per_draw.max() >= MAX_MODEL_COLUMNS:
        notes.append(
            f"Models reached the limit of {MAX_MODEL_COLUMNS} columns, so some may be missed."
        )

    if not run.converged:
        margin = 2 * posterior.mc_error  # Two standard errors, for about 95% confidence.
        notes.append(
            f"The {N_CHAINS} chains had not converged at their limit: a probability may be off "
            f"by {margin:.2f}. A smaller mc_error runs them for longer."
        )
    return notes
