"""A result as R's own fitted object."""

from typing import Any

import numpy as np

from plsformula.errors import OptionError
from plsformula.r import session
from plsformula.r.refit import Rows


def to_r(result: Any) -> Any:
    """Refit in R, and return the mvr, lars or lm object."""
    dataset, everyone = result._dataset, np.arange(result.nobs)
    rows = Rows.of(dataset.data, everyone, everyone[:0])
    if result.method == "spikeslab":
        raise OptionError("SpikeSlab has no counterpart in R. PLS, Lasso and Stepwise have.")
    if result.method == "lasso":
        names = list(map(str, dataset.columns))
        return session.call_raw("fit_lars", rows.x, rows.y[:, 0], names)
    if result.method == "stepwise":
        names, blocks = list(map(str, dataset.terms)), rows.blocks(rows.x)
        chosen = {names[t]: blocks[t] for t in np.flatnonzero(result._fit.support)}
        response = str(dataset.response_names[0])
        return session.call_raw("fit_lm", chosen, rows.y[:, 0], response, list(chosen))
    return _mvr(result, rows)


def _mvr(result: Any, rows: Rows) -> Any:
    session.robjects()
    if not result.ncomp:
        raise OptionError("This model has 0 components, which R's plsr cannot fit. Give ncomp.")
    path, pls, plan = result._fit.path, result._pls, result._folding.plan
    plain = pls.scale != "pareto" and not pls.balance
    # R's validation is attached only where it repeats all that was learnt from the rows.
    repeats = plain and result.method == "pls" and not result._dataset.data.has_missing
    splits = plan.split(np.arange(result.nobs)) if plan is not None and repeats else None
    usable = splits is not None and splits.trains is None and result.ncomp < splits.smallest_train
    return session.call_raw(
        "fit_pls",
        rows.x[:, path.columns],
        rows.y * path.y_scale,
        result.ncomp,
        bool(pls.scale) if plain else 1 / result._projection.factor,
        [test + 1 for test in splits.tests] if splits is not None and usable else None,
        list(map(str, result._dataset.columns[path.columns])),
        list(map(str, result._dataset.response_names)),
    )
