"""Stability selection and the permutation test, which rerun whole procedures, tuning included.

A *procedure* is a selection method with its options, and a *run* is the record of its fit to the
user's data.

`stability` reruns each procedure on random halves of the rows, and reports how often each term is
selected. This is the subsampling of Meinshausen and Bühlmann (2010). Only the frequencies are
reported, and not their bound on the number of false selections. `stability_as_tuned` keeps the
tuning values of the whole table, as they do. It is many times faster, and serves the report.

`permutation_q2` tests the null hypothesis that the predictors carry no information on the response.
Its statistic is Q2 = 1 - (cross-validated loss) / (the null model's loss). That is 1 - PRESS / SST
for least squares, and a cross-validated McFadden's R2 otherwise. With B permuted responses, the
p-value counts the real response as one more (Phipson and Smyth, 2010):

    p = (1 + the number of permutations whose Q2 is at least the real one) / (1 + B).

Both respect the rows' groups and time order: see `Structure.random_half` and
`structure.permutation`.

References
----------
Freedman, D. and Lane, D. (1983). A nonstochastic interpretation of reported significance levels.
Journal of Business and Economic Statistics 1, 292-298.

Meinshausen, N. and Bühlmann, P. (2010). Stability selection. Journal of the Royal Statistical
Society B 72, 417-473.

Phipson, B. and Smyth, G. K. (2010). Permutation p-values should never be zero. Statistical
Applications in Genetics and Molecular Biology 9.

Potter, D. M. (2005). A permutation test for inference in logistic regression with small- and
moderate-sized data sets. Statistics in Medicine 24, 693-708.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.cross_validation import draw_seeds, outer_folds
from plsformula.analysis.heldout import nested_cross_validate
from plsformula.analysis.run import AnyRun
from plsformula.design.matrix.response import Response
from plsformula.errors import check_count
from plsformula.methods.base import Fit, Procedure, fit_only, reselect
from plsformula.methods.pls import PLSFit
from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.adjustment import residualise
from plsformula.numerics.arrays.folds import KFold, Splitter
from plsformula.numerics.arrays.grouping import identical_row_codes
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.parallel import run_jobs
from plsformula.structure.permutation import permuted
from plsformula.structure.result import Structure

#: The quantiles that bound the central 95% of a term's VIP across the half-samples.
_VIP_QUANTILES = (0.025, 0.975)
#: A permuted statistic this little below the real one equals it but for rounding.
_TIE_TOLERANCE = 1e-12


def stability(
    runs: Sequence[AnyRun], n_resamples: int, rng: Any, n_jobs: int | None
) -> pd.DataFrame:
    """Rerun the procedures of the given runs on random halves of their rows.

    Returns
    -------
    DataFrame
        A row for each term, and a column for each run with the share of halves that select it. If
        any run is PLS, "vip_lower" and "vip_upper" bound 95% of the halves' values of the variable
        importance in projection (VIP).
    """
    check_count("n_resamples", n_resamples, 2)
    dataset = runs[0].dataset
    resampler = Resampler.from_runs(runs)
    seeds = draw_seeds(rng, n_resamples).tolist()
    cells_per_job = dataset.matrices.x.size // 2
    results = run_jobs(resampler.select_in_half, seeds, n_jobs, "Resampling", cells_per_job)
    selections, vips = zip(*results, strict=True)

    frequencies = np.mean(selections, axis=0)
    table = pd.DataFrame(frequencies.T, index=dataset.terms, columns=[run.name for run in runs])
    if vips[0] is not None:
        table["vip_lower"], table["vip_upper"] = np.quantile(vips, _VIP_QUANTILES, axis=0)
    return table


def stability_as_tuned(
    runs: Sequence[AnyRun], n_resamples: int, rng: Any, n_jobs: int | None
) -> pd.DataFrame:
    """Return the frequencies of `stability`, but with each run's tuning values kept as they are."""
    check_count("n_resamples", n_resamples, 2)
    dataset = runs[0].dataset
    reselect_in_half = partial(
        Resampler.from_runs(runs).reselect_in_half, [run.fit for run in runs]
    )
    seeds = draw_seeds(rng, n_resamples).tolist()
    cells_per_job = dataset.matrices.x.size // 2
    selections = run_jobs(reselect_in_half, seeds, n_jobs, "Resampling", cells_per_job)
    frequencies = np.mean(selections, axis=0)
    return pd.DataFrame(frequencies.T, index=dataset.terms, columns=[run.name for run in runs])


def permutation_q2(
    runs: Sequence[AnyRun], n_permutations: int, rng: Any, n_jobs: int | None
) -> pd.DataFrame:
    """Rerun the procedures of the given runs on permuted responses.

    Returns
    -------
    DataFrame
        A column of Q2 for each run. Row 0 is for the real response, and the rest for permuted ones.
    """
    check_count("n_permutations", n_permutations, 1)
    seeds = [None, *draw_seeds(rng, n_permutations).tolist()]
    resampler = Resampler.from_runs(runs)
    cells_per_job = runs[0].dataset.matrices.x.size
    q2 = run_jobs(resampler.cross_validated_q2, seeds, n_jobs, "Permuting", cells_per_job)
    return pd.DataFrame(q2, columns=[run.name for run in runs])


def permutation_p_value(statistics: Floats) -> float:
    """Return the permutation p-value, given the real statistic followed by the permuted ones."""
    return float(np.mean(statistics >= statistics[0] - _TIE_TOLERANCE))


@dataclass(frozen=True, eq=False)
class Resampler:
    """The jobs of one resample or one permutation.

    It is sent to parallel workers, so it holds only the data that those jobs need.

    Attributes
    ----------
    procedures : mapping
        The procedures to rerun, by name.
    matrices, response
        The data, and the description of its response.
    splitter : Splitter
        The cross-validation scheme that tunes each rerun.
    structure : Structure
        The rows' groups and time order.
    """

    procedures: Mapping[str, Procedure]
    matrices: Matrices
    response: Response
    splitter: Splitter
    structure: Structure

    @classmethod
    def from_runs(cls, runs: Sequence[AnyRun]) -> "Resampler":
        """Collect what is needed from the runs, which must share their data and their folds."""
        dataset = runs[0].dataset
        scheme = runs[0].inner_folds
        if scheme.splitter is None:  # The fit had no folds, but Q2 needs some.
            scheme = outer_folds(dataset, scheme)
        assert scheme.splitter is not None
        return cls(
            procedures={run.name: run.fast_procedure for run in runs},
            matrices=dataset.matrices,
            response=dataset.response,
            splitter=scheme.splitter,
            structure=scheme.structure,
        )

    def select_in_half(self, seed: int) -> tuple[list[Bools], Floats | None]:
        """Fit every procedure on one random half of the rows.

        Returns
        -------
        selections : list of (terms,) bool arrays
            The terms that each procedure selects.
        vip : (terms,) array or None
            The terms' VIPs in the first PLS model, if there is one.
        """
        rows = self.structure.random_half(seed)
        sample = Sample(self.matrices, self.splitter, rows, self.structure)
        terms = self.matrices.terms
        fits = [fit_only(procedure, sample) for procedure in self.procedures.values()]
        pls_fits = [fit for fit in fits if isinstance(fit, PLSFit)]
        vip = pls_fits[0].term_vip(terms) if pls_fits else None
        return [fit.shortlist(terms) for fit in fits], vip

    def reselect_in_half(self, fits: Sequence[Fit], seed: int) -> list[Bools]:
        """Return the terms that each procedure selects in one half, tuned as in its `fits`."""
        sample = Sample(
            self.matrices, self.splitter, self.structure.random_half(seed), self.structure
        )
        pairs = zip(self.procedures.values(), fits, strict=True)
        return [reselect(procedure, sample, fit) for procedure, fit in pairs]

    def cross_validated_q2(self, seed: int | None) -> list[float]:
        """Return each procedure's Q2 on a permuted response. A seed of None keeps the real one."""
        if seed is None:
            sample = Sample(self.matrices, self.splitter, structure=self.structure)
        else:
            data, source_rows = self._permuted_data(seed)
            sample = Sample(data, self._permuted_splitter(source_rows), structure=self.structure)
        return [self._q2_of(name, sample) for name in self.procedures]

    def _q2_of(self, name: str, sample: Sample) -> float:
        """Return one procedure's Q2 on a sample."""
        procedure = self.procedures[name]
        fit = procedure.fit(sample)
        if fit.curve is not None:
            # The Q2 that chose the model is optimistic, but equally so under every permutation.
            return float(fit.curve.loss_explained[fit.chosen])
        # A procedure that does no cross-validation of its own is refitted in each fold.
        held_out = nested_cross_validate(
            {name: procedure}, self.response, sample, sample.splits, self.structure
        )
        errors = held_out[name].errors(np.ones(len(self.matrices.y)))
        family = self.matrices.family
        if family.is_least_squares:
            return errors["q2"]
        return 1 - errors[family.criterion[0]] / sample.matrices.null_loss(held_out[name].rows)

    def _permuted_data(self, seed: int) -> tuple[Matrices, Ints | None]:
        """Break the response's link to the predictors, but keep its link to any covariates.

        Returns
        -------
        data : Matrices
        source_rows : (n,) int array or None
            The row that each response came from. It is None for a numeric time series, which is
            not permuted but replaced by a surrogate series with the same autocorrelation.
        """
        data = self.matrices
        if data.covariates is not None and data.family.is_least_squares:
            # Freedman and Lane (1983): permute the residuals, and add back the fitted values.
            residuals = residualise(data.y, data.covariates)
            y, source_rows = permuted(self.structure, residuals, seed)
            y += data.y - residuals
            return replace(data, y=y), source_rows

        rates = data.y[0] / np.exp(data.offset) if data.family.has_counts else None
        y, source_rows = permuted(self.structure, data.y, seed, data.sets, rates)
        if data.covariates is None or source_rows is None:
            return replace(data, y=y), source_rows

        # Classes or counts cannot be rebuilt from permuted residuals, so the covariates move with
        # the response. The predictors stay behind, and are adjusted for the covariates beforehand.
        # That is equivalent to permuting the predictors' residuals (Potter, 2005).
        permuted_data = replace(
            data,
            x=residualise(data.x, data.covariates),
            y=y,
            covariates=data.covariates.take(source_rows, axis=1),
            fold_preprocessing=(),  # Preprocessing x again in each fold would undo that adjustment.
        )
        return permuted_data, source_rows

    def _permuted_splitter(self, source_rows: Ints | None) -> Splitter:
        """Return the cross-validation scheme for a response that came from `source_rows`.

        Folds may have been laid out by the response, as stratified ones are. So they move with it,
        unless that would split a group or break the order in time.
        """
        if source_rows is None:
            return self.splitter
        if isinstance(self.splitter, KFold):  # Only its strata move, which is always safe.
            return self.splitter.permuted(source_rows)
        if self.structure.is_time_series:
            return self.splitter

        # A unit is a group or else a row. The folds move only if every unit received all its
        # responses from one unit. Then there are as many (unit, source) pairs as there are units.
        units = self.structure.units
        unit_source_pairs = identical_row_codes(units[source_rows][None], units)
        if unit_source_pairs.max() == units.max():
            return self.splitter.permuted(source_rows)
        return self.splitter
