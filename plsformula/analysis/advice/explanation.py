"""Why a period differed from a *reference*: which variables changed, and what that did.

`changes` compares the variables. A variable's *contribution* is the change in the means of the
model's columns that it feeds (see `column_means`), times their coefficients. The contributions and
an unexplained rest add up to the change in the mean response, as in the decomposition of Oaxaca
(1973, International Economic Review 14). They are taken over the rows in which the response was
measured, if there are any. A *finding* is a credible set of drivers.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from plsformula.analysis.advice.changes import Change, are_far, are_strays
from plsformula.analysis.advice.column_means import column_means
from plsformula.analysis.advice.periods import Period
from plsformula.analysis.advice.variables import Variables
from plsformula.design.formula.parser import columns_of
from plsformula.design.table import cells
from plsformula.design.table.cells import Kind
from plsformula.drivers.findings import INTERVAL, Estimate
from plsformula.drivers.projection import faulty_rows, unpredicted
from plsformula.errors import OptionError
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced

#: The probability of saying that any variable changed, in a period like the reference.
_ALPHA = 0.05
#: A variable's known range is between these quantiles of at most this many training rows.
_RANGE_SHARES = (0.01, 0.99)
_MAX_ROWS_FOR_RANGE = 2000


@dataclass(frozen=True, eq=False)
class Explanation:
    """The comparison of a `period` with a `reference`, for the response of some `variables`.

    `far_rows` are the rows that were taken out of the period for a response far from any other,
    as in a shutdown. If most are such, none is taken out, and the period `is_another_state`.
    """

    variables: Variables
    period: Period
    reference: Period
    far_rows: Ints
    is_another_state: bool

    @classmethod
    def of(cls, variables: Variables, rows: Any, against: Any) -> "Explanation":
        """Read the user's arguments, which `plsformula.models.advice` documents."""
        variables = replace(variables, as_curve=True)
        dataset = variables.dataset
        period = Period.of(dataset, rows, "rows")
        if against is None:
            reference = Period(dataset, dataset.source, _usual_rows(variables, period))
        else:
            reference, _, _ = _without_far_responses(
                variables, Period.of(dataset, against, "against")
            )
        if len(reference.rows) < 2:
            raise OptionError(
                "Fewer than two rows are left to compare with. Choose fewer rows, or give against."
            )
        period, far_rows, is_another_state = _without_far_responses(variables, period)
        return cls(variables, period, reference, far_rows, is_another_state)

    # The variables.

    @cached_property
    def changes(self) -> dict[str, Change]:
        """The change in each variable that both tables have, by its name, the largest first."""
        candidates = [*self.variables.terms_of, *self.variables.dataset.covariate_inputs]
        names = [
            name
            for name in dict.fromkeys(candidates)
            if self.period.table.find_name(name) and self.reference.table.find_name(name)
        ]
        if not names:
            raise OptionError("The rows have none of the model's columns. Check their names.")
        limit = float(ndtri(1 - _ALPHA / (4 * len(names))))  # Both ways, and both kinds of change.
        changes = {name: self._compare(name, limit) for name in names}
        return dict(sorted(changes.items(), key=lambda item: -item[1].distance))

    def _compare(self, name: str, limit: float) -> Change:
        variables = self.variables
        then = variables.read(name, self.period, self.period.rows)
        usual = variables.read(name, self.reference, self._reference_in_order)
        if cells.classify_from_sample(variables.dataset.source.column(name)) is not Kind.NUMBERS:
            then, usual = (
                cells.tidy(each).map(cells.level_name, "ignore") for each in (then, usual)
            )
            return Change.between_levels(then, usual, limit)

        values = [cells.numbers(each) for each in (then, usual)]
        strays = [are_strays(each, *self.known_range(name)) for each in values]
        # A far reading that the response is known to follow is no stray, but the very cause.
        if variables.follows_far_readings(name):
            strays = [np.zeros_like(each) for each in strays]
        then_values, usual_values = map(np.where, strays, (np.nan, np.nan), values)
        return replace(
            Change.between(then_values, usual_values, limit), n_strays=int(strays[0].sum())
        )

    def known_range(self, name: str) -> tuple[float, float]:
        """Return the range of a numeric variable in the training rows, but for its extremes."""
        variables = self.variables
        rows = np.sort(variables.kept_rows)
        rows = rows[evenly_spaced(len(rows), _MAX_ROWS_FOR_RANGE)]
        values = cells.numbers(
            variables.read(name, Period(variables.dataset, variables.dataset.source, rows), rows)
        )
        values = values[np.isfinite(values)]
        if not len(values):
            return -np.inf, np.inf
        low, high = np.quantile(values, _RANGE_SHARES, method="nearest").tolist()
        return low, high

    @cached_property
    def _reference_in_order(self) -> Ints:
        """The reference's rows, with those of one group together, and otherwise in time order."""
        reference = self.reference
        dataset = self.variables.dataset
        rank = reference.history.position_in_order.astype(float)
        if reference.is_own and dataset.structure.groups is not None and dataset.sampling is None:
            rank[dataset.rows[dataset.structure.rows_in_time_order]] = -np.arange(len(dataset.rows))
        return reference.rows[np.argsort(rank[reference.rows], kind="stable")]

    # The response.

    def responses(self, period: Period) -> Floats:
        """Return the measured values of the response that is asked about, in a period."""
        y = period.y[self.variables.response]
        y = y[np.isfinite(y)]
        return y if self.variables.sign > 0 else 1 - y

    def mean_response(self, period: Period) -> float:
        """Return the mean of those values, or NaN if there are none."""
        if not len(self.responses(period)):
            return np.nan
        mean = float(period.mean_y[self.variables.response])
        return mean if self.variables.sign > 0 else 1 - mean

    @property
    def change(self) -> float:
        """The mean response in the period less that in the reference, or NaN if either has none."""
        return self.mean_response(self.period) - self.mean_response(self.reference)

    @property
    def was_picked_by_response(self) -> bool:
        """Whether the rows seem to be the worst or the best ones, and not a stretch of time.

        Such rows are unlucky as well, so their unexplained part says nothing of a hidden cause.
        """
        then, usual = self.responses(self.period), self.responses(self.reference)
        if not (len(then) and len(usual)):
            return False
        is_apart = then.max() < usual.min() or then.min() > usual.max()
        positions = self.period.history.position_in_order[self._judged_rows(self.period)]
        others = self.reference.history.position_in_order[self._judged_rows(self.reference)]
        is_scattered = ((others > positions.min()) & (others < positions.max())).any()
        return bool(is_apart and is_scattered and self.period.table is self.reference.table)

    @cached_property
    def margins(self) -> tuple[float, float]:
        """How large the `change`, and its `unexplained` part, would be by chance: 95% margins."""
        posterior = self.variables.posterior
        series = np.array([posterior.table.y, unpredicted(posterior)])[:, posterior.kept]
        if self.period.is_own:  # The period itself must not widen what is usual.
            is_other = ~np.isin(self.variables.kept_rows, self.period.rows)
            series = series[:, is_other] if is_other.sum() > 2 else series
        variances = np.array([0.0, self.variables.draws_of(self._column_changes).var()])
        for each in (self.period, self.reference):
            n_rows = max(len(self.responses(each)), 1)
            variances += self.variables.standard_error_of_mean(series, n_rows) ** 2
        of_change, of_rest = (ndtri(INTERVAL[1]) * np.sqrt(variances)).tolist()
        return of_change, of_rest

    # The contributions.

    @cached_property
    def contributions(self) -> pd.Series:
        """Each variable's contribution, in the order of the `changes`."""
        parts = self.variables.shared_out(self._column_changes)
        for name, part in self._covariate_parts.items():
            parts[name] = parts.get(name, 0.0) + part
        return pd.Series({name: self.variables.sign * parts[name] + 0.0 for name in self.changes})

    @property
    def unexplained(self) -> float:
        """The part of the `change` that is no variable's contribution."""
        return self.change - float(self.contributions.sum())

    @cached_property
    def causes(self) -> dict[tuple[str, ...], Estimate]:
        """What the variables of each finding contribute together, and what each covariate does.

        A covariate's has no interval. Each finding's most changed variable is named first.
        """
        variables = self.variables
        causes = {}
        counted: set[str] = set()
        for finding in variables.findings:
            own = set(variables.in_finding(finding)) - counted
            counted |= own
            if names := tuple(name for name in self.changes if name in own):
                changes = variables.sign * self._column_changes * variables.weights(names)
                lower, upper = np.quantile(variables.draws_of(changes), INTERVAL).tolist()
                causes[names] = Estimate(float(variables.posterior.slopes @ changes), lower, upper)
        for name in self._covariate_parts.keys() - counted:
            causes[name,] = Estimate(self.contributions[name], np.nan, np.nan)
        return dict(sorted(causes.items(), key=lambda item: (-abs(item[1].mean), item[0])))

    @cached_property
    def unknown_drivers(self) -> dict[str, str]:
        """The drivers whose part cannot be told, each as "missing", "stuck" or "far"."""
        variables = self.variables
        has_no_mean = np.isnan(self._column_differences) * (variables.posterior.slopes != 0)
        reasons = {}
        for finding in variables.findings:
            name = variables.in_finding(finding)[0]
            if name not in self.changes:
                continue
            if self._is_stuck(name):
                reasons[name] = "stuck"
            elif has_no_mean[finding.curve.lead_columns].any():
                change = self.changes[name]
                is_far = change.level is None and np.isfinite(change.then)
                is_far = is_far and are_far(np.array(change.then), *self.known_range(name))
                reasons[name] = "far" if is_far or change.level is not None else "missing"
        return reasons

    def _is_stuck(self, name: str) -> bool:
        """Tell whether a sensor froze at an ordinary value, unlike a flow that has stopped."""
        change = self.changes[name]
        low, high = self.known_range(name) if change.is_frozen else (0.0, 0.0)
        return bool(low < change.then < high)

    def _judged_rows(self, period: Period) -> Ints:
        """Return a period's rows that have a response, or all of them if none has."""
        is_measured = np.isfinite(period.y[self.variables.response])
        return period.rows[is_measured] if is_measured.any() else period.rows

    @cached_property
    def _column_differences(self) -> Floats:
        """The change (columns,) in the mean of each of the model's columns, or NaN if unknown."""
        then, usual = (
            column_means(self.variables, each, self._judged_rows(each))
            for each in (self.period, self.reference)
        )
        return then - usual

    @cached_property
    def _column_changes(self) -> Floats:
        """Those changes, with 0 for any that is unknown, or that the model cannot speak for."""
        stuck = [name for name in self.changes if self._is_stuck(name)]
        is_counted = (self.variables.weights(stuck) == 0) & (not self.is_another_state)
        return np.asarray(np.nan_to_num(self._column_differences) * is_counted)

    @cached_property
    def _covariate_parts(self) -> dict[str, float]:
        """What each of the covariates' variables contributes."""
        design = self.variables.dataset.covariates
        if design is None:
            return {}
        then, usual = (
            pd.DataFrame(design.matrix(each.table, self._judged_rows(each)).T).mean()
            for each in (self.period, self.reference)
        )
        changes = (then - usual).fillna(0).to_numpy() * (not self.is_another_state)
        effects = self.variables.posterior.covariate_slopes * changes
        parts: dict[str, float] = {}
        for term, effect in zip(design.term_variables, design.terms.sum(effects), strict=True):
            names = columns_of([term])
            for name in names:
                parts[name] = parts.get(name, 0.0) + float(effect) / len(names)
        return parts


def _are_far_responses(variables: Variables, y: Floats) -> Bools:
    """Tell which values of the response are far outside those that the model learnt from."""
    posterior = variables.posterior
    known = posterior.table.y[posterior.kept]
    return are_far(y, known.min(), known.max())


def _without_far_responses(variables: Variables, period: Period) -> tuple[Period, Ints, bool]:
    """Take out the rows whose response is far from any that the model learnt from.

    Also return those rows, and whether they are most of the period, which then keeps them.
    """
    y = period.y[variables.response]
    is_far = _are_far_responses(variables, y)
    dataset = variables.dataset
    if period.is_own and dataset.matrices.precisions is not None:
        # The logarithm brings a faulty count close, but it would still decide the period's total.
        is_far |= np.isin(period.rows, dataset.rows[dataset.matrices.precisions == 0])
    if is_far.sum() > np.isfinite(y).sum() / 2:
        return period, period.rows[:0], True
    if not is_far.any():
        return period, period.rows[:0], False
    return replace(period, rows=period.rows[~is_far]), period.rows[is_far], False


def _usual_rows(variables: Variables, period: Period) -> Ints:
    """Return the training rows outside a period, with the logged rows between them."""
    dataset = variables.dataset
    outside = np.ones(len(dataset.source_index), dtype=bool)
    if period.is_own:
        outside[period.rows] = False
    is_usual = outside[dataset.rows]
    # A shutdown, or a logger's -9999, is no part of how the plant usually runs. But if the period
    # is most of the table, it is the usual rows that the model found strange.
    is_faulty = _are_far_responses(variables, dataset.matrices.y[variables.response])
    is_faulty[faulty_rows(variables.posterior)] = True
    if is_usual.mean() > 0.5 and is_faulty.sum() < is_usual.sum() / 2:
        is_usual &= ~is_faulty
    rows = dataset.rows[is_usual]
    if dataset.sampling is None or len(rows) < 2:
        return rows

    # Where no sample was taken for long, the plant may not have been running.
    positions = dataset.history.position_in_order
    samples = np.sort(positions[rows])
    between = np.flatnonzero(dataset.sampling.is_between & outside)
    reach = np.median(np.diff(np.sort(positions[dataset.rows]))) / 2
    first_in_reach = np.searchsorted(samples, positions[between] - reach)
    is_near = first_in_reach < np.searchsorted(samples, positions[between] + reach, side="right")
    return np.union1d(rows, between[is_near])
