"""Starting R, and passing objects to it and back. No data is ever pasted into R code."""

import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from plsformula.errors import RUnavailableError

PACKAGES = ("pls", "lars", "plsVarSel")
_HOW_TO_INSTALL = (
    "This needs R with the packages pls, lars, plsVarSel and (for classes) glmnet, and rpy2. The "
    "easiest way is\n"
    "    conda install -c conda-forge r-base=4.4 r-pls r-lars r-plsvarsel r-glmnet rpy2\n"
    "in an activated environment. Or install R and those packages yourself, then install "
    "plsformula with its extra: pip install '.[r]' in a clone."
)
_ONE_AT_A_TIME = threading.RLock()


@cache
def robjects() -> Any:
    """Start R, check its packages, and return ``rpy2.robjects``."""
    try:
        import rpy2.robjects
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise RUnavailableError(f"R could not be started ({error}). {_HOW_TO_INSTALL}") from None
    _require(rpy2.rinterface, PACKAGES)
    return rpy2.robjects


def require(package: str) -> None:
    """Check for a package that only some methods need."""
    _require(robjects().rinterface, [package])


def _require(rinterface: Any, packages: Iterable[str]) -> None:
    load, quiet = rinterface.baseenv["requireNamespace"], rinterface.BoolSexpVector([True])
    if absent := [name for name in packages if not load(name, quietly=quiet)[0]]:
        raise RUnavailableError(f"R lacks {', '.join(absent)}. {_HOW_TO_INSTALL}")


@contextmanager
def _talking() -> Iterator[None]:
    """Have R to ourselves, with rpy2's default conversions whatever the caller's thread has."""
    with _ONE_AT_A_TIME, robjects().default_converter.context():
        yield


@cache
def _functions() -> Any:
    """Load our R code. Under a namespace, R's own functions come before the user's globals."""
    base = robjects().baseenv
    home = base["new.env"](parent=base["asNamespace"]("stats"))
    for name in ("reference.R", "export.R"):
        code = files(__package__).joinpath(name).read_text("utf-8")
        base["eval"](base["parse"](text=code, **{"keep.source": False}), home)
    return home


@_talking()
def call_raw(function: Any, *args: Any) -> Any:
    """Call an R function, or one of ours by name, and return R's own object."""
    function = _functions()[function] if isinstance(function, str) else function
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="rpy2")  # It repeats R's errors as warnings.
        return function(*map(to_r, args))


@_talking()
def call(function: Any, *args: Any) -> Any:
    """Call an R function, and return its answer as arrays, lists and dicts."""
    return from_r(call_raw(function, *args))


def versions() -> dict[str, str]:
    """Return the versions of R and of the reference packages."""
    return {name: value[0] for name, value in call("versions", list(PACKAGES)).items()}


def to_r(value: Any) -> Any:
    """Copy None, text, numbers, arrays, and lists or dicts of them, into R."""
    ro = robjects()
    if value is None:
        return ro.NULL
    if isinstance(value, ro.rinterface.Sexp):
        return value
    if isinstance(value, Mapping):
        return ro.baseenv["names<-"](to_r([*map(to_r, value.values())]), ro.StrVector(list(value)))
    if isinstance(value, list) and not (value and all(isinstance(item, str) for item in value)):
        return ro.ListVector(ro.rinterface.ListSexpVector([*map(to_r, value)]))
    array = np.asarray(value)
    flat = array.ravel(order="F")
    if array.dtype.kind in "UO":
        vector = ro.StrVector([ro.NA_Character if item is None else item for item in flat.tolist()])
    elif array.dtype.kind == "b":
        vector = ro.BoolVector(flat.tolist())
    else:
        vector = ro.FloatVector(np.ascontiguousarray(flat, dtype=np.float64))
    return ro.baseenv["matrix"](vector, *array.shape) if array.ndim == 2 else vector


def from_r(value: Any) -> Any:
    """Copy R's vectors, arrays and lists out of R."""
    ro = robjects()
    if value is ro.NULL or isinstance(value, type(ro.NULL)):
        return None
    if isinstance(value, ro.vectors.ListVector):
        items: Iterable[Any] = map(from_r, value)
        names = from_r(ro.baseenv["names"](value))
        return list(items) if names is None else dict(zip(names, items, strict=True))
    if isinstance(value, ro.rinterface.StrSexpVector):
        return [None if item is ro.NA_Character else item for item in value]
    flat = np.array(ro.baseenv["as.double"](value), dtype=np.float64)
    shape = from_r(ro.baseenv["dim"](value)) if ro.baseenv["is.array"](value)[0] else None
    return flat if shape is None else flat.reshape(shape.astype(int), order="F")
