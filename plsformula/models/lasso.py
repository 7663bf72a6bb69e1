"""The Lasso."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plsformula.core.arrays import Floats
from plsformula.methods.lasso import LassoFit, LassoProcedure
from plsformula.models.describe import Description
from plsformula.models.folding import DEFAULT_CV
from plsformula.models.model import Model
from plsformula.models.results import Results
from plsformula.report import words

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Lasso(Model):
    """The Lasso, by its exact path.

    Build it with `from_formula`, or from ``endog`` and ``exog`` as `Model` describes.
    """

    def fit(
        self,
        fraction: float | None = None,
        *,
        lambda_: float | None = None,
        cv: Any = DEFAULT_CV,
        rule: str = "min",
        rng: Any = 0,
    ) -> "LassoResults":
        """Fit the model. With neither bound given, cross-validation chooses the fraction.

        Parameters
        ----------
        fraction : float, optional
            The L1 norm of the scaled coefficients, over that at the end of the path.
        lambda_ : float, optional
            The penalty in RSS / 2 + lambda * L1, on centred columns of unit length.
        cv, rule, rng
            As for `PLS.fit`.

        Returns
        -------
        LassoResults
        """
        procedure = LassoProcedure(fraction, lambda_, rule)
        folding, sample = self._prepare({"lasso": procedure}, cv, rng)
        return LassoResults(self, folding, procedure, procedure.fit(sample))


class LassoResults(Results[LassoProcedure, LassoFit]):
    """A point on the Lasso's path. See `Results` for what every result has."""

    _name = "lasso"

    @property
    def fraction(self) -> float:
        """The L1 norm of the scaled coefficients, over that at the end of the path."""
        return self._fit.fraction

    @property
    def lambda_(self) -> float:
        """The penalty, as R's lars defines it. scikit-learn's alpha is this over n."""
        return self._fit.lambda_

    @property
    def lambdas(self) -> pd.Series:
        """The penalty at each knot, falling to 0."""
        return pd.Series(self._fit.path.lambdas, self._knots, name="lambda", copy=True)

    @property
    def path(self) -> pd.DataFrame:
        """The candidate columns' coefficients at each knot, in original units."""
        path, sd = self._fit.path, self._fit.linear.x_sd
        coefs = np.zeros((len(path.coefs), len(sd)))
        coefs[:, path.columns] = path.coefs / (sd[path.columns] * np.sqrt(self.nobs - 1))
        return pd.DataFrame(coefs, self._knots, self._dataset.columns, copy=False)

    @property
    def steps(self) -> pd.DataFrame:
        """The path's events: `action` ("add" or "drop"), `term`, `lambda` and `fraction`."""
        path = self._fit.path
        knots, columns, actions = path.events.T
        events = {
            "action": np.where(actions > 0, "add", "drop"),
            "term": self._dataset.columns[columns],
            "lambda": path.lambdas[knots],
            "fraction": path.fractions[knots],
        }
        return pd.DataFrame(events, pd.RangeIndex(1, len(knots) + 1, name="step"))

    def plot_path(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the standardised coefficients along the path, with the choice marked."""
        from plsformula.report import variable_plots

        path = self._fit.path
        coefs = path.coefs / (self._fit.linear.y_sd[0] * np.sqrt(self.nobs - 1))
        frame = pd.DataFrame(coefs, path.fractions, self._dataset.columns[path.columns])
        return variable_plots.lasso_path(frame, self.fraction, self.std_params, ax)

    @property
    def _knots(self) -> pd.Index:
        return pd.RangeIndex(len(self._fit.path.lambdas), name="knot")

    def _more_columns(self) -> dict[str, Floats]:
        columns = self._fit.path.events[:, 1]
        entered = np.full(len(self._dataset.columns), np.nan)
        unique, first = np.unique(columns, return_index=True)
        entered[unique] = first + 1
        return {"entered": entered}

    def _describe(self) -> Description:
        procedure = self._procedure
        return Description(
            title="Lasso Regression",
            tuned=f"fraction {words.fixed(self.fraction, 2)}",
            rule=procedure.rule if procedure.tunes else None,
            facts=[("Lambda", words.number(self.lambda_))],
        )
