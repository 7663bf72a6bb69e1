"""The pieces of tables that the summaries of one method, a comparison and a saved model share.

These are the facts at the head of a summary (the response, the number of rows, the folds), the
cells of a column of coefficients, the table "Derived columns", and the rule that cuts a long table
short, with the footer that counts what was cut.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.run import AnyRun
from plsformula.design.matrix.response import Response
from plsformula.design.predictor import Predictor
from plsformula.errors import check_count
from plsformula.numerics.types import Floats, Ints
from plsformula.report.parts import derived
from plsformula.report.render.summary import TextTable

#: A label and its value, such as ("No. Observations", "120").
Fact = tuple[str, str]

#: How a summary names each rule for choosing a tuning value.
_RULE_NAMES = {"min": "minimum error", "onesigma": "one sigma"}
#: A table may exceed `max_rows` by this many rows, since a footer in their place saves no room.
_MAX_EXTRA_ROWS = 2


def general_facts(run: AnyRun, rule: str | None) -> tuple[list[Fact], list[Fact]]:
    """Return the facts that head a summary: on the data at the left, and the folds at the right.

    `rule` is the rule that chose the tuning value, or None if nothing was tuned.
    """
    dataset = run.dataset
    candidates = f"{len(dataset.terms):,}"
    if len(dataset.columns) != len(dataset.terms):
        candidates += f" ({len(dataset.columns):,} columns)"
    left = [
        ("Dep. Variable", words.listing(dataset.response.variables)),
        ("No. Observations", f"{dataset.matrices.n:,}"),
        ("Candidates", candidates),
    ]
    if dataset.covariates:
        left.append(("Adjusted for", words.listing(dataset.covariates.term_names)))

    right = [("Folds", run.inner_folds.label)]
    if rule:
        right.append(("Tuning rule", _RULE_NAMES[rule]))
    right.append(("Random seed", str(run.inner_folds.seed)))
    return left, right


def rows_to_show(ranked_rows: Ints, max_rows: int | None) -> Ints:
    """Return the first `max_rows` of a table's rows, or all if only one or two would be hidden."""
    check_count("max_rows", max_rows, 1, optional=True)
    if max_rows is None or len(ranked_rows) <= max_rows + _MAX_EXTRA_ROWS:
        return ranked_rows
    return ranked_rows[:max_rows]


def hidden_variables_footer(n_hidden: int, n_selected: int, how: str = "selected") -> str:
    """Count the variables that a table leaves out, and those among them that were selected."""
    if not n_hidden:
        return ""
    return (
        f"... and {words.count(n_hidden, 'more variable')}, {n_selected or 'none'} of them {how}."
    )


def coefficient_headings(response: Response) -> Sequence[Hashable]:
    """Return a heading for each column of coefficients: its response or class, if several."""
    return response.names if response.has_several_columns else ["Coefficient"]


def coefficient_cells(
    run: AnyRun, coef: Floats, shown: Ints, write: Callable[[float], str] = words.fixed
) -> list[str]:
    """Write as text the coefficients (p,) of the candidate columns that are `shown`.

    A 0 is written as a dot, unless the column is in the model all the same: as the "base"
    (reference) level of a factor, or through a "derived" column.
    """
    is_base = run.is_column_selected & run.dataset.matrices.terms.is_reference_level
    cells = []
    for column in shown:
        if coef[column]:
            cells.append(write(coef[column]))
        elif is_base[column]:
            cells.append("base")
        else:
            cells.append(derived.mark_derived(".", run.fit.linear, [column]))
    return cells


def derived_columns_table(predictor: Predictor, max_rows: int | None) -> list[TextTable]:
    """Tabulate the coefficients of the columns that the fit derived, such as products.

    The list holds that one table, or is empty if the fit derived no column.
    """
    expansion = predictor.linear.expansion
    if expansion is None:
        return []
    used = np.flatnonzero(expansion.coef.any(axis=0))
    shown = rows_to_show(used, max_rows)
    frame = pd.DataFrame(
        expansion.coef.T[shown],
        index=pd.Index(predictor.expansion_names)[shown],
        columns=coefficient_headings(predictor.response),
    )
    omitted = words.omitted_note(len(used) - len(shown), "column")
    footer = " ".join([omitted, *derived.about_parabolas(expansion, shown)]).strip()
    return [TextTable(frame.map(words.number), "Derived columns", footer)]
