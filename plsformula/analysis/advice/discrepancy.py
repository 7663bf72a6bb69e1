"""How far the true response may lie from the drivers' model, as a function of the levers.

The model's shapes are few, and a search for the best settings seeks out the places where they
flatter. The difference is the *model discrepancy* of Kennedy and O'Hagan (2001, JRSS B 63). It is
learnt from the residuals r, as a Gaussian process that is written as a sum of bumps,

    r = B w + e,    w ~ N(0, tau^2),    e ~ N(0, sigma^2).

One set of bumps lies along each lever, and another is spread over all of them together. Each set
has its own tau, with a half-t prior (Gelman, 2006, Bayesian Analysis 1). Where many rows show the
model to be right, both are small, and the discrepancy adds little to an interval.

Whatever part of a bump looks like a lever's own effect, the model has already fitted. So each bump
is made orthogonal to those effects (Plumlee, 2017, JASA 112), and that part is not counted twice.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import logsumexp

from plsformula.numerics.arrays.autocorrelation import variance_inflation
from plsformula.numerics.types import Bools, Floats, evenly_spaced, reciprocal

#: The number of bumps along each lever, and over all of them together.
_BUMPS_PER_LEVER = 12
_JOINT_BUMPS = 100
#: The width of a joint bump with two levers, as a share of the rows along each.
_JOINT_WIDTH = 0.15
#: The prior medians of tau: beside the deviation of a lever's own effect, and of all the levers'.
_PRIOR_SHARES = (0.25, 0.15)
#: The multiples of those at which the posterior is computed.
_MULTIPLES = 2.0 ** np.arange(-3, 5)
#: The half-t prior's degrees of freedom, and the median of that distribution.
_PRIOR_DF = 3
_HALF_T_MEDIAN = 0.765
#: The discrepancy is *clear* if its log Bayes factor, against none at all, exceeds this.
_CLEAR = 3.0
#: A lever's ranks are read off from this many of its quantiles.
_N_RANKS = 101
#: Residuals with under this share of the effects' variance are rounding error. They leave no
#: discrepancy to learn, and dividing by them would lose every digit.
_EXACT_FIT = 1e-8


@dataclass(frozen=True, eq=False)
class Bumps:
    """Gaussian bumps over d levers, each on the scale of its ranks, so that skew does not matter.

    Attributes
    ----------
    quantiles, ranks : list of arrays
        For each lever, some of its values and the share of the rows below each.
    is_discrete : (d,) bool array
        A discrete lever has no bumps of its own, and a joint bump keeps to one of its levels.
    centres : (d, bumps) array
        The settings at the tops of the joint bumps.
    """

    quantiles: list[Floats]
    ranks: list[Floats]
    is_discrete: Bools
    centres: Floats

    @classmethod
    def over(cls, rows: Floats, is_discrete: Bools) -> "Bumps":
        """Lay out the bumps for the levers' values (d, n), none of which may be missing."""
        quantiles = []
        ranks = []
        shares = np.linspace(0, 1, _N_RANKS)
        for values in rows:
            distinct, codes = np.unique(np.quantile(values, shares), return_inverse=True)
            quantiles.append(distinct)
            ranks.append(np.bincount(codes, shares) / np.bincount(codes))
        distinct_rows = np.unique(rows, axis=1)
        n_joint = _JOINT_BUMPS if len(rows) > 1 else 0
        centres = distinct_rows[:, evenly_spaced(distinct_rows.shape[1], n_joint)]
        return cls(quantiles, ranks, is_discrete, centres)

    def at(self, points: Floats) -> Floats:
        """Return every bump's height (bumps, m) at m points (d, m), with the joint bumps last."""
        u = self._as_ranks(points)
        tops = np.linspace(0, 1, _BUMPS_PER_LEVER)
        along = np.exp(-(((u[:, None] - tops[:, None]) / tops[1]) ** 2))

        centres = self._as_ranks(self.centres)
        squared_distances = (
            (centres**2).sum(axis=0)[:, None] - 2 * centres.T @ u + (u**2).sum(axis=0)
        )
        joint = np.exp(-squared_distances / (_JOINT_WIDTH**2 * max(len(u), 1)))
        for levels, own in zip(
            self.centres[self.is_discrete], points[self.is_discrete], strict=True
        ):
            joint *= levels[:, None] == own
        return np.vstack([along.reshape(-1, points.shape[1]), joint])

    def _as_ranks(self, points: Floats) -> Floats:
        """Return the ranks (continuous levers, m) of some points (d, m)."""
        ranks = [
            np.interp(points[i], self.quantiles[i], self.ranks[i])
            for i in np.flatnonzero(~self.is_discrete)
        ]
        return np.reshape(ranks, (len(ranks), points.shape[1]))


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """The posterior of the discrepancy.

    Attributes
    ----------
    bumps : Bumps
    effects_at : function
        Gives each lever's effect (d, m) in the model, at m points (d, m).
    taken_up : (bumps, 1 + d) array
        Each bump's regression on an intercept and those effects.
    weights : (draws, bumps) array
    is_clear : bool
        Whether the residuals clearly have such a pattern. Only then is the model corrected by it.
    """

    bumps: Bumps
    effects_at: Callable[[Floats], Floats]
    taken_up: Floats
    weights: Floats
    is_clear: bool

    @classmethod
    def learn(
        cls,
        rows: Floats,
        is_discrete: Bools,
        effects: Floats,
        effects_at: Callable[[Floats], Floats],
        residuals: Floats,
        are_dependent: bool,
        n_draws: int,
    ) -> "Discrepancy":
        """Fit the bumps to the residuals.

        Parameters
        ----------
        rows : (d, n) array
            The levers' values in the model's order, with NaN where they are not known.
        is_discrete : (d,) bool array
        effects : (d, n) array
            Each lever's part of the model's fit.
        effects_at : function
            Gives those parts at other points.
        residuals : (n,) array
        are_dependent : bool
            Whether neighbouring rows may be correlated.
        n_draws : int
        """
        is_known = ~np.isnan(rows).any(axis=0)
        rows, effects, residuals = rows[:, is_known], effects[:, is_known], residuals[is_known]
        bumps = Bumps.over(rows, is_discrete)
        heights = bumps.at(rows)
        prior_sds = _prior_sds(heights, effects, is_discrete)

        fitted = np.vstack([np.ones(len(residuals)), effects])
        regression = np.linalg.pinv(fitted, rcond=1e-8)
        taken_up = heights @ regression
        heights = heights - taken_up @ fitted
        residuals = residuals - residuals @ regression @ fitted
        variance = residuals @ residuals / max(len(residuals) - len(effects) - 1, 1)
        if not (variance > _EXACT_FIT * effects.sum(axis=0).var() and prior_sds.any()):
            no_weights = np.zeros((n_draws, len(heights)))
            return cls(bumps, effects_at, taken_up, no_weights, is_clear=False)
        if are_dependent:
            some = heights[evenly_spaced(len(heights), _BUMPS_PER_LEVER)]
            variance *= variance_inflation(some * residuals, len(residuals)).mean()

        weights, log_factor = _sample_weights(
            heights @ heights.T / variance, heights @ residuals / variance, prior_sds, n_draws
        )
        return cls(bumps, effects_at, taken_up, weights, is_clear=log_factor > _CLEAR)

    def draws(self, points: Floats) -> Floats:
        """Return draws (draws, m) of the discrepancy at m points (d, m)."""
        return np.asarray(self.weights @ self._heights(points))

    def correction(self, points: Floats) -> Floats:
        """Return what is added (m,) to the model: the mean discrepancy, if it `is_clear`."""
        if not self.is_clear:
            return np.zeros(points.shape[1])
        return np.asarray(np.nan_to_num(self._mean_weights @ self._heights(points)))

    def doubt(self, points: Floats) -> Floats:
        """Return the standard deviation (m,) of the `correction`."""
        if not self.is_clear:
            return np.zeros(points.shape[1])
        heights = self._heights(points)
        return np.asarray(np.sqrt(np.abs((self._covariance @ heights * heights).sum(axis=0))))

    def _heights(self, points: Floats) -> Floats:
        """Return the heights (bumps, m) of the orthogonal bumps."""
        fitted = np.vstack([np.ones(points.shape[1]), self.effects_at(points)])
        return np.asarray(self.bumps.at(points) - self.taken_up @ fitted)

    @cached_property
    def _mean_weights(self) -> Floats:
        return np.asarray(self.weights.mean(axis=0))

    @cached_property
    def _covariance(self) -> Floats:
        return np.atleast_2d(np.cov(self.weights, rowvar=False))


def _prior_sds(heights: Floats, effects: Floats, is_discrete: Bools) -> Floats:
    """Return the prior median deviation (2, bumps) of the lever-wise and the joint weights."""
    sizes = [*effects[~is_discrete].std(axis=1) * _PRIOR_SHARES[0]]
    sizes.append(effects.sum(axis=0).std() * _PRIOR_SHARES[1])
    set_of_bump = np.minimum(np.arange(len(heights)) // _BUMPS_PER_LEVER, len(sizes) - 1)
    # Bumps overlap, so each set is scaled to vary by its size in a typical row.
    overlaps = np.bincount(set_of_bump, (heights**2).mean(axis=1), minlength=len(sizes))
    sds = (sizes * reciprocal(np.sqrt(overlaps)))[set_of_bump]
    is_joint = set_of_bump == len(sizes) - 1
    return np.array([sds * ~is_joint, sds * is_joint])


def _sample_weights(
    gram: Floats, with_residuals: Floats, prior_sds: Floats, n_draws: int
) -> tuple[Floats, float]:
    """Return draws (draws, bumps) of the weights, and the log Bayes factor against their being 0.

    `gram` is B'B / sigma^2, and `with_residuals` is B'r / sigma^2.
    """
    # The multiples are even on a log scale, so each one's mass is its density times its size.
    masses = _MULTIPLES * (1 + (_HALF_T_MEDIAN * _MULTIPLES) ** 2 / _PRIOR_DF) ** (
        -(_PRIOR_DF + 1) / 2
    )
    prior = list(zip(_MULTIPLES, masses / masses.sum(), strict=True))
    joint_prior = prior if prior_sds[1].any() else [(0.0, 1.0)]
    fits = []
    log_masses = []
    for (along, along_mass), (joint, joint_mass) in product(prior, joint_prior):
        sds = along * prior_sds[0] + joint * prior_sds[1]
        root = np.linalg.cholesky(sds[:, None] * gram * sds + np.eye(len(sds)))
        mean = cho_solve((root, True), sds * with_residuals)
        fits.append((sds, root, mean))
        log_factor = mean @ (sds * with_residuals) / 2 - np.log(root.diagonal()).sum()
        log_masses.append(log_factor + np.log(along_mass * joint_mass))

    rng = np.random.default_rng(0)
    total = float(logsumexp(log_masses))
    shares = np.exp(np.array(log_masses) - total)
    draws = []
    for (sds, root, mean), count in zip(
        fits, rng.multinomial(n_draws, shares / shares.sum()), strict=True
    ):
        if count:
            noise = solve_triangular(root.T, rng.standard_normal((len(sds), count)))
            draws.append(sds * (mean + noise.T))
    return rng.permutation(np.vstack(draws)), total
