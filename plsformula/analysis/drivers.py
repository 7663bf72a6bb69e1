"""Running the Bayesian variable selection of `plsformula.drivers` on a dataset.

A *driver* is a term with a real effect on the response, given the other terms. A *finding* is a
credible set: terms that the data cannot tell apart, of which at least one is probably a driver.

Each column of the response is analysed separately, in three steps. The modules named are those of
`plsformula.drivers`, which give the equations and the sources.

1. The posterior of the drivers' model is sampled (`procedure`).
2. Credible sets are chosen at the requested false discovery rate (`findings`).
3. If the response is not continuous, the model's normal errors are only an approximation, and the
   sets are tested again without them (`confirmation`).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from plsformula.analysis.cross_validation import CrossValidation
from plsformula.design.dataset import Dataset
from plsformula.drivers.confirmation import Confirmation
from plsformula.drivers.delays import CandidateTerms
from plsformula.drivers.findings import Finding, find_drivers
from plsformula.drivers.posterior import Posterior
from plsformula.drivers.procedure import SpikeSlabProcedure
from plsformula.errors import DataError
from plsformula.methods.sample import Sample
from plsformula.methods.working_response import working_matrices
from plsformula.numerics.arrays.matching import filled_from_sets
from plsformula.numerics.types import Floats, Ints
from plsformula.parallel import using_n_jobs
from plsformula.progress import progress_clock

#: The default false discovery rate: the expected share of findings that contain no driver.
DEFAULT_FDR = 0.1
#: A term's inclusion probability is capped only if it exceeds this. Each cap needs a refit.
_LIKELY_INCLUSION = 0.5


@dataclass(frozen=True, eq=False)
class ResponseDrivers:
    """The results for one column of the response.

    Attributes
    ----------
    posterior : Posterior
    findings : list of Finding
        The credible sets.
    inclusion : (terms,) array
        Each term's posterior inclusion probability.
    empty_probability : float
        The posterior probability that no term is a driver.
    """

    posterior: Posterior
    findings: list[Finding]
    inclusion: Floats
    empty_probability: float


@dataclass(frozen=True, eq=False, repr=False)
class Drivers:
    """The search for a dataset's drivers. It is slow, so it is run only when a result is asked for.

    Attributes
    ----------
    given_dataset : Dataset
        The data of the model. The search reads them as its `dataset`.
    scheme : CrossValidation
        The source of the rows' groups and time order. Its folds are not used.
    fdr : float
        The false discovery rate at which the findings are chosen.
    procedure : SpikeSlabProcedure
        The prior, and the settings of the sampler.
    posterior : Posterior, optional
        A posterior that was already sampled for these data, and need not be sampled again.
    screen : bool
        Whether outliers are set aside or given less weight.
    n_jobs : int, optional
        How many threads the sampler may use.
    """

    given_dataset: Dataset
    scheme: CrossValidation
    fdr: float
    procedure: SpikeSlabProcedure
    posterior: Posterior | None = None
    screen: bool = True
    n_jobs: int | None = None

    @cached_property
    def dataset(self) -> Dataset:
        """The data as the drivers' model takes them: counts are replaced by their log rate.

        Matched sets are as they were measured, since the model's errors allow for them. A gap
        is filled from its own set, or the set's level would pass for a difference within it.
        """
        dataset = self.given_dataset.as_measured
        sets = self.given_dataset.matrices.sets
        if sets is not None and dataset.matrices.has_missing:
            x = filled_from_sets(dataset.matrices.x, sets)
            return replace(dataset, matrices=replace(dataset.matrices, x=x))
        if not dataset.response.family.has_counts:
            return dataset
        sample = Sample(dataset.matrices, None, None, self.scheme.structure)
        return dataset.with_rate_as_response(working_matrices(sample, self.screen))

    @property
    def size_limit_message(self) -> str | None:
        """A message if the problem is too large for the sampler, and otherwise None."""
        return self.procedure.size_limit_message(self.given_dataset.matrices.terms)

    @cached_property
    @progress_clock("Finding the drivers")
    def by_response(self) -> list[ResponseDrivers]:
        """The results for each column of the response."""
        if self.size_limit_message:
            raise DataError(self.size_limit_message)
        n_responses = len(self.dataset.matrices.y)
        return [self._search(self.candidates, response) for response in range(n_responses)]

    @cached_property
    def candidates(self) -> CandidateTerms:
        """The formula's terms, followed by any smoothed lags."""
        return CandidateTerms.with_smoothed_lags(self.dataset.matrices, self.dataset.lagged_values)

    def _search(self, candidates: CandidateTerms, response: int) -> ResponseDrivers:
        """Find the drivers of one column of the response, by the module's three steps."""
        posterior = self._posterior_for(candidates, response)
        unconfirmed = find_drivers(posterior, candidates, self.fdr)
        # The smoothed lags come after the formula's own terms, and are not reported.
        inclusion = posterior.inclusion[: candidates.n_formula_terms]
        if posterior.table.is_continuous:
            return ResponseDrivers(posterior, unconfirmed, inclusion, posterior.empty_probability)

        check = Confirmation.of(posterior)
        findings = check.confirmed(unconfirmed, self.fdr)
        inclusion = _capped_inclusion(inclusion, findings, check)
        empty_probability = posterior.empty_probability
        if unconfirmed and not findings:
            # Every finding failed the check, so the posterior was also too sure that there is one.
            empty_probability = max(empty_probability, 1 - inclusion.max())
        return ResponseDrivers(posterior, findings, inclusion, empty_probability)

    def _posterior_for(self, candidates: CandidateTerms, response: int) -> Posterior:
        """Sample the posterior, unless one was given and no candidates have been added since."""
        if self.posterior is not None and candidates.matrices is self.dataset.matrices:
            return self.posterior
        sample = Sample(candidates.matrices, None, None, self.scheme.structure)
        with using_n_jobs(self.n_jobs):
            return self.procedure.sample(sample, response, self.screen)

    def posterior_of_curve(self, response: int) -> Posterior:
        """Return the posterior that follows one column of the response most closely.

        The drivers of two values are sought with few shapes, since others would only imitate the
        curve that any probability has. But to find a best setting, that curve is what is wanted.
        """
        posterior = self.by_response[response].posterior
        if not (posterior.table.has_two_values and self.procedure.shapes):
            return posterior
        if response not in self._curve_posteriors:
            sample = Sample(self.candidates.matrices, None, None, self.scheme.structure)
            with using_n_jobs(self.n_jobs):
                self._curve_posteriors[response] = self.procedure.sample(
                    sample, response, self.screen, as_curve=True
                )
        return self._curve_posteriors[response]

    @cached_property
    def _curve_posteriors(self) -> dict[int, Posterior]:
        return {}

    @property
    def findings(self) -> list[tuple[int, Finding]]:
        """Every (column of the response, finding), by falling probability and then effect size."""
        pairs = [
            (response, finding)
            for response, result in enumerate(self.by_response)
            for finding in result.findings
        ]

        def sort_key(pair: tuple[int, Finding]) -> tuple[float, float]:
            _, finding = pair
            return -finding.probability, -abs(finding.effect.mean)

        return sorted(pairs, key=sort_key)

    @property
    def set_aside(self) -> Ints:
        """The positions of the rows that were left out as outliers for any response."""
        return np.unique(
            np.concatenate([result.posterior.set_aside for result in self.by_response])
        )

    @property
    def has_some_driver(self) -> bool:
        """Whether some term is very probably a driver, even if no credible set can say which.

        Our rule is that for some response the probability of no driver is below half of `fdr`.
        """
        return min(result.empty_probability for result in self.by_response) < self.fdr / 2

    @cached_property
    def without_screening(self) -> "Drivers":
        """The search repeated with no outlier set aside or given less weight."""
        return replace(self, posterior=None, screen=False)

    def findings_not_in(self, other: "Drivers") -> list[Finding]:
        """Return the findings that have no term in common with any of the `other` search's.

        All the lags of a variable count as one term.
        """
        named_by_other = set()
        for response, finding in other.findings:
            named_by_other |= self._term_keys(response, finding)
        return [
            finding
            for response, finding in self.findings
            if named_by_other.isdisjoint(self._term_keys(response, finding))
        ]

    def _term_keys(self, response: int, finding: Finding) -> set[tuple[int, str, int]]:
        """Return a key for each term of a finding, which is the same for all lags of a variable."""
        lagged_variable = self.dataset.matrices.terms.lagged_variable
        keys = set()
        for term in finding.terms:
            if lagged_variable[term] >= 0:
                keys.add((response, "lagged variable", int(lagged_variable[term])))
            else:
                keys.add((response, "term", term))
        return keys

    def frame(self) -> pd.DataFrame:
        """Return a table of the findings' terms, probabilities, effects and slopes."""
        rows = []
        for _, finding in self.findings:
            names = self.dataset.terms[finding.terms].tolist()
            rows.append((names, finding.probability, *finding.effect, *finding.slope))
        numeric_columns = ["probability", "effect", "effect_lower", "effect_upper"]
        numeric_columns += ["slope", "slope_lower", "slope_upper"]
        frame = pd.DataFrame(rows, columns=["terms", *numeric_columns])
        # An empty table has no values from which the types could be inferred.
        frame = frame.astype(dict.fromkeys(numeric_columns, float))

        if self.dataset.derived.lags:
            frame = frame.join(self._dead_times())
        response = self.dataset.response
        if response.has_several_columns:
            frame["response"] = [response.names[column] for column, _ in self.findings]
        return frame

    def _dead_times(self) -> pd.DataFrame:
        """Return the variable and its dead time, for each finding whose first term is a lag.

        The dead time is how long a change in the variable takes to reach the response, in rows or,
        for lags by the clock, as a Timedelta. The table is indexed by the findings' positions.
        """
        positions = []
        rows = []
        for position, (_, finding) in enumerate(self.findings):
            lag = self.dataset.lag_of(finding.terms[0])
            if lag is not None:
                delay = finding.delays[0]
                positions.append(position)
                steps = (delay.peak_lag, delay.first_lag, delay.last_lag)
                lengths = [self.dataset.lag_at(delay.terms[0], each).length for each in steps]
                if lag.by_clock:
                    lengths = pd.to_timedelta(lengths, unit="s").tolist()
                rows.append((lag.source.strip(), *lengths))
        return pd.DataFrame(rows, index=positions, columns=["tag", "lag", "lag_lower", "lag_upper"])


def _capped_inclusion(inclusion: Floats, findings: list[Finding], check: Confirmation) -> Floats:
    """Cap the likely terms' inclusion probabilities, as the findings' probabilities were capped."""
    capped = inclusion.copy()
    for term in np.flatnonzero(inclusion > _LIKELY_INCLUSION).tolist():
        other_findings = [finding for finding in findings if term not in finding.terms]
        capped[term] = min(inclusion[term], check.ceiling([term], other_findings))
    return capped
