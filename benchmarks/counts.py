"""For overdispersed counts: the level of the tests, and the drivers' false share and power."""

import click
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.signal import lfilter

import plsformula as pf

#: The log rate ratios of the first columns, per standard deviation.
EFFECTS = np.array([0.5, -0.4, 0.3])
DESIGNS = {
    "200 x 20": {},
    "No overdispersion": {"excess": 0},
    "Strong overdispersion, 400 rows": {"n": 400, "excess": 2.5},
    "A mean count of 0.2, 500 rows": {"n": 500, "mean": 0.2},
    "40 x 8": {"n": 40, "p": 8},
    "100 x 300": {"n": 100, "p": 300},
    "Skewed idle columns": {"skewed": True},
    "25 groups": {"n_groups": 25},
    "300 rows, autocorrelation 0.9": {"n": 300, "autocorrelation": 0.9},
}


def make_table(rng, n=200, p=20, mean=3, excess=0.5, skewed=False, n_groups=0, autocorrelation=0):
    """Return counts whose variance is m + excess m^2 at the mean m, and their rows' structure."""
    # The last column is not measured. It is what the rows of a group or of a period share.
    x = rng.normal(size=(n, p + 1))
    structure = {}
    if n_groups:
        structure["groups"] = np.arange(n) % n_groups
        shared = rng.normal(size=(n_groups, p + 1))[structure["groups"]]
        x = np.column_stack([(x + shared)[:, :p] / np.sqrt(2), shared[:, p]])
    if autocorrelation:
        structure["time"] = True
        x = lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], x, axis=0)
    log_rate = x[:, :3] @ EFFECTS + (0.5 * x[:, p] if structure else 0)
    if skewed:
        x[:, 3:] = np.exp(x[:, 3:])
    hours = np.exp(rng.normal(0, 0.5, n))
    frailty = rng.gamma(1 / excess, excess, n) if excess else 1
    y = rng.poisson(mean * hours * np.exp(log_rate) * frailty)
    return pd.DataFrame(x[:, :p]).add_prefix("x").assign(hours=hours, y=y), structure


def idle_term_is_significant(data, structure):
    """Return whether each test finds x3, which does nothing, beside the true columns."""
    terms = ["x0", "x1", "x2", "x3"]
    formula = f"y ~ {' + '.join(terms)} + offset(log(hours))"
    model = pf.Stepwise.from_formula(formula, data, family="poisson", **structure)
    design = sm.add_constant(data[terms])
    glm = sm.GLM(data["y"], design, sm.families.Poisson(), exposure=data["hours"])
    return {
        "Poisson": glm.fit().pvalues["x3"] < 0.05,
        "quasi-Poisson": glm.fit(scale="X2", use_t=True).pvalues["x3"] < 0.05,
        "pvalues": model.fit(0.05, keep=terms, cv=None).pvalues["x3"] < 0.05,
    }


def score_drivers(data, structure):
    """Return the false share of the findings, and the share of the true columns that they name."""
    formula = "y ~ . + offset(log(hours))"
    model = pf.SpikeSlab.from_formula(formula, data, family="poisson", **structure)
    findings = model.fit().drivers["terms"]
    true = {"x0", "x1", "x2"}
    n_false = sum(true.isdisjoint(terms) for terms in findings)
    named = true & {term for terms in findings for term in terms}
    return {"false share": n_false / max(len(findings), 1), "power": len(named) / len(true)}


@click.command()
@click.option("--tests", default=1000, show_default=True, help="Tables for the tests' level.")
@click.option("--searches", default=50, show_default=True, help="Tables for the drivers.")
def main(tests, searches):
    """Print a row of means for each design."""
    for name, design in DESIGNS.items():
        means = {}
        for measure, runs in [(idle_term_is_significant, tests), (score_drivers, searches)]:
            tables = (make_table(np.random.default_rng([s, 2]), **design) for s in range(runs))
            means |= pd.DataFrame([measure(*table) for table in tables]).mean().round(3).to_dict()
        click.echo(f"{name}: {means}")


if __name__ == "__main__":
    main()
