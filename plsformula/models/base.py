"""The base class of all results, whether of one method or of a comparison.

It has the analyses that fit the methods again: on subsamples, on permuted responses, and in R. It
also writes the HTML report, which draws on them.

A *run* is the record of one method's fit: its data, its folds and its model. A *driver* is a term
that the Bayesian variable selection in `plsformula.drivers` finds to affect the response.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from plsformula.analysis import resampling
from plsformula.analysis.advice.explanation import Explanation
from plsformula.analysis.comparison import Comparison
from plsformula.analysis.drivers import DEFAULT_FDR, Drivers
from plsformula.analysis.pls import full_pls
from plsformula.analysis.run import AnyRun
from plsformula.drivers.procedure import SpikeSlabProcedure
from plsformula.errors import OptionError
from plsformula.models import advice
from plsformula.models.lacking import OnlyInStepwise
from plsformula.models.model import Model
from plsformula.models.table import method_of, method_titles
from plsformula.parallel import using_n_jobs
from plsformula.progress import progress_clock
from plsformula.r.agreement import Agreement
from plsformula.r.counterpart import compare_counterparts
from plsformula.report.parts.description import Description
from plsformula.report.parts.permutation_and_simulation import PermutationTest
from plsformula.report.render.files import check_report_path, write_atomically

#: The default number of subsamples behind the report's table of stability. It is half the default
#: of `stability`, because every subsample refits every method.
REPORT_RESAMPLES = 50
#: The seed of those subsamples. It is fixed, so that one result always gives the same report.
_REPORT_SEED = 0
#: The number of variables in the report's table of what changed in a period.
_REPORT_VARIABLES = 6


class BaseResults:
    """The result of one method, or of several that were compared.

    Attributes
    ----------
    model : Model
        The model that was fitted.
    """

    bse = OnlyInStepwise()
    tvalues = OnlyInStepwise()
    pvalues = OnlyInStepwise()
    conf_int = OnlyInStepwise()
    cov_params = OnlyInStepwise()
    llf = OnlyInStepwise()
    aic = OnlyInStepwise()
    bic = OnlyInStepwise()

    def __init__(self, model: Model, runs: Sequence[AnyRun], comparison: Comparison | None) -> None:
        self.model = model
        self._runs = runs  # They all have the same dataset and the same folds.
        self._comparison = comparison

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.model.dataset.matrices.n

    @property
    def folds(self) -> list[pd.Index]:
        """The row labels of each tuning fold's test rows, or an empty list without folds."""
        scheme = self._runs[0].inner_folds
        if not scheme.splitter:
            return []
        return [self.model.dataset.index[test_rows] for test_rows in scheme.splits.tests]

    @cached_property
    def search(self) -> Drivers:
        """The spike-and-slab search for drivers with which the report opens.

        A comparison and a `SpikeSlab` fit have one already. For any other method it is made here,
        with the default options, so that the report names the same drivers whatever the method.
        """
        run = self._runs[0]
        existing_search = self._comparison.drivers if self._comparison else run.drivers
        if existing_search is not None:
            return existing_search
        procedure = SpikeSlabProcedure(seed=run.inner_folds.seed)
        return Drivers(run.dataset, run.inner_folds, DEFAULT_FDR, procedure)

    def stability(
        self, n_resamples: int = 100, *, rng: Any = 0, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Rerun selection and tuning on random halves of the rows.

        How often a term is selected shows how much that choice depends on the sample, as in
        stability selection (Meinshausen and Bühlmann, 2010).

        Groups stay whole, classes keep their proportions, and a time series is halved in blocks.
        A comparison reruns SpikeSlab only if it was named in ``methods``.

        Parameters
        ----------
        n_resamples : int
            The number of halves.
        rng : int or Generator
            Seeds the choice of rows.
        n_jobs : int, optional
            Workers for joblib. The result does not depend on it.

        Returns
        -------
        DataFrame
            A row per term. The share of halves that select it is in `frequency` or, for a
            comparison, in a column per method. PLS on all terms counts a VIP of 1 or more as
            selected. With PLS, `vip_lower` and `vip_upper` bound 95% of the halves' VIPs.
        """
        frame = resampling.stability(self._resampled_runs, n_resamples, rng, n_jobs)
        if self._comparison:
            return frame
        return frame.rename(columns={self._runs[0].name: "frequency"})

    def permutation_test(
        self, n_permutations: int = 199, *, rng: Any = 0, n_jobs: int | None = None
    ) -> PermutationTest:
        """Rerun selection and tuning on permuted responses, and compare cross-validated Q2.

        The null hypothesis is that the candidates say nothing about the response. Groups are
        permuted whole, pairs within themselves, and a time series is reordered so that it drifts as
        before. Covariates keep their relation to the response. Classes and counts are judged by the
        share of log loss or deviance that is saved.
        A comparison reruns SpikeSlab only if it was named in ``methods``.

        Parameters
        ----------
        n_permutations : int
            The number of permuted responses.
        rng : int or Generator
            Seeds the permutations.
        n_jobs : int, optional
            Workers for joblib. The result does not depend on it.

        Returns
        -------
        PermutationTest
        """
        q2 = resampling.permutation_q2(self._resampled_runs, n_permutations, rng, n_jobs)
        return PermutationTest.of(q2, method_titles(), self.model.dataset)

    def compare_with_r(self) -> Agreement:
        """Refit in R, on the same folds, and compare the fit and every number in its summary.

        Returns
        -------
        Agreement
            With `passed`, `table` and `summary()`. It prints as its summary.
        """
        if self._comparison:
            runs = [self._comparison.pls, *self._runs] if self._comparison.pls else [*self._runs]
            has_held_out_errors = bool(self._comparison.held_out)
        else:
            runs = list(self._runs)
            # A single method's summary has held-out errors if it has folds.
            has_held_out_errors = runs[0].fit.curve is not None
        counterparts = [method_of(run).in_r(run) for run in runs]
        return compare_counterparts(counterparts, has_held_out_errors)

    def save_report(
        self,
        path: str | PathLike[str],
        *,
        n_resamples: int = REPORT_RESAMPLES,
        n_jobs: int | None = None,
        test: Any = None,
        optimize: Any = None,
        vary: Any = None,
        explain: Any = None,
        response: Hashable = None,
    ) -> None:
        """Write one self-contained HTML page with the drivers, and then the evidence and settings.

        Parameters
        ----------
        path : path
            The file is written whole or not at all. An existing file is replaced only if it is a
            web page.
        n_resamples : int
            The number of halves for the report's table of how often each method selects a term.
            Unlike `stability`, it keeps the tuning values that all the rows gave.
        n_jobs : int, optional
            Workers for joblib.
        test : DataFrame, optional
            Rows to test the model on, as for `evaluate`.
        optimize, vary : optional
            The goal, and what can be set, for a section on the best settings. They are as for the
            method `optimize` of a comparison.
        explain : optional
            The rows for a section on what happened in them, as for the method `explain`.
        response : str, optional
            With several responses or classes, the one that those two sections are about.
        """
        check_report_path(Path(path))
        if vary is not None and optimize is None:
            raise OptionError("vary needs optimize, with 'max', 'min' or a target value.")
        optimum = explanation = None
        if optimize is not None:
            optimum = advice.optimize(self.search, optimize, vary, response)
        if explain is not None:
            explanation = advice.compare_periods(self.search, explain, None, response)
        page = self.report_html(
            n_resamples, n_jobs, test=test, optimum=optimum, explanation=explanation
        )
        write_atomically({path: page})

    @progress_clock("Writing the report")
    def report_html(
        self,
        n_resamples: int = REPORT_RESAMPLES,
        n_jobs: int | None = None,
        reading_notes: Sequence[str] = (),
        command: str | None = None,
        test: Any = None,
        optimum: advice.Optimum | None = None,
        explanation: Explanation | None = None,
    ) -> str:
        """Return the page that `save_report` writes.

        Parameters
        ----------
        n_resamples, n_jobs, test
            As for `save_report`.
        reading_notes : sequence of str
            Sentences on how the data file was read, to be shown on the page.
        command : str, optional
            The command line that made the report, to be shown on the page.
        optimum, explanation : optional
            The best settings, and the comparison of a period, each for a section of its own.

        Returns
        -------
        str
        """
        # Imported here because it loads matplotlib, which is slow and which fitting does not need.
        from plsformula.report.page.advice import on_period, on_settings
        from plsformula.report.page.layout import Page

        sections = []
        if optimum is not None:
            sections.append(on_settings(optimum.record, optimum.passage))
        if explanation is not None:
            passage = advice.describe_period(explanation, _REPORT_VARIABLES)
            sections.append(on_period(explanation, passage))
        pls = (self._comparison and self._comparison.pls) or full_pls(self._runs[0], self.search)
        # SpikeSlab's own probabilities say how steady it is, and a calibration selects no term.
        voters = [run for run in self._runs if run.casts_vote]
        stability = None
        if voters:
            stability = resampling.stability_as_tuned(voters, n_resamples, _REPORT_SEED, n_jobs)
        page = Page(self._describe(), self._comparison, pls, self.search, stability, n_resamples)
        with using_n_jobs(n_jobs):
            return page.render(reading_notes, command, test, sections)

    @property
    def _resampled_runs(self) -> Sequence[AnyRun]:
        """The runs that are refitted on random halves and on permuted responses."""
        if self._comparison is None:
            return self._runs
        return [self._comparison.runs[name] for name in self._comparison.resampled_methods]

    def _describe(self) -> list[Description]:
        """Return each run's text and plots, for a summary or the report."""
        return [method_of(run).describe(run) for run in self._runs]
