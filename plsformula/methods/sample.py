"""Rows to learn from, with their folds, prepared once for all the methods."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from plsformula.core import blocks
from plsformula.core.arrays import Ints
from plsformula.core.blocks import Block, Data, complements, merge, read_block
from plsformula.core.folds import Plan, Splits
from plsformula.core.parallel import collect
from plsformula.core.scaling import Fold, Training
from plsformula.errors import OptionError

#: Prepared folds are kept while they have at most this many cells, or half as many as the data.
_KEPT_CELLS = 1 << 21

_R = TypeVar("_R")


class Sample:
    """Some `rows` of the data, in ascending order, and the `plan` that splits them into folds."""

    def __init__(self, data: Data, plan: Plan | None, rows: Ints | None = None) -> None:
        self.data = data
        self.plan = plan
        self.rows = np.arange(data.n) if rows is None else rows
        #: Fits that several procedures share, by procedure.
        self.memo: dict[Any, Any] = {}
        self._whole: Training | None = None
        self._folds: list[Fold] | None = None

    @cached_property
    def without_folds(self) -> "Sample":
        """The same rows, for procedures that have nothing to tune."""
        sample = Sample(self.data, None, self.rows)
        sample._whole = self._whole
        return sample

    @cached_property
    def splits(self) -> Splits:
        """The folds' rows."""
        if self.plan is None:
            raise OptionError(
                "cv=None leaves no way to choose the tuning value. Give that value, or give folds."
            )
        return self.plan.split(self.rows)

    def whole(self) -> Training:
        """Return all the rows, scaled."""
        if self._whole is not None:
            return self._whole
        block = merge(self._parts) if self._parts else self._read(self.rows)
        whole = Training.from_block(block, self.data)
        if self._fits_in_memory(1):
            self._whole = whole
        return whole

    def map_folds(self, function: Callable[[Fold], _R]) -> list[_R]:
        """Apply `function` to every fold."""
        if self._folds is None and self._fits_in_memory(len(self.splits)):
            self._folds = list(self._make_folds())
        folds = self._folds or self._make_folds()
        return collect(map(function, folds), len(self.splits), "Cross-validating")

    def _make_folds(self) -> Iterator[Fold]:
        if self._parts:
            for train, test in zip(complements(self._parts), self._parts, strict=True):
                yield Fold.from_blocks(train, test, self.data)
        else:
            yield from map(self._read_fold, range(len(self.splits)))

    def _read_fold(self, k: int) -> Fold:
        train, test = self.splits.train(k), self.splits.tests[k]
        fill = self.data.fill(train)
        return Fold.from_blocks(
            read_block(self.data, train, fill), read_block(self.data, test, fill), self.data
        )

    def _read(self, rows: Ints) -> Block:
        return read_block(self.data, rows, self.data.fill(rows))

    @cached_property
    def _parts(self) -> list[Block]:
        """The test sets' blocks, if tall training sets can be merged from them."""
        tall = len(self.rows) > blocks.TALL * len(self.data.origin)
        if self.plan is None or not tall or self.data.has_missing or self.splits.trains:
            return []
        return [self._read(test) for test in self.splits.tests]

    def _fits_in_memory(self, copies: int) -> bool:
        width = len(self.data.origin)
        cells = copies * width * min(len(self.rows), 3 * width)
        return cells <= max(_KEPT_CELLS, self.data.x.size // 2)
