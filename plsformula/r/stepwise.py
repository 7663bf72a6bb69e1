"""Check our stepwise regression by repeating it in R, and export its final model to R.

The search is that of Efroymson (1960): a term enters or leaves by a partial F test or, for classes
and counts, by a likelihood-ratio test. R's own ``step`` compares models only by an information
criterion, and not by significance levels. So ``stepwise.R`` has its own loop, in which R's
``add1``, ``drop1`` or ``glm`` makes every test. To save time in least squares, it gives ``add1``
only a shortlist of the ten most promising single-column terms.

A *move* is the entry or removal of one term. When two moves are equally good, rounding error
decides between them, and the two searches could part although both are right. R is therefore given
our moves. It makes our move if that ties with its own best move, and otherwise makes its own.

We then compare the moves, their tests, the final model and the cross-validated errors. Where the
classes are separated, our coefficients are those of Firth (1993), which ``glm`` cannot check.

References
----------
Efroymson, M. A. (1960). Multiple regression analysis. In Ralston and Wilf (eds.), Mathematical
Methods for Digital Computers. Wiley.

Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27-38.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plsformula.analysis.stepwise import GLMStepwiseRun, StepwiseRun
from plsformula.numerics.solvers.glm_stepwise import GLMStepwisePath
from plsformula.numerics.solvers.stepwise import StepwisePath
from plsformula.numerics.types import EXACT_FIT, Bools, Floats, Ints
from plsformula.r import export, session
from plsformula.r.agreement import Check, NotChecked, difference
from plsformula.r.counterpart import Counterpart, Outcomes
from plsformula.r.inference import check_inference
from plsformula.r.inputs import Inputs

#: ``stepwise.R`` stops glm when the deviance changes by a relative 1e-13. The deviance is quadratic
#: near its minimum, so the coefficients are accurate to about the square root of that.
_GLM_TOLERANCE = 1e-6


class _Separated(Exception):
    """The classes of a training set are separated, so glm has no finite fit to it."""


@dataclass(frozen=True, eq=False)
class _RSearch:
    """R's search and its final model.

    Attributes
    ----------
    steps : (steps, 5) array
        For each step: the move (see `_moves`), the test statistic, its p-value, its degrees of
        freedom, and the R-squared or the deviance after the step.
    is_selected : (terms,) bool array
        Which terms are in the final model.
    coef, p : (columns,) arrays
        The coefficients, and the p-values of R's ``summary``. They are 0 for a column that is not
        in the model.
    likelihood_ratio_p : (columns,) array or None
        For glm, the p-value of the likelihood-ratio test of each column.
    predicted : (new rows, 1) array
        The linear predictor.
    """

    steps: Floats
    is_selected: Bools
    coef: Floats
    p: Floats
    likelihood_ratio_p: Floats | None
    predicted: Floats


class StepwiseInR(Counterpart[StepwiseRun]):
    """A stepwise search by least squares."""

    #: The column of our table of steps that holds the test statistic.
    statistic = "F"
    #: The column of that table that holds the goodness of fit after each step.
    goodness_of_fit = "rsquared"

    def export(self) -> Any:
        """Return the least-squares fit of the selected terms."""
        # At its default tolerance lm takes a column for a constant if its mean dwarfs its spread.
        options = {"tol": 1e-12}
        return export.fit(
            "lm", self.run.dataset.with_covariate_columns, self.run.fitted_columns, options
        )

    def check(self, inputs: Inputs, held_out: bool) -> Outcomes:
        """Check the steps, the final fit and the cross-validated errors."""
        fit = self.run.fit
        r_search = self._search(inputs, fit.alpha, fit.path)
        tolerance = inputs.tolerance(fit.path.columns)
        yield from self._check_steps(r_search, tolerance)
        yield from self.check_model(inputs, r_search.coef[None], r_search.predicted, tolerance)
        # Standard errors come from the inverse of X'X, which squares the condition number.
        yield from self._check_tests(r_search, inputs.tolerance(fit.path.columns, power=2))
        curve = fit.curve
        if curve is not None:
            residuals = self.cv_residuals(
                lambda fold: self._predict_at_each_alpha(fold, curve.values),
                self.run.inner_folds.splits,
            )
            yield from self.check_curve(residuals[:, None], tolerance, self.run.procedure.rule)
        if held_out:
            yield from self.check_held_out(self._predict_outer_fold, inputs.tolerance())

    def _check_steps(self, r_search: _RSearch, tolerance: float) -> Outcomes:
        """Check the moves, the terms selected, and the test behind each move."""
        path = self.run.fit.path
        if self.run.has_robust_search:
            yield NotChecked(
                "the search, as R has none by cluster-robust tests. It was given ours."
            )
            return
        if self.run.clusters is not None:
            yield NotChecked("the steps' cluster-robust tests. Their ordinary ones were checked.")
        yield Check("steps", difference(_moves(path), r_search.steps[:, 0]))
        yield Check("selection", difference(path.active, r_search.is_selected))
        steps = self.run.ordinary_steps()
        if len(steps) != len(r_search.steps):
            return
        # There is no test at a step that makes the fit exact, or that drops a redundant term.
        has_test = (np.isfinite(steps[self.statistic]) & (steps["df"] > 0)).to_numpy()
        ours = steps[has_test]
        _, statistic, p, df, goodness_of_fit = r_search.steps[has_test].T
        yield Check.of(f"{self.statistic} statistics", ours[self.statistic], statistic, tolerance)
        yield Check.of("p-values", ours["p"], p, tolerance, min_scale=1.0)
        yield Check.of("degrees of freedom", ours["df"], df)
        name = self.goodness_of_fit
        yield Check.of(f"{name} by step", ours[name], goodness_of_fit, tolerance, min_scale=1.0)

    def _check_tests(self, r_search: _RSearch, tolerance: float) -> Outcomes:
        """Check the standard error and the p-value of each coefficient."""
        ours = self.run.column_statistics()
        columns = self.run.fit.path.columns
        if self.run.rsquared > 1 - EXACT_FIT:
            yield NotChecked(
                "the standard errors and p-values, which are rounding error in an exact fit."
            )
            return
        yield from check_inference(self.run.inference, tolerance)
        if len(columns) and self.run.clusters is None:
            p = r_search.p[columns]
            yield Check.of("coefficients' p-values", ours["p"][columns], p, tolerance, min_scale=1)

    def _predict_at_each_alpha(self, fold: Inputs, alphas: Floats | Ints) -> Floats:
        """Search at each significance level, and return the predictions (new rows, alphas)."""
        return np.hstack(
            [self._predict(fold, alpha, self.run.search_on(fold.train, alpha)) for alpha in alphas]
        )

    def _predict_outer_fold(self, fold: Inputs) -> Floats:
        """Predict at the significance level that we choose from the fold's training rows."""
        fit = self.run.fit_on(fold.train)
        return self._predict(fold, fit.alpha, fit.path)

    def _predict(self, inputs: Inputs, alpha: float | None, our_path: Any) -> Floats:
        """Return the linear predictor (new rows, 1) from R's search at one `alpha`."""
        return self._search(inputs, alpha, our_path).predicted

    def _response(self, inputs: Inputs) -> Floats:
        """Return the response (n,) that R fits."""
        return inputs.y[:, 0]

    def _call_search(self, inputs: Inputs, *arguments: Any) -> Any:
        """Call the function of ``stepwise.R`` that searches, with the `arguments` that all take."""
        return session.call("stepwise_answers", *arguments)

    def _search(
        self, inputs: Inputs, alpha: float | None, our_path: StepwisePath | GLMStepwisePath
    ) -> _RSearch:
        """Run R's search at the significance level `alpha`, with ties broken as in `our_path`."""
        procedure = self.run.procedure
        terms = self.data.terms
        # A search by AIC or BIC has no significance level, and R ignores the one that it is given.
        alpha_enter = 1.0 if alpha is None or math.isnan(alpha) else alpha
        # With an intercept, a factor's reference level is redundant. It is given to no term.
        term_of_column = np.where(terms.is_reference_level, -1, terms.term_of_column)
        x_means = inputs.x.mean(axis=0)

        def by_term(x: Floats, covariates: Floats) -> list[Floats]:
            """Return a matrix for each term. Any covariates are one more term, at the end."""
            # A column that is constant in the training rows is set to 0, so that it cannot enter.
            centred = np.where(inputs.varies, x - x_means, 0.0)
            matrices = [centred[:, term_of_column == term] for term in range(len(terms))]
            if covariates.shape[1]:
                matrices.append(covariates)
            return matrices

        n_covariates = inputs.covariates.shape[1]
        is_given = self.run.has_robust_search  # R then starts from our terms, and adds none.
        is_forced = np.append(
            our_path.active if is_given else procedure.forced(terms), n_covariates > 0
        )
        answers = self._call_search(
            inputs,
            by_term(inputs.x, inputs.covariates),
            self._response(inputs),
            by_term(inputs.new_x, inputs.new_covariates),
            np.flatnonzero(is_forced) + 1,  # R counts from 1.
            terms.marginal_pairs + 1,
            0.0 if is_given else alpha_enter,
            procedure.alpha_remove or alpha_enter,
            procedure.penalty(len(inputs.x)),
            "forward" if is_given else procedure.direction,
            _moves(our_path),
        )
        if self.goodness_of_fit == "rsquared":
            # R was given the response's residuals from the covariates, so it reports a partial
            # R-squared. That is converted to ours, which is a share of the total sum of squares.
            share_left = inputs.y.var() / self.data.y[0, inputs.train].var()
            partial_rsquared = answers["steps"][:, -1]
            answers["steps"][:, -1] = 1 - (1 - partial_rsquared) * share_left
        return self._read_search(answers, term_of_column, n_covariates)

    def _read_search(
        self, answers: dict[str, Any], term_of_column: Ints, n_covariates: int
    ) -> _RSearch:
        """Lay out R's answers, which are in the order of its formula, by candidate column."""
        n_terms = len(self.data.terms)
        n_candidates = len(term_of_column)
        term_of_column = np.append(term_of_column, np.full(n_covariates, n_terms))
        model_terms = [] if answers["order"] is None else answers["order"] - 1
        model_columns = [j for term in model_terms for j in np.flatnonzero(term_of_column == term)]

        def by_candidate(name: str) -> Floats:
            values = np.zeros(len(term_of_column))
            values[model_columns] = answers[name][1:]  # R's first value is the intercept's.
            return values[:n_candidates]

        return _RSearch(
            steps=answers["steps"],
            is_selected=np.isin(np.arange(n_terms), model_terms),
            coef=by_candidate("coef"),
            p=by_candidate("p"),
            likelihood_ratio_p=by_candidate("ratio_p") if "ratio_p" in answers else None,
            predicted=answers["predicted"],
        )


class GLMStepwiseInR(StepwiseInR):
    """A stepwise search by logistic or Poisson regression, with likelihood-ratio tests."""

    run: GLMStepwiseRun
    statistic = "chi2"
    goodness_of_fit = "deviance"

    def export(self) -> Any:
        """Return the glm of the selected terms. For counts it is quasi-Poisson."""
        family = self.data.family
        options = {"family": f"quasi{family.name}" if family.has_counts else family.name}
        dataset = self.run.dataset.with_covariate_columns
        return export.fit("glm", dataset, self.run.fitted_columns, options, self.data.has_offset)

    def check(self, inputs: Inputs, held_out: bool) -> Outcomes:
        """Check the steps, the final fit and the cross-validated errors at the chosen alpha."""
        fit = self.run.fit
        r_search = self._search(inputs, fit.alpha, fit.path)
        tolerance = max(_GLM_TOLERANCE, inputs.tolerance(fit.path.columns, power=2))
        yield from self._check_steps(r_search, tolerance)
        if self.run.path.model.fit.separated:
            yield NotChecked(
                "the coefficients, which are Firth's, as glm's are infinite under separation."
            )
        else:
            yield from self._check_final_model(inputs, r_search, tolerance)
        try:
            if fit.curve is not None:
                yield from self.check_likelihood_curve(
                    self._predict_at_chosen_alpha, tolerance, first_position=fit.chosen
                )
            if held_out:
                yield from self.check_held_out(self._predict_outer_fold, tolerance)
        except _Separated:
            yield NotChecked(
                "the errors in the folds, as glm's predictions differ where a fit is separated."
            )

    def _check_final_model(self, inputs: Inputs, r_search: _RSearch, tolerance: float) -> Outcomes:
        """Check the coefficients, their tests and their odds ratios."""
        yield from self.check_model(inputs, r_search.coef[None], r_search.predicted, tolerance)
        assert r_search.likelihood_ratio_p is not None
        p = np.where(self.run.has_wald_tests, r_search.p, r_search.likelihood_ratio_p)
        yield from self._check_tests(replace(r_search, p=p), tolerance)

    def _predict_at_chosen_alpha(self, fold: Inputs) -> Floats:
        """Return log odds (1, new rows, 1) from a search at the alpha of the final fit."""
        alpha = self.run.fit.alpha
        our_path = self.run.search_on(fold.train, alpha or 1.0)
        return self._predict(fold, alpha, our_path)[None]

    def _predict(self, inputs: Inputs, alpha: float | None, our_path: Any) -> Floats:
        if our_path.model.fit.separated:
            raise _Separated
        return super()._predict(inputs, alpha, our_path)

    def _response(self, inputs: Inputs) -> Floats:
        """Return the coded response, unadjusted, since glm fits the covariates itself."""
        return self.data.y[0, inputs.train]

    def _call_search(self, inputs: Inputs, *arguments: Any) -> Any:
        conditional = self.data.conditional_family(inputs.train)
        if conditional is None:
            family = self.data.family.name
            return session.call("glm_stepwise_answers", family, inputs.offset, *arguments)
        session.require("survival")
        return session.call("conditional_stepwise_answers", conditional.sets, *arguments)


def _moves(path: StepwisePath | GLMStepwisePath) -> Ints:
    """Return each step's move: its term, counted from 1, with a minus sign if the term left."""
    if isinstance(path, GLMStepwisePath):
        terms = np.array([step.term for step in path.steps], dtype=np.int64)
        rank_changes = np.array([step.rank_change for step in path.steps], dtype=np.int64)
    else:
        terms, rank_changes, *_ = path.steps
    return np.where(rank_changes > 0, terms + 1, -(terms + 1))
