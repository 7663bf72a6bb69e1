"""How each variable differs between a period and a *reference*, which needs no model.

With s a variable's standard deviation in the reference,

    shift = (mean in the period - mean in the reference) / s,
    spread = standard deviation in the period / s.

Variables are ranked by how little the two distributions overlap. For normal ones that is the
distance of Bhattacharyya (1943, Bulletin of the Calcutta Mathematical Society 35),

    shift^2 / (4 (1 + spread^2)) + log((1 + spread^2) / (2 spread)) / 2.

So a variable that jumped and stayed comes before one that wandered further off in its wake. A short
period is quieter than a long one by nature, so a spread below 1 counts only if the variable froze.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from plsformula.numerics.arrays.autocorrelation import variance_inflation
from plsformula.numerics.types import Bools, Floats

#: A change is worth a mention only if it is this large: a shift, and a ratio of spreads. With many
#: rows, one that matters to nobody is significant.
_MIN_SHIFT = 0.5
_MIN_SPREAD = 1.5
#: A variable has frozen if it keeps one value for this many times as long as it usually does,
_FROZEN_LENGTH = 15
#: and is then ranked as if it had this spread.
_FROZEN_SPREAD = 0.01
#: Autocorrelation is estimated from at most this many rows.
_MAX_ROWS = 20_000
#: Far readings are strays, such as a logger's -9999, if they are one alone or at most this share.
_MAX_STRAY_SHARE = 0.1


@dataclass(frozen=True)
class Change:
    """How one variable differs. A figure that cannot be computed is NaN.

    Attributes
    ----------
    then, usual, sd : float
        Its mean in the period, and its mean and standard deviation in the reference.
    shift, spread : float
    has_moved, is_noisier : bool
        Whether the shift, and the spread, are both large and beyond chance.
    is_frozen : bool
        Whether it kept one value throughout, which it does not usually do.
    level : str or None
        For a factor, the level whose share these figures are about.
    n_strays : int
        The number of readings in the period that were left out as strays.
    """

    then: float = math.nan
    usual: float = math.nan
    sd: float = math.nan
    shift: float = math.nan
    spread: float = math.nan
    has_moved: bool = False
    is_noisier: bool = False
    is_frozen: bool = False
    level: Any = None
    n_strays: int = 0

    @classmethod
    def between(cls, then: Floats, usual: Floats, limit: float) -> "Change":
        """Compare numbers. `usual` is in time order, and chance reaches `limit` standard errors."""
        n_rows = len(then)
        then = then[np.isfinite(then)]
        usual = usual[np.isfinite(usual)]
        if not len(then) or len(usual) < 2:
            return cls(usual=usual.mean() if len(usual) else math.nan)

        sd = _sd(usual)
        own_sd = _sd(then) if len(then) > 1 else math.nan
        difference = float(np.mean(then - usual[0]) - np.mean(usual - usual[0]))
        means = (float(then.mean()), float(usual.mean()))
        if sd == 0:
            shift = math.copysign(math.inf, difference) if difference else 0.0
            spread = math.inf if own_sd > 0 else 1.0 + own_sd
            return cls(*means, sd, shift, spread, has_moved=bool(shift), is_noisier=own_sd > 0)

        shift = difference / sd
        spread = own_sd / sd
        z = (usual - usual.mean()) / sd
        shift_error, variance_error = _errors(np.array([z, z**2]), n_rows)
        # The mean of a variable that shakes is uncertain, even if it has not moved.
        shift_error = np.fmax(shift_error, spread / math.sqrt(len(then)))
        # The logarithm of a variance has a far more nearly normal error than the variance has.
        least_spread = max(np.exp(min(limit * variance_error / 2, 100)), _MIN_SPREAD)
        usual_run = len(usual) / (1 + np.count_nonzero(np.diff(usual)))
        return cls(
            *means,
            sd,
            shift,
            spread,
            has_moved=bool(abs(shift) > max(limit * shift_error, _MIN_SHIFT)),
            is_noisier=bool(spread > least_spread),
            is_frozen=bool(spread == 0 and len(then) >= _FROZEN_LENGTH * usual_run),
        )

    @classmethod
    def between_levels(cls, then: pd.Series, usual: pd.Series, limit: float) -> "Change":
        """Compare a factor, by the indicator of the level whose share rose most."""
        shares = [each.value_counts(normalize=True) for each in (then, usual)]
        rises = shares[0].sub(shares[1], fill_value=0)
        level = rises.idxmax() if len(rises) else ""
        is_level = [np.where(each.isna(), np.nan, each == level) for each in (then, usual)]
        change = cls.between(is_level[0], is_level[1], limit)
        return cls(
            change.then,
            change.usual,
            change.sd,
            change.shift,
            has_moved=change.has_moved,
            level=level,
        )

    @property
    def is_unusual(self) -> bool:
        """Whether it changed in any way beyond chance."""
        return self.has_moved or self.is_noisier or self.is_frozen

    @property
    def distance(self) -> float:
        """The distance of the module's docstring. Beside a constant, any change is infinite."""
        if math.isinf(self.shift) or math.isinf(self.spread):
            return math.inf
        shift = np.nan_to_num(self.shift)
        spread = np.nan_to_num(self.spread, nan=1.0)
        counted = _FROZEN_SPREAD if self.is_frozen else max(spread, 1.0)
        return float(
            shift**2 / (4 * (1 + spread**2)) + np.log((1 + counted**2) / (2 * counted)) / 2
        )


def are_far(values: Floats, low: float, high: float) -> Bools:
    """Tell which values are further outside a known range than it is wide."""
    width = high - low or math.inf
    return np.asarray((values < low - width) | (values > high + width))


def are_strays(values: Floats, low: float, high: float) -> Bools:
    """Mark the few values that are far outside a known range, and as far from the other values."""
    is_far = are_far(values, low, high)
    others = values[~is_far & np.isfinite(values)]
    if not (is_far.any() and len(others)):
        return np.zeros(len(values), dtype=bool)
    is_cut_off = (values < others.min() - (high - low)) | (values > others.max() + (high - low))
    is_stray = is_far & is_cut_off
    return np.asarray(is_stray & (is_stray.sum() <= max(_MAX_STRAY_SHARE * len(values), 1)))


def _sd(values: Floats) -> float:
    """Return the standard deviation, which is exactly 0 if the values are all the same."""
    return float(np.std(values - values[0], ddof=1))


def _errors(series: Floats, n_rows: int) -> Floats:
    """Return how far chance would put the mean of `n_rows` rows from that of each `series`."""
    # A long log is thinned, and the period in proportion, which can only widen the errors.
    step = math.ceil(series.shape[1] / _MAX_ROWS)
    series = series[:, ::step]
    variances = np.zeros(len(series))
    for length in (math.ceil(n_rows / step), series.shape[1]):
        variances += series.var(axis=1) * variance_inflation(series, length) / length
    return np.asarray(np.sqrt(variances))
