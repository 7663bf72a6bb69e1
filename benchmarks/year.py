"""The time and memory for a year of 200 tags by the minute, with a lab result every four hours.

The memory is the process's peak, which includes the tags themselves, over the size of the tags.
"""

import resource
import time

import click
import numpy as np
import pandas as pd

import plsformula as pf
from benchmarks.plant_tables import slow

N_ROWS = 365 * 24 * 60
N_TAGS = 200


@click.command(help=__doc__)
def main():
    """Join, fit and ask, and print the time so far and the peak memory after each step."""
    rng = np.random.default_rng(0)
    values = np.empty((N_TAGS, N_ROWS))
    for tag in values:
        tag[:] = slow(rng, N_ROWS, 0.99)
    tags = pd.DataFrame(values.T, columns=[f"tag{j}" for j in range(N_TAGS)], copy=False)
    tags.insert(0, "time", pd.date_range("2024-01-01", periods=N_ROWS, freq="min"))
    y = tags["tag0"].shift(30).rolling(60).mean() - 0.5 * tags["tag1"].shift(20)
    lab = pd.DataFrame({"time": tags["time"], "y": y + rng.normal(0, 0.2, N_ROWS)})[200::240]
    start = time.perf_counter()

    def report(step):
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Linux gives kilobytes.
        click.echo(f"{step:8}{time.perf_counter() - start:6.1f} s{peak / values.nbytes:6.2f} times")

    data = pf.join_by_time(lab, tags)
    report("join")
    result = pf.VariableSelection.from_formula("y ~ lags(., '2h')", data).fit()
    report("fit")
    drivers = result.summary().tables[0]
    report("summary")
    result.optimize()
    report("optimize")
    result.explain("2024-05-07")
    report("explain")
    click.echo(drivers)


if __name__ == "__main__":
    main()
