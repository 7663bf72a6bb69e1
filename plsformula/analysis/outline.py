"""The outline of a driver's curve: the simplest figure that an engineer would draw for it.

The posterior mean curve is an average of many hinges, steps and parabolas. It is summarised here by
one of a few figures, fitted to it by least squares over the driver's own values. Each draw is
fitted with the same figure, which gives intervals for its slopes. The summary is our own choice,
and changes no finding. `plsformula.drivers.curves` defines the curve.
"""

from dataclasses import dataclass

import numpy as np

from plsformula.drivers.curves import Curve
from plsformula.drivers.features import Knotted, Step
from plsformula.drivers.findings import Estimate
from plsformula.drivers.shape_prior import MIN_REACH
from plsformula.numerics.types import Floats, evenly_spaced, reciprocal

#: The curve is evaluated at this many of the driver's values at most, evenly spaced in rank.
_MAX_POINTS = 400
#: A peak is located between these quantiles, since a few far rows hardly show that a curve turns,
_PEAK_RANGE = (0.02, 0.98)
#: on a grid of this many values.
_PEAK_GRID = 1001
#: A curve is straight if a line leaves less than this share of its variance,
_STRAIGHT = 0.03
#: or if fewer than this share of the draws bend as their mean does. A peak needs as many too.
_AGREEMENT = 0.8
#: A peak falls on both sides by at least this share of the curve's whole range.
_MIN_FALL = 0.08
#: A curve has several peaks if it dips between them by this share of its range.
_MAX_DIP = 0.25
#: The *top* of a peak is the stretch within this share of its height from the maximum.
_NEAR_TOP = 0.1
#: A peak is flat if the width of its top exceeds this share of its width at half height. For a
#: parabola the share is 0.45.
_FLAT = 0.6
#: Knots are tried at these quantiles, and at those of the model's own shapes.
_KNOT_SHARES = np.linspace(0.05, 0.95, 19)
#: A figure describes a curve if it leaves less than this share of its variance.
_ADEQUATE = 0.15


@dataclass(frozen=True)
class Outline:
    """One of a few figures.

    Attributes
    ----------
    kind : {"straight", "peak", "trough", "step", "hinge", "ramp", "uneven"}
    at : float
        Where the peak, the trough, the step or the hinge is, or where the ramp starts.
    before, after : Estimate or None
        For a hinge, the slopes on its two sides. For a step, the slope, and the step's height. For
        a ramp, both are its slope.
    until : float
        Where a ramp ends, or a peak or a trough that is flat.
    """

    kind: str
    at: float = np.nan
    before: Estimate | None = None
    after: Estimate | None = None
    until: float = np.nan


def outline_of(curve: Curve) -> Outline:
    """Return the figure that describes a curve."""
    if not curve.shapes and curve.variable is None:
        return Outline("straight")
    x = curve.ascending[evenly_spaced(len(curve.ascending), _MAX_POINTS)]
    settings = curve.settings_at(x)
    mean = curve.mean_at(settings)
    mean -= mean.mean()
    # The line is that through the middle. A fitted one would pass through a few far rows as well.
    low, high = curve.middle
    bend = mean - np.diff(curve.mean_at(curve.settings_at(np.array([low, high])))) / (
        high - low
    ) * (x - x.mean())
    if bend @ bend <= _STRAIGHT * (mean @ mean):
        return Outline("straight")
    draws = curve.draws_at(settings)
    bends = (draws - curve.slopes[:, None] * x)[curve.is_in]
    if np.mean(bends @ bend > 1e-6 * (bend @ bend)) < _AGREEMENT:
        return Outline("straight")
    return _extreme(curve) or _broken_line(curve, x, mean, draws)


def _extreme(curve: Curve) -> Outline | None:
    """Return the curve's peak or trough, if it clearly turns there."""
    low, high = np.quantile(curve.ascending, _PEAK_RANGE)
    grid = np.linspace(low, high, _PEAK_GRID)
    mean = curve.mean_at(curve.settings_at(grid))
    best = None
    best_fall = _MIN_FALL * np.ptp(mean)
    for kind, sign in (("peak", 1), ("trough", -1)):
        heights = sign * mean
        top = int(heights.argmax())
        feet = [int(heights[: top + 1].argmin()), top + int(heights[top:].argmin())]
        fall = heights[top] - heights[feet].max()
        if fall > best_fall:
            draws = sign * curve.draws_at(curve.settings_at(grid[[top, *feet]]))[curve.is_in]
            if np.mean(draws[:, 0] > draws[:, 1:].max(axis=1)) >= _AGREEMENT:
                best = _summit(kind, grid, heights, fall)
                best_fall = fall
    return best


def _summit(kind: str, grid: Floats, heights: Floats, fall: float) -> Outline:
    """Locate the top of some `heights`, which `fall` by at least so much on either side."""
    top = int(heights.argmax())
    # With a single summit, the heights would only rise up to it, and only fall after it.
    rising = np.maximum.accumulate(heights[:top])
    falling = np.maximum.accumulate(heights[top:][::-1])[::-1]
    single = np.append(rising, falling)
    if (single - heights).max() > _MAX_DIP * np.ptp(heights):
        return Outline("uneven")
    near_top = grid[single >= heights[top] - _NEAR_TOP * fall]
    upper_half = grid[single >= heights[top] - fall / 2]
    if np.ptp(near_top) > _FLAT * np.ptp(upper_half):
        return Outline(kind, float(near_top[0]), until=float(near_top[-1]))
    return Outline(kind, float(grid[top]))


def _broken_line(curve: Curve, x: Floats, mean: Floats, draws: Floats) -> Outline:
    """Fit a line with one hinge or one step, or a ramp, to the `mean` curve at the points `x`."""
    knots = np.quantile(x, _KNOT_SHARES).tolist()
    for shape in curve.shapes:
        if isinstance(shape, Knotted) and shape.column == curve.lead:
            knots.append(shape.knot)

    # Between a few levels a step fits as well as a hinge, so it must be in the model to be tried.
    may_step = curve.probability_of(lambda shape: isinstance(shape, Step)) > 0.5
    reach = MIN_REACH * x.std()
    figures = []
    for knot in np.unique(knots).tolist():
        if x[0] + reach < knot < x[-1] - reach:
            figures.append(("hinge", knot, np.array([np.minimum(x, knot), np.maximum(x, knot)])))
        if x[0] < knot < x[-1] and may_step:
            figures.append(("step", knot, np.array([x, x > knot])))
    if not figures:
        return Outline("uneven")
    centred = np.array([basis - basis.mean(axis=1, keepdims=True) for _, _, basis in figures])
    fits = np.array([_projection(basis, mean) @ basis for basis in centred])
    unexplained = ((mean - fits) ** 2).sum(axis=1) / (mean @ mean)
    ramp, left_by_ramp = _ramp(curve, x, mean, draws)
    if left_by_ramp < min(unexplained.min() / 2, _ADEQUATE):
        return ramp
    kind, knot, basis = figures[int(unexplained.argmin())]
    # A hinge is a fair sketch of a smooth curve, but one step is none of a staircase.
    if unexplained.min() > (_STRAIGHT if kind == "step" else _ADEQUATE):
        return Outline("uneven")
    before, after = _projection(basis, draws).T
    return Outline(kind, knot, Estimate.of(before, curve), Estimate.of(after, curve))


def _ramp(curve: Curve, x: Floats, mean: Floats, draws: Floats) -> tuple[Outline, float]:
    """Fit a line that is level at both ends. Also return the share of the variance it leaves."""
    knots = np.quantile(x, _KNOT_SHARES)
    low, high = knots[np.array(np.triu_indices(len(knots), 1))]
    ramps = np.clip(x, low[:, None], high[:, None])
    ramps -= ramps.mean(axis=1, keepdims=True)
    is_inside = (x[0] < low) & (high < x[-1])
    explained = (ramps @ mean) ** 2 * reciprocal(np.vecdot(ramps, ramps)) * is_inside
    best = int(explained.argmax())
    slope = Estimate.of(_projection(ramps[[best]], draws)[:, 0], curve)
    outline = Outline("ramp", float(low[best]), slope, slope, float(high[best]))
    return outline, float(1 - explained[best] / (mean @ mean))


def _projection(basis: Floats, curves: Floats) -> Floats:
    """Return the least-squares coefficients of `curves` (..., points) on `basis` and a constant."""
    centred = basis - basis.mean(axis=1, keepdims=True)
    return np.asarray(curves @ np.linalg.pinv(centred))
