"""A PLS model with other numbers of components than it was fitted with, and their errors.

The three errors are root mean squares: RMSEC in the training (calibration) rows, RMSECV by
cross-validation, and RMSEP in a separate test set. As in R's pls, each divides by its number of
rows. For classes they are errors of the 0/1 indicators.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.evaluation import Evaluation
from plsformula.analysis.pls import PLSRun
from plsformula.analysis.run import AnyRun, Run
from plsformula.errors import OptionError, check_count
from plsformula.methods.base import Fit
from plsformula.methods.pls import needs_cross_validation
from plsformula.methods.tuning import TuningCurve
from plsformula.numerics.arrays.scaling import Fold
from plsformula.numerics.link import IDENTITY
from plsformula.numerics.types import Bools, Floats


class Components:
    """The models with 0 to `limit` components on a run's terms.

    By default the limit is the most components that tuning tried.
    """

    def __init__(self, run: PLSRun, limit: int | None = None) -> None:
        self._run = run
        self._sample = run.sample()
        self._train = self._sample.whole()
        # Plain PLS has every term to draw on, even if it was given no component.
        is_plain = run.base is run
        self._support = np.ones(len(run.dataset.terms), dtype=bool) if is_plain else run.fit.support
        wanted = run.pls.ncomp_limit(self._sample) if limit is None else limit
        self._path = run.pls.path_on_terms(
            self._train, run.dataset.matrices.terms, self._support, wanted
        )
        self.limit = self._path.ncomp

    def run_with(self, ncomp: int) -> AnyRun:
        """Return the model with `ncomp` components, whose classes' probabilities are its own."""
        fit = self._fit(ncomp)
        if self._run.dataset.matrices.family.has_classes:
            coef = self._path.truncated(ncomp).coef()
            fit = replace(
                fit, link=self._curve().link(ncomp, self._train, self._path.columns, coef)
            )
        return self._as_run(fit)

    def errors(self, test: Any) -> pd.DataFrame:
        """Return RMSEC, RMSECV if there are folds, and RMSEP if there are `test` rows."""
        data = self._run.dataset.matrices
        fits = [self._fit(ncomp) for ncomp in range(self.limit + 1)]
        errors = {"RMSEC": [_rmse(data.y - data.predicted_by(fit.linear)) for fit in fits]}
        if needs_cross_validation(self._sample):
            curve = self._curve()
            errors["RMSECV"] = list(np.sqrt(curve.press / curve.counts.sum()))
        if test is not None:
            predictor = self._as_run(fits[-1]).predictor
            test_set = Evaluation.of(predictor, test)
            errors["RMSEP"] = []
            for fit in fits:
                smaller = replace(predictor, linear=fit.linear.with_covariate_columns())
                errors["RMSEP"].append(_rmse(test_set.y - smaller.predict(test_set.rows).scores))

        index = pd.RangeIndex(self.limit + 1, name="ncomp")
        by_response = [
            pd.DataFrame({name: np.array(values)[:, c] for name, values in errors.items()}, index)
            for c in range(len(data.y))
        ]
        return self._run.dataset.response.join_by_column(by_response)

    def _fit(self, ncomp: int) -> Fit:
        linear = self._train.linear(self._path.columns, self._path.truncated(ncomp).coef())
        support = self._run.dataset.matrices.terms.touched(self._path.columns)
        return Fit(linear, support, curve=None, chosen=ncomp, link=IDENTITY)

    def _as_run(self, fit: Fit) -> AnyRun:
        run = self._run
        return Run(run.name, run.title, run.dataset, run.inner_folds, run.procedure, fit)

    def _curve(self) -> TuningCurve:
        """Cross-validate every number of components. Any selection is redone in each fold."""
        run = self._run
        sample = self._sample.with_folds

        def score(fold: Fold, k: int) -> Floats:
            support: Bools = self._support
            if run.base is not run:
                support = run.fit_on(sample.splits.train(k)).support
            path = run.pls.path_on_terms(fold.train, sample.matrices.terms, support, self.limit)
            return fold.score(path.columns, path.coefs_by_ncomp(self.limit))

        scores = sample.map_folds(score, range(len(sample.splits)))
        values = np.arange(self.limit + 1)
        return TuningCurve.pool(sample, "ncomp", values, scores, run.pls.autoscales)


def with_ncomp(run: PLSRun, ncomp: int) -> AnyRun:
    """Return a run's model with another number of components, if the data allow so many."""
    check_count("ncomp", ncomp, 0)
    if ncomp == run.ncomp:
        return run
    components = Components(run, ncomp)
    if components.limit < ncomp:
        raise OptionError(
            f"ncomp={ncomp} is too many: these rows and columns have {components.limit} at most."
        )
    return components.run_with(ncomp)


def _rmse(residuals: Floats) -> Floats:
    """Return each response's root mean square, over the rows that have a residual."""
    return np.sqrt(np.nanmean(residuals**2, axis=1))
