"""Compute the tests of a fitted stepwise regression: at each step, and of the final model.

`methods.stepwise` runs the search, and `models.stepwise` is what users call.

For least squares, a step that adds or drops d independent columns has the partial F statistic

    F = ((RSS_smaller - RSS_larger) / d) / (RSS_larger / residual degrees of freedom of the larger),

as in Draper and Smith, "Applied Regression Analysis". For a generalised linear model it has the
likelihood-ratio statistic, which is the change in deviance and is read as chi-squared on d degrees
of freedom, as in McCullagh and Nelder, "Generalized Linear Models".

For groups, a time series or counts, each step's test is instead the cluster-robust one in the
larger model. `inference` has the final model's standard errors, which make no allowance for the
selection.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from plsformula.analysis.inference import Inference
from plsformula.analysis.run import Run
from plsformula.methods.sample import Sample
from plsformula.methods.stepwise import StepwiseFit, StepwiseProcedure
from plsformula.methods.stepwise_clusters import clusters_of
from plsformula.numerics.arrays.matching import deviation_shares
from plsformula.numerics.solvers.cluster_robust import Clusters
from plsformula.numerics.solvers.glm_stepwise import GLMStepwisePath
from plsformula.numerics.solvers.stepwise import StepwisePath
from plsformula.numerics.types import EXACT_FIT, Bools, Floats, Ints


class StepwiseRun(Run[StepwiseProcedure, StepwiseFit]):
    """A stepwise search by least squares on a data set, and the model that it ended with."""

    @cached_property
    def clusters(self) -> Clusters | None:
        """The groups, blocks of time or single rows by which the tests are robust, if they are."""
        return clusters_of(self.dataset.matrices, self.dataset.structure)

    @property
    def has_robust_search(self) -> bool:
        """Whether the terms were chosen by cluster-robust tests."""
        return self.clusters is not None and self.procedure.has_stated_level

    def steps(self, max_steps: int | None = None) -> pd.DataFrame:
        """Return a row for each of the first steps, with a test that suits the rows."""
        steps = self.ordinary_steps()[:max_steps]
        if self.clusters is None:
            return steps
        sample = self.sample().without_folds.unreduced
        search = self.procedure.robust_search(sample, sample.whole(), self.clusters)
        is_backward = self.procedure.direction == "backward"
        terms = self.dataset.matrices.terms
        active = frozenset(np.flatnonzero(self.procedure.forced(terms) | is_backward).tolist())
        tests = []
        for term in self.moved_terms[:max_steps].tolist():
            tests.append(search.test(active | {term}, term))
            active ^= {term}
        robust = {"F": [test.f for test in tests], "p": [test.p for test in tests]}
        return steps.rename(columns={"chi2": "F"}).assign(**robust)

    @property
    def moved_terms(self) -> Ints:
        """The term that entered or left at each step."""
        assert isinstance(self.fit.path, StepwisePath)
        return self.fit.path.steps.term

    def ordinary_steps(self) -> pd.DataFrame:
        """Return a row for each step, with its partial F-test and the R-squared after it."""
        assert isinstance(self.fit.path, StepwisePath)
        steps = self.fit.path.steps
        is_addition = steps.rank_change > 0
        df = np.abs(steps.rank_change)
        rss_change = np.abs(steps.gain)

        # Sums of squares at the level of rounding count as 0. So the step that makes the fit exact
        # has an infinite F, and a step that changes nothing has an F of 0.
        total_ss = self.fit.linear.y_sd[0] ** 2 * (self.dataset.matrices.n - 1)
        negligible_ss = EXACT_FIT * total_ss
        larger_model_rss = np.where(steps.rss > negligible_ss, steps.rss, 0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            f = rss_change / df / (larger_model_rss / steps.df_resid)
        f = np.where(rss_change > negligible_ss, f, 0.0)

        rss_after = np.where(is_addition, larger_model_rss, larger_model_rss + rss_change)
        columns = {
            "action": np.where(is_addition, "add", "drop"),
            "term": self.dataset.terms[steps.term],
            "df": df,
            "F": f,
            # Dropping a term that other terms determine takes no degree of freedom.
            "p": np.where(df > 0, fdtrc(np.maximum(df, 1), steps.df_resid, f), 1.0),
            "rsquared": 1 - rss_after / total_ss,
        }
        return pd.DataFrame(columns, index=_step_numbers(len(steps.term)))

    def search_on(self, rows: Ints, level: float) -> StepwisePath | GLMStepwisePath:
        """Repeat the search on the given rows at a significance `level`, for the comparison with R.

        A search by AIC or BIC has no level, and ignores it.
        """
        structure = self.dataset.structure if self.has_robust_search else None
        procedure = replace(self.procedure, alpha=level if self.fit.alpha else None)
        return procedure.fit(Sample(self.dataset.matrices, None, rows, structure)).path

    @property
    def fitted_columns(self) -> Ints:
        """The columns that have a coefficient: the selected ones, and then any covariates.

        They are numbered as in `Dataset.with_covariate_columns`.
        """
        selected = self.fit.path.columns
        adjustment = self.fit.linear.adjustment
        if adjustment is None:
            return selected.copy()
        # A covariate that the others determine has no part in their basis, and no coefficient.
        covariates = np.flatnonzero(adjustment.to_basis.any(axis=0))
        return np.append(selected, len(self.dataset.columns) + covariates)

    def cv_results(self) -> pd.DataFrame | None:
        """Return the errors by significance level, or the one row of AIC or BIC under its name."""
        table = super().cv_results()
        criterion = self.procedure.criterion
        if table is None or criterion == "p":
            return table
        return table.set_axis(pd.Index([criterion], name="criterion"))

    @cached_property
    def inference(self) -> Inference:
        """The final model: any intercept, and then the `fitted_columns`."""
        path = self.fit.path
        columns = self.fitted_columns
        data = self.dataset.with_covariate_columns.matrices
        linear = self.fit.linear.with_covariate_columns()
        inference = Inference(
            family=data.family,
            x=data.complete.x[columns],
            y=data.y[0],
            eta=self.predictions.scores[0],
            offset=self.dataset.matrices.offset,
            coef=np.append(linear.intercept, linear.coef[0, columns]),
            clusters=self.clusters,
            is_separated=isinstance(path, GLMStepwisePath) and path.model.fit.separated,
        )
        conditional = data.conditional_family(np.arange(data.n))
        if conditional is None:
            return inference
        deviations = inference.x * deviation_shares(conditional.sets)
        coef = inference.coef[1:]
        return replace(
            inference,
            family=conditional,
            x=deviations,
            eta=coef @ deviations,
            coef=coef,
            sets=conditional.sets,
        )

    @property
    def n_intercepts(self) -> int:
        """The number of intercepts among the `inference`'s coefficients: 1 or 0."""
        return int(self.inference.family.has_intercept)

    @property
    def coefficient_names(self) -> pd.Index:
        """The names of the `inference`'s coefficients."""
        positions = np.append(np.arange(self.n_intercepts), 1 + self.fitted_columns)
        return self.predictor.params.index[positions]

    @property
    def is_optimistic(self) -> Bools:
        """Which of those belong to a term that the search chose, and so look too significant."""
        terms = self.dataset.matrices.terms
        was_chosen = ~self.procedure.forced(terms)[terms.term_of_column[self.fit.path.columns]]
        n_covariates = len(self.fitted_columns) - len(was_chosen)
        return np.pad(was_chosen, (self.n_intercepts, n_covariates))

    @property
    def aliased_columns(self) -> Ints:
        """The columns of kept terms and covariates that have no coefficient, numbered likewise."""
        terms = self.dataset.with_covariate_columns.matrices.terms
        is_required = np.ones(len(terms), dtype=bool)
        is_required[: len(self.dataset.terms)] = self.procedure.forced(self.dataset.matrices.terms)
        required = np.flatnonzero(is_required[terms.term_of_column] & ~terms.is_reference_level)
        if self.dataset.matrices.has_offset:
            required = required[:-1]
        return np.setdiff1d(required, self.fitted_columns)

    @property
    def reported_p(self) -> Floats:
        """The p-value that a summary gives each of those coefficients."""
        return self.inference.p

    def column_statistics(self) -> dict[str, Floats]:
        """Return each candidate column's standard error and p-value, or NaN if not fitted."""
        return {
            "se": self._by_candidate(self.inference.se),
            "p": self._by_candidate(self.reported_p),
        }

    def _by_candidate(self, values: Floats) -> Floats:
        """Turn a value for each of the coefficients into one for each candidate (p,).

        The constant and the covariates are dropped, and a candidate that was not fitted gets NaN.
        """
        selected = self.fit.path.columns
        by_candidate = np.full(len(self.dataset.columns), np.nan)
        by_candidate[selected] = values[self.n_intercepts :][: len(selected)]
        return by_candidate


class GLMStepwiseRun(StepwiseRun):
    """A stepwise search in a generalised linear model, such as logistic regression."""

    @property
    def path(self) -> GLMStepwisePath:
        """The steps of the search, and its final model."""
        assert isinstance(self.fit.path, GLMStepwisePath)
        return self.fit.path

    @property
    def moved_terms(self) -> Ints:
        """The term that entered or left at each step."""
        return np.array([step.term for step in self.path.steps], dtype=np.int64)

    def ordinary_steps(self) -> pd.DataFrame:
        """Return a row for each step, with its likelihood-ratio test and the deviance after it."""
        rows = []
        for step in self.path.steps:
            action = "add" if step.rank_change > 0 else "drop"
            term = self.dataset.terms[step.term]
            rows.append((action, term, step.df, step.statistic, step.p, step.deviance))
        headings = ["action", "term", "df", "chi2", "p", "deviance"]
        return pd.DataFrame(rows, index=_step_numbers(len(rows)), columns=headings)

    @property
    def has_wald_tests(self) -> Bools:
        """Which columns (p,) get a Wald test. The other fitted ones get a likelihood-ratio test.

        Wald tests are for the columns of a term that has several, such as a factor's levels. Under
        separation a Wald test means nothing, so then no column has one.
        """
        terms = self.dataset.matrices.terms
        is_fitted = np.isin(np.arange(len(terms.term_of_column)), self.path.columns)
        if self.path.model.fit.separated:
            return np.zeros_like(is_fitted)
        term_has_several = terms.sum(is_fitted) > 1
        return np.asarray(is_fitted & term_has_several[terms.term_of_column])

    @cached_property
    def reported_p(self) -> Floats:
        """Wald's p-values or, for independent rows, any candidate's likelihood-ratio test."""
        p = self.inference.p
        if self.clusters is None:
            for position, column in enumerate(self.path.columns.tolist(), self.n_intercepts):
                if not self.has_wald_tests[column]:
                    p[position] = chdtrc(1, self.path.model.likelihood_ratio(column))
        return p

    def column_statistics(self) -> dict[str, Floats]:
        """Return each candidate column's exp(coefficient) too, such as its odds ratio."""
        with np.errstate(over="ignore"):  # A column in tiny units can have a huge coefficient.
            ratios = np.exp(self._by_candidate(self.inference.coef))
        return {self.path.model.family.ratio_name: ratios, **super().column_statistics()}


def _step_numbers(n_steps: int) -> pd.RangeIndex:
    """Return the index of a table of steps, which counts from 1."""
    return pd.RangeIndex(1, n_steps + 1, name="step")
