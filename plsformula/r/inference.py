"""Checks of a regression's standard errors, tests, intervals and likelihood, by ``inference.R``."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from plsformula.analysis.inference import Inference
from plsformula.numerics.types import Floats
from plsformula.r import session
from plsformula.r.agreement import Check, NotChecked, difference

#: R's cluster-robust errors come from matrices of rows by rows, which are too slow beyond this.
_MAX_CLUSTERED_ROWS = 2000


def check_inference(inference: Inference, tolerance: float) -> Iterator[Check | NotChecked]:
    """Check every coefficient's test and 95% interval, the intercept's and covariates' too."""
    clusters = inference.clusters
    if clusters is not None and len(inference.y) > _MAX_CLUSTERED_ROWS:
        yield NotChecked(
            f"the cluster-robust tests, which R is given up to {_MAX_CLUSTERED_ROWS:,} rows."
        )
        return
    has_se = ~np.isnan(inference.se)
    if not has_se.any():
        return
    answers = _tests_in_r(inference, inference.to_original[has_se])
    # In standard errors, so that the columns' units do not decide which differences count.
    se = answers["se"]
    yield Check("standard errors", difference(inference.se[has_se] / se, se / se), tolerance, se)
    yield Check.of("Wald's p-values", inference.p[has_se], answers["p"], tolerance, min_scale=1)
    limits = np.array([answers["lower"], answers["upper"]])
    ours = inference.limits(0.05)[:, has_se]
    yield Check("95% intervals", difference(ours / se, limits / se), tolerance, limits)
    yield Check.of("log-likelihood", inference.log_likelihood, answers["llf"], tolerance)
    if inference.family.has_counts:
        yield Check.of("dispersion", inference.dispersion, answers["dispersion"], tolerance)
    if not inference.family.is_least_squares:
        # The difference of two logarithms is the relative difference of the ratios.
        logarithms = np.vstack([answers["coef"], limits])
        ours = np.vstack([inference.coef[has_se], ours])
        with np.errstate(over="ignore"):
            ratios = np.exp(logarithms)
        name = inference.family.ratio_name.replace("_", " ")
        yield Check(f"{name}s", difference(ours, logarithms, 1.0), tolerance, ratios)


def _tests_in_r(inference: Inference, contrasts: Floats) -> Any:
    """Return R's estimate, standard error, p-value and interval for each of the `contrasts`."""
    design = inference.design.T
    family = inference.family
    if inference.sets is not None:
        return session.call("conditional_tests", design, inference.y, inference.sets, contrasts)
    clusters = inference.clusters
    return session.call(
        "coefficient_tests",
        design,
        inference.y,
        inference.offset,
        family.name,
        contrasts,
        clusters and clusters.codes,
        clusters and clusters.time_key,
    )
