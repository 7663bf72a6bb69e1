"""Piecewise direct standardisation (PDS): a second instrument's spectra, as the first would give.

Some *standards* are measured on both instruments. For each channel j, the first instrument's
reading m_j is regressed on the second's readings s in a window around j (Wang, Veltkamp and
Kowalski, 1991, Analytical Chemistry 63, 2750-2756), with an intercept (Wang, Dean and Kowalski,
1995, the same journal, 67, 2379-2385). That can undo a shift of wavelength, and a change of gain,
resolution or baseline.

There are few standards, so we regress the difference, by ridge regression:

    m_j - s_j = a_j + sum over |k| <= h of b_jk s_(j + k).

A large penalty thus leaves the spectrum as it is, apart from the mean difference a_j. Arrays are
(channels, spectra). A window that passes an end of the spectrum repeats the last channel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from plsformula.numerics.types import Floats, Ints, reciprocal

#: The half-widths h that are tried, in channels.
_HALF_WIDTHS = (0, 2, 7, 20)
#: The ridge penalties that are tried, as shares of a window's sum of squares.
_PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6)
#: With fewer samples than this no window is tried. They cannot tell one that fits them by chance,
#: and on the tablets and the corn of `benchmarks.spectra` they did worse than the mean difference.
_MIN_SAMPLES_FOR_WINDOWS = 5


@dataclass(frozen=True, eq=False)
class Standardisation:
    """The intercepts a (channels,) and the slopes b (channels, 2 h + 1)."""

    intercepts: Floats
    slopes: Floats

    @classmethod
    def weighted_mean(
        cls, parts: Sequence["Standardisation"], weights: Floats
    ) -> "Standardisation":
        """Return the standardisation that gives the weighted mean of several ones' results."""
        used = [(part, weight) for part, weight in zip(parts, weights, strict=True) if weight]
        widest = max(part.half_width for part, _ in used)
        intercepts = np.zeros(len(parts[0].intercepts))
        slopes = np.zeros((len(intercepts), 2 * widest + 1))
        for part, weight in used:
            intercepts += weight * part.intercepts
            slopes[:, widest - part.half_width : widest + part.half_width + 1] += (
                weight * part.slopes
            )
        return cls(intercepts, slopes)

    @property
    def half_width(self) -> int:
        """The number of channels on each side of a window's middle."""
        return self.slopes.shape[1] // 2

    def apply(self, spectra: Floats) -> Floats:
        """Return the second instrument's `spectra` as the first would have measured them."""
        corrections = np.einsum("jnk,jk->jn", _windows(spectra, self.half_width), self.slopes)
        return np.asarray(spectra + self.intercepts[:, None] + corrections)


class Trial(NamedTuple):
    """A standardisation, and each standard's spectrum as it gives it if fitted to the others."""

    standardisation: Standardisation
    held_out: Floats


def standardisations(second: Floats, first: Floats, samples: Ints) -> Iterator[Trial]:
    """Try no change, the mean difference alone, and then each window and penalty.

    `samples` has each spectrum's sample, numbered from 0. Its replicates are left out with it.
    """
    n_channels, n = second.shape
    no_slopes = np.zeros((n_channels, 1))
    yield Trial(Standardisation(np.zeros(n_channels), no_slopes), held_out=second)

    differences = first - second
    mean_difference = differences.mean(axis=1)
    residuals = differences - mean_difference[:, None]
    held_out = first - _left_out_residuals(residuals, np.zeros((n_channels, n, 0)), samples)
    yield Trial(Standardisation(mean_difference, no_slopes), held_out)
    if samples.max() + 1 < _MIN_SAMPLES_FOR_WINDOWS:
        return

    mean = second.mean(axis=1, keepdims=True)
    for half_width in _HALF_WIDTHS:
        if 2 * half_width >= len(second):
            break
        # One decomposition of each channel's window serves all the penalties.
        u, singular, vt = np.linalg.svd(_windows(second - mean, half_width), full_matrices=False)
        coordinates = np.einsum("jnr,jn->jr", u, residuals)
        for penalty in _PENALTIES:
            inverse = reciprocal(singular**2 + penalty * (singular**2).sum(axis=1, keepdims=True))
            slopes = np.einsum("jrk,jr->jk", vt, singular * inverse * coordinates)
            intercepts = mean_difference - (_windows(mean, half_width)[:, 0] * slopes).sum(axis=1)

            shrinkage = singular**2 * inverse
            fitted = np.einsum("jnr,jr->jn", u, shrinkage * coordinates)
            hat_root = u * np.sqrt(shrinkage)[:, None, :]
            held_out = first - _left_out_residuals(residuals - fitted, hat_root, samples)
            yield Trial(Standardisation(intercepts, slopes), held_out)


def _left_out_residuals(residuals: Floats, hat_root: Floats, samples: Ints) -> Floats:
    """Return the residuals (channels, n) that each sample would have if it were left out.

    Those of a linear smoother are inv(I - H) e, where e has the sample's own residuals and H is its
    block of the hat matrix. That is 1 / n + R R', for each channel's R in `hat_root`.
    """
    left_out = np.empty_like(residuals)
    for sample in range(samples.max() + 1):
        rows = np.flatnonzero(samples == sample)
        root = hat_root[:, rows]
        hat = 1 / len(samples) + root @ root.mT
        solved = np.linalg.solve(np.eye(len(rows)) - hat, residuals[:, rows, None])
        left_out[:, rows] = solved[:, :, 0]
    return left_out


def _windows(spectra: Floats, half_width: int) -> Floats:
    """Return the window around each channel of each spectrum, (channels, spectra, width)."""
    padded = np.pad(spectra, [(half_width, half_width), (0, 0)], mode="edge")
    return sliding_window_view(padded, 2 * half_width + 1, axis=0)
