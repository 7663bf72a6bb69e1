"""The means of the drivers' model's columns over some rows, as far as the model can speak for them.

A cell counts only if it is known: it was neither missing nor taken for a sensor's fault, and is not
far outside the values that the model learnt from. A column that is known in too few of the rows has
no mean, and so accounts for nothing.
"""

import numpy as np

from plsformula.analysis.advice.changes import are_far
from plsformula.analysis.advice.periods import Period
from plsformula.analysis.advice.variables import Variables
from plsformula.drivers.features import Imputed, Rival, as_modelled
from plsformula.drivers.projection import follows_recorded_values
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced

#: Outside the training rows, a term is computed only if it has at least this probability,
_LEAST_INCLUSION = 0.01
#: and in at most this many rows.
_MAX_ROWS = 20_000
#: A column has a mean if it is known in at least this share of the rows.
_MIN_KNOWN_SHARE = 0.5


def column_means(variables: Variables, period: Period, rows: Ints) -> Floats:
    """Return each column's mean (columns,) over some `rows` of a period's table, or NaN."""
    training_rows = variables.dataset.rows[variables.posterior.table.positions]
    is_in = np.isin(training_rows, rows) & period.is_own
    sums, counts = _totals_in_training_rows(variables, is_in)
    other_rows = np.setdiff1d(rows, training_rows[is_in])
    if len(other_rows):
        thinned = other_rows[evenly_spaced(len(other_rows), _MAX_ROWS)]
        other_sums, other_counts = _totals_in_new_rows(variables, period, thinned)
        sums += other_sums * len(other_rows) / len(thinned)
        counts += other_counts * len(other_rows) / len(thinned)
    return np.where(
        counts >= _MIN_KNOWN_SHARE * len(rows), sums / np.maximum(counts, 1e-300), np.nan
    )


def _totals_in_training_rows(variables: Variables, is_in: Bools) -> tuple[Floats, Floats]:
    """Return each column's sum and number of known cells, in the training rows that are marked.

    Those rows have their values already, with what a tank still held from earlier rows.
    """
    posterior = variables.posterior
    table = posterior.table
    sums, counts = np.zeros((2, len(posterior.slopes)))
    if not is_in.any():
        return sums, counts
    sums[: len(table.x)] = table.x @ is_in
    counts[: len(table.x)] = is_in.sum()
    is_known = {}
    for column, is_imputed in table.imputed.items():
        if not (column in table.recorded and follows_recorded_values(posterior, column)):
            is_known[column] = is_in & ~is_imputed
            sums[column] = table.x[column] @ is_known[column]
            counts[column] = is_known[column].sum()
    for feature, columns in posterior.features.items():
        if not isinstance(feature, Rival | Imputed):
            is_counted = np.all([is_known.get(each, is_in) for each in feature.columns], axis=0)
            sums[columns] = feature.values(table) @ is_counted
            counts[columns] = is_counted.sum()
    return sums, counts


def _totals_in_new_rows(variables: Variables, period: Period, rows: Ints) -> tuple[Floats, Floats]:
    """Return what `_totals_in_training_rows` does, for rows that the model was not fitted to."""
    posterior = variables.posterior
    table = posterior.table
    for finding in variables.findings:
        for name in variables.in_finding(finding):
            period.table.require_name(name, "is a driver")
    likely = np.flatnonzero(posterior.inclusion >= _LEAST_INCLUSION)
    pairs = np.vstack([table.terms.marginal_pairs, table.terms.transform_pairs])
    terms = [
        term
        for term in np.union1d(likely, pairs[np.isin(pairs[:, 0], likely), 1]).tolist()
        if all(map(period.table.find_name, variables.of_term[term]))
    ]
    raw = variables.terms_in_rows(terms, period.table, period.history, rows)

    sums, counts = np.zeros((2, len(posterior.slopes)))
    settings = {}
    for column, values in variables.centred(raw).items():
        learnt_from = table.x[column]
        is_followed = column in table.recorded and follows_recorded_values(posterior, column)
        if is_followed:
            learnt_from = table.recorded[column]
        settings[column] = np.where(
            are_far(values, learnt_from.min(), learnt_from.max()), np.nan, values
        )
        known = settings[column][np.isfinite(settings[column])]
        sums[column] = (as_modelled(table, column, known) if is_followed else known).sum()
        counts[column] = len(known)
    for feature, columns in posterior.features.items():
        if feature.columns and all(column in settings for column in feature.columns):
            is_counted = np.all([np.isfinite(settings[each]) for each in feature.columns], axis=0)
            held = feature.held(
                table, {each: settings[each][is_counted] for each in feature.columns}
            )
            if held is not None:
                sums[columns] = held.sum(axis=1)
                counts[columns] = is_counted.sum()
    return sums, counts
