"""The public classes for the Lasso (Tibshirani, 1996).

They check the user's arguments and pass each question on: to `methods.lasso` for the fit, where the
equation is given, to `analysis.lasso` for the path, and to `report.methods.lasso` for the text and
plots. The end of the file registers the method.
"""

from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.cross_validation import DEFAULT_CV
from plsformula.analysis.lasso import LassoRun
from plsformula.design.matrix.classes import ManyClasses, TwoClasses
from plsformula.design.matrix.counts import Counts
from plsformula.design.matrix.response import Response
from plsformula.methods.lasso import LassoProcedure
from plsformula.models.model import Model
from plsformula.models.results import Results
from plsformula.models.table import Method, register
from plsformula.r.lasso import lasso_in_r
from plsformula.report.methods.lasso import describe, plot_path
from plsformula.report.render.axes import Axes


class Lasso(Model):
    """Least squares with an L1 penalty, whose exact path is found by least angle regression.

    For classes and counts it is logistic or Poisson regression with the same penalty.

    Build it with `from_formula`, or from ``endog`` and ``exog`` as `Model` describes.
    """

    def fit(
        self,
        fraction: float | None = None,
        *,
        lambda_: float | None = None,
        l1_ratio: float = 1,
        tune: str = "lambda",
        cv: Any = DEFAULT_CV,
        rule: str = "min",
        rng: Any = 0,
    ) -> "LassoResults":
        """Fit the model. Without `fraction` or `lambda_`, cross-validation chooses the penalty.

        Parameters
        ----------
        fraction : float, optional
            The L1 norm of the scaled coefficients, as a share of that at the end of the path.
        lambda_ : float, optional
            The penalty in RSS / 2 + lambda * sum |b|, on centred columns of unit length. For a
            fold or a subsample it is multiplied by the square root of that part's share of the
            rows. For classes and counts, half the deviance takes the place of RSS / 2, and there is
            no `fraction`.
        l1_ratio : float
            Below 1 it gives the elastic net, which keeps correlated columns together where the
            Lasso picks one. It is the Lasso's share of the penalty, as glmnet's alpha is, and the
            rest is that of ridge regression. There is then no `fraction`.
        tune : {"lambda", "fraction"}
            What cross-validation chooses. "fraction" is as in R's cv.lars, and is unreliable
            where there are about as many columns as rows.
        cv, rule, rng
            As for `PLS.fit`.

        Returns
        -------
        LassoResults
        """
        procedure = LassoProcedure(fraction, lambda_, tune, rule, l1_ratio)
        (run,) = self.fit_procedures({"lasso": procedure}, cv, rng)
        return LassoResults(self, run)


class LassoResults(Results[LassoRun]):
    """The Lasso at one penalty. It also has everything that `Results` has.

    The path is the coefficients as a function of the penalty. It is linear between its knots, at
    which a column enters or leaves. For classes, counts and the elastic net it has instead a knot
    at each penalty that was tried, and ends at the last of them.

    `fraction`, `lambdas`, `path`, `steps` and `plot_path` need the whole path. A fit that is tuned
    by its penalty stops early, so the first use of one of them computes the rest.
    """

    @property
    def fraction(self) -> float:
        """The L1 norm of the scaled coefficients, as a share of that at the end of the path."""
        return self.run.fraction

    @property
    def lambda_(self) -> float:
        """The penalty, as R's lars defines it.

        scikit-learn's alpha is this over sqrt(n) if the columns are standardised, and this over n
        if they have unit length.
        """
        return self.run.fit.lambda_

    @property
    def lambdas(self) -> pd.Series:
        """The penalty at each knot, falling to 0."""
        lambdas = pd.Series(self.run.whole_path.lambdas, name="lambda", copy=True)
        return lambdas.rename_axis("knot")

    @property
    def path(self) -> pd.DataFrame:
        """The candidate columns' coefficients at each knot, in original units."""
        by_response = self.run.coefs_at_knots().transpose(2, 0, 1)  # (responses, knots, columns)
        frames = [pd.DataFrame(coef, columns=self._dataset.columns) for coef in by_response]
        return self._dataset.response.join_by_column(frames).rename_axis("knot")

    @property
    def steps(self) -> pd.DataFrame:
        """Each entry to the path or exit from it, in order.

        The columns are `action` ("add" or "drop"), `term`, `lambda` and `fraction`. With more than
        two classes, `response` names the class whose coefficient it is.
        """
        path = self.run.whole_path
        events = path.events
        response = self._dataset.response
        # The path has one coefficient for each pair of a column and a response, column by column.
        columns, response_numbers = np.divmod(events.column, len(response.names))
        table = {
            "action": np.where(events.action > 0, "add", "drop"),
            "term": self._dataset.columns[columns],
            "lambda": path.lambdas[events.knot],
            "fraction": path.fractions[events.knot],
        }
        if response.has_several_columns:
            table["response"] = pd.Index(response.names)[response_numbers]
        return pd.DataFrame(table, index=pd.RangeIndex(1, len(events.knot) + 1, name="step"))

    def plot_path(self, ax: Axes | None = None) -> Axes:
        """Plot the standardised coefficients along the path, and mark the chosen penalty."""
        return plot_path(self.run, ax)


register(
    Method(
        name="lasso",
        title="Lasso",
        procedure=LassoProcedure,
        results=LassoResults,
        run=LassoRun,
        describe=describe,
        in_r=lasso_in_r,
        responses=(Response, TwoClasses, ManyClasses, Counts),
        phrase="the Lasso",
    )
)
