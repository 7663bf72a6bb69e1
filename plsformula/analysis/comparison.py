"""Several selection methods fitted to one dataset, and compared on the same outer folds.

This is what `VariableSelection.fit` computes. Besides the methods' held-out errors, it gives the
number of methods that select each column, and the order in which reports list the columns. That
number is the column's *votes*. The drivers' own model is compared like any other, but has no vote.

A *run* is the record of one method's fit: its data, its folds and its model. A *term* of the
formula, such as a factor, may have several *columns* in the design matrix.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from plsformula.analysis.cross_validation import CrossValidation
from plsformula.analysis.drivers import Drivers
from plsformula.analysis.heldout import BASELINE_NAME, HeldOut, nested_cross_validate
from plsformula.analysis.pls import PLSRun
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.errors import OptionError
from plsformula.methods.baseline import Baseline
from plsformula.numerics.types import Floats, Ints

#: Sort keys are rounded to this many decimals, so that rounding error does not break ties.
_SORT_DECIMALS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The fits of several methods to the same data.

    Attributes
    ----------
    runs : mapping of str to Run
        Each selection method's fit, by the method's name.
    pls : PLSRun or None
        Partial least squares on all the candidates, as a reference that makes no selection. Counts
        have none.
    drivers : Drivers
        The spike-and-slab regression that finds the terms with real effects. It is that of one of
        the `runs`, if any has one, and otherwise it runs at first use.
    unsupported_methods : sequence of str
        The default methods that cannot fit this kind of response, as a report names them.
    resampled_methods : sequence of str
        The names of the `runs` that are refitted on random halves and on permuted responses.
    outer_folds : CrossValidation or None
        The outer folds, or None if the held-out errors have not been estimated.
    held_out : mapping of str to HeldOut
        The predictions on those folds by each of `runs`, by "pls", and by the baseline, "mean".
    """

    runs: Mapping[str, AnyRun]
    pls: PLSRun | None
    drivers: Drivers
    unsupported_methods: Sequence[str]
    resampled_methods: Sequence[str]
    outer_folds: CrossValidation | None = None
    held_out: Mapping[str, HeldOut] = field(default_factory=dict)

    @property
    def all_runs(self) -> list[AnyRun]:
        """The `runs`, followed by any `pls`."""
        return [*self.runs.values(), *([self.pls] if self.pls else [])]

    @property
    def reference(self) -> AnyRun:
        """One run, from which to read what all share: the data, folds and response weights."""
        return self.all_runs[-1]

    @property
    def dataset(self) -> Dataset:
        """The data, which all the runs share."""
        return self.reference.dataset

    @property
    def vip(self) -> Floats | None:
        """Each column's VIP in `pls`, if there is such a model and it has a component."""
        return self.pls.fit.vip if self.pls and self.pls.ncomp else None

    @property
    def voters(self) -> dict[str, AnyRun]:
        """The runs that cast a vote, by name."""
        return {name: run for name, run in self.runs.items() if run.casts_vote}

    @property
    def listed_runs(self) -> Mapping[str, AnyRun]:
        """The runs whose selections reports set side by side: the voters, or all if none votes."""
        return self.voters or self.runs

    def cross_validated(self, outer: CrossValidation, n_jobs: int | None) -> "Comparison":
        """Return a copy that has every method's nested cross-validation on these outer folds."""
        procedures = {run.name: run.fast_procedure for run in self.all_runs}
        procedures[BASELINE_NAME] = Baseline()
        held_out = nested_cross_validate(
            procedures,
            self.dataset.response,
            self.reference.sample(),
            outer.splits,
            outer.structure,
            n_jobs,
        )

        # Each run is given its results, so that it does not compute them again when asked.
        runs = {
            name: replace(run, given_outer_folds=outer, given_held_out=held_out[name])
            for name, run in self.runs.items()
        }
        pls = self.pls and replace(
            self.pls, given_outer_folds=outer, given_held_out=held_out["pls"]
        )
        return replace(self, runs=runs, pls=pls, outer_folds=outer, held_out=held_out)

    def selection(self) -> pd.DataFrame:
        """Return a table (terms, methods) of whether each method selects each term."""
        supports = {name: run.fit.support for name, run in self.runs.items()}
        return pd.DataFrame(supports, self.dataset.terms)

    def performance(self) -> pd.DataFrame:
        """Return each method's number of terms and its held-out errors, or NaN if it has none."""
        n_selected = {run.name: len(run.selected) for run in self.all_runs}
        n_selected[BASELINE_NAME] = 0
        frame = pd.DataFrame({"n_selected": n_selected})
        if not self.held_out:
            return frame.assign(rmse=np.nan, se=np.nan, q2=np.nan)
        return frame.join(pd.DataFrame(self._errors_by_method).T)

    @cached_property
    def _errors_by_method(self) -> dict[str, dict[str, float]]:
        weights = self.reference.response_weights
        return {name: held_out.errors(weights) for name, held_out in self.held_out.items()}

    @cached_property
    def judged(self) -> dict[str, HeldOut]:
        """The held-out predictions by which methods are ranked: all but those of faulty rows.

        Otherwise a few rows of a shutdown would decide, in favour of the method that fits them.
        """
        faulty_rows = np.concatenate([run.faulty_rows for run in self.runs.values()])
        return {name: held_out.without(faulty_rows) for name, held_out in self.held_out.items()}

    @cached_property
    def judged_errors(self) -> pd.DataFrame:
        """A table (methods, metrics) of the errors of the `judged` predictions."""
        weights = self.reference.response_weights
        return pd.DataFrame({name: each.errors(weights) for name, each in self.judged.items()}).T

    def best(self) -> AnyRun:
        """Return the run with the lowest held-out error: RMSE, log loss or deviance."""
        if not self.held_out:
            raise OptionError("outer_cv=None skipped the held-out errors, so no method is best.")
        criterion, _ = self.dataset.response.family.criterion
        errors = self.judged_errors[criterion][list(self.runs)]
        return self.runs[errors.idxmin()]

    def shortfall_of_drivers(self) -> tuple[AnyRun, AnyRun] | None:
        """Return the drivers' model and the best voter, if the first predicts clearly worse.

        The drivers then miss something that the other method uses. Otherwise it returns None.
        """
        drivers_run = next((run for run in self.runs.values() if run.drivers is not None), None)
        if drivers_run is None or not self.voters or not self.held_out:
            return None
        rival = self.voters[self.judged_errors["rmse"][list(self.voters)].idxmin()]
        weights = self.reference.response_weights
        if self.judged[drivers_run.name].is_clearly_worse_than(self.judged[rival.name], weights):
            return drivers_run, rival
        return None

    def votes(self) -> pd.Series:
        """Return the number of `voters` that select each column."""
        return pd.Series(self._count_selections(self.voters), self.dataset.columns)

    def times_listed(self) -> Ints:
        """Return how many of the `listed_runs` select each column (p,): its votes, if any vote."""
        return self._count_selections(self.listed_runs)

    def _count_selections(self, runs: Mapping[str, AnyRun]) -> Ints:
        counts = np.zeros(len(self.dataset.columns), dtype=np.int64)
        for run in runs.values():
            counts += run.is_column_selected
        return counts

    def std_coefs(self) -> pd.DataFrame:
        """Return a table (columns, methods) of standardised coefficients, on the link scale.

        With several numeric responses, the coefficient that is largest in absolute value is given.
        With three or more classes it is that of the class from `leading_response`, so that all the
        methods' coefficients refer to the same class.
        """
        frame = pd.DataFrame(index=self.dataset.columns)
        columns = np.arange(len(frame))
        for name, run in self.runs.items():
            coef = run.on_link_scale.std_coef
            if self.has_leading_class:
                response_of_column = self.leading_response()
            else:
                response_of_column = np.abs(coef).argmax(axis=0)
            frame[name] = coef[response_of_column, columns]
        return frame

    @property
    def has_leading_class(self) -> bool:
        """Whether the response has three or more classes, of which a table can show only one."""
        return len(self.dataset.response.levels) > 2

    def leading_response(self) -> Ints:
        """Return for each column (p,) the response in which its coefficients are largest.

        The sizes of the standardised coefficients are summed over the methods.
        """
        total_sizes = sum(np.abs(run.on_link_scale.std_coef) for run in self.runs.values())
        return np.asarray(np.argmax(total_sizes, axis=0))

    def ranked_columns(self) -> Ints:
        """Order the columns by votes, then by their coefficients' size, then by VIP in PLS."""
        sizes = self.std_coefs()[list(self.listed_runs)].abs()
        # Methods shrink by different amounts, so each one's sizes are divided by its largest.
        largest_by_method = sizes.max().replace(0, 1)
        relative_size = (sizes / largest_by_method).mean(axis=1).round(_SORT_DECIMALS)
        vip = np.zeros(len(sizes)) if self.vip is None else self.vip.round(_SORT_DECIMALS)
        # The last key of lexsort is the primary one.
        return np.lexsort((-vip, -relative_size, -self.times_listed()))

    def ranked_terms(self) -> Ints:
        """Order the terms by the rank of each one's highest-ranked column."""
        term_of_column = self.dataset.matrices.terms.term_of_column
        return np.asarray(pd.unique(term_of_column[self.ranked_columns()]))
