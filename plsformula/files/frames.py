"""Files that hold a table as such, with no layout to find. A library reads each kind."""

from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from plsformula.errors import DataError, InputError
from plsformula.files.r_data import read_r
from plsformula.files.workbook import choose_by_name

#: pyreadstat's function for each kind of file from Stata, SPSS and SAS.
_STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
#: Files that are not read, by what they are.
_FOREIGN = {
    "a JMP file": (".jmp",),
    "a MATLAB file": (".mat",),
    "an SPC file": (".spc",),
    "a JCAMP file": (".jdx", ".dx", ".jcamp", ".jcm"),
    "a Minitab file": (".mtw", ".mwx", ".mpj", ".mpx"),
    "a SIMCA project": (".usp",),
    "an Unscrambler project": (".unsb",),
    "an OMNIC file": (".spa", ".spg"),
}
PACKED = (".gz", ".bz2", ".xz", ".zip", ".7z")


def _read_arrow(path: Path) -> Mapping[str, pd.DataFrame]:
    frame = pd.read_feather(path) if path.suffix.lower() == ".feather" else pd.read_parquet(path)
    named = any(frame.index.names) or frame.index.dtype.kind == "M"
    return {path.stem: frame.reset_index() if named else frame}


def _read_statistical(path: Path) -> Mapping[str, pd.DataFrame]:
    """Read numbers that all have a value label as a factor, and declared missing values as gaps."""
    import pyreadstat

    read = getattr(pyreadstat, _STATISTICAL[path.suffix.lower()])
    frame, about = read(str(path), dates_as_pandas_datetime=True)
    for name, labels in about.variable_value_labels.items():
        if frame[name].dropna().isin(list(labels)).all():
            levels = dict.fromkeys(labels[code] for code in sorted(frame[name].dropna().unique()))
            frame[name] = pd.Categorical(frame[name].map(labels), list(levels))
    return {path.stem: frame}


READERS: dict[str, Callable[[Path], Mapping[str, pd.DataFrame]]] = {
    **dict.fromkeys((".parquet", ".pq", ".feather"), _read_arrow),
    **dict.fromkeys((".rds", ".rdata", ".rda"), read_r),
    **dict.fromkeys(_STATISTICAL, _read_statistical),
}


def check_not_foreign(path: Path) -> None:
    """Refuse by name a kind of file that is not read."""
    suffix = path.suffix.lower()
    if suffix in PACKED:
        raise DataError("The file is compressed. Unpack it first.")
    for kind, suffixes in _FOREIGN.items():
        if suffix in suffixes:
            raise DataError(
                f"This is {kind}, which plsformula does not read. Export a table from it as CSV "
                "or a workbook, with a row for each sample."
            )


def read_frames(path: Path, wanted: str | None) -> dict[str, pd.DataFrame]:
    """Return the table that is wanted, or else all that the file has, by name."""
    suffix = path.suffix.lower()
    try:
        frames = READERS[suffix](path)
    except ImportError:
        raise DataError(
            f"{suffix} files need the extra 'files': run pip install '.[files]' in a clone."
        ) from None
    except InputError:
        raise
    except Exception as error:  # These libraries have no one class for a damaged file.
        raise DataError(f"This is not a readable {suffix} file ({error}). Save it again.") from None
    names = [*frames] if wanted is None else [choose_by_name(wanted, [*frames], [*frames])]
    return {name: frames[name].set_axis(pd.RangeIndex(1, len(frames[name]) + 1)) for name in names}
