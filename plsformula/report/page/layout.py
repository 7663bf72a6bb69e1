"""The sections of a result's HTML page, gathered in order for the template ``page.html``.

The page answers the question "What drives the response?" first, and gives the evidence afterwards:

1. The answer, with a table and a plot of what a realistic change in each driver does.
2. What to set and what happened in a period, if those were asked for. Then how well the response
   can be predicted, and what could overturn the answer.
3. Plots of each driver, and of the predictions of held-out rows.
4. The methods' summary tables, their stability and their plots.
5. Diagnostics: collinear clusters, outlying rows, and columns that were left out.
6. The model's equation, and the settings with which to repeat the analysis.

Only the search for drivers says which variables matter. The methods' selections are shown as what
helps to predict. Where one model is needed, the page *features* the one that predicted best.

A *run* is the record of one method's fit: its data, its folds and its model. A *driver* is a term
that the Bayesian variable selection in `plsformula.drivers` finds to affect the response.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from plsformula import words
from plsformula.analysis.comparison import Comparison
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.effects import effects_of
from plsformula.analysis.evaluation import Evaluation
from plsformula.analysis.pls import PLSRun
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.report.drivers import findings
from plsformula.report.drivers.effects import EffectDescription
from plsformula.report.methods import comparison, single
from plsformula.report.page import appendix, opening, pictures
from plsformula.report.page.advice import Section
from plsformula.report.page.html import fill_template
from plsformula.report.page.settings import settings_table
from plsformula.report.parts import classes, notes
from plsformula.report.parts.description import Description
from plsformula.report.parts.structure import about_folds
from plsformula.report.prediction import evaluation
from plsformula.report.render.summary import Summary

#: The most drivers in the table at the top of the page, and in the plot beside it.
_MAX_DRIVERS_LISTED = 12
#: The most rows in each of the methods' summary tables.
_MAX_SUMMARY_ROWS = 15
#: The most columns that are named in a note on columns that were imputed or left out.
_MAX_COLUMNS_NAMED = 30

#: The values of some of the template's variables, by name.
_Content = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Page:
    """The results that a page shows.

    Attributes
    ----------
    methods : sequence of Description
        Each method's run, with what is said of that method alone.
    compared : Comparison or None
        The comparison of the methods. It is None on the page of a single method.
    full_pls : PLSRun
        PLS on all the candidates, which gives the VIPs and the diagnostics whatever the methods.
    drivers : Drivers
        The search for drivers.
    stability : DataFrame or None
        The share of random halves of the rows in which each method (column) chose each term (row).
        It is None if no method casts a vote.
    n_resamples : int
        The number of those halves.
    """

    methods: Sequence[Description]
    compared: Comparison | None
    full_pls: PLSRun
    drivers: Drivers
    stability: pd.DataFrame | None
    n_resamples: int

    def render(
        self,
        reading_notes: Sequence[str],
        command: str | None,
        test: Any,
        advice: Sequence[Section],
    ) -> str:
        """Return the page as HTML.

        Parameters
        ----------
        reading_notes : sequence of str
            What was left out or changed in reading the data's file, beyond the dataset's own notes.
        command : str or None
            The command line that made the page, if one did.
        test : DataFrame or None
            Separate rows on which to test the featured model.
        advice : sequence of Section
            The sections on what to set and on what happened, if any were asked for.
        """
        summary = self._summarise_methods()
        featured = self._featured_method()
        effects = self._describe_effects()
        test_set = None if test is None else Evaluation.of(featured.run.predictor, test)
        return fill_template(
            **self._answer_section(effects),
            **self._prediction_and_caution_boxes(
                featured.run, bool(effects), reading_notes, test_set
            ),
            advice=advice,
            **self._driver_and_prediction_plots(featured.run, effects, test_set),
            **self._methods_section(summary, featured),
            **self._diagnostics_section(featured.run),
            equation=appendix.model_equation(featured.run),
            settings=settings_table(
                self._dataset,
                self._runs,
                self.compared,
                fdr=self.drivers.fdr,
                n_resamples=None if self.stability is None else self.n_resamples,
                command=command,
            ),
        )

    @property
    def _dataset(self) -> Dataset:
        return self.methods[0].run.dataset

    @property
    def _runs(self) -> list[AnyRun]:
        return [method.run for method in self.methods]

    def _summarise_methods(self) -> Summary:
        """Return the methods' usual summary, without what the top of the page says already."""
        if self.compared is None:
            return single.summarise(self.methods[0], _MAX_SUMMARY_ROWS, standalone=False)
        return comparison.summarise(
            self.compared, self.methods, _MAX_SUMMARY_ROWS, standalone=False
        )

    def _featured_method(self) -> Description:
        """Return the method that did best on held-out rows, or the first if none were compared."""
        if self.compared is None or not self.compared.held_out:
            return self.methods[0]
        best_run = self.compared.best()
        return next(method for method in self.methods if method.run is best_run)

    def _describe_effects(self) -> list[EffectDescription]:
        """Describe every driver's effect, the most probable first."""
        if self.drivers.size_limit_message:
            return []
        return [EffectDescription(effect) for effect in effects_of(self.drivers)]

    def _answer_section(self, effects: Sequence[EffectDescription]) -> _Content:
        """Return the title, the answer, and the table of drivers with the plot beside it."""
        dataset = self._dataset
        listed_effects = effects[:_MAX_DRIVERS_LISTED]
        return {
            "title": findings.report_title(dataset),
            "subtitle": opening.extent(dataset),
            "answer": opening.answer(self.drivers, effects),
            "effects": listed_effects,
            "more": words.omitted_note(len(effects) - len(listed_effects), "driver"),
            "numbered": dataset.has_spectrum,  # The plot marks bands by their numbers.
            "overview": pictures.of_all_drivers(dataset, listed_effects),
        }

    def _prediction_and_caution_boxes(
        self,
        run: AnyRun,
        has_drivers: bool,
        reading_notes: Sequence[str],
        test_set: Evaluation | None,
    ) -> _Content:
        """Return the boxes "How well can it be predicted?" and "What could overturn this?"."""
        test_results, test_problems = _judge_on_test_set(run, test_set)
        all_reading_notes = [*self._dataset.reading_notes, *reading_notes]
        shortfall = comparison.about_shortfall_of_drivers(self.compared) if self.compared else []
        cautions = opening.cautions(run, self.drivers, all_reading_notes, test_problems, shortfall)
        return {
            "prediction": opening.prediction(run, has_drivers) + test_results,
            "cautions": cautions,
        }

    def _driver_and_prediction_plots(
        self, run: AnyRun, effects: Sequence[EffectDescription], test_set: Evaluation | None
    ) -> _Content:
        """Return the sections "Each driver" and "Predictions of rows not seen"."""
        is_time_series = self.drivers.scheme.structure.is_time_series
        # There is no confusion matrix unless there are classes.
        _, confusion_matrices = classes.held_out_confusion(run)
        return {
            "each_driver": pictures.of_each_driver(effects, is_time_series),
            "is_time_series": is_time_series,
            "confusion": confusion_matrices,
            "prediction_pictures": pictures.of_predictions(run) + pictures.of_errors(run, test_set),
        }

    def _methods_section(self, summary: Summary, featured: Description) -> _Content:
        """Return the methods' tables, notes and plots."""
        stability_tables = appendix.stability_table(self._dataset, self._runs, self.stability)
        return {
            "results_title": summary.title,
            "tables": [*summary.tables, *stability_tables],
            "notes": summary.notes,
            "pictures": pictures.of_methods(featured, self.compared, self.full_pls),
        }

    def _diagnostics_section(self, run: AnyRun) -> _Content:
        """Return the collinear clusters, the outlying rows, and the notes on columns and folds."""
        dataset = self._dataset
        return {
            "clusters": appendix.collinear_clusters(self.full_pls),
            "outliers": appendix.outlying_rows(self.full_pls),
            "left_out": [
                *notes.about_columns(
                    dataset, self.full_pls.fit.linear, max_names=_MAX_COLUMNS_NAMED
                ),
                *about_folds(dataset, run.inner_folds, run.outer_folds),
            ],
        }


def _judge_on_test_set(run: AnyRun, test_set: Evaluation | None) -> tuple[list[str], list[str]]:
    """Return sentences on how a model did on any `test_set` rows, and then on what was wrong."""
    if test_set is None:
        return [], []
    return evaluation.page_sentences(test_set, run.uncertainty)
