"""A `Run`: one method fitted to one dataset, and everything that is computed from that fit.

That includes the fitted values, the nested cross-validation (see `heldout`), and what is needed to
predict new rows with intervals. The public result classes and the reports read these from here.
A method that has more to show, such as PLS with its scores, subclasses `Run` in a file of its own.

Arrays have a row for each of the p candidate columns or the q columns of the coded response, and a
column for each of the n observations. A *term* of the formula has one column or, like a factor,
several. Terms are selected whole. *Covariates* are in every model, and are not candidates.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.cross_validation import CrossValidation, make_folds, outer_folds
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.heldout import HeldOut, nested_cross_validate
from plsformula.design.dataset import Dataset
from plsformula.design.predictor import NewRows, Predictor
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.methods.base import Fit, Procedure
from plsformula.methods.lag_hint import LagHint, delays_beyond_lags, suggest_lags
from plsformula.methods.sample import Sample
from plsformula.methods.tuning import response_weights
from plsformula.numerics.arrays.collinearity import Clusters
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced
from plsformula.outliers.applicability import ApplicabilityDomain
from plsformula.outliers.variance_function import VarianceFunction
from plsformula.progress import progress_clock
from plsformula.structure.result import Source

#: Slopes are averaged over at most this many rows, which is enough to rank the columns.
_MAX_ROWS_FOR_SLOPES = 200
#: A model whose held-out Q2 reaches this is good enough that no lags are suggested. It is our own
#: rule of thumb.
_ADEQUATE_Q2 = 0.7

P = TypeVar("P", bound=Procedure, covariant=True)
F = TypeVar("F", bound=Fit, covariant=True)


@dataclass(frozen=True, eq=False, repr=False)
class Run(Generic[P, F]):
    """One method's fit to a dataset. Whatever is costly to derive from it is computed at first use.

    Attributes
    ----------
    name, title : str
        The method's name in code, such as "lasso", and its name in reports.
    dataset : Dataset
        The data, as arrays with their names.
    inner_folds : CrossValidation
        The folds by which the model was tuned.
    procedure : Procedure
        The method with its options, which can be fitted again to other rows.
    fit : Fit
        The result of the procedure on all the rows.
    given_outer_folds : CrossValidation, optional
        The outer folds, if a `Comparison` chose them for all its methods.
    given_held_out : HeldOut, optional
        The predictions on those folds, which the comparison has already made.
    """

    name: str
    title: str
    dataset: Dataset
    inner_folds: CrossValidation
    procedure: P
    fit: F
    given_outer_folds: CrossValidation | None = None
    given_held_out: HeldOut | None = None

    # The model, and its fit to the training rows.

    @property
    def selected(self) -> list[Hashable]:
        """The names of the terms in the model."""
        return list(self.dataset.terms[self.fit.support].tolist())

    @property
    def is_column_selected(self) -> Bools:
        """A mask (p,) of the columns that belong to a selected term."""
        return self.fit.support[self.dataset.matrices.terms.term_of_column]

    @property
    def shortlist(self) -> Bools:
        """A mask (terms,) of those that the method calls important. By default, all it selects."""
        return self.fit.shortlist(self.dataset.matrices.terms)

    @property
    def linear_part(self) -> LinearModel:
        """The model whose coefficients of the candidate columns are tabulated and plotted."""
        return self.fit.linear

    @property
    def on_link_scale(self) -> LinearModel:
        """The coefficients on the link scale, such as log odds, where methods can be compared."""
        return self.fit.link.linear_predictor(self.fit.linear)

    def std_coef(self, response: Hashable = None) -> pd.Series:
        """Return the standardised coefficients for the named response, by default the first."""
        position = self.dataset.response.position(response)
        return pd.Series(self.linear_part.std_coef[position], self.dataset.columns)

    @cached_property
    def effect_sizes(self) -> Floats:
        """Each column's absolute standardised coefficient (p,), the largest over the responses.

        With derived columns a slope differs from row to row. The root mean square of the slopes in
        the training rows then takes the coefficient's place.
        """
        linear = self.fit.linear
        if linear.expansion is None:
            return np.asarray(np.abs(linear.std_coef).max(axis=0))
        data = self.dataset.matrices
        slopes = linear.slopes_at(data.complete.x[:, evenly_spaced(data.n, _MAX_ROWS_FOR_SLOPES)])
        typical_slopes = np.sqrt((slopes**2).mean(axis=2))
        return np.asarray(replace(linear, coef=typical_slopes).std_coef.max(axis=0))

    def column_statistics(self) -> dict[str, Floats]:
        """Return by name the statistics (p,) that are particular to this method, such as VIP."""
        return {}

    @property
    def drivers(self) -> Drivers | None:
        """The Bayesian search for drivers, if this method's fit already contains one."""
        return None

    @property
    def casts_vote(self) -> bool:
        """Whether its selection counts among a comparison's votes.

        The votes are evidence beside the drivers, so the drivers' own model casts none.
        """
        return self.drivers is None

    @property
    def response_weights(self) -> Floats:
        """The weights (q,) of the responses' residuals in a pooled error: 1 / sd, if q > 1."""
        return response_weights(self.dataset.matrices.y, standardise=True)

    @cached_property
    def predictions(self) -> Predictions:
        """The model's predictions for its own training rows."""
        return self.fit.link.predict(self.fit.linear, self.dataset.matrices.predicted_by)

    @property
    def fitted(self) -> Floats:
        """The fitted values (q, n) of the training rows."""
        return self.predictions.fitted

    @property
    def rsquared(self) -> float:
        """The share of the variance that is explained in the training rows, over all responses."""
        y = self.dataset.matrices.y
        squared_weights = self.response_weights**2
        residual_variance = ((y - self.fitted) ** 2).mean(axis=1) @ squared_weights
        total_variance = y.var(axis=1) @ squared_weights
        return float(1 - residual_variance / total_variance)

    def cv_results(self) -> pd.DataFrame | None:
        """Return the inner folds' errors for each tuning value, or None if there were no folds."""
        curve = self.fit.curve
        if curve is None:
            return None
        columns = dict(curve.metrics())
        rmse_by_response = np.sqrt(curve.press.T / curve.counts.sum())
        for name, rmse in self.dataset.response.columns("rmse", rmse_by_response).items():
            # A single response's column has the name of the pooled one, and must not replace it.
            columns.setdefault(name, rmse)
        return pd.DataFrame(columns, pd.Index(curve.values, name=curve.name))

    # Refitting, and the error on held-out rows.

    def sample(self, rows: Ints | None = None) -> Sample:
        """Return the given rows, by default all, with the scheme for their inner folds."""
        return Sample(
            self.dataset.matrices, self.inner_folds.splitter, rows, self.inner_folds.structure
        )

    def fit_on(self, rows: Ints) -> F:
        """Tune and fit the procedure on some of the rows."""
        return self.procedure.fit(self.sample(rows))  # type: ignore[return-value]

    @property
    def fast_procedure(self) -> Procedure:
        """The procedure for refits: in the outer folds, on halves and on permuted responses.

        A slow method may override it with settings that are faster and predict as well.
        """
        return self.procedure

    @cached_property
    def outer_folds(self) -> CrossValidation:
        """The outer folds of the nested cross-validation."""
        if self.given_outer_folds is not None:
            return self.given_outer_folds
        # With no inner cross-validation even leave-one-out is affordable, so it is used as asked.
        if self.fit.curve is None and self.inner_folds.kind in ("shuffled", "loo"):
            return self.inner_folds
        return outer_folds(self.dataset, self.inner_folds)

    @cached_property
    def held_out(self) -> HeldOut:
        """The predictions of each outer fold, by the whole procedure fitted to the other rows."""
        if self.given_held_out is not None:
            return self.given_held_out
        return self._cross_validate(self.fast_procedure, self.sample(), self.outer_folds)

    @cached_property
    def held_out_shuffled(self) -> HeldOut | None:
        """The held-out predictions that shuffled folds would give, in place of contiguous blocks.

        It is None unless a time order was inferred from nothing but the order of the table's rows.
        That inference may be wrong, so the user can be told what depends on it.
        """
        ordered_by = self.outer_folds.structure.ordered_by
        is_table_order = ordered_by is not None and ordered_by.source is Source.TABLE_ORDER
        if self.outer_folds.kind != "blocks" or not is_table_order:
            return None
        shuffled = make_folds(self.dataset, len(self.outer_folds.splits), self.outer_folds.seed)
        # The inner folds are shuffled too, as they would be with time=False.
        sample = Sample(self.dataset.matrices, shuffled.splitter, None, shuffled.structure)
        return self._cross_validate(self.fast_procedure, sample, shuffled)

    def _cross_validate(
        self, procedure: Procedure, sample: Sample, outer: CrossValidation
    ) -> HeldOut:
        """Run nested cross-validation for one procedure. The `sample` supplies the inner folds."""
        by_name = nested_cross_validate(
            {self.name: procedure}, self.dataset.response, sample, outer.splits, outer.structure
        )
        return by_name[self.name]

    @property
    def in_sample(self) -> HeldOut:
        """The fitted values in the form of held-out ones, to look for outliers without refitting.

        It has no real baseline or folds, so only its residuals have a meaning.
        """
        y = self.dataset.matrices.y
        structure = self.inner_folds.structure
        return HeldOut(
            response=self.dataset.response,
            y=y,
            structure=structure,
            rows=np.arange(structure.n),
            predictions=self.predictions,
            baseline_fitted=y,
            folds=np.zeros(structure.n, dtype=np.int64),
        )

    @property
    def performance(self) -> dict[str, float]:
        """The nested cross-validation's RMSE, Q2 and other metrics, by name."""
        return self.held_out.errors(self.response_weights)

    @property
    def faulty_rows(self) -> Ints:
        """The rows that the method itself found it is not meant for, such as a shutdown's."""
        return np.zeros(0, dtype=np.int64)

    @cached_property
    def judged(self) -> HeldOut:
        """The held-out predictions by which the model is judged: all but the `faulty_rows`."""
        return self.held_out.without(self.faulty_rows)

    @property
    def beats_baseline(self) -> bool:
        """Whether held-out rows are predicted significantly better than with no selected terms."""
        return self.judged.beats_baseline(self.response_weights)

    # Predicting new rows.

    @cached_property
    def predictor(self) -> Predictor:
        """The model in the form that predicts new rows, with any covariates as its last terms."""
        dataset = self.dataset
        data = dataset.matrices
        design = dataset.design
        imputer = data.imputer if dataset.missing_policy in ("impute", "mean") else None
        n_covariates = 0
        if dataset.covariates is not None and data.covariates is not None:
            design = design.followed_by(dataset.covariates)
            n_covariates = len(dataset.covariates.terms)
            if imputer is not None:
                imputer = imputer.with_columns(data.covariates)

        is_covariate = np.ones(n_covariates, dtype=bool)
        monitored = self._monitored_terms
        return Predictor(
            design=design,
            derived=dataset.derived,
            exog_labels=dataset.exog_labels,
            imputer=imputer,
            support=np.append(self.fit.support, is_covariate),
            linear=self.fit.linear.with_covariate_columns(),
            response=dataset.response,
            link=self.fit.link.transformed(LinearModel.with_covariate_columns),
            n_covariates=n_covariates,
            duration_columns=dataset.duration_columns,
            detection_limits=dataset.detection_limits,
            set_column=dataset.set_column,
            monitored=None if monitored is None else np.append(monitored, is_covariate),
        )

    @cached_property
    def _monitored_terms(self) -> Bools | None:
        """The selected terms and the whole spectrum, if the model uses only part of a spectrum."""
        if not self.dataset.has_spectrum:
            return None
        is_channel = self.dataset.matrices.terms.touched(np.array(self.dataset.channels))
        is_used = self.fit.support[is_channel]
        return self.fit.support | is_channel if is_used.any() and not is_used.all() else None

    @property
    def monitored_values(self) -> Floats | None:
        """The training rows' values in those terms and any covariates, with NaN where missing."""
        if self._monitored_terms is None:
            return None
        data = self.dataset.matrices
        x = data.x[data.terms.columns(self._monitored_terms)]
        return x if data.covariates is None else np.vstack([x, data.covariates])

    @property
    def ordinary_scores(self) -> Floats:
        """A score (q, n) for each training row, with the spread that new rows' scores will have.

        Least squares pulls the training rows' scores of classes to 0 and 1, however much those of
        new rows scatter. So for PLS-DA they are the held-out scores.
        """
        scores = self.predictions.scores.copy()
        if self.fit.link.calibrated is not None:
            scores[:, self.held_out.rows] = self.held_out.predictions.scores
        return scores

    @cached_property
    @progress_clock("Learning the limits of prediction")
    def uncertainty(self) -> PredictionUncertainty:
        """What is needed to give new rows prediction intervals, and to flag extrapolation."""
        variance_functions = self._variance_functions()
        column_domain = self._learn_domain(self._used_columns(self.dataset.matrices.x))
        score_domain = self._learn_domain(self.ordinary_scores)
        spectra = self.monitored_values
        return PredictionUncertainty.of(
            variance_functions=variance_functions,
            column_domain=column_domain,
            cv_errors=self.judged.cv_errors(),
            score_domain=score_domain,
            spectrum_domain=None if spectra is None else self._learn_domain(spectra),
        )

    def _variance_functions(self) -> list[VarianceFunction]:
        """Return each response's variance function. Classes have no intervals, and so have none."""
        if self.dataset.matrices.family.has_classes:
            return []
        folds = self.outer_folds.for_intervals
        if folds is self.outer_folds:
            return self.judged.variance_functions
        held_out = self._cross_validate(self.fast_procedure, self.sample(), folds)
        return held_out.without(self.faulty_rows).variance_functions

    def _learn_domain(self, values: Floats) -> ApplicabilityDomain:
        """Learn the region in which the training rows lie, in k variables `values` (k, n)."""
        dataset = self.dataset
        return ApplicabilityDomain.learn(
            values, dataset.matrices.y, dataset.structure, self.outer_folds.seed
        )

    def read(self, data: Any, strict: bool = True) -> NewRows:
        """Return the model's columns in the table `data` or, if that is None, in the training rows.

        `strict` is as in `Predictor.read`.
        """
        if data is not None:
            return self.predictor.read(data, strict)

        training = self.dataset.matrices
        if training.has_missing:
            slopes = self.fit.linear.slopes_at(training.complete.x)
            imputation_variance = training.imputer.added_variance(training.x, slopes)
        else:
            imputation_variance = np.zeros_like(training.y)
        return NewRows(
            x=self._used_columns(training.complete.x),
            missing=np.isnan(self._used_columns(training.x)),
            is_incomplete=np.zeros(training.n, dtype=bool),
            imputation_variance=imputation_variance,
            index=self.dataset.index,
            training_spectra=self.monitored_values,
        )

    def _used_columns(self, x: Floats) -> Floats:
        """Return the selected columns of the candidates `x` (p, n), followed by any covariates."""
        selected_columns = x[self.is_column_selected]
        covariates = self.dataset.matrices.covariates
        if covariates is None:
            return selected_columns
        return np.vstack([selected_columns, covariates])

    # Advice on lags, for rows in time order.

    @cached_property
    def lag_hint(self) -> LagHint | None:
        """The lags that would clearly improve a poor model, or None if none were found.

        They are sought only for ungrouped rows, and a formula with no lags, preprocessed spectra
        or covariates.
        """
        dataset = self.dataset
        structure = self.inner_folds.structure
        q2 = self.judged.errors(self.response_weights)["q2"]
        if q2 >= _ADEQUATE_Q2:
            return None
        if dataset.derived or dataset.covariates is not None or structure.groups is not None:
            return None
        hint = suggest_lags(dataset.matrices, structure.rows_in_time_order, q2)
        if hint is None:
            return None
        # The search counted only the rows used, but a lag in a formula counts all the table's rows.
        return replace(hint, max_lag=hint.max_lag * int(self._row_spacing))

    @cached_property
    def delays_beyond_lags(self) -> dict[int, int]:
        """The delays, in rows, of the variables that seem to act later than their longest lag.

        Each key is the term that is that variable's shortest lag.
        """
        structure = self.inner_folds.structure
        if not self.dataset.lagging or structure.groups is not None or self._row_spacing != 1:
            return {}
        if self.dataset.derived.has_clock_lags:
            return {}  # The search counts rows.
        return delays_beyond_lags(self.dataset.matrices, structure.rows_in_time_order)

    @property
    def _row_spacing(self) -> float:
        """The median step in the table between rows used. It exceeds 1 if most have no response."""
        return float(np.median(np.diff(self.dataset.rows)))

    # Clusters of nearly collinear columns.

    def cluster_vip(self, clusters: Clusters) -> Floats | None:
        """Return for each column (p,) the VIP of its cluster as one variable. Only PLS has one."""
        return None

    def joint_coef(self, clusters: Clusters) -> Floats:
        """Return for each column the sum (q, p) of its cluster's standardised coefficients.

        Members that are negatively correlated with the column enter with their signs reversed. The
        sum is well determined even where collinearity leaves its parts poorly determined.
        """
        signs = clusters.signs
        return np.array([clusters.pool(coef * signs) * signs for coef in self.linear_part.std_coef])

    def cluster_table(self, clusters: Clusters) -> pd.DataFrame:
        """Return a table of the clusters of two or more columns, with their joint coefficients."""
        names = self.dataset.columns
        members = clusters.members()
        first_members = np.array([cluster[0] for cluster in members], dtype=np.int64)
        joint_coef = self.joint_coef(clusters)[:, first_members]
        columns: dict[str, Any] = {
            "members": [names[cluster].tolist() for cluster in members],
            "size": clusters.sizes[first_members],
            "n_selected": clusters.pool(self.is_column_selected)[first_members].astype(np.int64),
            **self.dataset.response.columns("std_coef", joint_coef),
        }
        vip = self.cluster_vip(clusters)
        if vip is not None:
            columns["vip"] = vip[first_members]
        labels = [words.column_ranges(names, cluster) for cluster in members]
        return pd.DataFrame(columns, pd.Index(labels, name="cluster"))


#: The run of any method.
AnyRun = Run[Procedure, Fit]
