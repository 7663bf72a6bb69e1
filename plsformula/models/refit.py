"""The statsmodels least-squares fit of selected columns."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS, OLSResults, RegressionResultsWrapper

from plsformula.core.arrays import Ints
from plsformula.core.scaling import Linear
from plsformula.design.dataset import Dataset
from plsformula.report.summary import EscapedSummary


class SelectedOLSResults(OLSResults):
    """statsmodels' results, whose summary says that the terms were selected."""

    caveat: str

    def summary(self, *args: Any, **kwargs: Any) -> Any:
        """Return statsmodels' summary, with the caveat under it."""
        return EscapedSummary(super().summary(*args, **kwargs), [self.caveat])


def refit_ols(dataset: Dataset, linear: Linear, columns: Ints, caveat: str) -> Any:
    """Fit OLS on standardised columns, so that units and offsets cost no digits."""
    mean, sd = linear.x_mean[columns], linear.x_sd[columns]
    x = dataset.data.x[columns].T
    x = np.column_stack([np.ones(len(x)), np.where(np.isnan(x), mean, x)])
    back = np.diag(np.append(1, 1 / sd))
    back[0, 1:] = -mean / sd
    y = pd.Series(dataset.data.y[0], dataset.index, name=str(dataset.response_names[0]), copy=True)
    scaled = OLS(y.to_numpy(), (x - np.append(0, mean)) / np.append(1, sd)).fit()
    names = ["Intercept", *map(str, dataset.columns[columns])]
    model = OLS(y, pd.DataFrame(x, dataset.index, names), hasconst=True)
    model.rank = len(names)
    model.pinv_wexog = back @ scaled.model.pinv_wexog
    model.normalized_cov_params = back @ scaled.normalized_cov_params @ back.T
    model.wexog_singular_values = np.linalg.svd(x, compute_uv=False)
    results = SelectedOLSResults(model, back @ scaled.params, model.normalized_cov_params)
    results.caveat = f"The p-values are {caveat}"
    return RegressionResultsWrapper(results)
