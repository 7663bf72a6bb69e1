"""Disjoint credible sets from posterior draws, at a given false discovery rate.

A credible set is a set of variables with a high posterior probability that at least one of them is
in the model (Wang, Sarkar, Carbonetto and Stephens, 2020, "A simple new approach to variable
selection in regression, with application to genetic fine mapping", JRSS B). Users see it as a
*finding*. Its probability P(S) is the share of the draws that hold any member.

`grow_sets` grows sets greedily from the likeliest variables. `choose` then picks disjoint sets to

    maximise sum_S P(S) / |S|,    subject to mean_S (1 - P(S)) <= the false discovery rate.

That objective is the resolution-adjusted power of Spector and Janson (2022), "Controlled discovery
and localization of signals via Bayesian linear programming", arXiv:2203.17208. They solve a linear
programme, and we use a greedy search.
"""

import numpy as np

from plsformula.numerics.types import Bools, Floats

#: A credible set's *purity* is the smallest absolute correlation between two of its variables. This
#: is the least allowed, as in SuSiE (Wang, Sarkar, Carbonetto and Stephens, 2020).
MIN_PURITY = 0.5
#: No finding is less likely than this. Otherwise a few sure findings would pay for an idle one.
LEAST_PROBABILITY = 0.75
#: The most variables in a set.
_MAX_SET_SIZE = 40
#: Sets are grown from this many of the likeliest variables, and from any other above this share.
_N_SEEDS = 100
_SEED_SHARE = 0.2
#: A variable joins a set only if it stands in for the others in this share of the draws.
_LEAST_GAIN = 0.002
#: What a unit of expected error may cost in power.
_PRICES = np.append(0, np.geomspace(0.03, 30, 31))


def least_probability(fdr: float) -> float:
    """Return the least probability of a finding. It is lower if the user allows more errors."""
    return min(LEAST_PROBABILITY, max(1 - 2.5 * fdr, 0.5))


def grow_sets(is_in: Bools, correlations: Floats) -> tuple[list[list[int]], Floats]:
    """Grow a set from each likely variable, each time by the relative that most often stands in.

    Parameters
    ----------
    is_in : (variables, draws) bool array
        Whether each variable is in each draw.
    correlations : (variables, variables) float array
        Their absolute correlations.

    Returns
    -------
    sets : list of list of int
        Every stage of every set.
    probabilities : (sets,) float array
    """
    probability_of: dict[frozenset[int], float] = {}
    shares = is_in.mean(axis=1)
    as_numbers = is_in.astype(np.float32)
    n_seeds = max(_N_SEEDS, np.count_nonzero(shares > _SEED_SHARE))
    for seed in np.argsort(-shares, kind="stable")[:n_seeds].tolist():
        members = frozenset([seed])
        relatives = np.flatnonzero(correlations[seed] >= MIN_PURITY)
        is_missed = ~is_in[seed]
        n_rescued = as_numbers @ is_missed
        while members not in probability_of:
            probability_of[members] = 1 - is_missed.mean()
            # How often each is in while the set is not, beyond what independence would give.
            stands_in = n_rescued[relatives] / len(is_missed) - is_missed.mean() * shares[relatives]
            # That excess is at most the set's probability times the relative's.
            least = _LEAST_GAIN * probability_of[members]
            if len(members) == _MAX_SET_SIZE or stands_in.max(initial=0) <= least:
                break
            best = int(relatives[stands_in.argmax()])
            members |= {best}
            n_rescued -= as_numbers[:, is_missed & is_in[best]].sum(axis=1)
            is_missed = is_missed & ~is_in[best]
            relatives = relatives[correlations[best, relatives] >= MIN_PURITY]
    return list(map(sorted, probability_of)), np.array(list(probability_of.values()))


def choose(sets: list[list[int]], probabilities: Floats, fdr: float) -> list[int]:
    """Pick disjoint sets with much expected power, at an expected false share of at most `fdr`.

    Each price on errors gives a greedy choice. The best of those is then improved, one exchange at
    a time.
    """
    if not sets:
        return []
    power = probabilities / list(map(len, sets))
    excess_error = 1 - probabilities - fdr
    choices = [
        _greedy_choice(sets, power - price * excess_error, excess_error) for price in _PRICES
    ]
    best = max(choices, key=lambda chosen: power[chosen].sum())

    holds = np.zeros((len(sets), max(map(max, sets)) + 1), dtype=np.float32)
    for row, members in zip(holds, sets, strict=True):
        row[members] = 1
    while True:
        displaced = holds @ holds[best].T > 0
        new_excess = excess_error[best].sum() + excess_error - displaced @ excess_error[best]
        gains = (power - displaced @ power[best]) * (new_excess <= 1e-12)
        new = int(gains.argmax())
        if gains[new] <= 1e-9:
            return best
        best = [new, *(i for i, is_out in zip(best, displaced[new], strict=True) if not is_out)]


def _greedy_choice(sets: list[list[int]], worth: Floats, excess_error: Floats) -> list[int]:
    """Take disjoint sets by falling `worth`, and keep the surest as far as the rate holds."""
    chosen = []
    taken: set[int] = set()
    for i in np.argsort(-worth, kind="stable")[: (worth > 0).sum()].tolist():
        if taken.isdisjoint(sets[i]):
            chosen.append(i)
            taken.update(sets[i])
    chosen.sort(key=excess_error.__getitem__)
    return chosen[: (excess_error[chosen].cumsum() <= 1e-12).sum()]
