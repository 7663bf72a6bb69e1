"""Checks of the metrics that sum up held-out predictions: RMSE, Q2, AUC, log loss and the rest.

R is given our held-out predictions and works out each metric from them, in ``reference.R``. The
predictions themselves are checked by `Counterpart.check_held_out`.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from plsformula.analysis.run import AnyRun
from plsformula.numerics.families.classes import class_codes
from plsformula.numerics.types import Ints
from plsformula.r import session
from plsformula.r.agreement import Check


def check_performance(run: AnyRun) -> Iterator[Check]:
    """Check each metric of a run's held-out performance."""
    held_out = run.held_out
    clusters = held_out.structure.error_clusters[held_out.rows]
    weights = run.response_weights[:, None]
    residuals = held_out.residuals * weights
    about_mean = (held_out.observed - held_out.y.mean(axis=1, keepdims=True)) * weights
    r_metrics = session.call("error_metrics", residuals.T, about_mean.T, clusters)
    if run.dataset.matrices.family.has_classes:
        r_metrics |= _class_metrics(run, clusters)
        yield from _check_confusion(run, r_metrics.pop("confusion"), r_metrics.pop("rates"))
    elif held_out.response.family.has_counts:
        counts = (held_out.observed[0], held_out.predicted[0])
        r_metrics |= session.call("count_metrics", *counts, clusters)
    our_metrics = run.performance
    for name, r_values in r_metrics.items():
        min_scale = 1.0 if name == "q2" else 0.0
        yield Check.of(f"held-out {name}", our_metrics[name], r_values, min_scale=min_scale)


def _class_metrics(run: AnyRun, clusters: Ints) -> Any:
    """Return R's confusion matrix, rates by class, AUC, balanced accuracy and log loss."""
    predictions = run.held_out.predictions
    return session.call(
        "class_metrics",
        class_codes(run.held_out.observed),
        class_codes(predictions.coded),
        predictions.probabilities.T,
        predictions.balanced_probabilities.T,
        clusters,
    )


def _check_confusion(run: AnyRun, r_counts: np.ndarray, r_rates: np.ndarray) -> Iterator[Check]:
    """Check the confusion matrix, and each class's sensitivity and precision."""
    held_out = run.held_out
    counts = held_out.response.confusion(held_out.observed, held_out.predictions).to_numpy()
    yield Check.of("held-out confusion matrix", counts, r_counts)
    correct = np.diagonal(counts)
    with np.errstate(invalid="ignore"):  # A class that is never predicted has no precision.
        sensitivity = correct / counts.sum(axis=1)
        precision = correct / counts.sum(axis=0)
    rates = np.append(sensitivity, precision)
    yield Check.of("held-out shares by class", np.nan_to_num(rates), np.nan_to_num(r_rates))
