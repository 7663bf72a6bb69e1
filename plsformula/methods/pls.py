"""Partial least squares (PLS) regression on all the columns, with the number of components tuned.

`numerics.solvers.pls` extracts the components, which are those of NIPALS. This module scales the
columns for it, chooses the number of components by cross-validation, and measures the importance of
each column. The selection methods in `pls_selection` and `interval_pls` are built on it.

There are n rows, p columns and q responses. Z holds the k columns in the model, centred and scaled.

The variable importance in projection (VIP) of column j is (see Chong and Jun, 2005)

    VIP_j^2 = k * sum_a SS_a w_aj^2 / sum_a SS_a,

where w_a is the unit-length weight vector of component a, and SS_a is the sum of squares of the
response that it explains. The mean of VIP^2 is 1, which is why 1 is the usual cutoff. The
selectivity ratio and the significance multivariate correlation are defined at
`selectivity_ratio_and_smc`.

A fold's model is trained on fewer than n rows, so the cross-validated mean squared error of
prediction (MSEP) is biased upwards. The adjusted estimate (Mevik and Cederkvist, 2004) is

    MSEP_adj = MSEP_cv + MSEP_train - sum_f (n_f / n) MSEP_f,

where fold f has n_f test rows, and MSEP_f is the error of its model on all the rows. It is only
reported: tuning uses the unadjusted error.

The option `balance` is our own. Near-copies of a variable, which by default are columns that
correlate with it by 0.98 or more, pull the components towards it and dilute its VIP. So each column
of a cluster of c near-copies is divided by sqrt(c). The cluster then counts as one variable in the
VIP: its members' shares are summed, and k becomes the number of clusters.

References
----------
Chong, I.-G. and Jun, C.-H. (2005). Performance of some variable selection methods when
multicollinearity is present. Chemometrics and Intelligent Laboratory Systems 78, 103-112.

Mevik, B.-H. and Cederkvist, H. R. (2004). Mean squared error of prediction (MSEP) estimates for
principal component regression (PCR) and partial least squares regression (PLSR). Journal of
Chemometrics 18, 422-429.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plsformula.errors import check_choice, check_count, check_number
from plsformula.methods.base import Fit
from plsformula.methods.sample import FEW_FOLDS, Sample
from plsformula.methods.tuning import RULES, TuningCurve
from plsformula.numerics.arrays.collinearity import NEAR_COPY, Clusters, find_clusters
from plsformula.numerics.arrays.scaling import Fold, ScaledData
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.link import IDENTITY
from plsformula.numerics.solvers.pls import PLSPath, pls_path
from plsformula.numerics.solvers.pls_folds import residuals_in_folds
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: The usual cutoff for the VIP, which is that of a column of average importance.
DEFAULT_VIP_CUTOFF = 1.0
#: A value this little below a cutoff equals it but for rounding.
_CUTOFF_TOLERANCE = 1e-9
#: From this many columns on, it is faster to advance all the folds together than to copy each.
MIN_COLUMNS_AT_ONCE = 500
#: That holds up to this many rows, as the folds' residuals must stay in the processor's cache.
_MAX_ROWS_AT_ONCE = 10_000


class _FoldErrors(NamedTuple):
    """The errors of one fold's models, by their number of components."""

    #: In the test rows, as from `Fold.score`.
    score: Floats
    training_rss: Floats
    #: The number of training and test rows together.
    n_rows: int


@dataclass(frozen=True, eq=False)
class PLSFit(Fit):
    """A PLS model. The other attributes are those of `Fit`.

    Attributes
    ----------
    path : PLSPath
        The model's components.
    loadings : (ncomp, k) array
        The x-loadings: the products of the unit-length scores with the columns of Z.
    vip : (p,) array
        Each column's variable importance in projection.
    rmse_adj : array or None
        The root of the adjusted MSEP for each number of components on the tuning curve.
    """

    path: PLSPath
    loadings: Floats
    vip: Floats
    rmse_adj: Floats | None

    def term_vip(self, terms: Terms) -> Floats:
        """Return each term's VIP."""
        varies = self.linear.residualised().x_sd > 0
        return term_vip(self.vip, terms, varies)

    def shortlist(self, terms: Terms) -> Bools:
        """Return the terms with a VIP of 1 or more, since the model itself drops none."""
        return reaches_cutoff(self.term_vip(terms), DEFAULT_VIP_CUTOFF)


@dataclass(frozen=True)
class PLSProcedure:
    """The options of PLS, and the way to tune and fit it. See also `plsformula.PLS.fit`.

    Attributes
    ----------
    ncomp : int or None
        The number of components. None leaves it to cross-validation.
    max_ncomp : int
        The largest number that cross-validation tries.
    scale : bool or "pareto"
        Whether to divide each column by its standard deviation. Several responses are then
        standardised too. "pareto" divides by the square root of the standard deviation.
    balance : bool or float
        Whether a cluster of near-copies counts as one variable. A number turns this on, and gives
        the absolute correlation from which columns are near-copies.
    rule : {"min", "onesigma"}
        How to choose from the cross-validated errors (see `tuning`).
    """

    ncomp: int | None = None
    max_ncomp: int = 20
    scale: bool | str = True
    balance: bool | float = False
    rule: str = "min"

    def __post_init__(self) -> None:
        check_count("ncomp", self.ncomp, 0, optional=True)
        check_count("max_ncomp", self.max_ncomp, 1)
        check_choice("scale", self.scale, (True, False, "pareto"))
        if not isinstance(self.balance, bool | np.bool_):
            check_number("balance", self.balance, 0, 1, above=True)
        check_choice("rule", self.rule, RULES)

    @property
    def tunes(self) -> bool:
        """Whether the number of components is left for cross-validation to choose."""
        return self.ncomp is None

    @property
    def sd_exponent(self) -> float:
        """The exponent e such that scaling takes a column's standard deviation from s to s^e."""
        if self.scale == "pareto":
            return 0.5
        return 0.0 if self.scale else 1.0

    @property
    def autoscales(self) -> bool:
        """Whether every variable is scaled to unit variance."""
        return self.sd_exponent == 0

    @property
    def cluster_threshold(self) -> float:
        """The absolute correlation from which `balance` counts columns as one variable."""
        if isinstance(self.balance, bool | np.bool_):
            return NEAR_COPY
        return float(self.balance)

    @property
    def clusters_cache_key(self) -> tuple[str, float]:
        """The key under which a training set's `memo` caches its clusters."""
        return "clusters", self.cluster_threshold

    @property
    def fit_cache_key(self) -> tuple["PLSProcedure", float]:
        """The key under which a sample's `memo` caches this procedure's fit."""
        # The options alone would confuse balance=True with balance=1.0, which are equal in Python.
        return self, self.cluster_threshold

    def clusters(self, train: ScaledData) -> Clusters:
        """Return the clusters of near-copies. Without `balance`, each column is one by itself."""
        if not self.balance:
            p = len(train.x)
            return Clusters(labels=np.arange(p), signs=np.ones(p))
        if self.clusters_cache_key not in train.memo:
            train.memo[self.clusters_cache_key] = find_clusters(train.x, self.cluster_threshold)
        clusters: Clusters = train.memo[self.clusters_cache_key]
        return clusters

    def path(self, train: ScaledData, ncomp: int, columns: Ints | None = None) -> PLSPath:
        """Extract up to `ncomp` components from the `columns`, by default all that vary."""
        if columns is None:
            columns = np.flatnonzero(train.varies)

        # The columns of train.x have length 1, and the length sqrt(n - 1) is that of variance 1.
        x_scale = np.sqrt(train.n - 1) * train.sd[columns] ** self.sd_exponent
        if self.balance:
            x_scale /= np.sqrt(self.clusters(train).sizes[columns])

        # The scale of a single response has no effect on the model.
        y_scale = np.ones(len(train.y))
        if self.autoscales and len(train.y) > 1:
            y_sd = train.sd[len(train.x) :]
            y_scale /= np.where(y_sd > 0, y_sd, 1.0)

        max_rank = train.effective_n - 1
        return pls_path(train.x, train.y, columns, x_scale, y_scale, min(ncomp, max_rank))

    def path_on_terms(self, train: ScaledData, terms: Terms, support: Bools, ncomp: int) -> PLSPath:
        """Extract up to `ncomp` components from the terms in the mask `support`."""
        columns = np.flatnonzero(support[terms.term_of_column] & train.varies)
        return self.path(train, ncomp, columns)

    def vip(self, train: ScaledData, path: PLSPath) -> Floats:
        """Return each column's VIP: 0 if it is constant, and its cluster's under `balance`."""
        return self.clusters(train).vip(path.vip_shares(len(train.x)), path.columns)

    def ncomp_limit(self, sample: Sample) -> int:
        """Return the largest number of components to try, within what the data allow."""
        p = len(sample.matrices.x)
        if self.ncomp is not None:
            return min(self.ncomp, p, len(sample.rows) - 1)
        return min(self.max_ncomp, p, sample.splits.smallest_training_size - 1)

    def fit(self, sample: Sample) -> PLSFit:
        """Tune and fit. The result is cached, since every selection from PLS starts with it."""
        if self.fit_cache_key not in sample.memo:
            sample.memo[self.fit_cache_key] = self._tune_and_fit(sample)
        fit: PLSFit = sample.memo[self.fit_cache_key]
        return fit

    def refit(self, train: ScaledData, terms: Terms, fit: PLSFit) -> PLSPath:
        """Fit on other rows, with as many components as `fit` has. The jackknife uses this.

        `terms` is unused. It keeps the signature the same as that of the selections' `refit`.
        """
        return self.path(train, fit.path.ncomp)

    def reselect(self, sample: Sample, fit: PLSFit) -> Bools:
        """Return `PLSFit.shortlist` on other rows, with as many components as `fit` has."""
        train = sample.whole()
        terms = sample.matrices.terms
        vip = self.vip(train, self.refit(train, terms, fit))
        return reaches_cutoff(term_vip(vip, terms, train.varies), DEFAULT_VIP_CUTOFF)

    def _tune_and_fit(self, sample: Sample) -> PLSFit:
        """Choose the number of components, and fit that model to the whole sample."""
        limit = self.ncomp_limit(sample)
        ncomp = limit
        curve = None
        errors = None
        train = None
        if self._suits_folds_at_once(sample):
            train = sample.unreduced.whole()
            errors = self._errors_at_once(sample, train, limit)
        if needs_cross_validation(sample):
            errors = errors or self._errors_fold_by_fold(sample.with_folds, limit)
            curve, fold_models_msep = self._pool(sample.with_folds, errors)
            if self.tunes:
                ncomp = curve.choose(self.rule)

        train = train or sample.whole()
        path = self.path(train, limit)
        rmse_adj = None
        if curve is not None:
            training_msep = _rss_by_ncomp(train, path, limit) / train.n
            rmse_adj = _adjusted_rmse(curve, training_msep, fold_models_msep)

        path = path.truncated(ncomp)
        coef = path.coef()
        return PLSFit(
            linear=train.linear(path.columns, coef),
            # A model with no component is the mean, and uses no term.
            support=sample.matrices.terms.touched(path.columns) & (path.ncomp > 0),
            # Folds that were made only to calibrate probabilities are not reported.
            curve=None if sample.splitter is None else curve,
            chosen=ncomp,
            link=IDENTITY if curve is None else curve.link(ncomp, train, path.columns, coef),
            path=path,
            loadings=loadings(train, path),
            vip=self.vip(train, path),
            rmse_adj=rmse_adj,
        )

    def _errors_fold_by_fold(self, sample: Sample, limit: int) -> list[_FoldErrors]:
        """Cross-validate the models with 0 to `limit` components."""

        def evaluate(fold: Fold) -> _FoldErrors:
            path = self.path(fold.train, limit)
            score = fold.score(path.columns, path.coefs_by_ncomp(limit))
            return _FoldErrors(score, _rss_by_ncomp(fold.train, path, limit), fold.train.n + fold.n)

        return sample.map_folds(evaluate)

    def _suits_folds_at_once(self, sample: Sample) -> bool:
        """Tell whether `residuals_in_folds` applies, and is the faster."""
        data = sample.matrices
        differs_only_in_scale = not (data.has_missing or data.fold_preprocessing or self.balance)
        is_plain = len(data.y) == 1 and data.family.is_least_squares and data.covariates is None
        is_faster = len(data.x) >= MIN_COLUMNS_AT_ONCE and len(sample.rows) <= _MAX_ROWS_AT_ONCE
        has_few_folds = sample.splitter is not None and len(sample.splits) <= FEW_FOLDS
        return differs_only_in_scale and is_plain and is_faster and has_few_folds

    def _errors_at_once(
        self, sample: Sample, whole: ScaledData, limit: int
    ) -> list[_FoldErrors] | None:
        """Do what `_errors_fold_by_fold` does from the `whole` sample, if that is accurate."""
        splits = sample.splits
        is_training = np.array([np.isin(sample.rows, splits.train(k)) for k in range(len(splits))])
        sd = whole.sd[: len(whole.x)]
        residuals = residuals_in_folds(
            whole.x, whole.y[0], sd, self.sd_exponent, is_training, limit
        )
        if residuals is None:
            return None
        errors = []
        for k, test in enumerate(splits.tests):
            in_test = residuals[:, k, np.searchsorted(sample.rows, test)]
            score = np.array([in_test.sum(axis=1), (in_test**2).sum(axis=1)])
            training_rss = residuals[:, k] ** 2 @ is_training[k]
            n_rows = int(is_training[k].sum()) + len(test)
            errors.append(_FoldErrors(score[:, :, None], training_rss[:, None], n_rows))
        return errors

    def _pool(self, sample: Sample, errors: list[_FoldErrors]) -> tuple[TuningCurve, Floats]:
        """Pool the folds' errors.

        Returns
        -------
        curve : TuningCurve
        fold_models_msep : (limit + 1, q) array
            The last term of the adjusted MSEP: the mean error of the folds' models on all the rows.
        """
        scores = [each.score for each in errors]
        ncomps = np.arange(scores[0].shape[1])
        curve = TuningCurve.pool(sample, "ncomp", ncomps, scores, self.autoscales)
        mseps = [(each.training_rss + each.score[1]) / each.n_rows for each in errors]
        return curve, np.average(mseps, axis=0, weights=curve.counts)


def needs_cross_validation(sample: Sample) -> bool:
    """Tell whether a PLS model must be cross-validated even if it has nothing to tune.

    If the sample has folds, their error is reported. Classes always need folds, because their
    probabilities are calibrated on the predictions of test rows.
    """
    return sample.splitter is not None or sample.matrices.family.has_classes


def term_vip(vip: Floats, terms: Terms, varies: Bools) -> Floats:
    """Return each term's VIP: the root mean square of `vip` (p,) over its columns that vary."""
    return np.sqrt(terms.sum(vip**2) * reciprocal(terms.sum(varies)))


def reaches_cutoff(values: Floats, cutoff: float) -> Bools:
    """Tell which values are at least the cutoff, allowing for rounding.

    A model's only column has a VIP of exactly 1 in theory, and must pass a cutoff of 1.
    """
    return values >= cutoff - _CUTOFF_TOLERANCE


def loadings(train: ScaledData, path: PLSPath) -> Floats:
    """Return the x-loadings (ncomp, k): the products of the unit-length scores with Z."""
    return (path.scores @ train.x.T)[:, path.columns] * path.scale


def selectivity_ratio_and_smc(train: ScaledData, path: PLSPath) -> tuple[Floats, Floats]:
    """Return two measures of how much of each column lies along the model's fitted values.

    With b the coefficients of Z for one response, let t = Z b. Both measures split column z_j into
    an explained part t l_j and a residual, and take the ratio of their sums of squares:

        ratio_j = |t l_j|^2 / |z_j - t l_j|^2.

    Returns
    -------
    selectivity_ratio : (q, k) array
        The ratio with the loadings of the target projection, l = Z't / t't (Rajalahti and others,
        2009, Chemometrics and Intelligent Laboratory Systems 95, 35-48).
    smc : (q, k) array
        The F statistic of significance multivariate correlation: n - 2 times the ratio with
        l = b / b'b (Tran, Afanador, Buydens and Blanchet, 2014, the same journal, 138, 153-160).
        Any covariates' degrees of freedom are taken off n.

    Both are 0 for a response whose coefficients are all 0.
    """
    z = train.x[path.columns] * path.scale[:, None]
    coef = path.coef() / path.scale
    selectivity_ratio = np.zeros(coef.shape)
    smc_ratio = np.zeros(coef.shape)
    for response in np.flatnonzero(coef.any(axis=1)):
        b = coef[response]
        t = b @ z
        selectivity_ratio[response] = _explained_over_residual(z, t, loading=z @ t / (t @ t))
        smc_ratio[response] = _explained_over_residual(z, t, loading=b / (b @ b))
    return selectivity_ratio, (train.effective_n - 2) * smc_ratio


def _explained_over_residual(z: Floats, t: Floats, loading: Floats) -> Floats:
    """Return |t l_j|^2 / |z_j - t l_j|^2 for each column. An exact fit gives infinity."""
    residual_squares = ((z - np.outer(loading, t)) ** 2).sum(axis=1)
    with np.errstate(divide="ignore"):
        return np.asarray(loading**2 * (t @ t) / residual_squares)


def _rss_by_ncomp(train: ScaledData, path: PLSPath, limit: int) -> Floats:
    """Return the training residual sums of squares (limit + 1, q) with 0 to `limit` components."""
    # The scores are orthonormal, so each component explains the square of its y-loading.
    explained = np.zeros((limit + 1, len(train.y)))
    explained[1 : path.ncomp + 1] = (path.y_loadings / path.y_scale) ** 2
    total = (train.y**2).sum(axis=1)
    return np.asarray(total - explained.cumsum(axis=0))


def _adjusted_rmse(curve: TuningCurve, training_msep: Floats, fold_models_msep: Floats) -> Floats:
    """Return the root of the adjusted MSEP by number of components, pooled over the responses."""
    cv_msep = curve.press / curve.counts.sum()
    adjusted_msep = cv_msep - fold_models_msep + training_msep
    return np.sqrt(np.maximum(adjusted_msep * curve.weights**2, 0).mean(axis=1))
