"""Give a result with drivers its answers to "what should I set?" and "why was that period bad?".

The work is done in `plsformula.analysis.advice`, and docs/settings.md explains it.
"""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from plsformula.analysis.advice.explanation import Explanation
from plsformula.analysis.advice.optimum import BestSettings, find_best_settings
from plsformula.analysis.advice.variables import Variables
from plsformula.analysis.drivers import Drivers
from plsformula.report.advice import explanation, optimum
from plsformula.report.advice.passage import Passage
from plsformula.report.drivers.cautions import cautions_by_finding
from plsformula.report.render.summary import Summary

#: The number of variables that the summary of a period lists by default.
_MAX_ROWS = 10


class Optimum:
    """The best settings that a search found, and what to expect of them.

    Values of the response are on the scale of the formula's left side. For a class they are
    probabilities. For counts they are rates, and the gain is the logarithm of their ratio.

    Attributes
    ----------
    settings : Series
        The setting of each variable that may be moved. It is empty if there is none.
    predicted : float
        The mean response to expect while those are held.
    lower, upper : float
        Its 95% interval, which allows for having picked the best. Single rows scatter more widely.
    usual : float
        The mean response as the plant has run.
    gain : float
        How much better `predicted` is than `usual`. For "min", a fall is a positive gain.
    gain_lower, gain_upper : float
        The 95% interval of the gain.
    limits : Series
        For each variable that a limit holds back, that limit: the "user"'s, the "range" of its
        usual values, or the "combinations" that were run.
    """

    def __init__(self, record: BestSettings, passage: Passage) -> None:
        self.record = record
        self.passage = passage
        label_of = record.variables.dataset.source.label_of
        settings = [each for each in record.settings if each.limit != "tied"]
        values = {label_of(each.lever.name): each.as_in_table for each in settings}
        has_labels = any(each.lever.labels is not None for each in record.settings)
        self.settings = pd.Series(values, dtype=object if has_labels else float, name="setting")
        as_reported = record.variables.dataset.response.as_reported
        self.predicted, self.lower, self.upper = map(float, map(as_reported, record.predicted))
        self.usual = float(as_reported(record.usual))
        self.gain, self.gain_lower, self.gain_upper = map(float, record.gain)
        limits = {
            label_of(each.lever.name): each.limit
            for each in record.settings
            if each.is_moved and each.limit
        }
        self.limits = pd.Series(limits, dtype=object, name="limit")

    def __repr__(self) -> str:
        return str(self.summary())

    def summary(self) -> Summary:
        """Return the settings in words and as a table, with the limits that bind."""
        return self.passage.summary()


def optimize(drivers: Drivers, goal: Any, vary: Any, response: Hashable) -> Optimum:
    """Find the best settings by the model of some `drivers`, as `AdviceMixin.optimize` says."""
    variables = Variables.of(drivers, response)
    cautions = cautions_by_finding(drivers, variables.response)
    record = find_best_settings(variables, goal, vary, cautions.keys())
    return Optimum(record, optimum.describe(record, cautions, is_listed=vary is not None))


def compare_periods(drivers: Drivers, rows: Any, against: Any, response: Hashable) -> Explanation:
    """Compare two sets of rows by the model of some `drivers`, as `AdviceMixin.explain` says."""
    return Explanation.of(Variables.of(drivers, response), rows, against)


def describe_period(compared: Explanation, max_rows: int | None = _MAX_ROWS) -> Passage:
    """Put the comparison of two periods in words."""
    variables = compared.variables
    cautions = cautions_by_finding(variables.drivers, variables.response)
    doubted = {name for finding in cautions for name in variables.in_finding(finding)}
    return explanation.describe(compared, doubted, max_rows)


class AdviceMixin:
    """A result that answers from the drivers' model, whichever method predicts best."""

    @property
    def _drivers(self) -> Drivers:
        """The search for drivers, which each subclass provides."""
        raise NotImplementedError

    def optimize(
        self, goal: str | float = "max", vary: Any = None, *, response: Hashable = None
    ) -> Optimum:
        """Find the settings that give the best response, among the combinations that were run.

        Parameters
        ----------
        goal : "max", "min" or float
            The highest response, the lowest, or a target value. For a class it is the probability.
        vary : list or dict, optional
            The variables that can be set. A dict maps each to ``(low, high)``, where either may be
            None, or to the levels allowed: a list for a factor, or a set for numbers. Without
            limits, a variable keeps to the middle 95% of its values. The default is every driver
            that carries no caution.
        response : str, optional
            With several responses or classes, the one that is meant. Of two classes, the default
            is the second.

        Returns
        -------
        Optimum
            With `settings`, `predicted`, `lower`, `upper`, `gain` and `summary()`.
        """
        return optimize(self._drivers, goal, vary, response)

    def explain(self, rows: Any, against: Any = None, *, response: Hashable = None) -> pd.DataFrame:
        """Compare some rows with the rest: what changed, and what that did to the response.

        Parameters
        ----------
        rows : table, mask, labels or str
            The rows to explain: a table of any rows, or a mask or labels of the data. A text is a
            date such as ``"2024-03-05"``, a stretch such as ``"2024-03-05 to 2024-03-07"``, or a
            condition such as ``"batch == 17"``.
        against : as `rows`, optional
            The rows to compare with. The default is the other training rows.
        response : str, optional
            As for `optimize`.

        Returns
        -------
        DataFrame
            A row for each variable, the most changed first. `shift` is the change in its mean, in
            standard deviations of `against`, and `spread` is the ratio of the standard deviations.
            `contribution` is the change in the mean response that it accounts for. The whole
            change is in ``attrs["change"]``, and what is left of it in ``attrs["unexplained"]``.
        """
        compared = compare_periods(self._drivers, rows, against, response)
        changes = compared.changes.values()
        table = pd.DataFrame(
            {
                "shift": [change.shift for change in changes],
                "spread": [change.spread for change in changes],
                "contribution": compared.contributions,
            }
        )
        labels = list(map(self._drivers.dataset.source.label_of, table.index))
        table = table.set_axis(pd.Index(labels, name="variable", tupleize_cols=False))
        table.attrs = {"change": compared.change, "unexplained": compared.unexplained}
        return table

    def explain_summary(
        self,
        rows: Any,
        against: Any = None,
        *,
        response: Hashable = None,
        max_rows: int | None = _MAX_ROWS,
    ) -> Summary:
        """Return what `explain` finds in words, with a table of the `max_rows` most changed."""
        compared = compare_periods(self._drivers, rows, against, response)
        return describe_period(compared, max_rows).summary()
