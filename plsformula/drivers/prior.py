"""The spike-and-slab prior, which learns whether correlated terms act together.

`posterior` states the regression, and `features` what shapes and rivals are. Here gamma_i is 1 if
variable i is in the model, by its line or by any shape, and 0 if it is out. So a variable is paid
for once. *Links* are those of the Chow-Liu forest of the predictors (see `chow_liu`).

**Inclusion.** gamma is a Markov random field on the forest, in the spirit of Li and Zhang (2010),
"Bayesian variable selection in structured high-dimensional covariate spaces with applications in
genomics", JASA. Each variable is in with probability pi, and linked ones have correlation kappa:

    p(gamma | pi, kappa) = prod_i pi^gamma_i (1 - pi)^(1 - gamma_i) prod_links r(gamma_i, gamma_j),

    r(1, 1) = 1 + kappa (1 - pi) / pi,    r(0, 0) = 1 + kappa pi / (1 - pi),    r(0, 1) = 1 - kappa.

The model without any variable is then reweighted to have prior probability one half.

**Shapes.** Of a variable that is in, the line has prior odds 1, and a shape has odds
rho exp(-its cost). The rate rho is learnt, since some tables are straight and others full of bends.
All these odds are divided by their total for an average variable, 2 exp(rho s) - 1, where s is the
sum of exp(-cost) over its shapes. So having many shapes does not make a variable likelier. A rival
has odds exp(-its cost).

**The slabs.** A coefficient shares one slab with the others, with probability a, or else has its
own: N(0, g_i sigma^2), with g_i drawn from the grid of g. So effects of like size strengthen each
other, yet a small one is not judged by a large one beside it. The probability a is learnt.

The shared slab is N(0, sigma^2 inv(L)), a Gaussian Markov random field on the forest. Let s_ij be
the sign of the correlation between linked columns, and let column i have w_i neighbours that share
the slab and a_i that do not. Then

    g L_ii = 1 + (w_i + t a_i) phi^2 / (1 - phi^2),    g L_ij = -s_ij phi / (1 - phi^2).

With t = 0, each coefficient has variance g sigma^2, and linked ones have correlation s_ij phi. With
t = 1 the slab *tapers*: a neighbour that is out counts as a coefficient of 0, so the coefficients
shrink towards the ends of a run of included terms, as they do across a spectral peak.

**Hyperparameters.** (pi, kappa), rho, a, g and (phi, t) have discrete priors on the grids below.
The grids and their weights are our own choice. docs/spikeslab.md reports how they perform.
"""

from itertools import product

import numpy as np

from plsformula.numerics.kernels import inclusion as counts
from plsformula.numerics.kernels.inclusion import InclusionPrior
from plsformula.numerics.kernels.sampler import Prior
from plsformula.numerics.kernels.sweep import SHARED, ChowLiuForest
from plsformula.numerics.types import Floats, records

#: The grid of pi has this many geometric steps, from 1 / (the number of terms) to `_HIGHEST_PI`.
_PI_STEPS = 10
#: With very few terms, the grid of pi starts here instead.
_HIGHEST_FIRST_PI = 0.25
#: The end of the grid of pi.
_HIGHEST_PI = 0.6
#: The prior weight of pi is proportional to this power of it, which mildly favours sparse models.
_PI_POWER = -0.5

#: Each value of kappa, with its prior weight.
_KAPPA_WEIGHTS = {0.0: 0.45, 0.3: 0.05, 0.5: 0.1, 0.7: 0.15, 0.8: 0.15, 0.9: 0.1}
#: One more value of kappa, at which the terms of a tree are nearly always all in or all out.
_WHOLE_TREE_KAPPA = 0.999
#: Its prior weight, which is multiplied by the probability that two terms are in different trees.
_WHOLE_TREE_WEIGHT = 0.5

#: Each value of rho, with its prior weight.
_RHO_WEIGHTS = {0.05: 0.55, 1.5: 0.3, 6.0: 0.15}

#: Each value of a, with its prior weight. The middle ones let a chain cross between the others.
_SHARING_WEIGHTS = {0.05: 0.55, 0.4: 0.07, 0.8: 0.08, 0.995: 0.3}
#: The share of proposals in which an entering node is given the shared slab.
_PROPOSED_SHARING = 0.6

#: The grid of g. The columns have unit length, so g is about a coefficient's squared t statistic.
_G_GRID = 2.0 ** np.arange(3, 27)
#: The prior weight of g is proportional to this power of it.
_G_POWER = -0.2

#: Each pair (phi, t), with its prior weight.
_PHI_WEIGHTS = {
    (0, 0): 0.4,
    (0.7, 0): 0.1,
    (0.9, 0): 0.1,
    (0.99, 0): 0.2,
    (0.9, 1): 0.1,
    (0.97, 1): 0.1,
}


def make_prior(forest: ChowLiuForest, n_variables: int, shape_odds: float) -> tuple[Prior, Floats]:
    """Tabulate the prior for the sampler. Also return kappa for each row of its first grid.

    `shape_odds` is about the sum of exp(-cost) over the shapes of an average variable.
    """
    variable_grid, kappa = _variable_grid(forest, n_variables)
    grids = [variable_grid, _shape_grid(shape_odds), _sharing_grid()]
    # The empty model has no variables and no links, so its log prior is the constant alone.
    empty_probability = np.exp(variable_grid[:, counts.CONSTANT]).sum()
    inclusion = InclusionPrior(
        coefficients=np.vstack(grids),
        grid_starts=np.cumsum([0, *map(len, grids)]),
        empty_log_weight=float(np.log((1 - empty_probability) / empty_probability)),
    )
    correlations = np.array(
        [(phi, tapers, np.log(weight)) for (phi, tapers), weight in _PHI_WEIGHTS.items()]
    )
    prior = Prior(
        variances=records("g,log_weight", [_G_GRID, _G_POWER * np.log(_G_GRID)]),
        correlations=records("phi,tapers,log_weight", correlations.T),
        inclusion=inclusion,
    )
    return prior, kappa


def propose_precisions(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Draw slabs for entering nodes: the shared one, or the precision of one from the prior."""
    weights = _G_GRID**_G_POWER
    own_probabilities = (1 - _PROPOSED_SHARING) * weights / weights.sum()
    cumulative = np.append(_PROPOSED_SHARING, own_probabilities).cumsum()
    return np.append(SHARED, 1 / _G_GRID)[np.searchsorted(cumulative[:-1], rng.random(shape))]


def _shape_grid(shape_odds: float) -> Floats:
    """Return a row of `InclusionPrior.coefficients` for each value of rho."""
    rho, weight = np.array(list(_RHO_WEIGHTS.items())).T
    grid = np.zeros((len(rho), counts.N_COUNTS))
    grid[:, counts.CONSTANT] = np.log(weight)
    grid[:, counts.COSTS] = -1.0
    if shape_odds:
        grid[:, counts.SHAPES] = np.log(rho)
        # The total odds of all the ways in which a variable can be in, by its line or its shapes.
        grid[:, counts.VARIABLES] = -np.log(2 * np.exp(rho * shape_odds) - 1)
    return grid


def _sharing_grid() -> Floats:
    """Return a row of `InclusionPrior.coefficients` for each value of a.

    Each probability is divided by that with which it is proposed, as Metropolis-Hastings asks.
    """
    sharing, weight = np.array(list(_SHARING_WEIGHTS.items())).T
    grid = np.zeros((len(sharing), counts.N_COUNTS))
    grid[:, counts.CONSTANT] = np.log(weight)
    grid[:, counts.SHARING] = np.log(sharing / _PROPOSED_SHARING)
    grid[:, counts.NOT_SHARING] = np.log((1 - sharing) / (1 - _PROPOSED_SHARING))
    return grid


def _variable_grid(forest: ChowLiuForest, n_nodes: int) -> tuple[Floats, Floats]:
    """Return a row of `InclusionPrior.coefficients` for each pair (pi, kappa), and each kappa.

    log p(gamma, pi, kappa) is that of the empty model, plus an amount for each variable that is in,
    each link between two such variables, and each link from such a variable to one that is out.
    """
    n_links = len(forest.neighbours) // 2
    pi_grid = np.geomspace(min(1 / n_nodes, _HIGHEST_FIRST_PI), _HIGHEST_PI, _PI_STEPS)
    kappa_weights = dict(_KAPPA_WEIGHTS)
    if forest.fragmentation:
        kappa_weights[_WHOLE_TREE_KAPPA] = _WHOLE_TREE_WEIGHT * forest.fragmentation
    pi, kappa = np.array(list(product(pi_grid, kappa_weights))).T
    weight = np.array([kappa_weights[value] for value in kappa]) * pi**_PI_POWER

    log_r_both_in = np.log1p(kappa * (1 - pi) / pi)
    log_r_both_out = np.log1p(kappa * pi / (1 - pi))
    log_r_one_in = np.log1p(-kappa)
    grid = np.zeros((len(pi), counts.N_COUNTS))
    log_weight = np.log(weight / weight.sum())
    grid[:, counts.CONSTANT] = log_weight + n_nodes * np.log1p(-pi) + n_links * log_r_both_out
    grid[:, counts.VARIABLES] = np.log(pi / (1 - pi))
    grid[:, counts.LINKS_WITHIN] = log_r_both_in - log_r_both_out
    grid[:, counts.LINKS_ACROSS] = log_r_one_in - log_r_both_out
    return grid, kappa
