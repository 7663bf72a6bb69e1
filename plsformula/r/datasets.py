"""R's tables as DataFrames: the data sets of its packages, and objects that rpy2 holds.

The R side is ``datasets.R``.
"""

from typing import Any

import pandas as pd

from plsformula.design.table.source import CONVERTERS
from plsformula.errors import OptionError, suggest_closest
from plsformula.r import session


def dataset(name: str, package: str = "datasets") -> pd.DataFrame:
    """Load a data set from an installed R package.

    Parameters
    ----------
    name, package : str
        As in R's ``data(name, package=package)``.

    Returns
    -------
    DataFrame
        A matrix column such as ``NIR`` becomes the columns ``NIR.900 nm``, ``NIR.902 nm``...,
        and ``NIR`` in a formula stands for all of them. Factors become categoricals.
    """
    available = session.call("dataset_names", package)
    if available is None:
        raise OptionError(f"R has no package {package!r}. Check the name, or install it.")
    if name not in available:
        raise OptionError(
            f"R's package {package!r} has no data set {name!r}.{suggest_closest(name, available)}"
        )
    return _as_frame(session.call("dataset_columns", name, package))


def _from_rpy2(value: Any) -> Any:
    """Copy R's data frame, matrix or vector. A matrix without column names becomes an array."""
    answers = session.call("table_columns", value)
    frame = _as_frame(answers)
    (kind,) = answers["kind"]
    if kind == "vector":
        return frame.iloc[:, 0].rename(None)
    return frame.to_numpy() if kind == "array" else frame


def _as_frame(answers: dict[str, Any]) -> pd.DataFrame:
    """Assemble what R's ``table_columns`` returns."""
    columns = {}
    for label, column in answers["columns"].items():
        values = column["values"]
        if column["levels"] is not None:
            values = pd.Categorical(values, column["levels"])
        if column["logical"][0]:
            values = pd.array(values, "boolean")  # Unlike NumPy's bool, this can hold R's NA.
        columns[label] = values
    return pd.DataFrame(columns, index=answers["rows"])


CONVERTERS["rpy2"] = _from_rpy2
