"""Starting R through rpy2, calling its functions, and copying values to it and back.

Data always reach R as the arguments of a function. They are never pasted into R code, so a column
may have any name.
"""

import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from plsformula.errors import RUnavailableError

#: The R packages that any refit in R needs. glmnet is needed only for classes.
PACKAGES = ("pls", "lars", "plsVarSel")
#: Our own R code, which lies beside this file.
_R_FILES = ("reference.R", "stepwise.R", "inference.R", "datasets.R", "export.R")
#: The remedy that ends each error about a missing R or package.
_HOW_TO_INSTALL = (
    "This needs R with the packages pls, lars, plsVarSel and glmnet, and rpy2. The "
    "easiest way is\n"
    "    conda install -c conda-forge r-base=4.4 r-pls r-lars r-plsvarsel r-glmnet rpy2\n"
    "in an activated environment. Or install R and those packages yourself, then install "
    "plsformula with its extra: pip install '.[r]' in a clone."
)
#: R has one thread. The lock is re-entrant because `call` goes through `call_raw`.
_R_LOCK = threading.RLock()


@cache
def robjects() -> Any:
    """Start R, and return ``rpy2.robjects``."""
    try:
        import rpy2.robjects
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise RUnavailableError(f"R could not be started ({error}). {_HOW_TO_INSTALL}") from None
    return rpy2.robjects


@contextmanager
def _exclusive_access() -> Iterator[None]:
    """Lock R, and use rpy2's default conversions in place of any that the caller has set."""
    with _R_LOCK, robjects().default_converter.context():
        yield


@_exclusive_access()
def is_installed(package: str) -> bool:
    """Load a package, and tell whether R has it."""
    rinterface = robjects().rinterface
    r_true = rinterface.BoolSexpVector([True])
    return bool(rinterface.baseenv["requireNamespace"](package, quietly=r_true)[0])


def require(*packages: str) -> None:
    """Load the given packages, or raise an error that names those that R lacks."""
    absent = [name for name in packages if not is_installed(name)]
    if absent:
        raise RUnavailableError(f"R lacks {', '.join(absent)}. {_HOW_TO_INSTALL}")


@cache
def _functions() -> Any:
    """Load our R code, and return the R environment that holds its functions."""
    base = robjects().baseenv
    # Under a namespace, R's own functions are found before any that the user has redefined.
    environment = base["new.env"](parent=base["asNamespace"]("stats"))
    for name in _R_FILES:
        code = files(__package__).joinpath(name).read_text("utf-8")
        base["eval"](base["parse"](text=code, **{"keep.source": False}), environment)
    return environment


@_exclusive_access()
def call_raw(function: Any, *args: Any) -> Any:
    """Call an R function, or one of ours by name, and return R's own object."""
    if isinstance(function, str):
        function = _functions()[function]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="rpy2")  # It repeats R's errors as warnings.
        return function(*map(to_r, args))


@_exclusive_access()
def call(function: Any, *args: Any) -> Any:
    """Call an R function, and return its answer as arrays, lists and dicts."""
    return from_r(call_raw(function, *args))


def versions() -> dict[str, str]:
    """Return the versions of R and of the reference packages, which must be installed."""
    require(*PACKAGES)
    return {name: value[0] for name, value in call("versions", list(PACKAGES)).items()}


def to_r(value: Any) -> Any:
    """Copy None, text, numbers, arrays, and lists or dicts of them, into R.

    A dict becomes a named list. A list becomes an R list, unless it holds only text.
    """
    r = robjects()
    if value is None:
        return r.NULL
    if isinstance(value, r.rinterface.Sexp):  # It is an R object already.
        return value
    if isinstance(value, Mapping):
        return r.baseenv["names<-"](_to_r_list(value.values()), r.StrVector(list(value)))
    if isinstance(value, list):
        is_text = bool(value) and all(isinstance(item, str) for item in value)
        if not is_text:
            return _to_r_list(value)
    return _to_r_array(np.asarray(value))


def _to_r_list(items: Iterable[Any]) -> Any:
    r = robjects()
    return r.ListVector(r.rinterface.ListSexpVector([to_r(item) for item in items]))


def _to_r_array(array: np.ndarray) -> Any:
    """Copy an array into a character, logical or double vector, or a matrix if it has two axes."""
    r = robjects()
    flat = array.ravel(order="F")  # R stores a matrix column by column.
    if array.dtype.kind in "UO":
        vector = r.StrVector([r.NA_Character if item is None else item for item in flat.tolist()])
    elif array.dtype.kind == "b":
        vector = r.BoolVector(flat.tolist())
    else:
        vector = r.FloatVector(np.ascontiguousarray(flat, dtype=np.float64))
    if array.ndim == 2:
        return r.baseenv["matrix"](vector, *array.shape)
    return vector


def from_r(value: Any) -> Any:
    """Copy a value out of R.

    NULL becomes None, a list becomes a list or, if it has names, a dict, and text becomes a list of
    str. Anything else becomes an array of floats, even a single number or a logical.
    """
    r = robjects()
    if isinstance(value, type(r.NULL)):
        return None
    if isinstance(value, r.vectors.ListVector):
        items = [from_r(item) for item in value]
        names = from_r(r.baseenv["names"](value))
        return items if names is None else dict(zip(names, items, strict=True))
    if isinstance(value, r.rinterface.StrSexpVector):
        return [None if item is r.NA_Character else item for item in value]
    flat = np.array(r.baseenv["as.double"](value), dtype=np.float64)
    flat[np.isnan(flat)] = np.nan  # R's NA is a signalling NaN, of which NumPy would warn.
    if not r.baseenv["is.array"](value)[0]:
        return flat
    shape = from_r(r.baseenv["dim"](value)).astype(int)
    return flat.reshape(shape, order="F")
