"""The record of a PLS fit, and the labelled tables that follow from it.

`methods.pls` fits the model, and `models.pls` is what users call. Between them, this file turns the
fit into scores, loadings, weights, VIPs, jackknife tests and row diagnostics. They follow NIPALS,

    X = T P' + E,

for the centred and scaled columns X, with components numbered from 1 (Wold, Sjöström and Eriksson,
2001, "PLS-regression: a basic tool of chemometrics", Chemometrics and Intelligent Laboratory
Systems 58). The fit itself holds scores of unit length, and the lengths that NIPALS would give.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis import control_limits
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.jackknife import jackknife_test
from plsformula.analysis.latent import Projection
from plsformula.analysis.run import AnyRun, Run
from plsformula.analysis.unusual_rows import RowChecker, RowFlags
from plsformula.design.predictor import NewRows
from plsformula.errors import DataError, OptionError, check_number
from plsformula.methods.interval_pls import IntervalSelection
from plsformula.methods.pls import PLSFit, PLSProcedure, selectivity_ratio_and_smc
from plsformula.methods.pls_selection import PLSSelection, SelectionFit
from plsformula.methods.sample import Sample
from plsformula.methods.tuning import response_weights
from plsformula.numerics.arrays.collinearity import Clusters
from plsformula.numerics.arrays.scaling import Fold, ScaledData
from plsformula.numerics.types import Bools, Floats, Ints

#: A procedure that selects terms from a PLS fit, and refits PLS on them.
Selection = PLSSelection | IntervalSelection

#: The usual cutoff of VIP. The squared VIPs average 1, so a term above it is above average.
_DEFAULT_VIP_CUTOFF = 1.0
#: T2 and Q are not given for a new row with more than this share of its values imputed.
_MAX_IMPUTED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class _RowsToMeasure:
    """Training rows or new rows, ready for T2 and Q.

    Attributes
    ----------
    x : (columns, m) array
        The values, less what any covariates explain.
    model_columns : (k,) int array
        Where in `x` the columns of the PLS model are.
    is_too_incomplete : (m,) bool array
        The rows with a missing value that was not imputed, or with too many that were.
    as_read : NewRows
        The same rows before the covariates were taken out, with their labels.
    """

    x: Floats
    model_columns: Ints
    is_too_incomplete: Bools
    as_read: NewRows


class PLSRun(Run[PLSProcedure | Selection, PLSFit]):
    """A PLS fit to all the candidate columns. `models.pls.PLSResults` is its public face."""

    @property
    def pls(self) -> PLSProcedure:
        """The options of PLS itself, without those of any selection."""
        if isinstance(self.procedure, PLSProcedure):
            return self.procedure
        return self.procedure.pls

    @property
    def base(self) -> "PLSRun":
        """The run of PLS on all the candidates: this one, or the one that a selection came from."""
        return self

    @property
    def cutoff(self) -> float:
        """The VIP from which a term counts as important."""
        return _DEFAULT_VIP_CUTOFF

    @property
    def ncomp(self) -> int:
        """The number of components."""
        return self.fit.path.ncomp

    @property
    def response_weights(self) -> Floats:
        """The weights of the responses' errors. They standardise only if the predictors are."""
        return response_weights(self.dataset.matrices.y, self.pls.autoscales)

    @cached_property
    def projection(self) -> Projection:
        """The map from rows to components."""
        return Projection(self.fit, self.dataset.matrices.n)

    @property
    def vip(self) -> pd.Series:
        """Each candidate column's variable importance in the projection."""
        return pd.Series(self.fit.vip, self.dataset.columns, name="vip", copy=True)

    @property
    def scores(self) -> pd.DataFrame:
        """The scores T, with a row for each training row."""
        scores = self.projection.scores(self._adjusted_training_rows())
        return pd.DataFrame(scores, self.dataset.index, self._components)

    def transform(self, data: Any) -> pd.DataFrame:
        """Return the scores of new rows. They are NaN if a missing value cannot be imputed."""
        rows = self.read(data)
        scores = self.projection.scores(
            self._adjusted_new_rows(rows), np.flatnonzero(self.is_column_selected)
        )
        scores[np.isnan(rows.x).any(axis=0)] = np.nan
        return pd.DataFrame(scores, rows.index, self._components)

    @property
    def loadings(self) -> pd.DataFrame:
        """The loadings P, with a row for each candidate column."""
        loadings = self._pad_to_all_candidates(
            self.fit.loadings / self.fit.path.score_lengths[:, None]
        )
        return pd.DataFrame(loadings.T, self.dataset.columns, self._components)

    @property
    def weights(self) -> pd.DataFrame:
        """The unit-length weights W, with a row for each candidate column."""
        weights = self._pad_to_all_candidates(self.fit.path.weights)
        return pd.DataFrame(weights.T, self.dataset.columns, self._components)

    @property
    def explained_variance(self) -> pd.DataFrame:
        """The fraction of the scaled `x` and `y` sums of squares that each component explains."""
        path = self.fit.path
        scaled_y_sd = self.fit.linear.residualised().y_sd * path.y_scale
        y_sum_of_squares = (scaled_y_sd**2).sum() * (self.dataset.matrices.n - 1)
        x_sum_of_squares = (path.scale**2).sum()
        # The scores have unit length, so a component explains the squares of its coefficients.
        of_x = (self.fit.loadings**2).sum(axis=1) / x_sum_of_squares
        of_y = (path.y_loadings**2).sum(axis=1) / y_sum_of_squares
        return pd.DataFrame({"x": of_x, "y": of_y}, self._components)

    @cached_property
    def selectivity_ratio_and_smc(self) -> tuple[Floats, Floats]:
        """The selectivity ratios, and the sMC F statistics, each (responses, candidates)."""
        selectivity_ratio, smc = selectivity_ratio_and_smc(self._scaled_data(), self.fit.path)
        return self._pad_to_all_candidates(selectivity_ratio), self._pad_to_all_candidates(smc)

    @property
    def cluster_sizes(self) -> Ints:
        """For each column, the size of the cluster that `balance` counts as one variable."""
        return self.pls.clusters(self._scaled_data()).sizes

    def attainable_ncomp(self, rows: Ints, ncomp: int, columns: Ints | None = None) -> int:
        """Return how many components, up to `ncomp`, PLS can extract from the rows and columns."""
        return self.pls.path(self._scaled_data(rows), ncomp, columns).ncomp

    def cv_results(self) -> pd.DataFrame | None:
        """Return the errors by tuning value, with the bias-corrected RMSE if there is one."""
        errors = super().cv_results()
        if errors is None or self.fit.rmse_adj is None:
            return errors
        return errors.assign(rmse_adj=self.fit.rmse_adj)

    def column_statistics(self) -> dict[str, Floats]:
        """Return the VIPs, which only PLS adds to the table of candidate columns."""
        return {"vip": self.fit.vip}

    def cluster_vip(self, clusters: Clusters) -> Floats:
        """Return the VIPs of a refit in which each of these clusters counts as one variable."""
        balanced_pls = replace(self.pls, balance=True)
        train = self._scaled_data()
        # With these clusters in its cache, the refit does not look for clusters of its own.
        train.memo[balanced_pls.clusters_cache_key] = clusters
        return balanced_pls.vip(train, balanced_pls.path(train, self.base.ncomp))

    def jackknife(self) -> pd.DataFrame:
        """Test each coefficient against its variation over the folds."""
        sample = self.sample()
        if sample.splitter is None or not sample.splits.tests_each_row_once:
            raise OptionError("The jackknife needs folds that test each row once. Fit with cv=10.")
        columns = self.fit.path.columns
        fold_coefs = np.array(sample.map_folds(self._scaled_coef_in_fold))[:, :, columns]
        se, t, p = jackknife_test(self.projection.scaled_coef, fold_coefs)
        se_in_original_units = se * self.projection.column_scaling
        tables = [
            pd.DataFrame(
                {"se": se_in_original_units[response], "t": t[response], "p": p[response]},
                self.dataset.columns[columns],
            )
            for response in range(len(se))
        ]
        return self.dataset.response.join_by_column(tables).reindex(self.dataset.columns)

    def diagnostics(self, data: Any, alpha: float) -> pd.DataFrame:
        """Measure how unusual the given new rows are or, if `data` is None, the training rows.

        T2 and Q only describe a row. The applicability domain decides whether it is an outlier,
        for a training row after trimming (`outliers.trimming`).
        """
        check_number("alpha", alpha, 0, 0.999, above=True)
        rows = self._rows_to_measure(data)
        t2_and_q = self.projection.t2_and_q(rows.x, rows.model_columns)
        t2, q = np.where(rows.is_too_incomplete, np.nan, t2_and_q)
        table = pd.DataFrame({"t2": t2, "q": q}, rows.as_read.index)
        if data is None:
            n = self.inner_folds.structure.n
            table["t2_limit"] = control_limits.t2_limit_for_training_rows(alpha, self.ncomp, n)
            table["q_limit"] = control_limits.scaled_chi2_limit(q, alpha)
            table["resid"], table["resid_limit"] = self.held_out.residuals_and_limits(alpha)
            has_large_residual = (table["resid"].abs() > table["resid_limit"]).to_numpy()
            table["outlier"] = self.training_flags(alpha).is_unusual | has_large_residual
        else:
            held_out_t2, held_out_q = self._held_out_t2_and_q
            table["t2_limit"] = control_limits.t2_limit_for_new_rows(
                alpha, self.ncomp, self.inner_folds.structure, held_out_t2
            )
            table["q_limit"] = control_limits.scaled_chi2_limit(held_out_q, alpha)
            table["outlier"] = self._row_checker.flag_new_rows(rows.as_read, alpha).is_unusual
        return table

    def training_flags(self, alpha: float) -> RowFlags:
        """Return what is unusual in the training rows' predictors, at a given false-alarm rate."""
        return self._row_checker.flag_training_rows(self.read(None), alpha)

    def contributions(
        self, data: Any, statistic: str, positions: Ints | None = None
    ) -> pd.DataFrame:
        """Split "t2" or "q" among the model's columns, in all rows or those at some positions."""
        rows = self._rows_to_measure(data)
        if positions is None:
            positions = np.arange(len(rows.as_read.index))
        z = self.projection.centre_and_scale(rows.x, positions, rows.model_columns)
        to_t2, to_q = self.projection.contributions(z)
        contributions = to_t2 if statistic == "t2" else to_q
        return pd.DataFrame(
            np.where(rows.is_too_incomplete[positions, None], np.nan, contributions),
            index=rows.as_read.index[positions],
            columns=self.dataset.columns[self.fit.path.columns],
        )

    def require_components(self) -> None:
        """Raise a `DataError` if the model has no components."""
        if self.ncomp == 0:
            raise DataError("This model has 0 components. Fit it with ncomp=2 to look at some.")

    def choose_components(self, components: Any = None) -> list[int]:
        """Return the numbers of the components, by default the first two, if they all exist."""
        self.require_components()
        return choose_components(components, self.ncomp)

    def select(self, procedure: Selection, title: str) -> "SelectionRun":
        """Select terms from PLS on all the candidates, and refit PLS on them."""
        sample = self.sample()
        # With the fit to all the candidates in its cache, the selection does not repeat it.
        sample.memo[self.pls.fit_cache_key] = self.base.fit
        return SelectionRun(
            name=procedure.method,
            title=title,
            dataset=self.dataset,
            inner_folds=self.inner_folds,
            procedure=procedure,
            fit=procedure.fit(sample),
            given_outer_folds=self.outer_folds,
        )

    @property
    def _components(self) -> pd.Index:
        return pd.RangeIndex(1, self.ncomp + 1, name="component")

    @cached_property
    def _row_checker(self) -> RowChecker:
        return RowChecker.learn(self)

    @cached_property
    def _held_out_t2_and_q(self) -> Floats:
        sample = Sample(self.dataset.matrices, self.outer_folds.for_intervals.splitter)
        return self.projection.held_out_t2_and_q(self.pls, sample)

    def _scaled_data(self, rows: Ints | None = None) -> ScaledData:
        """Return the given training rows, by default all, centred and scaled for fitting."""
        return Sample(self.dataset.matrices, None, rows).whole()

    def _scaled_coef_in_fold(self, fold: Fold) -> Floats:
        """Repeat the fit in a fold, and return the scaled columns' coefficients (q, candidates)."""
        terms = self.dataset.matrices.terms
        path = self.procedure.refit(fold.train, terms, self.fit)  # type: ignore[arg-type]
        return self._pad_to_all_candidates(path.coef() / path.scale, path.columns)

    def _pad_to_all_candidates(self, values: Floats, columns: Ints | None = None) -> Floats:
        """Widen `values` (r, k) of the `columns`, by default the model's, with 0 for the rest."""
        if columns is None:
            columns = self.fit.path.columns
        padded = np.zeros((len(values), len(self.dataset.columns)))
        padded[:, columns] = values
        return padded

    def _adjusted_training_rows(self) -> Floats:
        """Return all the candidate columns, imputed, less what any covariates explain."""
        matrices = self.dataset.matrices
        adjustment = self.fit.linear.adjustment
        x = matrices.complete.x
        if adjustment is None:
            return x
        return x - adjustment.fitted_values(matrices.covariates, slice(len(x)))

    def _adjusted_new_rows(self, rows: NewRows) -> Floats:
        """Return the selected columns of new rows, less what any covariates explain."""
        adjustment = self.fit.linear.adjustment
        x, covariates = np.split(rows.x, [self.is_column_selected.sum()])
        if adjustment is None:
            return x
        return x - adjustment.fitted_values(covariates, np.flatnonzero(self.is_column_selected))

    def _rows_to_measure(self, data: Any) -> _RowsToMeasure:
        """Prepare the given new rows or, if `data` is None, the training rows."""
        self.require_components()
        if data is None:
            return _RowsToMeasure(
                x=self._adjusted_training_rows(),
                model_columns=self.fit.path.columns,
                is_too_incomplete=np.zeros(len(self.dataset.index), dtype=bool),
                as_read=self.read(None),
            )
        rows = self.predictor.read(data)
        is_mostly_imputed = rows.missing.mean(axis=0) > _MAX_IMPUTED_SHARE
        return _RowsToMeasure(
            x=self._adjusted_new_rows(rows),
            model_columns=np.searchsorted(self.predictor.columns, self.fit.path.columns),
            is_too_incomplete=np.isnan(rows.x).any(axis=0) | is_mostly_imputed,
            as_read=rows,
        )


class SelectionRun(PLSRun):
    """A PLS refit to the terms that were selected from PLS on all the candidates."""

    procedure: Selection
    fit: SelectionFit

    @cached_property
    def base(self) -> PLSRun:
        """The run of PLS on all the candidates, from which the terms were selected."""
        return PLSRun(
            name="pls",
            title="PLS",
            dataset=self.dataset,
            inner_folds=self.inner_folds,
            procedure=self.pls,
            fit=self.fit.base,
            given_outer_folds=self.given_outer_folds,
        )

    @property
    def cutoff(self) -> float:
        """The VIP cutoff of the selection, or the usual one if it did not select by VIP."""
        if self.name in ("vip", "wold"):
            return self.fit.threshold
        return _DEFAULT_VIP_CUTOFF


def choose_components(components: Any, ncomp: int) -> list[int]:
    """Return the numbers of the `components`, by default the first two, if they all exist."""
    existing = range(1, ncomp + 1)
    chosen = list(existing[:2] if components is None else components)
    if not chosen or not set(chosen) <= set(existing):
        raise OptionError(f"components={components!r} must be among 1 to {ncomp}.")
    return chosen


def full_pls(run: AnyRun, drivers: Drivers) -> PLSRun:
    """Return PLS on all of a run's candidates, which describes the predictors for any method.

    For counts its response is their log rate, as the `drivers` have it.
    """
    if isinstance(run, PLSRun):
        return run.base
    dataset = drivers.dataset if run.dataset.response.family.has_counts else run.dataset
    procedure = PLSProcedure()
    return PLSRun(
        name="pls",
        title="PLS",
        dataset=dataset,
        inner_folds=run.outer_folds,
        procedure=procedure,
        fit=procedure.fit(Sample(dataset.matrices, run.outer_folds.splitter)),
    )
