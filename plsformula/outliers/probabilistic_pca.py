"""Probabilistic principal component analysis: a covariance matrix that stays invertible.

The applicability domain needs Mahalanobis distances, also where there are more columns than rows.
So the covariance of k columns is modelled by a components and equal noise in every direction:

    Sigma = W'W + noise * I,        with loadings W (a, k).

The maximum likelihood estimates come from the eigenvalues and eigenvectors of the sample
covariance. By the Woodbury identity only an (a, a) matrix is ever inverted:

    inv(Sigma) = (I - W' inv(M) W) / noise,        with M = WW' + noise * I.

Source: Tipping and Bishop (1999), "Probabilistic principal component analysis", Journal of the
Royal Statistical Society B 61, 611-622.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plsformula.numerics.types import Floats, reciprocal

#: No reading is taken to be more precise than this share of its column's standard deviation. Where
#: a column is computed from others, as a difference of two temperatures is, the training rows obey
#: that identity to the last digit. New rows with fewer decimals break it, and are not faulty.
#: A larger share would hide the small faults that matter in a smooth spectrum.
_MIN_NOISE_SD = 1e-4
#: A variance below this share of a standardised column's is rounding error.
_NEGLIGIBLE = 1e-10
#: The decimals that loadings are rounded to. More would only lengthen a saved model.
_LOADING_DECIMALS = 8
#: The most components, which bounds the size of a saved model.
_MAX_COMPONENTS = 30
#: The rows needed for each component. This is a rule of thumb: the number is not tuned.
_ROWS_PER_COMPONENT = 3


def default_n_components(n_columns: int, n_rows: int) -> int:
    """Return the number of components to fit to a table of this shape."""
    return min(n_columns, n_rows // _ROWS_PER_COMPONENT, _MAX_COMPONENTS)


@dataclass(frozen=True, eq=False)
class ProbabilisticPCA:
    """The covariance W'W + noise * I of k centred columns.

    Attributes
    ----------
    loadings : (a, k) array
        W. Each row is a principal direction, times the root of its variance above the noise.
    noise : float
        The variance in every direction that the components leave out.
    """

    loadings: Floats
    noise: float

    @classmethod
    def learn(cls, z: Floats, n_components: int) -> "ProbabilisticPCA":
        """Fit the model by maximum likelihood to centred columns (k, n) with no missing values."""
        n_columns = len(z)
        variances, directions = _principal_components(z, n_components)
        if n_components < n_columns:
            noise = variances[n_components:].sum() / (n_columns - n_components)
        else:
            # With every component kept, this choice reproduces the sample covariance.
            noise = variances[-1]
        noise = max(float(noise), _MIN_NOISE_SD**2)
        lengths = np.sqrt(np.maximum(variances[:n_components] - noise, 0))
        loadings = np.transpose(directions * lengths)
        return cls(loadings.round(_LOADING_DECIMALS), noise)

    @cached_property
    def _m_matrix(self) -> Floats:
        """M = WW' + noise * I, (a, a)."""
        return self.loadings @ self.loadings.T + self.noise * np.eye(len(self.loadings))

    @cached_property
    def _to_scores(self) -> Floats:
        """inv(M) W, (a, k), which gives a complete row's expected scores."""
        return np.asarray(np.linalg.solve(self._m_matrix, self.loadings))

    @property
    def log_determinant(self) -> float:
        """The logarithm of the determinant of Sigma."""
        n_components, n_columns = self.loadings.shape
        _, log_det_m = np.linalg.slogdet(self._m_matrix)
        return float(log_det_m + (n_columns - n_components) * math.log(self.noise))

    @cached_property
    def precision_sd(self) -> Floats:
        """The standard deviations (k,) of inv(Sigma) z, which are the roots of diag(inv(Sigma))."""
        leverage = (self.loadings * self._to_scores).sum(axis=0)
        return np.sqrt(np.maximum(1 - leverage, _NEGLIGIBLE) / self.noise)

    @property
    def min_residual_sd(self) -> Floats:
        """A lower limit (k,) for the standard deviation of each column's weighted residual.

        It is about what noise of `_MIN_NOISE_SD` in every column would give by itself. The weighted
        residuals are defined at `precision_times`.
        """
        return self.precision_sd * _MIN_NOISE_SD / math.sqrt(self.noise)

    def precision_times(self, z: Floats) -> Floats:
        """Return inv(Sigma) z for m centred rows `z`, (k, m).

        Entry j is the residual of column j from its regression on all the other columns, divided
        by the variance of that residual. So these are called the *weighted residuals*. Their
        products with a row's values add up to its squared Mahalanobis distance.

        A missing value is taken at its conditional mean, so its own entry is 0.
        """
        is_missing = np.isnan(z)
        has_missing = bool(is_missing.any())
        zero_filled = np.where(is_missing, 0.0, z) if has_missing else z
        scores = self._to_scores @ zero_filled
        if has_missing:
            for row in np.flatnonzero(is_missing.any(axis=0)):
                missing_loadings = self.loadings[:, is_missing[:, row]]
                m_of_observed = self._m_matrix - missing_loadings @ missing_loadings.T
                scores[:, row] = np.linalg.solve(m_of_observed, self.loadings @ zero_filled[:, row])
        residuals = zero_filled - self.loadings.T @ scores
        residuals[is_missing] = 0.0
        residuals *= 1 / self.noise
        return np.asarray(residuals)


def fit_covariance(z: Floats) -> ProbabilisticPCA:
    """Fit Sigma to centred columns (k, n), with each missing value at its column's mean."""
    n_columns, n_rows = z.shape
    if n_columns < 2:
        return ProbabilisticPCA(loadings=np.zeros((0, n_columns)), noise=1.0)
    return ProbabilisticPCA.learn(np.nan_to_num(z), default_n_components(n_columns, n_rows))


def principal_axes(z: Floats, max_components: int) -> Floats:
    """Return the leading unit directions (a, k) of centred columns (k, n), if they vary at all."""
    variances, directions = _principal_components(z, max_components)
    return np.asarray(directions.T[variances[:max_components] > _NEGLIGIBLE])


def _principal_components(z: Floats, n_components: int) -> tuple[Floats, Floats]:
    """Return all the variances in falling order, and the leading unit directions (k, a)."""
    n_columns, n_rows = z.shape
    # ZZ' and Z'Z have the same nonzero eigenvalues, so the smaller of the two is decomposed.
    is_wide = n_columns > n_rows
    cross_products = z.T @ z if is_wide else z @ z.T
    variances, vectors = np.linalg.eigh(cross_products / n_rows)
    directions = vectors[:, ::-1][:, :n_components]
    if is_wide:
        directions = z @ directions
    return variances[::-1], directions * reciprocal(np.linalg.norm(directions, axis=0))
