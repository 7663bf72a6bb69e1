"""Drivers, selections and probabilities for classes, where the truth is known.

python -m benchmarks.classes [--runs 40]
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import plsformula as pf

CAUSES = {10: 1.0, 130: 0.9, 250: 0.7, 370: 0.6, 490: 0.6}


def wafers(rng, n, correlated=False, skewed=False, signal=1.0):
    """600 sensors, five causes, and about 7% failures."""
    x = rng.standard_normal((n, 600))
    if correlated:
        x = 0.6 * x + 0.8 * rng.standard_normal((n, 60)).repeat(10, axis=1)
    risk = signal * x[:, list(CAUSES)] @ list(CAUSES.values())
    fails = rng.random(n) < special.expit(risk - (3.7 if signal else 2.6))
    table = pd.DataFrame(np.exp(0.7 * x) if skewed else x).add_prefix("x")
    return table.assign(y=np.where(fails, "fail", "pass")), list(CAUSES) * bool(signal), None


def very_skewed(rng, n):
    """600 sensors with very long tails, and 7% failures that none of them causes."""
    table = pd.DataFrame(np.exp(1.5 * rng.standard_normal((n, 600)))).add_prefix("x")
    return table.assign(y=np.where(rng.random(n) < 0.07, "fail", "pass")), [], None


def follower(rng, n):
    """One strong cause of rare failures among 50 sensors, and a skewed one that follows it."""
    x = rng.standard_normal((n, 50))
    fails = rng.random(n) < special.expit(2.5 * x[:, 0] - 4.5)
    x[:, 1] = np.exp(0.7 * (x[:, 0] + x[:, 1]))
    return pd.DataFrame(x).add_prefix("x").assign(y=np.where(fails, "fail", "pass")), [0], None


def diagnoses(rng, n, signal=1.0):
    """150 metabolites, of which each of three classes has two of its own. One class is rare."""
    x = 0.8 * rng.standard_normal((n, 150)) + 0.6 * rng.standard_normal((n, 15)).repeat(10, axis=1)
    causes = np.arange(6) * 25
    chances = special.softmax(
        signal * 1.3 * x[:, causes].reshape(n, 3, 2).sum(axis=2) + [0, 0, -2], axis=1
    )
    codes = (rng.random((n, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    table = pd.DataFrame(x).add_prefix("x").assign(y=np.array([*"ABC"])[codes])
    return table, causes.tolist() * bool(signal), None


def confounded(rng, n):
    """100 metabolites: 30 follow age, which drives the class, and 30 shift with the batch."""
    age, batch, x = rng.standard_normal(n), rng.integers(4, size=n), rng.standard_normal((n, 100))
    ill = rng.random(n) < special.expit(1.5 * age + batch - 1.5 + x[:, [0, 40, 80]].sum(axis=1))
    x[:, :30] += age[:, None]
    x[:, 30:60] += np.outer(batch, np.linspace(-1, 1, 30))
    table = pd.DataFrame(x).add_prefix("x").assign(age=age, batch=np.array([*"uvwz"])[batch])
    return table.assign(y=np.where(ill, "ill", "well")), [0, 40, 80], ["age", "batch"]


DESIGNS = {
    "Pass or fail, 1,500 x 600": (wafers, 1500, {}),
    "The same, correlated at 0.64": (wafers, 1500, {"correlated": True}),
    "The same, skewed": (wafers, 1500, {"skewed": True}),
    "Skewed, and no cause": (wafers, 1500, {"skewed": True, "signal": 0.0}),
    "Very skewed, no cause, 300 x 600": (very_skewed, 300, {}),
    "A skewed follower, 1,500 x 50": (follower, 1500, {}),
    "Three classes, 200 x 150": (diagnoses, 200, {}),
    "Three classes, and no cause": (diagnoses, 200, {"signal": 0.0}),
    "Age and batch, 300 x 100": (confounded, 300, {}),
}


def once(name, seed):
    """Score one table."""
    make, n, options = DESIGNS[name]
    data, causes, adjust = make(np.random.default_rng(seed), n + 3000, **options)
    res = pf.VariableSelection.from_formula("y ~ .", data[:n], adjust=adjust).fit()
    truth, found = {f"x{j}" for j in causes}, list(map(set, res.drivers["terms"]))
    chances, new = res.predict(data[n:], which="probability"), data["y"][n:]
    said, seen = chances.to_numpy().ravel(), pd.get_dummies(new).to_numpy().ravel()
    bins = np.digitize(said, [0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98])
    return {
        "Causes named": len(truth & set().union(*found)) / len(truth) if truth else np.nan,
        "False share": sum(not truth & terms for terms in found) / max(len(found), 1),
        "Held-out AUC": res.performance["auc"][res.best],
        "AUC on new rows": res.evaluate(data[n:])["auc"],
        "Calibration error": np.abs(np.bincount(bins, said - seen)).sum() / len(said),
    }


def main():
    """Print the means over the runs."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=40)
    runs = parser.parse_args().runs
    for name in DESIGNS:
        scores = pd.DataFrame(Parallel(-1)(delayed(once)(name, seed) for seed in range(runs)))
        print(f"| {name} | " + " | ".join(f"{value:.2f}" for value in scores.mean()) + " |")


if __name__ == "__main__":
    main()
