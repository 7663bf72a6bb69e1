"""Which columns are each other's closest relatives."""

from typing import NamedTuple

import numpy as np

from plsformula.core.arrays import Floats, Ints

_RELATIVES = 12
_BLOCK_CELLS = 1 << 20


class Forest(NamedTuple):
    """Node i is linked to ``others[starts[i]:starts[i + 1]]``, with correlations of `signs`.

    `relatives` (nodes, few) lists each node's most correlated others, linked or not. `split`
    is the chance that two nodes drawn at random are in different trees.
    """

    starts: Ints
    others: Ints
    signs: Floats
    relatives: Ints
    split: float


def grow_forest(x: Floats, columns: Ints, linkable: Ints, n: int) -> Forest:
    """Span the nodes by their strongest correlations, leaving out any that chance could give.

    Node i stands for ``x[columns[i]]``, and only the `linkable` nodes get links. The forest does
    not depend on the columns' order, signs or units.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

    count = len(columns)
    few = max(min(_RELATIVES, count - 1), 1)
    z = x if np.array_equal(columns, np.arange(len(x))) else x[columns]
    relatives, strengths = np.zeros((count, few), dtype=np.int64), np.zeros((count, few))
    step = max(_BLOCK_CELLS // count, 16)
    for start in range(0, count, step):
        rows = slice(start, start + step)
        distance = -np.abs(z[rows] @ z.T)
        np.fill_diagonal(distance[:, start:], 1.0)
        nearest = np.argpartition(distance, few - 1, axis=1)[:, :few]
        order = np.argsort(np.take_along_axis(distance, nearest, axis=1), axis=1)
        relatives[rows] = np.take_along_axis(nearest, order, axis=1)
        strengths[rows] = -np.take_along_axis(distance, relatives[rows], axis=1)
    # About the largest of all the pairs' correlations if the columns were independent.
    chance = np.sqrt(1 - max(count, 10) ** (-4 / max(n - 2, 1)))
    allowed = np.isin(np.arange(count), linkable)
    i, slot = np.nonzero((strengths > chance) & allowed[:, None] & allowed[relatives])
    pairs = (i.astype(np.int32), relatives[i, slot].astype(np.int32))
    tree = minimum_spanning_tree(coo_array((2 - strengths[i, slot], pairs), shape=(count, count)))
    tree = (tree + tree.T).tocsr()
    starts, others = tree.indptr.astype(np.int64), tree.indices.astype(np.int64)
    owners = np.repeat(np.arange(count), np.diff(starts))
    signs = np.sign([z[a] @ z[b] for a, b in zip(owners, others, strict=True)])
    shares = np.bincount(connected_components(tree)[1]) / count
    return Forest(starts, others, signs, relatives, float(1 - shares @ shares))
