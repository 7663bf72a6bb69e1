"""Files that hold a table as such, with no layout to find: Parquet, and R's own."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plsformula.errors import DataError
from plsformula.files.workbook import choose_by_name

SUFFIXES = (".parquet", ".pq", ".rds", ".rdata", ".rda")


def read_frames(path: Path, wanted: str | None) -> dict[str, pd.DataFrame]:
    """Return the table that is wanted, or else all that the file has, by name."""
    suffix = path.suffix.lower()
    try:
        found = {path.stem: _parquet(path)} if suffix in SUFFIXES[:2] else _from_r(path)
    except ImportError:
        raise DataError(
            f"{suffix} files need the extra 'files': run pip install '.[files]' in a clone."
        ) from None
    except Exception as error:  # These libraries have no one class for a damaged file.
        raise DataError(f"This is not a readable {suffix} file ({error}). Save it again.") from None
    frames = {name: value for name, value in found.items() if isinstance(value, pd.DataFrame)}
    if not frames:
        raise DataError("The file holds no data frame. In R, save as.data.frame() of it.")
    names = [*frames] if wanted is None else [choose_by_name(wanted, [*frames], [*frames])]
    return {name: frames[name].set_axis(pd.RangeIndex(1, len(frames[name]) + 1)) for name in names}


def _parquet(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    named = any(frame.index.names) or frame.index.dtype.kind == "M"
    return frame.reset_index() if named else frame


def _from_r(path: Path) -> Mapping[str, Any]:
    import rdata

    def dates(unit: str) -> Any:
        return lambda values, _: pd.to_datetime(
            np.ma.filled(values.astype(float), np.nan), unit=unit
        )

    def data_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
        frame = rdata.conversion.dataframe_constructor(_flat(columns), attributes)
        return frame.rename(columns=str)

    own: dict[Any, Any] = {"data.frame": data_frame, "Date": dates("D"), "POSIXct": dates("s")}
    with warnings.catch_warnings(action="ignore"):  # It warns of each class that it passes over.
        found = rdata.read_rds(path, constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **own})
    return (
        {str(name): v for name, v in found.items()}
        if isinstance(found, dict)
        else {path.stem: found}
    )


def _flat(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Give the columns of a matrix M the names M.a, M.b..., as R prints them."""
    flat = {}
    for name, values in columns.items():
        if np.ndim(values) < 2:
            flat[name] = values
            continue
        labels = getattr(values, "coords", {}).get("dim_1", range(1, values.shape[1] + 1))
        parts = zip(np.asarray(labels), np.asarray(values).T, strict=True)
        flat |= {f"{name}.{label}": part for label, part in parts}
    return flat
