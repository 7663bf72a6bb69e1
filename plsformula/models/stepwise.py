"""The public classes for stepwise regression (Efroymson, 1960).

They check the user's arguments and pass each question on: to `methods.stepwise` for the search, to
`analysis.stepwise` for the tables, and to `report.methods.stepwise` for the text. The end of the
file registers the method.
"""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.cross_validation import DEFAULT_CV
from plsformula.analysis.stepwise import GLMStepwiseRun, StepwiseRun
from plsformula.design.matrix.classes import TwoClasses
from plsformula.design.matrix.counts import Counts
from plsformula.design.matrix.response import Response
from plsformula.errors import OptionError, check_number
from plsformula.methods.stepwise import StepwiseProcedure
from plsformula.models.model import Model
from plsformula.models.results import Results
from plsformula.models.table import Method, register, term_numbers
from plsformula.r.stepwise import GLMStepwiseInR, StepwiseInR
from plsformula.report.methods.stepwise import describe, describe_glm
from plsformula.report.parts.wording import wording_of


class Stepwise(Model):
    """Least squares or, for two classes, logistic regression, on terms chosen one at a time.

    Build it with `from_formula`, or from ``endog`` and ``exog`` as `Model` describes.
    """

    def fit(
        self,
        alpha: float | Iterable[float] | None = None,
        *,
        alpha_remove: float | None = None,
        direction: str = "both",
        criterion: str = "p",
        keep: Iterable[Hashable] = (),
        cv: Any = DEFAULT_CV,
        rule: str = "min",
        rng: Any = 0,
    ) -> "StepwiseResults":
        """Fit the model. As in R, an interaction is in the model only while its main effects are.

        Parameters
        ----------
        alpha : float or list of float, optional
            The p-value below which a term enters, or the levels for cross-validation to choose
            among. The default is levels from 0.20 down to about 0.05 over the number of terms.
            Chong and Jun (2005) choose among ``[0.05, 0.10, 0.15, 0.20]``. At a single level the
            tests allow for any groups or time order.
        alpha_remove : float, optional
            The p-value above which a term leaves. The default is `alpha`.
        direction : {"both", "forward", "backward"}
            The first two start from the terms in `keep`, and the last from all terms.
        criterion : {"p", "aic", "bic"}
            Partial F-tests (for classes, likelihood-ratio tests), or an information criterion as
            in R's step.
        keep : list of str
            Terms that are always in the model.
        cv, rule, rng
            As for `PLS.fit`.

        Returns
        -------
        StepwiseResults
        """
        procedure = StepwiseProcedure(
            alpha=alpha,
            alpha_remove=alpha_remove,
            direction=direction,
            criterion=criterion,
            keep=term_numbers(keep, self.dataset),
            rule=rule,
        )
        (run,) = self.fit_procedures({"stepwise": procedure}, cv, rng)
        return StepwiseResults(self, run)


class StepwiseResults(Results[StepwiseRun]):
    """The model at which a stepwise search ended. It also has everything that `Results` has."""

    @property
    def alpha(self) -> float | None:
        """The p-value below which a term entered, or None under an information criterion."""
        return self.run.fit.alpha

    @property
    def steps(self) -> pd.DataFrame:
        """Each step's `action` ("add" or "drop"), `term`, `df`, `F`, `p` and `rsquared`.

        For classes, `chi2` and `deviance` take the places of `F` and `rsquared`. For rows in groups
        or in a time series, `F` and `p` are those of a cluster-robust test.
        """
        return self.run.steps()

    @property
    def bse(self) -> pd.Series:
        """The standard errors of the intercept, the selected columns and any covariates.

        For rows in groups or in a time series they are cluster-robust.
        """
        return self._by_coefficient(self.run.inference.se)

    @property
    def tvalues(self) -> pd.Series:
        """Those coefficients over their standard errors."""
        return self._by_coefficient(self.run.inference.t)

    @property
    def pvalues(self) -> pd.Series:
        """The p-values of Wald's tests. Those of the terms that the search chose are too small."""
        return self._by_coefficient(self.run.inference.p)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients' lower and upper limits, as the columns 0 and 1."""
        check_number("alpha", alpha, 0, 1, above=True)
        return pd.DataFrame(self.run.inference.limits(alpha).T, self.run.coefficient_names)

    def cov_params(self) -> pd.DataFrame:
        """Return the coefficients' covariance matrix."""
        names = self.run.coefficient_names
        return pd.DataFrame(self.run.inference.covariance, names, names, copy=True)

    def coefficient_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the final model's table, with a row for each coefficient, covariates included.

        Parameters
        ----------
        alpha : float
            The share of intervals that miss.

        Returns
        -------
        DataFrame
            `coef`, `se`, `lower`, `upper`, `p` as in `pvalues`, and `optimistic`, which is true for
            a term that the search chose. Classes add `odds_ratio`, `odds_ratio_lower` and
            `odds_ratio_upper`.
        """
        inference = self.run.inference
        lower, upper = self.conf_int(alpha).to_numpy().T
        columns = {"coef": inference.coef, "se": inference.se, "lower": lower, "upper": upper}
        if not inference.family.is_least_squares:
            name = inference.family.ratio_name
            with np.errstate(over="ignore"):
                ratios = np.exp([inference.coef, lower, upper])
            columns |= dict(zip([name, f"{name}_lower", f"{name}_upper"], ratios, strict=True))
        frame = pd.DataFrame(columns, self.run.coefficient_names)
        return frame.assign(p=inference.p, optimistic=self.run.is_optimistic)

    @property
    def llf(self) -> float:
        """The log-likelihood. Like `aic` and `bic`, it takes the rows to be independent."""
        return self.run.inference.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's criterion, as statsmodels has it. For least squares, R's is 2 more."""
        return self.run.inference.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, as statsmodels' OLS and Logit have it."""
        return self.run.inference.bic

    def _by_coefficient(self, values: Any) -> pd.Series:
        return pd.Series(values, self.run.coefficient_names, copy=True)

    @cached_property
    def ols(self) -> Any:
        """The statsmodels OLS fit of the selected terms.

        Its p-values are too small, because the same data chose the terms. For dependent rows it has
        statsmodels' own cluster-robust errors, which with few clusters are smaller than `bse`.
        """
        # Imported here because it loads much of statsmodels, which is slow.
        from plsformula.models.ols import least_squares

        if self.run.fit.link.by_likelihood:
            how = wording_of(self._dataset.response).how_fitted
            raise OptionError(f"{how} See coefficient_table().")
        return least_squares(self.run)


register(
    Method(
        name="stepwise",
        title="Stepwise",
        procedure=StepwiseProcedure,
        results=StepwiseResults,
        run=StepwiseRun,
        describe=describe,
        in_r=StepwiseInR,
        responses=(Response, TwoClasses, Counts),
        phrase="stepwise regression",
        by_likelihood={
            "run": GLMStepwiseRun,
            "describe": describe_glm,
            "in_r": GLMStepwiseInR,
        },
    )
)
