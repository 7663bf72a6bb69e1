"""The public classes for partial least squares (PLS) regression, and for selections from it.

PLS regresses the response on a few components, which are the combinations of the predictors that
have the most covariance with it (Wold, Sjöström and Eriksson, 2001, Chemometrics and Intelligent
Laboratory Systems 58). A *selection* keeps the terms that are important in that model, such as
those with a high variable importance in projection (VIP), and fits PLS to them again.

The classes check the user's arguments and leave the work to others: `methods.pls` for the fit,
`analysis.pls` for the tables, and `report.methods.pls` for the words and plots. The end of the
file enters PLS and its five selections in the table of methods.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from plsformula.analysis.components import Components, with_ncomp
from plsformula.analysis.cross_validation import DEFAULT_CV
from plsformula.analysis.pls import PLSRun, Selection, SelectionRun
from plsformula.design.matrix.classes import ManyClasses, TwoClasses
from plsformula.design.matrix.response import MultipleResponses, Response
from plsformula.errors import OptionError, check_choice
from plsformula.methods.interval_pls import IntervalSelection
from plsformula.methods.pls import PLSProcedure
from plsformula.methods.pls_selection import SELECTIONS, PLSSelection
from plsformula.models.model import Model
from plsformula.models.orthogonal import OrthogonalResults
from plsformula.models.prediction import decode_predictions
from plsformula.models.results import Results
from plsformula.models.table import METHODS, Method, register
from plsformula.r.counterpart import Counterpart
from plsformula.r.pls import IntervalsInR, PLSInR, SelectionInR
from plsformula.report.methods import pls as report
from plsformula.report.parts import row_plots
from plsformula.report.render.axes import Axes


class PLS(Model):
    """Partial least squares regression, for one response, several, or classes (PLS-DA).

    Build it with `from_formula`, or from ``endog`` and ``exog`` as `Model` describes.
    """

    def fit(
        self,
        ncomp: int | None = None,
        *,
        max_ncomp: int = 20,
        scale: bool | str = True,
        balance: bool | float = False,
        cv: Any = DEFAULT_CV,
        rule: str = "min",
        rng: Any = 0,
    ) -> "PLSResults":
        """Fit the model.

        Parameters
        ----------
        ncomp : int, optional
            The number of components. If left out, cross-validation chooses it, and may choose 0.
        max_ncomp : int
            The most components to try.
        scale : {True, False, "pareto"}
            True divides each centred column by its standard deviation, and does the same to
            several responses. "pareto" divides by the square root of it. False only centres.
        balance : bool or float
            Weight the columns so that each cluster of near-copies counts as one variable. Columns
            are near-copies from an absolute correlation of 0.98, or from the number given.
        cv : "auto", int, "loo", "blocks", array, splitter or None
            "auto" is five folds that follow the rows' structure: blocks for a time series, and
            otherwise shuffled. Or give a number of shuffled folds, leave-one-out, five contiguous
            blocks, a fold label for each row, a scikit-learn splitter or the list of its splits,
            or None if nothing is left to tune.
        rule : {"min", "onesigma"}
            Take the lowest error, or the simplest model within a standard error of it.
        rng : int or Generator
            Shuffles the folds.

        Returns
        -------
        PLSResults
        """
        procedure = PLSProcedure(
            ncomp=ncomp, max_ncomp=max_ncomp, scale=scale, balance=balance, rule=rule
        )
        (run,) = self.fit_procedures({"pls": procedure}, cv, rng)
        return PLSResults(self, run)


class PLSResults(Results[PLSRun]):
    """A PLS fit to all the candidate columns, with components numbered from 1.

    It also has everything that `Results` has.
    """

    @property
    def vip(self) -> pd.Series:
        """Each column's variable importance in the projection, in PLS on all the candidates."""
        return self.run.vip

    def select(
        self,
        method: str = "vip",
        *,
        cutoff: float | str | None = None,
        n_select: int | None = None,
        width: int | None = None,
    ) -> "PLSSelectionResults":
        """Select terms, and refit PLS on them with the same options and folds.

        Parameters
        ----------
        method : {"vip", "beta", "wold", "sr", "interval"}
            "vip" keeps the terms whose VIP reaches the cutoff, and "beta" those with the largest
            standardised coefficients (Chong and Jun, 2005). "wold" drops a term only if its VIP is
            below the cutoff, and its standardised coefficient is below the cutoff times the root
            mean square of them all. "sr" keeps the terms whose selectivity ratio reaches the
            cutoff. "interval" is forward interval PLS, which adds runs of neighbouring terms.
        cutoff : float or "cv", optional
            For "vip" and "wold" the default is 1, and "cv" tries 0.5, 0.6, ... 2.0. For "sr" the
            default is "cv", which tries 0 and five values a decade from 0.001 to 100.
        n_select : int, optional
            For "beta": the number of terms to keep. If left out, cross-validation chooses it.
        width : int, optional
            For "interval": the number of terms in an interval. The default makes about 20 of them.

        Returns
        -------
        PLSSelectionResults
        """
        check_choice("method", method, (*SELECTIONS, "interval"))
        procedure: Selection
        if method == "interval":
            _refuse_options(method, cutoff=cutoff, n_select=n_select)
            procedure = IntervalSelection(self.run.pls, width)
        else:
            _refuse_options(method, width=width)
            procedure = PLSSelection(self.run.pls, method, cutoff, n_select)
        return PLSSelectionResults(self.model, self.run.select(procedure, METHODS[method].title))

    def predict(
        self, data: Any = None, *, which: str = "response", ncomp: int | None = None
    ) -> pd.Series:
        """Predict the response, by the fitted number of components or by another.

        Parameters
        ----------
        data, which
            As for `Results.predict`.
        ncomp : int, optional
            The number of components to use, as in R. It may be more than were fitted.

        Returns
        -------
        Series
        """
        run = self.run if ncomp is None else with_ncomp(self.run, ncomp)
        return decode_predictions(run.predictor, run.read(data), which)

    def errors_by_component(self, test: Any = None) -> pd.DataFrame:
        """Return the errors with 0, 1, 2, ... components, up to the most that tuning tried.

        Parameters
        ----------
        test : DataFrame, optional
            Test rows, as for `evaluate`.

        Returns
        -------
        DataFrame
            `RMSEC` is the root mean squared error in the training rows, `RMSECV` that in the folds,
            and `RMSEP` that in the test rows. With several responses they come under each name.
            After `select`, the terms are selected again in each fold.
        """
        return Components(self.run).errors(test)

    def orthogonal(self) -> OrthogonalResults:
        """Return the OPLS form: one predictive component, and others unrelated to the response.

        It is the same model, so it predicts the same. It needs one response, or two classes.
        """
        return OrthogonalResults(self.run, self.predict)

    def plot_vip(self, ax: Axes | None = None) -> Axes:
        """Plot the VIPs and their cutoff."""
        return report.plot_vip(self.run, ax)

    def plot_vip_coefficients(self, ax: Axes | None = None, response: Hashable = None) -> Axes:
        """Plot VIP against the standardised coefficient, both from PLS on all the candidates."""
        return report.plot_vip_coefficients(self.run, response, ax)

    @property
    def ncomp(self) -> int:
        """The number of components."""
        return self.run.ncomp

    @property
    def scores(self) -> pd.DataFrame:
        """The scores T, with a row for each observation and a column for each component."""
        return self.run.scores

    def transform(self, data: Any) -> pd.DataFrame:
        """Return the scores of new rows, on the scale of `scores`.

        Parameters
        ----------
        data : DataFrame
            The new rows, as for `predict`.

        Returns
        -------
        DataFrame
        """
        return self.run.transform(data)

    @property
    def loadings(self) -> pd.DataFrame:
        """The loadings P, with a row for each candidate column, on the scale that PLS worked on."""
        return self.run.loadings

    @property
    def weights(self) -> pd.DataFrame:
        """The unit-length NIPALS weights W, with a row for each candidate column."""
        return self.run.weights

    @property
    def explained_variance(self) -> pd.DataFrame:
        """The fraction of `x` and of `y` that each component explains."""
        return self.run.explained_variance

    @property
    def selectivity_ratio(self) -> pd.Series:
        """Each column's variance that the fitted response explains, over the rest of its variance.

        This is the selectivity ratio of Rajalahti and others (2009).
        """
        selectivity_ratio, _ = self.run.selectivity_ratio_and_smc
        return self._label(selectivity_ratio, self._dataset.columns)

    @property
    def smc(self) -> pd.Series:
        """Each column's significance multivariate correlation (Tran and others, 2014).

        It is an F statistic with 1 and n - 2 degrees of freedom.
        """
        _, smc = self.run.selectivity_ratio_and_smc
        return self._label(smc, self._dataset.columns)

    def jackknife(self) -> pd.DataFrame:
        """Test each coefficient against its variation over the folds, as R's jack.test does.

        Returns
        -------
        DataFrame
            `se` in the units of `params`, `t`, and `p` with one degree of freedom fewer than
            there are folds. With several responses, under each name. The tests are approximate.
        """
        return self.run.jackknife()

    def diagnostics(self, data: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Tell which rows are outliers, and give Hotelling's T2 and Q for each.

        Parameters
        ----------
        data : DataFrame, optional
            New rows. The default is the training rows.
        alpha : float
            About the share of ordinary rows that are called outliers. It is also the level of
            each of the two classical limits.

        Returns
        -------
        DataFrame
            `outlier` is true for a row that is unlike the training rows, or that has too many
            missing values to tell. For new rows at ``alpha=0.01`` it is the `unusual` of
            `get_prediction`, which also gives the reasons. A larger `alpha` only adds rows.

            `t2` (extreme within the components) and `q` (not described by them) come with their
            classical limits `t2_limit` and `q_limit`. They do not decide `outlier`.

            Training rows are judged as if held out. They also have their held-out `resid`, and are
            outliers beyond `resid_limit`, which a share `alpha` of whole tables pass in some row.
        """
        return self.run.diagnostics(data, alpha)

    def contributions(self, data: Any = None, *, statistic: str = "q") -> pd.DataFrame:
        """Split each row's T2 or Q among the model's columns, to see what makes it large.

        Parameters
        ----------
        data : DataFrame, optional
            New rows. The default is the training rows.
        statistic : {"q", "t2"}

        Returns
        -------
        DataFrame
            Each row adds up to its statistic. A part of T2 can be negative.
        """
        check_choice("statistic", statistic, ("q", "t2"))
        return self.run.contributions(data, statistic)

    def plot_scores(
        self,
        ax: Axes | None = None,
        components: Sequence[int] | None = None,
        alpha: float = 0.05,
        color: Any = None,
    ) -> Axes:
        """Plot two components' scores, by default the first two, in their T2 ellipse.

        `color` is the name of a column, or a value for each row. Numbers and dates get a scale of
        colours, and labels a colour each. The default is the classes, if there are any.
        """
        return report.plot_scores(self.run, components, alpha, ax, color)

    def plot_loadings(
        self, ax: Axes | None = None, components: Sequence[int] | None = None
    ) -> Axes:
        """Plot the given components' loadings, by default the first two."""
        return report.plot_loadings(self.run, components, ax)

    def plot_diagnostics(
        self, ax: Axes | None = None, data: Any = None, alpha: float = 0.05
    ) -> Axes:
        """Plot T2 against Q with their limits, for the training rows or for new ones.

        The outliers of `diagnostics` are orange, whichever side of those limits they lie on.
        """
        return row_plots.t2_against_q(self.diagnostics(data, alpha=alpha), 1 - alpha, ax)


class PLSSelectionResults(PLSResults):
    """PLS refitted on the terms that `select` kept.

    `vip` is that of PLS on all the candidates. The components, coefficients and diagnostics are
    those of the refit. For `cv_results`, the selection is made afresh in every fold.
    """

    run: SelectionRun

    @cached_property
    def pls(self) -> PLSResults:
        """The fit of PLS to all the candidates, from which the terms were selected."""
        return PLSResults(self.model, self.run.base)

    @property
    def cutoff(self) -> float | None:
        """The cutoff used, or None for "beta" and "interval"."""
        return None if self.method in ("beta", "interval") else self.run.fit.threshold

    @property
    def n_select(self) -> int:
        """The number of terms selected."""
        return len(self.selected)


def _refuse_options(method: str, **options: object) -> None:
    """Raise an error if any of these options, which do not apply to `method`, was given."""
    for name, value in options.items():
        if value is not None:
            raise OptionError(f"{name} does not apply to {method!r}. Leave it out.")


#: PLS takes every kind of response: one number, several, two classes, or more.
_RESPONSE_KINDS = (Response, MultipleResponses, TwoClasses, ManyClasses)


def _selection_method(
    name: str, title: str, procedure: type[Selection], in_r: type[Counterpart[Any]]
) -> Method:
    """Return the entry in the table of methods for one way to select from PLS."""
    return Method(
        name=name,
        title=title,
        procedure=procedure,
        results=PLSSelectionResults,
        run=SelectionRun,
        describe=report.describe_selection,
        in_r=in_r,
        responses=_RESPONSE_KINDS,
    )


register(
    Method(
        name="pls",
        title="PLS",
        procedure=PLSProcedure,
        results=PLSResults,
        run=PLSRun,
        describe=report.describe,
        in_r=PLSInR,
        responses=_RESPONSE_KINDS,
    )
)
register(_selection_method("vip", "PLS-VIP", PLSSelection, SelectionInR))
register(_selection_method("beta", "PLS-BETA", PLSSelection, SelectionInR))
register(_selection_method("wold", "PLS-Wold", PLSSelection, SelectionInR))
register(_selection_method("sr", "PLS-SR", PLSSelection, SelectionInR))
register(_selection_method("interval", "iPLS", IntervalSelection, IntervalsInR))
