"""Findings: the credible sets of a response, each with its net effect and a 95% credible interval.

`resolution` chooses the sets, and `curves` gives draws of each one's effect. The intervals are
quantiles of all the draws, so they allow for the finding being false.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plsformula.drivers.curves import Curve
from plsformula.drivers.delays import CandidateTerms, Delay
from plsformula.drivers.posterior import Posterior
from plsformula.drivers.resolution import credible_sets_of
from plsformula.numerics.types import Floats

#: The probabilities of the ends of a credible interval.
INTERVAL = (0.025, 0.975)


class Estimate(NamedTuple):
    """A posterior mean, given that the finding is true, and its 95% credible interval."""

    mean: float
    lower: float
    upper: float

    @classmethod
    def of(cls, draws: Floats, curve: Curve) -> "Estimate":
        """Summarise draws of some measure of a curve."""
        lower, upper = np.quantile(draws, INTERVAL).tolist()
        return cls(float(draws.sum() / max(curve.is_in.sum(), 1)), lower, upper)

    @property
    def excludes_zero(self) -> bool:
        """Whether the whole interval lies on one side of 0."""
        return self.lower * self.upper > 0


#: What stands for a slope that a term does not have.
NO_SLOPE = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True, eq=False)
class Finding:
    """A credible set of variables.

    Attributes
    ----------
    terms : list of int
        The formula's terms, the likeliest first.
    probability : float
        That at least one of them is a driver.
    curve : Curve
        The posterior of their joint effect.
    slope : Estimate
        The lasting change in the response per unit of the first term, across the middle half of
        its values. It is NaN if a term has several columns.
    effect : Estimate
        If `is_directed`, that slope in standard deviations of both. Otherwise, the standard
        deviation of the terms' contribution, over the response's.
    is_directed : bool
        Whether the slope accounts for most of the contribution, as it does not for a peak.
    opposite : list of int
        The terms that fall when the first rises.
    delays : list of Delay
        One for each lagged column among the terms.
    """

    terms: list[int]
    probability: float
    curve: Curve
    slope: Estimate
    effect: Estimate
    is_directed: bool
    opposite: list[int]
    delays: list[Delay]

    @property
    def count(self) -> int:
        """The number of terms, with each column's lags counted as one."""
        return len(self.terms) - sum(len(delay.terms) - 1 for delay in self.delays)


def find_drivers(posterior: Posterior, among: CandidateTerms, fdr: float) -> list[Finding]:
    """Return the findings, at an expected false share of at most `fdr`."""
    return [
        describe_set(posterior, among, members, probability)
        for members, probability in credible_sets_of(posterior, fdr)
    ]


def describe_set(
    posterior: Posterior, among: CandidateTerms, members: list[int], probability: float
) -> Finding:
    """Return the finding of some terms, which may include the lags that `among` added."""
    terms = among.matrices.terms
    lagged_variable = terms.lagged_variable
    codes = [code for code in dict.fromkeys(lagged_variable[members].tolist()) if code >= 0]
    all_lags = np.flatnonzero(np.isin(lagged_variable, codes)).tolist()
    curve = Curve(posterior, list(dict.fromkeys(members + all_lags)))

    delays = {}
    if codes:
        slopes = curve.slopes_by_column()
        for code in codes:
            is_lag = lagged_variable[terms.term_of_column[curve.columns]] == code
            delays[code] = among.dead_time(code, curve.columns[is_lag], slopes[:, is_lag])
    named = []
    for term in members:
        named += delays[lagged_variable[term]].terms if lagged_variable[term] >= 0 else [term]
    named = list(dict.fromkeys(named))

    y_sd = posterior.table.y[posterior.kept].std(ddof=1)
    slope = NO_SLOPE
    effects = curve.sizes / y_sd
    is_directed = False
    if len(curve.columns) == len(curve.terms):
        slope = Estimate.of(curve.slopes, curve)
        standardised = curve.slopes * curve.spread / y_sd
        is_directed = bool(np.abs(standardised).sum() > effects.sum() / 2)
        # The effects of a column's lags may cancel, and their lasting effect is then truly 0.
        is_directed |= bool(codes) and curve.probability_of(lambda _: True) < 0.5
        effects = standardised if is_directed else effects

    falling = terms.term_of_column[curve.columns[curve.gains < 0]].tolist()
    return Finding(
        terms=named,
        probability=probability,
        curve=curve,
        slope=slope,
        effect=Estimate.of(effects, curve),
        is_directed=is_directed,
        opposite=[term for term in falling if term in named and is_directed],
        delays=list(delays.values()),
    )
