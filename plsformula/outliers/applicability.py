"""A model's applicability domain: what its training rows look like, and which new rows do not.

A prediction interval holds only for rows like the training rows. A row is outside the domain if it
fails any of three checks. With z its standardised values and Sigma their covariance:

1. Range: a value lies beyond its column's training range, by more than a margin.
2. Cell: a value disagrees with what the rest of its row predicts, so an entry of inv(Sigma) z is
   large. This finds one faulty sensor among many.
3. Row: the squared Mahalanobis distance z' inv(Sigma) z is large.

Ranges and distances are the usual ways to define a domain (Jaworska, Nikolova-Jeliazkova and
Aldenberg, 2005, "QSAR applicability domain estimation by projection of the training set in
descriptor space: a review", Alternatives to Laboratory Animals 33). This combination of them is our
own. Sigma comes from `probabilistic_pca`, and every limit from `held_out_distances`.

`DomainFit` does the costly part once. It then gives an `ApplicabilityDomain`, with limits, for any
false-alarm rate. A higher rate only ever tightens the limits. It also judges the training rows
themselves, against the robust fit of `trimming`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from plsformula.numerics.arrays.folds import Splits
from plsformula.numerics.arrays.rounding import grid_steps, round_to_grid, rounded_outwards
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced, reciprocal
from plsformula.outliers import columns
from plsformula.outliers.held_out_distances import (
    HeldOutResiduals,
    make_splits,
    range_excesses,
    resistant_upper_limit,
    upper_limit,
)
from plsformula.outliers.probabilistic_pca import (
    ProbabilisticPCA,
    default_n_components,
    fit_covariance,
)
from plsformula.outliers.screening import plainly_faulty_rows
from plsformula.outliers.trimming import TrimmedFit
from plsformula.structure.result import Structure

#: The false-alarm rate of the domain that is saved with a model, and that `unusual` comes from.
_DEFAULT_ALPHA = 0.01
#: The share of ordinary rows that each check flags at that rate. It is more than a third of the
#: rate, because some rows fail two checks at once.
_DEFAULT_RATE_PER_CHECK = 0.004
#: At higher rates the checks overlap more, and the range check is held back by its least margin.
#: So each check's rate grows as this power of the total. It was chosen by simulation, with
#: `benchmarks.outlier_flags`.
_RATE_EXPONENT = 1.15
#: For training rows, each of the four checks gets this share of the false-alarm rate. It is more
#: than a quarter, as they overlap and their limits are cautious. It too was chosen by simulation.
_TRAINING_SHARE_PER_CHECK = 0.4
#: A range is widened by at least this many standard deviations.
_MIN_MARGIN = 0.25
#: If screening finds gross errors in a larger share of the rows, they count as ordinary after all.
_MAX_FAULTY_SHARE = 0.25
#: To bound the time, the covariance and the limits are learnt from about this many cells,
_LEARNING_CELLS = 1_000_000
#: but from at least this many rows, if the table has them,
_MIN_LEARNING_ROWS = 500
#: and from at most this many.
_MAX_LEARNING_ROWS = 5000
#: A value that passes a limit by this share of its column's size differs only by rounding.
_ROUNDING = 1e-9
#: New rows are checked in chunks of about this many cells, which stay in the processor's cache,
_CHUNK_CELLS = 1 << 15
#: but of at least this many rows.
_MIN_CHUNK_ROWS = 256


@dataclass(frozen=True, eq=False)
class NoveltyFlags:
    """The ways in which m rows of k columns fall outside an applicability domain.

    Attributes
    ----------
    out_of_range : (k, m) bool array
        The cells that fail the range check.
    unusual_combination : (m,) bool array
        The rows that fail the cell check or the row check or, of training rows, the score check.
    cell_z_scores : dict of (k,) arrays
        For each of those rows, how many standard deviations each cell is from what the rest of the
        row predicts. The largest is the likeliest to be at fault.
    """

    out_of_range: Bools
    unusual_combination: Bools
    cell_z_scores: dict[int, Floats]

    @property
    def is_outside(self) -> Bools:
        """Which rows (m,) fail any check."""
        return np.asarray(self.unusual_combination | self.out_of_range.any(axis=0))


@dataclass(frozen=True, eq=False)
class ApplicabilityDomain:
    """The region in which the ordinary rows of k columns lie.

    It is saved with a model, so it holds no training row, nor any value from one.

    Attributes
    ----------
    low, high : (k,) arrays
        Each column's training range, rounded outwards.
    floor, ceiling : (k,) arrays
        The limits of the range check: that range with its margins.
    stuck_run_length : (k,) int array
        How many equal readings in a row show a sensor to be stuck, or 0 if no number does.
    knee : (k,) array
        Above 0 for a skewed column, which the cell and row checks take as asinh(x / knee).
    centre, scale : (k,) arrays
        The mean and standard deviation after that. The scale is 0 for a column that is not
        continuous, which has no part in the cell and row checks.
    ppca : ProbabilisticPCA
        Sigma, the covariance of the standardised continuous columns.
    cell_limits : (k,) array
        The limits of the cell check, on the absolute entries of inv(Sigma) z.
    distance_limit : float
        The limit of the row check, on z' inv(Sigma) z.
    """

    low: Floats
    high: Floats
    floor: Floats
    ceiling: Floats
    stuck_run_length: Ints
    knee: Floats
    centre: Floats
    scale: Floats
    ppca: ProbabilisticPCA
    cell_limits: Floats
    distance_limit: float

    @classmethod
    def learn(cls, x: Floats, y: Floats, structure: Structure, seed: int) -> "ApplicabilityDomain":
        """Learn the domain at the default false-alarm rate. The arguments are `DomainFit`'s."""
        return DomainFit.learn(x, y, structure, seed).domain(_DEFAULT_ALPHA)

    def standardise(self, x: Floats) -> Floats:
        """Return z, (continuous columns, m), for rows `x` (k, m)."""
        continuous = self.scale > 0
        transformed = columns.asinh_transform(x[continuous], self.knee[continuous])
        transformed -= self.centre[continuous, None]
        transformed /= self.scale[continuous, None]
        return transformed

    def flag(self, x: Floats) -> NoveltyFlags:
        """Put rows (k, m) to the three checks. A missing value never fails one."""
        k, m = x.shape
        tolerance = _ROUNDING * np.maximum(np.abs(self.low), np.abs(self.high))
        floor = (self.floor - tolerance)[:, None]
        ceiling = (self.ceiling + tolerance)[:, None]
        continuous = self.scale > 0
        flags = NoveltyFlags(
            out_of_range=np.empty((k, m), dtype=bool),
            unusual_combination=np.zeros(m, dtype=bool),
            cell_z_scores={},
        )
        rows_per_chunk = max(_CHUNK_CELLS // max(k, 1), _MIN_CHUNK_ROWS)
        for start in range(0, m, rows_per_chunk):
            rows = slice(start, start + rows_per_chunk)
            flags.out_of_range[:, rows] = (x[:, rows] < floor) | (x[:, rows] > ceiling)
            if continuous.sum() > 1:
                z_scores = self._unusual_combinations(x[:, rows])
                flags.cell_z_scores.update({start + row: z for row, z in z_scores.items()})
        flags.unusual_combination[list(flags.cell_z_scores)] = True
        return flags

    def _unusual_combinations(self, x: Floats) -> dict[int, Floats]:
        """Return `NoveltyFlags.cell_z_scores` for the rows of `x` that fail a cell or row check."""
        continuous = self.scale > 0
        z = self.standardise(x)
        weighted_residuals = self.ppca.precision_times(z)
        z[np.isnan(z)] = 0.0
        fails_row_check = np.einsum("km,km->m", z, weighted_residuals) > self.distance_limit
        residual_sizes = np.abs(weighted_residuals, out=weighted_residuals)
        fails_cell_check = (residual_sizes > self.cell_limits[continuous, None]).any(axis=0)
        rows = np.flatnonzero(fails_cell_check | fails_row_check)
        z_scores = residual_sizes[:, rows] / self.ppca.precision_sd[:, None]
        return _by_row(rows, z_scores, continuous)

    def extended_to(self, x: Floats, recentre: bool) -> "ApplicabilityDomain":
        """Return a domain in which rows like a few new ones, `x` (k, m), are ordinary.

        It is unchanged unless more of them are flagged than false alarms explain. The limits are
        then raised as their distances require. With `recentre`, and if most are flagged, distances
        are measured from the rows' own mean, and the ranges are widened by the shift of that mean.
        """
        n_flagged = int(self.flag(x).is_outside.sum())
        m = x.shape[1]
        chance_of_so_many = bdtrc(n_flagged - 1, m, _DEFAULT_ALPHA)
        if m < 2 or chance_of_so_many >= _DEFAULT_ALPHA:
            return self

        continuous = self.scale > 0
        z = self.standardise(x)
        centre = self.centre.copy()
        if recentre and n_flagged > m / 2:
            shift = np.nansum(z, axis=1) / np.maximum(np.sum(~np.isnan(z), axis=1), 1)
            centre[continuous] += shift * self.scale[continuous]
            z = (z - shift[:, None]) * m / (m - 1)  # Each row is measured from the others' mean.
        old_mean, new_mean = columns.inverse_asinh_transform(
            np.column_stack([self.centre, centre]), self.knee
        ).T
        down = np.minimum(new_mean - old_mean, 0)
        up = np.maximum(new_mean - old_mean, 0)

        weighted_residuals = self.ppca.precision_times(z)
        distances = np.sqrt(np.maximum(np.nansum(z * weighted_residuals, axis=0), 0))
        cell_ratios = np.abs(weighted_residuals) * reciprocal(self.cell_limits[continuous, None])
        cell_factor = upper_limit(cell_ratios.max(axis=0, initial=0.0), _DEFAULT_RATE_PER_CHECK)
        row_limit = upper_limit(distances, _DEFAULT_RATE_PER_CHECK)
        return replace(
            self,
            low=self.low + down,
            high=self.high + up,
            floor=self.floor + down,
            ceiling=self.ceiling + up,
            centre=centre,
            cell_limits=self.cell_limits * max(cell_factor, 1.0),
            distance_limit=max(self.distance_limit, row_limit**2),
        )


@dataclass(frozen=True, eq=False)
class _Ranges:
    """The training ranges of k columns, and what their margins are worked out from.

    Attributes
    ----------
    low, high : (k,) arrays
        The lowest and highest ordinary value, not rounded.
    knee, sd : (k,) arrays
        Margins are added on the scale of asinh(x / knee), where the columns have this `sd`.
    held_out_excesses : (k, learning rows) array
        How many standard deviations each cell lies beyond its column's range in the other folds.
    """

    low: Floats
    high: Floats
    knee: Floats
    sd: Floats
    held_out_excesses: Floats

    def margin_in_sd(self, tail_probability: float) -> float:
        """Return the margin beyond which a given share of ordinary rows will have some value."""
        largest_by_row = self.held_out_excesses.max(axis=0, initial=-1.0)
        return max(upper_limit(largest_by_row, tail_probability), _MIN_MARGIN)

    def limits(self, tail_probability: float) -> tuple[Floats, Floats]:
        """Return the floors and ceilings that a given share of ordinary rows will pass."""
        margin = np.where(self.high > self.low, self.sd * self.margin_in_sd(tail_probability), 0.0)
        ends = columns.asinh_transform(np.column_stack([self.low, self.high]), self.knee)
        widened = ends + np.outer(margin, [-1, 1])
        floor, ceiling = columns.inverse_asinh_transform(widened, self.knee).T
        # The true ends are values from training rows, which exact limits would give away.
        steps = grid_steps(self.low, self.high)
        rounded_low, rounded_high = rounded_outwards(self.low, self.high)
        floor = np.minimum(round_to_grid(floor, steps, np.rint), rounded_low)
        ceiling = np.maximum(round_to_grid(ceiling, steps, np.rint), rounded_high)
        return floor, ceiling


@dataclass(frozen=True, eq=False)
class DomainFit:
    """What is learnt about the training rows before any limit is set. It is never saved.

    Attributes
    ----------
    learning_rows : int array
        The training rows that were cross-validated. That leaves out those with gross errors, and
        in a large table all but a sample.
    ranges : _Ranges
        What the range check needs.
    stuck_run_length, knee, centre, scale, ppca
        As in `ApplicabilityDomain`.
    is_continuous : (k,) bool array
        The columns that take part in the cell and row checks.
    held_out : HeldOutResiduals
        The held-out distances of those checks.
    z : (continuous columns, learning rows) array
        The standardised values that they come from.
    splits : Splits
        The folds of the learning rows.
    """

    learning_rows: Ints
    ranges: _Ranges
    stuck_run_length: Ints
    knee: Floats
    centre: Floats
    scale: Floats
    ppca: ProbabilisticPCA
    is_continuous: Bools
    held_out: HeldOutResiduals
    z: Floats
    splits: Splits

    @classmethod
    def learn(cls, x: Floats, y: Floats, structure: Structure, seed: int) -> "DomainFit":
        """Describe the ordinary training rows, and measure them by cross-validation.

        Parameters
        ----------
        x : (k, n) array
            The columns, which may have missing values.
        y : (q, n) array
            The coded response. It serves only to tell shutdowns and operating levels from faults.
        structure : Structure
            The rows' groups and order in time, which the folds follow.
        seed : int
            Shuffles the folds.
        """
        range_knee = columns.asinh_knees(x)
        transformed = columns.asinh_transform(x, range_knee)
        ordinary_rows = _rows_without_gross_errors(transformed, y)
        learning_rows = _thin_out(ordinary_rows, n_columns=len(x))
        splits = make_splits(structure, learning_rows, seed)

        low, high = columns.min_and_max(x[:, ordinary_rows])
        z, _, sd = columns.standardise(transformed[:, learning_rows])
        ranges = _Ranges(low, high, range_knee, sd, held_out_excesses=range_excesses(z, splits))

        learning_x = x[:, learning_rows]
        is_continuous = columns.is_continuous(learning_x)
        knee = _knees_for_covariance(learning_x, is_continuous, range_knee)
        z, centre, sd = columns.standardise(columns.asinh_transform(learning_x, knee))
        z = z[is_continuous]
        return cls(
            learning_rows=learning_rows,
            ranges=ranges,
            stuck_run_length=columns.stuck_run_lengths(x),
            knee=knee,
            centre=centre,
            scale=np.where(is_continuous, sd, 0.0),
            ppca=fit_covariance(z),
            is_continuous=is_continuous,
            held_out=HeldOutResiduals.measure(z, splits),
            z=z,
            splits=splits,
        )

    def domain(self, alpha: float) -> ApplicabilityDomain:
        """Set the limits so that about a share `alpha` of ordinary new rows fail some check."""
        rate_per_check = _rate_per_check(alpha)
        low, high = rounded_outwards(self.ranges.low, self.ranges.high)
        floor, ceiling = self.ranges.limits(rate_per_check)
        cell_limit_in_sd = upper_limit(self.held_out.largest_studentised, rate_per_check)
        return ApplicabilityDomain(
            low=low,
            high=high,
            floor=floor,
            ceiling=ceiling,
            stuck_run_length=self.stuck_run_length,
            knee=self.knee,
            centre=self.centre,
            scale=self.scale,
            ppca=self.ppca,
            cell_limits=self._for_all_columns(cell_limit_in_sd * self.held_out.residual_sd),
            distance_limit=upper_limit(self.held_out.mahalanobis, rate_per_check) ** 2,
        )

    def flag_training_rows(self, x: Floats, alpha: float) -> NoveltyFlags:
        """Judge the training rows `x` (k, n), at a false-alarm rate of `alpha`.

        They have pulled the domain towards themselves, faults included. So the cell and row checks
        use a `TrimmedFit`, held-out distances, and `resistant_upper_limit`. Rows that are extreme
        together also widen the ranges, so a fourth check, the score check of T2, looks for those.
        """
        rate_per_check = _TRAINING_SHARE_PER_CHECK * alpha
        trimmed = self._trimmed
        held_out = trimmed.held_out
        cell_limit = resistant_upper_limit(held_out.largest_studentised, rate_per_check)
        row_limit = resistant_upper_limit(held_out.mahalanobis, rate_per_check)
        t2_limit = resistant_upper_limit(trimmed.t2(self.z), rate_per_check)

        # Rows that were not learnt from need no holding out, and are judged as new rows are.
        domain = self.domain(alpha)
        trimmed_domain = replace(
            domain,
            centre=self.centre + self.scale * self._for_all_columns(trimmed.mean),
            ppca=trimmed.ppca,
            cell_limits=self._for_all_columns(cell_limit * held_out.residual_sd),
            distance_limit=row_limit**2,
        )
        flags = trimmed_domain.flag(x)

        fails_range_check = self.ranges.held_out_excesses > self.ranges.margin_in_sd(rate_per_check)
        fails_cell_check = held_out.largest_studentised > cell_limit
        fails_row_check = held_out.mahalanobis > row_limit
        flags.out_of_range[:, self.learning_rows] = fails_range_check
        fails = fails_cell_check | fails_row_check
        flags.unusual_combination[self.learning_rows] = fails
        flags.cell_z_scores.update(
            _by_row(self.learning_rows[fails], held_out.studentised[:, fails], self.is_continuous)
        )

        # The cells of a row that fails only the score check agree, so its largest are blamed.
        z = domain.standardise(x)
        is_only_extreme = (trimmed.t2(z) > t2_limit) & ~flags.unusual_combination
        extreme_values = np.abs(np.nan_to_num(z[:, is_only_extreme]))
        flags.unusual_combination[is_only_extreme] = True
        flags.cell_z_scores.update(
            _by_row(np.flatnonzero(is_only_extreme), extreme_values, self.is_continuous)
        )
        return flags

    @cached_property
    def _trimmed(self) -> TrimmedFit:
        """The robust fit. It is made on first use, as predictions and saved models need none."""
        return TrimmedFit.learn(self.z, self.splits)

    def _for_all_columns(self, values: Floats) -> Floats:
        """Widen the `values` of the continuous columns to (k,), with 0 for the other columns."""
        widened = np.zeros(len(self.scale))
        widened[self.is_continuous] = values
        return widened


def _by_row(rows: Ints, values: Floats, is_continuous: Bools) -> dict[int, Floats]:
    """Return `values` (continuous columns, rows) by row, with 0 for each of the other columns."""
    widened = np.zeros((len(rows), len(is_continuous)))
    widened[:, is_continuous] = values.T
    return dict(zip(rows.tolist(), widened, strict=True))


def _rate_per_check(alpha: float) -> float:
    """Return the false-alarm rate of each check at which the three together have about `alpha`."""
    return float(_DEFAULT_RATE_PER_CHECK * (alpha / _DEFAULT_ALPHA) ** _RATE_EXPONENT)


def _rows_without_gross_errors(x: Floats, y: Floats) -> Ints:
    """List the rows to learn from, so that a fault in training does not make faults ordinary."""
    is_faulty = plainly_faulty_rows(x, y)
    if is_faulty.mean() > _MAX_FAULTY_SHARE:
        return np.arange(len(is_faulty))
    return np.flatnonzero(~is_faulty)


def _thin_out(rows: Ints, n_columns: int) -> Ints:
    """Return all the `rows` or, of a large table, an evenly spaced sample of them."""
    affordable = _LEARNING_CELLS // max(n_columns, 1)
    max_rows = int(np.clip(affordable, _MIN_LEARNING_ROWS, _MAX_LEARNING_ROWS))
    return rows[evenly_spaced(len(rows), max_rows)]


def _knees_for_covariance(x: Floats, is_continuous: Bools, knee: Floats) -> Floats:
    """Return `knee`, or zeros if the continuous columns are more nearly normal untransformed.

    Transforming skewed columns bends any straight relation between them, as in a spectrum. So the
    two choices are compared by their likelihood, as Box and Cox (1964) compare transformations.
    """
    if not knee.any() or not is_continuous.any():
        return knee
    no_knee = np.zeros_like(knee)
    untransformed = _negative_log_likelihood(x[is_continuous], no_knee[is_continuous])
    transformed = _negative_log_likelihood(x[is_continuous], knee[is_continuous])
    return no_knee if untransformed < transformed else knee


def _negative_log_likelihood(x: Floats, knee: Floats) -> float:
    """Return minus the log-likelihood per row, up to a constant, if asinh(x / knee) is normal."""
    z, _, sd = columns.standardise(columns.asinh_transform(x, knee))
    ppca = ProbabilisticPCA.learn(np.nan_to_num(z), default_n_components(*z.shape))
    # The Jacobian: the derivative of asinh(x / knee) is 1 / hypot(x, knee).
    is_transformed = knee > 0
    log_hypot = np.log(np.hypot(x[is_transformed], knee[is_transformed, None]))
    minus_log_jacobian = np.nanmean(log_hypot, axis=1).sum()
    return float(ppca.log_determinant / 2 + np.log(sd).sum() + minus_log_jacobian)
