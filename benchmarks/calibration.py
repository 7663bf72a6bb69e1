"""Whether intervals, p-values and inclusion probabilities mean what they say."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import plsformula as pf
from benchmarks.designs import DESIGNS, METHODS
from plsformula.simulation import make_data, paper_cases

SEED = 2028


def repeat(function, jobs):
    """Run a function on each job's arguments, on all cores."""
    return Parallel(-1)(delayed(function)(*job) for job in jobs)


def noise(n, p, run):
    """Return correlated predictors, and a response that has nothing to do with them."""
    rng = np.random.default_rng([SEED, n, run])
    return make_data(n=n, p=p, rng=rng)[0].assign(y=rng.standard_normal(n))


def coverage(n, run):
    """Return the share of 500 new rows within each method's 95% interval."""
    data, _ = make_data(p=50, n=n + 500, location="scattered", rng=[SEED, n, run])
    res = pf.VariableSelection.from_formula("y ~ .", data[:n]).fit(METHODS, outer_cv=None)
    frames = {m: res[m].get_prediction(data[n:]).summary_frame() for m in ["pls", *METHODS]}
    return {m: data.y[n:].between(f.obs_ci_lower, f.obs_ci_upper).mean() for m, f in frames.items()}


def on_noise(n, p, run):
    """Return each method's held-out Q2 on noise, and whether SpikeSlab selects nothing."""
    data = noise(n, p, run)
    q2 = pf.VariableSelection.from_formula("y ~ .", data).fit().performance["q2"]
    return {**q2, "spikeslab empty": not pf.SpikeSlab.from_formula("y ~ .", data).fit().selected}


def p_values(run):
    """Return the permutation test's p-values on noise."""
    res = pf.VariableSelection.from_formula("y ~ .", noise(40, 15, run)).fit(outer_cv=None)
    test = res.permutation_test(19, rng=run)
    return {**test.pvalues, "together": test.pvalue}


def inclusion(design, number, case):
    """Return each predictor's probability and truth, and whether fdr=0.1 picks it."""
    data, beta = make_data(**case | DESIGNS[design], rng=[SEED, number])
    res = pf.SpikeSlab.from_formula("y ~ .", data).fit(fdr=0.1)
    columns = {"probability": res.inclusion, "relevant": beta != 0}
    return pd.DataFrame(columns).assign(
        design=design, case=number, picked=beta.index.isin(res.selected)
    )


def show(title, table):
    """Print a table."""
    print(f"\n{title}\n{pd.DataFrame(table).round(3).to_string()}", flush=True)


def main():
    """Print each measurement as it is finished."""
    shares = pd.DataFrame(repeat(coverage, [(80, run) for run in range(40)]))
    show("Coverage of 95% intervals, 80 x 50, 40 runs", shares.mean().to_frame().T)
    for n, p in ((50, 500), (500, 100), (30, 10)):
        runs = pd.DataFrame(repeat(on_noise, [(n, p, run) for run in range(100)]))
        show(f"Noise, {n} x {p}, 100 runs: mean held-out Q2", runs.mean().to_frame().T)
    found = pd.DataFrame(repeat(p_values, [(run,) for run in range(200)]))
    levels = {level: (found <= level).mean() for level in (0.05, 0.2, 0.5)}
    show(
        "Share of p-values at or below a level on noise, 40 x 15, 200 runs", pd.DataFrame(levels).T
    )

    designs = ["The paper's", "Random signs", "Scattered, random signs", "Latent factors"]
    cases = list(enumerate(paper_cases().to_dict("records")))
    rows = pd.concat(repeat(inclusion, [(design, *case) for design in designs for case in cases]))
    bins = pd.cut(rows["probability"], [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1], include_lowest=True)
    table = rows.groupby(bins).agg(
        stated=("probability", "mean"), realised=("relevant", "mean"), terms=("relevant", "size")
    )
    show("Calibration of inclusion probabilities", table)
    picks = rows[rows["picked"]].groupby(["design", "case"])["relevant"].mean()
    show("Realised FDR at fdr=0.1", (1 - picks).groupby("design").sum() / len(cases))


if __name__ == "__main__":
    main()
