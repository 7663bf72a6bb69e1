"""How far the true response may lie from the model's curve, at a lever's chosen setting.

The model's shapes are few, and a search for the best setting seeks out the places where they
flatter. The difference is the *model discrepancy* of Kennedy and O'Hagan (2001, JRSS B 63). It is
learnt from the residuals. The rows are cut into bins along the lever, and for the mean residual r_k
of bin k, whose standard error is s_k,

    r_k ~ N(d_k, s_k^2),    d_k ~ N(0, tau^2),    tau ~ half-Cauchy.

That is the hierarchical normal model of Gelman (2006, Bayesian Analysis 1). Where many rows show
the curve to be right, tau is small, and the discrepancy d adds little to an interval.
"""

import numpy as np

from plsformula.numerics.arrays.autocorrelation import variance_inflation
from plsformula.numerics.types import Floats

#: The most bins, and the fewest rows in one.
_MAX_BINS = 12
_ROWS_PER_BIN = 8
#: The prior median of tau, as a share of the standard deviation of the lever's fitted effect.
_PRIOR_SHARE = 0.25
#: The number of quantiles of that prior at which the posterior of tau is computed.
_N_QUANTILES = 100


def discrepancy_draws(
    values: Floats,
    residuals: Floats,
    setting: float,
    effect_sd: float,
    are_dependent: bool,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return `count` draws of the discrepancy in the bin that holds a `setting`.

    Parameters
    ----------
    values, residuals : (n,) arrays
        The lever's values, with NaN where unknown, and the model's residuals, in the model's order.
    setting : float
    effect_sd : float
        The standard deviation of the lever's part of the fit.
    are_dependent : bool
        Whether neighbouring rows may be correlated.
    """
    is_known = ~np.isnan(values)
    values = values[is_known]
    residuals = residuals[is_known] - residuals[is_known].mean()
    n_bins = min(_MAX_BINS, len(values) // _ROWS_PER_BIN)
    edges = np.unique(np.quantile(values, np.arange(1, n_bins) / max(n_bins, 1), method="lower"))
    is_in_bin = np.searchsorted(edges, values) == np.arange(len(edges) + 1)[:, None]
    counts = is_in_bin.sum(axis=1)
    if np.count_nonzero(counts) < 3 or not residuals.any():  # Any curve fits two bins.
        return np.zeros(count)

    own_bin = min(np.searchsorted(edges, setting), np.count_nonzero(counts) - 1)
    is_in_bin = is_in_bin[counts > 0]
    counts = counts[counts > 0]
    means = is_in_bin @ residuals / counts
    variances = residuals.var() / counts
    if are_dependent:
        contrasts = is_in_bin - is_in_bin.mean(axis=1, keepdims=True)
        variances *= variance_inflation(contrasts * residuals, len(values)).mean()

    shares = (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES
    taus = _PRIOR_SHARE * effect_sd * np.tan(np.pi / 2 * shares)
    totals = taus[:, None] ** 2 + variances
    log_likelihoods = -(np.log(totals) + means**2 / totals).sum(axis=1) / 2
    # Fitting the curve took up about two of the bins' degrees of freedom, as REML would allow for.
    log_likelihoods += np.log(totals).mean(axis=1)
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    tau = rng.choice(taus, count, p=weights / weights.sum())
    trust = tau**2 / (tau**2 + variances[own_bin])
    return np.asarray(rng.normal(trust * means[own_bin], np.sqrt(trust * variances[own_bin])))
