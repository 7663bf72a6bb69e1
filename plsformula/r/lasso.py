"""The Lasso's counterparts in R: lars, and glmnet for classes, counts and the elastic net.

lars follows the exact path by least angle regression (Efron, Hastie, Johnstone and Tibshirani,
2004, Annals of Statistics 32). glmnet solves at given penalties by coordinate descent (Friedman,
Hastie and Tibshirani, 2010, Journal of Statistical Software 33), so it is compared more loosely.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plsformula.analysis.lasso import LassoRun
from plsformula.methods.tuning import penalty_scale
from plsformula.numerics.families.classes import class_codes
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.r import export, session
from plsformula.r.agreement import Check, NotChecked, difference
from plsformula.r.counterpart import Counterpart, Outcomes
from plsformula.r.inputs import Inputs

#: Our cross-validation stops Newton's method early, which moves a log loss by less than this share.
_CV_LOG_LOSS_TOLERANCE = 1e-4
#: glmnet stops at steps of 1e-10, the root of the threshold in ``reference.R``. The distance left
#: is about such a step times the squared condition number. Ten times that is allowed.
_DISTANCE_LEFT = 1e-9
#: lars stores X'X for up to this many columns. Above it, lars itself advises against doing so.
_MAX_GRAM_COLUMNS = 500
#: lars may take this many steps for each column that can be active, so that it ends its path.
_MAX_STEPS_PER_COLUMN = 50
#: A singular value of unit-length columns that is at most this makes them dependent for lars.
_ZERO_SINGULAR_VALUE = 1e-9
#: glmnet is most reliable along a path, so it first solves at these multiples of the first penalty.
_WARM_START_MULTIPLES = np.geomspace(1000, 1.3, 20)


@dataclass(frozen=True, eq=False)
class _LarsFit:
    """What lars gives, in the data's own units.

    Attributes
    ----------
    coef : (values, p) array
        The coefficients at each tuning value that was asked for.
    predicted : (new rows, values) array
        The predictions at those values.
    knots : (knots, p) array
        The coefficients at each knot of the path, where a column enters or leaves.
    lambdas : (knots,) array
        The penalty at each knot.
    actions : (steps,) array
        The column that moved at each step, counted from 1 among those that vary. It is negative if
        the column left.
    """

    coef: Floats
    predicted: Floats
    knots: Floats
    lambdas: Floats
    actions: Floats


class LassoInR(Counterpart[LassoRun]):
    """The least-squares Lasso, by lars."""

    def export(self) -> Any:
        """Return the whole path, with a function ``newx`` that makes its matrix from a table."""
        export.refuse_covariates(self.run.dataset, "lars")
        p, n = self.data.x.shape
        options = {
            "type": "lasso",
            "use.Gram": p <= _MAX_GRAM_COLUMNS,
            "max.steps": _MAX_STEPS_PER_COLUMN * min(n, p),
        }
        return export.fit("lars", self.run.dataset, np.arange(p), options)

    def check(self, inputs: Inputs, held_out: bool) -> Outcomes:
        """Check the fit, the path and the cross-validated errors."""
        fit = self.run.fit
        knots = self.run.coefs_at_knots()[..., 0]
        r_fit = _lars(inputs, np.array([fit.lambda_]), "lambda")
        # lars works from X'X, which squares the condition number of the active columns.
        fit_tolerance = inputs.tolerance(np.flatnonzero(fit.linear.coef), power=2)
        path_tolerance = inputs.tolerance(np.flatnonzero(knots[-1]), power=2)

        if _is_rank_deficient(inputs, inputs.varies):
            # The Lasso's fitted values are unique even where its coefficients are not.
            yield from self.check_fitted(inputs, r_fit.predicted, fit_tolerance)
            yield NotChecked(
                "coefficients and knots, which need not be unique as some columns determine others."
            )
        else:
            yield from self.check_model(inputs, r_fit.coef, r_fit.predicted, fit_tolerance)
            yield from self._check_path(inputs, knots, r_fit, path_tolerance)

        curve = fit.curve
        if curve is not None:
            residuals = self.cv_residuals(
                lambda fold: self._predict(fold, curve.values), self.run.inner_folds.splits
            )
            yield from self.check_curve(residuals[:, None], path_tolerance, self.run.procedure.rule)
        if held_out:
            yield from self.check_held_out(self._predict_outer_fold, path_tolerance)

    def _check_path(
        self, inputs: Inputs, knots: Floats, r_fit: _LarsFit, tolerance: float
    ) -> Outcomes:
        """Check the penalty and the coefficients at each knot, and each step of first entry."""
        x_sd = self.run.fit.linear.x_sd
        yield Check("lambdas", difference(self.run.whole_path.lambdas, r_fit.lambdas), tolerance)
        yield Check("knots", difference(knots * x_sd, r_fit.knots * x_sd), tolerance)

        entry_steps = self.run.column_statistics()["entered"]
        entered = np.flatnonzero(~np.isnan(entry_steps))
        numbers_in_r = np.searchsorted(np.flatnonzero(inputs.varies), entered) + 1
        actions = r_fit.actions.tolist()
        r_entry_steps = [actions.index(j) + 1 if j in actions else np.nan for j in numbers_in_r]
        yield Check.of("steps of entry", entry_steps[entered], r_entry_steps, tolerance)

    def _predict(self, inputs: Inputs, values: Floats | Ints) -> Floats:
        """Predict at the given fractions, or at penalties that are on the scale of all the rows."""
        if self.run.procedure.by_fraction:
            return _lars(inputs, values, "fraction").predicted
        penalties = values * penalty_scale(len(inputs.x), self.data.n)
        return _lars(inputs, penalties, "lambda").predicted

    def _predict_outer_fold(self, fold: Inputs) -> Floats:
        """Predict at the tuning value that we choose from the fold's training rows."""
        fit = self.run.fit_on(fold.train)
        value = fit.lambda_ if fit.fraction is None else fit.fraction
        return self._predict(fold, np.array([value]))


class GlmnetInR(Counterpart[LassoRun]):
    """The logistic or Poisson Lasso, or any elastic net, by glmnet."""

    def export(self) -> Any:
        """Return the path down to the chosen penalty, with a function ``newx`` as for lars."""
        export.refuse_covariates(self.run.dataset, "glmnet")
        session.require("glmnet")
        options: dict[str, Any] = {
            "family": self.data.family.name,
            "alpha": self.run.procedure.l1_ratio,
            # glmnet has columns of variance 1 and the mean log-likelihood, where we have columns
            # of length 1 and the total.
            "lambda": self.run.fit.path.lambdas / np.sqrt(self.data.n),
        }
        options |= session.call("glmnet_settings", {"thresh": 1e-14})
        return export.fit("glmnet", self.run.dataset, np.arange(len(self.data.x)), options)

    def check(self, inputs: Inputs, held_out: bool) -> Outcomes:
        """Check the fit and the cross-validated errors."""
        session.require("glmnet")
        fit = self.run.fit
        eta, coef = self._glmnet(inputs, np.array([fit.lambda_]))
        if not len(eta):
            yield NotChecked("anything, as glmnet did not converge on these columns.")
            return
        is_active = coef.any(axis=0) | self.run.is_column_selected
        tolerance = _glmnet_tolerance(inputs, np.flatnonzero(is_active))
        yield from self.check_fitted(inputs, eta[0], tolerance)

        # Equal fits have equal coefficients, unless the columns that they use determine each other.
        is_used = np.asarray(coef.any(axis=0) | fit.linear.coef.any(axis=0))
        if self.run.procedure.l1_ratio == 1 and _is_rank_deficient(inputs, is_used):
            yield NotChecked("coefficients, which need not be unique as columns determine others.")
        else:
            yield from self._check_coefficients(inputs, coef, eta[0], tolerance)
        yield NotChecked("the steps of entry, which glmnet does not follow.")

        curve = fit.curve
        if curve is not None and self.data.family.is_least_squares:
            for fold in Inputs.of_folds(self.data, self.run.inner_folds.splits):
                tolerance = max(tolerance, self._tolerance_in_fold(fold, curve.values))
            residuals = self.cv_residuals(
                lambda fold: self._glmnet(fold, curve.values)[0][:, :, 0].T,
                self.run.inner_folds.splits,
            )
            yield from self.check_curve(residuals[:, None], tolerance, self.run.procedure.rule)
        elif curve is not None:
            yield from self.check_likelihood_curve(
                lambda fold: self._glmnet(fold, curve.values)[0], _CV_LOG_LOSS_TOLERANCE
            )
        if held_out:
            held_out_tolerance = max(tolerance, _CV_LOG_LOSS_TOLERANCE / 10)
            yield from self.check_held_out(self._predict_outer_fold, held_out_tolerance)

    def _check_coefficients(
        self, inputs: Inputs, coef: Floats, eta: Floats, tolerance: float
    ) -> Outcomes:
        """Check against glmnet's coefficients (q, p) and its linear predictor (n, q)."""
        linear = self.run.fit.linear
        # Only the differences between classes are determined.
        if self.run.dataset.response.has_several_columns:
            coef = coef - coef.mean(axis=0) + linear.coef.mean(axis=0)
        ours = linear.coef * linear.x_sd
        coef_difference = difference(ours, coef * linear.x_sd, min_scale=linear.y_sd[0])
        yield Check("coefficients", coef_difference, tolerance, coef)
        yield from self.check_derived_coefficients(inputs, coef, eta, tolerance)

    def _tolerance_in_fold(self, fold: Inputs, penalties: Floats | Ints) -> float:
        """Return that of a least-squares elastic net at the last penalty, the worst conditioned.

        Where the active columns outnumber the rows, only the ridge keeps their condition finite.
        """
        x = fold.x[:, self._glmnet(fold, penalties)[1][0] != 0]
        x = x - x.mean(axis=0)
        x /= np.linalg.norm(x, axis=0)
        penalty = penalties[-1] * penalty_scale(len(x), self.data.n)
        ridge = (1 - self.run.procedure.l1_ratio) * penalty / (fold.y.std() * len(x) ** 0.5)
        eigenvalues = np.linalg.eigvalsh(x.T @ x).clip(0) + ridge
        return _DISTANCE_LEFT * eigenvalues.max(initial=0) / eigenvalues.min(initial=np.inf)

    def _predict_outer_fold(self, fold: Inputs) -> Floats:
        """Return the linear predictor at the penalty that we choose in the fold."""
        penalty = self.run.fit_on(fold.train).lambda_
        eta, _ = self._glmnet(fold, np.array([penalty]))
        return np.asarray(eta[0])

    def _glmnet(self, inputs: Inputs, penalties: Floats | Ints) -> tuple[Floats, Floats]:
        """Run glmnet at the given decreasing penalties, which are on the scale of all the rows.

        Return the linear predictor (penalties, new rows, q) at as many of the penalties as glmnet
        reached, and the coefficients (q, p) at the last that it reached.
        """
        rescaled = penalties * penalty_scale(len(inputs.x), self.data.n)
        warm_start = rescaled[0] * _WARM_START_MULTIPLES
        varies = inputs.varies
        family = self.data.family
        observed = self.data.y[:, inputs.train]
        y = class_codes(observed) if family.has_classes else observed[0]
        covariates = inputs.covariates
        new_covariates = inputs.new_covariates
        if family.is_least_squares:  # The covariates are regressed out, as they are for lars.
            y = inputs.y[:, 0]
            covariates = covariates[:, :0]
            new_covariates = new_covariates[:, :0]
        answers = session.call(
            "glmnet_answers",
            inputs.x[:, varies],
            covariates,
            y,
            np.hstack([inputs.new_x[:, varies], new_covariates]),
            np.append(warm_start, rescaled),
            family.name,
            self.run.procedure.l1_ratio,
            inputs.offset if self.data.has_offset else None,
        )
        coef = np.zeros((len(self.data.y), len(varies)))
        coef[:, varies] = answers["coef"].T
        return answers["eta"].transpose(2, 0, 1)[len(warm_start) :], coef


def lasso_in_r(run: LassoRun) -> Counterpart[LassoRun]:
    """Return the counterpart that suits a run."""
    return GlmnetInR(run) if run.is_on_grid else LassoInR(run)


def _glmnet_tolerance(inputs: Inputs, columns: Ints) -> float:
    """Return the relative difference to allow for where glmnet's coordinate descent stops."""
    return max(1e-6, _DISTANCE_LEFT * inputs.condition_number(columns) ** 2)


def _is_rank_deficient(inputs: Inputs, columns: Bools) -> bool:
    """Tell whether some `columns` have a lower rank than their number and the rows would allow."""
    if not columns.any():
        return False
    x = inputs.x[:, columns]
    centred = x - x.mean(axis=0)
    n, p = centred.shape
    rank = np.linalg.matrix_rank(centred / np.linalg.norm(centred, axis=0), _ZERO_SINGULAR_VALUE)
    return bool(rank < min(p, n - 1 - inputs.covariates.shape[1]))


def _lars(inputs: Inputs, values: np.ndarray, mode: str) -> _LarsFit:
    """Run lars, and read its path at the given tuning values. `mode` is "fraction" or "lambda"."""
    varies = inputs.varies
    # lars has absolute thresholds, so it is given the same scales whatever the data's units:
    # a standard deviation of 1 for each column, and of 1000 for the response.
    x_unit = inputs.x[:, varies].std(axis=0)
    y_unit = inputs.y.std() / 1000
    answers = session.call(
        "lars_answers",
        inputs.x[:, varies] / x_unit,
        inputs.y[:, 0] / y_unit,
        inputs.new_x[:, varies] / x_unit,
        values if mode == "fraction" else values / y_unit,
        mode,
    )

    def in_own_units(scaled_coef: Floats) -> Floats:
        coef = np.zeros((len(scaled_coef), len(varies)))
        coef[:, varies] = scaled_coef * y_unit / x_unit
        return coef

    return _LarsFit(
        coef=in_own_units(answers["coef"]),
        predicted=answers["predicted"] * y_unit,
        knots=in_own_units(answers["path"]),
        lambdas=answers["lambdas"] * y_unit,
        actions=answers["actions"],
    )
