"""A statsmodels least-squares fit of the columns that stepwise regression selected.

It gives users statsmodels' tests and diagnostics, and behaves as if statsmodels had fitted it from
a formula: it predicts from a table, and works with ``anova_lm``.

For accuracy it is solved on standardised columns. The design matrix X becomes X T, where T
divides each column by its standard deviation and takes its mean out through the intercept. If g are
the coefficients of X T, then in original units

    beta = T g        inv(X'X) = T inv(T'X'X T) T'        pinv(X) = T pinv(X T)

All that relies on statsmodels' internals is in `SelectedOLS`, and tests/models/test_ols.py
compares each use with a formula fit.
"""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS, OLSResults, RegressionResultsWrapper

from plsformula.analysis.stepwise import StepwiseRun
from plsformula.design.matrix.patsy_adapter import design_info
from plsformula.design.predictor import Predictor
from plsformula.numerics.types import Ints
from plsformula.report.methods.stepwise import OPTIMISM_WARNING
from plsformula.report.render.summary import EscapedSummary

#: The attributes of a model's data in which ``anova_lm`` looks for patsy's record of the terms.
#: The first serves up to statsmodels 0.14, and the second after it.
_TERM_ATTRIBUTES = ("design_info", "model_spec")


class SelectedOLS(OLS):
    """OLS that is solved on standardised columns, so that units and offsets cost no accuracy.

    Attributes
    ----------
    predictor : Predictor or None
        Computes the columns of new rows. It is None in the copies that statsmodels' diagnostics
        make, which then behave as plain OLS.
    columns : int array
        The positions, in the full design matrix, of the columns after the intercept.
    standardised_fit : RegressionResults
        The fit to the standardised columns, which `fit` sets.
    """

    predictor: Predictor | None = None
    columns: Ints

    def fit(self, method: str = "pinv", *args: Any, **kwargs: Any) -> Any:
        """Fit the model. The arguments and the result are those of statsmodels' `OLS.fit`."""
        if self.predictor is None:
            return super().fit(method, *args, **kwargs)

        # The intercept's column comes first, and is left as it is.
        self._means = np.append(0, self.predictor.linear.x_mean[self.columns])
        self._sds = np.append(1, self.predictor.linear.x_sd[self.columns])
        standardised = OLS(self.endog, self.standardise(self.exog)).fit(method)
        self.standardised_fit = standardised

        to_original = np.diag(1 / self._sds)  # This is T in the module's docstring.
        to_original[0] -= self._means / self._sds
        params = to_original @ standardised.params
        unscaled_covariance = to_original @ standardised.normalized_cov_params @ to_original.T

        # statsmodels' own `fit` sets these four, and its results read them.
        self.rank = len(to_original)
        self.pinv_wexog = to_original @ standardised.model.pinv_wexog
        self.normalized_cov_params = unscaled_covariance
        self.wexog_singular_values = np.linalg.svd(self.exog, compute_uv=False)
        self._attach_terms()

        scale = 1.0  # As in statsmodels' own `fit`. The results estimate the residual variance.
        results = SelectedOLSResults(self, params, unscaled_covariance, scale, *args, **kwargs)
        return RegressionResultsWrapper(results)

    def standardise(self, x: Any) -> Any:
        """Standardise a design matrix (rows, 1 + columns) as the training rows were."""
        return (x - self._means) / self._sds

    def design_matrix(self, data: Any, transform: bool) -> Any:
        """Compute the intercept and the selected columns from a table of the formula's variables.

        An array or a list is returned unchanged, as is any input if `transform` is False.
        """
        if self.predictor is None or not transform or isinstance(data, np.ndarray | list | None):
            return data
        rows = self.predictor.read(data)
        x = rows.x[np.isin(self.predictor.columns, self.columns)]
        intercept = np.ones(len(rows.index))
        return pd.DataFrame(np.column_stack([intercept, x.T]), index=rows.index)

    def _attach_terms(self) -> None:
        """Record which columns make up each term, where ``anova_lm`` will look for it."""
        if self.predictor is not None:
            terms = design_info(self.predictor.design, self.columns)
            self.data.__dict__.update(dict.fromkeys(_TERM_ATTRIBUTES, terms))

    def __getstate__(self) -> dict[str, Any]:
        # patsy's objects cannot be pickled, and statsmodels would seek a formula to remake them.
        # So a copy of the data is pickled without them, and `__setstate__` attaches them again.
        picklable = {
            name: value for name, value in vars(self.data).items() if name not in _TERM_ATTRIBUTES
        }
        data = object.__new__(type(self.data))
        data.__dict__.update(picklable)
        return vars(self) | {"data": data}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._attach_terms()


class SelectedOLSResults(OLSResults):
    """statsmodels' results, which predict from a table and warn that the terms were selected."""

    def predict(self, exog: Any = None, transform: bool = True, *args: Any, **kwargs: Any) -> Any:
        """Predict from a table with the formula's variables."""
        x = self.model.design_matrix(exog, transform)
        # False is statsmodels' `transform`: it must not apply a formula to columns already made.
        return super().predict(x, False, *args, **kwargs)

    def get_prediction(
        self, exog: Any = None, transform: bool = True, *args: Any, **kwargs: Any
    ) -> Any:
        """Predict, with intervals, from a table with the formula's variables."""
        model = self.model
        x = model.data.orig_exog if exog is None else model.design_matrix(exog, transform)
        # The standardised fit is the more accurate, but it has only the classical t intervals.
        if self.cov_type == "nonrobust" and self.use_t:
            standardised_x = model.standardise(x)
            return model.standardised_fit.get_prediction(standardised_x, False, *args, **kwargs)
        return super().get_prediction(x, False, *args, **kwargs)

    def summary(self, *args: Any, **kwargs: Any) -> Any:
        """Return statsmodels' summary, with a warning that selection biases the p-values."""
        has_positional_xname = len(args) >= 2  # It is statsmodels' second argument.
        if self.model.predictor is not None and not has_positional_xname:
            names = pd.Index(self.model.predictor.design.full_column_names)[self.model.columns]
            kwargs.setdefault("xname", ["Intercept", *names])
        return EscapedSummary(
            super().summary(*args, **kwargs), [f"The p-values are {OPTIMISM_WARNING}"]
        )

    def summary2(self, *args: Any, **kwargs: Any) -> Any:
        """Return statsmodels' other summary, with the same warning."""
        summary = super().summary2(*args, **kwargs)
        summary.add_text(f"The p-values are {OPTIMISM_WARNING}")
        return summary


def least_squares(run: StepwiseRun) -> Any:
    """Return the statsmodels fit of the response on the selected columns and any covariates."""
    dataset = run.dataset.with_covariate_columns
    columns = run.fitted_columns
    intercept = np.ones(dataset.matrices.n)
    x = pd.DataFrame(
        np.column_stack([intercept, dataset.matrices.complete.x[columns].T]),
        index=dataset.index,
        columns=["Intercept", *map(str, dataset.columns[columns])],
    )
    y = dataset.response.label(dataset.matrices.y, dataset.index)
    model = SelectedOLS(y.rename(str(dataset.response.names[0])), x, hasconst=True)
    model.predictor = run.predictor
    model.columns = columns
    if run.clusters is None:
        return model.fit()
    return model.fit(cov_type="cluster", cov_kwds={"groups": run.clusters.codes}, use_t=True)
