"""Why a period differed: which variables changed, and what that did to the response.

A period is compared with a *reference*, which is usually all the other training rows. For each
variable, with s its standard deviation in the reference,

    shift = (mean in the period - mean in the reference) / s,
    spread = standard deviation in the period / s.

The variables are ranked by how little the two distributions overlap. For normal ones that is the
distance of Bhattacharyya (1943, Bulletin of the Calcutta Mathematical Society 35),

    shift^2 / (4 (1 + spread^2)) + log((1 + spread^2) / (2 spread)) / 2.

So a variable that jumped and stayed comes before one that wandered further off in its wake. A short
period is quieter than a long one by nature, so a spread below 1 counts only if the variable froze.
None of this needs a model, so it also finds a fault that the response does not feel.

A variable's *contribution* is the change in the means of the model's columns that it feeds, times
their coefficients. The contributions and an unexplained rest add up to the change in the mean
response, as in the decomposition of Oaxaca (1973, International Economic Review 14). They are taken
over the rows in which the response was measured, if there are any.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from plsformula.analysis.advice.levers import Lever
from plsformula.analysis.advice.periods import Period
from plsformula.analysis.advice.variables import Variables
from plsformula.design.formula.parser import columns_of
from plsformula.design.table import cells
from plsformula.design.table.cells import Kind
from plsformula.drivers.features import Rival, as_modelled
from plsformula.drivers.findings import INTERVAL, Estimate, Finding
from plsformula.drivers.projection import faulty_rows, unpredicted
from plsformula.errors import OptionError
from plsformula.numerics.arrays.autocorrelation import variance_inflation
from plsformula.numerics.types import Floats, Ints, evenly_spaced

#: The probability of saying that any variable changed, in a period like the reference.
_ALPHA = 0.05
#: A change is worth a mention only if it is this large: a shift, and a ratio of spreads. With many
#: rows, one that matters to nobody is significant.
_MIN_SHIFT = 0.5
_MIN_SPREAD = 1.5
#: Outside the training rows, a term is computed only if it has at least this probability.
_LEAST_INCLUSION = 0.01
#: The most rows in which it is computed, and the most from which autocorrelation is estimated.
_MAX_ROWS = 20_000
#: A variable has frozen if it keeps one value for this many times as long as it usually does,
_FROZEN_LENGTH = 15
#: and is then ranked as if it had this spread.
_FROZEN_SPREAD = 0.01


@dataclass(frozen=True, eq=False)
class Explanation:
    """The comparison of a `period` with a `reference`, for the response of some `variables`."""

    variables: Variables
    period: Period
    reference: Period

    @classmethod
    def of(cls, variables: Variables, rows: Any, against: Any) -> "Explanation":
        """Read the user's arguments, which `plsformula.models.advice` documents."""
        dataset = variables.dataset
        period = Period.of(dataset, rows, "rows")
        if against is not None:
            reference = Period.of(dataset, against, "against")
        else:
            reference = Period(dataset, dataset.source, _usual_rows(variables, period))
        if len(reference.rows) < 2:
            raise OptionError(
                "Fewer than two rows are left to compare with. Choose fewer rows, or give against."
            )
        return cls(variables, period, reference)

    # The variables.

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each variable that both tables have, by its name, the most changed first.

        Beside `shift`, `spread` and `contribution` it has the means `usual` and `then`, and the
        usual `sd`. It says if the variable `has_moved` or `is_noisier` beyond chance, or
        `is_frozen`. A factor is described by the share of its most changed `level`.
        """
        names = [
            name
            for name in dict.fromkeys([*self.variables.terms_of, *self._covariate_parts])
            if self.period.table.find_name(name) and self.reference.table.find_name(name)
        ]
        if not names:
            raise OptionError("The rows have none of the model's columns. Check their names.")
        limit = ndtri(1 - _ALPHA / (4 * len(names)))  # Both ways, and for both kinds of change.
        table = pd.DataFrame([self._compare(name, limit) for name in names], names)

        parts = self.variables.shared_out(self._column_changes)
        for name, part in self._covariate_parts.items():
            parts[name] = parts.get(name, 0.0) + part
        table["contribution"] = [self.variables.sign * parts[name] + 0.0 for name in names]
        return table.iloc[np.argsort(-_distances(table), kind="stable")]

    def _compare(self, name: str, limit: float) -> dict[str, Any]:
        """Compare one variable. A change is real if it exceeds `limit` standard errors."""
        then, usual, level = self._read(name)
        then = then[np.isfinite(then)]
        usual = usual[np.isfinite(usual)]
        flags = dict.fromkeys(["has_moved", "is_noisier", "is_frozen"], False)
        row = dict.fromkeys(["shift", "spread", "usual", "then", "sd"], np.nan) | flags
        row = {**row, "level": level}
        if not len(then) or len(usual) < 2:
            return row

        sd = _sd(usual)
        difference = np.mean(then - usual[0]) - np.mean(usual - usual[0])
        row |= {"usual": usual.mean(), "then": then.mean(), "sd": sd}
        has_spread = level is None and len(then) > 1
        if sd == 0:
            row["shift"] = math.copysign(np.inf, difference) if difference else 0.0
            row["spread"] = (np.inf if _sd(then) else 1.0) if has_spread else np.nan
            return row | {"has_moved": bool(difference), "is_noisier": row["spread"] > 1}

        z = (usual - usual.mean()) / sd
        shift_error, variance_error = self._errors(np.array([z, z**2]))
        row["shift"] = difference / sd
        if has_spread:  # The mean of a variable that shakes is uncertain, even if it has not moved.
            own_error = _sd(then) / sd / math.sqrt(len(then))
            shift_error = max(shift_error, own_error)
        row["has_moved"] = abs(row["shift"]) > max(limit * shift_error, _MIN_SHIFT)
        if has_spread:
            row["spread"] = _sd(then) / sd
            # The logarithm of a variance has a far more nearly normal error than the variance has.
            row["is_noisier"] = row["spread"] > max(np.exp(limit * variance_error / 2), _MIN_SPREAD)
            usual_length = len(usual) / (1 + np.count_nonzero(np.diff(usual)))
            row["is_frozen"] = row["spread"] == 0 and bool(
                len(then) >= _FROZEN_LENGTH * usual_length
            )
        return row

    def _read(self, name: str) -> tuple[Floats, Floats, Any]:
        """Return a variable in the period, and in the reference in time order.

        A factor is replaced by the indicator of the level whose share changed most, which is
        returned too.
        """
        then, usual = (
            period.table.column(period.table.require_name(name, "the model needs")).iloc[rows]
            for period, rows in ((self.period, self.period.rows), (self.reference, self._in_order))
        )
        kind = cells.classify_from_sample(self.variables.dataset.source.column(name))
        if kind is Kind.NUMBERS:
            return cells.numbers(then), cells.numbers(usual), None
        then, usual = (cells.tidy(each).map(cells.level_name, "ignore") for each in (then, usual))
        gains = then.value_counts(normalize=True).sub(
            usual.value_counts(normalize=True), fill_value=0
        )
        level = gains.idxmax() if len(gains) else ""
        then, usual = ((each == level).astype(float).mask(each.isna()) for each in (then, usual))
        return then.to_numpy(), usual.to_numpy(), level

    @cached_property
    def _in_order(self) -> Ints:
        """The reference's rows, with those of one group together, and otherwise in time order."""
        reference = self.reference
        dataset = self.variables.dataset
        rank = reference.history.position_in_order.astype(float)
        if reference.is_own and dataset.structure.groups is not None:
            rank[dataset.rows[dataset.structure.rows_in_time_order]] = -np.arange(len(dataset.rows))
        return reference.rows[np.argsort(rank[reference.rows], kind="stable")]

    def _errors(self, series: Floats) -> Floats:
        """Return how far chance would put a period's mean from that of a reference's `series`."""
        # A long log is thinned, and the period in proportion, which can only widen the errors.
        step = math.ceil(series.shape[1] / _MAX_ROWS)
        series = series[:, ::step]
        n_rows = math.ceil(len(self.period.rows) / step)
        variances = np.zeros(len(series))
        for length in (n_rows, series.shape[1]):
            variances += series.var(axis=1) * variance_inflation(series, length) / length
        return np.asarray(np.sqrt(variances))

    @property
    def beyond_training(self) -> list[str]:
        """The drivers whose mean in the period lies outside all that the model has learnt from."""
        variables = self.variables
        names = []
        for finding in variables.findings:
            name = variables.in_finding(finding)[0]
            if name in self.table.index and pd.isna(self.table.loc[name, "level"]):
                values = Lever.of(variables, name, None).values
                if not np.nanmin(values) <= self.table.loc[name, "then"] <= np.nanmax(values):
                    names.append(name)
        return names

    # The response.

    def responses(self, period: Period) -> Floats:
        """Return the measured values of the response that is asked about, in a period."""
        y = period.y[self.variables.response]
        y = y[np.isfinite(y)]
        return y if self.variables.sign > 0 else 1 - y

    @property
    def change(self) -> float:
        """The mean response in the period less that in the reference, or NaN if either has none."""
        then, usual = self.responses(self.period), self.responses(self.reference)
        return float(then.mean() - usual.mean()) if len(then) and len(usual) else np.nan

    @property
    def unexplained(self) -> float:
        """The part of the `change` that is no variable's contribution."""
        return self.change - float(self.table["contribution"].sum())

    @cached_property
    def margins(self) -> tuple[float, float]:
        """How large the `change`, and its `unexplained` part, would be by chance: 95% margins."""
        posterior = self.variables.posterior
        series = np.array([posterior.table.y, unpredicted(posterior)])[:, posterior.kept]
        if self.period.is_own:  # The period itself must not widen what is usual.
            is_other = ~np.isin(self.variables.kept_rows, self.period.rows)
            series = series[:, is_other] if is_other.sum() > 2 else series
        variances = sum(
            self.variables.standard_error_of_mean(series, max(len(self.responses(each)), 1)) ** 2
            for each in (self.period, self.reference)
        )
        variances += np.array([0.0, self.variables.draws_of(self._column_changes).var()])
        of_change, of_rest = (ndtri(INTERVAL[1]) * np.sqrt(variances)).tolist()
        return of_change, of_rest

    def contribution_of(self, finding: Finding) -> Estimate:
        """Return what a finding's variables contribute together, with its 95% interval."""
        variables = self.variables
        names = variables.in_finding(finding)
        changes = variables.sign * self._column_changes * variables.weights(names)
        lower, upper = np.quantile(variables.draws_of(changes), INTERVAL).tolist()
        return Estimate(float(variables.posterior.slopes @ changes), lower, upper)

    # The model's columns.

    @cached_property
    def _column_changes(self) -> Floats:
        """The change (columns,) in the mean of each of the model's columns."""
        return self._column_means(self.period) - self._column_means(self.reference)

    def _judged_rows(self, period: Period) -> Ints:
        """Return a period's rows that have a response, or all of them if none has."""
        is_measured = np.isfinite(period.y[self.variables.response])
        return period.rows[is_measured] if is_measured.any() else period.rows

    def _column_means(self, period: Period) -> Floats:
        """Return the mean (columns,) of each of the model's columns, or 0 for a rival's.

        Training rows have their values already, with what a tank still held from earlier rows.
        """
        posterior = self.variables.posterior
        table = posterior.table
        rows = self._judged_rows(period)
        training_rows = self.variables.dataset.rows[table.positions]
        is_in = np.isin(training_rows, rows) & period.is_own
        sums = np.zeros(len(posterior.slopes))
        if is_in.any():
            sums[: len(table.x)] = table.x @ is_in
            for feature, columns in posterior.features.items():
                if not isinstance(feature, Rival):
                    sums[columns] = feature.values(table) @ is_in
        other_rows = np.setdiff1d(rows, training_rows[is_in])
        if len(other_rows):
            sums += len(other_rows) * self._means_in_new_rows(period, other_rows)
        return sums / len(rows)

    def _means_in_new_rows(self, period: Period, rows: Ints) -> Floats:
        """Return what `_column_means` does, for rows that the model was not fitted to."""
        variables = self.variables
        posterior = variables.posterior
        table = posterior.table
        for finding in variables.findings:
            for name in variables.in_finding(finding):
                period.table.require_name(name, "is a driver")
        terms = [
            term
            for term in np.flatnonzero(posterior.inclusion >= _LEAST_INCLUSION).tolist()
            if all(map(period.table.find_name, variables.of_term[term]))
        ]
        pairs = np.vstack([table.terms.marginal_pairs, table.terms.transform_pairs])
        terms = np.union1d(terms, pairs[np.isin(pairs[:, 0], terms), 1]).astype(int).tolist()
        rows = rows[evenly_spaced(len(rows), _MAX_ROWS)]
        raw = variables.terms_in_rows(terms, period.table, period.history, rows)

        settings = {}
        means = np.zeros(len(posterior.slopes))
        means[: len(table.x)] = table.mean
        for column, values in variables.centred(raw).items():
            is_known = np.isfinite(values)
            filling = values[is_known].mean() if is_known.any() else table.mean[column]
            settings[column] = np.where(is_known, values, filling)
            means[column] = as_modelled(table, column, settings[column]).mean()
        for feature, columns in posterior.features.items():
            if not isinstance(feature, Rival):
                is_computed = all(column in settings for column in feature.columns)
                held = feature.held(table, settings) if is_computed else None
                means[columns] = (feature.values(table) if held is None else held).mean(axis=1)
        return means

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
        effects = self.variables.posterior.covariate_slopes * (then - usual).fillna(0).to_numpy()
        parts: dict[str, float] = {}
        for term, effect in zip(design.term_variables, design.terms.sum(effects), strict=True):
            names = columns_of([term])
            for name in names:
                parts[name] = parts.get(name, 0.0) + float(effect) / len(names)
        return parts


def _sd(values: Floats) -> float:
    """Return the standard deviation, which is exactly 0 if the values are all the same."""
    return float(np.std(values - values[0], ddof=1))


def _distances(table: pd.DataFrame) -> Floats:
    """Return the distance of each variable in a table, by the module's docstring."""
    shift = table["shift"].fillna(0).to_numpy()
    spread = table["spread"].fillna(1).to_numpy()
    counted_spread = np.where(table["is_frozen"], _FROZEN_SPREAD, np.maximum(spread, 1))
    # Beside a reference that never moved, any change at all is infinite.
    with np.errstate(invalid="ignore"):
        distances = shift**2 / (4 * (1 + spread**2))
        distances += np.log((1 + counted_spread**2) / (2 * counted_spread)) / 2
    return np.asarray(np.nan_to_num(distances, nan=np.inf))


def _usual_rows(variables: Variables, period: Period) -> Ints:
    """Return the training rows outside a period, with the logged rows between them."""
    dataset = variables.dataset
    outside = np.ones(len(dataset.source_index), dtype=bool)
    if period.is_own:
        outside[period.rows] = False
    is_usual = outside[dataset.rows]
    # A shutdown, or a logger's -9999, is no part of how the plant usually runs. But if the period
    # is most of the table, it is the usual rows that the model found strange.
    faulty = faulty_rows(variables.posterior)
    if is_usual.mean() > 0.5 and len(faulty) < is_usual.sum() / 2:
        is_usual[faulty] = False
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
