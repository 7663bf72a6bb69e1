"""The PLS models that a calibration tries, and their held-out residuals.

A candidate is a preprocessing recipe, and a length for each column. PLS attends to a column in
proportion to its length, and so the lengths express three choices.

*Scaling.* The lengths are equal (autoscaling), or are the columns' own standard deviations.

*A window* of adjacent channels, as in interval PLS (Nørgaard and others, 2000, Applied Spectroscopy
54, 413-419). The other channels get the length 0.

*Reweighting*, which finds regions of any shape. The lengths are multiplied by the size of an
earlier candidate's coefficients, as in recursive weighted PLS (Rinnan, Andersson, Ridder and
Engelsen, 2014, Journal of Chemometrics 28, 439-447). We first smooth those sizes along the
spectrum, so that whole bands gain or lose weight, and not single noisy channels. In each fold they
come from that fold's own model, so its test rows have no part in the choice of regions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plsformula.methods.calibration.recipes import Recipe, Spectra
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.arrays.scaling import Fold, ScaledData
from plsformula.numerics.solvers.pls import PLSPath, pls_path
from plsformula.numerics.types import Floats, Ints, reciprocal

#: The standard deviation of the kernel that smooths along a spectrum, as a share of its length.
_SMOOTHING_SHARE = 0.01
#: A column that is reweighted below this share of the largest weight is left out, to save time.
_NEGLIGIBLE_WEIGHT = 1e-3
#: Sums of squares that differ by less than this share of the response's are equal but for rounding.
_TIE = 1e-14


@dataclass(frozen=True, eq=False)
class Variant:
    """What sets one candidate apart from the others.

    Attributes
    ----------
    recipe : tuple of Step
        The preprocessing.
    autoscaled : bool
        Whether the columns are scaled to one variance.
    window : range or None
        The positions along the spectrum of the channels that it uses, or None for all.
    reweighted_by : Candidate or None
        The candidate whose coefficients reweight the columns.
    """

    recipe: Recipe
    autoscaled: bool
    window: range | None = None
    reweighted_by: "Candidate | None" = None

    @property
    def has_regions(self) -> bool:
        """Whether it uses a window, or is reweighted."""
        return self.window is not None or self.reweighted_by is not None

    @property
    def n_reweightings(self) -> int:
        """The number of times that the columns have been reweighted."""
        return 0 if self.reweighted_by is None else self.reweighted_by.variant.n_reweightings + 1

    def path(self, spectra: Spectra, train: ScaledData, ncomp: int, fold: int | None) -> PLSPath:
        """Extract up to `ncomp` components from the training set of a `fold`, or from all rows."""
        lengths = self._column_lengths(spectra, train, fold)
        columns = np.flatnonzero(lengths)
        ncomp = min(ncomp, train.effective_n - 1)
        return pls_path(train.x, train.y, columns, lengths[columns], np.ones(len(train.y)), ncomp)

    def _column_lengths(self, spectra: Spectra, train: ScaledData, fold: int | None) -> Floats:
        """Return the length (p,) to which each column is scaled, which is 0 if it is left out."""
        channels = spectra.channels
        lengths = np.ones(len(train.x))
        if not self.autoscaled:
            # A column of another kind has other units, so it counts as much as a typical channel.
            channel_sd = train.sd[channels]
            lengths[channels] = channel_sd * reciprocal(np.sqrt(np.mean(channel_sd**2)))
        lengths *= train.varies

        if self.window is not None:
            lengths[np.delete(channels, self.window)] = 0.0
        if self.reweighted_by is not None:
            coef = self.reweighted_by.coef(spectra, train, fold) * reciprocal(lengths)
            weights = np.sqrt(smoothed_along(channels, (coef**2).sum(axis=0)))
            lengths *= np.where(weights > _NEGLIGIBLE_WEIGHT * weights.max(), weights, 0.0)
        return lengths


@dataclass(frozen=True, eq=False)
class Candidate:
    """A cross-validated model.

    Attributes
    ----------
    variant : Variant
    ncomp : int
        The number of components.
    residuals : (q, tested rows) array
        The held-out residuals, for the test rows of one fold after another.
    fold_coefs : sequence of (q, p) arrays
        Each fold's coefficients of its unit-length columns.
    penalty : float or None
        The ridge penalty on the products of its scores (see `curvature`), or None if it is linear.
    """

    variant: Variant
    ncomp: int
    residuals: Floats
    fold_coefs: Sequence[Floats] = ()
    penalty: float | None = None

    @property
    def is_curved(self) -> bool:
        """Whether it has the products of its scores."""
        return self.penalty is not None

    @property
    def rmse(self) -> float:
        """The root mean square of its held-out residuals."""
        return float(np.sqrt(np.mean(self.residuals**2)))

    def coef(self, spectra: Spectra, train: ScaledData, fold: int | None) -> Floats:
        """Return its coefficients (q, p) of the unit-length columns of a fold, or of all rows."""
        if fold is not None:
            return self.fold_coefs[fold]
        path = self.variant.path(spectra, train, self.ncomp, None)
        return _in_all_columns(path.coef(), path.columns, len(train.x))

    def reweighted(self) -> Variant:
        """Return the variant whose columns are reweighted by this candidate's coefficients."""
        return replace(self.variant, reweighted_by=self)


def cross_validate(spectra: Spectra, variant: Variant, max_ncomp: int) -> Candidate:
    """Cross-validate a variant on `spectra` that have had its recipe, and choose its components."""
    sample = spectra.sample
    data = sample.matrices

    def evaluate(fold: Fold, k: int) -> tuple[PLSPath, Floats]:
        path = variant.path(spectra, fold.train, max_ncomp, k)
        return path, _residuals_by_ncomp(data, fold.train, path, sample.splits.tests[k], max_ncomp)

    paths, by_fold = zip(*sample.map_folds(evaluate, range(len(sample.splits))), strict=True)
    residuals = np.concatenate(by_fold, axis=2)
    press = (residuals**2).sum(axis=(1, 2))
    ncomp = int(np.argmax(press <= press.min() + _TIE * press[0]))
    fold_coefs = [
        _in_all_columns(path.truncated(ncomp).coef(), path.columns, len(data.x)) for path in paths
    ]
    return Candidate(variant, ncomp, residuals[ncomp].copy(), fold_coefs)


def smoothed_along(channels: Ints, values: Floats) -> Floats:
    """Smooth the `values` (p,) of a spectrum's channels, and leave those of any other columns."""
    from scipy.ndimage import gaussian_filter1d  # Only a calibration needs to wait for it.

    smoothed = values.copy()
    if len(channels):
        smoothed[channels] = gaussian_filter1d(values[channels], _SMOOTHING_SHARE * len(channels))
    return smoothed


def to_scores(train: ScaledData, path: PLSPath) -> Floats:
    """Return the matrix (ncomp, p) that turns centred columns, in their units, into the scores."""
    rotations = path.rotations * path.scale / train.length[path.columns]
    return _in_all_columns(rotations, path.columns, len(train.x))


def _residuals_by_ncomp(
    data: Matrices, train: ScaledData, path: PLSPath, rows: Ints, max_ncomp: int
) -> Floats:
    """Return the residuals (max_ncomp + 1, q, rows) of the models with 0, 1, 2, ... components."""
    p = len(data.x)
    centred = np.vstack([data.x[:, rows], data.y[:, rows]]) - train.mean[:, None]
    if train.adjustment is not None:
        centred -= train.adjustment.fitted_values(data.covariates_of(rows), slice(None))
    scores = to_scores(train, path) @ centred[:p]

    contributions = np.zeros((max_ncomp + 1, len(data.y), len(rows)))
    contributions[1 : path.ncomp + 1] = path.y_loadings[:, :, None] * scores[:, None, :]
    return np.asarray(centred[p:] - contributions.cumsum(axis=0))


def _in_all_columns(values: Floats, columns: Ints, p: int) -> Floats:
    """Widen `values` (any, k) of some columns to (any, p), with 0 for the other columns."""
    widened = np.zeros((len(values), p))
    widened[:, columns] = values
    return widened
