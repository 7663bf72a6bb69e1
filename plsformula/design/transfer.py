"""The standardisation of a table's spectra, by which a model serves a second instrument.

It is the first thing that is done to new rows. The formula's preprocessing, the model and its
applicability domain then see spectra like those of the instrument that the model was made on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plsformula.design.table.source import SourceTable
from plsformula.numerics.arrays.preprocessing import interpolate_missing
from plsformula.numerics.solvers.direct_standardisation import Standardisation
from plsformula.numerics.types import Floats


@dataclass(frozen=True, eq=False)
class Transfer:
    """A `standardisation` of the table's columns that are named in `channels`."""

    channels: Sequence[str]
    standardisation: Standardisation

    def applied_to(self, table: SourceTable) -> SourceTable:
        """Return a table with standardised spectra. A missing value stays missing."""
        spectra = read_spectra(table, self.channels)
        is_missing = np.isnan(spectra)
        standardised = self.standardisation.apply(interpolate_missing(spectra, is_missing))
        return with_spectra(table, self.channels, np.where(is_missing, np.nan, standardised))


def read_spectra(table: SourceTable, channels: Sequence[str]) -> Floats:
    """Return a table's spectra (channels, rows), with NaN for a missing value."""
    return table.numbers(_as_spelt(table, channels), np.arange(len(table.frame)))


def with_spectra(table: SourceTable, channels: Sequence[str], spectra: Floats) -> SourceTable:
    """Return a table in which the `spectra` (channels, rows) take the place of its own."""
    return table.with_columns([pd.DataFrame(spectra.T, columns=_as_spelt(table, channels))], {})


def _as_spelt(table: SourceTable, channels: Sequence[str]) -> list[str]:
    return [table.require_name(name, "is part of the spectrum to standardise") for name in channels]
