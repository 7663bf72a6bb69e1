"""Tables whose rows depend on each other, and ways to look at their folds."""

from pathlib import Path

import numpy as np
import pandas as pd

import plsformula as pf
from benchmarks import structure
from benchmarks.structure import frame
from tests.tables import noise

FILES = Path(__file__).with_name("files")
TIMES = pd.date_range("2024-01-25", periods=100, freq="7h")


def random(seed):
    """A stream of numbers other than that behind `noise(n, p, seed)`."""
    return np.random.default_rng(np.append(seed, 1))


def compare(data, model=None, formula="y ~ .", **options):
    return pf.VariableSelection.from_formula(formula, data, **(model or {})).fit(**options)


def structure_of(data, formula="y ~ .", **model):
    return pf.PLS.from_formula(formula, data, **model).structure


def walks(seed, n=100, p=50, phi=1.0, classes=False):
    x, y = structure.series(random(seed), n, p, phi, classes)
    return frame(x, y > 0.5 if classes else y)


def scans(seed, n=30, times=3, error=0.05, again=0.0, p=100):
    """Shuffled scans of samples of noise. The index is each row's sample."""
    rng = random(seed)
    data = noise(n, p, seed).loc[rng.permutation(np.arange(n).repeat(times))]
    return data + np.append(again, [error] * p) * rng.normal(size=data.shape)


def named(data):
    return data.assign(vial=[f"V{i}" for i in data.index])


def historian(seed, units, dated=False):
    """Units that take turns in 240 rows, each with unrelated random walks."""
    data, turn = frame(*structure.interleaved(random(seed), units)), np.arange(240)
    if not dated:
        return data
    when = TIMES[0] + pd.to_timedelta(turn // units, "D")
    return data.assign(unit=[f"U{k}" for k in turn % units], when=when)


def fold_sets(res):
    return [set(fold) for fold in res.folds]


def kept_whole(res):
    """Tell whether no label of the index is in two folds."""
    return sum(map(len, fold_sets(res))) == len(set().union(*fold_sets(res)))


def same_partition(first, second):
    pairs = len(set(zip(first, second, strict=True)))
    return pairs == len(set(first)) == len(set(second))
