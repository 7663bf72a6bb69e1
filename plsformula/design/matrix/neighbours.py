"""Find neighbouring terms: successive channels of a spectrum, or successive lags of a column.

Neighbours let results be reported as bands and ranges of lags, and let plots draw a line along a
spectrum. All the rules and thresholds here are our own heuristics. The stem of a column's name is
the name without its number, so ``900 nm`` and ``902 nm`` share one.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.formula.channel_names import (
    SPECTRUM_CHANNEL_THRESHOLD,
    channel_numbers,
    stems,
)
from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.term_algebra import Term
from plsformula.design.matrix.design import Design
from plsformula.design.table.source import SourceTable
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced

#: At least this many adjacent columns must share a stem to count as a numbered run.
_MIN_RUN_LENGTH = 5
#: Matches, as a whole word, a unit in which the axis of a spectrum is measured.
_SPECTRAL_UNIT = re.compile(r"(?i)(?<![a-z])(nm|[µu]m|cm|ppm|k?ev|m/z|k?hz)(?![a-z])")
#: The units for which an axis is labelled "Wavelength".
_WAVELENGTH_UNITS = ("nm", "µm", "um")
#: Numbered columns with at most this roughness are plotted along an axis. See `_roughness`.
_MAX_ROUGHNESS_OF_AXIS = 0.5
#: Numbered columns with at most this roughness are also described as a spectrum.
_MAX_ROUGHNESS_OF_SPECTRUM = 0.05
#: To save time, roughness is estimated from at most this many pairs of columns.
_MAX_SAMPLED_PAIRS = 200
#: To save time, roughness is estimated from at most this many rows.
_MAX_SAMPLED_ROWS = 1000
#: A floor for the denominator of the roughness, which is 0 if all columns are perfectly correlated.
_MIN_DISSIMILARITY = 1e-12
#: At most this many interactions are checked for a colon that was meant as a range.
_MAX_INTERACTIONS_CHECKED = 100
#: The steps that only spectra get. ``pqn`` and ``normalize`` also serve a table of peaks.
_STEPS_OF_SPECTRA = ("snv", "detrend", "msc", "emsc", "savgol")


@dataclass(frozen=True, eq=False)
class SpectralAxis:
    """The axis along which the given numbered columns of the design matrix lie.

    Attributes
    ----------
    positions : Series
        The position of each such column, such as its wavelength, indexed by the column's name.
    label : str
        The label of the axis in plots.
    is_spectrum : bool
        Whether the columns are a spectrum. If not, they only vary smoothly along the axis, as
        sensors along a pipe do.
    """

    positions: pd.Series
    label: str
    is_spectrum: bool


def mark_neighbours(
    design: Design, table: SourceTable, derived: DerivedColumns, responses: list[str]
) -> Design:
    """Return the design with a record of which terms are lags, and which are neighbours.

    Two successive plain terms are neighbours if they are adjacent in the table and their names
    share a stem. If the formula has neither lags nor a numbered run, being adjacent is enough. Lags
    are neighbours if they are of the same column and increasing. `responses` are columns' names.
    """
    # Transforms and interactions get an empty name, which matches no column.
    names = [
        term[0] if len(term) == 1 and type(term[0]) is str else "" for term in design.term_variables
    ]

    # Element t of each of these masks compares term t + 1 with term t.
    is_adjacent = _is_adjacent_in_table(design, table, names)
    name_stems = np.array(stems(names))
    continues_run = is_adjacent & (name_stems[1:] == name_stems[:-1])

    terms = design.terms
    if derived.lags:
        terms = _with_lags(terms, names, derived, responses)
        # Terms that are not lags all have the code -1, and so count as having the same source.
        has_same_source = np.diff(terms.lagged_variable) == 0
        is_lag = terms.lagged_variable[1:] >= 0
        is_longer_lag = np.diff(terms.lags) > 0
        is_neighbour = has_same_source & np.where(is_lag, is_longer_lag, continues_run)
    elif _longest_run(continues_run) >= _MIN_RUN_LENGTH:
        is_neighbour = continues_run
    else:
        is_neighbour = is_adjacent
    return replace(design, terms=replace(terms, follows_previous=np.append(False, is_neighbour)))


def _is_adjacent_in_table(design: Design, table: SourceTable, names: list[str]) -> Bools:
    """Tell for each two successive terms whether they are plain columns that follow each other."""
    is_plain = np.ones(len(names), dtype=bool)
    is_plain[list(design.codings)] = False
    positions = np.fromiter((table.positions.get(name, -1) for name in names), np.int64, len(names))
    return np.asarray(is_plain[1:] & is_plain[:-1] & (np.diff(positions) == 1))


def _longest_run(continues_run: Bools) -> int:
    """Return the number of terms in the longest run, given which terms continue the one before."""
    run_numbers = np.cumsum(~continues_run)
    continuations_per_run = np.bincount(run_numbers, weights=continues_run, minlength=1)
    return int(continuations_per_run.max()) + 1


def _with_lags(
    terms: Terms, names: list[str], derived: DerivedColumns, responses: list[str]
) -> Terms:
    """Record, for each term that is a lag, its source column and its length."""
    lag_terms = [t for t, name in enumerate(names) if name in derived.lags]
    lags = [derived.lags[names[t]] for t in lag_terms]

    source_codes = terms.lagged_variable.copy()
    source_codes[lag_terms], _ = pd.factorize(np.array([lag.source for lag in lags]))
    lengths = terms.lags.copy()
    lengths[lag_terms] = [lag.length // derived.lag_steps[lag.source] for lag in lags]
    is_response_lag = terms.is_response_lag.copy()
    is_response_lag[lag_terms] = [lag.source in responses for lag in lags]
    return replace(
        terms, lagged_variable=source_codes, lags=lengths, is_response_lag=is_response_lag
    )


def find_spectral_axis(design: Design, derived: DerivedColumns, x: Floats) -> SpectralAxis | None:
    """Return the axis of the design's numbered columns, or None if they do not lie along one.

    There must be many columns whose names differ only by a rising or a falling number. They are a
    spectrum if their names or their preprocessing say so. Otherwise the design matrix `x` (p, n)
    decides, by how smoothly it varies from one column to the next.
    """
    (prefix, suffix), numbers = channel_numbers(list(map(str, design.column_names)))
    if derived.lags or len(numbers) <= SPECTRUM_CHANNEL_THRESHOLD:
        return None
    columns = np.array(list(numbers))
    positions = np.array(list(numbers.values()))
    is_monotonic = len(set(np.sign(np.diff(positions)))) == 1
    if not is_monotonic:
        return None

    if _is_evidently_a_spectrum(prefix, suffix, positions, derived):
        is_spectrum = True
    else:
        roughness = _roughness(x, columns)
        if np.isnan(roughness) or roughness > _MAX_ROUGHNESS_OF_AXIS:
            return None
        is_spectrum = roughness <= _MAX_ROUGHNESS_OF_SPECTRUM
    names = pd.Index([design.column_names[j] for j in numbers], tupleize_cols=False)
    return SpectralAxis(
        positions=pd.Series(positions, index=names),
        label=_axis_label(suffix),
        is_spectrum=is_spectrum,
    )


def _is_evidently_a_spectrum(
    prefix: str, suffix: str, positions: Floats, derived: DerivedColumns
) -> bool:
    """Tell whether the columns' names or preprocessing show them to be a spectrum."""
    # Numbers that start at 0 or 1 may just count the columns.
    are_measured_positions = not prefix and positions.min() not in (0, 1)
    has_spectral_preprocessing = any(
        step.function in _STEPS_OF_SPECTRA
        for spectrum in derived.spectra
        for step in spectrum.steps
    )
    has_spectral_unit = bool(_SPECTRAL_UNIT.search(f"{prefix} {suffix}"))
    return are_measured_positions or has_spectral_preprocessing or has_spectral_unit


def _axis_label(suffix: str) -> str:
    """Label an axis, given the text that follows the number in its columns' names."""
    unit = suffix.strip(" _.)")
    if not unit:
        return "Variable"
    if unit in _WAVELENGTH_UNITS:
        return f"Wavelength ({unit})"
    return f"Position ({unit})"


def _roughness(x: Floats, columns: Ints) -> float:
    """Measure how unlike adjacent columns are, relative to distant ones.

    Let d(k) = 1 - median |r|, where r is the correlation between two of the m `columns` that are k
    apart. The roughness is d(1) / d(m // 3). It is near 0 for a smooth spectrum, and near 1 if the
    order of the columns means nothing.
    """
    n_columns = len(columns)
    sampled = evenly_spaced(n_columns - 1, _MAX_SAMPLED_PAIRS)
    rows = evenly_spaced(x.shape[1], _MAX_SAMPLED_ROWS)

    def shifted_columns(offset: int) -> pd.DataFrame:
        # Pairs wrap round the end. A DataFrame is used because its statistics skip missing values.
        chosen = columns[(sampled + offset) % n_columns]
        return pd.DataFrame(x[np.ix_(chosen, rows)].T)

    def dissimilarity(offset: int) -> float:
        a = shifted_columns(0)
        b = shifted_columns(offset)
        correlations = ((a - a.mean()) / a.std(ddof=0) * (b - b.mean()) / b.std(ddof=0)).mean()
        return float(1 - correlations.abs().fillna(0).median())

    return dissimilarity(1) / max(dissimilarity(n_columns // 3), _MIN_DISSIMILARITY)


def colon_as_range_warnings(terms: list[Term], table: SourceTable) -> list[str]:
    """Warn of a term such as ``x1:x50`` that was probably meant as a range of columns.

    In a formula the colon is an interaction. It is in doubt if neither column is also a main
    effect, and the two are the ends of a numbered run. Only the first such term is reported.
    """
    interactions = [
        term
        for term in terms
        if len(term) == 2 and all(variable in table.positions for variable in term)
    ]
    if not interactions:
        return []
    main_effects = {term[0] for term in terms if len(term) == 1}
    for interaction in interactions[:_MAX_INTERACTIONS_CHECKED]:
        if not main_effects.isdisjoint(interaction):
            continue
        start, end = sorted(table.positions[str(name)] for name in interaction)
        run = table.names[start : end + 1]
        if len(run) >= _MIN_RUN_LENGTH and len(set(stems(run))) == 1:
            first, last = (words.in_formula(str(name)) for name in interaction)
            return [
                f"{first}:{last} is the product of two columns. For the {len(run):,} columns from "
                f"one to the other, write span({first}, {last})."
            ]
    return []
