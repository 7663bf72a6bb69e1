"""The functions that a formula can call, and the rule for what a name in a formula means.

Functions that R also has, such as ``log``, ``ifelse``, ``scale`` and ``poly``, have R's meanings.
The splines and contrasts are patsy's.

Some functions are stateful: they learn something from the training rows, such as a mean or a
spline's knots, and apply it unchanged to new rows. They follow patsy's protocol for that.

A formula can also use the caller's objects: the variables and functions that are in scope in the
user's code where the formula is given. The mapping that holds them is called the namespace.
"""

import builtins
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import patsy

from plsformula.design.formula.operators import as_boolean, as_number
from plsformula.numerics.types import Floats


@dataclass(frozen=True, eq=False)
class Categories:
    """What ``C(values, contrast, levels)`` returns: values that are to be coded as a factor.

    Attributes
    ----------
    values
        One value for each row.
    contrast
        A patsy contrast, such as ``Sum``, or None for the default coding.
    levels
        The levels in the order that the formula gave, or None to find them in the values.
    """

    values: Any
    contrast: Any = None
    levels: Any = None


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    """Return `yes` in the rows where `test` is true and `no` in the others, as R's ifelse()."""
    if np.ndim(test) < max(np.ndim(yes), np.ndim(no)):
        raise ValueError("the test must use a column, or R would give every row the first's value")
    chosen = np.where(as_boolean(test), yes, no)
    if chosen.dtype.kind == "i":
        return chosen.astype(np.float64)
    return chosen


def _factor(x: Any, levels: Any = None) -> Categories:
    """Mark values as a factor, as R's factor()."""
    return Categories(x, levels=levels)


def _log(x: Any, base: float = np.e) -> Any:
    """Return the logarithm to any base, as R's log()."""
    return np.log(as_number(x)) / np.log(as_number(base))


def _of_one(function: np.ufunc) -> Callable[[Any], Any]:
    """Wrap a NumPy function as a function of exactly one argument, which may be boolean.

    NumPy itself would take a second argument as an array to overwrite with the result.
    """

    def of_one(x: Any) -> Any:
        return function(as_number(x))

    # Python's message for a wrong call then names the function that the user wrote.
    of_one.__qualname__ = function.__name__
    return of_one


class _StatefulFunction:
    """The base of our stateful functions.

    In patsy's protocol, `memorize_chunk` is called with each chunk of the training rows, then
    `memorize_finish` once, and then `transform` with any rows. We always pass a single chunk.
    """

    def memorize_finish(self) -> None:
        """Do nothing, as everything was learnt from the single chunk."""


class _Scale(_StatefulFunction):
    """R's scale(), which returns (x - shift) / spread.

    If `center` is true the shift is the training mean, and if false it is 0. If `scale` is true the
    spread is sqrt(sum((x - shift)^2) / (n - 1)), and if false it is 1. A number in place of either
    is used as it is.
    """

    def memorize_chunk(self, x: pd.Series, center: Any = True, scale: Any = True) -> None:
        """Learn the shift and the spread: one of each for every column of `x`."""
        if pd.api.types.is_bool(center):
            # Multiplying by False gives a zero for each column, in the shape of the mean.
            self.shift = np.mean(x, axis=0) * center
        else:
            self.shift = center
        root_mean_square = np.sqrt(((x - self.shift) ** 2).sum(axis=0) / (len(x) - 1))
        # The product is 0 if scaling is off or if the column is constant. Both are divided by 1.
        is_unscaled = root_mean_square * scale == 0
        if pd.api.types.is_bool(scale):
            self.spread = np.where(is_unscaled, 1.0, root_mean_square)
        else:
            self.spread = scale

    def transform(self, x: pd.Series, *_: Any, **__: Any) -> pd.Series:
        """Apply the learnt shift and spread."""
        return (x - self.shift) / self.spread


class _Polynomial(_StatefulFunction):
    """R's poly(): polynomials in x, of degree 1 upwards, orthonormal over the training rows.

    Let H (n, degree + 1) hold the Hermite polynomials He_0 to He_degree of the standardised x,
    (x - shift) / spread. They span the same space as the powers of x, and are better conditioned.
    With the QR decomposition H = QR on the training rows, the result for any rows is H inv(R)
    without its first, constant, column. The attribute `triangle` is R.

    With ``raw=TRUE`` the result is the plain powers x, x^2 and so on. Then `triangle` is a vector
    of zeros, whose length records the degree.
    """

    def memorize_chunk(self, x: pd.Series, degree: int = 1, raw: bool = False) -> None:
        """Learn the standardisation and the triangular factor."""
        if degree < 1 or (not raw and degree >= len(np.unique(x))):
            raise ValueError("the degree must be at least 1 and below the count of distinct values")
        if raw:
            self.shift = 0.0
            self.spread = 1.0
            self.triangle = np.zeros(degree + 1)
            return
        self.shift = np.mean(x)
        self.spread = np.std(x) or 1.0
        triangle = np.asarray(np.linalg.qr(self._hermite_basis(x, degree), mode="r"))
        # A positive diagonal gives every polynomial a positive leading coefficient, as in poly().
        self.triangle = triangle * np.sign(triangle.diagonal())[:, None]

    def transform(self, x: pd.Series, degree: int = 1, raw: bool = False) -> np.ndarray:
        """Return the polynomials' values, (n, degree)."""
        if raw:
            with_constant = np.vander(np.asarray(x), degree + 1, increasing=True)
        else:
            with_constant = np.linalg.solve(self.triangle.T, self._hermite_basis(x, degree).T).T
        return with_constant[:, 1:]

    def _hermite_basis(self, x: pd.Series, degree: int) -> Floats:
        """Return H, (n, degree + 1)."""
        standardised = (np.asarray(x) - self.shift) / self.spread
        return np.polynomial.hermite_e.hermevander(standardised, degree)


#: NumPy's functions that a formula can call without ``np.``.
_FROM_NUMPY = ("abs", "cos", "exp", "log10", "log1p", "log2", "sin", "sqrt", "tan")
#: patsy's stateful functions (splines and scalings), and then its contrasts.
_FROM_PATSY = (
    *("bs", "cc", "center", "cr", "standardize", "te"),
    *("ContrastMatrix", "Diff", "Helmert", "Poly", "Sum", "Treatment"),
)
#: R's named constants.
CONSTANTS = {"pi": np.pi, "TRUE": True, "T": True, "FALSE": False, "F": False}
#: Every name that the formula language itself defines for use in a transform.
FUNCTIONS: dict[str, Any] = {
    **{name: _of_one(getattr(np, name)) for name in _FROM_NUMPY},
    **{name: getattr(patsy, name) for name in _FROM_PATSY},
    **CONSTANTS,
    "np": np,
    "C": Categories,
    "I": lambda x: x,
    "c": lambda *values: list(values),
    "factor": _factor,
    "ifelse": _ifelse,
    "log": _log,
    "poly": patsy.stateful_transform(_Polynomial),
    "scale": patsy.stateful_transform(_Scale),
}
#: R's functions that a transform cannot call, each with advice on what to write instead.
UNSUPPORTED_FUNCTIONS = {
    "Surv": "There is no survival analysis, so a censored time cannot be the response.",
    "offset": "An offset must be a term of its own, as in 'y ~ a + offset(log(hours))'.",
    "cbind": "It can only be the whole left side, as in 'cbind(log(y), z) ~ a'.",
}
#: A ``log`` or ``scale`` that the caller imported from one of these does not replace the formula's.
_LIBRARIES_WITH_NAMESAKES = ("math", "numpy", "patsy.builtins", "sklearn.preprocessing")


def is_defined(name: str, namespace: Mapping[str, Any]) -> bool:
    """Tell whether a name is defined by the formula language, by the caller or by Python."""
    return name in FUNCTIONS or name in namespace or hasattr(builtins, name)


def means_caller_object(name: str, namespace: Mapping[str, Any], is_called: bool) -> bool:
    """Tell whether a name in a formula means the caller's object of that name.

    The caller's objects take precedence over the formula language's, with two exceptions. As in R,
    an object that cannot be called does not hide a function. Nor does a function of the same name
    that the caller merely imported from a common library.

    `is_called` says whether the name is followed by arguments in the formula.
    """
    if name not in namespace:
        return False
    caller_object = namespace[name]
    built_in = FUNCTIONS.get(name)
    # A contrast such as Sum is a class, and is passed to C() without being called.
    must_be_callable = is_called or isinstance(built_in, type)
    if must_be_callable and not callable(caller_object):
        return False
    if built_in is None or caller_object is None:
        return True
    # Looking in sys.modules avoids importing a library that the caller never used.
    libraries = map(sys.modules.get, _LIBRARIES_WITH_NAMESAKES)
    return all(caller_object is not getattr(library, name, None) for library in libraries)


def approximate_basis_width(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    """Estimate how many columns a call of a stateful function gives, without computing them."""
    if function is patsy.te:
        # A tensor product has a column for every combination of its arguments' columns.
        return prod(prod(np.shape(basis)[1:]) for basis in args)
    if function not in (patsy.bs, patsy.cr, patsy.cc, FUNCTIONS["poly"]):
        return 1
    # These are the parameters of bs(). The degree of poly() is in the position of df.
    arguments = dict(zip(("x", "df", "knots", "degree"), args, strict=False)) | kwargs
    degrees_of_freedom = arguments.get("df") or 0
    degree = arguments.get("degree", 0)
    n_knots = np.size(arguments.get("knots", ()))
    return int(max(degrees_of_freedom, degree, n_knots))
