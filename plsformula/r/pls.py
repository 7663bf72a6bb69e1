"""The counterparts in R of PLS regression, and of the selections that are made from it.

The fits are by plsr, in the package pls (Mevik and Wehrens, 2007, Journal of Statistical Software
18), and the VIPs by the package plsVarSel. R has no function that selects whole terms by our rules.
So those rules are written out a second time here, and applied to R's VIPs and coefficients.
"""

from typing import Any

import numpy as np

from plsformula.analysis.pls import PLSRun, SelectionRun
from plsformula.errors import OptionError
from plsformula.methods.pls import reaches_cutoff, term_vip
from plsformula.methods.pls_selection import SelectionFit
from plsformula.methods.tuning import TuningCurve
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.r import export, session
from plsformula.r.agreement import Check, NotChecked, align_signs, difference
from plsformula.r.counterpart import Counterpart, Outcomes
from plsformula.r.inputs import Inputs

#: A component must explain more than this share of the response for its direction to be compared.
#: Below it, the direction is rounding error, in R as here.
_MIN_EXPLAINED_SHARE = 1e-12
#: The floor under 1 - r2, which keeps the selectivity ratio of a perfect correlation finite.
_MIN_UNEXPLAINED_SHARE = 1e-30


class PLSInR(Counterpart[PLSRun]):
    """PLS on all the candidate columns, by plsr."""

    def export(self) -> Any:
        """Return an mvr object, cross-validated on our folds where plsr can do that."""
        run = self.run
        if not run.ncomp:
            raise OptionError("This model has 0 components, which R's plsr cannot fit. Give ncomp.")
        export.refuse_covariates(run.dataset, "plsr")
        several_responses = run.dataset.response.has_several_columns
        # plsr can autoscale or leave alone. Any other scaling is given to it as fixed divisors.
        r_has_scaling = run.pls.scale != "pareto" and not run.pls.balance
        options: dict[str, Any] = {
            "ncomp": run.ncomp,
            "scale": bool(run.pls.scale) if r_has_scaling else 1 / run.projection.column_scaling,
            # oscorespls is the most accurate, but with several responses it iterates to 1e-8 only.
            "method": "kernelpls" if several_responses else "oscorespls",
        }
        if several_responses and run.pls.autoscales:
            options["scale_y"] = True
        if r_has_scaling and self._r_can_cross_validate():
            segments = [test + 1 for test in run.inner_folds.splits.tests]
            options |= {"validation": "CV", "segments": segments, "jackknife": True}
        return export.fit("plsr", run.dataset, run.fit.path.columns, options)

    def _r_can_cross_validate(self) -> bool:
        """Tell whether plsr can repeat our cross-validation from the test rows of each fold.

        Within a fold it does not select, impute or learn a preprocessing, and it always trains on
        all the other rows.
        """
        run = self.run
        learns_in_folds = self.data.has_missing or self.data.fold_preprocessing
        if run.base is not run or not run.inner_folds.splitter or learns_in_folds:
            return False
        splits = run.inner_folds.splits
        return splits.trains is None and run.ncomp < splits.smallest_training_size

    def check(self, inputs: Inputs, held_out: bool) -> Outcomes:
        """Check the components and the cross-validated errors."""
        if self.run.pls.balance:
            yield NotChecked(
                "balance=True (clusters, VIP, selection and errors) has no counterpart in R."
            )
            yield from self._check_final_model(inputs)
            return
        yield from self._check_fit_and_tuning(inputs)
        if held_out:
            yield from self.check_held_out(self._predict_outer_fold, inputs.tolerance())

    def _check_fit_and_tuning(self, inputs: Inputs) -> Outcomes:
        yield from self._check_final_model(inputs)
        curve = self.run.fit.curve
        if curve is not None:
            yield from self._check_cv_errors(inputs, curve)

    def _check_final_model(self, inputs: Inputs) -> Outcomes:
        """Check the final model, taking its columns and any cluster weights as given."""
        run = self.run
        columns = run.fit.path.columns
        r_fit = self._plsr(inputs, run.ncomp, columns, np.sqrt(run.cluster_sizes[columns]))
        tolerance = inputs.tolerance(columns)
        coef = r_fit["coef"][:, :, -1].T
        yield from self.check_model(inputs, coef, r_fit["predicted"][:, :, -1], tolerance)
        if not run.ncomp:
            return
        yield from self._check_components(r_fit, tolerance)
        if run.base is run and not run.pls.balance:
            yield Check.of("VIP", run.vip, r_fit["vip"], tolerance)

    def _check_components(self, r_fit: dict[str, Any], tolerance: float) -> Outcomes:
        """Check the components' explained variance, scores, loadings and weights."""
        run = self.run
        is_informative = (run.explained_variance["y"] > _MIN_EXPLAINED_SHARE).to_numpy()
        r_explained = np.column_stack([r_fit["x_explained"], r_fit["y_explained"]])
        yield Check.of(
            "explained variance",
            run.explained_variance[is_informative].cumsum(),
            r_explained[is_informative].cumsum(axis=0),
            tolerance,
        )
        columns = run.fit.path.columns
        our_frames = {
            "scores": run.scores,
            "loadings": run.loadings.iloc[columns],
            "weights": run.weights.iloc[columns],
        }
        for name, frame in our_frames.items():
            our_values = frame.to_numpy()[:, is_informative]
            r_values = r_fit[name][:, is_informative]
            yield Check.of(name, align_signs(our_values, r_values), r_values, tolerance)

    def _check_cv_errors(self, inputs: Inputs, curve: TuningCurve) -> Outcomes:
        """Check the CV error at each number of components, and its bias-corrected form.

        The correction is the "adjCV" of R's pls (Mevik and Cederkvist, 2004, Journal of
        Chemometrics 18). In mean squared errors, with fold k testing n_k of the n rows:

            adjusted = CV + training error - sum over k of (n_k / n) (fold k's error on all rows)
        """

        def residuals_of_all_rows(train: Ints) -> Floats:
            """Fit to the rows `train`, and return weighted residuals (n, q, candidates)."""
            fold = Inputs.of(self.data, train, new=inputs.train)
            predicted = self._predict(fold, len(curve.values) - 1, fold.varies)
            adjusted_y = self.data.y.T - fold.covariate_part
            return (adjusted_y[:, :, None] - predicted) * curve.weights[:, None]

        splits = self.run.inner_folds.splits
        test_residuals = []
        weighted_fold_errors = 0.0
        for k, test in enumerate(splits.tests):
            train = splits.train(k)
            residuals = residuals_of_all_rows(train)
            test_residuals.append(residuals[test])
            # A fold of a time series may leave out some rows altogether.
            fold_error = _mean_square(residuals[np.union1d(train, test)])
            weighted_fold_errors += len(test) * fold_error
        cv_residuals = np.concatenate(test_residuals)
        yield from self.check_curve(cv_residuals, inputs.tolerance(), self.run.pls.rule)

        training_error = _mean_square(residuals_of_all_rows(inputs.train))
        mean_fold_error = weighted_fold_errors / len(cv_residuals)
        adjusted = np.maximum(_mean_square(cv_residuals) + training_error - mean_fold_error, 0)
        ours = np.asarray(self.run.fit.rmse_adj)
        yield Check("adjusted CV error", difference(ours, np.sqrt(adjusted)), inputs.tolerance())

    def _predict_outer_fold(self, fold: Inputs) -> Floats:
        """Predict with the number of components that we choose from the fold's training rows."""
        ncomp = self.run.fit_on(fold.train).path.ncomp
        return self._predict(fold, ncomp, fold.varies)[..., -1]

    def _predict(self, inputs: Inputs, ncomp: int, is_used: Bools) -> Floats:
        """Return predictions (new rows, q, ncomp + 1) from the columns, by number of components.

        Past the rank of the columns R returns noise, so the prediction at the rank is repeated.
        """
        columns = np.flatnonzero(is_used)
        rank = self.run.attainable_ncomp(inputs.train, ncomp, columns)
        predicted: Floats = self._plsr(inputs, rank, columns)["predicted"]
        return predicted[:, :, np.minimum(np.arange(ncomp + 1), rank)]

    def _plsr(
        self, inputs: Inputs, ncomp: int, columns: Ints, extra_divisor: Floats | float = 1.0
    ) -> dict[str, Any]:
        """Run plsr on the given columns, each scaled as in our fit and divided by `extra_divisor`.

        Return what ``pls_answers`` in ``reference.R`` does, but with "coef" (p, q, ncomp + 1) and
        "predicted" (new rows, q, ncomp + 1) starting from the model with 0 components, which
        predicts the mean. In "coef" and "vip" (p,), the columns left out have 0.
        """
        p = inputs.x.shape[1]
        q = inputs.y.shape[1]
        coef = np.zeros((p, q, ncomp + 1))
        vip = np.zeros(p)
        predicted = np.tile(inputs.y.mean(axis=0)[:, None], (len(inputs.new_x), 1, 1))
        answers: dict[str, Any] = {}
        if ncomp:
            sd_power = 1 - self.run.pls.sd_exponent
            scale_y = self.run.pls.autoscales and self.run.dataset.response.has_several_columns
            answers = session.call(
                "pls_answers",
                inputs.x[:, columns],
                inputs.y,
                inputs.new_x[:, columns],
                ncomp,
                sd_power,
                extra_divisor,
                scale_y,
            )
            coef[columns, :, 1:] = answers["coef"]
            vip[columns] = answers["vip"]
            predicted = np.concatenate([predicted, answers["predicted"]], axis=2)
        return answers | {"coef": coef, "predicted": predicted, "vip": vip}


class SelectionInR(PLSInR):
    """A selection of terms from R's PLS fit, followed by R's PLS on the terms kept."""

    run: SelectionRun

    def _check_fit_and_tuning(self, inputs: Inputs) -> Outcomes:
        fit = self.run.fit
        tolerance = inputs.tolerance()
        vip = self._plsr(inputs, fit.base.path.ncomp, np.flatnonzero(inputs.varies))["vip"]
        yield Check.of("VIP", fit.vip, vip, tolerance)
        yield Check("selection", difference(fit.support, self._select(inputs, fit)))
        yield from self._check_final_model(inputs)
        if fit.curve is None:
            return
        residuals = self.cv_residuals(
            lambda fold: self._select_and_predict(fold, fit), self.run.inner_folds.splits
        )
        rmse = np.sqrt(((residuals * fit.curve.weights) ** 2).mean())
        yield Check.of("CV error", fit.curve.rmse[fit.chosen], rmse, tolerance)
        yield self.check_q2(fit.curve.q2[fit.chosen], rmse**2, tolerance)
        yield NotChecked("the CV errors of tuning values other than the chosen one.")

    def _predict_outer_fold(self, fold: Inputs) -> Floats:
        """Select and predict at the tuning values that we choose from the fold's training rows."""
        return self._select_and_predict(fold, self.run.fit_on(fold.train))  # type: ignore[arg-type]

    def _select_and_predict(self, inputs: Inputs, fit: SelectionFit) -> Floats:
        """Select terms at the tuning values of `fit`, refit on them, and predict the new rows."""
        is_selected = self._select(inputs, fit)[self.data.terms.term_of_column]
        return self._predict(inputs, fit.requested_ncomp, inputs.varies & is_selected)[..., -1]

    def _select(self, inputs: Inputs, fit: SelectionFit) -> Bools:
        """Return a mask of the terms that R's fit selects at the tuning values of `fit`."""
        terms = self.data.terms
        varies = inputs.varies
        ncomp = self.run.attainable_ncomp(inputs.train, fit.rating_ncomp)
        if ncomp == 0:
            return np.zeros(len(terms), dtype=bool)
        answers = self._plsr(inputs, ncomp, np.flatnonzero(varies))
        coef = answers["coef"][:, :, -1]
        std_coef = coef * np.outer(inputs.x.std(axis=0), 1 / inputs.y.std(axis=0))
        coef_norms = np.sqrt(terms.sum((std_coef**2).sum(axis=1)))
        term_varies = terms.sum(varies) > 0

        method = self.run.procedure.method
        if method == "beta":  # Here `fit.value` is a number of terms, and otherwise a cutoff.
            ranks = np.argsort(np.argsort(-coef_norms, kind="stable"))
            return term_varies & (ranks < fit.threshold)
        if method == "sr":
            importance = self._selectivity_ratios(inputs, coef)
        else:
            importance = term_vip(answers["vip"], terms, varies)
        if method == "wold":  # A term is dropped only if its VIP and its coefficient are small.
            relative_norms = coef_norms / np.sqrt(np.mean(coef_norms[term_varies] ** 2))
            importance = np.maximum(importance, relative_norms)
        return term_varies & reaches_cutoff(importance, fit.threshold)

    def _selectivity_ratios(self, inputs: Inputs, coef: Floats) -> Floats:
        """Return each term's largest selectivity ratio, over its columns and the responses.

        The ratio is r2 / (1 - r2), where r is a column's correlation with the fitted values from
        R's `coef` (p, q).
        """
        terms = self.data.terms
        varies = inputs.varies
        x = inputs.x[:, varies]
        x = x - x.mean(axis=0)
        fitted = x @ coef[varies]
        sums_of_squares = np.outer((x**2).sum(axis=0), (fitted**2).sum(axis=0))
        r2 = ((x.T @ fitted) ** 2 / sums_of_squares).max(axis=1)
        column_ratios = r2 / np.maximum(1 - r2, _MIN_UNEXPLAINED_SHARE)
        term_ratios = np.zeros(len(terms))
        np.maximum.at(term_ratios, terms.term_of_column[varies], column_ratios)
        return term_ratios


class IntervalsInR(SelectionInR):
    """Interval PLS. R is told which intervals were kept, and checks the fit to them."""

    def _check_fit_and_tuning(self, inputs: Inputs) -> Outcomes:
        yield from self._check_final_model(inputs)
        yield NotChecked("the search for intervals and its CV errors, which R's pls does not have.")

    def _select(self, inputs: Inputs, fit: SelectionFit) -> Bools:
        return fit.support


def _mean_square(residuals: Floats) -> Any:
    """Return each candidate's mean squared error, from residuals (rows, q, candidates)."""
    return (residuals**2).mean(axis=(0, 1))
