"""What in a table tells how its rows depend on each other."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from plsformula.core.adjustment import without
from plsformula.core.arrays import Floats, Ints
from plsformula.core.excerpt import MOST_COLUMNS, spread_over
from plsformula.core.order import MOST_LABELS
from plsformula.core.replicates import fill_names, names_samples
from plsformula.core.rows import Rows
from plsformula.design import cells
from plsformula.design.cells import Kind
from plsformula.design.clocks import clocks_and_labels, quick_kind, ranks
from plsformula.design.design import Design
from plsformula.design.formula import Formula, Term, Variable, columns_of
from plsformula.design.source import SourceTable
from plsformula.design.variables import Encoder
from plsformula.errors import DataError

_MOST_CELLS = 1 << 24


def find(
    terms: list[Term],
    encoders: Mapping[Variable, Encoder],
    kinds: Mapping[str, Kind],
    table: SourceTable,
    rows: Ints,
    x: Floats,
    y: Floats,
    groups: Ints | None,
    strata: Ints | None,
    covariates: Floats | None,
) -> Rows:
    """Find the structure of some `rows`, in which the `terms` have the columns `x`.

    What the covariates explain, such as steps from batch to batch, is no part of it.
    """
    plain = _variables(terms, encoders, kinds)
    if plain and plain != terms:
        x = Design.of(plain, encoders, table, len(rows)).matrix(table, rows)
    times, labels = clocks_and_labels(table)
    clocks = {name: ranks(own) for name, own in times.items()}
    ticks: dict[str | None, Ints] = {  # Ties go by the other clocks, as a date's do by the hour.
        name: np.argsort(np.lexsort([*clocks.values(), own]))[rows]
        for name, own in clocks.items()
        if not ((found := table.find(name)) and cells.lacks_days(table.column(found)))
    }
    streams = [codes[rows] for codes in labels.values()]
    used = columns_of(plain) if kinds else []
    texts = (name for name in used if kinds.get(name) is Kind.CATEGORIES)
    factors = [_codes(table.column(name).iloc[rows]) + 1 for name in texts]
    x, y = without(x, covariates), without(y, covariates) if strata is None else y
    return Rows.find(x, y, groups, strata, ticks | {None: rows}, streams, factors)


def _variables(
    terms: list[Term], encoders: Mapping[Variable, Encoder], kinds: Mapping[str, Kind]
) -> list[Term]:
    """List the factors and numeric columns behind some terms. On these the rows are compared."""
    if not encoders and all(len(term) == 1 for term in terms):
        return terms
    found: dict[Variable, None] = {}
    for variable in (variable for term in terms for variable in term):
        if isinstance(variable, str) or encoders[variable].levels:
            found[variable] = None
        else:
            found |= {name: None for name in variable.columns if name not in kinds}
    return [(variable,) for variable in found]


def sample_names(formula: Formula, table: SourceTable, rows: Ints, y: Floats) -> dict[str, Ints]:
    """Find the columns that name replicated samples, and code them. The one to go by comes first.

    They hold text, or whole numbers outside the formula. A term asked for by name is not one.
    """
    if set(table.kinds) == {"f"}:
        return {}
    predictors = columns_of(formula.terms)
    used, responses = set(predictors), columns_of(formula.responses)
    spectra = (spectrum.inputs for spectrum in formula.derived.spectra)
    taken = (used & formula.named).union(responses, columns_of(formula.held), *spectra)
    whole = [j for j, kind in enumerate(table.kinds) if kind in "iu" and table.names[j] not in used]
    others = [*np.flatnonzero(~table.numeric), *whole[:MOST_LABELS]]
    others = [j for j in others if table.names[j] not in taken]
    if not others:
        return {}
    positions = table.locate(predictors)
    positions = positions[table.numeric[positions]]
    most = np.clip(_MOST_CELLS // len(rows), 50, MOST_COLUMNS)
    positions = positions[spread_over(len(positions), most)]
    x = np.vstack([np.empty((0, len(rows))), *(slab for _, slab in table.slabs(positions, rows))])
    x[np.isinf(x)] = np.nan
    found = []
    for j in others:
        with suppress(DataError, TypeError):  # Cells that hold lists name nothing.
            name, column = table.names[j], table.frame.iloc[rows, j]
            kind = quick_kind(column)
            text = kind in (Kind.CATEGORIES, Kind.IDENTIFIERS)
            if (text or (kind is Kind.NUMBERS and name not in used)) and not column.is_unique:
                codes = _codes(column)
                known = slice(None) if codes.min() >= 0 else codes >= 0
                if names_samples(codes[known], x[:, known], y[:, known], text):
                    found.append(((not text, codes.max()), name, fill_names(codes, x)))
    return {name: codes for _, name, codes in sorted(found, key=lambda item: item[0])}


def _codes(column: pd.Series) -> Ints:
    """Code a column's labels in their sorted order, with -1 for a blank."""
    codes, labels = pd.factorize(column)
    names = cells.tidy(pd.Series(labels)).map(cells.level_name, na_action="ignore")
    return np.asarray(np.append(pd.factorize(names, sort=True)[0], -1)[codes], dtype=np.int64)
