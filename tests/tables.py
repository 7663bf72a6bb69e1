"""Small tables that many tests share."""

from itertools import product

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import plsformula as pf
from plsformula.models import table
from validation.problems import simulated

METHODS = list(table.METHODS)
#: The methods that draw no random numbers.
EXACT_METHODS = [name for name in METHODS if name != "spikeslab"]
CLASSICAL = ["vip", "beta", "lasso", "stepwise"]
SEEDS = st.integers(0, 10_000)


def d8():
    """The 2^3 factorial, and e = abc."""
    frame = pd.DataFrame(product([-1.0, 1.0], repeat=3), columns=["a", "b", "c"])
    return frame.assign(e=frame.prod(axis=1))


def cement():
    """Woods, Steinour and Starke (1932), as in Hald."""
    return pd.DataFrame(
        {
            "x1": [7, 1, 11, 11, 7, 11, 3, 1, 2, 21, 1, 11, 10],
            "x2": [26, 29, 56, 31, 52, 55, 71, 31, 54, 47, 40, 66, 68],
            "x3": [6, 15, 8, 8, 6, 9, 17, 22, 18, 4, 23, 9, 8],
            "x4": [60, 52, 20, 47, 33, 22, 6, 44, 22, 26, 34, 12, 12],
            "y": [
                78.5,
                74.3,
                104.3,
                87.6,
                95.9,
                109.2,
                102.7,
                72.5,
                93.1,
                115.9,
                83.8,
                113.3,
                109.4,
            ],
        }
    )


def plain(n=40, seed=0):
    """y = 3a + 2b + noise, and an irrelevant c."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((n, 3)), columns=["a", "b", "c"])
    return frame.assign(y=3 * frame.a + 2 * frame.b + 0.3 * rng.standard_normal(n))


def noise(n, p, seed):
    values = np.random.default_rng(seed).standard_normal((n, p + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(p))])


def correlated(seed, n=50, p=8):
    return simulated(n, p, seed)


def fit(method, data, formula="y ~ .", model=None, **options):
    """Fit any single method. `model` holds the arguments of from_formula."""
    kind = {
        "lasso": pf.Lasso,
        "stepwise": pf.Stepwise,
        "spikeslab": pf.SpikeSlab,
        "calibration": pf.Calibration,
    }.get(method, pf.PLS)
    res = kind.from_formula(formula, data, **(model or {})).fit(**options)
    return res.select(method) if method in ("vip", "beta", "wold", "sr", "interval") else res


def ols(x, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), x]), y, rcond=None)[0]


def prose(summary):
    """A summary's text, whatever its line breaks."""
    return " ".join(str(summary).split())


def spectra(n=60, seed=0):
    """40 channels with scatter. The response absorbs at 920 nm, and an interferent at 960 nm."""
    rng, nm = np.random.default_rng(seed), np.arange(900, 980, 2)
    amounts, bands = rng.uniform(0, 1, (n, 2)), np.exp(-0.5 * ((nm - np.c_[[920, 960]]) / 4) ** 2)
    x = (amounts @ bands + nm / 100 - 7) * rng.uniform(0.8, 1.2, (n, 1))
    data = pd.DataFrame(x + rng.normal(0, 0.003, x.shape), columns=[f"{w} nm" for w in nm])
    return data.assign(temp=rng.normal(20, 1, n), y=10 * amounts[:, 0] + rng.normal(0, 0.1, n))
