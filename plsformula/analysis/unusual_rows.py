"""Flag the rows for which a model's predictions should not be trusted.

A row is unusual if it lies outside the model's applicability domain (`outliers.applicability`), if
a sensor in it is stuck, or if too much of it is missing to tell. The rules on stuck sensors and on
missing values are our own heuristics. If a model uses only part of a spectrum, and the rows have
all of it, the domain is that of the whole spectrum.

This is the one test of a row's predictors. At a false-alarm rate of 1% it gives the `unusual` flag
of every prediction, which `report.prediction.unusual` puts into words. At any rate it gives the
`outlier` flag of PLS's diagnostics.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

from dataclasses import dataclass, replace

import numpy as np

from plsformula.analysis.run import AnyRun
from plsformula.design.predictor import NewRows, Predictor
from plsformula.design.time.clocks import find_clocks
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced
from plsformula.outliers.applicability import ApplicabilityDomain, DomainFit, NoveltyFlags

#: A prediction that passes a limit by this share of the response's deviation does so by rounding.
_ROUNDING = 1e-9
#: The most columns that are read to tell whether a table is a record of a running process.
_MAX_COLUMNS_READ = 100
#: A column is a sensor, and no setting, if this many of its values differ from both neighbours.
_MIN_LIVE_READINGS = 3


@dataclass(frozen=True, eq=False)
class JudgedColumns:
    """The `numbers` in the design of some columns, their `values` (columns, m) and `domain`."""

    numbers: Ints
    values: Floats
    domain: ApplicabilityDomain


@dataclass(frozen=True, eq=False)
class RowFlags:
    """Everything that is unusual about m rows of a model's k columns and q responses.

    Attributes
    ----------
    values : (k, m) array
        The values that were judged, with NaN in place of any that were imputed.
    scores : (q, m) array
        The predictions or, for classes, the scores behind them.
    no_prediction : (m,) bool array
        Rows with a missing value that could not be imputed.
    mostly_imputed : (m,) bool array
        Rows whose prediction rests more on imputed values than on observed ones.
    uneven_times : (m,) bool array
        Rows whose lags span another length of time than in training.
    stuck : (k, m) bool array
        Cells in a streak of equal values that is too long for a working sensor.
    judged : JudgedColumns
        The model's columns, or else the whole spectrum.
    novelty : NoveltyFlags
        Those of their cells and rows that are outside the applicability domain.
    score_out_of_range : (q, m) bool array
        Scores that are too far beyond those of the training rows.
    """

    values: Floats
    scores: Floats
    no_prediction: Bools
    mostly_imputed: Bools
    uneven_times: Bools
    stuck: Bools
    judged: JudgedColumns
    novelty: NoveltyFlags
    score_out_of_range: Bools

    @classmethod
    def find(
        cls,
        predictor: Predictor,
        rows: NewRows,
        domain: ApplicabilityDomain,
        spectrum_domain: ApplicabilityDomain | None,
        score_limits: Floats,
    ) -> "RowFlags":
        """Judge the rows. `score_limits` (2, q) has the lowest and highest ordinary scores."""
        values = rows.observed_x
        judged = JudgedColumns(predictor.columns, values, domain)
        if (
            spectrum_domain is not None
            and (spectra := predictor.monitored_values(rows)) is not None
        ):
            judged = JudgedColumns(predictor.monitored_columns, spectra, spectrum_domain)
        scores = predictor.predict(rows).scores
        floor, ceiling = score_limits
        tolerance = _ROUNDING * predictor.linear.y_sd
        is_too_low = scores < (floor - tolerance)[:, None]
        is_too_high = scores > (ceiling + tolerance)[:, None]
        return cls(
            values=values,
            scores=scores,
            no_prediction=rows.is_incomplete,
            mostly_imputed=_is_mostly_imputed(predictor, rows),
            uneven_times=np.isin(np.arange(len(rows.index)), list(rows.lag_span_mismatches)),
            stuck=_stuck_cells(domain, values, rows),
            judged=judged,
            novelty=judged.domain.flag(judged.values),
            score_out_of_range=is_too_low | is_too_high,
        )

    @classmethod
    def by_uncertainty(
        cls, predictor: Predictor, rows: NewRows, uncertainty: PredictionUncertainty
    ) -> "RowFlags":
        """Judge the rows by the limits that a model keeps for its predictions."""
        _, _, score_floor, score_ceiling = uncertainty.score_ranges.T
        score_limits = np.array([score_floor, score_ceiling])
        return cls.find(
            predictor, rows, uncertainty.domain, uncertainty.spectrum_domain, score_limits
        )

    @property
    def is_unusual(self) -> Bools:
        """Which rows (m,) have any flag."""
        return np.asarray(
            self.no_prediction
            | self.mostly_imputed
            | self.uneven_times
            | self.stuck.any(axis=0)
            | self.novelty.is_outside
            | self.score_out_of_range.any(axis=0)
        )


@dataclass(frozen=True, eq=False)
class RowChecker:
    """Flags rows at any false-alarm rate, from the domains of columns, scores and spectrum."""

    predictor: Predictor
    of_columns: DomainFit
    of_scores: DomainFit
    of_spectrum: DomainFit | None

    @classmethod
    def learn(cls, run: AnyRun) -> "RowChecker":
        """Learn from the same rows and folds as `Run.uncertainty`, so that the two agree."""
        y = run.dataset.matrices.y

        def learn(values: Floats) -> DomainFit:
            return DomainFit.learn(values, y, run.dataset.structure, run.outer_folds.seed)

        spectra = run.monitored_values
        return cls(
            predictor=run.predictor,
            of_columns=learn(run.read(None).observed_x),
            of_scores=learn(run.ordinary_scores),
            of_spectrum=None if spectra is None else learn(spectra),
        )

    def flag_new_rows(self, rows: NewRows, alpha: float) -> RowFlags:
        """Judge new rows, so that about a share `alpha` of ordinary ones are flagged."""
        domain = self.of_columns.domain(alpha)
        spectrum_domain = None if self.of_spectrum is None else self.of_spectrum.domain(alpha)
        score_domain = self.of_scores.domain(alpha)
        score_limits = np.array([score_domain.floor, score_domain.ceiling])
        return RowFlags.find(self.predictor, rows, domain, spectrum_domain, score_limits)

    def flag_training_rows(self, rows: NewRows, alpha: float) -> RowFlags:
        """Judge the training rows likewise, but by their held-out distances from the domain."""
        flags = self.flag_new_rows(rows, alpha)
        fit = self.of_spectrum or self.of_columns
        return replace(flags, novelty=fit.flag_training_rows(flags.judged.values, alpha))


def _is_mostly_imputed(predictor: Predictor, rows: NewRows) -> Bools:
    """Tell in which rows the imputed values are over half of the model, by any of three measures.

    The measures are the number of columns, the sum of their absolute standardised coefficients, and
    the variance that imputing them adds, against the variance of the response.
    """
    if not rows.missing.any():
        return np.zeros(len(rows.index), dtype=bool)
    columns = predictor.columns
    importance = np.abs(predictor.linear.std_coef[:, columns]).sum(axis=0)
    response_variance = predictor.linear.y_sd[:, None] ** 2
    by_count = rows.missing.sum(axis=0) > len(columns) / 2
    by_importance = importance @ rows.missing > importance.sum() / 2
    by_variance = (rows.imputation_variance > response_variance / 2).any(axis=0)
    return np.asarray(by_count | by_importance | by_variance)


def _stuck_cells(domain: ApplicabilityDomain, x: Floats, rows: NewRows) -> Bools:
    """Find the cells of `x` (k, m) that lie in long streaks of one value.

    A missing value does not end a streak. A table of settings to try also repeats its values, so a
    streak counts only if the column varies elsewhere, or if the table records a running process.
    """
    stuck = np.zeros(x.shape, dtype=bool)
    # No streak is longer than this, which rules out most columns without a loop.
    longest_possible_streak = x.shape[1] - _count_changes(x)
    may_be_stuck = (domain.stuck_run_length > 0) & (
        longest_possible_streak >= domain.stuck_run_length
    )
    is_process_record = None  # Finding out reads the table again, so it waits until it is needed.
    for column in np.flatnonzero(may_be_stuck):
        observed = np.flatnonzero(~np.isnan(x[column]))
        streak_numbers = np.cumsum(np.diff(x[column, observed], prepend=np.nan) != 0)
        streak_lengths = np.bincount(streak_numbers)[streak_numbers]
        in_long_streak = streak_lengths >= domain.stuck_run_length[column]
        if not in_long_streak.any():
            continue
        if is_process_record is None:
            is_process_record = _is_process_record(rows)
        varies_elsewhere = (streak_lengths == 1).sum() >= _MIN_LIVE_READINGS
        if is_process_record or varies_elsewhere:
            stuck[column, observed] = in_long_streak
    return stuck


def _is_process_record(rows: NewRows) -> bool:
    """Tell whether the rows' table has dates, or most of its columns change from row to row."""
    if rows.table is None:  # These are the training rows.
        return True
    if any(clock.is_dated for clock in find_clocks(rows.table)):
        return True
    numeric_columns = np.flatnonzero(rows.table.is_numeric)
    columns_read = numeric_columns[evenly_spaced(len(numeric_columns), _MAX_COLUMNS_READ)]
    n_changing = 0
    for _, values in rows.table.numeric_blocks(columns_read, np.arange(len(rows.index))):
        n_changing += int(np.count_nonzero(_count_changes(values) > (values.shape[1] - 1) / 2))
    # One changing column may be the setting that a table of trials steps through.
    return n_changing > 1 and n_changing >= len(columns_read) / 2


def _count_changes(x: Floats) -> Ints:
    """Count the values in each column of `x` (k, m) that differ from the one before."""
    # Unlike !=, these comparisons are false for a missing value.
    changes = ((column[1:] < column[:-1]) | (column[1:] > column[:-1]) for column in x)
    return np.fromiter(map(np.count_nonzero, changes), np.int64, len(x))
