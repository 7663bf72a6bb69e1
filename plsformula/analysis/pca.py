"""Principal component analysis (PCA) of the candidate columns, for a first look at a table.

With Z the centred and perhaps scaled columns, Z = T P' + E, where the loadings P are the leading
right singular vectors of Z (Wold, Esbensen and Geladi, 1987, Chemometrics and Intelligent
Laboratory Systems 2, 37-52). A row's T2 is the sum of its squared standardised scores, and its Q is
the sum of its squared residuals in E. Their limits are in `control_limits`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis import control_limits
from plsformula.analysis.cross_validation import make_folds
from plsformula.analysis.run import Run
from plsformula.design.dataset import Dataset
from plsformula.errors import DataError, OptionError, check_choice, check_count, check_number
from plsformula.methods.base import Fit
from plsformula.methods.baseline import Baseline
from plsformula.methods.sample import Sample
from plsformula.numerics.types import RANK_TOLERANCE, Floats, reciprocal
from plsformula.outliers.applicability import DomainFit

#: By default there are enough components to explain this share of the variance,
_DEFAULT_SHARE = 0.95
#: but at least this many, so that the scores can be plotted,
_MIN_DEFAULT_NCOMP = 2
#: and at most this many.
_MAX_DEFAULT_NCOMP = 20


@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """The first a principal components of a dataset's p candidate columns.

    Attributes
    ----------
    dataset : Dataset
    is_scaled : bool
        Whether the columns were divided by their standard deviations.
    mean, scaling : (p,) arrays
        What is subtracted from each column, and what it is then multiplied by.
    loadings : (a, p) array
        The directions, each of length 1, with its largest entry positive.
    variances : (rank,) array
        The variances of the scores of all the components that the columns have.
    """

    dataset: Dataset
    is_scaled: bool
    mean: Floats
    scaling: Floats
    loadings: Floats
    variances: Floats

    @classmethod
    def fit(cls, dataset: Dataset, ncomp: int | None, scale: bool | None) -> "PrincipalComponents":
        """Decompose the columns, after imputing any missing values. See `Model.pca`."""
        check_count("ncomp", ncomp, 1, optional=True)
        x = dataset.matrices.complete.x
        if scale is None:
            scale = not (dataset.has_spectrum and len(dataset.channels) == len(x))
        check_choice("scale", scale, (True, False))
        mean = x.mean(axis=1)
        sd = np.where(np.ptp(x, axis=1) > 0, x.std(axis=1, ddof=1), 0.0)
        scaling = reciprocal(sd) if scale else np.sign(sd)

        z = (x - mean[:, None]) * scaling[:, None]
        directions, singular, _ = np.linalg.svd(z, full_matrices=False)
        singular = singular[singular > RANK_TOLERANCE * singular[0]]
        variances = singular**2 / (x.shape[1] - 1)
        loadings = directions.T[: _number_to_keep(ncomp, variances)]
        largest = np.take_along_axis(loadings, np.abs(loadings).argmax(axis=1)[:, None], axis=1)
        return cls(dataset, bool(scale), mean, scaling, loadings * np.sign(largest), variances)

    @property
    def components(self) -> pd.Index:
        """The components' numbers, from 1."""
        return pd.RangeIndex(1, len(self.loadings) + 1, name="component")

    @property
    def explained_variance(self) -> pd.Series:
        """Each component's share of the columns' variance."""
        shares = self.variances[: len(self.loadings)] / self.variances.sum()
        return pd.Series(shares, self.components, name="explained_variance")

    @property
    def scores(self) -> pd.DataFrame:
        """The scores of the rows used."""
        return pd.DataFrame((self.loadings @ self._z).T, self.dataset.index, self.components)

    def transform(self, data: Any) -> pd.DataFrame:
        """Return the scores of new rows. They are NaN if a missing value cannot be imputed."""
        dataset = self.dataset
        # New rows are read as a model reads them. This one has every term, and predicts the mean.
        null_model = Baseline().fit(Sample(dataset.matrices, None)).linear
        fit = Fit(null_model, np.ones(len(dataset.terms), dtype=bool), curve=None, chosen=0)
        rows = Run("pca", "PCA", dataset, make_folds(dataset, None, 0), Baseline(), fit).read(data)
        scores = self.loadings @ self._standardised(rows.x[: len(self.mean)])
        return pd.DataFrame(scores.T, rows.index, self.components)

    def diagnostics(self, alpha: float) -> pd.DataFrame:
        """Return each row's T2 and Q with their limits, and whether it is an outlier."""
        check_number("alpha", alpha, 0, 0.999, above=True)
        dataset = self.dataset
        data = dataset.matrices
        ncomp = len(self.loadings)
        scores = self.loadings @ self._z
        q = np.zeros(data.n)  # With every component, the residuals are only rounding error.
        if ncomp < len(self.variances):
            q = ((self._z - self.loadings.T @ scores) ** 2).sum(axis=0)

        flags = DomainFit.learn(data.x, data.y, dataset.structure, 0).flag_training_rows(
            data.x, alpha
        )
        columns = {
            "t2": (scores**2 / self.variances[:ncomp, None]).sum(axis=0),
            "q": q,
            "t2_limit": control_limits.t2_limit_for_training_rows(alpha, ncomp, data.n),
            "q_limit": control_limits.scaled_chi2_limit(q, alpha),
            "outlier": flags.is_outside,
        }
        return pd.DataFrame(columns, dataset.index)

    @cached_property
    def _z(self) -> Floats:
        return self._standardised(self.dataset.matrices.complete.x)

    def _standardised(self, x: Floats) -> Floats:
        return (x - self.mean[:, None]) * self.scaling[:, None]


def _number_to_keep(ncomp: int | None, variances: Floats) -> int:
    """Check the number of components that was asked for, or choose one."""
    rank = len(variances)
    if rank == 0:
        raise DataError("No candidate column varies, so there are no principal components.")
    if ncomp is None:
        enough = 1 + np.searchsorted(variances.cumsum(), _DEFAULT_SHARE * variances.sum())
        return min(int(np.clip(enough, _MIN_DEFAULT_NCOMP, _MAX_DEFAULT_NCOMP)), rank)
    if ncomp > rank:
        raise OptionError(f"ncomp={ncomp} is too many: these rows and columns have {rank} at most.")
    return ncomp
