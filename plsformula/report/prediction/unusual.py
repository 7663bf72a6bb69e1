"""Write the reason why a new row is flagged as unlike the training rows.

`analysis.unusual_rows` makes the checks, which are mostly those of the model's applicability
domain. This module only words their results, as in:

    out of range: temp = 210 (was 160 to 190)
    unusual combination: mostly in flow and pressure

The second means that each value is within its range, but that they contradict the correlations of
the training rows. Other reasons are a stuck sensor, whose value has stopped changing, and missing
values.
"""

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.unusual_rows import RowFlags
from plsformula.design.predictor import NewRows, Predictor
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.numerics.types import Ints, reciprocal
from plsformula.report.parts.wording import wording_of

#: About the most columns that one reason names.
_MAX_NAMED = 3
#: A cell is named beside the one that disagrees most with its row if it does so this much as well.
_SHARE_OF_WORST = 0.8


def reasons(predictor: Predictor, uncertainty: PredictionUncertainty, rows: NewRows) -> list[str]:
    """Return for each row the reasons why it is unusual, or "" if it is ordinary."""
    flags = RowFlags.by_uncertainty(predictor, rows, uncertainty)
    writer = _ReasonWriter(predictor, uncertainty, rows, flags)
    texts = [""] * len(rows.index)
    for row in np.flatnonzero(flags.is_unusual).tolist():
        texts[row] = writer.all_reasons(row)
    return texts


def count_unusual_rows(predictions: pd.DataFrame) -> str:
    """Count the unusual rows in a `summary_frame`, with an example of each kind of first reason."""
    texts = predictions["reason"][predictions["unusual"]]
    verb = "is" if len(texts) == 1 or len(predictions) == 1 else "are"
    total = words.count(len(predictions), "row")
    lines = [f"{len(texts):,} of {total} {verb} unlike the training rows."]
    if len(texts):
        kinds = texts.str.partition(":")[0]
        by_kind = [group for _, group in texts.groupby(kinds, sort=False)]
        for group in sorted(by_kind, key=len, reverse=True):
            first_row = words.row_names(group.index, np.arange(1))
            lines.append(f"  {len(group):,} like {first_row}: {group.iloc[0]}")
    return "\n".join(lines)


def disagreeing_columns(flags: RowFlags, row: int) -> Ints:
    """List the column that disagrees most with the rest of a row, and any that nearly match it."""
    z_scores = flags.novelty.cell_z_scores[row]
    n_named = min((z_scores >= _SHARE_OF_WORST * z_scores.max()).sum(), _MAX_NAMED)
    return np.argsort(-z_scores, kind="stable")[:n_named]


class _ReasonWriter:
    """Words the flags of one row at a time. Each reason reads ``kind: details``."""

    def __init__(
        self,
        predictor: Predictor,
        uncertainty: PredictionUncertainty,
        rows: NewRows,
        flags: RowFlags,
    ) -> None:
        self._uncertainty = uncertainty
        self._rows = rows
        self._flags = flags
        self._score_noun = wording_of(predictor.response).score_noun
        self._lacks_history = np.broadcast_to(rows.lacks_history, len(rows.index))
        design = predictor.design
        # A name that stands beside a value includes any preprocessing, as the value does.
        exact_names = pd.Index(design.full_column_names).str.strip()
        plain_names = pd.Index(design.column_names, tupleize_cols=False)
        # Arrays are many times quicker to index, and a large table has thousands of unusual rows.
        self._exact_names = exact_names[predictor.columns].to_numpy(object)
        self._judged_names = exact_names[flags.judged.numbers].to_numpy(object)
        self._plain_names = plain_names[flags.judged.numbers].to_numpy(object)

    def all_reasons(self, row: int) -> str:
        """Join all the reasons of the row at a position."""
        texts = [
            self._missing_values(row),
            self._uneven_times(row),
            self._stuck_sensors(row),
            self._outside_domain(row),
        ]
        return "; ".join(text for text in texts if text)

    def _missing_values(self, row: int) -> str:
        """Say why the row has no prediction, or only one that is mostly imputed."""
        if row in self._rows.undefined:
            return f"no prediction: {self._rows.undefined[row]}"
        if self._lacks_history[row]:
            return "no prediction: too few earlier rows for its lags"
        if self._flags.no_prediction[row]:
            kind = "no prediction"
        elif self._flags.mostly_imputed[row]:
            kind = "mostly imputed"
        else:
            return ""
        missing_names = self._exact_names[self._rows.missing[:, row]]
        return f"{kind}: lacks {words.listing(missing_names, _MAX_NAMED)}"

    def _uneven_times(self, row: int) -> str:
        if not self._flags.uneven_times[row]:
            return ""
        return f"uneven times: {self._rows.lag_span_mismatches[row]}"

    def _stuck_sensors(self, row: int) -> str:
        readings = [
            f"{self._exact_names[column]} at {self._flags.values[column, row]:.6g}"
            for column in np.flatnonzero(self._flags.stuck[:, row])
        ]
        if not readings:
            return ""
        return f"stuck: {words.listing(readings, _MAX_NAMED)}"

    def _outside_domain(self, row: int) -> str:
        """Give only the plainest sign, since a value out of range usually causes the other two."""
        if self._flags.novelty.out_of_range[:, row].any():
            return f"out of range: {self._values_out_of_range(row)}"
        if self._flags.novelty.unusual_combination[row]:
            names = self._plain_names[disagreeing_columns(self._flags, row)]
            return f"unusual combination: mostly in {words.listing(names)}"
        if self._flags.score_out_of_range[:, row].any():
            return f"out of range: {self._score_out_of_range(row)}"
        return ""

    def _values_out_of_range(self, row: int) -> str:
        """List the values that are farthest out, for their ranges' widths, with those ranges."""
        low = self._flags.judged.domain.low
        high = self._flags.judged.domain.high
        values = self._flags.judged.values[:, row]
        is_outside = self._flags.novelty.out_of_range[:, row]
        excess = np.fmax(low - values, values - high) * reciprocal(high - low)
        farthest_first = np.argsort(np.where(is_outside, -excess, np.inf), kind="stable")
        n_outside = int(is_outside.sum())
        n_named = n_outside if n_outside <= _MAX_NAMED else _MAX_NAMED - 1
        items = [
            f"{self._judged_names[j]} = {values[j]:.6g} (was {low[j]:.6g} to {high[j]:.6g})"
            for j in farthest_first[:n_named]
        ]
        if n_outside > n_named:
            items.append(f"{n_outside - n_named:,} more")
        return words.listing(items)

    def _score_out_of_range(self, row: int) -> str:
        """Give the first response's score that is out of range, with its training range."""
        response = int(self._flags.score_out_of_range[:, row].argmax())
        score = self._flags.scores[response, row]
        low, high, _, _ = self._uncertainty.score_ranges[response]
        return f"the {self._score_noun}, {score:.4g} (was {low:.4g} to {high:.4g})"
