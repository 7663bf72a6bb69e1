"""The predictors, responses and covariates of a table, as arrays.

Every array has one variable in each row, so that a variable is contiguous in memory: the `p`
predictors of `n` observations are (p, n). The text still calls an observation a row, and a
variable a column, as they are in the user's table.

Missing values stay in the array. They are imputed afresh for each training set, and so is any
preprocessing that learns from the rows, so that test rows have no part in either.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plsformula.numerics.arrays.grouping import renumbered
from plsformula.numerics.arrays.imputation import Imputer
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.matching import single_class, within_set_differences
from plsformula.numerics.arrays.preprocessing import FoldPreprocessing, preprocess
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.families.base import Family
from plsformula.numerics.families.conditional import Conditional
from plsformula.numerics.families.gaussian import GAUSSIAN
from plsformula.numerics.types import Floats, Ints
from plsformula.parallel import cached_without_lock


@dataclass(frozen=True, eq=False)
class Matrices:
    """All the numbers that a method is fitted to.

    Attributes
    ----------
    x : (p, n) array
        The candidate columns, with NaN for a missing value.
    y : (q, n) array
        The coded response.
    terms : Terms
        How the columns of `x` group into terms.
    has_missing : bool
        Whether `x` has any missing value.
    imputation : {"impute", "mean"}
        Whether a missing value is predicted from the rest of its row, or gets its column's mean.
    fold_preprocessing : sequence of FoldPreprocessing
        How to redo, for a training set, the columns whose preprocessing learnt from all the rows.
    covariates : (c, n) array or None
        Columns that every model adjusts for. They have no missing values.
    family : Family
        The distribution of the response.
    has_offset : bool
        Whether the last covariate is an offset, whose coefficient is fixed at 1.
    precisions : (n,) array or None
        For the working response of counts, 1 / each row's variance. Only the drivers read it.
    sets : (n,) int array or None
        Each row's matched set, if `x` and the covariates are within-set differences.
    """

    x: Floats
    y: Floats
    terms: Terms
    has_missing: bool = False
    imputation: str = "impute"
    fold_preprocessing: Sequence[FoldPreprocessing] = ()
    covariates: Floats | None = None
    family: Family = GAUSSIAN
    has_offset: bool = False
    precisions: Floats | None = None
    sets: Ints | None = None

    @property
    def n(self) -> int:
        """The number of rows."""
        return int(self.y.shape[1])

    @property
    def n_variables(self) -> int:
        """The number of predictors, responses and covariates together."""
        return len(self.origin)

    @property
    def variables(self) -> list[Floats]:
        """The predictors, the responses and any covariates, in the order that a `Block` has."""
        if self.covariates is None:
            return [self.x, self.y]
        return [self.x, self.y, self.covariates]

    @property
    def offset(self) -> Floats:
        """Each row's offset (n,), which is 0 if there is none."""
        if self.covariates is None or not self.has_offset:
            return np.zeros(self.n)
        return np.asarray(self.covariates[-1])

    @property
    def free_covariates(self) -> Floats | None:
        """The covariates whose coefficients are fitted, if there are any."""
        if self.covariates is None or not self.has_offset:
            return self.covariates
        return self.covariates[:-1] if len(self.covariates) > 1 else None

    def null_loss(self, rows: Ints) -> float:
        """Return the given rows' mean loss under a model with only an intercept and any offset."""
        family = self.family.with_offset(self.offset[rows]) if self.has_offset else self.family
        return family.null_loss(self.y[:, rows])

    def within_sets(self, sets: Ints) -> "Matrices":
        """Return the data with each column replaced by its differences within matched `sets`."""
        covariates = self.covariates
        if covariates is not None:
            covariates = within_set_differences(covariates, sets)
        return replace(
            self, x=within_set_differences(self.x, sets), covariates=covariates, sets=sets
        )

    def conditional_family(self, rows: Ints) -> Conditional | None:
        """Return the conditional likelihood of some rows, if they are sets with one case each."""
        if self.sets is None or (single := single_class(self.y, self.sets)) is None:
            return None
        return Conditional(self.y[0, rows], renumbered(self.sets[rows]), single)

    def covariates_of(self, rows: Ints) -> Floats | None:
        """Return the given rows of the covariates, if there are any."""
        return None if self.covariates is None else self.covariates[:, rows]

    def with_covariate_columns(self, terms: Terms) -> "Matrices":
        """Return the imputed data with the covariates appended to `x`, as the last of `terms`."""
        assert self.covariates is not None
        x = np.vstack([self.complete.x, self.covariates])
        return replace(self.complete, x=x, terms=terms, covariates=None, has_offset=False)

    def predicted_by(self, linear: LinearModel) -> Floats:
        """Return a model's scores (q, n) in every row, after imputing from all the rows."""
        return linear.predict(self.complete.x, np.arange(self.n), covariates=self.covariates)

    @cached_without_lock
    def origin(self) -> Floats:
        """A typical value of each variable: the median of its first, middle and last.

        Subtracting it before summing keeps the digits of a column that varies little about a large
        mean.
        """
        rows = [0, self.n // 2, self.n - 1]
        first, middle, last = np.concatenate([part[:, rows] for part in self.variables]).T
        # fmin and fmax pass over missing values.
        median = np.fmax(np.fmin(first, middle), np.fmin(np.fmax(first, middle), last))
        return np.where(np.isnan(median), 0.0, median)

    def preprocessed_on(self, train: Ints) -> "Matrices":
        """Return all the rows, with their spectra preprocessed as learnt from the rows `train`."""
        if not self.fold_preprocessing or len(train) == self.n:
            return self
        x = self.x.copy()
        for spectra in self.fold_preprocessing:
            preprocessed, _ = preprocess(spectra.steps, spectra.raw, train)
            columns = preprocessed[spectra.channels]
            if self.sets is not None:
                columns = within_set_differences(columns, self.sets)
            x[spectra.columns] = columns
        return replace(self, x=x, fold_preprocessing=())

    def learn_imputer(self, train: Ints) -> Imputer:
        """Learn from the rows `train` how to impute missing values."""
        return Imputer.learn(self.x, train, regress=self.imputation == "impute")

    def imputed(self, train: Ints, rows: Ints) -> Floats:
        """Return the predictors (p, rows), preprocessed and imputed as learnt from `train`."""
        data = self.preprocessed_on(train)
        x = data.x.take(rows, axis=1)
        return data.learn_imputer(train).fill(x) if self.has_missing else x

    @cached_without_lock
    def imputer(self) -> Imputer:
        """The imputer that is learnt from all the rows."""
        return self.learn_imputer(np.arange(self.n))

    @cached_without_lock
    def complete(self) -> "Matrices":
        """The data with its missing values imputed, as learnt from all the rows."""
        if not self.has_missing:
            return self
        x = self.imputer.fill(self.x)
        return replace(self, x=x, has_missing=False, fold_preprocessing=())
