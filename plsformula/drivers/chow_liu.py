"""The Chow-Liu forest of the predictors, along which the spike-and-slab prior links terms.

For normal variables, the tree that best approximates their joint distribution is the maximum
spanning tree of their absolute correlations (Chow and Liu, 1968, "Approximating discrete
probability distributions with dependence trees", IEEE Transactions on Information Theory).

A *node* is a term of the formula, and a *link* is an edge between two nodes.

Three changes are our own. Only each node's strongest few correlations are candidates, which saves
memory. Correlations that chance could give are left out, which makes the tree a forest. And
colliders get no links: see `_are_colliders`.
"""

import numpy as np

from plsformula.numerics.kernels.sweep import ChowLiuForest
from plsformula.numerics.types import RANK_TOLERANCE, Bools, Floats, Ints
from plsformula.parallel import in_threads
from plsformula.progress import raise_if_cancelled

#: How many of a node's strongest correlations are candidates for links.
_CANDIDATES_PER_NODE = 12
#: The correlation matrix is computed in blocks of about this many elements, to bound the memory.
_BLOCK_SIZE = 1 << 20
#: A block has at least this many rows, so that its matrix product is efficient.
_MIN_BLOCK_ROWS = 128
#: One thread is used for each this many blocks.
_BLOCKS_PER_THREAD = 8
#: Correlations are rounded to multiples of this, so that rounding error does not decide ties.
_RESOLUTION = 2.0**-30


def grow_forest(
    x: Floats, columns: Ints, linkable: Ints, n: int, gram: Floats | None = None
) -> ChowLiuForest:
    """Build the forest.

    It does not depend on the columns' order, signs or units, except that ties go to earlier nodes.

    Parameters
    ----------
    x : (p, m) float array
        Centred predictors of unit length, whose inner products are therefore correlations.
    columns : (nodes,) int array
        The predictor that stands for each node.
    linkable : int array
        The nodes that may have links.
    n : int
        The effective number of observations.
    gram : (p, p) float array, optional
        ``x @ x.T``, if it is already known.
    """
    # Imported here to keep the package quick to import.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

    n_nodes = len(columns)
    # Indexing would make a needless copy of columns that are all in place.
    z = x[:n_nodes] if np.array_equal(columns, np.arange(n_nodes)) else x[columns]
    most_correlated, strengths = _strongest_correlations(z, columns, gram)

    chance_level = _largest_chance_correlation(n_nodes, n)
    may_link = np.isin(np.arange(n_nodes), linkable)
    may_link &= ~_are_colliders(z, most_correlated, strengths, chance_level)
    is_candidate = (strengths > chance_level) & may_link[:, None] & may_link[most_correlated]
    source, slot = np.nonzero(is_candidate)
    target = most_correlated[source, slot]
    strength = strengths[source, slot]

    # The minimum spanning forest of the ranks is the maximum one of the strengths, without ties.
    order = np.lexsort((np.maximum(source, target), np.minimum(source, target), -strength))
    ranks = 1.0 + np.argsort(order)
    ends = (source.astype(np.int32), target.astype(np.int32))
    links = minimum_spanning_tree(coo_array((ranks, ends), shape=(n_nodes, n_nodes)))
    links = (links + links.T).tocsr()

    link_starts = links.indptr.astype(np.int64)
    neighbours = links.indices.astype(np.int64)
    owners = np.repeat(np.arange(n_nodes), np.diff(link_starts))
    tree_shares = np.bincount(connected_components(links)[1]) / n_nodes
    return ChowLiuForest(
        link_starts=link_starts,
        neighbours=neighbours,
        signs=np.sign([z[a] @ z[b] for a, b in zip(owners, neighbours, strict=True)]),
        most_correlated=most_correlated,
        fragmentation=float(1 - tree_shares @ tree_shares),
        first_copy=_first_copies(z, source[strength == 1], target[strength == 1]),
    )


def with_unlinked_nodes(
    forest: ChowLiuForest, x: Floats, columns: Ints, gram: Floats | None
) -> ChowLiuForest:
    """Add nodes that have no links. `columns` has the predictor of every node, old and new."""
    n_old, k = forest.most_correlated.shape
    new = np.arange(n_old, len(columns))
    products = x[columns[new]] @ x.T if gram is None else gram[columns[new]]
    strengths = np.abs(products[:, columns])
    strengths[new - n_old, new] = -1.0  # A node itself sorts last.
    most_correlated = np.argsort(-strengths, axis=1, kind="stable")[:, :k]
    return forest._replace(
        link_starts=np.pad(forest.link_starts, (0, len(new)), mode="edge"),
        most_correlated=np.vstack([forest.most_correlated, most_correlated]),
    )


def _strongest_correlations(z: Floats, columns: Ints, gram: Floats | None) -> tuple[Ints, Floats]:
    """Return the nodes most correlated with each node, and those absolute correlations.

    `z` (nodes, m) holds the nodes' `columns`. Both results are (nodes, k), the strongest first.
    """
    n_nodes = len(z)
    k = max(min(_CANDIDATES_PER_NODE, n_nodes - 1), 1)
    most_correlated = np.zeros((n_nodes, k), dtype=np.int64)
    strengths = np.zeros((n_nodes, k))
    block_rows = max(_BLOCK_SIZE // n_nodes, _MIN_BLOCK_ROWS)

    def fill_block(start: int) -> None:
        raise_if_cancelled()
        rows = slice(start, start + block_rows)
        # The sort key's whole part is -|r| in units of the resolution, and its fraction breaks
        # ties in favour of earlier nodes. It is built in place, since blocks are large.
        key = np.abs(z[rows] @ z.T if gram is None else gram[columns[rows]].take(columns, 1))
        np.divide(key, -_RESOLUTION, out=key)
        np.rint(key, out=key)
        key += np.arange(n_nodes) / n_nodes
        np.fill_diagonal(key[:, start:], 1.0)  # A node itself sorts last.

        strongest = np.argpartition(key, k - 1, axis=1)[:, :k]
        order = np.argsort(np.take_along_axis(key, strongest, axis=1), axis=1)
        most_correlated[rows] = np.take_along_axis(strongest, order, axis=1)
        whole_parts = np.floor(np.take_along_axis(key, most_correlated[rows], axis=1))
        strengths[rows] = -whole_parts * _RESOLUTION

    starts = range(0, n_nodes, block_rows)
    list(in_threads(fill_block, starts, len(starts) // _BLOCKS_PER_THREAD))
    return most_correlated, strengths


def _largest_chance_correlation(p: int, n: int) -> float:
    """Return about the largest |r| among `p` independent normal columns of `n` rows.

    One pair exceeds r with a probability of roughly (1 - r^2)^((n - 2) / 2). That is set to
    1 / p^2, with p taken as at least 10.
    """
    return float(np.sqrt(1 - max(p, 10) ** (-4 / max(n - 2, 1))))


def _are_colliders(
    z: Floats, most_correlated: Ints, strengths: Floats, chance_level: float
) -> Bools:
    """Tell which nodes are most correlated with two that are uncorrelated with each other.

    A chain a - b - c implies that r(a, c) = r(a, b) r(b, c). If a and c are uncorrelated instead,
    b is a collider (Rebane and Pearl, 1987, "The recovery of causal poly-trees from statistical
    data"): an effect of both, such as their total, and not a second measurement of either. If it
    were linked to them, the prior would favour it whenever they are in the model.
    """
    is_collider = np.zeros(len(z), dtype=bool)
    if most_correlated.shape[1] < 2:
        return is_collider
    implied = strengths[:, 0] * strengths[:, 1]
    # Uncorrelated columns cannot explain more than all of a third, so most nodes need no test.
    is_possible = (strengths[:, :2] ** 2).sum(axis=1) < 1 + chance_level
    for node in np.flatnonzero(is_possible & (implied > chance_level)):
        a, c = most_correlated[node, :2]
        observed = abs(z[a] @ z[c])
        is_collider[node] = observed < chance_level < implied[node] - observed
    return is_collider


def _first_copies(z: Floats, source: Ints, target: Ints) -> Ints:
    """Return `ChowLiuForest.first_copy`, given the pairs of nodes whose |r| was rounded to 1."""
    first_copy = np.arange(len(z))
    for a, b in zip(source, target, strict=True):
        sign = np.sign(z[a] @ z[b])
        if np.linalg.norm(z[a] - sign * z[b]) <= RANK_TOLERANCE:
            first_copy[a] = min(first_copy[a], first_copy[b])
    return first_copy
