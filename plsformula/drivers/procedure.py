"""The SpikeSlab selection method: from the posterior to one set of terms and one equation.

The terms are ranked by their posterior probability, and the first k are selected. By default k
maximises the posterior mean of

    G = sqrt(sensitivity * specificity),

the criterion of Chong and Jun (2005), "Performance of some variable selection methods when
multicollinearity is present", Chemometrics and Intelligent Laboratory Systems. If a false discovery
rate is given instead, k is the largest number for which the mean of 1 - P(the term matters) is
within it (Newton, Noueiry, Sarkar and Ahlquist, 2004, "Detecting differential gene expression with
a semiparametric hierarchical mixture method", Biostatistics).

The equation is the posterior mean fit, projected on the selected terms (see `projection`).
"""

from dataclasses import dataclass, replace

import numpy as np

from plsformula.drivers.chain import ANY_MC_ERROR, DEFAULT_MC_ERROR
from plsformula.drivers.pilot import fit_pilot
from plsformula.drivers.posterior import Posterior, sample_posterior
from plsformula.drivers.projection import project
from plsformula.drivers.search import MAX_MODEL_COLUMNS
from plsformula.drivers.table import TrainingTable
from plsformula.errors import DataError, OptionError, check_number
from plsformula.methods.base import Fit
from plsformula.methods.sample import Sample
from plsformula.methods.working_response import as_model_of_counts, working_matrices
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.types import Floats, Ints

#: The most terms. The Chow-Liu forest takes time in proportion to the square of their number.
MAX_TERMS = 50_000
#: The least likely terms are never selected if, between them, they are expected to hold fewer
#: drivers than this. Monte Carlo error alone could give them so much.
_NEGLIGIBLE_TAIL = 0.1
#: For the expected G, the draws are thinned as far as leaves at least this many.
_DRAWS_FOR_G = 2000
#: G is computed in batches of about this many pairs (draw, term), to bound the memory.
_BATCH_SIZE = 2**20


@dataclass(frozen=True, eq=False)
class SpikeSlabFit(Fit):
    """The equation of the selected terms, and the posterior behind it."""

    posterior: Posterior


@dataclass(frozen=True)
class SpikeSlabProcedure:
    """SpikeSlab with its options, which `plsformula.SpikeSlab.fit` documents for users.

    Attributes
    ----------
    fdr : float or None
        The false discovery rate to keep within, or None to maximise the expected G.
    mc_error : float
        The Monte Carlo standard error at which sampling stops.
    seed : int
    shapes : bool
        Whether the model may go beyond the formula's terms, to their shapes and to hidden causes.
    """

    fdr: float | None = None
    mc_error: float = DEFAULT_MC_ERROR
    seed: int = 0
    shapes: bool = True

    def __post_init__(self) -> None:
        check_number("fdr", self.fdr, 0, 1, optional=True)
        check_number("mc_error", self.mc_error, 0.001, 1)
        if not isinstance(self.shapes, bool | np.bool_):
            raise OptionError(f"shapes={self.shapes!r} is not allowed. Give True or False.")

    @property
    def tunes(self) -> bool:
        """False: the hyperparameters are sampled, so cross-validation has nothing to choose."""
        return False

    @staticmethod
    def size_limit_message(terms: Terms) -> str | None:
        """Return a message if the terms are too many or too large for the sampler, or else None."""
        if len(terms) > MAX_TERMS:
            return (
                f"SpikeSlab takes up to {MAX_TERMS:,} terms, and there are {len(terms):,}. "
                "Average neighbouring columns, or use another method."
            )
        if terms.sizes.max() > MAX_MODEL_COLUMNS:
            return (
                f"SpikeSlab takes terms of up to {MAX_MODEL_COLUMNS} columns, and one has "
                f"{terms.sizes.max():,}. Merge that factor's levels, or use it as groups."
            )
        return None

    def sample(
        self, sample: Sample, response: int = 0, screen: bool = True, as_curve: bool = False
    ) -> Posterior:
        """Sample the posterior for one column of the response.

        Without `screen`, no row is set aside or capped, and no cell is doubted. `as_curve` is as
        for `pilot.fit_pilot`.
        """
        table = TrainingTable.of(sample, response, screen)
        pilot = fit_pilot(table, self.shapes, screen, as_curve)
        return sample_posterior(pilot, self.seed, self.mc_error)

    def fit(self, sample: Sample) -> SpikeSlabFit:
        """Sample the posterior, select terms, and make an equation of those."""
        if reason := self.size_limit_message(sample.matrices.terms):
            raise DataError(reason)
        if not sample.matrices.family.has_counts:
            return self._fit_numeric(sample)
        fit = self._fit_numeric(
            Sample(working_matrices(sample), None, sample.rows, sample.structure)
        )
        linear = as_model_of_counts(fit.linear, sample, np.sort(fit.posterior.table.positions))
        return replace(fit, linear=linear, link=sample.link())

    def _fit_numeric(self, sample: Sample) -> SpikeSlabFit:
        terms = sample.matrices.terms
        posterior = self.sample(sample)

        if self.fdr is None:
            varies = posterior.lengths[: len(terms.term_of_column)] > 0
            selected = _select_by_g(posterior, int((terms.sum(varies) > 0).sum()))
        else:
            selected = _select_by_fdr(posterior.inclusion, self.fdr)
        is_selected = np.isin(np.arange(len(terms)), selected)
        may_add_terms = self.shapes and self.fdr is None
        linear, support = project(posterior, sample, is_selected, may_add_terms)
        return SpikeSlabFit(linear, support, curve=None, chosen=0, posterior=posterior)


def compile_sampler() -> None:
    """Sample a tiny posterior, which leaves the sampler's machine code in numba's cache."""
    x = np.sin(np.arange(36.0) ** 2).reshape(3, 12)
    data = Matrices(x[:2], x[2:], Terms.of_single_columns(2))
    SpikeSlabProcedure(mc_error=ANY_MC_ERROR).sample(Sample(data, None))


def _ranked(probabilities: Floats) -> Ints:
    """Return the terms whose probability is above 0, the likeliest first."""
    return np.argsort(-probabilities, kind="stable")[: (probabilities > 0).sum()]


def _select_by_fdr(probabilities: Floats, fdr: float) -> Ints:
    """Return the largest set of the likeliest terms with an expected false share within `fdr`."""
    ranking = _ranked(probabilities)
    expected_fdr = np.cumsum(1 - probabilities[ranking]) / np.arange(1, len(ranking) + 1)
    return ranking[: int((expected_fdr <= fdr + 1e-12).sum())]


def _select_by_g(posterior: Posterior, n_candidates: int) -> Ints:
    """Return as many of the likeliest terms as give the highest expected G."""
    ranking = _ranked(posterior.inclusion)
    expected_in_tail = posterior.inclusion[ranking[::-1]].cumsum()[::-1]
    ranking = ranking[expected_in_tail >= _NEGLIGIBLE_TAIL]
    return ranking[: int(_expected_g(posterior, ranking, n_candidates).argmax())]


def _expected_g(posterior: Posterior, ranking: Ints, n_candidates: int) -> Floats:
    """Return the posterior mean G of selecting the first 0, 1, 2... terms of `ranking`.

    Each draw in turn is taken as the truth. If it is empty, selecting nothing scores 1 and
    anything else scores 0.
    """
    models = posterior.models[:: max(len(posterior.models) // _DRAWS_FOR_G, 1)]
    n_ranked = len(ranking)
    # Unranked terms, and the padding -1, get a rank past the end, which is dropped below.
    rank_of = np.full(len(posterior.inclusion) + 1, n_ranked)
    rank_of[ranking] = np.arange(n_ranked)
    n_selected = np.arange(1, n_ranked + 1)

    g_sum = np.zeros(n_ranked)
    for batch in np.array_split(models, 1 + len(models) * n_ranked // _BATCH_SIZE):
        is_relevant = np.zeros((len(batch), n_ranked + 1), dtype=bool)
        np.put_along_axis(is_relevant, rank_of[batch], True, axis=1)
        true_positives = is_relevant[:, :-1].cumsum(axis=1)
        n_relevant = (batch >= 0).sum(axis=1, keepdims=True)
        sensitivity = true_positives / np.maximum(n_relevant, 1)
        specificity = 1 - (n_selected - true_positives) / np.maximum(n_candidates - n_relevant, 1)
        g_sum += np.sqrt(sensitivity * specificity).sum(axis=0)
    g_of_nothing = (models < 0).all(axis=1).mean()
    return np.append(g_of_nothing, g_sum / len(models))
