"""The public classes that compare several selection methods on one table.

All the methods are tuned on the same folds. Their errors are then measured by nested
cross-validation, in which selection and tuning are repeated inside each outer training set, so that
no test row has influenced its own prediction. The computing is done in `analysis.comparison`.

A *run* is the record of one method's fit: its data, its folds and its model. A *driver* is a term
that the Bayesian variable selection in `plsformula.drivers` finds to affect the response.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.comparison import Comparison
from plsformula.analysis.cross_validation import DEFAULT_CV, as_seed, outer_folds
from plsformula.analysis.drivers import DEFAULT_FDR, Drivers
from plsformula.analysis.pls import PLSRun
from plsformula.analysis.run import AnyRun
from plsformula.design.matrix.response import Response
from plsformula.drivers.procedure import SpikeSlabProcedure
from plsformula.errors import OptionError, check_choice, check_number
from plsformula.methods.base import Procedure
from plsformula.methods.tuning import RULES
from plsformula.models.base import BaseResults
from plsformula.models.drivers import DriversMixin
from plsformula.models.fitted import FittedMixin
from plsformula.models.model import Model
from plsformula.models.pls import PLSResults
from plsformula.models.table import CLASSICAL_METHODS, METHODS, default_methods, method_names
from plsformula.parallel import using_n_jobs
from plsformula.progress import progress_clock
from plsformula.report.methods import comparison, single
from plsformula.report.render.axes import Axes
from plsformula.report.render.summary import Summary


class UnknownMethodError(OptionError, KeyError):
    """A comparison was asked for a method that it did not run."""

    # KeyError would put quotation marks around the message.
    __str__ = OptionError.__str__


class VariableSelection(Model):
    """A search for the drivers of a response, and a comparison of selection methods.

    By default it compares PLS-VIP, PLS-BETA, the Lasso, stepwise regression and SpikeSlab, which is
    the drivers' own model. For a spectrum it adds a `Calibration`.

    Build it with `from_formula`, or from ``endog`` and ``exog`` as `Model` describes.
    """

    @progress_clock("Fitting")
    def fit(
        self,
        methods: Sequence[str] | None = None,
        *,
        fdr: float = DEFAULT_FDR,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        cv: Any = DEFAULT_CV,
        outer_cv: Any = DEFAULT_CV,
        rule: str = "min",
        rng: Any = 0,
        n_jobs: int | None = None,
    ) -> "VariableSelectionResults":
        """Run each method, then run it again inside each outer fold to measure its error.

        Parameters
        ----------
        methods : sequence of str, optional
            From "vip", "beta", "wold", "sr", "interval", "lasso", "stepwise", "spikeslab" and
            "calibration". The default is "vip", "beta", "lasso", "stepwise" and "spikeslab", or
            those of them that can take the data, and "calibration" for a spectrum. The last two
            cast no vote. They are many times slower than the others, so `stability` and
            `permutation_test` refit them only if they are named here.
        fdr : float
            The false discovery rate: the largest expected share of false findings in `drivers`.
        options : dict, optional
            Each method's options by its name, as in ``{"vip": {"cutoff": "cv"}}``. Those under
            "pls", such as ``{"scale": False}``, apply to every method that is based on PLS. Those
            under "spikeslab" apply to the search for `drivers` too, but for its ``fdr``.
        cv, rule, rng
            As for `PLS.fit`. All the methods tune on the same folds.
        outer_cv : as `cv`
            The folds for the held-out errors, or None to skip them. "auto" takes those of `cv`,
            but five in place of leave-one-out.
        n_jobs : int, optional
            Workers for joblib, which share out the outer folds. By default, a large table's are
            shared out among threads, which 1 prevents. The result does not depend on it.

        Returns
        -------
        VariableSelectionResults
        """
        check_number("fdr", fdr, 0, 1)
        if methods is None:
            names = default_methods(self.dataset)
            resampled_names = [name for name in names if name in CLASSICAL_METHODS]
        else:
            names = method_names(methods)
            resampled_names = names
        seed = as_seed(rng)
        procedures = self._make_procedures(names, options or {}, rule, seed)

        with using_n_jobs(n_jobs):
            runs = self.fit_procedures(procedures, cv, seed)
        pls = runs.pop() if "pls" in procedures else None
        assert pls is None or isinstance(pls, PLSRun)

        record = Comparison(
            runs={run.name: run for run in runs},
            pls=pls,
            drivers=self._search_for_drivers(runs, fdr, seed, n_jobs),
            unsupported_methods=_unsuitable_defaults(self.dataset.response),
            resampled_methods=resampled_names,
        )
        if outer_cv is not None:
            outer_scheme = outer_folds(self.dataset, runs[0].inner_folds, outer_cv)
            record = record.cross_validated(outer_scheme, n_jobs)
        return VariableSelectionResults(self, record)

    def _search_for_drivers(
        self, runs: Sequence[AnyRun], fdr: float, seed: int, n_jobs: int | None
    ) -> Drivers:
        """Return a run's search for drivers, so as not to sample twice, or else a new one."""
        for run in runs:
            if run.drivers is not None:
                return replace(run.drivers, fdr=fdr, n_jobs=n_jobs)
        procedure = SpikeSlabProcedure(seed=seed)
        return Drivers(self.dataset, runs[0].inner_folds, fdr, procedure, n_jobs=n_jobs)

    def _make_procedures(
        self, names: list[str], options: Mapping[str, Mapping[str, Any]], rule: str, seed: int
    ) -> dict[str, Procedure]:
        """Return each named method's procedure and, last, any of PLS on all the candidates."""
        check_choice("rule", rule, RULES)
        names_with_pls = [*names, "pls"] if METHODS["pls"].takes(self.dataset.response) else names
        for name, given in options.items():
            if name not in names_with_pls or not isinstance(given, Mapping):
                raise OptionError(
                    f"options has {name!r}: {given!r}. Give a dict of options under 'pls' or under "
                    f"one of the methods {names}, as in {{'pls': {{'scale': False}}}}."
                )

        procedures = {}
        for name in names_with_pls:
            method = METHODS[name]
            pls_options = options.get("pls", {}) if method.is_based_on_pls else {}
            method_options = {**pls_options, **options.get(name, {})}
            procedures[name] = method.build(method_options, self.dataset, rule=rule, seed=seed)
        return procedures


def _unsuitable_defaults(response: Response) -> list[str]:
    """Name the classical methods that cannot fit a response, in words that suit a sentence."""
    defaults = [METHODS[name] for name in CLASSICAL_METHODS]
    return [method.phrase or method.title for method in defaults if not method.takes(response)]


class VariableSelectionResults(BaseResults, FittedMixin, DriversMixin):
    """The results of several methods. Index it by name for one of them, as in ``res["lasso"]``.

    It predicts with its `best` method, and that is the model that it saves.

    Attributes
    ----------
    record : Comparison
        The methods' runs and their held-out errors.
    """

    def __init__(self, model: Model, record: Comparison) -> None:
        super().__init__(model, list(record.runs.values()), record)
        self.record = record
        self._results = {
            name: METHODS[name].results(model, run) for name, run in record.runs.items()
        }
        if record.pls is not None:
            self._results["pls"] = PLSResults(model, record.pls)

    @property
    def pls(self) -> PLSResults:
        """PLS on all the candidates. Counts have none."""
        result: PLSResults = self["pls"]
        return result

    def __repr__(self) -> str:
        return f"<VariableSelectionResults: {', '.join(self)}>"

    def __getitem__(self, method: str) -> Any:
        if method not in self._results:
            raise UnknownMethodError(f"{method!r} was not run. The methods are {self.methods}.")
        return self._results[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self.methods)

    @property
    def methods(self) -> list[str]:
        """The names of the methods that were run."""
        return list(self.record.runs)

    @property
    def selection(self) -> pd.DataFrame:
        """Whether each method selected each term, with a row per term and a column per method."""
        return self.record.selection()

    @property
    def performance(self) -> pd.DataFrame:
        """Each method's number of terms, `n_selected`, and its held-out `rmse`, `se` and `q2`.

        There is a row per method, and one for `pls` on all the candidates. The row `mean` is the
        baseline, which predicts by the mean or by the covariates alone. Classes add `auc`,
        `balanced_accuracy`, `log_loss` and `log_loss_se`, and two classes `sensitivity`,
        `specificity`, `auc_lower` and `auc_upper`. Counts add the mean `deviance` and
        `deviance_se`. With ``outer_cv=None`` errors are NaN.
        """
        return self.record.performance()

    @property
    def best(self) -> str:
        """The name of the method with the lowest held-out RMSE, log loss or deviance."""
        return self.record.best().name

    @progress_clock("Summarising")
    def summary(self, max_rows: int | None = 20) -> Summary:
        """Return the drivers, the methods' errors, and the terms that each method selected.

        Parameters
        ----------
        max_rows : int or None
            The most variables to list. The rest are counted.

        Returns
        -------
        Summary
        """
        return comparison.summarise(self.record, self._describe(), max_rows)

    def summary_frame(self) -> pd.DataFrame:
        """Return a row per candidate column: `votes`, `vip`, `vif` and a column per method.

        `votes` is the number of methods, other than SpikeSlab, that selected the column, and `vif`
        its variance inflation factor. A method's column, named like ``std_coef[lasso]``, has its
        standardised coefficients, and 0 where it did not select. With several responses it has the
        largest in size. For classes they are log odds. With more than two classes, they are those
        of the one in the column `class`, for which the coefficients are largest.
        """
        frame = pd.DataFrame({"votes": self.record.votes()})
        if self.record.pls is not None:
            frame["vip"] = self.pls.vip
        vif = single.variance_inflation_factors(self.model.dataset)
        frame["vif"] = np.inf if vif is None else vif
        response = self.model.dataset.response
        if self.record.has_leading_class:
            frame["class"] = pd.Index(response.names)[self.record.leading_response()]
        std_coefs = {f"std_coef[{name}]": coef for name, coef in self.record.std_coefs().items()}
        return frame.assign(**std_coefs)

    def plot_selection(self, ax: Axes | None = None) -> Axes:
        """Plot a grid of terms and voting methods that shows which method selected which term."""
        return comparison.plot_selection(self.record, ax)

    def transform(self, data: Any) -> pd.DataFrame:
        """Return the PLS scores of new rows in the best method, which must be based on PLS."""
        run = self._predicting_run
        if not isinstance(run, PLSRun):
            raise OptionError(f"The best method, {run.title}, has no scores. Use .pls.transform.")
        return run.transform(data)

    @property
    def _predicting_run(self) -> AnyRun:
        # A lone method needs no held-out errors to be the best, so it predicts even without them.
        if len(self._runs) == 1:
            return self._runs[0]
        return self.record.best()

    @property
    def _drivers(self) -> Drivers:
        return self.record.drivers
