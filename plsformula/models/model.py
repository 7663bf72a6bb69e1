"""The base class of all the public models, which holds the data before any method is fitted.

A `Model` turns a formula and a table, or two arrays, into a `Dataset`. It also offers the analyses
that need no fitted result: tests of each term alone, collinearity, principal components, a split
into training and test rows, and a simulation on the user's own predictors.
Each subclass adds only a ``fit``.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

import sys
from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from plsformula.analysis.cross_validation import DEFAULT_CV, make_folds
from plsformula.analysis.pca import PrincipalComponents
from plsformula.analysis.planted import Planting, simulate
from plsformula.analysis.pls import PLSRun
from plsformula.analysis.run import AnyRun
from plsformula.analysis.splitting import Split, split, standards
from plsformula.analysis.univariate import univariate
from plsformula.design import build
from plsformula.design.declared import Declared
from plsformula.errors import OptionError, check_number
from plsformula.methods.base import Procedure
from plsformula.methods.pls import PLSProcedure
from plsformula.methods.sample import Sample
from plsformula.models.lacking import refuse_arguments
from plsformula.models.pca import PCAResults
from plsformula.models.table import CLASSICAL_METHODS, METHODS, method_names, method_titles
from plsformula.numerics.arrays.collinearity import NEAR_COPY
from plsformula.progress import collect_with_progress, progress_clock
from plsformula.report.parts.collinearity import Collinearity
from plsformula.report.parts.permutation_and_simulation import Simulation
from plsformula.report.parts.row_structure import RowStructure
from plsformula.report.parts.volcano import plot_volcano
from plsformula.report.render.axes import Axes


class Model:
    """A response and its candidate predictors. The intercept is always fitted.

    Parameters
    ----------
    endog : Series, DataFrame or array
        The response.
    exog : DataFrame or array
        The candidate predictors. They are coded as ``.`` codes them in a formula.
    missing : {"auto", "impute", "mean", "drop", "raise"}
        What to do about missing values in the candidates. "impute" predicts them from the other
        columns, and "mean" uses the column's mean, both as learnt in each training set. "drop"
        drops their rows, and "raise" refuses them. "auto" drops if that loses at most a tenth of
        the rows, and otherwise imputes. A row without a response is never used.
    groups : column name, array or False, optional
        Rows with one label are never split between folds. By default groups and replicates are
        looked for, and False says that there are none.
    time : column name, array or bool, optional
        Dates or numbers that order the rows, or True for the table's order. By default a time
        order is looked for, and False says that there is none.
    adjust : list of str, optional
        Columns of `exog` that are covariates, as for `from_formula`.
    positive, family, matched : optional
        As for `from_formula`.

    Attributes
    ----------
    dataset : Dataset
        The design matrix and the response, with their names and the structure of the rows.
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        missing: str = "auto",
        groups: Any = None,
        time: Any = None,
        adjust: Any = None,
        positive: Any = None,
        family: str | None = None,
        matched: bool | None = None,
        **unknown: Any,
    ) -> None:
        refuse_arguments(unknown)
        declared = Declared(groups, time, positive, family, matched)
        self.dataset = build.from_arrays(endog, exog, missing, declared, adjust)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: pd.DataFrame,
        *,
        subset: Any = None,
        missing: str = "auto",
        groups: Any = None,
        time: Any = None,
        adjust: Any = None,
        positive: Any = None,
        family: str | None = None,
        matched: bool | None = None,
        **unknown: Any,
    ) -> Self:
        """Build the model from a formula, such as ``"yield ~ . - batch"``.

        Parameters
        ----------
        formula : str
            R's syntax. A formula is Python code, and sees the caller's functions and constants.
        data : DataFrame
            A table of pandas, Polars, Arrow or R (through rpy2). It is never changed.
        subset : array, optional
            The rows to use: one boolean per row, or index labels.
        missing : {"auto", "impute", "mean", "drop", "raise"}
            As for `Model`.
        groups : column name, array or False, optional
            Rows with one label are never split between folds. ``.`` leaves that column out. By
            default groups and replicates are looked for, and False says that there are none.
        time : column name, array or bool, optional
            Dates or numbers that order the rows, or True for the table's order. Lags follow it,
            folds are blocks of it, and ``.`` leaves that column out. With `groups`, each group is
            a series. By default a time order is looked for, and False says that there is none.
        adjust : list of str, optional
            Covariates: columns, or terms such as ``"factor(batch)"``. Every method keeps them,
            unpenalised, and selects by what they leave unexplained. ``.`` leaves them out.
        positive : label, optional
            Of two classes, the one that coefficients, odds ratios, fold changes and sensitivity
            refer to. As in R, the default is the one that sorts last.
        family : {"gaussian", "binomial", "poisson"}, optional
            "poisson" is for counts, and allows for overdispersion. Their exposure is a term of the
            formula or of `adjust`, such as ``offset(log(hours))``. By default numbers are fitted
            by least squares, and labels as classes.
        matched : bool, optional
            Whether the `groups` are matched sets of classes, such as pairs. Each row is then
            compared only with the others of its set, also in new rows. By default they are if they
            are small and have a fixed mix of the classes.
        **unknown
            Any other argument, such as ``weights``, is refused with what to do instead.

        Returns
        -------
        Model
        """
        refuse_arguments(unknown)
        # As in R, the formula can use the variables of the code that called this method.
        caller = sys._getframe(1)  # noqa: SLF001
        namespace = ChainMap(dict(caller.f_locals), caller.f_globals)
        model = cls.__new__(cls)  # `__init__` is passed over, because it takes arrays.
        declared = Declared(groups, time, positive, family, matched)
        model.dataset = build.from_formula(
            formula, data, namespace, subset, missing, declared, adjust
        )
        return model

    def __repr__(self) -> str:
        n_rows = self.dataset.matrices.n
        n_terms = len(self.dataset.matrices.terms)
        return f"<{type(self).__name__} of {self.endog_names!r}: {n_rows} rows, {n_terms} terms>"

    @property
    def formula(self) -> str | None:
        """The formula, if the model was built from one."""
        return self.dataset.formula

    @property
    def structure(self) -> RowStructure:
        """What was declared or inferred about groups and time. Print it for the evidence."""
        return RowStructure(self.dataset)

    @property
    def endog_names(self) -> Hashable | list[Hashable]:
        """The response's name, or a list if there are several."""
        names = self.dataset.response.variables
        return list(names) if len(names) > 1 else names[0]

    @property
    def exog_names(self) -> list[Hashable]:
        """``Intercept``, the candidate columns and any covariates: the index of `params`."""
        return ["Intercept", *self.dataset.with_covariate_columns.design.column_names]

    @property
    def term_names(self) -> list[Hashable]:
        """The candidate terms. A factor or a spline is one term with several columns."""
        return list(self.dataset.design.term_names)

    @property
    def endog(self) -> np.ndarray:
        """A copy of the response in the rows used."""
        return np.array(self.dataset.response.label(self.dataset.matrices.y, self.dataset.index))

    @property
    def exog(self) -> np.ndarray:
        """A copy of the columns named by `exog_names`, with NaN for any value to be imputed."""
        x, _, *covariates = self.dataset.as_measured.matrices.variables
        intercept = np.ones(x.shape[1])
        # The package stores a variable in each row of an array. Users expect one in each column.
        return np.vstack([intercept, x, *covariates]).T

    @progress_clock("Testing each term")
    def univariate(self, test: str = "auto") -> pd.DataFrame:
        """Test each term alone against the response, with any covariates allowed for.

        Missing values are left out, and not imputed. Replicates and a time series are given their
        effective sample size, and paired rows are compared within their pairs.

        Parameters
        ----------
        test : {"auto", "student", "rank"}
            "auto" compares classes, or a factor's levels, by Welch's test or the paired t-test,
            and two quantities by their correlation. "student" gives the classes one variance.
            "rank" is Wilcoxon's test, Kruskal and Wallis's, or that of Spearman's correlation.

        Returns
        -------
        DataFrame
            A row per term. `effect` is its (partial) correlation with the response, which has no
            sign if either has several columns. `p` is the p-value, `q` its adjustment by Benjamini
            and Hochberg (1995), and `n` the number of rows used.

            Two classes add `fold_change`, the positive class's mean over the other's, with the 95%
            limits `fold_change_lower` and `fold_change_upper`, and the `difference` of those means.
            `logistic` marks a skewed column for which a t-test overstates the evidence. Its `p` is
            from a logistic regression's likelihood-ratio test.
            With several responses, these columns come under each one's name.
        """
        return univariate(self.dataset.as_measured, test)

    def plot_volcano(
        self, ax: Axes | None = None, *, test: str = "auto", fdr: float = 0.05
    ) -> Axes:
        """Plot each term's fold change between two classes against its q-value.

        Parameters
        ----------
        ax : Axes, optional
        test : str
            As for `univariate`.
        fdr : float
            The q-value up to which a term is coloured. The strongest of those are named.

        Returns
        -------
        Axes
        """
        check_number("fdr", fdr, 0, 1, above=True)
        if len(self.dataset.response.levels) != 2:
            raise OptionError(
                "A volcano plot compares two classes. Give a response that has two, or choose two "
                "with subset."
            )
        return plot_volcano(self.dataset, self.univariate(test), fdr, ax)

    @progress_clock("Comparing the columns")
    def collinearity(self, threshold: float = NEAR_COPY) -> Collinearity:
        """Measure collinearity: variance inflation, the condition number and near-copies.

        Parameters
        ----------
        threshold : float
            The absolute correlation from which two columns count as near-copies.

        Returns
        -------
        Collinearity
        """
        return Collinearity(self.dataset, threshold)

    def split(self, test: float = 0.25) -> Split:
        """Divide the rows used into training rows and test rows.

        A time series is tested on its last stretch. Otherwise the training rows are chosen to span
        the predictors (Kennard and Stone, 1969), within each class. Groups stay whole. `structure`
        shows which applies, and a model with ``time=False`` never divides by time.

        Parameters
        ----------
        test : float
            About the share of the rows that are for testing.

        Returns
        -------
        train, test : Index
            The rows' labels, for ``data.loc[test]`` or ``subset=train``.
        """
        return split(self.dataset.as_measured, test)

    def standards(self, count: int = 10) -> pd.Index:
        """Choose the rows that best span the predictors, to be measured again for ``adapt``.

        It is Kennard and Stone's method, whatever the rows' groups, classes and order in time.

        Parameters
        ----------
        count : int
            The number of rows.

        Returns
        -------
        Index
            Their labels.
        """
        return standards(self.dataset.as_measured, count)

    @progress_clock("Finding the principal components")
    def pca(self, ncomp: int | None = None, *, scale: bool | None = None) -> PCAResults:
        """Find the principal components of the candidates, after the formula's preprocessing.

        Parameters
        ----------
        ncomp : int, optional
            The default is enough for 95% of the variance, from 2 to 20.
        scale : bool, optional
            Whether to divide each column by its standard deviation. By default that is done
            unless the candidates are all one spectrum.

        Returns
        -------
        PCAResults
        """
        return PCAResults(PrincipalComponents.fit(self.dataset.as_measured, ncomp, scale))

    def simulate(
        self,
        n_relevant: int | None = None,
        *,
        location: str = "scattered",
        signs: str = "random",
        coefficients: Mapping[Hashable, float] | None = None,
        k: float | None = None,
        methods: Sequence[str] = CLASSICAL_METHODS,
        replications: int = 50,
        rng: Any = 0,
        n_jobs: int | None = None,
    ) -> Simulation:
        """Simulate responses from these predictors, and see which method finds the true terms.

        Parameters
        ----------
        n_relevant : int, optional
            How many terms get an effect, all equally strong. The default is a quarter, up to 10.
        location : {"scattered", "neighbours"}
            Draw them anywhere, or take those most correlated with one drawn at random.
        signs : {"random", "same"}
            Whether correlated terms push the response the same way.
        coefficients : mapping, optional
            Standardised coefficients by column, to use in place of random draws.
        k : float, optional
            The noise's standard deviation over the signal's. The default matches the
            cross-validated Q2 of PLS on the real response.
        methods : sequence of str
            As in `VariableSelection.fit`. The default leaves out "spikeslab", which is slower.
        replications : int
            The number of simulated responses.
        rng : int or Generator
            Seeds the simulation and the folds.
        n_jobs : int, optional
            Workers for joblib. The result does not depend on it.

        Returns
        -------
        Simulation
        """
        procedures = {name: METHODS[name].build({}, self.dataset) for name in method_names(methods)}
        # PLS on the real response supplies the folds, and the default level of noise.
        (pls,) = self.fit_procedures({"pls": PLSProcedure()}, DEFAULT_CV, rng)
        assert isinstance(pls, PLSRun)
        true_model = Planting.from_options(pls, n_relevant, location, signs, coefficients, k)
        performance, g_by_cutoff = simulate(procedures, pls, true_model, replications, n_jobs)
        return Simulation(performance, g_by_cutoff, replications, true_model, method_titles())

    @progress_clock("Fitting")
    def fit_procedures(
        self, procedures: Mapping[str, Procedure], cv: Any, rng: Any
    ) -> list[AnyRun]:
        """Fit the given procedures on the same folds. Every subclass's ``fit`` comes through here.

        Parameters
        ----------
        procedures : mapping
            Each procedure, under the name of its registered method.
        cv, rng
            As for `PLS.fit`.

        Returns
        -------
        list of Run
            One for each procedure, in the same order.
        """
        for name in procedures:
            METHODS[name].check_response(self.dataset.response)
        scheme = make_folds(self.dataset, cv, rng)
        # One sample serves all the methods, so that each fold is prepared only once.
        sample = Sample(self.dataset.matrices, scheme.splitter, structure=scheme.structure)
        # This is a generator, so that the progress bar advances as each fit ends.
        runs = (
            METHODS[name].fit(procedure, self.dataset, scheme, sample)
            for name, procedure in procedures.items()
        )
        if len(procedures) > 1:
            return collect_with_progress(runs, len(procedures), "Fitting")
        return list(runs)
