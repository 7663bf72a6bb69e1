"""The data frames in R's .rds and .RData files, by the package rdata."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plsformula.errors import DataError

_Attributes = Mapping[str, Any]


def read_r(path: Path) -> dict[str, pd.DataFrame]:
    """Return a file's data frames by name. Its functions and models are never looked into."""
    import rdata

    constructors: dict[Any, Any] = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": _data_frame,
        "Date": lambda days, _: pd.to_datetime(_floats(days), unit="D"),
        "POSIXct": _from_seconds,
        "POSIXlt": _from_calendar,
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="rdata")  # Of each class that it passes over.
        warnings.filterwarnings("ignore", "Missing constructor")
        parsed = rdata.parser.parse_file(path)
        is_workspace = parsed.object.info.type is rdata.parser.RObjectType.LIST
        objects = _pairs(parsed.object) if is_workspace else [(path.stem, parsed.object)]
        converter = rdata.conversion.SimpleConverter(
            constructors, default_encoding=parsed.extra.encoding or "utf-8"
        )
        found = {name: converter.convert(own) for name, own in objects if _may_hold_frames(own)}
    if not is_workspace and isinstance(found.get(path.stem), dict):  # It is a list of them.
        found = found[path.stem]
    frames = {str(name): own for name, own in found.items() if isinstance(own, pd.DataFrame)}
    if not frames:
        raise DataError("The file holds no data frame. In R, save as.data.frame() of it.")
    return frames


def _pairs(node: Any) -> Iterator[tuple[str, Any]]:
    """Yield the names and the values in one of R's pair lists."""
    from rdata.conversion import convert

    while node is not None and node.tag is not None:
        value, rest = node.value
        yield str(convert(node.tag.referenced_object or node.tag)), value
        node = rest


def _may_hold_frames(value: Any) -> bool:
    """Tell whether an object is a data frame, or a plain list that has one."""
    import rdata

    if value.info.type is not rdata.parser.RObjectType.VEC:
        return False
    if (classes := dict(_pairs(value.attributes)).get("class")) is None:
        return any(map(_may_hold_frames, value.value))
    return "data.frame" in rdata.conversion.convert(classes)


def _data_frame(columns: Mapping[str, Any], attributes: _Attributes) -> pd.DataFrame:
    """Give the columns of a matrix M the names M.a, M.b..., as R prints them."""
    from rdata.conversion import dataframe_constructor

    flat = {}
    for name, values in columns.items():
        if np.ndim(values) < 2:
            flat[str(name)] = values
            continue
        labels = getattr(values, "coords", {}).get("dim_1", range(1, values.shape[1] + 1))
        parts = zip(np.asarray(labels), np.asanyarray(values).T, strict=True)  # It keeps the NAs.
        flat |= {f"{name}.{label}": part for label, part in parts}
    for name, values in flat.items():
        if isinstance(values, np.ndarray) and values.dtype.kind == "f":
            flat[name] = _floats(values)
    return dataframe_constructor(flat, attributes)


def _floats(values: Any) -> Any:
    """Return floats with plain NaN, for arithmetic on R's own NA gives warnings."""
    numbers = np.ma.filled(np.asanyarray(values).astype(float), np.nan)
    return np.where(np.isnan(numbers), np.nan, numbers)


def _from_seconds(seconds: Any, attributes: _Attributes) -> pd.DatetimeIndex:
    """Read times in their own zone or, as R does where they have none, in this computer's."""
    from dateutil.tz import tzlocal

    times = pd.to_datetime(_floats(seconds), unit="s", utc=True)
    zone = str(next(iter(attributes.get("tzone", [""]))))
    if zone in ("UTC", "GMT"):
        return times.tz_localize(None)
    return times.tz_convert(zone) if zone else times.tz_convert(tzlocal()).tz_localize(None)


def _from_calendar(fields: Mapping[str, Any], _: _Attributes) -> pd.DatetimeIndex:
    """Read local times that are held as a year from 1900, a month from 0, and so on."""
    year, month, day, hour, minute, second = np.broadcast_arrays(
        *(_floats(fields[name]) for name in ("year", "mon", "mday", "hour", "min", "sec"))
    )
    dates = pd.to_datetime({"year": year + 1900, "month": month + 1, "day": day}, errors="coerce")
    return pd.DatetimeIndex(dates + pd.to_timedelta(3600 * hour + 60 * minute + second, "s"))
