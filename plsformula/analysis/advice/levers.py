"""The *levers*: the variables that may be moved in a search for the best settings, and how far.

A lever's settings are held as numbers. For a column of text those are the codes of its levels.

A lever stays within the user's limits or, without any, within the middle 95% of its values, since
the rarest settings tell least. Together the levers stay among the combinations that were run (see
`plsformula.numerics.solvers.local_hulls`).
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.advice.periods import Period
from plsformula.analysis.advice.variables import Variables
from plsformula.analysis.effects import Effect
from plsformula.design.table import cells
from plsformula.design.table.cells import Kind
from plsformula.drivers.projection import follows_recorded_values
from plsformula.errors import OptionError, suggest_closest
from plsformula.numerics.arrays.collinearity import are_near_copies
from plsformula.numerics.arrays.preprocessing import are_elementwise
from plsformula.numerics.types import Bools, Floats, reciprocal

#: The share of a lever's values at each end that is out of bounds, unless the user gives a limit.
_RARE_SHARE = 0.025
#: A variable with more values than this is a reading, and no set point.
_MAX_SET_POINTS = 20
#: Mixtures are sought among at most this many columns, which need this many more rows.
_MAX_MIXTURE_COLUMNS = 50
_MIN_SPARE_ROWS = 4
#: A sum of standardised columns is constant, but for rounding, if its variance is below this.
_EXACT = 1e-3
#: The remedy for a level that a variable does not have.
_LEVELS_OR_LIMITS = "List some of those, or give a number's limits as (low, high), or LOW:HIGH."


@dataclass(frozen=True, eq=False)
class Lever:
    """One variable that may be moved.

    Attributes
    ----------
    name : str
    values : (kept rows,) array
        Its setting in each row that counts, or NaN where that is not known.
    labels : array or None
        For a column of text, the level that each code stands for.
    is_discrete : bool
        Whether it can take only the values that it has had.
    is_allowed : (kept rows,) bool array
        The rows in which a discrete lever has a level that the user allows.
    user_limits : tuple of float
        The user's lowest and highest setting, each infinite if none was given.
    """

    name: str
    values: Floats
    labels: np.ndarray | None
    is_discrete: bool
    is_allowed: Bools
    user_limits: tuple[float, float]

    @classmethod
    def of(cls, variables: Variables, name: str, limits: Any) -> "Lever":
        """Read a variable's values, and the `limits` that the user gave for it, if any."""
        dataset = variables.dataset
        rows = variables.kept_rows
        column = variables.read(name, Period(dataset, dataset.source, rows), rows)
        labels = None
        if cells.classify(column) is Kind.NUMBERS and column.dtype.kind != "b":
            values = _values_that_act(variables, name, cells.numbers(column))
        else:
            codes, levels = pd.factorize(cells.tidy(column))
            labels = np.asarray(levels, dtype=object)
            values = np.where(codes < 0, np.nan, codes)

        n_distinct = len(np.unique(values[~np.isnan(values)]))
        has_listed_levels = isinstance(limits, set | frozenset)
        acts_by_level = labels is not None or has_listed_levels or _acts_by_level(variables, name)
        # Real settings lie between the two levels of a design's factor, unless those are 0 and 1.
        is_switch = n_distinct <= 2 and not (
            variables.is_designed and n_distinct == 2 and set(values) != {0, 1}
        )
        is_allowed = np.ones(len(values), dtype=bool)
        user_limits = (-np.inf, np.inf)
        if limits is not None and acts_by_level:
            is_allowed = _has_level(name, column, limits)
        elif limits is not None:
            user_limits = _checked_limits(name, limits, values)
        return cls(name, values, labels, acts_by_level or is_switch, is_allowed, user_limits)

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest setting that may be chosen."""
        low, high = self.user_limits
        ascending = np.sort(self.values[~np.isnan(self.values)])
        n_rare = 0 if self.is_discrete else int(_RARE_SHARE * len(ascending))
        usual_low, usual_high = ascending[[n_rare, -1 - n_rare]]
        # A limit on one side may leave only rare values, which are then all that can be used.
        if np.isinf(low):
            low = usual_low if usual_low < high else ascending[0]
        if np.isinf(high):
            high = usual_high if usual_high > low else ascending[-1]
        return float(low), float(high)

    @property
    def usual(self) -> float:
        """The median setting or, for a discrete lever, the commonest."""
        known = self.values[~np.isnan(self.values)]
        if not self.is_discrete:
            return float(np.median(known))
        levels, counts = np.unique(known, return_counts=True)
        return float(levels[counts.argmax()])

    def as_in_table(self, settings: Floats) -> np.ndarray:
        """Return settings as the table would hold them, with labels in place of codes."""
        return settings if self.labels is None else self.labels[settings.astype(np.int64)]


def levers_asked_for(variables: Variables, vary: Any) -> list[Lever]:
    """Return the levers that the user lists, or maps to their limits."""
    limits: Mapping[Hashable, Any]
    if isinstance(vary, Mapping):
        limits = vary
    else:
        limits = dict.fromkeys(vary if pd.api.types.is_list_like(vary) else [vary])
    if not limits:
        raise OptionError("vary is empty. Name what can be set, or give None for all the drivers.")
    by_name = {variables.find(name, "vary"): given for name, given in limits.items()}
    for name in by_name:
        if reason := why_not_settable(variables, name):
            raise OptionError(f"vary names {name!r}, which {reason}. Leave it out.")
    return [Lever.of(variables, name, given) for name, given in by_name.items()]


def levers_among(variables: Variables, names: Iterable[str]) -> list[Lever]:
    """Return some variables as levers, each once, but for those that nobody could set."""
    settable = [name for name in dict.fromkeys(names) if not why_not_settable(variables, name)]
    return [Lever.of(variables, name, None) for name in settable]


def followers_of(variables: Variables, levers: Sequence[Lever]) -> list[Lever]:
    """Return the other variables that cannot stay as they are when the `levers` move.

    A spare sensor moves with its twin, whichever of them the model credits. And the parts of a
    mixture that are no drivers must make up its total.
    """
    by_name = {lever.name: lever for lever in levers}
    drivers = set()
    followers = {}
    for finding in variables.findings:
        names = variables.in_finding(finding)
        drivers.update(names)
        moved = [pd.Series(by_name[name].values) for name in names if name in by_name]
        for other in levers_among(variables, names) if moved else []:
            correlations = np.array([each.corr(pd.Series(other.values)) for each in moved])
            if other.name not in by_name and are_near_copies(correlations).any():
                followers[other.name] = other
    mixture = _in_exact_relation(variables, by_name.keys())
    if by_name.keys() & set(mixture):
        others = [name for name in mixture if name not in by_name and name not in drivers]
        followers |= {other.name: other for other in levers_among(variables, others)}
    return list(followers.values())


def _in_exact_relation(variables: Variables, moved: Collection[str]) -> list[str]:
    """Name the numeric variables of which some sum is constant, as a mixture's total is.

    The parts of a mixture rise and fall against each other. So in a wide table, those columns are
    searched that are most correlated with the `moved` ones.
    """
    source = variables.dataset.source
    rows = np.sort(variables.kept_rows)
    names = [name for name in variables.terms_of if source.is_numeric[source.positions[name]]]
    is_moved = np.array([name in moved for name in names], dtype=bool)
    if len(names) < 2 or not is_moved.any():
        return []
    x = source.numbers(names, rows)
    if len(names) > _MAX_MIXTURE_COLUMNS:
        z = np.nan_to_num(x - pd.DataFrame(x).mean(axis=1).to_numpy()[:, None])
        z *= reciprocal(np.linalg.norm(z, axis=1))[:, None]
        closeness = np.abs(z[is_moved] @ z.T).max(axis=0)
        closest = np.argsort(-closeness)[: min(_MAX_MIXTURE_COLUMNS, len(rows) // 2)]
        names = [names[i] for i in np.sort(closest)]
        x = x[np.sort(closest)]
    x = x[:, ~np.isnan(x).any(axis=0)]
    if x.shape[1] < len(names) + _MIN_SPARE_ROWS:  # Few rows always leave some sum constant.
        return []
    varies = np.ptp(x, axis=1) > 0
    eigenvalues, vectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(x[varies])))
    is_member = np.linalg.norm(vectors[:, eigenvalues < _EXACT], axis=1) > _EXACT**0.25
    return [str(name) for name in np.array(names)[varies][is_member]]


def why_not_settable(variables: Variables, name: str) -> str:
    """Say why a variable cannot be set, as the end of a sentence, or return "" if it can."""
    dataset = variables.dataset
    axis = dataset.axis
    is_channel = bool(axis and axis.is_spectrum and dataset.source.label_of(name) in axis.positions)
    for spectrum in dataset.derived.spectra:
        is_channel |= name in spectrum.inputs and not are_elementwise(spectrum.steps)
    if is_channel:
        return "is a channel of a spectrum, and cannot be set by itself"
    if cells.classify_from_sample(dataset.source.column(name)) is Kind.DATES:
        return "holds dates"
    return ""


def _values_that_act(variables: Variables, name: str, values: Floats) -> Floats:
    """Return a variable's `values` as they act: at its likeliest lag, and without faulty cells."""
    dataset = variables.dataset
    posterior = variables.posterior
    table = posterior.table
    likeliest = max(variables.terms_of[name], key=lambda term: posterior.inclusion[term])
    formula_term = variables.drivers.candidates.formula_term(likeliest)
    is_plain = (
        not dataset.outer_function_of(formula_term) and formula_term not in dataset.design.codings
    )
    # A mean over several lags lies between the levels of a set point.
    is_continuous = len(np.unique(values)) > _MAX_SET_POINTS
    if is_plain and is_continuous and dataset.lag_of(formula_term) is not None:
        return np.asarray(table.x[variables.columns_of_term(likeliest)[0], posterior.kept])

    for term in variables.terms_of[name]:
        column = int(variables.columns_of_term(term)[0])
        if column in table.recorded and not follows_recorded_values(posterior, column):
            faulty_values = table.recorded[column][table.imputed[column]]
            is_faulty = np.isin(values, faulty_values[~table.is_ordinary(column, faulty_values)])
            values = np.where(is_faulty, np.nan, values)
    return values


def _acts_by_level(variables: Variables, name: str) -> bool:
    """Tell whether a column of numbers holds codes: the formula says so, or the model found so."""
    codings = variables.dataset.design.codings
    for term in variables.terms_of[name]:
        for coded in codings.get(term, []):
            encoder = coded.encoder
            is_as_it_stands = not encoder.transform or encoder.transform.expression.is_factor_call
            if encoder.levels and is_as_it_stands and name in encoder.inputs:
                return True
    return any(
        Effect(variables.drivers, variables.response, finding).acts_by_level
        for finding in variables.findings
        if variables.of_term[finding.terms[0]] == [name] and finding.terms[0] not in codings
    )


def _has_level(name: str, column: pd.Series, allowed: Any) -> Bools:
    """Tell which rows have one of the levels that the user allows."""
    levels = cells.tidy(column).map(cells.level_name, na_action="ignore")
    known = levels.dropna().unique().tolist()
    wanted = list(
        map(cells.level_name, allowed if pd.api.types.is_list_like(allowed) else [allowed])
    )
    for level in wanted:
        if level not in known:
            raise OptionError(
                f"vary allows {name.strip()} to be {level!r}, but its levels are "
                f"{words.listing(sorted(known))}.{suggest_closest(level, known)} "
                + _LEVELS_OR_LIMITS
            )
    return np.asarray(levels.isin(wanted))


def _checked_limits(name: str, limits: Any, values: Floats) -> tuple[float, float]:
    """Return the user's (low, high), with infinity for None. They must take in some of the rows."""
    ends = list(limits) if pd.api.types.is_list_like(limits) else [limits, limits]
    are_numbers = all(end is None or (isinstance(end, Real) and end == end) for end in ends)
    if len(ends) != 2 or not are_numbers:
        raise OptionError(
            f"vary gives {name.strip()} the limits {limits!r}. Give the lowest and highest."
        )
    low = -np.inf if ends[0] is None else float(ends[0])
    high = np.inf if ends[1] is None else float(ends[1])
    if low > high:
        raise OptionError(f"vary gives {name.strip()} {low:g} to {high:g}. Put the lower first.")
    lowest, highest = np.nanmin(values), np.nanmax(values)
    if high < lowest or low > highest:
        raise OptionError(
            f"vary keeps {name.strip()} from {low:g} to {high:g}, but it has only been from "
            f"{lowest:.6g} to {highest:.6g}. Nothing is known beyond that, so widen the limits."
        )
    return low, high
