"""From the arguments ``cv``, ``groups`` and ``rng`` to folds, and a description of them."""

import copy
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from plsformula.analysis.dependence import copied_rows, serial_correlation
from plsformula.core.arrays import Ints
from plsformula.core.folds import DEFAULT_COUNT, Counted, Labelled, Listed, Plan
from plsformula.design.dataset import Dataset
from plsformula.design.rows import label_codes
from plsformula.errors import DataError, OptionError
from plsformula.methods.base import check_count
from plsformula.methods.pls import PLSProcedure
from plsformula.methods.sample import Sample


class _Default(int):
    """A number of folds that the user did not choose."""


DEFAULT_CV: Any = _Default(DEFAULT_COUNT)


@dataclass(frozen=True, eq=False)
class Folding:
    """A plan for folds, and why it is what it is.

    Attributes
    ----------
    groups : int array or None
        Rows that stay together: the user's groups, or else copies of a row.
    copies : int
        The rows that are exact copies of an earlier one, if that shaped the folds.
    serial : float or None
        The autocorrelation that turned the default folds into blocks.
    reusable : bool
        Whether the same folds suit the held-out errors when the user names no others.
    """

    plan: Plan | None
    seed: int
    label: str
    groups: Ints | None = None
    copies: int = 0
    serial: float | None = None
    reusable: bool = False


def as_seed(rng: Any) -> int:
    """Return a seed as it is, or draw one from a Generator."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**31))
    if not isinstance(rng, Integral) or int(rng) < 0:
        raise OptionError(f"rng={rng!r} is not allowed. Give a seed (0, 1, 2...) or a Generator.")
    return int(rng)


def draw_seeds(rng: Any, count: int) -> Ints:
    """Return a seed for each of some jobs, so that it does not matter who runs which."""
    return np.random.default_rng(as_seed(rng)).integers(2**62, size=count)


def make_folds(dataset: Dataset, cv: Any, rng: Any, needed: bool = True) -> tuple[Folding, Sample]:
    """Make the folds, and a sample on them. Default folds that are not `needed` may be skipped."""
    seed, data = as_seed(rng), dataset.data
    default = isinstance(cv, _Default)
    if cv is None or (default and not needed and _units(dataset) < cv):
        return Folding(None, seed, "none", dataset.groups), Sample(data, None)
    folding = _interpret(dataset, cv, seed)
    sample = Sample(data, folding.plan)
    if default and dataset.groups is None and dataset.classes is None:
        serial = serial_correlation(sample, PLSProcedure())
        if serial is not None:
            folding = replace(_counted(dataset, cv, seed, shuffle=False), serial=serial)
            sample = Sample(data, folding.plan)
    return folding, sample


def outer_folds(dataset: Dataset, inner: Folding, cv: Any = DEFAULT_CV) -> tuple[Folding, Plan]:
    """Return the folds for held-out errors. By default they follow folds that the user laid out."""
    if not isinstance(cv, _Default):
        folding = make_folds(dataset, cv, inner.seed)[0]
    elif inner.reusable:
        folding = inner
    else:
        folding = make_folds(dataset, _Default(max(min(cv, _units(dataset)), 2)), inner.seed)[0]
    assert folding.plan is not None
    return folding, folding.plan


def strata(dataset: Dataset) -> Ints | None:
    """Return each row's class, if the response has classes."""
    return None if dataset.classes is None else dataset.data.y[0].astype(np.int64)


def _units(dataset: Dataset) -> int:
    return dataset.data.n if dataset.groups is None else int(dataset.groups.max()) + 1


def _interpret(dataset: Dataset, cv: Any, seed: int) -> Folding:
    groups, rows = dataset.groups, np.arange(dataset.data.n)
    if isinstance(cv, str):
        if cv.lower() == "blocks":
            return _counted(dataset, DEFAULT_COUNT, seed, shuffle=False)
        if cv.lower() != "loo":
            raise OptionError(
                f"cv={cv!r} is not allowed. Give a number of folds, 'loo', 'blocks', "
                "one fold label per row, or a scikit-learn splitter."
            )
        if groups is None:
            return Folding(Labelled(rows), seed, "leave-one-out")
        return Folding(Labelled(groups, groups), seed, "leave one group out", groups)
    if np.isscalar(cv):
        check_count("cv", cv, 2)
        return _counted(dataset, cv, seed, shuffle=True)
    plan: Plan
    if hasattr(cv, "get_n_splits"):
        plan = _from_splitter(dataset, cv, seed)
    else:
        plan = Labelled(label_codes(cv, dataset.source, dataset.rows, "cv"), groups)
        if not plan.labels.any():
            raise OptionError("cv gives every row the same fold label. Use at least two.")
    splits = plan.split(rows)
    if groups is not None:
        for k, test in enumerate(splits.tests):
            if np.isin(groups[test], groups[splits.train(k)]).any():
                raise OptionError(
                    "cv puts rows of one group in both the training and the test set. Use folds "
                    "that keep groups whole, such as a number of folds or GroupKFold."
                )
    return Folding(plan, seed, f"{len(splits)} given folds", groups, reusable=True)


def _counted(dataset: Dataset, count: Any, seed: int, shuffle: bool) -> Folding:
    units, groups, copies = _units(dataset), dataset.groups, 0
    if units < count:
        what = "rows" if groups is None else "groups"
        dropped = f" ({dataset.n_dropped} had missing cells)" if dataset.n_dropped else ""
        raise DataError(
            f"There are fewer {what} than folds: {units} {what}{dropped} for {count} folds. "
            "Use fewer folds, or cv='loo'."
        )
    if groups is None:
        codes = copied_rows(dataset.data)
        if codes is not None and codes.max() + 1 >= 2 * count:
            groups, copies = codes, units - int(codes.max()) - 1
    plan = Counted(int(count), seed if shuffle else None, groups, strata(dataset))
    kind = "grouped" if dataset.groups is not None else "stratified" if dataset.classes else ""
    label = f"{count} {kind or 'shuffled'} folds" if shuffle else f"{count} contiguous blocks"
    reusable = isinstance(count, _Default) or not shuffle
    return Folding(plan, seed, label, groups, copies, reusable=reusable)


def _from_splitter(dataset: Dataset, splitter: Any, seed: int) -> Plan:
    data, groups = dataset.data, dataset.groups
    if len(getattr(splitter, "test_fold", ())) == len(dataset.source):
        splitter = type(splitter)(splitter.test_fold[dataset.rows])
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", 0) is None:
        splitter.random_state = seed % 2**32
    try:
        y = data.y[0] if len(data.y) == 1 else data.y.T
        pairs = [(np.sort(a), np.sort(b)) for a, b in splitter.split(data.x.T, y, groups)]
    except ValueError as error:
        raise OptionError(f"cv={splitter!r} cannot split these rows: {error}") from error
    if not pairs or any(np.isin(test, train).any() for train, test in pairs):
        raise OptionError("cv must give at least one split, and test on rows it did not train on.")
    tested = np.concatenate([test for _, test in pairs])
    whole = all(len(train) + len(test) == data.n for train, test in pairs)
    if not (whole and np.array_equal(np.sort(tested), np.arange(data.n))):
        return Listed(pairs, groups)
    labels = np.empty(data.n, dtype=np.int64)
    labels[tested] = np.repeat(np.arange(len(pairs)), [len(test) for _, test in pairs])
    return Labelled(labels, groups)
