"""Sets of rows, reduced to the smallest matrix that has the same cross-products.

Every algorithm here depends on the rows only through their centred cross-products. So a tall set
of rows can be replaced by a square root of those, and sets can be merged without going back to
the data. The root comes from a Cholesky factorisation where that is accurate, and from a QR
factorisation where it is not.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrcon

from plsformula.core.arrays import Floats, Ints
from plsformula.core.imputation import Imputer
from plsformula.core.kernels.columns import gather
from plsformula.core.linear import Linear
from plsformula.core.parallel import remembered
from plsformula.core.preprocessing import Relearnt, preprocess
from plsformula.core.progress import checkpoint
from plsformula.core.terms import Terms

#: Rows per variable above which a block is worth reducing.
TALL = 1.5
#: Cross-products square the condition number: below this reciprocal, QR is used.
MIN_RCOND = 3e-4
_CHUNK_CELLS = 1 << 20
_MERGE_WIDTH = 10
_UNTHREADED = 128


@dataclass(frozen=True, eq=False)
class Matrices:
    """Predictors `x` (p, n) and responses `y` (q, n).

    NaN in `x` is a gap, to be filled by the `imputation`: "impute" or "mean". The columns that are
    `relearnt` were prepared by what all the rows taught. `covariates` (c, n) have no gaps. If `y`
    is `categorical`, it codes classes.
    """

    x: Floats
    y: Floats
    terms: Terms
    has_missing: bool = False
    imputation: str = "impute"
    relearnt: Sequence[Relearnt] = ()
    covariates: Floats | None = None
    categorical: bool = False

    @property
    def n(self) -> int:
        """The number of rows."""
        return int(self.y.shape[1])

    @property
    def variables(self) -> list[Floats]:
        """The predictors, the responses and any covariates, in the order that blocks have them."""
        return [self.x, self.y] if self.covariates is None else [self.x, self.y, self.covariates]

    def covariates_of(self, rows: Ints) -> Floats | None:
        """Return some rows of the covariates, if there are any."""
        return None if self.covariates is None else self.covariates[:, rows]

    def joined(self, terms: Terms) -> "Matrices":
        """Return the data with the covariates as the last of these `terms`, and no gaps."""
        assert self.covariates is not None
        return replace(
            self.complete,
            x=np.vstack([self.complete.x, self.covariates]),
            terms=terms,
            covariates=None,
        )

    def predicted_by(self, linear: Linear) -> Floats:
        """Return a model's scores (q, n), with gaps filled as learnt from all the rows."""
        return linear.predict(self.complete.x, np.arange(self.n), covariates=self.covariates)

    @remembered
    def origin(self) -> Floats:
        """A typical value of each variable. Subtracting it first saves digits."""
        rows = [0, self.n // 2, self.n - 1]
        a, b, c = np.concatenate([part[:, rows] for part in self.variables]).T
        median = np.fmax(np.fmin(a, b), np.fmin(np.fmax(a, b), c))
        return np.where(np.isnan(median), 0.0, median)

    def learnt_on(self, train: Ints) -> "Matrices":
        """Return the data with its spectra prepared by what some of the rows teach."""
        if not self.relearnt or len(train) == self.n:
            return self
        x = self.x.copy()
        for spectra in self.relearnt:
            x[spectra.columns] = preprocess(spectra.steps, spectra.raw, train)[0][spectra.channels]
        return replace(self, x=x, relearnt=())

    def learn_imputer(self, train: Ints) -> Imputer:
        """Learn from some rows how to fill gaps."""
        return Imputer.learn(self.x, train, regress=self.imputation == "impute")

    def filled(self, train: Ints, rows: Ints) -> Floats:
        """Return the predictors (p, rows), with gaps filled as learnt from the rows `train`."""
        data = self.learnt_on(train)
        x = data.x.take(rows, axis=1)
        return data.learn_imputer(train).fill(x) if self.has_missing else x

    @remembered
    def imputer(self) -> Imputer:
        """What all the rows say about filling gaps."""
        return self.learn_imputer(np.arange(self.n))

    @remembered
    def complete(self) -> "Matrices":
        """The data with its gaps filled as learnt from all the rows."""
        if not self.has_missing:
            return self
        return replace(self, x=self.imputer.fill(self.x), has_missing=False, relearnt=())


@dataclass(frozen=True, eq=False)
class Block:
    """`n` rows with each variable's `mean`, from the data's origin, and a `root` (variables, m).

    ``root @ root.T`` is the matrix of centred cross-products.
    """

    n: int
    mean: Floats
    root: Floats

    @remembered
    def gram(self) -> Floats:
        """The centred cross-products."""
        return self.root @ self.root.T


def read_blocks(data: Matrices, sets: Sequence[Ints]) -> list[Block]:
    """Reduce several sets of rows. Tall ones take turns, so the table is read from memory once."""
    width = len(data.origin)
    turns = min(
        sum(map(len, sets)) * width // (2 * _CHUNK_CELLS), min(map(len, sets)) // (4 * width)
    )
    if turns <= 1:
        return [read_block(data, rows) for rows in sets]
    grams, means = np.zeros((len(sets), width, width)), np.empty((len(sets), turns, width))
    chunks = [np.array_split(rows, turns) for rows in sets]
    for turn, k in product(range(turns), range(len(sets))):
        checkpoint()
        block = read_rows(data, chunks[k][turn])
        grams[k] += block.gram
        means[k, turn] = block.mean
    found = []
    for k, rows in enumerate(sets):
        mean, between = _pooled(list(map(len, chunks[k])), means[k])
        root = cholesky_root(grams[k] + between @ between.T)
        if root is None:
            found.append(read_block(data, rows))
        else:
            found.append(Block(len(rows), mean, np.ascontiguousarray(root)))
    return found


def read_block(data: Matrices, rows: Ints, imputer: Imputer | None = None) -> Block:
    """Reduce some rows of the data, a chunk at a time."""
    checkpoint()
    width = len(data.origin)
    pieces = len(rows) // max(8 * width, _CHUNK_CELLS // width)
    if pieces > 1:
        chunks = (read_block(data, chunk, imputer) for chunk in np.array_split(rows, pieces))
        return reduce(lambda done, chunk: merge([done, chunk]), chunks)
    block = read_rows(data, rows, imputer)
    return Block(block.n, block.mean, reduce_roots([block.root], lambda: block.root @ block.root.T))


def read_rows(data: Matrices, rows: Ints, imputer: Imputer | None = None) -> Block:
    """Return the block whose root is the centred rows themselves."""
    root, mean, start = np.empty((len(data.origin), len(rows))), np.empty(len(data.origin)), 0
    sources = [(values, rows) for values in data.variables]
    if imputer is not None:
        sources[0] = imputer.fill(data.x.take(rows, axis=1)), np.arange(len(rows))
    for values, at in sources:
        own = slice(start, start := start + len(values))
        gather(values, at, data.origin[own], root[own], mean[own])
    return Block(len(rows), mean, root)


def merge(blocks: Sequence[Block]) -> Block:
    """Return the block of all the blocks' rows."""
    counts = [block.n for block in blocks]
    mean, between = _pooled(counts, np.array([block.mean for block in blocks]))

    def gram() -> Floats:
        # A large block goes into several mergers, so its cross-products are worth keeping.
        large = [block for block in blocks if 2 * block.root.shape[1] > len(mean)]
        rest = np.hstack([between, *(block.root for block in blocks if block not in large)])
        total = rest @ rest.T
        for block in large:
            total += block.gram
        return total

    root = reduce_roots([*(block.root for block in blocks), between], gram)
    return Block(sum(counts), mean, root)


def _pooled(counts: list[int], means: Floats) -> tuple[Floats, Floats]:
    """Return the mean of some sets of rows, and a root of the cross-products between them."""
    weights = np.array(counts, dtype=np.float64)
    mean = weights @ means / weights.sum()
    return mean, (means - mean).T * np.sqrt(weights)


def complements(blocks: Sequence[Block], outside: Sequence[Block] = ()) -> Iterator[Block]:
    """Yield for each block the merger of all the others. Halving keeps leave-one-out fast."""
    if len(blocks) <= _MERGE_WIDTH:
        for k in range(len(blocks)):
            yield merge([*outside, *blocks[:k], *blocks[k + 1 :]])
        return
    left, right = blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :]
    yield from complements(left, [merge([*outside, *right])])
    yield from complements(right, [merge([*outside, *left])])


def reduce_roots(roots: list[Floats], gram: Callable[[], Floats]) -> Floats:
    """Return one root for several, square if they are tall. `gram` gives their cross-products."""
    tall = sum(root.shape[1] for root in roots) > TALL * len(roots[0])
    factor = cholesky_root(gram()) if tall else None
    if factor is None:
        joined = roots[0] if len(roots) == 1 else np.hstack(roots)
        factor = np.transpose(np.linalg.qr(joined.T, mode="r")) if tall else joined
    return np.ascontiguousarray(factor)


def cholesky_root(gram: Floats) -> Floats | None:
    """Return a lower triangular root, or None if it would be inaccurate. `gram` is overwritten."""
    length = np.sqrt(gram.diagonal())
    constant = np.flatnonzero(length == 0)
    gram[constant, constant] = length[constant] = 1.0
    # In place where it is small. Beyond that SciPy would start threads that compete with NumPy's.
    if len(gram) < _UNTHREADED:
        upper, failed = dpotrf(gram.T, overwrite_a=True)
    else:
        try:
            upper, failed = np.linalg.cholesky(gram).T, False
        except np.linalg.LinAlgError:
            return None
    if failed or dtrcon(upper / length, norm="1", uplo="U")[0] < MIN_RCOND:
        return None
    upper[constant, constant] = 0.0
    return np.asarray(upper.T, dtype=np.float64)
