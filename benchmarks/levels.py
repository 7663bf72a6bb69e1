"""How often a predictor that does nothing is significant at 5%, when the rows are dependent."""

import click
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import plsformula as pf


def subjects(rng, visits, n_treated, classes=False):
    """Return repeated visits of subjects who differ, some of whom get an idle treatment."""
    subject = np.arange(len(visits)).repeat(visits)
    y = 1.5 * rng.normal(size=len(visits))[subject] + rng.normal(size=len(subject))
    x = (rng.permutation(len(visits)) < n_treated)[subject] * 1.0
    return pd.DataFrame({"x": x, "y": y > 0 if classes else y}), {"groups": subject, "time": False}


def series(rng, n, autocorrelation, noise=0.0):
    """Return two unrelated AR(1) series of variance 1. The response may have white `noise` too."""
    shocks = rng.normal(0, np.sqrt(1 - autocorrelation**2), (2, n + 300))
    x, y = lfilter([1], [1, -autocorrelation], shocks)[:, 300:]
    data = pd.DataFrame({"x": x, "y": y + rng.normal(0, noise, n)})
    return data, {"groups": False, "time": True}


DESIGNS = {
    "20 subjects x 6 visits": lambda rng: subjects(rng, [6] * 20, 10),
    "20 x 6, only 3 treated": lambda rng: subjects(rng, [6] * 20, 3),
    "12 subjects, 1 to 16 visits": lambda rng: subjects(rng, [1, 6, 11, 16] * 3, 6),
    "30 x 6, two classes": lambda rng: subjects(rng, [6] * 30, 15, classes=True),
    "100 rows, autocorrelation 0.9": lambda rng: series(rng, 100, 0.9),
    "300 rows, 0.9": lambda rng: series(rng, 300, 0.9),
    "300 rows, 0.98": lambda rng: series(rng, 300, 0.98),
    "1,000 rows, 0.98, and white noise": lambda rng: series(rng, 1000, 0.98, noise=0.5),
}


def p_values(data, structure):
    """Return the p-value of x by each test."""
    model = pf.Stepwise.from_formula("y ~ x", data, **structure)
    res = model.fit(0.05, keep=["x"], cv=None)
    independent = pf.Stepwise.from_formula("y ~ x", data, groups=False, time=False)
    return {
        "independent rows": independent.fit(0.05, keep=["x"], cv=None).pvalues["x"],
        "statsmodels' clusters": np.nan if data["y"].dtype == bool else res.ols.pvalues["x"],
        "pvalues": res.pvalues["x"],
        "univariate": model.univariate()["p"]["x"],
    }


@click.command()
@click.option("--runs", default=2000, show_default=True, help="Tables of each design.")
def main(runs):
    """Print the share of tables in which each test gives a p-value below 0.05."""
    shares = {}
    for name, design in DESIGNS.items():
        tables = (design(np.random.default_rng([seed, 1])) for seed in range(runs))
        p = pd.DataFrame([p_values(*table) for table in tables])
        shares[name] = (p < 0.05).mean().where(p.notna().any())
    click.echo(pd.DataFrame(shares).T.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
