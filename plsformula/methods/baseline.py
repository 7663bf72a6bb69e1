"""Fit the null model, with which every method's held-out error is compared.

It has an intercept and any covariates, but none of the candidate predictors. Without covariates it
predicts the training mean or, for a categorical response, the classes' proportions.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from plsformula.methods import lasso_grid
from plsformula.methods.base import Fit
from plsformula.methods.sample import Sample


@dataclass(frozen=True)
class Baseline:
    """The procedure that fits the response's family on no candidate."""

    tunes: ClassVar[bool] = False

    def fit(self, sample: Sample) -> Fit:
        """Fit on the sample."""
        data = sample.matrices
        no_terms = np.zeros(len(data.terms), dtype=bool)
        if data.family.is_least_squares:
            no_columns = np.zeros(0, dtype=np.int64)
            linear = sample.whole().linear(no_columns, np.zeros((len(data.y), 0)))
            return Fit(linear, no_terms, curve=None, chosen=0)
        # The Lasso with an infinite penalty fits just the intercept and the covariates.
        linear, _ = lasso_grid.fit_at(sample.unreduced, np.inf)
        return Fit(linear, no_terms, curve=None, chosen=0, link=sample.link())
