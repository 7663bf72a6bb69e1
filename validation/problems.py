"""Tables to compare on. Those here need no R."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from statsmodels.datasets import longley


@dataclass(frozen=True, eq=False)
class Problem:
    """A table and a formula that R reads as we do, with the methods that R can solve on it."""

    data: pd.DataFrame
    formula: str = "y ~ ."
    ncomp: int = 5
    methods: tuple[str, ...] = ("pls", "lasso", "stepwise")

    @property
    def folds(self):
        """Five interleaved folds, one label per row."""
        return np.arange(len(self.data)) % 5


def simulated(n, p, seed, rho=0.7):
    """Draw correlated columns in mixed units, by the generator whose stream NumPy has frozen."""
    rng = np.random.RandomState(seed)
    x = rng.standard_normal((n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    signal = x[:, :: max(p // 3, 1)] @ rng.uniform(0.5, 2, len(range(0, p, max(p // 3, 1))))
    y = signal + 0.4 * signal.std() * rng.standard_normal(n)
    x = x * rng.uniform(0.5, 4, p) + rng.uniform(-10, 10, p)
    return pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(p)]).assign(y=y)


def with_factors(n=60, seed=3):
    """Add a three-level and a two-level factor, with effects and an interaction."""
    data, rng = simulated(n, 4, seed), np.random.RandomState(seed)
    data["g"] = rng.choice(["u", "v", "w"], n, p=[0.25, 0.35, 0.4])
    data["h"] = rng.choice(["no", "yes"], n)
    slope = (data["g"] == "w") * (data["x1"] - data["x1"].mean())
    return data.assign(y=data["y"] + 2 * (data["g"] == "v") + (data["h"] == "yes") + slope)


def with_gaps(seed=4):
    """Blank out one cell in thirty."""
    data = simulated(70, 6, seed)
    return data.mask(np.random.RandomState(seed).uniform(size=data.shape) < 1 / 30)


def recorded_problems():
    """Return the problems whose answers are kept with the tests."""
    deficient = simulated(40, 5, 2).assign(total=lambda d: d.x1 + 0.7 * d.x2 - 0.4 * d.x3)
    return {
        "diabetes": Problem(load_diabetes(as_frame=True, scaled=False).frame, "target ~ .", 3),
        "longley": Problem(longley.load_pandas().data, "TOTEMP ~ .", 4),
        "tall": Problem(simulated(60, 8, 0)),
        "wide": Problem(simulated(20, 30, 1), methods=("pls", "lasso")),
        # Where columns determine each other, the Lasso's and stepwise's choices among them are
        # ties. test_user_checks.py compares what is unique about those fits.
        "rank_deficient": Problem(deficient, methods=("pls",)),
        "factors": Problem(with_factors(), "y ~ . + x1:g", 4, ("pls", "stepwise")),
        "missing": Problem(with_gaps(), ncomp=4),
    }


def random_problem(seed):
    """Draw a problem of random shape and correlation."""
    rng = np.random.RandomState(10_000 + seed)
    n, p = rng.randint(20, 120), rng.randint(2, 40)
    if abs(0.8 * n - p) < 4:  # A square training set is too ill-conditioned for lars.
        n += 15
    methods = ("pls", "lasso", "stepwise") if n > p + 8 else ("pls", "lasso")
    return Problem(simulated(n, p, seed, rng.uniform(0, 0.9)), ncomp=min(p, 5), methods=methods)


def confounded(n=200, seed=0):
    """Y follows age, the site and a cause. The proxy follows age alone."""
    rng = np.random.default_rng(seed)
    age, cause, c, d, e, f = rng.standard_normal((6, n))
    site = rng.choice([*"abc"], n)
    y = 3 * age + 2 * (site == "b") - 2 * (site == "c") + cause + 0.7 * e
    columns = {"y": y, "age": age, "site": site, "cause": cause, "proxy": age + 0.5 * f}
    return pd.DataFrame(columns | {"c": c, "d": d})


def classed(n=150, p=8, seed=0, levels="AB", shift=1.5, shares=None):
    """Each class but the first is shifted in one column of its own: x0, x1..."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(len(levels), n, p=shares)
    x = rng.standard_normal((n, p))
    x[np.flatnonzero(codes), codes[codes > 0] - 1] += shift
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(p)]).assign(y=np.array([*levels])[codes])
