"""The functions that a formula can call, with R's meanings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

from plsformula.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Categories:
    """Values marked as categories, with a patsy contrast and an order of levels if given."""

    values: Any
    contrast: Any = None
    levels: Any = None


def _factor(values: Any, levels: Any = None) -> Categories:
    return Categories(values, levels=levels)


def _log(x: Any, base: float = np.e) -> Any:
    return np.log(x) / np.log(base)


class _Learnt:
    """patsy's protocol for a transform that learns from the training rows, in one chunk."""

    def memorize_finish(self) -> None:
        """Do nothing more: the one chunk has been seen."""


class _Scale(_Learnt):
    """R's scale(): centre, and divide by the standard deviation."""

    def memorize_chunk(self, x: pd.Series, center: bool = True, scale: bool = True) -> None:
        self.shift = x.mean() if center else 0.0
        self.spread = np.sqrt(((x - self.shift) ** 2).sum() / (len(x) - 1)) if scale else 1.0

    def transform(self, x: pd.Series, **_: bool) -> pd.Series:
        return (x - self.shift) / (self.spread or 1.0)


class _Polynomial(_Learnt):
    """R's poly(): polynomials that are orthonormal over the training rows."""

    def memorize_chunk(self, x: pd.Series, degree: int = 1, raw: bool = False) -> None:
        if degree < 1 or (not raw and degree >= len(np.unique(x))):
            raise ValueError("the degree must be at least 1 and below the count of distinct values")
        self.shift, self.spread = np.mean(x), np.std(x) or 1.0
        triangle = np.asarray(np.linalg.qr(self._powers(x, degree), mode="r"))
        self.triangle = triangle * np.sign(triangle.diagonal())[:, None]

    def transform(self, x: pd.Series, degree: int = 1, raw: bool = False) -> Floats:
        if raw:
            return np.vander(np.asarray(x), degree + 1, increasing=True)[:, 1:]
        return np.linalg.solve(self.triangle.T, self._powers(x, degree).T).T[:, 1:]

    def _powers(self, x: pd.Series, degree: int) -> Floats:
        return np.polynomial.hermite_e.hermevander(
            (np.asarray(x) - self.shift) / self.spread, degree
        )


_FROM_NUMPY = ("abs", "cos", "exp", "log10", "log1p", "log2", "pi", "sin", "sqrt", "tan")
_FROM_PATSY = (
    *("bs", "cc", "center", "cr", "standardize", "te"),
    *("ContrastMatrix", "Diff", "Helmert", "Poly", "Sum", "Treatment"),
)

FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _FROM_NUMPY},
    **{name: getattr(patsy, name) for name in _FROM_PATSY},
    "C": Categories,
    "FALSE": False,
    "I": lambda x: x,
    "TRUE": True,
    "factor": _factor,
    "ifelse": np.where,
    "log": _log,
    "np": np,
    "poly": patsy.stateful_transform(_Polynomial),
    "scale": patsy.stateful_transform(_Scale),
}
