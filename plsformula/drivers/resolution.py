"""Which variables form the findings: the credible sets of the posterior, at a fair resolution.

The draws are taken as they are. But some variables can only be reported together, and count as one
*quantity* when the sets are made (see `credible_sets`):

- all the lags of one column;
- near-copies that the posterior holds together and that act the same way, such as the sensors of
  one temperature or the wavelengths of one band. The data show their sum, and hardly its parts.
"""

from itertools import pairwise

import numpy as np

from plsformula.drivers.credible_sets import choose, grow_sets, least_probability
from plsformula.drivers.posterior import Posterior
from plsformula.drivers.table import TrainingTable
from plsformula.numerics.arrays.adjustment import residualise
from plsformula.numerics.arrays.collinearity import are_near_copies, find_clusters
from plsformula.numerics.arrays.grouping import renumbered
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: Sets are made from at most this many variables, each in more than this share of the draws.
_MAX_VARIABLES = 1000
_LEAST_SHARE = 0.002
#: Sets are made from at most this many draws.
_MAX_DRAWS = 3200
#: Near-copies are held together if the draws have on average this many of them.
_HELD_TOGETHER = 1.5
#: A near-copy stands apart from those if its coefficient is this many standard deviations from 0.
_CLEARLY_ITS_OWN = 4.0
#: A set with this many terms is a band, such as a stretch of a spectrum.
_MIN_BAND_SIZE = 4
#: A band takes in up to this many terms between two of its own, if each is a near-copy of the next.
_MAX_HOLE = 6


def credible_sets_of(posterior: Posterior, fdr: float) -> list[tuple[list[int], float]]:
    """Return each chosen set's terms, the likeliest first, and its probability."""
    table = posterior.table
    likely = np.argsort(-posterior.inclusion, kind="stable")[:_MAX_VARIABLES]
    likely = np.sort(likely[posterior.inclusion[likely] > _LEAST_SHARE])
    if not len(likely):
        return []
    columns = np.flatnonzero(np.isin(table.terms.term_of_column, likely))
    term_of = table.terms.term_of_column[columns]
    z = _unit_length(residualise(table.x[columns], table.covariates)[:, posterior.kept])
    quantity_of = _quantities(posterior, columns, z)

    order = np.argsort(quantity_of, kind="stable")
    starts = np.flatnonzero(np.diff(quantity_of[order], prepend=-1))
    correlations = np.abs(z @ z.T)[np.ix_(order, order)]
    correlations = np.maximum.reduceat(np.maximum.reduceat(correlations, starts), starts, axis=1)
    sets, probabilities = grow_sets(_is_in(posterior, term_of, quantity_of), correlations)
    is_likely = probabilities >= least_probability(fdr)
    sets = [members for members, wanted in zip(sets, is_likely, strict=True) if wanted]
    probabilities = probabilities[is_likely]

    chosen = choose(sets, probabilities, fdr)
    terms_of_sets = [np.unique(term_of[np.isin(quantity_of, sets[i])]) for i in chosen]
    is_taken = np.zeros(len(table.terms), dtype=bool)
    for terms in terms_of_sets:
        is_taken[terms] = True
    results = []
    for terms, i in zip(terms_of_sets, chosen, strict=True):
        holes = _holes(table, terms, is_taken)
        is_taken[holes] = True
        ranked = terms[np.argsort(-posterior.inclusion[terms], kind="stable")].tolist()
        results.append((ranked + holes, float(probabilities[i])))
    return results


def _is_in(posterior: Posterior, term_of: Ints, quantity_of: Ints) -> Bools:
    """Tell whether each quantity is in each of an evenly spaced subset of the draws."""
    models = posterior.models[:: max(len(posterior.models) // _MAX_DRAWS, 1)]
    n_quantities = quantity_of.max() + 1
    # The unlikely terms, and the padding, go to a last row that is dropped.
    quantity_of_term = np.full(len(posterior.inclusion) + 1, n_quantities)
    quantity_of_term[term_of] = quantity_of
    is_in = np.zeros((n_quantities + 1, len(models)), dtype=bool)
    np.put_along_axis(is_in, quantity_of_term[models.T], True, axis=0)
    return is_in[:-1]


def _quantities(posterior: Posterior, columns: Ints, z: Floats) -> Ints:
    """Return the number of each column's quantity, from 0. `z` has the columns' values."""
    terms = posterior.table.terms
    term_of = terms.term_of_column[columns]
    labels = term_of.copy()

    def merge(members: Ints | Bools) -> None:
        labels[np.isin(labels, labels[members])] = labels[members].min()

    clusters = find_clusters(z * (terms.sizes[term_of] == 1)[:, None])
    for cluster in clusters.members():
        draws = posterior.draws(columns[cluster]) * clusters.signs[cluster]
        mean = draws.mean(axis=0)
        is_vague = np.abs(mean) < _CLEARLY_ITS_OWN * draws.std(axis=0)
        if posterior.inclusion[term_of[cluster[is_vague]]].sum() > _HELD_TOGETHER:
            merge(cluster[is_vague])

    lagged_variable = terms.lagged_variable[term_of]
    for code in np.unique(lagged_variable[lagged_variable >= 0]):
        merge(lagged_variable == code)
    return renumbered(labels)


def _holes(table: TrainingTable, members: Ints, is_taken: Bools) -> list[int]:
    """Return the neighbours that lie between the terms of a band, which is then named whole."""
    terms = table.terms
    if len(members) < _MIN_BAND_SIZE or terms.lagged_variable.max() >= 0:
        return []
    holes: list[int] = []
    for low, high in pairwise(members):
        run = np.arange(low, high + 1)
        if 2 < len(run) <= _MAX_HOLE + 2 and (terms.sizes[run] == 1).all():
            z = _unit_length(table.x[np.searchsorted(terms.term_of_column, run)])
            is_smooth = are_near_copies(np.vecdot(z[:-1], z[1:])).all()
            if is_smooth and not is_taken[run[1:-1]].any():
                holes += run[1:-1].tolist()
    return holes


def _unit_length(x: Floats) -> Floats:
    z = x - x.mean(axis=1, keepdims=True)
    return np.asarray(z * reciprocal(np.linalg.norm(z, axis=1))[:, None])
