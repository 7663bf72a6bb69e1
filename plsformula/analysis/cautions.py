"""Signs that a driver may be no cause at all, for reasons that no amount of data could settle.

- A column that was computed from the response explains it perfectly.
- A controller's valve moves because the response did.
- An age that rises steadily cannot be told from anything else that changes with time.
- A set point that was moved once cannot be told from anything else that happened then.

These checks change no finding. They only say which ones need an engineer's knowledge. A *finding*
is a credible set of terms (see `plsformula.analysis.drivers`).
"""

import math
from typing import NamedTuple

import numpy as np

from plsformula.drivers import rivals
from plsformula.drivers.findings import Finding
from plsformula.drivers.posterior import Posterior
from plsformula.drivers.projection import unpredicted
from plsformula.numerics.arrays.collinearity import are_near_copies
from plsformula.numerics.types import Floats

#: A relation is almost exact if it leaves less than this share of the response's variance.
_EXACT = 1e-4
#: It is sought among this many of the strongest findings,
_MAX_TERMS = 4
#: and needs this many rows for each.
_ROWS_PER_TERM = 10
#: The response's lead is tested on the sums over this many stretches of time.
_N_STRETCHES = 20
#: The t statistic of that test must exceed this, which chance does in 1 table of 8,000.
_LEAD_T = 4.5
#: A trend is worth a mention if it has over this share of the response's variance.
_MIN_TREND_SHARE = 0.4


class ExactRelation(NamedTuple):
    """Some `findings` from which the response follows, and the one likeliest to be computed."""

    findings: list[Finding]
    suspect: Finding


def exact_relation(findings: list[Finding]) -> ExactRelation | None:
    """Find the fewest strong findings of which the response is almost exactly a sum or a product.

    A computed column is a collider: it is correlated with each of its inputs, while they need not
    be with each other. So the suspect is the column with the largest variance inflation factor.
    """
    numeric = [each for each in findings if not (math.isnan(each.slope.mean) or each.delays)]
    strongest = sorted(numeric, key=lambda finding: -abs(finding.effect.mean))[:_MAX_TERMS]
    if not strongest:
        return None
    posterior = strongest[0].curve.posterior
    table = posterior.table
    columns = [finding.curve.lead for finding in strongest]
    is_known = posterior.kept.copy()
    for column in columns:
        is_known &= ~np.asarray(table.imputed.get(column, False))
    variables = np.vstack([table.y, table.x[columns]])[:, is_known]

    for count in range(1, min(len(strongest), is_known.sum() // _ROWS_PER_TERM) + 1):
        used = variables[: count + 1]
        for values in (used, np.log(used)) if (used > 0).all() else (used,):
            inflation = _variance_inflation(values)
            if inflation[0] > 1 / _EXACT:
                return ExactRelation(strongest[:count], strongest[int(inflation[1:].argmax())])
    return None


def _variance_inflation(values: Floats) -> Floats:
    """Return 1 / (1 - R^2) for each variable, on all the others."""
    if not np.ptp(values, axis=1).all():
        return np.ones(len(values))
    correlations = np.corrcoef(values) + 1e-12 * np.eye(len(values))
    return np.asarray(np.linalg.inv(correlations).diagonal(), dtype=np.float64)


def follows_the_response(finding: Finding) -> bool:
    """Tell whether a variable in a time series moves after the response does, as under feedback.

    A cause is at least as correlated with the next response as with the last. So the mean of
    y_t (x_(t+1) - x_(t-1)), signed by the effect, is at most 0 for a cause. This is a test for a
    phase lead, in the spirit of Sims (1972, American Economic Review 62). Here y is the response
    less the rest of the fit.
    """
    curve = finding.curve
    posterior = curve.posterior
    table = posterior.table
    if not table.layout.serial or finding.delays or math.isnan(finding.slope.mean):
        return False
    y = (table.y - posterior.fitted)[posterior.kept] + curve.contribution
    if len(y) < 3 * _N_STRETCHES:
        return False
    x = table.x[curve.lead, posterior.kept] - table.mean[curve.lead]
    y -= y.mean()
    # The cross product is the area that (x, y) sweeps out, which is 0 while y is in step with x.
    areas = (y[:-1] * x[1:] - y[1:] * x[:-1]) * np.sign(x @ y)
    sums = np.array([stretch.sum() for stretch in np.array_split(areas, _N_STRETCHES)])
    is_leading = sums.mean() > _LEAD_T * sums.std(ddof=1) / math.sqrt(_N_STRETCHES)
    return bool(is_leading and sums.sum() > _EXACT * abs(x @ y))


def unexplained_trend(posterior: Posterior) -> float:
    """Return how far a series' response moves in a steady trend that no column explains, or 0."""
    table = posterior.table
    if not table.layout.serial:
        return 0.0
    time = table.layout.unit_of_row[posterior.kept].astype(float)
    time -= time.mean()
    trend = (unpredicted(posterior)[posterior.kept] @ time) / (time @ time or 1.0) * time
    is_large = trend.var() > _MIN_TREND_SHARE * table.y[posterior.kept].var()
    return float(trend[-1] - trend[0]) if is_large else 0.0


def only_counts_time(finding: Finding) -> bool:
    """Tell whether a finding's first term is a near-copy of time itself."""
    curve = finding.curve
    return bool(rivals.counts_time(curve.posterior.table, curve.lead_columns).all())


def changed_only_once(finding: Finding) -> bool:
    """Tell whether a finding's first term is a near-copy of a single step in a time series."""
    curve = finding.curve
    table = curve.posterior.table
    if not table.layout.serial or len(curve.lead_columns) > 2:
        return False
    x = curve.values - curve.values.mean()
    n_before = np.arange(1, len(x))
    # The correlation with the indicator of the rows up to each time.
    lengths = np.sqrt(n_before * (1 - n_before / len(x))) * np.linalg.norm(x)
    is_step = are_near_copies(x.cumsum()[:-1] / lengths)
    # Several series are held one after another, so what tells them apart only looks like a step.
    starts_series = np.isin(table.layout.unit_of_row[1:], table.layout.first_units)
    return bool(is_step.any() and not (is_step & starts_series).any())
