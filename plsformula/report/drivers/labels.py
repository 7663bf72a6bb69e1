"""A finding's name, probability and direction, written alike in every sentence, table and plot.

A finding is a credible set of terms. Its name takes one of these forms:

    temp                             one term
    temp or pressure                 terms that the data cannot tell apart
    900 nm to 920 nm                 a band of a spectrum, or any long run of adjacent terms
    flow, 12 to 15 rows earlier      lags of one variable, with the range of its dead time
"""

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.dataset import Dataset
from plsformula.drivers.findings import Finding
from plsformula.numerics.arrays.preprocessing import ELEMENTWISE_TRANSFORMS, WHOLE_SPECTRUM_STEPS
from plsformula.report.parts import bands

#: Functions that a formula can apply to many columns at once, as in ``snv(.)``. The results keep
#: their columns' names but not their units, so a report must not quote them in those units.
PREPROCESSING_FUNCTIONS = (*ELEMENTWISE_TRANSFORMS, *WHOLE_SPECTRUM_STEPS)

#: The most terms that a name lists one by one. With more, adjacent terms are written as ranges.
_MAX_TERMS_SPELT_OUT = 4
#: The most lagged variables that a name lists before it counts the others.
_MAX_LAGGED_VARIABLES = 3
#: The highest probability that is printed as a figure, so that no finding looks certain.
_MAX_PRINTED_PROBABILITY = 0.99
#: An interval has a direction if its part on one side of 0 is over this many times the other part.
_MIN_SIDE_RATIO = 3


def finding_name(dataset: Dataset, finding: Finding) -> str:
    """Name a finding by its terms, in one of the forms that the module's docstring shows."""
    if finding.delays:
        return _name_with_dead_time(dataset, finding)
    if len(finding.terms) > _MAX_TERMS_SPELT_OUT or dataset.reports_bands:
        return _name_by_ranges(dataset, finding)
    return words.listing(dataset.display_terms[finding.terms], joint="or")


def _name_with_dead_time(dataset: Dataset, finding: Finding) -> str:
    """Name the lagged variables with one range of lags for them all, and then any other terms."""
    alternatives = []
    for by_clock in (False, True):  # Rows and times have no range in common.
        ends = [
            dataset.lag_at(delay.terms[0], steps)
            for delay in finding.delays
            for steps in (delay.first_lag, delay.last_lag)
        ]
        ends = [lag for lag in ends if lag.by_clock == by_clock]
        if ends:
            variables = dict.fromkeys(lag.source.strip() for lag in ends)
            variable_list = words.listing(variables, _MAX_LAGGED_VARIABLES, joint="or")
            ends.sort(key=lambda lag: lag.length)
            alternatives.append(f"{variable_list}, {bands.lag_phrase(ends[0], ends[-1])}")

    for term in finding.terms:
        if dataset.lag_of(term) is None:
            alternatives.append(str(dataset.display_terms[term]).strip())
    return ", or ".join(alternatives)


def _name_by_ranges(dataset: Dataset, finding: Finding) -> str:
    """Name each run of adjacent terms by its first and last."""
    terms = np.sort(finding.terms)

    def write_ranges(names: pd.Index) -> str:
        return words.column_ranges(names, terms, joint="or", min_run=2)

    return dataset.joint_display_name(terms, write_ranges)


def with_response_name(dataset: Dataset, column: int, name: str) -> str:
    """Say which `column` of the response a finding is for, if it has several: ``yield: temp``."""
    response = dataset.response
    if response.has_several_columns:
        return f"{response.names[column]}: {name}"
    return name


def row_label(dataset: Dataset, column: int, finding: Finding) -> str:
    """Label a finding's row in a table or a plot. `column` is that of the response."""
    return with_response_name(dataset, column, finding_name(dataset, finding))


def probability_as_decimal(probability: float) -> str:
    """Write a posterior probability for a summary: ``0.87``, or ``>0.99``."""
    if probability > _MAX_PRINTED_PROBABILITY:
        return f">{_MAX_PRINTED_PROBABILITY}"
    return f"{probability:.2f}"


def probability_as_percent(probability: float) -> str:
    """Write a posterior probability for the HTML page: ``87%``, or ``over 99%``."""
    if probability > _MAX_PRINTED_PROBABILITY:
        return f"over {_MAX_PRINTED_PROBABILITY:.0%}"
    return f"{probability:.0%}"


def has_direction(finding: Finding) -> bool:
    """Tell whether a finding can be said to raise or to lower the response.

    Its effect must be a slope, whose 95% credible interval lies mostly on one side of 0. By a rule
    of our own, the interval may cross 0 a little: [-0.1, 0.5] has a direction, and [-0.2, 0.5] has
    none.
    """
    if not finding.is_directed:
        return False
    # These are how far the interval reaches below 0 and above it. One is negative if it excludes 0.
    shorter_side, longer_side = sorted([-finding.effect.lower, finding.effect.upper])
    return shorter_side < longer_side / _MIN_SIDE_RATIO
