"""The *variables* of the drivers' model, which are the table's columns, and what each one feeds.

The model's *columns* are those of the formula's terms, of any smoothed lags, and of its features
(see `plsformula.drivers.posterior`). A column that is made from two variables, as a product is,
belongs half to each.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from plsformula.analysis.advice.periods import Period
from plsformula.analysis.drivers import Drivers
from plsformula.design.dataset import Dataset
from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.parser import columns_of
from plsformula.design.table.source import SourceTable, normalised_name
from plsformula.design.time.history import History
from plsformula.drivers.features import Feature
from plsformula.drivers.findings import Finding
from plsformula.drivers.posterior import Posterior
from plsformula.drivers.projection import follows_recorded_values
from plsformula.errors import DataError, OptionError, suggest_closest
from plsformula.numerics.arrays.autocorrelation import variance_inflation
from plsformula.numerics.types import Floats, Ints

#: A table of a few levels in more variables than this is no experiment, but genotypes or a survey.
_MAX_DESIGN_FACTORS = 12
#: A pair is worth a mention if it has at least this probability.
_LIKELY_PAIR = 0.6


@dataclass(frozen=True, eq=False)
class Variables:
    """The variables in the model of one response.

    Attributes
    ----------
    drivers : Drivers
    response : int
        The column of the response.
    sign : int
        -1 if the model is of the second of two classes and the first is asked about, and else 1.
    as_curve : bool
        Whether the posterior is that of `Drivers.posterior_of_curve`, and not that of the findings.
    """

    drivers: Drivers
    response: int
    sign: int = 1
    as_curve: bool = False

    @classmethod
    def of(cls, drivers: Drivers, response: Hashable) -> "Variables":
        """Find the model of a response, or of a class, by its name. A single one needs none."""
        if drivers.given_dataset.set_column is not None:
            raise OptionError(
                "In matched sets the design fixes the mix of classes, so no setting or period can "
                "change it. Read the drivers, or univariate(), for what differs within the sets."
            )
        described = drivers.dataset.response
        names = list(described.levels or described.names)
        if response is None:
            if described.has_several_columns:
                raise OptionError(
                    f"Say which of {', '.join(map(repr, names))} is meant, as in "
                    f"response={names[0]!r}."
                )
            return cls(drivers, 0)
        texts = [str(name).strip() for name in names]
        if str(response).strip() not in texts:
            if response in described.variables:
                return cls.of(drivers, None)
            raise OptionError(f"{response!r} is not a response.{suggest_closest(response, names)}")
        position = texts.index(str(response).strip())
        if len(described.levels) == 2:
            return cls(drivers, 0, sign=1 if position else -1)
        return cls(drivers, position)

    @property
    def dataset(self) -> Dataset:
        """The data that the model was fitted to."""
        return self.drivers.dataset

    @property
    def posterior(self) -> Posterior:
        """The draws of the model's coefficients."""
        if self.as_curve:
            return self.drivers.posterior_of_curve(self.response)
        return self.drivers.by_response[self.response].posterior

    @property
    def findings(self) -> list[Finding]:
        """The credible sets of drivers, the surest first."""
        return [each for column, each in self.drivers.findings if column == self.response]

    @property
    def kept_rows(self) -> Ints:
        """The positions in the user's table of the rows that count, in the model's order."""
        return self.dataset.rows[self.posterior.table.positions[self.posterior.kept]]

    @property
    def is_designed(self) -> bool:
        """Whether the table is a designed experiment, with a few levels of a few factors."""
        table = self.posterior.table
        return table.design_points is not None and len(self.terms_of) <= _MAX_DESIGN_FACTORS

    def read(self, name: str, period: Period, rows: Ints) -> pd.Series:
        """Return a variable in some `rows` of a period's table.

        One that is logged only now and then keeps its last reading, as it does for its lags.
        """
        table = period.table
        column = table.column(table.require_name(name, "the model needs"))
        lags = self.dataset.derived.lags_by_source.get(name, {})
        if any(lag.holds for lag in lags.values()):
            present = {name: replace(next(iter(lags.values())), length=0)}
            return DerivedColumns(lags=present).lagged(table, period.history, rows)[0][name]
        return column.iloc[rows]

    def follows_far_readings(self, name: str) -> bool:
        """Tell whether the model found that the response follows a variable's far readings."""
        posterior = self.posterior
        terms = self.terms_of.get(name, [])
        return any(
            posterior.table.terms.term_of_column[column] in terms
            and follows_recorded_values(posterior, column)
            for column in posterior.table.recorded
        )

    # Which variable feeds what.

    @cached_property
    def of_term(self) -> list[list[str]]:
        """The variables of each term, with the smoothed lags after the formula's own."""
        dataset = self.dataset
        candidates = self.drivers.candidates
        of_formula_term = [
            list(dict.fromkeys(map(dataset.derived.raw_column, columns_of([term]))))
            for term in dataset.design.term_variables
        ]
        n_terms = len(self.posterior.table.terms)
        return [of_formula_term[candidates.formula_term(term)] for term in range(n_terms)]

    @cached_property
    def terms_of(self) -> dict[str, list[int]]:
        """The terms that each variable feeds, in the formula's order."""
        terms = defaultdict(list)
        for term, names in enumerate(self.of_term):
            for name in names:
                terms[name].append(term)
        return dict(terms)

    def in_finding(self, finding: Finding) -> list[str]:
        """List the variables of a finding, the likeliest first."""
        return list(dict.fromkeys(name for term in finding.terms for name in self.of_term[term]))

    def is_driver(self, name: str) -> bool:
        """Tell whether a variable is in any finding."""
        return any(name in self.in_finding(finding) for finding in self.findings)

    def in_feature(self, feature: Feature) -> list[str]:
        """List the variables of a shape. A rival, such as a trend, has none."""
        terms = self.posterior.table.terms.term_of_column[list(feature.columns)]
        return list(dict.fromkeys(name for term in terms for name in self.of_term[term]))

    def partners_of(self, names: Collection[str]) -> list[str]:
        """List the other variables that probably change the effect of some, by acting in a pair."""
        posterior = self.posterior
        columns_by_partner = defaultdict(list)
        products = [(self.in_feature(each), own) for each, own in posterior.features.items()]
        products += [
            (own, self.columns_of_term(term))
            for term, own in enumerate(self.of_term)
            if len(own) > 1
        ]
        for own, columns in products:
            if set(own) & set(names):
                for partner in set(own) - set(names):
                    columns_by_partner[partner].append(columns)
        return sorted(
            partner
            for partner, columns in columns_by_partner.items()
            if posterior.draws(np.concatenate(columns)).any(axis=1).mean() >= _LIKELY_PAIR
        )

    def find(self, name: Hashable, argument: str) -> str:
        """Return the table's spelling of a variable that the user named in some `argument`."""
        spellings = {normalised_name(known): known for known in self.terms_of}
        if str(name) in self.terms_of:
            return str(name)
        if str(name) in self.dataset.covariate_inputs:
            raise OptionError(
                f"{argument} names {name!r}, which is a covariate. To set it, make it a candidate."
            )
        if normalised_name(str(name)) not in spellings:
            raise OptionError(
                f"{argument} names {name!r}, which is not among the formula's candidates."
                f"{suggest_closest(name, list(self.terms_of))}"
            )
        return spellings[normalised_name(str(name))]

    def probability(self, name: str) -> float:
        """Return the probability that a variable acts on the response in any way."""
        return float(np.isin(self.posterior.models, self.terms_of[name]).any(axis=1).mean())

    def weights(self, names: Iterable[str]) -> Floats:
        """Return the share (columns,) of each of the model's columns that is some variables'."""
        names = set(names)
        posterior = self.posterior
        of_terms = [len(names.intersection(own)) / len(own) for own in self.of_term]
        weights = np.zeros(len(posterior.slopes))
        term_of_column = posterior.table.terms.term_of_column
        weights[: len(term_of_column)] = np.array(of_terms)[term_of_column]
        for feature, columns in posterior.features.items():
            if own := self.in_feature(feature):
                weights[columns] = len(names.intersection(own)) / len(own)
        return weights

    def shared_out(self, changes: Floats) -> dict[str, float]:
        """Return what each variable does to the fit, when the model's columns change by so much."""
        posterior = self.posterior
        effects = posterior.slopes * changes
        totals = dict.fromkeys(self.terms_of, 0.0)
        by_term = posterior.table.terms.sum(effects[: len(posterior.table.x)])
        parts = list(zip(self.of_term, by_term, strict=True))
        for feature, columns in posterior.features.items():
            parts.append((self.in_feature(feature), effects[columns].sum()))
        for names, effect in parts:
            for name in names:
                totals[name] += float(effect) / len(names)
        return totals

    def draws_of(self, changes: Floats) -> Floats:
        """Return draws of the change in the fit, when the model's columns change by so much."""
        posterior = self.posterior
        padded = np.append(changes, 0.0)  # The draws are padded with -1.
        return np.asarray(np.vecdot(posterior.drawn_slopes, padded[posterior.drawn_columns]))

    @property
    def rows_are_dependent(self) -> bool:
        """Whether neighbouring rows, in the model's order, share a time, a group or a sample."""
        layout = self.posterior.table.layout
        return layout.serial or layout.has_groups or layout.samples is not None

    def standard_error_of_mean(self, values: Floats, n_rows: int) -> Floats:
        """Return how much a mean of so many successive rows varies, for `values` (k, kept rows)."""
        variance = values.var(axis=1, ddof=1) / n_rows
        if self.rows_are_dependent:
            variance *= variance_inflation(values, n_rows)
        return np.asarray(np.sqrt(variance))

    # The terms' columns in rows that the model was not fitted to.

    def columns_of_term(self, term: int) -> Ints:
        """Return the model's columns of a term."""
        ends = np.searchsorted(self.posterior.table.terms.term_of_column, [term, term + 1])
        return np.arange(*ends)

    def terms_in_rows(
        self, terms: list[int], table: SourceTable, history: History, rows: Ints
    ) -> dict[int, Floats]:
        """Compute some terms' columns in the `rows` of a table, with NaN for missing values."""
        candidates = self.drivers.candidates
        formula_terms = [term for term in terms if term < candidates.n_formula_terms]
        derived = self._derived_for(formula_terms)
        prepared = replace(derived, lags={}).add_to_new_rows(table, None)
        lags = derived.lagged(prepared, history, rows)
        prepared = prepared.with_rows(rows).with_columns(lags, {})
        prepared.undefined_rows = {}  # So the logarithm of 0 is a missing value, and no error.
        try:
            values = self._evaluate(formula_terms, prepared)
        except DataError:  # A factor has a new level, say. Only its own terms are then unknown.
            values = {}
            for term in formula_terms:
                with suppress(DataError):
                    values |= self._evaluate([term], prepared)

        def lagged(term: int, steps: Ints) -> Floats:
            lags = [self.dataset.lag_at(term, each) for each in steps]
            return self.dataset.derived.values_of(lags, table, history, rows)

        added = np.setdiff1d(terms, formula_terms)
        firsts = np.array([candidates.formula_term(term) for term in added])
        for first in np.unique(firsts):
            own = added[firsts == first]
            for term, series in zip(own, candidates.added_values(own, lagged), strict=True):
                values[int(self.columns_of_term(term)[0])] = series
        return values

    def term_at(self, term: int, settings: dict[str, np.ndarray]) -> Floats:
        """Compute a term's columns (width, points) after its variables have long had `settings`."""
        dataset = self.dataset
        term = self.drivers.candidates.formula_term(term)
        (name, *_) = self.of_term[term]
        if term not in dataset.design.codings and not dataset.outer_function_of(term):
            return np.asarray(settings[name][None], dtype=np.float64)

        derived = self._derived_for([term])
        table = SourceTable(pd.DataFrame({name: settings[name] for name in self.of_term[term]}))
        table.undefined_rows = {}
        table = replace(derived, lags={}).add_to_new_rows(table, None)
        lags = pd.DataFrame({name: table.column(lag.source) for name, lag in derived.lags.items()})
        table = table.with_columns([lags] if derived.lags else [], {})
        return np.array(list(self._evaluate([term], table).values()))

    def centred(self, raw: dict[int, Floats]) -> dict[int, Floats]:
        """Centre the formula's products and powers among some columns, as the model did.

        A column that is not given keeps to its mean.
        """
        centred = dict(raw)
        for columns, parents, means, slopes in self.posterior.table.centring:
            for column, own_slopes in zip(columns.tolist(), slopes, strict=True):
                for parent, mean, slope in zip(parents.tolist(), means, own_slopes, strict=True):
                    if column in raw and parent in raw:
                        centred[column] = centred[column] - slope * (raw[parent] - mean)
        return centred

    def _derived_for(self, terms: list[int]) -> DerivedColumns:
        design = self.dataset.design
        return self.dataset.derived.restricted_to(
            columns_of(design.term_variables[term] for term in terms)
        )

    def _evaluate(self, terms: list[int], table: SourceTable) -> dict[int, Floats]:
        """Return the columns of some of the formula's terms, in every row of a prepared table."""
        design = self.dataset.design
        wanted = np.isin(np.arange(len(design.terms)), terms)
        values = design.matrix(table, np.arange(len(table.frame)), wanted)
        return dict(zip(design.terms.columns(wanted).tolist(), values, strict=True))
