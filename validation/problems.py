"""The tables on which plsformula is compared with R. The tests use them too, as none needs R.

R's answers for some of them are recorded, so their random draws must not change. Those use NumPy's
``RandomState``, whose stream is the same in every release.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from statsmodels.datasets import longley


@dataclass(frozen=True, eq=False)
class Problem:
    """A table and a formula that R reads as we do.

    `ncomp` is the number of PLS components to compare, and `methods` are those that have a unique
    solution on this table.
    """

    data: pd.DataFrame
    formula: str = "y ~ ."
    ncomp: int = 5
    methods: tuple[str, ...] = ("pls", "lasso", "stepwise")

    @property
    def folds(self) -> np.ndarray:
        """Each row's fold, for five interleaved folds."""
        return np.arange(len(self.data)) % 5


def simulated(n: int, p: int, seed: int, rho: float = 0.7) -> pd.DataFrame:
    """Draw n rows of x1...xp, in mixed units, and a response y that depends on a few of them.

    Columns i and j have the correlation rho ** |i - j|.
    """
    rng = np.random.RandomState(seed)
    x = rng.standard_normal((n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    active_columns = x[:, :: max(p // 3, 1)]
    signal = active_columns @ rng.uniform(0.5, 2, active_columns.shape[1])
    y = signal + 0.4 * signal.std() * rng.standard_normal(n)
    x = x * rng.uniform(0.5, 4, p) + rng.uniform(-10, 10, p)
    return pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(p)]).assign(y=y)


def with_factors(n: int = 60, seed: int = 3) -> pd.DataFrame:
    """Simulate x1...x4 and the factors g and h, which have effects, with an interaction x1:g."""
    data = simulated(n, 4, seed)
    rng = np.random.RandomState(seed)
    data["g"] = rng.choice(["u", "v", "w"], n, p=[0.25, 0.35, 0.4])
    data["h"] = rng.choice(["no", "yes"], n)
    interaction = (data["g"] == "w") * (data["x1"] - data["x1"].mean())
    return data.assign(y=data["y"] + 2 * (data["g"] == "v") + (data["h"] == "yes") + interaction)


def with_missing_values(seed: int = 4) -> pd.DataFrame:
    """Simulate a table in which one cell in thirty is missing at random."""
    data = simulated(70, 6, seed)
    return data.mask(np.random.RandomState(seed).uniform(size=data.shape) < 1 / 30)


def recorded_problems() -> dict[str, Problem]:
    """Return, by name, the problems whose answers from R are kept with the tests."""
    diabetes = load_diabetes(as_frame=True, scaled=False).frame
    rank_deficient = simulated(40, 5, 2).assign(total=lambda d: d.x1 + 0.7 * d.x2 - 0.4 * d.x3)
    return {
        "diabetes": Problem(diabetes, "target ~ .", ncomp=3),
        "longley": Problem(longley.load_pandas().data, "TOTEMP ~ .", ncomp=4),
        "tall": Problem(simulated(60, 8, 0)),
        "wide": Problem(simulated(20, 30, 1), methods=("pls", "lasso")),
        # Where columns determine each other, the Lasso's and stepwise's choices among them are
        # ties. test_user_checks.py compares what is unique about those fits.
        "rank_deficient": Problem(rank_deficient, methods=("pls",)),
        "factors": Problem(with_factors(), "y ~ . + x1:g", ncomp=4, methods=("pls", "stepwise")),
        "missing": Problem(with_missing_values(), ncomp=4),
    }


def random_problem(seed: int) -> Problem:
    """Draw a problem of random shape and correlation."""
    rng = np.random.RandomState(10_000 + seed)
    n = rng.randint(20, 120)
    p = rng.randint(2, 40)
    if abs(0.8 * n - p) < 4:  # A square training set is too ill-conditioned for lars.
        n += 15
    # A backward search starts from all the columns, so it needs rows to spare.
    methods = ("pls", "lasso", "stepwise") if n > p + 8 else ("pls", "lasso")
    data = simulated(n, p, seed, rho=rng.uniform(0, 0.9))
    return Problem(data, ncomp=min(p, 5), methods=methods)


def confounded(n: int = 200, seed: int = 0) -> pd.DataFrame:
    """Simulate a response y that depends on the columns age, site and cause.

    The column proxy is correlated with y only through age. The columns c and d are noise.
    """
    rng = np.random.default_rng(seed)
    age, cause, c, d, y_noise, proxy_noise = rng.standard_normal((6, n))
    site = rng.choice([*"abc"], n)
    y = 3 * age + 2 * (site == "b") - 2 * (site == "c") + cause + 0.7 * y_noise
    proxy = age + 0.5 * proxy_noise
    return pd.DataFrame(
        {"y": y, "age": age, "site": site, "cause": cause, "proxy": proxy, "c": c, "d": d}
    )


def classed(
    n: int = 150,
    p: int = 8,
    seed: int = 0,
    levels: Sequence[str] = "AB",
    shift: float = 1.5,
    shares: Sequence[float] | None = None,
) -> pd.DataFrame:
    """Simulate classes y, with the probabilities `shares`, and standard normal columns x0, x1...

    The second class has its mean moved by `shift` in x0, the third in x1, and so on.
    """
    rng = np.random.default_rng(seed)
    codes = rng.choice(len(levels), n, p=shares)
    x = rng.standard_normal((n, p))
    shifted_rows = np.flatnonzero(codes)
    x[shifted_rows, codes[shifted_rows] - 1] += shift
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(p)]).assign(y=np.array([*levels])[codes])


def defect_counts(
    seed: int,
    n: int = 200,
    p: int = 10,
    rate: float = 0.5,
    excess: float = 0.4,
    effects: tuple[float, ...] = (0.5, -0.4),
) -> pd.DataFrame:
    """Return negative binomial counts over unequal hours. The first columns act on the log rate."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    hours = np.exp(rng.normal(2, 0.5, n))
    mean = rate * hours * np.exp(x[:, : len(effects)] @ effects)
    defects = rng.poisson(mean * rng.gamma(1 / excess, excess, n))
    return pd.DataFrame(x).add_prefix("x").assign(hours=hours, defects=defects)


def paired_markers(seed: int, n_pairs: int = 20, p: int = 50, shift: float = 1.5) -> pd.DataFrame:
    """Return subjects who differ widely, before and after. The first five markers shift in each."""
    rng = np.random.default_rng(seed)
    subject = np.arange(n_pairs).repeat(2)
    is_after = np.tile([False, True], n_pairs)
    x = 6 * rng.normal(size=(n_pairs, p))[subject] + rng.normal(size=(2 * n_pairs, p))
    x[is_after, :5] += shift
    visit = np.where(is_after, "second", "first")
    return pd.DataFrame(x).add_prefix("m").assign(subject=subject, visit=visit)
