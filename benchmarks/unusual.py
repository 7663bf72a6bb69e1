"""How many ordinary new rows are flagged as unusual: ``python -m benchmarks.unusual``."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import plsformula as pf

SHAPES = [(50, 5), (200, 5), (200, 50), (2000, 20), (60, 200)]
RUNS, NEW_ROWS = 25, 1000


def factors(rng: np.random.Generator, n: int, p: int) -> np.ndarray:
    """Three factors, and noise of a third of one's size."""
    return rng.normal(size=(n, 3)) @ rng.normal(size=(3, p)) + rng.normal(0, 0.3, (n, p))


KINDS = {
    "Correlated": factors,
    "Log-normal": lambda rng, n, p: rng.lognormal(size=(n, p)),
    "Student's t, 4 df": lambda rng, n, p: rng.standard_t(4, (n, p)),
    "A series, autocorrelation 0.9": lambda *a: lfilter([1], [1, -0.9], factors(*a), axis=0),
}


def flagged(kind: str, n: int, p: int, seed: int) -> float:
    """Fit PLS on `n` rows, and return the share of the next rows that it flags."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(KINDS[kind](rng, 100 + n + NEW_ROWS, p)[100:]).add_prefix("x")
    data["y"] = data.iloc[:, :3].sum(axis=1) + rng.normal(size=len(data))
    res = pf.PLS.from_formula("y ~ .", data[:n]).fit(3)
    return res.get_prediction(data[n:]).summary_frame()["unusual"].mean()


if __name__ == "__main__":
    print("| Flagged, by rows x columns |", " | ".join(f"{n:,} x {p}" for n, p in SHAPES), "|")
    for kind in KINDS:
        shares = (np.mean([flagged(kind, *shape, s) for s in range(RUNS)]) for shape in SHAPES)
        print(f"| {kind} |", " | ".join(f"{share:.1%}" for share in shares), "|")
