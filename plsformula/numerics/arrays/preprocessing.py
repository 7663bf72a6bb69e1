"""Preprocessing of spectra: scatter corrections, normalisations, filters and transforms.

These are the functions that a formula can apply to a range of columns. Arrays have shape
(channels, n): each of the n observations is a spectrum x, and a channel is one wavelength.

``snv``, the standard normal variate (Barnes, Dhanoa and Lister, 1989)
    Standardises each spectrum over its channels: (x - mean(x)) / sd(x).
``detrend`` (the same source)
    Subtracts from each spectrum its least-squares polynomial in the channel's number.
``msc``, multiplicative scatter correction (Geladi, MacDougall and Martens, 1985)
    Fits x = a + b r + e by least squares, where the reference r is the mean training spectrum,
    and returns (x - a) / b.
``emsc``, extended multiplicative scatter correction (Martens and Stark, 1991)
    The same, with a polynomial in the channel's number in place of the constant a.
``normalize``
    Divides each spectrum by its Euclidean length, or by the sum of its absolute values.
``pqn``, probabilistic quotient normalisation (Dieterle, Ross, Schlotterbeck and Senn, 2006)
    Divides each spectrum by its dilution: the median over the channels of x / r, where the
    reference r is the median training spectrum.
``savgol``, the filter of Savitzky and Golay (1964)
    Fits a polynomial by least squares in a moving window of channels, and returns its value or a
    derivative at the window's centre.
``log``, ``log10``, ``log2``, ``log1p`` and ``sqrt``
    Transform each value by itself.

The steps with a reference are estimated from other observations, so cross-validation must estimate
them again from each training set.

References
----------
Barnes, R. J., Dhanoa, M. S. and Lister, S. J. (1989). Standard normal variate transformation and
de-trending of near-infrared diffuse reflectance spectra. Applied Spectroscopy 43, 772-777.

Dieterle, F., Ross, A., Schlotterbeck, G. and Senn, H. (2006). Probabilistic quotient normalization
as robust method to account for dilution of complex biological mixtures. Analytical Chemistry 78,
4281-4290.

Geladi, P., MacDougall, D. and Martens, H. (1985). Linearization and scatter-correction for
near-infrared reflectance spectra of meat. Applied Spectroscopy 39, 491-500.

Martens, H. and Stark, E. (1991). Extended multiplicative signal correction and spectral
interference subtraction. Journal of Pharmaceutical and Biomedical Analysis 9, 625-635.

Savitzky, A. and Golay, M. J. E. (1964). Smoothing and differentiation of data by simplified least
squares procedures. Analytical Chemistry 36, 1627-1639.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plsformula.numerics.types import Bools, Floats, Ints

#: The elementwise transforms, by their names in a formula.
ELEMENTWISE_TRANSFORMS = {
    "log": np.log,
    "log10": np.log10,
    "log2": np.log2,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
}
#: The steps that combine the channels of a spectrum.
WHOLE_SPECTRUM_STEPS = ("snv", "detrend", "msc", "emsc", "normalize", "pqn", "savgol")
#: Those of them that regress a spectrum on the mean training spectrum.
SCATTER_CORRECTIONS = ("msc", "emsc")
#: Those that learn a reference spectrum from the training rows.
STEPS_WITH_REFERENCE = (*SCATTER_CORRECTIONS, "pqn")
#: The highest order allowed for the polynomial of a filter or of a baseline.
MAX_POLYNOMIAL_ORDER = 10
#: SciPy fits that polynomial in raw powers of the distance from the window's centre. Once the
#: highest power exceeds this value, it loses the constant term (scipy/scipy#20825).
_LARGEST_ACCURATE_POWER = 1e12
#: A spectrum is flat if its standard deviation is at most this share of its largest absolute
#: value. SNV and MSC are undefined for it, as they would divide by rounding error.
_FLAT_TOLERANCE = 1e-12
#: The lowest correlation with the reference at which MSC corrects a new spectrum; our own limit.
#: MSC divides by the slope b, and so inflates a spectrum by one over this correlation. Below the
#: limit, the result would be mostly inflated noise, or upside down.
_MSC_MIN_CORRELATION = 0.1


@dataclass(frozen=True, eq=False)
class Step:
    """One preprocessing step.

    Attributes
    ----------
    function : str
        One of the `WHOLE_SPECTRUM_STEPS` or the `ELEMENTWISE_TRANSFORMS`.
    options : tuple of int
        For "savgol": the window's length, the polynomial's order and the order of the derivative.
        For "detrend" and "emsc": the polynomial's order. For "normalize": the norm, 1 or 2.
    reference : (channels,) array or None
        For one of the `STEPS_WITH_REFERENCE`, once it has been fitted: that spectrum.
    """

    function: str
    options: tuple[int, ...] = ()
    reference: Floats | None = None

    def fitted(self, x: Floats, train: Ints) -> "Step":
        """Return the step with any reference that it needs, from the rows `train` of `x`."""
        if self.function in SCATTER_CORRECTIONS:
            return replace(self, reference=_mean_spectrum(x, train))
        if self.function == "pqn":
            # A channel without any value gets 0, which leaves it out of the quotients.
            return replace(self, reference=np.nan_to_num(_finite_median(x[:, train], axis=1)))
        return self

    def apply(self, x: Floats) -> Floats:
        """Transform the spectra `x` (channels, n). An undefined result is NaN or infinite."""
        if self.function in ELEMENTWISE_TRANSFORMS:
            return np.asarray(ELEMENTWISE_TRANSFORMS[self.function](x))
        if self.function == "savgol":
            return _savitzky_golay(x, self.options)
        if self.function == "snv":
            return _standard_normal_variate(x)
        if self.function == "detrend":
            return _without_baseline(x, self._baseline_order)
        if self.function == "normalize":
            return np.asarray(x / np.linalg.norm(x, ord=self.options[0], axis=0))
        if self.reference is None:
            raise ValueError(f"{self.function} has no reference yet. Use Preprocessed.learn.")
        if self.function == "pqn":
            return _quotient_normalisation(x, self.reference)
        return _scatter_correction(x, self.reference, self._baseline_order)

    def cannot_correct(self, x: Floats) -> Bools:
        """Flag the spectra (n,) that correlate too weakly with a scatter correction's reference.

        Any other step flags nothing.
        """
        if self.function not in SCATTER_CORRECTIONS or self.reference is None:
            return np.zeros(x.shape[1], dtype=bool)
        shapes = _without_baseline(x, self._baseline_order)
        reference_shape = _without_baseline(self.reference, self._baseline_order)
        # The correlation is compared without dividing, since a flat spectrum has a norm of 0.
        norm_products = np.linalg.norm(shapes, axis=0) * np.linalg.norm(reference_shape)
        return np.asarray(reference_shape @ shapes < _MSC_MIN_CORRELATION * norm_products)

    def suits(self, channels: int) -> bool:
        """Tell whether its options are valid for a spectrum of so many `channels`."""
        if self.function == "savgol":
            return is_valid_savgol(self.options, channels)
        if self.function == "normalize":
            return self.options in ((1,), (2,))
        if self.function in ("detrend", "emsc"):
            (order,) = self.options
            # A polynomial of order k passes through k + 1 channels, and would leave nothing.
            return order <= MAX_POLYNOMIAL_ORDER and order + 1 < channels
        return not self.options

    @property
    def _baseline_order(self) -> int:
        """The order of the polynomial that it removes. MSC's is a constant."""
        return self.options[0] if self.options else 0


def _standard_normal_variate(x: Floats) -> Floats:
    """Return (x - mean(x)) / sd(x) for each spectrum, or NaN if it is flat."""
    centred = x - x.mean(axis=0)
    return np.asarray(centred / _sd_unless_flat(centred, x))


def _without_baseline(x: Floats, order: int) -> Floats:
    """Return the spectra's residuals from their least-squares polynomials of the given order."""
    # Legendre polynomials span the same space as powers, and are well conditioned.
    polynomials = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(x)), order)
    basis, _ = np.linalg.qr(polynomials)
    return np.asarray(x - basis @ (basis.T @ x))


def _scatter_correction(x: Floats, reference: Floats, order: int) -> Floats:
    """Return (x - a) / b for each spectrum, from its regression x = a + b r on the `reference` r.

    Here a is a polynomial. With x* and r* the residuals of x and r from such polynomials, the slope
    is b = x*'r* / r*'r* (the Frisch-Waugh theorem), and the result is x* / b + (r - r*).
    """
    shapes = _without_baseline(x, order)
    reference_shape = _without_baseline(reference, order)
    slopes = reference_shape @ shapes / (reference_shape @ reference_shape)
    slopes[np.isnan(_sd_unless_flat(shapes, x))] = np.nan
    return np.asarray(shapes / slopes + (reference - reference_shape)[:, None])


def _sd_unless_flat(residuals: Floats, x: Floats) -> Floats:
    """Return the standard deviation of each spectrum's `residuals`, or NaN if it is rounding."""
    sd = residuals.std(axis=0, ddof=1)
    is_flat = sd <= _FLAT_TOLERANCE * np.abs(x).max(axis=0)
    return np.where(is_flat, np.nan, sd)


def _quotient_normalisation(x: Floats, reference: Floats) -> Floats:
    """Divide each spectrum by the median of its quotients with the `reference`, if that is above 0.

    A missing value, and a channel whose reference is 0, give no quotient.
    """
    dilutions = _finite_median(x / reference[:, None], axis=0)
    return np.asarray(x / np.where(dilutions > 0, dilutions, np.nan))


def _finite_median(values: Floats, axis: int) -> Floats:
    """Return the medians of the finite `values` along an axis, with NaN where there is none."""
    return np.asarray(np.ma.median(np.ma.masked_invalid(values), axis=axis).filled(np.nan))


def _savitzky_golay(x: Floats, options: tuple[int, ...]) -> Floats:
    """Filter each spectrum. One with any value that is not finite becomes all NaN."""
    from scipy.signal import savgol_filter  # This is slow to import, and seldom needed.

    # SciPy's fit at the two ends cannot take NaN, so those spectra are filtered as zeros.
    is_finite = np.isfinite(x).all(axis=0)
    filtered = savgol_filter(np.where(is_finite, x, 0.0), *options, axis=0)
    return np.where(is_finite, filtered, np.nan)


def is_valid_savgol(options: Sequence[int], channels: int) -> bool:
    """Tell whether (window, order, derivative) is a valid Savitzky-Golay filter for `channels`."""
    window, order, derivative = options
    is_window_valid = window % 2 == 1 and window <= channels
    is_order_valid = derivative <= order < window and order <= MAX_POLYNOMIAL_ORDER
    return is_window_valid and is_order_valid


def highest_accurate_order(window: int) -> int:
    """Return the highest order for which SciPy's filter is right to about five digits."""
    half_width = window // 2
    orders = range(MAX_POLYNOMIAL_ORDER + 1)
    return max(k for k in orders if half_width**k <= _LARGEST_ACCURATE_POWER)


def are_elementwise(steps: Sequence[Step]) -> bool:
    """Tell whether all the steps are elementwise, so that no channel affects another."""
    return all(step.function in ELEMENTWISE_TRANSFORMS for step in steps)


def preprocess(steps: Sequence[Step], raw: Floats, train: Ints | None) -> tuple[Floats, list[Step]]:
    """Apply the steps in order, fitting them first if training rows are given.

    Parameters
    ----------
    steps : sequence of Step
    raw : (channels, n) array
        The spectra, with NaN for a missing value.
    train : int array or None
        The observations from which any reference is estimated. None is for prediction: the steps
        are used as already fitted, and a scatter correction rejects a spectrum unlike its own.

    Returns
    -------
    preprocessed : (channels, n) array
        NaN marks a missing value, and infinity a value for which some step is undefined.
    fitted_steps : list of Step
        The steps, with any reference that was estimated.
    """
    x = raw
    is_missing = np.isnan(raw)
    # A step that combines channels would spread one missing value over the whole spectrum. So it
    # is interpolated for the sake of the other channels, and marked as missing again at the end.
    # PQN passes over it instead, as suits a table of peaks that have no order.
    if is_missing.any() and not are_elementwise([step for step in steps if step.function != "pqn"]):
        is_mostly_missing = is_missing.sum(axis=0) > len(raw) / 2
        is_missing[:, is_mostly_missing] = True  # Too little remains to interpolate from.
        x = interpolate_missing(raw, is_missing)

    fitted_steps = []
    with np.errstate(all="ignore"):
        for step in steps:
            if train is None:
                x = np.where(step.cannot_correct(x), np.nan, step.apply(x))
            else:
                step = step.fitted(x, train)
                x = step.apply(x)
            fitted_steps.append(step)

    undefined_as_infinity = np.where(np.isfinite(x), x, np.inf)
    return np.where(is_missing, np.nan, undefined_as_infinity), fitted_steps


def interpolate_missing(raw: Floats, is_missing: Bools) -> Floats:
    """Return a copy of `raw` with missing values linearly interpolated along each spectrum."""
    filled = raw.copy()
    channels = np.arange(len(raw))
    for i in np.flatnonzero(is_missing.any(axis=0)):
        is_observed = ~is_missing[:, i]
        if is_observed.any():
            filled[:, i] = np.interp(channels, channels[is_observed], raw[is_observed, i])
        else:
            filled[:, i] = np.nan
    return filled


def _mean_spectrum(x: Floats, train: Ints) -> Floats:
    """Return the mean (channels,) of those training spectra that are finite throughout."""
    is_finite = np.isfinite(x.sum(axis=0))
    usable_rows = train[is_finite[train]]
    return np.asarray(x[:, usable_rows].sum(axis=1) / len(usable_rows))


@dataclass(frozen=True, eq=False)
class FoldPreprocessing:
    """What cross-validation needs to fit the preprocessing again on each training set.

    Attributes
    ----------
    raw : (all channels, n) array
        The spectra before preprocessing.
    steps : sequence of Step
        The steps, of which at least one learns a reference.
    channels, columns : int arrays of one length
        Preprocessed channel ``channels[i]`` is column ``columns[i]`` of the predictors.
    """

    raw: Floats
    steps: Sequence[Step]
    channels: Ints
    columns: Ints
