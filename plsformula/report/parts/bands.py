"""Names for bands of neighbouring terms, and the table that lists the selected bands.

Neighbouring wavelengths of a spectrum are so strongly correlated that it matters little which of
them a method selects, and the same is true of successive lags of a variable. Summaries therefore
report each unbroken sequence of selected terms as one *band*, and name it by its ends:

    1200 nm to 1220 nm
    temp, 12 to 15 rows earlier

A band is held as an array of its terms' positions, in ascending order. In text for the user, a band
of lags is called a "run". That is unrelated to the class `Run`, which records one method's fit.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.design.time.durations import durations_in_words
from plsformula.design.time.lags import Lag
from plsformula.errors import check_count
from plsformula.numerics.types import Bools, Floats, Ints
from plsformula.report.parts.derived import mark_derived
from plsformula.report.render.summary import TextTable

#: The most bands that a sentence names before it counts the others. Their names are long.
_MAX_BANDS_IN_SENTENCE = 4


def lag_phrase(shortest: Lag, longest: Lag) -> str:
    """Write a range of lags as a phrase: ``12 to 15 rows earlier``, or ``20 minutes earlier``."""
    if longest.length == 0:
        return "at the same time" if longest.by_clock else "in the same row"
    if longest.by_clock:
        return f"{durations_in_words(shortest.length, longest.length)} earlier"
    if shortest.length != longest.length:
        return f"{shortest.length} to {words.count(longest.length, 'row')} earlier"
    return f"{words.count(longest.length, 'row')} earlier"


def variable_name(dataset: Dataset, term: int) -> str:
    """Return the name of the term at position `term` or, for a lag, that of the lagged variable."""
    lag = dataset.lag_of(term)
    if lag is not None:
        return lag.source.strip()
    return str(dataset.display_terms[term])


def variable_list(dataset: Dataset, terms: Sequence[int], max_items: int = 6) -> str:
    """List the variables of the terms in prose, each once, however many of its lags are there.

    Preprocessing that all the terms share is written once, as in ``snv(900 nm and 950 nm)``.
    """
    if dataset.derived.lags:
        distinct_names = dict.fromkeys(variable_name(dataset, term) for term in terms)
        return words.listing(distinct_names, max_items)

    distinct_terms = pd.unique(np.array(terms))

    def write_list(term_names: pd.Index) -> str:
        return words.listing(term_names[distinct_terms], max_items)

    return dataset.joint_display_name(distinct_terms, write_list)


def band_name(dataset: Dataset, band: Ints) -> str:
    """Name a band by its first and last terms. A band of one term has that term's name."""
    end_terms = band[[0, -1]]
    first_lag, last_lag = map(dataset.lag_of, end_terms)
    if first_lag is not None and last_lag is not None:
        return f"{variable_name(dataset, band[0])}, {lag_phrase(first_lag, last_lag)}"

    def write_range(term_names: pd.Index) -> str:
        distinct_ends = dict.fromkeys(str(end).strip() for end in term_names[end_terms])
        return " to ".join(distinct_ends)

    return dataset.joint_display_name(end_terms, write_range)


def rank_bands(dataset: Dataset, chosen: Bools, importance: Floats) -> list[Ints]:
    """Split the chosen terms into bands, in descending order of the bands' total importance.

    Parameters
    ----------
    dataset : Dataset
    chosen : (terms,) bool array
        Whether each term was selected.
    importance : (p,) array
        Any measure of each column's importance, such as the size of its standardised coefficient.
    """
    terms = dataset.matrices.terms
    term_importance = terms.sum(importance)
    return sorted(terms.runs(chosen), key=lambda band: -term_importance[band].sum())


def band_list(dataset: Dataset, bands: list[Ints]) -> str:
    """List the first few of `bands` by name, and count the others."""
    return words.listing((band_name(dataset, band) for band in bands), _MAX_BANDS_IN_SENTENCE)


def band_noun(dataset: Dataset) -> str:
    """Return the user's word for a band: "run" for lags, and "band" for wavelengths."""
    return "run" if dataset.derived.lags else "band"


def band_table(
    runs: Mapping[str, AnyRun],
    bands: list[Ints],
    vip: Floats | None,
    max_rows: int | None,
    title_suffix: str = "",
) -> list[TextTable]:
    """Tabulate each band's number of terms, its highest VIP, and its net effect in each model.

    Parameters
    ----------
    runs : mapping of str to Run
        The fitted models, by the headings of their columns. All are of the same dataset.
    bands : list of int arrays
        The bands, in the order of the table's rows.
    vip : (p,) array or None
        Each column's variable importance in projection (VIP), or None to show no VIP.
    max_rows : int or None
        The most bands to show, or None for all. A footer counts the others.
    title_suffix : str
        Words for the title that say how the bands were chosen.

    Returns
    -------
    list of TextTable
        The table, or an empty list if there are no bands.
    """
    check_count("max_rows", max_rows, 1, optional=True)
    shown_bands = bands[:max_rows]
    if not shown_bands:
        return []

    dataset = next(iter(runs.values())).dataset
    compares_methods = len(runs) > 1
    rows = []
    for band in shown_bands:
        row = {"Size": f"{len(band):,}"}
        if vip is not None:
            row["Top VIP"] = f"{vip[_columns_of(dataset, band)].max():.2f}"
        for heading, run in runs.items():
            row[heading] = _net_effect_cell(run, band, with_count=compares_methods)
        rows.append(row)
    frame = pd.DataFrame(rows, index=[band_name(dataset, band) for band in shown_bands])

    title = f"Standardized coefficients, summed over each {band_noun(dataset)}{title_suffix}"
    if compares_methods:
        title += " (and count)"
    footer = words.omitted_note(len(bands) - len(shown_bands), band_noun(dataset))
    return [TextTable(frame, title, footer)]


def _columns_of(dataset: Dataset, band: Ints) -> slice:
    """Return the columns of the design matrix that belong to a band. They are adjacent."""
    start, stop = np.searchsorted(dataset.matrices.terms.term_of_column, [band[0], band[-1] + 1])
    return slice(start, stop)


def _net_effect_cell(run: AnyRun, band: Ints, with_count: bool) -> str:
    """Write the sum of a band's standardised coefficients, or "." if the model uses none of it.

    Of several responses, the one with the largest sum in absolute value is shown. `with_count`
    adds the number of the band's terms that the model selected.
    """
    n_selected = run.fit.support[band].sum()
    if n_selected == 0:
        return "."

    columns = _columns_of(run.dataset, band)
    has_one_column_per_term = columns.stop - columns.start == len(band)
    if has_one_column_per_term:
        sum_by_response = run.on_link_scale.std_coef[:, columns].sum(axis=1)
        cell = f"{max(sum_by_response, key=abs):.2f}"
    else:
        # The sum of a factor's or a spline's coefficients is not an effect.
        cell = "yes"

    column_numbers = range(columns.start, columns.stop)
    cell = mark_derived(cell, run.fit.linear, column_numbers, is_net_effect=True)
    if with_count:
        cell += f" ({n_selected})"
    return cell
