"""What goes on a result's HTML page."""

import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.comparison import Comparison
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.pls import PLSRun
from plsformula.analysis.run import AnyRun
from plsformula.report import (
    axes,
    comparison,
    drivers,
    notes,
    page_findings,
    row_plots,
    single,
    variable_plots,
)
from plsformula.report.description import Description, Plot
from plsformula.report.html import Picture, picture, render
from plsformula.report.pls import plot_scores, plot_vip
from plsformula.report.summary import TextTable
from plsformula.version import __version__

_ROWS = 25
_OUTLIER_LEVEL = 0.01
_PACKAGES = ("numpy", "scipy", "pandas", "patsy", "statsmodels", "numba")


@dataclass(frozen=True, eq=False)
class Page:
    """The `methods` on a page, with their `stability` in `n_resamples` halves.

    `pls` is on all the candidates, and describes the predictors whatever the methods.
    """

    methods: Sequence[Description]
    compared: Comparison | None
    pls: PLSRun
    stability: pd.DataFrame
    n_resamples: int

    def render(self, reading_notes: Sequence[str], command: str | None) -> str:
        """Return the HTML. The command line adds what it did to the file, and how it was run."""
        record, lead, dataset = self.compared, self.methods[0], self.pls.dataset
        if record is None:
            summary = single.summarise(lead, _ROWS, about_data=False)
        else:
            summary = comparison.summarise(record, self.methods, _ROWS, about_data=False)
            best = record.best() if record.held else lead.run
            lead = next(own for own in self.methods if own.run is best)
        found = record.drivers if record else lead.run.drivers
        findings, verdicts = page_findings.findings(lead, found, self.stability)
        # The drivers' table and a comparison's facts are given in other places.
        tables = summary.tables[(len(verdicts) if found else 0) + bool(record) :]
        if found:
            tables.append(page_findings.halves([own.run for own in self.methods], self.stability))
        return render(
            title=f"What drives {words.listing(dataset.response.variables)}?",
            subtitle=f"{words.count(dataset.matrices.n, 'row')}, "
            f"{words.count(len(dataset.terms), 'candidate variable')}.",
            findings=findings,
            verdicts=verdicts,
            driver_pictures=_driver_pictures(found) if found and verdicts else [],
            results_title="The methods compared" if record else summary.title,
            tables=tables,
            notes=summary.notes,
            pictures=self._pictures(lead),
            clusters=_clusters(self.pls),
            outliers=_outliers(self.pls),
            left_out=[*reading_notes, *notes.about_data(dataset, self.pls.fit.linear, most=100)],
            settings=self._settings(command),
        )

    def _pictures(self, lead: Description) -> list[Picture]:
        run, columns, plots = lead.run, self.pls.dataset.columns, []
        if self.compared:
            draw = partial(comparison.plot_selection, self.compared)
            plots.append(Plot(draw, "Which method chose what.", True))
        plots += lead.plots
        if self.pls.ncomp:
            shown = run if isinstance(run, PLSRun) and not self.compared else self.pls
            caption = "Importance (VIP) in PLS on all variables."
            plots.append(Plot(partial(plot_vip, shown), caption, True))
        if run.selected:
            draw = partial(variable_plots.coefficients, run, None)
            plots.append(Plot(draw, f"{run.title}: the coefficients.", True))
        draw = partial(row_plots.observed_against_predicted, run, None)
        errors = [Plot(draw, f"{run.title}: predictions of held-out rows.")]
        if run.fit.curve is not None and len(run.fit.curve.values) > 1:
            draw = partial(row_plots.tuning, run)
            errors.append(Plot(draw, f"{run.title}: how the tuning value was chosen."))
        spectral = axes.places(self.pls.dataset.axis, columns) is not None
        tall = 3.2 if spectral else axes.bar_height(min(len(columns), axes.MOST_BARS))
        first = [picture(p.draw, p.caption, tall) for p in plots if p.by_variable]
        return first + [picture(p.draw, p.caption) for p in errors + plots if not p.by_variable]

    def _settings(self, command: str | None) -> TextTable:
        run, dataset = self.methods[0].run, self.pls.dataset
        outer = self.compared.outer if self.compared else run.outer
        rows = {"Command": command} if command else {}
        rows["Formula"] = dataset.formula or "none: built from endog and exog"
        rows |= {"Missing cells": dataset.missing, "Seed": str(run.folding.seed)}
        if dataset.groups is not None:
            rows["Groups"] = f"{dataset.group_name or 'given by row'} ({dataset.groups.max() + 1})"
        rows["Tuning folds"] = run.folding.label
        rows["Held-out folds"] = outer.label if outer else "none"
        if self.compared:
            rows["Drivers"] = f"fdr={self.compared.drivers.fdr:g}"
        rows["Stability"] = f"{self.n_resamples} random halves"
        rows |= {own.run.title: _options(own.run) for own in self.methods}
        packages = [f"plsformula {__version__}", *(f"{name} {version(name)}" for name in _PACKAGES)]
        rows["Versions"] = ", ".join([f"Python {platform.python_version()}", *packages])
        return TextTable(pd.DataFrame({"": rows}))


def _driver_pictures(found: Drivers) -> list[Picture]:
    height = axes.bar_height(min(len(found.findings), axes.MOST_BARS))
    return [picture(partial(drivers.plot, found), "The drivers' effects.", height)]


def _options(run: AnyRun) -> str:
    options = asdict(run.procedure)  # type: ignore[call-overload]
    options = options.pop("pls", {}) | options
    if options.get("keep"):
        options["keep"] = run.dataset.terms[list(options["keep"])].tolist()
    return ", ".join(
        f"{key}={value!r}" for key, value in options.items() if value not in (None, ())
    )


def _clusters(pls: PLSRun) -> tuple[str, TextTable | None]:
    found, threshold = pls.dataset.redundancy.clusters, pls.dataset.redundancy.threshold
    table = pls.cluster_table(found).sort_values("vip", ascending=False, kind="stable")
    if table.empty:
        text = f"No two variables are near-copies (a correlation of {threshold:g} or more in size)."
        return text, None
    shown = table[:10]
    frame = pd.DataFrame({"Size": shown["size"], "Joint VIP": shown["vip"].map("{:.2f}".format)})
    if not pls.dataset.response.pooled:
        frame["Joint standardized coefficient"] = shown["std_coef"].map(words.fixed)
    text = (
        f"Within each cluster every correlation is at least {threshold:g} in size, so the data can "
        "hardly tell its members apart. Where a method picks one, any other might be the real "
        "cause. The figures treat each cluster as one variable, in PLS on all variables."
    )
    footer = words.rest(len(table) - len(shown), "cluster")
    return text, TextTable(frame.rename_axis("Cluster"), footer=footer)


def _outliers(pls: PLSRun) -> tuple[str, TextTable | None, list[Picture]]:
    if not pls.ncomp:
        return "PLS found no component, so there is no model to measure the rows against.", None, []
    dataset, found = pls.dataset, pls.diagnostics(None, _OUTLIER_LEVEL)
    ratios = pd.DataFrame({s: found[s] / found[f"{s}_limit"] for s in ("t2", "q")}).fillna(0)
    count = int((ratios > 1 + 1e-9).any(axis=1).sum())
    worst = np.argsort(-ratios.max(axis=1).to_numpy(), kind="stable")[: min(count, 10)]
    rows = []
    for row in worst:
        t2, q = ratios.iloc[row]
        causes = pls.contributions(None, "t2" if t2 > q else "q", row[None]).iloc[0].nlargest(3)
        rows.append(
            (f"{t2:.1f}", f"{q:.1f}", words.listing(causes.index[causes > 0.2 * causes.max()]))
        )
    labels = dataset.index[worst].to_flat_index().rename(str(dataset.index.name or "row").title())
    frame = pd.DataFrame(rows, labels, ["T² / limit", "Q / limit", "Mostly because of"])
    text = (
        f"Rows beyond a {1 - _OUTLIER_LEVEL:.0%} limit in PLS on all variables: {count:,} of "
        f"{len(found):,}. Chance alone would give about {2 * _OUTLIER_LEVEL * len(found):.0f}. "
        "T² marks extreme settings, and Q a combination unlike the other rows. None was removed."
    )
    pictures = [
        picture(partial(row_plots.t2_against_q, found, 1 - _OUTLIER_LEVEL), "T² against Q."),
        picture(partial(plot_scores, pls, None, _OUTLIER_LEVEL), "The rows' PLS scores."),
    ]
    table = TextTable(frame, footer=words.rest(count - len(worst), "row")) if count else None
    return text, table, pictures
