"""Whole procedures rerun on halves of the rows, and on permuted responses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plsformula.analysis.heldout import hold_out
from plsformula.core.arrays import Bools, Floats, Ints
from plsformula.core.blocks import Data
from plsformula.core.folds import Counted, Plan
from plsformula.core.parallel import run_jobs
from plsformula.methods.base import Procedure, refit
from plsformula.methods.pls import PLSFit, reaches
from plsformula.methods.sample import Sample

#: A time series is resampled in this many contiguous blocks.
SERIAL_BLOCKS = 20


@dataclass(frozen=True, eq=False)
class Resampler:
    """Data, the plan for its folds, and how its rows depend on each other."""

    data: Data
    plan: Plan
    groups: Ints | None
    strata: Ints | None
    serial: bool

    def half(self, seed: int) -> Ints:
        """Draw half the rows, groups or blocks. No row repeats, so inner folds stay honest."""
        n, groups = self.data.n, self.groups
        if self.serial:
            blocks = np.arange(n) * SERIAL_BLOCKS // n
            _, first, unit = np.unique(
                np.arange(n) if groups is None else groups, return_index=True, return_inverse=True
            )
            groups = blocks[first][unit]
        halves = Counted(2, seed, groups, self.strata).split(np.arange(n)).tests
        return halves[seed % 2]

    def permuted(self, seed: int) -> Data:
        """Break the link from predictors to response, and keep the response's own structure."""
        rng, y, n = np.random.default_rng(seed), self.data.y, self.data.n
        if self.serial:
            order = np.roll(np.arange(n), rng.integers(1, n))
        elif self.groups is None:
            order = rng.permutation(n)
        else:
            _, first, unit = np.unique(self.groups, return_index=True, return_inverse=True)
            shuffle = rng.permutation(len(first))
            if (y == y[:, first[unit]]).all():
                order = first[shuffle][unit]
            else:
                order = np.empty(n, dtype=np.int64)
                order[np.argsort(unit, kind="stable")] = np.argsort(shuffle[unit], kind="stable")
        return replace(self.data, y=np.ascontiguousarray(y[:, order]))


def stability(
    procedures: Mapping[str, Procedure], resampler: Resampler, seeds: Ints, n_jobs: int | None
) -> tuple[dict[str, Floats], Floats | None]:
    """Return each procedure's selection frequencies, and the terms' VIPs (resamples, terms)."""
    runs = run_jobs(partial(_select, procedures, resampler), seeds.tolist(), n_jobs, "Resampling")
    frequencies = {name: np.mean([run[0][name] for run in runs], axis=0) for name in procedures}
    return frequencies, None if runs[0][1] is None else np.array([run[1] for run in runs])


def _select(
    procedures: Mapping[str, Procedure], resampler: Resampler, seed: int
) -> tuple[dict[str, Bools], Floats | None]:
    sample = Sample(resampler.data, resampler.plan, resampler.half(seed))
    fits = {name: refit(procedure, sample) for name, procedure in procedures.items()}
    terms = sample.data.terms
    vips = {name: fit.term_vip(terms) for name, fit in fits.items() if isinstance(fit, PLSFit)}
    supports = {name: fit.support for name, fit in fits.items()}
    if "pls" in fits:
        supports["pls"] = reaches(vips["pls"], 1.0)
    return supports, next(iter(vips.values()), None)


def permutation(
    procedures: Mapping[str, Procedure], resampler: Resampler, seeds: Ints, n_jobs: int | None
) -> Floats:
    """Return cross-validated Q2 (1 + permutations, procedures), the real response's first."""
    job = partial(_q2, procedures, resampler)
    return np.array(run_jobs(job, [None, *seeds.tolist()], n_jobs, "Permuting"))


def _q2(procedures: Mapping[str, Procedure], resampler: Resampler, seed: int | None) -> list[float]:
    data, plan = resampler.data if seed is None else resampler.permuted(seed), resampler.plan
    if isinstance(plan, Counted) and plan.strata is not None:
        plan = replace(plan, strata=data.y[0].astype(np.int64))
    sample, values = Sample(data, plan), []
    for name, procedure in procedures.items():
        fit = procedure.fit(sample)
        if fit.curve is None:
            values.append(hold_out({name: procedure}, sample, plan)[name].errors(np.ones(1))[2])
        else:
            values.append(float(fit.curve.q2[fit.chosen]))
    return values


def p_value(statistics: Floats) -> float:
    """Return the share of statistics, the real one (first) included, that reach the real one."""
    return float(np.mean(statistics >= statistics[0] - 1e-12))
