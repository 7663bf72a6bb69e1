"""The profile of a variable: the expected response along it, with the others held at their means.

The posterior of the curve comes from `plsformula.drivers.curves`. Here it is found by the
variable's name, and placed so that it averages to the mean response over the table's rows.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from plsformula.analysis.drivers import Drivers
from plsformula.design.dataset import Dataset
from plsformula.drivers.curves import Curve
from plsformula.drivers.findings import INTERVAL
from plsformula.drivers.posterior import Posterior
from plsformula.errors import OptionError, suggest_closest
from plsformula.numerics.types import Floats, evenly_spaced

#: A profile has this many evenly spaced values, unless its variable has only a few.
_N_POINTS = 101
#: A curve is averaged over at most this many of its variable's values, evenly spaced in rank.
_MAX_ROWS_FOR_AVERAGE = 2000


def levels_of(dataset: Dataset, term: int) -> list[str] | None:
    """Return a term's levels if it is a single factor coded by indicators, or else None."""
    codings = dataset.design.codings.get(term, [])
    if len(codings) == 1 and codings[0].contrast is None:
        return codings[0].encoder.levels
    return None


def curve_along(dataset: Dataset, posterior: Posterior, term: int) -> Curve | None:
    """Return the curve of a term's variable, with the formula's other functions of that variable.

    For a factor, the variable is the number of the level. The result is None for a term of several
    variables, or one whose variable's values are not kept.
    """
    table = posterior.table
    terms = table.terms
    columns = table.x[terms.term_of_column == term]
    if levels_of(dataset, term) and len(columns) > 1:
        return Curve(posterior, [term], 1.0 * columns.argmax(axis=0))
    if terms.lagged_variable[term] >= 0:
        all_lags = np.flatnonzero(terms.lagged_variable == terms.lagged_variable[term]).tolist()
        return Curve(posterior, list(dict.fromkeys([term, *all_lags])))

    transforms, parents = terms.transform_pairs.T
    if term in transforms:
        return curve_along(dataset, posterior, int(parents[transforms == term][0]))
    if term in terms.marginal_pairs[:, 0]:
        return None
    if len(columns) == 1:
        family = [term, *transforms[parents == term].tolist()]
        return Curve(posterior, family, columns[0] if len(family) > 1 else None)

    arguments = dataset.transform_training_values.get(str(dataset.terms[term]), [])
    if len(arguments) != 1:
        return None
    values = dataset.values_by_row(arguments[0].to_numpy(), "profile").to_numpy(dtype=float)
    return Curve(posterior, [term], values[table.positions])


def profile_of(curve: Curve, values: Floats) -> Floats:
    """Return the mean response at some `values`, and the ends of its 95% band: (3, points)."""
    posterior = curve.posterior
    usual = curve.ascending[evenly_spaced(len(curve.ascending), _MAX_ROWS_FOR_AVERAGE)]
    design = curve.design(curve.settings_at(values))
    design -= curve.design(curve.settings_at(usual)).mean(axis=1, keepdims=True)
    draws = curve.coefficients @ design
    mean = draws.mean(axis=0)
    lower, upper = np.quantile(draws, INTERVAL, axis=0)
    # The mean of an unlikely variable's draws lies outside a band that is exactly 0.
    band = np.array([mean, np.minimum(lower, mean), np.maximum(upper, mean)])
    return np.asarray(band + posterior.table.y[posterior.kept].mean())


def profile_table(drivers: Drivers, name: str, response: Hashable) -> pd.DataFrame:
    """Return a variable's profile by its name. `plsformula.models.drivers` documents it."""
    dataset = drivers.dataset
    posterior = drivers.by_response[dataset.response.position(response)].posterior
    term = _term_named(dataset, name)
    curve = curve_along(dataset, posterior, term)
    if curve is None:
        raise OptionError(f"{name!r} is made of several variables. Ask for one of them instead.")

    if levels := levels_of(dataset, term):
        values = np.arange(float(len(levels)))
        index = pd.Index(levels)
    else:
        values = np.linspace(curve.ascending[0], curve.ascending[-1], _N_POINTS)
        log_base = dataset.log_base_of(curve.terms[0]) if name not in dataset.terms else None
        index = pd.Index(values if log_base is None else log_base**values)
    columns = ["mean", "lower", "upper"]
    return pd.DataFrame(
        dataset.response.as_reported(profile_of(curve, values)).T, index.rename(name), columns
    )


def _term_named(dataset: Dataset, name: str) -> int:
    """Return the term with a name, or else the first that is made from that one column."""
    if name in dataset.terms:
        return int(dataset.terms.tolist().index(name))
    known = dict.fromkeys(map(str, dataset.terms))
    for term in range(len(dataset.terms)):
        sources = dataset.source_columns_of(term)
        known |= dict.fromkeys(sources)
        is_in_its_units = dataset.outer_function_of(term) == "" or dataset.log_base_of(term)
        is_curve = str(dataset.terms[term]) in dataset.transform_training_values
        is_curve &= bool(dataset.matrices.terms.sizes[term] > 1)
        if sources == [name] and (is_in_its_units or is_curve or levels_of(dataset, term)):
            return term
    if name in known:
        raise OptionError(f"{name!r} enters the formula only transformed. Give that term's name.")
    raise OptionError(f"{name!r} is not a candidate.{suggest_closest(str(name), list(known))}")
