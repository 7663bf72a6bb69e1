"""Why a row is unlike the training rows, in words."""

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.core.arrays import Bools, Floats, reciprocal
from plsformula.core.excerpt import spread_over
from plsformula.core.familiar import Familiar, Oddities
from plsformula.design.predictor import NewRows, Predictor

_NAMED = 3
#: So many of a table's columns show whether the process moves on from one row to the next.
_WATCHED = 100


def reasons(predictor: Predictor, familiar: Familiar, rows: NewRows) -> list[str]:
    """Return each row's reasons, or "" if it is ordinary."""
    columns = predictor.columns
    names = pd.Index([str(predictor.design.column_names[j]).strip() for j in columns])
    x = np.where(rows.missing, np.nan, rows.x)
    odd, stuck = familiar.judge(x), _stuck(familiar, x, rows)
    weights = np.abs(predictor.linear.std_coef[:, columns]).sum(axis=0)
    imputed = 2 * rows.missing.sum(axis=0) > len(columns)
    imputed |= 2 * weights @ rows.missing > weights.sum()
    refused = np.isnan(rows.x).sum(axis=0) > 0
    flagged = refused | imputed | odd.mismatched | odd.outside.any(axis=0) | stuck.any(axis=0)
    found = [""] * len(rows.index)
    for i in np.flatnonzero(flagged).tolist():
        said = []
        if refused[i] or imputed[i]:
            gaps = words.listing(names[rows.missing[:, i]], _NAMED)
            said.append(f"{'no prediction' if refused[i] else 'mostly imputed'}: lacks {gaps}")
        if stuck[:, i].any():
            values = (f"{names[j]} at {x[j, i]:.6g}" for j in np.flatnonzero(stuck[:, i]))
            said.append(f"stuck: {words.listing(values, _NAMED)}")
        if odd.outside[:, i].any():
            said.append(f"out of range: {_outside(familiar, names, x[:, i], odd.outside[:, i])}")
        elif odd.mismatched[i]:
            said.append(f"unusual combination: {_mismatch(odd, names, i)}")
        found[i] = "; ".join(said)
    return found


def tally(frame: pd.DataFrame) -> str:
    """Count the unusual rows in a table of predictions, by their first reason."""
    said = frame["reason"][frame["unusual"]]
    text = f"{len(said):,} of {words.count(len(frame), 'row')} {'is' if len(said) == 1 else 'are'}"
    kinds = said.groupby(said.str.partition(":")[0], sort=False) if len(said) else ()
    examples = [
        f"\n  {len(same):,} like {words.row_names(same.index, np.arange(1))}: {same.iloc[0]}"
        for _, same in sorted(kinds, key=lambda kind: -len(kind[1]))
    ]
    return f"{text} unlike the training rows." + "".join(examples)


def _outside(familiar: Familiar, names: pd.Index, values: Floats, outside: Bools) -> str:
    """Name the values that are farthest out, with their training ranges."""
    low, high = familiar.low, familiar.high
    excess = np.fmax(low - values, values - high) * reciprocal(high - low)
    worst = np.argsort(np.where(outside, -excess, np.inf), kind="stable")[: outside.sum()]
    named = worst[: len(worst) if len(worst) <= _NAMED else _NAMED - 1]
    cells = [f"{names[j]} = {values[j]:.6g} (was {low[j]:.6g} to {high[j]:.6g})" for j in named]
    others = [f"{len(worst) - len(named):,} more"] * (len(worst) > len(named))
    return words.listing(cells + others)


def _mismatch(odd: Oddities, names: pd.Index, i: int) -> str:
    """Name the cell that disagrees most with its row, and any that do so nearly as much."""
    blame = odd.blame[:, i]
    worst = np.argsort(-blame, kind="stable")[: min((blame >= 0.8 * blame.max()).sum(), _NAMED)]
    return f"mostly in {words.listing(names[worst])}"


def _stuck(familiar: Familiar, x: Floats, rows: NewRows) -> Bools:
    """Find the cells in long runs of one value, during which most other columns move on.

    So a table of settings to try, in which one column changes at a time, has none.
    """
    stuck, n = np.zeros(x.shape, dtype=bool), x.shape[1]
    repeated = (np.diff(x) == 0).sum(axis=1) + 1
    suspects = np.flatnonzero((familiar.repeats > 0) & (repeated >= familiar.repeats))
    if not len(suspects):
        return stuck
    others = x
    if rows.table is not None and rows.table.numeric.sum() > len(x):
        places = np.flatnonzero(rows.table.numeric)
        slabs = rows.table.slabs(places[spread_over(len(places), _WATCHED)], np.arange(n))
        others = np.vstack([slab for _, slab in slabs])
    before, after = others[:, :-1], others[:, 1:]
    moved, stayed = ((before < after) | (before > after)).sum(axis=0), (before == after).sum(axis=0)
    moves = np.append(False, (moved >= stayed) & (moved > 1))
    for j in suspects:
        runs = np.cumsum(np.diff(x[j], prepend=np.nan) != 0)
        repeats = np.bincount(runs, moves & (np.diff(runs, prepend=0) == 0))[runs]
        stuck[j] = repeats + 1 >= familiar.repeats[j]
    return stuck
